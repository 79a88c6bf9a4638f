/*
 * The gpumap table's plans that find rows by key: one on the host, many through the batched kernel.
 *
 * SQLite does not say how a number is to be compared with a TEXT or untyped key: as text, as a
 * number, or as it is. So we find every row that any of those would, and it discards the rest.
 */
#include "table.h"

static affinity key_affinity(const cursor *cur) {
    return cur->lease->map->definition.columns[0].affinity;
}

static variant variant_for(const cursor *cur, gm_value key) {
    bool number = key.kind == GM_INTEGER || key.kind == GM_REAL;
    return number && !is_numeric(key_affinity(cur)) ? AS_NUMBERS : AS_STORED;
}

/* A real's text may not read back as the same real, so it is looked up as both. */
static bool is_twofold(const cursor *cur, gm_value key) {
    return key.kind == GM_REAL && key_affinity(cur) == AFFINITY_TEXT;
}

/* Adds the rows that the source's own index has for a key to those found. */
static void rent_key(cursor *cur, gm_value key, variant v) {
    for (int loosely = 0; loosely <= (v == AS_NUMBERS) && cursor_listing(cur); loosely++)
        rent_find(cur->lease, key, loosely, &cur->listing->found);
}

static bool rents(cursor *cur, double lookups, bool on_host) {
    const source *s = lease_source(cur->lease);
    return (s->rowid || s->unique[cur->lease->map->definition.options.collation]) &&
           lease_rents(cur->lease, lookups, on_host);
}

/* Lists the rows that were found, each once. Those with no rowid yet are told apart by key. */
static void list_found(cursor *cur) {
    listing *list = cur->listing;
    const gm_column *found = cur->column = &list->found.column;
    bool by_key = !cur->snapshot && !lease_source(cur->lease)->rowid;
    cur->end = found->rows;
    if (found->rows < 2)
        return;
    gm_map sorted = {.keys = {*found, .collation = cur->lease->map->definition.options.collation}};
    if (!by_key) {
        uint64_t *rowids = gm_allocate(&list->heap, found->rows * sizeof *rowids);
        if (!rowids)
            return;
        for (uint64_t i = 0; i < found->rows; i++)
            rowids[i] = gm_column_rowid(found, i);
        sorted.keys.column = (gm_column){found->rows, rowids};
    }
    cur->order = gm_map_order(&sorted, &list->heap);
    cur->end = 0;
    for (uint64_t i = 0; i < found->rows && ok(cur->lease->map->c); i++) {
        uint64_t row = gm_get(cur->order, i);
        if (!i || gm_compare(gm_column_value(&sorted.keys.column, gm_get(cur->order, cur->end - 1)),
                             gm_column_value(&sorted.keys.column, row), sorted.keys.collation))
            gm_set(cur->order, cur->end++, row);
    }
}

static int by_start(const void *a, const void *b) {
    return GM_ORDER_OF(((const gm_match *)a)->start, ((const gm_match *)b)->start);
}

/* The places of a part's matches. A key that is probed many times gives its rows just once. */
static uint64_t *places_of(gm_part *part, uint64_t *count) {
    uint64_t matches = part->column.rows, total = 0;
    bool repeats = false;
    for (uint64_t i = 0; i < matches; i++)
        repeats |= part->matches[i].count > 1;
    if (repeats)
        qsort(part->matches, matches, sizeof *part->matches, by_start);
    for (uint64_t i = 0; i < matches; i++) {
        if (i && part->matches[i].start == part->matches[i - 1].start)
            part->matches[i].count = 0;
        total += part->matches[i].count;
    }
    uint64_t *places = gm_allocate(&part->heap, total * sizeof *places);
    *count = 0;
    for (uint64_t i = 0; places && i < matches; i++)
        for (uint64_t k = 0; k < part->matches[i].count; k++)
            places[(*count)++] = part->matches[i].start + k;
    return places;
}

/* Adds the rows that an open probe matches to those found, and closes it. */
static void collect(cursor *cur, probe *p) {
    if (p->snapshot)
        cursor_hold_snapshot(cur);
    for (gm_part part; ok(cur->lease->map->c) && probe_next(p, &part); gm_heap_free(&part.heap)) {
        uint64_t count, *places = places_of(&part, &count);
        gm_column rows = count ? probe_gather(p, &part.heap, places, count, true) : (gm_column){0};
        for (uint64_t i = 0; i < rows.rows; i++)
            gm_rowset_add(&cur->listing->found, gm_column_value(&rows, i),
                          gm_column_rowid(&rows, i));
    }
    probe_close(p);
}

/* Keys to be looked up in each variant of the map. */
typedef struct wanted {
    gm_rowset keys[VARIANTS];
} wanted;

static void want(cursor *cur, wanted *w, gm_value key) {
    if (key.kind == GM_NULL)
        return;
    gm_rowset_add(&w->keys[variant_for(cur, key)], key, 0);
    if (is_twofold(cur, key))
        gm_rowset_add(&w->keys[AS_STORED], convert(&cur->lease->converter, key, GM_AS_TEXT), 0);
}

static void find_wanted(cursor *cur, wanted *w, bool on_host) {
    lease *l = cur->lease;
    bool rented = rents(
        cur, (double)(w->keys[AS_STORED].column.rows + w->keys[AS_NUMBERS].column.rows), on_host);
    /* Numbers go first, as they may need a snapshot that is built afresh. */
    for (int v = AS_NUMBERS; v >= AS_STORED && cursor_listing(cur); v--) {
        const gm_column *keys = &w->keys[v].column;
        probe p = {l, GM_WANT_PAIRS, .on_host = on_host};
        for (uint64_t i = 0; rented && i < keys->rows && gm_poll(&host_engine(l->map->c)->queue);
             i++)
            rent_key(cur, gm_column_value(keys, i), v);
        if (!rented && keys->rows) {
            probe_open_column(&p, keys, v);
            collect(cur, &p);
        }
    }
    if (ok(l->map->c))
        list_found(cur);
}

static wanted nothing_wanted(const cursor *cur) {
    gm_rowset none = {.heap = {host_engine(cur->lease->map->c)}};
    return (wanted){{none, none}};
}

static void free_wanted(wanted *w) {
    gm_rowset_free(&w->keys[AS_STORED]);
    gm_rowset_free(&w->keys[AS_NUMBERS]);
}

static gm_value key_from(cursor *cur, sqlite3_value *value) {
    gm_value key = value_from(cur->lease->map->c, value);
    return is_numeric(key_affinity(cur)) ? convert(&cur->lease->converter, key, GM_AS_NUMBER) : key;
}

bool search_key(cursor *cur, sqlite3_value *argument, bool other_collation) {
    lease *l = cur->lease;
    gm_value key = key_from(cur, argument);
    if (key.kind == GM_NULL || (key.kind == GM_TEXT && other_collation))
        return key.kind == GM_NULL;
    variant v = variant_for(cur, key);
    bool twofold = is_twofold(cur, key);
    gm_map *index = lease_host_index(l, v);
    if (!index && !twofold && rents(cur, 1, true)) {
        rent_key(cur, key, v);
        if (ok(l->map->c))
            list_found(cur);
    } else if (twofold) {
        wanted w = nothing_wanted(cur);
        want(cur, &w, key);
        find_wanted(cur, &w, true);
        free_wanted(&w);
    } else if (index || (index = lease_index(l, (demand){v, .on_host = true}))) {
        cur->slot = gm_map_find(&index->keys, &index->keys.hashtable, key);
        if (cur->slot == GM_NONE)
            return true;
        cursor_hold_snapshot(cur);
        cur->column = &cur->snapshot->indexes[AS_STORED][GM_CPU].keys.column;
        cur->index = index;
        cur->end = 1;
        if (v == AS_STORED && key.kind == GM_INTEGER && gm_only_integers(index->keys.column.seen))
            cur->key = key;
    }
    return true;
}

bool search_keys(cursor *cur, sqlite3_value *list, bool other_collation) {
    connection *c = cur->lease->map->c;
    wanted w = nothing_wanted(cur);
    sqlite3_value *value;
    int code = sqlite3_vtab_in_first(list, &value);
    for (; code == SQLITE_OK && gm_poll(&host_engine(c)->queue);
         code = sqlite3_vtab_in_next(list, &value))
        want(cur, &w, key_from(cur, value));
    if (code != SQLITE_DONE)
        fail_with(c, code, "%s", sqlite3_errstr(code));
    bool findable = !other_collation || !(w.keys[AS_STORED].column.seen & GM_SEEN_TEXT);
    if (findable && ok(c))
        find_wanted(cur, &w, false);
    free_wanted(&w);
    return findable;
}

void search_batch(cursor *cur, sqlite3_value *batch) {
    probe p = {cur->lease, GM_WANT_PAIRS};
    if (!cursor_listing(cur))
        return;
    probe_open(&p, 1, &batch);
    collect(cur, &p);
    if (ok(cur->lease->map->c))
        list_found(cur);
}
