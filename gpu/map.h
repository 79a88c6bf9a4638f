/*
 * A map is a column of keys and a hash table that finds each key's first row, on one device.
 *
 * Once built it does not change, so any number of calls and threads may read it. It belongs to none
 * of them, and lasts until its last reference is released. Only the holder of its one reference
 * may append to it or patch it.
 */
#ifndef GM_MAP_H
#define GM_MAP_H

#include "bitmap.h"
#include "core/tuple.h"
#include "hashtable.h"
#include "key_set_build.h"
#include "packing.h"
#include "rowset.h"

GM_BEGIN_C

typedef struct gm_map_options {
    uint64_t capacity; /* 0 sizes it to the data */
    double occupancy;
    gm_hasher hasher;
    bool double_hashing;
    gm_collation collation;
    uint32_t width; /* if not 0, the keys are tuples of this many columns, */
    gm_collation collations[GM_MAX_KEY_COLUMNS]; /* under these */
    bool unique;                                 /* the caller knows that no key repeats */
    bool only_memberships; /* no key's rows will be asked for, so a key set may do */
    bool for_joins; /* it will not be changed, so it may be made to fit its keys, of any encoding */
    uint64_t seed;
} gm_map_options;

typedef struct gm_map {
    gm_device device;
    gm_map_view view; /* what kernels take */
    gm_map_options options;
    uint64_t distinct;
    bool repeats;     /* it has fewer keys than rows */
    bool is_in_order; /* it is known that each key's rows lie together */
    bool patched;     /* its column has dead rows, and is not in rowid order */

    uint64_t references;                /* atomic */
    uint64_t slot_room;                 /* keys that may still be inserted */
    gm_rowset keys[GM_MAX_KEY_COLUMNS]; /* own the keys' columns, */
    gm_heap heap;                       /* and this the rest; */
    const struct gm_map *base;          /* or, for a grouped map, this owns all but the groups */
} gm_map;

/* Each of these returns a map with one reference for the caller, or NULL after a failure. */

/* The rows are on the queue's device; for tuples, in a rowset for each column. They are taken over,
 * even on failure, and the rowsets left empty. */
gm_map *gm_map_build(const gm_queue *queue, gm_rowset *rows, const gm_map_options *options);

/* A map that is only for memberships, of a bitmap that it takes over likewise. Unless the bitmap is
 * nearly empty, that is all it keeps, and its column has no words. */
gm_map *gm_map_of_bitmap(const gm_queue *host, gm_bitmap *bitmap, bool numbered,
                         const gm_map_options *options);

/* A copy on the queue's device, without any groups. */
gm_map *gm_map_copy(const gm_queue *queue, const gm_map *map);

/* The same, of a map that has a key set; but the copy has a hash table. */
gm_map *gm_map_copy_with_rows(const gm_queue *queue, const gm_map *map);

/* The same map, with each key's rows listed as gm_match_at needs. It shares the memory of `map`.
 * That fails for a key set, so ask for one only if keys can repeat in nothing but a damaged file.
 */
gm_map *gm_map_group(gm_call *call, const gm_map *map);

static inline bool gm_map_needs_grouping(const gm_map *map) {
    return map->repeats && !map->base;
}

/* Both take NULL. */
const gm_map *gm_map_retain(const gm_map *map);
void gm_map_release(const gm_map *map);

uint64_t gm_map_bytes(const gm_map *map);

static inline uint32_t gm_map_width(const gm_map *map) {
    return (uint32_t)gm_max(map->view.tuples.width, 1);
}

/* Whether any of its keys' columns has a NULL. */
bool gm_map_has_null(const gm_map *map);

/* These two change a map in place, and count it against the call's budget from then on. One that is
 * shared or grouped is left as it is. False, with or without a failure, means that the map is not
 * up to date and may be half changed, so the caller must release it. */

/* Adds rows that come after the map's own: a column, on `device`, for each of the key's. */
bool gm_map_append(gm_call *call, gm_map *map, gm_device device, const gm_column *added);

/* Erases the keys of one host column, then inserts the rows of another, whose keys are unique and
 * not NULL. It is not for tuples. */
bool gm_map_patch(gm_call *call, gm_map *map, const gm_column *erased, const gm_column *inserted);

/* For each row, the first row with its key; all ones for a NULL. It is on the map's device. */
gm_array gm_map_first_rows(gm_call *call, gm_heap *heap, const gm_map *map);

/* A bit for each of the map's slots, all clear, for a pipeline's GM_MARK; and how many are set,
 * which may be asked once. */
uint64_t *gm_map_allocate_marks(gm_call *call, gm_heap *heap, const gm_map *map);
uint64_t gm_map_count_marks(gm_call *call, const gm_map *map, uint64_t *marks);

/* ---- Partitions, for a map on the host that is too large for the GPU: map_partition.c ---- */

bool gm_map_has_partitions(const gm_map *map);

/* The keys whose homes are in `span` buckets from `first`, on the queue's device. Every key is in
 * just one of the partitions that cover the map. */
gm_map_view gm_map_partition(const gm_queue *queue, gm_heap *heap, const gm_map *map,
                             uint64_t first, uint64_t span);

GM_END_C

#endif
