/*
 * A plan says all that is to be done with a source's rows: the fields to decode, the conditions
 * that each row goes through, and one sink that takes the outcome. Builds, the bulk functions,
 * MATCH and IN are all plans.
 *
 * A plan does not change once it runs, and owns nothing. Kernels take it by value.
 */
#ifndef GM_PLAN_H
#define GM_PLAN_H

#include "tuple.h"

enum { GM_MAX_CONDITIONS = 48, GM_MAX_MAPS = 4, GM_MAX_AGGREGATES = 16 };

typedef enum gm_test {
    GM_ALWAYS,  /* true */
    GM_COMPARE, /* the field, beside another or a constant, is in one of the orders in `flags` */
    GM_IS,      /* likewise, but NULL is a value like any other */
    GM_IN_LIST, /* the field is among `count` constants, which ascend and are not NULL */
    GM_PREFIX,  /* the field's text matches a constant, as LIKE or GLOB would */
    GM_IN_MAP,  /* the field is a key of a map: a membership. For tuples, so are those after it,
                 * and `flags` has a bit for each in which NULL equals NULL */
} gm_test;

/* A comparison's flags. */
enum { GM_LESS = 1, GM_EQUAL = 2, GM_GREATER = 4 };

/* GM_PREFIX's flags. */
enum { GM_FOLDS_CASE = 1, GM_ANY_ENDING = 2, GM_MATCHES_BLOBS = 4 };

/* What becomes of a row. One that is skipped is no row of the source, as a view's WHERE leaves it
 * out; the others are counted and numbered. */
typedef enum gm_verdict { GM_REJECTED, GM_ACCEPTED, GM_SKIPPED } gm_verdict;

/* Where a condition sends a row, if not to a later condition. Going past the last accepts it. */
enum { GM_REJECT = 254, GM_SKIP = 255 };

enum { GM_NO_FIELD = 255 };

/* A test, and where a row goes for each of SQL's three answers. That gives AND, OR and NOT. */
typedef struct gm_condition {
    uint8_t test; /* a gm_test */
    uint8_t flags;
    uint8_t collation;
    uint8_t field, other_field; /* of the plan. The other may be GM_NO_FIELD */
    uint8_t if_true, if_false, if_null;
    uint32_t first, count; /* among the plan's constants; or `first` is a map's number */
} gm_condition;

/* Every sink gives totals. What each adds is done for a row in sink.h and for a chunk in sinks.c.
 */
typedef enum gm_sink {
    GM_TOTALS,  /* nothing more */
    GM_MARKS,   /* sets a bit in `marks` for each slot of the first map that was found */
    GM_MASK,    /* a byte for each row that is not skipped: 1 if it is accepted */
    GM_ROWS,    /* the outputs of the accepted rows, on the host */
    GM_MATCHES, /* those, and the rows of the first map that each matches */
    GM_GROUPS,  /* the keys and totals of groups of the accepted rows, on the host: see group.h */
    GM_LOAD,    /* the outputs of the accepted rows, on the device, in the loader's memory */
} gm_sink;

typedef enum gm_function { GM_COUNT_OF, GM_SUM_OF, GM_MIN_OF, GM_MAX_OF } gm_function;

/* It passes over NULLs. All but GM_COUNT_OF are only for integers, and a sum wraps. */
typedef struct gm_aggregate {
    uint8_t function;
    uint8_t field; /* GM_NO_FIELD counts rows */
} gm_aggregate;

/* For GM_GROUPS. The plan's outputs are its fields from `first_field` on, and start with the keys.
 */
typedef struct gm_grouping {
    uint8_t first_field, key_count, aggregate_count;
    bool weighted; /* a row counts once for each row of the first map that it matches */
    gm_aggregate aggregates[GM_MAX_AGGREGATES];
} gm_grouping;

/* When the rest of the rows no longer matter. */
typedef enum gm_until { GM_UNTIL_END, GM_UNTIL_ACCEPTED, GM_UNTIL_REJECTED } gm_until;

typedef struct gm_plan {
    gm_device device; /* where it runs, and where its constants, maps and marks are */

    uint32_t field_count;
    gm_field fields[GM_MAX_FIELDS];

    uint32_t condition_count;
    gm_condition conditions[GM_MAX_CONDITIONS];
    gm_column constants;
    gm_map_view maps[GM_MAX_MAPS];

    gm_sink sink;
    gm_until until;
    gm_grouping grouping;
    uint32_t output_count;
    const gm_field *outputs; /* on the host */
    bool numbered;           /* an output row's rowid is its position in the source, from 1 */
    /* Setting a bit again changes nothing, so a chunk that marks can be run again like any other.
     */
    uint64_t *marks;
    struct gm_loader *loader;
    /* Optional, on the CPU: GM_LOAD's one output is a rowid, which sets a bit here instead. */
    const struct gm_bitmap *bitmap;
} gm_plan;

/* What a plan adds up over some rows. It starts as zeros. */
typedef struct gm_totals {
    uint64_t rows; /* that were not skipped */
    uint64_t accepted;
    uint64_t nulls; /* among the values that were to be looked up in a map */
    uint64_t seen;  /* the kinds of those values; and GM_SEEN_NEEDS_SQLITE or GM_SEEN_CORRUPT */
    uint64_t magnitudes; /* the bits of all that was summed; all ones if any was no integer */
    uint64_t ungrouped;  /* accepted rows that are groups by themselves */
} gm_totals;

GM_FN gm_totals gm_add_totals(gm_totals a, gm_totals b) {
    a.rows += b.rows;
    a.accepted += b.accepted;
    a.nulls += b.nulls;
    a.seen |= b.seen;
    a.magnitudes |= b.magnitudes;
    a.ungrouped += b.ungrouped;
    return a;
}

/* The same, into totals that other threads are adding to. */
GM_FN void gm_publish_totals(gm_totals *shared, gm_totals own) {
    if (own.rows)
        gm_atomic_add(&shared->rows, own.rows);
    if (own.accepted)
        gm_atomic_add(&shared->accepted, own.accepted);
    if (own.nulls)
        gm_atomic_add(&shared->nulls, own.nulls);
    if (own.ungrouped)
        gm_atomic_add(&shared->ungrouped, own.ungrouped);
    gm_atomic_set_bits(&shared->seen, own.seen);
    gm_atomic_set_bits(&shared->magnitudes, own.magnitudes);
}

#endif
