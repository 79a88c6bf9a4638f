/* A map's references, and what is worked out from one that is built. */
#include <stdlib.h>

#include "map_parts.h"

/* ---- References ---- */

gm_map *gm_map_new(gm_call *call, gm_map contents) {
    gm_map *map = gm_ok(call) ? malloc(sizeof *map) : NULL;
    if (!map) {
        gm_fail(call, GM_NO_MEMORY, "out of memory");
        return NULL;
    }
    *map = contents;
    map->references = 1;
    return map;
}

gm_map *gm_map_new_like(gm_call *call, const gm_map *map, gm_device device) {
    gm_map like = {.device = device,
                   .view = map->view,
                   .distinct = map->distinct,
                   .repeats = map->repeats,
                   .is_in_order = map->is_in_order,
                   .patched = map->patched,
                   .options = map->options,
                   .slot_room = map->slot_room};
    return gm_map_new(call, like);
}

gm_map *gm_map_finish(const gm_queue *queue, gm_map *map) {
    if (gm_wait(queue))
        return map;
    gm_map_release(map);
    return NULL;
}

const gm_map *gm_map_retain(const gm_map *map) {
    if (map)
        gm_atomic_add(&((gm_map *)map)->references, 1);
    return map;
}

void gm_map_release(const gm_map *shared) {
    gm_map *map = (gm_map *)shared;
    assert(!map || gm_atomic_load(&map->references));
    if (!map || __atomic_sub_fetch(&map->references, 1, __ATOMIC_ACQ_REL))
        return;
    gm_map_release(map->base);
    for (uint32_t k = 0; k < gm_map_width(map); k++)
        gm_rowset_free(&map->keys[k]);
    gm_heap_free(&map->heap);
    free(map);
}

uint64_t gm_map_bytes(const gm_map *map) {
    uint64_t bytes = map ? map->heap.bytes + gm_map_bytes(map->base) : 0;
    for (uint32_t k = 0; map && k < gm_map_width(map); k++)
        bytes += map->keys[k].heap.bytes;
    return bytes;
}

bool gm_map_has_null(const gm_map *map) {
    uint64_t seen = 0;
    for (uint32_t k = 0; k < gm_map_width(map); k++)
        seen |= (map->base ? map->base : map)->keys[k].column.seen;
    return seen & GM_SEEN_NULL;
}

/* ---- Marks ---- */

static uint64_t mark_words(const gm_map *map) {
    const uint64_t slots =
        map->view.ranks.size ? map->distinct : gm_hashtable_slots(&map->view.hashtable);
    return gm_ceil_div(slots + GM_RESERVED_KEYS, 64);
}

uint64_t *gm_map_allocate_marks(gm_call *call, gm_heap *heap, const gm_map *map) {
    return gm_allocate_zeros(gm_queue_on(call, map->device), heap, (mark_words(map) + 1) * 8);
}

/* The word after the marks is for their total. */
uint64_t gm_map_count_marks(gm_call *call, const gm_map *map, uint64_t *marks) {
    const gm_queue *queue = gm_queue_on(call, map->device);
    uint64_t words = mark_words(map);
    GM_EACH(queue, count_bits, gm_ceil_div(words, GM_COUNTED_WORDS), .words = marks, .count = words,
            .total = marks + words);
    return gm_read_word(queue, marks + words);
}
