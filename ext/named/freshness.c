/* Decides whether a map set still shows its source. In any doubt, it does not. */
#include "use.h"

/* A source whose rows cannot be fetched again has its payloads read with its keys. */
recipe recipe_of(const use *u) {
    const source *s = source_of(u);
    recipe r = {.request = {.source = s,
                            .column_count = s->table->kind == ROWID_TABLE ? 1 : s->column_count,
                            /* It decides which of a key's rows gives the payload. */
                            .order = s->column_count > 1 ? SQL_ORDER : STABLE_ORDER,
                            .rowids_last = s->table->kind == VIRTUAL_TABLE && s->table->rowid},
                .options = u->named->definition.options,
                .conversions = {u->binding->stores[0]},
                .may_leave_gpu = map_device(u->named) == ON_EITHER};
    r.payload_count = r.request.column_count - 1 + r.request.rowids_last;
    r.options.unique = s->base && s->stored->unique[key_collation(u)] &&
                       u->binding->stores[0] == column_conversion(s, 0);
    return r;
}

static uint64_t layout_of(const use *u) {
    return gm_mix64(source_of(u)->layout + u->binding->stores[0]) + key_collation(u);
}

/* Whether the connection may see rows that another has written and not committed. That one's token
 * stays the same through all of its writes. */
static bool reads_uncommitted(call *c) {
    return shares_cache(c->db) && sql_pragma_integer(c, "main", "read_uncommitted") != 0;
}

static void record_version(call *c, use *u, table_version version) {
    named_map *m = u->named;
    const source *s = source_of(u);
    stored_config config;
    m->layout = layout_of(u);
    if (is_stored(m)) {
        m->stored.lasting = !s->columns->masked && !reads_uncommitted(c) &&
                            read_config(c, m, &u->binding->config, &config);
        m->stored.token = m->stored.lasting ? config.token : 0;
        m->stored.dirty = is_being_written(c->db, s->table->schema);
        return;
    }
    m->version = version;
    /* The set has nothing of the source but these keys, and they have not been converted. */
    m->version.only_numbers =
        s->table->kind == ROWID_TABLE && s->columns->position != NO_POSITION &&
        u->binding->stores[0] == column_conversion(s, 0) &&
        !(map_set_any(u->set)->view.column.seen & (GM_SEEN_TEXT | GM_SEEN_BLOB));
}

void take_set(call *c, use *u, map_set *set, cache_entry *entry, table_version version) {
    named_map *m = u->named;
    assert(!u->set);
    u->set = set;
    map_keep_set(m, set, entry);
    record_version(c, u, version);
    m->index_lookups = 0;
    m->source_rows = (double)map_set_any(set)->view.column.rows;
    m->device = map_in(set, AS_STORED, GM_GPU) ? GM_GPU : GM_CPU;
    if (ok(c))
        return;
    map_set_release(&u->set);
    map_forget_set(m);
}

static table_state state_of_stored(call *c, use *u, int checks) {
    named_map *m = u->named;
    stored_config config;
    bool behind = m->patched < m->touched.column.rows;
    if (!m->stored.lasting)
        return CHANGED;
    if (behind && !(checks & READ_JOURNAL))
        return UNSURE;
    if (!read_config(c, m, &u->binding->config, &config) || !token_is_known(m, config.token))
        return CHANGED;
    return !behind || patch_set(c, u) ? UNCHANGED : CHANGED;
}

static bool is_lost(const named_map *m) {
    map_set *set = set_of(m);
    bool lost = !set || map_set_is_lost(set);
    map_set_release(&set);
    return lost;
}

static table_state state_of_set(call *c, use *u, int checks) {
    named_map *m = u->named;
    const table *base = source_of(u)->base;
    if (!base || m->layout != layout_of(u) || u->binding->collation_replaced || is_lost(m))
        return CHANGED;
    return is_stored(m) ? state_of_stored(c, u, checks)
                        : table_changed(c, base, &m->version, checks);
}

bool set_is_current(call *c, use *u) {
    return u->set && is_set_of(u->named, u->set) && state_of_set(c, u, 0) == UNCHANGED;
}

/* A search reads the file's logs. Lookups between commits may be quicker than that, so for them it
 * is given only a small share of the time. */
static void search_cache(call *c, use *u, bool must) {
    enum { TIME_PER_SEARCHING_TIME = 20 };
    named_map *m = u->named;
    const table *base = source_of(u)->base;
    double started = gm_now_ms();
    if (!base || u->binding->collation_replaced ||
        (!must &&
         (is_being_written(c->db, base->schema) ||
          !gm_prefers("searching the cache for a few lookups", started >= m->next_search_ms))))
        return;
    recipe r = recipe_of(u);
    cache_entry *entry = entry_of_recipe(c, &r);
    map_set *set = find_set(c, entry, &r, must);
    if (set)
        take_set(c, u, set, entry, committed_version(c, base));
    else if (entry != m->entry)
        map_drop_set(m);
    entry_close(entry);
    m->next_search_ms = started + (gm_now_ms() - started) * TIME_PER_SEARCHING_TIME;
}

bool adopt_set(call *c, use *u, int checks) {
    named_map *m = u->named;
    assert(!u->set);
    table_state state = has_set(m) ? state_of_set(c, u, checks) : CHANGED;
    if (state == UNCHANGED && (u->set = set_of(m))) {
        m->index_lookups = checks & READ_JOURNAL ? 0 : m->index_lookups;
    } else if (state != UNSURE) {
        map_forget_set(m);
        search_cache(c, u, checks & READ_JOURNAL);
    }
    if (u->set && m->serial)
        entry_use(m->entry);
    return u->set;
}
