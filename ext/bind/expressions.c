/* Binds an expression, with SQLite's rules for affinity and collation
 * (https://www.sqlite.org/datatype3.html). See bound.h. */
#include "aggregate_functions.h"
#include "bound.h"

/* ---- Calls ---- */

static unsigned has_of_function(call *c, analysis *a, const char *name) {
    const unsigned facts = function_facts(c, &a->functions, name);
    return HAS_CALL | (facts & (IS_REPLACED | IS_VOLATILE) ? HAS_FOREIGN_CALL : 0) |
           (*name == '-' || !sqlite3_strnicmp(name, "json", 4) ? HAS_JSON : 0);
}

/* The hints pass on the affinity of their argument in some versions of SQLite and not others. */
static unsigned has_of_call(call *c, analysis *a, const node *n) {
    static const char *const hints[] = {"likely", "unlikely", "likelihood", NULL};
    char *name = token_text(c, n->name);
    const unsigned has = !name ? 0
                         : !strcmp(name, PARAMETER_FUNCTION) || !strcmp(name, NOW_FUNCTION)
                             ? HAS_CALL
                         : place_in_list(name, hints) >= 0 ? HAS_UNKNOWN
                                                           : has_of_function(c, a, name);
    sqlite3_free(name);
    return has | (is_aggregate(c, a, n) ? HAS_AGGREGATE : 0);
}

static bool is_allowed(call *c, analysis *a, const node *n) {
    int count = 0;
    for (const node *argument = n->list; argument; argument = argument->next)
        count++;
    return is_call_allowed(c, text_of_token(c, a, n->name), count);
}

/* Whether SQLite can be asked for a call's value apart from the statement, though the function is
 * not its own. One that shares a name with an operation may still be SQLite's, for other arguments.
 */
static bool is_askable(call *c, analysis *a, const node *n) {
    const unsigned facts = facts_of_function(c, a, n);
    const char *name = text_of_token(c, a, n->name);
    return (facts == (IS_REPLACED | IS_SCALAR) || facts == (IS_REPLACED | IS_AGGREGATE)) && name &&
           sqlite3_strlike("gpumap_%", name, 0) && !has_operation(n->name) &&
           !aggregate_function_named(n->name) && is_allowed(c, a, n);
}

static unsigned has_of_node(call *c, analysis *a, const node *n) {
    switch (n->kind) {
    case NODE_UNKNOWN:
        return HAS_UNKNOWN | (n->operands[1] ? 0 : HAS_UNKNOWN_NAME);
    case NODE_WINDOW:
        return HAS_UNKNOWN | HAS_UNKNOWN_NAME | HAS_WINDOW;
    case NODE_CLOCK:
    case NODE_PARAMETER:
        return HAS_CALL;
    case NODE_CALL:
        return has_of_call(c, a, n);
    case NODE_LIKE:
    case NODE_GLOB:
        return has_of_function(c, a, n->kind == NODE_LIKE ? "like" : "glob");
    case NODE_OPERATOR:
        return starts_with(n->words.text, "->") && n->words.size > 1
                   ? has_of_function(c, a, n->words.text)
                   : 0;
    default:
        return 0;
    }
}

/* ---- Any expression ---- */

static affinity affinity_of_cast(call *c, const node *cast) {
    const char *cursor = cast->words.text;
    token first = next_token(&cursor);
    /* SQLite keeps only the first word of a type that starts with a quotation. */
    char *type = first.kind == TOKEN_QUOTED ? token_text(c, first)
                                            : format(c, "%.*s", cast->words.size, cast->words.text);
    affinity a = affinity_of_type(type);
    sqlite3_free(type);
    return a;
}

/* SQLite looks for a COLLATE anywhere inside an operand. Which of several it finds is not told. */
static void take_in(expression *e, const expression *part) {
    if (!part)
        return;
    e->has |= part->has;
    e->inputs |= part->inputs;
    if (part->collates)
        e->collation =
            e->collates && e->collation != part->collation ? OTHER_COLLATION : part->collation;
    e->collates |= part->collates;
}

/* A subquery's value has the affinity of its result. An aggregate in it may be an outer query's. */
static void bind_own_query(call *c, name_scope in, expression *e) {
    const query *q =
        e->node->query ? e->node->query
                       : query_after_in(c, &in.binder->analysis->syntax, e->node, in.block->query);
    e->block = q ? bind_subquery(c, in.binder, q, in.block, in.block->schema) : NULL;
    e->has |= HAS_SUBQUERY;
    for (const bound_block *block = e->block; block; block = block->next) {
        const uint64_t outer = block->reads & ~block->input_bits;
        e->has |= block->has & (HAS_UNKNOWN | HAS_UNKNOWN_NAME | HAS_QUOTED_STRING |
                                HAS_FOREIGN_CALL | HAS_JSON);
        e->has |= outer && block->has & HAS_OUTER_AGGREGATE ? HAS_UNKNOWN | HAS_UNKNOWN_NAME : 0;
        e->has |= outer ? HAS_NAME : 0;
        e->inputs |= outer;
        if (e->node->kind == NODE_SUBQUERY && block->results.count)
            e->affinity = block->results.each[0]->affinity;
    }
}

expression *bind_expression(call *c, name_scope in, const node *n) {
    if (!n || !ok(c))
        return NULL;
    if (in.binder->is_for_execution)
        n = equivalent_of(c, in.binder->analysis, n);
    if (n->kind == NODE_NAME)
        return bind_name(c, in, n);
    expression *window =
        n->kind == NODE_WINDOW && in.binder->is_for_execution ? bind_window(c, in, n) : NULL;
    if (window)
        return window;
    if (n->kind == NODE_CALL && n->list && n->list->next && token_names(n->name, AFRESH_FUNCTION))
        return bind_expression(c, in, n->list->next);
    /* An operation never takes a row's 'now' for a time, and nor does its helper. A constant is
     * SQLite's to work out, and keeps its guard. */
    expression *time = n->kind == NODE_CALL && token_names(n->name, NOW_FUNCTION)
                           ? bind_expression(c, in, n->list)
                           : NULL;
    if (time && time->has & ~(HAS_CALL | HAS_JSON))
        return time;
    expression e = {
        .node = n, .collation = NO_COLLATION, .has = has_of_node(c, in.binder->analysis, n)};
    const bool is_aggregate_call = e.has & HAS_AGGREGATE;
    e.is_applications = in.binder->is_for_execution && n->kind == NODE_CALL && !n->orders &&
                        e.has & HAS_FOREIGN_CALL && is_askable(c, in.binder->analysis, n);
    if (e.is_applications)
        e.has = (e.has & ~HAS_FOREIGN_CALL) | HAS_JSON;
    const bool is_foreign_call = n->kind == NODE_CALL && e.has & HAS_FOREIGN_CALL;
    for (int i = 0; i < MAX_OPERANDS; i++)
        take_in(&e, e.operands[i] = bind_expression(c, in, n->operands[i]));
    expression **link = &e.list;
    for (const node *item = n->list; item && (*link = bind_expression(c, in, item));
         item = item->next) {
        take_in(&e, *link);
        link = &(*link)->next;
    }
    if (n->query || n->kind == NODE_IN_TABLE)
        bind_own_query(c, in, &e);
    if (!ok(c))
        return NULL;
    /* gpumap works out an aggregate's arguments even for the rows that its FILTER leaves out. */
    for (const expression *item = e.operands[0] && is_aggregate_call ? e.list : NULL; item;
         item = item->next)
        e.has |= calls_application(item) ? HAS_UNKNOWN : 0;
    /* If the authorizer ignores a call, SQLite never sees the aggregates in it. */
    if (is_foreign_call && !is_aggregate_call && e.has & HAS_AGGREGATE &&
        !is_allowed(c, in.binder->analysis, n))
        e.has |= HAS_UNKNOWN | HAS_UNKNOWN_NAME;
    if (is_aggregate_call && e.inputs && !(e.inputs & in.block->input_bits))
        e.has |= HAS_OUTER_AGGREGATE;
    /* SQLite gives a window its groups as the rows of a subquery, whose columns have collations. */
    if (is_aggregate_call && in.binder->is_for_execution && in.block->query->has_window &&
        !e.collates) {
        e.collation = GM_BINARY;
        e.may_lack_collation = true;
    }
    /* A FILTER's is not the call's, and nor is that of an ORDER BY. */
    if (n->kind == NODE_CALL) {
        if ((e.operands[0] && e.operands[0]->collates) || (n->orders && e.collates))
            e.collation = OTHER_COLLATION;
    } else if (n->kind == NODE_COLLATE) {
        assert(e.operands[0]);
        char *name = token_text(c, n->name);
        e.collation = name ? collation_named(name) : OTHER_COLLATION;
        e.collates = true;
        e.affinity = e.operands[0]->affinity;
        sqlite3_free(name);
    } else if (n->kind == NODE_PLUS || n->kind == NODE_CAST) {
        assert(e.operands[0]);
        e.collation = e.operands[0]->collation;
        e.may_lack_collation = e.operands[0]->may_lack_collation;
        e.affinity = n->kind == NODE_CAST ? affinity_of_cast(c, n) : AFFINITY_NONE;
    }
    return new_expression(c, in, e);
}

expression *bind_text(call *c, name_scope in, const char *text) {
    return bind_expression(c, in, recognise_more(c, &in.binder->analysis->syntax, text));
}

/* A column that the authorizer turns into NULL is named by its text, like any other expression. */
static bool is_masked(call *c, analysis *a, const expression *e) {
    if (!e->input->name)
        return false;
    const column_list read = results_of_select(
        c, a, NULL,
        analysis_format(c, a, "SELECT " OUTER_ALIAS ".\"%w\" FROM %s AS " OUTER_ALIAS, e->column,
                        named_in_from(c, a, e->input)));
    return !read.count || starts_with(*read.names, OUTER_ALIAS);
}

/* A USING compares even the columns that the authorizer hides, which gpumap cannot read. */
expression *bind_equality(call *c, name_scope in, const char *text, const bound_input *left,
                          const bound_input *right) {
    analysis *a = in.binder->analysis;
    expression e = {.node = recognise_more(c, &a->syntax, text), .collation = NO_COLLATION};
    if (!e.node || e.node->kind != NODE_COMPARE)
        return NULL;
    for (int k = 0; k < 2; k++) {
        const node *side = e.node->operands[k];
        e.operands[k] = bind_column(c, in, side, k ? right : left, text_of_token(c, a, side->name));
        take_in(&e, e.operands[k]);
    }
    if (!e.operands[0] || !e.operands[1])
        return NULL;
    return is_masked(c, a, e.operands[0]) || is_masked(c, a, e.operands[1])
               ? NULL
               : new_expression(c, in, e);
}
