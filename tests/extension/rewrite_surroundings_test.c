/* Rewritten statements agree with SQLite under rare states of the connection. */
#include "statements/lists.h"

static int ignore_column(void *hidden, int action, const char *table, const char *column,
                         const char *schema, const char *view) {
    (void)schema, (void)view;
    return action == SQLITE_READ && !sqlite3_strglob(hidden, text("%s.%s", table, column))
               ? SQLITE_IGNORE
               : SQLITE_OK;
}

TEST(columns_that_the_authorizer_hides) {
    static const char *const hidden[] = {"v.ROWID", "v.*",     "wr.q",
                                         "map.a",   "plain.a", "sqlite_master.rootpage"};
    static const char *const queries[] = {
        "SELECT count(*) FROM t, v",
        "SELECT t.id, w FROM v CROSS JOIN t",
        "SELECT t.id, w FROM t LEFT JOIN v USING (a)",
        "SELECT p, t.id FROM ix CROSS JOIN t ON t.id = s ORDER BY p DESC",
        "SELECT count(*) FROM t JOIN v USING (a)",
        "SELECT count(*) FROM v NATURAL JOIN t",
        "SELECT count(*) FROM t JOIN plain USING (a)",
        "SELECT count(*) FROM t LEFT JOIN plain USING (a) WHERE plain.a IS NULL",
        "SELECT count(*) FROM t WHERE a IN (SELECT a FROM plain)",
    };
    static const char *const changes[] = {
        "DELETE FROM wr WHERE (SELECT count(*) FROM t WHERE a = p) > 1",
        "UPDATE v SET w = (SELECT count(*) FROM t WHERE t.a = v.a)",
    };
    make_assortment();
    set_scene("CREATE VIRTUAL TABLE temp.map USING gpumap(a, content='u'); CREATE VIEW plain AS "
              "SELECT a FROM u WHERE k > 2");
    EACH (name, hidden) {
        sqlite3_set_authorizer(db, ignore_column, (void *)*name);
        CHECK_LIST(queries, WITH_ROWS);
        CHECK_LIST(changes, .effects = ASSORTMENT);
        check("SELECT count(*) FROM t WHERE a IN (SELECT a FROM map)", NULL);
    }
}

#define JOINED "SELECT t.id, k FROM " T_AND_U

TEST(pragmas) {
    static const char *const queries[] = {
        "SELECT t.id, k FROM " T_AND_U,
        "SELECT count(*) FROM t WHERE " IN_V,
    };
    make_assortment();
    set_scene("PRAGMA busy_timeout = 25; PRAGMA read_uncommitted = ON; PRAGMA mmap_size = 1000000");
    CHECK_LIST(queries, WITH_ROWS);
    gives("25", "PRAGMA busy_timeout");
}

TEST(a_view_of_a_file_that_the_transaction_has_not_read) {
    static const char *const queries[] = {
        "SELECT *, (SELECT count(*) FROM t WHERE " IN_V ") FROM totals",
    };
    make_assortment();
    set_scene("ATTACH 'aux.db' AS aux; CREATE TABLE aux.far AS SELECT * FROM v; CREATE VIEW "
              "aux.totals AS SELECT a, count(*) FROM far GROUP BY a; BEGIN; SELECT * FROM t");
    CHECK_LIST(queries, WITH_ROWS);
    set_scene("COMMIT");
    sqlite3_stmt *reading = prepare("SELECT * FROM t");
    assert_int_equal(sqlite3_step(reading), SQLITE_ROW);
    CHECK_LIST(queries, WITH_ROWS);
    sqlite3_finalize(reading);
}

/* The older of two SELECTs ends first, and then the connection writes. */
static const char *rows_of_two(const char *first_sql, const char *second_sql) {
    sqlite3_stmt *first = prepare("%s", first_sql), *second = prepare("%s", second_sql);
    run("BEGIN");
    assert_int_equal(sqlite3_step(first), SQLITE_ROW);
    assert_int_equal(sqlite3_step(second), SQLITE_ROW);
    const char *shown = rows_of(first);
    run("DELETE FROM u WHERE k > 9; DELETE FROM t WHERE id > 12");
    shown = text("%s and %s", shown, rows_of(second));
    sqlite3_finalize(first);
    sqlite3_finalize(second);
    run("ROLLBACK");
    return shown;
}

TEST(two_streams_at_once) {
    make_assortment();
    run("SELECT gpumap_promise('the trace')");
    const char *ours = rewritten(JOINED);
    assert_int_equal(levels_of(ours), WHOLE);
    expect_text(rows_of_two(ours, ours), rows_of_two(JOINED, JOINED), ours);
}

/* A write that fails half way keeps its earlier rows, if another is running. */
TEST(statements_that_start_while_a_write_is_running) {
    static const char *const queries[] = {JOINED};
    const char *insert = "INSERT INTO v SELECT id + 9, id, b FROM t WHERE a IN (SELECT a FROM u)",
               *error;
    make_assortment();
    set_scene(
        "CREATE TABLE typed(n INT) STRICT; CREATE TRIGGER copying AFTER INSERT ON v BEGIN INSERT "
        "INTO typed SELECT new.a WHERE new.a < 20 UNION ALL SELECT 'text' WHERE new.a >= 20; END");
    sqlite3_stmt *outer = prepare("INSERT INTO empty SELECT a, b FROM t RETURNING a");
    assert_int_equal(sqlite3_step(outer), SQLITE_ROW);
    CHECK_LIST(queries, WITH_ROWS);
    assert_int_equal(attempt(insert, &error), SQLITE_CONSTRAINT);
    const char *kept = rows("SELECT * FROM v");
    run("DELETE FROM v WHERE a > 9");
    int ended = attempt(rewritten(insert), &error);
    if (strstr(error, "rewrite the statement again"))
        ended = attempt(rewritten(insert), &error);
    assert_int_equal(ended, SQLITE_CONSTRAINT);
    gives(kept, "SELECT * FROM v");
    sqlite3_finalize(outer);
}

/* The text must be right, or not prepare, or say that it is out of date. */
static void check_old_text(const char *old, const char *sql) {
    sqlite3_stmt *statement;
    const char *got;
    assert_int_not_equal(levels_of(old), 0);
    sqlite3_prepare_v2(db, old, -1, &statement, NULL);
    if (statement && !strstr(got = rows_of(statement), "rewrite the statement again"))
        expect_text(got, rows("%s", sql), old);
    sqlite3_finalize(statement);
}

TEST(old_text_whose_function_is_no_longer_deterministic) {
    static const char *const queries[] = {"SELECT t.id, lengths(k) FROM " T_AND_U,
                                          "SELECT lengths(k) FROM " T_AND_U " ORDER BY t.id, k"};
    make_assortment();
    EACH (sql, queries) {
        add_scalar("lengths", 1, true);
        const char *old = rewritten(context = *sql);
        add_scalar("lengths", 1, false);
        check_old_text(old, *sql);
    }
}

TEST(old_text_after_a_change_to_the_schema) {
    static const struct {
        const char *sql, *change;
    } cases[] = {
        {"SELECT * FROM totals",
         "DROP VIEW totals; CREATE VIEW totals AS SELECT a, max(m) AS n FROM v GROUP BY a"},
        {"SELECT * FROM totals",
         "DROP VIEW totals; CREATE VIEW totals AS SELECT a, sum(m) AS n FROM v GROUP BY a, w"},
        {"SELECT * FROM totals",
         "DROP VIEW totals; CREATE VIEW totals AS SELECT a, total(m) AS n FROM v GROUP BY a"},
        {"SELECT * FROM totals",
         "DROP VIEW totals; CREATE TABLE totals AS SELECT a, m AS n FROM v"},
        {"SELECT count(*) FROM t JOIN texts ON b = f WHERE f = 'A'",
         "DROP VIEW texts; CREATE VIEW texts AS SELECT w COLLATE NOCASE AS f FROM v"},
        {"SELECT count(*) FROM t JOIN v ON m = id AND w > 'a'",
         "ALTER TABLE v RENAME m TO z; ALTER TABLE t ADD m DEFAULT 2"},
        {"SELECT count(*) FROM t JOIN v ON m = id AND m + length(w) > 3",
         "ALTER TABLE v RENAME w TO z; ALTER TABLE t ADD w DEFAULT 'abc'"},
        {"SELECT count(*) FROM t WHERE a IN (SELECT * FROM one LIMIT 5)", "ALTER TABLE one ADD z"},
        {"SELECT * FROM one EXCEPT SELECT a FROM t", "ALTER TABLE one ADD z"},
        {"SELECT t.id, \"w\" FROM t JOIN v USING (a) ORDER BY 1, 2", "ALTER TABLE t ADD w"},
    };
    make_assortment();
    set_scene("CREATE VIEW totals AS SELECT a, sum(m) AS n FROM v GROUP BY a; CREATE TABLE one AS "
              "SELECT m FROM v; CREATE VIEW texts AS SELECT w AS f FROM v");
    EACH (c, cases)
        for (int in_parts = 0; in_parts < 2; in_parts++) {
            rewrite_in_parts(in_parts);
            const char *old = rewritten(context = c->sql);
            run("BEGIN; %s", c->change);
            if (!in_parts || levels_of(old))
                check_old_text(old, c->sql);
            run("ROLLBACK");
        }
}

/* A SELECT that joins the view drops its ORDER BY, and the UPDATE does not. */
TEST(old_text_of_an_update_from_a_view_that_has_gained_an_order) {
    static const struct {
        const char *update, *order;
    } cases[] = {
        {"UPDATE t SET b = w FROM o WHERE o.a = t.a", "w DESC"},
        {"UPDATE t SET b = w FROM o WHERE o.a = t.id", "m DESC"},
        {"UPDATE t SET c = w FROM o WHERE o.a = t.id", "rowid DESC"},
        {"UPDATE t SET b = w FROM o WHERE o.a = t.a RETURNING changes() * 0", "w DESC"},
    };
    const char *undone = "BEGIN; %s; SELECT * FROM t; ROLLBACK";
    make_assortment();
    run("CREATE INDEX by_m ON v(m)");
    EACH (c, cases) {
        run("DROP VIEW IF EXISTS o; CREATE VIEW o AS SELECT * FROM v");
        const char *update = c->update, *old = rewritten(update);
        run("DROP VIEW o; CREATE VIEW o AS SELECT * FROM v ORDER BY %s; UPDATE u SET k = k",
            c->order);
        refuses("rewrite the statement again", "%s", old);
        gives(rows(undone, update), undone, rewritten(update));
    }
}

TEST(settings_that_are_out_of_range) {
    refuses("threads", "SELECT gpumap_config('threads', 1000000)");
    refuses("threads", "SELECT gpumap_config('threads', NULL)");
    refuses("memory_limit", "SELECT gpumap_config('memory_limit', NULL)");
    refuses("rewrite", "SELECT gpumap_config('rewrite', 'sometimes')");
    gives("'auto'", "SELECT gpumap_config('rewrite')");
}

TEST(scans_in_reverse) {
    static const char *const queries[] = {"SELECT unsteady(count(*)) FROM " T_AND_U};
    make_assortment();
    add_scalar("unsteady", 1, false);
    set_scene("PRAGMA reverse_unordered_selects = ON");
    CHECK_LIST(queries, WITH_ROWS);
}

/* A promise is for the driver's statements, and not for the SELECT of such a table. */
TEST(query_tables_under_a_promise_and_under_many_others) {
    const char *select =
        "SELECT id, a FROM t WHERE a IN (SELECT a FROM v WHERE m IN (SELECT k FROM u) LIMIT 3)";
    make_assortment();
    run("CREATE VIRTUAL TABLE temp.joined USING gpumap_query(" JOINED ")");
    agree("SELECT * FROM joined", JOINED);
    run("CREATE VIRTUAL TABLE temp.q0 USING gpumap_query(%s)", select);
    for (int i = 1; i < 10; i++)
        run("CREATE VIRTUAL TABLE temp.q%d USING gpumap_query(SELECT * FROM q%d)", i, i - 1);
    agree("SELECT * FROM q9", select);
}

static const char *with_first_replaced(const char *sql, const char *old, const char *new) {
    const char *at = strstr(sql, old);
    assert_non_null(at);
    return text("%.*s%s%s", (int)(at - sql), sql, new, at + strlen(old));
}

/* A fragment that gpumap would not have made is left to SQLite. */
TEST(a_fragment_that_has_been_edited) {
    const char *joined = "SELECT count(*) FROM t JOIN v ON m = t.a";
    const struct {
        const char *sql, *old, *new;
    } cases[] = {
        {joined, "m = t.a", "m > t.a"},
        {joined, "m = t.a", "m = 3"},
        {joined, "JOIN v ON", text("%s v ON", widest_join())},
        {"SELECT a FROM t EXCEPT SELECT m FROM v", " EXCEPT", " GROUP BY b EXCEPT"},
    };
    make_assortment();
    rewrite_in_parts(true);
    EACH (c, cases)
        agree(with_first_replaced(rewritten(c->sql), c->old, c->new),
              with_first_replaced(c->sql, c->old, c->new));
}

TEST(other_text_that_has_been_edited) {
    const char *update = "UPDATE t SET b = w FROM v WHERE v.a = t.a",
               *undone = "BEGIN; %s; SELECT * FROM t; ROLLBACK";
    make_assortment();
    gives(rows(undone, update), undone,
          with_first_replaced(rewritten(update), "the last by 1", "the last by 9"));
    const char *whole = rewritten(JOINED),
               *set = rewritten("UPDATE t SET x = (SELECT count(*) FROM v WHERE v.a = t.a)");
    refuses("no such table", "%s", with_first_replaced(whole, "FROM t", "FROM gone"));
    refuses("columns have changed", "SELECT * FROM %.*s('0:DELETE FROM v', NULL)",
            (int)strcspn(strstr(whole, "gpumap_answer_"), "(\""), strstr(whole, "gpumap_answer_"));
    gives("9", "SELECT count(*) FROM v");
    fails_with(SQLITE_CORRUPT, "%s", with_first_replaced(set, "t.rowid AS k", "0 AS k"));
    fails_with(SQLITE_CORRUPT, "%s", with_first_replaced(set, "t.rowid AS k", "99 AS k"));
    rewrite_in_parts(true);
    fails_with(SQLITE_ERROR, "%s",
               with_first_replaced(rewritten("SELECT a FROM t EXCEPT SELECT m FROM v"), "SELECT m",
                                   "SELECT w, m"));
    gives("NULL", "%s",
          with_first_replaced(rewritten("SELECT count(*) FROM t WHERE a > 1"), "count(*), count(*)",
                              "count(*)"));
    const char *sql = "SELECT a, count(*) FROM t GROUP BY a", *totals = rewritten(sql);
    const char *const keys[] = {"a, rowid", "a, gpumap_total1", repeated(10, "a", ", ")};
    EACH (key, keys)
        agree(text("%s, %s", totals, *key), sql);
}

SUITE(CASE(columns_that_the_authorizer_hides), CASE(pragmas),
      CASE(a_view_of_a_file_that_the_transaction_has_not_read), CASE(two_streams_at_once),
      CASE(statements_that_start_while_a_write_is_running),
      CASE(old_text_whose_function_is_no_longer_deterministic),
      CASE(old_text_after_a_change_to_the_schema),
      CASE(old_text_of_an_update_from_a_view_that_has_gained_an_order),
      CASE(settings_that_are_out_of_range), CASE(scans_in_reverse),
      CASE(query_tables_under_a_promise_and_under_many_others),
      CASE(a_fragment_that_has_been_edited), CASE(other_text_that_has_been_edited))
