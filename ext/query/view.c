/* Looks into a view, down to the table under it. */
#include "names.h"
#include "scope.h"

enum { MAX_VIEWS = 8 }; /* one over another */

/* A view, and its text as it was recognised. */
typedef struct level {
    table *view;
    statement syntax;
    const arm *select;
    relation shows;
} level;

/* The views from the source's own inwards, and the columns of the table under the last. */
typedef struct chain {
    int count;
    level levels[MAX_VIEWS];
    relation base;
} chain;

static const relation *input_of(const chain *views, int i) {
    return i + 1 < views->count ? &views->levels[i + 1].shows : &views->base;
}

/* ---- What SQLite makes of a view ---- */

typedef struct program_summary {
    uint64_t reads; /* a digest of the instructions that read a column, or stand in for one */
    bool aggregates;
} program_summary;

/* Finalizes the statement. */
static program_summary summarise(call *c, sqlite3_stmt *program) {
    static const char *const reading[] = {"Column", "Rowid", "Seek", "Idx", "Null"};
    program_summary summary = {0};
    while (sql_row(c, program)) {
        const char *opcode = sql_text(c, program, EXPLAIN_OPCODE);
        summary.aggregates |= !strncmp(opcode, "Agg", 3) || !strcmp(opcode, "Count");
        for (int i = 0; i < COUNT_OF(reading); i++)
            summary.reads += strstr(opcode, reading[i]) ? digest_value(0, text_value(opcode)) : 0;
    }
    sqlite3_finalize(program);
    return summary;
}

static span first_call_in(const arm *select) {
    for (const result_column *col = select->columns; col; col = col->next)
        if (col->value && col->value->kind != NODE_NAME)
            return col->value->text;
    return (span){0};
}

/* Only SQLite knows whether a function is an aggregate. And an authorizer may hide a column only
 * when it is read through a view, which shows as a difference from the same SELECT run directly. */
static bool sqlite_agrees(call *c, resolver *r, const level *l, const table *input) {
    span all = l->select->text, name = l->select->from->table,
         first_call = first_call_in(l->select);
    if (l->view->is_select && !first_call.text)
        return true;
    program_summary through =
        summarise(c, sql_prepare(c, "EXPLAIN SELECT * FROM %s", l->view->from));
    if (through.aggregates || l->view->is_select)
        return !through.aggregates || decline(c, r, first_call.text ? first_call : all);
    program_summary direct =
        summarise(c, sql_prepare(c, "EXPLAIN %.*s \"%w\".\"%w\" %.*s", (int)(name.text - all.text),
                                 all.text, input->schema, input->name,
                                 (int)(span_end(all) - span_end(name)), span_end(name)));
    return (ok(c) && through.reads == direct.reads) || decline(c, r, all);
}

/* ---- Going down to the table ---- */

static span rest_from(const query *q, const char *start) {
    return span_between(next_token(&start).text, span_end(q->text));
}

/* The first part that is more than SELECT columns FROM table WHERE condition; or none. */
static span excess_of(const level *l) {
    const query *q = l->syntax.body;
    const arm *a = q->arms;
    if (l->syntax.unknown.text)
        return l->syntax.unknown;
    if (!a->from || a->distinct.text || (q->with.text && !l->view->is_select))
        return q->text;
    if (a->from->next)
        return rest_from(q, a->from->next->whole.text);
    if (a->from->name.kind == TOKEN_END && !(a->from->query && l->view->is_select))
        return a->from->table;
    /* A window changes the order of the rows, even if its column is never asked for. */
    for (const result_column *col = a->columns; col; col = col->next)
        if (has_kind(col->value, NODE_UNKNOWN))
            return col->text;
    return a->after_where < span_end(q->text) ? rest_from(q, a->after_where) : (span){0};
}

/* A subquery or a common table, as a view of its own. */
static table *open_inner_query(call *c, const query *q, const query *inner, const node *names) {
    char *select =
        format(c, "%.*s %.*s", q->with.size, q->with.text, inner->text.size, inner->text.text);
    table *t = table_of_select(c, select);
    sqlite3_free(select);
    for (int i = 0; t && names && i < t->column_count; i++, names = names->next) {
        sqlite3_free(t->columns[i].name);
        t->columns[i].name = token_text(c, names->name);
    }
    return t;
}

/* A view in temp may read any schema, and any other only its own. */
static table *open_input(call *c, resolver *r, const level *l) {
    const query *q = l->syntax.body;
    const from_item *from = l->select->from;
    if (from->query)
        return open_inner_query(c, q, from->query, NULL);
    for (const common_table *t = q->common_tables; t && from->schema.kind == TOKEN_END; t = t->next)
        if (same_name(t->name, from->name))
            return open_inner_query(c, q, t->query, t->column_names);
    char *name = token_text(c, from->name);
    char *schema = !is_temp(l->view->schema) && !l->view->is_select
                       ? format(c, "%s", l->view->schema)
                   : from->schema.kind == TOKEN_END ? NULL
                                                    : token_text(c, from->schema);
    table *input = ok(c) ? table_open(c, schema, name, NULL) : NULL;
    r->may_go_stale |= input && !schema && is_attached(input->schema);
    sqlite3_free(name);
    sqlite3_free(schema);
    return input;
}

/* Recognises each view in turn, and makes the table that it comes to the source's base. */
static bool descend(call *c, resolver *r, chain *views) {
    for (table *t = r->source->table;;) {
        level *l = &views->levels[views->count++];
        l->view = t;
        if (!(t->is_select ? recognise_statement : recognise_view)(c, t->sql, &l->syntax))
            return false;
        l->select = l->syntax.body->arms;
        r->is_distinct = !l->syntax.unknown.text && l->select->distinct.text;
        if (excess_of(l).text)
            return decline(c, r, excess_of(l));
        if (!(t = open_input(c, r, l)))
            return false;
        bool goes_on = sqlite_agrees(c, r, l, t);
        if (goes_on && has_pages(t)) {
            r->source->base = t;
            return true;
        }
        if (!goes_on || t->kind != VIEW || !t->sql || views->count == MAX_VIEWS) {
            table_close(t);
            return decline(c, r, l->select->from->table);
        }
    }
}

/* ---- Coming back up, to find what each view shows ---- */

static void add_visible(call *c, relation *to, const table *named_by, visible_column like) {
    if (to->count == named_by->column_count ||
        !grow(c, &to->columns, to->count, sizeof *to->columns))
        return;
    like.name = named_by->columns[to->count].name;
    to->columns[to->count++] = like;
}

static visible_column column_shown_by(call *c, const scope *s, const node *value) {
    const node *n = value;
    while (n->kind == NODE_COLLATE)
        n = n->operands[0];
    const visible_column *found = n->kind == NODE_NAME ? find_column(c, s, n) : NULL;
    visible_column shown = found ? *found : (visible_column){.base_column = COMPUTED_COLUMN};
    shown.collate = n != value ? value : shown.collate;
    if (shown.base_column != COMPUTED_COLUMN || !shown.text.text)
        shown.text = value->text;
    return shown;
}

static bool find_columns_shown(call *c, resolver *r, level *l, const relation *input) {
    const scope s = {.resolver = r, .from = input, .select = l->select};
    int shown = 0;
    for (const result_column *col = l->select->columns; col; col = col->next) {
        const node *value = col->value;
        for (int k = 0; k < (value ? 1 : input->count); k++, shown++)
            add_visible(c, &l->shows, l->view,
                        value ? column_shown_by(c, &s, value) : input->columns[k]);
    }
    return (ok(c) && shown == l->view->column_count) || decline(c, r, l->select->text);
}

/* Makes the first stored columns those that the source's own are. */
static bool store_named_columns(call *c, resolver *r, const level *outermost) {
    const source *s = r->source;
    for (int i = 0; i < s->column_count; i++) {
        int number = s->columns[i].number;
        const visible_column *shown = number < 0 ? NULL : &outermost->shows.columns[number];
        if (!shown || shown->base_column == COMPUTED_COLUMN)
            return decline(c, r, shown ? shown->text : outermost->select->text);
        stored_column(c, r, shown->base_column, false);
    }
    return ok(c);
}

static bool resolve(call *c, resolver *r, chain *views) {
    if (!descend(c, r, views))
        return false;
    const table *base = r->source->base;
    views->base.has_rowid = base->rowid;
    for (int i = 0; i < base->column_count; i++)
        add_visible(c, &views->base, base, (visible_column){.base_column = i});
    for (int i = views->count - 1; i >= 0; i--)
        if (!find_columns_shown(c, r, &views->levels[i], input_of(views, i)))
            return false;
    if (!store_named_columns(c, r, views->levels))
        return false;
    for (int i = 0; i < views->count; i++) {
        const arm *select = views->levels[i].select;
        const scope s = {
            .resolver = r, .from = input_of(views, i), .select = select, .has_aliases = true};
        if (select->where && !filter_add(c, &s, select->where))
            return false;
    }
    return true;
}

static void chain_free(chain *views) {
    for (int i = 0; i < views->count; i++) {
        statement_free(&views->levels[i].syntax);
        sqlite3_free(views->levels[i].shows.columns);
        if (i > 0)
            table_close(views->levels[i].view);
    }
    sqlite3_free(views->base.columns);
}

/* ---- The source ---- */

static bool is_any_masked(const column *columns, int count) {
    for (int i = 0; i < count; i++)
        if (columns[i].masked)
            return true;
    return false;
}

/* Adds all that decides which rows and values the view has to the source's layout. */
static void digest_base(source *s) {
    const filter *f = s->filter;
    s->layout = digest_value(s->layout, text_value(s->base->schema));
    for (int i = 0; i < s->stored_count; i++)
        s->layout = gm_mix64(s->layout + s->stored[i].layout);
    if (!f)
        return;
    s->layout = digest_bytes(s->layout, f->fields, f->field_count * sizeof *f->fields);
    s->layout = digest_bytes(s->layout, f->conditions, f->condition_count * sizeof *f->conditions);
    for (uint64_t i = 0; i < f->constants.column.rows; i++)
        s->layout = digest_value(s->layout, gm_column_value(&f->constants.column, i));
}

/* Gives a view's source a base, or a note that says why not. */
static void look_into_view(call *c, source *s) {
    resolver r = {.source = s};
    chain views = {0};
    bool is_simple = resolve(c, &r, &views) && !is_any_masked(s->columns, s->column_count) &&
                     !is_any_masked(s->stored, s->stored_count);
    /* We may be refused a table that the view may read. */
    char *refusal = !ok(c) && c->error
                        ? format(c, "gpumap cannot read the table under the view: %s", c->error)
                        : NULL;
    forget_rejection(c);
    /* NOT INDEXED, for one, changes nothing but the order of the rows. */
    for (int i = 0; is_simple && i < views.count; i++)
        s->layout = digest_value(s->layout, text_value(views.levels[i].view->sql));
    chain_free(&views);
    converter_close(&r.converter);
    gm_rowset_free(&r.functions.names);
    if (is_simple) {
        if (s->filter)
            filter_finish(s->filter);
        digest_base(s);
        s->reusable = !r.may_go_stale;
    } else {
        source_forget_base(s);
        s->note = refusal                                ? format(c, "%s", refusal)
                  : r.is_distinct && s->table->is_select ? format(c, HAS_DISTINCT)
                  : r.declined && s->table->is_select
                      ? format(c, "the device cannot work out %s", r.declined)
                  : r.declined
                      ? format(c,
                               "the view does more than pick and filter one table's rows; copy its "
                               "rows to a table, or simplify this part: %s",
                               r.declined)
                      : format(c, "the authorizer hides part of the view, or the table under it");
    }
    sqlite3_free(r.declined);
    sqlite3_free(refusal);
}

static source *looked_into(call *c, source *s) {
    if (s && s->table->kind == VIEW && s->table->sql)
        look_into_view(c, s);
    if (ok(c))
        return s;
    source_close(s);
    return NULL;
}

source *source_open(call *c, const char *schema, const char *name, int column_count,
                    const char *const *column_names) {
    source *s = source_describe(c, schema, name, column_count, column_names);
    if (!s)
        explain_query_as_name(c, name);
    return looked_into(c, s);
}

source *source_open_select(call *c, const char *select) {
    return looked_into(c, source_describe_select(c, select));
}
