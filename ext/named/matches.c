/* Brings the map's rows that a probe matched to the host, many at a time, as they may be on a GPU.
 */
#include "probe.h"

static gm_selection select_places(const probe *p, const uint64_t *places, uint64_t count) {
    return (gm_selection){
        .count = count, .picks = {(void *)places, true}, .order = p->map->view.members};
}

/* A column's rowids, beside values that mean nothing and take no work. */
static gm_column without_values(gm_column values) {
    values.kinds = NULL;
    values.arena_bytes = 0;
    values.seen = GM_SEEN_INTEGER;
    return values;
}

gm_column gather_matches(call *c, const probe *p, gm_heap *heap, const uint64_t *places,
                         uint64_t count, bool with_keys) {
    assert(p->options.sink == GM_MATCHES && !gm_map_needs_grouping(p->map));
    gm_column rows = with_keys ? *p->keys : without_values(*p->keys);
    return gm_gather(&c->engine, heap, p->map->device, &rows, select_places(p, places, count));
}

/* The numbers of the map's rows at these places. Those are its rowids, if it is given none. */
static const uint64_t *row_numbers(call *c, const probe *p, gm_heap *heap, const uint64_t *places,
                                   uint64_t count) {
    if (!p->map->view.members.data)
        return places;
    gm_column unnumbered = without_values(*p->keys);
    unnumbered.rowids.data = NULL;
    unnumbered.first_rowid = 0;
    gm_column rows =
        gm_gather(&c->engine, heap, p->map->device, &unnumbered, select_places(p, places, count));
    for (uint64_t i = 0; i < rows.rows; i++)
        rows.words[i] = (uint64_t)gm_column_rowid(&rows, i);
    return rows.words;
}

gm_column gather_payloads(call *c, const probe *p, gm_heap *heap, const uint64_t *places,
                          const gm_column *matched) {
    const gm_column *loaded = p->set ? loaded_payload(p->use, p->set, 1) : NULL;
    if (!loaded || loaded->rows != p->keys->rows)
        return (gm_column){0};
    gm_heap temporary = {0};
    gm_selection rows = {
        .count = matched->rows,
        .picks = {(void *)row_numbers(c, p, &temporary, places, matched->rows), true}};
    gm_column values = gm_gather(&c->engine, heap, GM_CPU, loaded, rows);
    gm_heap_free(&temporary);
    /* The payloads may have been loaded after a write that the map does not have. */
    for (uint64_t i = 0; i < values.rows; i++)
        if (gm_column_rowid(&values, i) != gm_column_rowid(matched, i))
            return (gm_column){0};
    return values;
}
