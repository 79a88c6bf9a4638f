/* Sorting and scanning arrays of words. Both are queued, though a large sort first waits for a look
 * at its keys. */
#ifndef GM_SORT_H
#define GM_SORT_H

#include "core/steps.h"
#include "heap.h"

GM_BEGIN_C

/* A stable, ascending radix sort. The spares are as large as what they stand in for, and may
 * change places with it. Values are optional; keys with wide values are wide integers. */
typedef struct gm_sort {
    uint64_t count;
    /* The keys are doubles, not signed integers, and have no values. No SQL sorts those: they serve
     * the benchmark beside CUB in docs/kernels.md. */
    bool real;
    gm_array keys, values;
    void *spare_keys, *spare_values;
} gm_sort;

void gm_sort_run(const gm_queue *queue, gm_sort *sort, gm_scratch *scratch);
void gm_scan_run(const gm_queue *queue, const gm_scan *scan, gm_scratch *scratch);

/* Sorts keys that `heap` owns, leaves `keys` pointing at them, and returns where each came from. */
gm_array gm_sort_rows(const gm_queue *queue, gm_heap *heap, gm_array *keys, uint64_t count);

GM_END_C

#endif
