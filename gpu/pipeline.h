/*
 * A pipeline says all that is to be done with a source's rows: the operations that they go through,
 * and one sink for those that are left. Builds, the bulk functions, MATCH and reports are all
 * pipelines. `SELECT day, sum(price * 2) FROM sales WHERE price > 5 GROUP BY day` is
 *
 *     0  read price      3  read day        6  multiply 0, 5
 *     1  constant 5      4  group by 3      7  add 6 to a sum of group 4
 *     2  keep if 0 > 1   5  constant 2
 *
 * It does not change once it runs, and owns nothing.
 */
#ifndef GM_PIPELINE_H
#define GM_PIPELINE_H

#include "core/pass.h"
#include "heap.h"

GM_BEGIN_C

/* The number of the operation that gives a value. */
typedef uint8_t gm_operand;

/* They start as zeros. Those that keep rows or have effects are done in their order, and the others
 * when their values are first needed, if ever. */
typedef struct gm_operations {
    uint32_t count;
    uint32_t most_bytes; /* as a gm_context has it */
    bool is_too_long;    /* some were not added, and it must not be run */
    gm_operation each[GM_MAX_OPERATIONS];
} gm_operations;

static inline size_t gm_operations_bytes(const gm_operations *list) {
    return offsetof(gm_operations, each) + list->count * sizeof *list->each;
}

/* Each of these returns an earlier operation if one gives the same value. */

gm_operand gm_add_operation(gm_operations *list, gm_operation op);

/* The value must last as long as the operations do. */
gm_operand gm_add_constant(gm_operations *list, const gm_value *value);

/* A column of the source's, after its conversions. */
gm_operand gm_add_field(gm_operations *list, gm_field field);

/* Only the rows for which a value is 1 go on. It is 1, 0 or NULL; or GM_LOOK_UP's or GM_FIND's. */
void gm_add_filter(gm_operations *list, gm_operand truth);

extern const gm_value gm_null_constant, gm_zero_constant, gm_one_constant;

/* In an output, a column from here on stands for that operand's value. */
enum { GM_COMPUTED = 0x8000 };

/* Every sink has a tally. What each adds is done for a chunk in sinks.c. */
typedef enum gm_sink {
    GM_TALLY,   /* nothing more, but for the effects of the operations */
    GM_MASK,    /* a byte for each row that is not skipped: 1 if it is accepted */
    GM_ROWS,    /* the outputs of the accepted rows, on the host */
    GM_MATCHES, /* those, and what GM_NOTE_MATCH noted for each */
    GM_LOAD,    /* the outputs of the accepted rows, on the device, in the loader's memory */
} gm_sink;

/* When the rest of the rows no longer matter. */
typedef enum gm_until { GM_UNTIL_END, GM_UNTIL_ACCEPTED, GM_UNTIL_REJECTED } gm_until;

typedef struct gm_pipeline {
    gm_device device; /* where it runs, and where its maps, marks and groups are */
    gm_map_view maps[GM_MAX_MAPS];
    uint64_t *marks;
    /* Rows stay in these once they are added. So of a chunk that needs SQLite's help, only the rows
     * that could not be decoded are to be run again. */
    struct gm_groups *groups[GM_MAX_GROUPINGS];

    /* Optional. It works out what operations decline for a dictionary's values. It does so for rows
     * only on the CPU, which then uses one thread: if there is a GM_ASK_SQLITE, or `is_helped`.
     * Otherwise the run fails with GM_NEEDS_HELPER. */
    gm_helper *helper;
    bool is_helped;

    gm_sink sink;
    gm_until until;
    uint32_t own_setbacks; /* any of GM_SEEN_ that end its run, as GM_SEEN_SETBACKS do */
    uint32_t output_count;
    const gm_field *outputs; /* on the host */
    bool numbered;           /* an output row's rowid is its position in the source, from 1 */
    bool encodes;            /* the loader is to: see gm_loader_encode */
    struct gm_loader *loader;
    /* Optional, on the CPU: GM_LOAD's one output is a rowid, which sets a bit here instead. */
    const struct gm_bitmap *bitmap;

    gm_operations operations; /* last, so that a copy can leave out what is unused */
} gm_pipeline;

/* Says of each operation whether it is done, or any value is needed of it. */
void gm_find_needed(const gm_pipeline *pipeline, bool *is_needed);

/* Whether it may leave any row out. */
bool gm_has_filter(const gm_operations *list);

/* A scalar operation's value for one row, on the host. */
gm_value gm_evaluate(gm_context *x, const gm_operation *op, const gm_value *operands);

/* The same, with more room from the heap if need be, and then with the helper if there is one. */
gm_value gm_evaluate_fully(const gm_queue *host, gm_heap *heap, gm_helper *helper, gm_context *x,
                           const gm_operation *op, const gm_value *operands);

GM_END_C

#endif
