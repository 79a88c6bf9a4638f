/*
 * Asking whether to stop runs the application's code, which must not find threads of ours at work.
 * So when a poll falls due the workers end, the caller polls, and new workers take up the rest.
 */
#include "workers.h"

#include <pthread.h>

#include "choice.h"
#include "room.h"
#include "this_thread.h"

/* Some workers. The first starts the others as a tree, so that all are soon at work. */
typedef struct team {
    void (*work)(void *context);
    void *context;
    int workers;
    bool is_started; /* by another, and not the caller's own */
} team;

static void *run_team(void *argument) {
    team own = *(const team *)argument, halves[32];
    pthread_t threads[32];
    int started = 0;
    if (own.workers > 1) {
        sigset_t signals = gm_block_signals();
        while (own.workers > 1) {
            halves[started] = (team){.work = own.work,
                                     .context = own.context,
                                     .workers = own.workers / 2,
                                     .is_started = true};
            own.workers -= own.workers / 2;
            /* Work is claimed, not dealt out, so a thread that cannot start costs only time. */
            started += !pthread_create(&threads[started], NULL, run_team, &halves[started]);
        }
        gm_restore_signals(signals);
    }
    const int is_shared = started || own.is_started;
    gm_count_teams(is_shared);
    own.work(own.context);
    gm_count_teams(-is_shared);
    while (started)
        pthread_join(threads[--started], NULL);
    return NULL;
}

void gm_team(int workers, void (*work)(void *context), void *context) {
    run_team(&(team){.work = work, .context = context, .workers = gm_threads_with_room(workers)});
}

typedef struct loop {
    const gm_queue *queue;
    uint64_t next, count, grain;
    gm_range_work *work;
    void *context;
} loop;

static void take_ranges(void *context) {
    loop *l = context;
    do {
        uint64_t first = gm_atomic_add(&l->next, l->grain);
        if (first >= l->count)
            return;
        l->work(l->context, first, gm_min(first + l->grain, l->count));
    } while (gm_may_continue(l->queue));
}

void gm_for(const gm_queue *queue, uint64_t count, uint64_t grain, gm_range_work *work,
            void *context) {
    if (count <= grain) {
        if (count)
            work(context, 0, count);
        return;
    }
    loop l = {.queue = queue, .count = count, .grain = grain, .work = work, .context = context};
    while (l.next < count && gm_poll(queue))
        gm_team((int)gm_min(queue->threads, gm_ceil_div(count - l.next, grain)), take_ranges, &l);
}

uint64_t gm_grain(uint64_t count, uint64_t usual) {
    enum { MOST_CUTS = 7 };
    uint64_t cuts = count > 1 ? gm_choose("cuts in work too short for threads", 0, MOST_CUTS) : 0;
    return cuts ? gm_min(gm_ceil_div(count, cuts + 1), usual) : usual;
}

void gm_for_about(const gm_queue *queue, uint64_t count, uint64_t usual_grain, gm_range_work *work,
                  void *context) {
    gm_for(queue, count, gm_grain(count, usual_grain), work, context);
}
