/*
 * Chooses where a gpumap table's work goes. A cheap way is used until it has cost what setting up a
 * better one would. So lookups go to the source's own index before a map is built.
 */
#include "use.h"

#define UPLOAD_BYTES_PER_MS 30e6
#define LOOKUP_NS 2000.0 /* in the source's own index */
#define FREE_LOOKUPS 64.0
#define SMALL_ROWS 10000.0 /* built at first use, as there is nothing to lose */

device_choice map_device(const named_map *m) {
    return m->definition.device == AS_CONFIGURED ? m->connection->device : m->definition.device;
}

static double cost_ms(const named_map *m, gm_device device, double built, double probed) {
    return work_ms(m->connection, device, built, probed, cost_factor(key_of_map(m)->affinity));
}

bool partitions_pay(const named_map *m, uint64_t parts, uint64_t bytes, double probes) {
    return map_device(m) == ON_EITHER &&
           gm_prefers("the GPU, in partitions", (double)parts * cost_ms(m, GM_GPU, 0, probes) +
                                                        (double)bytes / UPLOAD_BYTES_PER_MS <
                                                    cost_ms(m, GM_CPU, 0, probes));
}

static gm_device cheaper_for_demand(const use *u, const demand *d) {
    const named_map *m = u->named;
    const map_set *set = u->set;
    if (set && !map_in(set, AS_STORED, GM_CPU))
        return GM_GPU;
    if (d->beside)
        return d->beside->device;
    double built = set ? 0 : m->source_rows;
    double saving = cost_ms(m, GM_CPU, built, d->probes) - cost_ms(m, GM_GPU, built, d->probes);
    if (saving <= 0 || (set && map_in(set, AS_STORED, GM_GPU)))
        return saving > 0 ? GM_GPU : GM_CPU;
    return device_that_pays(m->connection, saving, set ? m->source_rows * MOVE_NS / 1e6 : 0);
}

gm_device choose_device(const use *u, const demand *d) {
    const named_map *m = u->named;
    if (map_device(m) != ON_EITHER)
        return (gm_device)map_device(m);
    if (d->on_host || u->avoids_gpu || (u->set && m->too_big_for_gpu))
        return GM_CPU;
    return settle_on(cheaper_for_demand(u, d));
}

/* How many lookups in the source's index cost as much as making the map ready would. */
static double lookups_worth_a_map(const use *u) {
    const named_map *m = u->named;
    if (u->set)
        return FREE_LOOKUPS + m->source_rows * MOVE_NS / LOOKUP_NS;
    if (has_set(m) && is_stored(m))
        return FREE_LOOKUPS + (double)(m->touched.column.rows - m->patched);
    /* Showing that a set is current may take reading a journal, or appending to it. */
    entry_contents kept = entry_peek(m->entry);
    double rows = has_set(m) || kept.set ? m->source_rows / 4 : m->source_rows;
    contents_free(&kept);
    return FREE_LOOKUPS + cost_ms(m, GM_CPU, rows, 0) * 1e6 / LOOKUP_NS;
}

bool has_source_index(const use *u) {
    const column *key = source_of(u)->columns;
    return !u->isolated && !key->masked && key->searchable[key_collation(u)] &&
           key_of_map(u->named)->affinity == key->affinity;
}

bool prefers_source_index(call *c, use *u, double lookups, bool on_host) {
    named_map *m = u->named;
    uint64_t capacity = m->definition.options.capacity;
    use_refresh(u);
    if (!has_source_index(u) || (u->set && (!on_host || map_in(u->set, AS_STORED, GM_CPU))))
        return false;
    if (u->binding->collation_replaced)
        return true;
    if (m->source_rows < 0)
        use_rows(c, u);
    /* Only a build can say that there are more keys than the capacity. */
    if (!m->has_had_set && ((!is_stored(m) && capacity && m->source_rows > (double)capacity) ||
                            gm_prefers("a map at first use", m->source_rows < SMALL_ROWS)))
        return false;
    /* Lookups from before a change do not count. A map of another table would not have survived it,
     * and a patch costs a stored table as much as a lookup of one key saves. */
    uint64_t state = gm_mix64(u->data_version) + sqlite3_total_changes64(c->db);
    if (m->index_lookups_at != state && !u->asked_source_index && (!is_stored(m) || lookups <= 1))
        m->index_lookups = 0;
    m->index_lookups_at = state;
    u->asked_source_index = true;
    m->index_lookups += lookups;
    if (m->index_lookups > lookups_worth_a_map(u) && !u->set && !has_set(m))
        use_rows(c, u); /* the table may have grown */
    return gm_prefers("the source's own index", m->index_lookups <= lookups_worth_a_map(u));
}
