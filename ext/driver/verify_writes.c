/* Tries a rewritten write and undoes it, so that it can be compared with SQLite's. */
#include "verify.h"

#define SAVEPOINT "gpumap_verify"

/* ---- Whether it can be undone with no trace ---- */

static bool has_journals(call *c) {
    enum { NAME = 1 };
    static const char *const modes[] = {"delete", "truncate", "persist", "memory", "wal", NULL};
    bool has = true;
    sqlite3_stmt *schemas = sql_pragma(c, "main", "database_list", NULL);
    while (sql_row(c, schemas))
        has &= sql_pragma_is(c, sql_text(c, schemas, NAME), "journal_mode", modes);
    sqlite3_finalize(schemas);
    return has;
}

static const char *why_not_undoable(call *c, const tracked *t) {
    enum { ON_ERROR_ROLL_BACK = 1 };
    const program *p = &t->comparison->program;
    const bool is_in_transaction = !sqlite3_get_autocommit(c->db);
    for (const instruction *in = p->each; in < p->each + p->count; in++) {
        if (has_opcode(in, "VUpdate"))
            return "it writes a virtual table";
        if (is_in_transaction && opcode_is(in->opcode, " Halt HaltIfNull ") && in->p1 &&
            in->p2 == ON_ERROR_ROLL_BACK)
            return "it may roll back the program's transaction";
    }
    return t->driver->hooks ? "the program has a hook that would hear of both runs"
           : next_busy_statement(c->db, NULL) || t->driver->has_legacy_statements
               ? "undoing it might disturb the program's other statements"
           : !is_in_transaction && sql_pragma_integer(c, "main", "defer_foreign_keys")
               ? "undoing it would end defer_foreign_keys"
           : !has_journals(c) ? "journal_mode is OFF, so it could not be undone"
                              : NULL;
}

/* ---- Trying it ---- */

static void digest_counts(call *c, run_digest *d) {
    d->digest = gm_mix64(d->digest + sqlite3_last_insert_rowid(c->db)) + sqlite3_changes64(c->db);
}

/* An interrupt may come at any moment, but stops only the statement that it meets. */
static bool run_for_certain(call *c, const char *sql) {
    enum { MOST_TRIES = 100 };
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        forget_failure(c);
        if (sql_run(c, "%s", sql) || c->error_code != SQLITE_INTERRUPT)
            break;
    }
    return ok(c);
}

/* Returns false if the program's transaction has been lost. */
static bool undo(const tracked *t, bool was_in_transaction) {
    call frame, *c = call_begin(&frame, t->pair.owner);
    t->driver->progress.is_ignored = true;
    const bool is_undone = was_in_transaction && !sqlite3_get_autocommit(c->db) &&
                           run_for_certain(c, "ROLLBACK TO " SAVEPOINT) &&
                           run_for_certain(c, "RELEASE " SAVEPOINT);
    if (!is_undone && !sqlite3_get_autocommit(c->db))
        run_for_certain(c, "ROLLBACK");
    t->driver->progress.is_ignored = false;
    forget_failure(c);
    return is_undone || !was_in_transaction;
}

/* Returns as undo does. */
static bool try_and_undo(call *c, tracked *t) {
    comparison_of_runs *v = t->comparison;
    const bool is_in_transaction = !sqlite3_get_autocommit(c->db);
    const int64_t rowid = sqlite3_last_insert_rowid(c->db),
                  changes = sqlite3_total_changes64(c->db);
    if (!sql_run(c, "SAVEPOINT " SAVEPOINT))
        return true;
    int code;
    while ((code = step_own_way(t)) == SQLITE_ROW) {
        digest_row(c, &v->rows[OWN], t->pair.rewritten);
        t->has_row = true;
    }
    t->has_row = false;
    digest_counts(c, &v->rows[OWN]);
    if (t->pair.rewritten)
        reset_rewritten(t);
    if (code != SQLITE_OK && !sqlite3_get_autocommit(c->db))
        digest_written_tables(c, &v->tables[OWN], &v->program);
    const bool is_undone = undo(t, is_in_transaction);
    sqlite3_set_last_insert_rowid(c->db, rowid);
    t->driver->undone_changes += sqlite3_total_changes64(c->db) - changes;
    return is_undone;
}

/* The program hears of that as it would have, had SQLite met the same interrupt or full disk. */
static int fail_for_lost_transaction(call *c, tracked *t, saved_error *error) {
    comparison_of_runs *v = t->comparison;
    const int code = v->own_error.message ? v->own_error.code : SQLITE_ABORT_ROLLBACK;
    leave_uncompared(v, "it failed, and that rolled back the program's transaction");
    wait_for_locks_again(c, v->busy_timeout);
    t->failure = (saved_error){code};
    *error = (saved_error){code};
    return set_error(t->pair.owner->db, *error);
}

/* SQLite makes all its changes in the first step. If that fails outside a transaction, it also
 * rolls back some that a savepoint would have kept. */
int step_write(call *c, tracked *t, saved_error *sqlites) {
    comparison_of_runs *v = t->comparison;
    const bool is_first = !t->has_row, is_in_transaction = !sqlite3_get_autocommit(c->db);
    if (is_first && !(v->why_uncompared = why_not_undoable(c, t)) && !try_and_undo(c, t))
        return fail_for_lost_transaction(c, t, sqlites);
    int code;
    *sqlites = step_sqlites_way(t, &code);
    if (v->why_uncompared || !ok(c))
        return code;
    const bool has_succeeded = compare_codes(t, sqlites);
    if (code == SQLITE_ROW)
        digest_row(c, &v->rows[SQLITES], t->pair.given);
    if (code == SQLITE_DONE)
        digest_counts(c, &v->rows[SQLITES]);
    if (is_first && !v->why_uncompared && (has_succeeded || is_in_transaction)) {
        t->driver->progress.is_ignored = true;
        digest_written_tables(c, &v->tables[SQLITES], &v->program);
        if (!digests_agree(&v->tables[OWN], &v->tables[SQLITES]))
            note_difference(t, reals_are_far_apart(&v->tables[OWN], &v->tables[SQLITES]),
                            "the tables that it writes are left with other rows");
    }
    if (has_succeeded && code == SQLITE_DONE && !digests_agree(&v->rows[OWN], &v->rows[SQLITES]))
        note_difference(t, reals_are_far_apart(&v->rows[OWN], &v->rows[SQLITES]),
                        "its rows, its count of changes or its last rowid are not the same");
    return code;
}
