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
        "SELECT id, EXISTS (SELECT 1 FROM (SELECT a, w || '' AS n FROM v) o WHERE o.a = t.a AND n "
        "> t.c) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM (SELECT a, w || '' AS n FROM v) o WHERE o.a = t.a AND n "
        "= t.c) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND m + 0 = t.r) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND t.id > m + t.a) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND m > t.id GROUP BY w HAVING "
        "count(*) > 1) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND lengths(w, m) > t.id) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM (SELECT a, m FROM v UNION SELECT k, b FROM u) o WHERE "
        "o.a = t.a AND m > t.x) FROM t",
    };
    make_assortment();
    add_collation("backwards");
    add_scalar("lengths", -1, true);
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

TEST(indexes_with_parentheses_in_their_names) {
    static const char *const queries[] = {
        "SELECT q, p, m FROM ix CROSS JOIN v ON m = p",
        "SELECT ix.rowid, m FROM ix INDEXED BY \"by_s (2)\" CROSS JOIN v ON m = s",
        "SELECT t.id, ix.rowid FROM t CROSS JOIN ix INDEXED BY \"by_p (2)\" ON p = t.a",
        "SELECT t.id, ix.rowid FROM t LEFT JOIN ix INDEXED BY \"by_p (2)\" ON p = t.a AND s > 2",
        "SELECT s % 2, p, count(*) FROM ix INDEXED BY \"by_s (2)\" GROUP BY 1",
        "SELECT max(q), count(*), s FROM ix INDEXED BY \"by_s (2)\"",
        "SELECT t.id, priced.rowid FROM t CROSS JOIN priced ON \"cost (EUR)\" = t.a",
        "SELECT t.id, priced.rowid FROM t CROSS JOIN priced ON \"why?)\" = t.b",
    };
    make_assortment();
    set_scene(
        "CREATE INDEX \"by_s (2)\" ON ix(q DESC, p); CREATE INDEX \"by_p (2)\" ON ix(p, s DESC)");
    set_scene("CREATE TABLE priced AS SELECT a AS \"cost (EUR)\", w AS \"why?)\" FROM v; CREATE "
              "INDEX by_cost ON priced(\"cost (EUR)\", \"why?)\" DESC); CREATE INDEX by_why ON "
              "priced(\"why?)\")");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(an_order_that_another_part_of_the_program_hides) {
#define GOES_BACK                                                                                  \
    "(SELECT count(*) FROM json_each((SELECT max(id) FROM (SELECT id FROM t WHERE id IN (1, 2) "   \
    "ORDER BY id DESC LIMIT 5))))"
    static const char *const queries[] = {
        "SELECT u.id, w FROM u CROSS JOIN v ON v.a = u.a WHERE k > " GOES_BACK,
        "SELECT u.id, w FROM u CROSS JOIN (SELECT w FROM v LIMIT 3) WHERE k > " GOES_BACK,
        "SELECT u.id, w FROM u CROSS JOIN v ON v.a = u.a WHERE EXISTS (SELECT 1 FROM t AS \"t "
        "USING AUTOMATIC t\" WHERE id = 1)",
        "SELECT (SELECT rank() OVER (ORDER BY m) FROM v), (SELECT rank() OVER (ORDER BY m) FROM v "
        "ORDER BY w DESC) FROM t",
        "SELECT * FROM (SELECT p, q FROM ix ORDER BY p NULLS LAST) LEFT JOIN v ON m = p",
        "SELECT p, max(m + s) FROM ix CROSS JOIN v ON m = s GROUP BY p ORDER BY p NULLS LAST",
        "SELECT p, m FROM ix CROSS JOIN v ON m = s ORDER BY p NULLS LAST",
        "SELECT max(m + s) FROM ix CROSS JOIN v ON m = s ORDER BY 1 NULLS LAST",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(groups_that_come_by_a_column_that_their_key_equals) {
    static const char *const queries[] = {
        "SELECT t.r, u.id, max(t.id + k) FROM u CROSS JOIN t ON t.r = u.id GROUP BY t.r, u.id",
        "SELECT t.a, u.id, max(t.id + k) FROM u CROSS JOIN t ON t.a = u.id GROUP BY t.a, u.id",
        "SELECT u.b, once.c, count(*) FROM once CROSS JOIN u ON once.c = u.b AND u.b = "
        "lower(once.c) GROUP BY u.b, once.c COLLATE BINARY",
        "SELECT o, n, count(*) FROM texts CROSS JOIN v GROUP BY o, n",
    };
    make_assortment();
    set_scene("CREATE INDEX by_r ON t(r); CREATE INDEX by_a ON t(a); CREATE INDEX by_b ON u(b)");
    set_scene("CREATE TABLE once(c TEXT COLLATE NOCASE NOT NULL, UNIQUE (c COLLATE BINARY)); "
              "INSERT INTO once VALUES ('b'), ('A'), ('a'), ('B')");
    set_scene("CREATE TABLE texts(n TEXT COLLATE NOCASE, o TEXT COLLATE NOCASE); CREATE INDEX by_n "
              "ON texts(n, o); INSERT INTO texts SELECT c, b FROM t");
    CHECK_LIST(queries, WITH_ROWS);
}

/* gpumap counts no table in a recursion, which is SQLite's to make. */
TEST(more_cursors_than_are_noted) {
    const char *const joins[] = {repeated(44, "CROSS JOIN ix i# ON i#.s = 3 AND i#.p", " "),
                                 repeated(22, "CROSS JOIN v v# ON v#.m = t.id", " ")};
    make_assortment();
    EACH (join, joins) {
        const char *sum = repeated(3, text("(SELECT count(*) FROM t %s)", *join), " + ");
        const verdict v = compare_with_sqlite((trial){
            text("WITH RECURSIVE n(i) AS MATERIALIZED (SELECT %s UNION SELECT i FROM n) SELECT i, "
                 "u.id, w FROM n CROSS JOIN u CROSS JOIN v ON v.a = u.a ORDER BY u.b",
                 sum)});
        assert_true(!v.differs && v.has_rows && v.levels == WHOLE);
    }
}

SUITE(CASE(columns_that_an_equality_converts), CASE(a_collate_that_is_out_of_sight),
      CASE(a_left_join_that_sqlite_leaves_out), CASE(loops_that_are_hard_to_follow),
      CASE(set_operations_on_values_that_are_written_in_two_ways),
      CASE(subqueries_beside_a_compound_or_an_or), CASE(an_exists_that_extremes_may_answer),
      CASE(values_that_are_worked_out_once_in_a_left_join),
      CASE(indexes_with_parentheses_in_their_names),
      CASE(an_order_that_another_part_of_the_program_hides),
      CASE(groups_that_come_by_a_column_that_their_key_equals), CASE(more_cursors_than_are_noted))
