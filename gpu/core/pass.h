/* A pass takes the rows of one chunk through a program. All that it points to is on its device. */
#ifndef GM_PASS_H
#define GM_PASS_H

#include "operation.h"
#include "totals.h"
#include "tuple.h"

enum { GM_MAX_MAPS = 4, GM_MAX_GROUPINGS = 4, GM_MAX_COMPUTED = 32 };

/* Operations with their registers. If there are no inputs, the rows are in pages, and a tile starts
 * with their fields in its first registers. */
typedef struct gm_program {
    const gm_operation *operations;
    const gm_value *constants;
    const gm_column *inputs;
    uint32_t bytes; /* of those three, which lie together with the operations' maps and columns */
    uint32_t count, registers;
    /* So many operations end with a filter, and have no effect but GM_COUNT_ROWS. It is 0 for
     * pages, whose rows would have to be decoded again. */
    uint32_t repeatable;
    uint32_t most_bytes;  /* as a gm_context has it */
    uint32_t most_groups; /* that table 0 can come to have, if that is known; or else 0 */
    bool makes_text;
    bool looks_up;    /* in a map, or gathers from a column */
    bool has_bytes;   /* in some register, perhaps */
    bool counts_rows; /* it has GM_COUNT_ROWS. If not, the source's rows are those it accepts */
} gm_program;

/* What becomes of a row. One that is skipped is no row of the source, as a view's WHERE leaves it
 * out; the others are counted and numbered. */
typedef enum gm_verdict { GM_REJECTED, GM_ACCEPTED, GM_SKIPPED } gm_verdict;

/* What a pass counts. It starts as zeros. */
typedef struct gm_tally {
    uint64_t rows; /* that were not skipped */
    uint64_t accepted;
    uint64_t nulls;      /* among the values that were to be looked up in a map */
    uint64_t seen;       /* the kinds of those values; and any problems */
    uint64_t magnitudes; /* the bits of all the large integers that were summed */
} gm_tally;

GM_FN gm_tally gm_add_tallies(gm_tally a, gm_tally b) {
    a.rows += b.rows;
    a.accepted += b.accepted;
    a.nulls += b.nulls;
    a.seen |= b.seen;
    a.magnitudes |= b.magnitudes;
    return a;
}

/* The same, into one that other threads are adding to. */
GM_FN void gm_publish_tally(gm_tally *shared, gm_tally own) {
    if (own.rows)
        gm_atomic_add(&shared->rows, own.rows);
    if (own.accepted)
        gm_atomic_add(&shared->accepted, own.accepted);
    if (own.nulls)
        gm_atomic_add(&shared->nulls, own.nulls);
    gm_atomic_set_bits(&shared->seen, own.seen);
    gm_atomic_set_bits(&shared->magnitudes, own.magnitudes);
}

/* The columns that GM_OUTPUT fills, one after another, each with a place for every row. */
typedef struct gm_computed {
    uint64_t *words;
    uint8_t *kinds, *arena;
    uint64_t arena_room;
    uint64_t *arena_bytes; /* that they needed, which may be more */
} gm_computed;

/* Stores value i of them all, with any bytes at `offset`, unless those would not fit. */
GM_FN void gm_store_computed(const gm_computed *to, uint64_t i, gm_value value, uint64_t offset) {
    to->words[i] = gm_has_bytes(value.kind) ? offset : value.word;
    to->kinds[i] = (uint8_t)(gm_is_text(value.kind) ? GM_TEXT : value.kind);
    if (gm_has_bytes(value.kind) && offset + gm_plain_entry_bytes(value) <= to->arena_room)
        gm_write_entry(to->arena + offset, value);
}

/* Where a pass leaves its results. An array has an element for each row, and is NULL unless the
 * sink asks for it. */
typedef struct gm_results {
    gm_tally *tally;
    gm_match *matches;
    uint8_t *verdicts;
    gm_computed computed;
} gm_results;

/* What the host's SQLite works out for the engine, on the calling thread. */
typedef struct gm_helper {
    /* The value of a scalar operation, whose bytes last until the next call. NULL after a failure.
     */
    gm_value (*evaluate)(struct gm_helper *helper, const gm_operation *op,
                         const gm_value *operands);
    uint64_t rows; /* that the passes which had it have come to so far */
} gm_helper;

typedef struct gm_pass {
    gm_program program;
    gm_rows rows; /* whose fields have no conversions. With inputs, only the selection counts */
    /* Setting a bit again changes nothing, so a chunk that marks can be run again like any other.
     */
    uint64_t *marks;
    gm_results results;

    /* These are on the host. The helper is optional, and only for the CPU. */
    struct gm_groups *groups[GM_MAX_GROUPINGS];
    gm_helper *helper;
    uint64_t *early_operations; /* atomic: what the CPU's passes learn, in host/late_fields.h */
    struct gm_scratch *room;    /* for a GPU's threads to make text in */
} gm_pass;

GM_FN gm_total gm_total_in(const gm_operation *op) {
    gm_total total = {op->flags, op->collation, (uint8_t)op->size, op->number};
    return total;
}

/* Where the row's combination of codes is in a table's `by_codes`. A column that has the same codes
 * as an earlier one has its bit set in the operation's `first`, and adds nothing. */
GM_FN uint32_t gm_place_by_codes(const gm_operation *op, const gm_column *inputs, uint64_t row) {
    uint32_t place = 0;
    for (uint32_t k = 0; k < op->count; k++) {
        const gm_codes *codes = &inputs[op->operands[k]].codes;
        place = op->first >> k & 1 ? place : place * codes->count + gm_code_at(codes, row);
    }
    return place;
}

GM_FN uint32_t gm_group_of_inputs(const gm_group_table *groups, const gm_operation *op,
                                  const gm_column *inputs, uint64_t row) {
    gm_value keys[GM_MAX_GROUP_KEYS];
    for (uint32_t k = 0; k < op->count; k++)
        keys[k] = gm_column_value(&inputs[op->operands[k]], row);
    return gm_group_of(groups, keys);
}

GM_FN bool gm_has_code(const gm_operation *op, uint32_t code) {
    return op->bytes ? op->bytes[code] : code - op->first < op->size;
}

#endif
