/* The reader that works on anything: a nested SELECT. */
#include "reader.h"

static bool fill_from_statement(reader *r) {
    connection *c = r->c;
    bool more = true;
    while (reader_has_room(r) && (more = sql_row(c, r->statement))) {
        int64_t position = (int64_t)(r->read + r->gathered.column.rows + 1);
        int64_t rowid = r->numbered ? sqlite3_column_int64(r->statement, 1) : position;
        gm_rowset_add(&r->gathered, column_value(c, r->statement, 0), rowid);
        for (int i = 0; i < r->extra_count; i++)
            gm_rowset_add(&r->extras[i], column_value(c, r->statement, i + 1), position);
    }
    return reader_flush(r) && more;
}

void read_statement(reader *r, sqlite3_stmt *statement) {
    r->statement = statement;
    reader_start(r, READS_SQL, fill_from_statement);
}

void read_rest_by_sql(reader *r) {
    const source *s = r->source;
    r->note = r->pager.refusal;
    r->numbered = s->rowid;
    sqlite3_stmt *statement;
    if (r->covered && r->read) {
        /* An index's order is not the table's. Only tallies are read from one, so start again. */
        for (; r->next_part < r->part_count; r->next_part++)
            r->tally.visits += r->parts[r->next_part].tally.visits;
        r->read = r->rows = r->tally.hits = r->tally.nulls = 0;
    }
    if (s->kind == ROWID_TABLE && !s->masked)
        /* The upper bound keeps rows that are added meanwhile from being read without end. */
        statement = sql_prepare(
            r->c, "SELECT t.\"%w\", %s FROM %s WHERE %s %s %lld AND %s <= %lld ORDER BY 2",
            s->column, s->rowid, s->from, s->rowid,
            r->read ? ">" : ">=", r->read ? r->last_rowid : INT64_MIN, s->rowid, r->max_rowid);
    else
        statement =
            sql_prepare(r->c, "SELECT t.\"%w\", %s FROM %s%s LIMIT -1 OFFSET %lld", s->column,
                        s->rowid ? s->rowid : "NULL", s->from, s->order, r->read);
    read_statement(r, statement);
}

void read_source(reader *r, const source *s) {
    r->source = s;
    r->max_rowid = INT64_MAX;
    if (r->streams && s->kind == ROWID_TABLE)
        r->max_rowid =
            sql_integer(r->c, "SELECT %s FROM %s ORDER BY 1 DESC LIMIT 1", s->rowid, s->from);
    if (r->substitute || !read_pages(r))
        read_rest_by_sql(r);
}
