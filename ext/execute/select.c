/* See select.h. */
#include "report.h"
#include "selection.h"
#include "sorting.h"
#include "windows.h"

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

/* ---- Windows ---- */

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
