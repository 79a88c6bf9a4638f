/* Works out running totals: by the engine's sort and scan for integers, else by SQLite. */
#include "totals.h"

static const char *const op_names[] = {"sum", "min", "max", "count", NULL};
static const char *const mode_names[] = {"inclusive", "exclusive", NULL};

static int payload_named(const map *m, sqlite3_value *name) {
    int payloads = m->definition.column_count - 1;
    const char **names = allocate(m->c, (payloads + 1) * sizeof *names);
    for (int i = 0; names && i < payloads; i++)
        names[i] = m->definition.columns[i + 1].name;
    if (!payloads)
        fail(m->c, "%s has no payload column, so none named %Q", m->name, sqlite3_value_text(name));
    int found =
        names ? choose(m->c, "payload column", (const char *)sqlite3_value_text(name), names) : -1;
    sqlite3_free(names);
    return found + 1;
}

static bool parse(totals *t, int argc, sqlite3_value **argv) {
    connection *c = t->lease->map->c;
    gm_running *r = &t->running;
    t->column = payload_named(t->lease->map, argv[1]);
    int op = choose(c, "op", (const char *)sqlite3_value_text(argv[2]), op_names);
    r->counting = op > GM_MAX;
    r->op = op == GM_MIN || op == GM_MAX ? (gm_operator)op : GM_SUM;
    r->exclusive =
        argc > 3 && choose(c, "mode", (const char *)sqlite3_value_text(argv[3]), mode_names);
    r->has_initial = argc > 4 && sqlite3_value_type(argv[4]) != SQLITE_NULL;
    if (r->has_initial && !gm_integral(value_from(c, argv[4]), &r->initial))
        fail(c, "init must be an integer");
    return ok(c);
}

/* The payload column on the index's device, as the gpumap table shows it. */
static void load_values(totals *t, gm_rowset *values) {
    lease *l = t->lease;
    gm_engine *engine = t->index->heap.engine;
    lease_keep_payloads(l, t->snapshot, l->frozen ? 1ULL << gm_min(t->column, 63) : 0);
    const gm_rowset *kept = kept_payload(l, t->snapshot, t->column);
    if (kept) {
        reader r = {l->map->c, {engine, .rule.store = l->binding->stores[t->column]}};
        read_column(&r, kept->heap.engine, &kept->column);
        reader_load(&r, values);
    } else {
        load_payload(l, t->column, engine, l->binding->stores[t->column], values);
    }
}

/* False if the values are not for the engine. */
static bool run_on_engine(totals *t) {
    lease *l = t->lease;
    bool suitable;
    do {
        gm_heap_free(&t->heap);
        snapshot_release(&t->snapshot);
        if (!(t->index = lease_index(l, (demand){.probes = 3 * lease_rows(l), .in_order = true})))
            return true;
        t->snapshot = snapshot_retain(l->snapshot);
        t->heap.engine = t->index->heap.engine;
        gm_rowset values;
        load_values(t, &values);
        suitable = values.column.rows == t->index->keys.column.rows &&
                   (t->running.counting || gm_only_integers(values.column.seen));
        if (suitable)
            gm_map_running(t->index, &values.column, &t->running, &t->heap);
        gm_rowset_free(&values);
    } while (lease_demote(l));
    return suitable;
}

static gm_value with_initial(connection *c, const gm_running *r, gm_value total) {
    gm_value initial = gm_word_value(GM_INTEGER, r->initial);
    if (!r->has_initial || total.kind == GM_NULL)
        return r->has_initial ? initial : total;
    if (r->op != GM_SUM)
        return gm_compare(total, initial, GM_BINARY) * (r->op == GM_MIN ? 1 : -1) < 0 ? total
                                                                                      : initial;
    if (total.kind == GM_REAL)
        total.real += (double)r->initial;
    else if (__builtin_add_overflow(total.integer, r->initial, &total.integer))
        fail(c, "integer overflow");
    return total;
}

static void run_on_sqlite(totals *t) {
    const map *m = t->lease->map;
    connection *c = m->c;
    const gm_running *r = &t->running;
    const char *key = m->definition.columns[0].name, *rowid = map_rowid_name(m);
    t->index = NULL;
    sqlite3_stmt *window = sql_prepare(
        c,
        "SELECT t.%s, t.\"%w\", %s(t.\"%w\") OVER (PARTITION BY t.\"%w\" ORDER BY t.%s ROWS "
        "UNBOUNDED PRECEDING%s) "
        "FROM \"%w\".\"%w\" AS t ORDER BY 2, 1",
        rowid, key, r->counting ? "count" : op_names[r->op], m->definition.columns[t->column].name,
        key, rowid, r->exclusive ? " EXCLUDE CURRENT ROW" : "", m->schema, m->name);
    while (sql_row(c, window)) {
        int64_t id = sqlite3_column_int64(window, 0);
        gm_rowset_add(&t->cells, column_value(c, window, 1), id);
        gm_rowset_add(&t->cells, with_initial(c, r, column_value(c, window, 2)), id);
    }
    sqlite3_finalize(window);
}

totals *totals_open(connection *c, int argc, sqlite3_value **argv) {
    totals *t = allocate(c, sizeof *t);
    if (!t)
        return NULL;
    t->block_heap = t->cells.heap = (gm_heap){host_engine(c)};
    double started = gm_now_ms();
    if (ok(c) && (t->lease = lease_named(c, argv[0], FOR_BULK)) && parse(t, argc, argv)) {
        map *m = t->lease->map;
        t->hides_rowid = map_hides(m, -1);
        if (!(!map_hides(m, t->column) && map_orders_as_sqlite(m) && run_on_engine(t)) && ok(c)) {
            run_on_sqlite(t);
            m->last = (call_report){"sql",
                                    "SQLite's window function made the totals, as it must for "
                                    "values that are not integers and for UTF-16",
                                    t->cells.column.rows / 2};
        }
        m->last.ms = gm_now_ms() - started;
        blame(c, m->name);
    }
    if (ok(c))
        return t;
    totals_free(t);
    return NULL;
}

void totals_free(void *pointer) {
    totals *t = pointer;
    if (!t)
        return;
    gm_heap_free(&t->heap);
    gm_heap_free(&t->block_heap);
    gm_rowset_free(&t->cells);
    snapshot_release(&t->snapshot);
    lease_release(t->lease);
    sqlite3_free(t);
}

static const int64_t *block_of(totals *t, const int64_t *all, uint64_t count) {
    gm_engine *engine = t->heap.engine;
    if (!all || engine->device == GM_CPU)
        return all ? all + t->first : NULL;
    return gm_duplicate(&t->block_heap, engine, all + t->first, count * sizeof *all);
}

static bool fetch_block(totals *t) {
    const gm_column *all = &t->index->keys.column;
    uint64_t count = next_block_rows(t->index, t->first);
    if (!count)
        return false;
    gm_heap_free(&t->block_heap);
    t->keys = gm_gather(
        &t->block_heap, t->heap.engine,
        (gm_rows){.count = count, .column = *all, .first = t->first, .order = t->running.order});
    t->sums = block_of(t, t->running.totals, count);
    t->counts = block_of(t, t->running.counts, count);
    return gm_ok(t->heap.engine);
}

bool totals_first(totals *t) {
    t->first = t->row = 0;
    return t->index ? fetch_block(t) : t->cells.column.rows > 0;
}

bool totals_next(totals *t) {
    if (!t->index)
        return 2 * ++t->row < t->cells.column.rows;
    if (++t->row < t->keys.rows)
        return true;
    t->first += t->row;
    t->row = 0;
    return fetch_block(t);
}

gm_value totals_key(const totals *t) {
    return t->index ? gm_column_value(&t->keys, t->row)
                    : gm_column_value(&t->cells.column, 2 * t->row);
}

gm_value totals_value(const totals *t) {
    if (!t->index)
        return gm_column_value(&t->cells.column, 2 * t->row + 1);
    return gm_word_value(t->counts && !t->counts[t->row] ? GM_NULL : GM_INTEGER, t->sums[t->row]);
}

int64_t totals_rowid(const totals *t) {
    return t->index ? public_rowid(t->snapshot, gm_column_rowid(&t->keys, t->row))
                    : gm_column_rowid(&t->cells.column, 2 * t->row);
}
