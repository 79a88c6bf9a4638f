/* Names that users give, and what they stand for. */
#ifndef GPUMAP_NAMES_H
#define GPUMAP_NAMES_H

#include "db/call.h"

/* Splits `table` or `schema.table`. Text that is neither is all a table's name, as it stands. The
 * caller frees both, even after a failure; the schema is NULL if there is none. */
bool split_name(call *c, const char *text, char **schema, char **name);

/* The advice, in a message, for whoever gives SQL where gpumap takes only a name. */
#define USE_PLAIN_SQL "write plain SQL and run it with the gpumap command or gpumap_query"

/* If the call has failed to find a table whose name reads as a query, says what to write. */
void explain_query_as_name(call *c, const char *name);

/* The module in a CREATE VIRTUAL TABLE statement. The caller frees it. */
char *module_named_in(call *c, const char *sql);

#endif
