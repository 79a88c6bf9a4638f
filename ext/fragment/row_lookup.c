/* Answers a membership for one row at a time, from a map on the host. Until that is built, and
 * whenever it cannot tell, it sends SQLite to the membership as the user wrote it. */
#include <math.h>

#include "gpu/core/tuple.h"
#include "query/meanings.h"
#include "side.h"
#include "storage/write_watch.h"

/* Planning takes about this long, and so waits until SQLite has taken as much. */
#define PLANNING_MS 1.0

/* SQLite is given this many times what a build would take, so that with the build it is at most
 * half as long again. */
#define PATIENCE 2.0

struct row_lookup {
    char *text;
    parameter_list *parameters;
    gm_value packed_parameters;
    int64_t keys;
    bool builds_at_once, spans_writes;

    enum { UNPLANNED, PLANNED, BUILT, ABANDONED } state;
    double started_ms, due_ms; /* for the next state */
    uint64_t asked, next_look; /* rows so far; and at which to look at the clock */
    fragment fragment;
    lookup lookup;
    bool needs_watch; /* SQLite would see a write to the inner side that came between two rows */
    uint64_t first_stamp; /* of the connection's writes, as the statement began */
    write_watch watch;    /* from when the map is built */
};

enum { COPIES_INNER = 1, NTH_SHIFT = 1, KEYS_SHIFT = 8 }; /* in an id */

static int64_t digest_keys(call *c, analysis *a, const membership *m) {
    uint64_t digest = m->kind;
    for (int k = 0; k < m->width; k++) {
        const char *cursor = text_of_expression(c, a, m->keys[k].outer);
        for (token t; cursor && (t = next_token(&cursor)).kind != TOKEN_END;)
            for (int i = 0; i < t.size; i++)
                digest = strchr("\"`", t.text[i]) ? digest : gm_mix64(digest + (uint8_t)t.text[i]);
        digest = gm_mix64(digest);
    }
    return (int64_t)(digest >> 33);
}

int64_t row_lookup_id(call *c, analysis *a, int nth, const membership *m, bool copies_inner) {
    return digest_keys(c, a, m) << KEYS_SHIFT | nth << NTH_SHIFT |
           (copies_inner ? COPIES_INNER : 0);
}

uint64_t row_lookup_stamp(call *c) {
    return gm_mix64(stamp_of_writes(c->db)) + stamp_of_schemas(c);
}

row_lookup *row_lookup_new(call *c, int64_t id, const char *text, gm_value parameters,
                           uint64_t first_stamp) {
    uint32_t size = parameters.kind == GM_BLOB ? parameters.size : 0;
    row_lookup *l = allocate(c, sizeof *l + size);
    if (!l)
        return NULL;
    fragment_terms terms;
    read_terms(text, &terms);
    bool needs_watch = terms.rows == ONE_AT_A_TIME && !(id & COPIES_INNER);
    bool at_once = id & COPIES_INNER ||
                   gm_prefers("a map at the first row", c->connection->rewrite == REWRITE_ALWAYS);
    /* Whatever SQLite works out just once for the membership, it must do so when it would have. */
    *l = (row_lookup){.text = format(c, "%s", text),
                      .parameters = parameters_open(c, parameters),
                      .packed_parameters = gm_bytes_value(
                          GM_BLOB, size ? memcpy(l + 1, parameters.bytes, size) : "", size),
                      .keys = id >> KEYS_SHIFT,
                      .builds_at_once = at_once,
                      .spans_writes = terms.rows == ONE_AT_A_TIME,
                      .state = c->connection->rewrite == REWRITE_NEVER ? ABANDONED : UNPLANNED,
                      .started_ms = gm_now_ms(),
                      .due_ms = at_once ? 0 : PLANNING_MS,
                      .next_look = needs_watch,
                      .needs_watch = needs_watch,
                      .first_stamp = first_stamp};
    if (ok(c))
        return l;
    row_lookup_free(l);
    return NULL;
}

static void abandon(row_lookup *l) {
    watch_close(&l->watch);
    lookup_close(&l->lookup);
    fragment_close(&l->fragment);
    l->state = ABANDONED;
}

void row_lookup_free(row_lookup *l) {
    if (!l)
        return;
    abandon(l);
    parameters_close(l->parameters);
    sqlite3_free(l->text);
    sqlite3_free(l);
}

gm_value row_lookup_parameter(const row_lookup *l, int64_t number) {
    return parameter_at(l->parameters, number);
}

/* The fragment's whole FROM is only there to give the outer keys their types. */
static bool open_only_lookup(call *c, fragment *f, lookup *l) {
    analysis *a = &f->analysis;
    const relation outer = relation_of_block(c, a, f->block);
    if (f->block->conjuncts.count != 1 ||
        !read_membership(c, a, &outer, *f->block->conjuncts.each, &l->membership) ||
        !lookup_open(c, &f->binder, l))
        return false;
    lookup_measure(c, a, l, 0);
    return ok(c);
}

/* Whether the statement may change the inner rows between one outer row and the next. */
static bool is_being_changed(call *c, const lookup *l) {
    bool changed =
        l->use ? l->use->isolated : effects_on(c, underlying_table(l->inner->source), true).writes;
    for (int i = 0; l->inner && i < l->inner->lookup_count; i++)
        changed |= is_being_changed(c, &l->inner->lookups[i]);
    return changed;
}

/* A map that stands for SQLite's copy is built now or never. */
static bool is_due(const row_lookup *l) {
    return l->builds_at_once ||
           gm_prefers("a map in mid-run", gm_now_ms() - l->started_ms >= l->due_ms);
}

static void advance(call *c, row_lookup *l, int key_count) {
    lookup *only = &l->lookup;
    /* SQLite may have made an automatic index at the first row, or a name may have changed. */
    if (l->spans_writes && l->first_stamp != row_lookup_stamp(c)) {
        abandon(l);
        return;
    }
    poll_retain(c->connection);
    int timeout = stop_waiting_for_locks(c);
    if (l->state == UNPLANNED &&
        fragment_open(c, &l->fragment, l->text, l->packed_parameters, true) &&
        open_only_lookup(c, &l->fragment, only) && only->membership.width == key_count &&
        digest_keys(c, &l->fragment.analysis, &only->membership) == l->keys &&
        !is_being_changed(c, only)) {
        l->state = PLANNED;
        l->due_ms = l->builds_at_once ? 0 : PATIENCE * lookup_cost_ms(c->connection, only);
    }
    if (l->state == PLANNED && is_due(l)) {
        lookup_build(c, only, GM_CPU, true);
        if (l->needs_watch)
            watch_open(c, &l->watch, l->fragment.text);
        l->state = BUILT;
        note_work(c, GM_CPU);
    }
    wait_for_locks_again(c, timeout);
    poll_release(c->connection);
    if (l->state == UNPLANNED || !ok(c))
        abandon(l);
    leave_to_sqlite(c);
}

/* Whether some inner row would equal the outer one, if their NULLs were other values. */
static bool may_equal_a_tuple(call *c, const gm_map_view *map, gm_row row) {
    enum { ROWS_PER_POLL = 1 << 16 };
    for (uint64_t at = 0; at < map->column.rows && ((at + 1) % ROWS_PER_POLL || not_interrupted(c));
         at++) {
        bool may_equal = true;
        for (uint32_t k = 0; k < map->tuples.width && may_equal; k++) {
            const gm_key_column *key = &map->tuples.columns[k];
            gm_value inner = gm_column_value(&key->values, at), outer = gm_row_get(row, k);
            may_equal = inner.kind == GM_NULL || outer.kind == GM_NULL ||
                        !gm_compare(inner, outer, key->collation);
        }
        if (may_equal)
            return true;
    }
    return false;
}

truth_value lookup_answer(call *c, lookup *l, const gm_value *keys) {
    const membership *m = &l->membership;
    const gm_map_view *map = &l->map->view;
    uint64_t words[GM_MAX_KEY_COLUMNS];
    uint32_t sizes[GM_MAX_KEY_COLUMNS];
    uint8_t kinds[GM_MAX_KEY_COLUMNS] = {0};
    gm_row row = {words, sizes, kinds, 1};
    bool has_null = false, is_converted = false;
    for (int k = 0; k < m->width; k++) {
        gm_row_set(row, k, convert(c, &l->converters[k], keys[k], l->comparisons[k].conversion));
        has_null |= kinds[k] == GM_NULL && !m->keys[k].nulls_match;
        is_converted |= kinds[k] != keys[k].kind;
    }
    /* Some versions do not convert a row value that has a NULL. */
    if (m->kind == BY_IN && has_null && is_converted)
        return ASK_SQLITE;
    bool found =
        !has_null && (m->width > 1          ? gm_map_find_tuple(map, row) != GM_NONE
                      : kinds[0] == GM_NULL ? l->has_null
                                            : gm_map_find(map, gm_row_get(row, 0)) != GM_NONE);
    if (!found && m->kind == BY_IN && (l->has_null || (has_null && l->map->distinct)) &&
        (m->width == 1 || may_equal_a_tuple(c, map, row)))
        return IS_UNKNOWN;
    return found != m->negated ? IS_TRUE : IS_FALSE;
}

truth_value row_lookup_ask(call *c, row_lookup *l, int argc, sqlite3_value **keys) {
    /* Rows may be slow or quick, so the clock is read less often as more go by. */
    if (l->state < BUILT && l->asked++ == l->next_look) {
        l->next_look = l->asked + l->asked / 16;
        if (is_due(l))
            advance(c, l, argc);
    }
    if (l->watch.db && watch_saw_write(c, &l->watch))
        abandon(l);
    if (l->state != BUILT || argc != l->lookup.membership.width)
        return ASK_SQLITE;
    gm_value values[GM_MAX_KEY_COLUMNS];
    for (int k = 0; k < argc; k++)
        values[k] = value_from(c, keys[k]);
    return lookup_answer(c, &l->lookup, values);
}

void row_lookup_explain(call *c, fragment *f, gm_rowset *steps) {
    lookup only = {0};
    if (open_only_lookup(c, f, &only))
        lookup_explain(c, &only, GM_CPU, steps);
    else if (leave_to_sqlite(c))
        add_step(c, steps,
                 "SQLite answers it after all, as its keys compare in a way that a map cannot");
    lookup_close(&only);
}
