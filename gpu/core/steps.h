/*
 * Steps: small things done to each element of an array, independently. Each is a struct of
 * arguments and a function of them and a number. Both back ends make a loop of every one listed.
 */
#ifndef GM_STEPS_H
#define GM_STEPS_H

#include "aggregates.h"
#include "digits.h"
#include "pair_steps.h"
#include "prefix_steps.h"
#include "sort_words.h"
#include "tuple.h"
#include "window_functions.h"

/* clang-format off */
#define GM_STRETCH_STEPS(X) /* whose elements are stretches: see runs.h */ \
    X(split_runs) X(split_words) X(count_runs) X(list_runs) X(survey_key) X(find_disorder) \
    X(survey_summands) X(sum_frames) X(best_of_frames) \
    X(sum_stretches) X(sum_within_stretches) X(set_ranked_bits) X(count_ranked) X(note_ranks) \
    X(find_range)
#define GM_STEPS(X) \
    GM_STRETCH_STEPS(X) X(rank_places) X(find_unlike_tie) X(select_values) X(pack_key) \
    X(place_words) X(rank_in_window) X(pick_in_window) X(write_summands) X(best_of_nodes) \
    X(return_values) \
    X(append) X(key_words) X(sketch) X(verify) X(number) X(bound_runs) \
    X(permute) X(spread) X(find_overflow) X(find_present) \
    X(count_bits) X(tuple_words) X(verify_tuples) X(list_groups) X(add_keys) X(pack) \
    X(add_to_bloom) X(join) X(count_pairs) X(list_pairs) X(note_first_rows) X(find_ranked)
/* clang-format on */

#define GM_STEP_ID(name) GM_STEP_##name,
typedef enum gm_step { GM_STEPS(GM_STEP_ID) } gm_step;

/* The rows in one of a step's elements, for sharing those among threads. */
GM_FN uint32_t gm_step_rows(gm_step step) {
#define GM_IS_STEP(name) step == GM_STEP_##name ||
    return GM_STRETCH_STEPS(GM_IS_STEP) false ? GM_STRETCH : 1;
}

/* Copies rows into a larger column, whose arena holds a copy of theirs at `arena_offset`. They are
 * GM_PLAIN, or have a dictionary. */
typedef struct gm_append_args {
    gm_column from, to;
    uint64_t first_row, arena_offset;
} gm_append_args;

GM_FN void gm_append_step(const gm_append_args *a, uint64_t i) {
    const uint64_t place = a->from.codes.bytes ? gm_code_at(&a->from.codes, i) : i;
    gm_kind kind = a->from.kinds ? (gm_kind)a->from.kinds[place] : GM_INTEGER;
    uint64_t word = a->from.codes.encoding == GM_OFFSETS
                        ? (uint64_t)a->from.codes.least + place
                        : a->from.words[place] + (gm_has_bytes(kind) ? a->arena_offset : 0);
    gm_column_set(&a->to, a->first_row + i, kind, word, gm_column_rowid(&a->from, i));
}

/* The same for all the pieces of a column, arenas included. So many `threads` copy each. */
typedef struct gm_piece {
    gm_column column;
    uint64_t first_row, arena_offset;
} gm_piece;

typedef struct gm_join_args {
    const gm_piece *pieces;
    gm_column to;
    uint64_t threads;
} gm_join_args;

GM_FN void gm_join_step(const gm_join_args *a, uint64_t i) {
    const gm_piece piece = a->pieces[i / a->threads];
    const gm_append_args append = {piece.column, a->to, piece.first_row, piece.arena_offset};
    for (uint64_t row = i % a->threads; row < piece.column.rows; row += a->threads)
        gm_append_step(&append, row);
    for (uint64_t at = i % a->threads; at < piece.column.arena_bytes / 4; at += a->threads)
        ((uint32_t *)(a->to.arena + piece.arena_offset))[at] = ((uint32_t *)piece.column.arena)[at];
}

typedef struct gm_key_words_args {
    gm_column column;
    gm_collation collation;
    uint64_t seed;
    uint64_t *words;
} gm_key_words_args;

GM_FN void gm_key_words_step(const gm_key_words_args *a, uint64_t i) {
    a->words[i] = gm_key_word(gm_column_value(&a->column, i), a->collation, a->seed);
}

typedef struct gm_add_to_bloom_args {
    const uint64_t *words;
    gm_bloom bloom;
} gm_add_to_bloom_args;

GM_FN void gm_add_to_bloom_step(const gm_add_to_bloom_args *a, uint64_t i) {
    uint64_t bits, *bitset = gm_bloom_bitset(a->bloom, a->words[i], &bits);
    gm_atomic_set_bits(bitset, bits);
}

/* A HyperLogLog sketch, each register kept as the set of ranks that it has met. */
enum { GM_SKETCH_BITS = 14, GM_SKETCH_REGISTERS = 1 << GM_SKETCH_BITS };

typedef struct gm_sketch_args {
    const uint64_t *words;
    uint64_t seed;
    uint64_t *registers;
} gm_sketch_args;

GM_FN void gm_sketch_step(const gm_sketch_args *a, uint64_t i) {
    uint64_t hash = gm_mix64(a->words[i] ^ a->seed), rest = hash | GM_SIGN_BIT;
    gm_atomic_set_bits(a->registers + (hash >> (64 - GM_SKETCH_BITS)), rest & (0 - rest));
}

/* Flags a row whose key differs from that of the first row with its word. */
typedef struct gm_verify_args {
    gm_column column;
    gm_collation collation;
    uint64_t first_row;
    gm_array first_rows;
    uint64_t *flag;
} gm_verify_args;

GM_FN void gm_verify_step(const gm_verify_args *a, uint64_t i) {
    uint64_t first_row_of_key = gm_get(a->first_rows, i), row = a->first_row + i;
    if (first_row_of_key != row && first_row_of_key != gm_ones(a->first_rows.wide) &&
        gm_compare(gm_column_value(&a->column, row), gm_column_value(&a->column, first_row_of_key),
                   a->collation))
        gm_atomic_set_bits(a->flag, 1);
}

typedef struct gm_tuple_words_args {
    gm_tuples tuples;
    uint64_t seed, first_row;
    uint64_t *words;
} gm_tuple_words_args;

GM_FN void gm_tuple_words_step(const gm_tuple_words_args *a, uint64_t i) {
    uint64_t word = a->seed;
    for (const gm_key_column *key = a->tuples.columns; key < a->tuples.columns + a->tuples.width;
         key++)
        word = gm_extend_word(word, gm_column_value(&key->values, a->first_row + i), key->collation,
                              a->seed);
    a->words[i] = word;
}

typedef struct gm_verify_tuples_args {
    gm_tuples tuples;
    uint64_t first_row;
    gm_array first_rows;
    uint64_t *flag;
} gm_verify_tuples_args;

GM_FN void gm_verify_tuples_step(const gm_verify_tuples_args *a, uint64_t i) {
    for (uint32_t k = 0; k < a->tuples.width && gm_get(a->first_rows, i) != a->first_row + i; k++) {
        gm_verify_args one = {a->tuples.columns[k].values, a->tuples.columns[k].collation,
                              a->first_row, a->first_rows, a->flag};
        gm_verify_step(&one, i);
    }
}

/* Writes one key or aggregate of each of a table's groups to a column, from `first_row` on. The
 * column's arena has a copy of the table's at `arena_offset`; and from `short_offset`, room for an
 * entry for each short key. */
enum { GM_SHORT_ENTRY_BYTES = 20 };

typedef struct gm_list_groups_args {
    gm_group_table table;
    bool is_key;
    uint32_t key;
    gm_aggregate aggregate;
    uint64_t magnitudes;
    gm_column to;
    uint64_t first_row, arena_offset, short_offset;
    uint64_t *seen;
} gm_list_groups_args;

/* What it adds to `seen` for a real that an integer or another real may equal. */
enum { GM_SEEN_WHOLE_REAL = 1 << 19, GM_SEEN_NEGATIVE_ZERO = 1 << 20 };

GM_FN void gm_list_groups_step(const gm_list_groups_args *a, uint64_t i) {
    const uint64_t *record = gm_record_of(&a->table, (uint32_t)i), row = a->first_row + i;
    uint32_t seen = 0;
    const gm_value value =
        a->is_key ? gm_key_value(&a->table, record, a->key)
                  : gm_aggregate_result(&a->table, (uint32_t)i, a->aggregate, a->magnitudes, &seen);
    uint64_t word = value.word;
    int64_t integer;
    if (a->is_key && gm_is_short_key(record[2 * a->key + 1])) {
        word = a->short_offset + row * GM_SHORT_ENTRY_BYTES;
        gm_write_entry(a->to.arena + word, value);
    } else if (gm_has_bytes(value.kind)) {
        word = a->arena_offset + (uint64_t)(value.bytes - 4 - a->table.arena);
    } else if (value.kind == GM_REAL && gm_integral(value, &integer)) {
        seen |= word == GM_SIGN_BIT ? GM_SEEN_NEGATIVE_ZERO : GM_SEEN_WHOLE_REAL;
    }
    a->to.words[row] = word;
    a->to.kinds[row] = (uint8_t)value.kind;
    gm_atomic_set_bits(a->seen, seen | 1U << value.kind);
}

/* Raises two words, which start as zeros, for the least and the greatest of a column's integers. It
 * may have NULLs too. A third word is given these bits. */
enum { GM_OUT_OF_ORDER = 1 /* or NULL */, GM_EQUAL_NEIGHBOURS = 2 };

typedef struct gm_find_range_args {
    gm_column column;
    uint64_t *best;
} gm_find_range_args;

GM_FN void gm_find_range_step(const gm_find_range_args *a, uint64_t stretch) {
    const uint64_t first = stretch * GM_STRETCH, end = gm_stretch_end(stretch, a->column.rows);
    const uint64_t *words = a->column.words;
    uint64_t least = 0, greatest = 0, falls = 0, stays = 0;
    for (uint64_t row = first; row < end; row++) {
        if (a->column.kinds && !a->column.kinds[row]) {
            falls = 1;
            continue;
        }
        least = gm_max(least, ~(words[row] ^ GM_SIGN_BIT));
        greatest = gm_max(greatest, words[row] ^ GM_SIGN_BIT);
    }
    for (uint64_t row = gm_max(first, 1); row < end && !falls; row++) {
        falls |= (int64_t)words[row] < (int64_t)words[row - 1];
        stays |= words[row] == words[row - 1];
    }
    gm_atomic_max(a->best, least);
    gm_atomic_max(a->best + 1, greatest);
    gm_atomic_set_bits(a->best + 2, falls * GM_OUT_OF_ORDER | stays * GM_EQUAL_NEIGHBOURS);
}

/* Adds such a column to a key set. Each element takes GM_ADDED_KEYS rows. */
enum { GM_ADDED_KEYS = 8 };

typedef struct gm_add_keys_args {
    gm_key_set set;
    gm_column column;
    gm_added_keys *added;
} gm_add_keys_args;

GM_FN void gm_add_keys_step(const gm_add_keys_args *a, uint64_t i) {
    gm_add_keys(&a->set, &a->column, i * GM_ADDED_KEYS,
                gm_min((i + 1) * GM_ADDED_KEYS, a->column.rows), a->added);
}

/* Packs tuples from `first_row` on, and flags any that does not fit. New texts join the packing. */
typedef struct gm_pack_args {
    const gm_packing *packing;
    gm_tuples keys;
    uint64_t first_row;
    uint64_t *words, *flag;
} gm_pack_args;

GM_FN void gm_pack_step(const gm_pack_args *a, uint64_t i) {
    uint64_t word = 0;
    for (uint32_t k = 0; k < a->keys.width; k++) {
        const gm_digits digits = a->packing->columns[k];
        const gm_value value = gm_value_at(&a->keys.columns[k].values, a->first_row + i);
        uint64_t digit = gm_digit(digits, value);
        if (digit == GM_NONE &&
            (gm_atomic_load(a->flag) || (digit = gm_new_digit(digits, value)) == GM_NONE))
            gm_atomic_set_bits(a->flag, 1);
        word = word * digits.radix + digit;
    }
    a->words[i] = word;
}

typedef struct gm_number_args {
    gm_array numbers;
} gm_number_args;

GM_FN void gm_number_step(const gm_number_args *a, uint64_t i) {
    gm_set(a->numbers, i, i);
}

/* Records where each run of equal first_rows starts and ends. */
typedef struct gm_bound_runs_args {
    gm_array first_rows, starts, ends;
    uint64_t count;
} gm_bound_runs_args;

GM_FN void gm_bound_runs_step(const gm_bound_runs_args *a, uint64_t i) {
    uint64_t first_row_of_key = gm_get(a->first_rows, i);
    if (first_row_of_key == gm_ones(a->first_rows.wide))
        return;
    if (i == 0 || gm_get(a->first_rows, i - 1) != first_row_of_key)
        gm_set(a->starts, first_row_of_key, i);
    if (i + 1 == a->count || gm_get(a->first_rows, i + 1) != first_row_of_key)
        gm_set(a->ends, first_row_of_key, i + 1);
}

typedef struct gm_permute_args {
    gm_array from, order;
    uint64_t *to;
} gm_permute_args;

GM_FN void gm_permute_step(const gm_permute_args *a, uint64_t i) {
    a->to[i] = gm_get(a->from, gm_get(a->order, i));
}

typedef enum gm_operator { GM_SUM, GM_MIN, GM_MAX } gm_operator;

/* Sums wrap. */
GM_FN int64_t gm_combine(gm_operator op, int64_t a, int64_t b) {
    return op == GM_SUM ? (int64_t)((uint64_t)a + (uint64_t)b) : (a < b) == (op == GM_MIN) ? a : b;
}

GM_FN int64_t gm_identity(gm_operator op) {
    return op == GM_SUM ? 0 : op == GM_MIN ? INT64_MAX : INT64_MIN;
}

/* A scan by key: `out` is the running `op` of `in` over each run of equal `keys`. An exclusive one
 * starts each run from `initial`; an inclusive one does not use it. With no keys, all is one run.
 * `out` may be `in`. */
typedef struct gm_scan {
    uint64_t count;
    const uint64_t *keys;
    int64_t *in, *out;
    gm_operator op;
    bool exclusive;
    int64_t initial;
} gm_scan;

GM_FN bool gm_starts_run(const gm_scan *scan, uint64_t i) {
    return i == 0 || (scan->keys && scan->keys[i - 1] != scan->keys[i]);
}

/* Fills a scan's input from a column of integers and NULLs, or with 1 for each that is not NULL.
 * For an inclusive scan it combines `initial` into each run's first. */
typedef struct gm_spread_args {
    gm_scan scan;
    gm_column column;
    gm_array order;
    bool ones;
} gm_spread_args;

GM_FN void gm_spread_step(const gm_spread_args *a, uint64_t i) {
    uint64_t row = gm_get(a->order, i);
    int64_t value = a->column.kinds && !a->column.kinds[row] ? gm_identity(a->scan.op)
                    : a->ones                                ? 1
                                                             : (int64_t)a->column.words[row];
    bool first = !a->scan.exclusive && gm_starts_run(&a->scan, i);
    a->scan.in[i] = first ? gm_combine(a->scan.op, a->scan.initial, value) : value;
}

/* Flags a finished sum in which some addition wrapped. */
typedef struct gm_find_overflow_args {
    gm_scan scan;
    uint64_t *flag;
} gm_find_overflow_args;

GM_FN void gm_find_overflow_step(const gm_find_overflow_args *a, uint64_t i) {
    uint64_t before = gm_starts_run(&a->scan, i) ? a->scan.initial : a->scan.out[i - 1];
    uint64_t after = a->scan.out[i], added = after - before;
    if (((before ^ after) & (added ^ after)) >> 63)
        gm_atomic_set_bits(a->flag, 1);
}

typedef struct gm_find_present_args {
    gm_map_view map;
    gm_column keys;
    uint8_t *present;
} gm_find_present_args;

GM_FN void gm_find_present_step(const gm_find_present_args *a, uint64_t i) {
    a->present[i] = gm_map_find(&a->map, gm_column_value(&a->keys, i)) != GM_NONE;
}

/* Adds up the bits that are set in some words. An element is this many of them. */
enum { GM_COUNTED_WORDS = 64 };

typedef struct gm_count_bits_args {
    const uint64_t *words;
    uint64_t count;
    uint64_t *total;
} gm_count_bits_args;

GM_FN void gm_count_bits_step(const gm_count_bits_args *a, uint64_t i) {
    uint64_t bits = 0, end = gm_min((i + 1) * GM_COUNTED_WORDS, a->count);
    for (uint64_t at = i * GM_COUNTED_WORDS; at < end; at++)
        bits += gm_count_ones(a->words[at]);
    gm_atomic_add(a->total, bits);
}

#endif
