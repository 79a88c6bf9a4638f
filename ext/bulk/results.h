/* The rows of one call of gpumap_semi, anti, find or join, read as they are wanted and kept for
 * reuse. */
#ifndef GPUMAP_RESULTS_H
#define GPUMAP_RESULTS_H

#include "bulk.h"

typedef struct block {
    gm_part part;
    gm_column firsts; /* for each row that matched, in order: the first map row that it did */
    uint64_t *ranks;  /* for gpumap_find: each row's place in `firsts` */
    uint64_t before;  /* rows in earlier blocks */
} block;

/* A row, by its probe_rowid. */
typedef struct bookmark {
    int64_t rowid;
    uint32_t block, row;
} bookmark;

/* What the authorizer says of one of the map's columns. */
typedef enum permission { NOT_ASKED, ALLOWED, HIDDEN } permission;

typedef struct results {
    arguments map_name;
    lease *lease;
    permission rowid_access, value_access;
    probe probe;
    block *blocks;
    uint64_t block_count, rows;
    uint64_t dropped; /* blocks that were freed after use, to bound memory */
    uint64_t bytes;
    bool keep_all, complete;
    gm_heap heap, window_heap;
    bookmark *bookmarks; /* sorted; made when first needed */
} results;

/* `again` says that these rows have been wanted before. `lease` is shared if it is for this map. */
results *results_open(connection *c, row_function which, int argc, sqlite3_value **argv, bool again,
                      const results *earlier);
void results_free(void *results);

/* Asks the authorizer about the map's rowid or its first payload, if it has not been asked. */
void results_authorize(results *r, bool rowid, bool value);

/* Block i, reading on if need be; NULL at the end. Earlier ones may be dropped. */
block *results_block(results *r, uint64_t i);

/* The range of bookmarks with this probe_rowid. */
void results_seek(results *r, int64_t rowid, uint64_t *first, uint64_t *end);

#endif
