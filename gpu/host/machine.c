/* What Linux says of this machine. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "host.h"

enum { LINE_BYTES = 200 };

/* What follows `label` on the first line that starts with it, in `line`; or "". */
static const char *read_field(const char *path, const char *label, char line[LINE_BYTES]) {
    FILE *file = fopen(path, "re");
    bool found = false;
    while (file && !found && fgets(line, LINE_BYTES, file))
        found = !strncmp(line, label, strlen(label));
    if (file)
        (void)fclose(file);
    if (!found)
        return "";
    line[strcspn(line, "\n")] = 0;
    return line + strlen(label);
}

/* UINT64_MAX if there is none. */
static uint64_t read_number(const char *path, const char *label) {
    char line[LINE_BYTES], *end;
    const char *field = read_field(path, label, line);
    uint64_t number = strtoull(field, &end, 10);
    return end > field ? number : UINT64_MAX;
}

uint64_t gm_host_free_bytes(void) {
    uint64_t kilobytes = read_number("/proc/meminfo", "MemAvailable:");
    uint64_t available = kilobytes == UINT64_MAX ? kilobytes : kilobytes * 1024;
    /* A container's limit. Its page cache can be dropped, so only anonymous memory counts. */
    uint64_t limit = read_number("/sys/fs/cgroup/memory.max", "");
    uint64_t used =
        limit == UINT64_MAX ? limit : read_number("/sys/fs/cgroup/memory.stat", "anon ");
    return used == UINT64_MAX ? available : gm_min(available, limit - gm_min(used, limit));
}

int gm_usable_cores(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) ? (int)sysconf(_SC_NPROCESSORS_ONLN)
                                                      : CPU_COUNT(&cores);
}

void gm_host_describe(gm_device_info *info) {
    info->usable = true;
    info->memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    char line[LINE_BYTES];
    const char *model = read_field("/proc/cpuinfo", "model name\t: ", line);
    (void)snprintf(info->name, sizeof info->name, "%s%s%d cores", model, *model ? ", " : "",
                   gm_usable_cores());
}
