/* The reader of columns that are already in memory. */
#include "gpu/choice.h"
#include "stream.h"

/* A CPU's worker takes a slice that stays in its cache. A GPU is fastest given all rows at once,
 * but is given fewer if much may come back. */
enum {
    CPU_SLICE_ROWS = 1 << 17,
    GPU_SLICE_ROWS = 4 << 20,
    HELPED_SLICE_ROWS = 1 << 20,
    FEW_IN = 64,
};

typedef struct column_reader {
    reader base;
    gm_device device;
    gm_heap heap; /* for a copy on the pipeline's device */
    uint64_t rows, rows_read;
    bool needed_help;
    int count;
    gm_column columns[];
} column_reader;

/* A load keeps its rows on the GPU, but needs room there for each output of each row of a slice. */
static uint32_t load_slice_rows(const stream *s) {
    enum { SHARE_OF_ROOM = 16, OUTPUT_BYTES = 16 };
    const uint64_t limit = s->helper.call->connection->caller.budgets[GM_GPU].limit;
    const uint64_t room = gm_min(limit ? limit : UINT64_MAX, gm_free_bytes(GM_GPU)) / SHARE_OF_ROOM;
    return (uint32_t)gm_min(gm_max(room / OUTPUT_BYTES / s->pipeline.output_count, s->slice_rows),
                            1 << 30);
}

static uint32_t slice_rows(const column_reader *r, const stream *s) {
    const gm_pipeline *pipeline = &s->pipeline;
    const bool gives_little = pipeline->until == GM_UNTIL_END && !pipeline->output_count;
    if (pipeline->device == GM_CPU)
        return gives_little ? CPU_SLICE_ROWS : (uint32_t)gm_min(s->slice_rows, CPU_SLICE_ROWS);
    if (r->needed_help)
        return (uint32_t)s->slice_rows;
    return gives_little                                            ? INT32_MAX
           : pipeline->sink == GM_LOAD && r->rows > GPU_SLICE_ROWS ? load_slice_rows(s)
           : pipeline->sink == GM_LOAD                             ? GPU_SLICE_ROWS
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
        stream_help(c, s, on_host, r->count, partial);
    gm_heap_free(&heap);
    r->needed_help = true;
    return (uint32_t)rows.count;
}

static void move_to(call *c, column_reader *r, gm_device device) {
    for (int i = 0; r->device != device && i < r->count; i++)
        r->columns[i] = gm_column_duplicate(gm_queue_on(&c->engine, device), &r->heap, r->device,
                                            &r->columns[i]);
    r->device = device;
}

/* The sample ends with the last row, as a table's newest rows are often the ones that are wanted.
 */
static void sample_rows(call *c, reader *base, stream *s, uint64_t rows) {
    column_reader *r = (column_reader *)base;
    move_to(c, r, s->pipeline.device);
    if (!(rows = gm_min(rows, r->rows)) || !stream_room(c, s, 1))
        return;
    const uint64_t step = r->rows / rows;
    const gm_columns spread = {.each = r->columns,
                               .device = r->device,
                               .first = r->rows - 1 - (rows - 1) * step,
                               .count = rows,
                               .gap = step - 1};
    gm_run_columns(&c->engine, &s->pipeline, &spread, &s->partials[s->count++]);
}

static bool read_slices(call *c, reader *base, stream *s) {
    column_reader *r = (column_reader *)base;
    const gm_pipeline *pipeline = &s->pipeline;
    move_to(c, r, pipeline->device);
    gm_columns rest = {.each = r->columns,
                       .device = r->device,
                       .first = r->rows_read,
                       .count = r->rows - r->rows_read};
    uint32_t rows = (uint32_t)gm_choose_size("the rows in a slice of columns", slice_rows(r, s));
    uint32_t most =
        pipeline->device == GM_CPU && gm_prefers("several slices at once", rows == CPU_SLICE_ROWS)
            ? (uint32_t)gm_min(MAX_PARTIALS, gm_ceil_div(rest.count, rows))
            : 1;
    if (!rest.count || !stream_room(c, s, most))
        return false;
    s->count =
        gm_run_slices(&c->engine, pipeline, &rest, rows, s->partials, most, MAX_WAITING_BYTES);
    for (uint32_t i = 0; i < s->count && ok(c); i++)
        r->rows_read += gm_needs_sqlite(&s->partials[i]) ? help(c, r, s, &s->partials[i])
                                                         : s->partials[i].records;
    /* Few rows may have come back, and then few more will from a far longer slice. */
    const bool gave_few = s->count && s->partials->tally.accepted < rows / FEW_IN;
    s->slice_rows = gave_few ? gm_min(FEW_IN * s->slice_rows, 4ULL * GPU_SLICE_ROWS)
                             : gm_min(4 * s->slice_rows, GPU_SLICE_ROWS);
    return r->rows_read < r->rows;
}

static void close_columns(reader *base) {
    gm_heap_free(&((column_reader *)base)->heap);
    sqlite3_free(base);
}

reader *read_columns(call *c, gm_device device, const gm_column *columns, int count,
                     uint64_t rows) {
    static const reader_methods methods = {
        .read = read_slices, .sample = sample_rows, .close = close_columns};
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
