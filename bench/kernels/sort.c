/* The engine's sort beside a direct call of CUB's. */
#include "bench.h"

typedef struct trial {
    bool direct;
    gm_sort sort;
    pass keys;
    uint64_t checksum;
} trial;

static void prepare(bench *b, void *context) {
    trial *t = context;
    t->keys.a = t->sort.keys;
    run_pass(b, t->keys, MAKE_ENTROPY);
    t->checksum = run_pass(b, t->keys, CHECKSUM);
}

static void run(bench *b, void *context) {
    trial *t = context;
    if (t->direct)
        b->rig->cub_sort(b->queue, &t->sort, &b->scratch);
    else
        gm_sort_run(b->queue, &t->sort, &b->scratch);
}

static bool right(bench *b, void *context) {
    trial *t = context;
    t->keys.a = t->sort.keys;
    return !run_pass(b, t->keys, INVERSIONS) && run_pass(b, t->keys, CHECKSUM) == t->checksum;
}

static void run_cases(bench *b, const char *type, const char *keys, pass p) {
    bool wide = p.bits > 32;
    for (int direct = 0; direct <= (b->rig->cub_sort != NULL); direct++) {
        bench_case c = {
            direct ? "sort_cub" : "sort", type,    keys, "elements", (double)p.count, p.count,
            2 * p.count * gm_width(wide), prepare, run,  right};
        if (!wanted(&c))
            continue;
        trial t = {.direct = direct,
                   .sort = {.count = p.count,
                            .real = p.real,
                            .keys = gm_allocate_array(b->queue, &b->heap, p.count, wide)},
                   .keys = p};
        t.sort.spare_keys = gm_allocate_array(b->queue, &b->heap, p.count, wide).data;
        measure(b, &c, &t);
    }
}

void sort_benchmarks(bench *b) {
    static const char *const types[] = {"int32", "int64", "double"};
    static const char *const entropies[] = {"e1.000", "e0.544", "e0.201"};
    for (int type = 0; type < 3; type++)
        for (int entropy = 0; entropy < 3; entropy++)
            for (uint64_t count = 1 << 16; count <= 1 << 28 && count <= 3 * b->inputs; count *= 16)
                run_cases(b, types[type], entropies[entropy],
                          (pass){.count = count,
                                 .real = type == 2,
                                 .words = 1 + 2 * entropy,
                                 .bits = type ? 64 : 32});
    run_cases(b, "int64", "64-bit", (pass){.count = b->inputs, .words = 1, .bits = 64});
    run_cases(b, "int64", "40-bit", (pass){.count = b->inputs, .words = 1, .bits = 40});
}
