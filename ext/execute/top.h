/*
 * Leaves out rows that ORDER BY and LIMIT would. If a sample has as many rows as are wanted, its
 * last such row is a bound: no row that sorts after it can be wanted. That bound is an ordinary
 * filter, so it serves either device, and only the few rows that pass need be sorted.
 */
#ifndef GPUMAP_TOP_H
#define GPUMAP_TOP_H

#include "bind/bound.h"
#include "scan/stream.h"

typedef struct sort_term {
    const expression *value;
    gm_collation collation;
    bool descends, nulls_are_greatest;
} sort_term;

typedef struct ordering {
    sort_term *terms;
    int count;
    bool is_total; /* no two rows tie */
} ordering;

/* What these add belongs to the analysis. The second takes a term of ORDER BY. */
void add_sort_term(call *c, analysis *a, ordering *o, sort_term term);
sort_term term_as_written(const node *written, const expression *value, gm_collation collation);

/* Of the rows in some order, those from `first` to before `end`. */
typedef struct row_range {
    uint64_t first, end;
} row_range;

#define ALL_ROWS ((row_range){0, UINT64_MAX})

static inline bool leaves_rows_out(row_range range) {
    return range.first || range.end < UINT64_MAX;
}

/* The rows that a block's LIMIT and OFFSET keep. False if those are not constants, or if SQLite
 * would refuse them. */
bool read_limit(call *c, analysis *a, const bound_block *block, row_range *out);

enum { MOST_TOP_TERMS = GM_MAX_OPERANDS };

/* Has a pipeline leave out most of the reader's rows that are not among the first so many. It has
 * a value for each term, or for the first MOST_TOP_TERMS. All that tie with a wanted row are kept.
 */
void keep_top(call *c, analysis *a, reader *from, gm_pipeline *pipeline, ordering by,
              const gm_operand *values, uint64_t wanted);

#endif
