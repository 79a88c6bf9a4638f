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
        verdict v = compare_with_sqlite(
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
        verdict v = compare_with_sqlite((trial){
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

SUITE(CASE(old_text_notices_that_a_name_has_moved), CASE(a_statement_that_starts_inside_another),
      CASE(old_text_under_other_settings), CASE(writes_between_rows_that_change_a_not_in),
      CASE(writes_between_the_rows_of_a_join), CASE(a_blob_that_was_open_before_the_first_row),
      CASE(a_transaction_that_begins_or_goes_back_between_rows))
