/* Decodes the rows that the engine cannot: those that overflow their page, or need a default. */
#include "reader.h"

typedef struct decoder {
    reader *r;
    gm_heap heap;
    uint8_t *page;
    gm_scratch payload;
} decoder;

/* A copy of a cell with at least `needed` bytes of its payload in one place. */
static bool assemble(decoder *d, const gm_cell *cell, uint32_t needed, gm_cell *whole) {
    pager *p = &d->r->pager;
    uint32_t next = gm_be32(cell->payload + cell->local);
    if (needed / p->page_size > p->pages)
        return pager_corrupt(p, next);
    uint8_t *bytes =
        gm_scratch_get(&d->payload, (uint64_t)needed + p->page_size + GM_PAGE_PADDING, false);
    if (!bytes)
        return false;
    d->r->used_overflow = true;
    *whole =
        (gm_cell){memcpy(bytes, cell->payload, cell->local), cell->size, cell->local, cell->rowid};
    for (; whole->local < needed; next = gm_be32(d->page)) {
        if (!gm_poll(&d->heap.engine->queue) || !pager_allows(p, next) ||
            !pager_read(p, next, 1, d->page))
            return false;
        uint32_t size = (uint32_t)gm_min(p->page_size - 4, whole->size - whole->local);
        memcpy(bytes + whole->local, d->page + 4, size);
        whole->local += size;
    }
    memset(bytes + whole->local, 0, GM_PAGE_PADDING);
    return true;
}

/* Asks SQL for one row that is older than the column. All such rows have the same value. */
static gm_value default_value(reader *r, int64_t rowid) {
    connection *c = r->c;
    const source *s = r->source;
    gm_chunk *layout = &r->feed.layout;
    if (layout->has_default)
        return layout->fallback;
    if (!r->fallback) {
        sqlite3_stmt *row = r->tree.is_table
                                ? sql_prepare(c, "SELECT t.\"%w\" FROM %s WHERE %s = %lld",
                                              s->column, s->from, s->rowid, rowid)
                                : sql_prepare(c, "SELECT t.\"%w\" FROM %s%s LIMIT 1 OFFSET %lld",
                                              s->column, s->from, s->order, rowid - 1);
        if (!sql_row(c, row))
            pager_corrupt(&r->pager, s->tree.root);
        else if (!(r->fallback = sqlite3_value_dup(sqlite3_column_value(row, 0))))
            fail_for_memory(c);
        sqlite3_finalize(row);
    }
    gm_value value = r->fallback ? value_from(c, r->fallback) : (gm_value){0};
    if (value.size <= GM_MAX_FALLBACK_BYTES) {
        layout->has_default = true;
        layout->fallback = value;
    }
    return value;
}

static bool decode_row(decoder *d, const gm_chunk *chunk, uint32_t row) {
    reader *r = d->r;
    gm_cell cell = {0};
    gm_value value = {0};
    bool found = gm_chunk_cell(chunk, *gm_segment_of(chunk, row), row, &cell);
    gm_cell whole = cell;
    gm_decoded decoded = found ? gm_cell_field(&whole, chunk->field, &value) : GM_DAMAGED;
    /* At most twice: for the rest of the header, then for the field. */
    while (decoded == GM_BEYOND) {
        if (!assemble(d, &cell, value.size, &whole))
            return false;
        decoded = gm_cell_field(&whole, chunk->field, &value);
    }
    if (decoded == GM_DAMAGED)
        return pager_corrupt(&r->pager, r->source->tree.root);
    int64_t rowid = r->tree.is_table ? cell.rowid : (int64_t)(r->read + row + 1);
    return gm_rowset_add(&r->gathered, decoded == GM_ABSENT ? default_value(r, rowid) : value,
                         rowid) &&
           ok(r->c);
}

bool decode_slowly(reader *r, const gm_part *part) {
    gm_engine *host = host_engine(r->c);
    uint64_t page_size = r->pager.page_size;
    decoder d = {r, {host}, .payload = {{host}}};
    d.page = gm_allocate(&d.heap, page_size);
    uint8_t *pages = gm_allocate_zeros(&d.heap, part->entries * page_size + GM_PAGE_PADDING);
    gm_segment *segments = gm_allocate(&d.heap, (part->entries + 1) * sizeof *segments);
    gm_chunk chunk = {pages, segments, part->entries, r->pager.page_size, r->feed.layout.field};
    bool decoded =
        ok(r->c) && tree_read(&r->tree, part->first_entry, part->entries, pages, segments);
    for (uint32_t row = 0; decoded && row < segments[part->entries].first_row; row++)
        decoded = decode_row(&d, &chunk, row);
    gm_heap_free(&d.payload.heap);
    gm_heap_free(&d.heap);
    return decoded;
}
