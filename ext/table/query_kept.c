/*
 * Keeps a SELECT that SQLite runs as it is, for a statement that reads the table again and again.
 *
 * It is dropped whenever a statement on the table is prepared, so it is never older than a view's
 * own copy would be. What has been checked of it holds until SQLite prepares it again.
 */
#include "query.h"

#include "guard/program.h"
#include "rewrite/history.h"

/* Some programs finalize every statement that they find, before they close the connection. */
static bool still_exists(const query_table *t) {
    sqlite3 *db = t->connection->db;
    sqlite3_stmt *each = sqlite3_next_stmt(db, NULL);
    while (each && each != t->kept.statement)
        each = sqlite3_next_stmt(db, each);
    const char *sql = each ? sqlite3_sql(each) : NULL;
    const size_t size = strlen(t->shape->select);
    return sql && !strncmp(sql, t->shape->select, size) && !strcmp(sql + size, SQL_MARK);
}

void kept_forget(query_table *t) {
    if (t->kept.statement && still_exists(t))
        sqlite3_finalize(t->kept.statement);
    t->kept = (kept_select){.generation = t->kept.generation + 1};
}

/* A SELECT that reads another gpumap_query table comes to read the clock when that one does, with
 * no sign here. */
static bool may_keep(const query_table *t) {
    return t->connection->rewrite == REWRITE_AUTO && !t->connection->has_query_of_clock;
}

void kept_put(query_table *t, sqlite3_stmt *select, uint64_t generation) {
    if (t->kept.statement || generation != t->kept.generation || !may_keep(t)) {
        sqlite3_finalize(select);
    } else {
        sqlite3_reset(select);
        t->kept.statement = select;
    }
}

sqlite3_stmt *kept_take(query_table *t) {
    sqlite3_stmt *select = t->kept.statement;
    if (!select)
        return NULL;
    const bool exists = still_exists(t);
    t->kept.statement = NULL;
    if (exists && may_keep(t) && history_advise(t->connection, t->shape->select) == LEAVE_ALONE)
        return select;
    if (exists)
        sqlite3_finalize(select);
    return NULL;
}

uint64_t digest_of_readers(sqlite3 *db) {
    uint64_t digest = 1;
    for (sqlite3_stmt *running = NULL; (running = next_busy_statement(db, running));)
        digest = digest_value(digest, text_value(sqlite3_sql(running)));
    return digest;
}
