/*
 * Runs a program. Each thread takes a few rows through one operation after another, which spreads
 * the cost of choosing the operation.
 *
 * A block adds up its own totals for the first groups, in shared memory, with several copies if
 * there is room. Those are the groups that most rows belong to.
 */
#include <cub/warp/warp_reduce.cuh>

#include "any_rows.cuh"
#include "number_rows.cuh"
#include "rows_aside.cuh"

namespace gm {
namespace {

/* The tile starts with so many `rows`; or with 0 for that, none is set aside. */
__device__ void run_tile(number_rows &t, rows_aside &aside, uint32_t rows) {
    const gm_program &program = t.w.pass.program;
    progress &so_far = t;
    t.room_used = t.nulls = t.counted = 0;
    t.give_verdict(GM_SKIPPED);
    if (!program.inputs)
        so_far = decode_rows(t.w, t.first, so_far);
    for (uint32_t i = 0; i < program.count && __any_sync(~0U, t.live); i++) {
        const gm_operation &op = t.copy_of(program.operations + i);
        if (!t.apply(op))
            so_far = apply_to_any(t.w, t.first, so_far, &op);
        if (i < t.w.repeatable && op.keeps && aside.add(t, 8 * rows * (program.count - i - 1))) {
            t.counted &= ~t.live;
            t.live = 0;
        }
    }
    t.give_verdict(GM_ACCEPTED);
}

__device__ uint64_t *own_words_of_block(const work &w) {
    return reinterpret_cast<uint64_t *>(shared_bytes + w.own_totals_at);
}

__device__ void merge_own_totals(const work &w) {
    const own_totals &own = w.own;
    for (uint32_t i = threadIdx.x; i < own.groups * own.words; i += blockDim.x) {
        const uint32_t word = i % own.words;
        const bool is_raised = own.raised[word / 64] >> word % 64 & 1;
        uint64_t all = 0;
        for (uint32_t k = 0; k < own.copies; k++) {
            const uint64_t one =
                own_words_of_block(w)[i * own.copies + ((k + i) & (own.copies - 1))];
            all = is_raised ? gm_max(all, one) : all + one;
        }
        uint64_t *to = gm_totals_of(w.tables, i / own.words) + word;
        if (all && is_raised)
            gm_atomic_max(to, all);
        else if (all)
            gm_atomic_add(to, all);
    }
}

struct add_tallies {
    __device__ gm_tally operator()(const gm_tally &a, const gm_tally &b) const {
        return gm_add_tallies(a, b);
    }
};

/* A warp that meets a setback publishes it at once, and the others look for that now and then. */
__global__ void __launch_bounds__(GM_TILE_THREADS, 1) tiles_kernel(const __grid_constant__ work w) {
    constexpr uint32_t tiles_per_look = 16;
    using reduce = cub::WarpReduce<gm_tally>;
    __shared__ reduce::TempStorage storage[GM_TILE_THREADS / warp_threads];
    gm_tally *tally = w.pass.results.tally;
    for (uint32_t i = threadIdx.x; i < w.own.size(); i += blockDim.x)
        own_words_of_block(w)[i] = 0;
    for (uint32_t i = threadIdx.x; i < w.pass.program.bytes / sizeof(uint64_t); i += blockDim.x)
        reinterpret_cast<uint64_t *>(shared_bytes + w.program_at)[i] =
            reinterpret_cast<const uint64_t *>(w.pass.program.operations)[i];
    if (!threadIdx.x)
        block_tally = {};
    __syncthreads();
    const uint64_t count = w.pass.rows.selection.count;
    number_rows t(w, 0, {});
    rows_aside aside;
    uint32_t tiles = 0, counted = 0, accepted = 0, nulls = 0;
    for (uint64_t next = rows_per_thread * first_item();;) {
        const bool has_more = __any_sync(~0U, next < count);
        uint32_t rows = rows_per_warp;
        if (has_more && !aside.is_nearly_full()) {
            t.first = next;
            t.live = next >= count ? 0 : (1U << gm_min(count - next, rows_per_thread)) - 1;
            next += rows_per_thread * grid_stride();
        } else if (!(rows = aside.take(t))) {
            break;
        }
        run_tile(t, aside, has_more ? rows : 0);
        counted += __popc(t.counted);
        accepted += __popc(t.live);
        nulls += t.nulls;
        const uint32_t others = ++tiles % tiles_per_look ? 0 : gm_atomic_load(&tally->seen);
        if (t.seen & GM_SEEN_SETBACKS)
            gm_atomic_set_bits(&tally->seen, t.seen);
        if (__any_sync(~0U, (t.seen | others) & GM_SEEN_SETBACKS))
            break;
    }
    const gm_tally own = {w.pass.program.counts_rows ? counted : accepted, accepted, nulls, t.seen};
    const gm_tally of_warp = reduce(storage[threadIdx.x / warp_threads]).Reduce(own, add_tallies());
    if (threadIdx.x % warp_threads == 0) {
        gm_atomic_add(&block_tally.rows, of_warp.rows);
        gm_atomic_add(&block_tally.accepted, of_warp.accepted);
        gm_atomic_add(&block_tally.nulls, of_warp.nulls);
        gm_atomic_or(&block_tally.seen, of_warp.seen);
    }
    __syncthreads();
    merge_own_totals(w);
    if (!threadIdx.x)
        gm_publish_tally(tally, block_tally);
}

/* As many copies as leave room for all the groups, if it is known how many there can be. */
own_totals own_totals_for(const gm_pass *pass, size_t bytes) {
    constexpr uint32_t usual_copies = 4, most_copies = 16; /* which fill the banks once */
    const gm_groups *groups = pass->groups[0];
    own_totals own = {};
    if (!groups || !groups->word_count || groups->word_count > own_totals::most_words ||
        !gm_prefers("totals in shared memory", true))
        return own;
    const uint32_t fitting = bytes / sizeof(uint64_t) / groups->word_count;
    const uint32_t most = pass->program.most_groups;
    own.words = groups->word_count;
    own.copies = most ? most_copies : usual_copies;
    while (own.copies > 1 && uint64_t(gm_max(most, 1)) * own.copies > fitting)
        own.copies /= 2;
    own.groups = gm_min(gm_min(fitting / own.copies, groups->tables->table.capacity),
                        most ? most : UINT32_MAX);
    for (const gm_total *t = groups->totals; t < groups->totals + groups->total_count; t++)
        for (int word = t->word; gm_is_extreme(t->kind) && word < t->word + GM_BEST_WORDS; word++)
            own.raised[word / 64] |= 1ULL << word % 64;
    return own;
}

/* What a block leaves of shared memory is its cache, which lookups need. */
size_t room_for_totals(const gm_program &program, size_t allowed, size_t of_threads) {
    constexpr size_t for_pages = 16 << 10;
    return gm_choose("shared memory for totals",
                     !program.inputs ? for_pages
                     : program.looks_up
                         ? allowed / 4
                         : gm_max(allowed / 3, allowed - gm_min(allowed, of_threads)),
                     allowed);
}

/* A listed row costs more than its share of a tile, as its loads are scattered. Were it to cost
 * less, a list might never shrink. */
void plan_setting_aside(work &w) {
    constexpr uint32_t usual_extra = 4, most_extra = 8;
    const gm_program &program = w.pass.program;
    if (w.pass.rows.selection.count > UINT32_MAX || !gm_prefers("setting a few rows aside", true))
        return;
    w.repeatable = program.repeatable;
    w.rerun_cost = program.count * (8 + gm_choose("a listed row's cost", usual_extra, most_extra));
}

} // namespace

/* A chunk of pages has few rows, and so takes small blocks, with few totals to merge. */
void run(const gm_queue *queue, const gm_pass *pass) {
    constexpr size_t static_bytes = 2 << 10;
    const gm_program &program = pass->program;
    const size_t fixed_bytes = static_bytes + program.bytes;
    const size_t allowed = shared_bytes_allowed() - gm_min(fixed_bytes, shared_bytes_allowed());
    const size_t value_bytes = sizeof(uint64_t) + 1 + (program.has_bytes ? sizeof(uint32_t) : 0);
    work w = {*pass};
    plan_setting_aside(w);
    const size_t register_bytes = program.registers * rows_per_thread * value_bytes;
    const size_t thread_bytes =
        register_bytes + (w.repeatable ? rows_per_thread * sizeof(uint32_t) : 0);
    if (warp_threads * thread_bytes >= allowed)
        return gm_fail(queue->call, GM_NO_GPU_MEMORY,
                       "its columns and expressions do not fit in this GPU's shared memory");
    for (uint32_t i = 0; i < GM_MAX_GROUPINGS && pass->groups[i]; i++)
        w.tables[i] = pass->groups[i]->tables->table;
    shape s = {1, unsigned(program.inputs ? GM_TILE_THREADS : GM_PAGE_TILE_THREADS)};
    w.own = own_totals_for(pass, gm_min(room_for_totals(program, allowed, s.threads * thread_bytes),
                                        allowed - warp_threads * thread_bytes));
    while ((s.shared_bytes = w.own.size() * sizeof(uint64_t) + s.threads * thread_bytes) > allowed)
        s.threads -= warp_threads;
    w.stride = rows_per_thread * s.threads;
    w.kinds_at = program.registers * w.stride * sizeof(uint64_t);
    w.sizes_at = program.has_bytes ? w.kinds_at + program.registers * w.stride : 0;
    w.lists_at = s.threads * register_bytes;
    w.own_totals_at = s.threads * thread_bytes;
    w.program_at = s.shared_bytes;
    s.shared_bytes += program.bytes;
    const uint64_t at_once = gm_min(GM_TILE_THREADS / s.threads,
                                    shared_bytes_allowed() / (s.shared_bytes + static_bytes));
    s.blocks = gm_min(gm_ceil_div(pass->rows.selection.count, w.stride),
                      gm_choose_size("blocks for a program", multiprocessors() * at_once));
    w.rows_ahead = gm_prefers("fetching a tile ahead", true) ? s.blocks.x * w.stride : 0;
    if (program.makes_text)
        w.room = static_cast<uint8_t *>(gm_scratch_get(
            queue, pass->room, uint64_t(s.blocks.x) * s.threads * GM_THREAD_TEXT_BYTES + 8, false));
    launch(queue, tiles_kernel, s, w);
}

} // namespace gm
