/* Radix sort of the bits that vary, and scan by key. */
#include "backend.h"

void gm_sort_run(const gm_queue *queue, gm_sort *sort, gm_scratch *scratch) {
    assert(!sort->real || (sort->keys.wide && !sort->values.data));
    if (sort->count < 2 || !gm_ok(queue->call))
        return;
    uint64_t bits =
        gm_backends[queue->device]->varying_bits(queue, sort->keys, sort->count, scratch);
    if (bits)
        GM_INVOKE(queue, sort, sort, __builtin_ctzll(bits), 64 - gm_leading_zeros(bits), scratch);
}

void gm_scan_run(const gm_queue *queue, const gm_scan *scan, gm_scratch *scratch) {
    if (scan->count)
        GM_INVOKE(queue, scan, scan, scratch);
}

gm_array gm_sort_rows(const gm_queue *queue, gm_heap *heap, gm_array *keys, uint64_t count) {
    gm_scratch scratch = {0};
    gm_sort sort = {.count = count, .keys = *keys};
    sort.values = gm_allocate_array(queue, heap, count, count > GM_NARROW_ROWS);
    sort.spare_keys = gm_allocate_array(queue, heap, count, sort.keys.wide).data;
    sort.spare_values = gm_allocate_array(queue, heap, count, sort.values.wide).data;
    GM_EACH(queue, number, count, .numbers = sort.values);
    gm_sort_run(queue, &sort, &scratch);
    gm_heap_free(&scratch.heap);
    gm_release(heap, sort.spare_keys);
    gm_release(heap, sort.spare_values);
    *keys = sort.keys;
    return sort.values;
}
