/* Memory that is freed all at once. */
#ifndef GPUMAP_ARENA_H
#define GPUMAP_ARENA_H

#include "call.h"

/* It starts as zeros. */
typedef struct arena {
    struct arena_slab *newest;
    size_t unused; /* bytes at the end of that */
} arena;

/* Zeroed memory, a copy of some bytes, and formatted text; or NULL after a failure. */
void *arena_allocate(call *c, arena *memory, size_t bytes);
void *arena_copy(call *c, arena *memory, const void *bytes, size_t size);
char *arena_format(call *c, arena *memory, const char *format, ...);

void arena_free(arena *memory);

#endif
