/* Where the answer of an IN on a row value depends on the index that SQLite searches. */
#include "bind/aggregate_functions.h"
#include "plan/equalities.h"
#include "quirks.h"

static bool has_only_numbers(const quirk_search *s, const node *row, const char *from) {
    analysis *a = &s->w->analysis;
    bool only_numbers = true;
    for (const node *n = row->list; n && only_numbers; n = n->next) {
        const value_type *type = observe_types(
            s->c, a, s->scope,
            analysis_format(s->c, a, "SELECT %.*s FROM %s", n->text.size, n->text.text, from), 1);
        only_numbers = type && is_numeric(type->affinity);
    }
    return only_numbers;
}

static bool swaps_affinities(const node *n, void *context) {
    const quirk_search *s = context;
    analysis *a = &s->w->analysis;
    if ((n->kind != NODE_IN_QUERY && n->kind != NODE_IN_TABLE) || n->operands[0]->kind != NODE_ROW)
        return false;
    const char *from = from_text(s->c, a, s->arm->from);
    const char *select =
        stand_alone(s->c, a, s->scope, "SELECT %.*s FROM %s", n->text.size, n->text.text, from);
    return find_line(plan_of(s->c, &s->w->analysis, select), "* FOR IN-OPERATOR") &&
           facts_of_program(s->c, s->w, select).has_copy &&
           !has_only_numbers(s, n->operands[0], from);
}

/* If IN searches an index that has the columns in another order, older versions copy the values
 * into that order, and then give each the affinity of the one whose place it took. */
bool may_swap_affinities(const query *q, const arm *of, void *context) {
    return sqlite3_libversion_number() < KNOWN_GOOD_VERSION && of->from &&
           any_in_arm(q, of, swaps_affinities, now_at(context, q, of));
}

/* Whether a column may be from the row that has another's min or max. */
static bool may_have_bare_column(const arm *of) {
    for (const result_column *col = of->columns; col; col = col->next) {
        const node *key = of->group_by;
        if (!col->value)
            return true;
        while (key && !(col->value->kind == NODE_NAME && key->kind == NODE_NAME &&
                        same_name(key->name, col->value->name)))
            key = key->next;
        if (!key && !(col->value->kind == NODE_CALL && aggregate_function_named(col->value->name)))
            return true;
    }
    return false;
}

static bool needs_all_columns(const node *n, void *context) {
    const quirk_search *s = context;
    if ((n->kind != NODE_IN_QUERY && n->kind != NODE_IN_TABLE) || n->operands[0]->kind != NODE_ROW)
        return false;
    analysis *a = &s->w->analysis;
    const query *q = n->query;
    const program_facts facts =
        facts_of_program(s->c, s->w,
                         q ? stand_alone(s->c, a, s->scope, "%.*s", q->text.size, q->text.text)
                           : select_in(s, "*", n->words));
    if (!q || q->arms->next)
        return q || facts.has_limit;
    return q->limit || facts.has_limit || (facts.has_aggregate && may_have_bare_column(q->arms));
}

/* If an index has only some of a row value's columns, SQLite runs the subquery once with those
 * alone and once with all. It may have other rows without the rest. */
bool may_drop_columns(const query *q, const arm *of, void *context) {
    const query_plan plan = ((const quirk_search *)context)->w->plan;
    int lists = 0;
    for (int i = 0; i < plan.count; i++)
        lists += line_says(&plan.lines[i], "*LIST SUBQUERY *");
    return lists > 1 && find_line(plan, "SEARCH *") &&
           any_in_arm(q, of, needs_all_columns, now_at(context, q, of));
}
