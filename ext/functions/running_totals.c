/* Works out running totals: by the engine's sort and scan for integers, else by SQLite. */
#include "running_totals.h"

static const char *const op_names[] = {"sum", "min", "max", "count", NULL};
static const char *const mode_names[] = {"inclusive", "exclusive", NULL};

static int payload_named(call *c, const named_map *m, sqlite3_value *name) {
    int count = m->definition.column_count - 1;
    const char **names = allocate(c, (count + 1) * sizeof *names);
    for (int i = 0; names && i < count; i++)
        names[i] = m->definition.columns[i + 1].name;
    if (!count)
        fail(c, "%s has no payload column, so none named %Q", m->name, sqlite3_value_text(name));
    int found =
        names ? choose(c, "payload column", (const char *)sqlite3_value_text(name), names) : -1;
    sqlite3_free(names);
    return found + 1;
}

static bool parse(call *c, running_totals *t, int argc, sqlite3_value **argv) {
    gm_running_options *r = &t->options;
    t->column_number = payload_named(c, t->use->named, argv[1]);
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

/* False if the values are not for the engine. */
static bool run_on_engine(call *c, running_totals *t) {
    use *u = t->use;
    bool suitable;
    do {
        gm_heap_free(&t->heap);
        map_set_release(&t->set);
        if (!(t->map = use_map(c, u, (demand){.probes = 3 * use_rows(c, u), .in_order = true})))
            return true;
        t->set = map_set_retain(u->set);
        gm_rowset values;
        suitable = load_payload(c, u, t->set, t->column_number, t->map->device, &values) &&
                   values.column.rows == t->map->view.column.rows &&
                   (t->options.counting || gm_only_integers(values.column.seen));
        if (suitable)
            t->all = gm_running_totals(&c->engine, &t->heap, t->map, &values.column, &t->options);
        gm_rowset_free(&values);
    } while (fall_back_to_cpu(c, u));
    return suitable;
}

static gm_value with_initial(call *c, const gm_running_options *r, gm_value total) {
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

static void run_on_sqlite(call *c, running_totals *t) {
    const named_map *m = t->use->named;
    const gm_running_options *r = &t->options;
    const char *key = m->definition.columns[0].name, *rowid = map_rowid_name(c, m);
    t->map = NULL;
    sqlite3_stmt *window = sql_prepare(
        c,
        "SELECT t.%s, t.\"%w\", %s(t.\"%w\") OVER (PARTITION BY t.\"%w\" ORDER BY t.%s ROWS "
        "UNBOUNDED PRECEDING%s) "
        "FROM \"%w\".\"%w\" AS t ORDER BY 2, 1",
        rowid, key, r->counting ? "count" : op_names[r->op],
        m->definition.columns[t->column_number].name, key, rowid,
        r->exclusive ? " EXCLUDE CURRENT ROW" : "", m->schema, m->name);
    while (sql_row(c, window)) {
        int64_t id = sqlite3_column_int64(window, 0);
        add_row(c, &t->cells, column_value(c, window, 1), id);
        add_row(c, &t->cells, with_initial(c, r, column_value(c, window, 2)), id);
    }
    sqlite3_finalize(window);
}

running_totals *totals_open(call *c, int argc, sqlite3_value **argv) {
    running_totals *t = allocate(c, sizeof *t);
    if (!t)
        return NULL;
    double started = gm_now_ms();
    if (ok(c) && (t->use = use_named(c, argv[0], FOR_BULK)) && parse(c, t, argc, argv)) {
        named_map *m = t->use->named;
        t->hides_rowid = map_hides(c, m, ROWID_COLUMN);
        if (!(!map_hides(c, m, t->column_number) && map_orders_as_sqlite(c, m) &&
              run_on_engine(c, t)) &&
            ok(c)) {
            run_on_sqlite(c, t);
            map_report(
                m, "sql", t->cells.column.rows / 2, 0,
                "SQLite's window function made the totals, as it must for values that are not "
                "integers and for UTF-16");
        }
        m->last.ms = gm_now_ms() - started;
        name_in_error(c, m->name);
    }
    if (ok(c))
        return t;
    totals_free(t);
    return NULL;
}

void totals_free(void *state) {
    running_totals *t = state;
    if (!t)
        return;
    gm_heap_free(&t->heap);
    gm_heap_free(&t->portion_heap);
    gm_rowset_free(&t->cells);
    map_set_release(&t->set);
    use_release(t->use);
    sqlite3_free(t);
}

static const int64_t *portion_of(call *c, running_totals *t, const int64_t *all, uint64_t count) {
    if (!all || t->map->device == GM_CPU)
        return all ? all + t->first : NULL;
    return gm_duplicate(host(c), &t->portion_heap, t->map->device, all + t->first,
                        count * sizeof *all);
}

static bool fetch_portion(call *c, running_totals *t) {
    gm_selection rows = {
        .count = next_portion_rows(t->map, t->first), .first = t->first, .order = t->all.order};
    if (!rows.count)
        return false;
    gm_heap_free(&t->portion_heap);
    t->keys = gm_gather(&c->engine, &t->portion_heap, t->map->device, &t->map->view.column, rows);
    t->sums = portion_of(c, t, t->all.totals, rows.count);
    t->counts = portion_of(c, t, t->all.counts, rows.count);
    return ok(c);
}

bool totals_first(call *c, running_totals *t) {
    t->first = t->row = 0;
    return t->map ? fetch_portion(c, t) : t->cells.column.rows > 0;
}

bool totals_next(call *c, running_totals *t) {
    if (!t->map)
        return 2 * ++t->row < t->cells.column.rows;
    if (++t->row < t->keys.rows)
        return true;
    t->first += t->row;
    t->row = 0;
    return fetch_portion(c, t);
}

gm_value totals_key(const running_totals *t) {
    return t->map ? gm_column_value(&t->keys, t->row)
                  : gm_column_value(&t->cells.column, 2 * t->row);
}

gm_value totals_value(const running_totals *t) {
    if (!t->map)
        return gm_column_value(&t->cells.column, 2 * t->row + 1);
    return gm_word_value(t->counts && !t->counts[t->row] ? GM_NULL : GM_INTEGER, t->sums[t->row]);
}

int64_t totals_rowid(const running_totals *t) {
    return t->map ? public_rowid(t->set, gm_column_rowid(&t->keys, t->row))
                  : gm_column_rowid(&t->cells.column, 2 * t->row);
}
