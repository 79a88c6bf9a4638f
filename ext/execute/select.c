/* See select.h. */
#include "select.h"

#include "members.h"
#include "report.h"
#include "sorting.h"
#include "windows.h"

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

static analysis *analysis_in(const selection *t) {
    return analysis_of(t->stage->x);
}

static void add_terms(call *c, analysis *a, expression_list *list, ordering terms) {
    for (int i = 0; i < terms.count; i++)
        add_expression(c, a, list, terms.terms[i].value);
}

/* What is needed of rows that have been grouped, and that are then in some order. */
static expression_list needs_of_results(call *c, const selection *t, ordering implicit) {
    analysis *a = analysis_in(t);
    expression_list needs = {0};
    add_expressions(c, a, &needs, t->rows.keys);
    add_expressions(c, a, &needs, t->rows.results);
    add_terms(c, a, &needs, t->written);
    add_terms(c, a, &needs, implicit);
    return needs;
}

/* ---- The rows of FROM and WHERE ---- */

/* Keys that the outer rows take for equal are made identical. */
static void know_keys(call *c, selection *t) {
    stage *s = t->stage;
    const join_keys *keys = &t->request.correlation->keys;
    for (int k = 0; k < keys->count; k++) {
        const expression *inner = keys->pairs[k].inner;
        const comparison by = keys->by[k];
        const bool has_one_form = by.collation == GM_BINARY && by.conversion != GM_AS_TEXT &&
                                  (inner->affinity == AFFINITY_INTEGER || !inner->node);
        gm_field field = stage_field(c, s, inner, by.conversion);
        if (!has_one_form)
            field = computed_field(gm_add_operation(
                &s->operations, (gm_operation){.code = GM_OP_canonical,
                                               .collation = by.collation,
                                               .count = 1,
                                               .operands = {gm_add_field(&s->operations, field)}}));
        add_attribute(c, s, (attribute){.value = t->rows.keys.each[k], .field = field});
    }
}

static void find_joined_rows(call *c, selection *t, bool in_order) {
    analysis *a = analysis_in(t);
    stage *s = t->stage;
    block_plan *p = t->plan;
    const correlation *by = t->request.correlation;
    EACH_VERTEX (v, p, ok(c) ? own_vertices(&p->graph) : 0)
        if (!v->input->is_table)
            load_vertex(c, s->x, p, v, in_order);
    t->implicit = in_order && ok(c) ? order_of_loops(c, s->x, p) : (ordering){0};
    for (int i = 0; i < t->implicit.count; i++)
        note_columns(c, &p->graph, t->implicit.terms[i].value);
    s->needs = needs_of_results(c, t, t->implicit);
    add_expressions(c, a, &s->needs, t->block->keys);
    add_expression(c, a, &s->needs, t->block->having);
    for (int k = 0; by && k < by->keys.count; k++)
        add_expression(c, a, &s->needs, by->keys.pairs[k].inner);
    if (ok(c))
        join_block(c, s, p, by);
    if (by && ok(c))
        know_keys(c, t);
}

/* ---- Groups ---- */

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

typedef struct input_search {
    call *c;
    stage *stage;
    expression_list found;
} input_search;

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

static void find_groups_of_block(call *c, selection *t) {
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

/* Where SQLite's lines cannot be told, it may also sort the rows for a query around this one, as
 * it does to merge the arms of a compound. */
static void find_window_values(call *c, selection *t) {
    stage *s = t->stage;
    const block_plan *p = t->plan;
    const bool may_have_other_passes =
        p->role == AS_ARM ? p->parent < 0 : p->role != AT_TOP && p->passes.has_one_for_order;
    if (t->request.wants_no_results || (may_have_other_passes && depends_on_sequence(p->passes)))
        fail(c, "SQLite may leave out one of a subquery's windows, or take one twice");
    for (int i = 0; i < p->passes.count; i++)
        for (int k = 0; k < p->passes.each[i].count; k++)
            join_subqueries(c, s, p->passes.each[i].each[k]);
    s->needs = needs_of_results(c, t, (ordering){0});
    windowing w = {.passes = p->passes,
                   .keys = ascending(c, analysis_in(t), t->rows.keys),
                   .order = t->implicit,
                   .wants_order = t->order_shows || t->sorts_first,
                   .may_filter_partitions = p->role == IN_FROM || p->role == AS_ARM};
    if (ok(c))
        run_windows(c, s, &w);
    t->needs_order = w.needs_order && is_aggregate_block(t->block);
    t->implicit = p->parent >= 0 ? w.order : (ordering){0};
    s->needs = needs_of_results(c, t, t->implicit);
}

/* Distinct rows come as their first does. */
static void find_distinct_rows(call *c, selection *t) {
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

/* ---- Order and limit ---- */

static expression_list copies_of(call *c, analysis *a, expression_list values, attribute *as) {
    expression_list copies = {0};
    for (int i = 0; i < values.count && ok(c); i++) {
        expression *copy = new_column(c, a);
        if (copy)
            copy->affinity = values.each[i]->affinity;
        add_expression(c, a, &copies, as[i].value = copy);
    }
    return copies;
}

static bool is_cut_in_tie(call *c, const gm_column *ranks, const loaded_rows *rows,
                          row_range range) {
    return (range.first &&
            ties_differ(c, ranks, rows, (row_range){range.first, range.first + 1})) ||
           (rows->count > range.end &&
            ties_differ(c, ranks, rows, (row_range){range.end - 1, range.end}));
}

selected finish_rows(call *c, stage *s, selected rows, ordering by, row_range range,
                     order_need need, bool *needs_order) {
    analysis *a = analysis_of(s->x);
    const bool sorts = need != ORDER_IS_HIDDEN || range.first || range.end < UINT64_MAX;
    for (int i = 0; sorts && i < by.count; i++)
        join_subqueries(c, s, by.terms[i].value);
    s->needs = (expression_list){0};
    add_expressions(c, a, &s->needs, rows.keys);
    add_expressions(c, a, &s->needs, rows.results);
    const gm_column ranks = sorts ? sort_stage(c, s, by, range.end) : (gm_column){0};
    for (int i = 0; i < rows.results.count; i++)
        join_subqueries(c, s, rows.results.each[i]);
    if (!sorts || !ok(c))
        return rows;

    loaded_rows *loaded =
        s->needs.count ? project(c, s, s->needs) : load_stage(c, s, s->needs, NULL, 0, NULL);
    if (!loaded)
        return rows;
    rows.is_in_order = need != ORDER_IS_HIDDEN && !ties_differ(c, &ranks, loaded, range);
    if (!rows.is_in_order && (need == ORDER_SHOWS || is_cut_in_tie(c, &ranks, loaded, range)))
        *needs_order = !fail(c, UNKNOWN_TIES);
    keep_range(loaded, range);
    rows.results = copies_of(c, a, rows.results, loaded->attributes + rows.keys.count);
    s->needs = (expression_list){0};
    add_expressions(c, a, &s->needs, rows.keys);
    add_expressions(c, a, &s->needs, rows.results);
    stage_over(c, s, loaded);
    return rows;
}

/* ---- A block ---- */

/* To put NULLs at the other end with no sort, SQLite goes through an index in two passes. */
static bool may_pass_twice(const selection *t) {
    const node *term = t->block->order.count ? t->block->query->order_by : NULL;
    while (term && term->has_nulls_first != term->descends)
        term = term->next;
    return term && !sqlite_sorts_for(t->stage->x, t->plan, "FOR ORDER BY");
}

/* Where a subquery's order serves for GROUP BY, SQLite takes it to serve for the same terms in
 * ORDER BY too, whichever way they go. */
static bool may_ignore_directions(const selection *t) {
    const bound_block *block = t->block;
    bool is_same = block->keys.count && block->order.count == block->keys.count, has_query = false;
    for (int i = 0; is_same && i < block->keys.count; i++)
        is_same =
            is_same_expression(plain_value(block->keys.each[i]), plain_value(block->order.each[i]));
    EACH_VERTEX (v, t->plan, own_vertices(&t->plan->graph))
        has_query |= !v->input->is_table;
    return is_same && has_query && !sqlite_sorts_for(t->stage->x, t->plan, "GROUP BY") &&
           !sqlite_sorts_for(t->stage->x, t->plan, "FOR ORDER BY");
}

/* With no LIMIT, SQLite may drop the ORDER BY of a subquery in FROM. If its plan sorts, it has not.
 * If the plan sorts for no ORDER BY of the block's, it is for some other block. One sort may serve
 * for both DISTINCT and ORDER BY, and is then listed as if it were no sort. */
static void read_order(call *c, selection *t) {
    analysis *a = analysis_in(t);
    const bound_block *block = t->block;
    const bool sorts = sqlite_sorts_for(t->stage->x, t->plan, "ORDER BY");
    const node *term = block->query->order_by;
    const bool is_sure = t->request.role != IN_FROM || block->limit || sorts;
    if (t->order_shows && may_ignore_directions(t))
        fail(c, "SQLite may give its groups in a subquery's order");
    if (may_reverse_wrong_loop(t->stage->x, t->plan))
        fail(c, "this SQLite may read an index the wrong way, as it leaves out a LEFT JOIN");
    if ((sorts && !block->order.count) ||
        (!is_sure && block->order.count && block->arm->distinct.text) ||
        (may_pass_twice(t) && (!is_sure || block->arm->distinct.text || is_aggregate_block(block))))
        t->plan->parent = -1;
    if (!t->order_shows || !is_sure)
        return;
    for (int i = 0; i < block->order.count; i++, term = term->next)
        add_sort_term(c, a, &t->written,
                      term_as_written(term, block->order.each[i],
                                      usable_collation(c, a, block->order.each[i])));
}

typedef struct failure_search {
    expression_list computed;
    bool may_fail;
} failure_search;

static bool note_if_may_fail(const expression *e, void *context) {
    static const char *const names[] = {"sum", "abs", "zeroblob", "ntile", "nth_value"};
    failure_search *search = context;
    for (int i = 0; i < search->computed.count; i++)
        if (is_same_expression(plain_value(search->computed.each[i]), plain_value(e)))
            return true;
    search->may_fail |= (e->has & (HAS_JSON | HAS_FOREIGN_CALL | HAS_SUBQUERY)) != 0;
    for (int i = 0; is_kind(e, NODE_CALL) && i < COUNT_OF(names); i++)
        search->may_fail |= token_names(e->node->name, names[i]);
    return search->may_fail;
}

/* SQLite works out the aggregates among the results of an EXISTS, and may sort rows whose order
 * does not show. gpumap does neither, and so would miss their errors. */
static bool may_miss_error(const selection *t) {
    failure_search search = {t->rows.results};
    if (t->request.wants_no_results)
        walk_list(is_aggregate_block(t->block) ? t->block->results : (expression_list){0},
                  note_if_may_fail, &search);
    else if (!t->written.count)
        walk_list(t->block->order, note_if_may_fail, &search);
    return search.may_fail;
}

static void read_needs(call *c, selection *t) {
    analysis *a = analysis_in(t);
    const bound_block *block = t->block;
    const select_request *request = &t->request;
    t->range = ALL_ROWS;
    if (request->role != AS_ARM && !request->correlation && !read_limit(c, a, block, &t->range))
        fail(c, "its LIMIT is not a constant integer");
    if (request->wants_one_row && !request->wants_no_results && !request->correlation)
        t->range.end = gm_min(t->range.end, t->range.first + 1);
    if (request->wants_no_results && (t->range.first || !t->range.end))
        fail(c, "a subquery of EXISTS has an offset, or a limit of 0");
    t->range = request->wants_no_results ? ALL_ROWS : t->range;
    t->range_for_each = ALL_ROWS;
    if (request->correlation && read_limit(c, a, block, &t->range_for_each) &&
        request->wants_one_row)
        t->range_for_each.end = t->range_for_each.first ? t->range_for_each.first + 1 : UINT64_MAX;
    if (request->wants_one_row && block->arm->distinct.text && block->offset)
        fail(c, "older SQLites give a scalar subquery with DISTINCT a row that its OFFSET skips");
    t->order_shows = request->order != ORDER_IS_HIDDEN || leaves_rows_out(t->range) ||
                     leaves_rows_out(t->range_for_each);
    t->order_matters = t->order_shows || any_goes_by_order(t->plan->passes);
    t->rows.results = request->wants_no_results ? (expression_list){0} : block->results;
    for (int k = 0; request->correlation && k < request->correlation->keys.count; k++)
        add_expression(c, a, &t->rows.keys, new_column(c, a));
    read_order(c, t);
    if (may_miss_error(t))
        fail(c, "SQLite may fail for a value that the answer does not need");
}

static bool asks_for_help(const expression *e, void *context) {
    input_search *search = context;
    if (attribute_for(search->stage, e))
        return true;
    if (!is_constant(e) && needs_sqlite(search->c, analysis_of(search->stage->x), e))
        add_expression(search->c, analysis_of(search->stage->x), &search->found, e);
    return false;
}

/* What SQLite must work out is worked out on the host. */
static void move_for_help(call *c, stage *s) {
    input_search search = {c, s};
    if (s->device != GM_CPU)
        walk_list(s->needs, asks_for_help, &search);
    if (search.found.count)
        move_stage(c, s, GM_CPU);
}

static ordering final_order(call *c, const selection *t) {
    analysis *a = analysis_in(t);
    return ordering_after(c, a, ordering_after(c, a, ascending(c, a, t->rows.keys), t->written),
                          t->implicit);
}

/* SQLite works out its aggregates only for the groups that HAVING and LIMIT keep, unless those need
 * them. The application's are given every group, in the order of the keys. */
static void add_aggregates_when_due(call *c, selection *t, bool is_after_having) {
    analysis *a = analysis_in(t);
    stage *s = t->stage;
    group_members *m = &t->members;
    bool has_applications = false, is_ordered_by_them = false;
    for (int i = 0; i < m->calls.count; i++)
        has_applications |= m->calls.each[i]->is_applications;
    if (!m->calls.count || !ok(c) ||
        !(is_after_having || has_applications || has_sqlites_aggregate(c, a, t->block->having)))
        return;
    for (int i = 0; i < t->written.count; i++)
        is_ordered_by_them |= has_sqlites_aggregate(c, a, t->written.terms[i].value);
    if (has_applications) {
        sort_stage(c, s, m->keys, UINT64_MAX);
    } else if (is_after_having && !is_ordered_by_them && t->range.end < UINT64_MAX &&
               !t->block->arm->distinct.text && !(t->block->has & HAS_WINDOW)) {
        for (int i = 0; i < t->written.count; i++)
            join_subqueries(c, s, t->written.terms[i].value);
        sort_stage(c, s, final_order(c, t), t->range.end);
    }
    add_sqlites_aggregates(c, s, m);
    m->calls.count = 0;
    move_for_help(c, s);
}

static void try_block(call *c, selection *t) {
    stage *s = t->stage;
    const bound_block *block = t->block;
    read_needs(c, t);
    const bool is_aggregate = is_aggregate_block(block);
    const bool is_distinct = block->arm->distinct.text && t->rows.results.count &&
                             (t->request.role != AS_SET || block->limit);
    t->sorts_first |= is_distinct && t->order_shows && !t->written.count;
    t->members = members_needed(c, t->plan, !t->request.wants_no_results);
    find_joined_rows(c, t,
                     t->sorts_first || needs_members(&t->members) ||
                         (!is_aggregate &&
                          (is_distinct ? any_goes_by_order(t->plan->passes) : t->order_matters)));
    if (is_aggregate && ok(c))
        find_groups_of_block(c, t);
    if (is_aggregate || !t->order_shows || !block->limit)
        move_for_help(c, s);
    add_aggregates_when_due(c, t, false);
    if (block->having && ok(c))
        keep_where(c, s, block->having);
    add_aggregates_when_due(c, t, true);
    if (t->plan->passes.count && ok(c))
        find_window_values(c, t);
    if (is_distinct && ok(c))
        find_distinct_rows(c, t);
    if (!ok(c))
        return;
    const ordering by = final_order(c, t);
    bool has_ties = false;
    if (leaves_rows_out(t->range_for_each))
        keep_range_for_each(c, s, t->rows, by, t->range_for_each);
    t->rows = finish_rows(c, s, t->rows, by, t->range, t->request.order, &has_ties);
    t->needs_order = has_ties && (is_aggregate || is_distinct);
}

selected select_block(call *c, stage *s, const bound_block *block, select_request request) {
    const selection start = {.stage = s,
                             .block = block,
                             .plan = plan_block(c, s->x, block, request.role),
                             .request = request};
    selection t = start;
    const resource *mark = s->x->resources;
    if (ok(c))
        try_block(c, &t);
    if (ok(c) || !t.needs_order || t.sorts_first)
        return t.rows;
    gm_call_leave_gpu(&c->engine);
    forget_failure(c);
    clear_stage(s, s->device);
    release_since(s->x, mark, NULL);
    t = start;
    t.sorts_first = true;
    try_block(c, &t);
    return t.rows;
}

loaded_rows *load_query(call *c, execution *x, const bound_block *first, select_request request,
                        bool *is_in_order) {
    const resource *mark = x->resources;
    stage *s = new_stage(c, x);
    const selected rows = s ? select_query(c, s, first, request) : (selected){0};
    loaded_rows *loaded = ok(c) ? project(c, s, rows.results) : NULL;
    *is_in_order = rows.is_in_order;
    if (x->device == GM_GPU)
        gm_wait(gm_queue_on(&c->engine, GM_GPU));
    release_since(x, mark, loaded ? loaded->memory : NULL);
    return ok(c) ? loaded : NULL;
}
