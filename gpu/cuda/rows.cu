/* Kernels over rows and the elements of steps. */
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/device/device_select.cuh>
#include <thrust/iterator/counting_iterator.h>

#include "common.cuh"

namespace gm {
namespace {

#define STEP_KERNEL(name)                                                                          \
    __global__ void name##_kernel(const gm_##name##_args args, uint64_t count) {                   \
        for (uint64_t i = first_item(); i < count; i += grid_stride())                             \
            gm_##name##_step(&args, i);                                                            \
    }
GM_STEPS(STEP_KERNEL)

struct add_extents {
    __device__ gm_extent operator()(const gm_extent &a, const gm_extent &b) const {
        return {a.seen | b.seen, a.bytes + b.bytes};
    }
};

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

__noinline__ __device__ uint32_t number_in(const gm_group_table *dictionary, gm_value value) {
    return gm_group_of(dictionary, &value);
}

/* The arguments are indexed by field. Unless they are __grid_constant__, that makes every thread
 * copy all of them. */
__global__ void measure_kernel(const __grid_constant__ gm_copy copy) {
    using reduce = cub::BlockReduce<gm_extent, GM_BLOCK_THREADS>;
    __shared__ reduce::TempStorage storage;
    own_row row;
    gm_extent own[GM_MAX_FIELDS];
    for (uint32_t f = 0; f < copy.rows.field_count; f++)
        own[f] = {};
    for (uint64_t i = first_item(); i < copy.rows.selection.count; i += grid_stride()) {
        if (!gm_is_measured(&copy, i))
            continue;
        const uint32_t problems = gm_read_row(&copy.rows, i, row, &row.rowid);
        for (uint32_t f = 0; f < copy.rows.field_count; f++) {
            own[f].seen |= problems;
            gm_measure_value(&copy, i, gm_row_get(row, f), row.rowid, &own[f]);
            if (copy.dictionaries[f] &&
                number_in(copy.dictionaries[f], gm_row_get(row, f)) == GM_NO_GROUP)
                own[f].seen |= GM_SEEN_FULL;
        }
    }
    for (uint32_t f = 0; f < copy.rows.field_count; f++) {
        const gm_extent extent = reduce(storage).Reduce(own[f], add_extents());
        if (threadIdx.x == 0)
            gm_publish_extent(&copy.extents[f], extent);
        __syncthreads();
    }
}

/* A block takes its share of each arena with one atomic. */
__global__ void store_kernel(const __grid_constant__ gm_copy copy) {
    using scan = cub::BlockScan<uint64_t, GM_BLOCK_THREADS>;
    __shared__ scan::TempStorage storage;
    __shared__ uint64_t base;
    own_row row;
    uint64_t i = first_item();
    bool stored = i < copy.rows.selection.count;
    if (stored)
        gm_read_row(&copy.rows, i, row, &row.rowid);
    for (uint32_t f = 0; f < copy.rows.field_count; f++) {
        gm_value value = gm_row_get(row, f);
        if (stored && copy.dictionaries[f])
            value = gm_integer(number_in(copy.dictionaries[f], value));
        gm_kind kind = gm_stored_kind(&copy, value);
        uint64_t offset = 0, total;
        if (copy.targets[f].arena_bytes) {
            scan(storage).ExclusiveSum(gm_entry_bytes(value, kind), offset, total);
            if (threadIdx.x == 0)
                base = gm_atomic_add(&copy.extents[f].bytes_stored, total);
            __syncthreads();
            offset += base;
            __syncthreads();
        }
        if (stored)
            gm_store_value(&copy, &copy.targets[f], i, value, kind, row.rowid, offset);
    }
}

struct is_accepted {
    const uint8_t *verdicts;
    __host__ __device__ bool operator()(uint32_t row) const {
        return verdicts[row] == GM_ACCEPTED;
    }
};

} // namespace

void step(const gm_queue *queue, gm_step step, const void *args, uint64_t count) {
#define STEP_CASE(name)                                                                            \
    case GM_STEP_##name:                                                                           \
        return launch(queue, name##_kernel, {blocks_for(count)},                                   \
                      *static_cast<const gm_##name##_args *>(args), count);
    switch (step) { GM_STEPS(STEP_CASE) }
}

void measure(const gm_queue *queue, const gm_copy *copy) {
    /* Each block ends by adding up its extents, so there are few. */
    const uint64_t threads = gm_min(copy->rows.selection.count, 2 * resident_threads());
    launch(queue, measure_kernel, {blocks_for(threads)}, *copy);
}

void store(const gm_queue *queue, const gm_copy *copy) {
    launch(queue, store_kernel,
           {unsigned(gm_ceil_div(copy->rows.selection.count, GM_BLOCK_THREADS))}, *copy);
}

/* After the picks come their number, which the host already knows, and CUB's temporary storage. */
void pick(const gm_queue *queue, const uint8_t *verdicts, uint32_t count, uint32_t *picks) {
    size_t temporary_bytes = gm_pick_bytes(count) - (count + 1) * sizeof *picks;
    check(queue, cub::DeviceSelect::If(picks + count + 1, temporary_bytes,
                                       thrust::counting_iterator<uint32_t>(0), picks, picks + count,
                                       count, is_accepted{verdicts}, stream_of(queue)));
}

} // namespace gm
