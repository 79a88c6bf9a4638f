/*
 * Some of a group's values are no totals: an aggregate that only SQLite has, such as group_concat,
 * and a column from the row that has a min or a max. For those, the rows are kept while they are
 * grouped. Later the *members* of the groups that are still wanted are put in SQLite's order.
 *
 * They are also kept for any more aggregates with DISTINCT than one grouping has room for.
 */
#ifndef GPUMAP_MEMBERS_H
#define GPUMAP_MEMBERS_H

#include "block_plan.h"

typedef struct group_members {
    expression_list calls;     /* of the aggregates that SQLite works out */
    expression_list totals;    /* those more */
    expression_list columns;   /* that are from the row which has */
    const expression *extreme; /* this min or max */

    /* The caller sets these when it groups the rows. */
    const loaded_rows *rows;
    ordering keys, order;
} group_members;

/* ---- members.c ---- */

/* What a block needs of its groups' members, if anything. */
group_members members_needed(call *c, const block_plan *p, bool wants_results);

static inline bool needs_members(const group_members *m) {
    return m->calls.count || m->columns.count || m->totals.count;
}

/* Each gives a stage of groups the values that it names. The stage's needs have the keys. */
void add_sqlites_aggregates(call *c, stage *s, const group_members *m);
void add_more_totals(call *c, stage *s, const group_members *m);
void add_columns_of_extreme(call *c, stage *s, const group_members *m);

/* ---- sqlites_aggregates.c ---- */

/* Whether an expression is itself the call of one, and whether it has any. */
bool is_sqlites_aggregate(call *c, analysis *a, const expression *e);
bool has_sqlites_aggregate(call *c, analysis *a, const expression *e);

/* The results of a SELECT that makes some calls. What gpumap is to work out for that is added to
 * `inputs`, whose places are the numbers of its columns. */
const char *spell_aggregates(call *c, analysis *a, expression_list calls, expression_list *inputs);

/* Runs that SELECT on rows that have a column for each input, and the first for the number of their
 * group. With `is_one_group`, there may be no rows, or NULL for them. */
loaded_rows *run_aggregates(call *c, execution *x, expression_list calls, const char *results,
                            const loaded_rows *inputs, bool is_one_group);

/* What one call gives for no rows. */
gm_operand aggregate_of_nothing(call *c, stage *s, const expression *e);

#endif
