/* The reader of columns that are already in memory. */
#include "gpu/choice.h"
#include "stream.h"

/* A CPU's worker takes a slice that stays in its cache. A GPU is fastest given all rows at once,
 * but is given fewer if much may come back. */
enum {
    CPU_SLICE_ROWS = 1 << 17,
    GPU_SLICE_ROWS = 4 << 20,
    GPU_GROUPED_ROWS = 128 << 20,
    HELPED_SLICE_ROWS = 1 << 20,
};

typedef struct column_reader {
    reader base;
    gm_device device;
    gm_heap heap; /* for a copy on the plan's device */
    uint64_t rows, rows_read;
    bool needed_help;
    int count;
    gm_column columns[];
} column_reader;

static uint32_t slice_rows(const column_reader *r, const stream *s) {
    const gm_plan *plan = &s->plan;
    if (plan->device == GM_CPU)
        return (uint32_t)gm_min(s->slice_rows, CPU_SLICE_ROWS);
    if (plan->until != GM_UNTIL_END || r->needed_help)
        return (uint32_t)s->slice_rows;
    if (plan->sink != GM_GROUPS)
        return plan->output_count ? (uint32_t)s->slice_rows : INT32_MAX;
    /* The first slice shows whether the groups are few. */
    return r->rows_read && !s->totals.ungrouped && gm_needs_no_verdicts(plan)
               ? GPU_GROUPED_ROWS
               : (uint32_t)s->slice_rows;
}

/* Runs some of the next rows again with SQLite's help, and returns how many. */
static uint32_t help(call *c, column_reader *r, stream *s, gm_partial *partial) {
    gm_selection rows = {.first = r->rows_read, .count = partial->records};
    /* A GPU's slice can be too long to help whole. No other follows it. */
    if (r->device == GM_GPU)
        rows.count = gm_choose_size("the rows of a GPU's slice to help",
                                    gm_min(rows.count, HELPED_SLICE_ROWS));
    gm_heap heap = {0};
    gm_column *on_host = gm_allocate(host(c), &heap, r->count * sizeof *on_host);
    for (int i = 0; on_host && i < r->count; i++)
        on_host[i] = gm_gather(&c->engine, &heap, r->device, &r->columns[i], rows);
    gm_heap_free(&partial->heap);
    if (ok(c))
        stream_help(c, s, on_host, rows.count, partial);
    gm_heap_free(&heap);
    r->needed_help = true;
    return (uint32_t)rows.count;
}

static bool read_slices(call *c, reader *base, stream *s) {
    column_reader *r = (column_reader *)base;
    const gm_plan *plan = &s->plan;
    for (int i = 0; r->device != plan->device && i < r->count; i++)
        r->columns[i] = gm_column_duplicate(gm_queue_on(&c->engine, plan->device), &r->heap,
                                            r->device, &r->columns[i]);
    r->device = plan->device;
    gm_columns rest = {.each = r->columns,
                       .device = r->device,
                       .first = r->rows_read,
                       .count = r->rows - r->rows_read};
    uint32_t rows = (uint32_t)gm_choose_size("the rows in a slice of columns", slice_rows(r, s));
    uint32_t most =
        plan->device == GM_CPU && gm_prefers("several slices at once", rows == CPU_SLICE_ROWS)
            ? (uint32_t)gm_min(MAX_PARTIALS, gm_ceil_div(rest.count, rows))
            : 1;
    if (!rest.count || !stream_room(c, s, most))
        return false;
    s->count = gm_run_slices(&c->engine, plan, &rest, rows, s->partials, most, MAX_WAITING_BYTES);
    for (gm_partial *each = s->partials; each < s->partials + s->count && ok(c); each++)
        r->rows_read += gm_needs_sqlite(each) ? help(c, r, s, each) : each->records;
    s->slice_rows = gm_min(4 * s->slice_rows, GPU_SLICE_ROWS);
    return r->rows_read < r->rows;
}

static void close_columns(reader *base) {
    gm_heap_free(&((column_reader *)base)->heap);
    sqlite3_free(base);
}

reader *read_columns(call *c, gm_device device, const gm_column *columns, int count,
                     uint64_t rows) {
    static const reader_methods methods = {.read = read_slices, .close = close_columns};
    column_reader *r = allocate(c, sizeof *r + count * sizeof *columns);
    if (!r)
        return NULL;
    *r = (column_reader){.base = {.methods = &methods, .name = "resident", .rows = (double)rows},
                         .device = device,
                         .rows = rows,
                         .count = count};
    memcpy(r->columns, columns, count * sizeof *columns);
    return &r->base;
}

reader *read_column(call *c, gm_device device, const gm_column *values) {
    return read_columns(c, device, values, 1, values->rows);
}
