/* gpumap_devices and gpumap_stats. Their few rows are copied when a query starts. */
#include "bulk.h"

enum { DEVICE_COLUMNS = 5, STATS_COLUMNS = 12 };

typedef struct info_cursor {
    function_cursor base;
    gm_rowset cells; /* row after row */
    uint64_t first_cell;
} info_cursor;

static int connect(sqlite3 *db, void *data, int argc, const char *const *argv, sqlite3_vtab **out,
                   char **error) {
    (void)db, (void)argc, (void)argv;
    const feature *f = data;
    if (f->which == DEVICES)
        return function_connect(
            f, "device TEXT, usable INTEGER, name TEXT, memory_bytes INTEGER, note TEXT",
            DEVICE_COLUMNS, 0, out, error);
    return function_connect(
        f,
        "schema TEXT, name TEXT, device TEXT, rows INTEGER, keys INTEGER, slots INTEGER, bytes "
        "INTEGER, "
        "builds INTEGER, last_reader TEXT, last_rows INTEGER, last_ms REAL, last_note TEXT",
        STATS_COLUMNS, 0, out, error);
}

static int best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
    (void)base;
    info->estimatedCost = 10;
    info->estimatedRows = 10;
    return SQLITE_OK;
}

static int open_cursor(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
    return function_open(base, sizeof(info_cursor), out);
}

static int close_cursor(sqlite3_vtab_cursor *base) {
    gm_rowset_free(&((info_cursor *)base)->cells);
    return function_close(base, NULL);
}

static gm_value text(const char *string) {
    return string && *string ? gm_bytes_value(GM_TEXT, string, strlen(string)) : (gm_value){0};
}

static gm_value number(bool known, uint64_t integer) {
    return gm_word_value(known ? GM_INTEGER : GM_NULL, integer);
}

static void add_row(gm_rowset *cells, const gm_value *row, int count) {
    for (int i = 0; i < count; i++)
        gm_rowset_add(cells, row[i], 0);
}

static void add_device(gm_rowset *cells, gm_device device) {
    gm_device_info info;
    gm_describe(device, &info);
    add_row(cells,
            (gm_value[DEVICE_COLUMNS]){
                text(device_names[device]), number(true, info.usable), text(info.name),
                number(info.memory_bytes, info.memory_bytes), text(info.note)},
            DEVICE_COLUMNS);
}

static void add_map(gm_rowset *cells, const map *m) {
    static const gm_index unbuilt;
    const snapshot *s = m->snapshot;
    const gm_index *index = s ? snapshot_index(s) : &unbuilt;
    gm_device device = s ? index->heap.engine->device : GM_CPU;
    uint64_t bytes = 0;
    for (variant v = 0; s && v < VARIANTS; v++)
        bytes += s->indexes[v][device].heap.bytes + s->indexes[v][device].rows.heap.bytes;
    const call_report *last = &m->last;
    add_row(cells,
            (gm_value[STATS_COLUMNS]){
                text(m->schema),
                text(m->name),
                text(s ? device_names[device] : NULL),
                number(s, index->patched ? index->distinct : index->keys.column.rows),
                number(s, index->distinct),
                number(s, gm_map_slots(&index->keys.map)),
                number(true, bytes),
                number(true, m->builds),
                text(last->reader),
                number(last->reader, last->rows),
                {.real = last->ms, .kind = last->reader ? GM_REAL : GM_NULL},
                text(last->note)},
            STATS_COLUMNS);
}

static void add_maps(gm_rowset *cells, const map *newest) {
    for (const map *done = NULL, *m; done != newest; done = m) {
        for (m = newest; m->next != done;)
            m = m->next;
        if (m->used)
            add_map(cells, m);
    }
}

static int filter(sqlite3_vtab_cursor *base, int bits, const char *words, int argc,
                  sqlite3_value **argv) {
    (void)bits, (void)words, (void)argc, (void)argv;
    info_cursor *cur = (info_cursor *)base;
    connection *c = function_start(&cur->base);
    gm_rowset_free(&cur->cells);
    cur->cells.heap.engine = host_engine(c);
    cur->first_cell = 0;
    if (((function_table *)base->pVtab)->feature->which == DEVICES) {
        add_device(&cur->cells, GM_CPU);
        add_device(&cur->cells, GM_GPU);
    } else {
        maps_sweep(c);
        add_maps(&cur->cells, c->maps);
    }
    return finish_method(c, base->pVtab);
}

static int next(sqlite3_vtab_cursor *base) {
    ((info_cursor *)base)->first_cell += ((function_table *)base->pVtab)->columns;
    return SQLITE_OK;
}

static int eof(sqlite3_vtab_cursor *base) {
    const info_cursor *cur = (info_cursor *)base;
    return cur->first_cell >= cur->cells.column.rows;
}

static int read_cell(sqlite3_vtab_cursor *base, sqlite3_context *context, int i) {
    const info_cursor *cur = (info_cursor *)base;
    connection *c = ((function_table *)base->pVtab)->feature->c;
    result_value(c, context, gm_column_value(&cur->cells.column, cur->first_cell + i));
    return finish_method(c, base->pVtab);
}

static int rowid_at(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid) {
    *rowid =
        (int64_t)((info_cursor *)base)->first_cell / ((function_table *)base->pVtab)->columns + 1;
    return SQLITE_OK;
}

const sqlite3_module info_module = {
    .xConnect = connect,
    .xBestIndex = best_index,
    .xDisconnect = function_disconnect,
    .xOpen = open_cursor,
    .xClose = close_cursor,
    .xFilter = filter,
    .xNext = next,
    .xEof = eof,
    .xColumn = read_cell,
    .xRowid = rowid_at,
};
