/*
 * SQLite finds all of an INSERT's or a DELETE's rows first, if they are found by reading the table
 * that it writes. It cannot see what gpumap reads, so gpumap takes the rows that it needs when it
 * is first called. That is too late if the statement has already written some, as in
 *
 *     INSERT INTO users SELECT 2 UNION ALL SELECT id + 1 FROM known
 *
 * An UPDATE's correlated subquery does see the rows that it has written, which gpumap's would not.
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

    /* If the read may serve a query on that virtual table, and not just a function: */
    const char *select; /* of its rows; otherwise NULL */
    int width;
    bool has_key; /* its first column may be searched without being read */
} first_read;

/* Fails if a running statement may have written those rows already, or would miss its own changes
 * to them. */
bool check_no_early_write(call *c, first_read read);

/* The same for an UPDATE of a stored table, which is to be asked once that has a second cursor. */
bool check_update_of_stored(call *c, const sqlite3_vtab *table, const char *name);

#endif
