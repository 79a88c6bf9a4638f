/* The connection's list of named maps. */
#include "named_map.h"

#include "guard/confinement.h"
#include "syntax/names.h"

static bool is_called(const named_map *m, const char *schema, const char *name) {
    return !sqlite3_stricmp(m->schema, schema) && !sqlite3_stricmp(m->name, name);
}

void map_forget_spelling(named_map *m) {
    sqlite3_free(m->spelling);
    m->spelling = NULL;
}

void map_forget_set(named_map *m) {
    map_set_release(&m->own_set);
    gm_rowset_free(&m->touched);
    m->serial = m->patched = m->committed = 0;
}

static void disown_entry(named_map *m, bool kept) {
    entry_disown(m->entry, kept);
    m->entry = NULL;
}

void map_drop_set(named_map *m) {
    map_forget_set(m);
    disown_entry(m, false);
    m->too_big_for_gpu = false;
}

void map_keep_set(named_map *m, map_set *set, cache_entry *entry) {
    map_forget_set(m);
    if (entry != m->entry) {
        disown_entry(m, false);
        if ((m->entry = entry))
            entry_own(entry);
    }
    m->serial = set->serial;
    m->own_set = set->serial ? NULL : map_set_retain(set);
    m->has_had_set = true;
}

void bindings_free(const named_map *m, binding *list) {
    for (binding *b = list, *next; b; b = next) {
        next = b->next;
        source_close(b->source);
        sqlite3_finalize(b->config);
        sqlite3_finalize(b->find);
        sqlite3_finalize(b->find_as_number);
        for (int i = 0; b->fetches && i < m->definition.column_count; i++)
            sqlite3_finalize(b->fetches[i]);
        sqlite3_free(b->fetches);
        sqlite3_free(b->stores);
        sqlite3_free(b);
    }
}

static void drop_bindings(named_map *m) {
    binding *list = m->spare_bindings;
    m->spare_bindings = NULL;
    bindings_free(m, list);
    map_forget_spelling(m);
}

static void forget_detached(connection *owner) {
    for (named_map *m = owner->maps, *next; m; m = next) {
        next = m->next;
        if (sqlite3_txn_state(owner->db, m->schema) < 0)
            map_forget(m);
    }
}

static named_map *new_named_map(call *c, const char *schema, const char *name, definition *d) {
    named_map *m = allocate(c, sizeof *m);
    if (!m)
        return NULL;
    *m = (named_map){.connection = c->connection,
                     .next = c->connection->maps,
                     .references = 1, /* the list's */
                     .schema = format(c, "%s", schema),
                     .name = format(c, "%s", name),
                     .definition = *d,
                     .source_rows = -1};
    *d = (definition){0};
    c->connection->maps = m;
    if (ok(c))
        return m;
    map_forget(m);
    return NULL;
}

named_map *map_connect(call *c, const char *schema, const char *name, definition *d,
                       bool creating) {
    forget_detached(c->connection);
    named_map *m = c->connection->maps;
    while (m && !is_called(m, schema, name))
        m = m->next;
    if (m && (creating || strcmp(m->definition.text, d->text) != 0)) {
        map_forget(m);
        m = NULL;
    }
    if (!m && !(m = new_named_map(c, schema, name, d)))
        return NULL;
    drop_bindings(m);
    /* A reconnect may follow a rollback that the table was not told of; or sqlite3_deserialize of
     * an image from the middle of a transaction, which has its token but not all its rows. */
    if (has_set(m) && (m->stored.dirty || !data_version_is_trusted(c->db, schema)))
        map_drop_set(m);
    m->uncommitted |= creating;
    m->references++;
    m->vtabs++;
    return m;
}

void map_disconnect(named_map *m) {
    assert(m->vtabs > 0);
    m->connection->maps_may_be_lost = true;
    /* Statements left prepared would keep the connection from closing. */
    if (!--m->vtabs)
        drop_bindings(m);
    map_release(m);
}

void map_forget(named_map *m) {
    named_map **link = &m->connection->maps;
    while (*link && *link != m)
        link = &(*link)->next;
    if (!*link)
        return;
    *link = m->next;
    map_drop_set(m);
    drop_bindings(m);
    map_release(m);
}

void map_close(named_map *m) {
    disown_entry(m, true);
    map_forget(m);
}

void map_release(named_map *m) {
    assert(m->references > 0);
    if (--m->references)
        return;
    assert(!m->uses && !m->vtabs);
    if (m->connection->planned == m)
        m->connection->planned = NULL;
    map_drop_set(m);
    drop_bindings(m);
    definition_free(&m->definition);
    sqlite3_free(m->schema);
    sqlite3_free(m->name);
    sqlite3_free(m);
}

void map_rename(named_map *m, char *name) {
    for (named_map *other = m->connection->maps; other; other = other->next)
        if (other != m && is_called(other, m->schema, name)) {
            map_forget(other);
            break;
        }
    drop_bindings(m);
    sqlite3_free(m->name);
    m->name = name;
}

void map_report(named_map *m, const char *reader_name, uint64_t rows, double ms, const char *note) {
    m->last.reader = reader_name;
    m->last.rows = rows;
    m->last.ms = ms;
    sqlite3_snprintf(sizeof m->last.note, m->last.note, "%s", note ? note : "");
}

/* The schema is read only where that takes no lock that would outlast the reading, and only where
 * SQLite already has or has dropped it. One that cannot be read now may be next time. */
static bool is_dropped(call *c, const named_map *m) {
    if (sqlite3_txn_state(c->db, m->schema) == SQLITE_TXN_NONE &&
        (m->vtabs || !sqlite3_get_autocommit(c->db)))
        return false;
    schema_entry entry = schema_find(c, m->schema, m->name);
    char *module = entry.type == TABLE_ENTRY && entry.sql ? module_named_in(c, entry.sql) : NULL;
    bool dropped = ok(c) && sqlite3_stricmp(module, "gpumap") != 0;
    sqlite3_free(entry.sql);
    sqlite3_free(module);
    int code = c->error_code & 0xFF;
    if (code == SQLITE_BUSY || code == SQLITE_LOCKED || code == SQLITE_AUTH)
        forget_failure(c);
    return dropped;
}

void sweep_maps(call *c) {
    c->connection->maps_may_be_lost = false;
    forget_detached(c->connection);
    for (named_map *m = c->connection->maps, *next; m && ok(c); m = next) {
        next = m->next;
        if (m->used && !m->uses && is_dropped(c, m))
            map_forget(m);
    }
}

named_map *map_at(call *c, const char *schema, const char *name) {
    schema_has(c, schema, name); /* so that SQLite notices a change by another connection */
    c->connection->planned = NULL;
    sqlite3_finalize(sql_prepare(c, "SELECT 1 FROM \"%w\".\"%w\"", schema, name));
    named_map *planned = c->connection->planned;
    return ok(c) && planned && is_called(planned, schema, name) ? planned : NULL;
}

bool check_map_is_in_reach(call *c, const named_map *m, const char *argument) {
    return check_confinement(c, (named_table){.argument = argument,
                                              .schema = m->schema,
                                              .is_direct_only = m->is_direct_only});
}

named_map *map_named(call *c, sqlite3_value *name, bool *stable) {
    const char *text = name_from(c, name, "map");
    char *schema = NULL, *table_name = NULL;
    bool qualified = text && split_name(c, text, &schema, &table_name) && schema;
    if (!qualified && table_name)
        schema = find_schema(c, table_name);
    named_map *m = schema && ok(c) ? map_at(c, schema, table_name) : NULL;
    if (!m)
        fail(c, "%s is not a gpumap table", table_name);
    else if (stable)
        *stable = qualified || !is_attached(schema);
    sqlite3_free(schema);
    sqlite3_free(table_name);
    return m;
}

bool map_orders_as_sqlite(call *c, const named_map *m) {
    return m->definition.options.collation != GM_BINARY || is_utf8(c);
}

static const char *free_rowid_name_of(const named_map *m) {
    unsigned taken = 0;
    for (int i = 0; i < m->definition.column_count; i++)
        taken |= rowid_names_taken_by(m->definition.columns[i].name);
    return free_rowid_name(taken);
}

const char *map_rowid_name(call *c, const named_map *m) {
    const char *name = free_rowid_name_of(m);
    if (!name)
        fail(c, "its columns hide its rowid");
    return name;
}

bool map_hides(call *c, const named_map *m, int column_number) {
    const char *name = column_number == ROWID_COLUMN ? free_rowid_name_of(m)
                                                     : m->definition.columns[column_number].name;
    return name && sql_is_masked(c, m->schema, m->name, name);
}
