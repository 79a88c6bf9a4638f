/* A statement gives SQLite's answer on both sides of each limit on what gpumap takes. */
#include "statements/shop.h"

/* Has each number from 1 to `count` for the @ in a copy of `pattern`. */
static const char *repeated(const char *pattern, const char *separator, int count) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    for (int i = 1; i <= count; i++)
        sqlite3_str_appendf(out, "%s%s", i > 1 ? separator : "",
                            with_table(pattern, text("%d", i)));
    return keep(out);
}

/* The tables a and b have the columns c1 to c20. Each of b's first 20 rows differs from a's in
 * one column, so a key or a condition that is left out changes the answer. */
static void make_wide_pair(void) {
    clear_scene();
    set_scene("CREATE TABLE a(%s); CREATE TABLE b(%s);"
              "INSERT INTO a SELECT %s FROM %s; INSERT INTO b SELECT %s FROM %s",
              repeated("c@ INTEGER", ", ", 20), repeated("c@ INTEGER", ", ", 20),
              repeated("i + @", ", ", 20), series(30), repeated("iif(i = @, 0, i + @)", ", ", 20),
              series(30));
    rewrite_always();
}

static int check_rows(const char *sql) {
    verdict v = check(sql, NULL);
    if (!v.has_rows || v.has_error)
        fail_msg("%s\n  has no rows, or fails", sql);
    return v.levels;
}

TEST(columns_of_a_key) {
    make_wide_pair();
    for (int width = 8; width <= 9; width++) {
        const char *key = repeated("c@", ", ", width);
        const char *statements[] = {
            text("SELECT c1 FROM a WHERE (%s) IN (SELECT %s FROM b)", key, key),
            text("SELECT c1 FROM a WHERE EXISTS (SELECT 1 FROM b WHERE %s)",
                 repeated("a.c@ = b.c@", " AND ", width)),
            text("SELECT %s FROM a EXCEPT SELECT %s FROM b", key, key),
        };
        EACH (sql, statements)
            check_level(*sql, width == 8 ? ROWS : 0);
        check_rows(text("SELECT count(*) FROM a JOIN b USING (%s)", key));
    }
}

TEST(memberships_of_one_table) {
    const char *key = repeated("c@", ", ", 6);
    make_wide_pair();
    for (int count = 4; count <= 5; count++) {
        const char *tests = repeated("c@ IN (SELECT c@ FROM b)", " AND ", count);
        const char *statements[] = {
            text("SELECT c1 FROM a WHERE %s", tests),
            text("SELECT count(*) FROM b WHERE c9 IN (SELECT c9 FROM a WHERE %s)", tests),
            text("SELECT count(*) FROM a %s WHERE %s",
                 repeated("LEFT JOIN b b@ ON b@.c@ = a.c@ + 3 * @", " ", count),
                 repeated("b@.c@ IS NULL", " AND ", count)),
            text("SELECT count(*) FROM a %s",
                 repeated("CROSS JOIN b b@ ON b@.c@ = a.c@", " ", count)),
            text("SELECT count(*) FROM a WHERE %s",
                 repeated(text("(%s) IN (SELECT %s FROM b WHERE c20 <> @ + 30)", key, key), " AND ",
                          count - 2)),
        };
        EACH (sql, statements)
            assert_int_not_equal(check_rows(*sql), 0);
        /* Whether a compound is rewritten depends on how this SQLite plans it. */
        check_rows(text("SELECT c1 FROM a %s",
                        repeated("EXCEPT SELECT c1 FROM b WHERE c1 = @ + 9", " ", count)));
    }
}

TEST(nested_memberships) {
    const char *inner = "1";
    make_wide_pair();
    for (int depth = 1; depth <= 6; depth++) {
        inner = text("c%d IN (SELECT c%d FROM b WHERE %s)", depth, depth, inner);
        assert_true(check_rows(text("SELECT count(*) FROM a WHERE %s", inner)) & TOTALS);
    }
}

TEST(conditions_and_the_columns_that_they_test) {
    make_wide_pair();
    for (int count = 13; count <= 17; count++) {
        const char *tests = repeated("c@ > 0", " AND ", count);
        check_level(
            text("SELECT count(*) FROM b WHERE (c19, c20) IN (SELECT c19, c20 FROM a) AND %s",
                 tests),
            TOTALS);
        check_level(text("SELECT c18, sum(c19) FROM b WHERE c20 IN (SELECT c20 FROM a) AND %s"
                         " GROUP BY 1",
                         tests),
                    TOTALS);
    }
    for (int count = 46; count <= 48; count++)
        check_level(text("SELECT count(*) FROM a WHERE c2 IN (SELECT c2 FROM b) AND c3 IN"
                         " (SELECT c3 FROM b) AND %s",
                         repeated("c1 <> 3 * @", " AND ", count)),
                    TOTALS);
    check_level(text("SELECT count(*) FROM a WHERE c2 IN (SELECT c2 FROM b) AND %s",
                     repeated("c1 <> 3 * @", " AND ", 100)),
                ROW_BY_ROW);
}

TEST(aggregates_and_groups) {
    static const struct {
        const char *aggregates;
        int count, level;
    } cases[] = {
        {"sum(c@)", 7, TOTALS},
        {"sum(c@)", 8, TOTALS},
        {"sum(c@), min(c@), max(c@)", 4, TOTALS},
        {"sum(c@), min(c@), max(c@)", 5, TOTALS},
        {"sum(c@), min(c@), max(c@), count(c@)", 16, TOTALS},
        {"sum(c@), min(c@), max(c@), count(c@)", 17, ROWS},
        {"sum(c@), min(c@)", 5, TOTALS},
        {"min(c@), max(c@), sum(c@), total(c@)", 5, TOTALS},
    };
    make_wide_pair();
    EACH (c, cases)
        check_level(text("SELECT %s FROM a WHERE c1 IN (SELECT c1 FROM b)",
                         repeated(c->aggregates, ", ", c->count)),
                    c->level);
    for (int width = 8; width <= 9; width++)
        check_level(text("SELECT count(*) FROM a WHERE c1 IN (SELECT c1 FROM b) GROUP BY %s",
                         repeated("c@", ", ", width)),
                    width == 8 ? TOTALS : ROWS);
}

static const char *next_number(void) {
    return text("%d", (int)below(40));
}

TEST(parameters) {
    make_wide_pair();
    for (int count = 64; count <= 130; count += 33) {
        verdict v = compare_in_parts_too(
            (trial){text("SELECT c1 FROM a WHERE c1 IN (SELECT c1 FROM b WHERE c2 NOT IN (%s))",
                         repeated("? * 3", ", ", count)),
                    .next_value = next_number, .more_runs = 1});
        assert_true(!v.differs && v.has_rows && v.levels == ROWS);
    }
}

TEST(long_and_deep_statements) {
    const char *test = "c1 IN (SELECT c1 FROM b)";
    make_wide_pair();
    const char *statements[] = {
        text("SELECT %s FROM a", repeated("c1 IN (SELECT c1 FROM b WHERE c2 > @)", ", ", 33)),
        text("WITH %s SELECT c1 FROM a WHERE c1 IN t65",
             repeated("t@ AS (SELECT c1 FROM b WHERE c1 * 4 > @)", ", ", 65)),
        text("SELECT c1 FROM a WHERE %s AND c2 NOT IN (%s)", test, repeated("\"x@\"", ", ", 65)),
        text("SELECT c1 FROM a WHERE %s AND (%s)", test,
             repeated("c2 COLLATE NOCASE = 2 * @", " OR ", 101)),
        text("SELECT c1, %s FROM a WHERE %s", repeated("(SELECT @ FROM b)", ", ", 101), test),
    };
    EACH (sql, statements)
        check_rows(*sql);
    /* Whether SQLite's own parser goes so deep depends on its version. */
    check(text("SELECT c1 FROM a WHERE %s AND %s c2 > 9 %s", test, repeated("(", "", 101),
               repeated(")", "", 101)),
          NULL);
}

TEST(views_over_views) {
    make_wide_pair();
    set_scene("CREATE VIEW v0 AS SELECT * FROM b");
    for (int depth = 1; depth <= 8; depth++) {
        set_scene("CREATE VIEW v%d AS SELECT * FROM v%d WHERE c%d > 0", depth, depth - 1, depth);
        if (depth > 5)
            check_level(text("SELECT c1 FROM a WHERE c20 IN (SELECT c20 FROM v%d)", depth), ROWS);
    }
}

SUITE(CASE(columns_of_a_key), CASE(memberships_of_one_table), CASE(nested_memberships),
      CASE(conditions_and_the_columns_that_they_test), CASE(aggregates_and_groups),
      CASE(parameters), CASE(long_and_deep_statements), CASE(views_over_views))
