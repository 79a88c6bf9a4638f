/* The gpumap virtual table. */
#ifndef GPUMAP_TABLE_H
#define GPUMAP_TABLE_H

#include "map/probe.h"

typedef enum write_statement {
    READ_CONFIG,
    SET_CONFIG,
    KEY_OF_ROW,
    ROW_OF_KEY,
    DELETE_ROW,
    INSERT_ROW,
    REPLACE_ROW,
    UPDATE_ROW,
    UPDATE_REPLACING,
    WRITE_STATEMENTS
} write_statement;

typedef struct table {
    sqlite3_vtab base;
    connection *c;
    map *map;
    struct cursor *just_opened; /* and not yet used: see cursor_close */
    struct cursor *spare;       /* as SQLite may open one for every outer row */
    sqlite3_stmt *statements[WRITE_STATEMENTS];
    bool stamped; /* the token in the file is this transaction's */
    /* Once MATCH has been used as a function: the last column read, and a digest of its value. */
    bool notes_columns;
    int last_column;
    uint64_t last_word;
} table;

extern const sqlite3_module *const table_module;

/* ---- plan.c ---- */

typedef enum plan { SCAN, BY_KEY, BY_KEYS, BY_BATCH, BY_ROWID, BY_PAYLOAD } plan;

enum {
    PLAN_MASK = 7,
    PLAN_ASCENDING = 8,
    PLAN_DESCENDING = 16,
    PLAN_OTHER_COLLATION = 32, /* so the map can find numbers, but not text */
    PLAN_COLUMN_SHIFT = 6,     /* the rest is colUsed, its last bit standing for all later */
    PLAN_COLUMN_BITS = 25,
};

/* A BY_PAYLOAD plan's words end with the number of its column. */
int table_best_index(sqlite3_vtab *base, sqlite3_index_info *info);

/* ---- cursor.c, search.c ---- */

typedef struct cursor {
    sqlite3_vtab_cursor base;
    lease *lease;
    uint64_t used; /* columns */
    bool at_end;

    /* Rows come from a statement on the source, */
    sqlite3_stmt *statement;
    int64_t position;
    int order_wanted;   /* the plan's, if the statement reads an index of the source */
    int64_t sort_after; /* the position at which a sort of the map takes over, or 0 */

    /* or are entries `next` to `end` of a host column, through `order` if it is set. */
    snapshot *snapshot; /* NULL if they came from rent_find */
    const gm_column *column;
    gm_array order;
    uint64_t next, end, row;

    /* Or the first row of a key in a host index, which is looked up only if SQLite asks for it. */
    gm_map *index;
    uint64_t slot;
    gm_value key; /* as it is stored, if that is known */

    struct listing *listing; /* made when first needed */

    /* Or they come from `joined`, for a BY_PAYLOAD plan that is run again. */
    bool reads_joined;
    struct payload_join {
        int plan, column;
        uint64_t moment;  /* changes with any write by this connection */
        uint64_t scanned; /* the rows that scans have read for want of `rows` */
        bool too_large;
        join_index *rows;
    } joined;
} cursor;

/* Rows that a cursor has copied to the host. */
typedef struct listing {
    gm_rowset found;
    gm_heap heap;
    /* A walk through a whole index, a block at a time. */
    gm_map *index;
    gm_heap order_heap;
    gm_array order;
    gm_column block;
    uint64_t walked;
    bool backwards;
} listing;

int cursor_open(sqlite3_vtab *base, sqlite3_vtab_cursor **out);
int cursor_close(sqlite3_vtab_cursor *base);
int cursor_filter(sqlite3_vtab_cursor *base, int plan, const char *words, int argc,
                  sqlite3_value **argv);
int cursor_next(sqlite3_vtab_cursor *base);
int cursor_eof(sqlite3_vtab_cursor *base);
int cursor_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column);
int cursor_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid);

listing *cursor_listing(cursor *cur);

/* Makes the lease's snapshot the one that the cursor's rows are from. */
void cursor_hold_snapshot(cursor *cur);

/* Each sets the cursor's rows. False means that the map cannot find them, so all must be scanned.
 */
bool search_key(cursor *cur, sqlite3_value *key, bool other_collation);
bool search_keys(cursor *cur, sqlite3_value *list, bool other_collation);
void search_batch(cursor *cur, sqlite3_value *batch);

/* `column MATCH batch` for one row, where SQLite did not hand it to a plan: match.c. */
void match_note_column(table *t, int column, gm_value value);
void match_function(sqlite3_context *context, int argc, sqlite3_value **argv);

/* ---- A stored table's rows: stored.c ---- */

extern const char *const shadow_suffixes[2];

bool stored_create(const map *m);
bool stored_drop(const map *m);
bool stored_rename(const map *m, const char *name);
bool stored_check(table *t, char **problem);
void stored_finalize(table *t);
int stored_update(sqlite3_vtab *base, int argc, sqlite3_value **argv, sqlite3_int64 *rowid);

#endif
