/* The rows of one call of gpumap_running. */
#ifndef GPUMAP_TOTALS_H
#define GPUMAP_TOTALS_H

#include "bulk.h"

typedef struct totals {
    lease *lease;
    bool hides_rowid; /* the authorizer does */
    int column;
    gm_running running;

    /* From the engine, which has them all on its device and gives them a block at a time; */
    snapshot *snapshot;
    gm_map *index;
    gm_heap heap, block_heap;
    gm_column keys;
    const int64_t *sums, *counts;
    uint64_t first, row; /* of the block, and in it */

    /* or, for values that are not integers, from SQLite's window function. */
    gm_rowset cells; /* key, total, key, total ... */
} totals;

totals *totals_open(connection *c, int argc, sqlite3_value **argv);
void totals_free(void *totals);

/* Each moves to a row, and says whether there is one. */
bool totals_first(totals *t);
bool totals_next(totals *t);

gm_value totals_key(const totals *t);
gm_value totals_value(const totals *t);
int64_t totals_rowid(const totals *t);

#endif
