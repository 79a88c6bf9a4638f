/*
 * Recognises the parts of a SELECT that gpumap can use.
 *
 * SQLite has already accepted the text, so this is no parser of all SQL, and reports no errors.
 * What it does not know it keeps as a span of text, for a note to quote or for SQLite to work out.
 */
#ifndef GPUMAP_SYNTAX_H
#define GPUMAP_SYNTAX_H

#include "token.h"

/* Part of the text, which it borrows. */
typedef struct span {
    const char *text; /* NULL for none */
    int size;
} span;

typedef enum node_kind {
    NODE_UNKNOWN,  /* a subquery, CASE, a row value, and so on */
    NODE_LITERAL,  /* also NULL */
    NODE_CLOCK,    /* CURRENT_TIME and the like */
    NODE_NAME,     /* `name`, perhaps qualified */
    NODE_CALL,     /* the function `name`, of `list` */
    NODE_CAST,     /* to the type in `type` */
    NODE_COLLATE,  /* `name` */
    NODE_PLUS,     /* the unary one, which takes away an affinity */
    NODE_OPERATOR, /* any other arithmetic */
    NODE_NOT,
    NODE_AND,
    NODE_OR,
    NODE_COMPARE, /* in one of `orders` */
    NODE_IS,
    NODE_BETWEEN,
    NODE_IN,   /* `list` */
    NODE_LIKE, /* the third operand is any ESCAPE */
    NODE_GLOB,
} node_kind;

typedef struct node {
    node_kind kind;
    span text;
    struct node *operands[3];
    struct node *list, *next; /* the first of its list; and the next in the list that it is in */
    token name;
    span type;
    int orders;   /* of GM_LESS, GM_EQUAL and GM_GREATER */
    bool negated; /* IS NOT, NOT IN, NOT BETWEEN, NOT LIKE */
    bool qualified;
    struct node *older; /* the one allocated before it */
} node;

typedef struct result_column {
    const node *value; /* NULL for a star */
    token alias;       /* TOKEN_END if there is none */
} result_column;

/* SELECT columns FROM [schema.]table [WHERE condition]. */
typedef struct simple_select {
    span text;
    span unknown; /* the first part that is more than that; if set, the rest is incomplete */
    int column_count;
    result_column *columns;
    token schema, table; /* the schema is TOKEN_END if there is none */
    span table_text;     /* of both */
    const node *where;   /* NULL if there is none */
    node *newest;
} simple_select;

/* Recognises the SELECT in a CREATE VIEW statement, which must outlast it. Free it even after a
 * failure. */
bool recognise_view(call *c, const char *sql, simple_select *out);
void select_free(simple_select *select);

/* ---- Between select.c and expression.c ---- */

typedef struct recogniser {
    simple_select *select;
    token next;
    const char *cursor;   /* after that */
    const char *last_end; /* of the last token taken */
    int depth;
} recogniser;

token take_token(recogniser *r);
bool accept_token(recogniser *r, const char *text);

/* Takes all up to the parenthesis that closes one already taken, and that too. */
void skip_to_close(recogniser *r);

/* Marks the SELECT as unknown from here to the end of the text, unless it already is. */
void give_up_from(recogniser *r, const char *start);

/* NULL after a failure. */
node *recognise_expression(call *c, recogniser *r);

#endif
