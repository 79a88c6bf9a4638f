/* The CPU's decoders of whole sheets against core/record.h, on random pages and damaged ones. */
#include "engine_support.h"
#include "gpu/chunk.h"

/* An index's records of over 230 bytes overflow such pages. The widest records have three words of
 * header, and many take two bytes to give their size. */
enum { PAGE_SIZE = 1024, PAGES = 80, MOST_COLUMNS = 24, ROUNDS = 600 };

static uint8_t pages[PAGES * PAGE_SIZE + GM_PAGE_PADDING];
static gm_segment segments[PAGES + 1];

static int columns;

/* One choice in this many is of something that few records have. */
static uint64_t rarity;

static bool is_rare(void) {
    return random_word() % rarity == 0;
}

static uint8_t *put_varint(uint8_t *to, uint64_t value) {
    bool has_nine = value >> 56;
    uint64_t rest = has_nine ? value >> 8 : value;
    for (int left = has_nine ? 7 : (63 - gm_leading_zeros(rest | 1)) / 7; left >= 0; left--)
        *to++ = (uint8_t)((rest >> 7 * left & 0x7F) | (left || has_nine ? 0x80 : 0));
    if (has_nine)
        *to++ = (uint8_t)value;
    return to;
}

/* Each column keeps to numbers, to short text, to text so short that it repeats, or to nothing, as
 * the round's `habits` say. */
static uint64_t any_type(uint64_t habit) {
    if (is_rare())
        return 120 + random_word() % 16;
    uint64_t any = random_word() % 28;
    return habit == 0   ? 1 + random_word() % 6
           : habit <= 2 ? 13 + 2 * (random_word() % (habit == 1 ? 19 : 3))
                        : any + (any < 10 ? 0 : 2); /* 10 and 11 are reserved */
}

/* They ascend, from a start and by steps of any size. */
static uint64_t last_rowid, longest_step;

static size_t make_cell(uint8_t *cell, gm_page_type page, uint64_t habits) {
    uint8_t header[2 * MOST_COLUMNS], *type = header;
    uint64_t size = 0;
    for (uint64_t i = is_rare() ? random_word() % columns : 0; i < (uint64_t)columns;
         i++, habits /= 4) {
        uint64_t serial = any_type(habits % 4);
        type = put_varint(type, serial);
        size += gm_serial_size(serial);
    }
    size_t types = type - header;
    uint8_t *at = put_varint(cell + (page == GM_INDEX_INTERIOR ? 4 : 0), 1 + types + size);
    if (page == GM_TABLE_LEAF)
        at = put_varint(at, last_rowid += 1 + random_word() % longest_step);
    *at++ = (uint8_t)(1 + types);
    at = (uint8_t *)memcpy(at, header, types) + types;
    /* Bytes of all ones make a NaN, and a few hex digits make text that packs. */
    for (uint64_t fill = is_rare() ? 1 + random_word() % 2 : 0; size; size--)
        *at++ = fill == 1 ? 0xFF : fill == 2 ? 'a' : (uint8_t)random_word();
    return gm_max(at - cell, 4); /* as SQLite pads them */
}

static uint32_t make_pages(bool of_index) {
    uint64_t habits = random_word();
    uint32_t rows = 0;
    columns = random_word() % 2 ? 9 : 1 + (int)(random_word() % MOST_COLUMNS);
    last_rowid = (random_word() >> (2 + random_word() % 62)) - random_word() % 2 * 500;
    longest_step = 1ULL << random_word() % 48;
    for (uint32_t p = 0; p < PAGES; p++) {
        uint8_t *page = pages + (size_t)p * PAGE_SIZE, cell[2 * PAGE_SIZE] = {0};
        gm_page_type type = !of_index   ? GM_TABLE_LEAF
                            : is_rare() ? GM_INDEX_INTERIOR
                                        : GM_INDEX_LEAF;
        segments[p] = (gm_segment){.first_row = rows, .page = p * PAGE_SIZE, .type = type};
        for (size_t pointer = type == GM_INDEX_INTERIOR ? 12 : 8, top = PAGE_SIZE, size;
             pointer + 2 + (size = make_cell(cell, type, habits)) <= top; pointer += 2, rows++) {
            memcpy(page + (top -= size), cell, size);
            page[pointer] = (uint8_t)(top >> 8);
            page[pointer + 1] = (uint8_t)top;
        }
    }
    segments[PAGES].first_row = rows;
    return rows;
}

static gm_rows any_fields(uint32_t count) {
    gm_rows rows = {.selection.count = count, .pages = {pages, segments, PAGES, PAGE_SIZE}};
    const int usual_end = (int)(random_word() % (columns + 1));
    for (int position = GM_ROWID_POSITION; position <= columns; position++)
        if (rows.field_count < GM_MAX_FIELDS &&
            random_word() % (position < usual_end ? 2 : 12) == 0) {
            rows.layout.places[rows.field_count] =
                (gm_place){(int16_t)position, GM_DEFAULT_IS_NULL};
            rows.layout.fields[rows.field_count] = (uint8_t)rows.field_count;
            rows.field_count++;
        }
    return rows;
}

/* Copies all the rows, in two passes and in one, and compares what was measured and stored with
 * each row by itself. Returns whether they were found damaged. */
static bool check_copy(gm_rows rows) {
    gm_extent extents[GM_MAX_FIELDS] = {0}, expected[GM_MAX_FIELDS] = {0};
    gm_copy copy = {.rows = rows, .packs = true, .extents = extents};
    gm_host_backend.measure(host, &copy);
    for (uint32_t f = 0; f < rows.field_count; f++) {
        gm_column *target = &copy.targets[f];
        *target = (gm_column){
            .rows = rows.selection.count, .arena_bytes = extents[f].bytes, .seen = extents[f].seen};
        gm_column_place(target, gm_allocate(host, &here, gm_column_bytes(target)));
    }
    gm_host_backend.store(host, &copy);
    const gm_queue worker = gm_worker_queue(&call);
    gm_guess guesses[GM_MAX_FIELDS] = {{.arena_bytes = random_word() % 100000}};
    gm_column at_once[GM_MAX_FIELDS];
    gm_copy_unmeasured(&worker, &here, copy, guesses, at_once);
    for (uint64_t i = 0; i < rows.selection.count; i++) {
        uint64_t words[GM_MAX_FIELDS];
        uint32_t sizes[GM_MAX_FIELDS];
        uint8_t kinds[GM_MAX_FIELDS];
        gm_row row = {words, sizes, kinds, 1};
        int64_t rowid;
        uint32_t problems = gm_read_row(&rows, i, row, &rowid);
        for (uint32_t f = 0; f < rows.field_count; f++) {
            gm_value value = gm_row_get(row, f), stored = gm_column_value(&copy.targets[f], i);
            expected[f].seen |= problems;
            gm_measure_value(&copy, i, value, rowid, &expected[f]);
            assert_int_equal(stored.kind, gm_packed_kind(value));
            assert_int_equal(gm_compare(stored, value, GM_BINARY), 0);
            assert_int_equal(gm_column_rowid(&copy.targets[f], i), rowid);
            assert_int_equal(gm_compare(gm_column_value(&at_once[f], i), value, GM_BINARY), 0);
            assert_int_equal(gm_column_rowid(&at_once[f], i), rowid);
        }
    }
    for (uint32_t f = 0; f < rows.field_count; f++) {
        assert_int_equal(extents[f].seen, expected[f].seen);
        assert_int_equal(at_once[f].seen, expected[f].seen);
        assert_int_equal(extents[f].bytes, expected[f].bytes);
    }
    gm_heap_free(&here);
    return extents->seen & GM_SEEN_CORRUPT;
}

/* A pass keeps no rowids, and has its own way to check their order. */
static bool pass_finds_damage(gm_rows rows) {
    gm_tally tally = {0};
    gm_host_backend.run(
        host,
        &(gm_pass){.program.registers = rows.field_count, .rows = rows, .results.tally = &tally});
    return tally.seen & GM_SEEN_CORRUPT;
}

static void check_rounds(int damaged_bytes) {
    for (int round = 0; round < ROUNDS; round++) {
        rarity = 10ULL << round % 16;
        uint32_t count = make_pages(round % 3 == 0);
        for (int i = 0; i < (round % 2 ? damaged_bytes : damaged_bytes / 50); i++)
            pages[random_word() % PAGES * PAGE_SIZE + random_word() % (i % 2 ? 64 : PAGE_SIZE)] =
                (uint8_t)random_word();
        gm_rows rows = any_fields(count);
        bool is_damaged = check_copy(rows);
        assert_true(damaged_bytes || !is_damaged);
        assert_true(!rows.field_count || pass_finds_damage(rows) == is_damaged);
    }
}

static void whole_pages_decode_alike(void **state) {
    (void)state;
    check_rounds(0);
}

static void damaged_pages_decode_alike(void **state) {
    (void)state;
    check_rounds(100);
}

static void two_rows_out_of_order_are_damage(void **state) {
    (void)state;
    for (int round = 0; round < ROUNDS / 4; round++) {
        rarity = 10ULL << round % 16;
        gm_rows rows = any_fields(make_pages(false));
        const gm_segment *leaf = &segments[random_word() % PAGES];
        if (gm_pointers_of(leaf) < 2)
            continue;
        uint8_t *pointer =
            pages + leaf->page +
            gm_pointer_offset(GM_TABLE_LEAF, random_word() % (gm_pointers_of(leaf) - 1));
        assert_false(pass_finds_damage(rows));
        memcpy(pointer + (round % 2 ? 2 : 0), pointer + (round % 2 ? 0 : 2), 2);
        assert_true(pass_finds_damage(rows));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {ENGINE_TEST(whole_pages_decode_alike),
                                       ENGINE_TEST(damaged_pages_decode_alike),
                                       ENGINE_TEST(two_rows_out_of_order_are_damage)};
    return cmocka_run_group_tests_name("records", tests, NULL, NULL);
}
