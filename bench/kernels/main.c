/* Times the engine's hash table, sort and scan, on data that is already on the device. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench.h"

static const char usage[] =
    "usage: kernel-bench [--device cpu|gpu] [--benchmark PREFIX] [--value AXIS_VALUE]\n"
    "                    [--type int32|int64|double] [--keys dense|scrambled] [--inputs N]\n"
    "                    [--runs N] [--csv FILE]\n";

enum { MAX_RUNS = 101 };

static struct {
    const char *benchmark, *value, *type, *keys;
    int runs;
    FILE *csv;
} options = {.runs = 7};

static int failures;

static bool picks(const char *option, const char *text) {
    return !option || !*text || !strncmp(text, option, strlen(option));
}

bool wanted(const bench_case *c) {
    return picks(options.benchmark, c->name) && picks(options.type, c->type) &&
           picks(options.keys, c->keys) &&
           (!options.value || strtod(options.value, NULL) == c->value);
}

uint64_t run_pass(bench *b, pass p, pass_kind kind) {
    uint64_t *total = gm_allocate_zeros(b->queue, &b->heap, sizeof *total);
    p.kind = kind;
    if (total)
        b->rig->run_pass(b->queue, &p, total);
    return gm_read_word(b->queue, total);
}

static int ascending(const void *a, const void *b) {
    return GM_ORDER_OF(*(const double *)a, *(const double *)b);
}

static double time_once(bench *b, const bench_case *c, void *context) {
    if (c->prepare)
        c->prepare(b, context);
    if (!gm_ok(&b->call))
        return 0;
    b->rig->start(b->queue);
    c->run(b, context);
    return b->rig->stop(b->queue);
}

static void report(bench *b, const bench_case *c, void *context) {
    double seconds[MAX_RUNS];
    for (int i = 0; i < options.runs; i++)
        seconds[i] = time_once(b, c, context);
    qsort(seconds, options.runs, sizeof *seconds, ascending);
    double median = seconds[options.runs / 2];
    double noise = 100 * (seconds[options.runs * 3 / 4] - seconds[options.runs / 4]) / median;
    double rate = (double)c->count / median / 1e9, bandwidth = (double)c->bytes / median / 1e9;
    printf("%10.4f %5.1f%% %8.3f", median * 1e3, noise, rate);
    printf(c->bytes ? " %7.1f\n" : "\n", bandwidth);
    if (options.csv)
        (void)fprintf(options.csv, "%s,%s,%s,%s,%.10g,%.5f,%.1f,%.4f,%.1f\n", c->name, c->type,
                      c->keys, c->axis, c->value, median * 1e3, noise, rate, bandwidth);
}

static void begin_call(bench *b, gm_caller *caller, gm_device device) {
    gm_call_begin(&b->call, caller);
    b->queue = gm_queue_on(&b->call, device);
}

void measure(bench *b, const bench_case *c, void *context) {
    gm_call *call = &b->call;
    printf("%-30s %-6s %-9s %-13s %-10.10g ", c->name, c->type, c->keys, c->axis, c->value);
    time_once(b, c, context);
    bool right = gm_ok(call) && (!c->right || c->right(b, context));
    if (call->status == GM_NO_MEMORY || call->status == GM_NO_GPU_MEMORY) {
        printf("skipped: %s\n", call->message);
    } else if (right && gm_ok(call)) {
        report(b, c, context);
    } else {
        printf("FAILED: %s\n", call->status ? call->message : "wrong answer");
        failures++;
    }
    (void)fflush(NULL);
    gm_call_leave_gpu(call);
    gm_heap_free(&b->heap);
    gm_heap_free(&b->scratch.heap);
    begin_call(b, call->caller, b->queue->device);
}

int main(int argc, char **argv) {
    static const struct option flags[] = {
        {"device", 1, 0, 'd'}, {"benchmark", 1, 0, 'b'}, {"value", 1, 0, 'v'},
        {"type", 1, 0, 't'},   {"keys", 1, 0, 'k'},      {"inputs", 1, 0, 'n'},
        {"runs", 1, 0, 'r'},   {"csv", 1, 0, 'c'},       {0},
    };
    gm_device_info info;
    const char *device = NULL;
    uint64_t inputs = 0;
    bool bad = false;
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        switch (flag) {
        case 'd':
            device = optarg;
            bad |= strcmp(device, "cpu") != 0 && strcmp(device, "gpu") != 0;
            break;
        case 'b':
            options.benchmark = optarg;
            break;
        case 'v':
            options.value = optarg;
            break;
        case 't':
            options.type = optarg;
            break;
        case 'k':
            options.keys = optarg;
            break;
        case 'n':
            inputs = (uint64_t)strtod(optarg, NULL);
            break;
        case 'r':
            options.runs = (int)gm_min(gm_max(strtoul(optarg, NULL, 10), 1), MAX_RUNS);
            break;
        case 'c':
            bad |= !(options.csv = fopen(optarg, "w"));
            break;
        default:
            bad = true;
        }
    }
    if (bad || optind < argc)
        return fputs(usage, stderr), 2;
    gm_describe(GM_GPU, &info);
    bool gpu = device ? !strcmp(device, "gpu") : info.usable;
    gm_caller caller = {.threads = gm_usable_cores()};
    bench b = {.rig = &host_rig, .inputs = inputs ? inputs : gpu ? 100000000 : 10000000};
    begin_call(&b, &caller, gpu ? GM_GPU : GM_CPU);
    if (!gm_ok(&b.call))
        return fprintf(stderr, "%s\n", b.call.message), 1;
#ifdef BENCH_CUDA
    b.rig = gpu ? &cuda_rig : &host_rig;
#endif
    gm_describe(b.queue->device, &info);
    printf("%s. Medians of %d runs; noise is the spread between quartiles.\n", info.name,
           options.runs);
    printf("%-30s %-6s %-9s %-13s %-10s %10s %6s %8s %7s\n", "benchmark", "type", "keys", "axis",
           "value", "ms", "noise", "G/s", "GB/s");
    if (options.csv)
        (void)fputs("benchmark,type,keys,axis,value,ms,noise_percent,g_per_s,gb_per_s\n",
                    options.csv);
    hashtable_benchmarks(&b);
    sort_benchmarks(&b);
    scan_benchmarks(&b);
    gm_call_leave_gpu(&b.call);
    return failures != 0;
}
