/* Laying out, growing, copying and gathering columns. */
#include "internal.h"

#define ANY_ROWID (GM_SEEN_GAP | GM_SEEN_FAR | GM_SEEN_NOT_ROWID)

static bool needs_kinds(uint64_t seen) {
    return seen & GM_SEEN_KINDS & ~GM_SEEN_INTEGER;
}

static bool needs_rowids(uint64_t seen) {
    return seen & GM_SEEN_GAP && seen & GM_SEEN_NOT_ROWID;
}

static uint64_t rowid_bytes(const gm_column *column) {
    uint64_t width = needs_rowids(column->seen) ? gm_width(column->seen & GM_SEEN_FAR) : 0;
    return gm_round_up(column->rows * width, 8);
}

uint64_t gm_column_bytes(const gm_column *column) {
    return column->rows * 8 + rowid_bytes(column) + gm_round_up(column->arena_bytes, 8) +
           (needs_kinds(column->seen) ? gm_round_up(column->rows, 8) : 0);
}

void gm_column_place(gm_column *column, void *memory) {
    if (!memory) {
        *column = (gm_column){0};
        return;
    }
    uint8_t *rowids = (uint8_t *)memory + column->rows * 8;
    column->words = memory;
    column->arena = rowids + rowid_bytes(column);
    column->kinds =
        needs_kinds(column->seen) ? column->arena + gm_round_up(column->arena_bytes, 8) : NULL;
    column->rowids = (gm_array){0};
    if (needs_rowids(column->seen)) {
        column->rowids = (gm_array){rowids, column->seen & GM_SEEN_FAR};
    } else if (column->seen & GM_SEEN_GAP) {
        column->rowids = (gm_array){memory, true};
    }
}

void gm_column_append(const gm_queue *queue, const gm_column *to, uint64_t first_row,
                      uint64_t arena_offset, const gm_column *from) {
    GM_INVOKE(queue, step, GM_STEP_append, &(gm_append_args){*from, *to, first_row, arena_offset},
              from->rows);
    if (from->arena_bytes)
        GM_INVOKE(queue, copy, to->arena + arena_offset, from->arena, from->arena_bytes);
}

void gm_rowset_append(const gm_queue *queue, gm_rowset *set, const gm_column *column) {
    gm_column_append(queue, &set->column, set->column.rows, set->column.arena_bytes, column);
    set->column.rows += column->rows;
    set->column.arena_bytes += column->arena_bytes;
    set->column.seen |= column->seen;
}

bool gm_rowset_reserve(gm_rowset *set, uint64_t rows, uint64_t bytes, uint64_t seen) {
    gm_engine *engine = set->heap.engine;
    const gm_column old = set->column;
    rows += old.rows;
    bytes += old.arena_bytes;
    if (rows <= set->row_room && bytes <= set->arena_room && (old.kinds || !needs_kinds(seen)))
        return gm_ok(engine);
    /* What is being filled doubles; what was loaded whole is only being patched. */
    uint64_t share = seen == UINT64_MAX ? 1 : 16;
    gm_column room = {
        .rows = rows > set->row_room ? rows + rows / share + 16 : set->row_room,
        .arena_bytes = bytes > set->arena_room ? bytes + bytes / share : set->arena_room,
        .first_rowid = old.first_rowid,
        .seen = (seen | old.seen | ANY_ROWID),
    };
    gm_column_place(&room, gm_allocate(&set->heap, gm_column_bytes(&room)));
    gm_column_append(&engine->queue, &room, 0, 0, &old);
    if (!gm_wait(&engine->queue))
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
    *set = (gm_rowset){.heap = set->heap};
}

gm_column gm_column_duplicate(gm_heap *heap, gm_engine *from_engine, const gm_column *column) {
    gm_column copy = *column;
    /* Rowids that are stored are copied as they are, if they are needed at all. */
    if (copy.seen & GM_SEEN_GAP && copy.rowids.data != copy.words)
        copy.seen = (copy.seen & ~ANY_ROWID) | GM_SEEN_GAP | GM_SEEN_NOT_ROWID |
                    (copy.rowids.wide ? GM_SEEN_FAR : 0);
    gm_column_place(&copy, gm_allocate(heap, gm_column_bytes(&copy)));
    gm_engine *engine = heap->engine;
    gm_transfer(engine, copy.words, from_engine, column->words, copy.rows * 8);
    gm_transfer(engine, copy.arena, from_engine, column->arena, copy.arena_bytes);
    if (copy.kinds)
        gm_transfer(engine, copy.kinds, from_engine, column->kinds, copy.rows);
    if (copy.rowids.data && copy.rowids.data != copy.words)
        gm_transfer(engine, copy.rowids.data, from_engine, column->rowids.data,
                    copy.rows * gm_width(copy.rowids.wide));
    return copy;
}

gm_column gm_gather_here(gm_heap *heap, const gm_queue *queue, const gm_rows *rows,
                         uint64_t kinds) {
    gm_engine *engine = queue->engine;
    gm_tally *tallies = gm_allocate(heap, 2 * sizeof *tallies);
    GM_INVOKE(queue, fill, tallies, 0, 2 * sizeof *tallies);
    if (!tallies)
        return (gm_column){0};
    gm_job job = {.op = GM_SURVEY, .rows = *rows, .tally = tallies};
    job.target = (gm_column){.rows = rows->count,
                             .seen = (kinds & GM_SEEN_KINDS) | ANY_ROWID | GM_SEEN_WIDE};
    if (kinds & (GM_SEEN_TEXT | GM_SEEN_BLOB)) {
        GM_INVOKE(queue, job, &job);
        GM_INVOKE(queue, copy, &job.target.arena_bytes, &tallies->bytes, sizeof tallies->bytes);
        gm_wait(queue);
    }
    gm_column_place(&job.target, gm_allocate(heap, gm_column_bytes(&job.target)));
    job.op = GM_COPY;
    job.tally++;
    GM_INVOKE(queue, job, &job);
    return gm_ok(engine) ? job.target : (gm_column){0};
}

gm_column gm_gather(gm_heap *heap, gm_engine *engine, gm_rows rows) {
    if (engine->device == GM_CPU)
        return gm_gather_here(heap, &engine->queue, &rows, rows.column.seen);
    gm_heap there = {engine};
    if (rows.picks)
        rows.picks =
            gm_duplicate(&there, heap->engine, rows.picks, rows.count * sizeof *rows.picks);
    gm_column gathered = gm_gather_here(&there, &engine->queue, &rows, rows.column.seen);
    gathered = gm_column_duplicate(heap, engine, &gathered);
    gm_heap_free(&there);
    return gathered;
}
