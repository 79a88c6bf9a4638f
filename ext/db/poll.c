/*
 * Lets the application stop a long call.
 *
 * SQLite looks for an interrupt, and calls the progress handler, only while it runs a statement. So
 * from time to time we step one that does nothing for some thousands of instructions. It is started
 * once and then only stepped, because a trace shows each start, and because SQLite counts a
 * statement's own instructions towards the handler's next call.
 */
#include "connection.h"

/* A short call never polls. */
enum { POLL_MS = 8 };

/* One row in each thousand passes. It names no table, function or recursion, so an authorizer has
 * nothing to refuse. */
static const char counting_sql[] =
    "WITH digits(n) AS (VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)) "
    "SELECT a.n + b.n + c.n FROM digits a CROSS JOIN digits b CROSS JOIN digits c "
    "CROSS JOIN digits d CROSS JOIN digits e CROSS JOIN digits f WHERE d.n + e.n + f.n = "
    "0" SQL_MARK;

static void end_statement(connection *owner) {
    sqlite3_finalize(owner->poll.statement);
    owner->poll.statement = NULL;
}

static void schedule(connection *owner) {
    owner->caller.poll_due_ms = gm_now_ms() + POLL_MS;
}

bool poll_application(gm_caller *caller) {
    connection *owner = (connection *)caller;
    int code = owner->poll.statement
                   ? SQLITE_OK
                   : sqlite3_prepare_v2(owner->db, counting_sql, -1, &owner->poll.statement, NULL);
    if (code == SQLITE_OK)
        code = sqlite3_step(owner->poll.statement);
    if (code != SQLITE_ROW || !owner->poll.users)
        end_statement(owner);
    schedule(owner);
    return code == SQLITE_INTERRUPT;
}

/* sqlite3_is_interrupted came with SQLite 3.41, five routines after the last that 3.38 declares. */
bool poll_is_urgent(gm_caller *caller) {
    enum { ROUTINES_LATER = 5 };
    int (*is_interrupted)(sqlite3 *);
    if (sqlite3_libversion_number() < 3041000)
        return false;
    memcpy(&is_interrupted,
           (const char *)sqlite3_api + offsetof(sqlite3_api_routines, vtab_in_next) +
               ROUTINES_LATER * sizeof is_interrupted,
           sizeof is_interrupted);
    return is_interrupted(((connection *)caller)->db);
}

void poll_retain(connection *owner) {
    if (owner->poll.users++)
        return;
    schedule(owner);
    owner->caller.gpu_generation = gm_generation(GM_GPU);
}

void poll_release(connection *owner) {
    assert(owner->poll.users > 0);
    if (--owner->poll.users)
        return;
    end_statement(owner);
    owner->caller.gpu_generation = 0;
}
