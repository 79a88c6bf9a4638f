/* The gpumap virtual table. */
#ifndef GPUMAP_VTAB_H
#define GPUMAP_VTAB_H

#include "named/named_map.h"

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

typedef struct vtab {
    sqlite3_vtab base;
    connection *connection;
    named_map *named;
    struct cursor *just_opened; /* and not yet used: see cursor_close */
    struct cursor *spare;       /* as SQLite may open one for every outer row */
    sqlite3_stmt *statements[WRITE_STATEMENTS];
    bool has_set_token;      /* the one in the file is this transaction's */
    bool may_have_returning; /* a statement has begun since check_returning found none */
    /* Once MATCH has been used as a function: the last column read, and a digest of its value. */
    bool notes_columns;
    int last_column;
    uint64_t last_word;
} vtab;

extern const sqlite3_module *const table_module;

/* ---- How a query reads the table: access.c ---- */

typedef enum access { SCAN, BY_KEY, BY_KEYS, BY_BATCH, BY_ROWID, BY_PAYLOAD } access;

/* These and an `access` make up idxNum. */
enum {
    ACCESS_MASK = 7,
    IN_ASCENDING_ORDER = 8,
    IN_DESCENDING_ORDER = 16,
    OTHER_COLLATION = 32, /* so the map can find numbers, but not text */
    USED_SHIFT = 6,       /* the rest is colUsed, its last bit standing for all later */
    USED_BITS = 25,
};

/* For BY_PAYLOAD, idxStr ends with the number of the column. */
int table_best_index(sqlite3_vtab *base, sqlite3_index_info *info);

/* ---- `column MATCH batch` for one row, where SQLite did not offer it to the table: match.c ----
 */

void match_note_column(vtab *t, int column_number, gm_value value);
void match_function(sqlite3_context *context, int argc, sqlite3_value **argv);

/* ---- A stored table's rows: stored.c ---- */

extern const char *const shadow_suffixes[]; /* ended by NULL */

bool stored_create(call *c, const named_map *m);
bool stored_drop(call *c, const named_map *m);
bool stored_rename(call *c, const named_map *m, const char *name);

/* Damage that it finds is no failure: it is described in `*problem`, from sqlite3_malloc. */
bool stored_check(call *c, vtab *t, char **problem);

void stored_finalize(vtab *t);
int stored_update(sqlite3_vtab *base, int argc, sqlite3_value **argv, sqlite3_int64 *rowid);

#endif
