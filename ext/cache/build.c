/* Builds map sets, and the maps in them that are asked for. */
#include "scan/stream.h"
#include "use.h"

/* Makes a map of some keys, which it takes over, under a random seed. */
static gm_map *map_of(call *c, const use *u, gm_device device, gm_rowset *keys, bool unique) {
    gm_map_options options = u->named->definition.options;
    options.unique = unique;
    sqlite3_randomness(sizeof options.seed, &options.seed);
    return gm_map_build(gm_queue_on(&c->engine, device), keys, &options);
}

/* Reads the keys into `keys`, on a device. A source whose rows cannot be fetched again has its
 * payloads read in the same pass, and then all is decoded on the host, where those stay. */
static read_report read_rows(call *c, const use *u, map_set *set, gm_device device,
                             gm_rowset *keys) {
    const source *s = source_of(u);
    read_request request = {.source = s,
                            .column_count = s->table->kind == ROWID_TABLE ? 1 : s->column_count,
                            /* It decides which of a key's rows gives the payload. */
                            .order = s->column_count > 1 ? SQL_ORDER : STABLE_ORDER,
                            .rowids_last = s->table->kind == VIRTUAL_TABLE && s->table->rowid};
    int count = request.column_count + request.rowids_last;
    gm_device decoder = count > 1 ? GM_CPU : device;
    read_report report = {0};
    gm_field *fields = allocate(c, count * sizeof *fields);
    reader *r = read_source(c, request);
    for (int i = 0; r && i < count; i++)
        fields[i] = reader_field(r, i, i ? GM_AS_IS : u->binding->stores[0]);
    if (r)
        load_fields(c, r, decoder, fields, count, set->payloads, &report);
    sqlite3_free(fields);
    *keys = set->payloads[0];
    set->payloads[0] = (gm_rowset){0};
    if (decoder != device) {
        gm_rowset moved = {0};
        moved.column = gm_column_duplicate(gm_queue_on(&c->engine, device), &moved.heap, decoder,
                                           &keys->column);
        gm_rowset_free(keys);
        *keys = moved;
    }
    return report;
}

/* Memory is taken as rows are read, so only an estimate can say what the whole would take. */
static void add_estimate_to_error(call *c, const named_map *m) {
    const gm_map_options *options = &m->definition.options;
    if (c->error || (!failed_with(c, GM_NO_MEMORY) && !failed_with(c, GM_NO_GPU_MEMORY)) ||
        m->source_rows < 1)
        return;
    double slots =
        (options->capacity ? (double)options->capacity : m->source_rows) / options->occupancy;
    c->error = sqlite3_mprintf(
        "%s; the whole map needs about %.0f bytes, and those of any text or blob keys",
        c->engine.message, 8 * m->source_rows + 12 * slots);
}

/* Gives the use, and the named map, a new set. After a failure neither has one. */
static void build_set(call *c, use *u, gm_device device, bool too_big_for_gpu) {
    named_map *m = u->named;
    const source *s = source_of(u);
    int column_count = m->definition.column_count;
    double started = gm_now_ms();
    assert(!u->set);
    map_drop_set(m);
    if (c->connection->maps_may_be_lost)
        sweep_maps(c);
    map_set *set = allocate(c, sizeof *set + (column_count + 1) * sizeof *set->payloads);
    if (!set)
        return;
    *set = (map_set){.references = 1,
                     .device = device,
                     .reached_gpu = device == GM_GPU,
                     .too_big_for_gpu = too_big_for_gpu,
                     .column_count = column_count};
    gm_rowset keys;
    read_report report = read_rows(c, u, set, device, &keys);
    uint64_t rows = keys.column.rows;
    bool unique = s->base && s->stored->unique[key_collation(u)] &&
                  u->binding->stores[0] == column_conversion(s, 0);
    if ((set->maps[AS_STORED][device] = map_of(c, u, device, &keys, unique)))
        record_version(c, u, set, report.version);
    set->note = report.note ? format(c, "%s", report.note) : NULL;
    if (!ok(c)) {
        add_estimate_to_error(c, m);
        map_set_release(&set);
        return;
    }
    m->builds++;
    m->index_lookups = 0;
    m->source_rows = (double)rows;
    map_report(m, report.reader, rows, gm_now_ms() - started, set->note);
    m->set = set;
    u->set = map_set_retain(set);
}

/* A map of the use's set, which is copied or derived from another if the set does not have it. */
static const gm_map *map_in_set(call *c, use *u, variant v, gm_device device) {
    map_set *set = u->set;
    gm_map **wanted = &set->maps[v][device];
    const gm_map *elsewhere = set->maps[v][!device];
    if (*wanted || !ok(c))
        return *wanted;
    if (elsewhere) {
        *wanted = gm_map_copy(gm_queue_on(&c->engine, device), elsewhere);
    } else {
        assert(v == AS_NUMBERS && set->maps[AS_STORED][device]);
        gm_rowset numbers;
        load_column(c, read_column(c, device, &set->maps[AS_STORED][device]->view.column), device,
                    GM_AS_NUMBER, &numbers);
        *wanted = map_of(c, u, device, &numbers, false);
    }
    set->reached_gpu |= *wanted && device == GM_GPU;
    return *wanted;
}

static bool forget_gpu_failure(call *c, const use *u) {
    if ((!failed_with(c, GM_NO_GPU_MEMORY) && !failed_with(c, GM_GPU_FAILED)) ||
        map_device(u->named) != ON_EITHER)
        return false;
    gm_call_leave_gpu(&c->engine);
    forget_failure(c);
    return true;
}

bool fall_back_to_cpu(call *c, use *u) {
    bool lost = failed_with(c, GM_GPU_FAILED);
    /* A statement that writes the source has no other copy of it as it was. */
    if (!u->set || u->avoids_gpu || (lost && u->isolated) || !forget_gpu_failure(c, u))
        return false;
    u->avoids_gpu = u->set->too_big_for_gpu = true;
    if (lost) {
        map_set_release(&u->set);
        map_drop_set(u->named);
    }
    return true;
}

/* Moves a map that has just been put on the GPU, and has filled it, to the host. */
static void leave_room_on_gpu(call *c, use *u) {
    map_set *set = u->set;
    if (map_device(u->named) != ON_EITHER || gpu_room(c->connection) ||
        !map_in_set(c, u, AS_STORED, GM_CPU))
        return;
    gm_map_release(set->maps[AS_STORED][GM_GPU]);
    set->maps[AS_STORED][GM_GPU] = NULL;
    set->too_big_for_gpu = true;
    set->device = GM_CPU;
}

/* The device that was chosen, unless the map has since been found too large for it. */
static gm_device device_for(const use *u, const demand *d, gm_device chosen) {
    return d->on_host || (u->set->too_big_for_gpu && map_device(u->named) == ON_EITHER) ? GM_CPU
                                                                                        : chosen;
}

static const gm_map *map_for_demand(call *c, use *u, const demand *d, gm_device chosen) {
    map_set *set = u->set;
    variant v = variant_in(set, d->variant);
    if (device_for(u, d, chosen) == GM_GPU && !set->maps[AS_STORED][GM_GPU] &&
        map_in_set(c, u, AS_STORED, GM_GPU))
        leave_room_on_gpu(c, u);
    gm_device device = device_for(u, d, chosen);
    const gm_map *map = map_in_set(c, u, AS_STORED, device) ? map_in_set(c, u, v, device) : NULL;
    if (map && d->grouped)
        map = map_set_grouped(c, set, v, device);
    if (!ok(c))
        return NULL;
    set->device = d->on_host && map_device(u->named) != ON_CPU ? set->device : device;
    return map;
}

/* A patched map has dead rows, which only its own hash table knows to pass over. */
static bool patches_are_in_the_way(const map_set *set, const demand *d) {
    return map_set_any(set)->patched && (d->in_order || variant_in(set, d->variant) == AS_NUMBERS);
}

const gm_map *use_map(call *c, use *u, demand d) {
    use_refresh(u);
    if (u->binding->collation_replaced)
        fail_for_replaced_collation(c, key_collation(u));
    if (!u->set && ok(c))
        adopt_set(c, u, READ_JOURNAL);
    if (u->set && patches_are_in_the_way(u->set, &d))
        map_set_release(&u->set);
    if (!u->set)
        use_rows(c, u);
    gm_device device = choose_device(u, &d);
    if (!u->set && ok(c)) {
        build_set(c, u, device, false);
        bool no_room = failed_with(c, GM_NO_GPU_MEMORY);
        if (forget_gpu_failure(c, u))
            build_set(c, u, device = GM_CPU, no_room);
        else if (device == GM_GPU && u->set)
            leave_room_on_gpu(c, u);
    }
    const gm_map *map = u->set && ok(c) ? map_for_demand(c, u, &d, device) : NULL;
    if (!map && fall_back_to_cpu(c, u))
        return use_map(c, u, d);
    if (map && u->keeps_payloads)
        isolate_payloads(c, u, UINT64_MAX);
    name_in_error(c, u->named->name);
    return ok(c) ? map : NULL;
}
