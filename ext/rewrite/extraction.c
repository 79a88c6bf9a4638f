/*
 * Hands an arm's memberships, and the conditions on their outer table, to gpumap.
 *
 * Where it can, it puts a function in that table's place, which gives the rows that pass or their
 * totals. Otherwise, as in UPDATE and DELETE, it tests the table's rowid or primary key against
 * theirs.
 */
#include "extraction.h"

enum { MOST_CONJUNCTS = 100, MOST_TABLES = 8 };

/* ---- One outer table ---- */

static bool begin_extraction(call *c, rewriter *w, extraction *x) {
    analysis *a = &w->analysis;
    if (!(x->bound = scope_at(c, w, x->at).block))
        return false;
    const bound_input *input = x->bound->inputs;
    while (input->item != x->item)
        input = input->next;
    x->outer = relation_of_input(c, a, x->bound, input);
    if (qualifier_of(x->item).kind == TOKEN_END)
        x->outer.from = analysis_format(c, a, "%s AS %s", x->outer.from, outer_name(x).text);
    x->joins = x->conditions = x->optional = "";
    x->fragment_from = x->outer.from;
    for (const from_item *item = x->at.arm->from->next; item; item = item->next)
        x->other_tables++;
    x->conjuncts = x->bound->conjuncts;
    x->fates = statement_allocate(c, &a->syntax, x->conjuncts.count * sizeof *x->fates);
    x->hints = statement_allocate(c, &a->syntax, x->conjuncts.count * sizeof *x->hints);
    if (!ok(c) || x->conjuncts.count > MOST_CONJUNCTS)
        return false;
    x->facts =
        facts_of_program(c, w, stand_alone(c, a, x->at.query, "SELECT * FROM %s", x->outer.from));
    const bool is_stored = input->is_table && x->facts.is_accepted && !x->facts.has_virtual_table;
    if (!is_stored && !is_simple_table(c, w, &x->outer))
        return false;
    x->has_stored_columns = is_stored && !x->facts.has_calls;
    x->columns = columns_to_declare(c, a, &x->outer);
    x->uses_generated_column = may_use_generated_column(c, w, x);
    choose_clock(c, w, x);
    x->replaces_table = can_replace_table(c, w, x);
    if (!x->replaces_table && x->at.clock == ONLY_CLOCK)
        x->at.clock = ANY_CLOCK;
    return ok(c);
}

/* A fragment's terms count its last conjuncts, which cannot be told apart if SQLite's parser may
 * drop them all, as it does beside a 0. */
static bool loses_conjuncts(call *c, const extraction *x, const char *text) {
    statement s = {0};
    bool counts = x->optional_count;
    for (int i = 0; i < x->conjuncts.count; i++)
        counts |= x->hints[i];
    const bool loses = counts && recognise_statement(c, text, &s) && !s.unknown.text &&
                       s.body->arms->where && s.body->arms->where->may_be_dropped;
    statement_free(&s);
    return loses;
}

/* SQLite's plan is that of the fragment with no optional memberships. */
static bool check_fragment(call *c, rewriter *w, const extraction *x, const char *text,
                           const char *for_sqlite) {
    const program_facts facts = facts_of_program(c, w, text);
    const char *why = facts.may_fail_in_call && !w->facts.may_fail_in_call
                          ? "a part of it may fail, and SQLite has no need of that part"
                          : why_not_repeatable(w, x->at, facts);

    if (why)
        return leave_alone(c, w, x->item->text, why);
    if (loses_conjuncts(c, x, text))
        return leave_alone(c, w, x->item->text, "a condition is never true");
    if (may_share_common_table(w, text))
        return leave_alone(c, w, x->item->text, SHARES_COMMON_TABLE);
    if (may_be_read_after_write(c, w, x))
        return leave_alone(
            c, w, x->item->text,
            "it is in a correlated subquery, and the connection may write meanwhile");
    query_plan plan = x->terms != AS_A_SET || w->may_interleave
                          ? plan_of(c, &w->analysis, for_sqlite)
                          : (query_plan){0};
    if (!x->is_set_operation && !fragment_keeps_terms(c, w, x, plan))
        return leave_alone(c, w, x->item->text,
                           "the order of its rows can show, and SQLite might not keep to it");
    w->copies_in_fragments += count_copies(plan);
    return true;
}

static bool has_rest(call *c, rewriter *w, const extraction *x) {
    return x->other_tables || *x->joins || staying_conjuncts(c, &w->analysis, x).count;
}

/* A condition that the device cannot test is best left to SQLite if few rows will come to it.
 * Otherwise SQLite had better test it first, as it reads the rows for the fragment. And a fragment
 * that may fail must have every condition and no join to reorder, as any of those may be what
 * keeps it from a row that it would fail for, or from a costly IN. */
static bool sort_conditions(call *c, rewriter *w, extraction *x) {
    const bool has_totals = x->bound->has & HAS_AGGREGATE || x->bound->keys.count;
    take_conditions(c, w, x,
                    gm_prefers("SQLite's conditions in the fragment",
                               (w->is_auto && !x->keeps_few) || (has_totals && !x->memberships))
                        ? ALL_BUT_SUBQUERIES
                        : DEVICE_CONDITIONS);
    if (!has_rest(c, w, x) ||
        (!x->has_costly_in &&
         !facts_of_program(c, w, whole_fragment_for(c, w, x, "1", (span){0})).may_fail))
        return true;
    take_conditions(c, w, x, ALL_CONDITIONS);
    if (!has_rest(c, w, x))
        return true;
    return leave_alone(
        c, w, x->item->text,
        "a membership might fail, or be costly, for a row that the rest of the query drops");
}

static bool hand_over(call *c, rewriter *w, extraction *x, const aggregation *g) {
    analysis *a = &w->analysis;
    const char *rowid = outer_rowid(c, a, x, x->replaces_table);
    const char *key = rowid || x->replaces_table || !x->columns.types
                          ? NULL
                          : primary_key_of(c, a, &x->outer, x->columns.list, outer_name(x));
    const char *why = !x->replaces_table && !rowid && !key ? "its rows have no rowid or primary key"
                      : may_see_own_changes(c, w, x)
                          ? "the statement's own changes may show in a subquery"
                      : w->is_auto ? reason_sqlite_wins(c, w, x, g)
                                   : NULL;
    why = may_outlast_moment(w, x, g) ? SPLITS_CLOCK : why;
    why = having_may_fail_first(w, x) ? "its HAVING may fail for a row that its WHERE drops" : why;
    why = x->tests_again && !is_change(w, x->at) ? CHANGES_BY_INDEX : why;
    if (why || (why = why_columns_must_stay(c, w, x, g)) || (why = choose_terms(c, w, x, g)))
        return leave_alone(c, w, x->item->text, why);
    const char *results = g->can_total ? g->results : rowid ? rowid : key ? key : "1";
    const char *text = whole_fragment_for(c, w, x, results, span_of(g->clauses));
    if (!check_fragment(c, w, x, text,
                        x->optional_count ? fragment_for(c, w, x, results, span_of(g->clauses))
                                          : text))
        return false;
    if (!x->replaces_table)
        return test_identity(c, w, x, text, rowid, key);
    return replace_table(c, w, x, text, g);
}

static bool has_distinct(const query *scope, const from_item *item) {
    const common_table *t = common_table_of(scope, item);
    const query *q = t ? t->query : item->query;
    return q && q->arms->distinct.text;
}

/* Notes why an extraction has no membership to hand over, and returns false. An arm may be tried
 * around several tables, so only the last try under `auto` leaves a note. */
static bool leave_arm(call *c, rewriter *w, const extraction *x) {
    if (!w->is_auto || !x->is_outer_loop || x->must_be_alone)
        return false;
    if (has_distinct(x->at.query, x->item) &&
        (x->at.arm->from->next || has_subquery(x->at.arm->where)))
        return leave_alone(c, w, x->item->text, HAS_DISTINCT);
    if (x->uses_generated_column && !x->other_tables)
        return leave_alone(c, w, x->item->text, "a column is computed; make it STORED");
    if (!x->kept_join)
        return false;
    span other = x->kept_join->text;
    return leave_alone(
        c, w,
        span_of(analysis_format(c, &w->analysis, "the join with %.*s", other.size, other.text)),
        x->why_kept);
}

/* With no membership, the fragment must have all the conditions. And unless it has totals or a top,
 * they are all that it does, so the device must know them. */
static bool has_work_of_its_own(call *c, rewriter *w, const extraction *x, const aggregation *g) {
    bool has_condition = x->conjuncts.count;
    for (int i = 0; i < x->bound->conjuncts.count; i++)
        has_condition &= may_be_lowered(x->bound->conjuncts.each[i]);
    return x->replaces_table && !has_rest(c, w, x) && (g->can_total || g->has_top || has_condition);
}

static bool rewrite_around(call *c, rewriter *w, extraction *x) {
    if (!begin_extraction(c, w, x))
        return leave_arm(c, w, x);
    if (!is_change(w, x->at))
        take_joins(c, w, x);
    if (x->must_be_alone && x->other_tables)
        return false;
    take_memberships(c, w, x);
    if (!x->memberships && (x->at.arm->from->next || !x->replaces_table))
        return leave_arm(c, w, x);
    if (!sort_conditions(c, w, x))
        return false;
    /* A function in an inner loop would be run for each outer row. */
    x->replaces_table &= x->is_outer_loop || !x->other_tables || x->moved_count;
    aggregation g = find_aggregates(c, w, x);
    bool rewritten = (x->memberships || has_work_of_its_own(c, w, x, &g)) && hand_over(c, w, x, &g);
    if (!x->memberships && x->why_condition_stays)
        leave_alone(c, w, x->item->text, x->why_condition_stays);
    else if (g.why_not)
        leave_alone(c, w, span_of("its totals"), g.why_not);
    sqlite3_free(g.edits.each);
    return rewritten;
}

/* ---- EXCEPT and INTERSECT ---- */

/* An arm with the same columns, whose types count towards the compound's, and with no rows. */
static const char *emptied(call *c, rewriter *w, const arm *of) {
    const char *end = of->text.text;
    bool may_aggregate = false;
    for (const result_column *col = of->columns; col; col = col->next) {
        end =
            col->alias.kind == TOKEN_END ? span_end(col->text) : col->alias.text + col->alias.size;
        may_aggregate |= has_kind(col->value, NODE_CALL) || has_subquery(col->value);
    }
    for (const from_item *item = of->from; item; item = item->next)
        end = span_end(item->whole);
    const char *start =
        without_parameters(c, w, analysis_copy(c, &w->analysis, span_between(of->text.text, end)));
    return analysis_format(c, &w->analysis, "%s WHERE 0%s", start,
                           may_aggregate ? " GROUP BY NULL" : "");
}

/* Whether SQLite heeds DISTINCT in an arm depends on what the compound is in, and a fragment is in
 * nothing. So that must make no difference. */
static bool distinct_is_harmless(call *c, analysis *a, membership *m) {
    comparison comparisons[GM_MAX_KEY_COLUMNS];
    return !m->distinct || compare_keys(c, a, m, comparisons);
}

/* Whether gpumap can sort the rows and drop the repeats, so that SQLite need only hand them over.
 * It must be the whole statement, as the other arms' types would matter to an outer query. Under
 * another collation many rows may be equal but not the same, and UTF-16 has another order.
 * If a first try did not keep the columns' names and types, the other arms had better stay. */
static bool can_be_whole_answer(call *c, rewriter *w, const extraction *x) {
    analysis *a = &w->analysis;
    const query *q = x->at.query;
    comparison comparisons[GM_MAX_KEY_COLUMNS];
    membership m;
    if (a->syntax.kind != READS || q != a->syntax.body || q->order_by || w->caution != NO_CAUTION ||
        !is_utf8(c) || !read_set_arm(c, &w->binder, x->bound, x->at.arm->next, &m) ||
        !compare_keys(c, a, &m, comparisons))
        return false;
    for (int k = 0; k < m.width; k++)
        if (comparisons[k].collation != GM_BINARY)
            return false;
    return true;
}

/* Unless the fragment is the whole answer, SQLite is still given the operator, with nothing on its
 * right, for it to sort and drop repeats. */
static bool rewrite_set_operation(call *c, rewriter *w, extraction *x) {
    analysis *a = &w->analysis;
    const query *q = x->at.query;
    const arm *left = x->at.arm, *last = left;
    const bound_block *first = scope_at(c, w, x->at).block;
    if (!first || !only_picks_columns(first) || !begin_extraction(c, w, x) || !x->replaces_table ||
        x->columns.has_computed || outer_rowid(c, a, x, true))
        return false;
    for (membership m;
         last->next && last->next->columns && x->memberships < GM_MAX_MAPS &&
         read_set_arm(c, &w->binder, first, last->next, &m) && distinct_is_harmless(c, a, &m);
         last = last->next)
        x->memberships++;
    take_conditions(c, w, x, ALL_CONDITIONS);
    if (last == left || staying_conjuncts(c, a, x).count)
        return false;
    if (conditions_may_change_compound(c, a, q, first->results.count))
        return leave_alone(c, w, q->text,
                           "SQLite may test an outer condition in each arm, and their columns "
                           "differ in type or have none");
    span right = span_between(span_end(left->text), span_end(last->text));
    const char *results = analysis_format(c, a, "%s%s", left->distinct.text ? "DISTINCT " : "",
                                          text_of_list(c, a, first->results)),
               *empty_arms = " ";
    const bool is_whole = x->is_whole_answer = !last->next && can_be_whole_answer(c, w, x);
    const char *why = choose_terms_of_set(c, w, x, is_whole);
    if (why)
        return leave_alone(c, w, q->text, why);

    for (const arm *of = left->next; !is_whole && of != last->next; of = of->next)
        empty_arms = analysis_format(c, a, "%s EXCEPT %s", empty_arms, emptied(c, w, of));
    /* With ORDER BY, SQLite keeps the first of some equal rows, and otherwise perhaps the last. */
    const char *rest =
        analysis_format(c, a, "%.*s%s", right.size, right.text, q->order_by ? " ORDER BY 1" : "");
    const char *text = fragment_for(c, w, x, results, span_of(rest));
    x->joins_have_parameters = true;
    add_edit(c, &x->edits, right, empty_arms);
    if (!check_fragment(c, w, x, text, text) || !replace_table(c, w, x, text, &(aggregation){0}))
        return false;
    add_stand_in(c, w, SET_OPERATION, outer_name(x), NULL);
    w->is_whole_answer = is_whole;
    w->depends_on_plan = true;
    return true;
}

/* ---- An arm ---- */

/* With USING, a bare name that two tables have is the first one's. */
static bool may_take_others_names(site at, const from_item *outer) {
    for (const from_item *item = at.arm->from; item && outer != at.arm->from; item = item->next)
        for (const node *name = item->using_names; name; name = name->next)
            if (at.arm->where && mentions(at.arm->where->text, name->name))
                return true;
    return false;
}

/* A bare `rowid` is any one table's column of that name, before it is another's rowid. */
static bool has_bare_rowid(span text) {
    const char *cursor = text.text;
    for (token t, last = {0}; (t = next_token(&cursor)).text < span_end(text); last = t)
        if (!token_is(last, ".") && names_rowid((column_list){0}, t))
            return true;
    return false;
}

/* Whether a look at an arm shows that it might filter, total or sort its rows. SQLite's own tables
 * are small, and the shell's dot commands read them. */
static bool may_report(site at) {
    const token name = at.arm->from->name;
    if (name.kind != TOKEN_END &&
        !sqlite3_strnicmp(name.text + (name.kind == TOKEN_QUOTED), "sqlite_", 7))
        return false;

    bool has_call = false;
    for (const result_column *col = at.arm->columns; col; col = col->next)
        has_call |= has_kind(col->value, NODE_CALL);
    return has_call || (at.arm->where && !has_subquery(at.arm->where)) || at.arm->group_by ||
           at.arm->distinct.text || (at.query->order_by && at.query->limit);
}

static bool try_table(call *c, rewriter *w, extraction x) {
    bool rewritten = x.item->join != LEFT_JOIN && !may_take_others_names(x.at, x.item) &&
                     rewrite_around(c, w, &x);
    sqlite3_free(x.edits.each);
    return rewritten;
}

/* SQLite may take such an aggregate's term for its argument, if the two are at the same place in
 * two tables. A function in a table's stead has other places. */
static bool is_call_with_order(const node *n, void *unused) {
    (void)unused;
    return n->kind == NODE_UNKNOWN && mentions(n->text, word_of("ORDER"));
}

bool extract_fragment(call *c, rewriter *w, site at) {
    const arm *of = at.arm;
    int tables = 0;
    for (const from_item *item = of->from; item; item = item->next, tables++)
        if (item->join == OTHER_JOIN)
            return false;
    if (!tables || tables > MOST_TABLES || (tables > 1 && has_bare_rowid(at.query->text)) ||
        (tables > 1 && any_in_arm(at.query, of, is_call_with_order, NULL)) ||
        w->caution == ONLY_ROW_BY_ROW)
        return false;
    if (w->why_no_tables)
        return leave_alone(c, w, of->from->text, w->why_no_tables);
    if (changes_rows_by_index(w) && !is_change(w, at))
        return leave_alone(c, w, of->from->text, CHANGES_BY_INDEX);
    if (of == at.query->arms && of->next && of->next->joined_by >= EXCEPT_ARM) {
        extraction x = {.at = at, .item = of->from, .is_set_operation = true};
        bool rewritten = rewrite_set_operation(c, w, &x);
        sqlite3_free(x.edits.each);
        if (rewritten)
            return true;
    }
    if (tables == 1 || is_change(w, at))
        return (any_node(of->where, is_membership, NULL) ||
                (!is_change(w, at) && may_report(at))) &&
               try_table(c, w, (extraction){.at = at, .item = of->from, .is_outer_loop = true});
    query_plan plan = plan_of_arm(c, w, at);
    const from_item *first = of->from;
    while (first && !outer_loop_over(plan, qualifier_of(first)))
        first = first->next;
    /* A view is listed by its table's name, so the first is taken on trust. */
    first = first || is_schema_table(c, at.query, of->from) ? first : of->from;
    /* It is best if one table's join takes in the other. */
    for (int alone = tables == 2; alone >= 0; alone--) {
        if (first &&
            try_table(c, w,
                      (extraction){
                          .at = at, .item = first, .is_outer_loop = true, .must_be_alone = alone}))
            return true;
        for (const from_item *item = of->from; item && (alone || !w->is_auto); item = item->next)
            if (item != first &&
                try_table(c, w, (extraction){.at = at, .item = item, .must_be_alone = alone}))
                return true;
    }
    return false;
}
