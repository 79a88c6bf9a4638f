/* Steps either way of a run that is being verified, and keeps the verdict on the two. */
#include "verify.h"

#include <stdarg.h>

/* ---- Verdicts ---- */

void leave_uncompared(comparison_of_runs *v, const char *why) {
    if (!v->why_uncompared && !*v->difference)
        v->why_uncompared = why;
}

void note_difference(tracked *t, bool surely, const char *format, ...) {
    comparison_of_runs *v = t->comparison;
    if (!surely && v->variation.rounds_sums && t->work.has_sum_of_reals)
        leave_uncompared(v, "the two differ, but perhaps only as this SQLite rounds its sums of "
                            "reals, which can change their order; from 3.43 it does not");
    if (v->variation.reads_clock)
        leave_uncompared(v, "it reads the clock, and the two runs were at different times");
    if (v->why_uncompared || *v->difference)
        return;
    va_list args;
    va_start(args, format);
    sqlite3_vsnprintf(sizeof v->difference, v->difference, format, args);
    va_end(args);
}

/* A statement that SQLite fails at only for a row that is dropped may succeed. */
bool compare_codes(tracked *t, const saved_error *sqlites) {
    comparison_of_runs *v = t->comparison;
    enum { PRIMARY_CODE = 0xFF };
    const saved_error *own = &v->own_error;
    for (int i = 0; i < 2; i++) {
        const int code = (i ? own : sqlites)->code & PRIMARY_CODE;
        if (code == SQLITE_BUSY || code == SQLITE_LOCKED || code == SQLITE_INTERRUPT)
            leave_uncompared(v, "it was interrupted, or met a lock");
    }
    if (is_success(own->code) && !is_success(sqlites->code))
        leave_uncompared(v, "SQLite failed at it, as gpumap need not for a row that is dropped");
    else if (!is_success(own->code) &&
             (own->code != sqlites->code || !is_same_text(own->message, sqlites->message)))
        note_difference(t, true, "gpumap failed with: %s", own->message);
    return is_success(own->code) && is_success(sqlites->code);
}

void end_comparison(tracked *t) {
    comparison_of_runs *v = t->comparison;
    form_account *account = t->account;
    if (!v)
        return;
    if (v->why_uncompared) {
        account->uncompared_runs++;
        sqlite3_snprintf(sizeof account->why_uncompared, account->why_uncompared, "%s",
                         v->why_uncompared);
    } else {
        account->compared_runs++;
        account->sqlite_ns += as_ns(t->given_ms);
        account->gpumap_ns += as_ns(t->rewritten_ms);
    }
    if (*v->difference && !account->different_runs++) {
        sqlite3_snprintf(sizeof account->sql, account->sql, "%s", sqlite3_sql(t->pair.given));
        sqlite3_snprintf(sizeof account->difference, account->difference, "%s", v->difference);
    }
    for (int i = 0; i < COUNT_OF(v->rows); i++) {
        digest_clear(&v->rows[i]);
        digest_clear(&v->tables[i]);
    }
    program_free(&v->program);
    sqlite3_free(v->own_error.message);
    free(v);
    t->comparison = NULL;
}

/* ---- One step of each ---- */

int step_own_way(tracked *t) {
    comparison_of_runs *v = t->comparison;
    const double started_ms = gm_now_ms();
    const int code = step_rewritten(t);
    const double ms = gm_now_ms() - started_ms;
    t->first_step_ms = t->has_row ? t->first_step_ms : ms;
    t->rewritten_ms += ms;
    if (code == SQLITE_OK)
        leave_uncompared(v, "gpumap left it to SQLite after all");
    sqlite3_free(v->own_error.message);
    v->own_error =
        code == SQLITE_OK || is_success(code) ? (saved_error){code} : save_error(t->pair.owner->db);
    return code;
}

saved_error step_sqlites_way(tracked *t, int *code) {
    call frame, *c = call_begin(&frame, t->pair.owner);
    if (t->comparison) {
        wait_for_locks_again(c, t->comparison->busy_timeout);
        t->comparison->busy_timeout = 0;
    }
    const double started_ms = gm_now_ms();
    *code = step_given(t->driver, t->pair.given);
    t->given_ms += gm_now_ms() - started_ms;
    return is_success(*code) ? (saved_error){*code} : save_error(t->pair.owner->db);
}
