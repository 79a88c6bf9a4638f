/* Takes a fragment's groups from SQLite, with their errors as values. See group_errors.h. */
#include "group_errors.h"

#include "bind/aggregate_functions.h"
#include "fragment_rows.h"

/* The SELECT starts again with the next of these each time that it fails. */
enum {
    AS_WRITTEN,
    MARKING_OVERFLOWS,
    MARKING_THE_REST, /* as failed. The rewriter has seen to it that none of them can be skipped */
};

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

/* NULL if the statement would not notice the message. */
static const char *outputs_after(call *c, const fragment_rows *r, const char *message) {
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
        const char *text = analysis_copy(c, a, col->text);
        if (r->failures == MARKING_THE_REST && col == f->arm->columns)
            text = analysis_format(c, a, "CASE WHEN count(*) >= 0 THEN %Q END", message);
        else if (r->failures == MARKING_THE_REST && known)
            text = analysis_format(c, a, "%Q", message);
        else if (known && known->function == GM_SUM_OF)
            text = sum_or_message(c, a, col->value);
        outputs = analysis_format(c, a, "%s%s%s", outputs, text, col->next ? ", " : "");
        is_noticed |= known != NULL;
    }
    return is_noticed ? outputs : NULL;
}

/* If it cannot, the call has failed again. */
static bool start_again(call *c, fragment_rows *r) {
    if (c->error_code != SQLITE_ERROR || !c->error_is_sqlites || r->failures == MARKING_THE_REST)
        return false;
    char *message = format(c, "%s", c->error);
    if (!message)
        return false;
    forget_failure(c);
    r->failures = r->failures == AS_WRITTEN && !strcmp(message, OVERFLOW_MESSAGE)
                      ? MARKING_OVERFLOWS
                      : MARKING_THE_REST;
    const char *outputs = outputs_after(c, r, message);
    if (!outputs && ok(c)) {
        fail(c, "%s", message);
        c->error_is_sqlites = true;
    }
    sqlite3_free(message);
    if (!ok(c))
        return false;
    r->outputs = outputs;
    sqlite3_finalize(r->by_sqlite);
    r->by_sqlite = NULL;
    return give_way(c, r);
}

bool next_group_by_sqlite(call *c, fragment_rows *r) {
    bool has_row = sql_row(c, r->by_sqlite);
    while (!ok(c) && start_again(c, r))
        for (uint64_t i = 0; i <= r->given && (has_row = sql_row(c, r->by_sqlite)); i++)
            continue;
    r->given += has_row;
    return has_row;
}
