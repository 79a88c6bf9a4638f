/* Walks over bound expressions, for the values that they are worked out from. */
#ifndef GPUMAP_WALK_H
#define GPUMAP_WALK_H

#include "bound.h"

/* It returns true if it has no interest in the parts of the expression. */
typedef bool value_visitor(const expression *e, void *context);

/* Visits an expression, which may be NULL, and then its parts and whatever its names stand for. Of
 * a subquery it visits only the columns that are from outside it. */
void walk_values(const expression *e, value_visitor *visit, void *context);
void walk_list(expression_list list, value_visitor *visit, void *context);

/* Calls a function for each of the whole expressions in a block's clauses. */
void each_clause(const bound_block *block, void (*use)(const expression *e, void *context),
                 void *context);

/* The same for each arm of a query, and for all the queries that those have in FROM. */
void each_clause_within(const bound_block *first, void (*use)(const expression *e, void *context),
                        void *context);

/* Whether a test holds for any arm of a query, or of one at any depth in it. */
typedef bool block_test(const bound_block *block, void *context);
bool any_block(const bound_block *first, block_test *test, void *context);

static inline bool is_correlated_block(const bound_block *first) {
    while (first && !(first->reads & ~first->input_bits))
        first = first->next;
    return first;
}

static inline bool is_aggregate_block(const bound_block *block) {
    return block->keys.count || block->has & HAS_AGGREGATE;
}

static inline void add_expressions(call *c, analysis *a, expression_list *list,
                                   expression_list more) {
    for (int i = 0; i < more.count; i++)
        add_expression(c, a, list, more.each[i]);
}

/* The expression under any COLLATE, and under any name of a result. */
const expression *plain_value(const expression *e);

/* A column of no input, for values that gpumap adds to some rows. It is the same as no other. */
expression *new_column(call *c, analysis *a);

#endif
