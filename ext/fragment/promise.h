/*
 * SQLite gives many a SELECT's rows as it comes to them, so those show what the connection writes
 * between two. gpumap may find such rows ahead only if it is sure that nothing will be written, or
 * that it will hear of a write first. It is sure for files that are read-only. For others it takes
 * the word of whatever drives the connection, which calls gpumap_promise.
 */
#ifndef GPUMAP_PROMISE_H
#define GPUMAP_PROMISE_H

#include "db/call.h"

#define MAY_WRITE_MEANWHILE                                                                        \
    "SQLite gives each row as it comes to it, and the connection may write meanwhile"

/* In the order of write_promise, as gpumap_promise takes them. */
extern const char *const promise_names[];

/* It counts as an announcement, so that no listener has relied on the promise that it ends. */
void make_promise(call *c, write_promise promise);

/* Whether the connection can write none of the files that a SELECT reads. It is given the SELECT's
 * EXPLAIN, or NULL, and finalizes that. */
bool reads_only_read_only_files(call *c, sqlite3_stmt *program);

/* Is told, just once, before the connection next writes or undoes a write. */
typedef struct write_listener {
    struct write_listener *next;
    void (*before_write)(struct write_listener *self);
} write_listener;

/* The first fails unless the promise holds from now on. The second does nothing for one that is not
 * listening, as after it has been told. */
bool listen_for_write(call *c, write_listener *listener);
void stop_listening(connection *owner, write_listener *listener);

/* Each tells all the listeners: at once; if this statement, which is starting, may write; or if any
 * statement or blob that may write has been opened or is starting. */
void announce_write(connection *owner);
void announce_start(connection *owner, sqlite3_stmt *s);
void announce_any_writer(connection *owner);

#endif
