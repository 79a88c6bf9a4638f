/* The aggregate functions that gpumap works out. Each is a line of one table, and a case in
 * gpu/core/aggregates.h. */
#ifndef GPUMAP_AGGREGATE_FUNCTIONS_H
#define GPUMAP_AGGREGATE_FUNCTIONS_H

#include "gpu/core/aggregates.h"
#include "query/analysis.h"

typedef struct aggregate_function {
    const char *name;
    gm_function function;
    bool picks_value; /* its result is one of its values, by their collation; or else a number */
} aggregate_function;

/* NULL if it is none of them. */
const aggregate_function *aggregate_function_named(token name);

/* Whether all of them are SQLite's own. A view may call any, and rewriting adds some. */
bool has_own_aggregates(call *c, analysis *a);

#endif
