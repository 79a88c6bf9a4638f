/* The one GPU of the process, and what it lends to calls. */
#pragma once

#include <cuda.h>

#include "common.cuh"

namespace gm {

/* ---- device.cu ---- */

void describe(gm_device_info *info);
bool started();

/* Clears a failed call's error, and finds out whether it has left the context unusable. */
void note_failure(cudaError_t error);

/* Makes our context current for a scope, and then gives the thread back its own, or none. */
struct on_device {
    CUcontext previous = nullptr;
    on_device();
    ~on_device();
};

template <auto Method> struct guarded;
template <class Result, class... Parameters, Result (*Method)(Parameters...)>
struct guarded<Method> {
    static Result call(Parameters... parameters) {
        on_device guard;
        return Method(parameters...);
    }
};

/* ---- pools.cu. These make the context current if they find that they need it, ---- */

void take_stream(gm_queue *queue);
void return_stream(const gm_queue *queue);
gm_buffer *take_buffer(gm_call *call);
void return_buffer(gm_buffer *buffer);
void release(void *data, uint64_t bytes);

/* and these expect it to be. */
void *allocate(uint64_t bytes);
uint64_t free_bytes();
void trim();

} // namespace gm
