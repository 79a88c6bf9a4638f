/* Reads a stored table's NAME_config. */
#include "named_map.h"

bool read_config(call *c, const named_map *m, sqlite3_stmt **statement, stored_config *config) {
    int64_t version = 0;
    *config = (stored_config){0};
    if (!*statement)
        *statement =
            sql_prepare(c, "SELECT name, value FROM \"%w\".\"%w_config\"", m->schema, m->name);
    while (sql_row(c, *statement)) {
        const char *name = sql_text(c, *statement, 0);
        int64_t *field = !strcmp(name, "format")  ? &version
                         : !strcmp(name, "token") ? &config->token
                         : !strcmp(name, "rows")  ? &config->rows
                                                  : NULL;
        if (field)
            *field = sqlite3_column_int64(*statement, 1);
    }
    if (version > FORMAT_VERSION)
        return fail(c,
                    "stored in format %lld, and this gpumap reads up to format %d; use a newer one",
                    version, FORMAT_VERSION);
    return (version > 0 ||
            fail_with(c, SQLITE_CORRUPT_VTAB, "%s_config gives no format version", m->name)) &&
           ok(c);
}
