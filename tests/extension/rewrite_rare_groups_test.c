/* Rare forms of groups, compounds and windows give SQLite's rows, in its order. */
#include "statements/lists.h"

TEST(aggregates) {
    const char *const queries[] = {
        "SELECT min(b), min(c), min(c COLLATE BINARY), max(c COLLATE RTRIM) FROM t WHERE c > 'a'",
        "SELECT min(upper(c) || c), min(upper(c) || c COLLATE NOCASE), min((upper(c) || c) COLLATE "
        "RTRIM) FROM " T_AND_U,
        text("SELECT %s FROM " T_AND_U, repeated(96, "sum(t.a + #)", ", ")),
        text("SELECT %s FROM " T_AND_U, repeated(97, "count(t.a + #)", ", ")),
        "SELECT count(DISTINCT a), count(DISTINCT a) FILTER (WHERE id > 20), sum(DISTINCT a) FROM "
        "t",
        "SELECT sum(DISTINCT c), total(DISTINCT x), avg(DISTINCT a) FROM t",
        "SELECT sum(DISTINCT c), count() FROM " T_AND_U,
        text("SELECT count(DISTINCT b) FROM t GROUP BY %s", repeated(8, "a % (# + 1)", ", ")),
        "SELECT count(DISTINCT a), count(DISTINCT b), count(DISTINCT r), count(DISTINCT id) FROM t",
        text("SELECT DISTINCT %s FROM t", repeated(9, "a + #", ", ")),
        "SELECT DISTINCT b, a FROM t WHERE " IN_V " ORDER BY 2, 1 LIMIT 3",
        "SELECT t.id, u.b, max(v.m), v.w FROM t JOIN u ON u.id = t.a JOIN v ON v.a = u.a GROUP BY "
        "t.id",
        "SELECT u.b, max(t.id), t.b FROM t JOIN u ON u.id = t.a + 1 GROUP BY t.a + 1",
        text("SELECT %s, count(*) FROM t %s GROUP BY t.id", repeated(6, "u#.b", ", "),
             repeated(6, "JOIN u u# ON u#.id = t.a + #", " ")),
        "SELECT count(*) FROM t JOIN u ON u.id = t.a JOIN t o ON o.id = u.k JOIN v ON v.a = o.a "
        "GROUP BY o.id, o.a, o.b, o.r, u.id, u.a, u.b, u.k, u.day, t.b",
        "SELECT a, count(*), (SELECT count(*) FROM v WHERE v.a = t.a) FROM t GROUP BY (SELECT 1), "
        "a",
        "SELECT count(*) FROM t GROUP BY 'x'",
        "SELECT count(*), a FROM t GROUP BY 0x2 ORDER BY 0x1, 2",
        "SELECT *, count(*) AS n FROM v GROUP BY w ORDER BY n, m",
        "SELECT n, total FROM (SELECT a AS n, sum(id) AS total FROM t GROUP BY a) JOIN v ON m = n "
        "GROUP BY n HAVING max(total) > 0",
        "SELECT min(b), min(b COLLATE NOCASE), max(upper(c)), max(upper(c) COLLATE NOCASE) FROM t",
        text("SELECT %s, count(*) FROM t %s GROUP BY t.a", repeated(6, "u#.b", ", "),
             repeated(6, "JOIN u u# ON u#.id = t.a", " ")),
        text("SELECT u.b, count(*) FROM t JOIN u ON u.id = t.a GROUP BY t.a, %s",
             repeated(7, "t.id % (# + 1)", ", ")),
        "SELECT a, count(*) FROM t WHERE a < 0",
        "SELECT a, count(*) FROM t GROUP BY a, 99999999999 ORDER BY 99999999999, 1",
        "SELECT max(id), b FROM t WHERE " IN_V,
        "SELECT max(id) FROM t WHERE " IN_V,
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(aggregates_that_sqlite_works_out) {
    const char *const queries[] = {
        "SELECT group_concat(t.b, date('now') > '') FROM " T_AND_U,
        "SELECT group_concat(t.b, \"no column\") FROM " T_AND_U,
        text("SELECT %s FROM " T_AND_U, repeated(50, "group_concat(t.a + #)", ", ")),
        "SELECT DISTINCT group_concat(u.b) FROM " T_AND_U " GROUP BY t.id ORDER BY t.a LIMIT 3",
        "SELECT group_concat(u.b), rank() OVER (ORDER BY t.a) FROM " T_AND_U
        " GROUP BY t.id ORDER BY t.id LIMIT 3",
        "SELECT json_group_array(u.j -> '$.list'), json_group_array(date(day)), "
        "json_group_array(strftime('%f', day)) FROM " T_AND_U,
        "SELECT a, (SELECT group_concat(t.b) FROM v WHERE m = 1) FROM t GROUP BY a",
        "SELECT group_concat(likely(t.b)) FROM " T_AND_U,
        "SELECT t.id, words FROM t JOIN hinted USING (a) ORDER BY 1",
    };
    static const char *const without_rows[] = {
        "SELECT group_concat(t.b) FROM " T_AND_U " GROUP BY t.a HAVING count(*) < 0",
        "SELECT group_concat(t.b) FROM " T_AND_U " LIMIT 0",
    };
    static const char *const with_order[] = {
        "SELECT group_concat(t.b ORDER BY k DESC, t.id) FROM " T_AND_U " GROUP BY t.a",
        "SELECT group_concat(DISTINCT t.c ORDER BY t.c DESC) FROM " T_AND_U " GROUP BY t.a",
        "SELECT group_concat(DISTINCT t.c ORDER BY k) FROM " T_AND_U " GROUP BY t.a",
        "SELECT group_concat(DISTINCT t.b ORDER BY t.b, k) FROM " T_AND_U " GROUP BY t.a",
        "SELECT group_concat(t.b ORDER BY u.b), group_concat(t.id ORDER BY u.id) FROM " T_AND_U,
        "SELECT group_concat(t.b ORDER BY u.k NULLS LAST), group_concat(t.b || 1 ORDER BY u.day) "
        "FROM " T_AND_U,
        "SELECT json_group_array(t.b ORDER BY t.c COLLATE BINARY) FILTER (WHERE k > 3) "
        "FROM " T_AND_U,
        "SELECT group_concat(t.b, '-' ORDER BY (SELECT m FROM v WHERE m = k)), sum(k ORDER BY t.b) "
        "FROM " T_AND_U,
        "SELECT string_agg(substr(t.b, 1, 1), ',' ORDER BY t.b NULLS LAST) FROM " T_AND_U,
    };
    make_assortment();
    set_scene("CREATE VIEW hinted AS SELECT a, group_concat(likely(w)) AS words FROM v GROUP BY a");
    CHECK_LIST(queries, WITH_ROWS);
    CHECK_LIST(without_rows, WITH_NO_ROWS);
    CHECK_LIST(with_order, .since = 3044000);
}

TEST(the_order_of_groups) {
    static const char *const queries[] = {
        "SELECT t.a, u.id, count(*) FROM u CROSS JOIN t ON t.a = u.id GROUP BY t.a, u.id",
        "SELECT ix.p, u.id, count(*) FROM u CROSS JOIN ix ON u.id = ix.p GROUP BY ix.p, u.id",
        "SELECT t.r, u.id, count(*) FROM u CROSS JOIN t ON t.r = u.id GROUP BY t.r, u.id",
        "SELECT t.c, t.id, count(*) FROM t CROSS JOIN v ON v.a = t.a GROUP BY t.c, t.id",
        "SELECT t.b, lower(t.c), count(*) FROM t CROSS JOIN v ON v.a = t.a GROUP BY t.id, t.c",
        "SELECT * FROM (SELECT a, count(*) FROM t GROUP BY a ORDER BY a DESC) g CROSS JOIN v ON m "
        "= g.a",
        "SELECT * FROM (SELECT a, count(*) FROM t GROUP BY a ORDER BY a DESC LIMIT 5) g CROSS JOIN "
        "v ON m = g.a",
        "SELECT t.c, count(*) FROM " T_AND_U " GROUP BY t.c UNION ALL SELECT w, m FROM v",
        "SELECT * FROM (SELECT x, count(*) FROM " T_AND_U
        " GROUP BY x) WHERE typeof(x) = 'real' OR x > 1",
        "SELECT p + s, count(*) FROM ix GROUP BY p + s ORDER BY 2 DESC",
        "SELECT p + s, count(*) FROM ix GROUP BY p + s ORDER BY 1 DESC",
        "SELECT q, sum(s) FROM ix GROUP BY q",
        "SELECT q, sum(s), max(p) FROM ix INDEXED BY by_Q2 GROUP BY q ORDER BY 3, 2",
        "SELECT q, s, count(*) FROM ix GROUP BY q, s ORDER BY 3",
        "SELECT DISTINCT q FROM ix WHERE s IN (SELECT a FROM v)",
        "SELECT max(q), sum(s), p FROM ix WHERE p = 1 OR s = 2",
        "SELECT count(*), q FROM ix WHERE p = 1 OR s = 2",
        "SELECT p, sum(abs(s)) FROM ix GROUP BY p LIMIT 2",
        "SELECT EXISTS (SELECT p, sum(abs(s)) FROM ix GROUP BY p)",
    };
    make_assortment();
    set_scene("CREATE INDEX by_c ON t(c); CREATE INDEX by_sum ON ix(p + s); CREATE INDEX by_q ON "
              "ix(q); CREATE INDEX by_Q2 ON ix(q DESC, s)");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(a_name_that_several_results_have) {
    static const char *const queries[] = {
        "SELECT *, -m AS m FROM v JOIN wr ON z = a ORDER BY m, q",
        "SELECT -m AS m, * FROM v JOIN wr ON z = a ORDER BY m, q",
        "SELECT *, -m AS m FROM v ORDER BY m LIMIT 3",
        "SELECT m, -m AS m FROM v ORDER BY m LIMIT 3",
        "SELECT *, -a AS a, count(*) FROM v GROUP BY m ORDER BY a, m LIMIT 3",
        "SELECT *, -m AS m, row_number() OVER (ORDER BY m) FROM v WHERE m > 1 ORDER BY m",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(the_order_by_of_a_compound) {
    static const char *const queries[] = {
        "SELECT a, m FROM t JOIN v USING (a) UNION SELECT k, a FROM u ORDER BY a, 2",
        "SELECT *, -m AS m FROM v UNION ALL SELECT t.a, t.b, k, 0 FROM " T_AND_U
        " ORDER BY m, 1, 2",
        "SELECT t.c COLLATE BINARY, t.c, k FROM " T_AND_U
        " UNION ALL SELECT w, 'z', m FROM v ORDER BY t.c, 3",
        "SELECT t.a, k FROM " T_AND_U " UNION SELECT a, m FROM v ORDER BY k, a",
        "SELECT t.a AS n, k AS a FROM " T_AND_U " UNION ALL SELECT a, m FROM v ORDER BY a, n",
        "SELECT t.a, k AS a FROM " T_AND_U " UNION SELECT a, m FROM v ORDER BY a DESC",
        "SELECT t.a, k FROM " T_AND_U " UNION SELECT a, m FROM v ORDER BY u.k, t.a DESC",
        "SELECT t.a, k + 1 FROM " T_AND_U " UNION SELECT a, m FROM v ORDER BY k + 1, 1",
        "SELECT t.a, k FROM " T_AND_U " UNION SELECT a, m FROM v ORDER BY m, 1",
        "SELECT t.a, k FROM " T_AND_U " UNION SELECT a, m + 1 FROM v ORDER BY m + 1, 1",
        "SELECT t.a, k FROM " T_AND_U " UNION SELECT a, m FROM v ORDER BY 0x2, +1",
        "SELECT t.a, 'x' FROM " T_AND_U " UNION SELECT a, w FROM v ORDER BY 'x', 1",
        "SELECT t.a, k FROM " T_AND_U " UNION SELECT m, a FROM v ORDER BY a, 1, 2",
        "SELECT t.a + 1, k FROM " T_AND_U " UNION SELECT m, a + 1 FROM v ORDER BY a + 1, 1, 2",
        "SELECT t.a + 1, k FROM " T_AND_U
        " UNION SELECT m, a AS \"t.a + 1\" FROM v ORDER BY \"t.a + 1\", 1, 2",
        "SELECT k + 1, u.k * -1 AS n FROM " T_AND_U " UNION SELECT m, a FROM v ORDER BY n, 1",
        "SELECT t.c, k FROM " T_AND_U " UNION SELECT w, m FROM v ORDER BY 1 COLLATE BINARY, 2",
        "SELECT t.b, k FROM " T_AND_U " UNION ALL SELECT w, m FROM v ORDER BY k COLLATE NOCASE, 1",
        "SELECT t.a, k FROM " T_AND_U " UNION ALL VALUES (1, 2)",
        "SELECT * FROM (SELECT a FROM t) EXCEPT SELECT a FROM v",
        "SELECT * FROM (SELECT a, b FROM t) INTERSECT SELECT a, w FROM v ORDER BY b, a",
        "SELECT t.a, k FROM " T_AND_U " UNION SELECT a, t.b FROM t ORDER BY t.b, 1",
        "SELECT t.a, m FROM t JOIN wr ON z = t.a JOIN v ON m = z UNION SELECT m, a FROM v ORDER BY "
        "a, 1, 2",
        "SELECT b FROM t UNION SELECT w FROM v ORDER BY 1 COLLATE NOCASE",
        "SELECT b FROM t EXCEPT SELECT w FROM v WHERE m = 1 ORDER BY b COLLATE RTRIM DESC",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(compounds_whose_arms_differ_in_type) {
    static const char *const queries[] = {
        "SELECT n, t.id FROM t JOIN (SELECT a AS n FROM v UNION ALL SELECT m + 0 FROM v) o ON n = "
        "t.id ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT a AS n FROM v UNION ALL SELECT m + 0 FROM v) o WHERE n = "
        "t.b OR n = 1 ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT a AS n FROM v UNION ALL SELECT m + 0 FROM v) o WHERE n IN "
        "(1, 2) ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT a AS n FROM v UNION ALL SELECT m + 0 FROM v) o WHERE n IN "
        "(1, '2') ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT a AS n FROM v UNION ALL SELECT m + 0 FROM v) o WHERE '2' = "
        "n OR 1 = n ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT a AS n FROM v UNION ALL SELECT m + 0 FROM v) o WHERE 2 = n "
        "AND t.a = 2 ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT a AS n FROM v UNION ALL SELECT m + 0 FROM v) o WHERE n = "
        "t.a + 1 ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT a AS n FROM v UNION ALL SELECT m + 0 FROM v) o WHERE n = "
        "CAST(2 AS TEXT) OR t.id = 1 ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT a AS n FROM v UNION ALL SELECT m + 0 FROM v) o WHERE n "
        "GLOB '1*' AND abs(n) = t.a AND n LIKE '_' ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT a AS n FROM v UNION ALL SELECT m + 0 FROM v) o WHERE "
        "max(t.a, n) = 2 AND (n > 1 OR abs(-9223372036854775807 - 1) = n AND 0) ORDER BY 1, 2",
        "SELECT n, e.a FROM (SELECT a FROM t LIMIT 9) e, (SELECT a AS n FROM v UNION ALL SELECT m "
        "+ 0 FROM v) o WHERE n = e.a ORDER BY 1, 2",
        "SELECT n, column1 FROM (VALUES (1), ('2')), (SELECT a AS n FROM v UNION ALL SELECT m + 0 "
        "FROM v) o WHERE n = column1 ORDER BY 1, 2",
        "SELECT z, t.id FROM t, (SELECT n AS z FROM (SELECT a AS n FROM v UNION ALL SELECT m + 0 "
        "FROM v)) WHERE z = t.a ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT w AS n FROM v UNION ALL SELECT m FROM v) WHERE n = t.a "
        "ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT w AS n FROM v UNION ALL SELECT m + 0 FROM v) WHERE n = t.b "
        "ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT m + 0 AS n FROM v UNION ALL SELECT w FROM v) WHERE n = t.b "
        "ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT a AS n FROM empty UNION ALL SELECT b || '' FROM empty "
        "UNION ALL SELECT NULL) WHERE t.a = 1 ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT CAST(r AS NUMERIC) AS n FROM t LIMIT 9) WHERE n = t.a "
        "ORDER BY 1, 2",
        "SELECT json_array(n), t.id FROM t, (SELECT j -> 'list' AS n FROM u UNION ALL SELECT w "
        "FROM v) WHERE t.a = 1 ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT j ->> 'n' AS n FROM u UNION ALL SELECT m FROM v) WHERE t.a "
        "= n ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT b AS n FROM t UNION ALL SELECT c FROM t) WHERE t.a = 1 "
        "ORDER BY 2, 1",
        "SELECT n, t.id FROM t LEFT JOIN (SELECT a AS n FROM empty UNION ALL SELECT a + 0 FROM "
        "empty) ON n = t.a ORDER BY 2",
        "SELECT n AS z, t.id FROM t, (SELECT a AS n FROM v UNION ALL SELECT m + 0 FROM v) o WHERE "
        "z = t.a ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT CAST(r AS NUMERIC) AS n FROM t UNION ALL SELECT CAST(m AS "
        "NUMERIC) FROM v) WHERE n = t.a ORDER BY 1, 2",
        "SELECT n, t.id FROM t, (SELECT x AS n FROM (SELECT CAST(r AS NUMERIC) AS x FROM t UNION "
        "SELECT CAST(m AS NUMERIC) FROM v) LIMIT 5) WHERE n = t.a ORDER BY 1, 2",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(rare_windows) {
    static const char *const queries[] = {
        "SELECT ntile(3000000000) OVER (ORDER BY id), lag(b, 2) OVER (ORDER BY id) FROM t",
        "SELECT sum(a) OVER (ORDER BY id ROWS ? PRECEDING) FROM t",
        "SELECT sum(a) OVER (ORDER BY id ROWS 1 + 1 PRECEDING) FROM t",
        "SELECT sum(a) OVER (ORDER BY id RANGE BETWEEN CURRENT ROW AND 2 FOLLOWING) FROM t",
        "SELECT min(a) FILTER (WHERE r) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED "
        "FOLLOWING) FROM t",
        "SELECT max(a) FILTER (WHERE r) OVER (ORDER BY id) FROM t",
        "SELECT max(c COLLATE BINARY) OVER (ORDER BY id) FROM t ORDER BY 1, id",
        "SELECT max(c COLLATE BINARY), rank() OVER (ORDER BY max(b COLLATE NOCASE)) FROM t GROUP "
        "BY a",
        "SELECT * FROM (SELECT id, r, count(*) OVER (PARTITION BY r, r * 2) FROM t) WHERE r > 0 "
        "ORDER BY 1",
        "SELECT count(*) FROM t JOIN (SELECT row_number() OVER (ORDER BY id) AS n FROM u) ON n = a",
        "SELECT a + 1 AS n, sum(a + 1) OVER (ORDER BY a + 1), row_number() OVER (ORDER BY a + 1) "
        "FROM t",
        "SELECT id, sum(iif(a, id, 1e-300)) OVER (PARTITION BY a) FROM t WHERE a > 0 OR id = 9",
        "SELECT oid, row_number() OVER (ORDER BY oid), row_number() OVER (ORDER BY m) FROM (SELECT "
        "a AS oid, m FROM v)",
    };
    static const char *const failing[] = {
        "SELECT lag(b, abs(-9223372036854775807 - 1)) OVER (ORDER BY id) FROM t",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
    CHECK_LIST(failing, WITH_ERROR);
}

/* Whether SQLite takes two windows for one decides which sort settles the other's ties. */
TEST(windows_that_are_spelt_in_two_ways) {
    static const char *const terms[][2] = {
        {"b LIKE 'a'", "like('a', b)"},
        {"b GLOB 'a'", "glob('a', b)"},
        {"j -> 'n'", "\"->\"(j, 'n')"},
        {"j ->> 'n'", "\"->>\"(j, 'n')"},
        {"a + 1", "a + 01"},
        {"a + 0x1", "a + 1"},
        {"a + 0", "a + 0.0"},
        {"a + 1", "a + 0.5"},
        {"a IS NULL", "a ISNULL"},
        {"ifnull(a, NULL)", "IFNULL(a, null)"},
        {"-a", "- a"},
        {"~a", "-a"},
        {"id / 4", "rowid / 4"},
        {"oid / 4", "_rowid_ / 4"},
        {"a = 1", "a == 1"},
        {"a + ?", "a + ?"},
        {"b COLLATE NOCASE", "b COLLATE nocase"},
        {"abs(a)", "length(a)"},
    };
    const char *queries[COUNT(terms)];
    for (size_t i = 0; i < COUNT(terms); i++)
        queries[i] = text("SELECT id, row_number() OVER (ORDER BY %s), row_number() OVER (ORDER BY "
                          "k %% 3), row_number() OVER (ORDER BY %s) FROM u",
                          terms[i][0], terms[i][1]);
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(windows_in_order_by) {
    static const char *const queries[] = {
        "SELECT a + 1 AS n, row_number() OVER (ORDER BY a + 1) FROM t ORDER BY row_number() OVER "
        "(ORDER BY n) DESC",
        "SELECT row_number() OVER (ORDER BY a) + 1 FROM t ORDER BY row_number() OVER (ORDER BY a) "
        "+  1",
        "SELECT id, row_number() OVER (ORDER BY a) FROM t ORDER BY ROW_NUMBER() OVER (ORDER BY a) "
        "DESC",
        "SELECT id, row_number() OVER (ORDER BY a) + ? FROM t ORDER BY row_number() OVER (ORDER BY "
        "a) + ? DESC",
        "SELECT id, row_number() OVER (ORDER BY a) + (SELECT 1) FROM t ORDER BY row_number() OVER "
        "(ORDER BY a) + (SELECT 1) DESC",
        "SELECT id, row_number() OVER (ORDER BY a) FROM t ORDER BY row_number() OVER (ORDER BY a) "
        "% 3",
        "SELECT id, rank() OVER (ORDER BY a) AS n, lag(id) OVER (ORDER BY b) FROM t ORDER BY n + "
        "n, id",
        "SELECT v.*, row_number() OVER (ORDER BY rowid / 3), row_number() OVER (ORDER BY a) FROM v",
        "SELECT id, row_number() OVER (ORDER BY a) + :n FROM t ORDER BY row_number() OVER (ORDER "
        "BY a) + :n DESC",
        "SELECT row_number() OVER (ORDER BY oid / 3), row_number() OVER (ORDER BY named.oid / 3) "
        "FROM named",
    };
    make_assortment();
    set_scene("CREATE TABLE named AS SELECT a AS oid FROM v");
    CHECK_LIST(queries, WITH_ROWS);
}

SUITE(CASE(aggregates), CASE(aggregates_that_sqlite_works_out), CASE(the_order_of_groups),
      CASE(a_name_that_several_results_have), CASE(the_order_by_of_a_compound),
      CASE(compounds_whose_arms_differ_in_type), CASE(rare_windows),
      CASE(windows_that_are_spelt_in_two_ways), CASE(windows_in_order_by))
