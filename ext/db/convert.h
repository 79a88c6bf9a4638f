/* Values between SQLite and the engine; affinities and collations. */
#ifndef GPUMAP_CONVERT_H
#define GPUMAP_CONVERT_H

#include "gpu/core/compare.h"
#include "gpu/rowset.h"
#include "statement.h"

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

/* The type is NULL if none was declared. */
affinity affinity_of_type(const char *type);

static inline bool is_numeric(affinity a) {
    return a >= AFFINITY_NUMERIC;
}

/* What a column with this affinity does to a value stored in it. */
gm_conversion storing_conversion(affinity column);

/* What `key = probe` does to the probe. */
gm_conversion probe_conversion(affinity key, affinity probe);

/* What a comparison does to both its operands. */
static inline gm_conversion comparison_conversion(affinity a, affinity b) {
    gm_conversion conversion = probe_conversion(a, b);
    return conversion == GM_AS_IS ? probe_conversion(b, a) : conversion;
}

/* The result borrows the value's bytes. */
gm_value value_from(call *c, sqlite3_value *value);

static inline gm_value column_value(call *c, sqlite3_stmt *statement, int column) {
    return value_from(c, sqlite3_column_value(statement, column));
}

static inline gm_value text_value(const char *text) {
    return gm_bytes_value(GM_TEXT, text, strlen(text));
}

/* A digest of some bytes and of all that `earlier` was a digest of. */
static inline uint64_t digest_bytes(uint64_t earlier, const void *bytes, size_t size) {
    return gm_xxhash64((gm_message){.bytes = bytes, .size = size}, earlier);
}

static inline uint64_t digest_value(uint64_t earlier, gm_value value) {
    earlier = gm_mix64(earlier + value.kind);
    return gm_has_bytes(value.kind) ? digest_bytes(earlier, value.bytes, value.size)
                                    : gm_mix64(earlier ^ value.word);
}

static inline bool add_row(call *c, gm_rowset *set, gm_value value, int64_t rowid) {
    return gm_rowset_add(host(c), set, value, rowid);
}

/* Adds a sentence for gpumap_explain. */
void add_step(call *c, gm_rowset *steps, const char *format, ...);

/* An argument that names something, or NULL and a failure if it is not text. */
const char *name_from(call *c, sqlite3_value *argument, const char *what);

/* SQLite takes a copy of the value. */
void bind_value(call *c, sqlite3_stmt *statement, int parameter, gm_value value);
void result_any_value(call *c, sqlite3_context *context, gm_value value);

static inline void result_value(call *c, sqlite3_context *context, gm_value value) {
    if (value.kind == GM_INTEGER)
        sqlite3_result_int64(context, value.integer);
    else
        result_any_value(c, context, value);
}

/* Converts values, with SQLite's help where the engine declines. It starts as zeros. */
typedef struct converter {
    sqlite3_stmt *echo;
    sqlite3_value *held; /* the bytes of the last result */
} converter;

gm_value convert_with_sqlite(call *c, converter *v, gm_value value, gm_conversion conversion);
void converter_close(converter *v);

/* Bytes that the conversion makes last until the converter's next. */
static inline gm_value convert(call *c, converter *v, gm_value value, gm_conversion conversion) {
    return gm_convert(&value, conversion) ? value : convert_with_sqlite(c, v, value, conversion);
}

/* Whether a mask like colUsed has a column. Its last bit stands for all the later ones. */
static inline bool column_is_used(uint64_t used, int column) {
    return used >> (column < 63 ? column : 63) & 1;
}

/* ---- collation.c ---- */

/* In the order of gm_collation, and ended by NULL. */
extern const char *const collation_names[];

bool is_utf8(call *c);

/* Whether the application has put a collation of its own under the name of one of SQLite's. */
bool collation_is_replaced(call *c, gm_collation collation);
bool fail_for_replaced_collation(call *c, gm_collation collation);

/* The gm_collation that compares as the one with this name does here; or -1. */
int builtin_collation(call *c, const char *name);

#endif
