/* Decodes the rows that the engine cannot: those that need a default, and some that overflow their
 * page. */
#include "page_reader.h"

typedef struct decoder {
    page_reader *reader;
    int *order;    /* the columns, by their positions in a record */
    bool *is_used; /* of each column, if the rows that the engine decoded are to be left out */
    bool engine_follows; /* records onto their overflow pages, if they are not too long */
    gm_overflow overflow;
} decoder;

static bool read_overflow_page(gm_call *engine, void *context, uint32_t number, uint8_t *to) {
    page_reader *r = context;
    if (!pager_allows(&r->pager, number) || !pager_read(engine, &r->pager, number, 1, to))
        return false;
    pthread_mutex_lock(&r->overflow_lock);
    if (++r->overflow_pages == r->request.most_overflow_pages)
        gm_fail(engine, GM_OVER_CAPACITY, "too many overflow pages");
    if (r->pages)
        tree_pages_add_overflow(r->pages, &r->pager, number, to);
    pthread_mutex_unlock(&r->overflow_lock);
    return gm_ok(engine);
}

gm_overflow_pages overflow_pages_of(page_reader *r) {
    return (gm_overflow_pages){.read = read_overflow_page,
                               .context = r,
                               .page_size = r->pager.page_size,
                               .file_bytes = (uint64_t)r->pager.pages * r->pager.page_size};
}

/* Asks SQL for one row that is older than the column. All such rows have the same value. */
static void learn_default(call *c, page_reader *r, int i, int64_t rowid_or_offset) {
    const table *t = r->pager.table;
    const char *name = r->request.source->stored[i].name;
    sqlite3_stmt *row = t->rowid ? sql_prepare(c, "SELECT t.\"%w\" FROM %s WHERE t.%s = %lld", name,
                                               t->from, t->rowid, rowid_or_offset)
                                 : sql_prepare(c, "SELECT t.\"%w\" FROM %s%s LIMIT 1 OFFSET %lld",
                                               name, t->from, t->order, rowid_or_offset);
    if (!sql_row(c, row))
        fail_for_page(&c->engine, t->root);
    else if (add_row(c, &r->defaults, column_value(c, row, 0), 0))
        r->places[i].default_row = (int16_t)(r->defaults.column.rows - 1);
    sqlite3_finalize(row);
}

/* The engine decodes only the fields that it uses. */
static bool is_used(const gm_pipeline *pipeline, int column_number) {
    bool is_needed[GM_MAX_OPERATIONS];
    gm_find_needed(pipeline, is_needed);
    for (uint32_t i = 0; i < pipeline->operations.count; i++)
        if (is_needed[i] && pipeline->operations.each[i].code == GM_READ &&
            pipeline->operations.each[i].number == column_number)
            return true;
    return false;
}

static bool engine_decoded(const decoder *d, const gm_cell *cell) {
    const page_reader *r = d->reader;
    gm_record record = gm_open_record(cell);
    for (const int *i = d->order; i < d->order + r->width; i++) {
        gm_value value;
        const gm_decoded decoded =
            d->is_used[*i] ? gm_read_field(cell, &record, r->places[*i].position, &value)
                           : GM_DECODED;
        if (decoded != GM_DECODED && (decoded != GM_ABSENT || !r->knew_default[*i]))
            return false;
    }
    return true;
}

static bool decode_row(call *c, decoder *d, const gm_pages *pages, uint32_t row, gm_rowset *sets) {
    page_reader *r = d->reader;
    gm_cell cell;
    if (!gm_find_cell(pages, gm_segment_of(pages, row), row, &cell))
        return fail_for_page(&c->engine, r->tree.root);
    const bool engine_followed = d->engine_follows && cell.size <= GM_FOLLOWED_BYTES;
    if (d->is_used && !engine_followed && engine_decoded(d, &cell))
        return true;
    gm_heap_free(&d->overflow.copies);
    if (!gm_follow_overflow(&d->overflow, &cell, r->places[d->order[r->width - 1]].position))
        return false;
    if (d->is_used && engine_followed && engine_decoded(d, &cell))
        return true;
    gm_record record = gm_open_record(&cell);
    for (int k = 0; k < r->width && ok(c); k++) {
        int i = d->order[k];
        gm_value value = {0};
        const gm_decoded decoded = gm_read_field(&cell, &record, r->places[i].position, &value);
        if (decoded == GM_ABSENT && r->places[i].default_row == GM_DEFAULT_UNKNOWN)
            learn_default(c, r, i, r->tree.has_rowids ? cell.rowid : (int64_t)(r->records + row));
        if (decoded != GM_DECODED &&
            gm_value_not_in_record(&r->defaults.column, r->places[i], decoded, &value))
            return fail_for_page(&c->engine, r->tree.root);
        add_row(c, &sets[i], value, cell.rowid);
    }
    return ok(c);
}

static void sort_by_position(const page_reader *r, int *order) {
    for (int i = 0, at; i < r->width; i++) {
        for (at = i; at && r->places[order[at - 1]].position > r->places[i].position; at--)
            order[at] = order[at - 1];
        order[at] = i;
    }
}

bool decode_on_host(call *c, page_reader *r, stream *s, const gm_partial *chunk) {
    uint64_t page_size = r->pager.page_size;
    gm_heap heap = {0};
    gm_rowset *sets = stream_gather(c, s, r->width);
    uint8_t *bytes =
        gm_allocate_zeros(host(c), &heap, chunk->entries * page_size + GM_PAGE_PADDING);
    gm_segment *segments = gm_allocate(host(c), &heap, (chunk->entries + 1) * sizeof *segments);
    gm_pages pages = {.bytes = bytes,
                      .segments = segments,
                      .segment_count = chunk->entries,
                      .page_size = page_size};
    decoder d = {.reader = r,
                 .engine_follows = s->pipeline.device == GM_CPU && pages_of(r).overflow.read,
                 .overflow = {.pages = overflow_pages_of(r), .host = host(c)}};
    d.order = gm_allocate(host(c), &heap, r->width * sizeof *d.order);

    d.is_used = s->pipeline.groups[0] ? gm_allocate(host(c), &heap, r->width) : NULL;
    for (int i = 0; d.is_used && i < r->width; i++)
        d.is_used[i] = is_used(&s->pipeline, i);
    bool decoded = ok(c) && tree_read(&c->engine, &r->tree, chunk->first_entry, chunk->entries,
                                      bytes, segments);
    if (decoded)
        sort_by_position(r, d.order);
    for (uint32_t row = 0; decoded && row < segments[chunk->entries].first_row; row++)
        decoded = decode_row(c, &d, &pages, row, sets);
    for (int i = 0; !decoded && sets && i < r->width; i++)
        gm_rowset_empty(&sets[i]);
    gm_heap_free(&d.overflow.copies);
    gm_heap_free(&heap);
    return decoded;
}
