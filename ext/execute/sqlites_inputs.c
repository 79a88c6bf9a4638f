/*
 * Reads an input that only SQLite can make: a recursive table, VALUES, or a function such as
 * json_each. It may be endless where the query needs only its first rows, so the work is bounded.
 */
#include <math.h>

#include "inputs.h"

/* ---- The same plan ---- */

static const plan_line *next_under(query_plan plan, const plan_line *top, const plan_line *after) {
    const plan_line *line = after + 1, *above = line < plan.lines + plan.count ? line : NULL;
    while (above && above != top)
        above = parent_of(plan, above);
    return above ? line : NULL;
}

static bool has_same_descendants(query_plan a, const plan_line *a_top, query_plan b,
                                 const plan_line *b_top) {
    const plan_line *in_a = a_top, *in_b = b_top;
    do {
        in_a = next_under(a, a_top, in_a);
        in_b = next_under(b, b_top, in_b);
    } while (in_a && in_b && is_same_line(in_a, in_b));
    return !in_a && !in_b;
}

/* A function must be given no more conditions, nor an order. And the order of a recursion's joins
 * is that of its rows. */
static bool is_made_alike(query_plan whole, query_plan alone, const bound_input *in) {
    const plan_line *function = find_child(alone, 0, "SCAN * VIRTUAL TABLE INDEX *");
    for (const plan_line *line = whole.lines; function && line < whole.lines + whole.count; line++)
        if (line_says(line, "* VIRTUAL TABLE *") && is_about(line, qualifier_of(in->item)) &&
            !starts_with(line->detail, function->detail))
            return false;
    if (!find_line(alone, "RECURSIVE STEP"))
        return whole.count && alone.count;
    const plan_line *made = line_that_makes(whole, in), *made_alone = line_that_makes(alone, in);
    return made && made_alone && has_same_descendants(whole, made, alone, made_alone);
}

/* ---- One clock ---- */

static uint64_t digest_of_rows(const loaded_rows *rows) {
    uint64_t digest = 0;
    for (int i = 0; i < rows->width; i++)
        for (uint64_t row = 0; row < rows->count; row++)
            digest = digest_value(digest, gm_column_value(&rows->columns[i], row));
    return digest | 1;
}

/* Its statement had a 'now' of its own. That will do for the whole query, if the other constants
 * are the same after it as they were before, and no other such input has other rows. */
static void check_clock(call *c, execution *x, const loaded_rows *rows) {
    const expression_list constants = x->clock_constants;
    const uint64_t digest = digest_of_rows(rows);
    bool is_same = !x->dated_rows || x->dated_rows == digest;
    x->dated_rows = digest;
    sqlite3_stmt *row =
        constants.count ? sql_prepare(c, "SELECT %s", text_of_list(c, analysis_of(x), constants))
                        : NULL;
    for (int i = 0, count = sql_row(c, row) ? constants.count : 0; i < count; i++)
        is_same &= gm_are_identical(*constants.each[i]->value, column_value(c, row, i));
    sqlite3_finalize(row);
    if (!is_same)
        fail(c, "two of its parts may read the clock at different times");
}

/* ---- Reading ---- */

/* Enough of SQLite's instructions to take a quarter of its time for the whole query. */
static uint64_t most_steps(const execution *x) {
    enum { PAIRS_PER_STEP = 8, LEAST_STEPS = 20000, MOST_STEPS = 30000000 };
    return (uint64_t)fmin(fmax(x->pairs_left / PAIRS_PER_STEP, LEAST_STEPS), MOST_STEPS);
}

loaded_rows *load_sqlites_input(call *c, execution *x, const vertex *v) {
    analysis *a = analysis_of(x);
    const bound_input *in = v->input;
    const char *select = stand_alone(c, a, v->block->query, "SELECT * FROM %s", in->asked_from);
    if (!is_made_alike(x->plan, plan_of(c, a, select), in))
        fail(c, "SQLite would make the rows of %s in another way by themselves", in->asked_from);
    loaded_rows *rows = load_statement(c, x, sql_prepare(c, "%s", select), most_steps(x));
    if (rows && mentions_date_function(span_of(select)))
        check_clock(c, x, rows);
    move_rows(c, x, rows, x->device);
    return ok(c) ? rows : NULL;
}
