/* SQLite infers an order from a statement's equalities and joins, and is sometimes wrong. The rows
 * that it then gives are still the ones to give. */
#include "statements/comparison.h"

static void expect_same(const char *sql) {
    const bool reads = *sql == 'S';
    const verdict v = compare_in_parts_too((trial){sql, reads ? NULL : "SELECT * FROM sink"});
    if (v.differs || !v.has_rows)
        fail_msg("%s", sql);
}

static void make_spellings_of_seven(void) {
    clear_scene();
    set_scene("CREATE TABLE t(k, s TEXT, v INT); CREATE TABLE sink(a, b);"
              "INSERT INTO t SELECT CASE i %% 3 WHEN 0 THEN '7' WHEN 1 THEN 7 ELSE '7.0' END,"
              " iif(i %% 2, '7', '07'), i FROM %s;"
              "CREATE TABLE n(x INT, s INT); INSERT INTO n VALUES (7, 7), (7, 7);"
              "CREATE TABLE u(s TEXT); INSERT INTO u VALUES ('7'), ('07');"
              "CREATE VIEW sevens AS SELECT * FROM t WHERE s = CAST(7 AS INT);"
              "PRAGMA automatic_index = OFF",
              series(9));
    set_scene("SELECT gpumap_config('rewrite', 'always')");
}

TEST(a_column_that_an_equality_converts_is_taken_for_a_constant) {
    static const char *const sources[] = {
        "t WHERE s = CAST(7 AS INT)",
        "t WHERE s IS (SELECT x FROM n)",
        "sevens t",
        "(SELECT * FROM sevens) t",
        "(SELECT x FROM n LIMIT 1) CROSS JOIN t ON t.s = x",
        "n CROSS JOIN t USING (s)",
        "u CROSS JOIN t ON t.s = u.s WHERE u.s = CAST(7 AS REAL)",
    };
    static const char *const selects[] = {
        "SELECT t.s, count(*) FROM %s GROUP BY t.s",
        "SELECT DISTINCT t.s, 1 FROM %s",
        "SELECT t.s, v FROM %s ORDER BY t.s",
        "SELECT t.s, v FROM %s ORDER BY t.s DESC, v LIMIT 5",
        "SELECT t.s, v FROM %s ORDER BY t.s LIMIT 3",
        "SELECT v, row_number() OVER (ORDER BY t.s) FROM %s",
        "SELECT count(DISTINCT t.s), 1 FROM %s",
        "SELECT min(t.s), 1 FROM %s",
        "SELECT t.s, v FROM %s UNION SELECT '5', 1 ORDER BY 1",
    };
    make_spellings_of_seven();
    EACH (source, sources)
        EACH (select, selects) {
            expect_same(text(*select, *source));
            expect_same(text("INSERT INTO sink %s", text(*select, *source)));
        }
    expect_same("SELECT v FROM n CROSS JOIN t ON k = x ORDER BY k LIMIT 7");
}

TEST(groups_that_sqlite_sorts_are_still_taken) {
    make_spellings_of_seven();
    const verdict v = compare_with_sqlite(
        (trial){"SELECT t.s, count(*), max(x) FROM t CROSS JOIN n ON t.s = x GROUP BY t.s"});
    assert_true(!v.differs && v.has_rows && v.levels == WHOLE && !v.gave_way);
}

/* Older versions then read the index forwards, and stop as if they had read it backwards. */
TEST(a_left_join_is_left_out_before_a_loop_that_goes_back) {
    clear_scene();
    set_scene("CREATE TABLE a(id INT NOT NULL UNIQUE, pad); INSERT INTO a VALUES (1, 0), (2, 0), "
              "(3, 0); CREATE TABLE unused(id INTEGER PRIMARY KEY);"
              "CREATE TABLE b(id INTEGER PRIMARY KEY, k INT, pad TEXT); CREATE INDEX bk ON b(k);"
              "INSERT INTO b(k) VALUES (7), (2), (5), (4), (1);"
              "SELECT gpumap_config('rewrite', 'always')");
    expect_same(
        "SELECT k FROM a LEFT JOIN unused USING (id) CROSS JOIN b ORDER BY k DESC LIMIT 10");
    expect_same("SELECT k FROM a LEFT JOIN unused USING (id) CROSS JOIN b ORDER BY a.id, k DESC");
}

TEST(one_sort_serves_for_distinct_and_order_by) {
    make_spellings_of_seven();
    expect_same("INSERT INTO sink SELECT * FROM "
                "(SELECT DISTINCT 9 - v, 0 FROM t, n WHERE v + x ORDER BY 1, 2)");
    expect_same("SELECT * FROM (SELECT DISTINCT 9 - v FROM t, n WHERE v + x ORDER BY 1)");
}

TEST(a_left_join_with_no_row_spoils_a_constant) {
    make_spellings_of_seven();
    expect_same("SELECT count(w), sum(v) FROM t LEFT JOIN "
                "(SELECT x, (SELECT count(*) FROM u) AS w FROM n) j ON j.x = v");
}

TEST(groups_come_in_a_subquerys_order_whatever_order_by_says) {
    make_spellings_of_seven();
    expect_same("SELECT v, count(*) FROM (SELECT v FROM t ORDER BY v LIMIT 5) GROUP BY v "
                "ORDER BY v DESC");
    expect_same("SELECT v, count(*) FROM (SELECT v FROM t ORDER BY v DESC LIMIT 5), n GROUP BY 1 "
                "ORDER BY 1");
    expect_same("SELECT v, count(*) FROM (SELECT v FROM t UNION SELECT x FROM n) GROUP BY v "
                "ORDER BY v DESC LIMIT 3");
}

/* The newest versions make a join of an EXISTS, and then search the outer table with its IN. */
TEST(a_list_inside_an_exists_orders_the_outer_rows) {
    static const char *const tests[] = {
        "u.c = w.id AND w.b IN (1, 2)",
        "u.c = w.id AND (w.b = 2 OR w.b = 1)",
        "u.c = w.id AND w.b IN (SELECT c FROM u)",
        "u.c = w.b AND w.id IN (3, 1, 2)",
        "u.c = w.b AND u.c IN (1, 2)",
        "(u.c = w.id OR u.rowid = w.b) AND w.b IN (1, 2)",
        "u.c = w.id AND (w.b, w.pad) IN (VALUES (2, 0), (1, 0))",
        "u.c = w.id AND EXISTS (SELECT 1 FROM u z WHERE z.c = u.c AND w.b IN (1, 2))",
    };
    clear_scene();
    set_scene("CREATE TABLE w(id INTEGER PRIMARY KEY, b INT, pad); CREATE INDEX wb ON w(b, pad);"
              "CREATE TABLE u(c INT); CREATE INDEX uc ON u(c); CREATE TABLE sink(a);"
              "INSERT INTO w VALUES (1, 2, 0), (2, 1, 0), (3, 2, 0), (4, 1, 0);"
              "INSERT INTO u VALUES (1), (2), (3), (4);"
              "SELECT gpumap_config('rewrite', 'always')");
    EACH (test, tests) {
        const char *rows = text("FROM w WHERE EXISTS (SELECT 1 FROM u WHERE %s)", *test);
        expect_same(text("SELECT id %s", rows));
        expect_same(text("SELECT group_concat(id) %s", rows));
        expect_same(text("SELECT (SELECT id %s) FROM u", rows));
        expect_same(text("INSERT INTO sink SELECT id %s LIMIT 1", rows));
    }
    expect_same("SELECT w.id FROM w, u x WHERE x.c IN (1, 2) AND "
                "EXISTS (SELECT 1 FROM u WHERE u.c = w.b AND u.c = x.c)");
}

/* An automatic index has each arm's values as they come, though reading them converts them. */
TEST(a_compound_whose_arms_differ_in_affinity) {
    static const char *const compounds[] = {
        "SELECT r AS d FROM t UNION ALL SELECT i FROM t",
        "SELECT i AS d FROM t UNION ALL SELECT s FROM t",
        "SELECT r AS d FROM t UNION SELECT i FROM t",
        "SELECT i + 0 AS d FROM t UNION ALL SELECT r FROM t",
        "SELECT * FROM (SELECT r AS d FROM t UNION ALL SELECT i FROM t) LIMIT 9",
        "SELECT (SELECT i UNION ALL SELECT r) AS d FROM t LIMIT 9",
    };
    static const char *const statements[] = {
        "SELECT count(*) FROM sink WHERE EXISTS (SELECT 1 FROM %s v WHERE v.d = c)",
        "SELECT count(*), max(id) FROM sink JOIN %s v ON v.d = c",
        "SELECT id FROM sink LEFT JOIN %s v ON v.d = c WHERE v.d IS NULL",
        "SELECT count(*) FROM sink WHERE c IN (SELECT d FROM %s)",
        "DELETE FROM sink WHERE NOT EXISTS (SELECT 1 FROM %s v WHERE v.d = c) RETURNING id",
    };
    clear_scene();
    set_scene("CREATE TABLE t(r REAL, i INTEGER, s TEXT);"
              "INSERT INTO t VALUES (1, 9007199254740993, '3'), (2, 5, '04');"
              "CREATE TABLE sink(id INTEGER PRIMARY KEY, c); INSERT INTO sink(c) VALUES"
              " (9007199254740993), (9007199254740992), (3), ('3'), (4), (5), (77);"
              "SELECT gpumap_config('rewrite', 'always')");
    EACH (compound, compounds) {
        set_scene("DROP VIEW IF EXISTS mixed; CREATE VIEW mixed AS %s", *compound);
        EACH (statement, statements) {
            expect_same(text(*statement, "mixed"));
            expect_same(text(*statement, text("(%s)", *compound)));
        }
    }
}

TEST(aggregates_that_sqlite_reads_otherwise) {
    make_spellings_of_seven();
    set_scene("CREATE TABLE keyed(id INTEGER PRIMARY KEY, v); INSERT INTO keyed VALUES (1, 1)");
    expect_same("SELECT * FROM (SELECT count(*), v FROM t ORDER BY max(v)) ORDER BY 2");
    expect_same("SELECT * FROM (SELECT s, v FROM t GROUP BY s ORDER BY max(v)) ORDER BY 2");
    expect_same("SELECT count(*), id IS NULL FROM keyed WHERE v > 5");
    if (sqlite3_libversion_number() >= 3039000)
        expect_same(
            "SELECT x FROM n UNION ALL SELECT count(*) + ifnull(id, 0) FROM keyed WHERE v > 5 "
            "HAVING id IS NOT NULL");
    expect_same("SELECT x FROM n UNION SELECT v FROM (SELECT v FROM t WHERE "
                "EXISTS (SELECT 1 FROM u WHERE u.s = t.s) ORDER BY avg(v)) ORDER BY 1");
}

TEST(a_view_has_the_name_of_the_subquery_around_it) {
    make_spellings_of_seven();
    set_scene("CREATE VIEW backwards AS SELECT * FROM t ORDER BY v DESC");
    expect_same("SELECT max(n) FROM (SELECT sum(v) AS n FROM "
                "(SELECT v FROM backwards r ORDER BY v / 20 LIMIT 3) r)");
}

TEST(a_subquery_that_runs_once_has_an_automatic_index) {
    clear_scene();
    set_scene("CREATE TABLE t(id INTEGER PRIMARY KEY, k INT, v INT);"
              "INSERT INTO t SELECT i, i %% 3, 100 - i FROM %s; ANALYZE;"
              "SELECT gpumap_config('rewrite', 'always')",
              series(60));
    expect_same("SELECT k, count(*) FROM t WHERE v > (SELECT v FROM t WHERE k = 1) OR k = 2 "
                "GROUP BY k");
}

TEST(rowids_that_a_join_repeats_are_not_distinct) {
    make_spellings_of_seven();
    expect_same("INSERT INTO sink SELECT DISTINCT t.rowid, v FROM t JOIN n ON x = k + 0");
    expect_same("SELECT count(DISTINCT t.oid), group_concat(v) FROM t JOIN n ON x = k + 0");
}

/* From 3.39, SQLite loses those that match nothing. */
TEST(a_left_join_searches_an_index_for_a_like) {
    clear_scene();
    set_scene("CREATE TABLE a AS SELECT 1 AS k; CREATE TABLE b(k INT, label TEXT);"
              "CREATE INDEX by_both ON b(k, label COLLATE NOCASE);"
              "SELECT gpumap_config('rewrite', 'always')");
    expect_same("SELECT count(*) FROM a LEFT JOIN b ON b.k = a.k AND label LIKE 'p%'");
}

/* The newest versions group by the index alone, and by a sort within the statement. */
TEST(the_ties_under_a_subquerys_limit_depend_on_the_query_around_it) {
    clear_scene();
    set_scene("CREATE TABLE t(id INTEGER PRIMARY KEY, ref INT, k INT, a INT, b INT, c VARCHAR(9),"
              " d TEXT, e, v REAL); INSERT INTO t(id, k, v) SELECT i + 2, i %% 4, i FROM %s;"
              "CREATE INDEX by_k ON t(k); ANALYZE; PRAGMA writable_schema = RESET;"
              "SELECT gpumap_config('rewrite', 'always')",
              series(12));
    expect_same("SELECT avg(coalesce(v, 0)) FROM t WHERE k IN "
                "(SELECT k FROM t i WHERE 3 <= id GROUP BY k ORDER BY count(v) DESC LIMIT 3)");
}

/* Within the statement the join has an automatic index, which sorts each key's rows. */
TEST(a_window_function_with_no_steps_heeds_the_order_of_a_join) {
    static const char *const calls[] = {"lag(k)", "lead(k)", "first_value(k)", "nth_value(k, 2)"};
    clear_scene();
    set_scene("CREATE TABLE t(id INT NOT NULL UNIQUE, ref INT, k INT);"
              "INSERT INTO t SELECT i, i %% 3, 12 - i FROM %s;"
              "CREATE TABLE u(id INTEGER PRIMARY KEY, ref INT);"
              "INSERT INTO u(ref) VALUES (1), (2), (1); ANALYZE; PRAGMA writable_schema = RESET;"
              "SELECT gpumap_config('rewrite', 'always')",
              series(11));
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        expect_same(text("SELECT id FROM t a WHERE id + 0 NOT IN (SELECT coalesce(v, 0) FROM "
                         "(SELECT %s OVER () - k AS v FROM u JOIN t USING (ref)))",
                         calls[i]));
}

TEST(a_computed_key_is_from_the_first_row_or_that_of_a_min) {
    static const char *const queries[] = {
        "SELECT +m AS k, min(q) FROM t GROUP BY k",
        "SELECT +m, min(q) FROM t GROUP BY +m ORDER BY +m",
        "SELECT +m COLLATE BINARY AS k, min(q) FROM t GROUP BY k",
        "SELECT +m, min(q) FROM t GROUP BY +m COLLATE BINARY",
        "SELECT m || '' COLLATE NOCASE AS k, min(q) FROM t GROUP BY k",
        "SELECT typeof(+m), min(q) FROM t GROUP BY +m",
        "SELECT +m, +m, min(q) FROM t GROUP BY +m",
        "SELECT +m AS k, count(*) FROM t GROUP BY k HAVING typeof(k) || min(q) = 'real3'",
        "SELECT +m AS k, min(q) FROM t GROUP BY k ORDER BY typeof(k), 2 DESC",
    };
    clear_scene();
    set_scene("CREATE TABLE t(m, q INT); INSERT INTO t VALUES (0, 5), (0.0, 3), (0, 4), (1, 1), "
              "('a', 9), ('A', 8); SELECT gpumap_config('rewrite', 'always')");
    for (size_t i = 0; i < sizeof queries / sizeof *queries; i++)
        expect_same(queries[i]);
}

TEST(update_from_takes_windows_in_another_order) {
    clear_scene();
    set_scene(
        "CREATE TABLE sink(id INTEGER PRIMARY KEY, v); INSERT INTO sink VALUES (1, 0), (2, 0);"
        "CREATE TABLE t(g, part, ref); INSERT INTO t VALUES (0, 5, NULL), (3, NULL, 1),"
        " (0, NULL, 1), (0, NULL, 1), (0, 4, 2);"
        "CREATE VIEW v AS SELECT ref, row_number() OVER (ORDER BY g),"
        " max(g) OVER (PARTITION BY part ORDER BY part) FROM t"
        " ORDER BY row_number() OVER (ORDER BY g),"
        " max(g) OVER (PARTITION BY part ORDER BY part) DESC LIMIT 5 OFFSET 3;"
        "SELECT gpumap_config('rewrite', 'always')");
    expect_same("UPDATE sink SET v = 1 FROM v WHERE id = ref");
}

TEST(a_test_under_one_collation_is_passed_over_a_join_under_another) {
    static const char *const tests[] = {
        "JOIN plain ON plain.k = a.k",
        "JOIN plain ON plain.k >= a.k",
        "WHERE a.k = 'A' COLLATE BINARY",
        "WHERE a.k COLLATE BINARY IN ('A', 'b')",
        "WHERE a.k COLLATE BINARY IN (SELECT k FROM plain)",
        "WHERE a.k COLLATE BINARY BETWEEN 'A' AND 'B'",
        "WHERE a.k GLOB 'A*'",
    };
    clear_scene();
    set_scene("CREATE TABLE n(id INTEGER PRIMARY KEY, k TEXT COLLATE NOCASE, pad);"
              "INSERT INTO n(k) VALUES ('A'), ('a'), ('b'), ('B'); CREATE TABLE sink(a, b);"
              "CREATE TABLE plain(k TEXT); INSERT INTO plain VALUES ('A');"
              "CREATE INDEX nk ON n(k COLLATE BINARY); PRAGMA automatic_index = OFF;"
              "SELECT gpumap_config('rewrite', 'always')");
    EACH (test, tests) {
        const char *from = **test == 'J' ? text("n a CROSS %s CROSS JOIN n b ON b.k = a.k", *test)
                                         : text("n a CROSS JOIN n b ON b.k = a.k %s", *test);
        expect_same(text("SELECT a.id, b.id FROM %s ORDER BY a.id + 0, b.id + 0", from));
        expect_same(text("INSERT INTO sink SELECT count(*), sum(b.id) FROM %s", from));
    }
    const verdict v = compare_with_sqlite(
        (trial){"SELECT count(*), sum(b.id) FROM n a JOIN n b USING (k) WHERE a.k > 'a'"});
    assert_true(!v.differs && v.levels == WHOLE && !v.gave_way);
}

TEST(a_bad_limit_fails_in_a_subquery_that_no_joined_row_needs) {
    clear_scene();
    set_scene(
        "CREATE TABLE a(id INT, qty INT); INSERT INTO a VALUES (1, 20); CREATE INDEX ai ON a(id);"
        "CREATE TABLE b(k INT, ref INT); INSERT INTO b VALUES (7, 1);"
        "SELECT gpumap_config('rewrite', 'always')");
    const verdict v = compare_with_sqlite(
        (trial){"SELECT id FROM b CROSS JOIN a INDEXED BY ai ON k = qty WHERE id IN (SELECT id FROM"
                " (SELECT id FROM a LIMIT 1.5) WHERE ref) ORDER BY k + 0"});
    assert_true(!v.differs && v.has_error);
}

TEST(a_delete_plans_its_subquery_otherwise_than_a_select) {
    clear_scene();
    set_scene("CREATE TABLE a(id INTEGER PRIMARY KEY, ref INT, pad TEXT) WITHOUT ROWID;"
              "INSERT INTO a(id, ref) SELECT key, value FROM json_each('[3,4,1,3,2,3,2,1,1,2,3]');"
              "CREATE TABLE sink(id INT, ref INT, b INT, c TEXT, d INT, e, f TEXT, g, h REAL);"
              "INSERT INTO sink(id, ref) VALUES (1, 5), (10, 5), (6, 6), (2, 1), (11, 1), (7, 2),"
              " (3, NULL), (12, 1), (4, 4); CREATE INDEX by_ref ON sink(ref); ANALYZE;"
              "SELECT gpumap_config('rewrite', 'always')");
    expect_same("DELETE FROM sink WHERE ref IN (SELECT id FROM"
                " (SELECT s.id FROM a JOIN sink s ON a.ref = s.id LIMIT 10))");
}

TEST(a_subquery_within_an_exists_has_an_automatic_index) {
    clear_scene();
    set_scene("CREATE TABLE sink(k, alt INT, day INT);"
              "INSERT INTO sink SELECT i %% 2, i %% 4, -i FROM %s;"
              "CREATE TABLE one(k INT, alt INT, day INT); INSERT INTO one VALUES (0, 1, -6);"
              "CREATE TABLE two(x); INSERT INTO two VALUES (1), (2);"
              "ANALYZE; SELECT gpumap_config('rewrite', 'always')",
              series(11));
    expect_same(
        "DELETE FROM sink WHERE EXISTS (SELECT 1 FROM one JOIN two ON one.day >="
        " (SELECT day FROM sink again WHERE again.alt = one.alt + 1) WHERE sink.k IS one.k)");
}

TEST(a_condition_of_0_stands_beside_a_join_that_a_fragment_may_test) {
    static const char *const selects[] = {
        "SELECT count(*), max(n.x) FROM t JOIN n ON n.x = t.v WHERE 0",
        "SELECT count(*), max(n.x) FROM t JOIN n ON n.x = t.v JOIN u ON u.s = t.s WHERE 0",
        "SELECT count(*), max(n.x) FROM t JOIN n ON n.x = t.v WHERE 1 IS 2",
        "SELECT count(*), 0 AS never FROM t JOIN n ON n.x = t.v WHERE never AND n.s",
    };
    make_spellings_of_seven();
    EACH (select, selects)
        expect_same(text("SELECT 1, 2 FROM u WHERE s > '' UNION ALL %s", *select));
}

TEST(a_view_with_a_join_is_taken_whole_beside_a_collated_column) {
    clear_scene();
    set_scene("CREATE TABLE a(id INT, name TEXT COLLATE NOCASE); CREATE TABLE b(ref INT, k TEXT);"
              "INSERT INTO a VALUES (1, 'x'), (2, 'Y'); INSERT INTO b VALUES (1, 'X'), (2, 'y');"
              "CREATE VIEW joined AS SELECT * FROM a JOIN b ON ref = id; CREATE TABLE sink(a, b);"
              "CREATE VIEW blind AS SELECT ref, k COLLATE NOCASE AS k FROM b;"
              "SELECT gpumap_config('rewrite', 'always')");
    const verdict v = compare_with_sqlite((trial){"SELECT name, count(*) FROM joined GROUP BY 1"});
    assert_true(!v.differs && v.levels == WHOLE && !v.gave_way);
    expect_same("SELECT count(*), 1 FROM b JOIN blind ON b.k = blind.k WHERE blind.k = 'x'");
}

SUITE(CASE(a_view_with_a_join_is_taken_whole_beside_a_collated_column),
      CASE(a_delete_plans_its_subquery_otherwise_than_a_select),
      CASE(a_subquery_within_an_exists_has_an_automatic_index),
      CASE(a_condition_of_0_stands_beside_a_join_that_a_fragment_may_test),
      CASE(a_test_under_one_collation_is_passed_over_a_join_under_another),
      CASE(a_bad_limit_fails_in_a_subquery_that_no_joined_row_needs),
      CASE(a_window_function_with_no_steps_heeds_the_order_of_a_join),
      CASE(a_computed_key_is_from_the_first_row_or_that_of_a_min),
      CASE(update_from_takes_windows_in_another_order),
      CASE(rowids_that_a_join_repeats_are_not_distinct),
      CASE(a_left_join_searches_an_index_for_a_like),
      CASE(the_ties_under_a_subquerys_limit_depend_on_the_query_around_it),
      CASE(aggregates_that_sqlite_reads_otherwise),
      CASE(a_view_has_the_name_of_the_subquery_around_it),
      CASE(a_subquery_that_runs_once_has_an_automatic_index),
      CASE(a_list_inside_an_exists_orders_the_outer_rows),
      CASE(a_compound_whose_arms_differ_in_affinity),
      CASE(groups_come_in_a_subquerys_order_whatever_order_by_says),
      CASE(a_left_join_with_no_row_spoils_a_constant),
      CASE(a_column_that_an_equality_converts_is_taken_for_a_constant),
      CASE(groups_that_sqlite_sorts_are_still_taken),
      CASE(a_left_join_is_left_out_before_a_loop_that_goes_back),
      CASE(one_sort_serves_for_distinct_and_order_by))
