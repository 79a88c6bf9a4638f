/* A relation is the rows of some of a block's inputs that pass some conditions. */
#ifndef GPUMAP_RELATION_H
#define GPUMAP_RELATION_H

#include "bind/bound.h"

typedef struct relation {
    const bound_block *block;
    const bound_input *input; /* if it has just that one; otherwise it has all the block's */
    uint64_t inputs;          /* their bits */
    expression_list conditions;

    /* For SQLite to read it by: a FROM clause, and the query whose common tables that may name. */
    const char *from;
    const query *scope;
} relation;

/* These have no conditions. */
relation relation_of_input(call *c, analysis *a, const bound_block *block,
                           const bound_input *input);
relation relation_of_block(call *c, analysis *a, const bound_block *block);

/* Whether its one input is a table in a schema, which may be virtual. */
static inline bool is_one_table(const relation *r) {
    return r->input && r->input->is_table;
}

/* Whether its rows may come from a compound whose arms differ in affinity. SQLite converts such a
 * value as it is read, but not for an automatic index, so what it equals depends on the plan. */
bool may_mix_affinities(call *c, analysis *a, const relation *r);

/* Whether any of some conditions has a subquery, or a part that may hide one. */
bool has_any_subquery(expression_list list);

/* Some conditions with AND between them, after any that `start` has. "" if there are none. */
const char *conjunction_of(call *c, analysis *a, const char *start, expression_list conditions);

/* A SELECT of its rows that stands alone, with a condition before its own if `first` is set. NULL,
 * with no failure, if there can be none. */
const char *select_from(call *c, analysis *a, const relation *r, const char *results,
                        const char *first);

/* The text of a whole FROM clause, with an UPDATE's table first. */
const char *from_text(call *c, analysis *a, const from_item *first);

#endif
