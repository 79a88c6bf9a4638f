/* Any text is safe to recognise, and a statement that is rewritten gives the rows that it gave. */
#include <string.h>

#include "fuzz_support.h"
#include "syntax/syntax.h"

/* What bytes from 128 up stand for. Long phrases get the fuzzer to a membership in a few steps. */
/* clang-format off */
static const char *const words[] = {
    "SELECT * FROM o WHERE ", "SELECT g, count(*), sum(v) FROM o WHERE ", "SELECT k FROM o ",
    "SELECT k FROM i ", "DELETE FROM o WHERE ", "UPDATE o SET v = ", "INSERT INTO o ",
    "CREATE TABLE n AS ", "WITH c AS (SELECT * FROM i) ", "k IN (SELECT k FROM i)",
    "k NOT IN (SELECT k FROM i WHERE ", "(k, g) IN (SELECT k, g FROM i", " IN s ", " IN (",
    "EXISTS (SELECT 1 FROM i WHERE i.k = o.k", " LEFT JOIN i ON i.k = o.k ", " JOIN i USING (k) ",
    " WHERE i.k IS NULL", "SELECT ", " FROM ", " WHERE ", " AND ", " OR ", " NOT ", " IS ", " NULL ",
    " EXCEPT ", " INTERSECT ", " UNION ", " ALL ", " DISTINCT ", " GROUP BY ", " HAVING ",
    " ORDER BY ", " LIMIT 1", " AS ", " ON ", " JOIN ", " NATURAL ", " RIGHT ", " COLLATE NOCASE ",
    " BETWEEN ", " LIKE 'a%' ", " CASE WHEN ", " THEN ", " END ", "CAST(", " AS TEXT)", "lower(",
    "min(", "avg(", "count(", " OVER () ", " FILTER (WHERE ", " VALUES (", " RETURNING ",
    " NOT INDEXED ", "main.", "rowid", "o.", "i.", " w ", " = 1 ", "/**/",
};
/* clang-format on */

enum { MAX_STEPS = 20000 };

static void make_tables(void) {
    make_file("MEMORY");
    run("CREATE TABLE o(k, g INTEGER, v INTEGER); CREATE TABLE i(k TEXT, g, j COLLATE NOCASE);"
        "INSERT INTO o VALUES (1, 1, 5), ('1', 2, 6), ('a', 1, NULL), (NULL, 2, 7), ('a', NULL, 8);"
        "INSERT INTO i VALUES (1, 1, 'A'), ('a', NULL, NULL), ('b', 2, 1), ('a', 1, 'b');"
        "CREATE TABLE s AS SELECT g FROM i; CREATE VIEW w AS SELECT * FROM i WHERE g > 0;"
        "SELECT gpumap_config('rewrite', 'always')");
    sqlite3_limit(db, SQLITE_LIMIT_LENGTH, 1000000);
}

/* The copy is no longer than it need be, so that a read past its end is caught. */
static char *text_of(const uint8_t *data, size_t size) {
    sqlite3_str *parts = sqlite3_str_new(NULL);
    for (size_t i = 0; i < size; i++)
        if (data[i] < 128)
            sqlite3_str_appendchar(parts, 1, (char)data[i]);
        else
            sqlite3_str_appendall(parts, words[data[i] % COUNT_OF(words)]);
    char *joined = sqlite3_str_finish(parts), *text = strdup(joined ? joined : "");
    sqlite3_free(joined);
    return text;
}

static void recognise(const char *sql) {
    connection owner = {.db = db};
    call frame, *c = call_begin(&frame, &owner);
    statement s;
    char *error = NULL;
    may_have_membership(sql);
    recognise_statement(c, sql, &s);
    require(!s.text.text || (s.text.text >= sql && span_end(s.text) <= sql + strlen(sql)), sql);
    statement_free(&s);
    require(!call_end(c, &error), sql);
}

/* Refuses what would change the connection or its files, or give another answer each time. */
static int allow_repeatable(void *data, int action, const char *first, const char *second,
                            const char *schema, const char *view) {
    static const char *const functions[] = {"count", "sum",  "min",  "max",      "avg", "total",
                                            "lower", "like", "glob", "coalesce", NULL};
    (void)data, (void)schema, (void)view;
    bool is_refused = action == SQLITE_FUNCTION ? place_in_list(second, functions) < 0
                      : action == SQLITE_READ
                          ? strchr(first, '_') && strcmp(first, "sqlite_master") != 0
                          : action == SQLITE_PRAGMA || action == SQLITE_ATTACH;
    return is_refused ? SQLITE_DENY : SQLITE_OK;
}

static bool is_repeatable(const char *sql) {
    sqlite3_stmt *prepared;
    sqlite3_set_authorizer(db, allow_repeatable, NULL);
    bool is_valid = !sqlite3_prepare_v2(db, sql, -1, &prepared, NULL) && prepared;
    sqlite3_finalize(prepared);
    sqlite3_set_authorizer(db, NULL, NULL);
    return is_valid;
}

static int count_down(void *steps) {
    return --*(int *)steps < 0;
}

static uint64_t mix(uint64_t digest, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        digest = (digest ^ ((const uint8_t *)bytes)[i]) * 0x9E3779B97F4A7C15ULL + 1;
    return digest ^ digest >> 29;
}

/* Gives a digest of the names, and of the rows in any order. A write is prepared and not run. */
static int answer(const char *sql, int steps, uint64_t *digest) {
    sqlite3_stmt *prepared;
    require(!sqlite3_prepare_v2(db, sql, -1, &prepared, NULL), sql);
    int columns = sqlite3_column_count(prepared), code = SQLITE_DONE;
    *digest = sqlite3_bind_parameter_count(prepared);
    for (int i = 0; i < columns; i++) {
        const char *name = sqlite3_column_name(prepared, i);
        *digest = mix(*digest, name, strlen(name) + 1);
    }
    sqlite3_progress_handler(db, 1, count_down, &steps);
    while (sqlite3_stmt_readonly(prepared) && (code = sqlite3_step(prepared)) == SQLITE_ROW) {
        uint64_t row = 0;
        for (int i = 0; i < columns; i++) {
            int type = sqlite3_column_type(prepared, i);
            const void *bytes = sqlite3_column_blob(prepared, i);
            row = mix(mix(row, &type, sizeof type), bytes, sqlite3_column_bytes(prepared, i));
        }
        *digest += row;
    }
    sqlite3_progress_handler(db, 0, NULL, NULL);
    sqlite3_finalize(prepared);
    return code;
}

/* LIMIT, bare columns and the like give what the planner's choices make them give. */
static bool depends_on_order(const char *sql, uint64_t expected) {
    uint64_t reversed;
    run("PRAGMA reverse_unordered_selects = ON; PRAGMA automatic_index = OFF");
    int code = answer(sql, MAX_STEPS, &reversed);
    run("PRAGMA reverse_unordered_selects = OFF; PRAGMA automatic_index = ON");
    return code != SQLITE_DONE || reversed != expected;
}

static void compare(const char *sql, const char *rewritten) {
    uint64_t expected, got;
    if (answer(sql, MAX_STEPS, &expected) != SQLITE_DONE)
        return;
    bool agrees = answer(rewritten, 100 * MAX_STEPS, &got) == SQLITE_DONE && got == expected;
    require(agrees || depends_on_order(sql, expected), sql);
}

static void rewrite(const char *sql) {
    sqlite3_stmt *rewriting;
    require(!sqlite3_prepare_v2(db, "SELECT gpumap_rewrite(?)", -1, &rewriting, NULL), sql);
    sqlite3_bind_text(rewriting, 1, sql, -1, SQLITE_STATIC);
    require(sqlite3_step(rewriting) == SQLITE_ROW, sql);
    char *rewritten = strdup((const char *)sqlite3_column_text(rewriting, 0));
    sqlite3_finalize(rewriting);
    if (strcmp(rewritten, sql) != 0)
        compare(sql, rewritten);
    free(rewritten);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!db)
        make_tables();
    char *sql = text_of(data, size);
    recognise(sql);
    if (is_repeatable(sql))
        rewrite(sql);
    free(sql);
    return 0;
}
