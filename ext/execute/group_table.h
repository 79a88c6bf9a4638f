/*
 * A table-valued function through which SQLite reads some rows that gpumap has loaded on the host:
 *
 *     SELECT group_concat(c1) FROM gpumap_grouped(?) GROUP BY c0
 *
 * For that, the rows must be in the order of their first column. They are given by a pointer, so
 * that no other SQL can have any.
 */
#ifndef GPUMAP_GROUP_TABLE_H
#define GPUMAP_GROUP_TABLE_H

#include "db/convert.h"

#define GROUP_TABLE "gpumap_grouped"

enum { GROUP_TABLE_COLUMNS = 48 };

typedef struct grouped_rows {
    connection *owner;
    const gm_column *columns;
    int width;
    uint64_t count;
} grouped_rows;

extern const sqlite3_module group_table_module;

/* Gives them to a statement's first parameter. It fails if the authorizer hides a column. */
void bind_grouped_rows(call *c, sqlite3_stmt *statement, grouped_rows *rows);

#endif
