/*
 * Adding a row to its group, in a small table that belongs to one chunk.
 *
 * Rows share a group only if their keys are identical, and a row that finds no room is a group by
 * itself. So the groups are finer than SQL's, and whoever takes them must add them up again.
 */
#ifndef GM_GROUP_H
#define GM_GROUP_H

#include "plan.h"

enum { GM_GROUP_TABLE_BYTES = 128 << 10, GM_GROUP_TRIES = 8 };

/* The words of a slot, which start as zeros: these, then the totals, then a gm_value for each key.
 */
enum { GM_SLOT_TAG, GM_SLOT_FIRST_ROW, GM_SLOT_TOTALS };
enum { GM_TAG_EMPTY, GM_TAG_BEING_WRITTEN, GM_TAG_TAKEN };

GM_FN uint32_t gm_slot_words(const gm_grouping *g) {
    return GM_SLOT_TOTALS + g->aggregate_count + 2 * g->key_count;
}

GM_FN uint32_t gm_group_slots(const gm_grouping *g) {
    return GM_GROUP_TABLE_BYTES / 8 >> (64 - gm_leading_zeros(gm_slot_words(g) - 1));
}

/* A total is kept as a word that starts at 0, and is then only added to or raised. */
GM_FN bool gm_is_added(gm_aggregate a) {
    return a.function == GM_COUNT_OF || a.function == GM_SUM_OF;
}

/* Turns an integer into such a word, or back. */
GM_FN uint64_t gm_flip_total(gm_aggregate a, uint64_t word) {
    return gm_is_added(a) ? word : word ^ (a.function == GM_MAX_OF ? GM_SIGN_BIT : ~GM_SIGN_BIT);
}

/* The total of a value that occurs `weight` times. */
GM_FN uint64_t gm_total_of(gm_aggregate a, gm_value value, uint64_t weight) {
    if (value.kind == GM_NULL)
        return 0;
    return a.function == GM_COUNT_OF ? weight
           : a.function == GM_SUM_OF ? value.word * weight
                                     : gm_flip_total(a, value.word);
}

/* What a value adds to gm_totals.magnitudes. */
GM_FN uint64_t gm_magnitude_of(gm_aggregate a, gm_value value) {
    if (a.function == GM_COUNT_OF || value.kind == GM_NULL)
        return 0;
    if (value.kind != GM_INTEGER)
        return UINT64_MAX;
    return a.function != GM_SUM_OF ? 0 : value.integer < 0 ? 0 - value.word : value.word;
}

/* The GPU's threads share a table. On the CPU it has only one, which need not pay for atomics. */
#ifdef __CUDA_ARCH__
GM_FN void gm_add_to_total(uint64_t *total, uint64_t word, bool is_added) {
    if (!is_added) {
        gm_atomic_max(total, word);
    } else if (!__isShared(total)) {
        gm_atomic_add(total, word);
    } else {
        /* Shared memory adds only 32 bits at once, and would otherwise loop until no thread
         * clashes. */
        uint32_t *halves = (uint32_t *)total, low = (uint32_t)word;
        uint32_t high = (uint32_t)(word >> 32) + (atomicAdd(halves, low) + low < low);
        if (high)
            atomicAdd(halves + 1, high);
    }
}

GM_FN bool gm_claim_slot(uint64_t *tag) {
    return atomicCAS((unsigned long long *)tag, GM_TAG_EMPTY, GM_TAG_BEING_WRITTEN) == GM_TAG_EMPTY;
}

#define GM_ORDER_SLOT_ACCESSES() __threadfence()
#define GM_KEYLESS_GROUPS 32 /* so that they do not all add to one word */
#else
GM_FN void gm_add_to_total(uint64_t *total, uint64_t word, bool is_added) {
    *total = is_added ? *total + word : gm_max(*total, word);
}

#define gm_claim_slot(tag) true
#define GM_ORDER_SLOT_ACCESSES() (void)0
#define GM_KEYLESS_GROUPS 1
#endif

GM_FN bool gm_has_keys(const gm_grouping *g, const gm_value *keys, gm_row row) {
    for (uint32_t k = 0; k < g->key_count; k++) {
        gm_value a = keys[k], b = gm_row_get(row, g->first_field + k);
        if (a.kind != b.kind || (gm_has_bytes(a.kind) && a.size != b.size) ||
            (a.word != b.word && (!gm_has_bytes(a.kind) || gm_compare_bytes(a, b, GM_BINARY))))
            return false;
    }
    return true;
}

GM_FN uint64_t gm_group_hash(const gm_grouping *g, gm_row row, uint64_t i) {
    uint64_t hash = g->key_count ? 0 : i % GM_KEYLESS_GROUPS * GM_XXH_P1;
    for (uint32_t k = 0; k < g->key_count; k++)
        hash = (hash ^ gm_key_word(gm_row_get(row, g->first_field + k), GM_BINARY, 0)) * GM_XXH_P1;
    return hash;
}

/* The number of the slot that a search looks at after it has tried so many. */
GM_FN uint32_t gm_slot_to_try(const gm_grouping *g, uint64_t hash, uint32_t tried) {
    return ((uint32_t)(hash >> 48) + tried) & (gm_group_slots(g) - 1);
}

GM_FN gm_value *gm_keys_in(const gm_grouping *g, uint64_t *slot) {
    return (gm_value *)(slot + GM_SLOT_TOTALS + g->aggregate_count);
}

/* The slot for a row's group, or NULL if there is no room. */
GM_FN uint64_t *gm_find_group(const gm_grouping *g, uint64_t *table, gm_row row, uint64_t hash) {
    for (uint32_t tried = 0; tried < GM_GROUP_TRIES;) {
        uint64_t *slot = table + (size_t)gm_slot_to_try(g, hash, tried) * gm_slot_words(g);
        gm_value *keys = gm_keys_in(g, slot);
        uint64_t tag = gm_atomic_load(slot + GM_SLOT_TAG);
        if (tag == GM_TAG_EMPTY && gm_claim_slot(slot + GM_SLOT_TAG)) {
            for (uint32_t k = 0; k < g->key_count; k++)
                keys[k] = gm_row_get(row, g->first_field + k);
            GM_ORDER_SLOT_ACCESSES();
            *(volatile uint64_t *)(slot + GM_SLOT_TAG) = hash | GM_TAG_TAKEN;
            return slot;
        }
        if (tag == (hash | GM_TAG_TAKEN)) {
            GM_ORDER_SLOT_ACCESSES();
            if (gm_has_keys(g, keys, row))
                return slot;
        }
        tried += tag >= GM_TAG_TAKEN;
    }
    return NULL;
}

GM_FN gm_value gm_aggregated_value(gm_aggregate a, gm_row row) {
    return a.field == GM_NO_FIELD ? gm_word_value(GM_INTEGER, 1) : gm_row_get(row, a.field);
}

/* Adds row i, `weight` times, to its group's slot if it has one. */
GM_FN void gm_add_to_group(const gm_grouping *g, uint64_t *slot, gm_row row, uint64_t i,
                           uint64_t weight, gm_totals *totals) {
    for (uint32_t k = 0; k < g->aggregate_count; k++) {
        gm_aggregate a = g->aggregates[k];
        gm_value value = gm_aggregated_value(a, row);
        totals->magnitudes |= gm_magnitude_of(a, value);
        if (slot)
            gm_add_to_total(slot + GM_SLOT_TOTALS + k, gm_total_of(a, value, weight),
                            gm_is_added(a));
    }
    if (slot)
        gm_add_to_total(slot + GM_SLOT_FIRST_ROW, ~i, false);
    totals->ungrouped += !slot;
}

#endif
