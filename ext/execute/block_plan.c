/* See block_plan.h. */
#include "block_plan.h"

#include <math.h>

#include "bind/view.h"
#include "cache/set_recipe.h"
#include "inputs.h"

/* ---- Tables ---- */

/* A table that gives no columns is read for its rowid, or else its first column. */
static void open_table(call *c, const vertex *v, vertex_rows *rows) {
    const bound_input *in = v->input;
    if (!rows->table)
        rows->table = source_describe_table(c, in->schema, in->name,
                                            v->columns.count ? v->columns.each[0]->column : NULL);
    source *s = rows->table;
    if (!s)
        return;
    if (!s->base) {
        fail(c, "%s is a virtual table", in->name);
        return;
    }
    for (int i = s->column_count; i < v->columns.count && ok(c); i++)
        if (source_add_column(c, s, v->columns.each[i]->column) &&
            s->columns[i].affinity != v->columns.each[i]->affinity)
            fail(c, "the schema has changed");
}

const expression *column_of_vertex(call *c, execution *x, const vertex *v, const char *name) {
    const expression *e =
        name ? bind_column(c, (name_scope){x->binder, (bound_block *)v->block}, NULL, v->input,
                           analysis_format(c, analysis_of(x), "%s", name))
             : NULL;
    return e && !(e->has & HAS_UNKNOWN) ? e : NULL;
}

const expression *rowid_of_vertex(call *c, execution *x, const block_plan *p, const vertex *v) {
    const table *t = rows_of(p, v)->table->base;
    const char *name = t->rowid_masked ? NULL : t->rowid;
    for (int i = 0; name && i < t->column_count; i++)
        name = t->columns[i].position == GM_ROWID_POSITION ? t->columns[i].name : name;
    return column_of_vertex(c, x, v, name);
}

/* The real -2^63 equals the least rowid when SQLite scans, and not when it seeks. */
static void check_least_rowid(call *c, const source *s) {
    bool reads_rowid = false;
    for (int i = 0; i < s->column_count; i++)
        reads_rowid |= is_rowid(s, i);
    if (reads_rowid && first_rowid_of(c, s->base) == INT64_MIN)
        fail(c, "a table has the least rowid, which SQLite compares in two ways");
}

/* Such a column may have a subtype; and if it is a whole real, SQLite sorts it as an integer. */
static void check_generated_columns(call *c, const source *s) {
    for (int i = 0; i < s->column_count; i++)
        if (stored_for(s, i) && stored_for(s, i)->position == NO_POSITION)
            fail(c, "the column %s is generated as it is read", stored_for(s, i)->name);
}

static void measure_table(call *c, execution *x, block_plan *p, vertex *v) {
    vertex_rows *rows = rows_of(p, v);
    open_table(c, v, rows);
    if (!ok(c))
        return;
    check_least_rowid(c, rows->table);
    if (v->columns.count)
        check_generated_columns(c, rows->table);
    if (!v->columns.count) {
        const expression *any = rowid_of_vertex(c, x, p, v);
        any = any ? any : column_of_vertex(c, x, v, rows->table->base->columns->name);
        if (!any && !fail(c, "gpumap can read no column of %s", v->input->name))
            return;
        note_columns(c, &p->graph, any);
        open_table(c, v, rows);
    }
    const tree_size size = ok(c) ? estimate_size(c, rows->table) : (tree_size){0};
    rows->count = size.rows;
    rows->leaves = size.leaves;
    rows->is_resident = rows->leaves && seems_resident(c, rows->table, rows->count);
}

void stage_over_vertex(call *c, stage *s, block_plan *p, const vertex *v) {
    vertex_rows *rows = rows_of(p, v);
    if (rows->table) {
        open_table(c, v, rows);
        if (ok(c))
            stage_over_table(c, s, rows->table, v->columns);
    } else {
        stage_over(c, s, rows->loaded);
        know_position(c, s, v->position);
    }
    s->table_rows = s->rows = rows->count;
    s->leaves = rows->leaves;
    s->is_resident = rows->is_resident;
}

/* ---- A block ---- */

typedef struct noting {
    call *c;
    graph *graph;
} noting;

static void note_clause(const expression *e, void *context) {
    note_columns(((noting *)context)->c, ((noting *)context)->graph, e);
}

/* The columns in `EXISTS (SELECT * …)` are not read. */
static void note_clauses(call *c, block_plan *p) {
    bound_block used = *p->graph.block;
    if (p->role == AS_EXISTS && !is_aggregate_block(&used))
        used.results.count = 0;
    each_clause(&used, note_clause, &(noting){c, &p->graph});
}

static void check_views(call *c, const bound_block *block, const graph *g) {
    for (const bound_input *in = block->inputs; in && ok(c); in = in->next) {
        if (!in->block)
            continue;
        if (in->view && !is_read_as_its_text(c, in->view, in->block))
            fail(c, "the authorizer treats the view %s unlike its text", in->name);
        for (int i = 0; i < g->merged_count; i++)
            if (g->merged[i] == in)
                check_views(c, in->block, g);
    }
}

block_plan *plan_block(call *c, execution *x, const bound_block *block, block_role role) {
    block_plan *p = x->blocks;
    while (p && p->graph.block != block)
        p = p->next;
    if (p || !(p = execution_allocate(c, x, sizeof *p)))
        return ok(c) ? p : NULL;
    *p = (block_plan){.next = x->blocks, .role = role};
    x->blocks = p;
    if (!block->arm || !block->arm->columns || !block->result_names)
        fail(c, "gpumap does not know all of a SELECT in it");
    if (!ok(c) || !graph_open(c, analysis_of(x), block, x->plan, &p->graph) ||
        !(p->rows = execution_allocate(c, x, p->graph.vertex_count * sizeof *p->rows)))
        return NULL;
    check_views(c, block, &p->graph);
    note_clauses(c, p);
    p->rows->share = 1;
    EACH_VERTEX (v, p, ok(c) ? own_vertices(&p->graph) : 0) {
        rows_of(p, v)->share = 1;
        if (v->input->is_table)
            measure_table(c, x, p, v);
        else if (v->input->is_sqlites)
            rows_of(p, v)->count = SQLITES_INPUT_ROWS;
        else if (v->input->block)
            rows_of(p, v)->count = largest_table(c, x, v->input->block, IN_FROM);
        else
            fail(c, "only SQLite can make the rows of %.*s", v->input->item->table.size,
                 v->input->item->table.text);
    }
    p->passes = passes_of_block(c, analysis_of(x), block);
    find_parent_lines(x, p);
    return ok(c) ? p : NULL;
}

void close_plans(execution *x) {
    for (block_plan *p; (p = x->blocks); x->blocks = p->next) {
        for (int i = 0; p->rows && i < p->graph.vertex_count; i++)
            source_close(p->rows[i].table);
        graph_close(&p->graph);
    }
}

/* ---- Sizes ---- */

double largest_table(call *c, execution *x, const bound_block *first, block_role role) {
    double most = 1;
    for (const bound_block *block = first; block; block = block->next) {
        const block_plan *p = plan_block(c, x, block, first->next ? AS_ARM : role);
        for (int i = 1; p && i < p->graph.vertex_count; i++)
            most = fmax(most, p->rows[i].count);
    }
    return most;
}

/* The share of a sample's rows for which a stage has a value that is true. */
static double share_in_sample(call *c, stage *s, gm_operand truth, double rows) {
    enum { LEAST_SAMPLE = 1000, MOST_SAMPLE = 3000, ROWS_PER_SAMPLED = 500 };
    const gm_field output = computed_field(truth);
    gm_rowset truths = {0};
    gm_pipeline pipeline;
    stage_pipeline(s, &pipeline);
    pipeline.device = GM_CPU;
    pipeline.sink = GM_ROWS;
    pipeline.outputs = &output;
    pipeline.output_count = 1;
    const read_request request = {
        .source = s->table,
        .column_count = s->table->column_count,
        .sample_rows = (uint64_t)fmin(fmax(rows / ROWS_PER_SAMPLED, LEAST_SAMPLE), MOST_SAMPLE)};
    reader *from = read_source(c, request);
    if (from)
        load_sample(c, from, &pipeline, request.sample_rows, &truths);
    reader_close(from);
    if (failed_with(c, GM_NEEDS_HELPER))
        forget_failure(c);
    double kept = 0.5;
    for (uint64_t i = 0; i < truths.column.rows; i++)
        kept += truths.column.words[i] != 0;
    const double share = kept / ((double)truths.column.rows + 1);
    gm_rowset_free(&truths);
    return share;
}

/* Whether an OR of conditions on several vertices says anything of just some, which it then gives.
 */
static bool lower_implied(call *c, stage *s, const graph *g, const expression *e, uint64_t joined,
                          gm_operand *truth) {
    if (!is_kind(e, NODE_AND) && !is_kind(e, NODE_OR)) {
        const uint64_t reads = vertices_read(g, e);
        if (reads && !(reads & ~joined))
            *truth = stage_truth(c, s, e);
        return reads && !(reads & ~joined);
    }
    gm_operation op = {.code = is_kind(e, NODE_OR) ? GM_OP_disjunction : GM_OP_conjunction};
    for (int i = 0; i < 2; i++)
        op.count += lower_implied(c, s, g, e->operands[i], joined, &op.operands[op.count]);
    *truth = op.count == 2 ? gm_add_operation(&s->operations, op) : op.operands[0];
    return op.count > is_kind(e, NODE_OR);
}

bool lower_if_implied(call *c, stage *s, const block_plan *p, const condition *each,
                      const vertex *v, gm_operand *truth) {
    return is_kind(each->test, NODE_OR) && each->reads & v->bit && each->reads != v->bit &&
           !v->is_left && !each->of_left && !each->has_subquery && !calls_application(each->test) &&
           s->operations.count < GM_MAX_OPERATIONS / 4 &&
           lower_implied(c, s, &p->graph, each->test, v->bit, truth);
}

static void sample_table(call *c, stage *s, block_plan *p, const vertex *v) {
    gm_operand all = 0;
    int count = 0;
    stage_over_vertex(c, s, p, v);
    EACH_CONDITION (each, p) {
        gm_operand truth = 0;
        if (is_own_condition(each, v) && !each->has_subquery && !calls_application(each->test))
            truth = stage_truth(c, s, each->test);
        else if (!lower_if_implied(c, s, p, each, v, &truth))
            continue;
        all = count++ ? stage_choice(s, all, truth, all) : truth;
    }
    if (count && ok(c))
        rows_of(p, v)->share = share_in_sample(c, s, all, rows_of(p, v)->count);
}

void sample_tables(call *c, execution *x, block_plan *p) {
    stage *s = p->is_sampled ? NULL : new_stage(c, x);
    p->is_sampled = true;
    EACH_VERTEX (v, p, s && ok(c) ? own_vertices(&p->graph) : 0)
        if (rows_of(p, v)->table)
            sample_table(c, s, p, v);
}

/* ---- Keys ---- */

const column *column_in(const block_plan *p, const vertex *v, const expression *e) {
    const source *s = rows_of(p, v)->table;
    while (e->input != v->input && e->stands_for)
        e = e->stands_for;
    for (int i = 0; s && i < s->column_count; i++)
        if (is_same_expression(v->columns.each[i], e))
            return &s->columns[i];
    return NULL;
}

bool is_unique_in(const block_plan *p, const vertex *v, const expression *e, gm_collation by) {
    const column *stored = column_in(p, v, e);
    return stored && stored->unique[by];
}

const vertex_rows *outer_table_of(const block_plan *p, const expression *e) {
    for (const block_plan *outer = p->next; outer; outer = outer->next)
        EACH_VERTEX (v, outer, outer->rows ? own_vertices(&outer->graph) : 0)
            if (column_in(outer, v, e))
                return rows_of(outer, v);
    return NULL;
}

/* The rows of the smallest table whose unique key a condition equates with a value. */
static double rows_referred_to(const block_plan *p, const expression *e) {
    double fewest = INFINITY;
    EACH_CONDITION (each, p)
        for (int side = 0; each->sides[0] && side < 2; side++) {
            if (gm_count_ones(each->sides[side]) != 1 ||
                !is_same_expression(each->test->operands[!side], e))
                continue;
            const vertex *v = &p->graph.vertices[__builtin_ctzll(each->sides[side])];
            if (is_unique_in(p, v, each->test->operands[side], each->by.collation))
                fewest = fmin(fewest, rows_of(p, v)->count);
        }
    return fewest;
}

/* With no index to say so, the smaller side of an equality is taken to have each key once. Keys
 * that are from one table have no more values together than that has rows. */
double matches_for(const block_plan *p, const vertex *v, const join_keys *keys) {
    double values = 1;
    uint64_t counted = 0;
    for (int k = 0; k < keys->count; k++) {
        const uint64_t reads = vertices_read(&p->graph, keys->pairs[k].outer);
        double others = 1;
        if (is_unique_in(p, v, keys->pairs[k].inner, keys->by[k].collation))
            return 1;
        EACH_VERTEX (other, p, reads & ~counted)
            others = fmax(others, rows_of(p, other)->count);
        const vertex_rows *outer =
            reads == OUTER_ROWS ? outer_table_of(p, keys->pairs[k].outer) : NULL;
        values *= fmax(1, fmin(fmin(others, outer ? outer->count : INFINITY),
                               rows_referred_to(p, keys->pairs[k].outer)));
        counted |= reads;
    }
    return fmax(1, rows_of(p, v)->count / values);
}

join_keys keys_between(const block_plan *p, uint64_t outer, uint64_t inner, const vertex *of_left) {
    join_keys keys = {0};
    EACH_CONDITION (each, p)
        if (each->of_left == of_left)
            add_join_key(&keys, each, outer, inner);
    return keys;
}
