/*
 * Partitions keys by their home buckets, so that later work on a bin touches little of the hash
 * table.
 *
 * Hashed keys spread evenly, so bins have a fixed size, need no histogram, and keep no order: one
 * read and one write of the data. Only repeated keys can overfill a bin; the caller sees to those.
 */
#pragma once

#include <cub/block/block_scan.cuh>

#include "common.cuh"

namespace gm {

constexpr int partition_threads = GM_PARTITION_THREADS, partition_items = GM_PARTITION_ITEMS;
constexpr int partition_span = partition_threads * partition_items;
constexpr uint32_t max_bins = partition_threads, no_bin = UINT32_MAX;

struct no_value {};

template <class Value>
constexpr size_t value_bytes = cuda::std::is_empty<Value>::value ? 0 : sizeof(Value);

template <class Key, class Value> struct bins {
    Key *keys;
    Value *values;
    uint32_t *sizes; /* how many were offered to each, which may be more than fit */
    uint32_t room;

    __device__ uint32_t size(uint32_t bin) const {
        return min(sizes[bin], room);
    }

    __device__ uint64_t start(uint32_t bin) const {
        return uint64_t(bin) * room;
    }

    /* The bins from `first` on. */
    __device__ bins from(uint32_t first) const {
        return {keys + start(first), values + (value_bytes<Value> ? start(first) : 0),
                sizes + first, room};
    }

    static uint64_t bytes(uint64_t count, uint64_t room) {
        return count * room * (sizeof(Key) + value_bytes<Value>);
    }

    static bins at(char *memory, uint32_t *sizes, uint64_t count, uint32_t room) {
        auto *keys = reinterpret_cast<Key *>(memory);
        return {keys, reinterpret_cast<Value *>(keys + count * room), sizes, room};
    }
};

/* A bin's room, for `mean` keys and `percent` more. Bins start on whole cache lines. */
inline uint64_t room_for(double mean, int percent) {
    return gm_round_up(uint64_t(mean * (100 + percent) / 100) + 256, 32);
}

/* How one pass shares out a bulk operation's keys. */
struct binning {
    int shift; /* a bin covers 2^shift buckets */
    uint32_t count, room;
};

inline binning binning_for(const gm_hashtable &hashtable, const gm_bulk &bulk, uint32_t most_bins) {
    int shift = 0;
    while ((hashtable.buckets - 1) >> shift >= most_bins)
        shift++;
    return {shift, uint32_t((hashtable.buckets - 1) >> shift) + 1,
            uint32_t(room_for(double(bulk.count) * (1ULL << shift) / hashtable.buckets, 3))};
}

template <class Key, class Value> struct entry {
    Key key;
    Value value;
    uint32_t bin = no_bin;
};

/* Keys and then values pass through the same shared memory. */
constexpr size_t partition_shared_bytes = partition_span * (sizeof(uint64_t) + sizeof(uint16_t));

/* Moves a block's entries to their bins, through shared memory so that the writes coalesce. It
 * gives each one's place in its bin; from `room` on, the entry was left out. */
template <class Key, class Value>
__device__ void scatter(const entry<Key, Value> (&entries)[partition_items],
                        const bins<Key, Value> &to, uint32_t (&places)[partition_items]) {
    using scan = cub::BlockScan<uint32_t, partition_threads, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ typename scan::TempStorage storage;
    __shared__ uint32_t starts[max_bins], shifts[max_bins];
    extern __shared__ uint64_t staging[];
    auto *keys = reinterpret_cast<Key *>(staging);
    auto *values = reinterpret_cast<Value *>(staging);
    auto *bin_of = reinterpret_cast<uint16_t *>(staging + partition_span);
    const uint32_t thread = threadIdx.x;

    starts[thread] = 0;
    __syncthreads();
    for (int i = 0; i < partition_items; i++)
        places[i] = entries[i].bin == no_bin ? no_bin : atomicAdd(&starts[entries[i].bin], 1);
    __syncthreads();
    uint32_t size = starts[thread], start, total;
    uint32_t base = size ? atomicAdd(&to.sizes[thread], size) : 0;
    scan(storage).ExclusiveSum(size, start, total);
    starts[thread] = start;
    __syncthreads();
    for (int i = 0; i < partition_items; i++)
        if (places[i] != no_bin) {
            places[i] += starts[entries[i].bin];
            keys[places[i]] = entries[i].key;
            bin_of[places[i]] = entries[i].bin;
        }
    shifts[thread] = base - start;
    __syncthreads();
    for (uint32_t i = thread; i < total; i += partition_threads) {
        uint32_t bin = bin_of[i], at = i + shifts[bin];
        if (at < to.room)
            to.keys[to.start(bin) + at] = keys[i];
    }
    if constexpr (value_bytes<Value> != 0) {
        __syncthreads();
        for (int i = 0; i < partition_items; i++)
            if (places[i] != no_bin)
                values[places[i]] = entries[i].value;
        __syncthreads();
        for (uint32_t i = thread; i < total; i += partition_threads) {
            uint32_t bin = bin_of[i], at = i + shifts[bin];
            if (at < to.room)
                to.values[to.start(bin) + at] = values[i];
        }
    }
    for (int i = 0; i < partition_items; i++)
        if (places[i] != no_bin)
            places[i] += shifts[entries[i].bin];
}

/* The number of a thread's ith entry, in a grid whose blocks each take one span. */
__device__ inline uint64_t item_in_span(int i) {
    return uint64_t(blockIdx.x) * partition_span + i * partition_threads + threadIdx.x;
}

/* Reads a thread's entries for an insert. Those that belong in a bucket get the bin for its home.
 */
template <class Key, class Value>
__device__ void load_entries(const gm_hashtable &hashtable, const gm_bulk &bulk, int shift,
                             entry<Key, Value> (&entries)[partition_items]) {
    for (int i = 0; i < partition_items; i++)
        if (item_in_span(i) < bulk.count) {
            entries[i].key = gm_get(bulk.keys, item_in_span(i));
            entries[i].value = gm_bulk_value(&bulk, item_in_span(i));
        }
    for (int i = 0; i < partition_items; i++)
        if (item_in_span(i) < bulk.count && gm_bulk_wants(&bulk, item_in_span(i)) &&
            gm_ordinary_key(&hashtable, entries[i].key))
            entries[i].bin = gm_home(&hashtable, entries[i].key) >> shift;
}

inline unsigned spans_in(uint64_t count) {
    return gm_ceil_div(count, partition_span);
}

} // namespace gm
