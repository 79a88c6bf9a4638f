/* See membership.h. */
#include "membership.h"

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

expression_list keys_of(call *c, analysis *a, const membership *m, bool inner) {
    expression_list keys = {0};
    for (int k = 0; k < m->width; k++)
        add_expression(c, a, &keys, inner ? m->keys[k].inner : m->keys[k].outer);
    return keys;
}

static bool has_known_type(const expression *e) {
    return !is_kind(e, NODE_ROW) && !(e->has & (HAS_SUBQUERY | HAS_UNKNOWN));
}

static bool is_key_of(const expression *e, const relation *side) {
    return e->inputs && is_only_of(e, side->inputs) && has_known_type(e);
}

/* ---- EXISTS and joins ---- */

static bool add_key(const relation *outer, const expression *left, const expression *right,
                    bool nulls_match, membership *m) {
    const bool inner_is_left = is_key_of(left, &m->inner);
    const key_pair key = {.outer = inner_is_left ? right : left,
                          .inner = inner_is_left ? left : right,
                          .inner_is_left = inner_is_left,
                          .nulls_match = nulls_match};
    if (m->width == GM_MAX_KEY_COLUMNS || !is_key_of(key.inner, &m->inner) ||
        !is_key_of(key.outer, outer))
        return false;
    m->keys[m->width++] = key;
    return true;
}

/* It takes `(a, b) = (x, y)` apart, and adds all of its keys or none. */
static bool add_keys(const relation *outer, const expression *equality, membership *m) {
    const expression *left = equality->operands[0], *right = equality->operands[1];
    const bool nulls_match = is_kind(equality, NODE_IS);
    if (!is_kind(left, NODE_ROW) || !is_kind(right, NODE_ROW))
        return add_key(outer, left, right, nulls_match, m);
    const int width = m->width;
    for (left = left->list, right = right->list;
         left && right && add_key(outer, left, right, nulls_match, m); right = right->next)
        left = left->next;
    m->width = left || right ? width : m->width;
    return m->width > width;
}

membership join_with(call *c, analysis *a, const relation *outer, const bound_input *other,
                     bool negated) {
    return (membership){
        .kind = BY_JOIN, .negated = negated, .inner = relation_of_input(c, a, outer->block, other)};
}

/* A function's arguments may read the inputs before it. */
static bool stands_alone(const bound_input *input) {
    return !input->may_be_correlated && !(input->asked_prefix && *input->asked_prefix);
}

bool add_conjunct(call *c, analysis *a, const relation *outer, const expression *e, membership *m) {
    const bool may_be_key =
        is_equality(e->node) && (!is_kind(e, NODE_IS) || m->kind != BY_JOIN || m->negated);
    if (m->inner.input && !stands_alone(m->inner.input))
        return false;
    if (may_be_key && !may_mix_affinities(c, a, outer) && !may_mix_affinities(c, a, &m->inner) &&
        add_keys(outer, e, m))
        return true;
    if (!is_only_of(e, m->inner.inputs))
        return false;
    add_expression(c, a, &m->inner.conditions, e);
    return ok(c);
}

/* Whether a LIMIT or an OFFSET passes a test. A parameter is taken to, until it has its value. */
static bool limit_passes(call *c, analysis *a, const node *n, const char *test) {
    if (!n || n->kind == NODE_PARAMETER)
        return true;
    sqlite3_stmt *passes =
        n->kind == NODE_LITERAL || token_is(n->name, PARAMETER_FUNCTION)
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

static bool has_uncorrelated_from(const bound_block *block) {
    for (const bound_input *input = block->inputs; input; input = input->next) {
        bool is_own = !input->may_be_correlated;
        for (int i = 0; i < input->terms.count; i++)
            is_own &= is_only_of(input->terms.each[i], block->input_bits);
        if (!is_own)
            return false;
    }
    return true;
}

/* Whether it gives a row for each that passes its WHERE. What is not known may be a window, and a
 * subquery may hide an aggregate. */
static bool gives_each_row(const bound_block *block) {
    unsigned has = block->has & HAS_AGGREGATE;
    for (int i = 0; i < block->results.count; i++)
        has |= block->results.each[i]->has & (HAS_SUBQUERY | HAS_UNKNOWN);
    return only_filters(block->arm) && !has;
}

static bool read_exists(call *c, analysis *a, const relation *outer, const bound_block *block,
                        membership *m) {
    if (block->next || !gives_each_row(block) || !has_uncorrelated_from(block) ||
        !limit_passes(c, a, block->query->limit, "> 0") ||
        !limit_passes(c, a, block->query->offset, "= 0"))
        return false;
    m->kind = BY_EXISTS;
    m->inner = relation_of_block(c, a, block);
    for (int i = 0; i < block->conjuncts.count; i++)
        if (!add_conjunct(c, a, outer, block->conjuncts.each[i], m))
            return false;
    return m->width > 0;
}

/* Of a table's columns, only the rowid has no collation. */
static bool is_never_null(call *c, analysis *a, const relation *of, const expression *e) {
    if (facts_of_column(c, of->scope, of->input->item, word_of(e->column)).not_null)
        return true;
    const value_type *type =
        e->may_lack_collation
            ? observe_types(
                  c, a, of->scope,
                  analysis_format(c, a, "SELECT %s FROM %s", text_of_expression(c, a, e), of->from),
                  1)
            : NULL;
    return type && type->collation == NO_COLLATION && type->affinity == AFFINITY_INTEGER;
}

bool keeps_only_unmatched(call *c, analysis *a, const expression *e, const membership *m) {
    const node *n = e->node;
    if (n->kind != NODE_IS || n->negated || n->operands[1]->kind != NODE_LITERAL ||
        sqlite3_strnicmp(n->operands[1]->text.text, "NULL", n->operands[1]->text.size) ||
        e->operands[0]->input != m->inner.input)
        return false;
    for (int k = 0; k < m->width; k++)
        if (!m->keys[k].nulls_match && is_same_expression(m->keys[k].inner, e->operands[0]))
            return true;
    return is_one_table(&m->inner) && is_never_null(c, a, &m->inner, e->operands[0]);
}

/* ---- IN and the set operators ---- */

/* Where some of its names are not known, SQLite is asked whether it stands alone. */
static bool is_uncorrelated(call *c, analysis *a, const bound_block *first, const char *select) {
    unsigned has = 0;
    for (const bound_block *block = first; block; block = block->next) {
        if (block->reads & ~block->input_bits)
            return false;
        has |= block->has;
    }
    return select && (!(has & (HAS_UNKNOWN_NAME | HAS_QUOTED_STRING)) || is_accepted(c, a, select));
}

/* Takes an arm's results for the inner keys. */
static bool take_inner_keys(const bound_block *block, membership *m) {
    bool are_known = block->result_names && block->results.count == m->width;
    for (int k = 0; k < m->width && are_known; k++)
        are_known = has_known_type(m->keys[k].inner = block->results.each[k]);
    return are_known;
}

/* Makes a relation of the inner side, if its arm only works out the keys of rows that it filters.
 */
static void open_arm(call *c, analysis *a, const bound_block *block, membership *m) {
    bool is_plain = gives_each_row(block) && has_uncorrelated_from(block);
    for (int i = 0; i < block->conjuncts.count; i++)
        is_plain &= is_only_of(block->conjuncts.each[i], block->input_bits);
    for (int k = 0; k < m->width; k++)
        is_plain &= is_only_of(m->keys[k].inner, block->input_bits);
    if (!is_plain)
        return;
    m->inner = relation_of_block(c, a, block);
    m->inner.conditions = block->conjuncts;
    m->distinct = block->arm->distinct.text;
}

/* IN takes its types from a compound's last arm. SQLite heeds its ORDER BY, which may fail. */
static bool read_in(call *c, analysis *a, const relation *outer, const expression *in,
                    membership *m) {
    const expression *tested = in->operands[0];
    const bool is_row = is_kind(tested, NODE_ROW);
    const bound_block *last = in->block;
    const query *q = last->query;
    while (last->next)
        last = last->next;
    m->kind = BY_IN;
    for (const expression *key = is_row ? tested->list : tested; key;
         key = is_row ? key->next : NULL) {
        if (m->width == GM_MAX_KEY_COLUMNS || !is_key_of(key, outer))
            return false;
        m->keys[m->width++].outer = key;
    }
    m->whole = stand_alone(c, a, q->outer, "%.*s", q->text.size, q->text.text);
    if (!take_inner_keys(last, m) || !is_uncorrelated(c, a, in->block, m->whole))
        return false;
    if (!in->block->next && !q->limit && !q->order_by)
        open_arm(c, a, last, m);
    return true;
}

bool read_membership(call *c, analysis *a, const relation *outer, const expression *e,
                     membership *out) {
    *out = (membership){.negated = is_negated_membership(e->node)};
    if (!membership_in(e->node) || (outer->input && !stands_alone(outer->input)))
        return false;
    while (is_kind(e, NODE_NOT))
        e = e->operands[0];
    return e->block &&
           (is_kind(e, NODE_EXISTS) ? read_exists(c, a, outer, e->block, out)
                                    : read_in(c, a, outer, e, out)) &&
           ok(c);
}

bool only_picks_columns(const bound_block *block) {
    bool picks = only_filters(block->arm) && !block->inputs->next && block->result_names &&
                 block->results.count <= GM_MAX_KEY_COLUMNS;
    for (int k = 0; picks && k < block->results.count; k++)
        picks = block->results.each[k]->input && has_known_type(block->results.each[k]);
    return picks;
}

/* A set operator has no use for the types of its right arm, but for what DISTINCT does there. */
bool read_set_arm(call *c, binder *b, const bound_block *first, const arm *right, membership *out) {
    analysis *a = b->analysis;
    *out = (membership){
        .kind = BY_SET,
        .negated = right->joined_by == EXCEPT_ARM,
        .distinct = right->distinct.text,
        .width = first->results.count,
        .whole = stand_alone(c, a, first->query, "%.*s", right->text.size, right->text.text)};
    const bound_block *block =
        right->joined_by >= EXCEPT_ARM ? bind_arm(c, b, first->query, right) : NULL;
    if (!block || !is_uncorrelated(c, a, block, out->whole))
        return false;
    for (int k = 0; k < out->width; k++)
        out->keys[k] = (key_pair){.outer = first->results.each[k], .nulls_match = true};
    if (take_inner_keys(block, out))
        open_arm(c, a, block, out);
    else if (out->distinct)
        return false;
    return ok(c);
}
