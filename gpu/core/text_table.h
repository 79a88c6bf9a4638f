/*
 * A small table of short texts, for a column with few distinct values such as days or
 * countries. A text is two words, so finding it takes no loop over bytes.
 */
#ifndef GM_TEXT_TABLE_H
#define GM_TEXT_TABLE_H

#include "compare.h"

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

GM_FN uint32_t gm_text_home(gm_short_text text) {
    return (uint32_t)(gm_fold_product(text.low ^ GM_XXH_P2, text.high ^ GM_XXH_P1) * GM_XXH_P1 >>
                      48);
}

/* Whether the table has the text, and in which slot. If not, `slot` is where a thread that has the
 * table to itself can put it, or GM_TEXT_SLOTS if there is no room. */
GM_FN bool gm_find_text(const gm_text_table *known, gm_short_text text, uint32_t *slot) {
    const uint32_t home = gm_text_home(text);
    for (uint32_t tried = 0; tried < GM_TEXT_TRIES; tried++) {
        *slot = (home + tried) % GM_TEXT_SLOTS;
        const uint64_t high = gm_atomic_load(&known->slots[*slot].high);
        if (!high || (high == text.high && gm_atomic_load(&known->slots[*slot].low) == text.low))
            return high;
    }
    *slot = GM_TEXT_SLOTS;
    return false;
}

/* Whether a word that is written only once is this one, which it becomes if it is still 0. */
GM_FN bool gm_claim_word(uint64_t *word, uint64_t wanted) {
    const gm_array one = {word, true};
    const uint64_t held = gm_atomic_compare_swap(one, 0, 0, wanted);
    return !held || held == wanted;
}

/* The text's slot, which it is given if it has none; or GM_TEXT_SLOTS. Any threads may call this at
 * once, and none waits for another. A text that starts with a word of zeros cannot have a slot. */
GM_FN uint32_t gm_claim_text(gm_text_table *known, gm_short_text text) {
    const bool is_empty = text.high == gm_short_text_in(0, 0, 0).high;
    for (uint32_t tried = 0; tried < GM_TEXT_TRIES && (text.low || is_empty); tried++) {
        const uint32_t slot = (gm_text_home(text) + tried) % GM_TEXT_SLOTS;
        if (gm_claim_word(&known->slots[slot].high, text.high) &&
            gm_claim_word(&known->slots[slot].low, text.low))
            return slot;
    }
    return GM_TEXT_SLOTS;
}

/* The texts that a copy has stored in one column's arena so far. It starts as zeros. */
typedef struct gm_shared_texts {
    gm_text_table texts;
    uint32_t offsets[GM_TEXT_SLOTS];
    bool has_failed; /* they are too long or too many to be worth sharing */
} gm_shared_texts;

#endif
