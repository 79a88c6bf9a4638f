/*
 * Running a pipeline (pipeline.h) on rows, a chunk at a time.
 *
 * Running a chunk changes nothing but its own partial result, and any groups. So chunks run on any
 * thread in any order. One that needs SQLite's help is run again: all of it, or if its other rows
 * are already in groups, just the rows that need that. The partial results are then merged in the
 * order of their rows.
 */
#ifndef GM_RUN_H
#define GM_RUN_H

#include <pthread.h>

#include "overflow.h"
#include "pipeline.h"
#include "rowset.h"

GM_BEGIN_C

/* What a pipeline gives for one chunk. It starts as zeros, and its heap is the caller's to free. */
typedef struct gm_partial {
    gm_tally tally;
    gm_column *columns; /* the accepted rows, one for each output, if the sink has outputs */
    gm_match *matches;  /* beside them */
    uint8_t *mask;
    gm_heap heap; /* on the host */

    uint32_t records; /* that it looked at */
    /* For a chunk of pages: which of the list's entries it was, and its last record's rowid. */
    uint32_t entries;
    uint64_t first_entry;
    int64_t last_rowid;
} gm_partial;

/* If so, the rest of its result means nothing. */
static inline bool gm_needs_sqlite(const gm_partial *partial) {
    return partial->tally.seen & GM_SEEN_NEEDS_SQLITE;
}

/* Adds a partial result to the tally of all those before it, and numbers its rows after theirs. */
void gm_merge(const gm_pipeline *pipeline, gm_tally *earlier, gm_partial *partial);

/* Whether, after this tally, the pipeline wants no more rows. */
bool gm_pipeline_is_done(const gm_pipeline *pipeline, const gm_tally *tally);

/* ---- Rows in columns: run_columns.c ---- */

typedef struct gm_columns {
    /* One for each of the source's columns; those that the pipeline does not read may be empty. */
    const gm_column *each;
    gm_device device; /* the pipeline's; or the host, and then all their rows are run */
    uint64_t first, count;
    uint64_t gap; /* the rows that are passed over after each, for a sample */
} gm_columns;

void gm_run_columns(gm_call *call, const gm_pipeline *pipeline, const gm_columns *columns,
                    gm_partial *partial);

/* Runs a pipeline on columns that are on its device, in slices of `slice_rows`; on the CPU, several
 * at once. Returns how many partial results it gave, in order. That is fewer than `most` for the
 * same reasons as with gm_run_pages, and each has its `records`. */
uint32_t gm_run_slices(gm_call *call, const gm_pipeline *pipeline, const gm_columns *columns,
                       uint32_t slice_rows, gm_partial *partials, uint32_t most,
                       uint64_t most_bytes);

/* ---- Rows in pages: run_pages.c ---- */

enum { GM_MAX_PAGE_OUTPUTS = 4096 };

/* A b-tree's entries in order. Each is a segment, and needs at most one page. */
typedef struct gm_page_list {
    uint64_t entries;
    uint32_t page_size;
    const gm_place *places; /* one for each of the source's columns */
    gm_column defaults;     /* on the host */
    bool parallel;          /* `read` may run on several threads at once */
    /* Reads some entries, and writes their segments and one to end them. Returns the bytes of
     * `pages` used, or 0 after gm_fail. */
    uint32_t (*read)(gm_call *call, const void *context, uint64_t first, uint32_t count,
                     uint8_t *pages, gm_segment *segments);
    const void *context;

    gm_overflow_pages overflow; /* optional. It must fail the call if it does not read a page */
} gm_page_list;

/* Runs a pipeline from entry `first`, with reads, uploads and kernels overlapped. Returns how many
 * partial results it gave, in order. That is fewer than `most` at the list's end, soon after one
 * that needs SQLite or finishes the pipeline, once they hold `most_bytes`, or when a poll is due.
 * The caller frees them even after a failure. */
uint32_t gm_run_pages(gm_call *call, const gm_pipeline *pipeline, const gm_page_list *list,
                      uint64_t first, gm_partial *partials, uint32_t most, uint64_t most_bytes);

/* ---- Joining partial results into whole columns: loader.c ---- */

enum { GM_OPEN_SLABS = 16, GM_GUESSES = 64 };

/* What a column's next piece is expected to be like. */
typedef struct gm_guess {
    uint64_t arena_bytes;
    bool seldom_repeats; /* so its rows are not to share their texts */
} gm_guess;

/* Memory for pieces of columns whose whole size is not known, and a list of them in order. */
typedef struct gm_loader {
    pthread_mutex_t lock;         /* for workers to take from the slabs */
    gm_guess guesses[GM_GUESSES]; /* atomic; on the CPU. Any later outputs use them again */
    gm_heap slabs;
    /* The CPU's pieces go to several slabs in turn. Threads that touch the same fresh huge page at
     * once would each clear one. */
    struct gm_slab {
        uint8_t *unused;
        uint64_t unused_bytes;
    } open_slabs[GM_OPEN_SLABS];
    uint64_t takes;
    gm_column *pieces; /* those of one partial result, then those of the next */
    uint64_t partials, rows;

    struct gm_dictionary *dictionaries; /* one for each output, if it encodes them */
    gm_heap dictionary_heap;
} gm_loader;

#define GM_EMPTY_LOADER ((gm_loader){.lock = PTHREAD_MUTEX_INITIALIZER})

/* Has a loader that has not begun store GM_LOAD's columns in as little room as their values allow:
 * see gm_encoding. They can then only be read by pipelines, and gathered from. */
void gm_loader_encode(gm_call *call, gm_loader *loader, const gm_pipeline *pipeline, uint64_t seed);

/* Lists the columns of the pipeline's next partial result, after gm_merge. GM_LOAD's are already in
 * the loader's memory. Any other sink's lose their rowids, and the loader takes over their heap. */
void gm_loader_add(gm_call *call, gm_loader *loader, const gm_pipeline *pipeline,
                   gm_partial *partial);

/* Joins the pieces into a rowset for each column, and frees the loader. After a failure the rowsets
 * are empty. */
void gm_loader_finish(gm_call *call, gm_loader *loader, const gm_pipeline *pipeline,
                      gm_rowset *sets);

GM_END_C

#endif
