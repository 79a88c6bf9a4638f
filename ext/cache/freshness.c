/* Decides whether a map set still shows its source. In any doubt, it does not. */
#include "use.h"

static uint64_t layout_of(const use *u) {
    return gm_mix64(source_of(u)->layout + u->binding->stores[0]) + key_collation(u);
}

/* Whether the connection may see rows that another has written and not committed. That one's token
 * stays the same through all of its writes. */
static bool reads_uncommitted(call *c) {
    return shares_cache(c->db) && sql_pragma_integer(c, "main", "read_uncommitted") != 0;
}

void record_version(call *c, use *u, map_set *set, table_version version) {
    const source *s = source_of(u);
    stored_config config;
    set->layout = layout_of(u);
    if (is_stored(u->named)) {
        set->stored.lasting = !s->columns->masked && !reads_uncommitted(c) &&
                              read_config(c, u->named, &u->binding->config, &config);
        set->stored.token = set->stored.lasting ? config.token : 0;
        set->stored.dirty = is_being_written(c->db, s->table->schema);
        return;
    }
    set->version = version;
    /* The set has nothing of the source but these keys, and they have not been converted. */
    set->version.only_numbers =
        s->table->kind == ROWID_TABLE && s->columns->position != NO_POSITION &&
        u->binding->stores[0] == column_conversion(s, 0) &&
        !(map_set_any(set)->view.column.seen & (GM_SEEN_TEXT | GM_SEEN_BLOB));
}

static table_state state_of_stored(call *c, use *u, int checks) {
    named_map *m = u->named;
    stored_config config;
    bool behind = m->patched < m->touched.column.rows;
    if (!m->set->stored.lasting)
        return CHANGED;
    if (behind && !(checks & READ_JOURNAL))
        return UNSURE;
    if (!read_config(c, m, &u->binding->config, &config) || !token_is_known(m, config.token))
        return CHANGED;
    return !behind || patch_set(c, u) ? UNCHANGED : CHANGED;
}

static table_state state_of_set(call *c, use *u, int checks) {
    map_set *set = u->named->set;
    const table *base = source_of(u)->base;
    /* What a fork's parent had on the GPU is out of reach, as is what a failed GPU had. */
    if (!base || set->layout != layout_of(u) || u->binding->collation_replaced ||
        (set->reached_gpu && !gm_started(GM_GPU)))
        return CHANGED;
    return is_stored(u->named) ? state_of_stored(c, u, checks)
                               : table_changed(c, base, &set->version, checks);
}

bool set_is_current(call *c, use *u) {
    return u->set && u->set == u->named->set && state_of_set(c, u, 0) == UNCHANGED;
}

bool adopt_set(call *c, use *u, int checks) {
    named_map *m = u->named;
    assert(!u->set);
    table_state state = m->set ? state_of_set(c, u, checks) : UNSURE;
    if (state == CHANGED) {
        map_drop_set(m);
    } else if (state == UNCHANGED) {
        u->set = map_set_retain(m->set);
        m->index_lookups = checks & READ_JOURNAL ? 0 : m->index_lookups;
    }
    return state == UNCHANGED;
}
