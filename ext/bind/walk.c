/* See walk.h. */
#include "walk.h"

typedef struct walk {
    value_visitor *visit;
    void *context;
    uint64_t outside; /* within a subquery: the inputs of the blocks around it */
} walk;

static void walk_inside(const expression *e, void *context);

static void walk_parts(const expression *e, walk *w, void (*use)(const expression *, void *)) {
    use(e->stands_for, w);
    for (int i = 0; i < MAX_OPERANDS; i++)
        use(e->operands[i], w);
    for (const expression *item = e->list; item; item = item->next)
        use(item, w);
    for (const bound_block *block = e->block; block; block = block->next)
        each_clause(
            block, walk_inside,
            &(walk){w->visit, w->context, w->outside ? w->outside : block->outer->scope_bits});
}

static void walk_outside(const expression *e, void *context) {
    walk *w = context;
    if (e && !e->value && !w->visit(e, w->context))
        walk_parts(e, w, walk_outside);
}

static void walk_inside(const expression *e, void *context) {
    walk *w = context;
    if (!e || !(e->inputs & w->outside))
        return;
    if (e->input)
        walk_values(e, w->visit, w->context);
    else
        walk_parts(e, w, walk_inside);
}

void walk_values(const expression *e, value_visitor *visit, void *context) {
    walk_outside(e, &(walk){visit, context});
}

void walk_list(expression_list list, value_visitor *visit, void *context) {
    for (int i = 0; i < list.count; i++)
        walk_values(list.each[i], visit, context);
}

void each_clause(const bound_block *block, void (*use)(const expression *e, void *context),
                 void *context) {
    const expression_list lists[] = {block->results, block->conjuncts, block->keys, block->order};
    for (const bound_input *in = block->inputs; in; in = in->next)
        for (int i = 0; i < in->terms.count; i++)
            use(in->terms.each[i], context);
    for (int k = 0; k < COUNT_OF(lists); k++)
        for (int i = 0; i < lists[k].count; i++)
            use(lists[k].each[i], context);
    if (block->having)
        use(block->having, context);
    if (block->limit)
        use(block->limit, context);
    if (block->offset)
        use(block->offset, context);
}

void each_clause_within(const bound_block *first, void (*use)(const expression *e, void *context),
                        void *context) {
    for (const bound_block *block = first; block; block = block->next) {
        each_clause(block, use, context);
        for (const bound_input *in = block->inputs; in; in = in->next)
            each_clause_within(in->block, use, context);
    }
}

typedef struct block_search {
    block_test *test;
    void *context;
    bool has_found;
} block_search;

static bool search_subquery(const expression *e, void *context) {
    const block_search *s = context;
    return any_block(e->block, s->test, s->context);
}

static void search_clause(const expression *e, void *context) {
    block_search *s = context;
    s->has_found = s->has_found || any_expression(e, search_subquery, s);
}

bool any_block(const bound_block *first, block_test *test, void *context) {
    block_search s = {test, context};
    for (const bound_block *block = first; block && !s.has_found; block = block->next) {
        s.has_found = test(block, context);
        each_clause(block, search_clause, &s);
        for (const bound_input *in = block->inputs; in && !s.has_found; in = in->next)
            s.has_found = any_block(in->block, test, context);
    }
    return s.has_found;
}

const expression *plain_value(const expression *e) {
    while ((e->stands_for && !e->input) || is_kind(e, NODE_COLLATE))
        e = e->stands_for ? e->stands_for : e->operands[0];
    return e;
}

expression *new_column(call *c, analysis *a) {
    const expression made = {.input = statement_allocate(c, &a->syntax, sizeof *made.input),
                             .column = "",
                             .collation = NO_COLLATION,
                             .has = HAS_NAME};
    return arena_copy(c, &a->syntax.memory, &made, sizeof made);
}
