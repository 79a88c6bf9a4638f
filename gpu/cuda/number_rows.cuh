/*
 * The commonest operations, on numbers and codes, for all of a thread's rows at once. Rows that
 * have been dropped are worked on too where that spares a branch. Each returns false, having done
 * nothing, if the rows are not its kind.
 */
#pragma once

#include "thread_rows.cuh"

namespace gm {
namespace {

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
    uint32_t counted; /* a bit for each row that has come to GM_COUNT_ROWS */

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
        return copy_of(w.pass.program.constants + (from - GM_MAX_REGISTERS));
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

    __device__ const gm_column &input(uint32_t number) const {
        return copy_of(w.pass.program.inputs + number);
    }

    /* The elements of an array at the `wanted` rows' places, and 0 for the rest. There is no branch
     * between the loads, so they are all under way at once. */
    template <class T, class To>
    __device__ static void fetch(const void *array, const for_rows<uint64_t> &places,
                                 uint32_t wanted, for_rows<To> &to) {
        EACH_ROW(r)
        to.of[r] = wanted >> r & 1 ? __ldg(static_cast<const T *>(array) + places.of[r]) : 0;
    }

    template <class To>
    __device__ static void fetch_codes(const gm_codes &from, const for_rows<uint64_t> &places,
                                       uint32_t wanted, for_rows<To> &to) {
        if (from.bytes == 1)
            fetch<uint8_t>(from.data, places, wanted, to);
        else if (from.bytes == 2)
            fetch<uint16_t>(from.data, places, wanted, to);
        else
            fetch<uint32_t>(from.data, places, wanted, to);
    }

    __device__ for_rows<uint64_t> places_in_inputs() const {
        for_rows<uint64_t> places;
        EACH_ROW(r) places.of[r] = in_inputs(r);
        return places;
    }

    /* The rows' elements of an input's array, if they all exist and lie together. */
    template <class T, class To>
    __device__ bool load_together(const void *array, for_rows<To> &to) const {
        const gm_selection &all = w.pass.rows.selection;
        const T *from = static_cast<const T *>(array) + all.first + first;
        if (first == listed || all.gap || first + rows_per_thread > all.count ||
            uintptr_t(from) % alignof(for_rows<T>))
            return false;
        __builtin_assume(__isGlobal(from));
        const for_rows<T> loaded = *reinterpret_cast<const for_rows<T> *>(from);
        /* The thread's next tile most likely wants the same column. */
        if (w.rows_ahead && first + w.rows_ahead < all.count)
            asm volatile(
                "prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(from + w.rows_ahead)));
        EACH_ROW(r) to.of[r] = loaded.of[r];
        return true;
    }

    /* The same for any rows. One that has been dropped may have 0. */
    template <class T, class To> __device__ void load(const void *array, for_rows<To> &to) const {
        if (!load_together<T>(array, to))
            fetch<T>(array, places_in_inputs(), live, to);
    }

    __device__ void load_codes(const gm_codes &from, for_rows<uint32_t> &codes) const {
        if (!(from.bytes == 1   ? load_together<uint8_t>(from.data, codes)
              : from.bytes == 2 ? load_together<uint16_t>(from.data, codes)
                                : load_together<uint32_t>(from.data, codes)))
            fetch_codes(from, places_in_inputs(), live, codes);
    }

    __device__ bool read(const gm_operation &op) {
        const gm_column &column = input(op.number);
        const uint32_t of_all = column.seen & GM_SEEN_KINDS, encoding = column.codes.encoding;
        const bool is_mixed = column.kinds && of_all != GM_SEEN_INTEGER && of_all != 1U << GM_REAL;
        for_rows<uint32_t> codes = {}, own_kinds = {};
        numbers values = {};
        if (!gm_only_numbers(of_all))
            return false;
        if (encoding < GM_OFFSETS) {
            load<uint64_t>(column.words, values.words);
            if (is_mixed)
                load<uint8_t>(column.kinds, own_kinds);
        } else if (load_codes(column.codes, codes); encoding == GM_OFFSETS) {
            EACH_ROW(r) values.words.of[r] = uint64_t(column.codes.least) + codes.of[r];
        } else {
            EACH_ROW(r) values.words.of[r] = __ldg(column.words + codes.of[r]);
            if (is_mixed)
                EACH_ROW(r) own_kinds.of[r] = __ldg(column.kinds + codes.of[r]);
        }
        values.set_kinds(is_mixed ? GM_NULL : of_all == 1U << GM_REAL ? GM_REAL : GM_INTEGER);
        if (is_mixed)
            EACH_ROW(r) values.set_kind(r, own_kinds.of[r]);
        put(op, values);
        return true;
    }

    __device__ bool gather(const gm_operation &op) {
        const gm_column &column = copy_of(op.column);
        const uint32_t encoding = column.codes.encoding;
        numbers values = get_register(op.operands[0]);
        for_rows<uint64_t> &each = values.words;
        if (!gm_only_numbers(column.seen) || !are_all(values, GM_INTEGER))
            return false;
        uint32_t present = 0;
        EACH_ROW(r) present |= uint32_t(--each.of[r] < column.rows) << r;
        present &= live;
        if (encoding >= GM_OFFSETS)
            fetch_codes(column.codes, each, present, each);
        for_rows<uint32_t> own_kinds;
        if (column.kinds)
            fetch<uint8_t>(column.kinds, each, present, own_kinds);
        else
            EACH_ROW(r)
        own_kinds.of[r] = (present >> r & 1) * (encoding == GM_ONLY_REALS ? GM_REAL : GM_INTEGER);
        if (encoding == GM_OFFSETS)
            EACH_ROW(r) each.of[r] += present >> r & 1 ? uint64_t(column.codes.least) : 0;
        else
            fetch<uint64_t>(column.words, each, present, each);
        values.set_kinds(GM_NULL);
        EACH_ROW(r) values.set_kind(r, own_kinds.of[r]);
        put(op, values);
        return true;
    }

    __device__ bool read_rowids(const gm_operation &op) {
        if (!w.pass.program.inputs || input(op.number).rowids.data)
            return false;
        numbers values;
        EACH_ROW(r) values.words.of[r] = uint64_t(input(op.number).first_rowid) + in_inputs(r);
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
        const uint64_t at = op.number * w.pass.rows.selection.count;
        EACH_ROW(r) if (is_live(r)) {
            to.words[at + in_pass(r)] = values.words.of[r];
            to.kinds[at + in_pass(r)] = are_integers ? GM_INTEGER : GM_REAL;
        }
        return true;
    }

    __device__ bool test_codes(const gm_operation &op) {
        for_rows<uint32_t> codes;
        load_codes(input(op.number).codes, codes);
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

    /* The same for one that takes 1, 0 or NULL. */
    template <class Scalar> __device__ bool apply_logic(const gm_operation &op, Scalar scalar) {
        const numbers a = get(op.operands[0]), b = op.count > 1 ? get(op.operands[1]) : a;
        return apply_to<GM_INTEGER, GM_INTEGER>(op, a, b, scalar);
    }

    /* ---- Maps and groups ---- */

    /* Most rows are settled by their home buckets. Masks take the place of branches, so that those
     * are fetched together. */
    template <bool Wide>
    __device__ void find_in_hashtable(gm_hashtable given, uint64_t *each) const {
        const gm_hashtable table = gm_hashtable_as(given, Wide, true);
        uint32_t unsettled = 0;
        __builtin_assume(__isGlobal(table.keys.data));
        EACH_ROW(r) {
            const uint64_t home = gm_home(&table, each[r]) & (0 - uint64_t(is_live(r)));
            const gm_bucket_scan scan = gm_scan_bucket(&table, home, each[r]);
            const bool is_settled = gm_ordinary_key(&table, each[r]) &
                                    ((scan.matches != 0) | (scan.last == gm_empty_key(&table)));
            unsettled |= uint32_t(!is_settled) << r;
            each[r] ^=
                (each[r] ^ gm_matching_slot(&table, home, scan)) & (0 - uint64_t(is_settled));
        }
        /* An array that is indexed by a variable would not stay in the hardware's registers. */
        for (unsettled &= live; unsettled; unsettled &= unsettled - 1) {
            const uint32_t next = __ffs(unsettled) - 1;
            uint64_t key = 0;
            EACH_ROW(r) key = r == next ? each[r] : key;
            const uint64_t slot = gm_hashtable_find(&table, key);
            EACH_ROW(r) each[r] = r == next ? slot : each[r];
        }
    }

    /* Rows that have been dropped all read one word. The two cases are apart so that neither has a
     * branch between its rows. */
    __device__ void find_ranks(const gm_ranks ranks, uint64_t *each) const {
        if (ranks.words) {
            __builtin_assume(__isGlobal(ranks.words));
            EACH_ROW(r) each[r] = gm_rank_of(&ranks, is_live(r) ? each[r] : ranks.least);
        } else {
            EACH_ROW(r) each[r] = gm_rank_of(&ranks, each[r]);
        }
    }

    /* Replaces the live rows' integers with their slots. */
    __device__ bool find_slots(const gm_map_view &map, numbers &values) const {
        uint64_t *each = values.words.of;
        if (!are_all(values, GM_INTEGER) || !gm_words_are_keys(&map) || map.partition.span)
            return false;
        if (map.ranks.size) {
            find_ranks(map.ranks, each);
        } else if (gm_is_bitmap(&map.key_set)) {
            const gm_key_set set = map.key_set;
            EACH_ROW(r)
            each[r] = uint64_t(gm_bitmap_has(&set, is_live(r) ? each[r] : set.least)) - 1;
        } else if (!map.key_set.words && gm_hashtable_is_usual(&map.hashtable)) {
            if (map.hashtable.keys.wide)
                find_in_hashtable<true>(map.hashtable, each);
            else
                find_in_hashtable<false>(map.hashtable, each);
        } else {
            return false;
        }
        return true;
    }

    /* For GM_LOOK_UP and GM_FIND. */
    __device__ bool look_up(const gm_operation &op) {
        const gm_map_view &map = copy_of(op.map);
        numbers values = get_register(op.operands[0]);
        uint64_t *each = values.words.of;
        if (!find_slots(map, values))
            return false;
        if (op.code == GM_FIND) {
            const gm_array first_rows = map.key_set.words ? gm_array{} : gm_first_rows_of(&map);
            uint32_t found = 0;
            EACH_ROW(r) found |= uint32_t(each[r] != GM_NONE) << r;
            found &= live;
            if (first_rows.data && first_rows.wide)
                fetch<uint64_t>(first_rows.data, values.words, found, values.words);
            else if (first_rows.data)
                fetch<uint32_t>(first_rows.data, values.words, found, values.words);
            EACH_ROW(r) each[r] = found >> r & 1 ? each[r] + 1 : 0;
        } else {
            EACH_ROW(r) each[r] = gm_lookup_answer(op.flags, false, each[r]);
            seen |= GM_SEEN_INTEGER;
        }
        put(op, values);
        return true;
    }

    /* Operands that are chosen at run time are read from memory, so that `op` stays in registers.
     */
    __device__ bool find_groups(const gm_operation &op, const gm_operation &in_memory) {
        for_rows<uint32_t> places = {}, codes;
        for (uint32_t k = 0; k < op.count; k++) {
            const gm_codes &from = input(in_memory.operands[k]).codes;
            if (op.first >> k & 1)
                continue;
            load_codes(from, codes);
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

    __device__ bool apply(const gm_operation &in_memory) {
        const gm_operation op = in_memory;
        if (!live)
            return true;
#define SCALAR_CASE(name, apply)                                                                   \
    case GM_OP_##name:                                                                             \
        return apply(op,                                                                           \
                     [](gm_context *x, gm_value a, gm_value b) { return gm_##name(x, a, b, b); })
        switch (op.code) {
            SCALAR_CASE(comparison, apply_scalar);
            SCALAR_CASE(add, apply_scalar);
            SCALAR_CASE(subtract, apply_scalar);
            SCALAR_CASE(multiply, apply_scalar);
            SCALAR_CASE(negation, apply_logic);
            SCALAR_CASE(conjunction, apply_logic);
            SCALAR_CASE(disjunction, apply_logic);
        case GM_COUNT_ROWS:
            counted = live;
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
