/*
 * Makes a program of a pipeline, for the rows that it is about to run on. That puts each operation
 * just before its first use, gives values their registers, and copies it all to the device.
 *
 * An expression of one column that has codes is worked out once for each code, here on the host. A
 * filter then tests codes, and keys that all have codes find their group in an array.
 */
#ifndef GM_COMPILE_H
#define GM_COMPILE_H

#include "pipeline.h"
#include "rowset.h"

/* A flag of GM_ASK_SQLITE: it is never folded, and so is asked only about the rows that come to it.
 */
enum { GM_ONLY_FOR_ROWS = 2 };

/* A pipeline that is ready to run. It starts as zeros. */
typedef struct gm_compiled {
    const gm_pipeline *pipeline;
    gm_program program;
    bool uses_helper;
    /* If all that it does is look up a column of integers in map 0, and keep some of the rows: that
     * column, and GM_LOOK_UP's flags. */
    gm_column counted;
    uint8_t lookup_flags;
    /* For pages, the columns to decode. */
    uint32_t field_count;
    gm_field fields[GM_MAX_FIELDS];
    uint32_t computed_count;    /* of the outputs */
    uint32_t computed_texts;    /* how many of those may have bytes */
    uint64_t *early_operations; /* as a pass has it */
    gm_heap here, there;
} gm_compiled;

/* The columns are on the pipeline's device, and have about so many rows to run; or they are NULL
 * for pages. It is for the calling thread, and leaves copies queued. Free it even after a failure.
 */
bool gm_compile(gm_call *call, const gm_pipeline *pipeline, const gm_column *columns, uint64_t rows,
                gm_compiled *out);
void gm_compiled_free(gm_compiled *compiled);

/* ---- fold.c ---- */

/* What an operation's value depends on, if not just one column's code. */
enum { GM_ON_NO_COLUMN = UINT16_MAX, GM_ON_MORE = UINT16_MAX - 1 };

/* Fills in, for each operation, the column whose codes it is best worked out for, or one of those.
 */
void gm_find_coded_columns(const gm_pipeline *pipeline, const gm_column *columns, uint64_t rows,
                           uint16_t *depends_on);

/* Adds an operation's value for each of its column's codes to a rowset on the host. False if it has
 * declined one, or after a failure. */
bool gm_evaluate_for_codes(gm_call *call, const gm_pipeline *pipeline, gm_operand value,
                           const gm_codes *codes, gm_rowset *values);

/* Gives each value in such a rowset's column, but NULL, an integer that compares as it did. */
bool gm_replace_by_ranks(gm_call *call, gm_column *values, gm_collation collation);

/* Clears the byte of each code whose value is not in one of these orders to a constant, which is
 * not NULL. Codes ascend with their values, so this looks at only a few. */
void gm_compare_codes(const gm_codes *codes, uint32_t orders, gm_value constant, uint8_t *passes);

#endif
