/*
 * Joins a graph's vertices. The one with the most rows is the *root*, and streams. Each of the
 * others is the head of a *branch*, or is in one: a branch is joined by itself, built, and then
 * searched for each row that has come so far. A vertex goes into a branch if it cannot repeat that
 * branch's rows, so that its conditions make the build smaller.
 */
#include <math.h>

#include "select.h"

typedef struct joining {
    block_plan *plan;
    const correlation *correlation;
    expression_list later; /* what is needed once all are joined */
    bool *is_tested;       /* for each condition */
    uint64_t narrowed;     /* the vertices that the correlation's outer keys are yet to filter */
} joining;

typedef struct branch {
    vertex *head;
    uint64_t vertices;
} branch;

static bool *tested_flag(const joining *j, const condition *each) {
    return &j->is_tested[each - j->plan->graph.conditions];
}

static expression_list needs_now(call *c, const joining *j) {
    analysis *a = j->plan->graph.analysis;
    expression_list needs = {0};
    add_expressions(c, a, &needs, j->later);
    EACH_CONDITION (each, j->plan)
        add_expression(c, a, &needs, *tested_flag(j, each) ? NULL : each->test);
    return needs;
}

/* ---- Conditions ---- */

/* Leaves room for more operations, and for the columns that those read. */
static void settle_if_long(call *c, const joining *j, stage *s) {
    if (!gm_prefers("loading rows between two operations",
                    s->operations.count > GM_MAX_OPERATIONS / 2))
        return;
    s->needs = needs_now(c, j);
    settle_stage(c, s);
}

/* Unless this `is_last`, a subquery that has more rows than the stage waits, as it will be narrowed
 * by the fewest. */
static void test_some(call *c, joining *j, stage *s, uint64_t joined, const vertex *of_left,
                      bool with_subquery, bool is_last) {
    EACH_CONDITION (each, j->plan) {
        if (*tested_flag(j, each) || each->of_left != of_left || each->reads & ~joined ||
            each->has_subquery != with_subquery || !ok(c) ||
            (with_subquery && !is_last &&
             gm_prefers("a subquery after the joins",
                        correlated_rows_in(c, s->x, each->test) > s->rows)))
            continue;
        settle_if_long(c, j, s);
        if (with_subquery)
            s->needs = needs_now(c, j);
        keep_where(c, s, each->test);
        *tested_flag(j, each) = true;
    }
}

/* Tests all that it can, with any subqueries last. */
static void test_conditions(call *c, joining *j, stage *s, uint64_t joined, const vertex *of_left,
                            bool is_last) {
    test_some(c, j, s, joined, of_left, false, is_last);
    test_some(c, j, s, joined, of_left, true, is_last);
}

static void keep_found(call *c, stage *s, const build *keys) {
    if (keys->map && s->device != keys->map->device)
        return;
    gm_add_filter(&s->operations, find_row(c, s, keys));
    s->is_empty |= !keys->count;
    offer_keys(c, s, keys, 0);
}

/* Several keys take longer to look up than most conditions do to test. */
static void narrow_by_correlation(call *c, joining *j, stage *s, uint64_t joined) {
    if (!j->narrowed || j->narrowed & ~joined)
        return;
    const build *keys = j->correlation->outer_keys;
    if (keys->keys.count > 1)
        test_some(c, j, s, joined, NULL, false, false);
    keep_found(c, s, keys);
    s->rows = fmin(s->rows, 10 * (double)keys->count);
    j->narrowed = 0;
}

/* ---- Branches ---- */

/* Where a vertex might go: into a branch, or with NULL at the head of its own. */
typedef struct placement {
    vertex *vertex;
    branch *into;
    double cost;
} placement;

#define COST_IN_BRANCH 1.0

/* One that is joined to the root by a unique key costs less than 1. */
static void consider(const block_plan *p, placement *best, vertex *v, branch *into,
                     uint64_t outer) {
    const join_keys keys = keys_between(p, outer, v->bit, NULL);
    const double matches = keys.count ? matches_for(p, v, &keys) : INFINITY;
    const double cost = matches <= 1 ? rows_of(p, v)->share / 2 + (into ? COST_IN_BRANCH : 0)
                        : into       ? INFINITY
                                     : 2 + matches;
    if (cost < best->cost)
        *best = (placement){v, into, cost};
}

static placement best_placement(const block_plan *p, const vertex *root, branch *branches,
                                int count, uint64_t placed, uint64_t rest) {
    placement best = {.cost = INFINITY};
    uint64_t neighbours = 0;
    EACH_CONDITION (each, p)
        neighbours |= each->sides[0] && each->reads & placed ? each->reads : 0;
    EACH_VERTEX (v, p, rest & neighbours) {
        if (v->is_left)
            continue;
        consider(p, &best, v, NULL, root->bit);
        for (branch *b = branches; b < branches + count && best.cost > COST_IN_BRANCH; b++)
            if (!b->head->is_left && gm_prefers("a join within a branch", true))
                consider(p, &best, v, b, b->vertices);
        if (best.cost > 2)
            consider(p, &best, v, NULL, placed);
    }
    /* The first of the rest in FROM comes after none of them. */
    best.vertex = best.vertex ? best.vertex : &p->graph.vertices[__builtin_ctzll(rest)];
    return best;
}

/* Returns how many there are. They are in an order in which they can be joined. */
static int find_branches(const block_plan *p, const vertex *root, uint64_t all, branch *branches) {
    int count = 0;
    for (uint64_t placed = root->bit; placed != all;) {
        const placement best = best_placement(p, root, branches, count, placed, all & ~placed);
        if (best.into)
            best.into->vertices |= best.vertex->bit;
        else
            branches[count++] = (branch){best.vertex, best.vertex->bit};
        placed |= best.vertex->bit;
    }
    return count;
}

/* The rows that a join with a branch gives for each that it is given; or infinity, if it must wait.
 */
static double growth_by(const block_plan *p, const branch *b, uint64_t joined) {
    const join_keys keys = keys_between(p, joined, b->head->bit, NULL);
    if (b->head->is_left || !keys.count)
        return INFINITY;
    double growth = matches_for(p, b->head, &keys);
    EACH_VERTEX (v, p, b->vertices)
        growth *= rows_of(p, v)->share;
    return growth;
}

/* One unique key is quicker to look up than several, and the rest are then tested as conditions. */
static join_keys take_keys(joining *j, const branch *b, uint64_t joined) {
    const block_plan *p = j->plan;
    const vertex *of_left = b->head->is_left ? b->head : NULL;
    join_keys keys = {0};
    for (int only_unique = !of_left; only_unique >= 0 && !keys.count; only_unique--)
        EACH_CONDITION (each, p) {
            join_keys one = {0};
            if (*tested_flag(j, each) || each->of_left != of_left ||
                !add_join_key(&one, each, joined, b->vertices) ||
                (only_unique &&
                 (keys.count || !is_unique_in(p, b->head, one.pairs->inner, one.by->collation))))
                continue;
            *tested_flag(j, each) = add_join_key(&keys, each, joined, b->vertices);
        }
    return keys;
}

/* ---- Joining ---- */

static void join_from(call *c, joining *j, stage *s, vertex *root, uint64_t all,
                      const build *narrowing);

static void need_keys(call *c, stage *s, const join_keys *keys) {
    for (int k = 0; k < keys->count; k++)
        add_expression(c, analysis_of(s->x), &s->needs, keys->pairs[k].outer);
}

static bool reads_only(const graph *g, const join_keys *keys, uint64_t vertices) {
    for (int k = 0; k < keys->count; k++)
        if (vertices_read(g, keys->pairs[k].inner) & ~vertices)
            return false;
    return keys->count;
}

typedef struct branch_values {
    call *c;
    const graph *graph;
    const branch *branch;
    stage *stage;
    bool has_text, is_unfit;
} branch_values;

static bool look_at_part(const expression *e, void *context) {
    branch_values *b = context;
    b->has_text |= e->input && e->affinity == AFFINITY_TEXT;
    b->is_unfit |= e->block ||
                   e->has & (HAS_AGGREGATE | HAS_UNKNOWN | HAS_FOREIGN_CALL | HAS_JSON) ||
                   (!is_constant(e) && needs_sqlite(b->c, b->graph->analysis, e));
    return b->is_unfit || attribute_for(b->stage, e);
}

/* Under a LEFT JOIN it must give NULL for a missing row, as one that is gathered does. */
static bool is_test_of_column(const expression *e, const vertex *head) {
    return e->node &&
           (e->node->kind == NODE_COMPARE || e->node->kind == NODE_LIKE ||
            e->node->kind == NODE_GLOB || (e->node->kind == NODE_IN && e->list)) &&
           (!head->is_left || is_column_of(e->operands[0], head));
}

/* A test of a branch's text takes less room than the text, and is made once for each of its rows.
 */
static bool know_if_test(const expression *e, void *context) {
    branch_values b = *(const branch_values *)context;
    if (e->block || attribute_for(b.stage, e))
        return true;
    if (!is_test_of_column(e, b.branch->head) || vertices_read(b.graph, e) & ~b.branch->vertices)
        return false;
    walk_values(e, look_at_part, &b);
    if (b.has_text && !b.is_unfit && b.stage->operations.count < GM_MAX_OPERATIONS / 2)
        know_value(b.c, b.stage, e, stage_value(b.c, b.stage, e, GM_AS_IS));
    return true;
}

/* The stage's rows all have keys of an earlier build. A branch that is joined by the same value
 * needs only its rows that have one too, which this gives a way to find. */
static bool pass_on_keys(const joining *j, const branch *b, const join_keys *keys,
                         const build *earlier, build *passed) {
    if (!earlier->map || earlier->keys.count > 1 || earlier->keys.pairs->nulls_match)
        return false;
    for (int k = 0; k < keys->count; k++)
        if (is_same_expression(keys->pairs[k].outer, earlier->keys.pairs->outer) &&
            keys->by[k].conversion == earlier->keys.by->conversion &&
            keys->by[k].collation == earlier->keys.by->collation &&
            vertices_read(&j->plan->graph, keys->pairs[k].inner) == b->head->bit) {
            *passed = *earlier;
            passed->keys.pairs->outer = keys->pairs[k].inner;
            return gm_prefers("passing on an earlier build's keys", true);
        }
    return false;
}

static build build_branch(call *c, joining *j, stage *s, const branch *b, const join_keys *keys,
                          const build *earlier) {
    const block_plan *p = j->plan;
    build outer_keys;
    const bool narrows = reads_only(&p->graph, keys, b->head->bit) &&
                         (s->is_empty || pays_to_narrow(s, fmax(kept_rows(p, b->head),
                                                                rows_of(p, b->head)->count / 16)));
    s->needs = needs_now(c, j);
    need_keys(c, s, keys);
    if (narrows)
        outer_keys = build_outer_keys(c, s, keys);
    const bool has_outer_keys = narrows || pass_on_keys(j, b, keys, earlier, &outer_keys);
    stage *inner = new_stage(c, s->x);
    if (!inner)
        return (build){0};
    const int later_count = j->later.count;
    for (int k = 0; k < keys->count; k++)
        add_expression(c, p->graph.analysis, &j->later, keys->pairs[k].inner);
    join_from(c, j, inner, b->head, b->vertices, has_outer_keys ? &outer_keys : NULL);
    if (b->head->is_left)
        test_conditions(c, j, inner, b->vertices, b->head, true);
    j->later.count = later_count;
    const expression_list needs = needs_now(c, j);
    walk_list(needs, know_if_test, &(branch_values){c, &p->graph, b, inner});
    const build built = build_stage(c, inner, keys, &needs);
    if (!has_outer_keys && !b->head->is_left && built.map && !has_repeats(&built))
        s->rows *= fmin(1, (double)built.count / fmax(1, rows_of(p, b->head)->count));
    return built;
}

/* Where a LEFT JOIN's ON has more than keys, the pairs that pass are found first, as by an inner
 * join. Each left row then finds its own among those by its position. */
static void join_left_by_position(call *c, joining *j, stage *s, const vertex *v, const build *b,
                                  uint64_t joined) {
    analysis *a = analysis_of(s->x);
    const expression *position = new_column(c, a);
    const expression_list later = j->later;
    const loaded_rows *left = settle_stage(c, s);
    if (!left)
        return;
    j->later = (expression_list){0};
    add_expressions(c, a, &j->later, v->columns);
    add_expression(c, a, &j->later, v->position);
    const expression_list of_right = j->later;
    add_expression(c, a, &j->later, position);
    know_position(c, s, position);
    s->needs = needs_now(c, j);
    join_build(c, s, b, find_row(c, s, b), false);
    test_conditions(c, j, s, joined | v->bit, v, true);
    const join_keys by_position = {.count = 1, .pairs = {{position, position}}};
    const build matches = build_stage(c, s, &by_position, &of_right);
    j->later = later;
    stage_over(c, s, left);
    know_position(c, s, position);
    s->needs = needs_now(c, j);
    join_build(c, s, &matches, find_row(c, s, &matches), true);
}

/* `selective` is the first build so far that has dropped most of the stage's rows, if any has. */
static void join_branch(call *c, joining *j, stage *s, const branch *b, uint64_t joined,
                        build *selective) {
    settle_if_long(c, j, s);
    const join_keys keys = take_keys(j, b, joined);
    const build built = build_branch(c, j, s, b, &keys, selective);
    bool has_more = false;
    EACH_CONDITION (each, j->plan)
        has_more |= each->of_left == b->head && !*tested_flag(j, each);
    if (has_more) {
        join_left_by_position(c, j, s, b->head, &built, joined);
        return;
    }
    const gm_operand row = find_row(c, s, &built);
    const double share = (double)built.count / fmax(1, rows_of(j->plan, b->head)->count);
    if (!b->head->is_left)
        offer_keys(c, s, &built, share);
    if (!b->head->is_left && !selective->map && gm_prefers("a build as selective", share < 0.5))
        *selective = built;
    s->needs = needs_now(c, j);
    join_build(c, s, &built, row, b->head->is_left);
}

static void join_from(call *c, joining *j, stage *s, vertex *root, uint64_t all,
                      const build *narrowing) {
    block_plan *p = j->plan;
    branch branches[MOST_VERTICES];
    int count = find_branches(p, root, all, branches);
    build selective = {0};
    stage_over_vertex(c, s, p, root);
    s->rows = kept_rows(p, root);
    if (narrowing)
        keep_found(c, s, narrowing);
    if (root->is_left)
        return;
    for (uint64_t joined = root->bit; ok(c); count--) {
        narrow_by_correlation(c, j, s, joined);
        test_conditions(c, j, s, joined, NULL, false);
        gm_operand truth;
        EACH_CONDITION (each, p)
            if (joined == root->bit && !*tested_flag(j, each) &&
                lower_if_implied(c, s, p, each, root, &truth))
                gm_add_filter(&s->operations, truth);
        if (!count)
            break;
        int next = 0;
        for (int i = 1; i < count; i++)
            next = growth_by(p, &branches[i], joined) < growth_by(p, &branches[next], joined)
                       ? i
                       : next;
        const branch b = branches[next];
        memmove(&branches[next], &branches[next + 1], (count - next - 1) * sizeof *branches);
        join_branch(c, j, s, &b, joined, &selective);
        joined |= b.vertices;
    }
}

static vertex *choose_root(const block_plan *p, uint64_t all) {
    vertex *inner[MOST_VERTICES];
    uint64_t count = 0, largest = 0;
    EACH_VERTEX (v, p, all)
        if (!v->is_left)
            inner[count++] = v;
    for (uint64_t i = 1; i < count; i++)
        largest = kept_rows(p, inner[i]) > kept_rows(p, inner[largest]) ? i : largest;
    return count ? inner[gm_choose("the table that streams", largest, count - 1)] : NULL;
}

void join_block(call *c, stage *s, block_plan *p, const correlation *by) {
    const graph *g = &p->graph;
    const bool joins_outer = by && by->outer_rows;
    const uint64_t all = own_vertices(g) | (joins_outer ? OUTER_ROWS : 0);
    joining j = {
        .plan = p, .correlation = by, .is_tested = execution_allocate(c, s->x, g->condition_count)};
    const expression_list needs = s->needs;
    add_expressions(c, g->analysis, &j.later, needs);
    if (!ok(c))
        return;
    p->rows->loaded = joins_outer ? by->outer_rows : NULL;
    p->rows->count = joins_outer ? (double)by->outer_rows->count : p->rows->count;
    EACH_CONDITION (each, p)
        *tested_flag(&j, each) = each->reads & OUTER_ROWS & ~all;
    for (int k = 0; by && by->outer_keys && k < by->keys.count; k++)
        j.narrowed |= vertices_read(g, by->keys.pairs[k].inner);
    if (gm_count_ones(all) > 1 || g->block->has & HAS_SUBQUERY)
        sample_tables(c, s->x, p);
    vertex *root = choose_root(p, all);
    if (root)
        join_from(c, &j, s, root, all, NULL);
    else
        stage_over_nothing(c, s);
    test_conditions(c, &j, s, all, NULL, true);
    s->needs = needs;
}
