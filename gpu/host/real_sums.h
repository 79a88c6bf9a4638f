/*
 * Adds a tile's reals to the sums of a few groups, with much less work for each than gm_add_real.
 *
 * If the reals are of much the same size, each is cut at one binary place into a high part and a
 * low part. Both parts then have so few bits that a tile's can be added up as doubles with no
 * rounding. Only those two totals for each group go to its limbs.
 */
#ifndef GM_HOST_REAL_SUMS_H
#define GM_HOST_REAL_SUMS_H

#include "tile.h"

enum {
    GM_FEW_GROUPS = 64,
    GM_PART_BITS = 42, /* which leaves room in a double for the carries from a tile's rows */
    GM_MOST_EXPONENT_SPAN = 2 * GM_PART_BITS - 53,
};

_Static_assert(GM_CPU_BATCH <= 1 << (52 - GM_PART_BITS), "a tile's parts must add up exactly");

typedef double gm_parts __attribute__((vector_size(16)));

/* A power of 2, times 1.5, that rounds a real to its high part when added to it; or 0 if the reals
 * differ too much in size, or are extreme. */
static double gm_cutter_for(const uint64_t *reals, uint32_t count) {
    enum { BIAS = 1023, MOST_EXPONENT = 512 };
    uint32_t least = UINT32_MAX, greatest = 0;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t high = (uint32_t)(reals[i] >> 32) << 1 | ((uint32_t)reals[i] != 0);
        least = high - 1 < least ? high - 1 : least; /* a zero counts as the greatest */
        greatest = high > greatest ? high : greatest;
    }
    const uint32_t top = greatest >> 21, bottom = (least + 1) >> 21;
    if (top > BIAS + MOST_EXPONENT || top < BIAS - MOST_EXPONENT ||
        top - bottom > GM_MOST_EXPONENT_SPAN)
        return 0;
    return gm_word_value(GM_REAL, (uint64_t)(top + 53 - GM_PART_BITS) << 52 | 1ULL << 51).real;
}

/* `reals` are their bits. False, having done nothing, if they do not suit. Neighbouring rows add to
 * different copies of a group's totals, so that neither waits for the other. */
static bool gm_add_reals_in_parts(gm_tile *tile, gm_total t, const uint64_t *groups,
                                  const uint64_t *reals) {
    enum { COPIES = 4 };
    const gm_owned_table *owned = tile->tables[0];
    const uint32_t count = tile->sheet.count, group_count = (uint32_t)owned->counts.groups;
    const double cutter = gm_cutter_for(reals, count);
    gm_parts parts[GM_CPU_BATCH], totals[GM_FEW_GROUPS][COPIES];
    if (!cutter)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        const double real = gm_word_value(GM_REAL, reals[i]).real, high = real + cutter - cutter;
        ((double *)parts)[2 * (size_t)i] = high;
        ((double *)parts)[2 * (size_t)i + 1] = real - high;
    }
    memset(totals, 0, group_count * sizeof *totals);
    GM_UNROLL(4)
    for (uint32_t i = 0; i < count; i++)
        totals[groups[i]][i % COPIES] += parts[i];
    for (uint32_t group = 0; group < group_count; group++) {
        const gm_words words = {gm_totals_of(&owned->table, group) + t.word, 1};
        const gm_parts *copies = totals[group], all = copies[0] + copies[1] + copies[2] + copies[3];
        for (int k = 0; k < 2; k++)
            if (!gm_add_real(words, t.limbs, gm_real(all[k]).word, 1))
                tile->tally.seen |= GM_SEEN_FEW_LIMBS;
    }
    return true;
}

#endif
