/* Memory on either device, counted against the caller's budget, and copies between the two. */
#ifndef GM_HEAP_H
#define GM_HEAP_H

#include "queue.h"

GM_BEGIN_C

/* Allocations that are freed together. It starts as zeros, and is on the device of its first
 * allocation until it is empty again. It may outlast the call, and is for one thread at a time. */
typedef struct gm_heap {
    struct gm_allocation *allocations;
    gm_budget *budget;
    uint64_t bytes;
    gm_device device;
    uint64_t generation; /* of that, if it is the GPU */
} gm_heap;

/* Each is aligned to 64 bytes, on the queue's device. NULL means that the call has failed. */
void *gm_allocate(const gm_queue *queue, gm_heap *heap, uint64_t bytes);
void *gm_allocate_zeros(const gm_queue *queue, gm_heap *heap, uint64_t bytes);
gm_array gm_allocate_array(const gm_queue *queue, gm_heap *heap, uint64_t count, bool wide);

/* Frees one allocation early. Memory that is not the heap's, or NULL, is left alone. */
void gm_release(gm_heap *heap, const void *data);
void gm_heap_free(gm_heap *heap);

/* Whether it is on a GPU that has since been reset, has failed, or is a fork's parent's. Then it
 * may only be freed. */
bool gm_heap_is_lost(const gm_heap *heap);

/* Gives the system the pages of a host heap that is about to be freed. The C library might keep
 * them, which only helps if allocations of the same sizes are soon wanted again. */
void gm_heap_discard(const gm_heap *heap);

/* Counts the heap against this caller's budget from now on, so that its calls may add to it. */
void gm_heap_charge(gm_heap *heap, gm_caller *caller);

/* Moves all of another heap's memory to this one. They are of one caller and one device. */
void gm_heap_adopt(gm_heap *heap, gm_heap *other);

/* Working memory that is grown as it is needed. It starts as zeros; free its heap. */
typedef struct gm_scratch {
    gm_heap heap;
    void *data;
} gm_scratch;

/* At least `bytes` of scratch, whose contents are lost if it grows. If it is `optional`, a lack of
 * room gives NULL and is no failure. */
void *gm_scratch_get(const gm_queue *queue, gm_scratch *scratch, uint64_t bytes, bool optional);

/* These are for the calling thread. Each copies after the work queued on both devices, and waits.
 */
bool gm_transfer(gm_call *call, gm_device to_device, void *to, gm_device from_device,
                 const void *from, uint64_t bytes);

/* The same from a queue's device to the host, after that queue's work. It may be a buffer's. */
bool gm_fetch(const gm_queue *queue, void *to, const void *from, uint64_t bytes);
void *gm_duplicate(const gm_queue *queue, gm_heap *heap, gm_device from_device, const void *from,
                   uint64_t bytes);
uint64_t gm_read_word(const gm_queue *queue, const uint64_t *word);

GM_END_C

#endif
