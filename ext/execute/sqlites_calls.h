/* Some calls only SQLite can make, and in an order: aggregates that gpumap lacks, and functions
 * that are not deterministic. It makes them in a SELECT over the values that gpumap has worked out.
 */
#ifndef GPUMAP_SQLITES_CALLS_H
#define GPUMAP_SQLITES_CALLS_H

#include "stage.h"

/* ---- Aggregates ---- */

/* Whether an expression is itself the call of one, and whether it has any. */
bool is_sqlites_aggregate(call *c, analysis *a, const expression *e);
bool has_sqlites_aggregate(call *c, analysis *a, const expression *e);

/* The results of a SELECT that makes some calls. What gpumap is to work out for that is added to
 * `inputs`, whose places are the numbers of its columns. */
const char *spell_aggregates(call *c, analysis *a, expression_list calls, expression_list *inputs);

/* Runs that SELECT on rows that have a column for each input, and the first for the number of their
 * group. With `is_one_group`, there may be no rows, or NULL for them. */
loaded_rows *run_aggregates(call *c, execution *x, expression_list calls, const char *results,
                            const loaded_rows *inputs, bool is_one_group);

/* What one call gives for no rows. */
gm_operand aggregate_of_nothing(call *c, stage *s, const expression *e);

/* ---- Functions that are not deterministic ---- */

/* If a query's results call any, sets `late_results` and replaces them with the values that those
 * need. It fails unless SQLite too would call them just as it gives each row. */
void put_off_calls(call *c, execution *x, bound_block *first);

/* A SELECT that gives the query's own rows from those values, for as long as they last. */
sqlite3_stmt *prepare_late_calls(call *c, execution *x, const loaded_rows *rows);

#endif
