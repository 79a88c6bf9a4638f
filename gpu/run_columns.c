/* Runs a plan on rows that are already in columns. */
#include "chunk.h"

/* Whether all that the plan does is count the plain integers that are in a map of integers. The
 * hash table can do that alone, and may take them in any order. */
static bool only_counts_words(const gm_plan *plan, const gm_rows *rows) {
    const gm_condition *c = plan->conditions;
    return plan->sink == GM_TOTALS && plan->condition_count == 1 && plan->field_count == 1 &&
           c->test == GM_IN_MAP && !plan->maps[c->first].window.span &&
           gm_words_are_keys(&plan->maps[c->first]) && !plan->maps[c->first].key_set &&
           (rows->columns->seen & GM_SEEN_KINDS) == GM_SEEN_INTEGER &&
           gm_kinds_kept_by(rows->fields->as_stored) & gm_kinds_kept_by(rows->fields->as_used) &
               GM_SEEN_INTEGER;
}

/* False, having done nothing, unless the plan only counts words. */
static bool count_words(const gm_plan *plan, const gm_chunk *chunk, gm_partial *partial) {
    gm_rows rows;
    gm_chunk_rows(chunk, plan->fields, plan->field_count, 0, &rows);
    if (!only_counts_words(plan, &rows) || !gm_prefers("a count by the hash table alone", true))
        return false;
    gm_heap heap = {0};
    gm_scratch scratch = {0};
    gm_hashtable hashtable = plan->maps[plan->conditions->first].hashtable;
    gm_bulk bulk = {.op = GM_COUNT,
                    .count = chunk->count,
                    .keys = {rows.columns->words + chunk->first, true},
                    .total = gm_allocate_zeros(chunk->queue, &heap, sizeof *bulk.total)};
    gm_hashtable_run(chunk->queue, &hashtable, &bulk, &scratch);
    uint64_t found = gm_read_word(chunk->queue, bulk.total), verdicts[GM_SKIPPED + 1] = {0};
    verdicts[gm_verdict_at(plan->conditions->if_true)] += found;
    verdicts[gm_verdict_at(plan->conditions->if_false)] += chunk->count - found;
    partial->totals = (gm_totals){.rows = chunk->count - verdicts[GM_SKIPPED],
                                  .accepted = verdicts[GM_ACCEPTED],
                                  .seen = GM_SEEN_INTEGER};
    gm_heap_free(&scratch.heap);
    gm_heap_free(&heap);
    return true;
}

/* The number of the column that the plan's field or output i is in. */
static uint32_t column_for(const gm_plan *plan, bool converted, uint32_t i) {
    return converted               ? i
           : i < plan->field_count ? plan->fields[i].column
                                   : plan->outputs[i - plan->field_count].column;
}

/* Copies to the plan's device the host columns that it reads there. */
static const gm_column *upload(const gm_chunk_run *run, gm_heap *there, gm_heap *here) {
    const gm_plan *plan = run->plan;
    const gm_chunk *origin = &run->origin;
    uint32_t reads = plan->field_count + (plan->sink == GM_LOAD ? plan->output_count : 0),
             width = 0;
    for (uint32_t i = 0; i < reads; i++)
        width = (uint32_t)gm_max(width, column_for(plan, origin->converted, i) + 1);
    gm_column *copies = gm_allocate_zeros(run->host, here, width * sizeof *copies);
    for (uint32_t i = 0; i < reads && gm_ok(run->host->call); i++) {
        uint32_t column = column_for(plan, origin->converted, i);
        assert(origin->first == 0 && origin->count == origin->columns[column].rows);
        if (!copies[column].rows)
            copies[column] =
                gm_column_duplicate(run->chunk.queue, there, GM_CPU, &origin->columns[column]);
    }
    return copies;
}

bool gm_needs_no_verdicts(const gm_plan *plan) {
    return plan->sink == GM_ROWS     ? !plan->numbered
           : plan->sink == GM_GROUPS ? !plan->grouping.weighted
                                     : !gm_sinks[plan->sink].needs_verdicts;
}

/* Brings a GPU's results to the host; but for the verdicts, if the sink can do without them. */
static gm_result_block download(const gm_chunk_run *run, gm_heap *here) {
    const gm_result_block *there = &run->on_device;
    uint8_t *head =
        gm_duplicate(run->host, here, GM_GPU, there->results.totals, there->zeroed_bytes);
    gm_result_block block = gm_lay_out_results(run->plan, run->chunk.count, head);
    if (!head || (gm_needs_no_verdicts(run->plan) && !block.results.totals->ungrouped)) {
        block.results.verdicts = NULL;
        return block;
    }
    return gm_lay_out_results(
        run->plan, run->chunk.count,
        gm_duplicate(run->host, here, GM_GPU, there->results.totals, there->host_bytes));
}

static void run_chunk(gm_chunk_run *run, gm_heap *there, gm_heap *here, gm_partial *partial) {
    const gm_plan *plan = run->plan;
    const gm_queue *queue = run->chunk.queue;
    uint64_t count = run->chunk.count;
    void *results = gm_allocate(queue, there, gm_lay_out_results(plan, count, NULL).bytes);
    run->on_host = run->on_device = gm_lay_out_results(plan, count, results);
    if (plan->sink == GM_LOAD && plan->condition_count)
        run->picks = gm_allocate(queue, there, gm_pick_bytes(count));
    if (!gm_ok(queue->call))
        return;
    gm_chunk_start(run);
    if (queue->device != GM_CPU)
        run->on_host = download(run, here);
    if (gm_ok(queue->call))
        gm_chunk_finish(run, partial);
}

static const gm_queue *queue_for(const gm_queue *host, gm_device device) {
    return device == GM_CPU ? host : gm_queue_on(host->call, device);
}

static void run_columns(const gm_queue *host, const gm_plan *plan, const gm_columns *columns,
                        gm_partial *partial) {
    gm_call *call = host->call;
    gm_device device = plan->device;
    assert(columns->device == device || columns->device == GM_CPU);
    *partial = (gm_partial){0};
    if (!columns->count || !gm_ok(call))
        return;
    gm_chunk_run run = {.plan = plan,
                        .host = host,
                        .origin = {.queue = queue_for(host, columns->device),
                                   .first = columns->first,
                                   .count = columns->count,
                                   .columns = columns->each,
                                   .converted = columns->converted}};
    if (plan->output_count) {
        const gm_column *any =
            &columns->each[column_for(plan, columns->converted, plan->field_count)];
        run.origin.first_rowid =
            any->first_rowid + (any->rowids.data ? 0 : (int64_t)columns->first);
    }
    gm_heap there = {0}, here = {0};
    run.chunk = run.origin;
    run.chunk.queue = queue_for(host, device);
    if (columns->device != device)
        run.chunk.columns = upload(&run, &there, &here);
    if (gm_ok(call) && !count_words(plan, &run.chunk, partial))
        run_chunk(&run, &there, &here, partial);
    gm_wait(run.chunk.queue);
    gm_heap_free(&there);
    gm_heap_free(&here);
}

void gm_run_columns(gm_call *call, const gm_plan *plan, const gm_columns *columns,
                    gm_partial *partial) {
    run_columns(&call->host, plan, columns, partial);
}

/* What the workers share. */
typedef struct slice_run {
    gm_call *call;
    const gm_plan *plan;
    const gm_columns *columns;
    uint64_t slice_rows;
    gm_claims claims;
} slice_run;

static void run_slices(const slice_run *shared, gm_claims *claims, const gm_queue *host) {
    for (gm_partial *partial = NULL;
         (partial = gm_claim_partial(shared->call, claims, !partial));) {
        gm_columns slice = *shared->columns;
        uint64_t skipped = (partial - claims->partials) * shared->slice_rows;
        slice.first += skipped;
        slice.count = gm_min(slice.count - skipped, shared->slice_rows);
        run_columns(host, shared->plan, &slice, partial);
        partial->records = (uint32_t)slice.count;
        gm_hand_in(claims, shared->plan, partial);
    }
}

static void work(void *context) {
    slice_run *shared = context;
    const gm_queue host = gm_worker_queue(shared->call);
    run_slices(shared, &shared->claims, &host);
}

uint32_t gm_run_slices(gm_call *call, const gm_plan *plan, const gm_columns *columns,
                       uint32_t slice_rows, gm_partial *partials, uint32_t most,
                       uint64_t most_bytes) {
    assert(columns->device == plan->device);
    slice_run shared = {.call = call,
                        .plan = plan,
                        .columns = columns,
                        .slice_rows = slice_rows,
                        .claims = {.partials = partials,
                                   .most = gm_min(most, gm_ceil_div(columns->count, slice_rows)),
                                   .most_bytes = most_bytes}};
    if (plan->device == GM_CPU && shared.claims.most > 1)
        gm_team((int)gm_min(call->host.threads, shared.claims.most), work, &shared);
    else
        run_slices(&shared, &shared.claims, &call->host);
    return gm_claimed(&shared.claims);
}
