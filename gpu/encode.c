/* Stores a column that has few distinct values as codes. A map of it gives each value a slot, whose
 * number is the code. */
#include "chunk.h"
#include "map.h"

enum {
    MOST_SLOTS = GM_MAX_CODES - 16, /* which leaves codes for the reserved keys and for NULL */
    SAMPLE_ROWS = 2 * GM_MAX_CODES,
};

#define OCCUPANCY 0.7

/* The map borrows the column. */
static gm_map *map_of(const gm_queue *queue, gm_column column, uint64_t capacity, uint64_t seed) {
    return gm_map_build(
        queue, &(gm_rowset){.column = column},
        &(gm_map_options){.capacity = capacity, .occupancy = OCCUPANCY, .seed = seed});
}

static bool may_have_few_values(const gm_queue *queue, const gm_column *column, uint64_t seed) {
    uint64_t count = gm_min(column->rows, SAMPLE_ROWS);
    gm_heap heap = {0};
    gm_selection spread = {.count = count,
                           .picks = gm_allocate_array(&queue->call->host, &heap, count, true)};
    for (uint64_t i = 0; spread.picks.data && i < count; i++)
        gm_set(spread.picks, i, column->rows / count * i);
    gm_map *sample = map_of(&queue->call->host,
                            gm_gather(queue->call, &heap, queue->device, column, spread), 0, seed);
    bool has_few = sample && sample->distinct < (uint64_t)(MOST_SLOTS * OCCUPANCY);
    gm_map_release(sample);
    gm_heap_free(&heap);
    return has_few;
}

/* A code that no row has gets the first row's value. */
static gm_rowset encoded(const gm_queue *queue, const gm_map *map, uint32_t code_count) {
    const gm_column *plain = &map->view.column;
    gm_call *call = queue->call;
    gm_rowset coded = {0};
    gm_heap there = {0}, here = {0};
    uint16_t *codes = gm_allocate(queue, &coded.heap, plain->rows * sizeof *codes);
    uint64_t *rows = gm_allocate_zeros(queue, &there, code_count * sizeof *rows);
    GM_EACH(queue, encode, plain->rows, .map = map->view, .null_code = code_count - 1,
            .codes = codes, .rows = rows);
    gm_selection one_each = {
        .count = code_count,
        .picks = {gm_duplicate(&call->host, &here, queue->device, rows, code_count * sizeof *rows),
                  true}};
    gm_column values = gm_gather(call, &here, queue->device, plain, one_each);
    coded.column = gm_column_duplicate(queue, &coded.heap, GM_CPU, &values);
    coded.column.seen = (plain->seen & ~GM_SEEN_KINDS) | (values.seen & GM_SEEN_KINDS);
    coded.column.rows = plain->rows;
    coded.column.codes = codes;
    coded.column.code_count = code_count;
    coded.column.first_rowid = plain->first_rowid;
    coded.column.rowids = plain->rowids;
    if (plain->rowids.data)
        coded.column.rowids.data =
            gm_duplicate(queue, &coded.heap, queue->device, plain->rowids.data,
                         plain->rows * gm_width(plain->rowids.wide));
    gm_heap_free(&there);
    gm_heap_free(&here);
    return coded;
}

void gm_encode(const gm_queue *queue, gm_rowset *set, uint64_t seed) {
    const gm_column *column = &set->column;
    /* A map takes 1 and 1.0 for one value. */
    if (!column->arena_bytes || column->seen & 1 << GM_REAL ||
        !gm_prefers("codes for text", may_have_few_values(queue, column, seed)))
        return;
    gm_map *map = map_of(queue, *column, 0, seed);
    uint64_t most = (uint64_t)(MOST_SLOTS * OCCUPANCY);
    /* Only a large column's map is sized for its distinct values. */
    if (map && map->distinct <= most && gm_hashtable_slots(&map->view.hashtable) > MOST_SLOTS) {
        uint64_t distinct = map->distinct;
        gm_map_release(map);
        map = map_of(queue, *column, distinct, seed);
    }
    gm_rowset coded = {0};
    if (map && map->distinct <= most)
        coded =
            encoded(queue, map, gm_hashtable_slots(&map->view.hashtable) + GM_RESERVED_KEYS + 1);
    gm_map_release(map);
    if (coded.column.codes && gm_wait(queue)) {
        gm_rowset_free(set);
        *set = coded;
    } else {
        gm_rowset_free(&coded);
    }
}
