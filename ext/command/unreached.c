/* Tells the user of a program that has its own SQLite inside. However that was built, it locks a
 * database by the byte at 1 GB, and calls the C library to do so. */
#undef _FILE_OFFSET_BITS
#include "preload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { PENDING_BYTE = 1 << 30 };

static __typeof__(fcntl) *_Atomic next_fcntl;

/* fcntl may be called where dlsym may not, as in a signal handler. */
__attribute__((constructor)) static void find_fcntl(void) {
    next_fcntl = (__typeof__(fcntl) *)dlsym(RTLD_NEXT, "fcntl64");
}

static void look_at_locker(const void *caller) {
    static atomic_bool has_said;
    const sqlite_copy *only = only_copy;
    static const void *_Atomic known; /* to be in the system's library */
    Dl_info file;
    if (has_said || caller == known ||
        (only && only->is_systems && is_within(only->code, caller)) || !dladdr(caller, &file))
        return;
    const char *name = basename(file.dli_fname);
    if (!strncmp(name, SYSTEM_LIBRARY, strlen(SYSTEM_LIBRARY)))
        known = caller;
    else if (!atomic_exchange(&has_said, true))
        dprintf(STDERR_FILENO, HAS_OWN_SQLITE, *name ? name : program_invocation_short_name);
}

/* Any third argument is passed as a pointer is. */
EXPORTED int fcntl64(int descriptor, int command, ...) {
    va_list args;
    va_start(args, command);
    const struct flock *lock = va_arg(args, const struct flock *);
    va_end(args);
    if (!next_fcntl)
        find_fcntl();
    const int result = next_fcntl(descriptor, command, lock);
    if (command == F_SETLK && !result && lock->l_start == PENDING_BYTE && lock->l_len == 1)
        look_at_locker(CALLER);
    return result;
}

EXPORTED int fcntl(int descriptor, int command, ...) __attribute__((alias("fcntl64")));
