/* See process.h. */
#include "process.h"

#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_ended = PTHREAD_COND_INITIALIZER;

static void lock_for_fork(void) {
    pthread_mutex_lock(&lock);
}

/* The child has none of the threads that were waiting. */
static void unlock_in_child(void) {
    turn_ended = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    process_unlock();
}

static void prepare_for_forks(void) {
    pthread_atfork(lock_for_fork, process_unlock, unlock_in_child);
}

void process_lock(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_for_forks);
    pthread_mutex_lock(&lock);
}

void process_unlock(void) {
    pthread_mutex_unlock(&lock);
}

static void wait_briefly(void) {
    enum { WAIT_NS = 8000000, NS_PER_SECOND = 1000000000 };
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + WAIT_NS) / NS_PER_SECOND;
    until.tv_nsec = (until.tv_nsec + WAIT_NS) % NS_PER_SECOND;
    pthread_cond_timedwait(&turn_ended, &lock, &until);
}

bool turn_take(call *c, turn *t, double most_ms) {
    const turn own = {.process = getpid(), .thread = pthread_self()};
    for (double end_ms = gm_now_ms() + most_ms; ok(c); not_interrupted(c)) {
        process_lock();
        bool is_free = t->process != own.process;
        bool gives_up = !is_free && (pthread_equal(t->thread, own.thread) || gm_now_ms() >= end_ms);
        if (is_free)
            *t = own;
        else if (!gives_up)
            wait_briefly();
        process_unlock();
        if (is_free || gives_up)
            return is_free;
    }
    return false;
}

void turn_end(turn *t) {
    process_lock();
    *t = (turn){0};
    pthread_cond_broadcast(&turn_ended);
    process_unlock();
}
