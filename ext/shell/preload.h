/* gpumap-shell.so, which the command preloads into the sqlite3 shell. It defines some of SQLite's
 * functions, and so gets every call to them: the shell's, gpumap's and some of SQLite's own. All
 * are made on the shell's one thread. */
#ifndef GPUMAP_PRELOAD_H
#define GPUMAP_PRELOAD_H

#include <dlfcn.h>
#include <sqlite3.h>
#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))

/* SQLite's own function of this name. The library does not link with SQLite, since it must use the
 * shell's copy and is also loaded into any script that starts the shell. */
#define REAL(name)                                                                                 \
    (__extension__({                                                                               \
        static __typeof__(name) *real;                                                             \
        real ? real : (real = (__typeof__(name) *)dlsym(RTLD_NEXT, #name));                        \
    }))

/* gpumap_prepare. It is NULL until the shell has opened a database. */
extern __typeof__(sqlite3_prepare_v2) *prepare_with_gpumap;

#endif
