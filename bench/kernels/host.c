/* The harness on the CPU. */
#include <time.h>

#include "bench.h"
#include "gpu/tuning.h"
#include "gpu/workers.h"

typedef struct summing {
    const pass *pass;
    uint64_t *total;
} summing;

static void pass_range(void *context, uint64_t first, uint64_t end) {
    const summing *s = context;
    uint64_t sum = 0;
    for (uint64_t i = first; i < end; i++)
        sum += pass_element(s->pass, i);
    gm_atomic_add(s->total, sum);
}

static void host_pass(const gm_queue *queue, const pass *p, uint64_t *total) {
    gm_for(queue, p->count, GM_CPU_GRAIN, pass_range, &(summing){.pass = p, .total = total});
}

static struct timespec started;

static void start(const gm_queue *queue) {
    (void)queue;
    clock_gettime(CLOCK_MONOTONIC, &started);
}

static double stop(const gm_queue *queue) {
    (void)queue;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)(now.tv_sec - started.tv_sec) + (double)(now.tv_nsec - started.tv_nsec) / 1e9;
}

typedef struct touching {
    gm_hashtable hashtable;
    gm_bulk bulk;
    bool swap;
} touching;

static void touch_range(void *context, uint64_t first, uint64_t end) {
    enum { AHEAD = 32 };
    const touching t = *(const touching *)context;
    uint64_t *words = t.hashtable.keys.data, places[AHEAD] = {0};
    for (uint64_t i = first; i < end + AHEAD; i++) {
        uint64_t *place = &places[i % AHEAD];
        if (i >= first + AHEAD && t.swap)
            gm_atomic_compare_swap((gm_array){words, true}, *place, UINT64_MAX, i);
        else if (i >= first + AHEAD)
            t.bulk.found[i - AHEAD] = words[*place] == i;
        if (i < end) {
            *place = 4 * gm_mul_high(gm_mix64(gm_get(t.bulk.keys, i)), t.hashtable.buckets);
            __builtin_prefetch(words + *place);
        }
    }
}

static void touch(const gm_queue *queue, const gm_hashtable *hashtable, const gm_bulk *bulk,
                  bool swap) {
    gm_for(queue, bulk->count, GM_CPU_GRAIN, touch_range,
           &(touching){.hashtable = *hashtable, .bulk = *bulk, .swap = swap});
}

const rig host_rig = {.run_pass = host_pass, .start = start, .stop = stop, .touch = touch};
