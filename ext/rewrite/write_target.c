/* What a write does with the table that it names. Nothing here takes a lock. */
#include "writes.h"

const char *text_of_write(call *c, rewriter *w) {
    char *text = as_written(c, &w->spelling, w->analysis.syntax.text),
         *kept = analysis_format(c, &w->analysis, "%s", text);
    sqlite3_free(text);
    return kept;
}

const from_item *target_of(const statement *s) {
    return s->kind >= UPDATES ? s->body->arms->from : &s->target;
}

static column_list columns_of_target(call *c, analysis *a) {
    const from_item *target = target_of(&a->syntax);
    return is_schema_table(c, a->syntax.top, target)
               ? columns_of(c, a, NULL, analysis_copy(c, a, target->table))
               : (column_list){0};
}

static column_facts facts_of_target(call *c, analysis *a, const char *name) {
    return facts_of_column(c, NULL, target_of(&a->syntax), word_of(name));
}

/* The authorizer may turn a column into NULL. */
static bool is_masked(call *c, analysis *a, const char *name, const char *from) {
    sqlite3_stmt *program =
        try_prepare(c, a, "EXPLAIN", analysis_format(c, a, "SELECT %s FROM %s", name, from));
    bool reads = false;
    while (!reads && sql_row(c, program))
        reads = opcode_is(sql_text(c, program, EXPLAIN_OPCODE), " Column ");
    sqlite3_finalize(program);
    return !reads;
}

row_identity identity_of_target(call *c, analysis *a) {
    const column_list columns = columns_of_target(c, a);
    const char *rowid = columns.count ? rowid_name_among(columns) : NULL;
    const relation of = {.from = analysis_copy(c, a, target_of(&a->syntax)->table)};
    row_identity id = {statement_allocate(c, &a->syntax, (columns.count + 1) * sizeof *id.names)};
    if (ok(c) && rowid && reads_rowid(c, a, &of, span_of(rowid))) {
        id.names[id.count++] = rowid;
        id.is_rowid = true;
    }
    for (int i = 0; i < columns.count && !id.is_rowid && ok(c); i++) {
        const column_facts facts = facts_of_target(c, a, columns.names[i]);
        if (!facts.is_in_primary_key)
            continue;
        const char *name = analysis_format(c, a, "\"%w\"", columns.names[i]);
        if (!facts.not_null || is_masked(c, a, name, of.from))
            return (row_identity){0};
        id.names[id.count++] = name;
    }
    return ok(c) ? id : (row_identity){0};
}

static bool assigns(const statement *s, token name) {
    const char *start = span_end(target_of(s)->text);
    if (s->kind == INSERTS) {
        const span list = span_between(start, s->body->text.text);
        return next_token(&start).text >= span_end(list) || mentions(list, name);
    }
    for (const result_column *col = s->body->arms->columns; col; col = col->next) {
        if (mentions(span_between(start, col->value->text.text), name))
            return true;
        start = span_end(col->value->text);
    }
    return false;
}

bool assigns_rowid(call *c, analysis *a) {
    const statement *s = &a->syntax;
    const column_list columns = columns_of_target(c, a);
    for (int i = 0; i < columns.count; i++)
        if (assigns(s, word_of(columns.names[i])) &&
            facts_of_target(c, a, columns.names[i]).is_in_primary_key &&
            !sqlite3_stricmp(columns.declared_types[i], "INTEGER"))
            return true;
    const char *start = span_end(target_of(s)->text);
    const bool lists_columns = s->kind != INSERTS || token_is(next_token(&start), "(");
    return lists_columns && (assigns(s, word_of("rowid")) || assigns(s, word_of("_rowid_")) ||
                             assigns(s, word_of("oid")));
}

bool has_not_null_column(call *c, analysis *a) {
    const column_list columns = columns_of_target(c, a);
    for (int i = 0; i < columns.count; i++) {
        const column_facts facts = facts_of_target(c, a, columns.names[i]);
        if (facts.not_null && !facts.is_in_primary_key &&
            (a->syntax.kind == INSERTS || assigns(&a->syntax, word_of(columns.names[i]))))
            return true;
    }
    return false;
}

typedef struct target_search {
    call *c;
    statement *statement;
    int common_tables; /* that have been looked into */
} target_search;

static bool reads_target(const query *q, const arm *of, void *context);

static bool may_be_target(const query *q, const from_item *item, void *context) {
    enum { MOST_COMMON_TABLES = 100 };
    target_search *s = context;
    const common_table *t = item->name.kind == TOKEN_END ? NULL : common_table_of(q, item);
    if (t)
        return ++s->common_tables > MOST_COMMON_TABLES || any_arm(t->query, reads_target, s);
    return !item->query && (same_name(item->name, target_of(s->statement)->name) ||
                            !is_schema_table(s->c, q, item));
}

static bool may_hide_query(const node *n, void *unused) {
    (void)unused;
    return is_opaque(n);
}

static bool reads_target(const query *q, const arm *of, void *context) {
    const target_search *s = context;
    return !of->columns || any_in_arm(q, of, may_hide_query, NULL) ||
           any_table_of_arm(s->c, s->statement, q, of, may_be_target, context);
}

static bool has_query_of_target(const node *n, void *context) {
    const target_search *s = context;
    const query *q = n->kind == NODE_IN_TABLE
                         ? query_after_in(s->c, s->statement, n, s->statement->body)
                         : n->query;
    return may_hide_query(n, NULL) || (q && any_arm(q, reads_target, context));
}

bool may_read_target(call *c, statement *s, const node *n) {
    return any_node(n, has_query_of_target, &(target_search){c, s}) || !ok(c);
}

bool may_see_own_values(call *c, statement *s) {
    const arm *update = s->body->arms;
    for (const result_column *col = update->columns; col; col = col->next)
        if (may_read_target(c, s, col->value))
            return true;
    return may_read_target(c, s, update->where);
}
