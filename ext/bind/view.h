/* Looks into a view, down to the table under it. */
#ifndef GPUMAP_VIEW_H
#define GPUMAP_VIEW_H

#include "scan/source.h"

struct binder;
struct bound_input;
struct expression_list;

struct bound_block;

/* As source_describe, and if it is a simple view, also finds its base and its operations. A view is
 * simple if it picks or renames the columns of one table, or of another simple view, and filters
 * its rows by conditions that never need a helper. */
source *source_open(call *c, const char *schema, const char *name, int column_count,
                    const char *const *column_names);

/* Likewise for some expressions of the rows of one input that pass some conditions. That may also
 * be a simple subquery or common table, and they may be anything that can be lowered. `select`
 * gives the same rows, and is all that there is to go by if the input is NULL. The binder opens
 * views. */
source *source_open_bound(call *c, struct binder *b, const struct bound_input *input,
                          struct expression_list conditions, struct expression_list results,
                          const char *select);

/* Whether the authorizer hides no more of a view than it would of the view's SELECT. */
bool is_read_as_its_text(call *c, const table *view, const struct bound_block *block);

#endif
