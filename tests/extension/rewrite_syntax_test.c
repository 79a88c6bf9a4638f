/* SQL's rarer forms mean to the rewriter what they mean to SQLite. */
#include "statements/shop.h"

#define EVENTS "SELECT * FROM events WHERE "
#define COUNT_EVENTS "SELECT count(*) FROM events WHERE "
#define ITS_USER "FROM users u WHERE u.id = user_id"

enum { ANY_LEVEL = -1 }; /* as it depends on SQLite's version */

static void matches_glob(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    sqlite3_result_int(call, !sqlite3_strglob((const char *)sqlite3_value_text(values[0]),
                                              (const char *)sqlite3_value_text(values[1])));
}

TEST(expressions) {
    static const shop_query cases[] = {
        {EVENTS KNOWN " AND amount < 5e1 AND amount > 1E+1 AND amount <> 20e-1", ROWS},
        {EVENTS KNOWN " AND CAST(amount AS) < 50", ROWS},
        {EVENTS KNOWN " AND amount < CAST('50' AS \"TEXT\" INT)", ROWS},
        {EVENTS KNOWN " AND 'events'.amount < 50", ROWS},
        {EVENTS KNOWN " AND day <> CURRENT_TIME AND day <> CURRENT_DATE", ROWS},
        {EVENTS KNOWN " AND day > date(date('2026-09-30'), 1 || ' day')", ROWS},
        {EVENTS KNOWN " AND day <> time(CURRENT_TIMESTAMP)", ROWS},
        {EVENTS KNOWN " AND day REGEXP '2026-10-0?'", ROWS},
        {EVENTS KNOWN " AND day NOT MATCH '2026-10-0?'", ROWS},
        {EVENTS KNOWN " AND amount IN (VALUES (1), (2), (50))", ROWS},
        {EVENTS "user_id IN (SELECT id FROM users) AND amount IN ((SELECT 1), 2)", ROWS},
        {EVENTS KNOWN " AND (0, day) NOT IN pragma_collation_list()", ROWS},
        {EVENTS KNOWN " AND \v amount < 50", ROWS},
        {"SELECT count(ALL amount), count(ALL), sum(ALL amount) FROM events WHERE " KNOWN, TOTALS},
        {"SELECT count(NULL), count(1) FROM events WHERE " KNOWN, TOTALS},
        {"SELECT count(amount + 1) FROM events WHERE " KNOWN, TOTALS},
        {"SELECT count(*) filter FROM events WHERE " KNOWN, TOTALS},
        {"SELECT count(*) over FROM events WHERE " KNOWN, TOTALS},
        {"SELECT count(*) over, 1 FROM events WHERE " KNOWN, TOTALS},
        {"SELECT amount date FROM events WHERE " KNOWN " ORDER BY date ASC, day", ROWS},
        {"SELECT sum(amount) OVER w, count(*) OVER v FROM events WHERE " KNOWN
         " WINDOW w AS (ORDER BY day), v AS (PARTITION BY (day) ROWS 1 PRECEDING)",
         ROW_BY_ROW},
        {"SELECT [a[b], \xc3\xa9 FROM (SELECT user_id, day AS [a[b], amount AS \xc3\xa9 FROM "
         "events)"
         " WHERE " KNOWN " AND [a[b] > '2026-10' ORDER BY 2",
         ROWS},
        {"SELECT * FROM truths WHERE " KNOWN " AND true", 0},
        {"SELECT amount AS gpumap_total0, count(*) FROM events WHERE " KNOWN " GROUP BY 1", 0},
    };
    const int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC;
    make_shop(100);
    set_scene("CREATE TABLE truths(user_id INTEGER, \"true\");"
              "INSERT INTO truths SELECT user_id, amount %% 2 FROM events");
    sqlite3_create_function(db, "regexp", 2, flags, NULL, matches_glob, NULL, NULL);
    sqlite3_create_function(db, "match", 2, flags, NULL, matches_glob, NULL, NULL);
    EACH (c, cases)
        check_level(c->sql, c->level);
}

/* These are errors in some versions or builds, and must then be the same errors. */
TEST(newer_syntax) {
    static const char *const statements[] = {
        EVENTS KNOWN " AND amount IS DISTINCT FROM 7",
        EVENTS KNOWN " AND nullif(amount, 7) IS NOT DISTINCT FROM NULL",
        EVENTS "EXISTS (SELECT 1 FROM users WHERE id IS NOT DISTINCT FROM user_id)",
        EVENTS "EXISTS (SELECT 1 FROM users WHERE id IS DISTINCT FROM user_id)",
        EVENTS KNOWN " AND amount * 100 < 5_000",
        "SELECT group_concat(amount ORDER BY day) FROM events WHERE " KNOWN,
        "SELECT id FROM events RIGHT JOIN users ON id = user_id WHERE amount IN (SELECT 1)",
        "DELETE FROM events WHERE " KNOWN " ORDER BY day DESC LIMIT 5",
        "DELETE FROM events WHERE " KNOWN " LIMIT 5 OFFSET 2",
        "UPDATE events SET amount = -1 WHERE " KNOWN " LIMIT 5",
    };
    make_shop(100);
    EACH (sql, statements)
        check(*sql, ALL_TABLES);
}

TEST(conditions) {
    static const char *const conditions[] = {
        "+rowid = day",
        "+rowid < amount",
        "amount IS (1 IN ())",
        "amount IS 1 + 1",
        "amount IS user_id OR amount IS day OR amount > 5",
        "EXISTS (SELECT 1 FROM json_tree('[1, 2]') WHERE atom = amount)",
        "max(amount, 50) = 50",

        "amount IS \"text\" OR amount > 5",
        "rowid > -9223372036854775808.0",
        "1 IN (amount, 2)",
        "amount IN (rowid, 2)",
        "amount BETWEEN 1 AND rowid + 1",
        "amount > rowid - 1",
        "(amount, day) > (50, '2026')",
        "amount > likely('50')",
        "day > unlikely(CAST(3000 AS INTEGER)) OR amount = 1",
        "amount < 1000 OR amount = abs(-9223372036854775807 - 1)",
        "amount < 1000 OR abs(-9223372036854775807 - 1)",
        "amount < 1000 OR day LIKE abs(-9223372036854775807 - 1)",
        "day LIKE '2026-10%' ESCAPE '\\'",
        "day LIKE '2026\\-10%' ESCAPE '\\'",
        "day NOT LIKE '2026\\\xc3\xa9%' ESCAPE '\\'",
        "day LIKE '2026\xc3\xa9-10%' ESCAPE '\xc3\xa9'",
        "day NOT LIKE '2026%' ESCAPE CAST(x'80' AS TEXT) OR amount = 1",
        "day LIKE '2026%' ESCAPE NULL OR amount = 1",
        "day LIKE '2026%' ESCAPE 'ab'",
        "day LIKE '2026%' ESCAPE amount % 2 + 7",
        "day LIKE day",
        "day GLOB day || '*'",
    };
    make_shop(100);
    EACH (condition, conditions) {
        /* An inner side's conditions always go to the fragment. */
        const char *statements[] = {
            text(EVENTS KNOWN " AND (%s)", *condition),
            text("SELECT * FROM users WHERE +id IN (SELECT user_id FROM events WHERE %s)",
                 *condition),
        };
        EACH (sql, statements)
            if (!check(context = *sql, NULL).levels)
                fail_msg("%s", *sql);
    }
}

TEST(a_pattern_that_is_too_long_is_an_error) {
    make_shop(100);
    sqlite3_limit(db, SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 4);
    verdict v = check(COUNT_EVENTS KNOWN " AND day LIKE '2026-10%'", NULL);
    assert_true(v.levels && v.has_error);
}

TEST(memberships) {
    static const shop_query cases[] = {
        {EVENTS "EXISTS (SELECT 1 " ITS_USER " LIMIT 1)", ROWS},
        {EVENTS "EXISTS (SELECT 1 " ITS_USER " LIMIT 2 OFFSET 0)", ROWS},
        {EVENTS "NOT EXISTS (SELECT 1 " ITS_USER " LIMIT 0)", 0},
        {EVENTS "NOT EXISTS (SELECT 1 " ITS_USER " LIMIT 1 OFFSET 1)", 0},
        {EVENTS "NOT EXISTS (SELECT 1 " ITS_USER " LIMIT 1, 1)", 0},
        {EVENTS "NOT EXISTS (SELECT 1 " ITS_USER " LIMIT 1 - 1)", 0},
        {EVENTS "NOT EXISTS (SELECT 1 " ITS_USER " LIMIT '0')", 0},
        {EVENTS "EXISTS (SELECT 1 FROM imports i WHERE i.user_id = events.user_id AND FALSE IS "
                "events.amount % 2)",
         0},
        {EVENTS
         "EXISTS (SELECT 1 FROM imports i WHERE i.day = events.day AND i.day GLOB 'n*' IS FALSE)",
         ROWS},
        {EVENTS "EXISTS (SELECT 1 FROM imports i WHERE (i.user_id, i.day) ="
                " (events.user_id, events.day))",
         ROWS},
        {EVENTS "EXISTS (SELECT 1 FROM imports i WHERE (events.user_id, i.day) ="
                " (i.user_id, events.day))",
         ROWS},
        {EVENTS "EXISTS (SELECT 1 FROM imports i WHERE (i.user_id, i.day) ="
                " (events.user_id, 'new'))",
         0},
        {EVENTS "EXISTS (SELECT 1 FROM imports i WHERE i.user_id = events.user_id AND"
                " (i.day, 1) = (SELECT 'new', 1))",
         ROWS},
        {EVENTS "user_id IN (SELECT id AS k FROM users WHERE k > 5000000)", ROWS},
        {EVENTS "user_id IN (SELECT (SELECT id COLLATE NOCASE) FROM users)", 0},
        {EVENTS "amount IN (VALUES (1), (2))", 0},
        {EVENTS "amount IN (SELECT 1 UNION VALUES (2))", 0},
        {"SELECT day FROM events EXCEPT VALUES ('2026-10-01')", 0},
        {"SELECT 1 EXCEPT SELECT user_id FROM events", 0},
        {"SELECT day FROM events WHERE random() NOTNULL INTERSECT SELECT day FROM imports", 0},
        {"SELECT amount FROM events EXCEPT SELECT (SELECT count(*) / 2) FROM imports ORDER BY 1",
         ROWS},
        {"SELECT * FROM (SELECT 1 AS user_id) WHERE " ORPHAN, ROW_BY_ROW},
        {"SELECT value FROM json_each('[1, 1000003]') WHERE value IN (SELECT id FROM users)",
         ROW_BY_ROW},
        {"SELECT * FROM (SELECT user_id FROM events UNION ALL SELECT day FROM imports) WHERE " KNOWN
         " OR user_id = 'new'",
         ANY_LEVEL},
        {EVENTS "amount = 7 OR EXISTS (SELECT 1 FROM users u, imports i WHERE u.id = i.user_id AND"
                " i.day = events.day)",
         ANY_LEVEL},
    };
    make_shop(100);
    EACH (c, cases)
        if (c->level == ANY_LEVEL)
            assert_true(check(c->sql, NULL).has_rows);
        else
            check_level(c->sql, c->level);
}

TEST(subqueries_and_compounds) {
    static const char *const statements[] = {
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT amount FROM events, r WHERE amount = n + 1 "
        "AND " KNOWN ") SELECT count(*) FROM r",
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n + 1 FROM r WHERE n < (SELECT count(*) "
        "FROM events WHERE " ORPHAN ")) SELECT count(*) FROM r",
        "SELECT (SELECT count(*) + u.id FROM (SELECT day FROM events WHERE " ORPHAN
        " LIMIT 3)) FROM users u",
        "WITH RECURSIVE t AS NOT MATERIALIZED (SELECT DISTINCT amount FROM events WHERE " ORPHAN
        "), r(n) AS (SELECT 1 UNION SELECT n + amount FROM t CROSS JOIN r WHERE n < 50) SELECT "
        "count(*) FROM r",
        "SELECT count(*) FROM users CROSS JOIN (SELECT day FROM events WHERE " ORPHAN ")",
        "SELECT count(*) FROM users CROSS JOIN events WHERE amount < 30 AND day IN (SELECT day "
        "FROM imports WHERE rowid < 9)",
        "SELECT (SELECT (SELECT count(*) FROM (SELECT 1 FROM users WHERE id = '' || e.user_id))) "
        "FROM (SELECT * FROM events) e WHERE " KNOWN,
        "SELECT count(*) FROM events WHERE " KNOWN
        " GROUP BY (SELECT k FROM (SELECT day AS k FROM imports LIMIT 1)), day"
        " HAVING count(*) > (SELECT 1) ORDER BY (SELECT amount)",
        "SELECT e.day FROM events e JOIN imports i ON i.day = e.day GROUP BY 1 HAVING i.day "
        "COLLATE RTRIM = '2026-10-01 '",
        "SELECT count(*) FROM events WHERE " KNOWN
        " GROUP BY (SELECT count(*) FROM imports a JOIN imports b USING (day) WHERE a.day COLLATE "
        "RTRIM = events.day)",
        "SELECT count(*) FROM events WHERE " KNOWN
        " GROUP BY day HAVING (SELECT count(*) FROM imports a JOIN imports b USING (day) WHERE "
        "a.day COLLATE RTRIM = 'new ') OR 1",
        "SELECT day FROM events WHERE " KNOWN
        " ORDER BY (SELECT count(*) FROM imports a JOIN imports b USING (day) WHERE a.day COLLATE "
        "RTRIM = events.day)",
        "SELECT 1 UNION ALL SELECT id FROM users WHERE +id IN (SELECT user_id FROM events) EXCEPT "
        "SELECT '2000006' COLLATE NOCASE",
        "SELECT country FROM users WHERE +id IN (SELECT user_id FROM events) ORDER BY id",
        "SELECT amount FROM (SELECT user_id, amount FROM events UNION ALL SELECT user_id, 0 FROM "
        "imports) WHERE " ORPHAN,
        "SELECT k FROM (SELECT user_id AS k FROM events UNION SELECT day FROM imports ORDER BY 1) "
        "WHERE k NOT IN (SELECT id FROM users)",
        "SELECT * FROM (SELECT day FROM imports EXCEPT SELECT day FROM events) WHERE day > ''",
        "SELECT * FROM (SELECT day FROM imports INTERSECT SELECT day FROM events) UNION ALL SELECT "
        "country FROM users UNION SELECT 1",
        "SELECT DISTINCT count(DISTINCT day) FROM events WHERE " KNOWN " GROUP BY amount % 3",
        "SELECT (SELECT day FROM events WHERE " ORPHAN "), (SELECT rowid FROM events WHERE " ORPHAN
        ")",
        "SELECT amount, EXISTS (SELECT 1 FROM (SELECT * FROM users) WHERE id = user_id) FROM "
        "events",
        "SELECT amount, EXISTS (SELECT 1 FROM users WHERE id = user_id AND country IN (SELECT 'C' "
        "|| amount FROM events)) FROM events",
    };
    make_shop(100);
    EACH (sql, statements)
        assert_true(check(context = *sql, NULL).has_rows);
}

TEST(joins) {
    static const shop_query cases[] = {
        {"SELECT e.* FROM events e LEFT JOIN users u ON u.id = user_id WHERE u.id IS 2000006", 0},
        {"SELECT e.* FROM events e LEFT JOIN users u ON u.id = user_id WHERE u.id IS user_id", 0},
        {"SELECT e.* FROM events e LEFT JOIN users u ON u.id = user_id WHERE u.id + 0 IS NULL", 0},
        {"SELECT e.* FROM events e LEFT JOIN imports i USING (user_id, day) WHERE user_id IS NULL"
         " OR 1",
         0},
        {"SELECT count(*) FROM events e LEFT JOIN imports i USING (user_id, day) WHERE"
         " user_id IS NULL",
         0},
        {"SELECT count(*) FROM events LEFT JOIN (SELECT id FROM users) ON id = user_id WHERE"
         " id IS NULL",
         0},
        {"SELECT count(*) FROM events e LEFT JOIN users u ON u.id = user_id AND amount > 5 WHERE"
         " u.id IS NULL",
         0},
        {"SELECT count(*) FROM users u JOIN events e ON u.id = e.user_id JOIN imports i ON"
         " i.user_id = u.id",
         TOTALS},
        {"SELECT count(*) FROM events e JOIN users u ON u.id = e.user_id JOIN imports i ON"
         " i.day = e.day",
         TOTALS},
        {"SELECT count(*) FROM events e JOIN events f ON f.day = e.day JOIN imports i ON"
         " i.day = e.day",
         TOTALS},
        {"SELECT count(*) FROM (SELECT * FROM events) e JOIN (SELECT id FROM users) ON"
         " id = user_id",
         TOTALS},
    };
    make_shop(100);
    EACH (c, cases)
        check_level(c->sql, c->level);
}

TEST(groups) {
    static const shop_query cases[] = {
        {"SELECT day AS d, max(amount), count(*) FROM events WHERE " KNOWN " GROUP BY d", TOTALS},
        {"SELECT max(amount), count(*), day AS d FROM events WHERE " KNOWN " GROUP BY d", TOTALS},
        {"SELECT day, max(amount) AS m, count(*) FROM events WHERE " KNOWN " GROUP BY \"day\", 'd'",
         TOTALS},
        {"SELECT day, *, max(amount) FROM events WHERE " KNOWN " GROUP BY 3", TOTALS},
        {"SELECT day, *, count(*) FROM events WHERE " KNOWN " GROUP BY day", TOTALS},
        {"SELECT amount % 2 AS odd, day, min(amount) FROM events WHERE " KNOWN " GROUP BY odd",
         TOTALS},
        {"SELECT amount % 2 AS odd, count(*) FROM events WHERE " KNOWN " GROUP BY odd", TOTALS},
        {"SELECT min(amount + 1), max(day) FROM events WHERE " KNOWN, TOTALS},
        {"SELECT min(n), max(n) FROM folded WHERE " KNOWN, TOTALS},
        {"SELECT count(*), count(DISTINCT day), sum(DISTINCT amount) FROM events WHERE " KNOWN,
         TOTALS},
    };
    make_shop(100);
    set_scene("CREATE TABLE folded(user_id INTEGER, n INTEGER COLLATE NOCASE);"
              "INSERT INTO folded SELECT user_id, char(65 + amount %% 26 + amount %% 3 / 2 * 32)"
              " FROM events");
    EACH (c, cases)
        check_level(c->sql, c->level);
}

TEST(statements_that_write) {
    static const shop_query cases[] = {
        {"CREATE TEMPORARY TABLE orphans AS " EVENTS ORPHAN, ROWS},
        {"CREATE TABLE IF NOT EXISTS main.orphans AS " EVENTS ORPHAN, ROWS},
        {"CREATE TABLE main.orphans AS SELECT * FROM recent WHERE day IN (SELECT day FROM recent)",
         ROWS},
        {"CREATE TABLE temp.orphans AS SELECT * FROM recent WHERE day IN (SELECT day FROM recent)",
         ROW_BY_ROW},
        {"CREATE VIEW orphans AS " EVENTS ORPHAN, 0},
        {"UPDATE events SET amount = " KNOWN, 0},
        {"UPDATE events SET (day, amount) = ('x', " KNOWN ")", 0},
        {"UPDATE events SET (day, amount) = (SELECT country, id " ITS_USER ") WHERE " KNOWN, ROWS},
        {"UPDATE events SET (amount) = (" KNOWN ") WHERE amount > 5", 0},
        {"UPDATE events SET amount = 0 FROM users WHERE id = user_id AND day IN (SELECT day FROM"
         " imports)",
         ROWS},
        {"DELETE FROM events WHERE " KNOWN " AND abs(amount) IN (SELECT amount FROM events) AND"
         " (SELECT count(*) FROM events) > 50",
         ANY_LEVEL},
        {"WITH gone AS (SELECT user_id FROM imports WHERE " ORPHAN ") DELETE FROM events WHERE"
         " user_id IN gone",
         ANY_LEVEL},
        {"WITH gone AS (SELECT count(*) FROM imports WHERE " ORPHAN ") INSERT INTO users VALUES"
         " ((SELECT * FROM gone), 'x')",
         ROW_BY_ROW},
        {"DELETE FROM events WHERE abs(user_id) IN (SELECT id FROM users) AND amount < (SELECT "
         "count(*) FROM imports WHERE day = events.day)",
         ANY_LEVEL},
        {"DELETE FROM events WHERE " KNOWN
         " AND amount > (SELECT (SELECT count(*) / 2 FROM events) FROM users) AND EXISTS (SELECT 1 "
         "FROM users JOIN imports ON day IN (SELECT day FROM events)) AND EXISTS (SELECT 1 FROM "
         "users GROUP BY id HAVING id IN (SELECT user_id FROM events))",
         ANY_LEVEL},
        {"DELETE FROM shown WHERE " ORPHAN, ROW_BY_ROW},
        {"DELETE FROM notes WHERE " ORPHAN, 0},
    };
    make_shop(100);
    set_scene("CREATE TEMP TABLE recent AS SELECT * FROM imports;"
              "CREATE VIEW shown AS SELECT * FROM events;"
              "CREATE TRIGGER hide INSTEAD OF DELETE ON shown BEGIN"
              " INSERT INTO users(country) VALUES (old.amount); END;"
              "CREATE VIRTUAL TABLE notes USING gpumap(user_id INTEGER, day TEXT);"
              "INSERT INTO notes SELECT * FROM imports");
    EACH (c, cases) {
        verdict v = check(c->sql, "SELECT * FROM notes; " ALL_TABLES);
        if (!v.is_valid || (c->level != ANY_LEVEL && v.levels != c->level))
            fail_msg("%s\n  is not valid, or has the levels %d", c->sql, v.levels);
    }
}

SUITE(CASE(expressions), CASE(newer_syntax), CASE(conditions),
      CASE(a_pattern_that_is_too_long_is_an_error), CASE(memberships),
      CASE(subqueries_and_compounds), CASE(joins), CASE(groups), CASE(statements_that_write))
