/*
 * A line on the terminal while a statement goes for more than a second without giving a row.
 *
 * A thread of its own draws the line, since the shell's is inside SQLite by then. The line is drawn
 * to the right of the cursor, and erased before the shell can print anything more.
 */
#include "progress.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define ERASE_TO_RIGHT "\033[K"

enum { TICKS_PER_SECOND = 5 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    const atomic_bool *is_gpumaps; /* NULL between steps */
    unsigned ticks;                /* in this step */
    bool is_drawn;
} step;

/* A child may be using the terminal: the pager of `.output |less`, or the editor of edit(). */
static bool has_terminal_to_itself(void) {
    siginfo_t child;
    return tcgetpgrp(STDERR_FILENO) == getpgrp() &&
           waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) < 0;
}

static void *draw_while_stepping(void *unused) {
    const struct timespec tick = {.tv_nsec = 1000000000 / TICKS_PER_SECOND};
    for (;;) {
        nanosleep(&tick, NULL);
        pthread_mutex_lock(&lock);
        if (step.is_gpumaps && ++step.ticks > TICKS_PER_SECOND && has_terminal_to_itself()) {
            dprintf(STDERR_FILENO, SAVE_CURSOR "%s is working: %u s" ERASE_TO_RIGHT RESTORE_CURSOR,
                    *step.is_gpumaps ? "gpumap" : "SQLite", step.ticks / TICKS_PER_SECOND);
            step.is_drawn = true;
        }
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

/* Starts the thread if all output goes to a terminal. Signals stay with the shell's thread. */
static bool start_drawing(void) {
    const char *terminal = getenv("TERM");
    if (!isatty(STDOUT_FILENO) || !isatty(STDERR_FILENO) || !terminal || !strcmp(terminal, "dumb"))
        return false;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = !pthread_create(&thread, NULL, draw_while_stepping, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

bool progress_begin(const atomic_bool *is_gpumaps) {
    static bool has_tried, is_drawing;
    if (!has_tried)
        is_drawing = start_drawing();
    has_tried = true;
    if (!is_drawing || step.is_gpumaps)
        return false;
    pthread_mutex_lock(&lock);
    step.is_gpumaps = is_gpumaps;
    step.ticks = 0;
    pthread_mutex_unlock(&lock);
    return true;
}

void progress_end(void) {
    pthread_mutex_lock(&lock);
    if (step.is_drawn)
        dprintf(STDERR_FILENO, ERASE_TO_RIGHT);
    step.is_gpumaps = NULL;
    step.is_drawn = false;
    pthread_mutex_unlock(&lock);
}
