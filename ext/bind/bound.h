/*
 * Binding gives a query's names their meanings and its expressions their types.
 *
 *     SELECT kind, sum(price * 2) FROM recent AS r WHERE day > '2024' GROUP BY 1
 *
 * is a block with the input `r`, one conjunct, two results and one key. If `recent` is a view that
 * has been opened, that input has a block of its own, and `price` stands for one of that block's
 * results.
 *
 * It rejects nothing, as SQLite has accepted the text. Where SQLite's versions differ on an input's
 * columns, as for a compound, it asks this one. What it is still not sure of is HAS_UNKNOWN.
 */
#ifndef GPUMAP_BOUND_H
#define GPUMAP_BOUND_H

#include "query/analysis.h"
#include "storage/table.h"

/* Stands for a statement's parameter in a fragment, and so is a constant. */
#define PARAMETER_FUNCTION "gpumap_parameter"

static inline bool is_parameter(const node *n) {
    return n->kind == NODE_PARAMETER ||
           (n->kind == NODE_CALL && token_names(n->name, PARAMETER_FUNCTION));
}

/* Gives its first argument, which goes to a date function; but for a word for the present, the time
 * in its second. With no second, it says whether that word is 'subsec' or 'subsecond'. */
#define NOW_FUNCTION "gpumap_now"

static inline bool knows_subsec(void) {
    return sqlite3_libversion_number() >= 3042000;
}

/* SQLite takes its first argument, and the device its second, which is a constant. */
#define AFRESH_FUNCTION "gpumap_afresh"

/* Names a fragment's table, if the statement gives it no name. */
#define OUTER_ALIAS "gpumap_outer"

/* What an expression has anywhere in it. */
enum {
    HAS_NAME = 1,  /* of a column or a result; with none, it means the same by itself */
    HAS_ALIAS = 2, /* a result's name or number */
    HAS_AGGREGATE = 4,
    HAS_SUBQUERY = 8,
    HAS_UNKNOWN = 16,      /* a part whose meaning or type is not known */
    HAS_FOREIGN_CALL = 32, /* of the application's function, or of one that is not deterministic */
    HAS_CALL = 64,         /* of any function, or the clock */
    HAS_JSON = 128,        /* whose values are marked for other functions to see; or may be so */
    HAS_OUTER_AGGREGATE = 256, /* of only an outer query's columns, and so that query's */
    HAS_UNKNOWN_NAME = 512,    /* so that it may read more than its `inputs` */
    HAS_QUOTED_STRING = 1024, /* in double quotes, which is one only where no column has its name */
    HAS_WINDOW = 2048,        /* a window function of its own block's */
};

typedef struct expression_list {
    const struct expression **each;
    int count, room;
} expression_list;

/* An item of a FROM. */
typedef struct bound_input {
    struct bound_input *next;
    const from_item *item;
    uint64_t bit;                /* in an expression's `inputs`. No other that is in scope has it */
    expression_list terms;       /* the conjuncts of its ON */
    expression_list using_terms; /* an equality for each name in its USING, up to any not known */

    const char *schema, *name; /* of a table or a view. The first is NULL if it is searched for */
    bool is_table;             /* in a schema; it may be virtual */

    /* For anything else: its columns. Those of a block stand for its results. */
    struct bound_block *block; /* of a subquery, a common table, or a view that has been opened */
    const table *view;         /* if it is that */
    int column_count;
    const char **column_names;
    bool is_unknown;        /* so it has none listed */
    bool may_be_correlated; /* it may read an outer query's columns */
    bool is_sqlites;        /* only SQLite can make its rows, and can by themselves */

    /* If SQLite has been asked for those: their types; and the FROM clause in which it was asked,
     * with what comes before a column's name there. */
    const value_type *column_types;
    const char *asked_from, *asked_prefix;
} bound_input;

typedef struct expression {
    const node *node; /* which has its operator and its text; NULL for one of a star's */
    struct expression *operands[MAX_OPERANDS], *list, *next;
    const struct bound_window *window; /* of a window function that is known: window_calls.h */
    struct bound_block *block;         /* of a subquery, */
    const gm_value *value;             /* and its value, if that has been worked out */

    /* A name is of a column of an input, or stands for another expression, or both. */
    const bound_input *input;
    const char *column;
    const struct expression *stands_for;

    affinity affinity;
    int collation;           /* a gm_collation, NO_COLLATION or OTHER_COLLATION */
    bool collates;           /* that is from a COLLATE, which outranks a column's */
    bool may_lack_collation; /* so that another operand's would apply */
    bool is_applications;    /* it is a call of the application's function, and is not foreign */
    unsigned has;
    uint64_t inputs; /* whose columns it reads, other than those of its own subqueries */
} expression;

/* One arm of a query. The last also has the query's order and limit. */
typedef struct bound_block {
    struct bound_block *next;
    const struct bound_block *outer; /* whose columns it may read */
    const query *query;
    const arm *arm;
    const char *schema; /* that its tables are in, if it is in a view that may read no other */
    bound_input *inputs;
    uint64_t input_bits, scope_bits; /* the second has those of the outer blocks too */
    expression_list conjuncts;       /* of its WHERE */
    expression_list results, keys, order;
    const char **result_names;
    const expression *having, *limit, *offset;
    unsigned has;   /* all that its expressions have */
    uint64_t reads; /* and all their inputs */
} bound_block;

/* It starts with only its first three fields. What it binds belongs to the analysis. */
typedef struct binder {
    analysis *analysis;
    bool opens_views; /* which reads their text, and so holds their files */
    /* It binds what only a whole query's execution can run. Then window functions are known, and a
     * deterministic function of the application's is not foreign. */
    bool is_for_execution;
    int opened_count, depth; /* of views and common tables; of queries */
    struct opened_view *views;
    /* It has relied on a name's being in no earlier schema, which can change with no statement
     * expiring. */
    bool may_go_stale;
} binder;

/* These give NULL only after a failure. */
bound_block *bind_arm(call *c, binder *b, const query *q, const arm *of);
bound_block *bind_view(call *c, binder *b, const table *view);
void binder_close(binder *b);

/* Ends the hold on the files of the views that it has opened. What it has bound stays good. */
void binder_let_go(binder *b);

/* Where an expression is: in a block, and perhaps in a clause that may use its results' names. */
typedef struct name_scope {
    binder *binder;
    bound_block *block;
    bool has_aliases;
} name_scope;

/* The first takes NULL. The second binds an expression that is not in the statement's text. */
expression *bind_expression(call *c, name_scope in, const node *n);
expression *bind_text(call *c, name_scope in, const char *text);

/* The equality that a name in a USING stands for, given the text of that; or NULL. */
expression *bind_equality(call *c, name_scope in, const char *text, const bound_input *left,
                          const bound_input *right);

/* NULL if the input has no such column. The node is optional. */
expression *bind_column(call *c, name_scope in, const node *n, const bound_input *of,
                        const char *name);

/* Those that a star gives for an input; none if they are not known. */
column_list columns_of_input(call *c, analysis *a, const bound_input *in);

/* Whether an expression reads no columns but those of some inputs, and would mean the same in the
 * WHERE of a SELECT that had only those. */
static inline bool is_only_of(const expression *e, uint64_t inputs) {
    return !(e->inputs & ~inputs) && !(e->has & (HAS_UNKNOWN_NAME | HAS_ALIAS | HAS_AGGREGATE |
                                                 HAS_WINDOW | HAS_QUOTED_STRING));
}

/* As it was written; or for a column that was not, its quoted name. It belongs to the analysis. */
const char *text_of_expression(call *c, analysis *a, const expression *e);

/* Part of a fragment for a message, without the calls that rewriting has put in it. The caller
 * frees it: messages.c. */
char *text_for_message(call *c, span text);

/* Those of a list, with commas between. */
const char *text_of_list(call *c, analysis *a, expression_list list);

/* The expression under any names that only stand for others. */
const expression *meaning_of(const expression *e);

/* Whether two expressions always have identical values. */
bool is_same_expression(const expression *a, const expression *b);

/* Whether a test holds for an expression or any under it, short of those in subqueries and those
 * that names stand for. */
bool any_expression(const expression *e, bool (*test)(const expression *e, void *context),
                    void *context);

static inline bool is_kind(const expression *e, node_kind kind) {
    return e->node ? e->node->kind == kind : kind == NODE_NAME;
}

/* Whether it has a call of the application's function, or stands for one. */
bool calls_application(const expression *e);

/* Whether it is itself the call of an aggregate. */
bool is_aggregate(call *c, analysis *a, const node *n);

void add_expression(call *c, analysis *a, expression_list *list, const expression *e);

/* The first result that a term names by its number, or by an alias as only ORDER BY's does before
 * any column; or -1. */
int place_of_result(const bound_block *block, const node *n, bool by_alias);

bool is_in_using(const from_item *item, const char *column_name);

/* The operands of the ANDs at the top of an expression, which may be NULL. */
void add_conjuncts(call *c, analysis *a, expression_list *list, const expression *e);

/* ---- Collations: collations.c. Each is a gm_collation; or -1 if it is the application's, or if
 * gpumap is not sure which SQLite would take ---- */

/* The one that orders an expression's values, and the one that compares them with another's. */
int collation_of(call *c, analysis *a, const expression *e);
int collation_between(call *c, analysis *a, const expression *left, const expression *right);

/* ---- Between the binder's files ---- */

/* equivalents.c: gives REGEXP, a comparison of rows or a hint in plainer terms, with the same text;
 * and any other node as it is. An aggregate with ORDER BY becomes a call that has the terms after
 * its arguments, and their number in `orders`. */
const node *equivalent_of(call *c, analysis *a, const node *n);

/* inspection.c: what function_facts says of a call's function. */
unsigned facts_of_function(call *c, analysis *a, const node *n);

/* builtins.c: whether a function of this name may be an operation. */
bool has_operation(token name);

static inline bool is_result_of(const expression *e, const result_column *col) {
    return e->node && e->node->text.text == col->value->text.text;
}

static inline expression *new_expression(call *c, name_scope in, expression contents) {
    in.block->has |= contents.has;
    in.block->reads |= contents.inputs;
    return arena_copy(c, &in.binder->analysis->syntax.memory, &contents, sizeof contents);
}

expression *bind_name(call *c, name_scope in, const node *n);
expression *bind_alias(call *c, name_scope in, const node *n, const expression *result);
expression *bind_window(call *c, name_scope in, const node *n); /* NULL if it is not known */
void bind_inputs(call *c, binder *b, bound_block *block);

/* The first of a query's arms. */
bound_block *bind_subquery(call *c, binder *b, const query *q, const bound_block *outer,
                           const char *schema);

/* A token's text, without any quotes. It belongs to the analysis. */
const char *text_of_token(call *c, analysis *a, token t);

/* The FROM clause that has just a table or a view. */
const char *named_in_from(call *c, analysis *a, const bound_input *in);

static inline int collation_named(const char *name) {
    const int known = place_in_list(name, collation_names);
    return known < 0 ? OTHER_COLLATION : known;
}

#endif
