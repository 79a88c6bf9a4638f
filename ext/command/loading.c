/* Reaches the programs that load SQLite in ways that would pass this library by.
 *
 * dlopen searches the folders that its caller names. So it is called last, by a jump, and this file
 * is always compiled with the optimisation that does that. */
#include "preload.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>

static bool names_own_folders(const void *caller) {
    Dl_info unused;
    struct link_map *file = NULL;
    dladdr1(caller, &unused, (void **)&file, RTLD_DL_LINKMAP);
    for (const ElfW(Dyn) *entry = file ? file->l_ld : NULL; entry && entry->d_tag; entry++)
        if (entry->d_tag == DT_RPATH || entry->d_tag == DT_RUNPATH)
            return true;
    return false;
}

/* A program that opens SQLite by name looks its functions up in the handle. gpumap-sqlite.so is
 * empty, but needs this library and then SQLite's, so its handle has the functions of both. */
static __attribute__((noinline)) void *open_with_gpumap(const char *file, int flags,
                                                        const void *caller) {
    if (strncmp(basename(file), SYSTEM_LIBRARY, strlen(SYSTEM_LIBRARY)) != 0 ||
        flags & RTLD_NOLOAD || (!strchr(file, '/') && names_own_folders(caller)))
        return NULL;
    void *sqlite = next_dlopen()(file, flags), *both = NULL;
    char *path = path_beside("gpumap-sqlite.so");
    if (sqlite && path && sqlite == next_dlopen()(SYSTEM_LIBRARY ".0", RTLD_LAZY | RTLD_NOLOAD))
        both = next_dlopen()(path, RTLD_LAZY);
    free(path);
    return both ? both : sqlite;
}

/* With RTLD_DEEPBIND, as PHP loads its drivers, a library would look in SQLite's first. */
EXPORTED void *dlopen(const char *file, int flags) {
    void *sqlite = file ? open_with_gpumap(file, flags, CALLER) : NULL;
    if (sqlite)
        return sqlite;
    if (flags & RTLD_DEEPBIND && file && needs_system_library(file))
        flags &= ~RTLD_DEEPBIND;
    return next_dlopen()(file, flags);
}

/* AddressSanitizer would otherwise end a program in which its library is not the first. The name
 * is its own. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
EXPORTED const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}
