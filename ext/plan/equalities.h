/*
 * SQLite infers things from equalities, some of which are false where the two sides differ in
 * affinity or collation. Its answer then depends on its plan, and only it can give that.
 */
#ifndef GPUMAP_EQUALITIES_H
#define GPUMAP_EQUALITIES_H

#include "bind/walk.h"
#include "query/query_plan.h"

/* The first version that has been seen not to have the faults of "older versions". */
enum { KNOWN_GOOD_VERSION = 3053004 };

/* Why a query's equalities may mislead SQLite; or NULL. It sees into views that have been opened.
 */
const char *misleading_equality(call *c, analysis *a, const bound_block *first, query_plan plan);

#endif
