/* Lists the rows of each of a map's keys. */
#include "map_parts.h"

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
    gm_heap *heap = &grouped->heap;
    uint64_t rows = view->column.rows;
    gm_array first_rows = gm_map_first_rows(call, heap, map);
    if (map->is_in_order) {
        view->members = gm_allocate_array(queue, heap, rows, first_rows.wide);
        GM_EACH(queue, number, rows, .numbers = view->members);
    } else {
        view->members = gm_sort_rows(queue, heap, &first_rows, rows);
    }
    view->starts = gm_allocate_array(queue, heap, rows, view->members.wide);
    view->ends = gm_allocate_array(queue, heap, rows, view->members.wide);
    GM_EACH(queue, bound_runs, rows, .first_rows = first_rows, .starts = view->starts,
            .ends = view->ends, .count = rows);
    gm_release(heap, first_rows.data);
    return gm_map_finish(queue, grouped);
}
