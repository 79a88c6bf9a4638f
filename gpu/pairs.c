/* See pairs.h. */
#include "pairs.h"

#include "backend.h"
#include "prefix_sums.h"

gm_pairs gm_count_pairs(const gm_queue *queue, gm_heap *heap, const gm_column *found,
                        const gm_map *map, uint64_t all_rows, bool keeps_unmatched) {
    assert(found->codes.encoding == GM_PLAIN && !(map && gm_map_needs_grouping(map)));
    gm_pairs pairs = {.left_rows = found->rows,
                      .found = found->words,
                      .matches_all = !map,
                      .all_rows = all_rows,
                      .keeps_unmatched = keeps_unmatched};
    if (map) {
        pairs.members = map->view.members;
        pairs.starts = map->view.starts;
        pairs.ends = map->view.ends;
    }
    if (gm_mul_high(2 * found->rows, map ? map->view.column.rows : all_rows))
        gm_fail(queue->call, GM_ERROR, "a join has too many pairs of rows to count");
    pairs.before = gm_allocate(queue, heap, (found->rows + 1) * sizeof *pairs.before);
    GM_EACH(queue, count_pairs, found->rows, .pairs = pairs);
    pairs.count = gm_sum_prefixes(queue, pairs.before, found->rows);
    return pairs;
}

static void list_runs(void *context, uint64_t first, uint64_t end) {
    const gm_list_pairs_args args = *(const gm_list_pairs_args *)context;
    for (uint64_t run = first; run < end; run++)
        gm_list_pairs_step(&args, run);
}

/* Each run starts with a search. A GPU's are short, so that its threads write near each other. */
void gm_list_pairs(const gm_queue *queue, const gm_pairs *pairs, gm_selection which, uint64_t *left,
                   uint64_t *right) {
    enum { GPU_RUN = 4 };
    gm_list_pairs_args args = {
        .pairs = *pairs,
        .first = which.first,
        .stride = 1 + which.gap,
        .count = which.count,
        .each = queue->device == GM_GPU ? GPU_RUN : gm_grain(which.count, GM_CPU_GRAIN),
        .left = left,
        .right = right};
    const uint64_t runs = gm_ceil_div(which.count, args.each);
    assert(!which.count || gm_selected(&which, which.count - 1) < pairs->count);
    if (queue->device == GM_GPU)
        GM_INVOKE(queue, step, GM_STEP_list_pairs, &args, runs);
    else if (gm_ok(queue->call))
        gm_for(queue, runs, 1, list_runs, &args);
}
