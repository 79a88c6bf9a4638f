/* A count over a block. It is apart from common.cuh, as CUB's headers take seconds to compile. */
#pragma once

#include <cub/block/block_reduce.cuh>

#include "common.cuh"

namespace gm {

/* Adds every thread's count to a total, with one atomic for the block. All its threads call it. */
template <int Threads> __device__ void add_up(uint64_t *total, int count) {
    using reduce = cub::BlockReduce<int, Threads>;
    __shared__ typename reduce::TempStorage storage;
    count = reduce(storage).Sum(count);
    if (threadIdx.x == 0 && count)
        gm_atomic_add(total, int64_t(count));
}

} // namespace gm
