/* Gets a recipe's map set with the least work: as the cache has it, by appending to that, or by
 * building it. */
#include "device_cost.h"
#include "set_recipe.h"

/* A build takes about this many times as long as only reading its rows. */
#define BUILD_FACTOR 3.0

static void free_keys(gm_rowset keys[GM_MAX_KEY_COLUMNS]) {
    for (int k = 0; k < GM_MAX_KEY_COLUMNS; k++)
        gm_rowset_free(&keys[k]);
}

static double work_of(call *c, const recipe *r) {
    return BUILD_FACTOR * estimate_rows(c, r->request.source);
}

/* Dropping a column renumbers the rest and leaves an index as it is. So a set that was read from
 * one is also tied to where its columns were in that. */
static uint64_t positions_in_tree(const recipe *r, uint32_t root) {
    const source *s = r->request.source;
    uint64_t digest = 0;
    for (int i = 0; i < stored_columns_read(&r->request); i++)
        digest = gm_mix64(digest + 1) + (uint64_t)position_in_tree(s->base, root, &s->stored[i]);
    return digest;
}

static void store(call *c, cache_entry *e, const recipe *r, map_set *set,
                  const page_version *read) {
    set->positions = positions_in_tree(r, read->pages->root);
    entry_store(e, set, read, work_of(c, r));
}

/* ---- Appending ---- */

static bool append_to_maps(call *c, map_set *set, gm_device device, const gm_rowset *keys,
                           bool are_numbered) {
    gm_column added[GM_MAX_KEY_COLUMNS];
    for (int k = 0; k < GM_MAX_KEY_COLUMNS; k++) {
        added[k] = keys[k].column;
        if (are_numbered)
            added[k].first_rowid += (int64_t)map_set_any(set)->view.column.rows;
    }
    for (gm_map **map = set->maps[AS_STORED]; map < set->maps[AS_STORED] + GM_DEVICES; map++)
        if (*map && (!gm_map_append(&c->engine, *map, device, added) ||
                     (set->options.capacity && (*map)->distinct > set->options.capacity)))
            return false;
    return true;
}

/* Takes over the entry's contents, whose table has MORE_ROWS. NULL, with or without a failure, if
 * the set has to be built afresh. */
static map_set *append_rows(call *c, cache_entry *e, const recipe *r, entry_contents old) {
    gm_device device = r->begin_pipeline ? r->input_device : GM_CPU;
    gm_rowset keys[GM_MAX_KEY_COLUMNS] = {0};
    read_request request = r->request;
    request.root = old.version.pages->root;
    request.after = old.version.pages;
    request.wants_page_version = true;
    reader *from = r->payload_count ? NULL : read_source(c, request);
    if (from && !from->root) {
        reader_close(from);
        from = NULL;
    }
    read_report report = recipe_load(c, r, from, device, keys, NULL);
    map_set *set = NULL;
    if (report.read.pages && ok(c)) {
        entry_clear(e, &old);
        set = map_set_for_changing(c, old.set);
        old.set = NULL;
    }
    if (set && append_to_maps(c, set, device, keys, report.numbered))
        store(c, e, r, set, &report.read);
    else
        map_set_release(&set);
    if (failed_with(c, GM_NO_MEMORY) || failed_with(c, GM_NO_GPU_MEMORY))
        forget_failure(c);
    free_keys(keys);
    page_version_free(&report.read);
    contents_free(&old);
    return set;
}

/* ---- Finding ---- */

/* Rows that were read from an index are in its order, and have no rowids. Nor does a write take
 * them where it would have read the table, as the index may be damaged. */
static page_state look_up(call *c, cache_entry *e, const recipe *r, entry_contents *found) {
    const table *t = r->request.source->base;
    page_state state = entry_current(c, e, t, found);
    bool needs_table_order = r->request.order == STABLE_ORDER ||
                             (r->request.order == SQL_ORDER && t == r->request.source->table);
    uint32_t root = found->set ? found->version.pages->root : 0;
    if (root && root != t->root && r->request.order == ANY_ORDER)
        needs_table_order = writer_is_active(c->db);
    if (root && (root == t->root ||
                 (!needs_table_order && found->set->positions == positions_in_tree(r, root))))
        return state;
    contents_free(found);
    return UNPROVEN;
}

/* Whether the set only says which keys there are, and the recipe needs their rows. */
static bool lacks_rows(const map_set *set, const recipe *r) {
    return set && !r->only_memberships && map_with_key_set(set);
}

/* The set of some contents, which it takes over, if it will do as it is. */
static map_set *set_if_ready(const recipe *r, page_state state, entry_contents *found) {
    map_set *set =
        state == SAME_ROWS && !lacks_rows(found->set, r) ? map_set_retain(found->set) : NULL;
    contents_free(found);
    return set;
}

/* Takes over current contents that lack rows, and puts a set that has them in their place. */
static map_set *complete(call *c, cache_entry *e, const recipe *r, entry_contents old) {
    map_set *set = map_set_new(c, old.set->column_count);
    if (set) {
        set->options = old.set->options;
        const gm_map *map = map_with_key_set(old.set);
        set->maps[AS_STORED][map->device] =
            gm_map_copy_with_rows(gm_queue_on(&c->engine, map->device), map);
    }
    if (set && ok(c))
        store(c, e, r, set, &old.version);
    else
        map_set_release(&set);
    if (failed_with(c, GM_NO_MEMORY) || failed_with(c, GM_NO_GPU_MEMORY))
        forget_failure(c);
    contents_free(&old);
    return set;
}

/* The caller has waited for its turn. */
static map_set *find_or_append(call *c, cache_entry *e, const recipe *r) {
    entry_contents found;
    page_state state = look_up(c, e, r, &found);
    if (state == SAME_ROWS && lacks_rows(found.set, r))
        return complete(c, e, r, found);
    if (state == MORE_ROWS && !lacks_rows(found.set, r))
        return append_rows(c, e, r, found);
    return set_if_ready(r, state, &found);
}

static bool take_turn(call *c, cache_entry *e, const recipe *r) {
    return e && turn_take(c, entry_turn(e), longest_wait_ms(work_of(c, r)));
}

map_set *find_set(call *c, cache_entry *e, const recipe *r, bool may_append) {
    entry_contents found;
    page_state state = look_up(c, e, r, &found);
    map_set *set = set_if_ready(r, state, &found);
    if (!set && (state == SAME_ROWS || state == MORE_ROWS) && may_append && take_turn(c, e, r)) {
        set = find_or_append(c, e, r);
        turn_end(entry_turn(e));
    }
    return set;
}

/* ---- Building ---- */

/* Payloads stay on the host, so then all is decoded there. */
static gm_device decoder_for(const recipe *r, gm_device device) {
    return r->payload_count ? GM_CPU : device;
}

/* A map of all of a table's rows has its keys itself, so only others are worth resident columns. */
static reader *read_keys(call *c, const cache_entry *e, const recipe *r, gm_device device) {
    read_request request = r->request;
    request.wants_page_version = e;
    return r->begin_pipeline || has_conditions(request.source)
               ? read_hot_source(c, request, decoder_for(r, device))
               : read_source(c, request);
}

static void leave_gpu_if_full(call *c, map_set *set) {
    gm_map **on_gpu = &set->maps[AS_STORED][GM_GPU];
    if (*on_gpu && !make_gpu_room(c->connection, 0) && map_set_map(c, set, AS_STORED, GM_CPU)) {
        gm_map_release(*on_gpu);
        *on_gpu = NULL;
    }
}

/* A gpumap table that owns the entry will want each key's rows. */
static map_set *build(call *c, cache_entry *e, const recipe *r, reader *from, gm_device device,
                      read_report *report) {
    int width = key_width(r);
    gm_device decoder = decoder_for(r, device);
    map_set *set = map_set_new(c, width + r->payload_count - r->request.rowids_last);
    gm_map_options options = r->options;
    options.only_memberships = r->only_memberships && !(e && entry_describe(e).owners);
    gm_bitmap bitmap =
        options.only_memberships && device == GM_CPU ? recipe_bitmap(c, r, from) : (gm_bitmap){0};
    *report = recipe_load(c, r, from, decoder, set ? set->columns : NULL,
                          bitmap.set.words ? &bitmap : NULL);
    if (!set)
        return NULL;
    if (decoder != device) {
        gm_rowset moved = {0};
        moved.column = gm_column_duplicate(gm_queue_on(&c->engine, device), &moved.heap, decoder,
                                           &set->columns->column);
        gm_rowset_free(set->columns);
        *set->columns = moved;
    }
    set->options = r->options;
    set->maps[AS_STORED][device] = bitmap.set.words
                                       ? map_of_bitmap(c, &bitmap, report->numbered, options)
                                       : map_of_keys(c, device, set->columns, options);
    set->note = report->note ? format(c, "%s", report->note) : NULL;
    if (r->may_leave_gpu)
        leave_gpu_if_full(c, set);
    if (!ok(c))
        map_set_release(&set);
    return set;
}

/* Dead entries go before a build, to leave room for it. Many small builds between commits would
 * each look at them all, so for those it is given only a small share of the time. */
static void clear_out(call *c, const recipe *r) {
    enum { LARGE_WORK = 3000000, TIME_PER_CLEARING_TIME = 20 };
    double started = gm_now_ms(), *next_ms = &c->connection->next_clearing_ms;
    if (!gm_prefers("dropping dead entries", started >= *next_ms || work_of(c, r) >= LARGE_WORK))
        return;
    drop_dead_entries(c, r->request.source->base);
    *next_ms = started + (gm_now_ms() - started) * TIME_PER_CLEARING_TIME;
}

map_set *make_set(call *c, cache_entry *e, const recipe *r, gm_device device, read_report *report) {
    *report = (read_report){0};
    bool has_turn = take_turn(c, e, r);
    map_set *set = find_or_append(c, e, r);
    if (!set && e)
        clear_out(c, r);
    reader *from = set || !ok(c) ? NULL : read_keys(c, e, r, device);
    /* What is read through SQL is not shared, so nobody need wait for it. */
    if (has_turn && from && !from->root) {
        turn_end(entry_turn(e));
        has_turn = false;
    }
    if (from && (set = build(c, e, r, from, device, report)) && report->read.pages)
        store(c, e, r, set, &report->read);
    page_version_free(&report->read);
    if (has_turn)
        turn_end(entry_turn(e));
    return set;
}
