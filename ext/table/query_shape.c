/* Finds the names, types and collations that a view of a SELECT would give its columns. */
#include "query.h"

#include "db/value_type.h"
#include "storage/schema.h"

static void observe_comparisons(call *c, query_shape *shape) {
    char *all = format(c, "SELECT * FROM (%s)", shape->select),
         *select = select_showing_types(c, all, shape->count);
    value_type *types = read_types(c, sql_prepare(c, "EXPLAIN %s", select), shape->count);
    if (!types)
        fail(c, "cannot tell the collations and affinities of its columns");
    for (int i = 0; types && i < shape->count; i++) {
        shape->columns[i].affinity = types[i].affinity;
        shape->columns[i].collation = format(c, "%s", types[i].collation_name);
    }
    sqlite3_free(types);
    sqlite3_free(select);
    sqlite3_free(all);
}

/* A virtual table's column has its affinity from its type, and is hidden if that says so. So
 * CAST and COLLATE, which in a view have an affinity and no type, here have both. */
static char *type_for(call *c, const char *declared, affinity wanted) {
    if (declared && affinity_of_type(declared) == wanted &&
        sqlite3_strlike("%hidden%", declared, 0))
        return format(c, "%s", declared);
    return wanted <= AFFINITY_BLOB ? NULL : format(c, "%s", affinity_names[wanted]);
}

static const char *name_of(call *c, sqlite3_stmt *statement, int column) {
    const char *name = sqlite3_column_name(statement, column);
    if (!name)
        fail_for_memory(c);
    return name ? name : "";
}

query_shape *shape_observe(call *c, const char *select) {
    sqlite3_stmt *all = sql_prepare(c, "SELECT * FROM (%s)", select);
    int count = sqlite3_column_count(all);
    query_shape *shape = allocate(c, sizeof *shape + count * sizeof *shape->columns);
    if (shape) {
        *shape = (query_shape){.references = 1, .count = count, .select = format(c, "%s", select)};
        observe_comparisons(c, shape);
    }
    for (int i = 0; shape && i < count; i++) {
        query_column *col = &shape->columns[i];
        col->name = format(c, "%s", name_of(c, all, i));
        col->type = type_for(c, sqlite3_column_decltype(all, i), col->affinity);
    }
    sqlite3_finalize(all);
    if (ok(c))
        return shape;
    shape_release(shape);
    return NULL;
}

/* A subquery adds a colon and a number to a name that it has already; after a few, a random one. */
static int size_before_number(const char *name) {
    const char *colon = strrchr(name, ':');
    bool is_numbered = colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")];
    return (int)(is_numbered ? (size_t)(colon - name) : strlen(name));
}

static bool is_same_name(const char *a, const char *b) {
    int size = size_before_number(a);
    return size == size_before_number(b) && !sqlite3_strnicmp(a, b, size);
}

/* A view looks through COLLATE, as a subquery does. But like a plain SELECT, it spells a column or
 * the rowid as its table does. */
static const char *name_in_view(const char *in_subquery, const char *in_plain) {
    return is_same_name(in_subquery, in_plain) || rowid_names_taken_by(in_subquery) ? in_plain
                                                                                    : in_subquery;
}

/* A statement with the table's column names, which SQLite has made distinct in its own way. */
static sqlite3_stmt *prepare_names(call *c, const query_shape *shape, sqlite3_stmt *plain) {
    sqlite3_str *list = sqlite3_str_new(NULL);
    for (int i = 0; i < shape->count; i++)
        sqlite3_str_appendf(list, "1 AS \"%w\", ",
                            name_in_view(shape->columns[i].name, name_of(c, plain, i)));
    char *text = finish_text(c, list);
    sqlite3_stmt *names = sql_prepare(c, "SELECT * FROM (SELECT %s1 AS gpumap_position)", text);
    sqlite3_free(text);
    return names;
}

/* A view has no rowid. If this had, `rowid IN (SELECT rowid FROM q)` would pick arbitrary rows. */
bool shape_write_declaration(call *c, query_shape *shape, sqlite3_stmt *plain) {
    sqlite3_stmt *names = prepare_names(c, shape, plain);
    if (!names)
        return false;
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendall(text, "CREATE TABLE x(");
    for (int i = 0; i < shape->count; i++) {
        const query_column *col = &shape->columns[i];
        sqlite3_str_appendf(text, "\"%w\"", name_of(c, names, i));
        if (col->type)
            sqlite3_str_appendf(text, " \"%w\"", col->type);
        sqlite3_str_appendf(text, " COLLATE \"%w\", ", col->collation);
    }
    sqlite3_str_appendf(text, "\"%w\" HIDDEN PRIMARY KEY) WITHOUT ROWID",
                        name_of(c, names, shape->count));
    shape->declaration = finish_text(c, text);
    sqlite3_finalize(names);
    return ok(c);
}

/* A column that the authorizer has turned into NULL has lost its affinity and its collation. */
static bool column_still_fits(const query_column *declared, const query_column *now) {
    return is_same_name(declared->name, now->name) &&
           (now->affinity == AFFINITY_NONE ||
            (affinity_of_type(declared->type) == affinity_of_type(now->type) &&
             !sqlite3_stricmp(declared->collation, now->collation)));
}

bool shape_still_fits(const query_shape *declared, const query_shape *now) {
    bool fits = declared->count == now->count;
    for (int i = 0; fits && i < now->count; i++)
        fits = column_still_fits(&declared->columns[i], &now->columns[i]);
    return fits;
}

void shape_release(query_shape *shape) {
    if (!shape || --shape->references)
        return;
    for (int i = 0; i < shape->count; i++) {
        sqlite3_free(shape->columns[i].name);
        sqlite3_free(shape->columns[i].type);
        sqlite3_free(shape->columns[i].collation);
    }
    sqlite3_free(shape->select);
    sqlite3_free(shape->declaration);
    sqlite3_free(shape);
}
