/*
 * How much of the host's memory gpumap may take. Linux grants more than it has and kills later, and
 * whatever gpumap takes, SQLite and the application cannot. So its allocations are counted for the
 * whole process, and together must leave a share of what the machine, the cgroup and the process's
 * own limits allow. Any thread may use these.
 */
#ifndef GM_ROOM_H
#define GM_ROOM_H

#include "queue.h"

GM_BEGIN_C

/* Counts an allocation that is about to be made. If there is no room it returns false, and
 * leaves it to the caller to fail the call. */
bool gm_take_room(gm_call *call, uint64_t bytes);

/* For an allocation that has been freed, or that could not be made after all. */
void gm_return_room(uint64_t bytes);

/* How many threads may work, the calling one included, out of those that are wanted. */
int gm_threads_with_room(int wanted);

GM_END_C

#endif
