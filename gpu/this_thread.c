/* See this_thread.h. */
#include "this_thread.h"

#include <pthread.h>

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

/* The library itself must have no thread-local variable. Once it has been loaded by dlopen, glibc
 * allocates each thread's copy at its first use, and aborts the process if it cannot. */
#ifndef NDEBUG
static _Thread_local int teams;

bool gm_in_team(void) {
    return teams;
}

void gm_count_teams(int change) {
    teams += change;
}
#endif
