/* Plans, run on one table in each form that rows come in, against a model that takes a row at a
 * time and shares no code with the kernels. */
#include <stdio.h>
#include <strings.h>

#include "engine_support.h"
#include "gpu/run.h"

/* ---- The table ---- */

/* Records from FIRST_OLD to END_OLD lack ADDED_LAST, and every other one lacks ADDED too. */
enum { ID, SMALL, WIDE, PRICE, NAME, HEX, MIXED, ADDED, ADDED_LAST, COLUMNS };
enum { ROWS = 40000, FIRST_OLD = 15000, END_OLD = 16000 };

/* The pages are mostly empty, so that few rows make several of even a GPU's chunks. */
enum { PAGE_BYTES = 16384, MOST_CELLS = 100, MOST_PAGES = 1200 };

#define INTEGER(number)                                                                            \
    { .integer = (number), .kind = GM_INTEGER }
#define TEXT(string)                                                                               \
    { .bytes = (const uint8_t *)(string), .size = sizeof(string) - 1, .kind = GM_TEXT }

static const gm_value null_value = {.kind = GM_NULL};
static const gm_value defaults[] = {INTEGER(-1), TEXT("unnamed")};
enum { ADDED_DEFAULT = 1 };

static gm_value (*table)[COLUMNS];

static gm_value integer(int64_t number) {
    return (gm_value){.integer = number, .kind = GM_INTEGER};
}

static gm_value real(double number) {
    return (gm_value){.real = number, .kind = GM_REAL};
}

static gm_value spelled(gm_kind kind, const char *prefix, uint64_t number) {
    char *bytes = gm_allocate(host, &here, 64);
    return gm_bytes_value(kind, bytes, snprintf(bytes, 64, "%s%u", prefix, (unsigned)number));
}

static gm_value random_mixed(void) {
    uint64_t number = random_word() % 100;
    switch (random_word() % 6) {
    case 0:
        return null_value;
    case 1:
        return integer((int64_t)number);
    case 2:
        return real((double)number / 2);
    case 3:
        return spelled(GM_BLOB, "name", number);
    case 4:
        return spelled(GM_TEXT, "", number);
    default:
        return gm_bytes_value(GM_TEXT, "", 0);
    }
}

static uint32_t fields_in_record(uint32_t row) {
    return row < FIRST_OLD || row >= END_OLD ? COLUMNS : row % 2 ? ADDED : ADDED_LAST;
}

/* Rowids count up, then have gaps, then leap further than 32 bits can say. */
static int64_t rowid_of(int64_t row) {
    return row < ROWS / 2 ? row - 5 : row < ROWS - 100 ? 3 * row : row << 33;
}

static void make_row(uint32_t row) {
    static const char *const names[] = {"name", "NAME", "other", "a rather longer name "};
    static const char *const hex[] = {"DA39A3EE5E", "da39a3ee5e6"};
    gm_value *values = table[row];
    values[ID] = integer(rowid_of(row));
    values[SMALL] = random_word() % 10 ? integer((int64_t)(random_word() % 100)) : null_value;
    values[WIDE] = integer((int64_t)random_word() >> row % 64);
    values[PRICE] = row % 2 ? integer(row % 97) : real(row % 97 + 0.5);
    values[NAME] = row % 11 ? spelled(GM_TEXT, names[random_word() % 4], row % 50) : null_value;
    values[HEX] = spelled(GM_TEXT, hex[row % 2], row);
    values[MIXED] = random_mixed();
    values[ADDED] = fields_in_record(row) > ADDED ? values[NAME] : defaults[ADDED_DEFAULT];
    values[ADDED_LAST] = fields_in_record(row) > ADDED_LAST ? integer(row % 3) : null_value;
}

/* ---- The table in pages ---- */

typedef struct btree {
    uint8_t *pages;
    gm_segment segments[MOST_PAGES + 1]; /* one for each page, with rows counted from the first */
    gm_place places[COLUMNS];
    gm_page_list list;
} btree;

static btree table_btree, index_btree;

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
        gm_value value = c == ID && type == GM_TABLE_LEAF ? null_value : table[row][c];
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
static void make_btree(btree *tree, bool is_index) {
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

/* ---- The model ---- */

enum { MOST_KEYS = 120 };

typedef struct key_list {
    uint32_t count;
    gm_value values[MOST_KEYS];
    const gm_map *map;
} key_list;

/* A plan, and on the host what it refers to. */
typedef struct query {
    gm_plan plan;
    const gm_value *constants;
    key_list keys[2];
    gm_loader loader;
} query;

/* Only the conversions that these tests ask for, and only of the values that they hold. */
static gm_value converted(gm_value value, gm_conversion conversion) {
    if (conversion == GM_AS_REAL && value.kind == GM_INTEGER)
        return real((double)value.integer);
    if (conversion == GM_AS_NUMBER && value.kind == GM_TEXT && value.size)
        return integer(strtol((const char *)value.bytes, NULL, 10));
    return value;
}

static gm_value value_of(uint32_t row, gm_field field) {
    return converted(converted(table[row][field.column], field.as_stored), field.as_used);
}

static double as_double(gm_value number) {
    return number.kind == GM_REAL ? number.real : (double)number.integer;
}

/* GM_LESS, GM_EQUAL or GM_GREATER. All text and blobs here end in a NUL, and hold none. */
static int order_of(gm_value a, gm_value b, gm_collation collation) {
    static const int ranks[] = {[GM_INTEGER] = 1, [GM_REAL] = 1, [GM_TEXT] = 2, [GM_BLOB] = 3};
    int order = ranks[a.kind] - ranks[b.kind];
    if (!order && a.kind == GM_INTEGER && b.kind == GM_INTEGER)
        order = GM_ORDER_OF(a.integer, b.integer);
    else if (!order && ranks[a.kind] == 1)
        order = GM_ORDER_OF(as_double(a), as_double(b));
    else if (!order && a.kind != GM_NULL)
        order = (collation == GM_NOCASE && a.kind == GM_TEXT ? strcasecmp : strcmp)(
            (const char *)a.bytes, (const char *)b.bytes);
    return order < 0 ? GM_LESS : order ? GM_GREATER : GM_EQUAL;
}

/* The first of the values that equals one that is not NULL, or -1. */
static int find(const gm_value *values, uint32_t count, gm_value value, gm_collation collation) {
    for (uint32_t i = 0; i < count && value.kind != GM_NULL; i++)
        if (order_of(values[i], value, collation) == GM_EQUAL)
            return (int)i;
    return -1;
}

typedef struct expected_row {
    gm_verdict verdict;
    int key; /* the first of the first map's that it found, or -1 */
    gm_totals totals;
} expected_row;

static uint32_t follow(const query *q, gm_condition c, uint32_t row, expected_row *expected) {
    if (c.test == GM_ALWAYS)
        return c.if_true;
    gm_value value = value_of(row, q->plan.fields[c.field]);
    bool unknown = value.kind == GM_NULL, holds;
    if (c.test == GM_IN_MAP) {
        int key = find(q->keys[c.first].values, q->keys[c.first].count, value, GM_BINARY);
        expected->key = c.first ? expected->key : key;
        expected->totals.nulls += unknown;
        expected->totals.seen |= 1U << value.kind;
        holds = key >= 0;
    } else if (c.test == GM_IN_LIST) {
        holds = find(q->constants + c.first, c.count, value, c.collation) >= 0;
    } else if (c.test == GM_PREFIX) {
        gm_value prefix = q->constants[c.first];
        holds = !unknown && !(c.flags & GM_FOLDS_CASE ? strncasecmp : strncmp)(
                                (const char *)value.bytes, (const char *)prefix.bytes,
                                prefix.size + !(c.flags & GM_ANY_ENDING));
    } else {
        gm_value other = c.other_field == GM_NO_FIELD
                             ? q->constants[c.first]
                             : value_of(row, q->plan.fields[c.other_field]);
        unknown = c.test == GM_COMPARE && (unknown || other.kind == GM_NULL);
        holds = order_of(value, other, c.collation) & c.flags;
    }
    return unknown ? c.if_null : holds ? c.if_true : c.if_false;
}

static const expected_row *expect(const query *q) {
    expected_row *rows = gm_allocate(host, &here, ROWS * sizeof *rows);
    assert_ok();
    for (uint32_t row = 0; row < ROWS; row++) {
        expected_row expected = {.key = -1};
        uint32_t next = 0;
        while (next < q->plan.condition_count)
            next = follow(q, q->plan.conditions[next], row, &expected);
        expected.verdict = next == GM_SKIP     ? GM_SKIPPED
                           : next == GM_REJECT ? GM_REJECTED
                                               : GM_ACCEPTED;
        expected.totals.rows = expected.verdict != GM_SKIPPED;
        expected.totals.accepted = expected.verdict == GM_ACCEPTED;
        rows[row] = expected;
    }
    return rows;
}

static uint32_t count_verdicts(const expected_row *expected, gm_verdict verdict) {
    uint32_t count = 0;
    for (uint32_t row = 0; row < ROWS; row++)
        count += expected[row].verdict == verdict;
    return count;
}

/* ---- Running a plan ---- */

typedef enum source {
    HOST_COLUMNS,
    CONVERTED_COLUMNS,
    DEVICE_COLUMNS, /* as GM_LOAD left them, a slice at a time */
    CODED_COLUMNS,  /* the same with codes where they can have them, several slices at a time */
    TABLE_PAGES,
    SERIAL_PAGES, /* the same, read by one worker, which so uses its buffers again */
    INDEX_PAGES,
    SOURCES
} source;

enum { MOST_CHUNKS = 128, CHUNKS_AT_ONCE = 5, SLICE_ROWS = 9001 };

/* The partial results for the whole table. */
typedef struct chunk_list {
    uint32_t count;
    gm_partial partials[MOST_CHUNKS];
    uint32_t first_rows[MOST_CHUNKS + 1];
} chunk_list;

static gm_column host_columns[COLUMNS], device_columns[COLUMNS], coded_columns[COLUMNS];

static gm_column column_for(gm_field field) {
    gm_rowset set = {0};
    for (uint32_t row = 0; row < ROWS; row++)
        gm_rowset_add(host, &set, value_of(row, field), rowid_of(row));
    gm_column column = gm_column_duplicate(host, &here, GM_CPU, &set.column);
    gm_rowset_free(&set);
    return column;
}

static const gm_column *converted_columns(const gm_plan *plan) {
    uint32_t count = plan->field_count + plan->output_count;
    gm_column *columns = gm_allocate(host, &here, count * sizeof *columns);
    assert_ok();
    for (uint32_t i = 0; i < count; i++) {
        gm_field field =
            i < plan->field_count ? plan->fields[i] : plan->outputs[i - plan->field_count];
        columns[i] =
            field.as_stored || field.as_used ? column_for(field) : host_columns[field.column];
    }
    return columns;
}

static void run_columns(const gm_plan *plan, source from, chunk_list *chunks) {
    bool sliced = from == DEVICE_COLUMNS;
    gm_columns columns = {.each = sliced                 ? device_columns
                                  : from == HOST_COLUMNS ? host_columns
                                                         : converted_columns(plan),
                          .converted = from == CONVERTED_COLUMNS,
                          .device = sliced ? queue->device : GM_CPU};
    for (; columns.first < ROWS; columns.first += columns.count) {
        columns.count = gm_min(sliced ? SLICE_ROWS : ROWS, ROWS - columns.first);
        chunks->first_rows[chunks->count] = (uint32_t)columns.first;
        gm_run_columns(&call, plan, &columns, &chunks->partials[chunks->count++]);
    }
}

static void run_slices(const gm_plan *plan, chunk_list *chunks) {
    gm_columns rest = {.each = coded_columns, .device = queue->device, .count = ROWS};
    while (rest.count) {
        uint32_t given = gm_run_slices(&call, plan, &rest, SLICE_ROWS,
                                       &chunks->partials[chunks->count], 3, UINT64_MAX);
        assert_in_range(given, 1, 3);
        for (; given--; chunks->count++) {
            chunks->first_rows[chunks->count] = (uint32_t)rest.first;
            rest.first += chunks->partials[chunks->count].records;
            rest.count = ROWS - rest.first;
        }
    }
}

static void run_pages(const gm_plan *plan, source from, chunk_list *chunks) {
    const btree *tree = from == INDEX_PAGES ? &index_btree : &table_btree;
    gm_page_list list = tree->list;
    list.parallel = from != SERIAL_PAGES;
    for (uint64_t entry = 0; entry < list.entries;) {
        assert_true(chunks->count + CHUNKS_AT_ONCE <= MOST_CHUNKS);
        gm_partial *partial = &chunks->partials[chunks->count];
        uint32_t given =
            gm_run_pages(&call, plan, &list, entry, partial, CHUNKS_AT_ONCE, UINT64_MAX);
        assert_ok();
        assert_in_range(given, 1, CHUNKS_AT_ONCE);
        for (; given--; partial++) {
            uint32_t first_row = chunks->first_rows[chunks->count++] =
                tree->segments[entry].first_row;
            assert_int_equal(partial->first_entry, entry);
            entry += partial->entries;
            assert_in_range(entry, partial->first_entry + 1, list.entries);
            uint32_t end_row = tree->segments[entry].first_row;
            assert_int_equal(partial->records, end_row - first_row);
            if (from != INDEX_PAGES)
                assert_int_equal(partial->last_rowid, rowid_of(end_row - 1));
        }
    }
    assert_true(chunks->count > 2);
}

static chunk_list run(const gm_plan *plan, source from) {
    chunk_list chunks = {0};
    if (from == CODED_COLUMNS)
        run_slices(plan, &chunks);
    else
        (from < TABLE_PAGES ? run_columns : run_pages)(plan, from, &chunks);
    chunks.first_rows[chunks.count] = ROWS;
    assert_ok();
    return chunks;
}

static void free_chunks(chunk_list *chunks) {
    for (uint32_t i = 0; i < chunks->count; i++)
        gm_heap_free(&chunks->partials[i].heap);
}

/* ---- Queries ---- */

static const gm_field every_column[] = {
    {.column = NAME},       {.column = ID},
    {.column = ADDED_LAST}, {.column = PRICE, .as_stored = GM_AS_REAL},
    {.column = HEX},        {.column = MIXED},
    {.column = ADDED},      {.column = WIDE},
    {.column = SMALL},      {.column = MIXED, .as_used = GM_AS_NUMBER}};

static void set_constants(query *q, const gm_value *constants, uint32_t count) {
    gm_column column = column_of(constants, count);
    q->constants = constants;
    q->plan.constants = gm_column_duplicate(queue, &there, GM_CPU, &column);
}

/* Builds a map of the keys that have been listed, and groups it if some repeat. */
static void set_map(query *q, uint32_t number) {
    key_list *keys = &q->keys[number];
    const gm_map *map = keys->map = map_of(keys->values, keys->count);
    if (gm_map_needs_grouping(map)) {
        keys->map = gm_map_group(&call, map);
        gm_map_release(map);
    }
    assert_ok();
    q->plan.maps[number] = keys->map->view;
}

/* The map's keys are a column's values in some consecutive rows. */
static void set_map_from(query *q, uint32_t number, int column, uint32_t first, uint32_t count) {
    q->keys[number].count = count;
    for (uint32_t i = 0; i < count; i++)
        q->keys[number].values[i] = table[first + i][column];
    set_map(q, number);
}

static void release_maps(query *q) {
    for (size_t i = 0; i < COUNT(q->keys); i++)
        gm_map_release(q->keys[i].map);
}

static bool has_outputs(gm_sink sink) {
    return sink == GM_ROWS || sink == GM_MATCHES || sink == GM_LOAD;
}

/* The query's plan with a sink, and with fresh marks or a fresh loader if that needs them. */
static gm_plan plan_for(query *q, gm_sink sink) {
    gm_plan plan = q->plan;
    plan.device = queue->device;
    plan.sink = sink;
    if (!has_outputs(sink)) {
        plan.output_count = 0;
    } else if (!plan.outputs) {
        plan.outputs = every_column;
        plan.output_count = COUNT(every_column);
    }
    if (sink == GM_MARKS)
        plan.marks = gm_map_allocate_marks(&call, &there, q->keys[0].map);
    if (sink == GM_LOAD) {
        q->loader = GM_EMPTY_LOADER;
        plan.loader = &q->loader;
    }
    return plan;
}

/* A condition that goes on to number `next` if it is true, and otherwise rejects the row. */
static gm_condition membership(uint8_t field, uint32_t map, uint8_t next) {
    return (gm_condition){.test = GM_IN_MAP,
                          .field = field,
                          .first = map,
                          .if_true = next,
                          .if_false = GM_REJECT,
                          .if_null = GM_REJECT};
}

/* The column is among its own values in the first hundred rows. */
static query membership_query(gm_field field) {
    query q = {.plan = {.field_count = 1,
                        .fields = {field},
                        .condition_count = 1,
                        .conditions = {membership(0, 0, 1)}}};
    set_map_from(&q, 0, field.column, 0, 100);
    return q;
}

/* The rows of a view, and a membership that rejects some of those. The view keeps a row if
 *
 *     (price >= small OR name LIKE 'name1%') AND NOT mixed IN (3, 7.5, '12', 'z')
 *         AND added COLLATE NOCASE IS NOT 'Other7' AND NOT name GLOB 'NAME12'
 */
static query view_query(void) {
    static const gm_value constants[] = {TEXT("name1"), INTEGER(3), {.real = 7.5, .kind = GM_REAL},
                                         TEXT("12"),    TEXT("z"),  TEXT("Other7"),
                                         TEXT("NAME12")};
    query q = {
        .plan = {.field_count = 5,
                 .fields = {{.column = ADDED},
                            {.column = SMALL},
                            {.column = NAME},
                            {.column = PRICE, .as_stored = GM_AS_REAL},
                            {.column = MIXED}},
                 .condition_count = 7,
                 .conditions = {
                     {.test = GM_COMPARE,
                      .flags = GM_GREATER | GM_EQUAL,
                      .field = 3,
                      .other_field = 1,
                      .if_true = 2,
                      .if_false = 1,
                      .if_null = 1},
                     {.test = GM_PREFIX,
                      .flags = GM_FOLDS_CASE | GM_ANY_ENDING,
                      .field = 2,
                      .other_field = GM_NO_FIELD,
                      .first = 0,
                      .if_true = 2,
                      .if_false = GM_SKIP,
                      .if_null = GM_SKIP},
                     {.test = GM_IN_LIST,
                      .field = 4,
                      .first = 1,
                      .count = 4,
                      .if_true = GM_SKIP,
                      .if_false = 3,
                      .if_null = GM_SKIP},
                     {.test = GM_IS,
                      .flags = GM_LESS | GM_GREATER,
                      .collation = GM_NOCASE,
                      .field = 0,
                      .other_field = GM_NO_FIELD,
                      .first = 5,
                      .if_true = 4,
                      .if_false = GM_SKIP,
                      .if_null = GM_SKIP},
                     {.test = GM_PREFIX,
                      .field = 2,
                      .other_field = GM_NO_FIELD,
                      .first = 6,
                      .if_true = GM_SKIP,
                      .if_false = 5,
                      .if_null = GM_SKIP},
                     {.test = GM_ALWAYS, .if_true = 6, .if_false = GM_SKIP, .if_null = GM_SKIP},
                     membership(1, 0, 7),
                 }}};
    set_constants(&q, constants, COUNT(constants));
    set_map_from(&q, 0, SMALL, 0, 100);
    return q;
}

static void load_device_columns(void) {
    gm_field fields[COLUMNS];
    gm_rowset sets[COLUMNS];
    for (int c = 0; c < COLUMNS; c++)
        fields[c] = (gm_field){.column = c};
    query q = {.plan = {.output_count = COLUMNS, .outputs = fields}};
    gm_plan plan = plan_for(&q, GM_LOAD);
    chunk_list chunks = run(&plan, HOST_COLUMNS);
    gm_loader_add(&call, plan.loader, &plan, chunks.partials);
    gm_loader_finish(&call, plan.loader, &plan, sets);
    free_chunks(&chunks);
    for (int c = 0; c < COLUMNS; c++) {
        device_columns[c] = gm_column_duplicate(queue, &there, queue->device, &sets[c].column);
        gm_encode(queue, &sets[c], random_word());
        coded_columns[c] = sets[c].column;
        gm_heap_adopt(&there, &sets[c].heap);
        assert_int_equal(coded_columns[c].codes != NULL, c == NAME || c == ADDED);
    }
}

static int set_up_table(void **state) {
    set_up(state);
    table = gm_allocate(host, &here, ROWS * sizeof *table);
    assert_ok();
    for (uint32_t row = 0; row < ROWS; row++)
        make_row(row);
    make_btree(&table_btree, false);
    make_btree(&index_btree, true);
    for (int c = 0; c < COLUMNS; c++)
        host_columns[c] = column_for((gm_field){.column = c});
    load_device_columns();
    assert_ok();
    return 0;
}

/* ---- Checking results ---- */

static void assert_same_value(gm_value got, gm_value expected) {
    assert_int_equal(got.kind, expected.kind);
    if (gm_has_bytes(got.kind)) {
        assert_int_equal(got.size, expected.size);
        assert_memory_equal(got.bytes, expected.bytes, got.size);
    } else if (got.kind != GM_NULL) {
        assert_int_equal(got.word, expected.word);
    }
}

/* Text may be packed or not, so its kinds count as one. */
static uint64_t with_any_text(uint64_t seen) {
    return seen & GM_SEEN_TEXT ? seen | GM_SEEN_TEXT : seen;
}

static void assert_same_totals(gm_totals got, gm_totals expected) {
    assert_int_equal(got.rows, expected.rows);
    assert_int_equal(got.accepted, expected.accepted);
    assert_int_equal(got.nulls, expected.nulls);
    assert_int_equal(with_any_text(got.seen), with_any_text(expected.seen));
}

static gm_column gathered(const gm_column *column) {
    gm_column copy =
        gm_gather(&call, &here, queue->device, column, (gm_selection){.count = column->rows});
    assert_ok();
    copy.seen = column->seen;
    return copy;
}

/* Some consecutive rows of the table, and what the model says of them. */
typedef struct row_range {
    const expected_row *expected; /* for the whole table */
    uint32_t first, end;
    gm_totals earlier;
} row_range;

static gm_totals totals_through(row_range range) {
    gm_totals sum = range.earlier;
    for (const expected_row *row = range.expected + range.first; row < range.expected + range.end;
         row++) {
        sum.rows += row->totals.rows;
        sum.accepted += row->totals.accepted;
        sum.nulls += row->totals.nulls;
        sum.seen |= row->totals.seen;
    }
    return sum;
}

static void check_output(const gm_plan *plan, source from, row_range range, uint32_t output,
                         const gm_column *column) {
    uint64_t at = 0, position = range.earlier.rows;
    for (uint32_t row = range.first; row < range.end; row++) {
        position += range.expected[row].verdict != GM_SKIPPED;
        if (range.expected[row].verdict != GM_ACCEPTED)
            continue;
        assert_true(at < column->rows);
        gm_value value = value_of(row, plan->outputs[output]);
        assert_same_value(gm_column_value(column, at), value);
        assert_true(with_any_text(column->seen) >> value.kind & 1);
        assert_true(value.kind != GM_INTEGER || value.word <= UINT32_MAX ||
                    column->seen & GM_SEEN_WIDE);
        assert_int_equal(gm_column_rowid(column, at++), plan->numbered        ? (int64_t)position
                                                        : from == INDEX_PAGES ? 0
                                                                              : rowid_of(row));
    }
    assert_int_equal(column->rows, at);
}

static void check_mask(row_range range, const uint8_t *mask) {
    for (uint32_t row = range.first; row < range.end; row++)
        if (range.expected[row].verdict != GM_SKIPPED)
            assert_int_equal(*mask++, range.expected[row].verdict == GM_ACCEPTED);
}

static void check_matches(const key_list *keys, row_range range, const gm_match *match) {
    gm_array members = keys->map->view.members;
    const uint64_t *rows = members.data ? download_words(members, keys->count) : NULL;
    for (uint32_t row = range.first; row < range.end; row++) {
        if (range.expected[row].verdict != GM_ACCEPTED)
            continue;
        int key = range.expected[row].key;
        uint64_t at = match->start;
        for (uint32_t i = key; key >= 0 && i < keys->count; i++)
            if (order_of(keys->values[i], keys->values[key], GM_BINARY) == GM_EQUAL) {
                assert_true(at < keys->count);
                assert_int_equal(rows ? rows[at] : at, i);
                at++;
            }
        assert_int_equal(match->count, at - match->start);
        match++;
    }
}

static uint64_t mark_bytes(const gm_map *map) {
    return 8 * gm_ceil_div(gm_hashtable_slots(&map->view.hashtable) + GM_RESERVED_KEYS, 64);
}

static void check_marks(const key_list *keys, const expected_row *expected, uint64_t *marks) {
    bool found[MOST_KEYS] = {0};
    uint64_t count = 0;
    for (uint32_t row = 0; row < ROWS; row++)
        if (expected[row].key >= 0)
            found[expected[row].key] = true;
    const uint64_t *bits = download(marks, mark_bytes(keys->map));
    const gm_map *copy = gm_map_copy(host, keys->map);
    assert_ok();
    for (uint32_t i = 0; i < keys->count; i++) {
        if (!found[i])
            continue;
        uint64_t slot = gm_map_find(&copy->view, keys->values[i]);
        assert_true(slot != GM_NONE && bits[slot / 64] >> slot % 64 & 1);
        count++;
    }
    gm_map_release(copy);
    assert_int_equal(gm_map_count_marks(&call, keys->map, marks), count);
}

static void check_loaded(const gm_plan *plan, source from, const expected_row *expected) {
    gm_rowset *sets = gm_allocate(host, &here, plan->output_count * sizeof *sets);
    assert_ok();
    gm_loader_finish(&call, plan->loader, plan, sets);
    for (uint32_t i = 0; i < plan->output_count; i++) {
        gm_column column = gathered(&sets[i].column);
        check_output(plan, from, (row_range){.expected = expected, .end = ROWS}, i, &column);
        gm_rowset_free(&sets[i]);
    }
}

/* Merges the chunks, holds all that the sink gave against the model, and frees them. */
static void check_chunks(const query *q, const gm_plan *plan, source from,
                         const expected_row *expected, chunk_list *chunks) {
    gm_totals totals = {0};
    for (uint32_t i = 0; i < chunks->count; i++) {
        gm_partial *partial = &chunks->partials[i];
        row_range range = {.expected = expected,
                           .first = chunks->first_rows[i],
                           .end = chunks->first_rows[i + 1],
                           .earlier = totals};
        assert_false(gm_needs_sqlite(partial));
        gm_merge(plan, &totals, partial);
        assert_same_totals(totals, totals_through(range));
        if (plan->sink == GM_MASK)
            check_mask(range, partial->mask);
        if (plan->sink == GM_MATCHES)
            check_matches(&q->keys[0], range, partial->matches);
        if (plan->sink == GM_LOAD)
            gm_loader_add(&call, plan->loader, plan, partial);
        else
            for (uint32_t k = 0; k < plan->output_count && partial->totals.accepted; k++)
                check_output(plan, from, range, k, &partial->columns[k]);
    }
    free_chunks(chunks);
    if (plan->sink == GM_MARKS)
        check_marks(&q->keys[0], expected, plan->marks);
    if (plan->sink == GM_LOAD)
        check_loaded(plan, from, expected);
}

/* A numbered load may skip rows, but not reject them. */
static bool suits(const query *q, gm_sink sink, const expected_row *expected) {
    if (sink == GM_MARKS || sink == GM_MATCHES)
        return q->keys[0].map;
    return sink != GM_LOAD || !q->plan.numbered || !count_verdicts(expected, GM_REJECTED);
}

/* Checks a query with every sink that suits it, from every source, and releases its maps. */
static const expected_row *check(query *q) {
    const expected_row *expected = expect(q);
    for (gm_sink sink = GM_TOTALS; sink <= GM_LOAD; sink++)
        for (source from = 0; from < SOURCES && suits(q, sink, expected); from++) {
            gm_plan plan = plan_for(q, sink);
            chunk_list chunks = run(&plan, from);
            check_chunks(q, &plan, from, expected, &chunks);
        }
    release_maps(q);
    return expected;
}

/* ---- Sinks and conditions ---- */

static void with_no_conditions_every_row_is_accepted(void **state) {
    (void)state;
    for (int numbered = 0; numbered <= 1; numbered++)
        assert_int_equal(count_verdicts(check(&(query){.plan.numbered = numbered}), GM_ACCEPTED),
                         ROWS);
}

static void a_membership_finds_keys_of_every_kind(void **state) {
    (void)state;
    static const gm_field fields[] = {
        {.column = ID},  {.column = SMALL}, {.column = WIDE},
        {.column = HEX}, {.column = MIXED}, {.column = MIXED, .as_used = GM_AS_NUMBER}};
    for (size_t i = 0; i < COUNT(fields); i++) {
        query q = membership_query(fields[i]);
        assert_in_range(count_verdicts(check(&q), GM_ACCEPTED), 100, ROWS - 100);
    }
}

static void rows_that_miss_may_be_accepted(void **state) {
    (void)state;
    for (int keeps_hits = 0; keeps_hits <= 1; keeps_hits++) {
        query q = membership_query((gm_field){.column = NAME});
        q.plan.conditions->if_false = q.plan.conditions->if_null = 1;
        q.plan.conditions->if_true = keeps_hits ? 1 : GM_REJECT;
        assert_int_equal(count_verdicts(check(&q), GM_ACCEPTED) == ROWS, keeps_hits);
    }
}

static void conditions_skip_reject_and_accept(void **state) {
    (void)state;
    for (int numbered = 0; numbered <= 1; numbered++) {
        query q = view_query();
        q.plan.numbered = numbered;
        const expected_row *expected = check(&q);
        for (gm_verdict verdict = GM_REJECTED; verdict <= GM_SKIPPED; verdict++)
            assert_true(count_verdicts(expected, verdict) > ROWS / 10);
    }
}

static void a_load_numbers_the_rows_of_a_view(void **state) {
    (void)state;
    query q = view_query();
    q.plan.numbered = true;
    q.plan.condition_count--;
    const expected_row *expected = check(&q);
    assert_true(suits(&q, GM_LOAD, expected) && count_verdicts(expected, GM_SKIPPED));
}

static void every_row_may_be_left_out(void **state) {
    (void)state;
    for (int target = GM_REJECT; target <= GM_SKIP; target++) {
        query q = {
            .plan = {.condition_count = 1,
                     .conditions = {
                         {.test = GM_ALWAYS, .if_true = target, .if_false = 1, .if_null = 1}}}};
        assert_int_equal(count_verdicts(check(&q), GM_ACCEPTED), 0);
    }
}

/* Marks and matches are of the first map, whichever is asked first, and even if it is not asked. */
static void a_plan_has_two_memberships(void **state) {
    (void)state;
    for (int form = 0; form < 4; form++) {
        uint8_t first_asked = form % 2, last_asked = !first_asked;
        query q = {.plan = {.field_count = 2,
                            .fields = {{.column = NAME}, {.column = SMALL}},
                            .condition_count = 2,
                            .conditions = {membership(first_asked, first_asked, 1),
                                           membership(last_asked, last_asked, 2)}}};
        if (form / 2) { /* OR, in place of AND */
            q.plan.conditions->if_true = 2;
            q.plan.conditions->if_false = q.plan.conditions->if_null = 1;
        }
        set_map_from(&q, 0, NAME, 0, 100);
        set_map_from(&q, 1, SMALL, 100, 50);
        assert_in_range(count_verdicts(check(&q), GM_ACCEPTED), ROWS / 10, ROWS - ROWS / 10);
    }
}

static void outputs_may_outnumber_the_fields_of_a_pass(void **state) {
    (void)state;
    gm_field outputs[2 * GM_MAX_FIELDS + 3];
    for (size_t i = 0; i < COUNT(outputs); i++)
        outputs[i] = every_column[i % COUNT(every_column)];
    query q = view_query();
    q.plan.outputs = outputs;
    q.plan.output_count = COUNT(outputs);
    assert_true(count_verdicts(check(&q), GM_ACCEPTED));
}

/* ---- Pages ---- */

static void an_empty_table_has_no_rows(void **state) {
    (void)state;
    query q = view_query();
    table_btree.list.entries = 1;
    for (gm_sink sink = GM_TOTALS; sink <= GM_LOAD; sink++) {
        gm_plan plan = plan_for(&q, sink);
        gm_partial partial;
        assert_int_equal(gm_run_pages(&call, &plan, &table_btree.list, 0, &partial, 1, UINT64_MAX),
                         1);
        assert_ok();
        assert_same_totals(partial.totals, (gm_totals){0});
        assert_null(partial.columns);
        gm_heap_free(&partial.heap);
    }
    release_maps(&q);
}

/* A GPU's worker has started a second chunk by the time that it sees the first one's result. */
static void a_run_stops_once_it_has_enough(void **state) {
    (void)state;
    query q = membership_query((gm_field){.column = SMALL});
    table_btree.list.parallel = false;
    for (gm_until until = GM_UNTIL_END; until <= GM_UNTIL_REJECTED; until++) {
        gm_plan plan = plan_for(&q, GM_MASK);
        chunk_list chunks = {0};
        plan.until = until;
        chunks.count = gm_run_pages(&call, &plan, &table_btree.list, 0, chunks.partials,
                                    MOST_CHUNKS, until == GM_UNTIL_END ? 1 : UINT64_MAX);
        assert_in_range(chunks.count, 1, 2);
        assert_int_equal(gm_plan_is_done(&plan, &chunks.partials->totals), until != GM_UNTIL_END);
        free_chunks(&chunks);
    }
    release_maps(&q);
}

static void a_cell_outside_its_page_fails_the_call(void **state) {
    (void)state;
    query q = {0};
    put_big_endian(table_btree.pages + PAGE_BYTES + 10, PAGE_BYTES - 1, 2);
    for (gm_sink sink = GM_TOTALS; sink <= GM_LOAD; sink += GM_LOAD) {
        q.plan.field_count = sink == GM_TOTALS;
        gm_plan plan = plan_for(&q, sink);
        gm_partial partial;
        assert_int_equal(gm_run_pages(&call, &plan, &table_btree.list, 0, &partial, 1, UINT64_MAX),
                         1);
        assert_int_equal(call.status, GM_CORRUPT);
        gm_heap_free(&partial.heap);
        next_call();
    }
}

/* ---- Defaults ---- */

/* Accepts the rows whose column IS the constant. */
static query is_query(int column, const gm_value *constant) {
    query q = {.plan = {.field_count = 1,
                        .fields = {{.column = column}},
                        .condition_count = 1,
                        .conditions = {{.test = GM_IS,
                                        .flags = GM_EQUAL,
                                        .other_field = GM_NO_FIELD,
                                        .if_true = 1,
                                        .if_false = GM_REJECT,
                                        .if_null = GM_REJECT}}}};
    set_constants(&q, constant, 1);
    return q;
}

static void older_records_have_their_defaults(void **state) {
    (void)state;
    query known = is_query(ADDED, &defaults[ADDED_DEFAULT]),
          null = is_query(ADDED_LAST, &null_value);
    assert_int_equal(count_verdicts(check(&known), GM_ACCEPTED), (END_OLD - FIRST_OLD) / 2);
    assert_int_equal(count_verdicts(check(&null), GM_ACCEPTED), END_OLD - FIRST_OLD);
}

static void assert_older_chunks_need_sqlite(const gm_plan *plan) {
    chunk_list chunks = run(plan, TABLE_PAGES);
    for (uint32_t i = 0; i < chunks.count; i++)
        assert_int_equal(gm_needs_sqlite(&chunks.partials[i]),
                         chunks.first_rows[i] < END_OLD && chunks.first_rows[i + 1] > FIRST_OLD);
    free_chunks(&chunks);
}

static void an_unknown_default_needs_sqlite(void **state) {
    (void)state;
    query in_condition = is_query(ADDED_LAST, &null_value), in_output = {0};
    table_btree.places[ADDED_LAST].default_row = GM_DEFAULT_UNKNOWN;
    gm_plan counting = plan_for(&in_condition, GM_TOTALS), listing = plan_for(&in_output, GM_ROWS),
            loading = plan_for(&in_output, GM_LOAD);
    assert_older_chunks_need_sqlite(&counting);
    assert_older_chunks_need_sqlite(&listing);
    assert_older_chunks_need_sqlite(&loading);
    gm_rowset sets[COUNT(every_column)];
    gm_loader_finish(&call, loading.loader, &loading, sets);
    for (size_t i = 0; i < COUNT(sets); i++)
        gm_rowset_free(&sets[i]);

    /* A plan that does not read the column is not troubled by it. */
    query elsewhere = view_query();
    elsewhere.plan.outputs = every_column;
    elsewhere.plan.output_count = 2;
    check(&elsewhere);
}

/* ---- Running a chunk again ---- */

static void assert_same_partial(const gm_plan *plan, const gm_partial *a, const gm_partial *b) {
    assert_memory_equal(&a->totals, &b->totals, sizeof a->totals);
    if (plan->sink == GM_MASK)
        assert_memory_equal(a->mask, b->mask, a->totals.rows);
    if (plan->sink == GM_MATCHES)
        assert_memory_equal(a->matches, b->matches, a->totals.accepted * sizeof *a->matches);
    for (uint32_t k = 0; k < plan->output_count && a->totals.accepted; k++) {
        gm_column x = plan->sink == GM_LOAD ? gathered(&a->columns[k]) : a->columns[k];
        gm_column y = plan->sink == GM_LOAD ? gathered(&b->columns[k]) : b->columns[k];
        assert_int_equal(x.rows, y.rows);
        assert_int_equal(x.seen, y.seen);
        for (uint64_t row = 0; row < x.rows; row++) {
            assert_same_value(gm_column_value(&x, row), gm_column_value(&y, row));
            assert_int_equal(gm_column_rowid(&x, row), gm_column_rowid(&y, row));
        }
    }
}

static void a_chunk_gives_the_same_when_run_again(void **state) {
    (void)state;
    query q = view_query();
    const expected_row *expected = expect(&q);
    const uint64_t bytes = mark_bytes(q.keys[0].map);
    for (gm_sink sink = GM_TOTALS; sink <= GM_LOAD; sink++)
        for (source from = 0; from < SOURCES; from++) {
            gm_plan plan = plan_for(&q, sink);
            chunk_list first = run(&plan, from);
            const void *marks = plan.marks ? download(plan.marks, bytes) : NULL;
            chunk_list second = run(&plan, from);
            assert_int_equal(first.count, second.count);
            for (uint32_t i = 0; i < first.count; i++)
                assert_same_partial(&plan, &first.partials[i], &second.partials[i]);
            if (marks)
                assert_memory_equal(download(plan.marks, bytes), marks, bytes);
            free_chunks(&first);
            check_chunks(&q, &plan, from, expected, &second);
        }
    release_maps(&q);
}

/* The view skips the rows that have the default. The NULL that stands in for it while it is unknown
 * would not be skipped, and a mark cannot be taken back. */
static void a_row_that_needs_sqlite_leaves_no_mark(void **state) {
    (void)state;
    query q = is_query(ADDED, &defaults[ADDED_DEFAULT]);
    q.plan.conditions->if_true = GM_SKIP;
    q.plan.conditions->if_false = 1;
    q.plan.fields[q.plan.field_count++] = (gm_field){.column = ID};
    q.plan.conditions[q.plan.condition_count++] = membership(1, 0, 2);
    set_map_from(&q, 0, ID, FIRST_OLD - 50, 100);
    gm_plan plan = plan_for(&q, GM_MARKS);
    table_btree.places[ADDED].default_row = GM_DEFAULT_UNKNOWN;
    chunk_list thrown_away = run(&plan, TABLE_PAGES);
    free_chunks(&thrown_away);
    chunk_list chunks = run(&plan, CONVERTED_COLUMNS);
    check_chunks(&q, &plan, CONVERTED_COLUMNS, expect(&q), &chunks);
    release_maps(&q);
}

/* ---- How long a map lasts ---- */

static void a_shared_map_is_not_patched_and_outlives_its_call(void **state) {
    (void)state;
    query q = membership_query((gm_field){.column = ID});
    gm_map *map = (gm_map *)q.keys[0].map;
    const gm_value added = table[ROWS / 2][ID];
    const gm_column erased = column_of(q.keys[0].values, 2), inserted = column_of(&added, 1);
    gm_map_retain(map);
    assert_false(gm_map_patch(&call, map, &erased, &inserted));
    assert_ok();
    assert_false(map->patched);

    /* A failure ends the call that built it. */
    gm_fail(&call, GM_INTERRUPTED, "interrupted");
    next_call();
    assert_int_equal(count_verdicts(check(&q), GM_ACCEPTED), 100);

    /* That released one of its two references, so now the same patch is made. */
    assert_true(gm_map_patch(&call, map, &erased, &inserted));
    q.keys[0].values[0] = q.keys[0].values[1] = null_value;
    q.keys[0].values[q.keys[0].count++] = added;
    q.plan.maps[0] = map->view;
    assert_int_equal(count_verdicts(check(&q), GM_ACCEPTED), 99);
}

static void a_grouped_map_outlives_the_reference_to_its_base(void **state) {
    (void)state;
    query q = {.plan = {.field_count = 1,
                        .fields = {{.column = NAME}},
                        .condition_count = 1,
                        .conditions = {membership(0, 0, 1)}}};
    key_list *keys = &q.keys[0];
    for (; keys->count < MOST_KEYS; keys->count++)
        keys->values[keys->count] = table[keys->count % 40][NAME];
    gm_map *base = map_of(keys->values, keys->count);
    assert_true(gm_map_needs_grouping(base));
    gm_map *grouped = gm_map_group(&call, base);
    assert_ok();
    assert_false(gm_map_needs_grouping(grouped));
    const gm_column erased = column_of(&table[1][NAME], 1), none = column_of(NULL, 0);
    assert_false(gm_map_patch(&call, base, &erased, &none));
    assert_false(gm_map_patch(&call, grouped, &erased, &none));

    const gm_budget *budget = &caller.budgets[queue->device];
    uint64_t used = budget->used, bytes = gm_map_bytes(grouped);
    assert_true(bytes > gm_map_bytes(base));
    gm_map_release(base);
    assert_int_equal(budget->used, used);
    next_call();
    keys->map = gm_map_retain(grouped);
    q.plan.maps[0] = grouped->view;
    assert_true(count_verdicts(check(&q), GM_ACCEPTED));

    used = budget->used;
    gm_map_release(grouped);
    assert_int_equal(budget->used, used - bytes);
}

#define PLAN_TEST(test) cmocka_unit_test_setup_teardown(test, set_up_table, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        PLAN_TEST(with_no_conditions_every_row_is_accepted),
        PLAN_TEST(a_membership_finds_keys_of_every_kind),
        PLAN_TEST(rows_that_miss_may_be_accepted),
        PLAN_TEST(conditions_skip_reject_and_accept),
        PLAN_TEST(a_load_numbers_the_rows_of_a_view),
        PLAN_TEST(every_row_may_be_left_out),
        PLAN_TEST(a_plan_has_two_memberships),
        PLAN_TEST(outputs_may_outnumber_the_fields_of_a_pass),
        PLAN_TEST(an_empty_table_has_no_rows),
        PLAN_TEST(a_run_stops_once_it_has_enough),
        PLAN_TEST(a_cell_outside_its_page_fails_the_call),
        PLAN_TEST(older_records_have_their_defaults),
        PLAN_TEST(an_unknown_default_needs_sqlite),
        PLAN_TEST(a_chunk_gives_the_same_when_run_again),
        PLAN_TEST(a_row_that_needs_sqlite_leaves_no_mark),
        PLAN_TEST(a_shared_map_is_not_patched_and_outlives_its_call),
        PLAN_TEST(a_grouped_map_outlives_the_reference_to_its_base),
    };
    return cmocka_run_group_tests_name("plan", tests, NULL, NULL);
}
