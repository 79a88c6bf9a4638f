/* The values in the tables. They are few, so that keys often match, and often nearly match. */
#include "generator.h"

/* Each family's values are equal under some affinity or collation, or look as if they might be. */
/* clang-format off */
static const char *const families[][6] = {
    {"7", "7.0", "'7'", "'007'", "'7 '", "x'37'"},
    {"1", "1.0", "'1'", "'1.0'", "' 1'", "'1e0'"},
    {"0", "-0.0", "'0'", "'-0'", "''", "x''"},
    {"1.5", "'1.5'", "'1.50'", "2", "10", "'1e1'"},
    {"'a'", "'A'", "'a '", "'A  '", "x'61'", "'ab'"},
    {"'é'", "'É'", "'deadbeef'", "'DEADBEEF'", "'DeadBeef'", "'it''s'"},
    {"9007199254740992", "9007199254740993", "9007199254740992.0", "'9007199254740993'",
     "9223372036854775807", "9223372036854775808.0"},
    {"-1", "4294967295", "4294967294", "-2", "4294967296", "-9223372036854775808"},
};
static const char *const integers[POOL_VALUES] = {
    "0", "1", "2", "3", "5", "7", "10", "12", "-1", "300", "4294967296", "-70000000000",
};
static const char *const types[] = {
    "INTEGER", "TEXT", "", "INT", "REAL", "NUMERIC", "BLOB", "VARCHAR(20)",
};
/* clang-format on */

static const char *shared_type; /* NULL if each key has its own */
static const char *large_key;   /* an expression of the number @, and of the row's number i */

static const char *any_type(void) {
    static const char *const collated[] = {"TEXT COLLATE NOCASE", "TEXT COLLATE RTRIM",
                                           "COLLATE NOCASE", "COLLATE RTRIM", "INT COLLATE NOCASE"};
    return one_in(3) ? PICK(collated) : PICK(types);
}

const char *key_type(void) {
    return shared_type ? shared_type : any_type();
}

void choose_contents(void) {
    static const char *const large_keys[] = {
        "@",
        "@ * 1000000007",
        "iif(i % 3, 'a', 'A') || (@)",
        "CASE i % 4 WHEN 0 THEN @ / 2.0 WHEN 1 THEN '' || (@) WHEN 2 THEN 'a' || (@) ELSE @ END",
    };
    bool is_plain = one_in(3);
    shared_type = one_in(2) ? NULL : is_plain ? "INTEGER" : any_type();
    large_key = large_keys[below(is_plain ? 2 : COUNT(large_keys))];
    size_t chosen[] = {below(COUNT(families)), below(COUNT(families))};
    for (int i = 0; i < POOL_VALUES; i++)
        current.pool[i] = is_plain || one_in(6) ? integers[i]
                          : one_in(6)           ? PICK(awkward)
                                                : families[chosen[i % 2]][i / 2];
}

/* A column takes its values from part of the pool. Many have no NULL, as one empties a NOT IN. */
typedef struct range {
    uint64_t first, count;
    bool has_nulls;
} range;

static range any_range(void) {
    return (range){below(4), 4 + below(5), one_in(4)};
}

static const char *value_in(range r) {
    return r.has_nulls && one_in(6) ? "NULL" : current.pool[r.first + below(r.count)];
}

static const char *small_contents(const table *t, bool has_tame_amounts) {
    static const char *const wild_amounts[] = {
        "{9223372036854775807|-9223372036854775807|4611686018427387904|1|-1|9007199254740993}",
        "{1|2|3|4|5|6|7|0.1|2.5|1e18|NULL}",
        "{1|2|3|4|5|'6'|'x'|x'37'|NULL}",
    };
    const char *amounts =
        has_tame_amounts ? "{1|2|3|7|10|-5|0|5000000000|NULL}" : PICK(wild_amounts);
    const char *categories = one_in(2) ? "{1|2|3|7|NULL}" : "{'a'|'b'|'2026-10-01'|''|1|NULL}";
    range ranges[] = {any_range(), any_range(), any_range()};
    sqlite3_str *out = sqlite3_str_new(NULL);
    for (int i = 0; i < t->rows; i++) {
        sqlite3_str_appendf(out, "%s(%d", i ? ", " : "VALUES ", i * 7 % 53 - 2);
        EACH (r, ranges)
            sqlite3_str_appendf(out, ", %s", value_in(*r));
        sqlite3_str_appendf(out, ", %s", vary(categories));
        sqlite3_str_appendf(out, ", %s)", vary(amounts));
    }
    return keep(out);
}

/* A number below `limit` for each row i: evenly spread, in runs, or skewed to a few small ones. */
static const char *any_spread(int limit) {
    const char *even = vary("(i * {7919|104729|31} %% %d)", limit);
    switch (below(6)) {
    case 0:
        return vary("(i / {3|100} %% %d)", limit);
    case 1:
    case 2:
        return text("(%d / (%s + 1) - 1)", limit, even);
    case 3:
        return vary("iif(i %% {2|10}, 7, %s)", even);
    default:
        return even;
    }
}

/* Odd values come late and seldom, so that most chunks are done before one is met. */
static const char *large_contents(const table *t, bool has_tame_amounts) {
    const char *keys = "";
    for (int k = FIRST_KEY; k <= OWN_KEY; k++) {
        const char *key = with_table(large_key, any_spread(k == SECOND_KEY ? 11 : t->rows / 2 + 3));
        keys = text(one_in(4) ? "%s, iif(i %% 5003, %s, NULL)" : "%s, %s", keys, key);
    }
    const char *category = vary("{i %% 7|i * 31 %% 5000|date(2460000 + i %% 3000)}");
    const char *amount = has_tame_amounts ? "nullif(i % 1000 - 300, 5)"
                                          : vary("iif(i > %d, {0.5|'x'|4611686018427387904}, i)",
                                                 t->rows - t->rows / 50);
    return text("SELECT i * 3%s, %s, %s FROM %s", keys, category, amount, series(t->rows));
}

/* Tame amounts are small integers, whose sum is the same in any order. */
const char *table_contents(const table *t) {
    bool has_tame_amounts = !one_in(4);
    return !t->rows       ? "SELECT 1, 2, 3, 4, 5, 6 WHERE 0"
           : current.size ? large_contents(t, has_tame_amounts)
                          : small_contents(t, has_tame_amounts);
}

const char *list_contents(int columns) {
    range r = any_range();
    const char *list = "VALUES ";
    for (int i = 0; i < 4 * columns * columns; i++) {
        const char *row = value_in(r);
        if (columns == 2)
            row = text("%s, %s", row, value_in(r));
        list = text("%s%s(%s)", list, i ? ", " : "", row);
    }
    return list;
}
