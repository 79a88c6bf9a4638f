/* The steps of gm_sum_prefixes. Each element takes a run of an array's words. */
#ifndef GM_CORE_PREFIX_SUMS_H
#define GM_CORE_PREFIX_SUMS_H

#include "base.h"

enum { GM_SUMMED_RUN = 16 };

typedef struct gm_sum_runs_args {
    uint64_t *words, count;
    uint64_t *sums; /* one for each run */
} gm_sum_runs_args;

GM_FN void gm_sum_runs_step(const gm_sum_runs_args *a, uint64_t i) {
    uint64_t sum = 0;
    for (uint64_t at = i * GM_SUMMED_RUN; at < gm_min((i + 1) * GM_SUMMED_RUN, a->count); at++)
        sum += a->words[at];
    a->sums[i] = sum;
}

/* Here `sums` has the sum of all before each run; or is NULL, if there is just one. */
typedef gm_sum_runs_args gm_sum_within_runs_args;

GM_FN void gm_sum_within_runs_step(const gm_sum_within_runs_args *a, uint64_t i) {
    uint64_t sum = a->sums ? a->sums[i] : 0;
    for (uint64_t at = i * GM_SUMMED_RUN; at < gm_min((i + 1) * GM_SUMMED_RUN, a->count); at++) {
        const uint64_t word = a->words[at];
        a->words[at] = sum;
        sum += word;
    }
}

#endif
