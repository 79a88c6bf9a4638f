/* See statement.h. */
#include "statement.h"

#include <stdarg.h>

/* No honest chain of maps over views over maps is this long. */
enum { MAX_DEPTH = 20 };

static sqlite3_stmt *prepare(call *c, const char *format, va_list args) {
    if (!ok(c))
        return NULL;
    sqlite3_stmt *statement = NULL;
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_vappendf(text, format, args);
    sqlite3_str_appendall(text, SQL_MARK);
    char *sql = finish_text(c, text);
    if (sql && sqlite3_prepare_v2(c->db, sql, -1, &statement, NULL) != SQLITE_OK)
        fail_as_sqlite_did(c);
    c->connection->possible_reloads += !statement;
    sqlite3_free(sql);
    return statement;
}

/* Declares `statement` and prepares it from the arguments after `format`. */
#define PREPARE_ARGUMENTS()                                                                        \
    va_list args;                                                                                  \
    va_start(args, format);                                                                        \
    sqlite3_stmt *statement = prepare(c, format, args);                                            \
    va_end(args)

sqlite3_stmt *sql_prepare(call *c, const char *format, ...) {
    PREPARE_ARGUMENTS();
    return statement;
}

bool sql_row(call *c, sqlite3_stmt *statement) {
    if (c->connection->depth == MAX_DEPTH)
        fail(c, "circular use: a map or probe is defined through itself");
    if (statement && ok(c)) {
        c->connection->depth++;
        int code = sqlite3_step(statement);
        c->connection->depth--;
        c->connection->possible_reloads +=
            sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_REPREPARE, false);
        if (code == SQLITE_ROW)
            return true;
        if (code != SQLITE_DONE)
            fail_as_sqlite_did(c);
    }
    sqlite3_reset(statement);
    return false;
}

bool sql_complete(call *c, sqlite3_stmt *statement) {
    while (sql_row(c, statement))
        continue;
    return ok(c);
}

bool sql_run(call *c, const char *format, ...) {
    PREPARE_ARGUMENTS();
    sql_complete(c, statement);
    sqlite3_finalize(statement);
    return ok(c);
}

int64_t sql_integer(call *c, const char *format, ...) {
    PREPARE_ARGUMENTS();
    int64_t integer = sql_row(c, statement) ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    return integer;
}

const char *sql_text(call *c, sqlite3_stmt *statement, int column) {
    sqlite3_value *value = sqlite3_column_value(statement, column);
    const bool null = sqlite3_value_type(value) == SQLITE_NULL;
    const char *text = (const char *)sqlite3_value_text(value);
    if (!text && !null)
        fail_for_memory(c);
    return text ? text : "";
}

/* A PRAGMA that the authorizer ignores becomes a statement with no columns. */
sqlite3_stmt *sql_optional_pragma(call *c, const char *schema, const char *name,
                                  const char *argument) {
    if (!ok(c))
        return NULL;
    sqlite3_stmt *pragma = sql_prepare(c, argument ? "PRAGMA \"%w\".%s(%Q)" : "PRAGMA \"%w\".%s",
                                       schema, name, argument);
    if (c->error_code == SQLITE_AUTH)
        forget_failure(c);
    if (sqlite3_column_count(pragma))
        return pragma;
    sqlite3_finalize(pragma);
    return NULL;
}

sqlite3_stmt *sql_pragma(call *c, const char *schema, const char *name, const char *argument) {
    sqlite3_stmt *pragma = sql_optional_pragma(c, schema, name, argument);
    if (!pragma)
        fail_with(c, SQLITE_AUTH,
                  "the authorizer refuses PRAGMA %s, which gpumap reads the schema with; allow "
                  "table_xinfo, index_list, index_info, index_xinfo and database_list",
                  name);
    return pragma;
}

int64_t sql_pragma_integer(call *c, const char *schema, const char *name) {
    sqlite3_stmt *pragma = sql_optional_pragma(c, schema, name, NULL);
    int64_t integer = sql_row(c, pragma) ? sqlite3_column_int64(pragma, 0) : -1;
    sqlite3_finalize(pragma);
    return integer;
}

bool sql_pragma_is(call *c, const char *schema, const char *name, const char *const *any_of) {
    sqlite3_stmt *pragma = sql_optional_pragma(c, schema, name, NULL);
    bool is = sql_row(c, pragma) && place_in_list(sql_text(c, pragma, 0), any_of) >= 0;
    sqlite3_finalize(pragma);
    return is;
}

int stop_waiting_for_locks(call *c) {
    int64_t timeout = sql_pragma_integer(c, "main", "busy_timeout");
    if (timeout > 0)
        sqlite3_busy_timeout(c->db, 0);
    return (int)timeout;
}

void wait_for_locks_again(call *c, int timeout) {
    if (timeout > 0)
        sqlite3_busy_timeout(c->db, timeout);
}

/* No interface says so, but the program then reads no column. */
bool sql_is_masked(call *c, const char *schema, const char *table, const char *column) {
    bool reads = false;
    sqlite3_stmt *program =
        sql_prepare(c, "EXPLAIN SELECT \"%w\".\"%w\" FROM \"%w\".\"%w\" AS \"%w\"", table, column,
                    schema, table, table);
    while (!reads && sql_row(c, program)) {
        const char *opcode = sql_text(c, program, EXPLAIN_OPCODE);
        reads = strstr(opcode, "Column") || strstr(opcode, "Rowid");
    }
    sqlite3_finalize(program);
    return !reads;
}

bool opcode_is(const char *opcode, const char *spaced_list) {
    for (const char *at = spaced_list; *opcode && (at = strchr(at + 1, *opcode));) {
        int same = 1;
        while (opcode[same] && at[same] == opcode[same])
            same++;
        if (!opcode[same] && at[-1] == ' ' && at[same] == ' ')
            return true;
    }
    return false;
}
