/* Making and filling key sets, on either device: see core/key_set.h. */
#ifndef GM_KEY_SET_BUILD_H
#define GM_KEY_SET_BUILD_H

#include "core/key_set.h"
#include "heap.h"

GM_BEGIN_C

/* The least of a column's integers, and how far above it the greatest is. */
typedef struct gm_key_range {
    uint64_t least, span;
    bool is_in_order;          /* it has no NULL, and no integer is less than the one before */
    bool has_equal_neighbours; /* if so */
} gm_key_range;

/* Whether a bitmap takes less room than buckets would for so many keys. */
bool gm_suits_bitmap(uint64_t span, uint64_t keys);

/* A bitmap with room to append more, that is yet to be given its words; and the bytes of any set's.
 */
gm_key_set gm_bitmap_for(gm_key_range range);
uint64_t gm_key_set_bytes(const gm_key_set *set);

/* These take a column of integers and NULLs, on the queue's device. */

gm_key_range gm_range_of(const gm_queue *queue, const gm_column *column);

/* Makes a set of a column that has about so many distinct `keys`, with room to append more, and
 * gives their `count`. False if they do not fit, or are better left to a hash table. */
typedef struct gm_key_set_options {
    gm_key_range range;
    uint64_t keys, seed;
    bool takes_bitmap;    /* even if that is the larger */
    bool prefers_buckets; /* to a hash table */
} gm_key_set_options;

bool gm_key_set_build(const gm_queue *queue, gm_heap *heap, gm_key_set *set,
                      const gm_column *column, gm_key_set_options options, uint64_t *count);

/* Raises `count`, which is that of the set's keys. False if they do not all fit, and then the set
 * is of no use. */
bool gm_key_set_add(const gm_queue *queue, gm_key_set *set, const gm_column *column,
                    uint64_t *count);

GM_END_C

#endif
