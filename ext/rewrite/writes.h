/*
 * What the files share that rewrite a write around an answer (fragment/answer.h).
 *
 * Such text calls no scalar function of its own. SQLite gives a statement that has one a statement
 * journal, and then undoes earlier rows after an error where the original would have kept them. So
 * each of gpumap's calls is an aggregate, in a subquery of one row.
 */
#ifndef GPUMAP_WRITES_H
#define GPUMAP_WRITES_H

#include "fragment/answer.h"
#include "rewriter.h"

/* ---- write_call.c ---- */

/* A query that is made of the statement's respelled text, as the arguments of a function. */
typedef struct answer_call {
    const char *text;       /* with its terms; NULL if SQLite rejects it */
    const char *parameters; /* an expression that lists their values */
    int width;
} answer_call;

answer_call call_for_answer(call *c, rewriter *w, const char *select, answer_terms terms);

/* The function that gives the query's rows as c0 and so on, and first makes the statement's check.
 * It adds a part for `shown`. NULL if it cannot be had. */
const char *table_of_answer(call *c, rewriter *w, const char *select, answer_terms terms,
                            span shown);

/* Stands for a WITH that has gone to the answer, so that the statement keeps its first keyword. */
#define NO_COMMON_TABLES "WITH " UNUSED_TABLE " AS (SELECT 1)"

/* The statement with its edits, for the caller to free; or NULL if it would lose a parameter. */
char *edited_write(call *c, rewriter *w);

/* The same for an INSERT whose query is handed over whole. */
char *whole_insert(call *c, rewriter *w);

/* ---- changes.c ---- */

/* The same for an UPDATE or a DELETE. It may hand over only values of its SET, unless it
 * `must_move_where`. */
char *whole_change(call *c, rewriter *w, bool must_move_where);

/* Whether the parts that have been rewritten leave SQLite no subquery to run for most rows. */
bool has_moved_subqueries(const rewriter *w);

/* ---- new_table.c ---- */

/* The SQL that a CREATE TABLE AS would store; and the types in that. Either may be NULL. */
const char *definition_made_by(call *c, analysis *a, const char *create);
const char **types_of_new_table(call *c, rewriter *w, int count);

/* ---- write_target.c ---- */

/* The statement as it was written. Its memory is the analysis's. */
const char *text_of_write(call *c, rewriter *w);

/* The table that a write names. */
const from_item *target_of(const statement *s);

/* The names that tell apart the rows of an UPDATE's or a DELETE's table; none if it has none. */
typedef struct row_identity {
    const char **names;
    int count;
    bool is_rowid;
} row_identity;

row_identity identity_of_target(call *c, analysis *a);

/* Whether an INSERT or an UPDATE may give the rowid a value, under any of its names. */
bool assigns_rowid(call *c, analysis *a);

/* Whether either tests a column, other than the key's, for NULL. */
bool has_not_null_column(call *c, analysis *a);

/* Whether an expression's subqueries may read the table that is being written. */
bool may_read_target(call *c, statement *s, const node *n);
bool may_see_own_values(call *c, statement *s); /* the same for all of an UPDATE's */

/* ---- write_checks.c ---- */

/* Whether the original seems able to fail half way and keep its earlier rows. */
bool may_keep_rows_on_error(call *c, rewriter *w);

/* Whether it has once asked to be rewritten again, for a reason that only running it shows. */
bool is_write_left_alone(call *c, rewriter *w);

/* Two arguments of gpumap_check; whether they ask anything; and what it does with them. */
const char *write_arguments(call *c, rewriter *w);
const char *arguments_for_new_table(call *c, rewriter *w); /* of any text with no fragments */
bool write_needs_check(const rewriter *w);
bool check_write(call *c, const char *write, uint64_t needs, const char *select);

#endif
