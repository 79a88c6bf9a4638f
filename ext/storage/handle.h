/*
 * What gpumap knows of one connection's handle on a database file: which file it is, which pages
 * have been written through it, whether anything else has written the file, and which of a WAL's
 * read locks it holds.
 *
 * A rollback journal is gone after the commit, and SQLite's hooks belong to the application. So the
 * handle is given a copy of its method table, whose xWrite notes the page and passes the call on.
 * Its xShmLock, xLock and xUnlock do the same for the locks.
 */
#ifndef GPUMAP_HANDLE_H
#define GPUMAP_HANDLE_H

#include "pager.h"

/* An inode of 0 means that it is not known. */
typedef struct file_id {
    uint64_t device, inode;
} file_id;

static inline bool is_same_file(file_id a, file_id b) {
    return a.device == b.device && a.inode == b.inode;
}

enum { NOTED_WRITES = 1 << 16 };

typedef struct handle {
    struct handle *next; /* in the process */
    const sqlite3_file *of;
    sqlite3_io_methods methods;
    const sqlite3_io_methods *real;
    uint64_t number; /* that no other in the process has had; never 0 */
    file_id file;
    const char *path; /* SQLite's */

    /* For outside_changes. */
    uint64_t changes_seen, state_seen;
    bool must_look;     /* a transaction has ended since it last did */
    bool is_writing;    /* so the file's state is its own doing */
    bool is_wal_writer; /* it holds that lock */

    uint64_t write_locks_asked;

    uint32_t page_size;
    int read_lock; /* from 1 to 4. It is 0 for none, or if the lock was taken before this was made
                    */
    uint64_t read_locks_taken;
    uint64_t writes;
    uint32_t pages[NOTED_WRITES]; /* of the last of those, in a ring */
} handle;

/* It lasts until SQLite closes the file. NULL, with no failure, if the schema is not in a plain
 * file that its path still leads to, or if memory has run out. */
const handle *handle_of(sqlite3 *db, const char *schema);

/* Gives `visit` each page that has been written since there had been `writes`. False if some are
 * no longer known. */
bool handle_visit(const handle *h, uint64_t writes, page_visitor *visit, void *context);

/* A count that moves if the file is written, other than by this connection's commits with a
 * rollback journal. SQLite's own versions miss a copy over the file. It stays the same through a
 * transaction, and is 0 if there is no handle. */
uint64_t outside_changes(sqlite3 *db, const char *schema);

/* A digest of the file's state, which no later state of it has; or 0 if that cannot be shown. */
uint64_t file_stamp(sqlite3 *db, const pager *p, file_id file);

/* Whether a path leads to this file. */
bool file_is_at(file_id file, const char *path);

#endif
