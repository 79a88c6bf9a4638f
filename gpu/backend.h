/* What a device must do. gpu/host and gpu/cuda each fill in one table; the rest of gpu/ calls it.
 */
#ifndef GM_BACKEND_H
#define GM_BACKEND_H

#include "engine.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Room before and after a lane's chunk: for its tally, default value and segments; its answers. */
enum { GM_LANE_HEAD_BYTES = 96 << 10, GM_LANE_ANSWER_BYTES = 560 << 10 };

/* A queue with a buffer on each side of the bus. On the CPU they are the same buffer. */
typedef struct gm_lane {
    gm_queue queue;
    uint8_t *host, *device;
    struct gm_lane *next; /* the back end's */
} gm_lane;

/*
 * Methods report failure with gm_fail. Those that take a queue may return before their work is
 * done, but do it in order; `wait` finishes it. Arrays are on the device, arguments on the host.
 */
struct gm_backend {
    uint32_t chunk_bytes;

    void (*describe)(gm_device_info *info);
    bool (*started)(void); /* in this process: false in the child of a fork */
    void (*open)(gm_queue *queue);
    void (*close)(gm_queue *queue);
    gm_lane *(*take_lane)(gm_engine *engine);
    void (*return_lane)(gm_lane *lane);

    uint64_t (*free_bytes)(void);
    void *(*allocate)(uint64_t bytes); /* aligned to 64; NULL if there is no room */
    void (*release)(void *data, uint64_t bytes);
    void (*copy)(const gm_queue *queue, void *to, const void *from, uint64_t bytes); /* any side */
    void (*fill)(const gm_queue *queue, void *to, int byte, uint64_t bytes);
    void (*wait)(const gm_queue *queue);

    void (*step)(const gm_queue *queue, gm_step step, const void *args, uint64_t count);
    void (*job)(const gm_queue *queue, const gm_job *job);
    void (*hashtable)(const gm_queue *queue, const gm_hashtable *hashtable, const gm_bulk *bulk,
                      gm_scratch *scratch);

    /* At least the bits in which two or more keys differ. It waits. */
    uint64_t (*varying_bits)(const gm_queue *queue, gm_array keys, uint64_t count,
                             gm_scratch *scratch);
    void (*sort)(const gm_queue *queue, gm_sort *sort, int first_bit, int end_bit,
                 gm_scratch *scratch);
    void (*break_ties)(const gm_queue *queue, const gm_ties *ties, gm_scratch *scratch);
    void (*scan)(const gm_queue *queue, const gm_scan *scan, gm_scratch *scratch);
};

extern const gm_backend gm_host_backend, gm_cuda_backend;

static inline uint64_t gm_lane_bytes(const gm_backend *backend) {
    return (uint64_t)GM_LANE_HEAD_BYTES + backend->chunk_bytes + GM_PAGE_PADDING +
           GM_LANE_ANSWER_BYTES;
}

/* A call of a method, unless something has already failed. */
#define GM_INVOKE(queue, method, ...)                                                              \
    (gm_ok((queue)->engine) ? (queue)->engine->backend->method(queue, __VA_ARGS__) : (void)0)

/* Runs a step of core/steps.h on `count` elements. The rest initialise its arguments. */
#define GM_EACH(engine, name, count, ...)                                                          \
    GM_INVOKE(&(engine)->queue, step, GM_STEP_##name, &(gm_##name##_args){__VA_ARGS__}, count)

/* A queue for host work that stays on the calling thread, whichever that is. */
gm_queue gm_inline_queue(gm_engine *engine);

/* Runs `work` on up to `workers` threads, of which the caller is one, and joins them. The work must
 * not poll. It returns once gm_may_continue is false, so that the caller can. */
void gm_team(int workers, void (*work)(void *context), void *context);

/* Whether nothing has failed and no poll is due. Any thread may ask. */
bool gm_may_continue(const gm_queue *queue);

/* Runs `work` over 0 to `count`, `grain` at a time, on the queue's threads. Stops on a fault. */
typedef void gm_range_work(void *context, uint64_t first, uint64_t end);
void gm_for(const gm_queue *queue, uint64_t count, uint64_t grain, gm_range_work *work,
            void *context);

#ifdef __cplusplus
}
#endif

#endif
