/*
 * Given `x = y AND y COLLATE NOCASE = 'a'`, SQLite may test `x = 'a'` in place of the second, with
 * no COLLATE. The rewriter sees that in a statement's own text. Only here are its views open too.
 */
#include "select.h"

typedef struct collate_search {
    bool is_in_view, has_found;
} collate_search;

static void search_blocks(collate_search *s, const bound_block *first);

/* Whether a column is from, or the COLLATE is in, a query that the text does not show beside it. */
static bool hides_collate(const expression *e, void *context) {
    collate_search *s = context;
    search_blocks(s, e->block);
    const expression *under = is_kind(e, NODE_COLLATE) ? plain_value(e) : NULL;
    return under && under->input && meaning_of(under)->input &&
           (s->is_in_view || under->stands_for);
}

static void search_clause(const expression *e, void *context) {
    if (any_expression(e, hides_collate, context))
        ((collate_search *)context)->has_found = true;
}

/* A COLLATE in ORDER BY cannot come into a condition. */
static void search_blocks(collate_search *s, const bound_block *first) {
    const bool was_in_view = s->is_in_view;
    for (const bound_block *block = first; block && !s->has_found; block = block->next) {
        bound_block unordered = *block;
        unordered.order.count = 0;
        each_clause(&unordered, search_clause, s);
        for (const bound_input *in = block->inputs; in; in = in->next) {
            s->is_in_view |= in->view != NULL;
            search_blocks(s, in->block);
            s->is_in_view = was_in_view;
        }
    }
}

void check_collations(call *c, const execution *x, const bound_block *first) {
    collate_search s = {0};
    if (has_join(x->plan))
        search_blocks(&s, first);
    if (s.has_found)
        fail(c, "it has a join and a COLLATE, which SQLite may drop in a view or a subquery");
}
