/*
 * The statement is compiled twice, with a common table in the virtual table's place. There the
 * column is an expression, first with no affinity and then with that of a column with no type. If
 * the first program applies TEXT affinity in more places, the column is compared with TEXT.
 */
#include "computed_column.h"

#include "program.h"
#include "syntax/token.h"

typedef struct computed_column {
    const char *schema, *table, *name;
} computed_column;

static int count_text_affinities(const program *p) {
    enum { AFFINITY_BITS = 0x47, TEXT = 'B' };
    int count = 0;
    for (int i = 0; i < p->count; i++) {
        const instruction *in = &p->each[i];
        if (opcode_is(in->opcode, " Eq Ne Lt Le Gt Ge "))
            count += (in->p5 & AFFINITY_BITS) == TEXT;
        else if (in->p4 && opcode_is(in->opcode, " Affinity MakeRecord "))
            for (const char *letter = in->p4; *letter; letter++)
                count += *letter == TEXT;
    }
    return count;
}

/* Appends SQL less the schema's name before any other, so that it finds the common tables. */
static void append_unqualified(sqlite3_str *out, const char *sql, const char *schema) {
    const char *copied = sql;
    for (token t = next_token(&sql), next; t.kind != TOKEN_END; t = next) {
        next = next_token(&sql);
        if (token_is_name(t) && token_is(next, ".") && token_names(t, schema)) {
            sqlite3_str_append(out, copied, (int)(t.text - copied));
            copied = sql;
        }
    }
    sqlite3_str_appendf(out, " %s\n", copied);
}

/* The text after the first token that is this keyword. */
static const char *after_keyword(const char *sql, const char *keyword) {
    for (token t; (t = next_token(&sql)).kind != TOKEN_END && !token_is(t, keyword);)
        continue;
    return sql;
}

/* Views do not see a statement's common tables, so they become common tables too. */
static void append_views(call *c, sqlite3_str *out, const computed_column *col,
                         const char *schema) {
    sqlite3_stmt *views =
        sql_prepare(c, "SELECT sql FROM \"%w\".sqlite_master WHERE type = 'view'", schema);
    while (sql_row(c, views)) {
        const char *header = after_keyword(sql_text(c, views, 0), "VIEW"),
                   *select = after_keyword(header, "AS");
        sqlite3_str_appendf(out, ", %.*s (", (int)(select - header), header);
        append_unqualified(out, select, col->schema);
        sqlite3_str_appendall(out, ")");
    }
    sqlite3_finalize(views);
}

static char *common_tables(call *c, const computed_column *col, bool has_affinity, bool has_rowid) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    sqlite3_stmt *all = sql_prepare(c, "SELECT * FROM \"%w\".\"%w\"", col->schema, col->table);
    sqlite3_str_appendf(out, "\"%w\" AS NOT MATERIALIZED (SELECT %s", col->table,
                        has_rowid ? "rowid AS rowid, " : "");
    for (int i = 0; i < sqlite3_column_count(all); i++) {
        const char *name = sqlite3_column_name(all, i);
        sqlite3_str_appendall(out, i ? ", " : "");
        sqlite3_str_appendf(out,
                            sqlite3_stricmp(name, col->name) ? "\"%w\""
                            : has_affinity                   ? "CAST(\"%w\" AS BLOB) AS \"%w\""
                                                             : "+\"%w\" AS \"%w\"",
                            name, name);
    }
    sqlite3_finalize(all);
    sqlite3_str_appendf(out, " FROM \"%w\".\"%w\")", col->schema, col->table);
    append_views(c, out, col, "temp");
    if (sqlite3_stricmp(col->schema, "temp"))
        append_views(c, out, col, col->schema);
    return finish_text(c, out);
}

/* Returns -1 if SQLite rejects the statement in this form. */
static int count_in(call *c, const computed_column *col, const char *sql, const char *tables) {
    const char *rest = sql;
    if (token_is(next_token(&rest), "CREATE"))
        sql = after_keyword(sql, "AS");
    rest = sql;
    bool has_with = token_is(next_token(&rest), "WITH");
    if (has_with)
        sql = rest;
    if (has_with && token_is(next_token(&rest), "RECURSIVE"))
        sql = rest;
    sqlite3_str *out = sqlite3_str_new(NULL);
    sqlite3_str_appendf(out, "WITH %s%s", tables, has_with ? ", " : " ");
    append_unqualified(out, sql, col->schema);
    char *text = finish_text(c, out);
    program p = program_of(c, text);
    int count = p.count ? count_text_affinities(&p) : -1;
    program_free(&p);
    sqlite3_free(text);
    return count;
}

static bool compares_with_text(call *c, const computed_column *col, const char *sql) {
    int counts[2] = {-1, 0};
    for (int has_rowid = 0; has_rowid < 2 && counts[0] < 0; has_rowid++)
        for (int has_affinity = 0; has_affinity < 2 && (!has_affinity || counts[0] > 0);
             has_affinity++) {
            char *tables = common_tables(c, col, has_affinity, has_rowid);
            counts[has_affinity] = count_in(c, col, sql, tables);
            sqlite3_free(tables);
        }
    return counts[0] > counts[1] && counts[1] >= 0;
}

/* ---- Triggers ---- */

/* Takes a trigger's text up to a token, as text that can be compiled by itself. NEW.x, OLD.x and
 * RAISE() become parameters, which likewise have no affinity. */
static char *take_trigger_part(call *c, const char *start, const char **sql, const char *end) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    sqlite3_str_appendall(out, start);
    for (token t; (t = next_token(sql)).kind != TOKEN_END && !token_is(t, end);) {
        const char *rest = *sql;
        token next = next_token(&rest);
        if (token_is(next, ".") && (token_names(t, "new") || token_names(t, "old"))) {
            next_token(&rest);
        } else if (token_is(next, "(") && token_is(t, "RAISE")) {
            for (int open = 1; open && (next = next_token(&rest)).kind != TOKEN_END;)
                open += token_is(next, "(") - token_is(next, ")");
        } else {
            sqlite3_str_appendf(out, " %.*s", t.size, t.text);
            continue;
        }
        sqlite3_str_appendall(out, " ?");
        *sql = rest;
    }
    return finish_text(c, out);
}

static bool trigger_compares_with_text(call *c, const computed_column *col, const char *sql) {
    const char *condition = after_keyword(sql, "WHEN"), *body = after_keyword(sql, "BEGIN");
    bool is_condition = condition < body, compares = false;
    for (sql = is_condition ? condition : body; ok(c) && *sql && !compares; is_condition = false) {
        char *part = is_condition ? take_trigger_part(c, "SELECT", &sql, "BEGIN")
                                  : take_trigger_part(c, " ", &sql, ";");
        compares = part && compares_with_text(c, col, part);
        sqlite3_free(part);
    }
    return compares;
}

/* Each trigger's program starts with a comment that names it. */
static bool may_fire(const program *p, const char *trigger) {
    static const char comment[] = "-- TRIGGER ";
    for (int i = p->own_count; i < p->count; i++) {
        const char *p4 = p->each[i].p4;
        if (p4 && starts_with(p4, comment) && !strcmp(p4 + strlen(comment), trigger))
            return true;
    }
    return false;
}

static bool triggers_compare_with_text(call *c, const computed_column *col, const char *sql) {
    program p = program_of(c, sql);
    bool compares = false;
    sqlite3_stmt *schemas =
        p.count > p.own_count ? sql_pragma(c, "main", "database_list", NULL) : NULL;
    while (!compares && sql_row(c, schemas)) {
        const char *schema = sql_text(c, schemas, 1);
        if (!sqlite3_txn_state(c->db, schema) && strcmp(schema, "temp") != 0)
            continue;
        sqlite3_stmt *triggers = sql_prepare(
            c, "SELECT name, sql FROM \"%w\".sqlite_master WHERE type = 'trigger'", schema);
        while (!compares && sql_row(c, triggers))
            compares = may_fire(&p, sql_text(c, triggers, 0)) &&
                       trigger_compares_with_text(c, col, sql_text(c, triggers, 1));
        sqlite3_finalize(triggers);
    }
    sqlite3_finalize(schemas);
    program_free(&p);
    return compares;
}

/* ---- The check ---- */

bool refuse_computed_column(call *c, const char *column) {
    return fail(c,
                "%s is computed and holds a number, which SQLite would not compare with TEXT as it "
                "does in a view; CAST it",
                column);
}

bool check_computed_column(call *c, const char *schema, const char *table, const char *column) {
    const computed_column col = {.schema = schema, .table = table, .name = column};
    for (sqlite3_stmt *running = NULL; ok(c) && (running = next_busy_statement(c->db, running));)
        if (compares_with_text(c, &col, sqlite3_sql(running)) ||
            (!sqlite3_stmt_readonly(running) &&
             triggers_compare_with_text(c, &col, sqlite3_sql(running))))
            refuse_computed_column(c, column);
    return ok(c);
}
