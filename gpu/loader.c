/* Loads columns whose size is not known: pieces go into slabs in any order, and are then joined. */
#include <stdlib.h>

#include "chunk.h"
#include "dictionary.h"
#include "key_set_build.h"

enum { MAX_SLAB_BYTES = 256 << 20, DISCARDED_BYTES = 64 << 20, PARTIALS_AT_ONCE = 64 };

enum { MOST_GUESSED_BYTES = 4 * GM_CPU_CHUNK_BYTES };

/* A column has room for this share more, so that rows can be appended without moving it. */
enum { ROWS_PER_SPARE_ROW = 64 };

void *gm_loader_take(const gm_queue *queue, gm_loader *loader, uint64_t bytes) {
    uint64_t open = queue->device == GM_CPU ? gm_min(queue->call->host.threads, GM_OPEN_SLABS) : 1;
    pthread_mutex_lock(&loader->lock);
    struct gm_slab *slab = &loader->open_slabs[loader->takes++ % open];
    if (!slab->unused || slab->unused_bytes < bytes) {
        slab->unused_bytes = gm_max(bytes, gm_min(loader->slabs.bytes, MAX_SLAB_BYTES) / open);
        if (slab->unused_bytes > GM_HUGE_PAGE_BYTES)
            slab->unused_bytes = gm_round_up(slab->unused_bytes, GM_HUGE_PAGE_BYTES);
        slab->unused = gm_allocate(queue, &loader->slabs, slab->unused_bytes);
    }
    uint8_t *memory = slab->unused;
    if (memory) {
        slab->unused += bytes;
        slab->unused_bytes -= bytes;
    }
    pthread_mutex_unlock(&loader->lock);
    return memory;
}

/* Pieces differ a little. One with a huge value says nothing of the next. */
void gm_loader_guess(const gm_loader *loader, uint32_t first, gm_guess *guesses, uint32_t count) {
    for (uint32_t f = 0; f < count; f++) {
        const gm_guess *kept = &loader->guesses[(first + f) % GM_GUESSES];
        __atomic_load(&kept->arena_bytes, &guesses[f].arena_bytes, __ATOMIC_RELAXED);
        __atomic_load(&kept->seldom_repeats, &guesses[f].seldom_repeats, __ATOMIC_RELAXED);
        guesses[f].arena_bytes = gm_choose(
            "bytes guessed for a piece", gm_min(guesses[f].arena_bytes * 3 / 2, MOST_GUESSED_BYTES),
            MOST_GUESSED_BYTES);
        guesses[f].seldom_repeats =
            !gm_prefers("rows that share texts", !guesses[f].seldom_repeats);
    }
}

void gm_loader_learn(gm_loader *loader, uint32_t first, const gm_guess *guesses, uint32_t count) {
    for (uint32_t f = 0; f < count; f++) {
        gm_guess *kept = &loader->guesses[(first + f) % GM_GUESSES];
        __atomic_store_n(&kept->arena_bytes, guesses[f].arena_bytes, __ATOMIC_RELAXED);
        __atomic_store_n(&kept->seldom_repeats, guesses[f].seldom_repeats, __ATOMIC_RELAXED);
    }
}

void gm_loader_encode(gm_call *call, gm_loader *loader, const gm_pipeline *pipeline,
                      uint64_t seed) {
    const uint32_t width = pipeline->output_count;
    if (gm_prefers("encoded columns", true))
        loader->dictionaries =
            gm_allocate(&call->host, &loader->dictionary_heap, width * sizeof(gm_dictionary));
    for (uint32_t i = 0; loader->dictionaries && i < width; i++)
        gm_dictionary_begin(gm_queue_on(call, pipeline->device), &loader->dictionaries[i], seed);
}

void gm_loader_add(gm_call *call, gm_loader *loader, const gm_pipeline *pipeline,
                   gm_partial *partial) {
    uint32_t width = pipeline->output_count;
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
    if (pipeline->sink == GM_LOAD)
        return;
    for (gm_column *piece = pieces; piece < pieces + width; piece++) {
        piece->rowids = (gm_array){0};
        piece->first_rowid = (int64_t)loader->rows;
        piece->seen = (piece->seen & ~(GM_SEEN_GAP | GM_SEEN_FAR)) | GM_SEEN_NOT_ROWID;
    }
    loader->rows += pieces->rows;
    gm_heap_adopt(&loader->slabs, &partial->heap);
}

/* What the host's workers share. */
typedef struct joining {
    gm_queue queue;
    const gm_piece *pieces;
    gm_column whole;
} joining;

static void append_pieces(void *context, uint64_t first, uint64_t end) {
    const joining *j = context;
    for (const gm_piece *p = j->pieces + first; p < j->pieces + end; p++)
        gm_column_append(&j->queue, &j->whole, p->first_row, p->arena_offset, &p->column);
}

/* Enough to fill a GPU, however few the pieces. */
static uint64_t threads_for_each_piece(uint64_t count, gm_column whole) {
    enum { LEAST = 2048, IN_ALL = 1 << 20, ROWS_EACH = 4 };
    return gm_choose_size("GPU threads for each piece",
                          gm_max(LEAST, gm_min(IN_ALL, whole.rows / ROWS_EACH) / gm_max(count, 1)));
}

/* The host's threads each take some pieces; a GPU takes them all in one kernel. */
static void copy_pieces(const gm_queue *queue, const gm_piece *pieces, uint64_t count,
                        gm_column whole) {
    if (queue->device == GM_CPU) {
        gm_for_about(
            queue, count, PARTIALS_AT_ONCE, append_pieces,
            &(joining){.queue = gm_worker_queue(queue->call), .pieces = pieces, .whole = whole});
        return;
    }
    gm_heap heap = {0};
    const uint64_t threads = threads_for_each_piece(count, whole);
    GM_EACH(queue, join, count * threads, .to = whole, .threads = threads,
            .pieces = gm_duplicate(queue, &heap, GM_CPU, pieces, count * sizeof *pieces));
    gm_heap_free(&heap);
}

/* Lists the pieces of one of `width` outputs, and gives the outline of them all. */
static gm_column list_pieces(const gm_loader *loader, uint32_t output, uint32_t width,
                             gm_piece *pieces, uint64_t *coded) {
    gm_column whole = {.first_rowid = loader->partials ? loader->pieces[output].first_rowid : 0};
    for (uint64_t i = 0; pieces && i < loader->partials; i++) {
        const gm_column *piece = &loader->pieces[i * width + output];
        pieces[i] = (gm_piece){*piece, whole.rows, whole.arena_bytes};
        whole.seen = gm_seen_after(&whole, piece);
        whole.rows += piece->rows;
        whole.arena_bytes += piece->arena_bytes;
        *coded += piece->codes.encoding == GM_DICTIONARY;
    }
    return whole;
}

static void place_with_spare_room(const gm_queue *queue, gm_rowset *set, gm_column whole) {
    gm_column *column = &set->column;
    *column = whole;
    set->row_room = column->rows +=
        gm_choose("spare rows", whole.rows / ROWS_PER_SPARE_ROW, whole.rows);
    set->arena_room = column->arena_bytes +=
        gm_choose("spare bytes", whole.arena_bytes / ROWS_PER_SPARE_ROW, whole.arena_bytes);
    gm_column_place(column, gm_allocate(queue, &set->heap, gm_column_bytes(column)));
    column->rows = whole.rows;
    column->arena_bytes = whole.arena_bytes;
}

static void join_pieces(const gm_queue *queue, const gm_piece *pieces, uint64_t count,
                        gm_column whole, gm_rowset *set) {
    set->column = whole;
    gm_column_place(&set->column, gm_allocate(queue, &set->heap, gm_column_bytes(&whole)));
    if (gm_ok(queue->call))
        copy_pieces(queue, pieces, count, set->column);
}

/* For pieces that all have codes. Once it has those, the column is given their values. */
static void join_codes(const gm_queue *queue, gm_heap *heap, gm_dictionary *dictionary,
                       gm_piece *pieces, uint64_t count, gm_column whole, gm_rowset *set) {
    const bool is_host = queue->device == GM_CPU;
    gm_column *column = &set->column;
    whole.codes = gm_dictionary_sort(queue, heap, dictionary, pieces, count,
                                     is_host ? &set->heap : &set->values);
    join_pieces(queue, pieces, count, whole, set);
    const gm_column *values = column->codes.values;
    if (!values || !gm_ok(queue->call))
        return;
    const gm_column there =
        is_host ? *values : gm_column_duplicate(queue, &set->heap, GM_CPU, values);
    column->codes.encoding = GM_DICTIONARY;
    column->words = there.words;
    column->kinds = there.kinds;
    column->arena = there.arena;
    column->arena_bytes = there.arena_bytes;
}

static void widen(int64_t *least, int64_t *greatest, int64_t first, uint64_t span) {
    const int64_t last = (int64_t)((uint64_t)first + span);
    *least = first < *least ? first : *least;
    *greatest = last > *greatest ? last : *greatest;
}

/* The codes for a column of integers whose pieces all have codes, which are offsets or stand for
 * some `values`; or none. */
static gm_codes offsets_for(const gm_queue *queue, const gm_piece *pieces, uint64_t count,
                            const gm_column *values) {
    int64_t least = INT64_MAX, greatest = INT64_MIN;
    for (const gm_piece *piece = pieces; piece < pieces + count; piece++) {
        const gm_codes *codes = &piece->column.codes;
        if (!codes->bytes)
            return (gm_codes){0};
        if (codes->encoding == GM_OFFSETS)
            widen(&least, &greatest, codes->least, codes->count - 1);
    }
    if (values->rows) {
        const gm_key_range range = gm_range_of(queue, values);
        widen(&least, &greatest, (int64_t)range.least, range.span);
    }
    return gm_offsets_within(least, (uint64_t)greatest - (uint64_t)least);
}

/* For any others. The values of those that have codes go at the start of the arena. */
static void join_values(const gm_queue *queue, gm_heap *heap, gm_dictionary *dictionary,
                        gm_piece *pieces, uint64_t count, gm_column whole, gm_rowset *set) {
    const gm_column values =
        dictionary ? gm_dictionary_expand(queue, heap, dictionary, pieces, count) : (gm_column){0};
    for (gm_piece *piece = pieces; piece < pieces + count; piece++)
        piece->arena_offset =
            piece->column.codes.bytes ? 0 : values.arena_bytes + piece->arena_offset;
    whole.arena_bytes += values.arena_bytes;
    if ((whole.seen & GM_SEEN_KINDS) == 1U << GM_REAL)
        whole.codes.encoding = GM_ONLY_REALS;
    if ((whole.seen & GM_SEEN_KINDS) == GM_SEEN_INTEGER)
        whole.codes = offsets_for(queue, pieces, count, &values);
    join_pieces(queue, pieces, count, whole, set);
    if (values.arena_bytes)
        GM_INVOKE(queue, copy, set->column.arena, values.arena, values.arena_bytes);
}

/* For a column that had plain pieces. One of rowids with gaps would have to keep them as they are
 * too. */
static void narrow_integers(const gm_queue *queue, gm_rowset *set) {
    const gm_column *plain = &set->column;
    if ((plain->seen & GM_SEEN_KINDS) != GM_SEEN_INTEGER || !plain->words ||
        plain->codes.encoding || plain->rowids.data == plain->words)
        return;
    const gm_key_range range = gm_range_of(queue, plain);
    gm_rowset narrow = {.column = *plain};
    narrow.column.codes = gm_offsets_within((int64_t)range.least, range.span);
    if (!narrow.column.codes.bytes)
        return;
    narrow.column.seen |= GM_SEEN_NOT_ROWID;
    narrow.column.arena_bytes = 0;
    gm_column_place(&narrow.column,
                    gm_allocate(queue, &narrow.heap, gm_column_bytes(&narrow.column)));
    GM_EACH(queue, append, plain->rows, .from = *plain, .to = narrow.column);
    gm_wait(queue);
    gm_rowset_free(set);
    *set = narrow;
}

/* Joins the pieces of one of `width` outputs. */
static void join(const gm_queue *queue, const gm_loader *loader, uint32_t output, uint32_t width,
                 gm_rowset *set) {
    const uint64_t count = loader->partials;
    gm_dictionary *dictionary = loader->dictionaries ? &loader->dictionaries[output] : NULL;
    gm_heap here = {0}, there = {0};
    gm_piece *pieces = gm_allocate(&queue->call->host, &here, count * sizeof *pieces);
    uint64_t coded = 0;
    const gm_column whole = list_pieces(loader, output, width, pieces, &coded);
    *set = (gm_rowset){0};
    if (!dictionary || !whole.rows) {
        place_with_spare_room(queue, set, whole);
        if (gm_ok(queue->call))
            copy_pieces(queue, pieces, count, set->column);
    } else if (coded == count) {
        join_codes(queue, &there, dictionary, pieces, count, whole, set);
    } else {
        join_values(queue, &there, coded ? dictionary : NULL, pieces, count, whole, set);
        narrow_integers(queue, set);
    }
    if (dictionary) {
        gm_wait(queue);
        gm_groups_free(&dictionary->groups);
    }
    gm_heap_free(&there);
    gm_heap_free(&here);
}

void gm_loader_finish(gm_call *call, gm_loader *loader, const gm_pipeline *pipeline,
                      gm_rowset *sets) {
    const gm_queue *queue =
        gm_queue_on(call, pipeline->sink == GM_LOAD ? pipeline->device : GM_CPU);
    uint32_t width = pipeline->output_count;
    for (uint32_t i = 0; i < width; i++)
        join(queue, loader, i, width, &sets[i]);
    bool joined = gm_wait(queue);
    for (uint32_t i = 0; i < width && !joined; i++)
        gm_rowset_free(&sets[i]);
    if (gm_prefers("discarding slabs", loader->slabs.bytes >= DISCARDED_BYTES))
        gm_heap_discard(&loader->slabs);
    gm_heap_free(&loader->slabs);
    gm_heap_free(&loader->dictionary_heap);
    free(loader->pieces);
    *loader = GM_EMPTY_LOADER;
}
