/* See group_table.h. */
#include "group_table.h"

#define POINTER_TYPE "gpumap grouped rows"

typedef struct group_cursor {
    sqlite3_vtab_cursor base;
    const grouped_rows *rows;
    uint64_t row;
    call call; /* begun once for all the rows */
} group_cursor;

static int connect_table(sqlite3 *db, void *feature, int argc, const char *const *argv,
                         sqlite3_vtab **out, char **error) {
    (void)feature, (void)argc, (void)argv, (void)error;
    sqlite3_str *text = sqlite3_str_new(NULL);
    for (int i = 0; i < GROUP_TABLE_COLUMNS; i++)
        sqlite3_str_appendf(text, "%sc%d, ", i ? "" : "CREATE TABLE x(", i);
    sqlite3_str_appendall(text, "gpumap_arg1 HIDDEN)");
    char *sql = sqlite3_str_finish(text);
    const int code = sql ? sqlite3_declare_vtab(db, sql) : SQLITE_NOMEM;
    sqlite3_free(sql);
    if (code != SQLITE_OK)
        return code;
    if (!(*out = sqlite3_malloc(sizeof **out)))
        return SQLITE_NOMEM;
    **out = (sqlite3_vtab){0};
    return SQLITE_OK;
}

static int disconnect_table(sqlite3_vtab *table) {
    sqlite3_free(table->zErrMsg);
    sqlite3_free(table);
    return SQLITE_OK;
}

static int best_index(sqlite3_vtab *table, sqlite3_index_info *info) {
    (void)table;
    for (int i = 0; i < info->nConstraint; i++)
        if (info->aConstraint[i].iColumn == GROUP_TABLE_COLUMNS && info->aConstraint[i].usable) {
            info->aConstraintUsage[i] = (struct sqlite3_index_constraint_usage){1, 1};
            break;
        }
    info->orderByConsumed =
        info->nOrderBy == 1 && !info->aOrderBy->iColumn && !info->aOrderBy->desc;
    return SQLITE_OK;
}

static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **out) {
    (void)table;
    group_cursor *cur = sqlite3_malloc(sizeof *cur);
    if (!cur)
        return SQLITE_NOMEM;
    *cur = (group_cursor){0};
    *out = &cur->base;
    return SQLITE_OK;
}

static int close_cursor(sqlite3_vtab_cursor *base) {
    sqlite3_free(base);
    return SQLITE_OK;
}

static int start_rows(sqlite3_vtab_cursor *base, int number, const char *words, int argc,
                      sqlite3_value **argv) {
    (void)number, (void)words;
    group_cursor *cur = (group_cursor *)base;
    cur->rows = argc ? sqlite3_value_pointer(argv[0], POINTER_TYPE) : NULL;
    cur->row = 0;
    if (cur->rows)
        call_begin(&cur->call, cur->rows->owner);
    return SQLITE_OK;
}

static int next_row(sqlite3_vtab_cursor *base) {
    ((group_cursor *)base)->row++;
    return SQLITE_OK;
}

static int is_at_end(sqlite3_vtab_cursor *base) {
    const group_cursor *cur = (group_cursor *)base;
    return !cur->rows || cur->row >= cur->rows->count;
}

static int give_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int i) {
    group_cursor *cur = (group_cursor *)base;
    if (i < cur->rows->width)
        result_value(&cur->call, context, gm_column_value(&cur->rows->columns[i], cur->row));
    return call_end_method(&cur->call, base->pVtab);
}

static int give_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid) {
    *rowid = (sqlite3_int64)((group_cursor *)base)->row;
    return SQLITE_OK;
}

const sqlite3_module group_table_module = {
    .xConnect = connect_table,
    .xBestIndex = best_index,
    .xDisconnect = disconnect_table,
    .xOpen = open_cursor,
    .xClose = close_cursor,
    .xFilter = start_rows,
    .xNext = next_row,
    .xEof = is_at_end,
    .xColumn = give_column,
    .xRowid = give_rowid,
};

void bind_grouped_rows(call *c, sqlite3_stmt *statement, grouped_rows *rows) {
    char name[16];
    bool is_masked = sql_is_masked(c, "main", GROUP_TABLE, "gpumap_arg1");
    for (int i = 0; i < rows->width && !is_masked; i++)
        is_masked =
            sql_is_masked(c, "main", GROUP_TABLE, sqlite3_snprintf(sizeof name, name, "c%d", i));
    if (is_masked)
        fail(c, "the authorizer hides the columns of " GROUP_TABLE);
    if (ok(c))
        sqlite3_bind_pointer(statement, 1, rows, POINTER_TYPE, NULL);
}
