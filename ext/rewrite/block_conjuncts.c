/* Sorts the conjuncts of a block's WHERE into those that go to its fragment and those that stay. */
#include "arm_block.h"

static bool is_column(const node *n) {
    while (n->kind == NODE_COLLATE || n->kind == NODE_PLUS)
        n = n->operands[0];
    return n->kind == NODE_NAME;
}

static bool suits_device(const block *b, const node *n) {
    for (int i = 0; i < b->bound->conjuncts.count; i++)
        if (b->bound->conjuncts.each[i]->node == n)
            return may_be_lowered(b->bound->conjuncts.each[i]);
    return false;
}

static bool is_costly_in(call *c, analysis *a, const membership *m) {
    return m->kind == BY_IN && may_be_costly(plan_of(c, a, m->whole));
}

static bool is_only_subquery(const block *b, int at) {
    for (int i = 0; i < b->conjuncts.count; i++)
        if (i != at && has_subquery(b->conjuncts.each[i]))
            return false;
    return !b->memberships && !b->other_tables;
}

/* SQLite makes the rows of an IN only once an outer row has passed all that comes before it. So one
 * that may be costly stays behind the others. */
void take_memberships(call *c, analysis *a, block *b) {
    for (int i = 0; i < b->conjuncts.count && b->memberships < GM_MAX_MAPS; i++) {
        membership m;
        if (b->fates[i] != STAYS || !read_membership(c, a, &b->outer, b->conjuncts.each[i], &m))
            continue;
        bool is_costly = is_costly_in(c, a, &m);
        if (is_costly && !is_only_subquery(b, i))
            continue;
        b->has_costly_in |= is_costly;
        b->fates[i] = MOVES_AS_MEMBERSHIP;
        b->memberships++;
        b->has_correlation |= m.kind == BY_EXISTS;
        b->keeps_few |= m.negated || m.inner.conditions.count;
        for (int k = 0; k < m.width; k++) {
            const node *key = recognise_more(c, &a->syntax, m.keys[k].outer);
            b->has_computed_key |= key && !is_column(key);
        }
    }
}

void take_conditions(call *c, rewriter *w, block *b, condition_choice choice) {
    for (int i = 0; i < b->conjuncts.count; i++) {
        const node *n = b->conjuncts.each[i];
        bool may_move =
            choice == ALL_CONDITIONS ||
            (!has_subquery(n) && (w->caution < KEEP_PARAMETERS || !has_parameter(n->text)));
        if (b->fates[i] != STAYS || !may_move)
            continue;
        program_facts facts = facts_of_program(
            c, w,
            stand_alone(c, &w->analysis, b->outer.scope, "SELECT 1 FROM %s WHERE (%.*s) IS 0",
                        b->outer.from, n->text.size, n->text.text));
        if (facts.is_repeatable && !may_split_clock(w, b->at, facts) &&
            (choice != DEVICE_CONDITIONS || suits_device(b, n)))
            b->fates[i] = MOVES_AS_CONDITION;
        b->hints[i] = b->fates[i] == STAYS && w->is_auto && facts.is_repeatable &&
                      !facts.may_fail && !facts.date_calls && !has_parameter(n->text);
    }
}

node_list staying_conjuncts(call *c, analysis *a, const block *b) {
    node_list rest = {0};
    for (int i = 0; i < b->conjuncts.count; i++)
        if (b->fates[i] == STAYS)
            list_add(c, a, &rest, b->conjuncts.each[i]);
    return rest;
}

/* Puts each argument of a date function in a call that refuses 'now'. */
static const char *with_clock_guards(call *c, rewriter *w, const char *text) {
    enum { MOST_CALLS = 16 };
    int depths[MOST_CALLS], calls = 0, depth = 0;
    edit_list edits = {0};
    const char *cursor = text;
    for (token t, last = {0}; (t = next_token(&cursor)).kind != TOKEN_END; last = t) {
        const bool is_own = calls && depths[calls - 1] == depth;
        if (is_own && (token_is(t, ",") || token_is(t, ")")))
            add_insertion(c, &edits, t.text, ")");
        calls -= is_own && token_is(t, ")");
        depth += token_is(t, "(") - token_is(t, ")");
        const bool opens = token_is(t, "(") && is_date_function(last);
        if (opens && calls == MOST_CALLS)
            fail(c, "its date functions are nested too deeply");
        if (opens && ok(c))
            depths[calls++] = depth;
        if (opens || (is_own && token_is(t, ",")))
            add_insertion(c, &edits, cursor, NOT_NOW_FUNCTION "(");
    }
    const char *guarded = edited(c, w, &edits, span_of(text));
    sqlite3_free(edits.each);
    return guarded;
}

const char *fragment_for(call *c, rewriter *w, const block *b, const char *results, span rest) {
    analysis *a = &w->analysis;
    const char *conditions = b->conditions;
    for (int i = 0; i < b->conjuncts.count; i++)
        if (b->fates[i] == MOVES_AS_CONDITION || b->fates[i] == MOVES_AS_MEMBERSHIP)
            conditions =
                analysis_format(c, a, "%s AND (%.*s)", conditions, b->conjuncts.each[i]->text.size,
                                b->conjuncts.each[i]->text.text);
        else if (b->hints[i])
            conditions =
                analysis_format(c, a, "%s AND (" HINT_START " (%.*s) THEN 1 END)", conditions,
                                b->conjuncts.each[i]->text.size, b->conjuncts.each[i]->text.text);
    if (!ok(c))
        return NULL;
    const char *text =
        stand_alone(c, a, b->at.query, "SELECT %s FROM %s%s%s%s %.*s", results, b->fragment_from,
                    b->joins, *conditions ? " WHERE" : "",
                    *conditions ? conditions + strlen(" AND") : "", rest.size, rest.text);
    return text && b->at.guards_clock ? with_clock_guards(c, w, text) : text;
}
