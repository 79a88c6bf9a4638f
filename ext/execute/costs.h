/* What SQLite and gpumap take over a row, for guessing which is the quicker: costs.c. */
#ifndef GPUMAP_COSTS_H
#define GPUMAP_COSTS_H

#include <math.h>

#include "execution.h"

/* SQLite's nanoseconds, for each row or search. */
#define SCAN_NS 50.0
#define SEARCH_NS 250.0
#define SORT_NS 300.0   /* or to put one in an automatic index */
#define WINDOW_NS 500.0 /* in one pass of window functions, beside its sort */

static inline double useful_threads(const connection *owner) {
    enum { MOST_USEFUL_THREADS = 8 };
    return fmin(owner->caller.threads, MOST_USEFUL_THREADS);
}

/* To read some columns of a table's rows, from its pages unless they are resident. */
static inline double scanning_ns(const connection *owner, double rows, int width,
                                 bool is_resident) {
    enum { ROW_NS = 20, COLUMN_NS = 4, RESIDENT_ROW_NS = 4 };
    return rows * (is_resident ? RESIDENT_ROW_NS : ROW_NS + COLUMN_NS * width) /
           useful_threads(owner);
}

/* For SQLite to fetch a row that an index leads to. Unless the file is mapped, a page that is not
 * in its cache takes a system call. */
static inline double fetching_ns(const execution *x) {
    return x->is_mapped ? 400 : 1000;
}

/* To do that and hand the row to gpumap. */
static inline double found_row_ns(const execution *x, int width) {
    enum { COLUMN_NS = 40 };
    return fetching_ns(x) + COLUMN_NS * width;
}

/* Of a scan's time, that a search must be expected to stay within. One that finds more rows than
 * that costs little more than a scan of pages, as it then reads the leaves that have them. */
static inline double share_for_search(double leaves, bool is_resident) {
    return leaves && !is_resident ? 1 : 0.5;
}

/* Without `samples` it is sooner done, and gives the most that SQLite might take. */
query_costs estimate_costs(call *c, execution *x, const bound_block *first, bool samples);

/* How long SQLite should take to give so many of its rows. */
double estimate_first_rows_ms(call *c, execution *x, const bound_block *first, double rows);

#endif
