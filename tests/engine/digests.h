/* The hashes in a CUDA kernel, for hash_test.c. */
#ifndef TESTS_ENGINE_DIGESTS_H
#define TESTS_ENGINE_DIGESTS_H

#include "gpu/core/hash.h"
#include "gpu/queue.h"

GM_BEGIN_C

/* Queues a hash of each message. The arrays, and the messages' bytes, are on the GPU. It is weak
 * because a build without nvcc lacks it; such a build has no queue on a GPU to call it with. */
__attribute__((weak)) void hash_on_gpu(const gm_queue *gpu, gm_hasher hasher, uint64_t seed,
                                       const gm_message *messages, uint64_t count,
                                       gm_digest *digests);

GM_END_C

#endif
