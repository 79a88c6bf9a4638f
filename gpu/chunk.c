/* See chunk.h. */
#include "chunk.h"

_Static_assert(sizeof(gm_pass) <= 4096 && sizeof(gm_copy) <= 4096,
               "a kernel's arguments must fit in 4 KB");

/* Sorts the places, so that a record is read in one pass. */
static void lay_out_fields(const gm_place *places, gm_rows *rows) {
    gm_layout *layout = &rows->layout;
    for (uint32_t f = 0, at; f < rows->field_count; f++) {
        gm_place place = places[rows->fields[f].column];
        for (at = f; at && layout->places[at - 1].position > place.position; at--) {
            layout->places[at] = layout->places[at - 1];
            layout->fields[at] = layout->fields[at - 1];
        }
        layout->places[at] = place;
        layout->fields[at] = (uint8_t)f;
    }
}

void gm_chunk_rows(const gm_chunk *chunk, const gm_field *fields, uint32_t count, gm_rows *rows) {
    assert(count <= GM_MAX_FIELDS);
    rows->selection =
        (gm_selection){.first = chunk->first, .count = chunk->count, .gap = chunk->gap};
    rows->first_rowid = chunk->first_rowid;
    rows->field_count = count;
    rows->pages = chunk->pages;
    rows->defaults = chunk->defaults;
    for (uint32_t f = 0; f < count; f++)
        rows->fields[f] = fields[f];
    if (chunk->pages.bytes)
        lay_out_fields(chunk->places, rows);
    for (uint32_t f = 0; f < count && !chunk->pages.bytes; f++) {
        rows->columns[f] = chunk->columns[rows->fields[f].column];
        assert(rows->columns[f].rows >= chunk->first + chunk->count);
    }
}

/* Takes the next bytes of an area. */
static void *take(void *memory, uint64_t *used, uint64_t bytes) {
    *used += bytes;
    return memory && bytes ? (uint8_t *)memory + *used - bytes : NULL;
}

gm_result_area gm_lay_out_results(const gm_pipeline *pipeline, uint64_t rows, void *memory) {
    const gm_sink_methods *sink = &gm_sinks[pipeline->sink];
    bool loads = pipeline->sink == GM_LOAD;
    gm_result_area area = {0};
    area.results.tally = take(memory, &area.bytes, sizeof(gm_tally));
    area.extents =
        take(memory, &area.bytes, loads ? pipeline->output_count * sizeof(gm_extent) : 0);
    area.results.computed.arena_bytes = take(memory, &area.bytes, sizeof(uint64_t));
    area.zeroed_bytes = area.bytes;
    area.results.matches =
        take(memory, &area.bytes, sink->needs_matches ? rows * sizeof(gm_match) : 0);
    area.results.verdicts =
        take(memory, &area.bytes,
             sink->needs_verdicts || (loads && gm_has_filter(&pipeline->operations)) ? rows : 0);
    area.host_bytes = sink->needs_verdicts || sink->needs_matches ? area.bytes : area.zeroed_bytes;
    return area;
}

/* A load with nothing to work out accepts every row, and so needs no pass to say which. But a
 * bitmap takes rowids that count up without decoding them, and then only a pass shows that they
 * ascend. */
static bool needs_pass(const gm_chunk_run *run) {
    const gm_pipeline *pipeline = run->pipeline;
    return run->compiled->program.count || pipeline->sink != GM_LOAD ||
           run->on_device.results.verdicts ||
           (pipeline->bitmap && run->origin.may_count_up &&
            run->origin.places[pipeline->outputs->column].position == GM_ROWID_POSITION);
}

gm_column gm_computed_column(const gm_chunk_run *run, uint32_t k) {
    const gm_computed *all = &run->on_device.results.computed;
    return (gm_column){.rows = run->chunk.count,
                       .words = all->words + k * run->chunk.count,
                       .kinds = all->kinds + k * run->chunk.count,
                       .arena = all->arena,
                       .arena_bytes = all->arena_room,
                       .seen = GM_SEEN_KINDS};
}

static void start_with_arena(gm_chunk_run *run, uint64_t arena_room) {
    const gm_pipeline *pipeline = run->pipeline;
    const gm_compiled *compiled = run->compiled;
    const gm_queue *queue = run->chunk.queue;
    const uint64_t values = compiled->computed_count * run->chunk.count;
    gm_computed *computed = &run->on_device.results.computed;
    /* The room that an earlier chunk's work is using may be freed. */
    if (compiled->program.makes_text || values)
        gm_wait(queue);
    if (values) {
        gm_heap_free(&run->computed);
        computed->words = gm_allocate(queue, &run->computed, values * sizeof *computed->words);
        computed->kinds = gm_allocate(queue, &run->computed, values);
        computed->arena = gm_allocate(queue, &run->computed, computed->arena_room = arena_room);
    }
    GM_INVOKE(queue, fill, run->on_device.results.tally, 0, run->on_device.zeroed_bytes);
    if (needs_pass(run)) {
        gm_pass pass = {.program = compiled->program,
                        .marks = pipeline->marks,
                        .room = &run->room,
                        .early_operations = compiled->early_operations,
                        .results = run->on_device.results,
                        .helper = compiled->uses_helper ? pipeline->helper : NULL};
        memcpy(pass.groups, pipeline->groups, sizeof pass.groups);
        gm_chunk_rows(&run->chunk, compiled->fields, compiled->field_count, &pass.rows);
        GM_INVOKE(queue, run, &pass);
    }
    if (gm_sinks[pipeline->sink].start && !values)
        gm_sinks[pipeline->sink].start(run);
}

void gm_chunk_start(gm_chunk_run *run) {
    enum { BYTES_PER_VALUE = 40 };
    const uint64_t values = run->compiled->computed_texts * run->chunk.count;
    assert(run->chunk.queue->device == run->pipeline->device);
    start_with_arena(
        run, values ? gm_choose_size("room for computed text", values * BYTES_PER_VALUE) : 0);
}

/* Brings the first results to the host again. */
static void fetch_results(const gm_chunk_run *run) {
    if (run->chunk.queue->device != GM_CPU)
        GM_INVOKE(run->chunk.queue, copy, run->on_host.results.tally, run->on_device.results.tally,
                  run->on_device.zeroed_bytes);
    gm_wait(run->chunk.queue);
}

/* The sink may look at computed outputs only once they are known to be whole. If their text did not
 * fit, the chunk is run again with the room that it turned out to need. */
static void finish_computed(gm_chunk_run *run) {
    const uint64_t needed = *run->on_host.results.computed.arena_bytes;
    if (needed > run->on_device.results.computed.arena_room)
        start_with_arena(run, needed);
    if (gm_sinks[run->pipeline->sink].start)
        gm_sinks[run->pipeline->sink].start(run);
    fetch_results(run);
}

static bool is_good(const gm_tally *tally) {
    return !(tally->seen & (GM_SEEN_PROBLEMS | GM_SEEN_SETBACKS));
}

void gm_chunk_finish(gm_chunk_run *run, gm_partial *partial) {
    const gm_pipeline *pipeline = run->pipeline;
    gm_call *call = run->host->call;
    const gm_tally all = {.rows = run->chunk.count, .accepted = run->chunk.count};
    partial->tally = needs_pass(run) ? *run->on_host.results.tally : all;
    if (run->computed.allocations && is_good(&partial->tally))
        finish_computed(run);
    if (gm_sinks[pipeline->sink].finish && is_good(&partial->tally) && gm_ok(call))
        gm_sinks[pipeline->sink].finish(run, partial);
    if (partial->tally.seen & GM_SEEN_CORRUPT)
        gm_fail(call, GM_CORRUPT,
                "database disk image is malformed: a record is damaged or out of order");
    if (partial->tally.seen & GM_SEEN_DECLINED)
        gm_fail(call, GM_NEEDS_HELPER, "only SQLite can work out one of its values");
}

gm_partial *gm_claim_partial(gm_call *call, gm_claims *claims, bool is_first) {
    if (!(is_first || gm_may_continue(&call->host)) || gm_atomic_load(&claims->stopped))
        return NULL;
    uint64_t number = gm_atomic_add(&claims->claimed, 1);
    return number < claims->most ? &claims->partials[number] : NULL;
}

void gm_hand_in(gm_claims *claims, const gm_pipeline *pipeline, const gm_partial *partial) {
    uint64_t bytes = gm_atomic_add(&claims->bytes, partial->heap.bytes) + partial->heap.bytes;
    if (gm_needs_sqlite(partial) || bytes >= claims->most_bytes ||
        gm_pipeline_is_done(pipeline, &partial->tally))
        gm_atomic_set_bits(&claims->stopped, 1);
}

void gm_merge(const gm_pipeline *pipeline, gm_tally *earlier, gm_partial *partial) {
    assert(!(partial->tally.seen & GM_SEEN_PROBLEMS));
    for (uint32_t i = 0; pipeline->numbered && partial->columns && i < pipeline->output_count; i++)
        partial->columns[i].first_rowid = (int64_t)earlier->rows + 1;
    *earlier = gm_add_tallies(*earlier, partial->tally);
}

bool gm_pipeline_is_done(const gm_pipeline *pipeline, const gm_tally *tally) {
    return tally->seen & (GM_SEEN_SETBACKS | pipeline->own_setbacks) ||
           (pipeline->until == GM_UNTIL_ACCEPTED && tally->accepted) ||
           (pipeline->until == GM_UNTIL_REJECTED && tally->accepted < tally->rows);
}
