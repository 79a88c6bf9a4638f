/* See shape.h. */
#include "shape.h"

/* A column with no declared type has the affinity BLOB, unless it is an expression's. */
static bool is_computed(table_columns columns, int i) {
    return !columns.list.declared_types[i] && columns.types[i].affinity != AFFINITY_BLOB;
}

static bool can_be_declared(const char *declared, value_type type) {
    return (declared ? affinity_of_type(declared) == type.affinity
                     : type.collation != NO_COLLATION) &&
           (!declared || sqlite3_strlike("%HIDDEN%", declared, 0)) &&
           (type.collation != NO_COLLATION || type.affinity == AFFINITY_INTEGER);
}

static bool observe_column(call *c, analysis *a, const relation *of, const char *name,
                           value_type *type) {
    const value_type *seen = observe_types(
        c, a, of->scope, analysis_format(c, a, "SELECT \"%w\" FROM %s", name, of->from), 1);
    if (seen)
        *type = *seen;
    return seen;
}

/* The schema has the types of a table's columns, but for what ANY means, and for whether a primary
 * key of one INTEGER is the rowid. */
static const value_type *types_in_schema(call *c, analysis *a, const relation *of,
                                         column_list list) {
    value_type *types = statement_allocate(c, &a->syntax, list.count * sizeof *types);
    int keys = 0, integer_key = -1;
    for (int i = 0; types && i < list.count; i++) {
        const char *type, *collation;
        int is_key;
        if (sqlite3_table_column_metadata(c->db, of->input->schema, of->input->name, list.names[i],
                                          &type, &collation, NULL, &is_key, NULL))
            return NULL;
        types[i] = (value_type){.affinity = affinity_of_type(type),
                                .collation = collation_named(collation),
                                .collation_name = analysis_format(c, a, "%s", collation)};
        keys += is_key;
        integer_key = is_key && !sqlite3_stricmp(type, "INTEGER") ? i : integer_key;
        if (!sqlite3_stricmp(type, "ANY") && !observe_column(c, a, of, list.names[i], &types[i]))
            return NULL;
    }
    if (keys == 1 && integer_key >= 0 &&
        !observe_column(c, a, of, list.names[integer_key], &types[integer_key]))
        return NULL;
    return ok(c) ? types : NULL;
}

table_columns columns_to_declare(call *c, analysis *a, const relation *of) {
    table_columns columns = {.list = columns_of(c, a, of->scope, of->from)};
    if (columns.list.count)
        columns.types = is_one_table(of)
                            ? types_in_schema(c, a, of, columns.list)
                            : observe_types(c, a, of->scope,
                                            analysis_format(c, a, "SELECT * FROM %s", of->from),
                                            columns.list.count);
    for (int i = 0; i < columns.list.count && columns.types; i++)
        if (!can_be_declared(columns.list.declared_types[i], columns.types[i]))
            columns.types = NULL;
        else
            columns.has_computed |= is_computed(columns, i);
    return columns;
}

/* Each has that affinity, as far as a column can, and is no type that a table's column would have.
 */
static const char *const computed_types[] = {[AFFINITY_NONE] = "gpumap BLOB",
                                             [AFFINITY_TEXT] = "gpumap TEXT",
                                             [AFFINITY_NUMERIC] = "gpumap NUMERIC",
                                             [AFFINITY_INTEGER] = "gpumap INTEGER",
                                             [AFFINITY_REAL] = "gpumap REAL"};

shape shape_of(call *c, analysis *a, table_columns columns, int total_count, bool is_grouped) {
    shape s = {.connection = c->connection,
               .column_count = columns.list.count,
               .total_count = total_count,
               .is_grouped = is_grouped,
               .rowid_column = -1,
               .names = columns.list.names};
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendall(text, "CREATE TABLE x(");
    for (int i = 0; i < s.column_count; i++) {
        const char *type = is_computed(columns, i) ? computed_types[columns.types[i].affinity]
                                                   : columns.list.declared_types[i];
        sqlite3_str_appendf(text, type ? "\"%w\" \"%w\"" : "\"%w\"", columns.list.names[i], type);
        if (columns.types[i].collation != NO_COLLATION)
            sqlite3_str_appendf(text, " COLLATE \"%w\"", columns.types[i].collation_name);
        else
            s.rowid_column = i;
        sqlite3_str_appendall(text, ", ");
    }
    sqlite3_str_appendall(text, "gpumap_fragment HIDDEN, gpumap_parameters HIDDEN");
    for (int i = 0; i < total_count; i++)
        sqlite3_str_appendf(text, ", gpumap_total%d HIDDEN", i);
    char *declaration = finish_text(c, text);
    s.declaration = analysis_format(c, a, "%s)", declaration);
    sqlite3_free(declaration);
    return s;
}

shape shape_of_answer(call *c, analysis *a, const char **types, int count) {
    const char **names = statement_allocate(c, &a->syntax, count * sizeof *names);
    value_type *plain = statement_allocate(c, &a->syntax, count * sizeof *plain);
    for (int i = 0; i < count && ok(c); i++) {
        names[i] = analysis_format(c, a, "c%d", i);
        plain[i] = (value_type){.affinity = AFFINITY_BLOB, .collation_name = "BINARY"};
    }
    shape s = shape_of(c, a, (table_columns){{ok(c) ? count : 0, names, types}, plain}, 0, false);
    s.is_answer = true;
    return s;
}

/* A plus takes away an affinity and a COLLATE keeps it, and neither has a declared type. */
const char *with_computed_columns(call *c, analysis *a, table_columns columns, int total_count,
                                  const char *function, token name) {
    sqlite3_str *list = sqlite3_str_new(NULL);
    for (int i = 0; i < columns.list.count; i++) {
        const bool has_none = columns.types[i].affinity == AFFINITY_NONE;
        sqlite3_str_appendf(list, "%s%s\"%w\"", i ? ", " : "", has_none ? "+" : "",
                            columns.list.names[i]);
        if (is_computed(columns, i) && !has_none)
            sqlite3_str_appendf(list, " COLLATE \"%w\"", columns.types[i].collation_name);
        sqlite3_str_appendf(list, " AS \"%w\"", columns.list.names[i]);
    }
    for (int i = 0; i < total_count; i++)
        sqlite3_str_appendf(list, ", gpumap_total%d", i);
    char *results = finish_text(c, list);
    const char *select = analysis_format(c, a, "(SELECT %s FROM %s AS %.*s)", results, function,
                                         name.size, name.text);
    sqlite3_free(results);
    return select;
}

bool reads_rowid(call *c, analysis *a, const relation *of, span text) {
    sqlite3_stmt *program = try_prepare(
        c, a, "EXPLAIN",
        stand_alone(c, a, of->scope, "SELECT %.*s FROM %s", text.size, text.text, of->from));
    bool reads = false;
    while (!reads && sql_row(c, program))
        reads = opcode_is(sql_text(c, program, EXPLAIN_OPCODE), " Rowid IdxRowid ");
    sqlite3_finalize(program);
    return reads;
}

const char *primary_key_of(call *c, analysis *a, const relation *of, column_list columns,
                           token name) {
    const char *key = NULL;
    for (int i = 0; i < columns.count; i++) {
        column_facts facts =
            facts_of_column(c, of->scope, of->input->item, word_of(columns.names[i]));
        if (facts.is_in_primary_key && !facts.not_null)
            return NULL;
        if (facts.is_in_primary_key)
            key = analysis_format(c, a, "%s%s%.*s.\"%w\" COLLATE BINARY", key, key ? ", " : "",
                                  name.size, name.text, columns.names[i]);
    }
    return key;
}

static const char *copy_text(char **room, const char *text) {
    size_t size = strlen(text) + 1;
    *room += size;
    return memcpy(*room - size, text, size);
}

/* The declaration has every name, so those take no more room than it does. */
static void register_shape(call *c, const char *name, shape s) {
    size_t list_bytes = s.column_count * sizeof *s.names;
    shape *kept = allocate(c, sizeof s + list_bytes + 2 * (strlen(s.declaration) + 1));
    if (!kept)
        return;
    char *room = (char *)(kept + 1) + list_bytes;
    *kept = s;
    kept->names = (const char **)(kept + 1);
    kept->declaration = copy_text(&room, s.declaration);
    for (int i = 0; i < s.column_count; i++)
        kept->names[i] = copy_text(&room, s.names[i]);
    if (sqlite3_create_module_v2(c->db, name, &shape_module, kept, sqlite3_free) != SQLITE_OK)
        fail_for_memory(c);
}

#define TOTALS_FUNCTION "gpumap_totals_"
#define ROWS_FUNCTION "gpumap_rows_"

static const char *name_of(call *c, analysis *a, shape s) {
    return analysis_format(c, a, "%s%016llx",
                           s.is_answer     ? "gpumap_answer_"
                           : s.total_count ? TOTALS_FUNCTION
                                           : ROWS_FUNCTION,
                           digest_value(s.is_grouped, text_value(s.declaration)));
}

bool is_function_of(call *c, analysis *a, shape s, const char *function) {
    const char *name = ok(c) ? name_of(c, a, s) : NULL;
    return name && !strcmp(name, function);
}

bool is_shape_function(const char *text) {
    return gives_totals(text) || starts_with(text, ROWS_FUNCTION);
}

bool gives_totals(const char *function) {
    return starts_with(function, TOTALS_FUNCTION);
}

/* An authorizer that lists the tables that may be read would turn this one's columns into NULL. */
const char *shape_function(call *c, analysis *a, shape s) {
    if (!ok(c))
        return NULL;
    const char *name = name_of(c, a, s);
    const char *all =
        analysis_format(c, a, "EXPLAIN SELECT %s rowid, gpumap_parameters FROM %s('')",
                        s.column_count ? "*," : "", name);
    sqlite3_stmt *program = sql_prepare(c, "%s", all);
    if (c->error && !sqlite3_strglob("no such table: *", c->error) && forget_rejection(c)) {
        register_shape(c, name, s);
        program = sql_prepare(c, "%s", all);
    }
    forget_rejection(c);
    int reads = 0;
    while (sql_row(c, program))
        reads += opcode_is(sql_text(c, program, EXPLAIN_OPCODE), " VColumn Rowid ");
    sqlite3_finalize(program);
    return reads >= s.column_count + 2 ? name : NULL;
}
