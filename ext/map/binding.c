/* Ties a map's columns to its source's, and checks that they still agree. */
#include "map.h"

char *map_source_column(const map *m, int i) {
    if (!is_stored(m))
        return format(m->c, "%s", m->definition.columns[i].name);
    return i ? format(m->c, "c%d", i) : format(m->c, "key");
}

static bool is_temporary(const map *m) {
    return !sqlite3_stricmp(m->schema, "temp");
}

const char *map_source_schema(const map *m) {
    return is_temporary(m) && !is_stored(m) ? m->definition.content_schema : m->schema;
}

char *map_column_sql(const map *m, int i) {
    char *name = map_source_column(m, i);
    char *sql = name ? format(m->c, "t.\"%w\"", name) : NULL;
    sqlite3_free(name);
    return sql;
}

source *map_open_source(const map *m, int i) {
    char *table =
        is_stored(m) ? format(m->c, "%s_rows", m->name) : format(m->c, "%s", m->definition.content);
    char *name = map_source_column(m, i);
    source *s = source_open(m->c, map_source_schema(m), table, name);
    sqlite3_free(table);
    sqlite3_free(name);
    return s;
}

/* A view's expression has no affinity, which a column cannot say. */
static affinity as_column(affinity a) {
    return a == AFFINITY_NONE ? AFFINITY_BLOB : a;
}

static const char *collation_of(const map_column *col) {
    return col->collation ? col->collation : "BINARY";
}

static bool is_among(const char *name, const char *const *names) {
    while (*names && sqlite3_stricmp(name, *names))
        names++;
    return *names;
}

/* Our statements run with the application's rights, so a gpumap table must be barred wherever its
 * source is. SQLite checks what a view reads, but does not say how it treats a virtual table. */
static reach reach_of(const source *s) {
    static const char *const innocuous[] = {
        "fts3",    "fts4",      "fts5",          "fts5vocab",     "rtree",
        "geopoly", "rtree_i32", "sqlite_master", "sqlite_schema", NULL};
    static const char *const direct_only[] = {
        "csv",           "dbstat",       "fsdir",   "sqlite_dbdata",
        "sqlite_dbpage", "sqlite_dbptr", "zipfile", NULL};
    if (!s->module || is_among(s->module, innocuous))
        return ANY_SCHEMA;
    const map *other =
        sqlite3_stricmp(s->module, "gpumap") ? NULL : map_at(s->c, s->schema, s->table);
    return other ? other->reach : is_among(s->module, direct_only) ? NO_SCHEMA : TRUSTED_SCHEMA;
}

bool map_adopt_types(map *m) {
    connection *c = m->c;
    definition *d = &m->definition;
    if (!is_stored(m) && !map_source_schema(m))
        d->content_schema = find_schema(c, d->content);
    d->columns[0].not_null = is_stored(m);
    for (int i = 0; i < d->column_count && !is_stored(m) && ok(c); i++) {
        map_column *col = &d->columns[i];
        source *s = map_open_source(m, i);
        if (s && i == 0) {
            col->not_null = s->not_null && !s->masked;
            m->key_is_rowid = s->tree.field == GM_ROWID_FIELD;
            m->reach = is_temporary(m) ? ANY_SCHEMA : reach_of(s);
        }
        if (s && !col->typed)
            col->affinity = as_column(s->affinity);
        if (s && !col->collated) {
            sqlite3_free(col->collation);
            col->collation = s->collation;
            s->collation = NULL;
        }
        source_close(s);
    }
    for (gm_collation which = 0; which < GM_COLLATIONS; which++)
        if (!sqlite3_stricmp(collation_of(d->columns), collation_names[which]))
            d->options.collation = which;
    return ok(c) && choose(c, "collation", collation_of(d->columns), collation_names) >= 0;
}

static void bind_column(const map *m, binding *b, int i, const source *s) {
    const map_column *col = &m->definition.columns[i];
    bool same = col->affinity == as_column(s->affinity);
    if (!is_stored(m) && ((!col->typed && !same) ||
                          (!col->collated && sqlite3_stricmp(collation_of(col), s->collation))))
        fail(m->c,
             "the type or collation of %s.%s has changed; open the database again, or drop this "
             "table and create it again",
             s->table, s->column);
    if (i == 0)
        choose(m->c, "collation", collation_of(col), collation_names);
    b->layout = gm_mix64(b->layout + s->layout);
    b->masked |= s->masked;
    if (!same && col->affinity != AFFINITY_BLOB)
        b->stores[i] = storing_conversion(col->affinity);
    else if (i == 0 || source_is_table(s))
        b->stores[i] = source_conversion(s);
}

void map_check_not_null(map *m) {
    connection *c = m->c;
    const definition *d = &m->definition;
    const char *schema = map_source_schema(m), *key = d->columns[0].name;
    int not_null = true, primary = false;
    if (is_stored(m) || !d->columns[0].not_null || !ok(c))
        return;
    sqlite3_table_column_metadata(c->db, schema, d->content, key, NULL, NULL, &not_null, &primary,
                                  NULL);
    uint64_t moment = gm_mix64(data_version(c, schema)) + sqlite3_total_changes64(c->db);
    if (not_null || (primary && m->key_is_rowid) || moment == m->free_of_nulls_at)
        return;
    if (sql_integer(c, "SELECT 1 FROM \"%w\".\"%w\" AS t WHERE t.\"%w\" IS NULL", schema,
                    d->content, key))
        fail(c, "%s.%s was NOT NULL and now holds NULL; open the database again", d->content, key);
    m->free_of_nulls_at = ok(c) ? moment : 0;
}

/* Whether a source that was made again still keeps what SQLite was told of the table. */
static void check_promises(map *m, const source *s) {
    if (!is_temporary(m) && reach_of(s) > m->reach)
        fail(m->c, "%s has become a virtual table; open the database again", s->table);
    m->key_is_rowid = s->tree.field == GM_ROWID_FIELD;
    if (!s->not_null && !s->masked)
        map_check_not_null(m);
}

static binding *binding_make(map *m) {
    connection *c = m->c;
    int count = m->definition.column_count;
    binding *b = allocate(c, sizeof *b);
    if (!b)
        return NULL;
    b->stores = allocate(c, count * sizeof *b->stores);
    b->fetches = allocate(c, count * sizeof(sqlite3_stmt *));
    stored_config config;
    if (is_stored(m))
        read_config(m, &b->config, &config);
    if ((b->source = map_open_source(m, 0)))
        bind_column(m, b, 0, b->source);
    b->collation_replaced = collation_is_replaced(c, m->definition.options.collation);
    for (int i = 1; i < count && !is_stored(m) && ok(c); i++) {
        source *s = map_open_source(m, i);
        if (s)
            bind_column(m, b, i, s);
        source_close(s);
    }
    return b;
}

/* The first spare binding, held; or NULL if there is none that is still good. */
static binding *take_spare(map *m, bool will_read) {
    binding *b = m->bindings;
    m->bindings = NULL;
    if (!b || !source_hold(b->source, will_read)) {
        binding_free(m, b);
        return NULL;
    }
    m->bindings = b->next;
    b->next = NULL;
    return b;
}

binding *binding_take(map *m, bool will_read, bool *fresh) {
    binding *b = take_spare(m, will_read);
    if ((*fresh = !b))
        b = binding_make(m);
    if (b && ok(m->c))
        check_promises(m, b->source);
    if (ok(m->c))
        return b;
    binding_free(m, b);
    return NULL;
}

void binding_return(map *m, binding *b) {
    source_let_go(b->source);
    /* Only statements on a table are kept: others could hold virtual tables open, even this one.
     * Removing an authorizer expires no statement, so what one has masked is not kept either. */
    if (!m->instances || !source_is_table(b->source) || b->masked) {
        binding_free(m, b);
    } else {
        b->next = m->bindings;
        m->bindings = b;
    }
}

void binding_free(const map *m, binding *list) {
    for (binding *b = list, *next; b; b = next) {
        next = b->next;
        source_close(b->source);
        sqlite3_finalize(b->config);
        sqlite3_finalize(b->find);
        sqlite3_finalize(b->find_loosely);
        for (int i = 0; b->fetches && i < m->definition.column_count; i++)
            sqlite3_finalize(b->fetches[i]);
        sqlite3_free(b->fetches);
        sqlite3_free(b->stores);
        sqlite3_free(b);
    }
}
