/* The map of a simple view is kept between statements, until anything changes the view's rows. */
#include "support.h"

/* Makes `m` over the view w, which filters t through the view `early`. */
static void make_map(const char *condition) {
    make_table("probes", "INTEGER", 300, "i", "i");
    run("CREATE TABLE t(k INTEGER, v INTEGER, f INTEGER, name TEXT);"
        "INSERT INTO t SELECT i * 2, i, i %% 10, iif(i %% 2, 'n', 'N') || (i %% 3) FROM %s;"
        "CREATE VIEW early AS SELECT * FROM t WHERE v < 140;"
        "CREATE VIEW w AS SELECT k, v FROM early WHERE %s;"
        "CREATE VIRTUAL TABLE m USING gpumap(k, v, content=w);"
        "CREATE VIRTUAL TABLE of_probes USING gpumap(k, v, content=probes);"
        "SELECT gpumap_load('m'), gpumap_load('of_probes')",
        series(200), condition);
}

static void expect_stat(const char *column, const char *expected) {
    expect_text(stat_of("m", column), expected, text("%s: %s", column, stat_of("m", "last_note")));
}

/* Checks the view as the content and as a probe, and leaves its map built. */
static void check_view(void) {
    agree("SELECT sum(gpumap_contains('m', k)) FROM probes",
          "SELECT count(*) FROM probes WHERE k IN (SELECT k FROM w)");
    check_bulk("m", numbered("w"), "probes");
    check_query("m", "w", "SELECT k, v FROM @ ORDER BY k, v");
    check_probe("of_probes", "probes", "'w', 'k'", numbered("w"));
    agree("SELECT gpumap_load('m')", "SELECT count(DISTINCT k) FROM w");
}

TEST(a_map_is_kept_until_its_table_changes) {
    static const char *const harmless[] = {
        "SELECT * FROM m ORDER BY k",
        "BEGIN; SELECT count(*) FROM w; COMMIT",
        "CREATE TEMP TABLE scratch AS SELECT * FROM gpumap_find('m', 'probes', 'k')",
        "ATTACH 'other.db' AS other; CREATE TABLE other.unrelated AS SELECT 1; DETACH other",
        "BEGIN; INSERT INTO probes VALUES (4, 4)",
        "ROLLBACK",
    };
    make_map("f < abs(-5) AND name LIKE 'n%'");
    expect_stat("last_reader", "'pages'");
    EACH (step, harmless) {
        run("%s", context = *step);
        check_view();
        expect_stat("builds", "1");
    }
    run(context = "UPDATE t SET f = 9 WHERE v = 1");
    check_view();
    expect_stat("builds", "2");
}

TEST(a_temp_view_follows_the_file_of_its_table) {
    make_table("probes", "INTEGER", 300, "i", "i");
    run("ATTACH 'other.db' AS other");
    make_table("other.t", "INTEGER", 200, "i", "i");
    run("CREATE TEMP VIEW w AS SELECT * FROM t WHERE v > 50;"
        "CREATE VIRTUAL TABLE temp.m USING gpumap(k, content=w)");
    sqlite3_sleep(30); /* until the file's time can show that it is still the same file */
    gives("150 150", "SELECT gpumap_load('m'); SELECT gpumap_count('m', 'probes', 'k')");
    expect_stat("builds", "1");
    sqlite3 *other = open_database("other.db");
    run_on(other, "UPDATE t SET v = 0 WHERE v > 190");
    assert_int_equal(sqlite3_close(other), SQLITE_OK);
    gives("140", "SELECT gpumap_load('m')");
    /* Each new table comes earlier in the search for the name t. */
    make_table("main.t", "INTEGER", 80, "i", "i");
    gives("30", "SELECT gpumap_load('m')");
    make_table("temp.t", "INTEGER", 60, "i", "i");
    gives("10", "SELECT gpumap_load('m')");
    gives("140", "DROP TABLE temp.t; DROP TABLE main.t; SELECT gpumap_load('m')");
    gives("130", "DROP VIEW w; CREATE TEMP VIEW w AS SELECT * FROM t WHERE v > 60;"
                 "SELECT gpumap_load('m')");
}

TEST(a_view_may_move_to_another_computed_column) {
    run("CREATE TABLE t(a, g AS (a + 100), h AS (a + 200)); INSERT INTO t VALUES (1);"
        "CREATE TEMP VIEW w AS SELECT g AS k FROM t;"
        "CREATE VIRTUAL TABLE temp.m USING gpumap(k, content=w); SELECT gpumap_load('m');"
        "DROP VIEW w; CREATE TEMP VIEW w AS SELECT h AS k FROM t");
    gives("0|1", "SELECT gpumap_count('m', '[101]'), gpumap_count('m', '[201]')");
}

#define REDEFINE(view, select) "DROP VIEW " view "; CREATE VIEW " view " AS SELECT " select ";"

static const char *const changes[] = {
    "INSERT INTO t VALUES (1, 0, 0, 'n')",
    "UPDATE t SET f = 9 - f",
    "UPDATE t SET v = v + 30",
    "DELETE FROM t WHERE k < 50",
    REDEFINE("w", "k, v FROM early WHERE f < 7"),
    REDEFINE("w", "v AS k, k AS v FROM early WHERE f < 7"),
    REDEFINE("early", "* FROM t WHERE v < 100"),
    REDEFINE("early", "* FROM t LIMIT 20"),
    REDEFINE("early", "k, v, v AS f FROM t") REDEFINE("w", "k, v FROM early WHERE f > 99"),
    REDEFINE("early", "* FROM t") REDEFINE("w", "k, v FROM early WHERE f < 5"),
    "DROP TABLE t; CREATE TABLE t(f INTEGER, v INTEGER, k INTEGER);"
    "INSERT INTO t SELECT k % 20, v, k FROM probes",
    "DROP TABLE t; CREATE TABLE t(f TEXT, v INTEGER, k INTEGER);"
    "INSERT INTO t SELECT k % 20, v, k FROM probes",
    "ALTER TABLE t ADD g DEFAULT 1;" REDEFINE("w", "k, v FROM early WHERE g = 1"),
};

TEST(commits_are_seen) {
    static const char *const modes[] = {"DELETE", "WAL"};
    EACH (mode, modes)
        for (int own = 0; own < 2; own++) {
            start_afresh();
            run("PRAGMA journal_mode = %s", *mode);
            make_map("f < 5");
            sqlite3 *other = open_database("test.db");
            sqlite3_stmt *count = prepare("SELECT gpumap_count('m', 'probes', 'k')");
            EACH (change, changes) {
                context = text("%s, %s: %s", *mode, own ? "own" : "other", *change);
                run_on(own ? db : other, *change);
                assert_int_equal(sqlite3_step(count), SQLITE_ROW);
                int counted = sqlite3_column_int(count, 0);
                sqlite3_reset(count);
                gives(text("%d", counted),
                      "SELECT count(*) FROM probes WHERE k IN (SELECT k FROM w)");
                check_view();
            }
            sqlite3_finalize(count);
            assert_int_equal(sqlite3_close(other), SQLITE_OK);
        }
}

/* Each change follows a rollback, so that different schemas get the same version number. */
TEST(uncommitted_changes_are_seen_and_undone) {
    make_map("f < 5");
    EACH (change, changes) {
        run("BEGIN; SAVEPOINT start; %s", context = *change);
        check_view();
        run("ROLLBACK TO start; %s", REDEFINE("w", "k, v FROM early WHERE f < 3"));
        check_view();
        run("ROLLBACK");
        check_view();
    }
}

TEST(a_missing_table_is_an_error) {
    make_map("f < 5");
    run("BEGIN; DROP TABLE t");
    refuses("no such table", "SELECT gpumap_count('m', 'probes', 'k')");
    refuses("no such table", "SELECT gpumap_count('of_probes', 'w', 'k')");
    run("ROLLBACK");
    check_view();
}

/* ---- What the application changes ---- */

static void give_integer(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count, (void)values;
    sqlite3_result_int(call, *(int *)sqlite3_user_data(call));
}

/* The map is built before the application's function replaces a built-in one. */
TEST(a_function_of_the_application) {
    static const struct {
        const char *name, *condition;
        int arguments;
    } cases[] = {{"scramble", "f < scramble(5)", 1},
                 {"abs", "f < abs(-5)", 1},
                 {"like", "name LIKE 'n1%'", 2},
                 {"glob", "name GLOB 'n1*'", 2}};
    static int result;
    EACH (c, cases) {
        start_afresh();
        make_map(context = c->condition);
        sqlite3_create_function(db, c->name, c->arguments, SQLITE_UTF8 | SQLITE_DETERMINISTIC,
                                &result, give_integer, NULL, NULL);
        for (result = 0; result < 3; result++)
            check_view();
        run("SELECT gpumap_unload('m'); SELECT gpumap_load('m')");
        expect_stat("last_reader", "'sql'");
    }
}

static int compare_lengths(void *unused, int a_size, const void *a, int b_size, const void *b) {
    (void)unused, (void)a, (void)b;
    return a_size - b_size;
}

TEST(like_and_collations_may_change_their_meaning) {
    make_map("name LIKE 'n1%' OR name = 'N2' COLLATE NOCASE");
    run("PRAGMA case_sensitive_like = ON");
    check_view();
    run("PRAGMA case_sensitive_like = OFF");
    check_view();
    start_afresh();
    make_map("name = 'N2' COLLATE NOCASE");
    sqlite3_create_collation(db, "NOCASE", SQLITE_UTF8, NULL, compare_lengths);
    check_view();
}

/* A row comes due every 10 ms, for 200 s. */
TEST(the_clock_moves_a_constant) {
    make_table("t", "INTEGER", 20000, "i", "julianday('now') + i / 8640000.0");
    run("CREATE VIEW w AS SELECT k FROM t WHERE v < julianday('now');"
        "CREATE VIRTUAL TABLE m USING gpumap(k, content=w)");
    for (int round = 0; round < 3; round++) {
        sqlite3_sleep(30);
        int64_t before = number("SELECT count(*) FROM w"), keys = number("SELECT gpumap_load('m')");
        assert_in_range(keys, before, number("SELECT count(*) FROM w"));
    }
}

typedef struct rule {
    const char *table, *column;
    bool only_in_views;
    int verdict;
} rule;

static int follow_rule(void *data, int action, const char *table, const char *column,
                       const char *schema, const char *view) {
    (void)schema;
    const rule *r = data;
    bool applies = action == SQLITE_READ && !strcmp(table, r->table) &&
                   !strcmp(column, r->column) && (view || !r->only_in_views);
    return applies ? r->verdict : SQLITE_OK;
}

TEST(the_authorizer_is_obeyed) {
    static const rule rules[] = {
        {"t", "f"},       {"t", "f", true}, {"t", "v"},           {"t", "v", true},
        {"t", "k", true}, {"early", "f"},   {"early", "f", true},
    };
    static const char *const reads[] = {
        "SELECT gpumap_count('m', 'probes', 'k')",
        "SELECT gpumap_count('of_probes', 'w', 'k')",
        "SELECT gpumap_contains('m', 2)",
        "SELECT count(*) FROM m WHERE k IN (2, 4)",
    };
    static rule current;
    make_map("f < 5 OR f IS NULL");
    EACH (r, rules) {
        context = text("%s.%s%s", r->table, r->column, r->only_in_views ? " in views" : "");
        current = *r;
        current.verdict = SQLITE_DENY;
        sqlite3_set_authorizer(db, follow_rule, &current);
        EACH (read, reads)
            fails_with(SQLITE_AUTH, "%s", *read);
        sqlite3_set_authorizer(db, NULL, NULL);
        check_view();
        current.verdict = SQLITE_IGNORE;
        sqlite3_set_authorizer(db, follow_rule, &current);
        check_view();
        sqlite3_set_authorizer(db, NULL, NULL);
        check_view();
    }
}

/* ---- Writes while a statement reads ---- */

TEST(a_statement_that_writes_the_table_under_its_view) {
    make_map("f < 5");
    const char *missing = rows("SELECT count(*) FROM probes WHERE k NOT IN (SELECT k FROM w)");
    gives(missing, "INSERT INTO t SELECT key, 0, 0, '' FROM gpumap_anti('m', 'probes', 'k');"
                   "SELECT changes()");
    gives("1", "SELECT gpumap_all('m', 'probes', 'k')");
    const char *found = rows("SELECT count(*) FROM w WHERE k IN (SELECT k FROM probes)");
    gives(found, "INSERT INTO t SELECT key, 0, 0, '' FROM gpumap_semi('of_probes', 'w', 'k');"
                 "SELECT changes()");
    check_view();
}

/* The writes touch only keys that are multiples of 5. They move rows into the view and out of it,
 * before the cursor and after it, so a position is no place to resume from. */
TEST(a_cursor_survives_writes_between_its_rows) {
    enum { ROWS = 40000, ROWS_BETWEEN_WRITES = 4000 };
    static const char *const tables[] = {"(k INTEGER, f, pad)",
                                         "(k INTEGER PRIMARY KEY, f, pad) WITHOUT ROWID"};
    static const char *const cursors[] = {"SELECT key FROM gpumap_anti('empty', 'w', 'k')",
                                          "SELECT k FROM m"};
    static const char *const writes[] = {
        "DELETE FROM t WHERE k % 20 = 0",
        "UPDATE t SET f = 1 WHERE k % 20 = 5",
        "UPDATE t SET f = 0, pad = NULL WHERE k % 20 = 10",
        "INSERT INTO t SELECT -k, 1, pad FROM t WHERE k % 20 = 15",
    };
    run("CREATE VIRTUAL TABLE empty USING gpumap(k INTEGER); SELECT gpumap_config('threads', 2);"
        "CREATE VIEW w AS SELECT k FROM t WHERE f > 0");
    EACH (table, tables)
        EACH (query, cursors) {
            context = text("%s: %s", *table, *query);
            run("CREATE TABLE t%s; INSERT INTO t SELECT i, i %% 3, zeroblob(200) FROM %s;"
                "CREATE VIRTUAL TABLE m USING gpumap(k, content=w)",
                *table, series(ROWS));
            uint8_t times_seen[ROWS + 1] = {0};
            sqlite3_stmt *cursor = prepare("%s", *query);
            for (size_t row = 0; sqlite3_step(cursor) == SQLITE_ROW; row++) {
                int key = sqlite3_column_int(cursor, 0);
                assert_in_range(abs(key), 1, ROWS);
                times_seen[abs(key)]++;
                if (row % ROWS_BETWEEN_WRITES == 0 && row / ROWS_BETWEEN_WRITES < COUNT(writes))
                    run("%s", writes[row / ROWS_BETWEEN_WRITES]);
            }
            assert_int_equal(sqlite3_finalize(cursor), SQLITE_OK);
            for (int key = 1; key <= ROWS; key++)
                if (key % 5 && times_seen[key] != (key % 3 > 0))
                    fail_msg("key %d came %d times\n  in: %s", key, times_seen[key], context);
            run("DROP TABLE m; DROP TABLE t");
        }
}

SUITE(CASE(a_view_may_move_to_another_computed_column), CASE(a_map_is_kept_until_its_table_changes),
      CASE(a_temp_view_follows_the_file_of_its_table), CASE(commits_are_seen),
      CASE(uncommitted_changes_are_seen_and_undone), CASE(a_missing_table_is_an_error),
      CASE(a_function_of_the_application), CASE(like_and_collations_may_change_their_meaning),
      CASE(the_clock_moves_a_constant), CASE(the_authorizer_is_obeyed),
      CASE(a_statement_that_writes_the_table_under_its_view),
      CASE(a_cursor_survives_writes_between_its_rows))
