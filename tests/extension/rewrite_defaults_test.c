/* On default settings, with indexes and real sizes, a statement gives what SQLite gives. */
#include "statements/shop.h"

/* SQLite is given a try at the index, which finds too many rows, and gpumap then takes over. */
TEST(few_keys_that_find_many_rows_through_an_index) {
    clear_scene();
    set_scene("CREATE TABLE g(id INTEGER PRIMARY KEY); INSERT INTO g VALUES (1);"
              "CREATE TABLE t(id INTEGER PRIMARY KEY, g INT);"
              "INSERT INTO t SELECT i, i %% 2 FROM %s; CREATE INDEX tg ON t(g)",
              series(30000));
    assert_true(check("SELECT id FROM t WHERE g IN (SELECT id FROM g)", NULL).has_rows);
    assert_true(check("SELECT t.id FROM t JOIN g ON g.id = t.g", NULL).has_rows);
    check_level("SELECT count(*), sum(id) FROM t WHERE g IN (SELECT id FROM g)", TOTALS);
    check("DELETE FROM t WHERE g IN (SELECT id FROM g)", "SELECT * FROM t");
    check("DELETE FROM t WHERE id NOT IN (SELECT id FROM t WHERE g IN (SELECT id FROM g))",
          "SELECT * FROM t");
}

/* ---- Order ---- */

#define CHOSEN "k IN (SELECT k FROM chosen)"

/* The index on k gives the rows in another order than the table does. */
static void make_indexed(void) {
    clear_scene();
    set_scene(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, k INT, name TEXT, pos INT UNIQUE, twin, price);"
        "INSERT INTO t SELECT i, (20000 - i) / 7, 'n' || (i %% 40), 20000 - i,"
        " iif(i %% 3, i %% 5, i %% 5 * 1.0), i * 0.1 + 1e12 * (i %% 2) FROM %s;"
        "CREATE INDEX by_k ON t(k); CREATE TABLE chosen(k INT);"
        "INSERT INTO chosen SELECT i - 1 FROM %s; CREATE TABLE kept(name PRIMARY KEY, id)",
        series(20000), series(2500));
}

TEST(the_order_of_an_index_is_kept) {
    static const char *const reads[] = {
        "SELECT id FROM t WHERE " CHOSEN,
        "SELECT id FROM t WHERE " CHOSEN " ORDER BY name LIMIT 10",
        "SELECT name, group_concat(id) FROM t WHERE " CHOSEN " GROUP BY name",
        "SELECT name, id, count(*) FROM t WHERE " CHOSEN " GROUP BY name",
        "SELECT twin, count(*) FROM t WHERE " CHOSEN " GROUP BY twin",
        "SELECT min(twin), max(twin) FROM t WHERE " CHOSEN,
        "SELECT name, sum(price) FROM t WHERE " CHOSEN " GROUP BY name",
        "SELECT DISTINCT name FROM t WHERE " CHOSEN,
        "SELECT (SELECT id FROM t WHERE " CHOSEN " ORDER BY name)",
        "SELECT t.id FROM chosen JOIN t USING (k) ORDER BY name LIMIT 10",
        "SELECT k FROM t WHERE k NOT IN (SELECT k + 9 FROM chosen)",
        "WITH w AS (SELECT * FROM t WHERE k NOT IN chosen) SELECT k FROM w ORDER BY k / 100",
        "SELECT t.id FROM t JOIN named x ON x.pos = t.k ORDER BY t.name LIMIT 50",
        "SELECT * FROM (VALUES (1)) CROSS JOIN (SELECT DISTINCT k FROM t EXCEPT "
        "SELECT +k COLLATE BINARY FROM chosen ORDER BY 1 DESC)",
        "SELECT count(*), total(price) FROM t WHERE k NOT IN chosen AND twin > 3",
        "SELECT id FROM latest WHERE k NOT IN chosen ORDER BY name LIMIT 3",
        "SELECT id AS pos, name FROM t WHERE " CHOSEN " ORDER BY name, pos / 99",
        "SELECT name AS id, pos FROM t WHERE " CHOSEN " ORDER BY pos / 99, id",
        "SELECT a, b FROM pairs WHERE (a, b) IN (SELECT k, id FROM t) ORDER BY a / 9",
        "SELECT twin FROM t WHERE k > 5 EXCEPT SELECT k + 9 FROM chosen ORDER BY 1",
    };
    static const char *const changes[] = {
        "INSERT OR IGNORE INTO kept SELECT name, id FROM t WHERE " CHOSEN,
        "REPLACE INTO kept SELECT name, id FROM t WHERE " CHOSEN,
        "DELETE FROM t WHERE id IN (SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY "
        "name) AS n FROM t WHERE " CHOSEN ") WHERE n > 1)",
        "UPDATE t SET pos = pos - 1 WHERE k IN (SELECT k FROM chosen)",
        "UPDATE OR IGNORE t SET pos = -1 WHERE " CHOSEN,
        "INSERT OR IGNORE INTO kept SELECT a, b FROM pairs WHERE (a, b) IN (SELECT k, id FROM t)",
        "UPDATE OR IGNORE pairs SET once = a WHERE b + 0 NOT IN chosen",
    };
    make_indexed();
    set_scene(
        "CREATE VIEW latest AS SELECT * FROM t ORDER BY id DESC;"
        "CREATE VIEW named AS SELECT * FROM t WHERE name <> 'n1';"
        "CREATE INDEX some ON t(k) WHERE twin > 3;"
        "CREATE TABLE pairs(a INT, b INT, once UNIQUE, PRIMARY KEY (a, b DESC)) WITHOUT ROWID;"
        "INSERT INTO pairs SELECT k, id, NULL FROM t WHERE id > 15000");
    EACH (sql, reads)
        assert_true(check(*sql, NULL).has_rows);
    EACH (sql, changes)
        check(*sql, "SELECT * FROM kept; SELECT count(*), sum(id), sum(id * pos) FROM t; SELECT * "
                    "FROM pairs");
}

TEST(an_index_costs_nothing_where_order_cannot_show) {
    make_indexed();
    check_level("SELECT count(*) FROM t WHERE " CHOSEN, TOTALS);
    check_level("SELECT name, count(*), sum(pos), max(id) FROM t WHERE " CHOSEN " GROUP BY name",
                TOTALS);
    check_level("SELECT name, max(pos) FROM t WHERE k NOT IN chosen GROUP BY name", TOTALS);
    check_level("SELECT * FROM t WHERE k NOT IN chosen", ROWS);
    check_level("SELECT * FROM t WHERE " CHOSEN " ORDER BY name, id DESC LIMIT 10", ROWS);
    assert_int_equal(check("DELETE FROM t WHERE " CHOSEN, "SELECT id FROM t").levels, ROWS);
    assert_int_equal(
        check("UPDATE t SET name = '' WHERE k NOT IN chosen", "SELECT id FROM t WHERE name = ''")
            .levels,
        ROWS);
}

static const char *the_value;
static const char *give_the_value(void) {
    return the_value;
}

/* SQLite plans each of these again, and takes the index, once it has seen the value. */
TEST(a_plan_may_depend_on_a_parameter) {
    static const char *const cases[][2] = {
        {"SELECT id FROM t WHERE name GLOB ? AND k NOT IN chosen", "'n1*'"},
        {"SELECT id FROM t WHERE twin = ? AND k NOT IN chosen", "2"},
    };
    make_indexed();
    set_scene("CREATE INDEX by_name ON t(name); CREATE INDEX some ON t(k, twin) WHERE twin = 2");
    EACH (each, cases) {
        the_value = (*each)[1];
        verdict v = compare_in_parts_too((trial){(*each)[0], .next_value = give_the_value});
        assert_true(v.has_rows && !v.differs);
    }
}

/* A bound blob is read as UTF-8, and one that a function gives as the database's text. */
TEST(a_blob_parameter_keeps_its_meaning_in_utf16) {
    run("PRAGMA encoding = 'UTF-16le'; CREATE TABLE t(k); CREATE TABLE u(k, n);"
        "INSERT INTO t VALUES (1), (2); INSERT INTO u VALUES (1, 1), (2, 8)");
    rewrite_always();
    the_value = "x'37'";
    verdict v =
        compare_in_parts_too((trial){"SELECT k FROM t WHERE k IN (SELECT k FROM u WHERE n = ? + 1)",
                                     .next_value = give_the_value});
    assert_true(v.has_rows && !v.differs);
}

/* ---- Text that is out of date ---- */

#define BOTH_ARMS "SELECT n FROM few UNION ALL SELECT amount FROM events WHERE " KNOWN

static const char *take_added_rows(void) {
    return rows("SELECT * FROM p; DELETE FROM p");
}

TEST(old_text_fails_before_any_row_or_effect) {
    static const char *const changes[] = {
        "ALTER TABLE events ADD extra",
        "CREATE INDEX by_user ON events(user_id)",
    };
    static const char *const statements[] = {
        BOTH_ARMS,
        "INSERT INTO p " BOTH_ARMS,
        "INSERT INTO p SELECT * FROM (" BOTH_ARMS ")",
        "SELECT n FROM few WHERE 0 UNION ALL " BOTH_ARMS,
        "VALUES (1) UNION ALL " BOTH_ARMS,
    };
    rewrite_in_parts(true);
    for (int attached = 0; attached < 2; attached++)
        EACH (change, changes) {
            start_afresh();
            reopen("shop.db");
            make_shop(300);
            if (attached) {
                reopen("test.db");
                run("ATTACH 'shop.db' AS shop");
                rewrite_always();
            }
            run("CREATE TABLE few(n); INSERT INTO few VALUES (1), (2); CREATE TABLE p(n)");
            sqlite3_stmt *kept[COUNT(statements)];
            for (size_t i = 0; i < COUNT(statements); i++)
                assert_int_equal(gpumap_prepare(db, statements[i], -1, &kept[i], NULL), SQLITE_OK);
            assert_int_equal(levels_of(sqlite3_sql(kept[1])), ROWS);
            sqlite3 *other = open_database("shop.db");
            run_on(other, *change);
            run("BEGIN");
            for (size_t i = 0; i < COUNT(statements); i++) {
                const char *got = rows_of(kept[i]), *added = take_added_rows();
                if (levels_of(sqlite3_sql(kept[i]))) {
                    assert_int_equal(sqlite3_strglob("gpumap: *rewrite the statement again", got),
                                     0);
                    assert_string_equal(added, "");
                } else {
                    expect_text(got, rows("%s", statements[i]), statements[i]);
                    expect_text(added, take_added_rows(), statements[i]);
                }
                sqlite3_finalize(kept[i]);
            }
            run("COMMIT");
            assert_int_equal(sqlite3_close(other), SQLITE_OK);
        }
}

/* This one has no table of gpumap's, and has been checked before. */
TEST(a_statement_notices_that_its_plan_has_changed) {
    static const char *const changes[] = {"CREATE INDEX by_user ON events(user_id)",
                                          "PRAGMA reverse_unordered_selects = ON"};
    EACH (change, changes) {
        start_afresh();
        make_shop(300);
        const char *sql = "SELECT amount FROM events WHERE rowid = 7 OR " KNOWN;
        sqlite3_stmt *statement = prepare_rewritten(sql);
        for (int round = 0; round < 3; round++)
            expect_text(rows_of(statement), rows("%s", sql), sql);
        run("%s", *change);
        for (int round = 0; round < 2; round++)
            assert_int_equal(
                sqlite3_strglob("gpumap: *rewrite the statement again", rows_of(statement)), 0);
        sqlite3_finalize(statement);
        check(sql, NULL);
    }
}

/* ---- The clock ---- */

static sqlite3_int64 clock_ms = 212000000000000;

static int read_fast_clock(sqlite3_vfs *vfs, sqlite3_int64 *now) {
    (void)vfs;
    *now = clock_ms += 86400000;
    return SQLITE_OK;
}

static sqlite3_vfs fast;

static void start_fast_clock(void) {
    sqlite3_vfs_unregister(&fast); /* which a test that failed has left */
    fast = *sqlite3_vfs_find(NULL);
    fast.zName = "fast";
    fast.xCurrentTimeInt64 = read_fast_clock;
    sqlite3_vfs_register(&fast, false);
    reopen("file:test.db?vfs=fast");
}

static void stop_fast_clock(void) {
    reopen("test.db");
    sqlite3_vfs_unregister(&fast);
}

/* Each look at this clock is a day later, and each statement has rows only if its looks agree. */
TEST(now_is_one_time_in_a_statement) {
#define SAME_NOW(condition) "SELECT date('now') = max(day), count(*) FROM t WHERE " condition
    static const char *const statements[] = {
        SAME_NOW("day <= date('now') AND k IN chosen"),
        SAME_NOW("day <= CURRENT_DATE AND k IN chosen"),
        SAME_NOW("day <= date() AND k IN chosen"),
        SAME_NOW("day <= date(?, ?2) AND k IN chosen"),
        SAME_NOW("day IN (SELECT day FROM t WHERE day <= date('now'))"),
        SAME_NOW("k < 0 OR day IN (SELECT day FROM t WHERE day <= strftime('%Y-%m-%d'))"),
        SAME_NOW("day <= date(coalesce(nullif(day, day), 'NOW')) AND k IN chosen"),
        SAME_NOW("day <= date(?, (k - 1) || ' days') AND k IN chosen"),
        SAME_NOW("day IN (SELECT day FROM so_far)"),
        "SELECT date('now') = max(day), count(*) FROM so_far WHERE k IN chosen",
    };
    start_fast_clock();
    rewrite_whatever_the_size();
    run("CREATE TABLE chosen(k); INSERT INTO chosen VALUES (1); CREATE TABLE t(k, day);"
        "INSERT INTO t SELECT 1, date('now', i || ' days') FROM %s;"
        "CREATE VIEW so_far AS SELECT * FROM t WHERE day <= strftime('%%Y-%%m-%%d')",
        series(3000));
    EACH (sql, statements) {
        sqlite3_stmt *statement;
        assert_int_equal(gpumap_prepare(db, *sql, -1, &statement, NULL), SQLITE_OK);
        sqlite3_bind_text(statement, 1, "now", -1, SQLITE_STATIC);
        sqlite3_bind_text(statement, 2, "0 days", -1, SQLITE_STATIC);
        if (sql < statements + 6)
            assert_int_not_equal(levels_of(sqlite3_sql(statement)), 0);
        expect_text(text("%.2s", rows_of(statement)), "1|", *sql);
        sqlite3_finalize(statement);
    }
    stop_fast_clock();
}

/* A column that holds 'now' equals it only if both look at the clock once. */
TEST(now_from_a_column_is_that_time_too) {
#define TODAY "SELECT k FROM t WHERE date(day) = date('now')"
    static const shop_query cases[] = {
        {TODAY " AND k IN chosen", ROWS},
        {TODAY " AND k + 0 IN chosen", ROWS},
        {"SELECT count(*) FROM t WHERE date(day) = date('now') AND k IN chosen", TOTALS},
        {"SELECT k FROM chosen WHERE k IN (" TODAY ")", ROWS},
        {"SELECT k IN (" TODAY ") FROM chosen", ROWS},
        {"SELECT k FROM chosen c WHERE EXISTS (" TODAY " AND k = c.k)", 0},
        {"SELECT count(*) FROM chosen JOIN t USING (k) WHERE date(day) = CURRENT_DATE", TOTALS},
        {"SELECT count(*) FROM t WHERE date(day) IN (SELECT date(day) FROM t)", TOTALS},
        {"SELECT k FROM t WHERE date(day) = date('now') AND date(day) NOT IN chosen", ROW_BY_ROW},
        {"SELECT today || '' = date('now') FROM from_column WHERE k IN chosen", ROW_BY_ROW},
        {"SELECT today || '' = date('now') FROM from_clock WHERE k IN chosen", ROW_BY_ROW},
        {"SELECT count(*), sum(k) FROM dated WHERE day = date('now')", TOTALS},
        {"SELECT count(*), max(day) = date('now') FROM dated", 0},
        {"SELECT count(*) FROM chosen WHERE k IN (SELECT k FROM t WHERE date(day) > '1')", TOTALS},
    };
    start_fast_clock();
    clear_scene();
    set_scene("CREATE TABLE chosen(k); INSERT INTO chosen VALUES (1), (2); CREATE TABLE t(k, day);"
              "INSERT INTO t VALUES (1, 'now'), (2, '2026-01-01'), (3, 'NOW');"
              "CREATE VIEW from_column AS SELECT k, CAST(date(day) AS BLOB) AS today FROM t;"
              "CREATE VIEW from_clock AS SELECT k, CAST(date('now') AS BLOB) AS today FROM t;"
              "CREATE VIEW dated AS SELECT k, date(day) AS day FROM t;"
              "CREATE TABLE log(k, day DEFAULT CURRENT_DATE)");
    rewrite_always();
    EACH (c, cases)
        check_level(c->sql, c->level);
    check("INSERT INTO log(k) SELECT today || '' FROM from_column WHERE k IN chosen",
          "SELECT k = day FROM log");
    stop_fast_clock();
}

/* SQLite takes a new moment for each row that a SELECT gives, as a fragment's would. */
TEST(a_lone_date_function_has_one_time_for_all_rows) {
    static const shop_query cases[] = {
        {"SELECT count(*) FROM (SELECT date(day), count(*) FROM t GROUP BY 1)", TOTALS},
        {"SELECT count(DISTINCT m) FROM (SELECT max(date(day)) AS m FROM t GROUP BY k)", TOTALS},
        {"SELECT count(*) FROM (SELECT day, count(*) FROM dated GROUP BY 1)", TOTALS},
        {"SELECT count(DISTINCT m) FROM (SELECT max(day) AS m FROM dated GROUP BY k)", TOTALS},
        {"SELECT count(DISTINCT day) FROM dated WHERE k IN (SELECT k FROM t)", TOTALS},
        {"SELECT json_array_length(json_group_array(DISTINCT day)) FROM dated WHERE k IN (SELECT k "
         "FROM t)",
         ROWS}};
    start_fast_clock();
    clear_scene();
    set_scene("CREATE TABLE t(k, day); INSERT INTO t SELECT i %% 3, 'now' FROM %s;"
              "CREATE VIEW dated AS SELECT k, date(day) AS day FROM t",
              series(9));
    rewrite_always();
    EACH (c, cases)
        check_level(c->sql, c->level);
    stop_fast_clock();
}

/* Before SQLite 3.42 the word is no time, and each call gives NULL. */
TEST(subsec_from_a_column_is_the_statements_time) {
    static const char *const calls[] = {"date(@)",
                                        "julianday(@)",
                                        "datetime(@)",
                                        "time(@, '+1.5 seconds')",
                                        "unixepoch(@)",
                                        "strftime('%s', @)",
                                        "strftime('%j %f', @)",
                                        "strftime('%' || 's', @, '+1 day')",
                                        "datetime(datetime(@), unixepoch(@) % 2 || ' days')"};
    start_fast_clock();
    clear_scene();
    set_scene("CREATE TABLE t(day); INSERT INTO t VALUES ('subsec'), ('SubSecond'), ('now'), "
              "('2026-01-01'), (NULL)");
    rewrite_always();
    EACH (call, calls)
        check_level(text("SELECT count(*), sum(rowid) FROM t WHERE %s IS %s",
                         with_table(*call, "day"), with_table(*call, "'subsec'")),
                    TOTALS);
    stop_fast_clock();
}

/* ---- Spelling ---- */

TEST(text_is_read_as_sqlite_reads_it) {
#define BOM "\xEF\xBB\xBF"
#define MATCHED "SELECT 1 FROM users WHERE id = user_id"
    static const char *const statements[] = {
        "SELECT count(*) FROM events WHERE EXISTS (" MATCHED " LIMIT 1, 0)",
        "SELECT count(*) FROM events WHERE EXISTS (" MATCHED " LIMIT 0, 1)",
        "SELECT count(*) FROM events WHERE EXISTS (" MATCHED " LIMIT 1, 1)",
        "SELECT count(*) FROM events WHERE amount > #low AND " KNOWN " AND amount < ? + 50",
        "SELECT count(*) FROM events WHERE amount > $a::b AND " KNOWN " AND amount < :c(';\") + 50",
        BOM "SELECT count(*) FROM events WHERE " BOM "NOT " KNOWN,
        "SELECT " BOM "DISTINCT day FROM events " BOM "WHERE " KNOWN,
        "SELECT count(*) " BOM "FROM events " BOM "LEFT JOIN users ON id = user_id WHERE " ORPHAN,
        "SELECT count(*) \v\vFROM events \vWHERE " KNOWN,
        "SELECT count(*) filter, sum(amount) over FROM events WHERE " KNOWN,
        "SELECT x'61''b', count(*) FROM events WHERE " KNOWN " ORDER BY b",
    };
    make_shop(500);
    the_value = "7";
    EACH (sql, statements) {
        verdict v = compare_in_parts_too((trial){*sql, .next_value = give_the_value});
        assert_true(v.is_valid && !v.differs);
        assert_true(v.levels || strstr(*sql, "LIMIT 1, "));
    }
}

/* ---- Where SQLite finishes ---- */

/* Any of these would take for ever if its inner side were read to the end. */
TEST(an_inner_side_is_read_no_further_than_pays) {
#define ENDLESS "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) "
#define FANNED "FROM t a JOIN t b ON a.g = b.g JOIN t c ON c.g = b.g"
    static const char *const statements[] = {
        ENDLESS "SELECT count(*) FROM t WHERE EXISTS (SELECT 1 FROM r WHERE n = t.small)",
        ENDLESS "SELECT count(*) FROM t WHERE g < 0 OR EXISTS (SELECT 1 FROM r WHERE n = t.small)",
        ENDLESS "SELECT count(*) FROM t WHERE EXISTS (SELECT 1 FROM r WHERE n = t.small AND n < 9)",
        "SELECT count(*) FROM t WHERE EXISTS (SELECT 1 " FANNED " WHERE a.id = t.id)",
        "SELECT count(*) FROM t WHERE EXISTS (SELECT 1 FROM one CROSS JOIN t a CROSS JOIN t b "
        "CROSS JOIN t c "
        "WHERE one.k = t.g * 0)",
        "SELECT count(*) FROM t WHERE EXISTS (SELECT 1 FROM fanned WHERE fanned.id = t.id)",
        "SELECT count(*) FROM t WHERE EXISTS (SELECT 1 FROM one WHERE k = t.id AND +k IN (SELECT "
        "9 " FANNED "))",
        "SELECT count(*) FROM t WHERE EXISTS (SELECT 1 FROM one WHERE k = t.id AND +k < (SELECT "
        "count(*) " FANNED "))",
        ENDLESS "SELECT count(*) FROM t WHERE id IN empty AND small IN (SELECT n FROM r)",
        ENDLESS "SELECT count(*) FROM t WHERE g < 0 AND small IN (SELECT n FROM r WHERE n < 0)",
        ENDLESS "SELECT count(*) FROM t WHERE g & 64 = ? AND small IN (SELECT n FROM r)",
        ENDLESS "SELECT count(*) FROM empty CROSS JOIN t WHERE g IN (SELECT n FROM r)",
        ENDLESS
        "SELECT count(*) FROM t WHERE g IN (SELECT g FROM t WHERE +id IN empty AND small IN r)",
    };
    clear_scene();
    set_scene("CREATE TABLE t(id INTEGER PRIMARY KEY, g INT, small INT); CREATE TABLE empty(k);"
              "INSERT INTO t SELECT i, i %% 2, 1 + i %% 3 FROM %s; CREATE INDEX by_g ON t(g);"
              "CREATE TABLE one(k INTEGER PRIMARY KEY); INSERT INTO one VALUES (0);"
              "CREATE VIEW fanned AS SELECT a.id " FANNED "; PRAGMA automatic_index = OFF",
              series(3000));
    rewrite_whatever_the_size();
    for (int always = 0; always < 2; always++) {
        EACH (sql, statements) {
            verdict v = compare_in_parts_too((trial){*sql, .most_steps = 2000});
            if (!v.is_valid || v.is_too_slow || v.differs)
                fail_msg("%s is wrong, or is not one that SQLite finishes", *sql);
        }
        rewrite_always();
    }
}

TEST(a_statement_with_very_many_parameters_is_left_alone) {
    make_shop(500);
    the_value = "7";
    for (int count = 1500; count < 30000; count *= 19) {
        sqlite3_str *list = sqlite3_str_new(NULL);
        for (int i = 1; i < count; i++)
            sqlite3_str_appendall(list, ", ?");
        const char *sql =
            text("SELECT count(*) FROM events WHERE amount IN (?%s) AND " KNOWN, keep(list));
        sqlite3_stmt *statement;
        assert_int_equal(gpumap_prepare(db, sql, -1, &statement, NULL), SQLITE_OK);
        assert_int_equal(levels_of(sqlite3_sql(statement)), count < 2000 ? TOTALS : 0);
        sqlite3_bind_int(statement, count, 7);
        expect_text(rows_of(statement),
                    rows("SELECT count(*) FROM events WHERE amount = 7 AND " KNOWN), "many");
        sqlite3_finalize(statement);
    }
}

TEST(an_attached_file_is_read_while_main_is_locked) {
    rewrite_whatever_the_size();
    reopen("shop.db");
    make_shop(500);
    reopen("test.db");
    run("CREATE TABLE unused(x); ATTACH 'shop.db' AS shop; SELECT * FROM events");
    sqlite3 *other = open_database("test.db");
    run_on(other, "BEGIN EXCLUSIVE");
    EACH (s, shop)
        assert_true(check(s->sql, NULL).has_rows);
    assert_true(check(writes[0], "SELECT * FROM events").has_rows);
    assert_int_equal(sqlite3_close(other), SQLITE_OK);
    reopen(":memory:");
    run("ATTACH 'shop.db' AS shop");
    check_level(shop[0].sql, TOTALS);
}

TEST(a_statement_is_rewritten_after_deserialize) {
    make_shop(500);
    check_answers();
    sqlite3_int64 size;
    unsigned char *image = sqlite3_serialize(db, "main", &size, 0);
    assert_int_equal(
        sqlite3_deserialize(db, "main", image, size, size,
                            SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_RESIZEABLE),
        SQLITE_OK);
    check_answers();
    check_level(shop[0].sql, ROW_BY_ROW);
}

SUITE(CASE(few_keys_that_find_many_rows_through_an_index), CASE(the_order_of_an_index_is_kept),
      CASE(an_index_costs_nothing_where_order_cannot_show), CASE(a_plan_may_depend_on_a_parameter),
      CASE(a_blob_parameter_keeps_its_meaning_in_utf16),
      CASE(old_text_fails_before_any_row_or_effect),
      CASE(a_statement_notices_that_its_plan_has_changed), CASE(now_is_one_time_in_a_statement),
      CASE(now_from_a_column_is_that_time_too),
      CASE(a_lone_date_function_has_one_time_for_all_rows),
      CASE(subsec_from_a_column_is_the_statements_time), CASE(text_is_read_as_sqlite_reads_it),
      CASE(an_inner_side_is_read_no_further_than_pays),
      CASE(a_statement_with_very_many_parameters_is_left_alone),
      CASE(an_attached_file_is_read_while_main_is_locked),
      CASE(a_statement_is_rewritten_after_deserialize))
