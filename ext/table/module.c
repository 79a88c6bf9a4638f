/* The gpumap table's life: creating, connecting, transactions, renaming and dropping. */
#include "cursor.h"
#include "guard/clock.h"
#include "syntax/names.h"

static bool declare(call *c, const named_map *m) {
    sqlite3_str *text = sqlite3_str_new(NULL);
    for (int i = 0; i < m->definition.column_count; i++) {
        const map_column *col = &m->definition.columns[i];
        bool typeless = col->affinity == AFFINITY_BLOB && (!col->typed || col->any);
        sqlite3_str_appendf(text, "%s\"%w\" %s", i ? ", " : "CREATE TABLE x(", col->name,
                            typeless ? "" : affinity_names[col->affinity]);
        /* Only then does SQLite ask for min(key) as the first row in order. */
        if (col->not_null)
            sqlite3_str_appendall(text, " NOT NULL");
        if (col->collation)
            sqlite3_str_appendf(text, " COLLATE \"%w\"", col->collation);
    }
    sqlite3_str_appendall(text, ")");
    char *sql = finish_text(c, text);
    if (ok(c) && sqlite3_declare_vtab(c->db, sql) != SQLITE_OK)
        fail_as_sqlite_did(c);
    sqlite3_free(sql);
    sqlite3_vtab_config(c->db, m->is_direct_only ? SQLITE_VTAB_DIRECTONLY : SQLITE_VTAB_INNOCUOUS);
    sqlite3_vtab_config(c->db, SQLITE_VTAB_CONSTRAINT_SUPPORT, 1);
    return ok(c);
}

/* SQLite takes NAME_rows and NAME_config for shadow tables of any gpumap table, stored or not. */
static bool check_shadow_names(call *c, const named_map *m, const char *name) {
    for (int i = 0; shadow_suffixes[i] && !is_stored(m); i++) {
        char *shadow = format(c, "%s_%s", name, shadow_suffixes[i]);
        schema_entry entry = schema_find(c, m->schema, shadow);
        if (entry.type == TABLE_ENTRY && !entry.sql)
            fail(c,
                 "SQLite would take the table %s for a shadow table of %s, and lock it in "
                 "defensive mode; choose another name",
                 shadow, name);
        sqlite3_free(entry.sql);
        sqlite3_free(shadow);
    }
    return ok(c);
}

static bool check_new(call *c, const named_map *m) {
    const char *schema = m->definition.content_schema;
    if (schema && sqlite3_stricmp(m->schema, "temp") && sqlite3_stricmp(m->schema, schema))
        return fail(c,
                    "content is in %s, but only a temp table may have its content in another "
                    "database; create temp.%s",
                    schema, m->name);
    if (!is_stored(m) && !sqlite3_stricmp(m->definition.content, m->name) &&
        sqlite3_stricmp(m->schema, "temp"))
        return fail(c, "circular use: content names the table itself");
    return check_shadow_names(c, m, m->name);
}

static int open_table(connection *owner, int argc, const char *const *argv, sqlite3_vtab **out,
                      char **error, bool creating) {
    call frame, *c = call_begin(&frame, owner);
    /* A nested statement that fails can make SQLite free its schema, and argv with it. */
    char *name = format(c, "%s", argv[2]);
    sqlite3_stmt *watch = creating && ok(c) && is_temp(argv[1]) ? watch_temp_schema(c) : NULL;
    definition d;
    named_map *m = definition_parse(c, &d, argc - 3, argv + 3)
                       ? map_connect(c, argv[1], argv[2], &d, creating)
                       : NULL;
    definition_free(&d);
    /* A table whose source is gone must still connect, or it could not be dropped. */
    if (m && (!creating || check_new(c, m)) && !map_adopt_types(c, m) && !creating && c->error &&
        (c->error_code == SQLITE_ERROR || c->error_code == SQLITE_LOCKED) && !c->malloc_failed)
        forget_failure(c);
    if (m && !is_stored(m))
        explain_query_as_name(c, m->definition.content);
    temp_schema_was_reloaded(c, watch);
    vtab *t = m && declare(c, m) && (!creating || !is_stored(m) || stored_create(c, m))
                  ? allocate(c, sizeof *t)
                  : NULL;
    if (t) {
        *t = (vtab){.connection = owner, .named = m};
        m->table = *out = &t->base;
    } else if (m) {
        if (creating)
            map_forget(m);
        map_disconnect(m);
    }
    if (name)
        name_in_error(c, name);
    sqlite3_free(name);
    return call_end(c, error);
}

static int create(sqlite3 *db, void *owner, int argc, const char *const *argv, sqlite3_vtab **out,
                  char **error) {
    (void)db;
    return open_table(owner, argc, argv, out, error, true);
}

static int connect(sqlite3 *db, void *owner, int argc, const char *const *argv, sqlite3_vtab **out,
                   char **error) {
    (void)db;
    return open_table(owner, argc, argv, out, error, false);
}

static int disconnect(sqlite3_vtab *base) {
    vtab *t = (vtab *)base;
    forget_clock_reader(base);
    if (t->named->table == base)
        t->named->table = NULL;
    stored_finalize(t);
    map_disconnect(t->named);
    sqlite3_free(t->spare);
    sqlite3_free(t->base.zErrMsg);
    sqlite3_free(t);
    return SQLITE_OK;
}

static int destroy(sqlite3_vtab *base) {
    vtab *t = (vtab *)base;
    call frame, *c = call_begin(&frame, t->connection);
    if (is_stored(t->named) && !stored_drop(c, t->named))
        return call_end_method(c, base);
    map_forget(t->named);
    return disconnect(base);
}

static int rename_table(sqlite3_vtab *base, const char *name) {
    vtab *t = (vtab *)base;
    call frame, *c = call_begin(&frame, t->connection);
    char *copy = format(c, "%s", name);
    if (check_shadow_names(c, t->named, name) &&
        (!is_stored(t->named) || stored_rename(c, t->named, name))) {
        stored_finalize(t);
        map_rename(t->named, copy);
    } else {
        sqlite3_free(copy);
    }
    return call_end_method(c, base);
}

/* Without it SQLite would not tell us how the transaction ends. An INSERT with RETURNING begins
 * either a transaction or a savepoint. */
static int begin(sqlite3_vtab *base) {
    ((vtab *)base)->may_have_returning = true;
    return SQLITE_OK;
}

static int savepoint(sqlite3_vtab *base, int number) {
    (void)number;
    return begin(base);
}

static int commit(sqlite3_vtab *base) {
    vtab *t = (vtab *)base;
    t->has_set_token = t->named->uncommitted = false;
    map_commit(t->named);
    return SQLITE_OK;
}

static int roll_back_to(sqlite3_vtab *base, int number) {
    (void)number;
    vtab *t = (vtab *)base;
    t->has_set_token = false;
    map_roll_back(t->named);
    return SQLITE_OK;
}

static int roll_back(sqlite3_vtab *base) {
    named_map *m = ((vtab *)base)->named;
    m->next_token = 0;
    if (m->uncommitted)
        map_forget(m);
    return roll_back_to(base, 0);
}

static int find_function(sqlite3_vtab *base, int argc, const char *name,
                         void (**function)(sqlite3_context *, int, sqlite3_value **), void **data) {
    *function = match_function;
    *data = base;
    bool is_match = argc == 2 && !sqlite3_stricmp(name, "match");
    ((vtab *)base)->notes_columns |= is_match;
    return is_match;
}

static int is_shadow(const char *suffix) {
    return place_in_list(suffix, shadow_suffixes) >= 0;
}

static int check_integrity(sqlite3_vtab *base, const char *schema, const char *name, int quick,
                           char **problem) {
    (void)schema, (void)name, (void)quick;
    vtab *t = (vtab *)base;
    call frame, *c = call_begin(&frame, t->connection);
    if (is_stored(t->named))
        stored_check(c, t, problem);
    return call_end_method(c, base);
}

/* SQLite 3.44 added xIntegrity after the last method that older headers know of. */
static const struct {
    sqlite3_module methods;
    int (*integrity)(sqlite3_vtab *, const char *, const char *, int, char **);
} module = {
    {
        .iVersion = 4,
        .xCreate = create,
        .xConnect = connect,
        .xBestIndex = table_best_index,
        .xDisconnect = disconnect,
        .xDestroy = destroy,
        .xOpen = cursor_open,
        .xClose = cursor_close,
        .xFilter = cursor_filter,
        .xNext = cursor_next,
        .xEof = cursor_eof,
        .xColumn = cursor_column,
        .xRowid = cursor_rowid,
        .xUpdate = stored_update,
        .xBegin = begin,
        .xCommit = commit,
        .xRollback = roll_back,
        .xFindFunction = find_function,
        .xRename = rename_table,
        .xSavepoint = savepoint,
        .xRelease = savepoint,
        .xRollbackTo = roll_back_to,
        .xShadowName = is_shadow,
#if SQLITE_VERSION_NUMBER >= 3044000
        .xIntegrity = check_integrity,
#endif
    },
    check_integrity,
};

const sqlite3_module *const table_module = &module.methods;
