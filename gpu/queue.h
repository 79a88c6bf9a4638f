/*
 * A call is one request to the engine from one thread. Errors, threads and the GPU's stream belong
 * to it, and none outlasts it.
 *
 * A function can fail if and only if it takes a call, or a queue of one. Failure is sticky: the
 * call keeps its first, and later functions do nothing and return zeros or NULL. So a caller may
 * take several steps and ask gm_ok once, before it uses a result. Freeing always works.
 */
#ifndef GM_QUEUE_H
#define GM_QUEUE_H

#include "device.h"

GM_BEGIN_C

typedef enum gm_status {
    GM_OK,
    GM_ERROR,
    GM_NO_MEMORY,
    GM_NO_GPU_MEMORY,
    GM_GPU_FAILED, /* it would not start, has stopped working, or was reset */
    GM_OVER_CAPACITY,
    GM_CORRUPT,
    GM_IO_ERROR,
    GM_INTERRUPTED,
    GM_NEEDS_HELPER, /* a pipeline must run on the CPU, with SQLite at hand: see pipeline.h */
} gm_status;

/* The bytes that one caller holds on one device. */
typedef struct gm_budget {
    uint64_t limit; /* 0 leaves only the device's own */
    uint64_t used;  /* atomic */
} gm_budget;

/* What a caller keeps from one call to the next. It must outlast all that its calls allocate. */
typedef struct gm_caller {
    int threads;
    gm_budget budgets[GM_DEVICES];

    /* Set while the caller relies on memory of the GPU's from one call to the next: gm_generation
     * when it began to. Its calls cannot use the GPU in any other. */
    uint64_t gpu_generation;

    /* Optional: whether to stop. It is asked once gm_now_ms reaches poll_due_ms, which it then puts
     * later; and only on the calling thread, while the call has no other. */
    bool (*interrupted)(struct gm_caller *caller);
    bool (*is_urgent)(struct gm_caller *caller); /* optional: whether to ask early. On any thread */
    double poll_due_ms;

    /* Optional: frees some memory on a device that can be done without, and says whether there was
     * any. If a budget is given, the memory must count against that. On any thread. */
    bool (*make_room)(gm_device device, const gm_budget *budget);
} gm_caller;

/* Where a call's work on one device is done in order: some host threads, or a CUDA stream. */
typedef struct gm_queue {
    struct gm_call *call;
    gm_device device;
    int threads;
    bool polls; /* it is the calling thread's, and so may ask about interrupts */
    void *stream;
    uint64_t generation; /* of the GPU, when it made the stream */
} gm_queue;

/* What room.c knows of a call, in bytes of the host's. Each is atomic, and 0 until it is needed. */
typedef struct gm_call_room {
    uint64_t allocated; /* in all, whether or not they have been freed */
    uint64_t trusted;   /* what that may come to before Linux is asked */
    uint64_t most;      /* that the process's allocations may come to, by the first answer */
} gm_call_room;

typedef struct gm_call {
    int status; /* a gm_status, set atomically */
    gm_caller *caller;
    gm_queue host, gpu;
    gm_call_room room;
    char message[256]; /* set with the status */
} gm_call;

/* The call must not move afterwards. This is cheap enough to do for every row. */
static inline void gm_call_begin(gm_call *call, gm_caller *caller) {
    call->status = GM_OK;
    call->caller = caller;
    call->room.allocated = call->room.trusted = call->room.most = 0;
    call->host.call = call;
    call->host.device = GM_CPU;
    call->host.threads = caller->threads;
    call->host.polls = true;
    call->host.stream = call->gpu.stream = NULL;
}

/* The call's queue on a device. This starts the GPU if need be; if that fails, so has the call. */
const gm_queue *gm_queue_on(gm_call *call, gm_device device);

/* Waits for the GPU and gives back its stream, if the call has one. The call may go on. */
void gm_call_leave_gpu(gm_call *call);

/* Any thread may use these two. */
void gm_fail(gm_call *call, gm_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
static inline bool gm_ok(const gm_call *call) {
    return __atomic_load_n(&call->status, __ATOMIC_RELAXED) == GM_OK;
}

static inline bool gm_make_room(const gm_call *call, gm_device device, const gm_budget *budget) {
    return call->caller->make_room && call->caller->make_room(device, budget);
}

/* gm_ok, after asking about interrupts if the queue may and a poll is due. */
bool gm_poll(const gm_queue *queue);

/* Finishes the queue's work, even after a failure, and returns gm_ok. */
bool gm_wait(const gm_queue *queue);

double gm_now_ms(void);

GM_END_C

#endif
