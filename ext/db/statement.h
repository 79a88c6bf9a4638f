/* Statements that gpumap runs inside the user's. SQL is formatted as sqlite3_mprintf would. Those
 * that take a statement also take NULL, which is what a failed sql_prepare gives. */
#ifndef GPUMAP_STATEMENT_H
#define GPUMAP_STATEMENT_H

#include "call.h"

/* The caller finalizes it. */
sqlite3_stmt *sql_prepare(call *c, const char *format, ...);

/* Steps. False at the end or on failure, and then the statement has been reset. */
bool sql_row(call *c, sqlite3_stmt *statement);

/* Steps to the end: under PRAGMA count_changes, even a write has a row. */
bool sql_complete(call *c, sqlite3_stmt *statement);

bool sql_run(call *c, const char *format, ...);

/* The first value of the first row; 0 if there is none. */
int64_t sql_integer(call *c, const char *format, ...);

/* A column of the current row as text, never NULL. */
const char *sql_text(call *c, sqlite3_stmt *statement, int column);

/* Prepares a PRAGMA, whose argument may be NULL. If the authorizer refuses it, the first fails and
 * the second just gives NULL. */
sqlite3_stmt *sql_pragma(call *c, const char *schema, const char *name, const char *argument);
sqlite3_stmt *sql_optional_pragma(call *c, const char *schema, const char *name,
                                  const char *argument);

/* Each reads a setting. One that the authorizer refuses is no failure: it is -1, or none of them.
 */
int64_t sql_pragma_integer(call *c, const char *schema, const char *name);
bool sql_pragma_is(call *c, const char *schema, const char *name, const char *const *any_of);

/* When SQLite rejects a statement, it locks every file to see if a schema has changed. gpumap has
 * many rejected, and must not wait each time for a file that the user's statement may not need. The
 * first of these returns the busy timeout for the second. An application's own handler is kept. */
int stop_waiting_for_locks(call *c);
void wait_for_locks_again(call *c, int timeout);

/* Whether the authorizer turns a column into NULL. It fails if the column is denied or missing. */
bool sql_is_masked(call *c, const char *schema, const char *table, const char *column);

/* To explain a write is to reset changes(). This says whether that cannot show, as neither the
 * write nor its triggers and defaults call that: explaining.c. */
bool may_explain_write(call *c, const char *write, bool has_begun);

/* The columns of EXPLAIN's rows. */
enum {
    EXPLAIN_ADDRESS,
    EXPLAIN_OPCODE,
    EXPLAIN_P1,
    EXPLAIN_P2,
    EXPLAIN_P3,
    EXPLAIN_P4,
    EXPLAIN_P5
};

/* Whether an opcode is in a list that has a space before and after each. */
bool opcode_is(const char *opcode, const char *spaced_list);

#endif
