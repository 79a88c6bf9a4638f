/*
 * gpumap_query: a temp table that reads as a view of its SELECT would, and runs it rewritten.
 *
 * Nothing rewritten outlasts the statement that reads the table. So it follows the schema, the
 * settings and the authorizer without watching them.
 */
#ifndef GPUMAP_QUERY_H
#define GPUMAP_QUERY_H

#include "db/convert.h"

/* ---- The module: query.c ---- */

extern const sqlite3_module query_module;

/* The module's data for one connection. NULL on failure. */
typedef struct query_tables query_tables;
query_tables *query_tables_new(call *c);
void query_tables_free(void *tables);

/* A statement that the table keeps, and the application may finalize. */
typedef struct kept_statement {
    sqlite3_stmt *statement; /* or NULL */
    uint64_t digest;         /* of its text */
} kept_statement;

typedef struct kept_select {
    /* It reads nothing, but is prepared again whenever the SELECT would be. It dates from when the
     * SELECT last passed its checks. */
    kept_statement witness;

    /* The rest is since a statement on the table was last prepared. */
    uint64_t generation; /* counts those times */
    kept_statement select;

    /* A bit for each of the first computed columns that has been checked, for the running
     * statements that have this digest. */
    uint64_t checked_columns, readers;
} kept_select;

typedef struct query_table {
    sqlite3_vtab base;
    connection *connection;
    query_tables *all;
    char *name;
    struct query_shape *shape;
    struct query_cursor *just_opened; /* and not yet used: see query_close */
    bool is_stepping;                 /* its SELECT, which must not come back to it */
    bool error_is_sqlites;            /* the call's, which is then passed on as a view's would be */
    bool is_checking;                 /* so the statements that are prepared on it are our own */
    kept_select kept;
} query_table;

/* ---- Errors: query_errors.c ---- */

/* To be called straight after the user's SELECT has been prepared or stepped. Returns ok(c). */
bool query_note_outcome(call *c, query_table *t);

/* As call_end. */
int query_end_call(call *c, query_table *t, char **message);

/* ---- The columns of a SELECT: query_shape.c ---- */

typedef struct query_column {
    char *name; /* as a subquery has it, which no authorizer changes */
    char *type; /* a declared type that gives the affinity; or NULL */
    char *collation;
    affinity affinity;
} query_column;

/* It is counted by reference, and does not change once it has its declaration. */
typedef struct query_shape {
    int references, count;
    char *select;
    char *declaration; /* of these columns, and then a hidden one for the row's position */
    query_column columns[];
} query_shape;

/* The shape, with no declaration, of a SELECT that SQLite has accepted. NULL on failure. */
query_shape *shape_observe(call *c, const char *select);

/* `plain` is the SELECT, prepared as it stands. */
bool shape_write_declaration(call *c, query_shape *shape, sqlite3_stmt *plain);

/* Whether rows that have the shape `now` may be shown as `declared`. */
bool shape_still_fits(const query_shape *declared, const query_shape *now);

void shape_release(query_shape *shape); /* takes NULL */

/* ---- A SELECT that is kept from one run to the next: query_kept.c ---- */

/* The first is for when a statement on the table is prepared, and leaves the witness. */
void kept_begin_generation(query_table *t);
void kept_forget(query_table *t);

/* The first takes one that was run as it is and passed its checks, with the generation in which it
 * was prepared, and keeps it or finalizes it. The second gives that one, or one that `is_new`; or
 * NULL, unless SQLite is still to run the SELECT as it is. */
void kept_put(query_table *t, sqlite3_stmt *select, uint64_t generation);
sqlite3_stmt *kept_take(call *c, query_table *t, bool *is_new);

/* The first is for just after the checks. The second says whether they hold for a new statement,
 * which has been stepped. */
void kept_note_checks(call *c, query_table *t);
bool kept_checks_hold(query_table *t);

/* Of the texts of the statements that are running. */
uint64_t digest_of_readers(sqlite3 *db);

/* ---- Reading: query_cursor.c. idxNum is one more than a column that is sought, or 0 ---- */

int query_open(sqlite3_vtab *base, sqlite3_vtab_cursor **out);
int query_close(sqlite3_vtab_cursor *base);
int query_filter(sqlite3_vtab_cursor *base, int sought, const char *words, int argc,
                 sqlite3_value **argv);
int query_next(sqlite3_vtab_cursor *base);
int query_eof(sqlite3_vtab_cursor *base);
int query_value(sqlite3_vtab_cursor *base, sqlite3_context *context, int column_number);

#endif
