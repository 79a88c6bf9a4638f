/*
 * The fixed-capacity hash table: its layout, and what one thread does for one key.
 *
 * Keys lie apart from values, in buckets of 32 bytes: one memory sector answers most lookups. A
 * bucket fills from the front. Two key patterns mark empty and erased slots; the keys that have
 * those patterns live in two slots of their own after the last bucket, so every key is legal.
 *
 * Threads may insert together, erase together or look up together, but not mix these.
 */
#ifndef GM_BUCKETS_H
#define GM_BUCKETS_H

#include "hash.h"

#if defined(__AVX2__) && !defined(__CUDACC__)
#include <immintrin.h>
#endif

enum {
    GM_BUCKET_BYTES = 32,
    GM_RESERVED_KEYS = 2,
    GM_SECTION_SLOTS = 4096, /* the span that a bulk build lays out at once */
};

/* The part of a hash table that operations change. It lives with the slots. */
typedef struct gm_hashtable_state {
    uint64_t keys;
    uint64_t full;    /* an insert found no room, so some keys are missing */
    uint64_t ordered; /* within each section, keys lie in the order of their home buckets */
} gm_hashtable_state;

/* A view of a hash table, which kernels take by value. */
typedef struct gm_hashtable {
    gm_array keys, values;
    gm_hashtable_state *state;
    uint64_t buckets; /* prime under double hashing, so that any stride visits them all */
    uint64_t seed;
    gm_hasher hasher;
    bool double_hashing;
    bool empty;  /* nothing was inserted since it was cleared */
    bool erased; /* it may hold erased slots */
} gm_hashtable;

GM_FN uint32_t gm_bucket_slots(const gm_hashtable *hashtable) {
    return hashtable->keys.wide ? GM_BUCKET_BYTES / 8 : GM_BUCKET_BYTES / 4;
}

GM_FN uint64_t gm_hashtable_slots(const gm_hashtable *hashtable) {
    return hashtable->buckets * gm_bucket_slots(hashtable);
}

GM_FN uint64_t gm_empty_key(const gm_hashtable *hashtable) {
    return gm_ones(hashtable->keys.wide);
}

GM_FN uint64_t gm_erased_key(const gm_hashtable *hashtable) {
    return gm_empty_key(hashtable) - 1;
}

/* Whether the key belongs in a bucket: it is not reserved, nor too wide for the hash table. */
GM_FN bool gm_ordinary_key(const gm_hashtable *hashtable, uint64_t key) {
    return key < gm_erased_key(hashtable);
}

/* A reserved key's own slot, which holds 0 while the key is present. */
GM_FN uint64_t gm_reserved_slot(const gm_hashtable *hashtable, uint64_t key) {
    return gm_hashtable_slots(hashtable) + (key - gm_erased_key(hashtable));
}

GM_FN bool gm_slot_used(const gm_hashtable *hashtable, uint64_t slot) {
    return gm_ordinary_key(hashtable, gm_get(hashtable->keys, slot));
}

/* Whether the hash table has the default hash and probing, for which hot loops are compiled apart.
 */
GM_FN bool gm_hashtable_is_usual(const gm_hashtable *hashtable) {
    return hashtable->hasher == GM_XXHASH64 && !hashtable->double_hashing;
}

/* The same view, restated with constants that let the compiler drop every other case. */
GM_FN gm_hashtable gm_hashtable_as(gm_hashtable hashtable, bool wide, bool usual) {
    hashtable.keys.wide = wide;
    if (usual) {
        hashtable.hasher = GM_XXHASH64;
        hashtable.double_hashing = false;
    }
    return hashtable;
}

GM_FN uint64_t gm_home(const gm_hashtable *hashtable, uint64_t key) {
    gm_message message = {NULL, key, gm_width(hashtable->keys.wide)};
    uint64_t hash = gm_hash(hashtable->hasher, message, hashtable->seed).low;
    return gm_mul_high(gm_hash_bits(hashtable->hasher) == 32 ? hash << 32 | hash : hash,
                       hashtable->buckets);
}

/* The bucket that follows `bucket` in a key's probe sequence. */
GM_FN uint64_t gm_next_bucket(const gm_hashtable *hashtable, uint64_t key, uint64_t bucket) {
    bucket += 1 + (hashtable->double_hashing
                       ? gm_mul_high(gm_mix64(key ^ hashtable->seed), hashtable->buckets - 1)
                       : 0);
    return bucket >= hashtable->buckets ? bucket - hashtable->buckets : bucket;
}

/* What a lookup needs to know of a bucket. */
typedef struct gm_bucket_scan {
    uint32_t matches; /* a bit for each slot that holds the key */
    uint64_t last;    /* the last slot's key: empty unless the bucket has filled */
} gm_bucket_scan;

GM_FN gm_bucket_scan gm_scan_bucket(const gm_hashtable *hashtable, uint64_t bucket, uint64_t key) {
    gm_bucket_scan seen;
#if defined(__CUDA_ARCH__)
    if (hashtable->keys.wide) {
        const ulonglong2 *half = (const ulonglong2 *)hashtable->keys.data + 2 * bucket;
        ulonglong2 a = half[0], b = half[1];
        seen.matches = (a.x == key) | (a.y == key) << 1 | (b.x == key) << 2 | (b.y == key) << 3;
        seen.last = b.y;
    } else {
        const uint4 *half = (const uint4 *)hashtable->keys.data + 2 * bucket;
        uint4 a = half[0], b = half[1];
        uint32_t k = (uint32_t)key;
        seen.matches = (a.x == k) | (a.y == k) << 1 | (a.z == k) << 2 | (a.w == k) << 3 |
                       (b.x == k) << 4 | (b.y == k) << 5 | (b.z == k) << 6 | (b.w == k) << 7;
        seen.last = b.w;
    }
#else
    uint32_t slots = gm_bucket_slots(hashtable);
    seen.last = gm_get(hashtable->keys, bucket * slots + slots - 1);
#if defined(__AVX2__) && !defined(__CUDACC__)
    __m256i keys = _mm256_load_si256((const __m256i *)hashtable->keys.data + bucket);
    seen.matches =
        hashtable->keys.wide
            ? _mm256_movemask_pd(
                  (__m256d)_mm256_cmpeq_epi64(keys, _mm256_set1_epi64x((int64_t)key)))
            : _mm256_movemask_ps((__m256)_mm256_cmpeq_epi32(keys, _mm256_set1_epi32((int32_t)key)));
#else
    seen.matches = 0;
    for (uint32_t i = 0; i < slots; i++)
        seen.matches |= (uint32_t)(gm_get(hashtable->keys, bucket * slots + i) == key) << i;
#endif
#endif
    return seen;
}

/* The slot of a scan's match, or GM_NONE. A key is in a bucket at most once. */
GM_FN uint64_t gm_matching_slot(const gm_hashtable *hashtable, uint64_t bucket,
                                gm_bucket_scan seen) {
    uint64_t slot = bucket * gm_bucket_slots(hashtable) + 63 - gm_leading_zeros(seen.matches | 1);
    return slot | (0 - (uint64_t)!seen.matches);
}

/* Whether a search from `home` has come to a later bucket of the same section. */
GM_FN bool gm_in_home_section(const gm_hashtable *hashtable, uint64_t home, uint64_t bucket) {
    return (bucket > home) & ((bucket ^ home) < GM_SECTION_SLOTS / gm_bucket_slots(hashtable));
}

/* Whether a key in such a bucket has a later home. */
GM_FN bool gm_comes_after(const gm_hashtable *hashtable, uint64_t home, uint64_t bucket,
                          uint64_t key) {
    return gm_home(hashtable, key) - home - 1 < bucket - home;
}

/* Whether a search from `home` can stop at a full bucket, because keys that belong after it have
 * begun. Keys that ran off a section's end are not in order, so this holds only in the home
 * section. */
GM_FN bool gm_search_is_past(const gm_hashtable *hashtable, uint64_t home, uint64_t bucket,
                             uint64_t last) {
    return gm_in_home_section(hashtable, home, bucket) && hashtable->state->ordered &&
           gm_comes_after(hashtable, home, bucket, last);
}

/* The key's slot, or GM_NONE. */
GM_FN uint64_t gm_hashtable_find(const gm_hashtable *hashtable, uint64_t key) {
    if (!gm_ordinary_key(hashtable, key)) {
        uint64_t slot = gm_reserved_slot(hashtable, key);
        return key <= gm_empty_key(hashtable) && gm_slot_used(hashtable, slot) ? slot : GM_NONE;
    }
    uint64_t home = gm_home(hashtable, key), bucket = home;
    do {
        gm_bucket_scan seen = gm_scan_bucket(hashtable, bucket, key);
        if (seen.matches || seen.last == gm_empty_key(hashtable) ||
            gm_search_is_past(hashtable, home, bucket, seen.last))
            return gm_matching_slot(hashtable, bucket, seen);
        bucket = gm_next_bucket(hashtable, key, bucket);
    } while (bucket != home);
    return GM_NONE;
}

/* Takes a slot for `key` if it is free. Returns what it held: a free pattern means success. */
GM_FN uint64_t gm_claim(const gm_hashtable *hashtable, uint64_t slot, uint64_t key) {
    uint64_t held = gm_atomic_get(hashtable->keys, slot);
    return gm_ordinary_key(hashtable, held)
               ? held
               : gm_atomic_compare_swap(hashtable->keys, slot, held, key);
}

/* Gives a key's slot the least of the values offered, so that the winner is not left to chance. */
GM_FN bool gm_offer_value(const gm_hashtable *hashtable, uint64_t slot, uint64_t held,
                          uint64_t value) {
    bool added = !gm_ordinary_key(hashtable, held);
    if (added || value < gm_atomic_get(hashtable->values, slot))
        gm_atomic_min(hashtable->values, slot, value);
    return added;
}

/* Puts an ordinary key in the first of some slots that has it or is free. False if none was. */
GM_FN bool gm_try_slots(const gm_hashtable *hashtable, uint64_t first, uint32_t count, uint64_t key,
                        uint64_t value, bool *added) {
    for (uint64_t slot = first; slot < first + count; slot++) {
        uint64_t held = gm_claim(hashtable, slot, key);
        if (held == key || !gm_ordinary_key(hashtable, held)) {
            *added = gm_offer_value(hashtable, slot, held, value);
            return true;
        }
    }
    return false;
}

/* Whether an insert should try another bucket. Once one has found the hash table full, all soon
 * stop. */
GM_FN bool gm_keep_trying(const gm_hashtable *hashtable, uint64_t visited) {
    if (visited < hashtable->buckets && (visited % 64 || !gm_atomic_load(&hashtable->state->full)))
        return true;
    gm_atomic_set_bits(&hashtable->state->full, 1);
    return false;
}

/* gm_hashtable_insert for an ordinary key whose home is known. It takes the first free slot, so
 * where there are erased ones the caller must have seen that the key is not further on. */
GM_FN bool gm_hashtable_insert_at(const gm_hashtable *hashtable, uint64_t bucket, uint64_t key,
                                  uint64_t value) {
    uint32_t slots = gm_bucket_slots(hashtable);
    bool added = false;
    for (uint64_t visited = 1;
         !gm_try_slots(hashtable, bucket * slots, slots, key, value, &added) &&
         gm_keep_trying(hashtable, visited);
         visited++)
        bucket = gm_next_bucket(hashtable, key, bucket);
    return added;
}

/* Says whether the key is new. The key must fit the hash table's width. With no room, it sets
 * `full`. */
GM_FN bool gm_hashtable_insert(const gm_hashtable *hashtable, uint64_t key, uint64_t value) {
    if (gm_ordinary_key(hashtable, key))
        return gm_hashtable_insert_at(hashtable, gm_home(hashtable, key), key, value);
    uint64_t slot = gm_reserved_slot(hashtable, key);
    return gm_offer_value(hashtable, slot, gm_claim(hashtable, slot, 0), value);
}

/* Frees a slot that gm_hashtable_find gave. Says whether this thread was the one to do it. */
GM_FN bool gm_hashtable_erase(const gm_hashtable *hashtable, uint64_t slot) {
    uint64_t held = gm_atomic_get(hashtable->keys, slot);
    if (!gm_ordinary_key(hashtable, held) ||
        gm_atomic_compare_swap(hashtable->keys, slot, held, gm_erased_key(hashtable)) != held)
        return false;
    gm_set(hashtable->values, slot, UINT64_MAX);
    return true;
}

typedef enum gm_bulk_op {
    GM_INSERT,   /* keys[i] with values[i]; with no `values`, with first_value + i */
    GM_CONTAINS, /* found[i] = 0 or 1. No SQL uses it: it serves the benchmarks of `contains` */
    GM_COUNT,    /* *total += the keys present */
    GM_RETRIEVE, /* values[i] = the key's value, or all ones */
    GM_LOCATE,   /* slots[i] = the key's slot, or GM_NONE */
    GM_ERASE,    /* the keys, from the slots that GM_LOCATE gave */
} gm_bulk_op;

/* A bulk operation. Its arrays are on the hash table's device. */
typedef struct gm_bulk {
    gm_bulk_op op;
    uint64_t count;
    gm_array keys, values;
    const uint8_t *mask; /* optional: a key whose byte is 0 is skipped, and not found */
    uint64_t first_value;
    uint64_t distinct; /* for GM_INSERT, optional: about how many of the keys differ */
    uint8_t *found;
    uint64_t *total;
    uint64_t *slots; /* for GM_INSERT, optional: what GM_LOCATE gave */
} gm_bulk;

GM_FN bool gm_bulk_wants(const gm_bulk *bulk, uint64_t i) {
    return !bulk->mask || bulk->mask[i];
}

GM_FN uint64_t gm_bulk_value(const gm_bulk *bulk, uint64_t i) {
    return bulk->values.data ? gm_get(bulk->values, i) : bulk->first_value + i;
}

/* Inserts or erases a bulk operation's key i. Returns the change in the number of keys. */
GM_FN int gm_bulk_change(const gm_hashtable *hashtable, const gm_bulk *bulk, uint64_t i) {
    uint64_t slot = bulk->slots ? bulk->slots[i] : GM_NONE;
    if (bulk->op == GM_ERASE)
        return -(slot != GM_NONE && gm_hashtable_erase(hashtable, slot));
    if (slot != GM_NONE)
        return gm_offer_value(hashtable, slot, 0, gm_bulk_value(bulk, i));
    return gm_bulk_wants(bulk, i) &&
           gm_hashtable_insert(hashtable, gm_get(bulk->keys, i), gm_bulk_value(bulk, i));
}

/* Records where a lookup found key i. */
GM_FN void gm_bulk_answer(const gm_hashtable *hashtable, const gm_bulk *bulk, uint64_t i,
                          uint64_t slot) {
    if (bulk->op == GM_CONTAINS)
        bulk->found[i] = slot != GM_NONE;
    else if (bulk->op == GM_RETRIEVE)
        gm_set(bulk->values, i, slot == GM_NONE ? GM_NONE : gm_get(hashtable->values, slot));
    else if (bulk->op == GM_LOCATE)
        bulk->slots[i] = slot;
}

#endif
