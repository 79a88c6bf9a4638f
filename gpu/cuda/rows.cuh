/* What the kernels that run a plan share, whether its rows are in pages or in columns. */
#pragma once

#include "common.cuh"

namespace gm {

/* A thread's room for the fields of its row. They are NULL until it reads one. */
struct own_row {
    uint64_t words[GM_MAX_FIELDS];
    uint32_t sizes[GM_MAX_FIELDS];
    uint8_t kinds[GM_MAX_FIELDS] = {};
    int64_t rowid = 0;
    __device__ operator gm_row() {
        return {words, sizes, kinds, 1};
    }
};

/* Gives row i to the sink, and says whether it is then to be added to a group. */
__device__ inline bool sink_row(const gm_pass &pass, uint64_t i, gm_outcome outcome,
                                uint32_t problems, gm_totals *totals) {
    totals->seen |= problems;
    /* A stand-in NULL can send a row the wrong way, and a mark cannot be taken back. */
    if (problems)
        outcome.slot = GM_NONE;
    gm_sink_row(&pass.plan, pass.results, i, outcome, totals);
    return pass.results.groups && outcome.verdict == GM_ACCEPTED;
}

/* Adds row i to its group's slot, if it has one. `found` is its slot in the first map. */
__device__ inline void group_row(const gm_pass &pass, uint64_t i, gm_row row, uint64_t found,
                                 uint64_t *slot, gm_totals *totals) {
    gm_add_to_group(&pass.plan.grouping, slot, row, i, gm_weight_of(&pass.plan, found), totals);
    if (slot)
        pass.results.verdicts[i] = GM_REJECTED;
}

struct add_totals {
    __device__ gm_totals operator()(const gm_totals &a, const gm_totals &b) const {
        return gm_add_totals(a, b);
    }
};

/* All of a block's threads call it. */
template <int Threads> __device__ void publish_totals(const gm_pass &pass, gm_totals own) {
    using reduce = cub::BlockReduce<gm_totals, Threads>;
    __shared__ typename reduce::TempStorage storage;
    own = reduce(storage).Reduce(own, add_totals());
    if (threadIdx.x == 0)
        gm_publish_totals(pass.results.totals, own);
}

/* columns.cu */
void run_on_columns(const gm_queue *queue, const gm_pass *pass);

} // namespace gm
