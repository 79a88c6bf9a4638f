/* What Linux says of this machine. */
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "host.h"

static uint64_t limit_on(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) || limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX
                                                                          : limit.rlim_cur;
}

/* The label is that of what counts against the limit. */
static uint64_t free_within(uint64_t limit, const char *label) {
    uint64_t kilobytes =
        limit == UINT64_MAX ? limit : gm_read_number("/proc/self", "status", label);
    return kilobytes == UINT64_MAX ? limit : limit - gm_min(limit, kilobytes * 1024);
}

bool gm_process_has_limits(void) {
    return gm_min(limit_on(RLIMIT_AS), limit_on(RLIMIT_DATA)) != UINT64_MAX;
}

uint64_t gm_process_free_bytes(void) {
    return gm_min(free_within(limit_on(RLIMIT_AS), "VmSize:"),
                  free_within(limit_on(RLIMIT_DATA), "VmData:"));
}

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
    return gm_min(gm_free_bytes_under(""), gm_process_free_bytes());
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
