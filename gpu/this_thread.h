/* The calling thread's own state. */
#ifndef GM_THIS_THREAD_H
#define GM_THIS_THREAD_H

#include <signal.h>
#include <stdbool.h>

/* A thread starts with its creator's signal mask. Threads that are started between these two calls
 * therefore never run the application's handlers. */
sigset_t gm_block_signals(void);
void gm_restore_signals(sigset_t before);

/* Whether this thread is one of several in a team. Only builds with assertions keep the count. */
#ifndef NDEBUG
bool gm_in_team(void);
void gm_count_teams(int change);
#else
#define gm_count_teams(change) (void)(change)
#endif

#endif
