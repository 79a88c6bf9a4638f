/* Counting and listing the pairs of rows that a join makes, on either device: see
 * core/pair_steps.h. */
#ifndef GM_PAIRS_H
#define GM_PAIRS_H

#include "core/pair_steps.h"
#include "map.h"

GM_BEGIN_C

/* `found` is a plain column of what GM_FIND gave for each left row. The map is grouped if its keys
 * repeat. If it is NULL, a row that was found matches each of `all_rows`. Both are on the queue's
 * device, and must last as long as the pairs, whose own memory is in the heap. */
gm_pairs gm_count_pairs(const gm_queue *queue, gm_heap *heap, const gm_column *found,
                        const gm_map *map, uint64_t all_rows, bool keeps_unmatched);

/* Queues the writing of some pairs' left and right rows. The selection has no picks or order. */
void gm_list_pairs(const gm_queue *queue, const gm_pairs *pairs, gm_selection which, uint64_t *left,
                   uint64_t *right);

GM_END_C

#endif
