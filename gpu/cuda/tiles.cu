/*
 * Runs a program. Each thread takes a few rows through one operation after another, which spreads
 * the cost of choosing the operation and keeps several loads in flight. Their registers are in
 * shared memory, and a row that a filter drops is just a bit that the thread clears.
 *
 * A block adds up its own totals for the first groups, also in shared memory, and with a copy for
 * each lane if there is room. Those are the groups that most rows belong to.
 */
#include "../groups.h"
#include "common.cuh"

namespace gm {
namespace {

constexpr uint32_t rows_per_thread = GM_ROWS_PER_THREAD, warp_threads = 32;
constexpr uint32_t value_bytes = sizeof(uint64_t) + sizeof(uint32_t) + sizeof(uint8_t);

/* The block's own totals: `copies` of each word of the first `groups`, side by side. */
struct own_totals {
    uint32_t groups, words, copies;
    static constexpr uint32_t most_words = 256;
    uint64_t raised[most_words / 64]; /* a bit for each word that is raised, and not added to */

    __host__ __device__ uint32_t size() const {
        return groups * words * copies;
    }
};

struct work {
    gm_pass pass;
    gm_group_table tables[GM_MAX_GROUPINGS];
    own_totals own;
    uint8_t *room; /* GM_THREAD_TEXT_BYTES for each thread */
};

static_assert(sizeof(work) <= 4096, "a kernel's arguments must fit in 4 KB");

extern __shared__ uint64_t shared_words[];

/* ---- What is too large or too rare to be repeated for each of a thread's rows ---- */

__noinline__ __device__ gm_value evaluate(uint32_t code, gm_context *x, gm_value a, gm_value b,
                                          gm_value c) {
    switch (code) {
#define EVALUATE(name, arity)                                                                      \
    case GM_OP_##name:                                                                             \
        return gm_##name(x, a, b, c);
        GM_SCALARS(EVALUATE)
    }
    return gm_decline(x);
}

__noinline__ __device__ uint64_t find_any(const gm_map_view *map, gm_row row, uint32_t stride,
                                          const gm_operation *op) {
    uint64_t words[GM_MAX_KEY_COLUMNS];
    uint32_t sizes[GM_MAX_KEY_COLUMNS];
    uint8_t kinds[GM_MAX_KEY_COLUMNS];
    const gm_row keys = {words, sizes, kinds, 1};
    row.stride = stride;
    if (!map->tuples.width)
        return gm_map_find(map, gm_row_get(row, op->operands[0]));
    for (uint32_t k = 0; k < op->count; k++)
        gm_row_set(keys, k, gm_row_get(row, op->operands[k]));
    return gm_map_find_tuple(map, keys, 0);
}

__noinline__ __device__ uint32_t find_group(const gm_group_table *table, const gm_operation *op,
                                            const gm_column *inputs, uint64_t at, gm_row row) {
    gm_value keys[GM_MAX_GROUP_KEYS];
    for (uint32_t k = 0; k < op->count; k++)
        keys[k] = op->code == GM_GROUP ? gm_row_get(row, op->operands[k])
                                       : gm_column_value(&inputs[op->operands[k]], at);
    return gm_group_of(table, keys);
}

__noinline__ __device__ uint32_t keep(const gm_group_table *table, uint32_t group, gm_total t,
                                      gm_value value, int64_t rowid) {
    return gm_keep(table, gm_totals_of(table, group) + t.word + gm_kept_word(t), t, value, rowid);
}

/* Gives a row's rowid, and its problems. */
__noinline__ __device__ uint32_t decode(const gm_rows *rows, uint64_t i, gm_row row,
                                        int64_t *rowid) {
    gm_cell cell;
    const gm_segment *segment = gm_segment_of(&rows->pages, i);
    const bool found = gm_find_cell(&rows->pages, segment, i, &cell);
    *rowid = found ? cell.rowid : 0;
    return gm_decode_fields(found ? &cell : nullptr, &rows->layout, rows->field_count,
                            &rows->defaults, row) |
           (gm_rowid_ascends(&rows->pages, segment, i, *rowid) ? 0 : GM_SEEN_CORRUPT);
}

/* ---- One thread's rows of a tile ---- */

/* These go through the rows that are still there: the first with a copy of its body for each. */
#define EACH_ROW(r) _Pragma("unroll") EACH_ROW_IN_TURN(r)
#define EACH_ROW_IN_A_LOOP(r) _Pragma("unroll 1") EACH_ROW_IN_TURN(r)
#define EACH_ROW_IN_TURN(r)                                                                        \
    for (uint32_t r = 0; r < rows_per_thread; r++)                                                 \
        if (live >> r & 1)

struct thread_rows {
    const work &w;
    gm_row registers; /* of its first row. The next row's are a block's threads further on */
    uint64_t first;   /* that row's number in the pass */
    uint32_t live;    /* a bit for each row */
    uint32_t room_used;
    uint32_t rows = 0, accepted = 0, nulls = 0, seen = 0;
    uint64_t magnitudes = 0;

    __device__ explicit thread_rows(const work &all) : w(all) {
        const uint32_t stride = rows_per_thread * blockDim.x,
                       values = w.pass.program.registers * stride;
        uint64_t *words = shared_words + w.own.size();
        uint32_t *sizes = reinterpret_cast<uint32_t *>(words + values);
        registers = {words + threadIdx.x, sizes + threadIdx.x,
                     reinterpret_cast<uint8_t *>(sizes + values) + threadIdx.x, stride};
    }

    __device__ uint64_t in_pass(uint32_t r) const {
        return first + r * blockDim.x;
    }

    __device__ uint64_t in_inputs(uint32_t r) const {
        return w.pass.rows.selection.first + in_pass(r) * (1 + w.pass.rows.selection.gap);
    }

    __device__ gm_row row(uint32_t r) const {
        const uint32_t at = r * blockDim.x;
        return {registers.words + at, registers.sizes + at, registers.kinds + at, registers.stride};
    }

    /* One operand of all the rows, whose sizes are left where they are until they are wanted. */
    struct operand {
        uint64_t words[rows_per_thread];
        uint32_t kinds[rows_per_thread];
    };

    __device__ operand fetch(uint32_t from) const {
        operand all;
        if (from >= GM_MAX_REGISTERS) {
            const gm_value constant = w.pass.program.constants[from - GM_MAX_REGISTERS];
#pragma unroll
            for (uint32_t r = 0; r < rows_per_thread; r++) {
                all.words[r] = constant.word;
                all.kinds[r] = constant.kind;
            }
            return all;
        }
#pragma unroll
        for (uint32_t r = 0; r < rows_per_thread; r++) {
            all.words[r] = row(r).words[from * registers.stride];
            all.kinds[r] = row(r).kinds[from * registers.stride];
        }
        return all;
    }

    __device__ gm_value get(uint32_t from, uint32_t r) const {
        return from < GM_MAX_REGISTERS ? gm_row_get(row(r), from)
                                       : w.pass.program.constants[from - GM_MAX_REGISTERS];
    }

    __device__ void put(const gm_operation &op, uint32_t r, gm_value value) {
        if (op.keeps && !value.word)
            live &= ~(1U << r);
        if (op.result == GM_NO_REGISTER)
            return;
        row(r).words[op.result * registers.stride] = value.word;
        row(r).kinds[op.result * registers.stride] = value.kind;
        if (gm_has_bytes(value.kind))
            row(r).sizes[op.result * registers.stride] = value.size;
    }

    __device__ void drop(uint32_t r, uint32_t why) {
        seen |= why;
        live &= ~(1U << r);
    }

    /* ---- Scalar operations ---- */

    __device__ void apply_to_any(const gm_operation &op) {
        gm_context x = {};
        gm_begin_operation(&x, &op);
        x.most_bytes = w.pass.program.most_bytes;
        x.room = w.room + first_item() * GM_THREAD_TEXT_BYTES + room_used;
        x.room_bytes = w.room ? GM_THREAD_TEXT_BYTES - room_used : 0;
        EACH_ROW_IN_A_LOOP(r) {
            x.has_declined = false;
            put(op, r,
                evaluate(op.code, &x, get(op.operands[0], r), get(op.operands[op.count > 1], r),
                         get(op.count > 2 ? op.operands[2] : op.operands[0], r)));
            if (x.has_declined)
                drop(r, gm_seen_if_declined(&op));
        }
        room_used = GM_THREAD_TEXT_BYTES - x.room_bytes;
    }

    /* With constant kinds, an operation is a few instructions. These are never declined. */
    template <gm_kind OfA, gm_kind OfB, class Scalar>
    __device__ void apply_to(const gm_operation &op, const operand &a, const operand &b,
                             Scalar scalar) {
        gm_context x = {op.flags};
        EACH_ROW(r)
        put(op, r, scalar(&x, gm_word_value(OfA, a.words[r]), gm_word_value(OfB, b.words[r])));
    }

    __device__ uint32_t kinds_in(const operand &values) const {
        uint32_t kinds = 0;
        EACH_ROW(r) kinds |= 1U << values.kinds[r];
        return kinds;
    }

    /* False, having done nothing, unless each operand's values are all one kind of number. */
    template <class Scalar>
    __device__ bool apply_to_numbers(const gm_operation &op, Scalar scalar) {
        const operand a = fetch(op.operands[0]), b = fetch(op.operands[1]);
        constexpr uint32_t integers = GM_SEEN_INTEGER, reals = 1U << GM_REAL;
        const uint32_t of_a = kinds_in(a), of_b = kinds_in(b);
        if (of_a == reals && of_b == reals)
            apply_to<GM_REAL, GM_REAL>(op, a, b, scalar);
        else if (of_a == integers && of_b == integers)
            apply_to<GM_INTEGER, GM_INTEGER>(op, a, b, scalar);
        else if (of_a == integers && of_b == reals)
            apply_to<GM_INTEGER, GM_REAL>(op, a, b, scalar);
        else if (of_a == reals && of_b == integers)
            apply_to<GM_REAL, GM_INTEGER>(op, a, b, scalar);
        else
            return !live;
        return true;
    }

    __device__ void apply_scalar(const gm_operation &op) {
#define ON_NUMBERS(name)                                                                           \
    (op.code == GM_OP_##name && apply_to_numbers(op, [](gm_context *x, gm_value a, gm_value b) {   \
         return gm_##name(x, a, b, b);                                                             \
     }))
        if (!(ON_NUMBERS(comparison) || ON_NUMBERS(multiply) || ON_NUMBERS(add) ||
              ON_NUMBERS(subtract)))
            apply_to_any(op);
    }

    /* ---- Reading. All the rows' loads are begun before any is used ---- */

    template <class Code>
    __device__ void read_codes_of(const void *data, uint32_t (&codes)[rows_per_thread]) const {
#pragma unroll
        for (uint32_t r = 0; r < rows_per_thread; r++)
            codes[r] = live >> r & 1 ? __ldg(static_cast<const Code *>(data) + in_inputs(r)) : 0;
    }

    __device__ void read_codes(const gm_codes &from, uint32_t (&codes)[rows_per_thread]) const {
        if (from.bytes == 1)
            read_codes_of<uint8_t>(from.data, codes);
        else if (from.bytes == 2)
            read_codes_of<uint16_t>(from.data, codes);
        else
            read_codes_of<uint32_t>(from.data, codes);
    }

    __device__ void read(const gm_operation &op) {
        const gm_column &input = w.pass.program.inputs[op.number];
        const uint32_t kinds = input.seen & GM_SEEN_KINDS, encoding = input.codes.encoding;
        if (kinds != GM_SEEN_INTEGER && kinds != 1U << GM_REAL) {
            EACH_ROW_IN_A_LOOP(r) put(op, r, gm_column_value(&input, in_inputs(r)));
            return;
        }
        const uint64_t *from = input.words, least = input.codes.least;
        uint32_t codes[rows_per_thread];
        uint64_t words[rows_per_thread];
        if (encoding >= GM_OFFSETS)
            read_codes(input.codes, codes);
        EACH_ROW(r)
        words[r] = encoding == GM_OFFSETS
                       ? least + codes[r]
                       : __ldg(from + (encoding == GM_DICTIONARY ? codes[r] : in_inputs(r)));
        EACH_ROW(r)
        put(op, r, gm_word_value(kinds == GM_SEEN_INTEGER ? GM_INTEGER : GM_REAL, words[r]));
    }

    __device__ void test_codes(const gm_operation &op) {
        uint32_t codes[rows_per_thread];
        read_codes(w.pass.program.inputs[op.number].codes, codes);
        EACH_ROW(r) live ^= uint32_t(!gm_has_code(&op, codes[r])) << r;
    }

    __device__ int64_t rowid_at(const gm_operation &op, uint32_t r) const {
        const gm_pages *pages = &w.pass.rows.pages;
        gm_cell cell;
        if (!pages->bytes)
            return gm_column_rowid(&w.pass.program.inputs[op.number], in_inputs(r));
        return gm_find_cell(pages, gm_segment_of(pages, in_pass(r)), in_pass(r), &cell) ? cell.rowid
                                                                                        : 0;
    }

    /* ---- Maps ---- */

    __device__ void look_up(const gm_operation &op, const gm_operation *in_memory) {
        const gm_map_view &map = w.pass.maps[op.number];
        const operand keys = fetch(op.operands[0]);
        if (kinds_in(keys) == GM_SEEN_INTEGER && gm_words_are_keys(&map) && !map.window.span) {
            seen |= GM_SEEN_INTEGER;
            EACH_ROW(r)
            put(op, r,
                gm_integer(gm_lookup_answer(op.flags, false,
                                            gm_hashtable_find(&map.hashtable, keys.words[r]))));
            return;
        }
        EACH_ROW_IN_A_LOOP(r) {
            bool is_null = false;
            for (uint32_t k = 0; k < op.count; k++)
                is_null |= !(op.first >> k & 1) && get(in_memory->operands[k], r).kind == GM_NULL;
            seen |= 1U << (map.tuples.width ? GM_BLOB : get(op.operands[0], r).kind);
            nulls += is_null;
            const uint64_t slot =
                is_null ? GM_NONE : find_any(&map, row(r), registers.stride, in_memory);
            put(op, r, gm_integer(gm_lookup_answer(op.flags, is_null, slot)));
        }
    }

    __device__ void use_slots(const gm_operation &op) {
        EACH_ROW_IN_A_LOOP(r) {
            const uint64_t slot = get(op.operands[0], r).word - 1;
            if (op.code == GM_MATCH_COUNT)
                put(op, r, gm_integer(gm_match_at(&w.pass.maps[op.number], slot).count));
            else if (op.code == GM_NOTE_MATCH)
                w.pass.results.matches[in_pass(r)] = gm_match_at(&w.pass.maps[op.number], slot);
            else if (slot != GM_NONE)
                gm_atomic_set_bits(w.pass.marks + slot / 64, 1ULL << slot % 64);
        }
    }

    /* ---- Groups ---- */

    __device__ void find_groups(const gm_operation &op, const gm_operation *in_memory) {
        const gm_group_table *table = &w.tables[op.number];
        const gm_column *inputs = w.pass.program.inputs;
        const bool by_codes = op.code == GM_GROUP_BY_CODES;
        uint32_t places[rows_per_thread] = {}, unknown = live;
        for (uint32_t k = 0; by_codes && k < op.count; k++) {
            const gm_codes &from = inputs[in_memory->operands[k]].codes;
            uint32_t codes[rows_per_thread];
            if (op.first >> k & 1)
                continue;
            read_codes(from, codes);
            EACH_ROW(r) places[r] = places[r] * from.count + codes[r];
        }
        if (by_codes) {
            EACH_ROW(r) places[r] = table->by_codes[places[r]];
            EACH_ROW(r) if (places[r]) {
                put(op, r, gm_integer(places[r] - 1));
                unknown ^= 1U << r;
            }
        }
        for (; unknown; unknown &= unknown - 1) {
            const uint32_t r = __ffs(unknown) - 1;
            const uint32_t group = find_group(table, in_memory, inputs, in_inputs(r), row(r));
            put(op, r, gm_integer(group));
            if (group == GM_NO_GROUP)
                drop(r, GM_SEEN_FULL);
            else if (by_codes)
                atomicExch(table->by_codes + gm_place_by_codes(in_memory, inputs, in_inputs(r)),
                           group + 1);
        }
    }

    __device__ gm_words own_words(uint32_t group, uint32_t word) const {
        const own_totals &own = w.own;
        return {shared_words + (group * own.words + word) * own.copies +
                    (threadIdx.x & (own.copies - 1)),
                own.copies};
    }

    /* Each row has a weight of 1, and a group that the block has totals for. */
    template <gm_total_kind Total, gm_kind Kind>
    __device__ void add_plainly(gm_total t, const operand &groups, const operand &values) {
        t.kind = Total;
        t.limbs = Kind == GM_REAL ? uint8_t(GM_USUAL_LIMBS) : t.limbs;
        EACH_ROW(r)
        gm_add_to_total(own_words(groups.words[r], t.word), t, gm_word_value(Kind, values.words[r]),
                        1, &seen, &magnitudes);
    }

    __device__ void add_to_totals(const gm_operation &op) {
        const gm_total t = gm_total_in(&op);
        const operand groups = fetch(op.operands[0]), values = fetch(op.operands[1]);
        const uint32_t kinds = kinds_in(values);
        bool is_plain = op.operands[2] >= GM_MAX_REGISTERS && get(op.operands[2], 0).word == 1;
        EACH_ROW(r) is_plain &= uint32_t(groups.words[r]) < w.own.groups;
        if (is_plain && t.kind == GM_SUM_TOTAL && kinds == 1U << GM_REAL &&
            t.limbs == GM_USUAL_LIMBS)
            return add_plainly<GM_SUM_TOTAL, GM_REAL>(t, groups, values);
        if (is_plain && t.kind == GM_SUM_TOTAL && kinds == GM_SEEN_INTEGER)
            return add_plainly<GM_SUM_TOTAL, GM_INTEGER>(t, groups, values);
        if (is_plain && t.kind == GM_COUNT_TOTAL && !(kinds & GM_SEEN_NULL))
            return add_plainly<GM_COUNT_TOTAL, GM_INTEGER>(t, groups, values);
        EACH_ROW_IN_A_LOOP(r) {
            const uint32_t group = get(op.operands[0], r).word;
            const gm_value value = get(op.operands[1], r), extra = get(op.operands[2], r);
            const gm_words words = group < w.own.groups
                                       ? own_words(group, t.word)
                                       : gm_words{gm_totals_of(w.tables, group) + t.word, 1};
            if (!gm_add_to_total(words, t, value, extra.word, &seen, &magnitudes))
                seen |= keep(w.tables, group, t, value, extra.integer);
        }
    }

    /* ---- A program ---- */

    __device__ void give_verdict(gm_verdict verdict) const {
        if (w.pass.results.verdicts)
            EACH_ROW(r) w.pass.results.verdicts[in_pass(r)] = verdict;
    }

    __device__ void store_output(const gm_operation &op) const {
        const gm_computed *to = &w.pass.results.computed;
        EACH_ROW_IN_A_LOOP(r) {
            const gm_value value = get(op.operands[0], r);
            const uint64_t bytes = gm_plain_entry_bytes(value);
            gm_store_computed(to, op.number * w.pass.rows.selection.count + in_pass(r), value,
                              bytes ? gm_atomic_add(to->arena_bytes, bytes) : 0);
        }
    }

    /* Operands that are chosen at run time are read from memory, so that the copy stays in
     * registers. */
    __device__ void apply(const gm_operation *in_memory) {
        const gm_operation op = *in_memory;
        switch (op.code) {
        case GM_READ:
            return read(op);
        case GM_ROWID:
            EACH_ROW_IN_A_LOOP(r) put(op, r, gm_integer(rowid_at(op, r)));
            return;
        case GM_TEST_CODE:
            return test_codes(op);
        case GM_LOOK_UP:
            return look_up(op, in_memory);
        case GM_COUNT_ROWS:
            rows += __popc(live);
            return give_verdict(GM_REJECTED);
        case GM_MATCH_COUNT:
        case GM_MARK:
        case GM_NOTE_MATCH:
            return use_slots(op);
        case GM_OUTPUT:
            return store_output(op);
        case GM_GROUP:
        case GM_GROUP_BY_CODES:
            return find_groups(op, in_memory);
        case GM_ADD_TO_TOTAL:
            return add_to_totals(op);
        default:
            return apply_scalar(op);
        }
    }

    __device__ void run_tile() {
        const gm_program &program = w.pass.program;
        live = room_used = 0;
#pragma unroll
        for (uint32_t r = 0; r < rows_per_thread; r++)
            live |= uint32_t(in_pass(r) < w.pass.rows.selection.count) << r;
        give_verdict(GM_SKIPPED);
        if (!program.inputs)
            EACH_ROW_IN_A_LOOP(r) {
                int64_t rowid;
                if (const uint32_t problems = decode(&w.pass.rows, in_pass(r), row(r), &rowid))
                    drop(r, problems);
            }
        for (uint32_t i = 0; i < program.count && __any_sync(~0U, live); i++)
            apply(program.operations + i);
        give_verdict(GM_ACCEPTED);
        accepted += __popc(live);
    }
};

/* ---- A block ---- */

__device__ void merge_own_totals(const work &w) {
    const own_totals &own = w.own;
    for (uint32_t i = threadIdx.x; i < own.groups * own.words; i += blockDim.x) {
        const uint32_t word = i % own.words;
        const bool is_raised = own.raised[word / 64] >> word % 64 & 1;
        uint64_t all = 0;
        for (uint32_t k = 0; k < own.copies; k++) {
            const uint64_t one = shared_words[i * own.copies + ((k + i) & (own.copies - 1))];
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
__global__ void __launch_bounds__(GM_TILE_THREADS, 2) tiles_kernel(const __grid_constant__ work w) {
    constexpr uint32_t tiles_per_look = 16;
    using reduce = cub::WarpReduce<gm_tally>;
    __shared__ reduce::TempStorage storage[GM_TILE_THREADS / warp_threads];
    __shared__ gm_tally of_block;
    gm_tally *tally = w.pass.results.tally;
    for (uint32_t i = threadIdx.x; i < w.own.size(); i += blockDim.x)
        shared_words[i] = 0;
    if (!threadIdx.x)
        of_block = {};
    __syncthreads();
    thread_rows t(w);
    const uint64_t tile_rows = rows_per_thread * blockDim.x;
    uint32_t tiles = 0;
    for (uint64_t start = blockIdx.x * tile_rows; start < w.pass.rows.selection.count;
         start += gridDim.x * tile_rows) {
        t.first = start + threadIdx.x;
        t.run_tile();
        const uint32_t others = ++tiles % tiles_per_look ? 0 : gm_atomic_load(&tally->seen);
        if (t.seen & GM_SEEN_SETBACKS)
            gm_atomic_set_bits(&tally->seen, t.seen);
        if (__any_sync(~0U, (t.seen | others) & GM_SEEN_SETBACKS))
            break;
    }
    const gm_tally own = {w.pass.program.counts_rows ? t.rows : t.accepted, t.accepted, t.nulls,
                          t.seen, t.magnitudes};
    const gm_tally of_warp = reduce(storage[threadIdx.x / warp_threads]).Reduce(own, add_tallies());
    if (threadIdx.x % warp_threads == 0)
        gm_publish_tally(&of_block, of_warp);
    __syncthreads();
    merge_own_totals(w);
    if (!threadIdx.x)
        gm_publish_tally(tally, of_block);
}

/* As many copies as leave room for all the groups, if it is known how many there can be. */
own_totals own_totals_for(const gm_pass *pass, size_t bytes) {
    constexpr uint32_t usual_copies = 4;
    const gm_groups *groups = pass->groups[0];
    own_totals own = {};
    if (!groups || !groups->word_count || groups->word_count > own_totals::most_words ||
        !gm_prefers("totals in shared memory", true))
        return own;
    const uint32_t fitting = bytes / sizeof(uint64_t) / groups->word_count;
    const uint32_t most = pass->program.most_groups;
    own.words = groups->word_count;
    own.copies = most ? warp_threads : usual_copies;
    while (own.copies > 1 && uint64_t(gm_max(most, 1)) * own.copies > fitting)
        own.copies /= 2;
    own.groups = gm_min(gm_min(fitting / own.copies, groups->tables->table.capacity),
                        most ? most : UINT32_MAX);
    for (const gm_total *t = groups->totals; t < groups->totals + groups->total_count; t++)
        for (uint32_t word = t->word; gm_is_extreme(t->kind) && word < t->word + GM_BEST_WORDS;
             word++)
            own.raised[word / 64] |= 1ULL << word % 64;
    return own;
}

} // namespace

/* A chunk of pages has few rows, and so takes small blocks, with few totals to merge. */
void run(const gm_queue *queue, const gm_pass *pass) {
    constexpr size_t static_bytes = 1 << 10, totals_of_pages = 16 << 10;
    const gm_program &program = pass->program;
    const size_t allowed = shared_bytes_allowed() - static_bytes;
    const size_t thread_bytes = program.registers * rows_per_thread * value_bytes;
    work w = {*pass};
    for (uint32_t i = 0; i < GM_MAX_GROUPINGS && pass->groups[i]; i++)
        w.tables[i] = pass->groups[i]->tables->table;
    w.own = own_totals_for(pass, gm_min(program.inputs ? allowed / 3 : totals_of_pages,
                                        allowed - warp_threads * thread_bytes));
    shape s = {1, program.inputs ? GM_TILE_THREADS : GM_TILE_THREADS / 4U};
    while ((s.shared_bytes = w.own.size() * sizeof(uint64_t) + s.threads * thread_bytes) > allowed)
        s.threads /= 2;
    const uint64_t at_once = gm_min(2 * GM_TILE_THREADS / s.threads,
                                    shared_bytes_allowed() / (s.shared_bytes + static_bytes));
    s.blocks = gm_min(gm_ceil_div(pass->rows.selection.count, rows_per_thread * s.threads),
                      multiprocessors() * at_once);
    if (program.makes_text)
        w.room = static_cast<uint8_t *>(gm_scratch_get(
            queue, pass->room, uint64_t(s.blocks.x) * s.threads * GM_THREAD_TEXT_BYTES + 8, false));
    launch(queue, tiles_kernel, s, w);
}

} // namespace gm
