/* Gets the maps that a use of a named map asks for. */
#include "use.h"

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
static void build_set(call *c, use *u, gm_device device) {
    named_map *m = u->named;
    double started = gm_now_ms();
    map_forget_set(m);
    if (c->connection->maps_may_be_lost)
        sweep_maps(c);
    recipe r = recipe_of(u);
    cache_entry *entry = entry_of_recipe(c, &r);
    read_report report;
    map_set *set = make_set(c, entry, &r, device, &report);
    if (set)
        take_set(c, u, set, entry,
                 report.reader ? report.version : committed_version(c, source_of(u)->base));
    entry_close(entry);
    if (!u->set) {
        add_estimate_to_error(c, m);
    } else if (report.reader) {
        if (!is_stored(m) && report.version.holds != COMMITTED_ROWS)
            use_watch_rollbacks(c, u);
        m->builds++;
        m->too_big_for_gpu = m->device != device;
        map_report(m, report.reader, (uint64_t)m->source_rows, gm_now_ms() - started, u->set->note);
    }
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
    if (lost) {
        entry_contents contents = entry_peek(u->named->entry);
        if (contents.set == u->set)
            entry_clear(u->named->entry, &contents);
        contents_free(&contents);
        map_set_release(&u->set);
        map_drop_set(u->named);
    }
    return u->avoids_gpu = u->named->too_big_for_gpu = true;
}

/* The device that was chosen, unless the map has since been found too large for it. */
static gm_device device_for(call *c, use *u, const demand *d, gm_device chosen) {
    named_map *m = u->named;
    if (d->on_host || map_device(m) != ON_EITHER)
        return d->on_host ? GM_CPU : chosen;
    if (chosen == GM_GPU && !m->too_big_for_gpu && !map_in(u->set, AS_STORED, GM_GPU))
        m->too_big_for_gpu = !make_gpu_room(c->connection, gm_map_bytes(map_set_any(u->set)));
    return m->too_big_for_gpu ? GM_CPU : chosen;
}

static const gm_map *map_for_demand(call *c, use *u, const demand *d, gm_device chosen) {
    named_map *m = u->named;
    gm_device device = device_for(c, u, d, chosen);
    const gm_map *map = (d->grouped ? map_set_grouped : map_set_map)(
        c, u->set, variant_in(u->set, d->variant), device);
    if (map && (!d->on_host || map_device(m) == ON_CPU))
        m->device = device;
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
        build_set(c, u, device);
        bool no_room = failed_with(c, GM_NO_GPU_MEMORY);
        if (forget_gpu_failure(c, u)) {
            build_set(c, u, device = GM_CPU);
            u->named->too_big_for_gpu = no_room;
        }
    }
    const gm_map *map = u->set && ok(c) ? map_for_demand(c, u, &d, device) : NULL;
    if (!map && fall_back_to_cpu(c, u))
        return use_map(c, u, d);
    if (map && u->keeps_payloads)
        isolate_payloads(c, u, UINT64_MAX);
    name_in_error(c, u->named->name);
    return ok(c) ? map : NULL;
}
