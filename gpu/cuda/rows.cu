/* Kernels over rows and the elements of steps: one thread for each. */
#include <cub/block/block_scan.cuh>
#include <cub/device/device_select.cuh>
#include <thrust/iterator/counting_iterator.h>

#include "common.cuh"

namespace gm {
namespace {

#define STEP_KERNEL(name)                                                                          \
    __global__ void name##_kernel(const gm_##name##_args args, uint64_t count) {                   \
        for (uint64_t i = first_index(); i < count; i += grid_stride())                            \
            gm_##name##_step(&args, i);                                                            \
    }
GM_STEPS(STEP_KERNEL)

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

struct add_totals {
    __device__ gm_totals operator()(const gm_totals &a, const gm_totals &b) const {
        return gm_add_totals(a, b);
    }
};

struct add_extents {
    __device__ gm_extent operator()(const gm_extent &a, const gm_extent &b) const {
        return {a.seen | b.seen, a.bytes + b.bytes};
    }
};

/* A block's own totals for the table's groups, in shared memory. Each has the number of its slot in
 * the table, and that slot's layout up to the keys. Its tag is set once a thread of the block has
 * found the slot, after which the others may read the keys there with no wait. */
struct block_groups {
    const gm_grouping *g;
    uint64_t *table, *own;

    __host__ __device__ static uint32_t words(const gm_grouping *g) {
        return GM_SLOT_TOTALS + g->aggregate_count;
    }

    __device__ void clear() const {
        for (uint32_t i = threadIdx.x; i < gm_group_slots(g) * words(g); i += blockDim.x)
            own[i] = 0;
        __syncthreads();
    }

    __device__ uint64_t *find(gm_row row, uint64_t hash) const {
        for (uint32_t tried = 0; tried < GM_GROUP_TRIES; tried++) {
            uint32_t number = gm_slot_to_try(g, hash, tried);
            if (gm_atomic_load(own + number * words(g) + GM_SLOT_TAG) != (hash | GM_TAG_TAKEN))
                continue;
            __threadfence_block();
            if (gm_has_keys(g, gm_keys_in(g, table + number * gm_slot_words(g)), row))
                return own + number * words(g);
        }
        uint64_t *slot = gm_find_group(g, table, row, hash);
        if (!slot)
            return nullptr;
        slot = own + uint32_t(slot - table) / gm_slot_words(g) * words(g);
        __threadfence_block();
        *(volatile uint64_t *)(slot + GM_SLOT_TAG) = hash | GM_TAG_TAKEN;
        return slot;
    }

    __device__ void add_to_table() const {
        __syncthreads();
        for (uint32_t number = threadIdx.x; number < gm_group_slots(g); number += blockDim.x) {
            const uint64_t *from = own + number * words(g);
            uint64_t *to = table + number * gm_slot_words(g);
            if (!from[GM_SLOT_TAG])
                continue;
            gm_add_to_total(to + GM_SLOT_FIRST_ROW, from[GM_SLOT_FIRST_ROW], false);
            for (uint32_t k = 0; k < g->aggregate_count; k++)
                gm_add_to_total(to + GM_SLOT_TOTALS + k, from[GM_SLOT_TOTALS + k],
                                gm_is_added(g->aggregates[k]));
        }
    }
};

/* The arguments are indexed by field and by condition. Unless they are __grid_constant__, that
 * makes every thread copy all of them. */
template <int Threads, bool GroupsInBlock>
__global__ void __launch_bounds__(Threads) run_kernel(const __grid_constant__ gm_pass pass) {
    using reduce = cub::BlockReduce<gm_totals, Threads>;
    __shared__ typename reduce::TempStorage storage;
    extern __shared__ uint64_t own_totals[];
    const gm_grouping *g = &pass.plan.grouping;
    const block_groups groups = {g, pass.results.groups, own_totals};
    gm_totals totals = {};
    own_row row;
    if (GroupsInBlock)
        groups.clear();
    for (uint64_t i = first_index(); i < pass.rows.selection.count; i += grid_stride()) {
        gm_outcome outcome;
        int64_t rowid;
        uint32_t problems = gm_read_row(&pass.rows, i, row, &rowid);
        totals.seen |= problems;
        outcome.verdict = gm_apply_conditions(&pass.plan, row, &outcome.slot, &totals);
        /* A stand-in NULL can send a row the wrong way, and a mark cannot be taken back. */
        if (problems)
            outcome.slot = GM_NONE;
        gm_sink_row(&pass.plan, pass.results, i, outcome, &totals);
        if (!groups.table || outcome.verdict != GM_ACCEPTED)
            continue;
        uint64_t hash = gm_group_hash(g, row, i);
        uint64_t *slot =
            GroupsInBlock ? groups.find(row, hash) : gm_find_group(g, groups.table, row, hash);
        gm_add_to_group(g, slot, row, i, gm_weight_of(&pass.plan, outcome.slot), &totals);
        if (slot)
            pass.results.verdicts[i] = GM_REJECTED;
    }
    if (GroupsInBlock)
        groups.add_to_table();
    totals = reduce(storage).Reduce(totals, add_totals());
    if (threadIdx.x == 0)
        gm_publish_totals(pass.results.totals, totals);
}

__global__ void measure_kernel(const __grid_constant__ gm_copy copy) {
    using reduce = cub::BlockReduce<gm_extent, GM_BLOCK_THREADS>;
    __shared__ reduce::TempStorage storage;
    own_row row;
    uint64_t i = first_index();
    bool measured = i < copy.rows.selection.count && gm_is_measured(&copy, i);
    uint32_t problems = measured ? gm_read_row(&copy.rows, i, row, &row.rowid) : 0;
    for (uint32_t f = 0; f < copy.rows.field_count; f++) {
        gm_extent extent = {problems};
        if (measured)
            gm_measure_value(&copy, i, gm_row_get(row, f), row.rowid, &extent);
        extent = reduce(storage).Reduce(extent, add_extents());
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
    uint64_t i = first_index();
    bool stored = i < copy.rows.selection.count;
    if (stored)
        gm_read_row(&copy.rows, i, row, &row.rowid);
    for (uint32_t f = 0; f < copy.rows.field_count; f++) {
        gm_value value = gm_row_get(row, f);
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

shape thread_for_each(const gm_rows &rows) {
    return {unsigned(gm_ceil_div(rows.selection.count, GM_BLOCK_THREADS))};
}

} // namespace

void step(const gm_queue *queue, gm_step step, const void *args, uint64_t count) {
#define STEP_CASE(name)                                                                            \
    case GM_STEP_##name:                                                                           \
        return launch(queue, name##_kernel, {blocks_for(count)},                                   \
                      *static_cast<const gm_##name##_args *>(args), count);
    switch (step) { GM_STEPS(STEP_CASE) }
}

void run(const gm_queue *queue, const gm_pass *pass) {
    const gm_grouping *g = &pass->plan.grouping;
    const uint64_t count = pass->rows.selection.count;
    const size_t bytes = gm_group_slots(g) * block_groups::words(g) * sizeof(uint64_t);
    if (pass->results.groups && count >= GM_BLOCK_GROUPS_ROWS &&
        bytes + (4 << 10) <= shared_bytes_allowed())
        launch(queue, run_kernel<GM_GROUPING_THREADS, true>,
               {unsigned(resident_threads() / GM_GROUPING_THREADS), GM_GROUPING_THREADS, bytes},
               *pass);
    else
        launch(queue, run_kernel<GM_BLOCK_THREADS, false>, {blocks_for(count)}, *pass);
}

void measure(const gm_queue *queue, const gm_copy *copy) {
    launch(queue, measure_kernel, thread_for_each(copy->rows), *copy);
}

void store(const gm_queue *queue, const gm_copy *copy) {
    launch(queue, store_kernel, thread_for_each(copy->rows), *copy);
}

/* After the picks come their number, which the host already knows, and CUB's temporary storage. */
void pick(const gm_queue *queue, const uint8_t *verdicts, uint32_t count, uint32_t *picks) {
    size_t temporary_bytes = gm_pick_bytes(count) - (count + 1) * sizeof *picks;
    check(queue, cub::DeviceSelect::If(picks + count + 1, temporary_bytes,
                                       thrust::counting_iterator<uint32_t>(0), picks, picks + count,
                                       count, is_accepted{verdicts}, stream_of(queue)));
}

} // namespace gm
