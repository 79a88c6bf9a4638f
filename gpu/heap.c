/* See heap.h. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend.h"

struct gm_allocation {
    struct gm_allocation *next;
    void *data;
    uint64_t bytes;
};

static void fail_for_memory(const gm_queue *queue, uint64_t needed, uint64_t exceeded_limit) {
    bool gpu = queue->device == GM_GPU;
    gm_status status = gpu ? GM_NO_GPU_MEMORY : GM_NO_MEMORY;
    if (!gm_started(queue->device))
        gm_fail(queue->call, GM_GPU_FAILED, "the GPU failed; gpumap_devices says how");
    else if (exceeded_limit)
        gm_fail(queue->call, status,
                "out of %smemory: at least %" PRIu64 " bytes are needed, and %smemory_limit is "
                "%" PRIu64,
                gpu ? "GPU " : "", needed, gpu ? "gpu_" : "", exceeded_limit);
    else
        gm_fail(queue->call, status,
                "out of %smemory: at least %" PRIu64 " bytes are needed, and %" PRIu64 " more are "
                "free%s",
                gpu ? "GPU " : "", needed, gm_free_bytes(queue->device),
                gpu ? "" : ", of which some must be left to SQLite and the application");
}

/* A GPU keeps some allocations to reuse, and a statement with other constants asks for nearly the
 * same sizes. So those are rounded up, by an eighth at most. The suites keep them exact, for
 * memcheck to know where each ends. */
static uint64_t size_for_backend(gm_device device, uint64_t bytes) {
#ifdef NDEBUG
    if (device == GM_GPU && bytes <= GM_MOST_REUSED_BYTES)
        return gm_round_up(bytes, 1ULL << (60 - gm_leading_zeros(bytes)));
#endif
    (void)device;
    return bytes;
}

static void *allocate(const gm_queue *queue, gm_heap *heap, uint64_t bytes, bool optional) {
    const gm_backend *backend = gm_backends[queue->device];
    gm_budget *budget = &queue->call->caller->budgets[queue->device];
    assert(!heap->allocations || heap->budget == budget);
    if (!gm_ok(queue->call))
        return NULL;
    const uint64_t generation = queue->device == GM_GPU ? gm_generation(GM_GPU) : 0;
    if (generation && (generation != queue->generation ||
                       (heap->allocations && generation != heap->generation))) {
        gm_fail(queue->call, GM_GPU_FAILED, GM_RESET_MESSAGE);
        return NULL;
    }
    bytes = gm_round_up(gm_max(bytes, 1), 64);
    uint64_t needed = gm_atomic_add(&budget->used, bytes) + bytes;
    bool over_limit = budget->limit && needed > budget->limit;
    bool fits = !over_limit && (queue->device == GM_GPU || gm_take_room(queue->call, bytes));
    struct gm_allocation *allocation = fits ? malloc(sizeof *allocation) : NULL;
    void *data = allocation ? backend->allocate(size_for_backend(queue->device, bytes)) : NULL;
    if (!data) {
        free(allocation);
        if (fits && queue->device == GM_CPU)
            gm_return_room(bytes);
        gm_atomic_add(&budget->used, 0 - bytes);
        if (!optional && gm_make_room(queue->call, queue->device, over_limit ? budget : NULL))
            return allocate(queue, heap, bytes, false);
        if (!optional)
            fail_for_memory(queue, needed, over_limit ? budget->limit : 0);
        return NULL;
    }
    *allocation = (struct gm_allocation){.next = heap->allocations, .data = data, .bytes = bytes};
    *heap = (gm_heap){.allocations = allocation,
                      .budget = budget,
                      .bytes = heap->bytes + bytes,
                      .device = queue->device,
                      .generation = generation};
    return data;
}

void *gm_allocate(const gm_queue *queue, gm_heap *heap, uint64_t bytes) {
    return allocate(queue, heap, bytes, false);
}

void *gm_allocate_zeros(const gm_queue *queue, gm_heap *heap, uint64_t bytes) {
    void *data = gm_allocate(queue, heap, bytes);
    GM_INVOKE(queue, fill, data, 0, bytes);
    return data;
}

gm_array gm_allocate_array(const gm_queue *queue, gm_heap *heap, uint64_t count, bool wide) {
    return (gm_array){gm_allocate(queue, heap, count * gm_width(wide)), wide};
}

/* This may be the last touch of a budget whose caller is waiting for it to empty. */
static void give_back(gm_budget *budget, uint64_t bytes) {
    assert(gm_atomic_load(&budget->used) >= bytes);
    __atomic_fetch_sub(&budget->used, bytes, __ATOMIC_RELEASE);
}

void gm_heap_charge(gm_heap *heap, gm_caller *caller) {
    if (!heap->allocations)
        return;
    gm_atomic_add(&caller->budgets[heap->device].used, heap->bytes);
    give_back(heap->budget, heap->bytes);
    heap->budget = &caller->budgets[heap->device];
}

static bool was_reset(const gm_heap *heap) {
    return heap->device == GM_GPU && heap->generation != gm_generation(GM_GPU);
}

bool gm_heap_is_lost(const gm_heap *heap) {
    return heap->device == GM_GPU && (was_reset(heap) || !gm_started(GM_GPU));
}

void gm_release(gm_heap *heap, const void *data) {
    struct gm_allocation **link = &heap->allocations;
    while (*link && (*link)->data != data)
        link = &(*link)->next;
    struct gm_allocation *allocation = *link;
    if (!allocation)
        return;
    *link = allocation->next;
    if (!was_reset(heap))
        gm_backends[heap->device]->release(allocation->data,
                                           size_for_backend(heap->device, allocation->bytes));
    if (heap->device == GM_CPU)
        gm_return_room(allocation->bytes);
    heap->bytes -= allocation->bytes;
    give_back(heap->budget, allocation->bytes);
    free(allocation);
}

void gm_heap_adopt(gm_heap *heap, gm_heap *other) {
    if (!other->allocations)
        return;
    assert(!heap->allocations || heap->budget == other->budget);
    struct gm_allocation *last = other->allocations;
    while (last->next)
        last = last->next;
    last->next = heap->allocations;
    other->bytes += heap->bytes;
    *heap = *other;
    *other = (gm_heap){0};
}

void gm_heap_free(gm_heap *heap) {
    while (heap->allocations)
        gm_release(heap, heap->allocations->data);
}

void gm_heap_discard(const gm_heap *heap) {
    const uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    for (const struct gm_allocation *a = heap->allocations; a && heap->device == GM_CPU;
         a = a->next) {
        uint64_t skipped = (0 - (uintptr_t)a->data) % page;
        /* Or else the note that free() leaves there would bring back a whole huge page. */
        if (a->bytes >= GM_HUGE_PAGE_BYTES)
            madvise(a->data, a->bytes, MADV_NOHUGEPAGE);
        if (a->bytes >= skipped + page)
            madvise((uint8_t *)a->data + skipped, (a->bytes - skipped) / page * page,
                    MADV_DONTNEED);
    }
}

void *gm_scratch_get(const gm_queue *queue, gm_scratch *scratch, uint64_t bytes, bool optional) {
    if (!scratch->heap.allocations || scratch->heap.bytes < bytes) {
        gm_heap_free(&scratch->heap);
        scratch->data = allocate(queue, &scratch->heap, bytes, optional);
    }
    return scratch->data;
}

/* A copy over the bus through pinned buffers: several times as fast as from pageable memory. */
typedef struct staged_copy {
    gm_call *call;
    bool upload;
    uint8_t *to;
    const uint8_t *from;
} staged_copy;

static void copy_through_buffer(void *context, uint64_t first, uint64_t end) {
    const staged_copy *copy = context;
    gm_buffer *buffer = gm_backends[GM_GPU]->take_buffer(copy->call);
    if (!buffer)
        return;
    if (copy->upload) {
        memcpy(buffer->host, copy->from + first, end - first);
        GM_INVOKE(&buffer->queue, copy, copy->to + first, buffer->host, end - first);
    } else {
        GM_INVOKE(&buffer->queue, copy, buffer->host, copy->from + first, end - first);
    }
    if (gm_wait(&buffer->queue) && !copy->upload)
        memcpy(copy->to + first, buffer->host, end - first);
    gm_backends[GM_GPU]->return_buffer(buffer);
}

/* A buffer's queue is a worker's, which must not start more. */
static bool transfer(const gm_queue *queue, gm_device to_device, void *to, gm_device from_device,
                     const void *from, uint64_t bytes) {
    gm_call *call = queue->call;
    if (to_device == from_device || queue != &call->gpu ||
        !gm_prefers("a staged copy", bytes >= GM_STAGED_COPY_BYTES)) {
        if (bytes)
            GM_INVOKE(queue, copy, to, from, bytes);
    } else if (gm_wait(queue)) {
        gm_queue copiers = *queue;
        copiers.threads = (int)gm_min(copiers.threads, GM_MAX_GPU_READERS);
        staged_copy copy = {.call = call, .upload = to_device == GM_GPU, .to = to, .from = from};
        gm_for(&copiers, bytes, GM_GPU_CHUNK_BYTES, copy_through_buffer, &copy);
    }
    return gm_wait(queue);
}

bool gm_transfer(gm_call *call, gm_device to_device, void *to, gm_device from_device,
                 const void *from, uint64_t bytes) {
    return transfer(gm_queue_on(call, to_device == GM_GPU ? GM_GPU : from_device), to_device, to,
                    from_device, from, bytes);
}

bool gm_fetch(const gm_queue *queue, void *to, const void *from, uint64_t bytes) {
    return transfer(queue, GM_CPU, to, queue->device, from, bytes);
}

void *gm_duplicate(const gm_queue *queue, gm_heap *heap, gm_device from_device, const void *from,
                   uint64_t bytes) {
    void *to = gm_allocate(queue, heap, bytes);
    const gm_queue *copier =
        queue->device == GM_GPU ? queue : gm_queue_on(queue->call, from_device);
    return transfer(copier, queue->device, to, from_device, from, bytes) ? to : NULL;
}

uint64_t gm_read_word(const gm_queue *queue, const uint64_t *word) {
    uint64_t value = 0;
    gm_fetch(queue, &value, word, sizeof value);
    return value;
}
