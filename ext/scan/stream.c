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

void plan_begin(gm_plan *plan, const reader *r, gm_device device) {
    *plan = (gm_plan){.device = device, .numbered = r->numbered};
    if (!r->filter)
        return;
    plan->field_count = r->filter->field_count;
    plan->condition_count = r->filter->condition_count;
    plan->constants = r->filter->constants.column;
    memcpy(plan->fields, r->filter->fields, sizeof plan->fields);
    memcpy(plan->conditions, r->filter->conditions, sizeof plan->conditions);
}

gm_field reader_field(const reader *r, int column_number, gm_conversion as_used) {
    const source *s = r->source;
    bool is_real =
        s && column_number < s->stored_count && s->stored[column_number].affinity == AFFINITY_REAL;
    return (gm_field){
        .column = column_number, .as_stored = is_real ? GM_AS_REAL : GM_AS_IS, .as_used = as_used};
}

void plan_add_membership(gm_plan *plan, gm_field key, const gm_map_view *map, bool accepts_found,
                         bool accepts_missing) {
    assert(plan->field_count < GM_MAX_FIELDS && plan->condition_count < GM_MAX_CONDITIONS);
    uint8_t accept = plan->condition_count + 1, if_missing = accepts_missing ? accept : GM_REJECT;
    plan->maps[0] = *map;
    plan->conditions[plan->condition_count++] =
        (gm_condition){.test = GM_IN_MAP,
                       .field = plan->field_count,
                       .if_true = accepts_found ? accept : GM_REJECT,
                       .if_false = if_missing,
                       .if_null = if_missing};
    plan->fields[plan->field_count++] = key;
}

bool stream_open(call *c, stream *s, reader *r, const gm_plan *plan, bool may_stop) {
    *s = (stream){.reader = r,
                  .plan = *plan,
                  .slice_rows = gm_choose_size("the rows in a first slice",
                                               may_stop ? FEW_ROWS : FIRST_SLICE_ROWS)};
    if (plan->device != GM_CPU && plan->constants.rows)
        s->plan.constants = gm_column_duplicate(gm_queue_on(&c->engine, plan->device),
                                                &s->constants, GM_CPU, &plan->constants);
    return ok(c);
}

void stream_prefetch(call *c, stream *s) {
    while (s->next == s->count && s->reader && !s->exhausted && not_interrupted(c)) {
        s->next = s->count = 0;
        s->exhausted = !s->reader->methods->read(c, s->reader, s);
    }
}

bool stream_next(call *c, stream *s, gm_partial *out) {
    if (gm_plan_is_done(&s->plan, &s->totals))
        return false;
    stream_prefetch(c, s);
    /* A failure may have left results that are incomplete, and rows that were never run. */
    s->exhausted |= !ok(c);
    while (!ok(c) && s->next < s->count)
        gm_heap_free(&s->partials[s->next++].heap);
    if (s->next == s->count)
        return false;
    *out = s->partials[s->next++];
    gm_merge(&s->plan, &s->totals, out);
    return true;
}

void stream_close(stream *s) {
    if (!s->reader)
        return;
    while (s->next < s->count)
        gm_heap_free(&s->partials[s->next++].heap);
    for (int i = 0; i < s->gathered_count; i++)
        gm_rowset_free(&s->gathered[i]);
    sqlite3_free(s->partials);
    sqlite3_free(s->gathered);
    gm_heap_free(&s->constants);
    converter_close(&s->converter);
    reader_close(s->reader);
    *s = (stream){0};
}

bool load_fields(call *c, reader *r, gm_device device, const gm_field *fields, int count,
                 gm_rowset *sets, read_report *report) {
    gm_plan plan;
    plan_begin(&plan, r, device);
    return load_by_plan(c, r, plan, fields, count, sets, report);
}

bool load_by_plan(call *c, reader *r, gm_plan plan, const gm_field *fields, int count,
                  gm_rowset *sets, read_report *report) {
    gm_loader loader = GM_EMPTY_LOADER;
    stream s;
    plan.sink = GM_LOAD;
    plan.outputs = fields;
    plan.output_count = count;
    plan.loader = &loader;
    stream_open(c, &s, r, &plan, false);
    for (gm_partial partial; stream_next(c, &s, &partial); gm_heap_free(&partial.heap))
        gm_loader_add(&c->engine, &loader, &plan, &partial);
    if (report)
        *report = (read_report){.reader = r->name,
                                .note = r->note,
                                .version = r->version,
                                .read = page_version_copy(&r->read),
                                .totals = s.totals,
                                .numbered = plan.numbered};
    stream_close(&s);
    gm_loader_finish(&c->engine, &loader, &plan, sets);
    return ok(c);
}

bool load_column(call *c, reader *r, gm_device device, gm_conversion as_used, gm_rowset *set) {
    *set = (gm_rowset){0};
    if (!r)
        return false;
    gm_field field = reader_field(r, 0, as_used);
    return load_fields(c, r, device, &field, 1, set, NULL);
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

/* Makes `to` a copy of a column with a field's conversions done. */
static void convert_column(call *c, stream *s, gm_field field, const gm_column *from,
                           gm_rowset *to) {
    converter first = {0};
    for (uint64_t row = 0; row < from->rows && not_interrupted(c); row++) {
        gm_value stored = convert(c, &first, gm_column_value(from, row), field.as_stored);
        add_row(c, to, convert(c, &s->converter, stored, field.as_used),
                gm_column_rowid(from, row));
    }
    converter_close(&first);
}

void stream_help(call *c, stream *s, const gm_column *columns, uint64_t rows, gm_partial *out) {
    const gm_plan *plan = &s->plan;
    uint32_t count = plan->field_count + plan->output_count;
    gm_rowset *sets = allocate(c, count * sizeof *sets);
    gm_column *converted = allocate(c, count * sizeof *converted);
    for (uint32_t i = 0; i < count && ok(c); i++) {
        gm_field field =
            i < plan->field_count ? plan->fields[i] : plan->outputs[i - plan->field_count];
        converted[i] = columns[field.column];
        if (converted[i].seen & GM_SEEN_KINDS &
            ~(gm_kinds_kept_by(field.as_stored) & gm_kinds_kept_by(field.as_used))) {
            convert_column(c, s, field, &columns[field.column], &sets[i]);
            converted[i] = sets[i].column;
        }
    }
    gm_run_columns(&c->engine, plan,
                   &(gm_columns){.each = converted, .converted = true, .count = rows}, out);
    assert(!gm_needs_sqlite(out));
    for (uint32_t i = 0; sets && i < count; i++)
        gm_rowset_free(&sets[i]);
    sqlite3_free(sets);
    sqlite3_free(converted);
}

static void run_gathered(call *c, stream *s, bool needs_help, gm_partial *out) {
    uint64_t rows = s->gathered->column.rows;
    gm_column *columns = allocate(c, s->gathered_count * sizeof *columns);
    for (int i = 0; columns && i < s->gathered_count; i++)
        columns[i] = s->gathered[i].column;
    *out = (gm_partial){0};
    if (!needs_help)
        gm_run_columns(&c->engine, &s->plan, &(gm_columns){.each = columns, .count = rows}, out);
    if (columns && ok(c) && (needs_help || gm_needs_sqlite(out))) {
        gm_heap_free(&out->heap);
        stream_help(c, s, columns, rows, out);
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
        gm_min(4 * s->slice_rows, s->plan.device == GM_GPU ? GPU_SLICE_ROWS : CPU_SLICE_ROWS);
    return ok(c);
}
