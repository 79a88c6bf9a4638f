/* A block's GROUP BY and DISTINCT, and the order in which SQLite would give their rows. */
#include "selection.h"
#include "sorting.h"
#include "windows.h"

static bool is_equated(const block_plan *p, const expression *a, const expression *b) {
    EACH_CONDITION (each, p)
        for (int k = 0; k < 2 && each->sides[0] && !each->of_left; k++)
            if (is_same_expression(meaning_of(each->test->operands[k]), a) &&
                is_same_expression(meaning_of(each->test->operands[!k]), b) &&
                a->affinity == b->affinity && each->by.collation == GM_BINARY)
                return true;
    return false;
}

/* Groups that SQLite does not sort come by the first terms of its loops, which are their keys. */
static ordering order_of_unsorted_groups(call *c, selection *t, ordering keys) {
    const ordering loops = order_of_loops(c, t->stage->x, t->plan);
    ordering order = {0};
    for (int i = 0; i < loops.count && order.count == i; i++)
        for (int k = 0; k < keys.count && order.count == i; k++) {
            sort_term term = loops.terms[i];
            const expression *key = meaning_of(plain_value(keys.terms[k].value));
            if (term.collation != keys.terms[k].collation ||
                !(is_same_expression(key, term.value) ||
                  (term.collation == GM_BINARY && is_equated(t->plan, key, term.value))))
                continue;
            term.value = keys.terms[k].value;
            add_sort_term(c, analysis_in(t), &order, term);
        }
    return order;
}

/* If ORDER BY has as many terms as GROUP BY, SQLite sorts the groups in its directions. With
 * windows, that is the ORDER BY of their first pass. */
static ordering order_of_sorted_groups(call *c, const selection *t) {
    const bound_block *block = t->block;
    ordering order = ascending(c, analysis_in(t), block->keys);
    const node *term = block->query->order_by;
    order.is_total = true;
    if (t->plan->passes.count) {
        const ordering first = order_of_pass(c, analysis_in(t), *t->plan->passes.each);
        for (int i = 0; first.count == order.count && i < order.count; i++)
            order.terms[i].descends = first.terms[i].descends;
        return order;
    }
    for (int i = 0; block->order.count == order.count && i < order.count; i++, term = term->next) {
        if (term->descends && !t->written.count)
            return (ordering){0};
        order.terms[i].descends = term->descends;
    }
    return order;
}

static bool list_input(const expression *e, void *context) {
    input_search *search = context;
    const bool is_known = attribute_for(search->stage, e);
    if (is_known)
        add_expression(search->c, analysis_of(search->stage->x), &search->found, e);
    return is_known;
}

static bool join_in_aggregate(const expression *e, void *context) {
    input_search *search = context;
    const bool is_total = e->has & HAS_AGGREGATE && !e->input &&
                          is_aggregate(search->c, analysis_of(search->stage->x), e->node);
    if (is_total)
        join_subqueries(search->c, search->stage, e);
    return is_total || e->input || e->block;
}

/* SQLite may test a condition on the keys before it groups the rows, and so keep only some of a
 * group's if their keys are equal but not the same. */
static bool may_test_keys_first(const selection *t, const grouping *g) {
    bool has_twins = g->has_twins;
    for (int k = 0; k < g->keys.count; k++)
        has_twins |= g->keys.terms[k].collation != GM_BINARY;
    return has_twins &&
           (t->block->having || t->request.role == IN_FROM || t->request.role == AS_ARM);
}

/* Rows that are in order of one table's rowid need no sort to have positions. */
static bool is_by_rowid(const selection *t) {
    const ordering order = t->implicit;
    bool is = false;
    EACH_VERTEX (v, t->plan,
                 order.is_total && order.count == 1 && !order.terms->descends ? UINT64_MAX : 0) {
        const column *stored = v->is_left ? NULL : column_in(t->plan, v, order.terms->value);
        is |= stored && stored->position == GM_ROWID_POSITION;
    }
    return is;
}

/* `later` is all that is needed of the groups, but for their order. */
static void group_rows(call *c, selection *t, grouping *g, expression_list later, ordering order) {
    analysis *a = analysis_in(t);
    stage *s = t->stage;
    g->keys = ordering_after(c, a, ascending(c, a, t->rows.keys), g->keys);
    if (t->sorts_first && is_by_rowid(t)) {
        g->position = t->implicit.terms->value;
    } else if (t->sorts_first) {
        input_search inputs = {c, s};
        add_terms(c, a, &s->needs, g->keys);
        walk_list(later, list_input, &inputs);
        for (int k = 0; k < g->keys.count; k++)
            walk_values(g->keys.terms[k].value, list_input, &inputs);
        sort_strictly(c, s, ordering_after(c, a, ascending(c, a, t->rows.keys), t->implicit),
                      inputs.found);
        know_position(c, s, g->position = new_column(c, a));
    }
    s->needs = later;
    add_terms(c, a, &s->needs, order);
    group_stage(c, s, g);
    t->needs_order = g->needs_order;
    t->implicit = order;
    if (g->position && may_test_keys_first(t, g))
        fail(c, "a condition on a key may tell apart values that are one group");
}

/* The rows are kept, and the keys will lead from their groups back to them. */
static void keep_members(call *c, selection *t, grouping *g, expression_list *later) {
    analysis *a = analysis_in(t);
    group_members *m = &t->members;
    m->keys = ordering_after(c, a, ascending(c, a, t->rows.keys), g->keys);
    m->order = t->implicit;
    m->rows = settle_stage(c, t->stage);
    add_terms(c, a, later, m->keys);
    add_expressions(c, a, &g->left_out, m->calls);
    add_expressions(c, a, &g->left_out, m->totals);
    add_expressions(c, a, &g->left_out, m->columns);
}

void find_groups_of_block(call *c, selection *t) {
    analysis *a = analysis_in(t);
    stage *s = t->stage;
    const bound_block *block = t->block;
    grouping g = {.keys = ascending(c, a, block->keys)};
    const bool is_sorted = sqlite_sorts_for(s->x, t->plan, "GROUP BY");
    const bool is_known = t->plan->parent >= 0 && block->keys.count && t->order_matters;
    expression_list later = needs_of_results(c, t, (ordering){0});
    add_expression(c, a, &later, block->having);
    walk_list(later, join_in_aggregate, &(input_search){c, s});
    for (int k = 0; k < block->keys.count; k++)
        join_subqueries(c, s, block->keys.each[k]);
    if (needs_members(&t->members))
        keep_members(c, t, &g, &later);
    group_rows(c, t, &g, later,
               !is_known   ? (ordering){.is_total = !block->keys.count}
               : is_sorted ? order_of_sorted_groups(c, t)
                           : order_of_unsorted_groups(c, t, g.keys));
    if (is_known && !is_sorted && g.position)
        t->implicit = order_by_position(c, a, g.first_position);
    s->needs = needs_of_results(c, t, t->implicit);
    add_expression(c, a, &s->needs, block->having);
    add_terms(c, a, &s->needs, t->members.keys);
    if (t->members.totals.count && ok(c))
        add_more_totals(c, s, &t->members);
    if (t->members.columns.count && ok(c))
        add_columns_of_extreme(c, s, &t->members);
}

/* Distinct rows come as their first does. */
void find_distinct_rows(call *c, selection *t) {
    analysis *a = analysis_in(t);
    stage *s = t->stage;
    grouping g = {.keys = ascending(c, a, t->rows.results), .is_distinct = true};
    for (int i = 0; i < t->rows.results.count; i++)
        join_subqueries(c, s, t->rows.results.each[i]);
    for (int i = 0; i < t->written.count; i++)
        join_subqueries(c, s, t->written.terms[i].value);
    group_rows(c, t, &g, needs_of_results(c, t, (ordering){0}), (ordering){0});
    if (g.position)
        t->implicit = order_by_position(c, a, g.first_position);
    s->needs = needs_of_results(c, t, t->implicit);
}
