/* Finds the rare text for which SQLite's answer depends on its plan. Rewriting would change the
 * plan, so such text is left alone, even where the answer would then be the more logical one. */
#include "rewriter.h"

/* The first that has been seen not to have the faults of "older versions" below. */
enum { KNOWN_GOOD_VERSION = 3053004 };

/* ---- min and max ---- */

/* SQLite stops at the first row in order for any aggregate that has one of these names. */
static bool has_replaced_extreme(call *c, analysis *a, const query *q) {
    static const char *const names[] = {"min", "max"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (mentions(q->text, word_of(names[i])) &&
            function_facts(c, &a->functions, names[i]) & IS_REPLACED)
            return true;
    return false;
}

/* ---- COLLATE in a join ---- */

/* The column, if an operand is one with a COLLATE. */
static const node *collated_column(const node *operand) {
    const node *n = operand ? without_collate(operand) : NULL;
    return n != operand && n->kind == NODE_NAME ? n : NULL;
}

static bool is_joined_on(const arm *of, node_list conjuncts, const node *besides, token column) {
    for (const from_item *item = of->from; item; item = item->next)
        if ((item->using_names && mentions(item->whole, column)) || item->join == OTHER_JOIN)
            return true;
    for (int i = 0; i < conjuncts.count; i++) {
        const node *n = conjuncts.each[i];
        if (n != besides && is_equality(n) && mentions(n->text, column))
            return true;
    }
    return false;
}

/* Given `x = y AND y COLLATE RTRIM = 'a'`, older versions also test `x = 'a'`, with no COLLATE.
 * They do the same for IN. */
static bool may_lose_collation(call *c, analysis *a, const arm *of) {
    enum { MOST_CONJUNCTS = 100 };
    if (sqlite3_libversion_number() >= KNOWN_GOOD_VERSION || !of->from || !of->from->next ||
        !mentions(of->text, word_of("COLLATE")))
        return false;
    node_list conjuncts = {0};
    list_conjuncts(c, a, &conjuncts, of->where);
    for (const from_item *item = of->from; item; item = item->next)
        list_conjuncts(c, a, &conjuncts, item->on);
    bool may_lose = conjuncts.count > MOST_CONJUNCTS;
    for (int i = 0; i < conjuncts.count && !may_lose; i++) {
        const node *n = conjuncts.each[i];
        bool is_in = n->kind == NODE_IN || n->kind == NODE_IN_TABLE || n->kind == NODE_IN_QUERY;
        for (int side = 0; side < 2 && (is_in ? !n->negated : is_equality(n)); side++) {
            const node *column = collated_column(n->operands[side]);
            may_lose |= column && is_joined_on(of, conjuncts, n, column->name);
        }
    }
    return may_lose;
}

/* ---- Looking through subqueries ---- */

typedef struct search {
    call *c;
    rewriter *w;
    const query *scope;
    const from_item *from; /* of the arm that the search began in */
} search;

typedef bool node_test(const node *n, void *search);

static bool any_in_list(const node *n, node_test *test, search *s) {
    while (n && !any_node(n, test, s))
        n = n->next;
    return n;
}

/* Whether a test holds for any node in the expressions of an arm of the scope. */
static bool any_in_arm(const arm *of, node_test *test, search s) {
    bool holds = any_node(of->where, test, &s) || any_node(of->having, test, &s) ||
                 any_in_list(of->group_by, test, &s) || any_in_list(s.scope->order_by, test, &s);
    for (const result_column *col = of->columns; col && !holds; col = col->next)
        holds = any_node(col->value, test, &s);
    for (const from_item *item = of->from; item && !holds; item = item->next)
        holds = any_node(item->on, test, &s);
    return holds;
}

static const char *select_from(const search *s, const char *result, span table) {
    return stand_alone(s->c, &s->w->analysis, s->scope, "SELECT %s FROM %.*s", result, table.size,
                       table.text);
}

/* ---- A row value and an index ---- */

/* If IN searches an index that has the columns in another order, older versions copy the values
 * into that order, and then give each the affinity of the one whose place it took. */
static bool may_swap_affinities(const node *n, void *context) {
    const search *s = context;
    analysis *a = &s->w->analysis;
    if ((n->kind != NODE_IN_QUERY && n->kind != NODE_IN_TABLE) ||
        n->operands[0]->kind != NODE_ROW || !s->from ||
        sqlite3_libversion_number() >= KNOWN_GOOD_VERSION)
        return false;
    const char *select = stand_alone(s->c, a, s->scope, "SELECT %.*s FROM %s", n->text.size,
                                     n->text.text, from_text(s->c, a, s->from));
    return find_line(plan_of(s->c, s->w, select), "* FOR IN-OPERATOR") &&
           facts_of_program(s->c, s->w, select).has_copy;
}

/* ---- LIMIT over an index ---- */

/* Which rows a LIMIT keeps depends on the index that is scanned, and so on the columns that are
 * asked for. A map asks only for its keys. */
static bool has_limited_table(const search *s, const arm *of) {
    for (const from_item *item = of->from; item; item = item->next) {
        if (is_schema_table(s->c, s->scope, item))
            continue;
        const char *bare = select_from(s, "1", item->table);
        if (!find_line(plan_of(s->c, s->w, bare), "SCAN * USING COVERING INDEX *") ||
            !facts_of_program(s->c, s->w, bare).has_limit)
            continue;
        /* EXISTS has a limit too. But only a real one keeps a subquery apart from an aggregate. */
        query_plan plan = plan_of(s->c, s->w, select_from(s, "sum(1)", item->table));
        if (find_line(plan, "CO-ROUTINE *") || find_line(plan, "MATERIALIZE *"))
            return true;
    }
    return false;
}

static bool is_exists_of_limited_table(const node *n, void *context) {
    search s = *(const search *)context;
    s.scope = n->query;
    return n->kind == NODE_EXISTS && n->query->arms && has_limited_table(&s, n->query->arms);
}

static bool may_limit_other_rows(search s, const arm *of) {
    return (of->from && of->from->next && has_limited_table(&s, of)) ||
           any_in_arm(of, is_exists_of_limited_table, s);
}

/* ---- A subquery in FROM that reads the columns of another ---- */

static bool is_derived(const query *scope, const from_item *item) {
    return item->query || common_table_of(scope, item);
}

static bool is_correlated(const search *s, span table) {
    return !is_accepted(s->c, &s->w->analysis, select_from(s, "1", table));
}

static bool reads_correlated_table(const node *n, void *context) {
    search s = *(const search *)context;
    if (n->kind == NODE_IN_TABLE)
        return is_correlated(&s, n->words);
    s.scope = n->query;
    for (const arm *of = n->query ? n->query->arms : NULL; of; of = of->next) {
        for (const from_item *item = of->from; item; item = item->next)
            if (is_derived(s.scope, item) && is_correlated(&s, item->table))
                return true;
        if (any_in_arm(of, reads_correlated_table, s))
            return true;
    }
    return false;
}

/* SQLite gives the inner one its types first, so a column of the outer one has no affinity there. A
 * function's column would have one. */
static bool may_lose_affinity(search s, const arm *of) {
    for (const from_item *item = of->from; item; item = item->next)
        if (is_derived(s.scope, item))
            return any_in_arm(of, reads_correlated_table, s);
    return false;
}

const char *quirk_in_arm(call *c, rewriter *w, site at) {
    const search s = {.c = c, .w = w, .scope = at.query, .from = at.arm->from};
    if (has_replaced_extreme(c, &w->analysis, at.query))
        return "the application has replaced min or max";
    if (may_lose_collation(c, &w->analysis, at.arm))
        return "a column of its join is also tested with COLLATE, which this SQLite may drop";
    if (any_in_arm(at.arm, may_swap_affinities, s))
        return "this SQLite may mix up the types of a row value, as an index has its columns in "
               "another order";
    if (may_limit_other_rows(s, at.arm))
        return "which rows a LIMIT in it keeps may depend on the index that SQLite scans";
    if (may_lose_affinity(s, at.arm))
        return "a correlated subquery in FROM reads another subquery's columns";
    return NULL;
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
