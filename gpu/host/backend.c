/* The CPU back end: memory, and loops over threads. Its queues finish each call before it returns.
 */
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "host.h"

enum { COPY_GRAIN = 2 * GM_HUGE_PAGE_BYTES, PADDING_BYTES = 16 /* as sheet.h needs */ };

#ifdef __x86_64__
static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2");
}
#define BEST(kernels) (has_avx2() ? &kernels##_avx2 : &kernels##_plain)
#else
#define BEST(kernels) (&kernels##_plain)
#endif

static bool started(void) {
    return true;
}

/* Random reads of a large hash table miss the TLB, unless it lies on huge pages. */
static void *allocate(uint64_t bytes) {
    void *data = NULL;
    bool huge = bytes >= GM_HUGE_PAGE_BYTES;
    if (huge)
        bytes = gm_round_up(bytes, GM_HUGE_PAGE_BYTES);
    if (posix_memalign(&data, huge ? GM_HUGE_PAGE_BYTES : 64, bytes + PADDING_BYTES))
        return NULL;
    if (huge)
        madvise(data, bytes, MADV_HUGEPAGE);
    return data;
}

static void release(void *data, uint64_t bytes) {
    (void)bytes;
    free(data);
}

/* glibc keeps allocations of up to 32 MB that are freed. */
static void trim(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

enum { BUFFER_HEADER_BYTES = (sizeof(gm_buffer) + 15) / 16 * 16 };

static uint64_t whole_buffer_bytes(void) {
    return BUFFER_HEADER_BYTES + gm_buffer_bytes(GM_CPU_CHUNK_BYTES) +
           gm_pick_bytes(GM_CPU_CHUNK_BYTES / GM_MIN_CELL_BYTES);
}

static gm_buffer *take_buffer(gm_call *call) {
    bool has_room = gm_take_room(call, whole_buffer_bytes());
    gm_buffer *buffer = has_room ? malloc(whole_buffer_bytes()) : NULL;
    if (!buffer) {
        if (has_room)
            gm_return_room(whole_buffer_bytes());
        if (gm_make_room(call, GM_CPU, NULL))
            return take_buffer(call);
        gm_fail(call, GM_NO_MEMORY, "out of memory for a read buffer");
        return NULL;
    }
    uint8_t *bytes = (uint8_t *)buffer + BUFFER_HEADER_BYTES;
    *buffer = (gm_buffer){.queue = gm_worker_queue(call), .host = bytes, .device = bytes};
    return buffer;
}

static void return_buffer(gm_buffer *buffer) {
    free(buffer);
    gm_return_room(whole_buffer_bytes());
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
    gm_for_about(queue, count, GM_CPU_GRAIN / gm_step_rows(which),
                 which == GM_STEP_append && gm_prefers("appending an array at a time", true)
                     ? gm_host_append
                     : loops[which],
                 (void *)args);
}

static void run(const gm_queue *queue, const gm_pass *pass) {
    const uint64_t count = pass->rows.selection.count;
    gm_for(queue, count, pass->helper ? UINT64_MAX : gm_grain(count, GM_CPU_GRAIN),
           BEST(gm_row_kernels)->run, &(gm_queued_pass){gm_worker_queue(queue->call), pass});
}

/* It passes over eight rows at a time if none is accepted. Otherwise it writes first and counts
 * after, with no branch on the verdict. */
static void pick(const gm_queue *queue, const uint8_t *verdicts, uint32_t count, uint32_t *picks) {
    (void)queue;
    for (uint32_t first = 0; first < count; first += 8) {
        uint64_t accepted = gm_load(verdicts + first, (uint32_t)gm_min(count - first, 8)) &
                            GM_EACH_BYTE(GM_ACCEPTED);
        if (!accepted)
            continue;
        GM_UNROLL(8)
        for (uint32_t i = 0; i < 8; i++) {
            *picks = first + i;
            picks += accepted >> 8 * i & 1;
        }
    }
}

static void measure(const gm_queue *queue, const gm_copy *rows) {
    gm_for_about(queue, rows->rows.selection.count, GM_CPU_GRAIN, BEST(gm_row_kernels)->measure,
                 (void *)rows);
}

static void store(const gm_queue *queue, const gm_copy *rows) {
    gm_for_about(queue, rows->rows.selection.count, GM_CPU_GRAIN, BEST(gm_row_kernels)->store,
                 (void *)rows);
}

static void run_bulk(const gm_queue *queue, const gm_hashtable *hashtable, const gm_bulk *bulk,
                     gm_scratch *scratch) {
    gm_bulk_work work = {hashtable, bulk};
    const gm_bulk_kernels *k = BEST(gm_bulk_kernels);
    if (bulk->op == GM_INSERT && k->build(queue, hashtable, bulk, scratch))
        return;
    gm_for_about(queue, bulk->count, GM_CPU_GRAIN,
                 bulk->op == GM_INSERT  ? k->insert
                 : bulk->op == GM_ERASE ? k->erase
                                        : k->lookup,
                 &work);
}

const gm_backend gm_host_backend = {
    .chunk_bytes = GM_CPU_CHUNK_BYTES,
    .describe = gm_host_describe,
    .started = started,
    .take_buffer = take_buffer,
    .return_buffer = return_buffer,
    .trim = trim,
    .free_bytes = gm_host_free_bytes,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .fill = fill,
    .run = run,
    .pick = pick,
    .measure = measure,
    .store = store,
    .step = step,
    .hashtable = run_bulk,
    .varying_bits = gm_host_varying_bits,
    .sort = gm_host_sort,
    .break_ties = gm_host_break_ties,
    .scan = gm_host_scan,
};
