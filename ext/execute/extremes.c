/* See extremes.h. */
#include "extremes.h"

static const condition *only_inequality(const block_plan *p) {
    const condition *found = NULL;
    EACH_CONDITION (each, p) {
        if (!(each->reads & OUTER_ROWS) || each->reads == OUTER_ROWS || each->sides[0])
            continue;
        if (found || each->of_left || each->has_subquery || !is_kind(each->test, NODE_COMPARE))
            return NULL;
        found = each;
    }
    return found;
}

/* Whether min and max order an operand's values as a comparison does. A stored column has no value
 * that its own affinity would change. */
static bool keeps_order(call *c, analysis *a, const expression *test, int inner) {
    const expression *e = test->operands[inner], *stored = meaning_of(e);
    const gm_conversion conversion =
        comparison_conversion(e->affinity, test->operands[!inner]->affinity);
    const int collation = collation_between(c, a, test->operands[0], test->operands[1]);
    return !is_kind(e, NODE_ROW) && collation >= 0 && collation == collation_of(c, a, e) &&
           (conversion == GM_AS_IS ||
            (stored->input && stored->input->is_table &&
             (conversion == GM_AS_TEXT ? e->affinity == AFFINITY_TEXT : is_numeric(e->affinity))));
}

static void add_extreme(call *c, execution *x, extremes *all, bound_block *block, const char *name,
                        const expression *test, int inner) {
    analysis *a = analysis_of(x);
    const expression *e = test->operands[inner];
    const expression *extreme =
        bind_text(c, (name_scope){x->binder, block},
                  analysis_format(c, a, "%s(%s)", name, text_of_expression(c, a, e)));
    expression *value = new_column(c, a),
               *copy = arena_copy(c, &a->syntax.memory, test, sizeof *test);
    if (!ok(c))
        return;
    value->affinity = e->affinity;
    value->collation = e->collation;
    value->collates = e->collates;
    copy->operands[inner] = value;
    add_expression(c, a, &block->results, extreme);
    add_expression(c, a, &all->values, value);
    add_expression(c, a, &all->tests, copy);
}

/* A copy of a block that has no results, and lacks one of its conjuncts; NULL if it never had it.
 */
static bound_block *without_conjunct(call *c, analysis *a, const bound_block *block,
                                     const expression *conjunct) {
    bound_block *copy = arena_copy(c, &a->syntax.memory, block, sizeof *block);
    if (!copy)
        return NULL;
    copy->conjuncts = copy->results = copy->order = (expression_list){0};
    copy->limit = copy->offset = NULL;
    for (int i = 0; i < block->conjuncts.count; i++)
        if (block->conjuncts.each[i] != conjunct)
            add_expression(c, a, &copy->conjuncts, block->conjuncts.each[i]);
    return copy->conjuncts.count < block->conjuncts.count ? copy : NULL;
}

extremes extremes_for(call *c, execution *x, const expression *exists, const block_plan *p) {
    analysis *a = analysis_of(x);
    const bound_block *block = exists->block;
    const condition *inequality = only_inequality(p);
    extremes all = {0};
    if (!inequality || is_aggregate_block(block) || block->order.count ||
        block->arm->distinct.text || block->has & (HAS_WINDOW | HAS_FOREIGN_CALL) ||
        calls_application(inequality->test))
        return all;
    const expression *test = inequality->test;
    const int inner = vertices_read(&p->graph, test->operands[0]) == OUTER_ROWS;
    if (vertices_read(&p->graph, test->operands[!inner]) != OUTER_ROWS ||
        vertices_read(&p->graph, test->operands[inner]) & OUTER_ROWS ||
        test->operands[inner]->has & HAS_ALIAS || test->node->orders == GM_EQUAL ||
        !keeps_order(c, a, test, inner))
        return all;
    bound_block *totals = without_conjunct(c, a, block, test);
    expression *subquery = totals ? arena_copy(c, &a->syntax.memory, exists, sizeof *exists) : NULL;
    if (!subquery)
        return all;
    if (test->node->orders & (inner ? GM_GREATER : GM_LESS))
        add_extreme(c, x, &all, totals, "min", test, inner);
    if (test->node->orders & (inner ? GM_LESS : GM_GREATER))
        add_extreme(c, x, &all, totals, "max", test, inner);
    subquery->block = totals;
    all.subquery = ok(c) ? subquery : NULL;
    return all;
}
