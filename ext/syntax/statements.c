/* Recognises whole statements, down to the query in each. */
#include "syntax.h"

static recogniser recogniser_of(statement *s, const char *sql) {
    recogniser r = {.statement = s, .cursor = sql, .last_end = sql};
    take_token(&r);
    return r;
}

static bool is_known_kind(const char *sql) {
    static const char *const starts[] = {"SELECT", "WITH",   "INSERT", "REPLACE",
                                         "UPDATE", "DELETE", "CREATE"};
    const token first = next_token(&sql);
    bool is_known = false;
    for (int i = 0; i < COUNT_OF(starts); i++)
        is_known |= token_is(first, starts[i]);
    return is_known;
}

bool may_have_membership(const char *sql) {
    recogniser r = recogniser_of(NULL, sql);
    const bool is_known = is_known_kind(sql);
    bool after_from = false, has_comma = false;
    while (is_known && r.next.kind != TOKEN_END) {
        token t = take_token(&r);
        if (token_is(t, "IN") ? !accept_token(&r, "(") || starts_query(r.next)
                              : (token_is(t, "EXISTS") && token_is(r.next, "(")) ||
                                    token_is(t, "JOIN") || token_is(t, "EXCEPT") ||
                                    token_is(t, "INTERSECT") || (has_comma && token_is(t, "WHERE")))
            return true;
        after_from |= token_is(t, "FROM");
        has_comma |= after_from && token_is(t, ",");
    }
    return false;
}

bool may_gain(const char *sql) {
    static const char *const words[] = {"WHERE", "GROUP", "DISTINCT", "LIMIT", "sum",  "total",
                                        "avg",   "count", "min",      "max",   "OVER", "UNION"};
    recogniser r = recogniser_of(NULL, sql);
    const bool updates = token_is(r.next, "UPDATE");
    const bool changes = updates || token_is(r.next, "DELETE");
    bool has_select = false, has_from = false, has_word = false;
    while (!changes && r.next.kind != TOKEN_END && !(has_select && has_from && has_word)) {
        const token t = take_token(&r);
        has_select |= token_is(t, "SELECT");
        has_from |= token_is(t, "FROM");
        for (int i = 0; i < COUNT_OF(words) && t.kind == TOKEN_WORD && !has_word; i++)
            has_word = token_is(t, words[i]);
    }
    /* An UPDATE has FROM for a join or a subquery, and a DELETE has a second for a subquery. */
    for (int wanted = updates ? 1 : 2; changes && r.next.kind != TOKEN_END;)
        if (token_is(take_token(&r), "FROM") && !--wanted)
            return true;
    return (has_select && has_from && has_word && is_known_kind(sql)) || may_have_membership(sql);
}

bool has_select_from(const char *sql) {
    recogniser r = recogniser_of(NULL, sql);
    bool has_select = false;
    while (r.next.kind != TOKEN_END && !(has_select && token_is(r.next, "FROM")))
        has_select |= token_is(take_token(&r), "SELECT");
    return r.next.kind != TOKEN_END && is_known_kind(sql);
}

static void recognise_target(recogniser *r, from_item *target) {
    recognise_table_name(r, target);
    if (accept_token(r, "AS"))
        target->alias = take_token(r);
    recognise_index_choice(r);
    target->whole = target->text = taken_since(r, target->table.text);
}

static void recognise_conflict_choice(recogniser *r) {
    if (accept_token(r, "OR"))
        r->statement->on_conflict = take_token(r);
}

static result_column *recognise_assignments(call *c, recogniser *r) {
    result_column *first = NULL, **link = &first;
    do {
        bool is_row = token_is(take_token(r), "(");
        if (is_row)
            skip_to_close(r);
        if (!accept_token(r, "="))
            give_up_from(r, r->next.text);
        if (!(*link = statement_allocate(c, r->statement, sizeof **link)))
            break;
        const char *start = r->next.text;
        (*link)->value = recognise_expression(c, r);
        (*link)->text = is_row ? (span){0} : taken_since(r, start);
        link = &(*link)->next;
    } while (accept_token(r, ","));
    return first;
}

/* An UPDATE or a DELETE, from after its first word. What follows RETURNING is left as it is. */
static void recognise_change(call *c, recogniser *r) {
    statement *s = r->statement;
    arm *a = r->query->arms = statement_allocate(c, s, sizeof *a);
    if (!a || !(a->from = statement_allocate(c, s, sizeof *a->from)))
        return;
    recognise_conflict_choice(r);
    accept_token(r, "FROM");
    recognise_target(r, a->from);
    if (accept_token(r, "SET"))
        a->columns = recognise_assignments(c, r);
    if (accept_token(r, "FROM"))
        a->from->next = recognise_from(c, r);
    if (accept_token(r, "WHERE"))
        a->where = recognise_expression(c, r);
    a->after_where = r->last_end;
    a->text = taken_since(r, a->from->text.text);
    if (ok(c))
        end_query(c, r);
    if (token_is(r->next, "RETURNING"))
        while (r->next.kind != TOKEN_END)
            take_token(r);
}

/* Likewise an INSERT, and what follows ON CONFLICT. */
static void recognise_insert(call *c, recogniser *r) {
    statement *s = r->statement;
    recognise_conflict_choice(r);
    accept_token(r, "INTO");
    recognise_target(r, &s->target);
    if (accept_token(r, "("))
        skip_to_close(r);
    s->body = recognise_query(c, r);
    if (token_is(r->next, "ON") || token_is(r->next, "RETURNING"))
        while (r->next.kind != TOKEN_END)
            take_token(r);
}

static void recognise_create(call *c, recogniser *r) {
    statement *s = r->statement;
    s->is_temporary = accept_token(r, "TEMP") || accept_token(r, "TEMPORARY");
    bool is_table = accept_token(r, "TABLE");
    if (accept_token(r, "IF") && accept_token(r, "NOT"))
        accept_token(r, "EXISTS");
    recognise_table_name(r, &s->target);
    if (is_table && accept_token(r, "AS"))
        s->body = recognise_query(c, r);
    else
        give_up_from(r, s->text.text);
}

static bool recognise_rest(call *c, recogniser *r) {
    statement *s = r->statement;
    s->text.text = r->next.text;
    if (!(s->top = s->body = begin_query(c, r)))
        return false;
    s->kind = accept_token(r, "CREATE")                                 ? CREATES
              : accept_token(r, "INSERT") || accept_token(r, "REPLACE") ? INSERTS
              : accept_token(r, "UPDATE")                               ? UPDATES
              : accept_token(r, "DELETE")                               ? DELETES
                                                                        : READS;
    (s->kind == READS     ? recognise_arms
     : s->kind == CREATES ? recognise_create
     : s->kind == INSERTS ? recognise_insert
                          : recognise_change)(c, r);
    if (s->kind == READS && ok(c))
        end_query(c, r);
    if (r->next.kind != TOKEN_END)
        give_up_from(r, r->next.text);
    s->text = taken_since(r, s->text.text);
    return ok(c);
}

bool recognise_statement(call *c, const char *sql, statement *out) {
    *out = (statement){0};
    recogniser r = recogniser_of(out, sql);
    return recognise_rest(c, &r);
}

/* AS is reserved, so the first one that is not quoted comes just before the SELECT. */
bool recognise_view(call *c, const char *sql, statement *out) {
    *out = (statement){0};
    recogniser r = recogniser_of(out, sql);
    while (r.next.kind != TOKEN_END && !token_is(take_token(&r), "AS"))
        continue;
    return recognise_rest(c, &r);
}

const node *recognise_more(call *c, statement *s, const char *expression) {
    recogniser r = recogniser_of(s, expression ? expression : "");
    return recognise_expression(c, &r);
}

const query *query_after_in(call *c, statement *s, const node *in, const query *outer) {
    const node *spelled = recognise_more(
        c, s, statement_format(c, s, "(SELECT * FROM %.*s)", in->words.size, in->words.text));
    if (!spelled || !spelled->query || !ok(c))
        return NULL;
    spelled->query->outer = outer;
    return spelled->query;
}

typedef struct table_search {
    call *c;
    statement *statement;
    const query *scope;
    table_test *test;
    void *context;
} table_search;

static bool holds_for_table_after_in(const node *n, void *search) {
    const table_search *s = search;
    const query *q =
        n->kind == NODE_IN_TABLE ? query_after_in(s->c, s->statement, n, s->scope) : NULL;
    return q && s->test(s->scope, q->arms->from, s->context);
}

bool any_table_of_arm(call *c, statement *s, const query *q, const arm *of, table_test *test,
                      void *context) {
    for (const from_item *item = of->from; item; item = item->next)
        if (test(q, item, context))
            return true;
    return any_in_arm(q, of, holds_for_table_after_in, &(table_search){c, s, q, test, context});
}
