/* Radix sort, from CUB. */
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include "common.cuh"

namespace gm {
namespace {

struct difference {
    gm_array keys;
    uint64_t stride;
    __host__ __device__ uint64_t operator()(uint64_t i) const {
        return gm_get(keys, i * stride) ^ gm_get(keys, 0);
    }
};

/* The same for all wide keys, two at a load, and backwards so that the sort finds the first of them
 * in L2. The first pair also answers for an odd last key. */
struct pair_difference {
    const uint64_t *keys;
    uint64_t count;
    __host__ __device__ uint64_t operator()(uint64_t i) const {
        i = count / 2 - 1 - i;
        ulonglong2 pair = reinterpret_cast<const ulonglong2 *>(keys)[i];
        return ((i ? pair.x : keys[count - 1]) ^ keys[0]) | (pair.y ^ keys[0]);
    }
};

struct either {
    __device__ uint64_t operator()(uint64_t a, uint64_t b) const {
        return a | b;
    }
};

template <class Key, class Value = cub::NullType>
void sort_as(const gm_queue *queue, gm_sort *sort, int first_bit, int end_bit,
             gm_scratch *scratch) {
    cub::DoubleBuffer<Key> keys(static_cast<Key *>(sort->keys.data),
                                static_cast<Key *>(sort->spare_keys));
    cub::DoubleBuffer<Value> values(static_cast<Value *>(sort->values.data),
                                    static_cast<Value *>(sort->spare_values));
    run_cub(queue, scratch, 0, [&](void *storage, size_t &bytes) {
        /* Narrow offsets are faster, and narrow values number fewer than 2^32. */
        using Count = cuda::std::conditional_t<sizeof(Value) == 4, uint32_t, uint64_t>;
        return cub::DeviceRadixSort::SortPairs(storage, bytes, keys, values, Count(sort->count),
                                               first_bit, end_bit, stream_of(queue));
    });
    sort->keys.data = keys.Current();
    sort->spare_keys = keys.Alternate();
    sort->values.data = values.Current();
    sort->spare_values = values.Alternate();
}

template <class Difference>
uint64_t any_bits(const gm_queue *queue, Difference of, uint64_t count, gm_scratch *scratch) {
    auto differences = thrust::make_transform_iterator(thrust::counting_iterator<uint64_t>(0), of);
    run_cub(queue, scratch, 256, [&](void *storage, size_t &bytes) {
        return cub::DeviceReduce::Reduce(storage, bytes, differences,
                                         static_cast<uint64_t *>(scratch->data), count, either(),
                                         uint64_t(0), stream_of(queue));
    });
    return gm_read_word(queue->engine, static_cast<uint64_t *>(scratch->data));
}

} // namespace

uint64_t varying_bits(const gm_queue *queue, gm_array keys, uint64_t count, uint64_t stride,
                      gm_scratch *scratch) {
    if (keys.wide && stride == 1)
        return any_bits(queue, pair_difference{static_cast<uint64_t *>(keys.data), count},
                        count / 2, scratch);
    return any_bits(queue, difference{keys, stride}, count, scratch);
}

void sort(const gm_queue *queue, gm_sort *sort, int first_bit, int end_bit, gm_scratch *scratch) {
    auto *run = sort->real           ? sort_as<double>
                : !sort->values.data ? (sort->keys.wide ? sort_as<int64_t> : sort_as<int32_t>)
                : sort->values.wide  ? sort_as<int64_t, uint64_t>
                : sort->keys.wide    ? sort_as<int64_t, uint32_t>
                                     : sort_as<int32_t, uint32_t>;
    run(queue, sort, first_bit, end_bit, scratch);
}

} // namespace gm
