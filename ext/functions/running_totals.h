/* The rows of one call of gpumap_running. */
#ifndef GPUMAP_RUNNING_TOTALS_H
#define GPUMAP_RUNNING_TOTALS_H

#include "functions.h"
#include "gpu/order.h"

typedef struct running_totals {
    use *use;
    int column_number;
    gm_running_options options;
    bool hides_rowid; /* the authorizer does */

    /* From the engine, which has them all on the map's device and gives them a portion at a time;
     */
    map_set *set;
    const gm_map *map; /* of that; or NULL */
    gm_running all;
    gm_heap heap, portion_heap;
    gm_column keys;
    const int64_t *sums, *counts;
    uint64_t first, row; /* of the portion, and in it */

    /* or, for values that are not integers, from SQLite's window function. */
    gm_rowset cells; /* key, total, key, total ... */
} running_totals;

running_totals *totals_open(call *c, int argc, sqlite3_value **argv);
void totals_free(void *state);

/* Each moves to a row, and says whether there is one. */
bool totals_first(call *c, running_totals *t);
bool totals_next(call *c, running_totals *t);

gm_value totals_key(const running_totals *t);
gm_value totals_value(const running_totals *t);
int64_t totals_rowid(const running_totals *t);

#endif
