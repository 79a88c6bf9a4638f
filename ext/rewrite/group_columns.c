/*
 * To test a value with IN, or to search an index with it, SQLite gives it an affinity. If that is a
 * group's column, it may convert the column itself and not a copy, which then shows in the results.
 * The program says whether it does so, and the statement whether that can change a value.
 */
#include "bind/walk.h"
#include "rewriter.h"

/* What a stored column has done to its values; or AFFINITY_NONE if another's could still change
 * them. */
static affinity settled_affinity(const expression *e) {
    const expression *stored = meaning_of(e);
    if (!stored->input || !stored->input->is_table)
        return AFFINITY_NONE;
    return e->affinity == AFFINITY_TEXT                                         ? AFFINITY_TEXT
           : e->affinity == AFFINITY_INTEGER || e->affinity == AFFINITY_NUMERIC ? AFFINITY_NUMERIC
                                                                                : AFFINITY_NONE;
}

static bool are_settled_alike(const expression *a, const expression *b) {
    return settled_affinity(a) != AFFINITY_NONE && settled_affinity(a) == settled_affinity(b);
}

typedef struct test_search {
    const bound_block *block;
    bool has_found;
} test_search;

static bool may_change_value(const expression *e, void *context) {
    const bound_block *block = ((const test_search *)context)->block;
    if (e->has & HAS_UNKNOWN || is_kind(e, NODE_IN_TABLE))
        return true;
    if (is_kind(e, NODE_IN))
        return !are_settled_alike(e->operands[0], e->operands[0]);
    if (is_kind(e, NODE_IN_QUERY))
        return e->block->next || !are_settled_alike(e->operands[0], *e->block->results.each);
    const bool compares =
        is_kind(e, NODE_COMPARE) || is_kind(e, NODE_IS) || is_kind(e, NODE_BETWEEN);
    for (int k = 1; compares && e->inputs & ~block->input_bits && k < MAX_OPERANDS; k++)
        if (e->operands[k] && !are_settled_alike(e->operands[0], e->operands[k]))
            return true;
    return false;
}

static void search_clause(const expression *e, void *context) {
    test_search *s = context;
    s->has_found = s->has_found || any_expression(e, may_change_value, s);
}

/* A view may have any test. */
static bool may_change_any_value(const bound_block *block, void *unused) {
    (void)unused;
    test_search s = {block, block->has & HAS_UNKNOWN};
    for (const bound_input *in = block->inputs; in; in = in->next)
        s.has_found |= !in->is_table && !in->block;
    each_clause(block, search_clause, &s);
    return s.has_found;
}

bool may_convert_group(call *c, rewriter *w) {
    return w->facts.gives_group_affinity &&
           (!bound_query(c, w) || any_block(bound_query(c, w), may_change_any_value, NULL));
}
