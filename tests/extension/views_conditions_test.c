/* A view's conditions keep exactly the rows that SQLite keeps, for every type and collation. */
#include "support.h"

static const char *const types[] = {
    "INTEGER",        "REAL", "NUMERIC", "TEXT", "", "TEXT COLLATE NOCASE", "TEXT COLLATE RTRIM",
    "COLLATE NOCASE",
};
static const char *const comparisons[] = {"=",  "==", "<>", "!=", "<",
                                          "<=", ">",  ">=", "IS", "IS NOT"};
static const char *const collations[] = {"BINARY", "NOCASE", "RTRIM"};

/* Makes `even`, the map that the views probe, and source(k, v), which holds the awkward values. */
static void make_even(void) {
    make_table("evens", "INTEGER", 3200, "i * 2", "i");
    run("CREATE TABLE source(k, v); CREATE VIRTUAL TABLE temp.even USING gpumap(k, content=evens);"
        "SELECT gpumap_load('even')");
    insert_awkward("source");
}

static void expect_pages(void) {
    expect_text(stat_of("even", "last_reader"), "'pages'", stat_of("even", "last_note"));
}

/* Checks which rows of t pass, by their integer column v, and leaves the view as `filtered`. Text
 * from before the call is forgotten. */
static void check_answer(const char *condition) {
    run("DROP VIEW IF EXISTS filtered; CREATE TEMP VIEW filtered AS SELECT * FROM t WHERE %s",
        condition);
    forget_text();
    context = rows("SELECT sql FROM sqlite_temp_master WHERE name = 'filtered' UNION ALL "
                   "SELECT sql FROM sqlite_master WHERE name = 't'");
    agree("SELECT group_concat(key) FROM gpumap_find('even', 'filtered', 'v')",
          "SELECT group_concat(v) FROM filtered");
}

/* Also checks the reader, unless an index decides the order of SQLite's rows, or its plan decides
 * whether a rowid equals the real -2^63. */
static void check_condition(const char *format, ...) {
    sqlite3_str *condition = sqlite3_str_new(NULL);
    va_list arguments;
    va_start(arguments, format);
    sqlite3_str_vappendf(condition, format, arguments);
    va_end(arguments);
    check_answer(keep(condition));
    if (!plan_has("INDEX", "SELECT v FROM filtered") &&
        !(strstr(context, "PRIMARY KEY") && strstr(context, "-9223372036854775808.0")))
        expect_pages();
}

/* Calls `check` with t(k, v) as each kind of table that holds the values of `source`. */
static void for_each_type(void (*check)(void)) {
    EACH (type, types) {
        run("CREATE TABLE t(k %s, v); INSERT INTO t SELECT * FROM source", *type);
        check();
        run("DROP TABLE t");
    }
    run("CREATE TABLE t(k ANY, v INT) STRICT; INSERT INTO t SELECT * FROM source");
    check();
    run("DROP TABLE t; CREATE TABLE t(k INTEGER PRIMARY KEY, v);"
        "INSERT OR IGNORE INTO t SELECT * FROM source WHERE typeof(k) = 'integer'");
    check();
    run("DROP TABLE t");
}

/* The first two conditions fix where each row stands against the constant. The third takes the
 * operators in turn, with the constant on the left. */
static void compare_with_constants(void) {
    size_t turn = below(COUNT(comparisons));
    EACH (constant, awkward) {
        check_condition("k = %s", *constant);
        check_condition("k < %s", *constant);
        check_condition("%s %s k", *constant, comparisons[turn++ % COUNT(comparisons)]);
    }
    EACH (comparison, comparisons) {
        check_condition("k %s 7", *comparison);
        check_condition("NOT k %s 'a'", *comparison);
        check_condition("NOT (k %s NULL)", *comparison);
    }
}

TEST(a_column_against_a_constant) {
    make_even();
    for_each_type(compare_with_constants);
}

static void change_affinity_and_collation(void) {
    static const char *const casts[] = {"INTEGER", "REAL", "NUMERIC", "TEXT", "BLOB"};
    static const char *const constants[] = {"7", "'7'", "1.5"};
    EACH (constant, constants) {
        check_condition("+k = %s", *constant);
        check_condition("%s < +k", *constant);
        EACH (cast, casts) {
            check_condition("k = CAST(%s AS %s)", *constant, *cast);
            check_condition("CAST(%s AS %s) <= +k", *constant, *cast);
        }
    }
    check_condition("k = +CAST(7 AS TEXT)");
    check_condition("k = (CAST(7 AS INT)) COLLATE NOCASE");
    check_condition("k = CAST(7 AS INT) + 0");
    EACH (collation, collations) {
        check_condition("k COLLATE %s = 'a'", *collation);
        check_condition("k > 'DeadBeef' COLLATE %s", *collation);
        check_condition("+k COLLATE %s <= '7 '", *collation);
        check_condition("'A' COLLATE %s = k COLLATE NOCASE", *collation);
        check_condition("k COLLATE RTRIM COLLATE %s = 'A'", *collation);
        check_condition("k COLLATE %s IN ('A', 'é', 7)", *collation);
        check_condition("k BETWEEN 'A' COLLATE %s AND 'a'", *collation);
    }
}

TEST(plus_cast_and_collate) {
    make_even();
    for_each_type(change_affinity_and_collation);
}

static void test_truth_ranges_and_lists(void) {
    /* clang-format off */
    static const char *const tests[] = {
        "", "IS NULL", "IS NOT NULL", "ISNULL", "NOTNULL", "NOT NULL", "IS TRUE", "IS FALSE",
        "IS NOT TRUE", "IS NOT FALSE", "= TRUE", "BETWEEN 1 AND 10", "BETWEEN '1' AND 'a'",
        "NOT BETWEEN -1.5 AND '7'", "BETWEEN 10 AND 1", "BETWEEN NULL AND 7",
        "NOT BETWEEN 7 AND NULL", "BETWEEN CAST(1 AS TEXT) AND CAST('10' AS INT)", "IN ()",
        "NOT IN ()", "IN (NULL)", "IN (7)", "IN ('7')", "IN (7, NULL)", "NOT IN (7, 'a', NULL)",
        "NOT IN (1, '007', 1.5, 'A', x'61')", "IN (9007199254740993, 9223372036854775807, 0)",
        "IN (CAST(7 AS TEXT), CAST('1' AS INT), 'a ')", "IN (CAST('7' AS INT))",
    };
    /* clang-format on */
    EACH (test, tests) {
        check_condition("k %s", *test);
        check_condition("NOT (k %s)", *test);
    }
    if (sqlite3_libversion_number() >= 3039000) {
        check_condition("k IS DISTINCT FROM '7'");
        check_condition("k IS DISTINCT FROM NULL");
        check_condition("'a' IS NOT DISTINCT FROM k");
    }
}

TEST(truth_ranges_and_lists) {
    make_even();
    for_each_type(test_truth_ranges_and_lists);
}

static void match_patterns(void) {
    static const char *const prefixes[] = {
        "", "a", "A", "7", "-", "1.", "1.0", "1.0e+", "0.0", "Inf", "é", "É", "deadB", "a ", "{",
    };
    /* clang-format off */
    static const char *const others[] = {
        "LIKE 'a%%'", "GLOB 'a**'", "GLOB '_*'", "GLOB '%'", "LIKE '*'", "LIKE '[%'", "LIKE 7",
        "LIKE '\\_' ESCAPE '\\'", "LIKE '5!%%' ESCAPE '!'", "LIKE '!!%' ESCAPE '!'",
        "LIKE 'aa%' ESCAPE 'a'", "LIKE 'de' || 'ad%'", "LIKE 'a' || char(0) || 'b%'",
        "COLLATE BINARY LIKE 'A'", "COLLATE NOCASE GLOB 'A*'", "NOT GLOB 'a'", "NOT LIKE 'a'",
    };
    /* These may be read either way. */
    static const char *const doubtful[] = {
        "LIKE 'a_'", "LIKE '_'", "LIKE '_%'", "GLOB '?'", "GLOB '[aA]*'", "NOT LIKE NULL",
        "LIKE x'6125'", "NOT LIKE 'a%' ESCAPE NULL", "LIKE 'a%' ESCAPE '%'", "LIKE 'a!' ESCAPE '!'",
        "LIKE 'é%' ESCAPE 'é'", "LIKE char(65533) || '%'", "GLOB CAST(x'c32a' AS TEXT)",
    };
    /* clang-format on */
    EACH (prefix, prefixes) {
        check_condition("k LIKE '%s'", *prefix);
        check_condition("k %s LIKE '%s%%'", below(2) ? "NOT" : "", *prefix);
        check_condition("k %s GLOB '%s*'", below(2) ? "NOT" : "", *prefix);
    }
    EACH (pattern, others)
        check_condition("k %s", *pattern);
    EACH (pattern, doubtful)
        check_answer(text("k %s", *pattern));
}

/* SQLite matches characters, not bytes, so some of the values are not valid UTF-8. */
TEST(like_and_glob) {
    /* clang-format off */
    static const char *const values[] = {
        "'5%'", "'5%x'", "'55'", "'%'", "'*'", "'!x'", "'[x'", "'{x'", "'ée'", "char(0) || 'a'",
        "x'6162'", "x'410062'", "CAST(x'c3' AS TEXT)", "CAST(x'c3a9a9' AS TEXT)",
        "CAST(x'e083a9' AS TEXT)", "CAST(x'c1a1' AS TEXT)", "CAST(x'6180' AS TEXT)",
        "CAST(x'eda080' AS TEXT)", "CAST(x'efbfbe' AS TEXT)",
    };
    /* clang-format on */
    make_even();
    EACH (value, values)
        run("INSERT INTO source SELECT %s, count(*) FROM source", *value);
    for_each_type(match_patterns);
}

/* Makes t with the columns v, and a0, b0, a1, b1 and so on: two of each type. The values are those
 * of `source` that the expressions choose, from the row's number i and the type's number @. */
static void make_typed_columns(int count, const char *a, const char *b) {
    const char *columns = "v", *values = "i";
    for (int type = 0; type < (int)COUNT(types); type++) {
        const char *digit = text("%d", type);
        columns = text("%s, a%d %s, b%d %s", columns, type, types[type], type, types[type]);
        values = text("%s, (SELECT k FROM source WHERE rowid = 1 + %s),"
                      " (SELECT k FROM source WHERE rowid = 1 + %s)",
                      values, with_table(a, digit), with_table(b, digit));
    }
    run("CREATE TABLE t(%s); INSERT INTO t SELECT %s FROM %s", columns, values, series(count));
}

TEST(a_column_against_a_column) {
    make_even();
    make_typed_columns(AWKWARD_VALUES * AWKWARD_VALUES, text("i %% %d", AWKWARD_VALUES),
                       text("(i - 1) / %d", AWKWARD_VALUES));
    for (int a = 0; a < (int)COUNT(types); a++) {
        for (int b = 0; b < (int)COUNT(types); b++) {
            check_condition("a%d = b%d", a, b);
            check_condition("%sa%d %s %sb%d", below(3) ? "" : "+", a, PICK(comparisons),
                            below(3) ? "" : "+", b);
        }
        check_condition("a%d < b%d COLLATE %s", a, a, PICK(collations));
        check_condition("a%d = a%d", a, a);
        check_condition("rowid > a%d", a);
    }
}

/* A COLLATE in an inner view ranks as a column's own, below one in the condition. */
TEST(a_collation_from_an_inner_view) {
    /* clang-format off */
    static const char *const conditions[] = {
        "folded = 'A'", "folded = plain", "plain = folded", "folded IN ('A', 7)",
        "folded = 'A' COLLATE BINARY", "folded = plain COLLATE RTRIM",
    };
    /* clang-format on */
    make_even();
    run("CREATE TABLE pairs(a TEXT, b TEXT, v);"
        "INSERT INTO pairs SELECT a.k, b.k, a.v * 100 + b.v FROM source a, source b;"
        "CREATE VIEW t AS SELECT a COLLATE NOCASE AS folded, b AS plain, v FROM pairs");
    EACH (condition, conditions)
        check_condition("%s", *condition);
}

TEST(constants_and_precedence) {
    /* clang-format off */
    static const char *const conditions[] = {
        "v > 2 + 3 * 4", "v < 1 << 5", "v = 6 | 1", "v > - -7", "v < 0x1F", "v >= 1e1", "v < .5E+2",
        "v > ~-20", "v > abs(-30)", "v < length('it''s') * max(2, 3)", "k = upper('a')",
        "k = 'dead' || lower('BEEF')", "k = X'61'", "k < date('now', '-7 days')",
        "k > date('2026-10-01', 'start of year')", "v < coalesce(NULL, 9)", "NOT v = 7",
        "NOT NOT v < 7", "NOT v < 7 AND v < 20", "v < 7 OR v > 9 AND v > 70",
        "(v < 7 OR v > 9) AND v > 70", "v BETWEEN 3 AND 30 AND k",
        "NOT v BETWEEN 3 AND 30 OR v = 9", "((v)) > ((7))", "v IS NOT NULL AND NOT k IS NULL",
        "k NOT NULL AND v NOT IN (1 + 1, -3)",
    };
    /* These look like conditions that gpumap runs, but bind in another way. */
    static const char *const lookalikes[] = {
        "v = 7 = 0", "v < 7 IS NULL", "v > 7 < 1", "v = 1 < 2", "7 < v < 9", "v = 7 + v * 0",
        "v IN (1, 2) = 0", "v BETWEEN 1 AND 9 = 0", "v BETWEEN k AND 50", "7 BETWEEN k AND v",
        "v IN (k, 9)", "v IS NULL + 1", "v IS TRUE + 1", "k IS (TRUE)", "v = NOT 0", "-v < -7",
        "(v, k) = (1, 0)", "(k = 7) IS NOT TRUE", "'a' LIKE k", "k LIKE 'a%' = 0", "0", "1", "NULL",
        "v < 9 OR 1 = 1", "k IN ('A' COLLATE NOCASE)", "k IN ('A' COLLATE NOCASE, 'b')",
        "k = 'A' COLLATE NOCASE || ''", "k = lower('A' COLLATE NOCASE)",
        "v < CASE WHEN 1 AND 2 THEN 9 END",
    };
    /* clang-format on */
    make_even();
    run("CREATE TABLE t AS SELECT * FROM source");
    EACH (condition, conditions)
        check_condition("%s", *condition);
    EACH (condition, lookalikes)
        check_answer(*condition);
}

/* Joins `count` copies of a term, in which @ is its number from 1. */
static const char *repeated(const char *term, const char *separator, int count) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    for (int i = 1; i <= count; i++)
        sqlite3_str_appendf(out, "%s%s", i > 1 ? separator : "", with_table(term, text("%d", i)));
    return keep(out);
}

TEST(at_and_beyond_the_limits) {
    static const struct {
        const char *term, *separator;
        int most;
    } chains[] = {{"v <> @ * 3", " AND ", 47}, {"v = @ * 3", " OR ", 47}, {"c@ > 0", " AND ", 15}};
    make_even();
    run("CREATE TABLE t AS SELECT i AS v, %s FROM %s",
        repeated("scramble(i * 99 + @) % 40 AS c@", ", ", 70), series(500));
    EACH (c, chains) {
        check_condition("%s", repeated(c->term, c->separator, c->most));
        for (int count = c->most + 1; count <= 70; count++)
            check_answer(repeated(c->term, c->separator, count));
    }
    check_answer(text("v IN (%s)", repeated("@ * 3", ", ", 1000)));
}

static const char *random_column(void) {
    const char *name = text("%c%d", below(2) ? 'a' : 'b', (int)below(COUNT(types)));
    const char *signed_name = below(6) ? name : text("+%s", name);
    return below(6) ? signed_name : text("%s COLLATE %s", signed_name, PICK(collations));
}

static const char *random_test(void) {
    static const char *const fixed[] = {
        "",          "ISNULL",        "NOTNULL",  "IS TRUE", "IS NOT FALSE",
        "LIKE 'a%'", "NOT LIKE '1%'", "GLOB '7*'"};
    const char *column = random_column(), *comparison = PICK(comparisons);
    const char *negation = below(2) ? "NOT" : "", *first = PICK(awkward), *second = PICK(awkward);
    switch (below(6)) {
    case 0:
        return text("%s %s %s", column, comparison, first);
    case 1:
        return text("%s %s %s", first, comparison, column);
    case 2:
        return text("%s %s %s", column, comparison, random_column());
    case 3:
        return text("%s %s BETWEEN %s AND %s", column, negation, first, second);
    case 4:
        return text("%s %s IN (%s, %s, %s)", column, negation, first, second, PICK(awkward));
    default:
        return text("%s %s", column, PICK(fixed));
    }
}

/* Joins seven tests at most into a tree, which stays within the limits. */
static const char *random_condition(void) {
    static const char *const wrappers[] = {"%s", "(%s)", "(%s)", "NOT (%s)"};
    const char *parts[7] = {0};
    size_t count = 2 + below(COUNT(parts) - 1);
    for (size_t i = 0; i < count; i++)
        parts[i] = random_test();
    for (; count > 1; count--) {
        size_t i = below(count - 1);
        const char *joined = text("%s %s %s", parts[i], below(2) ? "AND" : "OR", parts[count - 1]);
        parts[i] = text(PICK(wrappers), joined);
    }
    return parts[0];
}

/* A choice past the last awkward value gives NULL. */
TEST(random_conditions) {
    make_even();
    make_typed_columns(300, "scramble(i * 32 + @) % 90", "scramble(i * 32 + 16 + @) % 90");
    run("CREATE TEMP VIEW filtered AS SELECT * FROM t;"
        "CREATE VIRTUAL TABLE temp.m USING gpumap(v, content=filtered)");
    for (int round = 0; round < scaled(400); round++) {
        seed_round(round);
        check_condition("%s", random_condition());
        agree("SELECT gpumap_count('even', 'filtered', 'v'), gpumap_load('m')",
              "SELECT count(*) FILTER (WHERE v % 2 = 0), count(*) FROM filtered");
    }
}

SUITE(CASE(a_column_against_a_constant), CASE(plus_cast_and_collate), CASE(truth_ranges_and_lists),
      CASE(like_and_glob), CASE(a_column_against_a_column), CASE(a_collation_from_an_inner_view),
      CASE(constants_and_precedence), CASE(at_and_beyond_the_limits), CASE(random_conditions))
