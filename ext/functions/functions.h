/* The SQL functions. Each scalar's user data, and each module's, is a `feature`. */
#ifndef GPUMAP_FUNCTIONS_H
#define GPUMAP_FUNCTIONS_H

#include "guard/hidden_comparison.h"
#include "guard/join_index.h"
#include "named/probe.h"
#include "scan/arguments.h"

/* A function or a table as it is registered with one connection. */
typedef struct feature {
    connection *connection;
    const char *name;
    int which; /* among those that share an implementation */
} feature;

static inline call *begin_function(call *c, sqlite3_context *context) {
    return call_begin(c, ((const feature *)sqlite3_user_data(context))->connection);
}

typedef void sql_function(sqlite3_context *context, int argc, sqlite3_value **argv);

/* scalars.c */
typedef enum reduction { COUNT, ALL, ANY, NONE, EQUAL, MASK } reduction;
sql_function reduce_function, contains_function, load_function, unload_function;

/* batches.c */
sql_function keys_step, array_function;
void keys_final(sqlite3_context *context);

/* rewriting.c */
sql_function rewrite_function, took_function, promise_function, announce_function,
    parameters_function, parameter_function, member_function, member_parameter_function,
    check_function, in_time_function, now_function, afresh_function;

/* The bytes of gpumap_parameters, for the caller to free. */
char *list_of_arguments(call *c, int argc, sqlite3_value **argv, int *size);

/* writing.c */
sql_function parameters_step, keep_step, kept_step;
void held_value_final(sqlite3_context *context);

/* raising.c */
sql_function raise_function, integer_sum_step;
void integer_sum_final(sqlite3_context *context);

/* hash.c */
sql_function hash_function;

/* rows.c, running.c, info.c */
typedef enum row_function { SEMI, ANTI, FIND, JOIN } row_function;
typedef enum info_table { DEVICES, STATS, EXPLAIN, CACHE } info_table;
extern const sqlite3_module rows_module, running_module, info_module;

/* ---- What the table-valued functions share: function_table.c ---- */

typedef struct function_cursor function_cursor;

/* What a function does with the rows of one call. */
typedef struct function_methods {
    /* Works out the rows for the cursor's arguments, and moves to the first. `earlier` is the state
     * of its last call, or NULL; this returns it or frees it. With `again`, that call was the same.
     */
    void *(*start)(call *c, function_cursor *cur, void *earlier, bool again, sqlite3_value **argv);
    void (*next)(call *c, function_cursor *cur);
    gm_value (*value)(call *c, void *cur, int column_number);
    /* Different for each row of a call, and the same however the row is reached. */
    int64_t (*rowid)(const function_cursor *cur);
    void (*free_state)(void *state);
} function_methods;

typedef struct function_column {
    const char *name;
    affinity affinity;
} function_column;

typedef struct function_table {
    sqlite3_vtab base;
    const feature *feature;
    const function_methods *methods;
    const function_column *columns;
    int column_count; /* before the hidden ones that take its arguments */
    int least_arguments;
    const char *usage; /* what its arguments are, for an error */
    function_cursor *just_opened;
} function_table;

/* What xBestIndex tells xFilter, packed into idxNum. */
typedef union function_access {
    struct {
        unsigned arguments : 3;
        unsigned used : 5;   /* as colUsed */
        unsigned sought : 3; /* one more than a column that must equal the last value in argv */
        unsigned exact : 1;  /* `start` seeks it, and not a join_index */
    };
    int number;
} function_access;

/* What a cursor has worked out. To run a subquery again, SQLite opens a new cursor and at once
 * closes the old; this passes from one to the other. */
typedef struct function_work {
    function_access access;
    arguments arguments;
    void *state;
    join_index *joined;
    bool too_large;                      /* for that */
    uint64_t first_digest, rowid_offset; /* see function_rowid */
    int64_t changes;
} function_work;

/* The start of each function's own cursor. */
struct function_cursor {
    sqlite3_vtab_cursor base;
    function_work work;
    bool at_end; /* kept by the methods */
    bool reads_joined;
    number_search search;
    call
        row_call; /* begun once for all of xNext and xColumn, which would otherwise feel the cost */
};

/* Declares a copy of `declared`, with this many hidden columns. */
int function_connect(function_table declared, int hidden, sqlite3_vtab **out, char **error);

/* Passes the arguments to xFilter in order. If some are missing it passes none, and prices the plan
 * out: SQLite also asks about parts of an OR. `exact` is a column that `start` can seek, or -1. */
int function_best_index(function_table *t, sqlite3_index_info *info, int exact);

int function_open(sqlite3_vtab *base, size_t bytes, sqlite3_vtab_cursor **out);

/* The methods of sqlite3_module that are the same for every function. */
int function_disconnect(sqlite3_vtab *base);
int function_close(sqlite3_vtab_cursor *base);
int function_filter(sqlite3_vtab_cursor *base, int access, const char *words, int argc,
                    sqlite3_value **argv);
int function_next(sqlite3_vtab_cursor *base);
int function_eof(sqlite3_vtab_cursor *base);
int function_value(sqlite3_vtab_cursor *base, sqlite3_context *context, int column);
int function_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid);

#define FUNCTION_MODULE(connect, best_index, open)                                                 \
    {                                                                                              \
        .xConnect = (connect), .xBestIndex = (best_index), .xDisconnect = function_disconnect,     \
        .xOpen = (open), .xClose = function_close, .xFilter = function_filter,                     \
        .xNext = function_next, .xEof = function_eof, .xColumn = function_value,                   \
        .xRowid = function_rowid,                                                                  \
    }

#endif
