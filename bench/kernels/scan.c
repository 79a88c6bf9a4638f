/* Scan by key beside a copy that moves as many bytes. */
#include "bench.h"

enum { MOVED_BYTES = 24 }; /* for each item: a key and a value read, a total written */

static void run(bench *b, void *context) {
    gm_scan_run(b->queue, context, &b->scratch);
}

static bool right(bench *b, void *context) {
    return !run_pass(b, (pass){.count = b->inputs, .scan = *(gm_scan *)context}, WRONG_RUNNING);
}

static void copy(bench *b, void *context) {
    uint64_t half = b->inputs * MOVED_BYTES / 2;
    gm_device device = b->queue->device;
    gm_transfer(&b->call, device, (uint8_t *)context + half, device, context, half);
}

void scan_benchmarks(bench *b) {
    static const char *const names[] = {"scan_inclusive_sum", "scan_exclusive_sum",
                                        "scan_inclusive_min", "scan_exclusive_min"};
    uint64_t n = b->inputs;
    const uint64_t lengths[] = {1, 100, n};
    for (int form = 0; form < 4; form++)
        for (int i = 0; i < 3; i++) {
            bench_case c = {names[form], "int64",         "",   "run_length", (double)lengths[i],
                            n,           n * MOVED_BYTES, NULL, run,          right};
            if (!wanted(&c))
                continue;
            gm_array keys = gm_allocate_array(b->queue, &b->heap, n, true),
                     values = gm_allocate_array(b->queue, &b->heap, n, true);
            run_pass(b, (pass){.count = n, .a = keys, .words = (int)lengths[i]}, MAKE_RUNS);
            run_pass(b, (pass){.count = n, .a = values, .words = 1, .bits = 32}, MAKE_ENTROPY);
            gm_scan scan = {.count = n,
                            .keys = keys.data,
                            .in = values.data,
                            .out = gm_allocate(b->queue, &b->heap, n * 8),
                            .op = form < 2 ? GM_SUM : GM_MIN,
                            .exclusive = form % 2,
                            .initial = form == 3 ? INT32_MAX : 0};
            measure(b, &c, &scan);
        }
    bench_case c = {"scan_copy", "int64",         "",   "elements", (double)n,
                    n,           n * MOVED_BYTES, NULL, copy};
    if (wanted(&c))
        measure(b, &c, gm_allocate_zeros(b->queue, &b->heap, n * MOVED_BYTES));
}
