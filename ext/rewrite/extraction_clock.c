/*
 * Keeps 'now' one time throughout a statement. A date function reads the clock if it is given that
 * word, which may come from a column or a parameter, and each of gpumap's own SELECTs has a moment
 * of its own. So a fragment's date functions are given the statement's:
 *
 *     date(day, '+1 day')    becomes    date(gpumap_now(day, ?N), '+1 day')
 *
 * 'subsec' is that time too, but shown with its fraction. Where that can show, the call is the ELSE
 * of a CASE that tests for the word. Only SQLite heeds the test, as a device gives way at the word.
 *
 * A view's text cannot be changed, so its date functions must be the only ones in the statement,
 * but for constants that the WHERE compares with. The device takes those from the statement, and
 * gives way if it meets a 'now'. SQLite then works them out again, at the same moment as the
 * view's:
 *
 *     day > date('now')      becomes    day > gpumap_afresh(date('now'), ?N)
 */
#include "extraction.h"

typedef struct view_count {
    call *c;
    rewriter *w;
    int count;
} view_count;

static bool count_if_view(const query *q, const from_item *item, void *context) {
    view_count *v = context;
    if (item->name.kind == TOKEN_END)
        return false;
    const common_table *t = common_table_of(q, item);
    const bool may_repeat = t && count_table_mentions(v->w->analysis.syntax.text, t->name) > 2;
    v->count += t ? 2 * may_repeat : !is_schema_table(v->c, q, item);
    return false;
}

static bool is_unknown(const node *n, void *unused) {
    (void)unused;
    return is_opaque(n);
}

static bool count_views_of_arm(const query *q, const arm *of, void *context) {
    view_count *v = context;
    v->count += 2 * any_in_arm(q, of, is_unknown, NULL);
    return any_table_of_arm(v->c, &v->w->analysis.syntax, q, of, count_if_view, v);
}

/* How many times the statement reads a view. Where it cannot tell, it gives more than 1. */
static int count_views(call *c, rewriter *w) {
    view_count v = {.c = c, .w = w};
    any_arm_of_statement(&w->analysis.syntax, count_views_of_arm, &v);
    return v.count;
}

static int count_clock_parameters(const rewriter *w) {
    int count = 0;
    for (int i = 0; i < w->spelling.parameter_count; i++)
        count += w->spelling.parameters[i].is_clock;
    return count;
}

static bool is_clock_operand(const rewriter *w, const expression *e) {
    if (!e || !is_kind(e, NODE_PARAMETER))
        return false;
    span text = e->node->text;
    const struct parameter *p = &w->spelling.parameters[place_of(next_parameter(&text)) - 1];
    const char *cursor = p->written.text, *end = cursor + p->written.size;
    token t;
    while ((t = next_token(&cursor)).text < end && !token_is_parameter(t))
        continue;
    return p->is_clock && t.text >= end;
}

/* Whether the statement has a date function that could not go with the view's. With no membership,
 * a fragment has all the conditions or is not made. */
static bool has_other_date_function(const rewriter *w, const extraction *x) {
    int constants = count_clock_parameters(w);
    for (int i = 0; i < x->conjuncts.count && !has_subquery(x->at.arm->where); i++) {
        const expression *e = x->conjuncts.each[i];
        for (int k = 0; k < MAX_OPERANDS; k++)
            constants -= (is_kind(e, NODE_COMPARE) || is_kind(e, NODE_BETWEEN)) &&
                         is_clock_operand(w, e->operands[k]);
    }
    if (constants)
        return true;
    const char *cursor = w->spelling.text;
    for (token t, last = {0}; (t = next_token(&cursor)).kind != TOKEN_END; last = t)
        if (token_is(t, "(") && is_date_function(last))
            return true;
    return false;
}

static bool may_guard(call *c, rewriter *w) {
    return !w->facts.has_foreign_call && !w->facts.has_virtual_table && is_utf8(c) &&
           !((function_facts(c, &w->analysis.functions, "julianday") |
              function_facts(c, &w->analysis.functions, "strftime")) &
             IS_REPLACED);
}

bool may_guard_statement(call *c, rewriter *w) {
    return may_guard(c, w) && !count_views(c, w);
}

/* SQLite takes a new moment after each row that it gives, which rows that are found early cannot.
 */
void choose_clock(call *c, rewriter *w, extraction *x) {
    const arm *of = x->at.arm;
    w->has_streamed_report |=
        x->at.is_interleaved && w->facts.date_calls && of->where && !of->group_by;
    if (x->is_set_operation || (x->at.is_interleaved && !of->group_by) || !w->facts.date_calls)
        return;
    const bool is_alone = !of->from->next && !has_subquery(of->where);
    const int views = is_alone && is_one_table(&x->outer) ? 0 : count_views(c, w);
    if (!views || (is_alone && !x->facts.date_calls))
        x->at.clock = may_guard(c, w) ? GUARDED_CLOCK : ANY_CLOCK;
    else if (views == 1 && x->facts.date_calls && !of->from->next &&
             !has_other_date_function(w, x) && w->analysis.syntax.kind <= CREATES)
        x->at.clock = ONLY_CLOCK;
}

/* Even a statement's only date function may, as each row that a fragment gets from SQL has a moment
 * of its own. */
bool may_split_clock(const rewriter *w, site at, program_facts of_part) {
    return of_part.date_calls && w->facts.date_calls && at.clock == ANY_CLOCK;
}

const char *why_not_repeatable(const rewriter *w, site at, program_facts of_part) {
    if (!of_part.is_repeatable && !(of_part.only_reads_clock && at.clock == GUARDED_CLOCK))
        return NOT_REPEATABLE;
    return may_split_clock(w, at, of_part) ? SPLITS_CLOCK : NULL;
}

/* SQLite has one moment for each row that it gives, so all the conditions must come before the
 * first. To keep to one moment it finds all of a fragment's rows at once, so none may be one that
 * would fail and that the statement might not come to, or would come to after other groups. */
bool may_outlast_moment(const rewriter *w, const extraction *x, const aggregation *g) {
    if (x->at.clock != ONLY_CLOCK)
        return false;
    if (w->facts.may_fail_in_call && g->can_total && x->bound->keys.count)
        return true;
    return x->at.is_interleaved ? !g->can_total || (count_clock_parameters(w) && !g->is_sorted)
                                : w->facts.may_fail_in_call && g->may_skip_rows;
}

/* A date function's call that has begun and not ended. */
typedef struct open_call {
    int depth, argument;
    int first_time, last_time; /* the arguments that are times */
    token name;
    const char *arguments; /* where they start */
    span time;             /* the last of those that has ended */
} open_call;

static bool is_at_time(const open_call *in) {
    return in->argument >= in->first_time && in->argument <= in->last_time;
}

/* Whether a call whose time is 'subsec' would give other than for 'now'. */
static bool may_show_fraction(const open_call *in) {
    if (!knows_subsec() || in->argument < in->first_time)
        return false;
    if (!token_names(in->name, "strftime"))
        return token_names(in->name, "datetime") || token_names(in->name, "time") ||
               token_names(in->name, "unixepoch");
    const char *cursor = in->arguments;
    const token pattern = next_token(&cursor);
    return *pattern.text != '\'' || !token_is(next_token(&cursor), ",") ||
           memmem(pattern.text, pattern.size, "%s", 2);
}

static const char *guarded_between(call *c, rewriter *w, const char *start, const char *end) {
    const char *text = analysis_copy(c, &w->analysis, span_between(start, end));
    return text ? with_clock_guards(c, w, text) : NULL;
}

static void add_test_for_subsec(call *c, rewriter *w, edit_list *edits, const open_call *in,
                                token closing) {
    add_insertion(
        c, edits, in->name.text,
        analysis_format(c, &w->analysis,
                        " CASE WHEN " AFRESH_FUNCTION "(" NOW_FUNCTION
                        "(%.*s), 0) THEN " AFRESH_FUNCTION "(%.*s(%s ?%d%s, 'subsec'), NULL) ELSE ",
                        in->time.size, in->time.text, in->name.size, in->name.text,
                        guarded_between(c, w, in->arguments, in->time.text), place_of_moment(w),
                        guarded_between(c, w, span_end(in->time), closing.text)));
    add_insertion(c, edits, closing.text + closing.size, " END ");
}

const char *with_clock_guards(call *c, rewriter *w, const char *text) {
    enum { MOST_CALLS = 16 };
    open_call calls[MOST_CALLS];
    int count = 0, depth = 0;
    const char *end = analysis_format(c, &w->analysis, ", ?%d)", place_of_moment(w));
    edit_list edits = {0};
    const char *cursor = text;
    for (token t, last = {0}; ok(c) && (t = next_token(&cursor)).kind != TOKEN_END; last = t) {
        open_call *in = count && calls[count - 1].depth == depth ? &calls[count - 1] : NULL;
        const bool closes = in && token_is(t, ")"), goes_on = in && token_is(t, ",");
        if ((closes || goes_on) && is_at_time(in)) {
            in->time = span_between(in->time.text, t.text);
            add_insertion(c, &edits, t.text, end);
        }
        if (closes && may_show_fraction(in))
            add_test_for_subsec(c, w, &edits, in, t);
        /* With only a format, strftime reads the clock. */
        if (closes && in->argument < in->first_time)
            add_insertion(c, &edits, t.text,
                          analysis_format(c, &w->analysis, ", " NOW_FUNCTION "('now'%s", end));
        count -= closes;
        depth += token_is(t, "(") - token_is(t, ")");
        const bool opens = token_is(t, "(") && is_date_function(last);
        if (opens && count == MOST_CALLS) {
            fail(c, "its date functions are nested too deeply");
        } else if (opens) {
            const int first = token_names(last, "strftime");
            calls[count++] =
                (open_call){depth, 0, first, first + token_names(last, "timediff"), last, cursor};
        } else if (goes_on) {
            in->argument++;
        }
        if ((opens || goes_on) && is_at_time(&calls[count - 1])) {
            calls[count - 1].time.text = cursor;
            add_insertion(c, &edits, cursor, NOW_FUNCTION "(");
        }
    }
    const char *guarded = edited(c, w, &edits, span_of(text));
    sqlite3_free(edits.each);
    return guarded;
}
