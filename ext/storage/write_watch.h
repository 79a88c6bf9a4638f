/*
 * Notices that a connection has written, or undone a write, while one of its statements waited
 * between two rows. It may also say so when nothing was written.
 *
 * Most writes move sqlite3_total_changes64. Those that do not are a blob's, one whose statement is
 * still giving the rows of its RETURNING, and a rollback.
 */
#ifndef GPUMAP_WRITE_WATCH_H
#define GPUMAP_WRITE_WATCH_H

#include "db/call.h"

typedef struct write_watch {
    sqlite3 *db; /* NULL if it is not watching */
    int64_t changes;
    bool is_blind; /* there are writes that it could not notice */

    /* In a read transaction, a write to a file takes a lock through its handle. A write to any
     * other database changes its transaction's state, or commits and moves a data version; those
     * take longer to ask. */
    struct watched_schema {
        char *name;
        const struct handle *handle; /* NULL if it cannot tell */
    } * schemas;
    int schema_count;
    uint64_t counts;

    /* In a write transaction, any write fetches a page. A rollback to a savepoint makes each open
     * cursor fetch its page again, so one is kept open. */
    sqlite3_blob *cursor;
    int fetches;
} write_watch;

/* A quicker and rougher way: this changes with the rows that are counted, with a commit to main or
 * temp, and as a write transaction begins or ends. */
uint64_t stamp_of_writes(sqlite3 *db);

/* For what a SELECT reads. Close it even after a failure. */
void watch_open(call *c, write_watch *w, const char *select);
void watch_close(write_watch *w);

/* It fails as SQLite would, if a rollback has undone a change to the schema. */
bool watch_saw_write(call *c, write_watch *w);

/* This takes no read for a write, and so may miss one that is not counted. */
bool watch_is_sure_of_write(const write_watch *w);

/* Says that the pages fetched since it was last asked were only read, by gpumap. */
void watch_ignore_reads(write_watch *w);

/* Notices only rollbacks, whole or to a savepoint, and takes no read for one. It is zeroed at
 * first, and held tables must keep the schema's transaction open. */
typedef struct rollback_watch {
    bool is_on;           /* there may be writes to undo */
    sqlite3_blob *cursor; /* NULL if one could not be had */
} rollback_watch;

/* It stays off if nothing could be rolled back. */
void rollback_watch_start(call *c, rollback_watch *w, const char *schema);

/* Whether there may have been one since it was last asked. It is on. */
bool saw_rollback(call *c, rollback_watch *w);
void rollback_watch_close(rollback_watch *w);

/* A rollback that undoes a change to any schema aborts every statement that has a cursor on a
 * table. This stands for that cursor, in a statement that has none. It is zeroed at first. */
typedef struct abort_watch {
    sqlite3_blob *cursor;
} abort_watch;

/* It fails as SQLite would, if there has been such a rollback since it was last called. The
 * statement must be reading the schema. */
void check_not_aborted(call *c, abort_watch *w, const char *schema);
void abort_watch_close(abort_watch *w);

#endif
