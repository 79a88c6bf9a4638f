/* Runs: neighbouring places in an order whose rows are equal in some way. */
#ifndef GM_RUNS_H
#define GM_RUNS_H

#include "column.h"
#include "compare.h"
#include "scalar.h"

/* A step that notes something about many places takes a stretch of this many as one element. */
enum { GM_STRETCH = 64 };

GM_FN uint64_t gm_stretches(uint64_t rows) {
    return gm_ceil_div(rows, GM_STRETCH);
}

GM_FN uint64_t gm_stretch_end(uint64_t stretch, uint64_t rows) {
    return gm_min((stretch + 1) * GM_STRETCH, rows);
}

/* An order with no data leaves the rows as they are. */
GM_FN uint64_t gm_row_at(gm_array order, uint64_t place) {
    return order.data ? gm_get(order, place) : place;
}

/* The places of a stretch that there are, as bits. */
GM_FN uint64_t gm_places_in_stretch(uint64_t stretch, uint64_t rows) {
    return UINT64_MAX >> ((stretch + 1) * GM_STRETCH - gm_stretch_end(stretch, rows));
}

/* Starts to fetch the values at `first` plus each of some bits, so that a CPU waits for all at
 * once.
 */
GM_FN void gm_prefetch_values(const gm_column *values, gm_array order, uint64_t first,
                              uint64_t bits) {
#ifndef __CUDA_ARCH__
    if (!order.data || values->codes.encoding >= GM_OFFSETS)
        return;
    for (uint64_t rest = bits; rest; rest &= rest - 1) {
        const uint64_t row = gm_get(order, first + gm_trailing_zeros(rest));
        __builtin_prefetch(values->words + row);
        if (values->kinds)
            __builtin_prefetch(values->kinds + row);
    }
    for (uint64_t rest = values->arena_bytes && values->kinds ? bits : 0; rest; rest &= rest - 1) {
        const uint64_t row = gm_get(order, first + gm_trailing_zeros(rest));
        if (gm_has_bytes((gm_kind)values->kinds[row]))
            __builtin_prefetch(values->arena + values->words[row]);
    }
#endif
}

/* A quick sign that two of one column's values are equal. Rows often share their bytes. */
GM_FN bool gm_share_a_value(gm_value a, gm_value b) {
    return a.kind == b.kind && a.word == b.word;
}

typedef struct gm_runs {
    uint64_t rows;
    uint64_t *starts; /* for each stretch, a bit for each place that is the first of its run */

    /* Once they are counted. */
    uint64_t count;
    int64_t *up_to; /* for each stretch, the runs that start in it or before it */

    gm_array firsts; /* once they are listed: the first place of each, and then `rows` */
} gm_runs;

GM_FN bool gm_is_first_of_run(const gm_runs *runs, uint64_t place) {
    return runs->starts[place / GM_STRETCH] >> place % GM_STRETCH & 1;
}

/* They are numbered from 0. */
GM_FN uint64_t gm_run_at(const gm_runs *runs, uint64_t place) {
    const uint64_t later_starts = runs->starts[place / GM_STRETCH] >> place % GM_STRETCH >> 1;
    return (uint64_t)runs->up_to[place / GM_STRETCH] - gm_count_ones(later_starts) - 1;
}

GM_FN uint64_t gm_first_of_run(const gm_runs *runs, uint64_t place) {
    return gm_get(runs->firsts, gm_run_at(runs, place));
}

GM_FN uint64_t gm_end_of_run(const gm_runs *runs, uint64_t place) {
    return gm_get(runs->firsts, gm_run_at(runs, place) + 1);
}

/* Starts a run wherever a row's value differs from that of the row before. */
typedef struct gm_split_runs_args {
    gm_runs runs;
    gm_column column;
    gm_collation collation;
    gm_array order;
} gm_split_runs_args;

GM_FN void gm_split_runs_step(const gm_split_runs_args *a, uint64_t stretch) {
    const uint64_t first = stretch * GM_STRETCH, end = gm_stretch_end(stretch, a->runs.rows);
    uint64_t starts = a->runs.starts[stretch];
    if (starts == UINT64_MAX)
        return;
    gm_prefetch_values(&a->column, a->order, first, gm_places_in_stretch(stretch, a->runs.rows));
    gm_value last = gm_column_value(&a->column, gm_row_at(a->order, first ? first - 1 : 0));
    for (uint64_t place = first; place < end; place++) {
        const gm_value value = gm_column_value(&a->column, gm_row_at(a->order, place));
        if (!gm_share_a_value(value, last) && gm_compare(value, last, a->collation))
            starts |= 1ULL << (place - first);
        last = value;
    }
    a->runs.starts[stretch] = starts;
}

/* The same for words that are in order. */
typedef struct gm_split_words_args {
    gm_runs runs;
    gm_array words;
} gm_split_words_args;

GM_FN void gm_split_words_step(const gm_split_words_args *a, uint64_t stretch) {
    const uint64_t first = stretch * GM_STRETCH, end = gm_stretch_end(stretch, a->runs.rows);
    uint64_t starts = 0;
    for (uint64_t place = gm_max(first, 1); place < end; place++)
        starts |= (uint64_t)(gm_get(a->words, place) != gm_get(a->words, place - 1))
                  << (place - first);
    a->runs.starts[stretch] |= starts;
}

/* Leaves each stretch's own count in `up_to`. */
typedef struct gm_count_runs_args {
    gm_runs runs;
} gm_count_runs_args;

GM_FN void gm_count_runs_step(const gm_count_runs_args *a, uint64_t stretch) {
    a->runs.up_to[stretch] = gm_count_ones(a->runs.starts[stretch]);
}

typedef struct gm_list_runs_args {
    gm_runs runs;
} gm_list_runs_args;

GM_FN void gm_list_runs_step(const gm_list_runs_args *a, uint64_t stretch) {
    uint64_t starts = a->runs.starts[stretch];
    uint64_t run = (uint64_t)a->runs.up_to[stretch] - gm_count_ones(starts);
    for (; starts; starts &= starts - 1)
        gm_set(a->runs.firsts, run++, stretch * GM_STRETCH + gm_trailing_zeros(starts));
    if (gm_stretch_end(stretch, a->runs.rows) == a->runs.rows)
        gm_set(a->runs.firsts, run, a->runs.rows);
}

typedef struct gm_rank_places_args {
    gm_runs runs;
    uint64_t *ranks;
} gm_rank_places_args;

GM_FN void gm_rank_places_step(const gm_rank_places_args *a, uint64_t place) {
    a->ranks[place] = gm_first_of_run(&a->runs, place) + 1;
}

/* Flags a row that has the rank of the one before it and is not identical to that, if their run has
 * a place from `first` up to `end`. */
typedef struct gm_find_unlike_tie_args {
    gm_column ranks, column;
    gm_array order;
    uint64_t first, end;
    uint64_t *flag;
} gm_find_unlike_tie_args;

GM_FN void gm_find_unlike_tie_step(const gm_find_unlike_tie_args *a, uint64_t place) {
    const uint64_t rank = gm_column_value(&a->ranks, place).word;
    if (rank <= place && rank <= a->end && rank >= gm_column_value(&a->ranks, a->first).word &&
        !gm_atomic_load(a->flag) &&
        !gm_are_identical(gm_column_value(&a->column, gm_row_at(a->order, place)),
                          gm_column_value(&a->column, gm_row_at(a->order, place - 1))))
        gm_atomic_set_bits(a->flag, 1);
}

/* Copies a row's value to a plain column that has the same arena. */
GM_FN void gm_copy_value(const gm_column *to, uint64_t to_row, const gm_column *from,
                         uint64_t row) {
    const gm_codes *codes = &from->codes;
    const uint64_t at = codes->encoding >= GM_OFFSETS ? gm_code_at(codes, row) : row;
    to->words[to_row] =
        codes->encoding == GM_OFFSETS ? (uint64_t)codes->least + at : from->words[at];
    if (to->kinds)
        to->kinds[to_row] = codes->encoding == GM_ONLY_REALS                ? (uint8_t)GM_REAL
                            : codes->encoding == GM_OFFSETS || !from->kinds ? (uint8_t)GM_INTEGER
                                                                            : from->kinds[at];
}

typedef struct gm_return_values_args {
    gm_column from, to;
    gm_array order;
} gm_return_values_args;

GM_FN void gm_return_values_step(const gm_return_values_args *a, uint64_t place) {
    gm_copy_value(&a->to, gm_get(a->order, place), &a->from, place);
}

typedef struct gm_select_values_args {
    gm_column from, to;
    gm_selection rows;
} gm_select_values_args;

GM_FN void gm_select_values_step(const gm_select_values_args *a, uint64_t i) {
    gm_copy_value(&a->to, i, &a->from, gm_selected(&a->rows, i));
}

#endif
