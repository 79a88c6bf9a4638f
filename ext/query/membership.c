/* See membership.h. */
#include "membership.h"

#include "gpu/core/logic.h"

selection selection_of(call *c, analysis *a, const query *scope, const from_item *item) {
    return (selection){.scope = scope, .from = analysis_copy(c, a, item->text), .item = item};
}

const char *from_text(call *c, analysis *a, const from_item *first) {
    const from_item *second = first->next, *last = first;
    while (last->next)
        last = last->next;
    if (!second || second->whole.text < second->text.text)
        return analysis_copy(c, a, span_between(first->whole.text, span_end(last->whole)));
    span rest = span_between(second->whole.text, span_end(last->whole));
    return analysis_format(c, a, "%.*s, %.*s", first->text.size, first->text.text, rest.size,
                           rest.text);
}

static selection select_from_arm(call *c, analysis *a, const query *q, const arm *of) {
    return (selection){.scope = q,
                       .from = from_text(c, a, of->from),
                       .item = of->from->next ? NULL : of->from,
                       .first = of->from->next ? of->from : NULL};
}

const node *membership_in(const node *n) {
    while (n->kind == NODE_NOT)
        n = n->operands[0];
    return n->kind == NODE_IN_QUERY || n->kind == NODE_IN_TABLE || n->kind == NODE_EXISTS ? n
                                                                                          : NULL;
}

bool is_negated_membership(const node *n) {
    const node *test = membership_in(n);
    bool negated = test && test->negated;
    for (; test && n != test; n = n->operands[0])
        negated = !negated;
    return negated;
}

bool is_membership(const node *n, void *unused) {
    (void)unused;
    return membership_in(n);
}

/* Whether an arm gives a row for each that passes its WHERE, as far as its clauses go. */
static bool only_filters(const arm *of) {
    return of->from && of->after_where == span_end(of->text);
}

static bool can_be_key(const node *n) {
    token word = without_collate(n)->name;
    return n->kind != NODE_ROW && !has_subquery(n) && has_kind(n, NODE_NAME) &&
           !token_is(word, "TRUE") && !token_is(word, "FALSE");
}

/* ---- EXISTS and joins ---- */

typedef struct name_search {
    call *c;
    analysis *a;
    const selection *in;
} name_search;

static bool is_name_in(const node *n, void *context) {
    const name_search *s = context;
    return n->kind == NODE_NAME && belongs_to(s->c, s->a, s->in->scope, s->in->from, n->text);
}

static bool add_key(call *c, analysis *a, const selection *outer, const node *equality,
                    int inner_at, membership *m) {
    const node *inner_key = equality->operands[inner_at],
               *outer_key = equality->operands[!inner_at];
    /* A name that both sides have is the inner one's. */
    if (m->width == GM_MAX_KEY_COLUMNS || !can_be_key(inner_key) || !can_be_key(outer_key) ||
        !belongs_to(c, a, m->inner.scope, m->inner.from, inner_key->text) ||
        !belongs_to(c, a, outer->scope, outer->from, outer_key->text) ||
        any_node(outer_key, is_name_in, &(name_search){c, a, &m->inner}))
        return false;
    m->keys[m->width++] = (key_pair){.outer = analysis_copy(c, a, outer_key->text),
                                     .inner = analysis_copy(c, a, inner_key->text),
                                     .outer_collates = has_kind(outer_key, NODE_COLLATE),
                                     .inner_collates = has_kind(inner_key, NODE_COLLATE),
                                     .inner_is_left = inner_at == 0,
                                     .nulls_match = equality->kind == NODE_IS};
    return ok(c);
}

/* Takes `(a, b) = (x, y)` apart. */
static bool add_row_of_keys(call *c, analysis *a, const selection *outer, const node *equality,
                            membership *m) {
    int width = m->width;
    const node *left = equality->operands[0]->list, *right = equality->operands[1]->list;
    for (; left && right; left = left->next, right = right->next) {
        node pair = *equality;
        pair.operands[0] = (node *)left;
        pair.operands[1] = (node *)right;
        if (!add_key(c, a, outer, &pair, 0, m) && !add_key(c, a, outer, &pair, 1, m))
            break;
    }
    m->width = left || right ? width : m->width;
    return m->width > width;
}

bool add_conjunct(call *c, analysis *a, const selection *outer, const node *n, membership *m) {
    bool may_be_key = is_equality(n) && (n->kind != NODE_IS || m->kind != BY_JOIN || m->negated);
    if (may_be_key && (n->operands[0]->kind == NODE_ROW && n->operands[1]->kind == NODE_ROW
                           ? add_row_of_keys(c, a, outer, n, m)
                           : add_key(c, a, outer, n, 0, m) || add_key(c, a, outer, n, 1, m)))
        return true;
    if (!belongs_to(c, a, m->inner.scope, m->inner.from, n->text))
        return false;
    list_add(c, a, &m->inner.conditions, n);
    return ok(c);
}

/* Whether a LIMIT or an OFFSET passes a test. A parameter is taken to, until it has its value. */
static bool limit_passes(call *c, analysis *a, const node *n, const char *test) {
    if (!n || n->kind == NODE_PARAMETER)
        return true;
    sqlite3_stmt *passes =
        n->kind == NODE_LITERAL || token_is(n->name, "gpumap_parameter")
            ? try_prepare(
                  c, a, "",
                  analysis_format(
                      c, a, "SELECT 1 FROM (SELECT %.*s AS n) WHERE typeof(n) = 'integer' AND n %s",
                      n->text.size, n->text.text, test))
            : NULL;
    bool passed = sql_row(c, passes);
    sqlite3_finalize(passes);
    return passed;
}

static bool is_alias(const node *n, void *of) {
    const result_column *col = ((const arm *)of)->columns;
    while (col && !(n->kind == NODE_NAME && !n->qualified && same_name(n->name, col->alias)))
        col = col->next;
    return col;
}

static bool read_exists(call *c, analysis *a, const selection *outer, const query *q,
                        membership *m) {
    const arm *of = q->arms;
    if (of->next || !only_filters(of) || !limit_passes(c, a, q->limit, "> 0") ||
        !limit_passes(c, a, q->offset, "= 0"))
        return false;
    /* With an aggregate it has a row whatever it finds. */
    for (const result_column *col = of->columns; col; col = col->next)
        if (has_kind(col->value, NODE_CALL) || has_subquery(col->value))
            return false;
    m->kind = BY_EXISTS;
    m->inner = select_from_arm(c, a, q, of);
    node_list conjuncts = {0};
    list_conjuncts(c, a, &conjuncts, of->where);
    for (int i = 0; i < conjuncts.count; i++)
        if (any_node(conjuncts.each[i], is_alias, (void *)of) ||
            !add_conjunct(c, a, outer, conjuncts.each[i], m))
            return false;
    return m->width > 0;
}

static bool is_same_column(const node *name, const char *text) {
    token last = {0};
    int count = 0;
    for (token t; (t = next_token(&text)).kind != TOKEN_END; last = t)
        if (count++ % 2 ? !token_is(t, ".") : !token_is_name(t))
            return false;
    return same_name(last, name->name);
}

bool keeps_only_unmatched(call *c, analysis *a, const node *n, const membership *m) {
    const selection *inner = &m->inner;
    if (n->kind != NODE_IS || n->negated || n->operands[0]->kind != NODE_NAME ||
        n->operands[1]->kind != NODE_LITERAL ||
        sqlite3_strnicmp(n->operands[1]->text.text, "NULL", n->operands[1]->text.size))
        return false;
    const node *name = n->operands[0];
    if (!belongs_to(c, a, inner->scope, inner->from, name->text))
        return false;
    for (int k = 0; k < m->width; k++)
        if (!m->keys[k].nulls_match && is_same_column(name, m->keys[k].inner))
            return true;
    if (!is_schema_table(c, inner->scope, inner->item))
        return false;
    /* Of a table's columns, only the rowid has no collation. */
    const value_type *type = observe_types(
        c, a, inner->scope,
        analysis_format(c, a, "SELECT %.*s FROM %s", name->text.size, name->text.text, inner->from),
        1);
    return (type && type->collation == NO_COLLATION && type->affinity == AFFINITY_INTEGER) ||
           facts_of_column(c, inner->scope, inner->item, name->name).not_null;
}

/* ---- IN and the set operators ---- */

static void add_picked(call *c, column_list *list, const char *name) {
    if (name && ok(c) && list->count++ < GM_MAX_KEY_COLUMNS)
        list->names[list->count - 1] = name;
}

/* With `collated`, a column may have a COLLATE, and the FROM several tables if there is no star. */
static column_list pick_columns(call *c, analysis *a, const query *q, const arm *of,
                                bool collated) {
    column_list picked = {
        .names = statement_allocate(c, &a->syntax, GM_MAX_KEY_COLUMNS * sizeof(char *))};
    for (const result_column *col = only_filters(of) ? of->columns : NULL; col; col = col->next) {
        if (col->value ? (collated ? without_collate(col->value) : col->value)->kind != NODE_NAME
                       : of->from->next != NULL)
            return (column_list){0};
        column_list all = col->value ? (column_list){0}
                                     : columns_of(c, a, q, analysis_copy(c, a, of->from->text));
        for (int i = 0; i < all.count; i++)
            add_picked(c, &picked, analysis_format(c, a, "\"%w\"", all.names[i]));
        if (col->value)
            add_picked(c, &picked, analysis_copy(c, a, col->value->text));
    }
    return picked.count <= GM_MAX_KEY_COLUMNS ? picked : (column_list){0};
}

column_list picked_columns(call *c, analysis *a, const query *q, const arm *of) {
    return of->from && !of->from->next ? pick_columns(c, a, q, of, false) : (column_list){0};
}

/* Takes an arm apart, if it only picks the keys from rows that it filters. */
static void open_arm(call *c, analysis *a, const query *q, const arm *of, membership *m) {
    column_list picked = pick_columns(c, a, q, of, true);
    if (!picked.names || picked.count != m->width || any_node(of->where, is_alias, (void *)of))
        return;
    m->inner = select_from_arm(c, a, q, of);
    m->distinct = of->distinct.text;
    list_conjuncts(c, a, &m->inner.conditions, of->where);
    for (int k = 0; k < m->width; k++)
        m->keys[k].inner = picked.names[k];
}

static bool read_in_query(call *c, analysis *a, const query *q, membership *m) {
    const arm *last = q->arms;
    while (last->next)
        last = last->next;
    m->inner.scope = q;
    m->whole = stand_alone(c, a, q->outer, "%.*s", q->text.size, q->text.text);
    m->last_arm = analysis_copy(c, a, last->text);
    if (!last->columns || !is_accepted(c, a, m->whole))
        return false;
    int k = 0;
    bool has_star = false, collates = false;
    for (const result_column *col = last->columns; col && k < m->width; col = col->next, k++) {
        collates |= m->keys[k].inner_collates = has_kind(col->value, NODE_COLLATE);
        has_star |= !col->value;
        /* A COLLATE may be hidden in it. */
        if (has_subquery(col->value))
            return false;
    }
    if (!q->arms->next && !q->limit)
        open_arm(c, a, q, last, m);
    return !(has_star && collates);
}

static bool read_in(call *c, analysis *a, const selection *outer, const node *n, membership *m) {
    const node *tested = n->operands[0];
    bool is_row = tested->kind == NODE_ROW;
    m->kind = BY_IN;
    for (const node *key = is_row ? tested->list : tested; key; key = is_row ? key->next : NULL) {
        if (m->width == GM_MAX_KEY_COLUMNS || !can_be_key(key) ||
            !belongs_to(c, a, outer->scope, outer->from, key->text))
            return false;
        m->keys[m->width++] = (key_pair){.outer = analysis_copy(c, a, key->text),
                                         .outer_collates = has_kind(key, NODE_COLLATE)};
    }
    if (n->query)
        return read_in_query(c, a, n->query, m);
    const node *spelled = recognise_more(
        c, &a->syntax, analysis_format(c, a, "(SELECT * FROM %.*s)", n->words.size, n->words.text));
    if (!spelled || !spelled->query)
        return false;
    spelled->query->outer = outer->scope;
    return read_in_query(c, a, spelled->query, m);
}

bool read_membership(call *c, analysis *a, const selection *outer, const node *n, membership *out) {
    const node *test = membership_in(n);
    *out = (membership){.negated = is_negated_membership(n)};
    return test &&
           (test->kind == NODE_EXISTS ? read_exists(c, a, outer, test->query, out)
                                      : read_in(c, a, outer, test, out)) &&
           ok(c);
}

bool read_set_arm(call *c, analysis *a, const query *q, const arm *right, column_list left,
                  membership *out) {
    *out = (membership){.kind = BY_SET,
                        .negated = right->joined_by == EXCEPT_ARM,
                        .distinct = right->distinct.text,
                        .width = left.count,
                        .inner.scope = q,
                        .last_arm = analysis_copy(c, a, right->text),
                        .whole = stand_alone(c, a, q, "%.*s", right->text.size, right->text.text)};
    if ((right->joined_by != EXCEPT_ARM && right->joined_by != INTERSECT_ARM) || !left.count ||
        !is_accepted(c, a, out->whole))
        return false;
    for (int k = 0; k < left.count; k++)
        out->keys[k] = (key_pair){.outer = left.names[k], .nulls_match = true};
    open_arm(c, a, q, right, out);
    return ok(c);
}
