/* See queue.h. */
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "backend.h"
#include "this_thread.h"

const gm_queue *gm_queue_on(gm_call *call, gm_device device) {
    if (device == GM_CPU)
        return &call->host;
    if (call->gpu.stream)
        return &call->gpu;
    call->gpu = call->host;
    call->gpu.device = GM_GPU;
    call->gpu.generation = gm_generation(GM_GPU);
    if (call->caller->gpu_generation && call->caller->gpu_generation != call->gpu.generation)
        gm_fail(call, GM_GPU_FAILED, GM_RESET_MESSAGE);
    if (gm_ok(call) && !gm_started(GM_GPU)) {
        gm_device_info info;
        gm_describe(GM_GPU, &info);
        if (!info.usable)
            gm_fail(call, GM_GPU_FAILED, "no usable GPU: %s", info.note);
    }
    if (gm_ok(call))
        gm_backends[GM_GPU]->take_stream(&call->gpu);
    return &call->gpu;
}

void gm_call_leave_gpu(gm_call *call) {
    if (!call->gpu.stream)
        return;
    gm_wait(&call->gpu);
    gm_backends[GM_GPU]->return_stream(&call->gpu);
    call->gpu.stream = NULL;
}

gm_queue gm_worker_queue(gm_call *call) {
    return (gm_queue){.call = call, .device = GM_CPU, .threads = 1};
}

void gm_fail(gm_call *call, gm_status status, const char *format, ...) {
    assert(status != GM_OK);
    if (!__sync_bool_compare_and_swap(&call->status, GM_OK, status))
        return;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(call->message, sizeof call->message, format, args);
    va_end(args);
}

double gm_now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static bool poll_is_due(const gm_queue *queue, double delay_ms) {
    gm_caller *caller = queue->call->caller;
    return queue->polls && caller->interrupted &&
           (gm_now_ms() >= caller->poll_due_ms + delay_ms ||
            (caller->is_urgent && caller->is_urgent(caller)));
}

bool gm_may_continue(const gm_queue *queue) {
    return gm_ok(queue->call) && !poll_is_due(queue, GM_TEAM_POLL_DELAY_MS);
}

bool gm_poll(const gm_queue *queue) {
    gm_call *call = queue->call;
    assert(!queue->polls || !gm_in_team());
    if (gm_ok(call) && poll_is_due(queue, 0) && call->caller->interrupted(call->caller))
        gm_fail(call, GM_INTERRUPTED, "interrupted");
    return gm_ok(call);
}

bool gm_wait(const gm_queue *queue) {
    if (queue->stream)
        gm_backends[queue->device]->wait(queue);
    return gm_ok(queue->call);
}
