/* The limits of control groups, read from made-up copies of /proc and /sys. */
#include <limits.h>
#include <sys/stat.h>

#include "engine_support.h"
#include "gpu/host/host.h"

#define V2_MOUNT "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1_UNLIMITED "9223372036854771712\n"
#define NO_LIMIT UINT64_MAX

static char root[32];

static int make_root(void **state) {
    (void)state;
    snprintf(root, sizeof root, "tree-XXXXXX");
    return !mkdtemp(root);
}

static void put(const char *name, const char *content) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(content, file);
    assert_int_equal(fclose(file), 0);
}

#define assert_limits(bytes, cores)                                                                \
    do {                                                                                           \
        assert_int_equal(gm_cgroup_free_bytes(root), bytes);                                       \
        assert_int_equal(gm_cgroup_cores(root), cores);                                            \
    } while (0)

static void v2_in_a_container(void **state) {
    (void)state;
    put("proc/self/cgroup", "0::/\n");
    put("proc/self/mountinfo", V2_MOUNT);
    put("sys/fs/cgroup/memory.max", "max\n");
    put("sys/fs/cgroup/cpu.max", "max 100000\n");
    assert_limits(NO_LIMIT, NO_LIMIT);
    put("sys/fs/cgroup/memory.max", "1000\n");
    put("sys/fs/cgroup/cpu.max", "250000 100000\n");
    assert_limits(1000, 3);
    put("sys/fs/cgroup/memory.stat", "anon_thp 7\nanon 300\nfile 600\nshmem 50\n");
    put("sys/fs/cgroup/cpu.max", "1000 100000\n");
    assert_limits(650, 1);
    put("sys/fs/cgroup/memory.stat", "anon 1001\n");
    assert_limits(0, 1);
}

static void v2_takes_the_tightest_ancestor(void **state) {
    (void)state;
    put("proc/self/cgroup", "0::/jobs/job:7/step\n");
    put("proc/self/mountinfo", "24 1 8:1 / / rw - ext4 /dev/sda1 rw\n" V2_MOUNT);
    put("sys/fs/memory.max", "1\n");
    put("sys/fs/cgroup/jobs/other/memory.max", "1\n");
    put("sys/fs/cgroup/jobs/job:7/step/memory.max", "5000\n");
    put("sys/fs/cgroup/jobs/job:7/step/cpu.max", "800000 100000\n");
    assert_limits(5000, 8);
    /* A larger limit leaves less when other groups have used most of it. */
    put("sys/fs/cgroup/jobs/memory.max", "9000\n");
    put("sys/fs/cgroup/jobs/memory.stat", "anon 8000\n");
    put("sys/fs/cgroup/jobs/job:7/cpu.max", "100000 50000\n");
    put("sys/fs/cgroup/jobs/cpu.max", "400000 100000\n");
    assert_limits(1000, 2);
}

static void v1_beside_v2(void **state) {
    (void)state;
    put("proc/self/cgroup", "0::/\n5:cpuset:/pinned\n4:memory:/a/b\n3:cpuacct,cpu:/c\n");
    put("proc/self/mountinfo", "31 24 0:27 / /cg/unified rw - cgroup2 cgroup2 rw\n"
                               "32 24 0:28 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
                               "33 24 0:29 / /cg/memory rw - cgroup cgroup rw,memory\n"
                               "34 24 0:30 / /cg/cpu rw - cgroup cgroup rw,cpuacct,cpu\n");
    put("cg/unified/memory.max", "1\n");
    put("cg/cpuset/c/cpu.cfs_quota_us", "1\n");
    put("cg/cpuset/c/cpu.cfs_period_us", "1\n");
    put("cg/memory/a/b/memory.limit_in_bytes", V1_UNLIMITED);
    put("cg/cpu/c/cpu.cfs_quota_us", "-1\n");
    put("cg/cpu/c/cpu.cfs_period_us", "100000\n");
    assert_limits(NO_LIMIT, NO_LIMIT);
    put("cg/memory/a/memory.limit_in_bytes", "4096\n");
    put("cg/memory/a/memory.stat", "rss 1\ntotal_cache 900\ntotal_rss 1000\ntotal_shmem 96\n");
    put("cg/cpu/c/cpu.cfs_quota_us", "400000\n");
    assert_limits(3000, 4);
}

/* The process's path is the host's, but only its own group is mounted. */
static void v1_in_a_container(void **state) {
    (void)state;
    put("proc/self/cgroup", "4:cpu,memory:/pods/a\\x2db\n");
    put("proc/self/mountinfo",
        "33 24 0:29 /pods/a /other rw - cgroup cgroup rw,cpu,memory\n"
        "34 24 0:29 /pods/a\\134x2db /my\\040groups ro master:9 - cgroup cgroup rw,cpu,memory\n");
    put("other/memory.limit_in_bytes", "1\n");
    put("other\\x2db/memory.limit_in_bytes", "1\n");
    put("my groups/memory.limit_in_bytes", V1_UNLIMITED);
    put("my groups/memory.stat", "hierarchical_memory_limit 8000\ntotal_rss 500\n");
    put("my groups/cpu.cfs_quota_us", "150000\n");
    put("my groups/cpu.cfs_period_us", "100000\n");
    assert_limits(7500, 2);
}

static void what_cannot_be_read_is_no_limit(void **state) {
    (void)state;
    assert_limits(NO_LIMIT, NO_LIMIT);
    put("sys/fs/cgroup/memory.max", "1000\n");
    put("sys/fs/cgroup/cpu.max", "100000\n");
    put("proc/self/cgroup", "\nnonsense\n0::/\n");
    assert_limits(NO_LIMIT, NO_LIMIT);
    put("proc/self/mountinfo", "\n1 2 - cgroup2 cgroup2 rw\n1 2 0:3 / /sys/fs/cgroup - cgroup2\n");
    assert_limits(NO_LIMIT, NO_LIMIT);
    put("proc/self/mountinfo", V2_MOUNT);
    assert_limits(1000, NO_LIMIT);
    put("proc/self/cgroup", "0::/../outside\n");
    assert_limits(NO_LIMIT, NO_LIMIT);
}

static void the_machine_keeps_within_its_group(void **state) {
    (void)state;
    put("proc/meminfo", "MemTotal:  900 kB\nMemAvailable:  8 kB\n");
    assert_int_equal(gm_free_bytes_under(root), 8192);
    put("proc/self/cgroup", "0::/\n");
    put("proc/self/mountinfo", V2_MOUNT);
    put("sys/fs/cgroup/memory.max", "9000\n");
    assert_int_equal(gm_free_bytes_under(root), 8192);
    put("sys/fs/cgroup/memory.max", "5000\n");
    assert_int_equal(gm_free_bytes_under(root), 5000);

    int cores = gm_usable_cores_under(root);
    put("sys/fs/cgroup/cpu.max", "100000000000 1000\n");
    assert_int_equal(gm_usable_cores_under(root), cores);
    put("sys/fs/cgroup/cpu.max", "50000 100000\n");
    assert_int_equal(gm_usable_cores_under(root), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(v2_in_a_container, make_root),
        cmocka_unit_test_setup(v2_takes_the_tightest_ancestor, make_root),
        cmocka_unit_test_setup(v1_beside_v2, make_root),
        cmocka_unit_test_setup(v1_in_a_container, make_root),
        cmocka_unit_test_setup(what_cannot_be_read_is_no_limit, make_root),
        cmocka_unit_test_setup(the_machine_keeps_within_its_group, make_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
