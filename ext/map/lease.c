/* Gives a statement its view of a map: one for all the uses that can be told to be its own. */
#include "map.h"

/* One that the running statement already has, and that a second use could not simply take again
 * because the rows may since have changed. */
static lease *earlier_lease(const map *m, lease_kind kind) {
    for (lease *l = m->leases; l; l = l->next)
        if (l->statement && !(l->frozen && kind == FOR_TABLE && is_stored(m)) &&
            l->statement == running_statement(m->c))
            return l;
    return NULL;
}

static lease *lease_make(map *m, lease_kind kind) {
    connection *c = m->c;
    lease *l = allocate(c, sizeof *l);
    bool fresh = true;
    binding *b = l ? binding_take(m, kind == FOR_BULK || !m->used, &fresh) : NULL;
    if (!b) {
        sqlite3_free(l);
        return NULL;
    }
    source *s = b->source;
    *l = (lease){.next = m->leases,
                 .map = m,
                 .references = 1,
                 .binding = b,
                 .version = data_version(c, s->schema),
                 .writes = m->writes,
                 .changes = sqlite3_total_changes64(c->db),
                 .fetched = {{host_engine(c)}},
                 .converter = {c}};
    /* SQLite itself protects a statement that reads and writes the same virtual table. */
    threat danger =
        kind == FOR_TABLE && is_stored(m) ? (threat){0} : source_threat(s, is_stored(m));
    l->frozen = danger.writes;
    l->keeps_payloads = danger.writes && danger.rereads && !is_stored(m);
    if (l->frozen || !source_is_table(s))
        l->statement = running_statement(c);
    m->references++;
    m->used = true;
    m->leases = l;
    poll_begin_call(c);
    if (fresh)
        map_forget_spelling(m);
    /* No file can be detached while another lease holds it. */
    if (fresh && !l->next)
        snapshot_check_file(l);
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
    lease *l = earlier_lease(m, kind);
    if (l)
        l->references++;
    else if (!(l = lease_make(m, kind)))
        blame(m->c, m->name);
    return l;
}

void lease_release(lease *l) {
    if (!l || --l->references)
        return;
    map *m = l->map;
    lease **link = &m->leases;
    while (*link != l)
        link = &(*link)->next;
    *link = l->next;
    poll_end_call(m->c);
    lease_drop_payloads(l);
    gm_heap_free(&l->fetched.heap);
    snapshot_release(&l->snapshot);
    converter_close(&l->converter);
    binding_return(m, l->binding);
    sqlite3_free(l);
    map_release(m);
}

/* The authorizer has its say on the gpumap table as well as on the source. */
static bool may_read(const map *m) {
    if (map_hides(m, 0))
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
    while (m && !(m->spelling && m->bindings && !strcmp(m->spelling, text)))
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
