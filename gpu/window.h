/* Window functions over rows that are in order. All columns are on the queue's device. */
#ifndef GM_WINDOW_H
#define GM_WINDOW_H

#include "order.h"

GM_BEGIN_C

/* The rows of one PARTITION BY and ORDER BY. Its caller sets all but the last two fields, which
 * start as zeros, and frees the heap. */
typedef struct gm_window {
    uint64_t rows;
    const gm_sort_key *keys; /* those of the partition come first */
    uint32_t partition_keys, key_count;
    gm_array order; /* by those keys; with no data if the rows are in order as they are */

    gm_window_view view;
    gm_heap heap;
} gm_window;

/*
 *     sum(price) FILTER (WHERE paid) OVER (… ROWS 6 PRECEDING)
 *
 * is the GM_FRAME_AGGREGATE that is GM_SUM_OF, with values, a filter, and a frame from -6 to 0. And
 * `lag(price, 2, 0)` is the first GM_NTH_VALUE of a frame from -2 to -2, with defaults.
 *
 * The columns are row for row beside the keys, and may be encoded.
 */
typedef struct gm_window_call {
    gm_window_function function;
    gm_function aggregate;
    gm_frame frame;
    uint64_t number;           /* ntile's, or of the value in its frame. It is at least 1 */
    const gm_column *values;   /* none for count(*). Those of a sum must be numbers or NULL */
    const gm_column *filter;   /* optional, and likewise numbers or NULL */
    const gm_column *defaults; /* optional */
    gm_collation collation;    /* of min and max */
} gm_window_call;

/* A plain column with the function's value for each place in the order. It may share the arena of
 * the call's values or its defaults. A sum of reals is exact, and rounded once.
 *
 * It fails with GM_ERROR if SQLite might give anything else: a sum of integers that could overflow,
 * or of reals that are extreme; or a min or a max among values that are equal but not identical. */
gm_column gm_window_values(const gm_queue *queue, gm_heap *heap, gm_window *window,
                           const gm_window_call *call);

GM_END_C

#endif
