/* A column's rows in SQLite's order, and running totals over a map's. */
#ifndef GM_ORDER_H
#define GM_ORDER_H

#include "map.h"
#include "sort.h"

GM_BEGIN_C

/* The rows by value, then by position. The column and the result are on the queue's device. */
gm_array gm_order_rows(const gm_queue *queue, gm_heap *heap, const gm_column *column,
                       gm_collation collation);

typedef struct gm_sort_key {
    const gm_column *column;
    gm_collation collation;
    bool descends;
} gm_sort_key;

/* The same by several columns on the host, of which there is at least one. */
gm_array gm_order_by(const gm_queue *host, gm_heap *heap, const gm_sort_key *keys, uint32_t count);

typedef struct gm_running_options {
    gm_operator op;
    bool counting; /* a sum of 1 for each value that is not NULL */
    bool exclusive;
    bool has_initial;
    int64_t initial;
} gm_running_options;

/* On the map's device, in the heap that was given. */
typedef struct gm_running {
    gm_array order;
    int64_t *totals;
    int64_t *counts; /* if set, a total over no values is NULL */
} gm_running;

/* Totals for each key of a map that is not patched. The values are row for row beside its keys, on
 * its device. Unless they are only counted, they are integers and NULLs. */
gm_running gm_running_totals(gm_call *call, gm_heap *heap, const gm_map *map,
                             const gm_column *values, const gm_running_options *options);

GM_END_C

#endif
