/*
 * Gives a cursor the rows with some keys: one on the host, or many by a probe.
 *
 * SQLite does not say how a number is to be compared with a TEXT or untyped key: as text, as a
 * number, or as it is. So we find every row that any of those would, and it discards the rest.
 */
#include "cursor.h"
#include "gpu/order.h"
#include "guard/program.h"

static affinity key_affinity(const cursor *cur) {
    return key_of_map(cur->use->named)->affinity;
}

static variant variant_for(const cursor *cur, gm_value key) {
    return gm_rank(key.kind) == 1 && !is_numeric(key_affinity(cur)) ? AS_NUMBERS : AS_STORED;
}

/* A real's text may not read back as the same real, so it is looked up as both. */
static bool needs_two_lookups(const cursor *cur, gm_value key) {
    return key.kind == GM_REAL && key_affinity(cur) == AFFINITY_TEXT;
}

/* Adds the rows that the source's own index has for a key to those found. */
static void find_in_source(call *c, cursor *cur, gm_value key, variant v) {
    for (int as_number = 0; as_number <= (v == AS_NUMBERS) && cursor_host_rows(c, cur); as_number++)
        source_find(c, cur->use, key, as_number, &cur->copied->found);
}

static bool goes_to_source(call *c, cursor *cur, double lookups, bool on_host) {
    use *u = cur->use;
    return (source_table(u)->rowid || source_of(u)->columns->unique[key_collation(u)]) &&
           prefers_source_index(c, u, lookups, on_host);
}

/* Lists the rows that were found, each once. Those with no rowid yet are told apart by key. */
static void list_found(call *c, cursor *cur) {
    host_rows *rows = cur->copied;
    if (!ok(c) || !rows)
        return;
    const gm_column *found = cur->keys = &rows->found.column;
    gm_collation collation = key_collation(cur->use);
    gm_column identity = *found;
    cur->use->payloads.expected += cur->end = found->rows;
    if (found->rows < 2)
        return;
    if (cur->set || source_table(cur->use)->rowid) {
        identity = (gm_column){.rows = found->rows,
                               .words = gm_allocate(host(c), &rows->heap, found->rows * 8)};
        for (uint64_t i = 0; identity.words && i < found->rows; i++)
            identity.words[i] = gm_column_rowid(found, i);
    }
    cur->order = gm_order_rows(host(c), &rows->heap, &identity, collation);
    cur->end = 0;
    for (uint64_t i = 0; i < found->rows && identity.words && ok(c); i++) {
        uint64_t row = gm_get(cur->order, i);
        if (!i || gm_compare(gm_column_value(&identity, gm_get(cur->order, cur->end - 1)),
                             gm_column_value(&identity, row), collation))
            gm_set(cur->order, cur->end++, row);
    }
}

static int by_start(const void *a, const void *b) {
    return GM_ORDER_OF(((const gm_match *)a)->start, ((const gm_match *)b)->start);
}

/* The places of a partial result's matches. A key that is probed many times gives its rows once. */
static uint64_t *places_of(call *c, gm_partial *partial, uint64_t *count) {
    gm_match *matches = partial->matches;
    uint64_t probes = partial->tally.accepted, total = 0;
    bool repeats = false;
    for (uint64_t i = 0; i < probes; i++)
        repeats |= matches[i].count > 1;
    if (repeats)
        qsort(matches, probes, sizeof *matches, by_start);
    for (uint64_t i = 0; i < probes; i++) {
        if (i && matches[i].start == matches[i - 1].start)
            matches[i].count = 0;
        total += matches[i].count;
    }
    uint64_t *places = gm_allocate(host(c), &partial->heap, total * sizeof *places);
    *count = 0;
    for (uint64_t i = 0; places && i < probes; i++)
        for (uint64_t k = 0; k < matches[i].count; k++)
            places[(*count)++] = matches[i].start + k;
    return places;
}

/* Adds the rows that an open probe matches to those found, and closes it. */
static void collect(call *c, cursor *cur, probe *p) {
    if (p->set && ok(c))
        cursor_hold_set(cur);
    for (gm_partial partial; probe_next(c, p, &partial); gm_heap_free(&partial.heap)) {
        uint64_t count, *places = places_of(c, &partial, &count);
        gm_column rows = gather_matches(c, p, &partial.heap, places, count, true);
        for (uint64_t i = 0; i < rows.rows; i++)
            add_row(c, &cur->copied->found, gm_column_value(&rows, i), gm_column_rowid(&rows, i));
    }
    probe_close(p);
}

static probe_options matching(bool on_host) {
    return (probe_options){.sink = GM_MATCHES, .accepts_found = true, .on_host = on_host};
}

/* Adds a key to those to be looked up in each variant of the map. */
static void want(call *c, cursor *cur, gm_rowset wanted[VARIANTS], gm_value key) {
    if (key.kind == GM_NULL)
        return;
    add_row(c, &wanted[variant_for(cur, key)], key, 0);
    if (needs_two_lookups(cur, key))
        add_row(c, &wanted[AS_STORED], convert(c, &cur->use->converter, key, GM_AS_TEXT), 0);
}

static void find_wanted(call *c, cursor *cur, const gm_rowset wanted[VARIANTS], bool on_host) {
    bool by_source = goes_to_source(
        c, cur, (double)(wanted[AS_STORED].column.rows + wanted[AS_NUMBERS].column.rows), on_host);
    /* Numbers go first, as they may need a set that is built afresh. */
    for (int v = AS_NUMBERS; v >= AS_STORED && cursor_host_rows(c, cur); v--) {
        const gm_column *keys = &wanted[v].column;
        for (uint64_t i = 0; by_source && i < keys->rows && not_interrupted(c); i++)
            find_in_source(c, cur, gm_column_value(keys, i), v);
        if (!by_source && keys->rows) {
            probe p;
            probe_open_column(c, &p, cur->use, matching(on_host), keys, v);
            collect(c, cur, &p);
        }
    }
    list_found(c, cur);
}

static void free_wanted(gm_rowset wanted[VARIANTS]) {
    gm_rowset_free(&wanted[AS_STORED]);
    gm_rowset_free(&wanted[AS_NUMBERS]);
}

static gm_value key_from(call *c, cursor *cur, sqlite3_value *value) {
    gm_value key = value_from(c, value);
    return is_numeric(key_affinity(cur)) ? convert(c, &cur->use->converter, key, GM_AS_NUMBER)
                                         : key;
}

static void find_in_map(cursor *cur, const gm_map *map, variant v, gm_value key) {
    if ((cur->slot = gm_map_find(&map->view, key)) == GM_NONE)
        return;
    cursor_hold_set(cur);
    cur->keys = &map_in(cur->set, AS_STORED, GM_CPU)->view.column;
    cur->map = map;
    cur->variant = v == AS_STORED ? v : variant_in(cur->set, v);
    cur->end = 1;
    if (v == AS_STORED && key.kind == GM_INTEGER && gm_only_integers(map->view.column.seen))
        cur->key = key;
}

static void find_in_view(call *c, cursor *cur, gm_value key) {
    const use *u = cur->use;
    char *where = format(c, " WHERE t.\"%w\" = ?1 COLLATE %s", source_of(u)->columns->name,
                         collation_names[key_collation(u)]);
    cur->statement = select_source(c, u, cur->used | 1, where);
    /* The key must outlast the call. */
    host_rows *rows = cursor_host_rows(c, cur);
    if (rows && add_row(c, &rows->found, key, 0))
        bind_value(c, cur->statement, 1, gm_column_value(&rows->found.column, 0));
    sqlite3_free(where);
}

bool search_key(call *c, cursor *cur, sqlite3_value *argument, const char *words,
                bool other_collation) {
    gm_value key = key_from(c, cur, argument);
    if (key.kind == GM_TEXT || !is_numeric(key_affinity(cur)))
        cur->search = check_sought(c, cur->base.pVtab, words, key);
    if (key.kind == GM_NULL || (key.kind == GM_TEXT && other_collation))
        return key.kind == GM_NULL;
    variant v = variant_for(cur, key);
    const gm_map *map = ready_host_map(cur->use, v);
    cur->may_gain_rows = v == AS_STORED && source_table(cur->use)->kind == ROWID_TABLE &&
                         !source_of(cur->use)->columns->unique[key_collation(cur->use)];
    if (needs_two_lookups(cur, key)) {
        gm_rowset wanted[VARIANTS] = {0};
        want(c, cur, wanted, key);
        find_wanted(c, cur, wanted, true);
        free_wanted(wanted);
    } else if (!map && v == AS_STORED && prefers_view(cur->use)) {
        find_in_view(c, cur, key);
    } else if (!map && goes_to_source(c, cur, 1, true)) {
        find_in_source(c, cur, key, v);
        list_found(c, cur);
    } else if (map || (map = use_map(c, cur->use, (demand){.variant = v, .on_host = true}))) {
        find_in_map(cur, map, v, key);
    }
    return true;
}

void search_on_in_source(call *c, cursor *cur, gm_value key, int64_t rowid) {
    const use *u = cur->use;
    const table *t = source_table(u);
    const column *stored = source_of(u)->columns;
    cur->may_gain_rows = false;
    cur->searches_copy =
        cur->searches_copy || (!has_source_index(u) && is_read_in_loop(c, cur->base.pVtab));
    /* SQL would not convert the keys. */
    if (cur->searches_copy || stored->masked || key_affinity(cur) != stored->affinity)
        return;
    char *where = format(c, " WHERE t.\"%w\" = ?1 COLLATE %s AND t.%s > ?2 ORDER BY t.%s",
                         stored->name, collation_names[key_collation(u)], t->rowid, t->rowid);
    cur->statement = select_source(c, u, cur->used | 1, where);
    bind_value(c, cur->statement, 1, key);
    bind_value(c, cur->statement, 2, gm_word_value(GM_INTEGER, rowid));
    sqlite3_free(where);
}

bool search_keys(call *c, cursor *cur, sqlite3_value *list, const char *words,
                 bool other_collation) {
    gm_rowset wanted[VARIANTS] = {0};
    sqlite3_value *value;
    int code = sqlite3_vtab_in_first(list, &value);
    for (; code == SQLITE_OK && not_interrupted(c); code = sqlite3_vtab_in_next(list, &value))
        want(c, cur, wanted, key_from(c, cur, value));
    if (code != SQLITE_DONE)
        fail_with(c, code, "%s", sqlite3_errstr(code));
    bool findable = !(wanted[AS_STORED].column.seen & GM_SEEN_TEXT) ||
                    !(other_collation || hides_collation(c, cur->base.pVtab, words));
    if (findable && ok(c))
        find_wanted(c, cur, wanted, false);
    free_wanted(wanted);
    return findable;
}

void search_batch(call *c, cursor *cur, sqlite3_value *batch) {
    probe p;
    if (!cursor_host_rows(c, cur))
        return;
    probe_open(c, &p, cur->use, matching(false), 1, &batch);
    collect(c, cur, &p);
    list_found(c, cur);
}

static void fetch_by_rowid(call *c, cursor *cur, int64_t rowid) {
    use *u = cur->use;
    host_rows *rows = cursor_host_rows(c, cur);
    gm_value key;
    if (!rows || !source_fetch(c, u, 0, gm_word_value(GM_INTEGER, rowid), &key))
        return;
    cur->keys = &rows->found.column;
    cur->end =
        add_row(c, &rows->found, convert(c, &u->converter, key, u->binding->stores[0]), rowid);
}

void search_rowid(call *c, cursor *cur, sqlite3_value *argument) {
    use *u = cur->use;
    int64_t rowid;
    if (!gm_integral(convert(c, &u->converter, value_from(c, argument), GM_AS_NUMBER), &rowid))
        return;
    if (source_table(u)->rowid && !u->isolated) {
        fetch_by_rowid(c, cur, rowid);
        return;
    }
    const gm_map *map = use_map(c, u, (demand){.on_host = true, .in_order = true});
    if (!map)
        return;
    cursor_hold_set(cur);
    cur->keys = &map->view.column;
    cur->next = map_set_row(cur->set, cur->keys, rowid);
    cur->end = cur->next + (cur->next != GM_NONE);
}
