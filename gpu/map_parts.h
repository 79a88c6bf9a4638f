/* What map.c and map_build.c share. */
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

#endif
