/* Finds out whether an UPDATE can change a SELECT's rows, column by column. */
#ifndef GPUMAP_UPDATED_COLUMNS_H
#define GPUMAP_UPDATED_COLUMNS_H

#include "program.h"

/* `after_update` is the UPDATE's text from after that word. Its triggers and foreign keys are taken
 * to change all the columns of a table that they write. */
bool update_changes_what_is_read(call *c, const char *after_update, const program *update,
                                 const program *reader);

/* Whether an UPDATE of a virtual table, in a statement or its triggers, has a correlated subquery
 * on that table that would see its changes if the table were an ordinary one. */
bool update_rereads_virtual_table(const program *p, const sqlite3_vtab *own);

#endif
