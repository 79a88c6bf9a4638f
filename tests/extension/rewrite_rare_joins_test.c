/* Rare forms of joins and subqueries give SQLite's rows, in its order. */
#include "statements/lists.h"

TEST(conditions_of_left_joins) {
    static const char *const queries[] = {
        "SELECT t.id, u.id FROM t LEFT JOIN u ON u.k = t.id WHERE u.a IS NOT NULL",
        "SELECT t.id, u.id FROM t LEFT JOIN u ON u.k = t.id WHERE u.a NOTNULL",
        "SELECT t.id, u.id FROM t LEFT JOIN u ON u.k = t.id WHERE u.a IS NOT 3",
        "SELECT t.id, u.id FROM t LEFT JOIN u ON u.k = t.id WHERE u.a IS NOT t.a",
        "SELECT t.id, u.id FROM t LEFT JOIN u ON u.k = t.id WHERE u.a IS NOT TRUE",
        "SELECT t.id, u.id FROM t LEFT JOIN u ON u.k = t.id WHERE u.a NOT BETWEEN 2 AND 3",
        "SELECT t.id, o.a FROM t LEFT JOIN (SELECT * FROM (SELECT a, k FROM u)) o ON o.k = t.id",
        "SELECT t.id, o.n FROM t LEFT JOIN (SELECT 3 AS n) o ON o.n = t.a",
        "SELECT t.id, o.n FROM t LEFT JOIN (SELECT a, count(*) AS n FROM u GROUP BY a) o ON o.a = "
        "t.a",
        "SELECT t.id, v.m FROM t LEFT JOIN u ON u.k = t.id LEFT JOIN v ON v.m = u.a AND t.b = v.w",
        "SELECT t.id, m, u.id, p FROM t, v LEFT JOIN u ON k = m + t.a LEFT JOIN ix ON s = u.a "
        "ORDER BY 1, 2, 3, 4",
        "SELECT t.id, m, u.id FROM t LEFT JOIN v ON m = t.a + 1, wr LEFT JOIN u ON k = z + m WHERE "
        "p = 1 ORDER BY 1, 2, 3",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(tests_of_a_joined_tables_text) {
    const char *const queries[] = {
        "SELECT t.id, u.b LIKE 'a%', u.b GLOB '[bc]', u.b IN ('a', 'e'), u.b IN () FROM t JOIN u "
        "ON u.id = t.a",
        "SELECT t.id, u.b LIKE 'a%', u.b GLOB '[bc]', u.b IN ('a', 'e'), u.b IN () FROM t LEFT "
        "JOIN u ON u.id = t.a",
        "SELECT t.id, 'a' IN (u.b, 'a'), u.b NOT IN ('a', u.day) FROM t LEFT JOIN u ON u.id = t.a",
        "SELECT o.id, o.letter IN (u.b, 'a') FROM (SELECT *, 'a' AS letter FROM t) o LEFT JOIN u "
        "ON u.id = o.a",
        "SELECT o.id, o.letter = ifnull(u.b, 'a') FROM (SELECT *, 'a' AS letter FROM t) o LEFT "
        "JOIN u ON u.id = o.a",
        "SELECT id, letter = 'z', letter LIKE 'z' FROM (SELECT t.id, ifnull(u.b, 'z') AS letter "
        "FROM t LEFT JOIN u ON u.id = t.a)",
        "SELECT t.id, o.b = 'a' FROM t LEFT JOIN (SELECT id, b || '' AS b FROM u UNION SELECT 0, "
        "'a') o ON o.id = t.a",
        "SELECT t.id, u.b = printf('%s', u.b), u.b > (SELECT 'a') FROM t JOIN u ON u.id = t.a",
        text("SELECT t.id, %s FROM t JOIN u ON u.id = t.a", repeated(70, "u.b < 'a#'", ", ")),
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(equalities_and_ors) {
    const char *const queries[] = {
        "SELECT t.id, u.id FROM t JOIN u ON (t.a, t.b) IS (u.a, u.b)",
        "SELECT t.id, u.id FROM t JOIN u ON (t.a, t.b) = (SELECT u.a, u.b)",
        "SELECT t.id, u.id FROM t JOIN u ON (t.a, t.b) = (u.a, (SELECT min(w) FROM v))",
        text("SELECT t.id, u.id FROM t JOIN u ON (%s) = (%s)", repeated(17, "t.a", ", "),
             repeated(17, "u.a", ", ")),
        "SELECT t.id, u.id FROM t JOIN u ON (t.a, t.b) BETWEEN (u.a, u.b) AND (SELECT 3, 'b')",
        "SELECT t.id, u.id FROM " T_AND_U " WHERE (1, 'c') IS (t.a, t.b) OR (1, 2) IS NOT (1, 2)",
        "SELECT t.id, u.id FROM " T_AND_U " WHERE t.b || '' COLLATE NOCASE = 'A' COLLATE NOCASE",
        text("SELECT t.id, u.id FROM " T_AND_U
             " WHERE %s AND (t.b = 'a' AND u.k > 2 OR t.b = 'b' AND u.k > 9)",
             repeated(30, "t.id <> 10#", " AND ")),
        "SELECT t.id, u.id FROM t JOIN u USING ('a')",
        "SELECT t.id, u.id FROM t JOIN u ON u.id = t.a JOIN v ON v.m = t.a JOIN ix ON ix.s = t.a",
        "SELECT t.id, u.b, o.b FROM t JOIN u ON u.id = t.a JOIN u o ON o.k = t.a",
        "SELECT t.id FROM t JOIN u ON t.a IS u.a AND u.k > 0 WHERE t.b IS NULL",
        "SELECT count(*) FROM t JOIN u ON t.a IS u.a",
        text("SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a = t.a AND (%s) > (%s)) FROM t",
             repeated(17, "m", ", "), repeated(17, "id", ", ")),
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(the_order_of_rare_loops) {
    const char *const queries[] = {
        "SELECT t.id, w FROM t CROSS JOIN turned ON n = t.a",
        "SELECT t.id, q FROM t CROSS JOIN wr ON wr.z = t.a",
        "SELECT t.id, wide.* FROM t CROSS JOIN wide ON c1 = t.a",
        "SELECT t.id, w, late FROM t CROSS JOIN v ON v.a = t.a",
        "SELECT t.id, n._rowid_ FROM t CROSS JOIN unnamed n ON n.rowid = t.a",
        "SELECT count(*) FROM t, unnamed",
        "SELECT t.id, v.m FROM t CROSS JOIN v ON v.a = t.a ORDER BY t.id DESC",
        "SELECT t.id, v.m FROM t CROSS JOIN v ON v.a = t.a ORDER BY t.id, v.a DESC",
        text("SELECT t.id, %s FROM t %s", repeated(10, "v#.w", ", "),
             repeated(10, "CROSS JOIN v v# ON v#.m = t.a", " ")),
        "SELECT t.id, g.n FROM t CROSS JOIN (SELECT a, count(*) AS n FROM u GROUP BY a) g WHERE "
        "g.n = 3",
        "SELECT t.id, g.b FROM t LEFT JOIN (SELECT a, b FROM u LIMIT 9) g ON g.a = t.a",
        "SELECT g.b, v.m FROM (SELECT a, b FROM u LIMIT 9) g CROSS JOIN v ON v.a = g.a WHERE "
        "EXISTS (SELECT max(s) FROM ix) ORDER BY 1",
        "SELECT g.b, s FROM (SELECT b FROM u LIMIT 3) g CROSS JOIN (SELECT s FROM ix ORDER BY s "
        "DESC LIMIT 4)",
        "SELECT \"my (t\".id, u.id FROM t AS \"my (t\" CROSS JOIN u ON u.id = \"my (t\".a",
        "SELECT t.id, ix.rowid FROM t CROSS JOIN ix ON p = t.a OR s = t.id",
        "SELECT t.id, u.id FROM t CROSS JOIN u ON u.id IN (t.a + 1, t.a)",
        "SELECT ix.rowid, u.id FROM ix CROSS JOIN u ON u.id = s WHERE p IN (3, 1) ORDER BY p DESC",
        "SELECT ix.rowid, u.id FROM u CROSS JOIN ix ON p = u.a WHERE q IS NULL OR q > 'a' ORDER BY "
        "u.id DESC",
        "SELECT DISTINCT p, w FROM ix CROSS JOIN v ON m = s ORDER BY p NULLS LAST",
        "SELECT p, count(*) FROM ix CROSS JOIN v ON m = s GROUP BY p ORDER BY p NULLS LAST",
        "SELECT * FROM (SELECT DISTINCT p, q FROM ix ORDER BY p NULLS LAST) CROSS JOIN v ON m = p",
        "SELECT * FROM (SELECT p, q FROM ix ORDER BY p NULLS LAST LIMIT 17) LEFT JOIN v ON m = p",
        "SELECT (SELECT max(w) FROM (SELECT w FROM v LIMIT 4) WHERE w > t.b), (SELECT w FROM v "
        "WHERE w > t.b ORDER BY m DESC) FROM t",
        "SELECT (SELECT w FROM v WHERE a = t.a), (SELECT w FROM v WHERE a = t.a ORDER BY w) FROM t",
        "SELECT t.id, g.a FROM t CROSS JOIN (SELECT a, count(*) AS n FROM u GROUP BY a) g ON t.a "
        "IS g.n",
        "SELECT count(*), sum(s) FROM (SELECT s FROM ix WHERE p = 1 OR s = 3 OR s = 4 ORDER BY q > "
        "'' LIMIT -1 OFFSET 1) JOIN v ON m = s",
        "SELECT DISTINCT max(q), count(*) FROM ix CROSS JOIN v ON m = s WHERE p = 1 OR s = 2 GROUP "
        "BY w",
        "SELECT DISTINCT q FROM ix CROSS JOIN v ON m = s WHERE p = 1 OR s = 2",
        "SELECT id, (SELECT s FROM ix LEFT JOIN v ON m = s WHERE p = t.a ORDER BY q), (SELECT "
        "DISTINCT s FROM ix LEFT JOIN v ON m = s WHERE p = t.a) FROM t",
        "SELECT o.a, w FROM (SELECT a FROM (SELECT a FROM t)) o LEFT JOIN v ON m = o.a UNION ALL "
        "SELECT 1, w FROM (SELECT 1) LEFT JOIN v",
        "SELECT n, m FROM (SELECT a, rank() OVER (ORDER BY a) AS n FROM t) JOIN v ON m = n",
    };
    make_assortment();
    set_scene("CREATE TABLE wide(%s); INSERT INTO wide(c1, c2, c34) SELECT a, k, b FROM u",
              repeated(34, "c#", ", "));
    set_scene("ALTER TABLE v ADD late REAL DEFAULT 2; CREATE TABLE unnamed(rowid, _rowid_, oid); "
              "INSERT INTO unnamed SELECT a, b, k FROM u");
    add_collation("backwards");
    set_scene("CREATE TABLE turned(n INT, w TEXT); CREATE INDEX by_w ON turned(n, w COLLATE "
              "backwards); INSERT INTO turned SELECT a, w FROM v");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(rare_inputs) {
    const char *const queries[] = {
        "SELECT t.id, n FROM t JOIN least ON n = r",
        "SELECT t.id, column1 FROM t JOIN (VALUES (1) UNION ALL VALUES (2)) ON column1 = a",
        "SELECT t.id, column1 FROM t JOIN (VALUES ((SELECT min(a) FROM v)), (2)) ON column1 = a",
        "SELECT t.id, column1 FROM t JOIN (VALUES (CAST(1 AS TEXT)), (2)) ON column1 = x",
        "SELECT t.id, column1 FROM t JOIN (VALUES ('A' COLLATE NOCASE), ('b')) ON column1 = b",
        "SELECT t.id, fullkey FROM t JOIN json_tree('[1, [2]]') ON atom = a",
        "SELECT t.id, json, root FROM t JOIN json_each('[1, 2]') ON value = a",
        "SELECT t.id, value FROM t JOIN json_each ON value = a WHERE json = '[1, 2]'",
        "SELECT t.id, value FROM t JOIN json_each('{\"l\": [1, 2]}') e ON value = a WHERE e.root = "
        "'$.l'",
        "SELECT t.id, value FROM t JOIN json_each('[2, 1]') e ON value = a ORDER BY e.rowid",
        "SELECT u.id, value FROM u, json_each(u.j, '$.list') WHERE value IN (SELECT a FROM v)",
        "SELECT count(*) FROM u JOIN json_each(u.j, '$.list') e ON e.value = u.a",
        "SELECT count(*) FROM u WHERE EXISTS (SELECT 1 FROM v, json_each(json_array(v.m)) e WHERE "
        "e.value = u.a)",
        "SELECT t.id, \"true\" FROM t JOIN (SELECT a AS \"true\", m AS \"false\" FROM v) ON "
        "column1 = t.a",
        "SELECT t.id, column2 FROM t JOIN (SELECT a, m AS \"false\" FROM v) o ON o.a = t.a",
        "SELECT * FROM t NATURAL JOIN (v JOIN ix ON s = m)",
        "SELECT * FROM (v JOIN ix ON s = m) NATURAL JOIN t",
        "SELECT * FROM t NATURAL JOIN (SELECT a, m FROM v)",
        "SELECT t.id, (SELECT count(*) FROM (SELECT t.a, likely(t.b)) NATURAL JOIN v) FROM t",
        text("WITH o AS (SELECT a FROM v LIMIT 1) SELECT count(*) FROM t WHERE %s",
             repeated(65, "a IN o", " OR ")),
        text("SELECT count(*) FROM %s WHERE %s AND EXISTS (SELECT 1 FROM %s WHERE %s)",
             repeated(33, "u u#", ", "), repeated(33, "u#.id = 1", " AND "),
             repeated(33, "t t#", ", "), repeated(33, "t#.id = u1.a", " AND ")),
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT v.m FROM v JOIN n ON v.a = i) SELECT t.id, "
        "i FROM t JOIN n ON i = t.a ORDER BY 1",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT s FROM n, ix, v WHERE p = i AND m = s) "
        "SELECT t.id, (SELECT count(*) FROM n WHERE i > t.a) FROM t ORDER BY 1",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 3) SELECT t.id FROM "
        "t, n, n o WHERE n.i = a AND o.i = a ORDER BY 1",
        "SELECT t.id FROM t, (VALUES (date('2020-01-01'))) d, (VALUES (date('2021-01-01'))) e "
        "WHERE d.column1 < e.column1 ORDER BY a, 1",
        "SELECT t.id FROM t, (VALUES (date('2020-01-01'))) d, (VALUES (date('2020-01-01'))) e "
        "WHERE d.column1 = e.column1 ORDER BY a, 1",
        "SELECT t.id, column1 FROM t, (VALUES (date('2020-01-01')), (1))",
        "SELECT count(*) FROM u WHERE EXISTS (SELECT 1 FROM json_each(u.j, '$.list') e WHERE "
        "e.value = u.a + 1) OR " IN_V,
        "SELECT t.id, (SELECT count(*) FROM (SELECT t.a, t.a) NATURAL JOIN v) FROM t",
        "SELECT t.id, (SELECT count(a) FROM (SELECT t.a, t.a) JOIN v USING (a)) FROM t",
        "SELECT o.a, count(*) FROM t o JOIN v o USING (a) GROUP BY 1",
        "SELECT a AS n, \"n\" FROM t JOIN v USING (a)",
    };
    static const char *const newer[] = {
        "SELECT a, (SELECT count(*) FROM v WHERE v.a = t.a HAVING count(*) > 1) FROM t",
        "SELECT a, t.id, m FROM t NATURAL RIGHT JOIN v",
        "SELECT a, t.id, m FROM t NATURAL FULL JOIN v",
        "SELECT a, count(*) FROM t FULL JOIN v USING (a) WHERE a IN (SELECT k FROM u) GROUP BY 1",
        "SELECT count(*) FROM (SELECT * FROM t FULL JOIN v USING (a)) WHERE a IN (SELECT k FROM u)",
        "SELECT t.id, u.id FROM t JOIN u ON t.a IS NOT DISTINCT FROM u.a AND t.b IS DISTINCT FROM "
        "u.b",
    };
    make_assortment();
    set_scene("CREATE TABLE least(n INTEGER PRIMARY KEY); INSERT INTO least VALUES "
              "(-9223372036854775808), (1); UPDATE t SET r = -9223372036854775808.0 WHERE id = 1");
    CHECK_LIST(queries, WITH_ROWS);
    CHECK_LIST(newer, .since = 3039000);
}

TEST(a_virtual_table_that_is_taken_for_a_function) {
    static const char *const queries[] = {
        "WITH json_each(n) AS (SELECT 1) SELECT t.id, w FROM t JOIN words ON w = b ORDER BY 1, 2",
        "WITH generate_series(n) AS (SELECT 1) SELECT t.id, w FROM t JOIN words ON w = b ORDER BY "
        "1, 2",
    };
    make_assortment();
    set_scene("CREATE VIRTUAL TABLE words USING fts5(w); INSERT INTO words SELECT w FROM v");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(rare_subqueries) {
    const char *const queries[] = {
        "SELECT id, (SELECT w FROM v WHERE v.a = t.a UNION SELECT 'z') FROM t",
        "SELECT id FROM t WHERE b IN (SELECT w FROM v WHERE v.a = t.a UNION SELECT 'c')",
        "SELECT a, (SELECT max(t.id) FROM v WHERE m = 1) FROM t GROUP BY a",
        "SELECT a, (SELECT count(*) FROM v WHERE v.a = t.a LIMIT 1 OFFSET 1) FROM t",
        "SELECT a, EXISTS (SELECT 1 FROM v WHERE v.a = t.a LIMIT 1 OFFSET 1) FROM t",
        "SELECT a, (SELECT count(*) FROM v WHERE v.a = t.a GROUP BY w HAVING count(*) > 0) FROM t",
        "SELECT a, (SELECT w FROM v WHERE v.a = t.a LIMIT (SELECT 1)) FROM t",
        "SELECT id, (SELECT count(u.id) FROM v LEFT JOIN u ON u.k = v.m AND u.a = t.a) FROM t",
        "SELECT id, (SELECT count(*) FROM v WHERE v.a = t.a AND t.b > 'a') FROM t",
        "SELECT id, b IN (SELECT w FROM v WHERE v.a = t.a AND t.id > 5) FROM t",
        "SELECT id, (SELECT w FROM v WHERE m < 0), (SELECT b FROM empty) FROM t JOIN v ON m = id",
        "SELECT id, (SELECT count(*) + t.a FROM v WHERE v.a = t.a), (SELECT max(m) || w FROM v "
        "WHERE v.a = t.a) FROM t",
        text("SELECT t.id FROM " T_AND_U " WHERE (%s) IN (SELECT %s FROM v)",
             repeated(9, "t.a", ", "), repeated(9, "a", ", ")),
        "SELECT t.id FROM " T_AND_U " WHERE (SELECT t.a, t.b) IN (SELECT a, w FROM v)",
        "SELECT t.id, t.a IN (SELECT a FROM v UNION SELECT 8) FROM " T_AND_U,
        "SELECT t.id, (SELECT w FROM v UNION SELECT 'z') FROM " T_AND_U,
        "SELECT t.id FROM " T_AND_U " WHERE (SELECT a, w FROM v) <> (SELECT p, q FROM ix)",
        "SELECT t.id, (SELECT min(a) FROM v) AS least FROM " T_AND_U
        " WHERE least AND (least OR k)",
        "SELECT t.id, EXISTS (SELECT 1 FROM v LIMIT 0), k FROM " T_AND_U,
        "SELECT t.id, EXISTS (SELECT 1 FROM v LIMIT 1 OFFSET 9), k FROM " T_AND_U,
        "SELECT t.id FROM " T_AND_U " WHERE u.b IN (SELECT DISTINCT w FROM v)",
        "SELECT count(*) FROM t WHERE CAST(a AS TEXT) IN (SELECT DISTINCT +x FROM t)",
        "SELECT count(*) FROM t WHERE b IN (SELECT DISTINCT w || '' FROM v) AND 'a' IN (SELECT "
        "DISTINCT w FROM v WHERE v.a = t.a)",
        "SELECT id, (SELECT count(*) FROM v WHERE main.t.a = v.a) FROM t",
        "SELECT id, (SELECT count(*) FROM main.t WHERE main.t.a = 1) FROM t ORDER BY 1",
        "SELECT id AS n, (SELECT count(*) FROM v WHERE m = \"n\") FROM t",
        "SELECT a AS n FROM t WHERE EXISTS (SELECT 1 FROM v WHERE m = n) ORDER BY id",
        "SELECT id, EXISTS (SELECT 1 FROM v WHERE v.a IS t.a) FROM t",
        "SELECT id, EXISTS (SELECT 1 FROM u WHERE u.k IS t.a) FROM t",
        "SELECT count(*) FROM t WHERE b || '' IN (SELECT DISTINCT w FROM v)",
        "SELECT count(*) FROM t WHERE id = 1 OR EXISTS (SELECT 1 FROM v JOIN u ON k = m WHERE v.a "
        "= t.a)",
        "SELECT count(*) FROM t WHERE a IN (SELECT * FROM (SELECT a FROM v) JOIN (SELECT a FROM u) "
        "USING (a) LIMIT 99)",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(limits_that_are_not_plain_integers) {
    const char *const queries[] = {
        "SELECT t.id, k FROM " T_AND_U " ORDER BY k, 1 LIMIT '3' OFFSET 2.0",
        "SELECT t.id, k FROM " T_AND_U " ORDER BY k, 1 LIMIT (SELECT max(a) FROM v)",
        "SELECT a FROM t UNION SELECT k FROM u JOIN v ON m = k ORDER BY 1 LIMIT (SELECT 3)",
        text("SELECT t.b, u.b FROM t, u ORDER BY %s, t.id, u.id LIMIT 2",
             repeated(9, "t.a % (# + 1)", ", ")),
        "SELECT * FROM (SELECT t.b FROM " T_AND_U " ORDER BY 1 LIMIT 5 OFFSET 3) ORDER BY 1",
        "SELECT count(*), max(id) FROM (SELECT t.id FROM t JOIN (SELECT a FROM u LIMIT 12) o USING "
        "(a) ORDER BY t.b LIMIT -1 OFFSET 4)",
    };
    static const char *const failing[] = {
        "SELECT t.id FROM " T_AND_U " ORDER BY k LIMIT 1.5",
        "SELECT t.id FROM " T_AND_U " ORDER BY k LIMIT abs(-9223372036854775807 - 1)",
        "SELECT a FROM t UNION SELECT k FROM u JOIN v ON m = k ORDER BY 1 LIMIT 'x'",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
    CHECK_LIST(failing, WITH_ERROR);
}

/* A hundred subqueries give the plan more lines than gpumap reads. */
TEST(a_plan_that_is_too_long_to_read) {
    static const char *const uses[] = {
        "SELECT row_number() OVER (ORDER BY id) + @ FROM t",
        "SELECT t.id, value FROM t JOIN json_each('[1]') ON value = a WHERE t.id < @ ORDER BY 1",
        "SELECT t.id, random() NOTNULL FROM " T_AND_U " WHERE k < @ GROUP BY 1",
        "SELECT t.id FROM " T_AND_U " WHERE k < @ LIMIT 3",
        "SELECT id FROM t WHERE " IN_V " AND id < @",
        "SELECT id FROM t WHERE id = 1 OR a IN (SELECT a FROM v WHERE m < @)",
    };
    const char *queries[COUNT(uses)];
    for (size_t i = 0; i < COUNT(uses); i++)
        queries[i] = with_table(uses[i], repeated(100, "(SELECT 1)", " + "));
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

/* Only newer versions can parse it. */
TEST(text_that_is_nested_too_deeply) {
    const char *deep = text("%sa%s", repeated(110, "(", ""), repeated(110, ")", ""));
    const char *const queries[] = {
        text("SELECT %s FROM t WHERE " IN_V, deep),
        text("SELECT a FROM %s t %s WHERE " IN_V, repeated(110, "(SELECT a FROM", " "),
             repeated(110, ")", "")),
        "SELECT t.id, n FROM t JOIN deep USING (a) ORDER BY 1",
        "SELECT count(*) FROM t WHERE a IN (SELECT a FROM deep)",
        "SELECT * FROM deep",
    };
    make_assortment();
    try_to_set_scene(
        text("CREATE VIEW deep AS SELECT %s AS a, count(*) AS n FROM v GROUP BY 1", deep));
    CHECK_LIST(queries, .since = 3046000);
}

/* SQLite allows it once it has made an inner join of the LEFT one, and newer versions never. */
TEST(an_on_that_reads_a_later_table) {
    make_assortment();
    const verdict v = compare_in_parts_too((trial){
        "SELECT t.id, u.id, m FROM t LEFT JOIN u ON k = m JOIN v ON v.a = t.a WHERE u.a + 1 > 0"});
    assert_true(!v.differs && v.has_rows == v.is_valid);
}

TEST(inputs_that_sqlite_would_make_otherwise_alone) {
#define NUMBERS                                                                                    \
    "json_each((WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 3) SELECT "   \
    "json_group_array(i) FROM n)) e"
    const char *const queries[] = {
        "WITH RECURSIVE e AS (SELECT a, m FROM v), n(i) AS (SELECT 1 UNION SELECT m FROM n JOIN e "
        "ON a = i) SELECT count(*), sum(m) FROM n JOIN e ON a = i",
        "WITH RECURSIVE e AS (SELECT a, m FROM v LIMIT 8), n(i) AS (SELECT 1 UNION SELECT m FROM n "
        "JOIN e ON a = i) SELECT count(*), sum(m) FROM e JOIN n ON a = i",
        "SELECT t.id, value FROM t JOIN json_each('[1, 2]') e ON value = a WHERE t.id IN (SELECT "
        "value FROM json_each('{\"l\": [2, 4, 11]}', '$.l') e) ORDER BY 1",
        "SELECT count(*) FROM t JOIN " NUMBERS " ON value = a",
        "SELECT count(*) FROM t JOIN " NUMBERS " ON value = a WHERE t.id IN "
        "(SELECT m FROM u CROSS JOIN (SELECT DISTINCT m FROM v) e ON k = m)",
        text("SELECT t.id FROM t JOIN json_each('[1]') ON value = a WHERE 1 OR EXISTS (SELECT 1 "
             "FROM json_each(%s)) ORDER BY 1",
             repeated(100, "(SELECT 1)", " + ")),
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

SUITE(CASE(conditions_of_left_joins), CASE(tests_of_a_joined_tables_text), CASE(equalities_and_ors),
      CASE(the_order_of_rare_loops), CASE(rare_inputs),
      CASE(a_virtual_table_that_is_taken_for_a_function), CASE(rare_subqueries),
      CASE(limits_that_are_not_plain_integers), CASE(a_plan_that_is_too_long_to_read),
      CASE(text_that_is_nested_too_deeply), CASE(an_on_that_reads_a_later_table),
      CASE(inputs_that_sqlite_would_make_otherwise_alone))
