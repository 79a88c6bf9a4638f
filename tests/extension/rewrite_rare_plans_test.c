/* Where the answer hangs on a detail of SQLite's plan, it is still SQLite's. */
#include "statements/lists.h"

TEST(columns_that_an_equality_converts) {
    static const char *const queries[] = {
        "SELECT max(s), count(*) FROM spelt JOIN v ON s = v.a",
        "SELECT max(s) FROM spelt WHERE s = CAST(3 AS INT) AND n IN (SELECT m FROM v)",
        "SELECT max(n), min(n) FROM spelt WHERE s = CAST(3 AS INT) AND n IN (SELECT m FROM v)",
        "SELECT id, count(*) FROM u CROSS JOIN spelt ON s = a + 0 AND s = CAST(3 AS INT) GROUP BY "
        "id",
        "SELECT count(*) FROM spelt WHERE s = CAST(3 AS INT) AND n IN (SELECT m FROM v) UNION "
        "VALUES (1), (2)",
        "SELECT count(*) FROM t CROSS JOIN (SELECT rowid AS o FROM v LIMIT 5) WHERE t.a + 0 = o "
        "AND o = t.id",
        "SELECT sum(n), length(min(n)) FROM spelt JOIN v ON s = v.a",
        "SELECT s, count(*) FROM spelt JOIN v ON s = v.a GROUP BY s",
        "SELECT p, count(*) FROM ix CROSS JOIN spelt ON spelt.s = p GROUP BY spelt.s",
        "SELECT count(*) FROM spelt JOIN v ON s = v.a UNION ALL VALUES (1), (2)",
        "VALUES (1), ((SELECT count(*) FROM spelt JOIN v ON s = v.a)), (2 = 3)",
        "SELECT count(*) FROM t JOIN u ON u.b = c JOIN (SELECT a + 1 AS o FROM v LIMIT 5) ON t.a = "
        "o",
    };
    make_assortment();
    set_scene("CREATE TABLE spelt(s TEXT, n INT); INSERT INTO spelt SELECT iif(id %% 2, '3', "
              "'03'), id FROM u");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(a_collate_that_is_out_of_sight) {
    static const char *const queries[] = {
        "SELECT t.id, f FROM t JOIN folded ON t.b = f WHERE f = 'A'",
        "SELECT t.id, f FROM t JOIN folded_sum ON t.b = f WHERE f = 'A'",
        "SELECT t.id FROM t JOIN u ON t.b = u.b WHERE u.b COLLATE NOCASE > 'A'",
        "SELECT t.id, u.b AS f FROM t JOIN u ON t.b = u.b WHERE f COLLATE NOCASE = 'A'",
        "SELECT t.id FROM t JOIN (SELECT b || '' AS f FROM u) ON t.b = f WHERE f COLLATE NOCASE = "
        "'A'",
        "SELECT t.id FROM t JOIN (SELECT b AS f FROM u) ON t.b = f WHERE f COLLATE NOCASE = 'A' "
        "UNION ALL SELECT 1",
    };
    make_assortment();
    set_scene("CREATE VIEW folded AS SELECT id, b COLLATE NOCASE AS f FROM u");
    set_scene("CREATE VIEW folded_sum AS SELECT id, (b || '') COLLATE NOCASE AS f FROM u");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(a_left_join_that_sqlite_leaves_out) {
    static const char *const queries[] = {
        "SELECT t.id, w.k FROM t LEFT JOIN u o ON o.id = t.a CROSS JOIN (SELECT id, k FROM u) w ON "
        "w.id = t.a ORDER BY t.id DESC",
        "SELECT t.id, q FROM t LEFT JOIN u ON u.id = t.a CROSS JOIN ix ON p = t.a ORDER BY t.id "
        "DESC, q DESC",
        "SELECT t.id, q FROM t LEFT JOIN u ON u.id = t.a CROSS JOIN ix ON p = t.a ORDER BY t.id "
        "DESC, s LIMIT 9",
        "SELECT t.id, q FROM t LEFT JOIN u ON u.id = t.a CROSS JOIN ix ON p = t.a ORDER BY t.b, q",
        "SELECT t.id, q FROM t LEFT JOIN u ON u.id = t.a CROSS JOIN ix ON p = t.a ORDER BY -t.id",
        "SELECT t.b, min(q) FROM t LEFT JOIN u ON u.id = t.a CROSS JOIN ix ON p = t.a GROUP BY t.b "
        "ORDER BY t.b DESC",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(loops_that_are_hard_to_follow) {
    static const char *const queries[] = {
        "SELECT u.id, w FROM u CROSS JOIN grown ON g = u.a",
        "SELECT u.id, g FROM u CROSS JOIN grown ON grown.a = u.a",
        "SELECT u.id, w FROM u CROSS JOIN keyed ON keyed.a = u.a",
        "SELECT u.id, v.w, m FROM u CROSS JOIN v ON v.a = u.a WHERE u.id IN (SELECT m FROM v) "
        "ORDER BY u.id DESC",
        "SELECT u.id, o.w FROM u CROSS JOIN (SELECT DISTINCT a, w FROM v) o WHERE u.id IN (1, 2, "
        "5) ORDER BY u.id DESC",
        "SELECT u.id, w FROM u CROSS JOIN (SELECT a, w FROM v GROUP BY m ORDER BY w LIMIT 8) o "
        "WHERE o.a > u.a",
        "SELECT count(*) FROM named, v",
        "SELECT n, count(*) FROM texts CROSS JOIN t ON t.c = n GROUP BY t.c",
        "SELECT t.a, count(*) FROM texts INDEXED BY by_a CROSS JOIN t ON t.a = texts.a GROUP BY "
        "t.a",
        "SELECT t.b, count(*) FROM texts INDEXED BY by_a CROSS JOIN t ON t.x = texts.a GROUP BY "
        "t.x",
        "SELECT (SELECT count(*) FROM (SELECT a FROM v GROUP BY a)), (SELECT max(k) FROM v JOIN u "
        "USING (a)), (SELECT group_concat(w) FROM v WHERE m > 2)",
        "SELECT t.id, m, q FROM t LEFT JOIN v ON m > t.id LEFT JOIN ix ON s > m + 7",
        "SELECT t.id, m, q FROM t LEFT JOIN v ON m > t.id + 5 LEFT JOIN ix ON s > t.id + 7",
        "SELECT t.id, (SELECT max(t.a) FROM v WHERE m = 1) FROM t JOIN u USING (a)",
    };
    make_assortment();
    set_scene("CREATE TABLE grown(a INT, g INT AS (a + 1), w TEXT); INSERT INTO grown SELECT a, b "
              "FROM t");
    set_scene("CREATE TABLE keyed(p INT PRIMARY KEY, a INT, w TEXT) WITHOUT ROWID; INSERT INTO "
              "keyed SELECT -id, a, b FROM t");
    set_scene("CREATE TABLE named(rowid, _rowid_, oid); INSERT INTO named SELECT a, b, c FROM t");
    set_scene("CREATE TABLE texts(n TEXT COLLATE NOCASE, a TEXT); CREATE INDEX by_n ON texts(n); "
              "CREATE INDEX by_a ON texts(a); INSERT INTO texts SELECT c, a FROM t");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(set_operations_on_values_that_are_written_in_two_ways) {
    static const char *const queries[] = {
        "SELECT c FROM t WHERE id < 4 UNION SELECT c FROM t WHERE id > 3",
        "SELECT b FROM t UNION SELECT b FROM u",
        "SELECT c FROM t INTERSECT SELECT b FROM u",
        "SELECT c FROM t EXCEPT SELECT w FROM v WHERE m = 2",
        "SELECT id FROM t WHERE (a, b) IN (SELECT a, b COLLATE NOCASE FROM u)",
        "SELECT id FROM t WHERE (a, c) IN (SELECT a, b COLLATE BINARY FROM u)",
        "SELECT count(*), sum(t.a) FROM t JOIN v ON v.a IS t.a",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(subqueries_beside_a_compound_or_an_or) {
    static const char *const queries[] = {
        "SELECT * FROM (SELECT a FROM t GROUP BY a UNION ALL SELECT a FROM v)",
        "SELECT t.a, count(*) FROM t JOIN u USING (a) GROUP BY t.a UNION ALL SELECT a, m FROM v",
        "SELECT * FROM ix WHERE p = 1 OR s IN (SELECT a FROM v WHERE m IN (SELECT k FROM u))",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i IN (SELECT a FROM v "
        "WHERE m IN (SELECT k FROM u))) SELECT i FROM n",
        "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM v WHERE m IN (SELECT k FROM u) AND v.a = "
        "t.a)",
        "SELECT id FROM t WHERE a + 0 IN (SELECT a FROM v WHERE date(m) IS NOT NULL) OR id = 2",
    };
    make_assortment();
    CHECK_LIST(queries, .effects = "SELECT * FROM v",
               .between_rows = {2, "DELETE FROM v WHERE a = 2"});
}

TEST(an_exists_that_extremes_may_answer) {
    static const char *const queries[] = {
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND v.w > t.a + 90) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND v.w <> t.a) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND v.w >= t.c) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND t.c > v.w) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND v.m > t.x || '') FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND v.m + 0 > t.b) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND v.w COLLATE backwards > t.b) FROM "
        "t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND (v.m, v.w) > (t.id, t.b)) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND v.m + t.r > t.id) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND v.m > t.id + v.a) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND v.m + t.id = 9) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND v.m > t.id LIMIT 1 OFFSET 1) FROM "
        "t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND v.m > t.id ORDER BY w) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND v.m > t.id AND v.w < t.b) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND v.m > t.id - (SELECT max(k) FROM u "
        "WHERE u.id = v.m + 9)) FROM t",
        "SELECT id FROM t WHERE EXISTS (SELECT DISTINCT w FROM v WHERE v.a = t.a AND m > t.id)",
        "SELECT id FROM t WHERE EXISTS (SELECT rank() OVER () FROM v WHERE v.a = t.a AND m > t.id)",
        "SELECT id FROM t WHERE EXISTS (SELECT max(m) FROM v WHERE v.a = t.a AND m > t.id)",
        "SELECT id FROM t WHERE EXISTS (SELECT m AS z FROM v WHERE v.a = t.a AND z > t.id)",
        "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM seen WHERE seen.a = t.a AND n > t.id)",
        "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM (SELECT * FROM v LIMIT 8) o WHERE o.a = t.a "
        "AND m > t.x)",
        "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM v JOIN u ON k > t.id AND u.id = m WHERE v.a "
        "= t.a)",
        "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM v LEFT JOIN u ON k > t.id AND u.id = m WHERE "
        "v.a = t.a)",
        "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM (SELECT * FROM v WHERE m > t.id) o WHERE o.a "
        "= t.a)",
        "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM v WHERE m > t.id)",
    };
    make_assortment();
    add_collation("backwards");
    set_scene("CREATE VIEW seen AS SELECT a, m, m + 0 AS n, w FROM v");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(values_that_are_worked_out_once_in_a_left_join) {
    static const char *const queries[] = {
        "SELECT t.id, z FROM t LEFT JOIN (SELECT id, (SELECT max(m) FROM v) AS z FROM u) o ON o.id "
        "= t.a",
        "SELECT t.id, z FROM t LEFT JOIN (SELECT id, +(SELECT max(m) FROM v) AS z FROM u) o ON "
        "o.id = t.a",
        "SELECT t.id, z FROM t LEFT JOIN (SELECT id, (SELECT max(m) FROM v WHERE m < k) AS z FROM "
        "u) o ON o.id = t.a",
        "SELECT o.a, count(*) FROM (SELECT a FROM t ORDER BY a LIMIT 20) o CROSS JOIN v GROUP BY "
        "o.a ORDER BY o.a DESC",
        "SELECT count(strftime('%Y')), max(date(day, 'unixepoch')), max(strftime('%Q', day, 'start "
        "of year')) FROM t JOIN u USING (a)",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

SUITE(CASE(columns_that_an_equality_converts), CASE(a_collate_that_is_out_of_sight),
      CASE(a_left_join_that_sqlite_leaves_out), CASE(loops_that_are_hard_to_follow),
      CASE(set_operations_on_values_that_are_written_in_two_ways),
      CASE(subqueries_beside_a_compound_or_an_or), CASE(an_exists_that_extremes_may_answer),
      CASE(values_that_are_worked_out_once_in_a_left_join))
