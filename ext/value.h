/* Values between SQLite and the engine, and affinities. */
#ifndef GPUMAP_VALUE_H
#define GPUMAP_VALUE_H

#include "connection.h"

/* NONE is an expression's or a parameter's; a column with no type has BLOB. */
typedef enum affinity {
    AFFINITY_NONE,
    AFFINITY_BLOB,
    AFFINITY_TEXT,
    AFFINITY_NUMERIC,
    AFFINITY_INTEGER,
    AFFINITY_REAL
} affinity;

extern const char *const affinity_names[];

affinity affinity_of_type(const char *type);

static inline bool is_numeric(affinity a) {
    return a >= AFFINITY_NUMERIC;
}

/* What a column with this affinity does to a value stored in it. */
gm_conversion storing_conversion(affinity column);

/* What `key = probe` does to the probe. */
gm_conversion probe_conversion(affinity key, affinity probe);

bool is_utf8(connection *c);

/* Whether the application has put a collation of its own under the name of one of SQLite's. */
bool collation_is_replaced(connection *c, gm_collation collation);
bool refuse_collation(connection *c, gm_collation collation);

/* The result borrows the value's bytes, and is NULL if they could not be had. */
gm_value value_from(connection *c, sqlite3_value *value);

static inline gm_value column_value(connection *c, sqlite3_stmt *statement, int column) {
    return value_from(c, sqlite3_column_value(statement, column));
}

/* An argument that names something, or NULL and a failure if it is not text. */
const char *name_from(connection *c, sqlite3_value *argument, const char *what);

void result_value(connection *c, sqlite3_context *context, gm_value value);
void bind_value(connection *c, sqlite3_stmt *statement, int parameter, gm_value value);

/* Converts values, with SQLite's help where the engine declines. Start one as {connection}. */
typedef struct converter {
    connection *c;
    sqlite3_stmt *echo;
    sqlite3_value *held; /* the last result's bytes */
} converter;

gm_value convert_slowly(converter *v, gm_value value, gm_conversion conversion);
void converter_close(converter *v);

static inline gm_value convert(converter *v, gm_value value, gm_conversion conversion) {
    return gm_convert(&value, conversion) ? value : convert_slowly(v, value, conversion);
}

/* Makes `to` a copy of a host column with each value converted. */
void convert_column(converter *v, gm_rowset *to, const gm_column *from, gm_conversion conversion);

#endif
