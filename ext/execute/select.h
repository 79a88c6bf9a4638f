/*
 * Runs a block: its joins, groups, HAVING, DISTINCT, order and limit, each on the stage that the
 * last has left. The files here call each other as SQL's queries nest.
 */
#ifndef GPUMAP_SELECT_H
#define GPUMAP_SELECT_H

#include "block_plan.h"

typedef enum order_need {
    ORDER_IS_HIDDEN,
    ORDER_IF_KNOWN, /* it is no failure if ties hide it */
    ORDER_SHOWS,
} order_need;

/*
 * A correlated subquery is run once for all the outer rows, and each of its own rows has *keys*
 * that say which of those it is for. It is grouped and sorted apart for each.
 *
 * If it is tied to them by equalities alone, those give the keys. Otherwise the outer rows are
 * joined with its tables, and their position is the key.
 */
typedef struct correlation {
    join_keys keys;
    loaded_rows *outer_rows;
    const build *outer_keys; /* optional, as build_outer_keys gives them */
} correlation;

typedef struct select_request {
    block_role role;
    order_need order;
    bool wants_one_row, wants_no_results;
    const correlation *correlation; /* if set, any LIMIT is for each outer row */
} select_request;

/* What to ask a stage for. It may have filters yet to run. */
typedef struct selected {
    expression_list keys, results;
    bool is_in_order;
} selected;

/* ---- select.c ---- */

selected select_block(call *c, stage *s, const bound_block *block, select_request request);

/* The rows of a query, with a column for each result. All else that it took has been freed. */
loaded_rows *load_query(call *c, execution *x, const bound_block *first, select_request request,
                        bool *is_in_order);

/* ---- compounds.c ---- */

/* As select_block, for a query that may have several. */
selected select_query(call *c, stage *s, const bound_block *first, select_request request);

/* ---- limits.c ---- */

/* Sorts and limits a stage's rows as is asked, and leaves it over their keys and results. It sets
 * `needs_order` if it fails for want of more terms. */
selected finish_rows(call *c, stage *s, selected rows, ordering by, row_range range,
                     order_need need, bool *needs_order);

/* Keeps a range of the rows that have each of their keys, in an order that starts with those. */
void keep_range_for_each(call *c, stage *s, selected rows, ordering by, row_range range);

/* ---- groups.c ---- */

typedef struct grouping {
    ordering keys; /* with their collations */
    const expression
        *position;            /* optional: an integer that ascends in SQLite's order of the rows */
    bool is_distinct;         /* an aggregate is a value like any other, which the rows have */
    expression_list left_out; /* values that are needed, and that the caller will add */

    /* Once it has run. */
    const expression *first_position; /* of each group's rows, if those have positions */
    bool needs_order, has_twins;      /* as found_groups has them */
} grouping;

/* Starts a stage afresh over the groups of its rows, with all that its needs are worked out from.
 */
void group_stage(call *c, stage *s, grouping *g);

/* ---- inner_queries.c ---- */

/* Loads a vertex that is no table; if asked, in SQLite's order as far as that can be had. */
void load_vertex(call *c, execution *x, block_plan *p, const vertex *v, bool in_order);

/* ---- joins.c ---- */

/* Starts a stage over the rows that pass a block's FROM and WHERE. */
void join_block(call *c, stage *s, block_plan *p, const correlation *by);

/* ---- subqueries.c ---- */

/* Gives a stage the value of each subquery in an expression. */
void join_subqueries(call *c, stage *s, const expression *e);

/* Keeps the rows for which a condition holds. */
void keep_where(call *c, stage *s, const expression *test);

/* The rows of the largest table in an expression's correlated subqueries; 0 if it has none. */
double correlated_rows_in(call *c, execution *x, const expression *e);

#endif
