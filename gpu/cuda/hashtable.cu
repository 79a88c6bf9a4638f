/* The hash table's operations, key by key. Other files take over where locality pays. */
#include <cooperative_groups.h>

#include "block_total.cuh"

namespace gm {
namespace {

__device__ inline void look_up(const gm_hashtable &hashtable, const gm_bulk &bulk) {
    int hits = 0;
    for (uint64_t i = first_item(); i < bulk.count; i += grid_stride()) {
        uint64_t slot =
            gm_bulk_wants(&bulk, i) ? gm_hashtable_find(&hashtable, gm_get(bulk.keys, i)) : GM_NONE;
        gm_bulk_answer(&hashtable, &bulk, i, slot);
        hits += slot != GM_NONE;
    }
    if (bulk.op == GM_COUNT)
        add_up<GM_BLOCK_THREADS>(bulk.total, hits);
}

template <class Form>
__global__ void lookup_kernel(const gm_hashtable hashtable, const gm_bulk bulk) {
    look_up(Form::of(hashtable), bulk);
}

/* Each block probes its own copy of a small hash table's keys. */
template <class Form>
__global__ void shared_lookup_kernel(gm_hashtable hashtable, const gm_bulk bulk) {
    extern __shared__ uint4 keys[];
    for (unsigned i = threadIdx.x; i <= hashtable.buckets * 2; i += blockDim.x)
        keys[i] = static_cast<const uint4 *>(hashtable.keys.data)[i];
    __syncthreads();
    hashtable.keys.data = keys;
    look_up(Form::of(hashtable), bulk);
}

template <class Form> __global__ void change_kernel(const gm_hashtable any, const gm_bulk bulk) {
    const gm_hashtable hashtable = Form::of(any);
    int change = 0;
    for (uint64_t i = first_item(); i < bulk.count; i += grid_stride())
        change += gm_bulk_change(&hashtable, &bulk, i);
    add_up<GM_BLOCK_THREADS>(&hashtable.state->keys, change);
}

/* gm_hashtable_insert_at by a group of threads, each of which watches its share of a bucket. */
template <class Group>
__device__ bool insert_together(const gm_hashtable &hashtable, Group group, uint64_t key,
                                uint64_t value) {
    const uint32_t share = gm_bucket_slots(&hashtable) / GM_INSERT_GROUP;
    bool added = false;
    for (uint64_t bucket = gm_home(&hashtable, key), visited = 1;;
         bucket = gm_next_bucket(&hashtable, key, bucket), visited++) {
        const uint64_t first = bucket * gm_bucket_slots(&hashtable) + group.thread_rank() * share;
        bool hopeful = false;
        for (uint32_t i = 0; i < share; i++) {
            uint64_t held = gm_get(hashtable.keys, first + i);
            hopeful |= held == key || !gm_ordinary_key(&hashtable, held);
        }
        for (unsigned lanes = group.ballot(hopeful); lanes; lanes &= lanes - 1)
            if (group.any(group.thread_rank() == __ffs(lanes) - 1 &&
                          gm_try_slots(&hashtable, first, share, key, value, &added)))
                return added;
        if (group.any(!gm_keep_trying(&hashtable, visited)))
            return false;
    }
}

template <class Form>
__global__ void group_insert_kernel(const gm_hashtable any, const gm_bulk bulk,
                                    bool after_sections) {
    const gm_hashtable hashtable = Form::of(any);
    const auto group = cooperative_groups::tiled_partition<GM_INSERT_GROUP>(
        cooperative_groups::this_thread_block());
    if (after_sections && hashtable.state->ordered)
        return;
    int added = 0;
    for (uint64_t i = first_item() / GM_INSERT_GROUP; i < bulk.count;
         i += grid_stride() / GM_INSERT_GROUP) {
        uint64_t key = gm_get(bulk.keys, i);
        if (gm_bulk_wants(&bulk, i) && gm_ordinary_key(&hashtable, key))
            added += insert_together(hashtable, group, key, gm_bulk_value(&bulk, i));
        else if (group.thread_rank() == 0)
            added += gm_bulk_change(&hashtable, &bulk, i);
    }
    add_up<GM_BLOCK_THREADS>(&hashtable.state->keys, added);
}

} // namespace

void run_bulk(const gm_queue *queue, const gm_hashtable *hashtable, const gm_bulk *bulk,
              gm_scratch *scratch) {
    if ((bulk->op == GM_COUNT || bulk->op == GM_CONTAINS) &&
        probe_in_bins(queue, *hashtable, *bulk, scratch))
        return;
    bool in_sections =
        bulk->op == GM_INSERT && build_in_sections(queue, *hashtable, *bulk, scratch);
    if (bulk->op == GM_INSERT && !in_sections && insert_in_bins(queue, *hashtable, *bulk, scratch))
        return;
    size_t key_bytes = hashtable->buckets * GM_BUCKET_BYTES;
    unsigned resident_blocks = resident_threads() / GM_BLOCK_THREADS;
    with_form(*hashtable, [&](auto form) {
        using Form = decltype(form);
        if (in_sections || (bulk->op == GM_INSERT && !bulk->slots &&
                            gm_prefers("several threads for each insert",
                                       slot_bytes(*hashtable) >= GM_CACHED_HASHTABLE_BYTES)))
            launch(queue, group_insert_kernel<Form>,
                   {in_sections ? resident_blocks : blocks_for(bulk->count * GM_INSERT_GROUP)},
                   *hashtable, *bulk, in_sections);
        else if (bulk->op == GM_INSERT || bulk->op == GM_ERASE)
            launch(queue, change_kernel<Form>, {blocks_for(bulk->count)}, *hashtable, *bulk);
        else if (key_bytes <= GM_SHARED_HASHTABLE_BYTES &&
                 gm_prefers("keys in shared memory", bulk->count >= GM_SHARED_HASHTABLE_PROBES))
            launch(queue, shared_lookup_kernel<Form>,
                   {2 * resident_blocks, GM_BLOCK_THREADS, key_bytes + sizeof(uint4)}, *hashtable,
                   *bulk);
        else
            launch(queue, lookup_kernel<Form>, {blocks_for(bulk->count)}, *hashtable, *bulk);
    });
}

} // namespace gm
