/*
 * Recognises the parts of a statement that gpumap can use.
 *
 * SQLite has already accepted the text, so this is no parser of all SQL, and reports no errors.
 * What it does not know it keeps as a span of text, or else it gives up on the statement. Its time
 * is linear in the text.
 */
#ifndef GPUMAP_SYNTAX_H
#define GPUMAP_SYNTAX_H

#include "db/arena.h"
#include "token.h"

/* Part of the text, which it borrows. */
typedef struct span {
    const char *text; /* NULL for none */
    int size;
} span;

static inline const char *span_end(span s) {
    return s.text ? s.text + s.size : NULL;
}

static inline span span_between(const char *start, const char *end) {
    return (span){.text = start, .size = end > start ? (int)(end - start) : 0};
}

static inline span span_of(const char *text) {
    return (span){.text = text, .size = text ? (int)strlen(text) : 0};
}

/* As much of its start as a message should quote. */
span shortened(span s);

typedef enum node_kind {
    NODE_UNKNOWN, /* it has only its text: REGEXP, and so on */
    NODE_LITERAL, /* also NULL */
    NODE_CLOCK,   /* CURRENT_TIME and the like */
    NODE_PARAMETER,
    NODE_NAME,     /* `name`, after any `table`, after any `schema` */
    NODE_CALL,     /* the function `name`, of `list`, which is empty for a star. Its operand is any
                      FILTER */
    NODE_CAST,     /* to the type in `words` */
    NODE_CASE,     /* of any operand: `list` has each WHEN and its THEN, and then any ELSE */
    NODE_ROW,      /* a row value, of `list` */
    NODE_COLLATE,  /* `name` */
    NODE_PLUS,     /* the unary one, which takes away an affinity */
    NODE_OPERATOR, /* any other, which is in `words` */
    NODE_NOT,
    NODE_AND,
    NODE_OR,
    NODE_COMPARE, /* in one of `orders` */
    NODE_IS,
    NODE_BETWEEN,
    NODE_IN,   /* `list` */
    NODE_LIKE, /* the third operand is any ESCAPE */
    NODE_GLOB,
    NODE_IN_TABLE, /* the one in `words` */
    NODE_IN_QUERY, /* this and the next two have a `query` */
    NODE_EXISTS,
    NODE_SUBQUERY,
    NODE_WINDOW, /* a call with OVER. Its parts are all in `window`, where no walk goes */
} node_kind;

enum { MAX_OPERANDS = 3 };

typedef struct node {
    node_kind kind;
    span text; /* less any parentheses around it */
    struct node *operands[MAX_OPERANDS];
    struct node *list, *next; /* the first of its list; and the next in the list that it is in */
    struct query *query;
    const struct window_clause *window;
    token name, table, schema;
    span words;
    int orders;   /* of GM_LESS, GM_EQUAL and GM_GREATER */
    int height;   /* of the tree under it */
    bool negated; /* IS NOT, NOT IN, NOT BETWEEN, NOT LIKE */
    bool qualified, distinct;
    bool may_be_dropped;            /* by SQLite's parser, which puts a constant in its place */
    bool descends, has_nulls_first; /* as a term of ORDER BY */
} node;

/* Whether a walk sees nothing but its text, in which there may be anything. */
static inline bool is_opaque(const node *n) {
    return n->kind == NODE_UNKNOWN || n->kind == NODE_WINDOW;
}

typedef enum frame_unit { FRAME_RANGE, FRAME_ROWS, FRAME_GROUPS } frame_unit;

/* UNBOUNDED has a direction and no offset, and CURRENT ROW has neither. */
typedef struct frame_bound {
    int direction; /* -1 for PRECEDING, 1 for FOLLOWING */
    const node *offset;
} frame_bound;

typedef struct frame_clause {
    frame_unit unit;
    frame_bound from, to;
} frame_clause;

/* `call OVER (base PARTITION BY … ORDER BY … frame)`, `call OVER base`, or `name AS (…)`. */
typedef struct window_clause {
    struct window_clause *next; /* the one before it in a WINDOW clause */
    const node *call;
    token name, base;
    bool is_only_base;
    bool is_unknown; /* it has EXCLUDE, say */
    const node *partition_by, *order_by;
    frame_clause frame; /* the default, if none is written */
} window_clause;

typedef struct result_column {
    struct result_column *next;
    span text;         /* less any alias; none for a SET of several columns */
    span name;         /* that SQLite gives an expression with no alias */
    const node *value; /* NULL for a star, */
    token star_table;  /* which this may qualify */
    token alias;       /* TOKEN_END if there is none, as for each token below */
} result_column;

typedef enum join_kind { INNER_JOIN, LEFT_JOIN, OTHER_JOIN } join_kind;

typedef struct from_item {
    struct from_item *next;
    span whole; /* from any join operator to the end of any ON or USING */
    span text;  /* the table with its alias and any INDEXED BY */
    span table;
    token schema, name; /* if the table is only a name */
    token alias;
    struct query *query; /* if it is a subquery */
    join_kind join;
    const node *on, *using_names;
} from_item;

/* The name that a table's columns are qualified with; TOKEN_END if it has none. */
static inline token qualifier_of(const from_item *item) {
    return item->alias.kind != TOKEN_END ? item->alias : item->name;
}

typedef enum compound { FIRST_ARM, UNION_ARM, EXCEPT_ARM, INTERSECT_ARM } compound;

/* One arm of a query. VALUES has only its text. UPDATE and DELETE are one too, with the table that
 * they write first in `from`, and what they SET as its columns. */
typedef struct arm {
    struct arm *next;
    compound joined_by;
    bool keeps_repeats; /* that is UNION ALL */
    span text;
    span distinct; /* the word, if it is there */
    result_column *columns;
    from_item *from;
    const node *where, *group_by, *having;
    const window_clause *windows; /* the last of its WINDOW clause */
    const char *after_where;      /* where any later clause starts */
} arm;

/* Why SQLite reads a subquery or a common table whose arm has that word. */
#define HAS_DISTINCT "it has DISTINCT; leave that out if repeated rows would not change the answer"

typedef struct common_table {
    struct common_table *next;
    span text;
    token name;
    const node *column_names;
    struct query *query;
} common_table;

typedef struct query {
    span text;
    span with;
    common_table *common_tables;
    arm *arms;
    const node *order_by, *limit, *offset;
    const struct query *outer; /* whose text holds this one */
    bool has_window;           /* in an arm or its ORDER BY */
} query;

typedef enum statement_kind { READS, CREATES, INSERTS, UPDATES, DELETES } statement_kind;

typedef struct statement {
    statement_kind kind;
    span text;
    span unknown; /* if set, it gave up here, and the rest is incomplete */
    query *top;   /* has any WITH that comes before INSERT; or is the same as */
    query *body;
    from_item target;  /* of an INSERT or a CREATE */
    token on_conflict; /* the word after OR */
    bool is_temporary;
    arena memory;
} statement;

/* Whether a look at the words shows that the first statement could have a membership. */
bool may_have_membership(const char *sql);

/* The same for that, or a SELECT that filters, totals or limits its rows. */
bool may_gain(const char *sql);

/* The same for any SELECT that has a FROM. */
bool has_select_from(const char *sql);

/* Each recognises the start of a text, which must outlast the statement: the first a SELECT,
 * INSERT, UPDATE, DELETE or CREATE TABLE AS; the second the SELECT in a CREATE VIEW. Free the
 * statement even after a failure. */
bool recognise_statement(call *c, const char *sql, statement *out);
bool recognise_view(call *c, const char *sql, statement *out);
void statement_free(statement *s);

/* Zeroed memory, formatted text, and an expression in other text, that last as long as a statement.
 */
#define statement_allocate(c, s, bytes) arena_allocate(c, &(s)->memory, bytes)
#define statement_format(c, s, ...) arena_format(c, &(s)->memory, __VA_ARGS__)
const node *recognise_more(call *c, statement *s, const char *expression);

/* The subquery that the table of a NODE_IN_TABLE in some query stands for. NULL after a failure. */
const query *query_after_in(call *c, statement *s, const node *in, const query *outer);

/* Whether a test holds for any table that an arm itself names, in its FROM or after IN. */
typedef bool table_test(const query *q, const from_item *item, void *context);
bool any_table_of_arm(call *c, statement *s, const query *q, const arm *of, table_test *test,
                      void *context);

/* Whether a test holds for a node or any under it, short of those in subqueries. It takes NULL. */
bool any_node(const node *n, bool (*test)(const node *n, void *context), void *context);
bool has_kind(const node *n, node_kind kind);

/* The same for all the expressions of an arm of a query, and its ORDER BY. */
bool any_in_arm(const query *q, const arm *of, bool (*test)(const node *n, void *context),
                void *context);

/* Whether a test holds for any arm of a query or a statement, or of any query in its text. */
typedef bool arm_test(const query *q, const arm *of, void *context);
bool any_arm(const query *q, arm_test *test, void *context);
bool any_arm_of_statement(const statement *s, arm_test *test, void *context);

/* Whether it is `=`, or IS with no NOT. */
bool is_equality(const node *n);

const node *without_collate(const node *n);

/* Whether it has a subquery, or a part that may hide one. */
bool has_subquery(const node *n);

/* Whether it is the name of a function that may read the clock; the list ends with NULL. */
extern const char *const date_functions[];
bool is_date_function(token name);

/* ---- Between the recogniser's files ---- */

typedef struct recogniser {
    statement *statement;
    query *query; /* the innermost that has begun and not ended */
    token next;
    const char *cursor;   /* after that */
    const char *last_end; /* of the last token taken */
    int depth;
} recogniser;

/* How deep parentheses and subqueries may go. */
enum { MAX_NESTING = 100 };

token take_token(recogniser *r);
bool accept_token(recogniser *r, const char *text);
bool starts_query(token t);

/* Whether it may follow a result column or a table, and so is not its alias. */
bool starts_clause(token t);

/* From `start` to the last token taken. */
static inline span taken_since(const recogniser *r, const char *start) {
    return span_between(start, r->last_end);
}

/* Takes all up to the parenthesis that closes one already taken, and that too. */
void skip_to_close(recogniser *r);

/* Marks the statement as unknown from here to the end of the text, unless it already is. */
void give_up_from(recogniser *r, const char *start);

/* Those that return a part return NULL only after a failure. */
node *recognise_expression(call *c, recogniser *r);
node *recognise_expressions(call *c, recogniser *r); /* with commas between */
node *recognise_ordering(call *c, recogniser *r);    /* the same, with ASC or DESC and NULLS */
query *recognise_query(call *c, recogniser *r);

/* window_clauses.c. The first takes any OVER after a call, and gives NULL if there is none. The
 * second takes what follows WINDOW. */
window_clause *recognise_over(call *c, recogniser *r);
window_clause *recognise_windows(call *c, recogniser *r);

/* The parts of a query, for the statements that write. */
query *begin_query(call *c, recogniser *r); /* takes any WITH */
void recognise_arms(call *c, recogniser *r);
void end_query(call *c, recogniser *r); /* takes any ORDER BY and LIMIT */
void recognise_table_name(recogniser *r, from_item *item);
void recognise_index_choice(recogniser *r);
from_item *recognise_from(call *c, recogniser *r);

#endif
