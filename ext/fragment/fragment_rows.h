/* What fragment_rows.c shares with fragment_totals.c and fragment_set_operation.c. */
#ifndef GPUMAP_FRAGMENT_ROWS_H
#define GPUMAP_FRAGMENT_ROWS_H

#include "side.h"

/* One of the aggregates in a fragment's results. */
typedef struct total {
    gm_function function;
    int argument;       /* among the outputs; -1 for count(*) */
    int column, counts; /* once rows are grouped: where it is, and the count of what went into it */
} total;

struct fragment_rows {
    fragment *fragment;
    rows_request request;
    const char *outputs; /* the request's columns, and then the totals' arguments */
    int output_count;
    int *places; /* of the request's columns among those */
    total *totals;
    int total_count;
    bool needs_exact_reals; /* a sum will be used as a real */

    side *outer;
    gm_device device;
    gm_field *fields;

    /* The rows come from one of these. */
    sqlite3_stmt *by_sqlite;
    stream stream;
    gm_partial *waiting;
    uint64_t waiting_count, next_waiting;
    gm_rowset *sets;
    int set_count;

    gm_partial current; /* has the rows that are being handed out */
    uint64_t taken;     /* of those. The last that was taken is the present row */
    uint64_t repeats_left;
    bool is_grouped;
};

/* Opens the stream, for the caller to finish its plan. False after a failure. */
bool open_stream(call *c, fragment_rows *r, row_order order, bool streams);

/* Reads the whole stream into `sets`. False if it stopped at something that cannot be summed, or
 * after a failure. */
bool read_into_sets(call *c, fragment_rows *r);

/* Replaces `sets` with empty ones; and makes them the current rows. */
bool make_sets(call *c, fragment_rows *r, int count);
void give_sets(call *c, fragment_rows *r, uint64_t rows);
void free_sets(fragment_rows *r);

/* ---- fragment_set_operation.c ---- */

/* Sorts `sets`, drops any repeats if the fragment asks for that, and makes them the current rows.
 */
void give_set_operation(call *c, fragment_rows *r);

/* ---- fragment_totals.c ---- */

/* Reads the fragment's results, and adds their arguments to the outputs. */
void read_totals(call *c, fragment_rows *r);

/* Makes the groups the current rows. False, with no failure, if SQLite must be given every row. */
bool group_rows(call *c, fragment_rows *r);

#endif
