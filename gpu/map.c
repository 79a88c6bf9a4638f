/* Making, copying and clearing maps, and what their operations need on either device. */
#include "internal.h"

enum { STATE_BYTES = 128 }; /* keeps the buckets on whole cache lines */

static uint64_t next_prime(uint64_t n) {
    for (uint64_t factor = 2; factor * factor <= n; factor++)
        if (n % factor == 0) {
            n++;
            factor = 1;
        }
    return n;
}

static uint64_t array_bytes(const gm_map *map, gm_array array) {
    return gm_round_up((gm_map_slots(map) + GM_RESERVED_KEYS) * gm_width(array.wide), STATE_BYTES);
}

/* A map is one block: its state, its keys, its values. */
static uint64_t map_bytes(const gm_map *map) {
    return STATE_BYTES + array_bytes(map, map->keys) + array_bytes(map, map->values);
}

static gm_map place(gm_map map, uint8_t *block) {
    map.state = (gm_map_state *)block;
    map.keys.data = block ? block + STATE_BYTES : NULL;
    map.values.data = block ? block + STATE_BYTES + array_bytes(&map, map.keys) : NULL;
    return map;
}

gm_map gm_map_create(gm_heap *heap, uint64_t slots, const gm_map_options *options) {
    gm_map map = {
        .keys.wide = options->wide_keys,
        .values.wide = options->wide_values,
        .seed = options->seed,
        .hasher = options->hasher,
        .double_hashing = options->double_hashing,
    };
    map.buckets = gm_max(gm_ceil_div(slots, gm_bucket_slots(&map)), 1);
    if (map.double_hashing)
        map.buckets = next_prime(map.buckets);
    map = place(map, gm_allocate(heap, map_bytes(&map)));
    gm_map_clear(&heap->engine->queue, &map);
    return map;
}

gm_map gm_map_duplicate(gm_heap *heap, gm_engine *from_engine, const gm_map *map) {
    return place(*map, gm_duplicate(heap, from_engine, map->state, map_bytes(map)));
}

void gm_map_clear(const gm_queue *queue, gm_map *map) {
    GM_CALL(queue, fill, map->state, 0, STATE_BYTES);
    GM_CALL(queue, fill, map->keys.data, 0xFF, map_bytes(map) - STATE_BYTES);
    map->empty = true;
    map->erased = false;
}

void gm_map_run(const gm_queue *queue, gm_map *map, const gm_map_call *call, gm_scratch *scratch) {
    gm_map_call own = *call;
    bool changes = own.op == GM_INSERT || own.op == GM_ERASE;
    if (!own.count && own.op != GM_RETRIEVE)
        return;
    /* Looking first keeps lookups apart from changes, and lets an insert reuse an erased slot
     * with no risk that its key is further on. */
    if (own.op == GM_ERASE || (own.op == GM_INSERT && map->erased)) {
        own.slots = gm_scratch_get(scratch, own.count * sizeof *own.slots, false);
        own.op = GM_LOCATE;
        GM_CALL(queue, map, map, &own, scratch);
        own.op = call->op;
    }
    if (changes && !map->empty)
        GM_CALL(queue, fill, &map->state->ordered, 0, sizeof map->state->ordered);
    GM_CALL(queue, map, map, &own, scratch);
    map->empty &= own.op != GM_INSERT;
    map->erased |= own.op == GM_ERASE;
}

gm_map_state gm_map_read_state(gm_engine *engine, const gm_map *map) {
    gm_map_state state = {0};
    gm_transfer(engine->host, &state, engine, map->state, sizeof state);
    return state;
}
