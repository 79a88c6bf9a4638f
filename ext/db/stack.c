/* See has_stack_to_spare in connection.h. */
#include "connection.h"

#include <pthread.h>
#include <unistd.h>

/* The calling thread is one of the engine's workers, and those keep tiles on their stacks. */
enum { LEAST_STACK_BYTES = 200 << 10 };

/* The main thread's stack grows, and a coroutine's cannot be measured. */
bool has_stack_to_spare(connection *owner) {
    const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (!pthread_equal(owner->stack.thread, pthread_self()) || here < owner->stack.end) {
        pthread_attr_t attributes;
        void *end = NULL;
        if (gettid() != getpid() && !pthread_getattr_np(pthread_self(), &attributes)) {
            pthread_attr_getstack(&attributes, &end, &(size_t){0});
            pthread_attr_destroy(&attributes);
        }
        owner->stack.thread = pthread_self();
        owner->stack.end = (uintptr_t)end;
    }
    return here - owner->stack.end >= LEAST_STACK_BYTES;
}
