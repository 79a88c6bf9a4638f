/*
 * A key set says only whether an integer is present, which is all that IN and EXISTS ask. On the
 * host it stands in for a map's hash table, at under half the memory and work.
 *
 * Keys that lie close together are bits of a bitmap. Others are in buckets of one cache line, which
 * fill from the front and overflow into the next. Keys that ascend and are evenly spread keep their
 * order there, so that the buckets are filled in one sweep; the rest are hashed.
 */
#ifndef GM_KEY_SET_H
#define GM_KEY_SET_H

#include "core/column.h"
#include "core/hash.h"
#include "heap.h"

GM_BEGIN_C

enum { GM_KEYS_PER_BUCKET = 8 };

typedef struct gm_key_set {
    uint64_t *words;
    uint64_t least, bits; /* of a bitmap; or else */
    uint64_t buckets, seed;
    uint64_t scale; /* if the keys keep their order: buckets for each 2^64 above the least */
    uint64_t reach; /* no key is further than this from its home */
    uint64_t count;
    bool has_zero;
} gm_key_set;

static inline bool gm_is_bitmap(const gm_key_set *set) {
    return set->bits;
}

/* Every key outside the range has the bit after the last, which is clear. */
static inline bool gm_bitmap_has(const gm_key_set *set, uint64_t key) {
    uint64_t bit = gm_min(key - set->least, set->bits);
    return set->words[bit / 64] >> bit % 64 & 1;
}

static inline uint64_t gm_key_set_home(const gm_key_set *set, uint64_t key) {
    return set->scale ? gm_min(gm_mul_high(key - set->least, set->scale), set->buckets - 1)
                      : gm_mul_high(gm_mix64(key ^ set->seed), set->buckets);
}

static inline uint64_t gm_key_set_next(const gm_key_set *set, uint64_t bucket) {
    return bucket + 1 < set->buckets ? bucket + 1 : 0;
}

static inline bool gm_bucket_has(const uint64_t *slots, uint64_t key) {
    bool found = false;
    for (int i = 0; i < GM_KEYS_PER_BUCKET; i++)
        found |= slots[i] == key;
    return found;
}

/* Free slots hold 0, so that key is kept apart. */
static inline bool gm_key_set_has(const gm_key_set *set, uint64_t key) {
    if (gm_is_bitmap(set) || !key)
        return gm_is_bitmap(set) ? gm_bitmap_has(set, key) : set->has_zero;
    for (uint64_t bucket = gm_key_set_home(set, key), steps = 0;;
         bucket = gm_key_set_next(set, bucket), steps++) {
        const uint64_t *slots = set->words + bucket * GM_KEYS_PER_BUCKET;
        bool found = gm_bucket_has(slots, key);
        if (found || !slots[GM_KEYS_PER_BUCKET - 1] || steps == set->reach)
            return found;
    }
}

/* The least of a column's integers, and how far above it the greatest is. */
typedef struct gm_key_range {
    uint64_t least, span;
    bool ascends; /* no row's is less than the one before */
} gm_key_range;

/* Whether a bitmap takes less room than buckets would for so many keys. */
bool gm_suits_bitmap(uint64_t span, uint64_t keys);

/* A bitmap for a range, with room to append more, that is yet to be given its words; and the bytes
 * that any set's words take. */
gm_key_set gm_bitmap_for(gm_key_range range);
uint64_t gm_key_set_bytes(const gm_key_set *set);

/* These take a host queue, and a column of integers and NULLs. */

gm_key_range gm_range_of(const gm_queue *host, const gm_column *column);

/* Makes a set of a column that has about this many distinct keys, with room to append more. False
 * if they do not fit. */
bool gm_key_set_build(const gm_queue *host, gm_heap *heap, gm_key_set *set, const gm_column *column,
                      gm_key_range range, uint64_t keys, uint64_t seed);

/* False if they do not all fit, and then the set is of no use. */
bool gm_key_set_add(const gm_queue *host, gm_key_set *set, const gm_column *column);

GM_END_C

#endif
