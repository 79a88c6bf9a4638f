/* Gives a cursor every row: from the source by SQL, or by a walk through the map. */
#include "cursor.h"
#include "gpu/order.h"

static void walk_map(call *c, cursor *cur, int order) {
    use *u = cur->use;
    host_rows *rows = cursor_host_rows(c, cur);
    do {
        demand d = {.probes = order ? use_rows(c, u) : 0, .in_order = true};
        const gm_map *map = rows ? rows->walked_map = use_map(c, u, d) : NULL;
        if (!map)
            return;
        gm_heap_free(&rows->order_heap);
        if (order)
            rows->order = gm_order_rows(gm_queue_on(&c->engine, map->device), &rows->order_heap,
                                        &map->view.column, map->view.collation);
    } while (fall_back_to_cpu(c, u));
    rows->backwards = order == IN_DESCENDING_ORDER;
    cursor_hold_set(cur);
}

void next_portion(call *c, cursor *cur) {
    host_rows *rows = cur->copied;
    const gm_map *map = rows->walked_map;
    gm_selection portion = {.count = next_portion_rows(map, rows->walked), .order = rows->order};
    if (!portion.count)
        return;
    portion.first =
        rows->backwards ? map->view.column.rows - rows->walked - portion.count : rows->walked;
    gm_heap_free(&rows->heap);
    rows->portion = gm_gather(&c->engine, &rows->heap, map->device, &map->view.column, portion);
    rows->walked += portion.count;
    cur->keys = &rows->portion;
    cur->next = 0;
    cur->end = rows->portion.rows;
}

/* Whether the source's index gives the rows in the order of key and rowid, and with their rowids. A
 * WITHOUT ROWID table's are found in the map, by a key that only one row may have. */
static bool source_has_order(const use *u) {
    const column *key = source_of(u)->columns;
    return has_source_index(u) &&
           (source_table(u)->rowid || (key->not_null && key->unique[key_collation(u)]));
}

static sqlite3_stmt *select_in_order(call *c, const cursor *cur, const char *where) {
    const use *u = cur->use;
    const char *rowid = source_table(u)->rowid,
               *direction = cur->order_wanted == IN_DESCENDING_ORDER ? "DESC" : "ASC";
    char *clauses =
        format(c, rowid ? "%s ORDER BY 1 COLLATE %s %s, t.%s %s" : "%s ORDER BY 1 COLLATE %s %s",
               where, collation_names[key_collation(u)], direction, rowid, direction);
    sqlite3_stmt *select = select_source(c, u, cur->used | 1, clauses);
    sqlite3_free(clauses);
    return select;
}

/* The source's index gives its first rows at once, which is all that LIMIT, min or max may want.
 * A map that is already built gives all of them sooner, so it takes over after a few. */
static void scan_in_source_order(call *c, cursor *cur, int order) {
    enum { FEW_ROWS = 256, ROWS_SORTED_PER_ROW = 256 };
    use *u = cur->use;
    cur->order_wanted = order;
    cur->statement = select_in_order(c, cur, "");
    if (!u->set || map_set_any(u->set)->patched)
        return;
    uint64_t rows = (uint64_t)use_rows(c, u);
    cur->sort_after = (int64_t)gm_choose("rows before a sort of the map takes over",
                                         FEW_ROWS + rows / ROWS_SORTED_PER_ROW, rows);
}

void change_to_sort(call *c, cursor *cur) {
    use *u = cur->use;
    if (use_look_for_changes(c, u) != u->changes || u->writes != u->named->writes ||
        !set_is_current(c, u))
        return;
    walk_map(c, cur, cur->order_wanted);
    sqlite3_finalize(cur->statement);
    cur->statement = NULL;
    if (ok(c))
        cur->copied->walked = gm_min(cur->position, cur->copied->walked_map->view.column.rows);
}

/* NULL sorts first. Without a rowid, only one row has each key. */
void change_from_sort(call *c, cursor *cur) {
    const use *u = cur->use;
    const char *rowid = source_table(u)->rowid;
    bool descends = cur->order_wanted == IN_DESCENDING_ORDER;
    const char *after = descends ? "<" : ">";
    char *key = format(c, "+t.\"%w\" COLLATE %s", source_of(u)->columns->name,
                       collation_names[key_collation(u)]);
    char *where = format(
        c, " WHERE %s %s ?1 OR (%s IS ?1 AND %s %s ?2) OR (%s IS NULL AND %s IS NOT NULL)", key,
        after, key, rowid ? rowid : "NULL", after, descends ? key : "?1", descends ? "?1" : key);
    cur->statement = select_in_order(c, cur, where);
    bind_value(c, cur->statement, 1, gm_column_value(cur->keys, cur->row));
    bind_value(c, cur->statement, 2,
               gm_word_value(GM_INTEGER, gm_column_rowid(cur->keys, cur->row)));
    cur->sort_after = 0;
    sqlite3_free(where);
    sqlite3_free(key);
}

void scan_rows(call *c, cursor *cur, int order) {
    use *u = cur->use;
    use_refresh(u);
    if (!order && !u->isolated && has_pages(source_table(u)))
        cur->statement = select_source(c, u, cur->used | 1, source_table(u)->order);
    else if (order && source_has_order(u))
        scan_in_source_order(c, cur, order);
    else
        walk_map(c, cur, order);
}
