/*
 * See room.h. Asking Linux what is free takes some tenths of a millisecond, so a call's
 * first allocations are taken on trust, and an answer is used for a while.
 */
#include "room.h"

#include <pthread.h>

#include "host/host.h"

enum {
    ALWAYS_TRUSTED_BYTES = 64 << 10, /* that any call may allocate without asking */
    ANSWER_LASTS_MS = 50,            /* unless the allocations grow by */
    ANSWER_LASTS_BYTES = 16 << 20,
    TRIMMED_BYTES = 1 << 20, /* at least, are freed between one trim and the next */
    TRIMMED_SHARE = 16,      /* and this share of the allocations that remain */
};

/* Each is atomic. Threads that ask at once may mix their answers, which are much the same. */
static struct {
    uint64_t held;                            /* the bytes of all allocations */
    uint64_t most, asked_ms, held_when_asked; /* the latest answer: what `held` may come to */
    uint64_t owed, untrimmed; /* since a refusal: the bytes yet to be freed, and those that were */
} room;

static void set(uint64_t *word, uint64_t value) {
    __atomic_store_n(word, value, __ATOMIC_RELAXED);
}

/* What is left to others, out of all that gpumap could have: half of a little, and less of more. */
static uint64_t reserve(uint64_t bytes) {
    enum { LEAST_BYTES = 16 << 20, AMPLE_BYTES = 256 << 20, LEAST_SHARE = 16 };
    return gm_max(gm_max(LEAST_BYTES, bytes / LEAST_SHARE), gm_min(bytes / 2, AMPLE_BYTES));
}

/* What all the allocations may come to, for one who would add some bytes to those that are held. */
static uint64_t most_to_hold(uint64_t held, uint64_t added) {
    const uint64_t now_ms = (uint64_t)gm_now_ms();
    uint64_t most = gm_atomic_load(&room.most);
    if (now_ms < gm_atomic_load(&room.asked_ms) + ANSWER_LASTS_MS &&
        held + added <= gm_min(most, gm_atomic_load(&room.held_when_asked) + ANSWER_LASTS_BYTES))
        return most;
    const uint64_t all = held + gm_min(gm_free_bytes(GM_CPU), INT64_MAX);
    most = all - gm_min(all, reserve(all));
    set(&room.most, most);
    set(&room.held_when_asked, gm_min(held + added, most));
    set(&room.asked_ms, now_ms);
    return most;
}

/* A call may take more on trust where there was more to spare, but not under the process's own
 * limits, where even its stack may fail to grow. */
static uint64_t trusted_bytes(uint64_t held) {
    enum { LEAST_BYTES = 2 << 20, MOST_BYTES = 16 << 20, SHARE = 64 };
    const uint64_t most = gm_atomic_load(&room.most), spare = most - gm_min(most, held);
    return gm_process_has_limits() ? ALWAYS_TRUSTED_BYTES
                                   : gm_min(gm_max(spare / SHARE, LEAST_BYTES), MOST_BYTES);
}

/* Linux calls memory free until it is touched, so a call is also held to its first answer. */
static bool fits(gm_call_room *own, uint64_t held, uint64_t added) {
    const uint64_t allocated = gm_atomic_add(&own->allocated, added) + added;
    if (allocated <= ALWAYS_TRUSTED_BYTES)
        return true;
    if (!gm_atomic_load(&own->trusted))
        set(&own->trusted, trusted_bytes(held));
    if (allocated <= gm_atomic_load(&own->trusted))
        return true;
    const uint64_t most = most_to_hold(held, added);
    if (!gm_atomic_load(&own->most))
        set(&own->most, most);
    return held + added <= gm_min(most, gm_atomic_load(&own->most));
}

bool gm_take_room(gm_call *call, uint64_t bytes) {
    const uint64_t held = gm_atomic_add(&room.held, bytes);
    if (fits(&call->room, held, bytes))
        return true;
    gm_atomic_add(&room.held, 0 - bytes);
    gm_atomic_add(&call->room.allocated, 0 - bytes);
    set(&room.owed, held);
    return false;
}

/* The C library keeps much of what is freed for the thread that had it, where it is of no use to
 * SQLite. So after a refusal it is made to give that back, until as much is freed as was held. */
void gm_return_room(uint64_t bytes) {
    const uint64_t held = gm_atomic_add(&room.held, 0 - bytes) - bytes;
    const uint64_t owed = gm_atomic_load(&room.owed);
    if (!owed)
        return;
    set(&room.owed, owed - gm_min(owed, bytes));
    if (gm_atomic_add(&room.untrimmed, bytes) + bytes >=
        gm_max(TRIMMED_BYTES, held / TRIMMED_SHARE)) {
        set(&room.untrimmed, 0);
        gm_trim(GM_CPU);
    }
}

/* A thread's stack, and the addresses that glibc reserves for its allocations, count against the
 * process's limits, and are kept after it ends. */
int gm_threads_with_room(int wanted) {
    enum { ARENA_BYTES = 64 << 20, FREE_BYTES_PER_THREAD_BYTE = 4 };
    const uint64_t free_bytes = wanted > 1 ? gm_process_free_bytes() : UINT64_MAX;
    pthread_attr_t defaults;
    size_t stack_bytes = 0;
    if (free_bytes == UINT64_MAX)
        return wanted;
    if (pthread_attr_init(&defaults))
        return 1;
    pthread_attr_getstacksize(&defaults, &stack_bytes);
    pthread_attr_destroy(&defaults);
    return (int)gm_min(wanted,
                       1 + free_bytes / FREE_BYTES_PER_THREAD_BYTE / (stack_bytes + ARENA_BYTES));
}
