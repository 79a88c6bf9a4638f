/* See comparison.h. */
#include "comparison.h"

#include <stdio.h>
#include <xxhash.h>

#include "gpumap.h"

static char *scene;

void set_scene(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *sql = sqlite3_vmprintf(format, arguments);
    va_end(arguments);
    run("%s", sql);
    scene = sqlite3_mprintf("%z%z;\n", scene, sql);
}

void clear_scene(void) {
    sqlite3_free(scene);
    scene = NULL;
}

int levels_of(const char *sql) {
    return (strstr(sql, "gpumap_totals_") ? TOTALS : 0) | (strstr(sql, "gpumap_rows_") ? ROWS : 0) |
           (strstr(sql, "gpumap_member(") ? ROW_BY_ROW : 0);
}

/* ---- What one run shows ---- */

typedef struct outcome {
    const char *summary; /* names, types, counts and errors */
    const char *rows;    /* a line each: its own, and then those of its effects */
    uint64_t digest;     /* of those rows, whatever their order */
    bool has_rows, has_error;
} outcome;

static void describe(sqlite3_str *out, sqlite3_stmt *statement) {
    for (int i = 0; i < sqlite3_column_count(statement); i++)
        sqlite3_str_appendf(out, "%Q %s, ", sqlite3_column_name(statement, i),
                            sqlite3_column_decltype(statement, i));
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++)
        sqlite3_str_appendf(out, "parameter %Q, ", sqlite3_bind_parameter_name(statement, i));
    sqlite3_str_appendall(out, sqlite3_stmt_readonly(statement) ? "reads" : "writes");
}

/* Returns the code that ended them. Rows of different parts never stand in for each other. */
static int take_rows(sqlite3_str *out, sqlite3_stmt *statement, int part, uint64_t *digest) {
    int code;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
        int start = sqlite3_str_length(out);
        for (int i = 0; i < sqlite3_column_count(statement); i++) {
            show_value(out, statement, i);
            sqlite3_str_appendchar(out, 1, '|');
        }
        sqlite3_str_appendchar(out, 1, '\n');
        *digest += XXH64(sqlite3_str_value(out) + start, sqlite3_str_length(out) - start, part);
    }
    return code;
}

static void take_effects(sqlite3_str *out, const char *effects, uint64_t *digest) {
    for (int part = 1; *effects; part++) {
        sqlite3_stmt *statement;
        if (sqlite3_prepare_v2(db, effects, -1, &statement, &effects)) {
            /* A CREATE TABLE that failed has left nothing to read. */
            sqlite3_str_appendall(out, sqlite3_errmsg(db));
            *digest += part;
            return;
        }
        sqlite3_str_appendall(out, "and then:\n");
        assert_int_equal(take_rows(out, statement, part, digest), SQLITE_DONE);
        sqlite3_finalize(statement);
    }
}

static outcome observe(sqlite3_stmt *statement, const trial *t) {
    outcome o = {0};
    sqlite3_str *summary = sqlite3_str_new(NULL), *lines = sqlite3_str_new(NULL);
    bool was_idle = sqlite3_get_autocommit(db);
    if (t->effects)
        run(was_idle ? "BEGIN" : "SAVEPOINT trial");
    int64_t total = sqlite3_total_changes64(db);
    sqlite3_set_last_insert_rowid(db, 0);
    int code = take_rows(lines, statement, 0, &o.digest);
    o.has_error = code != SQLITE_DONE;
    if (o.has_error)
        sqlite3_str_appendf(summary, "error %d: %s, ", sqlite3_extended_errcode(db),
                            sqlite3_errmsg(db));
    sqlite3_reset(statement);
    total = sqlite3_total_changes64(db) - total;
    o.has_rows = total || sqlite3_str_length(lines);
    /* A statement that changes no row, such as CREATE TABLE, may leave an older count. */
    sqlite3_str_appendf(summary, "%d changes of %lld, last rowid %lld, ",
                        total ? sqlite3_changes(db) : 0, total, sqlite3_last_insert_rowid(db));
    describe(summary, statement);
    bool is_idle = sqlite3_get_autocommit(db);
    sqlite3_str_appendall(summary, t->effects && is_idle ? ", ends the transaction" : "");
    if (t->effects)
        take_effects(lines, t->effects, &o.digest);
    if (t->effects && !is_idle)
        run(was_idle ? "ROLLBACK" : "ROLLBACK TO trial; RELEASE trial");
    o.summary = keep(summary);
    o.rows = keep(lines);
    return o;
}

/* ---- Comparing two runs ---- */

static bool are_alike(const outcome *ours, const outcome *plain, bool any_order) {
    return !strcmp(ours->summary, plain->summary) &&
           (any_order ? ours->digest == plain->digest : !strcmp(ours->rows, plain->rows));
}

/* An index must not change an answer, but in a few rare cases SQLite lets it. */
static outcome observe_without_indexes(sqlite3_stmt *plain, const trial *t) {
    sqlite3_stmt *drops = prepare(
        "SELECT group_concat(printf('DROP INDEX %%s.%%s;', t.schema, i.name), '') "
        "FROM pragma_table_list t, pragma_index_list(t.name, t.schema) i WHERE origin = 'c'");
    assert_int_equal(sqlite3_step(drops), SQLITE_ROW);
    const char *sql = text("%s", sqlite3_column_text(drops, 0));
    sqlite3_finalize(drops);
    int64_t was_automatic = number("PRAGMA automatic_index");
    run("PRAGMA automatic_index = OFF; SAVEPOINT unindexed; %s", sql);
    outcome o = observe(plain, t);
    run("ROLLBACK TO unindexed; RELEASE unindexed; PRAGMA automatic_index = %lld", was_automatic);
    return o;
}

/* Binds the same new values to both, and returns the shell's commands for that. */
static const char *bind_both(sqlite3_stmt *ours, sqlite3_stmt *plain, const trial *t) {
    const char *commands = ".parameter init\n";
    for (int i = 1; t->next_value && i <= sqlite3_bind_parameter_count(plain); i++) {
        const char *literal = t->next_value(), *name = sqlite3_bind_parameter_name(plain, i);
        sqlite3_stmt *value = prepare("SELECT %s", literal);
        assert_int_equal(sqlite3_step(value), SQLITE_ROW);
        sqlite3_bind_value(ours, i, sqlite3_column_value(value, 0));
        sqlite3_bind_value(plain, i, sqlite3_column_value(value, 0));
        sqlite3_finalize(value);
        commands = text("%sREPLACE INTO sqlite_parameters VALUES (%Q, %s);\n", commands,
                        name ? name : text("?%d", i), literal);
    }
    return commands;
}

/* It goes straight to stderr, as cmocka cuts its messages short. */
static void report(const trial *t, const char *bindings, const char *rewritten, const outcome *ours,
                   const outcome *plain) {
    size_t same = 0;
    for (size_t at = 0; ours->rows[at] && ours->rows[at] == plain->rows[at]; at++)
        same = ours->rows[at] == '\n' ? at + 1 : same;
    const char *what = strcmp(ours->summary, plain->summary) != 0 ? "summary"
                       : ours->digest != plain->digest            ? "rows"
                                                                  : "order";
    (void)fprintf(stderr,
                  "-- A difference in %s, on SQLite %s. For the shell, in an empty folder:\n"
                  ".load gpumap\n%s%s-- As given:\n%s\n;\n-- As rewritten:\n%s\n;\n"
                  "/* SQLite, from byte %zu of its rows: %s\n%.200s\ngpumap: %s\n%.200s\n*/\n",
                  what, sqlite3_libversion(), scene ? scene : "", bindings, t->sql, rewritten, same,
                  plain->summary, plain->rows + same, ours->summary, ours->rows + same);
}

typedef int preparer(sqlite3 *, const char *, int, sqlite3_stmt **, const char **);

static outcome prepare_with(preparer *function, const char *sql, sqlite3_stmt **statement) {
    const char *tail = sql;
    int code = function(db, sql, -1, statement, &tail);
    return (outcome){.summary =
                         text("prepare gave %d: %s, before %Q", code, sqlite3_errmsg(db), tail),
                     .rows = ""};
}

verdict compare_with_sqlite(trial t) {
    sqlite3_stmt *ours, *plain;
    outcome expected = prepare_with(sqlite3_prepare_v2, t.sql, &plain);
    outcome got = prepare_with(gpumap_prepare, t.sql, &ours);
    const char *rewritten = ours ? sqlite3_sql(ours) : "", *bindings = "";
    verdict v = {.levels = levels_of(rewritten), .is_valid = plain};
    v.differs = !are_alike(&got, &expected, false);
    int runs = !plain ? 0 : t.next_value && sqlite3_bind_parameter_count(plain) ? 2 : 1;
    for (; runs && !v.differs; runs--) {
        bindings = bind_both(ours, plain, &t);
        expected = observe(plain, &t);
        got = observe(ours, &t);
        v.has_rows |= expected.has_rows;
        v.has_error |= expected.has_error;
        v.differs = !are_alike(&got, &expected, t.any_order);
    }
    if (v.differs && plain && t.may_doubt_sqlite && !are_alike(&got, &expected, true)) {
        outcome second = observe_without_indexes(plain, &t);
        v.is_sqlite_wrong = are_alike(&got, &second, t.any_order);
        v.differs = !v.is_sqlite_wrong;
    }
    if (v.differs)
        report(&t, bindings, ours ? sqlite3_sql(ours) : "", &got, &expected);
    sqlite3_finalize(ours);
    sqlite3_finalize(plain);
    return v;
}
