/* What Linux says of this machine. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "host.h"

/* The number after `label` at the start of a line, or UINT64_MAX if there is none. */
static uint64_t read_number(const char *path, const char *label) {
    FILE *file = fopen(path, "re");
    uint64_t number = UINT64_MAX;
    for (char line[256], *end; file && number == UINT64_MAX && fgets(line, sizeof line, file);)
        if (!strncmp(line, label, strlen(label))) {
            uint64_t parsed = strtoull(line + strlen(label), &end, 10);
            number = end > line + strlen(label) ? parsed : UINT64_MAX;
        }
    if (file)
        (void)fclose(file);
    return number;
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

void gm_host_describe(gm_device_info *info) {
    info->usable = true;
    info->memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    (void)snprintf(info->name, sizeof info->name, "CPU, %d cores", gm_usable_cores());
}
