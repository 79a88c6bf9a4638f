/*
 * Runs a SELECT for a few rows, to see whether SQLite is then through with it. SQLite can be cut
 * off only by the application's progress handler, or by an error. So each table in the text gets a
 * *counter*, a condition that passes every row until it has seen too many, and then fails:
 *
 *     SELECT min(day) FROM visits WHERE gpumap_in_time(visits._rowid_) ISNULL AND (status = 'void')
 *
 * A trial's rows are thrown away, so it need only take about as long as the original.
 */
#include "rewriter.h"
#include "storage/schema.h"

enum { MOST_VIEWS = 8 };

typedef struct trial {
    call *c;
    rewriter *w;
    bool has_small_scans; /* and so a scan needs no counter */
    int views_left;
} trial;

/* The trial's SELECT, or a view's. */
typedef struct counted_text {
    trial *trial;
    const char *schema; /* of a view that may read no other */
    edit_list edits;
    int from_clauses; /* that have been seen to */
} counted_text;

static const char *with_counters(trial *t, const statement *s, const char *schema);

/* ---- Views ---- */

/* Those in a CREATE VIEW, with their parentheses; or no text. */
static span column_names_of(const char *sql, const query *select) {
    const char *open = NULL, *close = NULL;
    for (token t; (t = next_token(&sql)).text < select->text.text;) {
        open = token_is(t, "(") ? t.text : open;
        close = token_is(t, ")") ? sql : close;
    }
    return open ? span_between(open, close) : span_of("");
}

/* Puts a view's own SELECT in its place, with counters. */
static bool open_view(counted_text *text, const from_item *item) {
    trial *t = text->trial;
    call *c = t->c;
    analysis *a = &t->w->analysis;
    const char *name = text_of_token(c, a, item->name);
    char *schema = item->schema.kind != TOKEN_END ? token_text(c, item->schema)
                   : text->schema                 ? format(c, "%s", text->schema)
                   : ok(c)                        ? find_schema(c, name)
                                                  : NULL;
    const bool may_read = ok(c) && t->views_left-- > 0 && may_read_schema(c, t->w, schema);
    const schema_entry entry = may_read ? schema_find(c, schema, name) : (schema_entry){0};
    statement view = {0};
    const char *select = entry.type == VIEW_ENTRY && recognise_view(c, entry.sql, &view)
                             ? with_counters(t, &view, is_temp(schema) ? NULL : schema)
                             : NULL;
    if (select) {
        const span names = column_names_of(entry.sql, view.body);
        if (names.size)
            select = analysis_format(c, a, "WITH gpumap_view%.*s AS (%s) SELECT * FROM gpumap_view",
                                     names.size, names.text, select);
        add_edit(c, &text->edits, item->table,
                 analysis_format(c, a, "(%s) %.*s", select,
                                 item->alias.kind == TOKEN_END ? item->name.size : 0,
                                 item->name.text));
    }
    statement_free(&view);
    sqlite3_free(entry.sql);
    sqlite3_free(schema);
    return select;
}

/* ---- Counters ---- */

/* Or a join in parentheses. */
static bool is_function(const from_item *item) {
    return item->name.kind == TOKEN_END && !item->query;
}

/* SQLite fills an automatic index or a Bloom filter with no regard for a counter. */
static bool copies_large_table(const trial *t, const query *q, const from_item *item) {
    enum { COPIED_ROW_NS = 250 };
    const int few = (int)gm_min(t->w->cost_ns / COPIED_ROW_NS, INT32_MAX);
    const query_plan plan = t->w->plan;
    for (const plan_line *line = plan.lines; line < plan.lines + plan.count; line++)
        if (!t->has_small_scans && reads_table_ahead(line) && is_about(line, qualifier_of(item)))
            return rows_up_to(t->c, t->w, q, analysis_copy(t->c, &t->w->analysis, item->table),
                              few) >= few;
    return false;
}

/* A subquery or a table-valued function may need an alias. */
static token name_for_counter(counted_text *text, const from_item *item) {
    call *c = text->trial->c;
    if (qualifier_of(item).kind != TOKEN_END)
        return qualifier_of(item);
    const char *alias =
        analysis_format(c, &text->trial->w->analysis, "gpumap_counted%d", text->edits.count);
    add_insertion(c, &text->edits, span_end(item->table), alias);
    return word_of(alias ? alias : "");
}

/* What a counter is given, which makes SQLite test it in the item's own loop and sooner than any
 * other condition; or NULL if there is nothing. */
static const char *key_to_count(counted_text *text, const query *q, const from_item *item,
                                bool is_table) {
    call *c = text->trial->c;
    analysis *a = &text->trial->w->analysis;
    const token name = name_for_counter(text, item);
    if (is_function(item) ||
        (is_table && facts_of_column(c, q, item, word_of("_rowid_")).is_in_primary_key))
        return analysis_format(c, a, "%.*s._rowid_", name.size, name.text);
    const column_list columns = columns_of(c, a, q, analysis_copy(c, a, item->text));
    for (int i = 0; i < columns.count; i++)
        if (!is_table || facts_of_column(c, q, item, word_of(columns.names[i])).is_in_primary_key)
            return analysis_format(c, a, "%.*s.\"%w\"", name.size, name.text, columns.names[i]);
    return NULL;
}

/* A subquery has a loop of its own only if SQLite keeps it apart. */
static bool may_have_own_loop(const trial *t, const from_item *item) {
    const query_plan plan = t->w->plan;
    return is_function(item) || find_line(plan, "MATERIALIZE *") || find_line(plan, "CO-ROUTINE *");
}

static const char *counter_of(const trial *t, const char *key) {
    return key ? analysis_format(t->c, &t->w->analysis, IN_TIME_FUNCTION "(%s) ISNULL AND ", key)
               : "";
}

static void put_before(counted_text *text, const char *counters, const node *condition) {
    call *c = text->trial->c;
    add_insertion(c, &text->edits, condition->text.text,
                  analysis_format(c, &text->trial->w->analysis, "%s(", counters));
    add_insertion(c, &text->edits, span_end(condition->text), ")");
}

/* False if its loops cannot be counted. */
static bool prepare_item(counted_text *text, const query *q, const from_item *item, bool is_table) {
    const trial *t = text->trial;
    if (item->query || common_table_of(q, item))
        return true;
    if (is_function(item))
        return *item->table.text != '(';
    if (!is_table)
        return open_view(text, item);
    if (text->schema && item->schema.kind == TOKEN_END)
        add_edit(t->c, &text->edits, item->table,
                 analysis_format(t->c, &t->w->analysis, "\"%w\".%.*s", text->schema,
                                 item->name.size, item->name.text));
    return !copies_large_table(t, q, item);
}

static bool is_in_table(const node *n, void *unused) {
    (void)unused;
    return n->kind == NODE_IN_TABLE;
}

/* Returns true if it cannot. An IN searches its table only while that has no condition, and a LEFT
 * JOIN tests its WHERE only for the rows that pass its ON. A counter that names no column is tested
 * in the outermost loop. */
static bool add_counters(const query *q, const arm *of, void *context) {
    counted_text *text = context;
    const trial *t = text->trial;
    call *c = t->c;
    analysis *a = &t->w->analysis;
    const char *counters = "", *end_of_from = NULL;
    bool counts_first = false;
    for (const from_item *item = of->from; item; item = item->next) {
        const bool is_table = is_schema_table(c, q, item);
        const bool needs_key = is_table || (of->from->next && may_have_own_loop(t, item));
        const char *key = NULL;
        if (!prepare_item(text, q, item, is_table) ||
            (needs_key && !(key = key_to_count(text, q, item, is_table))))
            return true;
        if (key && item->on && item->join != INNER_JOIN)
            put_before(text, counter_of(t, key), item->on);
        else
            counters = analysis_format(c, a, "%s%s", counters, counter_of(t, key));
        counts_first |= key && item == of->from;
        end_of_from = span_end(item->whole);
    }
    counters =
        counts_first ? counters : analysis_format(c, a, "%s%s", counter_of(t, "0"), counters);
    text->from_clauses += of->from != NULL;
    if (of->from && of->where)
        put_before(text, counters, of->where);
    else if (of->from &&
             (of->from->next || !t->has_small_scans || !find_line(t->w->plan, "* FOR IN-OPERATOR")))
        add_insertion(c, &text->edits, end_of_from, analysis_format(c, a, "WHERE %s1", counters));
    return !t->has_small_scans && any_in_arm(q, of, is_in_table, NULL);
}

static int count_from_clauses(span text) {
    const char *cursor = text.text;
    int count = 0;
    for (token t, last = {0}; (t = next_token(&cursor)).text < span_end(text); last = t)
        count += token_is(t, "FROM") && !token_is(last, "DISTINCT");
    return count;
}

/* NULL if it might have a loop with no counter, which could take any time. */
static const char *with_counters(trial *t, const statement *s, const char *schema) {
    counted_text text = {t, schema};
    const bool has_all = ok(t->c) && !s->unknown.text && !any_arm(s->body, add_counters, &text) &&
                         text.from_clauses == count_from_clauses(s->body->text);
    const char *select = has_all ? edited(t->c, t->w, &text.edits, s->body->text) : NULL;
    sqlite3_free(text.edits.each);
    return select;
}

bool passes_trial(call *c, rewriter *w, const char *select, bool has_small_scans,
                  struct trial_budget budget) {
    statement s = {0};
    const char *counted = select && recognise_statement(c, select, &s)
                              ? with_counters(&(trial){c, w, has_small_scans, MOST_VIEWS}, &s, NULL)
                              : NULL;
    statement_free(&s);
    w->has_seen_sizes = true;
    return leave_to_sqlite(c) && ends_within(c, &w->analysis, counted, budget);
}
