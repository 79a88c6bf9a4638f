/* Kernels for steps and jobs: one thread for each element or row. */
#include <cub/block/block_scan.cuh>

#include "common.cuh"

namespace gm {
namespace {

#define STEP_KERNEL(name)                                                                          \
    __global__ void name##_kernel(const gm_##name##_args args, uint64_t count) {                   \
        for (uint64_t i = first_index(); i < count; i += grid_stride())                            \
            gm_##name##_step(&args, i);                                                            \
    }
GM_STEPS(STEP_KERNEL)

struct add_tallies {
    __device__ gm_tally operator()(const gm_tally &a, const gm_tally &b) const {
        return {a.hits + b.hits, a.nulls + b.nulls, a.visits + b.visits, a.bytes + b.bytes,
                a.seen | b.seen};
    }
};

__device__ void publish(gm_tally *total, gm_tally tally) {
    using reduce = cub::BlockReduce<gm_tally, GM_BLOCK_THREADS>;
    __shared__ reduce::TempStorage storage;
    tally = reduce(storage).Reduce(tally, add_tallies());
    if (threadIdx.x == 0)
        gm_tally_publish(total, tally);
}

__global__ void survey_kernel(const gm_job job) {
    gm_tally tally = {};
    for (uint64_t i = first_index(); i < job.rows.count; i += grid_stride())
        gm_survey_row(&job, i, gm_row_at(&job.rows, i), &tally);
    publish(job.tally, tally);
}

/* One row a thread. A block takes its share of the arena with one atomic. */
__global__ void copy_kernel(const gm_job job) {
    using scan = cub::BlockScan<uint64_t, GM_BLOCK_THREADS>;
    __shared__ scan::TempStorage storage;
    __shared__ uint64_t base;
    uint64_t i = first_index(), offset = 0, total;
    gm_row row = i < job.rows.count ? gm_row_at(&job.rows, i) : gm_failed_row(0);
    gm_kind kind = gm_stored_kind(&job, row.value);
    if (job.target.arena_bytes) {
        scan(storage).ExclusiveSum(gm_entry_bytes(row.value, kind), offset, total);
        if (threadIdx.x == 0)
            base = gm_atomic_add(&job.tally->bytes, total);
        __syncthreads();
        offset += base;
    }
    if (i < job.rows.count)
        gm_copy_row(&job, i, row, kind, offset);
}

template <class Form> __global__ void probe_kernel(const gm_job job) {
    const gm_hashtable map = Form::of(job.keys.hashtable);
    gm_tally tally = {};
    for (uint64_t i = first_index(); i < job.rows.count; i += grid_stride()) {
        gm_row row = gm_row_at(&job.rows, i);
        tally.seen |= row.seen | 1U << row.value.kind;
        tally.nulls += row.value.kind == GM_NULL;
        gm_answer_probe(&job, i, gm_map_find(&job.keys, &map, row.value), &tally);
    }
    publish(job.tally, tally);
}

} // namespace

void step(const gm_queue *queue, gm_step step, const void *args, uint64_t count) {
#define STEP_CASE(name)                                                                            \
    case GM_STEP_##name:                                                                           \
        return launch(queue, name##_kernel, {blocks_for(count)},                                   \
                      *static_cast<const gm_##name##_args *>(args), count);
    switch (step) { GM_STEPS(STEP_CASE) }
}

void job(const gm_queue *queue, const gm_job *job) {
    uint64_t count = job->rows.count;
    if (job->op == GM_SURVEY)
        launch(queue, survey_kernel, {blocks_for(count)}, *job);
    else if (job->op == GM_COPY)
        launch(queue, copy_kernel, {unsigned(gm_ceil_div(count, GM_BLOCK_THREADS))}, *job);
    else
        with_form(job->keys.hashtable, [&](auto form) {
            launch(queue, probe_kernel<decltype(form)>, {blocks_for(count)}, *job);
        });
}

} // namespace gm
