/*
 * What gpumap keeps for a connection, how it fails, and how it runs SQL of its own.
 *
 * Failure is sticky, as in the engine and with the same fault: after the first, helpers do nothing
 * and return NULL or false. Each callback from SQLite ends by taking the failure, if there is one.
 */
#ifndef GPUMAP_CONNECTION_H
#define GPUMAP_CONNECTION_H

#include <sqlite3ext.h>
#include <stdlib.h>

#include "engine.h"

SQLITE_EXTENSION_INIT3

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

typedef enum device_choice {
    ON_CPU = GM_CPU,
    ON_GPU = GM_GPU,
    ON_EITHER,
    AS_CONFIGURED
} device_choice;

/* A WAL's header as it was at some moment. See source/wal.c. */
typedef struct wal_sample {
    sqlite3_file *file;
    uint32_t header[12];
    unsigned version;
    bool idle; /* no transaction was open */
} wal_sample;

typedef struct connection {
    sqlite3 *db;
    int references;
    bool registered;
    struct connection *next;

    gm_engine engines[GM_DEVICES];
    device_choice device;
    double gpu_savings_ms; /* what a GPU would have saved so far, had it been started */

    gm_fault fault;
    char *error; /* a message of our own, in place of the engine's */
    int error_code;
    bool starved; /* the failure was of an allocation */
    int depth;    /* of statements that we are running inside each other */

    struct {
        sqlite3_stmt *statement;
        int calls, interval_ms;
    } poll;

    struct map *maps;
    bool maps_may_be_lost; /* a table has been disconnected since the last maps_sweep */
    struct map *planned;   /* the last whose table SQLite asked for a plan */
    struct pinned_probe *pinned;
    wal_sample samples[8];
    unsigned next_sample;
} connection;

/* The connection's state, with one more reference. Loading gpumap again finds the same. */
connection *connection_open(sqlite3 *db);
void connection_release(void *connection);

static inline gm_engine *host_engine(connection *c) {
    return &c->engines[GM_CPU];
}

static inline bool ok(const connection *c) {
    return gm_ok(&c->engines[GM_CPU]);
}

/* These return false, for `return fail(...)`. Formats are sqlite3_mprintf's. */
bool fail(connection *c, const char *format, ...);
bool fail_with(connection *c, int code, const char *format, ...);
bool fail_for_memory(connection *c);
bool fail_as_sqlite_did(connection *c);

/* Puts the name of a table before the failure's message, unless it is there already. */
void blame(connection *c, const char *name);

void forget_failure(connection *c);

/* Ends a callback: each gives any failure to SQLite and forgets it. */
int finish(connection *c, char **message);
int finish_method(connection *c, sqlite3_vtab *table);
void finish_function(connection *c, sqlite3_context *context);

/* Zeroed memory and formatted text, or NULL and a failure. Free both with sqlite3_free. */
void *allocate(connection *c, size_t bytes);
char *format(connection *c, const char *format, ...);
char *finish_text(connection *c, sqlite3_str *text);

/* Makes room for one more item in an array from sqlite3_malloc, which holds `count`. */
bool double_array(connection *c, void *array_pointer, uint64_t count, size_t item_bytes);
static inline bool grow(connection *c, void *array_pointer, uint64_t count, size_t item_bytes) {
    return count & (count - 1) ? ok(c) : double_array(c, array_pointer, count, item_bytes);
}

/* Where `word` is in a NULL-ended list, in any letter case; or -1, failing with what is allowed. */
int choose(connection *c, const char *what, const char *word, const char *const *allowed);

/* Zeroed memory that lasts for the statement. SQLite keeps auxiliary data that long if its index is
 * negative, whatever the function's arguments are. */
void *statement_data(connection *c, sqlite3_context *context, int index, size_t bytes,
                     void (*destroy)(void *));

/* ---- Interrupts and the progress handler: poll.c ---- */

/* A gm_fault's `interrupted` and `is_urgent`, whose context is the connection. */
bool poll_application(void *context);
bool poll_is_urgent(void *context);

/* These bracket work for a statement of the user's, and may nest. Between them a statement of ours
 * may be left running, so the second must come before the user's statement ends. */
void poll_begin_call(connection *c);
void poll_end_call(connection *c);

/* ---- Nested statements: statement.c ---- */

/* Ends each of our statements, for us to tell them from the user's and for anyone who traces. */
#define SQL_MARK " /* gpumap */"

sqlite3_stmt *sql_prepare(connection *c, const char *format, ...);
bool sql_is_ours(sqlite3_stmt *statement);

/* Whether the authorizer turns a column into NULL. */
bool sql_is_masked(connection *c, const char *schema, const char *table, const char *column);

/* Steps. False at the end or on failure, and then the statement has been reset. */
bool sql_row(connection *c, sqlite3_stmt *statement);

/* Steps to the end: under PRAGMA count_changes, even a write has a row. */
bool sql_complete(connection *c, sqlite3_stmt *statement);

bool sql_run(connection *c, const char *format, ...);

/* The first value of the first row; 0 if there is none. */
int64_t sql_integer(connection *c, const char *format, ...);

/* Prepares a PRAGMA that gpumap cannot do without, or fails if the authorizer refuses it. The
 * argument may be NULL. */
sqlite3_stmt *sql_pragma(connection *c, const char *schema, const char *name, const char *argument);

/* Each reads a setting. One that the authorizer refuses is no failure: it is -1, or none of them.
 */
int64_t sql_pragma_integer(connection *c, const char *schema, const char *name);
bool sql_pragma_is(connection *c, const char *schema, const char *name, const char *const *any_of);

/* A column of the current row as text, never NULL. */
const char *sql_text(connection *c, sqlite3_stmt *statement, int column);

/* ---- Settings: settings.c ---- */

extern const char *const device_names[], *const hash_names[], *const collation_names[];

bool parse_count(const char *text, int64_t least, int64_t most, int64_t *count);
bool settings_from_environment(connection *c);

/* Reads the setting that argv[0] names, after setting it to any argv[1]. */
void configure(connection *c, sqlite3_context *context, int argc, sqlite3_value **argv);

#endif
