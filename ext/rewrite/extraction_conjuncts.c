/* Sorts the conjuncts of an extraction's WHERE into those that go to its fragment and those that
 * stay. */
#include "extraction.h"

/* ---- The names of results ---- */

typedef struct spelling_out {
    call *c;
    rewriter *w;
    const extraction *x;
    edit_list edits;
} spelling_out;

static bool replace_alias(const expression *e, void *context) {
    spelling_out *out = context;
    if (e->stands_for && !e->input)
        add_edit(out->c, &out->edits, e->node->text,
                 analysis_format(out->c, &out->w->analysis, "(%s)",
                                 spelt_out(out->c, out->w, out->x, e->stands_for)));
    return false;
}

const char *spelt_out(call *c, rewriter *w, const extraction *x, const expression *e) {
    const token table_name = outer_name(x);
    if (!e->node)
        return analysis_format(c, &w->analysis, "%.*s.\"%w\"", table_name.size, table_name.text,
                               e->column);
    spelling_out out = {c, w, x};
    any_expression(e, replace_alias, &out);
    const char *text = edited(c, w, &out.edits, e->node->text);
    sqlite3_free(out.edits.each);
    return text;
}

static const expression *standing_alone(call *c, rewriter *w, const extraction *x,
                                        const expression *e) {
    const expression *spelt = e->has & HAS_ALIAS && !(e->has & (HAS_SUBQUERY | HAS_UNKNOWN))
                                  ? bind_text(c, scope_at(c, w, x->at), spelt_out(c, w, x, e))
                                  : NULL;
    return spelt && ok(c) ? spelt : e;
}

/* ---- Where each conjunct goes ---- */

static bool is_costly_in(call *c, analysis *a, const membership *m) {
    return m->kind == BY_IN && may_be_costly(plan_of(c, a, m->whole));
}

static bool is_only_subquery(const extraction *x, int at) {
    for (int i = 0; i < x->conjuncts.count; i++)
        if (i != at && has_subquery(x->conjuncts.each[i]->node))
            return false;
    return !x->memberships && !x->other_tables;
}

/* SQLite makes the rows of an IN only once an outer row has passed all that comes before it. So one
 * that may be costly stays behind the others. */
void take_memberships(call *c, rewriter *w, extraction *x) {
    analysis *a = &w->analysis;
    x->tests_again = changes_rows_by_index(w);
    for (int i = 0; i < x->conjuncts.count && x->memberships < GM_MAX_MAPS; i++) {
        membership m;
        if (x->fates[i] != STAYS || !read_membership(c, a, &x->outer, x->conjuncts.each[i], &m))
            continue;
        bool is_costly = is_costly_in(c, a, &m);
        if (is_costly && !is_only_subquery(x, i))
            continue;
        x->has_costly_in |= is_costly;
        x->tests_again |= may_change_rows_by_index(c, w, &m);
        x->fates[i] = MOVES_AS_MEMBERSHIP;
        x->memberships++;
        x->has_correlation |= m.kind == BY_EXISTS;
        x->keeps_few |= m.negated || m.inner.conditions.count;
    }
}

/* An expression of a table's stored columns that calls nothing has nothing for SQLite to show. */
static program_facts facts_of_condition(call *c, rewriter *w, const extraction *x,
                                        const expression *e) {
    if (!is_only_of(e, x->outer.inputs))
        return (program_facts){0};
    if (x->has_stored_columns && !(e->has & ~HAS_NAME))
        return (program_facts){.is_repeatable = true};
    return facts_of_program(c, w,
                            stand_alone(c, &w->analysis, x->outer.scope,
                                        "SELECT 1 FROM %s WHERE (%.*s) IS 0", x->outer.from,
                                        e->node->text.size, e->node->text.text));
}

/* A fragment works out a scalar subquery before any row, which pays only for totals or a top. */
static bool may_take_subqueries(call *c, rewriter *w, const extraction *x, const expression *e) {
    return !x->memberships && (!x->at.is_interleaved || x->at.arm->group_by) &&
           has_only_fixed_subqueries(c, &w->analysis, e);
}

void take_conditions(call *c, rewriter *w, extraction *x, condition_choice choice) {
    for (int i = 0; i < x->conjuncts.count; i++) {
        const expression *e = standing_alone(c, w, x, x->conjuncts.each[i]);
        const node *n = e->node;
        const bool takes_subqueries = may_take_subqueries(c, w, x, e);
        bool may_move =
            choice == ALL_CONDITIONS || ((!has_subquery(n) || takes_subqueries) &&
                                         (w->caution < KEEP_PARAMETERS || !has_parameter(n->text)));
        if (x->fates[i] != STAYS || !may_move)
            continue;
        const program_facts facts = facts_of_condition(c, w, x, e);
        const char *why = why_not_repeatable(w, x->at, facts);
        if (!why && (choice != DEVICE_CONDITIONS || may_be_lowered(e) || takes_subqueries))
            x->fates[i] = MOVES_AS_CONDITION;
        else if (facts.is_accepted)
            x->why_condition_stays = why;
        x->hints[i] = x->fates[i] == STAYS && w->is_auto && facts.is_repeatable &&
                      !takes_subqueries && !facts.may_fail && !facts.date_calls &&
                      !has_parameter(n->text);
    }
}

expression_list staying_conjuncts(call *c, analysis *a, const extraction *x) {
    expression_list rest = {0};
    for (int i = 0; i < x->conjuncts.count; i++)
        if (x->fates[i] == STAYS)
            add_expression(c, a, &rest, x->conjuncts.each[i]);
    return rest;
}

static bool is_hint(const extraction *x, int i) {
    return x->fates[i] == STAYS && x->hints[i];
}

fragment_terms terms_of_extraction(const extraction *x) {
    fragment_terms terms = {.rows = x->terms,
                            .clock = x->at.clock != ONLY_CLOCK ? STATEMENTS_MOMENT
                                     : x->at.is_interleaved    ? MOMENT_FOR_EACH_GROUP
                                                               : ONE_MOMENT,
                            .is_whole_answer = x->is_whole_answer,
                            .optional = x->optional_count};
    for (int i = 0; i < x->conjuncts.count; i++)
        terms.hints += is_hint(x, i);
    return terms;
}

static const char *select_of_fragment(call *c, rewriter *w, const extraction *x,
                                      const char *results, const char *optional, span rest) {
    analysis *a = &w->analysis;
    expression_list moved = {0};
    for (int i = 0; i < x->conjuncts.count; i++)
        if (x->fates[i] == MOVES_AS_CONDITION || x->fates[i] == MOVES_AS_MEMBERSHIP)
            add_expression(c, a, &moved, standing_alone(c, w, x, x->conjuncts.each[i]));
    for (int i = 0; i < x->conjuncts.count; i++)
        if (is_hint(x, i))
            add_expression(c, a, &moved, standing_alone(c, w, x, x->conjuncts.each[i]));
    const char *where = conjunction_of(c, a, x->conditions, moved);
    if (!ok(c))
        return NULL;
    const char *text =
        stand_alone(c, a, x->at.query, "SELECT %s FROM %s%s%s%s%s%s %.*s", results,
                    x->fragment_from, x->joins, *where || *optional ? " WHERE " : "", where,
                    *where && *optional ? " AND " : "", optional, rest.size, rest.text);
    return text && x->at.clock == GUARDED_CLOCK ? with_clock_guards(c, w, text) : text;
}

const char *fragment_for(call *c, rewriter *w, const extraction *x, const char *results,
                         span rest) {
    return select_of_fragment(c, w, x, results, "", rest);
}

const char *whole_fragment_for(call *c, rewriter *w, const extraction *x, const char *results,
                               span rest) {
    return select_of_fragment(c, w, x, results, x->optional, rest);
}
