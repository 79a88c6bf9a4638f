/* An index: a column, and a map from each of its keys to the first row that holds it. */
#include <inttypes.h>
#include <math.h>

#include "internal.h"

enum {
    SKETCHED_ROWS = 1 << 16, /* fewer are not worth counting before the map is sized */
    MIN_SLOTS = 256,
    ATTEMPTS = 16, /* a billion keys collide under one seed in 40 */
};

#define SKETCH_MARGIN 1.05 /* six standard errors */
#define PATCHED_OCCUPANCY 0.95

/* The word for each row of a column. Integers are their own. */
static gm_array key_words(const gm_map_view *keys, const gm_column *column, gm_heap *heap) {
    if (gm_only_integers(column->seen))
        return (gm_array){column->words, true};
    gm_array words = gm_allocate_array(heap, column->rows, true);
    GM_EACH(heap->engine, key_words, column->rows, *column, keys->collation, keys->seed,
            words.data);
    return words;
}

static double estimate_distinct(gm_engine *engine, gm_array words, uint64_t count, uint64_t seed) {
    const double m = GM_SKETCH_REGISTERS;
    const uint64_t bytes = GM_SKETCH_REGISTERS * sizeof(uint64_t);
    gm_heap there = {engine}, here = {engine->host};
    uint64_t *registers = gm_allocate_zeros(&there, bytes);
    GM_EACH(engine, sketch, count, words.data, seed, registers);
    registers = gm_duplicate(&here, engine, registers, bytes);
    double sum = 0, unused = 0;
    for (int i = 0; registers && i < GM_SKETCH_REGISTERS; i++) {
        sum += registers[i] ? ldexp(1, gm_leading_zeros(registers[i]) - 64) : 1;
        unused += !registers[i];
    }
    gm_heap_free(&there);
    gm_heap_free(&here);
    if (unused > m / 20)
        return m * log(m / unused);
    return sum > 0 ? 0.7213 * m * m / sum : 0;
}

static void exceed(const gm_engine *engine, uint64_t capacity) {
    gm_fail(engine, GM_OVER_CAPACITY, "more distinct keys than its capacity of %" PRIu64, capacity);
}

/* How many keys to make room for. Filling a map only to see it overflow would take too long. */
static uint64_t expected_keys(const gm_map *index, gm_array words, const gm_map_options *options) {
    gm_engine *engine = index->heap.engine;
    uint64_t rows = index->keys.column.rows, capacity = options->capacity;
    if (rows <= capacity)
        return capacity;
    if (rows < SKETCHED_ROWS || (options->unique && !capacity))
        return capacity ? capacity : rows;
    double estimate = estimate_distinct(engine, words, rows, index->keys.seed);
    if (capacity && estimate > (double)capacity * SKETCH_MARGIN + 2)
        exceed(engine, capacity);
    return capacity ? capacity : gm_min(rows, (uint64_t)(estimate * SKETCH_MARGIN) + 2);
}

static void run(gm_map *index, gm_bulk call) {
    gm_engine *engine = index->heap.engine;
    gm_scratch scratch = {.heap = {engine}};
    gm_hashtable_run(&engine->queue, &index->keys.hashtable, &call, &scratch);
    gm_heap_free(&scratch.heap);
}

static gm_array find_first_rows(const gm_map *index, gm_array words, const gm_column *column,
                                gm_heap *heap) {
    gm_hashtable map = index->keys.hashtable;
    gm_bulk call = {.op = GM_FIND, .count = column->rows, .keys = words, .mask = column->kinds};
    call.values = gm_allocate_array(heap, column->rows, map.values.wide);
    gm_hashtable_run(&heap->engine->queue, &map, &call, NULL);
    return call.values;
}

gm_array gm_map_first_rows(const gm_map *index, gm_heap *heap) {
    gm_heap temporary = {heap->engine};
    const gm_column *column = &index->keys.column;
    gm_array first_rows =
        find_first_rows(index, key_words(&index->keys, column, &temporary), column, heap);
    gm_heap_free(&temporary);
    return first_rows;
}

/* Whether any of these rows, which start at `first_row`, shares its word with another key. */
static bool collides(const gm_map *index, gm_array words, const gm_column *rows,
                     uint64_t first_row) {
    if (gm_only_integers(index->keys.column.seen))
        return false;
    gm_heap heap = {index->heap.engine};
    gm_array first_rows = find_first_rows(index, words, rows, &heap);
    uint64_t *flag = gm_allocate_zeros(&heap, sizeof *flag);
    GM_EACH(heap.engine, verify, rows->rows, index->keys.column, index->keys.collation, first_row,
            first_rows, flag);
    bool collided = gm_read_word(heap.engine, flag);
    gm_heap_free(&heap);
    return collided;
}

/* Builds the map under the current seed, and says whether that one will do. */
static bool try_seed(gm_map *index, const gm_map_options *options) {
    gm_engine *engine = index->heap.engine;
    gm_map_view *keys = &index->keys;
    const gm_column *column = &keys->column;
    gm_heap temporary = {engine};
    gm_array words = key_words(keys, column, &temporary);
    uint64_t expected = expected_keys(index, words, options);
    uint64_t slots = gm_max((uint64_t)ceil((double)expected / options->occupancy), MIN_SLOTS);
    keys->hashtable = gm_hashtable_create(
        &index->heap, slots,
        &(gm_hashtable_options){
            .wide_keys = !gm_only_integers(column->seen) || column->seen & GM_SEEN_WIDE,
            .wide_values = column->rows > GM_NARROW_ROWS,
            .hasher = options->hasher,
            .double_hashing = options->double_hashing,
            .seed = gm_mix64(keys->seed + 1),
        });
    run(index,
        (gm_bulk){.op = GM_INSERT, .count = column->rows, .keys = words, .mask = column->kinds});
    gm_hashtable_state state = gm_hashtable_read_state(engine, &keys->hashtable);
    if (options->capacity && (state.full || state.keys > options->capacity))
        exceed(engine, options->capacity);
    index->distinct = state.keys;
    index->repeats = state.keys < column->rows;
    double fill = fmin(options->occupancy * 1.5, PATCHED_OCCUPANCY);
    index->slot_room = gm_max((uint64_t)((double)slots * fill), state.keys) - state.keys;
    bool good = !state.full && !(index->repeats && collides(index, words, column, 0));
    gm_heap_free(&temporary);
    return good;
}

void gm_map_build(gm_map *index, gm_rowset *rows, const gm_map_options *options) {
    gm_engine *engine = rows->heap.engine;
    *index = (gm_map){
        .keys = {.column = rows->column, .collation = options->collation, .seed = options->seed},
        .rows = *rows,
        .heap = {engine},
    };
    *rows = (gm_rowset){.heap = {engine}};
    for (int attempt = 1; gm_ok(engine) && !try_seed(index, options); attempt++) {
        if (attempt == ATTEMPTS)
            gm_fail(engine, GM_ERROR, "too many distinct keys for 64-bit fingerprints");
        gm_heap_free(&index->heap);
        index->keys.seed = gm_mix64(index->keys.seed + GM_XXH_P1);
    }
}

void gm_map_duplicate(gm_map *copy, gm_engine *engine, const gm_map *index) {
    *copy = *index;
    copy->heap = (gm_heap){engine};
    copy->rows = (gm_rowset){.heap = {engine}};
    copy->rows.column =
        gm_column_duplicate(&copy->rows.heap, index->heap.engine, &index->rows.column);
    copy->keys.column = copy->rows.column;
    copy->keys.hashtable =
        gm_hashtable_duplicate(&copy->heap, index->heap.engine, &index->keys.hashtable);
    copy->keys.members = copy->keys.starts = copy->keys.ends = (gm_array){0};
}

void gm_map_free(gm_map *index) {
    gm_rowset_free(&index->rows);
    gm_heap_free(&index->heap);
    index->keys = (gm_map_view){0};
}

void gm_map_group(gm_map *index) {
    gm_map_view *keys = &index->keys;
    if (!index->repeats || keys->members.data)
        return;
    gm_heap *heap = &index->heap;
    uint64_t rows = keys->column.rows;
    gm_array first_rows = gm_map_first_rows(index, heap);
    gm_array members = gm_sort_rows(heap, &first_rows, rows);
    gm_array starts = gm_allocate_array(heap, rows, members.wide);
    gm_array ends = gm_allocate_array(heap, rows, members.wide);
    GM_EACH(heap->engine, bound_runs, rows, first_rows, starts, ends, rows);
    gm_release(heap, first_rows.data);
    if (gm_wait(&heap->engine->queue)) {
        keys->members = members;
        keys->starts = starts;
        keys->ends = ends;
    } else {
        gm_release(heap, members.data);
        gm_release(heap, starts.data);
        gm_release(heap, ends.data);
    }
}

static void erase(gm_map *index, const gm_column *erased, gm_heap *heap) {
    gm_engine *engine = heap->engine;
    /* An absent key may share a word with one that is present, so only those found are erased. */
    gm_job job = {.op = GM_PROBE, .keys = index->keys, .rows.count = erased->rows};
    job.rows.column = gm_column_duplicate(heap, engine->host, erased);
    job.tally = gm_allocate_zeros(heap, sizeof *job.tally);
    job.found = gm_allocate(heap, erased->rows);
    GM_INVOKE(&engine->queue, job, &job);
    run(index, (gm_bulk){.op = GM_ERASE,
                         .count = erased->rows,
                         .mask = job.found,
                         .keys = key_words(&index->keys, &job.rows.column, heap)});
}

bool gm_map_patch(gm_map *index, const gm_column *erased, const gm_column *inserted) {
    gm_engine *engine = index->heap.engine;
    gm_map_view *keys = &index->keys;
    uint64_t first_row = keys->column.rows;
    bool narrow = gm_only_integers(inserted->seen) && !(inserted->seen & GM_SEEN_WIDE);
    if (inserted->rows > index->slot_room || (!narrow && !keys->hashtable.keys.wide) ||
        (first_row + inserted->rows > GM_NARROW_ROWS && !keys->hashtable.values.wide))
        return false;
    gm_heap heap = {engine};
    erase(index, erased, &heap);
    gm_column added = gm_column_duplicate(&heap, engine->host, inserted);
    if (gm_rowset_reserve(&index->rows, added.rows, added.arena_bytes, added.seen)) {
        gm_rowset_append(&engine->queue, &index->rows, &added);
        index->rows.column.seen |= GM_SEEN_GAP;
    }
    keys->column = index->rows.column;
    gm_array words = key_words(keys, &added, &heap);
    run(index,
        (gm_bulk){.op = GM_INSERT, .count = added.rows, .keys = words, .first_value = first_row});
    bool collided = collides(index, words, &added, first_row);
    index->distinct = gm_hashtable_read_state(engine, &keys->hashtable).keys;
    index->slot_room -= added.rows;
    index->patched = true;
    gm_heap_free(&heap);
    return !collided && gm_ok(engine);
}
