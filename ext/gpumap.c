/* The entry point: registers every function and table with a connection. */
#include "bulk/bulk.h"
#include "table/table.h"

#include "gpumap.h"

SQLITE_EXTENSION_INIT1

enum { OLDEST_SQLITE = 3038000, PURE = SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS };

static void version_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc, (void)argv;
    sqlite3_result_text(context, GPUMAP_VERSION, -1, SQLITE_STATIC);
}

static void config_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    configure(connection_of(context), context, argc, argv);
}

static const struct {
    const char *name;
    int least, most; /* arguments */
    int flags;
    int which;
    sql_function *call;
} functions[] = {
    {"gpumap_count", 2, 3, 0, COUNT, reduce_function},
    {"gpumap_all", 2, 3, 0, ALL, reduce_function},
    {"gpumap_any", 2, 3, 0, ANY, reduce_function},
    {"gpumap_none", 2, 3, 0, NONE, reduce_function},
    {"gpumap_equal", 2, 3, 0, EQUAL, reduce_function},
    {"gpumap_mask", 2, 3, 0, MASK, reduce_function},
    {"gpumap_contains", 2, 2, 0, 0, contains_function},
    {"gpumap_load", 1, 1, 0, 0, load_function},
    {"gpumap_unload", 1, 1, 0, 0, unload_function},
    {"gpumap_keys", 1, 2, PURE, 0, keys_step},
    {"gpumap_array", 2, 3, PURE, 0, array_function},
    {"gpumap_hash", 2, 3, PURE, 0, hash_function},
    {"gpumap_config", 1, 2, SQLITE_DIRECTONLY, 0, config_function},
    {"gpumap_version", 0, 0, SQLITE_INNOCUOUS, 0, version_function},
};

static const struct {
    const char *name;
    const sqlite3_module *module;
    int which;
} tables[] = {
    {"gpumap_semi", &rows_module, SEMI},   {"gpumap_anti", &rows_module, ANTI},
    {"gpumap_find", &rows_module, FIND},   {"gpumap_join", &rows_module, JOIN},
    {"gpumap_running", &running_module},   {"gpumap_devices", &info_module, DEVICES},
    {"gpumap_stats", &info_module, STATS},
};

static feature *make_feature(connection *c, const char *name, int which) {
    feature *f = allocate(c, sizeof *f);
    if (f) {
        *f = (feature){c, name, which};
        c->references++;
    }
    return f;
}

static void free_feature(void *pointer) {
    feature *f = pointer;
    connection_release(f->c);
    sqlite3_free(f);
}

static void check(connection *c, int code) {
    if (code != SQLITE_OK)
        fail_with(c, code, "cannot register: %s", sqlite3_errstr(code));
}

static void register_all(connection *c) {
    feature *f;
    for (int i = 0; i < COUNT_OF(functions); i++) {
        sql_function *call = functions[i].call;
        bool aggregate = call == keys_step;
        for (int argc = functions[i].least;
             argc <= functions[i].most &&
             (f = make_feature(c, functions[i].name, functions[i].which));
             argc++)
            check(c,
                  sqlite3_create_function_v2(c->db, f->name, argc, SQLITE_UTF8 | functions[i].flags,
                                             f, aggregate ? NULL : call, aggregate ? call : NULL,
                                             aggregate ? keys_final : NULL, free_feature));
    }
    for (int i = 0; i < COUNT_OF(tables) && (f = make_feature(c, tables[i].name, tables[i].which));
         i++)
        check(c, sqlite3_create_module_v2(c->db, f->name, tables[i].module, f, free_feature));
    if (ok(c)) {
        c->references++;
        check(c, sqlite3_create_module_v2(c->db, "gpumap", table_module, c, connection_release));
    }
    c->registered = ok(c);
}

int sqlite3_gpumap_init(sqlite3 *db, char **error, const sqlite3_api_routines *api) {
    /* Connections may load us on several threads at once; they all pass the same table. */
    if (!__atomic_load_n(&sqlite3_api, __ATOMIC_ACQUIRE))
        __sync_bool_compare_and_swap(&sqlite3_api, NULL, api);
    if (api != sqlite3_api || api->libversion_number() < OLDEST_SQLITE) {
        *error =
            api == sqlite3_api
                ? api->mprintf("gpumap: SQLite 3.38 or later is needed, and this is %s",
                               api->libversion())
                : api->mprintf("gpumap: already loaded by another copy of SQLite in this process");
        return SQLITE_ERROR;
    }
    connection *c = connection_open(db);
    if (!c) {
        *error = sqlite3_mprintf("gpumap: out of memory");
        return SQLITE_ERROR;
    }
    if (!c->registered && settings_from_environment(c))
        register_all(c);
    *error = NULL;
    int code = finish(c, error);
    connection_release(c);
    return code;
}

/* The name that SQLite tries first, whatever the file is called. */
__attribute__((visibility("default"), weak)) int
sqlite3_extension_init(sqlite3 *db, char **error, const sqlite3_api_routines *api) {
    return sqlite3_gpumap_init(db, error, api);
}
