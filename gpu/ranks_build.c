/* See ranks.h. */
#include "ranks_build.h"

#include "backend.h"
#include "prefix_sums.h"

bool gm_suits_ranks(gm_key_range range, uint64_t rows) {
    enum { SMALL_SPAN = 1 << 23 }; /* which is never too large, however few its keys */
    const bool are_close = range.span / GM_RANKED_SPAN_PER_ROW < rows + GM_RANKED_SPARE_ROWS;
    return rows <= GM_NARROW_ROWS && (are_close || range.span < SMALL_SPAN) &&
           gm_prefers("ranked keys", are_close);
}

/* Returns the number of keys. */
static uint64_t fill_words(const gm_queue *queue, gm_ranks ranks, const gm_column *keys) {
    const uint64_t stretches = gm_stretches(gm_ranked_words(&ranks));
    gm_heap heap = {0};
    uint64_t *counts = gm_allocate(queue, &heap, (stretches + 1) * sizeof *counts);
    GM_EACH(queue, set_ranked_bits, gm_stretches(keys->rows), .ranks = ranks, .keys = *keys);
    GM_EACH(queue, count_ranked, stretches, .ranks = ranks, .counts = counts);
    const uint64_t count = gm_sum_prefixes(queue, counts, stretches);
    GM_EACH(queue, note_ranks, stretches, .ranks = ranks, .counts = counts);
    gm_wait(queue);
    gm_heap_free(&heap);
    return count;
}

gm_ranks gm_ranks_build(const gm_queue *queue, gm_heap *heap, const gm_column *keys,
                        gm_key_range range, uint64_t *distinct) {
    const bool rises = range.is_in_order && !range.has_equal_neighbours;
    gm_ranks ranks = {.least = range.least, .size = range.span + 1};
    *distinct = keys->rows;
    if (!rises || ranks.size != keys->rows) {
        ranks.words = gm_allocate_zeros(queue, heap, gm_ranked_words(&ranks) * sizeof *ranks.words);
        *distinct = fill_words(queue, ranks, keys);
    }
    if (*distinct == ranks.size) {
        gm_release(heap, ranks.words);
        ranks.words = NULL;
    }
    if (rises)
        return ranks;
    const bool lie_together = range.is_in_order || *distinct == keys->rows;
    ranks.first_rows = gm_allocate_array(queue, heap, *distinct, false);
    if (!lie_together)
        GM_INVOKE(queue, fill, ranks.first_rows.data, 0xFF, gm_max(*distinct, 1) * gm_width(false));
    GM_EACH(queue, note_first_rows, keys->rows, .ranks = ranks, .keys = *keys,
            .lie_together = lie_together);
    return ranks;
}
