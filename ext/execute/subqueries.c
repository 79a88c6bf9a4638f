/*
 * Gives a stage the values of subqueries. One that is not correlated is run first, and is then a
 * constant or a build. One that is correlated is run once for all the stage's rows, as select.h
 * says, and each row then finds its own part of the answer in a build.
 */
#include <math.h>

#include "extremes.h"
#include "members.h"
#include "select.h"

static bool decline_subquery(call *c, const expression *e, const char *why) {
    char *text = text_for_message(c, shortened(e->node->text));
    fail(c, "%s, in %s", why, text);
    sqlite3_free(text);
    return false;
}

/* ---- Correlation ---- */

static bool is_one_row(const bound_block *block) {
    return is_aggregate_block(block) && !block->keys.count;
}

static bool can_be_correlated(call *c, execution *x, const expression *e) {
    const bound_block *block = e->block;
    row_range range;
    if (block->next)
        return decline_subquery(c, e, "a correlated subquery is compound");
    assert(!(block->has & HAS_OUTER_AGGREGATE)); /* as that makes the subquery unknown */
    if (!read_limit(c, analysis_of(x), block, &range) || range.first >= range.end ||
        (range.first && (is_one_row(block) || is_kind(e, NODE_EXISTS))))
        return decline_subquery(c, e, "a correlated subquery has a limit that gpumap cannot apply");
    if (is_one_row(block) && (block->having || !is_kind(e, NODE_SUBQUERY)))
        return decline_subquery(c, e, "a correlated subquery tests one row of totals");
    return true;
}

/* False if anything but an equality, or a condition on the outer row alone, reads that row. */
static bool find_keys(const block_plan *p, bool wants_results, join_keys *keys) {
    const graph *g = &p->graph;
    const bound_block *block = g->block;
    const expression_list lists[] = {wants_results ? block->results : (expression_list){0},
                                     block->keys, block->order};
    uint64_t later = vertices_read(g, block->having);
    for (int k = 0; k < COUNT_OF(lists); k++)
        for (int i = 0; i < lists[k].count; i++)
            later |= vertices_read(g, lists[k].each[i]);
    EACH_CONDITION (each, p)
        if (each->reads & OUTER_ROWS &&
            (each->of_left || each->has_subquery ||
             (each->reads != OUTER_ROWS && !add_join_key(keys, each, OUTER_ROWS, own_vertices(g)))))
            return false;
    return keys->count && keys->count < GM_MAX_KEY_COLUMNS / 2 && !(later & OUTER_ROWS);
}

static correlation correlate(call *c, stage *s, const expression *e, const block_plan *p) {
    execution *x = s->x;
    correlation by = {0};
    if (find_keys(p, !is_kind(e, NODE_EXISTS), &by.keys) &&
        gm_prefers("a subquery's own keys", true)) {
        if (pays_to_narrow(s, largest_table(c, x, e->block, role_of(e)))) {
            const build keys = build_outer_keys(c, s, &by.keys);
            by.outer_keys = arena_copy(c, &analysis_of(x)->syntax.memory, &keys, sizeof keys);
        }
        return by;
    }
    const vertex *outer = p->graph.vertices;
    const loaded_rows *rows = settle_stage(c, s);
    by = (correlation){.keys = {.count = 1, .pairs = {{outer->position, outer->position}}},
                       .outer_rows = outer->columns.count
                                         ? project(c, s, outer->columns)
                                         : load_stage(c, s, outer->columns, NULL, 0, NULL)};
    move_rows(c, x, by.outer_rows, x->device);
    stage_over(c, s, rows);
    know_position(c, s, outer->position);
    return by;
}

/* ---- One subquery ---- */

typedef enum value_use {
    ITS_VALUE,
    ITS_TRUTH,   /* an unknown may be given as false */
    AS_A_FILTER, /* and rows for which it is not true are dropped */
} value_use;

typedef struct subquery {
    const expression *e;
    bool wants_results;
    const block_plan *plan; /* if it is correlated */
    correlation correlation;
    stage *inner;
    selected rows;
    join_keys keys; /* from the outer rows to those */
} subquery;

static void run_inner(call *c, stage *s, subquery *q, order_need order) {
    const expression *e = q->e;
    q->inner->needs = (expression_list){0};
    q->rows = select_query(c, q->inner, e->block,
                           (select_request){.role = role_of(e),
                                            .order = order,
                                            .wants_one_row = role_of(e) != AS_SET,
                                            .wants_no_results = !q->wants_results,
                                            .correlation = q->plan ? &q->correlation : NULL});
    if (q->plan || role_of(e) == AS_SET)
        move_stage(c, q->inner, s->device);
    q->keys = q->correlation.keys;
    for (int k = 0; k < q->keys.count && ok(c); k++)
        q->keys.pairs[k].inner = q->rows.keys.each[k];
}

/* The subquery's conditions on the outer row alone are tested here. */
static gm_operand find_own_row(call *c, stage *s, const subquery *q, const build *b) {
    gm_operand row = find_row(c, s, b);
    EACH_CONDITION (each, q->plan && !q->correlation.outer_rows ? q->plan : &(block_plan){0})
        if (each->reads == OUTER_ROWS)
            row = stage_choice(s, stage_truth(c, s, each->test), row, stage_integer(c, s, 0));
    return row;
}

static void expect_only_found(call *c, stage *s, const build *b) {
    enum { MOST_ROWS_PER_KEY = 10 };
    s->rows = fmin(s->rows / 2, MOST_ROWS_PER_KEY * (double)b->count);
    s->is_empty |= !b->count;
    offer_keys(c, s, b, 0);
}

static gm_operand as_truth(call *c, stage *s, gm_operand row, bool is_negated) {
    return stage_choice(s, row, stage_integer(c, s, !is_negated), stage_integer(c, s, is_negated));
}

/* ---- EXISTS, and scalar subqueries ---- */

static void work_out_constant(call *c, stage *s, subquery *q) {
    const bool is_exists = is_kind(q->e, NODE_EXISTS);
    run_inner(c, s, q, is_exists ? ORDER_IS_HIDDEN : ORDER_SHOWS);
    const loaded_rows *rows =
        is_exists ? settle_stage(c, q->inner) : project(c, q->inner, q->rows.results);
    if (!rows)
        return;
    gm_heap heap = {0};
    gm_value value = is_exists ? gm_integer(rows->count > 0) : gm_null();
    if (!is_exists && rows->count) {
        const gm_column first =
            gm_gather(&c->engine, &heap, rows->device, rows->columns, (gm_selection){.count = 1});
        value = ok(c) ? gm_column_value(&first, 0) : value;
    }
    give_value(c, analysis_of(s->x), q->e, value);
    gm_heap_free(&heap);
}

typedef struct empty_totals {
    call *c;
    stage *stage;
} empty_totals;

static bool know_if_aggregate(const expression *e, void *context) {
    call *c = ((empty_totals *)context)->c;
    stage *s = ((empty_totals *)context)->stage;
    static const gm_value no_total = {.kind = GM_REAL};
    if (e->input || !is_aggregate(c, analysis_of(s->x), e->node))
        return e->input;
    know_value(c, s, e,
               is_sqlites_aggregate(c, analysis_of(s->x), e) ? aggregate_of_nothing(c, s, e)
               : token_names(e->node->name, "count")         ? stage_integer(c, s, 0)
               : token_names(e->node->name, "total") ? gm_add_constant(&s->operations, &no_total)
                                                     : stage_null(s));
    return true;
}

/* What a subquery of aggregates gives for an outer row that has no rows there. */
static gm_operand value_for_no_rows(call *c, stage *s, const bound_block *block) {
    const int count = s->count;
    walk_list(block->results, know_if_aggregate, &(empty_totals){c, s});
    const gm_operand value = stage_value(c, s, block->results.each[0], GM_AS_IS);
    s->count = count;
    return value;
}

/* The build's rows have so many of the results, each under a column that stands for it. */
static build build_results(call *c, stage *s, subquery *q, order_need order,
                           expression_list values) {
    run_inner(c, s, q, order);
    for (int i = 0; i < values.count && ok(c); i++)
        add_attribute(
            c, q->inner,
            (attribute){.value = values.each[i],
                        .field = stage_field(c, q->inner, q->rows.results.each[i], GM_AS_IS)});
    return ok(c) ? build_stage(c, q->inner, &q->keys, &values) : (build){0};
}

/* The rows are sorted only if some outer row has several. */
static gm_operand join_scalar(call *c, stage *s, subquery *q) {
    const bound_block *block = q->e->block;
    const expression *result = new_column(c, analysis_of(s->x));
    build b = {0};
    if (!block->order.count)
        b = build_results(c, s, q, ORDER_IS_HIDDEN, (expression_list){&result, 1});
    if (block->order.count || has_repeats(&b))
        b = build_results(c, s, q, ORDER_SHOWS, (expression_list){&result, 1});
    if (!ok(c))
        return 0;
    const gm_operand row = find_own_row(c, s, q, &b);
    const gm_operand value = gather_value(s, b.rows, row, result);
    return is_one_row(block) ? stage_choice(s, row, value, value_for_no_rows(c, s, block)) : value;
}

/* False, having done nothing, unless the subquery is an EXISTS that its extremes can answer. */
static bool test_extremes(call *c, stage *s, const subquery *exists) {
    const extremes all = is_kind(exists->e, NODE_EXISTS)
                             ? extremes_for(c, s->x, exists->e, exists->plan)
                             : (extremes){0};
    subquery q = {.e = all.subquery, .wants_results = true, .inner = exists->inner};
    if (!q.e || !(q.plan = plan_block(c, s->x, q.e->block, AS_SCALAR)) ||
        !find_keys(q.plan, true, &(join_keys){0}) ||
        !gm_prefers("extremes in place of pairs", true))
        return false;
    q.correlation = correlate(c, s, q.e, q.plan);
    const build b = build_results(c, s, &q, ORDER_IS_HIDDEN, all.values);
    const gm_operand row = find_own_row(c, s, &q, &b);
    gm_operand truth = stage_integer(c, s, 0);
    for (int i = 0; i < all.values.count && ok(c); i++) {
        know_value(c, s, all.values.each[i], gather_value(s, b.rows, row, all.values.each[i]));
        truth =
            stage_choice(s, stage_truth(c, s, all.tests.each[i]), stage_integer(c, s, 1), truth);
    }
    know_value(c, s, exists->e, truth);
    return true;
}

/* ---- IN ---- */

/* The types are those of a compound's last arm. */
static bool add_tested_keys(call *c, analysis *a, subquery *q) {
    const expression *tested = q->e->operands[0];
    const bound_block *last = q->e->block;
    while (last->next)
        last = last->next;
    membership m = {.kind = BY_IN,
                    .width = last->results.count,
                    .distinct = q->e->block->arm->distinct.text,
                    .inner.block = last};
    int width = !is_kind(tested, NODE_ROW);
    for (const expression *each = width ? NULL : tested->list; each; each = each->next)
        width++;
    /* SQLite does not compare the widths in a result that it has no use for. */
    if (q->keys.count + m.width > GM_MAX_KEY_COLUMNS || width != m.width)
        return false;
    tested = is_kind(tested, NODE_ROW) ? tested->list : tested;
    for (int k = 0; k < m.width; k++, tested = tested->next)
        m.keys[k] = (key_pair){.outer = tested, .inner = last->results.each[k]};
    if (!compare_keys(c, a, &m, q->keys.by + q->keys.count) || !m.inner.block)
        return false;
    for (int k = 0; k < m.width; k++)
        q->keys.pairs[q->keys.count++] =
            (key_pair){.outer = m.keys[k].outer, .inner = q->rows.results.each[k]};
    return true;
}

static gm_operand is_null(stage *s, gm_operand value) {
    return gm_add_operation(&s->operations, (gm_operation){.code = GM_OP_is,
                                                           .flags = GM_EQUAL,
                                                           .count = 2,
                                                           .operands = {value, stage_null(s)}});
}

/* SQLite looks for a NULL only at the start of an index, and so misses those at its end. */
static void check_nulls_come_first(call *c, execution *x, const bound_block *block) {
    const block_plan *p = block->next ? NULL : plan_block(c, x, block, AS_SET);
    const source *s = p && p->graph.vertex_count == 2 ? p->rows[1].table : NULL;
    for (int i = 0; s && i < s->base->index_count; i++)
        if (s->base->indexes[i].descends)
            fail(c, "a key is NULL, which SQLite may overlook in a descending index");
}

/* What IN gives for a key that is not found: unknown, if a NULL on one side meets any row of the
 * other. */
static gm_operand value_for_missing(call *c, stage *s, subquery *q, const loaded_rows *rows,
                                    const build *all) {
    const key_pair tested = q->keys.pairs[q->keys.count - 1];
    const gm_operand no = stage_integer(c, s, q->e->node->negated);
    join_keys keys = q->keys;
    build any = {.count = all->count}, nulls = {.count = all->map && gm_map_has_null(all->map)};
    if (nulls.count)
        check_nulls_come_first(c, s->x, q->e->block);
    if (--keys.count) {
        stage_over(c, q->inner, rows);
        any = build_stage(c, q->inner, &keys, NULL);
        stage_over(c, q->inner, rows);
        gm_add_filter(&q->inner->operations,
                      is_null(q->inner, stage_value(c, q->inner, tested.inner, GM_AS_IS)));
        nulls = build_stage(c, q->inner, &keys, NULL);
    }
    const gm_operand is_unknown =
        stage_choice(s, is_null(s, stage_value(c, s, tested.outer, GM_AS_IS)),
                     find_own_row(c, s, q, &any), find_own_row(c, s, q, &nulls));
    return stage_choice(s, is_unknown, stage_null(s), no);
}

static gm_operand join_in(call *c, stage *s, subquery *q, value_use use) {
    const bool is_negated = q->e->node->negated, is_exact = is_negated || use == ITS_VALUE;
    run_inner(c, s, q, ORDER_IS_HIDDEN);
    if (!ok(c) || !add_tested_keys(c, analysis_of(s->x), q))
        return decline_subquery(c, q->e, "a map cannot compare as SQLite would");
    if (is_exact && q->rows.results.count > 1)
        return decline_subquery(c, q->e, "a row value may be unknown");
    const loaded_rows *rows = is_exact && q->plan ? settle_stage(c, q->inner) : NULL;
    const build all = build_stage(c, q->inner, &q->keys, NULL);
    const gm_operand row = find_own_row(c, s, q, &all);
    if (use == AS_A_FILTER && !is_negated)
        expect_only_found(c, s, &all);
    return is_exact && ok(c) ? stage_choice(s, row, stage_integer(c, s, !is_negated),
                                            value_for_missing(c, s, q, rows, &all))
                             : as_truth(c, s, row, false);
}

static void run_subquery(call *c, stage *s, const expression *e, value_use use) {
    subquery q = {.e = e, .wants_results = !is_kind(e, NODE_EXISTS), .inner = new_stage(c, s->x)};
    if (e->has & HAS_UNKNOWN ||
        (is_kind(e, NODE_SUBQUERY) && (e->block->next || e->block->results.count > 1)))
        decline_subquery(c, e, "gpumap is not sure of a subquery's type");
    if (!ok(c))
        return;
    if (is_correlated_block(e->block)) {
        if (!can_be_correlated(c, s->x, e) ||
            !(q.plan = plan_block(c, s->x, e->block, role_of(e))) || test_extremes(c, s, &q))
            return;
        q.correlation = correlate(c, s, e, q.plan);
    }
    if (role_of(e) == AS_SET) {
        know_value(c, s, e, join_in(c, s, &q, use));
    } else if (!q.plan) {
        work_out_constant(c, s, &q);
    } else if (is_kind(e, NODE_EXISTS)) {
        run_inner(c, s, &q, ORDER_IS_HIDDEN);
        const build b = build_stage(c, q.inner, &q.keys, NULL);
        know_value(c, s, e, as_truth(c, s, find_own_row(c, s, &q, &b), false));
        if (use == AS_A_FILTER)
            expect_only_found(c, s, &b);
    } else {
        know_value(c, s, e, join_scalar(c, s, &q));
    }
}

/* SQLite may stop at a subquery's first row, or never come to it. So however long that seems to
 * take, its joins may make only so many pairs for each row of the query's tables. */
static void join_subquery(call *c, stage *s, const expression *e, value_use use) {
    enum { FREE_PAIRS = 1 << 20, PAIRS_PER_ROW = 64 };
    execution *x = s->x;
    const double left = x->pairs_left;
    double allowed = FREE_PAIRS;
    for (const block_plan *p = x->blocks; p; p = p->next)
        EACH_VERTEX (v, p, p->rows ? own_vertices(&p->graph) : 0)
            allowed += rows_of(p, v)->table ? PAIRS_PER_ROW * rows_of(p, v)->count : 0;
    x->pairs_left = allowed = fmin(allowed, left);
    run_subquery(c, s, e, use);
    x->pairs_left = left - (allowed - x->pairs_left);
}

/* ---- An expression ---- */

typedef struct subquery_search {
    call *c;
    stage *stage;
} subquery_search;

static bool join_if_subquery(const expression *e, void *context) {
    const subquery_search *search = context;
    if (!ok(search->c) || attribute_for(search->stage, e))
        return true;
    if (e->block) {
        walk_values(e->operands[0], join_if_subquery, context);
        join_subquery(search->c, search->stage, e, ITS_VALUE);
    }
    return e->block;
}

void join_subqueries(call *c, stage *s, const expression *e) {
    walk_values(e, join_if_subquery, &(subquery_search){c, s});
}

/* A subquery that may be given as false for unknown has that value only for this test. */
static void join_for_truth(call *c, stage *s, const expression *e, value_use use) {
    if (e->value || attribute_for(s, e))
        return;
    if (is_kind(e, NODE_AND) || is_kind(e, NODE_OR)) {
        for (int i = 0; i < 2; i++)
            join_for_truth(c, s, e->operands[i], is_kind(e, NODE_OR) ? ITS_TRUTH : use);
    } else if (e->block) {
        join_subqueries(c, s, e->operands[0]);
        join_subquery(c, s, e, use);
    } else {
        join_subqueries(c, s, e);
    }
}

void keep_where(call *c, stage *s, const expression *test) {
    join_for_truth(c, s, test, AS_A_FILTER);
    const gm_operand truth = stage_truth(c, s, test);
    if (ok(c))
        gm_add_filter(&s->operations, truth);
}

typedef struct size_search {
    call *c;
    execution *x;
    double rows;
} size_search;

static bool measure_if_correlated(const expression *e, void *context) {
    size_search *search = context;
    if (e->block && is_correlated_block(e->block))
        search->rows =
            fmax(search->rows, largest_table(search->c, search->x, e->block, role_of(e)));
    return e->input && !e->input->block;
}

double correlated_rows_in(call *c, execution *x, const expression *e) {
    size_search search = {c, x};
    walk_values(e, measure_if_correlated, &search);
    return search.rows;
}
