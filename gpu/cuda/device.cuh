/* The one GPU of the process, and what it lends to calls. */
#pragma once

#include <cuda.h>
#include <pthread.h>
#include <type_traits>

#include "common.cuh"

namespace gm {

/* ---- device.cu ---- */

void describe(gm_device_info *info);
bool started();
uint64_t generation();

/* Clears a failed call's error, and finds out whether it has left the context unusable. */
void note_failure(cudaError_t error);

/* Makes our context current for a scope, and lets the thread allocate and wait there while the
 * application captures a graph. Then it gives the thread back its own context, or none. */
class on_device {
  public:
    /* It does not enter if the context is gone, or is not that of the queue, which may be NULL; or
     * if the thread has no memory for CUDA. Then the queue's call has failed. */
    explicit on_device(const gm_queue *queue);
    ~on_device();
    bool has_entered = false;

  private:
    CUcontext previous = nullptr;
    CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool has_changed_mode = false;
};

inline const gm_queue *queue_among() {
    return nullptr;
}

template <class First, class... Rest>
const gm_queue *queue_among([[maybe_unused]] First first, Rest...) {
    if constexpr (std::is_convertible_v<First, const gm_queue *>)
        return first;
    else
        return nullptr;
}

/* Calls a method on the device, or else gives zero. CUB throws for some of CUDA's errors. */
template <auto Method> struct guarded;
template <class Result, class... Parameters, Result (*Method)(Parameters...)>
struct guarded<Method> {
    static Result call(Parameters... parameters) {
        const gm_queue *queue = queue_among(parameters...);
        on_device guard(queue);
        try {
            if (guard.has_entered)
                return Method(parameters...);
        } catch (...) {
            if (queue)
                check(queue, cudaErrorUnknown);
        }
        return Result();
    }
};

/* ---- streams.cu and pools.cu. These make the context current if they find that they need it, ----
 */

void take_stream(gm_queue *queue);
void return_stream(const gm_queue *queue);
gm_buffer *take_buffer(gm_call *call);
void return_buffer(gm_buffer *buffer);
void release(void *data, uint64_t bytes);

/* these expect it to be, */
void make_stream(gm_queue *queue);
void destroy_stream(cudaStream_t stream);
cudaError_t wait_for_busy_streams();
void *allocate(uint64_t bytes);
uint64_t free_bytes();
void trim();

/* and these call nothing of CUDA's. A stream is busy for as long as it is lent. The last two drop
 * what a reset has destroyed. */
void mark_busy(const gm_queue *queue);
void mark_idle(const gm_queue *queue);
void forget_streams();
void forget_pools();

} // namespace gm
