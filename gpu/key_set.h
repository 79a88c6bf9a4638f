/* Making and filling key sets, on either device: see core/key_set.h. */
#ifndef GM_KEY_SET_H
#define GM_KEY_SET_H

#include "core/key_set.h"
#include "heap.h"

GM_BEGIN_C

/* The least of a column's integers, and how far above it the greatest is. */
typedef struct gm_key_range {
    uint64_t least, span;
} gm_key_range;

/* Whether a bitmap takes less room than buckets would for so many keys. */
bool gm_suits_bitmap(uint64_t span, uint64_t keys);

/* Sets with room to append more, that are yet to be given their words; and the bytes of those. */
gm_key_set gm_bitmap_for(gm_key_range range);
gm_key_set gm_buckets_for(uint64_t keys, uint64_t seed);
uint64_t gm_key_set_bytes(const gm_key_set *set);

/* These two take a column of integers and NULLs, on the queue's device. */

gm_key_range gm_range_of(const gm_queue *queue, const gm_column *column);

/* Raises `count`, which is that of the set's keys. False if they do not all fit, and then the set
 * is of no use. */
bool gm_key_set_add(const gm_queue *queue, gm_key_set *set, const gm_column *column,
                    uint64_t *count);

GM_END_C

#endif
