/* Decides who runs each of a program's statements, and follows the run to its reset. */
#include "driver.h"

#include "syntax/syntax.h"

/* ---- Choosing ---- */

static uint64_t form_of(driver *d, sqlite3_stmt *given) {
    recent_statement *r = recent_statement_of(d, given);
    const char *sql = r->has_form ? NULL : sqlite3_sql(given);
    if (sql) {
        const uint64_t form = history_form(sql);
        r->form = history_is_changed_by(form) || may_gain(sql) || has_select_from(sql) ? form : 0;
        r->has_form = true;
    }
    return r->form;
}

static tracked *start_tracking(driver *d, sqlite3_stmt *given) {
    tracked *t = sqlite3_sql(given) ? track(d, given) : NULL;
    if (t) {
        t->form = form_of(d, given);
        t->account = d->options->accounts
                         ? account_for(d->options->accounts, sqlite3_sql(given), t->form)
                         : NULL;
    }
    return t;
}

/* One that a callback runs inside another is left alone. */
static bool may_run_rewritten(const driver *d, sqlite3_stmt *given) {
    return d->steps == 1 && !d->owner->depth && !sqlite3_stmt_isexplain(given);
}

static bool is_spent(const tracked *t) {
    connection *owner = t->pair.owner;
    return t->is_unwanted || !has_stack_to_spare(owner) || t->has_new_columns ||
           owner->rewrite == REWRITE_NEVER || owner->has_met_damage ||
           t->times_spoilt != t->driver->times_spoilt;
}

/* Leaves a rewritten statement only if that is to run. Returns as look_at_tracked does. */
static int choose_way(tracked *t, advice advised) {
    statement_pair *p = &t->pair;
    const bool is_new = !p->rewritten;
    /* SQLite would ask the authorizer again, as for new values that its plan goes by. */
    if (sqlite3_api->expired && sqlite3_expired(p->given))
        recent_statement_of(t->driver, p->given)->allowed = 0;
    const int code = is_new && advised != LEAVE_ALONE ? look_at_tracked(t, advised) : SQLITE_OK;
    if (p->rewritten && (is_new || t->driver->authorizer.callback) && !is_current_and_allowed(t)) {
        pair_drop_rewritten(p);
        sqlite3_snprintf(REASON_BYTES, t->driver->reason,
                         "the authorizer does not allow all of it, or its columns have changed");
    }
    return code;
}

/* ---- Preparing ---- */

static int look_at_legacy(driver *d, sqlite3_stmt *given) {
    d->has_legacy_statements = true;
    tracked *t = form_of(d, given) ? start_tracking(d, given) : NULL;
    int code = SQLITE_OK;
    if (!t)
        return code;
    t->is_legacy = true;
    d->steps++;
    d->state.is_working = true;
    if (may_run_rewritten(d, given))
        code = choose_way(t, history_advise(d->owner, t->form));
    d->progress.has_stopped &= --d->steps > 0;
    return code;
}

int driver_end_prepare(driver *d, driver_state before, sqlite3_stmt **given, bool is_legacy) {
    if (*given)
        *recent_statement_of(d, *given) = (recent_statement){
            .given = *given, .allowed = d->state.has_objection ? 0 : d->state.questions | 1};
    const int code = *given && is_legacy ? look_at_legacy(d, *given) : SQLITE_OK;
    if (code != SQLITE_OK) {
        const saved_error error = save_error(d->owner->db);
        driver_finalize(d, *given);
        *given = NULL;
        set_error(d->owner->db, error);
    }
    driver_leave(d, before);
    return code;
}

/* ---- The end of a run ---- */

static void tell_history(tracked *t) {
    connection *owner = t->pair.owner;
    const bool may_look_at_values = !t->is_legacy && sqlite3_bind_parameter_count(t->pair.given);
    const run_kind kind = t->way == AS_GIVEN   ? RUN_AS_GIVEN
                          : may_look_at_values ? RUN_WITH_PARAMETERS
                                               : RUN_REWRITTEN;
    if (!t->form || t->driver->steps > 1 || (kind == RUN_AS_GIVEN && t->first_step_ms < SLOW_MS))
        return;
    owner->work = t->work;
    t->is_unwanted = history_take_time(owner, t->form, kind, t->first_step_ms);
}

/* It runs no statement, as the connection may have an error for the program. */
static void note_end(tracked *t) {
    if (t->has_ended)
        return;
    t->has_ended = true;
    if (t->way == AS_REWRITTEN)
        trace_as_given(t, SQLITE_TRACE_PROFILE);
    if (t->way == BOTH_WAYS)
        end_comparison(t);
    tell_history(t);
    if (t->account)
        account_for_run(t);
}

/* The statement that the program has had its rows from is reset last, and so leaves its error. */
static int end_run(tracked *t) {
    driver *d = t->driver;
    d->state.is_working = true;
    int code = t->way >= AS_REWRITTEN && t->pair.rewritten ? reset_rewritten(t) : SQLITE_OK;
    d->state.is_working = false;
    if (t->way != AS_REWRITTEN)
        code = sqlite3_reset(t->pair.given);
    if (t->way != NOT_RUNNING)
        note_end(t);
    if (t->failure.code) {
        d->state.is_working = true;
        code = set_error(d->owner->db, t->failure);
    }
    t->failure = (saved_error){0};
    t->way = NOT_RUNNING;
    return code;
}

/* SQLite calls this too, within a step that prepares the statement again. */
int driver_reset(driver *d, sqlite3_stmt *given) {
    const driver_state before = driver_enter(d);
    tracked *t = tracked_of(given);
    const int code = t && given != d->stepping_given ? end_run(t) : sqlite3_reset(given);
    driver_leave(d, before);
    return code;
}

/* The given statement goes last, as a connection that is closing goes with that. */
int driver_finalize(driver *d, sqlite3_stmt *given) {
    tracked *t = tracked_of(given);
    if (!t)
        return sqlite3_finalize(given);
    const driver_state before = driver_enter(d);
    const int code = end_run(t);
    pair_drop_rewritten(&t->pair);
    untrack(t);
    driver_leave(d, before);
    sqlite3_finalize(given);
    return code;
}

/* ---- Stepping ---- */

static int step_one_way(tracked *t) {
    driver *d = t->driver;
    int code = t->way == AS_REWRITTEN ? step_rewritten(t) : SQLITE_OK;
    if (code == SQLITE_ROW)
        trace_as_given(t, SQLITE_TRACE_ROW);
    if (code != SQLITE_OK && !t->pair.rewritten)
        t->failure = save_error(d->owner->db);
    if (code != SQLITE_OK)
        return code;
    if (t->way == AS_REWRITTEN) {
        d->trace.told = t->pair.given;
        t->runs--;
    }
    t->way = AS_GIVEN;
    code = step_given(d, t->pair.given);
    d->trace.told = NULL;
    return code;
}

static bool is_under_way(const tracked *t) {
    return t->way != NOT_RUNNING && !t->has_ended;
}

static int step_tracked(tracked *t) {
    const bool is_first = !t->has_row, is_timed = is_first || t->account;
    const double started_ms = is_timed ? gm_now_ms() : 0;
    const int code = t->way == BOTH_WAYS ? step_both(t) : step_one_way(t);
    if (is_timed && t->way != BOTH_WAYS) {
        const double ms = gm_now_ms() - started_ms;
        t->first_step_ms = is_first ? ms : t->first_step_ms;
        *(t->way == AS_GIVEN ? &t->given_ms : &t->rewritten_ms) += ms;
    }
    t->has_row |= code == SQLITE_ROW;
    if (code != SQLITE_ROW && !sqlite3_stmt_busy(running_for(t->pair.given)))
        note_end(t);
    return code;
}

static void begin_run(tracked *t, bool is_rewritten) {
    t->has_row = t->has_ended = false;
    t->first_step_ms = t->given_ms = t->rewritten_ms = 0;
    t->work = (work_done){0};
    t->way = AS_GIVEN;
    if (!is_rewritten)
        return;
    sqlite3_reset(t->pair.given);
    pair_lend_bindings(&t->pair);
    if (t->pair.rewritten)
        t->way = t->pair.both_run ? BOTH_WAYS : AS_REWRITTEN;
    if (t->way == AS_REWRITTEN) {
        t->runs++;
        trace_as_given(t, SQLITE_TRACE_STMT);
    }
}

static int start_tracked(tracked *t, advice advised, bool may_rewrite) {
    driver *d = t->driver;
    t->started_ms = gm_now_ms();
    const int code = may_rewrite ? choose_way(t, advised) : SQLITE_OK;
    if (code != SQLITE_OK) {
        t->failure = save_error(d->owner->db);
        return code;
    }
    if (t->account && t->pair.rewritten)
        keep_reason(t);
    begin_run(t, may_rewrite && t->pair.rewritten);
    /* The time for the look counts for the program, but is no part of a later run. */
    *(t->way == AS_GIVEN ? &t->given_ms : &t->rewritten_ms) = gm_now_ms() - t->started_ms;
    return step_tracked(t);
}

/* Most statements are left alone, and need no tracking. */
static int start_untracked(driver *d, sqlite3_stmt *given, uint64_t form) {
    const double started_ms = form ? gm_now_ms() : 0;
    const int code = step_given(d, given);
    const double ms = form ? gm_now_ms() - started_ms : 0;
    if (ms >= SLOW_MS)
        history_take_time(d->owner, form, RUN_AS_GIVEN, ms);
    return code;
}

static int start(driver *d, sqlite3_stmt *given, tracked *t) {
    if (t && (t->way != NOT_RUNNING || t->failure.code))
        end_run(t);
    d->state.is_working = true;
    if (t && t->pair.rewritten && is_spent(t))
        pair_drop_rewritten(&t->pair);
    const uint64_t form = !may_run_rewritten(d, given) ? 0 : t ? t->form : form_of(d, given);
    const bool is_settled = !form || (t && (t->pair.rewritten || t->is_legacy));
    const advice advised = is_settled ? LEAVE_ALONE : history_advise(d->owner, form);
    if (!t && (advised != LEAVE_ALONE || d->options->accounts))
        t = start_tracking(d, given);
    if (!t)
        return start_untracked(d, given, form);
    const int code = start_tracked(t, advised, form);
    if (!t->pair.rewritten && !t->account && !t->is_legacy && !t->runs && !t->failure.code) {
        if (is_under_way(t))
            note_end(t);
        untrack(t);
    }
    return code;
}

int driver_step(driver *d, sqlite3_stmt *given) {
    const driver_state before = driver_enter(d);
    if (!d->steps++)
        atomic_store_explicit(&d->is_interrupted, false, memory_order_relaxed);
    tracked *t = tracked_of(given);
    d->state.is_working = true;
    const int code = t && is_under_way(t)       ? step_tracked(t)
                     : sqlite3_stmt_busy(given) ? step_given(d, given)
                                                : start(d, given, t);
    if (!--d->steps)
        d->progress.has_stopped = false;
    driver_leave(d, before);
    return code;
}
