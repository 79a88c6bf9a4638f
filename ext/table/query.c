/* A gpumap_query table's life: checking its SELECT, connecting, planning and dropping. */
#include "query.h"

#include "guard/clock.h"
#include "guard/hidden_comparison.h"
#include "guard/join_index.h"
#include "storage/schema.h"
#include "syntax/token.h"

/* ---- The columns that each table last had ----
 *
 * SQLite connects a table again whenever it reloads the schema, and even to drop it. If the SELECT
 * has stopped working by then, the table connects with these, and fails only when it is read. */

typedef struct known_table {
    struct known_table *next;
    query_shape *shape;
    char name[];
} known_table;

struct query_tables {
    connection *connection;
    known_table *known;
};

/* The link that leads to this table's entry, or to NULL. */
static known_table **find_known(query_tables *all, const char *name) {
    known_table **link = &all->known;
    while (*link && sqlite3_stricmp((*link)->name, name))
        link = &(*link)->next;
    return link;
}

static void forget_known(known_table **link) {
    known_table *entry = *link;
    if (!entry)
        return;
    *link = entry->next;
    shape_release(entry->shape);
    sqlite3_free(entry);
}

static bool remember(call *c, const query_table *t, const char *name) {
    size_t bytes = strlen(name) + 1;
    known_table *entry = allocate(c, sizeof *entry + bytes);
    if (!entry)
        return false;
    forget_known(find_known(t->all, name));
    memcpy(entry->name, name, bytes);
    entry->shape = t->shape;
    entry->shape->references++;
    entry->next = t->all->known;
    t->all->known = entry;
    return true;
}

query_tables *query_tables_new(call *c) {
    query_tables *all = allocate(c, sizeof *all);
    if (all)
        all->connection = c->connection;
    return all;
}

void query_tables_free(void *tables) {
    query_tables *all = tables;
    while (all->known)
        forget_known(&all->known);
    sqlite3_free(all);
}

/* ---- The SELECT ---- */

/* Undoes SQLite's splitting at commas. Each argument ends in a token, and so never in a comment. */
static char *join_arguments(call *c, int count, const char *const *arguments) {
    if (!count) {
        fail(c, "gpumap_query takes a SELECT, as in gpumap_query(SELECT * FROM t)");
        return NULL;
    }
    sqlite3_str *text = sqlite3_str_new(NULL);
    for (int i = 0; i < count; i++)
        sqlite3_str_appendf(text, "%s%s", i ? ", " : "", arguments[i]);
    return finish_text(c, text);
}

/* Comes before any preparing, which is enough for a PRAGMA to act. Cuts off a last semicolon. */
static bool check_words(call *c, char *select) {
    const char *cursor = select, *end = select;
    token t = next_token(&cursor);
    if (t.kind == TOKEN_QUOTED)
        return fail(c, "gpumap_query takes a SELECT as it stands, not in quotes");
    if (!token_is(t, "SELECT") && !token_is(t, "WITH") && !token_is(t, "VALUES"))
        return fail(c, "gpumap_query takes a SELECT, not %.*s", t.size, t.text);
    for (; t.kind != TOKEN_END && !token_is(t, ";"); t = next_token(&cursor))
        end = cursor;
    if (next_token(&cursor).kind != TOKEN_END)
        return fail(c, "gpumap_query takes one SELECT, and no statement after it");
    select[end - select] = 0;
    return true;
}

static query_shape *describe(call *c, query_table *t, const char *select) {
    /* Without the semicolon, our mark would become part of the last column's name. */
    sqlite3_stmt *plain = sql_prepare(c, "%s;", select);
    if (c->error && !sqlite3_strglob("vtable constructor called recursively*", c->error)) {
        forget_failure(c);
        fail(c, "circular use: its SELECT reads the table itself");
    } else if (query_note_outcome(c, t) && !sqlite3_stmt_readonly(plain)) {
        fail(c, "gpumap_query takes a SELECT, not a statement that writes");
    } else if (sqlite3_bind_parameter_count(plain)) {
        fail(c, "parameters are not allowed in gpumap_query; use gpumap_rewrite");
    }
    /* Another's SELECT may read this one, and must know before either has run. */
    note_clock_reader(c, &t->base, select);
    query_shape *shape = shape_observe(c, select);
    if (shape && !shape_write_declaration(c, shape, plain)) {
        shape_release(shape);
        shape = NULL;
    }
    sqlite3_finalize(plain);
    return shape;
}

static query_shape *describe_new(call *c, query_table *t, const char *select) {
    sqlite3_stmt *watch = watch_temp_schema(c);
    query_shape *shape = ok(c) ? describe(c, t, select) : NULL;
    if (temp_schema_was_reloaded(c, watch))
        t->error_is_sqlites = false;
    return shape;
}

static query_shape *describe_again(call *c, query_table *t, const char *select) {
    query_shape *shape = describe(c, t, select);
    const known_table *known = *find_known(t->all, t->name);
    if (shape || !known || strcmp(known->shape->select, select) != 0 || !forget_rejection(c))
        return shape;
    t->error_is_sqlites = false;
    known->shape->references++;
    return known->shape;
}

/* ---- The methods ---- */

static int disconnect(sqlite3_vtab *base) {
    query_table *t = (query_table *)base;
    forget_clock_reader(base);
    kept_forget(t);
    shape_release(t->shape);
    sqlite3_free(t->name);
    sqlite3_free(t->base.zErrMsg);
    sqlite3_free(t);
    return SQLITE_OK;
}

static void declare(call *c, const query_table *t) {
    if (sqlite3_declare_vtab(c->db, t->shape->declaration) != SQLITE_OK)
        fail_as_sqlite_did(c);
    else if (remember(c, t, t->name))
        sqlite3_vtab_config(c->db, SQLITE_VTAB_DIRECTONLY);
}

static int open_table(query_tables *all, int argc, const char *const *argv, sqlite3_vtab **out,
                      char **error, bool creating) {
    call frame, *c = call_begin(&frame, all->connection);
    query_table *t = allocate(c, sizeof *t);
    if (!t)
        return call_end(c, error);
    *t = (query_table){.connection = all->connection, .all = all, .name = format(c, "%s", argv[2])};
    /* The SELECT runs as the application's own, with none of the limits on a file's views. */
    if (!is_temp(argv[1]))
        fail(c, "gpumap_query works only in temp; create temp.%s", argv[2]);
    char *select = join_arguments(c, argc - 3, argv + 3);
    if (ok(c) && check_words(c, select))
        t->shape = (creating ? describe_new : describe_again)(c, t, select);
    sqlite3_free(select);
    if (t->shape && ok(c))
        declare(c, t);
    int code = query_end_call(c, t, error);
    if (code == SQLITE_OK)
        *out = &t->base;
    else
        disconnect(&t->base);
    return code;
}

static int create(sqlite3 *db, void *all, int argc, const char *const *argv, sqlite3_vtab **out,
                  char **error) {
    (void)db;
    return open_table(all, argc, argv, out, error, true);
}

static int connect(sqlite3 *db, void *all, int argc, const char *const *argv, sqlite3_vtab **out,
                   char **error) {
    (void)db;
    return open_table(all, argc, argv, out, error, false);
}

static int destroy(sqlite3_vtab *base) {
    query_table *t = (query_table *)base;
    /* A rollback may bring the table back. */
    if (sqlite3_get_autocommit(t->connection->db))
        forget_known(find_known(t->all, t->name));
    return disconnect(base);
}

/* The old name is remembered too, for a rollback. */
static int rename_table(sqlite3_vtab *base, const char *name) {
    query_table *t = (query_table *)base;
    call frame, *c = call_begin(&frame, t->connection);
    remember(c, t, name);
    return query_end_call(c, t, &base->zErrMsg);
}

/* A virtual table's column always has an affinity. */
static affinity declared_affinity(const void *context, int column_number) {
    const query_shape *shape = context;
    return column_number >= 0 && column_number < shape->count
               ? affinity_of_type(shape->columns[column_number].type)
               : AFFINITY_NONE;
}

/* As with a gpumap table's payload, a lookup loses to any index of the other table in a join, and
 * beats a scan of it. */
static int best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
    enum { SCAN_COST = 1000000000, SCAN_ROWS = 10000000, LOOKUP_COST = 10000000, LOOKUP_ROWS = 10 };
    query_table *t = (query_table *)base;
    call frame, *c = call_begin(&frame, t->connection);
    count_plan(c, info);
    if (!t->is_checking)
        kept_begin_generation(t);
    int scans, chosen = join_index_constraint(c, info, declared_affinity, t->shape, &scans);
    if (chosen >= 0) {
        info->aConstraintUsage[chosen].argvIndex = 1;
        info->idxNum = info->aConstraint[chosen].iColumn + 1;
    }
    bool looks_up = chosen >= 0 && !scans;
    info->idxStr = chosen >= 0 ? "lookup in a copy" : "scan";
    if (chosen >= 0)
        note_search(c, info, chosen, declared_affinity(t->shape, info->idxNum - 1));
    info->estimatedCost = looks_up ? LOOKUP_COST : (double)SCAN_COST * (chosen >= 0 ? scans : 1);
    info->estimatedRows = looks_up ? LOOKUP_ROWS : SCAN_ROWS;
    return query_end_call(c, t, &base->zErrMsg);
}

const sqlite3_module query_module = {
    .xCreate = create,
    .xConnect = connect,
    .xBestIndex = best_index,
    .xDisconnect = disconnect,
    .xDestroy = destroy,
    .xOpen = query_open,
    .xClose = query_close,
    .xFilter = query_filter,
    .xNext = query_next,
    .xEof = query_eof,
    .xColumn = query_value,
    .xRename = rename_table,
};
