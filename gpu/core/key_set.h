/*
 * A key set says only whether an integer is present, which is all that IN and EXISTS ask. It stands
 * in for a map's hash table, at under half the memory and work.
 *
 * Keys that lie close together are bits of a bitmap. Others are in buckets of one cache line, which
 * fill from the front and overflow into the next. Keys that ascend and are evenly spread keep their
 * order there, so that neighbouring rows go to neighbouring memory; the rest are hashed.
 */
#ifndef GM_KEY_SET_H
#define GM_KEY_SET_H

#include "column.h"
#include "hash.h"

enum { GM_KEYS_PER_BUCKET = 8 };

typedef struct gm_key_set {
    uint64_t *words;
    uint64_t least, bits; /* of a bitmap; or else */
    uint64_t buckets, seed;
    uint64_t scale; /* if the keys keep their order: buckets for each 2^64 above `least` */
    uint32_t reach; /* no key is further than this from its home */
    bool has_zero;  /* free slots hold 0, so that key is kept apart */
} gm_key_set;

GM_FN bool gm_is_bitmap(const gm_key_set *set) {
    return set->bits;
}

/* Every key outside the range has the bit after the last, which is clear. */
GM_FN bool gm_bitmap_has(const gm_key_set *set, uint64_t key) {
    const uint64_t bit = gm_min(key - set->least, set->bits);
    return set->words[bit / 64] >> bit % 64 & 1;
}

GM_FN uint64_t gm_key_set_home(const gm_key_set *set, uint64_t key) {
    return set->scale ? gm_min(gm_mul_high(key - set->least, set->scale), set->buckets - 1)
                      : gm_mul_high(gm_mix64(key ^ set->seed), set->buckets);
}

GM_FN uint64_t gm_key_set_next(const gm_key_set *set, uint64_t bucket) {
    return bucket + 1 < set->buckets ? bucket + 1 : 0;
}

GM_FN bool gm_bucket_has(const uint64_t *slots, uint64_t key) {
    bool found = false;
    for (int i = 0; i < GM_KEYS_PER_BUCKET; i++)
        found |= slots[i] == key;
    return found;
}

GM_FN bool gm_key_set_has(const gm_key_set *set, uint64_t key) {
    if (gm_is_bitmap(set) || !key)
        return gm_is_bitmap(set) ? gm_bitmap_has(set, key) : set->has_zero;
    for (uint64_t bucket = gm_key_set_home(set, key), steps = 0;;
         bucket = gm_key_set_next(set, bucket), steps++) {
        const uint64_t *slots = set->words + bucket * GM_KEYS_PER_BUCKET;
        const bool found = gm_bucket_has(slots, key);
        if (found || !slots[GM_KEYS_PER_BUCKET - 1] || steps == set->reach)
            return found;
    }
}

/* ---- Adding. Any threads may add at once, but none may search meanwhile ---- */

/* What they have done between them. Each word is atomic, and starts as 0. */
typedef struct gm_added_keys {
    uint64_t count, reach, has_zero, overflowed;
    uint64_t steps; /* from their homes, of all the keys */
} gm_added_keys;

/* Returns how many of the bits were clear. */
GM_FN uint64_t gm_set_key_bits(uint64_t *word, uint64_t bits) {
    return bits & ~gm_atomic_load(word) ? gm_count_ones(bits & ~gm_atomic_or(word, bits)) : 0;
}

/* Neighbouring rows often have neighbouring keys, whose bits then take one atomic write. */
GM_FN void gm_add_to_bitmap(const gm_key_set set, const gm_column keys, uint64_t first,
                            uint64_t end, gm_added_keys *all) {
    uint64_t added = 0, word = 0, bits = 0;
    for (uint64_t row = first; row < end; row++) {
        const uint64_t bit = keys.words[row] - set.least;
        if (keys.kinds && !keys.kinds[row])
            continue;
        if (bit >= set.bits) {
            gm_atomic_set_bits(&all->overflowed, 1);
            return;
        }
        if (bit / 64 != word) {
            added += gm_set_key_bits(set.words + word, bits);
            word = bit / 64;
            bits = 0;
        }
        bits |= 1ULL << bit % 64;
    }
    gm_atomic_add(&all->count, added + gm_set_key_bits(set.words + word, bits));
}

/* Returns 1 for a new key, 0 for a repeat, and -1 if there is no room. It counts the full buckets
 * that it passes. Slots are counted and not searched, as a branch on how full a bucket is could not
 * be predicted. */
GM_FN int gm_insert_key(const gm_key_set *set, uint64_t bucket, uint64_t key, uint64_t *steps) {
    enum { MOST_STEPS = 256, MOST_ORDERED_STEPS = 20 };
    while (*steps < (set->scale ? MOST_ORDERED_STEPS : MOST_STEPS)) {
        const gm_array slots = {set->words + bucket * GM_KEYS_PER_BUCKET, true};
        uint64_t taken = 0, matches = 0;
        GM_UNROLL(8)
        for (int i = 0; i < GM_KEYS_PER_BUCKET; i++) {
            const uint64_t held = gm_atomic_load((const uint64_t *)slots.data + i);
            taken += held != 0;
            matches += held == key;
        }
        if (matches)
            return 0;
        if (taken == GM_KEYS_PER_BUCKET) {
            bucket = gm_key_set_next(set, bucket);
            ++*steps;
        } else if (!gm_atomic_compare_swap(slots, taken, 0, key)) {
            return 1;
        }
    }
    return -1;
}

GM_FN void gm_add_to_buckets(const gm_key_set set, const gm_column keys, uint64_t first,
                             uint64_t end, gm_added_keys *all) {
    enum { AHEAD = 16 };
    uint64_t added = 0, reach = 0, all_steps = 0;
    for (uint64_t row = first; row < end; row++) {
        const uint64_t key = keys.words[row];
        if (row + AHEAD < end)
            gm_prefetch(set.words +
                        gm_key_set_home(&set, keys.words[row + AHEAD]) * GM_KEYS_PER_BUCKET);
        if (keys.kinds && !keys.kinds[row])
            continue;
        uint64_t steps = 0;
        const int is_new = key ? gm_insert_key(&set, gm_key_set_home(&set, key), key, &steps)
                               : gm_atomic_set_bits(&all->has_zero, 1);
        if (is_new < 0) {
            gm_atomic_set_bits(&all->overflowed, 1);
            return;
        }
        added += (uint64_t)is_new;
        all_steps += steps;
        reach = gm_max(reach, steps);
    }
    gm_atomic_add(&all->count, added);
    gm_atomic_add(&all->steps, all_steps);
    gm_atomic_max(&all->reach, reach);
}

/* Adds some rows of a column of integers and NULLs. */
GM_FN void gm_add_keys(const gm_key_set *set, const gm_column *keys, uint64_t first, uint64_t end,
                       gm_added_keys *all) {
    if (gm_is_bitmap(set))
        gm_add_to_bitmap(*set, *keys, first, end, all);
    else if (!gm_atomic_load(&all->overflowed))
        gm_add_to_buckets(*set, *keys, first, end, all);
}

#endif
