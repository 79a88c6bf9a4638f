/*
 * Opens the views that total their rows, so that rewriting can reach their text. Each becomes a
 * common table that hides it, and the rest of the statement stays as it was written:
 *
 *     WITH "per_day"("day", "n") AS (SELECT day, count(*) n FROM "main".orders GROUP BY day)
 *     SELECT * FROM per_day WHERE n > 3
 *
 * A view and its text may differ in their types, in their plan, and in what the authorizer allows.
 * So views are opened only if SQLite then makes the very same program. All that is done again
 * before rewritten text runs, and must give the same text.
 */
#include "rewriter.h"
#include "storage/schema.h"

enum { MOST_VIEWS = 8 }; /* that are looked into for one statement */

typedef struct opening {
    call *c;
    rewriter w; /* of which only runs_at_once is used, and the analysis of the SELECT as given */
    const query *only; /* if set, just the views that it has common tables for are opened */
    int views_left;
    const char *definitions; /* with commas between */
    int count;
} opening;

/* The view whose text is being read. */
typedef struct view_text {
    opening *o;
    const char *schema;
    edit_list edits;
    bool may_gain;
} view_text;

/* ---- Defining a view ---- */

typedef struct call_search {
    call *c;
    analysis *a;
} call_search;

static bool is_aggregate_call(const node *n, void *context) {
    const call_search *s = context;
    return is_aggregate(s->c, s->a, n);
}

bool is_report(call *c, analysis *a, const query *q, const arm *of) {
    return of->from && !of->from->next &&
           (of->group_by || of->distinct.text || (q->order_by && q->limit) ||
            any_in_arm(q, of, is_aggregate_call, &(call_search){c, a}));
}

static bool may_hide_table(const node *n, void *unused) {
    (void)unused;
    return n->kind == NODE_IN_TABLE || is_opaque(n);
}

static bool define_view(opening *o, const from_item *item, const view_text *reader);

/* A view in temp may read any schema, and any other only its own. Returns true if one of an arm's
 * names cannot be kept to what it means in the view. */
static bool qualify_tables(const query *q, const arm *of, void *context) {
    view_text *v = context;
    call *c = v->o->c;
    analysis *a = &v->o->w.analysis;
    v->may_gain |= is_report(c, a, q, of);
    for (const from_item *item = of->from; item; item = item->next) {
        if (item->name.kind == TOKEN_END && !item->query)
            return true;
        if (item->query || item->schema.kind != TOKEN_END || common_table_of(q, item))
            continue;
        if (common_table_of(a->syntax.body, item))
            return true;
        if (define_view(v->o, item, v))
            v->may_gain = true;
        else if (!is_temp(v->schema))
            add_edit(
                c, &v->edits, item->table,
                analysis_format(c, a, "\"%w\".%.*s", v->schema, item->name.size, item->name.text));
    }
    return any_in_arm(q, of, may_hide_table, NULL);
}

/* The application's functions and virtual tables, and gpumap's own, may care who calls them. */
static bool add_definition(opening *o, const char *name, const char *select) {
    call *c = o->c;
    analysis *a = &o->w.analysis;
    const program_facts facts = facts_of_program(c, &o->w, select);
    const column_list columns = columns_of(c, a, NULL, analysis_format(c, a, "\"%w\"", name));
    if (!facts.is_accepted || facts.has_foreign_call || facts.has_virtual_table || !columns.count)
        return false;
    const char *names = "";
    for (int i = 0; i < columns.count; i++)
        names = analysis_format(c, a, "%s%s\"%w\"", names, i ? ", " : "", columns.names[i]);
    o->definitions = analysis_format(c, a, "%s%s\"%w\"(%s) AS (%s)", o->definitions,
                                     o->count++ ? ", " : "", name, names, select);
    return ok(c);
}

/* Says whether it has opened an item of the statement's, or of the view that is its `reader`.
 * SQLite would share the rows of a common table that is named twice. */
static bool define_view(opening *o, const from_item *item, const view_text *reader) {
    call *c = o->c;
    analysis *a = &o->w.analysis;
    if (!ok(c) || !o->views_left || is_schema_table(c, NULL, item) ||
        count_table_mentions(a->syntax.text, item->name) != !reader ||
        (o->only && !common_table_of(o->only, item)))
        return false;
    o->views_left--;
    const char *name = text_of_token(c, a, item->name), *definitions = o->definitions;
    const int count = o->count;
    char *schema = ok(c) ? find_schema(c, name) : NULL;
    const bool is_same_view =
        ok(c) && (!reader || is_temp(reader->schema) || !sqlite3_stricmp(reader->schema, schema));
    const schema_entry entry = is_same_view && may_read_schema(c, &o->w, schema)
                                   ? schema_find(c, schema, name)
                                   : (schema_entry){0};
    view_text v = {.o = o, .schema = schema};
    statement syntax = {0};
    const bool is_opened = ok(c) && entry.type == VIEW_ENTRY &&
                           recognise_view(c, entry.sql, &syntax) && !syntax.unknown.text &&
                           !any_arm(syntax.body, qualify_tables, &v) && v.may_gain &&
                           add_definition(o, name, edited(c, &o->w, &v.edits, syntax.body->text));
    if (!is_opened) {
        o->definitions = definitions;
        o->count = count;
    }
    statement_free(&syntax);
    sqlite3_free(v.edits.each);
    sqlite3_free(entry.sql);
    sqlite3_free(schema);
    return is_opened;
}

static bool may_be_view(call *c, const query *q, const from_item *item) {
    return item->name.kind != TOKEN_END && item->schema.kind == TOKEN_END &&
           !common_table_of(q, item) && !is_schema_table(c, q, item);
}

static bool define_views_of_arm(const query *q, const arm *of, void *context) {
    opening *o = context;
    for (const from_item *item = of->from; item; item = item->next)
        if (may_be_view(o->c, q, item))
            define_view(o, item, NULL);
    return false;
}

/* A statement with the definitions first in the WITH of its SELECT, for the caller to free. */
static char *with_definitions(call *c, const char *sql, const char *definitions) {
    statement s;
    char *text = NULL;
    if (recognise_statement(c, sql, &s) && !s.unknown.text) {
        const common_table *first = s.body->common_tables;
        const char *at = first ? first->text.text : s.body->text.text;
        text = format(c, first ? "%.*s %s, %s" : "%.*s WITH %s %s", (int)(at - sql), sql,
                      definitions, at);
    }
    statement_free(&s);
    return text;
}

/* ---- Whether that has changed anything ---- */

/* An Explain only describes a loop, by its table's name as that was written. */
static bool is_same_instruction(call *c, sqlite3_stmt *one, sqlite3_stmt *other) {
    const bool describes = opcode_is(sql_text(c, one, EXPLAIN_OPCODE), " Explain ");
    for (int i = EXPLAIN_OPCODE; i <= (describes ? EXPLAIN_OPCODE : EXPLAIN_P5); i++)
        if (strcmp(sql_text(c, one, i), sql_text(c, other, i)) != 0)
            return false;
    return true;
}

/* A view in temp may begin a transaction on that, which no other connection can notice. */
static bool next_instruction(call *c, sqlite3_stmt *program) {
    enum { TEMP_SCHEMA = 1 };
    while (sql_row(c, program))
        if (!opcode_is(sql_text(c, program, EXPLAIN_OPCODE), " Transaction ") ||
            sqlite3_column_int(program, EXPLAIN_P1) != TEMP_SCHEMA)
            return true;
    return false;
}

static bool have_same_program(call *c, analysis *a, const char *one, const char *other) {
    sqlite3_stmt *first = try_prepare(c, a, "EXPLAIN", one),
                 *second = try_prepare(c, a, "EXPLAIN", other);
    bool is_same = first && second;
    while (is_same && next_instruction(c, first))
        is_same = next_instruction(c, second) && is_same_instruction(c, first, second);
    is_same = is_same && !next_instruction(c, second) && ok(c);
    sqlite3_finalize(first);
    sqlite3_finalize(second);
    return is_same;
}

/* The authorizer is told a common table's name as it is a view's, but a fragment has neither. And
 * CREATE TABLE AS goes by affinities that the program of its SELECT need not show. */
static bool stands_for_view(call *c, analysis *a, const common_table *t) {
    const span select = t->query->text;
    const char *name = analysis_format(c, a, "%.*s", t->name.size, t->name.text);
    const char *all = analysis_format(c, a, "SELECT * FROM %s", name);
    int count = 0;
    for (const node *column_name = t->column_names; column_name; column_name = column_name->next)
        count++;
    const value_type *given = ok(c) ? observe_types(c, a, NULL, all, count) : NULL,
                     *opened = given ? observe_types(c, a, a->syntax.body, all, count) : NULL;
    for (int i = 0; opened && i < count; i++)
        if (given[i].affinity != opened[i].affinity)
            return false;
    return opened && have_same_program(c, a, all,
                                       analysis_format(c, a, "SELECT * FROM (%.*s) AS %s",
                                                       select.size, select.text, name));
}

static bool means_the_same(call *c, const char *given, const char *opened, int view_count) {
    analysis a;
    bool is_same = analysis_open(c, &a, opened) && !a.syntax.unknown.text &&
                   have_same_program(c, &a, given, opened);
    const common_table *t = is_same ? a.syntax.body->common_tables : NULL;
    for (int i = 0; is_same && i < view_count; i++, t = t->next)
        is_same = stands_for_view(c, &a, t);
    analysis_close(&a);
    return is_same;
}

/* ---- A statement ---- */

/* Opens the views of `select` in `sql`, which is that or a write of its rows. */
static char *opened_text(opening *o, const char *sql, const char *select) {
    call *c = o->c;
    analysis *a = &o->w.analysis;
    o->views_left = MOST_VIEWS;
    o->definitions = "";
    if (analysis_open(c, a, select) && !a->syntax.unknown.text)
        any_arm(a->syntax.body, define_views_of_arm, o);
    char *opened = ok(c) && o->count ? with_definitions(c, select, o->definitions) : NULL;
    char *text = opened && means_the_same(c, select, opened, o->count)
                     ? with_definitions(c, sql, o->definitions)
                     : NULL;
    sqlite3_free(opened);
    analysis_close(a);
    return text;
}

static bool reads_view(const query *q, const arm *of, void *c) {
    const from_item *item = of->from;
    while (item && !may_be_view(c, q, item))
        item = item->next;
    return item;
}

/* A WITH that comes before an INSERT is not only its SELECT's. */
static bool has_view_to_open(call *c, const statement *s) {
    return !s->unknown.text && s->kind < UPDATES && (s->top == s->body || !s->top->with.text) &&
           any_arm(s->body, reads_view, c);
}

bool may_read_view(call *c, const char *sql) {
    statement s = {0};
    const bool may =
        has_select_from(sql) && recognise_statement(c, sql, &s) && has_view_to_open(c, &s);
    statement_free(&s);
    return may;
}

char *with_views_opened(call *c, const rewriter *w, const char *sql, bool may_lock) {
    if (!ok(c) || !has_view_to_open(c, &w->analysis.syntax))
        return NULL;
    char *text = opened_text(&(opening){.c = c, .w.runs_at_once = may_lock}, sql, w->select);
    leave_to_sqlite(c);
    return text;
}

static bool has_same_tokens(const char *one, const char *other) {
    for (;;) {
        const token a = next_token(&one), b = next_token(&other);
        if (a.size != b.size || memcmp(a.text, b.text, a.size) != 0)
            return false;
        if (a.kind == TOKEN_END)
            return true;
    }
}

bool views_are_unchanged(call *c, const char *given, const char *opened) {
    statement before;
    char *now = recognise_statement(c, opened, &before) && !before.unknown.text
                    ? opened_text(&(opening){.c = c, .w.runs_at_once = true, .only = before.body},
                                  given, given)
                    : NULL;
    const bool are_unchanged = forget_rejection(c) && now && has_same_tokens(now, opened);
    sqlite3_free(now);
    statement_free(&before);
    return are_unchanged;
}
