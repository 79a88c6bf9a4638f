/* See schema.h. */
#include "schema.h"

enum { ENTRY_TYPE, ENTRY_NAME, ENTRY_ROOT, ENTRY_SQL };

static void check_not_masked(call *c, const char *schema) {
    if (sql_is_masked(c, schema, "sqlite_master", "type") ||
        sql_is_masked(c, schema, "sqlite_master", "name"))
        fail_with(c, SQLITE_AUTH, "the authorizer hides %s.sqlite_master, which gpumap reads",
                  schema);
}

/* Names are compared here and not in SQL, where the application may have replaced NOCASE. */
schema_entry schema_find(call *c, const char *schema, const char *name) {
    schema_entry found = {.type = NO_ENTRY};
    sqlite3_stmt *entries =
        sql_prepare(c, "SELECT type, name, rootpage, sql FROM \"%w\".sqlite_master", schema);
    while (found.type == NO_ENTRY && sql_row(c, entries)) {
        const char *type = sql_text(c, entries, ENTRY_TYPE);
        /* CREATE TABLE AS lists an entry of NULLs while it runs. */
        if (!*type || sqlite3_column_type(entries, ENTRY_NAME) == SQLITE_NULL)
            check_not_masked(c, schema);
        else if (!sqlite3_stricmp(sql_text(c, entries, ENTRY_NAME), name))
            found.type = !sqlite3_stricmp(type, "table")   ? TABLE_ENTRY
                         : !sqlite3_stricmp(type, "view")  ? VIEW_ENTRY
                         : !sqlite3_stricmp(type, "index") ? INDEX_ENTRY
                                                           : NO_ENTRY;
    }
    if (found.type == TABLE_ENTRY || found.type == INDEX_ENTRY)
        found.root = (uint32_t)sqlite3_column_int64(entries, ENTRY_ROOT);
    if (found.type == VIEW_ENTRY || (found.type == TABLE_ENTRY && !found.root))
        found.sql = format(c, "%s", sql_text(c, entries, ENTRY_SQL));
    sqlite3_finalize(entries);
    return found;
}

bool schema_has(call *c, const char *schema, const char *table) {
    schema_entry entry = schema_find(c, schema, table);
    sqlite3_free(entry.sql);
    return entry.type == TABLE_ENTRY || entry.type == VIEW_ENTRY;
}

/* It asks the schema that SQLite has loaded, and so holds no lock on the file. */
static bool loaded_schema_has(call *c, const char *schema, const char *table) {
    char *missing = format(c, "no such table: %s.%s", schema, table);
    sqlite3_finalize(sql_prepare(c, "SELECT 1 FROM \"%w\".\"%w\"", schema, table));
    bool has = !missing || !c->error || strcmp(c->error, missing) != 0;
    sqlite3_free(missing);
    return forget_rejection(c) && has;
}

/* To read temp would open it, and the application would then find it in PRAGMA database_list. */
char *find_schema(call *c, const char *table) {
    if (sqlite3_db_filename(c->db, "temp") && schema_has(c, "temp", table))
        return format(c, "temp");
    char *found = NULL;
    sqlite3_stmt *list =
        loaded_schema_has(c, "main", table) ? NULL : sql_pragma(c, "main", "database_list", NULL);
    while (!found && sql_row(c, list))
        if (sqlite3_column_int(list, 0) > 1 && loaded_schema_has(c, sql_text(c, list, 1), table))
            found = format(c, "%s", sql_text(c, list, 1));
    sqlite3_finalize(list);
    /* If it is nowhere, SQLite will say so when main is asked for it. */
    return found ? found : format(c, "main");
}

static const char *const rowid_names[] = {"rowid", "_rowid_", "oid", NULL};

unsigned rowid_names_taken_by(const char *column) {
    int which = place_in_list(column, rowid_names);
    return which < 0 ? 0 : 1U << which;
}

const char *free_rowid_name(unsigned taken) {
    return rowid_names[__builtin_ctz(~taken)];
}

sqlite3_stmt *watch_temp_schema(call *c) {
    sqlite3_stmt *watch = sql_prepare(c, "SELECT 1 FROM temp.sqlite_master LIMIT 0");
    forget_rejection(c);
    return watch;
}

bool temp_schema_was_reloaded(call *c, sqlite3_stmt *watch) {
    if (!watch)
        return false;
    sqlite3_step(watch);
    bool was_reloaded = sqlite3_stmt_status(watch, SQLITE_STMTSTATUS_REPREPARE, 0);
    sqlite3_finalize(watch);
    if (was_reloaded) {
        forget_failure(c);
        fail_with(c, SQLITE_SCHEMA, "the schema has changed");
    }
    return was_reloaded;
}
