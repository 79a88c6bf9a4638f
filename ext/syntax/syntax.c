/* What the recogniser's files share: memory, taking tokens, and looking through nodes. */
#include "syntax.h"

#include "gpu/core/logic.h"

void statement_free(statement *s) {
    arena_free(&s->memory);
    *s = (statement){0};
}

span shortened(span s) {
    enum { LONGEST = 100 };
    if (s.size > LONGEST)
        for (s.size = LONGEST; s.size && (s.text[s.size] & 0xC0) == 0x80;)
            s.size--; /* to the start of a character */
    return s;
}

token take_token(recogniser *r) {
    token taken = r->next;
    if (taken.kind != TOKEN_END)
        r->last_end = taken.text + taken.size;
    r->next = next_token(&r->cursor);
    if (token_is(r->next, ";")) {
        r->cursor = r->next.text;
        r->next = (token){.text = r->cursor, .kind = TOKEN_END};
    }
    return taken;
}

bool accept_token(recogniser *r, const char *text) {
    return token_is(r->next, text) && take_token(r).size;
}

bool starts_query(token t) {
    return token_is(t, "SELECT") || token_is(t, "WITH") || token_is(t, "VALUES");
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
    if (!r->statement->unknown.text)
        r->statement->unknown = taken_since(r, start);
}

bool any_node(const node *n, bool (*test)(const node *n, void *context), void *context) {
    if (!n || test(n, context))
        return n;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (any_node(n->operands[i], test, context))
            return true;
    for (const node *item = n->list; item; item = item->next)
        if (any_node(item, test, context))
            return true;
    return false;
}

static bool any_in_list(const node *n, bool (*test)(const node *n, void *context), void *context) {
    while (n && !any_node(n, test, context))
        n = n->next;
    return n;
}

bool any_in_arm(const query *q, const arm *of, bool (*test)(const node *n, void *context),
                void *context) {
    bool holds = any_node(of->where, test, context) || any_node(of->having, test, context) ||
                 any_in_list(of->group_by, test, context) ||
                 (!of->next && any_in_list(q->order_by, test, context));
    for (const result_column *col = of->columns; col && !holds; col = col->next)
        holds = any_node(col->value, test, context);
    for (const from_item *item = of->from; item && !holds; item = item->next)
        holds = any_node(item->on, test, context);
    return holds;
}

typedef struct arm_search {
    arm_test *test;
    void *context;
} arm_search;

static bool any_arm_of_subquery(const node *n, void *search) {
    const arm_search *s = search;
    return n->query && any_arm(n->query, s->test, s->context);
}

bool any_arm(const query *q, arm_test *test, void *context) {
    bool holds = false;
    for (const common_table *t = q->common_tables; t && !holds; t = t->next)
        holds = any_arm(t->query, test, context);
    for (const arm *of = q->arms; of && !holds; of = of->next) {
        holds = test(q, of, context) ||
                any_in_arm(q, of, any_arm_of_subquery, &(arm_search){test, context});
        for (const from_item *item = of->from; item && !holds; item = item->next)
            holds = item->query && any_arm(item->query, test, context);
    }
    return holds;
}

bool any_arm_of_statement(const statement *s, arm_test *test, void *context) {
    return any_arm(s->top, test, context) || (s->body != s->top && any_arm(s->body, test, context));
}

static bool is_of_kind(const node *n, void *kind) {
    return n->kind == *(node_kind *)kind;
}

bool has_kind(const node *n, node_kind kind) {
    return any_node(n, is_of_kind, &kind);
}

bool is_equality(const node *n) {
    return n->kind == NODE_COMPARE ? n->orders == GM_EQUAL : n->kind == NODE_IS && !n->negated;
}

const node *without_collate(const node *n) {
    while (n->kind == NODE_COLLATE)
        n = n->operands[0];
    return n;
}

static bool may_be_subquery(const node *n, void *unused) {
    (void)unused;
    return n->query || n->kind == NODE_IN_TABLE || is_opaque(n);
}

bool has_subquery(const node *n) {
    return any_node(n, may_be_subquery, NULL);
}

const char *const date_functions[] = {
    "date",     "time",         "datetime",     "julianday",         "unixepoch", "strftime",
    "timediff", "current_date", "current_time", "current_timestamp", NULL};

bool is_date_function(token name) {
    const char *const *known = date_functions;
    while (*known && !token_names(name, *known))
        known++;
    return *known;
}
