/*
 * The engine: columns, maps, sorts and scans on the CPU or a GPU. It knows SQLite's file format and
 * its rules for values, but calls none of its API.
 *
 * Failure is sticky. The first one is kept in the engine's gm_fault and turns later calls into
 * no-ops that return zeros or NULL, so callers check gm_ok once, before they use a result. Freeing
 * always works. An engine serves one calling thread at a time, and no thread outlives a call.
 */
#ifndef GM_ENGINE_H
#define GM_ENGINE_H

#include <pthread.h>

#include "core/job.h"
#include "core/steps.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Devices and faults: engine.c ---- */

typedef enum gm_device { GM_CPU, GM_GPU, GM_DEVICES } gm_device;

typedef enum gm_status {
    GM_OK,
    GM_ERROR,
    GM_NO_MEMORY,
    GM_NO_GPU_MEMORY,
    GM_GPU_FAILED,
    GM_OVER_CAPACITY,
    GM_CORRUPT,
    GM_IO_ERROR,
    GM_INTERRUPTED,
} gm_status;

typedef struct gm_fault {
    int status; /* a gm_status, set atomically */
    char message[256];
    /* Optional. It is asked once gm_now_ms reaches poll_due_ms, which it then puts later; and only
     * on the calling thread, while no other thread of the engine's exists. */
    bool (*interrupted)(void *context);
    bool (*is_urgent)(void *context); /* optional: whether to ask early. Any thread may call it */
    void *context;
    double poll_due_ms;
} gm_fault;

typedef struct gm_backend gm_backend;
typedef struct gm_engine gm_engine;

/* Where work is done in order: a CUDA stream, or some host threads. */
typedef struct gm_queue {
    gm_engine *engine;
    void *stream;
    int threads;
    bool polls; /* it belongs to the calling thread, which may ask about interrupts */
} gm_queue;

struct gm_engine {
    const gm_backend *backend;
    gm_device device;
    gm_engine *host; /* the CPU's engine, which may be this one */
    gm_fault *fault;
    gm_queue queue;
    uint64_t limit; /* on `used`; 0 leaves only the device's own */
    uint64_t used;
};

typedef struct gm_device_info {
    bool usable;
    uint64_t memory_bytes;
    char name[256];
    char note[256]; /* why it is not usable */
} gm_device_info;

/* Asking about the GPU starts CUDA, which takes a few tenths of a second once in a process. */
void gm_describe(gm_device device, gm_device_info *info);
bool gm_started(gm_device device);
uint64_t gm_free_bytes(gm_device device);
int gm_usable_cores(void);
double gm_now_ms(void);

/* Neither engine may move afterwards. Nothing is started until gm_engine_open. */
void gm_engines_init(gm_engine engines[GM_DEVICES], gm_fault *fault, int threads);
bool gm_engine_open(gm_engine *engine);
void gm_engine_close(gm_engine *engine);

/* Any thread may call these two. */
void gm_fail(const gm_engine *engine, gm_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
static inline bool gm_ok(const gm_engine *engine) {
    return __atomic_load_n(&engine->fault->status, __ATOMIC_RELAXED) == GM_OK;
}

/* gm_ok, after asking about interrupts if the queue may and a poll is due. */
bool gm_poll(const gm_queue *queue);

/* Finishes the queue's work, even after a fault, and returns gm_ok. */
bool gm_wait(const gm_queue *queue);

/* ---- Memory: memory.c ---- */

/* Allocations on one device that are freed together. Start one as {engine}. */
typedef struct gm_heap {
    gm_engine *engine;
    struct gm_block *blocks;
    uint64_t bytes;
} gm_heap;

void *gm_allocate(gm_heap *heap, uint64_t bytes);
void *gm_allocate_zeros(gm_heap *heap, uint64_t bytes);
gm_array gm_allocate_array(gm_heap *heap, uint64_t count, bool wide);
void gm_release(gm_heap *heap, const void *data);
void gm_heap_free(gm_heap *heap);

/* Working memory that bulk operations grow as they need. Start one as {{engine}}. */
typedef struct gm_scratch {
    gm_heap heap;
    void *data;
} gm_scratch;

/* At least `bytes` of scratch, or NULL. Unless it is `optional`, NULL is a failure. */
void *gm_scratch_get(gm_scratch *scratch, uint64_t bytes, bool optional);

/* Copies between any two engines, after their queued work, and waits. Returns gm_ok. */
bool gm_transfer(gm_engine *to_engine, void *to, gm_engine *from_engine, const void *from,
                 uint64_t bytes);
void *gm_duplicate(gm_heap *heap, gm_engine *from_engine, const void *from, uint64_t bytes);
uint64_t gm_read_word(gm_engine *engine, const uint64_t *word);

/* ---- The map: map.c. Its operations are queued, not waited for ---- */

typedef struct gm_hashtable_options {
    bool wide_keys, wide_values;
    gm_hasher hasher;
    bool double_hashing;
    uint64_t seed;
} gm_hashtable_options;

/* An empty map of at least `slots` slots. */
gm_hashtable gm_hashtable_create(gm_heap *heap, uint64_t slots,
                                 const gm_hashtable_options *options);
gm_hashtable gm_hashtable_duplicate(gm_heap *heap, gm_engine *from_engine, const gm_hashtable *map);
void gm_hashtable_clear(const gm_queue *queue, gm_hashtable *map);
void gm_hashtable_run(const gm_queue *queue, gm_hashtable *map, const gm_bulk *call,
                      gm_scratch *scratch);
gm_hashtable_state gm_hashtable_read_state(gm_engine *engine, const gm_hashtable *map); /* waits */

/* ---- Sort and scan: sort.c. Queued, though a large sort first waits for a look at its keys ----
 */

/* A stable, ascending radix sort. The spares are as large as what they stand in for, and may
 * change places with it. Values are optional; keys with wide values are wide integers. */
typedef struct gm_sort {
    uint64_t count;
    bool real; /* the keys are doubles, not signed integers, and have no values */
    gm_array keys, values;
    void *spare_keys, *spare_values;
} gm_sort;

void gm_sort_run(const gm_queue *queue, gm_sort *sort, gm_scratch *scratch);
void gm_scan_run(const gm_queue *queue, const gm_scan *scan, gm_scratch *scratch);

/* Sorts keys that `heap` owns, and returns where each came from. `keys` is left pointing at them.
 */
gm_array gm_sort_rows(gm_heap *heap, gm_array *keys, uint64_t count);

/* ---- Columns: column.c ---- */

/* A column with the memory that holds it. Start one as {.heap = {engine}}. */
typedef struct gm_rowset {
    gm_column column;
    gm_heap heap;
    uint64_t row_room, arena_room; /* set only where it can be appended to */
} gm_rowset;

/* Makes room for more rows and arena bytes, and for any kind of value and rowid in `seen`. */
bool gm_rowset_reserve(gm_rowset *set, uint64_t rows, uint64_t bytes, uint64_t seen);

/* Appends to a rowset on the host. */
static inline bool gm_rowset_add(gm_rowset *set, gm_value value, int64_t rowid) {
    gm_column *column = &set->column;
    uint64_t bytes = gm_entry_bytes(value, value.kind);
    if ((column->rows >= set->row_room || column->arena_bytes + bytes > set->arena_room) &&
        !gm_rowset_reserve(set, 1, bytes, UINT64_MAX))
        return false;
    if (!column->rows)
        column->first_rowid = rowid;
    column->seen |= gm_seen_in(value, rowid, column->first_rowid, column->rows);
    gm_column_put(column, column->rows++, value, value.kind, rowid, column->arena_bytes);
    column->arena_bytes += bytes;
    return true;
}

void gm_rowset_empty(gm_rowset *set); /* keeps its room */
void gm_rowset_free(gm_rowset *set);

/* Queues a copy of a column, on the same device, to the end of a rowset with room for it. */
void gm_rowset_append(const gm_queue *queue, gm_rowset *set, const gm_column *column);

gm_column gm_column_duplicate(gm_heap *heap, gm_engine *from_engine, const gm_column *column);

/* Copies rows of a column on `engine` to the host, with their text unpacked. Picks are the host's.
 */
gm_column gm_gather(gm_heap *heap, gm_engine *engine, gm_rows rows);

/* ---- Loading a column in pieces: load.c ---- */

typedef struct gm_loader {
    gm_heap slabs;
    pthread_mutex_t lock; /* workers take from the slabs */
    uint8_t *unused;
    uint64_t unused_bytes;
    gm_column *pieces;
    uint64_t piece_count;
} gm_loader;

void gm_loader_init(gm_loader *loader, gm_engine *engine);
void gm_loader_add(gm_loader *loader, const gm_column *piece); /* a part's column, in order */
void gm_loader_finish(gm_loader *loader, gm_rowset *set);      /* joins them, and frees itself */

/* ---- The index: index.c ---- */

typedef struct gm_map_options {
    uint64_t capacity; /* 0 sizes it to the data */
    double occupancy;
    gm_hasher hasher;
    bool double_hashing;
    gm_collation collation;
    bool unique; /* the caller knows that no key repeats */
    uint64_t seed;
} gm_map_options;

typedef struct gm_map {
    gm_map_view keys;
    gm_rowset rows; /* owns keys.column */
    gm_heap heap;   /* owns the rest */
    uint64_t distinct;
    bool repeats;
    uint64_t slot_room; /* keys that patches may still insert */
    bool patched;       /* its column has dead rows, and is not in rowid order */
} gm_map;

/* Indexes a column, which it takes over. The index is to be freed even if this fails. */
void gm_map_build(gm_map *index, gm_rowset *rows, const gm_map_options *options);
void gm_map_duplicate(gm_map *copy, gm_engine *engine, const gm_map *index);
void gm_map_free(gm_map *index);

/* For each row, the first row with its key; all ones for a NULL. */
gm_array gm_map_first_rows(const gm_map *index, gm_heap *heap);

/* Readies an index with repeated keys for gm_match_at. */
void gm_map_group(gm_map *index);

/* Erases the keys of one host column, then inserts the rows of another, whose keys are unique and
 * not NULL. False, with or without a fault, means that the index must be built afresh. */
bool gm_map_patch(gm_map *index, const gm_column *erased, const gm_column *inserted);

/* window.c: the keys of a host index whose homes are in `span` buckets from `first`, on another
 * device. Every key is in just one of the windows that cover the map. */
bool gm_map_has_windows(const gm_map *index);
gm_map_view gm_map_window(const gm_map *index, uint64_t first, uint64_t span, gm_heap *heap);

/* ---- Order and running totals: order.c. The index is not patched ---- */

/* The rows by key, then by position. */
gm_array gm_map_order(const gm_map *index, gm_heap *heap);

typedef struct gm_running {
    gm_operator op;
    bool counting; /* a sum of 1 for each value that is not NULL */
    bool exclusive;
    bool has_initial;
    int64_t initial;
    /* Results, on the device. */
    gm_array order;
    int64_t *totals;
    int64_t *counts; /* if set, a total over no values is NULL */
} gm_running;

/* Totals for each key of a column that is row for row beside the index's, and on its device. Unless
 * only counted, it holds just integers and NULLs. */
void gm_map_running(const gm_map *index, const gm_column *values, gm_running *running,
                    gm_heap *heap);

/* ---- Tasks, which load or probe rows as they are read: task.c, wave.c ---- */

typedef enum gm_want {
    GM_WANT_PIECE,   /* `column`, on the device, for the loader */
    GM_WANT_TALLY,   /* nothing more */
    GM_WANT_MASK,    /* `found` */
    GM_WANT_HITS,    /* `column`: the rows found */
    GM_WANT_MISSES,  /* `column`: the others */
    GM_WANT_PAIRS,   /* `column`: the rows found, with their `matches` */
    GM_WANT_MATCHES, /* `column`: every row, with `matches` */
} gm_want;

typedef struct gm_task {
    gm_engine *engine;
    gm_want want;
    gm_rule rule;
    gm_loader *loader;
    const gm_map_view *keys;
    uint64_t *visited; /* see gm_job */
    bool stop_at_hit, stop_at_miss;
} gm_task;

/* A task's result for some rows, on the host. With GM_SEEN_HARD, only tally.visits counts. */
typedef struct gm_part {
    uint64_t rows;
    gm_tally tally;
    gm_column column;
    uint8_t *found;
    gm_match *matches;
    gm_heap heap;
    uint64_t first_entry; /* from a feed: which of its entries */
    uint32_t entries;
    int64_t last_rowid;
} gm_part;

static inline bool gm_task_ends(const gm_task *task, const gm_part *part) {
    return (task->stop_at_hit && part->tally.hits) ||
           (task->stop_at_miss && part->tally.hits < part->rows);
}

/* Runs a task on `count` rows from `first` of a column on `engine`: the task's, or the host's if
 * that is all of them. Rows in the result are taken from `shown`, which lies beside it. */
void gm_run_column(const gm_task *task, gm_engine *engine, const gm_column *column,
                   const gm_column *shown, uint64_t first, uint64_t count, gm_part *part);

/* Completes a part whose `found` or `matches` the caller worked out for a host column. */
void gm_select(const gm_task *task, const gm_column *shown, gm_part *part);

enum { GM_MAX_FALLBACK_BYTES = 1024 };

/* A list of b-tree entries, each of which is a segment and needs at most one page. */
typedef struct gm_feed {
    gm_chunk layout; /* all but its pages and segments */
    uint64_t entries;
    bool parallel; /* `read` may run on several threads at once */
    /* Reads some entries, and writes their segments and one to end them. Returns the bytes of
     * `pages` used, or 0 after gm_fail. */
    uint32_t (*read)(void *context, uint64_t first, uint32_t count, uint8_t *pages,
                     gm_segment *segments);
    void *context;
} gm_feed;

/* Runs a task on a feed from entry `first`, with reads, uploads and kernels overlapped. Returns how
 * many parts it filled, in order: fewer than `most` at the end, or after one that is hard or ends
 * the task, or once they hold `budget` bytes or a poll is due. The caller frees their heaps, even
 * after a fault. */
uint32_t gm_run_wave(const gm_task *task, const gm_feed *feed, uint64_t first, gm_part *parts,
                     uint32_t most, uint64_t budget);

#ifdef __cplusplus
}
#endif

#endif
