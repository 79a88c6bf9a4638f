/*
 * Decodes cells and records of SQLite's file format (https://www.sqlite.org/fileformat2.html).
 *
 * Nothing in a page is trusted, and whatever SQLite would call corrupt in the fields that are read
 * is damage here too. A varint is read before its end is checked, so GM_PAGE_PADDING
 * readable bytes must follow the last page or payload of a buffer.
 */
#ifndef GM_RECORD_H
#define GM_RECORD_H

#include "value.h"

enum {
    GM_PAGE_PADDING = 32,
    GM_MIN_CELL_BYTES = 6,  /* with its pointer */
    GM_ROWID_POSITION = -1, /* stands for the rowid among a record's fields */
};

typedef enum gm_page_type {
    GM_INDEX_INTERIOR = 2,
    GM_TABLE_INTERIOR = 5,
    GM_INDEX_LEAF = 10,
    GM_TABLE_LEAF = 13,
} gm_page_type;

typedef enum gm_decoded {
    GM_DECODED,
    GM_ABSENT, /* the record is older than the column */
    GM_BEYOND, /* it needs bytes from overflow pages */
    GM_DAMAGED,
} gm_decoded;

GM_FN uint32_t gm_be16(const uint8_t *p) {
    return (uint32_t)p[0] << 8 | p[1];
}

GM_FN uint32_t gm_be32(const uint8_t *p) {
    return gm_be16(p) << 16 | gm_be16(p + 2);
}

/* Reads a varint and moves past it. Those of neighbouring cells are mostly of one length, so these
 * branches are predicted, and what follows need not wait to learn where it starts. */
GM_FN uint64_t gm_varint(const uint8_t **cursor) {
    const uint8_t *p = *cursor;
    if (p[0] < 0x80) {
        *cursor = p + 1;
        return p[0];
    }
    uint64_t value = p[0] & 0x7F;
    GM_UNROLL(7)
    for (int i = 1; i < 8; i++) {
        value = value << 7 | (p[i] & 0x7F);
        if (p[i] < 0x80) {
            *cursor = p + i + 1;
            return value;
        }
    }
    *cursor = p + 9;
    return value << 8 | p[8];
}

typedef struct gm_cell {
    const uint8_t *payload;
    uint32_t size;
    uint32_t local; /* how much is at `payload`. If not all, an overflow page's number follows */
    int64_t rowid;
} gm_cell;

/* A longer payload overflows its page. */
GM_FN uint32_t gm_most_local_bytes(gm_page_type type, uint32_t page_size) {
    return type == GM_TABLE_LEAF ? page_size - 35 : (page_size - 12) * 64 / 255 - 23;
}

/* Where a page has the pointer to a cell; or where its pointers end, given how many it has. */
GM_FN uint32_t gm_pointer_offset(gm_page_type type, uint32_t number) {
    return (type == GM_INDEX_INTERIOR || type == GM_TABLE_INTERIOR ? 12 : 8) + 2 * number;
}

/* Finds the payload of a cell. The page is not a table's interior one, and the caller has checked
 * that it has room for `pointers`, which are more than `number`. */
GM_FN bool gm_cell_at(const uint8_t *page, uint32_t page_size, gm_page_type type, uint32_t pointers,
                      uint32_t number, gm_cell *cell) {
    uint32_t child = type == GM_INDEX_INTERIOR ? 4 : 0;
    uint32_t offset = gm_be16(page + gm_pointer_offset(type, number));
    if (offset < gm_pointer_offset(type, pointers) || offset > page_size - 4)
        return false;
    const uint8_t *p = page + offset + child;
    uint64_t size = gm_varint(&p);
    cell->rowid = type == GM_TABLE_LEAF ? (int64_t)gm_varint(&p) : 0;
    cell->payload = p;
    cell->size = cell->local = (uint32_t)size;
    uint32_t most = gm_most_local_bytes(type, page_size);
    if (__builtin_expect(size <= most, 1))
        return p + size <= page + page_size;
    uint32_t least = (page_size - 12) * 32 / 255 - 23;
    uint32_t fitted = least + (cell->size - least) % (page_size - 4);
    cell->local = fitted <= most ? fitted : least;
    return size <= INT32_MAX && p + cell->local + 4 <= page + page_size;
}

GM_FN uint64_t gm_serial_size(uint64_t serial) {
    return serial >= 12 ? (serial - 12) / 2 : 0x88643210ULL >> 4 * serial & 15;
}

GM_FN gm_value gm_serial_value(uint64_t serial, const uint8_t *p, uint32_t size) {
    if (serial - 1 < 6) {
        int64_t integer = (int64_t)gm_swap_bytes(gm_load(p, 8)) >> (64 - 8 * size);
        return gm_word_value(GM_INTEGER, (uint64_t)integer);
    }
    if (serial >= 12)
        return gm_bytes_value(serial & 1 ? GM_TEXT : GM_BLOB, p, size);
    if (serial == 8 || serial == 9)
        return gm_word_value(GM_INTEGER, serial - 8);
    uint64_t bits = serial == 7 ? gm_swap_bytes(gm_load(p, 8)) : 0;
    bool nan = bits << 1 > 0x7FFULL << 53;
    return serial == 7 && !nan ? gm_word_value(GM_REAL, bits) : gm_word_value(GM_NULL, 0);
}

/* A pass over the fields of a cell's record. */
typedef struct gm_record {
    uint64_t header_bytes;
    const uint8_t *next_type; /* in the header */
    int passed;               /* how many fields; and of the last of those, */
    uint64_t serial, size;
    uint64_t end; /* where in the payload its bytes end */
} gm_record;

GM_FN gm_record gm_no_record(void) {
    gm_record record = {0, NULL, 0, 0, 0, 0};
    return record;
}

GM_FN gm_record gm_open_record(const gm_cell *cell) {
    gm_record record = gm_no_record();
    record.next_type = cell->payload;
    record.end = record.header_bytes = gm_varint(&record.next_type);
    return record;
}

/* Whether the fields that have been passed take up just the header and just the payload. */
GM_FN bool gm_record_is_whole(const gm_cell *cell, const gm_record *record,
                              const uint8_t *header_end) {
    return record->next_type == header_end && record->end == cell->size;
}

/* Moves on to the field at `position`, which is not before the last one read, and gives its value.
 * For GM_BEYOND, value->size says how long the cell's `local` must be. */
GM_FN gm_decoded gm_read_field(const gm_cell *cell, gm_record *record, int position,
                               gm_value *value) {
    if (position == GM_ROWID_POSITION) {
        *value = gm_word_value(GM_INTEGER, (uint64_t)cell->rowid);
        return GM_DECODED;
    }
    if (record->header_bytes <= cell->local) {
        const uint8_t *header_end = cell->payload + record->header_bytes;
        for (; record->passed <= position && record->end <= cell->size; record->passed++) {
            if (record->next_type >= header_end)
                return record->passed && gm_record_is_whole(cell, record, header_end) ? GM_ABSENT
                                                                                      : GM_DAMAGED;
            record->serial = gm_varint(&record->next_type);
            record->size = gm_serial_size(record->serial);
            record->end += record->size;
        }
        if (record->next_type >= header_end && !gm_record_is_whole(cell, record, header_end))
            return GM_DAMAGED;
    }
    if (record->end > cell->local) {
        value->size = (uint32_t)record->end;
        return record->end > cell->size ? GM_DAMAGED : GM_BEYOND;
    }
    *value = gm_serial_value(record->serial, cell->payload + record->end - record->size,
                             (uint32_t)record->size);
    /* Types 10 and 11 are reserved, and SQLite does not always take them for NULL. */
    return value->kind == GM_NULL && record->serial >= 10 ? GM_DAMAGED : GM_DECODED;
}

/* Cells that hold consecutive rows: all of a leaf's, or one of an index's interior page. */
typedef struct gm_segment {
    uint32_t first_row; /* within the chunk; the next segment's says where this one ends */
    uint32_t page;      /* its offset in the chunk, a multiple of its size */
    uint16_t first_cell;
    uint16_t type;
} gm_segment;

/* Some pages of a b-tree. Whoever reads them checks the segments against them. */
typedef struct gm_pages {
    const uint8_t *bytes;
    const gm_segment *segments; /* and one more, to end the last */
    uint32_t segment_count;
    uint32_t page_size;
    struct gm_overflow *overflow; /* optional, on the host */
} gm_pages;

/* The segment that holds a row. */
GM_FN const gm_segment *gm_segment_of(const gm_pages *pages, uint64_t row) {
    const gm_segment *segment = pages->segments;
    for (uint32_t left = pages->segment_count; left > 1; left -= left / 2)
        if (segment[left / 2].first_row <= row)
            segment += left / 2;
    return segment;
}

/* How many pointers a segment's page has, up to that of its last row. */
GM_FN uint32_t gm_pointers_of(const gm_segment *segment) {
    return segment->first_cell + (segment[1].first_row - segment->first_row);
}

/* False if the row's cell does not lie within its page, and after the pointers. */
GM_FN bool gm_find_cell(const gm_pages *pages, const gm_segment *segment, uint64_t row,
                        gm_cell *cell) {
    return gm_cell_at(pages->bytes + segment->page, pages->page_size, (gm_page_type)segment->type,
                      gm_pointers_of(segment),
                      segment->first_cell + ((uint32_t)row - segment->first_row), cell);
}

/* Whether a row's rowid is greater than that of any row just before it, as a search by rowid takes
 * for granted. It is true of an index's rows, which have none. */
GM_FN bool gm_rowid_ascends(const gm_pages *pages, const gm_segment *segment, uint64_t row,
                            int64_t rowid) {
    if (!row || segment->type != GM_TABLE_LEAF)
        return true;
    while (segment->first_row >= row)
        segment--;
    gm_cell before;
    return gm_find_cell(pages, segment, row - 1, &before) && before.rowid < rowid;
}

#endif
