/* Measuring and storing rows as core/copy.h describes, a sheet at a time. */
#ifndef GM_HOST_COPYING_H
#define GM_HOST_COPYING_H

#include "reading.h"
#include "tile.h"

/* ---- Measuring ---- */

/* Whether a field is all text that is stored as it is. A character among the first 8 that is no hex
 * digit is enough to tell, and nearly all text that will not pack has one. */
static bool is_plain_text(const gm_copy *copy, gm_sheet *sheet, uint32_t f) {
    const gm_row values = gm_sheet_row(sheet, sheet->stride, f, 0);
    if (!gm_is_padded_text(sheet, f))
        return false;
    for (uint32_t i = 0, count = sheet->count; copy->packs && i < count; i++) {
        uint64_t start = gm_padded_word(gm_sheet_value(values, i), 0);
        uint64_t may_be_hex = gm_bytes_between(start | GM_EACH_BYTE(' '), '0', 'f');
        if (!(~may_be_hex & GM_EACH_BYTE(0x80)) &&
            gm_packed_kind(gm_sheet_value(values, i)) != GM_TEXT)
            return false;
    }
    return true;
}

static uint64_t plain_text_bytes(gm_row values, uint32_t count) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < count; i++)
        bytes += gm_entry_bytes(gm_sheet_value(values, i), GM_TEXT);
    return bytes;
}

/* What gm_measure_value sees of the rowids, which is the same for every field. It first makes them
 * the ones to be stored. */
static uint64_t seen_in_rowids(const gm_copy *copy, gm_sheet *sheet, uint64_t first) {
    const uint64_t first_rowid = (uint64_t)copy->rows.first_rowid;
    uint64_t offsets = 0, gaps = 0;
    for (uint32_t i = 0, count = sheet->count; copy->numbers && i < count; i++)
        sheet->rowids[i] = (int64_t)(first + i);
    for (uint32_t i = 0, count = sheet->count; i < count; i++) {
        uint64_t offset = (uint64_t)sheet->rowids[i] - first_rowid;
        offsets |= offset;
        gaps |= offset ^ (first + i);
    }
    return (gaps ? GM_SEEN_GAP : 0) | (offsets >> 31 ? GM_SEEN_FAR : 0);
}

/* And what it sees of a field's values. */
static uint64_t seen_in_field(gm_sheet *sheet, uint32_t f) {
    const gm_row values = gm_sheet_row(sheet, sheet->stride, f, 0);
    const uint32_t count = sheet->count;
    uint64_t bits = 0, differences = sheet->seen[f] != GM_SEEN_INTEGER;
    if (sheet->seen[f] == GM_SEEN_INTEGER)
        for (uint32_t i = 0; i < count; i++) {
            bits |= values.words[i];
            differences |= values.words[i] ^ (uint64_t)sheet->rowids[i];
        }
    else if (sheet->seen[f] & GM_SEEN_INTEGER)
        for (uint32_t i = 0; i < count; i++)
            bits |= values.kinds[i] == GM_INTEGER ? values.words[i] : 0;
    return sheet->problems | sheet->seen[f] | (bits >> 32 ? GM_SEEN_WIDE : 0) |
           (differences ? GM_SEEN_NOT_ROWID : 0);
}

/* The sheet starts at row `first` of the copy. */
static void publish_seen(const gm_copy *copy, gm_sheet *sheet, uint64_t first) {
    uint64_t seen = seen_in_rowids(copy, sheet, first);
    for (uint32_t f = 0; f < copy->rows.field_count; f++)
        gm_atomic_set_bits(&copy->extents[f].seen, seen | seen_in_field(sheet, f));
}

static bool has_bytes(const gm_sheet *sheet, uint32_t f) {
    return sheet->seen[f] & (GM_SEEN_TEXT | GM_SEEN_BLOB);
}

/* The arena that a field needs, and the kind under which each value is stored. */
static uint64_t choose_kinds(const gm_copy *copy, gm_row values, uint32_t count, gm_kind *kinds) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < count; i++) {
        kinds[i] = gm_stored_kind(copy, gm_sheet_value(values, i));
        bytes += gm_entry_bytes(gm_sheet_value(values, i), kinds[i]);
    }
    return bytes;
}

static void measure(void *context, uint64_t first, uint64_t end) {
    const gm_copy *copy = context;
    gm_kind kinds[GM_CPU_BATCH];
    gm_sheet sheet;
    sheet.long_sheets = 0;
    assert(!copy->verdicts);
    for (; first < end; first += sheet.count) {
        gm_read_sheet(&sheet, &copy->rows, first, end);
        publish_seen(copy, &sheet, first);
        for (uint32_t f = 0; f < copy->rows.field_count; f++)
            if (has_bytes(&sheet, f))
                gm_atomic_add(&copy->extents[f].bytes,
                              choose_kinds(copy, gm_sheet_row(&sheet, sheet.stride, f, 0),
                                           sheet.count, kinds));
    }
}

/* ---- Storing ---- */

static void store_with_bytes(const gm_copy *copy, gm_sheet *sheet, uint32_t f, uint64_t first) {
    const gm_row values = gm_sheet_row(sheet, sheet->stride, f, 0);
    const gm_column target = copy->targets[f];
    const uint32_t count = sheet->count;
    gm_kind kinds[GM_CPU_BATCH];
    uint64_t offset =
        gm_atomic_add(&copy->extents[f].bytes_stored, choose_kinds(copy, values, count, kinds));
    for (uint32_t i = 0; i < count; i++) {
        gm_value value = gm_sheet_value(values, i);
        gm_store_value(copy, &target, first + i, value, kinds[i], sheet->rowids[i], offset);
        offset += gm_entry_bytes(value, kinds[i]);
    }
}

/* As gm_column_set does for each row, but an array at a time. */
static void store_words(const gm_copy *copy, gm_sheet *sheet, uint32_t f, uint64_t first) {
    const gm_row values = gm_sheet_row(sheet, sheet->stride, f, 0);
    const gm_column target = copy->targets[f];
    const uint32_t count = sheet->count;
    memcpy(target.words + first, values.words, count * sizeof *values.words);
    if (target.kinds)
        memcpy(target.kinds + first, values.kinds, count);
    for (uint32_t i = 0; target.rowids.data && target.rowids.data != target.words && i < count; i++)
        gm_set(target.rowids, first + i,
               (uint64_t)gm_stored_rowid(copy, first + i, sheet->rowids[i]) -
                   (uint64_t)target.first_rowid);
}

/* Moves the text to the arena, and leaves its offsets as the sheet's words. Short text is written
 * as two words where the next entries will cover what is too much. */
static void store_plain_text(const gm_copy *copy, gm_sheet *sheet, uint32_t f, uint64_t first) {
    const gm_row values = gm_sheet_row(sheet, sheet->stride, f, 0);
    uint8_t *const arena = copy->targets[f].arena;
    const uint64_t bytes = plain_text_bytes(values, sheet->count);
    uint64_t offset = gm_atomic_add(&copy->extents[f].bytes_stored, bytes), end = offset + bytes;
    if (end > copy->targets[f].arena_bytes)
        return;
    for (uint32_t i = 0, count = sheet->count; i < count; i++) {
        const gm_value text = gm_sheet_value(values, i);
        uint32_t *entry = (uint32_t *)(arena + offset);
        const uint64_t words[] = {gm_padded_word(text, 0), gm_padded_word(text, 8)};
        entry[0] = text.size;
        if (text.size <= sizeof words && offset + 4 + sizeof words <= end) {
            memcpy(entry + 1, words, 8);
            memcpy(entry + 3, words + 1, 8);
        } else {
            gm_write_bytes(entry + 1, text, GM_TEXT);
        }
        values.words[i] = offset;
        offset += gm_entry_bytes(text, GM_TEXT);
    }
    store_words(copy, sheet, f, first);
}

/* Stores a field of text and NULLs, in which rows with the same short text share one entry. */
static void store_shared_text(const gm_copy *copy, gm_sheet *sheet, uint32_t f, uint64_t first) {
    const gm_row values = gm_sheet_row(sheet, sheet->stride, f, 0);
    const gm_column target = copy->targets[f];
    gm_shared_texts *const shared = copy->shared[f];
    uint64_t stored = copy->extents[f].bytes_stored;
    for (uint32_t i = 0, count = sheet->count, slot; i < count; i++) {
        const gm_value text = gm_sheet_value(values, i);
        if (text.kind == GM_NULL)
            continue;
        if (text.size > GM_SHORT_TEXT_BYTES) {
            slot = GM_TEXT_SLOTS;
        } else if (gm_find_text(&shared->texts, gm_padded_short_text(text), &slot)) {
            values.words[i] = shared->offsets[slot];
            continue;
        }
        if (slot < GM_TEXT_SLOTS) {
            shared->texts.slots[slot] = gm_padded_short_text(text);
            shared->offsets[slot] = (uint32_t)stored;
        }
        shared->has_failed |= slot == GM_TEXT_SLOTS;
        gm_store_value(copy, &target, first + i, text, GM_TEXT, sheet->rowids[i], stored);
        values.words[i] = stored;
        stored += gm_entry_bytes(text, GM_TEXT);
    }
    copy->extents[f].bytes_stored = stored;
    store_words(copy, sheet, f, first);
}

static bool may_share_text(const gm_copy *copy, const gm_sheet *sheet, uint32_t f) {
    return copy->shared[f] && !copy->shared[f]->has_failed &&
           !(sheet->seen[f] & ~(GM_SEEN_NULL | 1U << GM_TEXT));
}

static void store_numbers(const gm_copy *copy, gm_sheet *sheet, uint32_t f, uint64_t first) {
    const gm_keyed_rows rows = {copy->queue, (gm_owned_table *)copy->dictionaries[f], sheet,
                                &(uint8_t){(uint8_t)f}};
    uint64_t numbers[GM_CPU_BATCH];
    if (copy->extents[f].seen & GM_SEEN_FULL || !GM_FOR_ISA(gm_find_by_keys)(&rows, numbers)) {
        copy->extents[f].seen |= GM_SEEN_FULL;
        return;
    }
    memcpy(gm_field_of(sheet, f).words, numbers, sheet->count * sizeof *numbers);
    store_words(copy, sheet, f, first);
}

static void store(void *context, uint64_t first, uint64_t end) {
    const gm_copy *copy = context;
    gm_sheet sheet;
    sheet.long_sheets = 0;
    for (; first < end; first += sheet.count) {
        gm_read_sheet(&sheet, &copy->rows, first, end);
        if (copy->unmeasured)
            publish_seen(copy, &sheet, first);
        for (uint32_t f = 0; f < copy->rows.field_count; f++)
            (copy->dictionaries[f]             ? store_numbers
             : !has_bytes(&sheet, f)           ? store_words
             : may_share_text(copy, &sheet, f) ? store_shared_text
             : is_plain_text(copy, &sheet, f)  ? store_plain_text
                                               : store_with_bytes)(copy, &sheet, f, first);
    }
}

#endif
