/* See engine_support.h. */
#include "engine_support.h"

#include "gpu/run.h"

static uint64_t draws;
static uint64_t choices; /* atomic */

static struct forced_choice {
    const char *name;
    uint64_t value;
} forced[8];

gm_caller caller;
gm_call call;
const gm_queue *queue, *host;
gm_heap there, here;
gm_scratch scratch;

void next_call(void) {
    const char *device = getenv("GPUMAP_DEVICE");
    gm_call_leave_gpu(&call);
    gm_call_begin(&call, &caller);
    host = gm_queue_on(&call, GM_CPU);
    queue = gm_queue_on(&call, device && !strcmp(device, "gpu") ? GM_GPU : GM_CPU);
    assert_ok();
}

int set_up(void **state) {
    (void)state;
    draws = choices = 0;
    memset(forced, 0, sizeof forced);
    gm_overrule = NULL;
    caller = (gm_caller){.threads = 4};
    there = here = (gm_heap){0};
    scratch = (gm_scratch){0};
    next_call();
    return 0;
}

void free_all(void) {
    gm_heap_free(&there);
    gm_heap_free(&here);
    gm_heap_free(&scratch.heap);
}

int tear_down(void **state) {
    (void)state;
    gm_call_leave_gpu(&call);
    free_all();
    assert_ok();
    assert_int_equal(caller.budgets[GM_CPU].used, 0);
    assert_int_equal(caller.budgets[GM_GPU].used, 0);
    return 0;
}

uint64_t random_word(void) {
    return gm_mix64(++draws * GM_XXH_P1);
}

static uint64_t choose_at_random(const char *name, uint64_t by_cost, uint64_t most) {
    (void)name;
    uint64_t word = gm_mix64((gm_atomic_add(&choices, 1) + 1) * GM_XXH_P2);
    return word % 2 ? by_cost : (word >> 8) % (most + 1) >> (most > 1 ? (word >> 1) % 8 : 0);
}

void overrule_choices(void) {
    gm_overrule = choose_at_random;
}

/* Its place in the list, or else the first that is free. */
static struct forced_choice *forced_choice_named(const char *name) {
    struct forced_choice *choice = forced;
    while (choice < forced + COUNT(forced) - 1 && choice->name && strcmp(choice->name, name) != 0)
        choice++;
    return choice;
}

static uint64_t choose_as_forced(const char *name, uint64_t by_cost, uint64_t most) {
    const struct forced_choice *choice = forced_choice_named(name);
    return choice->name ? gm_min(choice->value, most) : by_cost;
}

void force_choice(const char *name, uint64_t value) {
    *forced_choice_named(name) = (struct forced_choice){name, value};
    assert_null(forced[COUNT(forced) - 1].name);
    gm_overrule = choose_as_forced;
}

void *upload(const void *data, uint64_t bytes) {
    return gm_duplicate(queue, &there, GM_CPU, data, bytes);
}

void *download(const void *data, uint64_t bytes) {
    void *copy = gm_duplicate(host, &here, queue->device, data, bytes);
    assert_ok();
    return copy;
}

uint64_t *host_words(uint64_t count) {
    return gm_allocate_zeros(host, &here, count * sizeof(uint64_t));
}

gm_array upload_words(const uint64_t *words, uint64_t count, bool wide) {
    gm_array array = gm_allocate_array(host, &here, count, wide);
    for (uint64_t i = 0; i < count; i++)
        gm_set(array, i, words[i]);
    return (gm_array){.data = upload(array.data, count * gm_width(wide)), .wide = wide};
}

uint64_t *download_words(gm_array array, uint64_t count) {
    uint64_t *words = host_words(count);
    array.data = download(array.data, count * gm_width(array.wide));
    for (uint64_t i = 0; i < count; i++)
        words[i] = gm_get(array, i);
    return words;
}

gm_column column_of(const gm_value *values, uint64_t count) {
    gm_rowset set = {0};
    for (uint64_t i = 0; i < count; i++)
        gm_rowset_add(host, &set, values[i], 10 * (int64_t)i);
    gm_column column = gm_column_duplicate(host, &here, GM_CPU, &set.column);
    gm_rowset_free(&set);
    return column;
}

static gm_rowset load(const gm_column *column, uint64_t piece_rows, bool encodes) {
    gm_loader loader = GM_EMPTY_LOADER;
    const gm_pipeline pipeline = {.device = queue->device,
                                  .sink = GM_LOAD,
                                  .output_count = 1,
                                  .outputs = &(gm_field){.column = 0},
                                  .encodes = encodes,
                                  .loader = &loader};
    gm_rowset set;
    if (encodes)
        gm_loader_encode(&call, &loader, &pipeline, random_word());
    for (uint64_t first = 0; !first || first < column->rows; first += piece_rows) {
        gm_partial partial;
        gm_run_columns(&call, &pipeline,
                       &(gm_columns){.each = column,
                                     .device = GM_CPU,
                                     .first = first,
                                     .count = gm_min(piece_rows, column->rows - first)},
                       &partial);
        gm_loader_add(&call, &loader, &pipeline, &partial);
        gm_heap_free(&partial.heap);
    }
    gm_loader_finish(&call, &loader, &pipeline, &set);
    assert_ok();
    return set;
}

gm_rowset loaded(const gm_column *column) {
    return load(column, UINT64_MAX, false);
}

gm_rowset encoded(const gm_column *column) {
    return load(column, column->rows / 3 + 1, true);
}

gm_column gathered(const gm_column *column) {
    gm_column copy =
        gm_gather(&call, &here, queue->device, column, (gm_selection){.count = column->rows});
    assert_ok();
    copy.seen = column->seen;
    return copy;
}

/* It is called for millions of values, and cmocka is slow even to find two the same. */
void assert_same_value(gm_value got, gm_value expected) {
    if (got.kind != expected.kind)
        assert_int_equal(got.kind, expected.kind);
    if (!gm_has_bytes(got.kind)) {
        if (got.kind != GM_NULL && got.word != expected.word)
            assert_int_equal(got.word, expected.word);
    } else if (got.size != expected.size || memcmp(got.bytes, expected.bytes, got.size) != 0) {
        assert_int_equal(got.size, expected.size);
        assert_memory_equal(got.bytes, expected.bytes, got.size);
    }
}

gm_map *map_of(const gm_value *values, uint64_t count) {
    gm_column column = column_of(values, count);
    gm_rowset rows = {0};
    rows.column = gm_column_duplicate(queue, &rows.heap, GM_CPU, &column);
    gm_map *map = gm_map_build(queue, &rows, &(gm_map_options){.occupancy = 0.5, .seed = MAP_SEED});
    assert_ok();
    return map;
}
