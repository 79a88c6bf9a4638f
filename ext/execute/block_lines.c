/* Finds which lines of SQLite's plan are a block's. See block_plan.h. */
#include "block_plan.h"
#include "plan/equalities.h"

static bool is_unnamed_subquery(const plan_line *line) {
    const token name = table_of_line(line);
    return name.size &&
           (starts_with(name.text, "(subquery-") || starts_with(name.text, "SUBQUERY "));
}

static bool names_vertex(const plan_line *loop, const vertex *v) {
    const token name = qualifier_of(v->input->item);
    return name.kind == TOKEN_END ? is_unnamed_subquery(loop) : is_about(loop, name);
}

/* The loop of an EXISTS that SQLite has made into a join repeats no row. */
const plan_line *next_loop_of(const execution *x, const block_plan *p, const plan_line *after) {
    const plan_line *end = x->plan.lines + x->plan.count;
    for (const plan_line *line = after ? after + 1 : x->plan.lines; line < end; line++)
        if (line->parent == p->parent && is_loop(line) && !line_says(line, "* EXISTS*") &&
            !line_says(line, "SCAN CONSTANT ROW"))
            return line;
    return NULL;
}

vertex *vertex_named_by(const block_plan *p, const plan_line *loop) {
    vertex *found = NULL;
    int vertices = 0;
    EACH_VERTEX (v, p, own_vertices(&p->graph))
        if (names_vertex(loop, v) && ++vertices)
            found = v;
    return vertices == 1 ? found : NULL;
}

/* SQLite may have merged a subquery that gpumap has not, and then lists the tables in it. */
vertex *vertex_of_loop(const execution *x, const block_plan *p, const plan_line *loop) {
    vertex *found = vertex_named_by(p, loop);
    int loops = 0;
    for (const plan_line *line = NULL; found && (line = next_loop_of(x, p, line));)
        loops += names_vertex(line, found);
    if (loops != 1)
        return NULL;
    return found->input->is_table || is_unnamed_subquery(loop) ||
                   (found->input->is_sqlites && line_says(loop, "* VIRTUAL TABLE *")) ||
                   line_that_makes(x->plan, found->input)
               ? found
               : NULL;
}

static bool has_same_children(query_plan plan, int first, int second) {
    for (int i = 0, k = 0;; i++, k++) {
        while (i < plan.count && plan.lines[i].parent != first)
            i++;
        while (k < plan.count && plan.lines[k].parent != second)
            k++;
        if (i == plan.count || k == plan.count)
            return i == k;
        if (!is_same_line(&plan.lines[i], &plan.lines[k]))
            return false;
    }
}

static bool suits_role(const plan_line *parent, block_role role) {
    if (!parent)
        return false;
    if (role == AS_ARM)
        return line_says(parent, "LEFT-MOST SUBQUERY") || line_says(parent, "UNION ALL");
    if (role == AS_SCALAR || role == AS_EXISTS)
        return line_says(parent, "*SCALAR SUBQUERY *");
    return role == AS_SET ? line_says(parent, "*LIST SUBQUERY *") : makes_subquery(parent);
}

/* The line that a loop's query is under, which is above any that split an OR. */
static const plan_line *query_line_of(query_plan plan, const plan_line *loop) {
    const plan_line *parent = parent_of(plan, loop);
    while (parent && (line_says(parent, "INDEX *") || line_says(parent, "MULTI-INDEX *")))
        parent = parent_of(plan, parent);
    return parent;
}

static bool may_be_for_window(const plan_line *line) {
    return line && line_says(line, "CO-ROUTINE *") && is_unnamed_subquery(line);
}

static int line_under_passes(const execution *x, const block_plan *p) {
    int id = x->plan.count ? 0 : -1;
    for (int i = 0; i < p->passes.count && id >= 0; i++) {
        const plan_line *line = find_child(x->plan, id, "CO-ROUTINE *");
        id = may_be_for_window(line) ? line->id : -1;
    }
    return id;
}

static const plan_line *line_above_passes(const execution *x, const block_plan *p,
                                          const plan_line *line) {
    for (int i = 0; i < p->passes.count; i++)
        line = may_be_for_window(line) ? parent_of(x->plan, line) : NULL;
    return line;
}

/* A plan does not say which lines are whose. But one of the block's tables must have a loop, so if
 * all that could be that loop have the same lines around them, any will do. A block that SQLite may
 * have merged into another could be anywhere. */
void find_parent_lines(const execution *x, block_plan *p) {
    const bound_block *block = p->graph.block;
    const vertex *anchor = NULL;
    p->parent = p->role == AT_TOP ? line_under_passes(x, p) : -1;
    p->results_parent = p->parent < 0 ? -1 : 0;
    /* SQLite may drop a subquery's ORDER BY, and with it a pass. */
    if (p->role == AT_TOP || p->passes.has_one_for_order)
        return;
    EACH_VERTEX (v, p, own_vertices(&p->graph))
        if (!anchor && !v->is_left && (v->input->is_table || line_that_makes(x->plan, v->input)))
            anchor = v;
    const bool is_mergeable =
        p->role == AS_ARM || (p->role == IN_FROM && !is_aggregate_block(block) &&
                              !block->arm->distinct.text && !p->passes.count);
    for (const plan_line *loop = x->plan.lines; anchor && loop < x->plan.lines + x->plan.count;
         loop++) {
        if (!is_loop(loop) || !names_vertex(loop, anchor))
            continue;
        const plan_line *parent = query_line_of(x->plan, loop),
                        *above = line_above_passes(x, p, parent);
        if (!suits_role(above, p->role) && !is_mergeable)
            continue;
        if (!suits_role(above, p->role) ||
            (p->parent >= 0 && !(has_same_children(x->plan, p->parent, parent->id) &&
                                 has_same_children(x->plan, p->results_parent, above->id)))) {
            p->parent = p->results_parent = -1;
            return;
        }
        p->parent = parent->id;
        p->results_parent = above->id;
    }
}

static bool sorts_under(const execution *x, const block_plan *p, int parent, const char *clause) {
    char pattern[64];
    sqlite3_snprintf(sizeof pattern, pattern, "USE TEMP B-TREE *%s", clause);
    return p->parent >= 0 && find_child(x->plan, parent, pattern);
}

bool sqlite_sorts_for(const execution *x, const block_plan *p, const char *clause) {
    return sorts_under(x, p, strcmp(clause, "GROUP BY") != 0 ? p->results_parent : p->parent,
                       clause);
}

bool sqlite_sorts_for_window(const execution *x, const block_plan *p) {
    return p->passes.count && sorts_under(x, p, p->parent, "ORDER BY");
}

static bool has_loop(query_plan plan, const vertex *v) {
    for (const plan_line *line = plan.lines; line < plan.lines + plan.count; line++)
        if (is_loop(line) && names_vertex(line, v))
            return true;
    return false;
}

static bool has_inner_loop_of_many(query_plan plan) {
    for (const plan_line *line = plan.lines; line < plan.lines + plan.count; line++)
        if (is_loop(line) && line != first_loop(plan, line->parent) &&
            !line_says(line, "SEARCH * USING INTEGER PRIMARY KEY (rowid=[?])*"))
            return true;
    return false;
}

/* Older versions choose each loop's direction by its place, before they leave any out. */
bool may_reverse_wrong_loop(const execution *x, const block_plan *p) {
    const bound_block *block = p->graph.block;
    bool leaves_out = false, goes_by_column = false;
    EACH_VERTEX (v, p, own_vertices(&p->graph))
        leaves_out |= v->is_left && !has_loop(x->plan, v);
    for (int i = 0; i < block->order.count; i++)
        goes_by_column |= meaning_of(plain_value(block->order.each[i]))->input != NULL;
    return leaves_out && goes_by_column && sqlite3_libversion_number() < KNOWN_GOOD_VERSION &&
           !sqlite_sorts_for(x, p, "GROUP BY") &&
           (block->limit || !sqlite_sorts_for(x, p, "FOR ORDER BY")) &&
           has_inner_loop_of_many(x->plan);
}

/* ---- Subqueries of one name ---- */

typedef struct name_search {
    query_plan plan;
    const bound_block *first;
    const plan_line *made;
    int inputs; /* that it may be for */
} name_search;

static bool count_inputs(const bound_block *block, void *context) {
    name_search *s = context;
    for (const bound_input *in = block->inputs; in; in = in->next)
        s->inputs += !in->is_table && line_that_makes(s->plan, in) == s->made;
    return false;
}

static int count_namesakes(query_plan plan, const plan_line *made) {
    int count = 0;
    for (const plan_line *line = made; line < plan.lines + plan.count; line++)
        count += makes_subquery(line) && is_about(line, table_of_line(made));
    return count;
}

/* A common table is made once for all its uses, unless it says NOT MATERIALIZED. */
static bool may_be_merged(const bound_block *block, const bound_input *in, const plan_line *made) {
    const common_table *common =
        in->item->name.kind == TOKEN_END ? NULL : common_table_of(block->query, in->item);
    if (common && line_says(made, "MATERIALIZE *") && is_about(made, common->name) &&
        !mentions(span_between(common->text.text, common->query->text.text), word_of("NOT")))
        return false;
    return in->block && in->block->arm && !is_aggregate_block(in->block) &&
           !in->block->arm->distinct.text && !(in->block->has & HAS_WINDOW);
}

static bool has_doubtful_input(const bound_block *block, void *context) {
    name_search *s = context;
    for (const bound_input *in = block->inputs; in; in = in->next) {
        s->made = in->is_table ? NULL : line_that_makes(s->plan, in);
        s->inputs = 0;
        if (s->made && may_be_merged(block, in, s->made) && !any_block(s->first, count_inputs, s) &&
            s->inputs > count_namesakes(s->plan, s->made))
            return true;
    }
    return false;
}

bool has_doubtful_lines(const execution *x, const bound_block *first) {
    return any_block(first, has_doubtful_input, &(name_search){x->plan, first});
}
