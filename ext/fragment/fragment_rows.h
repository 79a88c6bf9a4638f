/* What the files that find a fragment's rows share. */
#ifndef GPUMAP_FRAGMENT_ROWS_H
#define GPUMAP_FRAGMENT_ROWS_H

#include "bind/lower.h"
#include "execute/report.h"
#include "execute/top.h"
#include "query/meanings.h"
#include "side.h"
#include "storage/write_watch.h"

/* What rows that are taken ONE_AT_A_TIME need, to go on after a write. */
typedef struct resumption {
    expression_list parts; /* of a row's position, which is its rowid or its primary key */
    const char *order;     /* those under their collations */
    int width;             /* of those, which are the last outputs */
    bool is_rowid;
    write_watch watch;
    abort_watch aborts;
    meanings meanings; /* of the fragment's names, at the first row */
    bool has_begun;    /* the rows now come from `by_sqlite`, */
    int64_t changes;   /* which was started at this sqlite3_total_changes64 */
} resumption;

struct fragment_rows {
    fragment *fragment;
    rows_request request;
    const char
        *outputs; /* the request's columns, and then the fragment's results if they are totals */
    int output_count; /* of those, and of any position after them */
    int *places;      /* of the request's columns among those */

    expression_list
        conditions; /* of the fragment's WHERE, that SQLite is to test if it runs that */

    /* For totals or a top, the side's outputs are what those are worked out from. */
    report *report;
    ordering top;      /* its ORDER BY, if gpumap can use that to find just the first */
    uint64_t top_rows; /* so many */
    expression_list inputs;

    side *outer;
    gm_device device;
    bool is_search_slow; /* as index_finds_few has seen */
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
    uint64_t given;                                                        /* in all */
    enum { AS_WRITTEN, MARKING_OVERFLOWS, MARKING_THE_REST } group_errors; /* in `by_sqlite` */
    resumption resumption;
};

/* One of the present row's outputs; NULL if `i` is negative. */
static inline gm_value output_value(call *c, const fragment_rows *r, int i) {
    return i < 0          ? (gm_value){0}
           : r->by_sqlite ? column_value(c, r->by_sqlite, i)
                          : gm_column_value(&r->current.columns[i], r->taken - 1);
}

/* ---- fragment_rows.c ---- */

/* Forgets any failure that allows it, and all of gpumap's work, and prepares `by_sqlite`. */
bool give_way(call *c, fragment_rows *r);

/* ---- fragment_state.c ---- */

/* The outputs, and any position after them. */
const char *all_outputs(call *c, const fragment_rows *r);

/* Frees all that has been found and not yet given. */
void drop_rows(fragment_rows *r);

/* For when all have been found: drops the maps, unless the rows might have to be resumed. */
void drop_maps_not_needed(fragment_rows *r);

/* A reader of the outer side, for the caller to close; or NULL after a failure. */
reader *read_outer_side(call *c, fragment_rows *r, row_order order, bool streams);

/* Whether SQLite would sort the rows into groups. */
bool saves_sort(const fragment_rows *r);

/* Adds an expression to the side's outputs, and gives its place. It fails if given NULL. */
int input_for(call *c, fragment_rows *r, const expression *e);

/* Reads the whole stream into `sets`. */
bool read_into_sets(call *c, fragment_rows *r);

/* Leaves `sets` with just some of their rows. */
void keep_only(call *c, fragment_rows *r, gm_selection rows);

/* Replaces `sets` with empty ones; and makes them the current rows. */
bool make_sets(call *c, fragment_rows *r, int count);
void give_sets(call *c, fragment_rows *r, uint64_t rows);
void free_sets(fragment_rows *r);

/* ---- fragment_set_operation.c ---- */

/* Sorts `sets`, drops any repeats if the fragment asks for that, and makes them the current rows.
 */
void give_set_operation(call *c, fragment_rows *r);

/* ---- fragment_resume.c ---- */

/* These fill in the position, and then each lookup's `is_copied`. They fail if the rows could not
 * be resumed, which leaves them to SQLite. */
void find_position(call *c, fragment_rows *r);
void find_copied_sides(call *c, fragment_rows *r);

/* For when the first rows have been found. It may fail likewise. */
void watch_for_writes(call *c, fragment_rows *r);

void resume_rows(call *c, fragment_rows *r);
bool next_resumed_row(call *c, fragment_rows *r);

/* ---- fragment_totals.c ---- */

/* Reads the fragment's keys and results, and adds what they need to the inputs. */
void read_totals(call *c, fragment_rows *r);

void forget_totals(fragment_rows *r);

/* Makes the groups the current rows. It fails if SQLite must find them after all. */
void give_groups(call *c, fragment_rows *r);

/* ---- group_errors.c ---- */

bool next_group_by_sqlite(call *c, fragment_rows *r);

/* ---- fragment_search.c ---- */

/* Whether it is a report that SQLite is the quicker at, by an index of its conditions. */
bool index_finds_few(call *c, fragment_rows *r);

/* Takes how long gpumap took over one. */
void note_time_of_report(connection *owner, const fragment_rows *r, double ms);

#endif
