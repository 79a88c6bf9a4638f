/*
 * Probes a large hash table a bin of keys at a time, so that each part of it is read into L2 just
 * once. For answers in order, each key notes where it went, and later fetches its answer from
 * there.
 */
#include "block_total.cuh"
#include "partition.cuh"

namespace gm {
namespace {

/* In place of a position, for a key that was answered without going to a bin. */
constexpr uint32_t absent = UINT32_MAX - 1, present = UINT32_MAX;

template <class Form> struct probe_job {
    gm_hashtable hashtable;
    gm_bulk bulk;
    int shift; /* a bin covers 2^shift buckets */
    bins<typename Form::key, no_value> binned;
    uint32_t *positions; /* these two only for GM_CONTAINS */
    uint8_t *answers;
};

template <class Form>
__global__ void __launch_bounds__(partition_threads, 2) bin_kernel(const probe_job<Form> j) {
    const gm_hashtable hashtable = Form::of(j.hashtable);
    uint64_t keys[partition_items];
    entry<typename Form::key, no_value> entries[partition_items];
    for (int i = 0; i < partition_items; i++)
        keys[i] = item_in_span(i) < j.bulk.count ? gm_get(j.bulk.keys, item_in_span(i)) : 0;
    for (int i = 0; i < partition_items; i++) {
        entries[i].key = keys[i];
        if (item_in_span(i) < j.bulk.count && gm_bulk_wants(&j.bulk, item_in_span(i)) &&
            gm_ordinary_key(&hashtable, keys[i]))
            entries[i].bin = gm_home(&hashtable, keys[i]) >> j.shift;
    }
    uint32_t places[partition_items];
    scatter(entries, j.binned, places);
    int hits = 0;
#pragma unroll
    for (int i = 0; i < partition_items; i++) {
        if (item_in_span(i) >= j.bulk.count)
            continue;
        uint32_t position = j.binned.start(entries[i].bin) + places[i];
        if (places[i] >= j.binned.room)
            position = gm_bulk_wants(&j.bulk, item_in_span(i)) &&
                               gm_hashtable_find(&hashtable, keys[i]) != GM_NONE
                           ? present
                           : absent;
        hits += position == present;
        if (j.positions)
            j.positions[item_in_span(i)] = position;
    }
    if (!j.positions)
        add_up<partition_threads>(j.bulk.total, hits);
}

constexpr int probes_each = 4, probe_span = GM_BLOCK_THREADS * probes_each;

/* Blocks start in order, so those running at any moment share a bin or two. */
template <class Form> __global__ void probe_kernel(const probe_job<Form> j) {
    const gm_hashtable hashtable = Form::of(j.hashtable);
    const uint64_t start = j.binned.start(blockIdx.y);
    const uint32_t size = j.binned.size(blockIdx.y), first = blockIdx.x * probe_span + threadIdx.x;
    typename Form::key keys[probes_each];
    for (uint32_t i = 0, at = first; i < probes_each; i++, at += GM_BLOCK_THREADS)
        keys[i] = at < size ? __ldcs(j.binned.keys + start + at) : 0;
    int hits = 0;
#pragma unroll
    for (uint32_t i = 0, at = first; i < probes_each; i++, at += GM_BLOCK_THREADS) {
        bool found = at < size && gm_hashtable_find(&hashtable, keys[i]) != GM_NONE;
        hits += found;
        if (j.answers && at < size)
            j.answers[start + at] = found;
    }
    if (!j.answers)
        add_up<GM_BLOCK_THREADS>(j.bulk.total, hits);
}

/* A block takes the keys that one took to their bins, so that it reads a short run from each. */
__global__ void __launch_bounds__(partition_threads)
    answer_kernel(const uint32_t *__restrict__ positions, const uint8_t *__restrict__ answers,
                  uint8_t *__restrict__ found, uint64_t count) {
    uint32_t own[partition_items];
    for (int i = 0; i < partition_items; i++)
        own[i] = item_in_span(i) < count ? __ldcs(positions + item_in_span(i)) : absent;
    for (int i = 0; i < partition_items; i++)
        own[i] = own[i] < absent ? answers[own[i]] : own[i] == present;
    for (int i = 0; i < partition_items; i++)
        if (item_in_span(i) < count)
            found[item_in_span(i)] = own[i];
}

template <class Form>
bool probe(const gm_queue *queue, const gm_hashtable &hashtable, const gm_bulk &bulk,
           gm_scratch *scratch) {
    using Bins = bins<typename Form::key, no_value>;
    const auto [shift, count, room] = binning_for(hashtable, bulk, GM_BINNED_PROBE_BINS);
    probe_job<Form> j = {hashtable, bulk, shift};
    const bool in_order = bulk.op == GM_CONTAINS;
    const uint64_t head = max_bins * sizeof(uint32_t), middle = head + Bins::bytes(count, room);
    const uint64_t tail = in_order ? bulk.count * sizeof(uint32_t) + uint64_t(count) * room : 0;
    auto *memory = static_cast<char *>(gm_scratch_get(queue, scratch, middle + tail, true));
    if (!memory)
        return false;
    j.binned = Bins::at(memory + head, reinterpret_cast<uint32_t *>(memory), count, room);
    if (in_order) {
        j.positions = reinterpret_cast<uint32_t *>(memory + middle);
        j.answers = reinterpret_cast<uint8_t *>(j.positions + bulk.count);
    }
    check(queue, cudaMemsetAsync(memory, 0, head, stream_of(queue)));
    launch(queue, bin_kernel<Form>,
           {spans_in(bulk.count), partition_threads, partition_shared_bytes}, j);
    launch(queue, probe_kernel<Form>, {dim3(gm_ceil_div(room, probe_span), count)}, j);
    if (in_order)
        launch(queue, answer_kernel, {spans_in(bulk.count), partition_threads}, j.positions,
               j.answers, bulk.found, bulk.count);
    return true;
}

} // namespace

bool probe_in_bins(const gm_queue *queue, const gm_hashtable &hashtable, const gm_bulk &bulk,
                   gm_scratch *scratch) {
    /* It pays when most buckets will be wanted anyway. */
    if (bulk.count > INT32_MAX || hashtable.double_hashing ||
        !gm_prefers("a GPU's probe in bins",
                    hashtable.buckets * GM_BUCKET_BYTES >= GM_BINNED_PROBE_BYTES &&
                        bulk.count >= hashtable.buckets / 2))
        return false;
    bool probed = false;
    with_form(hashtable,
              [&](auto form) { probed = probe<decltype(form)>(queue, hashtable, bulk, scratch); });
    return probed;
}

} // namespace gm
