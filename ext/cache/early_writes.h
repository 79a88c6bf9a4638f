/*
 * SQLite finds all of an INSERT's or a DELETE's rows first, if they are found by reading the table
 * that it writes. It cannot see what gpumap reads, so gpumap takes the rows that it needs when it
 * is first called. That is too late if the statement has already written some, as in
 *
 *     INSERT INTO users SELECT 2 UNION ALL SELECT id + 1 FROM known
 */
#ifndef GPUMAP_EARLY_WRITES_H
#define GPUMAP_EARLY_WRITES_H

#include "db/call.h"

/* What gpumap is about to read for the first time in a statement. */
typedef struct first_read {
    const char *from;          /* as a FROM clause names it */
    const char *name;          /* by which the statement asks for it, */
    const sqlite3_vtab *table; /* and the virtual table of that name, or NULL */
    bool is_for_one_cursor;    /* so the statement's other calls do not make it in time */
} first_read;

/* Fails if a running statement may have written those rows already. */
bool check_no_early_write(call *c, first_read read);

#endif
