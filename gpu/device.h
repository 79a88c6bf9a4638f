/*
 * The two devices. They belong to the process, and any thread may ask about them.
 *
 * gpu/ is the engine. It knows SQLite's file format and its rules for values, but calls none of
 * its API. Its headers, in the order to read them: device.h, queue.h, heap.h, rowset.h, map.h,
 * run.h.
 */
#ifndef GM_DEVICE_H
#define GM_DEVICE_H

#include "core/base.h"

GM_BEGIN_C

typedef struct gm_device_info {
    bool usable;
    uint64_t memory_bytes;
    char name[256];
    char note[256]; /* why it is not usable */
} gm_device_info;

/* Asking about the GPU starts CUDA, which takes a few tenths of a second once in a process. */
void gm_describe(gm_device device, gm_device_info *info);
uint64_t gm_free_bytes(gm_device device);

/* Whether the device has been started in this process and still works. This starts nothing. */
bool gm_started(gm_device device);

/* It starts at 1, and goes up whenever the application resets the device, as by cudaDeviceReset.
 * That destroys all that was there, and leaves the device to be started again. */
uint64_t gm_generation(gm_device device);

/* Gives the memory that is kept for later calls back to the system and the driver. */
void gm_trim(gm_device device);

int gm_usable_cores(void);

GM_END_C

#endif
