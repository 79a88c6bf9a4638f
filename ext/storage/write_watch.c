/* See write_watch.h. */
#include "write_watch.h"

#include "pager.h"

uint64_t stamp_of_writes(sqlite3 *db) {
    uint64_t counts =
        (uint64_t)sqlite3_total_changes64(db) + data_version(db, NULL) + data_version(db, "temp");
    return counts << 2 | (unsigned)sqlite3_txn_state(db, NULL);
}

static unsigned sum_of_versions(const write_watch *w) {
    unsigned sum = 0;
    for (int i = 0; i < w->schema_count; i++)
        sum += data_version(w->db, i || !w->has_main ? w->schemas[i] : NULL);
    return sum;
}

static int pages_fetched(sqlite3 *db) {
    int hits = 0, misses = 0, highest;
    sqlite3_db_status(db, SQLITE_DBSTATUS_CACHE_HIT, &hits, &highest, 0);
    sqlite3_db_status(db, SQLITE_DBSTATUS_CACHE_MISS, &misses, &highest, 0);
    return (int)((unsigned)hits + (unsigned)misses);
}

static void list_schemas(call *c, write_watch *w) {
    enum { NAME = 1 };
    w->has_main = sqlite3_txn_state(c->db, "main") != SQLITE_TXN_NONE;
    sqlite3_stmt *list = sql_pragma(c, "main", "database_list", NULL);
    while (sql_row(c, list)) {
        const char *name = sql_text(c, list, NAME);
        if (sqlite3_txn_state(c->db, name) != SQLITE_TXN_NONE &&
            grow(c, &w->schemas, w->schema_count, sizeof *w->schemas))
            w->schemas[w->schema_count++] = format(c, "%s", name);
    }
    sqlite3_finalize(list);
}

/* A blob that is open for writing is a statement with no text, and needs to fetch no page. */
static bool has_writable_blob(sqlite3 *db) {
    sqlite3_stmt *s = sqlite3_next_stmt(db, NULL);
    while (s && (sqlite3_sql(s) || sqlite3_stmt_readonly(s)))
        s = sqlite3_next_stmt(db, s);
    return s;
}

static void open_cursor(call *c, write_watch *w) {
    for (int i = 0; i < w->schema_count && !w->cursor && ok(c); i++) {
        int64_t row = sql_integer(c, "SELECT rowid FROM \"%w\".sqlite_master", w->schemas[i]);
        if (row)
            sqlite3_blob_open(c->db, w->schemas[i], "sqlite_master", "name", row, 0, &w->cursor);
    }
    w->is_blind = !w->cursor || has_writable_blob(c->db);
}

/* Inside a writing statement, pages are fetched all the time. But then only its triggers, foreign
 * keys and functions can write, and they are counted. */
void watch_open(call *c, write_watch *w) {
    *w = (write_watch){.db = c->db,
                       .changes = sqlite3_total_changes64(c->db),
                       .transaction = sqlite3_txn_state(c->db, NULL)};
    if (next_running_writer(c->db, NULL))
        return;
    list_schemas(c, w);
    if (w->transaction == SQLITE_TXN_WRITE)
        open_cursor(c, w);
    w->versions = ok(c) ? sum_of_versions(w) : 0;
    watch_ignore_reads(w);
}

void watch_close(write_watch *w) {
    sqlite3_blob_close(w->cursor);
    for (int i = 0; i < w->schema_count; i++)
        sqlite3_free(w->schemas[i]);
    sqlite3_free(w->schemas);
    *w = (write_watch){0};
}

bool watch_saw_write(write_watch *w) {
    char byte;
    return w->is_blind || w->changes != sqlite3_total_changes64(w->db) ||
           w->transaction != sqlite3_txn_state(w->db, NULL) ||
           (w->cursor ? sqlite3_blob_read(w->cursor, &byte, 0, 0) != SQLITE_OK ||
                            w->fetches != pages_fetched(w->db)
                      : w->versions != sum_of_versions(w));
}

void watch_ignore_reads(write_watch *w) {
    w->fetches = w->cursor ? pages_fetched(w->db) : 0;
}
