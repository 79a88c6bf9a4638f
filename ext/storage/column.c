/* Reads what the schema says of one column: its type, its place in the records, and its indexes. */
#include "db/value_type.h"
#include "table.h"

/* IN takes its affinity and collation from a compound's last arm, so this shows them at work on a
 * value of ours, and stops before it reads a row. */
#define AMONG_ONE " IN (SELECT 1 UNION ALL SELECT t.\"%w\" FROM %s LIMIT 1)"

static affinity observe_affinity(call *c, const table *t, const char *name) {
    return (affinity)sql_integer(c,
                                 "SELECT CASE WHEN '01'" AMONG_ONE " THEN %d WHEN '1'" AMONG_ONE
                                 " THEN %d WHEN CAST(1 AS TEXT)" AMONG_ONE " THEN %d ELSE %d END",
                                 name, t->from, AFFINITY_NUMERIC, name, t->from, AFFINITY_TEXT,
                                 name, t->from, AFFINITY_NONE, AFFINITY_BLOB);
}

static char *observe_collation(call *c, const table *t, const char *name) {
    char *all = format(c, "SELECT t.\"%w\" FROM %s", name, t->from),
         *select = select_showing_types(c, all, 1);
    value_type *type = read_types(c, sql_prepare(c, "EXPLAIN %s", select), 1);
    char *collation = type ? format(c, "%s", type->collation_name) : NULL;
    if (!type)
        fail(c, "cannot tell the collation of %s.%s", t->name, name);
    sqlite3_free(type);
    sqlite3_free(select);
    sqlite3_free(all);
    return collation;
}

static void read_type(call *c, const table *t, column *col) {
    const char *type = NULL, *collation = NULL;
    int not_null = false;
    if (t->kind == VIEW) {
        col->affinity = observe_affinity(c, t, col->name);
        col->collation = observe_collation(c, t, col->name);
    } else if (sqlite3_table_column_metadata(c->db, t->schema, t->name, col->name, &type,
                                             &collation, &not_null, NULL, NULL)) {
        fail_as_sqlite_did(c);
    } else {
        col->collation = format(c, "%s", collation);
        col->not_null = has_pages(t) && (not_null || col->position == GM_ROWID_POSITION);
        /* ANY converts nothing in a STRICT table, and is NUMERIC in any other. */
        col->affinity = type && !sqlite3_stricmp(type, "ANY") ? observe_affinity(c, t, col->name)
                                                              : affinity_of_type(type);
    }
}

int position_in_index(const table_index *index, const column *col) {
    for (int at = 0; at < index->count; at++)
        if (index->columns[at] == col->number ||
            (index->columns[at] == ROWID_COLUMN && col->position == GM_ROWID_POSITION))
            return at;
    return NO_POSITION;
}

int position_in_tree(const table *t, uint32_t root, const column *col) {
    const table_index *index = index_at(t, root);
    return root == t->root ? col->position : index ? position_in_index(index, col) : NO_POSITION;
}

static void find_indexes(const table *t, column *col) {
    for (const table_index *index = t->indexes; index && index < t->indexes + t->index_count;
         index++)
        if (index->collation >= 0 && position_in_index(index, col) == 0) {
            col->searchable[index->collation] = true;
            col->unique[index->collation] |= index->unique;
        }
    for (int i = 0; col->position == GM_ROWID_POSITION && i < GM_COLLATIONS; i++)
        col->searchable[i] = col->unique[i] = true;
}

bool column_describe(call *c, const table *t, const char *name, column *out) {
    assert(sqlite3_stmt_busy(t->hold));
    *out = (column){.name = format(c, "%s", name),
                    .number = ROWID_COLUMN,
                    .position = has_pages(t) ? GM_ROWID_POSITION : NO_POSITION};
    /* This also fails for a name that is neither a column's nor the rowid's. */
    out->masked = sql_is_masked(c, t->schema, t->name, name) || t->rowid_masked;
    if (!ok(c))
        return false;
    uint64_t default_digest = 0;
    for (int i = 0; i < t->column_count; i++)
        if (!sqlite3_stricmp(t->columns[i].name, name)) {
            out->number = i;
            out->position = t->columns[i].position;
            out->has_default = (default_digest = t->columns[i].default_digest) != 0;
        }
    find_indexes(t, out);
    read_type(c, t, out);
    uint64_t facts[] = {t->root,       (uint64_t)out->number, (uint64_t)out->position,
                        out->affinity, out->masked,           default_digest};
    out->layout = digest_bytes(0, facts, sizeof facts);
    return ok(c);
}

void column_free(column *col) {
    sqlite3_free(col->name);
    sqlite3_free(col->collation);
    *col = (column){0};
}
