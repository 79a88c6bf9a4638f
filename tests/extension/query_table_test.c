/* gpumap_query beside a real view. In each test `q` is the one and `v` the other, of one SELECT. */
#include "support.h"

static const char orphans[] = "SELECT * FROM events WHERE user_id NOT IN (SELECT id FROM users)";

static void make_shop(void) {
    run("CREATE TABLE users(id INTEGER PRIMARY KEY, country VARCHAR(2) COLLATE NOCASE);"
        "CREATE TABLE events(user_id INTEGER, day TEXT, amount INTEGER);"
        "INSERT INTO users SELECT i * 2, iif(i %% 2, 'C', 'c') || (i %% 3) FROM %s;"
        "INSERT INTO events SELECT nullif(i * 7 %% 50, 0), 'd' || (i %% 5), i FROM %s;"
        "SELECT gpumap_config('rewrite', 'always')",
        series(20), series(100));
}

static void define(const char *select) {
    context = select;
    run("DROP TABLE IF EXISTS q; DROP VIEW IF EXISTS v; CREATE TEMP VIEW v AS %s\n;"
        "CREATE VIRTUAL TABLE temp.q USING gpumap_query(%s\n)",
        select, select);
}

static void check(const char *query) {
    check_query("q", "v", query);
}

static const char *heading(const char *table, const char *(*of)(sqlite3_stmt *, int)) {
    sqlite3_stmt *all = prepare("SELECT * FROM %s", table);
    sqlite3_str *out = sqlite3_str_new(NULL);
    for (int i = 0; i < sqlite3_column_count(all); i++)
        sqlite3_str_appendf(out, "%Q ", of(all, i));
    sqlite3_finalize(all);
    return keep(out);
}

static void check_whole(void) {
    check("SELECT * FROM @");
    expect_text(heading("q", sqlite3_column_name), heading("v", sqlite3_column_name), "names");
    expect_text(heading("q", sqlite3_column_decltype), heading("v", sqlite3_column_decltype),
                "types");
}

static void check_same_error(const char *query) {
    const char *ours, *theirs;
    int code = attempt(with_table(query, "v"), &theirs);
    assert_int_not_equal(code, SQLITE_OK);
    assert_int_equal(attempt(with_table(query, "q"), &ours), code);
    expect_text(ours, theirs, query);
}

/* A write has the same effects on events through either. */
static void check_write(const char *write) {
    const char *pattern =
        text("BEGIN; %s; SELECT changes(); SELECT rowid, * FROM events; ROLLBACK", write);
    check(pattern);
}

TEST(it_has_a_view_s_names_types_and_rows) {
    static const char *const selects[] = {
        orphans,
        "SELECT day, count(*), sum(amount) FROM events WHERE user_id IN (SELECT id FROM users) "
        "GROUP BY day ORDER BY 3 DESC, 1 LIMIT 1, 3",
        "SELECT user_id FROM events EXCEPT SELECT id FROM users",
        "SELECT * FROM users, events WHERE id = user_id AND day IN ('d1', 'd2')",
        "WITH a(x, y) AS (VALUES (1, 2), (3, 4)), b AS (SELECT y, x FROM a) SELECT * FROM b",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 9) SELECT i FROM n",
        "VALUES (1, 'a,b'), (x'00', NULL), (1.0, ');')",
        "/* a, b */ SELECT id, -- c, (d\n country /* e, f */ FROM users -- g, h",
        "SELECT ID, Country, users.rowid, id, ID, country || '' COLLATE RTRIM, (id) FROM users",
        "SELECT 1 AS \"a\"\"b\", 2 AS [c, d], 3 AS '', 4 AS \"true\", 5 AS gpumap_position, 6 + 7",
        "SELECT rowid, * FROM events WHERE 0",
        "SELECT * FROM odd",
    };
    make_shop();
    run("CREATE TABLE odd(a DECIMAL(10, 2), b \"x\"\", y\", c, d BLOB, e UNSIGNED BIG INT);"
        "INSERT INTO odd VALUES (1, 2, 3, 4, 5)");
    EACH (select, selects) {
        define(*select);
        check_whole();
    }
    define("SELECT country COLLATE RTRIM, CAST(id AS REAL) FROM users");
    expect_text(heading("q", sqlite3_column_name), heading("v", sqlite3_column_name), "names");
    expect_text(heading("q", sqlite3_column_decltype), "'TEXT' 'REAL' ", "types for affinities");
    run("CREATE TABLE shy(a INT HIDDEN); INSERT INTO shy VALUES (1)");
    define("SELECT *, 1 AS b, 1 AS b, 1 AS b, 1 AS b, 1 AS b, 1 AS b, 1 AS b FROM shy;");
    check("SELECT * FROM @");
}

TEST(its_columns_compare_as_a_view_s) {
    static const char *const types[] = {
        "", "INTEGER", "TEXT", "REAL", "NUMERIC", "TEXT COLLATE NOCASE", "COLLATE RTRIM"};
    static const char *const values[] = {"k", "k COLLATE NOCASE", "CAST(k AS TEXT)",
                                         "CAST(k AS REAL)", "CAST(k AS INTEGER)"};
    static const char *const queries[] = {
        "SELECT * FROM @ ORDER BY k, v",
        "SELECT k = 7, k = '7', k = 'A', k < 'a ' FROM @",
        "SELECT o.v, x.v FROM o CROSS JOIN @ x ON x.k = o.k ORDER BY 1, 2",
        "SELECT o.v, x.v FROM o CROSS JOIN @ x ON x.k = +o.k ORDER BY 1, 2",
        "SELECT o.v, x.v FROM o CROSS JOIN @ x ON x.k = o.k OR x.v = o.v ORDER BY 1, 2",
        "SELECT v FROM @ WHERE (k, v) IN (SELECT k, v FROM o) ORDER BY 1",
        "CREATE TABLE made AS SELECT * FROM @; SELECT * FROM made; DROP TABLE made",
    };
    EACH (type, types) {
        reopen(":memory:");
        /* Automatic indexes lose rows under RTRIM in some versions of SQLite. */
        run("PRAGMA automatic_index = OFF; CREATE TABLE t(k %s, v INTEGER);"
            "CREATE TABLE o(k %s, v INTEGER)",
            *type, PICK(types));
        insert_awkward("t");
        insert_awkward("o");
        EACH (value, values) {
            define(text("SELECT %s AS k, v FROM t", *value));
            EACH (query, queries)
                check(*query);
        }
    }
}

static void count_call(sqlite3_context *call, int argc, sqlite3_value **argv) {
    (void)argc;
    ++*(int *)sqlite3_user_data(call);
    sqlite3_result_value(call, argv[0]);
}

static int count_instructions(void *thousands) {
    ++*(int *)thousands;
    return 0;
}

TEST(the_select_does_not_run_for_each_outer_row) {
    enum { ROWS = 2000 };
    static const struct {
        int runs;
        const char *sql;
    } queries[] = {
        {1, "SELECT sum(x.v) FROM o CROSS JOIN @ x ON x.k = o.k"},
        {1, "SELECT count(x.v) FROM o LEFT JOIN @ x ON x.k = o.k"},
        {1, "SELECT sum((SELECT v FROM @ x WHERE x.k = o.k)) FROM o"},
        {1, "SELECT count(*) FROM o WHERE NOT EXISTS (SELECT 1 FROM @ x WHERE x.k = o.k)"},
        {1, "SELECT count(*) FROM o WHERE k IN (SELECT k FROM @)"},
        {1, "SELECT count(*) FROM o CROSS JOIN @ x ON x.k = o.k OR x.v = o.v"},
        {1, "UPDATE o SET v = (SELECT v FROM @ x WHERE x.k = o.k); SELECT sum(v) FROM o"},
        {2, "SELECT count(*) FROM o CROSS JOIN @ x ON x.k < o.k WHERE o.rowid < 9"},
        {2, "SELECT count(*) FROM @ a JOIN @ b ON a.k = b.v"},
    };
    int calls, thousands;
    sqlite3_create_function(db, "counted", 1, SQLITE_UTF8, &calls, count_call, NULL, NULL);
    make_table("t", "INTEGER", ROWS, "i * 2", "i");
    make_table("o", "INTEGER", ROWS, "i * 3", "i");
    define("SELECT k, counted(v) AS v FROM t");
    run("CREATE TABLE same AS SELECT * FROM v; CREATE INDEX k ON same(k); CREATE INDEX w ON "
        "same(v)");
    sqlite3_progress_handler(db, 1000, count_instructions, &thousands);
    EACH (query, queries) {
        const char *expected = rows("%s", with_table(query->sql, "same"));
        calls = thousands = 0;
        context = query->sql;
        gives(expected, "%s", with_table(query->sql, "q"));
        assert_int_equal(calls, query->runs * ROWS);
        assert_in_range(thousands, 1, ROWS / 5);
    }
    calls = 0;
    gives("2|1", "SELECT * FROM q LIMIT 1");
    assert_int_equal(calls, 1);
    check(text("SELECT count(*), sum(x.v) FROM (SELECT * FROM o LIMIT 50) o %s @ x ON x.k = o.k",
               widest_join()));
}

TEST(a_statement_may_write_what_it_reads) {
    make_shop();
    define(orphans);
    check_write("INSERT INTO events SELECT * FROM @");
    check_write("INSERT INTO events SELECT x.* FROM users CROSS JOIN @ x WHERE id < 7");
    check_write("INSERT INTO events SELECT id + 1, 'new', 0 FROM users, (VALUES (1), (2)) "
                "WHERE NOT EXISTS (SELECT 1 FROM @ WHERE user_id = id + 1 AND day = 'new')");
    define("SELECT rowid, * FROM events WHERE user_id NOT IN (SELECT id FROM users)");
    check_write("DELETE FROM events WHERE rowid IN (SELECT rowid FROM @)");
    check_write("UPDATE events SET user_id = 2 FROM @ x WHERE x.rowid = events.rowid");
}

TEST(a_temp_trigger_sees_each_change) {
    make_shop();
    define(orphans);
    run("CREATE TABLE log(ours, theirs); CREATE TEMP TRIGGER note AFTER INSERT ON events BEGIN "
        "INSERT INTO log VALUES ((SELECT count(*) FROM q), (SELECT count(*) FROM v)); END;"
        "INSERT INTO events SELECT * FROM q LIMIT 5");
    gives("5|5", "SELECT count(DISTINCT ours), sum(ours = theirs) FROM log");
}

TEST(it_has_no_rowid_and_takes_no_writes) {
    make_shop();
    define(orphans);
    fails_with(SQLITE_ERROR, "SELECT q.rowid FROM q");
    fails_with(SQLITE_ERROR, "DELETE FROM q");
    fails_with(SQLITE_ERROR, "INSERT INTO q VALUES (1, 2, 3)");
}

TEST(a_prepared_statement_follows_data_schema_and_settings) {
    static const char *const changes[] = {
        "DELETE FROM users WHERE id < 10",
        "CREATE INDEX by_user ON events(user_id)",
        "SELECT gpumap_config('rewrite', 'never')",
        "SELECT gpumap_config('rewrite', 'always'); INSERT INTO users VALUES (7, 'C9')",
        "DROP TABLE users; CREATE TABLE users(name, id TEXT); INSERT INTO users VALUES (1, '14')",
        "CREATE TEMP TABLE users(id); INSERT INTO users VALUES (21), (28)",
        "BEGIN; ALTER TABLE events ADD COLUMN note; DELETE FROM users",
        "ROLLBACK",
        "VACUUM",
    };
    make_shop();
    define(orphans);
    sqlite3_stmt *total = prepare("SELECT sum(amount) FROM q");
    EACH (change, changes) {
        run("%s", context = *change);
        assert_int_equal(sqlite3_step(total), SQLITE_ROW);
        assert_int_equal(sqlite3_column_int(total, 0), number("SELECT sum(amount) FROM v"));
        sqlite3_reset(total);
        check_whole();
    }
    sqlite3_finalize(total);
}

static int note_rewritten(unsigned event, void *seen, void *statement, void *sql) {
    (void)event, (void)sql;
    *(bool *)seen |= strstr(sqlite3_sql(statement), "gpumap_") != NULL;
    return 0;
}

TEST(the_setting_decides_whether_it_runs_rewritten_text) {
    make_shop();
    define(orphans);
    sqlite3_stmt *count = prepare("SELECT count(*) FROM q");
    for (int round = 0; round < 3; round++) {
        bool seen = false, rewrites = round != 1;
        run("SELECT gpumap_config('rewrite', %Q)", rewrites ? "always" : "never");
        sqlite3_trace_v2(db, SQLITE_TRACE_STMT, note_rewritten, &seen);
        assert_int_equal(sqlite3_step(count), SQLITE_ROW);
        sqlite3_reset(count);
        sqlite3_trace_v2(db, 0, NULL, NULL);
        assert_int_equal(seen, rewrites);
    }
    sqlite3_finalize(count);
}

TEST(it_follows_another_connection) {
    make_shop();
    define(orphans);
    sqlite3 *other = open_database("test.db");
    run_on(other,
           "DROP TABLE users; CREATE TABLE users(name, id); INSERT INTO users VALUES (1, 7)");
    check_whole();
    run_on(other, "ALTER TABLE events ADD COLUMN note DEFAULT 'none'");
    refuses("columns of its SELECT have changed", "SELECT * FROM q");
    check_whole();
    for (int in_transaction = 0; in_transaction < 2; in_transaction++) {
        run_on(other, text("CREATE TABLE new%d AS SELECT 5 AS five", in_transaction));
        gives("5 1",
              "%s; CREATE VIRTUAL TABLE temp.n USING gpumap_query(SELECT * FROM new%d);"
              "SELECT five FROM n; SELECT count(*) FROM temp.sqlite_master WHERE name = 'n';"
              "DROP TABLE n",
              in_transaction ? "BEGIN" : "", in_transaction);
    }
    assert_int_equal(sqlite3_close(other), SQLITE_OK);
}

TEST(a_table_made_again_with_other_columns_is_noticed) {
    static const char *const others[] = {"b TEXT, a INT", "a INT", "a TEXT, b TEXT",
                                         "a INT, b TEXT COLLATE NOCASE"};
    run("CREATE TABLE t(a INT, b TEXT)");
    define("SELECT * FROM t");
    EACH (columns, others) {
        run("DROP TABLE t; CREATE TABLE t(%s)", *columns);
        refuses("drop this table and create it again", "SELECT * FROM q");
    }
    gives("1|'2'", "DROP TABLE t; CREATE TABLE t(a INT, b TEXT); INSERT INTO t VALUES (1, 2);"
                   "SELECT * FROM q");
}

TEST(it_outlives_its_tables) {
    static const char reload[] = "PRAGMA writable_schema = RESET";
    run("CREATE TABLE t(a)");
    define("SELECT a FROM t");
    run("DROP TABLE t; %s", reload);
    check_same_error("SELECT a FROM @");
    gives("1", "CREATE TABLE t(a); INSERT INTO t VALUES (1); SELECT a FROM q");
    gives("1", "DROP VIEW v; ALTER TABLE q RENAME TO r; SELECT a FROM r");
    gives("0",
          "DROP TABLE t; BEGIN; DROP TABLE r; ROLLBACK; %s; DROP TABLE r;"
          "SELECT count(*) FROM temp.sqlite_master",
          reload);
}

TEST(its_errors_are_a_view_s) {
    make_table("t", "INTEGER", 5, "i", "9223372036854775807");
    define("SELECT sum(v) AS k FROM t");
    check_same_error("SELECT * FROM @");
    define("SELECT json(iif(k < 3, k, '{')) AS k FROM t");
    check("SELECT * FROM @ LIMIT 2");
    check_same_error("SELECT * FROM @");
    check_same_error("SELECT count(*) FROM t CROSS JOIN @ x ON x.k = t.k");
    check_same_error("INSERT INTO t(k) SELECT * FROM @");
    const char *message;
    attempt("CREATE VIRTUAL TABLE temp.n USING gpumap_query(SELECT * FROM absent)", &message);
    assert_string_equal(message, "no such table: absent");
}

TEST(anything_but_one_select_in_temp_is_refused) {
    static const char *const cases[][2] = {
        {"", "takes a SELECT"},
        {"'SELECT 1'", "not in quotes"},
        {"DELETE FROM t RETURNING k", "not DELETE"},
        {"PRAGMA query_only = 1", "not PRAGMA"},
        {"EXPLAIN SELECT 1", "not EXPLAIN"},
        {"WITH a AS (SELECT 1) DELETE FROM t RETURNING k", "writes"},
        {"SELECT 1; DELETE FROM t", "one SELECT"},
        {"SELECT * FROM t WHERE k = ?", "parameters"},
        {"SELECT :name", "parameters"},
    };
    make_table("t", "INTEGER", 5, "i", "i");
    EACH (each, cases)
        refuses((*each)[1], "CREATE VIRTUAL TABLE temp.q USING gpumap_query(%s)", (*each)[0]);
    run("ATTACH ':memory:' AS other");
    refuses("create temp.q", "CREATE VIRTUAL TABLE q USING gpumap_query(SELECT 1)");
    refuses("only in temp", "CREATE VIRTUAL TABLE other.q USING gpumap_query(SELECT 1)");
    gives("5 0", "SELECT count(*) FROM t; PRAGMA query_only");
}

TEST(a_file_s_schema_cannot_use_it) {
    run("PRAGMA writable_schema = ON; INSERT INTO sqlite_master VALUES ('table', 'planted', "
        "'planted', 0, 'CREATE VIRTUAL TABLE planted USING gpumap_query(SELECT 1)')");
    reopen("test.db");
    refuses("only in temp", "SELECT * FROM planted");
    define("SELECT 1");
    run("CREATE VIEW main.through AS SELECT * FROM q");
    fails_with(SQLITE_ERROR, "SELECT * FROM through");
}

TEST(it_does_not_recurse) {
    refuses("circular", "CREATE VIRTUAL TABLE temp.a USING gpumap_query(SELECT * FROM a)");
    run("CREATE TABLE t(k); CREATE VIRTUAL TABLE temp.a USING gpumap_query(SELECT k FROM t);"
        "CREATE VIRTUAL TABLE temp.b USING gpumap_query(SELECT k FROM a); INSERT INTO t VALUES "
        "(1)");
    gives("1", "SELECT * FROM b");
    run("CREATE TEMP VIEW t AS SELECT k FROM b");
    refuses("circular", "SELECT * FROM a");
    run("PRAGMA writable_schema = RESET");
    refuses("circular", "SELECT * FROM b");
    gives("1", "DROP VIEW t; SELECT * FROM b");
}

typedef struct rule {
    const char *column;
    int verdict;
} rule;

static int authorize(void *data, int action, const char *table, const char *column,
                     const char *schema, const char *view) {
    (void)schema, (void)view;
    const rule *r = data;
    bool is_stored = action == SQLITE_READ && strlen(table) > 1;
    return is_stored && !strcmp(column, r->column) ? r->verdict : SQLITE_OK;
}

TEST(the_authorizer_is_obeyed) {
    static const char *const columns[] = {"id", "user_id", "amount"};
    make_shop();
    define(orphans);
    check_whole();
    EACH (column, columns) {
        sqlite3_set_authorizer(db, authorize, &(rule){*column, SQLITE_IGNORE});
        check("SELECT * FROM @");
        sqlite3_set_authorizer(db, authorize, &(rule){*column, SQLITE_DENY});
        check_same_error("SELECT * FROM @");
        sqlite3_set_authorizer(db, NULL, NULL);
        check_whole();
    }
}

TEST(with_no_room_for_a_copy_a_read_goes_on_and_a_write_fails) {
    make_table("t", "INTEGER", 3000, "i", "printf('%.1000c', 'x')");
    make_table("o", "INTEGER", 4, "i * 9", "i");
    define("SELECT * FROM t");
    run("SELECT gpumap_config('memory_limit', 1e6)");
    check("SELECT o.k, length(x.v) FROM o CROSS JOIN @ x ON x.k = o.k");
    refuses("memory", "INSERT INTO t SELECT * FROM q");
    gives("3000", "SELECT count(*) FROM t");
}

TEST(statements_on_it_may_interleave) {
    make_shop();
    define(orphans);
    sqlite3_stmt *first = prepare("SELECT amount FROM q");
    int64_t total = 0;
    while (sqlite3_step(first) == SQLITE_ROW) {
        total += sqlite3_column_int(first, 0);
        check("SELECT count(*) FROM @");
    }
    assert_int_equal(total, number("SELECT sum(amount) FROM v"));
    assert_int_equal(sqlite3_step(first), SQLITE_ROW);
    assert_int_equal(sqlite3_finalize(first), SQLITE_OK);
    assert_null(sqlite3_next_stmt(db, NULL));
    assert_int_equal(sqlite3_txn_state(db, NULL), SQLITE_TXN_NONE);
}

/* ---- A SELECT that is kept from one run to the next ---- */

static const char *outcome_of(sqlite3_stmt *statement) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    while (sqlite3_step(statement) == SQLITE_ROW)
        show_value(out, statement, 0);
    if (sqlite3_reset(statement))
        sqlite3_str_appendall(out, sqlite3_errmsg(db));
    return keep(out);
}

static int count_action(void *count, int action, const char *a, const char *b, const char *schema,
                        const char *trigger) {
    (void)action, (void)a, (void)b, (void)schema, (void)trigger;
    ++*(int *)count;
    return SQLITE_OK;
}

static void minus_one(sqlite3_context *result, int argc, sqlite3_value **argv) {
    (void)argc, (void)argv;
    sqlite3_result_int(result, -1);
}

static void define_small(const char *select) {
    make_shop();
    run("SELECT gpumap_config('rewrite', 'auto'); CREATE VIEW some AS SELECT * FROM events");
    define(select);
}

TEST(a_kept_select_follows_each_change) {
    static const char *const changes[] = {
        "DELETE FROM events WHERE amount % 3",
        "DROP VIEW some; CREATE VIEW some AS SELECT * FROM events WHERE amount > 50",
        "DROP VIEW some; CREATE VIEW some AS SELECT * FROM events WHERE date('now') > '2'",
        "DROP VIEW some",
        "CREATE TABLE some AS SELECT * FROM events LIMIT 7",
        "CREATE TEMP TABLE some AS SELECT * FROM events LIMIT 3",
        "SELECT gpumap_config('rewrite', 'always')"};
    int actions = 0;
    define_small("SELECT sum(abs(amount)) AS total FROM some WHERE user_id > 3");
    sqlite3_set_authorizer(db, count_action, &actions);
    sqlite3_stmt *ours = prepare("SELECT * FROM q"), *theirs = prepare("SELECT * FROM v");
    for (int runs = 0; runs < 3; runs++)
        outcome_of(ours);
    actions = 0;
    outcome_of(ours);
    assert_in_range(actions, 0, 0);
    EACH (change, changes) {
        run("%s", context = *change);
        for (int runs = 0; runs < 4; runs++)
            expect_text(outcome_of(ours), outcome_of(theirs), *change);
    }
    sqlite3_finalize(ours);
    sqlite3_finalize(theirs);
}

/* A function with another number of arguments makes SQLite prepare nothing again. */
TEST(a_kept_select_is_no_older_than_the_statement_that_reads_it) {
    define_small("SELECT sum(abs(amount)) AS total FROM some WHERE user_id > 3");
    run("CREATE TABLE words(w TEXT)");
    sqlite3_stmt *ours = prepare("SELECT * FROM q"),
                 *comparing = prepare("SELECT * FROM q LEFT JOIN words ON w = total WHERE total");
    for (int runs = 0; runs < 3; runs++)
        outcome_of(ours);
    assert_non_null(strstr(outcome_of(comparing), "CAST it"));
    sqlite3_finalize(comparing);
    sqlite3_create_function(db, "abs", -1, SQLITE_UTF8, NULL, minus_one, NULL, NULL);
    check("SELECT * FROM @");
    for (int runs = 0; runs < 3; runs++)
        outcome_of(ours);
    for (sqlite3_stmt *each; (each = sqlite3_next_stmt(db, NULL));)
        sqlite3_finalize(each);
    check("SELECT * FROM @");
}

TEST(a_statement_that_is_prepared_afresh_repeats_no_check) {
    int actions = 0;
    define_small("SELECT amount FROM some WHERE user_id > 3");
    sqlite3_set_authorizer(db, count_action, &actions);
    run("SELECT * FROM q");
    const int at_first = actions;
    run("SELECT * FROM q; SELECT * FROM q; SELECT * FROM q");
    actions = 0;
    run("SELECT * FROM q");
    assert_in_range(actions, 1, at_first / 2);
    check("SELECT * FROM @");
    run("DROP VIEW some; CREATE VIEW some AS SELECT user_id, day AS amount FROM events");
    for (int runs = 0; runs < 3; runs++)
        refuses("the columns of its SELECT have changed", "SELECT * FROM q");
}

SUITE(CASE(a_kept_select_follows_each_change),
      CASE(a_statement_that_is_prepared_afresh_repeats_no_check),
      CASE(a_kept_select_is_no_older_than_the_statement_that_reads_it),
      CASE(it_has_a_view_s_names_types_and_rows), CASE(its_columns_compare_as_a_view_s),
      CASE(the_select_does_not_run_for_each_outer_row), CASE(a_statement_may_write_what_it_reads),
      CASE(a_temp_trigger_sees_each_change), CASE(it_has_no_rowid_and_takes_no_writes),
      CASE(a_prepared_statement_follows_data_schema_and_settings),
      CASE(the_setting_decides_whether_it_runs_rewritten_text), CASE(it_follows_another_connection),
      CASE(a_table_made_again_with_other_columns_is_noticed), CASE(it_outlives_its_tables),
      CASE(its_errors_are_a_view_s), CASE(anything_but_one_select_in_temp_is_refused),
      CASE(a_file_s_schema_cannot_use_it), CASE(it_does_not_recurse),
      CASE(the_authorizer_is_obeyed),
      CASE(with_no_room_for_a_copy_a_read_goes_on_and_a_write_fails),
      CASE(statements_on_it_may_interleave))
