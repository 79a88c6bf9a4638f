/* The harness on a GPU, and the peers that the shipped kernels are timed against. */
#include <cooperative_groups.h>
#include <cub/device/device_radix_sort.cuh>

#include "bench.h"
#include "gpu/cuda/common.cuh"

#pragma nv_diag_suppress declared_but_not_referenced

using namespace gm;
namespace cg = cooperative_groups;

static __global__ void pass_kernel(const pass p, uint64_t *total) {
    uint64_t sum = 0;
    for (uint64_t i = first_item(); i < p.count; i += grid_stride())
        sum += pass_element(&p, i);
    if (sum)
        gm_atomic_add(total, sum);
}

static void cuda_pass(const gm_queue *queue, const pass *p, uint64_t *total) {
    launch(queue, pass_kernel, {blocks_for(p->count)}, *p, total);
}

static cudaEvent_t started, stopped;

static void start(const gm_queue *queue) {
    const size_t sweep_bytes = 256 << 20;
    static void *sweep;
    if (!sweep) {
        cudaMalloc(&sweep, sweep_bytes);
        cudaEventCreate(&started);
        cudaEventCreate(&stopped);
    }
    cudaMemsetAsync(sweep, 0, sweep_bytes, stream_of(queue));
    cudaEventRecord(started, stream_of(queue));
}

static double stop(const gm_queue *queue) {
    float milliseconds = 0;
    cudaEventRecord(stopped, stream_of(queue));
    gm_wait(queue);
    check(queue, cudaEventElapsedTime(&milliseconds, started, stopped));
    return milliseconds / 1e3;
}

static __global__ void touch_kernel(const gm_hashtable hashtable, const gm_bulk bulk, bool swap) {
    for (uint64_t i = first_item(); i < bulk.count; i += grid_stride()) {
        uint64_t key = gm_get(bulk.keys, i), bucket = gm_mul_high(gm_mix64(key), hashtable.buckets);
        if (!swap)
            bulk.found[i] = gm_scan_bucket(&hashtable, bucket, key).matches;
        else if (gm_atomic_compare_swap(hashtable.keys, bucket * gm_bucket_slots(&hashtable),
                                        UINT64_MAX, key) == ~key)
            hashtable.state->full = 1; /* the result must be used, as an insert's is */
    }
}

static void touch(const gm_queue *queue, const gm_hashtable *hashtable, const gm_bulk *bulk,
                  bool swap) {
    launch(queue, touch_kernel, {blocks_for(bulk->count)}, *hashtable, *bulk, swap);
}

template <class Key>
static void cub_sort_as(const gm_queue *queue, gm_sort *sort, gm_scratch *scratch) {
    cub::DoubleBuffer<Key> keys(static_cast<Key *>(sort->keys.data),
                                static_cast<Key *>(sort->spare_keys));
    run_cub(queue, scratch, 0, [&](void *storage, size_t &bytes) {
        return cub::DeviceRadixSort::SortKeys(storage, bytes, keys, int(sort->count), 0,
                                              8 * sizeof(Key), stream_of(queue));
    });
    sort->keys.data = keys.Current();
    sort->spare_keys = keys.Alternate();
}

static void cub_sort(const gm_queue *queue, gm_sort *sort, gm_scratch *scratch) {
    (sort->real        ? cub_sort_as<double>
     : sort->keys.wide ? cub_sort_as<int64_t>
                       : cub_sort_as<int32_t>)(queue, sort, scratch);
}

/* A group of threads for each key: up to four share a bucket, and eight take two at once. */
template <class Form, int Threads>
static __global__ void group_kernel(const gm_hashtable any, const gm_bulk bulk) {
    using Key = typename Form::key;
    constexpr int bytes = GM_BUCKET_BYTES / (Threads < 4 ? Threads : 4),
                  share = bytes / sizeof(Key);
    struct alignas(bytes < 16 ? bytes : 16) portion {
        Key keys[share];
    };
    const gm_hashtable hashtable = Form::of(any);
    const auto group = cg::tiled_partition<Threads>(cg::this_thread_block());
    for (uint64_t i = first_item() / Threads; i < bulk.count; i += grid_stride() / Threads) {
        const Key key = gm_get(bulk.keys, i);
        uint64_t slot =
            gm_home(&hashtable, key) * gm_bucket_slots(&hashtable) + group.thread_rank() * share;
        for (bool done = false; !done; slot += Threads * share) {
            slot -= slot >= gm_hashtable_slots(&hashtable) ? gm_hashtable_slots(&hashtable) : 0;
            portion own = static_cast<const portion *>(hashtable.keys.data)[slot / share];
            bool match = false, free = own.keys[share - 1] == Key(~0);
            for (Key held : own.keys)
                match |= held == key;
            match = group.any(match);
            if (bulk.op == GM_CONTAINS) {
                done = match || group.any(free);
                if (done && group.thread_rank() == 0)
                    bulk.found[i] = match;
                continue;
            }
            done = match;
            for (unsigned lanes = group.ballot(free); lanes && !done; lanes &= lanes - 1) {
                if (group.thread_rank() == __ffs(lanes) - 1)
                    for (int s = 0; s < share && !done; s++) {
                        uint64_t held = gm_claim(&hashtable, slot + s, key);
                        if ((done = held == key || !gm_ordinary_key(&hashtable, held)))
                            gm_offer_value(&hashtable, slot + s, held, gm_bulk_value(&bulk, i));
                    }
                done = group.any(done);
            }
        }
    }
}

template <class Form> static auto group_kernel_of(int threads) {
    return threads == 1   ? group_kernel<Form, 1>
           : threads == 2 ? group_kernel<Form, 2>
           : threads == 4 ? group_kernel<Form, 4>
                          : group_kernel<Form, 8>;
}

static void run_groups(const gm_queue *queue, const gm_hashtable *hashtable, const gm_bulk *bulk,
                       int threads) {
    auto *kernel = hashtable->keys.wide ? group_kernel_of<form<true, true>>(threads)
                                        : group_kernel_of<form<false, true>>(threads);
    launch(queue, kernel, {blocks_for(bulk->count * threads)}, *hashtable, *bulk);
}

#ifndef __CUDA_ARCH__
const rig cuda_rig = {.run_pass = cuda_pass,
                      .start = start,
                      .stop = stop,
                      .touch = touch,
                      .cub_sort = cub_sort,
                      .run_groups = run_groups};
#endif
