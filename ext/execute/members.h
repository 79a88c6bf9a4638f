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
#include "sqlites_calls.h"

typedef struct group_members {
    expression_list calls;     /* of the aggregates that SQLite works out */
    expression_list totals;    /* those more */
    expression_list columns;   /* that are from the row which has */
    const expression *extreme; /* this min or max */

    bool has_bare_column; /* whose value the keys may not determine */

    /* The caller sets these when it groups the rows. */
    const loaded_rows *rows;
    ordering keys, order;
} group_members;

/* What a block needs of its groups' members, if anything. */
group_members members_needed(call *c, const block_plan *p, bool wants_results);

static inline bool needs_members(const group_members *m) {
    return m->calls.count || m->columns.count || m->totals.count;
}

/* Each gives a stage of groups the values that it names. The stage's needs have the keys. */
void add_sqlites_aggregates(call *c, stage *s, const group_members *m);
void add_more_totals(call *c, stage *s, const group_members *m);
void add_columns_of_extreme(call *c, stage *s, const group_members *m);

#endif
