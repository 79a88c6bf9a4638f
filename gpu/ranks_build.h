/* Building ranks, on either device: see core/ranks.h. */
#ifndef GM_RANKS_BUILD_H
#define GM_RANKS_BUILD_H

#include "core/ranks.h"
#include "key_set_build.h"

GM_BEGIN_C

/* Whether so many rows with keys in this range are better ranked than hashed. */
bool gm_suits_ranks(gm_key_range range, uint64_t rows);

/* The keys are a column of integers and NULLs that suits them. It gives how many are distinct. */
gm_ranks gm_ranks_build(const gm_queue *queue, gm_heap *heap, const gm_column *keys,
                        gm_key_range range, uint64_t *distinct);

GM_END_C

#endif
