/* The CPU back end: memory, and loops over threads. Its queues finish each call before it returns.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "host.h"

enum { HUGE_PAGE = 2 << 20, COPY_GRAIN = 2 * HUGE_PAGE };

static const gm_kernels *kernels(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
        __builtin_cpu_supports("bmi2"))
        return &gm_kernels_avx2;
#endif
    return &gm_kernels_plain;
}

static bool started(void) {
    return true;
}

/* Random reads of a large hash table miss the TLB, unless it lies on huge pages. */
static void *allocate(uint64_t bytes) {
    void *data = NULL;
    bool huge = bytes >= HUGE_PAGE;
    if (huge)
        bytes = gm_round_up(bytes, HUGE_PAGE);
    if (posix_memalign(&data, huge ? HUGE_PAGE : 64, bytes))
        return NULL;
    if (huge)
        madvise(data, bytes, MADV_HUGEPAGE);
    return data;
}

static void release(void *data, uint64_t bytes) {
    (void)bytes;
    free(data);
}

static gm_lane *take_lane(gm_engine *engine) {
    gm_lane *lane = malloc(sizeof *lane + gm_lane_bytes(engine->backend));
    if (lane)
        *lane = (gm_lane){gm_inline_queue(engine), (uint8_t *)(lane + 1), (uint8_t *)(lane + 1)};
    else
        gm_fail(engine, GM_NO_MEMORY, "out of memory for a read buffer");
    return lane;
}

static void return_lane(gm_lane *lane) {
    free(lane);
}

typedef struct move {
    uint8_t *to;
    const uint8_t *from; /* or else */
    int byte;
} move;

static void move_range(void *context, uint64_t first, uint64_t end) {
    const move *m = context;
    if (m->from)
        memcpy(m->to + first, m->from + first, end - first);
    else
        memset(m->to + first, m->byte, end - first);
}

static void copy(const gm_queue *queue, void *to, const void *from, uint64_t bytes) {
    gm_for(queue, bytes, COPY_GRAIN, move_range, &(move){.to = to, .from = from});
}

static void fill(const gm_queue *queue, void *to, int byte, uint64_t bytes) {
    gm_for(queue, bytes, COPY_GRAIN, move_range, &(move){.to = to, .byte = byte});
}

/* The arguments are copied so that the compiler knows no store can change them. */
#define STEP_LOOP(name)                                                                            \
    static void name##_range(void *context, uint64_t first, uint64_t end) {                        \
        const gm_##name##_args args = *(const gm_##name##_args *)context;                          \
        for (uint64_t i = first; i < end; i++)                                                     \
            gm_##name##_step(&args, i);                                                            \
    }
GM_STEPS(STEP_LOOP)

static void step(const gm_queue *queue, gm_step which, const void *args, uint64_t count) {
#define STEP_ENTRY(name) name##_range,
    static gm_range_work *const loops[] = {GM_STEPS(STEP_ENTRY)};
    gm_for(queue, count, GM_CPU_GRAIN, loops[which], (void *)args);
}

static void job(const gm_queue *queue, const gm_job *work) {
    gm_for(queue, work->rows.count, GM_CPU_GRAIN, kernels()->job, (void *)work);
}

static void run_bulk(const gm_queue *queue, const gm_hashtable *hashtable, const gm_bulk *bulk,
                     gm_scratch *scratch) {
    gm_bulk_work work = {hashtable, bulk};
    const gm_kernels *k = kernels();
    if (bulk->op == GM_INSERT && k->build(queue, hashtable, bulk, scratch))
        return;
    gm_for(queue, bulk->count, GM_CPU_GRAIN,
           bulk->op == GM_INSERT  ? k->insert
           : bulk->op == GM_ERASE ? k->erase
                                  : k->lookup,
           &work);
}

const gm_backend gm_host_backend = {
    .chunk_bytes = GM_CPU_CHUNK_BYTES,
    .describe = gm_host_describe,
    .started = started,
    .take_lane = take_lane,
    .return_lane = return_lane,
    .free_bytes = gm_host_free_bytes,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .fill = fill,
    .step = step,
    .job = job,
    .hashtable = run_bulk,
    .varying_bits = gm_host_varying_bits,
    .sort = gm_host_sort,
    .break_ties = gm_host_break_ties,
    .scan = gm_host_scan,
};
