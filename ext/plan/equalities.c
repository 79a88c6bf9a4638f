/* See equalities.h. */
#include "equalities.h"

#include "bind/window_calls.h"

typedef struct query_tests {
    call *c;
    analysis *a;
    const bound_block *top;
    expression_list tests;       /* each equality and each IN that may become a term of a WHERE */
    expression_list range_tests; /* the others that an index may be searched with */
    int group_sorts;             /* in SQLite's plan, less the blocks that have GROUP BY */
    bool searches_range;         /* that plan does, as it might for a LIKE or a GLOB */
    expression_list converted;
} query_tests;

static bool is_equal_test(const expression *e) {
    return e->node && is_equality(e->node) && e->operands[1];
}

static bool is_pattern(const expression *e) {
    return is_kind(e, NODE_LIKE) || is_kind(e, NODE_GLOB);
}

static bool is_unnamed_result(const bound_block *top, const expression *e) {
    const result_column *col = top->arm ? top->arm->columns : NULL;
    while (col && col->value != e->node)
        col = col->next;
    return col && col->alias.kind == TOKEN_END;
}

static bool note_if_test(const expression *e, void *context) {
    query_tests *q = context;
    const bool is_equal = is_equal_test(e) || is_kind(e, NODE_IN) || is_kind(e, NODE_IN_QUERY) ||
                          is_kind(e, NODE_IN_TABLE);
    if ((is_equal || is_kind(e, NODE_COMPARE) || is_kind(e, NODE_BETWEEN) || is_pattern(e)) &&
        !is_unnamed_result(q->top, e))
        add_expression(q->c, q->a, is_equal ? &q->tests : &q->range_tests, e);
    return false;
}

static void note_clause(const expression *e, void *context) {
    any_expression(e, note_if_test, context);
}

static bool note_block(const bound_block *block, void *context) {
    query_tests *q = context;
    each_clause(block, note_clause, q);
    for (const bound_input *in = block->inputs; in; in = in->next)
        add_expressions(q->c, q->a, &q->tests, in->using_terms);
    q->group_sorts -= block->keys.count > 0;
    return false;
}

static bool is_same_column(const expression *a, const expression *b) {
    return a && b && is_same_expression(meaning_of(plain_value(a)), meaning_of(plain_value(b)));
}

/* ---- A COLLATE that is dropped ----
 *
 * Given `x = y AND y COLLATE NOCASE = 'a'`, SQLite may test `x = 'a'` in place of the second, with
 * no COLLATE. The rewriter's quirks_of_collations.c sees that where the text has the two side by
 * side. */

typedef struct collate_search {
    bool is_in_view, has_found;
} collate_search;

static void search_blocks(collate_search *s, const bound_block *first);

static bool hides_collate(const expression *e, void *context) {
    collate_search *s = context;
    search_blocks(s, e->block);
    const expression *under = is_kind(e, NODE_COLLATE) ? plain_value(e) : NULL;
    return under && under->input && meaning_of(under)->input &&
           (s->is_in_view || under->stands_for);
}

static void search_clause(const expression *e, void *context) {
    if (any_expression(e, hides_collate, context))
        ((collate_search *)context)->has_found = true;
}

/* A COLLATE in ORDER BY cannot come into a condition. */
static void search_blocks(collate_search *s, const bound_block *first) {
    const bool was_in_view = s->is_in_view;
    for (const bound_block *block = first; block && !s->has_found; block = block->next) {
        bound_block unordered = *block;
        unordered.order.count = 0;
        each_clause(&unordered, search_clause, s);
        for (const bound_input *in = block->inputs; in; in = in->next) {
            s->is_in_view |= in->view != NULL;
            search_blocks(s, in->block);
            s->is_in_view = was_in_view;
        }
    }
}

/* ---- A test that is passed on to a column with no collation ---- */

static bool is_collated_column(const expression *e) {
    return meaning_of(e)->input && meaning_of(e)->collation != GM_BINARY;
}

/* Given `x = y AND y = 'a'`, where only y has a collation, older versions also test `x = 'a'`, and
 * do so under BINARY. */
static bool passes_test_on(expression_list tests, const expression *e) {
    if (!is_equal_test(e) || !is_collated_column(e->operands[1]) ||
        !meaning_of(e->operands[0])->input || is_collated_column(e->operands[0]))
        return false;
    for (int i = 0; i < tests.count; i++)
        for (int k = 0; k < 2 && tests.each[i] != e; k++)
            if (is_same_column(tests.each[i]->operands[k], e->operands[1]))
                return true;
    return false;
}

/* ---- A test that is passed on under another collation ----
 *
 * Given `x = y` under a collation that both have, SQLite may search for x with any test of y. But
 * 'a' and 'A', which NOCASE joins, need not both pass a test under BINARY. */

static bool has_other_collation(const query_tests *q, const expression *test, int collation) {
    const expression *left = test->operands[0];
    if (is_pattern(test))
        return q->searches_range;
    if (test->block && test->block->results.count)
        return collation_between(q->c, q->a, left, test->block->results.each[0]) != collation;
    bool has = !test->operands[1] && collation_of(q->c, q->a, left) != collation;
    for (int k = 1; k < MAX_OPERANDS && test->operands[k]; k++)
        has |= collation_between(q->c, q->a, left, test->operands[k]) != collation;
    return has;
}

static bool tests_otherwise(const query_tests *q, expression_list tests, const expression *joined) {
    const int collation = meaning_of(joined->operands[0])->collation;
    for (int i = 0; i < tests.count; i++)
        for (int k = 0; k < MAX_OPERANDS && tests.each[i] != joined; k++)
            if ((is_same_column(tests.each[i]->operands[k], joined->operands[0]) ||
                 is_same_column(tests.each[i]->operands[k], joined->operands[1])) &&
                has_other_collation(q, tests.each[i], collation))
                return true;
    return false;
}

static bool passes_on_other_collation(const query_tests *q, const expression *e) {
    return is_equal_test(e) && is_collated_column(e->operands[0]) &&
           is_collated_column(e->operands[1]) &&
           (tests_otherwise(q, q->tests, e) || tests_otherwise(q, q->range_tests, e));
}

/* ---- A column that is taken for a constant ----
 *
 * Given `x = y`, SQLite takes x to be fixed once y is, and need not sort by it. But if the
 * comparison makes a number of x, then both '7' and '07' pass. */

static bool is_converted(const query_tests *q, const expression *e) {
    for (int i = 0; i < q->converted.count; i++)
        if (is_same_column(q->converted.each[i], e))
            return true;
    return false;
}

static bool converts(const expression *side, const expression *other) {
    const gm_conversion conversion = comparison_conversion(side->affinity, other->affinity);
    return conversion != GM_AS_IS && (conversion != GM_AS_TEXT || side->affinity != AFFINITY_TEXT);
}

/* With them go the columns that a chain of equalities leads to. */
static void find_converted(query_tests *q) {
    const int before = q->converted.count;
    for (int i = 0; i < q->tests.count; i++)
        for (int k = 0; k < 2 && is_equal_test(q->tests.each[i]); k++) {
            const expression *side = q->tests.each[i]->operands[k],
                             *other = q->tests.each[i]->operands[!k];
            if (plain_value(side)->input && !is_numeric(side->affinity) &&
                (converts(side, other) || is_converted(q, other)) && !is_converted(q, side))
                add_expression(q->c, q->a, &q->converted, side);
        }
    if (q->converted.count > before)
        find_converted(q);
}

static bool has_converted(const query_tests *q, expression_list list) {
    for (int i = 0; i < list.count; i++)
        if (is_converted(q, list.each[i]))
            return true;
    return false;
}

/* With no GROUP BY, a min, a max or a DISTINCT may rely on the rows' order. */
static bool is_call_by_converted(const expression *e, void *context) {
    if (e->window)
        return has_converted(context, e->window->terms);
    return is_kind(e, NODE_CALL) &&
           (e->node->distinct || token_names(e->node->name, "min") ||
            token_names(e->node->name, "max")) &&
           is_converted(context, e->list);
}

static bool goes_by_converted(const bound_block *block, void *context) {
    const query_tests *q = context;
    const bool is_distinct = block->arm && block->arm->distinct.text;
    if (block->keys.count)
        return q->group_sorts < 0 && has_converted(q, block->keys);
    if (has_converted(q, block->order) ||
        ((is_distinct || block->query->arms->next) && has_converted(q, block->results)))
        return true;
    for (int i = 0; i < block->results.count; i++)
        if (any_expression(block->results.each[i], is_call_by_converted, context))
            return true;
    return false;
}

/* ---- Any of those ---- */

const char *misleading_equality(call *c, analysis *a, const bound_block *first, query_plan plan) {
    query_tests q = {c, a, first, .searches_range = find_line(plan, "SEARCH *>*")};
    collate_search s = {0};
    if (has_join(plan))
        search_blocks(&s, first);
    if (s.has_found)
        return "it has a join and a COLLATE, which SQLite may drop in a view or a subquery";
    any_block(first, note_block, &q);
    for (int i = 0; i < q.tests.count && sqlite3_libversion_number() < KNOWN_GOOD_VERSION; i++)
        if (passes_test_on(q.tests, q.tests.each[i]))
            return "it equates columns with different collations, which this SQLite may confuse";
    for (int i = 0; i < q.tests.count; i++)
        if (passes_on_other_collation(&q, q.tests.each[i]))
            return "a column of a join is also tested under another collation, which SQLite may "
                   "pass on to the other";
    for (int i = 0; i < plan.count; i++)
        q.group_sorts += line_says(&plan.lines[i], "USE TEMP B-TREE FOR GROUP BY");
    find_converted(&q);
    return q.converted.count && any_block(first, goes_by_converted, &q)
               ? "it sorts or groups by a column that an equality converts, which SQLite may take "
                 "for a constant"
               : NULL;
}
