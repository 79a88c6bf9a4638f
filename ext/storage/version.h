/* Whether one connection's counters show that a table is as it was when some rows were read from
 * it. In any doubt, it is not. page_version.h can prove more, of rows that were read from pages. */
#ifndef GPUMAP_VERSION_H
#define GPUMAP_VERSION_H

#include "pager.h"

typedef struct table_version {
    enum {
        UNKNOWN_ROWS,     /* nothing could show later that the rows are the same */
        COMMITTED_ROWS,   /* they are the rows that were last committed */
        UNJOURNALED_ROWS, /* likewise, unless journal_mode is OFF */
    } holds;
    unsigned data_version;
    uint64_t outside_changes;
    int64_t changes, schema_version; /* sqlite3_total_changes64, and the PRAGMA */
    uint64_t handle;                 /* the number of an attached file's; 0 if it has none */
    bool only_numbers; /* none was text or a blob. Whoever reads the rows says so afterwards */
} table_version;

/* The version of a held table whose committed rows the connection is known to see. */
table_version committed_version(call *c, const table *t);

/* The version of the rows that are about to be read from a held table. The pager has been opened on
 * it, and has refused if they will be read through SQL. */
table_version table_version_now(call *c, const table *t, const pager *p);

/* Says that the rest of the rows were read through SQL after all. */
void version_read_by_sql(table_version *version, sqlite3 *db, const table *t);

typedef enum table_state { UNCHANGED, CHANGED, UNSURE } table_state;

/* What table_changed may and must do. */
enum {
    READ_JOURNAL = 1, /* without this, a write transaction gives UNSURE */
    CHECK_FILE = 2,   /* the schema may have been detached and attached since */
};

/* The table is held, and has the layout that it had then. A version that is found unchanged may be
 * brought up to date. */
table_state table_changed(call *c, const table *t, table_version *then, int checks);

#endif
