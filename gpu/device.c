/* See device.h. */
#include "backend.h"
#include "this_thread.h"

const gm_backend *const gm_backends[GM_DEVICES] = {&gm_host_backend, &gm_cuda_backend};

void gm_describe(gm_device device, gm_device_info *info) {
    *info = (gm_device_info){0};
    /* CUDA starts threads of its own. */
    sigset_t signals = gm_block_signals();
    gm_backends[device]->describe(info);
    gm_restore_signals(signals);
}

bool gm_started(gm_device device) {
    return gm_backends[device]->started();
}

uint64_t gm_generation(gm_device device) {
    return gm_backends[device]->generation ? gm_backends[device]->generation() : 1;
}

void gm_trim(gm_device device) {
    if (gm_started(device))
        gm_backends[device]->trim();
}

uint64_t gm_free_bytes(gm_device device) {
    gm_device_info info;
    if (!gm_started(device))
        gm_describe(device, &info);
    return gm_started(device) ? gm_backends[device]->free_bytes() : 0;
}
