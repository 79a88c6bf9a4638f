/*
 * Some row passes an inequality if the least or the greatest does. So
 *
 *     EXISTS (SELECT 1 FROM visits w WHERE w.page = v.page AND w.day < v.day)
 *
 * needs no pair of rows, but only `min(w.day)` for each page. A `<>` needs both extremes.
 */
#ifndef GPUMAP_EXTREMES_H
#define GPUMAP_EXTREMES_H

#include "block_plan.h"

typedef struct extremes {
    /* The subquery without its inequality, and with the extremes as its results. */
    const expression *subquery;
    /* For each of those, a column that stands for its value; and the inequality with that. */
    expression_list values, tests;
} extremes;

/* For a correlated EXISTS, and the plan of its block. It has no subquery unless just one condition
 * on both the outer row and the inner is no equality, and that is such an inequality. */
extremes extremes_for(call *c, execution *x, const expression *exists, const block_plan *p);

#endif
