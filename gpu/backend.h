/* What a device must do. gpu/host and gpu/cuda each fill in one table; the rest of gpu/ calls it.
 */
#ifndef GM_BACKEND_H
#define GM_BACKEND_H

#include <assert.h>

#include "choice.h"
#include "core/copy.h"
#include "hashtable.h"
#include "room.h"
#include "sort.h"
#include "tuning.h"
#include "workers.h"

GM_BEGIN_C

#define GM_RESET_MESSAGE "the application has reset the GPU since this statement began"

/* Rows beyond this need 64-bit positions: narrow ones are sorted as signed. */
#define GM_NARROW_ROWS ((uint64_t)INT32_MAX)

/* Room in a buffer before its chunk, for the segments; and after it, for the results. */
enum { GM_BUFFER_HEAD_BYTES = 96 << 10, GM_BUFFER_RESULT_BYTES = 560 << 10 };

/* Room on each side of the bus for one chunk of pages, with a queue of its own. On the CPU the two
 * sides are the same memory. */
typedef struct gm_buffer {
    gm_queue queue;
    uint8_t *host;          /* of gm_buffer_bytes */
    uint8_t *device;        /* of that, and then gm_pick_bytes for the most rows in a chunk */
    struct gm_buffer *next; /* the back end's */
} gm_buffer;

/*
 * Methods report failure with gm_fail. Those that take a queue may return before their work is
 * done, but do it in order; `wait` finishes it. Arrays are on the device, arguments on the host.
 */
typedef struct gm_backend {
    uint32_t chunk_bytes;

    void (*describe)(gm_device_info *info);
    bool (*started)(void);
    uint64_t (*generation)(void); /* optional */
    /* Streams and buffers belong to the process, and are lent to a call. They come back idle. */
    void (*take_stream)(gm_queue *queue);
    void (*return_stream)(const gm_queue *queue);
    gm_buffer *(*take_buffer)(gm_call *call);
    void (*return_buffer)(gm_buffer *buffer);
    void (*trim)(void);

    uint64_t (*free_bytes)(void);
    void *(*allocate)(uint64_t bytes); /* aligned to 64; NULL if there is no room */
    void (*release)(void *data, uint64_t bytes);
    void (*copy)(const gm_queue *queue, void *to, const void *from, uint64_t bytes); /* any side */
    void (*fill)(const gm_queue *queue, void *to, int byte, uint64_t bytes);
    void (*wait)(const gm_queue *queue);

    /* Takes each row through the program, a tile at a time. */
    void (*run)(const gm_queue *queue, const gm_pass *pass);
    /* Lists the rows that were accepted, in order, in memory of gm_pick_bytes. The CPU needs room
     * for only one more than there are. */
    void (*pick)(const gm_queue *queue, const uint8_t *verdicts, uint32_t count, uint32_t *picks);
    /* The two passes of a copy of rows to columns. */
    void (*measure)(const gm_queue *queue, const gm_copy *copy);
    void (*store)(const gm_queue *queue, const gm_copy *copy);

    void (*step)(const gm_queue *queue, gm_step step, const void *args, uint64_t count);
    void (*hashtable)(const gm_queue *queue, const gm_hashtable *hashtable, const gm_bulk *bulk,
                      gm_scratch *scratch);

    /* At least the bits in which two or more keys differ. It waits. */
    uint64_t (*varying_bits)(const gm_queue *queue, gm_array keys, uint64_t count,
                             gm_scratch *scratch);
    void (*sort)(const gm_queue *queue, gm_sort *sort, int first_bit, int end_bit,
                 gm_scratch *scratch);
    /* Sorts each run by comparing its rows. The runs are listed. */
    void (*break_ties)(const gm_queue *queue, const gm_ties *ties, gm_scratch *scratch);
    void (*scan)(const gm_queue *queue, const gm_scan *scan, gm_scratch *scratch);
} gm_backend;

extern const gm_backend gm_host_backend, gm_cuda_backend, *const gm_backends[GM_DEVICES];

static inline uint64_t gm_buffer_bytes(uint32_t chunk_bytes) {
    return GM_BUFFER_HEAD_BYTES + gm_round_up(chunk_bytes + GM_PAGE_PADDING, 64) +
           GM_BUFFER_RESULT_BYTES;
}

/* Room for as many picks as rows, and after them for the back end to work in. */
static inline uint64_t gm_pick_bytes(uint64_t rows) {
    return 4 * rows + rows / 8 + (16 << 10);
}

/* Invokes a method, unless the call has already failed. */
#define GM_INVOKE(queue, method, ...)                                                              \
    (gm_ok((queue)->call) ? gm_backends[(queue)->device]->method(queue, __VA_ARGS__) : (void)0)

/* Runs a step of core/steps.h on `count` elements. The rest initialise its arguments. */
#define GM_EACH(queue, name, count, ...)                                                           \
    GM_INVOKE(queue, step, GM_STEP_##name, &(gm_##name##_args){__VA_ARGS__}, count)

GM_END_C

#endif
