/* Gives a statement its use of a named map. */
#include "use.h"

#include <math.h>

#include "guard/clock.h"
#include "guard/early_writes.h"
#include "guard/program.h"

/* One that the running statement already has, and that a second part of it could not simply take
 * afresh, because the rows or their numbers may since have changed. */
static use *earlier_use(const named_map *m, use_kind kind) {
    for (use *u = m->uses; u; u = u->next)
        if (u->statement && !(u->isolated && kind == FOR_TABLE && is_stored(m)) &&
            u->statement == running_statement(m->connection->db))
            return u;
    return NULL;
}

/* An index that happened to cover the columns would seem to be read, and all of its own with it. */
static char *select_without_indexes(call *c, const source *s) {
    char *plain = select_text(c, s->table, s->columns, s->column_count, NULL);
    char *select = format(c, "%s%s", plain, has_pages(s->table) ? " NOT INDEXED" : "");
    sqlite3_free(plain);
    return select;
}

static void check_is_in_time(call *c, const use *u, use_kind kind) {
    const named_map *m = u->named;
    const source *s = source_of(u);
    /* The statement's lookups in the table would share a use that its function takes. */
    bool serves_table = kind == FOR_TABLE || (m->table && !is_stored(m) && !c->connection->depth);
    char *select = serves_table ? select_without_indexes(c, s) : NULL;
    char *own = format(c, "\"%w\".\"%w\"", m->schema, m->name);
    check_no_early_write(c, (first_read){.from = is_stored(m) ? own : source_table(u)->from,
                                         .name = m->name,
                                         .table = m->table,
                                         .select = select,
                                         .width = s->column_count,
                                         .has_key = true});
    sqlite3_free(select);
    sqlite3_free(own);
}

/* A source that can serve a later statement has nothing that changes with time. */
static void check_clock(call *c, const use *u) {
    const source *s = source_of(u);
    const sqlite3_vtab *own = u->named->table;
    if (s->reusable || has_pages(s->table) || !own)
        return;
    char *select = select_text(c, s->table, s->columns, s->column_count, NULL);
    if (select && note_clock_reader(c, own, select))
        check_one_now(c, own);
    sqlite3_free(select);
}

static use *new_use(call *c, named_map *m, use_kind kind) {
    use *u = allocate(c, sizeof *u);
    bool fresh = true;
    binding *b = u ? binding_take(c, m, kind == FOR_BULK || !m->used, &fresh) : NULL;
    if (!b) {
        sqlite3_free(u);
        return NULL;
    }
    table *read = underlying_table(b->source);
    /* SQLite itself protects a statement that reads and writes the same virtual table. */
    effects danger =
        kind == FOR_TABLE && is_stored(m) ? (effects){0} : effects_on(c, read, is_stored(m));
    *u = (use){.next = m->uses,
               .named = m,
               .references = 1,
               .binding = b,
               .isolated = danger.writes,
               .keeps_payloads = danger.writes && danger.rereads && !is_stored(m),
               .statement =
                   danger.writes || !has_pages(b->source->table) ? running_statement(c->db) : 0,
               .data_version = data_version(c->db, read->schema),
               .changes = sqlite3_total_changes64(c->db),
               .followed_changes = sqlite3_total_changes64(c->db),
               .writes = m->writes};
    m->references++;
    m->used = true;
    m->uses = u;
    poll_retain(c->connection);
    if (fresh)
        map_forget_spelling(m);
    check_clock(c, u);
    if (map_device(m) == ON_GPU && !gm_started(GM_GPU))
        gm_queue_on(&c->engine, GM_GPU);
    /* A binding that was lost may have been lost to DETACH, unless another use holds the file. */
    if (ok(c))
        adopt_set(c, u, fresh && !u->next ? CHECK_FILE : 0);
    if (u->isolated) {
        map_set_release(&u->set); /* its first lookup decides what it sees */
        check_is_in_time(c, u, kind);
    }
    if (kind == FOR_TABLE && is_stored(m) && u->next)
        check_update_of_stored(c, m->table, m->name);
    if (ok(c))
        return u;
    use_release(u);
    return NULL;
}

use *use_take(call *c, named_map *m, use_kind kind) {
    use *u = earlier_use(m, kind);
    if (u)
        u->references++;
    else if (!(u = new_use(c, m, kind)))
        name_in_error(c, m->name);
    return u;
}

/* Whether SQLite would look a key up in the tables under a view, and not in a copy of its rows. */
static bool view_is_searched_in_place(call *c, const use *u, bool in_subquery) {
    enum { DETAIL = 3 };
    const table *view = source_table(u);
    char *outer = format(c, "\"%w\".sqlite_master AS o", view->schema);
    char *match = format(c, "%s WHERE t.\"%w\" = +o.name COLLATE %s", view->from,
                         source_of(u)->columns->name, collation_names[key_collation(u)]);
    sqlite3_stmt *plan =
        in_subquery
            ? sql_prepare(c, "EXPLAIN QUERY PLAN SELECT (SELECT 1 FROM %s) FROM %s", match, outer)
            : sql_prepare(c, "EXPLAIN QUERY PLAN SELECT 1 FROM %s CROSS JOIN %s", outer, match);
    bool is_copied = false;
    while (sql_row(c, plan)) {
        const char *step = sql_text(c, plan, DETAIL);
        is_copied |= !sqlite3_strglob("MATERIALIZE *", step) ||
                     !sqlite3_strglob("SEARCH * USING AUTOMATIC *", step);
    }
    sqlite3_finalize(plan);
    sqlite3_free(outer);
    sqlite3_free(match);
    return !is_copied;
}

static bool sqlite_sees_writes(call *c, use *u, const sqlite3_vtab *through) {
    if (has_source_index(u))
        return true;
    if (u->in_sqlite == NOT_ASKED_YET) {
        bool in_subquery = through && is_read_by_subquery(c, through);
        bool sees =
            has_pages(source_table(u)) ? in_subquery : view_is_searched_in_place(c, u, in_subquery);
        u->in_sqlite = sees ? SEES_WRITES : SEES_A_COPY;
    }
    return u->in_sqlite == SEES_WRITES;
}

/* A stored table's own writes are always followed. */
void use_follow_new_writes(call *c, use *u, const sqlite3_vtab *through) {
    enum { FEW_LOOKUPS = 16, ROWS_READ_PER_LOOKUP = 128 };
    if (u->isolated || is_stored(u->named) || next_running_writer(c->db, NULL) ||
        !sqlite_sees_writes(c, u, through))
        return;
    map_set_release(&u->set);
    const source *s = source_of(u);
    /* SQL would not convert the keys, nor show which of them are computed numbers. */
    if (s->table->kind == VIEW && !s->columns->masked &&
        key_of_map(u->named)->affinity == s->columns->affinity)
        u->view_lookups =
            FEW_LOOKUPS + (uint64_t)fmax(u->named->source_rows, 0) / ROWS_READ_PER_LOOKUP;
}

bool prefers_view(use *u) {
    if (!u->view_lookups)
        return false;
    u->view_lookups--;
    return gm_prefers("SQL for a view after a write", true);
}

void use_release(use *u) {
    assert(!u || u->references > 0);
    if (!u || --u->references)
        return;
    named_map *m = u->named;
    use **link = &m->uses;
    while (*link != u)
        link = &(*link)->next;
    *link = u->next;
    poll_release(m->connection);
    rollback_watch_close(&u->watch);
    drop_payloads(u);
    sqlite3_free(u->payloads.note);
    sqlite3_free(u->checked_columns);
    gm_heap_free(&u->fetched.heap);
    map_set_release(&u->set);
    converter_close(&u->converter);
    binding_return(m, u->binding);
    sqlite3_free(u);
    map_release(m);
}

/* Looks the name up, and has the authorizer's say on the gpumap table as well as on the source. */
static use *use_after_search(call *c, sqlite3_value *name, use_kind kind) {
    bool stable;
    named_map *m = map_named(c, name, &stable);
    if (m && map_hides(c, m, 0))
        fail_with(c, SQLITE_AUTH, "the authorizer hides the key of %s", m->name);
    use *u = m && ok(c) ? use_take(c, m, kind) : NULL;
    if (u && stable) {
        map_forget_spelling(m);
        m->spelling = sqlite3_mprintf("%s", sqlite3_value_text(name));
    }
    return u;
}

static use *use_by_spelling(call *c, sqlite3_value *name, const char *text, use_kind kind) {
    named_map *m = text ? c->connection->maps : NULL;
    while (m && !(m->spelling && m->spare_bindings && !strcmp(m->spelling, text)))
        m = m->next;
    if (m) {
        m->references++;
        use *u = use_take(c, m, kind);
        bool still_named = u && m->spelling;
        map_release(m);
        if (still_named)
            return u;
        use_release(u);
        if (c->error_code == SQLITE_ERROR)
            forget_failure(c);
    }
    return ok(c) ? use_after_search(c, name, kind) : NULL;
}

use *use_named(call *c, sqlite3_value *name, use_kind kind) {
    const char *text = name_from(c, name, "map");
    use *u = use_by_spelling(c, name, text, kind);
    if (!u || check_map_is_in_reach(c, u->named, text))
        return u;
    use_release(u);
    return NULL;
}
