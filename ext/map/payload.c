/*
 * Payloads: the columns of a gpumap table after its key.
 *
 * A rowid table's are fetched with one SELECT each, until that has cost what loading the column
 * would; the column then belongs to the lease. Any other source's rows are known only by position,
 * so its payloads are loaded with its keys and belong to the snapshot.
 */
#include "map.h"

enum {
    ROWS_PER_FETCH = 64, /* that are loaded in the time of one */
    FREE_FETCHES = 64,
    LONGEST_LOADED = 256, /* bytes on average; longer values would take too much memory */
};

const char *load_payload(lease *l, int i, gm_engine *engine, gm_conversion store, gm_rowset *rows) {
    reader r = {l->map->c, {engine}};
    source *s = map_open_source(l->map, i);
    if (s) {
        r.task.rule = loading_rule(s, store);
        read_source(&r, s);
    }
    reader_load(&r, rows);
    source_close(s);
    if (!ok(r.c)) {
        gm_heap_free(&rows->heap);
        *rows = (gm_rowset){0};
    }
    return r.note;
}

static payload *payload_of(lease *l, int i) {
    if (!l->payloads)
        l->payloads = allocate(l->map->c, l->map->definition.column_count * sizeof *l->payloads);
    return l->payloads ? &l->payloads[i] : NULL;
}

void lease_drop_payloads(lease *l) {
    for (int i = 0; l->payloads && i < l->map->definition.column_count; i++)
        gm_heap_free(&l->payloads[i].rows.heap);
    sqlite3_free(l->payloads);
    l->payloads = NULL;
}

const gm_rowset *kept_payload(const lease *l, const snapshot *s, int i) {
    if (l->payloads && l->payloads[i].rows.heap.engine)
        return &l->payloads[i].rows;
    return s && s->payloads[i].heap.engine ? &s->payloads[i] : NULL;
}

void lease_keep_payloads(lease *l, snapshot *s, uint64_t used) {
    connection *c = l->map->c;
    bool has_rowids = lease_source(l)->kind == ROWID_TABLE;
    if (!s || (has_rowids && !l->frozen))
        return;
    for (int i = 1; i < s->column_count && ok(c); i++)
        if (column_is_used(used, i) && !kept_payload(l, s, i) && (!has_rowids || payload_of(l, i)))
            load_payload(l, i, host_engine(c), GM_AS_IS,
                         has_rowids ? &l->payloads[i].rows : &s->payloads[i]);
}

/* Loads a rowid table's column if its fetches have cost enough, and otherwise says when to ask
 * again. Where it stays slow, the map's note says why. */
static void review(lease *l, payload *p, int i) {
    map *m = l->map;
    uint64_t worth =
        FREE_FETCHES + (uint64_t)(m->rows < 0 ? lease_rows(l) : m->rows) / ROWS_PER_FETCH;
    p->next_review = p->fetches < worth ? worth : UINT64_MAX;
    if (p->fetches < worth)
        return;
    if (p->bytes / p->fetches > LONGEST_LOADED) {
        l->note = "the payloads are long, so each was fetched with a SELECT; leave them out, and "
                  "join the source on map_rowid for the rows that need them";
    } else if (ok(m->c)) {
        l->note = load_payload(l, i, host_engine(m->c), GM_AS_IS, &p->rows);
        if (m->c->fault.status == GM_NO_MEMORY) {
            forget_failure(m->c);
            l->note = "the payloads do not fit in memory, so each was fetched with a SELECT; free "
                      "some, or raise memory_limit";
        }
    }
    if (!m->last.note)
        m->last.note = l->note;
}

static gm_value fetch_by_rowid(lease *l, int i, int64_t rowid) {
    gm_value value;
    payload *p = payload_of(l, i);
    if (p && ++p->fetches > gm_max(p->next_review, FREE_FETCHES))
        review(l, p, i);
    if (fetch_value(l, i, gm_word_value(GM_INTEGER, rowid), &value) && p)
        p->bytes += value.size;
    return value;
}

gm_value payload_value(lease *l, const snapshot *s, int i, gm_value key, int64_t rowid) {
    /* The application may write the source between two rows, and expect to see that. */
    int64_t changes = sqlite3_total_changes64(l->map->c->db);
    if (changes != l->payload_changes && !l->frozen)
        lease_drop_payloads(l);
    l->payload_changes = changes;
    lease_refresh(l);
    const gm_rowset *kept = kept_payload(l, s, i);
    uint64_t row = kept ? row_with_rowid(&kept->column, rowid) : GM_NONE;
    gm_value value = {0};
    if (row != GM_NONE)
        value = gm_column_value(&kept->column, row);
    else if (lease_source(l)->kind == ROWID_TABLE && !l->frozen)
        value = fetch_by_rowid(l, i, rowid);
    else if (!kept)
        fetch_value(l, i, lease_source(l)->rowid ? gm_word_value(GM_INTEGER, rowid) : key, &value);
    return convert(&l->converter, value, l->binding->stores[i]);
}
