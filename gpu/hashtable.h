/* The fixed-capacity hash table from words to words that every map is built on. core/buckets.h has
 * its layout. Operations are queued, not waited for. */
#ifndef GM_HASHTABLE_H
#define GM_HASHTABLE_H

#include "core/buckets.h"
#include "heap.h"

GM_BEGIN_C

typedef struct gm_hashtable_options {
    bool wide_keys, wide_values;
    gm_hasher hasher;
    bool double_hashing;
    uint64_t seed;
} gm_hashtable_options;

/* An empty one of at least `slots` slots. The heap owns its memory. */
gm_hashtable gm_hashtable_create(const gm_queue *queue, gm_heap *heap, uint64_t slots,
                                 const gm_hashtable_options *options);
gm_hashtable gm_hashtable_duplicate(const gm_queue *queue, gm_heap *heap, gm_device from_device,
                                    const gm_hashtable *hashtable);
void gm_hashtable_clear(const gm_queue *queue, gm_hashtable *hashtable);

/* The scratch may be NULL for GM_RETRIEVE and GM_LOCATE. */
void gm_hashtable_run(const gm_queue *queue, gm_hashtable *hashtable, const gm_bulk *bulk,
                      gm_scratch *scratch);

/* This one waits. */
gm_hashtable_state gm_hashtable_read_state(const gm_queue *queue, const gm_hashtable *hashtable);

GM_END_C

#endif
