/* Rare functions, collations and spellings give what SQLite gives, whole and in parts. */
#include "statements/lists.h"

/* Each is tried as a result, a condition and a key, of one table and of a join. */
static void check_expressions(const char *const *expressions, size_t count, int since) {
    static const char *const uses[] = {
        "SELECT n.id, @ FROM n JOIN v ON m = n.a ORDER BY 1",
        "SELECT @, count(*) FROM n WHERE (@) IS NOT 1 OR id = 1 GROUP BY 1",
    };
    const char *queries[count * COUNT(uses)];
    for (size_t i = 0; i < COUNT(queries); i++)
        queries[i] = with_table(uses[i % COUNT(uses)], expressions[i / COUNT(uses)]);
    CHECK_LIST(queries, .since = since);
}

static void make_tables(void) {
    make_assortment();
    set_scene("CREATE TABLE n(id INTEGER PRIMARY KEY, a INT, b TEXT, c TEXT COLLATE NOCASE, j, "
              "day); INSERT INTO n SELECT id, t.a, t.b, c, j, day FROM t JOIN u USING (id)");
}

#define CHECK_EXPRESSIONS(expressions, since)                                                      \
    check_expressions(expressions, COUNT(expressions), since)

TEST(dates) {
    static const char *const expressions[] = {
        "strftime('%Y' || char(0) || '%m', day)",
        "strftime('%Y%', day)",
        "strftime('%W %w %j', day)",
        "strftime(b)",
        "strftime('%Y') > day",
        "strftime(NULL, day)",
        "strftime('', day)",
        "date(day, b)",
        "datetime(day || ' 10:00:00.0006') || julianday(day || ' 23:59:59.9996')",
        "datetime('9999-12-31 23:00' || substr('-05:00', 1, 6 * (id % 2)))",
        "datetime('0000-01-01 01:00' || substr('+05:00', 1, 6 * (id % 2)))",
        "date(date(date(date(date(date(date(date(date(date(date(date(date(date(date(date(date(day))"
        ")))))))))))))))",
    };
    static const char *const newer[] = {
        "timediff(day, '2020-01-01')", "datetime(day, 'subsec') || timediff(day, day)",
        "length(timediff('now', day)) + length(time(iif(id % 2, 'subsec', 'now')))",
        "length(timediff(day, 'now')) + length(strftime('%s', iif(id % 2, 'subsec', day)))"};
    make_tables();
    CHECK_EXPRESSIONS(expressions, 0);
    CHECK_EXPRESSIONS(newer, 3043000);
}

TEST(json_and_other_questions_for_sqlite) {
    static const char *const expressions[] = {
        "json_array(j -> 'list')",
        "json_array(j -> 'list' || '')",
        "json_array(+(j -> 'list'))",
        "json_array(NOT j -> 'n')",
        "json_array(CAST(j -> 'list' AS TEXT))",
        "json_array(ifnull(j -> 'list', 1))",
        "json_array((SELECT j -> 'list'))",
        "subtype(j -> 'list')",
        "\"json_quote\"(json(j))",
        "quote(json(j))",
        "printf('%s%s%s%s%s%s%s%s', id, id, id, id, id, id, id, b)",
        "b LIKE x'61'",
        "CAST(b AS BLOB) LIKE 'a'",
        "b GLOB NULL",
        "b LIKE '%' || char(0) || 'a'",
        "printf('%s%s%s%s%s%s%s%s%s', id, id, id, id, id, id, id, id, b)",
    };
    make_tables();
    CHECK_EXPRESSIONS(expressions, 0);
}

TEST(truths_and_collations) {
    static const char *const expressions[] = {
        "id IS (b IN ())",
        "id IS (b IN ('a'))",
        "id IS (b AND 0)",
        "id IS (id OR 1)",
        "id IS NOT (1 OR b)",
        "CASE WHEN id > 3 THEN 1 ELSE 'a' END",
        "iif(id > 3, 1, NULL)",
        "id > .5 AND id < 1e1",
        "max(id, c)",
        "nullif(+id, c)",
        "min(CAST(id AS TEXT), b, 'B')",
        "CAST(id AS TEXT) = c",
        "+id < c",
        "b = 'a' COLLATE backwards",
        "b COLLATE backwards < 'b' COLLATE NOCASE",
        "max(b COLLATE backwards, 'b')",
        "b COLLATE backwards",
        "(id, b) IS (1, 'b')",
        "(id, b) IN (VALUES (1, 'b'), (2, 'c'))",
        "likely(id > 3)",
    };
    make_tables();
    add_collation("backwards");
    CHECK_EXPRESSIONS(expressions, 0);
}

TEST(the_applications_functions) {
    static const char *const expressions[] = {
        "lengths(b, id)",
        "length(b, id)",
        "total(b, id)",
        "either(b, id)",
        "gpumap_hash('xxhash64', id)",
        "lengths()",
        "iif(id > 3, lengths(id, id, id, id, id, id, id, b), 0)",
        "iif(id > 3, round(id / 3.0) + lengths(b), 0)",
        "unlikely(id > 3)",
        "b REGEXP 'a'",
        "b NOT REGEXP (SELECT 'a')",
        "b MATCH 'a'",
        "unsteady(b) || 'a'",
    };
    make_tables();
    add_scalar("lengths", -1, true);
    add_scalar("length", 2, true);
    add_scalar("total", 2, true);
    add_scalar("either", 2, true);
    add_aggregate("either", 1);
    add_scalar("unlikely", 1, true);
    add_scalar("regexp", 2, true);
    add_scalar("match", 2, true);
    add_scalar("unsteady", 1, false);
    CHECK_EXPRESSIONS(expressions, 0);
}

TEST(the_applications_functions_in_rare_places) {
    static const char *const queries[] = {
        "SELECT sum(size) FILTER (WHERE size > 2), max(iif(m > 2, size, 0)) FROM sized JOIN v "
        "USING (a)",
        "SELECT sum(lengths(t.b)) FILTER (WHERE k > 2) FROM " T_AND_U,
        "SELECT id, iif(m > 2, size + lengths(w), 0) FROM sized JOIN v USING (a) ORDER BY 1, 2",
        "SELECT t.id FROM " T_AND_U " WHERE lengths('ab') = t.a ORDER BY 1",
        "SELECT letters(t.b), letters(lengths(k)) FROM " T_AND_U " GROUP BY t.a",
        "SELECT letters(unsteady(t.b)) FROM " T_AND_U,
        "SELECT letters(b) OVER (ORDER BY id), ntile(b) OVER (ORDER BY id) FROM t",
        "SELECT ntile(b) OVER (ORDER BY id) FROM t",
        "SELECT unsteady(count(*)), max(k) FROM " T_AND_U,
        "SELECT unsteady(t.b), (SELECT max(m) FROM v) FROM " T_AND_U " GROUP BY t.b",
        "SELECT unsteady(t.b), gpumap_version() > '' FROM " T_AND_U " GROUP BY t.b",
        "SELECT unsteady(t.b) FROM " T_AND_U " GROUP BY t.b ORDER BY count(*)",
        "SELECT DISTINCT unsteady(t.b) FROM " T_AND_U " GROUP BY t.b",
        "SELECT unsteady(t.b), rank() OVER (ORDER BY t.b) FROM " T_AND_U " GROUP BY t.b",
        "SELECT unsteady(t.b) FROM " T_AND_U " GROUP BY t.b UNION ALL SELECT m FROM v",
        "SELECT unsteady(t.b) FROM " T_AND_U " WHERE u.b LIKE ? OR k > 1 GROUP BY t.b",
        "SELECT unsteady(t.b), k FROM " T_AND_U,
        "SELECT t.id FROM t LEFT JOIN u ON u.k = t.id WHERE u.b > unsteady(t.b) ORDER BY 1",
        "SELECT t.id FROM t JOIN u ON lengths(u.b) = t.a AND unsteady(k) = t.a ORDER BY 1",
        "SELECT DISTINCT b FROM t WHERE " IN_V " AND random() NOTNULL",
        "SELECT n, count(*), lengths(n) FROM (SELECT j -> 'n' AS n FROM u) GROUP BY n",
    };
    make_assortment();
    add_scalar("lengths", -1, true);
    add_scalar("unsteady", -1, false);
    add_aggregate("letters", 1);
    add_aggregate("ntile", 1);
    set_scene("CREATE VIEW sized AS SELECT id, a, lengths(b, id) AS size FROM t");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(names_of_the_applications_own) {
    static const char *const queries[] = {
        "SELECT n, count(*) FROM (SELECT b COLLATE B AS n FROM t UNION ALL SELECT w FROM v) WHERE "
        "n IN (SELECT b FROM u) GROUP BY n",
        "SELECT n, m FROM (SELECT b COLLATE \"x,y\" AS n FROM t UNION SELECT w FROM v) JOIN v ON n "
        "> w ORDER BY 1, 2",
    };
    make_assortment();
    add_collation("B");
    add_collation("x,y");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(rare_spellings) {
    const char *const queries[] = {
        "SELECT count(*), sum(aux.t.a), sum(main.t.a) FROM main.t JOIN aux.t ON aux.t.a = "
        "main.t.id",
        "SELECT sum(\"a[\"), max(\"`\") FROM \"odd{\" WHERE \"a{\" IN (SELECT a FROM v)",
        "SELECT count(*) FROM t WHERE " IN_V " /* never closed",
        "SELECT count(*) AS ［n, max(a) AS ﻠ FROM t WHERE " IN_V,
        "SELECT count(*) FROM t WHERE a > $low::bound(1) - 3 AND " IN_V,
        "SELECT count(*) filter, max(a) over FROM t WHERE " IN_V,
        "SELECT count(*) FROM t WHERE a IN ((SELECT a FROM v)) OR a IN ((SELECT 1), 2)",
        "SELECT count(*) FROM t WHERE CAST(a AS) IN (SELECT a FROM v)",
        text("SELECT count(*), %s FROM t WHERE " IN_V, repeated(66, "\"word #\"", ", ")),
        "SELECT id, \"a + ?\" FROM t JOIN (SELECT a, a + ? FROM u) USING (a) ORDER BY 1, 2",
        "SELECT id, [date('2020-01-01') || b] FROM t JOIN (SELECT a, date('2020-01-01') || b FROM "
        "u) USING (a)",
        "SELECT o.':n' FROM (SELECT a, :n FROM t) o WHERE " IN_V,
        "SELECT count(*) AS \"how many?\" FROM t WHERE " IN_V " AND a >= ?",
    };
    make_assortment();
    set_scene(
        "ATTACH 'aux.db' AS aux; CREATE TABLE aux.t AS SELECT a + 1 AS a, 'aux' AS b FROM main.t; "
        "CREATE TABLE \"odd{\"(\"a{\", \"a[\", \"`\"); INSERT INTO \"odd{\" SELECT a, k, b FROM u");
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(operands_that_sqlites_parser_drops) {
    static const char *const queries[] = {
        "SELECT t.id, 0 AND (t.a, t.b, k) = (1, 2) FROM t JOIN u USING (a)",
        "SELECT t.id, (t.a, t.b) BETWEEN (1, 2) AND 3 AND 0x0 FROM t JOIN u USING (a)",
        "SELECT t.id, ((t.a, t.b, k) < (1, 2)) NOT IN () FROM t JOIN u USING (a)",
        "SELECT t.id, k IN () AND k AND (t.a, t.b, k) = (1, 2) FROM t JOIN u USING (a)",
        "SELECT t.id FROM t JOIN u USING (a) WHERE k > 3 OR 0 AND (t.a, t.b) IN (SELECT a, w, m "
        "FROM v)",
        "SELECT t.id, 0 AND count(*) FROM t JOIN u USING (a)",
        "SELECT t.id, count(*) IN () FROM t JOIN u USING (a)",
        "SELECT t.id, 0 AND rank() OVER (ORDER BY k) FROM t JOIN u USING (a)",
        "SELECT t.id, missing IN (), 1 IN (), k NOT IN () AND k FROM t JOIN u USING (a)",
        "SELECT t.b, t.id FROM t JOIN u USING (a) ORDER BY k NOT IN () LIMIT 9",
        "SELECT (SELECT sum(t.a + (v.m IN ())) FROM v) FROM t",
        "SELECT (SELECT sum(t.a + (v.m AND 0)) FROM v) FROM t",
        "SELECT (SELECT sum(t.a IN ()) FROM v) FROM t",
        "SELECT id, (b COLLATE NOCASE AND 0) || 'a' = '0A' FROM t JOIN v USING (a)",
        "SELECT id, (b COLLATE NOCASE IN ()) || 'a' = '0A' FROM t JOIN v USING (a)",
        "SELECT id, (-'a' ISNULL AND b COLLATE NOCASE) || 'a' = '0A' FROM t JOIN v USING (a)",
        "SELECT count(*) FROM t JOIN u ON 0 WHERE t.a IN (SELECT a FROM v)",
        "SELECT count(*) FROM t JOIN u ON u.k = t.id WHERE u.a IN ()",
        "SELECT count(*), sum(n) FROM dropping WHERE a IN (SELECT a FROM v)",
    };
    static const char *const newer[] = {
        "SELECT t.id, +1 IS NULL AND (t.a, t.b, k) = (1, 2) FROM t JOIN u USING (a)",
    };
    make_assortment();
    set_scene("CREATE VIEW dropping AS SELECT a, 0 AND count(*) AS n FROM t");
    CHECK_LIST(queries, WITH_ROWS);
    if (sqlite3_libversion_number() >= 3053000)
        CHECK_LIST(newer, WITH_ROWS);
}

/* It finds some faults only as it makes their code. */
TEST(faults_that_sqlite_never_comes_to) {
    static const char *const queries[] = {
        "SELECT DISTINCT id FROM (SELECT id, (a, b) IN v FROM t ORDER BY b) JOIN v ON m = id",
        "SELECT DISTINCT id FROM (SELECT id, a IN v FROM t ORDER BY b) JOIN v ON m = id",
        "SELECT t.id FROM t JOIN u USING (a) WHERE 1 OR (t.a, t.b)",
        "SELECT t.id FROM t JOIN u USING (a) WHERE 1 OR (SELECT count(DISTINCT) FROM v)",
        "SELECT rank() OVER w, id FROM t WINDOW w AS (later ORDER BY a), later AS (PARTITION BY b)",
    };
    make_assortment();
    CHECK_LIST(queries, WITH_ROWS);
}

TEST(names_that_may_mean_something_else) {
    const char *const queries[] = {
        "SELECT count(*) FROM truths WHERE a IN (SELECT a FROM v WHERE true)",
        "SELECT rowid, (SELECT count(*) FROM v WHERE truths.true AND a IN (SELECT k FROM u)) FROM "
        "truths",
        "SELECT rowid, (SELECT sum(z) FROM (SELECT sum(m + truths.true) AS z FROM v GROUP BY w)) "
        "FROM truths",
        "SELECT main.v.m, w FROM (SELECT m + 1 AS m, a AS z FROM v) v JOIN v ON z = a",
        "WITH v AS (SELECT m + 1 AS m, a AS z FROM main.v) SELECT main.v.m, w FROM v JOIN main.v "
        "ON z = a",
        "SELECT count(*) FROM totalled WHERE a IN (SELECT a FROM v)",
        "SELECT id, max(b COLLATE NOCASE) OVER (ORDER BY id) = c FROM t",
        "SELECT z FROM (SELECT (SELECT m FROM v) AS z FROM t) EXCEPT SELECT a FROM v WHERE a > 1",
        "SELECT json FROM json_each('[1]') EXCEPT SELECT a FROM v",
        text("WITH %s SELECT count(*) FROM t WHERE a IN (SELECT a FROM v WHERE w <> '%.*c')",
             repeated(60, "c# AS (SELECT #)", ", "), 60000, 'x'),
        "SELECT count(*) FROM hinted WHERE a IN (SELECT a FROM v)",
        "SELECT count(*) FROM t WHERE a IN (SELECT a FROM totalled)",
        "SELECT count(*) FROM (SELECT a, (SELECT max(m) FROM v) FROM t) WHERE a IN (SELECT a FROM "
        "v)",
    };
    make_assortment();
    set_scene("CREATE TABLE truths AS SELECT a FROM t; ALTER TABLE truths ADD \"true\"; UPDATE "
              "truths SET \"true\" = rowid %% 2; CREATE VIEW totalled AS SELECT a, (SELECT "
              "max(t.id)) AS z FROM t");
    set_scene("CREATE VIEW hinted AS SELECT a, (SELECT likely(m) FROM v) AS z FROM t");
    CHECK_LIST(queries, WITH_ROWS);
}

static int ignore_hex(void *unused, int action, const char *first, const char *name,
                      const char *schema, const char *within) {
    (void)unused, (void)first, (void)schema, (void)within;
    return action == SQLITE_FUNCTION && !strcmp(name, "hex") ? SQLITE_IGNORE : SQLITE_OK;
}

TEST(faults_in_a_call_that_the_authorizer_ignores) {
    static const char *const queries[] = {
        "SELECT t.id, hex((t.a, t.b, k) = (1, 2)) FROM t JOIN u USING (a)",
        "SELECT t.id, hex((t.a, t.b) BETWEEN (1, 2) AND 3) FROM t JOIN u USING (a)",
        "SELECT t.id, hex((t.a, t.b) IN v), hex(sum()) FROM t JOIN u USING (a)",
        "SELECT count(*), hex(ntile() OVER ()) FROM t JOIN u USING (a)",
    };
    make_assortment();
    sqlite3_set_authorizer(db, ignore_hex, NULL);
    CHECK_LIST(queries, WITH_ROWS);
}

SUITE(CASE(dates), CASE(json_and_other_questions_for_sqlite), CASE(truths_and_collations),
      CASE(the_applications_functions), CASE(the_applications_functions_in_rare_places),
      CASE(names_of_the_applications_own), CASE(rare_spellings),
      CASE(operands_that_sqlites_parser_drops), CASE(faults_that_sqlite_never_comes_to),
      CASE(names_that_may_mean_something_else), CASE(faults_in_a_call_that_the_authorizer_ignores))
