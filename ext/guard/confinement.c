/* See confinement.h. */
#include "confinement.h"

#include "program.h"
#include "storage/handle.h"
#include "syntax/token.h"

/* Begins the names of a function's hidden columns, by which any argument can be passed. */
#define ARGUMENT_COLUMN "gpumap_arg"

typedef enum object_type { A_TABLE, A_VIEW, A_TRIGGER } object_type;

typedef struct schema_object {
    object_type type;
    const char *schema;
    char *name; /* for a trigger, its table's */
    char *sql;
    bool is_reached, is_followed;
} schema_object;

typedef struct survey {
    char **files; /* the names of all schemas but temp, in the order that SQL searches them */
    int file_count;
    schema_object *objects; /* temp's, and then some files' in that order */
    int object_count;
} survey;

/* ---- Searching text ---- */

static bool is_word_byte(char byte) {
    return (unsigned)((byte | 32) - 'a') < 26 || (unsigned)(byte - '0') < 10 || byte == '_';
}

/* The end of the first place, from `from` on, where the text has this as a whole word; or NULL. */
static const char *after_word(const char *sql, const char *from, const char *word) {
    size_t size = strlen(word);
    for (const char *at = from; (at = strcasestr(at, word)); at++)
        if ((at == sql || !is_word_byte(at[-1])) && !is_word_byte(at[size]))
            return at + size;
    return NULL;
}

/* A name with a quotation mark in it has several spellings. */
static bool may_name(const char *sql, const char *name) {
    return !*name || strpbrk(name, "\"'`") || after_word(sql, sql, name);
}

/* Reads the mark before an argument, and the argument. True if that is a string and nothing more.
 */
static bool read_literal(const char **cursor, const char *mark, token *literal) {
    if (!token_is(next_token(cursor), mark))
        return false;
    *literal = next_token(cursor);
    const char *ahead = *cursor;
    token next = next_token(&ahead);
    return literal->kind == TOKEN_QUOTED && *literal->text == '\'' &&
           (token_is(next, ",") || token_is(next, ")"));
}

static bool may_pass(const char *sql, const named_table *named) {
    static const char *const functions[] = {
        "gpumap_semi", "gpumap_anti",     "gpumap_find",    "gpumap_join",  "gpumap_count",
        "gpumap_all",  "gpumap_any",      "gpumap_none",    "gpumap_equal", "gpumap_mask",
        "gpumap_load", "gpumap_contains", "gpumap_running", "gpumap_unload"};
    enum { WITH_PROBES = 10 }; /* the first of those */
    for (int i = 0; i < (named->is_probe ? WITH_PROBES : COUNT_OF(functions)); i++)
        for (const char *at = sql; (at = after_word(sql, at, functions[i]));) {
            const char *cursor = at;
            token literal;
            if (!read_literal(&cursor, "(", &literal) ||
                (named->is_probe && !read_literal(&cursor, ",", &literal)) ||
                token_names(literal, named->argument))
                return true;
        }
    return strcasestr(sql, ARGUMENT_COLUMN);
}

/* ---- Reading the schemas ---- */

static void add_file(call *c, survey *s, const char *name) {
    if (!is_temp(name) && grow(c, &s->files, s->file_count, sizeof *s->files))
        s->files[s->file_count++] = format(c, "%s", name);
}

static void list_files(call *c, survey *s) {
#if SQLITE_VERSION_NUMBER >= 3039000
    if (sqlite3_libversion_number() >= 3039000) {
        for (int i = 0; sqlite3_db_name(c->db, i); i++)
            add_file(c, s, sqlite3_db_name(c->db, i));
        return;
    }
#endif
    sqlite3_stmt *list = sql_pragma(c, "main", "database_list", NULL);
    while (sql_row(c, list))
        add_file(c, s, sql_text(c, list, 1));
    sqlite3_finalize(list);
}

static void add_object(call *c, survey *s, schema_object o, const char *name, const char *sql) {
    if (!grow(c, &s->objects, s->object_count, sizeof o))
        return;
    o.name = format(c, "%s", name);
    o.sql = format(c, "%s", sql);
    s->objects[s->object_count++] = o;
}

static sqlite3_stmt *select_objects(call *c, const char *schema) {
    static const char *const columns[] = {"type", "tbl_name", "sql"};
    for (int i = 0; i < COUNT_OF(columns) && ok(c); i++)
        if (sql_is_masked(c, schema, "sqlite_master", columns[i]))
            fail_with(c, SQLITE_AUTH, "the authorizer hides %s.sqlite_master, which gpumap reads",
                      schema);
    return sql_prepare(c, "SELECT type, tbl_name, sql FROM \"%w\".sqlite_master", schema);
}

/* Returns whether any of them mentions a function of ours. */
static bool read_objects(call *c, survey *s, const char *schema) {
    static const char *const types[] = {"table", "view", "trigger", NULL};
    bool mentions = false;
    sqlite3_stmt *rows = select_objects(c, schema);
    while (sql_row(c, rows)) {
        int type = place_in_list(sql_text(c, rows, 0), types);
        const char *sql = sql_text(c, rows, 2);
        mentions |= strcasestr(sql, "gpumap_") != NULL;
        if (type >= 0)
            add_object(c, s, (schema_object){.type = (object_type)type, .schema = schema},
                       sql_text(c, rows, 1), sql);
    }
    sqlite3_finalize(rows);
    return mentions;
}

/* Adds each view of a file that the text may name, as one that may pass anything. */
static void guess_views(call *c, survey *s, const char *schema, const char *sql) {
    for (token t = next_token(&sql), next; t.kind != TOKEN_END && ok(c); t = next) {
        next = next_token(&sql);
        char *name = token_is_name(t) && !token_is(next, "(") ? token_text(c, t) : NULL;
        if (name && sqlite3_table_column_metadata(c->db, schema, name, NULL, NULL, NULL, NULL, NULL,
                                                  NULL) != SQLITE_OK) {
            sqlite3_finalize(sql_prepare(c, "SELECT 1 FROM \"%w\".\"%w\"", schema, name));
            add_object(c, s, (schema_object){.type = A_VIEW, .schema = schema}, name,
                       ARGUMENT_COLUMN);
            forget_rejection(c);
        }
        sqlite3_free(name);
    }
}

/* A statement that does not hold a file may still have been compiled from its views. */
static void guess_at_locked_file(call *c, survey *s, const char *schema) {
    for (sqlite3_stmt *running = NULL; (running = next_busy_statement(c->db, running));)
        guess_views(c, s, schema, sqlite3_sql(running));
    for (int i = 0; i < s->object_count && is_temp(s->objects[i].schema); i++)
        guess_views(c, s, schema, s->objects[i].sql);
}

/* A number that changes with the schema that SQLite holds for a file, or 0. It takes no lock. */
static uint64_t schema_state(call *c, const char *schema) {
    const handle *h = is_attached(schema) ? handle_of(c->db, schema) : NULL;
    if ((is_attached(schema) && !h) || !data_version_is_trusted(c->db, schema))
        return 0;
    int64_t cookie =
        is_being_written(c->db, schema) ? sql_pragma_integer(c, schema, "schema_version") : 0;
    uint64_t version = gm_mix64(h ? h->number : 0) + data_version(c->db, schema);
    return cookie < 0 ? 0 : gm_mix64(gm_mix64(version) + (uint64_t)cookie) | 1;
}

static uint64_t *state_without_calls(call *c, int file) {
    return &c->connection
                ->schemas_without_calls[file % COUNT_OF(c->connection->schemas_without_calls)];
}

static bool may_have_calls(call *c, const survey *s, int file) {
    uint64_t state = schema_state(c, s->files[file]);
    return !state || state != *state_without_calls(c, file);
}

static void survey_file(call *c, survey *s, int file) {
    const char *schema = s->files[file];
    bool has_calls = read_objects(c, s, schema);
    if (!has_calls && ok(c))
        *state_without_calls(c, file) = schema_state(c, schema);
    if ((c->error_code & 0xFF) == SQLITE_BUSY &&
        sqlite3_txn_state(c->db, schema) == SQLITE_TXN_NONE) {
        forget_failure(c);
        guess_at_locked_file(c, s, schema);
    }
}

static void survey_free(survey *s) {
    for (int i = 0; i < s->file_count; i++)
        sqlite3_free(s->files[i]);
    for (int i = 0; i < s->object_count; i++) {
        sqlite3_free(s->objects[i].name);
        sqlite3_free(s->objects[i].sql);
    }
    sqlite3_free(s->files);
    sqlite3_free(s->objects);
}

/* ---- What the running statements may reach ---- */

static bool is_shadowed(const survey *s, const schema_object *o) {
    for (const schema_object *earlier = s->objects; earlier->schema != o->schema; earlier++)
        if (earlier->type != A_TRIGGER && !sqlite3_stricmp(earlier->name, o->name) &&
            strcmp(earlier->sql, ARGUMENT_COLUMN) != 0)
            return true;
    return false;
}

/* The schema is the one that has the text, or NULL for a statement's. */
static void reach_from(survey *s, const char *schema, const char *sql) {
    for (schema_object *o = s->objects; o < s->objects + s->object_count; o++)
        if (!o->is_reached && o->type != A_TRIGGER && may_name(sql, o->name))
            o->is_reached = schema && !is_temp(schema)
                                ? o->schema == schema
                                : may_name(sql, o->schema) || !is_shadowed(s, o);
}

/* A write sets off its table's triggers, and the actions of foreign keys that refer to it. */
static void reach_by_writing(survey *s, const schema_object *written) {
    for (schema_object *o = s->objects; o < s->objects + s->object_count; o++)
        if (!o->is_reached && o->schema == written->schema)
            o->is_reached = o->type == A_TRIGGER
                                ? !sqlite3_stricmp(o->name, written->name)
                                : o->type == A_TABLE && may_name(o->sql, "REFERENCES") &&
                                      may_name(o->sql, written->name);
}

/* PRAGMA integrity_check and quick_check work out every CHECK. */
static bool is_checking_integrity(sqlite3 *db) {
    for (sqlite3_stmt *running = NULL; (running = next_busy_statement(db, running));)
        if (may_name(sqlite3_sql(running), "PRAGMA") && strcasestr(sqlite3_sql(running), "_check"))
            return true;
    return false;
}

static bool is_writing(sqlite3 *db) {
    for (sqlite3_stmt *running = NULL; (running = next_busy_statement(db, running));)
        if (!sqlite3_stmt_readonly(running))
            return true;
    return false;
}

/* Marks as followed each object whose SQL may be running. */
static void follow(sqlite3 *db, survey *s) {
    bool writes = is_writing(db), checks = is_checking_integrity(db);
    schema_object *end = s->objects + s->object_count;
    for (schema_object *o = s->objects; o < end; o++)
        o->is_reached =
            o->type == A_TABLE ? checks : o->type == A_TRIGGER && writes && is_temp(o->schema);
    for (sqlite3_stmt *running = NULL; (running = next_busy_statement(db, running));)
        reach_from(s, NULL, sqlite3_sql(running));
    for (bool is_growing = true; is_growing;) {
        is_growing = false;
        for (schema_object *o = s->objects; o < end; o++) {
            if (!o->is_reached || o->is_followed)
                continue;
            bool is_written = writes && (is_temp(o->schema) || is_being_written(db, o->schema));
            is_growing |= o->is_followed =
                o->type == A_VIEW || is_written || (o->type == A_TABLE && checks);
            if (o->is_followed && o->type != A_TABLE)
                reach_from(s, o->schema, o->sql);
            if (is_written)
                reach_by_writing(s, o);
        }
    }
}

/* ---- The checks ---- */

static bool is_barred(const named_table *named, const char *schema) {
    return !is_temp(schema) && (named->is_direct_only || sqlite3_stricmp(named->schema, schema));
}

static void refuse_reach(call *c, const schema_object *o, const named_table *named) {
    static const char *const kinds[] = {"the table", "the view", "a trigger on"};
    fail(c,
         named->is_direct_only
             ? "%s %s.%s may not use %Q, whose rows come from a virtual table; use it in a "
               "statement, or in a TEMP view or trigger"
             : "%s %s.%s may not use %Q, which is outside its file; use it in a statement, or in a "
               "TEMP view or trigger",
         kinds[o->type], o->schema, o->name, named->argument);
}

bool check_confinement(call *c, named_table named) {
    survey s = {0};
    bool is_in_doubt = false;
    list_files(c, &s);
    for (int i = 0; i < s.file_count && ok(c); i++)
        is_in_doubt |= is_barred(&named, s.files[i]) && may_have_calls(c, &s, i);
    if (is_in_doubt)
        read_objects(c, &s, "temp");
    /* The table's own file is read for the names that it hides in later ones. */
    for (int i = 0; is_in_doubt && i < s.file_count && ok(c); i++)
        if (!is_barred(&named, s.files[i]) || may_have_calls(c, &s, i))
            survey_file(c, &s, i);
    if (s.object_count && ok(c))
        follow(c->db, &s);
    for (int i = 0; i < s.object_count && ok(c); i++) {
        const schema_object *o = &s.objects[i];
        if (o->is_followed && is_barred(&named, o->schema) && may_pass(o->sql, &named))
            refuse_reach(c, o, &named);
    }
    survey_free(&s);
    return ok(c);
}

bool check_call_is_direct(call *c, const char *function) {
    survey s = {0};
    const int state = sqlite3_txn_state(c->db, NULL);
    if ((state == SQLITE_TXN_WRITE && is_writing(c->db)) ||
        (state != SQLITE_TXN_NONE && is_checking_integrity(c->db)))
        list_files(c, &s);
    for (int i = 0; i < s.file_count && ok(c); i++)
        if (sqlite3_txn_state(c->db, s.files[i]) != SQLITE_TXN_NONE && may_have_calls(c, &s, i))
            survey_file(c, &s, i);
    for (int i = 0; i < s.object_count && ok(c); i++) {
        const schema_object *o = &s.objects[i];
        if (o->type == A_TABLE && may_name(o->sql, function))
            fail(c, "the table %s.%s may not use %s", o->schema, o->name, function);
    }
    survey_free(&s);
    return ok(c);
}
