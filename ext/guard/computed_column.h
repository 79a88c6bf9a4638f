/*
 * A view's computed column has no affinity, so a number in it is compared with a TEXT column as
 * text. A virtual table cannot declare such a column: in one with no type, a number stays a number.
 */
#ifndef GPUMAP_COMPUTED_COLUMN_H
#define GPUMAP_COMPUTED_COLUMN_H

#include "db/call.h"

/* For such a column that is found to hold a number. It fails if a running statement, or a trigger
 * that it may fire, compares the column with TEXT. */
bool check_computed_column(call *c, const char *schema, const char *table, const char *column);

bool refuse_computed_column(call *c, const char *column);

#endif
