/*
 * Runs a plan on rows that are in columns.
 *
 * No bus holds this back, so the work for each row counts. A field is read only when a row needs
 * it, a warp's threads take each condition together, and a block works out conditions and groups
 * once for each of a column's codes.
 */
#include "rows.cuh"

namespace gm {
namespace {

constexpr int threads = GM_COLUMN_THREADS, warp_threads = 32;

/* Reads the fields of a row whose bits are in `fields`, and returns their problems. */
__device__ uint32_t read_fields(const gm_rows &rows, uint32_t fields, uint64_t at, gm_row row) {
    uint32_t problems = 0;
    for (; fields; fields &= fields - 1) {
        uint32_t f = __ffs(fields) - 1;
        gm_value value = gm_column_value(&rows.columns[f], at);
        problems |= gm_convert_field(rows.fields[f], &value);
        gm_row_set(row, f, value);
    }
    return problems;
}

/* Where the first few conditions that test only a code send the rows with each. */
struct code_tables {
    static constexpr uint32_t most = 3;
    uint8_t table_for[GM_MAX_CONDITIONS]; /* or `most` */
    uint8_t targets[most][GM_MAX_CODES];

    __device__ void fill(const gm_pass &pass) {
        for (uint32_t number = 0, used = 0; number < pass.plan.condition_count; number++) {
            const gm_condition c = pass.plan.conditions[number];
            const uint32_t table =
                used < most && gm_tests_only_a_code(&pass.rows, c) ? used++ : most;
            const uint32_t codes = table < most ? pass.rows.columns[c.field].code_count : 0;
            for (uint32_t code = threadIdx.x; code < codes; code += threads)
                targets[table][code] = gm_apply_to_code(&pass.plan, &pass.rows, c, code);
            if (threadIdx.x == 0)
                table_for[number] = table;
        }
    }

    /* 0 if the row must be tested by its value. */
    __device__ uint32_t target(const gm_pass &pass, uint32_t number, uint64_t at) const {
        const uint32_t table = table_for[number];
        return table < most
                   ? targets[table][pass.rows.columns[pass.plan.conditions[number].field].codes[at]]
                   : 0;
    }
};

/* A block's own totals for the table's groups, in shared memory. Each has the number of its slot in
 * the table, and that slot's layout up to the keys. Its tag is set once a thread of the block has
 * found the slot, after which the others may read the keys there with no wait. */
struct block_groups {
    const gm_grouping *g;
    uint64_t *table, *own;
    /* If the only key has codes: for each, where in `own` its totals end, or 0 if not yet known. */
    volatile uint16_t *ends;

    __host__ __device__ static uint32_t words(const gm_grouping *g) {
        return GM_SLOT_TOTALS + g->aggregate_count;
    }

    __device__ void clear() const {
        for (uint32_t i = threadIdx.x; i < gm_group_slots(g) * words(g); i += threads)
            own[i] = 0;
        for (uint32_t code = threadIdx.x; code < GM_MAX_CODES; code += threads)
            ends[code] = 0;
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

    __device__ uint64_t *find_by_code(uint32_t code) const {
        uint32_t end = ends[code];
        return end ? own + end - words(g) : nullptr;
    }

    __device__ void note_code(uint32_t code, const uint64_t *slot) const {
        ends[code] = slot + words(g) - own;
    }

    __device__ void add_to_table() const {
        __syncthreads();
        for (uint32_t number = threadIdx.x; number < gm_group_slots(g); number += threads) {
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

/* Where row i's totals are to be added, or NULL if there is no room for its group. */
template <bool GroupsInBlock>
__device__ uint64_t *find_slot(const gm_pass &pass, const block_groups &groups, uint64_t i,
                               gm_row row, gm_totals *totals) {
    const gm_grouping *g = groups.g;
    const uint64_t at = pass.rows.selection.first + i;
    const uint16_t *codes =
        GroupsInBlock && g->key_count == 1 ? pass.rows.columns[g->first_field].codes : nullptr;
    uint64_t *slot = codes ? groups.find_by_code(codes[at]) : nullptr;
    if (slot)
        return slot;
    totals->seen |= read_fields(pass.rows, ((1U << g->key_count) - 1) << g->first_field, at, row);
    const uint64_t hash = gm_group_hash(g, row, i);
    slot = GroupsInBlock ? groups.find(row, hash) : gm_find_group(g, groups.table, row, hash);
    if (codes && slot)
        groups.note_code(codes[at], slot);
    return slot;
}

__device__ uint32_t aggregated_fields(const gm_grouping *g) {
    uint32_t fields = 0;
    for (uint32_t k = 0; k < g->aggregate_count; k++)
        fields |= g->aggregates[k].field == GM_NO_FIELD ? 0 : 1U << g->aggregates[k].field;
    return fields;
}

template <bool GroupsInBlock>
__global__ void __launch_bounds__(threads) columns_kernel(const __grid_constant__ gm_pass pass) {
    __shared__ code_tables tables;
    __shared__ uint16_t ends[GroupsInBlock ? GM_MAX_CODES : 1];
    extern __shared__ uint64_t own_totals[];
    const gm_plan *plan = &pass.plan;
    const block_groups groups = {&plan->grouping, pass.results.groups, own_totals, ends};
    const uint32_t aggregated = aggregated_fields(&plan->grouping);
    const uint64_t count = pass.rows.selection.count;
    gm_totals totals = {};
    own_row row;
    tables.fill(pass);
    if (GroupsInBlock)
        groups.clear();
    __syncthreads();
    for (uint64_t i = first_index(); i - threadIdx.x % warp_threads < count; i += grid_stride()) {
        const uint64_t at = pass.rows.selection.first + i;
        uint32_t next = i < count ? 0 : GM_SKIP, problems = 0;
        uint64_t found = GM_NONE;
        for (uint32_t number = 0; number < plan->condition_count; number++) {
            if (next == number && !(next = tables.target(pass, number, at))) {
                const gm_condition c = plan->conditions[number];
                problems |= read_fields(pass.rows, gm_fields_tested_by(plan, c), at, row);
                next = gm_apply_condition(plan, c, row, &found, &totals);
            }
            __syncwarp();
        }
        const bool is_grouped =
            i < count && sink_row(pass, i, {gm_verdict_at(next), found}, problems, &totals);
        uint64_t *slot =
            is_grouped ? find_slot<GroupsInBlock>(pass, groups, i, row, &totals) : nullptr;
        __syncwarp();
        if (is_grouped) {
            totals.seen |= read_fields(pass.rows, aggregated, at, row);
            group_row(pass, i, row, found, slot, &totals);
        }
        __syncwarp();
    }
    if (GroupsInBlock)
        groups.add_to_table();
    publish_totals<threads>(pass, totals);
}

} // namespace

void run_on_columns(const gm_queue *queue, const gm_pass *pass) {
    constexpr size_t static_bytes = 24 << 10; /* at most, of the kernel's shared memory */
    const gm_grouping *g = &pass->plan.grouping;
    const size_t bytes = gm_group_slots(g) * block_groups::words(g) * sizeof(uint64_t);
    const unsigned blocks =
        gm_ceil_div(gm_min(pass->rows.selection.count, resident_threads()), threads);
    if (pass->results.groups && static_bytes + bytes <= shared_bytes_allowed() &&
        gm_prefers("totals in shared memory", true))
        launch(queue, columns_kernel<true>, {blocks, threads, bytes}, *pass);
    else
        launch(queue, columns_kernel<false>, {blocks, threads}, *pass);
}

} // namespace gm
