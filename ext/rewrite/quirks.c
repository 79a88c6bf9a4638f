/* Finds the rare text for which SQLite's answer depends on its plan. Rewriting would change the
 * plan, so such text is left alone, even where the answer would then be the more logical one. */
#include "plan/aggregate_quirks.h"
#include "plan/equalities.h"
#include "rewriter.h"

enum { KNOWN_GOOD_FOR_COMPOUNDS = 3040001 };

typedef struct search {
    call *c;
    rewriter *w;
    const query *scope; /* and the arm of it that is being looked at */
    const arm *arm;
    int collates; /* that may_lose_collation has looked at */
} search;

static search *now_at(void *context, const query *q, const arm *of) {
    search *s = context;
    s->scope = q;
    s->arm = of;
    return s;
}

static const char *select_in(const search *s, const char *result, span from) {
    return stand_alone(s->c, &s->w->analysis, s->scope, "SELECT %s FROM %.*s", result, from.size,
                       from.text);
}

static bool any_table(search *s, const query *q, const arm *of, table_test *test) {
    return any_table_of_arm(s->c, &s->w->analysis.syntax, q, of, test, now_at(s, q, of));
}

/* ---- min and max ---- */

/* SQLite stops at the first row in order for any aggregate that has one of these names. */
static bool has_replaced_extreme(call *c, rewriter *w) {
    function_list *functions = &w->analysis.functions;
    return w->facts.has_foreign_call &&
           (function_facts(c, functions, "min") | function_facts(c, functions, "max")) &
               IS_REPLACED;
}

/* ---- Date functions ---- */

/* One that stands as a parameter is called just once. */
static bool has_replaced_clock(call *c, rewriter *w) {
    for (int i = 0; i < w->spelling.parameter_count; i++) {
        const struct parameter *p = &w->spelling.parameters[i];
        for (const char *const *name = date_functions; p->is_clock && *name; name++)
            if (mentions((span){p->written.text, p->written.size}, word_of(*name)) &&
                function_facts(c, &w->analysis.functions, *name) & IS_REPLACED)
                return true;
    }
    return false;
}

/* ---- COLLATE and a join ---- */

static bool is_join_on_collated(const node *n, void *collate) {
    const node *tested = collate;
    const char *at = tested->text.text;
    return is_equality(n) && (at < n->text.text || at >= span_end(n->text)) &&
           has_kind(n->operands[0], NODE_NAME) && has_kind(n->operands[1], NODE_NAME) &&
           mentions(n->text, without_collate(tested)->name);
}

static bool joins_on_collated(const query *q, const arm *of, void *collate) {
    (void)q;
    if (!of->from || !of->from->next)
        return false;
    for (const from_item *item = of->from; item; item = item->next)
        if (item->join == OTHER_JOIN || any_node(item->on, is_join_on_collated, collate) ||
            (item->using_names && mentions(item->whole, without_collate(collate)->name)))
            return true;
    return any_node(of->where, is_join_on_collated, collate);
}

static bool collates_joined_column(const node *n, void *context) {
    enum { MOST_COLLATES = 100 }; /* as each takes a walk through the statement */
    search *s = context;
    return n->kind == NODE_COLLATE && without_collate(n)->kind == NODE_NAME &&
           (++s->collates > MOST_COLLATES ||
            any_arm_of_statement(&s->w->analysis.syntax, joins_on_collated, (void *)n));
}

/* Given `x = y AND y COLLATE RTRIM = 'a'`, older versions also test `x = 'a'`, with no COLLATE. All
 * do if the COLLATE is on a subquery's result. Flattening can bring the two together from anywhere.
 */
static bool may_lose_collation(const query *q, const arm *of, void *context) {
    const search *s = context;
    bool may_lose = false;
    for (const result_column *col = q == s->w->analysis.syntax.body ? NULL : of->columns;
         col && !may_lose; col = col->next)
        may_lose = any_node(col->value, collates_joined_column, context);
    if (may_lose || sqlite3_libversion_number() >= KNOWN_GOOD_VERSION)
        return may_lose;
    for (const from_item *item = of->from; item && !may_lose; item = item->next)
        may_lose = any_node(item->on, collates_joined_column, context);
    return may_lose || any_node(of->where, collates_joined_column, context) ||
           any_node(of->having, collates_joined_column, context);
}

static bool is_view(const query *q, const from_item *item, void *context) {
    const search *s = context;
    return item->name.kind != TOKEN_END && !common_table_of(q, item) &&
           !is_schema_table(s->c, q, item);
}

static bool reads_view(const query *q, const arm *of, void *context) {
    return any_table(context, q, of, is_view);
}

static bool renames_column(const query *q, const arm *of, void *context) {
    const statement *s = &((const search *)context)->w->analysis.syntax;
    for (const common_table *t = q->outer ? q->outer->common_tables : NULL; t; t = t->next)
        if (t->column_names)
            return true;
    for (const result_column *col = q == s->body ? NULL : of->columns; col; col = col->next)
        if (col->alias.kind != TOKEN_END && without_collate(col->value)->kind == NODE_NAME)
            return true;
    return false;
}

/* The COLLATE and the join may be in a view, whose text could not be read without locking its file;
 * or they may know the column by two names. Then only the program shows that there are both. */
static bool may_lose_hidden_collation(call *c, rewriter *w) {
    const statement *s = &w->analysis.syntax;
    search context = {.c = c, .w = w};
    return w->facts.has_collation && has_join(w->plan) &&
           (any_arm_of_statement(s, reads_view, &context) ||
            (mentions(s->text, word_of("COLLATE")) &&
             any_arm_of_statement(s, renames_column, &context)));
}

/* ---- A row value and an index ---- */

static bool has_only_numbers(const search *s, const node *row, const char *from) {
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
    const search *s = context;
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
static bool may_swap_affinities(const query *q, const arm *of, void *context) {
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
    const search *s = context;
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
static bool may_drop_columns(const query *q, const arm *of, void *context) {
    const query_plan plan = ((const search *)context)->w->plan;
    int lists = 0;
    for (int i = 0; i < plan.count; i++)
        lists += line_says(&plan.lines[i], "*LIST SUBQUERY *");
    return lists > 1 && find_line(plan, "SEARCH *") &&
           any_in_arm(q, of, needs_all_columns, now_at(context, q, of));
}

/* ---- Views and subqueries, in FROM or after IN ---- */

static bool has_limit_over_index(const query *q, const from_item *item, void *context) {
    const search *s = context;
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
static bool may_limit_other_rows(const query *q, const arm *of, void *context) {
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
static bool joins_otherwise_alone(const search *s, const char *select) {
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
static bool may_keep_other_ties(const query *q, const arm *of, void *context) {
    const search *s = context;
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
static bool may_join_in_other_order(const query *q, const arm *of, void *context) {
    const search *s = now_at(context, q, of);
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
    const search *s = context;
    return !is_schema_table(s->c, q, item) &&
           find_line(plan_of(s->c, &s->w->analysis, select_in(s, "*", item->table)), "UNION ALL");
}

/* Older versions may flatten a UNION ALL whose arms differ in affinity, and each then compares by
 * its own. */
static bool may_flatten_compound(const query *q, const arm *of, void *context) {
    return sqlite3_libversion_number() < KNOWN_GOOD_FOR_COMPOUNDS &&
           any_table(context, q, of, has_union_all);
}

/* ---- A subquery in FROM that reads the columns of another ---- */

/* A join in parentheses has no name either. */
static bool is_derived(const query *scope, const from_item *item) {
    return item->name.kind == TOKEN_END || common_table_of(scope, item);
}

static bool is_correlated(const query *q, const from_item *item, void *context) {
    const search *s = context;
    return is_derived(q, item) &&
           !is_accepted(s->c, &s->w->analysis, select_in(s, "1", item->table));
}

static bool reads_correlated_table(const node *n, void *context) {
    search s = *(const search *)context;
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
static bool may_lose_affinity(const query *q, const arm *of, void *context) {
    for (const from_item *item = of->from; item; item = item->next)
        if (item->query || common_table_of(q, item))
            return any_in_arm(q, of, reads_correlated_table, now_at(context, q, of));
    return false;
}

/* ---- Windows in UPDATE ... FROM ---- */

/* SQLite copies that FROM, and the copy may take a subquery's windows in another order than a
 * SELECT does. Each window is a co-routine within the last, so two are three deep with the
 * subquery. */
static bool may_reorder_windows(const rewriter *w) {
    const statement *s = &w->analysis.syntax;
    if (s->kind != UPDATES || !s->body->arms->from->next)
        return false;
    for (const plan_line *line = w->plan.lines; line < w->plan.lines + w->plan.count; line++) {
        int depth = 0;
        for (const plan_line *up = line; up && makes_subquery(up); up = parent_of(w->plan, up))
            depth++;
        if (depth > 2)
            return true;
    }
    return false;
}

/* ---- Any of those ---- */

/* All the arms are looked at first, as a fragment may take in any that is under it. */
const char *quirk_in_statement(call *c, rewriter *w) {
    static const struct {
        arm_test *test;
        const char *reason;
    } quirks[] = {
        {may_lose_collation,
         "a column of a join is also tested with COLLATE, which this SQLite may drop"},
        {may_swap_affinities, "this SQLite may mix up the types of a row value, as an index has "
                              "its columns in another order"},
        {may_drop_columns, "SQLite may search an index with part of a row value, and its subquery "
                           "may then have other rows"},
        {may_limit_other_rows,
         "which rows a LIMIT in it keeps may depend on the index that SQLite scans"},
        {may_join_in_other_order, "a subquery's rows may depend on the order of its joins"},
        {may_flatten_compound, "this SQLite may compare each arm of a UNION ALL in its own way"},
        {may_lose_affinity, "a correlated subquery in FROM may read another subquery's columns"},
    };
    if (has_replaced_extreme(c, w))
        return "the application has replaced min or max";
    /* Before 3.42, a Bloom filter takes texts of different lengths to differ. */
    if (w->facts.has_filter && w->facts.has_rtrim && sqlite3_libversion_number() < 3042000)
        return "this SQLite's Bloom filter may lose rows under RTRIM";
    if (w->facts.has_collation && w->facts.has_calls &&
        find_line(w->plan, "SEARCH * (*=[?] AND *>[?] AND *<[?]) LEFT-JOIN"))
        return "SQLite may lose a LEFT JOIN's unmatched rows, if it searches an index for a LIKE";
    if (may_reorder_windows(w))
        return "UPDATE ... FROM may take a subquery's windows in another order than a SELECT does";
    if (may_lose_hidden_collation(c, w))
        return "it has a join and a collation, which SQLite may drop in a view or a subquery";
    const bound_block *first = bound_query(c, w);
    const char *why = misleading_aggregate(c, &w->analysis, first);
    if (!why && first && (w->facts.has_equality || w->facts.has_collation))
        why = misleading_equality(c, &w->analysis, first, w->plan);
    if (why)
        return why;
    /* So `count(*) IN (SELECT a_real ...)` turns that count into a real wherever else it is used.
     */
    if (w->facts.converts_aggregate)
        return "SQLite's IN may change the type of an aggregate";
    if (has_replaced_clock(c, w))
        return "the application has replaced a date function";
    for (int i = 0; i < COUNT_OF(quirks); i++)
        if (any_arm_of_statement(&w->analysis.syntax, quirks[i].test, &(search){.c = c, .w = w}))
            return quirks[i].reason;
    return NULL;
}

/* SQLite may make an automatic index for a subquery that it runs just once, as it plans for a run
 * for each outer row. By itself the subquery would scan, and might have another first row. */
const char *quirk_in_parts(call *c, rewriter *w) {
    const query_plan plan = w->plan;
    for (const plan_line *line = plan.lines; line < plan.lines + plan.count; line++)
        if (line_says(line, "SEARCH * USING AUTOMATIC *") && line->parent &&
            line == first_loop(plan, line->parent) && !is_correlated_line(plan, line) &&
            (w->facts.has_limit || w->facts.has_aggregate))
            return "a subquery's rows may depend on an automatic index";
    return any_arm_of_statement(&w->analysis.syntax, may_keep_other_ties, &(search){.c = c, .w = w})
               ? "which rows a subquery's LIMIT keeps may depend on the query around it"
               : NULL;
}

/* ---- An index that disagrees with its table ---- */

/* The changed table's own indexes do not count. SQLite fails as it deletes a row that one lacks. */
bool changes_rows_by_index(const rewriter *w) {
    return w->analysis.syntax.kind >= UPDATES && may_use_index(w->plan, first_loop(w->plan, 0));
}

/* In a write, gpumap reads only tables' pages. But a map's rows may come through SQL. */
bool may_change_rows_by_index(call *c, rewriter *w, const membership *m) {
    analysis *a = &w->analysis;
    if (a->syntax.kind < UPDATES)
        return false;
    const char *select =
        m->whole ? m->whole : select_from(c, a, &m->inner, key_list(c, a, m, true), NULL);
    if (changes_rows_by_index(w))
        return true;
    const query_plan plan = plan_of(c, a, select);
    return plan.count && may_use_index(plan, NULL);
}

/* ---- Conditions on groups ---- */

/* SQLite tests a condition on a group's keys before it groups the rows. That may keep only some of
 * a group's, if they have keys that are equal but not the same. */
bool may_be_twins(const expression *e) {
    static const char *const one_kind[] = {"date",   "datetime", "strftime", "time",   "lower",
                                           "upper",  "trim",     "substr",   "printf", "typeof",
                                           "length", "instr",    "unixepoch"};
    if (e->stands_for || is_kind(e, NODE_COLLATE) || is_kind(e, NODE_PLUS))
        return may_be_twins(e->stands_for ? e->stands_for : e->operands[0]);
    if (e->affinity == AFFINITY_TEXT || e->affinity == AFFINITY_INTEGER)
        return false;
    if (e->input)
        return !e->input->is_table || e->affinity <= AFFINITY_BLOB;
    for (int i = 0; i < COUNT_OF(one_kind) && is_kind(e, NODE_CALL); i++)
        if (token_names(e->node->name, one_kind[i]))
            return false;
    return e->inputs && (e->node->kind < NODE_NOT || e->node->kind > NODE_GLOB);
}

static bool reads_key_of(const expression *e, void *item) {
    if (e->stands_for && !e->input)
        return any_expression(e->stands_for, reads_key_of, item);
    return e->has & HAS_UNKNOWN || (e->input && e->input->item == item &&
                                    !(e->stands_for && e->stands_for->has & HAS_AGGREGATE));
}

static bool any_reads_key_of(expression_list list, const from_item *item) {
    for (int i = 0; i < list.count; i++)
        if (any_expression(list.each[i], reads_key_of, (void *)item))
            return true;
    return false;
}

bool may_move_condition(call *c, rewriter *w, site at, const from_item *item) {
    const bound_block *bound = scope_at(c, w, at).block;
    for (const bound_input *in = bound ? bound->inputs : NULL; in; in = in->next)
        if (in->item->using_names || in->item->join == OTHER_JOIN ||
            any_reads_key_of(in->terms, item))
            return true;
    return !bound || any_reads_key_of(bound->conjuncts, item) ||
           any_expression(bound->having, reads_key_of, (void *)item);
}

/* ---- Conditions on a compound ---- */

static bool has_conditions_around(const statement *s, const query *q) {
    static const char *const words[] = {"WHERE", "HAVING", "ON", "USING", "NATURAL"};
    for (int i = 0; i < COUNT_OF(words) && q != s->body; i++)
        if (mentions(span_between(s->text.text, q->text.text), word_of(words[i])) ||
            mentions(span_between(span_end(q->text), span_end(s->text)), word_of(words[i])))
            return true;
    return false;
}

/* Most versions test an outer condition in each arm, where it may tell apart values that the
 * compound takes for equal. It cannot if each column has one affinity that converts them. */
bool conditions_may_change_compound(call *c, analysis *a, const query *q, int width) {
    if (!has_conditions_around(&a->syntax, q))
        return false;
    const value_type *first = NULL;
    for (const arm *of = q->arms; of; of = of->next) {
        const value_type *types = observe_types(c, a, q, analysis_copy(c, a, of->text), width);
        if (!types)
            return true;
        first = first ? first : types;
        for (int k = 0; k < width; k++)
            if (types[k].affinity <= AFFINITY_BLOB || types[k].affinity != first[k].affinity)
                return true;
    }
    return false;
}
