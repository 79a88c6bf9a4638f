/* An application's own functions and collations, under the names of SQLite's. */
#include "comparison.h"

const char *const replaceable[] = {"count", "sum", "min", "lower", "like", "NOCASE", "RTRIM"};

static void add_ten(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count, (void)values;
    int64_t *total = sqlite3_aggregate_context(call, sizeof *total);
    if (total)
        *total += 10;
}

static void give_total(sqlite3_context *call) {
    const int64_t *total = sqlite3_aggregate_context(call, 0);
    sqlite3_result_int64(call, total ? *total : -1);
}

static void unchanged(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    sqlite3_result_value(call, values[0]);
}

static void is_longer_than_pattern(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    sqlite3_result_int(call, sqlite3_value_bytes(values[1]) > sqlite3_value_bytes(values[0]));
}

/* Equal strings have equal lengths, which the Bloom filters of some versions take for granted. */
static int by_length(void *data, int left_size, const void *left, int right_size,
                     const void *right) {
    (void)data, (void)left, (void)right;
    return left_size - right_size;
}

void replace_builtin(const char *name) {
    const int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS;
    int code;
    if (!strcmp(name, "NOCASE") || !strcmp(name, "RTRIM"))
        code = sqlite3_create_collation(db, name, SQLITE_UTF8, NULL, by_length);
    else if (!strcmp(name, "lower"))
        code = sqlite3_create_function(db, name, 1, flags, NULL, unchanged, NULL, NULL);
    else if (!strcmp(name, "like"))
        code =
            sqlite3_create_function(db, name, 2, flags, NULL, is_longer_than_pattern, NULL, NULL);
    else
        code = sqlite3_create_function(db, name, -1, flags, NULL, NULL, add_ten, give_total);
    assert_int_equal(code, SQLITE_OK);
    set_scene("-- Here the application replaces %s, as replacements.c does.\n", name);
}
