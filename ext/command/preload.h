/*
 * gpumap-shell.so, which the command preloads. It defines some of SQLite's functions, and so gets
 * the program's calls to them, and often those that SQLite makes of itself. Only the program's go
 * to a driver.
 *
 * It does not link with SQLite. A process may have none, or load one late, or have several copies.
 */
#ifndef GPUMAP_PRELOAD_H
#define GPUMAP_PRELOAD_H

#include <dlfcn.h>

#include "command.h"
#include "gpumap_driver.h"

#define EXPORTED __attribute__((visibility("default")))
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#define CALLER __builtin_return_address(0)

/* SQLite's header has these only for the builds that do. */
void *sqlite3_preupdate_hook(sqlite3 *db,
                             void (*hook)(void *, sqlite3 *, int, const char *, const char *,
                                          sqlite3_int64, sqlite3_int64),
                             void *argument);

/* ---- Copies of SQLite: copies.c ---- */

/* clang-format off */
#define SQLITE_FUNCTIONS(X) \
    X(auto_extension) X(bind_blob) X(bind_blob64) X(bind_double) X(bind_int) X(bind_int64) \
    X(bind_null) X(bind_pointer) X(bind_text) X(bind_text16) X(bind_text64) X(bind_value) \
    X(bind_zeroblob) X(bind_zeroblob64) X(blob_open) X(busy_handler) X(config) \
    X(clear_bindings) X(column_blob) \
    X(column_bytes) X(column_bytes16) X(column_count) X(column_database_name) \
    X(column_database_name16) X(column_decltype) X(column_decltype16) X(column_double) \
    X(column_int) X(column_int64) X(column_name) X(column_name16) X(column_origin_name) \
    X(column_origin_name16) X(column_table_name) X(column_table_name16) X(column_text) \
    X(column_text16) X(column_type) X(column_value) X(data_count) X(db_handle) X(deserialize) \
    X(exec) X(finalize) X(free) X(get_table) X(interrupt) X(limit) \
    X(load_extension) X(next_stmt) X(open) \
    X(open16) X(open_v2) X(prepare) X(prepare16) X(prepare16_v2) X(prepare16_v3) X(prepare_v2) \
    X(prepare_v3) X(preupdate_hook) X(profile) X(progress_handler) X(reset) X(rollback_hook) \
    X(set_authorizer) X(step) X(stmt_busy) X(stmt_status) X(total_changes) X(total_changes64) \
    X(trace) X(trace_v2) X(update_hook) X(vfs_find)
/* clang-format on */

/* The addresses of a loaded file. */
typedef struct extent {
    uintptr_t start, size;
} extent;

static inline bool is_within(extent e, const void *address) {
    return (uintptr_t)address - e.start < e.size;
}

extent extent_of(const void *address);

/* It stays loaded. A function that it lacks is NULL. */
typedef struct sqlite_copy {
    void *library;
    extent code;
    bool is_systems; /* it is the first that has the name of that, and so the one to have gpumap */
    const struct sqlite_copy *next;
#define MEMBER(name) __typeof__(sqlite3_##name) *(name);
    SQLITE_FUNCTIONS(MEMBER)
#undef MEMBER
} sqlite_copy;

/* NULL unless the process is known to use just one. */
extern const sqlite_copy *_Atomic only_copy;

/* The one that a call would have gone to without this library. The first is also how a new one is
 * found, and every copy's opening of a database comes to it. */
const sqlite_copy *copy_for_caller(const void *caller);
const sqlite_copy *copy_for_handle(const sqlite3 *db, sqlite3_stmt *statement, const void *caller);

/* It is given a connection, or else a statement; or neither, if the program passes NULL. */
static inline const sqlite_copy *copy_for(const sqlite3 *db, sqlite3_stmt *statement,
                                          const void *caller) {
    const sqlite_copy *only = only_copy;
    return only ? only : copy_for_handle(db, statement, caller);
}

/* What SQLite gives an extension, but with its own functions where that has this library's. It is
 * made once, as gpumap serves only one copy. NULL if memory has run out. */
const sqlite3_api_routines *direct_routines(const sqlite_copy *sqlite,
                                            const sqlite3_api_routines *api);

/* ---- gpumap: preload.c ---- */

/* NULL until a database has been opened, or if gpumap cannot be loaded. */
extern const struct gpumap_driver *_Atomic gpumap;
extern driver_options options;

/* The C library's dlopen. */
__typeof__(dlopen) *next_dlopen(void);

/* The path of a file in this library's folder, for the caller to free; or NULL. */
char *path_beside(const char *name);

/* Returns NULL after printing why it cannot. */
const struct gpumap_driver *load_gpumap(void);

/* Says once why gpumap is of no help, unless the command may not go on without it. */
void cannot_start(const char *why);

static inline bool is_program(const sqlite_copy *sqlite, const void *caller) {
    return gpumap && !is_within(sqlite->code, caller);
}

/* ---- SQLite's log: log.c ---- */

/* That which the thread is running a statement with, if any. */
extern THREAD_LOCAL driver *current_driver;

#endif
