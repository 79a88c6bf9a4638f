/* Window functions give what plain SQLite gives, in its order, among rows that mostly tie. */
#include <stdio.h>

#include "statements/generator.h"
#include "statements/shop.h"

/* Reals are quarters, so that every version of SQLite sums them exactly. */
static void make_sales(int count) {
    clear_scene();
    set_scene("DROP TABLE IF EXISTS sales; DROP TABLE IF EXISTS shops;"
              "CREATE TABLE sales(id INTEGER PRIMARY KEY, shop INTEGER, day TEXT, price REAL,"
              " paid NUMERIC, name TEXT COLLATE NOCASE, anything);"
              "CREATE TABLE shops(shop INTEGER PRIMARY KEY, town TEXT);"
              "INSERT INTO shops SELECT i - 1, char(102 - i %% 3) FROM %s;"
              "INSERT INTO sales SELECT i * 37 %% 1009, nullif(i * i %% 5, 1),"
              " date('2026-01-01', (i * 5 %% 7) || ' days'), nullif(i * 3 %% 11, 4) / 4.0,"
              " nullif(i %% 9, 2) / iif(i %% 6, 1, 4.0), substr('abABba', i %% 7, 1),"
              " CASE i * i %% 7 WHEN 0 THEN 1 WHEN 1 THEN 1.0 WHEN 2 THEN '' || (i %% 3)"
              " ELSE nullif(i %% 3, 0) END FROM %s",
              series(4), series(count));
    rewrite_always();
}

static verdict check_as_given(const char *sql) {
    const verdict v = compare_with_sqlite((trial){sql});
    assert_false(v.differs);
    return v;
}

static void check_whole(const char *sql, bool gives_way) {
    const verdict v = check_as_given(sql);
    if (v.levels != WHOLE || v.gave_way != gives_way || !(v.has_rows || v.has_error))
        fail_msg("%s\n  has the levels %d, and %s", sql, v.levels,
                 v.gave_way ? "gave way" : "did not give way, or has no rows");
}

#define BY_SHOP " OVER (PARTITION BY shop ORDER BY day"

TEST(each_function_and_frame_runs_whole) {
    static const char *const calls[] = {"row_number()",
                                        "rank()",
                                        "dense_rank()",
                                        "percent_rank()",
                                        "cume_dist()",
                                        "ntile(4)",
                                        "lag(name)",
                                        "lead(price, 2)",
                                        "lag(name, 3, day)",
                                        "first_value(price)",
                                        "last_value(anything)",
                                        "nth_value(day, 2)",
                                        "count(*)",
                                        "count(price)",
                                        "sum(price)",
                                        "sum(paid)",
                                        "sum(anything)",
                                        "total(id)",
                                        "avg(paid)",
                                        "min(day)",
                                        "max(price)",
                                        "sum(id) FILTER (WHERE price > 1)"};
    static const char *const frames[] = {"",
                                         "ROWS UNBOUNDED PRECEDING",
                                         "ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING",
                                         "ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING",
                                         "GROUPS BETWEEN 1 FOLLOWING AND 2 FOLLOWING",
                                         "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING"};
    make_sales(90);
    EACH (call, calls)
        EACH (frame, frames)
            check_whole(text("SELECT id, %s" BY_SHOP " %s) FROM sales", *call, *frame), false);
}

TEST(reports_run_whole) {
    static const char *const reports[] = {
        "SELECT * FROM (SELECT *, row_number()" BY_SHOP " DESC) AS n FROM sales) WHERE n = 1",
        "SELECT town, day, lag(price) OVER w FROM sales JOIN shops USING (shop)"
        " WINDOW v AS (PARTITION BY town), w AS (v ORDER BY day DESC NULLS FIRST)",
        "SELECT day, sum(sum(price)) OVER (ORDER BY day), 1.0 * count(*) / sum(count(*)) OVER ()"
        " FROM sales GROUP BY day HAVING count(*) > 2",
        "SELECT shop, day, row_number() OVER (PARTITION BY count(*) ORDER BY shop > 0 DESC)"
        " FROM sales GROUP BY shop, day",
        "SELECT id, row_number() OVER (ORDER BY shop), rank() OVER (ORDER BY price DESC),"
        " lag(id) OVER (ORDER BY shop), row_number() OVER (ORDER BY shop) FROM sales",
        "SELECT DISTINCT shop, count(*) OVER (PARTITION BY shop, day) FROM sales",
        "SELECT id FROM sales ORDER BY row_number()" BY_SHOP "), shop DESC LIMIT 7 OFFSET 2",
        "SELECT id, count(*) OVER () FROM sales WHERE price > 1 ORDER BY day LIMIT 5",
        "SELECT town, (SELECT lead(id, 2) OVER (ORDER BY price) FROM sales WHERE shop = s.shop)"
        " FROM shops AS s ORDER BY 1",
        "SELECT rank() OVER (ORDER BY (SELECT town FROM shops WHERE shop = sales.shop)) FROM sales",
        "SELECT count(*) FROM (SELECT rank() OVER (ORDER BY day) FROM sales WHERE price < 0)",
        "SELECT max(n) FROM latest",
        "SELECT id, row_number() OVER (ORDER BY day) AS n FROM sales ORDER BY n DESC",
        "SELECT id, rank() OVER (ORDER BY day DESC), row_number() OVER (ORDER BY shop) FROM sales "
        "ORDER BY 2",
        "SELECT rank() OVER (ORDER BY price), lag(id) OVER (ORDER BY shop) FROM sales ORDER BY "
        "rank() OVER (ORDER BY price)",
    };
    make_sales(90);
    set_scene("CREATE VIEW latest AS SELECT id, dense_rank()" BY_SHOP ") AS n FROM sales");
    EACH (report, reports)
        check_whole(*report, false);
}

TEST(sqlite_has_the_last_word) {
    static const char *const doubts[] = {
        "SELECT sum(id << 53)" BY_SHOP ") FROM sales",
        "SELECT max(name)" BY_SHOP ") FROM sales",
        "SELECT min(anything)" BY_SHOP ") FROM sales",
        "SELECT ntile(0)" BY_SHOP ") FROM sales",
        "SELECT lag(id, -1)" BY_SHOP ") FROM sales",
        "SELECT lead(id, 1.5)" BY_SHOP ") FROM sales",
        "SELECT count(*)" BY_SHOP " ROWS 'x' PRECEDING) FROM sales",
        "SELECT count(*)" BY_SHOP " ROWS BETWEEN 1 PRECEDING AND 2 PRECEDING) FROM sales",
        "SELECT rank() OVER (ORDER BY id - shop), rank() OVER (ORDER BY shop - id) FROM sales",
        "SELECT * FROM (SELECT anything, count(*) OVER (PARTITION BY anything) FROM sales)"
        " WHERE typeof(anything) = 'real'",
        "SELECT id, row_number() OVER (ORDER BY shop), rank() OVER (ORDER BY day) FROM sales ORDER "
        "BY 2",
        "SELECT count(*) FROM sales WHERE EXISTS (SELECT ntile(0) OVER () FROM shops)",
    };
    static const char *const unknowns[] = {
        "SELECT sum(id)" BY_SHOP " ROWS 2 PRECEDING EXCLUDE TIES) FROM sales",
        "SELECT sum(id) OVER (ORDER BY price RANGE 1 PRECEDING) FROM sales",
        "SELECT max(id) FILTER (WHERE price > 1)" BY_SHOP " ROWS 2 PRECEDING) FROM sales",
        "SELECT group_concat(id)" BY_SHOP ") FROM sales",
        "SELECT lag(id, shop)" BY_SHOP ") FROM sales",
        "SELECT lag(day) OVER (ORDER BY id) = name, rank() OVER (ORDER BY day) FROM sales",
        "SELECT max(upper(name)) = name, rank() OVER (ORDER BY name) FROM sales WHERE name = 'a' "
        "GROUP BY id",
        "SELECT json_array(json_group_array(id)), json_array(lag(json_array(day)) OVER (ORDER BY "
        "day))"
        " FROM sales GROUP BY day",
        "SELECT rank() OVER w FROM sales WINDOW w AS (ORDER BY day), \"w\" AS (ORDER BY price)",
    };
    make_sales(90);
    EACH (sql, doubts)
        check_whole(*sql, true);
    EACH (sql, unknowns)
        assert_true(check_as_given(*sql).has_rows);
}

/* ---- At random ---- */

/* There are few, so that one SELECT often has the same window twice. */
static const char *any_window(const char *key, const char *other) {
    const char *partition = one_in(2) ? "" : text("PARTITION BY %s", one_in(3) ? other : key);
    const char *order =
        one_in(4) ? "" : vary(" ORDER BY %s{||| DESC| DESC| NULLS LAST}", one_in(3) ? key : other);
    return text("%s%s", partition, order);
}

static const char *any_call(const char *values, const char *const windows[3]) {
    const char *call =
        around("{row_number()|row_number()|rank()|dense_rank()|cume_dist()|percent_rank()|ntile(3)|"
               "{lag|lead}(@{||, 0|, 2, 'none'})|{first|last}_value(@)|nth_value(@, 2)|"
               "{sum|sum|total|avg|count|min|max}(@)|count(*)|sum(@) FILTER (WHERE shop)}",
               vary(values));
    const char *frame =
        vary("{||||| {ROWS|GROUPS} {UNBOUNDED|0|2} PRECEDING| {ROWS|RANGE|GROUPS} BETWEEN "
             "{UNBOUNDED PRECEDING|CURRENT ROW} AND {CURRENT ROW|UNBOUNDED FOLLOWING}|"
             " {ROWS|GROUPS} BETWEEN {{3|UNBOUNDED} PRECEDING AND {0|1|3} {PRECEDING|FOLLOWING}|"
             "{0|1} FOLLOWING AND {1|4|UNBOUNDED} FOLLOWING}}");
    return text("%s OVER (%s%s)", call, windows[below(3)], frame);
}

/* Its results are shop, v, w, x and y. With `is_ordered`, it has an ORDER BY. */
static const char *any_windowed_select(bool is_ordered) {
    const bool is_grouped = one_in(4);
    const char *terms = is_grouped
                            ? "{shop|day|count(*)|max(price)|shop, day}"
                            : "{shop|shop|day|price|paid|name|anything|id|id %% 2|day, shop}";
    const char *values =
        is_grouped ? "{shop|sum(price)|count(*)|min(id)}" : "{id|id|price|paid|name|anything}";
    const char *key = vary(terms), *other = vary(terms);
    const char *windows[] = {any_window(key, other), any_window(key, other),
                             any_window(other, key)};
    const char *calls[4] = {any_call(values, windows)};
    for (int i = 1; i < 4; i++)
        calls[i] = one_in(4)            ? calls[below(i)]
                   : i < 3 && one_in(3) ? "NULL"
                                        : any_call(values, windows);
    const char *order = one_in(3) ? PICK(calls) : vary("{1|2|3|w|w|x|y|-w|w IS NULL}");
    return vary("SELECT {|||||DISTINCT }shop, %s AS v, %s AS w, %s AS x, %s AS y FROM sales"
                "{||| JOIN shops USING (shop)| LEFT JOIN shops USING (shop)}"
                "{|| WHERE {price > 0.5|shop IN (0, 4)|day > '2026-01-02'}}%s%s",
                vary(values), calls[0], calls[1], calls[2],
                is_grouped ? vary(" GROUP BY {shop, day|day, shop}") : "",
                is_ordered ? vary(" ORDER BY %s{| DESC}{||, 1|, x}{|| LIMIT 5}", order) : "");
}

static const char *any_use_of_one(void) {
    if (one_in(5))
        return around("{@ {UNION|UNION ALL} SELECT shop, 1, 2, 3, rank() OVER (ORDER BY town) FROM "
                      "shops{| ORDER BY {1|3|4}}|"
                      "SELECT shop, w FROM (@) UNION ALL SELECT shop, town FROM shops ORDER BY 1}",
                      any_windowed_select(false));
    return around("{@|@|@|SELECT * FROM (@){| WHERE {shop = 4|w < 3}}{| ORDER BY {w|v DESC}}|"
                  "SELECT shop, count(w), count(DISTINCT x) FROM (@) GROUP BY shop|"
                  "WITH s AS (@) SELECT town, w, row_number() OVER (ORDER BY town) FROM s JOIN "
                  "shops USING (shop)}",
                  any_windowed_select(one_in(2)));
}

TEST(random_windows) {
    enum { STATEMENTS = 25, LEAST_PERCENT_WHOLE = 45 };
    int whole = 0, all = 0;
    for (int round = 0; round < scaled(16); round++) {
        seed_round(round);
        forget_text();
        overrule_choices(0);
        make_sales(1 + (int)below(one_in(4) ? 300 : 40));
        for (uint64_t indexes = below(3); indexes; indexes--)
            set_scene(
                "%s",
                vary("CREATE INDEX i%d ON sales({shop|day|price|name}{|| DESC}{|, day|, paid})",
                     (int)indexes));
        overrule_choices(one_in(2) ? 4 : 0);
        for (int i = 0; i < STATEMENTS; i++, all++) {
            const verdict v = check_as_given(any_use_of_one());
            assert_true(v.is_valid);
            whole += v.levels == WHOLE && !v.gave_way;
        }
    }
    printf("# %d of %d ran whole\n", whole, all);
    assert_in_range(whole, all * LEAST_PERCENT_WHOLE / 100, all);
}

SUITE(CASE(each_function_and_frame_runs_whole), CASE(reports_run_whole),
      CASE(sqlite_has_the_last_word), CASE(random_windows))
