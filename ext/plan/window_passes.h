/*
 * SQLite works out a block's window functions in passes, with one for each different window. Each
 * pass sorts the rows that the last one gave, and keeps the order of those that tie. The window
 * that is written first has the last pass.
 *
 *     SELECT rank() OVER (ORDER BY price), lag(price) OVER (ORDER BY day) FROM sales
 *
 * sorts by day and then by price. So its rows come by price, then by day, then as the table has
 * them.
 */
#ifndef GPUMAP_WINDOW_PASSES_H
#define GPUMAP_WINDOW_PASSES_H

#include "bind/window_calls.h"

typedef struct window_passes {
    int count;
    expression_list *each;  /* the functions of each, in the order in which they are run */
    bool has_one_for_order; /* a pass that there would not be without ORDER BY */
} window_passes;

/* They belong to the analysis. It fails if it cannot tell whether two functions share a pass. */
window_passes passes_of_block(call *c, analysis *a, const bound_block *block);

/* Whether two windows are sure to have the same partitions and order, whatever their frames. */
bool have_same_terms(const bound_window *a, const bound_window *b);

/* Whether some function can tell apart rows that tie in its window's order. */
bool goes_by_order(expression_list pass);
bool any_goes_by_order(window_passes passes);

/* Whether some value might be another if SQLite had one pass more or less. */
bool depends_on_sequence(window_passes passes);

#endif
