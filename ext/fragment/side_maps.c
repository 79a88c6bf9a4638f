/* Builds the maps of a side's lookups, and makes the pipeline that takes its rows through them. */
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

bool check_nulls(call *c, const side *s, gm_tally totals) {
    return totals.nulls && side_fears_nulls(s) ? fail_for_nulls(c) : ok(c);
}

/* ---- Pipelines ---- */

static gm_operation operation_for(const lookup *l) {
    const membership *m = &l->membership;
    bool passes_if_missing = m->negated, passes_if_null = m->negated;
    gm_operation op = {.code = GM_LOOK_UP, .count = (uint8_t)m->width};
    for (int k = 0; k < m->width && m->width > 1; k++)
        op.first |= (uint32_t)m->keys[k].nulls_match << k;
    if (m->width == 1 && m->keys[0].nulls_match && l->has_null)
        passes_if_null = !m->negated;
    /* IN is unknown, not false, if a NULL on one side meets any row of the other. */
    passes_if_missing &= m->kind != BY_IN || !l->has_null;
    passes_if_null &= m->kind != BY_IN || !(l->has_null || l->map->distinct);
    op.flags = (m->negated ? GM_FALSE_IF_FOUND : 0) | (passes_if_missing ? GM_TRUE_IF_MISSING : 0) |
               (passes_if_null ? GM_TRUE_IF_NULL : 0);
    return op;
}

repeats side_begin_pipeline(call *c, const side *s, const reader *r, gm_device device,
                            gm_pipeline *pipeline) {
    repeats found = {0};
    pipeline_begin(pipeline, r, device);
    for (int i = 0; i < s->lookup_count; i++) {
        const lookup *l = &s->lookups[i];
        gm_operation op = operation_for(l);
        op.number = (uint16_t)i;
        for (int k = 0; k < l->membership.width; k++)
            op.operands[k] =
                reader_value(pipeline, r, l->first_column + k, l->comparisons[k].conversion);
        const gm_operand answer = gm_add_operation(&pipeline->operations, op);
        gm_add_filter(&pipeline->operations, answer);
        pipeline->maps[i] = l->map->view;
        if (fears_nulls(l) && l->has_null)
            fail_for_nulls(c);
        if (!counts_matches(l) || !l->map->repeats)
            continue;
        if (found.are_possible)
            fail(c, "more than one join repeats rows");
        assert(!(op.flags & GM_TRUE_IF_NULL)); /* as only an anti-join has IS for a key */
        found = (repeats){.are_possible = true, .map = op.number, .answer = answer};
    }
    return found;
}

bool has_no_rows(call *c, analysis *a, const side *s) {
    sqlite3_stmt *any = try_prepare(
        c, a, "", select_from(c, a, &s->relation, "1", conjunction_of(c, a, "", s->hints)));
    bool is_empty = any && !sql_row(c, any) && ok(c);
    sqlite3_finalize(any);
    return is_empty;
}

bool side_asks_sqlite(const side *s) {
    bool asks = asks_sqlite(s->source);
    for (int i = 0; i < s->lookup_count; i++)
        asks |= s->lookups[i].inner && side_asks_sqlite(s->lookups[i].inner);
    return asks;
}

/* ---- Maps ---- */

/* The real -2^63 equals the least rowid when SQLite scans, and not when it seeks. */
static void check_least_rowid(call *c, const source *s, int first, int count) {
    for (int i = first; s->base && i < first + count; i++)
        if (is_rowid(s, i) && sql_integer(c, "SELECT 1 FROM %s WHERE t.%s = %lld", s->base->from,
                                          s->base->rowid, INT64_MIN))
            fail(c, "a key is the least rowid, which SQLite compares in two ways");
}

/* For IN, SQLite looks for a NULL only at the start of an index, and so misses those at its end. */
static void check_nulls_come_first(call *c, const lookup *l) {
    const source *s = l->inner->source;
    const table *t = stored_for(s, 0) ? s->base : NULL;
    for (int i = 0; t && l->has_null && l->membership.kind == BY_IN && i < t->index_count; i++)
        if (t->indexes[i].descends && t->indexes[i].columns[0] == stored_for(s, 0)->number)
            fail(c, "a key is NULL, which SQLite may overlook in a descending index");
}

static void begin_inner_pipeline(call *c, const void *inner, const reader *r, gm_device device,
                                 gm_pipeline *pipeline) {
    side_begin_pipeline(c, inner, r, device, pipeline);
}

/* The inner side's own lookups have their maps, on the device. */
static recipe recipe_for(const lookup *l, gm_device device) {
    const side *s = l->inner;
    const source *from = s->source;
    int width = l->membership.width;
    const column *first = stored_for(from, 0);
    recipe r = {
        .request = {.source = from, .column_count = from->column_count, .order = ANY_ORDER},
        .options = {.occupancy = 0.5,
                    .collation = l->comparisons->collation,
                    .width = width > 1 ? width : 0,
                    .unique = width == 1 && first && first->unique[l->comparisons->collation]},
        .only_memberships = !counts_matches(l) || is_rowid(from, 0), /* which never repeats */
        .is_private = side_fears_nulls(s),
        .begin_pipeline = s->lookup_count ? begin_inner_pipeline : NULL,
        .context = s,
        .input_device = device};
    for (int k = 0; k < width; k++) {
        r.conversions[k] = l->comparisons[k].conversion;
        r.options.collations[k] = l->comparisons[k].collation;
    }
    for (int i = 0; i < s->lookup_count; i++) {
        const lookup *input = &s->lookups[i];
        const map_set *set = input->use ? input->use->set : input->set;
        r.is_private |= !(r.inputs[i] = set && input->map ? set->serial : 0);
    }
    return r;
}

static void take_map(lookup *l, const gm_map *map) {
    gm_map_retain(map);
    gm_map_release(l->map);
    l->map = map;
    l->has_null = map && gm_map_has_null(map);
}

void lookup_find(call *c, lookup *l) {
    recipe r = recipe_for(l, GM_CPU);
    assert(!l->entry && !l->set);
    l->entry = entry_of_recipe(c, &r);
    if ((l->set = find_set(c, l->entry, &r, false)))
        take_map(l, map_set_any(l->set));
}

/* A SELECT that SQLite is to run may have totals or memberships of its own. */
static void rewrite_select(call *c, const side *s) {
    enum { LEAST_REPORTED_ROWS = 30000 };
    table *select = s->source->table;
    const bool may_report = !s->relation.from && gm_prefers("a look for reports in an inner side",
                                                            s->rows >= LEAST_REPORTED_ROWS);
    char *text = (may_report ? may_gain : may_have_membership)(select->sql)
                     ? rewritten_select(c, select->sql, FOR_INNER_SIDE)
                     : NULL;
    if (text) {
        sqlite3_free(select->sql);
        select->sql = text;
    }
}

/* The time starts at the first row, as SQLite too would have had to do what comes before that. */
typedef struct build_limit {
    struct build_limit *outer;
    double most_ms, end_ms;
} build_limit;

bool build_is_in_time(connection *owner) {
    double now = gm_now_ms();
    for (build_limit *limit = owner->build_limit; limit; limit = limit->outer) {
        limit->end_ms = limit->end_ms ? limit->end_ms : now + limit->most_ms;
        if (now >= limit->end_ms)
            return false;
    }
    return true;
}

static void make_inner_set(call *c, lookup *l, gm_device device) {
    if (side_build(c, l->inner, device) != device)
        fail(c, "two gpumap tables have their maps on different devices");
    if (ok(c) && !l->inner->source->base)
        rewrite_select(c, l->inner);
    if (!ok(c))
        return;
    recipe r = recipe_for(l, device);
    read_report report;
    entry_close(l->entry);
    l->entry = entry_of_recipe(c, &r);
    build_limit limit = {.outer = c->connection->build_limit};
    if (l->is_costly && l->membership.kind != BY_IN) {
        limit.most_ms = (double)gm_choose("the time for a costly side", (uint64_t)l->most_ms, 1);
        c->connection->build_limit = &limit;
    }
    const double started_ms = gm_now_ms();
    l->set = make_set(c, l->entry, &r, device, &report);
    l->read_ms = l->inner->source->base ? 0 : gm_now_ms() - started_ms;
    c->connection->build_limit = limit.outer;
    check_nulls(c, l->inner, report.tally);
}

static void count_uses(const lookup *l) {
    entry_use(l->set ? l->entry : NULL);
    for (int i = 0; l->inner && i < l->inner->lookup_count; i++)
        count_uses(&l->inner->lookups[i]);
}

static void build_map(call *c, lookup *l, gm_device device) {
    check_least_rowid(c, l->inner->source, 0, l->inner->output_count);
    if (!l->set)
        make_inner_set(c, l, device);
    else
        for (int i = 0; i < l->inner->lookup_count; i++)
            count_uses(&l->inner->lookups[i]);
    side_drop_maps(l->inner);
    entry_use(l->entry);
    if (l->set)
        take_map(l,
                 (counts_matches(l) ? map_set_grouped : map_set_map)(c, l->set, AS_STORED, device));
    check_nulls_come_first(c, l);
}

static void take_named_map(call *c, lookup *l, double probes, bool on_host) {
    bool as_numbers = l->comparisons->conversion == GM_AS_NUMBER &&
                      !is_numeric(key_of_map(l->use->named)->affinity);
    take_map(l, use_map(c, l->use,
                        (demand){.variant = as_numbers ? AS_NUMBERS : AS_STORED,
                                 .probes = probes,
                                 .on_host = on_host,
                                 .grouped = counts_matches(l)}));
}

void lookup_build(call *c, lookup *l, gm_device device, bool on_host) {
    if (l->use && !l->map && ok(c))
        take_named_map(c, l, 0, on_host);
    else if (l->inner && ok(c))
        build_map(c, l, device);
    if (l->inner && device == GM_CPU && start_helping(c)) {
        build_map(c, l, device);
        stop_helping(c);
    }
}

/* SQLite makes the rows of an IN only once an outer row has come as far as that. */
static void check_costly_in_is_needed(call *c, const side *s) {
    for (const lookup *l = s->lookups; l < s->lookups + s->lookup_count; l++)
        if (l->is_costly && l->membership.kind == BY_IN && !l->set &&
            (s->lookup_count > 1 || has_no_rows(c, s->analysis, s)))
            fail(c, MAY_NOT_NEED_ALL);
}

gm_device side_build(call *c, side *s, gm_device device) {
    check_costly_in_is_needed(c, s);
    for (lookup *l = s->lookups; l < s->lookups + s->lookup_count && ok(c); l++)
        if (l->use && !l->map) {
            take_named_map(c, l, s->rows, false);
            device = l->map ? l->map->device : device;
        }
    for (lookup *l = s->lookups; l < s->lookups + s->lookup_count && ok(c); l++) {
        check_least_rowid(c, s->source, l->first_column, l->membership.width);
        lookup_build(c, l, device, false);
        if (l->map && l->map->device != device)
            fail(c, "two gpumap tables have their maps on different devices");
    }
    return device;
}

void lookup_copy_to_host(call *c, lookup *l) {
    if (l->map && l->map->device == GM_GPU && !l->host_copy)
        l->host_copy = gm_map_copy(host(c), l->map);
}

void lookup_move_to_host(call *c, lookup *l) {
    lookup_copy_to_host(c, l);
    if (l->map->device == GM_GPU)
        take_map(l, l->host_copy);
}

void lookup_drop_map(lookup *l) {
    bool was_kept = l->set && l->entry;
    take_map(l, NULL);
    gm_map_release(l->host_copy);
    l->host_copy = NULL;
    map_set_release(&l->set);
    entry_close(l->entry);
    l->entry = NULL;
    if (was_kept)
        cache_trim();
}

void side_drop_maps(side *s) {
    for (lookup *l = s->lookups; l < s->lookups + s->lookup_count; l++) {
        lookup_drop_map(l);
        if (l->inner)
            side_drop_maps(l->inner);
    }
}
