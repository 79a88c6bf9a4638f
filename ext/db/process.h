/* The one lock over all that connections share, and waiting for another thread's work. The lock is
 * held only briefly, and never while SQLite or the engine is called. */
#ifndef GPUMAP_PROCESS_H
#define GPUMAP_PROCESS_H

#include <pthread.h>

#include "call.h"

void process_lock(void);
void process_unlock(void);

/* The right to do some work whose result others want too. It starts as zeros, and is free again in
 * the child of a fork. It saves work and protects nothing, as a wait may be given up. */
typedef struct turn {
    pid_t process;
    pthread_t thread;
} turn;

/* Waits for the turn while obeying interrupts. False after a failure, if it takes longer than
 * `most_ms`, or if this very thread has it, as it may when a callback uses another connection. */
bool turn_take(call *c, turn *t, double most_ms);
void turn_end(turn *t);

/* A wait that is far longer than any work on this many rows. The thread that has the turn may be
 * in a callback that waits for this one. */
static inline double longest_wait_ms(double rows) {
    return 5000 + rows / 200;
}

#endif
