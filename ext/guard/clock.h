/*
 * SQLite gives a statement one 'now', which its views share. The SELECT behind a virtual table is a
 * statement of its own, and so has another. No extension can give one statement another's time, so
 * a statement that would see two is refused.
 */
#ifndef GPUMAP_CLOCK_H
#define GPUMAP_CLOCK_H

#include "db/call.h"

/* Whether a virtual table's SELECT reads the clock, itself or through views and other such tables.
 * That is remembered for the statements that read the table, until it is forgotten. */
bool note_clock_reader(call *c, const sqlite3_vtab *table, const char *select);
void forget_clock_reader(const sqlite3_vtab *table);

/* For a table that reads the clock. Fails if a running statement reads it in any other place too.
 */
bool check_one_now(call *c, const sqlite3_vtab *table);

static inline bool fail_for_second_now(call *c) {
    return fail(c, "its 'now' would differ from another in the statement; make the time one of its "
                   "columns, and read it in one place");
}

#endif
