/* Opens a probe: chooses its reader and its map, and makes its pipeline. */
#include "probe.h"

#include "bind/view.h"
#include "guard/computed_column.h"
#include "guard/confinement.h"
#include "guard/early_writes.h"
#include "syntax/names.h"

static bool wants_matches(const probe *p) {
    return p->options.sink == GM_MATCHES;
}

static gm_conversion conversion_for(const probe *p, affinity of_probe) {
    return probe_conversion(key_of_map(p->use->named)->affinity, of_probe);
}

static variant variant_for(const probe *p, affinity of_probe) {
    return is_numeric(of_probe) && !is_numeric(key_of_map(p->use->named)->affinity) ? AS_NUMBERS
                                                                                    : AS_STORED;
}

static bool take_map(call *c, probe *p, variant v, double rows) {
    use *u = p->use;
    demand d = {
        .variant = v, .probes = rows, .on_host = p->options.on_host, .grouped = wants_matches(p)};
    if (!(p->map = gm_map_retain(use_map(c, u, d))))
        return false;
    if (p->source && p->source->columns->affinity == AFFINITY_TEXT && has_computed_numbers(u))
        return refuse_computed_column(c, key_of_map(u->named)->name);
    p->set = map_set_retain(u->set);
    p->keys = &map_in(p->set, AS_STORED, p->map->device)->view.column;
    return true;
}

/* Starts the stream, which takes over the reader. The probe has its map, unless the call has
 * failed. */
static void start(call *c, probe *p, reader *r, gm_conversion conversion) {
    if (!r || !ok(c)) {
        reader_close(r);
        return;
    }
    const probe_options *options = &p->options;
    gm_pipeline pipeline;
    pipeline_begin(&pipeline, r, p->map->device);
    pipeline.sink = options->sink;
    pipeline.until = options->until;
    if (pipeline.sink == GM_ROWS || pipeline.sink == GM_MATCHES) {
        p->output = reader_field(&pipeline, r, 0, GM_AS_IS);
        pipeline.outputs = &p->output;
        pipeline.output_count = 1;
    }
    if (options->marks)
        pipeline.marks = gm_map_allocate_marks(&c->engine, &p->heap, p->map);
    p->conversion = conversion;
    pipeline_add_membership(&pipeline, reader_value(&pipeline, r, 0, conversion), &p->map->view,
                            options->accepts_found, options->accepts_missing);
    p->must_drain |= r->must_drain;
    stream_open(c, &p->stream, r, &pipeline, options->streams);
}

/* A reader of a column on the host that was loaded from another reader, and reports as that one. */
static reader *read_again(call *c, const gm_column *values, const char *name, const char *note) {
    reader *r = read_column(c, GM_CPU, values);
    if (r) {
        r->name = name;
        r->note = note;
    }
    return r;
}

/* Loads a reader's few rows, and makes a map of what the source's own index has for them. */
static reader *take_partial_map(call *c, probe *p, reader *r, gm_conversion conversion) {
    const char *name = r->name;
    load_column(c, r, GM_CPU, GM_AS_IS, &p->loaded);
    p->map = build_partial_map(c, p->use, &p->loaded.column, conversion,
                               wants_matches(p) ? &p->found : NULL);
    p->keys = &p->found.column;
    return read_again(c, &p->loaded.column, name, NULL);
}

/* `is_estimated` says that the reader's guess at its rows is good enough to go by. */
static reader *take_some_map(call *c, probe *p, reader *r, affinity of_probe, bool is_estimated) {
    variant v = variant_for(p, of_probe);
    if (r && is_estimated && v == AS_STORED && !p->options.marks &&
        (!wants_matches(p) || source_table(p->use)->rowid) &&
        prefers_source_index(c, p->use, r->rows, false))
        return take_partial_map(c, p, r, conversion_for(p, of_probe));
    if (r)
        take_map(c, p, v, r->rows);
    return r;
}

static void probe_with(call *c, probe *p, reader *r, affinity of_probe, bool is_estimated) {
    start(c, p, take_some_map(c, p, r, of_probe, is_estimated), conversion_for(p, of_probe));
}

/* A reader's resident columns must be on the map's device, which is chosen by the reader's rows. So
 * the map's last device is tried first, if there is a map. */
static void probe_table(call *c, probe *p, read_request request) {
    const source *s = p->source;
    bool has_device = p->use->set;
    gm_device device = p->use->named->device;
    reader *r = has_device ? read_hot_source(c, request, device) : read_source(c, request);
    r = take_some_map(c, p, r, s->columns->affinity, s->base);
    if (r && r->root && p->set && (!has_device || p->map->device != device)) {
        reader_close(r);
        r = read_hot_source(c, request, p->map->device);
    }
    start(c, p, r, conversion_for(p, s->columns->affinity));
}

static void probe_source(call *c, probe *p) {
    const source *s = p->source;
    effects danger = effects_on(c, underlying_table(s), false);
    bool only_counts = p->options.sink == GM_TALLY;
    read_request request = {.source = s,
                            .column_count = 1,
                            .order = only_counts ? ANY_ORDER : SQL_ORDER,
                            .streams = p->options.streams};
    if (danger.writes)
        check_no_early_write(c, (first_read){.from = s->table->from, .name = s->table->name});
    /* Finishing before the first write is enough, unless the table may be read again after it. */
    if (danger.writes && (p->copy = probe_copy_take(c, s, danger.rereads))) {
        probe_with(c, p, read_again(c, &p->copy->rows.column, p->copy->reader, p->copy->note),
                   s->columns->affinity, s->base);
        return;
    }
    p->must_drain = danger.writes;
    probe_table(c, p, request);
}

/* Probes with the keys that another gpumap table has in its map, wherever that is. */
static void probe_other_map(call *c, probe *p, named_map *other) {
    affinity of_probe = p->source->columns->affinity;
    if (!(p->other = use_take(c, other, FOR_BULK)))
        return;
    if (source_table(p->other)->kind == VIRTUAL_TABLE) {
        probe_source(c, p); /* its rowids are not in its column */
        return;
    }
    const gm_map *keys = take_map(c, p, variant_for(p, of_probe), use_rows(c, p->other))
                             ? use_map(c, p->other, (demand){.in_order = true, .beside = p->map})
                             : NULL;
    if (!keys)
        return;
    p->other_set = map_set_retain(p->other->set);
    start(c, p, read_column(c, keys->device, &keys->view.column), conversion_for(p, of_probe));
}

static void probe_named(call *c, probe *p, sqlite3_value **argv) {
    const char *text = name_from(c, argv[0], "probe's table"),
               *column_name = name_from(c, argv[1], "probe's column");
    char *schema = NULL, *name = NULL;
    if (text && column_name && split_name(c, text, &schema, &name))
        p->source = source_open(c, schema, name, 1, &column_name);
    sqlite3_free(schema);
    sqlite3_free(name);
    if (!p->source)
        return;
    const table *t = p->source->table;
    if (!check_confinement(c, (named_table){.argument = text,
                                            .schema = t->schema,
                                            .is_probe = true,
                                            .is_direct_only = is_direct_only(c, t)}))
        return;
    named_map *other = t->kind == VIRTUAL_TABLE && !p->source->columns->masked
                           ? map_at(c, t->schema, t->name)
                           : NULL;
    if (other && !sqlite3_stricmp(key_of_map(other)->name, column_name))
        probe_other_map(c, p, other);
    else if (ok(c))
        probe_source(c, p);
}

/* Under `auto`, the GPU does its first rows here, while the CPU can still take over all of them. If
 * it must, this closes the probe and returns true. */
static bool must_open_again(call *c, probe *p) {
    if (map_device(p->use->named) == ON_EITHER && p->stream.pipeline.device == GM_GPU)
        stream_prefetch(c, &p->stream);
    if (!fall_back_to_cpu(c, p->use))
        return false;
    probe_close(p);
    return true;
}

bool probe_open(call *c, probe *p, use *u, probe_options options, int argc, sqlite3_value **argv) {
    double started = gm_now_ms();
    do {
        *p = (probe){.use = u, .options = options};
        if (argc == 2)
            probe_named(c, p, argv);
        else
            probe_with(c, p, read_batch(c, argv[0]), AFFINITY_NONE, true);
    } while (must_open_again(c, p));
    p->ms = gm_now_ms() - started;
    return ok(c);
}

bool probe_open_column(call *c, probe *p, use *u, probe_options options, const gm_column *values,
                       variant v) {
    double started = gm_now_ms();
    do {
        *p = (probe){.use = u, .options = options};
        take_map(c, p, v, (double)values->rows);
        start(c, p, read_again(c, values, "batch", NULL), conversion_for(p, AFFINITY_BLOB));
    } while (must_open_again(c, p));
    p->ms = gm_now_ms() - started;
    return ok(c);
}

enum { NUMBERS = 1, TEXTS = 2, BLOBS = 4 };

static unsigned ranks_in(uint64_t seen) {
    return (seen & GM_SEEN_NUMBER ? NUMBERS : 0) | (seen & GM_SEEN_TEXT ? TEXTS : 0) |
           (seen & GM_SEEN_BLOB ? BLOBS : 0);
}

/* What a user would most want to know of how the probe went; NULL if there is nothing. */
static const char *note_of(const probe *p) {
    const stream *s = &p->stream;
    if (!p->set)
        return "the source's own index was quicker for these keys than building the map; "
               "gpumap_load builds it";
    unsigned keys = ranks_in(p->map->view.column.seen), probes = ranks_in(s->tally.seen);
    if (keys && probes && !(keys & probes))
        return keys == NUMBERS && probes == TEXTS && p->conversion == GM_AS_NUMBER
                   ? "no probe has a type that could match: the keys are numbers, and the probes "
                     "are text that spells none; look for separators, symbols or the wrong column"
                   : "no probe has a type that could match: numbers, text and blobs are never "
                     "equal; declare the key's type, or convert the probes";
    const char *slow_reads[] = {s->reader->note, p->set->note, p->use->payloads.note};
    for (int i = 0; i < COUNT_OF(slow_reads); i++)
        if (slow_reads[i])
            return slow_reads[i];
    if (p->use->named->too_big_for_gpu && p->map->device == GM_CPU)
        return "the GPU's memory is too small for this, so the CPU did it; free some, or raise "
               "gpu_memory_limit";
    return NULL;
}

bool probe_next(call *c, probe *p, gm_partial *out) {
    if (!p->stream.reader)
        return false;
    double started = gm_now_ms();
    bool more = stream_next(c, &p->stream, out);
    p->ms += gm_now_ms() - started;
    if (ok(c))
        map_report(p->use->named, p->stream.reader->name, p->stream.tally.rows, p->ms, note_of(p));
    else if (p->source)
        name_in_error(c, p->source->table->name);
    return more;
}

gm_tally probe_tally(call *c, probe *p) {
    for (gm_partial partial; probe_next(c, p, &partial);)
        gm_heap_free(&partial.heap);
    return p->stream.tally;
}

void probe_close(probe *p) {
    if (!p->use)
        return;
    stream_close(&p->stream);
    gm_heap_free(&p->heap);
    gm_rowset_free(&p->loaded);
    gm_rowset_free(&p->found);
    probe_copy_release(p->copy);
    source_close(p->source);
    gm_map_release(p->map);
    map_set_release(&p->set);
    map_set_release(&p->other_set);
    use_release(p->other);
    p->use = NULL;
}
