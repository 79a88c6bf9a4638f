/* Stores a column that is to stay in memory in as little room as its values allow. */
#include "backend.h"
#include "groups.h"
#include "map.h"
#include "order.h"
#include "run.h"

/* A dictionary must have this many rows for each value. One of numbers saves little, unless its
 * codes are short. */
enum { ROWS_PER_VALUE = 8, MOST_NUMBERS = 1 << 16 };

/* A copy of a column with only its rowids and room for codes. */
static gm_rowset outline_of(const gm_queue *queue, const gm_column *plain, gm_codes codes) {
    gm_rowset set = {.column = {.rows = plain->rows,
                                .first_rowid = plain->first_rowid,
                                .rowids.wide = plain->rowids.wide,
                                .seen = plain->seen,
                                .codes = codes}};
    gm_column *column = &set.column;
    if (plain->rowids.data)
        column->rowids.data = gm_duplicate(queue, &set.heap, queue->device, plain->rowids.data,
                                           plain->rows * gm_width(plain->rowids.wide));
    if (codes.count) {
        column->codes.bytes = codes.count <= 1 << 8 ? 1 : codes.count <= 1 << 16 ? 2 : 4;
        column->codes.data = gm_allocate(queue, &set.heap, plain->rows * column->codes.bytes);
    }
    return set;
}

static gm_rowset as_offsets(const gm_queue *queue, const gm_column *plain) {
    gm_heap heap = {0};
    uint64_t best[2] = {0}, *there = gm_allocate_zeros(queue, &heap, sizeof best);
    GM_EACH(queue, find_range, gm_ceil_div(plain->rows, GM_RANGE_ROWS), .words = plain->words,
            .count = plain->rows, .best = there);
    gm_transfer(queue->call, GM_CPU, best, queue->device, there, sizeof best);
    gm_heap_free(&heap);
    const uint64_t span = best[1] - ~best[0];
    if (span >= UINT32_MAX)
        return (gm_rowset){0};
    gm_rowset set = outline_of(queue, plain,
                               (gm_codes){.encoding = GM_OFFSETS,
                                          .least = (int64_t)(~best[0] ^ GM_SIGN_BIT),
                                          .count = (uint32_t)span + 1});
    GM_EACH(queue, encode, plain->rows, .plain = *plain, .codes = set.column.codes);
    return set;
}

static gm_rowset as_reals(const gm_queue *queue, const gm_column *plain) {
    gm_rowset set = outline_of(queue, plain, (gm_codes){.encoding = GM_ONLY_REALS});
    set.column.words = gm_duplicate(queue, &set.heap, queue->device, plain->words,
                                    plain->rows * sizeof *plain->words);
    return set;
}

/* A column's distinct values in order, on the host; or none, if there are over about `most`. */
static gm_column distinct_values(const gm_queue *queue, gm_heap *heap, const gm_column *plain,
                                 uint64_t most, uint64_t seed) {
    enum { SLICES = 64, CPU_SLICE_ROWS = 1 << 17 };
    gm_call *call = queue->call;
    gm_groups groups = gm_groups_of(queue->device, 1, most, seed);
    gm_pipeline pipeline = {.device = queue->device, .groups = {&groups}};
    gm_operations *list = &pipeline.operations;
    gm_add_operation(list, (gm_operation){.code = GM_GROUP,
                                          .count = 1,
                                          .operands = {gm_add_field(list, (gm_field){0})}});
    gm_tally tally = {0};
    gm_columns rest = {.each = plain, .device = queue->device, .count = plain->rows};
    while (rest.count && !(tally.seen & GM_SEEN_FULL) && gm_poll(&call->host)) {
        gm_partial partials[SLICES];
        const uint32_t count = gm_run_slices(call, &pipeline, &rest,
                                             queue->device == GM_CPU ? CPU_SLICE_ROWS : INT32_MAX,
                                             partials, SLICES, UINT64_MAX);
        for (uint32_t i = 0; i < count; i++) {
            tally = gm_add_tallies(tally, partials[i].tally);
            rest.first += partials[i].records;
            rest.count -= partials[i].records;
        }
    }
    gm_group_list found = {0};
    gm_column values = {0};
    if (!(tally.seen & GM_SEEN_FULL) && gm_list_groups(call, &groups, NULL, 0, &tally, &found) &&
        !(tally.seen & GM_SEEN_FULL) && found.rows <= most) {
        const gm_queue *there = gm_queue_on(call, found.device);
        gm_heap *ordered = found.device == GM_CPU ? &found.here : &found.there;
        values = gm_gather(
            call, heap, found.device, found.columns,
            (gm_selection){.count = found.rows,
                           .order = gm_order_rows(there, ordered, found.columns, GM_BINARY)});
    }
    gm_group_list_free(&found);
    gm_groups_free(&groups);
    return values;
}

/* A map takes 1 and 1.0 for one value, so a column that has both has no dictionary. */
static gm_rowset as_dictionary(const gm_queue *queue, const gm_column *plain, uint64_t seed) {
    const uint64_t most = gm_choose(
        "the values in a dictionary",
        gm_min(plain->rows / ROWS_PER_VALUE, plain->arena_bytes ? UINT32_MAX : MOST_NUMBERS),
        plain->rows);
    gm_heap here = {0};
    gm_column *values = gm_allocate(&queue->call->host, &here, sizeof *values);
    gm_rowset set = {0}, keys = {0};
    if (values && (*values = distinct_values(queue, &here, plain, most, seed)).rows)
        keys.column = gm_column_duplicate(queue, &keys.heap, GM_CPU, values);
    gm_map *map = keys.column.rows ? gm_map_build(queue, &keys,
                                                  &(gm_map_options){.occupancy = 0.5, .seed = seed})
                                   : NULL;
    if (map && values && map->distinct + gm_map_has_null(map) == values->rows) {
        set = outline_of(queue, plain,
                         (gm_codes){.encoding = GM_DICTIONARY,
                                    .count = (uint32_t)values->rows,
                                    .values = values});
        GM_EACH(queue, encode, plain->rows, .plain = *plain, .dictionary = map->view,
                .codes = set.column.codes);
        const gm_column there = queue->device == GM_CPU
                                    ? *values
                                    : gm_column_duplicate(queue, &set.heap, GM_CPU, values);
        set.column.words = there.words;
        set.column.kinds = there.kinds;
        set.column.arena = there.arena;
        set.column.arena_bytes = there.arena_bytes;
        set.column.seen = (plain->seen & ~GM_SEEN_KINDS) | (values->seen & GM_SEEN_KINDS);
        gm_heap_adopt(queue->device == GM_CPU ? &set.heap : &set.values, &here);
    }
    gm_wait(queue);
    gm_map_release(map);
    gm_rowset_free(&keys);
    gm_heap_free(&here);
    return set;
}

void gm_encode(const gm_queue *queue, gm_rowset *set, uint64_t seed) {
    const gm_column *plain = &set->column;
    const uint64_t kinds = plain->seen & GM_SEEN_KINDS;
    /* A column of rowids with gaps would have to keep them as they are too. */
    if (!plain->rows || plain->rowids.data == plain->words ||
        !gm_prefers("an encoded column", true))
        return;
    gm_rowset encoded =
        kinds == GM_SEEN_INTEGER ? as_offsets(queue, plain) : as_dictionary(queue, plain, seed);
    if (!encoded.column.rows && kinds == 1U << GM_REAL)
        encoded = as_reals(queue, plain);
    if (gm_wait(queue) && encoded.column.rows) {
        gm_rowset_free(set);
        *set = encoded;
    } else {
        gm_rowset_free(&encoded);
    }
}
