/* Engines, and the fault that they share. */
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "internal.h"

static const gm_backend *const backends[GM_DEVICES] = {&gm_host_backend, &gm_cuda_backend};

void gm_describe(gm_device device, gm_device_info *info) {
    *info = (gm_device_info){0};
    /* CUDA starts threads of its own. */
    sigset_t signals = gm_block_signals();
    backends[device]->describe(info);
    gm_restore_signals(signals);
}

bool gm_started(gm_device device) {
    return backends[device]->started();
}

uint64_t gm_free_bytes(gm_device device) {
    gm_device_info info;
    if (!gm_started(device))
        gm_describe(device, &info);
    return gm_started(device) ? backends[device]->free_bytes() : 0;
}

void gm_engines_init(gm_engine engines[GM_DEVICES], gm_fault *fault, int threads) {
    for (int device = 0; device < GM_DEVICES; device++)
        engines[device] = (gm_engine){
            .backend = backends[device],
            .device = device,
            .host = &engines[GM_CPU],
            .fault = fault,
            .queue = {.engine = &engines[device], .threads = threads, .polls = true},
        };
}

bool gm_engine_open(gm_engine *engine) {
    if (engine->device == GM_CPU || (engine->queue.stream && gm_started(GM_GPU)))
        return gm_ok(engine);
    gm_device_info info;
    gm_describe(engine->device, &info);
    if (info.usable)
        engine->backend->open(&engine->queue);
    else
        gm_fail(engine, GM_GPU_FAILED, "no usable GPU: %s", info.note);
    return gm_ok(engine);
}

void gm_engine_close(gm_engine *engine) {
    if (engine->queue.stream && gm_started(engine->device))
        engine->backend->close(&engine->queue);
    engine->queue.stream = NULL;
}

void gm_fail(const gm_engine *engine, gm_status status, const char *format, ...) {
    gm_fault *fault = engine->fault;
    if (!__sync_bool_compare_and_swap(&fault->status, GM_OK, status))
        return;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(fault->message, sizeof fault->message, format, args);
    va_end(args);
}

double gm_now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static bool poll_is_due(const gm_queue *queue) {
    const gm_fault *fault = queue->engine->fault;
    return queue->polls && fault->interrupted &&
           (gm_now_ms() >= fault->poll_due_ms ||
            (fault->is_urgent && fault->is_urgent(fault->context)));
}

bool gm_may_continue(const gm_queue *queue) {
    return gm_ok(queue->engine) && !poll_is_due(queue);
}

bool gm_poll(const gm_queue *queue) {
    const gm_fault *fault = queue->engine->fault;
    if (gm_ok(queue->engine) && poll_is_due(queue) && fault->interrupted(fault->context))
        gm_fail(queue->engine, GM_INTERRUPTED, "interrupted");
    return gm_ok(queue->engine);
}

bool gm_wait(const gm_queue *queue) {
    if (queue->stream)
        queue->engine->backend->wait(queue);
    return gm_ok(queue->engine);
}

gm_queue gm_inline_queue(gm_engine *engine) {
    return (gm_queue){.engine = engine->host, .threads = 1};
}
