/* A part of a query that only SQLite can work out, or that is spelt in a rare way, does not send
 * the rest back to it. */
#include <stdio.h>

#include "statements/comparison.h"

enum { MARK = 77 };

/* ---- The application's functions ---- */

static int64_t tickets; /* a digest of its calls so far */

static void twice(sqlite3_context *call, int argc, sqlite3_value **argv) {
    (void)argc;
    sqlite3_result_int64(call, 2 * sqlite3_value_int64(argv[0]));
}

static void ticket(sqlite3_context *call, int argc, sqlite3_value **argv) {
    (void)argc;
    tickets = (tickets * 31 + 1 + sqlite3_value_int(argv[0])) % 1000003;
    sqlite3_result_int64(call, tickets);
}

static void marked(sqlite3_context *call, int argc, sqlite3_value **argv) {
    (void)argc;
    sqlite3_result_value(call, argv[0]);
    sqlite3_result_subtype(call, MARK);
}

static void mark_of(sqlite3_context *call, int argc, sqlite3_value **argv) {
    (void)argc;
    sqlite3_result_int(call, (int)sqlite3_value_subtype(argv[0]));
}

static void fussy(sqlite3_context *call, int argc, sqlite3_value **argv) {
    (void)argc;
    if (sqlite3_value_int(argv[0]) == 3)
        sqlite3_result_error(call, "not three", -1);
    else
        sqlite3_result_value(call, argv[0]);
}

static void is_pointer(sqlite3_context *call, int argc, sqlite3_value **argv) {
    (void)argc;
    sqlite3_result_int(call, sqlite3_value_pointer(argv[0], "test") != NULL);
}

static void matches(sqlite3_context *call, int argc, sqlite3_value **argv) {
    (void)argc;
    const char *pattern = (const char *)sqlite3_value_text(argv[0]),
               *tested = (const char *)sqlite3_value_text(argv[1]);
    if (pattern && tested)
        sqlite3_result_int(call, strstr(tested, pattern) != NULL);
}

/* It shows the order of its values. */
static void fold_step(sqlite3_context *call, int argc, sqlite3_value **argv) {
    int64_t *total = sqlite3_aggregate_context(call, sizeof *total);
    for (int i = 0; i < argc; i++)
        *total = (*total * 31 + sqlite3_value_int(argv[i]) + sqlite3_value_type(argv[i])) % 1000003;
}

static void fold_final(sqlite3_context *call) {
    const int64_t *total = sqlite3_aggregate_context(call, 0);
    sqlite3_result_int64(call, total ? *total : -1);
}

static void add_functions(void) {
    enum { PURE = SQLITE_UTF8 | SQLITE_DETERMINISTIC, SETS_SUBTYPE = 0x1000000 };
    static const struct {
        const char *name;
        int count, flags;
        void (*function)(sqlite3_context *, int, sqlite3_value **);
    } scalars[] = {{"twice", 1, PURE, twice},
                   {"ticket", 1, SQLITE_UTF8, ticket},
                   {"marked", 1, PURE | SETS_SUBTYPE, marked},
                   {"mark_of", 1, PURE | SQLITE_SUBTYPE, mark_of},
                   {"fussy", 1, PURE, fussy},
                   {"is_pointer", 2, PURE, is_pointer},
                   {"regexp", 2, PURE, matches}};
    EACH (f, scalars)
        sqlite3_create_function(db, f->name, f->count, f->flags, NULL, f->function, NULL, NULL);
    sqlite3_create_function(db, "fold", -1, PURE, NULL, NULL, fold_step, fold_final);
}

/* ---- Comparing ---- */

#define SALES " FROM sales AS s JOIN users AS u ON u.id = s.user "

static void make_shop(void) {
    add_functions();
    run("CREATE TABLE users(id INTEGER PRIMARY KEY, name TEXT, city TEXT COLLATE NOCASE, band INT);"
        "INSERT INTO users SELECT i, 'u' || (i * 7 %% 40), substr('aAbBcd', i %% 7 + 1, 1), "
        "nullif(i %% 5, 4) FROM %s",
        series(40));
    run("CREATE TABLE sales(id INTEGER PRIMARY KEY, user INT, day DATE, qty INT, price REAL, note);"
        "INSERT INTO sales SELECT i, scramble(i) %% 37, date('2024-01-01', (i * 5 %% 23) || ' "
        "days'),"
        " i * 11 %% 9, i * 13 %% 17 / 2.0, CASE i %% 4 WHEN 0 THEN i WHEN 1 THEN 'n' || i %% 6 "
        "WHEN 2 "
        "THEN i / 4.0 END FROM %s",
        series(300));
    run("CREATE TABLE bands(band INT, city TEXT, label TEXT);"
        "INSERT INTO bands VALUES (1, 'a', 'one'), (2, 'b', 'two'), (1, 'c', 'uno'), (NULL, 'a', "
        "'none'); SELECT gpumap_config('rewrite', 'always')");
}

static bool runs_whole(const char *sql) {
    const verdict v = compare_with_sqlite((trial){.sql = sql, .more_runs = 2});
    context = sql;
    if (!v.is_valid || v.differs)
        fail_msg("%s: %s", v.differs ? "a difference" : "not valid", sql);
    return v.levels & WHOLE && !v.gave_way && v.has_rows;
}

static void expect_whole(const char *const *queries, size_t count) {
    int given_back = 0;
    for (size_t i = 0; i < count; i++)
        if (!runs_whole(queries[i]) && ++given_back)
            printf("# gpumap did not run: %s\n", queries[i]);
    assert_int_equal(given_back, 0);
}

#define EXPECT_WHOLE(queries) expect_whole(queries, COUNT(queries))

/* ---- Tests ---- */

TEST(aggregates_that_only_sqlite_has) {
    static const char *const queries[] = {
        "SELECT u.name, group_concat(s.id), count(*), sum(qty)" SALES "GROUP BY u.name",
        "SELECT group_concat(s.note, u.name), min(qty)" SALES,
        "SELECT group_concat(s.id), json_group_array(s.id), fold(qty)" SALES "WHERE qty > 99",
        "SELECT band, group_concat(DISTINCT city), group_concat(DISTINCT city COLLATE BINARY)" SALES
        "GROUP BY band",
        "SELECT city, group_concat(s.id) FILTER (WHERE qty > 6)" SALES "GROUP BY city",
        "SELECT u.id, u.name, group_concat(price), sum(qty) AS n" SALES
        "GROUP BY u.id ORDER BY n DESC LIMIT 5 OFFSET 2",
        "SELECT day, group_concat(name) AS g" SALES "GROUP BY day ORDER BY length(g), g LIMIT 4",
        "SELECT day, count(*)" SALES "GROUP BY day HAVING group_concat(qty) LIKE '%1,%'",
        "SELECT day, group_concat(qty)" SALES "GROUP BY day HAVING count(*) > 12",
        "SELECT DISTINCT group_concat(DISTINCT band)" SALES "GROUP BY u.id ORDER BY 1",
        "SELECT band, json_group_array(json_object('id', s.id, 'n', json_array(note, json('[1]'))))"
        ", json_group_object(name, '[7]' -> (qty % 2))" SALES "GROUP BY band",
        "SELECT json_array(band, json_array(qty % 2)), fold(s.id, note), fold(marked(qty))" SALES
        "GROUP BY band, qty % 2",
        "SELECT name, (SELECT group_concat(id) FROM sales WHERE user = u.id) FROM users AS u "
        "ORDER BY band",
        "SELECT name, (SELECT fold(id) FROM sales WHERE user = u.id), (SELECT "
        "json_group_array(qty) "
        "FROM sales AS t WHERE user = u.id AND qty > band) FROM users AS u ORDER BY band",
        "SELECT band, group_concat(id) FROM (SELECT band, s.id" SALES
        "ORDER BY price DESC, s.id LIMIT 200) GROUP BY band",
        "SELECT name, group_concat(s.id) FROM users AS u LEFT JOIN sales AS s ON s.user = u.id "
        "GROUP BY name",
    };
    make_shop();
    EXPECT_WHOLE(queries);
    run("CREATE INDEX by_user ON sales(user, price DESC)");
    EXPECT_WHOLE(queries);
    runs_whole("SELECT band, json_array(json_group_array(qty))" SALES "GROUP BY band");
    runs_whole("SELECT band, json_group_array(iif(qty, json('[]'), 1))" SALES "GROUP BY band");
    runs_whole("SELECT band, group_concat(fussy(qty))" SALES "GROUP BY band");
    gives("0", "SELECT count(*) FROM gpumap_grouped(1)");
}

TEST(aggregates_with_an_order_of_their_own) {
    static const char *const queries[] = {
        "SELECT band, group_concat(s.id ORDER BY qty DESC, city), group_concat(s.id ORDER BY qty, "
        "city)" SALES "GROUP BY band",
        "SELECT band, string_agg(name, '/' ORDER BY note NULLS LAST) FILTER (WHERE qty)" SALES
        "GROUP BY band",
        "SELECT qty, group_concat(DISTINCT city ORDER BY city DESC)" SALES "GROUP BY qty",
        "SELECT band, json_group_array(json_array(day) ORDER BY city COLLATE BINARY, 2)" SALES
        "GROUP BY band",
    };
    make_shop();
    if (sqlite3_libversion_number() < 3044000) {
        fails_with(SQLITE_ERROR, "%s", rewritten(*queries));
        return;
    }
    EXPECT_WHOLE(queries);
    runs_whole(
        "SELECT band, group_concat(u.id ORDER BY s.id), group_concat(-name ORDER BY -user)" SALES
        "GROUP BY band");
}

TEST(a_limit_for_each_outer_row) {
    static const char *const queries[] = {
        "SELECT name, (SELECT id FROM sales WHERE user = u.id ORDER BY price DESC LIMIT 1 OFFSET "
        "2) FROM users AS u ORDER BY band",
        "SELECT name, 2 IN (SELECT DISTINCT qty % 3 FROM sales WHERE user = u.id ORDER BY 1 LIMIT "
        "1 OFFSET 1) FROM users AS u ORDER BY band",
        "SELECT name, s.id" SALES "WHERE s.id IN (SELECT id FROM sales AS t WHERE t.user = u.id "
        "ORDER BY t.qty LIMIT 3) ORDER BY name",
        "SELECT name, band NOT IN (SELECT qty FROM sales WHERE user < u.id GROUP BY qty ORDER BY "
        "count(*), qty LIMIT 1, 2) FROM users AS u ORDER BY name",
    };
    make_shop();
    EXPECT_WHOLE(queries);
    runs_whole("SELECT (SELECT DISTINCT qty FROM sales WHERE user = u.id LIMIT 1 OFFSET 99) FROM "
               "users AS u ORDER BY name");
    runs_whole("SELECT name, (SELECT DISTINCT qty FROM sales LIMIT 1 OFFSET 99)" SALES
               "ORDER BY name");
}

TEST(the_applications_functions) {
    static const char *const queries[] = {
        "SELECT twice(band), sum(twice(qty))" SALES "WHERE twice(s.id) > 50 GROUP BY 1",
        "SELECT name, count(*)" SALES "WHERE name REGEXP '1' AND note NOT REGEXP 'n' GROUP BY 1",
        "SELECT s.id, name REGEXP qty AS note" SALES "ORDER BY note DESC, s.id LIMIT 9",
        "SELECT count(*) FROM sales AS s JOIN users AS u ON twice(u.id) = s.user",
        "SELECT mark_of(marked(qty)), mark_of(marked(qty) + 1), mark_of(qty), sum(band)" SALES
        "GROUP BY qty",
        "SELECT band, count(*)" SALES
        "WHERE likely(qty > 2) AND unlikely(band IN (1, 2)) GROUP BY 1",
        "SELECT max(name), sum(CASE WHEN qty <> 3 THEN fussy(qty) END), sum(CASE qty WHEN 3 THEN 0 "
        "ELSE abs(fussy(qty)) END), sum(iif(qty = 3, twice(qty), fussy(qty))), "
        "sum(coalesce(nullif(qty = 3, 0), fussy(qty)))" SALES,
        "SELECT name, sum(qty)" SALES "WHERE qty = 3 OR (band > 0 AND fussy(qty) > 4) GROUP BY 1",
        "SELECT name, sum(qty)" SALES "WHERE qty <> 3 AND fussy(qty) > 1 GROUP BY 1",
        "SELECT count(*) FROM sales AS s JOIN users AS u ON likelihood(u.id = s.user, 0.5)",
    };
    make_shop();
    EXPECT_WHOLE(queries);
    runs_whole("SELECT sum(mark_of(coalesce(marked(qty), 1)))" SALES);
    runs_whole("SELECT sum(fussy(qty)), max(name)" SALES);
    runs_whole("SELECT max(name), sum(fussy(qty)) FILTER (WHERE qty <> 3)" SALES);
    assert_false(runs_whole("SELECT sum(ticket(1) * 0)" SALES));
}

static const char *calls_and_rows(const char *sql) {
    sqlite3_str *shown = sqlite3_str_new(NULL);
    sqlite3_stmt *select = prepare("%s", sql);
    for (tickets = 0; sqlite3_step(select) == SQLITE_ROW;) {
        sqlite3_str_appendf(shown, " %lld:", tickets);
        for (int i = 0; i < sqlite3_column_count(select); i++)
            show_value(shown, select, i);
    }
    sqlite3_str_appendf(shown, " %lld %s", tickets, sqlite3_errmsg(db));
    sqlite3_finalize(select);
    return keep(shown);
}

TEST(a_function_that_is_not_deterministic_is_called_as_sqlite_would) {
    static const struct {
        const char *sql;
        bool is_late;
    } cases[] = {
        {"SELECT name, ticket(sum(qty)), ticket(1)" SALES "GROUP BY name", true},
        {"SELECT twice(ticket(ticket(qty))), max(name)" SALES
         "GROUP BY qty HAVING count(*) LIMIT 2, 2",
         true},
        {"SELECT fussy(ticket(qty) * 0 + qty), max(name)" SALES "GROUP BY qty", false},
        {"SELECT ticket(fussy(qty)), max(name)" SALES "GROUP BY qty", true},
        {"SELECT ticket(group_concat(band))" SALES, true},
        {"SELECT ticket(sum(qty))" SALES "GROUP BY name ORDER BY sum(qty) LIMIT 3", false},
        {"SELECT ticket(qty) AS t, max(name)" SALES "GROUP BY t", false},
        {"SELECT ticket(qty) AS t, max(name)" SALES "GROUP BY qty HAVING t % 2", false},
        {"SELECT DISTINCT ticket(qty) IS NULL, max(name)" SALES "GROUP BY qty", false},
        {"SELECT sum(ticket(band))" SALES "GROUP BY name", false},
    };
    make_shop();
    EACH (each, cases) {
        expect_text(calls_and_rows(rewritten(each->sql)), calls_and_rows(each->sql), each->sql);
        gives(
            each->is_late ? "1" : "0",
            "SELECT count(*) FROM gpumap_explain(%Q) WHERE detail LIKE '%%, as it gives each row'",
            each->sql);
    }
    assert_true(
        runs_whole("SELECT name, format('%.0s', random(), sum(qty))" SALES "GROUP BY name"));
}

TEST(a_pointer_reaches_the_applications_function) {
    make_shop();
    sqlite3_stmt *select =
        prepare("%s", rewritten("SELECT min(is_pointer(?, qty))" SALES "WHERE qty > 0"));
    sqlite3_bind_pointer(select, 1, &tickets, "test", NULL);
    assert_int_equal(sqlite3_step(select), SQLITE_ROW);
    assert_int_equal(sqlite3_column_int(select, 0), 1);
    sqlite3_finalize(select);
    assert_true(
        levels_of(rewritten("SELECT sum(twice(qty))" SALES "WHERE qty > ? AND band IN (?, ?)")) &
        WHOLE);
}

static int ignore_name(void *name, int action, const char *first, const char *second,
                       const char *schema, const char *view) {
    (void)schema, (void)view;
    const char *asked = action == SQLITE_FUNCTION ? second : action == SQLITE_READ ? first : NULL;
    return asked && !strcmp(asked, name) ? SQLITE_IGNORE : SQLITE_OK;
}

TEST(what_the_authorizer_ignores_is_null) {
    static const char *const names[] = {"twice",  "fold",           "group_concat",
                                        "regexp", "gpumap_grouped", "abs"};
    make_shop();
    EACH (name, names) {
        sqlite3_set_authorizer(db, ignore_name, (void *)*name);
        runs_whole("SELECT twice(count(*))" SALES "ORDER BY 1");
        runs_whole("SELECT abs(count(*)) FROM sales WHERE qty > 2");
        runs_whole("SELECT fold(qty)" SALES "ORDER BY 1");
        runs_whole("SELECT group_concat(qty)" SALES "ORDER BY 1");
        runs_whole("SELECT count(*)" SALES "WHERE name NOT REGEXP '1'");
    }
}

#define CALENDAR(start)                                                                            \
    "WITH RECURSIVE days(d) AS (SELECT " start                                                     \
    " UNION ALL SELECT date(d, '+1 day') FROM days LIMIT 30) "

TEST(inputs_that_only_sqlite_can_make) {
    static const char *const queries[] = {
        CALENDAR("'2023-12-29'") "SELECT d, count(s.id) FROM days LEFT JOIN sales AS s ON "
                                 "date(s.day) = d GROUP BY d",
        CALENDAR(
            "date('2024-01-03')") "SELECT d, group_concat(qty) FROM days JOIN sales ON day = d "
                                  "WHERE day > date('2024-01-09') GROUP BY d",
        "WITH RECURSIVE chain AS (SELECT id, 0 AS depth FROM users WHERE id = 1 UNION ALL SELECT "
        "u.id, depth + 1 FROM users AS u JOIN chain ON u.id / 2 = chain.id) SELECT depth, sum(qty) "
        "FROM chain JOIN sales ON user = chain.id GROUP BY depth",
        "WITH w(band, weight) AS (VALUES (1, 10), ('2', 20), (3, 0.5)) SELECT weight, "
        "sum(qty)" SALES "JOIN w ON w.band = u.band GROUP BY 1",
        "SELECT column2, sum(price) FROM (VALUES (1, 'a'), (2, 'b')) JOIN sales ON qty = column1 "
        "GROUP BY 1",
        "SELECT j.key, group_concat(s.id) FROM json_each('[3, \"4\", 3]') AS j JOIN sales AS s ON "
        "qty = j.value GROUP BY 1",
        "SELECT name, count(*)" SALES
        "WHERE qty IN (SELECT json_each.value FROM json_each('[1, 2]')) GROUP BY 1",
    };
    make_shop();
    EXPECT_WHOLE(queries);
    runs_whole("SELECT json_array(j.value), count(*) FROM json_each('[[1], 2]') AS j, users "
               "GROUP BY j.key");
    runs_whole("SELECT j.value, count(*) FROM users, json_each(json_array(band)) AS j GROUP BY 1");
    runs_whole(
        "WITH RECURSIVE n(i) AS (SELECT id FROM users WHERE id = 1 UNION ALL SELECT (i + 1) "
        "|| '' FROM n LIMIT 5) SELECT typeof(i), count(*) FROM users CROSS JOIN n GROUP BY 1");
    assert_false(runs_whole("WITH RECURSIVE n(i) AS (SELECT 'x' UNION ALL SELECT i || 'x' FROM n) "
                            "SELECT count(*) FROM (SELECT i FROM n LIMIT 3), users"));
}

TEST(a_column_beside_a_min_or_a_max) {
    static const char *const queries[] = {
        "SELECT name, s.id, note, max(price)" SALES "GROUP BY name",
        "SELECT band, name, min(day), count(*), group_concat(qty)" SALES "GROUP BY band",
        "SELECT qty % 3, name || s.id, max(city)" SALES "GROUP BY qty % 3 ORDER BY s.id LIMIT 2",
        "SELECT u.id, name, day, max(s.id)" SALES "GROUP BY u.id HAVING qty > 2 ORDER BY day",
        "SELECT name, max(s.id * 5 % 301)" SALES,
    };
    make_shop();
    EXPECT_WHOLE(queries);
    run("CREATE INDEX by_user ON sales(user, day DESC)");
    EXPECT_WHOLE(queries);
    runs_whole("SELECT name, s.id, max(band)" SALES "GROUP BY name");
    runs_whole("SELECT name, s.id, max(qty), min(price)" SALES "GROUP BY name");
    runs_whole("SELECT s.id, max(qty)" SALES "WHERE qty > 99");
}

TEST(rarer_spellings) {
    static const char *const queries[] = {
        "SELECT DISTINCT u.*, qty % 2, qty > 4, day > '2024-01-09', price > 3, typeof(note)" SALES
        "ORDER BY u.id",
        "SELECT DISTINCT s.*, u.*, s.*" SALES "ORDER BY note, s.id",
        "SELECT count(*), sum(qty)" SALES
        "GROUP BY city, band, qty % 2, qty > 4, qty > 6, price > 3, "
        "price > 6, day > '2024-01-09', typeof(note)",
        "SELECT city, count(DISTINCT qty), count(DISTINCT day), sum(DISTINCT band), count(DISTINCT "
        "name), count(DISTINCT price), avg(DISTINCT qty), count(DISTINCT user), count(DISTINCT qty "
        "% 2)" SALES "GROUP BY city",
        "SELECT count(DISTINCT qty), count(DISTINCT day), count(DISTINCT band), count(DISTINCT "
        "name)" SALES "WHERE qty > 99",
        "SELECT * FROM users NATURAL JOIN bands ORDER BY id, label",
        "SELECT label, count(*) FROM bands NATURAL LEFT JOIN users GROUP BY 1",
        "SELECT *, b.* FROM users LEFT JOIN bands AS b USING (band) ORDER BY id, label",
        "SELECT count(*)" SALES "WHERE (qty, name) > (4, 'u2') AND (band, city) <> (1, 'A')",
        "SELECT (band, qty, note) <= (2, 3, 40) AS t, count(*)" SALES "GROUP BY t",
        "SELECT count(*)" SALES "WHERE (band, qty) NOT BETWEEN (1, 4) AND ('2', 5)",
        "SELECT name, max(label) FROM users AS u JOIN bands AS b ON (u.band, u.city) = (b.band, "
        "b.city) GROUP BY 1",
        "SELECT u.name, qty + 1" SALES
        "UNION SELECT label, band FROM bands ORDER BY qty + 1, u.name",
        "SELECT city || '', s.id" SALES
        "UNION ALL SELECT city, -rowid FROM bands ORDER BY 1 COLLATE NOCASE DESC, 2",
    };
    make_shop();
    EXPECT_WHOLE(queries);
}

#define BOTH "(SELECT name AS k, band AS n FROM users UNION ALL SELECT 'sale', NULL FROM sales) "

TEST(arms_that_differ_in_affinity) {
    static const char *const queries[] = {
        "SELECT k, count(*), sum(n) FROM " BOTH "GROUP BY k ORDER BY 2, 1",
        "SELECT k, count(*) FROM " BOTH "WHERE k <> 'u7' AND (n > 1 OR n IS NULL) GROUP BY k",
        "SELECT label, max(k) FROM " BOTH "JOIN bands ON band = n GROUP BY label",
    };
    make_shop();
    EACH (sql, queries)
        assert_true(runs_whole(*sql) || sqlite3_libversion_number() < 3040001);
    runs_whole("SELECT k, count(*) FROM (SELECT band AS k FROM users UNION ALL SELECT qty + 0 FROM "
               "sales) WHERE k = '1' GROUP BY k");
    runs_whole(
        "SELECT typeof(k), count(*) FROM bands CROSS JOIN (SELECT name AS k FROM users UNION "
        "ALL SELECT qty + 0 FROM sales) GROUP BY 1");
}

SUITE(CASE(aggregates_that_only_sqlite_has), CASE(aggregates_with_an_order_of_their_own),
      CASE(a_limit_for_each_outer_row), CASE(the_applications_functions),
      CASE(a_function_that_is_not_deterministic_is_called_as_sqlite_would),
      CASE(a_pointer_reaches_the_applications_function), CASE(what_the_authorizer_ignores_is_null),
      CASE(inputs_that_only_sqlite_can_make), CASE(a_column_beside_a_min_or_a_max),
      CASE(rarer_spellings), CASE(arms_that_differ_in_affinity))
