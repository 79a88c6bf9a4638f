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

/* The trial's first condition counts each row of the index and drops it, so none is fetched. */
bool index_finds_few(call *c, fragment_rows *r) {
    const fragment *f = r->fragment;
    analysis *a = &r->fragment->analysis;
    if (!r->report || r->outer->lookup_count || !f->arm->where || f->terms.rows >= IN_TABLE_ORDER)
        return false;
    const span where = f->arm->where->text;
    const char *trial = stand_alone(
        c, a, f->query, "SELECT 1 FROM %s WHERE " IN_TIME_FUNCTION "(0) IS NOT NULL AND (%.*s)",
        f->outer.from, where.size, where.text);
    const query_plan plan = plan_of(c, a, trial);
    if (!find_line(plan, "SEARCH * (*") || find_line(plan, "SCAN *"))
        return false;
    const uint64_t digest = digest_of_report(r);
    const struct timed_report *last = last_run(c->connection, digest);
    const double few =
        rows_fetched_sooner(c->connection, r->outer, last->digest == digest ? last->ms : INFINITY);
    return gm_prefers("SQLite for a report on a few rows of an index",
                      ends_within(c, a, trial, (int)fmin(few, INT32_MAX - 1) + 1));
}

bool ends_within(call *c, analysis *a, const char *trial, int calls) {
    sqlite3_stmt *rows = try_prepare(c, a, "", trial);
    c->connection->trial_rows_left = calls;
    const bool ends = rows && sql_complete(c, rows);
    c->connection->trial_rows_left = 0;
    sqlite3_finalize(rows);
    leave_to_sqlite(c);
    return ends;
}
