/* Puts a stage's rows in an order, and finds out whether that order is all that can show. */
#ifndef GPUMAP_SORTING_H
#define GPUMAP_SORTING_H

#include "stage.h"
#include "top.h"

#define UNKNOWN_TIES "some rows tie, and only SQLite knows which would come first"

/* By each of some values in turn, under its own collation. */
ordering ascending(call *c, analysis *a, expression_list values);

/* By an integer that no two rows share. */
ordering order_by_position(call *c, analysis *a, const expression *position);

/* The terms of one and then of the other. */
ordering ordering_after(call *c, analysis *a, ordering first, ordering second);

/* Starts a stage afresh over its rows in order: the first so many, and any more that tie with the
 * last of those. Returns their ranks, as gm_rank_rows has them; or none if the order is total. */
gm_column sort_stage(call *c, stage *s, ordering by, uint64_t wanted);

/* Whether some rows that tie with one in a range are not identical. */
bool ties_differ(call *c, const gm_column *ranks, const loaded_rows *rows, row_range range);

/* Sorts all of a stage's rows. It fails if those that tie differ in any of some values. */
void sort_strictly(call *c, stage *s, ordering by, expression_list values);

/* Leaves plain columns with only a range of their rows. */
void keep_range(loaded_rows *rows, row_range range);

#endif
