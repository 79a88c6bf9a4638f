/* Finds what a name in an expression stands for, and its type. See bound.h. */
#include "bound.h"

const char *text_of_token(call *c, analysis *a, token t) {
    char *text = token_text(c, t);
    const char *kept = analysis_format(c, a, "%s", text);
    sqlite3_free(text);
    return kept;
}

/* ---- One input's column ---- */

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
    const bound_block *block = of->block;
    const expression *result =
        block && !block->next && block->result_names && block->results.count == of->column_count
            ? block->results.each[i]
            : NULL;
    if (result && !(result->has & HAS_UNKNOWN)) {
        e->stands_for = result;
        e->affinity = result->affinity;
        e->collation = result->collation;
        e->may_lack_collation = result->may_lack_collation;
    } else if (of->column_types) {
        e->affinity = of->column_types[i].affinity;
        e->collation = of->column_types[i].collation;
    } else {
        e->has |= HAS_UNKNOWN;
    }
    e->may_lack_collation |= e->collation == NO_COLLATION;
    e->collation = e->collation == NO_COLLATION ? GM_BINARY : e->collation;
    e->has |= result ? result->has & HAS_JSON : of->is_sqlites ? HAS_JSON : 0;
    return true;
}

static expression untyped_column(const node *n, const bound_input *of, const char *name) {
    return (expression){.node = n, .input = of, .column = name, .has = HAS_NAME, .inputs = of->bit};
}

static bool type_column(call *c, analysis *a, expression *e) {
    return e->input->is_table ? type_table_column(c, a, e) : type_other_column(e);
}

expression *bind_column(call *c, name_scope in, const node *n, const bound_input *of,
                        const char *name) {
    expression e = untyped_column(n, of, name);
    return ok(c) && type_column(c, in.binder->analysis, &e) ? new_expression(c, in, e) : NULL;
}

/* A star leaves out a virtual table's hidden columns. */
static bool has_hidden_column(call *c, analysis *a, const bound_block *block, const bound_input *of,
                              const char *name) {
    return of->asked_from && !of->block &&
           is_accepted(c, a,
                       stand_alone(c, a, of->name ? NULL : block->query, "SELECT %s\"%w\" FROM %s",
                                   of->asked_prefix, name, of->asked_from));
}

/* ---- One block's inputs ---- */

typedef struct name_search {
    const node *node;
    const char *name;
    expression found; /* with no input if none has it */
    bool is_unsure;
} name_search;

/* A function, or a join in parentheses, has names to qualify with that are not known. And of a
 * table with no schema, it is not known whether a name that has one is meant for an outer query. */
static bool may_be_of(const bound_block *block, const bound_input *of, name_search *s) {
    const node *n = s->node;
    const from_item *item = of->item;
    if (!n->qualified)
        return true;
    if (!same_name(n->table, qualifier_of(item))) {
        s->is_unsure |= qualifier_of(item).kind == TOKEN_END && !item->query;
        return false;
    }
    if (n->schema.kind == TOKEN_END)
        return true;
    s->is_unsure |= item->schema.kind == TOKEN_END && (block->query->outer || !of->name);
    return item->schema.kind == TOKEN_END || same_name(n->schema, item->schema);
}

/* SQLite has accepted the name, so if two inputs have it, a join has made one column of theirs.
 * That is the first input's, unless the join keeps the rows of the second. Which input's rowid a
 * name is, among several or under a view, depends on SQLite's version. */
static void search_inputs(call *c, analysis *a, const bound_block *block, name_search *s) {
    const bool may_be_rowid = rowid_names_taken_by(s->name);
    bool has_unknown = false, has_several = false, merges = false, has_other_join = false;
    int candidates = 0;
    for (const bound_input *of = block->inputs; of; of = of->next) {
        merges |= of->item->using_names != NULL;
        has_other_join |= of->item->join == OTHER_JOIN;
        if (!may_be_of(block, of, s))
            continue;
        expression e = untyped_column(s->node, of, s->name);
        const bool has_it = type_column(c, a, &e);
        has_several |= has_it && s->found.input;
        s->found = has_it && !s->found.input ? e : s->found;
        has_unknown |= of->is_unknown;
        candidates++;
    }
    if (s->found.input)
        s->is_unsure = (has_unknown && (merges || has_other_join)) ||
                       (has_several && (has_other_join || s->node->qualified)) ||
                       (may_be_rowid && candidates > 1) ||
                       (s->is_unsure && s->node->schema.kind != TOKEN_END);
    else
        s->is_unsure |= has_unknown || (may_be_rowid && candidates);
    for (const bound_input *of = block->inputs; of && !s->found.input && !s->is_unsure;
         of = of->next)
        if (may_be_of(block, of, s) && has_hidden_column(c, a, block, of, s->name)) {
            s->found = untyped_column(s->node, of, s->name);
            s->found.has |= HAS_UNKNOWN;
        }
}

/* ---- Any name ---- */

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
            if (is_result_of(block->results.each[i], col))
                return block->results.each[i];
    return NULL;
}

/* A name that is no column's is TRUE, FALSE, or a string in double quotes; unless the query is
 * itself inside another, which the binder was not given. */
expression *bind_name(call *c, name_scope in, const node *n) {
    analysis *a = in.binder->analysis;
    name_search s = {.node = n, .name = text_of_token(c, a, n->name)};
    const bound_block *block = in.block, *outermost = block;
    for (; block && ok(c) && !s.is_unsure; outermost = block, block = block->outer) {
        search_inputs(c, a, block, &s);
        if (s.found.input && !s.is_unsure)
            return new_expression(c, in, s.found);
        const expression *result =
            n->qualified || s.is_unsure ? NULL : result_named(block, n->name);
        s.is_unsure |= result && block != in.block;
        if (result && in.has_aliases && !s.is_unsure)
            return bind_alias(c, in, n, result);
    }
    const bool is_truth = token_is(n->name, "TRUE") || token_is(n->name, "FALSE");
    const bool is_string = *n->name.text == '"' && outermost && !outermost->query->outer;
    return new_expression(c, in,
                          (is_truth || is_string) && !s.is_unsure && !n->qualified
                              ? (expression){.node = n,
                                             .collation = NO_COLLATION,
                                             .has = is_string ? HAS_QUOTED_STRING : 0}
                              : (expression){.node = n,
                                             .collation = OTHER_COLLATION,
                                             .has = HAS_UNKNOWN | HAS_UNKNOWN_NAME});
}
