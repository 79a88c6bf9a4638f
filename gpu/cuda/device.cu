/* Starting CUDA, and keeping track of whether it can still be used. */
#include <chrono>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "device.cuh"

namespace gm {
namespace {

using std::chrono::steady_clock;

/* A failed start can take as long as a good one, so it is not tried again at every call. */
constexpr auto retry_interval = std::chrono::seconds(1);

/* The driver and a context take much of this from the host, and cannot be made to give it back. */
constexpr uint64_t least_host_bytes = 256 << 20;

/* CUDA survives neither a fork nor a sticky error. After the application has reset the device, it
 * is started again. */
struct {
    pid_t pid;        /* atomic: the process that first tried to start CUDA */
    bool ready;       /* atomic: it succeeded, and the fields below stay until a reset */
    int sticky_error; /* atomic: a cudaError_t that every later call would return */
    uint64_t resets;  /* atomic */
    pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
    steady_clock::time_point next_try;
    gm_device_info info;
    int ordinal;
    CUcontext context;   /* the device's primary one, whose handle outlasts a reset, */
    uint64_t context_id; /* atomic: but not this */
    cudaStream_t empty_stream;
    uint64_t threads, multiprocessors;
    size_t shared_bytes;
    /* The driver's. The runtime can only make a device current, which creates a context on it. */
    decltype(&cuCtxGetCurrent) get_context;
    decltype(&cuCtxSetCurrent) set_context;
    decltype(&cuCtxGetId) get_context_id;
    decltype(&cuDevicePrimaryCtxRetain) retain_context;
    decltype(&cuThreadExchangeStreamCaptureMode) exchange_capture_mode;
    pthread_key_t has_storage; /* set on the threads that have called the runtime */
    bool has_key;
} device;

__global__ void nothing() {
}

/* Looks in the driver that the runtime has loaded. Linking with it would make it a requirement. */
template <class Function> bool find_in_driver(Function *function, const char *name) {
    if (void *driver = *function ? nullptr : dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
        *function = reinterpret_cast<Function>(dlsym(driver, name));
        dlclose(driver);
    }
    return *function;
}

/* Chooses the calling thread's device. */
cudaError_t find_device() {
    cudaDeviceProp properties;
    cudaError_t error = cudaGetDevice(&device.ordinal);
    if (error || (error = cudaGetDeviceProperties(&properties, device.ordinal)))
        return error;
    snprintf(device.info.name, sizeof device.info.name, "%s", properties.name);
    device.info.memory_bytes = properties.totalGlobalMem;
    device.threads =
        uint64_t(properties.multiProcessorCount) * properties.maxThreadsPerMultiProcessor;
    device.multiprocessors = properties.multiProcessorCount;
    device.shared_bytes = properties.sharedMemPerBlockOptin;
    bool found = find_in_driver(&device.get_context, "cuCtxGetCurrent") &&
                 find_in_driver(&device.set_context, "cuCtxSetCurrent") &&
                 find_in_driver(&device.get_context_id, "cuCtxGetId") &&
                 find_in_driver(&device.retain_context, "cuDevicePrimaryCtxRetain") &&
                 find_in_driver(&device.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
    return found ? cudaSuccess : cudaErrorInsufficientDriver;
}

/* The context is current. The runtime's codes for errors are the driver's. */
cudaError_t prepare_context(CUcontext context) {
    unsigned long long id;
    cudaFuncAttributes attributes;
    cudaError_t error;
    if ((error = cudaSetDevice(device.ordinal)) ||
        (error = cudaFuncGetAttributes(&attributes, nothing)) || /* fails if no kernel suits it */
        (error = cudaError_t(device.get_context_id(context, &id))))
        return error;
    __atomic_store_n(&device.context, context, __ATOMIC_RELAXED);
    __atomic_store_n(&device.context_id, id, __ATOMIC_RELAXED);
    return cudaStreamCreateWithFlags(&device.empty_stream, cudaStreamNonBlocking);
}

/* Takes the device's primary context, and leaves the thread as it was. */
cudaError_t start() {
    if (!device.has_key && !(device.has_key = !pthread_key_create(&device.has_storage, nullptr)))
        return cudaErrorMemoryAllocation;
    if (cudaError_t error = gm_atomic_load(&device.resets) ? cudaSuccess : find_device())
        return error;
    CUcontext previous = nullptr, primary;
    if (CUresult error = device.retain_context(&primary, device.ordinal))
        return cudaError_t(error);
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    device.get_context(&previous);
    if (previous != primary)
        device.set_context(primary);
    const bool has_changed_mode = !device.exchange_capture_mode(&mode);
    cudaError_t error = prepare_context(primary);
    if (has_changed_mode)
        device.exchange_capture_mode(&mode);
    if (previous != primary)
        device.set_context(previous);
    return error;
}

/* Any failure may pass: a GPU can be full for a while, or held by another process. */
void try_to_start() {
    const bool has_memory = gm_free_bytes(GM_CPU) >= least_host_bytes;
    cudaError_t error = has_memory ? start() : cudaErrorMemoryAllocation;
    device.info.usable = !error;
    if (!has_memory)
        snprintf(device.info.note, sizeof device.info.note,
                 "starting CUDA needs %d MB of the host's memory to be free",
                 int(least_host_bytes >> 20));
    else if (error == cudaErrorInsufficientDriver)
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

/* Any other error, such as a sticky one, says nothing of that. */
bool was_reset() {
    unsigned long long id;
    CUresult error = device.get_context_id(__atomic_load_n(&device.context, __ATOMIC_RELAXED), &id);
    return error ? error == CUDA_ERROR_CONTEXT_IS_DESTROYED || error == CUDA_ERROR_INVALID_CONTEXT
                 : id != gm_atomic_load(&device.context_id);
}

bool is_ready() {
    return __atomic_load_n(&device.ready, __ATOMIC_ACQUIRE);
}

/* Whether the context that was taken is still there. It is not for the child of a fork. */
bool has_context() {
    if (!is_ready() || !was_reset())
        return is_ready();
    pthread_mutex_lock(&device.start_lock);
    if (is_ready() && was_reset()) {
        gm_atomic_add(&device.resets, 1);
        __atomic_store_n(&device.ready, false, __ATOMIC_RELEASE);
        device.next_try = {};
        forget_streams();
        forget_pools();
    }
    pthread_mutex_unlock(&device.start_lock);
    return is_ready();
}

uint64_t known_generation() {
    return 1 + gm_atomic_load(&device.resets);
}

/* glibc allocates the runtime's thread-local storage at a thread's first call, and aborts the
 * process if it cannot. So that call is made only just after more has been allocated and freed. */
bool thread_may_call_runtime() {
    constexpr size_t ample_bytes = 64 << 10;
    if (pthread_getspecific(device.has_storage))
        return true;
    void *volatile trial = malloc(ample_bytes);
    if (!trial)
        return false;
    free(trial);
    cudaPeekAtLastError();
    pthread_setspecific(device.has_storage, &device);
    return true;
}

} // namespace

on_device::on_device(const gm_queue *queue) {
    const bool is_lost = !has_context() || (queue && queue->generation != known_generation());
    if (is_lost || !thread_may_call_runtime()) {
        if (queue)
            gm_fail(queue->call, is_lost ? GM_GPU_FAILED : GM_NO_MEMORY,
                    is_lost ? GM_RESET_MESSAGE : "out of memory");
        return;
    }
    has_entered = true;
    device.get_context(&previous);
    if (previous != device.context)
        device.set_context(device.context);
    has_changed_mode = !device.exchange_capture_mode(&capture_mode);
    /* Launches and CUB would take an error left on this thread for their own. The runtime is
     * private to gpumap, so this hides nothing from the application. */
    cudaGetLastError();
}

on_device::~on_device() {
    if (has_changed_mode)
        device.exchange_capture_mode(&capture_mode);
    if (has_entered && previous != device.context)
        device.set_context(previous);
}

/* The code alone does not tell, as CUB can report a sticky error under another one. */
void note_failure(cudaError_t error) {
    if (error != cudaErrorMemoryAllocation) {
        cudaError_t lasting = wait_for_busy_streams();
        if (lasting || (lasting = cudaStreamSynchronize(device.empty_stream)))
            __sync_bool_compare_and_swap(&device.sticky_error, cudaSuccess, lasting);
    }
    cudaGetLastError();
}

bool started() {
    return is_ready() && device.pid == getpid() && has_context() && !sticky_error();
}

uint64_t generation() {
    started(); /* which notices a reset */
    return known_generation();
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
    has_context();
    pthread_mutex_lock(&device.start_lock);
    if (!device.ready && !sticky_error() && steady_clock::now() >= device.next_try)
        try_to_start();
    *info = device.info;
    pthread_mutex_unlock(&device.start_lock);
    if (cudaError_t error = sticky_error()) {
        info->usable = false;
        snprintf(info->note, sizeof info->note, "CUDA has failed until this process restarts: %s",
                 cudaGetErrorString(error));
    }
}

bool check(const gm_queue *queue, cudaError_t error) {
    if (error == cudaSuccess)
        return true;
    note_failure(error);
    if (cudaError_t sticky = sticky_error())
        gm_fail(queue->call, GM_GPU_FAILED, "the GPU failed: %s", cudaGetErrorString(sticky));
    else
        gm_fail(queue->call, error == cudaErrorMemoryAllocation ? GM_NO_GPU_MEMORY : GM_ERROR,
                "the GPU failed: %s", cudaGetErrorString(error));
    return false;
}

uint64_t multiprocessors() {
    return device.multiprocessors;
}

uint64_t resident_threads() {
    return device.threads;
}

size_t shared_bytes_allowed() {
    return device.shared_bytes;
}

} // namespace gm
