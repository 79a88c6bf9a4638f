/* Connections, statements and assertions for the suites that test through SQL. */
#include "support.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

int sqlite3_gpumap_init(sqlite3 *connection, char **error, const sqlite3_api_routines *api);

_Thread_local sqlite3 *db;
_Thread_local const char *context;

static _Thread_local struct kept {
    struct kept *next;
    char text[];
} * kept;
static _Thread_local uint64_t random_state;
static char *folder;

/* Declares `name` as the text of the variable arguments. */
#define FORMATTED(name)                                                                            \
    sqlite3_str *name##_parts = sqlite3_str_new(NULL);                                             \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    sqlite3_str_vappendf(name##_parts, format, arguments);                                         \
    va_end(arguments);                                                                             \
    const char *name = keep(name##_parts)

#define FAIL(format, ...) fail_msg(format "\n  in: %s", __VA_ARGS__, context ? context : "-")

const char *keep(sqlite3_str *string) {
    size_t size = sqlite3_str_length(string);
    struct kept *copy = calloc(1, sizeof *copy + size + 1);
    if (!copy || sqlite3_str_errcode(string))
        abort();
    if (size)
        memcpy(copy->text, sqlite3_str_value(string), size);
    sqlite3_free(sqlite3_str_finish(string));
    copy->next = kept;
    kept = copy;
    return copy->text;
}

const char *text(const char *format, ...) {
    FORMATTED(result);
    return result;
}

void forget_text(void) {
    context = NULL;
    while (kept) {
        struct kept *next = kept->next;
        free(kept);
        kept = next;
    }
}

static void scramble(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    const uint64_t mask = (1ULL << 40) - 1;
    uint64_t x = (uint64_t)sqlite3_value_int64(values[0]) * 0x9E3779B97F4A7C15ULL & mask;
    sqlite3_result_int64(call, (int64_t)((x ^ x >> 20) * 0xD6E8FEB86659FD93ULL & mask));
}

sqlite3 *open_database(const char *name) {
    sqlite3 *opened;
    sqlite3_auto_extension((void (*)(void))sqlite3_gpumap_init);
    assert_int_equal(sqlite3_open_v2(name, &opened,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_URI,
                                     NULL),
                     SQLITE_OK);
    sqlite3_create_function(opened, "scramble", 1,
                            SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS, NULL, scramble,
                            NULL, NULL);
    /* Only for speed, so a locked or damaged file may refuse it. */
    sqlite3_exec(opened, "PRAGMA synchronous = OFF", NULL, NULL, NULL);
    return opened;
}

void close_database(void) {
    sqlite3 *closing = db;
    db = NULL;
    assert_int_equal(sqlite3_close(closing), SQLITE_OK);
}

void reopen(const char *name) {
    close_database();
    db = open_database(name);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type;
    return place->level ? remove(path) : 0;
}

void start_afresh(void) {
    close_database();
    assert_int_equal(nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
    db = open_database("test.db");
}

int set_up(void **state) {
    (void)state;
    const char *parent = getenv("TMPDIR");
    if (asprintf(&folder, "%s/gpumap-XXXXXX", parent ? parent : "/tmp") < 0 || !mkdtemp(folder) ||
        chdir(folder))
        return -1;
    seed_round(0);
    ignore_the_clock();
    db = open_database("test.db");
    return 0;
}

int tear_down(void **state) {
    (void)state;
    overrule_choices(0);
    int failed = sqlite3_close(db) || nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) ||
                 chdir("..") || rmdir(folder);
    db = NULL;
    free(folder);
    forget_text();
    return -failed;
}

void show_value(sqlite3_str *out, sqlite3_stmt *statement, int column) {
    int type = sqlite3_column_type(statement, column);
    if (type == SQLITE_NULL) {
        sqlite3_str_appendall(out, "NULL");
    } else if (type == SQLITE_INTEGER) {
        sqlite3_str_appendf(out, "%lld", sqlite3_column_int64(statement, column));
    } else if (type == SQLITE_FLOAT) {
        char digits[32];
        (void)snprintf(digits, sizeof digits, "%.17g", sqlite3_column_double(statement, column));
        sqlite3_str_appendf(out, strpbrk(digits, ".en") ? "%s" : "%s.0", digits);
    } else {
        bool blob = type == SQLITE_BLOB;
        const uint8_t *bytes =
            blob ? sqlite3_column_blob(statement, column) : sqlite3_column_text(statement, column);
        sqlite3_str_appendall(out, blob ? "x'" : "'");
        for (int i = 0, size = sqlite3_column_bytes(statement, column); i < size; i++)
            if (blob || !bytes[i])
                sqlite3_str_appendf(out, blob ? "%02x" : "\\%d", bytes[i]);
            else
                sqlite3_str_appendchar(out, 1, (char)bytes[i]);
        sqlite3_str_appendchar(out, 1, '\'');
    }
}

int attempt(const char *sql, const char **result) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    int code = SQLITE_OK;
    while (!code && *sql) {
        sqlite3_stmt *statement;
        if ((code = sqlite3_prepare_v2(db, sql, -1, &statement, &sql)) || !statement)
            continue;
        while (sqlite3_step(statement) == SQLITE_ROW)
            for (int i = 0; i < sqlite3_column_count(statement); i++) {
                sqlite3_str_appendall(out, i ? "|" : sqlite3_str_length(out) ? " " : "");
                show_value(out, statement, i);
            }
        code = sqlite3_finalize(statement);
    }
    if (code) {
        sqlite3_str_reset(out);
        sqlite3_str_appendall(out, sqlite3_errmsg(db));
    }
    *result = keep(out);
    return code & 0xFF;
}

static const char *succeed(const char *sql) {
    const char *result;
    int code = attempt(sql, &result);
    if (code)
        FAIL("%.700s\n  failed (%d): %s", sql, code, result);
    return result;
}

sqlite3_stmt *prepare(const char *format, ...) {
    FORMATTED(sql);
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL))
        FAIL("%.700s\n  failed: %s", sql, sqlite3_errmsg(db));
    return statement;
}

void run(const char *format, ...) {
    FORMATTED(sql);
    succeed(sql);
}

const char *rows(const char *format, ...) {
    FORMATTED(sql);
    return succeed(sql);
}

const char *rewritten(const char *sql) {
    sqlite3_stmt *statement = prepare("SELECT gpumap_rewrite(%Q)", sql);
    assert_int_equal(sqlite3_step(statement), SQLITE_ROW);
    const char *result = text("%s", sqlite3_column_text(statement, 0));
    sqlite3_finalize(statement);
    return result;
}

int64_t number(const char *format, ...) {
    FORMATTED(sql);
    const char *result = succeed(sql);
    char *end;
    int64_t value = strtoll(result, &end, 10);
    if (*end || end == result)
        FAIL("%.700s\n  gave no integer: %.100s", sql, result);
    return value;
}

void run_on(sqlite3 *other, const char *sql) {
    if (sqlite3_exec(other, sql, NULL, NULL, NULL))
        FAIL("%.700s\n  failed: %s", sql, sqlite3_errmsg(other));
}

const char *series(int count) {
    return text("(WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT %d)"
                " SELECT i FROM n)",
                count);
}

void make_table(const char *name, const char *type, int count, const char *k, const char *v) {
    run("CREATE TABLE %s(k %s, v); INSERT INTO %s SELECT %s, %s FROM %s", name, type, name, k, v,
        series(count));
}

void expect_text(const char *got, const char *expected, const char *sql) {
    size_t at = 0;
    while (got[at] && got[at] == expected[at])
        at++;
    size_t from = at > 60 ? at - 60 : 0;
    if (got[at] != expected[at])
        FAIL("%.700s\n  from byte %zu\n      gave: %.160s\n  expected: %.160s", sql, from,
             got + from, expected + from);
}

void gives(const char *expected, const char *format, ...) {
    FORMATTED(sql);
    expect_text(succeed(sql), expected, sql);
}

void agree(const char *ours, const char *plain) {
    expect_text(succeed(ours), succeed(plain), ours);
}

void refuses(const char *naming, const char *format, ...) {
    FORMATTED(sql);
    const char *message;
    int autocommit = sqlite3_get_autocommit(db), code = attempt(sql, &message);
    if (!code || strncmp(message, "gpumap:", 7) != 0 || !strcasestr(message + 7, naming))
        FAIL("%.700s\n  gave (%d): %.200s\n  expected: gpumap: ... %s", sql, code, message, naming);
    assert_int_equal(sqlite3_get_autocommit(db), autocommit);
}

void fails_with(int code, const char *format, ...) {
    FORMATTED(sql);
    const char *result;
    int got = attempt(sql, &result);
    if (got != code)
        FAIL("%.700s\n  gave (%d): %.200s\n  expected: %s", sql, got, result, sqlite3_errstr(code));
}

const char *stat_of(const char *map, const char *column) {
    return rows("SELECT %s FROM gpumap_stats WHERE name = %Q", column, map);
}

bool plan_has(const char *words, const char *sql) {
    return strcasestr(rows("EXPLAIN QUERY PLAN %s", sql), words);
}

const char *widest_join(void) {
    return sqlite3_libversion_number() >= 3039000 ? "FULL JOIN" : "LEFT JOIN";
}

bool on_gpu(void) {
    const char *device = getenv("GPUMAP_DEVICE");
    return device && !strcmp(device, "gpu");
}

static double setting(const char *name) {
    const char *value = getenv(name);
    return value ? strtod(value, NULL) : 1;
}

int scaled(int rounds) {
    return (int)ceil(rounds * setting("GPUMAP_TEST_SCALE"));
}

int seed_of_round(int round) {
    return (int)setting("GPUMAP_TEST_SEED") + round;
}

/* Round r of seed s is round 0 of seed s + r, so a failure can be repeated at once. */
void seed_round(int round) {
    random_state = seed_of_round(round);
    random_state = below(UINT64_MAX);
}

uint64_t below(uint64_t limit) {
    uint64_t x = random_state += 0x9E3779B97F4A7C15ULL;
    x = (x ^ x >> 32) * 0xD6E8FEB86659FD93ULL;
    x = (x ^ x >> 32) * 0xD6E8FEB86659FD93ULL;
    return (x ^ x >> 32) % limit;
}
