/* One chunk on its way through a pipeline: what run_pages.c and run_columns.c share. */
#ifndef GM_CHUNK_H
#define GM_CHUNK_H

#include "backend.h"
#include "compile.h"
#include "run.h"

/* Some rows of a source, as one device sees them. */
typedef struct gm_chunk {
    const gm_queue *queue; /* on that device */
    uint64_t first, count, gap;
    int64_t first_rowid;
    /* They are in pages, if pages.bytes is set; */
    gm_pages pages;
    const gm_place *places;
    gm_column defaults;
    bool may_count_up; /* their rowids do, by one, if they ascend */
    /* or in columns, as gm_columns has them. */
    const gm_column *columns;
} gm_chunk;

/* Sets up a kernel's rows for some fields. */
void gm_chunk_rows(const gm_chunk *chunk, const gm_field *fields, uint32_t count, gm_rows *rows);

/* An area of memory that holds all of a chunk's results. It starts with the tally. */
typedef struct gm_result_area {
    gm_results results;
    gm_extent *extents; /* for GM_LOAD */
    uint64_t zeroed_bytes,
        host_bytes; /* from its start: that begin as zeros; that the host needs */
    uint64_t bytes;
} gm_result_area;

/* Lays an area out at `memory`; or, given NULL, only works out its sizes. */
gm_result_area gm_lay_out_results(const gm_pipeline *pipeline, uint64_t rows, void *memory);

typedef struct gm_chunk_run {
    const gm_pipeline *pipeline;
    const gm_compiled *compiled;
    const gm_queue *host;
    gm_chunk chunk;                    /* on the pipeline's device */
    gm_chunk origin;                   /* the same rows on the host, if they are there */
    gm_result_area on_device, on_host; /* the second lacks verdicts that it can do without */
    uint32_t *picks;  /* of gm_pick_bytes on the device, for GM_LOAD with a filter */
    gm_heap computed; /* these two are on the device, until gm_chunk_free */
    gm_scratch room;
} gm_chunk_run;

/* Queues the kernels. The caller then brings on_device's first host_bytes to on_host. */
void gm_chunk_start(gm_chunk_run *run);

/* Fills in the partial result from on_host. GM_LOAD leaves work queued, which reads the chunk. */
void gm_chunk_finish(gm_chunk_run *run, gm_partial *partial);

/* For when the chunk's queue has finished. */
static inline void gm_chunk_free(gm_chunk_run *run) {
    gm_heap_free(&run->computed);
    gm_heap_free(&run->room.heap);
}

/* Computed output k of a chunk that has run, on its device. Rows that were not accepted have no
 * values. */
gm_column gm_computed_column(const gm_chunk_run *run, uint32_t k);

/* Partial results that workers claim in turn. The last three fields are atomic, and start as 0. */
typedef struct gm_claims {
    gm_partial *partials;
    uint64_t most, most_bytes;
    uint64_t claimed, bytes, stopped;
} gm_claims;

/* The next, or NULL if it is time to stop. A worker is given its first even if a poll is due, so
 * that a run always advances. */
gm_partial *gm_claim_partial(gm_call *call, gm_claims *claims, bool is_first);

/* Takes note of one that is finished, which may end the run. */
void gm_hand_in(gm_claims *claims, const gm_pipeline *pipeline, const gm_partial *partial);

static inline uint32_t gm_claimed(const gm_claims *claims) {
    return (uint32_t)gm_min(claims->claimed, claims->most);
}

/* ---- sinks.c ---- */

typedef struct gm_sink_methods {
    bool needs_verdicts, needs_matches;                           /* on the host, for each row */
    void (*start)(const gm_chunk_run *run);                       /* optional */
    void (*finish)(const gm_chunk_run *run, gm_partial *partial); /* optional */
} gm_sink_methods;

extern const gm_sink_methods gm_sinks[];

/* ---- rowset.c, loader.c ---- */

/* The bytes that a column needs for its rows, arena_bytes and seen. */
uint64_t gm_column_bytes(const gm_column *column);

/* Points such a column into that much memory. With none, it is left empty. */
void gm_column_place(gm_column *column, void *memory);

/* What a column's `seen` would be with more rows after its own. */
uint64_t gm_seen_after(const gm_column *column, const gm_column *more);

/* Queues a copy of `from` to the place in `to` that the offsets give. */
void gm_column_append(const gm_queue *queue, const gm_column *to, uint64_t first_row,
                      uint64_t arena_offset, const gm_column *from);

/* Copies the fields of copy->rows, which are on the queue's device, to new columns on the host that
 * the heap owns. Returns GM_SEEN_NEEDS_SQLITE or GM_SEEN_CORRUPT if it cannot, and otherwise 0. */
uint64_t gm_copy_to_host(const gm_queue *queue, const gm_queue *host, gm_heap *heap, gm_copy *copy,
                         gm_column *columns);

/* The same for rows on the host, which it decodes just once if the guesses are good. It leaves them
 * as the rows turned out. The columns have arrays that their `seen` may not call for. */
uint64_t gm_copy_unmeasured(const gm_queue *host, gm_heap *heap, gm_copy copy, gm_guess *guesses,
                            gm_column *columns);

/* Memory for a piece, on the queue's device. Any thread may call it. */
void *gm_loader_take(const gm_queue *queue, gm_loader *loader, uint64_t bytes);

/* The first copies the loader's guesses for the outputs from `first`, and the second replaces them
 * with how they turned out. Any thread may call these too. */
void gm_loader_guess(const gm_loader *loader, uint32_t first, gm_guess *guesses, uint32_t count);
void gm_loader_learn(gm_loader *loader, uint32_t first, const gm_guess *guesses, uint32_t count);

#endif
