/* Finds the names and types of the columns in part of a statement. */
#include "analysis.h"

#include "storage/schema.h"

const value_type *observe_types(call *c, analysis *a, const query *scope, const char *arm_text,
                                int count) {
    char *select = select_showing_types(c, arm_text, count);
    value_type *types =
        read_types(c, try_prepare(c, a, "EXPLAIN", stand_alone(c, a, scope, "%s", select)), count);
    value_type *kept = types ? statement_allocate(c, &a->syntax, count * sizeof *kept) : NULL;
    for (int i = 0; kept && i < count; i++) {
        kept[i] = types[i];
        kept[i].collation_name = analysis_format(c, a, "%s", types[i].collation_name);
    }
    sqlite3_free(types);
    sqlite3_free(select);
    return ok(c) ? kept : NULL;
}

column_list results_of_select(call *c, analysis *a, const query *scope, const char *select) {
    sqlite3_stmt *all = try_prepare(c, a, "", stand_alone(c, a, scope, "%s", select));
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

column_list columns_of(call *c, analysis *a, const query *scope, const char *from) {
    return results_of_select(c, a, scope, analysis_format(c, a, "SELECT * FROM %s", from));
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

const char *rowid_name_among(column_list columns) {
    unsigned taken = 0;
    for (int i = 0; i < columns.count; i++)
        taken |= rowid_names_taken_by(columns.names[i]);
    return free_rowid_name(taken);
}

static bool read_metadata(call *c, const query *scope, const from_item *item, const token *column,
                          column_facts *facts) {
    bool is_qualified = item->schema.kind != TOKEN_END;
    if (item->name.kind == TOKEN_END || common_table_of(scope, item))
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
