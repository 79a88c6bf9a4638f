/* Reads what the schema says of a source: its kind, type, place in its records, and indexes. */
#include "source.h"

/* Columns of the pragmas' results. */
enum {
    COLUMN_NAME = 1,
    COLUMN_DEFAULT = 4,
    COLUMN_KEY = 5,
    COLUMN_HIDDEN = 6,
    VIRTUAL_GENERATED = 2
};
enum { INDEX_NAME = 1, INDEX_UNIQUE = 2, INDEX_ORIGIN = 3, INDEX_PARTIAL = 4 };
enum { PART_COLUMN = 1, PART_NAME = 2, PART_DESCENDING = 3, PART_COLLATION = 4, PART_IS_KEY = 5 };

typedef struct findings {
    int column;   /* its number; -1 for the rowid itself */
    bool primary; /* it is in the primary key */
    bool primary_index;
} findings;

static uint32_t root_of(source *s, const char *name) {
    schema_entry entry = schema_find(s->c, s->schema, name);
    sqlite3_free(entry.module);
    return entry.root;
}

static void note_layout(source *s, const void *bytes, size_t size) {
    s->layout = gm_xxhash64((gm_message){bytes, 0, size}, s->layout);
}

static const char *const rowid_names[] = {"rowid", "_rowid_", "oid", NULL};

unsigned rowid_names_taken_by(const char *column) {
    for (int i = 0; rowid_names[i]; i++)
        if (!sqlite3_stricmp(column, rowid_names[i]))
            return 1U << i;
    return 0;
}

const char *free_rowid_name(unsigned taken) {
    return rowid_names[__builtin_ctz(~taken)];
}

static void read_columns(source *s, findings *f) {
    connection *c = s->c;
    unsigned taken = 0;
    sqlite3_stmt *list = sql_pragma(c, s->schema, "table_xinfo", s->table);
    for (int column = 0, field = 0; sql_row(c, list); column++) {
        const char *name = sql_text(c, list, COLUMN_NAME);
        bool computed = sqlite3_column_int(list, COLUMN_HIDDEN) == VIRTUAL_GENERATED;
        taken |= rowid_names_taken_by(name);
        if (!sqlite3_stricmp(name, s->column)) {
            const char *fallback = sql_text(c, list, COLUMN_DEFAULT);
            f->column = column;
            f->primary = sqlite3_column_int(list, COLUMN_KEY);
            s->tree.field = computed ? NO_FIELD : field;
            s->has_default = *fallback;
            note_layout(s, fallback, strlen(fallback));
        }
        field += !computed;
    }
    sqlite3_finalize(list);
    s->rowid = free_rowid_name(taken);
}

/* Returns the column's field in an index's records, or NO_FIELD; notes what it can search for. */
static int read_index(source *s, const findings *f, const char *name, bool unique) {
    connection *c = s->c;
    int found = NO_FIELD, leading = -1, keys = 0;
    sqlite3_stmt *parts = sql_pragma(c, s->schema, "index_xinfo", name);
    for (int field = 0; sql_row(c, parts); field++) {
        keys += sqlite3_column_int(parts, PART_IS_KEY);
        if (found != NO_FIELD || sqlite3_column_int(parts, PART_COLUMN) != f->column)
            continue;
        found = field;
        for (int i = 0; field == 0 && i < GM_COLLATIONS; i++)
            if (!sqlite3_stricmp(sql_text(c, parts, PART_COLLATION), collation_names[i]))
                leading = i;
    }
    sqlite3_finalize(parts);
    if (leading >= 0) {
        s->searchable[leading] = true;
        s->unique[leading] |= unique && keys == 1;
    }
    return found;
}

static void read_indexes(source *s, findings *f) {
    connection *c = s->c;
    sqlite3_stmt *list = sql_pragma(c, s->schema, "index_list", s->table);
    while (sql_row(c, list)) {
        const char *name = sql_text(c, list, INDEX_NAME);
        bool primary = !strcmp(sql_text(c, list, INDEX_ORIGIN), "pk");
        f->primary_index |= primary;
        if (sqlite3_column_int(list, INDEX_PARTIAL))
            continue;
        int field = read_index(s, f, name, sqlite3_column_int(list, INDEX_UNIQUE));
        if (primary && s->kind == KEYED_TABLE)
            s->tree.field = field;
        else if (field != NO_FIELD && grow(c, &s->covers, s->cover_count, sizeof *s->covers))
            s->covers[s->cover_count++] = (tree_column){root_of(s, name), field};
    }
    sqlite3_finalize(list);
    /* A primary key with no index of its own is the rowid. */
    if (f->column < 0 || (f->primary && !f->primary_index)) {
        s->tree.field = GM_ROWID_FIELD;
        for (int i = 0; i < GM_COLLATIONS; i++)
            s->searchable[i] = s->unique[i] = true;
    }
}

/* IN takes its affinity and collation from a compound's last arm, so this shows them at work on a
 * value of ours, and stops before it reads a row. */
#define AMONG(value) " IN (SELECT " value " UNION ALL SELECT t.\"%w\" FROM %s LIMIT 1)"

static affinity observe_affinity(source *s) {
    return (affinity)sql_integer(s->c,
                                 "SELECT CASE WHEN '01'" AMONG("1") " THEN %d WHEN '1'" AMONG(
                                     "1") " THEN %d "
                                          "WHEN CAST(1 AS TEXT)" AMONG("1") " THEN %d ELSE %d END",
                                 s->column, s->from, AFFINITY_NUMERIC, s->column, s->from,
                                 AFFINITY_TEXT, s->column, s->from, AFFINITY_NONE, AFFINITY_BLOB);
}

/* No interface names a view's collation, but the key of IN's own table is listed as "k(1,NAME)". */
static char *observe_collation(source *s) {
    connection *c = s->c;
    char *name = NULL;
    sqlite3_stmt *program = sql_prepare(c, "EXPLAIN SELECT ?1" AMONG("1"), s->column, s->from);
    while (!name && sql_row(c, program)) {
        const char *key = sql_text(c, program, 5);
        if (!strcmp(sql_text(c, program, 1), "OpenEphemeral") && !strncmp(key, "k(1,", 4))
            name = !strcmp(key, "k(1,B)") || !strcmp(key, "k(1,)")
                       ? format(c, "BINARY")
                       : format(c, "%.*s", (int)strlen(key) - 5, key + 4);
    }
    sqlite3_finalize(program);
    if (!name)
        fail(c, "cannot tell the collation of %s.%s", s->table, s->column);
    return name;
}

static void read_type(source *s) {
    const char *type = NULL, *collation = NULL;
    int not_null = false;
    if (!ok(s->c))
        return;
    if (s->kind == VIEW) {
        s->affinity = observe_affinity(s);
        s->collation = observe_collation(s);
    } else if (sqlite3_table_column_metadata(s->c->db, s->schema, s->table, s->column, &type,
                                             &collation, &not_null, NULL, NULL)) {
        fail_as_sqlite_did(s->c);
    } else {
        s->collation = format(s->c, "%s", collation);
        s->not_null = source_is_table(s) && (not_null || s->tree.field == GM_ROWID_FIELD);
        /* ANY converts nothing in a STRICT table, and is NUMERIC in any other. */
        s->affinity =
            type && !sqlite3_stricmp(type, "ANY") ? observe_affinity(s) : affinity_of_type(type);
    }
}

/* Without one, SQLite might read a covering index, or backwards under reverse_unordered_selects. */
static char *order_clause(source *s) {
    connection *c = s->c;
    if (s->kind != KEYED_TABLE)
        return format(c, s->kind == ROWID_TABLE ? " ORDER BY t.%s" : "", s->rowid);
    sqlite3_str *clause = sqlite3_str_new(NULL);
    sqlite3_stmt *parts = sql_pragma(c, s->schema, "index_xinfo", s->table);
    while (sql_row(c, parts) && sqlite3_column_int(parts, PART_IS_KEY))
        sqlite3_str_appendf(clause, "%s t.\"%w\" COLLATE \"%w\"%s",
                            sqlite3_str_length(clause) ? "," : " ORDER BY",
                            sql_text(c, parts, PART_NAME), sql_text(c, parts, PART_COLLATION),
                            sqlite3_column_int(parts, PART_DESCENDING) ? " DESC" : "");
    sqlite3_finalize(parts);
    return finish_text(c, clause);
}

static source_kind read_kind(source *s) {
    connection *c = s->c;
    schema_entry entry = schema_find(c, s->schema, s->table);
    /* A table that the schema does not list is a module's own, and has its name. */
    s->module = entry.type == NO_ENTRY ? format(c, "%s", s->table) : entry.module;
    if (!(s->tree.root = entry.root))
        return entry.type == TABLE_ENTRY ? VIRTUAL_TABLE : VIEW;
    sqlite3_stmt *key = sql_pragma(c, s->schema, "index_info", s->table);
    bool keyed = sql_row(c, key);
    sqlite3_finalize(key);
    return keyed ? KEYED_TABLE : ROWID_TABLE;
}

bool source_describe(source *s) {
    connection *c = s->c;
    findings f = {.column = -1};
    s->kind = read_kind(s);
    read_columns(s, &f);
    if (source_is_table(s))
        read_indexes(s, &f);
    if (s->kind == KEYED_TABLE || s->kind == VIEW ||
        (s->kind == VIRTUAL_TABLE &&
         sqlite3_table_column_metadata(c->db, s->schema, s->table, s->rowid, NULL, NULL, NULL, NULL,
                                       NULL)))
        s->rowid = NULL;
    else if (s->kind == ROWID_TABLE && !s->rowid)
        fail(c, "%s has columns named rowid, _rowid_ and oid, which hide its rowid", s->table);
    s->from = format(c, "\"%w\".\"%w\" AS t", s->schema, s->table);
    s->order = order_clause(s);
    read_type(s);
    s->masked = sql_is_masked(c, s->schema, s->table, s->column) ||
                (s->rowid && sql_is_masked(c, s->schema, s->table, s->rowid));
    int64_t facts[] = {s->tree.root, s->tree.field, s->affinity, s->masked};
    note_layout(s, facts, sizeof facts);
    return ok(c);
}
