/* A map set is all that has been built from one version of a source: its maps, and any payloads. */
#ifndef GPUMAP_MAP_SET_H
#define GPUMAP_MAP_SET_H

#include "gpu/map.h"
#include "storage/version.h"

/* A key of TEXT or no type is compared as a number with a numeric probe, which takes a second map.
 */
typedef enum variant { AS_STORED, AS_NUMBERS, VARIANTS } variant;

typedef struct map_set {
    int references;
    /* A reference to each that has been built. All have the same rows in the same order. One is
     * only ever replaced by its grouped form, which keeps it, so it lasts as long as the set. */
    gm_map *maps[VARIANTS][GM_DEVICES];
    gm_device device; /* where bulk work last went */
    bool reached_gpu, too_big_for_gpu;
    char *note; /* on how it was read */

    /* What it is current for. */
    uint64_t layout;
    table_version version; /* of the source's base */
    struct {
        bool lasting; /* it may serve a later statement */
        bool dirty;   /* it has uncommitted rows */
        int64_t token;
    } stored; /* for a stored table, instead */

    /* Unless the source is a rowid table, its rows cannot be fetched again. Then the columns after
     * the key are here on the host, at their own numbers; and after them a virtual table's rowids.
     */
    int column_count;
    gm_rowset payloads[];
} map_set;

static inline map_set *map_set_retain(map_set *set) {
    set->references++;
    return set;
}

/* Releases the set, if there is one, and leaves NULL. */
void map_set_release(map_set **set);

/* The AS_STORED map, on whichever device has it. */
const gm_map *map_set_any(const map_set *set);

/* A map of the set, which must be built, grouped if it has repeated keys. NULL after a failure. */
const gm_map *map_set_grouped(call *c, map_set *set, variant v, gm_device device);

/* The rowid that users see for one of the set's. The set may be NULL. */
int64_t public_rowid(const map_set *set, int64_t rowid);

/* The row of one of its maps' columns, on the host, that has this public rowid; or GM_NONE. */
uint64_t map_set_row(const map_set *set, const gm_column *keys, int64_t rowid);

/* The row of a host column, whose rowids ascend, that has this one; or GM_NONE. */
uint64_t row_with_rowid(const gm_column *values, int64_t rowid);

/* The rows in the next block of a walk through a map. Blocks grow, as LIMIT may want few. */
static inline uint64_t next_block_rows(const gm_map *map, uint64_t walked) {
    enum { FIRST_BLOCK_ROWS = 256, BLOCK_ROWS = 1 << 18 };
    return gm_min(map->view.column.rows - walked,
                  gm_min(FIRST_BLOCK_ROWS + 3 * walked, BLOCK_ROWS));
}

#endif
