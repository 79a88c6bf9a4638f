/* See aggregate_quirks.h. */
#include "aggregate_quirks.h"

#include "bind/aggregate_functions.h"
#include "bind/walk.h"
#include "equalities.h"

/* What some clauses of a block have. A bare column is neither a key nor in an aggregate. */
typedef struct contents {
    call *c;
    analysis *a;
    const bound_block *block;
    bool has_aggregate, has_extreme, has_bare_column, tests_column;
} contents;

static bool is_key(const bound_block *block, const expression *e) {
    for (int k = 0; k < block->keys.count; k++)
        if (is_same_expression(plain_value(block->keys.each[k]), e))
            return true;
    return false;
}

static bool look_at_value(const expression *e, void *context) {
    contents *found = context;
    found->has_aggregate |= e->has & HAS_AGGREGATE;
    if (e->has & HAS_AGGREGATE && is_aggregate(found->c, found->a, e->node)) {
        const aggregate_function *known = aggregate_function_named(e->node->name);
        found->has_extreme |= known && known->picks_value;
        return true;
    }
    if (is_key(found->block, e) || (e->stands_for && !e->input))
        return true;
    found->tests_column |= is_kind(e, NODE_IS) && plain_value(e->operands[0])->input;
    found->has_bare_column |= e->input != NULL;
    return e->input;
}

typedef struct search {
    call *c;
    analysis *a;
    const char *why;
} search;

/* SQLite may drop a subquery's ORDER BY, and the aggregates in it. And with no rows a bare column
 * is NULL, yet older versions go by its NOT NULL in a test for that. */
static bool misleads(const bound_block *block, void *context) {
    search *s = context;
    if (!(block->has & HAS_AGGREGATE))
        return false;
    contents own = {s->c, s->a, block}, order = own;
    walk_list(block->results, look_at_value, &own);
    walk_values(block->having, look_at_value, &own);
    if (block->query != s->a->syntax.body)
        walk_list(block->order, look_at_value, &order);
    if ((order.has_aggregate && !own.has_aggregate && !block->keys.count) ||
        (order.has_extreme && own.has_bare_column && !block->limit))
        s->why = "SQLite may or may not heed an aggregate in a subquery's ORDER BY";
    if (own.tests_column && !block->keys.count && sqlite3_libversion_number() < KNOWN_GOOD_VERSION)
        s->why = "this SQLite may not see that a column beside its aggregates is NULL";
    return s->why;
}

const char *misleading_aggregate(call *c, analysis *a, const bound_block *first) {
    search s = {c, a};
    any_block(first, misleads, &s);
    return s.why;
}
