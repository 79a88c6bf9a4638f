/* Starting CUDA, and keeping track of whether it can still be used. */
#include <chrono>
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "device.cuh"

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

} // namespace

on_device::on_device() {
    device.get_context(&previous);
    if (previous != device.context)
        device.set_context(device.context);
    /* Launches and CUB would take an error left on this thread for their own. The runtime is
     * private to gpumap, so this hides nothing from the application. */
    cudaGetLastError();
}

on_device::~on_device() {
    if (previous != device.context)
        device.set_context(previous);
}

/* The code alone does not tell, as CUB can report a sticky error under another one. */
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

uint64_t resident_threads() {
    return device.threads;
}

size_t shared_bytes_allowed() {
    return device.shared_bytes;
}

} // namespace gm
