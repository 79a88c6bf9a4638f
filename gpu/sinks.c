/* What each sink does for a chunk, to turn what its rows left behind into a partial result. */
#include <stdlib.h>

#include "bitmap.h"
#include "chunk.h"

/* Sets up a copy of the plan's outputs from number `first`: as many as one pass can take. */
static void copy_outputs(const gm_plan *plan, const gm_chunk *chunk, uint32_t first,
                         gm_copy *copy) {
    uint32_t count = (uint32_t)gm_min(plan->output_count - first, GM_MAX_FIELDS);
    gm_chunk_rows(chunk, plan->outputs + first, count, plan->field_count + first, &copy->rows);
    copy->numbers = plan->numbered;
    if (plan->numbered)
        copy->rows.first_rowid = 0;
}

/* ---- GM_MASK ---- */

static void finish_mask(const gm_chunk_run *run, gm_partial *partial) {
    const uint8_t *verdicts = run->on_host.results.verdicts;
    uint8_t *mask = partial->mask =
        gm_allocate(run->host, &partial->heap, partial->totals.rows + 1);
    if (mask && run->chunk.count && partial->totals.rows == run->chunk.count)
        memcpy(mask, verdicts, run->chunk.count);
    else
        for (uint64_t i = 0; mask && i < run->chunk.count; i++) {
            *mask = verdicts[i];
            mask += verdicts[i] != GM_SKIPPED;
        }
}

/* ---- GM_ROWS and GM_MATCHES ---- */

/* Lists the accepted rows, and where asked their positions and matches. Each list has room for one
 * more, which lets the loop write first and count after, with no branch on the verdict. */
static void list_accepted(const gm_chunk_run *run, uint32_t *picks, uint32_t *positions,
                          gm_match *matches) {
    const gm_results results = run->on_host.results;
    for (uint32_t i = 0, count = run->chunk.count, listed = 0, position = 0; i < count; i++) {
        picks[listed] = i;
        if (positions)
            positions[listed] = position;
        if (matches)
            matches[listed] = results.matches[i];
        listed += results.verdicts[i] == GM_ACCEPTED;
        position += results.verdicts[i] != GM_SKIPPED;
    }
}

/* The same list, made on the device that has the verdicts. */
static void pick_accepted(const gm_chunk_run *run, uint32_t *picks, uint64_t count) {
    const gm_queue *queue = run->chunk.queue;
    gm_heap heap = {0};
    uint32_t *there = gm_allocate(queue, &heap, gm_pick_bytes(run->chunk.count));
    GM_INVOKE(queue, pick, run->on_device.results.verdicts, run->chunk.count, there);
    gm_transfer(queue->call, GM_CPU, picks, queue->device, there, count * sizeof *picks);
    gm_heap_free(&heap);
}

/* The rows are copied from where they started. So pages are decoded again on the host, for the
 * picked rows alone, and only verdicts cross the bus. */
static void copy_picked(const gm_chunk_run *run, uint32_t *picks, uint64_t count,
                        gm_column *columns, gm_partial *partial) {
    const gm_plan *plan = run->plan;
    gm_heap uploaded = {0};
    if (run->origin.queue->device != GM_CPU)
        picks = gm_duplicate(run->origin.queue, &uploaded, GM_CPU, picks, count * sizeof *picks);
    for (uint32_t first = 0; first < plan->output_count && gm_ok(run->host->call);
         first += GM_MAX_FIELDS) {
        gm_copy copy = {0};
        copy_outputs(plan, &run->origin, first, &copy);
        copy.rows.selection.picks = (gm_array){.data = picks};
        copy.rows.selection.count = count;
        partial->totals.seen |=
            gm_copy_to_host(run->origin.queue, run->host, &partial->heap, &copy, columns + first);
    }
    gm_heap_free(&uploaded);
}

static void finish_rows(const gm_chunk_run *run, gm_partial *partial) {
    const gm_plan *plan = run->plan;
    const gm_queue *host = run->host;
    gm_heap *heap = &partial->heap, picked = {0};
    uint64_t count = partial->totals.accepted;
    assert(run->chunk.count <= UINT32_MAX);
    if (!count)
        return;
    uint32_t *picks = gm_allocate(host, &picked, (count + 1) * sizeof *picks);
    uint32_t *positions =
        plan->numbered ? gm_allocate(host, heap, (count + 1) * sizeof *positions) : NULL;
    if (plan->sink == GM_MATCHES)
        partial->matches = gm_allocate(host, heap, (count + 1) * sizeof *partial->matches);
    partial->columns = gm_allocate_zeros(host, heap, plan->output_count * sizeof *partial->columns);
    if (!run->on_host.results.verdicts)
        pick_accepted(run, picks, count);
    else if (!positions && !partial->matches)
        GM_INVOKE(host, pick, run->on_host.results.verdicts, run->chunk.count, picks);
    else if (gm_ok(host->call))
        list_accepted(run, picks, positions, partial->matches);
    copy_picked(run, picks, count, partial->columns, partial);
    for (uint32_t i = 0; positions && i < plan->output_count && gm_ok(host->call); i++) {
        partial->columns[i].rowids = (gm_array){.data = positions};
        partial->columns[i].seen |= GM_SEEN_GAP | GM_SEEN_NOT_ROWID;
    }
    gm_heap_free(&picked);
}

/* ---- GM_GROUPS ---- */

/* The next slot that has a group, after this one or NULL. NULL if there are no more. */
static const uint64_t *next_group(const gm_chunk_run *run, const uint64_t *slot) {
    const gm_grouping *g = &run->plan->grouping;
    const uint64_t *table = run->on_host.results.groups;
    uint32_t words = gm_slot_words(g);
    const uint64_t *end = table + (size_t)gm_group_slots(g) * words;
    for (slot = slot ? slot + words : table; slot < end; slot += words)
        if (slot[GM_SLOT_TAG])
            return slot;
    return NULL;
}

/* The totals of each picked row as a group by itself, from the values that were copied for it. */
static gm_column totals_alone(const gm_chunk_run *run, gm_heap *heap, gm_aggregate a,
                              const gm_column *outputs, const uint32_t *picks, uint64_t count) {
    const gm_grouping *g = &run->plan->grouping;
    gm_column totals = {.rows = count, .seen = GM_SEEN_INTEGER | GM_SEEN_WIDE};
    gm_column_place(&totals, gm_allocate(run->host, heap, gm_column_bytes(&totals)));
    for (uint64_t i = 0; i < totals.rows; i++)
        totals.words[i] = gm_total_of(
            a,
            a.field == GM_NO_FIELD ? gm_word_value(GM_INTEGER, 1)
                                   : gm_column_value(&outputs[a.field - g->first_field], i),
            g->weighted ? run->on_host.results.matches[picks[i]].count : 1);
    return totals;
}

static int compare_picks(const void *a, const void *b) {
    return GM_ORDER_OF(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* Lists each group's first row, in order, and returns how many there are. */
static uint64_t list_first_rows(const gm_chunk_run *run, uint32_t *picks) {
    uint8_t *verdicts = run->on_host.results.verdicts;
    uint64_t count = 0;
    for (const uint64_t *slot = NULL; (slot = next_group(run, slot));)
        picks[count++] = (uint32_t)~slot[GM_SLOT_FIRST_ROW];
    if (!verdicts) {
        qsort(picks, count, sizeof *picks, compare_picks);
        return count;
    }
    while (count)
        verdicts[picks[--count]] = GM_ACCEPTED;
    for (const uint8_t *at = verdicts, *end = at + run->chunk.count;
         (at = memchr(at, GM_ACCEPTED, end - at)); at++)
        picks[count++] = (uint32_t)(at - verdicts);
    return count;
}

/* Each group is given by its first row. */
static void finish_groups(const gm_chunk_run *run, gm_partial *partial) {
    const gm_grouping *g = &run->plan->grouping;
    if (!partial->totals.accepted)
        return;
    gm_heap picked = {0};
    gm_column outputs[GM_MAX_FIELDS];
    uint32_t *picks = gm_allocate(run->host, &picked,
                                  (partial->totals.ungrouped + gm_group_slots(g)) * sizeof *picks);
    if (!picks)
        return;
    uint64_t count = list_first_rows(run, picks);
    copy_picked(run, picks, count, outputs, partial);
    gm_column *columns =
        partial->totals.seen & GM_SEEN_PROBLEMS
            ? NULL
            : gm_allocate(run->host, &partial->heap, gm_result_width(run->plan) * sizeof *columns);
    for (uint32_t k = 0; columns && k < gm_result_width(run->plan); k++)
        columns[k] = k < g->key_count
                         ? outputs[k]
                         : totals_alone(run, &partial->heap, g->aggregates[k - g->key_count],
                                        outputs, picks, count);
    for (const uint64_t *slot = NULL;
         columns && gm_ok(run->host->call) && (slot = next_group(run, slot));) {
        uint32_t first_row = (uint32_t)~slot[GM_SLOT_FIRST_ROW];
        size_t i =
            (uint32_t *)bsearch(&first_row, picks, count, sizeof *picks, compare_picks) - picks;
        for (uint32_t k = 0; k < g->aggregate_count; k++)
            columns[g->key_count + k].words[i] = slot[GM_SLOT_TOTALS + k];
    }
    partial->columns = columns;
    gm_heap_free(&picked);
}

/* ---- GM_LOAD ---- */

/* A GPU measures a chunk's pieces and then stores them. Decoding is most of a CPU's work, so that
 * stores them in more room than they need, and then moves them. */
static void start_load(const gm_chunk_run *run) {
    const gm_plan *plan = run->plan;
    for (uint32_t first = 0; plan->device == GM_GPU && first < plan->output_count;
         first += GM_MAX_FIELDS) {
        gm_copy copy = {.verdicts = run->on_device.results.verdicts,
                        .packs = true,
                        .extents = run->on_device.extents + first};
        copy_outputs(plan, &run->chunk, first, &copy);
        GM_INVOKE(run->chunk.queue, measure, &copy);
    }
}

static gm_column new_piece(const gm_chunk_run *run, const gm_copy *copy, gm_extent extent) {
    gm_column piece = {.rows = copy->rows.selection.count,
                       .arena_bytes = extent.bytes,
                       .first_rowid = copy->rows.first_rowid,
                       .seen = extent.seen};
    gm_column_place(&piece,
                    gm_loader_take(run->chunk.queue, run->plan->loader, gm_column_bytes(&piece)));
    return piece;
}

/* These make pieces of the outputs that a copy has, from number `first`, and return any problems.
 */

static uint64_t load_on_gpu(const gm_chunk_run *run, gm_copy *copy, uint32_t first,
                            gm_column *pieces) {
    bool has_gaps = copy->rows.selection.picks.data && !copy->numbers;
    copy->extents = run->on_device.extents + first;
    for (uint32_t f = 0; f < copy->rows.field_count; f++) {
        gm_extent extent = run->on_host.extents[first + f];
        if (extent.seen & GM_SEEN_PROBLEMS)
            return extent.seen & GM_SEEN_PROBLEMS;
        extent.seen |= has_gaps ? GM_SEEN_GAP : 0;
        pieces[first + f] = copy->targets[f] = new_piece(run, copy, extent);
    }
    GM_INVOKE(run->chunk.queue, store, copy);
    return 0;
}

static uint64_t load_on_cpu(const gm_chunk_run *run, gm_copy *copy, uint32_t first,
                            gm_column *pieces) {
    const gm_queue *queue = run->chunk.queue;
    gm_heap heap = {0};
    gm_guess guesses[GM_MAX_FIELDS];
    gm_column roomy[GM_MAX_FIELDS];
    gm_loader_guess(run->plan->loader, guesses, copy->rows.field_count);
    uint64_t problems = gm_copy_unmeasured(queue, &heap, *copy, guesses, roomy);
    gm_loader_learn(run->plan->loader, guesses, copy->rows.field_count);
    for (uint32_t f = 0; f < copy->rows.field_count && !problems; f++) {
        pieces[first + f] =
            new_piece(run, copy, (gm_extent){.seen = roomy[f].seen, .bytes = roomy[f].arena_bytes});
        gm_column_append(queue, &pieces[first + f], 0, 0, &roomy[f]);
    }
    gm_heap_free(&heap);
    return problems;
}

static uint64_t load_bits(const gm_chunk_run *run, gm_copy *copy) {
    gm_heap heap = {0};
    gm_column keys;
    uint64_t problems = gm_copy_unmeasured(run->host, &heap, *copy, &(gm_guess){0}, &keys);
    if (!problems && gm_ok(run->host->call))
        gm_bitmap_add(run->host->call, run->plan->bitmap, &keys);
    gm_heap_free(&heap);
    return problems;
}

/* Whether the output is a table's rowid, and the first and last show that those count up by one. */
static bool rowids_count_up(const gm_chunk_run *run, const gm_partial *partial) {
    const gm_chunk *chunk = &run->origin;
    return chunk->pages.bytes && chunk->count > 1 &&
           chunk->places[run->plan->outputs->column].position == GM_ROWID_POSITION &&
           (uint64_t)partial->last_rowid - (uint64_t)chunk->first_rowid == chunk->count - 1;
}

static void finish_load(const gm_chunk_run *run, gm_partial *partial) {
    const gm_plan *plan = run->plan;
    uint64_t count = partial->totals.accepted, problems = 0;
    bool some_left_out = count < run->chunk.count;
    assert(run->chunk.count <= UINT32_MAX);
    assert(!plan->numbered || count == partial->totals.rows);
    if (!count)
        return;
    if (plan->bitmap && !some_left_out && rowids_count_up(run, partial)) {
        gm_bitmap_add_run(run->host->call, plan->bitmap, run->origin.first_rowid, count);
        return;
    }
    gm_column *pieces =
        plan->bitmap ? NULL
                     : gm_allocate(run->host, &partial->heap, plan->output_count * sizeof *pieces);
    if (some_left_out)
        GM_INVOKE(run->chunk.queue, pick, run->on_device.results.verdicts, run->chunk.count,
                  run->picks);
    for (uint32_t first = 0; first < plan->output_count && !problems && gm_ok(run->host->call);
         first += GM_MAX_FIELDS) {
        gm_copy copy = {.packs = true};
        copy_outputs(plan, &run->chunk, first, &copy);
        copy.rows.selection.picks = (gm_array){.data = some_left_out ? run->picks : NULL};
        copy.rows.selection.count = count;
        problems = plan->bitmap             ? load_bits(run, &copy)
                   : plan->device == GM_GPU ? load_on_gpu(run, &copy, first, pieces)
                                            : load_on_cpu(run, &copy, first, pieces);
    }
    partial->totals.seen |= problems;
    partial->columns = problems ? NULL : pieces;
}

const gm_sink_methods gm_sinks[] = {
    [GM_TOTALS] = {0},
    [GM_MARKS] = {0},
    [GM_MASK] = {.needs_verdicts = true, .finish = finish_mask},
    [GM_ROWS] = {.needs_verdicts = true, .finish = finish_rows},
    [GM_MATCHES] = {.needs_verdicts = true, .needs_matches = true, .finish = finish_rows},
    [GM_GROUPS] = {.needs_verdicts = true, .finish = finish_groups},
    [GM_LOAD] = {.start = start_load, .finish = finish_load},
};
