/* Columns that own their memory, and copies of columns. core/column.h has a column's layout. */
#ifndef GM_ROWSET_H
#define GM_ROWSET_H

#include <assert.h>

#include "core/column.h"
#include "heap.h"

GM_BEGIN_C

/* A column with the memory that holds it. It starts as zeros. */
typedef struct gm_rowset {
    gm_column column;
    gm_heap heap;
    uint64_t row_room, arena_room;
    gm_heap values; /* on the host, for a dictionary */
} gm_rowset;

/* Makes room for more rows and arena bytes, and for any kind of value and rowid in `seen`. After a
 * failure the rowset has the rows that it had. */
bool gm_rowset_reserve(const gm_queue *queue, gm_rowset *set, uint64_t rows, uint64_t bytes,
                       uint64_t seen);

/* Appends a copy of the value to a rowset on the host, which has only ever been filled so. */
static inline bool gm_rowset_add(const gm_queue *host, gm_rowset *set, gm_value value,
                                 int64_t rowid) {
    gm_column *column = &set->column;
    uint64_t bytes = gm_entry_bytes(value, value.kind);
    assert(host->device == GM_CPU);
    if ((column->rows >= set->row_room || column->arena_bytes + bytes > set->arena_room) &&
        !gm_rowset_reserve(host, set, 1, bytes, UINT64_MAX))
        return false;
    assert(column->kinds && column->rowids.wide);
    if (!column->rows)
        column->first_rowid = rowid;
    column->seen |= gm_seen_in(value, rowid, column->first_rowid, column->rows);
    gm_column_put(column, column->rows++, value, value.kind, rowid, column->arena_bytes);
    column->arena_bytes += bytes;
    return true;
}

/* Queues a copy of a column, on the same device, to the end of a rowset. After a failure the rowset
 * has the rows that it had. */
void gm_rowset_append(const gm_queue *queue, gm_rowset *set, const gm_column *more);

void gm_rowset_empty(gm_rowset *set); /* keeps its room */
void gm_rowset_free(gm_rowset *set);  /* leaves it as it started */

/* A copy of a whole column on the queue's device, in memory that the heap owns. */
gm_column gm_column_duplicate(const gm_queue *queue, gm_heap *heap, gm_device from_device,
                              const gm_column *column);

/* Copies some rows of a column on `device` to the host, in memory that the heap owns, with their
 * text unpacked. The selection's picks are on the host, and its order is beside the column. */
gm_column gm_gather(gm_call *call, gm_heap *heap, gm_device device, const gm_column *column,
                    gm_selection selection);

GM_END_C

#endif
