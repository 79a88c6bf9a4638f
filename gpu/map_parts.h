/* What the files that make maps share. */
#ifndef GM_MAP_PARTS_H
#define GM_MAP_PARTS_H

#include "backend.h"
#include "map.h"

/* A map with one reference, or NULL after a failure. */
gm_map *gm_map_new(gm_call *call, gm_map contents);

/* A new map that says the same of itself as `map`, and owns nothing. */
gm_map *gm_map_new_like(gm_call *call, const gm_map *map, gm_device device);

/* Waits until a new map is whole, so that any queue may read it; or releases it after a failure. */
gm_map *gm_map_finish(const gm_queue *queue, gm_map *map);

/* ---- map_bitmap.c ---- */

static inline bool gm_map_is_only_bitmap(const gm_map *map) {
    return map->view.key_set.words && !map->view.column.words;
}

/* Makes such a map, which takes over the bitmap's memory. NULL after a failure. */
gm_map *gm_map_of_only_bits(const gm_queue *host, gm_bitmap *bitmap, gm_column outline,
                            const gm_map_options *options);

/* Such a map's whole column, in the heap on the queue's device. */
gm_column gm_map_list_bitmap(const gm_queue *queue, gm_heap *heap, const gm_map *map);

/* As gm_map_append, for more of the same table's rowids. False if they go past the bitmap's end. */
bool gm_map_add_to_bitmap(const gm_queue *host, gm_map *map, gm_device device,
                          const gm_column *added);

#endif
