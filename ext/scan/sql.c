/* The reader that works on anything: a nested SELECT. */
#include "stream.h"

typedef struct sql_reader {
    reader base;
    sqlite3_stmt *statement; /* it has `width` columns, and then the rowid if `has_rowids` */
    int width;
    bool has_rowids;
    int64_t position; /* of the last row read */
} sql_reader;

static bool read_rows(call *c, reader *base, stream *s) {
    sql_reader *r = (sql_reader *)base;
    gm_rowset *sets = stream_gather(c, s, r->width);
    bool more = sets;
    while (more && stream_wants_row(s) && (more = sql_row(c, r->statement))) {
        r->position++;
        int64_t rowid = r->has_rowids ? sqlite3_column_int64(r->statement, r->width) : r->position;
        for (int i = 0; i < r->width; i++)
            add_row(c, &sets[i], column_value(c, r->statement, i), rowid);
    }
    return ok(c) && stream_run_gathered(c, s) && more;
}

static void close_statement(reader *base) {
    sqlite3_finalize(((sql_reader *)base)->statement);
    sqlite3_free(base);
}

char *select_text(call *c, const table *t, const column *columns, int count, const char *rowid) {
    /* As a subquery, a compound's values could be converted to its first arm's affinity. */
    if (t->is_select)
        return format(c, "%s", t->sql);
    sqlite3_str *text = sqlite3_str_new(NULL);
    for (int i = 0; i < count; i++)
        sqlite3_str_appendf(text, "%st.\"%w\"", i ? ", " : "SELECT ", columns[i].name);
    if (rowid)
        sqlite3_str_appendf(text, ", t.%s", rowid);
    sqlite3_str_appendf(text, " FROM %s", t->from);
    return finish_text(c, text);
}

/* The clauses follow select_text's, and are freed. */
static sql_reader *select_columns(call *c, const source *s, const table *t, const column *columns,
                                  int count, const char *rowid, char *clauses) {
    static const reader_methods methods = {.read = read_rows, .close = close_statement};
    char *select = select_text(c, t, columns, count, rowid);
    sqlite3_stmt *statement = sql_prepare(c, "%s%s", select, clauses);
    sqlite3_free(select);
    sqlite3_free(clauses);
    sql_reader *r = allocate(c, sizeof *r);
    if (r)
        *r = (sql_reader){.base = {.methods = &methods, .name = "sql", .source = s},
                          .statement = statement,
                          .width = count,
                          .has_rowids = rowid};
    else
        sqlite3_finalize(statement);
    return r;
}

/* The upper bound keeps rows that are added meanwhile from being read without end. */
static char *between_rowids(call *c, const table *t, const char *after, int64_t low, int64_t high) {
    return format(c, " WHERE t.%s %s %lld AND t.%s <= %lld%s", t->rowid, after, low, t->rowid, high,
                  t->order);
}

reader *read_by_sql(call *c, read_request request, int64_t last_rowid) {
    const source *s = request.source;
    const table *t = s->table;
    bool rowids_last = request.rowids_last && t->kind == VIRTUAL_TABLE && t->rowid;
    char *clauses = t->kind == ROWID_TABLE && !t->rowid_masked
                        ? between_rowids(c, t, ">=", INT64_MIN, last_rowid)
                    : rowids_last ? format(c, " ORDER BY t.%s", t->rowid)
                                  : format(c, "%s", t->order);
    sql_reader *r = select_columns(c, s, t, s->columns, request.column_count, t->rowid, clauses);
    if (r && rowids_last) {
        r->width++;
        r->has_rowids = false;
    }
    return (reader *)r;
}

reader *read_rest_by_sql(call *c, read_request request, uint64_t records, int64_t rowid,
                         int64_t last_rowid) {
    const source *s = request.source;
    const table *t = s->base;
    char *clauses = t->kind != ROWID_TABLE ? format(c, "%s LIMIT -1 OFFSET %lld", t->order, records)
                    : records              ? between_rowids(c, t, ">", rowid, last_rowid)
                                           : between_rowids(c, t, ">=", INT64_MIN, last_rowid);
    return (reader *)select_columns(c, s, t, s->stored, stored_columns_read(&request), t->rowid,
                                    clauses);
}
