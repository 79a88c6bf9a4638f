/* Loads columns whose size is not known: pieces go into slabs in any order, and are then joined. */
#include <stdlib.h>

#include "chunk.h"

enum { MAX_SLAB_BYTES = 256 << 20, PARTIALS_AT_ONCE = 64 };

/* A column has room for this share more, so that rows can be appended without moving it. */
enum { ROWS_PER_SPARE_ROW = 64 };

void *gm_loader_take(const gm_queue *queue, gm_loader *loader, uint64_t bytes) {
    pthread_mutex_lock(&loader->lock);
    if (!loader->unused || loader->unused_bytes < bytes) {
        loader->unused_bytes = gm_max(bytes, gm_min(loader->slabs.bytes, MAX_SLAB_BYTES));
        loader->unused = gm_allocate(queue, &loader->slabs, loader->unused_bytes);
    }
    uint8_t *memory = loader->unused;
    if (memory) {
        loader->unused += bytes;
        loader->unused_bytes -= bytes;
    }
    pthread_mutex_unlock(&loader->lock);
    return memory;
}

/* Pieces differ a little, and too much room costs nothing. */
void gm_loader_guess(gm_loader *loader, gm_guess guesses[GM_MAX_FIELDS]) {
    pthread_mutex_lock(&loader->lock);
    memcpy(guesses, loader->guesses, sizeof loader->guesses);
    pthread_mutex_unlock(&loader->lock);
    for (int f = 0; f < GM_MAX_FIELDS; f++)
        guesses[f].arena_bytes += guesses[f].arena_bytes / 2;
}

void gm_loader_learn(gm_loader *loader, const gm_guess guesses[GM_MAX_FIELDS]) {
    pthread_mutex_lock(&loader->lock);
    memcpy(loader->guesses, guesses, sizeof loader->guesses);
    pthread_mutex_unlock(&loader->lock);
}

void gm_loader_add(gm_call *call, gm_loader *loader, const gm_plan *plan, gm_partial *partial) {
    uint32_t width = gm_result_width(plan);
    size_t bytes = width * sizeof *loader->pieces;
    if (!partial->columns || !gm_ok(call))
        return;
    if (loader->partials % PARTIALS_AT_ONCE == 0) {
        gm_column *larger = realloc(loader->pieces, (loader->partials + PARTIALS_AT_ONCE) * bytes);
        if (!larger) {
            gm_fail(call, GM_NO_MEMORY, "out of memory");
            return;
        }
        loader->pieces = larger;
    }
    gm_column *pieces =
        memcpy(loader->pieces + loader->partials++ * width, partial->columns, bytes);
    if (plan->sink == GM_LOAD)
        return;
    for (gm_column *piece = pieces; piece < pieces + width; piece++) {
        piece->rowids = (gm_array){0};
        piece->first_rowid = (int64_t)loader->rows;
        piece->seen = (piece->seen & ~(GM_SEEN_GAP | GM_SEEN_FAR)) | GM_SEEN_NOT_ROWID;
    }
    loader->rows += pieces->rows;
    gm_heap_adopt(&loader->slabs, &partial->heap);
}

/* One output's pieces, and the column that they make. */
typedef struct joining {
    gm_queue queue;
    const gm_column *pieces;
    uint64_t count, stride;
    gm_column whole;
} joining;

static void append_pieces(void *context, uint64_t first, uint64_t end) {
    const joining *j = context;
    uint64_t row = 0, offset = 0;
    for (uint64_t i = 0; i < end; i++) {
        const gm_column *piece = &j->pieces[i * j->stride];
        if (i >= first)
            gm_column_append(&j->queue, &j->whole, row, offset, piece);
        row += piece->rows;
        offset += piece->arena_bytes;
    }
}

static void join(const gm_queue *queue, joining j, gm_rowset *set) {
    gm_column *whole = &j.whole;
    whole->first_rowid = j.count ? j.pieces->first_rowid : 0;
    for (uint64_t i = 0; i < j.count; i++) {
        const gm_column *piece = &j.pieces[i * j.stride];
        whole->seen = gm_seen_after(whole, piece);
        whole->rows += piece->rows;
        whole->arena_bytes += piece->arena_bytes;
    }
    *set = (gm_rowset){.column = *whole};
    set->row_room = whole->rows += whole->rows / ROWS_PER_SPARE_ROW;
    set->arena_room = whole->arena_bytes += whole->arena_bytes / ROWS_PER_SPARE_ROW;
    gm_column_place(whole, gm_allocate(queue, &set->heap, gm_column_bytes(whole)));
    whole->rows = set->column.rows;
    whole->arena_bytes = set->column.arena_bytes;
    set->column = *whole;
    /* The host's threads each take some pieces; a GPU takes them all from one. */
    bool on_host = queue->device == GM_CPU;
    j.queue = on_host ? gm_worker_queue(queue->call) : *queue;
    gm_for(queue, j.count, on_host ? PARTIALS_AT_ONCE : UINT64_MAX, append_pieces, &j);
}

void gm_loader_finish(gm_call *call, gm_loader *loader, const gm_plan *plan, gm_rowset *sets) {
    const gm_queue *queue = gm_queue_on(call, plan->sink == GM_LOAD ? plan->device : GM_CPU);
    uint32_t width = gm_result_width(plan);
    for (uint32_t i = 0; i < width; i++)
        join(queue,
             (joining){.pieces = loader->partials ? loader->pieces + i : NULL,
                       .count = loader->partials,
                       .stride = width},
             &sets[i]);
    bool joined = gm_wait(queue);
    for (uint32_t i = 0; i < width && !joined; i++)
        gm_rowset_free(&sets[i]);
    gm_heap_free(&loader->slabs);
    free(loader->pieces);
    *loader = GM_EMPTY_LOADER;
}
