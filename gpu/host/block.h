/* Reads a job's rows into arrays, a batch at a time, so that the loops over them stay tight. */
#ifndef GM_BLOCK_H
#define GM_BLOCK_H

#include "host.h"

typedef struct gm_row_block {
    uint32_t count;
    uint32_t seen; /* the kinds, and each row's own `seen` */
    uint64_t words[GM_CPU_BATCH];
    int64_t rowids[GM_CPU_BATCH];
    uint32_t sizes[GM_CPU_BATCH];
    uint8_t kinds[GM_CPU_BATCH];
} gm_row_block;

GM_FN gm_value gm_block_value(const gm_row_block *block, uint32_t i) {
    return (gm_value){{block->words[i]}, block->sizes[i], (gm_kind)block->kinds[i]};
}

GM_FN gm_row gm_block_row(const gm_row_block *block, uint32_t i) {
    return (gm_row){gm_block_value(block, i), block->rowids[i], 0};
}

GM_FN uint32_t gm_block_put(gm_row_block *block, uint32_t i, gm_row row) {
    block->words[i] = row.value.word;
    block->sizes[i] = row.value.size;
    block->kinds[i] = (uint8_t)row.value.kind;
    block->rowids[i] = row.rowid;
    return row.seen | 1U << row.value.kind;
}

static __attribute__((noinline)) uint32_t gm_block_put_any(gm_row_block *block, uint32_t i,
                                                           const gm_rows *rows,
                                                           const gm_segment *segment, uint64_t at) {
    return gm_block_put(block, i, gm_page_row(rows, *segment, at));
}

/*
 * Most cells are small: the payload, its header and each type in it take one byte to say. This
 * decodes such a cell of a table's leaf with few instructions, and declines any other.
 */
GM_FN bool gm_quick_cell(const uint8_t *page, uint32_t page_size, uint32_t index, int field,
                         gm_row *row) {
    uint32_t offset = gm_be16(page + 8 + 2 * (size_t)index);
    if (offset - 8 > page_size - 12)
        return false;
    const uint8_t *p = page + offset;
    uint32_t size = *p++;
    row->rowid = (int64_t)gm_varint(&p);
    if (size >= 0x80 || p + size > page + page_size)
        return false;
    if (field == GM_ROWID_FIELD) {
        row->value = gm_word_value(GM_INTEGER, (uint64_t)row->rowid);
        return true;
    }
    uint32_t end = p[0], serials = 0;
    if (end > size || (uint32_t)field + 1 >= end)
        return false;
    for (int i = 1; i <= field; i++) {
        serials |= p[i];
        end += gm_serial_size(p[i]);
    }
    uint32_t serial = p[field + 1], bytes = gm_serial_size(serial);
    if ((serials | serial) >= 0x80 || end + bytes > size)
        return false;
    row->value = gm_serial_value(serial, p + end, bytes);
    return true;
}

/* Rows `at` on, all of one segment, into the block from `i` to `end`. */
GM_FN uint32_t gm_read_cells(gm_row_block *block, uint32_t i, uint32_t end, const gm_rows *rows,
                             const gm_segment *segment, uint64_t at, int field) {
    const uint8_t *page = rows->chunk.pages + segment->page;
    const uint32_t page_size = rows->chunk.page_size;
    /* Kinds that the rule leaves as they are. */
    gm_conversion most =
        rows->rule.store > rows->rule.compare ? rows->rule.store : rows->rule.compare;
    const uint32_t plain = segment->type != GM_TABLE_LEAF ? 0
                           : most == GM_AS_IS             ? GM_SEEN_KINDS
                           : most < GM_AS_REAL            ? GM_SEEN_INTEGER | GM_SEEN_NULL
                                                          : 0;
    uint32_t seen = 0;
    for (uint32_t cell = segment->first_cell + ((uint32_t)at - segment->first_row); i < end;
         i++, at++, cell++) {
        gm_row row = {0};
        if (__builtin_expect(plain && gm_quick_cell(page, page_size, cell, field, &row) &&
                                 plain >> row.value.kind & 1,
                             1))
            seen |= gm_block_put(block, i, row);
        else
            seen |= gm_block_put_any(block, i, rows, segment, at);
    }
    return seen;
}

static void gm_read_pages(gm_row_block *block, const gm_rows *rows, uint64_t first) {
    const gm_segment *segment = gm_segment_of(&rows->chunk, gm_entry_of(rows, first));
    const int field = rows->chunk.field;
    for (uint32_t i = 0, end; i < block->count; i = end) {
        uint64_t at = gm_entry_of(rows, first + i);
        while (segment[1].first_row <= at)
            segment++;
        end = rows->picks ? i + 1 : (uint32_t)gm_min(block->count, i + segment[1].first_row - at);
        block->seen |= field == 0 ? gm_read_cells(block, i, end, rows, segment, at, 0)
                       : field == GM_ROWID_FIELD
                           ? gm_read_cells(block, i, end, rows, segment, at, GM_ROWID_FIELD)
                           : gm_read_cells(block, i, end, rows, segment, at, field);
    }
}

/* Rows that are gathered lie anywhere, so each level of them is prefetched for the whole block. */
static void gm_prefetch_rows(const gm_rows *rows, uint64_t first, uint32_t count) {
    const gm_column *column = &rows->column;
    for (int level = 0; level <= (column->arena_bytes && column->kinds); level++)
        for (uint32_t i = 0; i < count; i++) {
            uint64_t at = gm_entry_of(rows, first + i);
            at = rows->order.data ? gm_get(rows->order, at) : at;
            if (level)
                __builtin_prefetch(column->arena + gm_min(column->words[at], column->arena_bytes));
            else
                __builtin_prefetch(column->words + at);
        }
}

static void gm_read_block(gm_row_block *block, const gm_rows *shared, uint64_t first,
                          uint64_t end) {
    uint32_t count = block->count = (uint32_t)gm_min(GM_CPU_BATCH, end - first), seen = 0;
    block->seen = 0;
    if (shared->chunk.pages) {
        gm_read_pages(block, shared, first);
        return;
    }
    const gm_rows rows = *shared;
    if (rows.picks || rows.order.data)
        gm_prefetch_rows(&rows, first, count);
    for (uint32_t i = 0; i < count; i++)
        seen |= gm_block_put(block, i, gm_column_row(&rows, gm_entry_of(&rows, first + i)));
    block->seen = seen;
}

#endif
