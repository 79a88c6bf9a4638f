/* Turns counts into offsets, on either device. */
#ifndef GM_PREFIX_SUMS_H
#define GM_PREFIX_SUMS_H

#include "heap.h"

GM_BEGIN_C

/* Replaces each of `count` words with the sum of those before it. The array has room for one more,
 * which is given the sum of them all. It waits, and returns that too. */
uint64_t gm_sum_prefixes(const gm_queue *queue, uint64_t *words, uint64_t count);

GM_END_C

#endif
