/* Steps one or the other of a tracked statement's pair. */
#include "driver.h"

/* ---- The rewritten statement ---- */

static int times_prepared(const tracked *t) {
    return sqlite3_stmt_status(t->pair.rewritten, SQLITE_STMTSTATUS_REPREPARE, false);
}

/* Calls one of SQLite's functions on it. The work that this does is counted as its own, though
 * other statements may run between its rows. */
static int with_rewritten(tracked *t, int (*function)(sqlite3_stmt *)) {
    driver *d = t->driver;
    tracked *outer = d->stepping;
    const work_done others = d->owner->work;
    d->stepping = t;
    d->owner->work = t->work;
    if (d->options->is_shell)
        atomic_store_explicit(&d->options->is_rewritten_running, true, memory_order_relaxed);
    const int code = function(t->pair.rewritten);
    if (d->options->is_shell)
        atomic_store_explicit(&d->options->is_rewritten_running, false, memory_order_relaxed);
    t->work = d->owner->work;
    d->owner->work = others;
    d->stepping = outer;
    return code;
}

int reset_rewritten(tracked *t) {
    const int code = with_rewritten(t, sqlite3_reset);
    pair_reset(&t->pair);
    return code;
}

/* It is not begun after an interrupt. SQLite prepares it again at once if its plan goes by its
 * bindings, as those have just moved. */
static int step_to_first_row(statement_pair *p) {
    tracked *t = (tracked *)p;
    const int prepares = times_prepared(t);
    const bool has_expired = sqlite3_api->expired && sqlite3_expired(p->rewritten);
    t->expected_prepares = prepares + has_expired;
    t->is_refused = has_expired && t->driver->authorizer.callback && !is_current_and_allowed(t);
    const int code =
        t->driver->is_interrupted || t->is_refused ? SQLITE_OK : with_rewritten(t, sqlite3_step);
    if (t->is_refused)
        return set_error(p->owner->db,
                         (saved_error){SQLITE_ERROR, sqlite3_mprintf("gpumap: " REWRITE_AGAIN)});
    t->has_new_columns =
        times_prepared(t) != prepares && !has_same_interface(p->given, p->rewritten);
    return code;
}

static bool may_rewrite_again(statement_pair *p) {
    tracked *t = (tracked *)p;
    t->has_new_columns = false;
    t->work = (work_done){0};
    recent_statement_of(t->driver, p->given)->allowed = 0;
    return is_current_and_allowed(t);
}

/* Its errors come with the reset, so that is made now, and its error is kept for the program's. */
static int step_legacy(tracked *t) {
    const int code = with_rewritten(t, sqlite3_step);
    if (code != SQLITE_ERROR || t->has_row)
        return code;
    const int cause = with_rewritten(t, sqlite3_reset);
    if (cause != SQLITE_SCHEMA && !pair_is_out_of_date(&t->pair, cause)) {
        t->failure = save_error(t->pair.owner->db);
        return set_error(t->pair.owner->db, (saved_error){SQLITE_ERROR});
    }
    pair_drop_rewritten(&t->pair);
    clear_error(t->pair.owner->db);
    return SQLITE_OK;
}

/* A rewriting that was stopped is left for the given statement to meet. */
static int pass_on_interrupt(driver *d, int code) {
    if (code == SQLITE_INTERRUPT && !d->progress.has_stopped)
        d->is_interrupted = true;
    return code == SQLITE_INTERRUPT ? SQLITE_OK : code;
}

/* A read that fails before its first row has had no effect. */
static bool is_own_failure(const statement_pair *p, int code) {
    return code == SQLITE_ERROR && p->rewritten && p->owner->is_unseen &&
           sqlite3_stmt_readonly(p->given) &&
           !sqlite3_strglob("gpumap: *", sqlite3_errmsg(p->owner->db));
}

int step_rewritten(tracked *t) {
    if (t->is_legacy)
        return step_legacy(t);
    if (t->has_row)
        return with_rewritten(t, sqlite3_step);
    statement_pair *p = &t->pair;
    int code = step_to_first_row(p);
    if (pair_is_out_of_date(p, code))
        code = pair_start_again(p);
    if (is_own_failure(p, code)) {
        code = SQLITE_OK;
        sqlite3_snprintf(REASON_BYTES, t->driver->reason, "%s", sqlite3_errmsg(p->owner->db));
    }
    if (code == SQLITE_OK)
        pair_drop_rewritten(p);
    return p->rewritten ? code : pass_on_interrupt(t->driver, code);
}

/* ---- Making it ---- */

int look_at_tracked(tracked *t, advice advised) {
    driver *d = t->driver;
    statement_pair *p = &t->pair;
    p->step = step_to_first_row;
    p->may_rewrite_again = may_rewrite_again;
    p->both_run = d->options->accounts && d->options->accounts->verifies;
    t->times_spoilt = d->times_spoilt;
    t->is_unwanted = t->has_new_columns = false;
    const int code = pair_rewrite(p, advised);
    if (p->rewritten && t->is_legacy) {
        sqlite3_stmt *modern = p->rewritten;
        sqlite3_prepare(d->owner->db, sqlite3_sql(modern), -1, &p->rewritten, NULL);
        sqlite3_finalize(modern);
    }
    if (p->rewritten && !t->link) {
        if ((t->next = d->tracked))
            t->next->link = &t->next;
        t->link = &d->tracked;
        d->tracked = t;
    }
    return pass_on_interrupt(d, code);
}

/* ---- The given statement ---- */

/* SQLite itself must interrupt it, so that a write rolls its transaction back. But it forgets an
 * interrupt when a statement starts, unless another is running. */
static int step_interrupted(driver *d, sqlite3_stmt *given) {
    sqlite3 *db = d->owner->db;
    sqlite3_stmt *other = NULL;
    d->state.is_working = d->progress.is_ignored = true;
    if (sqlite3_prepare_v2(db, "SELECT 1" SQL_MARK, -1, &other, NULL) == SQLITE_OK)
        sqlite3_step(other);
    d->state.is_working = false;
    sqlite3_interrupt(db);
    const int code = sqlite3_step(given);
    const saved_error error = save_error(db);
    sqlite3_finalize(other);
    d->state.is_working = true;
    if (code == SQLITE_ROW || code == SQLITE_DONE)
        sqlite3_free(error.message);
    else
        set_error(db, error);
    d->progress.is_ignored = false;
    return code;
}

int step_given(driver *d, sqlite3_stmt *given) {
    const bool was_working = d->state.is_working;
    sqlite3_stmt *outer = d->stepping_given;
    d->stepping_given = given;
    d->state.is_working = false;
    const int code = d->is_interrupted && d->steps == 1 && !sqlite3_stmt_busy(given)
                         ? step_interrupted(d, given)
                         : sqlite3_step(given);
    d->state.is_working = was_working;
    d->stepping_given = outer;
    return code;
}
