/* Binds the arms of a query, a clause at a time. See bound.h. */
#include "bound.h"

void add_expression(call *c, analysis *a, expression_list *list, const expression *e) {
    if (list->count == list->room) {
        const size_t room = 2 * (size_t)list->room + 4;
        const expression **larger = statement_allocate(c, &a->syntax, room * sizeof(expression *));
        if (!larger)
            return;
        if (list->count)
            memcpy(larger, list->each, list->count * sizeof(expression *));
        *list = (expression_list){larger, list->count, (int)room};
    }
    if (e)
        list->each[list->count++] = e;
}

/* ---- Results ---- */

static void add_result(call *c, analysis *a, bound_block *block, const expression *e,
                       const char *name) {
    const int room = block->results.room, count = block->results.count;
    add_expression(c, a, &block->results, e);
    const char **names =
        block->results.room == room
            ? block->result_names
            : statement_allocate(c, &a->syntax, block->results.room * sizeof *names);
    if (!ok(c))
        return;
    if (names != block->result_names && count)
        memcpy(names, block->result_names, count * sizeof *names);
    (block->result_names = names)[count] = name;
}

bool is_in_using(const from_item *item, const char *column_name) {
    const node *name = item->using_names;
    while (name && !token_names(name->name, column_name))
        name = name->next;
    return name;
}

/* False if it cannot tell which columns those are. A bare star has those of a USING just once. */
static bool add_star(call *c, name_scope in, token table_name) {
    analysis *a = in.binder->analysis;
    for (const bound_input *each = in.block->inputs; each; each = each->next) {
        const from_item *item = each->item;
        if (table_name.kind != TOKEN_END &&
            !same_name(table_name, item->alias.kind == TOKEN_END ? item->name : item->alias))
            continue;
        const column_list columns = columns_of_input(c, a, each);
        if (!columns.count || (item->using_names && !in.binder->is_for_execution) ||
            item->join == OTHER_JOIN)
            return false;
        for (int i = 0; i < columns.count; i++)
            if (table_name.kind != TOKEN_END || !is_in_using(item, columns.names[i]))
                add_result(c, a, in.block, bind_column(c, in, NULL, each, columns.names[i]),
                           columns.names[i]);
    }
    return true;
}

static void bind_results(call *c, name_scope in) {
    analysis *a = in.binder->analysis;
    bool are_known = in.block->arm->columns;
    for (const result_column *col = in.block->arm->columns; col && ok(c); col = col->next) {
        const node *value = col->value ? without_collate(col->value) : NULL;
        if (!value)
            are_known &= add_star(c, in, col->star_table);
        else
            add_result(c, a, in.block, bind_expression(c, in, col->value),
                       col->alias.kind != TOKEN_END ? text_of_token(c, a, col->alias)
                       : value->kind == NODE_NAME   ? text_of_token(c, a, value->name)
                                                    : analysis_copy(c, a, col->name));
    }
    if (!are_known) {
        in.block->result_names = NULL;
        in.block->has |= HAS_UNKNOWN | HAS_UNKNOWN_NAME;
    }
}

/* ---- The other clauses ---- */

void add_conjuncts(call *c, analysis *a, expression_list *list, const expression *e) {
    if (e && is_kind(e, NODE_AND)) {
        add_conjuncts(c, a, list, e->operands[0]);
        add_conjuncts(c, a, list, e->operands[1]);
    } else {
        add_expression(c, a, list, e);
    }
}

/* On the left, a name is that of the first input to have it. */
static void bind_using(call *c, name_scope in, bound_input *right) {
    analysis *a = in.binder->analysis;
    for (const node *name = right->item->using_names; name; name = name->next) {
        const span text = name->text;
        const char *equality =
            analysis_format(c, a, "%.*s = %.*s", text.size, text.text, text.size, text.text);
        const expression *e = NULL;
        for (const bound_input *left = in.block->inputs; !e && left != right && ok(c);
             left = left->next)
            e = bind_equality(c, in, equality, left, right);
        if (!e)
            return;
        add_expression(c, a, &right->using_terms, e);
    }
}

/* The columns of a star count as having aliases. */
static bool has_alias(const bound_block *block, const expression *result) {
    const result_column *col = result->node ? block->arm->columns : NULL;
    while (col && !(col->value && is_result_of(result, col)))
        col = col->next;
    return !col || col->alias.kind != TOKEN_END;
}

int place_of_result(const bound_block *block, const node *n, bool by_alias) {
    const int count = block->result_names ? block->results.count : 0;
    char *end = NULL;
    const long number = n->kind == NODE_LITERAL ? strtol(n->text.text, &end, 10) : 0;
    if (end == span_end(n->text) && number > 0 && number <= count)
        return (int)number - 1;
    for (int i = 0; by_alias && n->kind == NODE_NAME && !n->qualified && i < count; i++)
        if (token_names(n->name, block->result_names[i]) &&
            has_alias(block, block->results.each[i]))
            return i;
    return -1;
}

/* Any other term with no name might be a number to SQLite, as `+1` is; but not a string or NULL. */
static expression *bind_term(call *c, name_scope in, const node *n, bool is_order) {
    const node *inner = without_collate(n);
    const int place = place_of_result(in.block, inner, is_order);
    const expression *result = place < 0 ? NULL : in.block->results.each[place];
    expression *whole = bind_expression(c, in, n), *e = whole;
    if (!whole || (!result && whole->has & (HAS_NAME | HAS_CALL)) ||
        (inner->kind == NODE_LITERAL && strchr("'Nn", *inner->text.text)))
        return whole;
    const expression *alias = result ? bind_alias(c, in, inner, result) : NULL;
    for (; is_kind(e, NODE_COLLATE); e = e->operands[0]) {
        e->has = alias ? alias->has : HAS_UNKNOWN;
        e->affinity = alias ? alias->affinity : AFFINITY_NONE;
        e->inputs = alias ? alias->inputs : 0;
    }
    if (alias)
        *e = *alias;
    else
        e->has |= HAS_UNKNOWN;
    in.block->has |= e->has;
    return whole;
}

static bound_block *bind_one_arm(call *c, binder *b, bound_block contents) {
    analysis *a = b->analysis;
    bound_block *block = arena_copy(c, &a->syntax.memory, &contents, sizeof contents);
    if (!block)
        return NULL;
    const arm *of = block->arm;
    bind_inputs(c, b, block);
    name_scope in = {.binder = b, .block = block};
    bind_results(c, in);
    in.has_aliases = true;
    for (bound_input *each = block->inputs; each; each = each->next) {
        add_conjuncts(c, a, &each->terms, bind_expression(c, in, each->item->on));
        bind_using(c, in, each);
    }
    add_conjuncts(c, a, &block->conjuncts, bind_expression(c, in, of->where));
    for (const node *term = of->group_by; term; term = term->next)
        add_expression(c, a, &block->keys, bind_term(c, in, term, false));
    block->having = bind_expression(c, in, of->having);
    for (const node *term = block->query->arms->next ? NULL : block->query->order_by; term;
         term = term->next)
        add_expression(c, a, &block->order, bind_term(c, in, term, true));
    if (!of->next) {
        block->limit = bind_expression(c, in, block->query->limit);
        block->offset = bind_expression(c, in, block->query->offset);
    }
    return ok(c) ? block : NULL;
}

bound_block *bind_arm(call *c, binder *b, const query *q, const arm *of) {
    analysis_spend(b->analysis, of->text.size);
    return bind_one_arm(c, b, (bound_block){.query = q, .arm = of});
}

bound_block *bind_subquery(call *c, binder *b, const query *q, const bound_block *outer,
                           const char *schema) {
    bound_block *first = NULL, **link = &first;
    b->depth++;
    for (const arm *of = q->arms; of && ok(c); of = of->next)
        if ((*link = bind_one_arm(
                 c, b, (bound_block){.outer = outer, .query = q, .arm = of, .schema = schema})))
            link = &(*link)->next;
    b->depth--;
    return ok(c) ? first : NULL;
}
