/*
 * A membership is a join that only asks whether an outer row has a match on an inner side. IN,
 * EXISTS, EXCEPT and INTERSECT come to that, each with its own rules for NULL; and so does a join
 * whose inner columns are not used, except that it may repeat the outer row.
 */
#ifndef GPUMAP_MEMBERSHIP_H
#define GPUMAP_MEMBERSHIP_H

#include "gpu/core/lookup.h"
#include "relation.h"

typedef struct key_pair {
    const expression *outer, *inner;
    bool inner_is_left, nulls_match;
} key_pair;

typedef enum membership_kind { BY_IN, BY_EXISTS, BY_JOIN, BY_SET } membership_kind;

typedef struct membership {
    membership_kind kind;
    bool negated; /* if not, BY_JOIN gives an outer row once for each match */
    int width;
    key_pair keys[GM_MAX_KEY_COLUMNS];

    /* If the inner side has no `from`, only SQLite can make its rows, with `whole`; and its keys
     * only give their types. IN and the set operators always have that text. */
    relation inner;
    const char *whole;
    bool distinct;
} membership;

/* The IN or EXISTS that a node is, under any NOTs; or NULL. */
const node *membership_in(const node *n);

/* Whether it is one, and negated in all. */
bool is_negated_membership(const node *n);

/* Whether it is one, as a test for any_node. */
bool is_membership(const node *n, void *unused);

/* The outer or the inner keys. */
expression_list keys_of(call *c, analysis *a, const membership *m, bool inner);

static inline const char *key_list(call *c, analysis *a, const membership *m, bool inner) {
    return text_of_list(c, a, keys_of(c, a, m, inner));
}

/* Those below return false, with no failure, for what they do not understand. */

/* Reads an IN or an EXISTS, whose outer keys must be of `outer`. */
bool read_membership(call *c, analysis *a, const relation *outer, const expression *e,
                     membership *out);

/* A join with another of the outer side's block's inputs, which has no keys yet. */
membership join_with(call *c, analysis *a, const relation *outer, const bound_input *other,
                     bool negated);

/* Adds a conjunct of an EXISTS or a join to it, as a key or as a condition on the inner side. */
bool add_conjunct(call *c, analysis *a, const relation *outer, const expression *e, membership *m);

/* Whether a WHERE's conjunct keeps just the rows that this LEFT JOIN did not match. */
bool keeps_only_unmatched(call *c, analysis *a, const expression *e, const membership *m);

/* Whether an arm only picks a key's worth of columns from the rows of one input that it filters. */
bool only_picks_columns(const bound_block *block);

/* Reads the arm after an EXCEPT or an INTERSECT, whose first arm does that. */
bool read_set_arm(call *c, binder *b, const bound_block *first, const arm *right, membership *out);

/* ---- How the keys compare: comparison.c ---- */

typedef struct comparison {
    gm_conversion conversion; /* of both sides */
    gm_collation collation;
} comparison;

/* Of the membership, this needs only its kind and width. */
bool compare_key(call *c, analysis *a, const membership *m, key_pair key, comparison *out);

/* Fills in one for each key. It may turn the inner side into a `whole` one. */
bool compare_keys(call *c, analysis *a, membership *m, comparison *out);

#endif
