/* gpumap_running: a cursor over a call's totals. */
#include "totals.h"

enum { MAP_ROWID, KEY, VALUE, COLUMNS };

typedef struct running_cursor {
    function_cursor base; /* its state is a `totals` */
    bool at_row;
} running_cursor;

static int connect(sqlite3 *db, void *data, int argc, const char *const *argv, sqlite3_vtab **out,
                   char **error) {
    (void)db, (void)argc, (void)argv;
    return function_connect(data, "map_rowid INTEGER, key, value", COLUMNS, MAX_ARGUMENTS, out,
                            error);
}

static int best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
    info->idxStr = "running totals";
    return function_plan((function_table *)base, info, 3);
}

static int open_cursor(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
    return function_open(base, sizeof(running_cursor), out);
}

static int close_cursor(sqlite3_vtab_cursor *base) {
    return function_close(base, totals_free);
}

static int filter(sqlite3_vtab_cursor *base, int bits, const char *words, int argc,
                  sqlite3_value **argv) {
    (void)bits, (void)words;
    running_cursor *cur = (running_cursor *)base;
    connection *c = function_start(&cur->base);
    totals *earlier = cur->base.state;
    if (!argc) {
        fail(c, "gpumap_running takes a map, a payload column and an op, and then perhaps a mode "
                "and init");
    } else if (!earlier || !arguments_match(c, &earlier->arguments, argc, argv)) {
        cur->base.state = totals_open(c, argc, argv);
        totals_free(earlier);
    }
    cur->at_row = ok(c) && cur->base.state && totals_first(cur->base.state);
    return finish_method(c, base->pVtab);
}

static int finish_cursor(sqlite3_vtab_cursor *base) {
    connection *c = ((function_table *)base->pVtab)->feature->c;
    return ok(c) ? SQLITE_OK : finish_method(c, base->pVtab);
}

static int next(sqlite3_vtab_cursor *base) {
    running_cursor *cur = (running_cursor *)base;
    cur->at_row = totals_next(cur->base.state);
    return finish_cursor(base);
}

static int eof(sqlite3_vtab_cursor *base) {
    return !((running_cursor *)base)->at_row;
}

static int read_total(sqlite3_vtab_cursor *base, sqlite3_context *context, int i) {
    const totals *t = ((function_cursor *)base)->state;
    connection *c = ((function_table *)base->pVtab)->feature->c;
    if (i == MAP_ROWID)
        sqlite3_result_int64(context, totals_rowid(t));
    else if (i < COLUMNS)
        result_value(c, context, i == KEY ? totals_key(t) : totals_value(t));
    else
        result_argument(c, context, &t->arguments, i - COLUMNS);
    return finish_cursor(base);
}

static int rowid_at(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid) {
    *rowid = totals_rowid(((function_cursor *)base)->state);
    return SQLITE_OK;
}

const sqlite3_module running_module = {
    .xConnect = connect,
    .xBestIndex = best_index,
    .xDisconnect = function_disconnect,
    .xOpen = open_cursor,
    .xClose = close_cursor,
    .xFilter = filter,
    .xNext = next,
    .xEof = eof,
    .xColumn = read_total,
    .xRowid = rowid_at,
};
