/* Radix sort of the bits that vary, and scan by key. */
#include "internal.h"

enum { SAMPLES = 1024 };

static uint64_t varying_bits(const gm_queue *queue, const gm_sort *sort, gm_scratch *scratch) {
    const gm_backend *backend = queue->engine->backend;
    uint64_t all = gm_ones(sort->keys.wide), stride = gm_ceil_div(sort->count, SAMPLES);
    if (sort->count < backend->narrowed_sort)
        return all;
    /* If a sample varies at both ends, looking at the rest could save no pass. */
    uint64_t bits = backend->varying_bits(queue, sort->keys, sort->count / stride, stride, scratch);
    if (bits & 0xFF && bits > all >> 8)
        return all;
    return backend->varying_bits(queue, sort->keys, sort->count, 1, scratch);
}

void gm_sort_run(const gm_queue *queue, gm_sort *sort, gm_scratch *scratch) {
    uint64_t bits =
        sort->count > 1 && gm_ok(queue->engine) ? varying_bits(queue, sort, scratch) : 0;
    if (bits)
        GM_CALL(queue, sort, sort, __builtin_ctzll(bits), 64 - gm_leading_zeros(bits), scratch);
}

void gm_scan_run(const gm_queue *queue, const gm_scan *scan, gm_scratch *scratch) {
    if (scan->count)
        GM_CALL(queue, scan, scan, scratch);
}

gm_array gm_sort_rows(gm_heap *heap, gm_array *keys, uint64_t count) {
    gm_engine *engine = heap->engine;
    gm_scratch scratch = {.heap = {engine}};
    gm_sort sort = {.count = count, .keys = *keys};
    sort.values = gm_allocate_array(heap, count, count > GM_NARROW_ROWS);
    sort.spare_keys = gm_allocate_array(heap, count, sort.keys.wide).data;
    sort.spare_values = gm_allocate_array(heap, count, sort.values.wide).data;
    GM_EACH(engine, number, count, sort.values);
    gm_sort_run(&engine->queue, &sort, &scratch);
    gm_heap_free(&scratch.heap);
    gm_release(heap, sort.spare_keys);
    gm_release(heap, sort.spare_values);
    *keys = sort.keys;
    return sort.values;
}
