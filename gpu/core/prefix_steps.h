/* The steps of gm_sum_prefixes. */
#ifndef GM_CORE_PREFIX_STEPS_H
#define GM_CORE_PREFIX_STEPS_H

#include "runs.h"

typedef struct gm_sum_stretches_args {
    uint64_t *words, count;
    uint64_t *sums; /* one for each stretch of those */
} gm_sum_stretches_args, gm_sum_within_stretches_args;

GM_FN void gm_sum_stretches_step(const gm_sum_stretches_args *a, uint64_t stretch) {
    uint64_t sum = 0;
    for (uint64_t at = stretch * GM_STRETCH; at < gm_stretch_end(stretch, a->count); at++)
        sum += a->words[at];
    a->sums[stretch] = sum;
}

/* Here `sums` has the sum of all before each stretch; or is NULL, if there is just one. */
GM_FN void gm_sum_within_stretches_step(const gm_sum_within_stretches_args *a, uint64_t stretch) {
    uint64_t sum = a->sums ? a->sums[stretch] : 0;
    for (uint64_t at = stretch * GM_STRETCH; at < gm_stretch_end(stretch, a->count); at++) {
        const uint64_t word = a->words[at];
        a->words[at] = sum;
        sum += word;
    }
}

#endif
