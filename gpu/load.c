/* Loads a column whose size is not known: pieces go into slabs in any order, and are then joined.
 */
#include <stdlib.h>

#include "internal.h"

enum { MAX_SLAB_BYTES = 256 << 20, PIECES_AT_ONCE = 64 };

void gm_loader_init(gm_loader *loader, gm_engine *engine) {
    *loader = (gm_loader){.slabs = {engine}, .lock = PTHREAD_MUTEX_INITIALIZER};
}

static void *take(gm_loader *loader, uint64_t bytes) {
    pthread_mutex_lock(&loader->lock);
    if (!loader->unused || loader->unused_bytes < bytes) {
        loader->unused_bytes = gm_max(bytes, gm_min(loader->slabs.bytes, MAX_SLAB_BYTES));
        loader->unused = gm_allocate(&loader->slabs, loader->unused_bytes);
    }
    uint8_t *memory = loader->unused;
    if (memory) {
        loader->unused += bytes;
        loader->unused_bytes -= bytes;
    }
    pthread_mutex_unlock(&loader->lock);
    return memory;
}

gm_column gm_loader_fill(gm_loader *loader, const gm_queue *queue, gm_job job,
                         const gm_tally *survey) {
    job.op = GM_COPY;
    job.target = (gm_column){.rows = job.rows.count,
                             .arena_bytes = survey->bytes,
                             .first_rowid = job.rows.first_rowid,
                             .seen = survey->seen};
    gm_column_place(&job.target, take(loader, gm_column_bytes(&job.target)));
    if (survey->bytes)
        GM_INVOKE(queue, fill, job.tally, 0, sizeof *job.tally);
    GM_INVOKE(queue, job, &job);
    return job.target;
}

void gm_loader_add(gm_loader *loader, const gm_column *piece) {
    uint64_t count = loader->piece_count;
    if (!piece->rows)
        return;
    if (count % PIECES_AT_ONCE == 0) {
        gm_column *pieces = realloc(loader->pieces, (count + PIECES_AT_ONCE) * sizeof *pieces);
        if (!pieces) {
            gm_fail(loader->slabs.engine, GM_NO_MEMORY, "out of memory");
            return;
        }
        loader->pieces = pieces;
    }
    loader->pieces[loader->piece_count++] = *piece;
}

typedef struct joining {
    gm_queue queue;
    const gm_column *pieces, *whole;
} joining;

static void join(void *context, uint64_t first, uint64_t end) {
    const joining *j = context;
    uint64_t row = 0, offset = 0;
    for (uint64_t i = 0; i < end; i++) {
        if (i >= first)
            gm_column_append(&j->queue, j->whole, row, offset, &j->pieces[i]);
        row += j->pieces[i].rows;
        offset += j->pieces[i].arena_bytes;
    }
}

void gm_loader_finish(gm_loader *loader, gm_rowset *set) {
    gm_engine *engine = loader->slabs.engine;
    gm_column whole = {.first_rowid = loader->piece_count ? loader->pieces[0].first_rowid : 0};
    for (uint64_t i = 0; i < loader->piece_count; i++) {
        const gm_column *piece = &loader->pieces[i];
        uint64_t offset = (uint64_t)piece->first_rowid - (uint64_t)whole.first_rowid;
        whole.seen |= piece->seen | (offset != whole.rows ? GM_SEEN_GAP : 0) |
                      (offset >> 31 ? GM_SEEN_FAR : 0);
        whole.rows += piece->rows;
        whole.arena_bytes += piece->arena_bytes;
    }
    *set = (gm_rowset){.heap = {engine}};
    gm_column_place(&whole, gm_allocate(&set->heap, gm_column_bytes(&whole)));
    set->column = whole;
    /* The host's threads each take some pieces; a GPU takes them all from one. */
    bool host = engine->device == GM_CPU;
    joining j = {host ? gm_inline_queue(engine) : engine->queue, loader->pieces, &whole};
    gm_for(&engine->queue, loader->piece_count, host ? PIECES_AT_ONCE : UINT64_MAX, join, &j);
    gm_wait(&engine->queue);
    gm_heap_free(&loader->slabs);
    free(loader->pieces);
}
