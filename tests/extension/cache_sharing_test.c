/* What connections, threads and statements share, and what stays each one's own. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "cache/scene.h"

static const char *const modes[] = {"DELETE", "WAL"};

TEST(many_connections_build_once) {
    EACH (mode, modes) {
        make_scene(context = *mode);
        for (int i = 0; i < 6; i++) {
            db = another("test.db");
            check_both();
            assert_int_equal(builds(), !i);
        }
        assert_int_equal(cached("kind = 'map'"), 1);
        assert_int_equal(cached("owners = 6 AND name = 'keys' AND columns = 'k' AND rows = 2000"),
                         1);
        run("SELECT gpumap_unload('m')");
        assert_int_equal(cached("owners = 5"), 1);
    }
}

TEST(a_table_and_a_plain_statement_either_way_round) {
    for (int table_first = 0; table_first < 2; table_first++) {
        make_scene("DELETE");
        if (table_first)
            check_map();
        db = another("test.db");
        check_plain(MEMBERS);
        check_map();
        assert_int_equal(builds(), 0);
        assert_int_equal(cached("kind = 'map'"), 1);
    }
}

static int hide_keys(void *unused, int action, const char *table, const char *column,
                     const char *schema, const char *trigger) {
    (void)unused, (void)schema, (void)trigger;
    return action == SQLITE_READ && !strcmp(table, "keys") && !strcmp(column, "k") ? SQLITE_IGNORE
                                                                                   : SQLITE_OK;
}

TEST(an_authorizer_is_its_connections_own) {
    for (int first = 0; first < 2; first++) {
        make_scene("WAL");
        sqlite3 *both[] = {db, another("test.db")};
        sqlite3_set_authorizer(both[1], hide_keys, NULL);
        for (int i = first; i < first + 6; i++) {
            db = both[i % 2];
            agree(rewritten(MEMBERS), MEMBERS);
            gives(i % 2 ? "0" : "2000", "SELECT gpumap_count('m', 'probes', 'k')");
        }
    }
}

static int all_are_equal(void *unused, int size, const void *a, int other_size, const void *b) {
    (void)unused, (void)size, (void)a, (void)other_size, (void)b;
    return 0;
}

TEST(a_replaced_collation_is_its_connections_own) {
    static const char sql[] = "SELECT count(*) FROM b WHERE k IN (SELECT k FROM a)";
    make_scene("WAL");
    make_table("a", "TEXT COLLATE NOCASE", 50, "'key' || i", "i");
    make_table("b", "TEXT COLLATE NOCASE", 90, "'KEY' || i", "i");
    sqlite3 *both[] = {db, another("test.db")};
    sqlite3_create_collation(both[1], "NOCASE", SQLITE_UTF8, NULL, all_are_equal);
    for (int i = 0; i < 6; i++) {
        db = both[i % 2];
        gives(i % 2 ? "90" : "50", "%s", rewritten(sql));
    }
}

TEST(uncommitted_rows_leave_the_map_to_the_others) {
    EACH (mode, modes) {
        make_scene(context = *mode);
        sqlite3 *writer = db, *reader = db = another("test.db");
        check_both();
        db = writer;
        run("BEGIN; " CHANGE_KEYS "; INSERT INTO keys VALUES (1, 1)");
        check_both();
        db = reader;
        check_both();
        run_on(writer, "ROLLBACK");
        check_both();
        assert_int_equal(builds(), 1);
        db = writer;
        check_both();
    }
}

TEST(a_stored_table_is_shared_until_it_is_written) {
    static const char count[] = "SELECT gpumap_count('s', 'probes', 'k')";
    EACH (mode, modes) {
        make_scene(context = *mode);
        run("CREATE VIRTUAL TABLE s USING gpumap(k INTEGER); INSERT INTO s SELECT k FROM keys");
        settle("test.db");
        sqlite3 *writer = db = another("test.db"), *reader = another("test.db");
        gives("2000", count);
        db = reader;
        gives("2000", count);
        assert_string_equal(stat_of("s", "builds"), "0");
        db = writer;
        gives("1996", "BEGIN; DELETE FROM s WHERE k <= 10; INSERT INTO s VALUES (1); %s", count);
        db = reader;
        gives("2000", count);
        run_on(writer, "COMMIT");
        gives("1996", count);
        db = another("test.db");
        gives("1996", count);
    }
}

TEST(what_is_read_through_sql_is_not_shared) {
    make_scene("DELETE");
    run("CREATE TEMP TABLE t AS SELECT * FROM keys");
    check_plain("SELECT sum(v) FROM probes WHERE k IN (SELECT k FROM t)");
    check_plain("SELECT sum(v) FROM probes WHERE k IN (SELECT max(k) FROM keys GROUP BY k % 9)");
    assert_int_equal(cached("kind = 'map'"), 0);
}

/* ---- A build that is held up, in its first read of many pages ---- */

static _Atomic bool is_held, may_go_on;
static _Atomic int builds_by_threads;

static void hold_first_large_read(size_t bytes) {
    if (bytes > 4096 && !atomic_exchange(&is_held, true))
        while (!may_go_on)
            usleep(200);
}

static void *load_map(void *connection) {
    db = connection;
    gives("2000", "SELECT gpumap_load('m')");
    builds_by_threads += (int)builds();
    forget_text();
    return NULL;
}

static pthread_t start_loading(const char *name) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, load_map, another(name)), 0);
    return thread;
}

static pthread_t start_held_build(void) {
    make_scene("DELETE");
    is_held = may_go_on = false;
    builds_by_threads = 0;
    before_reads(hold_first_large_read);
    pthread_t builder = start_loading("test.db");
    while (!is_held && !builds_by_threads)
        usleep(200);
    assert_true(is_held);
    return builder;
}

TEST(threads_that_ask_together_build_once) {
    pthread_t threads[5] = {start_held_build()};
    for (size_t i = 1; i < COUNT(threads); i++)
        threads[i] = start_loading("test.db");
    usleep(30000); /* so that they are likely to be waiting, though the result is the same */
    may_go_on = true;
    EACH (thread, threads)
        pthread_join(*thread, NULL);
    assert_int_equal(builds_by_threads, 1);
}

static void *interrupt_soon(void *connection) {
    while (!may_go_on) {
        usleep(50000);
        sqlite3_interrupt(connection);
    }
    return NULL;
}

TEST(a_waiter_can_be_interrupted) {
    const char *result;
    pthread_t builder = start_held_build(), interrupter;
    assert_int_equal(pthread_create(&interrupter, NULL, interrupt_soon, db), 0);
    int code = attempt("SELECT gpumap_load('m')", &result);
    may_go_on = true;
    pthread_join(interrupter, NULL);
    pthread_join(builder, NULL);
    assert_int_equal(code, SQLITE_INTERRUPT);
    check_map();
    assert_int_equal(builds(), 0);
}

/* The builder might be in a callback that waits for this very thread. */
TEST(a_waiter_gives_up_and_builds_for_itself) {
    pthread_t builder = start_held_build();
    check_map();
    int64_t own_builds = builds();
    may_go_on = true;
    pthread_join(builder, NULL);
    assert_int_equal(own_builds + builds_by_threads, 2);
    check_both();
    assert_int_equal(cached("kind = 'map'"), 1);
}

/* The child has the builder's turn in its memory, but not the builder. */
TEST(a_fork_while_another_thread_builds) {
    pthread_t builder = start_held_build();
    pid_t child = fork_child();
    if (!child) {
        db = open_rewriting("test.db");
        run("SELECT gpumap_config('threads', 1)");
        check_both();
        _exit(builds() != 1);
    }
    may_go_on = true;
    pthread_join(builder, NULL);
    expect_success_of(child);
    check_both();
    assert_int_equal(builds(), 0);
}

SUITE(CACHE_CASE(many_connections_build_once),
      CACHE_CASE(a_table_and_a_plain_statement_either_way_round),
      CACHE_CASE(an_authorizer_is_its_connections_own),
      CACHE_CASE(a_replaced_collation_is_its_connections_own),
      CACHE_CASE(uncommitted_rows_leave_the_map_to_the_others),
      CACHE_CASE(a_stored_table_is_shared_until_it_is_written),
      CACHE_CASE(what_is_read_through_sql_is_not_shared),
      CACHE_CASE(threads_that_ask_together_build_once), CACHE_CASE(a_waiter_can_be_interrupted),
      CACHE_CASE(a_waiter_gives_up_and_builds_for_itself),
      CACHE_CASE(a_fork_while_another_thread_builds))
