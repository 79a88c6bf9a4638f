/* Heaps that count against an engine's limit, and copies between engines. */
#include <inttypes.h>
#include <stdlib.h>

#include "internal.h"

struct gm_block {
    struct gm_block *next;
    void *data;
    uint64_t bytes;
};

/* Linux grants more than it has and kills later, so from this size on we ask what is free. */
enum { ASK_FIRST_BYTES = 16 << 20 };

static void refuse(gm_engine *engine, uint64_t needed, bool over_limit) {
    bool gpu = engine->device == GM_GPU;
    gm_status status = gpu ? GM_NO_GPU_MEMORY : GM_NO_MEMORY;
    if (!engine->backend->started())
        gm_fail(engine, GM_GPU_FAILED, "the GPU failed; gpumap_devices says how");
    else if (over_limit)
        gm_fail(engine, status,
                "out of %smemory: at least %" PRIu64 " bytes are needed, and %smemory_limit is "
                "%" PRIu64,
                gpu ? "GPU " : "", needed, gpu ? "gpu_" : "", engine->limit);
    else
        gm_fail(engine, status,
                "out of %smemory: at least %" PRIu64 " bytes are needed, and %" PRIu64 " more are "
                "free",
                gpu ? "GPU " : "", needed, engine->backend->free_bytes());
}

static void *allocate(gm_heap *heap, uint64_t bytes, bool optional) {
    gm_engine *engine = heap->engine;
    if (!gm_ok(engine))
        return NULL;
    bytes = gm_round_up(gm_max(bytes, 1), 64);
    uint64_t needed = gm_atomic_add(&engine->used, bytes) + bytes;
    bool over_limit = engine->limit && needed > engine->limit;
    bool fits = !over_limit && (engine->device == GM_GPU || bytes < ASK_FIRST_BYTES ||
                                bytes <= engine->backend->free_bytes());
    struct gm_block *block = fits ? malloc(sizeof *block) : NULL;
    void *data = block ? engine->backend->allocate(bytes) : NULL;
    if (!data) {
        free(block);
        gm_atomic_add(&engine->used, 0 - bytes);
        if (!optional)
            refuse(engine, needed, over_limit);
        return NULL;
    }

    *block = (struct gm_block){heap->blocks, data, bytes};
    heap->blocks = block;
    heap->bytes += bytes;
    return data;
}

void *gm_allocate(gm_heap *heap, uint64_t bytes) {
    return allocate(heap, bytes, false);
}

void *gm_allocate_zeros(gm_heap *heap, uint64_t bytes) {
    void *data = gm_allocate(heap, bytes);
    GM_INVOKE(&heap->engine->queue, fill, data, 0, bytes);
    return data;
}

gm_array gm_allocate_array(gm_heap *heap, uint64_t count, bool wide) {
    return (gm_array){gm_allocate(heap, count * gm_width(wide)), wide};
}

void gm_release(gm_heap *heap, const void *data) {
    struct gm_block **link = &heap->blocks;
    while (*link && (*link)->data != data)
        link = &(*link)->next;
    struct gm_block *block = *link;
    if (!block)
        return;
    *link = block->next;
    heap->engine->backend->release(block->data, block->bytes);
    heap->bytes -= block->bytes;
    gm_atomic_add(&heap->engine->used, 0 - block->bytes);
    free(block);
}

void gm_heap_free(gm_heap *heap) {
    while (heap->blocks)
        gm_release(heap, heap->blocks->data);
}

void *gm_scratch_get(gm_scratch *scratch, uint64_t bytes, bool optional) {
    if (!scratch->heap.blocks || scratch->heap.bytes < bytes) {
        gm_heap_free(&scratch->heap);
        scratch->data = allocate(&scratch->heap, bytes, optional);
    }
    return scratch->data;
}

/* A copy over the bus through pinned lanes: several times as fast as from pageable memory. */
typedef struct staged_copy {
    gm_engine *gpu;
    bool upload;
    uint8_t *to;
    const uint8_t *from;
} staged_copy;

static void stage(void *context, uint64_t first, uint64_t end) {
    const staged_copy *copy = context;
    gm_lane *lane = copy->gpu->backend->take_lane(copy->gpu);
    if (!lane)
        return;
    if (copy->upload) {
        memcpy(lane->host, copy->from + first, end - first);
        GM_INVOKE(&lane->queue, copy, copy->to + first, lane->host, end - first);
    } else {
        GM_INVOKE(&lane->queue, copy, lane->host, copy->from + first, end - first);
    }
    if (gm_wait(&lane->queue) && !copy->upload)
        memcpy(copy->to + first, lane->host, end - first);
    copy->gpu->backend->return_lane(lane);
}

bool gm_transfer(gm_engine *to_engine, void *to, gm_engine *from_engine, const void *from,
                 uint64_t bytes) {
    gm_engine *engine = to_engine->device == GM_GPU ? to_engine : from_engine;
    if (to_engine == from_engine || bytes < GM_STAGED_COPY_BYTES) {
        if (bytes)
            GM_INVOKE(&engine->queue, copy, to, from, bytes);
    } else if (gm_wait(&engine->queue)) {
        gm_queue readers = engine->queue;
        readers.threads = (int)gm_min(readers.threads, GM_MAX_GPU_READERS);
        gm_for(&readers, bytes, engine->backend->chunk_bytes, stage,
               &(staged_copy){engine, engine == to_engine, to, from});
    }
    return gm_wait(&engine->queue);
}

void *gm_duplicate(gm_heap *heap, gm_engine *from_engine, const void *from, uint64_t bytes) {
    void *to = gm_allocate(heap, bytes);
    return gm_transfer(heap->engine, to, from_engine, from, bytes) ? to : NULL;
}

uint64_t gm_read_word(gm_engine *engine, const uint64_t *word) {
    uint64_t value = 0;
    gm_transfer(engine->host, &value, engine, word, sizeof value);
    return value;
}
