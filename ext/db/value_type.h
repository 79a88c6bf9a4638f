/*
 * The affinity and the collation of any expression, which no interface gives.
 *
 * IN takes them from a compound's last arm, and its program shows them where it opens its own table
 * and where it makes the first row of that.
 */
#ifndef GPUMAP_VALUE_TYPE_H
#define GPUMAP_VALUE_TYPE_H

#include "convert.h"

enum { NO_COLLATION = -1, OTHER_COLLATION = -2 };

typedef struct value_type {
    affinity affinity;
    int collation;              /* a gm_collation by its name, or one of the above */
    const char *collation_name; /* BINARY if it has none */
} value_type;

/* A SELECT whose program shows the types of the `count` columns of one arm of a query. The caller
 * frees it. */
char *select_showing_types(call *c, const char *arm_text, int count);

/* Reads them from an EXPLAIN of that, and finalizes it. The caller frees the array, which holds its
 * names. NULL, with no failure, if they cannot be told. */
value_type *read_types(call *c, sqlite3_stmt *program, int count);

#endif
