/* Sets up a bulk call: chooses its reader, and whether a map or the source's index answers. */
#include "probe.h"
#include "source/batch.h"
#include "source/token.h"

/* A copy of a column that the running statement writes, shared by all its readers. */
typedef struct pinned_probe {
    struct pinned_probe *next;
    int references;
    uint64_t writer;
    char *name;
    gm_rowset rows;
    reader_kind kind;
    const char *note;
} pinned_probe;

static void ask_source(void *context, const gm_task *task, const gm_column *keys, gm_part *part) {
    probe *p = context;
    bool pairs = task->want >= GM_WANT_PAIRS;
    bool only_text = lease_source(p->lease)->affinity == AFFINITY_TEXT;
    part->tally = (gm_tally){.seen = keys->seen};
    if (pairs)
        part->matches = gm_allocate(&part->heap, keys->rows * sizeof *part->matches);
    else
        part->found = gm_allocate(&part->heap, keys->rows);
    for (uint64_t i = 0; i < keys->rows && gm_poll(&task->engine->queue); i++) {
        uint64_t start = p->rented.column.rows;
        gm_value key = gm_column_value(keys, i);
        /* A TEXT column would turn a number that is bound to it into text. */
        uint64_t count = only_text && gm_rank(key.kind) == 1
                             ? 0
                             : rent_find(p->lease, key, false, pairs ? &p->rented : NULL);
        if (pairs)
            part->matches[i] = (gm_match){start, count};
        else
            part->found[i] = count;
        part->tally.hits += count > 0;
    }
}

/* Readies the map and the reader's task for about `rows` probes. */
static bool aim(probe *p, double rows, affinity probes, variant v, bool may_rent) {
    lease *l = p->lease;
    connection *c = l->map->c;
    affinity key = l->map->definition.columns[0].affinity;
    bool pairs = p->want >= GM_WANT_PAIRS;
    gm_task task = {host_engine(c), p->want, .rule.compare = probe_conversion(key, probes),
                    .stop_at_hit = p->stop_at_hit, .stop_at_miss = p->stop_at_miss};
    v = is_numeric(probes) && !is_numeric(key) ? AS_NUMBERS : v;
    p->rented.heap.engine = host_engine(c);
    p->reader = (reader){c, .streams = p->streams, .unordered = p->want == GM_WANT_TALLY};
    if (may_rent && v == AS_STORED && !p->counts_visits && (!pairs || lease_source(l)->rowid) &&
        lease_rents(l, rows, false)) {
        p->reader.substitute = ask_source;
        p->reader.substitute_context = p;
    } else if ((p->index = lease_index(l, (demand){v, rows, p->on_host, .grouped = pairs}))) {
        p->snapshot = snapshot_retain(l->snapshot);
        task.engine = p->heap.engine = p->index->heap.engine;
        task.keys = &p->index->keys;
        if (p->counts_visits)
            task.visited = gm_allocate_zeros(
                &p->heap,
                gm_round_up(gm_hashtable_slots(&task.keys->hashtable) + GM_RESERVED_KEYS, 64) / 8);
        gm_wait(&task.engine->queue);
    }
    p->reader.task = task;
    return ok(c);
}

/* The copy that an earlier reader in this statement made; or with `make`, a new one. */
static pinned_probe *pin(probe *p, bool make) {
    connection *c = p->reader.c;
    const source *s = p->source;
    uint64_t writer = running_statement(c);
    char *name = format(c, "%Q.%Q.%Q", s->schema, s->table, s->column);
    pinned_probe *pinned = name ? c->pinned : NULL;
    while (pinned && (pinned->writer != writer || sqlite3_stricmp(pinned->name, name)))
        pinned = pinned->next;
    if (pinned || !make || !(pinned = allocate(c, sizeof *pinned))) {
        sqlite3_free(name);
    } else {
        reader r = {c, {host_engine(c), .rule = p->reader.task.rule}};
        r.task.rule.compare = GM_AS_IS;
        read_source(&r, s);
        reader_load(&r, &pinned->rows);
        *pinned = (pinned_probe){c->pinned, 0, writer, name, pinned->rows, r.kind, r.note};
        c->pinned = pinned;
    }
    if (pinned)
        pinned->references++;
    return pinned;
}

void probe_unpin(connection *c, pinned_probe *pinned) {
    if (!pinned || --pinned->references)
        return;
    pinned_probe **link = &c->pinned;
    while (*link != pinned)
        link = &(*link)->next;
    *link = pinned->next;
    gm_rowset_free(&pinned->rows);
    sqlite3_free(pinned->name);
    sqlite3_free(pinned);
}

static void open_table(probe *p) {
    source *s = p->source;
    threat danger = source_threat(s, false);
    if (!aim(p, estimate_rows(s), s->affinity, AS_STORED, source_is_table(s)))
        return;
    p->reader.task.rule.store = source_is_table(s) ? source_conversion(s) : GM_AS_IS;
    /* Finishing before the first write is enough, unless the table may be read again after it. */
    if (danger.writes && (p->pinned = pin(p, danger.rereads))) {
        read_column(&p->reader, host_engine(s->c), &p->pinned->rows.column);
        p->reader.kind = p->pinned->kind;
        p->reader.note = p->pinned->note;
    } else {
        read_source(&p->reader, s);
        p->must_drain = danger.writes || reader_must_drain(&p->reader);
    }
}

/* Probes with the keys that another gpumap table's snapshot has, wherever they are. */
static void open_resident(probe *p, map *other) {
    if (!(p->resident = lease_take(other, FOR_BULK)))
        return;
    if (lease_source(p->resident)->kind == VIRTUAL_TABLE) {
        open_table(p); /* its rowids are not in its column */
        return;
    }
    if (!aim(p, lease_rows(p->resident), p->source->affinity, AS_STORED, false))
        return;
    const gm_map *keys =
        lease_index(p->resident, (demand){.in_order = true, .beside = p->reader.task.engine});
    if (!keys)
        return;
    p->resident_snapshot = snapshot_retain(p->resident->snapshot);
    read_column(&p->reader, keys->heap.engine, &keys->keys.column);
}

static void open_named(probe *p, sqlite3_value **argv) {
    connection *c = p->lease->map->c;
    const char *text = name_from(c, argv[0], "probe's table"),
               *column_name = name_from(c, argv[1], "probe's column");
    char *schema = NULL, *table = NULL;
    if (text && column_name && split_name(c, text, &schema, &table))
        p->source = source_open(c, schema, table, column_name);
    sqlite3_free(schema);
    sqlite3_free(table);
    const source *s = p->source;
    map *other =
        s && s->kind == VIRTUAL_TABLE && !s->masked ? map_at(c, s->schema, s->table) : NULL;
    if (other && !sqlite3_stricmp(other->definition.columns[0].name, column_name))
        open_resident(p, other);
    else if (s && ok(c))
        open_table(p);
}

/* Under `auto`, the GPU does its first part here, while the CPU can still take over all of them.
 * False if it must. */
static bool gpu_copes(probe *p) {
    connection *c = p->lease->map->c;
    if (map_device(p->lease->map) == ON_EITHER && p->reader.task.engine == &c->engines[GM_GPU])
        reader_prefetch(&p->reader);
    if (!lease_demote(p->lease))
        return true;
    probe_close(p);
    return false;
}

bool probe_open(probe *p, int argc, sqlite3_value **argv) {
    connection *c = p->lease->map->c;
    double started = gm_now_ms(), size = argc == 2 ? 0 : batch_size(c, argv[0]);
    do {
        p->must_drain = argc != 2;
        if (argc == 2)
            open_named(p, argv);
        else if (ok(c) && aim(p, size, AFFINITY_NONE, AS_STORED, true))
            read_batch(&p->reader, argv[0]);
    } while (!gpu_copes(p));
    p->ms = gm_now_ms() - started;
    return ok(c);
}

bool probe_open_column(probe *p, const gm_column *keys, variant v) {
    double started = gm_now_ms();
    do
        if (aim(p, (double)keys->rows, AFFINITY_BLOB, v, false))
            read_column(&p->reader, host_engine(p->reader.c), keys);
    while (!gpu_copes(p));
    p->reader.kind = READS_BATCH;
    p->ms = gm_now_ms() - started;
    return ok(p->lease->map->c);
}

enum { NUMBERS = 1, TEXTS = 2, BLOBS = 4 };

static unsigned ranks_in(uint64_t seen) {
    return (seen & GM_SEEN_NUMBER ? NUMBERS : 0) | (seen & GM_SEEN_TEXT ? TEXTS : 0) |
           (seen & GM_SEEN_BLOB ? BLOBS : 0);
}

static const char *note_of(const probe *p) {
    const reader *r = &p->reader;
    if (!p->index)
        return "the source's own index was quicker for these keys than building the map; "
               "gpumap_load builds it";
    unsigned keys = ranks_in(p->index->keys.column.seen), probes = ranks_in(r->tally.seen);
    if (keys && probes && !(keys & probes))
        return keys == NUMBERS && probes == TEXTS && r->task.rule.compare == GM_AS_NUMBER
                   ? "no probe has a type that could match: the keys are numbers, and the probes "
                     "are text that spells none; look for separators, symbols or the wrong column"
                   : "no probe has a type that could match: numbers, text and blobs are never "
                     "equal; declare the key's type, or convert the probes";
    if (r->note || p->snapshot->note || p->lease->note)
        return r->note ? r->note : p->snapshot->note ? p->snapshot->note : p->lease->note;
    if (p->snapshot->too_big_for_gpu && p->index->heap.engine->device == GM_CPU)
        return "the GPU's memory is too small for this, so the CPU did it; free some, or raise "
               "gpu_memory_limit";
    return NULL;
}

bool probe_next(probe *p, gm_part *part) {
    double started = gm_now_ms();
    bool more = reader_next(&p->reader, part);
    p->ms += gm_now_ms() - started;
    if (ok(p->reader.c))
        p->lease->map->last =
            (call_report){reader_names[p->reader.kind], note_of(p), p->reader.rows, p->ms};
    else if (p->source)
        blame(p->reader.c, p->source->table);
    return more;
}

void probe_close(probe *p) {
    reader_close(&p->reader);
    gm_heap_free(&p->heap);
    gm_rowset_free(&p->rented);
    probe_unpin(p->reader.c, p->pinned);
    source_close(p->source);
    snapshot_release(&p->snapshot);
    snapshot_release(&p->resident_snapshot);
    lease_release(p->resident);
    *p = (probe){p->lease,   p->want,    p->stop_at_hit,  p->stop_at_miss,
                 p->streams, p->on_host, p->counts_visits};
}

gm_column probe_gather(const probe *p, gm_heap *heap, const uint64_t *places, uint64_t count,
                       bool with_keys) {
    gm_engine *engine = p->reader.task.engine;
    gm_rows rows = {.count = count, .column = p->rented.column, .picks = places};
    if (p->index) {
        /* Keys are shown as they are stored, whichever variant matched. */
        const gm_map *stored = &p->snapshot->indexes[AS_STORED][engine->device];
        rows.column = with_keys ? stored->keys.column : p->index->keys.column;
        rows.order = p->index->keys.members;
    }
    if (!with_keys) {
        rows.column.kinds = NULL;
        rows.column.seen = GM_SEEN_INTEGER;
    }
    return gm_gather(heap, engine, rows);
}
