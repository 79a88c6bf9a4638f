/* Comparisons, SQL's three-valued logic, and choices between values. The operands of a comparison
 * have already had their affinities. */
#ifndef GM_LOGIC_H
#define GM_LOGIC_H

#include "scalar.h"

/* A comparison's flags: the orders in which it is true. */
enum { GM_LESS = 1, GM_EQUAL = 2, GM_GREATER = 4 };

GM_FN gm_value gm_is_in_order(int order, uint32_t flags) {
    return gm_integer(flags >> ((order >= 0) + (order > 0)) & 1);
}

GM_SCALAR(comparison) {
    return a.kind == GM_NULL || b.kind == GM_NULL
               ? gm_null()
               : gm_is_in_order(gm_compare(a, b, x->collation), x->flags);
}

/* The same, but NULL is the least value. */
GM_SCALAR(is) {
    return gm_is_in_order(gm_compare(a, b, x->collation), x->flags);
}

/* The list ascends, and so starts with any NULL that it has. It is not empty. */
GM_SCALAR(in_list) {
    if (a.kind == GM_NULL)
        return gm_null();
    for (uint32_t low = 0, high = x->list_size; low < high;) {
        const uint32_t middle = low + (high - low) / 2;
        const int order = gm_compare(a, x->list[middle], x->collation);
        if (!order)
            return gm_integer(1);
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return x->list->kind == GM_NULL ? gm_null() : gm_integer(0);
}

/* 1, 0 or NULL, as WHERE would take the value. */
GM_SCALAR(truth) {
    a = gm_as_number(x, a);
    return a.kind == GM_NULL ? gm_null()
                             : gm_integer(a.kind == GM_REAL ? a.real != 0 : a.word != 0);
}

/* The operands of these three, and the first of the next, are each 1, 0 or NULL. The word of such a
 * NULL is 0. */

GM_SCALAR(negation) {
    return gm_word_value(a.kind, a.kind != GM_NULL && !a.word);
}

GM_SCALAR(conjunction) {
    const bool is_false = (a.kind != GM_NULL && !a.word) || (b.kind != GM_NULL && !b.word);
    return gm_word_value(is_false || (a.word & b.word) ? GM_INTEGER : GM_NULL, a.word & b.word);
}

GM_SCALAR(disjunction) {
    const bool is_known = (a.word | b.word) || (a.kind != GM_NULL && b.kind != GM_NULL);
    return gm_word_value(is_known ? GM_INTEGER : GM_NULL, a.word | b.word);
}

GM_SCALAR(if_else) {
    return a.word ? b : c;
}

GM_SCALAR(if_null) {
    return a.kind == GM_NULL ? b : a;
}

/* The second if the two are in one of the orders in the flags, and otherwise the first. */
GM_SCALAR(extreme) {
    if (a.kind == GM_NULL || b.kind == GM_NULL)
        return gm_null();
    return gm_is_in_order(gm_compare(a, b, x->collation), x->flags).word ? b : a;
}

/* clang-format off */
#define GM_LOGIC(X) \
    X(comparison, 2) X(is, 2) X(in_list, 1) X(truth, 1) X(negation, 1) X(conjunction, 2) \
    X(disjunction, 2) X(if_else, 3) X(if_null, 2) X(extreme, 2)
/* clang-format on */

#endif
