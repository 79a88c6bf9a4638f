/* Radix sort, from CUB. */
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include "common.cuh"

namespace gm {
namespace {

constexpr uint64_t samples = 256, key_load = sizeof(ulonglong2);

/* A load that the compiler may hoist. */
__host__ __device__ inline uint64_t constant(const uint64_t *word) {
#ifdef __CUDA_ARCH__
    return __ldg(word);
#else
    return *word;
#endif
}

/* Keys spread through the array, and the first and last few, which the survey does not compare. */
struct sampled {
    static constexpr uint64_t ends = 4;
    gm_array keys;
    uint64_t count;
    __host__ __device__ uint64_t operator()(uint64_t i) const {
        return gm_get(keys, i < ends       ? count - 1 - i
                            : i < 2 * ends ? i - ends
                                           : i * (count / samples)) ^
               gm_get(keys, 0);
    }
};

/* Reads the keys 16 bytes at a time, and backwards so that the sort finds the first of them in L2.
 * Narrow keys' differences are left in both halves of the word. */
struct surveyed {
    gm_array keys;
    uint64_t count;
    const uint64_t *sample;

    __host__ __device__ uint64_t loads() const {
        return count * gm_width(keys.wide) / key_load;
    }

    __host__ __device__ uint64_t operator()(uint64_t i) const {
        /* If the sample varies at both ends, looking at the rest could save no pass. */
        const uint64_t seen = constant(sample),
                       first = constant(static_cast<const uint64_t *>(keys.data));
        if (seen & 0xFF && seen > gm_ones(keys.wide) >> 8)
            return UINT64_MAX;
        ulonglong2 words = static_cast<const ulonglong2 *>(keys.data)[loads() - 1 - i];
        return seen | (words.x ^ first) | (words.y ^ first);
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

/* Leaves the OR of `count` differences in word `at` of the scratch. */
template <class Difference>
void any_bits(const gm_queue *queue, Difference of, uint64_t count, int at, gm_scratch *scratch) {
    auto differences = thrust::make_transform_iterator(thrust::counting_iterator<uint64_t>(0), of);
    run_cub(queue, scratch, 256, [&](void *storage, size_t &bytes) {
        return cub::DeviceReduce::Reduce(storage, bytes, differences,
                                         static_cast<uint64_t *>(scratch->data) + at, count,
                                         either(), uint64_t(0), stream_of(queue));
    });
}

} // namespace

uint64_t varying_bits(const gm_queue *queue, gm_array keys, uint64_t count, gm_scratch *scratch) {
    /* More than either reduction asks for, so that the scratch does not move between them. */
    const size_t ample = 1 << 20;
    const uint64_t bytes = count * gm_width(keys.wide);
    auto *results = count < sampled::ends || !gm_prefers("finding the bits that vary",
                                                         bytes >= GM_NARROWED_SORT_BYTES)
                        ? nullptr
                        : static_cast<uint64_t *>(gm_scratch_get(queue, scratch, ample, false));
    if (!results)
        return gm_ones(keys.wide);
    surveyed all = {keys, count, results};
    any_bits(queue, sampled{keys, count}, samples, 0, scratch);
    any_bits(queue, all, all.loads(), 1, scratch);
    uint64_t bits = gm_read_word(queue, results + 1);
    return keys.wide ? bits : uint32_t(bits | bits >> 32);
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
