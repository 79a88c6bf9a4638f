/* Threads that last for one call. With no pool, there is nothing to lose in a fork or to unload. */
#include <signal.h>

#include "internal.h"

/* Workers `first` to `end`. The first starts the others as a tree, so that all are soon at work. */
typedef struct crew {
    void (*work)(void *context, int worker);
    void *context;
    int first, end;
} crew;

static void *lead(void *argument) {
    crew own = *(const crew *)argument, halves[32];
    pthread_t threads[32];
    int started = 0;
    while (own.end - own.first > 1) {
        halves[started] = own;
        own.end = halves[started].first = own.first + (own.end - own.first) / 2;
        /* Work is claimed, not dealt out, so a thread that cannot start costs only time. */
        started += !pthread_create(&threads[started], NULL, lead, &halves[started]);
    }
    if (own.first) {
        /* The application's signals go to its own threads. */
        sigset_t all;
        sigfillset(&all);
        sigdelset(&all, SIGSEGV);
        sigdelset(&all, SIGBUS);
        pthread_sigmask(SIG_BLOCK, &all, NULL);
    }
    own.work(own.context, own.first);
    while (started)
        pthread_join(threads[--started], NULL);
    return NULL;
}

void gm_team(int workers, void (*work)(void *context, int worker), void *context) {
    lead(&(crew){work, context, 0, workers});
}

typedef struct loop {
    const gm_queue *queue;
    uint64_t next, count, grain;
    gm_range_work *work;
    void *context;
} loop;

static void take_ranges(void *context, int worker) {
    loop *l = context;
    while (worker ? gm_ok(l->queue->engine) : gm_poll(l->queue)) {
        uint64_t first = gm_atomic_add(&l->next, l->grain);
        if (first >= l->count)
            return;
        l->work(l->context, first, gm_min(first + l->grain, l->count));
    }
}

void gm_for(const gm_queue *queue, uint64_t count, uint64_t grain, gm_range_work *work,
            void *context) {
    if (count > grain)
        gm_team((int)gm_min(queue->threads, gm_ceil_div(count, grain)), take_ranges,
                &(loop){queue, 0, count, grain, work, context});
    else if (count)
        work(context, 0, count);
}
