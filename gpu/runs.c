/* Rows in an order, and their runs. See order.h. */
#include "backend.h"
#include "order.h"

gm_column gm_column_in_order(const gm_queue *queue, gm_heap *heap, const gm_column *column,
                             gm_selection rows) {
    gm_column copy = {.rows = rows.count,
                      .words = gm_allocate(queue, heap, rows.count * 8),
                      .arena = column->arena,
                      .arena_bytes = column->arena_bytes,
                      .first_rowid = 1,
                      .seen = (column->seen & (GM_SEEN_KINDS | GM_SEEN_WIDE)) | GM_SEEN_NOT_ROWID |
                              (rows.count >> 31 ? GM_SEEN_FAR : 0)};
    if (column->kinds || column->codes.encoding == GM_ONLY_REALS)
        copy.kinds = gm_allocate(queue, heap, rows.count);
    GM_EACH(queue, select_values, rows.count, .from = *column, .to = copy, .rows = rows);
    return gm_ok(queue->call) ? copy : (gm_column){0};
}

void gm_undo_order(const gm_queue *queue, gm_heap *heap, gm_column *values, gm_array order) {
    if (!order.data)
        return;
    const gm_column from = *values;
    values->words = gm_allocate(queue, heap, from.rows * 8);
    values->kinds = from.kinds ? gm_allocate(queue, heap, from.rows) : NULL;
    GM_EACH(queue, return_values, from.rows, .from = from, .to = *values, .order = order);
    gm_release(heap, from.words);
    gm_release(heap, from.kinds);
}

gm_runs gm_one_run(const gm_queue *queue, gm_heap *heap, uint64_t rows) {
    const uint64_t bytes = gm_stretches(rows) * 8;
    const gm_runs runs = {.rows = rows,
                          .starts = gm_allocate_zeros(queue, heap, bytes),
                          .count = 1,
                          .up_to = gm_allocate(queue, heap, bytes)};
    assert(rows);
    GM_INVOKE(queue, fill, runs.starts, 1, 1);
    return runs;
}

void gm_split_runs(const gm_queue *queue, const gm_runs *runs, const gm_sort_key *keys,
                   uint32_t count, gm_array order) {
    for (const gm_sort_key *key = keys; count; count--, key++)
        GM_EACH(queue, split_runs, gm_stretches(runs->rows), .runs = *runs, .column = *key->column,
                .collation = key->collation, .order = order);
}

void gm_count_runs(const gm_queue *queue, gm_runs *runs) {
    const uint64_t count = gm_stretches(runs->rows);
    gm_scratch scratch = {0};
    const gm_scan sums = {.count = count, .in = runs->up_to, .out = runs->up_to};
    GM_EACH(queue, count_runs, count, .runs = *runs);
    gm_scan_run(queue, &sums, &scratch);
    runs->count = gm_ok(queue->call) ? gm_read_word(queue, (uint64_t *)runs->up_to + count - 1) : 0;
    gm_heap_free(&scratch.heap);
}

void gm_list_runs(const gm_queue *queue, gm_heap *heap, gm_runs *runs) {
    gm_count_runs(queue, runs);
    runs->firsts = gm_allocate_array(queue, heap, runs->count + 1, runs->rows > GM_NARROW_ROWS);
    GM_EACH(queue, list_runs, gm_stretches(runs->rows), .runs = *runs);
}

gm_column gm_rank_rows(const gm_queue *queue, gm_heap *heap, const gm_sort_key *keys,
                       uint32_t count, gm_array order, uint64_t rows) {
    const gm_column ranks = {.rows = rows,
                             .words = gm_allocate(queue, heap, rows * 8),
                             .first_rowid = 1,
                             .seen = GM_SEEN_INTEGER | GM_SEEN_NOT_ROWID |
                                     (rows >> 31 ? GM_SEEN_WIDE | GM_SEEN_FAR : 0)};
    if (rows) {
        gm_heap work = {0};
        gm_runs runs = gm_one_run(queue, &work, rows);
        gm_split_runs(queue, &runs, keys, count, order);
        gm_list_runs(queue, &work, &runs);
        GM_EACH(queue, rank_places, rows, .runs = runs, .ranks = ranks.words);
        gm_heap_free(&work);
    }
    return gm_ok(queue->call) ? ranks : (gm_column){0};
}

bool gm_ties_differ(const gm_queue *queue, const gm_column *ranks, const gm_column *columns,
                    uint32_t count, gm_array order, uint64_t first, uint64_t end) {
    if (first >= gm_min(end, ranks->rows))
        return false;
    gm_heap work = {0};
    uint64_t *flag = gm_allocate_zeros(queue, &work, sizeof *flag);
    for (uint32_t k = 0; k < count; k++)
        GM_EACH(queue, find_unlike_tie, ranks->rows, .ranks = *ranks, .column = columns[k],
                .order = order, .first = first, .end = end, .flag = flag);
    const bool differ = gm_read_word(queue, flag);
    gm_heap_free(&work);
    return differ;
}
