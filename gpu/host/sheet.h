/* A sheet has some rows on the CPU, with an array for each field, so that loops stay tight. Its
 * texts and blobs are *padded*: they lie in pages or in a heap, so 16 bytes of any may be read. */
#ifndef GM_SHEET_H
#define GM_SHEET_H

#include "../core/text_table.h"
#include "row_lists.h"

enum { GM_SHEET_VALUES = 8 * GM_CPU_BATCH }; /* so a sheet of many fields has fewer rows */

/* A program's registers are fields of a sheet, and after them come a few for its own use. */
enum { GM_SPARE_FIELDS = 4 };

typedef struct gm_sheet {
    uint32_t count, stride;
    uint32_t problems;
    uint32_t long_sheets; /* how many more to take as having long records. The owner zeroes it */
    uint32_t seen[GM_MAX_REGISTERS + GM_SPARE_FIELDS]; /* the kinds in each field, or more */
    bool is_decoded[GM_CPU_BATCH]; /* from pages, and only if there are problems */
    int64_t rowids[GM_CPU_BATCH];
    uint64_t words[GM_SHEET_VALUES];
    uint32_t sizes[GM_SHEET_VALUES];
    uint8_t kinds[GM_SHEET_VALUES];
} gm_sheet;

/* Row i, from this field on. */
GM_FN gm_row gm_sheet_row(gm_sheet *sheet, uint32_t stride, uint32_t field, uint32_t i) {
    uint32_t at = field * stride + i;
    return (gm_row){sheet->words + at, sheet->sizes + at, sheet->kinds + at, stride};
}

/* Value i of the field that `column` starts. */
GM_FN gm_value gm_sheet_value(gm_row column, uint32_t i) {
    column.stride = 1;
    return gm_row_get(column, i);
}

/* The same, where `kind` is a constant at each call: that of all the values, or GM_NULL for any. */
GM_FN gm_value gm_value_of_kind(gm_row column, uint32_t i, const gm_kind kind) {
    gm_value value = gm_sheet_value(column, i);
    value.kind = kind == GM_NULL ? value.kind : kind;
    return value;
}

GM_FN gm_row gm_field_of(gm_sheet *sheet, uint32_t field) {
    return gm_sheet_row(sheet, 1, field * sheet->stride, 0);
}

/* Says that a field's values are all of one kind. */
GM_FN void gm_set_kinds(gm_sheet *sheet, uint32_t field, gm_kind kind) {
    memset(gm_field_of(sheet, field).kinds, kind, sheet->count);
    sheet->seen[field] = 1U << kind;
}

/* A bit for each of the kinds, of which there is at least one. */
static inline uint32_t gm_kinds_among(const uint8_t *kinds, uint32_t count) {
    uint8_t any = 0, all = UINT8_MAX;
    for (size_t i = 0; i < count; i++) {
        any |= kinds[i];
        all &= kinds[i];
    }
    uint32_t seen = any == all ? 1U << any : 0;
    for (size_t i = 0; any != all && i < count; i++)
        seen |= 1U << kinds[i];
    return seen;
}

/* Whether a field is all text that gm_padded_word may read. */
GM_FN bool gm_is_padded_text(const gm_sheet *sheet, uint32_t field) {
    return sheet->seen[field] == 1U << GM_TEXT;
}

/* The same, if it may also have NULLs. So many of those from `first` are given no bytes to read. */
GM_FN bool gm_pad_nulls(gm_sheet *sheet, uint32_t field, uint32_t first, uint32_t count) {
    static const uint8_t no_bytes[16];
    const gm_row values = gm_field_of(sheet, field);
    if (sheet->seen[field] != (1U << GM_TEXT | GM_SEEN_NULL))
        return gm_is_padded_text(sheet, field);
    for (size_t i = first; i < first + count; i++) {
        const uint64_t is_text = 0 - (uint64_t)(values.kinds[i] != GM_NULL);
        values.words[i] = (values.words[i] & is_text) | ((uintptr_t)no_bytes & ~is_text);
        values.sizes[i] &= (uint32_t)is_text;
    }
    return true;
}

/* As gm_word_at up to the value's end, with no branch. `at` is 0 or 8. */
GM_FN uint64_t gm_padded_word(gm_value value, uint32_t at) {
    static const uint64_t sixteen_ones[4] = {UINT64_MAX, UINT64_MAX};
    const uint8_t *mask = (const uint8_t *)sixteen_ones + 16 - gm_min(value.size, 16);
    return gm_load(value.bytes + at, 8) & gm_load(mask + at, 8);
}

/* Likewise as gm_short_text_of. */
GM_FN gm_short_text gm_padded_short_text(gm_value text) {
    return gm_short_text_in(gm_padded_word(text, 0), gm_padded_word(text, 8), text.size);
}

#endif
