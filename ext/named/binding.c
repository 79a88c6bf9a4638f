/* Ties a gpumap table's columns to its source's, and checks that they still agree. */
#include "bind/view.h"
#include "named_map.h"
#include "syntax/names.h"

char *map_source_column(call *c, const named_map *m, int column_number) {
    if (!is_stored(m))
        return format(c, "%s", m->definition.columns[column_number].name);
    return column_number ? format(c, "c%d", column_number) : format(c, "key");
}

const char *map_source_schema(const named_map *m) {
    return is_temp(m->schema) && !is_stored(m) ? m->definition.content_schema : m->schema;
}

typedef source *source_opener(call *c, const char *schema, const char *name, int column_count,
                              const char *const *column_names);

/* With no numbers, the columns are the first `count`. */
static source *open_with(call *c, const named_map *m, source_opener *open, const int *numbers,
                         int count) {
    char *name =
        is_stored(m) ? format(c, "%s_rows", m->name) : format(c, "%s", m->definition.content);
    char **columns = allocate(c, count * sizeof *columns);
    for (int i = 0; columns && i < count; i++)
        columns[i] = map_source_column(c, m, numbers ? numbers[i] : i);
    source *s =
        ok(c) ? open(c, map_source_schema(m), name, count, (const char *const *)columns) : NULL;
    for (int i = 0; columns && i < count; i++)
        sqlite3_free(columns[i]);
    sqlite3_free(columns);
    sqlite3_free(name);
    return s;
}

source *map_open_columns(call *c, const named_map *m, const int *numbers, int count) {
    return open_with(c, m, source_open, numbers, count);
}

/* ---- What SQLite is told of the table ---- */

/* A view's expression has no affinity, which a column cannot say. */
static affinity as_column(affinity a) {
    return a == AFFINITY_NONE ? AFFINITY_BLOB : a;
}

static const char *collation_of(const map_column *col) {
    return col->collation ? col->collation : "BINARY";
}

/* SQLite checks what a view reads, but does not say how it treats a virtual table. So only the
 * modules that are known to be innocuous are taken to be. */
bool is_direct_only(call *c, const table *t) {
    static const char *const innocuous[] = {"fts3",          "fts4",  "fts5",      "fts5vocab",
                                            "geopoly",       "rtree", "rtree_i32", "sqlite_master",
                                            "sqlite_schema", NULL};
    if (has_pages(t) || (t->kind == VIEW && t->sql))
        return false;
    /* A table that the schema does not list is a module's own, and has its name. */
    char *module = t->sql ? module_named_in(c, t->sql) : format(c, "%s", t->name);
    const named_map *other =
        sqlite3_stricmp(module, "gpumap") ? NULL : map_at(c, t->schema, t->name);
    bool is_barred = other ? other->is_direct_only : place_in_list(module, innocuous) < 0;
    sqlite3_free(module);
    return is_barred;
}

/* Our statements run with the application's rights, so a gpumap table must be barred wherever its
 * source is. No file's SQL can name one in temp. */
static bool must_be_direct_only(call *c, const named_map *m, const source *s) {
    return !is_temp(m->schema) && is_direct_only(c, s->table);
}

static void adopt_from(named_map *m, source *s) {
    definition *d = &m->definition;
    d->columns[0].not_null = s->columns->not_null && !s->columns->masked;
    m->key_is_rowid = s->columns->position == GM_ROWID_POSITION;
    for (int i = 0; i < d->column_count; i++) {
        map_column *col = &d->columns[i];
        if (!col->typed)
            col->affinity = as_column(s->columns[i].affinity);
        if (!col->collated) {
            sqlite3_free(col->collation);
            col->collation = s->columns[i].collation;
            s->columns[i].collation = NULL;
        }
    }
}

bool map_adopt_types(call *c, named_map *m) {
    definition *d = &m->definition;
    if (is_stored(m)) {
        d->columns[0].not_null = true;
    } else {
        if (!map_source_schema(m))
            d->content_schema = find_schema(c, d->content);
        source *s = open_with(c, m, source_describe, NULL, d->column_count);
        bool is_barred = s && must_be_direct_only(c, m, s);
        if (s && ok(c)) {
            m->is_direct_only = is_barred;
            adopt_from(m, s);
        }
        source_close(s);
    }
    int collation = place_in_list(collation_of(d->columns), collation_names);
    d->options.collation = collation < 0 ? d->options.collation : (gm_collation)collation;
    return ok(c) && choose(c, "collation", collation_of(d->columns), collation_names) >= 0;
}

void check_key_not_null(call *c, named_map *m) {
    const char *schema = map_source_schema(m), *content = m->definition.content,
               *key = key_of_map(m)->name;
    int not_null = true, primary = false;
    if (is_stored(m) || !key_of_map(m)->not_null || !ok(c))
        return;
    sqlite3_table_column_metadata(c->db, schema, content, key, NULL, NULL, &not_null, &primary,
                                  NULL);
    uint64_t state = gm_mix64(data_version(c->db, schema)) + sqlite3_total_changes64(c->db);
    if (not_null || (primary && m->key_is_rowid) || state == m->free_of_nulls_at)
        return;
    if (sql_integer(c, "SELECT 1 FROM \"%w\".\"%w\" AS t WHERE t.\"%w\" IS NULL", schema, content,
                    key))
        fail(c, "%s.%s was NOT NULL and now holds NULL; open the database again", content, key);
    m->free_of_nulls_at = ok(c) ? state : 0;
}

/* Whether a source that was made again still keeps what SQLite was told of the table. */
static void check_declaration(call *c, named_map *m, const source *s) {
    if (!m->is_direct_only && must_be_direct_only(c, m, s))
        fail(c, "%s has become a virtual table; open the database again", s->table->name);
    m->key_is_rowid = s->columns->position == GM_ROWID_POSITION;
    if (!s->columns->not_null && !s->columns->masked)
        check_key_not_null(c, m);
}

/* ---- Bindings ---- */

/* A view's column that the authorizer turns into NULL shows no type, and needs none. */
static void bind_column(call *c, const named_map *m, binding *b, int i) {
    const source *s = b->source;
    const column *from = &s->columns[i];
    const map_column *col = &m->definition.columns[i];
    bool same = col->affinity == as_column(from->affinity);
    if (!is_stored(m) && !from->masked &&
        ((!col->typed && !same) ||
         (!col->collated && sqlite3_stricmp(collation_of(col), from->collation))))
        fail(c,
             "the type or collation of %s.%s has changed; open the database again, or drop this "
             "table and create it again",
             s->table->name, from->name);
    if (!same && col->affinity != AFFINITY_BLOB)
        b->stores[i] = storing_conversion(col->affinity);
    else if (i == 0 || has_pages(s->table))
        b->stores[i] = column_conversion(s, i);
}

/* After a failure it may be incomplete, and is only to be freed. */
static binding *new_binding(call *c, named_map *m) {
    int count = m->definition.column_count;
    stored_config config;
    binding *b = allocate(c, sizeof *b);
    if (!b)
        return NULL;
    b->stores = allocate(c, count * sizeof *b->stores);
    b->fetches = allocate(c, count * sizeof(sqlite3_stmt *));
    if (is_stored(m))
        read_config(c, m, &b->config, &config);
    b->source = map_open_columns(c, m, NULL, is_stored(m) ? 1 : count);
    for (int i = 0; ok(c) && i < b->source->column_count; i++)
        bind_column(c, m, b, i);
    choose(c, "collation", collation_of(key_of_map(m)), collation_names);
    b->collation_replaced = collation_is_replaced(c, m->definition.options.collation);
    return b;
}

/* The first spare binding, held; or NULL if there is none that is still good. */
static binding *take_spare(call *c, named_map *m, bool will_read) {
    binding *b = m->spare_bindings;
    m->spare_bindings = NULL;
    if (!b || !source_hold(c, b->source, will_read)) {
        bindings_free(m, b);
        return NULL;
    }
    m->spare_bindings = b->next;
    b->next = NULL;
    return b;
}

binding *binding_take(call *c, named_map *m, bool will_read, bool *fresh) {
    binding *b = take_spare(c, m, will_read);
    if ((*fresh = !b))
        b = new_binding(c, m);
    if (b && ok(c))
        check_declaration(c, m, b->source);
    if (ok(c))
        return b;
    bindings_free(m, b);
    return NULL;
}

/* Only a reusable source's is kept. Besides being right for later, it holds no virtual table open,
 * which could be this one. */
void binding_return(named_map *m, binding *b) {
    assert(!b->next);
    source_let_go(b->source);
    if (m->vtabs && b->source->reusable && !b->masks_payload) {
        b->next = m->spare_bindings;
        m->spare_bindings = b;
    } else {
        bindings_free(m, b);
    }
}
