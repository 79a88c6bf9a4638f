/* What each sink does for a chunk, to turn what its rows left behind into a partial result. */
#include "bitmap.h"
#include "chunk.h"
#include "dictionary.h"
#include "key_set_build.h"

static bool is_computed(gm_field output) {
    return output.column >= GM_COMPUTED;
}

/* Sets up a copy of the pipeline's outputs from number `first`: as many as one pass can take. They
 * are from `chunk`, unless they are computed. Returns the queue of the device that has them. */
static const gm_queue *copy_outputs(const gm_chunk_run *run, const gm_chunk *chunk, uint32_t first,
                                    gm_copy *copy) {
    const gm_pipeline *pipeline = run->pipeline;
    const gm_field *outputs = pipeline->outputs + first;
    uint32_t count = 1, earlier = 0;
    while (count < gm_min(pipeline->output_count - first, GM_MAX_FIELDS) &&
           is_computed(outputs[count]) == is_computed(*outputs))
        count++;
    if (is_computed(*outputs)) {
        for (uint32_t i = 0; i < first; i++)
            earlier += is_computed(pipeline->outputs[i]);
        chunk = &run->chunk;
        copy->rows = (gm_rows){.selection.count = chunk->count, .field_count = count};
        for (uint32_t f = 0; f < count; f++)
            copy->rows.columns[f] = gm_computed_column(run, earlier + f);
    } else {
        gm_chunk_rows(chunk, outputs, count, &copy->rows);
    }
    copy->numbers = pipeline->numbered;
    if (pipeline->numbered)
        copy->rows.first_rowid = 0;
    return chunk->queue;
}

/* ---- GM_MASK ---- */

static void finish_mask(const gm_chunk_run *run, gm_partial *partial) {
    const uint8_t *verdicts = run->on_host.results.verdicts;
    uint8_t *mask = partial->mask = gm_allocate(run->host, &partial->heap, partial->tally.rows + 1);
    if (mask && run->chunk.count && partial->tally.rows == run->chunk.count)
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
    gm_fetch(queue, picks, there, count * sizeof *picks);
    gm_heap_free(&heap);
}

/* The rows are copied from where they started. So pages are decoded again on the host, for the
 * picked rows alone, and only verdicts cross the bus. */
static void copy_picked(const gm_chunk_run *run, uint32_t *picks, uint64_t count,
                        gm_partial *partial) {
    gm_heap heap = {0};
    uint32_t *uploaded = NULL;
    gm_copy copy;
    for (uint32_t first = 0; first < run->pipeline->output_count && gm_ok(run->host->call);
         first += copy.rows.field_count) {
        copy = (gm_copy){0};
        const gm_queue *queue = copy_outputs(run, &run->origin, first, &copy);
        if (queue->device != GM_CPU && !uploaded)
            uploaded = gm_duplicate(queue, &heap, GM_CPU, picks, count * sizeof *picks);
        copy.rows.selection.picks = (gm_array){.data = queue->device == GM_CPU ? picks : uploaded};
        copy.rows.selection.count = count;
        if (gm_ok(run->host->call))
            partial->tally.seen |=
                gm_copy_to_host(queue, run->host, &partial->heap, &copy, partial->columns + first);
    }
    gm_heap_free(&heap);
}

static void finish_rows(const gm_chunk_run *run, gm_partial *partial) {
    const gm_pipeline *pipeline = run->pipeline;
    const gm_queue *host = run->host;
    gm_heap *heap = &partial->heap, picked = {0};
    uint64_t count = partial->tally.accepted;
    assert(run->chunk.count <= UINT32_MAX);
    if (!count)
        return;
    uint32_t *picks = gm_allocate(host, &picked, (count + 1) * sizeof *picks);
    uint32_t *positions =
        pipeline->numbered ? gm_allocate(host, heap, (count + 1) * sizeof *positions) : NULL;
    if (pipeline->sink == GM_MATCHES)
        partial->matches = gm_allocate(host, heap, (count + 1) * sizeof *partial->matches);
    partial->columns =
        gm_allocate_zeros(host, heap, pipeline->output_count * sizeof *partial->columns);
    if (!run->on_host.results.verdicts)
        pick_accepted(run, picks, count);
    else if (!positions && !partial->matches)
        GM_INVOKE(host, pick, run->on_host.results.verdicts, run->chunk.count, picks);
    else if (gm_ok(host->call))
        list_accepted(run, picks, positions, partial->matches);
    copy_picked(run, picks, count, partial);
    for (uint32_t i = 0; positions && i < pipeline->output_count && gm_ok(host->call); i++) {
        partial->columns[i].rowids = (gm_array){.data = positions};
        partial->columns[i].seen |= GM_SEEN_GAP | GM_SEEN_NOT_ROWID;
    }
    gm_heap_free(&picked);
}

/* ---- GM_LOAD ---- */

static gm_dictionary *dictionary_for(const gm_chunk_run *run, uint32_t output) {
    gm_dictionary *all = run->pipeline->loader ? run->pipeline->loader->dictionaries : NULL;
    return all ? &all[output] : NULL;
}

/* For a copy of the outputs from number `first`. */
static void take_dictionaries(const gm_chunk_run *run, const gm_queue *queue, gm_copy *copy,
                              uint32_t first) {
    copy->queue = queue;
    for (uint32_t f = 0; f < copy->rows.field_count && dictionary_for(run, 0); f++)
        copy->dictionaries[f] = gm_dictionary_take(queue, dictionary_for(run, first + f));
}

/* A GPU measures a chunk's pieces and then stores them. Decoding is most of a CPU's work, so that
 * stores them in more room than they need, and then moves them. */
static void start_load(const gm_chunk_run *run) {
    const gm_pipeline *pipeline = run->pipeline;
    gm_copy copy;
    for (uint32_t first = 0; pipeline->device == GM_GPU && first < pipeline->output_count;
         first += copy.rows.field_count) {
        copy = (gm_copy){.verdicts = run->on_device.results.verdicts,
                         .packs = true,
                         .extents = run->on_device.extents + first};
        copy_outputs(run, &run->chunk, first, &copy);
        take_dictionaries(run, run->chunk.queue, &copy, first);
        GM_INVOKE(run->chunk.queue, measure, &copy);
    }
}

static gm_column outline_of_piece(const gm_copy *copy, gm_extent extent) {
    return (gm_column){.rows = copy->rows.selection.count,
                       .arena_bytes = extent.bytes,
                       .first_rowid = copy->rows.first_rowid,
                       .seen = extent.seen};
}

static void place_piece(const gm_chunk_run *run, gm_column *piece) {
    gm_column_place(
        piece, gm_loader_take(run->chunk.queue, run->pipeline->loader, gm_column_bytes(piece)));
}

/* These make pieces of the outputs that a copy has, from number `first`, and return any problems.
 * A dictionary that has not been given up since the first measured the chunk has all its values. */
static uint64_t load_on_gpu(const gm_chunk_run *run, gm_copy *copy, uint32_t first,
                            gm_column *pieces) {
    bool has_gaps = copy->rows.selection.picks.data && !copy->numbers;
    copy->extents = run->on_device.extents + first;
    take_dictionaries(run, run->chunk.queue, copy, first);
    for (uint32_t f = 0; f < copy->rows.field_count; f++) {
        gm_column piece = outline_of_piece(copy, run->on_host.extents[first + f]);
        if (piece.seen & GM_SEEN_PROBLEMS)
            return piece.seen & GM_SEEN_PROBLEMS;
        if (copy->dictionaries[f] &&
            !gm_dictionary_return(dictionary_for(run, first + f), copy->dictionaries[f], &piece))
            copy->dictionaries[f] = NULL;
        piece.seen = (piece.seen & ~(uint64_t)GM_SEEN_FULL) | (has_gaps ? GM_SEEN_GAP : 0);
        place_piece(run, &piece);
        pieces[first + f] = copy->targets[f] = piece;
    }
    GM_INVOKE(run->chunk.queue, store, copy);
    return 0;
}

/* False if a dictionary had no room. A table is for one thread. */
static bool copy_with_room(const gm_chunk_run *run, gm_heap *heap, gm_copy *copy, uint32_t first,
                           gm_column *roomy, gm_column *outlines, uint64_t *problems) {
    const gm_queue one_thread = gm_worker_queue(run->host->call);
    const gm_queue *queue = dictionary_for(run, 0) ? &one_thread : run->chunk.queue;
    gm_guess guesses[GM_MAX_FIELDS];
    bool had_room = true;
    gm_loader_guess(run->pipeline->loader, first, guesses, copy->rows.field_count);
    take_dictionaries(run, queue, copy, first);
    *problems = gm_copy_unmeasured(queue, heap, *copy, guesses, roomy);
    gm_loader_learn(run->pipeline->loader, first, guesses, copy->rows.field_count);
    for (uint32_t f = 0; f < copy->rows.field_count; f++) {
        outlines[f] = outline_of_piece(copy, (gm_extent){roomy[f].seen, roomy[f].arena_bytes});
        if (copy->dictionaries[f])
            had_room &= gm_dictionary_return(dictionary_for(run, first + f), copy->dictionaries[f],
                                             &outlines[f]);
    }
    copy->queue = run->chunk.queue;
    return had_room || !gm_ok(queue->call);
}

/* Fresh memory is slow to come by, so the pieces of a column that is to be encoded are narrow too.
 * A column of rowids is left to serve as its own. */
static void narrow_piece(const gm_queue *queue, const gm_column *values, gm_column *piece) {
    if (piece->codes.bytes || (piece->seen & GM_SEEN_KINDS) != GM_SEEN_INTEGER ||
        !(piece->seen & GM_SEEN_NOT_ROWID) || !gm_prefers("offsets for a piece", true))
        return;
    const gm_key_range range = gm_range_of(queue, &(gm_column){values->rows, values->words});
    piece->codes = gm_offsets_within((int64_t)range.least, range.span);
}

static uint64_t load_on_cpu(const gm_chunk_run *run, gm_copy *copy, uint32_t first,
                            gm_column *pieces) {
    gm_heap heap = {0};
    gm_column roomy[GM_MAX_FIELDS];
    uint64_t problems;
    while (!copy_with_room(run, &heap, copy, first, roomy, pieces + first, &problems))
        gm_heap_free(&heap);
    for (uint32_t f = 0; f < copy->rows.field_count && !problems; f++) {
        roomy[f].kinds = copy->dictionaries[f] ? NULL : roomy[f].kinds;
        if (dictionary_for(run, 0))
            narrow_piece(run->chunk.queue, &roomy[f], &pieces[first + f]);
        place_piece(run, &pieces[first + f]);
        gm_column_append(run->chunk.queue, &pieces[first + f], 0, 0, &roomy[f]);
    }
    gm_heap_free(&heap);
    return problems;
}

static uint64_t load_bits(const gm_chunk_run *run, gm_copy *copy) {
    gm_heap heap = {0};
    gm_column keys;
    uint64_t problems = gm_copy_unmeasured(run->host, &heap, *copy, &(gm_guess){0}, &keys);
    if (!problems && gm_ok(run->host->call))
        gm_bitmap_add(run->host->call, run->pipeline->bitmap, &keys);
    gm_heap_free(&heap);
    return problems;
}

/* Whether the output is a table's rowid, and the first and last show that those count up by one. */
static bool rowids_count_up(const gm_chunk_run *run, const gm_partial *partial) {
    const gm_chunk *chunk = &run->origin;
    return chunk->pages.bytes && chunk->count > 1 &&
           chunk->places[run->pipeline->outputs->column].position == GM_ROWID_POSITION &&
           (uint64_t)partial->last_rowid - (uint64_t)chunk->first_rowid == chunk->count - 1;
}

static void finish_load(const gm_chunk_run *run, gm_partial *partial) {
    const gm_pipeline *pipeline = run->pipeline;
    uint64_t count = partial->tally.accepted, problems = 0;
    bool some_left_out = count < run->chunk.count;
    assert(run->chunk.count <= UINT32_MAX);
    assert(!pipeline->numbered || count == partial->tally.rows);
    if (!count)
        return;
    if (pipeline->bitmap && !some_left_out && rowids_count_up(run, partial)) {
        gm_bitmap_add_run(run->host->call, pipeline->bitmap, run->origin.first_rowid, count);
        return;
    }
    gm_column *pieces = pipeline->bitmap ? NULL
                                         : gm_allocate(run->host, &partial->heap,
                                                       pipeline->output_count * sizeof *pieces);
    if (some_left_out)
        GM_INVOKE(run->chunk.queue, pick, run->on_device.results.verdicts, run->chunk.count,
                  run->picks);
    gm_copy copy;
    for (uint32_t first = 0; first < pipeline->output_count && !problems && gm_ok(run->host->call);
         first += copy.rows.field_count) {
        copy = (gm_copy){.packs = true};
        copy_outputs(run, &run->chunk, first, &copy);
        copy.rows.selection.picks = (gm_array){.data = some_left_out ? run->picks : NULL};
        copy.rows.selection.count = count;
        problems = pipeline->bitmap             ? load_bits(run, &copy)
                   : pipeline->device == GM_GPU ? load_on_gpu(run, &copy, first, pieces)
                                                : load_on_cpu(run, &copy, first, pieces);
    }
    partial->tally.seen |= problems;
    partial->columns = problems ? NULL : pieces;
}

const gm_sink_methods gm_sinks[] = {
    [GM_TALLY] = {0},
    [GM_MASK] = {.needs_verdicts = true, .finish = finish_mask},
    [GM_ROWS] = {.needs_verdicts = true, .finish = finish_rows},
    [GM_MATCHES] = {.needs_verdicts = true, .needs_matches = true, .finish = finish_rows},
    [GM_LOAD] = {.start = start_load, .finish = finish_load},
};
