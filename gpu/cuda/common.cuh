/* What the CUDA back end's files share. */
#pragma once

#include <cuda_runtime.h>
#include <type_traits>

#include "../backend.h"

namespace gm {

inline cudaStream_t stream_of(const gm_queue *queue) {
    return static_cast<cudaStream_t>(queue->stream);
}

/* Whether CUDA succeeded. If not, the call fails: with GM_GPU_FAILED if the error is sticky,
 * after which the GPU is unusable in this process, else with GM_NO_GPU_MEMORY or GM_ERROR. */
bool check(const gm_queue *queue, cudaError_t error);

/* How many threads the device runs at once, and on how many multiprocessors. */
uint64_t resident_threads();
uint64_t multiprocessors();

/* The most shared memory that a block may ask for. */
size_t shared_bytes_allowed();

/* Blocks for a grid-stride loop: enough to balance, and few enough that their totals are cheap. */
inline unsigned blocks_for(uint64_t count) {
    return gm_ceil_div(gm_min(count, 8 * resident_threads()), GM_BLOCK_THREADS);
}

struct shape {
    dim3 blocks;
    unsigned threads = GM_BLOCK_THREADS;
    size_t shared_bytes = 0;
};

template <class... Parameters, class... Arguments>
void launch(const gm_queue *queue, void (*kernel)(Parameters...), shape s, Arguments... arguments) {
    if (!s.blocks.x || !gm_ok(queue->call))
        return;
    /* The limit is the kernel's, and other threads launch it too, so it is always set to the most.
     */
    cudaFuncAttributes attributes;
    if (s.shared_bytes > 16 << 10 && !cudaFuncGetAttributes(&attributes, kernel))
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             shared_bytes_allowed() - attributes.sharedSizeBytes);
    kernel<<<s.blocks, s.threads, s.shared_bytes, stream_of(queue)>>>(arguments...);
    check(queue, cudaGetLastError());
}

/* Calls a CUB algorithm, first to learn its temporary storage and then with it. That storage starts
 * `reserved` bytes into the scratch, which the algorithm is also given. */
template <class Algorithm>
void run_cub(const gm_queue *queue, gm_scratch *scratch, size_t reserved, Algorithm algorithm) {
    size_t bytes = 0;
    if (!check(queue, algorithm(nullptr, bytes)))
        return;
    if (auto *memory = static_cast<char *>(gm_scratch_get(queue, scratch, reserved + bytes, false)))
        check(queue, algorithm(memory + reserved, bytes));
}

__device__ inline uint64_t first_item() {
    return uint64_t(blockIdx.x) * blockDim.x + threadIdx.x;
}

__device__ inline uint64_t grid_stride() {
    return uint64_t(gridDim.x) * blockDim.x;
}

inline uint64_t slot_bytes(const gm_hashtable &hashtable) {
    return gm_hashtable_slots(&hashtable) *
           (gm_width(hashtable.keys.wide) + gm_width(hashtable.values.wide));
}

/* A hash table's shape, as constants for a kernel to be compiled with. */
template <bool Wide, bool Usual> struct form {
    static constexpr bool wide = Wide;
    using key = typename std::conditional<Wide, uint64_t, uint32_t>::type;
    __device__ static gm_hashtable of(gm_hashtable hashtable) {
        return gm_hashtable_as(hashtable, Wide, Usual);
    }
};

template <class Function> void with_form(const gm_hashtable &hashtable, Function function) {
    if (gm_hashtable_is_usual(&hashtable))
        hashtable.keys.wide ? function(form<true, true>()) : function(form<false, true>());
    else
        hashtable.keys.wide ? function(form<true, false>()) : function(form<false, false>());
}

/* The same for a function that also takes a word of the values' type, and returns what it does. */
template <class Function>
bool with_form_and_value(const gm_hashtable &hashtable, Function function) {
    bool result = false;
    with_form(hashtable, [&](auto form) {
        result = hashtable.values.wide ? function(form, uint64_t()) : function(form, uint32_t());
    });
    return result;
}

/* rows.cu */
void step(const gm_queue *queue, gm_step step, const void *args, uint64_t count);
void pick(const gm_queue *queue, const uint8_t *verdicts, uint32_t count, uint32_t *picks);
void measure(const gm_queue *queue, const gm_copy *copy);
void store(const gm_queue *queue, const gm_copy *copy);

/* tiles.cu */
void run(const gm_queue *queue, const gm_pass *pass);

/* hashtable.cu */
void run_bulk(const gm_queue *queue, const gm_hashtable *hashtable, const gm_bulk *bulk,
              gm_scratch *scratch);

/* build.cu, binned_insert.cu and binned_probe.cu. They return false, having done nothing, where
 * they would not pay. After a build in sections, the keys must be inserted again one by one unless
 * the hash table is left `ordered`.
 */
bool build_in_sections(const gm_queue *queue, const gm_hashtable &hashtable, const gm_bulk &bulk,
                       gm_scratch *scratch);
bool insert_in_bins(const gm_queue *queue, const gm_hashtable &hashtable, const gm_bulk &bulk,
                    gm_scratch *scratch);
bool probe_in_bins(const gm_queue *queue, const gm_hashtable &hashtable, const gm_bulk &bulk,
                   gm_scratch *scratch);

/* sort.cu and scan.cu */
uint64_t varying_bits(const gm_queue *queue, gm_array keys, uint64_t count, gm_scratch *scratch);
void sort(const gm_queue *queue, gm_sort *sort, int first_bit, int end_bit, gm_scratch *scratch);
void break_ties(const gm_queue *queue, const gm_ties *ties, gm_scratch *scratch);
void scan(const gm_queue *queue, const gm_scan *scan, gm_scratch *scratch);

} // namespace gm
