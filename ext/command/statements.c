/* SQLite's functions on a statement, as the program gets them. The program holds the statement as
 * it gave it, so its text, its parameters and its columns are SQLite's own to tell. */
#include "preload.h"
#include "progress.h"

static inline bool may_be_tracked(sqlite3_stmt *statement) {
    const struct gpumap_driver *methods = gpumap;
    return methods && methods->tracked_counts[tracking_slot(statement)] && statement;
}

static inline driver *driver_if_tracked(const sqlite_copy *sqlite, sqlite3_stmt *statement) {
    return may_be_tracked(statement) ? gpumap->find(sqlite->db_handle(statement)) : NULL;
}

/* ---- Runs ---- */

/* A callback of the program's that ends with this call seems to be SQLite. */
static int step(const sqlite_copy *sqlite, sqlite3_stmt *statement, const void *caller) {
    driver *d = driver_if_tracked(sqlite, statement);
    if (d && !is_program(sqlite, caller) && gpumap->running(statement) == statement)
        d = NULL;
    else if (!d && statement && is_program(sqlite, caller) && !sqlite->stmt_busy(statement))
        d = gpumap->find(sqlite->db_handle(statement));
    if (!d)
        return sqlite->step(statement);
    driver *outer = current_driver;
    current_driver = d;
    const int code = gpumap->step(d, statement);
    current_driver = outer;
    return code;
}

EXPORTED int sqlite3_step(sqlite3_stmt *statement) {
    const sqlite_copy *sqlite = copy_for(NULL, statement, CALLER);
    const bool is_shown = options.is_shell && is_program(sqlite, CALLER) &&
                          progress_begin(&options.is_rewritten_running);
    const int code = step(sqlite, statement, CALLER);
    if (is_shown)
        progress_end();
    return code;
}

EXPORTED int sqlite3_reset(sqlite3_stmt *statement) {
    const sqlite_copy *sqlite = copy_for(NULL, statement, CALLER);
    driver *d = driver_if_tracked(sqlite, statement);
    return d ? gpumap->reset(d, statement) : sqlite->reset(statement);
}

EXPORTED int sqlite3_finalize(sqlite3_stmt *statement) {
    const sqlite_copy *sqlite = copy_for(NULL, statement, CALLER);
    driver *d = driver_if_tracked(sqlite, statement);
    return d ? gpumap->finalize(d, statement) : sqlite->finalize(statement);
}

EXPORTED int sqlite3_stmt_status(sqlite3_stmt *statement, int counter, int resets) {
    const sqlite_copy *sqlite = copy_for(NULL, statement, CALLER);
    driver *d = driver_if_tracked(sqlite, statement);
    return d ? gpumap->stmt_status(d, statement, counter, resets)
             : sqlite->stmt_status(statement, counter, resets);
}

/* ---- What goes to the statement that is running, or that has the columns ---- */

#define FORWARD(to, type, name, parameters, arguments)                                             \
    EXPORTED type sqlite3_##name parameters {                                                      \
        const sqlite_copy *sqlite = copy_for(NULL, s, CALLER);                                     \
        if (may_be_tracked(s))                                                                     \
            s = gpumap->to(s);                                                                     \
        return sqlite->name arguments;                                                             \
    }

#define OF_RUN(name) FORWARD(running, int, name, (sqlite3_stmt * s), (s))
#define OF_ROW(type, name) FORWARD(running, type, name, (sqlite3_stmt * s, int i), (s, i))
#define OF_COLUMN(name)                                                                            \
    FORWARD(describing, const char *, name, (sqlite3_stmt * s, int i), (s, i))                     \
    FORWARD(describing, const void *, name##16, (sqlite3_stmt * s, int i), (s, i))

OF_RUN(stmt_busy)
OF_RUN(data_count)
OF_ROW(int, column_type)
OF_ROW(int, column_bytes)
OF_ROW(int, column_bytes16)
OF_ROW(int, column_int)
OF_ROW(sqlite3_int64, column_int64)
OF_ROW(double, column_double)
OF_ROW(const void *, column_blob)
OF_ROW(const unsigned char *, column_text)
OF_ROW(const void *, column_text16)
OF_ROW(sqlite3_value *, column_value)

FORWARD(describing, int, column_count, (sqlite3_stmt * s), (s))
OF_COLUMN(column_name)
OF_COLUMN(column_decltype)
OF_COLUMN(column_database_name)
OF_COLUMN(column_table_name)
OF_COLUMN(column_origin_name)

/* SQLite refuses to bind to a statement that has not been reset. */
#define BIND(name, parameters, arguments) FORWARD(running, int, name, parameters, arguments)

BIND(bind_null, (sqlite3_stmt * s, int i), (s, i))
BIND(bind_int, (sqlite3_stmt * s, int i, int value), (s, i, value))
BIND(bind_int64, (sqlite3_stmt * s, int i, sqlite3_int64 value), (s, i, value))
BIND(bind_double, (sqlite3_stmt * s, int i, double value), (s, i, value))
BIND(bind_value, (sqlite3_stmt * s, int i, const sqlite3_value *value), (s, i, value))
BIND(bind_zeroblob, (sqlite3_stmt * s, int i, int size), (s, i, size))
BIND(bind_zeroblob64, (sqlite3_stmt * s, int i, sqlite3_uint64 size), (s, i, size))
BIND(bind_blob, (sqlite3_stmt * s, int i, const void *value, int size, sqlite3_destructor_type end),
     (s, i, value, size, end))
BIND(bind_text, (sqlite3_stmt * s, int i, const char *value, int size, sqlite3_destructor_type end),
     (s, i, value, size, end))
BIND(bind_text16,
     (sqlite3_stmt * s, int i, const void *value, int size, sqlite3_destructor_type end),
     (s, i, value, size, end))
BIND(bind_blob64,
     (sqlite3_stmt * s, int i, const void *value, sqlite3_uint64 size, sqlite3_destructor_type end),
     (s, i, value, size, end))
BIND(bind_text64,
     (sqlite3_stmt * s, int i, const char *value, sqlite3_uint64 size, sqlite3_destructor_type end,
      unsigned char encoding),
     (s, i, value, size, end, encoding))
BIND(bind_pointer,
     (sqlite3_stmt * s, int i, void *value, const char *type, sqlite3_destructor_type end),
     (s, i, value, type, end))

/* While the rewritten statement runs, the given one has copies. */
EXPORTED int sqlite3_clear_bindings(sqlite3_stmt *s) {
    const sqlite_copy *sqlite = copy_for(NULL, s, CALLER);
    if (may_be_tracked(s) && gpumap->running(s) != s)
        sqlite->clear_bindings(gpumap->running(s));
    return sqlite->clear_bindings(s);
}
