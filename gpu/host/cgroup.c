/* The limits that control groups, v1 or v2, put on this process. A group is bound by its ancestors
 * too, so the tightest limit from its own folder up to the mount point holds. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "host.h"

enum { LINE_BYTES = 2 * PATH_MAX };

/* Cgroup v1 shows the lack of a memory limit as a number close to 2^63. */
#define UNLIMITED_BYTES ((uint64_t)1 << 62)

typedef struct group {
    bool v1;
    char path[PATH_MAX]; /* from the top of its hierarchy, with no slash at the end */
} group;

/* What one group's folder allows, or UINT64_MAX. */
typedef uint64_t limit_reader(const char *folder, bool v1);

static bool list_has(const char *commas, const char *word) {
    size_t length = strlen(word);
    for (const char *at = commas; (at = strstr(at, word)); at += length)
        if ((at == commas || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    return false;
}

static void drop_last_slash(char *path) {
    size_t length = strlen(path);
    if (length && path[length - 1] == '/')
        path[length - 1] = 0;
}

/* mountinfo writes a space, a tab, a newline or a backslash as \ and three octal digits. */
static void unescape(char *text) {
    for (char *at = text; (at = strchr(at, '\\')); at++)
        if (strspn(at + 1, "01234567") >= 3) {
            *at = (char)((at[1] - '0') * 64 + (at[2] - '0') * 8 + (at[3] - '0'));
            memmove(at + 1, at + 4, strlen(at + 4) + 1);
        }
}

/* Lines are ID:CONTROLLERS:PATH. A controller that no v1 hierarchy lists belongs to v2. */
static bool find_group(const char *root, const char *controller, group *own) {
    FILE *file = gm_open_in(root, "proc/self/cgroup");
    char line[LINE_BYTES];
    bool found = false;
    own->v1 = false;
    while (file && !own->v1 && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");
        if (!path || (*controllers && !list_has(controllers, controller)))
            continue;
        own->v1 = *controllers;
        found = snprintf(own->path, sizeof own->path, "%s", path) < PATH_MAX;
        drop_last_slash(own->path);
    }
    if (file)
        (void)fclose(file);
    return found;
}

/* If a line of mountinfo shows the group, gives its mount point and the group's path below that.
 * Lines are ID PARENT DEVICE TOP POINT ... - TYPE SOURCE OPTIONS, where TOP is the group mounted.
 */
static bool shows_group(char *line, const char *controller, const group *own, const char **point,
                        const char **below) {
    char *tail = strstr(line, " - "), *fields[5], *kind[3];
    if (!tail)
        return false;
    *tail = 0;
    tail += strlen(" - ");
    for (int i = 0; i < 5; i++)
        fields[i] = strsep(&line, " ");
    for (int i = 0; i < 3; i++)
        kind[i] = strsep(&tail, " \n");
    if (!fields[4] || !kind[2] || strcmp(kind[0], own->v1 ? "cgroup" : "cgroup2") != 0 ||
        (own->v1 && !list_has(kind[2], controller)))
        return false;

    char *top = fields[3];
    unescape(top);
    unescape(fields[4]);
    drop_last_slash(top);
    if (strncmp(own->path, top, strlen(top)) != 0)
        return false;
    *point = fields[4];
    *below = own->path + strlen(top);
    /* A group outside the process's cgroup namespace has a path that starts with "/..". */
    return !**below || (**below == '/' && strncmp(*below, "/..", 3) != 0);
}

static uint64_t tightest_limit(const char *root, const char *controller, limit_reader *limit_of) {
    group own;
    char line[LINE_BYTES], folder[PATH_MAX];
    uint64_t tightest = UINT64_MAX;
    FILE *mounts =
        find_group(root, controller, &own) ? gm_open_in(root, "proc/self/mountinfo") : NULL;
    while (mounts && fgets(line, sizeof line, mounts)) {
        const char *point, *below;
        if (!shows_group(line, controller, &own, &point, &below) ||
            snprintf(folder, sizeof folder, "%s%s%s/", root, point, below) >= PATH_MAX)
            continue;
        const char *top = folder + strlen(root) + strlen(point);
        for (char *slash; (slash = strrchr(top, '/'));) {
            *slash = 0;
            tightest = gm_min(tightest, limit_of(folder, own.v1));
        }
    }
    if (mounts)
        (void)fclose(mounts);
    return tightest;
}

static uint64_t memory_statistic(const char *folder, const char *label) {
    uint64_t bytes = gm_read_number(folder, "memory.stat", label);
    return bytes == UINT64_MAX ? 0 : bytes;
}

/* The page cache can be dropped, so only anonymous and shared memory count as used. */
static uint64_t free_bytes_of(const char *folder, bool v1) {
    uint64_t limit = gm_read_number(folder, v1 ? "memory.limit_in_bytes" : "memory.max", "");
    if (v1) /* This includes the ancestors that a container does not see. */
        limit = gm_min(limit, gm_read_number(folder, "memory.stat", "hierarchical_memory_limit "));
    if (limit >= UNLIMITED_BYTES)
        return UINT64_MAX;
    uint64_t used = memory_statistic(folder, v1 ? "total_rss " : "anon ") +
                    memory_statistic(folder, v1 ? "total_shmem " : "shmem ");
    return limit - gm_min(used, limit);
}

/* With no quota, v1 has -1 and v2 has "max" in its place. */
static uint64_t cores_of(const char *folder, bool v1) {
    char line[GM_FIELD_BYTES], *end;
    const char *field = gm_read_text(folder, v1 ? "cpu.cfs_quota_us" : "cpu.max", "", line);
    int64_t quota = strtoll(field, &end, 10);
    if (quota <= 0)
        return UINT64_MAX;
    uint64_t period =
        v1 ? gm_read_number(folder, "cpu.cfs_period_us", "") : strtoull(end, NULL, 10);
    return period && period != UINT64_MAX ? gm_ceil_div(quota, period) : UINT64_MAX;
}

uint64_t gm_cgroup_free_bytes(const char *root) {
    return tightest_limit(root, "memory", free_bytes_of);
}

uint64_t gm_cgroup_cores(const char *root) {
    return tightest_limit(root, "cpu", cores_of);
}
