/* The CUDA back end: starting the device, and its streams and memory. */
#include <chrono>
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common.cuh"

/* The device pass does not see the method table, and so thinks that its entries are unused. */
#pragma nv_diag_suppress declared_but_not_referenced

namespace gm {
namespace {

using std::chrono::steady_clock;

/* A failed start can take as long as a good one, so it is not tried again at every call. */
constexpr auto retry_interval = std::chrono::seconds(1);

/* CUDA starts once in a process, and survives neither a fork nor a sticky error. */
struct {
    pid_t pid;        /* atomic: the process that first tried to start CUDA */
    bool ready;       /* atomic: it succeeded, and the fields below no longer change */
    int sticky_error; /* atomic: a cudaError_t that every later call would return */
    pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
    steady_clock::time_point next_try;
    gm_device_info info;
    CUcontext context;
    uint64_t threads;
    size_t shared_bytes;
    /* The driver's. The runtime can only make a device current, which creates a context on it. */
    decltype(&cuCtxGetCurrent) get_context;
    decltype(&cuCtxSetCurrent) set_context;
} device;

/* Pinning is slow, so lanes are kept for any connection. */
pthread_mutex_t lanes_lock = PTHREAD_MUTEX_INITIALIZER;
gm_lane *idle_lanes;

/* Makes our context current for a scope, and then gives the thread back its own, or none. */
struct on_device {
    CUcontext previous = nullptr;
    on_device() {
        device.get_context(&previous);
        if (previous != device.context)
            device.set_context(device.context);
        /* Launches and CUB would take an error left on this thread for their own. The runtime is
         * private to gpumap, so this hides nothing from the application. */
        cudaGetLastError();
    }
    ~on_device() {
        if (previous != device.context)
            device.set_context(previous);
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

/* Looks in the driver that the runtime has loaded. Linking with it would make it a requirement. */
bool find_context_functions() {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!driver)
        return false;
    device.get_context = decltype(device.get_context)(dlsym(driver, "cuCtxGetCurrent"));
    device.set_context = decltype(device.set_context)(dlsym(driver, "cuCtxSetCurrent"));
    dlclose(driver);
    return device.get_context && device.set_context;
}

/* Takes the primary context of the calling thread's device, and leaves the thread as it was. */
cudaError_t find_device() {
    int ordinal;
    cudaDeviceProp properties;
    cudaError_t error = cudaGetDevice(&ordinal);
    if (error || (error = cudaGetDeviceProperties(&properties, ordinal)))
        return error;
    snprintf(device.info.name, sizeof device.info.name, "%s", properties.name);
    device.info.memory_bytes = properties.totalGlobalMem;
    device.threads =
        uint64_t(properties.multiProcessorCount) * properties.maxThreadsPerMultiProcessor;
    device.shared_bytes = properties.sharedMemPerBlockOptin;
    if (!find_context_functions())
        return cudaErrorInsufficientDriver;

    CUcontext previous = nullptr;
    cudaFuncAttributes attributes;
    device.get_context(&previous);
    if (!(error = cudaSetDevice(ordinal)))
        error = cudaFuncGetAttributes(&attributes, nothing); /* fails if no kernel suits it */
    device.get_context(&device.context);
    if (previous != device.context)
        device.set_context(previous);
    return error;
}

/* Any failure may pass: a GPU can be full for a while, or held by another process. */
void try_to_start() {
    cudaError_t error = find_device();
    device.info.usable = !error;
    if (error == cudaErrorInsufficientDriver)
        snprintf(device.info.note, sizeof device.info.note,
                 "the NVIDIA driver is missing, or too old for CUDA %d", CUDART_VERSION / 1000);
    else
        snprintf(device.info.note, sizeof device.info.note, "%s",
                 error ? cudaGetErrorString(error) : "");
    device.next_try = steady_clock::now() + retry_interval;
    __atomic_store_n(&device.ready, !error, __ATOMIC_RELEASE);
}

cudaError_t sticky_error() {
    return cudaError_t(__atomic_load_n(&device.sticky_error, __ATOMIC_RELAXED));
}

/* Clears a failed call's error, and finds out whether it has left the context unusable. The code
 * alone does not tell, as CUB can report a sticky error under another one. */
void note_failure(cudaError_t error) {
    if (error != cudaErrorMemoryAllocation) {
        cudaError_t lasting = cudaDeviceSynchronize();
        /* That call is also refused while the application captures a graph. */
        if (lasting && lasting != cudaErrorStreamCaptureUnsupported)
            __sync_bool_compare_and_swap(&device.sticky_error, cudaSuccess, lasting);
    }
    cudaGetLastError();
}

bool started() {
    return __atomic_load_n(&device.ready, __ATOMIC_ACQUIRE) && device.pid == getpid() &&
           !sticky_error();
}

void describe(gm_device_info *info) {
    pid_t first = __sync_val_compare_and_swap(&device.pid, 0, getpid());
    if (first && first != getpid()) {
        /* The lock may be held by a thread that the fork did not copy. */
        *info = device.info;
        info->usable = false;
        if (!*info->note)
            snprintf(info->note, sizeof info->note, "CUDA was started before this process forked");
        return;
    }
    pthread_mutex_lock(&device.start_lock);
    if (!device.ready && steady_clock::now() >= device.next_try)
        try_to_start();
    *info = device.info;
    pthread_mutex_unlock(&device.start_lock);
    if (cudaError_t error = sticky_error()) {
        info->usable = false;
        snprintf(info->note, sizeof info->note, "CUDA has failed until this process restarts: %s",
                 cudaGetErrorString(error));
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
    if (cudaError_t error = cudaMemGetInfo(&free, &total))
        note_failure(error);
    return free;
}

void *allocate(uint64_t bytes) {
    void *data;
    cudaError_t error = cudaMalloc(&data, bytes);
    if (error)
        note_failure(error);
    return error ? nullptr : data;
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
    free(host);
    free(lane);
    return nullptr;
}

gm_lane *take_lane(gm_engine *engine) {
    pthread_mutex_lock(&lanes_lock);
    gm_lane *lane = idle_lanes;
    if (lane)
        idle_lanes = lane->next;
    pthread_mutex_unlock(&lanes_lock);
    if (!lane)
        return make_lane(engine);
    lane->queue.engine = engine;
    return lane;
}

void return_lane(gm_lane *lane) {
    pthread_mutex_lock(&lanes_lock);
    lane->next = idle_lanes;
    idle_lanes = lane;
    pthread_mutex_unlock(&lanes_lock);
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

bool check(const gm_queue *queue, cudaError_t error) {
    if (error == cudaSuccess)
        return true;
    note_failure(error);
    if (cudaError_t sticky = sticky_error())
        gm_fail(queue->engine, GM_GPU_FAILED, "the GPU failed: %s", cudaGetErrorString(sticky));
    else
        gm_fail(queue->engine, error == cudaErrorMemoryAllocation ? GM_NO_GPU_MEMORY : GM_ERROR,
                "the GPU failed: %s", cudaGetErrorString(error));
    return false;
}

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
    .hashtable = guarded<run_bulk>::call,
    .varying_bits = guarded<varying_bits>::call,
    .sort = guarded<sort>::call,
    .break_ties = guarded<break_ties>::call,
    .scan = guarded<scan>::call,
};
#endif
