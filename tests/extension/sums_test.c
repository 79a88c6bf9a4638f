/* Holds sum, total and avg to exact arithmetic, rounded once; and their overflows to SQLite's. */
#include <math.h>

#include "operations/families.h"
#include "operations/watch.h"

/* ---- The reference: exact_sum, exact_total and exact_avg ---- */

/* A number in base 16, whose digit ONES has the unit 1. Digits may be out of range until the end.
 */
enum { DIGITS = 560, ONES = 282 };

typedef struct exact {
    int64_t digits[DIGITS];
    int64_t count;
    bool has_real;
} exact;

/* Adds integer * 2^exponent, a bit at a time. */
static void add_exactly(exact *sum, int64_t integer, int exponent) {
    uint64_t bits = integer < 0 ? 0 - (uint64_t)integer : (uint64_t)integer;
    for (int place = 4 * ONES + exponent; bits; bits >>= 1, place++)
        sum->digits[place / 4] += (integer < 0 ? -1 : 1) * (int64_t)((bits & 1) << place % 4);
}

static void add_value(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    exact *sum = sqlite3_aggregate_context(call, sizeof *sum);
    const int type = sqlite3_value_numeric_type(*values);
    sum->count += type != SQLITE_NULL;
    if (type == SQLITE_INTEGER) {
        add_exactly(sum, sqlite3_value_int64(*values), 0);
    } else if (type != SQLITE_NULL) {
        int exponent;
        const double fraction = frexp(sqlite3_value_double(*values), &exponent);
        add_exactly(sum, (int64_t)ldexp(fraction, 53), exponent - 53);
        sum->has_real = true;
    }
}

/* Spells the sum times a sign in hex. False if that is negative. */
static bool spell(const exact *sum, int sign, char *hex) {
    int64_t carry = 0;
    for (int i = 0; i < DIGITS; i++, carry >>= 4)
        hex[DIGITS - 1 - i] = "0123456789abcdef"[(carry += sign * sum->digits[i]) & 15];
    return !carry;
}

/* The C library does the rounding. */
static double rounded(const exact *sum) {
    char hex[DIGITS + 1] = {0};
    const bool is_negative = !spell(sum, 1, hex) && spell(sum, -1, hex);
    return strtod(text("%s0x%sp-%d", is_negative ? "-" : "", hex, 4 * ONES), NULL);
}

/* The tests give it no integers that add up to over 2^53, unless there is a real too. */
static void give_sum(sqlite3_context *call) {
    const exact *sum = sqlite3_aggregate_context(call, sizeof *sum);
    if (sum->has_real)
        sqlite3_result_double(call, rounded(sum));
    else if (sum->count)
        sqlite3_result_int64(call, (int64_t)rounded(sum));
}

static void give_total(sqlite3_context *call) {
    sqlite3_result_double(call, rounded(sqlite3_aggregate_context(call, sizeof(exact))));
}

static void give_average(sqlite3_context *call) {
    const exact *sum = sqlite3_aggregate_context(call, sizeof *sum);
    if (sum->count)
        sqlite3_result_double(call, rounded(sum) / (double)sum->count);
}

/* ---- Tables ---- */

/* real_of(m, e) is m * 2^e, which no version of SQLite can misread. */
static void real_of(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    sqlite3_result_double(call,
                          ldexp(sqlite3_value_double(values[0]), sqlite3_value_int(values[1])));
}

static void add_functions(void) {
    sqlite3_create_function(db, "real_of", 2, SQLITE_UTF8, NULL, real_of, NULL, NULL);
    sqlite3_create_function(db, "exact_sum", 1, SQLITE_UTF8, NULL, NULL, add_value, give_sum);
    sqlite3_create_function(db, "exact_total", 1, SQLITE_UTF8, NULL, NULL, add_value, give_total);
    sqlite3_create_function(db, "exact_avg", 1, SQLITE_UTF8, NULL, NULL, add_value, give_average);
}

/* A join with these gives a row of `t` up to six times. */
static void make_weights(void) {
    run("CREATE TABLE IF NOT EXISTS weights AS SELECT i * i %% 23 AS k FROM %s", series(60));
}

/* Groups have from one row to over a hundred. A third of the values are later taken away again. */
static void make_summands(family *values, const char *type) {
    enum { ROWS = 500 };
    forget_text();
    sqlite3_str *all = sqlite3_str_new(NULL);
    for (int i = 0; i < ROWS; i++)
        sqlite3_str_appendf(all, "%s(%d, %s)", i ? ", " : "", (int)below(1 << below(8)), values());
    run("DROP TABLE IF EXISTS t; CREATE TABLE t(g INTEGER, a %s); INSERT INTO t VALUES %s;"
        "INSERT INTO t SELECT g, -a FROM t WHERE rowid %% 3 = 0 AND typeof(a) = 'real'",
        type, keep(all));
}

/* Its bits are all ones, one alone or any, which make carries and ties. */
static const char *real_between(int least_exponent, int most_exponent) {
    const uint64_t mantissa = below(3) ? below(1ULL << 53) : below(2) ? 1 : (1ULL << 53) - 1;
    return text("real_of(%s%llu, %d)", below(2) ? "-" : "", mantissa,
                least_exponent + (int)below(most_exponent - least_exponent + 1));
}

static const char *modest_reals(void) {
    return real_between(-96, -1);
}

static const char *subnormal_reals(void) {
    return real_between(-1100, -1070);
}

static const char *huge_reals(void) {
    return real_between(860, 927);
}

static const char *scattered_reals(void) {
    return real_between(-1074, 927);
}

static const char *halfway_reals(void) {
    static const int exponents[] = {0, 0, -1, -52, -53, -53, -54, -95, -96, -97, -300};
    return text("real_of(%d, %d)", below(4) ? 1 : -1, PICK(exponents));
}

static const char *zeros(void) {
    static const char *const all[] = {"-0.0", "-0.0", "0.0", "0", "NULL"};
    return PICK(all);
}

static const char *numbers_and_text(void) {
    static const char *const texts[] = {"'12'", "' 7'", "'-0'",  "'1.5'", "'1e3'",
                                        "'3x'", "''",   "'abc'", "x'35'", "'2.0'"};
    return below(2) ? PICK(texts) : below(2) ? usual_integers() : usual_reals();
}

static const char *any_integers_and_reals(void) {
    return below(4) ? integers() : modest_reals();
}

/* ---- Tests ---- */

/* Each @ stands before the name of an aggregate. */
static void check_exact(const char *sql) {
    const watched ours = watch(with_table(sql, ""));
    expect_text(ours.result, rows("%s", with_table(sql, "exact_")), sql);
    if (ours.detour)
        fail_msg("%s\n  %s\n  in: %s", sql, ours.detour, context);
}

static void check_as_sqlite(const char *sql) {
    const char *expected;
    attempt(sql, &expected);
    expect_text(watch(sql).result, expected, sql);
}

static void for_each_source(family *values, const char *type, void (*check)(const char *sql),
                            const char *const *statements, size_t count) {
    add_functions();
    make_weights();
    for (int round = 0; round < scaled(1) * ROW_SOURCES; round++) {
        seed_round(round);
        make_summands(values, type);
        context = text("round %d, a %s", round, type);
        read_from(round % ROW_SOURCES, "g, a");
        for (size_t i = 0; i < count; i++)
            check(statements[i]);
    }
}

static void check_sums(family *values, const char *type) {
    static const char *const statements[] = {
        "SELECT @sum(a), @total(a), @avg(a) FROM t",
        "SELECT g, @sum(a), @total(a), @avg(a) FROM t GROUP BY g",
        "SELECT g, @sum(a * 0.75), @avg(a) FILTER (WHERE g % 3) FROM t GROUP BY g",
        "SELECT g, @sum(a), @avg(a), count(*) FROM t CROSS JOIN weights ON k = g GROUP BY g",
    };
    for_each_source(values, type, check_exact, statements, COUNT(statements));
}

TEST(prices) {
    check_sums(usual_reals, "REAL");
    check_sums(usual_reals, "NUMERIC");
    check_sums(usual_reals, "INTEGER");
}

TEST(reals_of_any_size) {
    static family *const all[] = {modest_reals, subnormal_reals, huge_reals, scattered_reals};
    EACH (values, all)
        check_sums(*values, "");
}

TEST(ties_and_zeros) {
    check_sums(halfway_reals, "");
    check_sums(zeros, "");
}

TEST(text_is_taken_for_a_number) {
    check_sums(numbers_and_text, "");
    check_sums(numbers_and_text, "TEXT");
}

TEST(distinct_reals) {
    static const char *const statements[] = {
        "SELECT g, @sum(DISTINCT a), @avg(DISTINCT a), @total(a) FROM t GROUP BY g"};
    for_each_source(halfway_reals, "REAL", check_exact, statements, COUNT(statements));
}

TEST(total_and_avg_take_any_integers) {
    static const char *const statements[] = {
        "SELECT g, @total(a), @avg(a) FROM t GROUP BY g",
        "SELECT @total(a), @avg(a) FROM t CROSS JOIN weights ON k = g"};
    for_each_source(integers, "INTEGER", check_exact, statements, COUNT(statements));
    for_each_source(any_integers_and_reals, "", check_exact, statements, COUNT(statements));
}

/* Whether a sum overflows, and what follows from an infinity, depend on the order of the rows. */
TEST(overflows_and_infinities_are_as_in_sqlite) {
    static const char *const groups[] = {
        "(9223372036854775807), (1)",
        "(9223372036854775807), (1), (-1)",
        "(9223372036854775807), (-1), (1)",
        "(-9223372036854775808)",
        "(-9223372036854775808), (-1)",
        "(4611686018427387904), (4611686018427387904)",
        "(4611686018427387904), (4611686018427387903)",
        "(9223372036854775807), (1), (0.5)",
        "(0.5), (9223372036854775807), (1)",
        "('9223372036854775807'), ('1')",
        "(9e999), (1.5)",
        "(-9e999), (1)",
        "(9e999), (-9e999)",
        "('9e999')",
        "(1.7e308), (1.7e308)",
        "(1.7e308), (1.7e308), (-1.7e308)",
    };
    make_weights();
    EACH (group, groups) {
        run("DROP TABLE IF EXISTS t; CREATE TABLE t(g, a); INSERT INTO t SELECT 2, i FROM %s;"
            "INSERT INTO t SELECT 1, * FROM (VALUES %s)",
            series(200), *group);
        for (row_source source = 0; source < ROW_SOURCES; source++) {
            context = *group;
            read_from(source, "g, a");
            check_as_sqlite("SELECT g, sum(a) FROM t GROUP BY g");
            check_as_sqlite("SELECT sum(a) FROM t WHERE g = 1");
            check_as_sqlite("SELECT g, sum(a) FROM t CROSS JOIN weights ON k = g GROUP BY g");
        }
    }
    /* The other tests rely on seeing this. */
    assert_string_equal(watch("SELECT g, sum(a) FROM t GROUP BY g").detour,
                        "had SQLite scan the table");
}

SUITE(CASE(prices), CASE(reals_of_any_size), CASE(ties_and_zeros), CASE(text_is_taken_for_a_number),
      CASE(distinct_reals), CASE(total_and_avg_take_any_integers),
      CASE(overflows_and_infinities_are_as_in_sqlite))
