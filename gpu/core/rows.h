/* The rows that a kernel reads, from pages or from columns, and reading the fields of one. */
#ifndef GM_ROWS_H
#define GM_ROWS_H

#include "column.h"
#include "record.h"

enum { GM_MAX_FIELDS = 16 }; /* that a kernel reads in one pass */

/* One of a source's columns, and the two gm_conversions that its values go through in turn. */
typedef struct gm_field {
    uint16_t column;
    uint8_t as_stored; /* to what the source's column holds: GM_AS_IS or GM_WHOLE_AS_REAL */
    uint8_t as_used;   /* then to what is compared or kept */
} gm_field;

/* The kinds of value that are sure to stay as they are. */
GM_FN uint32_t gm_kinds_kept_in(gm_field field) {
    return gm_kinds_kept_by(field.as_stored) & gm_kinds_kept_by(field.as_used);
}

/* What a record that is older than a column has for it, unless that is a row of the defaults. An
 * index has no such records. */
enum { GM_DEFAULT_IS_NULL = -1, GM_DEFAULT_UNKNOWN = -2, GM_NO_DEFAULT = -3 };

/* Where one of a source's columns is in a b-tree's records. */
typedef struct gm_place {
    int16_t position; /* or GM_ROWID_POSITION */
    int16_t default_row;
} gm_place;

/* The places of the fields to read, in ascending order, and which field each is. */
typedef struct gm_layout {
    gm_place places[GM_MAX_FIELDS];
    uint8_t fields[GM_MAX_FIELDS];
} gm_layout;

typedef struct gm_rows {
    gm_selection selection; /* from pages, picks ascend and there is no order */
    int64_t first_rowid;    /* of the first row, or less */
    uint32_t field_count;
    gm_field fields[GM_MAX_FIELDS];
    /* They are in pages, if pages.bytes is set; */
    gm_pages pages;
    gm_layout layout;
    gm_column defaults;
    /* or field i is in columns[i], and the rowids are in the first. */
    gm_column columns[GM_MAX_FIELDS];
} gm_rows;

/* Room for the fields of one row. They lie `stride` apart, so that the CPU can keep each field of
 * many rows together. */
typedef struct gm_row {
    uint64_t *words;
    uint32_t *sizes;
    uint8_t *kinds;
    uint32_t stride;
} gm_row;

GM_FN gm_value gm_row_get(gm_row row, uint32_t field) {
    uint32_t at = field * row.stride;
    gm_value value = {{row.words[at]}, row.sizes[at], (gm_kind)row.kinds[at]};
    return value;
}

GM_FN void gm_row_set(gm_row row, uint32_t field, gm_value value) {
    uint32_t at = field * row.stride;
    row.words[at] = value.word;
    row.sizes[at] = value.size;
    row.kinds[at] = (uint8_t)value.kind;
}

/* The functions below return GM_SEEN_NEEDS_SQLITE or GM_SEEN_CORRUPT for a value that they cannot
 * give, and leave a NULL in its place. Otherwise they return 0. */

/* The value of a field that gm_read_field did not decode. */
GM_FN uint32_t gm_value_not_in_record(const gm_column *defaults, gm_place place, gm_decoded why,
                                      gm_value *value) {
    if (why == GM_ABSENT && place.default_row == GM_NO_DEFAULT)
        why = GM_DAMAGED;
    bool is_older = why == GM_ABSENT && place.default_row != GM_DEFAULT_UNKNOWN;
    *value = is_older && place.default_row >= 0 ? gm_column_value(defaults, place.default_row)
                                                : gm_word_value(GM_NULL, 0);
    return is_older ? 0 : why == GM_DAMAGED ? GM_SEEN_CORRUPT : GM_SEEN_NEEDS_SQLITE;
}

/* Decodes `count` fields of a cell in one pass over its record. The cell is NULL if it is damaged.
 */
GM_FN uint32_t gm_decode_fields(const gm_cell *cell, const gm_layout *layout, uint32_t count,
                                const gm_column *defaults, gm_row row) {
    gm_record record = cell ? gm_open_record(cell) : gm_no_record();
    uint32_t problems = cell ? 0 : GM_SEEN_CORRUPT;
    for (uint32_t i = 0; i < count; i++) {
        gm_value value;
        gm_place place = layout->places[i];
        gm_decoded decoded =
            cell ? gm_read_field(cell, &record, place.position, &value) : GM_DAMAGED;
        if (__builtin_expect(decoded != GM_DECODED, 0))
            problems |= gm_value_not_in_record(defaults, place, decoded, &value);
        gm_row_set(row, layout->fields[i], value);
    }
    return problems;
}

GM_FN uint32_t gm_convert_field(gm_field field, gm_value *value) {
    if (gm_convert(value, (gm_conversion)field.as_stored) &&
        gm_convert(value, (gm_conversion)field.as_used))
        return 0;
    *value = gm_word_value(GM_NULL, 0);
    return GM_SEEN_NEEDS_SQLITE;
}

/* Reads and converts the fields of row i, and gives its rowid; 0 for a record that has none. Rows
 * are picked only once all have been read, so then their order is not checked again. */
GM_FN uint32_t gm_read_row(const gm_rows *rows, uint64_t i, gm_row row, int64_t *rowid) {
    uint64_t at = gm_selected(&rows->selection, i);
    uint32_t problems = 0;
    if (rows->pages.bytes) {
        gm_cell cell;
        const gm_segment *segment = gm_segment_of(&rows->pages, at);
        bool found = gm_find_cell(&rows->pages, segment, at, &cell);
        problems = gm_decode_fields(found ? &cell : NULL, &rows->layout, rows->field_count,
                                    &rows->defaults, row);
        *rowid = found ? cell.rowid : 0;
        if (!rows->selection.picks.data && !gm_rowid_ascends(&rows->pages, segment, at, *rowid))
            problems |= GM_SEEN_CORRUPT;
    } else {
        *rowid = rows->field_count ? gm_column_rowid(rows->columns, at) : 0;
    }
    for (uint32_t f = 0; f < rows->field_count; f++) {
        gm_value value =
            rows->pages.bytes ? gm_row_get(row, f) : gm_column_value(&rows->columns[f], at);
        problems |= gm_convert_field(rows->fields[f], &value);
        gm_row_set(row, f, value);
    }
    return problems;
}

#endif
