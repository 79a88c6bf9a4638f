/* Looking one value up in a map. */
#ifndef GM_LOOKUP_H
#define GM_LOOKUP_H

#include "buckets.h"
#include "column.h"
#include "compare.h"
#include "key_set.h"
#include "ranks.h"

/* Some of a hash table's buckets, copied in order: those from `first`, and as many after as
 * searches that start in the `span` can reach. It says only whether a key is present. */
typedef struct gm_partition {
    uint64_t first, span, count;
    uint32_t reserved; /* a bit for each reserved key that this partition answers for */
} gm_partition;

GM_FN bool gm_partition_has(const gm_partition *partition, const gm_hashtable *hashtable,
                            uint64_t key) {
    if (!gm_ordinary_key(hashtable, key))
        return key <= gm_empty_key(hashtable) &&
               partition->reserved >> (key - gm_erased_key(hashtable)) & 1;
    uint64_t at = gm_home(hashtable, key) - partition->first;
    for (uint64_t end = at < partition->span ? partition->count : 0; at < end; at++) {
        gm_bucket_scan seen = gm_scan_bucket(hashtable, at, key);
        if (seen.matches || seen.last == gm_empty_key(hashtable))
            return seen.matches;
    }
    return false;
}

/* A Bloom filter, small enough to stay in a CPU's cache, that turns away most absent words. Each
 * word sets two bits in one of its 2^(64 - shift) bitsets. */
typedef struct gm_bloom {
    uint64_t *bitsets;
    uint32_t shift;
} gm_bloom;

GM_FN uint64_t *gm_bloom_bitset(gm_bloom bloom, uint64_t word, uint64_t *bits) {
    uint64_t hash = word * GM_XXH_P1;
    *bits = 1ULL << (hash >> 26 & 63) | 1ULL << (hash >> 32 & 63);
    return bloom.bitsets + (hash >> bloom.shift);
}

GM_FN bool gm_bloom_may_have(gm_bloom bloom, uint64_t word) {
    uint64_t bits, bitset = *gm_bloom_bitset(bloom, word, &bits);
    return (bitset & bits) == bits;
}

enum { GM_MAX_KEY_COLUMNS = 8 };

typedef struct gm_key_column {
    gm_column values;
    gm_collation collation;
} gm_key_column;

/* Keys of several columns: see tuple.h. The array is on the same device as they are. */
typedef struct gm_tuples {
    uint32_t width;
    const gm_key_column *columns;
} gm_tuples;

/*
 * A column, and a hash table from each key's word to its first row. No two distinct keys share a
 * word: the build checks, and changes the seed if they do. So one comparison settles a lookup.
 */
typedef struct gm_map_view {
    gm_column column;
    gm_hashtable hashtable;
    gm_collation collation;
    uint64_t seed;
    /* Only for repeated keys, once grouped: all rows, with each key's together and ascending; and
     * at each key's first row, where its run in `members` starts and ends. */
    gm_array members, starts, ends;
    gm_key_set key_set; /* if it has words, they are in place of the hash table */
    gm_ranks ranks;     /* likewise, if they have a size */
    const struct gm_packing
        *packing;     /* optional, of tuples: then their words are as good as keys */
    gm_bloom bloom;   /* optional, and only on the host */
    gm_tuples tuples; /* if they have a width they are the keys, and `column` is their first */
    gm_partition
        partition; /* if it has a span, hashtable.keys are its buckets, and slots mean nothing */
} gm_map_view;

/* The rows that match a value, as a run of `members`, or of the column if there are none. */
typedef struct gm_match {
    uint64_t start, count;
} gm_match;

/* If not, they are fingerprints. */
GM_FN bool gm_words_are_keys(const gm_map_view *map) {
    return !map->tuples.width && gm_only_integers(map->column.seen);
}

/* Whether the value could be among the keys, and under which word. */
GM_FN bool gm_probe_word(const gm_map_view *map, gm_value value, uint64_t *word) {
    if (gm_only_integers(map->column.seen))
        return gm_integral(value, (int64_t *)word);
    *word = gm_key_word(value, map->collation, map->seed);
    return value.kind != GM_NULL;
}

GM_FN gm_array gm_first_rows_of(const gm_map_view *map) {
    return map->ranks.size ? map->ranks.first_rows : map->hashtable.values;
}

GM_FN uint64_t gm_first_row_at(const gm_map_view *map, uint64_t slot) {
    return gm_row_at(gm_first_rows_of(map), slot);
}

/* Whether the key in the slot that has the value's word is that value. */
GM_FN bool gm_confirm(const gm_map_view *map, gm_value value, uint64_t slot) {
    return gm_only_integers(map->column.seen) ||
           !gm_compare(gm_column_value(&map->column, gm_first_row_at(map, slot)), value,
                       map->collation);
}

/* A word's slot, or GM_NONE. A key set or a partition has no slots, and gives 0 for any key. */
GM_FN uint64_t gm_find_word(const gm_map_view *map, uint64_t word) {
    if (map->key_set.words)
        return gm_key_set_has(&map->key_set, word) ? 0 : GM_NONE;
    if (map->partition.span)
        return gm_partition_has(&map->partition, &map->hashtable, word) ? 0 : GM_NONE;
    return map->ranks.size ? gm_rank_of(&map->ranks, word)
                           : gm_hashtable_find(&map->hashtable, word);
}

/* The same for a value. */
GM_FN uint64_t gm_map_find(const gm_map_view *map, gm_value value) {
    uint64_t word;
    const uint64_t slot = gm_probe_word(map, value, &word) ? gm_find_word(map, word) : GM_NONE;
    return slot != GM_NONE && gm_confirm(map, value, slot) ? slot : GM_NONE;
}

/* The number, from 1, of the first row that has a slot's key; or 0 for GM_NONE. A key set has no
 * rows, and gives 1 for any key. */
GM_FN uint64_t gm_found_row(const gm_map_view *map, uint64_t slot) {
    return 1 + (slot == GM_NONE || map->key_set.words ? slot : gm_first_row_at(map, slot));
}

/* The map must be grouped if it has repeated keys. */
GM_FN gm_match gm_match_at(const gm_map_view *map, uint64_t slot) {
    gm_match match = {0, 0};
    if (slot != GM_NONE) {
        uint64_t row = gm_first_row_at(map, slot);
        match.start = map->members.data ? gm_get(map->starts, row) : row;
        match.count = map->members.data ? gm_get(map->ends, row) - match.start : 1;
    }
    return match;
}

#endif
