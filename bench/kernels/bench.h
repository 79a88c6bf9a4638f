/* The kernel benchmarks' harness, and what each device does for it. */
#ifndef BENCH_H
#define BENCH_H

#include "data.h"

GM_BEGIN_C

typedef struct rig {
    void (*run_pass)(const gm_queue *queue, const pass *p, uint64_t *total);
    void (*start)(const gm_queue *queue);  /* a GPU's also empties its L2 cache */
    double (*stop)(const gm_queue *queue); /* seconds */
    /* The ceilings: one random 32-byte read, or compare-and-swap, for each key. */
    void (*touch)(const gm_queue *queue, const gm_hashtable *hashtable, const gm_bulk *bulk,
                  bool swap);
    /* Peers that only a GPU has: CUB's default sort, and a group of threads for each key. */
    void (*cub_sort)(const gm_queue *queue, gm_sort *sort, gm_scratch *scratch);
    void (*run_groups)(const gm_queue *queue, const gm_hashtable *hashtable, const gm_bulk *bulk,
                       int threads);
} rig;

extern const rig host_rig, cuda_rig;

typedef struct bench {
    gm_call call; /* each case has its own */
    const gm_queue *queue;
    const rig *rig;
    gm_heap heap; /* both are freed after each case */
    gm_scratch scratch;
    uint64_t inputs;
} bench;

/* One line of the report. */
typedef struct bench_case {
    const char *name, *type, *keys, *axis;
    double value;
    uint64_t count, bytes; /* elements, and bytes read plus written where that means something */
    void (*prepare)(bench *b, void *context); /* before each run, untimed; optional */
    void (*run)(bench *b, void *context);
    bool (*right)(bench *b, void *context);
} bench_case;

bool wanted(const bench_case *c);

/* Checks, times and reports a case whose data is ready, and frees that. */
void measure(bench *b, const bench_case *c, void *context);

uint64_t run_pass(bench *b, pass p, pass_kind kind);

void hashtable_benchmarks(bench *b);
void sort_benchmarks(bench *b);
void scan_benchmarks(bench *b);

GM_END_C

#endif
