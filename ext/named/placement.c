/*
 * Chooses where work goes. A cheap way is used until it has cost what setting up a better one
 * would. So lookups go to the source's own index before a map is built, and to the CPU before CUDA
 * starts.
 */
#include <math.h>

#include "use.h"

/* Costs for integer keys in a table's pages. docs/performance.md has the measurements. */
static const struct {
    double build_ns, probe_ns;             /* for each row, on one thread */
    double build_floor_ns, probe_floor_ns; /* and however many there are */
    double build_ms, probe_ms;             /* for each call */
} costs[GM_DEVICES] = {
    [GM_CPU] = {.build_ns = 80, .probe_ns = 32, .build_floor_ns = 4, .probe_floor_ns = 1.5},
    [GM_GPU] = {.build_ns = 6,
                .probe_ns = 5,
                .build_floor_ns = 0.6,
                .probe_floor_ns = 0.5,
                .build_ms = 0.25,
                .probe_ms = 0.05},
};

#define TEXT_FACTOR 3.0
#define KEY_SET_SHARE 0.4 /* of the CPU's cost to build a hash table */
#define BITMAP_BUILD_SHARE 0.07
#define BITMAP_PROBE_SHARE 0.65 /* of the CPU's cost to probe a hash table */
#define ROWS_PER_THREAD 30000.0
#define CUDA_START_MS 230.0
#define UPLOAD_BYTES_PER_MS 30e6
#define GPU_HEADROOM_BYTES (128 << 20)
#define MOVE_NS 2.0      /* for each row of a map, from one device to the other */
#define LOOKUP_NS 2000.0 /* in the source's own index */
#define FREE_LOOKUPS 64.0
#define SMALL_ROWS 10000.0 /* built at first use, as there is nothing to lose */

device_choice map_device(const named_map *m) {
    return m->definition.device == AS_CONFIGURED ? m->connection->device : m->definition.device;
}

double use_rows(call *c, use *u) {
    if (u->set)
        return (double)map_set_any(u->set)->view.column.rows;
    return u->named->source_rows = estimate_rows(c, source_of(u));
}

static double work_ms(const connection *owner, gm_device device, double built, double probed,
                      double factor) {
    double threads = fmin(owner->caller.threads, 1 + fmax(built, probed) / ROWS_PER_THREAD);
    double ns = built * fmax(costs[device].build_ns / threads, costs[device].build_floor_ns) +
                probed * fmax(costs[device].probe_ns / threads, costs[device].probe_floor_ns);
    return (built > 0 ? costs[device].build_ms : 0) + costs[device].probe_ms + ns / 1e6 * factor;
}

double cost_factor(affinity key) {
    return key == AFFINITY_TEXT ? TEXT_FACTOR : 1;
}

static double cost_ms(const named_map *m, gm_device device, double built, double probed) {
    return work_ms(m->connection, device, built, probed, cost_factor(key_of_map(m)->affinity));
}

uint64_t gpu_room(const connection *owner) {
    const gm_budget *budget = &owner->caller.budgets[GM_GPU];
    uint64_t room = gm_free_bytes(GM_GPU);
    if (budget->limit)
        room = gm_min(room, budget->limit - gm_min(budget->used, budget->limit));
    return room - gm_min(room, GPU_HEADROOM_BYTES);
}

bool make_gpu_room(const connection *owner, uint64_t bytes) {
    while (gpu_room(owner) <= bytes)
        if (!cache_make_room(GM_GPU, gm_free_bytes(GM_GPU) > bytes + GPU_HEADROOM_BYTES
                                         ? &owner->caller.budgets[GM_GPU]
                                         : NULL))
            return false;
    return true;
}

bool partitions_pay(const named_map *m, uint64_t parts, uint64_t bytes, double probes) {
    return map_device(m) == ON_EITHER &&
           gm_prefers("the GPU, in partitions", (double)parts * cost_ms(m, GM_GPU, 0, probes) +
                                                        (double)bytes / UPLOAD_BYTES_PER_MS <
                                                    cost_ms(m, GM_CPU, 0, probes));
}

static bool gpu_is_usable(void) {
    gm_device_info info;
    gm_describe(GM_GPU, &info);
    return info.usable;
}

/* The GPU, once it would have saved what it costs to start it and to move what it needs there. */
static gm_device device_that_pays(connection *owner, double saving_ms, double moving_ms) {
    if ((owner->gpu_savings_ms += saving_ms) <
            (gm_started(GM_GPU) ? 0 : CUDA_START_MS) + moving_ms ||
        !gpu_is_usable())
        return GM_CPU;
    owner->gpu_savings_ms = 0;
    return GM_GPU;
}

/* Every choice of a device by cost ends here. */
static gm_device settle_on(gm_device by_cost) {
    return gm_prefers("the GPU", by_cost == GM_GPU) && (by_cost == GM_GPU || gpu_is_usable())
               ? GM_GPU
               : GM_CPU;
}

static gm_device cheaper_for_workload(connection *owner, const workload *w) {
    if (w->only_on[GM_GPU] > w->only_on[GM_CPU])
        return GM_GPU;
    double on_cpu =
        work_ms(owner, GM_CPU,
                w->built + w->in_key_sets * KEY_SET_SHARE + w->built_as_bits * BITMAP_BUILD_SHARE,
                w->probed + w->probed_as_bits * BITMAP_PROBE_SHARE, 1);
    double saving = on_cpu - work_ms(owner, GM_GPU, w->built + w->in_key_sets + w->built_as_bits,
                                     w->probed + w->probed_as_bits, 1);
    return saving > 0 ? device_that_pays(owner, saving, w->only_on[GM_CPU] * MOVE_NS / 1e6)
                      : GM_CPU;
}

gm_device choose_device_for(connection *owner, const workload *w) {
    return owner->device == ON_EITHER ? settle_on(cheaper_for_workload(owner, w))
                                      : (gm_device)owner->device;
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
