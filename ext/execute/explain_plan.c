/* Says in plain words how a query would be run, as a tree. */
#include "db/settings.h"
#include "execute.h"
#include "members.h"
#include "select.h"

typedef struct explanation {
    call *c;
    execution *x;
    gm_rowset *steps;
    int depth;
} explanation;

static void explain_blocks(explanation e, const bound_block *first, block_role role);

static void add_line(const explanation *e, const char *line) {
    add_step(e->c, e->steps, "%*s%s", 2 * e->depth, "", line ? line : "");
}

#define SAY(e, ...) add_line(e, analysis_format((e)->c, analysis_of((e)->x), __VA_ARGS__))

static const char *shown(call *c, analysis *a, span part) {
    char *text = text_for_message(c, part);
    const char *kept = analysis_format(c, a, "%s", text);
    sqlite3_free(text);
    return kept;
}

static explanation deeper(explanation e) {
    e.depth++;
    return e;
}

static bool explain_if_subquery(const expression *part, void *context) {
    const explanation *e = context;
    if (part->block) {
        SAY(e, "%s %s",
            role_of(part) == AS_SET      ? "tests IN"
            : is_kind(part, NODE_EXISTS) ? "tests EXISTS"
                                         : "takes a value",
            is_correlated_block(part->block) ? "by a subquery that is run once for all rows"
                                             : "by a subquery");
        explain_blocks(deeper(*e), part->block, role_of(part));
    }
    return part->input || part->block;
}

static void explain_vertex(explanation e, const block_plan *p, const vertex *v) {
    const vertex_rows *rows = rows_of(p, v);
    const from_item *item = v->input->item;
    const char *verb = p->graph.vertex_count == 2 ? "reads" : v->is_left ? "left-joins" : "joins";
    if (v->input->is_sqlites) {
        const span text = shortened(item->table);
        SAY(&e, "%s %s, whose rows SQLite makes", verb, shown(e.c, analysis_of(e.x), text));
        return;
    }
    if (!rows->table) {
        const token name = qualifier_of(item);
        SAY(&e, "%s %s%.*s", verb, name.size ? "" : "a subquery", name.size, name.text);
        explain_blocks(deeper(e), v->input->block, IN_FROM);
        return;
    }
    SAY(&e, "%s %s: about %lld rows %s%s", verb, v->input->name, (int64_t)rows->count,
        rows->leaves ? "from its pages" : "that SQLite reads",
        rows->share < 1 ? analysis_format(e.c, analysis_of(e.x), ", of which %lld may pass",
                                          (int64_t)kept_rows(p, v))
                        : "");
}

static void explain_block(explanation e, const bound_block *block, block_role role) {
    block_plan *p = plan_block(e.c, e.x, block, role);
    if (!p)
        return;
    sample_tables(e.c, e.x, p);
    EACH_VERTEX (v, p, own_vertices(&p->graph))
        explain_vertex(e, p, v);
    EACH_CONDITION (each, p)
        walk_values(each->test, explain_if_subquery, &e);
    if (is_aggregate_block(block))
        SAY(&e, block->keys.count ? "groups the rows" : "totals the rows");
    const expression_list calls = members_needed(e.c, p, true).calls;
    for (int i = 0; i < calls.count; i++)
        SAY(&e, "puts the rows in order for SQLite to work out %s",
            shown(e.c, analysis_of(e.x), shortened(calls.each[i]->node->text)));
    walk_values(block->having, explain_if_subquery, &e);
    for (int i = 0; i < p->passes.count; i++) {
        const span text = shortened(p->passes.each[i].each[0]->node->text);
        SAY(&e, "works out %.*s%s", text.size, text.text,
            p->passes.each[i].count > 1 ? ", and the other functions of that window" : "");
    }
    walk_list(block->results, explain_if_subquery, &e);
    if (block->arm->distinct.text)
        SAY(&e, "drops repeated rows");
    if (block->order.count)
        SAY(&e, block->limit ? "finds the first rows in order" : "sorts the rows");
}

static void explain_blocks(explanation e, const bound_block *first, block_role role) {
    if (first->next)
        SAY(&e, "puts together the rows of several arms");
    for (const bound_block *block = first; block; block = block->next)
        explain_block(first->next ? deeper(e) : e, block, first->next ? AS_ARM : role);
}

void explain_query(call *c, execution *x, const bound_block *first, gm_rowset *steps) {
    add_step(c, steps, "On the %s, gpumap", device_names[x->device]);
    explain_blocks((explanation){c, x, steps, 1}, first, AT_TOP);
    if (x->late_results)
        add_step(c, steps,
                 "SQLite makes the calls that are not deterministic, as it gives each row");
}
