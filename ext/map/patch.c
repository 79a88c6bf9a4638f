/*
 * Keeps a stored table's snapshot current through its own writes.
 *
 * A write only notes the keys that it touches. A patch erases those from the map, and inserts the
 * ones that the table now has. That is right whatever happened to them meanwhile, so a rollback has
 * no undo log to play: it just marks the transaction's keys as touched again.
 *
 * Everyone else's writes show in the token, which each writing transaction sets to a random number.
 */
#include "map.h"

/* Past this many touched keys, and this share of the rows, building afresh is quicker. */
enum { MIN_TOUCHED = 4096, ROWS_PER_TOUCHED = 32 };

bool read_config(const map *m, sqlite3_stmt **statement, stored_config *config) {
    connection *c = m->c;
    int64_t version = 0;
    *config = (stored_config){0};
    if (!*statement)
        *statement =
            sql_prepare(c, "SELECT name, value FROM \"%w\".\"%w_config\"", m->schema, m->name);
    while (sql_row(c, *statement)) {
        const char *name = sql_text(c, *statement, 0);
        int64_t *field = !strcmp(name, "format")  ? &version
                         : !strcmp(name, "token") ? &config->token
                         : !strcmp(name, "rows")  ? &config->rows
                                                  : NULL;
        if (field)
            *field = sqlite3_column_int64(*statement, 1);
    }
    if (version > FORMAT_VERSION)
        return fail(c,
                    "stored in format %lld, and this gpumap reads up to format %d; use a newer one",
                    version, FORMAT_VERSION);
    return (version > 0 ||
            fail_with(c, SQLITE_CORRUPT_VTAB, "%s_config gives no format version", m->name)) &&
           ok(c);
}

bool token_is_known(const map *m, int64_t token) {
    return token == m->snapshot->token || (m->next_token && token == m->next_token);
}

void map_touch(map *m, gm_value key) {
    m->writes++;
    if (!m->snapshot || !ok(m->c))
        return;
    bool worthwhile = (double)m->touched.column.rows < MIN_TOUCHED + m->rows / ROWS_PER_TOUCHED;
    if (!worthwhile || !gm_rowset_add(&m->touched, key, 0)) {
        forget_failure(m->c); /* a cache that cannot be kept is no reason to refuse a write */
        map_drop_snapshot(m);
    }
}

void map_commit(map *m) {
    if (m->snapshot && m->next_token) {
        m->snapshot->token = m->next_token;
        m->snapshot->dirty = false;
    }
    m->next_token = 0;
    if (m->patched == m->touched.column.rows) {
        gm_rowset_empty(&m->touched);
        m->patched = 0;
    }
    m->committed = m->patched;
}

void map_roll_back(map *m) {
    m->writes++;
    m->patched = gm_min(m->patched, m->committed);
    if (m->snapshot && m->snapshot->dirty)
        map_drop_snapshot(m);
}

bool map_patch(lease *l) {
    map *m = l->map;
    connection *c = m->c;
    snapshot *s = m->snapshot;
    if (s->references > 1)
        return false; /* someone is reading it */
    gm_rowset erased = {.heap = {host_engine(c)}}, inserted = erased;
    for (uint64_t i = m->patched; i < m->touched.column.rows && gm_poll(&host_engine(c)->queue);
         i++) {
        gm_value key = gm_column_value(&m->touched.column, i);
        gm_rowset_add(&erased, key, 0);
        rent_find(l, key, false, &inserted);
    }
    bool patched = ok(c);
    for (gm_device device = 0; device < GM_DEVICES; device++) {
        gm_map *index = &s->indexes[AS_STORED][device];
        index_discard(&s->indexes[AS_NUMBERS][device]);
        patched =
            patched && (!is_built(index) || gm_map_patch(index, &erased.column, &inserted.column));
    }
    if (c->fault.status == GM_NO_GPU_MEMORY || c->fault.status == GM_GPU_FAILED)
        forget_failure(c);
    gm_rowset_free(&erased);
    gm_rowset_free(&inserted);
    m->patched = m->touched.column.rows;
    m->rented = 0;
    m->rows = (double)snapshot_index(s)->distinct;
    if (!m->next_token)
        map_commit(m);
    return patched;
}
