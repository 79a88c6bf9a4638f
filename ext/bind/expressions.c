/* Binds an expression, with SQLite's rules for affinity and collation
 * (https://www.sqlite.org/datatype3.html). See bound.h. */
#include "bound.h"

static expression *new_expression(call *c, name_scope in, expression contents) {
    in.block->has |= contents.has;
    in.block->reads |= contents.inputs;
    return arena_copy(c, &in.binder->analysis->syntax.memory, &contents, sizeof contents);
}

static expression unknown(const node *n) {
    return (expression){.node = n, .collation = OTHER_COLLATION, .has = HAS_UNKNOWN};
}

static int collation_named(const char *name) {
    const int known = place_in_list(name, collation_names);
    return known < 0 ? OTHER_COLLATION : known;
}

/* ---- Names ---- */

/* False if the table has no such column. What may be its rowid may have no collation. */
static bool type_table_column(call *c, analysis *a, expression *e) {
    const bound_input *of = e->input;
    const char *type, *collation;
    int is_key;
    if (sqlite3_table_column_metadata(c->db, of->schema, of->name, e->column, &type, &collation,
                                      NULL, &is_key, NULL))
        return false;
    e->affinity = affinity_of_type(type);
    e->collation = collation_named(collation);
    e->may_lack_collation = is_key && e->affinity == AFFINITY_INTEGER;
    /* ANY converts nothing in a STRICT table, and is NUMERIC in any other. */
    if (type && !sqlite3_stricmp(type, "ANY")) {
        const value_type *seen =
            observe_types(c, a, NULL,
                          analysis_format(c, a, "SELECT t.\"%w\" FROM %s%w%s\"%w\" AS t", e->column,
                                          of->schema ? "\"" : "", of->schema ? of->schema : "",
                                          of->schema ? "\"." : "", of->name),
                          1);
        e->affinity = seen ? seen->affinity : AFFINITY_NONE;
        e->has |= seen ? 0 : HAS_UNKNOWN;
    }
    return true;
}

/* A subquery's column has its result's type, but a COLLATE there is now only a column's. If it has
 * no collation, it may get BINARY or not, as SQLite merges the subquery into the outer one or not.
 */
static bool type_other_column(expression *e) {
    const bound_input *of = e->input;
    int i = 0;
    while (i < of->column_count && sqlite3_stricmp(of->column_names[i], e->column) != 0)
        i++;
    if (i == of->column_count)
        return false;
    const expression *result = of->block ? of->block->results.each[i] : NULL;
    e->stands_for = result && !of->block->next ? result : NULL;
    e->affinity = result ? result->affinity : of->column_types[i].affinity;
    e->collation = result ? result->collation : of->column_types[i].collation;
    e->may_lack_collation = e->collation == NO_COLLATION || (result && result->may_lack_collation);
    e->collation = e->collation == NO_COLLATION ? GM_BINARY : e->collation;
    e->has |= !result ? 0 : of->block->next ? HAS_UNKNOWN : result->has & (HAS_UNKNOWN | HAS_JSON);
    return true;
}

/* NULL if the input has no such column, or after a failure. */
expression *bind_column(call *c, name_scope in, const node *n, const bound_input *of,
                        const char *name) {
    expression e = {.node = n, .input = of, .column = name, .has = HAS_NAME, .inputs = of->bit};
    return (of->is_table ? type_table_column(c, in.binder->analysis, &e) : type_other_column(&e))
               ? new_expression(c, in, e)
               : NULL;
}

expression *bind_alias(call *c, name_scope in, const node *n, const expression *result) {
    return new_expression(c, in,
                          (expression){.node = n,
                                       .stands_for = result,
                                       .affinity = result->affinity,
                                       .collation = result->collation,
                                       .collates = result->collates,
                                       .may_lack_collation = result->may_lack_collation,
                                       .has = result->has | HAS_NAME | HAS_ALIAS,
                                       .inputs = result->inputs});
}

static const expression *result_named(const bound_block *block, token name) {
    for (const result_column *col = block->arm->columns; col; col = col->next)
        for (int i = 0; same_name(col->alias, name) && i < block->results.count; i++)
            if (block->results.each[i]->node == col->value)
                return block->results.each[i];
    return NULL;
}

/* Which input's rowid a name is, among several or under a view, depends on SQLite's version; as
 * does whether it is in a subquery's reach. */
static expression *bind_name_in(call *c, name_scope in, const bound_block *block, const node *n,
                                const char *name, bool *is_unsure) {
    const bool may_be_rowid = rowid_names_taken_by(name);
    for (const bound_input *of = block->inputs; of && !*is_unsure; of = of->next) {
        const from_item *item = of->item;
        *is_unsure =
            of->may_have_other_names && item->alias.kind == TOKEN_END && !of->name && !of->block;
        if (n->qualified &&
            !same_name(n->table, item->alias.kind == TOKEN_END ? item->name : item->alias))
            continue;
        *is_unsure = of->may_have_other_names || item->join == OTHER_JOIN ||
                     (n->schema.kind != TOKEN_END && (block != in.block || block->inputs->next)) ||
                     (may_be_rowid && !n->qualified && block->inputs->next);
        expression *e = *is_unsure ? NULL : bind_column(c, in, n, of, name);
        if (e)
            return e;
        *is_unsure |= may_be_rowid;
    }
    const expression *result = n->qualified || *is_unsure ? NULL : result_named(block, n->name);
    *is_unsure |= result && block != in.block;
    return result && in.has_aliases && !*is_unsure ? bind_alias(c, in, n, result) : NULL;
}

/* A name that is no column's is TRUE, FALSE, or a string in double quotes; unless the query is
 * itself inside another, which the binder was not given. */
static expression *bind_name(call *c, name_scope in, const node *n) {
    char *text = token_text(c, n->name);
    const char *name = analysis_format(c, in.binder->analysis, "%s", text);
    sqlite3_free(text);
    bool is_unsure = false;
    const bound_block *block = in.block, *outermost = block;
    for (; block && ok(c) && !is_unsure; outermost = block, block = block->outer) {
        expression *e = bind_name_in(c, in, block, n, name, &is_unsure);
        if (e)
            return e;
    }
    const bool is_constant = token_is(n->name, "TRUE") || token_is(n->name, "FALSE") ||
                             (*n->name.text == '"' && !outermost->query->outer);
    return new_expression(c, in,
                          is_constant && !is_unsure && !n->qualified
                              ? (expression){.node = n, .collation = NO_COLLATION}
                              : unknown(n));
}

/* ---- Calls ---- */

static unsigned facts_of_function(call *c, analysis *a, const node *n) {
    char *name = token_text(c, n->name);
    const unsigned facts = name ? function_facts(c, &a->functions, name) : 0;
    sqlite3_free(name);
    return facts;
}

/* With more arguments, min and max are scalars. */
bool is_aggregate(call *c, analysis *a, const node *n) {
    return n && n->kind == NODE_CALL && facts_of_function(c, a, n) & IS_AGGREGATE &&
           !((token_names(n->name, "min") || token_names(n->name, "max")) && n->list &&
             n->list->next);
}

static unsigned has_of_function(call *c, analysis *a, const char *name) {
    const unsigned facts = function_facts(c, &a->functions, name);
    return HAS_CALL | (facts & (IS_REPLACED | IS_VOLATILE) ? HAS_FOREIGN_CALL : 0) |
           (*name == '-' || !sqlite3_strnicmp(name, "json", 4) ? HAS_JSON : 0);
}

/* The hints pass on the affinity of their argument in some versions of SQLite and not others. */
static unsigned has_of_call(call *c, analysis *a, const node *n) {
    static const char *const hints[] = {"likely", "unlikely", "likelihood", NULL};
    char *name = token_text(c, n->name);
    const unsigned has = !name                               ? 0
                         : !strcmp(name, PARAMETER_FUNCTION) ? HAS_CALL
                         : place_in_list(name, hints) >= 0   ? HAS_UNKNOWN
                                                             : has_of_function(c, a, name);
    sqlite3_free(name);
    return has | (is_aggregate(c, a, n) ? HAS_AGGREGATE : 0);
}

static unsigned has_of_node(call *c, analysis *a, const node *n) {
    switch (n->kind) {
    case NODE_UNKNOWN:
        return HAS_UNKNOWN;
    case NODE_IN_TABLE:
        return HAS_UNKNOWN | HAS_SUBQUERY;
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
    e->block = bind_subquery(c, in.binder, e->node->query, in.block, in.block->schema);
    e->has |= HAS_SUBQUERY;
    for (const bound_block *block = e->block; block; block = block->next) {
        const uint64_t outer = block->reads & ~block->input_bits;
        e->has |= block->has & (HAS_UNKNOWN | HAS_FOREIGN_CALL | HAS_JSON);
        e->has |= outer && block->has & HAS_OUTER_AGGREGATE ? HAS_UNKNOWN : 0;
        e->has |= outer ? HAS_NAME : 0;
        e->inputs |= outer;
        if (e->node->kind == NODE_SUBQUERY && block->results.count)
            e->affinity = block->results.each[0]->affinity;
    }
}

expression *bind_expression(call *c, name_scope in, const node *n) {
    if (!n || !ok(c))
        return NULL;
    if (n->kind == NODE_NAME)
        return bind_name(c, in, n);
    /* An operation never takes 'now' for a time, and nor does its helper. */
    if (n->kind == NODE_CALL && n->list && token_names(n->name, NOT_NOW_FUNCTION))
        return bind_expression(c, in, n->list);
    expression e = {
        .node = n, .collation = NO_COLLATION, .has = has_of_node(c, in.binder->analysis, n)};
    const bool is_aggregate_call = e.has & HAS_AGGREGATE;
    for (int i = 0; i < MAX_OPERANDS; i++)
        take_in(&e, e.operands[i] = bind_expression(c, in, n->operands[i]));
    expression **link = &e.list;
    for (const node *item = n->list; item && (*link = bind_expression(c, in, item));
         item = item->next) {
        take_in(&e, *link);
        link = &(*link)->next;
    }
    if (n->query)
        bind_own_query(c, in, &e);
    if (!ok(c))
        return NULL;
    if (is_aggregate_call && e.inputs && !(e.inputs & in.block->input_bits))
        e.has |= HAS_OUTER_AGGREGATE;
    /* A FILTER's is not the call's. */
    if (n->kind == NODE_CALL && e.operands[0] && e.operands[0]->collates)
        e.collation = OTHER_COLLATION;
    if (n->kind == NODE_COLLATE) {
        char *name = token_text(c, n->name);
        e.collation = name ? collation_named(name) : OTHER_COLLATION;
        e.collates = true;
        e.affinity = e.operands[0]->affinity;
        sqlite3_free(name);
    } else if (n->kind == NODE_PLUS || n->kind == NODE_CAST) {
        e.collation = e.operands[0]->collation;
        e.may_lack_collation = e.operands[0]->may_lack_collation;
        e.affinity = n->kind == NODE_CAST ? affinity_of_cast(c, n) : AFFINITY_NONE;
    }
    return new_expression(c, in, e);
}

/* ---- Looking at bound expressions ---- */

const expression *meaning_of(const expression *e) {
    while (e->stands_for)
        e = e->stands_for;
    return e;
}

static bool is_same_span(span a, span b) {
    return a.size == b.size && (!a.size || !memcmp(a.text, b.text, a.size));
}

static bool is_same_operator(const node *a, const node *b) {
    return a->kind == b->kind && a->negated == b->negated && a->distinct == b->distinct &&
           a->orders == b->orders && is_same_span(a->words, b->words) &&
           (a->name.size ? same_name(a->name, b->name) : !b->name.size) &&
           (a->kind > NODE_NAME || is_same_span(a->text, b->text));
}

static const expression *without_alias(const expression *e) {
    return e && e->stands_for && !e->input ? e->stands_for : e;
}

bool is_same_expression(const expression *a, const expression *b) {
    a = without_alias(a);
    b = without_alias(b);
    if (!a || !b || a == b)
        return a == b;
    if (a->input || b->input)
        return a->input == b->input && !sqlite3_stricmp(a->column, b->column);
    if ((a->has | b->has) & (HAS_UNKNOWN | HAS_SUBQUERY | HAS_FOREIGN_CALL) ||
        !is_same_operator(a->node, b->node))
        return false;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (!is_same_expression(a->operands[i], b->operands[i]))
            return false;
    for (a = a->list, b = b->list; a && b && is_same_expression(a, b); b = b->next)
        a = a->next;
    return !a && !b;
}

bool any_expression(const expression *e, bool (*test)(const expression *e, void *context),
                    void *context) {
    if (!e || test(e, context))
        return e;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (any_expression(e->operands[i], test, context))
            return true;
    for (const expression *item = e->list; item; item = item->next)
        if (any_expression(item, test, context))
            return true;
    return false;
}
