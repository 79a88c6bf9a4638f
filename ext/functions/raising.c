/* The functions that carry a group's error as a value. See fragment/group_errors.h. */
#include "fragment/group_errors.h"
#include "functions.h"

/* From this version on, a real that comes after an overflow makes the sum a real and no error. */
enum { FORGIVES_OVERFLOW_VERSION = 3043000 };

typedef struct integer_sum {
    int64_t sum;
    enum { NO_VALUES, ONLY_INTEGERS, OVERFLOWED, HAS_REAL } state;
} integer_sum;

void integer_sum_step(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    integer_sum *s = sqlite3_aggregate_context(context, sizeof *s);
    const int type = sqlite3_value_numeric_type(argv[0]);
    if (!s || type == SQLITE_NULL || s->state == HAS_REAL)
        return;
    if (type == SQLITE_INTEGER && s->state != OVERFLOWED)
        s->state = __builtin_add_overflow(s->sum, sqlite3_value_int64(argv[0]), &s->sum)
                       ? OVERFLOWED
                       : ONLY_INTEGERS;
    else if (type != SQLITE_INTEGER &&
             (s->state != OVERFLOWED || sqlite3_libversion_number() >= FORGIVES_OVERFLOW_VERSION))
        s->state = HAS_REAL;
}

void integer_sum_final(sqlite3_context *context) {
    const integer_sum *s = sqlite3_aggregate_context(context, 0);
    if (s && s->state == ONLY_INTEGERS)
        sqlite3_result_int64(context, s->sum);
    else if (s && s->state == OVERFLOWED)
        sqlite3_result_text(context, OVERFLOW_MESSAGE, -1, SQLITE_STATIC);
    else if (s && s->state == HAS_REAL)
        sqlite3_result_double(context, 0);
}

void raise_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc;
    const char *message = (const char *)sqlite3_value_text(argv[0]);
    if (message)
        sqlite3_result_error(context, message, -1);
    else if (sqlite3_value_type(argv[0]) != SQLITE_NULL)
        sqlite3_result_error_nomem(context);
}
