/* Rows in SQLite's order, and running totals over a map's. Columns may be plain or encoded. They,
 * and all arrays and results, are on the queue's device. */
#ifndef GM_ORDER_H
#define GM_ORDER_H

#include "map.h"
#include "sort.h"

GM_BEGIN_C

/* The rows by value, then by position. */
gm_array gm_order_rows(const gm_queue *queue, gm_heap *heap, const gm_column *column,
                       gm_collation collation);

typedef struct gm_sort_key {
    const gm_column *column;
    gm_collation collation;
    bool descends;
    bool nulls_are_greatest; /* as with ASC NULLS LAST, or DESC NULLS FIRST */
} gm_sort_key;

/* The same by several keys, of which there is at least one. */
gm_array gm_order_by(const gm_queue *queue, gm_heap *heap, const gm_sort_key *keys, uint32_t count);

/* ---- Rows in an order: runs.c. An order with no data leaves them as they are. ---- */

/* A plain column of those rows, whose rowids count up from 1. It shares the original's arena. */
gm_column gm_column_in_order(const gm_queue *queue, gm_heap *heap, const gm_column *column,
                             gm_selection rows);

/* Moves the values of a plain column from their places in an order to those of their rows. The
 * heap owns its words and kinds, and is given others for them. */
void gm_undo_order(const gm_queue *queue, gm_heap *heap, gm_column *values, gm_array order);

/* For each place in the order, the place of the first in its run of rows with equal keys. These
 * integers count from 1, as do their rowids. With no keys, all are 1. */
gm_column gm_rank_rows(const gm_queue *queue, gm_heap *heap, const gm_sort_key *keys,
                       uint32_t count, gm_array order, uint64_t rows);

/* Whether two rows of one rank are not identical in those columns, where some row of that rank has
 * a place from `first` up to `end`. These count from 0. It waits. */
bool gm_ties_differ(const gm_queue *queue, const gm_column *ranks, const gm_column *columns,
                    uint32_t count, gm_array order, uint64_t first, uint64_t end);

/* All the rows, of which there are some, as one run. */
gm_runs gm_one_run(const gm_queue *queue, gm_heap *heap, uint64_t rows);

/* Splits the runs wherever a key changes. They are then to be counted again, which waits; or
 * listed, which counts them too. */
void gm_split_runs(const gm_queue *queue, const gm_runs *runs, const gm_sort_key *keys,
                   uint32_t count, gm_array order);
void gm_count_runs(const gm_queue *queue, gm_runs *runs);
void gm_list_runs(const gm_queue *queue, gm_heap *heap, gm_runs *runs);

/* ---- Running totals: map_totals.c ---- */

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
