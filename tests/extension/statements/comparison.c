/* See comparison.h. */
#include "comparison.h"

#include <stdio.h>

#include "gpumap.h"

int levels_of(const char *sql) {
    return (strstr(sql, "gpumap_totals_") ? TOTALS : 0) | (strstr(sql, "gpumap_rows_") ? ROWS : 0) |
           (strstr(sql, "gpumap_member(") ? ROW_BY_ROW : 0) |
           (strstr(sql, "gpumap_answer_") || strstr(sql, "gpumap_keep(") ? WHOLE : 0);
}

/* ---- What one run shows ---- */

typedef struct outcome {
    const char *summary; /* names, types, counts and errors */
    const char *rows;    /* a line each: its own, and then those of its effects */
    bool has_rows, has_error, is_too_slow;
    bool is_refused; /* by a gpumap table */
    bool spoils_transaction, gave_way;
    bool took_sums;  /* the last to be given them was gpumap */
    bool ran_totals; /* or a whole query, if only in an inner side that was rewritten as it ran */
} outcome;

static void describe(sqlite3_str *out, sqlite3_stmt *statement) {
    for (int i = 0; i < sqlite3_column_count(statement); i++)
        sqlite3_str_appendf(out, "%Q %s, ", sqlite3_column_name(statement, i),
                            sqlite3_column_decltype(statement, i));
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++)
        sqlite3_str_appendf(out, "parameter %Q, ", sqlite3_bind_parameter_name(statement, i));
    sqlite3_str_appendall(out, sqlite3_stmt_readonly(statement) ? "reads" : "writes");
}

/* Returns the code that ended them. */
static int take_rows(sqlite3_str *out, sqlite3_stmt *statement, const interruption *between) {
    int code;
    for (int row = 1; (code = sqlite3_step(statement)) == SQLITE_ROW; row++) {
        for (int i = 0; i < sqlite3_column_count(statement); i++) {
            show_value(out, statement, i);
            sqlite3_str_appendchar(out, 1, '|');
        }
        sqlite3_str_appendchar(out, 1, '\n');
        for (int i = 0; between && i < MOST_INTERRUPTIONS; i++)
            if (between[i].after_rows == row)
                sqlite3_str_appendf(out, "a write gave %d\n",
                                    sqlite3_exec(db, between[i].sql, NULL, NULL, NULL));
    }
    return code;
}

static void take_effects(sqlite3_str *out, const char *effects) {
    while (*effects) {
        sqlite3_stmt *statement;
        if (sqlite3_prepare_v2(db, effects, -1, &statement, &effects)) {
            /* A CREATE TABLE that failed has left nothing to read. */
            sqlite3_str_appendall(out, sqlite3_errmsg(db));
            return;
        }
        sqlite3_str_appendall(out, "and then:\n");
        assert_int_equal(take_rows(out, statement, NULL), SQLITE_DONE);
        sqlite3_finalize(statement);
    }
}

static int count_down(void *steps_left) {
    return --*(int *)steps_left <= 0;
}

static outcome observe(sqlite3_stmt *statement, const trial *t, int most_steps) {
    outcome o = {0};
    sqlite3_str *summary = sqlite3_str_new(NULL), *lines = sqlite3_str_new(NULL);
    bool was_idle = sqlite3_get_autocommit(db);
    if (t->effects)
        run(was_idle ? "BEGIN" : "SAVEPOINT trial");
    int64_t total = sqlite3_total_changes64(db);
    sqlite3_set_last_insert_rowid(db, 0);
    if (most_steps)
        sqlite3_progress_handler(db, 1000, count_down, &most_steps);
    int code = take_rows(lines, statement, t->between_rows);
    if (t->most_steps)
        sqlite3_progress_handler(db, 0, NULL, NULL);
    o.is_too_slow = code == SQLITE_INTERRUPT && t->most_steps && most_steps <= 0;
    o.has_error = code != SQLITE_DONE;
    o.is_refused = code == SQLITE_ERROR && !sqlite3_strglob("gpumap: *", sqlite3_errmsg(db));
    /* SQLite may seek a row only when it needs a column, and so after a write has deleted it. It
     * then takes the file for damaged, and refuses all writes until the transaction ends. */
    o.spoils_transaction = code == SQLITE_CORRUPT && t->between_rows->sql && !was_idle;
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
    const char *row;
    if (t->new_table)
        o.has_rows = !attempt(text("SELECT 1 FROM %s LIMIT 1", t->new_table), &row) && *row;
    if (t->effects)
        take_effects(lines, t->effects);
    if (t->effects && !is_idle)
        run(was_idle ? "ROLLBACK" : "ROLLBACK TO trial; RELEASE trial");
    o.summary = keep(summary);
    o.rows = keep(lines);
    return o;
}

/* ---- Comparing two runs ---- */

static bool are_alike(const outcome *ours, const outcome *plain) {
    return !strcmp(ours->summary, plain->summary) && !strcmp(ours->rows, plain->rows);
}

static void bind_literals(sqlite3_stmt *statement, const char *const *literals) {
    for (int i = 0; literals && i < sqlite3_bind_parameter_count(statement); i++) {
        sqlite3_stmt *value = prepare("SELECT %s", literals[i]);
        assert_int_equal(sqlite3_step(value), SQLITE_ROW);
        sqlite3_bind_value(statement, i + 1, sqlite3_column_value(value, 0));
        sqlite3_finalize(value);
    }
}

/* Chooses new values, and returns the shell's commands that bind them. */
static const char *choose_literals(sqlite3_stmt *plain, const trial *t, const char **literals) {
    const char *commands = ".parameter init\n";
    for (int i = 0; literals && i < sqlite3_bind_parameter_count(plain); i++) {
        const char *name = sqlite3_bind_parameter_name(plain, i + 1);
        literals[i] = t->next_value();
        commands = text("%sREPLACE INTO sqlite_parameters VALUES (%Q, %s);\n", commands,
                        name ? name : text("?%d", i + 1), literals[i]);
    }
    return commands;
}

/* Whether a fragment has a sum, and not only a view's groups that SQLite then adds up. */
static bool totals_have_sum(const char *sql) {
    bool has = false;
    while (!has && (sql = strstr(sql, "gpumap_totals_"))) {
        sql += strcspn(sql, "('");
        if (*sql != '(' || sql[1] != '\'')
            continue;
        char *fragment = (char *)text("%s", sql), *end = fragment;
        for (sql += 2; *sql && (*sql != '\'' || *++sql == '\''); sql++)
            *end++ = *sql;
        *end = 0;
        has = selects_with_sums(fragment, &(int){0});
    }
    return has;
}

/* A whole query that gives way may do so to its text as it is rewritten in parts. */
static int notice_giving_way(unsigned event, void *noted, void *statement, void *unused) {
    (void)event, (void)unused;
    const char *sql = sqlite3_sql(statement);
    outcome *seen = noted;
    seen->ran_totals |= sql && levels_of(sql) & (TOTALS | WHOLE);
    if (sql && strstr(sql, "/* left to SQLite */")) {
        seen->gave_way = true;
        seen->took_sums = totals_have_sum(sql);
    }
    /* A scene may have promised announcements. Only a SELECT has writes between its rows. */
    if (sql && !sqlite3_stmt_readonly(statement) && !strstr(sql, "gpumap"))
        sqlite3_exec(db, "SELECT gpumap_announce()", NULL, NULL, NULL);
    return 0;
}

static outcome observe_ours(sqlite3_stmt *statement, const trial *t) {
    const char *sql = sqlite3_sql(statement);
    outcome seen = {.took_sums = levels_of(sql) & WHOLE || totals_have_sum(sql)};
    sqlite3_trace_v2(db, SQLITE_TRACE_STMT, notice_giving_way, &seen);
    outcome o = observe(statement, t, 0);
    sqlite3_trace_v2(db, 0, NULL, NULL);
    o.gave_way = seen.gave_way;
    o.took_sums = seen.took_sums;
    o.ran_totals = seen.ran_totals;
    return o;
}

/* False if that statement is not valid, as when one of the sums is a window's. */
static bool observe_exact(const trial *t, unsigned which, const char *const *literals, outcome *o) {
    sqlite3_stmt *exact;
    if (sqlite3_prepare_v2(db, with_exact_sums(t->sql, which), -1, &exact, NULL))
        return false;
    bind_literals(exact, literals);
    *o = observe(exact, t, 0);
    o->summary = with_own_names(o->summary);
    o->rows = with_own_names(o->rows);
    sqlite3_finalize(exact);
    return true;
}

/* The sums of reals that gpumap adds up must be exact, and those that it leaves must be SQLite's.
 * With several SELECTs, any may be of either sort. */
static outcome with_sums_as_promised(const trial *t, const char *const *literals,
                                     const outcome *got, outcome plain) {
    enum { MOST_SELECTS = 5 };
    int all;
    const int count = selects_with_sums(t->sql, &all);
    outcome exact = plain;
    if (all == 1)
        return count && got->took_sums && observe_exact(t, 1, literals, &exact) ? exact : plain;
    for (unsigned which = count > MOST_SELECTS ? 0 : (1U << count) - 1;
         which && !are_alike(got, &exact); which--)
        observe_exact(t, which, literals, &exact);
    return are_alike(got, &exact) ? exact : plain;
}

static const char *script_of(const trial *t, const char *bindings, const char *rewritten,
                             const outcome *ours, const outcome *plain) {
    size_t same = 0;
    for (size_t at = 0; ours->rows[at] && ours->rows[at] == plain->rows[at]; at++)
        same = ours->rows[at] == '\n' ? at + 1 : same;
    const char *what = strcmp(ours->summary, plain->summary) != 0 ? "summary" : "rows";
    EACH (write, t->between_rows)
        if (write->sql)
            bindings = text("%s-- After row %d: %s\n", bindings, write->after_rows, write->sql);
    return text("-- A difference in %s, on SQLite %s. For the shell, in an empty folder:\n"
                ".load gpumap\n%s%s-- As given:\n%s\n;\n-- As rewritten:\n%s\n;\n"
                "/* SQLite, from byte %d of its rows: %s\n%.200s\ngpumap: %s\n%.200s\n*/\n",
                what, sqlite3_libversion(), scene_script(), bindings, t->sql, rewritten, (int)same,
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

/* Only running a write shows that it must be left alone. Drivers then prepare it again. */
static bool asks_to_be_left_alone(const outcome *o) {
    return o->is_refused && (strstr(o->summary, "its earlier rows; rewrite the statement again") ||
                             strstr(o->summary, "a SELECT's; rewrite the statement again") ||
                             strstr(o->summary, "rows have changed; rewrite the statement again"));
}

verdict compare_with_sqlite(trial t) {
    sqlite3_stmt *ours, *plain;
    outcome expected = prepare_with(sqlite3_prepare_v2, t.sql, &plain), as_given = expected;
    outcome got = prepare_with(gpumap_prepare, t.sql, &ours);
    const char *rewritten = ours ? sqlite3_sql(ours) : "", *bindings = "";
    verdict v = {.levels = levels_of(rewritten), .is_valid = plain};
    v.differs = !are_alike(&got, &expected);
    bool has_values = t.next_value && sqlite3_bind_parameter_count(plain);
    const char **literals =
        has_values ? calloc(sqlite3_bind_parameter_count(plain), sizeof *literals) : NULL;
    for (int run = 0; plain && run <= t.more_runs && !v.differs; run++) {
        if (!run || has_values) {
            bindings = choose_literals(plain, &t, literals);
            bind_literals(ours, literals);
            bind_literals(plain, literals);
            as_given = observe(plain, &t, t.most_steps);
        }
        expected = as_given;
        v.is_too_slow = expected.is_too_slow;
        v.spoils_transaction = expected.spoils_transaction;
        v.lacks_rows = t.needs_rows && !run && !expected.has_rows && !expected.has_error;
        if (v.is_too_slow || v.spoils_transaction || v.lacks_rows)
            break;
        got = observe_ours(ours, &t);
        if (asks_to_be_left_alone(&got)) {
            v.was_prepared_again = true;
            sqlite3_finalize(ours);
            prepare_with(gpumap_prepare, t.sql, &ours);
            bind_literals(ours, literals);
            got = observe_ours(ours, &t);
            got.gave_way = true;
            got.took_sums = false;
        }
        v.gave_way |= got.gave_way;
        if (v.levels & (TOTALS | WHOLE) || got.ran_totals)
            expected = with_sums_as_promised(&t, literals, &got, as_given);
        if ((v.is_refused_as_given = t.may_be_refused && expected.is_refused && !got.has_error))
            break;
        v.has_rows |= expected.has_rows;
        v.has_error |= expected.has_error;
        v.differs = !are_alike(&got, &expected);
    }
    if (v.differs)
        v.script = script_of(&t, bindings, ours ? sqlite3_sql(ours) : "", &got, &expected);
    /* It goes straight to stderr, as cmocka cuts its messages short. */
    if (v.differs && !t.is_quiet)
        (void)fputs(v.script, stderr);
    free(literals);
    sqlite3_finalize(ours);
    sqlite3_finalize(plain);
    return v;
}

verdict compare_in_parts_too(trial t) {
    const verdict whole = compare_with_sqlite(t);
    if (!(whole.levels & WHOLE) || whole.differs || whole.is_too_slow || whole.spoils_transaction)
        return whole;
    rewrite_in_parts(true);
    const verdict in_parts = compare_with_sqlite(t);
    rewrite_in_parts(false);
    return in_parts;
}
