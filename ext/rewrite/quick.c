/*
 * Tells the statements that SQLite is quick at, which rewriting could only slow. Its plan shows
 * those that may be. Where the text has all the values, a trial that is cut off after a few rows
 * settles it.
 */
#include "rewriter.h"

/* SQLite takes about a millisecond over this many. */
enum { FEW_SCANNED_ROWS = 5000, FEW_SEARCHED_ROWS = 1500 };

/* A read would begin a transaction's snapshot, sooner than the statement may. */
static bool may_read(call *c) {
    return sqlite3_get_autocommit(c->db) || sqlite3_txn_state(c->db, NULL) != SQLITE_TXN_NONE;
}

/* Each row of the outermost loop is counted, and each that passes all the loops again. */
static bool has_few_rows(call *c, rewriter *w, site at, bool has_where, int most) {
    analysis *a = &w->analysis;
    const arm *of = at.arm;
    const span where = has_where && of->where ? of->where->text : span_of("1");
    sqlite3_stmt *trial =
        try_prepare(c, a, "",
                    stand_alone(c, a, at.query,
                                "SELECT count(" IN_TIME_FUNCTION
                                "(0)) FROM %s WHERE " IN_TIME_FUNCTION "(0) IS NULL AND (%.*s)",
                                from_text(c, a, of->from), where.size, where.text));
    c->connection->trial_rows_left = 2 * most;
    const bool has_few = sql_row(c, trial);
    c->connection->trial_rows_left = 0;
    sqlite3_finalize(trial);
    leave_to_sqlite(c);
    return has_few;
}

static bool has_parameter_in_loops(const arm *of) {
    return has_parameter(span_between(of->from->whole.text, of->after_where));
}

/* A trial calls the statement's functions, so they must have no effects. */
static bool may_try(call *c, const rewriter *w) {
    return may_read(c) && !w->facts.is_volatile && !w->facts.has_virtual_table;
}

bool may_have_few_rows(call *c, rewriter *w, site at, const plan_line *loop) {
    const bool scans = line_says(loop, "SCAN *");
    if (w->was_slow)
        return false;
    if (!may_try(c, w) || (!scans && has_parameter_in_loops(at.arm)))
        return !scans;
    return has_few_rows(c, w, at, !scans, scans ? FEW_SCANNED_ROWS : FEW_SEARCHED_ROWS);
}

bool is_quick_statement(call *c, rewriter *w) {
    const statement *s = &w->analysis.syntax;
    const arm *of = s->body->arms;
    bool only_searches = w->plan.count && of && of->from && !of->next && !w->was_slow;
    for (const plan_line *line = w->plan.lines; line < w->plan.lines + w->plan.count; line++)
        only_searches &= !is_loop(line) || (line_says(line, "SEARCH *") && !makes_copy(line));
    return gm_prefers("SQLite for a statement that only searches",
                      only_searches && (!may_try(c, w) || has_parameter_in_loops(of) ||
                                        has_few_rows(c, w, (site){.query = s->body, .arm = of},
                                                     true, FEW_SEARCHED_ROWS)));
}
