/*
 * A window function that gpumap can work out.
 *
 *     lag(price, 2, 0) OVER (w ORDER BY day DESC) … WINDOW w AS (PARTITION BY shop)
 *
 * is an expression whose `list` has the three arguments, any offsets of a frame, and the two terms;
 * and whose operand is any FILTER. So a walk finds all that it needs of a row. Its `window` says
 * which is which.
 */
#ifndef GPUMAP_WINDOW_CALLS_H
#define GPUMAP_WINDOW_CALLS_H

#include "bound.h"
#include "gpu/core/window_functions.h"

typedef struct bound_window {
    gm_window_function function;
    gm_function aggregate;
    int direction; /* -1 for lag and 1 for lead, which go `number` rows that way */

    /* Each is optional. The number and the frame's offsets are constants. */
    const expression *value, *number, *defaults, *filter;
    const expression *from_offset, *to_offset;

    expression_list terms; /* of PARTITION BY, and then of ORDER BY */
    int partition_count;
    const node *order_by;
    frame_clause frame; /* as SQLite has it: most functions replace the one that is written */
} bound_window;

#endif
