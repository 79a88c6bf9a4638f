/* The CUDA back end's table of methods. */
#include "device.cuh"

/* The device pass does not see the method table, and so thinks that its entries are unused. */
#pragma nv_diag_suppress declared_but_not_referenced

namespace gm {
namespace {

void copy(const gm_queue *queue, void *to, const void *from, uint64_t bytes) {
    check(queue, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_of(queue)));
}

void fill(const gm_queue *queue, void *to, int byte, uint64_t bytes) {
    check(queue, cudaMemsetAsync(to, byte, bytes, stream_of(queue)));
}

void wait(const gm_queue *queue) {
    check(queue, cudaStreamSynchronize(stream_of(queue)));
}

} // namespace
} // namespace gm

#ifndef __CUDA_ARCH__
using namespace gm;

const gm_backend gm_cuda_backend = {
    .chunk_bytes = GM_GPU_CHUNK_BYTES,

    .describe = describe,
    .started = started,
    .generation = generation,
    .take_stream = take_stream,
    .return_stream = return_stream,
    .take_buffer = take_buffer,
    .return_buffer = return_buffer,
    .trim = guarded<trim>::call,
    .free_bytes = guarded<free_bytes>::call,
    .allocate = guarded<allocate>::call,
    .release = release,
    .copy = guarded<copy>::call,
    .fill = guarded<fill>::call,
    .wait = guarded<gm::wait>::call,
    .run = guarded<run>::call,
    .pick = guarded<pick>::call,
    .measure = guarded<measure>::call,
    .store = guarded<store>::call,
    .step = guarded<step>::call,
    .hashtable = guarded<run_bulk>::call,
    .varying_bits = guarded<varying_bits>::call,
    .sort = guarded<sort>::call,
    .break_ties = guarded<break_ties>::call,
    .scan = guarded<scan>::call,
};
#endif
