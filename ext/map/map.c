/* The connection's list of maps. */
#include "map.h"
#include "source/token.h"

static bool is_called(const map *m, const char *schema, const char *name) {
    return !sqlite3_stricmp(m->schema, schema) && !sqlite3_stricmp(m->name, name);
}

void map_forget_spelling(map *m) {
    sqlite3_free(m->spelling);
    m->spelling = NULL;
}

static void drop_bindings(map *m) {
    binding *list = m->bindings;
    m->bindings = NULL;
    binding_free(m, list);
    map_forget_spelling(m);
}

/* A reconnect may follow a rollback that the table was not told of, or sqlite3_deserialize of an
 * image that was taken in the middle of a transaction, and so has its token but not all its rows.
 */
static void distrust(map *m) {
    if (m->snapshot && (m->snapshot->dirty || !version_is_trusted(m->c, m->schema)))
        map_drop_snapshot(m);
}

static bool is_detached(const map *m) {
    return sqlite3_txn_state(m->c->db, m->schema) < 0;
}

static void forget_detached(connection *c) {
    for (map *m = c->maps, *next; m; m = next) {
        next = m->next;
        if (is_detached(m))
            map_forget(m);
    }
}

map *map_connect(connection *c, const char *schema, const char *name, definition *d,
                 bool creating) {
    forget_detached(c);
    map *m = c->maps;
    while (m && !is_called(m, schema, name))
        m = m->next;
    if (m && (creating || strcmp(m->definition.text, d->text) != 0)) {
        map_forget(m);
        m = NULL;
    }
    if (m) {
        definition_free(d);
        drop_bindings(m);
        distrust(m);
    } else if ((m = allocate(c, sizeof *m))) {
        *m = (map){c,
                   c->maps,
                   .references = 1,
                   .schema = format(c, "%s", schema),
                   .name = format(c, "%s", name),
                   .definition = *d,
                   .touched = {.heap = {host_engine(c)}},
                   .uncommitted = creating,
                   .rows = -1};
        *d = (definition){0};
        c->maps = m;
        if (!ok(c)) {
            map_forget(m);
            return NULL;
        }
    } else {
        return NULL;
    }
    m->references++;
    m->instances++;
    return m;
}

void map_disconnect(map *m) {
    m->c->maps_may_be_lost = true;
    /* Statements left prepared would keep the connection from closing. */
    if (!--m->instances)
        drop_bindings(m);
    map_release(m);
}

void map_forget(map *m) {
    map **link = &m->c->maps;
    while (*link && *link != m)
        link = &(*link)->next;
    if (!*link)
        return;
    *link = m->next;
    map_drop_snapshot(m);
    drop_bindings(m);
    map_release(m);
}

void map_release(map *m) {
    if (--m->references)
        return;
    if (m->c->planned == m)
        m->c->planned = NULL;
    map_drop_snapshot(m);
    drop_bindings(m);
    definition_free(&m->definition);
    sqlite3_free(m->schema);
    sqlite3_free(m->name);
    sqlite3_free(m);
}

/* The schema is read only where that takes no lock that would outlast the reading, and only where
 * SQLite already has or has dropped it. One that cannot be read now may be next time. */
static bool is_dropped(const map *m) {
    connection *c = m->c;
    if (sqlite3_txn_state(c->db, m->schema) == SQLITE_TXN_NONE &&
        (m->instances || !sqlite3_get_autocommit(c->db)))
        return false;
    schema_entry entry = schema_find(c, m->schema, m->name);
    bool dropped = ok(c) && sqlite3_stricmp(entry.module, "gpumap") != 0;
    sqlite3_free(entry.module);
    int code = c->error_code & 0xFF;
    if (code == SQLITE_BUSY || code == SQLITE_LOCKED || code == SQLITE_AUTH)
        forget_failure(c);
    return dropped;
}

void maps_sweep(connection *c) {
    c->maps_may_be_lost = false;
    forget_detached(c);
    for (map *m = c->maps, *next; m && ok(c); m = next) {
        next = m->next;
        if (m->used && !m->leases && is_dropped(m))
            map_forget(m);
    }
}

map *map_at(connection *c, const char *schema, const char *name) {
    schema_has(c, schema, name); /* so that SQLite notices a change by another connection */
    c->planned = NULL;
    sqlite3_finalize(sql_prepare(c, "SELECT 1 FROM \"%w\".\"%w\"", schema, name));
    return ok(c) && c->planned && is_called(c->planned, schema, name) ? c->planned : NULL;
}

map *map_named(connection *c, sqlite3_value *name, bool *stable) {
    const char *text = name_from(c, name, "map");
    char *schema = NULL, *table = NULL;
    bool qualified = text && split_name(c, text, &schema, &table) && schema;
    if (!qualified && table)
        schema = find_schema(c, table);
    map *m = schema && ok(c) ? map_at(c, schema, table) : NULL;
    if (!m)
        fail(c, "%s is not a gpumap table", table);
    else if (stable)
        *stable = qualified || !strcmp(schema, "main") || !strcmp(schema, "temp");
    sqlite3_free(schema);
    sqlite3_free(table);
    return m;
}

void map_rename(map *m, char *name) {
    for (map *other = m->c->maps; other; other = other->next)
        if (other != m && is_called(other, m->schema, name)) {
            map_forget(other);
            break;
        }
    drop_bindings(m);
    sqlite3_free(m->name);
    m->name = name;
}

static const char *free_rowid_name_of(const map *m) {
    unsigned taken = 0;
    for (int i = 0; i < m->definition.column_count; i++)
        taken |= rowid_names_taken_by(m->definition.columns[i].name);
    return free_rowid_name(taken);
}

const char *map_rowid_name(const map *m) {
    const char *name = free_rowid_name_of(m);
    if (!name)
        fail(m->c, "its columns hide its rowid");
    return name;
}

bool map_hides(const map *m, int column) {
    const char *name = column < 0 ? free_rowid_name_of(m) : m->definition.columns[column].name;
    return name && sql_is_masked(m->c, m->schema, m->name, name);
}

bool map_orders_as_sqlite(const map *m) {
    return m->definition.options.collation != GM_BINARY || is_utf8(m->c);
}
