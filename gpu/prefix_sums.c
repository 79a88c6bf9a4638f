/* See prefix_sums.h. */
#include "prefix_sums.h"

#include "backend.h"

static void sum_prefixes(const gm_queue *queue, gm_heap *heap, uint64_t *words, uint64_t count) {
    const uint64_t stretches = gm_stretches(count);
    uint64_t *sums = stretches > 1 ? gm_allocate(queue, heap, stretches * sizeof *sums) : NULL;
    if (sums) {
        GM_EACH(queue, sum_stretches, stretches, .words = words, .count = count, .sums = sums);
        sum_prefixes(queue, heap, sums, stretches);
    }
    GM_EACH(queue, sum_within_stretches, stretches, .words = words, .count = count, .sums = sums);
}

uint64_t gm_sum_prefixes(const gm_queue *queue, uint64_t *words, uint64_t count) {
    if (!gm_ok(queue->call))
        return 0;
    gm_heap heap = {0};
    GM_INVOKE(queue, fill, words + count, 0, sizeof *words);
    sum_prefixes(queue, &heap, words, count + 1);
    const uint64_t total = gm_read_word(queue, words + count);
    gm_heap_free(&heap);
    return total;
}
