/* Statements that gpumap runs inside the user's. */
#include <stdarg.h>

#include "connection.h"

/* Ends each of our statements, for us to tell them from the user's and for anyone who traces. */
#define MARK " /* gpumap */"

/* No honest chain of maps over views over maps is this long. */
enum { MAX_DEPTH = 20 };

static sqlite3_stmt *prepare(connection *c, const char *format, va_list args) {
    if (!ok(c))
        return NULL;
    sqlite3_stmt *statement = NULL;
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_vappendf(text, format, args);
    sqlite3_str_appendall(text, MARK);
    char *sql = finish_text(c, text);
    if (sql && sqlite3_prepare_v2(c->db, sql, -1, &statement, NULL) != SQLITE_OK)
        fail_as_sqlite_did(c);
    sqlite3_free(sql);
    return statement;
}

/* Declares `statement` and prepares it from the arguments after `format`. */
#define PREPARE_ARGUMENTS()                                                                        \
    va_list args;                                                                                  \
    va_start(args, format);                                                                        \
    sqlite3_stmt *statement = prepare(c, format, args);                                            \
    va_end(args)

sqlite3_stmt *sql_prepare(connection *c, const char *format, ...) {
    PREPARE_ARGUMENTS();
    return statement;
}

bool sql_is_ours(sqlite3_stmt *statement) {
    const char *sql = sqlite3_sql(statement);
    size_t size = sql ? strlen(sql) : 0;
    return size >= strlen(MARK) && !strcmp(sql + size - strlen(MARK), MARK);
}

bool sql_row(connection *c, sqlite3_stmt *statement) {
    if (c->depth == MAX_DEPTH)
        fail(c, "circular use: a map or probe is defined through itself");
    if (statement && ok(c)) {
        c->depth++;
        int code = sqlite3_step(statement);
        c->depth--;
        if (code == SQLITE_ROW)
            return true;
        if (code != SQLITE_DONE)
            fail_as_sqlite_did(c);
    }
    sqlite3_reset(statement);
    return false;
}

bool sql_complete(connection *c, sqlite3_stmt *statement) {
    while (sql_row(c, statement))
        continue;
    return ok(c);
}

bool sql_run(connection *c, const char *format, ...) {
    PREPARE_ARGUMENTS();
    sql_complete(c, statement);
    sqlite3_finalize(statement);
    return ok(c);
}

int64_t sql_integer(connection *c, const char *format, ...) {
    PREPARE_ARGUMENTS();
    int64_t integer = sql_row(c, statement) ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    return integer;
}

const char *sql_text(connection *c, sqlite3_stmt *statement, int column) {
    bool null = sqlite3_column_type(statement, column) == SQLITE_NULL;
    const char *text = (const char *)sqlite3_column_text(statement, column);
    if (!text && !null)
        fail_for_memory(c);
    return text ? text : "";
}

bool sql_text_is(connection *c, const char *const *any_of, const char *format, ...) {
    PREPARE_ARGUMENTS();
    const char *text = sql_row(c, statement) ? sql_text(c, statement, 0) : "";
    while (*any_of && sqlite3_stricmp(text, *any_of))
        any_of++;
    sqlite3_finalize(statement);
    return *any_of;
}

/* No interface says so, but the program then reads no column. */
bool sql_is_masked(connection *c, const char *schema, const char *table, const char *column) {
    bool reads = false;
    sqlite3_stmt *program =
        sql_prepare(c, "EXPLAIN SELECT t.\"%w\" FROM \"%w\".\"%w\" AS t", column, schema, table);
    while (!reads && sql_row(c, program)) {
        const char *opcode = sql_text(c, program, 1);
        reads = strstr(opcode, "Column") || strstr(opcode, "Rowid");
    }
    sqlite3_finalize(program);
    return !reads;
}
