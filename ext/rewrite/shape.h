/*
 * A fragment's rows reach SQLite through a table-valued function with the same columns as the table
 * that it replaces: their names, declared types and collations. So the rest of the statement means
 * what it did. Each such shape is a module of its own, which is registered when it is first needed.
 *
 * After the table's columns come hidden ones: gpumap_fragment, gpumap_parameters, and any totals
 * from gpumap_total0 on.
 */
#ifndef GPUMAP_SHAPE_H
#define GPUMAP_SHAPE_H

#include "fragment/fragment.h"
#include "gpu/core/group.h"

/* What EXPLAIN QUERY PLAN shows for one. */
#define SHAPE_INDEX_WORD "gpumap columns "

typedef struct shape {
    connection *connection;
    int column_count, total_count;
    bool is_answer;   /* it gives a whole query's rows, and stands for no table */
    bool is_grouped;  /* it has totals, and the statement's GROUP BY is the fragment's */
    int rowid_column; /* an INTEGER PRIMARY KEY, or -1 */
    const char *declaration;
    const char **names; /* of the columns */
} shape;

/* A table's columns and their types. With no `types`, they cannot be declared again as they are. */
typedef struct table_columns {
    column_list list;
    const value_type *types;
    bool has_computed; /* a view's column that is an expression, and so unlike any table's */
} table_columns;

table_columns columns_to_declare(call *c, analysis *a, const relation *of);

/* It belongs to the analysis. With no columns, the function gives only rowids. */
shape shape_of(call *c, analysis *a, table_columns columns, int total_count, bool is_grouped);

/* For an answer. Its columns are c0 and so on, with declared types of which any may be NULL. */
shape shape_of_answer(call *c, analysis *a, const char **types, int count);

/* A subquery over a call of its function, whose columns are in all ways like the view's. A star
 * would show its totals too. */
const char *with_computed_columns(call *c, analysis *a, table_columns columns, int total_count,
                                  const char *function, token name);

/* Whether an expression of a table reads its rowid, which the authorizer may turn into NULL. */
bool reads_rowid(call *c, analysis *a, const relation *of, span text);

/* The columns of a table's primary key, qualified and each under BINARY; or NULL. The key may have
 * a collation that a column lacks, but no two rows are the same under that one. */
const char *primary_key_of(call *c, analysis *a, const relation *of, column_list columns,
                           token name);

/* The name of its function, which is registered if need be; or NULL if the authorizer hides it. */
const char *shape_function(call *c, analysis *a, shape s);

/* Whether a name that shape_function gave is this shape's; and whether it is one of totals. */
bool is_function_of(call *c, analysis *a, shape s, const char *function);
bool gives_totals(const char *function);
bool is_shape_function(const char *text); /* whether it starts with any shape's name */

extern const sqlite3_module shape_module; /* shape_table.c. Its client data is a shape */

#endif
