/*
 * Binding gives a query's names their meanings and its expressions their types.
 *
 *     SELECT kind, sum(price * 2) FROM recent AS r WHERE day > '2024' GROUP BY 1
 *
 * is a block with the input `r`, one conjunct, two results and one key. If `recent` is a view that
 * has been opened, that input has a block of its own, and `price` stands for one of that block's
 * results.
 *
 * It rejects nothing, as SQLite has accepted the text. What it is not sure of is HAS_UNKNOWN.
 */
#ifndef GPUMAP_BOUND_H
#define GPUMAP_BOUND_H

#include "query/analysis.h"
#include "storage/table.h"

/* Stands for a statement's parameter in a fragment, and so is a constant. */
#define PARAMETER_FUNCTION "gpumap_parameter"

/* Gives its argument, which goes to a date function; but fails if that is 'now'. */
#define NOT_NOW_FUNCTION "gpumap_not_now"

/* What an expression has anywhere in it. */
enum {
    HAS_NAME = 1,  /* of a column or a result; with none, it means the same by itself */
    HAS_ALIAS = 2, /* a result's name or number */
    HAS_AGGREGATE = 4,
    HAS_SUBQUERY = 8,
    HAS_UNKNOWN = 16,
    HAS_FOREIGN_CALL = 32, /* of the application's function, or of one that is not deterministic */
    HAS_CALL = 64,         /* of any function, or the clock */
    HAS_JSON = 128,        /* whose values are marked as such for other functions to see */
    HAS_OUTER_AGGREGATE = 256, /* of only an outer query's columns, and so that query's */
};

/* An item of a FROM. */
typedef struct bound_input {
    struct bound_input *next;
    const from_item *item;
    uint64_t bit;              /* in an expression's `inputs`. The last stands for all later ones */
    const char *schema, *name; /* of a table or a view. The first is NULL if it is searched for */
    bool is_table;             /* in a schema; it may be virtual */

    /* For anything else: its columns. Those of a block stand for its results. */
    struct bound_block *block; /* of a subquery, a common table, or a view that has been opened */
    const table *view;         /* if it is that */
    int column_count;
    const char **column_names;
    const value_type *column_types; /* if it has no block */
    bool may_have_other_names;
} bound_input;

typedef struct expression {
    const node *node; /* which has its operator and its text; NULL for one of a star's */
    struct expression *operands[MAX_OPERANDS], *list, *next;
    struct bound_block *block; /* of a subquery */

    /* A name is of a column of an input, or stands for another expression, or both. */
    const bound_input *input;
    const char *column;
    const struct expression *stands_for;

    affinity affinity;
    int collation;           /* a gm_collation, NO_COLLATION or OTHER_COLLATION */
    bool collates;           /* that is from a COLLATE, which outranks a column's */
    bool may_lack_collation; /* so that another operand's would apply */
    unsigned has;
    uint64_t inputs; /* whose columns it reads, other than those of its own subqueries */
} expression;

typedef struct expression_list {
    const expression **each;
    int count, room;
} expression_list;

/* One arm of a query. The last also has the query's order and limit. */
typedef struct bound_block {
    struct bound_block *next;
    const struct bound_block *outer; /* whose columns it may read */
    const query *query;
    const arm *arm;
    const char *schema; /* that its tables are in, if it is in a view that may read no other */
    bound_input *inputs;
    uint64_t input_bits;
    expression_list conjuncts; /* of its WHERE and its inner joins */
    expression_list results, keys, order;
    const char **result_names;
    const expression *having, *limit, *offset;
    unsigned has;   /* all that its expressions have */
    uint64_t reads; /* and all their inputs */
} bound_block;

/* It starts with only its first two fields. What it binds belongs to the analysis. */
typedef struct binder {
    analysis *analysis;
    bool opens_views; /* which reads their text, and so holds their files */
    int input_count, depth;
    struct opened_view *views;
    /* It has relied on a name's being in no earlier schema, which can change with no statement
     * expiring. */
    bool may_go_stale;
} binder;

/* These give NULL only after a failure. */
bound_block *bind_arm(call *c, binder *b, const query *q, const arm *of);
bound_block *bind_view(call *c, binder *b, const table *view);
void binder_close(binder *b);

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

/* Whether it is itself the call of one. */
bool is_aggregate(call *c, analysis *a, const node *n);

void add_expression(call *c, analysis *a, expression_list *list, const expression *e);

/* ---- Between the binder's files ---- */

/* Where an expression is: in a block, and perhaps in a clause that may use its results' names. */
typedef struct name_scope {
    binder *binder;
    bound_block *block;
    bool has_aliases;
} name_scope;

expression *bind_expression(call *c, name_scope in, const node *n);
expression *bind_column(call *c, name_scope in, const node *n, const bound_input *of,
                        const char *name);
expression *bind_alias(call *c, name_scope in, const node *n, const expression *result);

/* The first of a query's arms. */
bound_block *bind_subquery(call *c, binder *b, const query *q, const bound_block *outer,
                           const char *schema);

#endif
