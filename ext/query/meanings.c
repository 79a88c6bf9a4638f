/* See meanings.h. */
#include "meanings.h"

#include "analysis.h"
#include "storage/pager.h"
#include "storage/schema.h"

typedef struct search {
    call *c;
    meanings *noted;
    statement syntax;   /* of the SELECT, or of a view under it */
    const char *schema; /* of that view, if it may read no other */
} search;

static bool note_arm(const query *q, const arm *of, void *context);

/* A new column changes nothing unless the text has its name. */
static uint64_t digest_columns(const search *s, const char *schema, const char *name) {
    uint64_t digest = 0;
    sqlite3_stmt *all = sql_prepare(s->c, "SELECT * FROM \"%w\".\"%w\"", schema, name);
    for (int i = 0; i < sqlite3_column_count(all); i++) {
        const char *shown = sqlite3_column_name(all, i);
        if (!shown)
            fail_for_memory(s->c);
        else if (mentions(s->syntax.text, word_of(shown)))
            digest = digest_value(digest + i, text_value(shown));
    }
    sqlite3_finalize(all);
    forget_rejection(s->c);
    return digest;
}

static bool is_noted(const meanings *m, uint64_t digest) {
    for (int i = 0; i < m->count; i++)
        if (m->each[i].digest == digest)
            return true;
    return false;
}

static bool note_table(const query *q, const from_item *item, void *context) {
    const search *s = context;
    call *c = s->c;
    if (item->name.kind == TOKEN_END || common_table_of(q, item) || !ok(c))
        return false;
    char *name = token_text(c, item->name);
    char *schema = item->schema.kind != TOKEN_END ? token_text(c, item->schema)
                   : s->schema                    ? format(c, "%s", s->schema)
                                                  : find_schema(c, name);
    /* A file that the statement does not read must not be locked. */
    bool is_read = ok(c) && (is_temp(schema) || sqlite3_txn_state(c->db, schema) > SQLITE_TXN_NONE);
    schema_entry entry = is_read ? schema_find(c, schema, name) : (schema_entry){0};
    uint64_t digest = 0;
    if (forget_rejection(c)) {
        digest = digest_value(digest_columns(s, schema, name) + entry.root, text_value(schema));
        digest = digest_value(digest, text_value(name));
        digest = digest_value(digest, text_value(entry.sql ? entry.sql : ""));
    }
    meanings *m = s->noted;
    if (!is_noted(m, digest) && grow(c, &m->each, m->count, sizeof *m->each)) {
        search view = {.c = c, .noted = m, .schema = is_temp(schema) ? NULL : schema};
        m->each[m->count++] = (struct meaning){format(c, "%s", name), digest};
        if (entry.type == VIEW_ENTRY && recognise_view(c, entry.sql, &view.syntax) &&
            !view.syntax.unknown.text)
            any_arm(view.syntax.body, note_arm, &view);
        statement_free(&view.syntax);
    }
    sqlite3_free(entry.sql);
    sqlite3_free(schema);
    sqlite3_free(name);
    return false;
}

static bool note_arm(const query *q, const arm *of, void *context) {
    search *s = context;
    return any_table_of_arm(s->c, &s->syntax, q, of, note_table, s);
}

void note_meanings(call *c, const char *select, meanings *out) {
    search s = {.c = c, .noted = out};
    *out = (meanings){.select = format(c, "%s", select)};
    if (ok(c) && recognise_statement(c, select, &s.syntax) && !s.syntax.unknown.text)
        any_arm_of_statement(&s.syntax, note_arm, &s);
    statement_free(&s.syntax);
}

void meanings_free(meanings *m) {
    for (int i = 0; i < m->count; i++)
        sqlite3_free(m->each[i].name);
    sqlite3_free(m->each);
    sqlite3_free(m->select);
}

bool check_meanings(call *c, const meanings *then) {
    meanings now = {0};
    if (then->count)
        note_meanings(c, then->select, &now);
    for (int i = 0; i < then->count && ok(c); i++)
        if (!is_noted(&now, then->each[i].digest))
            fail(c, "%s was renamed, altered or hidden by another table while it was being read",
                 then->each[i].name);
    meanings_free(&now);
    return ok(c);
}

/* To read a schema's version would lock its file, but only one that is being written need be read.
 */
uint64_t stamp_of_schemas(call *c) {
    enum { NAME = 1 };
    uint64_t stamp = 0;
    sqlite3_stmt *list = sql_optional_pragma(c, "main", "database_list", NULL);
    while (sql_row(c, list)) {
        const char *name = sql_text(c, list, NAME);
        stamp += data_version(c->db, name);
        if (sqlite3_txn_state(c->db, name) == SQLITE_TXN_WRITE)
            stamp += (uint64_t)sql_pragma_integer(c, name, "schema_version") << 32;
    }
    sqlite3_finalize(list);
    return stamp;
}
