/*
 * What the names and constants in a view's text stand for.
 *
 * Where gpumap is not sure that it would do as SQLite does, it declines. That is no failure: the
 * view is left to SQLite, and the part that was declined goes into a note.
 */
#ifndef GPUMAP_SCOPE_H
#define GPUMAP_SCOPE_H

#include "db/function_list.h"
#include "scan/source.h"
#include "syntax.h"

/* Stands for a statement's parameter in a fragment, and so is a constant. */
#define PARAMETER_FUNCTION "gpumap_parameter"

/* Besides a column's number in the base table, and ROWID_COLUMN. */
enum { COMPUTED_COLUMN = -2 };

/* A column of the base table, or of a view over it. */
typedef struct visible_column {
    const char *name;
    int base_column;
    const node *collate; /* the NODE_COLLATE by which a view has given it a collation, if any */
    span text;           /* that gives it; for a computed column, the expression */
} visible_column;

typedef struct relation {
    int count;
    visible_column *columns;
    bool has_rowid;
} relation;

/* The state of looking into one source's view, and the views under it. */
typedef struct resolver {
    source *source;   /* its base, stored columns and filter are being filled in */
    char *declined;   /* the first part that was, or NULL */
    bool is_distinct; /* that part is a SELECT with DISTINCT */
    /* It has relied on something that can change with no statement expiring: a function's value or
     * meaning, or a name's being in no earlier schema. */
    bool may_go_stale;
    converter converter;
    function_list functions;
} resolver;

/* The names in one SELECT. */
typedef struct scope {
    resolver *resolver;
    const relation *from;
    const arm *select;
    bool has_aliases; /* those of the result columns may be used, as in WHERE */
} scope;

/* Returns false. */
bool decline(call *c, resolver *r, span part);

/* The column that a NODE_NAME stands for; NULL if it is no column. One that gpumap cannot follow,
 * such as the alias of an expression, is a COMPUTED_COLUMN. */
const visible_column *find_column(call *c, const scope *s, const node *name);

/* The number among the source's stored columns of a column of its base, which is added if need be;
 * or -1 after a failure. The first `column_count` are added in turn, and never shared. */
int stored_column(call *c, resolver *r, int base_column, bool may_share);

/* Whether an expression has one value for a whole statement, which SQLite can work out alone. */
bool is_constant(call *c, const scope *s, const node *n);

/* Whether only SQLite's own function has this name here, and it is deterministic. */
bool is_builtin_function(call *c, resolver *r, const char *name);

/* Adds the values of a constant, or of all in its list from there on, to a rowset. */
bool evaluate(call *c, resolver *r, const node *first, bool whole_list, gm_conversion conversion,
              gm_rowset *values);

/* ---- conditions.c ---- */

/* Puts a WHERE clause before the conditions that the source's filter already has. */
bool filter_add(call *c, const scope *s, const node *where);

/* Ends the adding. */
void filter_finish(filter *f);

#endif
