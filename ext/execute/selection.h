/* Between select.c and block_groups.c. */
#ifndef GPUMAP_SELECTION_H
#define GPUMAP_SELECTION_H

#include "members.h"
#include "select.h"

/* One try at a block. The first assumes that the order of the rows does not show in their groups.
 */
typedef struct selection {
    stage *stage;
    const bound_block *block;
    block_plan *plan;
    select_request request;
    row_range range;
    row_range range_for_each; /* of the outer rows, if it is correlated */
    bool sorts_first;         /* rows are put in SQLite's order before they are grouped */
    bool needs_order;         /* it has failed for want of that */

    bool order_shows;
    bool order_matters; /* it shows, or a window function goes by it */
    ordering written;   /* its ORDER BY, as far as SQLite is sure to heed that */
    ordering implicit;  /* the order that the stage's rows would be in without that */
    selected rows;
    group_members members;
} selection;

static inline analysis *analysis_in(const selection *t) {
    return analysis_of(t->stage->x);
}

static inline void add_terms(call *c, analysis *a, expression_list *list, ordering terms) {
    for (int i = 0; i < terms.count; i++)
        add_expression(c, a, list, terms.terms[i].value);
}

/* What is needed of rows that have been grouped, and that are then in some order. */
static inline expression_list needs_of_results(call *c, const selection *t, ordering implicit) {
    analysis *a = analysis_in(t);
    expression_list needs = {0};
    add_expressions(c, a, &needs, t->rows.keys);
    add_expressions(c, a, &needs, t->rows.results);
    add_terms(c, a, &needs, t->written);
    add_terms(c, a, &needs, implicit);
    return needs;
}

/* The context of a walk that lists some of an expression's parts. */
typedef struct input_search {
    call *c;
    stage *stage;
    expression_list found;
} input_search;

/* Each starts the stage afresh: over the groups of an aggregate block; or over the distinct rows.
 */
void find_groups_of_block(call *c, selection *t);
void find_distinct_rows(call *c, selection *t);

#endif
