/* The page decoder and the operations alone. Whatever a page holds, reading several fields in one
 * pass gives what reading each by itself does, and every value lies within its cell. */
#include <stdlib.h>

#include "fuzz_support.h"
#include "gpu/pipeline.h"

/* The input, from its end backwards and over and over. Its start is the page's cell pointers. */
typedef struct choices {
    const uint8_t *data;
    size_t size, taken;
} choices;

static uint32_t choose(choices *input, uint32_t ways) {
    return input->data[input->size - 1 - input->taken++ % input->size] % ways;
}

/* Both the defaults and the operations' constants. They ascend under every collation. */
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

/* ---- Operations ---- */

enum { ROOM_BYTES = 1 << 10, MOST_BYTES = 1 << 16 };

/* Its bytes last until the next is worked out. */
static gm_value result_of(gm_operation op, gm_value a, gm_value b, gm_value c, bool *has_declined) {
    static uint8_t room[ROOM_BYTES];
    gm_context x = {.room = room, .room_bytes = ROOM_BYTES, .most_bytes = MOST_BYTES};
    const gm_value result = gm_evaluate(&x, &op, (gm_value[]){a, b, c});
    require(!x.has_declined || result.kind == GM_NULL, "a NULL for what is declined");
    *has_declined = x.has_declined;
    return result;
}

enum { IS_FALSE, IS_TRUE, IS_NULL };

static uint32_t answer(gm_operation op, gm_value a, gm_value b) {
    bool has_declined;
    op.count = 3;
    const gm_value truth = result_of(op, a, b, gm_integer(0), &has_declined);
    require(!has_declined && truth.kind <= GM_INTEGER && truth.word <= truth.kind, "1, 0 or NULL");
    return truth.kind == GM_NULL ? IS_NULL : (uint32_t)truth.word;
}

/* Two values are in just one order, and the other way round they are in its opposite. */
static void compare(gm_operation op, gm_value a, gm_value b) {
    const bool unknown = op.code == GM_OP_comparison && (a.kind == GM_NULL || b.kind == GM_NULL);
    gm_operation reversed = op;
    uint32_t orders = 0;
    for (op.flags = GM_LESS; op.flags <= GM_GREATER; op.flags *= 2) {
        const uint32_t got = answer(op, a, b);
        reversed.flags = GM_GREATER / op.flags;
        require((got == IS_NULL) == unknown, "NULL only from a NULL");
        require(got == answer(reversed, b, a), "the same comparison reversed");
        orders += got == IS_TRUE;
    }
    require(orders == !unknown, "just one order");
}

static void search_list(gm_operation op, gm_value value) {
    const gm_operation equal = {
        .code = GM_OP_comparison, .flags = GM_EQUAL, .collation = op.collation};
    uint32_t any = IS_FALSE;
    for (uint32_t i = 0; any == IS_FALSE && i < op.size; i++)
        any = answer(equal, value, op.list[i]);
    require(answer(op, value, gm_null()) == any, "in a list if equal to one of it");
}

/* With a pattern that has no wildcards, each flag only lets more match. Text is LIKE itself. */
static void match_pattern(gm_value value, gm_value pattern, uint8_t flags) {
    gm_operation op = {.code = GM_OP_match_plain_pattern, .flags = flags};
    if (value.kind == GM_REAL)
        return;
    const uint32_t strict = answer(op, value, pattern);
    require((strict == IS_NULL) == (value.kind == GM_NULL), "NULL only from a NULL");
    for (uint32_t flag = GM_IS_LIKE; flag <= GM_MATCHES_BLOBS; flag *= 2) {
        op.flags = (uint8_t)(flags | flag);
        const uint32_t loose = answer(op, value, pattern);
        require(loose == strict || (strict == IS_FALSE && loose == IS_TRUE),
                "no match lost to a flag");
    }
    op.flags = GM_IS_LIKE;
    require(!gm_is_text(value.kind) || value.size > ROOM_BYTES ||
                answer(op, value, value) == IS_TRUE,
            "text that matches itself");
}

/* Any operation on text takes any values, and reads and writes only what is its own. */
static void apply_any(choices *input, gm_value a, gm_value b, gm_value c) {
    const gm_operation op = {
        .code = (uint8_t)(GM_FIRST_ON_TEXT + choose(input, GM_ASK_SQLITE - GM_FIRST_ON_TEXT)),
        .flags = (uint8_t)choose(input, 32),
        .collation = (uint8_t)choose(input, GM_COLLATIONS),
        .count = 3,
        .list = constants};
    bool has_declined;
    if (op.code == GM_OP_match_plain_pattern || a.size > ROOM_BYTES)
        return;
    const gm_value result = result_of(op, a, b, c, &has_declined);
    require(gm_are_identical(result, result), "a result that can be read");
}

static void test_field(choices *input, gm_row row, uint8_t field, uint32_t count) {
    gm_value value = gm_row_get(row, field);
    gm_kind packed = gm_packed_kind(value);
    require(packed == value.kind || (value.kind == GM_TEXT && gm_is_packed(packed)),
            "only text packed");
    gm_field conversions = {.as_used = (uint8_t)choose(input, GM_WHOLE_AS_REAL + 1)};
    require(!gm_convert_field(conversions, &value) || value.kind == GM_NULL,
            "a NULL for what is not converted");
    gm_row_set(row, field, value);

    const gm_value other = gm_row_get(row, choose(input, count));
    gm_operation op = {.collation = (uint8_t)choose(input, GM_COLLATIONS)};
    op.code = choose(input, 2) ? GM_OP_comparison : GM_OP_is;
    compare(op, value, other);

    const uint32_t first = choose(input, CONSTANTS);
    op.code = GM_OP_in_list;
    op.list = constants + first;
    op.size = 1 + choose(input, CONSTANTS - first);
    search_list(op, value);

    const gm_value pattern = constants[FIRST_TEXT + choose(input, TEXTS)];
    match_pattern(value, pattern, (uint8_t)choose(input, 2 * GM_MATCHES_BLOBS));
    apply_any(input, value, other, gm_row_get(row, choose(input, count)));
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
        test_field(input, row, (uint8_t)field, count);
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
