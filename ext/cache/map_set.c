/* See map_set.h. */
#include "map_set.h"

#include "scan/stream.h"

map_set *map_set_new(call *c, int column_count) {
    map_set *set = allocate_shared(c, sizeof *set + (column_count + 1) * sizeof *set->columns);
    if (set)
        *set = (map_set){.references = 1, .column_count = column_count};
    return set;
}

static void release_derived_maps(map_set *set) {
    for (gm_device device = 0; device < GM_DEVICES; device++) {
        gm_map **derived[] = {&set->grouped[AS_STORED][device], &set->grouped[AS_NUMBERS][device],
                              &set->maps[AS_NUMBERS][device]};
        for (int i = 0; i < COUNT_OF(derived); i++) {
            gm_map_release(*derived[i]);
            *derived[i] = NULL;
        }
    }
}

void map_set_release(map_set **pointer) {
    map_set *set = *pointer;
    *pointer = NULL;
    assert(!set || gm_atomic_load(&set->references));
    if (!set || __atomic_sub_fetch(&set->references, 1, __ATOMIC_ACQ_REL))
        return;
    release_derived_maps(set);
    for (gm_device device = 0; device < GM_DEVICES; device++)
        gm_map_release(set->maps[AS_STORED][device]);
    for (int i = 0; i <= set->column_count; i++)
        gm_rowset_free(&set->columns[i]);
    sqlite3_free(set->note);
    free(set);
}

map_set *map_set_for_changing(call *c, map_set *set) {
    if (!map_set_is_shared(set)) {
        release_derived_maps(set);
        set->serial = 0;
        return set;
    }
    map_set *copy = map_set_new(c, set->column_count);
    for (gm_device device = 0; copy && device < GM_DEVICES; device++) {
        const gm_map *map = map_in(set, AS_STORED, device);
        copy->maps[AS_STORED][device] =
            map ? gm_map_copy(gm_queue_on(&c->engine, device), map) : NULL;
        copy->options = set->options;
    }
    map_set_release(&set);
    if (!ok(c))
        map_set_release(&copy);
    return copy;
}

gm_map *map_of_keys(call *c, gm_device device, gm_rowset *keys, gm_map_options options) {
    sqlite3_randomness(sizeof options.seed, &options.seed);
    return gm_map_build(gm_queue_on(&c->engine, device), keys, &options);
}

gm_map *map_of_bitmap(call *c, gm_bitmap *keys, bool numbered, gm_map_options options) {
    sqlite3_randomness(sizeof options.seed, &options.seed);
    return gm_map_of_bitmap(host(c), keys, numbered, &options);
}

static gm_map *copy_or_convert(call *c, const map_set *set, variant v, gm_device device) {
    const gm_map *elsewhere = map_in(set, v, !device);
    if (elsewhere)
        return gm_map_copy(gm_queue_on(&c->engine, device), elsewhere);
    gm_map_options options = set->options;
    gm_rowset numbers;
    options.unique = false;
    load_column(c, read_column(c, device, &map_in(set, AS_STORED, device)->view.column), device,
                GM_AS_NUMBER, &numbers);
    return map_of_keys(c, device, &numbers, options);
}

static gm_map *group(call *c, const map_set *set, variant v, gm_device device) {
    return gm_map_group(&c->engine, map_in(set, v, device));
}

/* The map in one of the set's places, which is filled if no other thread has done so. */
static const gm_map *map_at_place(call *c, map_set *set, gm_map **place,
                                  gm_map *(*make)(call *, const map_set *, variant, gm_device),
                                  variant v, gm_device device) {
    gm_map *map = __atomic_load_n(place, __ATOMIC_ACQUIRE);
    if (map || !ok(c))
        return ok(c) ? map : NULL;
    bool has_turn =
        turn_take(c, &set->adding, longest_wait_ms((double)map_set_any(set)->view.column.rows));
    if (ok(c) && !__atomic_load_n(place, __ATOMIC_ACQUIRE) && (map = make(c, set, v, device)) &&
        !__sync_bool_compare_and_swap(place, NULL, map))
        gm_map_release(map);
    if (has_turn)
        turn_end(&set->adding);
    return ok(c) ? __atomic_load_n(place, __ATOMIC_ACQUIRE) : NULL;
}

const gm_map *map_set_map(call *c, map_set *set, variant v, gm_device device) {
    if (v != AS_STORED)
        map_set_map(c, set, AS_STORED, device);
    return map_at_place(c, set, &set->maps[v][device], copy_or_convert, v, device);
}

const gm_map *map_set_grouped(call *c, map_set *set, variant v, gm_device device) {
    const gm_map *map = map_set_map(c, set, v, device);
    return map && gm_map_needs_grouping(map)
               ? map_at_place(c, set, &set->grouped[v][device], group, v, device)
               : map;
}

static bool is_counted(const gm_heap *heap, gm_device device, const gm_budget *budget) {
    return heap->device == device && (!budget || heap->budget == budget);
}

uint64_t map_bytes_in(const map_set *set, variant v, gm_device device, const gm_budget *budget) {
    const gm_map *map = map_in(set, v, device);
    const gm_map *grouped = __atomic_load_n(&set->grouped[v][device], __ATOMIC_ACQUIRE);
    return (map && is_counted(&map->heap, device, budget) ? gm_map_bytes(map) : 0) +
           (grouped && is_counted(&grouped->heap, device, budget) ? grouped->heap.bytes : 0);
}

uint64_t map_set_bytes(const map_set *set, gm_device device, const gm_budget *budget) {
    uint64_t bytes = 0;
    for (variant v = 0; v < VARIANTS; v++)
        bytes += map_bytes_in(set, v, device, budget);
    for (const gm_rowset *each = set->columns; each <= set->columns + set->column_count; each++)
        bytes += is_counted(&each->heap, device, budget) ? each->heap.bytes : 0;
    return bytes;
}

int64_t public_rowid(const map_set *set, int64_t rowid) {
    const gm_column *own = set ? &set->columns[set->column_count].column : NULL;
    assert(!own || !own->rows || (uint64_t)rowid - 1 < own->rows);
    return own && own->rows ? (int64_t)own->words[rowid - 1] : rowid;
}

uint64_t row_with_rowid(const gm_column *values, int64_t rowid) {
    uint64_t low = 0, high = values->rows;
    if (!values->rowids.data) {
        low = (uint64_t)rowid - (uint64_t)values->first_rowid;
        return low < high ? low : GM_NONE;
    }
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (gm_column_rowid(values, middle) < rowid)
            low = middle + 1;
        else
            high = middle;
    }
    return low < values->rows && gm_column_rowid(values, low) == rowid ? low : GM_NONE;
}

uint64_t map_set_row(const map_set *set, const gm_column *keys, int64_t rowid) {
    gm_column own = set->columns[set->column_count].column;
    own.rowids = (gm_array){own.words, true};
    return row_with_rowid(own.rows ? &own : keys, rowid);
}
