/* The CUDA back end: starting the device, and its streams and memory. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common.cuh"

/* The device pass does not see the method table, and so thinks that its entries are unused. */
#pragma nv_diag_suppress declared_but_not_referenced

namespace gm {
namespace {

/* CUDA starts once in a process, and does not survive a fork. */
struct {
    pthread_once_t once = PTHREAD_ONCE_INIT;
    pid_t pid; /* set once it is usable */
    gm_device_info info;
    int ordinal;
    uint64_t threads;
    size_t shared_bytes;
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    gm_lane *idle_lanes; /* pinning is slow, so lanes are kept for any connection */
} device;

/* Makes our device current for a scope, and then gives the application its own back. */
struct on_device {
    int previous = device.ordinal;
    on_device() {
        cudaGetDevice(&previous);
        if (previous != device.ordinal)
            cudaSetDevice(device.ordinal);
    }
    ~on_device() {
        if (previous != device.ordinal)
            cudaSetDevice(previous);
    }
};

template <auto Method> struct guarded;
template <class Result, class... Parameters, Result (*Method)(Parameters...)>
struct guarded<Method> {
    static Result call(Parameters... parameters) {
        on_device guard;
        return Method(parameters...);
    }
};

__global__ void nothing() {
}

cudaError_t find_device() {
    cudaDeviceProp properties;
    cudaFuncAttributes attributes;
    cudaError_t error = cudaGetDevice(&device.ordinal);
    if (error || (error = cudaGetDeviceProperties(&properties, device.ordinal)))
        return error;
    snprintf(device.info.name, sizeof device.info.name, "%s", properties.name);
    device.info.memory_bytes = properties.totalGlobalMem;
    device.threads =
        uint64_t(properties.multiProcessorCount) * properties.maxThreadsPerMultiProcessor;
    device.shared_bytes = properties.sharedMemPerBlockOptin;
    return cudaFuncGetAttributes(&attributes, nothing); /* fails if no kernel suits the device */
}

void start() {
    cudaError_t error = find_device();
    device.info.usable = !error;
    if (error == cudaErrorInsufficientDriver)
        snprintf(device.info.note, sizeof device.info.note,
                 "the NVIDIA driver is missing, or too old for CUDA %d", CUDART_VERSION / 1000);
    else if (error)
        snprintf(device.info.note, sizeof device.info.note, "%s", cudaGetErrorString(error));
    else
        __atomic_store_n(&device.pid, getpid(), __ATOMIC_RELEASE);
}

bool started() {
    pid_t pid = __atomic_load_n(&device.pid, __ATOMIC_ACQUIRE);
    return pid && pid == getpid();
}

void describe(gm_device_info *info) {
    pthread_once(&device.once, start);
    *info = device.info;
    if (info->usable && !started()) {
        info->usable = false;
        snprintf(info->note, sizeof info->note, "CUDA was started before this process forked");
    }
}

void open_queue(gm_queue *queue) {
    cudaStream_t stream = nullptr;
    check(queue, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    queue->stream = stream;
}

void close_queue(gm_queue *queue) {
    cudaStreamDestroy(stream_of(queue));
}

uint64_t free_bytes() {
    size_t free = 0, total;
    cudaMemGetInfo(&free, &total);
    return free;
}

void *allocate(uint64_t bytes) {
    void *data;
    if (cudaMalloc(&data, bytes) == cudaSuccess)
        return data;
    cudaGetLastError();
    return nullptr;
}

/* cudaFree waits for the device, so memory may be released while work on it is queued. */
void release(void *data, uint64_t) {
    if (started())
        guarded<cudaFree>::call(data);
}

gm_lane *make_lane(gm_engine *engine) {
    /* Huge pages pin many times as fast as small ones. */
    const size_t huge_page = 2 << 20,
                 bytes = gm_round_up(gm_lane_bytes(engine->backend), huge_page);
    auto *lane = static_cast<gm_lane *>(calloc(1, sizeof(gm_lane)));
    void *host = nullptr;
    if (!lane || posix_memalign(&host, huge_page, bytes)) {
        gm_fail(engine, GM_NO_MEMORY, "out of memory for a read buffer");
        free(lane);
        return nullptr;
    }
    madvise(host, bytes, MADV_HUGEPAGE);
    lane->host = static_cast<uint8_t *>(memset(host, 0, bytes));
    lane->queue.engine = engine;
    if (check(&lane->queue, cudaHostRegister(host, bytes, cudaHostRegisterDefault))) {
        if (check(&lane->queue, cudaMalloc(&lane->device, bytes)))
            open_queue(&lane->queue);
        if (lane->queue.stream)
            return lane;
        cudaFree(lane->device);
        cudaHostUnregister(host);
    }
    cudaGetLastError();
    free(host);
    free(lane);
    return nullptr;
}

gm_lane *take_lane(gm_engine *engine) {
    pthread_mutex_lock(&device.lock);
    gm_lane *lane = device.idle_lanes;
    if (lane)
        device.idle_lanes = lane->next;
    pthread_mutex_unlock(&device.lock);
    if (!lane)
        return make_lane(engine);
    lane->queue.engine = engine;
    return lane;
}

void return_lane(gm_lane *lane) {
    pthread_mutex_lock(&device.lock);
    lane->next = device.idle_lanes;
    device.idle_lanes = lane;
    pthread_mutex_unlock(&device.lock);
}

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

uint64_t resident_threads() {
    return device.threads;
}

size_t shared_bytes_allowed() {
    return device.shared_bytes;
}

} // namespace gm

#ifndef __CUDA_ARCH__
using namespace gm;

const gm_backend gm_cuda_backend = {
    .chunk_bytes = GM_GPU_CHUNK_BYTES,

    .describe = describe,
    .started = started,
    .open = guarded<open_queue>::call,
    .close = guarded<close_queue>::call,
    .take_lane = guarded<take_lane>::call,
    .return_lane = return_lane,
    .free_bytes = guarded<free_bytes>::call,
    .allocate = guarded<allocate>::call,
    .release = release,
    .copy = guarded<copy>::call,
    .fill = guarded<fill>::call,
    .wait = guarded<gm::wait>::call,
    .step = guarded<step>::call,
    .job = guarded<job>::call,
    .map = guarded<run_map>::call,
    .varying_bits = guarded<varying_bits>::call,
    .sort = guarded<sort>::call,
    .break_ties = guarded<break_ties>::call,
    .scan = guarded<scan>::call,
};
#endif
