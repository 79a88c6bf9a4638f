/*
 * Rent, then buy: cheap means are used until they have cost what a better one would. So lookups go
 * to the source's own index before a map is built, and to the CPU before CUDA is started.
 */
#include "map.h"

/* Costs for integer keys in a table's pages. docs/performance.md has the measurements. */
static const struct {
    double build_ns, probe_ns;             /* for each row, on one thread */
    double build_floor_ns, probe_floor_ns; /* and however many there are */
    double build_ms, probe_ms;             /* for each call */
} costs[GM_DEVICES] = {
    [GM_CPU] = {120, 45, 4, 2, 0, 0},
    [GM_GPU] = {6, 5, 0.6, 0.5, 0.25, 0.05},
};

#define TEXT_FACTOR 3.5
#define ROWS_PER_THREAD 30000.0
#define CUDA_START_MS 230.0
#define UPLOAD_BYTES_PER_MS 30e6
#define GPU_HEADROOM_BYTES (128 << 20)
#define MOVE_NS 2.0      /* for each row of a map, from one device to the other */
#define LOOKUP_NS 2000.0 /* in the source's own index */
#define FREE_LOOKUPS 64.0
#define SMALL_ROWS 10000.0 /* built at first use, as there is nothing to lose */

device_choice map_device(const map *m) {
    return m->definition.device == AS_CONFIGURED ? m->c->device : m->definition.device;
}

double lease_rows(lease *l) {
    map *m = l->map;
    if (l->snapshot)
        return (double)snapshot_index(l->snapshot)->keys.column.rows;
    return m->rows = estimate_rows(lease_source(l));
}

static double cost_ms(const map *m, gm_device device, double built, double probed) {
    double threads =
        fmin(m->c->engines[device].queue.threads, 1 + fmax(built, probed) / ROWS_PER_THREAD);
    double ns = built * fmax(costs[device].build_ns / threads, costs[device].build_floor_ns) +
                probed * fmax(costs[device].probe_ns / threads, costs[device].probe_floor_ns);
    return (built > 0 ? costs[device].build_ms : 0) + costs[device].probe_ms +
           ns / 1e6 * (m->definition.columns[0].affinity == AFFINITY_TEXT ? TEXT_FACTOR : 1);
}

uint64_t gpu_room(const gm_engine *gpu) {
    uint64_t room = gm_free_bytes(GM_GPU);
    if (gpu->limit)
        room = gm_min(room, gpu->limit - gm_min(gpu->used, gpu->limit));
    return room - gm_min(room, GPU_HEADROOM_BYTES);
}

bool partitions_pay(const map *m, uint64_t parts, uint64_t bytes, double probes) {
    return map_device(m) == ON_EITHER &&
           (double)parts * cost_ms(m, GM_GPU, 0, probes) + (double)bytes / UPLOAD_BYTES_PER_MS <
               cost_ms(m, GM_CPU, 0, probes);
}

static bool gpu_is_usable(void) {
    gm_device_info info;
    gm_describe(GM_GPU, &info);
    return info.usable;
}

gm_device choose_device(lease *l, const demand *d) {
    const map *m = l->map;
    connection *c = m->c;
    const snapshot *s = l->snapshot;
    if (map_device(m) != ON_EITHER)
        return (gm_device)map_device(m);
    if (d->on_host || l->avoids_gpu || (s && s->too_big_for_gpu))
        return GM_CPU;
    if (s && !is_built(&s->indexes[AS_STORED][GM_CPU]))
        return GM_GPU;
    if (d->beside)
        return d->beside->device;
    double built = s ? 0 : m->rows;
    double saving = cost_ms(m, GM_CPU, built, d->probes) - cost_ms(m, GM_GPU, built, d->probes);
    if (saving <= 0 || (s && is_built(&s->indexes[AS_STORED][GM_GPU])))
        return saving > 0 ? GM_GPU : GM_CPU;
    double price = (gm_started(GM_GPU) ? 0 : CUDA_START_MS) + (s ? m->rows * MOVE_NS / 1e6 : 0);
    if ((c->gpu_savings_ms += saving) < price || !gpu_is_usable())
        return GM_CPU;
    c->gpu_savings_ms = 0;
    return GM_GPU;
}

/* The lookups that cost as much as making the map ready would. */
static double allowance(lease *l) {
    const map *m = l->map;
    if (l->snapshot)
        return m->rows * MOVE_NS / LOOKUP_NS;
    if (m->snapshot && is_stored(m))
        return (double)(m->touched.column.rows - m->patched);
    /* Showing that a snapshot is current may take reading a journal. */
    return cost_ms(m, GM_CPU, m->snapshot ? m->rows / 4 : m->rows, 0) * 1e6 / LOOKUP_NS;
}

bool lease_can_rent(const lease *l) {
    const definition *d = &l->map->definition;
    const source *s = lease_source(l);
    return !l->frozen && !s->masked && s->searchable[d->options.collation] &&
           d->columns[0].affinity == s->affinity;
}

bool lease_rents(lease *l, double lookups, bool on_host) {
    map *m = l->map;
    const gm_map_options *options = &m->definition.options;
    lease_refresh(l);
    if (!lease_can_rent(l) ||
        (l->snapshot && (!on_host || is_built(&l->snapshot->indexes[AS_STORED][GM_CPU]))))
        return false;
    if (l->binding->collation_replaced)
        return true;
    if (m->rows < 0)
        lease_rows(l);
    if (!m->builds && (m->rows < SMALL_ROWS ||
                       (!is_stored(m) && options->capacity && m->rows > (double)options->capacity)))
        return false;
    /* What was spent before a change says nothing: an index's map would not have survived it, and a
     * patch costs a stored table as much as a lookup of one key saves. */
    uint64_t moment = gm_mix64(l->version) + sqlite3_total_changes64(m->c->db);
    if (m->rented_at != moment && !l->has_rented && (!is_stored(m) || lookups <= 1))
        m->rented = 0;
    m->rented_at = moment;
    l->has_rented = true;
    double limit = FREE_LOOKUPS + allowance(l);
    if (m->rented + lookups > limit && !l->snapshot && !m->snapshot && lease_rows(l) >= 0)
        limit = FREE_LOOKUPS + allowance(l); /* the table may have grown */
    m->rented += lookups;
    return m->rented <= limit;
}
