/* Stands between SQLite and a program's callbacks, so that those hear only of the program's own
 * statements. */
#include "driver.h"

#include "fragment/promise.h"

/* ---- Traces ----
 *
 * SQLite has one trace, in an old form or a new, and a callback for times. The driver always has
 * the new one itself, as that is how it hears of a write before it happens. */

static void tell(const driver *d, unsigned event, sqlite3_stmt *s, void *detail) {
    if (event == SQLITE_TRACE_PROFILE && d->trace.for_time &&
        (d->trace.is_timed || event & d->trace.events))
        d->trace.for_time(d->trace.time_argument, sqlite3_sql(s), *(const int64_t *)detail);
    if (event == SQLITE_TRACE_STMT && d->trace.for_text) {
        char *expanded = detail == sqlite3_sql(s) ? sqlite3_expanded_sql(s) : NULL;
        d->trace.for_text(d->trace.argument, expanded ? expanded : detail);
        sqlite3_free(expanded);
    } else if (event & d->trace.events) {
        d->trace.callback(event, d->trace.argument, s, detail);
    }
}

void trace_as_given(const tracked *t, unsigned event) {
    int64_t ns = event == SQLITE_TRACE_PROFILE ? (int64_t)as_ns(gm_now_ms() - t->started_ms) : 0;
    if (!t->driver->options->is_shell)
        tell(t->driver, event, t->pair.given,
             event == SQLITE_TRACE_STMT      ? (void *)sqlite3_sql(t->pair.given)
             : event == SQLITE_TRACE_PROFILE ? &ns
                                             : NULL);
}

/* The statement that the program is to hear of, or NULL. A rewritten statement may be started more
 * than once, so of its own events only its triggers are passed on. */
static sqlite3_stmt *programs_statement(driver *d, unsigned event, sqlite3_stmt *s,
                                        const void *detail) {
    const bool is_start = event == SQLITE_TRACE_STMT && detail == sqlite3_sql(s);
    const tracked *t = d->stepping;
    if (t && s == t->pair.rewritten)
        return event == SQLITE_TRACE_STMT && !is_start && !t->pair.both_run ? t->pair.given : NULL;
    /* An EXPLAIN of text that ends with a semicolon loses its mark. */
    const bool is_own = (d->state.is_working && sqlite3_stmt_isexplain(s)) ||
                        (sqlite3_sql(s) && is_own_statement(s));
    return is_own || (is_start && s == d->trace.told) ? NULL : s;
}

static int on_trace(unsigned event, void *context, void *subject, void *detail) {
    driver *d = context;
    if (event == SQLITE_TRACE_STMT && d->owner->listeners) {
        const driver_state before = d->state;
        d->state.is_working = true;
        announce_start(d->owner, subject);
        d->state = before;
    }
    if (!d->trace.events && !d->trace.for_text && !d->trace.is_timed)
        return 0;
    if (event == SQLITE_TRACE_CLOSE || d->options->is_shell ||
        (subject = programs_statement(d, event, subject, detail)))
        tell(d, event, subject, detail);
    return 0;
}

static bool start_tracing(driver *d) {
    const unsigned events =
        SQLITE_TRACE_STMT | d->trace.events | (d->trace.is_timed ? SQLITE_TRACE_PROFILE : 0);
    return sqlite3_api->trace_v2 &&
           sqlite3_trace_v2(d->owner->db, events, on_trace, d) == SQLITE_OK;
}

void driver_take_trace(call *c) {
    driver *d = c->connection->driver;
    if (ok(c) && start_tracing(d))
        make_promise(c, d->options->is_shell ? NO_WRITES : ANNOUNCES);
}

/* As in SQLite, either form ends the other, and times are then told only if it asks for them. */
static void *set_trace(driver *d, unsigned events, trace_callback *callback,
                       text_trace_callback *for_text, void *argument) {
    const driver_state before = driver_enter(d);
    void *earlier = d->trace.argument;
    d->trace.events = callback ? events : 0;
    d->trace.callback = callback;
    d->trace.for_text = for_text;
    d->trace.is_timed = false;
    d->trace.argument = argument;
    start_tracing(d);
    driver_leave(d, before);
    return earlier;
}

int driver_trace_v2(driver *d, unsigned events, trace_callback *callback, void *argument) {
    set_trace(d, events, callback, NULL, argument);
    return SQLITE_OK;
}

void *driver_trace(driver *d, text_trace_callback *callback, void *argument) {
    return set_trace(d, 0, NULL, callback, argument);
}

/* As in SQLite, it ends a trace of the old form. */
void *driver_profile(driver *d, profile_callback *callback, void *argument) {
    const driver_state before = driver_enter(d);
    void *earlier = d->trace.time_argument;
    d->trace.for_text = NULL;
    d->trace.for_time = callback;
    d->trace.is_timed = callback;
    d->trace.time_argument = argument;
    start_tracing(d);
    driver_leave(d, before);
    return earlier;
}

/* ---- The authorizer ----
 *
 * A statement is rewritten only if the authorizer has allowed all of it. gpumap's statements then
 * read no more of the program's data than that one, and need not be asked about. */

/* After another connection has changed a view, that would no longer hold. SQLite prepares a
 * statement again before it counts as busy. */
static bool is_unexpected_prepare(const tracked *t) {
    return t && t->pair.rewritten && !sqlite3_stmt_busy(t->pair.rewritten) &&
           sqlite3_stmt_status(t->pair.rewritten, SQLITE_STMTSTATUS_REPREPARE, false) >=
               t->expected_prepares;
}

static int on_question(void *context, int action, const char *first, const char *second,
                       const char *schema, const char *within) {
    driver *d = context;
    const char *const words[] = {first, second, schema, within};
    for (int i = 0; i < COUNT_OF(words); i++)
        d->state.questions = digest_value(d->state.questions + action,
                                          words[i] ? text_value(words[i]) : (gm_value){0});
    if (d->state.is_working && is_unexpected_prepare(d->stepping)) {
        d->stepping->is_refused = true;
        return SQLITE_DENY;
    }
    if (d->state.is_working)
        return SQLITE_OK;
    const int verdict =
        d->authorizer.callback(d->authorizer.argument, action, first, second, schema, within);
    d->state.has_objection |= verdict != SQLITE_OK;
    return verdict;
}

/* It makes statements expire, so rows that were found ahead are given up first. */
int driver_set_authorizer(driver *d, authorizer_callback *callback, void *argument) {
    const driver_state before = driver_enter(d);
    driver_before_change(d, false);
    history_clear(d->owner);
    const bool is_between = callback && !d->options->is_shell;
    d->authorizer.callback = is_between ? callback : NULL;
    d->authorizer.argument = argument;
    d->authorizer.serial++;
    const int code = sqlite3_set_authorizer(d->owner->db, is_between ? on_question : callback,
                                            is_between ? d : argument);
    driver_leave(d, before);
    return code;
}

static bool has_same_origins(sqlite3_stmt *a, sqlite3_stmt *b) {
    bool same = true;
    for (int i = 0; same && sqlite3_api->column_origin_name && i < sqlite3_column_count(a); i++)
        same =
            is_same_text(sqlite3_column_database_name(a, i), sqlite3_column_database_name(b, i)) &&
            is_same_text(sqlite3_column_table_name(a, i), sqlite3_column_table_name(b, i)) &&
            is_same_text(sqlite3_column_origin_name(a, i), sqlite3_column_origin_name(b, i));
    return same;
}

/* Prepares the text again. Returns the digest of the authorizer's questions; or 0 if that objects,
 * or if the statement's columns have changed. */
static uint64_t prepare_again(const tracked *t, bool asks_program) {
    driver *d = t->driver;
    const driver_state before = driver_enter(d);
    d->state.is_working = !asks_program;
    sqlite3_stmt *given = t->pair.given, *again = NULL;
    sqlite3_prepare_v2(d->owner->db, sqlite3_sql(given), -1, &again, NULL);
    const bool is_same = again && !d->state.has_objection && has_same_interface(given, again) &&
                         has_same_origins(given, again);
    const uint64_t questions = is_same ? d->state.questions | 1 : 0;
    sqlite3_finalize(again);
    clear_error(d->owner->db);
    driver_leave(d, before);
    return questions;
}

bool is_current_and_allowed(tracked *t) {
    driver *d = t->driver;
    uint64_t questions = prepare_again(t, false);
    if (questions && d->authorizer.callback &&
        questions != recent_statement_of(d, t->pair.given)->allowed) {
        questions = prepare_again(t, true);
        recent_statement_of(d, t->pair.given)->allowed = questions;
    }
    return questions;
}

/* ---- The progress handler ---- */

/* It may say to stop only once, and that must not be spent on one of gpumap's statements. */
static int on_progress(void *context) {
    driver *d = context;
    if (d->progress.is_ignored || d->progress.has_stopped)
        return !d->progress.is_ignored;
    const int stops = d->progress.callback(d->progress.argument);
    d->progress.has_stopped = stops && d->state.is_working && d->steps;
    return stops;
}

void driver_progress_handler(driver *d, int steps, int (*callback)(void *), void *argument) {
    const driver_state before = driver_enter(d);
    d->progress.callback = callback;
    d->progress.argument = argument;
    sqlite3_progress_handler(d->owner->db, steps, callback ? on_progress : NULL, d);
    driver_leave(d, before);
}

/* ---- The busy handler and the log ---- */

/* The program's handler is asked just once to wait for a lock, by the statement that is to run. */
static int on_busy(void *context, int tries) {
    const driver *d = context;
    const bool is_to_run = !d->state.is_working || (d->stepping && !d->stepping->pair.both_run);
    return is_to_run && d->busy.callback(d->busy.argument, tries);
}

int driver_busy_handler(driver *d, int (*callback)(void *, int), void *argument) {
    const driver_state before = driver_enter(d);
    d->busy.callback = callback;
    d->busy.argument = argument;
    const int code = sqlite3_busy_handler(d->owner->db, callback ? on_busy : NULL, d);
    driver_leave(d, before);
    return code;
}

bool driver_is_working(const driver *d) {
    return d->state.is_working;
}
