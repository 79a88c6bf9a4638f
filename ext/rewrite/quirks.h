/* Between quirks.c and the files that each know one family of quirks. */
#ifndef GPUMAP_QUIRKS_H
#define GPUMAP_QUIRKS_H

#include "rewriter.h"

/* The context of each arm_test below. */
typedef struct quirk_search {
    call *c;
    rewriter *w;
    const query *scope; /* and the arm of it that is being looked at */
    const arm *arm;
    int collates; /* that may_lose_collation has looked at */
} quirk_search;

static inline quirk_search *now_at(void *context, const query *q, const arm *of) {
    quirk_search *s = context;
    s->scope = q;
    s->arm = of;
    return s;
}

static inline const char *select_in(const quirk_search *s, const char *result, span from) {
    return stand_alone(s->c, &s->w->analysis, s->scope, "SELECT %s FROM %.*s", result, from.size,
                       from.text);
}

static inline bool any_table(quirk_search *s, const query *q, const arm *of, table_test *test) {
    return any_table_of_arm(s->c, &s->w->analysis.syntax, q, of, test, now_at(s, q, of));
}

static inline bool is_view(const query *q, const from_item *item, void *context) {
    const quirk_search *s = context;
    return item->name.kind != TOKEN_END && !common_table_of(q, item) &&
           !is_schema_table(s->c, q, item);
}

/* ---- quirks_of_collations.c ---- */

arm_test may_lose_collation;
bool may_lose_hidden_collation(call *c, rewriter *w);

/* ---- quirks_of_row_values.c ---- */

arm_test may_swap_affinities, may_drop_columns;

/* ---- quirks_of_subqueries.c ---- */

arm_test may_limit_other_rows, may_keep_other_ties, may_join_in_other_order, may_flatten_compound,
    may_lose_affinity;

/* Whether a subquery's rows may depend on a plan that is not the one that has been seen. An UPDATE
 * or a DELETE is judged by a SELECT, which has more use for a covering index; and an inner side is
 * read once, with no loop around it. */
bool may_plan_change_otherwise(call *c, rewriter *w);
bool may_plan_inner_side_otherwise(call *c, rewriter *w);

#endif
