/* What all readers share, and the reader of a column that is already in memory. */
#include "reader.h"

const char *const reader_names[] = {"pages", "sql", "batch", "resident"};

enum { FIRST_SLICE = 1024, MAX_RESIDENT_SLICE = 4 << 20 };

bool reader_start(reader *r, reader_kind kind, bool (*fill)(reader *r)) {
    r->kind = kind;
    r->fill = fill;
    if (!r->parts) {
        gm_heap heap = {host_engine(r->c)};
        r->converter.c = r->c;
        r->gathered = r->stored = r->compared = (gm_rowset){.heap = heap};
        r->heap = (gm_heap){r->task.engine};
        r->slice = r->streams ? FIRST_SLICE : SLICE_ROWS / 16;
        r->parts = allocate(r->c, (kind == READS_PAGES ? MAX_PARTS : 1) * sizeof *r->parts);
    }
    return ok(r->c);
}

void reader_run(reader *r, const gm_column *rows, gm_part *part) {
    gm_engine *host = host_engine(r->c);
    gm_task task = r->task;
    if (task.rule.store != GM_AS_IS) {
        convert_column(&r->converter, &r->stored, rows, task.rule.store);
        rows = &r->stored.column;
        task.rule.store = GM_AS_IS;
    }
    *part = (gm_part){.rows = rows->rows, .tally.seen = GM_SEEN_HARD, .heap = {host}};
    if (!r->substitute)
        gm_run_column(&task, host, rows, rows, 0, rows->rows, part);
    if (!(part->tally.seen & GM_SEEN_HARD))
        return;
    r->tally.visits += part->tally.visits;
    convert_column(&r->converter, &r->compared, rows, task.rule.compare);
    task.rule.compare = GM_AS_IS;
    if (!ok(r->c))
        return;
    if (r->substitute) {
        r->substitute(r->substitute_context, &task, &r->compared.column, part);
        gm_select(&task, rows, part);
    } else {
        gm_run_column(&task, host, &r->compared.column, rows, 0, rows->rows, part);
    }
}

bool reader_flush(reader *r) {
    uint64_t rows = r->gathered.column.rows;
    if (!rows || !ok(r->c))
        return false;
    reader_run(r, &r->gathered.column, &r->parts[r->part_count++]);
    gm_rowset_empty(&r->gathered);
    r->read += rows;
    /* The CPU's slices stay in its cache; a GPU's repay their allocations. */
    r->slice = gm_min(4 * r->slice, r->task.engine->device == GM_GPU ? SLICE_ROWS : SLICE_ROWS / 8);
    return true;
}

void reader_prefetch(reader *r) {
    while (r->next_part == r->part_count && r->fill && gm_poll(&host_engine(r->c)->queue)) {
        r->next_part = r->part_count = 0;
        if (!r->fill(r))
            r->fill = NULL;
    }
}

bool reader_next(reader *r, gm_part *part) {
    reader_prefetch(r);
    if (r->next_part == r->part_count || !ok(r->c))
        return false;
    *part = r->parts[r->next_part++];
    r->rows += part->rows;
    r->tally.hits += part->tally.hits;
    r->tally.nulls += part->tally.nulls;
    r->tally.visits += part->tally.visits;
    r->tally.seen |= part->tally.seen;
    return true;
}

/* A batch's bytes are SQLite's, and an index b-tree has no rowid to go on from after a write. */
bool reader_must_drain(const reader *r) {
    return r->kind == READS_BATCH || (r->kind == READS_PAGES && !r->tree.is_table);
}

void reader_close(reader *r) {
    while (r->next_part < r->part_count)
        gm_heap_free(&r->parts[r->next_part++].heap);
    sqlite3_free(r->parts);
    converter_close(&r->converter);
    gm_rowset_free(&r->gathered);
    gm_rowset_free(&r->stored);
    gm_rowset_free(&r->compared);
    gm_heap_free(&r->heap);
    tree_free(&r->tree);
    pager_close(&r->pager);
    sqlite3_value_free(r->fallback);
    sqlite3_finalize(r->statement);
    r->parts = NULL;
    r->fill = NULL;
    r->fallback = NULL;
    r->statement = NULL;
}

void reader_load(reader *r, gm_rowset *rows) {
    gm_loader loader;
    gm_loader_init(&loader, r->task.engine);
    r->task.want = GM_WANT_PIECE;
    r->task.loader = &loader;
    for (gm_part part; reader_next(r, &part); gm_heap_free(&part.heap))
        gm_loader_add(&loader, &part.column);
    reader_close(r);
    gm_loader_finish(&loader, rows);
    r->task.loader = NULL;
}

void reader_index(reader *r, gm_map *index, gm_map_options options) {
    gm_rowset rows;
    sqlite3_randomness(sizeof options.seed, &options.seed);
    reader_load(r, &rows);
    gm_map_build(index, &rows, &options);
}

static bool fill_from_column(reader *r) {
    gm_engine *host = host_engine(r->c);
    /* With no rows to hand back, a GPU is fastest given all at once. */
    bool whole = r->task.want == GM_WANT_TALLY || r->task.want == GM_WANT_MASK;
    bool stops = r->task.stop_at_hit || r->task.stop_at_miss;
    uint64_t first = r->read, count = gm_min(r->column.rows - first,
                                             whole && !stops && !r->hard ? UINT64_MAX : r->slice);
    if (!count)
        return false;
    gm_part *part = &r->parts[r->part_count++];
    *part = (gm_part){.tally.seen = GM_SEEN_HARD, .heap = {host}};
    if (!r->substitute)
        gm_run_column(&r->task, r->column_engine, &r->column, &r->column, first, count, part);
    if (part->tally.seen & GM_SEEN_HARD) {
        gm_heap heap = {host};
        r->tally.visits += part->tally.visits;
        count = gm_min(count, SLICE_ROWS);
        r->hard = true;
        gm_column rows = gm_gather(&heap, r->column_engine,
                                   (gm_rows){.count = count, .column = r->column, .first = first});
        reader_run(r, &rows, part);
        gm_heap_free(&heap);
    }
    r->read += count;
    r->slice = gm_min(4 * r->slice, MAX_RESIDENT_SLICE);
    return true;
}

void read_column(reader *r, gm_engine *engine, const gm_column *column) {
    reader_start(r, READS_RESIDENT, fill_from_column);
    r->column_engine = r->task.engine;
    r->column = engine == r->task.engine ? *column : gm_column_duplicate(&r->heap, engine, column);
}
