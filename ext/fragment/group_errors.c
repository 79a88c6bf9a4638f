/* Takes a fragment's groups from SQLite, with their errors as values. See group_errors.h. */
#include "group_errors.h"

#include "bind/aggregate_functions.h"
#include "fragment_rows.h"

static const aggregate_function *function_that_may_fail(call *c, fragment *f, const node *n) {
    return is_aggregate(c, &f->analysis, n) && may_be_error(n) ? aggregate_function_named(n->name)
                                                               : NULL;
}

/* total() adds reals just as sum() does, and cannot overflow. */
static const char *sum_or_message(call *c, analysis *a, const node *sum) {
    const span rest = span_between(sum->name.text + sum->name.size, span_end(sum->text));
    return analysis_format(c, a,
                           "CASE typeof(" INTEGER_SUM_FUNCTION "%.*s) WHEN 'real' THEN total%.*s "
                           "ELSE " INTEGER_SUM_FUNCTION "%.*s END",
                           rest.size, rest.text, rest.size, rest.text, rest.size, rest.text);
}

/* The outputs, with the message of an overflow in place of its sum; or with another in place of
 * every aggregate. NULL if the statement would notice no such message. */
static const char *outputs_with(call *c, const fragment_rows *r, const char *message) {
    fragment *f = r->fragment;
    analysis *a = &f->analysis;
    const token table_name = qualifier_of(f->arm->from);
    const char *outputs = "";
    bool is_noticed = false;
    for (int i = 0; i < r->request.column_count; i++)
        outputs = analysis_format(c, a, "%s%.*s.\"%w\", ", outputs, table_name.size,
                                  table_name.text, r->request.columns[i]);
    for (const result_column *col = f->arm->columns; col; col = col->next) {
        const aggregate_function *known = function_that_may_fail(c, f, col->value);
        const bool is_marked = known && (message || known->function == GM_SUM_OF);
        const char *text = analysis_copy(c, a, col->text);
        if (message && col == f->arm->columns)
            text = analysis_format(c, a, "CASE WHEN count(*) >= 0 THEN %Q END", message);
        else if (is_marked)
            text =
                message ? analysis_format(c, a, "%Q", message) : sum_or_message(c, a, col->value);
        outputs = analysis_format(c, a, "%s%s%s", outputs, text, col->next ? ", " : "");
        is_noticed |= is_marked;
    }
    return is_noticed ? outputs : NULL;
}

/* The statement then reads them one at a time, so a write may have come since the first, and the
 * SELECT cannot start again. Otherwise it reads them all before it gives a row. */
static bool is_in_final_order(const fragment_rows *r) {
    return r->request.group_order_count;
}

/* Returns whether there is a sum to mark. */
static bool mark_overflows(call *c, fragment_rows *r) {
    const char *outputs = outputs_with(c, r, NULL);
    r->outputs = outputs ? outputs : r->outputs;
    r->group_errors = MARKING_OVERFLOWS;
    return outputs;
}

/* One more group, whose keys are no other's, tells the statement that the last is complete. */
static void give_failed_group(call *c, fragment_rows *r, const char *message) {
    const char *values = "";
    for (int i = 0; i < r->output_count; i++)
        values = analysis_format(c, &r->fragment->analysis, "%s%s%s", values, i ? ", " : "",
                                 i < r->request.column_count ? "randomblob(16)" : "m");
    r->given = 0;
    r->by_sqlite =
        sql_prepare(c, "SELECT %s FROM (SELECT %Q AS m UNION ALL SELECT " RAISE_FUNCTION "(%Q))",
                    values, message, message);
}

/* Puts another SELECT in the place of one that has failed. If it cannot, the call fails as before.
 * The rewriter has seen to it that the statement cannot skip a group whose function fails. */
static bool go_on_after_error(call *c, fragment_rows *r) {
    if (c->error_code != SQLITE_ERROR || !c->error_is_sqlites ||
        r->group_errors == MARKING_THE_REST)
        return false;
    char *message = format(c, "%s", c->error);
    if (!message)
        return false;
    forget_failure(c);
    sqlite3_finalize(r->by_sqlite);
    r->by_sqlite = NULL;
    const char *marked = outputs_with(c, r, message);
    if (r->group_errors == AS_WRITTEN && !strcmp(message, OVERFLOW_MESSAGE) &&
        mark_overflows(c, r)) {
        give_way(c, r);
    } else if (!marked || (is_in_final_order(r) && !r->given)) {
        c->error_is_sqlites = ok(c);
        fail(c, "%s", message);
    } else {
        r->group_errors = MARKING_THE_REST;
        r->outputs = marked;
        if (is_in_final_order(r))
            give_failed_group(c, r, message);
        else
            give_way(c, r);
    }
    sqlite3_free(message);
    return ok(c);
}

bool next_group_by_sqlite(call *c, fragment_rows *r) {
    if (r->group_errors == AS_WRITTEN && is_in_final_order(r) && mark_overflows(c, r)) {
        sqlite3_finalize(r->by_sqlite);
        r->by_sqlite = NULL;
        give_way(c, r);
    }
    bool has_row = sql_row(c, r->by_sqlite);
    while (!ok(c) && go_on_after_error(c, r))
        for (uint64_t i = 0; i <= r->given && (has_row = sql_row(c, r->by_sqlite)); i++)
            continue;
    r->given += has_row;
    return has_row;
}
