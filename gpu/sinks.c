/* What each sink does for a chunk, to turn what its rows left behind into a partial result. */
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

/* The rows are copied from where they started. So pages are decoded again on the host, for the
 * accepted rows alone, and only verdicts cross the bus. */
static void finish_rows(const gm_chunk_run *run, gm_partial *partial) {
    const gm_plan *plan = run->plan;
    const gm_queue *host = run->host;
    gm_heap *heap = &partial->heap, picked = {0}, uploaded = {0};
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
    if (gm_ok(host->call))
        list_accepted(run, picks, positions, partial->matches);
    if (run->origin.queue->device != GM_CPU)
        picks = gm_duplicate(run->origin.queue, &uploaded, GM_CPU, picks, count * sizeof *picks);

    for (uint32_t first = 0; first < plan->output_count && gm_ok(host->call);
         first += GM_MAX_FIELDS) {
        gm_copy copy = {0};
        copy_outputs(plan, &run->origin, first, &copy);
        copy.rows.selection.picks = (gm_array){.data = picks};
        copy.rows.selection.count = count;
        partial->totals.seen |=
            gm_copy_to_host(run->origin.queue, host, heap, &copy, partial->columns + first);
    }
    for (uint32_t i = 0; positions && i < plan->output_count && gm_ok(host->call); i++) {
        partial->columns[i].rowids = (gm_array){.data = positions};
        partial->columns[i].seen |= GM_SEEN_GAP | GM_SEEN_NOT_ROWID;
    }
    gm_heap_free(&picked);
    gm_heap_free(&uploaded);
}

/* ---- GM_LOAD ---- */

static void start_load(const gm_chunk_run *run) {
    for (uint32_t first = 0; first < run->plan->output_count; first += GM_MAX_FIELDS) {
        gm_copy copy = {.verdicts = run->on_device.results.verdicts,
                        .packs = true,
                        .extents = run->on_device.extents + first};
        copy_outputs(run->plan, &run->chunk, first, &copy);
        GM_INVOKE(run->chunk.queue, measure, &copy);
    }
}

static void finish_load(const gm_chunk_run *run, gm_partial *partial) {
    const gm_plan *plan = run->plan;
    const gm_queue *queue = run->chunk.queue;
    uint64_t count = partial->totals.accepted;
    bool some_left_out = count < run->chunk.count;
    assert(run->chunk.count <= UINT32_MAX);
    assert(!plan->numbered || count == partial->totals.rows);
    for (uint32_t i = 0; i < plan->output_count; i++)
        partial->totals.seen |= run->on_host.extents[i].seen & GM_SEEN_PROBLEMS;
    if (!count || partial->totals.seen & GM_SEEN_PROBLEMS)
        return;
    partial->columns =
        gm_allocate(run->host, &partial->heap, plan->output_count * sizeof(gm_column));
    if (some_left_out)
        GM_INVOKE(queue, pick, run->on_device.results.verdicts, run->chunk.count, run->picks);

    for (uint32_t first = 0; first < plan->output_count && gm_ok(queue->call);
         first += GM_MAX_FIELDS) {
        gm_copy copy = {.packs = true, .extents = run->on_device.extents + first};
        copy_outputs(plan, &run->chunk, first, &copy);
        copy.rows.selection.picks = (gm_array){.data = some_left_out ? run->picks : NULL};
        copy.rows.selection.count = count;
        for (uint32_t f = 0; f < copy.rows.field_count; f++) {
            gm_extent extent = run->on_host.extents[first + f];
            gm_column *piece = &copy.targets[f];
            *piece = (gm_column){.rows = count,
                                 .arena_bytes = extent.bytes,
                                 .first_rowid = copy.rows.first_rowid,
                                 .seen = extent.seen |
                                         (some_left_out && !plan->numbered ? GM_SEEN_GAP : 0)};
            gm_column_place(piece, gm_loader_take(queue, plan->loader, gm_column_bytes(piece)));
            partial->columns[first + f] = *piece;
        }
        GM_INVOKE(queue, store, &copy);
    }
}

const gm_sink_methods gm_sinks[] = {
    [GM_TOTALS] = {0},
    [GM_MARKS] = {0},
    [GM_MASK] = {.needs_verdicts = true, .finish = finish_mask},
    [GM_ROWS] = {.needs_verdicts = true, .finish = finish_rows},
    [GM_MATCHES] = {.needs_verdicts = true, .needs_matches = true, .finish = finish_rows},
    [GM_LOAD] = {.start = start_load, .finish = finish_load},
};
