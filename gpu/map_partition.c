/* Partitions: parts of a host map that are small enough for a GPU that cannot hold all of it. */
#include "map.h"

bool gm_map_has_partitions(const gm_map *map) {
    return map->device == GM_CPU && gm_only_integers(map->view.column.seen) &&
           !map->view.key_set.words && !map->options.for_joins &&
           !map->view.hashtable.double_hashing;
}

gm_map_view gm_map_partition(const gm_queue *queue, gm_heap *heap, const gm_map *map,
                             uint64_t first, uint64_t span) {
    const gm_hashtable *whole = &map->view.hashtable;
    const uint8_t *buckets = whole->keys.data;
    assert(gm_map_has_partitions(map) && span && first + span <= whole->buckets);
    /* Searches that start in the partition run on to the next bucket with room, perhaps wrapping.
     */
    uint64_t count = span;
    while (count < span + whole->buckets &&
           gm_scan_bucket(whole, (first + count - 1) % whole->buckets, 0).last !=
               gm_empty_key(whole))
        count++;
    uint8_t *copy = gm_allocate(queue, heap, count * GM_BUCKET_BYTES);
    for (uint64_t done = 0, run; copy && done < count; done += run) {
        uint64_t from = (first + done) % whole->buckets;
        run = gm_min(count - done, whole->buckets - from);
        gm_transfer(queue->call, queue->device, copy + done * GM_BUCKET_BYTES, GM_CPU,
                    buckets + from * GM_BUCKET_BYTES, run * GM_BUCKET_BYTES);
    }
    gm_map_view view = {.column.seen = map->view.column.seen,
                        .hashtable = *whole,
                        .partition = {.first = first, .span = span, .count = count}};
    view.hashtable.keys.data = copy;
    for (int i = 0; first == 0 && i < GM_RESERVED_KEYS; i++)
        view.partition.reserved |= (uint32_t)gm_slot_used(whole, gm_hashtable_slots(whole) + i)
                                   << i;
    return view;
}
