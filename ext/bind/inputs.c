/* Binds the items of a FROM: finds what each is, and which columns it has. See bound.h. */
#include "bound.h"

/* Views and common tables that are deeper are not opened, which also ends a recursion. Nor is any
 * once so many have been, as each is bound once for every use. */
enum { MOST_DEPTH = 9, MOST_OPENED = 63 };

typedef struct opened_view {
    struct opened_view *next;
    table *view; /* if the binder opened it */
    statement syntax;
} opened_view;

const char *named_in_from(call *c, analysis *a, const bound_input *in) {
    return in->schema ? analysis_format(c, a, "\"%w\".\"%w\"", in->schema, in->name)
                      : analysis_format(c, a, "\"%w\"", in->name);
}

/* ---- Views ---- */

static bound_block *bind_text_of(call *c, binder *b, const table *view, table *owned) {
    opened_view *opened = statement_allocate(c, &b->analysis->syntax, sizeof *opened);
    if (!opened) {
        table_close(owned);
        return NULL;
    }
    *opened = (opened_view){.next = b->views, .view = owned};
    b->views = opened;
    if (!recognise_view(c, view->sql, &opened->syntax))
        return NULL;
    if (opened->syntax.unknown.text) {
        bound_block *unknown = statement_allocate(c, &b->analysis->syntax, sizeof *unknown);
        if (unknown)
            *unknown =
                (bound_block){.query = opened->syntax.body, .has = HAS_UNKNOWN | HAS_UNKNOWN_NAME};
        return unknown;
    }
    return bind_subquery(c, b, opened->syntax.body, NULL,
                         is_temp(view->schema) ? NULL : view->schema);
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

void binder_let_go(binder *b) {
    for (const opened_view *opened = b->views; opened; opened = opened->next)
        if (opened->view)
            table_let_go(opened->view);
}

/* A view that gpumap is refused a look at may still be one that the statement can read. */
static void open_view(call *c, binder *b, bound_input *in) {
    table *view = table_open(c, in->schema, in->name, NULL);
    if (view && view->kind == VIEW && view->sql) {
        b->may_go_stale |= !in->schema && is_attached(view->schema);
        in->view = view;
        in->block = bind_text_of(c, b, view, view);
    } else {
        table_close(view);
    }
    forget_rejection(c);
}

/* ---- Columns ---- */

/* False if SQLite would give other names, as it does to columns that would have the same, or be
 * TRUE or FALSE. */
static bool name_results(call *c, analysis *a, bound_input *in, const node *names) {
    const bound_block *block = in->block;
    const int count = block && block->result_names ? block->results.count : 0;
    in->column_names = statement_allocate(c, &a->syntax, count * sizeof(char *));
    for (int i = 0; i < count && ok(c); i++, names = names ? names->next : NULL) {
        const char *name = in->view && i < in->view->column_count ? in->view->columns[i].name
                           : names                                ? text_of_token(c, a, names->name)
                                                                  : block->result_names[i];
        if (!name || !sqlite3_stricmp(name, "true") || !sqlite3_stricmp(name, "false"))
            return false;
        for (int k = 0; k < i; k++)
            if (!sqlite3_stricmp(name, in->column_names[k]))
                return false;
        in->column_names[i] = name;
    }
    return ok(c) && (in->column_count = count);
}

static bool has_known_results(const bound_block *block) {
    unsigned has = 0;
    for (int i = 0; i < block->results.count; i++)
        has |= block->results.each[i]->has;
    return !block->next && !(has & HAS_UNKNOWN);
}

static bool ask_in(call *c, analysis *a, const query *scope, bound_input *in, const char *from,
                   const char *prefix) {
    const char *all = analysis_format(c, a, "SELECT %s* FROM %s", prefix, from);
    const column_list columns = results_of_select(c, a, scope, all);
    if (!columns.count || !(in->column_types = observe_types(c, a, scope, all, columns.count)))
        return false;
    in->column_names = columns.names;
    in->column_count = columns.count;
    in->asked_from = from;
    in->asked_prefix = prefix;
    return true;
}

/* A function's arguments may read earlier inputs. In a stored view, names are looked for in just
 * one schema, so there only a name that can be qualified means the same outside. */
static bool ask_for_columns(call *c, analysis *a, const bound_block *block, bound_input *in) {
    const from_item *item = in->item;
    const token alias = item->alias;
    if (in->name)
        return ask_in(c, a, NULL, in, named_in_from(c, a, in), "");
    if (block->schema)
        return false;
    const span up_to = span_between(block->arm->from->whole.text, span_end(item->text));
    return ask_in(c, a, block->query, in, analysis_copy(c, a, item->text), "") ||
           (alias.kind != TOKEN_END &&
            ask_in(c, a, block->query, in, analysis_copy(c, a, up_to),
                   analysis_format(c, a, "%.*s.", alias.size, alias.text)));
}

/* ---- Inputs that only SQLite can make ---- */

static bool is_recursive(const common_table *common) {
    for (const arm *of = common->query->arms; of; of = of->next)
        for (const from_item *item = of->from; item; item = item->next)
            if (item->name.kind != TOKEN_END && common_table_of(common->query, item) == common)
                return true;
    return false;
}

/* Its values have no affinity or collation, in which its rows might differ. */
static bool is_plain_values(const query *q) {
    return !q->arms->columns && !q->arms->next && !mentions(q->text, word_of("SELECT")) &&
           !mentions(q->text, word_of("CAST")) && !mentions(q->text, word_of("COLLATE"));
}

/* The name of a table-valued function whose rows are known to depend only on its arguments; or
 * TOKEN_END. */
static token known_function_of(const from_item *item) {
    const char *cursor = item->table.text;
    const token name = next_token(&cursor);
    const bool is_known = token_names(name, "json_each") || token_names(name, "json_tree") ||
                          token_names(name, "generate_series");
    return is_known && token_is(next_token(&cursor), "(") ? name : (token){.kind = TOKEN_END};
}

/* With no alias, a function's columns are qualified by its name. */
static bool ask_if_sqlites(call *c, analysis *a, const bound_block *block, bound_input *in,
                           const common_table *common) {
    from_item item = *in->item;
    const query *q = common ? common->query : item.query;
    const token function = known_function_of(&item);
    if (block->schema ||
        !(q ? is_plain_values(q) || (common && is_recursive(common))
            : function.kind != TOKEN_END) ||
        !ask_in(c, a, block->query, in, analysis_copy(c, a, item.text), ""))
        return false;
    item.alias = q || item.alias.kind != TOKEN_END ? item.alias : function;
    const from_item *copy = arena_copy(c, &a->syntax.memory, &item, sizeof item);
    in->item = copy ? copy : in->item;
    return in->is_sqlites = true;
}

/* ---- NATURAL ---- */

column_list columns_of_input(call *c, analysis *a, const bound_input *in) {
    return in->is_table ? columns_of(c, a, NULL, named_in_from(c, a, in))
                        : (column_list){.count = in->column_count, .names = in->column_names};
}

/* False if some input's columns are not known. */
static bool find_shared_names(call *c, analysis *a, const bound_block *block,
                              const bound_input *right, const node **names) {
    const column_list own = columns_of_input(c, a, right);
    bool *is_shared = statement_allocate(c, &a->syntax, own.count);
    for (const bound_input *left = block->inputs; left != right && ok(c); left = left->next) {
        const column_list other = columns_of_input(c, a, left);
        if (!own.count || !other.count)
            return false;
        for (int i = 0; i < own.count; i++)
            is_shared[i] |= column_named(other, word_of(own.names[i])) >= 0;
    }
    for (int i = own.count; i-- && ok(c);) {
        const char *quoted = is_shared[i] ? analysis_format(c, a, "\"%w\"", own.names[i]) : NULL;
        node *name = quoted ? (node *)recognise_more(c, &a->syntax, quoted) : NULL;
        if (name) {
            name->next = (node *)*names;
            *names = name;
        }
    }
    return ok(c);
}

/* Gives a NATURAL join a USING, if it can. */
static void spell_out_natural_join(call *c, analysis *a, const bound_block *block,
                                   bound_input *in) {
    from_item item = *in->item;
    const span words = span_between(item.whole.text, item.text.text);
    if (item.join != OTHER_JOIN || (*item.table.text == '(' && !item.query) ||
        mentions(words, word_of("RIGHT")) || mentions(words, word_of("FULL")) ||
        !find_shared_names(c, a, block, in, &item.using_names))
        return;
    item.join = mentions(words, word_of("LEFT")) ? LEFT_JOIN : INNER_JOIN;
    const from_item *copy = arena_copy(c, &a->syntax.memory, &item, sizeof item);
    in->item = copy ? copy : in->item;
}

/* ---- An input ---- */

static void find_meaning(call *c, binder *b, const bound_block *block, bound_input *in,
                         const common_table *common) {
    const from_item *item = in->item;
    const bool may_open = b->depth < MOST_DEPTH && b->opened_count < MOST_OPENED;
    if (item->query) {
        in->block = bind_subquery(c, b, item->query, block->outer, block->schema);
    } else if (common && may_open) {
        b->opened_count++;
        in->block = bind_subquery(c, b, common->query, NULL, block->schema);
    } else if (!common && item->name.kind != TOKEN_END) {
        in->name = text_of_token(c, b->analysis, item->name);
        in->schema = item->schema.kind == TOKEN_END ? block->schema
                                                    : text_of_token(c, b->analysis, item->schema);
        in->is_table = ok(c) && !sqlite3_table_column_metadata(c->db, in->schema, in->name, NULL,
                                                               NULL, NULL, NULL, NULL, NULL);
        if (ok(c) && !in->is_table && may_open && b->opens_views) {
            b->opened_count++;
            open_view(c, b, in);
        }
    }
}

/* What SQLite accepts apart from any outer query reads none of that query's columns. */
static void bind_input(call *c, binder *b, bound_block *block, bound_input *in) {
    analysis *a = b->analysis;
    const common_table *common =
        in->item->name.kind == TOKEN_END ? NULL : common_table_of(block->query, in->item);
    if (b->is_for_execution && ask_if_sqlites(c, a, block, in, common))
        return;
    find_meaning(c, b, block, in, common);
    if (in->is_table || !ok(c))
        return;
    const bool is_named = name_results(c, a, in, common ? common->column_names : NULL);
    if (!is_named || !has_known_results(in->block))
        in->is_unknown = !ask_for_columns(c, a, block, in) && !is_named;
    unsigned has = in->is_unknown ? HAS_UNKNOWN | HAS_UNKNOWN_NAME : 0;
    uint64_t reads = 0;
    for (const bound_block *each = in->name || in->asked_from ? NULL : in->block; each;
         each = each->next) {
        reads |= each->reads & ~each->input_bits;
        has |= each->has & (HAS_UNKNOWN_NAME | HAS_QUOTED_STRING);
    }
    in->may_be_correlated = reads || has;
    block->reads |= reads;
    block->has |= has;
}

/* An input that comes too late to have a bit has no columns that are known. */
void bind_inputs(call *c, binder *b, bound_block *block) {
    bound_input **link = &block->inputs;
    block->scope_bits = block->outer ? block->outer->scope_bits : 0;
    for (const from_item *item = block->arm->from;
         item && (*link = statement_allocate(c, &b->analysis->syntax, sizeof **link));
         item = item->next, link = &(*link)->next) {
        **link = (bound_input){.item = item, .bit = block->scope_bits + 1};
        block->scope_bits |= (*link)->bit;
        block->input_bits |= (*link)->bit;
        if ((*link)->bit)
            bind_input(c, b, block, *link);
        else
            (*link)->is_unknown = (*link)->may_be_correlated = true;
        if (b->is_for_execution && ok(c))
            spell_out_natural_join(c, b->analysis, block, *link);
    }
}
