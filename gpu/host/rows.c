/* The CPU's loops over rows: running a program, a tile at a time, and copying. */
#include "copying.h"
#include "key_bits.h"
#include "late_fields.h"
#include "memberships.h"

/* ---- Filters ---- */

#define CLOSE_UP(array)                                                                            \
    for (uint32_t i = 0; i < count; i++)                                                           \
    (array)[i] = (array)[passing->rows[i]]

/* Keeps the rows that are listed, in the registers whose bits are in `live`. */
static void keep_rows(gm_tile *tile, const row_list *restrict passing, uint32_t live) {
    gm_sheet *sheet = &tile->sheet;
    const uint32_t count = passing->count;
    if (count == sheet->count)
        return;
    if (gm_is_whole(tile))
        memcpy(tile->kept.rows, passing->rows, count * sizeof *passing->rows);
    else
        CLOSE_UP(tile->kept.rows);
    for (live &= ~tile->unread; live; live &= live - 1) {
        const gm_row values = gm_field_of(sheet, __builtin_ctz(live));
        const uint32_t seen = sheet->seen[__builtin_ctz(live)];
        CLOSE_UP(values.words);
        if (seen & (seen - 1))
            CLOSE_UP(values.kinds);
        if (!gm_only_numbers(seen))
            CLOSE_UP(values.sizes);
    }
    sheet->count = count;
}

static void keep_passing(gm_tile *tile, const uint8_t *passes, uint32_t live) {
    row_list passing;
    list_places(passes, tile->sheet.count, true, &passing);
    keep_rows(tile, &passing, live);
}

static void keep_true(gm_tile *tile, const uint64_t *truths, uint32_t live) {
    row_list passing;
    list_nonzero(truths, tile->sheet.count, &passing);
    keep_rows(tile, &passing, live);
}

/* A key's bit says whether it is there sooner than its row can be found, which then only the rows
 * that are kept need. */
static void drop_absent_keys(gm_tile *tile, const gm_operation *op) {
    const key_bits bits = key_bits_of(op->map);
    const uint32_t field = op->operands[0], count = tile->sheet.count;
    uint8_t *rest = gm_rest_of(tile, op);
    row_list present;
    if (!op->keeps || !bits.words || tile->sheet.seen[field] != GM_SEEN_INTEGER || *rest)
        return;
    list_present_keys(bits, gm_field_of(&tile->sheet, field).words, count, &present);
    keep_rows(tile, &present, op->live | 1U << field);
    *rest = rest_after(count, tile->sheet.count);
}

/* Codes of one width are compared many at a time. */
#define TEST_RANGE(type)                                                                           \
    do {                                                                                           \
        const type *from = (const type *)codes->data + gm_row_in_inputs(tile, 0);                  \
        const type first = (type)op->first, size = (type)op->size;                                 \
        for (uint32_t i = 0; i < count; i++)                                                       \
            passes[i] = (type)(from[i] - first) < size;                                            \
    } while (0)

static void test_codes(gm_tile *tile, const gm_operation *op) {
    const gm_codes *codes = &tile->pass->program.inputs[op->number].codes;
    const uint32_t count = tile->sheet.count;
    const bool is_plain = gm_is_whole(tile) && !op->bytes && !tile->pass->rows.selection.gap;
    uint8_t passes[GM_CPU_BATCH];
    if (is_plain && codes->bytes == 1) {
        TEST_RANGE(uint8_t);
    } else if (is_plain && codes->bytes == 2) {
        TEST_RANGE(uint16_t);
    } else {
        const gm_operation test = *op;
        uint32_t own[GM_CPU_BATCH];
        gm_read_codes(tile, codes, own);
        for (uint32_t i = 0; i < count; i++)
            passes[i] = gm_has_code(&test, own[i]);
    }
    keep_passing(tile, passes, op->live);
}

/* ---- Reading ---- */

static void read_input(gm_tile *tile, const gm_column *input, uint32_t field) {
    gm_sheet *sheet = &tile->sheet;
    const uint64_t first = gm_row_in_inputs(tile, 0), stride = 1 + tile->pass->rows.selection.gap;
    const uint32_t count = sheet->count, skipped = gm_is_whole(tile) ? 0 : tile->kept.rows[0];
    uint64_t places[GM_CPU_BATCH];
    if (stride > 1)
        for (uint32_t i = 0; i < count; i++)
            places[i] = gm_row_in_inputs(tile, i);
    else if (!gm_is_whole(tile))
        for (size_t i = 0; i < count; i++)
            places[i] = first - skipped + tile->kept.rows[i];
    sheet->seen[field] = gm_read_column(input, gm_is_whole(tile) && stride == 1 ? NULL : places,
                                        first, count, gm_field_of(sheet, field));
}

/* A few rows that are left lie too far apart for the processor to foresee. So all that the rest of
 * the program will read of them is asked for at once. */
static void prefetch_inputs(const gm_tile *tile, const gm_operation *from) {
    const gm_program *program = &tile->pass->program;
    for (const gm_operation *op = from; op < program->operations + program->count; op++) {
        if (op->code != GM_READ && op->code != GM_TEST_CODE)
            continue;
        const gm_column *input = &program->inputs[op->number];
        const uint8_t *values = input->codes.data ? input->codes.data : (const void *)input->words;
        const size_t bytes = input->codes.data ? input->codes.bytes : sizeof *input->words;
        for (uint32_t i = 0; i < tile->sheet.count; i++)
            __builtin_prefetch(values + gm_row_in_inputs(tile, i) * bytes);
    }
}

/* A row that is missing reads the first, and is then made NULL. */
static void gather(gm_tile *tile, const gm_operation *op, uint32_t result) {
    gm_sheet *sheet = &tile->sheet;
    const gm_row numbers = gm_field_of(sheet, op->operands[0]), values = gm_field_of(sheet, result);
    const uint64_t rows = op->column->rows;
    const uint32_t count = sheet->count;
    uint64_t places[GM_CPU_BATCH], may_lack = sheet->seen[op->operands[0]] != GM_SEEN_INTEGER;
    uint8_t is_there[GM_CPU_BATCH];
    for (size_t i = 0; i < count; i++) {
        places[i] = numbers.words[i] - 1;
        may_lack |= (places[i] | (rows - numbers.words[i])) >> 63;
    }
    for (uint32_t i = 0; may_lack && i < count; i++) {
        is_there[i] = gm_names_row(gm_sheet_value(numbers, i), rows);
        places[i] &= 0 - (uint64_t)is_there[i];
    }
    if (rows)
        sheet->seen[result] = gm_read_column(op->column, places, 0, count, values);
    if (!may_lack)
        return;
    for (size_t i = 0; i < count; i++) {
        values.words[i] &= 0 - (uint64_t)is_there[i];
        values.kinds[i] &= (uint8_t)(0 - is_there[i]);
    }
    sheet->seen[result] = gm_kinds_among(values.kinds, count);
}

static void read_rowids(gm_tile *tile, const gm_operation *op, uint32_t field) {
    const gm_column *inputs = tile->pass->program.inputs;
    uint64_t *rowids = gm_field_of(&tile->sheet, field).words;
    for (uint32_t i = 0; i < tile->sheet.count; i++)
        rowids[i] =
            (uint64_t)(inputs ? gm_column_rowid(&inputs[op->number], gm_row_in_inputs(tile, i))
                              : tile->sheet.rowids[gm_row_in_pass(tile, i) - tile->first]);
    gm_set_kinds(&tile->sheet, field, GM_INTEGER);
}

/* ---- Effects ---- */

static void give_verdict(const gm_tile *tile, gm_verdict verdict) {
    uint8_t *verdicts = tile->pass->results.verdicts;
    if (verdicts && gm_is_whole(tile))
        memset(verdicts + tile->first, verdict, tile->size);
    else if (verdicts)
        for (uint32_t i = 0, count = tile->sheet.count; i < count; i++)
            verdicts[tile->first + tile->kept.rows[i]] = verdict;
}

/* The first operand is what a lookup gave. */
static void use_slots(gm_tile *tile, const gm_operation *op, uint32_t result) {
    const gm_pass *pass = tile->pass;
    const gm_map_view map = *op->map;
    const uint64_t *answers = gm_field_of(&tile->sheet, op->operands[0]).words;
    uint64_t *counts = gm_field_of(&tile->sheet, result).words;
    for (uint32_t i = 0, count = tile->sheet.count; i < count; i++) {
        const uint64_t slot = answers[i] - 1;
        if (op->code == GM_MATCH_COUNT)
            counts[i] = gm_match_at(&map, slot).count;
        else if (op->code == GM_NOTE_MATCH)
            pass->results.matches[gm_row_in_pass(tile, i)] = gm_match_at(&map, slot);
        else if (slot != GM_NONE)
            gm_atomic_set_bits(pass->marks + slot / 64, 1ULL << slot % 64);
    }
    gm_set_kinds(&tile->sheet, result, GM_INTEGER);
}

/* The arrays have a place for each of the rows that the tile began with. */
static void store_numbers_at(const gm_tile *tile, gm_row values, uint64_t *restrict words,
                             uint8_t *restrict kinds) {
    const uint32_t count = tile->sheet.count;
    if (gm_is_whole(tile)) {
        memcpy(words, values.words, count * sizeof *words);
        memcpy(kinds, values.kinds, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        words[tile->kept.rows[i]] = values.words[i];
        kinds[tile->kept.rows[i]] = values.kinds[i];
    }
}

static void store_output(gm_tile *tile, const gm_operation *op) {
    const gm_computed to = tile->pass->results.computed;
    const gm_row values = gm_field_of(&tile->sheet, op->operands[0]);
    const uint64_t first = op->number * tile->pass->rows.selection.count;
    if (gm_only_numbers(tile->sheet.seen[op->operands[0]])) {
        store_numbers_at(tile, values, to.words + first + tile->first,
                         to.kinds + first + tile->first);
        return;
    }
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < tile->sheet.count; i++)
        bytes += gm_plain_entry_bytes(gm_sheet_value(values, i));
    uint64_t offset = bytes ? gm_atomic_add(to.arena_bytes, bytes) : 0;
    for (uint32_t i = 0; i < tile->sheet.count; i++) {
        const gm_value value = gm_sheet_value(values, i);
        gm_store_computed(&to, first + gm_row_in_pass(tile, i), value, offset);
        offset += gm_plain_entry_bytes(value);
    }
}

/* ---- A program ---- */

static void apply(gm_tile *tile, const gm_operation *op) {
    const gm_program *program = &tile->pass->program;
    const uint32_t result =
        op->result == GM_NO_REGISTER ? program->registers + GM_SPARE_FIELDS - 1 : op->result;
    switch (op->code) {
    case GM_TEST_CODE:
        test_codes(tile, op);
        return;
    case GM_READ:
        read_input(tile, &program->inputs[op->number], result);
        break;
    case GM_FIND:
        drop_absent_keys(tile, op);
        if (tile->sheet.count)
            find_rows(tile, op, result);
        break;
    case GM_GATHER:
        gather(tile, op, result);
        break;
    case GM_ROWID:
        read_rowids(tile, op, result);
        break;
    case GM_LOOK_UP:
        look_up(tile, op, result);
        break;
    case GM_COUNT_ROWS:
        tile->tally.rows += tile->sheet.count;
        give_verdict(tile, GM_REJECTED);
        break;
    case GM_MATCH_COUNT:
    case GM_MARK:
    case GM_NOTE_MATCH:
        use_slots(tile, op, result);
        break;
    case GM_OUTPUT:
        store_output(tile, op);
        break;
    case GM_GROUP:
    case GM_GROUP_BY_CODES:
        GM_FOR_ISA(gm_find_groups)(tile, op, result);
        break;
    case GM_ADD_TO_TOTAL:
        GM_FOR_ISA(gm_add_to_totals)(tile, op);
        break;
    default:
        GM_FOR_ISA(gm_apply_scalar)(tile, op, result);
    }
    if (op->keeps)
        keep_true(tile, gm_field_of(&tile->sheet, result).words, op->live);
}

/* The rows that could not be decoded go no further. */
static void drop_undecoded(gm_tile *tile, uint32_t live) {
    gm_sheet *sheet = &tile->sheet;
    tile->tally.seen |= sheet->problems;
    if (sheet->problems & GM_SEEN_CORRUPT)
        sheet->count = 0;
    else if (sheet->problems)
        keep_passing(tile, (const uint8_t *)sheet->is_decoded, live);
}

static void run_tile(gm_tile *tile, gm_late_fields *late, bool keeps_rowids) {
    const gm_program *program = &tile->pass->program;
    gm_sheet *sheet = &tile->sheet;
    enum { FEW_ROWS = GM_CPU_BATCH / 12 };
    tile->unread = late->fields;
    if (!program->inputs) {
        gm_read_pages(sheet, &late->early_rows, tile->first, keeps_rowids);
        drop_undecoded(tile, (1U << tile->pass->rows.field_count) - 1);
    }
    for (uint32_t i = 0; i < program->count && sheet->count; i++) {
        if (i <= late->most)
            late->left[i] += sheet->count;
        if (i == late->operations && tile->unread) {
            gm_read_late_fields(tile, late, keeps_rowids);
            tile->unread = 0;
            drop_undecoded(tile, program->operations[i - 1].live);
        }
        const bool had_many = sheet->count > FEW_ROWS;
        if (sheet->count)
            apply(tile, &program->operations[i]);
        if (program->inputs && had_many && sheet->count <= FEW_ROWS)
            prefetch_inputs(tile, &program->operations[i + 1]);
    }
}

/* If a tile needed more room for text, the next is given all of that in one piece. */
static void reuse_room(gm_tile *tile, gm_context *fresh) {
    if (tile->texts.bytes > fresh->room_bytes + 128ULL) {
        const uint64_t bytes = gm_min(tile->texts.bytes, INT32_MAX);
        gm_heap_free(&tile->texts);
        fresh->room = gm_allocate(&tile->queue, &tile->texts, bytes + GM_PAGE_PADDING);
        fresh->room_bytes = fresh->room ? (uint32_t)bytes : 0;
    }
    tile->context = *fresh;
}

static void run_tiles(gm_tile *tile, uint64_t end) {
    const gm_pass *pass = tile->pass;
    const gm_operation *first = pass->program.operations, *last = first + pass->program.count;
    gm_sheet *sheet = &tile->sheet;
    gm_context fresh = {.most_bytes = pass->program.most_bytes};
    gm_late_fields late;
    bool keeps_rowids = false;
    gm_plan_late_fields(&late, pass);
    for (const gm_operation *op = first; op < last; op++)
        keeps_rowids |= op->code == GM_ROWID;
    for (; tile->first < end && !(tile->tally.seen & GM_SEEN_SETBACKS) && gm_ok(tile->queue.call);
         tile->first += tile->size) {
        sheet->count = tile->size = (uint32_t)gm_min(sheet->stride, end - tile->first);
        if (tile->pass->helper)
            tile->pass->helper->rows += tile->size;
        give_verdict(tile, GM_SKIPPED);
        reuse_room(tile, &fresh);
        run_tile(tile, &late, keeps_rowids);
        give_verdict(tile, GM_ACCEPTED);
        tile->tally.accepted += sheet->count;
    }
    gm_learn_late_fields(&late, pass);
}

static void run(void *context, uint64_t first, uint64_t end) {
    const gm_queued_pass *queued = context;
    const gm_pass *pass = queued->pass;
    gm_tile tile;
    memset(&tile, 0, offsetof(gm_tile, sheet.rowids));
    tile.pass = pass;
    tile.queue = queued->queue;
    tile.first = first;
    tile.sheet.stride = gm_sheet_rows(pass->program.registers + GM_SPARE_FIELDS);
    for (uint32_t i = 0; i < GM_MAX_GROUPINGS && pass->groups[i]; i++)
        tile.tables[i] = gm_take_table(&tile.queue, pass->groups[i]);
    run_tiles(&tile, end);
    for (uint32_t i = 0; i < GM_MAX_GROUPINGS && tile.tables[i]; i++)
        gm_return_table(pass->groups[i], tile.tables[i]);
    gm_heap_free(&tile.texts);
    tile.tally.rows = pass->program.counts_rows ? tile.tally.rows : tile.tally.accepted;
    gm_publish_tally(pass->results.tally, tile.tally);
}

const gm_row_kernels GM_FOR_ISA(gm_row_kernels) = {.run = run, .measure = measure, .store = store};
