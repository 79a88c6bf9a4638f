/* Scan by key, from CUB. */
#include <cub/device/device_scan.cuh>
#include <cub/version.cuh>

#include "common.cuh"

namespace gm {
namespace {

struct combine {
    gm_operator op;
    __device__ int64_t operator()(int64_t a, int64_t b) const {
        return gm_combine(op, a, b);
    }
};

struct same {
    __device__ bool operator()(uint64_t a, uint64_t b) const {
        return a == b;
    }
};

} // namespace

void scan(const gm_queue *queue, const gm_scan *scan, gm_scratch *scratch) {
    if (CUB_VERSION < 200800 && scan->count > INT32_MAX)
        return gm_fail(queue->call, GM_ERROR, "a scan of over 2^31 rows needs CUDA 12.9 or later");
    run_cub(queue, scratch, 0, [&](void *storage, size_t &bytes) {
        if (!scan->keys)
            return scan->exclusive
                       ? cub::DeviceScan::ExclusiveScan(storage, bytes, scan->in, scan->out,
                                                        combine{scan->op}, scan->initial,
                                                        scan->count, stream_of(queue))
                       : cub::DeviceScan::InclusiveScan(storage, bytes, scan->in, scan->out,
                                                        combine{scan->op}, scan->count,
                                                        stream_of(queue));
        return scan->exclusive
                   ? cub::DeviceScan::ExclusiveScanByKey(
                         storage, bytes, scan->keys, scan->in, scan->out, combine{scan->op},
                         scan->initial, scan->count, same(), stream_of(queue))
                   : cub::DeviceScan::InclusiveScanByKey(storage, bytes, scan->keys, scan->in,
                                                         scan->out, combine{scan->op}, scan->count,
                                                         same(), stream_of(queue));
    });
}

} // namespace gm
