/* Windows: parts of a host map that are small enough for a GPU that cannot hold all of it. */
#include "internal.h"

bool gm_map_has_windows(const gm_map *index) {
    return gm_only_integers(index->keys.column.seen) && !index->keys.hashtable.double_hashing;
}

gm_map_view gm_map_window(const gm_map *index, uint64_t first, uint64_t span, gm_heap *heap) {
    const gm_hashtable *map = &index->keys.hashtable;
    const uint8_t *buckets = map->keys.data;
    gm_engine *host = index->heap.engine;
    /* Searches that start in the window run on to the next bucket with room, perhaps wrapping. */
    uint64_t count = span;
    while (count < span + map->buckets &&
           gm_scan_bucket(map, (first + count - 1) % map->buckets, 0).last != gm_empty_key(map))
        count++;
    uint8_t *copy = gm_allocate(heap, count * GM_BUCKET_BYTES);
    for (uint64_t done = 0, run; copy && done < count; done += run) {
        uint64_t from = (first + done) % map->buckets;
        run = gm_min(count - done, map->buckets - from);
        gm_transfer(heap->engine, copy + done * GM_BUCKET_BYTES, host,
                    buckets + from * GM_BUCKET_BYTES, run * GM_BUCKET_BYTES);
    }
    gm_map_view keys = {
        .column.seen = index->keys.column.seen, .hashtable = *map, .window = {first, span, count}};
    keys.hashtable.keys.data = copy;
    for (int i = 0; first == 0 && i < GM_RESERVED_KEYS; i++)
        keys.window.reserved |= (uint32_t)gm_slot_used(map, gm_hashtable_slots(map) + i) << i;
    return keys;
}
