/*
 * A stored table's rows, which are in two shadow tables. This is format 1:
 *
 *   NAME_rows(id INTEGER PRIMARY KEY, key NOT NULL UNIQUE, c1, c2, ...)
 *   NAME_config(name PRIMARY KEY, value): 'format', 'token' and 'rows'; see stored_config
 *
 * Their b-trees give the table its constraints, rollback and durability.
 */
#include "syntax/token.h"
#include "vtab.h"

const char *const shadow_suffixes[] = {"rows", "config", NULL};

static const char *declared_type(const map_column *col) {
    return col->affinity == AFFINITY_BLOB ? "" : affinity_names[col->affinity];
}

static int64_t random_token(void) {
    int64_t bits;
    sqlite3_randomness(sizeof bits, &bits);
    return bits | 1;
}

bool stored_create(call *c, const named_map *m) {
    const definition *d = &m->definition;
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "key %s NOT NULL UNIQUE COLLATE %s", declared_type(d->columns),
                        collation_names[d->options.collation]);
    for (int i = 1; i < d->column_count; i++)
        sqlite3_str_appendf(text, ", c%d %s", i, declared_type(&d->columns[i]));
    char *columns = finish_text(c, text);
    sql_run(c, "CREATE TABLE \"%w\".\"%w_rows\"(id INTEGER PRIMARY KEY, %s)", m->schema, m->name,
            columns);
    sql_run(c, "CREATE TABLE \"%w\".\"%w_config\"(name TEXT PRIMARY KEY, value) WITHOUT ROWID",
            m->schema, m->name);
    sqlite3_free(columns);
    return sql_run(
        c, "INSERT INTO \"%w\".\"%w_config\" VALUES ('format', %d), ('token', %lld), ('rows', 0)",
        m->schema, m->name, FORMAT_VERSION, random_token());
}

bool stored_drop(call *c, const named_map *m) {
    for (int i = 0; shadow_suffixes[i]; i++)
        sql_run(c, "DROP TABLE IF EXISTS \"%w\".\"%w_%s\"", m->schema, m->name, shadow_suffixes[i]);
    return ok(c);
}

bool stored_rename(call *c, const named_map *m, const char *name) {
    for (int i = 0; shadow_suffixes[i]; i++)
        sql_run(c, "ALTER TABLE \"%w\".\"%w_%s\" RENAME TO \"%w_%s\"", m->schema, m->name,
                shadow_suffixes[i], name, shadow_suffixes[i]);
    return ok(c);
}

void stored_finalize(vtab *t) {
    for (int i = 0; i < WRITE_STATEMENTS; i++) {
        sqlite3_finalize(t->statements[i]);
        t->statements[i] = NULL;
    }
}

/* What the key must be, as typeof says it; NULL if anything will do. */
static const char *strict_type(const map_column *key) {
    return !key->typed || key->any             ? NULL
           : key->affinity == AFFINITY_INTEGER ? "integer"
           : key->affinity == AFFINITY_TEXT    ? "text"
                                               : "blob";
}

bool stored_check(call *c, vtab *t, char **problem) {
    const named_map *m = t->named;
    const char *type = strict_type(m->definition.columns);
    stored_config config;
    if (read_config(c, m, &t->statements[READ_CONFIG], &config)) {
        if (type && sql_integer(c, "SELECT 1 FROM \"%w\".\"%w_rows\" WHERE typeof(key) <> %Q",
                                m->schema, m->name, type))
            fail(c, "it has a key that is not %s", type);
        if (m->definition.options.capacity &&
            config.rows !=
                sql_integer(c, "SELECT count(*) FROM \"%w\".\"%w_rows\"", m->schema, m->name))
            fail(c, "its count of rows is wrong");
    }
    name_in_error(c, m->name);
    if (c->error_code == SQLITE_ERROR || c->error_code == SQLITE_CORRUPT_VTAB)
        call_end(c, problem);
    return ok(c);
}

/* In a row's statement, ?1 is the old rowid, ?2 the new, and the columns follow. */
static char *row_sql(call *c, const named_map *m, bool update, bool replace) {
    sqlite3_str *sql = sqlite3_str_new(NULL);
    int count = m->definition.column_count;
    sqlite3_str_appendf(sql,
                        update ? "UPDATE OR %s \"%w\".\"%w_rows\" SET id = ?2, key = ?3"
                               : "INSERT OR %s INTO \"%w\".\"%w_rows\" VALUES (?2, ?3",
                        replace ? "REPLACE" : "ABORT", m->schema, m->name);
    for (int i = 1; i < count; i++)
        if (update)
            sqlite3_str_appendf(sql, ", c%d = ?%d", i, i + 3);
        else
            sqlite3_str_appendf(sql, ", ?%d", i + 3);
    sqlite3_str_appendall(sql, update ? " WHERE id = ?1" : ")");
    return finish_text(c, sql);
}

static sqlite3_stmt *statement_for(call *c, vtab *t, write_statement which) {
    static const char *const simple[] = {
        [SET_CONFIG] = "UPDATE \"%w\".\"%w_config\" SET value = ?2 WHERE name = ?1",
        [KEY_OF_ROW] = "SELECT key FROM \"%w\".\"%w_rows\" WHERE id = ?1",
        [ROW_OF_KEY] = "SELECT id FROM \"%w\".\"%w_rows\" WHERE key = ?1",
        [DELETE_ROW] = "DELETE FROM \"%w\".\"%w_rows\" WHERE id = ?1",
    };
    const named_map *m = t->named;
    sqlite3_stmt **cached = &t->statements[which];
    if (!*cached && which <= DELETE_ROW) {
        *cached = sql_prepare(c, simple[which], m->schema, m->name);
    } else if (!*cached) {
        char *sql =
            row_sql(c, m, which >= UPDATE_ROW, which == REPLACE_ROW || which == UPDATE_REPLACING);
        *cached = sql_prepare(c, "%s", sql);
        sqlite3_free(sql);
    }
    return *cached;
}

static bool set_config(call *c, vtab *t, const char *name, int64_t value) {
    sqlite3_stmt *set = statement_for(c, t, SET_CONFIG);
    bind_value(c, set, 1, text_value(name));
    bind_value(c, set, 2, gm_word_value(GM_INTEGER, value));
    return sql_complete(c, set);
}

/* Marks the table as changed by this transaction, before its first write. */
static bool set_token(call *c, vtab *t) {
    named_map *m = t->named;
    stored_config config;
    if (t->has_set_token || !read_config(c, m, &t->statements[READ_CONFIG], &config))
        return ok(c);
    if (has_set(m) && !token_is_known(m, config.token))
        map_drop_set(m);
    if (!m->next_token)
        m->next_token = random_token();
    return t->has_set_token = set_config(c, t, "token", m->next_token);
}

/* Notes the key of a row that is about to change, and says whether there is such a row. */
static bool touch_row(call *c, vtab *t, gm_value rowid) {
    sqlite3_stmt *find = statement_for(c, t, KEY_OF_ROW);
    bind_value(c, find, 1, rowid);
    bool exists = sql_row(c, find);
    if (exists)
        map_touch(c, t->named, column_value(c, find, 0));
    sqlite3_reset(find);
    return exists;
}

static bool same_rowid(gm_value a, gm_value b) {
    return a.kind != GM_NULL && !gm_compare(a, b, GM_BINARY);
}

/* Notes the rows that a write may remove, and returns how many more the table will then have. */
static int touch_rows_replaced(call *c, vtab *t, gm_value old, gm_value new, const gm_value *key) {
    bool had_old = old.kind != GM_NULL && touch_row(c, t, old);
    if (!key || (old.kind != GM_NULL && !had_old))
        return -had_old;
    int growth = !had_old - (new.kind != GM_NULL && !same_rowid(new, old) && touch_row(c, t, new));
    if (t->named->definition.options.capacity) {
        sqlite3_stmt *find = statement_for(c, t, ROW_OF_KEY);
        bind_value(c, find, 1, *key);
        if (sql_row(c, find)) {
            gm_value holder = column_value(c, find, 0);
            growth -= !same_rowid(holder, old) && !same_rowid(holder, new);
        }
        sqlite3_reset(find);
    }
    return growth;
}

static bool check_key(call *c, vtab *t, gm_value key) {
    static const char *const kinds[] = {
        [GM_INTEGER] = "integer", [GM_REAL] = "real", [GM_TEXT] = "text", [GM_BLOB] = "blob"};
    const named_map *m = t->named;
    const map_column *col = m->definition.columns;
    const char *type = strict_type(col);
    if (key.kind == GM_NULL)
        return fail_with(c, SQLITE_CONSTRAINT_NOTNULL, "NOT NULL constraint failed: %s.%s", m->name,
                         col->name);
    if (!type || !strcmp(type, kinds[key.kind]))
        return ok(c);
    /* A STRICT table aborts whatever the OR clause, which SQLite would apply to a constraint's
     * code. */
    int conflict = sqlite3_vtab_on_conflict(c->db);
    return fail_with(c,
                     conflict == SQLITE_ABORT || conflict == SQLITE_REPLACE
                         ? SQLITE_CONSTRAINT_DATATYPE
                         : SQLITE_ERROR,
                     "cannot store %s value in %s column %s.%s", kinds[key.kind],
                     affinity_names[col->affinity], m->name, col->name);
}

static void write_row(call *c, vtab *t, gm_value old, gm_value new, const gm_value *key,
                      sqlite3_value **columns) {
    const named_map *m = t->named;
    bool replace = sqlite3_vtab_on_conflict(c->db) == SQLITE_REPLACE;
    sqlite3_stmt *write = statement_for(
        c, t, !key ? DELETE_ROW : (old.kind == GM_NULL ? INSERT_ROW : UPDATE_ROW) + replace);
    bind_value(c, write, 1, old);
    if (key) {
        bind_value(c, write, 2, new);
        bind_value(c, write, 3, *key);
        for (int i = 1; i < m->definition.column_count; i++)
            bind_value(c, write, i + 3, value_from(c, columns[i]));
    }
    sql_complete(c, write);
    int code = c->error_code;
    if (code == SQLITE_CONSTRAINT_UNIQUE || code == SQLITE_CONSTRAINT_PRIMARYKEY) {
        forget_failure(c);
        fail_with(c, code, "UNIQUE constraint failed: %s.%s", m->name,
                  code == SQLITE_CONSTRAINT_UNIQUE ? m->definition.columns[0].name : "rowid");
    }
}

/* All that can be refused is checked before the one statement that writes the row. */
static void change_row(call *c, vtab *t, gm_value old, gm_value new, const gm_value *key,
                       sqlite3_value **columns) {
    named_map *m = t->named;
    int64_t capacity = (int64_t)m->definition.options.capacity;
    stored_config config = {0};
    if ((key && !check_key(c, t, *key)) || !set_token(c, t))
        return;
    int growth = has_set(m) || capacity ? touch_rows_replaced(c, t, old, new, key) : 0;
    if (capacity && read_config(c, m, &t->statements[READ_CONFIG], &config) &&
        config.rows + growth > capacity)
        fail(c, "%s: full, at its capacity of %lld keys", m->name, capacity);
    write_row(c, t, old, new, key, columns);
    if (capacity && growth)
        set_config(c, t, "rows", config.rows + growth);
    if (key && ok(c))
        map_touch(c, m, *key);
    m->writes++;
}

/* The text after RETURNING, if the statement is an INSERT into this table that has one. */
static const char *returning_clause(const named_map *m, const char *sql) {
    token t = next_token(&sql);
    while (t.kind != TOKEN_END && !token_is(t, "INTO"))
        t = next_token(&sql);
    token name = next_token(&sql);
    if (token_is(t = next_token(&sql), ".")) {
        if (!token_names(name, m->schema))
            return NULL;
        name = next_token(&sql);
    }
    if (!token_is_name(name) || !token_names(name, m->name))
        return NULL;
    while (t.kind != TOKEN_END && !token_is(t, "RETURNING"))
        t = next_token(&sql);
    return t.kind == TOKEN_END ? NULL : sql;
}

static bool names_rowid(const named_map *m, const char *sql) {
    static const char *const names[] = {"rowid", "_rowid_", "oid"};
    unsigned taken = 0;
    for (int i = 0; i < m->definition.column_count; i++)
        taken |= rowid_names_taken_by(m->definition.columns[i].name);
    for (token t; (t = next_token(&sql)).kind != TOKEN_END;)
        for (int i = 0; i < COUNT_OF(names); i++)
            if (token_is_name(t) && *t.text != '\'' && token_names(t, names[i]) &&
                !(taken & rowid_names_taken_by(names[i])))
                return true;
    return false;
}

/* SQLite works out a row's RETURNING before it gives us the row. */
static bool check_returning(call *c, vtab *t, bool has_rowid) {
    const named_map *m = t->named;
    if (!t->may_have_returning)
        return true;
    t->may_have_returning = false;
    for (sqlite3_stmt *s = NULL; (s = next_running_writer(c->db, s));) {
        const char *clause = sqlite3_column_count(s) ? returning_clause(m, sqlite3_sql(s)) : NULL;
        t->may_have_returning |= clause != NULL;
        if (clause && sqlite3_vtab_on_conflict(c->db) == SQLITE_IGNORE)
            return fail(
                c,
                "%s: INSERT OR IGNORE with RETURNING would return the ignored rows too; find "
                "the new keys with gpumap_anti, and insert those",
                m->name);
        if (clause && !has_rowid && names_rowid(m, clause))
            return fail(c, "%s: RETURNING cannot give a new row's rowid; use last_insert_rowid()",
                        m->name);
    }
    return true;
}

int stored_update(sqlite3_vtab *base, int argc, sqlite3_value **argv, sqlite3_int64 *rowid) {
    vtab *t = (vtab *)base;
    const named_map *m = t->named;
    call frame, *c = call_begin(&frame, t->connection);
    if (!is_stored(m)) {
        fail(c, "%s is a read-only content table; write to %s", m->name, m->definition.content);
    } else if (argc == 1) {
        change_row(c, t, value_from(c, argv[0]), (gm_value){0}, NULL, NULL);
    } else if (sqlite3_value_type(argv[0]) != SQLITE_NULL ||
               check_returning(c, t, sqlite3_value_type(argv[1]) != SQLITE_NULL)) {
        converter keys = {0}, rowids = {0};
        gm_value key = convert(c, &keys, value_from(c, argv[2]),
                               storing_conversion(m->definition.columns[0].affinity));
        change_row(c, t, value_from(c, argv[0]),
                   convert(c, &rowids, value_from(c, argv[1]), GM_AS_NUMERIC), &key, argv + 2);
        *rowid = sqlite3_last_insert_rowid(c->db);
        converter_close(&keys);
        converter_close(&rowids);
    }
    return call_end_method(c, base);
}
