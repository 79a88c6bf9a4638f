/*
 * In a damaged file an index and its table may disagree. gpumap reads the table where SQLite would
 * go by the index, so before it chooses rows to change, it makes sure that the two are alike.
 */
#include "execute.h"

enum { MOST_COLUMNS = 16, MOST_INDEXES = 32 };

/* An index's columns, and then those that lead to its table's row. */
typedef struct index_layout {
    int count;
    const char *names[MOST_COLUMNS];
    struct {
        int collation;
        bool descends;
    } orders[MOST_COLUMNS];
} index_layout;

static index_layout layout_of(call *c, analysis *a, const table *t, const char *index) {
    enum { NUMBER = 1, NAME, DESCENDS, COLLATION };
    index_layout l = {0};
    sqlite3_stmt *parts = sql_pragma(c, t->schema, "index_xinfo", index);
    for (; sql_row(c, parts); l.count++) {
        const int number = sqlite3_column_int(parts, NUMBER),
                  collation = builtin_collation(c, sql_text(c, parts, COLLATION));
        const char *name = number >= 0              ? sql_text(c, parts, NAME)
                           : number == ROWID_COLUMN ? t->rowid
                                                    : NULL;
        if (!name || collation < 0 || l.count == MOST_COLUMNS) {
            fail(c, "the index %s cannot be compared with its table", index);
            break;
        }
        l.names[l.count] = analysis_format(c, a, "%s", name);
        l.orders[l.count].collation = collation;
        l.orders[l.count].descends = sqlite3_column_int(parts, DESCENDS);
    }
    sqlite3_finalize(parts);
    return l;
}

static bool comes_after(const index_layout *l, const gm_value *row, const gm_value *last) {
    for (int i = 0; i < l->count; i++) {
        const int order = gm_compare(row[i], last[i], (gm_collation)l->orders[i].collation);
        if (order)
            return (order > 0) != l->orders[i].descends;
    }
    return false;
}

/* A digest of a b-tree's rows that does not depend on their order. An index's must be in its own.
 */
static uint64_t digest_of_tree(call *c, const source *s, const index_layout *l, uint32_t root) {
    gm_rowset sets[MOST_COLUMNS] = {0};
    gm_value rows[2][MOST_COLUMNS];
    reader *r = read_source(c, (read_request){.source = s, .column_count = l->count, .root = root});
    if (r && r->root != root)
        fail(c, "the pages of %s and its indexes cannot be read", s->table->name);
    load_columns(c, r, GM_CPU, GM_AS_IS, l->count, sets, NULL);
    uint64_t sum = 0;
    for (uint64_t n = 0; n < sets->column.rows && (n % 65536 ? ok(c) : not_interrupted(c)); n++) {
        uint64_t digest = 0;
        for (int i = 0; i < l->count; i++)
            digest = digest_value(digest, rows[n % 2][i] = gm_column_value(&sets[i].column, n));
        sum += gm_mix64(digest);
        if (n && root != s->table->root && !comes_after(l, rows[n % 2], rows[!(n % 2)]))
            fail(c, "an index of %s is out of order", s->table->name);
    }
    for (int i = 0; i < l->count; i++)
        gm_heap_free(&sets[i].heap);
    return sum;
}

static void check_index(call *c, analysis *a, const char *schema, const char *name,
                        const char *index, uint32_t root) {
    source *s = source_describe_table(c, schema, name, NULL);
    if (!s)
        return;
    const index_layout l = layout_of(c, a, s->table, index);
    for (int i = 0; i < l.count && ok(c); i++)
        source_add_column(c, s, l.names[i]);
    if (ok(c) && !index_at(s->table, root))
        fail(c, "the index %s cannot be compared with its table", index);
    if (ok(c) && digest_of_tree(c, s, &l, root) != digest_of_tree(c, s, &l, s->table->root))
        fail(c, "the index %s disagrees with its table", index);
    source_close(s);
}

/* It does nothing for a WITHOUT ROWID table's own b-tree. */
static void check_tree(call *c, analysis *a, int schema_number, uint32_t root) {
    enum { NUMBER, SCHEMA };
    sqlite3_stmt *schemas = sql_pragma(c, "main", "database_list", NULL);
    while (sql_row(c, schemas) && sqlite3_column_int(schemas, NUMBER) != schema_number)
        continue;
    const char *schema = ok(c) ? sql_text(c, schemas, SCHEMA) : NULL;
    sqlite3_stmt *entry = sql_prepare(
        c, "SELECT tbl_name, name FROM \"%w\".sqlite_master WHERE type = 'index' AND rootpage = %u",
        schema, root);
    if (sql_row(c, entry))
        check_index(c, a, schema, sql_text(c, entry, 0), sql_text(c, entry, 1), root);
    sqlite3_finalize(entry);
    sqlite3_finalize(schemas);
}

void check_indexes(call *c, const execution *x) {
    uint64_t seen[MOST_INDEXES];
    int count = 0;
    sqlite3_stmt *program =
        may_use_index(x->plan, NULL) ? prepare_query(c, x, "EXPLAIN", "") : NULL;
    while (sql_row(c, program)) {
        if (!opcode_is(sql_text(c, program, EXPLAIN_OPCODE), " OpenRead ReopenIdx ") ||
            !starts_with(sql_text(c, program, EXPLAIN_P4), "k("))
            continue;
        const uint32_t root = (uint32_t)sqlite3_column_int64(program, EXPLAIN_P2);
        const int schema = sqlite3_column_int(program, EXPLAIN_P3);
        const uint64_t id = (uint64_t)schema << 32 | root;
        int place = 0;
        while (place < count && seen[place] != id)
            place++;
        if (place == count && (count < MOST_INDEXES || fail(c, "it uses too many indexes"))) {
            seen[count++] = id;
            check_tree(c, analysis_of(x), schema, root);
        }
    }
    sqlite3_finalize(program);
}
