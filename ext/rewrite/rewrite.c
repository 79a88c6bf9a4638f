/* Tries ever more cautious forms of a statement, until one does what the original does. */
#include "rewrite.h"

#include "rewriter.h"
#include "storage/pager.h"

/* ---- One try ---- */

static bool is_same_text(const char *a, const char *b) {
    return a && b ? !strcmp(a, b) : a == b;
}

static bool has_same_interface(sqlite3_stmt *a, sqlite3_stmt *b) {
    bool same = sqlite3_column_count(a) == sqlite3_column_count(b) &&
                sqlite3_bind_parameter_count(a) == sqlite3_bind_parameter_count(b);
    for (int i = 0; same && i < sqlite3_column_count(a); i++)
        same = is_same_text(sqlite3_column_name(a, i), sqlite3_column_name(b, i)) &&
               is_same_text(sqlite3_column_decltype(a, i), sqlite3_column_decltype(b, i));
    return same;
}

/* An authorizer may turn a function that it does not know into NULL. */
static bool may_call_functions(call *c) {
    bool allowed = sql_integer(c, "SELECT gpumap_parameter(1, 0) + (gpumap_parameters(NULL, 1) > "
                                  "0) + ifnull(max(1), 0)");
    return forget_rejection(c) && allowed;
}

static bool is_planned_alike(call *c, rewriter *w, const char *text) {
    statement s;
    const char *select = recognise_statement(c, text, &s) && !s.unknown.text
                             ? select_of(c, w, &s, &(edit_list){0})
                             : NULL;
    statement_free(&s);
    query_plan plan = plan_of(c, &w->analysis, select);
    return select && (w->is_whole_answer || has_same_plan(c, w, plan)) &&
           reads_fragments_once(plan) && keeps_check(c, w, select);
}

/* The edited statement, if SQLite takes it as it does the original. The caller frees it. */
static char *checked_text(call *c, rewriter *w, sqlite3_stmt *original) {
    const char *respelled = with_check(c, w, edited(c, w, &w->edits, span_of(w->spelling.text)));
    if (!respelled || !ok(c) || !keeps_parameters(&w->spelling, respelled))
        return NULL;
    char *text = as_runnable(c, &w->spelling, respelled);
    sqlite3_stmt *rewritten = NULL;
    bool good = ok(c) && sqlite3_prepare_v2(c->db, text, -1, &rewritten, NULL) == SQLITE_OK &&
                has_same_interface(original, rewritten) && is_planned_alike(c, w, text) &&
                may_call_functions(c);
    sqlite3_finalize(rewritten);
    if (good)
        return text;
    sqlite3_free(text);
    return NULL;
}

static bool writes_main(call *c, rewriter *w) {
    const statement *s = &w->analysis.syntax;
    if (s->kind == CREATES)
        return s->target.schema.kind == TOKEN_END ? !s->is_temporary
                                                  : token_names(s->target.schema, "main");
    return s->kind == INSERTS &&
           facts_of_program(c, w,
                            analysis_format(c, &w->analysis, "SELECT 1 FROM %.*s",
                                            s->target.table.size, s->target.table.text))
               .reads_main;
}

/* A table-valued function belongs to main. So SQLite locks that file for it; and before 3.54, may
 * crash on one that it knew before main was deserialized. */
static const char *why_no_tables(call *c, rewriter *w) {
    const char *file = sqlite3_db_filename(c->db, "main");
    return is_deserialized(c->db, "main") ? "main has been deserialized"
           : file && *file && !w->facts.reads_main && !writes_main(c, w)
               ? "the statement does not use main, and gpumap's table would lock that file; open "
                 "this file, or :memory:, as main"
               : NULL;
}

static void start_afresh(rewriter *w) {
    w->edits.count = w->rewritten_parts = w->copies_in_fragments = 0;
    for (int i = 0; i < w->spelling.parameter_count; i++)
        w->spelling.parameters[i].shared_as = 0;
    w->parts = NULL;
    w->last_part = &w->parts;
    w->stand_ins = NULL;
    w->depends_on_plan = w->has_interleaved_part = w->has_late_part = w->is_whole_answer = false;
}

static void look_at_original(call *c, rewriter *w) {
    const char *respelled = edited_select(c, w, &(edit_list){0});
    char *select = ok(c) ? as_runnable(c, &w->spelling, respelled) : NULL;
    w->select = analysis_format(c, &w->analysis, "%s", select);
    sqlite3_free(select);
    w->plan = plan_of(c, &w->analysis, w->select);
    w->facts = facts_of_program(c, w, w->select);
    w->why_no_tables = why_no_tables(c, w);
}

static char *try_each_caution(call *c, rewriter *w, sqlite3_stmt *original) {
    const statement *s = &w->analysis.syntax;
    char *text = NULL;
    look_at_original(c, w);
    const char *quirk = w->is_auto && is_quick_statement(c, w)
                            ? "SQLite finds its rows by indexes, and they may be few"
                            : quirk_in_statement(c, w);
    if (quirk) {
        leave_alone(c, w, s->text, quirk);
        return NULL;
    }
    site whole = site_of_statement(c, w);
    for (w->caution = NO_CAUTION; !text && ok(c) && w->caution <= ONLY_ROW_BY_ROW; w->caution++) {
        start_afresh(w);
        walk_statement(c, w, whole);
        if (!w->rewritten_parts)
            return NULL;
        text = checked_text(c, w, original);
    }
    if (!text) {
        start_afresh(w);
        leave_alone(c, w, s->text,
                    "rewritten, it would not keep its plan, its parameters or its columns, or the "
                    "authorizer refuses it");
    }
    return text;
}

/* ---- A statement ---- */

/* The names that rewritten text brings with it must not be the statement's own. */
static bool has_our_names(const char *sql) {
    static const char *const patterns[] = {
        "%gpumap_fragment%", "%gpumap_parameters%", "%gpumap_total%",  "%gpumap_member%",
        "%gpumap_outer%",    "%gpumap_rows%",       "%gpumap_values%", "%gpumap_check%",
        "%gpumap_unused%",   "%gpumap_not_now%"};
    for (int i = 0; i < COUNT_OF(patterns); i++)
        if (!sqlite3_strlike(patterns[i], sql, 0))
            return true;
    return false;
}

static char *rewrite_prepared(call *c, sqlite3_stmt *original, gm_rowset *steps) {
    const char *sql = sqlite3_sql(original);
    rewriter w = {.is_auto = c->connection->rewrite == REWRITE_AUTO, .last_part = &w.parts};
    char *text = NULL;
    if (!has_our_names(sql) && respell(c, sql, &w.spelling) &&
        analysis_open(c, &w.analysis, w.spelling.text) && !w.analysis.syntax.unknown.text)
        text = try_each_caution(c, &w, original);
    else if (w.spelling.parameter_count > MOST_PARAMETERS)
        leave_alone(c, &w, span_of("its memberships"), "it has over 2,000 parameters");
    else if (w.analysis.syntax.unknown.text)
        leave_alone(c, &w, w.analysis.syntax.unknown, "gpumap does not know it");
    if (!ok(c)) {
        sqlite3_free(text);
        text = NULL;
    } else if (steps) {
        explain_parts(c, &w, steps);
    }
    sqlite3_free(w.edits.each);
    analysis_close(&w.analysis);
    spelling_free(&w.spelling);
    return text;
}

char *rewrite_text(call *c, const char *sql, gm_rowset *steps) {
    sqlite3_stmt *original = NULL;
    const char
        *why = "it has no filter, total, top or membership that gpumap understands and would be "
               "quicker at",
        *tail = "";
    char *text = NULL, *error = NULL;
    int was_autocommit = sqlite3_get_autocommit(c->db);
    if (c->connection->rewrite == REWRITE_NEVER)
        why = "the setting rewrite is never";
    else if (c->connection->has_met_damage)
        why = "gpumap has found a file to be damaged; run PRAGMA integrity_check";
    else if (may_gain(sql) && sqlite3_prepare_v2(c->db, sql, -1, &original, &tail) != SQLITE_OK)
        why = error = format(c, "it has an error: %s", sqlite3_errmsg(c->db));
    if (error && sqlite3_errcode(c->db) == SQLITE_INTERRUPT)
        fail_as_sqlite_did(c);
    int timeout = original && !steps ? stop_waiting_for_locks(c) : 0;
    if (original)
        text = rewrite_prepared(c, original, steps);
    wait_for_locks_again(c, timeout);
    sqlite3_finalize(original);
    if (steps && !error && c->connection->rewrite != REWRITE_NEVER)
        explain_views(c, sql, steps);
    /* SQLite can still run the text, unless a failure inside it has ended the user's transaction.
     */
    if (sqlite3_get_autocommit(c->db) != was_autocommit) {
        forget_failure(c);
        fail_with(c, SQLITE_NOMEM,
                  "the transaction was rolled back, for lack of memory or an I/O error");
    } else if (!failed_with(c, GM_INTERRUPTED) && c->error_code != SQLITE_INTERRUPT && !steps) {
        forget_failure(c);
    }
    if (steps && !text)
        add_step(c, steps,
                 steps->column.rows ? "SQLite runs the statement as it is"
                                    : "SQLite runs the statement as it is: %s",
                 why);
    char *whole = text && ok(c) ? format(c, "%s%s", text, tail) : NULL;
    sqlite3_free(text);
    sqlite3_free(error);
    return whole;
}
