/*
 * Hands the work of an UPDATE or a DELETE to answers. SQLite still makes each change.
 *
 *     WHERE test              WHERE (t.rowid) IN (SELECT * FROM answer)
 *     SET a = x FROM u ...    SET a = gpumap_found.c1 FROM answer AS gpumap_found
 *                             WHERE t.rowid = gpumap_found.c0
 *     SET a = (subquery)      SET a = CASE WHEN (SELECT gpumap_keep(...))
 *                             THEN (SELECT gpumap_kept(..., t.rowid)) ELSE (subquery) END
 */
#include "bind/walk.h"
#include "writes.h"

#define FOUND "gpumap_found"

typedef struct change {
    rewriter *w;
    analysis *a;
    statement *s;
    const arm *arm;
    binder *binder;
    bound_block *block;
    row_identity identity;
} change;

static const char *key_column(call *c, const change *x, int i) {
    const token name = qualifier_of(x->arm->from);
    return analysis_format(c, x->a, "%.*s.%s", name.size, name.text, x->identity.names[i]);
}

static const char *key_list_of(call *c, const change *x, const char *after_each) {
    const char *list = "";
    for (int i = 0; i < x->identity.count; i++)
        list = analysis_format(c, x->a, "%s%s%s%s", list, i ? ", " : "", key_column(c, x, i),
                               after_each);
    return list;
}

/* A SELECT of each row's identity, and then of `more`. */
static const char *select_from_text(call *c, const change *x, const char *more, const char *from,
                                    span where) {
    const span with = x->s->top->with;
    return analysis_format(c, x->a, "%.*s SELECT %s%s FROM %s%s%.*s\n", with.size,
                           with.size ? with.text : "", key_list_of(c, x, ""), more, from,
                           where.size ? " WHERE " : "", where.size, where.size ? where.text : "");
}

static const char *select_rows(call *c, const change *x, const char *more, span where) {
    return select_from_text(c, x, more, from_text(c, x->a, x->arm->from), where);
}

static span where_of(const change *x) {
    return x->arm->where ? x->arm->where->text : (span){0};
}

static bool names_common_table(const change *x, span text) {
    const common_table *t = x->s->top->common_tables;
    while (t && !mentions(text, t->name))
        t = t->next;
    return t;
}

static bool still_reads_common_table(const change *x, span moved) {
    return x->s->top->with.size &&
           (names_common_table(x, span_between(span_end(x->s->top->with), moved.text)) ||
            names_common_table(x, span_between(span_end(moved), span_end(x->s->text))));
}

/* SQLite may copy its rows for the first to read it, and so before any change. */
static bool splits_common_table(const change *x, span moved) {
    return names_common_table(x, moved) && still_reads_common_table(x, moved);
}

/* Their parameters can then go to the answer, as each must come just once. */
static void drop_common_tables(call *c, const change *x, span moved) {
    if (has_parameter(x->s->top->with) && !still_reads_common_table(x, moved))
        add_edit(c, &x->w->edits, x->s->top->with, NO_COMMON_TABLES);
}

static bool is_understood(const expression *e) {
    return e && !(e->has & (HAS_UNKNOWN | HAS_FOREIGN_CALL));
}

#define SEES_OWN_CHANGES "the statement's own changes may show in a subquery"
#define NOT_UNDERSTOOD "it has an expression that gpumap does not know"

/* ---- WHERE ---- */

/* Whether SQLite may change a row before it tests the next. */
static bool has_one_pass(const change *x) {
    return changes_rows_at_once(x->s) &&
           !(x->s->kind == DELETES && find_child(x->w->plan, 0, "CORRELATED *"));
}

/* Whether a test's subqueries that read the table have been run, once and for all, by the time that
 * a row passes it. */
static bool reads_target_first(call *c, const change *x, const node *n) {
    if (!may_read_target(c, x->s, n))
        return true;
    const bool runs_all = n->kind == NODE_NOT || n->kind == NODE_COMPARE || n->kind == NODE_IS ||
                          n->kind == NODE_OPERATOR || n->query;
    const bool is_copied =
        !n->query || (!find_line(x->w->plan, "* FOR IN-OPERATOR") &&
                      is_accepted(c, x->a,
                                  stand_alone(c, x->a, x->s->body, "%.*s", n->query->text.size,
                                              n->query->text.text)));
    return runs_all && is_copied && reads_target_first(c, x, n->operands[0]) &&
           reads_target_first(c, x, n->operands[1]);
}

static bool is_in_rowid_order(const change *x) {
    const rewriter *w = x->w;
    const plan_line *loop = first_loop(w->plan, 0);
    return w->knows_plan && x->identity.is_rowid && loop &&
           (is_in_table_order(loop) || line_says(loop, "SCAN * USING COVERING INDEX *")) &&
           is_plan_of_change(w, (site){.query = x->s->body}, x->block->conjuncts);
}

/* With two passes, SQLite changes the rows in the order of their keys, however it found them. */
static const char *why_where_stays(call *c, const change *x) {
    const expression_list conjuncts = x->block->conjuncts;
    for (int i = 0; i < conjuncts.count; i++)
        if (!is_understood(conjuncts.each[i]))
            return NOT_UNDERSTOOD;
    if (splits_common_table(x, where_of(x)))
        return SHARES_COMMON_TABLE;
    if (!has_one_pass(x))
        return NULL;
    for (const result_column *col = x->arm->columns; col; col = col->next)
        if (may_read_target(c, x->s, col->value))
            return SEES_OWN_CHANGES;
    for (int i = 0; i < conjuncts.count; i++)
        if (!reads_target_first(c, x, conjuncts.each[i]->node))
            return SEES_OWN_CHANGES;
    if (x->w->facts.may_fail_in_call)
        return "a function may fail once some rows have been changed";
    return x->s->kind == DELETES || is_in_rowid_order(x) ? NULL : UNKNOWN_ORDER;
}

/* A key may have a collation that its column lacks, but no two rows are the same under BINARY. */
static bool hand_over_where(call *c, const change *x) {
    const span where = where_of(x);
    const char *why = why_where_stays(c, x);
    if (why)
        return leave_alone(c, x->w, where, why);
    const answer_terms terms = {.chooses_rows = true, .fails_early = has_one_pass(x)};
    const char *found =
        table_of_answer(c, x->w, select_rows(c, x, "", where), terms, x->arm->from->text);
    if (!found)
        return false;
    drop_common_tables(c, x, where);
    add_edit(c, &x->w->edits, where,
             analysis_format(c, x->a, "(%s) IN (SELECT * FROM %s)",
                             key_list_of(c, x, x->identity.is_rowid ? "" : " COLLATE BINARY"),
                             found));
    return true;
}

/* ---- FROM ---- */

/* A SELECT that joins a subquery drops its ORDER BY, and an UPDATE may not. */
static bool may_have_order(call *c, rewriter *w, const query *q, const from_item *item) {
    analysis *a = &w->analysis;
    const span name = item->table;
    const char *select = stand_alone(c, a, q, "SELECT * FROM %.*s", name.size, name.text);
    const query_plan alone = plan_of(c, a, select);
    const query_plan joined = plan_of(
        c, a,
        stand_alone(c, a, q, "SELECT * FROM %.*s CROSS JOIN (VALUES (1))", name.size, name.text));
    for (const plan_line *line = alone.lines; line < alone.lines + alone.count; line++)
        if (!has_line(joined, line))
            return true;
    return !alone.count || facts_of_program(c, w, select).goes_backwards;
}

/* An UPDATE has the tables of its FROM as one subquery, which may change the plan. */
static bool is_planned_as_select(call *c, const change *x, const char *values) {
    const from_item *first = x->arm->from->next, *last = first;
    for (const from_item *item = first; item; last = item, item = item->next)
        if (!is_schema_table(c, x->s->body, item) && may_have_order(c, x->w, x->s->body, item))
            return false;
    if (first == last)
        return true;
    const span target = x->arm->from->text;
    const char *nested =
        analysis_format(c, x->a, "%.*s, (%.*s\n)", target.size, target.text,
                        (int)(span_end(last->whole) - first->text.text), first->text.text);
    return have_same_loops(plan_of(c, x->a, select_from_text(c, x, values, nested, where_of(x))),
                           plan_of(c, x->a, select_rows(c, x, values, where_of(x))));
}

static const char *why_from_stays(const change *x) {
    if (x->block->has & (HAS_UNKNOWN | HAS_FOREIGN_CALL) || is_aggregate_block(x->block))
        return NOT_UNDERSTOOD;
    for (const from_item *item = x->arm->from; item; item = item->next)
        if (item->join == OTHER_JOIN || item->using_names)
            return "it has USING, or a NATURAL, RIGHT or FULL join";
    for (const result_column *col = x->arm->columns; col; col = col->next)
        if (!col->text.text && col->value->kind != NODE_ROW)
            return "it sets several columns from one subquery";
    if (splits_common_table(x, x->arm->text))
        return SHARES_COMMON_TABLE;
    return x->w->knows_plan ? NULL : UNKNOWN_ORDER;
}

/* SQLite too finds all the values first. It keeps each row's last, so their order shows. */
static bool hand_over_from(call *c, const change *x) {
    rewriter *w = x->w;
    const span from = span_between(x->arm->from->next->text.text, x->arm->after_where);
    const char *why = why_from_stays(x), *values = "", *join = "1";
    if (why)
        return leave_alone(c, w, from, why);
    int width = x->identity.count;
    for (const result_column *col = x->arm->columns; col; col = col->next)
        for (const node *n = col->text.text ? col->value : col->value->list; n;
             n = col->text.text ? NULL : n->next) {
            if (n->kind == NODE_LITERAL)
                continue;
            values = analysis_format(c, x->a, "%s, %.*s", values, n->text.size, n->text.text);
            add_edit(c, &w->edits, n->text, analysis_format(c, x->a, FOUND ".c%d", width++));
        }
    if (!is_planned_as_select(c, x, values))
        return leave_alone(c, w, from, UNKNOWN_ORDER);
    for (int i = 0; i < x->identity.count; i++) {
        const char *test = analysis_format(c, x->a, "%s = " FOUND ".c%d", key_column(c, x, i), i);
        join = x->identity.is_rowid
                   ? test
                   : analysis_format(c, x->a, "%s AND %s AND %s COLLATE BINARY", join, test, test);
    }
    const answer_terms terms = {
        .order_shows = true, .chooses_rows = true, .key_width = x->identity.count};
    const char *found =
        table_of_answer(c, w, select_rows(c, x, values, where_of(x)), terms, x->arm->text);
    if (!found)
        return false;
    drop_common_tables(c, x, x->arm->text);
    add_edit(c, &w->edits, from, analysis_format(c, x->a, "%s AS " FOUND " WHERE %s", found, join));
    return true;
}

/* ---- SET ---- */

static bool is_correlated_subquery(const expression *e, void *unused) {
    (void)unused;
    return e->block && e->inputs;
}

/* SQLite's own sum of reals may be a little off, and so keep a row that an exact one drops. */
static bool has_sum(call *c, const change *x, const node *test) {
    return has_subquery(test) &&
           facts_of_program(c, x->w, select_rows(c, x, "", test->text)).has_sum;
}

/* A parameter of the WHERE cannot be passed from the SET, which comes before it. Without its test,
 * values are found for more rows than are wanted. */
static const char *rows_to_set(call *c, const change *x) {
    expression_list tests = {0};
    for (int i = 0; i < x->block->conjuncts.count; i++) {
        const expression *e = x->block->conjuncts.each[i];
        if (is_understood(e) && !has_parameter(e->node->text) && !has_sum(c, x, e->node))
            add_expression(c, x->a, &tests, e);
    }
    if (x->w->is_auto && tests.count < x->block->conjuncts.count)
        return NULL;
    return tests.count ? conjunction_of(c, x->a, "", tests) : "";
}

static bool hand_over_value(call *c, const change *x, const node *n, int number) {
    rewriter *w = x->w;
    const char *where = rows_to_set(c, x);
    const char *why =
        !x->identity.is_rowid || assigns_rowid(c, x->a) ? "its rows do not keep a rowid"
        : may_see_own_values(c, x->s)                   ? SEES_OWN_CHANGES
        : splits_common_table(x, n->text)               ? SHARES_COMMON_TABLE
        : !where || !w->knows_plan ? "a parameter, a function or a sum may leave few rows to set"
                                   : NULL;
    if (why)
        return leave_alone(c, w, n->text, why);
    const char *select = select_rows(
        c, x, analysis_format(c, x->a, ", %.*s", n->text.size, n->text.text), span_of(where));
    const answer_call made =
        call_for_answer(c, w, analysis_format(c, x->a, "%s ORDER BY 1", select),
                        (answer_terms){.order_shows = true, .chooses_rows = true});
    if (!made.text)
        return false;
    const int id = w->rewritten_parts;
    const bool order_shows =
        any_node(n, may_heed_order, c) || any_node(x->arm->where, may_heed_order, c);
    const char *value = analysis_format(
        c, x->a,
        "CASE WHEN (SELECT gpumap_keep(%d, %Q, %d, %Q, %s)) THEN (SELECT gpumap_kept(%d, k) FROM "
        "(SELECT %s AS k)) ELSE %.*s END",
        id, text_of_write(c, w), order_shows ? number : 0, made.text, made.parameters, id,
        key_column(c, x, 0), n->text.size, n->text.text);
    if (has_bare_parameter(&w->spelling, n->text))
        value = analysis_format(c, x->a, "(WITH %s SELECT %s)", table_of_parameters(c, w, n->text),
                                value);
    add_edit(c, &w->edits, n->text, value);
    add_part(c, w, (part){.level = WHOLE, .text = n->text, .detail = made.text});
    return w->is_whole_answer = w->is_check_sure = true;
}

static void hand_over_values(call *c, const change *x) {
    const name_scope in = {.binder = x->binder, .block = x->block};
    int number = 1;
    for (const result_column *col = x->arm->columns; col && ok(c); col = col->next, number++) {
        const expression *e =
            col->text.text && has_subquery(col->value) ? bind_expression(c, in, col->value) : NULL;
        if (is_understood(e) && any_expression(e, is_correlated_subquery, NULL))
            hand_over_value(c, x, col->value, number);
    }
}

/* ---- Any of those ---- */

static bool has_moved(const rewriter *w, const node *n) {
    return !has_subquery(n) || is_replaced(&w->edits, n->text) ||
           (n->kind == NODE_AND && has_moved(w, n->operands[0]) && has_moved(w, n->operands[1]));
}

/* One that is tested again, and that SQLite copies, has cost as much as ever. */
bool has_moved_subqueries(const rewriter *w) {
    const arm *of = w->analysis.syntax.body->arms;
    for (const part *p = w->parts; p; p = p->next)
        if (p->level == ROW_BY_ROW)
            return false;
    for (const result_column *col = of->columns; col; col = col->next)
        if (has_subquery(col->value))
            return false;
    return has_moved(w, of->where) &&
           !(changes_rows_by_index(w) && find_line(w->plan, "*LIST SUBQUERY *"));
}

char *whole_change(call *c, rewriter *w, bool must_move_where) {
    statement *s = &w->analysis.syntax;
    const arm *of = s->body->arms;
    binder b = {.is_for_execution = true, .analysis = &w->analysis};
    const change x = {w,
                      &w->analysis,
                      s,
                      of,
                      &b,
                      bind_arm(c, &b, s->body, of),
                      identity_of_target(c, &w->analysis)};
    const char *why =
        !x.identity.count ? "its rows have no rowid or primary key"
        : s->body->limit || s->body->order_by || mentions(of->from->text, word_of("INDEXED"))
            ? "it has a LIMIT or names an index"
            : why_no_answer(c, w);
    if (why || !x.block) {
        leave_alone(c, w, span_of("the statement as a whole"), why);
        return NULL;
    }
    if (of->from->next)
        return hand_over_from(c, &x) ? edited_write(c, w) : NULL;
    if (!(has_subquery(of->where) && hand_over_where(c, &x)) && must_move_where)
        return NULL;
    hand_over_values(c, &x);
    return w->rewritten_parts ? edited_write(c, w) : NULL;
}
