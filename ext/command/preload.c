/* Starts the preloaded library in each process, and loads gpumap once that opens a database. */
#include "preload.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const struct gpumap_driver *_Atomic gpumap;
driver_options options;

static char own_path[PATH_MAX];

__typeof__(dlopen) *next_dlopen(void) {
    static __typeof__(dlopen) *_Atomic next;
    if (!next)
        next = (__typeof__(dlopen) *)dlsym(RTLD_NEXT, "dlopen");
    return next;
}

/* Takes one name, and a separator beside it, out of LD_PRELOAD. */
static void remove_from_preloads(const char *name) {
    char *list = getenv("LD_PRELOAD"), *start = list ? strstr(list, name) : NULL;
    if (!start)
        return;
    char *rest = start + strlen(name);
    if (*rest)
        memmove(start, rest + 1, strlen(rest));
    else if (start > list)
        start[-1] = '\0';
    else
        unsetenv("LD_PRELOAD");
}

/* This is done at once, as the program may give up the right to. */
static accounts *open_accounts(const char *path) {
    const int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return NULL;
    void *all = lseek(file, 0, SEEK_END) == sizeof(accounts)
                    ? mmap(NULL, sizeof(accounts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                    : MAP_FAILED;
    close(file);
    return all == MAP_FAILED ? NULL : all;
}

/* The shell's children do without gpumap. A process with no SQLite is a script on the way to the
 * shell, and must pass it on. Another library's constructor may open a database before this one. */
__attribute__((constructor)) static void enter_process(void) {
    Dl_info self;
    if (*own_path || !dladdr(own_path, &self) || !realpath(self.dli_fname, own_path))
        return;
    const char *accounts_path = getenv(ACCOUNTS_VARIABLE);
    options.accounts = accounts_path ? open_accounts(accounts_path) : NULL;
    options.is_shell = getenv(SHELL_VARIABLE) && dlsym(RTLD_NEXT, "sqlite3_open");
    if (options.is_shell) {
        unsetenv(SHELL_VARIABLE);
        unsetenv(ACCOUNTS_VARIABLE);
        remove_from_preloads(self.dli_fname);
    }
}

char *path_beside(const char *name) {
    enter_process();
    const char *end = strrchr(own_path, '/');
    char *path;
    return end && asprintf(&path, "%.*s/%s", (int)(end - own_path), own_path, name) > 0 ? path
                                                                                        : NULL;
}

void cannot_start(const char *why) {
    static const char prefix[] = "gpumap: ";
    static atomic_bool has_said;
    why += strncmp(why, prefix, strlen(prefix)) ? 0 : strlen(prefix);
    if (!atomic_exchange(&has_said, true))
        dprintf(STDERR_FILENO, "%s%s%s\n", prefix, why,
                options.is_shell ? "" : ". The program runs without gpumap.");
    if (options.is_shell)
        exit(EXIT_FAILURE);
}

/* Threads may do this at once, and all come to the same. */
const struct gpumap_driver *load_gpumap(void) {
    static atomic_bool has_failed;
    if (gpumap || has_failed)
        return gpumap;
    char *path = path_beside("gpumap.so");
    void *library = path ? next_dlopen()(path, RTLD_LAZY) : NULL;
    const struct gpumap_driver *methods = library ? dlsym(library, "gpumap_driver") : NULL;
    free(path);
    if (!methods) {
        const char *why = dlerror();
        has_failed = true;
        cannot_start(why ? why : "cannot find gpumap.so");
        return NULL;
    }
    gpumap = methods;
    return methods;
}
