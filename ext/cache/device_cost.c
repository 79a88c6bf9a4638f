/* See device_cost.h. */
#include "device_cost.h"

#include <math.h>

#include "cache.h"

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
#define GPU_HEADROOM_BYTES (128 << 20)

double work_ms(const connection *owner, gm_device device, double built, double probed,
               double factor) {
    double threads = fmin(owner->caller.threads, 1 + fmax(built, probed) / ROWS_PER_THREAD);
    double ns = built * fmax(costs[device].build_ns / threads, costs[device].build_floor_ns) +
                probed * fmax(costs[device].probe_ns / threads, costs[device].probe_floor_ns);
    return (built > 0 ? costs[device].build_ms : 0) + costs[device].probe_ms + ns / 1e6 * factor;
}

double cost_factor(affinity key) {
    return key == AFFINITY_TEXT ? TEXT_FACTOR : 1;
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

static bool gpu_is_usable(void) {
    gm_device_info info;
    gm_describe(GM_GPU, &info);
    return info.usable;
}

gm_device device_that_pays(connection *owner, double saving_ms, double moving_ms) {
    if ((owner->gpu_savings_ms += saving_ms) <
            (gm_started(GM_GPU) ? 0 : CUDA_START_MS) + moving_ms ||
        !gpu_is_usable())
        return GM_CPU;
    owner->gpu_savings_ms = 0;
    return GM_GPU;
}

gm_device settle_on(gm_device by_cost) {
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
