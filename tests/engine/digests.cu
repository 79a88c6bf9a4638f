/* See digests.h. */
#include "digests.h"
#include "gpu/cuda/common.cuh"

static __global__ void hash_kernel(gm_hasher hasher, uint64_t seed, const gm_message *messages,
                                   uint64_t count, gm_digest *digests) {
    for (uint64_t i = gm::first_item(); i < count; i += gm::grid_stride())
        digests[i] = gm_hash(hasher, messages[i], seed);
}

void hash_on_gpu(const gm_queue *gpu, gm_hasher hasher, uint64_t seed, const gm_message *messages,
                 uint64_t count, gm_digest *digests) {
    gm::launch(gpu, hash_kernel, {.blocks = gm::blocks_for(count)}, hasher, seed, messages, count,
               digests);
}
