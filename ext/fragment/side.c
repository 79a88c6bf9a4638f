/* Opens the sides of a fragment, from the outer one inwards. */
#include "side.h"

#include "bind/view.h"

/* Memberships that are nested deeper stay with SQLite. */
enum { MAX_DEPTH = 4 };

static side *open_side(call *c, analysis *a, side *s, const char *outputs, int depth);

static side *new_side(call *c, analysis *a, selection rows, int output_count) {
    side *s = statement_allocate(c, &a->syntax, sizeof *s);
    if (s)
        *s = (side){.analysis = a, .selection = rows, .output_count = output_count};
    return s;
}

/* The gpumap table whose keys are just the inner side's, or NULL. */
static named_map *map_of_inner(call *c, analysis *a, const lookup *l) {
    const membership *m = &l->membership;
    const from_item *item = m->inner.item;
    const node *key =
        m->width == 1 && m->inner.from ? recognise_more(c, &a->syntax, m->keys[0].inner) : NULL;
    if (!c->connection->maps || !key || key->kind != NODE_NAME || m->inner.conditions.count ||
        !item || !is_schema_table(c, m->inner.scope, item))
        return NULL;
    char *name = token_text(c, item->name);
    char *schema =
        item->schema.kind == TOKEN_END ? find_schema(c, name) : token_text(c, item->schema);
    named_map *named = ok(c) ? map_at(c, schema, name) : NULL;
    sqlite3_free(name);
    sqlite3_free(schema);
    return named && token_names(key->name, key_of_map(named)->name) &&
                   named->definition.options.collation == l->comparisons->collation &&
                   !map_hides(c, named, 0)
               ? named
               : NULL;
}

/* The side's SELECT, with a condition before its own if `first` is set. */
static const char *select_for(call *c, analysis *a, const side *s, const char *outputs,
                              const char *first) {
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "SELECT %s", s->output_count || s->lookup_count ? outputs : "1");
    for (int i = 0; i < s->lookup_count; i++)
        sqlite3_str_appendf(text, "%s%s", i || s->output_count ? ", " : "",
                            key_list(c, a, &s->lookups[i].membership, false));
    sqlite3_str_appendf(text, " FROM %s%s%s", s->selection.from, first ? " WHERE " : "", first);
    for (int i = 0; i < s->selection.conditions.count; i++) {
        span condition = s->selection.conditions.each[i]->text;
        sqlite3_str_appendf(text, " %s (%.*s)", i || first ? "AND" : "WHERE", condition.size,
                            condition.text);
    }
    char *select = finish_text(c, text);
    const char *whole = stand_alone(c, a, s->selection.scope, "%s", select);
    sqlite3_free(select);
    return whole;
}

/* A call of the function for each of the inner tables; or NULL if one cannot be named. */
static const char *calls_for_each_row(call *c, analysis *a, const membership *m, int *tables) {
    const char *calls = analysis_format(c, a, IN_TIME_FUNCTION "(%s) IS NULL", m->keys[0].inner);
    *tables = !m->inner.first;
    for (const from_item *item = m->inner.first; item && calls; item = item->next, ++*tables) {
        token name = qualifier_of(item);
        column_list columns = columns_of(c, a, m->inner.scope, analysis_copy(c, a, item->text));
        calls = columns.count && name.size
                    ? analysis_format(c, a, "%s AND " IN_TIME_FUNCTION "(%.*s.\"%w\") IS NULL",
                                      calls, name.size, name.text, columns.names[0])
                    : NULL;
    }
    return calls;
}

/* For EXISTS or a join, SQLite looks only at the inner rows that it needs, of which there may be no
 * end. So each of the side's loops calls a function, which fails in due course. The loops of a view
 * cannot be made to. */
static void read_with_time_limit(call *c, analysis *a, lookup *l, query_plan plan) {
    const membership *m = &l->membership;
    int tables, loops = 0;
    const char *calls = calls_for_each_row(c, a, m, &tables);
    const char *select = calls ? select_for(c, a, l->inner, key_list(c, a, m, true), calls) : NULL;
    for (int i = 0; i < plan.count; i++)
        loops += !plan.lines[i].parent && is_loop(&plan.lines[i]);
    if (!select || loops > tables)
        fail(c, MAY_NOT_NEED_ALL);
    table *rows = l->inner->source->table;
    sqlite3_free(rows->sql);
    rows->sql = format(c, "%s", select);
}

/* Nor can a subquery's, and SQLite runs that only for an inner row whose key matches. */
static void check_subqueries_are_cheap(call *c, analysis *a, const side *s) {
    bool has_any = false;
    for (int i = 0; i < s->selection.conditions.count; i++)
        has_any |= has_subquery(s->selection.conditions.each[i]);
    if (has_any && has_costly_subquery(plan_of(c, a, select_for(c, a, s, "1", NULL))))
        fail(c, MAY_NOT_NEED_ALL);
}

static bool open_lookup(call *c, analysis *a, const selection *outer, lookup *l, int depth) {
    membership *m = &l->membership;
    if (!compare_keys(c, a, outer, m, l->comparisons))
        return false;
    named_map *named = map_of_inner(c, a, l);
    if (named)
        return (l->use = use_take(c, named, FOR_BULK));
    if (!(l->inner = new_side(c, a, m->inner, m->width)))
        return false;
    bool is_searched = m->kind == BY_EXISTS || m->kind == BY_JOIN;
    if (is_searched)
        check_subqueries_are_cheap(c, a, l->inner);
    if (m->inner.from)
        open_side(c, a, l->inner, key_list(c, a, m, true), depth + 1);
    else if ((l->inner->source = source_describe_select(c, m->whole)) &&
             l->inner->source->column_count != m->width)
        fail(c, "an inner side no longer has a column for each key");
    const source *rows = l->inner->source;
    if (!rows || !ok(c) || rows->base || m->kind == BY_SET)
        return ok(c);
    query_plan plan = plan_of(c, a, rows->table->sql);
    if ((l->is_costly = may_be_costly(plan)) && is_searched)
        read_with_time_limit(c, a, l, plan);
    return ok(c);
}

bool lookup_open(call *c, analysis *a, const selection *outer, lookup *l) {
    return open_lookup(c, a, outer, l, 0);
}

static int key_count(const side *s) {
    int count = 0;
    for (int i = 0; i < s->lookup_count; i++)
        count += s->lookups[i].membership.width;
    return count;
}

/* The lookup has its membership, and its text. */
static bool add_lookup(call *c, analysis *a, side *s, lookup wanted, int depth) {
    const membership *m = &wanted.membership;
    if (s->lookup_count == GM_MAX_MAPS || key_count(s) + m->width > GM_MAX_FIELDS)
        return false;
    lookup *l = &s->lookups[s->lookup_count];
    *l = wanted;
    l->first_column = s->output_count + key_count(s);
    /* After a failure it is counted, so as to be closed. */
    bool is_added = open_lookup(c, a, &s->selection, l, depth) || !ok(c);
    s->lookup_count += is_added;
    return is_added;
}

static bool is_optional(const node *n) {
    return n->kind == NODE_OR && starts_with(n->text.text, OPTIONAL_MEMBERSHIP);
}

/* Makes lookups of the conditions that can be, and leaves the rest. */
static void take_memberships(call *c, analysis *a, side *s, int depth) {
    node_list all = s->selection.conditions, *rest = &s->selection.conditions;
    *rest = (node_list){0};
    for (int i = 0; i < all.count && ok(c); i++) {
        const node *n = all.each[i];
        bool optional = depth == 0 && is_optional(n);
        lookup l = {.test = analysis_copy(c, a, n->text)};
        if (starts_with(n->text.text, HINT_START))
            list_add(c, a, &s->hints, n);
        else if (!(depth < MAX_DEPTH &&
                   read_membership(c, a, &s->selection, optional ? n->operands[1] : n,
                                   &l.membership) &&
                   add_lookup(c, a, s, l, depth)) &&
                 !optional)
            list_add(c, a, rest, n);
    }
}

static side *open_side(call *c, analysis *a, side *s, const char *outputs, int depth) {
    take_memberships(c, a, s, depth);
    const char *whole = select_for(c, a, s, outputs, NULL);
    if (!whole)
        fail(c, "it is too long to look into");
    for (int i = 0; !depth && !s->lookup_count && i < s->selection.conditions.count; i++)
        if (any_node(s->selection.conditions.each[i], is_membership, NULL))
            fail(c, "no membership here is one that a map can answer, as happens with the "
                    "application's own collations");
    s->source = ok(c) ? source_open_select(c, whole) : NULL;
    return s;
}

/* ---- The outer side's joins and set operators ---- */

/* Takes the condition that makes a LEFT JOIN an anti-join off the list. */
static bool take_unmatched_test(call *c, analysis *a, node_list *conditions, const membership *m) {
    int i = 0;
    while (i < conditions->count && !keeps_only_unmatched(c, a, conditions->each[i], m))
        i++;
    if (i == conditions->count)
        return false;
    memmove(conditions->each + i, conditions->each + i + 1,
            (--conditions->count - i) * sizeof(node *));
    return true;
}

static bool read_join(call *c, analysis *a, selection *outer, const from_item *item,
                      membership *m) {
    *m = (membership){.kind = BY_JOIN,
                      .negated = item->join == LEFT_JOIN,
                      .inner = selection_of(c, a, outer->scope, item)};
    node_list conjuncts = {0};
    list_conjuncts(c, a, &conjuncts, item->on);
    for (int i = 0; i < conjuncts.count; i++)
        if (!add_conjunct(c, a, outer, conjuncts.each[i], m))
            return false;
    return m->width && item->join != OTHER_JOIN &&
           (!m->negated || take_unmatched_test(c, a, &outer->conditions, m));
}

bool has_only_anti_joins(call *c, fragment *f) {
    selection outer = f->outer;
    membership m;
    list_conjuncts(c, &f->analysis, &outer.conditions, f->arm->where);
    for (const from_item *item = f->arm->from->next; item; item = item->next)
        if (item->join == LEFT_JOIN && !read_join(c, &f->analysis, &outer, item, &m))
            return false;
    return true;
}

static lookup lookup_for_join(call *c, analysis *a, const from_item *item, const membership *m) {
    return (lookup){.membership = *m,
                    .join = item->whole,
                    .test = analysis_format(c, a, "%sEXISTS (SELECT 1 FROM %s WHERE %.*s)",
                                            m->negated ? "NOT " : "", m->inner.from,
                                            item->on->text.size, item->on->text.text)};
}

side *open_outer_side(call *c, fragment *f, const char *outputs, int output_count) {
    analysis *a = &f->analysis;
    side *s = new_side(c, a, f->outer, output_count);
    if (!s)
        return NULL;
    list_conjuncts(c, a, &s->selection.conditions, f->arm->where);
    bool understood = true;
    membership m;
    for (const from_item *item = f->arm->from->next; item && understood; item = item->next)
        understood = read_join(c, a, &s->selection, item, &m) &&
                     add_lookup(c, a, s, lookup_for_join(c, a, item, &m), 0);
    column_list left = f->arm->next ? picked_columns(c, a, f->query, f->arm) : (column_list){0};
    for (const arm *right = f->arm->next; right && understood; right = right->next)
        understood = read_set_arm(c, a, f->query, right, left, &m) &&
                     add_lookup(c, a, s, (lookup){.membership = m}, 0);
    if (!understood)
        fail(c, "a join or a set operator here is not one that a map can answer, as happens with "
                "the application's own collations");
    return open_side(c, a, s, outputs, 0);
}

void lookup_close(lookup *l) {
    lookup_drop_map(l);
    side_close(l->inner);
    use_release(l->use);
    for (int k = 0; k < GM_MAX_KEY_COLUMNS; k++)
        converter_close(&l->converters[k]);
    *l = (lookup){0};
}

void side_close(side *s) {
    if (!s)
        return;
    for (int i = 0; i < s->lookup_count; i++)
        lookup_close(&s->lookups[i]);
    source_close(s->source);
    *s = (side){0};
}
