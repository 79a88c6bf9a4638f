/* Running totals over a map's rows. See order.h. */
#include "backend.h"
#include "order.h"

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
    const gm_column *keys = &map->view.column;
    gm_array runs = {.wide = true};
    gm_running running = {0};
    if (!keys->kinds) {
        runs.data = gm_duplicate(queue, heap, queue->device, keys->words, rows * 8);
        running.order = gm_sort_rows(queue, heap, &runs, rows);
    } else {
        running.order = gm_order_rows(queue, heap, keys, map->view.collation);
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
