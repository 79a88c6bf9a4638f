/* Rewrites a statement so that gpumap takes over its filters, totals and memberships.
 * docs/architecture.md has the forms. */
#ifndef GPUMAP_REWRITE_H
#define GPUMAP_REWRITE_H

#include "db/convert.h"
#include "query/meanings.h"

/* Pairs of a parameter's number or name, and the value that it is about to have. */
typedef struct given_values {
    sqlite3_value **each;
    int count;
} given_values;

/* The text to run in place of the first statement in `sql`, followed by the rest of `sql`, for the
 * caller to free. NULL means that the text is best left alone, and is no failure; nor is an error
 * in it, which is SQLite's to report. It changes nothing, and leaves no lock or
 * transaction behind. Any values only help it to judge how quick SQLite would be. */
char *rewrite_text(call *c, const char *sql, given_values given);

/* Adds sentences that say what would become of a statement. That does read tables. */
void explain_text(call *c, const char *sql, gm_rowset *steps);

/* The same for a SELECT that the caller runs at once, so that its files may stay locked. */
char *rewrite_to_run_now(call *c, const char *sql);

/* The same for a statement that is prepared. The caller finalizes both. */
sqlite3_stmt *rewrite_statement(call *c, sqlite3_stmt *original);

/* What gpumap_check does with its arguments: fails if the text that calls it is out of date. If a
 * fragment may start late, it fills in `names`, which the caller frees. */
bool check_is_current(call *c, int argc, sqlite3_value **argv, meanings *names);

/* Whether an UPDATE that is running would give its rows the values that a SELECT finds for their
 * rowids before it has changed any. If the order of a subquery's rows can show, `number` says which
 * of its SET's values that is, from 1; otherwise it is 0. */
bool may_find_values_first(call *c, const char *write, const char *select, int number);

#endif
