/* Finds a query whose aggregates do not mean to SQLite what they seem to. */
#ifndef GPUMAP_AGGREGATE_QUIRKS_H
#define GPUMAP_AGGREGATE_QUIRKS_H

#include "bind/bound.h"

/* The reason to leave a query to SQLite, or NULL. It takes NULL. */
const char *misleading_aggregate(call *c, analysis *a, const bound_block *first);

#endif
