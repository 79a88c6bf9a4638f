/*
 * The fixed-capacity map: its layout, and what one thread does for one key.
 *
 * Keys lie apart from values, in buckets of 32 bytes: one memory sector answers most lookups. A
 * bucket fills from the front. Two key patterns mark empty and erased slots; the keys that have
 * those patterns live in two slots of their own after the last bucket, so every key is legal.
 *
 * Threads may insert together, erase together or look up together, but not mix these.
 */
#ifndef GM_MAP_H
#define GM_MAP_H

#include "hash.h"

#if defined(__AVX2__) && !defined(__CUDACC__)
#include <immintrin.h>
#endif

enum {
    GM_BUCKET_BYTES = 32,
    GM_RESERVED_KEYS = 2,
    GM_TILE_SLOTS = 4096, /* the span that a bulk build lays out at once */
};

/* The part of a map that operations change. It lives with the slots. */
typedef struct gm_map_state {
    uint64_t keys;
    uint64_t full;    /* an insert found no room, so some keys are missing */
    uint64_t ordered; /* within each tile, keys lie in the order of their home buckets */
} gm_map_state;

/* A view of a map, which kernels take by value. */
typedef struct gm_map {
    gm_array keys, values;
    gm_map_state *state;
    uint64_t buckets; /* prime under double hashing, so that any stride visits them all */
    uint64_t seed;
    gm_hasher hasher;
    bool double_hashing;
    bool empty;  /* nothing was inserted since it was cleared */
    bool erased; /* it may hold erased slots */
} gm_map;

GM_FN uint32_t gm_bucket_slots(const gm_map *map) {
    return map->keys.wide ? GM_BUCKET_BYTES / 8 : GM_BUCKET_BYTES / 4;
}

GM_FN uint64_t gm_map_slots(const gm_map *map) {
    return map->buckets * gm_bucket_slots(map);
}

GM_FN uint64_t gm_empty_key(const gm_map *map) {
    return gm_ones(map->keys.wide);
}

GM_FN uint64_t gm_erased_key(const gm_map *map) {
    return gm_empty_key(map) - 1;
}

/* Whether the key belongs in a bucket: it is not reserved, nor too wide for the map. */
GM_FN bool gm_ordinary_key(const gm_map *map, uint64_t key) {
    return key < gm_erased_key(map);
}

/* A reserved key's own slot, which holds 0 while the key is present. */
GM_FN uint64_t gm_reserved_slot(const gm_map *map, uint64_t key) {
    return gm_map_slots(map) + (key - gm_erased_key(map));
}

GM_FN bool gm_slot_used(const gm_map *map, uint64_t slot) {
    return gm_ordinary_key(map, gm_get(map->keys, slot));
}

GM_FN uint64_t gm_slot_key(const gm_map *map, uint64_t slot) {
    return slot < gm_map_slots(map) ? gm_get(map->keys, slot)
                                    : gm_erased_key(map) + (slot - gm_map_slots(map));
}

/* Whether the map has the default hash and probing, for which hot loops are compiled apart. */
GM_FN bool gm_map_is_usual(const gm_map *map) {
    return map->hasher == GM_XXHASH64 && !map->double_hashing;
}

/* The same view, restated with constants that let the compiler drop every other case. */
GM_FN gm_map gm_map_as(gm_map map, bool wide, bool usual) {
    map.keys.wide = wide;
    if (usual) {
        map.hasher = GM_XXHASH64;
        map.double_hashing = false;
    }
    return map;
}

GM_FN uint64_t gm_home(const gm_map *map, uint64_t key) {
    gm_message message = {NULL, key, gm_width(map->keys.wide)};
    uint64_t hash = gm_hash(map->hasher, message, map->seed).low;
    return gm_mul_high(gm_hash_bits(map->hasher) == 32 ? hash << 32 | hash : hash, map->buckets);
}

/* The bucket that follows `bucket` in a key's probe sequence. */
GM_FN uint64_t gm_next_bucket(const gm_map *map, uint64_t key, uint64_t bucket) {
    bucket +=
        1 + (map->double_hashing ? gm_mul_high(gm_mix64(key ^ map->seed), map->buckets - 1) : 0);
    return bucket >= map->buckets ? bucket - map->buckets : bucket;
}

/* What a lookup needs to know of a bucket. */
typedef struct gm_sighting {
    uint32_t matches; /* a bit for each slot that holds the key */
    uint64_t last;    /* the last slot's key: empty unless the bucket has filled */
} gm_sighting;

GM_FN gm_sighting gm_look(const gm_map *map, uint64_t bucket, uint64_t key) {
    gm_sighting seen;
#if defined(__CUDA_ARCH__)
    if (map->keys.wide) {
        const ulonglong2 *half = (const ulonglong2 *)map->keys.data + 2 * bucket;
        ulonglong2 a = half[0], b = half[1];
        seen.matches = (a.x == key) | (a.y == key) << 1 | (b.x == key) << 2 | (b.y == key) << 3;
        seen.last = b.y;
    } else {
        const uint4 *half = (const uint4 *)map->keys.data + 2 * bucket;
        uint4 a = half[0], b = half[1];
        uint32_t k = (uint32_t)key;
        seen.matches = (a.x == k) | (a.y == k) << 1 | (a.z == k) << 2 | (a.w == k) << 3 |
                       (b.x == k) << 4 | (b.y == k) << 5 | (b.z == k) << 6 | (b.w == k) << 7;
        seen.last = b.w;
    }
#else
    uint32_t slots = gm_bucket_slots(map);
    seen.last = gm_get(map->keys, bucket * slots + slots - 1);
#if defined(__AVX2__) && !defined(__CUDACC__)
    __m256i keys = _mm256_load_si256((const __m256i *)map->keys.data + bucket);
    seen.matches =
        map->keys.wide
            ? _mm256_movemask_pd(
                  (__m256d)_mm256_cmpeq_epi64(keys, _mm256_set1_epi64x((int64_t)key)))
            : _mm256_movemask_ps((__m256)_mm256_cmpeq_epi32(keys, _mm256_set1_epi32((int32_t)key)));
#else
    seen.matches = 0;
    for (uint32_t i = 0; i < slots; i++)
        seen.matches |= (uint32_t)(gm_get(map->keys, bucket * slots + i) == key) << i;
#endif
#endif
    return seen;
}

/* The slot of a sighting's match, or GM_NONE. A key is in a bucket at most once. */
GM_FN uint64_t gm_sighted_slot(const gm_map *map, uint64_t bucket, gm_sighting seen) {
    uint64_t slot = bucket * gm_bucket_slots(map) + 63 - gm_leading_zeros(seen.matches | 1);
    return slot | (0 - (uint64_t)!seen.matches);
}

/* Whether a search from `home` can stop at a full bucket, because keys that belong after it have
 * begun. Keys that ran off a tile's end are not in order, so this holds only in the home tile. */
GM_FN bool gm_passed(const gm_map *map, uint64_t home, uint64_t bucket, uint64_t last) {
    if (bucket <= home || (bucket ^ home) >= GM_TILE_SLOTS / gm_bucket_slots(map) ||
        !map->state->ordered)
        return false;
    uint64_t later = gm_home(map, last);
    return later > home && later <= bucket;
}

/* The key's slot, or GM_NONE. */
GM_FN uint64_t gm_map_find(const gm_map *map, uint64_t key) {
    if (!gm_ordinary_key(map, key)) {
        uint64_t slot = gm_reserved_slot(map, key);
        return key <= gm_empty_key(map) && gm_slot_used(map, slot) ? slot : GM_NONE;
    }
    uint64_t home = gm_home(map, key), bucket = home;
    do {
        gm_sighting seen = gm_look(map, bucket, key);
        if (seen.matches || seen.last == gm_empty_key(map) ||
            gm_passed(map, home, bucket, seen.last))
            return gm_sighted_slot(map, bucket, seen);
        bucket = gm_next_bucket(map, key, bucket);
    } while (bucket != home);
    return GM_NONE;
}

/* Takes a slot for `key` if it is free. Returns what it held: a free pattern means success. */
GM_FN uint64_t gm_claim(const gm_map *map, uint64_t slot, uint64_t key) {
    uint64_t held = gm_atomic_get(map->keys, slot);
    return gm_ordinary_key(map, held) ? held : gm_atomic_swap(map->keys, slot, held, key);
}

/* Gives a key's slot the least of the values offered, so that the winner is not left to chance. */
GM_FN bool gm_settle(const gm_map *map, uint64_t slot, uint64_t held, uint64_t value) {
    bool added = !gm_ordinary_key(map, held);
    if (added || value < gm_atomic_get(map->values, slot))
        gm_atomic_lower(map->values, slot, value);
    return added;
}

/* Puts an ordinary key in the first of some slots that has it or is free. False if none was. */
GM_FN bool gm_try_slots(const gm_map *map, uint64_t first, uint32_t count, uint64_t key,
                        uint64_t value, bool *added) {
    for (uint64_t slot = first; slot < first + count; slot++) {
        uint64_t held = gm_claim(map, slot, key);
        if (held == key || !gm_ordinary_key(map, held)) {
            *added = gm_settle(map, slot, held, value);
            return true;
        }
    }
    return false;
}

/* Whether an insert should try another bucket. Once one has found the map full, all soon stop. */
GM_FN bool gm_keep_trying(const gm_map *map, uint64_t visited) {
    if (visited < map->buckets && (visited % 64 || !gm_peek(&map->state->full)))
        return true;
    gm_atomic_raise(&map->state->full, 1);
    return false;
}

/* gm_map_insert for an ordinary key whose home is known. It takes the first free slot, so where
 * there are erased ones the caller must have seen that the key is not further on. */
GM_FN bool gm_map_insert_at(const gm_map *map, uint64_t bucket, uint64_t key, uint64_t value) {
    uint32_t slots = gm_bucket_slots(map);
    bool added = false;
    for (uint64_t visited = 1; !gm_try_slots(map, bucket * slots, slots, key, value, &added) &&
                               gm_keep_trying(map, visited);
         visited++)
        bucket = gm_next_bucket(map, key, bucket);
    return added;
}

/* Says whether the key is new. The key must fit the map's width. With no room, it sets `full`. */
GM_FN bool gm_map_insert(const gm_map *map, uint64_t key, uint64_t value) {
    if (gm_ordinary_key(map, key))
        return gm_map_insert_at(map, gm_home(map, key), key, value);
    uint64_t slot = gm_reserved_slot(map, key);
    return gm_settle(map, slot, gm_claim(map, slot, 0), value);
}

/* Frees a slot that gm_map_find gave. Says whether this thread was the one to do it. */
GM_FN bool gm_map_erase(const gm_map *map, uint64_t slot) {
    uint64_t held = gm_atomic_get(map->keys, slot);
    if (!gm_ordinary_key(map, held) ||
        gm_atomic_swap(map->keys, slot, held, gm_erased_key(map)) != held)
        return false;
    gm_set(map->values, slot, UINT64_MAX);
    return true;
}

typedef enum gm_map_op {
    GM_INSERT,   /* keys[i] with values[i]; with no `values`, with first_value + i */
    GM_CONTAINS, /* found[i] = 0 or 1 */
    GM_COUNT,    /* *total += the keys present */
    GM_FIND,     /* values[i] = the key's value, or all ones */
    GM_LOCATE,   /* slots[i] = the key's slot, or GM_NONE */
    GM_ERASE,    /* the keys, from the slots that GM_LOCATE gave */
    GM_RETRIEVE, /* writes every entry to keys and values, and their number to *total */
} gm_map_op;

/* A bulk operation. Its arrays are on the map's device. */
typedef struct gm_map_call {
    gm_map_op op;
    uint64_t count;
    gm_array keys, values;
    const uint8_t *mask; /* optional: a key whose byte is 0 is skipped, and not found */
    uint64_t first_value;
    uint8_t *found;
    uint64_t *total;
    uint64_t *slots; /* for GM_INSERT, optional: what GM_LOCATE gave */
} gm_map_call;

GM_FN bool gm_call_wants(const gm_map_call *call, uint64_t i) {
    return !call->mask || call->mask[i];
}

GM_FN uint64_t gm_call_value(const gm_map_call *call, uint64_t i) {
    return call->values.data ? gm_get(call->values, i) : call->first_value + i;
}

/* Inserts or erases a call's key i. Returns the change in the number of keys. */
GM_FN int gm_call_change(const gm_map *map, const gm_map_call *call, uint64_t i) {
    uint64_t slot = call->slots ? call->slots[i] : GM_NONE;
    if (call->op == GM_ERASE)
        return -(slot != GM_NONE && gm_map_erase(map, slot));
    if (slot != GM_NONE)
        return gm_settle(map, slot, 0, gm_call_value(call, i));
    return gm_call_wants(call, i) &&
           gm_map_insert(map, gm_get(call->keys, i), gm_call_value(call, i));
}

/* Records where a lookup found key i. */
GM_FN void gm_call_answer(const gm_map *map, const gm_map_call *call, uint64_t i, uint64_t slot) {
    if (call->op == GM_CONTAINS)
        call->found[i] = slot != GM_NONE;
    else if (call->op == GM_FIND)
        gm_set(call->values, i, slot == GM_NONE ? GM_NONE : gm_get(map->values, slot));
    else if (call->op == GM_LOCATE)
        call->slots[i] = slot;
}

#endif
