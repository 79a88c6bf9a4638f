/* The reader of the pairs of rows that a join makes. It lists some, and reads those as columns. */
#include "gpu/pairs.h"
#include "gpu/choice.h"
#include "stream.h"

enum {
    CPU_PAIRS_PER_THREAD = 1 << 18,
    GPU_PAIRS = 16 << 20,
    LIMIT_BYTES_PER_PAIR = 256, /* so those that are listed take a sixteenth of a memory limit */
};

typedef struct pair_reader {
    reader base;
    gm_device device;
    gm_pairs pairs;
    gm_heap heap;
    gm_scratch rows; /* of the pairs that were last listed, */
    reader *listed;  /* and their reader, while it has more */
    uint64_t next;   /* the first pair that has not been */
} pair_reader;

/* A pair's rowid is its number, from 1, unless there are gaps. */
static reader *read_listed(call *c, pair_reader *r, gm_selection which) {
    const gm_queue *queue = gm_queue_on(&c->engine, r->device);
    const uint64_t room = gm_round_up(which.count, 8);
    uint64_t *rows = gm_scratch_get(queue, &r->rows, 2 * room * sizeof *rows, false);
    if (!rows)
        return NULL;
    gm_column columns[2];
    for (int side = 0; side < 2; side++)
        columns[side] = (gm_column){.rows = which.count,
                                    .words = rows + side * room,
                                    .first_rowid = (int64_t)which.first + 1,
                                    .seen = GM_SEEN_INTEGER | GM_SEEN_WIDE | GM_SEEN_NOT_ROWID};
    gm_list_pairs(queue, &r->pairs, which, columns[0].words, columns[1].words);
    return gm_wait(queue) ? read_columns(c, r->device, columns, 2, which.count) : NULL;
}

static uint64_t pairs_at_once(call *c, const pair_reader *r, const stream *s) {
    const uint64_t limit = c->engine.caller->budgets[r->device].limit;
    const uint64_t most = r->device == GM_GPU ? gm_min(4 * s->slice_rows, GPU_PAIRS)
                                              : gm_min(s->slice_rows, CPU_PAIRS_PER_THREAD) *
                                                    (uint64_t)host(c)->threads;
    return gm_choose_size("the pairs that are listed at once",
                          limit ? gm_min(most, limit / LIMIT_BYTES_PER_PAIR + 1) : most);
}

static bool read_some(call *c, reader *base, stream *s) {
    pair_reader *r = (pair_reader *)base;
    if (!r->listed && r->next < r->pairs.count) {
        const uint64_t count = gm_min(r->pairs.count - r->next, pairs_at_once(c, r, s));
        r->listed = read_listed(c, r, (gm_selection){.first = r->next, .count = count});
        r->next += count;
    }
    if (r->listed && !r->listed->methods->read(c, r->listed, s)) {
        reader_close(r->listed);
        r->listed = NULL;
    }
    return ok(c) && (r->listed || r->next < r->pairs.count);
}

static void sample_pairs(call *c, reader *base, stream *s, uint64_t rows) {
    pair_reader *r = (pair_reader *)base;
    assert(!r->listed);
    if (!(rows = gm_min(rows, r->pairs.count)))
        return;
    const uint64_t step = r->pairs.count / rows;
    reader *sample = read_listed(c, r,
                                 (gm_selection){.first = r->pairs.count - 1 - (rows - 1) * step,
                                                .count = rows,
                                                .gap = step - 1});
    if (sample)
        sample->methods->sample(c, sample, s, rows);
    reader_close(sample);
}

static void close_pairs(reader *base) {
    pair_reader *r = (pair_reader *)base;
    reader_close(r->listed);
    gm_heap_free(&r->rows.heap);
    gm_heap_free(&r->heap);
    sqlite3_free(r);
}

reader *read_pairs(call *c, gm_device device, const gm_column *found, const gm_map *grouped,
                   uint64_t all_rows, bool keeps_unmatched) {
    static const reader_methods methods = {
        .read = read_some, .sample = sample_pairs, .close = close_pairs};
    pair_reader *r = allocate(c, sizeof *r);
    if (!r)
        return NULL;
    *r = (pair_reader){.base = {.methods = &methods, .name = "pairs"}, .device = device};
    r->pairs = gm_count_pairs(gm_queue_on(&c->engine, device), &r->heap, found, grouped, all_rows,
                              keeps_unmatched);
    r->base.rows = (double)r->pairs.count;
    if (ok(c))
        return &r->base;
    close_pairs(&r->base);
    return NULL;
}
