/* See order.h. */
#include "order.h"

#include "backend.h"

/* Sorts the rows. If the values are all integers it leaves them, sorted, in `sorted`. */
static gm_array order_rows(const gm_queue *queue, gm_heap *heap, const gm_column *column,
                           gm_collation collation, gm_array *sorted) {
    uint64_t rows = column->rows;
    if (!column->kinds) {
        *sorted =
            (gm_array){gm_duplicate(queue, heap, queue->device, column->words, rows * 8), true};
        return gm_sort_rows(queue, heap, sorted, rows);
    }
    gm_scratch scratch = {0};
    uint64_t *flag = gm_allocate_zeros(queue, heap, sizeof *flag);
    /* Keys such as URLs all start alike, and would tie on their first bytes. */
    GM_EACH(queue, shared_prefix, rows, .column = *column, .collation = collation, .differs = flag);
    uint32_t skip = 8 * __builtin_ctzll(gm_read_word(queue, flag) | GM_SIGN_BIT);
    gm_array words = gm_allocate_array(queue, heap, rows, true);
    GM_EACH(queue, sort_words, rows, .column = *column, .collation = collation, .skip = skip,
            .words = words.data);
    gm_ties ties = {
        .column = *column, .collation = collation, .rows = gm_sort_rows(queue, heap, &words, rows)};
    ties.words = words.data;
    GM_INVOKE(queue, fill, flag, 0, sizeof *flag);
    GM_EACH(queue, find_inversion, rows, .ties = ties, .flag = flag);
    if (gm_read_word(queue, flag))
        GM_INVOKE(queue, break_ties, &ties, &scratch);
    gm_heap_free(&scratch.heap);
    gm_release(heap, words.data);
    *sorted = (gm_array){0};
    return ties.rows;
}

gm_array gm_order_rows(const gm_queue *queue, gm_heap *heap, const gm_column *column,
                       gm_collation collation) {
    gm_array sorted, order = order_rows(queue, heap, column, collation, &sorted);
    gm_release(heap, sorted.data);
    return order;
}

static void reverse(gm_array rows, uint64_t count) {
    for (uint64_t i = 0; i < count / 2; i++) {
        const uint64_t first = gm_get(rows, i);
        gm_set(rows, i, gm_get(rows, count - 1 - i));
        gm_set(rows, count - 1 - i, first);
    }
}

/* The last key goes first, as each sort keeps the order of ties. So does one that descends, if the
 * rows are turned round before it and after. */
gm_array gm_order_by(const gm_queue *host, gm_heap *heap, const gm_sort_key *keys, uint32_t count) {
    const uint64_t rows = keys->column->rows;
    gm_array order = gm_allocate_array(host, heap, rows, rows > GM_NARROW_ROWS);
    GM_EACH(host, number, rows, .numbers = order);
    for (const gm_sort_key *key = keys + count; key-- > keys && rows > 1 && gm_ok(host->call);) {
        gm_heap work = {0};
        if (key->descends)
            reverse(order, rows);
        const gm_column values = gm_gather(host->call, &work, GM_CPU, key->column,
                                           (gm_selection){.count = rows, .picks = order});
        const gm_array places = gm_order_rows(host, &work, &values, key->collation);
        for (uint64_t i = 0; gm_ok(host->call) && i < rows; i++)
            gm_set(places, i, gm_get(order, gm_get(places, i)));
        for (uint64_t i = 0; gm_ok(host->call) && i < rows; i++)
            gm_set(order, key->descends ? rows - 1 - i : i, gm_get(places, i));
        gm_heap_free(&work);
    }
    return order;
}

static int64_t *scan_values(const gm_queue *queue, gm_heap *heap, gm_spread_args spread) {
    gm_scratch scratch = {0};
    spread.scan.in = gm_allocate(queue, heap, spread.scan.count * 8);
    spread.scan.out = gm_allocate(queue, heap, spread.scan.count * 8);
    GM_INVOKE(queue, step, GM_STEP_spread, &spread, spread.scan.count);
    gm_scan_run(queue, &spread.scan, &scratch);
    if (spread.scan.op == GM_SUM) {
        uint64_t *flag = gm_allocate_zeros(queue, heap, sizeof *flag);
        GM_EACH(queue, find_overflow, spread.scan.count, .scan = spread.scan, .flag = flag);
        if (gm_read_word(queue, flag))
            gm_fail(queue->call, GM_ERROR, "integer overflow");
    }
    gm_heap_free(&scratch.heap);
    gm_release(heap, spread.scan.in);
    return spread.scan.out;
}

gm_running gm_running_totals(gm_call *call, gm_heap *heap, const gm_map *map,
                             const gm_column *values, const gm_running_options *options) {
    const gm_queue *queue = gm_queue_on(call, map->device);
    uint64_t rows = map->view.column.rows;
    assert(!map->patched && values->rows == rows &&
           (options->counting || gm_only_integers(values->seen)));
    gm_array runs;
    gm_running running = {
        .order = order_rows(queue, heap, &map->view.column, map->view.collation, &runs)};
    if (!runs.data) {
        gm_array first_rows = gm_map_first_rows(call, heap, map);
        runs = gm_allocate_array(queue, heap, rows, true);
        GM_EACH(queue, permute, rows, .from = first_rows, .order = running.order, .to = runs.data);
        gm_release(heap, first_rows.data);
    }
    gm_spread_args spread = {
        .scan = {.count = rows,
                 .keys = runs.data,
                 .op = options->op,
                 .exclusive = options->exclusive,
                 .initial = options->has_initial ? options->initial : gm_identity(options->op)},
        .column = *values,
        .order = running.order,
        .ones = options->counting,
    };
    running.totals = scan_values(queue, heap, spread);
    if (!options->counting && !options->has_initial &&
        (options->exclusive || values->seen & GM_SEEN_NULL)) {
        spread.scan.op = GM_SUM;
        spread.scan.initial = 0;
        spread.ones = true;
        running.counts = scan_values(queue, heap, spread);
    }
    gm_release(heap, runs.data);
    return running;
}
