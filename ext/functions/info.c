/* gpumap_devices, gpumap_stats, gpumap_cache and gpumap_explain. Their few rows are copied when a
 * query starts.
 */
#include "db/settings.h"
#include "functions.h"
#include "rewrite/rewrite.h"

/* clang-format off */
static const function_column device_columns[] = {
    {"device", AFFINITY_TEXT}, {"usable", AFFINITY_INTEGER}, {"name", AFFINITY_TEXT},
    {"memory_bytes", AFFINITY_INTEGER}, {"note", AFFINITY_TEXT},
};
static const function_column stats_columns[] = {
    {"schema", AFFINITY_TEXT}, {"name", AFFINITY_TEXT}, {"device", AFFINITY_TEXT},
    {"rows", AFFINITY_INTEGER}, {"keys", AFFINITY_INTEGER}, {"slots", AFFINITY_INTEGER},
    {"bytes", AFFINITY_INTEGER}, {"builds", AFFINITY_INTEGER}, {"last_reader", AFFINITY_TEXT},
    {"last_rows", AFFINITY_INTEGER}, {"last_ms", AFFINITY_REAL}, {"last_note", AFFINITY_TEXT},
};
static const function_column cache_columns[] = {
    {"kind", AFFINITY_TEXT}, {"file", AFFINITY_TEXT}, {"name", AFFINITY_TEXT},
    {"columns", AFFINITY_TEXT}, {"device", AFFINITY_TEXT}, {"rows", AFFINITY_INTEGER},
    {"bytes", AFFINITY_INTEGER}, {"uses", AFFINITY_INTEGER}, {"owners", AFFINITY_INTEGER},
};
static const function_column explain_columns[] = {{"step", AFFINITY_INTEGER}, {"detail", AFFINITY_TEXT}};
/* clang-format on */

enum {
    DEVICE_COLUMNS = COUNT_OF(device_columns),
    STATS_COLUMNS = COUNT_OF(stats_columns),
    CACHE_COLUMNS = COUNT_OF(cache_columns)
};

typedef struct info_cursor {
    function_cursor base; /* its state is a gm_rowset of cells, row after row */
    uint64_t row;
} info_cursor;

static gm_value text(const char *string) {
    return string && *string ? text_value(string) : (gm_value){0};
}

static gm_value number(bool known, uint64_t integer) {
    return gm_word_value(known ? GM_INTEGER : GM_NULL, integer);
}

static void add_cells(call *c, gm_rowset *cells, const gm_value *row, int count) {
    for (int i = 0; i < count; i++)
        add_row(c, cells, row[i], 0);
}

static void add_device(call *c, gm_rowset *cells, gm_device device) {
    gm_device_info info;
    gm_describe(device, &info);
    add_cells(c, cells,
              (gm_value[DEVICE_COLUMNS]){
                  text(device_names[device]), number(true, info.usable), text(info.name),
                  number(info.memory_bytes, info.memory_bytes), text(info.note)},
              DEVICE_COLUMNS);
}

static void add_map(call *c, gm_rowset *cells, const named_map *m) {
    static const gm_map unbuilt;
    entry_contents kept = entry_peek(m->own_set ? NULL : m->entry);
    const map_set *set = m->own_set ? m->own_set : kept.set;
    if (set && map_with_key_set(set)) /* a plain statement's, which it cannot use yet */
        set = NULL;
    const gm_map *map = !set                                ? &unbuilt
                        : map_in(set, AS_STORED, m->device) ? map_in(set, AS_STORED, m->device)
                                                            : map_set_any(set);
    uint64_t bytes = 0;
    for (variant v = 0; set && v < VARIANTS; v++)
        bytes += map_bytes_in(set, v, map->device, NULL);
    const last_work *last = &m->last;
    add_cells(
        c, cells,
        (gm_value[STATS_COLUMNS]){text(m->schema),
                                  text(m->name),
                                  text(set ? device_names[map->device] : NULL),
                                  number(set, map->patched ? map->distinct : map->view.column.rows),
                                  number(set, map->distinct),
                                  number(set, gm_hashtable_slots(&map->view.hashtable)),
                                  number(true, bytes),
                                  number(true, m->builds),
                                  text(last->reader),
                                  number(last->reader, last->rows),
                                  {.real = last->ms, .kind = last->reader ? GM_REAL : GM_NULL},
                                  text(last->note)},
        STATS_COLUMNS);
    contents_free(&kept);
}

static void add_maps(call *c, gm_rowset *cells, const named_map *newest) {
    for (const named_map *done = NULL, *m; done != newest; done = m) {
        for (m = newest; m->next != done;)
            m = m->next;
        if (m->used)
            add_map(c, cells, m);
    }
}

/* A row for each device that has some of it. */
static void add_set(call *c, gm_rowset *cells, const map_set *set, entry_facts facts) {
    const gm_map *map = set ? map_set_any(set) : NULL;
    for (gm_device device = 0; set && device < GM_DEVICES; device++) {
        uint64_t bytes = map_set_bytes(set, device, NULL);
        if (bytes)
            add_cells(
                c, cells,
                (gm_value[CACHE_COLUMNS]){
                    text(map ? "map" : "column"), text(facts.name->path), text(facts.name->table),
                    text(facts.name->columns), text(device_names[device]),
                    number(true, (map ? &map->view.column : &set->columns->column)->rows),
                    number(true, bytes), number(true, facts.uses), number(true, facts.owners)},
                CACHE_COLUMNS);
    }
}

static void add_cache(call *c, gm_rowset *cells) {
    sweep_maps(c);
    drop_all_dead_entries(c);
    for (cache_entry *e = NULL; (e = entry_after(e));) {
        entry_contents contents = entry_peek(e);
        add_set(c, cells, contents.set, entry_describe(e));
        contents_free(&contents);
    }
}

static const char explain_usage[] = "a statement, as text";

static void add_steps(call *c, gm_rowset *cells, sqlite3_value *argument) {
    gm_value sql = value_from(c, argument);
    gm_rowset steps = {0};
    if (sql.kind == GM_TEXT)
        explain_text(c, (const char *)sql.bytes, &steps);
    else
        fail(c, "gpumap_explain takes %s", explain_usage);
    for (uint64_t i = 0; i < steps.column.rows; i++)
        add_cells(c, cells, (gm_value[]){number(true, i + 1), gm_column_value(&steps.column, i)},
                  COUNT_OF(explain_columns));
    gm_rowset_free(&steps);
}

static void free_cells(void *cells) {
    if (cells)
        gm_rowset_free(cells);
    sqlite3_free(cells);
}

static uint64_t first_cell(const info_cursor *cur) {
    return cur->row * ((const function_table *)cur->base.base.pVtab)->column_count;
}

static void *start(call *c, function_cursor *cur, void *earlier, bool again, sqlite3_value **argv) {
    (void)again;
    free_cells(earlier);
    gm_rowset *cells = allocate(c, sizeof *cells);
    if (!cells)
        return NULL;
    info_table which = ((function_table *)cur->base.pVtab)->feature->which;
    if (which == EXPLAIN) {
        add_steps(c, cells, argv[0]);
    } else if (which == DEVICES) {
        add_device(c, cells, GM_CPU);
        add_device(c, cells, GM_GPU);
    } else if (which == CACHE) {
        add_cache(c, cells);
    } else {
        sweep_maps(c);
        add_maps(c, cells, c->connection->maps);
    }
    ((info_cursor *)cur)->row = 0;
    cur->at_end = !cells->column.rows;
    return cells;
}

static void next(call *c, function_cursor *base) {
    (void)c;
    info_cursor *cur = (info_cursor *)base;
    cur->row++;
    base->at_end = first_cell(cur) == ((const gm_rowset *)base->work.state)->column.rows;
}

static gm_value value_of(call *c, void *cursor, int i) {
    (void)c;
    const info_cursor *cur = cursor;
    return gm_column_value(&((const gm_rowset *)cur->base.work.state)->column, first_cell(cur) + i);
}

static int64_t rowid_of(const function_cursor *base) {
    return (int64_t)((const info_cursor *)base)->row + 1;
}

static int connect(sqlite3 *db, void *data, int argc, const char *const *argv, sqlite3_vtab **out,
                   char **error) {
    (void)argc, (void)argv;
    static const function_methods methods = {.start = start,
                                             .next = next,
                                             .value = value_of,
                                             .rowid = rowid_of,
                                             .free_state = free_cells};
    static const function_table tables[] = {
        [DEVICES] = {.columns = device_columns, .column_count = DEVICE_COLUMNS},
        [STATS] = {.columns = stats_columns, .column_count = STATS_COLUMNS},
        [CACHE] = {.columns = cache_columns, .column_count = CACHE_COLUMNS},
        [EXPLAIN] = {.columns = explain_columns,
                     .column_count = COUNT_OF(explain_columns),
                     .least_arguments = 1,
                     .usage = explain_usage},
    };
    const feature *f = data;
    function_table declared = tables[f->which];
    declared.feature = f;
    declared.methods = &methods;
    if (f->which != DEVICES)
        sqlite3_vtab_config(db, SQLITE_VTAB_DIRECTONLY);
    return function_connect(declared, declared.least_arguments, out, error);
}

static int best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
    if (((function_table *)base)->least_arguments)
        return function_best_index((function_table *)base, info, -1);
    info->estimatedCost = 10;
    info->estimatedRows = 10;
    return SQLITE_OK;
}

static int open_cursor(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
    return function_open(base, sizeof(info_cursor), out);
}

const sqlite3_module info_module = FUNCTION_MODULE(connect, best_index, open_cursor);
