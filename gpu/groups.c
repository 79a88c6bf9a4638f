/* Merges the groups of all a plan's chunks. Where there are few, most chunks bring no new one and
 * are added up at once. The rest are merged at the end, through a map of their keys. */
#include "chunk.h"
#include "map.h"

enum { FEW_GROUPS = 1 << 20 }; /* are merged on the host, where they already are */

enum { CONTESTED_GROUPS = 1 << 12 };

/* ---- As each chunk comes ---- */

/* In the loader's table, a slot's first row has the number of a partial result, from 1, in its high
 * half, and the group's row there in its low half. The keys borrow that partial result's bytes.
 * Returns that word, or 0 if there is no room. */
static uint64_t first_place(const gm_grouping *g, gm_loader *loader, const gm_column *keys,
                            uint32_t row) {
    uint64_t words[GM_MAX_KEY_COLUMNS];
    uint32_t sizes[GM_MAX_KEY_COLUMNS];
    uint8_t kinds[GM_MAX_KEY_COLUMNS];
    const gm_row key = {words, sizes, kinds, 1};
    for (uint32_t k = 0; k < g->key_count; k++)
        gm_row_set(key, k, gm_column_value(&keys[k], row));
    uint64_t *slot = gm_find_group(g, loader->groups, key, gm_group_hash(g, key, 0));
    if (slot && !slot[GM_SLOT_FIRST_ROW])
        slot[GM_SLOT_FIRST_ROW] = (loader->partials + 1) << 32 | row;
    return slot ? slot[GM_SLOT_FIRST_ROW] : 0;
}

bool gm_add_to_known_groups(gm_call *call, gm_loader *loader, const gm_plan *plan,
                            const gm_partial *partial) {
    enum { MOST_SLOTS = GM_GROUP_TABLE_BYTES / 8 / GM_SLOT_TOTALS };
    gm_grouping g = plan->grouping;
    const uint64_t count = partial->columns->rows, width = gm_result_width(plan);
    g.first_field = 0;
    if (partial->totals.ungrouped || !gm_ok(call) ||
        !gm_prefers("adding a chunk to known groups", true) ||
        !(loader->groups ||
          (loader->groups = gm_allocate_zeros(&call->host, &loader->slabs, GM_GROUP_TABLE_BYTES))))
        return false;
    assert(count <= MOST_SLOTS);
    uint64_t places[MOST_SLOTS];
    bool are_known = true;
    for (uint32_t row = 0; row < count; row++) {
        if (!(places[row] = first_place(&g, loader, partial->columns, row)))
            return false;
        are_known &= places[row] >> 32 <= loader->partials;
    }
    for (uint32_t k = g.key_count; are_known && k < width; k++)
        for (uint32_t row = 0; row < count; row++) {
            const gm_column *totals = &loader->pieces[((places[row] >> 32) - 1) * width + k];
            gm_add_to_total(totals->words + (uint32_t)places[row], partial->columns[k].words[row],
                            gm_is_added(g.aggregates[k - g.key_count]));
        }
    return are_known;
}

/* ---- At the end ---- */

/* A map takes 1 and 1.0 for one key, and 0.0 and -0.0, which SQL can tell apart. */
static bool equal_keys_are_identical(const gm_plan *plan, const gm_rowset *keys) {
    for (uint32_t k = 0; k < plan->grouping.key_count; k++)
        if (keys[k].column.seen & 1 << GM_REAL && plan->outputs[k].as_stored != GM_AS_REAL)
            return false;
    return true;
}

static void move_to(const gm_queue *queue, gm_rowset *set) {
    gm_rowset moved = {0};
    moved.column = gm_column_duplicate(queue, &moved.heap, GM_CPU, &set->column);
    gm_rowset_free(set);
    *set = moved;
}

/* The rows that are their own first, on the host. */
static gm_selection select_firsts(gm_call *call, gm_heap *heap, gm_device device,
                                  gm_array first_rows, uint64_t rows) {
    if (device != GM_CPU)
        first_rows.data = gm_duplicate(&call->host, heap, device, first_rows.data,
                                       rows * gm_width(first_rows.wide));
    gm_selection firsts = {.picks = first_rows};
    for (uint64_t row = 0; row < rows && first_rows.data && gm_ok(call); row++)
        if (gm_get(first_rows, row) == row)
            gm_set(firsts.picks, firsts.count++, row);
    return firsts;
}

/* Adds each group to the first that has its keys, and keeps only those. */
static void add_to_firsts(gm_call *call, const gm_plan *plan, gm_rowset *sets, uint64_t seed) {
    const gm_grouping *g = &plan->grouping;
    uint32_t width = g->key_count + g->aggregate_count;
    uint64_t rows = sets->column.rows;
    const gm_queue *queue = gm_queue_on(
        call, plan->device == GM_GPU && gm_prefers("merging groups on the GPU", rows > FEW_GROUPS)
                  ? GM_GPU
                  : GM_CPU);
    gm_column columns[GM_MAX_KEY_COLUMNS + GM_MAX_AGGREGATES];
    for (uint32_t i = 0; i < width; i++) {
        if (queue->device != GM_CPU)
            move_to(queue, &sets[i]);
        columns[i] = sets[i].column;
    }
    gm_heap there = {0}, here = {0};
    gm_map *map = gm_map_build(
        queue, sets, &(gm_map_options){.occupancy = 0.5, .width = g->key_count, .seed = seed});
    gm_array first_rows = map ? gm_map_first_rows(call, &there, map) : (gm_array){0};
    /* The host's threads would only fight over the totals of a few groups. */
    const gm_queue one_thread = gm_worker_queue(call);
    bool is_alone = queue->device == GM_CPU && map &&
                    gm_prefers("merging groups on one thread", map->distinct < CONTESTED_GROUPS);
    for (uint32_t k = 0; k < g->aggregate_count; k++)
        GM_EACH(is_alone ? &one_thread : queue, add_to_first, rows, .first_rows = first_rows,
                .totals = columns[g->key_count + k].words,
                .is_added = gm_is_added(g->aggregates[k]));
    gm_selection firsts = select_firsts(call, &here, queue->device, first_rows, rows);
    for (uint32_t i = 0; i < width; i++) {
        gm_rowset merged = {0};
        merged.column = gm_gather(call, &merged.heap, queue->device, &columns[i], firsts);
        gm_rowset_free(&sets[i]);
        sets[i] = merged;
    }
    gm_map_release(map);
    gm_heap_free(&there);
    gm_heap_free(&here);
}

void gm_merge_groups(gm_call *call, const gm_plan *plan, gm_rowset *sets, uint64_t seed) {
    const gm_grouping *g = &plan->grouping;
    if (g->key_count && sets->column.rows > 1 && equal_keys_are_identical(plan, sets))
        add_to_firsts(call, plan, sets, seed);
    for (uint32_t k = 0; k < g->aggregate_count && gm_ok(call); k++) {
        const gm_column *totals = &sets[g->key_count + k].column;
        for (uint64_t row = 0; row < totals->rows && !gm_is_added(g->aggregates[k]); row++)
            totals->words[row] = gm_flip_total(g->aggregates[k], totals->words[row]);
    }
}
