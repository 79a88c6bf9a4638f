/* Finds a query whose aggregates do not mean to SQLite what they seem to. */
#ifndef GPUMAP_PLAN_AGGREGATES_H
#define GPUMAP_PLAN_AGGREGATES_H

#include "bind/bound.h"

/* The reason to leave a query to SQLite, or NULL. It takes NULL. */
const char *misleading_aggregate(call *c, analysis *a, const bound_block *first);

#endif
