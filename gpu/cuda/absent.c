/* The CUDA back end of a build without nvcc: a GPU that is never usable. */
#include <stdio.h>

#include "../backend.h"

static void describe(gm_device_info *info) {
    (void)snprintf(info->note, sizeof info->note, "gpumap was built without CUDA");
}

static bool started(void) {
    return false;
}

const gm_backend gm_cuda_backend = {.describe = describe, .started = started};
