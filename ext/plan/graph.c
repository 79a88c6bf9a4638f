/* See graph.h. */
#include "graph.h"

#include "equalities.h"

/* ---- What an expression reads ---- */

typedef struct reading {
    call *c; /* if set, columns are noted */
    const graph *graph;
    uint64_t vertices;
    bool has_subquery;
} reading;

static bool is_merged(const graph *g, const bound_input *in) {
    for (int i = 0; i < g->merged_count; i++)
        if (g->merged[i] == in)
            return true;
    return false;
}

static bool read_column(const expression *e, void *context) {
    reading *r = context;
    const graph *g = r->graph;
    r->has_subquery |= e->block != NULL;
    if (!e->input || is_merged(g, e->input))
        return false;
    vertex *v = g->vertices + g->vertex_count - 1;
    while (v > g->vertices && v->input != e->input && v->position != e)
        v--;
    r->vertices |= v->bit;
    bool is_new = r->c && v->position != e;
    for (int i = 0; is_new && i < v->columns.count; i++)
        is_new = !is_same_expression(v->columns.each[i], e);
    if (is_new)
        add_expression(r->c, g->analysis, &v->columns, e);
    return true;
}

static reading read_expression(call *c, const graph *g, const expression *e) {
    reading r = {.c = c, .graph = g};
    walk_values(e, read_column, &r);
    return r;
}

uint64_t vertices_read(const graph *g, const expression *e) {
    return read_expression(NULL, g, e).vertices;
}

uint64_t note_columns(call *c, graph *g, const expression *e) {
    return read_expression(c, g, e).vertices;
}

/* ---- Conditions ---- */

static bool is_column_of_table(const expression *e) {
    return meaning_of(e)->input && meaning_of(e)->input->is_table;
}

/* IS may be a test for truth, unless it has a column on its right. */
static void find_sides(call *c, const graph *g, condition *of) {
    const expression *e = of->test, *left = e->operands[0], *right = e->operands[1];
    if (!e->node || !is_equality(e->node) || of->has_subquery || is_kind(left, NODE_ROW) ||
        e->has & (HAS_UNKNOWN | HAS_FOREIGN_CALL) ||
        (is_kind(e, NODE_IS) && !is_column_of_table(right)))
        return;
    const uint64_t first = vertices_read(g, left), second = vertices_read(g, right);
    if (first && second && !(first & second) &&
        compare_key(c, g->analysis, &(membership){.kind = BY_JOIN},
                    (key_pair){.outer = left, .inner = right}, &of->by)) {
        of->sides[0] = first;
        of->sides[1] = second;
    }
}

static void add_condition(call *c, graph *g, const expression *test, const vertex *of_left);

static bool is_implied(const expression *part, const expression *whole) {
    return is_kind(whole, NODE_OR)
               ? is_implied(part, whole->operands[0]) && is_implied(part, whole->operands[1])
           : is_kind(whole, NODE_AND)
               ? is_implied(part, whole->operands[0]) || is_implied(part, whole->operands[1])
               : is_same_expression(part, whole);
}

/* An equality that all the arms of an OR have is a condition too, and may be the only edge. */
static void add_shared_equalities(call *c, graph *g, const expression *part, condition whole) {
    if (is_kind(part, NODE_OR) || is_kind(part, NODE_AND))
        for (int i = 0; i <= is_kind(part, NODE_AND); i++)
            add_shared_equalities(c, g, part->operands[i], whole);
    else if (part->node && is_equality(part->node) && is_implied(part, whole.test))
        add_condition(c, g, part, whole.of_left);
}

static void add_condition(call *c, graph *g, const expression *test, const vertex *of_left) {
    if (!grow(c, &g->conditions, g->condition_count, sizeof *g->conditions))
        return;
    const reading r = read_expression(c, g, test);
    condition added = {
        .test = test, .reads = r.vertices, .of_left = of_left, .has_subquery = r.has_subquery};
    find_sides(c, g, &added);
    g->conditions[g->condition_count++] = added;
    if (is_kind(test, NODE_OR))
        add_shared_equalities(c, g, test, added);
}

static void add_using(call *c, graph *g, const bound_input *in, const vertex *of_left) {
    const node *name = in->item->using_names;
    for (int i = 0; i < in->using_terms.count; i++, name = name->next)
        add_condition(c, g, in->using_terms.each[i], of_left);
    if (name)
        fail(c, "gpumap cannot tell which columns USING (%.*s) joins", name->text.size,
             name->text.text);
}

/* That of a merged input is its one table's. */
static const vertex *left_vertex_of(const graph *g, const bound_input *in) {
    if (in->item->join != LEFT_JOIN)
        return NULL;
    const bound_input *own = is_merged(g, in) ? in->block->inputs : in;
    const vertex *v = g->vertices;
    while (v->input != own)
        v++;
    return v;
}

static void add_conditions(call *c, graph *g, const bound_block *block, const vertex *within) {
    for (const bound_input *in = block->inputs; in && ok(c); in = in->next) {
        const vertex *of_left = left_vertex_of(g, in);
        if (is_merged(g, in))
            add_conditions(c, g, in->block, of_left);
        for (int i = 0; i < in->terms.count; i++)
            add_condition(c, g, in->terms.each[i], of_left);
        add_using(c, g, in, of_left);
    }
    for (int i = 0; i < block->conjuncts.count; i++)
        add_condition(c, g, block->conjuncts.each[i], within);
}

/* ---- LEFT JOIN ---- */

bool is_column_of(const expression *e, const vertex *v) {
    while (e && e->input != v->input && e->stands_for)
        e = e->stands_for;
    return e && e->input == v->input;
}

static bool is_null_literal(const expression *e) {
    return is_kind(e, NODE_LITERAL) && (*e->node->text.text | 32) == 'n';
}

/* Whether a condition cannot hold where a vertex has no row. */
static bool needs_row(const expression *e, const vertex *v) {
    if (!e->node || e->has & HAS_FOREIGN_CALL)
        return false;
    const bool tests_column = is_column_of(e->operands[0], v);
    switch (e->node->kind) {
    case NODE_COMPARE:
        return tests_column || is_column_of(e->operands[1], v);
    case NODE_BETWEEN:
    case NODE_LIKE:
    case NODE_GLOB:
        return tests_column;
    case NODE_IN:
    case NODE_IN_QUERY:
        return tests_column && !e->node->negated;
    case NODE_IS:
        return tests_column && e->node->negated && e->operands[1] &&
               is_null_literal(e->operands[1]);
    default:
        return false;
    }
}

/* A LEFT JOIN whose rows of NULLs would all be dropped is an inner one. Its ON may then do the same
 * for an earlier one. */
static void settle_left_joins(call *c, graph *g) {
    for (vertex *v = g->vertices + g->vertex_count - 1; v > g->vertices; v--) {
        for (int i = 0; i < g->condition_count && v->is_left; i++)
            v->is_left = g->conditions[i].of_left || !needs_row(g->conditions[i].test, v);
        for (condition *each = g->conditions; each && each < g->conditions + g->condition_count;
             each++) {
            if (each->of_left != v)
                continue;
            each->of_left = v->is_left ? v : NULL;
            v->comes_after |= v->is_left ? each->reads & ~v->bit : 0;
        }
        if (v->comes_after > v->bit)
            fail(c, "the ON of a LEFT JOIN reads a later table");
    }
}

/* ---- Vertices ---- */

const plan_line *line_that_makes(query_plan plan, const bound_input *in) {
    const from_item *item = in->item;
    for (const plan_line *line = plan.lines; line < plan.lines + plan.count; line++)
        if (makes_subquery(line) && (is_about(line, item->name) || is_about(line, item->alias)))
            return line;
    return NULL;
}

/* On the right of a LEFT JOIN, its results must be NULL where it has no row. */
static bool only_picks_from_table(const bound_block *block) {
    bool picks = block->inputs->is_table && !block->inputs->next;
    for (int i = 0; i < block->results.count; i++)
        picks &= block->results.each[i]->input == block->inputs;
    return picks;
}

bool gives_rows_as_found(query_plan plan, const bound_block *first) {
    return plan.count && !first->next && !first->arm->distinct.text && !(first->has & HAS_WINDOW) &&
           !find_child(plan, 0, "USE TEMP B-TREE FOR *ORDER BY");
}

static bool can_merge(const bound_input *in, query_plan plan) {
    const bound_block *block = in->block;
    return block && block->arm && block->arm->from && !block->next && block->result_names &&
           block->results.count == in->column_count && !is_aggregate_block(block) &&
           !(block->has & (HAS_UNKNOWN | HAS_WINDOW)) && !block->arm->distinct.text &&
           !block->query->order_by && !block->limit &&
           (in->item->join == INNER_JOIN || only_picks_from_table(block)) &&
           !line_that_makes(plan, in);
}

static bool is_constant_subquery(const expression *e) {
    e = meaning_of(plain_value(e));
    return is_kind(e, NODE_PLUS) ? is_constant_subquery(e->operands[0])
                                 : e->block && !is_correlated_block(e->block);
}

/* Once a LEFT JOIN has had no row, older versions go on giving NULL for a value that they work out
 * only once. */
static bool may_stay_null(const bound_input *in, query_plan plan) {
    if (in->item->join != LEFT_JOIN || !in->block || line_that_makes(plan, in) ||
        sqlite3_libversion_number() >= KNOWN_GOOD_VERSION)
        return false;
    for (int i = 0; i < in->block->results.count; i++)
        if (is_constant_subquery(in->block->results.each[i]))
            return true;
    return false;
}

static void add_vertices(call *c, graph *g, const bound_block *block, query_plan plan) {
    for (const bound_input *in = block->inputs; in && ok(c); in = in->next) {
        const span text = shortened(in->item->whole);
        if (in->item->join == OTHER_JOIN || in->is_unknown || in->may_be_correlated ||
            may_stay_null(in, plan)) {
            fail(c, "gpumap cannot join %.*s", text.size, text.text);
        } else if (can_merge(in, plan)) {
            if (grow(c, &g->merged, g->merged_count, sizeof(bound_input *)))
                g->merged[g->merged_count++] = in;
            add_vertices(c, g, in->block, plan);
            g->vertices[g->vertex_count - 1].is_left |= in->item->join == LEFT_JOIN;
        } else if (g->vertex_count == MOST_VERTICES) {
            fail(c, "it joins over %d tables", MOST_VERTICES - 1);
        } else if (grow(c, &g->vertices, g->vertex_count, sizeof *g->vertices)) {
            g->vertices[g->vertex_count] =
                (vertex){.bit = 1ULL << g->vertex_count,
                         .input = in,
                         .block = block,
                         .is_left = in->item->join == LEFT_JOIN,
                         .position = in->is_table ? NULL : new_column(c, g->analysis)};
            g->vertex_count++;
        }
    }
}

bool graph_open(call *c, analysis *a, const bound_block *block, query_plan plan, graph *g) {
    *g = (graph){.analysis = a, .block = block};
    if (!grow(c, &g->vertices, 0, sizeof *g->vertices))
        return false;
    g->vertices[g->vertex_count++] = (vertex){.bit = OUTER_ROWS, .position = new_column(c, a)};
    add_vertices(c, g, block, plan);
    if (ok(c))
        add_conditions(c, g, block, NULL);
    settle_left_joins(c, g);
    return ok(c);
}

void graph_close(graph *g) {
    sqlite3_free(g->vertices);
    sqlite3_free(g->conditions);
    sqlite3_free(g->merged);
    *g = (graph){0};
}

/* ---- Keys ---- */

bool add_join_key(join_keys *keys, const condition *equality, uint64_t outer, uint64_t inner) {
    const bool inner_is_left = !(equality->sides[0] & ~inner);
    if (!equality->sides[0] || keys->count == GM_MAX_KEY_COLUMNS ||
        equality->sides[!inner_is_left] & ~inner || equality->sides[inner_is_left] & ~outer)
        return false;
    keys->pairs[keys->count] = (key_pair){.outer = equality->test->operands[inner_is_left],
                                          .inner = equality->test->operands[!inner_is_left],
                                          .inner_is_left = inner_is_left,
                                          .nulls_match = is_kind(equality->test, NODE_IS)};
    keys->by[keys->count++] = equality->by;
    return true;
}
