/* Looks into a view, down to the table under it. */
#ifndef GPUMAP_VIEW_H
#define GPUMAP_VIEW_H

#include "scan/source.h"

/* As source_describe, and if it is a simple view, also finds its base and its operations. A view is
 * simple if it picks or renames the columns of one table, or of another simple view, and filters
 * its rows by conditions that never need a helper. */
source *source_open(call *c, const char *schema, const char *name, int column_count,
                    const char *const *column_names);

/* Likewise for a SELECT, which may also read simple subqueries and common tables, and have any
 * expressions that can be lowered. */
source *source_open_select(call *c, const char *select);

#endif
