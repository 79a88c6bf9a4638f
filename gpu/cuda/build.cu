/*
 * Fills an empty hash table without a random access to it.
 *
 * One or two partition passes bring each section's keys together. A block then sorts them by home
 * bucket in shared memory, drops repeats, and writes the section out whole. That order also lets a
 * miss stop early: see gm_search_is_past. The few keys that run off a section's end are inserted
 * one by one afterwards.
 */
#include "block_total.cuh"
#include "partition.cuh"

namespace gm {
namespace {

constexpr int section_threads = 512, section_items = GM_SECTION_SLOTS / section_threads;

template <class Form>
constexpr uint32_t bucket_slots = GM_BUCKET_BYTES / sizeof(typename Form::key);
template <class Form> constexpr uint32_t section_buckets = GM_SECTION_SLOTS / bucket_slots<Form>;

template <class Form, class Value> struct job {
    gm_hashtable hashtable;
    int shift; /* a coarse bin holds 2^shift sections */
    bins<typename Form::key, Value> coarse, sections;
    uint32_t *spilled; /* how many keys each section left at the front of its bin */
    uint32_t *overflowed;
};

template <class Key, class Value>
__device__ void scatter_all(const entry<Key, Value> (&entries)[partition_items],
                            const bins<Key, Value> &to, uint32_t *overflowed) {
    uint32_t places[partition_items];
    scatter(entries, to, places);
    for (uint32_t place : places)
        if (place >= to.room && place != no_bin)
            *overflowed = 1;
}

template <class Form, class Value>
__global__ void __launch_bounds__(partition_threads, 2)
    coarse_kernel(const job<Form, Value> j, const gm_bulk bulk) {
    const gm_hashtable hashtable = Form::of(j.hashtable);
    entry<typename Form::key, Value> entries[partition_items];
    load_entries(hashtable, bulk, __ffs(section_buckets<Form>) - 1 + j.shift, entries);
#pragma unroll
    for (int i = 0; i < partition_items; i++)
        if (entries[i].bin == no_bin && item_in_span(i) < bulk.count &&
            gm_bulk_change(&hashtable, &bulk, item_in_span(i)))
            gm_atomic_add(&hashtable.state->keys, 1);
    scatter_all(entries, j.coarse, j.overflowed);
}

template <class Form, class Value>
__global__ void __launch_bounds__(partition_threads, 2) fine_kernel(const job<Form, Value> j) {
    const gm_hashtable hashtable = Form::of(j.hashtable);
    const auto from = j.coarse.from(blockIdx.y);
    const uint32_t size = from.size(0), first_section = blockIdx.y << j.shift;
    if (blockIdx.x * partition_span >= size)
        return;
    entry<typename Form::key, Value> entries[partition_items];
    for (int i = 0; i < partition_items; i++)
        if (item_in_span(i) < size) {
            entries[i].key = from.keys[item_in_span(i)];
            entries[i].value = from.values[item_in_span(i)];
        }
    for (int i = 0; i < partition_items; i++)
        if (item_in_span(i) < size)
            entries[i].bin =
                gm_home(&hashtable, entries[i].key) / section_buckets<Form> - first_section;
    scatter_all(entries, j.sections.from(first_section), j.overflowed);
}

/* Where the keys of some buckets end, as a function of where those before them did:
 * max(before + size, floor). Such functions compose, so a scan lays out the whole section. */
struct extent {
    uint16_t size, floor;
};

struct follow {
    __device__ extent operator()(extent a, extent b) const {
        return {uint16_t(a.size + b.size), uint16_t(max(a.floor + b.size, int(b.floor)))};
    }
};

/* A block's view of its section. Each thread holds some entries, whose `bin` is their home bucket.
 */
template <class Form, class Value> struct section {
    using Key = typename Form::key;
    using scan = cub::BlockScan<extent, section_threads, cub::BLOCK_SCAN_WARP_SCANS>;
    static constexpr int own_buckets = section_buckets<Form> / section_threads;

    struct storage {
        Key keys[GM_SECTION_SLOTS];
        Value values[GM_SECTION_SLOTS];
        uint32_t sizes[section_buckets<Form>];
        uint16_t packed[section_buckets<Form>],
            spread[section_buckets<Form>]; /* each bucket's start */
        typename scan::TempStorage scanning;
        uint32_t spilled;
    };

    storage &shared;
    entry<Key, Value> entries[section_items];
    uint32_t ranks[section_items]; /* among the entries with the same home */

    /* Finds where each bucket's entries start: packed together, and spread as the hash table has
     * them. */
    __device__ void lay_out() {
        const uint32_t first = threadIdx.x * own_buckets;
        for (int b = 0; b < own_buckets; b++)
            shared.sizes[first + b] = 0;
        __syncthreads();
        for (int i = 0; i < section_items; i++)
            if (entries[i].bin != no_bin)
                ranks[i] = atomicAdd(&shared.sizes[entries[i].bin], 1);
        __syncthreads();
        extent extents[own_buckets];
        for (int b = 0; b < own_buckets; b++) {
            uint16_t size = shared.sizes[first + b];
            extents[b] = {size, uint16_t((first + b) * bucket_slots<Form> + size)};
        }
        scan(shared.scanning).InclusiveScan(extents, extents, follow());
        for (int b = 0; b < own_buckets; b++) {
            shared.packed[first + b] = extents[b].size - shared.sizes[first + b];
            shared.spread[first + b] = extents[b].floor - shared.sizes[first + b];
        }
        __syncthreads();
    }

    /* Keeps the least value of each key. Says whether the block dropped anything. */
    __device__ bool drop_repeats() {
        for (int i = 0; i < section_items; i++)
            if (entries[i].bin != no_bin) {
                uint32_t at = shared.packed[entries[i].bin] + ranks[i];
                shared.keys[at] = entries[i].key;
                shared.values[at] = entries[i].value;
            }
        __syncthreads();
        bool dropped = false;
#pragma unroll
        for (int i = 0; i < section_items; i++) {
            auto &e = entries[i];
            if (e.bin == no_bin)
                continue;
            uint32_t start = shared.packed[e.bin], end = start + shared.sizes[e.bin],
                     own = start + ranks[i];
            for (uint32_t at = start; at < end; at++)
                if (shared.keys[at] == e.key && at != own &&
                    (shared.values[at] < e.value || (shared.values[at] == e.value && at < own))) {
                    e.bin = no_bin;
                    dropped = true;
                    break;
                }
        }
        return __syncthreads_or(dropped);
    }

    /* Puts the entries in their slots, or past `slots` in `spill`. Returns how many it placed. */
    __device__ int place(uint32_t slots, const bins<Key, Value> &spill) {
        for (uint32_t slot = threadIdx.x; slot < GM_SECTION_SLOTS; slot += section_threads) {
            shared.keys[slot] = ~Key(0);
            shared.values[slot] = ~Value(0);
        }
        if (threadIdx.x == 0)
            shared.spilled = 0;
        __syncthreads();
        int placed = 0;
        for (int i = 0; i < section_items; i++) {
            if (entries[i].bin == no_bin)
                continue;
            uint32_t slot = shared.spread[entries[i].bin] + ranks[i];
            if (slot < slots) {
                shared.keys[slot] = entries[i].key;
                shared.values[slot] = entries[i].value;
                placed++;
            } else {
                uint32_t at = atomicAdd(&shared.spilled, 1);
                spill.keys[at] = entries[i].key;
                spill.values[at] = entries[i].value;
            }
        }
        __syncthreads();
        return placed;
    }
};

template <class Word> __device__ void write_out(Word *to, const Word *from, uint32_t count) {
    for (uint32_t i = threadIdx.x; i < count * sizeof(Word) / sizeof(uint4); i += section_threads)
        reinterpret_cast<uint4 *>(to)[i] = reinterpret_cast<const uint4 *>(from)[i];
}

template <class Form, class Value>
__global__ void __launch_bounds__(section_threads, 2) section_kernel(const job<Form, Value> j) {
    extern __shared__ uint4 memory[];
    const gm_hashtable hashtable = Form::of(j.hashtable);
    const auto bin = j.sections.from(blockIdx.x);
    const uint32_t size = bin.size(0);
    const uint64_t first_slot = uint64_t(blockIdx.x) * GM_SECTION_SLOTS;
    const uint32_t slots = gm_min(GM_SECTION_SLOTS, gm_hashtable_slots(&hashtable) - first_slot);
    section<Form, Value> t{*reinterpret_cast<typename section<Form, Value>::storage *>(memory)};
    for (uint32_t i = 0, at = threadIdx.x; i < section_items; i++, at += section_threads)
        if (at < size) {
            t.entries[i].key = bin.keys[at];
            t.entries[i].value = bin.values[at];
        }
    for (uint32_t i = 0, at = threadIdx.x; i < section_items; i++, at += section_threads)
        if (at < size)
            t.entries[i].bin = gm_home(&hashtable, t.entries[i].key) % section_buckets<Form>;
    t.lay_out();
    if (t.drop_repeats())
        t.lay_out();
    int placed = t.place(slots, bin);
    write_out(static_cast<typename Form::key *>(hashtable.keys.data) + first_slot, t.shared.keys,
              slots);
    write_out(static_cast<Value *>(hashtable.values.data) + first_slot, t.shared.values, slots);
    if (threadIdx.x == 0)
        j.spilled[blockIdx.x] = t.shared.spilled;
    add_up<section_threads>(&hashtable.state->keys, placed);
}

constexpr int spill_threads = 8; /* for each section */

template <class Form, class Value>
__global__ void spill_kernel(const job<Form, Value> j, uint32_t sections) {
    const gm_hashtable hashtable = Form::of(j.hashtable);
    int added = 0;
    for (uint64_t thread = first_item(); thread < uint64_t(sections) * spill_threads;
         thread += grid_stride()) {
        const auto bin = j.sections.from(thread / spill_threads);
        for (uint32_t i = thread % spill_threads; i < j.spilled[thread / spill_threads];
             i += spill_threads)
            added += gm_hashtable_insert(&hashtable, bin.keys[i], bin.values[i]);
    }
    add_up<GM_BLOCK_THREADS>(&hashtable.state->keys, added);
    if (first_item() == 0)
        hashtable.state->ordered = !*j.overflowed;
}

template <class Form, class Value>
bool build(const gm_queue *queue, const gm_hashtable &hashtable, const gm_bulk &bulk,
           gm_scratch *scratch) {
    using Bins = bins<typename Form::key, Value>;
    const uint32_t sections = gm_ceil_div(hashtable.buckets, section_buckets<Form>);
    const size_t section_bytes = sizeof(typename section<Form, Value>::storage);
    if (section_bytes + 1024 > shared_bytes_allowed())
        return false;
    job<Form, Value> j = {hashtable};
    const bool two_passes =
        sections > max_bins || !gm_prefers("one pass into a GPU's sections", true);
    while (two_passes && 1U << 2 * j.shift < sections)
        j.shift++;
    const uint32_t coarse = ((sections - 1) >> j.shift) + 1;
    const double mean = double(bulk.count) * GM_SECTION_SLOTS / gm_hashtable_slots(&hashtable);
    const uint32_t coarse_room = two_passes ? room_for(mean * (1 << j.shift), 12) : 0;
    const uint32_t section_room = gm_min(room_for(mean, 50), GM_SECTION_SLOTS);
    const uint64_t head = gm_round_up((coarse + 2 * sections + 1) * sizeof(uint32_t), 256);
    const uint64_t middle = head + Bins::bytes(coarse, coarse_room);
    auto *memory = static_cast<char *>(
        gm_scratch_get(queue, scratch, middle + Bins::bytes(sections, section_room), true));
    if (!memory)
        return false;
    auto *counters = reinterpret_cast<uint32_t *>(memory);
    j.coarse = Bins::at(memory + head, counters, coarse, coarse_room);
    j.sections = Bins::at(memory + middle, counters + coarse, sections, section_room);
    if (!two_passes)
        j.coarse = j.sections;
    j.spilled = j.sections.sizes + sections;
    j.overflowed = j.spilled + sections;
    check(queue, cudaMemsetAsync(memory, 0, head, stream_of(queue)));
    launch(queue, coarse_kernel<Form, Value>,
           {spans_in(bulk.count), partition_threads, partition_shared_bytes}, j, bulk);
    if (two_passes)
        launch(queue, fine_kernel<Form, Value>,
               {dim3(spans_in(coarse_room), coarse), partition_threads, partition_shared_bytes}, j);
    launch(queue, section_kernel<Form, Value>, {sections, section_threads, section_bytes}, j);
    launch(queue, spill_kernel<Form, Value>, {blocks_for(sections * spill_threads)}, j, sections);
    return true;
}

} // namespace

bool build_in_sections(const gm_queue *queue, const gm_hashtable &hashtable, const gm_bulk &bulk,
                       gm_scratch *scratch) {
    const uint64_t slots = gm_hashtable_slots(&hashtable);
    if (!hashtable.empty || hashtable.double_hashing || bulk.count > slots / 100 * 92 ||
        slots > uint64_t(max_bins) * max_bins * GM_SECTION_SLOTS ||
        !gm_prefers("a GPU's build in sections",
                    bulk.count >= slots / GM_SECTIONED_BUILD_SPARSITY &&
                        slot_bytes(hashtable) >= GM_SECTIONED_BUILD_BYTES))
        return false;
    return with_form_and_value(hashtable, [&](auto form, auto value) {
        return build<decltype(form), decltype(value)>(queue, hashtable, bulk, scratch);
    });
}

} // namespace gm
