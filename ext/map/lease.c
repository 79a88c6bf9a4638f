/* Gives a statement its view of a map: one for all the uses that can be told to be its own. */
#include "map.h"

static bool can_share(const lease *l, lease_kind kind) {
    connection *c = l->map->c;
    const source *s = lease_source(l);
    bool writing;
    if (l->frozen && kind == FOR_TABLE && is_stored(l->map))
        return false;
    if (l->statement)
        return running_statement(c, &writing) == l->statement;
    return source_is_table(s) && l->read_only && !source_is_written(s) &&
           data_version(c, s->schema) == l->version && version_is_trusted(c, s->schema);
}

static lease *lease_make(map *m, lease_kind kind) {
    connection *c = m->c;
    lease *l = allocate(c, sizeof *l);
    bool fresh = true, writing;
    binding *b = l ? binding_take(m, kind == FOR_BULK || !m->used, &fresh) : NULL;
    if (!b) {
        sqlite3_free(l);
        return NULL;
    }
    source *s = b->source;
    *l = (lease){m,
                 1,
                 b,
                 .version = data_version(c, s->schema),
                 .read_only = !source_is_written(s),
                 .writes = m->writes,
                 .changes = sqlite3_total_changes64(c->db),
                 .converter = {c}};
    /* SQLite itself protects a statement that reads and writes the same virtual table. */
    threat danger =
        kind == FOR_TABLE && is_stored(m) ? (threat){0} : source_threat(s, is_stored(m));
    l->frozen = danger.writes;
    l->keeps_payloads = danger.writes && danger.rereads && !is_stored(m);
    if (l->frozen || !source_is_table(s))
        l->statement = running_statement(c, &writing);
    m->references++;
    m->used = true;
    if (!m->lease || !m->lease->frozen)
        m->lease = l;
    if (fresh) {
        map_forget_spelling(m);
        snapshot_check_file(l);
    }
    if (map_device(m) == ON_GPU)
        gm_engine_open(&c->engines[GM_GPU]);
    if (ok(c) && !l->frozen)
        lease_adopt(l, false);
    if (ok(c))
        return l;
    lease_release(l);
    return NULL;
}

lease *lease_take(map *m, lease_kind kind) {
    lease *l = m->lease;
    if (l && can_share(l, kind))
        l->references++;
    else if (!(l = lease_make(m, kind)))
        blame(m->c, m->name);
    return l;
}

void lease_release(lease *l) {
    if (!l || --l->references)
        return;
    map *m = l->map;
    if (m->lease == l)
        m->lease = NULL;
    if (l->frozen && l->snapshot && lease_source(l)->kind == ROWID_TABLE)
        snapshot_drop_payloads(l->snapshot);
    snapshot_release(&l->snapshot);
    converter_close(&l->converter);
    binding_return(m, l->binding);
    sqlite3_free(l);
    map_release(m);
}

/* The authorizer has its say on the gpumap table as well as on the source. */
static bool may_read(const map *m) {
    if (sql_is_masked(m->c, m->schema, m->name, m->definition.columns[0].name))
        fail_with(m->c, SQLITE_AUTH, "the authorizer hides the key of %s", m->name);
    return ok(m->c);
}

static lease *lease_resolved(connection *c, sqlite3_value *name, lease_kind kind) {
    bool stable;
    map *m = map_named(c, name, &stable);
    lease *l = m && may_read(m) ? lease_take(m, kind) : NULL;
    if (l && stable) {
        map_forget_spelling(m);
        m->spelling = sqlite3_mprintf("%s", sqlite3_value_text(name));
    }
    return l;
}

lease *lease_named(connection *c, sqlite3_value *name, lease_kind kind) {
    const char *text = name_from(c, name, "map");
    map *m = text ? c->maps : NULL;
    while (m && !(m->spelling && m->binding && !strcmp(m->spelling, text)))
        m = m->next;
    if (m) {
        m->references++;
        lease *l = lease_take(m, kind);
        bool still_named = l && m->spelling;
        map_release(m);
        if (still_named)
            return l;
        lease_release(l);
        if (c->error_code == SQLITE_ERROR)
            forget_failure(c);
    }
    return ok(c) ? lease_resolved(c, name, kind) : NULL;
}
