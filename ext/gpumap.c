/* The entry point: registers every function and table with a connection. */
#include "db/function_list.h"
#include "db/settings.h"
#include "driver/driver.h"
#include "execute/group_table.h"
#include "functions/functions.h"
#include "guard/confinement.h"
#include "table/query.h"
#include "table/vtab.h"

#include "gpumap.h"

SQLITE_EXTENSION_INIT1

enum { OLDEST_SQLITE = 3038000, PURE = SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS };

static void version_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    (void)argc, (void)argv;
    sqlite3_result_text(context, GPUMAP_VERSION, -1, SQLITE_STATIC);
}

static void config_function(sqlite3_context *context, int argc, sqlite3_value **argv) {
    call frame, *c = begin_function(&frame, context);
    if (check_call_is_direct(c, "gpumap_config"))
        configure(c, context, argc, argv, cache_limit);
    if (argc == 2) {
        cache_trim();
        history_clear(c->connection);
    }
    call_end_function(c, context);
}

static const struct {
    const char *name;
    int least, most; /* arguments; -1 for any */
    int flags;
    int which;
    sql_function *function;
    void (*final)(sqlite3_context *context); /* if it is an aggregate, whose step that is */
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
    {"gpumap_keys", 1, 2, PURE, 0, keys_step, keys_final},
    {"gpumap_array", 2, 3, PURE, 0, array_function},
    {"gpumap_hash", 2, 3, PURE, 0, hash_function},
    {"gpumap_config", 1, 2, SQLITE_DIRECTONLY, 0, config_function},
    {"gpumap_rewrite", -1, -1, SQLITE_DIRECTONLY, 0, rewrite_function},
    {"gpumap_took", 0, 0, SQLITE_DIRECTONLY, 0, took_function},
    {"gpumap_took", 3, 3, SQLITE_DIRECTONLY, 0, took_function},
    {"gpumap_promise", 1, 1, SQLITE_DIRECTONLY, 0, promise_function},
    {"gpumap_announce", 0, 0, SQLITE_DIRECTONLY, 0, announce_function},
    {"gpumap_parameters", -1, -1, PURE, 0, parameters_function},
    {"gpumap_parameter", 2, 2, SQLITE_DETERMINISTIC | SQLITE_DIRECTONLY, 0, parameter_function},
    {"gpumap_member", -1, -1, SQLITE_DIRECTONLY, 0, member_function},
    {"gpumap_member_parameter", 2, 2, SQLITE_DIRECTONLY, 0, member_parameter_function},
    {"gpumap_check", -1, -1, SQLITE_DETERMINISTIC | SQLITE_DIRECTONLY, 0, check_function},
    {"gpumap_check_names", 0, 0, SQLITE_DIRECTONLY, 0, check_function},
    {"gpumap_check_once", 6, 6, SQLITE_DIRECTONLY, 0, check_function, held_value_final},
    {"gpumap_parameters_once", -1, -1, SQLITE_DIRECTONLY, 0, parameters_step, held_value_final},
    {"gpumap_keep", 5, 5, SQLITE_DIRECTONLY, 0, keep_step, held_value_final},
    {"gpumap_kept", 2, 2, SQLITE_DIRECTONLY, 0, kept_step, held_value_final},
    {"gpumap_fail", 1, 1, SQLITE_DIRECTONLY, 0, set_error_function},
    {"gpumap_now", 1, 2, SQLITE_DETERMINISTIC | SQLITE_DIRECTONLY, 0, now_function},
    {"gpumap_afresh", 2, 2, SQLITE_DETERMINISTIC | SQLITE_DIRECTONLY, 0, afresh_function},
    {"gpumap_raise", 1, 1, SQLITE_DIRECTONLY, 0, raise_function},
    {"gpumap_integer_sum", 1, 1, SQLITE_DIRECTONLY, 0, integer_sum_step, integer_sum_final},
    {"gpumap_in_time", 1, 1, SQLITE_DIRECTONLY, 0, in_time_function},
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
    {"gpumap_stats", &info_module, STATS}, {"gpumap_explain", &info_module, EXPLAIN},
    {"gpumap_cache", &info_module, CACHE}, {GROUP_TABLE, &group_table_module},
};

enum { CONNECTION_LISTS = 1024 };

/* Under the process's lock. What a connection built counts against its budgets for as long as it
 * lasts, so one that has been closed is kept until they are empty. */
static connection *connections[CONNECTION_LISTS], *closed_connections;
static int connection_count;

/* The link that leads to a connection's record, or to NULL. The caller has the lock. */
static connection **link_to(const sqlite3 *db) {
    connection **link = &connections[gm_mix64((uintptr_t)db) % CONNECTION_LISTS];
    while (*link && (*link)->db != db)
        link = &(*link)->next;
    return link;
}

/* What gpumap keeps for a connection, with one more reference; or NULL if memory has run out.
 * Loading gpumap again finds the same. */
static connection *connection_open(sqlite3 *db) {
    int threads = gm_usable_cores();
    process_lock();
    connection **link = link_to(db), *found = *link;
    if (!found && (found = malloc(sizeof *found))) {
        *found = (connection){.caller = {.threads = threads,
                                         .interrupted = poll_application,
                                         .is_urgent = poll_is_urgent,
                                         .make_room = cache_make_room},
                              .db = db,
                              .device = ON_EITHER};
        *link = found;
        connection_count++;
    }
    if (found)
        found->references++;
    process_unlock();
    return found;
}

static bool holds_memory(const connection *owner) {
    const gm_budget *budgets = owner->caller.budgets;
    return __atomic_load_n(&budgets[GM_CPU].used, __ATOMIC_ACQUIRE) ||
           __atomic_load_n(&budgets[GM_GPU].used, __ATOMIC_ACQUIRE);
}

static void free_closed_connections(connection *one_more) {
    process_lock();
    one_more->next = closed_connections;
    closed_connections = one_more;
    for (connection **link = &closed_connections, *each; (each = *link);) {
        if (holds_memory(each)) {
            link = &each->next;
        } else {
            *link = each->next;
            free(each);
        }
    }
    process_unlock();
}

static void connection_release(void *pointer) {
    connection *owner = pointer;
    if (--owner->references)
        return;
    while (owner->maps)
        map_close(owner->maps);
    driver_free(owner->driver);
    history_clear(owner);
    function_list_free(&owner->shared.functions);
    process_lock();
    *link_to(owner->db) = owner->next;
    bool is_last = !--connection_count;
    if (is_last)
        forget_cache_limit();
    process_unlock();
    if (is_last)
        cache_empty();
    else
        drop_entries_of_lost_files();
    free_closed_connections(owner);
}

static feature *make_feature(call *c, const char *name, int which) {
    feature *f = allocate(c, sizeof *f);
    if (f) {
        *f = (feature){.connection = c->connection, .name = name, .which = which};
        c->connection->references++;
    }
    return f;
}

static void free_feature(void *pointer) {
    feature *f = pointer;
    connection_release(f->connection);
    sqlite3_free(f);
}

static void check_registered(call *c, int code) {
    if (code != SQLITE_OK)
        fail_with(c, code, "cannot register: %s", sqlite3_errstr(code));
}

static void register_all(call *c) {
    feature *f;
    for (int i = 0; i < COUNT_OF(functions); i++) {
        sql_function *function = functions[i].function;
        bool aggregate = functions[i].final;
        for (int argc = functions[i].least;
             argc <= functions[i].most &&
             (f = make_feature(c, functions[i].name, functions[i].which));
             argc++)
            check_registered(c, sqlite3_create_function_v2(
                                    c->db, f->name, argc, SQLITE_UTF8 | functions[i].flags, f,
                                    aggregate ? NULL : function, aggregate ? function : NULL,
                                    functions[i].final, free_feature));
    }
    for (int i = 0; i < COUNT_OF(tables) && (f = make_feature(c, tables[i].name, tables[i].which));
         i++)
        check_registered(
            c, sqlite3_create_module_v2(c->db, f->name, tables[i].module, f, free_feature));
    if (ok(c)) {
        c->connection->references++;
        check_registered(c, sqlite3_create_module_v2(c->db, "gpumap", table_module, c->connection,
                                                     connection_release));
    }
    query_tables *queries = query_tables_new(c);
    if (queries)
        check_registered(c, sqlite3_create_module_v2(c->db, "gpumap_query", &query_module, queries,
                                                     query_tables_free));
    c->connection->registered = ok(c);
}

int sqlite3_gpumap_init(sqlite3 *db, char **error, const sqlite3_api_routines *api) {
    /* Connections may load us on several threads at once; any of their tables will do. */
    if (!__atomic_load_n(&sqlite3_api, __ATOMIC_ACQUIRE))
        __sync_bool_compare_and_swap(&sqlite3_api, NULL, api);
    const bool is_same_sqlite = api->libversion == sqlite3_api->libversion;
    if (!is_same_sqlite || api->libversion_number() < OLDEST_SQLITE) {
        *error =
            is_same_sqlite
                ? api->mprintf("gpumap: SQLite 3.38 or later is needed, and this is %s",
                               api->libversion())
                : api->mprintf("gpumap: already loaded by another copy of SQLite in this process");
        return SQLITE_ERROR;
    }
    connection *owner = connection_open(db);
    if (!owner) {
        *error = sqlite3_mprintf("gpumap: out of memory");
        return SQLITE_ERROR;
    }
    call frame, *c = call_begin(&frame, owner);
    if (!owner->registered && settings_from_environment(c))
        register_all(c);
    *error = NULL;
    int code = call_end(c, error);
    connection_release(owner);
    return code;
}

/* The name that SQLite tries first, whatever the file is called. */
__attribute__((visibility("default"), weak)) int
sqlite3_extension_init(sqlite3 *db, char **error, const sqlite3_api_routines *api) {
    return sqlite3_gpumap_init(db, error, api);
}

/* ---- For programs in C ---- */

/* NULL if gpumap is not loaded there. */
static connection *connection_of(const sqlite3 *db) {
    process_lock();
    connection *owner = *link_to(db);
    process_unlock();
    return owner;
}

/* Until some connection has loaded gpumap, only the program's own link leads to SQLite. */
extern int linked_prepare(sqlite3 *, const char *, int, sqlite3_stmt **,
                          const char **) __asm__("sqlite3_prepare_v2") __attribute__((weak));
extern int linked_step(sqlite3_stmt *) __asm__("sqlite3_step") __attribute__((weak));

int gpumap_prepare(sqlite3 *db, const char *sql, int bytes, sqlite3_stmt **statement,
                   const char **tail) {
    if (!__atomic_load_n(&sqlite3_api, __ATOMIC_ACQUIRE))
        return linked_prepare ? linked_prepare(db, sql, bytes, statement, tail) : SQLITE_MISUSE;
    connection *owner = connection_of(db);
    if (!owner)
        return sqlite3_prepare_v2(db, sql, bytes, statement, tail);
    sqlite3_mutex_enter(sqlite3_db_mutex(db));
    int code = sqlite3_prepare_v2(db, sql, bytes, statement, tail);
    if (code == SQLITE_OK && *statement && owner->registered)
        code = replace_by_rewritten(owner, statement);
    sqlite3_mutex_leave(sqlite3_db_mutex(db));
    return code;
}

int gpumap_step(sqlite3_stmt **statement, const char *sql) {
    if (!__atomic_load_n(&sqlite3_api, __ATOMIC_ACQUIRE))
        return linked_step ? linked_step(*statement) : SQLITE_MISUSE;
    if (!*statement || sqlite3_data_count(*statement))
        return sqlite3_step(*statement);
    sqlite3 *db = sqlite3_db_handle(*statement);
    sqlite3_mutex_enter(sqlite3_db_mutex(db));
    int code = sqlite3_step(*statement);
    connection *owner = code == SQLITE_ERROR ? connection_of(db) : NULL;
    if (owner && owner->registered)
        code = replace_if_out_of_date(owner, statement, sql);
    sqlite3_mutex_leave(sqlite3_db_mutex(db));
    return code;
}

/* ---- For the command ---- */

/* The driver has a function of its own. It therefore lasts as long as the connection, even if a
 * second copy of gpumap replaces all the others. */
static int adopt(sqlite3 *db, char **error, const sqlite3_api_routines *api,
                 driver_options *options) {
    const int code = sqlite3_gpumap_init(db, error, api);
    if (code != SQLITE_OK)
        return code;
    call frame, *c = call_begin(&frame, connection_of(db));
    feature *f = make_feature(c, "gpumap_command", 0);
    if (f)
        check_registered(c, sqlite3_create_function_v2(db, f->name, 0, SQLITE_UTF8, f,
                                                       version_function, NULL, NULL, free_feature));
    driver_start(c, options);
    driver_take_trace(c);
    return call_end(c, error);
}

static driver *find(const sqlite3 *db) {
    driver *recent = recent_driver(db);
    const connection *owner = recent ? NULL : connection_of(db);
    return owner ? keep_as_recent(owner->driver) : recent;
}

const struct gpumap_driver gpumap_driver = {
    .adopt = adopt,
    .find = find,
    .tracked_counts = tracked_counts,
    .running = running_for,
    .describing = describing_for,
    .begin_prepare = driver_enter,
    .end_prepare = driver_end_prepare,
    .step = driver_step,
    .reset = driver_reset,
    .finalize = driver_finalize,
    .stmt_status = driver_stmt_status,
    .exec = driver_exec,
    .next_stmt = driver_next_stmt,
    .set_authorizer = driver_set_authorizer,
    .progress_handler = driver_progress_handler,
    .busy_handler = driver_busy_handler,
    .is_working = driver_is_working,
    .trace_v2 = driver_trace_v2,
    .trace = driver_trace,
    .profile = driver_profile,
    .note_interrupt = driver_note_interrupt,
    .note_hook = driver_note_hook,
    .before_change = driver_before_change,
    .undone_changes = driver_undone_changes,
};
