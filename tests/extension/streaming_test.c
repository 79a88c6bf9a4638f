/* SELECTs that SQLite gives a row at a time are answered whole where no write can come unannounced,
 * and show a write between two rows just as SQLite's own do. */
#include "gpumap.h"

#include "gpu/choice.h"
#include "support.h"

#define COUNTS "SELECT name, (SELECT count(*) FROM posts p WHERE p.user = u.id) FROM users u"
#define SUMS                                                                                       \
    "SELECT u.id, sum(price) FROM users u CROSS JOIN posts p ON p.user = u.id GROUP BY u.id"

static const char *const selects[] = {
    COUNTS,
    SUMS,
    "SELECT p.id, name FROM posts p CROSS JOIN users u ON u.id = p.user WHERE likes > 2",
    "SELECT user, count(*) FROM posts GROUP BY user",
    "SELECT DISTINCT user FROM posts",
    "SELECT id FROM posts WHERE date(day, '+1 day') > '2024-01-09'",
    COUNTS " WHERE id + 2460000 < julianday('now')",
};

static void make_tables(void) {
    run("PRAGMA synchronous = OFF; CREATE TABLE users(id INTEGER PRIMARY KEY, name TEXT);"
        "CREATE TABLE posts(id INTEGER PRIMARY KEY, user INT, likes INT, price REAL, day TEXT);"
        "CREATE INDEX by_user ON posts(user); INSERT INTO users SELECT i, 'u' || i FROM %s;"
        "INSERT INTO posts SELECT i, 1 + i %% 12, i %% 7, i / 4.0, printf('2024-01-%%02d', 1 + i "
        "%% 28) FROM %s; SELECT gpumap_config('rewrite', 'always')",
        series(12), series(60));
}

static void reopen_read_only(void) {
    reopen("file:test.db?mode=ro");
    run("SELECT gpumap_config('rewrite', 'always')");
}

static int streamed_rows_begun, ways_given;

/* It announces, as a driver that has promised to must. */
static int watch_statement(unsigned event, void *announces, void *statement, void *unused) {
    (void)event, (void)unused;
    const char *sql = sqlite3_sql(statement);
    streamed_rows_begun += strstr(sql, "/* streamed */") != NULL;
    ways_given += strstr(sql, "/* left to SQLite */") != NULL;
    if (announces && !strstr(sql, "gpumap"))
        sqlite3_exec(db, "SELECT gpumap_announce()", NULL, NULL, NULL);
    return 0;
}

static void watch_statements(bool announces) {
    streamed_rows_begun = ways_given = 0;
    sqlite3_trace_v2(db, SQLITE_TRACE_STMT, watch_statement, announces ? db : NULL);
}

static uint64_t choose_first_rows(const char *name, uint64_t by_cost, uint64_t most) {
    return strcmp(name, "SQLite for the first rows") ? by_cost : most;
}

/* Its rows and any error, with `between` run after so many. */
static const char *rows_with(const char *sql, int after, const char *between) {
    sqlite3_stmt *statement = prepare("%s", sql);
    sqlite3_str *out = sqlite3_str_new(NULL);
    int code;
    for (int row = 1; (code = sqlite3_step(statement)) == SQLITE_ROW; row++) {
        for (int i = 0; i < sqlite3_column_count(statement); i++) {
            show_value(out, statement, i);
            sqlite3_str_appendchar(out, 1, ' ');
        }
        if (row == after)
            run("%s", between);
    }
    sqlite3_str_appendall(out, code == SQLITE_DONE ? "" : sqlite3_errmsg(db));
    sqlite3_finalize(statement);
    return keep(out);
}

static const char *streamed(const char *sql) {
    const char *text = rewritten(sql);
    context = sql;
    if (!strstr(text, ", streamed:"))
        fail_msg("%s", rows("SELECT detail FROM gpumap_explain(%Q)", sql));
    return text;
}

/* In a transaction that has written, and is rolled back. */
static const char *rows_in_transaction(const char *sql, int after, const char *between) {
    run("BEGIN; SAVEPOINT earlier; UPDATE posts SET likes = 6, user = 9 WHERE id %% 9 = 0");
    const char *got = rows_with(sql, after, between);
    if (!sqlite3_get_autocommit(db))
        run("ROLLBACK");
    return got;
}

static void compare_with_writes(void) {
    static const char *const writes[] = {
        "DELETE FROM posts WHERE id % 3 = 0",
        "UPDATE posts SET user = 11, likes = 5; INSERT INTO users VALUES (13, 'new')",
        "DELETE FROM users WHERE id % 2",
        "ROLLBACK TO earlier",
        "ROLLBACK",
        "CREATE TEMP TABLE users(id, name); INSERT INTO users VALUES (1, 'hides')",
    };
    EACH (sql, selects) {
        const char *ours = streamed(*sql);
        EACH (write, writes)
            for (int after = 1; after < 6; after += 3)
                expect_text(rows_in_transaction(ours, after, *write),
                            rows_in_transaction(*sql, after, *write), *write);
    }
}

TEST(announced_writes_show_as_in_sqlite) {
    make_tables();
    run("SELECT gpumap_promise('announcements')");
    watch_statements(true);
    compare_with_writes();
}

TEST(traced_writes_show_as_in_sqlite_after_its_first_rows) {
    make_tables();
    run("SELECT gpumap_promise('the trace')");
    gm_overrule = choose_first_rows;
    compare_with_writes();
}

TEST(reads_between_rows_leave_them_with_gpumap) {
    make_tables();
    run("SELECT gpumap_promise('announcements')");
    EACH (sql, selects) {
        const char *ours = streamed(*sql), *read = "SELECT max(likes) FROM posts; PRAGMA page_size";
        const char *expected = rows_in_transaction(*sql, 0, NULL);
        watch_statements(true);
        expect_text(rows_in_transaction(ours, 2, read), expected, *sql);
        assert_int_equal(streamed_rows_begun + ways_given, 0);
    }
}

TEST(a_write_that_is_not_announced_is_an_error) {
    make_tables();
    run("SELECT gpumap_promise('announcements')");
    assert_non_null(strstr(rows_with(streamed(COUNTS), 1, "DELETE FROM posts"), "not told first"));
    refuses("promise", "SELECT gpumap_promise('anything')");
}

TEST(with_no_promise_sqlite_gives_the_rows) {
    make_tables();
    assert_null(strstr(rewritten(COUNTS), "gpumap_answer_"));
    run("SELECT gpumap_promise('no writes')");
    const char *ours = streamed(COUNTS), *write = "DELETE FROM posts";
    run("SELECT gpumap_promise('nothing')");
    expect_text(rows_in_transaction(ours, 1, write), rows_in_transaction(COUNTS, 1, write), ours);
}

TEST(a_read_only_file_needs_no_promise) {
    make_tables();
    reopen_read_only();
    EACH (sql, selects) {
        const char *ours = streamed(*sql);
        watch_statements(false);
        agree(ours, *sql);
        assert_int_equal(ways_given, 0);
    }
}

static const char *rows_undoing(const char *sql, const char *between) {
    run("BEGIN");
    const char *got = rows_with(sql, 3, between);
    run("ROLLBACK");
    return got;
}

TEST(a_writable_table_may_come_to_hide_a_read_only_one) {
    make_tables();
    reopen_read_only();
    const char *sql =
        "SELECT name, count(*) FROM users u CROSS JOIN posts ON user = u.id GROUP BY u.id";
    const char *ours = streamed(sql), *write = "DELETE FROM users WHERE id > 3";
    const char *hide = "CREATE TEMP TABLE users(id INTEGER PRIMARY KEY, name TEXT);"
                       "INSERT INTO users SELECT id, 'hides' FROM main.users";
    const char *expected = rows_with(sql, 0, NULL);
    gm_overrule = choose_first_rows;
    expect_text(rows_with(ours, 1, hide), expected, ours);
    gm_overrule = NULL;
    expect_text(rows_undoing(ours, write), rows_undoing(sql, write), ours);
}

TEST(sqlite_gives_the_first_rows_on_default_settings) {
    run("CREATE TABLE users(id INTEGER PRIMARY KEY, name TEXT); CREATE TABLE posts(user INT, n "
        "INT);"
        "CREATE INDEX by_user ON posts(user); INSERT INTO users SELECT i, i FROM %s;"
        "INSERT INTO posts SELECT i / 6, i + 1 FROM %s",
        series(10000), series(60000));
    reopen("file:test.db?mode=ro");
    const char *sql = "SELECT name, (SELECT max(n) FROM posts WHERE user = u.id) FROM "
                      "users u";
    sqlite3_stmt *statement = prepare("%s", streamed(sql));
    watch_statements(false);
    assert_int_equal(sqlite3_step(statement), SQLITE_ROW);
    assert_int_equal(sqlite3_column_int(statement, 1), 12);
    assert_int_equal(streamed_rows_begun, 1);
    for (int id = 2; id < 10000; id++) {
        assert_int_equal(sqlite3_step(statement), SQLITE_ROW);
        assert_int_equal(sqlite3_column_int(statement, 1), 6 * id + 6);
    }
    assert_int_equal(ways_given, 0);
    sqlite3_finalize(statement);
}

/* Ten tenths come to 1 only if they are added exactly. */
TEST(sqlite_catches_up_to_the_same_row_whatever_its_sums) {
    const char *sql = SUMS " HAVING sum(price) >= 1", *write = "DELETE FROM users WHERE id = 9";
    make_tables();
    run("DELETE FROM posts; INSERT INTO posts(user, price) SELECT 1 + i %% 12, iif(i %% 12, 1, 0.1)"
        " FROM %s;"
        "SELECT gpumap_promise('the trace')",
        series(120));
    expect_text(rows_undoing(streamed(sql), write), rows_undoing(sql, write), sql);
}

TEST(sqlite_keeps_the_rows_if_its_first_ones_meet_an_unannounced_write) {
    const char *write = "DELETE FROM posts WHERE id > 9";
    make_tables();
    run("SELECT gpumap_promise('announcements')");
    gm_overrule = choose_first_rows;
    expect_text(rows_in_transaction(streamed(COUNTS), 1, write),
                rows_in_transaction(COUNTS, 1, write), write);
}

static int interrupt_streamed_rows(void *unused) {
    (void)unused;
    return streamed_rows_begun;
}

TEST(an_interrupt_while_sqlite_catches_up_comes_with_the_next_row) {
    make_tables();
    run("SELECT gpumap_promise('announcements')");
    sqlite3_stmt *select = prepare("%s", streamed(COUNTS));
    assert_int_equal(sqlite3_step(select), SQLITE_ROW);
    watch_statements(true);
    sqlite3_progress_handler(db, 1, interrupt_streamed_rows, NULL);
    sqlite3_exec(db, "DELETE FROM posts WHERE id = 1", NULL, NULL, NULL);
    sqlite3_progress_handler(db, 0, NULL, NULL);
    assert_int_equal(sqlite3_step(select), SQLITE_INTERRUPT);
    sqlite3_finalize(select);
}

/* SQLite's statement would have a 'now' of its own, so it gives all the rows or none. */
TEST(an_input_with_a_date_function) {
    static const char *const promises[] = {"no writes", "announcements"};
    const char *sql =
        "SELECT name, column1 FROM (VALUES (date(lower('2024-01-01'))), (7)) CROSS JOIN users";
    make_tables();
    EACH (promise, promises)
        for (int first = 0; first < 2; first++) {
            run("SELECT gpumap_promise(%Q)", *promise);
            gm_overrule = first ? choose_first_rows : NULL;
            agree(streamed(sql), sql);
        }
}

static int promise_again(unsigned event, void *unused, void *statement, void *sql) {
    (void)event, (void)unused, (void)sql;
    if (strstr(sqlite3_sql(statement), "SELECT * FROM json_each"))
        sqlite3_exec(db, "SELECT gpumap_promise('announcements')", NULL, NULL, NULL);
    return 0;
}

TEST(a_new_promise_while_the_rows_are_being_found) {
    const char *sql = "SELECT name, value FROM json_each('[1, 2]') CROSS JOIN users";
    make_tables();
    run("SELECT gpumap_promise('announcements')");
    sqlite3_trace_v2(db, SQLITE_TRACE_STMT, promise_again, NULL);
    agree(streamed(sql), sql);
}

SUITE(CASE(announced_writes_show_as_in_sqlite),
      CASE(traced_writes_show_as_in_sqlite_after_its_first_rows),
      CASE(reads_between_rows_leave_them_with_gpumap),
      CASE(a_write_that_is_not_announced_is_an_error), CASE(with_no_promise_sqlite_gives_the_rows),
      CASE(a_read_only_file_needs_no_promise),
      CASE(a_writable_table_may_come_to_hide_a_read_only_one),
      CASE(sqlite_gives_the_first_rows_on_default_settings),
      CASE(sqlite_catches_up_to_the_same_row_whatever_its_sums),
      CASE(sqlite_keeps_the_rows_if_its_first_ones_meet_an_unannounced_write),
      CASE(an_interrupt_while_sqlite_catches_up_comes_with_the_next_row),
      CASE(an_input_with_a_date_function), CASE(a_new_promise_while_the_rows_are_being_found))
