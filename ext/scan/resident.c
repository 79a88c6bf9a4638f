/* The reader of a column that is already in memory. */
#include "stream.h"

enum { MAX_SLICE_ROWS = 4 << 20, HELPED_SLICE_ROWS = 1 << 20 };

typedef struct column_reader {
    reader base;
    gm_device device;
    gm_column values;
    gm_heap heap; /* for a copy on the plan's device */
    uint64_t rows_read;
    bool needed_help;
} column_reader;

static bool read_slice(call *c, reader *base, stream *s) {
    column_reader *r = (column_reader *)base;
    const gm_plan *plan = &s->plan;
    if (r->device != plan->device)
        r->values = gm_column_duplicate(gm_queue_on(&c->engine, plan->device), &r->heap, r->device,
                                        &r->values);
    r->device = plan->device;
    /* With no rows to hand back, a GPU is fastest given all at once. */
    bool all_at_once = !plan->output_count && plan->until == GM_UNTIL_END && !r->needed_help;
    gm_columns slice = {
        .each = &r->values,
        .device = r->device,
        .first = r->rows_read,
        .count = gm_min(r->values.rows - r->rows_read, all_at_once ? UINT64_MAX : s->slice_rows)};
    if (!stream_room(c, s, 1) || !slice.count)
        return false;
    gm_partial *partial = &s->partials[s->count++];
    gm_run_columns(&c->engine, plan, &slice, partial);
    if (gm_needs_sqlite(partial)) {
        gm_heap heap = {0};
        slice.count = gm_min(slice.count, HELPED_SLICE_ROWS);
        gm_column on_host = gm_gather(&c->engine, &heap, r->device, &r->values,
                                      (gm_selection){.first = slice.first, .count = slice.count});
        gm_heap_free(&partial->heap);
        stream_help(c, s, &on_host, slice.count, partial);
        gm_heap_free(&heap);
        r->needed_help = true;
    }
    r->rows_read += slice.count;
    s->slice_rows = gm_min(4 * s->slice_rows, MAX_SLICE_ROWS);
    return r->rows_read < r->values.rows;
}

static void close_column(reader *base) {
    gm_heap_free(&((column_reader *)base)->heap);
    sqlite3_free(base);
}

reader *read_column(call *c, gm_device device, const gm_column *values) {
    static const reader_methods methods = {.read = read_slice, .close = close_column};
    column_reader *r = allocate(c, sizeof *r);
    if (r)
        *r = (column_reader){
            .base = {.methods = &methods, .name = "resident", .rows = (double)values->rows},
            .device = device,
            .values = *values};
    return (reader *)r;
}
