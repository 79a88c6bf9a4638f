/* Finishes a sort by comparison, with CUB's merge sort. */
#include <cub/device/device_merge_sort.cuh>

#include "common.cuh"

namespace gm {
namespace {

struct ranked {
    uint64_t run, row;
};

/* Out of line, as the merge sort unrolls its comparisons and most end at the runs. */
__device__ __noinline__ bool row_precedes(const gm_ties ties, uint64_t a, uint64_t b) {
    return gm_compare_rows(&ties, a, b) < 0;
}

struct precedes {
    gm_ties ties;
    __device__ bool operator()(const ranked &a, const ranked &b) const {
        /* CUB may compare the padding of a partial tile, and discards the result. */
        return a.run != b.run
                   ? a.run < b.run
                   : gm_max(a.row, b.row) < ties.runs.rows && row_precedes(ties, a.row, b.row);
    }
};

__global__ void pair_kernel(const gm_ties ties, ranked *pairs) {
    for (uint64_t i = first_item(); i < ties.runs.rows; i += grid_stride())
        pairs[i] = {gm_run_at(&ties.runs, i), gm_get(ties.order, i)};
}

__global__ void unpair_kernel(const gm_ties ties, const ranked *pairs) {
    for (uint64_t i = first_item(); i < ties.runs.rows; i += grid_stride())
        gm_set(ties.order, i, pairs[i].row);
}

} // namespace

void break_ties(const gm_queue *queue, const gm_ties *ties, gm_scratch *scratch) {
    uint64_t rows = ties->runs.rows;
    run_cub(queue, scratch, rows * sizeof(ranked), [&](void *storage, size_t &bytes) {
        auto *pairs = static_cast<ranked *>(scratch->data);
        if (storage)
            launch(queue, pair_kernel, {blocks_for(rows)}, *ties, pairs);
        return cub::DeviceMergeSort::SortKeys(storage, bytes, pairs, rows, precedes{*ties},
                                              stream_of(queue));
    });
    launch(queue, unpair_kernel, {blocks_for(rows)}, *ties, static_cast<ranked *>(scratch->data));
}

} // namespace gm
