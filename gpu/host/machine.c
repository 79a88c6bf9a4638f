/* What Linux says of this machine. */
#include <sched.h>
#include <unistd.h>

#include "host.h"

uint64_t gm_free_bytes_under(const char *root) {
    uint64_t kilobytes = gm_read_number(root, "proc/meminfo", "MemAvailable:");
    uint64_t available = kilobytes == UINT64_MAX ? kilobytes : kilobytes * 1024;
    return gm_min(available, gm_cgroup_free_bytes(root));
}

int gm_usable_cores_under(const char *root) {
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                                : CPU_COUNT(&allowed);
    return (int)gm_min(cores, gm_cgroup_cores(root));
}

uint64_t gm_host_free_bytes(void) {
    return gm_free_bytes_under("");
}

int gm_usable_cores(void) {
    return gm_usable_cores_under("");
}

void gm_host_describe(gm_device_info *info) {
    info->usable = true;
    info->memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    char line[GM_FIELD_BYTES];
    const char *model = gm_read_text("/proc", "cpuinfo", "model name\t: ", line);
    (void)snprintf(info->name, sizeof info->name, "%s%s%d cores", model, *model ? ", " : "",
                   gm_usable_cores());
}
