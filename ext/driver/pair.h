/* A statement as it was given, and the rewritten one that runs in its place. The command,
 * gpumap_prepare and gpumap_step all prepare, start and replace those here. The caller has the
 * connection's mutex. */
#ifndef GPUMAP_PAIR_H
#define GPUMAP_PAIR_H

#include "rewrite/rewrite.h"

typedef struct statement_pair {
    connection *owner;
    sqlite3_stmt *given, *rewritten; /* the second may be NULL */

    /* A bound pointer cannot be copied. So for a run, the rewritten statement takes the bindings
     * and the given one has copies, for sqlite3_expanded_sql; unless the given one runs too. */
    bool both_run;
    bool is_under_way; /* the rewritten statement has been readied, and not yet reset */

    /* Optional. The first is in place of sqlite3_step. The second is asked before each rewriting
     * but the first. */
    int (*step)(struct statement_pair *self);
    bool (*may_rewrite_again)(struct statement_pair *self);
} statement_pair;

/* Looks at the given statement and its bindings, and may make a rewritten one. It fails only if it
 * is interrupted, or has lost the transaction. It returns SQLite's code, and sets the connection's.
 */
int pair_rewrite(statement_pair *p, advice advised);

/* Readies the rewritten statement for a run. If memory runs out, that is dropped. */
void pair_lend_bindings(statement_pair *p);

/* Each ends any run, and returns what sqlite3_reset does. The second also drops the statement. */
int pair_reset(statement_pair *p);
int pair_drop_rewritten(statement_pair *p);

/* Takes the code of a step before the first row. Returns whether that failed, with no effect,
 * because the statement is out of date. If not, the connection still has the step's error. */
bool pair_is_out_of_date(const statement_pair *p, int code);

/* Replaces such a statement, and returns the code of the new one's first step. If it leaves no
 * rewritten one and returns SQLITE_OK, the given one is to run. */
int pair_start_again(statement_pair *p);

/* For gpumap_prepare; and for gpumap_step, after a first step that gave SQLITE_ERROR. */
int replace_by_rewritten(connection *owner, sqlite3_stmt **statement);
int replace_if_out_of_date(connection *owner, sqlite3_stmt **statement, const char *sql);

/* ---- A connection's error: errors.c ---- */

typedef struct saved_error {
    int code;      /* extended */
    char *message; /* NULL for the code's usual one */
} saved_error;

saved_error save_error(sqlite3 *db);

/* Gives the connection an error, and frees its message. Returns the code as SQLite would. */
int set_error(sqlite3 *db, saved_error error);

/* For after what gpumap has tried, as a call that succeeds would have left none. */
void clear_error(sqlite3 *db);

/* gpumap_fail, by which an error is set. */
void set_error_function(sqlite3_context *context, int argc, sqlite3_value **argv);

#endif
