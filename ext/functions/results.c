/* See results.h. */
#include "results.h"

enum { KEPT_BYTES = 32 << 20 }; /* of rows already given out, in case they are wanted again */

static const probe_options options_for[] = {
    [SEMI] = {.sink = GM_ROWS, .accepts_found = true, .streams = true},
    [ANTI] = {.sink = GM_ROWS, .accepts_missing = true, .streams = true},
    [FIND] = {.sink = GM_MATCHES, .accepts_found = true, .accepts_missing = true, .streams = true},
    [JOIN] = {.sink = GM_MATCHES, .accepts_found = true, .streams = true},
};

matched_rows fetch_matched(call *c, results *r, gm_heap *heap, uint64_t *places, uint64_t count) {
    r->use->payloads.expected += count;
    return (matched_rows){.places = places,
                          .rows = gather_matches(c, &r->probe, heap, places, count, false),
                          .generation = UINT32_MAX};
}

gm_value matched_payload(call *c, results *r, gm_heap *heap, matched_rows *matched, uint64_t i) {
    use *u = r->use;
    uint32_t generation = refresh_payloads(u);
    if (generation != matched->generation) {
        matched->payloads = gather_payloads(c, &r->probe, heap, matched->places, &matched->rows);
        matched->generation = generation;
    }
    if (matched->payloads.rows)
        return convert(c, &u->converter, gm_column_value(&matched->payloads, i),
                       u->binding->stores[1]);
    return payload_value(
        c, u, 1, (row_address){.set = r->probe.set, .rowid = gm_column_rowid(&matched->rows, i)});
}

static void fetch_first_matches(call *c, results *r, portion *p) {
    gm_heap *heap = &p->partial.heap;
    const gm_match *matches = p->partial.matches;
    uint64_t rows = p->partial.tally.accepted, count = 0;
    uint64_t *places = gm_allocate(host(c), heap, rows * sizeof *places);
    if (r->probe.options.accepts_missing)
        p->ranks = gm_allocate(host(c), heap, rows * sizeof *p->ranks);
    if (!ok(c))
        return;
    for (uint64_t i = 0; i < rows; i++) {
        if (p->ranks)
            p->ranks[i] = count;
        if (matches[i].count)
            places[count++] = matches[i].start;
    }
    p->firsts = fetch_matched(c, r, heap, places, count);
}

static void read_portion(call *c, results *r) {
    portion p = {.before = r->rows};
    if ((r->complete = !probe_next(c, &r->probe, &p.partial)))
        return;
    uint64_t rows = p.partial.tally.accepted;
    if (rows && p.partial.matches)
        fetch_first_matches(c, r, &p);
    if (!rows || !grow(c, &r->portions, r->portion_count, sizeof p)) {
        gm_heap_free(&p.partial.heap);
        return;
    }
    r->bytes += p.bytes = p.partial.heap.bytes;
    r->rows += rows;
    r->portions[r->portion_count++] = p;
}

static void read_all(call *c, results *r) {
    r->keep_all = true;
    while (!r->complete)
        read_portion(c, r);
}

results *results_open(call *c, row_function which, int argc, sqlite3_value **argv, bool again,
                      const results *earlier) {
    results *r = allocate(c, sizeof *r);
    if (!r)
        return NULL;
    r->keep_all = again;
    arguments_keep(c, &r->map_name, 1, argv);
    if (earlier && arguments_match(c, &earlier->map_name, 1, argv)) {
        r->use = earlier->use;
        r->use->references++;
        r->rowid_access = earlier->rowid_access;
        r->value_access = earlier->value_access;
    } else if (ok(c)) {
        r->use = use_named(c, argv[0], FOR_BULK);
    }
    if (r->use && probe_open(c, &r->probe, r->use, options_for[which], argc - 1, argv + 1) &&
        r->probe.must_drain)
        read_all(c, r);
    if (ok(c))
        return r;
    results_free(r);
    return NULL;
}

void results_free(void *state) {
    results *r = state;
    if (!r)
        return;
    for (uint64_t i = 0; i < r->portion_count; i++)
        gm_heap_free(&r->portions[i].partial.heap);
    sqlite3_free(r->portions);
    gm_heap_free(&r->heap);
    gm_heap_free(&r->later_heap);
    probe_close(&r->probe);
    use_release(r->use);
    arguments_free(&r->map_name);
    sqlite3_free(r);
}

void results_authorize(call *c, results *r, bool rowid, bool value) {
    const named_map *m = r->use->named;
    if (rowid && r->rowid_access == NOT_ASKED)
        r->rowid_access = map_hides(c, m, ROWID_COLUMN) ? HIDDEN : ALLOWED;
    if (value && r->value_access == NOT_ASKED)
        r->value_access = m->definition.column_count == 1 || map_hides(c, m, 1) ? HIDDEN : ALLOWED;
}

portion *results_portion(call *c, results *r, uint64_t i) {
    assert(i >= r->dropped);
    while (!r->keep_all && r->dropped < i &&
           gm_prefers("dropping rows already given out", r->bytes > KEPT_BYTES)) {
        portion *p = &r->portions[r->dropped++];
        r->bytes -= p->bytes;
        gm_heap_free(&p->partial.heap);
    }
    while (i >= r->portion_count && !r->complete)
        read_portion(c, r);
    return i < r->portion_count ? &r->portions[i] : NULL;
}

static int by_rowid_and_place(const void *a, const void *b) {
    const row_place *x = a, *y = b;
    return x->rowid != y->rowid       ? GM_ORDER_OF(x->rowid, y->rowid)
           : x->portion != y->portion ? GM_ORDER_OF(x->portion, y->portion)
                                      : GM_ORDER_OF(x->row, y->row);
}

static void list_by_rowid(call *c, results *r) {
    assert(!r->dropped);
    read_all(c, r);
    row_place *next = r->by_rowid = gm_allocate(host(c), &r->heap, r->rows * sizeof *next);
    bool ascending = true;
    for (uint32_t i = 0; next && i < r->portion_count; i++) {
        const gm_column *rows = r->portions[i].partial.columns;
        for (uint32_t row = 0; row < rows->rows; row++, next++) {
            *next = (row_place){.rowid = gm_column_rowid(rows, row), .portion = i, .row = row};
            ascending &= next == r->by_rowid || next[-1].rowid <= next->rowid;
        }
    }
    if (!ascending)
        qsort(r->by_rowid, r->rows, sizeof *next, by_rowid_and_place);
}

void results_seek(call *c, results *r, int64_t rowid, uint64_t *first, uint64_t *end) {
    if (!r->by_rowid)
        list_by_rowid(c, r);
    uint64_t low = 0, count = r->by_rowid ? r->rows : 0;
    for (uint64_t high = count; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (r->by_rowid[middle].rowid < rowid)
            low = middle + 1;
        else
            high = middle;
    }
    for (*first = *end = low; *end < count && r->by_rowid[*end].rowid == rowid;)
        ++*end;
}
