/*
 * Integer keys that lie close together need no hash table. A bitmap says which are present, and a
 * key's slot is its rank: the number of keys that are less. A lookup reads one word, which has 32
 * of the bits and above them the count of all earlier ones.
 *
 * The ids of a whole table often need no memory at all, as each is present and its rank is its row.
 */
#ifndef GM_CORE_RANKS_H
#define GM_CORE_RANKS_H

#include "runs.h"

enum { GM_RANKED_BITS = 32 };

typedef struct gm_ranks {
    uint64_t least, size; /* of the range of integers that it covers. It is no map if that is 0 */
    uint64_t *words;      /* NULL if all of those are present */
    gm_array first_rows;  /* for each rank; or none, if that is the rank itself */
} gm_ranks;

GM_FN uint64_t gm_ranked_words(const gm_ranks *ranks) {
    return ranks->size / GM_RANKED_BITS + 1;
}

/* A key's rank, or GM_NONE, with no branch on which. Every key outside the range has the bit after
 * the last, which is clear. */
GM_FN uint64_t gm_rank_of(const gm_ranks *ranks, uint64_t key) {
    const uint64_t offset = gm_min(key - ranks->least, ranks->size);
    if (!ranks->words)
        return offset | (0 - (uint64_t)(offset == ranks->size));
    const uint64_t word = ranks->words[offset / GM_RANKED_BITS];
    const uint32_t up_to_key = (uint32_t)word << (~offset % GM_RANKED_BITS);
    return ((word >> GM_RANKED_BITS) + gm_count_ones(up_to_key) - 1) |
           ((uint64_t)(up_to_key >> (GM_RANKED_BITS - 1)) - 1);
}

/* ---- The steps of a build. The keys are integers and NULLs, and the words start as zeros ---- */

typedef struct gm_set_ranked_bits_args {
    gm_ranks ranks;
    gm_column keys;
} gm_set_ranked_bits_args;

/* Neighbouring rows often have neighbouring keys, whose bits then take one atomic write. */
GM_FN void gm_set_ranked_bits_step(const gm_set_ranked_bits_args *a, uint64_t stretch) {
    uint64_t word = 0, bits = 0;
    for (uint64_t row = stretch * GM_STRETCH; row < gm_stretch_end(stretch, a->keys.rows); row++) {
        const uint64_t offset = a->keys.words[row] - a->ranks.least;
        if (a->keys.kinds && !a->keys.kinds[row])
            continue;
        if (offset / GM_RANKED_BITS != word) {
            gm_atomic_set_bits(a->ranks.words + word, bits);
            word = offset / GM_RANKED_BITS;
            bits = 0;
        }
        bits |= 1ULL << offset % GM_RANKED_BITS;
    }
    gm_atomic_set_bits(a->ranks.words + word, bits);
}

/* The first counts the keys in each stretch of words. The second takes the sums before each. */
typedef struct gm_count_ranked_args {
    gm_ranks ranks;
    uint64_t *counts;
} gm_count_ranked_args, gm_note_ranks_args;

GM_FN void gm_count_ranked_step(const gm_count_ranked_args *a, uint64_t stretch) {
    const uint64_t end = gm_stretch_end(stretch, gm_ranked_words(&a->ranks));
    uint64_t count = 0;
    for (uint64_t at = stretch * GM_STRETCH; at < end; at++)
        count += gm_count_ones(a->ranks.words[at]);
    a->counts[stretch] = count;
}

GM_FN void gm_note_ranks_step(const gm_note_ranks_args *a, uint64_t stretch) {
    const uint64_t end = gm_stretch_end(stretch, gm_ranked_words(&a->ranks));
    for (uint64_t at = stretch * GM_STRETCH, count = a->counts[stretch]; at < end; at++) {
        const uint64_t bits = a->ranks.words[at];
        a->ranks.words[at] = count << GM_RANKED_BITS | bits;
        count += gm_count_ones(bits);
    }
}

/* Unless each key's rows lie together, the first rows start as all ones. */
typedef struct gm_note_first_rows_args {
    gm_ranks ranks;
    gm_column keys;
    bool lie_together;
} gm_note_first_rows_args;

GM_FN void gm_note_first_rows_step(const gm_note_first_rows_args *a, uint64_t row) {
    const uint64_t key = a->keys.words[row];
    if (a->keys.kinds && !a->keys.kinds[row])
        return;
    if (!a->lie_together)
        gm_atomic_min(a->ranks.first_rows, gm_rank_of(&a->ranks, key), row);
    else if (!row || key != a->keys.words[row - 1])
        gm_set(a->ranks.first_rows, gm_rank_of(&a->ranks, key), row);
}

/* Gives each row the first row that has its key, or all ones for a NULL. */
typedef struct gm_find_ranked_args {
    gm_ranks ranks;
    gm_column keys;
    gm_array first_rows;
} gm_find_ranked_args;

GM_FN void gm_find_ranked_step(const gm_find_ranked_args *a, uint64_t row) {
    gm_set(a->first_rows, row,
           a->keys.kinds && !a->keys.kinds[row]
               ? GM_NONE
               : gm_row_at(a->ranks.first_rows, gm_rank_of(&a->ranks, a->keys.words[row])));
}

#endif
