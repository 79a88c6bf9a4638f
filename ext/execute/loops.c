/*
 * Reads the order of a block's rows from SQLite's plan. They come by each loop's b-tree in turn,
 * outermost first. Where a loop is not understood the order stops, and is right as far as it goes.
 */
#include "block_plan.h"
#include "cursors.h"

/* ---- Which lines are a block's ---- */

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

/* SQLite may have merged a subquery that gpumap has not, and then lists the tables in it. */
vertex *vertex_of_loop(const execution *x, const block_plan *p, const plan_line *loop) {
    vertex *found = NULL;
    int vertices = 0, loops = 0;
    EACH_VERTEX (v, p, own_vertices(&p->graph))
        if (names_vertex(loop, v) && ++vertices)
            found = v;
    for (const plan_line *line = NULL; found && (line = next_loop_of(x, p, line));)
        loops += names_vertex(line, found);
    if (vertices != 1 || loops != 1)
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
    return role == AS_SCALAR ? line_says(parent, "*SCALAR SUBQUERY *")
           : role == AS_SET
               ? line_says(parent, "*LIST SUBQUERY *")
               : line_says(parent, "CO-ROUTINE *") || line_says(parent, "MATERIALIZE *");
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
    const bool may_be_merged =
        p->role == AS_ARM || (p->role == IN_FROM && !is_aggregate_block(block) &&
                              !block->arm->distinct.text && !p->passes.count);
    for (const plan_line *loop = x->plan.lines; anchor && loop < x->plan.lines + x->plan.count;
         loop++) {
        if (!is_loop(loop) || !names_vertex(loop, anchor))
            continue;
        const plan_line *parent = query_line_of(x->plan, loop),
                        *above = line_above_passes(x, p, parent);
        if (!suits_role(above, p->role) && !may_be_merged)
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

/* ---- One loop's terms ---- */

typedef struct loop_reading {
    execution *x;
    block_plan *p;
    const vertex *v;
    ordering *order;
    bool may_search_list; /* an equality in its line may be an IN, and so not for one value */
    bool goes_back;
} loop_reading;

static bool add_term(call *c, loop_reading *r, const expression *value, int collation,
                     bool descends) {
    if (value && collation >= 0)
        add_sort_term(c, analysis_of(r->x), r->order,
                      (sort_term){value, (gm_collation)collation, descends != r->goes_back});
    return value && collation >= 0;
}

/* Passes a column's part of a line such as "SEARCH t USING INDEX i (a=? AND b>?)", if that is an
 * equality. */
static bool take_equality(const char **search, const char *name) {
    if (!starts_with(*search, name) || !starts_with(*search + strlen(name), "=?"))
        return false;
    *search += strlen(name) + strlen("=?");
    *search += starts_with(*search, " AND ") ? strlen(" AND ") : 0;
    return true;
}

/* A WITHOUT ROWID table's own b-tree is ordered by its key alone. */
static bool add_index_terms(call *c, loop_reading *r, const char *index, const char *search) {
    enum { NUMBER = 1, NAME, DESCENDS, COLLATION, IS_KEY };
    const table *t = rows_of(r->p, r->v)->table->base;
    sqlite3_stmt *parts = sql_optional_pragma(c, t->schema, "index_xinfo", index ? index : t->name);
    bool is_known = true, is_fixed = !r->may_search_list;
    int count = 0;
    for (; is_known && sql_row(c, parts) && (index || sqlite3_column_int(parts, IS_KEY)); count++) {
        const int number = sqlite3_column_int(parts, NUMBER);
        const char *name = sql_text(c, parts, NAME);
        is_fixed = is_fixed && take_equality(&search, number >= 0              ? name
                                                      : number == ROWID_COLUMN ? "rowid"
                                                                               : "<expr>");
        is_known =
            is_fixed || add_term(c, r,
                                 number == ROWID_COLUMN
                                     ? rowid_of_vertex(c, r->x, r->p, r->v)
                                     : column_of_vertex(c, r->x, r->v, number >= 0 ? name : NULL),
                                 builtin_collation(c, sql_text(c, parts, COLLATION)),
                                 sqlite3_column_int(parts, DESCENDS));
    }
    sqlite3_finalize(parts);
    return is_known && count;
}

/* An automatic index has the columns that it is searched by, then all the others that are used,
 * under BINARY, and then the rowid. */
static bool add_automatic_terms(call *c, loop_reading *r, const plan_line *loop) {
    const table *t = rows_of(r->p, r->v)->table->base;
    const automatic_index *index = automatic_index_of(r->x, loop);
    const char *search = strstr(loop->detail, " INDEX (");
    bool is_known = index && search && !r->x->cursors->copy_goes_back && t->kind == ROWID_TABLE &&
                    index->positions[index->count - 1] == GM_ROWID_POSITION,
         is_fixed = true;
    search += is_known ? strlen(" INDEX (") : 0;
    for (int i = 0; is_known && i < index->count; i++) {
        const char *name = NULL;
        for (int k = 0; k < t->column_count; k++)
            name = t->columns[k].position == index->positions[i] ? t->columns[k].name : name;
        is_fixed = is_fixed && name && take_equality(&search, name);
        is_known =
            is_fixed || (*search == ')' && add_term(c, r,
                                                    index->positions[i] == GM_ROWID_POSITION
                                                        ? rowid_of_vertex(c, r->x, r->p, r->v)
                                                        : column_of_vertex(c, r->x, r->v, name),
                                                    GM_BINARY, false));
    }
    return is_known;
}

/* A search of a subquery's rows needs no terms if it cannot find more than one. */
static bool add_terms_of_query(call *c, loop_reading *r, const plan_line *loop, uint64_t outer) {
    const vertex_rows *rows = rows_of(r->p, r->v);
    if (rows->loaded && rows->loaded->count < 2)
        return true;
    if (line_says(loop, "SCAN *"))
        return rows->is_in_order && !r->x->cursors->copy_goes_back &&
               add_term(c, r, r->v->position, GM_BINARY, false);
    const join_keys keys = keys_between(r->p, outer, r->v->bit, r->v->is_left ? r->v : NULL);
    const resource *mark = r->x->resources;
    stage *s = keys.count && rows->loaded ? new_stage(c, r->x) : NULL;
    if (!s)
        return false;
    stage_over(c, s, rows->loaded);
    const build b = build_stage(c, s, &keys, &(expression_list){0});
    const bool is_unique = ok(c) && !has_repeats(&b);
    release_since(r->x, mark, NULL);
    return is_unique;
}

static bool may_make_list(const node *n, void *unused) {
    (void)unused;
    return n->kind == NODE_OR || n->kind == NODE_IN || n->kind == NODE_IN_QUERY ||
           n->kind == NODE_IN_TABLE;
}

typedef struct search_kinds {
    bool has_list, has_row_value;
} search_kinds;

static bool look_at_search(const expression *e, void *context) {
    search_kinds *found = context;
    found->has_list |= e->node && may_make_list(e->node, NULL);
    found->has_row_value |= is_kind(e, NODE_ROW);
    return false;
}

static bool equates_columns(const expression *e) {
    return e->node && is_equality(e->node) && e->operands[1] &&
           meaning_of(plain_value(e->operands[0]))->input &&
           meaning_of(plain_value(e->operands[1]))->input;
}

/* Some vertices, and all that a chain of equalities between columns leads to. */
static uint64_t with_equated(const block_plan *p, uint64_t vertices) {
    uint64_t more = vertices;
    EACH_CONDITION (each, p)
        more |= each->reads & vertices && equates_columns(each->test) ? each->reads : 0;
    return more == vertices ? more : with_equated(p, more);
}

/* SQLite may also search with a condition on a column that one of the vertex's equals, and with
 * what a query around the block asks of its results. */
static search_kinds searches_of(const block_plan *p, const vertex *v) {
    search_kinds found = {.has_list = p->role == IN_FROM || p->role == AS_ARM};
    const uint64_t equated = with_equated(p, v->bit);
    EACH_CONDITION (each, p)
        if (each->reads & equated)
            walk_values(each->test, look_at_search, &found);
    walk_values(p->graph.block->having, look_at_search, &found);
    return found;
}

/* False if its order is not all known. For a row value, SQLite goes by the inner rows' order. */
static bool add_terms_of_table(call *c, loop_reading *r, const plan_line *loop) {
    const table *t = rows_of(r->p, r->v)->table->base;
    const span name = index_of_loop(loop);
    const char *index = name.text ? analysis_copy(c, analysis_of(r->x), name) : NULL;
    const char *search = strstr(name.text ? span_end(name) : loop->detail, " (");
    const search_kinds kinds = searches_of(r->p, r->v);
    const cursor_facts *cursors = r->x->cursors;
    search = search && line_says(loop, "SEARCH *") ? search + strlen(" (") : "";
    r->may_search_list = kinds.has_list && strstr(search, "=?");
    if (!ok(c) || (!index && !is_in_table_order(loop)) || (kinds.has_row_value && *search) ||
        (line_says(loop, "SEARCH *") && !*search) || (cursors->any_goes_back && r->may_search_list))
        return false;
    const direction way = direction_of_tree(c, cursors, t, index);
    r->goes_back = way == BACKWARDS;
    if (way == EITHER_WAY)
        return false;
    if (index || t->kind == WITHOUT_ROWID_TABLE)
        return add_index_terms(c, r, index, search);
    return (!r->may_search_list && take_equality(&search, "rowid")) ||
           add_term(c, r, rowid_of_vertex(c, r->x, r->p, r->v), GM_BINARY, false);
}

/* SQLite leaves out a LEFT JOIN that cannot repeat a row and whose columns are not used. */
ordering order_of_loops(call *c, execution *x, block_plan *p) {
    ordering order = {0};
    uint64_t unseen = own_vertices(&p->graph);
    bool is_known = p->parent >= 0 && cursors_of(c, x);
    for (const plan_line *loop = NULL; is_known && (loop = next_loop_of(x, p, loop));) {
        loop_reading r = {.x = x, .p = p, .v = vertex_of_loop(x, p, loop), .order = &order};
        is_known = r.v && (!rows_of(p, r.v)->table ? add_terms_of_query(c, &r, loop, ~unseen)
                           : makes_copy(loop)      ? add_automatic_terms(c, &r, loop)
                                                   : add_terms_of_table(c, &r, loop));
        unseen &= r.v ? ~r.v->bit : UINT64_MAX;
    }
    order.is_total = (is_known || !own_vertices(&p->graph)) && !unseen;
    return order;
}
