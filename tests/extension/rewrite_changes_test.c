/* Rewritten statements agree with SQLite when the connection does other things around them. */
#include "statements/shop.h"

/* Each change gives a name in the statement to another column or table. */
TEST(old_text_notices_that_a_name_has_moved) {
    static const struct {
        const char *sql, *change;
    } cases[] = {
        {"SELECT EXISTS (SELECT 1 FROM b WHERE x = y + 1) FROM a",
         "ALTER TABLE b RENAME y TO x; ALTER TABLE a ADD y DEFAULT 1"},
        {"SELECT EXISTS (SELECT 1 FROM b WHERE x = y) FROM a", "ALTER TABLE b ADD x DEFAULT 2"},
        {"SELECT EXISTS (SELECT 1 FROM b WHERE x = y AND m = n) FROM a",
         "ALTER TABLE b ADD m DEFAULT 1"},
        {"SELECT count(*) FROM a JOIN b ON x = y",
         "ALTER TABLE b RENAME y TO z; ALTER TABLE a ADD y"},
        {"SELECT count(*) FROM a LEFT JOIN b ON x = y WHERE m > 0 AND n IS NULL",
         "DROP TABLE b; CREATE TABLE b(y, n); INSERT INTO b VALUES (2, NULL), (2, NULL)"},
        {"SELECT count(*) FROM a WHERE x IN (SELECT * FROM c LIMIT 5)", "ALTER TABLE c ADD l"},
        {"DELETE FROM a WHERE x IN (SELECT y FROM b)", "ALTER TABLE a ADD rowid DEFAULT 1"},
    };
    EACH (c, cases) {
        start_afresh();
        run("CREATE TABLE a(x, m); INSERT INTO a VALUES (1, 1), (2, 1), (3, 2), (4, 2);"
            "CREATE TABLE b(y, n NOT NULL); INSERT INTO b VALUES (2, 1), (3, 1);"
            "CREATE TABLE c(k); INSERT INTO c VALUES (2)");
        rewrite_always();
        const char *old = rewritten(context = c->sql), *got, *expected;
        assert_int_not_equal(levels_of(old), 0);
        run("%s; BEGIN", c->change);
        int plain_code = attempt(text("%s; SELECT * FROM a", c->sql), &expected);
        run("ROLLBACK");
        int code = attempt(text("%s; SELECT * FROM a", old), &got);
        if (!code || !(plain_code || strstr(got, "rewrite the statement again")))
            expect_text(got, expected, old);
    }
}

static void run_rewritten(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    sqlite3_stmt *statement = prepare_rewritten((const char *)sqlite3_value_text(values[0]));
    sqlite3_result_text(call, rows_of(statement), -1, SQLITE_TRANSIENT);
    sqlite3_finalize(statement);
}

TEST(a_statement_that_starts_inside_another) {
    const char *sql = "SELECT * FROM events WHERE " ORPHAN;
    make_shop(100);
    const char *expected = rows("%s", sql);
    sqlite3_create_function(db, "run_rewritten", 1, SQLITE_UTF8, NULL, run_rewritten, NULL, NULL);
    sqlite3_stmt *outer = prepare("SELECT run_rewritten(%Q)", sql);
    assert_int_equal(sqlite3_step(outer), SQLITE_ROW);
    expect_text((const char *)sqlite3_column_text(outer, 0), expected, sql);
    check_level(sql, ROWS);
    sqlite3_finalize(outer);
}

TEST(old_text_under_other_settings) {
    static const char *const settings[] = {"never", "auto"};
    static const char *const more[] = {
        "SELECT count(*) FROM events e JOIN users u ON id = user_id AND country IN (SELECT day "
        "FROM imports UNION SELECT 'C1')",
        "SELECT count(*) FROM events WHERE user_id IN (SELECT (SELECT min(id) FROM users WHERE id "
        "> i.user_id) FROM imports i) AND " KNOWN,
    };
    make_shop(20);
    EACH (setting, settings)
        for (size_t i = 0; i < COUNT(shop) + COUNT(more); i++) {
            const char *sql = i < COUNT(shop) ? shop[i].sql : more[i - COUNT(shop)];
            rewrite_always();
            const char *old = rewritten(sql);
            assert_int_not_equal(levels_of(old), 0);
            run("SELECT gpumap_config('rewrite', %Q)", *setting);
            agree(old, sql);
        }
}

TEST(writes_between_rows_that_change_a_not_in) {
    static const char *const tests[] = {"(user_id, day) NOT IN (SELECT user_id, day FROM imports)",
                                        ORPHAN, KNOWN};
    make_shop(100);
    set_scene("CREATE INDEX by_both ON imports(user_id, day)");
    EACH (test, tests) {
        verdict v = compare_in_parts_too(
            (trial){text("SELECT * FROM events WHERE %s", *test), .effects = ALL_TABLES,
                    .between_rows = {
                        {1, "DELETE FROM imports WHERE rowid % 2; DELETE FROM users WHERE id % 2"},
                        {4, "INSERT INTO imports VALUES (NULL, '2026-10-01')"}}});
        assert_true(!v.differs && v.has_rows && v.levels);
    }
}

TEST(writes_between_the_rows_of_a_join) {
    static const char *const statements[] = {
        "SELECT e.* FROM events e CROSS JOIN users u ON u.id = user_id WHERE +e.day IN (SELECT day "
        "FROM imports)",
        "SELECT e.* FROM events e LEFT JOIN users u ON u.id = user_id + 1 WHERE amount > 5 AND "
        "u.id IS NULL AND +e.day IN (SELECT day FROM imports)",
        "SELECT DISTINCT day FROM events WHERE " KNOWN,
    };
    make_shop(100);
    EACH (sql, statements) {
        verdict v = compare_in_parts_too((trial){
            *sql, .effects = ALL_TABLES,
            .between_rows = {
                {2, "DELETE FROM imports; DELETE FROM users WHERE id % 2"},
                {4,
                 "INSERT INTO users SELECT user_id + 1, day FROM events WHERE amount % 7 = 0"}}});
        assert_true(!v.differs && v.has_rows && v.levels & (ROWS | TOTALS));
    }
}

/* Takes the first row, writes in a way that SQLite does not count, and gives the other rows. */
static const char *rows_after_blob_write(const char *sql) {
    sqlite3_blob *blob;
    run("BEGIN");
    assert_int_equal(sqlite3_blob_open(db, "main", "events", "day", 5, 1, &blob), SQLITE_OK);
    sqlite3_stmt *statement = prepare("%s", sql);
    assert_int_equal(sqlite3_step(statement), SQLITE_ROW);
    assert_int_equal(sqlite3_blob_write(blob, "1999", 4, 0), SQLITE_OK);
    const char *rest = rows_of(statement);
    sqlite3_finalize(statement);
    assert_int_equal(sqlite3_blob_close(blob), SQLITE_OK);
    run("ROLLBACK");
    return rest;
}

TEST(a_blob_that_was_open_before_the_first_row) {
    const char *sql = "SELECT day FROM events WHERE " KNOWN;
    make_shop(100);
    check_level(sql, ROWS);
    const char *expected = rows_after_blob_write(sql);
    assert_non_null(strstr(expected, "1999"));
    expect_text(rows_after_blob_write(rewritten(sql)), expected, sql);
}

TEST(a_transaction_that_begins_or_goes_back_between_rows) {
    static const struct {
        const char *before, *between;
    } cases[] = {
        {"BEGIN", "UPDATE events SET amount = 0 WHERE 0"},
        {"BEGIN; SAVEPOINT here; DELETE FROM users WHERE id % 2", "ROLLBACK TO here"},
        {"BEGIN; SAVEPOINT here; CREATE TABLE later(k)", "ROLLBACK TO here"},
        {"BEGIN; CREATE TEMP TABLE later(k); DROP TABLE later", "DELETE FROM users WHERE id % 2"},
    };
    const char *sql = "SELECT * FROM events WHERE " KNOWN, *got[2];
    make_shop(100);
    EACH (c, cases) {
        for (int is_ours = 0; is_ours < 2; is_ours++) {
            run("%s", c->before);
            sqlite3_stmt *statement = is_ours ? prepare_rewritten(sql) : prepare("%s", sql);
            assert_int_equal(sqlite3_step(statement), SQLITE_ROW);
            run("%s", c->between);
            got[is_ours] = rows_of(statement);
            sqlite3_finalize(statement);
            run("ROLLBACK");
        }
        expect_text(got[1], got[0], c->before);
    }
}

/* ---- A change to the schema between two rows ---- */

static const char *rows_around_change(const char *sql, const char *before, const char *change,
                                      bool is_ours) {
    reopen(":memory:");
    run("CREATE TABLE a(x); INSERT INTO a VALUES (0), (1), (2), (3), (4); ATTACH '' AS aux;"
        "CREATE TABLE b(y, z); INSERT INTO b VALUES (0, 3), (1, 4), (2, 0); CREATE TABLE log(n);"
        "CREATE INDEX by_y ON b(y); CREATE VIEW v AS SELECT y FROM b; CREATE VIEW w AS SELECT * "
        "FROM v;"
        "CREATE TABLE aux.c(y); INSERT INTO c VALUES (1), (2);"
        "SELECT gpumap_config('rewrite', 'always'); %s",
        before);
    sqlite3_stmt *statement = is_ours ? prepare_rewritten(sql) : prepare("%s", sql);
    assert_int_equal(sqlite3_step(statement), SQLITE_ROW);
    run("%s", change);
    const char *rest = rows_of(statement);
    sqlite3_finalize(statement);
    return rest;
}

/* SQLite stays on the tables that it began with, or fails as it opens the next. */
TEST(a_name_keeps_its_meaning_between_rows) {
#define NEW_B "ALTER TABLE b RENAME TO old; CREATE TABLE b(y, z); INSERT INTO b VALUES (4, 4)"
#define NEW_V "DROP VIEW v; CREATE VIEW v AS SELECT z AS y FROM b"
#define SWAP "ALTER TABLE b RENAME y TO t; ALTER TABLE b RENAME z TO y"
    static const struct {
        const char *test, *change;
        bool is_harmless;
    } cases[] = {
        {"x IN (SELECT y FROM b)", NEW_B},
        {"x IN (SELECT y FROM b)", "ALTER TABLE b RENAME TO old; CREATE TABLE b AS SELECT 4 AS y"},
        {"x IN (SELECT y FROM main.b)", SWAP},
        {"+x IN (SELECT y FROM b)", "CREATE TEMP TABLE b AS SELECT 4 AS y"},
        {"+x IN w", NEW_V},
        {"EXISTS (SELECT 1 FROM w WHERE y = x)", NEW_V},
        {"EXISTS (SELECT 1 FROM b WHERE y = x)", SWAP},
        {"EXISTS (SELECT 1 FROM b WHERE y = x)", "ALTER TABLE b ADD x DEFAULT 1"},
        {"x NOT IN c", "ALTER TABLE c RENAME TO old; CREATE TABLE aux.c AS SELECT 4 AS y"},
        {"x NOT IN c", "CREATE TABLE c AS SELECT 4 AS y"},
        {"+x IN w", "CREATE TABLE other(k); ALTER TABLE b ADD more", true},
        {"x NOT IN c", "CREATE TABLE aux.a(x); INSERT INTO log VALUES (1)", true},
    };
    static const char *const forms[] = {
        "SELECT x FROM a WHERE %s",
        "SELECT 9 UNION ALL SELECT x FROM a WHERE %s",
        "SELECT 9 UNION ALL SELECT count(*) FROM a WHERE %s",
        "SELECT iif(x > 0, (SELECT sum(x) FROM a WHERE %s), 9) FROM a",
        "SELECT x FROM a WHERE x = 0 OR (%s) + 0",
    };
    static const char *const starts[] = {"", "BEGIN; INSERT INTO log VALUES (0)"};
    EACH (c, cases)
        EACH (form, forms)
            EACH (start, starts) {
                const char *sql = text(*form, c->test);
                context = text("%s; %s", *start, c->change);
                const char *got = rows_around_change(sql, *start, c->change, true);
                if (!c->is_harmless && strstr(got, "while it was being read"))
                    continue;
                const char *expected = rows_around_change(sql, *start, c->change, false);
                expect_text(got, expected, sql);
            }
}

SUITE(CASE(a_name_keeps_its_meaning_between_rows), CASE(old_text_notices_that_a_name_has_moved),
      CASE(a_statement_that_starts_inside_another), CASE(old_text_under_other_settings),
      CASE(writes_between_rows_that_change_a_not_in), CASE(writes_between_the_rows_of_a_join),
      CASE(a_blob_that_was_open_before_the_first_row),
      CASE(a_transaction_that_begins_or_goes_back_between_rows))
