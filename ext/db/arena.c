/* See arena.h. */
#include "arena.h"

#include <stdarg.h>

typedef struct arena_slab {
    struct arena_slab *older;
    size_t bytes;
    uint8_t contents[];
} arena_slab;

/* A sanitizer sees only the ends of whole slabs. */
#ifdef __SANITIZE_ADDRESS__
enum { USUAL_BYTES = 0 };
#else
enum { USUAL_BYTES = 2000 };
#endif

void *arena_allocate(call *c, arena *memory, size_t bytes) {
    bytes = gm_round_up(bytes, sizeof(uint64_t));
    if (!memory->newest || bytes > memory->unused) {
        const size_t room = gm_max(bytes, USUAL_BYTES);
        arena_slab *slab = allocate(c, sizeof *slab + room);
        if (!slab)
            return NULL;
        *slab = (arena_slab){.older = memory->newest, .bytes = room};
        *memory = (arena){.newest = slab, .unused = room};
    }
    memory->unused -= bytes;
    return ok(c) ? memory->newest->contents + (memory->newest->bytes - memory->unused - bytes)
                 : NULL;
}

void *arena_copy(call *c, arena *memory, const void *bytes, size_t size) {
    void *copy = arena_allocate(c, memory, size);
    return copy && size ? memcpy(copy, bytes, size) : copy;
}

char *arena_format(call *c, arena *memory, const char *format, ...) {
    va_list args;
    va_start(args, format);
    /* Many calls only copy their text. */
    if (!strcmp(format, "%s")) {
        const char *given = va_arg(args, const char *);
        va_end(args);
        return given ? arena_copy(c, memory, given, strlen(given) + 1)
                     : arena_allocate(c, memory, 1);
    }
    char *text = sqlite3_vmprintf(format, args);
    va_end(args);
    if (!text)
        fail_for_memory(c);
    char *kept = text ? arena_copy(c, memory, text, strlen(text) + 1) : NULL;
    sqlite3_free(text);
    return kept;
}

void arena_free(arena *memory) {
    for (arena_slab *slab = memory->newest, *older; slab; slab = older) {
        older = slab->older;
        sqlite3_free(slab);
    }
    *memory = (arena){0};
}
