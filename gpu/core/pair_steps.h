/*
 * The pairs of rows that a join makes, where a left row may match many on the right. They are
 * counted for each left row and the counts added up, so any pair can then be found by its number.
 */
#ifndef GM_CORE_PAIR_STEPS_H
#define GM_CORE_PAIR_STEPS_H

#include "lookup.h"

typedef struct gm_pairs {
    uint64_t left_rows;
    const uint64_t *found; /* for each of those, what GM_FIND gave */
    /* As a grouped map has them. With none, a row that was found matches just the one that it
     * names; or if it `matches_all`, so many from the first. */
    gm_array members, starts, ends;
    bool matches_all;
    uint64_t all_rows;
    bool keeps_unmatched;

    uint64_t *before; /* the pairs before each left row's; and one more, for them all */
    uint64_t count;
} gm_pairs;

GM_FN gm_match gm_matches_of(const gm_pairs *pairs, uint64_t left) {
    const uint64_t found = pairs->found[left];
    gm_match match = {0, 0};
    if (found && pairs->members.data) {
        match.start = gm_get(pairs->starts, found - 1);
        match.count = gm_get(pairs->ends, found - 1) - match.start;
    } else if (found) {
        match.start = pairs->matches_all ? 0 : found - 1;
        match.count = pairs->matches_all ? pairs->all_rows : 1;
    }
    return match;
}

typedef struct gm_count_pairs_args {
    gm_pairs pairs;
} gm_count_pairs_args;

GM_FN void gm_count_pairs_step(const gm_count_pairs_args *a, uint64_t i) {
    a->pairs.before[i] = gm_max(gm_matches_of(&a->pairs, i).count, a->pairs.keeps_unmatched);
}

/* The left row that has a pair, which is `low` or a later one. It is soonest found if it is near.
 */
GM_FN uint64_t gm_left_row_of(const gm_pairs *pairs, uint64_t pair, uint64_t low, uint64_t reach) {
    for (; reach < pairs->left_rows - low && pairs->before[low + reach] <= pair; reach *= 2)
        low += reach;
    for (uint64_t high = gm_min(low + reach, pairs->left_rows); high - low > 1;) {
        const uint64_t middle = low + (high - low) / 2;
        if (pairs->before[middle] <= pair)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* Writes the rows of `count` pairs, numbered from 1, with 0 for no row. The pairs are every
 * `stride`th from `first`. An element takes `each` of them. */
typedef struct gm_list_pairs_args {
    gm_pairs pairs;
    uint64_t first, stride, count, each;
    uint64_t *left, *right;
} gm_list_pairs_args;

GM_FN void gm_list_pairs_step(const gm_list_pairs_args *a, uint64_t element) {
    const gm_pairs *pairs = &a->pairs;
    const uint64_t end = gm_min((element + 1) * a->each, a->count);
    uint64_t i = element * a->each, pair = a->first + i * a->stride;
    for (uint64_t from = 0, reach = pairs->left_rows; i < end; reach = 1) {
        const uint64_t left = gm_left_row_of(pairs, pair, from, reach);
        const gm_match match = gm_matches_of(pairs, left);
        const uint64_t to_member = match.start - pairs->before[left],
                       next = pairs->before[left + 1];
        for (; pair < next && i < end; i++, pair += a->stride) {
            a->left[i] = left + 1;
            a->right[i] = !match.count          ? 0
                          : pairs->members.data ? gm_get(pairs->members, pair + to_member) + 1
                                                : pair + to_member + 1;
        }
        from = left + 1;
    }
}

#endif
