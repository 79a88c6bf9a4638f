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

struct block {
    void *data;
    uint64_t bytes;
};

/* Streams, buffers and the last small blocks that no call has. Making any is slow, so they are
 * kept.
 */
constexpr int most_idle_streams = 64, most_idle_buffers = 2 * GM_MAX_GPU_READERS;
constexpr int most_idle_blocks = 48;
constexpr uint64_t most_idle_bytes = 256 << 20;
struct {
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    gm_buffer *buffers;
    void *streams[most_idle_streams];
    block blocks[most_idle_blocks + 1]; /* the oldest first */
    int stream_count, buffer_count, block_count;
    uint64_t bytes; /* atomic: of the blocks */
} idle;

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

void make_stream(gm_queue *queue) {
    cudaStream_t stream = nullptr;
    check(queue, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    queue->stream = stream;
}

void take_stream(gm_queue *queue) {
    pthread_mutex_lock(&idle.lock);
    queue->stream = idle.stream_count ? idle.streams[--idle.stream_count] : nullptr;
    pthread_mutex_unlock(&idle.lock);
    if (!queue->stream)
        guarded<make_stream>::call(queue);
}

void return_stream(const gm_queue *queue) {
    pthread_mutex_lock(&idle.lock);
    bool kept = idle.stream_count < most_idle_streams;
    if (kept)
        idle.streams[idle.stream_count++] = queue->stream;
    pthread_mutex_unlock(&idle.lock);
    if (!kept)
        guarded<cudaStreamDestroy>::call(stream_of(queue));
}

uint64_t free_bytes() {
    size_t free = 0, total;
    if (cudaError_t error = cudaMemGetInfo(&free, &total))
        note_failure(error);
    return free + gm_atomic_load(&idle.bytes);
}

/* The caller has the lock. */
void *remove_idle_block(block *b) {
    void *data = b->data;
    gm_atomic_add(&idle.bytes, 0 - b->bytes);
    memmove(b, b + 1, (idle.blocks + --idle.block_count - b) * sizeof *b);
    return data;
}

/* A statement that is run again asks for the same sizes. Only those are reused, so that memcheck
 * still knows where each block ends. */
void *take_idle_block(uint64_t bytes) {
    void *data = nullptr;
    pthread_mutex_lock(&idle.lock);
    for (block *b = idle.blocks + idle.block_count; !data && b > idle.blocks; b--)
        data = b[-1].bytes == bytes ? remove_idle_block(b - 1) : nullptr;
    pthread_mutex_unlock(&idle.lock);
    return data;
}

/* Adds a block to the idle ones, if one is given, and frees the oldest that are over a limit. */
void keep_idle_blocks(block added, uint64_t most_bytes) {
    void *freed[most_idle_blocks + 1];
    int count = 0;
    pthread_mutex_lock(&idle.lock);
    if (added.data)
        idle.blocks[idle.block_count++] = added;
    gm_atomic_add(&idle.bytes, added.bytes);
    while (idle.block_count > most_idle_blocks || gm_atomic_load(&idle.bytes) > most_bytes)
        freed[count++] = remove_idle_block(idle.blocks);
    pthread_mutex_unlock(&idle.lock);
    while (count)
        cudaFree(freed[--count]);
}

cudaError_t allocate_afresh(void **data, uint64_t bytes) {
    if (cudaError_t error = cudaMalloc(data, bytes); error != cudaErrorMemoryAllocation)
        return error;
    cudaGetLastError();
    keep_idle_blocks({}, 0);
    return cudaMalloc(data, bytes);
}

void *allocate(uint64_t bytes) {
    void *data = started() ? take_idle_block(bytes) : nullptr;
    cudaError_t error = data ? cudaSuccess : allocate_afresh(&data, bytes);
    if (error)
        note_failure(error);
    return error ? nullptr : data;
}

/* It waits for the device, as cudaFree does, so memory may be released while work on it is queued.
 */
void release_or_keep(void *data, uint64_t bytes) {
    if (bytes <= most_idle_bytes / 2 && !cudaDeviceSynchronize())
        keep_idle_blocks({data, bytes}, most_idle_bytes);
    else
        cudaFree(data);
}

void release(void *data, uint64_t bytes) {
    if (started())
        guarded<release_or_keep>::call(data, bytes);
}

gm_buffer *make_buffer(gm_call *call) {
    /* Huge pages pin many times as fast as small ones. */
    const size_t huge_page = 2 << 20, used = gm_buffer_bytes(GM_GPU_CHUNK_BYTES);
    const size_t host_bytes = gm_round_up(used, huge_page);
    const size_t device_bytes = used + gm_pick_bytes(GM_GPU_CHUNK_BYTES / GM_MIN_CELL_BYTES);
    auto *buffer = static_cast<gm_buffer *>(calloc(1, sizeof(gm_buffer)));
    void *host = nullptr;
    if (!buffer || posix_memalign(&host, huge_page, host_bytes)) {
        gm_fail(call, GM_NO_MEMORY, "out of memory for a read buffer");
        free(buffer);
        return nullptr;
    }
    madvise(host, host_bytes, MADV_HUGEPAGE);
    buffer->host = static_cast<uint8_t *>(memset(host, 0, host_bytes));
    buffer->queue = {call, GM_GPU, 1};
    if (check(&buffer->queue, cudaHostRegister(host, host_bytes, cudaHostRegisterDefault))) {
        cudaError_t error;
        while ((error = allocate_afresh((void **)&buffer->device, device_bytes)) ==
                   cudaErrorMemoryAllocation &&
               gm_make_room(call, GM_GPU, nullptr))
            cudaGetLastError();
        if (check(&buffer->queue, error))
            make_stream(&buffer->queue);
        if (buffer->queue.stream)
            return buffer;
        cudaFree(buffer->device);
        cudaHostUnregister(host);
    }
    free(host);
    free(buffer);
    return nullptr;
}

void free_buffer(gm_buffer *buffer) {
    cudaStreamDestroy(stream_of(&buffer->queue));
    cudaFree(buffer->device);
    cudaHostUnregister(buffer->host);
    free(buffer->host);
    free(buffer);
}

gm_buffer *take_idle_buffer() {
    pthread_mutex_lock(&idle.lock);
    gm_buffer *buffer = idle.buffers;
    if (buffer) {
        idle.buffers = buffer->next;
        idle.buffer_count--;
    }
    pthread_mutex_unlock(&idle.lock);
    return buffer;
}

gm_buffer *take_buffer(gm_call *call) {
    gm_buffer *buffer = take_idle_buffer();
    if (!buffer)
        return guarded<make_buffer>::call(call);
    buffer->queue.call = call;
    return buffer;
}

void return_buffer(gm_buffer *buffer) {
    pthread_mutex_lock(&idle.lock);
    bool kept = idle.buffer_count < most_idle_buffers;
    if (kept) {
        buffer->next = idle.buffers;
        idle.buffers = buffer;
        idle.buffer_count++;
    }
    pthread_mutex_unlock(&idle.lock);
    if (!kept)
        guarded<free_buffer>::call(buffer);
}

void trim() {
    while (gm_buffer *buffer = take_idle_buffer())
        free_buffer(buffer);
    keep_idle_blocks({}, 0);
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

#ifndef __CUDA_ARCH__
using namespace gm;

const gm_backend gm_cuda_backend = {
    .chunk_bytes = GM_GPU_CHUNK_BYTES,

    .describe = describe,
    .started = started,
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
