/* Binds the arms of a query: their inputs, and then each clause. See bound.h. */
#include "bound.h"

/* Views and common tables that are deeper are not looked into, which also ends a recursion. Nor is
 * any once there are so many inputs, as each may be bound once for every use. */
enum { MOST_DEPTH = 9, MOST_INPUTS = 63 };

typedef struct opened_view {
    struct opened_view *next;
    table *view; /* if the binder opened it */
    statement syntax;
} opened_view;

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

static const char *text_of_token(call *c, analysis *a, token t) {
    char *text = token_text(c, t);
    const char *kept = analysis_format(c, a, "%s", text);
    sqlite3_free(text);
    return kept;
}

/* ---- Inputs ---- */

static bound_block *bind_text_of(call *c, binder *b, const table *view, table *owned) {
    opened_view *opened = statement_allocate(c, &b->analysis->syntax, sizeof *opened);
    if (!opened) {
        table_close(owned);
        return NULL;
    }
    *opened = (opened_view){.next = b->views, .view = owned};
    b->views = opened;
    if (!(view->is_select ? recognise_statement : recognise_view)(c, view->sql, &opened->syntax))
        return NULL;
    if (opened->syntax.unknown.text) {
        bound_block *unknown = statement_allocate(c, &b->analysis->syntax, sizeof *unknown);
        if (unknown)
            *unknown = (bound_block){.query = opened->syntax.body, .has = HAS_UNKNOWN};
        return unknown;
    }
    return bind_subquery(c, b, opened->syntax.body, NULL,
                         view->is_select || is_temp(view->schema) ? NULL : view->schema);
}

bound_block *bind_view(call *c, binder *b, const table *view) {
    return bind_text_of(c, b, view, NULL);
}

void binder_close(binder *b) {
    for (; b->views; b->views = b->views->next) {
        statement_free(&b->views->syntax);
        table_close(b->views->view);
    }
}

/* SQLite gives other names to columns that would have the same, or be TRUE or FALSE. */
static void take_columns_of(call *c, analysis *a, bound_input *in, bound_block *block,
                            const node *names) {
    in->block = block;
    in->column_count = block ? block->results.count : 0;
    in->column_names = statement_allocate(c, &a->syntax, in->column_count * sizeof(char *));
    in->may_have_other_names = !block || !block->result_names;
    in->column_count = in->may_have_other_names ? 0 : in->column_count;
    for (int i = 0; i < in->column_count && ok(c); i++, names = names ? names->next : NULL) {
        const char *name = in->view && i < in->view->column_count ? in->view->columns[i].name
                           : names                                ? text_of_token(c, a, names->name)
                                                                  : block->result_names[i];
        in->column_names[i] = name;
        in->may_have_other_names |=
            name && (!sqlite3_stricmp(name, "true") || !sqlite3_stricmp(name, "false"));
        for (int k = 0; k < i && name; k++)
            in->may_have_other_names |= !sqlite3_stricmp(name, in->column_names[k]);
    }
    if (in->may_have_other_names)
        in->column_count = 0;
}

static const char *named_in_from(call *c, analysis *a, const bound_input *in) {
    return in->schema ? analysis_format(c, a, "\"%w\".\"%w\"", in->schema, in->name)
                      : analysis_format(c, a, "\"%w\"", in->name);
}

static void bind_view_input(call *c, binder *b, bound_input *in, bool may_open) {
    analysis *a = b->analysis;
    table *view = may_open && b->opens_views ? table_open(c, in->schema, in->name, NULL) : NULL;
    if (view && view->kind == VIEW && view->sql) {
        b->may_go_stale |= !in->schema && is_attached(view->schema);
        in->view = view;
        take_columns_of(c, a, in, bind_text_of(c, b, view, view), NULL);
        return;
    }
    table_close(view);
    const char *from = named_in_from(c, a, in);
    const column_list columns = columns_of(c, a, NULL, from);
    in->column_names = columns.names;
    in->column_types =
        columns.count ? observe_types(c, a, NULL, analysis_format(c, a, "SELECT * FROM %s", from),
                                      columns.count)
                      : NULL;
    in->column_count = in->column_types ? columns.count : 0;
    in->may_have_other_names = !in->column_types;
}

static void bind_input(call *c, binder *b, const bound_block *block, bound_input *in) {
    analysis *a = b->analysis;
    const from_item *item = in->item;
    const common_table *common =
        item->name.kind == TOKEN_END ? NULL : common_table_of(block->query, item);
    const query *q = common ? common->query : item->query;
    const bool may_open = b->depth < MOST_DEPTH && b->input_count < MOST_INPUTS;
    in->bit = 1ULL << gm_min(b->input_count++, MOST_INPUTS);
    if (q && may_open) {
        take_columns_of(c, a, in,
                        bind_subquery(c, b, q, common ? NULL : block->outer, block->schema),
                        common ? common->column_names : NULL);
    } else if (q || item->name.kind == TOKEN_END) {
        in->may_have_other_names = true;
    } else {
        in->name = text_of_token(c, a, item->name);
        in->schema =
            item->schema.kind == TOKEN_END ? block->schema : text_of_token(c, a, item->schema);
        in->is_table = ok(c) && !sqlite3_table_column_metadata(c->db, in->schema, in->name, NULL,
                                                               NULL, NULL, NULL, NULL, NULL);
        if (ok(c) && !in->is_table)
            bind_view_input(c, b, in, may_open);
    }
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

/* False if it cannot tell which columns those are. */
static bool add_star(call *c, name_scope in, token table_name) {
    analysis *a = in.binder->analysis;
    for (const bound_input *each = in.block->inputs; each; each = each->next) {
        const from_item *item = each->item;
        if (table_name.kind != TOKEN_END &&
            !same_name(table_name, item->alias.kind == TOKEN_END ? item->name : item->alias))
            continue;
        const column_list columns =
            each->is_table
                ? columns_of(c, a, NULL, named_in_from(c, a, each))
                : (column_list){.count = each->column_count, .names = each->column_names};
        if (!columns.count || item->using_names || item->join == OTHER_JOIN)
            return false;
        for (int i = 0; i < columns.count; i++)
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
        in.block->has |= HAS_UNKNOWN;
    }
}

/* ---- The other clauses ---- */

static void add_conjuncts(call *c, analysis *a, expression_list *list, const expression *e) {
    if (e && is_kind(e, NODE_AND)) {
        add_conjuncts(c, a, list, e->operands[0]);
        add_conjuncts(c, a, list, e->operands[1]);
    } else {
        add_expression(c, a, list, e);
    }
}

/* The result that a term of GROUP BY or ORDER BY names, or NULL. Only the second takes a result's
 * name before a column's. */
static const expression *result_for_term(name_scope in, const node *n, bool is_order) {
    const bound_block *block = in.block;
    char *end = NULL;
    const long number = n->kind == NODE_LITERAL ? strtol(n->text.text, &end, 10) : 0;
    if (end == span_end(n->text) && block->result_names && number > 0 &&
        number <= block->results.count)
        return block->results.each[number - 1];
    for (const result_column *col =
             is_order && n->kind == NODE_NAME && !n->qualified ? block->arm->columns : NULL;
         col; col = col->next)
        for (int i = 0; same_name(col->alias, n->name) && i < block->results.count; i++)
            if (block->results.each[i]->node == col->value)
                return block->results.each[i];
    /* The columns of a star count as named too. */
    for (int i = 0; is_order && n->kind == NODE_NAME && !n->qualified && block->result_names &&
                    i < block->results.count;
         i++)
        if (!block->results.each[i]->node && token_names(n->name, block->result_names[i]))
            return block->results.each[i];
    return NULL;
}

/* Any other term with no name might be a number to SQLite, as `+1` is; but not a string or NULL. */
static expression *bind_term(call *c, name_scope in, const node *n, bool is_order) {
    const node *inner = without_collate(n);
    const expression *result = result_for_term(in, inner, is_order);
    expression *whole = bind_expression(c, in, n), *e = whole;
    if (!whole || (!result && whole->has & (HAS_NAME | HAS_CALL)) ||
        (inner->kind == NODE_LITERAL && strchr("'Nn", *inner->text.text)))
        return whole;
    const expression *alias = result ? bind_alias(c, in, inner, result) : NULL;
    for (; e->node != inner; e = e->operands[0]) {
        e->has = alias ? alias->has : HAS_UNKNOWN;
        e->affinity = alias ? alias->affinity : AFFINITY_NONE;
        e->inputs = alias ? alias->inputs : 0;
    }
    *e = alias ? *alias : (expression){.node = inner, .has = HAS_UNKNOWN};
    in.block->has |= e->has;
    return whole;
}

static bound_block *bind_one_arm(call *c, binder *b, bound_block contents) {
    analysis *a = b->analysis;
    bound_block *block = arena_copy(c, &a->syntax.memory, &contents, sizeof contents);
    if (!block)
        return NULL;
    const arm *of = block->arm;
    bound_input **link = &block->inputs;
    for (const from_item *item = of->from;
         item && (*link = statement_allocate(c, &a->syntax, sizeof **link)); item = item->next) {
        (*link)->item = item;
        bind_input(c, b, block, *link);
        block->input_bits |= (*link)->bit;
        block->reads |= (*link)->block ? (*link)->block->reads & ~(*link)->block->input_bits : 0;
        link = &(*link)->next;
    }
    name_scope in = {.binder = b, .block = block};
    bind_results(c, in);
    in.has_aliases = true;
    for (const from_item *item = of->from; item; item = item->next) {
        const expression *on = bind_expression(c, in, item->on);
        add_conjuncts(c, a, &block->conjuncts, item->join == INNER_JOIN ? on : NULL);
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
