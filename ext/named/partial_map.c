/* Where a probe has few rows and the map is not built, the source's own index is asked about each.
 * What it finds is made into a small map, so that the probe's pipeline is the same either way. */
#include "probe.h"

/* The source's index has already applied the collation, so here only equal bytes are equal. */
static gm_map *map_of_values(call *c, gm_rowset *values) {
    return map_of_keys(c, GM_CPU, values,
                       (gm_map_options){.occupancy = 0.5, .collation = GM_BINARY});
}

static void look_up(call *c, use *u, gm_value value, gm_rowset *keys, gm_rowset *found) {
    /* A TEXT column would turn a number that is bound to it into text. */
    if (source_of(u)->columns->affinity == AFFINITY_TEXT && gm_rank(value.kind) == 1)
        return;
    for (uint64_t count = source_find(c, u, value, false, found); count && ok(c); count--)
        add_row(c, keys, value, 0);
}

gm_map *build_partial_map(call *c, use *u, const gm_column *values, gm_conversion conversion,
                          gm_rowset *found) {
    gm_rowset converted = {0}, keys = {0};
    for (uint64_t i = 0; i < values->rows && not_interrupted(c); i++) {
        gm_value value = gm_column_value(values, i);
        add_row(c, &converted, convert(c, &u->converter, value, conversion), 0);
    }
    gm_map *distinct = map_of_values(c, &converted);
    for (uint64_t i = 0; distinct && i < values->rows && not_interrupted(c); i++) {
        gm_value value = gm_column_value(&distinct->view.column, i);
        if (value.kind != GM_NULL &&
            gm_first_row_at(&distinct->view, gm_map_find(&distinct->view, value)) == i)
            look_up(c, u, value, &keys, found);
    }
    gm_map_release(distinct);
    gm_map *map = map_of_values(c, &keys);
    assert(!map || !found || found->column.rows == map->view.column.rows);
    if (!map || !gm_map_needs_grouping(map))
        return map;
    gm_map *grouped = gm_map_group(&c->engine, map);
    gm_map_release(map);
    return grouped;
}
