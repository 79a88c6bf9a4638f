/* The map's operations, key by key. build.cu and binned.cu take over where locality pays. */
#include <cooperative_groups.h>
#include <cub/device/device_select.cuh>
#include <thrust/iterator/counting_iterator.h>

#include "common.cuh"

namespace gm {
namespace {

__device__ inline void look_up(const gm_map &map, const gm_map_call &call) {
    int hits = 0;
    for (uint64_t i = first_index(); i < call.count; i += grid_stride()) {
        uint64_t slot = gm_call_wants(&call, i) ? gm_map_find(&map, gm_get(call.keys, i)) : GM_NONE;
        gm_call_answer(&map, &call, i, slot);
        hits += slot != GM_NONE;
    }
    if (call.op == GM_COUNT)
        add_up<GM_BLOCK_THREADS>(call.total, hits);
}

template <class Form> __global__ void lookup_kernel(const gm_map map, const gm_map_call call) {
    look_up(Form::of(map), call);
}

/* Each block probes its own copy of a small map's keys. */
template <class Form> __global__ void shared_lookup_kernel(gm_map map, const gm_map_call call) {
    extern __shared__ uint4 keys[];
    for (unsigned i = threadIdx.x; i <= map.buckets * 2; i += blockDim.x)
        keys[i] = static_cast<const uint4 *>(map.keys.data)[i];
    __syncthreads();
    map.keys.data = keys;
    look_up(Form::of(map), call);
}

template <class Form> __global__ void change_kernel(const gm_map any, const gm_map_call call) {
    const gm_map map = Form::of(any);
    int change = 0;
    for (uint64_t i = first_index(); i < call.count; i += grid_stride())
        change += gm_call_change(&map, &call, i);
    add_up<GM_BLOCK_THREADS>(&map.state->keys, change);
}

/* gm_map_insert_at by a group of threads, each of which watches its share of a bucket. */
template <class Group>
__device__ bool insert_together(const gm_map &map, Group group, uint64_t key, uint64_t value) {
    const uint32_t share = gm_bucket_slots(&map) / GM_INSERT_GROUP;
    bool added = false;
    for (uint64_t bucket = gm_home(&map, key), visited = 1;;
         bucket = gm_next_bucket(&map, key, bucket), visited++) {
        const uint64_t first = bucket * gm_bucket_slots(&map) + group.thread_rank() * share;
        bool hopeful = false;
        for (uint32_t i = 0; i < share; i++) {
            uint64_t held = gm_get(map.keys, first + i);
            hopeful |= held == key || !gm_ordinary_key(&map, held);
        }
        for (unsigned lanes = group.ballot(hopeful); lanes; lanes &= lanes - 1)
            if (group.any(group.thread_rank() == __ffs(lanes) - 1 &&
                          gm_try_slots(&map, first, share, key, value, &added)))
                return added;
        if (group.any(!gm_keep_trying(&map, visited)))
            return false;
    }
}

template <class Form>
__global__ void group_insert_kernel(const gm_map any, const gm_map_call call, bool after_tiles) {
    const gm_map map = Form::of(any);
    const auto group = cooperative_groups::tiled_partition<GM_INSERT_GROUP>(
        cooperative_groups::this_thread_block());
    if (after_tiles && map.state->ordered)
        return;
    int added = 0;
    for (uint64_t i = first_index() / GM_INSERT_GROUP; i < call.count;
         i += grid_stride() / GM_INSERT_GROUP) {
        uint64_t key = gm_get(call.keys, i);
        if (gm_call_wants(&call, i) && gm_ordinary_key(&map, key))
            added += insert_together(map, group, key, gm_call_value(&call, i));
        else if (group.thread_rank() == 0)
            added += gm_call_change(&map, &call, i);
    }
    add_up<GM_BLOCK_THREADS>(&map.state->keys, added);
}

struct slot_used {
    gm_map map;
    __host__ __device__ bool operator()(uint64_t slot) const {
        return gm_slot_used(&map, slot);
    }
};

__global__ void entries_kernel(const gm_map map, const gm_map_call call, const uint64_t *slots) {
    for (uint64_t i = first_index(); i < *call.total; i += grid_stride()) {
        gm_set(call.keys, i, gm_slot_key(&map, slots[i]));
        gm_set(call.values, i, gm_get(map.values, slots[i]));
    }
}

void retrieve(const gm_queue *queue, const gm_map &map, const gm_map_call &call,
              gm_scratch *scratch) {
    int64_t count = gm_map_slots(&map) + GM_RESERVED_KEYS;
    run_cub(queue, scratch, count * sizeof(uint64_t), [&](void *storage, size_t &bytes) {
        return cub::DeviceSelect::If(storage, bytes, thrust::counting_iterator<uint64_t>(0),
                                     static_cast<uint64_t *>(scratch->data), call.total, count,
                                     slot_used{map}, stream_of(queue));
    });
    launch(queue, entries_kernel, {blocks_for(count)}, map, call,
           static_cast<uint64_t *>(scratch->data));
}

} // namespace

void run_map(const gm_queue *queue, const gm_map *map, const gm_map_call *call,
             gm_scratch *scratch) {
    if (call->op == GM_RETRIEVE)
        return retrieve(queue, *map, *call, scratch);
    if ((call->op == GM_COUNT || call->op == GM_CONTAINS) &&
        probe_in_bins(queue, *map, *call, scratch))
        return;
    bool tiled = call->op == GM_INSERT && build_in_tiles(queue, *map, *call, scratch);
    size_t key_bytes = map->buckets * GM_BUCKET_BYTES;
    unsigned resident_blocks = resident_threads() / GM_BLOCK_THREADS;
    with_form(*map, [&](auto form) {
        using Form = decltype(form);
        if (tiled ||
            (call->op == GM_INSERT && !call->slots && slot_bytes(*map) >= GM_CACHED_MAP_BYTES))
            launch(queue, group_insert_kernel<Form>,
                   {tiled ? resident_blocks : blocks_for(call->count * GM_INSERT_GROUP)}, *map,
                   *call, tiled);
        else if (call->op == GM_INSERT || call->op == GM_ERASE)
            launch(queue, change_kernel<Form>, {blocks_for(call->count)}, *map, *call);
        else if (key_bytes <= GM_SHARED_MAP_BYTES && call->count >= GM_SHARED_MAP_PROBES)
            launch(queue, shared_lookup_kernel<Form>,
                   {2 * resident_blocks, GM_BLOCK_THREADS, key_bytes + sizeof(uint4)}, *map, *call);
        else
            launch(queue, lookup_kernel<Form>, {blocks_for(call->count)}, *map, *call);
    });
}

} // namespace gm
