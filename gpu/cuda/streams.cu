/* Streams. Making one is slow, so some are kept between calls. */
#include <stdlib.h>

#include "device.cuh"

namespace gm {
namespace {

constexpr int most_idle_streams = 64;
struct {
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    void *streams[most_idle_streams];
    int count;
} idle;

/* The streams that may have work. The list only grows, so any thread may walk it. */
struct busy_slot {
    void *stream; /* atomic; NULL while the slot is free */
    busy_slot *next;
} * busy_slots; /* atomic */

/* Held for reading by a thread that waits for streams that are not its own. */
pthread_rwlock_t destruction = PTHREAD_RWLOCK_INITIALIZER;

busy_slot *first_slot() {
    return __atomic_load_n(&busy_slots, __ATOMIC_ACQUIRE);
}

void *stream_in(const busy_slot *slot) {
    return __atomic_load_n(&slot->stream, __ATOMIC_ACQUIRE);
}

bool replace_in_a_slot(void *held, void *replacement) {
    for (busy_slot *slot = first_slot(); slot; slot = slot->next)
        if (stream_in(slot) == held &&
            __sync_bool_compare_and_swap(&slot->stream, held, replacement))
            return true;
    return false;
}

} // namespace

void make_stream(gm_queue *queue) {
    cudaStream_t stream = nullptr;
    check(queue, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    queue->stream = stream;
}

void destroy_stream(cudaStream_t stream) {
    pthread_rwlock_wrlock(&destruction);
    cudaStreamDestroy(stream);
    pthread_rwlock_unlock(&destruction);
}

void mark_busy(const gm_queue *queue) {
    if (replace_in_a_slot(nullptr, queue->stream))
        return;
    auto *slot = static_cast<busy_slot *>(malloc(sizeof(busy_slot)));
    if (!slot)
        return gm_fail(queue->call, GM_NO_MEMORY, "out of memory");
    do
        *slot = {queue->stream, first_slot()};
    while (!__sync_bool_compare_and_swap(&busy_slots, slot->next, slot));
}

void mark_idle(const gm_queue *queue) {
    replace_in_a_slot(queue->stream, nullptr);
}

cudaError_t wait_for_busy_streams() {
    cudaError_t error = cudaSuccess;
    pthread_rwlock_rdlock(&destruction);
    for (const busy_slot *slot = first_slot(); slot && !error; slot = slot->next)
        if (void *stream = stream_in(slot))
            error = cudaStreamSynchronize(static_cast<cudaStream_t>(stream));
    pthread_rwlock_unlock(&destruction);
    return error;
}

void take_stream(gm_queue *queue) {
    pthread_mutex_lock(&idle.lock);
    queue->stream = idle.count ? idle.streams[--idle.count] : nullptr;
    pthread_mutex_unlock(&idle.lock);
    if (!queue->stream)
        guarded<make_stream>::call(queue);
    if (queue->stream)
        mark_busy(queue);
}

void return_stream(const gm_queue *queue) {
    if (queue->generation != generation())
        return;
    mark_idle(queue);
    pthread_mutex_lock(&idle.lock);
    bool kept = idle.count < most_idle_streams;
    if (kept)
        idle.streams[idle.count++] = queue->stream;
    pthread_mutex_unlock(&idle.lock);
    if (!kept)
        guarded<destroy_stream>::call(stream_of(queue));
}

void forget_streams() {
    pthread_mutex_lock(&idle.lock);
    idle.count = 0;
    pthread_mutex_unlock(&idle.lock);
    for (busy_slot *slot = first_slot(); slot; slot = slot->next)
        __atomic_store_n(&slot->stream, nullptr, __ATOMIC_RELEASE);
}

} // namespace gm
