/*
 * Keeps a stored table's map set current through its own writes.
 *
 * A write only notes the keys that it touches. A patch erases those from the map, and inserts the
 * ones that the table now has. That is right whatever happened to them meanwhile, so a rollback has
 * no undo log to play: it just marks the transaction's keys as touched again.
 *
 * Everyone else's writes show in the token, which each writing transaction sets to a random number.
 */
#include "use.h"

/* Past this many touched keys, and this share of the rows, building afresh is quicker. */
enum { MIN_TOUCHED = 4096, ROWS_PER_TOUCHED = 32 };

bool token_is_known(const named_map *m, int64_t token) {
    return token == m->stored.token || (m->next_token && token == m->next_token);
}

void map_touch(call *c, named_map *m, gm_value key) {
    m->writes++;
    if (!has_set(m) || !ok(c))
        return;
    bool worthwhile = gm_prefers("patching a stored table's map",
                                 (double)m->touched.column.rows <
                                     MIN_TOUCHED + m->source_rows / ROWS_PER_TOUCHED);
    if (!worthwhile || !add_row(c, &m->touched, key, 0)) {
        forget_failure(c); /* a cache that cannot be kept is no reason to refuse a write */
        map_drop_set(m);
    }
}

void map_commit(named_map *m) {
    if (has_set(m) && m->next_token) {
        m->stored.token = m->next_token;
        m->stored.dirty = false;
    }
    m->next_token = 0;
    if (m->patched == m->touched.column.rows) {
        gm_rowset_empty(&m->touched);
        m->patched = 0;
    }
    m->committed = m->patched;
}

void map_roll_back(named_map *m) {
    m->writes++;
    m->patched = gm_min(m->patched, m->committed);
    if (has_set(m) && m->stored.dirty)
        map_drop_set(m);
}

/* A set that is in the cache is taken out of it, or copied if others have it. */
static map_set *set_to_patch(call *c, named_map *m) {
    if (m->own_set)
        return map_set_is_shared(m->own_set) ? NULL : map_set_for_changing(c, m->own_set);
    map_set *set = set_of(m);
    entry_disown(m->entry, false);
    m->entry = NULL;
    m->serial = 0;
    return m->own_set = set ? map_set_for_changing(c, set) : NULL;
}

bool patch_set(call *c, use *u) {
    named_map *m = u->named;
    map_set *set = set_to_patch(c, m);
    if (!set) {
        if (failed_with(c, GM_NO_MEMORY) || failed_with(c, GM_NO_GPU_MEMORY))
            forget_failure(c);
        return false;
    }
    gm_rowset erased = {0}, inserted = {0};
    for (uint64_t i = m->patched; i < m->touched.column.rows && not_interrupted(c); i++) {
        gm_value key = gm_column_value(&m->touched.column, i);
        add_row(c, &erased, key, 0);
        source_find(c, u, key, false, &inserted);
    }
    bool patched = ok(c);
    for (gm_device device = 0; device < GM_DEVICES; device++) {
        gm_map *map = set->maps[AS_STORED][device];
        patched =
            patched && (!map || gm_map_patch(&c->engine, map, &erased.column, &inserted.column));
    }
    if (failed_with(c, GM_NO_GPU_MEMORY) || failed_with(c, GM_GPU_FAILED))
        forget_failure(c);
    gm_rowset_free(&erased);
    gm_rowset_free(&inserted);
    m->patched = m->touched.column.rows;
    m->index_lookups = 0;
    m->source_rows = (double)map_set_any(set)->distinct;
    if (!m->next_token)
        map_commit(m);
    return patched;
}
