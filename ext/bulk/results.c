/* See results.h. */
#include "results.h"

enum { KEPT_BYTES = 32 << 20 }; /* of rows already given out, in case they are wanted again */

static const gm_want wants[] = {[SEMI] = GM_WANT_HITS,
                                [ANTI] = GM_WANT_MISSES,
                                [FIND] = GM_WANT_MATCHES,
                                [JOIN] = GM_WANT_PAIRS};

/* Looks up the first map row of each match, all at once, as they may be on a GPU. */
static void resolve(results *r, block *b) {
    gm_heap *heap = &b->part.heap;
    uint64_t rows = b->part.column.rows, count = 0;
    uint64_t *places = gm_allocate(heap, rows * sizeof *places);
    if (r->probe.want == GM_WANT_MATCHES)
        b->ranks = gm_allocate(heap, rows * sizeof *b->ranks);
    if (!gm_ok(heap->engine))
        return;
    for (uint64_t i = 0; i < rows; i++) {
        if (b->ranks)
            b->ranks[i] = count;
        if (b->part.matches[i].count)
            places[count++] = b->part.matches[i].start;
    }
    b->firsts = probe_gather(&r->probe, heap, places, count, false);
    gm_release(heap, places);
}

static void read_block(results *r) {
    connection *c = r->lease->map->c;
    block b = {.before = r->rows};
    if ((r->complete = !probe_next(&r->probe, &b.part)))
        return;
    if (b.part.column.rows && r->probe.want >= GM_WANT_PAIRS)
        resolve(r, &b);
    if (!b.part.column.rows || !grow(c, &r->blocks, r->block_count, sizeof b)) {
        gm_heap_free(&b.part.heap);
        return;
    }
    r->blocks[r->block_count++] = b;
    r->rows += b.part.column.rows;
    r->bytes += b.part.heap.bytes;
}

static void read_all(results *r) {
    r->keep_all = true;
    while (!r->complete)
        read_block(r);
}

results *results_open(connection *c, row_function which, int argc, sqlite3_value **argv, bool again,
                      const results *earlier) {
    results *r = allocate(c, sizeof *r);
    if (!r)
        return NULL;
    *r = (results){.keep_all = again, .heap = {host_engine(c)}, .window_heap = {host_engine(c)}};
    arguments_keep(c, &r->map_name, 1, argv);
    if (earlier && arguments_match(c, &earlier->map_name, 1, argv)) {
        r->lease = earlier->lease;
        r->lease->references++;
        r->rowid_access = earlier->rowid_access;
        r->value_access = earlier->value_access;
    } else if (ok(c)) {
        r->lease = lease_named(c, argv[0], FOR_BULK);
    }
    r->probe = (probe){r->lease, wants[which], .streams = true};
    if (r->lease && probe_open(&r->probe, argc - 1, argv + 1) && r->probe.must_drain)
        read_all(r);
    if (ok(c))
        return r;
    results_free(r);
    return NULL;
}

void results_free(void *pointer) {
    results *r = pointer;
    if (!r)
        return;
    for (uint64_t i = 0; i < r->block_count; i++)
        gm_heap_free(&r->blocks[i].part.heap);
    sqlite3_free(r->blocks);
    gm_heap_free(&r->heap);
    gm_heap_free(&r->window_heap);
    probe_close(&r->probe);
    lease_release(r->lease);
    arguments_free(&r->map_name);
    sqlite3_free(r);
}

void results_authorize(results *r, bool rowid, bool value) {
    const map *m = r->lease->map;
    if (rowid && r->rowid_access == NOT_ASKED)
        r->rowid_access = map_hides(m, -1) ? HIDDEN : ALLOWED;
    if (value && r->value_access == NOT_ASKED)
        r->value_access = m->definition.column_count == 1 || map_hides(m, 1) ? HIDDEN : ALLOWED;
}

block *results_block(results *r, uint64_t i) {
    while (!r->keep_all && r->bytes > KEPT_BYTES && r->dropped < i) {
        gm_heap *heap = &r->blocks[r->dropped++].part.heap;
        r->bytes -= heap->bytes;
        gm_heap_free(heap);
    }
    while (i >= r->block_count && !r->complete)
        read_block(r);
    return i < r->block_count ? &r->blocks[i] : NULL;
}

static int by_rowid_and_place(const void *a, const void *b) {
    const bookmark *x = a, *y = b;
    return x->rowid != y->rowid   ? GM_ORDER_OF(x->rowid, y->rowid)
           : x->block != y->block ? GM_ORDER_OF(x->block, y->block)
                                  : GM_ORDER_OF(x->row, y->row);
}

static void make_bookmarks(results *r) {
    read_all(r);
    bookmark *next = r->bookmarks = gm_allocate(&r->heap, r->rows * sizeof *next);
    bool ascending = true;
    for (uint32_t i = 0; next && i < r->block_count; i++)
        for (uint32_t row = 0; row < r->blocks[i].part.column.rows; row++, next++) {
            *next = (bookmark){gm_column_rowid(&r->blocks[i].part.column, row), i, row};
            ascending &= next == r->bookmarks || next[-1].rowid <= next->rowid;
        }
    if (!ascending)
        qsort(r->bookmarks, r->rows, sizeof *next, by_rowid_and_place);
}

void results_seek(results *r, int64_t rowid, uint64_t *first, uint64_t *end) {
    if (!r->bookmarks)
        make_bookmarks(r);
    uint64_t low = 0, count = r->bookmarks ? r->rows : 0;
    for (uint64_t high = count; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (r->bookmarks[middle].rowid < rowid)
            low = middle + 1;
        else
            high = middle;
    }
    for (*first = *end = low; *end < count && r->bookmarks[*end].rowid == rowid;)
        ++*end;
}
