/*
 * A table's rowids are distinct, and their range is known before they are read. If they lie close
 * together, a load sets a bit for each and stores no column. The column can be listed from the bits
 * later, as a table's rows are in the order of their rowids.
 */
#ifndef GM_BITMAP_H
#define GM_BITMAP_H

#include "key_set_build.h"

GM_BEGIN_C

/* On the host. It starts as zeros, which is no bitmap. */
typedef struct gm_bitmap {
    gm_key_set set;
    uint64_t span; /* of the keys that it was made for, as gm_key_range has it */
    gm_heap heap;
} gm_bitmap;

/* An empty one, for about so many keys in this range; or none, if they lie too far apart. */
gm_bitmap gm_bitmap_create(const gm_queue *host, gm_key_range range, uint64_t keys);

/* Any threads may call these two at once, and adding a key again changes nothing. A key outside the
 * range is a failure. The first takes a column of integers; the second, `count` from `first` up. */
void gm_bitmap_add(gm_call *call, const gm_bitmap *bitmap, const gm_column *keys);
void gm_bitmap_add_run(gm_call *call, const gm_bitmap *bitmap, int64_t first, uint64_t count);

/* A column of its keys that has all but their words. Their rowids are the keys; or if they are
 * `numbered`, count from 1. */
gm_column gm_bitmap_outline(const gm_bitmap *bitmap, bool numbered);

/* The whole column for such an outline, in the heap. It is empty after a failure. */
gm_column gm_bitmap_list(const gm_queue *host, gm_heap *heap, const gm_key_set *set,
                         gm_column outline);

GM_END_C

#endif
