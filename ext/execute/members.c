/* See members.h. */
#include "members.h"

#include "bind/aggregate_functions.h"
#include "report.h"
#include "select.h"
#include "sorting.h"

/* ---- What a block needs ---- */

typedef struct member_search {
    call *c;
    const block_plan *plan;
    expression_list calls, extremes, columns, distinct;
} member_search;

static bool is_listed(expression_list list, const expression *e) {
    for (int i = 0; i < list.count; i++)
        if (is_same_expression(plain_value(list.each[i]), e))
            return true;
    return false;
}

static bool sort_out_value(const expression *e, void *context) {
    member_search *s = context;
    analysis *a = s->plan->graph.analysis;
    if (is_constant(e) || is_listed(s->plan->graph.block->keys, e))
        return true;
    if (!e->input && !(e->has & HAS_AGGREGATE && is_aggregate(s->c, a, e->node)))
        return false;
    const aggregate_function *known = e->input ? NULL : aggregate_function_named(e->node->name);
    expression_list *list = e->input             ? &s->columns
                            : !known             ? &s->calls
                            : known->picks_value ? &s->extremes
                            : e->node->distinct  ? &s->distinct
                                                 : NULL;
    if (list && !is_listed(*list, e))
        add_expression(s->c, a, list, e);
    return true;
}

/* The vertices that have one row for each group, as far as their unique columns show. */
static uint64_t determined_vertices(const block_plan *p) {
    const expression_list keys = p->graph.block->keys;
    uint64_t found = OUTER_ROWS;
    for (uint64_t before = 0; found != before;) {
        before = found;
        EACH_VERTEX (v, p, ~found) {
            for (int k = 0; k < keys.count; k++)
                found |= is_unique_in(p, v, keys.each[k], GM_BINARY) ? v->bit : 0;
            EACH_CONDITION (each, p)
                for (int k = 0; k < 2 && each->sides[0]; k++)
                    if (is_unique_in(p, v, each->test->operands[k], each->by.collation) &&
                        (!(each->sides[!k] & ~found) || is_listed(keys, each->test->operands[!k])))
                        found |= v->bit;
        }
    }
    return found;
}

/* With several of min and max, or a FILTER, SQLite's versions differ on which row it takes. And it
 * may drop one that is not among the results. */
group_members members_needed(call *c, const block_plan *p, bool wants_results) {
    const bound_block *block = p->graph.block;
    member_search s = {c, p};
    if (!is_aggregate_block(block))
        return (group_members){0};
    walk_list(wants_results ? block->results : (expression_list){0}, sort_out_value, &s);
    const expression *extreme = s.extremes.count ? *s.extremes.each : NULL;
    walk_values(block->having, sort_out_value, &s);
    walk_list(block->order, sort_out_value, &s);
    group_members m = {.calls = s.calls};
    if (s.distinct.count > MOST_DISTINCT)
        m.totals =
            (expression_list){s.distinct.each + MOST_DISTINCT, s.distinct.count - MOST_DISTINCT};
    const bool has_one_extreme =
        extreme && s.extremes.count == 1 && !extreme->operands[0] && !extreme->node->distinct;
    const uint64_t determined = s.columns.count ? determined_vertices(p) : 0;
    m.extreme = has_one_extreme ? extreme : NULL;
    for (int i = 0; i < s.columns.count; i++) {
        if (!(vertices_read(&p->graph, s.columns.each[i]) & ~determined))
            continue;
        m.has_bare_column = true;
        if (has_one_extreme)
            add_expression(c, p->graph.analysis, &m.columns, s.columns.each[i]);
    }
    return m;
}

/* ---- Finding the members ---- */

typedef struct member_rows {
    stage *stage;
    const expression *group; /* the position of each row's among the groups */
    const loaded_rows *groups;
    gm_operand group_operand; /* that position, until the stage is run */
} member_rows;

/* The stage of groups is left over them, and knows their positions. */
static member_rows find_members(call *c, stage *s, const group_members *m) {
    member_rows found = {new_stage(c, s->x), new_column(c, analysis_of(s->x))};
    const join_keys keys = keys_for_terms(c, m->keys);
    move_stage(c, s, m->rows->device);
    if (!(found.groups = settle_stage(c, s)))
        return found;
    const build b = build_stage(c, s, &keys, &(expression_list){0});
    stage_over(c, s, found.groups);
    know_position(c, s, found.group);
    stage_over(c, found.stage, m->rows);
    found.group_operand = find_row(c, found.stage, &b);
    gm_add_filter(&found.stage->operations, found.group_operand);
    found.stage->is_empty |= !b.count;
    know_value(c, found.stage, found.group, found.group_operand);
    return found;
}

static ordering by_group(call *c, analysis *a, const member_rows *members, ordering then) {
    ordering order = {0};
    add_sort_term(c, a, &order, (sort_term){members->group});
    return ordering_after(c, a, order, then);
}

static void add_link(call *c, stage *s, loaded_rows *values, gm_operand row) {
    if (ok(c))
        add_attribute(c, s, (attribute){.link = values, .field = computed_field(row)});
}

/* ---- Aggregates ---- */

void add_sqlites_aggregates(call *c, stage *s, const group_members *m) {
    analysis *a = analysis_of(s->x);
    const member_rows members = find_members(c, s, m);
    if (!ok(c))
        return;
    expression_list inputs = {0};
    add_expression(c, a, &inputs, members.group);
    const char *results = spell_aggregates(c, a, m->calls, &inputs);
    members.stage->needs = inputs;
    sort_strictly(c, members.stage, by_group(c, a, &members, m->order), inputs);
    loaded_rows *rows = ok(c) ? project(c, members.stage, inputs) : NULL;
    move_rows(c, s->x, rows, GM_CPU);
    loaded_rows *answers =
        run_aggregates(c, s->x, m->calls, results, rows, !m->keys.count && members.groups->count);
    if (answers && answers->count != members.groups->count)
        fail(c, "SQLite has found other groups");
    move_rows(c, s->x, answers, s->device);
    add_link(c, s, answers, stage_value(c, s, members.group, GM_AS_IS));
}

/* Each few take another grouping. With no keys, there is a group even if there are no rows. */
void add_more_totals(call *c, stage *s, const group_members *m) {
    analysis *a = analysis_of(s->x);
    const member_rows members = find_members(c, s, m);
    if (!ok(c))
        return;
    stage *again = members.stage;
    const ordering by = m->keys.count ? by_group(c, a, &members, (ordering){0}) : (ordering){0};
    const join_keys keys = keys_for_terms(c, by);
    add_expression(c, a, &again->needs, members.group);
    add_expressions(c, a, &again->needs, m->totals);
    const loaded_rows *rows = settle_stage(c, again);
    for (int first = 0; first < m->totals.count && ok(c); first += MOST_DISTINCT) {
        const expression_list totals = {m->totals.each + first,
                                        (int)gm_min(m->totals.count - first, MOST_DISTINCT)};
        stage_over(c, again, rows);
        again->needs = (expression_list){0};
        add_expression(c, a, &again->needs, by.count ? members.group : NULL);
        add_expressions(c, a, &again->needs, totals);
        group_stage(c, again, &(grouping){.keys = by});
        move_stage(c, again, s->device);
        const build groups = build_stage(c, again, &keys, &totals);
        add_link(c, s, groups.rows, find_row(c, s, &groups));
    }
}

/* ---- Beside a min or a max ---- */

static void keep_if_same(stage *s, gm_operand first, gm_operand second, gm_collation collation) {
    gm_add_filter(&s->operations,
                  gm_add_operation(&s->operations, (gm_operation){.code = GM_OP_is,
                                                                  .flags = GM_EQUAL,
                                                                  .collation = collation,
                                                                  .count = 2,
                                                                  .operands = {first, second}}));
}

/* SQLite takes the first row that has the value. Where all are NULL, its versions differ. */
void add_columns_of_extreme(call *c, stage *s, const group_members *m) {
    analysis *a = analysis_of(s->x);
    const expression *argument = m->extreme->list;
    const member_rows members = find_members(c, s, m);
    stage *rows = members.stage;
    if (!ok(c))
        return;
    if (!m->keys.count && !m->rows->count)
        fail(c, "it has no rows, and a column that is outside any aggregate");
    keep_if_same(rows, stage_value(c, rows, argument, GM_AS_IS),
                 gather_value(rows, members.groups, members.group_operand, m->extreme),
                 usable_collation(c, a, argument));
    const ordering order = by_group(c, a, &members, m->order);
    add_expressions(c, a, &rows->needs, m->columns);
    const expression_list columns = rows->needs;
    add_expression(c, a, &rows->needs, members.group);
    add_expression(c, a, &rows->needs, argument);
    sort_strictly(c, rows, order, columns);
    const loaded_rows *sorted = rows->loaded;
    if (!ok(c))
        return;
    keep_if_same(rows, stage_value(c, rows, argument, GM_AS_IS), stage_null(rows), GM_BINARY);
    sort_strictly(c, rows, by_group(c, a, &members, (ordering){0}), columns);
    stage_over(c, rows, sorted);
    const join_keys by_position = {.count = 1, .pairs = {{members.group, members.group}}};
    const build firsts = build_stage(c, rows, &by_position, &columns);
    add_link(c, s, firsts.rows, find_row(c, s, &firsts));
}
