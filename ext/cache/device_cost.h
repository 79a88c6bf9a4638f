/* What building and probing maps cost on each device, and whether the GPU has room. Work goes to
 * the CPU until the GPU would have saved what it costs to start. */
#ifndef GPUMAP_DEVICE_COST_H
#define GPUMAP_DEVICE_COST_H

#include "db/convert.h"

#define MOVE_NS 2.0 /* for each row of a map, from one device to the other */

/* How many rows of one integer key a row is worth, if its key has this affinity. */
double cost_factor(affinity key);

/* The time to build a map of some rows and to probe it with others. `factor` is a cost_factor. */
double work_ms(const connection *owner, gm_device device, double built, double probed,
               double factor);

/* The GPU, once it would have saved what it costs to start it and to move what it needs there. */
gm_device device_that_pays(connection *owner, double saving_ms, double moving_ms);

/* Every choice of a device by cost ends here. */
gm_device settle_on(gm_device by_cost);

/* A plain statement's work, in rows of one integer key. */
typedef struct workload {
    double built, in_key_sets; /* the second are built too, but on the CPU need no hash table */
    double probed;
    double built_as_bits, probed_as_bits; /* more again, of maps that on the CPU are bitmaps */
    double only_on[GM_DEVICES];           /* in maps that are kept */
} workload;

gm_device choose_device_for(connection *owner, const workload *w);

/* The bytes that the GPU has for maps, after some are set aside for probes. */
uint64_t gpu_room(const connection *owner);

/* Whether the GPU has room for these bytes and then for probes, if need be after dropping entries.
 */
bool make_gpu_room(const connection *owner, uint64_t bytes);

#endif
