/* Looks names up in the schemas. */
#ifndef GPUMAP_SCHEMA_H
#define GPUMAP_SCHEMA_H

#include "db/convert.h"

/* A row of sqlite_master. */
typedef struct schema_entry {
    enum { NO_ENTRY, TABLE_ENTRY, VIEW_ENTRY, INDEX_ENTRY } type;
    uint32_t root;
    char *sql; /* of a view or a virtual table, for the caller to free; otherwise NULL */
} schema_entry;

schema_entry schema_find(call *c, const char *schema, const char *name);
bool schema_has(call *c, const char *schema, const char *table);

/* The schema that has this table, as SQL would search for it. The caller frees it. */
char *find_schema(call *c, const char *table);

/* If another connection has changed a schema, a nested statement makes SQLite reload it and temp's
 * too, which frees a temp table that is being created. So xCreate starts a watch, and ends it
 * before it declares the table. The end returns true if it has failed with SQLITE_SCHEMA, which has
 * SQLite run the CREATE again. A watch may be NULL. */
sqlite3_stmt *watch_temp_schema(call *c);
bool temp_schema_was_reloaded(call *c, sqlite3_stmt *watch);

static inline bool is_temp(const char *schema) {
    return !sqlite3_stricmp(schema, "temp");
}

static inline bool is_attached(const char *schema) {
    return !is_temp(schema) && sqlite3_stricmp(schema, "main") != 0;
}

/* The rowid has three names, which columns may take. NULL if they have taken all. */
unsigned rowid_names_taken_by(const char *column);
const char *free_rowid_name(unsigned taken);

#endif
