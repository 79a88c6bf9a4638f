/*
 * Looks up a batch of keys with many cache misses in flight. Each bucket is prefetched when its key
 * is added and examined GM_CPU_AHEAD keys later, with no branch on what is found. The few keys that
 * need another bucket wait for the next round.
 */
#ifndef GM_BATCH_H
#define GM_BATCH_H

#include "host.h"

typedef struct gm_search {
    uint64_t key, bucket;
    uint32_t index;
} gm_search;

typedef struct gm_batch {
    uint64_t slots[GM_CPU_BATCH]; /* the answers */
    gm_search searches[GM_CPU_BATCH];
} gm_batch;

/* Kept apart from the arrays, so that it stays in registers. */
typedef struct gm_progress {
    uint32_t added, kept;
} gm_progress;

GM_FN void gm_prefetch_bucket(const gm_map *map, uint64_t bucket) {
    __builtin_prefetch((const uint8_t *)map->keys.data + bucket * GM_BUCKET_BYTES);
}

/* Examines a search's bucket, and keeps the search if it must go on. */
GM_FN void gm_examine(const gm_map *map, gm_batch *batch, gm_progress *p, uint32_t at) {
    gm_search search = batch->searches[at];
    gm_sighting seen = gm_look(map, search.bucket, search.key);
    batch->slots[search.index] = gm_sighted_slot(map, search.bucket, seen);
    batch->searches[p->kept] = search;
    p->kept += !seen.matches & (seen.last != gm_empty_key(map));
}

GM_FN void gm_enqueue(const gm_map *map, gm_batch *batch, gm_progress *p, gm_search search) {
    gm_prefetch_bucket(map, search.bucket);
    batch->searches[p->added++] = search;
    if (p->added > GM_CPU_AHEAD)
        gm_examine(map, batch, p, p->added - 1 - GM_CPU_AHEAD);
}

GM_FN void gm_batch_add(const gm_map *map, gm_batch *batch, gm_progress *p, uint32_t index,
                        uint64_t key, bool wanted) {
    if (__builtin_expect(wanted && gm_ordinary_key(map, key), 1))
        gm_enqueue(map, batch, p, (gm_search){key, gm_home(map, key), index});
    else
        batch->slots[index] = wanted ? gm_map_find(map, key) : GM_NONE;
}

GM_FN void gm_batch_finish(const gm_map *map, gm_batch *batch, gm_progress p) {
    for (uint64_t round = 0; p.added && round < map->buckets; round++) {
        for (uint32_t at = p.added - (uint32_t)gm_min(p.added, GM_CPU_AHEAD); at < p.added; at++)
            gm_examine(map, batch, &p, at);
        uint32_t left = p.kept;
        p = (gm_progress){0};
        for (uint32_t at = 0; at < left; at++) {
            gm_search search = batch->searches[at];
            search.bucket = gm_next_bucket(map, search.key, search.bucket);
            gm_enqueue(map, batch, &p, search);
        }
    }
}

#endif
