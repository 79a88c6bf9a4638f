/*
 * Runs a pipeline on pages. Each worker claims chunks in turn and reads them into a buffer. A GPU's
 * worker has two, so that it reads one chunk while the other is uploaded and run.
 *
 * A buffer holds a chunk's segments and then its pages, so that one copy uploads both. The results
 * are at its end.
 */
#include "choice.h"
#include "chunk.h"

_Static_assert((GM_GPU_CHUNK_BYTES / 512 + 8) * sizeof(gm_segment) <= GM_BUFFER_HEAD_BYTES,
               "a chunk of the smallest pages must have room for its segments");

/* What the workers share. */
typedef struct page_run {
    gm_call *call;
    const gm_pipeline *pipeline;
    gm_compiled compiled;
    const gm_page_list *list;
    gm_column defaults; /* on the pipeline's device */
    uint64_t first_entry;
    uint32_t chunk_entries;
    gm_claims claims;
} page_run;

/* A buffer, and the chunk that is in it. */
typedef struct buffered_chunk {
    gm_buffer *buffer;
    gm_partial *partial; /* NULL while there is none */
    gm_chunk_run run;
    gm_overflow overflow;
} buffered_chunk;

static void *on_device(const gm_buffer *buffer, const void *host) {
    return buffer->device + ((const uint8_t *)host - buffer->host);
}

static int64_t rowid_of(const gm_pages *pages, uint64_t row) {
    gm_cell cell;
    return gm_find_cell(pages, gm_segment_of(pages, row), row, &cell) ? cell.rowid : 0;
}

/* Reads a chunk into the buffer, and returns where it ends; NULL after a failure. */
static uint8_t *read_chunk(const page_run *shared, buffered_chunk *b) {
    const gm_page_list *list = shared->list;
    gm_partial *partial = b->partial;
    gm_segment *segments = (gm_segment *)b->buffer->host;
    uint8_t *pages = b->buffer->host + gm_round_up((partial->entries + 1) * sizeof *segments, 64);
    uint32_t bytes = list->read(shared->call, list->context, partial->first_entry, partial->entries,
                                pages, segments);
    if (!bytes)
        return NULL;
    memset(pages + bytes, 0, GM_PAGE_PADDING);
    gm_chunk *chunk = &b->run.origin;
    *chunk = (gm_chunk){.queue = b->run.host,
                        .count = segments[partial->entries].first_row,
                        .pages = {.bytes = pages,
                                  .segments = segments,
                                  .segment_count = partial->entries,
                                  .page_size = list->page_size,
                                  .overflow = list->overflow.read ? &b->overflow : NULL},
                        .places = list->places,
                        .defaults = list->defaults};
    assert(chunk->count <= (uint64_t)partial->entries * list->page_size / GM_MIN_CELL_BYTES);
    if ((partial->records = (uint32_t)chunk->count)) {
        chunk->first_rowid = rowid_of(&chunk->pages, 0);
        partial->last_rowid = rowid_of(&chunk->pages, chunk->count - 1);
        chunk->may_count_up =
            (uint64_t)partial->last_rowid - (uint64_t)chunk->first_rowid == chunk->count - 1;
    }
    return pages + bytes + GM_PAGE_PADDING;
}

static void start_chunk(const page_run *shared, buffered_chunk *b) {
    const gm_buffer *buffer = b->buffer;
    gm_chunk_run *run = &b->run;
    const uint8_t *end = read_chunk(shared, b);
    if (!end)
        return;
    uint64_t buffer_bytes = gm_buffer_bytes(gm_backends[buffer->queue.device]->chunk_bytes);
    uint8_t *results = buffer->host + buffer_bytes - GM_BUFFER_RESULT_BYTES;
    run->chunk = run->origin;
    run->chunk.queue = &buffer->queue;
    run->chunk.pages.bytes = on_device(buffer, run->origin.pages.bytes);
    run->chunk.pages.segments = on_device(buffer, run->origin.pages.segments);
    run->chunk.defaults = shared->defaults;
    run->on_host = gm_lay_out_results(run->pipeline, run->chunk.count, results);
    run->on_device =
        gm_lay_out_results(run->pipeline, run->chunk.count, on_device(buffer, results));
    run->picks = (uint32_t *)(buffer->device + buffer_bytes);
    assert(end <= results && run->on_host.bytes <= GM_BUFFER_RESULT_BYTES);

    bool crosses_bus = buffer->host != buffer->device;
    if (crosses_bus)
        GM_INVOKE(&buffer->queue, copy, buffer->device, buffer->host, end - buffer->host);
    gm_chunk_start(run);
    if (crosses_bus)
        GM_INVOKE(&buffer->queue, copy, results, on_device(buffer, results),
                  run->on_host.host_bytes);
}

/* Work that this leaves queued reads only the buffer's device side, and the next upload is queued
 * behind it. So the host side may be read into at once. */
static void finish_chunk(page_run *shared, buffered_chunk *b) {
    gm_partial *partial = b->partial;
    b->partial = NULL;
    if (!partial || !gm_wait(&b->buffer->queue))
        return;
    gm_chunk_finish(&b->run, partial);
    gm_heap_free(&b->overflow.copies);
    gm_hand_in(&shared->claims, shared->pipeline, partial);
}

static gm_partial *claim_chunk(page_run *shared, bool is_first) {
    gm_partial *partial = gm_claim_partial(shared->call, &shared->claims, is_first);
    if (!partial)
        return NULL;
    uint64_t first =
        shared->first_entry + (uint64_t)(partial - shared->claims.partials) * shared->chunk_entries;
    *partial = (gm_partial){
        .first_entry = first,
        .entries = (uint32_t)gm_min(shared->chunk_entries, shared->list->entries - first)};
    return partial;
}

static void work(void *context) {
    page_run *shared = context;
    const gm_backend *backend = gm_backends[shared->pipeline->device];
    const gm_queue host = gm_worker_queue(shared->call);
    const buffered_chunk idle = {
        .run = {.pipeline = shared->pipeline, .compiled = &shared->compiled, .host = &host},
        .overflow = {.pages = shared->list->overflow, .host = &host}};
    buffered_chunk chunks[2] = {idle, idle};
    int count = shared->pipeline->device == GM_GPU ? 2 : 1;
    for (int turn = 0;; turn++) {
        buffered_chunk *b = &chunks[turn % count];
        finish_chunk(shared, b);
        gm_partial *partial = claim_chunk(shared, turn == 0);
        if (!partial || (!b->buffer && !(b->buffer = backend->take_buffer(shared->call))))
            break;
        b->partial = partial;
        start_chunk(shared, b);
    }
    for (buffered_chunk *b = chunks; b < chunks + count && b->buffer; b++) {
        finish_chunk(shared, b);
        gm_wait(&b->buffer->queue);
        gm_chunk_free(&b->run);
        gm_heap_free(&b->overflow.copies);
        backend->return_buffer(b->buffer);
    }
}

/* As many as fit in a buffer, and whose results would fit even if every cell were the smallest. */
static uint32_t entries_in_chunk(const gm_pipeline *pipeline, uint32_t page_size) {
    uint64_t fixed = gm_lay_out_results(pipeline, 0, NULL).bytes;
    uint64_t each = gm_max(gm_lay_out_results(pipeline, 1, NULL).bytes - fixed, 1);
    uint64_t bytes = (GM_BUFFER_RESULT_BYTES - fixed) / each * GM_MIN_CELL_BYTES;
    return (uint32_t)(gm_min(gm_backends[pipeline->device]->chunk_bytes, bytes) / page_size);
}

uint32_t gm_run_pages(gm_call *call, const gm_pipeline *pipeline, const gm_page_list *list,
                      uint64_t first, gm_partial *partials, uint32_t most, uint64_t most_bytes) {
    assert(first < list->entries && pipeline->output_count <= GM_MAX_PAGE_OUTPUTS);
    const gm_queue *queue = gm_queue_on(call, pipeline->device);
    gm_heap heap = {0};
    page_run shared = {.call = call,
                       .pipeline = pipeline,
                       .list = list,
                       .defaults = list->defaults,
                       .first_entry = first,
                       .chunk_entries = (uint32_t)gm_choose_size(
                           "the pages in a chunk", entries_in_chunk(pipeline, list->page_size)),
                       .claims = {.partials = partials, .most_bytes = most_bytes}};
    shared.claims.most = gm_min(most, gm_ceil_div(list->entries - first, shared.chunk_entries));
    if (pipeline->device == GM_GPU && list->defaults.rows)
        shared.defaults = gm_column_duplicate(queue, &heap, GM_CPU, &list->defaults);
    gm_compile(call, pipeline, NULL, 0, &shared.compiled);
    uint64_t workers = list->parallel && !shared.compiled.uses_helper
                           ? gm_min(queue->threads, shared.claims.most)
                           : 1;
    /* The buffers' queues do not wait for the call's, on which the pipeline's maps may have been
     * built.
     */
    if (gm_wait(queue))
        gm_team((int)(pipeline->device == GM_GPU ? gm_min(workers, GM_MAX_GPU_READERS) : workers),
                work, &shared);
    gm_compiled_free(&shared.compiled);
    gm_heap_free(&heap);
    return gm_claimed(&shared.claims);
}
