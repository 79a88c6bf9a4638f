/* sum, total and avg in exact arithmetic, rounded once. They share no code with gpumap's. Integers,
 * text and overflow are as the SQLite in use has them. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "comparison.h"

/* ---- The arithmetic ---- */

/* A number has this many hexadecimal digits, of which some are after the point. */
enum { DIGITS = 600, FRACTION_DIGITS = 300 };

typedef struct exact_sum {
    int64_t digits[DIGITS]; /* the least first, with no carry passed on */
    int64_t count, integer;
    double infinite; /* the sum of the values that are */
    bool has_real, has_overflowed;
} exact_sum;

static void add_scaled(exact_sum *s, int64_t whole, int exponent) {
    const int place = exponent + 4 * FRACTION_DIGITS;
    uint64_t magnitude = whole < 0 ? 0 - (uint64_t)whole : (uint64_t)whole;
    for (int i = place / 4; magnitude; i++, magnitude >>= 4)
        s->digits[i] += (whole < 0 ? -1 : 1) * (int64_t)((magnitude & 15) << place % 4);
}

/* The C library does the rounding, as it reads the digits. */
static double rounded(const exact_sum *s) {
    char number[DIGITS + 16] = "0x";
    for (int sign = 1;; sign = -1) {
        int64_t carry = 0;
        for (int i = 0; i < DIGITS; i++, carry >>= 4)
            number[1 + DIGITS - i] = "0123456789abcdef"[(carry += sign * s->digits[i]) & 15];
        (void)snprintf(number + 2 + DIGITS, 8, "p-%d", 4 * FRACTION_DIGITS);
        if (!carry)
            return s->infinite + sign * strtod(number, NULL);
    }
}

static void add_value(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    exact_sum *s = sqlite3_aggregate_context(call, sizeof *s);
    const int type = sqlite3_value_numeric_type(values[0]);
    if (type == SQLITE_NULL)
        return;
    s->count++;
    if (type == SQLITE_INTEGER) {
        const int64_t integer = sqlite3_value_int64(values[0]);
        add_scaled(s, integer, 0);
        s->has_overflowed |=
            !s->has_real && __builtin_add_overflow(s->integer, integer, &s->integer);
        return;
    }
    const double real = sqlite3_value_double(values[0]);
    int exponent;
    s->has_real = true;
    s->has_overflowed &= sqlite3_libversion_number() < 3043000;
    if (isinf(real)) {
        s->infinite += real;
    } else {
        const int64_t whole = (int64_t)ldexp(frexp(real, &exponent), 53);
        add_scaled(s, whole, exponent - 53);
    }
}

static void give_sum(sqlite3_context *call) {
    const exact_sum *s = sqlite3_aggregate_context(call, sizeof *s);
    if (s->has_overflowed)
        sqlite3_result_error(call, "integer overflow", -1);
    else if (s->has_real)
        sqlite3_result_double(call, rounded(s));
    else if (s->count)
        sqlite3_result_int64(call, s->integer);
}

static void give_total(sqlite3_context *call) {
    sqlite3_result_double(call, rounded(sqlite3_aggregate_context(call, sizeof(exact_sum))));
}

static void give_average(sqlite3_context *call) {
    const exact_sum *s = sqlite3_aggregate_context(call, sizeof *s);
    if (s->count)
        sqlite3_result_double(call, rounded(s) / (double)s->count);
}

/* ---- Putting them in a statement ---- */

/* Each exact one has z for the second letter of the name, in the same case. */
static const struct {
    const char *name;
    void (*final)(sqlite3_context *call);
} sums[] = {{"sum", give_sum}, {"total", give_total}, {"avg", give_average}};

static void register_sums(void) {
    sqlite3_stmt *known;
    const bool has_them = !sqlite3_prepare_v2(db, "SELECT szm(1)", -1, &known, NULL);
    sqlite3_finalize(known);
    if (has_them)
        return;
    EACH (sum, sums)
        sqlite3_create_function(db, text("%cz%s", *sum->name, sum->name + 2), 1,
                                SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL, NULL, add_value,
                                sum->final);
}

/* A word, a quotation, a comment or one character. */
static const char *end_of_token(const char *at) {
    const char *end = at + 1;
    if (isalpha((unsigned char)*at)) {
        while (isalnum((unsigned char)*end) || *end == '_')
            end++;
        return end;
    }
    const char *close = strchr("'\"`", *at)     ? text("%c", *at)
                        : *at == '['            ? "]"
                        : !strncmp(at, "--", 2) ? "\n"
                        : !strncmp(at, "/*", 2) ? "*/"
                                                : "";
    end = strstr(end, close);
    return end ? end + strlen(close) : at + strlen(at);
}

static bool is_word(const char *at, const char *end, const char *word) {
    return (size_t)(end - at) == strlen(word) && !sqlite3_strnicmp(at, word, (int)(end - at));
}

/* Renames the calls in the chosen SELECTs, and returns how many SELECTs have any. */
static int rename_sums(char *sql, unsigned which, int *all) {
    enum { MOST_DEPTH = 2000, NO_SUM = -1 };
    int numbers[MOST_DEPTH] = {NO_SUM}, selects[MOST_DEPTH] = {0}, depth = 0, count = 0;
    *all = 0;
    for (char *at = sql, *end; *at && *at != ';'; at = end) {
        end = sql + (end_of_token(at) - sql);
        if (*at == '(') {
            assert_in_range(++depth, 1, MOST_DEPTH - 1);
            selects[depth] = selects[depth - 1];
        } else if (*at == ')') {
            depth--;
        } else if (is_word(at, end, "SELECT")) {
            numbers[selects[depth] = depth] = NO_SUM;
            ++*all;
        }
        int *number = &numbers[selects[depth]];
        EACH (sum, sums)
            if (*end == '(' && is_word(at, end, sum->name)) {
                *number = *number == NO_SUM ? count++ : *number;
                if (*number < 32 && which >> *number & 1)
                    at[1] = isupper((unsigned char)at[1]) ? 'Z' : 'z';
            }
    }
    return count;
}

int selects_with_sums(const char *sql, int *all) {
    return rename_sums((char *)text("%s", sql), 0, all);
}

const char *with_exact_sums(const char *sql, unsigned which) {
    char *renamed = (char *)text("%s", sql);
    int all;
    register_sums();
    rename_sums(renamed, which, &all);
    return renamed;
}

const char *with_own_names(const char *shown) {
    char *restored = (char *)text("%s", shown);
    for (char *at = restored; *at && (at = strpbrk(at + 1, "zZ"));)
        EACH (sum, sums) {
            const int rest = (int)strlen(sum->name) - 2;
            if (tolower((unsigned char)at[-1]) == *sum->name &&
                !sqlite3_strnicmp(at + 1, sum->name + 2, rest) && at[1 + rest] == '(')
                *at = (char)(*at == 'Z' ? toupper(sum->name[1]) : sum->name[1]);
        }
    return restored;
}
