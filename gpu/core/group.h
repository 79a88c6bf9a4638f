/*
 * A table of groups, of fixed capacity. Rows share a group if their keys are identical.
 *
 * Each group has a record: two words for each key, and then its totals, which start as
 * zeros. Records are numbered as they are made. A GPU's threads share a table, and on the CPU each
 * thread has its own, which need not pay for atomics.
 */
#ifndef GM_GROUP_H
#define GM_GROUP_H

#include "column.h"
#include "scalar.h"

enum { GM_MAX_GROUP_KEYS = 8, GM_KEY_BYTES = 15 /* the most that a key's own words hold */ };

#define GM_NO_GROUP UINT32_MAX

/* What a table has handed out. With too little room, the counts go past what it has. */
typedef struct gm_group_counts {
    uint64_t groups, arena_bytes;
    uint64_t short_keys; /* a bit for each key in which a record holds some bytes */
} gm_group_counts;

typedef struct gm_group_table {
    /* Twice as many slots as records. Each is 0, or has the high half of a hash and then one more
     * than a group's number. */
    uint64_t *slots, *records;
    uint32_t capacity; /* a power of 2 */
    uint16_t key_count, record_words;
    uint8_t *arena; /* for long keys and kept values. Its entries are laid out as a column's */
    uint64_t arena_room;
    gm_group_counts *counts;
    uint32_t *by_codes; /* optional: for each combination of codes, 0 or one more than its group */
    uint64_t seed;
} gm_group_table;

GM_FN uint64_t *gm_record_of(const gm_group_table *groups, uint32_t group) {
    return groups->records + (uint64_t)group * groups->record_words;
}

GM_FN uint64_t *gm_totals_of(const gm_group_table *groups, uint32_t group) {
    return gm_record_of(groups, group) + 2 * (size_t)groups->key_count;
}

/* Starts to fetch all of a record. */
GM_FN void gm_prefetch_record(const gm_group_table *groups, uint32_t group) {
    enum { LINE_WORDS = 8 };
    const uint64_t *record = gm_record_of(groups, group);
    for (uint32_t word = 0; word < groups->record_words; word += LINE_WORDS)
        gm_prefetch(record + word);
    gm_prefetch(record + groups->record_words - 1);
}

/* Adds to a word of a table, and returns what it was. */
GM_FN uint64_t gm_table_add(uint64_t *word, uint64_t n) {
#ifdef __CUDA_ARCH__
    return gm_atomic_add(word, n);
#else
    return (*word += n) - n;
#endif
}

/* Reads a word that another of a GPU's threads may have just written. */
#define GM_FRESH(word) (*(const volatile uint64_t *)&(word))

/* The offset of some room in the arena, which is never 0; or 0 if there is none. */
GM_FN uint64_t gm_take_arena(const gm_group_table *groups, uint64_t bytes) {
    bytes = gm_round_up(bytes, 8);
    const uint64_t offset = 8 + gm_table_add(&groups->counts->arena_bytes, bytes);
    return offset + bytes <= groups->arena_room ? offset : 0;
}

GM_FN uint64_t gm_plain_entry_bytes(gm_value value) {
    return gm_entry_bytes(value, gm_has_bytes(value.kind) ? GM_BLOB : GM_NULL);
}

GM_FN void gm_write_entry(uint8_t *entry, gm_value value) {
    *(uint32_t *)entry = value.size;
    gm_write_bytes((uint32_t *)entry + 1, value, GM_BLOB);
}

GM_FN gm_value gm_read_entry(const uint8_t *entry, gm_kind kind) {
    return gm_bytes_value(kind, entry + 4, *(const uint32_t *)entry);
}

/* ---- Keys ---- */

/* The top byte of `high` has the value's kind, and above that one more than the size of any short
 * bytes. The rest is a number; or short bytes; or for long ones a fingerprint, and once they are in
 * a record, their place in the arena. */
typedef struct gm_key {
    uint64_t low, high;
} gm_key;

#define GM_KEY_TAG (0xFFULL << 56)

GM_FN gm_key gm_short_key(uint64_t low, uint64_t high, gm_kind kind, uint32_t size) {
    gm_key key = {low, high | (uint64_t)(kind | (size + 1) << 3) << 56};
    return key;
}

GM_FN gm_key gm_key_of(gm_value value, uint64_t seed) {
    const gm_kind kind = gm_is_text(value.kind) ? GM_TEXT : value.kind;
    gm_key key = {kind == GM_NULL ? 0 : value.word, (uint64_t)kind << 56};
    if (gm_has_bytes(kind) && value.size <= GM_KEY_BYTES)
        return gm_short_key(value.size ? gm_word_at(value, 0, value.size) : 0,
                            value.size > 8 ? gm_word_at(value, 8, value.size) : 0, kind,
                            value.size);
    if (gm_has_bytes(kind))
        key.low = gm_key_word(value, GM_BINARY, seed);
    return key;
}

GM_FN bool gm_is_long_key(uint64_t high) {
    return high >> 56 == GM_BLOB || high >> 56 == GM_TEXT;
}

GM_FN bool gm_is_short_key(uint64_t high) {
    return high >> 59;
}

/* The value of key k in a record. */
GM_FN gm_value gm_key_value(const gm_group_table *groups, const uint64_t *record, uint32_t k) {
    const uint64_t *words = record + 2 * (size_t)k, high = words[1];
    const gm_kind kind = (gm_kind)(high >> 56 & 7);
    return gm_is_short_key(high)  ? gm_bytes_value(kind, words, (uint32_t)(high >> 59) - 1)
           : gm_is_long_key(high) ? gm_read_entry(groups->arena + (high & ~GM_KEY_TAG), kind)
                                  : gm_word_value(kind, words[0]);
}

/* A group's hash starts as the seed, and takes in each key in turn. */
GM_FN uint64_t gm_extend_hash(uint64_t hash, gm_key key, uint64_t seed) {
    return gm_fold_product(key.low ^ hash, (key.high ^ GM_XXH_P1) + seed * GM_XXH_P2) * GM_XXH_P1;
}

/* ---- Finding a group ---- */

GM_FN uint32_t gm_home_slot(const gm_group_table *groups, uint64_t hash) {
    return (uint32_t)((hash >> 32) * groups->capacity >> 31);
}

GM_FN uint64_t gm_slot_for(uint64_t hash, uint32_t group) {
    return (hash & ~(uint64_t)UINT32_MAX) | (group + 1ULL);
}

/* A slot has one of these in place of a group while its record is being written, and if there was
 * no room for that. */
#define GM_PENDING_GROUP (GM_NO_GROUP - 1)
#define GM_LOST_GROUP (GM_NO_GROUP - 2)

GM_FN bool gm_has_keys(const gm_group_table *groups, uint32_t group, const gm_key *keys,
                       const gm_value *values) {
    const uint64_t *record = gm_record_of(groups, group);
    for (size_t k = 0; k < groups->key_count; k++) {
        const uint64_t low = GM_FRESH(record[2 * k]), high = GM_FRESH(record[2 * k + 1]);
        if (low != keys[k].low)
            return false;
        if (!gm_is_long_key(high) || (high & GM_KEY_TAG) != keys[k].high) {
            if (high != keys[k].high)
                return false;
            continue;
        }
#ifdef __CUDA_ARCH__
        __threadfence();
#endif
        if (!gm_are_identical(gm_key_value(groups, record, (uint32_t)k), values[k]))
            return false;
    }
    return true;
}

/* All of a GPU's threads want the same word, so one asks for those of its warp that come together.
 */
GM_FN uint64_t gm_next_group_number(gm_group_counts *counts) {
#ifdef __CUDA_ARCH__
    const uint32_t peers = __match_any_sync(__activemask(), (unsigned long long)counts);
    const uint32_t earlier = peers & ((1U << threadIdx.x % warpSize) - 1);
    const uint64_t first = earlier ? 0 : gm_atomic_add(&counts->groups, __popc(peers));
    return __shfl_sync(peers, first, __ffs(peers) - 1) + __popc(earlier);
#else
    return counts->groups++;
#endif
}

GM_FN uint32_t gm_make_group(const gm_group_table *groups, const gm_key *keys,
                             const gm_value *values) {
    uint64_t bytes = 0, short_keys = 0;
    for (uint32_t k = 0; k < groups->key_count; k++)
        bytes += gm_is_long_key(keys[k].high) ? gm_plain_entry_bytes(values[k]) : 0;
    uint64_t offset = bytes ? gm_take_arena(groups, bytes) : 0;
    const uint64_t group = bytes && !offset ? GM_NONE : gm_next_group_number(groups->counts);
    if (group >= groups->capacity)
        return GM_NO_GROUP;
    uint64_t *record = gm_record_of(groups, (uint32_t)group);
    for (uint32_t k = 2 * groups->key_count; k < groups->record_words; k++)
        record[k] = 0;

    for (size_t k = 0; k < groups->key_count; k++) {
        record[2 * k] = keys[k].low;
        record[2 * k + 1] = keys[k].high;
        short_keys |= (uint64_t)gm_is_short_key(keys[k].high) << k;
        if (gm_is_long_key(keys[k].high)) {
            record[2 * k + 1] |= offset;
            gm_write_entry(groups->arena + offset, values[k]);
            offset += gm_plain_entry_bytes(values[k]);
        }
    }
    gm_atomic_set_bits(&groups->counts->short_keys, short_keys);
    return (uint32_t)group;
}

/* The number of the group with these keys, which is made if need be; or GM_NO_GROUP if there is no
 * room. After that a GPU's table is of no use, and the CPU's is as it was but for its counts. */
GM_FN uint32_t gm_find_group(const gm_group_table *groups, uint64_t hash, const gm_key *keys,
                             const gm_value *values) {
    for (uint32_t at = gm_home_slot(groups, hash);;) {
        const uint64_t slot = GM_FRESH(groups->slots[at]);
        uint32_t group = (uint32_t)slot - 1;
#ifdef __CUDA_ARCH__
        if (!slot) {
            if (atomicCAS((unsigned long long *)groups->slots + at, 0,
                          gm_slot_for(hash, GM_PENDING_GROUP)))
                continue;
            group = gm_make_group(groups, keys, values);
            __threadfence();
            atomicExch((unsigned long long *)groups->slots + at,
                       gm_slot_for(hash, group == GM_NO_GROUP ? GM_LOST_GROUP : group));
            return group;
        }
        if (group == GM_LOST_GROUP)
            return GM_NO_GROUP;
        if (group == GM_PENDING_GROUP)
            continue;
#else
        if (!slot) {
            if ((group = gm_make_group(groups, keys, values)) != GM_NO_GROUP)
                groups->slots[at] = gm_slot_for(hash, group);
            return group;
        }
#endif
        if (!((slot ^ hash) >> 32) && gm_has_keys(groups, group, keys, values))
            return group;
        at = (at + 1) & (2 * groups->capacity - 1);
    }
}

GM_FN uint32_t gm_group_of(const gm_group_table *groups, const gm_value *values) {
    gm_key keys[GM_MAX_GROUP_KEYS];
    uint64_t hash = groups->seed;
    for (uint32_t k = 0; k < groups->key_count; k++) {
        keys[k] = gm_key_of(values[k], groups->seed);
        hash = gm_extend_hash(hash, keys[k], groups->seed);
    }
    return gm_find_group(groups, hash, keys, values);
}

#endif
