/*
 * Looks up a batch of keys with many cache misses in flight. Each bucket is prefetched when its key
 * is added and examined GM_CPU_AHEAD keys later, with no branch on what is found. The few keys that
 * need another bucket wait for the next round.
 *
 * Here and in build.c, no store's address waits on a slow load or a hash. Many virtual machines
 * forbid a load to pass such a store, which would leave one key in flight at a time.
 */
#ifndef GM_LOOKUPS_H
#define GM_LOOKUPS_H

#include "host.h"

typedef struct gm_lookups {
    uint64_t slots[GM_CPU_BATCH]; /* the answers */
    uint64_t keys[GM_CPU_BATCH], buckets[GM_CPU_BATCH];
    bool open[GM_CPU_BATCH]; /* the search must go on */
} gm_lookups;

GM_FN void gm_prefetch_word(gm_array array, uint64_t i) {
    __builtin_prefetch((const uint8_t *)array.data + i * gm_width(array.wide));
}

GM_FN void gm_prefetch_bucket(const gm_hashtable *hashtable, uint64_t bucket) {
    __builtin_prefetch((const uint8_t *)hashtable->keys.data + bucket * GM_BUCKET_BYTES);
}

GM_FN void gm_examine(const gm_hashtable *hashtable, gm_lookups *lookups, uint32_t i) {
    gm_bucket_scan seen = gm_scan_bucket(hashtable, lookups->buckets[i], lookups->keys[i]);
    lookups->slots[i] = gm_matching_slot(hashtable, lookups->buckets[i], seen);
    lookups->open[i] = !seen.matches & (seen.last != gm_empty_key(hashtable));
    gm_prefetch_bucket(hashtable, lookups->buckets[i] + lookups->open[i]);
}

/* As gm_examine for the next bucket of a search, which is its `round`th after its home. */
GM_FN void gm_examine_next(const gm_hashtable *hashtable, gm_lookups *lookups, uint32_t i,
                           uint64_t round, bool is_ordered) {
    const uint64_t bucket = lookups->buckets[i], home = bucket - round;
    const gm_bucket_scan seen = gm_scan_bucket(hashtable, bucket, lookups->keys[i]);
    bool is_open = !seen.matches & (seen.last != gm_empty_key(hashtable));
    if (is_ordered && gm_in_home_section(hashtable, home, bucket))
        is_open &= !gm_comes_after(hashtable, home, bucket, seen.last);
    lookups->slots[i] = gm_matching_slot(hashtable, bucket, seen);
    lookups->open[i] = is_open;
    gm_prefetch_bucket(hashtable, bucket + is_open);
}

/* Keys are added in order, from 0. */
GM_FN void gm_lookups_add(const gm_hashtable *hashtable, gm_lookups *lookups, uint32_t i,
                          uint64_t key) {
    lookups->keys[i] = key;
    gm_prefetch_bucket(hashtable, lookups->buckets[i] = gm_home(hashtable, key));
    if (i >= GM_CPU_AHEAD)
        gm_examine(hashtable, lookups, i - GM_CPU_AHEAD);
}

GM_FN void gm_lookups_finish(const gm_hashtable *hashtable, gm_lookups *lookups, uint32_t count) {
    uint16_t open[GM_CPU_BATCH + 1];
    uint32_t left = 0;
    for (uint32_t i = count > GM_CPU_AHEAD ? count - GM_CPU_AHEAD : 0; i < count; i++)
        gm_examine(hashtable, lookups, i);
    for (uint32_t i = 0; i < count; i++) {
        if (__builtin_expect(!gm_ordinary_key(hashtable, lookups->keys[i]), 0)) {
            lookups->slots[i] = gm_hashtable_find(hashtable, lookups->keys[i]);
            continue;
        }
        open[left] = (uint16_t)i;
        left += lookups->open[i];
    }
    const bool is_ordered = hashtable->state->ordered;
    for (uint64_t round = 1; left && round < hashtable->buckets; round++) {
        for (uint32_t k = 0; k < left; k++) {
            uint64_t *bucket = &lookups->buckets[open[k]];
            gm_prefetch_bucket(
                hashtable, *bucket = gm_next_bucket(hashtable, lookups->keys[open[k]], *bucket));
        }
        for (uint32_t k = 0; k < left; k++)
            gm_examine_next(hashtable, lookups, open[k], round, is_ordered);
        count = left;
        left = 0;
        for (uint32_t k = 0; k < count; k++) {
            open[left] = open[k];
            left += lookups->open[open[k]];
        }
    }
}

#endif
