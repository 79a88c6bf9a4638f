/* Laying out, growing, copying and gathering columns. */
#include "chunk.h"
#include "core/text_table.h"

#define ANY_ROWID (GM_SEEN_GAP | GM_SEEN_FAR | GM_SEEN_NOT_ROWID)

static bool needs_kinds(uint64_t seen) {
    return seen & GM_SEEN_KINDS & ~GM_SEEN_INTEGER;
}

static bool needs_rowids(uint64_t seen) {
    return seen & GM_SEEN_GAP && seen & GM_SEEN_NOT_ROWID;
}

static bool has_kinds(const gm_column *column) {
    return column->codes.encoding == GM_PLAIN && needs_kinds(column->seen);
}

static uint64_t value_bytes(const gm_column *column) {
    return gm_round_up(column->rows * (column->codes.bytes ? column->codes.bytes : 8), 8);
}

static uint64_t rowid_bytes(const gm_column *column) {
    uint64_t width = needs_rowids(column->seen) ? gm_width(column->seen & GM_SEEN_FAR) : 0;
    return gm_round_up(column->rows * width, 8);
}

uint64_t gm_column_bytes(const gm_column *column) {
    return value_bytes(column) + rowid_bytes(column) + gm_round_up(column->arena_bytes, 8) +
           (has_kinds(column) ? gm_round_up(column->rows, 8) : 0);
}

void gm_column_place(gm_column *column, void *memory) {
    if (!memory) {
        *column = (gm_column){0};
        return;
    }
    assert(!column->codes.bytes || column->seen & GM_SEEN_NOT_ROWID);
    uint8_t *rowids = (uint8_t *)memory + value_bytes(column);
    column->words = column->codes.bytes ? NULL : memory;
    column->codes.data = column->codes.bytes ? memory : NULL;
    column->arena = rowids + rowid_bytes(column);
    column->kinds = has_kinds(column) ? column->arena + gm_round_up(column->arena_bytes, 8) : NULL;
    column->rowids = (gm_array){0};
    if (needs_rowids(column->seen)) {
        column->rowids = (gm_array){rowids, column->seen & GM_SEEN_FAR};
    } else if (column->seen & GM_SEEN_GAP) {
        column->rowids = (gm_array){memory, true};
    }
}

void gm_column_append(const gm_queue *queue, const gm_column *to, uint64_t first_row,
                      uint64_t arena_offset, const gm_column *from) {
    bool has_rowids = to->rowids.data && to->rowids.data != to->words;
    if (has_rowids || arena_offset || (to->kinds && !from->kinds) || to->codes.bytes ||
        from->codes.bytes) {
        GM_EACH(queue, append, from->rows, .from = *from, .to = *to, .first_row = first_row,
                .arena_offset = arena_offset);
    } else if (from->rows) {
        GM_INVOKE(queue, copy, to->words + first_row, from->words, from->rows * 8);
        if (to->kinds)
            GM_INVOKE(queue, copy, to->kinds + first_row, from->kinds, from->rows);
    }
    if (from->arena_bytes)
        GM_INVOKE(queue, copy, to->arena + arena_offset, from->arena, from->arena_bytes);
}

uint64_t gm_seen_after(const gm_column *column, const gm_column *more) {
    uint64_t offset = (uint64_t)more->first_rowid - (uint64_t)column->first_rowid;
    return column->seen | more->seen | (offset != column->rows ? GM_SEEN_GAP : 0) |
           (offset >> 31 ? GM_SEEN_FAR : 0);
}

void gm_rowset_append(const gm_queue *queue, gm_rowset *set, const gm_column *more) {
    gm_column *column = &set->column;
    if (!more->rows)
        return;
    if (!column->rows)
        column->first_rowid = more->first_rowid;
    uint64_t seen = gm_seen_after(column, more);
    if (!gm_rowset_reserve(queue, set, more->rows, more->arena_bytes, seen))
        return;
    if (seen & GM_SEEN_GAP && !column->rowids.data)
        column->rowids = (gm_array){column->words, true};
    gm_column_append(queue, column, column->rows, column->arena_bytes, more);
    column->rows += more->rows;
    column->arena_bytes += more->arena_bytes;
    column->seen = seen;
}

/* Whether a column has the arrays for all that is in `seen`. */
static bool can_hold(const gm_column *column, uint64_t seen) {
    bool has_rowids = column->rowids.data && column->rowids.data != column->words;
    return (column->kinds || !needs_kinds(seen)) &&
           (has_rowids ? column->rowids.wide || !(seen & GM_SEEN_FAR) : !needs_rowids(seen));
}

bool gm_rowset_reserve(const gm_queue *queue, gm_rowset *set, uint64_t rows, uint64_t bytes,
                       uint64_t seen) {
    const gm_column old = set->column;
    rows += old.rows;
    bytes += old.arena_bytes;
    if (rows <= set->row_room && bytes <= set->arena_room && can_hold(&old, seen))
        return gm_ok(queue->call);
    /* What is being filled doubles; what was loaded whole gains only a little. */
    uint64_t share = seen == UINT64_MAX ? 1 : 16;
    gm_column room = {
        .rows = rows > set->row_room ? rows + rows / share + 16 : set->row_room,
        .arena_bytes = bytes > set->arena_room ? bytes + bytes / share : set->arena_room,
        .first_rowid = old.first_rowid,
        .seen = (seen | old.seen | ANY_ROWID),
    };
    gm_column_place(&room, gm_allocate(queue, &set->heap, gm_column_bytes(&room)));
    gm_column_append(queue, &room, 0, 0, &old);
    if (!gm_wait(queue))
        return false;
    gm_release(&set->heap, old.words);
    set->row_room = room.rows;
    set->arena_room = room.arena_bytes;
    set->column = room;
    set->column.rows = old.rows;
    set->column.arena_bytes = old.arena_bytes;
    set->column.seen = old.seen;
    return true;
}

void gm_rowset_empty(gm_rowset *set) {
    set->column.rows = set->column.arena_bytes = set->column.seen = 0;
}

void gm_rowset_free(gm_rowset *set) {
    gm_heap_free(&set->heap);
    gm_heap_free(&set->values);
    *set = (gm_rowset){0};
}

gm_column gm_column_duplicate(const gm_queue *queue, gm_heap *heap, gm_device from_device,
                              const gm_column *column) {
    gm_column copy = *column;
    assert(column->codes.encoding == GM_PLAIN);
    /* Rowids that are stored are copied as they are, if they are needed at all. */
    if (copy.seen & GM_SEEN_GAP && copy.rowids.data != copy.words)
        copy.seen = (copy.seen & ~ANY_ROWID) | GM_SEEN_GAP | GM_SEEN_NOT_ROWID |
                    (copy.rowids.wide ? GM_SEEN_FAR : 0);
    gm_column_place(&copy, gm_allocate(queue, heap, gm_column_bytes(&copy)));
    const struct {
        void *to;
        const void *from;
        uint64_t bytes;
    } arrays[] = {
        {copy.words, column->words, copy.rows * 8},
        {copy.arena, column->arena, copy.arena_bytes},
        {copy.kinds, column->kinds, copy.kinds ? copy.rows : 0},
        {copy.rowids.data, column->rowids.data,
         needs_rowids(copy.seen) ? copy.rows * gm_width(copy.rowids.wide) : 0},
    };
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
        if (arrays[i].bytes)
            gm_transfer(queue->call, queue->device, arrays[i].to, from_device, arrays[i].from,
                        arrays[i].bytes);
    return copy;
}

/* Columns of numbers that are copied as they are need no measuring, if any rowid is allowed for. */
static bool deduce_extents(const gm_rows *rows, gm_extent *extents) {
    for (uint32_t f = 0; f < rows->field_count; f++) {
        uint64_t kinds = rows->columns[f].seen & GM_SEEN_KINDS;
        if (rows->pages.bytes || !gm_only_numbers(kinds) || rows->fields[f].as_stored != GM_AS_IS ||
            rows->fields[f].as_used != GM_AS_IS)
            return false;
        extents[f] = (gm_extent){.seen = kinds | ANY_ROWID | GM_SEEN_WIDE};
    }
    return true;
}

static void place_target(const gm_queue *queue, gm_heap *heap, gm_copy *copy, uint32_t f,
                         gm_extent extent) {
    gm_column *target = &copy->targets[f];
    *target = (gm_column){.rows = copy->rows.selection.count,
                          .arena_bytes = extent.bytes,
                          .first_rowid = copy->rows.first_rowid,
                          .seen = extent.seen};
    gm_column_place(target, gm_allocate(queue, heap, gm_column_bytes(target)));
}

/* Stores into targets with the guessed room, and says whether that was enough. If not, the guesses
 * now are. */
static bool try_to_store(const gm_queue *host, gm_heap *heap, gm_copy *copy, gm_guess *guesses,
                         bool shares) {
    gm_heap tables = {0};
    bool fits = true;
    for (uint32_t f = 0; f < copy->rows.field_count; f++) {
        place_target(
            host, heap, copy, f,
            (gm_extent){.seen = GM_SEEN_NULL | ANY_ROWID, .bytes = guesses[f].arena_bytes});
        copy->extents[f] = (gm_extent){0};
        copy->shared[f] =
            shares && !copy->dictionaries[f] && guesses[f].arena_bytes && !guesses[f].seldom_repeats
                ? gm_allocate_zeros(host, &tables, sizeof(gm_shared_texts))
                : NULL;
    }
    GM_INVOKE(host, store, copy);
    for (uint32_t f = 0; f < copy->rows.field_count && gm_ok(host->call); f++) {
        uint64_t bytes = copy->extents[f].bytes_stored;
        fits &= bytes <= guesses[f].arena_bytes;
        guesses[f].arena_bytes = bytes;
        guesses[f].seldom_repeats |= copy->shared[f] && copy->shared[f]->has_failed;
    }
    for (uint32_t f = 0; f < copy->rows.field_count && !fits; f++)
        gm_release(heap, copy->targets[f].words);
    gm_heap_free(&tables);
    return fits;
}

uint64_t gm_copy_unmeasured(const gm_queue *host, gm_heap *heap, gm_copy copy, gm_guess *guesses,
                            gm_column *columns) {
    gm_extent extents[GM_MAX_FIELDS] = {0};
    uint64_t problems = 0;
    copy.unmeasured = true;
    copy.extents = extents;
    while (!try_to_store(host, heap, &copy, guesses, copy.rows.pages.bytes && host->threads == 1))
        continue;
    for (uint32_t f = 0; f < copy.rows.field_count; f++) {
        columns[f] = copy.targets[f];
        columns[f].seen = extents[f].seen;
        columns[f].arena_bytes = extents[f].bytes_stored;
        problems |= extents[f].seen & GM_SEEN_PROBLEMS;
    }
    return problems;
}

/* Guesses the room for a copy from pages by its first few rows, so that the rest are mostly decoded
 * just once. With no guess, those that have bytes are decoded twice. */
static void guess_by_sample(const gm_queue *host, gm_copy copy, gm_guess *guesses) {
    enum { SAMPLE_ROWS = 16, LEAST_SAMPLES = 5, ROOM_PERCENT = 125 };
    const uint64_t samples = gm_ceil_div(copy.rows.selection.count, SAMPLE_ROWS);
    const uint64_t most = (uint64_t)copy.rows.pages.segment_count * copy.rows.pages.page_size;
    gm_extent extents[GM_MAX_FIELDS] = {0};
    copy.rows.selection.count = gm_min(copy.rows.selection.count, SAMPLE_ROWS);
    copy.extents = extents;
    if (gm_prefers("measuring a sample of rows", samples >= LEAST_SAMPLES))
        GM_INVOKE(host, measure, &copy);
    for (uint32_t f = 0; f < copy.rows.field_count; f++)
        guesses[f] =
            (gm_guess){.arena_bytes = gm_min(extents[f].bytes * samples * ROOM_PERCENT / 100, most),
                       .seldom_repeats = true};
}

uint64_t gm_copy_to_host(const gm_queue *queue, const gm_queue *host, gm_heap *heap, gm_copy *copy,
                         gm_column *columns) {
    bool is_there = queue->device == GM_CPU;
    uint32_t count = copy->rows.field_count;
    uint64_t problems = 0;
    if (is_there && copy->rows.pages.bytes) {
        gm_guess guesses[GM_MAX_FIELDS];
        guess_by_sample(host, *copy, guesses);
        problems = gm_copy_unmeasured(host, heap, *copy, guesses, columns);
        for (uint32_t f = 0; f < count; f++)
            columns[f].seen |= ANY_ROWID;
        return problems;
    }
    gm_extent extents[GM_MAX_FIELDS] = {0};
    gm_heap temporary = {0};
    if (!deduce_extents(&copy->rows, extents)) {
        memset(extents, 0, sizeof extents);
        copy->extents = is_there ? extents : gm_allocate_zeros(queue, &temporary, sizeof extents);
        GM_INVOKE(queue, measure, copy);
        if (!is_there)
            gm_fetch(queue, extents, copy->extents, sizeof extents);
    }
    for (uint32_t f = 0; f < count; f++) {
        problems |= extents[f].seen & GM_SEEN_PROBLEMS;
        place_target(queue, is_there ? heap : &temporary, copy, f, extents[f]);
    }
    if (!problems)
        GM_INVOKE(queue, store, copy);
    for (uint32_t f = 0; f < count && !problems; f++) {
        const uint64_t bytes = gm_column_bytes(&copy->targets[f]);
        columns[f] = copy->targets[f];
        if (is_there)
            continue;
        gm_column_place(&columns[f], gm_allocate(host, heap, bytes));
        gm_fetch(queue, columns[f].words, copy->targets[f].words, bytes);
    }
    gm_heap_free(&temporary);
    copy->extents = NULL;
    return problems;
}

gm_column gm_gather(gm_call *call, gm_heap *heap, gm_device device, const gm_column *column,
                    gm_selection selection) {
    const gm_queue *queue = gm_queue_on(call, device);
    gm_heap uploaded = {0};
    gm_column gathered = {0};
    if (!selection.count)
        return gathered;
    if (selection.picks.data && device != GM_CPU)
        selection.picks.data = gm_duplicate(queue, &uploaded, GM_CPU, selection.picks.data,
                                            selection.count * gm_width(selection.picks.wide));
    gm_copy copy = {.rows = {.selection = selection, .field_count = 1, .columns = {*column}}};
    gm_copy_to_host(queue, &call->host, heap, &copy, &gathered);
    gm_heap_free(&uploaded);
    return gm_ok(call) ? gathered : (gm_column){0};
}
