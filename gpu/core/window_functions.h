/* The window functions that go by a row's place, and those that give another row's value. */
#ifndef GM_WINDOW_FUNCTIONS_H
#define GM_WINDOW_FUNCTIONS_H

#include "frame_extremes.h"
#include "frame_sums.h"

typedef enum gm_window_function {
    GM_ROW_NUMBER,
    GM_NTILE,
    GM_RANK, /* this and the next three need the peers */
    GM_DENSE_RANK,
    GM_PERCENT_RANK,
    GM_CUME_DIST,
    GM_NTH_VALUE, /* which also serves for first_value, lag and lead */
    GM_LAST_VALUE,
    GM_FRAME_AGGREGATE,
} gm_window_function;

typedef struct gm_rank_in_window_args {
    gm_window_view window;
    gm_window_function function;
    uint64_t shares; /* that ntile deals each partition into */
    gm_column to;
} gm_rank_in_window_args;

/* The first shares each have one more row than the rest. */
GM_FN uint64_t gm_share_of_row(uint64_t row, uint64_t rows, uint64_t shares) {
    const uint64_t size = rows / shares, larger = rows % shares;
    return row < larger * (size + 1) ? row / (size + 1) : (row - larger) / size;
}

GM_FN gm_value gm_rank_at(const gm_rank_in_window_args *a, uint64_t place) {
    const gm_runs *peers = &a->window.peers;
    const gm_places partition = gm_run_around(&a->window.partitions, place);
    const uint64_t first = partition.first, rows = partition.end - first;
    switch (a->function) {
    case GM_ROW_NUMBER:
        return gm_word_value(GM_INTEGER, place - first + 1);
    case GM_NTILE:
        return gm_word_value(GM_INTEGER, gm_share_of_row(place - first, rows, a->shares) + 1);
    case GM_RANK:
        return gm_word_value(GM_INTEGER, gm_first_of_run(peers, place) - first + 1);
    case GM_DENSE_RANK:
        return gm_word_value(GM_INTEGER, gm_run_at(peers, place) - gm_run_at(peers, first) + 1);
    case GM_PERCENT_RANK:
        return gm_real((double)(gm_first_of_run(peers, place) - first) /
                       (double)gm_max(rows - 1, 1));
    default:
        return gm_real((double)(gm_end_of_run(peers, place) - first) / (double)rows);
    }
}

GM_FN void gm_rank_in_window_step(const gm_rank_in_window_args *a, uint64_t place) {
    gm_put_number(&a->to, place, gm_rank_at(a, place));
}

/* Gives the `nth` value of each frame, from 1; or with 0, the last. If there is no such value it
 * gives the row's default, whose bytes are in the result's arena at `defaults_offset`; or NULL. */
typedef struct gm_pick_in_window_args {
    gm_window_view window;
    gm_frame frame;
    uint64_t nth;
    gm_column values, defaults, to;
    uint64_t defaults_offset;
} gm_pick_in_window_args;

GM_FN void gm_pick_in_window_step(const gm_pick_in_window_args *a, uint64_t place) {
    const gm_places places =
        gm_frame_at(&a->window, a->frame, gm_run_around(&a->window.partitions, place), place);
    if (places.end - places.first >= gm_max(a->nth, 1)) {
        gm_copy_value(&a->to, place, &a->values, (a->nth ? places.first + a->nth : places.end) - 1);
    } else if (a->defaults.rows) {
        gm_copy_value(&a->to, place, &a->defaults, place);
        if (gm_has_bytes((gm_kind)a->to.kinds[place]))
            a->to.words[place] += a->defaults_offset;
    } else {
        gm_put_number(&a->to, place, gm_null());
    }
}

#endif
