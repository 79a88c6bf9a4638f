/* Maps that are only a bitmap of a table's rowids: see bitmap.h. */
#include "chunk.h"
#include "map_parts.h"

gm_map *gm_map_of_only_bits(const gm_queue *host, gm_bitmap *bitmap, gm_column outline,
                            const gm_map_options *options) {
    gm_map *map = gm_map_new(host->call, (gm_map){.device = GM_CPU,
                                                  .view = {.column = outline,
                                                           .collation = options->collation,
                                                           .seed = options->seed,
                                                           .key_set = bitmap->set},
                                                  .options = *options,
                                                  .distinct = outline.rows,
                                                  .keys = {{.column = outline}}});
    if (!map)
        return NULL;
    gm_heap_adopt(&map->heap, &bitmap->heap);

    return map;
}

gm_column gm_map_list_bitmap(const gm_queue *queue, gm_heap *heap, const gm_map *map) {
    if (queue->device == GM_CPU)
        return gm_bitmap_list(queue, heap, &map->view.key_set, map->view.column);
    gm_heap temporary = {0};
    const gm_column listed = gm_map_list_bitmap(&queue->call->host, &temporary, map);
    const gm_column copy = gm_column_duplicate(queue, heap, GM_CPU, &listed);
    gm_heap_free(&temporary);
    return copy;
}

bool gm_map_add_to_bitmap(const gm_queue *host, gm_map *map, gm_device device,
                          const gm_column *added) {
    gm_column *outline = &map->keys->column;
    gm_heap heap = {0};
    const gm_column keys = gm_column_duplicate(host, &heap, device, added);
    bool fits = gm_key_set_add(host, &map->view.key_set, &keys, &map->distinct);
    gm_heap_free(&heap);
    if (added->rows)
        outline->seen = gm_seen_after(outline, added);
    outline->rows += added->rows;
    map->view.column = *outline;
    return fits && map->distinct == outline->rows; /* a damaged table may repeat a rowid */
}
