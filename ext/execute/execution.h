/*
 * An execution finds all the rows of one query, with its joins and subqueries, in SQLite's order.
 *
 * Whatever it cannot do is a failure like any other, after which SQLite runs the query instead. So
 * nothing here has a second way of doing anything.
 */
#ifndef GPUMAP_EXECUTION_H
#define GPUMAP_EXECUTION_H

#include "bind/walk.h"
#include "gpu/map.h"
#include "query/query_plan.h"
#include "scan/stream.h"

/* What lasts until the block that made it has been run. Any part may be missing. */
typedef struct resource {
    struct resource *older;
    gm_heap heap;
    const gm_map *map;
    reader *reader;
    bool is_shared; /* it lasts for the whole execution */
} resource;

/* How long it should take each to run the query, and what gpumap's work would be. */
typedef struct query_costs {
    double sqlite_ms, own_ms;
    double table_rows;            /* that gpumap would read from pages */
    double read_rows, built_rows; /* as a workload has them */
    bool asks_sqlite;             /* for many rows, so that a GPU is of no use */
} query_costs;

/* It starts with only its first five fields. */
typedef struct execution {
    binder *binder;  /* whose analysis has the query, with a constant for each parameter */
    const char *sql; /* the same as it was written, */
    const gm_value *parameters; /* and the values of those */
    int parameter_count;
    bool is_streamed; /* SQLite would give each row as it came to it, and keep none */

    query_plan plan; /* SQLite's */
    bool is_mapped;  /* SQLite reads main through mmap */
    gm_device device;
    double sqlite_ms;  /* a guess at its time, under `auto` */
    double pairs_left; /* that joins may yet make, before SQLite would have been the quicker */
    double table_rows; /* as its query_costs have them */
    bool is_warming;   /* its form has been run before, but too seldom for columns to be resident */
    uint64_t run;      /* as a read_request has it */
    expression_list clock_constants; /* that may read the clock, and have been given values */
    uint64_t dated_rows;             /* a digest of an input that may have read it too; or 0 */
    const char *late_results;        /* see put_off_calls */
    bool has_sum_of_reals;           /* or may have, which an older SQLite would round otherwise */
    resource *resources;
    struct common_rows *common_tables;
    struct block_plan *blocks;
    struct cursor_facts *cursors;
} execution;

static inline analysis *analysis_of(const execution *x) {
    return x->binder->analysis;
}

/* Zeroed memory that lasts as long as the analysis. */
#define execution_allocate(c, x, bytes) statement_allocate(c, &analysis_of(x)->syntax, bytes)

/* ---- execution.c ---- */

/* The query as it was written, between two texts, with its parameters bound. */
sqlite3_stmt *prepare_query(call *c, const execution *x, const char *before, const char *after);

bool mentions_date_function(span text);

resource *new_resource(call *c, execution *x);

/* Frees all that are newer than `mark`, except one that is `kept` and any that are shared; or
 * with no mark, those too. */
void release_since(execution *x, const resource *mark, resource *kept);

#endif
