/* Recognises an expression, with SQLite's precedence (https://www.sqlite.org/lang_expr.html). */
#include "db/statement.h"
#include "gpu/core/logic.h"
#include "syntax.h"

typedef enum precedence {
    LOWEST,
    OF_OR,
    OF_AND,
    OF_EQUALITY, /* also IS, IN, BETWEEN and LIKE */
    OF_ORDER,
    OF_BITS,
    OF_SUM,
    OF_PRODUCT,
    OF_CONCATENATION,
    OF_COLLATE,
} precedence;

enum { MAX_HEIGHT = 1000 }; /* as SQLite has by default. It bounds the stack of what walks nodes */

/* A longer operator comes before any that it starts with. */
static const struct infix {
    const char *text;
    precedence precedence;
    node_kind kind;
    int orders;
} infixes[] = {
    {"OR", OF_OR, NODE_OR},
    {"AND", OF_AND, NODE_AND},
    {"->>", OF_CONCATENATION, NODE_OPERATOR},
    {"->", OF_CONCATENATION, NODE_OPERATOR},
    {"||", OF_CONCATENATION, NODE_OPERATOR},
    {"<<", OF_BITS, NODE_OPERATOR},
    {">>", OF_BITS, NODE_OPERATOR},
    {"==", OF_EQUALITY, NODE_COMPARE, GM_EQUAL},
    {"!=", OF_EQUALITY, NODE_COMPARE, GM_LESS | GM_GREATER},
    {"<>", OF_EQUALITY, NODE_COMPARE, GM_LESS | GM_GREATER},
    {"<=", OF_ORDER, NODE_COMPARE, GM_LESS | GM_EQUAL},
    {">=", OF_ORDER, NODE_COMPARE, GM_GREATER | GM_EQUAL},
    {"=", OF_EQUALITY, NODE_COMPARE, GM_EQUAL},
    {"<", OF_ORDER, NODE_COMPARE, GM_LESS},
    {">", OF_ORDER, NODE_COMPARE, GM_GREATER},
    {"&", OF_BITS, NODE_OPERATOR},
    {"|", OF_BITS, NODE_OPERATOR},
    {"+", OF_SUM, NODE_OPERATOR},
    {"-", OF_SUM, NODE_OPERATOR},
    {"*", OF_PRODUCT, NODE_OPERATOR},
    {"/", OF_PRODUCT, NODE_OPERATOR},
    {"%", OF_PRODUCT, NODE_OPERATOR},
};

static node null = {.kind = NODE_LITERAL, .text = {"NULL", 4}};

static node *recognise(call *c, recogniser *r, precedence above);

/* A node whose text runs from `start` to the last token taken. */
static node *new_node(call *c, recogniser *r, const char *start, node contents) {
    node *n = statement_allocate(c, r->statement, sizeof *n);
    if (!n)
        return NULL;
    *n = contents;
    n->text = taken_since(r, start);
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (n->operands[i] && n->operands[i]->height >= n->height)
            n->height = n->operands[i]->height + 1;
    for (const node *item = n->list; item; item = item->next)
        n->height = item->height >= n->height ? item->height + 1 : n->height;
    if (n->height > MAX_HEIGHT)
        give_up_from(r, start);
    return n;
}

/* Takes text that next_token would split, and that ends at `end`. */
static void take_up_to(recogniser *r, const char *end) {
    r->cursor = end;
    take_token(r);
    r->last_end = end;
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static const char *end_of_number(const char *p) {
    if (p[0] == '0' && (p[1] | 32) == 'x')
        return p + 2 + strspn(p + 2, "0123456789abcdefABCDEF_");
    p += strspn(p, "0123456789_.");
    int sign = (p[0] | 32) == 'e' && (p[1] == '+' || p[1] == '-');
    return (p[0] | 32) == 'e' && is_digit(p[1 + sign])
               ? p + 1 + sign + strspn(p + 1 + sign, "0123456789_")
               : p;
}

node *recognise_expressions(call *c, recogniser *r) {
    node *first = NULL;
    for (node **link = &first; (*link = recognise(c, r, LOWEST)) && accept_token(r, ",");)
        link = &(*link)->next;
    return first;
}

/* Takes a subquery or a list for the node, and the closing parenthesis. If anything else comes
 * before that, the node becomes unknown. */
static void recognise_parenthesised(call *c, recogniser *r, node *n) {
    if (starts_query(r->next))
        n->query = recognise_query(c, r);
    else if (!token_is(r->next, ")"))
        n->list = recognise_expressions(c, r);
    if (!accept_token(r, ")")) {
        skip_to_close(r);
        *n = (node){.kind = NODE_UNKNOWN};
    }
}

/* Passes over a FILTER that follows a call which is not known. With nothing that suits after it,
 * the word is an alias. */
static void skip_filter(recogniser *r) {
    recogniser ahead = *r;
    if (accept_token(&ahead, "FILTER") && accept_token(&ahead, "(")) {
        skip_to_close(&ahead);
        *r = ahead;
    }
}

static node *recognise_call(call *c, recogniser *r, token name) {
    node called = {.kind = token_is(name, "EXISTS") ? NODE_EXISTS : NODE_CALL,
                   .name = name,
                   .distinct = accept_token(r, "DISTINCT")};
    if (!accept_token(r, "ALL"))
        accept_token(r, "*");
    recognise_parenthesised(c, r, &called);
    if ((called.kind == NODE_EXISTS) != (called.query != NULL))
        called = (node){.kind = NODE_UNKNOWN};
    recogniser ahead = *r;
    if (called.kind == NODE_CALL && accept_token(&ahead, "FILTER") && accept_token(&ahead, "(") &&
        accept_token(&ahead, "WHERE")) {
        *r = ahead;
        called.operands[0] = recognise(c, r, LOWEST);
        if (!accept_token(r, ")"))
            give_up_from(r, name.text);
    }
    if (called.kind == NODE_UNKNOWN)
        skip_filter(r);
    node *n = new_node(c, r, name.text, called);
    window_clause *over = recognise_over(c, r);
    if (!over)
        return n;
    over->call = n;
    if (r->query)
        r->query->has_window = true;
    return new_node(c, r, name.text, (node){.kind = NODE_WINDOW, .window = over});
}

static node *recognise_cast(call *c, recogniser *r, const char *start) {
    node cast = {.kind = NODE_CAST, .operands = {recognise(c, r, LOWEST)}};
    if (!accept_token(r, "AS") || token_is(r->next, ")"))
        cast.kind = NODE_UNKNOWN;
    const char *type = r->next.text;
    skip_to_close(r);
    cast.words = span_between(type, r->last_end - 1);
    return new_node(c, r, start, cast);
}

static node *recognise_case(call *c, recogniser *r, const char *start) {
    node choice = {.kind = NODE_CASE};
    if (!token_is(r->next, "WHEN"))
        choice.operands[0] = recognise(c, r, LOWEST);
    accept_token(r, "WHEN");
    for (node **link = &choice.list;
         (*link = recognise(c, r, LOWEST)) &&
         (accept_token(r, "WHEN") || accept_token(r, "THEN") || accept_token(r, "ELSE"));)
        link = &(*link)->next;
    if (!accept_token(r, "END"))
        give_up_from(r, start);
    return new_node(c, r, start, choice);
}

/* What starts with a word or a quotation, which has been taken. */
static node *recognise_word(call *c, recogniser *r, token first) {
    const char *start = first.text;
    if (token_is(first, "CASE"))
        return recognise_case(c, r, start);
    if (accept_token(r, "("))
        return token_is(first, "CAST") ? recognise_cast(c, r, start) : recognise_call(c, r, first);
    if ((*start == '\'' && !token_is(r->next, ".")) || token_is(first, "NULL"))
        return new_node(c, r, start, (node){.kind = NODE_LITERAL});
    if (token_is(first, "CURRENT_DATE") || token_is(first, "CURRENT_TIME") ||
        token_is(first, "CURRENT_TIMESTAMP"))
        return new_node(c, r, start, (node){.kind = NODE_CLOCK});
    node name = {.kind = NODE_NAME, .name = first};
    for (; accept_token(r, "."); name.qualified = true) {
        name.schema = name.table;
        name.table = name.name;
        name.name = take_token(r);
    }
    return new_node(c, r, start, name);
}

static node *recognise_operand(call *c, recogniser *r) {
    const char *start = r->next.text;
    if (is_digit(start[0]) || (start[0] == '.' && is_digit(start[1]))) {
        take_up_to(r, end_of_number(start));
        return new_node(c, r, start, (node){.kind = NODE_LITERAL});
    }
    token first = take_token(r);
    if (token_is(first, "NOT"))
        return new_node(c, r, start,
                        (node){.kind = NODE_NOT, .operands = {recognise(c, r, OF_AND)}});
    if (token_is(first, "+") || token_is(first, "-") || token_is(first, "~"))
        return new_node(c, r, start,
                        (node){.kind = *start == '+' ? NODE_PLUS : NODE_OPERATOR,
                               .words = {start, 1},
                               .operands = {recognise(c, r, OF_COLLATE)}});
    if (token_is_parameter(first))
        return new_node(c, r, start, (node){.kind = NODE_PARAMETER});
    if (first.kind == TOKEN_BLOB)
        return new_node(c, r, start, (node){.kind = NODE_LITERAL});
    if (token_is_name(first))
        return recognise_word(c, r, first);
    node inner = {.kind = starts_query(r->next) ? NODE_SUBQUERY : NODE_ROW};
    if (token_is(first, "("))
        recognise_parenthesised(c, r, &inner);
    else
        give_up_from(r, start);
    return inner.list && !inner.list->next ? inner.list : new_node(c, r, start, inner);
}

/* Takes the next operator, if it is one of `infixes` and binds more tightly than `above`. */
static const struct infix *take_infix(recogniser *r, precedence above) {
    for (const struct infix *op = infixes; op < infixes + COUNT_OF(infixes); op++) {
        size_t size = strlen(op->text);
        if (r->next.kind == TOKEN_MARK ? strncmp(r->next.text, op->text, size) != 0
                                       : !token_is(r->next, op->text))
            continue;
        if (op->precedence <= above)
            return NULL;
        take_up_to(r, r->next.text + size);
        return op;
    }
    return NULL;
}

static void recognise_in(call *c, recogniser *r, node *n) {
    if (accept_token(r, "(")) {
        n->kind = starts_query(r->next) ? NODE_IN_QUERY : NODE_IN;
        recognise_parenthesised(c, r, n);
        /* In older versions, more parentheses make it a list of the subquery's first value. */
        if (n->list && n->list->kind == NODE_SUBQUERY && !n->list->next &&
            sql_integer(c, "SELECT 2 IN ((SELECT 1 UNION ALL SELECT 2))"))
            *n = (node){.kind = NODE_IN_QUERY, .query = n->list->query, .negated = n->negated};
        return;
    }
    from_item table = {0};
    recognise_table_name(r, &table);
    if (accept_token(r, "("))
        skip_to_close(r);
    n->kind = NODE_IN_TABLE;
    n->words = taken_since(r, table.table.text);
}

/* Takes an operator that is spelled in words and binds as = does, and fills in all of its node but
 * the first operand. False if none comes next. */
static bool take_predicate(call *c, recogniser *r, node *n) {
    if (accept_token(r, "IS")) {
        *n = (node){.kind = NODE_IS, .negated = accept_token(r, "NOT")};
        n->negated ^= accept_token(r, "DISTINCT") && accept_token(r, "FROM");
        n->operands[1] = recognise(c, r, OF_EQUALITY);
        return true;
    }
    recogniser before = *r;
    *n = (node){.negated = accept_token(r, "NOT")};
    token word = take_token(r);
    if (token_is(word, "ISNULL") || token_is(word, "NOTNULL") ||
        (n->negated && token_is(word, "NULL"))) {
        *n = (node){.kind = NODE_IS, .operands[1] = &null, .negated = !token_is(word, "ISNULL")};
    } else if (token_is(word, "BETWEEN")) {
        n->operands[1] = recognise(c, r, OF_AND);
        n->kind = accept_token(r, "AND") ? NODE_BETWEEN : NODE_UNKNOWN;
        n->operands[2] = recognise(c, r, OF_EQUALITY);
    } else if (token_is(word, "IN")) {
        recognise_in(c, r, n);
    } else if (token_is(word, "LIKE") || token_is(word, "GLOB") || token_is(word, "REGEXP") ||
               token_is(word, "MATCH")) {
        n->kind = token_is(word, "LIKE")   ? NODE_LIKE
                  : token_is(word, "GLOB") ? NODE_GLOB
                                           : NODE_UNKNOWN;
        if (n->kind == NODE_UNKNOWN)
            n->words = (span){word.text, word.size};
        n->operands[1] = recognise(c, r, OF_EQUALITY);
        if (accept_token(r, "ESCAPE"))
            n->operands[2] = recognise(c, r, OF_EQUALITY);
    } else {
        *r = before;
        return false;
    }
    return true;
}

static bool is_signed_literal(const node *n) {
    while (n && (n->kind == NODE_PLUS || (n->kind == NODE_OPERATOR && !n->operands[1])))
        n = n->operands[0];
    return n && n->kind == NODE_LITERAL;
}

/* Whether the parser of some version of SQLite may take it for false. */
static bool may_be_parsed_as_false(const node *n) {
    if (!n || n->negated)
        return false;
    if (n->kind == NODE_LITERAL)
        return strspn(n->text.text, "0xX_") >= (size_t)n->text.size;
    if (n->kind == NODE_IS)
        return is_signed_literal(n->operands[0]) && is_signed_literal(n->operands[1]);
    return n->may_be_dropped || (n->kind == NODE_IN && !n->list);
}

/* SQLite's parser may drop the x of `x IN ()` and of `x AND 0`. It then need not be valid, and its
 * aggregates, columns and collations count for nothing. */
static node without_dropped_parts(node n) {
    const bool is_empty_in = n.kind == NODE_IN && !n.list;
    if (is_empty_in && (n.operands[0]->kind == NODE_NAME || n.operands[0]->kind == NODE_LITERAL))
        n.operands[0] = &null;
    else if (is_empty_in || (n.kind == NODE_AND && (may_be_parsed_as_false(n.operands[0]) ||
                                                    may_be_parsed_as_false(n.operands[1]))))
        return (node){.kind = NODE_UNKNOWN, .may_be_dropped = true};
    return n;
}

/* An expression whose operators all bind more tightly than `above`. */
static node *recognise(call *c, recogniser *r, precedence above) {
    const char *start = r->next.text;
    if (++r->depth > MAX_NESTING)
        give_up_from(r, start);
    node *left = recognise_operand(c, r), joined;
    while (left) {
        const struct infix *op = take_infix(r, above);
        if (op)
            joined = (node){.kind = op->kind,
                            .orders = op->orders,
                            .words = span_of(op->text),
                            .operands[1] = recognise(c, r, op->precedence)};
        else if (above < OF_COLLATE && accept_token(r, "COLLATE"))
            joined = (node){.kind = NODE_COLLATE, .name = take_token(r)};
        else if (above >= OF_EQUALITY || !take_predicate(c, r, &joined))
            break;
        joined.operands[0] = left;
        left = new_node(c, r, start, without_dropped_parts(joined));
    }
    r->depth--;
    return ok(c) ? left : NULL;
}

node *recognise_expression(call *c, recogniser *r) {
    return recognise(c, r, LOWEST);
}
