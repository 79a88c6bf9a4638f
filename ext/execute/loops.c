/*
 * Reads the order of a block's rows from SQLite's plan. They come by each loop's b-tree in turn,
 * outermost first. Where a loop is not understood the order stops, and is right as far as it goes.
 */
#include "block_plan.h"
#include "cursors.h"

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

static bool may_make_list(const node *n) {
    return n->kind == NODE_OR || n->kind == NODE_IN || n->kind == NODE_IN_QUERY ||
           n->kind == NODE_IN_TABLE;
}

typedef struct search_kinds {
    bool has_list, has_row_value;
    bool has_exists;
} search_kinds;

static bool look_at_search(const expression *e, void *context) {
    search_kinds *found = context;
    found->has_list |= e->node && may_make_list(e->node);
    found->has_row_value |= is_kind(e, NODE_ROW);
    for (int i = 0; is_kind(e, NODE_EXISTS) && e->block && i < e->block->conjuncts.count; i++) {
        found->has_exists = true;
        walk_values(e->block->conjuncts.each[i], look_at_search, found);
    }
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

static search_kinds searches_among(const block_plan *p, uint64_t vertices) {
    search_kinds found = {.has_list = p->role == IN_FROM || p->role == AS_ARM};
    EACH_CONDITION (each, p)
        if (each->reads & vertices)
            walk_values(each->test, look_at_search, &found);
    walk_values(p->graph.block->having, look_at_search, &found);
    return found;
}

/* SQLite may also search with a condition on a column that one of the vertex's equals, and with
 * what a query around the block asks of its results. It may make a join of an EXISTS, whose
 * conditions then count too, and may equate any vertices. */
static search_kinds searches_of(const block_plan *p, const vertex *v) {
    const search_kinds near = searches_among(p, with_equated(p, v->bit));
    return near.has_exists ? searches_among(p, UINT64_MAX) : near;
}

/* False if its order is not all known. For a row value, SQLite goes by the inner rows' order. */
static bool add_terms_of_table(call *c, loop_reading *r, const plan_line *loop) {
    const table *t = rows_of(r->p, r->v)->table->base;
    const span name = index_of_loop(loop);
    const char *index = name.text ? analysis_copy(c, analysis_of(r->x), name) : NULL;
    const char *search = strstr(name.text ? span_end(name) : loop->detail, " (");
    const search_kinds kinds = searches_of(r->p, r->v);
    const cursor_facts *cursors = r->x->cursors;
    search = search ? search + strlen(" (") : "";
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
