/*
 * Finds whether an arm can be given a row for each group, or only the rows that may come first.
 *
 * The arm keeps all its clauses. Each aggregate becomes the max() of a hidden column, over its
 * group's one row, and each key that is computed becomes a hidden column too. The table's own
 * columns stay as they are, and have the values of the group's first row.
 */
#include "extraction.h"
#include "fragment/group_errors.h"

enum { MOST_TOTALS = 64 };

typedef struct search {
    call *c;
    rewriter *w;
    const extraction *x;
    const bound_input *outer;
    expression_list keys, hidden;
    aggregation found;
    bool has_extreme;    /* a min or a max */
    int twin_keys;       /* the uses of computed keys whose equal values may not be identical */
    bool sorts_results;  /* SQLite has them all before it gives the first */
    const char *why_not; /* NULL while it can be totalled */
} search;

static void give_up(search *s, const char *why) {
    s->why_not = s->why_not ? s->why_not : why;
}

static bool is_alias(const expression *e) {
    return e->stands_for && !e->input;
}

static const expression *without_wrappers(const expression *e) {
    while (is_alias(e) || is_kind(e, NODE_COLLATE))
        e = is_alias(e) ? e->stands_for : e->operands[0];
    return e;
}

static const char *text_for(const search *s, const expression *e) {
    return spelt_out(s->c, s->w, s->x, e);
}

/* Whether it means in the fragment what it does in the arm. */
static bool can_move(const search *s, const expression *e) {
    return !(e->has & (HAS_SUBQUERY | HAS_UNKNOWN | HAS_FOREIGN_CALL | HAS_OUTER_AGGREGATE)) &&
           !(e->inputs & ~s->outer->bit);
}

/* ---- Hidden columns ---- */

/* The hidden column that has an expression's values, which is added if need be. */
static const char *hidden_column_for(search *s, const expression *e) {
    int k = 0;
    while (k < s->hidden.count && !is_same_expression(s->hidden.each[k], e) &&
           !(e->node->text.size == s->hidden.each[k]->node->text.size &&
             !memcmp(e->node->text.text, s->hidden.each[k]->node->text.text, e->node->text.size)))
        k++;
    if (k == MOST_TOTALS || !can_move(s, e))
        give_up(s, "an aggregate or a key has a subquery, a window or the application's function, "
                   "or there are too many");
    else if (k == s->hidden.count)
        add_expression(s->c, &s->w->analysis, &s->hidden, e);
    return analysis_format(s->c, &s->w->analysis, "gpumap_total%d", 1 + k);
}

/* Replaces an expression with text that has no type, and gives that the expression's. Only a column
 * can have a collation without a COLLATE. */
static void replace(search *s, const expression *e, const char *text) {
    analysis *a = &s->w->analysis;
    if (e->collation == OTHER_COLLATION ||
        (!e->collates && e->collation != NO_COLLATION && e->collation != GM_BINARY))
        give_up(s, "a key or an aggregate has a collation that gpumap cannot give back");
    if (is_kind(e, NODE_CAST))
        text = analysis_format(s->c, a, "CAST(%s AS %.*s)", text, e->node->words.size,
                               e->node->words.text);
    if (e->collates && e->collation >= 0)
        text = analysis_format(s->c, a, "(%s COLLATE %s)", text, collation_names[e->collation]);
    add_edit(s->c, &s->found.edits, e->node->text, text);
}

static bool has_collated_key(const search *s) {
    bool has = false;
    for (int i = 0; i < s->keys.count; i++)
        has |= s->keys.each[i]->collates;
    return has;
}

static void replace_key(search *s, const expression *e) {
    const bool has_collation = !e->collates && e->collation != NO_COLLATION;
    s->twin_keys += may_be_twins(e) || has_collated_key(s);
    if (has_collation && e->may_lack_collation && !is_kind(e, NODE_CAST))
        give_up(s, "a key has a collation that gpumap cannot give back");
    replace(s, e,
            analysis_format(s->c, &s->w->analysis,
                            has_collation ? "(+%s)" : "CASE WHEN 1 THEN %s END",
                            hidden_column_for(s, e)));
}

/* SQLite does not work out a subquery's aggregate that nothing uses, as under EXISTS. */
static bool may_fail_unused(const search *s, const expression *e) {
    analysis *a = &s->w->analysis;
    bool has_call = e->operands[0] && e->operands[0]->has & (HAS_CALL | HAS_JSON);
    for (const expression *item = e->list; item; item = item->next)
        has_call |= (item->has & (HAS_CALL | HAS_JSON)) != 0;
    return s->x->at.query != a->syntax.body && (has_call || s->x->columns.has_computed) &&
           facts_of_program(s->c, s->w,
                            stand_alone(s->c, a, s->x->at.query, "SELECT %s FROM %s",
                                        text_for(s, e), s->x->outer.from))
               .may_fail_in_call;
}

static void replace_aggregate(search *s, const expression *e) {
    analysis *a = &s->w->analysis;
    const aggregate_function *known = aggregate_function_named(e->node->name);
    if (!known) {
        give_up(s, analysis_format(s->c, a, "it has an aggregate that gpumap does not know, %.*s",
                                   e->node->name.size, e->node->name.text));
        return;
    }
    if (may_fail_unused(s, e))
        give_up(s, "an aggregate may fail, and SQLite may have no need of it");
    s->has_extreme |= known->picks_value;
    const char *value = hidden_column_for(s, e);
    const char *error = known->picks_value ? "gpumap_total0" : value;
    replace(s, e,
            may_be_error(e->node)
                ? analysis_format(s->c, a,
                                  "max(CASE WHEN %s >= '' THEN " RAISE_FUNCTION "(%s) ELSE %s END)",
                                  error, error, value)
                : analysis_format(s->c, a, "max(%s)", value));
}

static bool is_key(const search *s, const expression *e) {
    for (int i = 0; i < s->keys.count; i++)
        if (is_same_expression(without_wrappers(s->keys.each[i]), e))
            return true;
    return false;
}

/* A rowid is not among the columns that SQLite says it reads. */
static bool is_bare_rowid(const search *s, const expression *e) {
    return e->input == s->outer && e->node && names_rowid(s->x->columns.list, e->node->name);
}

/* `sees_json` says that it is inside a call that could tell JSON from text. */
static void replace_parts(search *s, const expression *e, bool sees_json) {
    s->found.has_bare_column |= e && (e->input ? !is_key(s, e) : e->block && e->inputs);
    if (!e || is_alias(e) || !e->node || s->why_not)
        return;
    const bool is_total = is_aggregate(s->c, &s->w->analysis, e->node);
    if (is_total || (!e->input && e->inputs && is_key(s, e))) {
        if (sees_json && e->has & HAS_JSON)
            give_up(s, "a key or an aggregate is JSON, and goes to another function");
        (is_total ? replace_aggregate : replace_key)(s, e);
        return;
    }
    if (is_bare_rowid(s, e) || (e->block && e->inputs && mentions_rowid(e->node->text)))
        give_up(s, "it uses a rowid outside an aggregate");
    sees_json |=
        e->has & HAS_FOREIGN_CALL ||
        (is_kind(e, NODE_CALL) &&
         (mentions((span){e->node->name.text, e->node->name.size}, word_of("subtype")) ||
          !sqlite3_strnicmp(e->node->name.text + (e->node->name.kind == TOKEN_QUOTED), "json", 4)));
    for (int i = 0; i < MAX_OPERANDS; i++)
        replace_parts(s, e->operands[i], sees_json);
    for (const expression *item = e->list; item; item = item->next)
        replace_parts(s, item, sees_json);
}

/* ---- Clauses ---- */

static void add_clause(search *s, const char *words, const char *text) {
    s->found.clauses =
        analysis_format(s->c, &s->w->analysis, "%s %s %s", s->found.clauses, words, text);
}

/* Whether the fragment can have a copy of an expression that stays in the arm. */
static bool can_copy(const search *s, const expression *e) {
    return !e || (can_move(s, e) && may_be_lowered(e) &&
                  (s->w->caution < KEEP_PARAMETERS || !e->node || !has_parameter(e->node->text)) &&
                  !(s->w->facts.date_calls && s->x->at.clock == ANY_CLOCK && e->has & HAS_CALL &&
                    e->has & HAS_NAME));
}

static bool add_top(search *s) {
    const bound_block *bound = s->x->bound;
    bool has_top = bound->limit && bound->order.count && bound->order.count < GM_MAX_OPERANDS &&
                   !bound->arm->distinct.text && can_copy(s, bound->limit) &&
                   can_copy(s, bound->offset);
    for (int i = 0; i < bound->order.count; i++)
        has_top &= can_copy(s, bound->order.each[i]) &&
                   (bound->order.each[i]->inputs || bound->order.each[i]->has & HAS_AGGREGATE);
    if (!has_top)
        return false;
    const node *term = bound->query->order_by;
    for (int i = 0; i < bound->order.count; i++, term = term->next)
        add_clause(s, i ? "," : "ORDER BY",
                   analysis_format(s->c, &s->w->analysis, "%s%s NULLS %s",
                                   text_for(s, bound->order.each[i]), term->descends ? " DESC" : "",
                                   term->has_nulls_first ? "FIRST" : "LAST"));
    add_clause(s, "LIMIT", text_for(s, bound->limit));
    if (bound->offset)
        add_clause(s, "OFFSET", text_for(s, bound->offset));
    return true;
}

/* If ORDER BY has as many terms as GROUP BY, SQLite sorts the groups in its directions. */
static bool order_turns_groups(const bound_block *bound) {
    int terms = 0;
    bool descends = false;
    for (const node *term = bound->query->order_by; term; term = term->next, terms++)
        descends |= term->descends;
    return descends && terms == bound->keys.count;
}

/* It does not if an index gives them. One more key keeps it from doing so for a function's. */
static void keep_groups_ascending(search *s) {
    const bound_block *bound = s->x->bound;
    const expression *first = without_wrappers(bound->keys.each[0]);
    if (!order_turns_groups(bound) || !first->input)
        return;
    const char *cursor = bound->arm->after_where;
    next_token(&cursor);
    next_token(&cursor);
    add_insertion(s->c, &s->found.edits, cursor,
                  analysis_format(s->c, &s->w->analysis, "%s,", text_for(s, first)));
}

static bool is_constant_key(const expression *key) {
    return !key->inputs && !(key->has & ~(HAS_CALL | HAS_JSON | HAS_NAME | HAS_ALIAS));
}

/* The bits are for the fragment's keys, which leave out the constant ones. */
static int find_descending_keys(const bound_block *bound) {
    int bits = 0, place = 0;
    const node *term = order_turns_groups(bound) ? bound->query->order_by : NULL;
    for (int i = 0; term; i++, term = term->next)
        if (!is_constant_key(bound->keys.each[i]))
            bits |= term->descends << place++;
    return bits;
}

bool has_moved_term(const expression *e, bool with_parameter) {
    if (e && is_kind(e, NODE_AND))
        return has_moved_term(e->operands[0], with_parameter) ||
               has_moved_term(e->operands[1], with_parameter);
    return e && !(e->has & HAS_AGGREGATE) &&
           (!with_parameter || (e->node && has_parameter(e->node->text)));
}

bool having_may_fail_first(const rewriter *w, const extraction *x) {
    return w->facts.may_fail_in_call && x->bound->keys.count &&
           (x->memberships || x->conjuncts.count) && has_moved_term(x->bound->having, false);
}

static bool may_test_keys_first(const search *s) {
    return s->x->at.may_get_conditions || has_moved_term(s->x->bound->having, false);
}

/* If a function fails, a fragment cannot go on to the groups after that one. So SQLite must not be
 * able to pass over a group, as it does when it moves a condition on the keys to the WHERE, and it
 * must take the groups in the fragment's order. */
static bool may_skip_error(const search *s) {
    const bound_block *bound = s->x->bound;
    if (!s->w->facts.may_fail_in_call || !bound->keys.count)
        return false;
    bool has_computed_key = s->x->columns.has_computed;
    for (int i = 0; i < bound->keys.count; i++)
        has_computed_key |= !without_wrappers(bound->keys.each[i])->input;

    const bool may_drop_order =
        bound->order.count && !bound->limit && bound->query != s->w->analysis.syntax.body;
    return may_test_keys_first(s) || may_drop_order ||
           (!s->sorts_results && (s->found.is_sorted ? has_computed_key && order_turns_groups(bound)
                                                     : s->x->at.may_stop || bound->limit));
}

/* An outer query's condition on a result becomes a term of the HAVING. */
static bool may_move_parameter(const search *s) {
    const bound_block *bound = s->x->bound;
    const bool is_inner = bound->query != s->w->analysis.syntax.body;
    bool may = has_moved_term(bound->having, true);
    for (int i = 0; is_inner && bound->keys.count && i < bound->results.count; i++)
        may |= has_moved_term(bound->results.each[i], true);
    return may;
}

static int count_twin_keys(const search *s, expression_list list, const expression *only) {
    int count = 0;
    for (int i = 0; i < list.count; i++) {
        const expression *e = list.each[i];
        count += e->node && !is_alias(e) && !e->input && e->inputs && is_key(s, e) &&
                 may_be_twins(e) && (!only || is_same_expression(e, only));
    }
    return count;
}

/* From 3.46, one result that is just a computed key has the value of its group's first row. Any
 * other use of the key has that of the row with the min or the max. If SQLite runs the fragment,
 * that has the key as one result, for all its uses. */
static bool may_take_key_from_other_row(const search *s) {
    const bound_block *bound = s->x->bound;
    if (!s->has_extreme || !s->twin_keys || sqlite3_libversion_number() < 3046000)
        return false;
    bool may = has_collated_key(s) || (bound->having && bound->having->has & HAS_ALIAS);
    for (int i = 0; i < bound->results.count; i++)
        may |= count_twin_keys(s, bound->results, bound->results.each[i]) > 1;
    for (int i = 0; i < bound->order.count; i++) {
        const expression *term = bound->order.each[i];
        may |=
            (term->has & HAS_ALIAS && !is_alias(term)) ||
            (count_twin_keys(s, bound->order, term) && !count_twin_keys(s, bound->results, term));
    }
    return may || s->twin_keys > count_twin_keys(s, bound->results, NULL) +
                                     count_twin_keys(s, bound->order, NULL) +
                                     count_twin_keys(s, bound->keys, NULL);
}

static void find_groups(search *s) {
    const bound_block *bound = s->x->bound;
    s->keys = bound->keys;
    if (bound->keys.count > GM_MAX_GROUP_KEYS)
        give_up(s, "it has over 8 keys");
    for (int i = 0; i < bound->keys.count; i++) {
        const expression *key = bound->keys.each[i], *plain = without_wrappers(key);
        const int number =
            plain->input ? column_named(s->x->columns.list, word_of(plain->column)) : 0;
        s->found.has_constant_key |= is_constant_key(key);
        if (is_constant_key(key))
            continue;
        if (!key->inputs || !can_move(s, key) || key->collation == OTHER_COLLATION)
            give_up(s, "a key has a subquery, or the application's function or collation");
        else if (plain->input &&
                 (number < 0 || s->x->columns.types[number].collation == NO_COLLATION))
            give_up(s, "each row is a group");
        else if (may_be_twins(key) && may_test_keys_first(s))
            give_up(s, "a condition on a key may tell apart values that are one group");
        add_clause(s, ok(s->c) && *s->found.clauses ? "," : "GROUP BY",
                   analysis_format(s->c, &s->w->analysis, "(%s)", text_for(s, key)));
    }
    if (bound->keys.count && ok(s->c) && !*s->found.clauses)
        give_up(s, "its keys are constant");
    s->found.grouping = s->found.clauses;
    /* SQLite does not add up a group that a moved term drops, so its sum cannot overflow. It would
     * not move the term once its parameter was shared, as that takes a subquery. */
    if (may_skip_error(s) || (s->w->facts.may_fail && may_move_parameter(s)))
        give_up(s, "a function may fail for a group that SQLite would not come to");
    /* Of several min and max, the last says which row a column is from. This is SQLite's order. */
    for (int i = 0; i < bound->results.count; i++)
        replace_parts(s, bound->results.each[i], false);
    for (int i = 0; i < bound->order.count; i++)
        replace_parts(s, bound->order.each[i], false);
    replace_parts(s, bound->having, false);
    for (int i = 0; i < bound->keys.count; i++)
        replace_parts(s, bound->keys.each[i], false);
    if (!bound->keys.count && s->found.has_bare_column && s->has_extreme)
        give_up(s, "a column is from the row that has a min or a max");
    if (may_take_key_from_other_row(s))
        give_up(s, "a computed key may be from the row that has a min or a max");
    if (!bound->keys.count || s->why_not)
        return;
    if (s->found.is_sorted)
        s->found.descending_keys = find_descending_keys(bound);
    else
        keep_groups_ascending(s);
    if (bound->having && can_copy(s, bound->having))
        add_clause(s, "HAVING", text_for(s, bound->having));
    s->found.has_top = can_copy(s, bound->having) && add_top(s);
}

/* A row may stand for any that are the same, so the conjuncts that stay are no obstacle. But SQLite
 * may ignore DISTINCT. In a compound it then keeps another of some equal rows, and under EXISTS an
 * OFFSET counts them all. */
static void find_distinct_rows(search *s) {
    const bound_block *bound = s->x->bound;
    const query *q = bound->query;
    if (q->arms->next || (q->offset && q != s->w->analysis.syntax.body) ||
        s->w->facts.is_volatile || (s->w->facts.may_fail_in_call && s->x->at.may_get_conditions))
        give_up(s, "");
    for (int i = 0; i < bound->results.count; i++) {
        const expression *result = without_wrappers(bound->results.each[i]);
        if (result->inputs && is_utf8(s->c) && may_be_lowered(result) &&
            !(result->has & HAS_JSON) && can_copy(s, result) && !s->x->at.is_interleaved)
            add_expression(s->c, &s->w->analysis, &s->keys, result);
        else if (s->w->is_auto && result->inputs && !result->input)
            give_up(s, ""); /* its columns may have far more values than it has */
    }
    for (int i = 0; i < bound->results.count; i++)
        replace_parts(s, bound->results.each[i], false);
    for (int i = 0; i < bound->order.count; i++)
        replace_parts(s, bound->order.each[i], false);
    for (int i = 0; i < s->x->conjuncts.count; i++) {
        const node *n = s->x->conjuncts.each[i]->node;
        if (s->x->fates[i] == STAYS && (has_subquery(n) || mentions_rowid(n->text)))
            give_up(s, "");
    }
}

/* Every fragment of totals starts with a count, as SQLite would plan one with only a min or a max
 * as a search, and as an arm with no GROUP BY must be one of aggregates. */
static void list_results(search *s) {
    s->found.results = s->found.aggregates ? "count(*)" : "DISTINCT NULL";
    for (int i = 0; i < s->hidden.count; i++)
        s->found.results = analysis_format(s->c, &s->w->analysis, "%s, %s", s->found.results,
                                           text_for(s, s->hidden.each[i]));
    s->found.total_count = s->hidden.count + 1;
}

/* ---- An arm ---- */

/* What is not known may be a window, or hide an aggregate. */
static bool shows_unknown(const bound_block *bound) {
    unsigned has = bound->result_names ? 0 : HAS_UNKNOWN;
    const expression_list lists[] = {bound->results, bound->keys, bound->order};
    for (int k = 0; k < COUNT_OF(lists); k++)
        for (int i = 0; i < lists[k].count; i++)
            has |= lists[k].each[i]->has;
    return (has | (bound->having ? bound->having->has : 0)) & (HAS_UNKNOWN | HAS_OUTER_AGGREGATE);
}

static bool has_star(const arm *of) {
    const result_column *col = of->columns;
    while (col && col->value)
        col = col->next;
    return col;
}

static bool has_parameter_outside_loops(const bound_block *bound) {
    const span all = bound->query->text;
    return has_parameter(span_between(bound->arm->text.text, bound->arm->from->whole.text)) ||
           has_parameter(span_between(bound->arm->after_where, span_end(all)));
}

aggregation find_aggregates(call *c, rewriter *w, const extraction *x) {
    const bound_block *bound = x->bound;
    search s = {.c = c, .w = w, .x = x, .outer = bound->inputs, .found.clauses = ""};
    s.found.aggregates = bound->keys.count || bound->has & HAS_AGGREGATE;
    if (is_change(w, x->at) || !x->replaces_table || x->other_tables || shows_unknown(bound))
        return s.found;
    while (s.outer->item != x->item)
        s.outer = s.outer->next;
    const query_plan plan = plan_of_arm(c, w, x->at);
    const bool has_rest = staying_conjuncts(c, &w->analysis, x).count;
    s.found.is_sorted = find_child(plan, 0, "USE TEMP B-TREE FOR GROUP BY");
    s.sorts_results = find_child(plan, 0, "USE TEMP B-TREE FOR ORDER BY");
    if ((s.found.aggregates || bound->arm->distinct.text) && x->columns.has_computed &&
        has_star(bound->arm))
        give_up(&s, "it has a star, over columns that are computed");
    else if (s.found.aggregates && !is_utf8(c))
        give_up(&s, "its text is in UTF-16, which has another order; copy it to a UTF-8 database");
    else if (s.found.aggregates && has_rest)
        give_up(&s, "SQLite must test one of its conditions");
    else if (s.found.aggregates && !has_own_aggregates(c, &w->analysis))
        give_up(&s, "the application has replaced an aggregate");
    else if (s.found.aggregates)
        find_groups(&s);
    else if (bound->arm->distinct.text)
        find_distinct_rows(&s);
    else if (!has_rest && !w->facts.is_volatile && s.sorts_results)
        s.found.has_top = add_top(&s);
    s.found.may_skip_rows =
        (bound->keys.count || !s.found.aggregates) &&
        (may_test_keys_first(&s) || (!s.sorts_results && (x->at.may_stop || bound->limit)));
    s.found.can_total = (s.found.aggregates || bound->arm->distinct.text) && !s.why_not;
    s.found.why_not = s.found.aggregates ? s.why_not : NULL;
    s.found.clauses = s.why_not ? "" : s.found.clauses;
    s.found.has_top &= !s.why_not;
    s.found.shares_parameters = (s.found.can_total || s.found.has_top) &&
                                w->caution < KEEP_PARAMETERS && has_parameter_outside_loops(bound);
    if (s.found.can_total)
        list_results(&s);
    return s.found;
}
