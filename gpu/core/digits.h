/*
 * A tuple of integers and short texts often fits in one word, which then stands for it. Each
 * value is a digit of that word, and each column has its own radix. Digit 0 is NULL.
 */
#ifndef GM_DIGITS_H
#define GM_DIGITS_H

#include "lookup.h"
#include "rows.h"
#include "text_table.h"

/* Digit 1 is the integer `least`; or, if there are texts, the one in their first slot. */
typedef struct gm_digits {
    uint64_t radix, least;
    gm_text_table *texts;
} gm_digits;

typedef struct gm_packing {
    gm_digits columns[GM_MAX_KEY_COLUMNS];
} gm_packing;

/* These give GM_NONE for a value that equals none of the column's. */

GM_FN uint64_t gm_integer_digit(gm_digits digits, uint64_t integer) {
    return integer - digits.least < digits.radix - 1 ? integer - digits.least + 1 : GM_NONE;
}

GM_FN uint64_t gm_text_digit(gm_digits digits, gm_short_text text) {
    uint32_t slot;
    return gm_find_text(digits.texts, text, &slot) ? slot + 1 : GM_NONE;
}

GM_FN uint64_t gm_digit(gm_digits digits, gm_value value) {
    int64_t integer;
    if (value.kind == GM_NULL)
        return 0;
    if (digits.texts)
        return gm_is_short_text(value) ? gm_text_digit(digits, gm_short_text_of(value)) : GM_NONE;
    return gm_integral(value, &integer) ? gm_integer_digit(digits, (uint64_t)integer) : GM_NONE;
}

/* Makes a digit for a value that had none, if it is a text that there is room for. */
GM_FN uint64_t gm_new_digit(gm_digits digits, gm_value value) {
    if (!digits.texts || !gm_is_short_text(value))
        return GM_NONE;
    const uint32_t slot = gm_claim_text(digits.texts, gm_short_text_of(value));
    return slot < GM_TEXT_SLOTS ? slot + 1 : GM_NONE;
}

/* As gm_map_find, in a map with a packing, for the tuple that is a row's first fields. */
GM_FN uint64_t gm_find_packed(const gm_map_view *map, gm_row row) {
    uint64_t word = 0;
    for (uint32_t k = 0; k < map->tuples.width; k++) {
        const uint64_t digit = gm_digit(map->packing->columns[k], gm_row_get(row, k));
        if (digit == GM_NONE)
            return GM_NONE;
        word = word * map->packing->columns[k].radix + digit;
    }
    return gm_find_word(map, word);
}

#endif
