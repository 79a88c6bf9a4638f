/* Rewrites a statement so that gpumap takes over its filters, totals and memberships.
 * docs/architecture.md has the forms. */
#ifndef GPUMAP_REWRITE_H
#define GPUMAP_REWRITE_H

#include "db/convert.h"
#include "history.h"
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

/* The same for a statement that is prepared, and that the history has advised a look at. The caller
 * finalizes both. */
sqlite3_stmt *rewrite_statement(call *c, sqlite3_stmt *original, advice advised,
                                given_values given);

/* Whether two statements have as many parameters, and columns with the same names and types. */
bool has_same_interface(sqlite3_stmt *a, sqlite3_stmt *b);

static inline bool is_same_text(const char *a, const char *b) {
    return a && b ? !strcmp(a, b) : a == b;
}

/* What in a statement, or in its triggers, may make a second run differ from the first. */
typedef struct variation {
    bool is_volatile, reads_clock, has_foreign_call, has_virtual_table;
    bool rounds_sums; /* SQLite does, if they are of reals */
} variation;

variation variation_of(call *c, const char *sql);

/* What gpumap_check does with its arguments: fails if the text that calls it is out of date. If a
 * fragment may start late, it fills in `names`, which the caller frees. */
bool check_is_current(call *c, int argc, sqlite3_value **argv, meanings *names);

/* Whether an UPDATE that is running would give its rows the values that a SELECT finds for their
 * rowids before it has changed any. If the order of a subquery's rows can show, `number` says which
 * of its SET's values that is, from 1; otherwise it is 0. */
bool may_find_values_first(call *c, const char *write, const char *select, int number);

#endif
