/* Opens the sides of a fragment, from the outer one inwards. */
#include "side.h"

#include "bind/view.h"
#include "bind/walk.h"

/* Memberships that are nested deeper stay with SQLite. */
enum { MAX_DEPTH = 4 };

static void open_side(call *c, binder *b, side *s, expression_list outputs, int depth);

static side *new_side(call *c, analysis *a, relation rows, int output_count) {
    side *s = statement_allocate(c, &a->syntax, sizeof *s);
    if (s)
        *s = (side){.analysis = a, .relation = rows, .output_count = output_count};
    return s;
}

/* The gpumap table whose keys are just the inner side's, or NULL. */
static named_map *map_of_inner(call *c, const lookup *l) {
    const membership *m = &l->membership;
    const bound_input *input = m->inner.input;
    if (!c->connection->maps || m->width > 1 || !is_one_table(&m->inner) ||
        m->inner.conditions.count || m->keys->inner->input != input)
        return NULL;
    char *schema = input->schema ? format(c, "%s", input->schema) : find_schema(c, input->name);
    named_map *named = ok(c) ? map_at(c, schema, input->name) : NULL;
    sqlite3_free(schema);
    return named && !sqlite3_stricmp(m->keys->inner->column, key_of_map(named)->name) &&
                   named->definition.options.collation == l->comparisons->collation &&
                   !map_hides(c, named, 0)
               ? named
               : NULL;
}

/* Some outputs, and then the outer keys of each of the side's lookups. */
static expression_list columns_of_side(call *c, const side *s, expression_list outputs) {
    expression_list columns = {0};
    for (int i = 0; i < outputs.count; i++)
        add_expression(c, s->analysis, &columns, outputs.each[i]);
    for (const lookup *l = s->lookups; l < s->lookups + s->lookup_count; l++)
        for (int k = 0; k < l->membership.width; k++)
            add_expression(c, s->analysis, &columns, l->membership.keys[k].outer);
    return columns;
}

/* The side's SELECT, with a condition before its own if `first` is set. */
static const char *select_for(call *c, const side *s, expression_list columns, const char *first) {
    return select_from(c, s->analysis, &s->relation,
                       columns.count ? text_of_list(c, s->analysis, columns) : "1", first);
}

/* A call of the function for each of the inner tables; or NULL if one cannot be named. */
static const char *calls_for_each_row(call *c, analysis *a, const membership *m, int *tables) {
    const char *calls = analysis_format(c, a, IN_TIME_FUNCTION "(%s) IS NULL",
                                        text_of_expression(c, a, m->keys->inner));
    *tables = m->inner.input != NULL;
    for (const from_item *item = m->inner.input ? NULL : m->inner.block->arm->from; item && calls;
         item = item->next, ++*tables) {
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
    const char *select =
        calls ? select_for(c, l->inner, columns_of_side(c, l->inner, keys_of(c, a, m, true)), calls)
              : NULL;
    for (int i = 0; i < plan.count; i++)
        loops += !plan.lines[i].parent && is_loop(&plan.lines[i]);
    if (!select || loops > tables)
        fail(c, MAY_NOT_NEED_ALL);
    table *rows = l->inner->source->table;
    sqlite3_free(rows->sql);
    rows->sql = format(c, "%s", select);
}

/* Nor can a subquery's, and SQLite runs that only for an inner row whose key matches. */
static void check_subqueries_are_cheap(call *c, analysis *a, const relation *inner) {
    if (has_any_subquery(inner->conditions) &&
        has_costly_subquery(plan_of(c, a, select_from(c, a, inner, "1", NULL))))
        fail(c, MAY_NOT_NEED_ALL);
}

static bool open_lookup(call *c, binder *b, lookup *l, int depth) {
    analysis *a = b->analysis;
    membership *m = &l->membership;
    if (!compare_keys(c, a, m, l->comparisons))
        return false;
    named_map *named = map_of_inner(c, l);
    if (named)
        return (l->use = use_take(c, named, FOR_BULK));
    if (!(l->inner = new_side(c, a, m->inner, m->width)))
        return false;
    bool is_searched = m->kind == BY_EXISTS || m->kind == BY_JOIN;
    if (is_searched)
        check_subqueries_are_cheap(c, a, &m->inner);
    if (m->inner.from)
        open_side(c, b, l->inner, keys_of(c, a, m, true), depth + 1);
    else if (results_of_select(c, a, NULL, m->whole).count != m->width)
        fail(c, "an inner side no longer has a column for each key");
    else
        l->inner->source = source_describe_select(c, m->whole, m->width);

    const source *rows = l->inner->source;
    if (!rows || !ok(c) || rows->base || m->kind == BY_SET)
        return ok(c);
    query_plan plan = plan_of(c, a, rows->table->sql);
    if ((l->is_costly = may_be_costly(plan)) && is_searched)
        read_with_time_limit(c, a, l, plan);
    return ok(c);
}

bool lookup_open(call *c, binder *b, lookup *l) {
    return open_lookup(c, b, l, 0);
}

static int key_count(const side *s) {
    int count = 0;
    for (int i = 0; i < s->lookup_count; i++)
        count += s->lookups[i].membership.width;
    return count;
}

/* The lookup has its membership, and its text. */
static bool add_lookup(call *c, binder *b, side *s, lookup wanted, int depth) {
    if (s->lookup_count == GM_MAX_MAPS || key_count(s) + wanted.membership.width > GM_MAX_FIELDS)
        return false;
    lookup *l = &s->lookups[s->lookup_count];
    *l = wanted;
    l->first_column = s->output_count + key_count(s);
    /* After a failure it is counted, so as to be closed. */
    bool is_added = open_lookup(c, b, l, depth) || !ok(c);
    s->lookup_count += is_added;
    return is_added;
}

/* Says whether it has made a lookup of a condition. */
static bool take_membership(call *c, binder *b, side *s, const expression *e, int depth) {
    lookup l = {0};
    if (depth == MAX_DEPTH || !read_membership(c, b->analysis, &s->relation, e, &l.membership))
        return false;
    l.test = text_of_expression(c, b->analysis, e);
    return add_lookup(c, b, s, l, depth);
}

/* Makes lookups of the conditions that can be, and leaves the rest. */
static void take_memberships(call *c, binder *b, side *s, int depth) {
    const expression_list all = s->relation.conditions;
    s->relation.conditions = (expression_list){0};
    for (int i = 0; i < all.count && ok(c); i++)
        if (!take_membership(c, b, s, all.each[i], depth))
            add_expression(c, b->analysis, &s->relation.conditions, all.each[i]);
}

static expression_list columns_of_source(call *c, binder *b, side *s, expression_list outputs) {
    expression_list columns = columns_of_side(c, s, outputs);
    if (!columns.count)
        add_expression(c, b->analysis, &columns,
                       bind_text(c, (name_scope){b, (bound_block *)s->relation.block}, "1"));
    return columns;
}

static void open_source(call *c, binder *b, side *s, expression_list outputs) {
    const expression_list columns = columns_of_source(c, b, s, outputs);
    const char *select = select_for(c, s, columns, NULL);
    if (!select)
        fail(c, "it is too long to look into");
    if (ok(c))
        s->source =
            source_open_bound(c, b, s->relation.input, s->relation.conditions, columns, select);
}

static void open_side(call *c, binder *b, side *s, expression_list outputs, int depth) {
    take_memberships(c, b, s, depth);
    open_source(c, b, s, outputs);
}

/* ---- The outer side ---- */

/* The fragment's first table, with the conditions that may not be left out. */
static relation outer_relation(call *c, fragment *f) {
    const expression_list all = f->block->conjuncts;
    relation outer = f->outer;
    for (int i = 0; i < all.count - f->terms.hints - f->terms.optional; i++)
        add_expression(c, &f->analysis, &outer.conditions, all.each[i]);
    return outer;
}

/* Takes the condition that makes a LEFT JOIN an anti-join off the list. */
static bool take_unmatched_test(call *c, analysis *a, expression_list *conditions,
                                const membership *m) {
    int i = 0;
    while (i < conditions->count && !keeps_only_unmatched(c, a, conditions->each[i], m))
        i++;
    if (i == conditions->count)
        return false;
    memmove(conditions->each + i, conditions->each + i + 1,
            (--conditions->count - i) * sizeof(expression *));
    return true;
}

static bool read_join(call *c, analysis *a, relation *outer, const bound_input *other,
                      membership *m) {
    *m = join_with(c, a, outer, other, other->item->join == LEFT_JOIN);
    for (int i = 0; i < other->terms.count; i++)
        if (!add_conjunct(c, a, outer, other->terms.each[i], m))
            return false;
    return m->width && other->item->join != OTHER_JOIN &&
           (!m->negated || take_unmatched_test(c, a, &outer->conditions, m));
}

bool has_only_anti_joins(call *c, fragment *f) {
    relation outer = outer_relation(c, f);
    membership m;
    for (const bound_input *other = outer.input->next; other; other = other->next)
        if (other->item->join == LEFT_JOIN && !read_join(c, &f->analysis, &outer, other, &m))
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

static bool take_joins_and_arms(call *c, fragment *f, side *s) {
    analysis *a = &f->analysis;
    bool understood = !f->arm->next || only_picks_columns(f->block);
    membership m;
    for (const bound_input *other = f->outer.input->next; other && understood; other = other->next)
        understood = read_join(c, a, &s->relation, other, &m) &&
                     add_lookup(c, &f->binder, s, lookup_for_join(c, a, other->item, &m), 0);
    for (const arm *right = f->arm->next; right && understood; right = right->next)
        understood = read_set_arm(c, &f->binder, f->block, right, &m) &&
                     add_lookup(c, &f->binder, s, (lookup){.membership = m}, 0);
    return understood;
}

side *open_outer_side(call *c, fragment *f, expression_list outputs) {
    const expression_list all = f->block->conjuncts;
    const int first_optional = all.count - f->terms.optional;
    side *s = new_side(c, &f->analysis, outer_relation(c, f), outputs.count);
    if (!s)
        return NULL;
    s->hints = (expression_list){f->terms.hints ? &all.each[first_optional - f->terms.hints] : NULL,
                                 f->terms.hints};
    add_expressions(c, &f->analysis, &s->tested, s->relation.conditions);
    if (!take_joins_and_arms(c, f, s))
        fail(c, "a join or a set operator here is not one that a map can answer, as happens with "
                "the application's own collations");
    take_memberships(c, &f->binder, s, 0);
    for (int i = first_optional; i < all.count && ok(c); i++)
        if (take_membership(c, &f->binder, s, all.each[i], 0))
            add_expression(c, &f->analysis, &s->tested, all.each[i]);
    for (int i = 0; !s->lookup_count && i < s->relation.conditions.count; i++)
        if (any_node(s->relation.conditions.each[i]->node, is_membership, NULL))
            fail(c, "no membership here is one that a map can answer, as happens with the "
                    "application's own collations");
    if (!s->lookup_count && has_any_subquery(s->relation.conditions))
        work_out_subqueries(c, f, s->relation.conditions,
                            columns_of_source(c, &f->binder, s, outputs));
    open_source(c, &f->binder, s, outputs);
    return s;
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
