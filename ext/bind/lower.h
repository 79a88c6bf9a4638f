/*
 * Lowers bound expressions to a pipeline's operations.
 *
 * Where gpumap is not sure that it would do as SQLite does, it declines. That is no failure: the
 * rows are left to SQLite, and the part that was declined goes into a note.
 */
#ifndef GPUMAP_LOWER_H
#define GPUMAP_LOWER_H

#include "bound.h"
#include "gpu/pipeline.h"

/* Whether a row takes a branch that calls the application's function. */
typedef struct branch_test {
    bool is_needed;
    gm_operand is_taken;
} branch_test;

typedef struct lowering lowering;
struct lowering {
    analysis *analysis;
    gm_operations *operations;
    arena *memory;    /* for their constants and text */
    bool may_decline; /* they may, as there will be a helper. A column's conversions always may */

    /* Whether an expression is one of the source's columns, whose field it then gives. If this sets
     * `declined` instead, so is the expression. */
    bool (*find_field)(call *c, lowering *l, const expression *e, gm_field *field);
    void *context;

    branch_test branch; /* that the expression at hand is in */

    const expression *declined; /* the first that was, or NULL */
    /* It has relied on a function's value or meaning, which can change with no statement expiring.
     */
    bool may_go_stale;
    converter converter; /* for the owner to close */
};

/* Sets what the operations need to know of the connection. */
void lowering_begin(call *c, lowering *l);

/* Once anything has been declined, what these give means nothing. */
gm_operand lower_value(call *c, lowering *l, const expression *e);
gm_operand lower_truth(call *c, lowering *l, const expression *e); /* 1, 0 or NULL */

static inline bool has_lowered(call *c, const lowering *l) {
    return ok(c) && !l->declined && !l->operations->is_too_long;
}

/* Whether an expression has one value for a whole statement, which SQLite can work out alone. */
bool is_constant(const expression *e);

/* The value of such a one, or of a subquery that has been given one, in the lowering's memory. */
const gm_value *evaluate(call *c, lowering *l, const expression *e, gm_conversion conversion);

/* Whether there is nothing in it that is known to be declined. */
bool may_be_lowered(const expression *e);

/* Whether it is itself a call that has no operation, so that SQLite is asked for each value. */
bool needs_sqlite(call *c, analysis *a, const expression *e);

/* Whether it is that, and gives the same in any statement for the same values. */
bool is_only_of_values(call *c, analysis *a, const expression *e);

/* Whether a call may see a mark on an argument, such as JSON has, which no operation keeps. */
bool may_see_mark(const expression *of, const expression *argument);

/* Makes a constant of a subquery, or fixes the value of one that may read the clock. */
void give_value(call *c, analysis *a, const expression *e, gm_value value);

/* ---- Between the files that lower ---- */

static inline gm_operand decline(lowering *l, const expression *e) {
    l->declined = l->declined ? l->declined : e;
    return 0;
}

/* Adds an operation for an expression. If it has no `sql`, it must never decline. */
gm_operand add_operation(lowering *l, const expression *e, gm_operation op);
gm_operand add_constant(call *c, lowering *l, gm_value value);
gm_operand lower_converted(call *c, lowering *l, const expression *e, gm_conversion conversion);

/* Operations work out every branch for every row. But the application's function may not be fit for
 * the rows that do not take its branch, so it is not called for those. This starts a branch that is
 * taken if a value is a constant, or else if it is not. It returns the `branch` to put back. */
branch_test enter_branch(lowering *l, const expression *whole, gm_operand value,
                         const gm_value *constant, bool if_same);

/* constants.c: the values of all in a list, in order under a collation. */
const gm_value *evaluate_list(call *c, lowering *l, const expression *first,
                              gm_conversion conversion, gm_collation collation, uint32_t *count);

/* builtins.c: a call, an operator that SQLite has as one, or LIKE or GLOB. */
gm_operand lower_call(call *c, lowering *l, const expression *e);
gm_operand lower_pattern(call *c, lowering *l, const expression *e);

/* The collation of a function that compares its arguments: that of the first to have one. */
uint8_t collation_of_arguments(call *c, lowering *l, const expression *e);

#endif
