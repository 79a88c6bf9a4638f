/* Finds the SQLite that a call is meant for. A library with its own SQLite inside may call even
 * that through the loader, and so come here first. Those calls must go back to it. */
#include "preload.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const sqlite_copy *_Atomic only_copy;
static const sqlite_copy *_Atomic copies; /* the newest first */

/* ---- Loaded files ---- */

/* It starts as the address that is wanted, with no size. */
static int widen_to_file(struct dl_phdr_info *file, size_t unused, void *context) {
    (void)unused;
    extent *wanted = context;
    uintptr_t start = UINTPTR_MAX, end = 0;
    for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD) {
            start = start == UINTPTR_MAX ? file->dlpi_addr + part->p_vaddr : start;
            end = file->dlpi_addr + part->p_vaddr + part->p_memsz;
        }
    if (wanted->start >= start && wanted->start < end)
        *wanted = (extent){start, end - start};
    return wanted->size > 0;
}

extent extent_of(const void *address) {
    extent found = {(uintptr_t)address};
    dl_iterate_phdr(widen_to_file, &found);
    return found;
}

/* A handle on the file that has an address, which keeps it loaded; or NULL. */
static void *open_file_at(const void *address, Dl_info *file) {
    return dladdr(address, file) ? next_dlopen()(file->dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

/* ---- Copies ---- */

static const sqlite_copy *copy_with_code(const void *address) {
    const sqlite_copy *found = copies;
    while (found && !is_within(found->code, address))
        found = found->next;
    return found;
}

static const sqlite_copy *systems_copy(void) {
    const sqlite_copy *found = copies;
    while (found && !found->is_systems)
        found = found->next;
    return found;
}

/* Takes the address of one of its functions. Of two threads that add it at once, one's is kept. */
static const sqlite_copy *add_copy(const void *function) {
    Dl_info file;
    void *library = open_file_at(function, &file);
    sqlite_copy *added = library ? malloc(sizeof *added) : NULL;
    if (!added)
        return NULL;
    added->library = library;
    added->code = extent_of(function);
    added->is_systems = !systems_copy() &&
                        !strncmp(basename(file.dli_fname), SYSTEM_LIBRARY, strlen(SYSTEM_LIBRARY));
#define FIND(name) added->name = (__typeof__(added->name))dlsym(library, "sqlite3_" #name);
    SQLITE_FUNCTIONS(FIND)
#undef FIND
    for (added->next = copies; !copy_with_code(function);)
        if (atomic_compare_exchange_strong(&copies, &added->next, added)) {
            only_copy = added->next ? NULL : added;
            if (copies != added)
                only_copy = NULL;
            return added;
        }
    free(added);
    return copy_with_code(function);
}

/* The loader looks among the process's own libraries, and then among the caller's. If neither has
 * SQLite, the caller is one that makes calls for others, as libffi does. */
static const void *find_function(const void *caller) {
    static const char name[] = "sqlite3_step";
    Dl_info file;
    const void *function = dlsym(RTLD_NEXT, name);
    void *library = function ? NULL : open_file_at(caller, &file);
    if (library) {
        function = dlsym(library, name);
        dlclose(library);
    }
    if (function && !is_within(extent_of(&copies), function))
        return function;
    library = next_dlopen()(SYSTEM_LIBRARY ".0", RTLD_LAZY | (copies ? RTLD_NOLOAD : 0));
    return library ? dlsym(library, name) : NULL;
}

const sqlite_copy *copy_for_caller(const void *caller) {
    static THREAD_LOCAL struct {
        const void *caller;
        const sqlite_copy *copy;
    } recent[16];
    const sqlite_copy *found = copy_with_code(caller);
    const unsigned place = tracking_slot(caller) % (sizeof recent / sizeof *recent);
    if (found || recent[place].caller == caller)
        return found ? found : recent[place].copy;
    const void *function = find_function(caller);
    found = !function                  ? copies
            : copy_with_code(function) ? copy_with_code(function)
                                       : add_copy(function);
    dlerror();
    if (!found) {
        fputs("gpumap: the program has called SQLite, and there is none to be found\n", stderr);
        abort();
    }
    recent[place].caller = caller;
    return recent[place].copy = found;
}

/* After a tail call, the caller is not the file that made it. So a connection with a driver goes by
 * that. Every version finds a statement's connection in the same way. */
const sqlite_copy *copy_for_handle(const sqlite3 *db, sqlite3_stmt *statement, const void *caller) {
    const sqlite_copy *systems = gpumap && !copy_with_code(caller) ? systems_copy() : NULL;
    if (systems && gpumap->find(statement ? systems->db_handle(statement) : db))
        return systems;
    return copy_for_caller(caller);
}

/* SQLite calls this as it opens any database, and before it has a statement. */
EXPORTED sqlite3_vfs *sqlite3_vfs_find(const char *name) {
    return copy_for_caller(CALLER)->vfs_find(name);
}

/* ---- For gpumap ---- */

/* The table has no size. This is more than gpumap uses, and the library's other data follows it. */
enum { MOST_ROUTINES = 288 };

const sqlite3_api_routines *direct_routines(const sqlite_copy *sqlite,
                                            const sqlite3_api_routines *api) {
    static void **_Atomic made;
    void **routines = made || !api ? NULL : malloc(MOST_ROUTINES * sizeof *routines);
    if (routines)
        memcpy(routines, api, MOST_ROUTINES * sizeof *routines);
    const extent own = extent_of(&copies);
    Dl_info function;
    for (void **each = routines; each && each < routines + MOST_ROUTINES; each++)
        if (is_within(own, *each) && dladdr(*each, &function) && function.dli_sname)
            *each = dlsym(sqlite->library, function.dli_sname);
    if (routines && !atomic_compare_exchange_strong(&made, &(void **){0}, routines))
        free(routines);
    return (const sqlite3_api_routines *)made;
}
