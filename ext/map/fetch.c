/* What comes from the source and not from a map: lookups in its own indexes. */
#include "map.h"

enum { STEPS_PER_LOOKUP = 60 }; /* of SQLite's virtual machine, in the time of one */

static sqlite3_stmt *prepare_find(const lease *l, bool loosely) {
    const source *s = lease_source(l);
    const char *collation = collation_names[l->map->definition.options.collation];
    const char *rowid = s->rowid ? s->rowid : "0";
    char *key = map_column_sql(l->map, 0);
    sqlite3_stmt *statement;
    if (!loosely)
        statement = sql_prepare(s->c, "SELECT %s, %s FROM %s WHERE %s = ?1 COLLATE %s%s", key,
                                rowid, s->from, key, collation, s->rowid ? " ORDER BY 2" : "");
    else if (l->binding->collation_replaced)
        statement = sql_prepare(s->c, "SELECT %s, %s FROM %s WHERE +%s = CAST(?1 AS NUMERIC)", key,
                                rowid, s->from, key);
    else /* Text that spells a number starts with a space, sign, point or digit: all before ':'. */
        statement = sql_prepare(s->c,
                                "SELECT %s, %s FROM %s WHERE %s >= '' COLLATE %s AND %s "
                                "< ':' COLLATE %s AND +%s = CAST(?1 AS NUMERIC)",
                                key, rowid, s->from, key, collation, key, collation, key);
    sqlite3_free(key);
    return statement;
}

uint64_t rent_find(lease *l, gm_value key, bool loosely, gm_rowset *found) {
    connection *c = l->map->c;
    sqlite3_stmt **cached = loosely ? &l->binding->find_loosely : &l->binding->find;
    sqlite3_stmt *find = *cached = *cached ? *cached : prepare_find(l, loosely);
    uint64_t count = 0;
    bind_value(c, find, 1, key);
    while ((found || !count) && sql_row(c, find)) {
        count++;
        if (found)
            gm_rowset_add(found, column_value(c, find, 0), sqlite3_column_int64(find, 1));
    }
    sqlite3_reset(find);
    if (find)
        l->map->rented += floor((double)sqlite3_stmt_status(find, SQLITE_STMTSTATUS_VM_STEP, 1) /
                                STEPS_PER_LOOKUP);
    return count;
}

char *select_all_sql(const lease *l, uint64_t used) {
    const source *s = lease_source(l);
    sqlite3_str *sql = sqlite3_str_new(NULL);
    for (int i = 0; i < l->map->definition.column_count; i++) {
        char *name = column_is_used(used, i) ? map_column_sql(l->map, i) : NULL;
        sqlite3_str_appendf(sql, "%s%s, ", i ? "" : "SELECT ", name ? name : "NULL");
        sqlite3_free(name);
    }
    sqlite3_str_appendf(sql, "%s FROM %s", s->rowid ? s->rowid : "NULL", s->from);
    return finish_text(s->c, sql);
}

uint64_t row_with_rowid(const gm_column *column, int64_t rowid) {
    uint64_t low = 0, high = column->rows;
    if (!column->rowids.data) {
        low = (uint64_t)rowid - (uint64_t)column->first_rowid;
        return low < high ? low : GM_NONE;
    }
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (gm_column_rowid(column, middle) < rowid)
            low = middle + 1;
        else
            high = middle;
    }
    return low < column->rows && gm_column_rowid(column, low) == rowid ? low : GM_NONE;
}

uint64_t snapshot_row(const snapshot *s, const gm_column *column, int64_t rowid) {
    gm_column own = s->payloads[s->column_count].column;
    own.rowids = (gm_array){own.words, true};
    return row_with_rowid(own.rows ? &own : column, rowid);
}

int64_t public_rowid(const snapshot *s, int64_t rowid) {
    const gm_column *own = s ? &s->payloads[s->column_count].column : NULL;
    return own && own->rows ? (int64_t)own->words[rowid - 1] : rowid;
}

static sqlite3_stmt *prepare_fetch(const lease *l, int i) {
    const source *s = lease_source(l);
    char *name = map_source_column(l->map, i), *key = map_column_sql(l->map, 0);
    sqlite3_stmt *statement = sql_prepare(s->c, "SELECT t.\"%w\" FROM %s WHERE %s = ?1 COLLATE %s",
                                          name, s->from, s->rowid ? s->rowid : key,
                                          collation_names[l->map->definition.options.collation]);
    /* An index's columns were all looked at when it was bound. */
    if (is_stored(l->map))
        l->binding->masked |= sql_is_masked(s->c, s->schema, s->table, name);
    sqlite3_free(name);
    sqlite3_free(key);
    return statement;
}

bool fetch_value(lease *l, int i, gm_value rowid_or_key, gm_value *value) {
    connection *c = l->map->c;
    sqlite3_stmt **fetch = &l->binding->fetches[i];
    if (!*fetch)
        *fetch = prepare_fetch(l, i);
    bind_value(c, *fetch, 1, rowid_or_key);
    bool found = sql_row(c, *fetch);
    *value = found ? column_value(c, *fetch, 0) : (gm_value){0};
    if (gm_has_bytes(value->kind)) {
        void *copy = gm_scratch_get(&l->fetched, value->size, false);
        *value =
            copy ? gm_bytes_value(value->kind, memcpy(copy, value->bytes, value->size), value->size)
                 : (gm_value){0};
    }
    sqlite3_reset(*fetch);
    return found;
}

bool rent_row(lease *l, int64_t rowid, gm_rowset *found) {
    gm_value key;
    return fetch_value(l, 0, gm_word_value(GM_INTEGER, rowid), &key) &&
           gm_rowset_add(found, convert(&l->converter, key, l->binding->stores[0]), rowid);
}
