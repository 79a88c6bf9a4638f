/* Reads what the schema says of a table, and holds it. */
#include "pager.h"

/* Columns of the pragmas' results. */
enum { COLUMN_NAME = 1, COLUMN_DEFAULT = 4, COLUMN_KEY = 5, COLUMN_HIDDEN = 6 };
enum { INDEX_NAME = 1, INDEX_UNIQUE = 2, INDEX_ORIGIN = 3, INDEX_PARTIAL = 4 };
enum { PART_COLUMN = 1, PART_NAME = 2, PART_DESCENDING = 3, PART_COLLATION = 4, PART_IS_KEY = 5 };

enum { VIRTUAL_GENERATED = 2 }; /* a value of COLUMN_HIDDEN */

static void read_kind(call *c, table *t) {
    schema_entry entry = schema_find(c, t->schema, t->name);
    t->sql = entry.sql;
    t->kind = entry.type == TABLE_ENTRY ? VIRTUAL_TABLE : VIEW;
    if (!(t->root = entry.root))
        return;
    sqlite3_stmt *key = sql_pragma(c, t->schema, "index_info", t->name);
    t->kind = sql_row(c, key) ? WITHOUT_ROWID_TABLE : ROWID_TABLE;
    sqlite3_finalize(key);
}

/* Returns the number of a column in the primary key, or -1. */
static int read_columns(call *c, table *t) {
    unsigned taken = 0;
    int primary = -1, position = 0;
    sqlite3_stmt *list = sql_pragma(c, t->schema, "table_xinfo", t->name);
    while (sql_row(c, list) && grow(c, &t->columns, t->column_count, sizeof *t->columns)) {
        const char *name = sql_text(c, list, COLUMN_NAME);
        gm_value clause = text_value(sql_text(c, list, COLUMN_DEFAULT));
        bool in_record =
            t->kind == ROWID_TABLE && sqlite3_column_int(list, COLUMN_HIDDEN) != VIRTUAL_GENERATED;
        taken |= rowid_names_taken_by(name);
        primary = sqlite3_column_int(list, COLUMN_KEY) ? t->column_count : primary;
        t->columns[t->column_count++] = (listed_column){
            .name = format(c, "%s", name),
            .position = in_record ? position++ : NO_POSITION,
            .default_digest = clause.size ? gm_key_word(clause, GM_BINARY, 0) | 1 : 0};
    }
    sqlite3_finalize(list);
    t->rowid = free_rowid_name(taken);
    return primary;
}

static void read_index(call *c, const table *t, const char *name, table_index *index) {
    int keys = 0;
    sqlite3_stmt *parts = sql_pragma(c, t->schema, "index_xinfo", name);
    while (sql_row(c, parts) && grow(c, &index->columns, index->count, sizeof *index->columns)) {
        keys += sqlite3_column_int(parts, PART_IS_KEY);
        if (!index->count) {
            index->collation = place_in_list(sql_text(c, parts, PART_COLLATION), collation_names);
            index->descends = sqlite3_column_int(parts, PART_DESCENDING);
        }
        index->columns[index->count++] = sqlite3_column_int(parts, PART_COLUMN);
    }
    sqlite3_finalize(parts);
    index->unique &= keys == 1;
}

/* Returns whether the primary key has an index. */
static bool read_indexes(call *c, table *t) {
    bool has_primary = false;
    sqlite3_stmt *list = sql_pragma(c, t->schema, "index_list", t->name);
    while (sql_row(c, list) && grow(c, &t->indexes, t->index_count, sizeof *t->indexes)) {
        const char *name = sql_text(c, list, INDEX_NAME);
        bool primary = !strcmp(sql_text(c, list, INDEX_ORIGIN), "pk");
        bool is_table = primary && t->kind == WITHOUT_ROWID_TABLE;
        has_primary |= primary;
        if (sqlite3_column_int(list, INDEX_PARTIAL))
            continue;
        table_index *index = &t->indexes[t->index_count++];
        *index = (table_index){.root = is_table ? t->root : schema_find(c, t->schema, name).root,
                               .unique = sqlite3_column_int(list, INDEX_UNIQUE)};
        read_index(c, t, name, index);
        for (int at = index->count - 1; is_table && at >= 0; at--)
            if (index->columns[at] >= 0 && index->columns[at] < t->column_count)
                t->columns[index->columns[at]].position = at;
    }
    sqlite3_finalize(list);
    return has_primary;
}

/* Without one, SQLite might read a covering index, or backwards under reverse_unordered_selects. */
static char *order_clause(call *c, const table *t) {
    if (t->kind != WITHOUT_ROWID_TABLE)
        return format(c, t->kind == ROWID_TABLE ? " ORDER BY t.%s" : "", t->rowid);
    sqlite3_str *clause = sqlite3_str_new(NULL);
    sqlite3_stmt *parts = sql_pragma(c, t->schema, "index_xinfo", t->name);
    while (sql_row(c, parts) && sqlite3_column_int(parts, PART_IS_KEY))
        sqlite3_str_appendf(clause, "%s t.\"%w\" COLLATE \"%w\"%s",
                            sqlite3_str_length(clause) ? "," : " ORDER BY",
                            sql_text(c, parts, PART_NAME), sql_text(c, parts, PART_COLLATION),
                            sqlite3_column_int(parts, PART_DESCENDING) ? " DESC" : "");
    sqlite3_finalize(parts);
    return finish_text(c, clause);
}

static bool describe(call *c, table *t) {
    read_kind(c, t);
    int primary = read_columns(c, t);
    /* A primary key with no index of its own is the rowid. */
    if (has_pages(t) && !read_indexes(c, t) && primary >= 0)
        t->columns[primary].position = GM_ROWID_POSITION;
    if (t->kind == WITHOUT_ROWID_TABLE || t->kind == VIEW ||
        (t->kind == VIRTUAL_TABLE &&
         sqlite3_table_column_metadata(c->db, t->schema, t->name, t->rowid, NULL, NULL, NULL, NULL,
                                       NULL)))
        t->rowid = NULL;
    else if (t->kind == ROWID_TABLE && !t->rowid)
        fail(c, "%s has columns named rowid, _rowid_ and oid, which hide its rowid", t->name);
    t->rowid_masked = t->rowid && sql_is_masked(c, t->schema, t->name, t->rowid);
    t->from = format(c, "\"%w\".\"%w\" AS t", t->schema, t->name);
    t->order = order_clause(c, t);
    return ok(c);
}

static int times_prepared(const table *t) {
    return sqlite3_stmt_status(t->hold, SQLITE_STMTSTATUS_REPREPARE, 0);
}

table *table_open(call *c, const char *schema, const char *name, const char *a_column) {
    table *t = allocate(c, sizeof *t);
    if (!t)
        return NULL;
    t->name = format(c, "%s", name);
    t->schema = schema ? format(c, "%s", schema) : find_schema(c, name);
    /* It reads nothing, but opens a transaction on every file that the rows come from, and is
     * prepared again whenever their schemas or the authorizer change. */
    t->hold = a_column
                  ? sql_prepare(c,
                                "SELECT CASE WHEN ?1 THEN (SELECT \"%w\".\"%w\" FROM \"%w\".\"%w\" "
                                "AS \"%w\") END",
                                name, a_column, t->schema, name, name)
                  : sql_prepare(c, "SELECT CASE WHEN ?1 THEN (SELECT 1 FROM \"%w\".\"%w\") END",
                                t->schema, name);
    if (t->hold)
        wal_sample_early(c, t->schema);
    if (sql_row(c, t->hold) && describe(c, t)) {
        t->times_prepared = times_prepared(t);
        return t;
    }
    table_close(t);
    return NULL;
}

table *table_of_schema(call *c, const char *schema) {
    table *t = allocate(c, sizeof *t);
    if (!t)
        return NULL;
    *t = (table){.schema = format(c, "%s", schema),
                 .kind = ROWID_TABLE,
                 .root = 1,
                 .hold = sql_prepare(c, "SELECT count(*) FROM \"%w\".sqlite_master", schema)};
    if (t->hold)
        wal_sample_early(c, schema);
    if (sql_row(c, t->hold))
        return t;
    table_close(t);
    return NULL;
}

table *table_of_select(call *c, const char *select) {
    table *t = allocate(c, sizeof *t);
    if (!t)
        return NULL;
    *t = (table){.schema = format(c, "main"),
                 .name = format(c, "a subquery"),
                 .kind = VIEW,
                 .sql = format(c, "%s", select),
                 .is_select = true,
                 .from = format(c, "(%s) AS t", select),
                 .order = format(c, "")};
    if (ok(c))
        return t;
    table_close(t);
    return NULL;
}

bool table_hold(call *c, table *t) {
    assert(!sqlite3_stmt_busy(t->hold));
    /* sqlite3_deserialize expires no statement. */
    if (!data_version_is_trusted(c->db, t->schema))
        return false;
    if (sql_row(c, t->hold) && times_prepared(t) == t->times_prepared)
        return true;
    sqlite3_reset(t->hold);
    return false;
}

void table_let_go(table *t) {
    sqlite3_reset(t->hold);
}

void table_close(table *t) {
    if (!t)
        return;
    sqlite3_finalize(t->hold);
    for (int i = 0; i < t->column_count; i++)
        sqlite3_free(t->columns[i].name);
    for (int i = 0; i < t->index_count; i++)
        sqlite3_free(t->indexes[i].columns);
    void *owned[] = {t->schema,  t->name,    t->sql,        t->from, t->order,
                     t->columns, t->indexes, t->judged_sql, t};
    for (int i = 0; i < COUNT_OF(owned); i++)
        sqlite3_free(owned[i]);
}

int64_t first_rowid_of(call *c, const table *t) {
    return sql_integer(c, "SELECT t.%s FROM %s ORDER BY 1 LIMIT 1", t->rowid, t->from);
}

int64_t last_rowid_of(call *c, const table *t) {
    return sql_integer(c, "SELECT t.%s FROM %s ORDER BY 1 DESC LIMIT 1", t->rowid, t->from);
}
