/*
 * Leaves a report to SQLite when an index finds few rows for its conditions. That depends on their
 * values, so it is tried for each run. Few is as many as SQLite could fetch in the time that gpumap
 * would take over the whole table, which is far less once its columns are resident.
 */
#include <math.h>

#include "fragment_rows.h"

/* Reports that differ only in their conditions take about as long. */
static uint64_t digest_of_report(const fragment_rows *r) {
    const arm *of = r->fragment->arm;
    const span start = span_between(of->text.text, span_end(of->from->whole));
    return digest_bytes(0, start.text, start.size);
}

static struct timed_report *last_run(connection *owner, uint64_t digest) {
    return &owner->timed_reports[digest % COUNT_OF(owner->timed_reports)];
}

void note_time_of_report(connection *owner, const fragment_rows *r, double ms) {
    const uint64_t digest = digest_of_report(r);
    *last_run(owner, digest) = (struct timed_report){digest, ms};
}

/* Its first condition sees each row of the index and drops it, so none is fetched. */
static const char *trial_of_search(call *c, analysis *a, const query *q, const arm *of) {
    const bool has_rowid = facts_of_column(c, q, of->from, word_of("_rowid_")).is_in_primary_key;
    return stand_alone(c, a, q,
                       "SELECT 1 FROM %s WHERE " IN_TIME_FUNCTION "(%s) NOTNULL AND (%.*s)",
                       from_text(c, a, of->from), has_rowid ? "_rowid_" : "NULL",
                       of->where->text.size, of->where->text.text);
}

/* The trial takes about 100 ns for a row too, which must stay a small part of the time. */
bool search_takes_under(call *c, analysis *a, const query *q, const arm *of, double ns) {
    enum { ROW_NS = 100, RESULT_NS = 40, SORT_NS = 250, SEEK_NS = 1100, LEAST_NS = 350 };
    int row_ns = ROW_NS + (of->group_by ? SORT_NS : 0);
    for (const result_column *col = of->columns; col; col = col->next)
        row_ns += RESULT_NS;
    return ends_within(
        c, a, trial_of_search(c, a, q, of),
        (struct trial_budget){(int64_t)ns + 1, (int)gm_max(row_ns, LEAST_NS), row_ns + SEEK_NS});
}

bool index_finds_few(call *c, fragment_rows *r) {
    const fragment *f = r->fragment;
    analysis *a = &r->fragment->analysis;
    if (!r->report || r->outer->lookup_count || !f->arm->where || f->terms.rows >= IN_TABLE_ORDER)
        return false;
    const query_plan plan = plan_of(c, a, trial_of_search(c, a, f->query, f->arm));
    if (!find_line(plan, "SEARCH * (*") || find_line(plan, "SCAN *"))
        return false;
    /* The last run may have had to start the GPU, or to load the columns. */
    enum { MOST_TIMES_GUESS = 3 };
    const uint64_t digest = digest_of_report(r);
    const struct timed_report *last = last_run(c->connection, digest);
    const double guess = reading_ns(c->connection, r->outer),
                 ns = last->digest == digest ? fmin(last->ms * 1e6, MOST_TIMES_GUESS * guess)
                                             : guess;
    r->is_search_slow = !gm_prefers("SQLite for a report on a few rows of an index",
                                    search_takes_under(c, a, f->query, f->arm, ns));
    return !r->is_search_slow;
}

/* ---- Trials ---- */

bool ends_within(call *c, analysis *a, const char *trial, struct trial_budget budget) {
    sqlite3_stmt *rows = try_prepare(c, a, "", trial);
    for (int i = 0; a->trial_values && i < sqlite3_bind_parameter_count(rows); i++)
        bind_value(c, rows, i + 1, a->trial_values[i]);
    c->connection->trial = budget;
    const bool ends = rows && sql_complete(c, rows);
    c->connection->trial.left = 0;
    sqlite3_finalize(rows);
    leave_to_sqlite(c);
    return ends;
}

bool trial_goes_on(struct trial_budget *budget, sqlite3_value *rowid) {
    enum { NEAR = 32 }; /* such rows are mostly on one page or the next */
    enum { LOOPS = COUNT_OF(budget->recent), ROWS_PER_LOOK = 16 };
    const uint64_t now = sqlite3_value_int64(rowid);
    const bool has_rowid = sqlite3_value_type(rowid) != SQLITE_NULL;
    int loop = 0;
    while (loop < LOOPS && now - budget->recent[loop] + NEAR > 2 * (uint64_t)NEAR)
        loop++;
    budget->left -= has_rowid && loop < LOOPS ? budget->near_row : budget->far_row;
    /* The loop that has waited longest for a row is forgotten. */
    memmove(budget->recent + 1, budget->recent, gm_min(loop, LOOPS - 1) * sizeof now);
    budget->recent[0] = now;
    return budget->left > 0 &&
           !(budget->end_ms && ++budget->rows % ROWS_PER_LOOK == 0 &&
             gm_prefers("an end to a trial that is slow", gm_now_ms() > budget->end_ms));
}
