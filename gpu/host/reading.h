/* Reads rows into a sheet, from pages or from columns. */
#ifndef GM_HOST_READING_H
#define GM_HOST_READING_H

#include "../overflow.h"
#include "gathering.h"
#include "short_records.h"

/* Some rows of a sheet that are on one page: from `first` to `end`, at these cells. */
typedef struct gm_cell_run {
    const uint8_t *page;
    const uint32_t *places; /* of each of the sheet's rows in the chunk */
    uint32_t pointers;      /* that the page has */
    uint32_t to_cell;       /* added to a place */
    uint32_t first, end;
} gm_cell_run;

/* Decodes rows of a table's leaf up to the first that has any difficulty, and returns where it
 * stopped. Leaving those out, and the constant arguments, keep the loop in registers. */
GM_FN uint32_t gm_decode_plain_rows(gm_sheet *sheet, const gm_rows *rows, const gm_cell_run run,
                                    const uint32_t field_count, const bool is_rowid) {
    const uint32_t page_size = rows->pages.page_size;
    const uint32_t stride = sheet->stride;
    const gm_layout layout = rows->layout;
    uint32_t seen[GM_MAX_FIELDS] = {0}, i = run.first;
    for (; i < run.end; i++) {
        gm_cell cell;
        if (!gm_cell_at(run.page, page_size, GM_TABLE_LEAF, run.pointers,
                        run.places[i] + run.to_cell, &cell))
            break;
        gm_record record = gm_open_record(&cell);
        uint32_t f = 0;
        GM_UNROLL(4)
        for (; f < field_count; f++) {
            gm_value value;
            int position = is_rowid ? GM_ROWID_POSITION : layout.places[f].position;
            if (gm_read_field(&cell, &record, position, &value) != GM_DECODED)
                break;
            gm_row_set(gm_sheet_row(sheet, stride, 0, i), layout.fields[f], value);
            seen[f] |= 1U << value.kind;
        }
        if (f < field_count)
            break;
        sheet->rowids[i] = cell.rowid;
    }
    for (uint32_t f = 0; f < field_count; f++)
        sheet->seen[layout.fields[f]] |= seen[f];
    return i;
}

typedef uint32_t gm_plain_decoder(gm_sheet *sheet, const gm_rows *rows, gm_cell_run run);

#define GM_PLAIN_DECODER(name, ...)                                                                \
    static uint32_t name(gm_sheet *sheet, const gm_rows *rows, gm_cell_run run) {                  \
        return gm_decode_plain_rows(sheet, rows, run, __VA_ARGS__);                                \
    }
GM_PLAIN_DECODER(gm_decode_rowid, 1, true)
GM_PLAIN_DECODER(gm_decode_one, 1, false)
GM_PLAIN_DECODER(gm_decode_two, 2, false)
GM_PLAIN_DECODER(gm_decode_three, 3, false)
GM_PLAIN_DECODER(gm_decode_four, 4, false)
GM_PLAIN_DECODER(gm_decode_any, rows->field_count, false)

static gm_plain_decoder *gm_plain_decoder_for(const gm_rows *rows) {
    static gm_plain_decoder *const by_count[] = {gm_decode_any, gm_decode_one, gm_decode_two,
                                                 gm_decode_three, gm_decode_four};
    if (rows->field_count == 1 && rows->layout.places[0].position == GM_ROWID_POSITION)
        return gm_decode_rowid;
    return rows->field_count < sizeof by_count / sizeof *by_count ? by_count[rows->field_count]
                                                                  : gm_decode_any;
}

/* Row i, whatever its page and its record are like. */
static void gm_decode_row(gm_sheet *sheet, const gm_rows *rows, const gm_segment *segment,
                          uint32_t place, uint32_t i) {
    gm_cell cell;
    gm_row row = gm_sheet_row(sheet, sheet->stride, 0, i);
    bool found = gm_find_cell(&rows->pages, segment, place, &cell);
    if (found && cell.local < cell.size && cell.size <= GM_FOLLOWED_BYTES && rows->pages.overflow &&
        rows->field_count)
        gm_follow_overflow(rows->pages.overflow, &cell,
                           rows->layout.places[rows->field_count - 1].position);
    const uint32_t problems = gm_decode_fields(found ? &cell : NULL, &rows->layout,
                                               rows->field_count, &rows->defaults, row);
    if (problems && !sheet->problems)
        memset(sheet->is_decoded, true, sizeof sheet->is_decoded);
    sheet->is_decoded[i] = !problems;
    sheet->problems |= problems;
    sheet->rowids[i] = found ? cell.rowid : 0;
    for (const uint8_t *f = rows->layout.fields; f < rows->layout.fields + rows->field_count; f++)
        sheet->seen[*f] |= 1U << gm_row_get(row, *f).kind;
}

/* The run of the sheet's rows that starts at row i. It moves `segment` on to that row's. */
GM_FN gm_cell_run gm_next_run(const gm_rows *rows, const uint32_t *places, uint32_t i,
                              uint32_t count, const gm_segment **segment) {
    while ((*segment)[1].first_row <= places[i])
        ++*segment;
    const uint32_t next_page = (*segment)[1].first_row;
    gm_cell_run run = {
        .page = rows->pages.bytes + (*segment)->page,
        .places = places,
        .pointers = gm_pointers_of(*segment),
        .to_cell = (*segment)->first_cell - (*segment)->first_row,
        .first = i,
        .end = rows->selection.picks.data ? i : (uint32_t)gm_min(count, i + next_page - places[i])};
    while (run.end < count && places[run.end] < next_page)
        run.end++;
    return run;
}

/* Whether reading these rows checks the order of their rowids, as gm_read_row does. */
GM_FN bool gm_checks_rowids(const gm_rows *rows) {
    return !rows->selection.picks.data && rows->pages.segments->type == GM_TABLE_LEAF;
}

static bool gm_words_ascend(const int64_t *words, uint32_t count) {
    uint32_t i = 1;
#ifdef __AVX2__
    __m256i all = gm_each_lane(UINT64_MAX);
    GM_UNROLL(8)
    for (; i + GM_LANES <= count; i += GM_LANES)
        all &= _mm256_cmpgt_epi64(gm_lanes_at(words + i), gm_lanes_at(words + i - 1));
    if (gm_lane_bits(~all))
        return false;
#endif
    while (i < count && words[i - 1] < words[i])
        i++;
    return i >= count;
}

/* The sheet has its first rowid, and `order` has numbers that compare as all its rowids do. */
static void gm_check_rowids(gm_sheet *sheet, const gm_rows *rows, uint32_t first_place,
                            const int64_t *order) {
    const gm_segment *segment = gm_segment_of(&rows->pages, first_place);
    if (!gm_rowid_ascends(&rows->pages, segment, first_place, sheet->rowids[0]) ||
        !gm_words_ascend(order, sheet->count))
        sheet->problems |= GM_SEEN_CORRUPT;
}

static void gm_decode_any_sheet(gm_sheet *sheet, const gm_rows *rows, const uint32_t *places) {
    gm_plain_decoder *decode_plain_rows = gm_plain_decoder_for(rows);
    const gm_segment *segment = gm_segment_of(&rows->pages, places[0]);
    for (uint32_t k = 0; k < rows->field_count; k++)
        sheet->seen[rows->layout.fields[k]] = 0;
    for (uint32_t i = 0, count = sheet->count; i < count;)
        for (gm_cell_run run = gm_next_run(rows, places, i, count, &segment); i < run.end; i++) {
            run.first = i;
            if (segment->type == GM_TABLE_LEAF &&
                (i = decode_plain_rows(sheet, rows, run)) == run.end)
                break;
            gm_decode_row(sheet, rows, segment, places[i], i);
        }
    if (gm_checks_rowids(rows))
        gm_check_rowids(sheet, rows, places[0], sheet->rowids);
}

#ifdef __AVX2__
/* The few rows that an index has in its interior pages are given cells with no room, so that they
 * are flagged. */
static void gm_find_short_records(gm_short_records *restrict records, const gm_rows *rows,
                                  const uint32_t *places, uint32_t count) {
    const gm_segment *segment = gm_segment_of(&rows->pages, places[0]);
    const gm_page_type leaf = segment->type == GM_TABLE_LEAF ? GM_TABLE_LEAF : GM_INDEX_LEAF;
    const gm_pages pages = rows->pages;
    for (uint32_t i = 0; i < count;) {
        const gm_cell_run run = gm_next_run(rows, places, i, count, &segment);
        assert(segment->page % pages.page_size == 0);
        if (segment->type != leaf)
            for (; i < run.end; i++)
                records->cells[i] = segment->page + pages.page_size - 1;
        else if (rows->selection.picks.data)
            for (; i < run.end; i++)
                records->cells[i] = gm_short_cell(&pages, segment, places[i] + run.to_cell);
        else
            gm_short_cells(&pages, segment, places[i] + run.to_cell, run.end - i,
                           records->cells + i);
        i = run.end;
    }
    gm_open_short_records(records, &pages, count, leaf == GM_TABLE_LEAF,
                          gm_most_local_bytes(leaf, pages.page_size));
}

/* Returns the field's kinds, or GM_SEEN_NEEDS_SQLITE if it cannot be read this way. */
static uint32_t gm_read_short_field(gm_short_records *records, uint32_t count, int position,
                                    const gm_row values) {
    if (position == GM_ROWID_POSITION) {
        gm_read_short_rowids(records, count, values.words);
        memset(values.sizes, 0, count * sizeof *values.sizes);
        memset(values.kinds, GM_INTEGER, count);
        return GM_SEEN_INTEGER;
    }
    if (position > GM_LAST_SHORT_POSITION)
        return GM_SEEN_NEEDS_SQLITE;
    while (records->header_word < (uint32_t)(position + 1) / 8)
        gm_next_header_word(records, count);
    uint32_t seen = gm_locate_short_field(records, count, position, values);
    return !(seen & (GM_SEEN_NULL | GM_SEEN_NUMBER)) ||
                   gm_read_short_numbers(records, count, position, values)
               ? seen
               : GM_SEEN_NEEDS_SQLITE;
}

/* Decodes a sheet if nearly all its records are short, and says whether it has. */
static bool gm_decode_short_sheet(gm_sheet *sheet, const gm_rows *rows, const uint32_t *places,
                                  bool keeps_rowids) {
    enum { ROWS_PER_FLAGGED_ROW = 8 };
    const uint32_t count = sheet->count;
    gm_short_records records;
    gm_find_short_records(&records, rows, places, count);
    for (uint32_t k = 0; k < rows->field_count; k++) {
        uint32_t f = rows->layout.fields[k];
        sheet->seen[f] = gm_read_short_field(&records, count, rows->layout.places[k].position,
                                             gm_sheet_row(sheet, sheet->stride, f, 0));
        if (sheet->seen[f] & GM_SEEN_NEEDS_SQLITE)
            return false;
    }
    uint32_t flagged[GM_CPU_BATCH], flagged_count = 0;
    for (uint32_t i = 0; i < count; i += GM_LANES)
        for (uint32_t bits = records.flagged[i / GM_LANES]; bits; bits &= bits - 1)
            flagged[flagged_count++] = i + __builtin_ctz(bits);
    if (gm_prefers("decoding a sheet again for its long records",
                   flagged_count > gm_ceil_div(count, ROWS_PER_FLAGGED_ROW)))
        return false;
    /* Varints of one length compare as their values do, and so need not be unpacked. */
    const bool checks = gm_checks_rowids(rows);
    const bool unpacks =
        keeps_rowids ||
        (checks && (flagged_count || gm_leading_zeros(records.rowids[0] | 1) / 8 !=
                                         gm_leading_zeros(records.rowids[count - 1] | 1) / 8));
    gm_read_short_rowids(&records, unpacks ? count : 1, sheet->rowids);
    for (const uint32_t *i = flagged; i < flagged + flagged_count && *i < count; i++)
        gm_decode_row(sheet, rows, gm_segment_of(&rows->pages, places[*i]), places[*i], *i);
    if (checks)
        gm_check_rowids(sheet, rows, places[0],
                        unpacks ? sheet->rowids : (const int64_t *)records.rowids);
    return true;
}
#else
#define gm_decode_short_sheet(sheet, rows, places, keeps_rowids) ((void)(keeps_rowids), false)
#endif

static void gm_read_pages(gm_sheet *sheet, const gm_rows *rows, uint64_t first, bool keeps_rowids) {
    enum { SHEETS_OF_REST = 31 };
    const gm_selection selection = rows->selection;
    uint32_t places[GM_CPU_BATCH];
    for (uint32_t i = 0; i < GM_CPU_BATCH; i++)
        places[i] = (uint32_t)(selection.first + first) + i;
    for (uint32_t i = 0, count = sheet->count; selection.picks.data && i < count; i++)
        places[i] = (uint32_t)gm_selected(&selection, first + i);
    sheet->problems = 0;
    if (gm_prefers("taking a sheet's records to be short", !sheet->long_sheets) &&
        gm_decode_short_sheet(sheet, rows, places, keeps_rowids))
        return;
    sheet->long_sheets = sheet->long_sheets ? sheet->long_sheets - 1 : SHEETS_OF_REST;
    gm_decode_any_sheet(sheet, rows, places);
}

static void gm_read_columns(gm_sheet *sheet, const gm_rows *rows, uint64_t first) {
    const gm_selection selection = rows->selection;
    const uint32_t count = sheet->count;
    const bool is_picked = selection.picks.data || selection.order.data || selection.gap;
    uint64_t places[GM_CPU_BATCH];
    for (uint32_t i = 0; i < count; i++)
        places[i] = gm_selected(&selection, first + i);
    for (uint32_t f = 0; f < rows->field_count; f++)
        sheet->seen[f] =
            gm_read_column(&rows->columns[f], is_picked ? places : NULL, selection.first + first,
                           count, gm_sheet_row(sheet, 1, f * sheet->stride, 0));
    for (uint32_t i = 0; rows->field_count && i < count; i++)
        sheet->rowids[i] = gm_column_rowid(rows->columns, places[i]);
    sheet->problems = 0;
}

/* Most sheets hold only kinds that their conversions leave as they are. */
static void gm_convert_sheet(gm_sheet *sheet, uint32_t f, gm_field field) {
    if (!(sheet->seen[f] & ~gm_kinds_kept_in(field)))
        return;
    const gm_row values = gm_sheet_row(sheet, 1, f * sheet->stride, 0);
    uint32_t seen = 0, problems = 0;
    for (uint32_t i = 0, count = sheet->count; i < count; i++) {
        gm_value value = gm_row_get(values, i);
        problems |= gm_convert_field(field, &value);
        gm_row_set(values, i, value);
        seen |= 1U << value.kind;
    }
    sheet->seen[f] = seen;
    sheet->problems |= problems;
}

/* The most rows in a sheet of so many fields. */
static inline uint32_t gm_sheet_rows(uint32_t fields) {
    return (uint32_t)gm_min(GM_CPU_BATCH, GM_SHEET_VALUES / gm_max(fields, 1)) / 64 * 64;
}

/* Reads and converts rows from `first`: as many as fit, but none from `end` on. */
static void gm_read_sheet(gm_sheet *sheet, const gm_rows *rows, uint64_t first, uint64_t end) {
    assert(first < end);
    sheet->stride = gm_sheet_rows(rows->field_count);
    sheet->count = (uint32_t)gm_min(sheet->stride, end - first);
    if (rows->pages.bytes)
        gm_read_pages(sheet, rows, first, true);
    else
        gm_read_columns(sheet, rows, first);
    for (uint32_t f = 0; f < rows->field_count; f++)
        gm_convert_sheet(sheet, f, rows->fields[f]);
}

#endif
