/* A window's rows, and the frame that each of them has. */
#ifndef GM_FRAMES_H
#define GM_FRAMES_H

#include "runs.h"

/* Rows in the order of a PARTITION BY and an ORDER BY. Its runs are listed. */
typedef struct gm_window_view {
    gm_runs partitions;
    gm_runs peers; /* none unless they are needed */
} gm_window_view;

/* No offset is further from 0. One that is so far stands for UNBOUNDED. */
#define GM_UNBOUNDED ((int64_t)1 << 62)

/* ROWS BETWEEN 2 PRECEDING AND CURRENT ROW is from -2 to 0. RANGE and GROUPS count runs of peers.
 */
typedef struct gm_frame {
    int64_t from, to;
    bool counts_peers;
} gm_frame;

/* The places from `first` up to `end`, which is no less. */
typedef struct gm_places {
    uint64_t first, end;
} gm_places;

GM_FN gm_places gm_run_around(const gm_runs *runs, uint64_t place) {
    const uint64_t run = gm_run_at(runs, place);
    const gm_places places = {gm_get(runs->firsts, run), gm_get(runs->firsts, run + 1)};
    return places;
}

GM_FN uint64_t gm_clamp(int64_t number, uint64_t least, uint64_t greatest) {
    return number < (int64_t)least ? least : gm_min((uint64_t)number, greatest);
}

/* The first place of the row, or the run of peers, that is `offset` from a place's own. */
GM_FN uint64_t gm_frame_edge(const gm_window_view *window, gm_frame frame, gm_places partition,
                             uint64_t place, int64_t offset) {
    if (frame.counts_peers && offset > -GM_UNBOUNDED && offset < GM_UNBOUNDED) {
        const gm_runs *peers = &window->peers;
        const uint64_t run = gm_clamp((int64_t)gm_run_at(peers, place) + offset, 0, peers->count);
        return gm_clamp((int64_t)gm_get(peers->firsts, run), partition.first, partition.end);
    }
    return gm_clamp((int64_t)place + offset, partition.first, partition.end);
}

/* Neither end is before that of the place before. */
GM_FN gm_places gm_frame_at(const gm_window_view *window, gm_frame frame, gm_places partition,
                            uint64_t place) {
    gm_places places = {gm_frame_edge(window, frame, partition, place, frame.from),
                        gm_frame_edge(window, frame, partition, place, frame.to + 1)};
    places.first = gm_min(places.first, places.end);
    return places;
}

/* What an aggregate over a window is given. Its columns are plain, and in the window's order. */
typedef struct gm_framed_values {
    gm_window_view window;
    gm_frame frame;
    gm_column values; /* with no rows, each is 1 */
    gm_column filter; /* if it has rows, a value counts only where this is a number other than 0 */
} gm_framed_values;

GM_FN gm_value gm_framed_value(const gm_framed_values *framed, uint64_t place) {
    if (framed->filter.rows) {
        const gm_value truth = gm_value_at(&framed->filter, place);
        if (truth.kind == GM_NULL || (truth.kind == GM_REAL ? truth.real == 0 : !truth.word))
            return gm_null();
    }
    return framed->values.rows ? gm_value_at(&framed->values, place) : gm_integer(1);
}

/* It is NULL or a number. */
GM_FN void gm_put_number(const gm_column *to, uint64_t place, gm_value value) {
    to->words[place] = value.word;
    if (to->kinds)
        to->kinds[place] = (uint8_t)value.kind;
}

#endif
