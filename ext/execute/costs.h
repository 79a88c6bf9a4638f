/* What SQLite and gpumap take over a row, for guessing which is the quicker: costs.c. */
#ifndef GPUMAP_COSTS_H
#define GPUMAP_COSTS_H

#include <math.h>

#include "execution.h"

/* SQLite's nanoseconds, for each row or search. */
#define SCAN_NS 50.0
#define SEARCH_NS 250.0
#define FETCH_NS 400.0 /* of a row that an index leads to */
#define SORT_NS 300.0  /* or to put one in an automatic index */

static inline double useful_threads(const connection *owner) {
    enum { MOST_USEFUL_THREADS = 8 };
    return fmin(owner->caller.threads, MOST_USEFUL_THREADS);
}

/* To read some columns of a table's rows from its pages. */
static inline double scanning_ns(const connection *owner, double rows, int width) {
    enum { ROW_NS = 20, COLUMN_NS = 4 };
    return rows * (ROW_NS + COLUMN_NS * width) / useful_threads(owner);
}

/* For SQLite to fetch a row that a search has found, and hand it to gpumap. */
static inline double found_row_ns(int width) {
    enum { COLUMN_NS = 40 };
    return FETCH_NS + COLUMN_NS * width;
}

/* Without `samples`, it is sooner done, and takes conditions to keep all the rows. */
query_costs estimate_costs(call *c, execution *x, const bound_block *first, bool samples);

#endif
