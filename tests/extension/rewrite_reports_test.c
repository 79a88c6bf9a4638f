/* Reports on one table: those that must gain, and those whose answers are easy to get wrong. */
#include "statements/shop.h"

static void make_sales(int rows) {
    clear_scene();
    set_scene(
        "CREATE TABLE sale(id INTEGER PRIMARY KEY, customer INT, status TEXT, country TEXT,"
        " at TEXT, qty INT, price NUMERIC, note TEXT);"
        "INSERT INTO sale SELECT i, scramble(i) %% 300, 's' || (i %% 5), nullif('c' || "
        "(scramble(i) %% 7), 'c0'), datetime(1670000000 + i * 3000, 'unixepoch'), i %% 9, "
        "i %% 130 / 10.0, json_object('n', i %% 4) FROM %s;"
        "CREATE INDEX by_status ON sale(status); CREATE INDEX by_customer ON sale(customer);"
        "CREATE VIEW billed AS SELECT id, country, date(at) AS day, price * qty AS amount,"
        " CAST(qty AS TEXT) AS digits FROM sale WHERE status <> 's1';"
        "CREATE VIEW parsed AS SELECT id, country, note ->> 'n' AS n, json(note) AS j FROM sale",
        series(rows));
}

static const char *three(void) {
    return "3";
}

static void expect_on_device(const char *sql, int level) {
    const trial t = {sql, .next_value = three, .more_runs = 2};
    const verdict v = level == WHOLE ? compare_with_sqlite(t) : compare_in_parts_too(t);
    if (v.differs || !v.has_rows || v.levels != level || v.gave_way)
        fail_msg("%s\n  differs, has no rows, has the levels %d or gave way", sql, v.levels);
}

TEST(everyday_reports_run_on_the_device) {
    static const shop_query cases[] = {
        {"SELECT country, count(*), sum(amount) FROM billed WHERE day >= '2023' GROUP BY country",
         TOTALS},
        {"SELECT day, sum(amount) FROM billed GROUP BY day ORDER BY day DESC LIMIT 30", TOTALS},
        {"SELECT country, sum(amount) FROM billed WHERE day < date('now', '-3 days') GROUP BY 1",
         TOTALS},
        {"SELECT * FROM billed ORDER BY amount DESC LIMIT 10", ROWS},
        {"SELECT n, count(*) FROM parsed GROUP BY n", TOTALS},
        {"SELECT n, count(*) FROM (SELECT count(*) AS n FROM sale GROUP BY customer) GROUP BY n "
         "LIMIT 20",
         TOTALS},
        {"WITH spent AS (SELECT sum(price) AS p FROM sale GROUP BY customer) SELECT max(p) FROM "
         "spent",
         TOTALS},
        {"SELECT * FROM (SELECT id, price FROM sale ORDER BY price * qty DESC LIMIT 5) ORDER BY id",
         ROWS},
        {"SELECT date(at, ? || ' days') AS d, count(*) FROM sale WHERE d < date('now') GROUP BY d",
         TOTALS},
        {"SELECT country AS value, count(*) AS count FROM (SELECT * FROM sale WHERE qty = ?) WHERE "
         "country IS NOT NULL GROUP BY country ORDER BY count DESC, value LIMIT 31",
         TOTALS},
        {"SELECT status, count(*) AS n FROM sale GROUP BY status ORDER BY n", TOTALS},
        {"SELECT DISTINCT country, qty FROM sale ORDER BY 1, 2 LIMIT 20", TOTALS},
        {"SELECT max(price) FROM sale", TOTALS},
        {"SELECT country, sum(abs(qty)) FROM sale GROUP BY country, 'all'", TOTALS},
    };
    make_sales(12000);
    rewrite_whatever_the_size();
    EACH (c, cases)
        expect_on_device(c->sql, c->level);
    check_level("SELECT max(id) FROM sale", 0);
    check_level("SELECT * FROM (SELECT customer, sum(qty) FROM sale GROUP BY 1) WHERE customer = 5 "
                "ORDER BY 2",
                0);
}

/* The comparison's own means of telling that SQLite did the work. */
TEST(giving_way_is_noticed) {
    make_sales(50);
    rewrite_always();
    assert_false(check("SELECT country, sum(qty) FROM sale GROUP BY 1", NULL).gave_way);
    set_scene("UPDATE sale SET qty = 1 << 60 WHERE id < 20");
    assert_true(check("SELECT country, sum(qty) FROM sale GROUP BY 1", NULL).gave_way);
}

TEST(an_error_comes_only_with_its_group) {
    static const char *const aggregates[] = {"sum(v)", "avg(abs(least))", "max(note ->> 'n')",
                                             "sum(DISTINCT v), total(v)"};
    static const struct {
        const char *sql;
        bool fails;
    } cases[] = {
        {"SELECT g, @ FROM t GROUP BY g", true},
        {"SELECT g, @ FROM t GROUP BY g LIMIT 2", false},
        {"SELECT g + 0, @ FROM t GROUP BY 1", true},
        {"SELECT g + 0, @ FROM t GROUP BY 1 LIMIT 2", false},
        {"SELECT g + 0, @ FROM t GROUP BY 1 ORDER BY 1 DESC LIMIT 2", false},
        {"SELECT g, @ FROM t GROUP BY g ORDER BY g DESC", true},
        {"SELECT g, @ FROM t GROUP BY g HAVING g <> 2", false},
        {"SELECT * FROM (SELECT g, @ FROM t GROUP BY g) WHERE g <> 2", false},
        {"SELECT g, @ FROM t GROUP BY g ORDER BY 2, 1", true},
        {"SELECT @ FROM t", true},
    };
    clear_scene();
    set_scene("CREATE TABLE t(g INT, v, least, note); INSERT INTO t SELECT i %% 5, iif(i %% 5 = 2, "
              "(1 << 62) + i, i), iif(i = 12, -1 << 63, -i), iif(i = 12, 'x', json_object('n', i))"
              " FROM %s",
              series(40));
    rewrite_always();
    EACH (c, cases)
        EACH (aggregate, aggregates) {
            const verdict v = check(context = with_table(c->sql, *aggregate), NULL);
            assert_int_equal(v.has_error, c->fails);
            assert_true(v.levels == TOTALS || aggregate > aggregates);
        }
    check("SELECT EXISTS (SELECT count(DISTINCT v) FROM t GROUP BY g ORDER BY min(abs(least)) "
          "LIMIT 2 OFFSET 9)",
          NULL);
    check("SELECT EXISTS (SELECT count(DISTINCT v) FROM t ORDER BY min(abs(least)))", NULL);
    const verdict after_write =
        compare_in_parts_too((trial){"SELECT g, max(note ->> 'n') FROM t GROUP BY g", "SELECT 1",
                                     .between_rows = {{1, "DELETE FROM t"}}});
    assert_true(after_write.has_error && !after_write.differs && after_write.levels == TOTALS);
    /* Whether a real after an overflow forgives it depends on SQLite's version. */
    set_scene("INSERT INTO t(g, v) VALUES (2, 0.5), (3, 0.25), (4, 1 << 62), (4, 1 << 62)");
    check_level("SELECT g, sum(v) FROM t GROUP BY g", TOTALS);
}

/* An ORDER BY with as many terms as the GROUP BY gives that its directions. */
TEST(of_two_groups_errors_the_one_that_sqlite_comes_to_is_raised) {
    static const char *const clauses[] = {"g + 0 ORDER BY 1",
                                          "g + 0 ORDER BY 1 DESC",
                                          "g ORDER BY 2 DESC",
                                          "h + 0, g + 0 ORDER BY 1, 2 DESC",
                                          "h, g ORDER BY 1, 2 DESC",
                                          "h + 0, g + 0 ORDER BY 1 DESC, 2",
                                          "'k', g + 0 ORDER BY 1, 2 DESC",
                                          "g + 0 ORDER BY 1 DESC, 2 DESC"};
    for (int overflows = 1; overflows <= 3; overflows += 2) {
        clear_scene();
        set_scene("DROP TABLE IF EXISTS t; CREATE TABLE t(g INT, h INT, v, note);"
                  "INSERT INTO t SELECT i %% 5, 0, iif(i %% 5 = %d, 1 << 62, i),"
                  " iif(i = 12, 'x', json_object('n', i)) FROM %s",
                  overflows, series(40));
        rewrite_always();
        EACH (clause, clauses) {
            const verdict v =
                check(text("SELECT sum(note ->> 'n'), sum(v) FROM t GROUP BY %s", *clause), NULL);
            assert_true(v.has_error && v.levels == TOTALS);
        }
    }
}

TEST(a_computed_column_is_not_a_tables) {
    static const shop_query cases[] = {
        {"SELECT amount, amount = CAST(3 AS TEXT), amount > digits FROM billed GROUP BY 1", TOTALS},
        {"SELECT digits, count(*) FROM billed GROUP BY digits HAVING digits = 3", TOTALS},
        {"SELECT amount > CAST(5 AS TEXT) FROM (SELECT amount FROM billed GROUP BY 1)", TOTALS},
        {"SELECT * FROM billed GROUP BY country", 0},
        {"SELECT filled, count(*) FROM (SELECT ifnull(country, '?') AS filled FROM sale WHERE qty "
         "< 0)",
         TOTALS},
        {"SELECT json_array(j) FROM parsed ORDER BY country, id LIMIT 2", 0},
        {"SELECT json_array(j) FROM parsed GROUP BY j", 0},
    };
    make_sales(300);
    rewrite_always();
    EACH (c, cases)
        check_level(c->sql, c->level);
    set_scene("UPDATE sale SET note = 'x' WHERE id = 1");
    assert_false(
        check("SELECT n, count(*) FROM parsed GROUP BY id % 300 HAVING id > 1", NULL).has_error);
}

TEST(an_outer_query_with_no_rows_computes_columns_from_nulls) {
    static const char *const queries[] = {
        "SELECT count(*), land FROM (SELECT * FROM filled WHERE qty < 0)",
        "SELECT *, count(*) FROM (SELECT * FROM (SELECT land FROM filled WHERE qty < 0))",
        "WITH few AS (SELECT * FROM filled WHERE qty = 3) SELECT group_concat(qty), land FROM few "
        "WHERE qty > (SELECT max(qty) FROM sale)",
        "SELECT group_concat(qty), land FROM (SELECT * FROM filled WHERE qty < 0 AND qty IN "
        "(SELECT customer FROM sale))",
        "SELECT group_concat(qty) FROM (SELECT * FROM filled WHERE qty < 0) HAVING land = '?'"};
    make_sales(50);
    set_scene("DROP INDEX by_status; DROP INDEX by_customer;"
              "CREATE VIEW filled AS SELECT qty, ifnull(country, '?') AS land FROM sale");
    rewrite_always();
    EACH (sql, queries)
        check(context = *sql, NULL);
}

TEST(groups_come_before_an_error_though_a_view_has_dates) {
    make_sales(50);
    set_scene("UPDATE sale SET note = 'x' WHERE id = 8;"
              "CREATE VIEW dated AS SELECT qty, date(at) AS day, note FROM sale");
    rewrite_always();
    const verdict v = check("SELECT qty, max(day), sum(note ->> 'n') FROM dated GROUP BY 1", NULL);
    assert_true(v.has_rows && v.has_error);
}

/* Before 3.43, SQLite loses each 1 that it adds to the first value. */
TEST(sums_are_all_exact_or_all_sqlites) {
    clear_scene();
    set_scene("CREATE TABLE t(g INT, v); CREATE INDEX by_g ON t(g);"
              "INSERT INTO t SELECT i %% 5, iif(i <= 5, 1e16, 1.0 + i / 1000.0) FROM %s;"
              "CREATE VIEW once AS SELECT DISTINCT v FROM t",
              series(100));
    reopen_read_only();
    rewrite_always();
    check("SELECT sum(v) FROM once", NULL);
    overrule_choices(2);
    for (int i = 0; i < 30; i++)
        check("SELECT g, sum(v) FROM t GROUP BY g", NULL);
    overrule_choices(0);
}

/* Added up in turn, these come to a little under 1. */
TEST(a_sum_in_an_inner_side_is_exact_too) {
    clear_scene();
    set_scene("CREATE TABLE t(id INTEGER PRIMARY KEY, v); CREATE TABLE u(k);"
              "INSERT INTO t SELECT i, 0.1 FROM %s; INSERT INTO u SELECT id FROM t",
              series(10));
    rewrite_always();
    const char *sql = "DELETE FROM t WHERE id IN (SELECT total(v) FROM t JOIN u ON k = id)";
    check(sql, "SELECT id FROM t");
    run("%s", rewritten(sql));
    assert_int_equal(number("SELECT min(id) FROM t"), 2);
}

/* SQLite tests these for each row, and then groups those that pass. */
TEST(a_condition_on_a_key_may_split_a_group) {
    static const shop_query cases[] = {
        {"SELECT x, count(*) FROM t GROUP BY x HAVING typeof(x) = 'real'", 0},
        {"SELECT * FROM (SELECT x, count(*) FROM t GROUP BY x) WHERE x LIKE '1.0'", 0},
        {"WITH g AS (SELECT x + 0 AS y, count(*) FROM t GROUP BY 1) SELECT y AS z FROM g WHERE z / "
         "2",
         0},
        {"SELECT * FROM (SELECT x, count(*) AS n FROM t GROUP BY x) WHERE n > 1", TOTALS},
        {"SELECT i, count(*) FROM t GROUP BY i HAVING typeof(i) = 'integer'", TOTALS},
    };
    clear_scene();
    set_scene("CREATE TABLE t(x, i INT); INSERT INTO t VALUES (1, 1), (1.0, 1.0), (1, 2)");
    rewrite_always();
    EACH (c, cases)
        check_level(c->sql, c->level);
}

TEST(a_views_order_may_be_heeded_only_without_the_statements) {
    make_sales(100);
    set_scene("CREATE VIEW latest AS SELECT * FROM sale ORDER BY id DESC");
    rewrite_always();
    check("SELECT status, at, count(*) FROM latest GROUP BY 1 ORDER BY 3, 2 LIMIT 9", NULL);
    check(
        "SELECT DISTINCT -qty, customer FROM (SELECT * FROM sale AS s ORDER BY customer DESC) AS s "
        "GROUP BY 1 ORDER BY 1, 2",
        NULL);
    check_level("SELECT id FROM (SELECT * FROM sale ORDER BY id) ORDER BY note > date() LIMIT 2",
                ROWS);
}

TEST(rewritten_text_runs_under_any_memory_limit) {
    const char *sql = "SELECT upper(country), max(qty) FROM sale GROUP BY 1";
    make_sales(100);
    rewrite_always();
    sqlite3_stmt *statement = prepare_rewritten(sql);
    run("SELECT gpumap_config('memory_limit', 1)");
    expect_text(rows_of(statement), rows("%s", sql), sql);
    sqlite3_finalize(statement);
}

TEST(groups_from_an_index_are_taken_if_large_and_safe_from_writes) {
    const char *facet = "SELECT status, count(*) FROM sale GROUP BY status";
    make_sales(36000);
    set_scene("CREATE INDEX by_time ON sale(at)");
    check_level(facet, 0);
    reopen("file:test.db?mode=ro");
    expect_on_device(facet, WHOLE);
    check_level("SELECT at, count(*) FROM sale GROUP BY at", 0);
    check_level("SELECT at, sum(qty) FROM sale GROUP BY at ORDER BY 2", 0);
}

/* SQLite goes by the LIMIT's value in choosing between a sort and an index. */
TEST(a_top_that_gives_way_keeps_the_order_of_ties) {
    const char *sql = "SELECT * FROM t ORDER BY k, label, label LIMIT 1, 4";
    clear_scene();
    set_scene(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, k, label, a, b, c, d, e) WITHOUT ROWID;"
        "INSERT INTO t(id, k) SELECT i, i %% 12 FROM %s; CREATE INDEX by_k ON t(k DESC); ANALYZE",
        series(800));
    rewrite_always();
    sqlite3_stmt *statement;
    assert_int_equal(gpumap_prepare(db, sql, -1, &statement, NULL), SQLITE_OK);
    run("SELECT gpumap_config('rewrite', 'never')");
    expect_text(rows_of(statement), rows("%s", sql), sql);
    sqlite3_finalize(statement);
}

TEST(groups_that_sqlite_sorts_do_not_show_a_write) {
    make_sales(100);
    set_scene("UPDATE sale SET qty = 1 << 56");
    rewrite_always();
    assert_false(
        compare_in_parts_too((trial){"SELECT status, sum(qty) FROM sale GROUP BY 1, NULL",
                                     "SELECT 1", .between_rows = {{1, "DELETE FROM sale"}}})
            .differs);
}

TEST(a_limit_that_is_no_number_fails_only_if_it_is_reached) {
    make_sales(10);
    set_scene("CREATE TABLE empty(k)");
    rewrite_always();
    assert_false(check("SELECT * FROM empty WHERE k NOT IN (SELECT id FROM sale LIMIT 0.5)", NULL)
                     .has_error);
    set_scene("SELECT gpumap_config('memory_limit', 1)");
    check("SELECT EXISTS (SELECT 1 FROM sale ORDER BY qty LIMIT 'any')", NULL);
}

/* A late row needs SQLite, which would sort the rows that it takes over. */
TEST(rows_with_no_limit_after_all_are_not_skipped_in_another_order) {
    make_sales(12000);
    set_scene("UPDATE sale SET at = '2023-06-01 10:00+02:00' WHERE id = 11990;"
              "SELECT gpumap_config('threads', 1)");
    rewrite_always();
    for (int round = 0; round < 4; round++) {
        check("SELECT id FROM sale WHERE date(at) > '2' ORDER BY -id LIMIT 3 OFFSET -1", NULL);
        overrule_choices(2);
    }
}

TEST(distinct_constants_need_a_row) {
    make_sales(10);
    rewrite_always();
    expect_on_device("SELECT count(*) FROM (SELECT DISTINCT 1 FROM sale WHERE qty < 0)", TOTALS);
    expect_on_device("SELECT count(*) FROM (SELECT DISTINCT 1 FROM sale WHERE qty > 0)", TOTALS);
    expect_on_device("SELECT n, count(*) FROM (SELECT -qty AS n FROM sale WHERE id = qty)", TOTALS);
}

TEST(two_loops_over_one_table_keep_their_order) {
    make_sales(60);
    set_scene("CREATE VIEW every AS SELECT * FROM sale");
    rewrite_always();
    check("CREATE TABLE made AS WITH w AS (SELECT * FROM sale WHERE qty NOTNULL) SELECT every.id, "
          "w.id FROM every, w WHERE w.qty = +every.qty AND every.qty IN (SELECT id FROM sale)",
          "SELECT * FROM made");
}

TEST(rows_that_cannot_be_resumed_are_explained) {
    const char *sql = "SELECT k FROM t WHERE k + 0 = 1";
    clear_scene();
    set_scene(
        "CREATE TABLE t(n, k, PRIMARY KEY (n DESC)) WITHOUT ROWID; INSERT INTO t VALUES (1, 1)");
    rewrite_always();
    gives("1", "SELECT count(*) FROM gpumap_explain(%Q) WHERE detail LIKE '%%key descends%%'", sql);
    check_level(sql, ROWS);
}

TEST(a_result_keeps_its_name_when_its_parameter_is_shared) {
    make_sales(50);
    rewrite_always();
    const verdict v = compare_in_parts_too(
        (trial){"CREATE TABLE made AS SELECT qty + ?, count(*) FROM sale GROUP BY qty HAVING "
                "count(*) > ?",
                "SELECT sql FROM sqlite_master", three});
    assert_true(!v.differs && v.levels == TOTALS);
}

TEST(an_index_that_is_read_backwards_picks_another_of_equal_values) {
    clear_scene();
    set_scene("CREATE TABLE t(x, y); INSERT INTO t VALUES (1, NULL), (1.0, NULL);"
              "CREATE INDEX by_x ON t(x); CREATE INDEX by_y ON t(y)");
    rewrite_always();
    check("SELECT max(x) FROM t", NULL);
    check("SELECT min(y), x FROM t", NULL);
    check("SELECT x, count(*), NULL FROM t INDEXED BY by_x GROUP BY 1, 3 ORDER BY 2 DESC, 1", NULL);
}

TEST(a_views_column_is_computed_from_nulls_if_there_are_no_rows) {
    make_sales(50);
    set_scene(
        "CREATE VIEW named AS SELECT id, qty, coalesce(country, 'none') AS country FROM sale");
    rewrite_always();
    check("SELECT min(id), country FROM named WHERE qty < 0", NULL);
    check("SELECT group_concat(id), country FROM named WHERE qty IN (SELECT -id FROM sale)", NULL);
    check_level("SELECT count(country) FROM named WHERE qty IN (SELECT id FROM sale)", TOTALS);
}

TEST(an_aggregate_that_sqlite_leaves_out_does_not_fail) {
    make_sales(50);
    set_scene("UPDATE sale SET note = '{', customer = 9223372036854775807 WHERE qty = 1");
    rewrite_always();
    check("SELECT EXISTS (SELECT count(*) FROM sale GROUP BY qty ORDER BY total(note ->> 'n') "
          "LIMIT 1, 4)",
          NULL);
    check("SELECT EXISTS (SELECT count(*) FROM sale ORDER BY total(note ->> 'n') LIMIT 1)", NULL);
    check("SELECT abs(a) FROM (SELECT min(id) AS a, total(note ->> 'n') FROM sale GROUP BY qty)",
          NULL);
    assert_false(compare_in_parts_too((trial){"SELECT qty, sum(customer) FROM sale GROUP BY 1 "
                                              "HAVING qty >= ? ORDER BY count(*) LIMIT 3",
                                              .next_value = three})
                     .differs);
}

TEST(a_value_that_only_sqlite_works_out_still_fails) {
    static const char *const values[] = {"count(DISTINCT note ->> 'n')", "sum(customer)",
                                         "max(abs(-1 - customer))"};
    static const char *const statements[] = {
        "SELECT EXISTS (SELECT @ FROM sale)",
        "SELECT EXISTS (SELECT @ FROM sale WHERE qty > 0 GROUP BY qty)",
        "SELECT count(*) FROM sale WHERE id IN (SELECT qty FROM sale GROUP BY qty ORDER BY @)",
        "SELECT (SELECT count(*) FROM sale ORDER BY @)"};
    make_sales(50);
    set_scene("UPDATE sale SET note = '{', customer = 9223372036854775807 WHERE qty = 1");
    rewrite_always();
    EACH (sql, statements)
        EACH (value, values)
            assert_true(check(context = with_table(*sql, *value), NULL).has_error);
    assert_true(check("SELECT EXISTS (SELECT max(n) FROM parsed)", NULL).has_error);
    check("SELECT count(*) FROM sale WHERE id IN (SELECT qty FROM sale ORDER BY note ->> 'n')",
          NULL);
}

TEST(a_condition_on_a_parameter_keeps_a_sum_from_overflowing) {
    make_sales(50);
    set_scene("UPDATE sale SET customer = 9223372036854775807 WHERE qty = 1");
    rewrite_always();
    const verdict v = compare_in_parts_too(
        (trial){"SELECT * FROM (SELECT ? AS p, sum(customer) FROM sale GROUP BY qty) WHERE p = 1",
                .next_value = three});
    assert_false(v.differs || v.has_error);
}

#define PER_COUNTRY "SELECT country, count(*) n, sum(qty) FROM sale GROUP BY country"

TEST(a_view_that_totals_runs_on_the_device) {
    static const shop_query cases[] = {
        {"SELECT * FROM per_country", TOTALS},
        {"SELECT * FROM per_country WHERE n > ? ORDER BY n DESC LIMIT 5", TOTALS},
        {"SELECT (SELECT max(p.n) FROM per_country AS p)", TOTALS},
        {"WITH least(m) AS (SELECT 3) SELECT * FROM busy, least WHERE busy.n > m", TOTALS},
        {"SELECT * FROM daily", TOTALS},
        {"SELECT * FROM overall", TOTALS},
        {"SELECT count(*) FROM kinds", TOTALS},
        {"SELECT * FROM dearest", ROWS},
        {"SELECT * FROM dearest WHERE id > 3", ROWS},
    };
    make_sales(12000);
    set_scene("CREATE VIEW per_country AS " PER_COUNTRY " -- by country\n;"
              "CREATE VIEW busy AS SELECT * FROM per_country WHERE n > 3;"
              "CREATE TEMP VIEW daily(d, most) AS SELECT day, max(amount) FROM billed GROUP BY 1;"
              "CREATE VIEW overall AS SELECT sum(qty) FROM sale WHERE at < date('now');"
              "CREATE VIEW kinds AS SELECT DISTINCT country, qty FROM sale;"
              "CREATE VIEW dearest AS SELECT id, price FROM sale ORDER BY price DESC LIMIT 5;"
              "CREATE VIEW spent AS SELECT customer, sum(qty) FROM sale GROUP BY customer");
    rewrite_whatever_the_size();
    EACH (c, cases)
        expect_on_device(c->sql, c->level);
    assert_int_equal(check("CREATE TABLE made AS SELECT * FROM per_country",
                           "SELECT * FROM made; SELECT sql FROM sqlite_master")
                         .levels,
                     TOTALS);
    check_level("SELECT * FROM spent WHERE customer = 5 ORDER BY 2", 0);
    check_level("SELECT * FROM per_country a, per_country b", 0);
    gives("1", "SELECT count(*) FROM gpumap_explain('SELECT * FROM main.per_country') WHERE detail "
               "LIKE 'SQLite keeps the view per_country: %%'");
    gives("0", "SELECT count(*) FROM gpumap_explain('SELECT * FROM busy') WHERE detail LIKE "
               "'SQLite keeps%%'");
}

TEST(a_views_names_keep_their_meanings) {
    make_sales(50);
    set_scene("CREATE VIEW per_country AS " PER_COUNTRY ";"
              "CREATE TEMP VIEW anywhere AS " PER_COUNTRY);
    rewrite_always();
    check("WITH sale(country, qty) AS (SELECT 1, 2) SELECT * FROM per_country", NULL);
    check("WITH sale(country, qty) AS (SELECT 1, 2) SELECT * FROM anywhere", NULL);
    set_scene("CREATE TEMP TABLE sale AS SELECT 'x' AS country, 1 AS qty");
    check_level("SELECT * FROM per_country", TOTALS);
    check("SELECT * FROM anywhere", NULL);
}

TEST(text_fails_once_its_view_has_changed) {
#define MARKED(mark) "VIEW v AS SELECT country, count(*), " mark " AS m FROM sale GROUP BY 1"
    static const char *const changes[] = {
        "DROP VIEW v",
        "DROP VIEW v; CREATE " MARKED("x'0002'"),
        "CREATE TEMP " MARKED("x'0002'"),
        "CREATE TEMP TABLE v(country, n, m)",
    };
    make_sales(50);
    set_scene("CREATE " MARKED("x'0001'") "; CREATE TABLE copy(a, b, c)");
    rewrite_always();
    EACH (change, changes) {
        sqlite3_stmt *read = prepare_rewritten("SELECT * FROM v"),
                     *write = prepare_rewritten("INSERT INTO copy SELECT * FROM v");
        for (int i = 0; i < 2; i++)
            expect_text(rows_of(read), rows("SELECT * FROM v"), *change);
        run("BEGIN; %s", *change);
        assert_int_equal(sqlite3_step(read), SQLITE_ERROR);
        assert_non_null(strstr(sqlite3_errmsg(db), "a view has changed; rewrite the statement"));
        assert_non_null(strstr(rows_of(write), "a view has changed; rewrite the statement"));
        gives("0", "SELECT count(*) FROM copy");
        sqlite3_finalize(read);
        sqlite3_finalize(write);
        run("ROLLBACK");
    }
}

typedef struct quantity_rule {
    bool is_in_view;
    int answer;
} quantity_rule;

static int guard_quantity(void *data, int action, const char *table, const char *column,
                          const char *schema, const char *view) {
    (void)schema;
    const quantity_rule *rule = data;
    return action == SQLITE_READ && !strcmp(table, "sale") && !strcmp(column, "qty") &&
                   (view != NULL) == rule->is_in_view
               ? rule->answer
               : SQLITE_OK;
}

TEST(the_authorizer_may_tell_a_view_from_its_text) {
    static quantity_rule rules[] = {
        {true, SQLITE_IGNORE}, {false, SQLITE_IGNORE}, {false, SQLITE_DENY}};
    const char *sql = "SELECT * FROM per_country";
    make_sales(50);
    set_scene("CREATE VIEW per_country AS " PER_COUNTRY);
    rewrite_always();
    EACH (rule, rules) {
        sqlite3_stmt *earlier = prepare_rewritten(sql);
        sqlite3_set_authorizer(db, guard_quantity, rule);
        check_level(sql, 0);
        assert_int_not_equal(sqlite3_step(earlier), SQLITE_ROW);
        sqlite3_finalize(earlier);
        sqlite3_set_authorizer(db, NULL, NULL);
    }
}

TEST(a_view_is_not_read_before_its_transaction_begins) {
    make_sales(50);
    set_scene("CREATE VIEW per_country AS " PER_COUNTRY);
    rewrite_always();
    run("BEGIN");
    rewritten("SELECT * FROM per_country");
    assert_int_equal(sqlite3_txn_state(db, "main"), SQLITE_TXN_NONE);
    run("SELECT 1 FROM sale");
    check_level("SELECT * FROM per_country", TOTALS);
    run("COMMIT");
}

/* SQLite sorts and stores a whole real from such a column as an integer. */
TEST(a_generated_column_is_left_to_sqlite_only_if_it_is_used) {
    static const char *const endings[] = {"", "STRICT"};
    static const char *const uses[] = {
        "SELECT hours FROM @ WHERE n = 60 ORDER BY k",
        "SELECT * FROM @ ORDER BY k LIMIT 9",
        "SELECT hours FROM @ WHERE +n IN (SELECT k FROM t) ORDER BY k",
        "INSERT INTO copied SELECT hours FROM @ WHERE n = 60",
        "SELECT json_array(j) FROM @ WHERE n = 60",
    };
    EACH (ending, endings) {
        clear_scene();
        set_scene(
            "DROP TABLE IF EXISTS t; DROP TABLE IF EXISTS copied; DROP VIEW IF EXISTS v;"
            "CREATE TABLE t(n INT, k INT, hours REAL AS (n / 60.0), j TEXT AS (json_array(n)))"
            " %s; INSERT INTO t SELECT i %% 4 * 30, 99 - i FROM %s; CREATE TABLE copied(a);"
            "CREATE VIEW v AS SELECT * FROM t WHERE k > 0",
            *ending, series(90));
        rewrite_always();
        EACH (use, uses) {
            assert_true(check(with_table(*use, "t"), "SELECT * FROM copied").has_rows);
            assert_true(check(with_table(*use, "v"), "SELECT * FROM copied").has_rows);
        }
        expect_on_device("SELECT n, sum(k) FROM t GROUP BY n", TOTALS);
        expect_on_device("SELECT n, sum(k) FROM v GROUP BY n", TOTALS);
        expect_on_device("SELECT n FROM t ORDER BY k LIMIT 9", ROWS);
    }
}

static int pages_fetched_by(sqlite3_stmt *statement) {
    int hits, misses, unused;
    sqlite3_db_status(db, SQLITE_DBSTATUS_CACHE_HIT, &hits, &unused, true);
    sqlite3_db_status(db, SQLITE_DBSTATUS_CACHE_MISS, &misses, &unused, true);
    rows_of(statement);
    sqlite3_finalize(statement);
    sqlite3_db_status(db, SQLITE_DBSTATUS_CACHE_HIT, &hits, &unused, false);
    sqlite3_db_status(db, SQLITE_DBSTATUS_CACHE_MISS, &misses, &unused, false);
    return hits + misses;
}

TEST(sqlite_does_not_do_the_work_as_well) {
    static const char *const reports[] = {
        "SELECT count(*) FROM sale WHERE customer > 5 AND qty = 3 AND price = 1.2",
        "SELECT count(*) FROM sale WHERE +qty IN (SELECT qty FROM sale GROUP BY 1 HAVING sum(id) % "
        "2)",
    };
    make_sales(36000);
    EACH (sql, reports) {
        sqlite3_stmt *plain;
        assert_int_equal(sqlite3_prepare_v2(db, *sql, -1, &plain, NULL), SQLITE_OK);
        const int theirs = pages_fetched_by(plain);
        expect_on_device(*sql, TOTALS);
        assert_in_range(pages_fetched_by(prepare_rewritten(*sql)), 0, theirs / 3);
    }
}

TEST(sqlite_keeps_what_it_would_be_asked_for_each_row) {
    make_sales(36000);
    set_scene("ALTER TABLE sale ADD COLUMN doubled AS (2 * qty)");
    rewrite_whatever_the_size();
    assert_true(
        check("SELECT date(at, 'localtime'), count(*) FROM sale GROUP BY 1", NULL).gave_way);
    assert_true(check("SELECT * FROM sale ORDER BY price LIMIT 5", NULL).gave_way);
    assert_non_null(
        strstr(rows("SELECT detail FROM gpumap_explain(%Q)", "SELECT sum(doubled) FROM sale"),
               "make it STORED"));
    expect_on_device("SELECT round(price), count(*) FROM sale GROUP BY 1", TOTALS);
    expect_on_device("SELECT max(date(at, 'localtime')) FROM sale WHERE qty = 3", TOTALS);
}

static void expect_step(const char *pattern, const char *sql) {
    gives("1", "SELECT count(*) FROM gpumap_explain(%Q) WHERE detail GLOB %Q", sql, pattern);
}

TEST(a_scalar_subquery_is_a_constant) {
    static const shop_query cases[] = {
        {"SELECT country, sum(qty) FROM sale WHERE price > (SELECT 3) GROUP BY 1", TOTALS},
        {"SELECT count(*) FROM sale WHERE qty > (SELECT avg(qty) FROM sale) + ?", TOTALS},
        {"SELECT count(*) FROM sale WHERE qty || '' = (SELECT qty FROM sale)", TOTALS},
        {"WITH m AS (SELECT max(qty) q FROM sale) SELECT id FROM sale WHERE qty < (SELECT max(q) "
         "FROM m) ORDER BY price DESC LIMIT 3",
         ROWS},
    };
    make_sales(12000);
    rewrite_whatever_the_size();
    EACH (c, cases) {
        expect_on_device(c->sql, c->level);
        rewrite_in_parts(true);
        expect_step("gpumap reads * of sale from its pages and tests its conditions*", c->sql);
        rewrite_in_parts(false);
    }
    check_level("SELECT count(*) FROM sale s WHERE qty > (SELECT s.price)", 0);
    check_level("SELECT id FROM sale WHERE qty = (SELECT 3)", 0);
}

TEST(a_scalar_subquery_is_run_only_if_a_row_needs_it) {
    make_sales(50);
    rewrite_always();
    assert_false(
        check("SELECT count(*) FROM sale WHERE qty < 0 AND price > (SELECT sum(1 << 62) FROM sale)",
              NULL)
            .has_error);
    assert_true(
        check("SELECT count(*) FROM sale WHERE qty > 0 AND price > (SELECT sum(1 << 62) FROM sale)",
              NULL)
            .has_error);
    check("WITH endless(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM endless) SELECT count(*) FROM "
          "sale WHERE qty < 0 AND price > (SELECT max(n) FROM endless)",
          NULL);
}

TEST(explanations_give_the_cause_in_the_users_words) {
    make_sales(50000);
    rewrite_whatever_the_size();
    expect_step(
        "gpumap keeps the rows whose date(at) is in the map",
        "SELECT count(*) FROM sale WHERE date(at) IN (SELECT date(at, '+1 day') FROM sale)");
    expect_step("SQLite finds those rows after all: the device cannot work out (at, qty + [?])",
                "SELECT sum(price) FROM sale WHERE (at, qty + ?) = (1, 2)");
    expect_step("SQLite keeps sale: it gives a column to a date function*",
                "SELECT * FROM sale WHERE date(at) = '2023-01-02'");
}

/* Inside an IN, SQLite takes these tables in another order than it would alone. */
TEST(a_limit_keeps_the_rows_that_its_join_gives_first) {
    static const char *const subqueries[] = {
        "SELECT m FROM (SELECT m, q FROM t JOIN few USING (k) ORDER BY q LIMIT 3)",
        "SELECT m FROM t JOIN few USING (k) LIMIT 3",
        "SELECT m FROM (SELECT m, count(*) FROM t JOIN few USING (k) GROUP BY q)",
        "SELECT m FROM first_three"};
    clear_scene();
    set_scene("CREATE TABLE t AS SELECT i %% 7 AS k, i AS m, i %% 2 AS q FROM %s;"
              "CREATE TABLE few AS SELECT 7 - i AS k FROM %s; ANALYZE;"
              "CREATE VIEW first_three AS SELECT m FROM t JOIN few USING (k) LIMIT 3",
              series(200), series(20));
    rewrite_always();
    EACH (subquery, subqueries)
        check(text("SELECT m FROM t WHERE m IN (%s)", *subquery), NULL);
    check("SELECT m FROM t WHERE m IN first_three", NULL);
    check("SELECT m FROM t WHERE EXISTS (SELECT 1 FROM first_three f WHERE f.m = t.m)", NULL);
    check("SELECT count(*), sum(t.m) FROM t JOIN first_three USING (m)", NULL);
}

TEST(a_membership_of_a_key_in_order_by) {
    make_sales(300);
    rewrite_always();
    const verdict v = compare_in_parts_too(
        (trial){"SELECT substr(status, 2) AS n, max(qty) FROM sale GROUP BY n ORDER BY "
                "substr(status, 2) NOT IN (SELECT '' || qty FROM sale WHERE qty % 2) DESC"});
    assert_true(!v.differs && v.has_rows);
}

SUITE(CASE(a_membership_of_a_key_in_order_by), CASE(everyday_reports_run_on_the_device),
      CASE(a_limit_keeps_the_rows_that_its_join_gives_first),
      CASE(a_generated_column_is_left_to_sqlite_only_if_it_is_used),
      CASE(sqlite_does_not_do_the_work_as_well),
      CASE(sqlite_keeps_what_it_would_be_asked_for_each_row),
      CASE(a_views_column_is_computed_from_nulls_if_there_are_no_rows),
      CASE(an_aggregate_that_sqlite_leaves_out_does_not_fail),
      CASE(a_value_that_only_sqlite_works_out_still_fails),
      CASE(a_condition_on_a_parameter_keeps_a_sum_from_overflowing),
      CASE(a_scalar_subquery_is_a_constant), CASE(a_scalar_subquery_is_run_only_if_a_row_needs_it),
      CASE(explanations_give_the_cause_in_the_users_words),
      CASE(a_view_that_totals_runs_on_the_device), CASE(a_views_names_keep_their_meanings),
      CASE(text_fails_once_its_view_has_changed),
      CASE(the_authorizer_may_tell_a_view_from_its_text),
      CASE(a_view_is_not_read_before_its_transaction_begins), CASE(giving_way_is_noticed),
      CASE(of_two_groups_errors_the_one_that_sqlite_comes_to_is_raised),
      CASE(a_sum_in_an_inner_side_is_exact_too), CASE(an_error_comes_only_with_its_group),
      CASE(a_computed_column_is_not_a_tables),
      CASE(an_outer_query_with_no_rows_computes_columns_from_nulls),
      CASE(groups_come_before_an_error_though_a_view_has_dates),
      CASE(sums_are_all_exact_or_all_sqlites), CASE(rows_that_cannot_be_resumed_are_explained),
      CASE(two_loops_over_one_table_keep_their_order), CASE(distinct_constants_need_a_row),
      CASE(rows_with_no_limit_after_all_are_not_skipped_in_another_order),
      CASE(groups_that_sqlite_sorts_do_not_show_a_write),
      CASE(a_limit_that_is_no_number_fails_only_if_it_is_reached),
      CASE(a_top_that_gives_way_keeps_the_order_of_ties),
      CASE(groups_from_an_index_are_taken_if_large_and_safe_from_writes),
      CASE(a_views_order_may_be_heeded_only_without_the_statements),
      CASE(rewritten_text_runs_under_any_memory_limit),
      CASE(a_condition_on_a_key_may_split_a_group),
      CASE(a_result_keeps_its_name_when_its_parameter_is_shared),
      CASE(an_index_that_is_read_backwards_picks_another_of_equal_values))
