/* See version.h. */
#include "version.h"

#include "handle.h"

/* Attaching a file again starts its data version afresh. */
static uint64_t handle_number(call *c, const table *t) {
    const handle *h = is_attached(t->schema) ? handle_of(c->db, t->schema) : NULL;
    return h ? h->number : 0;
}

table_version committed_version(call *c, const table *t) {
    assert(has_pages(t));
    return (table_version){.holds = data_version_is_trusted(c->db, t->schema) ? COMMITTED_ROWS
                                                                              : UNKNOWN_ROWS,
                           .data_version = data_version(c->db, t->schema),
                           .outside_changes = outside_changes(c->db, t->schema),
                           .changes = sqlite3_total_changes64(c->db),
                           .schema_version = sql_pragma_integer(c, t->schema, "schema_version"),
                           .handle = handle_number(c, t)};
}

table_version table_version_now(call *c, const table *t, const pager *p) {
    assert(p->table == t);
    table_version now = committed_version(c, t);
    if (now.holds == COMMITTED_ROWS && p->refusal && is_being_written(c->db, t->schema))
        now.holds = p->unjournaled && !writer_is_active(c->db) ? UNJOURNALED_ROWS : UNKNOWN_ROWS;
    return now;
}

void version_read_by_sql(table_version *version, sqlite3 *db, const table *t) {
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

static bool nothing_is_written(call *c, const table *t, const table_version *then) {
    pager p;
    bool unwritten = pager_open(c, &p, t) && (p.precedes_writes || !p.change_count);
    if (p.unjournaled)
        unwritten = counters_are_unchanged(c, t, then);
    pager_close(&p);
    return unwritten;
}

table_state table_changed(call *c, const table *t, table_version *then, int checks) {
    assert(has_pages(t) && sqlite3_txn_state(c->db, t->schema) != SQLITE_TXN_NONE);
    if (then->holds == UNKNOWN_ROWS || (then->holds == UNJOURNALED_ROWS && !then->only_numbers) ||
        then->data_version != data_version(c->db, t->schema) ||
        !data_version_is_trusted(c->db, t->schema) ||
        then->outside_changes != outside_changes(c->db, t->schema) ||
        (checks & CHECK_FILE && is_attached(t->schema) &&
         (!then->handle || then->handle != handle_number(c, t))))
        return CHANGED;
    if (!is_being_written(c->db, t->schema)) {
        then->changes = sqlite3_total_changes64(c->db);
        return UNCHANGED;
    }
    return !(checks & READ_JOURNAL) ? UNSURE : nothing_is_written(c, t, then) ? UNCHANGED : CHANGED;
}
