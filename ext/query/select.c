/* Recognises a SELECT's clauses. */
#include "syntax.h"

token take_token(recogniser *r) {
    token taken = r->next;
    if (taken.kind != TOKEN_END)
        r->last_end = taken.text + taken.size;
    r->next = next_token(&r->cursor);
    return taken;
}

bool accept_token(recogniser *r, const char *text) {
    return token_is(r->next, text) && take_token(r).size;
}

void skip_to_close(recogniser *r) {
    for (int open = 1; open && r->next.kind != TOKEN_END;) {
        token t = take_token(r);
        open += token_is(t, "(") - token_is(t, ")");
    }
}

void give_up_from(recogniser *r, const char *start) {
    while (r->next.kind != TOKEN_END)
        take_token(r);
    if (!r->select->unknown.text)
        r->select->unknown =
            (span){.text = start, .size = r->last_end > start ? (int)(r->last_end - start) : 0};
}

/* Words that may follow a result column or a table, and so are not its alias. */
static bool starts_clause(token t) {
    static const char *const words[] = {
        "FROM",   "WHERE",     "GROUP", "HAVING",  "WINDOW",  "ORDER", "LIMIT", "UNION",
        "EXCEPT", "INTERSECT", "JOIN",  "NATURAL", "LEFT",    "RIGHT", "FULL",  "OUTER",
        "INNER",  "CROSS",     "ON",    "USING",   "INDEXED", "NOT"};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (token_is(t, words[i]))
            return true;
    return false;
}

static token recognise_alias(recogniser *r) {
    bool has_one = accept_token(r, "AS") || (token_is_name(r->next) && !starts_clause(r->next));
    return has_one ? take_token(r) : (token){.kind = TOKEN_END};
}

/* `*` or `table.*`. */
static bool accept_star(recogniser *r) {
    recogniser ahead = *r;
    if (token_is_name(ahead.next) && !(take_token(&ahead).size && accept_token(&ahead, ".")))
        return false;
    if (!accept_token(&ahead, "*"))
        return false;
    *r = ahead;
    return true;
}

static void recognise_columns(call *c, recogniser *r) {
    simple_select *s = r->select;
    do {
        if (!grow(c, &s->columns, s->column_count, sizeof *s->columns))
            return;
        result_column *col = &s->columns[s->column_count++];
        *col = (result_column){0};
        if (!accept_star(r)) {
            col->value = recognise_expression(c, r);
            col->alias = recognise_alias(r);
        }
    } while (accept_token(r, ","));
}

static void recognise_table(recogniser *r) {
    simple_select *s = r->select;
    const char *start = r->next.text;
    if (token_is_name(r->next))
        s->table = take_token(r);
    if (accept_token(r, ".")) {
        s->schema = s->table;
        s->table = take_token(r);
    }
    if (s->table.kind == TOKEN_END || token_is(r->next, "(")) {
        give_up_from(r, start);
        return;
    }
    s->table_text = (span){.text = start, .size = (int)(r->last_end - start)};
    recognise_alias(r);
    /* These choose an index, and change no row. */
    if (accept_token(r, "INDEXED") && accept_token(r, "BY"))
        take_token(r);
    else if (accept_token(r, "NOT"))
        accept_token(r, "INDEXED");
}

static void recognise_select(call *c, recogniser *r) {
    simple_select *s = r->select;
    const char *start = r->next.text;
    if (!accept_token(r, "SELECT") || token_is(r->next, "DISTINCT")) {
        give_up_from(r, start);
        return;
    }
    accept_token(r, "ALL");
    recognise_columns(c, r);
    if (!accept_token(r, "FROM")) {
        give_up_from(r, r->next.kind == TOKEN_END ? start : r->next.text);
        return;
    }
    recognise_table(r);
    if (accept_token(r, "WHERE"))
        s->where = recognise_expression(c, r);
    s->text = (span){.text = start, .size = (int)(r->last_end - start)};
    if (r->next.kind != TOKEN_END)
        give_up_from(r, r->next.text);
}

/* AS is reserved, so the first one that is not quoted comes just before the SELECT. */
bool recognise_view(call *c, const char *sql, simple_select *out) {
    recogniser r = {.select = out, .cursor = sql, .last_end = sql};
    *out = (simple_select){0};
    do
        take_token(&r);
    while (r.next.kind != TOKEN_END && !token_is(r.next, "AS"));
    take_token(&r);
    recognise_select(c, &r);
    return ok(c);
}

void select_free(simple_select *select) {
    for (node *n = select->newest, *older; n; n = older) {
        older = n->older;
        sqlite3_free(n);
    }
    sqlite3_free(select->columns);
    *select = (simple_select){0};
}
