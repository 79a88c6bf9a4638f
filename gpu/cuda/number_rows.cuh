/*
 * The commonest operations, on numbers and codes, for all of a thread's rows at once. Rows that
 * have been dropped are worked on too where that spares a branch. Each returns false, having done
 * nothing, if the rows are not its kind.
 */
#pragma once

#include "thread_rows.cuh"

namespace gm {
namespace {

#define EACH_ROW(r) _Pragma("unroll") for (uint32_t r = 0; r < rows_per_thread; r++)
#define EACH_FOUR_ROWS(k) _Pragma("unroll") for (uint32_t k = 0; k < rows_per_thread / 4; k++)

/* One for each row, aligned so as to be loaded together. */
template <class T>
struct alignas(rows_per_thread * sizeof(T) < 16 ? rows_per_thread * sizeof(T) : 16) for_rows {
    T of[rows_per_thread];
};

/* The kinds are a byte each. */
struct numbers {
    for_rows<uint64_t> words;
    struct alignas(rows_per_thread) packed_kinds {
        uint32_t of_four[rows_per_thread / 4];
    } kinds;

    __device__ void set_kinds(uint32_t kind) {
        EACH_FOUR_ROWS(k) kinds.of_four[k] = kind * 0x01010101;
    }

    /* The row's kind has been GM_NULL. */
    __device__ void set_kind(uint32_t r, uint32_t kind) {
        kinds.of_four[r / 4] |= kind << 8 * (r % 4);
    }
};

struct number_rows : thread_rows {
    using thread_rows::thread_rows;
    uint32_t counted = 0; /* by GM_COUNT_ROWS */

    __device__ ulonglong2 &pair(uint32_t at, uint32_t r) const {
        return *reinterpret_cast<ulonglong2 *>(words.at<uint64_t>(r * blockDim.x + at * w.stride));
    }

    __device__ numbers::packed_kinds &kinds_in(uint32_t at) const {
        return *reinterpret_cast<numbers::packed_kinds *>(kinds.at<uint8_t>(at * w.stride));
    }

    __device__ numbers get_register(uint32_t from) const {
        numbers values;
        EACH_ROW(r) if (r % 2 == 0) {
            const ulonglong2 two = pair(from, r);
            values.words.of[r] = two.x;
            values.words.of[r + 1] = two.y;
        }
        values.kinds = kinds_in(from);
        return values;
    }

    __device__ const gm_value &constant(uint32_t from) const {
        return w.pass.program.constants[from - GM_MAX_REGISTERS];
    }

    __device__ numbers get(uint32_t from) const {
        if (from < GM_MAX_REGISTERS)
            return get_register(from);
        numbers values;
        EACH_ROW(r) values.words.of[r] = constant(from).word;
        values.set_kinds(constant(from).kind);
        return values;
    }

    __device__ void put(const gm_operation &op, const numbers &values) {
        const uint64_t *each = values.words.of;
        if (op.keeps)
            EACH_ROW(r) live &= each[r] ? ~0U : ~(1U << r);
        if (op.result == GM_NO_REGISTER)
            return;
        EACH_ROW(r) if (r % 2 == 0) pair(op.result, r) = {each[r], each[r + 1]};
        kinds_in(op.result) = values.kinds;
    }

    /* Whether each row that is still there has this kind. The product spreads bits into bytes. */
    __device__ bool are_all(const numbers &values, gm_kind kind) const {
        uint32_t differences = 0;
        EACH_FOUR_ROWS(k)
        differences |= (values.kinds.of_four[k] ^ kind * 0x01010101) &
                       ((live >> 4 * k & 15) * 0x204081 & 0x01010101) * 0xFF;
        return !differences;
    }

    /* ---- Reading ---- */

    /* The rows' elements of an input's array. They must all exist, and lie together. */
    template <class T, class To> __device__ bool load(const void *array, for_rows<To> &to) const {
        const gm_selection &all = w.pass.rows.selection;
        const T *from = static_cast<const T *>(array) + all.first + first;
        if (all.gap || first + rows_per_thread > all.count ||
            uintptr_t(from) % alignof(for_rows<T>))
            return false;
        __builtin_assume(__isGlobal(from));
        const for_rows<T> loaded = *reinterpret_cast<const for_rows<T> *>(from);
        EACH_ROW(r) to.of[r] = loaded.of[r];
        return true;
    }

    __device__ bool load_codes(const gm_codes &from, for_rows<uint32_t> &codes) const {
        return from.bytes == 1   ? load<uint8_t>(from.data, codes)
               : from.bytes == 2 ? load<uint16_t>(from.data, codes)
                                 : load<uint32_t>(from.data, codes);
    }

    __device__ bool read(const gm_operation &op) {
        const gm_column &input = w.pass.program.inputs[op.number];
        const uint32_t of_all = input.seen & GM_SEEN_KINDS, encoding = input.codes.encoding;
        const bool is_mixed = input.kinds && of_all != GM_SEEN_INTEGER && of_all != 1U << GM_REAL;
        for_rows<uint32_t> codes, own_kinds;
        numbers values;
        if (!gm_only_numbers(of_all) ||
            !(encoding < GM_OFFSETS ? load<uint64_t>(input.words, values.words) &&
                                          (!is_mixed || load<uint8_t>(input.kinds, own_kinds))
                                    : load_codes(input.codes, codes)))
            return false;
        if (encoding == GM_OFFSETS)
            EACH_ROW(r) values.words.of[r] = uint64_t(input.codes.least) + codes.of[r];
        if (encoding == GM_DICTIONARY)
            EACH_ROW(r) values.words.of[r] = __ldg(input.words + codes.of[r]);
        values.set_kinds(is_mixed ? GM_NULL : of_all == 1U << GM_REAL ? GM_REAL : GM_INTEGER);
        if (is_mixed && encoding == GM_DICTIONARY)
            EACH_ROW(r) own_kinds.of[r] = __ldg(input.kinds + codes.of[r]);
        if (is_mixed)
            EACH_ROW(r) values.set_kind(r, own_kinds.of[r]);
        put(op, values);
        return true;
    }

    /* Each load is made for all the rows before the next, which depends on it. */
    __device__ bool gather(const gm_operation &op) {
        const gm_column &column = *op.column;
        const gm_codes codes = column.codes;
        const uint64_t rows = column.rows, *from = column.words;
        const uint8_t *own_kinds = column.kinds;
        numbers values = get_register(op.operands[0]);
        uint64_t *each = values.words.of;
        if (!gm_only_numbers(column.seen) || !are_all(values, GM_INTEGER))
            return false;
        uint32_t present = 0;
        EACH_ROW(r) present |= uint32_t(--each[r] < rows) << r;
        present &= live;
        if (codes.encoding >= GM_OFFSETS)
            EACH_ROW(r) each[r] = present >> r & 1 ? gm_code_at(&codes, each[r]) : 0;
        const uint8_t usual_kind = codes.encoding == GM_ONLY_REALS ? GM_REAL : GM_INTEGER;
        values.set_kinds(GM_NULL);
        EACH_ROW(r)
        values.set_kind(r, !(present >> r & 1) ? 0
                           : own_kinds         ? __ldg(own_kinds + each[r])
                                               : usual_kind);
        if (codes.encoding == GM_OFFSETS)
            EACH_ROW(r) each[r] = present >> r & 1 ? uint64_t(codes.least) + each[r] : 0;
        else
            EACH_ROW(r) each[r] = present >> r & 1 ? __ldg(from + each[r]) : 0;
        put(op, values);
        return true;
    }

    __device__ bool read_rowids(const gm_operation &op) {
        const gm_column *inputs = w.pass.program.inputs;
        if (!inputs || inputs[op.number].rowids.data)
            return false;
        numbers values;
        EACH_ROW(r) values.words.of[r] = uint64_t(inputs[op.number].first_rowid) + in_inputs(r);
        values.set_kinds(GM_INTEGER);
        put(op, values);
        return true;
    }

    __device__ bool store_output(const gm_operation &op) const {
        const gm_computed &to = w.pass.results.computed;
        const numbers values = get_register(op.operands[0]);
        const bool are_integers = are_all(values, GM_INTEGER);
        if (!are_integers && !are_all(values, GM_REAL))
            return false;
        const uint64_t at = op.number * w.pass.rows.selection.count + first;
        EACH_ROW(r) if (is_live(r)) {
            to.words[at + r] = values.words.of[r];
            to.kinds[at + r] = are_integers ? GM_INTEGER : GM_REAL;
        }
        return true;
    }

    __device__ bool test_codes(const gm_operation &op) {
        for_rows<uint32_t> codes;
        if (!load_codes(w.pass.program.inputs[op.number].codes, codes))
            return false;
        uint32_t passing = 0;
        if (op.bytes)
            EACH_ROW(r) passing |= __ldg(op.bytes + codes.of[r]) << r;
        else
            EACH_ROW(r) passing |= gm_has_code(&op, codes.of[r]) ? 1U << r : 0;
        live &= passing;
        return true;
    }

    /* ---- Scalar operations. With constant kinds, each is a few instructions ---- */

    template <gm_kind OfA, gm_kind OfB, class Scalar>
    __device__ bool apply_to(const gm_operation &op, const numbers &a, const numbers &b,
                             Scalar scalar) {
        gm_context x = {op.flags};
        numbers results = {};
        if (!are_all(a, OfA) || !are_all(b, OfB))
            return false;
        EACH_ROW(r) {
            const gm_value value =
                scalar(&x, gm_word_value(OfA, a.words.of[r]), gm_word_value(OfB, b.words.of[r]));
            results.words.of[r] = value.word;
            results.set_kind(r, value.kind);
        }
        put(op, results);
        return true;
    }

    /* The operation never declines numbers. */
    template <class Scalar> __device__ bool apply_scalar(const gm_operation &op, Scalar scalar) {
        const numbers a = get(op.operands[0]), b = get(op.operands[1]);
        return apply_to<GM_REAL, GM_REAL>(op, a, b, scalar) ||
               apply_to<GM_INTEGER, GM_INTEGER>(op, a, b, scalar) ||
               apply_to<GM_INTEGER, GM_REAL>(op, a, b, scalar) ||
               apply_to<GM_REAL, GM_INTEGER>(op, a, b, scalar);
    }

    /* ---- Maps and groups ---- */

    /* Replaces integers with their slots. */
    __device__ bool find_slots(const gm_map_view &map, numbers &values) const {
        uint64_t *each = values.words.of;
        if (!are_all(values, GM_INTEGER) || !gm_words_are_keys(&map) || map.partition.span)
            return false;
        if (map.ranks.size) {
            const gm_ranks ranks = map.ranks;
            EACH_ROW(r) each[r] = is_live(r) ? gm_rank_of(&ranks, each[r]) : GM_NONE;
        } else if (gm_is_bitmap(&map.key_set)) {
            const gm_key_set set = map.key_set;
            EACH_ROW(r) each[r] = uint64_t(gm_bitmap_has(&set, each[r])) - 1;
        } else if (!map.key_set.words && gm_hashtable_is_usual(&map.hashtable)) {
            const gm_hashtable table =
                gm_hashtable_as(map.hashtable, map.hashtable.keys.wide, true);
            EACH_ROW(r) each[r] = is_live(r) ? gm_hashtable_find(&table, each[r]) : GM_NONE;
        } else {
            return false;
        }
        return true;
    }

    /* For GM_LOOK_UP and GM_FIND. */
    __device__ bool look_up(const gm_operation &op) {
        const gm_map_view &map = *op.map;
        numbers values = get_register(op.operands[0]);
        uint64_t *each = values.words.of;
        if (!find_slots(map, values))
            return false;
        if (op.code == GM_FIND) {
            const gm_array first_rows = map.key_set.words ? gm_array{} : gm_first_rows_of(&map);
            EACH_ROW(r) each[r] = each[r] == GM_NONE ? 0 : gm_row_at(first_rows, each[r]) + 1;
        } else {
            EACH_ROW(r) each[r] = gm_lookup_answer(op.flags, false, each[r]);
            seen |= GM_SEEN_INTEGER;
        }
        put(op, values);
        return true;
    }

    /* Operands that are chosen at run time are read from memory, so that `op` stays in registers.
     */
    __device__ bool find_groups(const gm_operation &op, const gm_operation *in_memory) {
        for_rows<uint32_t> places = {}, codes;
        for (uint32_t k = 0; k < op.count; k++) {
            const gm_codes &from = w.pass.program.inputs[in_memory->operands[k]].codes;
            if (op.first >> k & 1)
                continue;
            if (!load_codes(from, codes))
                return false;
            EACH_ROW(r) places.of[r] = places.of[r] * from.count + codes.of[r];
        }
        numbers groups;
        groups.set_kinds(GM_INTEGER);
        bool are_known = true;
        EACH_ROW(r) {
            const uint32_t known = __ldca(w.tables[op.number].by_codes + places.of[r]);
            groups.words.of[r] = known - 1;
            are_known &= known || !is_live(r);
        }
        if (are_known)
            put(op, groups);
        return are_known;
    }

    template <gm_total_kind Total, gm_kind Kind>
    __device__ bool add_each(gm_total t, const numbers &groups, const numbers &values) {
        if (t.kind != Total || !are_all(values, Kind) ||
            (Kind == GM_REAL && t.limbs != GM_USUAL_LIMBS))
            return false;
        t.kind = Total;
        t.limbs = Kind == GM_REAL ? uint8_t(GM_USUAL_LIMBS) : t.limbs;
        EACH_ROW(r)
        if (is_live(r))
            add_to_total(own_words(groups.words.of[r], t.word), t,
                         gm_word_value(Kind, values.words.of[r]), 1);
        return true;
    }

    /* Each row must have a weight of 1, and a group that the block has totals for. */
    __device__ bool add_to_totals(const gm_operation &op) {
        const gm_total t = gm_total_in(&op);
        const numbers groups = get(op.operands[0]), values = get(op.operands[1]);
        bool is_plain = op.operands[2] >= GM_MAX_REGISTERS && constant(op.operands[2]).word == 1;
        EACH_ROW(r) is_plain &= uint32_t(groups.words.of[r]) < w.own.groups || !is_live(r);
        return is_plain && (add_each<GM_SUM_TOTAL, GM_REAL>(t, groups, values) ||
                            add_each<GM_SUM_TOTAL, GM_INTEGER>(t, groups, values) ||
                            add_each<GM_COUNT_TOTAL, GM_INTEGER>(t, groups, values));
    }

    __device__ bool apply(const gm_operation *in_memory) {
        __builtin_assume(__isGlobal(in_memory));
        const gm_operation op = *in_memory;
        if (!live)
            return true;
#define ON_NUMBERS(name)                                                                           \
    case GM_OP_##name:                                                                             \
        return apply_scalar(                                                                       \
            op, [](gm_context *x, gm_value a, gm_value b) { return gm_##name(x, a, b, b); })
        switch (op.code) {
            ON_NUMBERS(comparison);
            ON_NUMBERS(add);
            ON_NUMBERS(subtract);
            ON_NUMBERS(multiply);
        case GM_COUNT_ROWS:
            counted += __popc(live);
            give_verdict(GM_REJECTED);
            return true;
        case GM_READ:
            return read(op);
        case GM_TEST_CODE:
            return test_codes(op);
        case GM_GATHER:
            return gather(op);
        case GM_ROWID:
            return read_rowids(op);
        case GM_OUTPUT:
            return store_output(op);
        case GM_FIND:
        case GM_LOOK_UP:
            return look_up(op);
        case GM_GROUP_BY_CODES:
            return find_groups(op, in_memory);
        case GM_ADD_TO_TOTAL:
            return add_to_totals(op);
        default:
            return false;
        }
    }
};

} // namespace
} // namespace gm
