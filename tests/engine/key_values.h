/* Random columns of the sorts that rows are ordered by, with the values that are hard to order. */
#ifndef TESTS_KEY_VALUES_H
#define TESTS_KEY_VALUES_H

#include <stdio.h>

#include "engine_support.h"

enum {
    SMALL_INTEGERS,
    WIDE_INTEGERS,
    QUARTERS,
    ANY_REALS,
    NUMBERS_AT_EDGES,
    DATES,
    NAMES,
    HEX_TEXT,
    LONG_TEXT,
    BYTES_WITH_NULS,
    FAMILIES
};

static inline gm_value number_at_an_edge(void) {
    static const int64_t edges[] = {0, 1LL << 53, -(1LL << 53), INT64_MAX - 2, INT64_MIN + 2};
    const int64_t integer =
        edges[random_word() % COUNT(edges)] + ((int64_t)(random_word() % 5) - 2);
    return random_word() % 2   ? gm_word_value(GM_INTEGER, (uint64_t)integer)
           : random_word() % 8 ? gm_real((double)integer)
                               : gm_real(random_word() % 2 ? -0.0 : -INFINITY);
}

/* Up to `most` of the letters, after `same` bytes that all such values have. */
static inline gm_value spelt(gm_kind kind, uint32_t same, uint32_t most, const char letters[4]) {
    const uint32_t size = same + (uint32_t)(random_word() % (most + 1));
    uint8_t *bytes = gm_allocate(host, &here, size);
    for (uint32_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)letters[i < same ? i % 2 : random_word() % 4];
    return gm_bytes_value(kind, bytes, size);
}

static inline gm_value value_of_family(uint64_t family) {
    const uint64_t word = random_word();
    char *date;
    switch (family) {
    case SMALL_INTEGERS:
        return gm_word_value(GM_INTEGER, word % 100 * 4 - 40);
    case WIDE_INTEGERS:
        return gm_word_value(GM_INTEGER, (uint64_t)((int64_t)word >> random_word() % 64));
    case QUARTERS:
        return gm_real((double)(word % 200) / 4 - 10);
    case ANY_REALS:
        return gm_real(ldexp((double)(int64_t)word, (int)(random_word() % 40) - 70));
    case NUMBERS_AT_EDGES:
        return number_at_an_edge();
    case DATES:
        date = gm_allocate(host, &here, 16);
        (void)snprintf(date, 16, "20%02u-%02u-%02u", (unsigned)(word % 30),
                       (unsigned)(word / 30 % 12 + 1), (unsigned)(word / 360 % 28 + 1));
        return gm_bytes_value(GM_TEXT, date, 10);
    case NAMES:
        return spelt(GM_TEXT, 0, 18, "aA \xE9");
    case HEX_TEXT:
        return spelt(GM_TEXT, 6, 14, word % 2 ? "01af" : "01AF");
    case LONG_TEXT:
        return spelt(GM_TEXT, word % 3 ? 70 : 130, 9, "xyZ ");
    default:
        return spelt(word % 4 ? GM_TEXT : GM_BLOB, word % 3 ? 0 : 6, 4, "aA\0 ");
    }
}

/* Values in `here`, of one or two families and perhaps NULL, of which at most `distinct` differ. */
static inline gm_value *key_values(uint64_t rows, uint64_t distinct) {
    const uint64_t family = random_word() % FAMILIES;
    const uint64_t other = random_word() % 3 ? family : random_word() % FAMILIES;
    const bool has_nulls = random_word() % 3 == 0;
    distinct = distinct ? distinct : 1;
    gm_value *values = gm_allocate(host, &here, rows * sizeof *values);
    for (uint64_t i = 0; i < rows; i++)
        values[i] = i >= distinct ? values[random_word() % distinct]
                    : has_nulls && random_word() % 5 == 0
                        ? gm_null()
                        : value_of_family(random_word() % 2 ? family : other);
    return values;
}

#endif
