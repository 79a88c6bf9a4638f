/* Packing a map's tuples into words, on either device: see core/digits.h. */
#ifndef GM_PACKING_H
#define GM_PACKING_H

#include "core/digits.h"
#include "heap.h"

GM_BEGIN_C

/* A packing for these keys, perhaps with room for more, in the heap. NULL if they cannot have one.
 * The array is on the host, and the columns on the queue's device. */
gm_packing *gm_packing_create(const gm_queue *queue, gm_heap *heap, const gm_key_column *keys,
                              uint32_t width, bool leaves_room);

/* The words of a map's keys from `first_row` on, as a column in the heap. New texts join its
 * packing. The column is empty if they do not all fit, or after a failure. */
gm_column gm_pack(const gm_queue *queue, gm_heap *heap, const gm_map_view *map, uint64_t first_row);

GM_END_C

#endif
