/* See version.h. */
#include "version.h"

#include <sys/stat.h>
#include <time.h>

#include "btree.h"

static bool has_moved(const pager *p) {
    int moved = true;
    p->file->pMethods->xFileControl(p->file, SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved;
}

/* A file's times come from a clock that ticks, so a write in the same tick would not change them.
 */
static bool is_past(struct timespec changed) {
    enum { WHOLE_SECONDS_TICK = 2 };
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (!changed.tv_nsec)
        return now.tv_sec > changed.tv_sec + WHOLE_SECONDS_TICK;
    return now.tv_sec != changed.tv_sec ? now.tv_sec > changed.tv_sec
                                        : now.tv_nsec > changed.tv_nsec;
}

/* A digest of the file and its state, which another file or a later state does not share; or 0 if
 * that cannot be shown. SQLite does not lend its descriptor, so the path is asked, while it leads
 * to the open file. */
static uint64_t file_identity(sqlite3 *db, const pager *p) {
    struct stat status;
    if (!p->pages || p->refusal || has_moved(p) ||
        stat(sqlite3_db_filename(db, p->table->schema), &status) || has_moved(p) ||
        !is_past(status.st_ctim))
        return 0;
    uint64_t facts[] = {status.st_dev,         status.st_ino,          status.st_size,
                        status.st_ctim.tv_sec, status.st_ctim.tv_nsec, p->change_counter,
                        p->wal_digest};
    return digest_bytes(0, facts, sizeof facts) | 1;
}

table_version table_version_now(call *c, const table *t, const pager *p) {
    assert(has_pages(t) && p->table == t);
    table_version now = {.data_version = data_version(c->db, t->schema),
                         .changes = sqlite3_total_changes64(c->db),
                         .schema_version = sql_pragma_integer(c, t->schema, "schema_version"),
                         .file_identity = is_attached(t->schema) ? file_identity(c->db, p) : 0,
                         .only_from_leaves = !p->refusal};
    if (!data_version_is_trusted(c->db, t->schema))
        now.holds = UNKNOWN_ROWS;
    else if (!p->refusal || !is_being_written(c->db, t->schema))
        now.holds = COMMITTED_ROWS;
    else if (p->unjournaled && !writer_is_active(c->db))
        now.holds = UNJOURNALED_ROWS;
    return now;
}

void version_read_by_sql(table_version *version, sqlite3 *db, const table *t) {
    version->only_from_leaves = false;
    version->file_identity = 0;
    if (is_being_written(db, t->schema))
        version->holds = UNKNOWN_ROWS;
}

/* With no journal open, either nothing is written or journal_mode is OFF. Then SQLite's counters
 * show each write once its statement has ended, and a rollback moves the data version. They miss
 * only sqlite3_blob_write, which cannot change a number. */
static bool counters_are_unchanged(call *c, const table *t, const table_version *then) {
    return then->only_numbers && !writer_is_active(c->db) &&
           then->changes == sqlite3_total_changes64(c->db) && then->schema_version >= 0 &&
           then->schema_version == sql_pragma_integer(c, t->schema, "schema_version");
}

/* Whether the open write transaction has left the table alone. A value on an overflow page can be
 * overwritten with no change to its leaf. */
static bool journal_spares(call *c, const table *t, const table_version *then) {
    pager p;
    tree pages = {0};
    bool spared =
        pager_open(c, &p, t) &&
        (!p.change_count || (then->only_from_leaves && tree_list(c, &pages, &p, t->root)));
    if (p.unjournaled)
        spared = counters_are_unchanged(c, t, then);
    tree_free(&pages);
    pager_close(&p);
    return spared;
}

/* Attaching a file again starts its data version afresh. */
static bool is_same_file(call *c, const table *t, const table_version *then) {
    pager p;
    bool same = pager_open(c, &p, t) && then->file_identity &&
                then->file_identity == file_identity(c->db, &p);
    pager_close(&p);
    return same;
}

table_state table_changed(call *c, const table *t, table_version *then, int checks) {
    assert(has_pages(t) && sqlite3_txn_state(c->db, t->schema) != SQLITE_TXN_NONE);
    if (then->holds == UNKNOWN_ROWS || (then->holds == UNJOURNALED_ROWS && !then->only_numbers) ||
        then->data_version != data_version(c->db, t->schema) ||
        !data_version_is_trusted(c->db, t->schema) ||
        (checks & CHECK_FILE && is_attached(t->schema) && !is_same_file(c, t, then)))
        return CHANGED;
    if (!is_being_written(c->db, t->schema)) {
        then->changes = sqlite3_total_changes64(c->db);
        return UNCHANGED;
    }
    return !(checks & READ_JOURNAL) ? UNSURE : journal_spares(c, t, then) ? UNCHANGED : CHANGED;
}
