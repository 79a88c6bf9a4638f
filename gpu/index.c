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
static gm_array key_words(const gm_keys *keys, const gm_column *column, gm_heap *heap) {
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
static uint64_t expected_keys(const gm_index *index, gm_array words,
                              const gm_index_options *options) {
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

static void run(gm_index *index, gm_map_call call) {
    gm_engine *engine = index->heap.engine;
    gm_scratch scratch = {.heap = {engine}};
    gm_map_run(&engine->queue, &index->keys.map, &call, &scratch);
    gm_heap_free(&scratch.heap);
}

static gm_array find_leaders(const gm_index *index, gm_array words, const gm_column *column,
                             gm_heap *heap) {
    gm_map map = index->keys.map;
    gm_map_call call = {.op = GM_FIND, .count = column->rows, .keys = words, .mask = column->kinds};
    call.values = gm_allocate_array(heap, column->rows, map.values.wide);
    gm_map_run(&heap->engine->queue, &map, &call, NULL);
    return call.values;
}

gm_array gm_index_leaders(const gm_index *index, gm_heap *heap) {
    gm_heap temporary = {heap->engine};
    const gm_column *column = &index->keys.column;
    gm_array leaders =
        find_leaders(index, key_words(&index->keys, column, &temporary), column, heap);
    gm_heap_free(&temporary);
    return leaders;
}

/* Whether any of these rows, which start at `first_row`, shares its word with another key. */
static bool collides(const gm_index *index, gm_array words, const gm_column *rows,
                     uint64_t first_row) {
    if (gm_only_integers(index->keys.column.seen))
        return false;
    gm_heap heap = {index->heap.engine};
    gm_array leaders = find_leaders(index, words, rows, &heap);
    uint64_t *flag = gm_allocate_zeros(&heap, sizeof *flag);
    GM_EACH(heap.engine, verify, rows->rows, index->keys.column, index->keys.collation, first_row,
            leaders, flag);
    bool collided = gm_read_word(heap.engine, flag);
    gm_heap_free(&heap);
    return collided;
}

/* Builds the map under the current seed, and says whether that one will do. */
static bool try_seed(gm_index *index, const gm_index_options *options) {
    gm_engine *engine = index->heap.engine;
    gm_keys *keys = &index->keys;
    const gm_column *column = &keys->column;
    gm_heap temporary = {engine};
    gm_array words = key_words(keys, column, &temporary);
    uint64_t expected = expected_keys(index, words, options);
    uint64_t slots = gm_max((uint64_t)ceil((double)expected / options->occupancy), MIN_SLOTS);
    keys->map = gm_map_create(
        &index->heap, slots,
        &(gm_map_options){
            .wide_keys = !gm_only_integers(column->seen) || column->seen & GM_SEEN_WIDE,
            .wide_values = column->rows > GM_NARROW_ROWS,
            .hasher = options->hasher,
            .double_hashing = options->double_hashing,
            .seed = gm_mix64(keys->seed + 1),
        });
    run(index, (gm_map_call){
                   .op = GM_INSERT, .count = column->rows, .keys = words, .mask = column->kinds});
    gm_map_state state = gm_map_read_state(engine, &keys->map);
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

void gm_index_build(gm_index *index, gm_rowset *rows, const gm_index_options *options) {
    gm_engine *engine = rows->heap.engine;
    *index = (gm_index){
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

void gm_index_duplicate(gm_index *copy, gm_engine *engine, const gm_index *index) {
    *copy = *index;
    copy->heap = (gm_heap){engine};
    copy->rows = (gm_rowset){.heap = {engine}};
    copy->rows.column =
        gm_column_duplicate(&copy->rows.heap, index->heap.engine, &index->rows.column);
    copy->keys.column = copy->rows.column;
    copy->keys.map = gm_map_duplicate(&copy->heap, index->heap.engine, &index->keys.map);
    copy->keys.members = copy->keys.starts = copy->keys.ends = (gm_array){0};
}

void gm_index_free(gm_index *index) {
    gm_rowset_free(&index->rows);
    gm_heap_free(&index->heap);
    index->keys = (gm_keys){0};
}

void gm_index_group(gm_index *index) {
    gm_keys *keys = &index->keys;
    if (!index->repeats || keys->members.data)
        return;
    gm_heap *heap = &index->heap;
    uint64_t rows = keys->column.rows;
    gm_array leaders = gm_index_leaders(index, heap);
    gm_array members = gm_sort_rows(heap, &leaders, rows);
    gm_array starts = gm_allocate_array(heap, rows, members.wide);
    gm_array ends = gm_allocate_array(heap, rows, members.wide);
    GM_EACH(heap->engine, bound_runs, rows, leaders, starts, ends, rows);
    gm_release(heap, leaders.data);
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

static void erase(gm_index *index, const gm_column *erased, gm_heap *heap) {
    gm_engine *engine = heap->engine;
    /* An absent key may share a word with one that is present, so only those found are erased. */
    gm_job job = {.op = GM_PROBE, .keys = index->keys, .rows.count = erased->rows};
    job.rows.column = gm_column_duplicate(heap, engine->host, erased);
    job.tally = gm_allocate_zeros(heap, sizeof *job.tally);
    job.found = gm_allocate(heap, erased->rows);
    GM_CALL(&engine->queue, job, &job);
    run(index, (gm_map_call){.op = GM_ERASE,
                             .count = erased->rows,
                             .mask = job.found,
                             .keys = key_words(&index->keys, &job.rows.column, heap)});
}

bool gm_index_patch(gm_index *index, const gm_column *erased, const gm_column *inserted) {
    gm_engine *engine = index->heap.engine;
    gm_keys *keys = &index->keys;
    uint64_t first_row = keys->column.rows;
    bool narrow = gm_only_integers(inserted->seen) && !(inserted->seen & GM_SEEN_WIDE);
    if (inserted->rows > index->slot_room || (!narrow && !keys->map.keys.wide) ||
        (first_row + inserted->rows > GM_NARROW_ROWS && !keys->map.values.wide))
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
    run(index, (gm_map_call){
                   .op = GM_INSERT, .count = added.rows, .keys = words, .first_value = first_row});
    bool collided = collides(index, words, &added, first_row);
    index->distinct = gm_map_read_state(engine, &keys->map).keys;
    index->slot_room -= added.rows;
    index->patched = true;
    gm_heap_free(&heap);
    return !collided && gm_ok(engine);
}
