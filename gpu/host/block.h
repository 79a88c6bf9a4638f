/* Reads rows into arrays, a block at a time, so that the loops over each field stay tight. */
#ifndef GM_BLOCK_H
#define GM_BLOCK_H

#include "host.h"

enum { GM_BLOCK_VALUES = 4 * GM_CPU_BATCH }; /* so a block of many fields has fewer rows */

typedef struct gm_row_block {
    uint32_t count, stride;
    uint32_t problems;
    uint32_t seen[GM_MAX_FIELDS]; /* the kinds in each field */
    int64_t rowids[GM_CPU_BATCH];
    uint64_t words[GM_BLOCK_VALUES];
    uint32_t sizes[GM_BLOCK_VALUES];
    uint8_t kinds[GM_BLOCK_VALUES];
} gm_row_block;

/* Row i, from this field on. */
GM_FN gm_row gm_block_row(gm_row_block *block, uint32_t stride, uint32_t field, uint32_t i) {
    uint32_t at = field * stride + i;
    return (gm_row){block->words + at, block->sizes + at, block->kinds + at, stride};
}

/* Value i of the field that `column` starts. */
GM_FN gm_value gm_block_value(gm_row column, uint32_t i) {
    column.stride = 1;
    return gm_row_get(column, i);
}

/* `field_count` and `type` are constants at each call, unless `type` is 0 for any. */
GM_FN void gm_decode_block(gm_row_block *block, const gm_rows *rows, uint64_t first,
                           const uint32_t field_count, const gm_page_type type) {
    /* These are copied so that the compiler knows that no store to the block can change them. */
    const gm_pages pages = rows->pages;
    const gm_selection selection = {.first = rows->selection.first, .picks = rows->selection.picks};
    const uint32_t count = block->count, stride = block->stride;
    gm_layout layout = rows->layout;
    uint32_t seen[GM_MAX_FIELDS] = {0}, problems = 0;
    if (field_count == 1)
        layout.fields[0] = 0;

    uint64_t at = gm_selected(&selection, first);
    const gm_segment *next = gm_segment_of(&pages, at);
    for (uint32_t i = 0; i < count;) {
        while (next->first_row <= at)
            next++;
        gm_segment segment = next[-1];
        segment.type = type ? type : segment.type;
        for (const uint32_t end = next->first_row; at < end;) {
            gm_cell cell;
            gm_row row = gm_block_row(block, stride, 0, i);
            if (__builtin_expect(gm_find_cell(&pages, segment, at, &cell), 1)) {
                problems |=
                    gm_decode_fields(&cell, &layout, field_count, &rows->defaults, row, seen);
                block->rowids[i] = cell.rowid;
            } else {
                problems |=
                    gm_decode_fields(NULL, &layout, field_count, &rows->defaults, row, seen);
                block->rowids[i] = 0;
            }
            if (++i == count)
                break;
            at = gm_selected(&selection, first + i);
        }
    }
    block->problems = problems;
    for (uint32_t i = 0; i < field_count; i++)
        block->seen[layout.fields[i]] = seen[i];
}

static void gm_read_pages(gm_row_block *block, const gm_rows *rows, uint64_t first) {
    if (rows->pages.segments->type != GM_TABLE_LEAF)
        gm_decode_block(block, rows, first, rows->field_count, 0);
    else if (rows->field_count == 1)
        gm_decode_block(block, rows, first, 1, GM_TABLE_LEAF);
    else if (rows->field_count == 2)
        gm_decode_block(block, rows, first, 2, GM_TABLE_LEAF);
    else
        gm_decode_block(block, rows, first, rows->field_count, GM_TABLE_LEAF);
}

/* Rows that are picked lie anywhere, so each level of them is prefetched for the whole block. */
static void gm_prefetch_rows(const gm_column *column, const uint64_t *places, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        __builtin_prefetch(column->words + places[i]);
    for (uint32_t i = 0; column->arena_bytes && column->kinds && i < count; i++)
        __builtin_prefetch(column->arena + gm_min(column->words[places[i]], column->arena_bytes));
}

static void gm_read_columns(gm_row_block *block, const gm_rows *rows, uint64_t first) {
    const gm_selection selection = rows->selection;
    const uint32_t count = block->count;
    uint64_t places[GM_CPU_BATCH];
    for (uint32_t i = 0; i < count; i++)
        places[i] = gm_selected(&selection, first + i);
    for (uint32_t f = 0; f < rows->field_count; f++) {
        const gm_column column = rows->columns[f];
        const gm_row values = gm_block_row(block, 1, f * block->stride, 0);
        uint32_t seen = 0;
        if (selection.picks.data || selection.order.data)
            gm_prefetch_rows(&column, places, count);
        for (uint32_t i = 0; i < count; i++) {
            gm_value value = gm_column_value(&column, places[i]);
            gm_row_set(values, i, value);
            seen |= 1U << value.kind;
            if (f == 0)
                block->rowids[i] = gm_column_rowid(&column, places[i]);
        }
        block->seen[f] = seen;
    }
    block->problems = 0;
}

/* Most blocks hold only kinds that their conversions leave as they are. */
static void gm_convert_block(gm_row_block *block, uint32_t f, gm_field field) {
    if (!(block->seen[f] & ~(gm_kinds_kept_by(field.as_stored) & gm_kinds_kept_by(field.as_used))))
        return;
    const gm_row values = gm_block_row(block, 1, f * block->stride, 0);
    uint32_t seen = 0, problems = 0;
    for (uint32_t i = 0, count = block->count; i < count; i++) {
        gm_value value = gm_row_get(values, i);
        problems |= gm_convert_field(field, &value);
        gm_row_set(values, i, value);
        seen |= 1U << value.kind;
    }
    block->seen[f] = seen;
    block->problems |= problems;
}

/* Reads rows from `first`: as many as fit, but none from `end` on. */
static void gm_read_block(gm_row_block *block, const gm_rows *rows, uint64_t first, uint64_t end) {
    assert(first < end);
    block->stride = (uint32_t)gm_min(GM_CPU_BATCH, GM_BLOCK_VALUES / gm_max(rows->field_count, 1));
    block->count = (uint32_t)gm_min(block->stride, end - first);
    if (rows->pages.bytes)
        gm_read_pages(block, rows, first);
    else
        gm_read_columns(block, rows, first);
    for (uint32_t f = 0; f < rows->field_count; f++)
        gm_convert_block(block, f, rows->fields[f]);
}

#endif
