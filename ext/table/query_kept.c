/*
 * Keeps a SELECT that SQLite runs as it is, for a statement that reads the table again and again.
 *
 * It is dropped whenever a statement on the table is prepared, so it is never older than a view's
 * own copy would be. What has been checked of it holds until SQLite prepares it again; and for
 * a new copy too, until SQLite prepares the witness again.
 */
#include "query.h"

#include "guard/program.h"
#include "rewrite/history.h"

static kept_statement keep(sqlite3_stmt *s) {
    return (kept_statement){s, s ? digest_value(0, text_value(sqlite3_sql(s))) : 0};
}

/* Some programs finalize every statement that they find, before they close the connection. */
static sqlite3_stmt *if_it_exists(const query_table *t, kept_statement *kept) {
    sqlite3 *db = t->connection->db;
    sqlite3_stmt *each = kept->statement ? sqlite3_next_stmt(db, NULL) : NULL;
    while (each && each != kept->statement)
        each = sqlite3_next_stmt(db, each);
    if (!each || !sqlite3_sql(each) || keep(each).digest != kept->digest)
        kept->statement = NULL;
    return kept->statement;
}

static sqlite3_stmt *take(const query_table *t, kept_statement *kept) {
    sqlite3_stmt *s = if_it_exists(t, kept);
    kept->statement = NULL;
    return s;
}

void kept_begin_generation(query_table *t) {
    sqlite3_finalize(take(t, &t->kept.select));
    t->kept = (kept_select){.witness = t->kept.witness, .generation = t->kept.generation + 1};
}

void kept_forget(query_table *t) {
    kept_begin_generation(t);
    sqlite3_finalize(take(t, &t->kept.witness));
}

/* A SELECT that reads another gpumap_query table comes to read the clock when that one does, with
 * no sign here. */
static bool may_keep(const query_table *t) {
    return t->connection->rewrite == REWRITE_AUTO && !t->connection->has_query_of_clock;
}

void kept_put(query_table *t, sqlite3_stmt *select, uint64_t generation) {
    if (t->kept.select.statement || generation != t->kept.generation || !may_keep(t)) {
        sqlite3_finalize(select);
    } else {
        sqlite3_reset(select);
        t->kept.select = keep(select);
    }
}

sqlite3_stmt *kept_take(call *c, query_table *t, bool *is_new) {
    sqlite3_stmt *select = take(t, &t->kept.select);
    if (!(select || t->kept.witness.statement) || !may_keep(t) ||
        history_advise(t->connection, history_form(t->shape->select)) != LEAVE_ALONE) {
        sqlite3_finalize(select);
        return NULL;
    }
    if ((*is_new = !select)) {
        select = sql_prepare(c, "%s", t->shape->select);
        query_note_outcome(c, t);
    }
    return select;
}

/* DISTINCT keeps SQLite from leaving out a column, and with it any file that only that reads. */
void kept_note_checks(call *c, query_table *t) {
    if (t->kept.witness.statement || !may_keep(t))
        return;
    t->kept.witness = keep(
        sql_prepare(c, "SELECT CASE WHEN ?1 THEN (SELECT 1 FROM (SELECT DISTINCT * FROM (%s))) END",
                    t->shape->select));
    forget_rejection(c);
}

bool kept_checks_hold(query_table *t) {
    sqlite3_stmt *witness = if_it_exists(t, &t->kept.witness);
    const bool hold = witness && sqlite3_step(witness) == SQLITE_ROW &&
                      !sqlite3_stmt_status(witness, SQLITE_STMTSTATUS_REPREPARE, false);
    sqlite3_reset(witness);
    return hold;
}

uint64_t digest_of_readers(sqlite3 *db) {
    uint64_t digest = 1;
    for (sqlite3_stmt *running = NULL; (running = next_busy_statement(db, running));)
        digest = digest_value(digest, text_value(sqlite3_sql(running)));
    return digest;
}
