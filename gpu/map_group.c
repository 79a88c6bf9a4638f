/* Lists the rows of each of a map's keys. */
#include "map_parts.h"

/* ---- By counting, for ranked keys on the CPU ---- */

/* Each thread takes a part of the rows, and has its own count for each rank. */
typedef struct counting {
    gm_map_view *view;
    gm_column keys;
    uint64_t distinct, part_rows;
    uint32_t *row_ranks; /* NULL has the rank after the last */
    uint32_t *places; /* for each part and rank: its rows, and then where the next of them goes */
} counting;

static uint32_t *places_of_part(const counting *c, uint64_t first_row) {
    return c->places + first_row / c->part_rows * (c->distinct + 1);
}

static void count_part(void *context, uint64_t first, uint64_t end) {
    const counting c = *(const counting *)context;
    const gm_ranks ranks = c.view->ranks;
    uint32_t *counts = places_of_part(&c, first);
    for (uint64_t row = first; row < end; row++)
        c.row_ranks[row] =
            (uint32_t)(c.keys.kinds && !c.keys.kinds[row] ? c.distinct
                                                          : gm_rank_of(&ranks, c.keys.words[row]));
    for (uint64_t row = first; row < end; row++)
        counts[c.row_ranks[row]]++;
}

static void find_places(const counting *c) {
    const gm_map_view *view = c->view;
    uint32_t place = 0;
    for (uint64_t rank = 0; rank <= c->distinct; rank++) {
        const uint32_t start = place;
        for (uint32_t *count = c->places + rank, row = 0; row < c->keys.rows;
             row += (uint32_t)c->part_rows, count += c->distinct + 1) {
            place += *count;
            *count = place - *count;
        }
        if (rank < c->distinct) {
            gm_set(view->starts, gm_first_row_at(view, rank), start);
            gm_set(view->ends, gm_first_row_at(view, rank), place);
        }
    }
}

/* The places are found first, so that no store's address waits on a load that missed the cache. */
static void place_part(void *context, uint64_t first, uint64_t end) {
    const counting c = *(const counting *)context;
    uint32_t *places = places_of_part(&c, first), *members = c.view->members.data;
    for (uint64_t row = first; row < end; row++)
        c.row_ranks[row] = places[c.row_ranks[row]]++;
    for (uint64_t row = first; row < end; row++)
        members[c.row_ranks[row]] = (uint32_t)row;
}

/* False, having done nothing, if the keys repeat too seldom to keep the threads busy. */
static bool group_by_counting(const gm_queue *queue, gm_map *map) {
    enum { THREADS_TO_MATCH_ONE = 3 }; /* that a radix sort needs */
    gm_map_view *view = &map->view;
    const uint64_t rows = view->column.rows;
    const uint64_t parts = gm_min(queue->threads, rows / gm_max(map->distinct, 1));
    if (queue->device != GM_CPU || !view->ranks.size ||
        !gm_prefers("grouping keys by counting",
                    rows < GM_CPU_GRAIN ||
                        parts * THREADS_TO_MATCH_ONE >= (uint64_t)queue->threads))
        return false;
    gm_heap heap = {0};
    counting c = {.view = view,
                  .keys = view->packing ? gm_pack(queue, &heap, view, 0) : view->column,
                  .distinct = map->distinct,
                  .part_rows = gm_grain(rows, gm_max(gm_ceil_div(rows, parts), GM_CPU_GRAIN))};
    c.row_ranks = gm_allocate(queue, &heap, rows * sizeof *c.row_ranks);
    c.places = gm_allocate_zeros(
        queue, &heap, gm_ceil_div(rows, c.part_rows) * (c.distinct + 1) * sizeof *c.places);
    view->members = gm_allocate_array(queue, &map->heap, rows, false);
    if (gm_ok(queue->call))
        gm_for(queue, rows, c.part_rows, count_part, &c);
    if (gm_ok(queue->call)) {
        find_places(&c);
        gm_for(queue, rows, c.part_rows, place_part, &c);
    }
    gm_heap_free(&heap);
    return true;
}

/* ---- Any keys ---- */

static void group_by_first_rows(const gm_queue *queue, gm_map *map) {
    gm_map_view *view = &map->view;
    const uint64_t rows = view->column.rows;
    gm_array first_rows = gm_map_first_rows(queue->call, &map->heap, map);
    if (map->is_in_order) {
        view->members = gm_allocate_array(queue, &map->heap, rows, view->starts.wide);
        GM_EACH(queue, number, rows, .numbers = view->members);
    } else {
        view->members = gm_sort_rows(queue, &map->heap, &first_rows, rows);
    }
    GM_EACH(queue, bound_runs, rows, .first_rows = first_rows, .starts = view->starts,
            .ends = view->ends, .count = rows);
    gm_release(&map->heap, first_rows.data);
}

gm_map *gm_map_group(gm_call *call, const gm_map *map) {
    assert(gm_map_needs_grouping(map));
    if (map->view.key_set.words)
        gm_fail(call, GM_CORRUPT, "a unique key repeats");
    const gm_queue *queue = gm_queue_on(call, map->device);
    gm_map *grouped = gm_map_new_like(call, map, map->device);
    if (!grouped)
        return NULL;
    grouped->base = gm_map_retain(map);
    gm_map_view *view = &grouped->view;
    const uint64_t rows = view->column.rows;
    view->starts = gm_allocate_array(queue, &grouped->heap, rows, rows > GM_NARROW_ROWS);
    view->ends = gm_allocate_array(queue, &grouped->heap, rows, rows > GM_NARROW_ROWS);
    if (map->is_in_order || !group_by_counting(queue, grouped))
        group_by_first_rows(queue, grouped);
    return gm_map_finish(queue, grouped);
}
