/* Buffers and allocations. Making any is slow, so some are kept between calls. */
#include <stdlib.h>
#include <sys/mman.h>

#include "device.cuh"

namespace gm {
namespace {

struct allocation {
    void *data;
    uint64_t bytes;
};

constexpr int most_idle_buffers = 2 * GM_MAX_GPU_READERS;
constexpr int most_idle_allocations = 192;
constexpr uint64_t most_idle_bytes = 2 * GM_MOST_REUSED_BYTES;
struct {
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    gm_buffer *buffers;
    allocation allocations[most_idle_allocations + 1]; /* the oldest first */
    int buffer_count, allocation_count;
    uint64_t bytes; /* atomic: of the allocations */
} idle;

/* The caller has the lock. */
void *remove_idle_allocation(allocation *a) {
    void *data = a->data;
    gm_atomic_add(&idle.bytes, 0 - a->bytes);
    memmove(a, a + 1, (idle.allocations + --idle.allocation_count - a) * sizeof *a);
    return data;
}

void *take_idle_allocation(uint64_t bytes) {
    void *data = nullptr;
    pthread_mutex_lock(&idle.lock);
    for (allocation *a = idle.allocations + idle.allocation_count; !data && a > idle.allocations;
         a--)
        data = a[-1].bytes == bytes ? remove_idle_allocation(a - 1) : nullptr;
    pthread_mutex_unlock(&idle.lock);
    return data;
}

/* Adds an allocation, if given one, to the idle ones. Frees the oldest that are over a limit. */
void keep_idle_allocations(allocation added, uint64_t most_bytes) {
    void *freed[most_idle_allocations + 1];
    int count = 0;
    pthread_mutex_lock(&idle.lock);
    if (added.data)
        idle.allocations[idle.allocation_count++] = added;
    gm_atomic_add(&idle.bytes, added.bytes);
    while (idle.allocation_count > most_idle_allocations ||
           gm_atomic_load(&idle.bytes) > most_bytes)
        freed[count++] = remove_idle_allocation(idle.allocations);
    pthread_mutex_unlock(&idle.lock);
    while (count)
        cudaFree(freed[--count]);
}

cudaError_t allocate_afresh(void **data, uint64_t bytes) {
    if (cudaError_t error = cudaMalloc(data, bytes); error != cudaErrorMemoryAllocation)
        return error;
    cudaGetLastError();
    keep_idle_allocations({}, 0);
    return cudaMalloc(data, bytes);
}

/* Memory may be released while work on it is queued. Waiting for the whole device would spoil any
 * graph that the application is capturing. */
void release_or_keep(void *data, uint64_t bytes) {
    if (!wait_for_busy_streams() && bytes <= GM_MOST_REUSED_BYTES)
        keep_idle_allocations({data, bytes}, most_idle_bytes);
    else
        cudaFree(data);
}

/* Huge pages pin many times as fast as small ones. */
size_t pinned_bytes() {
    return gm_round_up(gm_buffer_bytes(GM_GPU_CHUNK_BYTES), GM_HUGE_PAGE_BYTES);
}

void free_host_side(gm_buffer *buffer) {
    if (buffer)
        free(buffer->host);
    free(buffer);
    gm_return_room(pinned_bytes());
}

/* The queue has no stream yet. */
gm_buffer *make_buffer(const gm_queue *queue) {
    gm_call *call = queue->call;
    const size_t used = gm_buffer_bytes(GM_GPU_CHUNK_BYTES), host_bytes = pinned_bytes();
    const size_t device_bytes = used + gm_pick_bytes(GM_GPU_CHUNK_BYTES / GM_MIN_CELL_BYTES);
    const bool has_room = gm_take_room(call, host_bytes);
    auto *buffer = static_cast<gm_buffer *>(has_room ? calloc(1, sizeof(gm_buffer)) : nullptr);
    void *host = nullptr;
    if (!buffer || posix_memalign(&host, GM_HUGE_PAGE_BYTES, host_bytes)) {
        gm_fail(call, GM_NO_MEMORY, "out of memory for a read buffer");
        if (has_room)
            free_host_side(buffer);
        return nullptr;
    }
    madvise(host, host_bytes, MADV_HUGEPAGE);
    buffer->host = static_cast<uint8_t *>(memset(host, 0, host_bytes));
    buffer->queue = *queue;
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
    free_host_side(buffer);
    return nullptr;
}

void free_buffer(gm_buffer *buffer) {
    destroy_stream(stream_of(&buffer->queue));
    cudaFree(buffer->device);
    cudaHostUnregister(buffer->host);
    free_host_side(buffer);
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

} // namespace

uint64_t free_bytes() {
    size_t free = 0, total;
    if (cudaError_t error = cudaMemGetInfo(&free, &total))
        note_failure(error);
    return free + gm_atomic_load(&idle.bytes);
}

void *allocate(uint64_t bytes) {
    void *data = started() ? take_idle_allocation(bytes) : nullptr;
    cudaError_t error = data ? cudaSuccess : allocate_afresh(&data, bytes);
    if (error)
        note_failure(error);
    return error ? nullptr : data;
}

void release(void *data, uint64_t bytes) {
    if (started())
        guarded<release_or_keep>::call(data, bytes);
}

gm_buffer *take_buffer(gm_call *call) {
    const gm_queue queue = {
        .call = call, .device = GM_GPU, .threads = 1, .generation = generation()};
    gm_buffer *buffer = take_idle_buffer();
    if (!buffer && !(buffer = guarded<make_buffer>::call(&queue)))
        return nullptr;
    buffer->queue.call = call;
    mark_busy(&buffer->queue);
    return buffer;
}

void return_buffer(gm_buffer *buffer) {
    if (buffer->queue.generation != generation())
        return free_host_side(buffer);
    mark_idle(&buffer->queue);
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

void forget_pools() {
    while (gm_buffer *buffer = take_idle_buffer())
        free_host_side(buffer);
    pthread_mutex_lock(&idle.lock);
    while (idle.allocation_count)
        remove_idle_allocation(idle.allocations);
    pthread_mutex_unlock(&idle.lock);
}

void trim() {
    while (gm_buffer *buffer = take_idle_buffer())
        free_buffer(buffer);
    keep_idle_allocations({}, 0);
}

} // namespace gm
