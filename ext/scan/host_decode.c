/* Decodes the rows that the engine cannot: those that overflow their page, or need a default. */
#include "page_reader.h"

typedef struct decoder {
    page_reader *reader;
    int *order;    /* the columns, by their positions in a record */
    bool *is_used; /* of each column, if the rows that the engine decoded are to be left out */
    uint8_t *overflow_page;
    gm_scratch payload;
} decoder;

/* Makes `whole` a copy of a cell with at least `needed` bytes of its payload in one place. */
static bool follow_overflow(call *c, decoder *d, const gm_cell *cell, uint32_t needed,
                            gm_cell *whole) {
    pager *p = &d->reader->pager;
    assert(cell->local < needed && needed <= cell->size);
    uint32_t next = gm_be32(cell->payload + cell->local);
    if (needed / p->page_size > p->pages)
        return fail_for_page(&c->engine, next);
    uint8_t *bytes = gm_scratch_get(host(c), &d->payload,
                                    (uint64_t)needed + p->page_size + GM_PAGE_PADDING, false);
    if (!bytes)
        return false;
    *whole = *cell;
    whole->payload = memcpy(bytes, cell->payload, cell->local);
    for (; whole->local < needed; next = gm_be32(d->overflow_page)) {
        if (++d->reader->overflow_pages == d->reader->request.most_overflow_pages)
            return fail_with(c, SQLITE_TOOBIG, "too many overflow pages");
        if (next == 1)
            return fail_for_page(&c->engine, next);
        if (!not_interrupted(c) || !pager_allows(p, next) ||
            !pager_read(&c->engine, p, next, 1, d->overflow_page))
            return false;
        if (d->reader->pages)
            tree_pages_add_overflow(d->reader->pages, p, next, d->overflow_page);
        uint32_t size = (uint32_t)gm_min(p->page_size - 4, whole->size - whole->local);
        memcpy(bytes + whole->local, d->overflow_page + 4, size);
        whole->local += size;
    }
    if ((whole->local == whole->size) != !next)
        return fail_for_page(&c->engine, next);
    memset(bytes + whole->local, 0, GM_PAGE_PADDING);
    return true;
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
    if (d->is_used && engine_decoded(d, &cell))
        return true;
    gm_cell whole = cell;
    gm_record record = gm_open_record(&whole);
    for (int k = 0; k < r->width && ok(c); k++) {
        int i = d->order[k];
        gm_value value = {0};
        gm_decoded decoded;
        while ((decoded = gm_read_field(&whole, &record, r->places[i].position, &value)) ==
               GM_BEYOND) {
            if (!follow_overflow(c, d, &cell, value.size, &whole))
                return false;
            record = gm_open_record(&whole);
        }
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
    decoder d = {.reader = r};
    d.order = gm_allocate(host(c), &heap, r->width * sizeof *d.order);
    d.overflow_page = gm_allocate(host(c), &heap, page_size);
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
    gm_heap_free(&d.payload.heap);
    gm_heap_free(&heap);
    return decoded;
}
