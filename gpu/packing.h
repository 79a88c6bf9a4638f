/*
 * A tuple of integers and short texts often fits in one word, which a key set can then hold. Each
 * value is a digit of that word, and each column has its own radix. Digit 0 is NULL.
 */
#ifndef GM_PACKING_H
#define GM_PACKING_H

#include "core/tuple.h"
#include "heap.h"
#include "text_table.h"

GM_BEGIN_C

/* Digit 1 is the integer `least`; or, if there are texts, the one in their first slot. */
typedef struct gm_digits {
    uint64_t radix, least;
    gm_text_table *texts;
} gm_digits;

typedef struct gm_packing {
    uint32_t width;
    gm_digits columns[GM_MAX_KEY_COLUMNS];
} gm_packing;

/* These give GM_NONE for a value that equals none of the column's. */

static inline uint64_t gm_integer_digit(gm_digits digits, uint64_t integer) {
    return integer - digits.least < digits.radix - 1 ? integer - digits.least + 1 : GM_NONE;
}

static inline uint64_t gm_text_digit(gm_digits digits, gm_short_text text) {
    uint32_t slot;
    return gm_find_text(digits.texts, text, &slot) ? slot + 1 : GM_NONE;
}

static inline uint64_t gm_digit(gm_digits digits, gm_value value) {
    int64_t integer;
    if (value.kind == GM_NULL)
        return 0;
    if (digits.texts)
        return gm_is_short_text(value) ? gm_text_digit(digits, gm_short_text_of(value)) : GM_NONE;
    return gm_integral(value, &integer) ? gm_integer_digit(digits, (uint64_t)integer) : GM_NONE;
}

/* Whether a row's first fields have a word, which it then gives. */
static inline bool gm_pack_row(const gm_packing *packing, gm_row row, uint64_t *word) {
    *word = 0;
    for (uint32_t k = 0; k < packing->width; k++) {
        uint64_t digit = gm_digit(packing->columns[k], gm_row_get(row, k));
        if (digit == GM_NONE)
            return false;
        *word = *word * packing->columns[k].radix + digit;
    }
    return true;
}

/* These take a host queue. */

/* A packing for these keys, with some room for more, in the heap. NULL if they cannot have one. */
gm_packing *gm_packing_create(const gm_queue *host, gm_heap *heap, gm_tuples keys);

/* The words of the keys from `first_row` on, as a column in the heap. New texts join the packing.
 * The column is empty if they do not all fit, or after a failure. */
gm_column gm_pack(const gm_queue *host, gm_heap *heap, gm_packing *packing, gm_tuples keys,
                  uint64_t first_row);

GM_END_C

#endif
