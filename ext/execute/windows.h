/* Gives a stage's rows the values of their block's window functions. */
#ifndef GPUMAP_WINDOWS_H
#define GPUMAP_WINDOWS_H

#include "plan/window_passes.h"
#include "sorting.h"

typedef struct windowing {
    window_passes passes;
    ordering keys;              /* a correlated subquery's, which come before each PARTITION BY */
    ordering order;             /* that SQLite has the rows in: before, and then after */
    bool wants_order;           /* after */
    bool may_filter_partitions; /* SQLite may test a condition on their keys first */
    bool needs_order;           /* it has failed for want of more terms */
} windowing;

/* Starts the stage afresh over the same rows, with the functions and all else that its needs are
 * worked out from. It must have the values of any subqueries in the functions. */
void run_windows(call *c, stage *s, windowing *w);

/* The terms that SQLite sorts by for a pass. */
ordering order_of_pass(call *c, analysis *a, expression_list pass);

#endif
