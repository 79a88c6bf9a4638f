/* The rows of one call of gpumap_semi, anti, find or join, read as they are wanted and kept for
 * reuse. */
#ifndef GPUMAP_RESULTS_H
#define GPUMAP_RESULTS_H

#include "functions.h"

/* Some of the map's rows, on the host. */
typedef struct matched_rows {
    uint64_t *places; /* in the runs of the probe's matches */
    gm_column rows;   /* for their rowids */
    gm_column payloads;
    uint32_t generation; /* of the use's payloads, when those were last gathered */
} matched_rows;

typedef struct portion {
    gm_partial partial;
    matched_rows firsts; /* for each row that matched, in order: the first map row that it did */
    uint64_t *ranks;     /* for gpumap_find: each row's place in `firsts` */
    uint64_t before;     /* rows in earlier portions */
    uint64_t bytes;      /* that it counts for */
} portion;

/* Where the row with a probe_rowid is. */
typedef struct row_place {
    int64_t rowid;
    uint32_t portion, row;
} row_place;

/* What the authorizer says of one of the gpumap table's columns. */
typedef enum permission { NOT_ASKED, ALLOWED, HIDDEN } permission;

typedef struct results {
    arguments map_name;
    use *use;
    permission rowid_access, value_access;
    probe probe;
    portion *portions;
    uint64_t portion_count, rows;
    uint64_t dropped; /* portions that were freed after use, to bound memory */
    uint64_t bytes;
    bool keep_all, complete;
    gm_heap heap, later_heap;
    row_place *by_rowid; /* sorted; made when first needed */
} results;

/* `again` says that these rows have been wanted before. `earlier` may be NULL; its use is shared if
 * it is of the same map. */
results *results_open(call *c, row_function which, int argc, sqlite3_value **argv, bool again,
                      const results *earlier);
void results_free(void *state);

/* Asks the authorizer about the map's rowid or its first payload, if it has not been asked. */
void results_authorize(call *c, results *r, bool rowid, bool value);

/* Portion i, reading on if need be; NULL at the end. Earlier ones may be dropped, and all may move.
 */
portion *results_portion(call *c, results *r, uint64_t i);

/* The range of `by_rowid` that has this probe_rowid. It reads all the rows. */
void results_seek(call *c, results *r, int64_t rowid, uint64_t *first, uint64_t *end);

/* Fetches the map's rows at some places. The heap owns those, and is given what is fetched. */
matched_rows fetch_matched(call *c, results *r, gm_heap *heap, uint64_t *places, uint64_t count);

/* The first payload of one of them. Its bytes last until the next. */
gm_value matched_payload(call *c, results *r, gm_heap *heap, matched_rows *matched, uint64_t i);

#endif
