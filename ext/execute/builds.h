/* A build is some loaded rows and a map from their keys to them, in which a stage finds rows. */
#ifndef GPUMAP_BUILDS_H
#define GPUMAP_BUILDS_H

#include "plan/graph.h"
#include "stage.h"
#include "top.h"

typedef struct build {
    loaded_rows *rows; /* NULL if it can only say whether it has a key */
    const gm_map *map; /* NULL if there are no keys, and so every row matches; or on failure */
    uint64_t count;
    join_keys keys;
    const gm_column *few_keys; /* a copy of each key's column, if they are few and on the CPU */
} build;

/* Keys that match rows which would be in one group. It fails if there are too many. */
join_keys keys_for_terms(call *c, ordering terms);

/* Runs a stage, with the inner keys. Rows are kept only if `needs` is given. */
build build_stage(call *c, stage *s, const join_keys *keys, const expression_list *needs);

static inline bool has_repeats(const build *b) {
    return b->map ? b->map->repeats : b->count > 1;
}

/* The number of the first row that has a stage's outer keys, or 0. With no rows, 1 or 0. */
gm_operand find_row(call *c, stage *s, const build *b);

/* Joins each of a stage's rows with all the rows that have its key, given the first of those. */
void join_build(call *c, stage *s, const build *b, gm_operand first_row, bool keeps_unmatched);

/* A build of the outer keys that a stage's rows have, for the inner rows to be found in. Inner rows
 * that it lacks need not be kept. The stage is settled first. */
build build_outer_keys(call *c, stage *s, const join_keys *keys);

/* Whether that is worth making, for so many inner rows. */
bool pays_to_narrow(const stage *s, double inner_rows);

/* Tells a stage that it will keep only rows that a build has, so that its table may be searched for
 * those. `share` is a guess at how many of them that is, or 0: searching.c. */
void offer_keys(call *c, stage *s, const build *b, double share);

#endif
