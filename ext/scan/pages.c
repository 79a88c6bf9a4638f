/* Reads a source: from its pages while that is safe, and otherwise through SQL. */
#include "gpu/choice.h"
#include "page_reader.h"

enum {
    BYTES_PER_ROW = 20,       /* a guess, for a database whose pages cannot be read */
    ROWS_IF_HIDDEN = 1000000, /* and another, where the authorizer hides even their number */
};

static double rows_by_file_size(call *c, const table *t) {
    double pages = (double)sql_pragma_integer(c, t->schema, "page_count");
    double page_size = (double)sql_pragma_integer(c, t->schema, "page_size");
    return pages < 0 || page_size < 0 ? ROWS_IF_HIDDEN : pages * page_size / BYTES_PER_ROW;
}

double estimate_rows(call *c, const source *s) {
    return estimate_size(c, s).rows;
}

tree_size estimate_size(call *c, const source *s) {
    pager p = {0};
    tree_size size = s->base && pager_open(c, &p, s->base) ? tree_estimate(c, &p, s->base->root)
                                                           : (tree_size){0};
    pager_close(&p);
    size.rows = size.leaves > 0 ? size.rows : rows_by_file_size(c, underlying_table(s));
    size.leaves = size.leaves > 0 && !reason_not_to_decode(s, s->stored_count) ? size.leaves : 0;
    return size;
}

/* Drops the stream's partial results from `kept` on, and leaves their rows and the rest to SQL. */
static bool change_to_sql(call *c, page_reader *r, stream *s, uint32_t kept) {
    const table *t = r->request.source->base;
    if (s->pipeline.groups[0])
        return fail(c, "could not go on reading pages: %s", r->pager.refusal);
    while (s->count > kept)
        gm_heap_free(&s->partials[--s->count].heap);
    if (r->tree.root != t->root)
        return fail(c, "could not go on reading an index: %s", r->pager.refusal);
    r->rest = read_rest_by_sql(c, r->request, r->records, r->rowid, r->last_rowid);
    r->base.name = "sql";
    r->base.root = 0;
    r->base.note = r->pager.refusal;
    version_read_by_sql(&r->base.version, c->db, t);
    return ok(c);
}

/* SQLite may have had control since the last look, and written. Under WAL that leaves the committed
 * pages as they are, and a writing statement goes on seeing those. */
static bool pages_are_still_readable(call *c, page_reader *r) {
    table_state state = table_changed(c, r->pager.table, &r->base.version, 0);
    if (state == CHANGED)
        return pager_refuse(&r->pager,
                            "the database was committed to while the rows were being read");
    return state == UNCHANGED || r->pager.precedes_writes ||
           (pager_list_changes(c, &r->pager) && tree_allowed(&r->tree));
}

static void finish_pages(call *c, page_reader *r) {
    column_keeper *keeper = r->request.keeper;
    tree_pages_finish(c, r->pages, &r->tree);
    r->base.read = page_version_now(c, &r->pager, r->pages);
    r->pages = NULL;
    if (keeper && !r->resident && r->base.read.pages)
        keeper->pages_were_read(c, keeper, &r->base.read, r->records);
}

static bool read_resident(call *c, page_reader *r, stream *s) {
    if (r->first->methods->read(c, r->first, s))
        return true;
    reader_close(r->first);
    r->first = NULL;
    if (!r->tree.entry_count)
        r->base.read = page_version_copy(&r->resident->version);
    return r->tree.entry_count;
}

static bool read_chunks(call *c, reader *base, stream *s) {
    page_reader *r = (page_reader *)base;
    if (r->first)
        return read_resident(c, r, s);
    if (r->rest)
        return r->rest->methods->read(c, r->rest, s);
    if (r->request.streams && !base->must_drain && !pages_are_still_readable(c, r))
        return change_to_sql(c, r, s, 0);
    /* The first chunk may be all that is wanted, and a GPU's readers would take 100 MB at once. */
    bool may_stop = r->request.streams || s->pipeline.until != GM_UNTIL_END;
    uint32_t most = gm_prefers("one chunk of pages alone", may_stop && !r->next_entry)
                        ? 1
                        : gm_choose_size("the chunks of pages in a run",
                                         gm_min(MAX_PARTIALS, r->tree.entry_count));
    gm_page_list list = pages_of(r);
    for (int i = 0; i < r->width; i++)
        r->knew_default[i] = r->places[i].default_row != GM_DEFAULT_UNKNOWN;
    if (stream_room(c, s, most))
        s->count = gm_run_pages(&c->engine, &s->pipeline, &list, r->next_entry, s->partials, most,
                                MAX_WAITING_BYTES);
    for (uint32_t i = 0; i < s->count && ok(c); i++) {
        const gm_partial chunk = s->partials[i];
        if (gm_needs_sqlite(&chunk) && !(chunk.tally.seen & GM_SEEN_SETBACKS)) {
            if (!decode_on_host(c, r, s, &chunk))
                return change_to_sql(c, r, s, i);
            gm_heap_free(&s->partials[i].heap);
            stream_help_gathered(c, s, &s->partials[i]);
            if (s->pipeline.groups[0])
                s->partials[i].tally = gm_add_tallies(s->partials[i].tally, chunk.tally);
        }
        s->partials[i].tally.seen &= ~GM_SEEN_NEEDS_SQLITE;
        r->next_entry = chunk.first_entry + chunk.entries;
        r->records += chunk.records;
        r->rowid = chunk.records ? chunk.last_rowid : r->rowid;
    }
    if (r->next_entry == r->tree.entry_count && r->pages && ok(c))
        finish_pages(c, r);
    return r->next_entry < r->tree.entry_count;
}

/* Some of a tree's leaves, from the first to the last, as the entries of a list. */
typedef struct spread_leaves {
    const page_reader *reader;
    uint64_t count;
} spread_leaves;

static uint32_t read_spread(gm_call *engine, const void *context, uint64_t first, uint32_t count,
                            uint8_t *pages, gm_segment *segments) {
    const spread_leaves *spread = context;
    const tree *t = &spread->reader->tree;
    uint32_t bytes = 0, rows = 0;
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t entry = (first + i) * (t->entry_count - 1) / gm_max(spread->count - 1, 1);
        const uint32_t used = tree_read(engine, t, entry, 1, pages + bytes, segments + i);
        if (!used)
            return 0;
        segments[i].page += bytes;
        segments[i].first_row = rows;
        segments[i + 1].first_row = rows += segments[i + 1].first_row;
        bytes += used;
    }
    return bytes;
}

static void sample_pages(call *c, reader *base, stream *s, uint64_t rows) {
    page_reader *r = (page_reader *)base;
    if (r->first) {
        r->first->methods->sample(c, r->first, s, rows);
        return;
    }
    const double leaves = (double)r->tree.entry_count * (double)rows / (r->tree.rows + 1);
    const spread_leaves spread = {r, gm_min((uint64_t)leaves + 2, r->tree.entry_count)};
    gm_page_list list = pages_of(r);
    list.entries = spread.count;
    list.read = read_spread;
    list.context = &spread;
    if (spread.count && stream_room(c, s, MAX_PARTIALS))
        s->count = gm_run_pages(&c->engine, &s->pipeline, &list, 0, s->partials, MAX_PARTIALS,
                                MAX_WAITING_BYTES);
}

static void close_pages(reader *base) {
    page_reader *r = (page_reader *)base;
    reader_close(r->first);
    reader_close(r->rest);
    if (r->request.keeper)
        r->request.keeper->close(r->request.keeper);
    tree_pages_release(r->pages);
    page_version_free(&r->base.read);
    tree_free(&r->tree);
    pager_close(&r->pager);
    gm_rowset_free(&r->defaults);
    sqlite3_free(r->places);
    sqlite3_free(r->knew_default);
    sqlite3_free(r);
}

const char *reason_not_to_decode(const source *s, int width) {
    for (int i = 0; i < width; i++)
        if (s->stored[i].masked || s->stored[i].position == NO_POSITION)
            return s->stored[i].masked ? "the authorizer hides the column"
                                       : "the column is computed; make it STORED";
    return width > GM_MAX_PAGE_OUTPUTS ? "there are too many columns to decode; leave some out"
                                       : NULL;
}

static reader *read_without_pages(call *c, read_request request) {
    const source *s = request.source;
    reader *r = read_by_sql(c, request, INT64_MAX);
    if (r) {
        r->note = s->note ? s->note : "a virtual table has no pages; copy its rows to a table";
        r->rows = rows_by_file_size(c, s->table);
        r->has_rowids = true;
    }
    return r;
}

reader *read_source(call *c, read_request request) {
    static const reader_methods methods = {
        .read = read_chunks, .sample = sample_pages, .close = close_pages};
    const source *s = request.source;
    assert(request.column_count == s->column_count || s->base == s->table);
    assert(s->base || !request.keeper);
    if (!s->base)
        return read_without_pages(c, request);
    page_reader *r = allocate(c, sizeof *r);
    if (!r && request.keeper)
        request.keeper->close(request.keeper);
    if (!r)
        return NULL;
    *r = (page_reader){.base = {.methods = &methods,
                                .name = "pages",
                                .source = s,
                                .gives_base = true,
                                .numbered = !s->table->rowid},
                       .overflow_lock = PTHREAD_MUTEX_INITIALIZER,
                       .request = request,
                       .width = stored_columns_read(&request),
                       .last_rowid = request.streams && s->base->rowid ? last_rowid_of(c, s->base)
                                                                       : INT64_MAX};
    const char *reason = reason_not_to_decode(s, r->width);
    bool readable = pager_open(c, &r->pager, s->base);
    if (reason) {
        r->pager.unjournaled = false;
        readable = pager_refuse(&r->pager, reason);
    }
    readable = readable && choose_tree(c, r);
    reader *chosen = readable ? &r->base : read_by_sql(c, request, r->last_rowid);
    if (chosen) {
        chosen->version = table_version_now(c, s->base, &r->pager);
        chosen->has_rowids = !readable || (s->base->rowid && chosen->root == s->base->root);
        chosen->note = r->pager.refusal;
        chosen->is_optional = request.is_optional;
        chosen->rows = readable ? r->tree.rows : estimate_rows(c, s);
        /* An index's records have no rowid to go on from after a write. */
        chosen->must_drain = readable && r->tree.entry_count && !r->tree.has_rowids;
    }
    if (readable && r->resident) {
        const resident_rows *rows = r->resident;
        r->first = read_columns(c, rows->device, rows->columns, r->width, rows->count);
        r->base.name = "resident";
        r->base.rows = (double)rows->count;
    }
    if (!readable)
        close_pages(&r->base);
    if (ok(c))
        return chosen;
    reader_close(chosen);
    return NULL;
}
