/* Counts keys in a large map a bin at a time, so that each part of the map is read into L2 once. */
#include "partition.cuh"

namespace gm {
namespace {

template <class Form> using key_bins = bins<typename Form::key, no_value>;

template <class Form>
__global__ void __launch_bounds__(partition_threads)
    bin_kernel(const gm_map any, const gm_map_call call, const key_bins<Form> to, int shift) {
    const gm_map map = Form::of(any);
    uint64_t keys[partition_items];
    entry<typename Form::key, no_value> entries[partition_items];
    int hits = 0;
    auto probe_now = [&](uint64_t key) { hits += gm_map_find(&map, key) != GM_NONE; };
    for (int i = 0; i < partition_items; i++)
        keys[i] = span_index(i) < call.count ? gm_get(call.keys, span_index(i)) : 0;
    for (int i = 0; i < partition_items; i++) {
        if (span_index(i) >= call.count || !gm_call_wants(&call, span_index(i)))
            continue;
        entries[i].key = keys[i];
        if (gm_ordinary_key(&map, keys[i]))
            entries[i].bin = gm_home(&map, keys[i]) >> shift;
        else
            probe_now(keys[i]);
    }
    scatter(entries, to, probe_now);
    add_up<partition_threads>(call.total, hits);
}

constexpr int probe_items = 4, probe_span = GM_BLOCK_THREADS * probe_items;

/* Blocks start in order, so those running at any moment share a bin or two. */
template <class Form>
__global__ void probe_kernel(const gm_map any, const key_bins<Form> from, uint64_t *total) {
    const gm_map map = Form::of(any);
    const auto *bin = from.keys + from.start(blockIdx.y);
    const uint32_t size = from.size(blockIdx.y), first = blockIdx.x * probe_span + threadIdx.x;
    typename Form::key keys[probe_items];
    for (int i = 0; i < probe_items; i++)
        keys[i] =
            first + i * GM_BLOCK_THREADS < size ? __ldcs(bin + first + i * GM_BLOCK_THREADS) : 0;
    int hits = 0;
#pragma unroll
    for (int i = 0; i < probe_items; i++)
        hits += first + i * GM_BLOCK_THREADS < size && gm_map_find(&map, keys[i]) != GM_NONE;
    add_up<GM_BLOCK_THREADS>(total, hits);
}

} // namespace

bool count_in_bins(const gm_queue *queue, const gm_map &map, const gm_map_call &call,
                   gm_scratch *scratch) {
    /* It pays when most buckets will be wanted anyway. */
    if (map.buckets * GM_BUCKET_BYTES < GM_BINNED_COUNT_BYTES || call.count < map.buckets ||
        call.count > INT32_MAX || map.double_hashing)
        return false;
    int shift = 0;
    while ((map.buckets - 1) >> shift >= GM_BINNED_COUNT_BINS)
        shift++;
    unsigned count = ((map.buckets - 1) >> shift) + 1;
    uint32_t room = room_for(double(call.count) * (1ULL << shift) / map.buckets, 3);
    char *memory = nullptr;
    with_form(map, [&](auto form) {
        using Form = decltype(form);
        const size_t head = max_bins * sizeof(uint32_t);
        memory = static_cast<char *>(
            gm_scratch_get(scratch, head + key_bins<Form>::bytes(count, room), true));
        if (!memory)
            return;
        auto binned =
            key_bins<Form>::at(memory + head, reinterpret_cast<uint32_t *>(memory), count, room);
        check(queue, cudaMemsetAsync(memory, 0, head, stream_of(queue)));
        launch(queue, bin_kernel<Form>,
               {spans_in(call.count), partition_threads, partition_shared_bytes}, map, call, binned,
               shift);
        launch(queue, probe_kernel<Form>, {dim3(gm_ceil_div(room, probe_span), count)}, map, binned,
               call.total);
    });
    return memory;
}

} // namespace gm
