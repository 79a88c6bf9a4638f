/* An index's rows in SQLite's order, and running totals over them. */
#include "internal.h"

/* Sorts the rows. If the keys are all integers it leaves them, sorted, in `sorted`. */
static gm_array order_rows(const gm_map_view *keys, gm_heap *heap, gm_array *sorted) {
    gm_engine *engine = heap->engine;
    const gm_column *column = &keys->column;
    uint64_t rows = column->rows;
    if (!column->kinds) {
        *sorted = (gm_array){gm_duplicate(heap, engine, column->words, rows * 8), true};
        return gm_sort_rows(heap, sorted, rows);
    }
    gm_scratch scratch = {.heap = {engine}};
    uint64_t *flag = gm_allocate_zeros(heap, sizeof *flag);
    /* Keys such as URLs all start alike, and would tie on their first bytes. */
    GM_EACH(engine, shared_prefix, rows, *column, keys->collation, flag);
    uint32_t skip = 8 * __builtin_ctzll(gm_read_word(engine, flag) | GM_SIGN_BIT);
    gm_array words = gm_allocate_array(heap, rows, true);
    GM_EACH(engine, sort_words, rows, *column, keys->collation, skip, words.data);
    gm_ties ties = {*column, keys->collation, .rows = gm_sort_rows(heap, &words, rows)};
    ties.words = words.data;
    GM_INVOKE(&engine->queue, fill, flag, 0, sizeof *flag);
    GM_EACH(engine, find_inversion, rows, ties, flag);
    if (gm_read_word(engine, flag))
        GM_INVOKE(&engine->queue, break_ties, &ties, &scratch);
    gm_heap_free(&scratch.heap);
    gm_release(heap, words.data);
    *sorted = (gm_array){0};
    return ties.rows;
}

gm_array gm_map_order(const gm_map *index, gm_heap *heap) {
    gm_array sorted, order = order_rows(&index->keys, heap, &sorted);
    gm_release(heap, sorted.data);
    return order;
}

static int64_t *total(gm_spread_args spread, gm_heap *heap) {
    gm_engine *engine = heap->engine;
    gm_scratch scratch = {.heap = {engine}};
    spread.scan.in = gm_allocate(heap, spread.scan.count * 8);
    spread.scan.out = gm_allocate(heap, spread.scan.count * 8);
    GM_INVOKE(&engine->queue, step, GM_STEP_spread, &spread, spread.scan.count);
    gm_scan_run(&engine->queue, &spread.scan, &scratch);
    if (spread.scan.op == GM_SUM) {
        uint64_t *flag = gm_allocate_zeros(heap, sizeof *flag);
        GM_EACH(engine, find_overflow, spread.scan.count, spread.scan, flag);
        if (gm_read_word(engine, flag))
            gm_fail(engine, GM_ERROR, "integer overflow");
    }
    gm_heap_free(&scratch.heap);
    gm_release(heap, spread.scan.in);
    return spread.scan.out;
}

void gm_map_running(const gm_map *index, const gm_column *values, gm_running *running,
                    gm_heap *heap) {
    uint64_t rows = index->keys.column.rows;
    gm_array runs;
    running->order = order_rows(&index->keys, heap, &runs);
    if (!runs.data) {
        gm_array first_rows = gm_map_first_rows(index, heap);
        runs = gm_allocate_array(heap, rows, true);
        GM_EACH(heap->engine, permute, rows, first_rows, running->order, runs.data);
        gm_release(heap, first_rows.data);
    }
    gm_spread_args spread = {
        .scan = {.count = rows,
                 .keys = runs.data,
                 .op = running->op,
                 .exclusive = running->exclusive,
                 .initial = running->has_initial ? running->initial : gm_identity(running->op)},
        .column = *values,
        .order = running->order,
        .ones = running->counting,
    };
    running->totals = total(spread, heap);
    running->counts = NULL;
    if (!running->counting && !running->has_initial &&
        (running->exclusive || values->seen & GM_SEEN_NULL)) {
        spread.scan.op = GM_SUM;
        spread.scan.initial = 0;
        spread.ones = true;
        running->counts = total(spread, heap);
    }
    gm_release(heap, runs.data);
}
