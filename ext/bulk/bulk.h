/* The SQL functions. Each scalar's user data, and each module's, is a `feature`. */
#ifndef GPUMAP_BULK_H
#define GPUMAP_BULK_H

#include "map/probe.h"
#include "source/batch.h"

/* A function or a table as it is registered with one connection. */
typedef struct feature {
    connection *c;
    const char *name;
    int which; /* among those that share an implementation */
} feature;

static inline connection *connection_of(sqlite3_context *context) {
    return ((const feature *)sqlite3_user_data(context))->c;
}

typedef void sql_function(sqlite3_context *context, int argc, sqlite3_value **argv);

/* scalars.c */
typedef enum reduction { COUNT, ALL, ANY, NONE, EQUAL, MASK } reduction;
sql_function reduce_function, contains_function, load_function, unload_function;

/* batches.c */
sql_function keys_step, array_function;
void keys_final(sqlite3_context *context);

/* hash.c */
sql_function hash_function;

/* rows.c, running.c, info.c */
typedef enum row_function { SEMI, ANTI, FIND, JOIN } row_function;
typedef enum info_table { DEVICES, STATS } info_table;
extern const sqlite3_module rows_module, running_module, info_module;

/* ---- What the table-valued functions share: function_table.c ---- */

typedef struct function_table {
    sqlite3_vtab base;
    const feature *feature;
    int columns; /* before the hidden ones that take its arguments */
    sqlite3_vtab_cursor *just_opened;
} function_table;

int function_connect(const feature *f, const char *columns, int count, int hidden,
                     sqlite3_vtab **out, char **error);
int function_disconnect(sqlite3_vtab *base);

/* Passes the arguments to xFilter in order, and sets idxNum to how many there are. If some are
 * missing it passes none, and prices the plan out: SQLite also asks about parts of an OR. */
int function_plan(function_table *t, sqlite3_index_info *info, int least);

/* A cursor whose `state` holds what it has worked out for its arguments. To run a subquery again,
 * SQLite opens a new cursor and at once closes the old; the state passes from one to the other. */
typedef struct function_cursor {
    sqlite3_vtab_cursor base;
    void *state;
    int64_t changes;
} function_cursor;

int function_open(sqlite3_vtab *base, size_t bytes, sqlite3_vtab_cursor **out);
int function_close(sqlite3_vtab_cursor *base, void (*free_state)(void *state));

/* Begins an xFilter. */
connection *function_start(function_cursor *cur);

void result_argument(connection *c, sqlite3_context *context, const arguments *kept, int i);

#endif
