/* The page decoder and the conditions alone. Whatever a page holds, reading several fields in one
 * pass gives what reading each by itself does, and every value lies within its cell. */
#include <stdlib.h>

#include "fuzz_support.h"
#include "gpu/core/condition.h"

/* The input, from its end backwards and over and over. Its start is the page's cell pointers. */
typedef struct choices {
    const uint8_t *data;
    size_t size, taken;
} choices;

static uint32_t choose(choices *input, uint32_t ways) {
    return input->data[input->size - 1 - input->taken++ % input->size] % ways;
}

/* Both the defaults and the conditions' constants. They ascend under every collation. */
static const gm_value constants[] = {
    {.integer = -1, .kind = GM_INTEGER},
    {.integer = 0, .kind = GM_INTEGER},
    {.real = 0.5, .kind = GM_REAL},
    {.integer = INT64_MAX, .kind = GM_INTEGER},
    {.bytes = (const uint8_t *)"", .size = 0, .kind = GM_TEXT},
    {.bytes = (const uint8_t *)"-1", .size = 2, .kind = GM_TEXT},
    {.bytes = (const uint8_t *)"0123456789abcdef", .size = 16, .kind = GM_TEXT},
    {.bytes = (const uint8_t *)"a ", .size = 2, .kind = GM_TEXT},
    {.bytes = (const uint8_t *)"\xC3\xA9", .size = 2, .kind = GM_TEXT},
    {.bytes = (const uint8_t *)"a", .size = 1, .kind = GM_BLOB},
};
enum { CONSTANTS = sizeof constants / sizeof *constants, FIRST_TEXT = 4, TEXTS = 5 };

static gm_column constant_column(void) {
    static uint64_t words[CONSTANTS];
    static uint8_t kinds[CONSTANTS];
    static uint32_t arena[32];
    gm_column column = {.words = words, .kinds = kinds, .arena = (uint8_t *)arena};
    for (; column.rows < CONSTANTS; column.rows++) {
        gm_value value = constants[column.rows];
        gm_kind kind = gm_packed_kind(value);
        gm_column_put(&column, column.rows, value, kind, 0, column.arena_bytes);
        column.arena_bytes += gm_entry_bytes(value, kind);
    }
    return column;
}

/* Positions ascend from the rowid's and may repeat, and the fields come in any order. */
static gm_layout choose_layout(choices *input, uint32_t count) {
    gm_layout layout = {0};
    uint32_t past_rowid = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t step = choose(input, 32), other = choose(input, i + 1);
        past_rowid += step == 31 ? 200 : step % 3;
        layout.places[i] = (gm_place){
            .position = (int16_t)(GM_ROWID_POSITION + (int)past_rowid),
            .default_row = (int16_t)(GM_DEFAULT_UNKNOWN + (int)choose(input, CONSTANTS + 2))};
        layout.fields[i] = layout.fields[other];
        layout.fields[other] = (uint8_t)i;
    }
    return layout;
}

/* Reads one field from a fresh record, and adds to `problems` if it has no value to give. */
static gm_value read_alone(const gm_cell *cell, gm_place place, const gm_column *defaults,
                           uint32_t *problems) {
    gm_value value;
    gm_record record = cell ? gm_open_record(cell) : gm_no_record();
    gm_decoded decoded = cell ? gm_read_field(cell, &record, place.position, &value) : GM_DAMAGED;
    if (decoded == GM_DECODED) {
        require(!gm_has_bytes(value.kind) ||
                    (value.bytes >= cell->payload &&
                     value.bytes + value.size <= cell->payload + cell->local),
                "a value within its cell");
        return value;
    }
    if (decoded == GM_BEYOND)
        require(value.size > cell->local && value.size <= cell->size, "a length to fetch");
    if (decoded == GM_ABSENT && place.default_row >= 0)
        return gm_column_value(defaults, place.default_row);
    if (decoded != GM_ABSENT || place.default_row == GM_DEFAULT_UNKNOWN)
        *problems |= decoded == GM_DAMAGED ? GM_SEEN_CORRUPT : GM_SEEN_NEEDS_SQLITE;
    return gm_word_value(GM_NULL, 0);
}

static void decode(const gm_cell *cell, const gm_layout *layout, uint32_t count,
                   const gm_column *defaults, gm_row row) {
    uint32_t problems_alone = 0;
    uint32_t problems = gm_decode_fields(cell, layout, count, defaults, row);
    for (uint32_t i = 0; i < count; i++) {
        gm_value value = gm_row_get(row, layout->fields[i]);
        gm_value alone = read_alone(cell, layout->places[i], defaults, &problems_alone);
        require(value.kind == alone.kind && value.word == alone.word && value.size == alone.size,
                "the same value as by itself");
    }
    require(problems == problems_alone, "the same problems as by themselves");
}

/* ---- Conditions ---- */

enum { IS_TRUE = 1, IS_FALSE, IS_NULL };

static uint32_t answer(const gm_column *column, gm_condition c, gm_row row) {
    c.if_true = IS_TRUE;
    c.if_false = IS_FALSE;
    c.if_null = IS_NULL;
    return gm_apply_test(column, c, row);
}

/* Two values are in just one order, and the other way round they are in its opposite. */
static void compare(const gm_column *column, gm_condition c, gm_row row) {
    bool unknown = c.test == GM_COMPARE && (gm_row_get(row, c.field).kind == GM_NULL ||
                                            gm_row_get(row, c.other_field).kind == GM_NULL);
    gm_condition reversed = c;
    reversed.field = c.other_field;
    reversed.other_field = c.field;
    uint32_t orders = 0;
    for (c.flags = GM_LESS; c.flags <= GM_GREATER; c.flags *= 2) {
        uint32_t got = answer(column, c, row);
        reversed.flags = GM_GREATER / c.flags;
        require((got == IS_NULL) == unknown, "NULL only from a NULL");
        require(got == answer(column, reversed, row), "the same comparison reversed");
        orders += got == IS_TRUE;
    }
    require(orders == !unknown, "just one order");
}

static void search_list(const gm_column *column, gm_condition list, gm_row row) {
    gm_condition equal = {.test = GM_COMPARE,
                          .flags = GM_EQUAL,
                          .collation = list.collation,
                          .field = list.field,
                          .other_field = GM_NO_FIELD};
    uint32_t any = IS_FALSE;
    for (equal.first = list.first; any == IS_FALSE && equal.first < list.first + list.count;
         equal.first++)
        any = answer(column, equal, row);
    require(answer(column, list, row) == any, "in a list if equal to one of it");
}

/* Each flag only lets more match, and text matches itself. */
static void match_prefix(const gm_column *column, gm_condition c, gm_row row) {
    gm_kind kind = gm_row_get(row, c.field).kind;
    if (kind == GM_REAL)
        return;
    uint32_t strict = answer(column, c, row), flags = c.flags;
    require((strict == IS_NULL) == (kind == GM_NULL), "NULL only from a NULL");
    for (uint32_t flag = GM_FOLDS_CASE; flag <= GM_MATCHES_BLOBS; flag *= 2) {
        c.flags = (uint8_t)(flags | flag);
        uint32_t loose = answer(column, c, row);
        require(loose == strict || (strict == IS_FALSE && loose == IS_TRUE),
                "no match lost to a flag");
    }
    c.other_field = c.field;
    require(!gm_is_text(kind) || answer(column, c, row) == IS_TRUE, "text that matches itself");
}

static void test_field(choices *input, const gm_column *column, gm_row row, uint8_t field,
                       uint32_t count) {
    gm_value value = gm_row_get(row, field);
    gm_kind packed = gm_packed_kind(value);
    require(packed == value.kind || (value.kind == GM_TEXT && gm_is_packed(packed)),
            "only text packed");
    gm_field conversions = {.as_used = (uint8_t)choose(input, GM_FOR_LIKE + 1)};
    require(!gm_convert_field(conversions, &value) || value.kind == GM_NULL,
            "a NULL for what is not converted");
    gm_row_set(row, field, value);

    gm_condition c = {.field = field, .collation = (uint8_t)choose(input, GM_COLLATIONS)};
    c.test = choose(input, 2) ? GM_COMPARE : GM_IS;
    c.other_field = (uint8_t)choose(input, count);
    compare(column, c, row);

    c.test = GM_IN_LIST;
    c.other_field = GM_NO_FIELD;
    c.first = choose(input, CONSTANTS);
    c.count = 1 + choose(input, CONSTANTS - c.first);
    search_list(column, c, row);

    c.test = GM_PREFIX;
    c.first = FIRST_TEXT + choose(input, TEXTS);
    c.flags = (uint8_t)choose(input, 2 * GM_MATCHES_BLOBS);
    match_prefix(column, c, row);
}

static void read_cell(choices *input, const gm_column *column, const gm_cell *cell) {
    uint64_t words[GM_MAX_FIELDS] = {0};
    uint32_t sizes[GM_MAX_FIELDS] = {0};
    uint8_t kinds[GM_MAX_FIELDS] = {0};
    const gm_row row = {.words = words, .sizes = sizes, .kinds = kinds, .stride = 1};
    const uint32_t count = 1 + choose(input, GM_MAX_FIELDS);
    const gm_layout layout = choose_layout(input, count);
    decode(cell, &layout, count, column, row);
    for (uint32_t field = 0; field < count; field++)
        test_field(input, column, row, (uint8_t)field, count);
}

/* The input fills the page over and over. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const gm_page_type types[] = {GM_TABLE_LEAF, GM_INDEX_LEAF, GM_INDEX_INTERIOR};
    if (!size)
        return 0;
    const gm_column column = constant_column();
    choices input = {.data = data, .size = size};
    uint32_t page_size = 512U << (data[0] & 7);
    uint8_t *page = malloc(page_size + GM_PAGE_PADDING);
    for (size_t at = 0; at < page_size + GM_PAGE_PADDING; at += size)
        memcpy(page + at, data, gm_min(size, page_size + GM_PAGE_PADDING - at));
    for (uint32_t index = 0; index < 8; index++) {
        gm_cell cell;
        bool found = gm_cell_at(page, page_size, types[(data[0] >> 3) % 3], 8, index, &cell);
        require(!found || cell.payload + cell.local <= page + page_size, "a cell within its page");
        read_cell(&input, &column, found ? &cell : NULL);
    }
    free(page);
    return 0;
}
