/* What comes from the source by SQL and not from a map: lookups in its own indexes, and scans. */
#include <math.h>

#include "use.h"

enum { STEPS_PER_LOOKUP = 60 }; /* of SQLite's virtual machine, in the time of one */

double use_rows(call *c, use *u) {
    if (u->set)
        return (double)map_set_any(u->set)->view.column.rows;
    return u->named->source_rows = estimate_rows(c, source_of(u));
}

static sqlite3_stmt *prepare_find(call *c, const use *u, bool as_number) {
    const table *t = source_table(u);
    const char *key = source_of(u)->columns->name, *collation = collation_names[key_collation(u)];
    char *select =
        format(c, "SELECT t.\"%w\", %s FROM %s", key, t->rowid ? t->rowid : "0", t->from);
    sqlite3_stmt *find;
    if (!as_number)
        find = sql_prepare(c, "%s WHERE t.\"%w\" = ?1 COLLATE %s%s", select, key, collation,
                           t->rowid ? " ORDER BY 2" : "");
    else if (u->binding->collation_replaced)
        find = sql_prepare(c, "%s WHERE +t.\"%w\" = CAST(?1 AS NUMERIC)", select, key);
    else /* Text that spells a number starts with a space, sign, point or digit: all before ':'. */
        find = sql_prepare(c,
                           "%s WHERE t.\"%w\" >= '' COLLATE %s AND t.\"%w\" < ':' COLLATE %s "
                           "AND +t.\"%w\" = CAST(?1 AS NUMERIC)",
                           select, key, collation, key, collation, key);
    sqlite3_free(select);
    return find;
}

uint64_t source_find(call *c, use *u, gm_value key, bool as_number, gm_rowset *found) {
    sqlite3_stmt **cached = as_number ? &u->binding->find_as_number : &u->binding->find;
    sqlite3_stmt *find = *cached = *cached ? *cached : prepare_find(c, u, as_number);
    uint64_t count = 0;
    bind_value(c, find, 1, key);
    while ((found || !count) && sql_row(c, find)) {
        count++;
        if (found)
            add_row(c, found, column_value(c, find, 0), sqlite3_column_int64(find, 1));
    }
    sqlite3_reset(find);
    /* A lookup that finds many rows counts as several. */
    if (find)
        u->named->index_lookups += floor(
            (double)sqlite3_stmt_status(find, SQLITE_STMTSTATUS_VM_STEP, 1) / STEPS_PER_LOOKUP);
    return count;
}

static sqlite3_stmt *prepare_fetch(call *c, const use *u, int column_number) {
    const table *t = source_table(u);
    char *name = map_source_column(c, u->named, column_number);
    sqlite3_stmt *fetch = sql_prepare(
        c, "SELECT t.\"%w\" FROM %s WHERE t.\"%w\" = ?1 COLLATE %s", name, t->from,
        t->rowid ? t->rowid : source_of(u)->columns->name, collation_names[key_collation(u)]);
    /* Any other table's columns were all looked at when it was bound. */
    if (is_stored(u->named) && name)
        u->binding->masks_payload |= sql_is_masked(c, t->schema, t->name, name);
    sqlite3_free(name);
    return fetch;
}

bool source_fetch(call *c, use *u, int column_number, gm_value rowid_or_key, gm_value *value) {
    sqlite3_stmt **fetch = &u->binding->fetches[column_number];
    if (!*fetch)
        *fetch = prepare_fetch(c, u, column_number);
    bind_value(c, *fetch, 1, rowid_or_key);
    bool found = sql_row(c, *fetch);
    *value = found ? column_value(c, *fetch, 0) : (gm_value){0};
    if (gm_has_bytes(value->kind)) {
        void *copy = gm_scratch_get(host(c), &u->fetched, value->size, false);
        *value =
            copy ? gm_bytes_value(value->kind, memcpy(copy, value->bytes, value->size), value->size)
                 : (gm_value){0};
    }
    sqlite3_reset(*fetch);
    return found;
}

sqlite3_stmt *select_source(call *c, const use *u, uint64_t used, const char *clauses) {
    const table *t = source_table(u);
    sqlite3_str *text = sqlite3_str_new(NULL);
    for (int i = 0; i < u->named->definition.column_count; i++) {
        char *name = column_is_used(used, i) ? map_source_column(c, u->named, i) : NULL;
        sqlite3_str_appendf(text, name ? "t.\"%w\", " : "NULL, ", name);
        sqlite3_free(name);
    }
    char *list = finish_text(c, text);
    sqlite3_stmt *select = sql_prepare(c, "SELECT %s%s FROM %s%s", list,
                                       t->rowid ? t->rowid : "NULL", t->from, clauses);
    sqlite3_free(list);
    return select;
}
