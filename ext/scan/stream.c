/* See stream.h. */
#include "stream.h"

#include "gpu/choice.h"

/* Slices grow, so that a LIMIT stops early. The CPU's stay in its cache; a GPU's repay their
 * allocations. */
enum {
    FEW_ROWS = 1 << 10,
    FIRST_SLICE_ROWS = 1 << 16,
    CPU_SLICE_ROWS = 1 << 17,
    GPU_SLICE_ROWS = 1 << 20,
    SLICE_BYTES = 16 << 20,
};

/* So many questions add under a tenth to SQLite's time, if it has to take over. */
enum { FEW_QUESTIONS = 1000, ROWS_PER_QUESTION = 32 };

void pipeline_begin(gm_pipeline *pipeline, const reader *r, gm_device device) {
    const gm_operations *start = r->gives_base ? r->source->operations : NULL;
    memset(pipeline, 0, offsetof(gm_pipeline, operations.each));
    pipeline->device = device;
    pipeline->numbered = r->numbered;
    if (start)
        memcpy(&pipeline->operations, start, gm_operations_bytes(start));
}

gm_field reader_field(gm_pipeline *pipeline, const reader *r, int column_number,
                      gm_conversion as_used) {
    const source *s = r->source;
    gm_field field = !r->gives_base ? (gm_field){.column = (uint16_t)column_number}
                     : s->fields    ? s->fields[column_number]
                                    : field_of_stored(s, column_number);
    field.as_used = as_used;
    return field.column < GM_COMPUTED
               ? field
               : (gm_field){.column = GM_COMPUTED + gm_add_field(&pipeline->operations, field)};
}

void pipeline_add_membership(gm_pipeline *pipeline, gm_operand key, const gm_map_view *map,
                             bool accepts_found, bool accepts_missing) {
    gm_operations *list = &pipeline->operations;
    gm_operation lookup = {.code = GM_LOOK_UP, .count = 1, .operands = {key}};
    pipeline->maps[0] = *map;
    gm_add_operation(list, (gm_operation){.code = GM_COUNT_ROWS});
    /* A row that is missing has no slot, so it cannot be made true before that is used. */
    const bool uses_slots = pipeline->marks || pipeline->sink == GM_MATCHES;
    assert(accepts_found || !uses_slots);
    lookup.flags = (accepts_found ? 0 : GM_FALSE_IF_FOUND) |
                   (accepts_missing && !uses_slots ? GM_TRUE_IF_MISSING | GM_TRUE_IF_NULL : 0);
    const gm_operand answer = gm_add_operation(list, lookup);
    if (!accepts_missing || !uses_slots)
        gm_add_filter(list, answer);
    if (uses_slots)
        gm_add_operation(list, (gm_operation){.code = pipeline->marks ? GM_MARK : GM_NOTE_MATCH,
                                              .count = 1,
                                              .operands = {answer}});
}

bool stream_open(call *c, stream *s, reader *r, const gm_pipeline *pipeline, bool may_stop) {
    memset(s, 0, offsetof(stream, pipeline));
    s->reader = r;
    s->slice_rows =
        gm_choose_size("the rows in a first slice", may_stop ? FEW_ROWS : FIRST_SLICE_ROWS);
    memcpy(&s->pipeline, pipeline,
           offsetof(gm_pipeline, operations) + gm_operations_bytes(&pipeline->operations));
    s->pipeline.helper = helper_open(&s->helper);
    if (r && r->is_optional)
        s->helper.most_questions = FEW_QUESTIONS + (uint64_t)r->rows / ROWS_PER_QUESTION;
    s->pipeline.is_helped =
        (pipeline->is_helped || c->connection->helps_pipelines) && pipeline->device == GM_CPU;
    return ok(c);
}

void stream_prefetch(call *c, stream *s) {
    while (s->next == s->count && s->reader && !s->exhausted && not_interrupted(c)) {
        s->next = s->count = 0;
        s->helper.call = c;
        s->exhausted = !s->reader->methods->read(c, s->reader, s);
    }
}

bool stream_next(call *c, stream *s, gm_partial *out) {
    if (gm_pipeline_is_done(&s->pipeline, &s->tally))
        return false;
    stream_prefetch(c, s);
    /* A failure may have left results that are incomplete, and rows that were never run. */
    s->exhausted |= !ok(c);
    while (!ok(c) && s->next < s->count)
        gm_heap_free(&s->partials[s->next++].heap);
    if (s->next == s->count)
        return false;
    assert(s->partials);
    *out = s->partials[s->next++];
    gm_merge(&s->pipeline, &s->tally, out);
    return true;
}

void stream_close(stream *s) {
    while (s->next < s->count)
        gm_heap_free(&s->partials[s->next++].heap);
    for (int i = 0; i < s->gathered_count; i++)
        gm_rowset_free(&s->gathered[i]);
    sqlite3_free(s->partials);
    sqlite3_free(s->gathered);
    helper_close(&s->helper);
    reader_close(s->reader);
    memset(s, 0, offsetof(stream, pipeline.operations.each));
}

bool load_by_pipeline(call *c, reader *r, gm_pipeline *pipeline, const gm_field *fields, int count,
                      gm_rowset *sets, read_report *report) {
    gm_loader loader = GM_EMPTY_LOADER;
    stream s;
    pipeline->sink = GM_LOAD;
    pipeline->outputs = fields;
    pipeline->output_count = count;
    pipeline->loader = &loader;
    if (pipeline->encodes) {
        uint64_t seed;
        sqlite3_randomness(sizeof seed, &seed);
        gm_loader_encode(&c->engine, &loader, pipeline, seed);
    }
    stream_open(c, &s, r, pipeline, false);
    for (gm_partial partial; stream_next(c, &s, &partial); gm_heap_free(&partial.heap))
        gm_loader_add(&c->engine, &loader, pipeline, &partial);
    if (report)
        *report = (read_report){.reader = r->name,
                                .note = r->note,
                                .version = r->version,
                                .read = page_version_copy(&r->read),
                                .tally = s.tally,
                                .numbered = pipeline->numbered};
    stream_close(&s);
    gm_loader_finish(&c->engine, &loader, pipeline, sets);
    pipeline->loader = NULL;
    return ok(c);
}

bool load_columns(call *c, reader *r, gm_device device, gm_conversion as_used, int count,
                  gm_rowset *sets, read_report *report) {
    gm_field *fields = r ? allocate(c, count * sizeof *fields) : NULL;
    memset(sets, 0, count * sizeof *sets);
    if (!fields) {
        reader_close(r);
        return false;
    }
    gm_pipeline pipeline;
    pipeline_begin(&pipeline, r, device);
    for (int i = 0; i < count; i++)
        fields[i] = reader_field(&pipeline, r, i, as_used);
    load_by_pipeline(c, r, &pipeline, fields, count, sets, report);
    sqlite3_free(fields);
    return ok(c);
}

bool load_rows(call *c, stream *s, gm_rowset *sets) {
    gm_loader loader = GM_EMPTY_LOADER;
    for (gm_partial partial; stream_next(c, s, &partial); gm_heap_free(&partial.heap))
        gm_loader_add(&c->engine, &loader, &s->pipeline, &partial);
    gm_loader_finish(&c->engine, &loader, &s->pipeline, sets);
    return ok(c);
}

/* A part of the sample that needs SQLite's help is left out. */
bool load_sample(call *c, reader *r, const gm_pipeline *pipeline, uint64_t rows, gm_rowset *sets) {
    stream s;
    stream_open(c, &s, r, pipeline, false);
    s.helper.call = c;
    if (s.reader->methods->sample)
        s.reader->methods->sample(c, s.reader, &s, rows);
    for (gm_partial *each = s.partials; each && each < s.partials + s.count; each++)
        if (gm_needs_sqlite(each)) {
            gm_heap_free(&each->heap);
            *each = (gm_partial){0};
        }
    s.exhausted = true;
    load_rows(c, &s, sets);
    s.reader = NULL;
    stream_close(&s);
    return ok(c);
}

gm_partial *stream_room(call *c, stream *s, uint32_t most) {
    assert(s->next == s->count);
    if (most > s->room) {
        sqlite3_free(s->partials);
        s->partials = allocate(c, most * sizeof *s->partials);
        s->room = s->partials ? most : 0;
    }
    return ok(c) ? s->partials : NULL;
}

gm_rowset *stream_gather(call *c, stream *s, int count) {
    if (!s->gathered && (s->gathered = allocate(c, count * sizeof *s->gathered)))
        s->gathered_count = count;
    assert(!s->gathered || (s->gathered_count == count && !s->gathered->column.rows));
    return ok(c) ? s->gathered : NULL;
}

bool stream_wants_row(const stream *s) {
    uint64_t bytes = 0;
    for (int i = 0; i < s->gathered_count; i++)
        bytes += s->gathered[i].column.arena_bytes + 8 * s->gathered[i].column.rows;
    return s->gathered->column.rows < s->slice_rows && bytes < SLICE_BYTES;
}

/* A pipeline, and columns for it, in which SQLite has converted what the engine cannot. */
typedef struct converted {
    int count;
    gm_column *columns;
    gm_rowset *sets;
    gm_field *outputs;
    gm_pipeline pipeline;
} converted;

/* The number of a column that has another's values after a conversion, which is added if need be.
 */
static uint16_t convert_column(call *c, stream *s, converted *all, uint16_t number,
                               gm_conversion conversion) {
    const gm_column *from = &all->columns[number];
    gm_rowset *to = &all->sets[all->count];
    if (!(from->seen & GM_SEEN_KINDS & ~gm_kinds_kept_by(conversion)))
        return number;
    for (uint64_t row = 0; row < from->rows && not_interrupted(c); row++)
        add_row(c, to, convert(c, &s->helper.converter, gm_column_value(from, row), conversion),
                gm_column_rowid(from, row));
    all->columns[all->count] = to->column;
    return (uint16_t)all->count++;
}

static void convert_columns(call *c, stream *s, converted *all) {
    gm_operations *list = &all->pipeline.operations;
    for (gm_operation *op = list->each; op < list->each + list->count; op++)
        if (op->code == GM_OP_apply_affinity && op->number)
            *op = (gm_operation){
                .code = GM_READ,
                .number = convert_column(c, s, all, list->each[op->operands[0]].number, op->flags)};
    for (uint32_t i = 0; i < s->pipeline.output_count; i++) {
        gm_field output = s->pipeline.outputs[i];
        if (output.column < GM_COMPUTED)
            output.column = convert_column(
                c, s, all, convert_column(c, s, all, output.column, output.as_stored),
                output.as_used);
        all->outputs[i] = (gm_field){.column = output.column};
    }
    all->pipeline.outputs = all->outputs;
}

void stream_help(call *c, stream *s, const gm_column *columns, int count, gm_partial *out) {
    const size_t most = count + s->pipeline.operations.count + 2 * (size_t)s->pipeline.output_count;
    arena memory = {0};
    converted *all = arena_allocate(c, &memory, sizeof *all);
    *out = (gm_partial){0};
    if (!all)
        return;
    *all = (converted){.count = count,
                       .columns = arena_allocate(c, &memory, most * sizeof *all->columns),
                       .sets = arena_allocate(c, &memory, most * sizeof *all->sets),
                       .outputs = arena_allocate(c, &memory, most * sizeof *all->outputs),
                       .pipeline = s->pipeline};
    if (ok(c)) {
        memcpy(all->columns, columns, count * sizeof *columns);
        convert_columns(c, s, all);
        gm_run_columns(&c->engine, &all->pipeline,
                       &(gm_columns){.each = all->columns, .count = columns->rows}, out);
    }
    assert(!gm_needs_sqlite(out));
    for (int i = count; i < all->count; i++)
        gm_rowset_free(&all->sets[i]);
    arena_free(&memory);
}

static void run_gathered(call *c, stream *s, bool needs_help, gm_partial *out) {
    uint64_t rows = s->gathered->column.rows;
    gm_column *columns = allocate(c, s->gathered_count * sizeof *columns);
    for (int i = 0; columns && i < s->gathered_count; i++)
        columns[i] = s->gathered[i].column;
    *out = (gm_partial){0};
    if (columns && !needs_help)
        gm_run_columns(&c->engine, &s->pipeline, &(gm_columns){.each = columns, .count = rows},
                       out);
    if (columns && ok(c) && (needs_help || gm_needs_sqlite(out))) {
        gm_heap_free(&out->heap);
        stream_help(c, s, columns, s->gathered_count, out);
    }
    for (int i = 0; i < s->gathered_count; i++)
        gm_rowset_empty(&s->gathered[i]);
    sqlite3_free(columns);
}

void stream_help_gathered(call *c, stream *s, gm_partial *out) {
    run_gathered(c, s, true, out);
}

bool stream_run_gathered(call *c, stream *s) {
    if (!s->gathered->column.rows || !stream_room(c, s, 1))
        return ok(c);
    run_gathered(c, s, false, &s->partials[s->count++]);
    s->slice_rows =
        gm_min(4 * s->slice_rows, s->pipeline.device == GM_GPU ? GPU_SLICE_ROWS : CPU_SLICE_ROWS);
    return ok(c);
}
