/*
 * A membership asks whether some keys of an outer row are among the rows of an inner side. IN,
 * EXISTS, a join, EXCEPT and INTERSECT all come to that, each with its own rules for NULL.
 */
#ifndef GPUMAP_MEMBERSHIP_H
#define GPUMAP_MEMBERSHIP_H

#include "analysis.h"
#include "gpu/core/lookup.h"

/* The rows of a FROM clause that pass some conditions. */
typedef struct selection {
    const query *scope;
    const char *from;
    const from_item *item;  /* if the clause is just that */
    const from_item *first; /* of several, otherwise */
    node_list conditions;
} selection;

typedef struct key_pair {
    const char *outer, *inner;           /* the inner is NULL if the inner side is `whole` */
    bool outer_collates, inner_collates; /* it has a COLLATE */
    bool inner_is_left, nulls_match;
} key_pair;

typedef enum membership_kind { BY_IN, BY_EXISTS, BY_JOIN, BY_SET } membership_kind;

typedef struct membership {
    membership_kind kind;
    bool negated; /* if not, BY_JOIN gives an outer row once for each match */
    int width;
    key_pair keys[GM_MAX_KEY_COLUMNS];
    selection inner;      /* it has no `from` if only SQLite can make the inner rows, */
    const char *whole;    /* with this; which IN and the set operators always have */
    const char *last_arm; /* of that, for its types */
    bool distinct;
} membership;

selection selection_of(call *c, analysis *a, const query *scope, const from_item *item);

/* The text of a whole FROM clause, with an UPDATE's table first. */
const char *from_text(call *c, analysis *a, const from_item *first);

/* The name that a table's columns are qualified with; TOKEN_END if it has none. */
static inline token qualifier_of(const from_item *item) {
    return item->alias.kind != TOKEN_END ? item->alias : item->name;
}

/* The IN or EXISTS that an expression is, under any NOTs; or NULL. */
const node *membership_in(const node *n);

/* Whether it is one, and negated in all. */
bool is_negated_membership(const node *n);

/* Whether it is one, as a test for any_node. */
bool is_membership(const node *n, void *unused);

/* Those below return false, with no failure, for what they do not understand. */

/* Reads such an expression, whose outer keys must be of `outer`. */
bool read_membership(call *c, analysis *a, const selection *outer, const node *n, membership *out);

/* Adds a conjunct of an EXISTS or a join to it, as a key or as a condition on the inner side. */
bool add_conjunct(call *c, analysis *a, const selection *outer, const node *n, membership *m);

/* Whether a WHERE's conjunct keeps just the rows that this LEFT JOIN did not match. */
bool keeps_only_unmatched(call *c, analysis *a, const node *n, const membership *m);

/* Reads the arm after an EXCEPT or an INTERSECT, whose left arm has these columns of `outer`. */
bool read_set_arm(call *c, analysis *a, const query *q, const arm *right, column_list left,
                  membership *out);

/* The results of an arm that only picks columns of one table, each as a quoted name; or none. */
column_list picked_columns(call *c, analysis *a, const query *q, const arm *of);

/* ---- How the keys compare: comparison.c ---- */

typedef struct comparison {
    gm_conversion conversion; /* of both sides */
    gm_collation collation;
} comparison;

/* Fills in one for each key. It may turn the inner side into a `whole` one. */
bool compare_keys(call *c, analysis *a, const selection *outer, membership *m, comparison *out);

/* `outer, outer, ...` or `inner, inner, ...`. */
const char *key_list(call *c, analysis *a, const membership *m, bool inner);

#endif
