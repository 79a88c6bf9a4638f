/* SQLite's functions on a connection, as the program gets them. */
#include "preload.h"

#include <string.h>

/* Declares `sqlite`; and `d`, which is NULL unless the call is the program's, and for a driver. */
#define FIND_DRIVER()                                                                              \
    const sqlite_copy *sqlite = copy_for(db, NULL, CALLER);                                        \
    driver *d = is_program(sqlite, CALLER) ? gpumap->find(db) : NULL

/* ---- Opening ---- */

static THREAD_LOCAL const sqlite_copy *opening; /* a database for the program */

/* As an automatic extension it is given SQLite's functions, and comes before a connection has the
 * memory that a program may want to configure. Its failure must not be the opening's. */
static int adopt(sqlite3 *db, char **unused, const sqlite3_api_routines *api) {
    (void)unused;
    const sqlite_copy *sqlite = opening;
    char *error = NULL;
    opening = NULL;
    if (sqlite && !(api = direct_routines(sqlite, api)))
        cannot_start("this SQLite was built without extensions, or memory has run out");
    else if (sqlite && gpumap->adopt(db, &error, api, &options) != SQLITE_OK)
        cannot_start(error ? error : "out of memory");
    if (error)
        sqlite->free(error);
    return SQLITE_OK;
}

/* This waits for an opening because it starts SQLite, which the program may first configure. The
 * program may also have dropped all automatic extensions since the last. */
static const sqlite_copy *begin_opening(const void *caller) {
    const sqlite_copy *sqlite = copy_for_caller(caller);
    if (sqlite->is_systems && load_gpumap() &&
        sqlite->auto_extension((void (*)(void))adopt) == SQLITE_OK)
        opening = sqlite;
    return sqlite;
}

static int end_opening(int code) {
    opening = NULL;
    return code;
}

EXPORTED int sqlite3_open(const char *file, sqlite3 **db) {
    return end_opening(begin_opening(CALLER)->open(file, db));
}

EXPORTED int sqlite3_open16(const void *file, sqlite3 **db) {
    return end_opening(begin_opening(CALLER)->open16(file, db));
}

EXPORTED int sqlite3_open_v2(const char *file, sqlite3 **db, int flags, const char *vfs) {
    return end_opening(begin_opening(CALLER)->open_v2(file, db, flags, vfs));
}

/* A program may load gpumap itself. A second copy would take the connection's functions over from
 * the one that has the driver, so that load has nothing to do. */
EXPORTED int sqlite3_load_extension(sqlite3 *db, const char *file, const char *entry_point,
                                    char **error) {
    const char *name = file ? basename(file) : "";
    if ((strcmp(name, "gpumap") != 0 && strcmp(name, "gpumap.so") != 0) || !gpumap ||
        !gpumap->find(db))
        return copy_for(db, NULL, CALLER)->load_extension(db, file, entry_point, error);
    if (error)
        *error = NULL;
    return SQLITE_OK;
}

/* ---- Preparing ----
 *
 * The authorizer is also to hear of SQLite's own statements, such as a virtual table's. */

#define PREPARE(name, is_legacy, parameters, arguments)                                            \
    EXPORTED int sqlite3_##name parameters {                                                       \
        const sqlite_copy *sqlite = copy_for(db, NULL, CALLER);                                    \
        driver *d = gpumap && statement ? gpumap->find(db) : NULL;                                 \
        if (!d)                                                                                    \
            return sqlite->name arguments;                                                         \
        const driver_state before = gpumap->begin_prepare(d);                                      \
        const int code = sqlite->name arguments;                                                   \
        const int own =                                                                            \
            gpumap->end_prepare(d, before, statement, (is_legacy) && is_program(sqlite, CALLER));  \
        return code == SQLITE_OK ? own : code;                                                     \
    }

#define PREPARE_EACH_WAY(name, text)                                                               \
    PREPARE(                                                                                       \
        name, true,                                                                                \
        (sqlite3 * db, const text *sql, int bytes, sqlite3_stmt **statement, const text **tail),   \
        (db, sql, bytes, statement, tail))                                                         \
    PREPARE(                                                                                       \
        name##_v2, false,                                                                          \
        (sqlite3 * db, const text *sql, int bytes, sqlite3_stmt **statement, const text **tail),   \
        (db, sql, bytes, statement, tail))                                                         \
    PREPARE(name##_v3, false,                                                                      \
            (sqlite3 * db, const text *sql, int bytes, unsigned flags, sqlite3_stmt **statement,   \
             const text **tail),                                                                   \
            (db, sql, bytes, flags, statement, tail))

PREPARE_EACH_WAY(prepare, char)
PREPARE_EACH_WAY(prepare16, void)

static THREAD_LOCAL bool
    is_getting_table; /* so that SQLite's next sqlite3_exec is of the program's text */

EXPORTED int sqlite3_exec(sqlite3 *db, const char *sql, row_callback *callback, void *argument,
                          char **error) {
    FIND_DRIVER();
    d = is_getting_table ? gpumap->find(db) : d;
    is_getting_table = false;
    if (!d)
        return sqlite->exec(db, sql, callback, argument, error);
    driver *outer = current_driver;
    current_driver = d;
    const int code = gpumap->exec(d, sql, callback, argument, error);
    current_driver = outer;
    return code;
}

EXPORTED int sqlite3_get_table(sqlite3 *db, const char *sql, char ***values, int *rows,
                               int *columns, char **error) {
    FIND_DRIVER();
    is_getting_table = d;
    const int code = sqlite->get_table(db, sql, values, rows, columns, error);
    is_getting_table = false;
    return code;
}

EXPORTED sqlite3_stmt *sqlite3_next_stmt(sqlite3 *db, sqlite3_stmt *after) {
    FIND_DRIVER();
    return d ? gpumap->next_stmt(d, after) : sqlite->next_stmt(db, after);
}

/* ---- Callbacks ---- */

EXPORTED int sqlite3_set_authorizer(sqlite3 *db, authorizer_callback *callback, void *argument) {
    FIND_DRIVER();
    return d ? gpumap->set_authorizer(d, callback, argument)
             : sqlite->set_authorizer(db, callback, argument);
}

EXPORTED void sqlite3_progress_handler(sqlite3 *db, int steps, int (*callback)(void *),
                                       void *argument) {
    FIND_DRIVER();
    if (d)
        gpumap->progress_handler(d, steps, callback, argument);
    else
        sqlite->progress_handler(db, steps, callback, argument);
}

EXPORTED int sqlite3_busy_handler(sqlite3 *db, int (*callback)(void *, int), void *argument) {
    FIND_DRIVER();
    return d ? gpumap->busy_handler(d, callback, argument)
             : sqlite->busy_handler(db, callback, argument);
}

EXPORTED int sqlite3_trace_v2(sqlite3 *db, unsigned events, trace_callback *callback,
                              void *argument) {
    FIND_DRIVER();
    return d ? gpumap->trace_v2(d, events, callback, argument)
             : sqlite->trace_v2(db, events, callback, argument);
}

EXPORTED void *sqlite3_trace(sqlite3 *db, text_trace_callback *callback, void *argument) {
    FIND_DRIVER();
    return d ? gpumap->trace(d, callback, argument) : sqlite->trace(db, callback, argument);
}

EXPORTED void *sqlite3_profile(sqlite3 *db, profile_callback *callback, void *argument) {
    FIND_DRIVER();
    return d ? gpumap->profile(d, callback, argument) : sqlite->profile(db, callback, argument);
}

/* These count whoever sets them, as a session does for the program. */
#define HOOK(name, which, ...)                                                                     \
    EXPORTED void *sqlite3_##name(sqlite3 *db, void (*hook)(__VA_ARGS__), void *argument) {        \
        const sqlite_copy *sqlite = copy_for(db, NULL, CALLER);                                    \
        driver *d = gpumap ? gpumap->find(db) : NULL;                                              \
        if (d)                                                                                     \
            gpumap->note_hook(d, which, hook);                                                     \
        return sqlite->name ? sqlite->name(db, hook, argument) : NULL;                             \
    }

HOOK(rollback_hook, ROLLBACK_HOOK, void *)
HOOK(update_hook, UPDATE_HOOK, void *, int, const char *, const char *, sqlite3_int64)
HOOK(preupdate_hook, PREUPDATE_HOOK, void *, sqlite3 *, int, const char *, const char *,
     sqlite3_int64, sqlite3_int64)

/* ---- Changes ---- */

EXPORTED void sqlite3_interrupt(sqlite3 *db) {
    if (gpumap)
        gpumap->note_interrupt(db);
    copy_for(db, NULL, CALLER)->interrupt(db);
}

EXPORTED int sqlite3_blob_open(sqlite3 *db, const char *schema, const char *table,
                               const char *column, sqlite3_int64 rowid, int writes,
                               sqlite3_blob **blob) {
    FIND_DRIVER();
    if (d && writes)
        gpumap->before_change(d, false);
    return sqlite->blob_open(db, schema, table, column, rowid, writes, blob);
}

EXPORTED int sqlite3_deserialize(sqlite3 *db, const char *schema, unsigned char *bytes,
                                 sqlite3_int64 size, sqlite3_int64 room, unsigned flags) {
    FIND_DRIVER();
    if (d)
        gpumap->before_change(d, true);
    return sqlite->deserialize(db, schema, bytes, size, room, flags);
}

/* Rewritten text is longer and deeper than the program's. */
EXPORTED int sqlite3_limit(sqlite3 *db, int which, int limit) {
    FIND_DRIVER();
    if (d && limit >= 0 && limit < sqlite->limit(db, which, -1))
        gpumap->before_change(d, true);
    return sqlite->limit(db, which, limit);
}

/* SQLite's own caller is the SQL function of this name. */
static int64_t total_changes(sqlite3 *db, const void *caller) {
    driver *d = options.accounts && gpumap ? gpumap->find(db) : NULL;
    const sqlite_copy *sqlite = copy_for(db, NULL, caller);
    return !sqlite->total_changes64
               ? sqlite->total_changes(db)
               : sqlite->total_changes64(db) - (d ? gpumap->undone_changes(d) : 0);
}

EXPORTED sqlite3_int64 sqlite3_total_changes64(sqlite3 *db) {
    return total_changes(db, CALLER);
}

EXPORTED int sqlite3_total_changes(sqlite3 *db) {
    return (int)total_changes(db, CALLER);
}
