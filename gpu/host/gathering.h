/* Reads any rows of a column into a sheet. Each load has a loop of its own, with no branch, so that
 * many cache misses are in flight. */
#ifndef GM_HOST_GATHERING_H
#define GM_HOST_GATHERING_H

#include "sheet.h"

/* The elements at `places`; or if that is NULL, from `first` on. `base` is added to each. */
#define GM_TAKE(to, type, array, base)                                                             \
    do {                                                                                           \
        const type *restrict from = (const type *)(array) + (places ? 0 : first);                  \
        if (places)                                                                                \
            for (size_t i = 0; i < count; i++)                                                     \
                (to)[i] = (base) + from[places[i]];                                                \
        else                                                                                       \
            for (size_t i = 0; i < count; i++)                                                     \
                (to)[i] = (base) + from[i];                                                        \
    } while (0)

/* Turns the offsets of any entries in an arena into values. */
static inline void gm_find_entries(const uint8_t *arena, const gm_row values, uint32_t count) {
    for (size_t i = 0; i < count; i++)
        if (gm_has_bytes(values.kinds[i])) {
            const uint32_t *entry = (const uint32_t *)(arena + values.words[i]);
            values.words[i] = (uintptr_t)(entry + 1);
            values.sizes[i] = *entry;
        }
}

/* The rows are at `places`; or if that is NULL, from `first` on. Returns just the kinds that they
 * have. */
static uint32_t gm_read_column(const gm_column *column, const uint64_t *places, uint64_t first,
                               uint32_t count, const gm_row values) {
    const gm_codes codes = column->codes;
    const uint32_t of_all = column->seen & GM_SEEN_KINDS;
    uint64_t own_codes[GM_CPU_BATCH];
    uint64_t *words = values.words;
    uint8_t *restrict kinds = values.kinds;
    if (codes.encoding >= GM_OFFSETS) {
        uint64_t *restrict to = codes.encoding == GM_OFFSETS ? words : own_codes;
        const uint64_t least = codes.encoding == GM_OFFSETS ? (uint64_t)codes.least : 0;
        if (codes.bytes == 1)
            GM_TAKE(to, uint8_t, codes.data, least);
        else if (codes.bytes == 2)
            GM_TAKE(to, uint16_t, codes.data, least);
        else
            GM_TAKE(to, uint32_t, codes.data, least);
        places = own_codes;
    }
    if (codes.encoding != GM_OFFSETS) {
        uint64_t *restrict to = words;
        GM_TAKE(to, uint64_t, column->words, 0);
    }
    const gm_kind only = codes.encoding == GM_ONLY_REALS || of_all == 1U << GM_REAL ? GM_REAL
                         : !column->kinds || of_all == GM_SEEN_INTEGER              ? GM_INTEGER
                                                                                    : GM_NULL;
    if (only) {
        memset(kinds, only, count);
        return 1U << only;
    }
    GM_TAKE(kinds, uint8_t, column->kinds, 0);
    const uint32_t seen = gm_kinds_among(kinds, count);
    if (!gm_only_numbers(seen))
        gm_find_entries(column->arena, values, count);
    return seen;
}

#endif
