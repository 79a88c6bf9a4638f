/* See aggregates.h. */
#include "aggregates.h"

#include "bind/walk.h"
#include "equalities.h"

typedef struct search {
    call *c;
    analysis *a;
    bool has_aggregate, tests_bare_column; /* in the block at hand */
    const char *why;
} search;

static bool look_at_value(const expression *e, void *context) {
    search *s = context;
    const bool is_total = e->has & HAS_AGGREGATE && is_aggregate(s->c, s->a, e->node);
    s->has_aggregate |= e->has & HAS_AGGREGATE;
    s->tests_bare_column |= is_kind(e, NODE_IS) && plain_value(e->operands[0])->input;
    return is_total || e->input;
}

/* An aggregate in ORDER BY alone is an error, unless SQLite drops that clause. And with no rows a
 * column beside aggregates is NULL, yet older versions go by its NOT NULL in a test for that. */
static bool misleads(const bound_block *block, void *context) {
    search *s = context;
    if (!(block->has & HAS_AGGREGATE) || block->keys.count)
        return false;
    s->has_aggregate = s->tests_bare_column = false;
    walk_list(block->results, look_at_value, s);
    walk_values(block->having, look_at_value, s);
    if (!s->has_aggregate && block->order.count)
        s->why = "a subquery's only aggregate is in its ORDER BY";
    else if (s->tests_bare_column && sqlite3_libversion_number() < KNOWN_GOOD_VERSION)
        s->why = "this SQLite may not see that a column beside its aggregates is NULL";
    return s->why;
}

const char *misleading_aggregate(call *c, analysis *a, const bound_block *first) {
    search s = {c, a};
    any_block(first, misleads, &s);
    return s.why;
}
