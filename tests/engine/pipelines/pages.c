/* The table in a b-tree's pages. See sample.h. */
#include "sample.h"

btree table_btree, index_btree;

static uint8_t *put_big_endian(uint8_t *to, uint64_t word, uint32_t bytes) {
    while (bytes--)
        *to++ = (uint8_t)(word >> 8 * bytes);
    return to;
}

static uint8_t *put_varint(uint8_t *to, uint64_t word) {
    bool nine_bytes = word >> 56;
    uint64_t sevens = nine_bytes ? word >> 8 : word;
    for (int shift = 49; shift > 0; shift -= 7)
        if (nine_bytes || sevens >> shift)
            *to++ = (uint8_t)(sevens >> shift | 0x80);
    *to++ = (uint8_t)((sevens & 0x7F) | (nine_bytes ? 0x80 : 0));
    return put_big_endian(to, word, nine_bytes);
}

/* Writes a value's bytes and moves past them. Returns its serial type. */
static uint64_t put_value(uint8_t **to, gm_value value) {
    static const uint32_t widths[] = {0, 1, 2, 3, 4, 6, 8, 8};
    if (value.kind == GM_NULL)
        return 0;
    if (gm_has_bytes(value.kind)) {
        *to = mempcpy(*to, value.bytes, value.size);
        return 12 + 2 * value.size + (value.kind == GM_TEXT);
    }
    if (value.kind == GM_INTEGER && value.word <= 1)
        return 8 + value.word;
    uint32_t serial = value.kind == GM_REAL ? 7 : 1;
    while (serial < 6 && (value.integer < 0 ? ~value.word : value.word) >> (8 * widths[serial] - 1))
        serial++;
    *to = put_big_endian(*to, value.word, widths[serial]);
    return serial;
}

/* Writes a row's cell so that it ends at `end`, and returns where it starts. */
static uint8_t *put_cell(uint8_t *end, gm_page_type type, uint32_t row) {
    uint8_t header[32], body[256], start[32] = {0};
    uint8_t *header_end = header + 1, *body_end = body;
    for (uint32_t c = 0; c < fields_in_record(row); c++) {
        gm_value value = c == ID && type == GM_TABLE_LEAF ? gm_null() : table[row][c];
        header_end = put_varint(header_end, put_value(&body_end, value));
    }
    size_t header_bytes = header_end - header, body_bytes = body_end - body;
    header[0] = (uint8_t)header_bytes;
    uint8_t *start_end =
        put_varint(start + (type == GM_INDEX_INTERIOR ? 4 : 0), header_bytes + body_bytes);
    if (type == GM_TABLE_LEAF)
        start_end = put_varint(start_end, rowid_of(row));
    size_t start_bytes = start_end - start;
    uint8_t *cell = end - start_bytes - header_bytes - body_bytes;
    memcpy(mempcpy(mempcpy(cell, start, start_bytes), header, header_bytes), body, body_bytes);
    return cell;
}

static uint32_t read_pages(gm_call *reading, const void *context, uint64_t first, uint32_t count,
                           uint8_t *pages, gm_segment *segments) {
    (void)reading;
    const btree *tree = context;
    memcpy(pages, tree->pages + first * PAGE_BYTES, (size_t)count * PAGE_BYTES);
    for (uint32_t i = 0; i <= count; i++) {
        segments[i] = tree->segments[first + i];
        segments[i].first_row -= tree->segments[first].first_row;
        segments[i].page = i * PAGE_BYTES;
    }
    return count * PAGE_BYTES;
}

/* Some leaves are empty, and the first always is. In an index, every other entry is one cell of an
 * interior page. */
void make_btree(btree *tree, bool is_index) {
    uint32_t entries = 0;
    tree->pages = gm_allocate_zeros(host, &here, (uint64_t)MOST_PAGES * PAGE_BYTES);
    assert_ok();
    for (uint32_t row = 0; row < ROWS; entries++) {
        assert_true(entries < MOST_PAGES);
        bool interior = is_index && entries % 2;
        gm_page_type type = interior ? GM_INDEX_INTERIOR : is_index ? GM_INDEX_LEAF : GM_TABLE_LEAF;
        uint64_t cells = interior ? 1 : entries % 50 ? MOST_CELLS - random_word() % 50 : 0;
        gm_segment segment = {.first_row = row, .first_cell = interior ? 3 : 0, .type = type};
        uint8_t *page = tree->pages + (size_t)entries * PAGE_BYTES, *content = page + PAGE_BYTES;
        uint8_t *pointer = page + (interior ? 12 : 8) + 2 * (size_t)segment.first_cell;
        for (; cells && row < ROWS; cells--) {
            content = put_cell(content, type, row++);
            pointer = put_big_endian(pointer, content - page, 2);
        }
        assert_true(pointer <= content);
        tree->segments[entries] = segment;
    }
    tree->segments[entries] = (gm_segment){.first_row = ROWS};
    for (int c = 0; c < COLUMNS; c++)
        tree->places[c] =
            (gm_place){.position = (int16_t)(c == ID && !is_index ? GM_ROWID_POSITION : c),
                       .default_row = c == ADDED ? ADDED_DEFAULT : GM_DEFAULT_IS_NULL};
    tree->list = (gm_page_list){.entries = entries,
                                .page_size = PAGE_BYTES,
                                .places = tree->places,
                                .defaults = column_of(defaults, COUNT(defaults)),
                                .parallel = true,
                                .read = read_pages,
                                .context = tree};
}
