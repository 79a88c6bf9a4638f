/* Runs a pipeline on rows that are already in columns. */
#include "chunk.h"

/* The hash table can count the integers that are in it by itself, and may take them in any order.
 * False, having done nothing, unless that is all that the pipeline does. */
static bool count_words(const gm_chunk_run *run, gm_partial *partial) {
    const gm_map_view *map = run->pipeline->maps;
    const gm_chunk *chunk = &run->chunk;
    const uint32_t flags = run->compiled->lookup_flags;
    if (!run->compiled->counted.words || run->pipeline->sink != GM_TALLY || chunk->gap ||
        map->partition.span || map->key_set.words || map->ranks.size || !gm_words_are_keys(map) ||
        !gm_prefers("a count by the hash table alone", true))
        return false;
    gm_heap heap = {0};
    gm_scratch scratch = {0};
    gm_hashtable hashtable = map->hashtable;
    gm_bulk bulk = {.op = GM_COUNT,
                    .count = chunk->count,
                    .keys = {run->compiled->counted.words + chunk->first, true},
                    .total = gm_allocate_zeros(chunk->queue, &heap, sizeof *bulk.total)};
    gm_hashtable_run(chunk->queue, &hashtable, &bulk, &scratch);
    const uint64_t found = gm_read_word(chunk->queue, bulk.total);
    const uint64_t accepted = (flags & GM_FALSE_IF_FOUND ? 0 : found) +
                              (flags & GM_TRUE_IF_MISSING ? chunk->count - found : 0);
    partial->tally =
        (gm_tally){.rows = run->compiled->program.counts_rows ? chunk->count : accepted,
                   .accepted = accepted,
                   .seen = GM_SEEN_INTEGER};
    gm_heap_free(&scratch.heap);
    gm_heap_free(&heap);
    return true;
}

/* The column that is the pipeline's operation i, or after those its output; or GM_COMPUTED. */
static uint32_t column_at(const gm_pipeline *pipeline, uint32_t i) {
    const gm_operations *list = &pipeline->operations;
    return i >= list->count                ? pipeline->outputs[i - list->count].column
           : list->each[i].code == GM_READ ? list->each[i].number
                                           : GM_COMPUTED;
}

/* Copies to the pipeline's device the host columns that it reads there, and the first in any case.
 */
static const gm_column *upload(gm_call *call, const gm_pipeline *pipeline,
                               const gm_columns *columns, gm_heap *there, gm_heap *here) {
    const uint32_t reads =
        pipeline->operations.count + (pipeline->sink == GM_LOAD ? pipeline->output_count : 0);
    uint32_t width = 1;
    for (uint32_t i = 0; i < reads; i++)
        if (column_at(pipeline, i) < GM_COMPUTED)
            width = (uint32_t)gm_max(width, column_at(pipeline, i) + 1);
    gm_column *copies = gm_allocate_zeros(&call->host, here, width * sizeof *copies);
    for (uint32_t i = 0; i <= reads && gm_ok(call); i++) {
        const uint32_t column = i < reads ? column_at(pipeline, i) : 0;
        if (column < GM_COMPUTED && !copies[column].rows)
            copies[column] = gm_column_duplicate(gm_queue_on(call, pipeline->device), there, GM_CPU,
                                                 &columns->each[column]);
    }
    return copies;
}

/* Brings a GPU's results to the host; but for the verdicts, if the sink can do without them. */
static gm_result_area download(const gm_chunk_run *run, gm_heap *here) {
    const gm_result_area *there = &run->on_device;
    const bool picks_there = run->pipeline->sink == GM_ROWS && !run->pipeline->numbered;
    gm_result_area area =
        gm_lay_out_results(run->pipeline, run->chunk.count,
                           gm_duplicate(run->host, here, GM_GPU, there->results.tally,
                                        picks_there ? there->zeroed_bytes : there->host_bytes));
    area.results.verdicts = picks_there ? NULL : area.results.verdicts;
    return area;
}

static void run_chunk(gm_chunk_run *run, gm_partial *partial) {
    const gm_pipeline *pipeline = run->pipeline;
    const gm_queue *queue = run->chunk.queue;
    const uint64_t count = run->chunk.count;
    gm_heap there = {0}, here = {0};
    void *results = gm_allocate(queue, &there, gm_lay_out_results(pipeline, count, NULL).bytes);
    run->on_host = run->on_device = gm_lay_out_results(pipeline, count, results);
    if (pipeline->sink == GM_LOAD && run->on_device.results.verdicts)
        run->picks = gm_allocate(queue, &there, gm_pick_bytes(count));
    if (gm_ok(queue->call))
        gm_chunk_start(run);
    if (queue->device != GM_CPU)
        run->on_host = download(run, &here);
    if (gm_ok(queue->call))
        gm_chunk_finish(run, partial);
    gm_wait(queue);
    gm_chunk_free(run);
    gm_heap_free(&there);
    gm_heap_free(&here);
}

static const gm_queue *queue_for(const gm_queue *host, gm_device device) {
    return device == GM_CPU ? host : gm_queue_on(host->call, device);
}

/* `on_device` are the columns that the pipeline was compiled for. */
static void run_columns(const gm_queue *host, const gm_compiled *compiled,
                        const gm_columns *columns, const gm_column *on_device,
                        gm_partial *partial) {
    const gm_pipeline *pipeline = compiled->pipeline;
    gm_chunk_run run = {.pipeline = pipeline,
                        .compiled = compiled,
                        .host = host,
                        .origin = {.queue = queue_for(host, columns->device),
                                   .first = columns->first,
                                   .count = columns->count,
                                   .gap = columns->gap,
                                   .columns = columns->each}};
    const gm_column *any = columns->each;
    run.origin.first_rowid = any->first_rowid + (any->rowids.data ? 0 : (int64_t)columns->first);
    run.chunk = run.origin;
    run.chunk.queue = queue_for(host, pipeline->device);
    run.chunk.columns = on_device;
    *partial = (gm_partial){0};
    if (gm_ok(host->call) && !count_words(&run, partial))
        run_chunk(&run, partial);
}

void gm_run_columns(gm_call *call, const gm_pipeline *pipeline, const gm_columns *columns,
                    gm_partial *partial) {
    assert(columns->device == pipeline->device || columns->device == GM_CPU);
    *partial = (gm_partial){0};
    if (!columns->count || !gm_ok(call))
        return;
    gm_heap there = {0}, here = {0};
    gm_compiled compiled = {0};
    const gm_column *on_device = columns->device == pipeline->device
                                     ? columns->each
                                     : upload(call, pipeline, columns, &there, &here);
    if (gm_ok(call) && gm_compile(call, pipeline, on_device, columns->count, &compiled))
        run_columns(&call->host, &compiled, columns, on_device, partial);
    gm_wait(queue_for(&call->host, pipeline->device));
    gm_compiled_free(&compiled);
    gm_heap_free(&there);
    gm_heap_free(&here);
}

/* What the workers share. */
typedef struct slice_run {
    gm_call *call;
    gm_compiled compiled;
    const gm_columns *columns;
    uint64_t slice_rows;
    gm_claims claims;
} slice_run;

static void run_slices(const slice_run *shared, gm_claims *claims, const gm_queue *host) {
    for (gm_partial *partial = NULL;
         (partial = gm_claim_partial(shared->call, claims, !partial));) {
        gm_columns slice = *shared->columns;
        uint64_t skipped = (partial - claims->partials) * shared->slice_rows;
        slice.first += skipped * (1 + slice.gap);
        slice.count = gm_min(slice.count - skipped, shared->slice_rows);
        run_columns(host, &shared->compiled, &slice, slice.each, partial);
        partial->records = (uint32_t)slice.count;
        gm_hand_in(claims, shared->compiled.pipeline, partial);
    }
}

static void work(void *context) {
    slice_run *shared = context;
    const gm_queue host = gm_worker_queue(shared->call);
    run_slices(shared, &shared->claims, &host);
}

uint32_t gm_run_slices(gm_call *call, const gm_pipeline *pipeline, const gm_columns *columns,
                       uint32_t slice_rows, gm_partial *partials, uint32_t most,
                       uint64_t most_bytes) {
    assert(columns->device == pipeline->device);
    slice_run shared = {.call = call,
                        .columns = columns,
                        .slice_rows = slice_rows,
                        .claims = {.partials = partials,
                                   .most = gm_min(most, gm_ceil_div(columns->count, slice_rows)),
                                   .most_bytes = most_bytes}};
    const uint64_t rows = columns->each->rows / (1 + columns->gap);
    if (gm_compile(call, pipeline, columns->each, rows, &shared.compiled)) {
        if (pipeline->device == GM_CPU && shared.claims.most > 1 && !shared.compiled.uses_helper)
            gm_team((int)gm_min(call->host.threads, shared.claims.most), work, &shared);
        else
            run_slices(&shared, &shared.claims, &call->host);
    }
    gm_wait(queue_for(&call->host, pipeline->device));
    gm_compiled_free(&shared.compiled);
    return gm_claimed(&shared.claims);
}
