/* Builds the maps of a side's lookups, and makes the plan that takes its rows through them. */
#include "side.h"

static bool counts_matches(const lookup *l) {
    return l->membership.kind == BY_JOIN && !l->membership.negated;
}

/* A row with a NULL in it may or may not be IN some others, and only a search of them all can tell.
 * That matters only under NOT, as otherwise the row is left out either way. */
static bool fears_nulls(const lookup *l) {
    return l->membership.kind == BY_IN && l->membership.negated && l->membership.width > 1;
}

bool side_fears_nulls(const side *s) {
    for (int i = 0; i < s->lookup_count; i++)
        if (fears_nulls(&s->lookups[i]))
            return true;
    return false;
}

static bool fail_for_nulls(call *c) {
    return fail(c, "a row value in NOT IN has a NULL");
}

bool check_nulls(call *c, const side *s, gm_totals totals) {
    return totals.nulls && side_fears_nulls(s) ? fail_for_nulls(c) : ok(c);
}

/* ---- Plans ---- */

static gm_condition condition_for(const lookup *l, uint8_t passes) {
    const membership *m = &l->membership;
    uint8_t if_found = m->negated ? GM_SKIP : passes, if_missing = m->negated ? passes : GM_SKIP;
    gm_condition condition = {
        .test = GM_IN_MAP, .if_true = if_found, .if_false = if_missing, .if_null = if_missing};
    for (int k = 0; k < m->width; k++)
        condition.flags |= m->keys[k].nulls_match << k;
    if (m->width == 1 && m->keys[0].nulls_match && l->has_null)
        condition.if_null = if_found;
    /* IN is unknown, not false, if a NULL on one side meets any row of the other. */
    if (m->kind == BY_IN && l->has_null)
        condition.if_false = GM_SKIP;
    if (m->kind == BY_IN && (l->has_null || l->map->distinct))
        condition.if_null = GM_SKIP;
    return condition;
}

void side_plan(call *c, const side *s, const reader *r, gm_device device, gm_plan *plan) {
    plan_begin(plan, r, device);
    int weighted = 0;
    for (int i = 0; i < s->lookup_count; i++) {
        const lookup *l = &s->lookups[i];
        if (fears_nulls(l) && l->has_null)
            fail_for_nulls(c);
        if (!counts_matches(l) || !l->map->repeats)
            continue;
        if (plan->grouping.weighted)
            fail(c, "more than one join repeats rows");
        plan->grouping.weighted = true;
        weighted = i;
    }
    for (int i = 0; i < s->lookup_count; i++) {
        const lookup *l = &s->lookups[i];
        gm_condition condition = condition_for(l, plan->condition_count + 1);
        condition.field = plan->field_count;
        condition.first = i == weighted ? 0 : i == 0 ? weighted : i;
        plan->maps[condition.first] = l->map->view;
        plan->conditions[plan->condition_count++] = condition;
        for (int k = 0; k < l->membership.width; k++)
            plan->fields[plan->field_count++] =
                reader_field(r, l->first_column + k, l->comparisons[k].conversion);
    }
}

/* ---- Maps ---- */

/* The real -2^63 equals the least rowid when SQLite scans, and not when it seeks. */
static void check_least_rowid(call *c, const source *s, int first, int count) {
    for (int i = first; s->base && i < first + count; i++)
        if (s->stored[i].position == GM_ROWID_POSITION &&
            sql_integer(c, "SELECT 1 FROM %s WHERE t.%s = %lld", s->base->from, s->base->rowid,
                        INT64_MIN))
            fail(c, "a key is the least rowid, which SQLite compares in two ways");
}

static void load_keys(call *c, const lookup *l, gm_device device, gm_rowset *keys) {
    side *s = l->inner;
    check_least_rowid(c, s->source, 0, s->output_count);
    if (side_build(c, s, device) != device)
        fail(c, "two gpumap tables have their maps on different devices");
    reader *r = ok(c) ? read_source(c, (read_request){.source = s->source,
                                                      .column_count = s->source->column_count,
                                                      .order = ANY_ORDER})
                      : NULL;
    if (!r)
        return;
    gm_plan plan;
    gm_field fields[GM_MAX_KEY_COLUMNS];
    read_report report;
    side_plan(c, s, r, device, &plan);
    for (int k = 0; k < s->output_count; k++)
        fields[k] = reader_field(r, k, l->comparisons[k].conversion);
    if (load_by_plan(c, r, plan, fields, s->output_count, keys, &report))
        check_nulls(c, s, report.totals);
}

static bool has_unique_key(const lookup *l) {
    const source *s = l->inner->source;
    return l->membership.width == 1 && s->base && s->stored->unique[l->comparisons->collation];
}

static const gm_map *build_map(call *c, lookup *l, gm_device device) {
    int width = l->membership.width;
    gm_rowset keys[GM_MAX_KEY_COLUMNS] = {0};
    gm_map_options options = {.occupancy = 0.5,
                              .collation = l->comparisons->collation,
                              .width = width > 1 ? width : 0,
                              .unique = has_unique_key(l)};
    sqlite3_randomness(sizeof options.seed, &options.seed);
    load_keys(c, l, device, keys);
    for (int k = 0; k < width; k++) {
        options.collations[k] = l->comparisons[k].collation;
        l->has_null |= keys[k].column.seen & GM_SEEN_NULL;
    }
    const gm_map *map = gm_map_build(gm_queue_on(&c->engine, device), keys, &options);
    if (!map || !counts_matches(l) || !gm_map_needs_grouping(map))
        return map;
    const gm_map *grouped = gm_map_group(&c->engine, map);
    gm_map_release(map);
    return grouped;
}

static const gm_map *take_named_map(call *c, lookup *l, double probes, bool on_host) {
    bool as_numbers = l->comparisons->conversion == GM_AS_NUMBER &&
                      !is_numeric(key_of_map(l->use->named)->affinity);
    const gm_map *map = use_map(c, l->use,
                                (demand){.variant = as_numbers ? AS_NUMBERS : AS_STORED,
                                         .probes = probes,
                                         .on_host = on_host,
                                         .grouped = counts_matches(l)});
    l->has_null = map && map->view.column.seen & GM_SEEN_NULL;
    return gm_map_retain(map);
}

void lookup_build(call *c, lookup *l, gm_device device, bool on_host) {
    if (!l->map && ok(c))
        l->map = l->use ? take_named_map(c, l, 0, on_host) : build_map(c, l, device);
}

gm_device side_build(call *c, side *s, gm_device device) {
    for (lookup *l = s->lookups; l < s->lookups + s->lookup_count && ok(c); l++)
        if (l->use && !l->map && (l->map = take_named_map(c, l, s->rows, false)))
            device = l->map->device;
    for (lookup *l = s->lookups; l < s->lookups + s->lookup_count && ok(c); l++) {
        check_least_rowid(c, s->source, l->first_column, l->membership.width);
        lookup_build(c, l, device, false);
        if (l->map && l->map->device != device)
            fail(c, "two gpumap tables have their maps on different devices");
        if (l->inner)
            side_drop_maps(l->inner);
    }
    return device;
}

void side_drop_maps(side *s) {
    for (lookup *l = s->lookups; l < s->lookups + s->lookup_count; l++) {
        gm_map_release(l->map);
        l->map = NULL;
        if (l->inner)
            side_drop_maps(l->inner);
    }
}
