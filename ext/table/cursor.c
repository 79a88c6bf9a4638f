/* The gpumap table's cursor, and its plans that read every row. */
#include "table.h"

static table *table_of(const cursor *cur) {
    return (table *)cur->base.pVtab;
}

int cursor_open(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
    table *t = (table *)base;
    cursor *cur = t->just_opened = t->spare ? t->spare : allocate(t->c, sizeof *cur);
    t->spare = NULL;
    *out = (sqlite3_vtab_cursor *)cur;
    return cur ? SQLITE_OK : finish_method(t->c, base);
}

static void forget_rows(cursor *cur) {
    listing *list = cur->listing;
    if (list) {
        gm_rowset_empty(&list->found);
        gm_heap_free(&list->heap);
        gm_heap_free(&list->order_heap);
        *list = (listing){list->found, list->heap};
    }
    if (cur->statement)
        sqlite3_finalize(cur->statement);
    if (cur->snapshot)
        snapshot_release(&cur->snapshot);
    cur->statement = NULL;
    cur->index = NULL;
    cur->order.data = NULL;
    cur->key.kind = GM_NULL;
    cur->position = cur->sort_after = cur->order_wanted = 0;
    cur->reads_joined = false;
    cur->next = cur->end = 0;
}

/* To run a subquery again, SQLite opens a new cursor and at once closes the old. The lease passes
 * from one to the other, and so lasts for the statement. */
int cursor_close(sqlite3_vtab_cursor *base) {
    cursor *cur = (cursor *)base;
    table *t = table_of(cur);
    cursor *heir = t->just_opened;
    t->just_opened = NULL;
    forget_rows(cur);
    if (heir && heir != cur && cur->lease && still_running(t->c, cur->lease->changes)) {
        heir->lease = cur->lease;
        heir->joined = cur->joined;
    } else {
        join_index_free(cur->joined.rows);
        lease_release(cur->lease);
    }
    cur->joined = (struct payload_join){0};
    if (cur->listing)
        gm_rowset_free(&cur->listing->found);
    sqlite3_free(cur->listing);
    cur->listing = NULL;
    cur->lease = NULL;
    if (t->spare)
        sqlite3_free(cur);
    else
        t->spare = cur;
    return SQLITE_OK;
}

listing *cursor_listing(cursor *cur) {
    connection *c = table_of(cur)->c;
    if (!cur->listing && (cur->listing = allocate(c, sizeof *cur->listing)))
        cur->listing->found.heap = cur->listing->heap = (gm_heap){host_engine(c)};
    return cur->listing;
}

void cursor_hold_snapshot(cursor *cur) {
    snapshot *s = cur->lease->snapshot;
    if (cur->snapshot == s)
        return;
    snapshot_release(&cur->snapshot);
    cur->snapshot = snapshot_retain(s);
    if (cur->used > 1)
        lease_keep_payloads(cur->lease, s, cur->used);
}

static void select_from_source(cursor *cur, const char *clause) {
    lease *l = cur->lease;
    char *sql = select_all_sql(l, cur->used | 1);
    cur->statement = sql_prepare(l->map->c, "%s%s", sql, clause);
    sqlite3_free(sql);
}

static void walk_index(cursor *cur, int order) {
    lease *l = cur->lease;
    listing *list = cursor_listing(cur);
    do {
        if (!list || !(list->index = lease_index(
                           l, (demand){.probes = order ? lease_rows(l) : 0, .in_order = true})))
            return;
        gm_heap_free(&list->order_heap);
        list->order_heap.engine = list->index->heap.engine;
        if (order)
            list->order = gm_map_order(list->index, &list->order_heap);
    } while (lease_demote(l));
    list->backwards = order == PLAN_DESCENDING;
    cursor_hold_snapshot(cur);
}

/* Whether the source's index gives the rows in the order of key and rowid, and with their rowids. A
 * WITHOUT ROWID table's are found in the map, by a key that only one row may have. */
static bool source_has_order(const lease *l) {
    const source *s = lease_source(l);
    return lease_can_rent(l) &&
           (s->rowid || (s->not_null && s->unique[l->map->definition.options.collation]));
}

/* The source's index gives its first rows at once, which is all that LIMIT, min or max may want.
 * A map that is already built gives all of them sooner, so it takes over after a few. */
static void scan_in_source_order(cursor *cur, int order) {
    enum { FEW_ROWS = 256, ROWS_SORTED_PER_ROW = 256 };
    lease *l = cur->lease;
    const source *s = lease_source(l);
    const char *direction = order == PLAN_DESCENDING ? "DESC" : "ASC";
    char *clause = format(
        s->c, s->rowid ? " ORDER BY 1 COLLATE %s %s, t.%s %s" : " ORDER BY 1 COLLATE %s %s",
        collation_names[l->map->definition.options.collation], direction, s->rowid, direction);
    select_from_source(cur, clause ? clause : "");
    sqlite3_free(clause);
    cur->order_wanted = order;
    if (l->snapshot && !snapshot_index(l->snapshot)->patched)
        cur->sort_after = FEW_ROWS + (int64_t)lease_rows(l) / ROWS_SORTED_PER_ROW;
}

/* Goes on from the same position in a sort of the map, if nothing can have changed the rows. */
static void change_to_sort(cursor *cur) {
    lease *l = cur->lease;
    connection *c = l->map->c;
    if (sqlite3_total_changes64(c->db) != l->changes || l->writes != l->map->writes ||
        !lease_is_current(l))
        return;
    walk_index(cur, cur->order_wanted);
    sqlite3_finalize(cur->statement);
    cur->statement = NULL;
    if (ok(c))
        cur->listing->walked = gm_min(cur->position, cur->listing->index->keys.column.rows);
}

static void scan(cursor *cur, int order) {
    lease *l = cur->lease;
    const source *s = lease_source(l);
    lease_refresh(l);
    if (!order && !l->frozen && source_is_table(s))
        select_from_source(cur, s->order);
    else if (order && source_has_order(l))
        scan_in_source_order(cur, order);
    else
        walk_index(cur, order);
}

static void search_rowid(cursor *cur, sqlite3_value *argument) {
    lease *l = cur->lease;
    connection *c = l->map->c;
    int64_t rowid;
    if (!gm_integral(convert(&l->converter, value_from(c, argument), GM_AS_NUMBER), &rowid))
        return;
    if (lease_source(l)->rowid && !l->frozen) {
        listing *list = cursor_listing(cur);
        cur->column = list ? &list->found.column : NULL;
        cur->end = list && rent_row(l, rowid, &list->found);
        return;
    }
    const gm_map *index = lease_index(l, (demand){.on_host = true, .in_order = true});
    if (!index)
        return;
    cursor_hold_snapshot(cur);
    cur->column = &index->keys.column;
    cur->next = snapshot_row(cur->snapshot, cur->column, rowid);
    cur->end = cur->next + (cur->next != GM_NONE);
}

/* Copies the next block of an index's walk to the host. */
static void next_block(cursor *cur) {
    listing *list = cur->listing;
    const gm_column *all = &list->index->keys.column;
    uint64_t count = next_block_rows(list->index, list->walked);
    if (!count)
        return;
    gm_heap_free(&list->heap);
    gm_rows rows = {.count = count,
                    .column = *all,
                    .order = list->order,
                    .first = list->backwards ? all->rows - list->walked - count : list->walked};
    list->block = gm_gather(&list->heap, list->index->heap.engine, rows);
    list->walked += count;
    cur->column = &list->block;
    cur->next = 0;
    cur->end = list->block.rows;
}

static void advance(cursor *cur) {
    if (cur->reads_joined) {
        join_index_next(cur->joined.rows);
        cur->at_end = join_index_at_end(cur->joined.rows);
        return;
    }
    cur->joined.scanned++;
    if (cur->statement && cur->sort_after && cur->position == cur->sort_after)
        change_to_sort(cur);
    if (cur->statement) {
        cur->at_end = !sql_row(table_of(cur)->c, cur->statement);
        cur->position++;
        return;
    }
    if (cur->next == cur->end && cur->index && cur->index->repeats) {
        gm_map_group(cur->index);
        gm_match match = gm_match_at(&cur->index->keys, cur->slot);
        cur->order = cur->index->keys.members;
        cur->next = match.start + 1;
        cur->end = match.start + match.count;
        cur->index = NULL;
    }
    bool walking = cur->listing && cur->listing->index;
    if (cur->next == cur->end && walking)
        next_block(cur);
    if ((cur->at_end = cur->next == cur->end))
        return;
    uint64_t entry = walking && cur->listing->backwards ? cur->end - 1 - cur->next : cur->next;
    cur->row = cur->order.data ? gm_get(cur->order, entry) : entry;
    cur->next++;
}

static uint64_t row_of(const cursor *cur) {
    return cur->index ? gm_get(cur->index->keys.hashtable.values, cur->slot) : cur->row;
}

static gm_value key_of(const cursor *cur) {
    return cur->key.kind != GM_NULL ? cur->key : gm_column_value(cur->column, row_of(cur));
}

static gm_value value_of(void *context, int i) {
    cursor *cur = context;
    lease *l = cur->lease;
    if (cur->reads_joined)
        return join_index_value(cur->joined.rows, i);
    if (cur->statement)
        return convert(&l->converter, column_value(l->map->c, cur->statement, i),
                       l->binding->stores[i]);
    if (i == 0)
        return key_of(cur);
    return payload_value(l, cur->snapshot, i, key_of(cur),
                         gm_column_rowid(cur->column, row_of(cur)));
}

/* A WITHOUT ROWID table's own index found the row by a unique key; only a map knows its position.
 */
static int64_t position_of(lease *l, gm_value key) {
    const gm_map *index = lease_index(l, (demand){.on_host = true});
    uint64_t slot = index ? gm_map_find(&index->keys, &index->keys.hashtable, key) : GM_NONE;
    return slot == GM_NONE ? 0 : (int64_t)gm_get(index->keys.hashtable.values, slot) + 1;
}

static int64_t rowid_of(cursor *cur) {
    lease *l = cur->lease;
    bool has_own = lease_source(l)->rowid;
    if (cur->reads_joined)
        return join_index_rowid(cur->joined.rows);
    if (cur->statement && has_own)
        return sqlite3_column_int64(cur->statement, l->map->definition.column_count);
    if (cur->statement)
        return cur->order_wanted ? position_of(l, value_of(cur, 0)) : cur->position;
    if (cur->snapshot || has_own)
        return public_rowid(cur->snapshot, gm_column_rowid(cur->column, row_of(cur)));
    return position_of(l, key_of(cur));
}

static void fill_join_index(cursor *cur) {
    const map *m = cur->lease->map;
    struct payload_join *j = &cur->joined;
    j->rows = join_index_new(m->c, m->definition.column_count, cur->used, j->column,
                             m->definition.columns[j->column].affinity);
    scan(cur, 0);
    while (ok(m->c) && (advance(cur), !cur->at_end))
        join_index_add(j->rows, rowid_of(cur), value_of, cur);
    forget_rows(cur);
    j->too_large = !join_index_finish(m->c, &j->rows);
}

/* Finds the rows that may have a payload. False means that all must be scanned, as they are until
 * the scans have read as many as the table has. */
static bool search_payload(cursor *cur, int bits, int column, sqlite3_value *value) {
    lease *l = cur->lease;
    connection *c = l->map->c;
    struct payload_join *j = &cur->joined;
    uint64_t moment = l->frozen ? 0 : l->map->writes + sqlite3_total_changes64(c->db);
    if (j->plan != bits || j->column != column || j->moment != moment) {
        join_index_free(j->rows);
        *j = (struct payload_join){bits, column, moment};
        return false;
    }
    if (!j->rows && !j->too_large &&
        (double)j->scanned >= (l->map->rows < 0 ? lease_rows(l) : l->map->rows))
        fill_join_index(cur);
    if ((cur->reads_joined = j->rows)) {
        join_index_seek(j->rows, value_from(c, value));
        cur->at_end = join_index_at_end(j->rows);
    }
    return cur->reads_joined;
}

static int finish_cursor(cursor *cur) {
    table *t = table_of(cur);
    if (ok(t->c))
        return SQLITE_OK;
    cur->at_end = true;
    blame(t->c, t->map->name);
    return finish_method(t->c, &t->base);
}

/* A statement that writes the source gets all that it may want now, whether or not this finds a
 * row. */
static bool take_lease(cursor *cur, plan kind) {
    lease *l = cur->lease = lease_take(table_of(cur)->map, FOR_TABLE);
    if (l && l->frozen && lease_index(l, (demand){.on_host = kind == BY_KEY || kind == BY_ROWID}))
        lease_keep_payloads(l, l->snapshot, cur->used);
    return ok(table_of(cur)->c);
}

int cursor_filter(sqlite3_vtab_cursor *base, int bits, const char *words, int argc,
                  sqlite3_value **argv) {
    (void)argc;
    cursor *cur = (cursor *)base;
    table *t = table_of(cur);
    plan kind = bits & PLAN_MASK;
    t->just_opened = NULL;
    forget_rows(cur);
    cur->used = (uint64_t)bits >> PLAN_COLUMN_SHIFT;
    if (cur->used >> (PLAN_COLUMN_BITS - 1))
        cur->used |= UINT64_MAX << PLAN_COLUMN_BITS;
    if (!cur->lease && !take_lease(cur, kind))
        return finish_cursor(cur);
    bool other = bits & PLAN_OTHER_COLLATION;
    if (kind == BY_PAYLOAD &&
        search_payload(cur, bits, (int)strtol(strrchr(words, ' '), NULL, 10), argv[0]))
        return finish_cursor(cur);
    if (kind == BY_ROWID)
        search_rowid(cur, argv[0]);
    else if (kind == BY_BATCH)
        search_batch(cur, argv[0]);
    else if (kind == SCAN || kind == BY_PAYLOAD ||
             !(kind == BY_KEY ? search_key : search_keys)(cur, argv[0], other))
        scan(cur, bits & (PLAN_ASCENDING | PLAN_DESCENDING));
    if (ok(t->c))
        advance(cur);
    return finish_cursor(cur);
}

int cursor_next(sqlite3_vtab_cursor *base) {
    advance((cursor *)base);
    return finish_cursor((cursor *)base);
}

int cursor_eof(sqlite3_vtab_cursor *base) {
    return ((cursor *)base)->at_end;
}

int cursor_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int i) {
    cursor *cur = (cursor *)base;
    table *t = table_of(cur);
    gm_value value = value_of(cur, i);
    if (t->notes_columns)
        match_note_column(t, i, value);
    result_value(t->c, context, value);
    return finish_cursor(cur);
}

int cursor_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid) {
    *rowid = rowid_of((cursor *)base);
    return finish_cursor((cursor *)base);
}
