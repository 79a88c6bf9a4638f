/* Names that users give, and what they stand for. */
#ifndef GPUMAP_NAMES_H
#define GPUMAP_NAMES_H

#include "scan/source.h"

/* Splits `table` or `schema.table`. Text that is neither is all a table's name, as it stands. The
 * caller frees both, even after a failure; the schema is NULL if there is none. */
bool split_name(call *c, const char *text, char **schema, char **name);

/* The module in a CREATE VIRTUAL TABLE statement. The caller frees it. */
char *module_named_in(call *c, const char *sql);

/* As source_describe, and if it is a simple view, also finds its base and its filter: view.c. A
 * view is simple if it picks or renames the columns of one table, or of another simple view, and
 * filters its rows by conditions that a plan can hold. */
source *source_open(call *c, const char *schema, const char *name, int column_count,
                    const char *const *column_names);

/* Likewise for a SELECT, which may also read simple subqueries and common tables. */
source *source_open_select(call *c, const char *select);

#endif
