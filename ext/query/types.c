/* Finds the names and types of the columns in part of a statement. */
#include "analysis.h"

/* As a program spells them: '@' is none, and the rest follow in the order of `affinity`. */
static affinity affinity_of_letter(char letter) {
    return letter > '@' + AFFINITY_REAL ? AFFINITY_NUMERIC : (affinity)(letter - '@');
}

/* Reads a key that is listed as "k(2,B,NOCASE)". */
static bool read_collations(const char *key, value_type *types, int count) {
    const char *p = strchr(key, ',');
    for (int i = 0; i < count; i++) {
        if (!p || *p++ != ',')
            return false;
        token name = {.text = p, .size = (int)strcspn(p, ",)"), .kind = TOKEN_WORD};
        p += name.size;
        types[i].collation = !name.size                            ? NO_COLLATION
                             : name.size == 1 && *name.text == 'B' ? GM_BINARY
                                                                   : OTHER_COLLATION;
        for (int k = 0; k < GM_COLLATIONS; k++)
            types[i].collation = token_is(name, collation_names[k]) ? k : types[i].collation;
        types[i].collation_name =
            types[i].collation == GM_BINARY ? span_of("BINARY") : span_between(name.text, p);
    }
    return !strcmp(p, ")");
}

/* IN takes its types from a compound's last arm, and the first table and record in its program show
 * them. */
const value_type *observe_types(call *c, analysis *a, const query *scope, const char *arm_text,
                                int count) {
    sqlite3_str *list = sqlite3_str_new(NULL);
    for (int i = 0; i < count; i++)
        sqlite3_str_appendall(list, i ? ", ?1" : "?1");
    char *values = finish_text(c, list);
    sqlite3_stmt *program =
        try_prepare(c, a, "EXPLAIN",
                    stand_alone(c, a, scope, "SELECT (%s) IN (SELECT %s UNION ALL %s)", values,
                                values, arm_text));
    value_type *types = statement_allocate(c, &a->syntax, count * sizeof *types);
    const char *key = NULL, *letters = NULL;
    while (!letters && sql_row(c, program)) {
        const char *opcode = sql_text(c, program, EXPLAIN_OPCODE);
        if (!strcmp(opcode, key ? "MakeRecord" : "OpenEphemeral"))
            *(key ? &letters : &key) =
                analysis_format(c, a, "%s", sql_text(c, program, EXPLAIN_P4));
    }
    sqlite3_finalize(program);
    sqlite3_free(values);
    if (!ok(c) || !letters || strspn(letters, "@ABCDEF") != (size_t)count ||
        !read_collations(key, types, count))
        return NULL;
    for (int i = 0; i < count; i++)
        types[i].affinity = affinity_of_letter(letters[i]);
    return types;
}

column_list columns_of(call *c, analysis *a, const query *scope, const char *from) {
    sqlite3_stmt *all = try_prepare(c, a, "", stand_alone(c, a, scope, "SELECT * FROM %s", from));
    column_list columns = {.count = sqlite3_column_count(all)};
    columns.names = statement_allocate(c, &a->syntax, columns.count * sizeof(char *));
    columns.declared_types = statement_allocate(c, &a->syntax, columns.count * sizeof(char *));
    for (int i = 0; i < columns.count && ok(c); i++) {
        const char *type = sqlite3_column_decltype(all, i);
        columns.names[i] = analysis_format(c, a, "%s", sqlite3_column_name(all, i));
        columns.declared_types[i] = type ? analysis_format(c, a, "%s", type) : NULL;
    }
    sqlite3_finalize(all);
    return ok(c) ? columns : (column_list){0};
}

int column_named(column_list columns, token name) {
    for (int i = 0; i < columns.count; i++)
        if (token_names(name, columns.names[i]))
            return i;
    return -1;
}

bool names_rowid(column_list columns, token name) {
    return (token_names(name, "rowid") || token_names(name, "_rowid_") ||
            token_names(name, "oid")) &&
           column_named(columns, name) < 0;
}

static bool read_metadata(call *c, const query *scope, const from_item *item, const token *column,
                          column_facts *facts) {
    bool is_qualified = item->schema.kind != TOKEN_END;
    if (item->name.kind == TOKEN_END || (!is_qualified && common_table_named(scope, item->name)))
        return false;
    char *schema = is_qualified ? token_text(c, item->schema) : NULL,
         *table = token_text(c, item->name);
    char *name = column ? token_text(c, *column) : NULL;
    bool found = ok(c) && sqlite3_table_column_metadata(c->db, schema, table, name, NULL, NULL,
                                                        &facts->not_null, &facts->is_in_primary_key,
                                                        NULL) == SQLITE_OK;
    sqlite3_free(schema);
    sqlite3_free(table);
    sqlite3_free(name);
    return found;
}

bool is_schema_table(call *c, const query *scope, const from_item *item) {
    return read_metadata(c, scope, item, NULL, &(column_facts){0});
}

column_facts facts_of_column(call *c, const query *scope, const from_item *item, token name) {
    column_facts facts = {0};
    read_metadata(c, scope, item, &name, &facts);
    return facts;
}
