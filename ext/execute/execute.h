/* Runs a whole query. See execution.h. */
#ifndef GPUMAP_EXECUTE_H
#define GPUMAP_EXECUTE_H

#include "sqlites_calls.h"

/* ---- execute.c ---- */

/* Binds the analysis's query, reads SQLite's plan, and chooses a device. It fails if SQLite would
 * be the quicker, and then sets `is_quick` if that would take very little time. */
const bound_block *execution_open(call *c, execution *x, bool *is_quick);

/* The rows are on the host, and last until it is closed. NULL after a failure. */
const loaded_rows *execute_query(call *c, execution *x, const bound_block *first, bool in_order);

void execution_close(execution *x);

/* ---- index_check.c ---- */

/* Fails unless each index that SQLite's plan may read agrees with its table. */
void check_indexes(call *c, const execution *x);

/* ---- explain_plan.c ---- */

/* Adds a sentence for each block and each table, indented by its depth. */
void explain_query(call *c, execution *x, const bound_block *first, gm_rowset *steps);

#endif
