/* Building, copying and changing maps. */
#include <inttypes.h>
#include <math.h>

#include "map_parts.h"
#include "order.h"
#include "ranks_build.h"

enum {
    SKETCHED_ROWS = 1 << 16, /* fewer are not worth counting before the hash table is sized */
    MIN_SLOTS = 256,
    ATTEMPTS = 16, /* a billion keys collide under one seed in 40 */
};

#define SKETCH_MARGIN 1.05 /* six standard errors */
#define PATCHED_OCCUPANCY 0.95

/* ---- Building ---- */

/* The word for each row of a column. Integers are their own. For tuples, the column stands for as
 * many of the map's last rows. */
static gm_array key_words(const gm_queue *queue, gm_heap *heap, const gm_map_view *view,
                          const gm_column *column) {
    if (!view->tuples.width && gm_only_integers(column->seen))
        return (gm_array){column->words, true};
    if (view->packing)
        return (gm_array){gm_pack(queue, heap, view, view->column.rows - column->rows).words, true};
    gm_array words = gm_allocate_array(queue, heap, column->rows, true);
    if (view->tuples.width)
        GM_EACH(queue, tuple_words, column->rows, .tuples = view->tuples, .seed = view->seed,
                .first_row = view->column.rows - column->rows, .words = words.data);
    else
        GM_EACH(queue, key_words, column->rows, .column = *column, .collation = view->collation,
                .seed = view->seed, .words = words.data);
    return words;
}

/* A byte for each row, which is 0 if it has no key; or NULL if all have one. */
static const uint8_t *key_mask(const gm_map_view *view, const gm_column *column) {
    return view->tuples.width ? NULL : column->kinds;
}

static double estimate_distinct(const gm_queue *queue, gm_array words, uint64_t count,
                                uint64_t seed) {
    const double m = GM_SKETCH_REGISTERS;
    const uint64_t bytes = GM_SKETCH_REGISTERS * sizeof(uint64_t);
    gm_heap there = {0}, here = {0};
    uint64_t *registers = gm_allocate_zeros(queue, &there, bytes);
    GM_EACH(queue, sketch, count, .words = words.data, .seed = seed, .registers = registers);
    registers = gm_duplicate(&queue->call->host, &here, queue->device, registers, bytes);
    double sum = 0, unused = 0;
    for (int i = 0; registers && i < GM_SKETCH_REGISTERS; i++) {
        sum += registers[i] ? ldexp(1, gm_leading_zeros(registers[i]) - 64) : 1;
        unused += !registers[i];
    }
    gm_heap_free(&there);
    gm_heap_free(&here);
    if (unused > m / 20)
        return m * log(m / unused);
    return sum > 0 ? 0.7213 * m * m / sum : 0;
}

static void fail_for_capacity(gm_call *call, uint64_t capacity) {
    gm_fail(call, GM_OVER_CAPACITY, "more distinct keys than its capacity of %" PRIu64, capacity);
}

/* How many keys to make room for. Filling a hash table only to see it overflow takes too long. */
static uint64_t expected_keys(const gm_queue *queue, const gm_map_view *view, gm_array words,
                              const gm_map_options *options) {
    uint64_t rows = view->column.rows, capacity = options->capacity;
    if (rows <= capacity)
        return capacity;
    if ((options->unique && !capacity) ||
        !gm_prefers("a sketch of the keys", rows >= SKETCHED_ROWS))
        return capacity ? capacity : rows;
    double estimate = estimate_distinct(queue, words, rows, view->seed);
    if (capacity && estimate > (double)capacity * SKETCH_MARGIN + 2)
        fail_for_capacity(queue->call, capacity);
    return capacity ? capacity : gm_min(rows, (uint64_t)(estimate * SKETCH_MARGIN) + 2);
}

static void change(const gm_queue *queue, gm_map *map, gm_bulk bulk) {
    gm_scratch scratch = {0};
    gm_hashtable_run(queue, &map->view.hashtable, &bulk, &scratch);
    gm_heap_free(&scratch.heap);
}

/* For each row of a column, the first row of the map that has its word. */
static gm_array find_first_rows(const gm_queue *queue, gm_heap *heap, const gm_map_view *view,
                                gm_array words, const gm_column *column) {
    gm_hashtable hashtable = view->hashtable;
    gm_bulk bulk = {
        .op = GM_RETRIEVE, .count = column->rows, .keys = words, .mask = key_mask(view, column)};
    bulk.values = gm_allocate_array(queue, heap, column->rows, hashtable.values.wide);
    if (view->ranks.size)
        GM_EACH(queue, find_ranked, column->rows, .ranks = view->ranks, .first_rows = bulk.values,
                .keys = {.words = words.data, .kinds = (uint8_t *)bulk.mask});
    else
        gm_hashtable_run(queue, &hashtable, &bulk, NULL);
    return bulk.values;
}

gm_array gm_map_first_rows(gm_call *call, gm_heap *heap, const gm_map *map) {
    const gm_queue *queue = gm_queue_on(call, map->device);
    const gm_map_view *view = &map->view;
    gm_heap temporary = {0};
    gm_array words = key_words(queue, &temporary, view, &view->column);
    gm_array first_rows = find_first_rows(queue, heap, view, words, &view->column);
    gm_heap_free(&temporary);
    return first_rows;
}

/* Whether any of these rows, which start at `first_row`, shares its word with another key. */
static bool collides(const gm_queue *queue, const gm_map_view *view, gm_array words,
                     const gm_column *rows, uint64_t first_row) {
    if (gm_words_are_keys(view) || view->packing)
        return false;
    gm_heap heap = {0};
    gm_array first_rows = find_first_rows(queue, &heap, view, words, rows);
    uint64_t *flag = gm_allocate_zeros(queue, &heap, sizeof *flag);
    if (view->tuples.width)
        GM_EACH(queue, verify_tuples, rows->rows, .tuples = view->tuples, .first_row = first_row,
                .first_rows = first_rows, .flag = flag);
    else
        GM_EACH(queue, verify, rows->rows, .column = view->column, .collation = view->collation,
                .first_row = first_row, .first_rows = first_rows, .flag = flag);
    bool collided = gm_read_word(queue, flag);
    gm_heap_free(&heap);
    return collided;
}

/* Builds the hash table under the current seed, and says whether that one will do. The keys'
 * integers have been worked out already, if they have any. */
static bool try_seed(const gm_queue *queue, gm_map *map, const gm_column *integers) {
    const gm_map_options *options = &map->options;
    gm_map_view *view = &map->view;
    const gm_column *column = &view->column;
    gm_heap temporary = {0};
    gm_array words = integers->words ? (gm_array){integers->words, true}
                                     : key_words(queue, &temporary, view, column);
    uint64_t expected = expected_keys(queue, view, words, options);
    uint64_t slots = gm_max((uint64_t)ceil((double)expected / options->occupancy), MIN_SLOTS);
    view->hashtable = gm_hashtable_create(
        queue, &map->heap, slots,
        &(gm_hashtable_options){
            .wide_keys = integers->words ? integers->seen & GM_SEEN_WIDE
                                         : !gm_words_are_keys(view) || column->seen & GM_SEEN_WIDE,
            .wide_values = column->rows > GM_NARROW_ROWS,
            .hasher = options->hasher,
            .double_hashing = options->double_hashing,
            .seed = gm_mix64(view->seed + 1),
        });
    change(queue, map,
           (gm_bulk){.op = GM_INSERT,
                     .count = column->rows,
                     .keys = words,
                     .mask = key_mask(view, column),
                     .distinct = gm_min(expected, column->rows)});
    gm_hashtable_state state = gm_hashtable_read_state(queue, &view->hashtable);
    if (options->capacity && (state.full || state.keys > options->capacity))
        fail_for_capacity(queue->call, options->capacity);
    map->distinct = state.keys;
    map->repeats = state.keys < column->rows;
    double fill = fmin(options->occupancy * 1.5, PATCHED_OCCUPANCY);
    map->slot_room = gm_max((uint64_t)((double)slots * fill), state.keys) - state.keys;
    bool good = !state.full && !(map->repeats && collides(queue, view, words, column, 0));
    gm_heap_free(&temporary);
    return good;
}

/* Adds the keys from this row on to any Bloom filter. That is asked only while all are integers or
 * NULL, so what another kind of key does to it is of no account. */
static void add_to_bloom(const gm_queue *queue, const gm_map_view *view, uint64_t first_row) {
    if (view->bloom.bitsets)
        GM_EACH(queue, add_to_bloom, view->column.rows - first_row,
                .words = view->column.words + first_row, .bloom = view->bloom);
}

static void make_bloom(const gm_queue *queue, gm_map *map) {
    gm_map_view *view = &map->view;
    view->bloom = (gm_bloom){0};
    if (queue->device != GM_CPU || !gm_words_are_keys(view) || gm_is_bitmap(&view->key_set) ||
        view->ranks.size ||
        !gm_prefers("a Bloom filter", map->distinct >= GM_BLOOM_LEAST_KEYS &&
                                          view->column.rows <= GM_BLOOM_MOST_ROWS))
        return;
    view->bloom.shift = gm_leading_zeros(map->distinct / GM_BLOOM_KEYS_PER_BITSET | 1);
    view->bloom.bitsets = gm_allocate_zeros(queue, &map->heap, 8ULL << (64 - view->bloom.shift));
    add_to_bloom(queue, view, 0);
}

/* The map's key columns, as an array on the host. */
static void list_keys(const gm_map *map, gm_key_column *columns) {
    for (uint32_t k = 0; k < map->view.tuples.width; k++)
        columns[k] =
            (gm_key_column){.values = map->keys[k].column, .collation = map->options.collations[k]};
}

/* The integers that a key set takes for the map's keys from `first_row` on. It has no words if they
 * have none. */
static gm_column integers_for_keys(const gm_queue *queue, gm_heap *heap, const gm_map_view *view,
                                   uint64_t first_row) {
    if (view->packing)
        return gm_pack(queue, heap, view, first_row);
    if (!gm_words_are_keys(view))
        return (gm_column){0};
    return (gm_column){.rows = view->column.rows - first_row,
                       .words = view->column.words + first_row,
                       .kinds = view->column.kinds ? view->column.kinds + first_row : NULL};
}

/* On the GPU, the hash table has narrower slots than the buckets, and is filled and searched in
 * bins. So buckets gain there only for tuples, which they spare a look at the keys' columns. */
static bool build_key_set(const gm_queue *queue, gm_map *map, const gm_column *integers,
                          gm_key_range range, bool takes_bitmap) {
    enum { SMALL_BITS_PER_ROW = 8 }; /* for so small a bitmap, the keys are not worth counting */
    gm_key_set_options options = {.range = range,
                                  .takes_bitmap = takes_bitmap,
                                  .keys = integers->rows,
                                  .seed = map->view.seed,
                                  .prefers_buckets = queue->device == GM_CPU || map->view.packing};
    if (!gm_prefers("a key set sized by its rows",
                    options.range.span / SMALL_BITS_PER_ROW < options.keys ||
                        !options.prefers_buckets || takes_bitmap))
        options.keys =
            expected_keys(queue, &map->view, (gm_array){integers->words, true}, &map->options);
    const bool fits =
        gm_key_set_build(queue, &map->heap, &map->view.key_set, integers, options, &map->distinct);
    map->repeats = map->distinct < map->view.column.rows;
    return fits;
}

static void drop_search_structures(gm_map *map) {
    gm_heap_free(&map->heap);
    map->view.key_set = (gm_key_set){0};
    map->view.ranks = (gm_ranks){0};
    map->view.packing = NULL;
}

/* The integers for all the keys, if the map may take a form that needs those. Tuples get a packing.
 */
static gm_column choose_integers(const gm_queue *queue, gm_heap *heap, gm_map *map) {
    gm_map_view *view = &map->view;
    gm_key_column keys[GM_MAX_KEY_COLUMNS];
    if (!(map->options.only_memberships || map->options.for_joins) || !view->column.rows ||
        !gm_ok(queue->call) || !gm_prefers(view->tuples.width ? "packed keys" : "a key set", true))
        return (gm_column){0};
    list_keys(map, keys);
    if (view->tuples.width)
        view->packing =
            gm_packing_create(queue, &map->heap, keys, view->tuples.width, !map->options.for_joins);
    return integers_for_keys(queue, heap, view, 0);
}

/* Builds a key set or ranks if those will do, and says whether it has. */
static bool try_without_hashtable(const gm_queue *queue, gm_map *map, gm_column *integers) {
    const gm_key_range range = gm_range_of(queue, integers);
    const bool are_close = map->options.for_joins && gm_suits_ranks(range, integers->rows);
    integers->seen |=
        (range.least | range.span | (range.least + range.span)) >> 32 ? GM_SEEN_WIDE : 0;
    map->is_in_order = map->options.for_joins && range.is_in_order;
    if (map->options.only_memberships) {
        if (build_key_set(queue, map, integers, range, are_close))
            return true;
        map->view.key_set = (gm_key_set){0};
    }
    if (!are_close)
        return false;
    map->view.ranks = gm_ranks_build(queue, &map->heap, integers, range, &map->distinct);
    map->repeats = map->distinct < integers->rows;
    return true;
}

/* Builds all that finds the map's keys, in place of any that it has. A hash table that may be added
 * to cannot depend on a packing. */
static void make_searchable(const gm_queue *queue, gm_map *map) {
    gm_heap temporary = {0};
    drop_search_structures(map);
    gm_column integers = choose_integers(queue, &temporary, map);
    const bool is_built = integers.words && try_without_hashtable(queue, map, &integers);
    if (!is_built && !(integers.words && map->options.for_joins)) {
        drop_search_structures(map);
        gm_heap_free(&temporary);
        integers = (gm_column){0};
    }
    for (int attempt = 1; !is_built && gm_ok(queue->call) && !try_seed(queue, map, &integers);
         attempt++) {
        if (attempt == ATTEMPTS)
            gm_fail(queue->call, GM_ERROR, "too many distinct keys for 64-bit fingerprints");
        gm_release(&map->heap, map->view.hashtable.state);
        map->view.seed = gm_mix64(map->view.seed + GM_XXH_P1);
    }
    make_bloom(queue, map);
    gm_heap_free(&temporary);
}

/* Points the map's view at its keys as they now are. */
static void show_keys(const gm_queue *queue, gm_map *map) {
    gm_tuples *tuples = &map->view.tuples;
    gm_key_column columns[GM_MAX_KEY_COLUMNS];
    map->view.column = map->keys->column;
    if (!tuples->width)
        return;
    list_keys(map, columns);
    gm_release(&map->keys->heap, tuples->columns);
    tuples->columns =
        gm_duplicate(queue, &map->keys->heap, GM_CPU, columns, tuples->width * sizeof *columns);
}

gm_map *gm_map_build(const gm_queue *queue, gm_rowset *rows, const gm_map_options *options) {
    assert(!rows->heap.allocations || rows->heap.device == queue->device);
    assert(options->width <= GM_MAX_KEY_COLUMNS);
    gm_map *map = gm_map_new(queue->call, (gm_map){.device = queue->device,
                                                   .options = *options,
                                                   .view = {.collation = options->collation,
                                                            .seed = options->seed,
                                                            .tuples.width = options->width}});
    for (uint32_t k = 0; k < gm_max(options->width, 1); k++) {
        if (map)
            map->keys[k] = rows[k];
        else
            gm_rowset_free(&rows[k]);
        rows[k] = (gm_rowset){0};
    }
    if (!map)
        return NULL;
    for (gm_rowset *key = map->keys; key < map->keys + gm_map_width(map); key++)
        if (key->column.codes.encoding != GM_PLAIN)
            key->column = gm_column_in_order(queue, &key->heap, &key->column,
                                             (gm_selection){.count = key->column.rows});
    show_keys(queue, map);
    make_searchable(queue, map);
    return gm_map_finish(queue, map);
}

gm_map *gm_map_of_bitmap(const gm_queue *host, gm_bitmap *bitmap, bool numbered,
                         const gm_map_options *options) {
    assert(options->only_memberships && !options->width);
    const gm_column outline = gm_bitmap_outline(bitmap, numbered);
    gm_map *map;
    if (outline.rows && gm_suits_bitmap(bitmap->span, outline.rows)) {
        map = gm_map_of_only_bits(host, bitmap, outline, options);
    } else {
        gm_rowset keys = {0};
        keys.column = gm_bitmap_list(host, &keys.heap, &bitmap->set, outline);
        map = gm_map_build(host, &keys, options);
    }
    gm_heap_free(&bitmap->heap);
    *bitmap = (gm_bitmap){0};
    return map;
}

static gm_map *copy_map(const gm_queue *queue, const gm_map *map, bool only_memberships) {
    gm_map *copy = gm_map_new_like(queue->call, map, queue->device);
    if (!copy)
        return NULL;
    for (uint32_t k = 0; k < gm_map_width(map); k++)
        copy->keys[k].column = gm_map_is_only_bitmap(map)
                                   ? gm_map_list_bitmap(queue, &copy->keys[k].heap, map)
                                   : gm_column_duplicate(queue, &copy->keys[k].heap, map->device,
                                                         &map->keys[k].column);
    show_keys(queue, copy);
    copy->options.only_memberships = only_memberships;
    if (map->view.key_set.words || map->options.for_joins) {
        make_searchable(queue, copy);
    } else {
        copy->view.hashtable =
            gm_hashtable_duplicate(queue, &copy->heap, map->device, &map->view.hashtable);
        make_bloom(queue, copy);
    }
    return gm_map_finish(queue, copy);
}

gm_map *gm_map_copy(const gm_queue *queue, const gm_map *map) {
    return copy_map(queue, map->base ? map->base : map, map->view.key_set.words);
}

gm_map *gm_map_copy_with_rows(const gm_queue *queue, const gm_map *map) {
    assert(map->view.key_set.words);
    return copy_map(queue, map, false);
}

/* ---- Changing ---- */

static bool hashtable_has_room(const gm_map *map, const gm_column *added) {
    const gm_hashtable *hashtable = &map->view.hashtable;
    bool narrow = gm_only_integers(added->seen) && !(added->seen & GM_SEEN_WIDE);
    return added->rows <= map->slot_room && (narrow || hashtable->keys.wide) &&
           (map->view.column.rows + added->rows <= GM_NARROW_ROWS || hashtable->values.wide);
}

/* Whether the map can take these rows in place. If so, its memory becomes the call's. */
static bool take_over(gm_call *call, gm_map *map, const gm_column *added) {
    if (__atomic_load_n(&map->references, __ATOMIC_ACQUIRE) > 1 || map->base ||
        map->options.for_joins || !(map->view.key_set.words || hashtable_has_room(map, added)))
        return false;
    gm_heap_charge(&map->heap, call->caller);
    for (uint32_t k = 0; k < gm_map_width(map); k++)
        gm_heap_charge(&map->keys[k].heap, call->caller);
    return true;
}

/* Adds rows to the map's keys, and leaves copies of them `beside` it, in the heap. */
static void append_keys(const gm_queue *queue, gm_heap *heap, gm_map *map, gm_device device,
                        const gm_column *added, gm_column *beside) {
    uint64_t first_row = map->view.column.rows;
    for (uint32_t k = 0; k < gm_map_width(map); k++) {
        beside[k] = gm_column_duplicate(queue, heap, device, &added[k]);
        gm_rowset_append(queue, &map->keys[k], &beside[k]);
    }
    show_keys(queue, map);
    add_to_bloom(queue, &map->view, first_row);
}

static bool add_rows(const gm_queue *queue, gm_map *map, gm_device device, const gm_column *added) {
    gm_map_view *view = &map->view;
    uint64_t first_row = view->column.rows, distinct = map->distinct;
    gm_heap heap = {0};
    gm_column beside[GM_MAX_KEY_COLUMNS];
    append_keys(queue, &heap, map, device, added, beside);
    gm_array words = key_words(queue, &heap, view, beside);
    change(queue, map,
           (gm_bulk){.op = GM_INSERT,
                     .count = beside->rows,
                     .keys = words,
                     .mask = key_mask(view, beside),
                     .first_value = first_row});
    bool collided = collides(queue, view, words, beside, first_row);
    map->distinct = gm_hashtable_read_state(queue, &view->hashtable).keys;
    /* A patch may have erased keys, whose slots do not come free. */
    map->slot_room -= map->patched ? added->rows : map->distinct - distinct;
    gm_heap_free(&heap);
    return !collided && gm_ok(queue->call);
}

/* If the key set cannot take the rows, all the keys are made searchable again. */
static bool add_to_key_set(const gm_queue *queue, gm_map *map, gm_device device,
                           const gm_column *added) {
    uint64_t first_row = map->view.column.rows;
    gm_heap heap = {0};
    gm_column beside[GM_MAX_KEY_COLUMNS], integers = {0};
    append_keys(queue, &heap, map, device, added, beside);
    if (gm_ok(queue->call))
        integers = integers_for_keys(queue, &heap, &map->view, first_row);
    bool fits =
        integers.words && gm_key_set_add(queue, &map->view.key_set, &integers, &map->distinct);
    gm_heap_free(&heap);
    if (!fits)
        make_searchable(queue, map);
    return gm_ok(queue->call);
}

bool gm_map_append(gm_call *call, gm_map *map, gm_device device, const gm_column *added) {
    assert(!map->patched);
    const gm_queue *queue = gm_queue_on(call, map->device);
    if (!take_over(call, map, added))
        return false;
    if (gm_map_is_only_bitmap(map))
        return gm_map_add_to_bitmap(queue, map, device, added);
    if (!(map->view.key_set.words ? add_to_key_set : add_rows)(queue, map, device, added))
        return false;
    map->repeats = map->distinct < map->view.column.rows;
    return true;
}

/* An absent key may share a word with one that is present, so only those found are erased. */
static void erase(const gm_queue *queue, gm_heap *heap, gm_map *map, const gm_column *keys) {
    gm_column erased = gm_column_duplicate(queue, heap, GM_CPU, keys);
    uint8_t *present = gm_allocate(queue, heap, erased.rows);
    GM_EACH(queue, find_present, erased.rows, .map = map->view, .keys = erased, .present = present);
    change(queue, map,
           (gm_bulk){.op = GM_ERASE,
                     .count = erased.rows,
                     .mask = present,
                     .keys = key_words(queue, heap, &map->view, &erased)});
}

bool gm_map_patch(gm_call *call, gm_map *map, const gm_column *erased, const gm_column *inserted) {
    assert(!(inserted->seen & GM_SEEN_NULL) && !map->view.tuples.width && !map->view.key_set.words);
    if (!take_over(call, map, inserted))
        return false;
    const gm_queue *queue = gm_queue_on(call, map->device);
    gm_heap heap = {0};
    erase(queue, &heap, map, erased);
    gm_heap_free(&heap);
    map->patched = true;
    return add_rows(queue, map, GM_CPU, inserted);
}
