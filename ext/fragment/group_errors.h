/*
 * An aggregate may fail for one group alone, as a sum does that overflows. SQLite gives the groups
 * before that one, and never fails if a LIMIT or a condition keeps it from there. The statement
 * reads a fragment's groups sooner than that, so such an error is handed over as a value:
 *
 *     max(CASE WHEN gpumap_total1 >= '' THEN gpumap_raise(gpumap_total1) ELSE gpumap_total1 END)
 *
 * An aggregate that gives a number has the message in place of that. For one that may give text, it
 * is in place of the fragment's first result, which is always count(*).
 */
#ifndef GPUMAP_GROUP_ERRORS_H
#define GPUMAP_GROUP_ERRORS_H

#include "query/analysis.h"

/* Fails with its argument as the message. */
#define RAISE_FUNCTION "gpumap_raise"

/* An aggregate that is sum() of integers, but gives the message if they overflow; and 0.0 in place
 * of any other sum. */
#define INTEGER_SUM_FUNCTION "gpumap_integer_sum"
#define OVERFLOW_MESSAGE "integer overflow"

/* Whether the statement looks for an error in place of an aggregate. */
static inline bool may_be_error(const node *aggregate) {
    return aggregate->list || aggregate->operands[0];
}

#endif
