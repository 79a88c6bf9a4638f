/* What the application has set up to guard itself holds for rewritten statements too. */
#include "statements/shop.h"

typedef struct rule {
    const char *table, *column;
    int answer;
} rule;

static int follow_rule(void *data, int action, const char *table, const char *column,
                       const char *schema, const char *view) {
    (void)schema, (void)view;
    const rule *r = data;
    bool applies =
        action == SQLITE_READ && !strcmp(table, r->table) && !sqlite3_stricmp(column, r->column);
    return applies ? r->answer : SQLITE_OK;
}

/* The statements never name ROWID, so a rule for it must change nothing. */
static const rule guarded[] = {
    {"users", "id"},    {"users", "country"}, {"events", "user_id"},
    {"events", "day"},  {"events", "amount"}, {"imports", "user_id"},
    {"imports", "day"}, {"events", "ROWID"},  {"imports", "ROWID"},
};

TEST(the_authorizer_is_obeyed_for_every_column) {
    make_shop(100);
    EACH (column, guarded)
        for (int answer = SQLITE_DENY; answer <= SQLITE_IGNORE; answer++) {
            rule r = {column->table, column->column, answer};
            set_scene("-- The authorizer now gives %d for %s.%s.\n", answer, r.table, r.column);
            sqlite3_set_authorizer(db, follow_rule, &r);
            check_answers();
            sqlite3_set_authorizer(db, NULL, NULL);
        }
}

TEST(old_text_obeys_a_new_authorizer) {
    make_shop(100);
    EACH (s, shop) {
        const char *sql = rewritten(s->sql), *got, *expected;
        EACH (column, guarded)
            for (int answer = SQLITE_DENY; answer <= SQLITE_IGNORE; answer++) {
                rule r = {column->table, column->column, answer};
                context = text("answer %d for %s.%s", answer, r.table, r.column);
                run("%s", sql);
                sqlite3_set_authorizer(db, follow_rule, &r);
                int code = attempt(sql, &got), plain_code = attempt(s->sql, &expected);
                sqlite3_set_authorizer(db, NULL, NULL);
                /* Text that was not rewritten under this authorizer may fail, but never lies. */
                if (plain_code)
                    assert_int_not_equal(code, SQLITE_OK);
                else if (!code)
                    expect_text(got, expected, sql);
            }
    }
}

static void count_call(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    ++*(int *)sqlite3_user_data(call);
    sqlite3_result_value(call, values[0]);
}

TEST(a_schema_reaches_no_more_than_through_a_view) {
    int calls = 0;
    make_shop(100);
    sqlite3_create_function(db, "direct", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_DIRECTONLY,
                            &calls, count_call, NULL, NULL);
    run("CREATE VIEW sly AS SELECT direct(id) AS id FROM users;"
        "CREATE VIEW known AS SELECT * FROM events WHERE " KNOWN);
    const char *sql = "SELECT amount FROM events WHERE user_id IN (SELECT direct(id) FROM users)";
    run("CREATE VIEW explained AS SELECT * FROM gpumap_explain(%Q);"
        "CREATE VIEW stored AS %s",
        sql, rewritten(sql));
    for (int trusted = 0; trusted < 2; trusted++) {
        const char *result;
        run("PRAGMA trusted_schema = %d", trusted);
        check_levels();
        assert_true(check("SELECT count(*) FROM known", NULL).has_rows);
        assert_false(check("SELECT * FROM events WHERE user_id IN sly", NULL).is_valid);
        assert_int_not_equal(attempt("SELECT * FROM stored", &result), SQLITE_OK);
        attempt("SELECT * FROM explained", &result);
        assert_int_equal(calls, 0);
    }
}

/* Some versions of SQLite let a CHECK call any function. */
TEST(a_check_cannot_run_a_fragment) {
    static const char *const calls[] = {
        "gpumap_rewrite('SELECT 1') NOTNULL",
        "gpumap_member(1, 'SELECT 1 FROM events WHERE "
        "user_id IN users', NULL, x) NOTNULL",
    };
    make_shop(10);
    EACH (each, calls) {
        const char *result;
        assert_int_equal(
            attempt(text("DROP TABLE IF EXISTS checked; CREATE TABLE checked(x CHECK (%s));"
                         "INSERT INTO checked VALUES (1)",
                         *each),
                    &result),
            SQLITE_ERROR);
        assert_non_null(strstr(result, "gpumap_"));
    }
}

TEST(a_computed_number_is_not_compared_with_text) {
    run("CREATE TABLE codes(code TEXT); INSERT INTO codes VALUES ('2');"
        "CREATE VIRTUAL TABLE temp.q USING gpumap_query(SELECT length(code) + 1 AS n FROM codes)");
    rewrite_always();
    refuses("CAST", "%s", rewritten("SELECT count(*) FROM codes WHERE code IN (SELECT n FROM q)"));
    refuses("CAST", "%s", rewritten("SELECT code IN (SELECT n FROM q) FROM codes"));
}

TEST(a_function_that_is_not_deterministic_is_called_as_often) {
    static const char *const statements[] = {
        "SELECT count(*) FROM events WHERE counted(user_id) IN (SELECT id FROM users)",
        "SELECT count(*) FROM events WHERE user_id IN (SELECT counted(id) FROM users)",
        "SELECT day FROM events WHERE counted(user_id) > 0 OR " ORPHAN,
    };
    int calls;
    make_shop(100);
    sqlite3_create_function(db, "counted", 1, SQLITE_UTF8, &calls, count_call, NULL, NULL);
    EACH (sql, statements) {
        calls = 0;
        const char *expected = rows("%s", *sql);
        int plain_calls = calls;
        calls = 0;
        gives(expected, "%s", rewritten(*sql));
        assert_int_equal(calls, plain_calls);
    }
}

/* People count on the order of evaluation here, though SQL does not promise it. */
TEST(a_key_is_not_computed_where_it_would_fail) {
    static const char *const statements[] = {
        "SELECT * FROM notes WHERE json_valid(j) AND json_extract(j, '$.a') IN (SELECT x FROM ids)",
        "SELECT count(*) FROM notes WHERE n < 3 AND json_extract(j, '$.a') NOT IN ids",
        "SELECT * FROM ids WHERE x IN (SELECT json_extract(j, '$.a') FROM notes WHERE "
        "json_valid(j))",
        "SELECT CASE WHEN n < 3 THEN json_extract(j, '$.a') IN ids END FROM notes",
        "SELECT * FROM notes WHERE json_extract(j, '$.a') IN ids LIMIT 1",
        "SELECT * FROM ids WHERE x < 0 AND x IN (SELECT json_extract(j, '$.a') FROM notes)",
        "SELECT * FROM ids WHERE x > 0 OR x IN (SELECT json_extract(j, '$.a') FROM notes)",
        "SELECT * FROM notes WHERE n = (SELECT min(x) FROM ids) AND json_extract(j, '$.a') IN ids",
        "SELECT j FROM ids CROSS JOIN notes ON n = x WHERE json_extract(j, '$.a') IN ids",
    };
    make_shop(1);
    set_scene("CREATE TABLE notes(n, j); CREATE TABLE ids(x); INSERT INTO ids VALUES (1), (5);"
              "INSERT INTO notes VALUES (1, '{\"a\": 1}'), (2, '{\"a\": 2}'), (3, 'broken')");
    EACH (sql, statements)
        assert_false(check(*sql, NULL).has_error);
    assert_true(
        check("SELECT * FROM ids WHERE x IN (SELECT json_extract(j, '$.a') FROM notes)", NULL)
            .has_error);
}

static void pointed_at(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    const int *number = sqlite3_value_pointer(values[0], "number");
    if (number)
        sqlite3_result_int(call, *number);
}

/* A pointer looks like NULL to all but the code that knows its type, so it cannot be passed on. */
TEST(a_pointer_parameter_reaches_its_function) {
    static const char *const statements[] = {
        "SELECT count(*) FROM events WHERE amount NOT IN (SELECT pointed_at(?1))",
        "SELECT count(*) FROM events WHERE amount = pointed_at(?1) AND " KNOWN,
        "SELECT count(*) FROM events WHERE user_id IN (SELECT id * pointed_at(?1) FROM users)",
    };
    int number = 7;
    make_shop(100);
    sqlite3_create_function(db, "pointed_at", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
                            pointed_at, NULL, NULL);
    EACH (sql, statements) {
        sqlite3_stmt *both[] = {NULL, prepare("%s", *sql)};
        assert_int_equal(gpumap_prepare(db, *sql, -1, both, NULL), SQLITE_OK);
        EACH (statement, both)
            sqlite3_bind_pointer(*statement, 1, &number, "number", NULL);
        const char *expected = rows_of(both[1]);
        assert_string_not_equal(expected, "0");
        expect_text(rows_of(both[0]), expected, *sql);
        EACH (statement, both)
            sqlite3_finalize(*statement);
    }
}

TEST(sqlite_answers_when_memory_is_short) {
    make_shop(1000);
    for (int limit = 1; limit < 1 << 24; limit *= 16) {
        set_scene("SELECT gpumap_config('memory_limit', %d), gpumap_config('gpu_memory_limit', %d)",
                  limit, limit);
        check_answers();
    }
}

static int interrupt_at_zero(void *countdown) {
    if (!--*(int *)countdown)
        sqlite3_interrupt(db);
    return 0;
}

/* The interrupt comes later each time, until the statement ends first. */
TEST(an_interrupt_stops_a_statement_and_no_more) {
    make_shop(300);
    EACH (s, shop) {
        const char *expected = rows("%s", s->sql);
        sqlite3_stmt *statement = prepare_rewritten(s->sql);
        run("BEGIN");
        for (int delay = 1, countdown = 0; countdown <= 0; delay += 1 + delay / 3) {
            countdown = delay;
            sqlite3_progress_handler(db, 1, interrupt_at_zero, &countdown);
            int code;
            while ((code = sqlite3_step(statement)) == SQLITE_ROW)
                continue;
            sqlite3_progress_handler(db, 0, NULL, NULL);
            sqlite3_reset(statement);
            if (delay == 1 || code != SQLITE_DONE)
                assert_int_equal(code, SQLITE_INTERRUPT);
            assert_false(sqlite3_get_autocommit(db));
            expect_text(rows_of(statement), expected, s->sql);
        }
        run("COMMIT");
        sqlite3_finalize(statement);
    }
}

static int interrupt_at_statement(unsigned event, void *countdown, void *statement, void *sql) {
    (void)event, (void)statement, (void)sql;
    return interrupt_at_zero(countdown);
}

static int stop_at_zero(void *countdown) {
    return !--*(int *)countdown;
}

TEST(an_interrupted_prepare_says_so) {
    make_shop(10);
    for (int by_handler = 0; by_handler < 2; by_handler++) {
        int interrupts = 0;
        run("BEGIN; DELETE FROM imports");
        for (int delay = 1, countdown = 0; countdown <= 0; delay += 1 + delay / 3) {
            sqlite3_stmt *statement;
            countdown = delay;
            if (by_handler)
                sqlite3_progress_handler(db, 1, stop_at_zero, &countdown);
            else
                sqlite3_trace_v2(db, SQLITE_TRACE_STMT, interrupt_at_statement, &countdown);
            int code = gpumap_prepare(db, shop->sql, -1, &statement, NULL);
            assert_int_equal(code, statement ? SQLITE_OK : SQLITE_INTERRUPT);
            assert_int_equal(sqlite3_errcode(db), code);
            assert_string_equal(sqlite3_errmsg(db), sqlite3_errstr(code));
            interrupts += !statement;
            sqlite3_progress_handler(db, 0, NULL, NULL);
            sqlite3_trace_v2(db, 0, NULL, NULL);
            sqlite3_finalize(statement);
        }
        assert_int_not_equal(interrupts, 0);
        run("ROLLBACK");
    }
}

SUITE(CASE(an_interrupted_prepare_says_so), CASE(the_authorizer_is_obeyed_for_every_column),
      CASE(old_text_obeys_a_new_authorizer), CASE(a_schema_reaches_no_more_than_through_a_view),
      CASE(a_check_cannot_run_a_fragment), CASE(a_computed_number_is_not_compared_with_text),
      CASE(a_function_that_is_not_deterministic_is_called_as_often),
      CASE(a_key_is_not_computed_where_it_would_fail),
      CASE(a_pointer_parameter_reaches_its_function), CASE(sqlite_answers_when_memory_is_short),
      CASE(an_interrupt_stops_a_statement_and_no_more))
