/* See write_watch.h. */
#include "write_watch.h"

#include "handle.h"

uint64_t stamp_of_writes(sqlite3 *db) {
    uint64_t counts =
        (uint64_t)sqlite3_total_changes64(db) + data_version(db, NULL) + data_version(db, "temp");
    return counts << 2 | (unsigned)sqlite3_txn_state(db, NULL);
}

/* All the parts only grow, but for the state, which has bits of its own. */
static uint64_t sum_of_counts(const write_watch *w) {
    uint64_t sum = 0;
    for (const struct watched_schema *s = w->schemas; s < w->schemas + w->schema_count; s++)
        sum += s->handle ? s->handle->write_locks_asked
                         : data_version(w->db, s->name) +
                               ((uint64_t)sqlite3_txn_state(w->db, s->name) << 48);
    return sum;
}

/* Under locking_mode=EXCLUSIVE, a connection may have kept its lock from an earlier write. */
static const handle *handle_to_watch(sqlite3 *db, const char *schema) {
    int lock = SQLITE_LOCK_NONE;
    sqlite3_file_control(db, schema, SQLITE_FCNTL_LOCKSTATE, &lock);
    return lock == SQLITE_LOCK_SHARED ? handle_of(db, schema) : NULL;
}

static unsigned count_of(sqlite3 *db, int status) {
    int count = 0, highest;
    sqlite3_db_status(db, status, &count, &highest, 0);
    return (unsigned)count;
}

static int pages_fetched(sqlite3 *db) {
    return (int)(count_of(db, SQLITE_DBSTATUS_CACHE_HIT) +
                 count_of(db, SQLITE_DBSTATUS_CACHE_MISS));
}

/* Looking for a table begins a transaction on `temp`, which is slow to watch and mostly empty. */
static bool may_be_read(call *c, const char *schema, const char *select) {
    return sqlite3_txn_state(c->db, schema) != SQLITE_TXN_NONE &&
           (!sqlite3_strlike("%sqlite%master%", select, 0) ||
            !sqlite3_strlike("%sqlite%schema%", select, 0) ||
            !sqlite3_strlike("%pragma%", select, 0) ||
            sql_integer(c, "SELECT 1 FROM \"%w\".sqlite_master", schema));
}

static void list_schemas(call *c, write_watch *w, const char *select) {
    enum { NAME = 1 };
    sqlite3_stmt *list = sql_pragma(c, "main", "database_list", NULL);
    while (sql_row(c, list)) {
        const char *name = sql_text(c, list, NAME);
        if (may_be_read(c, name, select) &&
            grow(c, &w->schemas, w->schema_count, sizeof *w->schemas))
            w->schemas[w->schema_count++] =
                (struct watched_schema){format(c, "%s", name), handle_to_watch(c->db, name)};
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

/* NULL if the schema is empty. */
static sqlite3_blob *cursor_on(call *c, const char *schema) {
    sqlite3_blob *cursor = NULL;
    int64_t row = sql_integer(c, "SELECT rowid FROM \"%w\".sqlite_master", schema);
    if (row)
        sqlite3_blob_open(c->db, schema, "sqlite_master", "name", row, 0, &cursor);
    return cursor;
}

static void open_cursor(call *c, write_watch *w) {
    for (int i = 0; i < w->schema_count && !w->cursor; i++)
        w->cursor = cursor_on(c, w->schemas[i].name);
    w->is_blind = !w->cursor || has_writable_blob(c->db);
}

/* Inside a writing statement, pages are fetched all the time. But then only its triggers, foreign
 * keys and functions can write, and they are counted. */
void watch_open(call *c, write_watch *w, const char *select) {
    *w = (write_watch){.db = c->db, .changes = sqlite3_total_changes64(c->db)};
    if (next_running_writer(c->db, NULL))
        return;
    list_schemas(c, w, select);
    if (sqlite3_txn_state(c->db, NULL) == SQLITE_TXN_WRITE)
        open_cursor(c, w);
    w->counts = ok(c) ? sum_of_counts(w) : 0;
    watch_ignore_reads(w);
}

void watch_close(write_watch *w) {
    sqlite3_blob_close(w->cursor);
    for (int i = 0; i < w->schema_count; i++)
        sqlite3_free(w->schemas[i].name);
    sqlite3_free(w->schemas);
    *w = (write_watch){0};
}

/* Makes the cursor fetch its page, if it has lost it. False if it cannot be used. */
static bool touch(call *c, sqlite3_blob *cursor) {
    char byte;
    int code = sqlite3_blob_read(cursor, &byte, 0, 0);
    if (code != SQLITE_OK && sqlite3_extended_errcode(c->db) == SQLITE_ABORT_ROLLBACK)
        fail_as_sqlite_did(c);
    return code == SQLITE_OK;
}

bool watch_is_sure_of_write(const write_watch *w) {
    return w->changes != sqlite3_total_changes64(w->db) || w->counts != sum_of_counts(w);
}

bool watch_saw_write(call *c, write_watch *w) {
    return (w->cursor && (!touch(c, w->cursor) || w->fetches != pages_fetched(w->db))) ||
           w->is_blind || watch_is_sure_of_write(w);
}

void watch_ignore_reads(write_watch *w) {
    w->fetches = w->cursor ? pages_fetched(w->db) : 0;
}

/* Nothing can roll back between the rows that a writing statement reads. */
void rollback_watch_start(call *c, rollback_watch *w, const char *schema) {
    if (w->is_on || sqlite3_txn_state(c->db, NULL) != SQLITE_TXN_WRITE ||
        next_running_writer(c->db, NULL))
        return;
    *w = (rollback_watch){.is_on = true, .cursor = cursor_on(c, schema)};
}

/* The cursor starts again from page 1, which is always in the cache. */
bool saw_rollback(call *c, rollback_watch *w) {
    unsigned hits = count_of(c->db, SQLITE_DBSTATUS_CACHE_HIT);
    return !w->cursor || !touch(c, w->cursor) || hits != count_of(c->db, SQLITE_DBSTATUS_CACHE_HIT);
}

void rollback_watch_close(rollback_watch *w) {
    sqlite3_blob_close(w->cursor);
    *w = (rollback_watch){0};
}

/* A write to the cursor's own row of the schema makes it useless, and it is replaced. */
void check_not_aborted(call *c, abort_watch *w, const char *schema) {
    if (w->cursor && touch(c, w->cursor))
        return;
    abort_watch_close(w);
    w->cursor = cursor_on(c, schema);
}

void abort_watch_close(abort_watch *w) {
    sqlite3_blob_close(w->cursor);
    w->cursor = NULL;
}
