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

void gm_chunk_rows(const gm_chunk *chunk, const gm_field *fields, uint32_t count,
                   uint32_t first_converted, gm_rows *rows) {
    assert(count <= GM_MAX_FIELDS);
    rows->selection = (gm_selection){.first = chunk->first, .count = chunk->count};
    rows->first_rowid = chunk->first_rowid;
    rows->field_count = count;
    rows->pages = chunk->pages;
    rows->defaults = chunk->defaults;
    for (uint32_t f = 0; f < count; f++)
        rows->fields[f] = chunk->converted ? (gm_field){.column = first_converted + f} : fields[f];
    if (chunk->pages.bytes)
        lay_out_fields(chunk->places, rows);
    for (uint32_t f = 0; f < count && !chunk->pages.bytes; f++) {
        rows->columns[f] = chunk->columns[rows->fields[f].column];
        assert(rows->columns[f].rows >= chunk->first + chunk->count);
    }
}

/* Takes the next bytes of a block. */
static void *take(void *memory, uint64_t *used, uint64_t bytes) {
    *used += bytes;
    return memory && bytes ? (uint8_t *)memory + *used - bytes : NULL;
}

gm_result_block gm_lay_out_results(const gm_plan *plan, uint64_t rows, void *memory) {
    const gm_sink_methods *sink = &gm_sinks[plan->sink];
    bool loads = plan->sink == GM_LOAD;
    gm_result_block block = {0};
    block.results.totals = take(memory, &block.bytes, sizeof(gm_totals));
    block.extents = take(memory, &block.bytes, loads ? plan->output_count * sizeof(gm_extent) : 0);
    block.results.groups =
        take(memory, &block.bytes, plan->sink == GM_GROUPS ? GM_GROUP_TABLE_BYTES : 0);
    block.zeroed_bytes = block.bytes;
    block.results.matches =
        take(memory, &block.bytes,
             sink->needs_matches || plan->grouping.weighted ? rows * sizeof(gm_match) : 0);
    block.results.verdicts = take(
        memory, &block.bytes, sink->needs_verdicts || (loads && plan->condition_count) ? rows : 0);
    block.host_bytes =
        sink->needs_verdicts || sink->needs_matches ? block.bytes : block.zeroed_bytes;
    return block;
}

/* A row only ever goes forward, which is what lets the CPU take the conditions in turn. */
__attribute__((unused)) static bool is_well_formed(const gm_plan *plan) {
    bool good = plan->field_count <= GM_MAX_FIELDS && plan->condition_count <= GM_MAX_CONDITIONS;
    for (uint32_t i = 0; good && i < plan->condition_count; i++) {
        gm_condition c = plan->conditions[i];
        good = c.if_true > i && c.if_false > i && c.if_null > i &&
               (c.test == GM_ALWAYS || c.field < plan->field_count) &&
               (c.test != GM_IN_MAP || c.first < GM_MAX_MAPS);
    }
    return good && (plan->sink == GM_MARKS) == (plan->marks != NULL) &&
           (plan->sink == GM_LOAD) == (plan->loader && plan->output_count) &&
           (!plan->bitmap || (plan->device == GM_CPU && plan->output_count == 1));
}

/* A load with no conditions accepts every row, and so needs no pass to say which. But a bitmap
 * takes rowids that count up without decoding them, and then only a pass shows that they ascend. */
static bool needs_pass(const gm_chunk_run *run) {
    const gm_plan *plan = run->plan;
    return plan->condition_count || plan->sink != GM_LOAD ||
           (plan->bitmap && run->origin.may_count_up &&
            run->origin.places[plan->outputs->column].position == GM_ROWID_POSITION);
}

void gm_chunk_start(const gm_chunk_run *run) {
    const gm_plan *plan = run->plan;
    const gm_queue *queue = run->chunk.queue;
    assert(is_well_formed(plan) && queue->device == plan->device);
    GM_INVOKE(queue, fill, run->on_device.results.totals, 0, run->on_device.zeroed_bytes);
    if (needs_pass(run)) {
        gm_pass pass = {.plan = *plan, .results = run->on_device.results};
        gm_chunk_rows(&run->chunk, plan->fields, plan->field_count, 0, &pass.rows);
        GM_INVOKE(queue, run, &pass);
    }
    if (gm_sinks[plan->sink].start)
        gm_sinks[plan->sink].start(run);
}

void gm_chunk_finish(const gm_chunk_run *run, gm_partial *partial) {
    const gm_plan *plan = run->plan;
    gm_totals all = {.rows = run->chunk.count, .accepted = run->chunk.count};
    partial->totals = needs_pass(run) ? *run->on_host.results.totals : all;
    if (gm_sinks[plan->sink].finish && !(partial->totals.seen & GM_SEEN_PROBLEMS))
        gm_sinks[plan->sink].finish(run, partial);
    if (partial->totals.seen & GM_SEEN_CORRUPT)
        gm_fail(run->host->call, GM_CORRUPT,
                "database disk image is malformed: a record is damaged or out of order");
}

gm_partial *gm_claim_partial(gm_call *call, gm_claims *claims, bool is_first) {
    if (!(is_first || gm_may_continue(&call->host)) || gm_atomic_load(&claims->stopped))
        return NULL;
    uint64_t number = gm_atomic_add(&claims->claimed, 1);
    return number < claims->most ? &claims->partials[number] : NULL;
}

void gm_hand_in(gm_claims *claims, const gm_plan *plan, const gm_partial *partial) {
    uint64_t bytes = gm_atomic_add(&claims->bytes, partial->heap.bytes) + partial->heap.bytes;
    if (gm_needs_sqlite(partial) || bytes >= claims->most_bytes ||
        gm_plan_is_done(plan, &partial->totals))
        gm_atomic_set_bits(&claims->stopped, 1);
}

void gm_merge(const gm_plan *plan, gm_totals *earlier, gm_partial *partial) {
    assert(!(partial->totals.seen & GM_SEEN_PROBLEMS));
    for (uint32_t i = 0; plan->numbered && partial->columns && i < gm_result_width(plan); i++)
        partial->columns[i].first_rowid = (int64_t)earlier->rows + 1;
    *earlier = gm_add_totals(*earlier, partial->totals);
}

bool gm_plan_is_done(const gm_plan *plan, const gm_totals *totals) {
    return (plan->until == GM_UNTIL_ACCEPTED && totals->accepted) ||
           (plan->until == GM_UNTIL_REJECTED && totals->accepted < totals->rows);
}
