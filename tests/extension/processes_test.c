/* Other processes: one that writes while we read, one killed as it commits, and a forked child. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

static const char *const modes[] = {"DELETE", "TRUNCATE", "PERSIST", "MEMORY", "WAL"};

/* In a child, a failed assertion must end the process, not go on to the next test. */
static pid_t fork_child(void) {
    assert_int_equal(fflush(NULL), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        setenv("CMOCKA_TEST_ABORT", "1", true);
        alarm(scaled(300));
    }
    return child;
}

static int wait_for(pid_t child) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static int retry(void *unused, int attempts) {
    (void)unused, (void)attempts;
    usleep(200);
    return true;
}

static void open_in(const char *mode) {
    db = open_database("test.db");
    sqlite3_busy_handler(db, retry, NULL);
    run("PRAGMA synchronous = OFF; PRAGMA journal_mode = %s; PRAGMA cache_size = 20", mode);
}

/* Leaves the file closed: SQLite's locks do not survive a fork. */
static void make_file(const char *mode) {
    start_afresh();
    run("PRAGMA page_size = 1024; PRAGMA journal_mode = %s", context = mode);
    make_table("keys", "INTEGER", 2000, "i * 2", "zeroblob(40)");
    make_table("probes", "INTEGER", 2000, "i", "zeroblob(150)");
    run("CREATE VIRTUAL TABLE m USING gpumap(k, content=keys);"
        "CREATE VIRTUAL TABLE s USING gpumap(k INTEGER); INSERT INTO s SELECT k FROM keys");
    close_database();
}

/* Keeps `s` and `keys` alike. */
static void write_once(void) {
    int first = (int)below(1900) + 1, key = (int)below(1000) * 2 + 1;
    run("BEGIN IMMEDIATE;"
        "UPDATE probes SET k = (k * 7 + 1) %% 4000, v = zeroblob(%d) WHERE rowid BETWEEN %d AND %d;"
        "DELETE FROM keys WHERE k BETWEEN %d AND %d + 3; INSERT INTO keys VALUES (%d, 0);"
        "DELETE FROM s WHERE k BETWEEN %d AND %d + 3; INSERT INTO s VALUES (%d); COMMIT",
        (int)below(300), first, first + 100, key, key, key, key, key, key);
}

/* One statement, and so one snapshot, whose first read of the file is gpumap's. */
static void check_snapshot(void) {
    gives("1",
          "SELECT sum(key * probe_rowid) = "
          "(SELECT sum(k * rowid) FROM probes WHERE k IN (SELECT k FROM keys)) "
          "FROM gpumap_semi(%Q, 'probes', 'k')",
          below(2) ? "m" : "s");
}

TEST(a_reader_against_a_writer) {
    static const char *const chores[] = {"PRAGMA wal_checkpoint", "PRAGMA wal_checkpoint(RESTART)",
                                         "PRAGMA wal_checkpoint(TRUNCATE)", "VACUUM"};
    EACH (mode, modes) {
        make_file(*mode);
        pid_t writer = fork_child();
        open_in(*mode);
        if (!writer) {
            run("SELECT gpumap_config('device', 'cpu')");
            for (int i = 0; i < scaled(100); i++, forget_text()) {
                write_once();
                run("%s", below(5) ? "" : PICK(chores));
                usleep(below(2000));
            }
            _exit(0);
        }
        int status;
        do {
            check_snapshot();
            gives("1", "SELECT gpumap_equal('m', 's', 'k')");
            run("BEGIN");
            agree("SELECT gpumap_count('m', 'probes', 'k')",
                  "SELECT count(*) FROM probes WHERE k IN (SELECT k FROM keys)");
            check_snapshot();
            run("COMMIT");
            usleep(below(1000));
        } while (!waitpid(writer, &status, WNOHANG));
        assert_int_equal(status, 0);
    }
}

static ssize_t (*real_write)(int, const void *, size_t, off_t);
static int writes_left;

static ssize_t write_or_die(int file, const void *bytes, size_t size, off_t offset) {
    if (!writes_left--)
        (void)raise(SIGKILL);
    return real_write(file, bytes, size, offset);
}

static void die_at_write(int count) {
    sqlite3_vfs *vfs = sqlite3_vfs_find("unix");
    const char *name = vfs->xGetSystemCall(vfs, "pwrite64") ? "pwrite64" : "pwrite";
    real_write = (__typeof__(real_write))vfs->xGetSystemCall(vfs, name);
    vfs->xSetSystemCall(vfs, name, (sqlite3_syscall_ptr)write_or_die);
    writes_left = count;
}

/* The reader has its maps built when it meets the hot journal or the torn WAL. */
TEST(a_writer_killed_as_it_commits) {
    static const char *const durable[] = {"DELETE", "PERSIST", "WAL"};
    EACH (mode, durable) {
        make_file(*mode);
        for (int round = 0; round < scaled(12); round++) {
            int start[2];
            assert_int_equal(pipe(start), 0);
            seed_round(round);
            pid_t writer = fork_child();
            if (!writer) {
                assert_int_equal(read(start[0], &round, 1), 1);
                open_in(*mode);
                run("SELECT gpumap_config('device', 'cpu')");
                for (die_at_write((int)below(300));;)
                    write_once();
            }
            open_in(*mode);
            run("SELECT gpumap_load('m'), gpumap_load('s')");
            assert_int_equal(write(start[1], "", 1), 1);
            assert_int_equal(wait_for(writer), SIGKILL);
            check_snapshot();
            gives("1 'ok'", "SELECT gpumap_equal('s', 'm', 'k'); PRAGMA quick_check");
            close_database();
            close(start[0]);
            close(start[1]);
        }
    }
}

TEST(a_forked_child_opens_its_own_connection) {
    make_file("DELETE");
    open_in("DELETE");
    run("SELECT gpumap_config('threads', 4)");
    check_snapshot();
    pid_t child = fork_child();
    if (!child) {
        open_in("DELETE");
        if (on_gpu())
            refuses("fork", "SELECT gpumap_count('m', 'probes', 'k')");
        run("SELECT gpumap_config('device', 'auto')");
        gives("1000", "SELECT gpumap_count('m', 'probes', 'k')");
        assert_string_equal(stat_of("m", "device"), "'cpu'");
        close_database();
        _exit(0);
    }
    assert_int_equal(wait_for(child), 0);
    check_snapshot();
}

SUITE(CASE(a_reader_against_a_writer), CASE(a_writer_killed_as_it_commits),
      CASE(a_forked_child_opens_its_own_connection))
