/* Radix sort of the bits that vary, and scan by key. */
#include "internal.h"

void gm_sort_run(const gm_queue *queue, gm_sort *sort, gm_scratch *scratch) {
    if (sort->count < 2 || !gm_ok(queue->engine))
        return;
    uint64_t bits = queue->engine->backend->varying_bits(queue, sort->keys, sort->count, scratch);
    if (bits)
        GM_INVOKE(queue, sort, sort, __builtin_ctzll(bits), 64 - gm_leading_zeros(bits), scratch);
}

void gm_scan_run(const gm_queue *queue, const gm_scan *scan, gm_scratch *scratch) {
    if (scan->count)
        GM_INVOKE(queue, scan, scan, scratch);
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
