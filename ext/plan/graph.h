/*
 * A graph is a block's FROM and WHERE made flat: the tables that it joins, and the conditions on
 * them. Views, subqueries and common tables that only join, compute and filter are merged into it.
 *
 *     SELECT ... FROM albums AS a JOIN recent_sales AS s ON s.album = a.id WHERE a.year > 2000
 *
 * has a vertex for `albums` and one for each table in the view, and a condition for each conjunct
 * here and there. Each equality between two vertices is an edge that a map can follow.
 */
#ifndef GPUMAP_GRAPH_H
#define GPUMAP_GRAPH_H

#include "bind/walk.h"
#include "membership.h"
#include "query/query_plan.h"

/* A set of vertices has a bit for each. The first stands for the rows of the query around a
 * correlated subquery, and has no input. */
enum { OUTER_ROWS = 1, MOST_VERTICES = 64 };

typedef struct vertex {
    uint64_t bit;
    const bound_input *input;
    const bound_block *block;   /* that has it in FROM */
    bool is_left;               /* it is on the right of a LEFT JOIN, */
    uint64_t comes_after;       /* whose ON reads these */
    expression_list columns;    /* that are read, each once */
    const expression *position; /* of a row, if it is no table; only gpumap reads that */
} vertex;

typedef struct condition {
    const expression *test;
    uint64_t reads;
    const vertex *of_left; /* whose ON has it; NULL if it is as good as in the WHERE */
    bool has_subquery;

    /* If a map can answer it: what each operand reads, and how they compare. Otherwise zeros. */
    uint64_t sides[2];
    comparison by;
} condition;

typedef struct graph {
    analysis *analysis;
    const bound_block *block;
    int vertex_count, condition_count, merged_count;
    vertex *vertices;
    condition *conditions;
    const bound_input **merged;
} graph;

/* It merges only what SQLite's plan for the statement does. It fails for a FROM that it does not
 * understand. Close it either way. */
bool graph_open(call *c, analysis *a, const bound_block *block, query_plan plan, graph *g);
void graph_close(graph *g);

/* The vertices whose columns an expression reads. The second also adds those to their lists. */
uint64_t vertices_read(const graph *g, const expression *e);
uint64_t note_columns(call *c, graph *g, const expression *e);

/* Whether an expression, which may be NULL, is or stands for one of a vertex's own columns. */
bool is_column_of(const expression *e, const vertex *v);

static inline uint64_t own_vertices(const graph *g) {
    return (UINT64_MAX >> (MOST_VERTICES - g->vertex_count)) - OUTER_ROWS;
}

/* The name that SQLite's plan has for a subquery or a view that it keeps apart. */
const plan_line *line_that_makes(query_plan plan, const bound_input *in);

/* Whether SQLite works out the results of a statement's query just for the rows that it gives, and
 * as it gives each. */
bool gives_rows_as_found(query_plan plan, const bound_block *first);

/* ---- Keys ---- */

typedef struct join_keys {
    int count;
    key_pair pairs[GM_MAX_KEY_COLUMNS];
    comparison by[GM_MAX_KEY_COLUMNS];
} join_keys;

/* If a condition equates something of some inner vertices with something of some outer ones, and
 * there is room, adds that to the keys. */
bool add_join_key(join_keys *keys, const condition *equality, uint64_t outer, uint64_t inner);

#endif
