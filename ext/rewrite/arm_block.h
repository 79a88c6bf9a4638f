/* A block is one arm, taken apart around one of its tables: the outer side of its memberships. */
#ifndef GPUMAP_ARM_BLOCK_H
#define GPUMAP_ARM_BLOCK_H

#include "rewriter.h"

/* What becomes of a conjunct of the WHERE. */
typedef enum fate {
    STAYS,
    MOVES_AS_CONDITION, /* these three go to the fragment */
    MOVES_AS_MEMBERSHIP,
    MOVES_WITH_JOIN,
} fate;

typedef struct block {
    site at;
    const from_item *item;
    bool is_outer_loop; /* in SQLite's plan, whose rows therefore come in its order */
    bool must_be_alone; /* it is to be taken only if no other table is left */
    selection outer;
    table_columns columns;
    bool replaces_table; /* if not, its rowid is tested */

    node_list conjuncts;
    fate *fates;
    int memberships;
    bool has_computed_key, has_correlation;

    const char *joins, *conditions; /* for the fragment, besides those conjuncts */
    edit_list edits;                /* that take the joins out of the arm */
    int other_tables;               /* that are left */
    bool joins_have_parameters, drops_inner_join;
} block;

/* The name that the outer table's columns are qualified with, here and in the fragment. */
token outer_name(const block *b);

/* Takes the joins that are memberships of the outer table: joins.c. */
void take_joins(call *c, rewriter *w, block *b);

#endif
