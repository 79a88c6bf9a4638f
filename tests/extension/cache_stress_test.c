/* Threads and processes do all that can be done to a file, while readers that share the cache
 * compare gpumap with plain SQL inside one transaction. `make test-tsan` runs this. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cache/scene.h"

enum { READERS = 3 };

typedef struct storm {
    const char *journal_mode;
    bool evicts, has_writing_process, has_reading_process;
} storm;

/* In memory that the processes share. */
static struct progress {
    _Atomic int checks, writers, writes_under_way, reuses, resident_reads;
} * progress;
static storm now;
static int first_seed;

static const char *const questions[] = {
    MEMBERS,
    "SELECT count(*), sum(v) FROM keys WHERE k NOT IN (SELECT k FROM probes WHERE v > 300)",
    "SELECT v % 5, count(*), sum(k) FROM probes WHERE k IN (SELECT k FROM keys WHERE v < 900)"
    " GROUP BY 1",
    "SELECT sum(k * rowid) FROM probes WHERE (k, v) IN (SELECT k, v FROM keys)",
    "SELECT sum(v) FROM probes WHERE k IN"
    " (SELECT k FROM keys WHERE v IN (SELECT k FROM probes WHERE v < 700))",
};

static void restore_from(sqlite3 *from, sqlite3 *to) {
    sqlite3_backup *backup = sqlite3_backup_init(to, "main", from, "main");
    assert_non_null(backup);
    int code;
    while ((code = sqlite3_backup_step(backup, -1)) == SQLITE_BUSY)
        usleep(200);
    assert_int_equal(code, SQLITE_DONE);
    assert_int_equal(sqlite3_backup_finish(backup), SQLITE_OK);
}

static const char *some_write(void) {
    const char *table = below(2) ? "keys" : "probes";
    int row = 1 + (int)below(KEYS), key = (int)below(KEYS * 2ULL);
    switch (below(12)) {
    case 0:
        return text("UPDATE %s SET k = %d WHERE rowid = %d", table, key, row);
    case 1:
        return text("DELETE FROM %s WHERE rowid BETWEEN %d AND %d + 5", table, row, row);
    case 2:
        return text("UPDATE %s SET k = %d WHERE rowid = (SELECT max(rowid) FROM %s)", table, key,
                    table);
    case 3:
        return text("DELETE FROM %s WHERE rowid = (SELECT max(rowid) FROM %s)", table, table);
    case 4:
    case 5:
    case 6:
        return text("INSERT INTO %s SELECT %d + i, i FROM %s", table, key,
                    series(1 + (int)below(below(4) ? 5 : 150)));
    case 7:
        return below(2) ? "CREATE INDEX IF NOT EXISTS narrow ON keys(k)"
                        : "DROP INDEX IF EXISTS narrow";
    case 8:
        return "DROP TABLE other; CREATE TABLE other(x)";
    default:
        return text("INSERT INTO other VALUES (zeroblob(%d))", key);
    }
}

static void write_once(sqlite3 *saved) {
    static const char *const checkpoints[] = {"PASSIVE", "FULL", "RESTART", "TRUNCATE"};
    const char *result;
    uint64_t choice = below(30);
    if (choice < 6) {
        /* Readers that overlap could keep it waiting for ever. */
        sqlite3_busy_timeout(db, 30);
        int code = attempt(text("PRAGMA wal_checkpoint(%s)", PICK(checkpoints)), &result);
        wait_for_locks(db);
        assert_true(code == SQLITE_OK || code == SQLITE_BUSY);
    } else if (choice == 6) {
        run("VACUUM");
    } else if (choice == 7) {
        restore_from(saved, db);
    } else {
        run("BEGIN IMMEDIATE");
        if (!below(4))
            check_plain(PICK(questions));
        run("%s", context = some_write());
        if (!below(6))
            check_plain(PICK(questions));
        run(below(8) ? "COMMIT" : "ROLLBACK");
        if (!below(3)) {
            run("BEGIN");
            check_plain(PICK(questions));
            run("COMMIT");
        }
    }
}

static void *write_all(void *seed) {
    seed_round(first_seed + *(int *)seed);
    db = open_rewriting("storm.db");
    /* With a mutex of its own, copying both ways would look like a deadlock to ThreadSanitizer. */
    sqlite3 *saved;
    assert_int_equal(
        sqlite3_open_v2(":memory:", &saved, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL),
        SQLITE_OK);
    run_on(saved, "PRAGMA page_size = 1024");
    restore_from(db, saved);
    for (int i = 0; i < scaled(on_gpu() ? 12 : 30); i++, forget_text()) {
        /* Readers must get their turns, and sometimes several. */
        for (int until = progress->checks + (int)below(6); progress->checks < until;)
            usleep(200);
        progress->writes_under_way++;
        write_once(saved);
        progress->writes_under_way--;
    }
    assert_int_equal(sqlite3_close(saved), SQLITE_OK);
    close_database();
    progress->writers--;
    return NULL;
}

static void check_once(void) {
    /* A stronger order would hide races from ThreadSanitizer. */
    atomic_fetch_add_explicit(&progress->checks, 1, memory_order_relaxed);
    if (now.evicts)
        run("SELECT gpumap_config('cache_limit', 0), gpumap_config('cache_limit', %d)",
            below(2) ? 1 << 30 : (int)below(200000));
    if (below(3)) {
        check_plain(PICK(questions));
        return;
    }
    int64_t before = number("SELECT coalesce(sum(builds), 0) FROM gpumap_stats");
    check_map();
    progress->reuses += builds() == before;
}

static void *read_all(void *seed) {
    seed_round(first_seed + *(int *)seed);
    db = open_rewriting("storm.db");
    do {
        /* The snapshot begins either here or in gpumap's first read. */
        run(below(2) ? "BEGIN" : "BEGIN; SELECT count(*) FROM other");
        for (int i = (int)below(3); i >= 0; i--)
            check_once();
        run("COMMIT");
        if (!below(8))
            progress->resident_reads += cached("kind = 'column' AND uses > 0") > 0;
        if (!below(20)) {
            close_database();
            db = open_rewriting("storm.db");
        }
        forget_text();
        /* With a rollback journal, a writer needs a moment with no reader. The threads of a process
         * share one lock, and could otherwise keep it for ever. */
        do
            usleep(below(500));
        while (strcmp(now.journal_mode, "WAL") != 0 && progress->writes_under_way && below(1000));
    } while (progress->writers);
    close_database();
    return NULL;
}

static pid_t start_process(void *(*work)(void *), int seed) {
    pid_t child = fork_child();
    if (!child) {
        work(&seed);
        _exit(0);
    }
    return child;
}

static void check_quietly(void) {
    sqlite3 *keeper = db;
    db = open_rewriting("storm.db");
    settle("storm.db");
    EACH (question, questions)
        check_plain(*question);
    close_database();
    db = keeper;
}

/* The file is closed at each fork, as SQLite's locks do not survive one. The cache does, with the
 * maps of the file that this one has replaced. */
static void run_round(int round) {
    int seeds[READERS + 1];
    pthread_t threads[READERS + 1];
    seed_round(first_seed = round * 10);
    run("UPDATE keys SET k = k + 1 WHERE rowid = %d; PRAGMA wal_checkpoint(TRUNCATE)", round + 1);
    bool renames = below(2);
    copy_file("test.db", renames ? "next.db" : "storm.db");
    if (renames)
        assert_int_equal(rename("next.db", "storm.db"), 0);
    if (below(2))
        check_quietly();
    progress->writers = 1 + now.has_writing_process;
    pid_t writer = now.has_writing_process ? start_process(write_all, 8) : 0;
    pid_t reader = now.has_reading_process ? start_process(read_all, 9) : 0;
    /* cmocka cannot jump out of another thread, so a failure there aborts. */
    setenv("CMOCKA_TEST_ABORT", "1", true);
    for (int i = 0; i <= READERS; i++) {
        seeds[i] = i;
        assert_int_equal(pthread_create(&threads[i], NULL, i ? read_all : write_all, &seeds[i]), 0);
    }
    /* If the writer has failed, the readers must still stop. */
    int status = 0;
    if (writer && (waitpid(writer, &status, 0) != writer || status))
        abort();
    EACH (thread, threads)
        pthread_join(*thread, NULL);
    unsetenv("CMOCKA_TEST_ABORT");
    if (reader)
        expect_success_of(reader);
    check_quietly();
}

static void run_storm(storm chosen) {
    now = chosen;
    progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(progress != MAP_FAILED);
    make_scene(now.journal_mode);
    /* Whether a round reuses anything depends on how its threads meet, so more may be needed. */
    for (int round = 0;
         round < 2 || !progress->reuses || (!progress->resident_reads && !now.evicts); round++) {
        assert_in_range(round, 0, 20);
        run_round(round);
    }
    munmap(progress, sizeof *progress);
}

TEST(threads_under_wal) {
    run_storm((storm){"WAL"});
}

TEST(threads_and_processes_under_wal) {
    run_storm((storm){"WAL", .has_writing_process = true, .has_reading_process = true});
}

TEST(threads_and_a_process_with_a_rollback_journal) {
    run_storm((storm){"DELETE", .has_writing_process = true});
}

TEST(with_eviction_at_every_step) {
    run_storm((storm){"WAL", .evicts = true});
}

SUITE(CACHE_CASE(threads_under_wal), CACHE_CASE(threads_and_processes_under_wal),
      CACHE_CASE(threads_and_a_process_with_a_rollback_journal),
      CACHE_CASE(with_eviction_at_every_step))
