/* Guesses whether SQLite or gpumap would be the quicker for a side, and on which device. */
#include <math.h>

#include "side.h"

/* Nanoseconds for each row. docs/performance.md has the measurements. */
#define SQLITE_SCAN_NS 50.0
#define SQLITE_SORT_NS 250.0
#define SQL_READ_NS 120.0 /* by gpumap, through a nested SELECT */
#define PAGE_READ_NS 30.0 /* these two on one thread */
#define BUILD_NS 40.0
#define MOST_USEFUL_THREADS 8
#define SQLITE_FETCH_NS 1500.0 /* a row that it reaches through an index */

/* A costly side is given this long for each row that it and its outer side might have. */
#define COSTLY_ROW_NS 500.0
#define LEAST_COSTLY_MS 20.0

#define PASSING_SHARE 0.1      /* of the rows, if there are conditions */
#define ROWS_WORTH_A_RANGE 1e5 /* with fewer, the choice of device hardly depends on a bitmap */
#define RESCANNED_ROWS 30.0    /* take as long to scan as one takes to fetch */
#define SLACK_NS 300e3         /* a difference that is not worth asking the planner about */

/* A search of a b-tree slows as it outgrows each cache. */
static double sqlite_search_ns(double rows) {
    return rows < 1e3 ? 80 : rows < 1e5 ? 250 : 700;
}

/* With no pages to go by, the guess is the whole file. So a side is counted until it has shown
 * itself large, which costs a small part of what reading it would. */
static double count_rows(call *c, analysis *a, const side *s, double guess, double enough) {
    double most = fmin(guess / 16, enough) + 1;
    sqlite3_stmt *count = try_prepare(
        c, a, "",
        stand_alone(c, a, s->relation.scope, "SELECT count(*) FROM (SELECT 1 FROM %s LIMIT %lld)",
                    s->relation.from, (int64_t)most));
    double counted = sql_row(c, count) ? sqlite3_column_double(count, 0) : most;
    sqlite3_finalize(count);
    return counted < floor(most) ? counted : fmax(guess, most);
}

void side_measure(call *c, analysis *a, side *s, double enough) {
    const relation *rows = &s->relation;
    const tree_size size = estimate_size(c, s->source);
    s->rows = size.rows;
    s->reads_pages = size.leaves > 0;
    if (!s->reads_pages && (s->source->base || is_one_table(rows)))
        s->rows = count_rows(c, a, s, s->rows, enough);
    for (int i = 0; i < s->lookup_count; i++)
        lookup_measure(c, a, &s->lookups[i], 4 * s->rows);
}

void lookup_measure(call *c, analysis *a, lookup *l, double enough) {
    if (!l->inner)
        return;
    side_measure(c, a, l->inner, enough);
    lookup_find(c, l);
    const side *s = l->inner;
    l->most_ms = LEAST_COSTLY_MS + (s->rows + enough) * COSTLY_ROW_NS / 1e6;
    l->suits_bitmap = s->reads_pages && s->rows >= ROWS_WORTH_A_RANGE && l->membership.width == 1 &&
                      gm_suits_bitmap(range_of_rowids(c, s->source).span, (uint64_t)s->rows);
}

static double threads_of(const connection *owner) {
    return fmin(owner->caller.threads, MOST_USEFUL_THREADS);
}

double reading_ns(const connection *owner, const side *s) {
    return s->rows * (s->reads_pages ? PAGE_READ_NS / threads_of(owner) : SQL_READ_NS);
}

/* The rows that must be read for a lookup's map. */
static double rows_to_build(const lookup *l) {
    return l->inner                 ? l->inner->rows
           : has_set(l->use->named) ? 0
                                    : fmax(l->use->named->source_rows, 0);
}

double lookup_cost_ms(const connection *owner, const lookup *l) {
    if (l->set)
        return 0;
    double ms = (rows_to_build(l) * BUILD_NS / threads_of(owner) +
                 (l->inner ? reading_ns(owner, l->inner) : 0)) /
                1e6;
    for (int i = 0; l->inner && i < l->inner->lookup_count; i++)
        ms += lookup_cost_ms(owner, &l->inner->lookups[i]);
    return ms;
}

/* Whether SQLite would use an index of a relation to find its rows with a lookup's keys. */
static bool can_search(call *c, analysis *a, const relation *rows, const lookup *l, bool inner) {
    const membership *m = &l->membership;
    const char *tests = "1";
    for (int k = 0; k < m->width; k++) {
        /* The CAST has the affinity that the other side's key has. */
        const char *value =
            l->comparisons[k].conversion == GM_AS_NUMBER ? "CAST(?1 AS INTEGER)" : "?1";
        tests =
            analysis_format(c, a, "%s AND (%s) = %s COLLATE %s", tests,
                            text_of_expression(c, a, inner ? m->keys[k].inner : m->keys[k].outer),
                            value, collation_names[l->comparisons[k].collation]);
    }
    query_plan plan = plan_of(
        c, a, stand_alone(c, a, rows->scope, "SELECT 1 FROM %s WHERE %s", rows->from, tests));
    return plan.count && line_says(plan.lines, "SEARCH *") && !makes_copy(plan.lines);
}

/* IN uses an index only for a subquery that has no conditions. */
static bool can_search_inner(call *c, analysis *a, const lookup *l) {
    const membership *m = &l->membership;
    return l->use || (m->kind != BY_SET && m->inner.from &&
                      (m->kind != BY_IN || !m->inner.conditions.count) &&
                      can_search(c, a, &m->inner, l, true));
}

/* Whether SQLite would scan an inner side again for each outer row, here or at any depth. */
static bool sqlite_rescans(call *c, analysis *a, const side *s) {
    for (const lookup *l = s->lookups; l < s->lookups + s->lookup_count; l++)
        if (l->inner && ((l->membership.kind == BY_EXISTS && l->inner->rows > RESCANNED_ROWS &&
                          !can_search_inner(c, a, l)) ||
                         sqlite_rescans(c, a, l->inner)))
            return true;
    return false;
}

static double passing_rows(const side *s) {
    return s->rows * (s->relation.conditions.count || s->hints.count ? PASSING_SHARE : 1);
}

static double building_ns(const connection *owner, const side *s) {
    double ns = 0;
    for (int i = 0; i < s->lookup_count; i++)
        ns += s->lookups[i].map ? 0 : lookup_cost_ms(owner, &s->lookups[i]) * 1e6;
    return ns;
}

bool is_seen_to_be_empty(call *c, analysis *a, const side *s) {
    return gm_prefers("a look for any outer row first",
                      building_ns(c->connection, s) >= s->rows * SQLITE_SCAN_NS / 4 + SLACK_NS) &&
           has_no_rows(c, a, s);
}

bool sqlite_is_quicker(call *c, analysis *a, const side *s, bool sorts) {
    double probes = passing_rows(s);
    double ours = reading_ns(c->connection, s) + building_ns(c->connection, s),
           theirs = s->rows * (SQLITE_SCAN_NS + (sorts ? SQLITE_SORT_NS : 0)) + SLACK_NS;
    for (const lookup *l = s->lookups; l < s->lookups + s->lookup_count; l++)
        theirs += probes * sqlite_search_ns(rows_to_build(l));
    for (const lookup *l = s->lookups; l < s->lookups + s->lookup_count && ours > theirs; l++)
        if (!can_search_inner(c, a, l))
            theirs += rows_to_build(l) * SQLITE_SCAN_NS + lookup_cost_ms(c->connection, l) * 1e6;
    return gm_prefers("SQLite's search of the inner side", ours > theirs);
}

/* The keys that SQLite would start from to reach a side's rows by an index, if fewer than `most`;
 * and otherwise `most`. An inner side that is itself reached so is taken to have ten rows for each.
 */
static double fewest_keys(call *c, analysis *a, const side *s, double most) {
    for (const lookup *l = s->lookups; l < s->lookups + s->lookup_count; l++) {
        const membership *m = &l->membership;
        if (m->negated || (m->kind != BY_IN && m->kind != BY_JOIN))
            continue;
        double keys = l->map      ? (double)l->map->distinct
                      : !l->inner ? most
                                  : fmin(l->inner->rows, 10 * fewest_keys(c, a, l->inner, most));
        if (keys < most && can_search(c, a, &s->relation, l, false))
            most = keys;
    }
    return most;
}

uint64_t rows_worth_searching_for(call *c, analysis *a, const side *s) {
    double ns = reading_ns(c->connection, s) + building_ns(c->connection, s);
    for (int i = 0; i < s->lookup_count; i++)
        ns -= s->lookups[i].read_ms * 1e6; /* which SQLite would spend again */
    const double rows = ns / SQLITE_FETCH_NS;
    bool pays = ns > SLACK_NS && fewest_keys(c, a, s, rows) < rows && !sqlite_rescans(c, a, s);
    return gm_choose("the rows that SQLite may find by an index", pays ? (uint64_t)rows : 0,
                     (uint64_t)s->rows + 1);
}

/* The cost of a lookup's keys, over that of one integer. */
static double key_cost(const lookup *l) {
    if (l->use)
        return cost_factor(key_of_map(l->use->named)->affinity);
    const source *keys = l->inner->source;
    return l->membership.width == 1 && stored_for(keys, 0)
               ? cost_factor(stored_for(keys, 0)->affinity)
               : l->membership.width;
}

static void add_work(const side *s, workload *w) {
    enum { COLUMNS_PER_KEY = 3 }; /* take as long to decode and use as a key does to look up */
    double probe_cost = fmax(1, (double)s->source->stored_count / COLUMNS_PER_KEY);
    bool has_only_bitmaps = s->lookup_count;
    for (const lookup *l = s->lookups; l < s->lookups + s->lookup_count; l++) {
        double cost = key_cost(l);
        probe_cost = fmax(probe_cost, cost);
        has_only_bitmaps &= l->suits_bitmap;
        for (gm_device device = 0; l->set && device < GM_DEVICES; device++)
            w->only_on[device] +=
                map_in(l->set, AS_STORED, !device) ? 0 : (double)l->map->view.column.rows;
        if (l->inner && !l->set) {
            double *rows = cost > 1          ? &w->built
                           : l->suits_bitmap ? &w->built_as_bits
                                             : &w->in_key_sets;
            *rows += l->inner->reads_pages ? l->inner->rows * cost : 0;
            add_work(l->inner, w);
        }
    }
    *(has_only_bitmaps ? &w->probed_as_bits : &w->probed) +=
        s->reads_pages ? s->rows * probe_cost : 0;
}

gm_device side_device(connection *owner, const side *s) {
    workload w = {0};
    if (side_asks_sqlite(s) && owner->device == ON_EITHER)
        return GM_CPU;
    add_work(s, &w);
    return choose_device_for(owner, &w);
}
