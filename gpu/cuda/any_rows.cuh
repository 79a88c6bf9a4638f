/* Each operation on any values, a row at a time. */
#pragma once

#include "thread_rows.cuh"

namespace gm {
namespace {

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

#define EACH_LIVE_ROW(r) for (uint32_t left = live, r; r = __ffs(left) - 1, left; left &= left - 1)

struct any_rows : thread_rows {
    using thread_rows::thread_rows;

    __device__ gm_value get(uint32_t from, uint32_t r) const {
        return from < GM_MAX_REGISTERS ? gm_row_get(row(r), from)
                                       : w.pass.program.constants[from - GM_MAX_REGISTERS];
    }

    __device__ void put(const gm_operation &op, uint32_t r, gm_value value) {
        if (op.keeps && !value.word)
            live &= ~(1U << r);
        if (op.result == GM_NO_REGISTER)
            return;
        row(r).words[op.result * w.stride] = value.word;
        row(r).kinds[op.result * w.stride] = value.kind;
        if (gm_has_bytes(value.kind))
            row(r).sizes[op.result * w.stride] = value.size;
    }

    __device__ void drop(uint32_t r, uint32_t why) {
        seen |= why;
        live &= ~(1U << r);
    }

    __device__ void apply_scalar(const gm_operation &op) {
        gm_context x = {};
        gm_begin_operation(&x, &op);
        x.most_bytes = w.pass.program.most_bytes;
        x.room = w.room + first_item() * GM_THREAD_TEXT_BYTES + room_used;
        x.room_bytes = w.room ? GM_THREAD_TEXT_BYTES - room_used : 0;
        EACH_LIVE_ROW(r) {
            x.has_declined = false;
            put(op, r,
                evaluate(op.code, &x, get(op.operands[0], r), get(op.operands[op.count > 1], r),
                         get(op.operands[op.count > 2 ? 2 : 0], r)));
            if (x.has_declined)
                drop(r, gm_seen_if_declined(&op));
        }
        room_used = GM_THREAD_TEXT_BYTES - x.room_bytes;
    }

    /* ---- Reading ---- */

    __device__ void decode() {
        const gm_rows *rows = &w.pass.rows;
        EACH_LIVE_ROW(r) {
            gm_cell cell;
            const gm_segment *segment = gm_segment_of(&rows->pages, first + r);
            const bool found = gm_find_cell(&rows->pages, segment, first + r, &cell);
            if (const uint32_t problems =
                    gm_decode_fields(found ? &cell : nullptr, &rows->layout, rows->field_count,
                                     &rows->defaults, row(r)))
                drop(r, problems);
            if (!gm_rowid_ascends(&rows->pages, segment, first + r, found ? cell.rowid : 0))
                drop(r, GM_SEEN_CORRUPT);
        }
    }

    __device__ int64_t rowid_at(const gm_operation &op, uint32_t r) const {
        const gm_pages *pages = &w.pass.rows.pages;
        gm_cell cell;
        if (!pages->bytes)
            return gm_column_rowid(&w.pass.program.inputs[op.number], in_inputs(r));
        return gm_find_cell(pages, gm_segment_of(pages, first + r), first + r, &cell) ? cell.rowid
                                                                                      : 0;
    }

    /* ---- Maps ---- */

    __device__ bool equals_nothing(const gm_operation &op, uint32_t r) const {
        bool is_null = false;
        for (uint32_t k = 0; k < op.count; k++)
            is_null |= !(op.first >> k & 1) && get(op.operands[k], r).kind == GM_NULL;
        return is_null;
    }

    __device__ uint64_t find(const gm_operation &op, const gm_map_view *map, uint32_t r) const {
        uint64_t words[GM_MAX_KEY_COLUMNS];
        uint32_t sizes[GM_MAX_KEY_COLUMNS];
        uint8_t kinds[GM_MAX_KEY_COLUMNS];
        const gm_row keys = {words, sizes, kinds, 1};
        if (!map->tuples.width)
            return gm_map_find(map, get(op.operands[0], r));
        for (uint32_t k = 0; k < op.count; k++)
            gm_row_set(keys, k, get(op.operands[k], r));
        return gm_map_find_tuple(map, keys);
    }

    __device__ void look_up(const gm_operation &op) {
        const gm_map_view *map = op.map;
        EACH_LIVE_ROW(r) {
            const bool is_null = equals_nothing(op, r);
            const uint64_t slot = is_null ? GM_NONE : find(op, map, r);
            if (op.code == GM_FIND) {
                put(op, r, gm_integer(gm_found_row(map, slot)));
                continue;
            }
            seen |= 1U << (map->tuples.width ? GM_BLOB : get(op.operands[0], r).kind);
            nulls += is_null;
            put(op, r, gm_integer(gm_lookup_answer(op.flags, is_null, slot)));
        }
    }

    __device__ void gather(const gm_operation &op) {
        EACH_LIVE_ROW(r) {
            const gm_value number = get(op.operands[0], r);
            put(op, r,
                gm_names_row(number, op.column->rows) ? gm_column_value(op.column, number.word - 1)
                                                      : gm_null());
        }
    }

    __device__ void use_slots(const gm_operation &op) {
        EACH_LIVE_ROW(r) {
            const uint64_t slot = get(op.operands[0], r).word - 1;
            if (op.code == GM_MATCH_COUNT)
                put(op, r, gm_integer(gm_match_at(op.map, slot).count));
            else if (op.code == GM_NOTE_MATCH)
                w.pass.results.matches[in_pass(r)] = gm_match_at(op.map, slot);
            else if (slot != GM_NONE)
                gm_atomic_set_bits(w.pass.marks + slot / 64, 1ULL << slot % 64);
        }
    }

    /* ---- Groups ---- */

    __device__ uint32_t group_of_keys(const gm_operation &op, uint32_t r) const {
        gm_value keys[GM_MAX_GROUP_KEYS];
        for (uint32_t k = 0; k < op.count; k++)
            keys[k] = op.code == GM_GROUP
                          ? get(op.operands[k], r)
                          : gm_column_value(&w.pass.program.inputs[op.operands[k]], in_inputs(r));
        return gm_group_of(&w.tables[op.number], keys);
    }

    /* At first every thread comes here with the same few codes, so one asks for all of a warp's
     * that have the same. */
    __device__ void find_groups(const gm_operation &op) {
        const bool by_codes = op.code == GM_GROUP_BY_CODES;
        EACH_LIVE_ROW(r) {
            const uint32_t lane = threadIdx.x % warp_threads;
            const uint32_t place =
                by_codes ? gm_place_by_codes(&op, w.pass.program.inputs, in_inputs(r)) : 0;
            const uint32_t peers = by_codes ? __match_any_sync(__activemask(), place) : 1U << lane;
            uint32_t group = GM_NO_GROUP;
            if (lane == __ffs(peers) - 1U) {
                uint32_t *known = w.tables[op.number].by_codes + place;
                if (!by_codes || (group = __ldcg(known) - 1) == GM_NO_GROUP)
                    group = group_of_keys(op, r);
                if (by_codes && group != GM_NO_GROUP)
                    atomicExch(known, group + 1);
            }
            group = by_codes ? __shfl_sync(peers, group, __ffs(peers) - 1) : group;
            put(op, r, gm_integer(group));
            if (group == GM_NO_GROUP)
                drop(r, GM_SEEN_FULL);
        }
    }

    __device__ void add_to_totals(const gm_operation &op) {
        const gm_total t = gm_total_in(&op);
        EACH_LIVE_ROW(r) {
            const uint32_t group = get(op.operands[0], r).word;
            const gm_value value = get(op.operands[1], r), extra = get(op.operands[2], r);
            uint64_t *const in_table = gm_totals_of(w.tables, group) + t.word;
            if (!add_to_total(group < w.own.groups ? own_words(group, t.word)
                                                   : gm_words{in_table, 1},
                              t, value, extra.word))
                seen |= gm_keep(w.tables, in_table + gm_kept_word(t), t, value, extra.integer);
        }
    }

    /* ---- Any operation ---- */

    __device__ void store_output(const gm_operation &op) const {
        const gm_computed *to = &w.pass.results.computed;
        EACH_LIVE_ROW(r) {
            const gm_value value = get(op.operands[0], r);
            const uint64_t bytes = gm_plain_entry_bytes(value);
            gm_store_computed(to, op.number * w.pass.rows.selection.count + in_pass(r), value,
                              bytes ? gm_atomic_add(to->arena_bytes, bytes) : 0);
        }
    }

    __device__ void apply(const gm_operation &op) {
        const gm_column *inputs = w.pass.program.inputs;
        switch (op.code) {
        case GM_READ:
            EACH_LIVE_ROW(r) put(op, r, gm_column_value(&inputs[op.number], in_inputs(r)));
            return;
        case GM_ROWID:
            EACH_LIVE_ROW(r) put(op, r, gm_integer(rowid_at(op, r)));
            return;
        case GM_TEST_CODE:
            EACH_LIVE_ROW(r)
            live ^= !gm_has_code(&op, gm_code_at(&inputs[op.number].codes, in_inputs(r))) << r;
            return;
        case GM_GATHER:
            return gather(op);
        case GM_FIND:
        case GM_LOOK_UP:
            return look_up(op);
        case GM_MATCH_COUNT:
        case GM_MARK:
        case GM_NOTE_MATCH:
            return use_slots(op);
        case GM_OUTPUT:
            return store_output(op);
        case GM_GROUP:
        case GM_GROUP_BY_CODES:
            return find_groups(op);
        case GM_ADD_TO_TOTAL:
            return add_to_totals(op);
        default:
            return apply_scalar(op);
        }
    }
};

/* These are calls, so that what they need of the hardware's registers is not the kernel's loss. */

__noinline__ __device__ progress decode_rows(const work &w, uint64_t first, progress so_far) {
    any_rows rows(w, first, so_far);
    rows.decode();
    return rows;
}

__noinline__ __device__ progress apply_to_any(const work &w, uint64_t first, progress so_far,
                                              const gm_operation *op) {
    any_rows rows(w, first, so_far);
    rows.apply(*op);
    return rows;
}

} // namespace
} // namespace gm
