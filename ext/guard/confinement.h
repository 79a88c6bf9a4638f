/*
 * Keeps SQL that is stored in a file from reaching beyond that file through a name in a string.
 *
 * SQLite does not say where a call came from. So a call is refused if the running statements may
 * reach a stored view, trigger or table whose text may have made it. The text is only searched,
 * never parsed, so that any doubt leads to a refusal.
 */
#ifndef GPUMAP_CONFINEMENT_H
#define GPUMAP_CONFINEMENT_H

#include "db/call.h"

/* A table that a function's argument has been found to name. */
typedef struct named_table {
    const char *argument, *schema;
    bool is_probe;
    bool is_direct_only; /* so not even its own file's SQL may read it */
} named_table;

bool check_confinement(call *c, named_table named);

/* For a function that is SQLITE_DIRECTONLY, which older versions of SQLite still let a CHECK call.
 */
bool check_call_is_direct(call *c, const char *function);

#endif
