/* Where a view or a subquery, in FROM or after IN, may have other rows or types by itself than it
 * has in its statement. */
#include "quirks.h"

enum { KNOWN_GOOD_FOR_COMPOUNDS = 3040001 };

static bool has_limit_over_index(const query *q, const from_item *item, void *context) {
    const quirk_search *s = context;
    if (is_schema_table(s->c, q, item))
        return false;
    const char *bare = select_in(s, "1", item->table);
    if (!facts_of_program(s->c, s->w, bare).has_limit ||
        have_same_loops(plan_of(s->c, &s->w->analysis, bare),
                        plan_of(s->c, &s->w->analysis, select_in(s, "*", item->table))))
        return false;
    /* EXISTS has a limit too. But only a real one keeps a subquery apart from an aggregate. */
    query_plan plan = plan_of(s->c, &s->w->analysis, select_in(s, "sum(1)", item->table));
    return find_line(plan, "CO-ROUTINE *") || find_line(plan, "MATERIALIZE *");
}

/* Which rows a LIMIT keeps depends on the index that is scanned, and so on the columns that are
 * asked for. A map asks only for its keys. */
bool may_limit_other_rows(const query *q, const arm *of, void *context) {
    return any_table(context, q, of, has_limit_over_index);
}

static const plan_line *next_loop(query_plan plan, const plan_line *loop) {
    for (const plan_line *line = loop + 1; line < plan.lines + plan.count; line++)
        if (line->parent == loop->parent && is_loop(line))
            return line;
    return NULL;
}

static bool has_loops_in_turn(query_plan plan, const plan_line *outer, const plan_line *inner) {
    for (const plan_line *line = plan.lines; line < plan.lines + plan.count; line++)
        if (is_same_line(line, outer) && next_loop(plan, line) &&
            is_same_line(next_loop(plan, line), inner))
            return true;
    return false;
}

/* Whether a SELECT's rows may depend on the order of a join that it makes otherwise by itself. */
static bool joins_otherwise_alone(const quirk_search *s, const char *select) {
    const query_plan alone = plan_of(s->c, &s->w->analysis, select);
    for (const plan_line *loop = alone.lines; loop < alone.lines + alone.count; loop++)
        if (is_loop(loop) && next_loop(alone, loop) &&
            !has_loops_in_turn(s->w->plan, loop, next_loop(alone, loop))) {
            const program_facts facts = facts_of_program(s->c, s->w, select);
            return facts.has_limit || facts.has_aggregate;
        }
    return false;
}

static bool is_in_table_joined_otherwise(const node *n, void *context) {
    return n->kind == NODE_IN_TABLE &&
           joins_otherwise_alone(context, select_in(context, "*", n->words));
}

/* Whether a subquery has a LIMIT, and by itself would read its table or sort its groups otherwise.
 */
bool may_keep_other_ties(const query *q, const arm *of, void *context) {
    const quirk_search *s = context;
    analysis *a = &s->w->analysis;
    if (!q->limit || q == a->syntax.body || of != q->arms)
        return false;
    const query_plan alone =
        plan_of(s->c, a, stand_alone(s->c, a, q->outer, "%.*s", q->text.size, q->text.text));
    for (const plan_line *line = alone.lines; line < alone.lines + alone.count; line++)
        if (((is_loop(line) && !is_over_subquery(alone, line)) || line_says(line, "* GROUP BY")) &&
            !has_line(s->w->plan, line))
            return true;
    return false;
}

/* SQLite plans a subquery's joins by how many rows the query around it has. A map's rows are read
 * with no query around them. */
bool may_join_in_other_order(const query *q, const arm *of, void *context) {
    const quirk_search *s = now_at(context, q, of);
    analysis *a = &s->w->analysis;
    bool may_join = of->from && of->from->next;
    for (const from_item *item = of->from; item; item = item->next)
        may_join |= !is_schema_table(s->c, q, item);
    if (!s->w->facts.has_limit && !s->w->facts.has_aggregate)
        return false;
    if (any_in_arm(q, of, is_in_table_joined_otherwise, context))
        return true;
    if (!may_join)
        return false;
    if (q != a->syntax.body)
        return joins_otherwise_alone(
            s, stand_alone(s->c, a, q->outer, "%.*s", q->text.size, q->text.text));
    for (const from_item *item = of->from; item && (of->from->next || q->arms->next);
         item = item->next)
        if (!is_schema_table(s->c, q, item) &&
            joins_otherwise_alone(s, select_in(s, "*", item->table)))
            return true;
    return false;
}

static bool has_union_all(const query *q, const from_item *item, void *context) {
    const quirk_search *s = context;
    return !is_schema_table(s->c, q, item) &&
           find_line(plan_of(s->c, &s->w->analysis, select_in(s, "*", item->table)), "UNION ALL");
}

/* Older versions may flatten a UNION ALL whose arms differ in affinity, and each then compares by
 * its own. */
bool may_flatten_compound(const query *q, const arm *of, void *context) {
    return sqlite3_libversion_number() < KNOWN_GOOD_FOR_COMPOUNDS &&
           any_table(context, q, of, has_union_all);
}

/* ---- A subquery whose plan is not known ----
 *
 * SQLite chooses a subquery's automatic indexes and its order of joins by how many rows it expects
 * of the loops around it. */

static bool is_count_or_sum(const node *n) {
    static const char *const names[] = {"count", "sum", "total", "avg"};
    for (int i = 0; i < COUNT_OF(names) && n && n->kind == NODE_CALL && !n->distinct; i++)
        if (token_names(n->name, names[i]))
            return true;
    return false;
}

bool may_heed_order(const node *n, void *c) {
    const query *q = n->query;
    if (!q)
        return n->kind == NODE_IN_TABLE;
    const arm *of = q->arms;
    for (const from_item *item = of->from; item; item = item->next)
        if (!is_schema_table(c, q, item))
            return true;
    for (const result_column *col = of->columns; col; col = col->next)
        if ((n->kind == NODE_SUBQUERY || has_kind(col->value, NODE_CALL)) &&
            !is_count_or_sum(col->value))
            return true;
    return q->limit || of->distinct.text || of->group_by || of->having || of->next ||
           any_in_arm(q, of, may_heed_order, c);
}

static bool has_subquery_that_heeds_order(const query *q, const arm *of, void *context) {
    const quirk_search *s = context;
    return any_table(context, q, of, is_view) || any_in_arm(q, of, may_heed_order, s->c);
}

/* Any subqueries in its expressions are judged by themselves. */
static bool only_asks_for_a_row(const node *n) {
    const arm *of = n->query->arms;
    bool does = n->kind == NODE_EXISTS && !of->having && !of->next;
    for (const from_item *item = of->from; item; item = item->next)
        does &= !item->query && !common_table_of(n->query, item);
    return does;
}

static bool is_correlated_and_heeds_order(const node *n, void *context) {
    const quirk_search *s = context;
    analysis *a = &s->w->analysis;
    const query *q = n->query;
    return q && q->arms->from && !only_asks_for_a_row(n) && may_heed_order(n, s->c) &&
           !is_accepted(s->c, a,
                        stand_alone(s->c, a, s->scope, "%.*s", q->text.size, q->text.text));
}

static bool has_one_within_another(const query *q, const arm *of, void *context) {
    const quirk_search *s = now_at(context, q, of);
    return q != s->w->analysis.syntax.body &&
           (any_table(context, q, of, is_view) ||
            any_in_arm(q, of, is_correlated_and_heeds_order, context));
}

static bool depends_on_outer_rows(const rewriter *w, const plan_line *loop) {
    return loop->parent && is_loop(loop) &&
           (line_says(loop, "* AUTOMATIC *") || next_loop(w->plan, loop) ||
            (line_says(loop, "SCAN *") && w->facts.has_equality));
}

/* Newer versions make a loop of an EXISTS. */
static bool is_within_inner_side(query_plan plan, const plan_line *loop) {
    int depth = find_child(plan, 0, "* EXISTS*") != NULL;
    for (const plan_line *up = loop; (up = parent_of(plan, up));)
        depth += (depth || is_correlated_line(plan, up)) && line_says(up, "* SUBQUERY *");
    return depth > 1;
}

bool may_plan_inner_side_otherwise(call *c, rewriter *w) {
    for (const plan_line *line = w->plan.lines; line < w->plan.lines + w->plan.count; line++)
        if (depends_on_outer_rows(w, line) && is_within_inner_side(w->plan, line))
            return any_arm_of_statement(&w->analysis.syntax, has_one_within_another,
                                        &(quirk_search){.c = c, .w = w});
    return false;
}

bool may_plan_change_otherwise(call *c, rewriter *w) {
    const statement *s = &w->analysis.syntax;
    if (s->kind < UPDATES || !find_child(w->plan, 0, "* USING COVERING INDEX *") ||
        !may_be_searched_with(s->body->arms->where))
        return false;
    for (const plan_line *line = w->plan.lines; line < w->plan.lines + w->plan.count; line++)
        if (depends_on_outer_rows(w, line))
            return any_arm_of_statement(s, has_subquery_that_heeds_order,
                                        &(quirk_search){.c = c, .w = w});
    return false;
}

/* ---- A subquery in FROM that reads the columns of another ---- */

/* A join in parentheses has no name either. */
static bool is_derived(const query *scope, const from_item *item) {
    return item->name.kind == TOKEN_END || common_table_of(scope, item);
}

static bool is_correlated(const query *q, const from_item *item, void *context) {
    const quirk_search *s = context;
    return is_derived(q, item) &&
           !is_accepted(s->c, &s->w->analysis, select_in(s, "1", item->table));
}

static bool reads_correlated_table(const node *n, void *context) {
    quirk_search s = *(const quirk_search *)context;
    if (is_opaque(n))
        return mentions(n->text, word_of("SELECT"));
    if (n->kind == NODE_IN_TABLE)
        return !is_accepted(s.c, &s.w->analysis, select_in(&s, "1", n->words));
    for (const arm *of = n->query ? n->query->arms : NULL; of; of = of->next)
        if (any_table(&s, n->query, of, is_correlated) ||
            any_in_arm(n->query, of, reads_correlated_table, &s))
            return true;
    return false;
}

/* SQLite gives the inner one its types first, so a column of the outer one has no affinity there. A
 * function's column would have one. */
bool may_lose_affinity(const query *q, const arm *of, void *context) {
    for (const from_item *item = of->from; item; item = item->next)
        if (item->query || common_table_of(q, item))
            return any_in_arm(q, of, reads_correlated_table, now_at(context, q, of));
    return false;
}
