/* See scene.h. */
#include "scene.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static sqlite3 *others[32];
static size_t other_count;
static _Atomic int64_t bytes_read;
static void (*_Atomic read_hook)(size_t);

static int close_others(void) {
    int failed = 0;
    while (other_count) {
        sqlite3 *other = others[--other_count];
        db = db == other ? NULL : db;
        failed |= sqlite3_close(other);
    }
    return failed;
}

int close_all(void **state) {
    before_reads(NULL);
    int failed = close_others();
    return tear_down(state) || failed ? -1 : 0;
}

static int retry(void *unused, int attempts) {
    (void)unused;
    usleep(200);
    return attempts < 500000;
}

void wait_for_locks(sqlite3 *connection) {
    sqlite3_busy_handler(connection, retry, NULL);
}

sqlite3 *open_rewriting(const char *name) {
    sqlite3 *opened = open_database(name);
    wait_for_locks(opened);
    /* With secure_delete, SQLite would write the pages that it frees, and so give them away. */
    run_on(opened, "PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF;"
                   "SELECT gpumap_config('rewrite', 'always'), gpumap_config('threads', 2)");
    return opened;
}

sqlite3 *another(const char *name) {
    assert_true(other_count < COUNT(others));
    return others[other_count++] = open_rewriting(name);
}

void make_scene(const char *journal_mode) {
    assert_int_equal(close_others(), SQLITE_OK);
    start_afresh();
    close_database();
    db = another("test.db");
    run("PRAGMA page_size = 1024; PRAGMA journal_mode = %s; CREATE TABLE other(x)", journal_mode);
    make_table("keys", "INTEGER", KEYS, "i * 2", "i");
    make_table("probes", "INTEGER", KEYS * 2 + 500, "i", "i");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, v, content=keys)");
    settle("test.db");
}

void settle(const char *name) {
    struct stat status;
    struct timespec now;
    assert_int_equal(stat(name, &status), 0);
    struct timespec changed = status.st_ctim;
    changed.tv_sec += changed.tv_nsec ? 0 : 3; /* the file system may keep whole seconds */
    while (!clock_gettime(CLOCK_REALTIME_COARSE, &now) &&
           (now.tv_sec == changed.tv_sec ? now.tv_nsec <= changed.tv_nsec
                                         : now.tv_sec < changed.tv_sec))
        usleep(500);
}

void copy_file(const char *from, const char *to) {
    char bytes[1 << 16];
    FILE *in = fopen(from, "rb"), *out = fopen(to, "wb");
    if (!in || !out)
        abort();
    while (!feof(in) && !ferror(in)) {
        size_t size = fread(bytes, 1, sizeof bytes, in);
        assert_int_equal(fwrite(bytes, 1, size, out), size);
    }
    assert_int_equal(fclose(in) | fclose(out), 0);
}

static const char *must_rewrite(const char *sql) {
    const char *ours = rewritten(sql);
    assert_string_not_equal(ours, sql);
    return ours;
}

/* Another connection may have changed an index meanwhile. */
void check_plain(const char *sql) {
    const char *got;
    while (attempt(must_rewrite(sql), &got) && strstr(got, "rewrite the statement again"))
        continue;
    expect_text(got, rows("%s", sql), sql);
}

void check_map(void) {
    const char *got = rows("SELECT count(*), sum(probe_rowid), sum(matches), sum(length(value))"
                           " FROM gpumap_find('m', 'probes', 'k') WHERE matches;"
                           "SELECT gpumap_load('m')");
    expect_text(got,
                rows("SELECT count(*), sum(p.rowid), sum(n), sum(length(g.v)) FROM probes p JOIN"
                     " (SELECT k, count(*) AS n, min(rowid), v FROM keys GROUP BY k) g USING (k);"
                     "SELECT count(DISTINCT k) FROM keys"),
                "the map m");
}

void check_both(void) {
    check_map();
    check_plain(MEMBERS);
}

int64_t builds(void) {
    return number("SELECT builds FROM gpumap_stats WHERE name = 'm'");
}

int64_t cached(const char *condition) {
    return number("SELECT count(*) FROM gpumap_cache WHERE device = %Q AND (%s)",
                  on_gpu() ? "gpu" : "cpu", condition);
}

int64_t bytes_to_answer(const char *sql) {
    const char *ours = rewritten(sql);
    /* Otherwise SQLite's own cache would hide a scan through SQL. */
    sqlite3_db_release_memory(db);
    int64_t before = bytes_read;
    const char *got = rows("%s", ours);
    int64_t bytes = bytes_read - before;
    expect_text(got, rows("%s", sql), sql);
    return bytes;
}

void before_reads(void (*hook)(size_t bytes)) {
    read_hook = hook;
}

static ssize_t read_and_count(int file, void *to, size_t bytes, off_t offset) {
    void (*hook)(size_t) = read_hook;
    if (hook)
        hook(bytes);
    /* A stronger order would hide races from ThreadSanitizer. */
    atomic_fetch_add_explicit(&bytes_read, (int64_t)bytes, memory_order_relaxed);
    return pread(file, to, bytes, offset);
}

__attribute__((constructor)) static void count_reads(void) {
    sqlite3_vfs *vfs = sqlite3_vfs_find("unix");
    vfs->xSetSystemCall(vfs, vfs->xGetSystemCall(vfs, "pread64") ? "pread64" : "pread",
                        (sqlite3_syscall_ptr)read_and_count);
}

pid_t fork_child(void) {
    assert_int_equal(fflush(NULL), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        setenv("CMOCKA_TEST_ABORT", "1", true);
        setenv("GPUMAP_DEVICE", "cpu", true);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        alarm(scaled(300));
    }
    return child;
}

void expect_success_of(pid_t child) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}
