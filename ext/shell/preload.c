/* Hides the preload from the shell's children, and loads gpumap on each database that it opens. */
#include "preload.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The command looks for this in itself, lest it be its own shell and never stop starting. */
EXPORTED const char gpumap_is_preloaded = 1;

__typeof__(sqlite3_prepare_v2) *prepare_with_gpumap;

static char extension_path[PATH_MAX];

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

/* A process with no SQLite is a script on the way to the shell, and must pass the preload on. */
__attribute__((constructor)) static void enter_shell(void) {
    Dl_info self;
    if (!REAL(sqlite3_open) || !dladdr(extension_path, &self) ||
        !realpath(self.dli_fname, extension_path))
        return;
    char *file = strrchr(extension_path, '/') + 1;
    snprintf(file, extension_path + PATH_MAX - file, "gpumap.so");

    static const char by_descriptor[] = "/proc/self/fd/";
    if (!strncmp(self.dli_fname, by_descriptor, strlen(by_descriptor)))
        close((int)strtol(self.dli_fname + strlen(by_descriptor), NULL, 10));
    remove_from_preloads(self.dli_fname);
}

/* This waits for the first open because it starts SQLite, which the shell must first configure. */
static void load_on_next_open(void) {
    static void (*entry_point)(void);
    if (!entry_point) {
        void *extension = dlopen(extension_path, RTLD_NOW);
        if (!extension) {
            fprintf(stderr, "gpumap: %s\n", dlerror());
            exit(EXIT_FAILURE);
        }
        entry_point = (void (*)(void))dlsym(extension, "sqlite3_gpumap_init");
        prepare_with_gpumap = (__typeof__(prepare_with_gpumap))dlsym(extension, "gpumap_prepare");
    }
    REAL(sqlite3_auto_extension)(entry_point);
}

/* The shell takes all of a statement's rows before it starts another. Returns `code`, which is that
 * of opening the database. */
static int promise_no_writes(sqlite3 *db, int code) {
    if (code == SQLITE_OK)
        REAL(sqlite3_exec)(db, "SELECT gpumap_promise('no writes') /* gpumap */", NULL, NULL, NULL);
    return code;
}

EXPORTED int sqlite3_open(const char *file, sqlite3 **db) {
    load_on_next_open();
    const int code = REAL(sqlite3_open)(file, db);
    return promise_no_writes(*db, code);
}

EXPORTED int sqlite3_open_v2(const char *file, sqlite3 **db, int flags, const char *vfs) {
    load_on_next_open();
    const int code = REAL(sqlite3_open_v2)(file, db, flags, vfs);
    return promise_no_writes(*db, code);
}

/* A script written for the stock shell loads gpumap itself. A second copy would take over the
 * connection's functions from the copy that rewrites, so that load has nothing to do. */
EXPORTED int sqlite3_load_extension(sqlite3 *db, const char *file, const char *entry_point,
                                    char **error) {
    const char *name = basename(file);
    if (!strcmp(name, "gpumap") || !strcmp(name, "gpumap.so"))
        return SQLITE_OK;
    return REAL(sqlite3_load_extension)(db, file, entry_point, error);
}
