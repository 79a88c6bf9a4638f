/* See promise.h. */
#include "promise.h"

#include "db/statement.h"

const char *const promise_names[] = {"nothing", "no writes", "announcements", "the trace", NULL};

/* ---- Read-only files ---- */

bool reads_only_read_only_files(call *c, sqlite3_stmt *program) {
    enum { NUMBER, NAME, LAST_BIT = 63 };
    uint64_t unproved = 0; /* a bit for each schema; the last is for all the rest */
    while (sql_row(c, program))
        if (opcode_is(sql_text(c, program, EXPLAIN_OPCODE), " OpenRead ReopenIdx "))
            unproved |= 1ULL << gm_min(sqlite3_column_int(program, EXPLAIN_P3), LAST_BIT);
    sqlite3_finalize(program);
    sqlite3_stmt *list = sql_optional_pragma(c, "main", "database_list", NULL);
    while (sql_row(c, list)) {
        const int number = sqlite3_column_int(list, NUMBER);
        if (number < LAST_BIT && sqlite3_db_readonly(c->db, sql_text(c, list, NAME)) == 1)
            unproved &= ~(1ULL << number);
    }
    sqlite3_finalize(list);
    return ok(c) && program && !unproved;
}

/* ---- Announcements ---- */

/* SQLite counts a ROLLBACK as read-only, and a pragma that makes running statements expire. Neither
 * has columns. */
static bool may_disturb_reads(const connection *owner, sqlite3_stmt *s) {
    return (!sqlite3_stmt_readonly(s) || !sqlite3_column_count(s)) &&
           !(owner->depth && is_own_statement(s));
}

/* A blob is a statement with no text. */
static bool has_writer(const connection *owner) {
    for (sqlite3_stmt *s = NULL; (s = sqlite3_next_stmt(owner->db, s));)
        if (sqlite3_sql(s) ? sqlite3_stmt_busy(s) && may_disturb_reads(owner, s)
                           : !sqlite3_stmt_readonly(s))
            return true;
    return false;
}

void announce_write(connection *owner) {
    for (write_listener *listener; (listener = owner->listeners);) {
        stop_listening(owner, listener);
        listener->before_write(listener);
    }
}

void announce_any_writer(connection *owner) {
    if (owner->listeners && has_writer(owner))
        announce_write(owner);
}

void announce_start(connection *owner, sqlite3_stmt *s) {
    if (owner->listeners && may_disturb_reads(owner, s))
        announce_write(owner);
}

void make_promise(call *c, write_promise promise) {
    announce_write(c->connection);
    c->connection->promise = promise;
}

/* SQLite traces a statement before its first instruction, and holds the connection's mutex from
 * then until it has written. So no thread can come between. */
static int trace_statement(unsigned event, void *owner, void *statement, void *text) {
    (void)event, (void)text;
    announce_start(owner, statement);
    return 0;
}

bool listen_for_write(call *c, write_listener *listener) {
    connection *owner = c->connection;
    if (owner->promise == NO_PROMISE || has_writer(owner) ||
        (owner->promise == LENDS_TRACE &&
         (!sqlite3_api->trace_v2 ||
          sqlite3_trace_v2(c->db, SQLITE_TRACE_STMT, trace_statement, owner) != SQLITE_OK)))
        return fail(c, MAY_WRITE_MEANWHILE);
    listener->next = owner->listeners;
    owner->listeners = listener;
    return true;
}

void stop_listening(connection *owner, write_listener *listener) {
    write_listener **link = &owner->listeners;
    while (*link && *link != listener)
        link = &(*link)->next;
    if (!*link)
        return;
    *link = listener->next;
    if (!owner->listeners && owner->promise == LENDS_TRACE)
        sqlite3_trace_v2(owner->db, 0, NULL, NULL);
}
