/* GM_GATHER on the CPU. Each load has a loop of its own, so that many cache misses are in flight.
 */
#ifndef GM_HOST_GATHERING_H
#define GM_HOST_GATHERING_H

#include "tile.h"

#define GATHER(to, type, array)                                                                    \
    for (uint32_t i = 0; i < count; i++)                                                           \
    (to)[i] = ((const type *)(array))[places[i]]

/* Replaces rows with their codes. */
static void gather_codes(const gm_codes codes, uint64_t *restrict places, uint32_t count) {
    if (codes.bytes == 1)
        GATHER(places, uint8_t, codes.data);
    else if (codes.bytes == 2)
        GATHER(places, uint16_t, codes.data);
    else
        GATHER(places, uint32_t, codes.data);
}

/* Turns the offsets of any entries in an arena into values. */
static void find_entries(const uint8_t *arena, const gm_row values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (gm_has_bytes(values.kinds[i])) {
            const uint32_t *entry = (const uint32_t *)(arena + values.words[i]);
            values.words[i] = (uintptr_t)(entry + 1);
            values.sizes[i] = *entry;
        }
}

/* A column's `seen` does not say whether its text is packed. */
static uint32_t kinds_among(const uint8_t *kinds, uint32_t count) {
    uint32_t seen = 0;
    for (uint32_t i = 0; i < count; i++)
        seen |= 1U << kinds[i];
    return seen;
}

/* Fills a field with some rows of a column. It spoils `places`. */
static void gather_rows(gm_sheet *sheet, uint32_t field, const gm_column *column,
                        uint64_t *restrict places) {
    const gm_row values = gm_field_of(sheet, field);
    const uint32_t count = sheet->count, seen = column->seen & GM_SEEN_KINDS;
    const uint64_t least = (uint64_t)column->codes.least, *words = column->words;
    const uint8_t *kinds = column->kinds;
    if (column->codes.data)
        gather_codes(column->codes, places, count);
    if (column->codes.encoding == GM_OFFSETS)
        for (uint32_t i = 0; i < count; i++)
            values.words[i] = least + places[i];
    else
        GATHER(values.words, uint64_t, words);
    if (!kinds) {
        gm_set_kinds(sheet, field, column->codes.encoding == GM_ONLY_REALS ? GM_REAL : GM_INTEGER);
    } else if (gm_count_ones(seen) == 1 && !(seen & GM_SEEN_TEXT)) {
        gm_set_kinds(sheet, field, (gm_kind)__builtin_ctz(seen));
    } else {
        GATHER(values.kinds, uint8_t, kinds);
        sheet->seen[field] = seen & GM_SEEN_TEXT ? kinds_among(values.kinds, count) : seen;
    }
    if (!gm_only_numbers(seen))
        find_entries(column->arena, values, count);
}

/* A row that is missing reads the first, and is then made NULL. */
static void gather(gm_tile *tile, const gm_operation *op, uint32_t result) {
    gm_sheet *sheet = &tile->sheet;
    const gm_row numbers = gm_field_of(sheet, op->operands[0]), values = gm_field_of(sheet, result);
    const uint64_t rows = op->column->rows;
    const uint32_t count = sheet->count;
    uint64_t places[GM_CPU_BATCH], beyond = sheet->seen[op->operands[0]] != GM_SEEN_INTEGER;
    uint8_t is_there[GM_CPU_BATCH];
    for (uint32_t i = 0; i < count; i++) {
        places[i] = numbers.words[i] - 1;
        beyond |= (places[i] | (rows - numbers.words[i])) >> 63;
    }
    bool has_all = true;
    for (uint32_t i = 0; beyond && i < count; i++) {
        is_there[i] = gm_names_row(gm_sheet_value(numbers, i), rows);
        places[i] &= 0 - (uint64_t)is_there[i];
        has_all &= is_there[i];
    }
    sheet->seen[result] = 0;
    if (rows)
        gather_rows(sheet, result, op->column, places);
    for (uint32_t i = 0; !has_all && i < count; i++) {
        values.words[i] &= 0 - (uint64_t)is_there[i];
        values.kinds[i] &= (uint8_t)(0 - is_there[i]);
    }
    sheet->seen[result] |= has_all ? 0 : GM_SEEN_NULL;
}

#endif
