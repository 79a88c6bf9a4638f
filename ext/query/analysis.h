/*
 * One statement's syntax, and ways to ask SQLite about its parts, by preparing them apart from it.
 * Nothing here runs a query or holds a lock.
 */
#ifndef GPUMAP_ANALYSIS_H
#define GPUMAP_ANALYSIS_H

#include "db/function_list.h"
#include "db/value_type.h"
#include "syntax/syntax.h"

typedef struct analysis {
    statement syntax; /* which owns all the text and memory that functions here return */
    function_list functions;
    unsigned known_collations, replaced_collations; /* a bit for each of SQLite's own */
    const gm_value *trial_values; /* optional: one for each `?N`, for trials of its parts */
    uint64_t bytes_left; /* that may yet be prepared, which keeps the whole linear in the text */
} analysis;

/* The text must outlast it. Close it even after a failure. */
bool analysis_open(call *c, analysis *a, const char *sql);
void analysis_close(analysis *a);

/* Counts some work against `bytes_left`, and says whether any are still left. */
bool analysis_spend(analysis *a, uint64_t bytes);

#define analysis_format(c, a, ...) statement_format(c, &(a)->syntax, __VA_ARGS__)

static inline char *analysis_copy(call *c, analysis *a, span s) {
    return analysis_format(c, a, "%.*s", s.size, s.text);
}

/* Makes a SELECT of parts of the statement stand alone. It gets the common tables that it names
 * from `scope`, and loses its comments and double quotes, which would turn an unknown name into a
 * string. NULL, with no failure, if that cannot be done. */
char *stand_alone(call *c, analysis *a, const query *scope, const char *format, ...);

/* Prepares a prefix such as EXPLAIN, and text that may be NULL. If SQLite rejects that, it gives
 * NULL and no failure. */
sqlite3_stmt *try_prepare(call *c, analysis *a, const char *prefix, const char *select);
bool is_accepted(call *c, analysis *a, const char *select);

/* The common table that an item of a FROM names, or NULL. */
const common_table *common_table_of(const query *scope, const from_item *item);

/* Whether a query is `q`, or is in its text. */
bool is_inside(const query *scope, const query *q);

/* Whether any word or quotation in the text is this name. */
bool mentions(span text, token name);
bool mentions_rowid(span text); /* by any of its three names */

/* ---- types.c ---- */

/* The types of the `count` columns of one arm of a query, or NULL if they cannot be told. */
const value_type *observe_types(call *c, analysis *a, const query *scope, const char *arm_text,
                                int count);

typedef struct column_list {
    int count;
    const char **names, **declared_types;
} column_list;

/* What a SELECT gives; and what `SELECT *` does for a FROM clause. There are no columns if it is
 * rejected. */
column_list results_of_select(call *c, analysis *a, const query *scope, const char *select);
column_list columns_of(call *c, analysis *a, const query *scope, const char *from);
int column_named(column_list columns, token name); /* or -1 */

/* Whether it is one of the rowid's three names, and no column's. */
bool names_rowid(column_list columns, token name);

/* The first of those that no column has taken, or NULL. */
const char *rowid_name_among(column_list columns);

/* Whether it is a table in a schema, and not a view, a common table or a subquery. */
bool is_schema_table(call *c, const query *scope, const from_item *item);

/* What is declared of a column of such a table; nothing of any other. */
typedef struct column_facts {
    int not_null, is_in_primary_key;
} column_facts;

column_facts facts_of_column(call *c, const query *scope, const from_item *item, token name);

/* ---- sizes.c ---- */

/* Whether a query names a table, or anything that could stand for it, such as a view. */
bool may_read_table(call *c, const query *q, token name);

/* Unlike the rest, those below read tables. */

/* Whether SQLite would be through with it before a plan was made. */
bool is_tiny_query(call *c, const query *q);
bool has_only_small_subqueries(call *c, const node *n, int rows);

#endif
