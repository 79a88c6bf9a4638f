/* Finds a source, and holds a read transaction on it. */
#include "pager.h"

unsigned data_version(connection *c, const char *schema) {
    unsigned version = 0;
    sqlite3_file_control(c->db, schema, SQLITE_FCNTL_DATA_VERSION, &version);
    return version;
}

static int epoch_of(const source *s) {
    return sqlite3_stmt_status(s->hold, SQLITE_STMTSTATUS_REPREPARE, 0);
}

source *source_open(connection *c, const char *schema, const char *table, const char *column) {
    source *s = allocate(c, sizeof *s);
    if (!s)
        return NULL;
    *s = (source){c, .table = format(c, "%s", table), .column = format(c, "%s", column)};
    s->schema = schema ? format(c, "%s", schema) : find_schema(c, table);
    /* It reads nothing, but opens a transaction on every file that the column comes from, and is
     * prepared again whenever their schemas or the authorizer change. */
    s->hold =
        sql_prepare(c, "SELECT CASE WHEN ?1 THEN (SELECT \"%w\".\"%w\" FROM \"%w\".\"%w\") END",
                    table, column, s->schema, table);
    if (s->hold)
        wal_sample_early(c, s->schema);
    if (sql_row(c, s->hold) && source_describe(s)) {
        s->epoch = epoch_of(s);
        return s;
    }
    source_close(s);
    return NULL;
}

bool source_hold(source *s, bool will_read) {
    /* sqlite3_deserialize expires no statement. */
    if (!version_is_trusted(s->c, s->schema))
        return false;
    if (will_read)
        wal_sample_early(s->c, s->schema);
    if (sql_row(s->c, s->hold) && epoch_of(s) == s->epoch)
        return true;
    sqlite3_reset(s->hold);
    return false;
}

void source_let_go(source *s) {
    sqlite3_reset(s->hold);
}

void source_close(source *s) {
    if (!s)
        return;
    sqlite3_finalize(s->hold);
    void *owned[] = {s->schema,    s->table,  s->column,     s->from,   s->order,
                     s->collation, s->covers, s->judged_sql, s->module, s};
    for (int i = 0; i < COUNT_OF(owned); i++)
        sqlite3_free(owned[i]);
}

gm_conversion source_conversion(const source *s) {
    if (source_is_table(s))
        return s->affinity == AFFINITY_REAL ? GM_AS_REAL : GM_AS_IS;
    /* The arms of a compound view may differ, and SQLite would convert them to compare them. */
    return probe_conversion(s->affinity, AFFINITY_NONE);
}
