/* See window.h. */
#include "window.h"

#include "backend.h"

static bool is_bounded(int64_t offset) {
    return offset > -GM_UNBOUNDED && offset < GM_UNBOUNDED;
}

static bool needs_peers(const gm_window_call *call) {
    return call->function >= GM_NTH_VALUE
               ? call->frame.counts_peers &&
                     (is_bounded(call->frame.from) || is_bounded(call->frame.to))
               : call->function >= GM_RANK;
}

static void find_runs(const gm_queue *queue, gm_window *w, bool with_peers) {
    gm_window_view *view = &w->view;
    if (!view->partitions.rows) {
        view->partitions = gm_one_run(queue, &w->heap, w->rows);
        gm_split_runs(queue, &view->partitions, w->keys, w->partition_keys, w->order);
        gm_list_runs(queue, &w->heap, &view->partitions);
    }
    if (with_peers && w->key_count == w->partition_keys) {
        view->peers = view->partitions;
    } else if (with_peers && !view->peers.rows) {
        view->peers = gm_one_run(queue, &w->heap, w->rows);
        GM_INVOKE(queue, copy, view->peers.starts, view->partitions.starts,
                  gm_stretches(w->rows) * 8);
        gm_split_runs(queue, &view->peers, w->keys + w->partition_keys,
                      w->key_count - w->partition_keys, w->order);
        gm_list_runs(queue, &w->heap, &view->peers);
    }
}

/* What one call is worked out with. */
typedef struct work {
    const gm_queue *queue;
    gm_heap *results, heap;
    const gm_window *window;
    const gm_window_call *call;
} work;

static gm_column in_order(work *w, const gm_column *column) {
    if (!column || (!w->window->order.data && column->codes.encoding == GM_PLAIN))
        return column ? *column : (gm_column){0};
    return gm_column_in_order(w->queue, &w->heap, column,
                              (gm_selection){.count = w->window->rows, .order = w->window->order});
}

/* `seen` has at least the kinds that its values will be of. */
static gm_column new_result(const work *w, uint64_t seen) {
    const uint64_t rows = w->window->rows;
    seen &= GM_SEEN_KINDS;
    return (gm_column){.rows = rows,
                       .words = gm_allocate(w->queue, w->results, rows * 8),
                       .kinds =
                           seen == GM_SEEN_INTEGER ? NULL : gm_allocate(w->queue, w->results, rows),
                       .first_rowid = 1,
                       .seen = seen | (seen & GM_SEEN_INTEGER ? GM_SEEN_WIDE : 0) |
                               GM_SEEN_NOT_ROWID | (rows >> 31 ? GM_SEEN_FAR : 0)};
}

static gm_column rank_rows(work *w) {
    const gm_window_function function = w->call->function;
    const gm_column to =
        new_result(w, function >= GM_PERCENT_RANK ? 1 << GM_REAL : GM_SEEN_INTEGER);
    GM_EACH(w->queue, rank_in_window, to.rows, .window = w->window->view, .function = function,
            .shares = w->call->number, .to = to);
    return to;
}

/* ---- Other rows' values ---- */

/* Gives a result the arenas of two columns, and returns where the second starts. */
static uint64_t join_arenas(const work *w, gm_column *to, const gm_column *a, const gm_column *b) {
    const uint64_t offset = a->arena == b->arena ? 0 : a->arena_bytes;
    to->arena = b->arena_bytes ? b->arena : a->arena;
    to->arena_bytes = gm_max(a->arena_bytes, offset + b->arena_bytes);
    if (offset && b->arena_bytes &&
        (to->arena = gm_allocate(w->queue, w->results, to->arena_bytes))) {
        GM_INVOKE(w->queue, copy, to->arena, a->arena, a->arena_bytes);
        GM_INVOKE(w->queue, copy, to->arena + offset, b->arena, b->arena_bytes);
    }
    return offset;
}

static gm_column pick_values(work *w) {
    const gm_window_call *call = w->call;
    const gm_column values = in_order(w, call->values), defaults = in_order(w, call->defaults);
    gm_column to = new_result(w, values.seen | defaults.seen | GM_SEEN_NULL);
    const uint64_t defaults_offset = join_arenas(w, &to, &values, &defaults);
    GM_EACH(w->queue, pick_in_window, to.rows, .window = w->window->view, .frame = call->frame,
            .nth = call->function == GM_NTH_VALUE ? call->number : 0, .values = values,
            .defaults = defaults, .to = to, .defaults_offset = defaults_offset);
    return to;
}

/* ---- The least and the greatest ---- */

static gm_column find_best_values(work *w, const gm_framed_values *framed) {
    const gm_tier leaves = {w->window->rows, GM_NONE};
    gm_tier top = gm_tier_above(leaves);
    while (top.count > 1)
        top = gm_tier_above(top);
    const gm_best_tree tree = {.framed = *framed,
                               .collation = w->call->collation,
                               .takes_least = w->call->aggregate == GM_MIN_OF,
                               .nodes = gm_allocate_array(w->queue, &w->heap, top.first_node + 1,
                                                          leaves.count > GM_NARROW_ROWS),
                               .flag = gm_allocate_zeros(w->queue, &w->heap, sizeof *tree.flag)};
    for (gm_tier tier = leaves; tier.count > 1; tier = gm_tier_above(tier))
        GM_EACH(w->queue, best_of_nodes, gm_tier_above(tier).count, .tree = tree, .children = tier);
    gm_column to = new_result(w, framed->values.seen | GM_SEEN_NULL);
    to.arena = framed->values.arena;
    to.arena_bytes = framed->values.arena_bytes;
    GM_EACH(w->queue, best_of_frames, gm_stretches(to.rows), .tree = tree, .to = to);
    if (gm_read_word(w->queue, tree.flag))
        gm_fail(w->queue->call, GM_ERROR,
                "a window's min or max is of values that are equal but not the same");
    return to;
}

/* ---- Counts and sums ---- */

static gm_summands survey_summands(work *w, const gm_framed_values *framed) {
    gm_summands summands = {0}, *found = gm_allocate_zeros(w->queue, &w->heap, sizeof *found);
    GM_EACH(w->queue, survey_summands, gm_stretches(w->window->rows), .framed = *framed,
            .found = found);
    gm_fetch(w->queue, &summands, found, sizeof *found);
    return summands;
}

/* Chooses limbs that hold the summands, and leave room for their sum. */
static void choose_limbs(const work *w, gm_summands summands, gm_frame_sums *sums) {
    enum { MOST_LIMBS = 8, GREATEST_EXPONENT = 1023 };
    const uint64_t rows = w->window->rows;
    const int carry_bits = 64 - gm_leading_zeros(rows);
    const int end = summands.highest ? (int)summands.highest - GM_SCALE_BIAS : 0;
    sums->exponent = summands.highest ? GM_SCALE_BIAS - (int)summands.lowest : 0;
    sums->limb_bits = 62 - carry_bits;
    sums->limb_count = (int)gm_ceil_div(end - sums->exponent, sums->limb_bits);
    if (!gm_only_numbers(summands.seen))
        gm_fail(w->queue->call, GM_ERROR, "a window's sum is of text or blobs");
    else if (sums->limb_count > MOST_LIMBS || end + carry_bits > GREATEST_EXPONENT)
        gm_fail(w->queue->call, GM_ERROR, "a window's sum is of extreme reals");
    else if (w->call->aggregate == GM_SUM_OF && summands.largest_integer > INT64_MAX / rows)
        gm_fail(w->queue->call, GM_ERROR, "a window's sum of integers may overflow");
}

static void sum_before_each_place(work *w, const gm_framed_values *framed, gm_frame_sums *sums,
                                  bool counts_values, bool counts_reals) {
    const uint64_t words = sums->stride * (sums->limb_count + counts_values + counts_reals);
    if (!words || !(sums->limbs = gm_allocate(w->queue, &w->heap, words * 8)))
        return;
    sums->values = counts_values ? sums->limbs + sums->stride * sums->limb_count : NULL;
    sums->reals = counts_reals ? sums->limbs + words - sums->stride : NULL;
    GM_EACH(w->queue, write_summands, sums->stride, .framed = *framed, .sums = *sums);
    gm_scratch scratch = {0};
    gm_scan_run(w->queue, &(gm_scan){.count = words, .in = sums->limbs, .out = sums->limbs},
                &scratch);
    gm_heap_free(&scratch.heap);
}

static gm_column total_frames(work *w, const gm_framed_values *framed) {
    const gm_function function = w->call->aggregate;
    const gm_summands summands = survey_summands(w, framed);
    const uint64_t numbers = summands.seen & GM_SEEN_NUMBER;
    gm_frame_sums sums = {.stride = w->window->rows + 1};
    if (function != GM_COUNT_OF)
        choose_limbs(w, summands, &sums);
    sum_before_each_place(w, framed, &sums, summands.seen & GM_SEEN_NULL,
                          function == GM_SUM_OF && numbers == GM_SEEN_NUMBER);
    const gm_frame frame = framed->frame;
    const bool may_be_empty = summands.seen & GM_SEEN_NULL || frame.from > 0 || frame.to < 0;
    const gm_column to =
        new_result(w, function == GM_COUNT_OF ? GM_SEEN_INTEGER
                                              : (function == GM_SUM_OF ? numbers : 1 << GM_REAL) |
                                                    (may_be_empty ? GM_SEEN_NULL : 0));
    GM_EACH(w->queue, sum_frames, gm_stretches(to.rows), .window = framed->window, .frame = frame,
            .sums = sums, .function = function, .has_integers = numbers & GM_SEEN_INTEGER,
            .to = to);
    return to;
}

static gm_column aggregate_frames(work *w) {
    const gm_window_call *call = w->call;
    const gm_framed_values framed = {w->window->view, call->frame, in_order(w, call->values),
                                     in_order(w, call->filter)};
    return gm_is_extreme(gm_total_kind_for(call->aggregate)) ? find_best_values(w, &framed)
                                                             : total_frames(w, &framed);
}

gm_column gm_window_values(const gm_queue *queue, gm_heap *heap, gm_window *window,
                           const gm_window_call *call) {
    if (!window->rows)
        return (gm_column){0};
    find_runs(queue, window, needs_peers(call));
    work w = {.queue = queue, .results = heap, .window = window, .call = call};
    const gm_column result = call->function < GM_NTH_VALUE         ? rank_rows(&w)
                             : call->function < GM_FRAME_AGGREGATE ? pick_values(&w)
                                                                   : aggregate_frames(&w);
    gm_heap_free(&w.heap);
    return gm_ok(queue->call) ? result : (gm_column){0};
}
