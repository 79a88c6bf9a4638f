/*
 * A small table of short texts on the host, for a column with few distinct values such as days or
 * countries. A text is two words, so finding it takes no loop over bytes.
 *
 * Any threads may search it while one adds to it.
 */
#ifndef GM_TEXT_TABLE_H
#define GM_TEXT_TABLE_H

#include "core/compare.h"

enum { GM_SHORT_TEXT_BYTES = 15, GM_TEXT_SLOTS = 4096, GM_TEXT_TRIES = 32 };

/* Its bytes, then zeros, and in the last byte its size plus 1. */
typedef struct gm_short_text {
    uint64_t low, high;
} gm_short_text;

/* It starts as zeros. */
typedef struct gm_text_table {
    gm_short_text slots[GM_TEXT_SLOTS];
} gm_text_table;

GM_FN gm_short_text gm_short_text_in(uint64_t low, uint64_t high, uint32_t size) {
    gm_short_text text = {low, high | (uint64_t)(size + 1) << 56};
    return text;
}

GM_FN bool gm_is_short_text(gm_value value) {
    return gm_is_text(value.kind) && value.size <= GM_SHORT_TEXT_BYTES;
}

GM_FN gm_short_text gm_short_text_of(gm_value value) {
    return gm_short_text_in(value.size ? gm_word_at(value, 0, value.size) : 0,
                            value.size > 8 ? gm_word_at(value, 8, value.size) : 0, value.size);
}

/* Whether the table has the text, and in which slot. If not, `slot` is where it can be added, or
 * GM_TEXT_SLOTS if there is no room. */
static inline bool gm_find_text(const gm_text_table *known, gm_short_text text, uint32_t *slot) {
    uint64_t hash = gm_fold_product(text.low ^ GM_XXH_P2, text.high ^ GM_XXH_P1) * GM_XXH_P1;
    for (uint32_t tried = 0; tried < GM_TEXT_TRIES; tried++) {
        *slot = ((uint32_t)(hash >> 48) + tried) % GM_TEXT_SLOTS;
        uint64_t high = __atomic_load_n(&known->slots[*slot].high, __ATOMIC_ACQUIRE);
        if (!high || (high == text.high && known->slots[*slot].low == text.low))
            return high;
    }
    *slot = GM_TEXT_SLOTS;
    return false;
}

static inline void gm_add_text(gm_text_table *known, gm_short_text text, uint32_t slot) {
    known->slots[slot].low = text.low;
    __atomic_store_n(&known->slots[slot].high, text.high, __ATOMIC_RELEASE);
}

/* The texts that a copy has stored in one column's arena so far. It starts as zeros. */
typedef struct gm_shared_texts {
    gm_text_table texts;
    uint32_t offsets[GM_TEXT_SLOTS];
    bool has_failed; /* they are too long or too many to be worth sharing */
} gm_shared_texts;

#endif
