/* Answers a membership for one row at a time, from a map on the host. Until that is built, and
 * whenever it cannot tell, it sends SQLite to the membership as the user wrote it. */
#include <math.h>

#include "gpu/core/tuple.h"
#include "parameters.h"
#include "side.h"

/* Planning takes about this long, and so waits until SQLite has taken as much. */
#define PLANNING_MS 1.0

/* SQLite is given this many times what a build would take, so that with the build it is at most
 * half as long again. */
#define PATIENCE 2.0

struct row_lookup {
    char *text;
    gm_value parameters;
    int64_t keys;
    bool copies_inner;

    enum { UNPLANNED, PLANNED, BUILT, ABANDONED } state;
    double started_ms, due_ms; /* for the next state */
    uint64_t asked, next_look; /* rows so far; and at which to look at the clock */
    fragment fragment;
    lookup lookup;
    converter converters[GM_MAX_KEY_COLUMNS];
};

enum { COPIES_INNER = 1, NTH_SHIFT = 1, KEYS_SHIFT = 8 }; /* in an id */

static int64_t digest_keys(const membership *m) {
    uint64_t digest = m->kind;
    for (int k = 0; k < m->width; k++) {
        const char *cursor = m->keys[k].outer;
        for (token t; (t = next_token(&cursor)).kind != TOKEN_END;)
            for (int i = 0; i < t.size; i++)
                digest = strchr("\"`", t.text[i]) ? digest : gm_mix64(digest + (uint8_t)t.text[i]);
        digest = gm_mix64(digest);
    }
    return (int64_t)(digest >> 33);
}

int64_t row_lookup_id(int nth, const membership *m, bool copies_inner) {
    return digest_keys(m) << KEYS_SHIFT | nth << NTH_SHIFT | (copies_inner ? COPIES_INNER : 0);
}

row_lookup *row_lookup_new(call *c, int64_t id, const char *text, gm_value parameters) {
    uint32_t size = parameters.kind == GM_BLOB ? parameters.size : 0;
    row_lookup *l = allocate(c, sizeof *l + size);
    if (!l)
        return NULL;
    bool at_once = id & COPIES_INNER || c->connection->rewrite == REWRITE_ALWAYS;
    *l = (row_lookup){.text = format(c, "%s", text),
                      .parameters = gm_bytes_value(
                          GM_BLOB, size ? memcpy(l + 1, parameters.bytes, size) : "", size),
                      .keys = id >> KEYS_SHIFT,
                      .copies_inner = at_once,
                      .state = c->connection->rewrite == REWRITE_NEVER ? ABANDONED : UNPLANNED,
                      .started_ms = gm_now_ms(),
                      .due_ms = at_once ? 0 : PLANNING_MS};
    if (l->text)
        return l;
    sqlite3_free(l);
    return NULL;
}

static void abandon(row_lookup *l) {
    lookup_close(&l->lookup);
    fragment_close(&l->fragment);
    l->state = ABANDONED;
}

void row_lookup_free(row_lookup *l) {
    if (!l)
        return;
    abandon(l);
    for (int k = 0; k < GM_MAX_KEY_COLUMNS; k++)
        converter_close(&l->converters[k]);
    sqlite3_free(l->text);
    sqlite3_free(l);
}

gm_value row_lookup_parameter(const row_lookup *l, int64_t number) {
    return parameter_at(l->parameters, number);
}

/* The fragment's whole FROM is only there to give the outer keys their types. */
static bool open_only_lookup(call *c, fragment *f, lookup *l) {
    analysis *a = &f->analysis;
    selection outer = {.scope = f->query, .from = from_text(c, a, f->arm->from)};
    if (!f->arm->where || !read_membership(c, a, &outer, f->arm->where, &l->membership) ||
        !lookup_open(c, a, &outer, l))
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

static void advance(call *c, row_lookup *l, int key_count) {
    lookup *only = &l->lookup;
    poll_retain(c->connection);
    if (l->state == UNPLANNED && fragment_open(c, &l->fragment, l->text, l->parameters) &&
        open_only_lookup(c, &l->fragment, only) && only->membership.width == key_count &&
        digest_keys(&only->membership) == l->keys && !is_being_changed(c, only)) {
        l->state = PLANNED;
        l->due_ms = l->copies_inner ? 0 : PATIENCE * lookup_cost_ms(c->connection, only);
    }
    if (l->state == PLANNED && gm_now_ms() - l->started_ms >= l->due_ms) {
        lookup_build(c, only, GM_CPU, true);
        l->state = BUILT;
    }
    poll_release(c->connection);
    if (l->state == UNPLANNED || !ok(c))
        abandon(l);
    leave_to_sqlite(c);
}

static verdict look_up(call *c, row_lookup *l, sqlite3_value **keys) {
    const lookup *only = &l->lookup;
    const membership *m = &only->membership;
    const gm_map_view *map = &only->map->view;
    uint64_t words[GM_MAX_KEY_COLUMNS];
    uint32_t sizes[GM_MAX_KEY_COLUMNS];
    uint8_t kinds[GM_MAX_KEY_COLUMNS] = {0};
    gm_row row = {words, sizes, kinds, 1};
    bool has_null = false;
    for (int k = 0; k < m->width; k++) {
        gm_row_set(
            row, k,
            convert(c, &l->converters[k], value_from(c, keys[k]), only->comparisons[k].conversion));
        has_null |= kinds[k] == GM_NULL && !m->keys[k].nulls_match;
    }
    bool found = !has_null && (m->width > 1          ? gm_map_has_tuple(map, row)
                               : kinds[0] == GM_NULL ? only->has_null
                                                     : gm_map_has(map, gm_row_get(row, 0)));
    if (!found && m->kind == BY_IN && (only->has_null || (has_null && only->map->distinct)))
        return m->width > 1 ? ASK_SQLITE : IS_UNKNOWN;
    return found != m->negated ? IS_TRUE : IS_FALSE;
}

verdict row_lookup_ask(call *c, row_lookup *l, int argc, sqlite3_value **keys) {
    /* Rows may be slow or quick, so the clock is read less often as more go by. */
    if (l->state < BUILT && l->asked++ == l->next_look) {
        l->next_look = l->asked + l->asked / 16;
        if (gm_now_ms() - l->started_ms >= l->due_ms)
            advance(c, l, argc);
    }
    return l->state == BUILT && argc == l->lookup.membership.width ? look_up(c, l, keys)
                                                                   : ASK_SQLITE;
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
