/* Ways to name a table in a FROM clause. */
#include "generator.h"

statement_draft draft;

const table *any_table(void) {
    return &current.tables[below(one_in(3) ? TABLES : STORED_TABLES)];
}

const char *table_name(const table *t) {
    const char *name = spell_name(t->name);
    return t->is_hidden || one_in(5) ? text("%s.%s", spell_name(t->schema), name) : name;
}

static const char *add_named_cte(const char *name, const char *columns, const char *select) {
    const char *cte =
        vary("%s%s AS {|||MATERIALIZED |NOT MATERIALIZED }(%s)", name, columns, select);
    draft.ctes = draft.ctes ? text("%s, %s", draft.ctes, cte) : cte;
    return name;
}

const char *add_cte(const char *columns, const char *select) {
    return add_named_cte(text("w%d", draft.names++), columns, select);
}

static term with_alias(term from) {
    from.qualifier = text("x%d", draft.names++);
    from.text = text("%s AS %s", from.text, spell_name(from.qualifier));
    return from;
}

term stored_term(const table *t) {
    term from = {t, table_name(t), t->name, t->has_rowid, true};
    return one_in(3) ? with_alias(from) : from;
}

/* A SELECT with the table's own columns, and some of its rows. */
static const char *part_of(const table *t) {
    term from = {t, text("%s.%s", t->schema, spell_name(t->name)), t->name, t->has_rowid, true};
    const char *columns = one_in(2) ? "*" : all_columns(&from), *where = "";
    if (draft.depth < 2 && one_in(2)) {
        draft.depth++;
        where = text(" WHERE %s", one_in(2) ? membership(&from) : condition(&from));
        draft.depth--;
    }
    return text("SELECT %s FROM %s%s", columns, from.text, where);
}

term any_term(const table *t) {
    term from = {t, NULL, t->name, false, true};
    bool needs_alias = draft.names++ && !one_in(t == current.tables ? 8 : 3);
    switch (below(20)) {
    case 0:
    case 1:
        from.text = from.qualifier = add_cte("", part_of(t));
        break;
    case 2:
        from.text = text("(%s)", part_of(t));
        needs_alias = true;
        break;
    case 3:
        /* The CTE hides the table from the whole statement, unless a schema is named. */
        from.text = add_named_cte(spell_name(t->name), "",
                                  text("SELECT * FROM %s.\"%w\" WHERE n %% 2", t->schema, t->name));
        break;
    case 4:
        from.text = around("({@ {UNION ALL|UNION|EXCEPT} @ LIMIT 40|SELECT *, row_number() OVER "
                           "({|ORDER BY g}) AS place FROM (@)|SELECT DISTINCT * FROM (@)})",
                           part_of(t));
        needs_alias = true;
        break;
    default:
        from.text = table_name(t);
        from.may_name_schema = !draft.ctes;
        from.has_rowid = t->has_rowid && !draft.ctes;
    }
    if (needs_alias || one_in(3)) {
        from.qualifier = text("x%d", draft.names++);
        from.text = vary("%s {AS |}%s", from.text, spell_name(from.qualifier));
    }
    if (from.has_rowid && one_in(25))
        from.text = around("{@ NOT INDEXED|(@)}", from.text);
    return from;
}

const char *with_common_tables(const char *sql) {
    return draft.ctes ? text("WITH %s %s", draft.ctes, sql) : sql;
}
