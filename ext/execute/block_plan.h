/* What an execution knows of one block before it runs that: its graph, its tables and their sizes,
 * and the loops in which SQLite would find its rows. */
#ifndef GPUMAP_BLOCK_PLAN_H
#define GPUMAP_BLOCK_PLAN_H

#include "builds.h"
#include "plan/window_passes.h"
#include "top.h"

/* What a block is to the query around it. */
typedef enum block_role { AT_TOP, IN_FROM, AS_ARM, AS_SCALAR, AS_EXISTS, AS_SET } block_role;

/* Of an expression's subquery. */
static inline block_role role_of(const expression *e) {
    return is_kind(e, NODE_IN_QUERY) || is_kind(e, NODE_IN_TABLE) ? AS_SET
           : is_kind(e, NODE_EXISTS)                              ? AS_EXISTS
                                                                  : AS_SCALAR;
}

typedef struct vertex_rows {
    /* They are from one of these. */
    source *table;
    loaded_rows *loaded;
    double leaves;    /* that the first is read from; or 0, if it is read through SQL */
    bool is_resident; /* it seems that it is read from the cache */
    bool is_in_order; /* the second has them in SQLite's */

    double count; /* a guess, until they are loaded */
    double share; /* of those that its own conditions keep */
} vertex_rows;

typedef struct block_plan {
    struct block_plan *next;
    graph graph;
    block_role role;
    vertex_rows *rows; /* for each vertex */
    bool is_sampled;

    int parent; /* of the lines that SQLite's plan has for it; or -1 if those cannot be told */

    /* With windows, its loops and groups are under a line for each pass. Its DISTINCT and ORDER BY
     * are under the line above those. Without, that is the same. */
    window_passes passes;
    int results_parent;
} block_plan;

static inline vertex_rows *rows_of(const block_plan *p, const vertex *v) {
    return &p->rows[v - p->graph.vertices];
}

static inline double kept_rows(const block_plan *p, const vertex *v) {
    return rows_of(p, v)->count * rows_of(p, v)->share;
}

#define EACH_VERTEX(v, p, set)                                                                     \
    for (vertex * (v) = (p)->graph.vertices; (v) < (p)->graph.vertices + (p)->graph.vertex_count;  \
         (v)++)                                                                                    \
        if ((v)->bit & (set))

#define EACH_CONDITION(each, p)                                                                    \
    for (const condition *(each) = (p)->graph.conditions;                                          \
         (each) && (each) < (p)->graph.conditions + (p)->graph.condition_count; (each)++)

/* ---- block_plan.c ---- */

/* It is made once for each block, and holds its tables. NULL after a failure. */
block_plan *plan_block(call *c, execution *x, const bound_block *block, block_role role);
void close_plans(execution *x);

/* A column of a table, by a name that may be NULL; and its rowid. NULL if there is none to read. */
const expression *column_of_vertex(call *c, execution *x, const vertex *v, const char *name);
const expression *rowid_of_vertex(call *c, execution *x, const block_plan *p, const vertex *v);

/* The column of a vertex's table that an expression is; or NULL. */
const column *column_in(const block_plan *p, const vertex *v, const expression *e);

/* Starts a stage over a vertex's rows, with all the columns that have been noted. */
void stage_over_vertex(call *c, stage *s, block_plan *p, const vertex *v);

/* Whether a condition is tested on just one vertex's rows, before they are joined. */
static inline bool is_own_condition(const condition *each, const vertex *v) {
    return each->reads == v->bit && each->of_left == (v->is_left ? v : NULL);
}

/* Whether a condition on several vertices is an OR that says something of just one, which it then
 * lowers in a stage over that. */
bool lower_if_implied(call *c, stage *s, const block_plan *p, const condition *each,
                      const vertex *v, gm_operand *truth);

/* Guesses each table's `share`, from a sample of its rows. */
void sample_tables(call *c, execution *x, block_plan *p);

/* The rows of the largest table in a query, at any depth of its FROM. */
double largest_table(call *c, execution *x, const bound_block *first, block_role role);

/* Whether no two rows of a vertex can have the same value for an expression. */
bool is_unique_in(const block_plan *p, const vertex *v, const expression *e, gm_collation by);

/* The rows of a table in a block around this one, if an expression is one of its columns. */
const vertex_rows *outer_table_of(const block_plan *p, const expression *e);

/* A guess at how many rows of a vertex have some keys, before its own conditions. */
double matches_for(const block_plan *p, const vertex *v, const join_keys *keys);

/* All the keys between some inner vertices and some outer ones. With `of_left`, those of its ON. */
join_keys keys_between(const block_plan *p, uint64_t outer, uint64_t inner, const vertex *of_left);

/* ---- Its lines in SQLite's plan: block_lines.c ---- */

void find_parent_lines(const execution *x, block_plan *p);

/* Whether subqueries share a name, and SQLite has kept only some apart. Its plan does not say
 * which. */
bool has_doubtful_lines(const execution *x, const bound_block *first);

/* The next loop after one, or NULL, of a block whose parent is known; and the vertex that it goes
 * through, or NULL if that cannot be told. */
const plan_line *next_loop_of(const execution *x, const block_plan *p, const plan_line *after);
vertex *vertex_of_loop(const execution *x, const block_plan *p, const plan_line *loop);

/* The only one that has the name in a line, or NULL. Unlike the above, that is a guess. */
vertex *vertex_named_by(const block_plan *p, const plan_line *loop);

/* Whether SQLite sorts the block's rows for a clause, such as "GROUP BY". */
bool sqlite_sorts_for(const execution *x, const block_plan *p, const char *clause);

/* Whether it sorts them for the first pass of the block's windows. */
bool sqlite_sorts_for_window(const execution *x, const block_plan *p);

/* Whether SQLite may count on an order that one of its loops does not have. */
bool may_reverse_wrong_loop(const execution *x, const block_plan *p);

/* ---- SQLite's loops: loops.c ---- */

/* The order of the rows that the block's loops give, as far as it is known. A vertex that is no
 * table must have been loaded. */
ordering order_of_loops(call *c, execution *x, block_plan *p);

#endif
