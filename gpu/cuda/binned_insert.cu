/*
 * Inserts many keys into a large hash table that may already have some. They go in a bin at a time,
 * so that the random writes to each part of it meet in L2.
 */
#include "block_total.cuh"
#include "partition.cuh"

namespace gm {
namespace {

template <class Form, class Value> struct insert_job {
    gm_hashtable hashtable;
    int shift; /* a bin covers 2^shift buckets */
    bins<typename Form::key, Value> binned;
};

/* A key that has no bin, or no room in it, is inserted at once. */
template <class Form, class Value>
__global__ void __launch_bounds__(partition_threads, 2)
    bin_kernel(const insert_job<Form, Value> j, const gm_bulk bulk) {
    const gm_hashtable hashtable = Form::of(j.hashtable);
    entry<typename Form::key, Value> entries[partition_items];
    uint32_t places[partition_items];
    load_entries(hashtable, bulk, j.shift, entries);
    scatter(entries, j.binned, places);
    int added = 0;
#pragma unroll
    for (int i = 0; i < partition_items; i++)
        if (item_in_span(i) < bulk.count && places[i] >= j.binned.room)
            added += gm_bulk_change(&hashtable, &bulk, item_in_span(i));
    add_up<partition_threads>(&hashtable.state->keys, added);
}

constexpr int items = 4, span = GM_BLOCK_THREADS * items;

/* Blocks start in order, so those running at any moment share a few bins. */
template <class Form, class Value> __global__ void insert_kernel(const insert_job<Form, Value> j) {
    const gm_hashtable hashtable = Form::of(j.hashtable);
    const auto bin = j.binned.from(blockIdx.y);
    const uint32_t end = min(bin.size(0), (blockIdx.x + 1) * span);
    int added = 0;
    for (uint32_t at = blockIdx.x * span + threadIdx.x; at < end; at += GM_BLOCK_THREADS)
        added += gm_hashtable_insert(&hashtable, __ldcs(bin.keys + at), __ldcs(bin.values + at));
    add_up<GM_BLOCK_THREADS>(&hashtable.state->keys, added);
}

template <class Form, class Value>
bool insert(const gm_queue *queue, const gm_hashtable &hashtable, const gm_bulk &bulk,
            gm_scratch *scratch) {
    using Bins = bins<typename Form::key, Value>;
    const binning b = binning_for(hashtable, bulk, max_bins);
    const uint64_t head = max_bins * sizeof(uint32_t);
    auto *memory = static_cast<char *>(
        gm_scratch_get(queue, scratch, head + Bins::bytes(b.count, b.room), true));
    if (!memory)
        return false;
    const insert_job<Form, Value> j = {
        hashtable, b.shift,
        Bins::at(memory + head, reinterpret_cast<uint32_t *>(memory), b.count, b.room)};
    check(queue, cudaMemsetAsync(memory, 0, head, stream_of(queue)));
    launch(queue, bin_kernel<Form, Value>,
           {spans_in(bulk.count), partition_threads, partition_shared_bytes}, j, bulk);
    launch(queue, insert_kernel<Form, Value>, {dim3(gm_ceil_div(b.room, span), b.count)}, j);
    return true;
}

} // namespace

bool insert_in_bins(const gm_queue *queue, const gm_hashtable &hashtable, const gm_bulk &bulk,
                    gm_scratch *scratch) {
    /* Where there are `slots`, the scratch holds them. */
    if (bulk.slots || bulk.count > INT32_MAX || hashtable.double_hashing ||
        !gm_prefers("a GPU's insert in bins",
                    hashtable.buckets * GM_BUCKET_BYTES >= GM_BINNED_PROBE_BYTES &&
                        bulk.count >= hashtable.buckets / GM_BINNED_INSERT_SPARSITY))
        return false;
    return with_form_and_value(hashtable, [&](auto form, auto value) {
        return insert<decltype(form), decltype(value)>(queue, hashtable, bulk, scratch);
    });
}

} // namespace gm
