/* Loads the rows of an item of FROM that is no table, and checks that their types are sure. */
#ifndef GPUMAP_EXECUTE_INPUTS_H
#define GPUMAP_EXECUTE_INPUTS_H

#include "block_plan.h"

/* How many rows one that SQLite makes is taken to have, until it has been read. */
#define SQLITES_INPUT_ROWS 20.0

/* sqlites_inputs.c: the rows of one that SQLite makes, in its order, with all their columns. */
loaded_rows *load_sqlites_input(call *c, execution *x, const vertex *v);

/* input_types.c: whether one of a loaded vertex's columns, whose attribute has the expression that
 * reads it, behaves the same under any of SQLite's plans. */
bool has_sure_type(call *c, const block_plan *p, const vertex *v, int place);

#endif
