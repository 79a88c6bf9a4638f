/* Recognises an expression, with SQLite's precedence (https://www.sqlite.org/lang_expr.html). */
#include "gpu/core/plan.h"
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

enum { MAX_DEPTH = 100 };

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

static node *recognise(call *c, recogniser *r, precedence above);

/* A node whose text runs from `start` to the last token taken. */
static node *new_node(call *c, recogniser *r, const char *start, node contents) {
    node *n = allocate(c, sizeof *n);
    if (n) {
        *n = contents;
        n->text =
            (span){.text = start, .size = r->last_end > start ? (int)(r->last_end - start) : 0};
        n->older = r->select->newest;
        r->select->newest = n;
    }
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

static bool starts_subquery(const recogniser *r) {
    return token_is(r->next, "SELECT") || token_is(r->next, "WITH") || token_is(r->next, "VALUES");
}

/* Takes expressions up to a closing parenthesis, and that. False if anything else is among them. */
static bool recognise_list(call *c, recogniser *r, node **first) {
    if (accept_token(r, ")"))
        return true;
    if (!starts_subquery(r) && !token_is(r->next, "*") && !token_is(r->next, "DISTINCT") &&
        !token_is(r->next, "ALL")) {
        for (node **link = first; (*link = recognise(c, r, LOWEST)) && accept_token(r, ",");)
            link = &(*link)->next;
        if (accept_token(r, ")"))
            return true;
    }
    skip_to_close(r);
    return false;
}

static node *recognise_call(call *c, recogniser *r, token name) {
    node called = {.kind = NODE_CALL, .name = name};
    if (!recognise_list(c, r, &called.list))
        called.kind = NODE_UNKNOWN;
    /* A window changes the order of the rows, even if its column is never asked for. */
    if (token_is(r->next, "FILTER") || token_is(r->next, "OVER"))
        give_up_from(r, name.text);
    return new_node(c, r, name.text, called);
}

static node *recognise_cast(call *c, recogniser *r, const char *start) {
    node cast = {.kind = NODE_CAST, .operands = {recognise(c, r, LOWEST)}};
    if (!accept_token(r, "AS") || token_is(r->next, ")"))
        cast.kind = NODE_UNKNOWN;
    cast.type.text = r->next.text;
    skip_to_close(r);
    cast.type.size = r->last_end > cast.type.text ? (int)(r->last_end - cast.type.text) - 1 : 0;
    return new_node(c, r, start, cast);
}

static node *skip_case(call *c, recogniser *r, const char *start) {
    for (int open = 1; open && r->next.kind != TOKEN_END;) {
        token t = take_token(r);
        open += token_is(t, "CASE") - token_is(t, "END");
        if (token_is(t, "OVER"))
            give_up_from(r, start);
    }
    return new_node(c, r, start, (node){.kind = NODE_UNKNOWN});
}

/* What starts with a word or a quotation, which has been taken. */
static node *recognise_word(call *c, recogniser *r, token first) {
    const char *start = first.text;
    if (token_is(first, "CASE"))
        return skip_case(c, r, start);
    if (accept_token(r, "("))
        return token_is(first, "CAST") ? recognise_cast(c, r, start) : recognise_call(c, r, first);
    bool is_blob = token_is(first, "x") && start[1] == '\'';
    if (is_blob)
        take_token(r);
    if (is_blob || (*start == '\'' && !token_is(r->next, ".")) || token_is(first, "NULL"))
        return new_node(c, r, start, (node){.kind = NODE_LITERAL});
    if (token_is(first, "CURRENT_DATE") || token_is(first, "CURRENT_TIME") ||
        token_is(first, "CURRENT_TIMESTAMP"))
        return new_node(c, r, start, (node){.kind = NODE_CLOCK});
    node name = {.kind = NODE_NAME, .name = first};
    for (; accept_token(r, "."); name.qualified = true)
        name.name = take_token(r);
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
                               .operands = {recognise(c, r, OF_COLLATE)}});
    if (token_is_name(first))
        return recognise_word(c, r, first);
    node *inner = NULL;
    if (!token_is(first, "("))
        give_up_from(r, start);
    else if (recognise_list(c, r, &inner) && inner && !inner->next)
        return inner;
    return new_node(c, r, start, (node){.kind = NODE_UNKNOWN});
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

/* Takes an operator that is spelled in words and binds as = does, and fills in all of its node but
 * the first operand. False if none comes next. */
static bool take_predicate(call *c, recogniser *r, node *n) {
    static node null = {.kind = NODE_LITERAL, .text = {"NULL", 4}};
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
        if (!accept_token(r, "("))
            recognise_operand(c, r); /* a table */
        else if (recognise_list(c, r, &n->list))
            n->kind = NODE_IN;
    } else if (token_is(word, "LIKE") || token_is(word, "GLOB") || token_is(word, "REGEXP") ||
               token_is(word, "MATCH")) {
        n->kind = token_is(word, "LIKE")   ? NODE_LIKE
                  : token_is(word, "GLOB") ? NODE_GLOB
                                           : NODE_UNKNOWN;
        n->operands[1] = recognise(c, r, OF_EQUALITY);
        if (accept_token(r, "ESCAPE"))
            n->operands[2] = recognise(c, r, OF_EQUALITY);
    } else {
        *r = before;
        return false;
    }
    return true;
}

/* An expression whose operators all bind more tightly than `above`. */
static node *recognise(call *c, recogniser *r, precedence above) {
    const char *start = r->next.text;
    if (++r->depth > MAX_DEPTH)
        give_up_from(r, start);
    node *left = recognise_operand(c, r), joined;
    while (left) {
        const struct infix *op = take_infix(r, above);
        if (op)
            joined = (node){.kind = op->kind,
                            .orders = op->orders,
                            .operands[1] = recognise(c, r, op->precedence)};
        else if (above < OF_COLLATE && accept_token(r, "COLLATE"))
            joined = (node){.kind = NODE_COLLATE, .name = take_token(r)};
        else if (above >= OF_EQUALITY || !take_predicate(c, r, &joined))
            break;
        joined.operands[0] = left;
        left = new_node(c, r, start, joined);
    }
    r->depth--;
    return ok(c) ? left : NULL;
}

node *recognise_expression(call *c, recogniser *r) {
    return recognise(c, r, LOWEST);
}
