/*
 * A copy of a cursor's rows, which finds them by one column.
 *
 * SQLite makes no automatic index for a virtual table, so a join on a column that the table cannot
 * search would read all of it for each outer row. Such a cursor scans at first, and fills one of
 * these once it has read all its rows and is asked again.
 *
 * SQLite does not say which affinity a comparison has, and may hide its collation. So a search
 * finds every row that could be equal under any of them, and SQLite checks each.
 */
#ifndef GPUMAP_JOIN_INDEX_H
#define GPUMAP_JOIN_INDEX_H

#include "db/convert.h"

typedef struct join_index join_index;

/* The constraint in a plan that one could serve, or -1. `affinity_of` gives a column's, or
 * AFFINITY_NONE for a column that is not to be served. If `scans` is then not 0, the plan must
 * be priced as that many scans, so that SQLite takes it only where it asks for no other. */
int join_index_constraint(call *c, sqlite3_index_info *info,
                          affinity (*affinity_of)(const void *context, int column_number),
                          const void *context, int *scans);

/* An empty index on one column, of rows with `width` columns. It keeps only those in `used`, which
 * is a mask like colUsed. NULL on failure. */
join_index *join_index_new(call *c, int width, uint64_t used, int column_number,
                           affinity of_column);
void join_index_free(join_index *index);

/* Adds the row that a cursor is on. A value's bytes need last only until `value_of` is next called.
 */
void join_index_add(call *c, join_index *index, int64_t rowid,
                    gm_value (*value_of)(call *c, void *cursor, int column_number), void *cursor);

/* Ends the adding. After a failure it frees the index, leaves NULL and returns false; a lack of
 * memory is then forgotten, as the cursor can still scan. */
bool join_index_finish(call *c, join_index **index);

/* Moves to the first row that may equal the value. */
void join_index_seek(call *c, join_index *index, gm_value value);
void join_index_next(join_index *index);
bool join_index_at_end(const join_index *index);
gm_value join_index_value(const join_index *index, int column_number);
int64_t join_index_rowid(const join_index *index);

#endif
