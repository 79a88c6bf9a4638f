/*
 * Goes on with a fragment's rows as SQLite would, once the connection has written between two.
 *
 * SQLite's cursor would go on from the last row, through the table as it now is. An inner side that
 * it searches in place would show the write too, and one that it had copied would not. So the rest
 * come from a SELECT of the rows after that one. It tests the memberships of the first kind, and
 * the maps, which are from before the write, answer the others.
 */
#include "fragment_rows.h"

/* ---- Before the first row ---- */

static void add_to_position(call *c, fragment_rows *r, const char *schema, const char *table_name,
                            const char *name, const char *collation) {
    analysis *a = &r->fragment->analysis;
    token alias = qualifier_of(r->fragment->arm->from);
    resumption *m = &r->resumption;
    if (sql_is_masked(c, schema, table_name, name))
        fail(c, "the authorizer hides the key that its rows are kept in order of");

    m->order = analysis_format(c, a, "%s%s%.*s.\"%w\" COLLATE \"%w\"", m->order,
                               m->width ? ", " : "", alias.size, alias.text, name, collation);
    add_expression(c, a, &m->parts,
                   bind_column(c, scope_of_fragment(r->fragment), NULL, r->fragment->outer.input,
                               analysis_format(c, a, "%s", name)));
    if (m->parts.count != ++m->width)
        fail(c, "its rows have no rowid or primary key");
}

/* Only a WITHOUT ROWID table is listed as an index. */
void find_position(call *c, fragment_rows *r) {
    enum { NAME = 2, DESCENDING = 3, COLLATION = 4, IS_KEY = 5 };
    fragment *f = r->fragment;
    const from_item *item = f->arm->from;
    char *name = token_text(c, item->name);
    char *schema =
        item->schema.kind == TOKEN_END ? find_schema(c, name) : token_text(c, item->schema);
    sqlite3_stmt *parts = sql_pragma(c, schema, "index_xinfo", name);
    while (sql_row(c, parts)) {
        /* Its cursor would give a row again if a write raised the first such column. */
        if (!sqlite3_column_int(parts, IS_KEY))
            fail(c,
                 "it has no rowid and columns beside its key, and could not go on after a write");
        if (sqlite3_column_int(parts, DESCENDING))
            fail(c, "its primary key descends, and it could not go on after a write");
        add_to_position(c, r, schema, name, sql_text(c, parts, NAME),
                        sql_text(c, parts, COLLATION));
    }
    sqlite3_finalize(parts);
    if (!r->resumption.width) {
        const char *rowid = rowid_name_among(columns_of(c, &f->analysis, f->query, f->outer.from));
        add_to_position(c, r, schema, name, rowid ? rowid : "", "BINARY");
        r->resumption.is_rowid = true;
    }
    sqlite3_free(schema);
    sqlite3_free(name);
}

static query_plan plan_with_only(call *c, fragment *f, const lookup *l) {
    return plan_of(c, &f->analysis,
                   stand_alone(c, &f->analysis, f->query, "SELECT 1 FROM %s %.*s WHERE %s",
                               f->outer.from, l->join.size, l->join.text,
                               l->join.text ? "1" : l->test));
}

/* The copies that SQLite makes for the whole fragment must all be accounted for by its lookups. */
void find_copied_sides(call *c, fragment_rows *r) {
    fragment *f = r->fragment;
    side *s = r->outer;
    query_plan whole = plan_of(c, &f->analysis, f->text);
    int copies = count_copies(whole);
    bool is_known = whole.count && !has_any_subquery(s->relation.conditions);
    for (lookup *l = s->lookups; l < s->lookups + s->lookup_count && is_known; l++) {
        query_plan plan = s->lookup_count == 1 ? whole : plan_with_only(c, f, l);
        inner_reading reading = how_inner_is_read(plan, l->membership.kind == BY_IN);
        l->is_copied = reading == READS_COPY;
        copies -= count_copies(plan);
        is_known = reading != READS_BOTH;
    }
    if (!is_known || copies)
        fail(c, "SQLite would see later writes in only part of an inner side");
}

static bool is_not_aborted(call *c, fragment_rows *r) {
    check_not_aborted(c, &r->resumption.aborts, underlying_table(r->outer->source)->schema);
    return ok(c);
}

/* After a write, the maps that stand for copies must be on the host. By then it would be too late
 * to find that they do not fit within memory_limit. */
void watch_for_writes(call *c, fragment_rows *r) {
    for (lookup *l = r->outer->lookups; l < r->outer->lookups + r->outer->lookup_count; l++)
        if (l->is_copied && c->connection->caller.budgets[GM_CPU].limit)
            lookup_copy_to_host(c, l);
    note_meanings(c, r->fragment->text, &r->resumption.meanings);
    if (is_not_aborted(c, r))
        watch_open(c, &r->resumption.watch, r->fragment->text);
}

/* ---- After a write ---- */

/* The CASE keeps SQLite from looping over the inner rows, which it would do again after each write.
 * Under NOT IN, it looks just once for a NULL among them; and there was none, as a row has passed.
 */
static const char *live_test(call *c, analysis *a, const lookup *l) {
    const membership *m = &l->membership;
    return m->kind == BY_IN && m->negated && m->width == 1
               ? analysis_format(c, a,
                                 "CASE WHEN %s THEN 1 WHEN NOT (%s) THEN 0 ELSE (%s) NOTNULL END",
                                 l->test, l->test, key_list(c, a, m, false))
               : analysis_format(c, a, "CASE WHEN %s THEN 1 END", l->test);
}

/* Its columns are the outputs, and then the outer keys of each lookup that SQLite had copied. */
static sqlite3_stmt *prepare_rest(call *c, fragment_rows *r) {
    analysis *a = &r->fragment->analysis;
    const side *s = r->outer;
    const resumption *m = &r->resumption;
    const char *keys = "", *tests = "", *places = "?";
    for (int i = 1; i < m->width; i++)
        places = analysis_format(c, a, "%s, ?", places);
    for (int i = 0; i < s->relation.conditions.count; i++) {
        span condition = s->relation.conditions.each[i]->node->text;
        tests = analysis_format(c, a, "%s AND CASE WHEN %.*s THEN 1 END", tests, condition.size,
                                condition.text);
    }
    for (const lookup *l = s->lookups; l < s->lookups + s->lookup_count; l++)
        if (l->is_copied)
            keys = analysis_format(c, a, "%s, %s", keys, key_list(c, a, &l->membership, false));
        else
            tests = analysis_format(c, a, "%s AND %s", tests, live_test(c, a, l));
    a->bytes_left = UINT32_MAX;
    return sql_prepare(
        c, "%s\n",
        stand_alone(c, a, s->relation.scope, "SELECT %s%s FROM %s WHERE (%s) > (%s)%s ORDER BY %s",
                    all_outputs(c, r), keys, s->relation.from, m->order, places, tests, m->order));
}

/* The position of the SELECT's present row, which outlasts its next step. NULL if it has none. */
static sqlite3_value **copy_position(call *c, const fragment_rows *r) {
    int width = r->resumption.width;
    sqlite3_value **position =
        sqlite3_stmt_busy(r->by_sqlite) ? allocate(c, width * sizeof(sqlite3_value *)) : NULL;
    for (int i = 0; position && i < width; i++)
        if (!(position[i] = sqlite3_value_dup(
                  sqlite3_column_value(r->by_sqlite, r->output_count - width + i))))
            fail_for_memory(c);
    return position;
}

static void free_position(const fragment_rows *r, sqlite3_value **position) {
    for (int i = 0; position && i < r->resumption.width; i++)
        sqlite3_value_free(position[i]);
    sqlite3_free(position);
}

/* Starts the SELECT again, so that any copy that it makes is a fresh one. That would hide a
 * rollback that has spoilt its cursors. */
static void restart_rest(call *c, fragment_rows *r, sqlite3_value **position) {
    resumption *m = &r->resumption;
    sqlite3_reset(r->by_sqlite);
    for (int i = 0; i < m->width && ok(c); i++)
        if (sqlite3_bind_value(r->by_sqlite, i + 1, position[i]) != SQLITE_OK)
            fail_for_memory(c);
    if (is_not_aborted(c, r))
        m->changes = sqlite3_total_changes64(c->db);
}

void resume_rows(call *c, fragment_rows *r) {
    side *s = r->outer;
    watch_close(&r->resumption.watch);
    if (is_not_aborted(c, r))
        check_meanings(c, &r->resumption.meanings);
    sqlite3_stmt *rest = prepare_rest(c, r);
    for (int i = 0; rest && i < r->resumption.width; i++)
        bind_value(c, rest, i + 1, output_value(c, r, r->output_count - r->resumption.width + i));
    drop_rows(r);
    r->by_sqlite = rest;
    r->resumption.changes = sqlite3_total_changes64(c->db);
    r->resumption.has_begun = true;
    for (lookup *l = s->lookups; l < s->lookups + s->lookup_count; l++)
        if (l->is_copied)
            lookup_move_to_host(c, l);
        else
            lookup_drop_map(l);
}

static bool passes_copied_sides(call *c, fragment_rows *r) {
    int at = r->output_count;
    for (lookup *l = r->outer->lookups; l < r->outer->lookups + r->outer->lookup_count; l++) {
        gm_value keys[GM_MAX_KEY_COLUMNS];
        for (int k = 0; l->is_copied && k < l->membership.width; k++)
            keys[k] = column_value(c, r->by_sqlite, at++);
        if (l->is_copied && lookup_answer(c, l, keys) != IS_TRUE)
            return false;
    }
    return true;
}

static bool next_passing_row(call *c, fragment_rows *r) {
    bool has_row;
    while ((has_row = sql_row(c, r->by_sqlite)) && !passes_copied_sides(c, r))
        continue;
    return has_row;
}

/* The SELECT's subqueries open a cursor for each row, where a join would not. That aborts it once
 * it has expired, as after CREATE TEMP TABLE or some pragmas; and it is then started again. */
bool next_resumed_row(call *c, fragment_rows *r) {
    sqlite3_value **position = copy_position(c, r);
    if (position && r->resumption.changes != sqlite3_total_changes64(c->db))
        restart_rest(c, r, position);
    bool has_row = next_passing_row(c, r);
    if (position && c->error_code == SQLITE_ABORT_ROLLBACK && r->resumption.aborts.cursor) {
        forget_failure(c);
        restart_rest(c, r, position);
        has_row = next_passing_row(c, r);
    }
    free_position(r, position);
    if (sqlite3_stmt_status(r->by_sqlite, SQLITE_STMTSTATUS_REPREPARE, true))
        check_meanings(c, &r->resumption.meanings);
    return has_row && ok(c);
}
