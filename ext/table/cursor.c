/* The cursor's methods: starting an access, and stepping through its rows. */
#include "cursor.h"

#include "guard/computed_column.h"

static vtab *vtab_of(const cursor *cur) {
    return (vtab *)cur->base.pVtab;
}

int cursor_open(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
    vtab *t = (vtab *)base;
    call frame, *c = call_begin(&frame, t->connection);
    t->just_opened = t->spare ? t->spare : allocate(c, sizeof(cursor));
    t->spare = NULL;
    *out = (sqlite3_vtab_cursor *)t->just_opened;
    return call_end_method(c, base);
}

static void forget_rows(cursor *cur) {
    host_rows *rows = cur->copied;
    if (rows) {
        gm_rowset_empty(&rows->found);
        gm_heap_free(&rows->heap);
        gm_heap_free(&rows->order_heap);
        *rows = (host_rows){.found = rows->found};
    }
    if (cur->statement)
        sqlite3_finalize(cur->statement);
    if (cur->set)
        map_set_release(&cur->set);
    cur->statement = NULL;
    cur->map = NULL;
    cur->order.data = NULL;
    cur->key.kind = GM_NULL;
    cur->position = cur->sort_after = cur->order_wanted = 0;
    cur->reads_joined = cur->may_gain_rows = false;
    cur->search.words = NULL;
    cur->next = cur->end = 0;
}

/* To run a subquery again, SQLite opens a new cursor and at once closes the old. The use passes
 * from one to the other, and so lasts for the statement. */
int cursor_close(sqlite3_vtab_cursor *base) {
    cursor *cur = (cursor *)base;
    vtab *t = vtab_of(cur);
    cursor *successor = t->just_opened;
    t->just_opened = NULL;
    forget_rows(cur);
    if (successor && successor != cur && cur->use &&
        still_running(t->connection->db, cur->use->changes)) {
        assert(!successor->use);
        successor->use = cur->use;
        successor->joined = cur->joined;
    } else {
        join_index_free(cur->joined.rows);
        use_release(cur->use);
    }
    if (cur->copied)
        gm_rowset_free(&cur->copied->found);
    sqlite3_free(cur->copied);
    cur->joined = (payload_join){0};
    cur->copied = NULL;
    cur->use = NULL;
    cur->searches_copy = false;
    if (t->spare)
        sqlite3_free(cur);
    else
        t->spare = cur;
    return SQLITE_OK;
}

/* After a key's first row, goes on to its others. The map is grouped only now that they are wanted.
 */
static void list_later_rows(call *c, cursor *cur) {
    const gm_map *grouped = map_set_grouped(c, cur->set, cur->variant, GM_CPU);
    if (!grouped)
        return;
    gm_match match = gm_match_at(&grouped->view, cur->slot);
    cur->order = grouped->view.members;
    cur->next = match.start + 1;
    cur->end = match.start + match.count;
    cur->map = NULL;
}

static void advance(call *c, cursor *cur) {
    if (cur->reads_joined) {
        join_index_next(cur->joined.rows);
        cur->at_end = join_index_at_end(cur->joined.rows);
        return;
    }
    cur->joined.scanned++;
    if (cur->statement && cur->sort_after && cur->position == cur->sort_after)
        change_to_sort(c, cur);
    if (cur->statement) {
        cur->at_end = !sql_row(c, cur->statement);
        cur->position++;
        return;
    }
    if (cur->next == cur->end && cur->map && cur->map->repeats)
        list_later_rows(c, cur);
    bool walking = cur->copied && cur->copied->walked_map;
    if (cur->next == cur->end && walking)
        next_portion(c, cur);
    if ((cur->at_end = cur->next == cur->end))
        return;
    uint64_t entry = walking && cur->copied->backwards ? cur->end - 1 - cur->next : cur->next;
    cur->row = cur->order.data ? gm_get(cur->order, entry) : entry;
    cur->next++;
}

static uint64_t row_of(const cursor *cur) {
    return cur->map ? gm_first_row_at(&cur->map->view, cur->slot) : cur->row;
}

static gm_value key_of(const cursor *cur) {
    return cur->key.kind != GM_NULL ? cur->key : gm_column_value(cur->keys, row_of(cur));
}

static gm_value value_of(call *c, void *context, int i) {
    cursor *cur = context;
    use *u = cur->use;
    if (cur->reads_joined)
        return join_index_value(cur->joined.rows, i);
    if (cur->statement)
        return convert(c, &u->converter, column_value(c, cur->statement, i), u->binding->stores[i]);
    if (i == 0)
        return key_of(cur);
    uint64_t row = row_of(cur);
    return payload_value(c, u, i,
                         (row_address){.set = cur->set,
                                       .key = key_of(cur),
                                       .rowid = gm_column_rowid(cur->keys, row),
                                       .row = row});
}

/* A WITHOUT ROWID table's own index found the row by a unique key; only a map knows its position.
 */
static int64_t position_of(call *c, use *u, gm_value key) {
    const gm_map *map = use_map(c, u, (demand){.on_host = true});
    uint64_t slot = map ? gm_map_find(&map->view, key) : GM_NONE;
    return slot == GM_NONE ? 0 : (int64_t)gm_first_row_at(&map->view, slot) + 1;
}

static int64_t rowid_of(call *c, cursor *cur) {
    use *u = cur->use;
    bool has_own = source_table(u)->rowid;
    if (cur->reads_joined)
        return join_index_rowid(cur->joined.rows);
    if (cur->statement && has_own)
        return sqlite3_column_int64(cur->statement, u->named->definition.column_count);
    if (cur->statement)
        return cur->order_wanted ? position_of(c, u, value_of(c, cur, 0)) : cur->position;
    if (cur->set || has_own)
        return public_rowid(cur->set, gm_column_rowid(cur->keys, row_of(cur)));
    return position_of(c, u, key_of(cur));
}

static void fill_join_index(call *c, cursor *cur) {
    const definition *d = &cur->use->named->definition;
    payload_join *j = &cur->joined;
    j->rows = join_index_new(c, d->column_count, cur->used, j->column_number,
                             d->columns[j->column_number].affinity);
    scan_rows(c, cur, 0);
    while (ok(c) && (advance(c, cur), !cur->at_end))
        join_index_add(c, j->rows, rowid_of(c, cur), value_of, cur);
    forget_rows(cur);
    j->too_large = !join_index_finish(c, &j->rows);
    use_watch_rollbacks(c, cur->use);
}

/* Moves to the first row that may have a payload. False means that all must be scanned, as they are
 * until the scans have read as many as the table has. */
static bool seek_payload(call *c, cursor *cur, int bits, int column_number, sqlite3_value *value) {
    use *u = cur->use;
    const named_map *m = u->named;
    payload_join *j = &cur->joined;
    uint64_t writes = u->isolated ? 0 : m->writes + use_changes(u);
    if (j->access_bits != bits || j->column_number != column_number || j->writes != writes) {
        join_index_free(j->rows);
        *j = (payload_join){.access_bits = bits, .column_number = column_number, .writes = writes};
        return false;
    }
    if (!j->rows && !j->too_large &&
        gm_prefers("an index on a payload",
                   (double)j->scanned >= (m->source_rows < 0 ? use_rows(c, u) : m->source_rows)))
        fill_join_index(c, cur);
    if ((cur->reads_joined = j->rows)) {
        join_index_seek(c, j->rows, value_from(c, value));
        cur->at_end = join_index_at_end(j->rows);
    }
    return cur->reads_joined;
}

static int end_cursor_call(call *c, cursor *cur) {
    vtab *t = vtab_of(cur);
    if (!ok(c)) {
        cur->at_end = true;
        name_in_error(c, t->named->name);
    }
    return call_end_method(c, &t->base);
}

/* A statement that writes the source gets all that it may want now, whether or not this finds a
 * row. */
static bool take_use(call *c, cursor *cur, access kind) {
    use *u = cur->use = cur->use ? cur->use : use_take(c, vtab_of(cur)->named, FOR_TABLE);
    if (u)
        cur->changes = use_follow_writes(c, u, cur->base.pVtab);
    if (u && u->isolated &&
        (u->set || use_map(c, u, (demand){.on_host = kind == BY_KEY || kind == BY_ROWID})))
        isolate_payloads(c, u, cur->used);
    return ok(c);
}

/* Once for each statement, when a column that the source computes is found to hold a number. */
static void check_if_computed(call *c, use *u, int column_number) {
    const named_map *m = u->named;
    if (!is_computed(u, column_number))
        return;
    if (!u->checked_columns)
        u->checked_columns = allocate(c, m->definition.column_count * sizeof(bool));
    if (u->checked_columns && !u->checked_columns[column_number])
        u->checked_columns[column_number] =
            check_computed_column(c, m->schema, m->name, m->definition.columns[column_number].name);
}

int cursor_filter(sqlite3_vtab_cursor *base, int bits, const char *words, int argc,
                  sqlite3_value **argv) {
    (void)argc;
    cursor *cur = (cursor *)base;
    vtab *t = vtab_of(cur);
    call frame, *c = call_begin(&frame, t->connection);
    access kind = bits & ACCESS_MASK;
    t->just_opened = NULL;
    forget_rows(cur);
    cur->used = (uint64_t)bits >> USED_SHIFT;
    if (cur->used >> (USED_BITS - 1))
        cur->used |= UINT64_MAX << USED_BITS;
    if (!take_use(c, cur, kind))
        return end_cursor_call(c, cur);
    if (kind == BY_PAYLOAD) {
        bool is_found =
            seek_payload(c, cur, bits, (int)strtol(strrchr(words, ' '), NULL, 10), argv[0]);
        cur->search = check_sought(c, &t->base, words, value_from(c, argv[0]));
        if (is_found)
            return end_cursor_call(c, cur);
    }
    if (kind == BY_ROWID)
        search_rowid(c, cur, argv[0]);
    else if (kind == BY_BATCH)
        search_batch(c, cur, argv[0]);
    else if (kind == SCAN || kind == BY_PAYLOAD ||
             !(kind == BY_KEY ? search_key : search_keys)(c, cur, argv[0], words,
                                                          bits & OTHER_COLLATION))
        scan_rows(c, cur, bits & (IN_ASCENDING_ORDER | IN_DESCENDING_ORDER));
    /* A search for text passes over the numbers that a view would have given. */
    if ((kind == BY_KEY || kind == BY_KEYS) && has_computed_numbers(cur->use))
        check_if_computed(c, cur->use, 0);
    if (ok(c))
        advance(c, cur);
    /* Any other table's set has been watched since it was built. */
    if ((cur->next != cur->end || (cur->copied && cur->copied->walked_map)) &&
        (!cur->set || is_stored(t->named)))
        use_watch_rollbacks(c, cur->use);
    return end_cursor_call(c, cur);
}

/* Whether the source no longer has the current row, with this key. */
static bool row_is_gone(call *c, cursor *cur) {
    use *u = cur->use;
    gm_value key, rowid = gm_word_value(GM_INTEGER, rowid_of(c, cur));
    return !source_fetch(c, u, 0, rowid, &key) ||
           (!cur->reads_joined && gm_compare(convert(c, &u->converter, key, u->binding->stores[0]),
                                             key_of(cur), key_collation(u)));
}

/* The application has written since the rows were found. As with an index of SQLite's, a row that
 * has been deleted or given another key is not returned. */
static void advance_after_write(call *c, cursor *cur) {
    if (cur->order_wanted)
        change_from_sort(c, cur);
    else if (cur->may_gain_rows)
        search_on_in_source(c, cur, key_of(cur), rowid_of(c, cur));
    do
        advance(c, cur);
    while (ok(c) && !cur->at_end && !cur->statement &&
           source_table(cur->use)->kind == ROWID_TABLE && row_is_gone(c, cur));
}

/* SQL's rows are never stale, and a key that cannot repeat has no more. */
static bool may_have_stale_rows(const cursor *cur) {
    return !cur->statement && (cur->may_gain_rows || !cur->map || cur->map->repeats);
}

int cursor_next(sqlite3_vtab_cursor *base) {
    cursor *cur = (cursor *)base;
    call frame, *c = call_begin(&frame, vtab_of(cur)->connection);
    if (may_have_stale_rows(cur) && use_look_for_changes(c, cur->use) != cur->changes &&
        !cur->use->isolated && !next_running_writer(c->db, NULL))
        advance_after_write(c, cur);
    else
        advance(c, cur);
    return end_cursor_call(c, cur);
}

int cursor_eof(sqlite3_vtab_cursor *base) {
    return ((cursor *)base)->at_end;
}

int cursor_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column_number) {
    cursor *cur = (cursor *)base;
    vtab *t = vtab_of(cur);
    call frame, *c = call_begin(&frame, t->connection);
    gm_value value = value_of(c, cur, column_number);
    check_found(c, &t->base, &cur->search, column_number, value);
    if (source_table(cur->use)->kind == VIEW && gm_rank(value.kind) == 1)
        check_if_computed(c, cur->use, column_number);
    if (t->notes_columns)
        match_note_column(t, column_number, value);
    result_value(c, context, value);
    return end_cursor_call(c, cur);
}

int cursor_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid) {
    cursor *cur = (cursor *)base;
    call frame, *c = call_begin(&frame, vtab_of(cur)->connection);
    if (source_table(cur->use)->kind == VIEW && cur->use->in_sqlite == SEES_WRITES)
        fail(c, "a view's rows have no rowids after a write between two rows of the statement");
    *rowid = ok(c) ? rowid_of(c, cur) : 0;
    return end_cursor_call(c, cur);
}
