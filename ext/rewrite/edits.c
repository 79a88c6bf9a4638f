/* Collects edits to a statement, and makes text of them. */
#include "rewriter.h"

void add_edit(call *c, edit_list *list, span old, const char *text) {
    if (!text || !grow(c, &list->each, list->count, sizeof *list->each))
        return;
    int at = list->count++;
    for (; at && (list->each[at - 1].old.text > old.text ||
                  span_end(list->each[at - 1].old) > span_end(old));
         at--)
        list->each[at] = list->each[at - 1];
    list->each[at] = (edit){.old = old, .text = text};
    assert(!at || span_end(list->each[at - 1].old) <= old.text);
}

static bool holds(span outer, span inner) {
    return outer.text <= inner.text && span_end(inner) <= span_end(outer);
}

bool is_replaced(const edit_list *list, span text) {
    for (int i = 0; i < list->count; i++)
        if (holds(list->each[i].old, text))
            return true;
    return false;
}

bool has_edit_in(const edit_list *list, span text) {
    for (int i = 0; i < list->count; i++)
        if (holds(text, list->each[i].old))
            return true;
    return false;
}

const char *edited(call *c, rewriter *w, const edit_list *list, span text) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    const char *copied = text.text;
    for (const edit *e = list->each; e && e < list->each + list->count; e++)
        if (holds(text, e->old)) {
            sqlite3_str_appendf(out, "%.*s %s ", (int)(e->old.text - copied), copied, e->text);
            copied = span_end(e->old);
        }
    sqlite3_str_appendf(out, "%.*s", (int)(span_end(text) - copied), copied);
    char *whole = finish_text(c, out), *kept = analysis_format(c, &w->analysis, "%s", whole);
    sqlite3_free(whole);
    return kept;
}

/* The values in one assignment of a SET, less any parentheses around several. */
static span assigned_values(const result_column *col) {
    span row = col->value->text;
    return col->text.text ? col->text : span_between(row.text + 1, span_end(row) - 1);
}

const char *select_of(call *c, rewriter *w, const statement *s, const edit_list *list) {
    analysis *a = &w->analysis;
    if (s->kind == READS)
        return edited(c, w, list, s->text);
    const char *with = s->top->with.size ? edited(c, w, list, s->top->with) : "";
    if (s->kind == CREATES || s->kind == INSERTS)
        return analysis_format(c, a, "%s %s", with, edited(c, w, list, s->body->text));
    const arm *change = s->body->arms;
    const char *values = "1";
    for (const result_column *col = change->columns; col; col = col->next)
        if (col->text.text || col->value->kind == NODE_ROW)
            values =
                analysis_format(c, a, "%s, %s", values, edited(c, w, list, assigned_values(col)));
    return analysis_format(c, a, "%s SELECT %s FROM %s WHERE %s", with, values,
                           from_text(c, a, change->from),
                           change->where ? edited(c, w, list, change->where->text) : "1");
}

/* Like a parameter, and unlike NULL, a call might have a value of any type. */
const char *without_parameters(call *c, rewriter *w, const char *text) {
    edit_list nulls = {0};
    span whole = span_of(text ? text : ""), rest = whole;
    for (token t; (t = next_parameter(&rest)).size;)
        add_edit(c, &nulls, (span){.text = t.text, .size = t.size}, "gpumap_parameter(0, 1)");
    const char *copy = edited(c, w, &nulls, whole);
    sqlite3_free(nulls.each);
    return copy;
}

void add_part(call *c, rewriter *w, part p) {
    part *kept = statement_allocate(c, &w->analysis.syntax, sizeof *kept);
    if (!kept)
        return;
    *kept = p;
    *w->last_part = kept;
    w->last_part = &kept->next;
    w->rewritten_parts += p.level != LEFT_ALONE;
}

int count_table_mentions(span text, token name) {
    const char *cursor = text.text;
    int count = 0;
    for (token t; (t = next_token(&cursor)).text < span_end(text);) {
        const char *ahead = cursor;
        count += same_name(t, name) && !token_is(next_token(&ahead), ".");
    }
    return count;
}

/* A common table that is read just once is mentioned twice. */
bool may_share_common_table(const rewriter *w, const char *fragment_text) {
    if (!w->may_interleave || !fragment_text || !starts_with(fragment_text, "WITH "))
        return false;
    for (const plan_line *line = w->plan.lines; line < w->plan.lines + w->plan.count; line++)
        if (line_says(line, "MATERIALIZE *") &&
            mentions(span_of(fragment_text), table_of_line(line)) &&
            count_table_mentions(w->analysis.syntax.text, table_of_line(line)) > 2)
            return true;
    return false;
}

bool may_copy_common_table(const rewriter *w, const common_table *t) {
    for (const plan_line *line = w->plan.lines; line < w->plan.lines + w->plan.count; line++)
        if (line_says(line, "MATERIALIZE *") && is_about(line, t->name))
            return false;
    return count_table_mentions(w->analysis.syntax.text, t->name) > 2;
}

/* Text that date functions take as they do 'now'. One more digit keeps older versions from losing a
 * millisecond as they read it, and only newer ones know that 'now' is in UTC. The word is split so
 * that gpumap_query does not take this for the statement's own use of the clock. */
#define NOW "'no' || 'w'"
#define MOMENT                                                                                     \
    "strftime('%%Y-%%m-%%d %%H:%%M:%%f1', " NOW ") || CASE julianday(" NOW                         \
    ", 'utc') WHEN julianday(" NOW ") THEN 'Z' ELSE '' END"

const char *text_of_place(call *c, rewriter *w, int place) {
    return analysis_format(c, &w->analysis, place == place_of_moment(w) ? MOMENT : "?%d", place);
}

/* Each call's first argument is the list that it adds to. */
static const char *list_parameters(call *c, rewriter *w, const fragment_call *f, const char *null) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    for (int i = 0; i == 0 || i < f->count; i += ARGUMENTS_IN_A_CALL)
        sqlite3_str_appendall(out, "gpumap_parameters(");
    sqlite3_str_appendall(out, null ? null : "NULL");
    for (int i = 0; i < f->count; i++)
        sqlite3_str_appendf(out, "%s, %s", i && i % ARGUMENTS_IN_A_CALL == 0 ? ")" : "",
                            text_of_place(c, w, f->places[i]));
    char *list = finish_text(c, out), *kept = analysis_format(c, &w->analysis, "%s)", list);
    sqlite3_free(list);
    return kept;
}

/* A common table that goes into a fragment also stays in the statement, and a bare `?` cannot be in
 * both. So its parameters move to a table of one row just before it, which both read. */
const char *table_of_parameters(call *c, rewriter *w, span text) {
    const token first = next_parameter(&text);
    sqlite3_str *row = sqlite3_str_new(NULL);
    for (token p = first; p.size; p = next_parameter(&text)) {
        sqlite3_str_appendf(row, "%s?%d AS p%d", p.text == first.text ? "" : ", ", place_of(p),
                            place_of(p));
        w->spelling.parameters[place_of(p) - 1].shared_as = place_of(first);
    }
    char *values = finish_text(c, row);
    const char *definition = analysis_format(c, &w->analysis, "gpumap_values_%d AS (SELECT %s)",
                                             place_of(first), values);
    sqlite3_free(values);
    return definition;
}

static void share_parameters(call *c, rewriter *w, const common_table *t, const int *is_wanted) {
    span rest = t->text;
    token first = next_parameter(&rest);
    if (first.size && is_wanted[place_of(first)] && has_bare_parameter(&w->spelling, t->text))
        add_insertion(c, &w->edits, t->text.text,
                      analysis_format(c, &w->analysis, "%s,", table_of_parameters(c, w, t->text)));
}

void share_all_parameters(call *c, rewriter *w, const query *q) {
    if (has_bare_parameter(&w->spelling, q->text))
        add_insertion(c, &w->edits, q->common_tables ? q->common_tables->text.text : q->text.text,
                      analysis_format(c, &w->analysis, q->common_tables ? "%s," : "WITH %s",
                                      table_of_parameters(c, w, q->text)));
}

fragment_call call_for(call *c, rewriter *w, site at, fragment_terms terms,
                       const char *fragment_text, const char *null) {
    int all = place_of_moment(w);
    int *numbers = allocate(c, (all + 1) * sizeof *numbers);
    fragment_call f = {.places =
                           statement_allocate(c, &w->analysis.syntax, all * sizeof *f.places)};
    const char *cursor = fragment_text;
    for (token t; ok(c) && (t = next_token(&cursor)).kind != TOKEN_END;)
        if (t.kind == TOKEN_PARAMETER)
            numbers[place_of(t)] = true;
    for (const query *q = at.query; q && ok(c); q = q->outer)
        for (const common_table *t = q->common_tables; t; t = t->next)
            if (!is_inside(at.query, t->query))
                share_parameters(c, w, t, numbers);
    for (int place = 1; ok(c) && place <= all; place++)
        if (numbers[place]) {
            f.places[f.count] = place;
            numbers[place] = ++f.count;
        }
    sqlite3_str *out = sqlite3_str_new(NULL);
    cursor = fragment_text;
    for (token t; ok(c) && (t = next_token(&cursor)).kind != TOKEN_END;)
        if (t.kind == TOKEN_PARAMETER) {
            const struct parameter *p =
                at.clock == ONLY_CLOCK ? &w->spelling.parameters[place_of(t) - 1] : NULL;
            sqlite3_str_append(out, fragment_text, (int)(t.text - fragment_text));
            if (p && p->is_clock)
                sqlite3_str_appendf(out, AFRESH_FUNCTION "(%.*s, ?%d)", p->written.size,
                                    p->written.text, numbers[place_of(t)]);
            else
                sqlite3_str_appendf(out, "?%d", numbers[place_of(t)]);
            fragment_text = cursor;
        }
    sqlite3_str_appendall(out, fragment_text);
    char *text = finish_text(c, out);
    f.fragment = with_terms(c, &w->analysis, terms, text);
    f.parameters = f.count || null ? list_parameters(c, w, &f, null) : NULL;
    sqlite3_free(text);
    sqlite3_free(numbers);
    return f;
}
