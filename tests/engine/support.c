/* See engine_support.h. */
#include "engine_support.h"

static gm_fault fault;
static gm_engine engines[GM_DEVICES];
static uint64_t draws;

gm_engine *engine, *host;
gm_heap there, here;
gm_scratch scratch;

int open_engine(void **state) {
    (void)state;
    const char *device = getenv("GPUMAP_DEVICE");
    fault = (gm_fault){0};
    draws = 0;
    gm_engines_init(engines, &fault, 4);
    host = &engines[GM_CPU];
    engine = &engines[device && !strcmp(device, "gpu")];
    there = (gm_heap){engine};
    here = (gm_heap){host};
    scratch = (gm_scratch){{engine}};
    gm_engine_open(engine);
    assert_string_equal(fault.message, "");
    return 0;
}

void free_all(void) {
    gm_heap_free(&there);
    gm_heap_free(&here);
    gm_heap_free(&scratch.heap);
}

int close_engine(void **state) {
    (void)state;
    gm_wait(&engine->queue);
    free_all();
    gm_engine_close(engine);
    assert_string_equal(fault.message, "");
    assert_int_equal(engine->used + host->used, 0);
    return 0;
}

uint64_t random_word(void) {
    return gm_mix64(++draws * GM_XXH_P1);
}

void *upload(const void *data, uint64_t bytes) {
    return gm_duplicate(&there, host, data, bytes);
}

void *download(const void *data, uint64_t bytes) {
    void *copy = gm_duplicate(&here, engine, data, bytes);
    assert_string_equal(fault.message, "");
    return copy;
}

uint64_t *host_words(uint64_t count) {
    return gm_allocate_zeros(&here, count * sizeof(uint64_t));
}

gm_array upload_words(const uint64_t *words, uint64_t count, bool wide) {
    gm_array array = gm_allocate_array(&here, count, wide);
    for (uint64_t i = 0; i < count; i++)
        gm_set(array, i, words[i]);
    return (gm_array){upload(array.data, count * gm_width(wide)), wide};
}

uint64_t *download_words(gm_array array, uint64_t count) {
    uint64_t *words = host_words(count);
    array.data = download(array.data, count * gm_width(array.wide));
    for (uint64_t i = 0; i < count; i++)
        words[i] = gm_get(array, i);
    return words;
}
