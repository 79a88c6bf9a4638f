/* Builds snapshots, and the indexes of them that are asked for. */
#include "map.h"

void index_discard(gm_map *index) {
    gm_map_free(index);
    *index = (gm_map){0};
}

void snapshot_release(snapshot **pointer) {
    snapshot *s = *pointer;
    *pointer = NULL;
    if (!s || --s->references)
        return;
    for (int i = 0; i < VARIANTS * GM_DEVICES; i++)
        index_discard(&s->indexes[i / GM_DEVICES][i % GM_DEVICES]);
    for (int i = 0; i <= s->column_count; i++)
        gm_heap_free(&s->payloads[i].heap);
    sqlite3_free(s);
}

void map_drop_snapshot(map *m) {
    snapshot_release(&m->snapshot);
    gm_rowset_free(&m->touched);
    m->patched = m->committed = 0;
}

static void build_index(lease *l, gm_map *index, reader *r, bool unique) {
    gm_map_options options = l->map->definition.options;
    options.unique = unique;
    reader_index(r, index, options);
}

/* A view may give other rows each time, so its payloads are read in the same pass as its keys. */
static void read_with_payloads(lease *l, snapshot *s, reader *r) {
    const source *from = lease_source(l);
    char *sql = select_all_sql(l, UINT64_MAX);
    r->extra_count = s->column_count - !from->rowid;
    r->extras = s->payloads + 1;
    for (int i = 0; i < r->extra_count; i++)
        r->extras[i].heap.engine = host_engine(from->c);
    r->note = NOTE_NO_PAGES;
    read_statement(r,
                   sql_prepare(from->c, from->rowid ? "%s ORDER BY t.%s" : "%s", sql, from->rowid));
    sqlite3_free(sql);
}

/* Memory is taken as rows are read, so only an estimate can say what the whole would take. */
static void add_estimate(lease *l, gm_status status) {
    connection *c = l->map->c;
    if (c->error || (status != GM_NO_MEMORY && status != GM_NO_GPU_MEMORY) || l->map->rows < 1)
        return;
    const gm_map_options *options = &l->map->definition.options;
    double slots =
        (options->capacity ? (double)options->capacity : l->map->rows) / options->occupancy;
    c->error = sqlite3_mprintf(
        "%s; the whole map needs about %.0f bytes, and those of any text or blob keys",
        c->fault.message, 8 * l->map->rows + 12 * slots);
}

static void build(lease *l, gm_device device, bool too_big_for_gpu) {
    map *m = l->map;
    connection *c = m->c;
    const source *from = lease_source(l);
    int columns = m->definition.column_count + 1;
    double started = gm_now_ms();
    map_drop_snapshot(m);
    if (c->maps_may_be_lost)
        maps_sweep(c);
    snapshot *s = allocate(c, sizeof *s + columns * sizeof *s->payloads);
    if (!s)
        return;
    *s = (snapshot){1, .device = device, .reached_gpu = device == GM_GPU,
                    .too_big_for_gpu = too_big_for_gpu, .column_count = columns - 1};
    reader r = {c, {&c->engines[device], .rule = loading_rule(from, l->binding->stores[0])}};
    gm_engine_open(r.task.engine);
    if (source_is_table(from))
        read_source(&r, from);
    else
        read_with_payloads(l, s, &r);
    bool unique = from->unique[m->definition.options.collation] &&
                  l->binding->stores[0] == source_conversion(from);
    build_index(l, &s->indexes[AS_STORED][device], &r, unique);
    s->note = r.note;
    /* Its rows are known only by position, which any write may change. */
    if (from->kind == KEYED_TABLE)
        lease_keep_payloads(l, s, UINT64_MAX);
    snapshot_stamp(l, s, &r);
    if (!ok(c)) {
        add_estimate(l, c->fault.status);
        snapshot_release(&s);
        return;
    }
    m->builds++;
    m->rented = 0;
    m->rows = (double)r.rows;
    m->last = (call_report){reader_names[r.kind], r.note, r.rows, gm_now_ms() - started};
    m->snapshot = s;
    l->snapshot = snapshot_retain(s);
}

static gm_map *ensure(lease *l, variant v, gm_device device) {
    connection *c = l->map->c;
    snapshot *s = l->snapshot;
    gm_map *index = &s->indexes[v][device], *other = &s->indexes[v][!device];
    if (is_built(index))
        return index;
    if (!gm_engine_open(&c->engines[device]))
        return NULL;
    s->reached_gpu |= device == GM_GPU;
    if (is_built(other)) {
        gm_map_duplicate(index, &c->engines[device], other);
    } else {
        reader r = {c, {&c->engines[device], .rule.compare = GM_AS_NUMBER}};
        read_column(&r, r.task.engine, &s->indexes[AS_STORED][device].keys.column);
        build_index(l, index, &r, false);
    }
    if (ok(c))
        return index;
    index_discard(index);
    return NULL;
}

static bool demotes(lease *l) {
    connection *c = l->map->c;
    gm_status status = c->fault.status;
    if ((status != GM_NO_GPU_MEMORY && status != GM_GPU_FAILED) || map_device(l->map) != ON_EITHER)
        return false;
    forget_failure(c);
    return true;
}

bool lease_demote(lease *l) {
    snapshot *s = l->snapshot;
    bool lost = l->map->c->fault.status == GM_GPU_FAILED;
    /* A statement that writes the source has no other copy of it as it was. */
    if (!s || l->avoids_gpu || (lost && l->frozen) || !demotes(l))
        return false;
    l->avoids_gpu = s->too_big_for_gpu = true;
    if (lost) {
        snapshot_release(&l->snapshot);
        map_drop_snapshot(l->map);
    }
    return true;
}

/* Moves a map that has just filled the GPU to the host. */
static void make_room(lease *l) {
    snapshot *s = l->snapshot;
    if (map_device(l->map) != ON_EITHER || gpu_room(&l->map->c->engines[GM_GPU]) ||
        !ensure(l, AS_STORED, GM_CPU))
        return;
    index_discard(&s->indexes[AS_STORED][GM_GPU]);
    s->too_big_for_gpu = true;
    s->device = GM_CPU;
}

const gm_map *snapshot_index(const snapshot *s) {
    const gm_map *index = &s->indexes[AS_STORED][s->device];
    return is_built(index) ? index : &s->indexes[AS_STORED][!s->device];
}

/* The device that was chosen, unless the map has since been found too large for it. */
static gm_device device_for(const lease *l, const demand *d, gm_device chosen) {
    return d->on_host || (l->snapshot->too_big_for_gpu && map_device(l->map) == ON_EITHER) ? GM_CPU
                                                                                           : chosen;
}

static gm_map *provide(lease *l, demand d, gm_device device) {
    snapshot *s = l->snapshot;
    if (!(snapshot_index(s)->keys.column.seen & GM_SEEN_TEXT))
        d.variant = AS_STORED;
    if (device_for(l, &d, device) == GM_GPU && !is_built(&s->indexes[AS_STORED][GM_GPU]) &&
        ensure(l, AS_STORED, GM_GPU))
        make_room(l);
    device = device_for(l, &d, device);
    gm_map *index = ensure(l, AS_STORED, device) ? ensure(l, d.variant, device) : NULL;
    if (index && d.grouped)
        gm_map_group(index);
    if (!ok(l->map->c))
        return NULL;
    s->device = d.on_host && map_device(l->map) != ON_CPU ? s->device : device;
    return index;
}

gm_map *lease_index(lease *l, demand d) {
    connection *c = l->map->c;
    lease_refresh(l);
    if (l->binding->collation_replaced)
        refuse_collation(c, l->map->definition.options.collation);
    if (!l->snapshot && ok(c))
        lease_adopt(l, true);
    const gm_map *held = l->snapshot ? snapshot_index(l->snapshot) : NULL;
    if (held && held->patched &&
        (d.in_order || (d.variant == AS_NUMBERS && held->keys.column.seen & GM_SEEN_TEXT)))
        snapshot_release(&l->snapshot);
    if (!l->snapshot)
        lease_rows(l);
    gm_device device = choose_device(l, &d);
    if (!l->snapshot && ok(c)) {
        build(l, device, false);
        bool no_room = c->fault.status == GM_NO_GPU_MEMORY;
        if (demotes(l))
            build(l, GM_CPU, no_room);
        else if (device == GM_GPU && l->snapshot)
            make_room(l);
    }
    gm_map *index = l->snapshot && ok(c) ? provide(l, d, device) : NULL;
    if (!index && lease_demote(l))
        return lease_index(l, d);
    if (index && l->keeps_payloads)
        lease_keep_payloads(l, l->snapshot, UINT64_MAX);
    blame(c, l->map->name);
    return ok(c) ? index : NULL;
}
