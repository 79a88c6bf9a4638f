/*
 * A map set is all that has been built from one version of a source: its maps, and any columns that
 * are kept beside them or by themselves.
 *
 * Connections may share one. So its rows never change while it has two references, and a map that
 * is added to it stays until the last is released.
 */
#ifndef GPUMAP_MAP_SET_H
#define GPUMAP_MAP_SET_H

#include "db/process.h"
#include "gpu/map.h"

/* A key of TEXT or no type is compared as a number with a numeric probe, which takes a second map.
 */
typedef enum variant { AS_STORED, AS_NUMBERS, VARIANTS } variant;

typedef struct map_set {
    uint64_t references; /* atomic */
    uint64_t serial;     /* stands for these rows, if the cache has had them; otherwise 0 */
    uint64_t positions;  /* a digest of where its columns were in the records that were read */
    char *note;          /* why they were read through SQL; such a set is never shared */

    /* Atomic: a reference to each that has been built. All have the same rows in the same order. */
    gm_map *maps[VARIANTS][GM_DEVICES], *grouped[VARIANTS][GM_DEVICES];
    gm_map_options options;
    turn adding;

    /* Unless the source is a rowid table, its rows cannot be fetched again. Then the columns after
     * the key are here on the host, at their own numbers; and after them a virtual table's rowids.
     * A set with no maps has just one, which is a resident column. */
    int column_count;
    gm_rowset columns[];
} map_set;

/* An empty one, with one reference. */
map_set *map_set_new(call *c, int column_count);

static inline map_set *map_set_retain(map_set *set) {
    if (set)
        gm_atomic_add(&set->references, 1);
    return set;
}

/* Releases the set, if there is one, and leaves NULL. Any thread may. */
void map_set_release(map_set **set);

static inline bool map_set_is_shared(const map_set *set) {
    return __atomic_load_n(&set->references, __ATOMIC_ACQUIRE) > 1;
}

/* Takes over a reference to a set that has no columns, and returns one to a set that nobody else
 * has, with only the AS_STORED maps. It copies those if it must. NULL after a failure. */
map_set *map_set_for_changing(call *c, map_set *set);

/* A map that has been built, or NULL. */
static inline const gm_map *map_in(const map_set *set, variant v, gm_device device) {
    return __atomic_load_n(&set->maps[v][device], __ATOMIC_ACQUIRE);
}

/* The AS_STORED map, on whichever device has it. */
static inline const gm_map *map_set_any(const map_set *set) {
    const gm_map *on_host = map_in(set, AS_STORED, GM_CPU);
    return on_host ? on_host : map_in(set, AS_STORED, GM_GPU);
}

/* An AS_STORED map that only says which keys there are, or NULL. */
static inline const gm_map *map_with_key_set(const map_set *set) {
    for (gm_device device = 0; device < GM_DEVICES; device++)
        if (map_in(set, AS_STORED, device) && map_in(set, AS_STORED, device)->view.key_set.words)
            return map_in(set, AS_STORED, device);
    return NULL;
}

/* A map of the set, which is copied or derived from another if need be. The first is `grouped` if
 * it has repeated keys. NULL after a failure. */
const gm_map *map_set_grouped(call *c, map_set *set, variant v, gm_device device);
const gm_map *map_set_map(call *c, map_set *set, variant v, gm_device device);

/* These make a map of some keys, which they take over, under a random seed. */
gm_map *map_of_keys(call *c, gm_device device, gm_rowset *keys, gm_map_options options);
gm_map *map_of_bitmap(call *c, gm_bitmap *keys, bool numbered, gm_map_options options);

/* The bytes that it has on a device, in one variant's map or in all; if a budget is given, only
 * those that count against that. */
uint64_t map_bytes_in(const map_set *set, variant v, gm_device device, const gm_budget *budget);
uint64_t map_set_bytes(const map_set *set, gm_device device, const gm_budget *budget);

/* What a fork's parent had on the GPU is out of reach, as is what a GPU had before it failed or was
 * reset. */
static inline bool map_set_is_lost(const map_set *set) {
    const gm_map *on_gpu = map_in(set, AS_STORED, GM_GPU);
    return (on_gpu && gm_heap_is_lost(&on_gpu->heap)) || gm_heap_is_lost(&set->columns->heap);
}

/* The rowid that users see for one of the set's. The set may be NULL. */
int64_t public_rowid(const map_set *set, int64_t rowid);

/* The row of one of its maps' columns, on the host, that has this public rowid; or GM_NONE. */
uint64_t map_set_row(const map_set *set, const gm_column *keys, int64_t rowid);

/* The row of a host column, whose rowids ascend, that has this one; or GM_NONE. */
uint64_t row_with_rowid(const gm_column *values, int64_t rowid);

/* The rows in the next portion of a walk through a map. Portions grow, as LIMIT may want few. */
static inline uint64_t next_portion_rows(const gm_map *map, uint64_t walked) {
    enum { FIRST_PORTION_ROWS = 256, PORTION_ROWS = 1 << 18 };
    uint64_t by_cost = gm_min(FIRST_PORTION_ROWS + 3 * walked, PORTION_ROWS);
    return gm_min(map->view.column.rows - walked,
                  1 + gm_choose("rows in a portion of a walk", by_cost - 1, by_cost - 1));
}

#endif
