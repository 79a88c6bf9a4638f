/*
 * Threads that last for one call. With no pool, there is nothing to lose in a fork or to unload.
 *
 * Asking whether to stop runs the application's code, which must not find threads of ours at work.
 * So when a poll falls due the workers end, the caller polls, and new workers take up the rest.
 */
#include "internal.h"

sigset_t gm_block_signals(void) {
    sigset_t all, before;
    sigfillset(&all);
    /* A thread that faults with these blocked is killed without the application's handler. */
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

void gm_restore_signals(sigset_t before) {
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Some workers. The first starts the others as a tree, so that all are soon at work. */
typedef struct team {
    void (*work)(void *context);
    void *context;
    int workers;
} team;

static void *run_team(void *argument) {
    team own = *(const team *)argument, halves[32];
    pthread_t threads[32];
    int started = 0;
    if (own.workers > 1) {
        sigset_t signals = gm_block_signals();
        while (own.workers > 1) {
            halves[started] = (team){own.work, own.context, own.workers / 2};
            own.workers -= own.workers / 2;
            /* Work is claimed, not dealt out, so a thread that cannot start costs only time. */
            started += !pthread_create(&threads[started], NULL, run_team, &halves[started]);
        }
        gm_restore_signals(signals);
    }
    own.work(own.context);
    while (started)
        pthread_join(threads[--started], NULL);
    return NULL;
}

void gm_team(int workers, void (*work)(void *context), void *context) {
    run_team(&(team){work, context, workers});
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
    loop l = {queue, 0, count, grain, work, context};
    while (l.next < count && gm_poll(queue))
        gm_team((int)gm_min(queue->threads, gm_ceil_div(count - l.next, grain)), take_ranges, &l);
}
