/* Rewritten text stays right when it is kept and run again. */
#include "statements/shop.h"

TEST(old_text_follows_the_data) {
    static const char *const changes[] = {
        "DELETE FROM users WHERE id % 3 = 0",
        "INSERT INTO events VALUES (NULL, NULL, NULL), ('x', 1, 0.5), (1000003, '2026-10-02', 'y')",
        "BEGIN; UPDATE users SET country = 'C7'; UPDATE imports SET user_id = NULL WHERE rowid < 9",
        "ROLLBACK",
        "UPDATE events SET amount = 9223372036854775807 WHERE rowid > 400",
        "DELETE FROM users",
        "DELETE FROM events",
    };
    make_shop(500);
    sqlite3_stmt *statements[COUNT(shop)], *plain[COUNT(shop)];
    for (size_t i = 0; i < COUNT(shop); i++) {
        statements[i] = prepare_rewritten(shop[i].sql);
        plain[i] = prepare("%s", shop[i].sql);
        rows_of(statements[i]);
    }
    sqlite3 *other = open_database("test.db");
    EACH (change, changes) {
        run_on(change == changes ? other : db, context = *change);
        for (size_t i = 0; i < COUNT(shop); i++)
            expect_text(rows_of(statements[i]), rows_of(plain[i]), shop[i].sql);
    }
    for (size_t i = 0; i < COUNT(shop); i++) {
        sqlite3_finalize(statements[i]);
        sqlite3_finalize(plain[i]);
    }
    assert_int_equal(sqlite3_close(other), SQLITE_OK);
}

#define REMAKE(table, definition, columns)                                                         \
    "CREATE TABLE new" definition "; INSERT INTO new SELECT " columns " FROM " table               \
    "; DROP TABLE " table "; ALTER TABLE new RENAME TO " table

/* An index may change the order of plain SQLite's rows, so these make none that it would use. */
static const char *const schema_changes[] = {
    "CREATE TABLE unrelated(x)",
    "VACUUM",
    "ALTER TABLE events ADD extra DEFAULT 5",
    "ALTER TABLE events ADD rowid DEFAULT 5",
    "ALTER TABLE users ADD user_id",
    "ALTER TABLE users RENAME id TO old; ALTER TABLE users ADD id DEFAULT 1000003",
    "ALTER TABLE users RENAME id TO old; ALTER TABLE events ADD id DEFAULT 1000003",
    "ALTER TABLE events RENAME amount TO x; ALTER TABLE events RENAME user_id TO amount;"
    "ALTER TABLE events RENAME x TO user_id",
    "ALTER TABLE events DROP amount",
    "DROP TABLE users",
    "CREATE TEMP TABLE users AS SELECT * FROM users WHERE id % 2",
    "CREATE TEMP TABLE events AS SELECT * FROM events WHERE amount % 2",
    "CREATE TEMP VIEW events AS SELECT * FROM main.events WHERE amount % 2",
    "ALTER TABLE users RENAME TO old; CREATE VIEW users AS SELECT id + 1 AS id, country FROM old",
    REMAKE("users", "(country TEXT COLLATE NOCASE, id TEXT)", "lower(country), '0' || id"),
    REMAKE("users", "(id INTEGER, country)", "nullif(id, 1000003), country"),
    REMAKE("events", "(user_id TEXT, day TEXT, amount REAL)", "'0' || user_id, day, amount"),
    REMAKE("events", "(user_id, day COLLATE RTRIM, amount)",
           "user_id, day || iif(amount % 2, ' ', ''), amount"),
    REMAKE("events", "(user_id, day, amount, n PRIMARY KEY) WITHOUT ROWID", "*, rowid"),
};

TEST(old_text_is_right_or_says_so_after_a_schema_change) {
    EACH (change, schema_changes) {
        start_afresh();
        make_shop(100);
        const char *texts[COUNT(shop)], *got, *expected;
        for (size_t i = 0; i < COUNT(shop); i++)
            run("%s", texts[i] = rewritten(shop[i].sql));
        set_scene("PRAGMA automatic_index = OFF; %s", context = *change);
        for (size_t i = 0; i < COUNT(shop); i++) {
            int code = attempt(texts[i], &got), plain_code = attempt(shop[i].sql, &expected);
            bool asks_again =
                !strncmp(got, "gpumap:", 7) && strstr(got, "rewrite the statement again");
            if (!(code && (asks_again || plain_code)))
                expect_text(got, expected, texts[i]);
            check(shop[i].sql, NULL);
        }
    }
}

/* Each text leans on a constraint, which the table then loses. */
TEST(old_text_notices_a_lost_constraint) {
    static const struct {
        const char *sql, *change;
    } cases[] = {
        {"SELECT a FROM t LEFT JOIN i ON k = a WHERE v IS NULL", REMAKE("i", "(k, v)", "k, NULL")},
        {"SELECT count(*) FROM t JOIN i ON k = a",
         REMAKE("i", "(k, v NOT NULL)", "*") "; INSERT INTO i VALUES (1, 1)"},
        {"DELETE FROM t WHERE b IN (SELECT k FROM i)",
         REMAKE("t", "(a, b, PRIMARY KEY (b)) WITHOUT ROWID", "1, b")},
    };
    EACH (c, cases) {
        start_afresh();
        run("CREATE TABLE t(a PRIMARY KEY, b) WITHOUT ROWID; INSERT INTO t VALUES (1, 1), (2, 2);"
            "CREATE TABLE i(k UNIQUE, v NOT NULL); INSERT INTO i VALUES (1, 1)");
        rewrite_always();
        const char *old = rewritten(c->sql), *got;
        assert_int_not_equal(levels_of(old), 0);
        run("%s", c->change);
        const char *expected = rows("BEGIN; %s; SELECT * FROM t; ROLLBACK", c->sql);
        if (!attempt(text("%s; SELECT * FROM t", old), &got))
            expect_text(got, expected, old);
        else
            assert_non_null(strstr(got, "rewrite the statement again"));
    }
}

TEST(old_text_notices_an_inner_side_of_another_width) {
    static const char *const statements[] = {
        "SELECT a, b FROM t EXCEPT SELECT * FROM i", "SELECT a, b FROM t INTERSECT SELECT * FROM i",
        "SELECT a, b FROM t EXCEPT SELECT * FROM i ORDER BY 1",
        "SELECT a FROM t WHERE (a, b) IN (SELECT * FROM i)", "SELECT a FROM t WHERE (a, b) IN i"};
    static const char *const changes[] = {"ALTER TABLE i DROP b", "ALTER TABLE i ADD c"};
    EACH (sql, statements)
        EACH (change, changes) {
            start_afresh();
            run("CREATE TABLE t(a, b); INSERT INTO t VALUES (1, 1), (2, 2);"
                "CREATE TABLE i(a, b); INSERT INTO i VALUES (1, 1)");
            rewrite_always();
            const char *old = rewritten(context = *sql);
            assert_int_not_equal(levels_of(old), 0);
            run("%s", *change);
            fails_with(SQLITE_ERROR, "%s", old);
        }
}

/* ---- Statements from gpumap_prepare, which may skip their check ---- */

#define REPORT "SELECT day, sum(amount), count(*) FROM events WHERE amount > 7 GROUP BY day"

static int count_lists(void *count, int action, const char *name, const char *argument,
                       const char *schema, const char *trigger) {
    (void)argument, (void)schema, (void)trigger;
    *(int *)count += action == SQLITE_PRAGMA && !strcmp(name, "function_list");
    return SQLITE_OK;
}

static void expect_rows_or_refusal(sqlite3_stmt *ours, sqlite3_stmt *plain) {
    const char *got = rows_of(ours), *expected = rows_of(plain);
    if (!strstr(got, "rewrite the statement again") && !strstr(expected, "no such "))
        expect_text(got, expected, sqlite3_sql(ours));
    sqlite3_finalize(ours);
    sqlite3_finalize(plain);
}

/* The first rewriting registers a function, and SQLite rejects a statement on the way. */
static sqlite3_stmt *fresh_report(void) {
    sqlite3_finalize(prepare_rewritten(REPORT));
    return prepare_rewritten(REPORT);
}

TEST(a_fresh_statement_lists_the_functions_once) {
    int lists = 0;
    make_shop(100);
    sqlite3_set_authorizer(db, count_lists, &lists);
    sqlite3_stmt *ours = fresh_report();
    lists = 0;
    expect_text(rows_of(ours), rows(REPORT), REPORT);
    assert_int_equal(lists, 0);
    sqlite3_finalize(ours);
    sqlite3_set_authorizer(db, NULL, NULL);
}

/* A statement that is prepared from the same text is likely to have the same address. */
TEST(a_fresh_statement_notices_a_schema_change) {
    EACH (change, schema_changes)
        for (int is_copied = 0; is_copied < 2; is_copied++) {
            start_afresh();
            make_shop(100);
            sqlite3_stmt *ours = fresh_report(), *plain = prepare(REPORT);
            const char *old = text("%s", sqlite3_sql(ours));
            run("%s", context = *change);
            if (is_copied) {
                sqlite3_finalize(ours);
                sqlite3_prepare_v2(db, old, -1, &ours, NULL);
            }
            if (ours)
                expect_rows_or_refusal(ours, plain);
            else
                sqlite3_finalize(plain);
        }
}

static void ignore_row(sqlite3_context *result, int argc, sqlite3_value **argv) {
    (void)result, (void)argc, (void)argv;
}

static void give_minus_one(sqlite3_context *result) {
    sqlite3_result_int(result, -1);
}

/* With any number of arguments, it makes SQLite prepare nothing again. */
TEST(a_fresh_statement_notices_a_new_function) {
    for (int way = 0; way < 4; way++) {
        start_afresh();
        make_shop(100);
        sqlite3_stmt *ours = fresh_report(), *plain = prepare(REPORT);
        sqlite3_create_function(db, "sum", way & 1 ? -1 : 1, SQLITE_UTF8, NULL, NULL, ignore_row,
                                give_minus_one);
        if (way & 2)
            run("SELECT gpumap_config('rewrite', 'never')");
        expect_rows_or_refusal(ours, plain);
        check(REPORT, NULL);
    }
}

TEST(a_statement_takes_new_parameters) {
    static const char *const statements[] = {
        "SELECT count(*), :low FROM events WHERE amount > :low AND user_id IN "
        "(SELECT id FROM users WHERE country = ?) LIMIT ?5",
        "SELECT ?3, amount FROM events WHERE amount > ?1 AND user_id IN "
        "(SELECT id FROM users WHERE country LIKE ?2) LIMIT ?5",
        "SELECT amount FROM events WHERE amount = $low OR user_id IN "
        "(SELECT id FROM users WHERE country = @country) LIMIT ?5",
    };
    make_shop(500);
    EACH (sql, statements) {
        sqlite3_stmt *both[] = {prepare_rewritten(*sql), prepare("%s", *sql)};
        for (int round = 0; round < 6; round++) {
            EACH (statement, both) {
                /* A run that is left unfinished must leave nothing behind. */
                sqlite3_step(*statement);
                sqlite3_reset(*statement);
                sqlite3_bind_int(*statement, 1, round / 2 * 20);
                sqlite3_bind_text(*statement, 2, text("C%d", (round + 1) / 2), -1, SQLITE_STATIC);
                sqlite3_bind_int(*statement, 5, 10 + round);
            }
            expect_text(rows_of(both[0]), rows_of(both[1]), *sql);
        }
        EACH (statement, both)
            sqlite3_finalize(*statement);
    }
}

/* Plain SQLite takes several steps for each row, so far fewer show that gpumap did the work. */
TEST(a_choice_for_an_empty_table_is_made_again) {
    enum { GROWN = 200000 };
    make_shop(1);
    rewrite_whatever_the_size();
    run("DELETE FROM events; DELETE FROM users; SELECT gpumap_config('rewrite', 'auto')");
    sqlite3_stmt *statement;
    assert_int_equal(gpumap_prepare(db, shop[0].sql, -1, &statement, NULL), SQLITE_OK);
    assert_string_equal(rows_of(statement), "0");
    run("INSERT INTO users SELECT i * 2, 'C' FROM %s;"
        "INSERT INTO events SELECT scramble(i) %% %d, 'day', 1 FROM %s",
        series(GROWN), 2 * GROWN, series(GROWN));
    const char *expected = rows("%s", shop[0].sql);
    assert_string_equal(rows_of(statement), expected);
    assert_int_equal(levels_of(sqlite3_sql(statement)), TOTALS);
    sqlite3_finalize(statement);
}

static const char *rows_by_gpumap_step(sqlite3_stmt **statement, const char *sql) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    int code;
    while ((code = gpumap_step(statement, sql)) == SQLITE_ROW)
        for (int i = 0; i < sqlite3_column_count(*statement); i++)
            show_value(out, *statement, i);
    sqlite3_str_appendf(out, "%d %s", code, code == SQLITE_DONE ? "" : sqlite3_errmsg(db));
    sqlite3_reset(*statement);
    return keep(out);
}

TEST(gpumap_step_rewrites_again) {
    const char *sql = "SELECT *, :p FROM events WHERE user_id IN (SELECT id FROM users)";
    int replacements = 0;
    EACH (change, schema_changes) {
        start_afresh();
        make_shop(100);
        sqlite3_stmt *ours = prepare_rewritten(sql), *plain = NULL;
        assert_int_equal(sqlite3_prepare_v2(db, sql, -1, &plain, NULL), SQLITE_OK);
        sqlite3_bind_text(ours, 1, "bound", -1, SQLITE_TRANSIENT);
        sqlite3_bind_text(plain, 1, "bound", -1, SQLITE_TRANSIENT);
        const char *first_text = text("%s", sqlite3_sql(ours));
        run("%s", context = *change);
        for (int round = 0; round < 3; round++) {
            const char *got = rows_by_gpumap_step(&ours, sql);
            expect_text(got, rows_by_gpumap_step(&plain, sql), sql);
            if (round == 1)
                attempt("DROP TABLE users", &got);
        }
        replacements += strcmp(first_text, sqlite3_sql(ours)) != 0;
        sqlite3_finalize(ours);
        sqlite3_finalize(plain);
    }
    assert_in_range(replacements, 3, COUNT(schema_changes));
}

SUITE(CASE(gpumap_step_rewrites_again), CASE(old_text_follows_the_data),
      CASE(old_text_is_right_or_says_so_after_a_schema_change),
      CASE(old_text_notices_a_lost_constraint), CASE(a_fresh_statement_lists_the_functions_once),
      CASE(a_fresh_statement_notices_a_schema_change),
      CASE(a_fresh_statement_notices_a_new_function),
      CASE(old_text_notices_an_inner_side_of_another_width), CASE(a_statement_takes_new_parameters),
      CASE(a_choice_for_an_empty_table_is_made_again))
