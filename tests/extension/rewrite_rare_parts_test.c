/* Rare forms of reports and memberships give SQLite's rows, in its order. */
#include "statements/lists.h"

TEST(keys_and_aggregates_that_cannot_move) {
    static const char *const queries[] = {
        "SELECT id, (SELECT sum(m + t.a) FROM v WHERE a IN (SELECT k FROM u)) FROM t",
        "SELECT sum(a + 1), sum(a + 2), sum(likely(a)), sum(likely(r)) FROM t",
        "SELECT sum((SELECT 1)), sum((SELECT 2)) FROM t WHERE " IN_V,
        "SELECT CAST(id AS TEXT), +id, count(*) FROM t GROUP BY CAST(id AS TEXT), +id",
        "SELECT CAST(id AS TEXT) = c, count(*) FROM t GROUP BY CAST(id AS TEXT)",
        "SELECT a, (SELECT count(*) FROM v WHERE m = t.oid) FROM t GROUP BY a",
        "SELECT a, (SELECT count(*) FROM v WHERE m = t._rowid_) FROM t GROUP BY a",
        "SELECT a, (SELECT count(*) FROM v WHERE m = t.rowid) FROM t GROUP BY a",
        "SELECT a, (SELECT count(*) FROM v WHERE m = t.a), (SELECT max(rowid) FROM v) FROM t GROUP "
        "BY a",
        "SELECT subtype(max(j -> 'list')), json_quote(j -> 'n') FROM u GROUP BY j -> 'n'",
        "SELECT a, count(*) FROM t GROUP BY a HAVING a > 1 AND count(*) > 1 AND abs(a)",
        "SELECT a, sum(id) FROM t GROUP BY a HAVING count(*) > 1 AND a > ?",
        "SELECT * FROM (SELECT *, sum(m) FROM v GROUP BY a) WHERE a > 1",
        "SELECT a, count(*) FROM t GROUP BY a HAVING (a, count(*)) IS NOT (1, 2) ORDER BY (a, 1) "
        "IS (2, 1), 1 LIMIT 3",
        "SELECT count(*) FROM t GROUP BY (SELECT max(m) FROM v)",
        "SELECT count(*) FROM t GROUP BY 'x', NULL",
        "SELECT * FROM t, (SELECT 1) USING_NOTHING WHERE " IN_V " GROUP BY b",
        "SELECT *, count(*) FROM t JOIN v USING (a) GROUP BY b",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(tops_and_distinct_rows) {
    const char *const queries[] = {
        text("SELECT id FROM t ORDER BY %s, id LIMIT 3", repeated(8, "a % (# + 1)", ", ")),
        text("SELECT id FROM t ORDER BY %s LIMIT 3", repeated(7, "a % (# + 1)", ", ")),
        "SELECT id FROM t WHERE " IN_V " ORDER BY b, id LIMIT (SELECT 3)",
        "SELECT id FROM t WHERE " IN_V " ORDER BY b, id LIMIT 3 OFFSET (SELECT 1)",
        "SELECT id FROM t WHERE " IN_V " ORDER BY b, (SELECT 1) LIMIT 3",
        "SELECT *, ? FROM t WHERE " IN_V " AND a > ? - 3 ORDER BY b, a + ? LIMIT ?",
        "SELECT DISTINCT a, count(*) FROM t GROUP BY a, b ORDER BY 2, 1 LIMIT 3",
        "SELECT DISTINCT 1, b FROM t WHERE " IN_V " ORDER BY 2",
        "SELECT DISTINCT j -> 'n' FROM u WHERE " IN_V " ORDER BY 1",
        "SELECT DISTINCT b FROM t WHERE " IN_V " AND (rowid, b) IS NOT (1, 'b') ORDER BY 1",
        "SELECT DISTINCT b FROM t WHERE a NOT IN (SELECT m FROM v WHERE m > 4) AND (a, b) IS NOT "
        "(1, 'b') ORDER BY 1",
        "SELECT count(*) FROM t WHERE b IN (SELECT DISTINCT w FROM v WHERE a IN (SELECT k FROM u))",
        "SELECT count(*) FROM (SELECT DISTINCT b FROM t WHERE " IN_V ")",
        "SELECT rowid, m FROM v WHERE a IN (SELECT k FROM u) ORDER BY rowid",
        "SELECT rowid, m FROM v WHERE a IN (SELECT k FROM u) ORDER BY rowid LIMIT 2",
        "SELECT b FROM t WHERE " IN_V " ORDER BY id",
        "SELECT b FROM t WHERE " IN_V " ORDER BY id LIMIT 2",
        "SELECT b FROM t WHERE " IN_V " ORDER BY oid",
        text("SELECT count(*) FROM t GROUP BY %s ORDER BY 1", repeated(8, "a", ", ")),
        "SELECT count(*) FROM t GROUP BY a, b, c, r, x, a + 1, a + 2, a + 3 ORDER BY a, b DESC, c, "
        "r, x, a + 1, a + 2, a + 3",
        "SELECT * FROM (SELECT b FROM t WHERE " IN_V " LIMIT ?)",
        "SELECT * FROM (SELECT b FROM t WHERE " IN_V " LIMIT 1e1)",
        "SELECT * FROM (SELECT b FROM t WHERE " IN_V " UNION ALL SELECT w FROM v LIMIT 9)",
        "SELECT * FROM (SELECT b FROM t WHERE " IN_V " GROUP BY b HAVING count(*) LIMIT 9)",
        "SELECT * FROM (SELECT (SELECT count(*) FROM t WHERE " IN_V ") LIMIT 9)",
        "VALUES ((SELECT count(*) FROM t WHERE " IN_V
        ")) UNION ALL SELECT count(*) FROM t WHERE " IN_V,
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(conditions_that_stay_with_sqlite) {
    const char *const queries[] = {
        "SELECT id FROM t WHERE a NOT IN (SELECT m FROM v WHERE m > 4) AND (a, b) IS NOT (1, 'b') "
        "ORDER BY b, id",
        "SELECT id FROM t WHERE a NOT IN (SELECT m FROM v WHERE m > 4) AND (a, b) IS NOT (?, 'b') "
        "ORDER BY b, id",
        "SELECT id FROM t WHERE a NOT IN (SELECT m FROM v WHERE m > 4) AND (date(r), b) IS NOT (1, "
        "'b') ORDER BY b, id",
        "SELECT id FROM t WHERE a NOT IN (SELECT m FROM v WHERE m > 4) AND (abs(a), b) IS NOT (1, "
        "'b') ORDER BY b, id",
        "SELECT id FROM t WHERE a NOT IN (SELECT m FROM v WHERE m > 4) AND id > (SELECT min(k) "
        "FROM u) ORDER BY b, id",
        "SELECT count(*) FROM t WHERE a NOT IN (SELECT m FROM v WHERE m > 4) AND (b, id) IS NOT "
        "(c, 0) AND id > 1",
        "SELECT count(*) FROM t WHERE a > (SELECT avg(m) FROM v UNION SELECT 9) - 3",
        "SELECT count(*) FROM t WHERE (a, b) > (SELECT a, w FROM v)",
        "SELECT count(*) FROM t WHERE a > (SELECT m + 1 FROM v) AND id > (SELECT ?) AND id > "
        "(SELECT 2)",
        "SELECT count(*) FROM t WHERE a > (SELECT CAST(m AS TEXT) FROM v)",
        "SELECT count(*) FROM t WHERE a > (SELECT n FROM (SELECT m AS n FROM v))",
        "SELECT count(*) FROM t WHERE (a, 1) > ((SELECT min(m) FROM v), 0)",
        "SELECT count(*) FROM t WHERE a > (SELECT min(m) FROM v) AND (a, b) IS NOT (1, 'b')",
        "SELECT count(*) FROM t WHERE a > (SELECT min(m) FROM v) AND EXISTS (SELECT 1 FROM v WHERE "
        "m > t.a)",
        "SELECT id FROM t WHERE a > (SELECT min(m) FROM v)",
        "SELECT count(*) FROM u WHERE abs(a) IN (SELECT a FROM v) AND likely(k) > 2",
        "SELECT count(*) FROM t WHERE EXISTS (SELECT abs(m) FROM v WHERE v.a = t.a)",
        "SELECT count(*) FROM t WHERE EXISTS (SELECT 1 FROM v, (SELECT 1) WHERE v.a = t.a)",
        "SELECT count(*) FROM t WHERE EXISTS (SELECT 1 FROM v JOIN ix ON s = m WHERE v.a = t.a) OR "
        "id = 1",
        "SELECT count(*) FROM t WHERE a IN (SELECT * FROM (SELECT a FROM v) JOIN (SELECT a FROM u) "
        "USING (a))",
        text("SELECT count(*) FROM t WHERE a IN (SELECT a FROM v WHERE %s)",
             repeated(17, "m + a <> 10#", " AND ")),
        text("SELECT count(*) FROM t WHERE a IN (SELECT a FROM v WHERE %s)",
             repeated(60, "m + a <> 10#", " AND ")),
        "SELECT count(*) FROM t WHERE id = 1 OR a IN (SELECT a FROM v WHERE date(m) > '-5000')",
        "SELECT count(*) FROM u WHERE id = 1 OR date(day) IN (SELECT '2020-01-3' || m FROM v)",
        "SELECT count(*) FROM u WHERE id = 1 OR date(day) IN (SELECT '2020-01-3' || m FROM v WHERE "
        "random() NOTNULL)",
        text("SELECT %s FROM t", repeated(34, "a + # IN (SELECT a FROM v)", ", ")),
        text("WITH %s SELECT count(*) FROM t WHERE a IN w65",
             repeated(65, "w# AS (SELECT a FROM v)", ", ")),
        text("SELECT count(*) FROM t WHERE %s 1 %s",
             repeated(7, "a IN (SELECT a FROM v WHERE", " "), repeated(7, "LIMIT 9)", " ")),
        "SELECT count(*) FROM t JOIN v ON m = t.a AND m > (SELECT count(*) FROM (SELECT 1) LIMIT "
        "1) - 1",
        "SELECT count(*) FROM t WHERE a IN (SELECT a FROM v GROUP BY a HAVING a > (SELECT min(a) "
        "FROM (SELECT a FROM u)))",
        "SELECT count(*) FROM t WHERE a IN (SELECT v.a FROM v JOIN u ON k = m AND k > (SELECT "
        "min(a) FROM (SELECT a FROM u)))",
        "SELECT sum(a + 1), sum(a + 2), sum(DISTINCT a), count(DISTINCT b) FROM t WHERE " IN_V,
        "SELECT a + 1 AS n, b FROM t WHERE " IN_V " ORDER BY n + 1, id LIMIT 3",
        "SELECT q, z + 1 AS n FROM wr WHERE z IN (SELECT a FROM v) ORDER BY n + 1 LIMIT 3",
        "SELECT t.id, w FROM t JOIN v ON m = t.a + ? ORDER BY 1",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(a_statement_that_is_too_long_to_look_into) {
    const char *each = repeated(32, "a + # IN o", ", "), *filler = repeated(6000, "z", "zzzzzzzzz");
    make_assortment();
    const verdict v = compare_in_parts_too(
        (trial){text("WITH o AS (SELECT a FROM v WHERE w < '%s') SELECT %s FROM t", filler, each)});
    assert_true(!v.differs && v.has_rows);
}
TEST(joins_in_parts) {
    static const char *const queries[] = {
        "SELECT count(*) FROM t LEFT JOIN keyed ON w = b WHERE k IS NULL",
        "SELECT count(*) FROM t LEFT JOIN paired ON w = b WHERE k IS NULL",
        "SELECT count(*) FROM t LEFT JOIN u ON u.k = t.a WHERE u.id IS NULL AND t.b IS NULL",
        "SELECT t.id, u.b FROM t LEFT JOIN u ON u.k = t.a AND u.id > ? WHERE u.k IS NULL",
        "SELECT t.id, u.b, w FROM t JOIN u ON u.id = t.a AND u.k > 3 JOIN v ON v.m = t.a AND w > "
        "'a' ORDER BY 1",
        "SELECT count(*), max(w), max(u.b) FROM t CROSS JOIN u ON u.k = t.a AND u.id > 3 CROSS "
        "JOIN v ON v.m = t.a AND w > 'a'",
        "SELECT b, 1 AS oid FROM t JOIN v ON m = t.a ORDER BY oid, id",
        "SELECT count(*) FROM t JOIN (SELECT m FROM v) ON m = t.a",
        "SELECT t.id FROM t JOIN (SELECT id AS n FROM u) o ON n = t.a",
        "SELECT p, q FROM wr JOIN v ON m = p WHERE p > 1",
        "SELECT * FROM (SELECT * FROM wr WHERE p > 1) WHERE z IN (SELECT a FROM v)",
        "SELECT id, (SELECT count(*) FROM v WHERE v.a = t.a AND m IN (SELECT k FROM u)) FROM t",
        "SELECT ix.rowid FROM ix WHERE p = 1 OR s IN (SELECT id FROM t WHERE " IN_V ")",
        "SELECT ix.rowid FROM ix WHERE p = 1 OR s = (SELECT max(id) FROM t WHERE " IN_V
        " AND id < p)",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < (SELECT count(*) "
        "FROM t WHERE " IN_V ")) SELECT max(i) FROM n",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT id FROM t CROSS JOIN n WHERE " IN_V
        " AND id > i) SELECT max(i) FROM n",
        "SELECT count(*) FROM (SELECT 1 AS a) WHERE " IN_V,
        "SELECT count(*) FROM \"sqlite_master\" WHERE rootpage > 2",
    };
    make_assortment();
    set_scene("CREATE TABLE keyed(k INTEGER PRIMARY KEY DESC, w); INSERT INTO keyed VALUES (NULL, "
              "'a'), (1, 'b'), (2, NULL); CREATE TABLE paired(k INTEGER, w, PRIMARY KEY (k, w)); "
              "INSERT INTO paired VALUES (NULL, 'a'), (1, 'b')");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(set_operations_in_parts) {
    static const char *const queries[] = {
        "SELECT x FROM zero EXCEPT SELECT m + 5 FROM v",
        "SELECT x FROM t EXCEPT SELECT m + 5 FROM v",
        "SELECT a + 1 FROM t EXCEPT SELECT m FROM v WHERE m > 3",
        "SELECT (SELECT 1), a FROM t EXCEPT SELECT m, a FROM v",
        "SELECT o.* FROM t, (SELECT 1) o EXCEPT SELECT m + 1 FROM v",
        "SELECT n FROM (SELECT likely(a) AS n FROM t) EXCEPT SELECT m FROM v WHERE m > 3",
        "SELECT id, (SELECT count(*) FROM (SELECT a FROM u EXCEPT SELECT m FROM v WHERE m > t.a)) "
        "FROM t",
        "SELECT p FROM ix EXCEPT SELECT m FROM v WHERE m > 3 ORDER BY 1",
        "SELECT a FROM t EXCEPT SELECT m FROM v WHERE m > 3 ORDER BY 1 DESC",
        "SELECT id FROM t EXCEPT SELECT m FROM v WHERE m > 3 ORDER BY 1",
        "SELECT count(*) FROM (SELECT s FROM ix EXCEPT SELECT m FROM v WHERE m > 3 ORDER BY 1 "
        "LIMIT 9)",
        "SELECT * FROM (SELECT a FROM t EXCEPT VALUES (1)) WHERE a > 0",
        "SELECT (SELECT count(*) FROM (SELECT a FROM v EXCEPT SELECT 1)), count(*) FROM (SELECT a "
        "FROM t EXCEPT SELECT m FROM v WHERE m > 3)",
    };
    make_assortment();
    set_scene("UPDATE t SET r = -0.0 WHERE id = 5; CREATE TABLE zero(x); INSERT INTO zero VALUES "
              "(0.0), (-0.0), (NULL), (NULL), (1), (1)");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(generated_and_computed_columns) {
    static const char *const queries[] = {
        "SELECT twice FROM g WHERE " IN_V " ORDER BY 1",
        "SELECT called, json_array(j) FROM g WHERE " IN_V " ORDER BY 1",
        "SELECT sum(called) FROM g",
        "SELECT sum(called) FROM g JOIN v USING (a)",
        "SELECT half FROM gr WHERE " IN_V " ORDER BY 1",
        "SELECT b, count(*) FROM gr WHERE " IN_V " GROUP BY 1",
        "SELECT half, n FROM gs WHERE " IN_V " ORDER BY 1",
        "SELECT count(*), max(n) FROM gs WHERE " IN_V,
        "SELECT count(*) FROM gw WHERE " IN_V,
        "SELECT (SELECT count(*) FROM g WHERE " IN_V " AND called > t.a) FROM t",
        "SELECT count(*), max(half) FROM gr WHERE a IN (SELECT called FROM g)",
        "SELECT count(*), max(called) FROM g WHERE a IN (SELECT half FROM gr)",
        "SELECT count(*) FROM g WHERE a IN (SELECT half FROM gr)",
        "SELECT hid.b, m FROM hid JOIN v USING (a) ORDER BY 1, 2",
        "SELECT n, count(*) FROM (SELECT json_extract(j, '$.n') AS n FROM u) GROUP BY n",
        "SELECT json_quote(n), count(*) FROM (SELECT j -> 'n' AS n FROM u) GROUP BY n",
        "SELECT subtype(n), count(*) FROM (SELECT j -> 'n' AS n FROM u) GROUP BY n",
        "SELECT DISTINCT n FROM (SELECT j -> 'n' AS n, a FROM u) WHERE " IN_V,
        "SELECT n, k, count(*) FROM (SELECT j -> 'n' AS n, k FROM u) GROUP BY n",
        "SELECT n, count(*) FROM (SELECT ifnull(a, 7) AS n, a FROM t) WHERE a IN (SELECT a FROM "
        "empty)",
        "SELECT n, count(*) FROM (SELECT ifnull(a, 7) AS n, a FROM t) WHERE a < 0",
        "SELECT a, count(*) FROM (SELECT a, b FROM t) WHERE a < 0",
        "SELECT (SELECT n), group_concat(a), (SELECT 1) FROM (SELECT ifnull(a, 7) AS n, a FROM t) "
        "WHERE a IN (SELECT a FROM empty)",
        "SELECT n, group_concat(a) FROM (SELECT ifnull(a, 7) AS n, a FROM t) WHERE " IN_V
        " GROUP BY n",
        "SELECT *, group_concat(a) FROM (SELECT ifnull(a, 7) AS n, a FROM t) WHERE a IN (SELECT a "
        "FROM empty)",
        "SELECT n, count(*) FROM (SELECT n FROM (SELECT ifnull(a, 7) AS n, a FROM t) WHERE a IN "
        "(SELECT a FROM empty))",
        "SELECT (SELECT count(n)) FROM (SELECT n FROM (SELECT ifnull(a, 7) AS n, a FROM t) WHERE a "
        "IN (SELECT a FROM empty))",
        "SELECT count(n) OVER () FROM (SELECT n FROM (SELECT ifnull(a, 7) AS n, a FROM t) "
        "WHERE " IN_V ")",
        "SELECT count(n) FROM (SELECT n FROM (SELECT ifnull(a, 7) AS n, a FROM t) WHERE " IN_V ")",
        "SELECT n FROM (SELECT (a, b) IS (1, 'c') AS n, a FROM t) WHERE n IN (SELECT a FROM v) AND "
        "n > 0",
        "SELECT count(*) FROM (SELECT (SELECT likely(m) FROM v) AS n, a FROM t) WHERE " IN_V,
    };
    make_assortment();
    set_scene("CREATE TABLE g(a INT, twice AS (a * 2), called AS (abs(a)), j AS (json_array(a))); "
              "CREATE TABLE gr(a INT, half REAL AS (a / 2), b); CREATE TABLE gs(a INT, n ANY, half "
              "REAL AS (a / 2)) STRICT");
    set_scene(
        "CREATE TABLE gw(a INT, %s, called AS (abs(a))); CREATE TABLE hid(a INT, b hidden_text)",
        repeated(63, "c#", ", "));
    set_scene(
        "INSERT INTO g SELECT a FROM t; INSERT INTO gr SELECT a, b FROM t; INSERT INTO gs SELECT "
        "a, x FROM t; INSERT INTO gw(a) SELECT a FROM t; INSERT INTO hid SELECT a, b FROM t");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(views) {
    static const char *const queries[] = {
        "SELECT count(*) FROM t WHERE a IN with_table",
        "SELECT count(*) FROM t WHERE a IN constant AND a IN listed",
        "SELECT * FROM after_in",
        "SELECT * FROM in_parentheses",
        "SELECT * FROM of_json",
        "SELECT * FROM windowed",
        "SELECT * FROM over_totals",
    };
    make_assortment();
    set_scene("CREATE VIEW with_table AS WITH w AS (SELECT a FROM v) SELECT a FROM w; CREATE VIEW "
              "after_in AS SELECT b, count(*) AS n FROM t WHERE a IN with_table GROUP BY b");
    set_scene("CREATE VIEW in_parentheses AS SELECT w, count(*) AS n FROM (v JOIN ix ON s = m) "
              "GROUP BY w");
    set_scene("CREATE VIEW of_json AS SELECT value, count(*) AS n FROM (SELECT value FROM "
              "json_each('[1, 1]')) GROUP BY 1; CREATE VIEW windowed AS SELECT a, rank() OVER "
              "(ORDER BY count(*)) AS n FROM t GROUP BY a");
    set_scene("CREATE VIEW totals AS SELECT a, count(*) AS n FROM v GROUP BY a; CREATE VIEW "
              "over_totals AS SELECT * FROM totals; CREATE TEMP VIEW totals AS SELECT a, count(*) "
              "AS n FROM t GROUP BY a");
    set_scene("CREATE VIEW constant AS SELECT 1 AS a; CREATE VIEW listed AS VALUES (1), (2)");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(date_functions_in_views) {
    static const char *const queries[] = {
        "SELECT count(*) FROM dated WHERE next BETWEEN date('2020-01-01') AND date('now')",
        "SELECT count(*) FROM dated WHERE next > date(?) OR id = 1",
        "SELECT count(*) FROM dated WHERE next > date(?)",
        "SELECT count(*) FROM dated WHERE next > ? AND next < date('now')",
        "SELECT next, count(j -> 'n') FROM dated WHERE next < date('now') GROUP BY next",
        "SELECT id, j -> 'n' FROM dated WHERE next < date('now') ORDER BY next, id LIMIT 3",
        "SELECT id, j -> 'n' FROM dated WHERE next < date('now') AND " IN_V " ORDER BY next, id",
        "SELECT count(j -> 'n') FROM dated WHERE next < date('now') LIMIT 1",
        "SELECT (SELECT DISTINCT j -> 'n' FROM dated WHERE next < date('now'))",
        "SELECT a, max(next) FROM dated WHERE next < date('now') GROUP BY a",
        "SELECT a, group_concat(next) FROM dated WHERE next < date('now') GROUP BY a",
        "SELECT next, count(*) FROM dated GROUP BY next",
        "SELECT rowid IS NULL, count(*) FROM (SELECT next, 1 AS rowid, a FROM dated) WHERE next < "
        "date('now')",
        "SELECT count(*) FROM dated JOIN v USING (a) WHERE next < date('now')",
        "SELECT count(*), max(strftime('%Y') > day) FROM u WHERE date(day) > '2020-02'",
        "SELECT t.id, date('2020-01-01') FROM " T_AND_U " WHERE \"date('2020-01-01')\" NOTNULL",
        "SELECT t.id, \"date('2020-01-01')\" FROM t JOIN (SELECT a, date('2020-01-01') FROM u) "
        "USING (a)",
        "SELECT t.id FROM t JOIN ix ON p = t.a WHERE q > date('2020-01-01') AND q LIKE ?1 || '%' "
        "OR q = 'a'",
        "SELECT count(*) FROM u WHERE date(day) > '2020-02'",
        "SELECT t.id, column1 FROM t, (VALUES (date(lower('2020-01-01'))), (1))",
        "SELECT t.id FROM t JOIN ix ON p = t.a WHERE q LIKE date('now') OR q > 'a'",
    };
    make_assortment();
    set_scene("CREATE VIEW dated AS SELECT id, a, j, date(day, '+1 day') AS next FROM u; CREATE "
              "INDEX by_a ON u(a)");
    CHECK_LIST(queries, WITH_ROWS);
    add_scalar("strftime", 7, true);
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(what_depends_on_sqlites_plan) {
    static const char *const queries[] = {
        "SELECT count(*) FROM t WHERE (a, b) IN (SELECT p, q FROM ix) AND (id, a) IN (SELECT s, p "
        "FROM ix)",
        "SELECT count(*) FROM t WHERE (a, likely(b)) IN (SELECT p, q FROM ix)",
        "SELECT (1, 'a') IN (SELECT p, q FROM ix), (SELECT count(*) FROM t WHERE " IN_V ")",
        "SELECT count(*) FROM ix WHERE (s, q) IN (SELECT * FROM (SELECT max(a), b FROM t))",
        "SELECT count(*) FROM ix WHERE (s, q) IN (SELECT a + 1, max(b) FROM t GROUP BY a + 1)",
        "SELECT count(*) FROM ix WHERE (s, q) IN (SELECT a, max(b) FROM t GROUP BY a + 1, id, a)",
        "SELECT count(*) FROM ix WHERE (s, q) IN (SELECT max(a), lower(b) FROM t GROUP BY id)",
        "SELECT t.b = u.b AS is_same, t.c = 'a' FROM t JOIN u ON u.b = t.c",
        "SELECT t.c = 'a' AS is_a FROM t JOIN u ON u.b = t.c WHERE is_a",
        "SELECT count(*) FROM t JOIN padded ON t.id = n WHERE t.b = w AND w = 'a'",
        "SELECT count(*), max(n) FROM t CROSS JOIN padded ON w = t.b",
        "SELECT t.id FROM t JOIN (SELECT m + 1 AS n FROM v) ON t.a = n WHERE c = 'a'",
        "SELECT id FROM t WHERE b = 'k(2,x)' OR " IN_V,
    };
    static const char *const filtered[] = {
        "SELECT count(*) FROM t CROSS JOIN padded ON w = t.b AND n > 3 WHERE " IN_V,
    };
    make_assortment();
    set_scene("CREATE TABLE padded(w TEXT COLLATE RTRIM, n INT); INSERT INTO padded SELECT w || ' "
              "', m FROM v; CREATE INDEX by_q ON ix(q, p)");
    CHECK_LIST(queries, WITH_ROWS);
    set_scene("CREATE INDEX by_w ON padded(w); ANALYZE; UPDATE sqlite_stat1 SET stat = '100000 1' "
              "WHERE tbl = 'padded'; UPDATE sqlite_stat1 SET stat = '10000000' WHERE tbl = 't'; "
              "ANALYZE sqlite_master");
    CHECK_LIST(filtered, WITH_ROWS);
}

TEST(errors_after_some_rows) {
    static const char *const failing[] = {
        "SELECT m FROM v WHERE a IN (SELECT id FROM u WHERE id < 2) OR abs(m) % 100 = 0",
        "SELECT m FROM v NOT INDEXED WHERE abs(m) % 100 = 0 AND a + 1 IN (SELECT id FROM u)",
        "SELECT m FROM v WHERE abs(m) % 100 = 0",
        "SELECT a, sum(abs(m)) FROM v GROUP BY a",
        "SELECT a, sum(abs(m)) FROM v WHERE a = 0 GROUP BY a",
        "SELECT a, sum(abs(m)) FROM v GROUP BY a ORDER BY a DESC",
        "SELECT w, sum(abs(m)) FROM v GROUP BY w ORDER BY w DESC",
        "SELECT sum(m - 1 + 1), sum(iif(m < 0, m, -m)), total(m) FROM v",
    };
    static const char *const passing[] = {
        "SELECT m FROM v WHERE m % 50 IN (0, -8) AND (a = 0 OR abs(m) % 3 = 0)",
        "SELECT DISTINCT w FROM v WHERE a = 0 OR abs(m) % 3 = 0 ORDER BY 1",
    };
    static const char *const streamed[] = {
        "SELECT abs(m), k FROM v JOIN u ON u.id = v.a + 1 WHERE m % 100 = 0 OR m < 0",
    };
    make_assortment();
    set_scene(
        "INSERT INTO v SELECT i %% 5, 'z', iif(i = 2900, -9223372036854775807 - 1, i) FROM (WITH "
        "RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 3000) SELECT i FROM n)");
    set_scene("PRAGMA page_size = 512; VACUUM; SELECT gpumap_promise('nothing')");
    CHECK_LIST(failing, WITH_ERROR);
    CHECK_LIST(passing, WITH_ROWS);
    set_scene("SELECT gpumap_promise('announcements')");
    CHECK_LIST(streamed, WITH_ERROR);
}

TEST(writes_between_rows) {
    static const char *const queries[] = {
        "SELECT 1 FROM t WHERE " IN_V,
        "SELECT 1 FROM wr WHERE z IN (SELECT a FROM v)",
        "SELECT DISTINCT 1, b FROM t WHERE " IN_V,
        "SELECT unsteady(a) FROM (SELECT a FROM t EXCEPT SELECT m FROM v WHERE m > 3)",
        "SELECT id FROM t WHERE a > (SELECT min(a) FROM v)",
        "SELECT id FROM t WHERE id = 1 OR EXISTS (SELECT 1 FROM v JOIN u ON k = m WHERE v.a = t.a)",
        "SELECT t.id, column1 FROM t JOIN v USING (a), (VALUES (date(lower('2020-01-01'))), (1))",
        "SELECT 0 UNION ALL SELECT id FROM t WHERE " IN_V
        " AND id < (SELECT count(*) + 9 FROM sqlite_master)",
        "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM sqlite_schema WHERE rootpage = a)",
    };
    make_assortment();
    add_scalar("unsteady", 1, false);
    CHECK_LIST(queries, .effects = "SELECT * FROM v",
               .between_rows = {2, "DELETE FROM v WHERE a = 2"});
    CHECK_LIST(queries, .effects = "SELECT * FROM v",
               .between_rows = {1, "DELETE FROM t; DELETE FROM wr"});
}

#define UNMATCHED "FROM t LEFT JOIN v ON v.a = t.a WHERE v.a IS NULL ORDER BY b"

/* A first try loses the declared type of v.rowid, a sort, or the order of two loops. */
TEST(tries_that_do_not_keep_the_columns_or_the_plan) {
    static const char *const queries[] = {
        "SELECT v.rowid AS n, (SELECT id FROM t ORDER BY a + ?, id LIMIT 1) " UNMATCHED,
        "SELECT v.rowid AS n, (SELECT sum(m) FROM (SELECT * FROM v ORDER BY m DESC LIMIT "
        "2)) " UNMATCHED,
        "SELECT count(*) FROM t WHERE id IN (SELECT rowid FROM ix WHERE p IN (SELECT a FROM v) "
        "ORDER BY rowid)",
        "SELECT group_concat(n || k) FROM (SELECT id AS n FROM t WHERE " IN_V "), u WHERE u.id = 3",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
    set_scene("ANALYZE; UPDATE sqlite_stat1 SET stat = '1' WHERE tbl = 't'; ANALYZE sqlite_master");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(a_fragment_that_would_go_through_another_index) {
    static const char *const queries[] = {
        "SELECT min(s) FROM indexed WHERE p + 0 > 0",
        "SELECT min(p) FROM indexed WHERE q <> 'z'",
        "SELECT min(k) FROM twice_indexed WHERE a + 0 > 0",
        "SELECT p, q, count(*) FROM ix GROUP BY p, q",
        "SELECT q, p, count(*) FROM ix GROUP BY q, p",
        "SELECT group_concat(q) FROM (SELECT s, q FROM ix EXCEPT SELECT m, w FROM v ORDER BY 1 "
        "LIMIT 5)",
        "SELECT u.a, count(*) FROM u CROSS JOIN t ON t.id = k WHERE day > date('2020-01-01') GROUP "
        "BY u.a",
    };
    make_assortment();
    set_scene("CREATE INDEX by_q ON ix(q, p); CREATE VIEW indexed AS SELECT * FROM ix; CREATE "
              "INDEX recent ON u(a) WHERE day > date('2020-01-01')");
    set_scene("CREATE TABLE pairs AS SELECT a, k, b FROM u; CREATE INDEX narrow ON pairs(k); "
              "CREATE INDEX wide ON pairs(a, k); CREATE VIEW twice_indexed AS SELECT * FROM pairs");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(views_that_cannot_be_opened) {
    static const char *const queries[] = {
        "SELECT * FROM calling",
        "SELECT * FROM of_words",
        "WITH unused AS (SELECT * FROM misnamed) SELECT count(*) FROM t WHERE " IN_V,
        "SELECT count(next) FROM unrepeatable WHERE " IN_V,
    };
    make_assortment();
    add_scalar("lengths", 1, true);
    set_scene("CREATE VIEW calling AS SELECT a, lengths(max(b)) FROM t GROUP BY a; CREATE VIEW "
              "misnamed(x, y, z) AS SELECT a, count(*) FROM t GROUP BY a; CREATE VIEW unrepeatable "
              "AS SELECT a, date(day) AS next, random() FROM u");
    set_scene("CREATE VIRTUAL TABLE words USING fts5(w); INSERT INTO words SELECT w FROM v; CREATE "
              "VIEW of_words AS SELECT w, count(*) FROM words GROUP BY w");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(parts_in_rare_places) {
    const char *const queries[] = {
        "SELECT (a, CAST(id AS TEXT)) IN (SELECT a, m FROM v) FROM t",
        "SELECT b, b IN (SELECT w FROM v UNION SELECT m FROM v) FROM t JOIN v USING (a) GROUP BY b",
        "SELECT count(*) FROM (SELECT (SELECT count(*) FROM t WHERE abs(a) IN (SELECT a FROM v)) "
        "FROM u)",
        "SELECT t.id FROM " T_AND_U
        " WHERE t.id = 1 OR EXISTS (SELECT 1 FROM ix CROSS JOIN wr USING (p) WHERE s = t.a)",
        "SELECT id FROM t WHERE id = 1 OR EXISTS (SELECT 1 FROM ix CROSS JOIN wr ON wr.p = ix.p "
        "WHERE s = t.a)",
        "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM v WHERE m > t.a AND a IN (SELECT k FROM u "
        "UNION SELECT 1))",
        "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM ix WHERE s = 2 AND p IN (SELECT k FROM u "
        "UNION SELECT 1))",
        "SELECT id FROM t WHERE id = 1 OR EXISTS (SELECT 1 FROM pragma_table_info('t') WHERE cid = "
        "a)",
        "SELECT t.a FROM " T_AND_U " UNION SELECT m FROM v UNION ALL SELECT k FROM u",
        "WITH RECURSIVE unused(i) AS (SELECT 1 UNION SELECT i + 1 FROM unused) SELECT count(*) "
        "FROM t WHERE " IN_V,
        text("SELECT count(*) FROM t WHERE " IN_V " AND id IN (%s)",
             repeated(65, "TRUE + #", ", ")),
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

SUITE(CASE(keys_and_aggregates_that_cannot_move), CASE(tops_and_distinct_rows),
      CASE(conditions_that_stay_with_sqlite), CASE(a_statement_that_is_too_long_to_look_into),
      CASE(joins_in_parts), CASE(set_operations_in_parts), CASE(generated_and_computed_columns),
      CASE(views), CASE(date_functions_in_views), CASE(what_depends_on_sqlites_plan),
      CASE(errors_after_some_rows), CASE(writes_between_rows),
      CASE(tries_that_do_not_keep_the_columns_or_the_plan),
      CASE(a_fragment_that_would_go_through_another_index), CASE(views_that_cannot_be_opened),
      CASE(parts_in_rare_places))
