/* Tries ever more cautious forms of a statement, until one does what the original does. */
#include "rewrite.h"

#include "storage/pager.h"
#include "writes.h"

/* ---- One try ---- */

bool has_same_interface(sqlite3_stmt *a, sqlite3_stmt *b) {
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
    w->leaves_loops = !w->is_whole_answer && has_own_loops(w, plan);
    return select && (w->is_whole_answer || has_same_plan(c, w, plan)) &&
           reads_fragments_once(plan) && keeps_check(c, w, select);
}

/* Rewritten text, which may be NULL, if SQLite takes that as it does the original. */
static sqlite3_stmt *prepared_alike(call *c, sqlite3_stmt *original, const char *text) {
    sqlite3_stmt *rewritten = NULL;
    if (text && ok(c) && sqlite3_prepare_v2(c->db, text, -1, &rewritten, NULL) == SQLITE_OK &&
        has_same_interface(original, rewritten) && may_call_functions(c))
        return rewritten;
    sqlite3_finalize(rewritten);
    return NULL;
}

static sqlite3_stmt *checked_statement(call *c, rewriter *w, sqlite3_stmt *original) {
    const char *respelled = with_check(c, w, edited(c, w, &w->edits, span_of(w->spelling.text)));
    if (!respelled || !ok(c) || !keeps_parameters(&w->spelling, respelled))
        return NULL;
    char *text = as_runnable(c, &w->spelling, respelled);
    sqlite3_stmt *rewritten = prepared_alike(c, original, text);
    const bool is_good = rewritten && is_planned_alike(c, w, text);
    sqlite3_free(text);
    if (is_good)
        return rewritten;
    sqlite3_finalize(rewritten);
    return NULL;
}

static bool reads_main(program_facts facts) {
    return facts.schemas & 1;
}

static bool writes_main(call *c, rewriter *w) {
    const statement *s = &w->analysis.syntax;
    if (s->kind == CREATES)
        return s->target.schema.kind == TOKEN_END ? !s->is_temporary
                                                  : token_names(s->target.schema, "main");
    return s->kind == INSERTS && reads_main(facts_of_program(
                                     c, w,
                                     analysis_format(c, &w->analysis, "SELECT 1 FROM %.*s",
                                                     s->target.table.size, s->target.table.text)));
}

/* A table-valued function belongs to main. So SQLite locks that file for it; and before 3.54, may
 * crash on one that it knew before main was deserialized. */
static const char *why_no_tables(call *c, rewriter *w) {
    const char *file = sqlite3_db_filename(c->db, "main");
    return is_deserialized(c->db, "main") ? "main has been deserialized"
           : file && *file && !reads_main(w->facts) && !writes_main(c, w)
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
    w->depends_on_plan = w->select_as_given != NULL;
    w->has_interleaved_part = w->has_late_part = w->is_whole_answer = w->is_check_sure = false;
}

static void look_at_original(call *c, rewriter *w) {
    const char *respelled = edited_select(c, w, &(edit_list){0});
    char *select = ok(c) ? as_runnable(c, &w->spelling, respelled) : NULL;
    w->select = analysis_format(c, &w->analysis, "%s", select);
    sqlite3_free(select);
    w->plan = plan_of(c, &w->analysis, w->select);
    w->facts = facts_of_program(c, w, w->select);
}

/* False if nothing in it may be rewritten. */
static bool look_for_obstacles(call *c, rewriter *w) {
    if (!w->has_seen_obstacles && !(w->quirk = quirk_in_statement(c, w)))
        w->why_no_tables = why_no_tables(c, w);
    w->has_seen_obstacles = true;
    return !w->quirk;
}

static sqlite3_stmt *try_each_caution(call *c, rewriter *w, sqlite3_stmt *original) {
    const statement *s = &w->analysis.syntax;
    const char *quirk = look_for_obstacles(c, w) ? quirk_in_parts(c, w) : w->quirk;
    if (quirk) {
        leave_alone(c, w, s->text, quirk);
        return NULL;
    }
    site whole = site_of_statement(c, w);
    sqlite3_stmt *rewritten = NULL;
    for (w->caution = NO_CAUTION; !rewritten && ok(c) && w->caution <= ONLY_ROW_BY_ROW;
         w->caution++) {
        start_afresh(w);
        walk_statement(c, w, whole);
        if (!w->rewritten_parts && (w->parts || w->caution == NO_CAUTION))
            return NULL;
        if (!w->rewritten_parts)
            break;
        rewritten = checked_statement(c, w, original);
    }
    if (!rewritten) {
        start_afresh(w);
        leave_alone(c, w, s->text,
                    "rewritten, it would not keep its plan, its parameters or its columns, or the "
                    "authorizer refuses it");
    }
    return rewritten;
}

/* What has come of rewriting a statement in parts. */
typedef enum parts_result { NO_PARTS, SOME_PARTS, UNUSABLE_PARTS } parts_result;

/* A write is edited, as it is for parts. */
static sqlite3_stmt *try_whole_write(call *c, rewriter *w, sqlite3_stmt *original,
                                     parts_result so_far) {
    part *earlier = w->parts, **last = w->last_part;
    start_afresh(w);
    const site at = site_of_statement(c, w);
    char *text = w->analysis.syntax.kind == INSERTS ? whole_statement(c, w, at, NULL)
                                                    : whole_change(c, w, so_far == SOME_PARTS);
    sqlite3_stmt *rewritten = prepared_alike(c, original, text);
    if (!rewritten || !is_planned_alike(c, w, text)) {
        sqlite3_finalize(rewritten);
        rewritten = NULL;
        w->why_not_whole =
            w->parts && w->parts->level == LEFT_ALONE ? w->parts->detail : w->why_not_whole;
        start_afresh(w);
        w->parts = earlier;
        w->last_part = last;
    }
    sqlite3_free(text);
    return rewritten;
}

static bool is_report_on_view(call *c, rewriter *w) {
    const query *q = w->analysis.syntax.body;
    return is_report(c, &w->analysis, q, q->arms) && !is_schema_table(c, q, q->arms->from);
}

/* A query of one table is rewritten in parts, if it can be. Parts cannot pass over a view's unused
 * subqueries. */
static bool suits_whole(call *c, rewriter *w, parts_result so_far) {
    return count_loops(w->plan) > 1 || so_far == UNUSABLE_PARTS || w->has_streamed_report ||
           (so_far == NO_PARTS && w->analysis.syntax.kind < UPDATES && is_report_on_view(c, w));
}

/* It is tried only once, and any parts are kept if it fails. */
static sqlite3_stmt *try_whole(call *c, rewriter *w, sqlite3_stmt *original, parts_result so_far) {
    const rewriting_purpose purpose = c->connection->rewrites_for;
    if (w->has_tried_whole || purpose == IN_PARTS || purpose == IN_PARTS_AS_A_SET ||
        !suits_whole(c, w, so_far) || !gm_prefers("a query whole", true) ||
        !look_for_obstacles(c, w))
        return NULL;
    w->has_tried_whole = true;
    if (w->analysis.syntax.kind >= INSERTS)
        return try_whole_write(c, w, original, so_far);
    part whole = {.level = WHOLE, .text = w->analysis.syntax.body->text};
    char *text = whole_statement(c, w, site_of_statement(c, w), &whole.detail);
    sqlite3_stmt *rewritten = prepared_alike(c, original, text);
    sqlite3_free(text);
    if (rewritten) {
        start_afresh(w);
        add_part(c, w, whole);
    }
    return rewritten;
}

/* ---- A statement ---- */

/* The names that rewritten text brings with it must not be the statement's own. */
static bool has_our_names(const char *sql) {
    static const char *const patterns[] = {
        "%gpumap_fragment%", "%gpumap_parameters%", "%gpumap_total%",  "%gpumap_member%",
        "%gpumap_outer%",    "%gpumap_rows%",       "%gpumap_values%", "%gpumap_check%",
        "%gpumap_unused%",   "%gpumap_now%",        "%gpumap_afresh%", "%gpumap_found%",
        "%gpumap_kept%",     "%gpumap_keep%"};
    for (int i = 0; i < COUNT_OF(patterns); i++)
        if (!sqlite3_strlike(patterns[i], sql, 0))
            return true;
    return false;
}

/* What is asked of the rewriter. */
typedef struct request {
    const char *sql;
    sqlite3_stmt *original; /* if the caller has prepared it */
    gm_rowset *steps;
    given_values given;
    bool runs_at_once;

    bool was_slow;
    const char *tail; /* of `sql`, if the rewriter has prepared it */
    outcome outcome;
    bool is_fresh; /* the caller will run the statement that was checked, which needs no more */
} request;

/* False if the text is not understood. Close the rewriter either way. */
static bool rewriter_open(call *c, rewriter *w, const request *r, const char *sql) {
    *w = (rewriter){.is_auto = c->connection->rewrite == REWRITE_AUTO,
                    .given = r->given,
                    .was_slow = r->was_slow,
                    .runs_at_once = r->runs_at_once,
                    .last_part = &w->parts};
    if (!has_our_names(sql) && respell(c, sql, &w->spelling) &&
        analysis_open(c, &w->analysis, w->spelling.text) && !w->analysis.syntax.unknown.text) {
        look_at_original(c, w);
        return true;
    }
    if (w->spelling.parameter_count > MOST_PARAMETERS)
        leave_alone(c, w, span_of("its memberships"), "it has over 2,000 parameters");
    else if (w->analysis.syntax.unknown.text)
        leave_alone(c, w, w->analysis.syntax.unknown, "gpumap does not know it");
    return false;
}

static void rewriter_close(rewriter *w) {
    sqlite3_free(w->edits.each);
    analysis_close(&w->analysis);
    spelling_free(&w->spelling);
}

/* A fragment has SQLite read an inner side that joins, and may repeat its rows only once. */
static bool has_too_many_joins_for_parts(query_plan plan) {
    for (int i = 0, joins = 0; i < plan.count; i++) {
        const plan_line *line = &plan.lines[i], *parent = parent_of(plan, line);
        if (is_loop(line) && line != first_loop(plan, line->parent) &&
            ((parent && line_says(parent, "*SUBQUERY *")) || ++joins > 1))
            return true;
    }
    return false;
}

/* Whether SQLite would still have work to do for each of many rows. */
static bool is_partial(const rewriter *w) {
    bool is = w->analysis.syntax.kind < UPDATES
                  ? w->leaves_loops
                  : !has_moved_subqueries(w) || has_too_many_joins_for_parts(w->plan);
    for (const part *p = w->parts; p; p = p->next)
        is |= p->level == ROW_BY_ROW ||
              (p->level == ROWS && (w->facts.has_aggregate || find_line(w->plan, "CO-ROUTINE *")));
    return is;
}

/* The statement is tried in parts, with its views opened and then as it was given; and whole,
 * unless those do all its work. An explanation also says what would be done if SQLite were not so
 * quick. */
static sqlite3_stmt *rewrite_prepared(call *c, sqlite3_stmt *original, request *r) {
    const char *sql = sqlite3_sql(original);
    const uint64_t reloads = c->connection->possible_reloads;
    rewriter given, opened = {0};
    const rewriter *explained = &given;
    sqlite3_stmt *rewritten = NULL;
    const bool is_understood = rewriter_open(c, &given, r, sql);
    const bool is_quick = is_understood && given.is_auto && is_quick_statement(c, &given);
    const bool is_wanted =
        is_understood && (!is_quick || r->steps) && !is_write_left_alone(c, &given);
    sqlite3_stmt *whole = is_wanted && given.analysis.syntax.kind < UPDATES &&
                                  has_too_many_joins_for_parts(given.plan)
                              ? try_whole(c, &given, original, NO_PARTS)
                              : NULL;
    const bool tries_parts = is_wanted && !whole;
    char *text =
        tries_parts ? with_views_opened(c, &given, sql, r->runs_at_once || r->steps) : NULL;
    if (text && rewriter_open(c, &opened, r, text)) {
        opened.select_as_given = given.select;
        opened.cost_ns = given.cost_ns;
        opened.has_only_large_table = given.has_only_large_table;
        rewritten = try_each_caution(c, &opened, original);
        explained = &opened;
        given.has_streamed_report = opened.has_streamed_report;
    }
    if (tries_parts && !rewritten && (rewritten = try_each_caution(c, &given, original)))
        explained = &given;
    const parts_result so_far = !rewritten                          ? NO_PARTS
                                : may_keep_rows_on_error(c, &given) ? UNUSABLE_PARTS
                                                                    : SOME_PARTS;
    if (so_far == UNUSABLE_PARTS) {
        sqlite3_finalize(rewritten);
        rewritten = NULL;
        explained = &given;
        start_afresh(&given);
        leave_alone(c, &given, span_of("its parts"),
                    "if it failed half way, SQLite might keep its earlier rows");
    }
    if (tries_parts && (!rewritten || is_partial(explained)))
        whole = try_whole(c, &given, original, so_far);
    if (whole) {
        sqlite3_finalize(rewritten);
        rewritten = whole;
        explained = &given;
    }
    if (ok(c) && r->steps) {
        explain_parts(c, explained, r->steps);
        if (given.why_not_whole)
            add_step(c, r->steps, "SQLite keeps the query as a whole: %s", given.why_not_whole);
        if (!whole)
            explain_views(c, explained == &opened ? text : sql, r->steps);
    }
    if (is_quick)
        note_reason(c, "it comes to few rows, so SQLite is quick at it");
    else if (!whole)
        note_what_sqlite_keeps(c, explained, given.why_not_whole);
    if (is_quick && rewritten)
        add_step(c, r->steps,
                 "For now SQLite runs the statement as it is, since it may come to few rows");
    r->is_fresh = r->original && rewritten && !text && may_be_fresh(&given) &&
                  reloads == c->connection->possible_reloads;
    r->outcome = rewritten                                       ? REWRITTEN
                 : given.has_seen_sizes || opened.has_seen_sizes ? LEFT_FOR_ITS_SIZE
                                                                 : LEFT_FOR_GOOD;
    rewriter_close(&opened);
    rewriter_close(&given);
    sqlite3_free(text);
    return rewritten;
}

/* Returns NULL after a failure. Text that SQLite rejects has no outcome, as its table may come. */
static sqlite3_stmt *look_at(call *c, request *r, bool has_history) {
    sqlite3_stmt *own = NULL, *rewritten = NULL;
    const char *why = "it has no filter, total, top or membership that gpumap understands and "
                      "would be quicker at";
    char *error = NULL;
    const int was_autocommit = sqlite3_get_autocommit(c->db);
    bool is_wanted = false;
    if (c->connection->rewrite == REWRITE_NEVER)
        why = "the setting rewrite is never";
    else if (c->connection->has_met_damage)
        why = "gpumap has found a file to be damaged; run PRAGMA integrity_check";
    else if (!has_stack_to_spare(c->connection))
        why = "its thread has under 200 KB of stack left; give that more";
    else if ((is_wanted = may_gain(r->sql) || may_read_view(c, r->sql)) && !r->original &&
             sqlite3_prepare_v2(c->db, r->sql, -1, &own, &r->tail) != SQLITE_OK)
        why = error = format(c, "it has an error: %s", sqlite3_errmsg(c->db));
    if (error && sqlite3_errcode(c->db) == SQLITE_INTERRUPT)
        fail_as_sqlite_did(c);
    r->outcome = LEFT_FOR_GOOD;
    if (is_wanted && (own || r->original)) {
        const int timeout = r->steps ? 0 : stop_waiting_for_locks(c);
        forget_function_list(c->connection);
        share_function_list(c->connection);
        rewritten = rewrite_prepared(c, own ? own : r->original, r);
        stop_sharing_function_list(c->connection);
        if (r->is_fresh)
            note_fresh_statement(c->connection, rewritten);
        else
            forget_function_list(c->connection);
        wait_for_locks_again(c, timeout);
    }
    sqlite3_finalize(own);
    if (!ok(c)) {
        sqlite3_finalize(rewritten);
        rewritten = NULL;
    } else if (has_history && !error) {
        history_note(c->connection, r->outcome);
    }
    if (r->steps && !is_wanted && c->connection->rewrite != REWRITE_NEVER)
        explain_views(c, r->sql, r->steps);
    /* SQLite can still run the text, unless a failure inside it has ended the user's transaction.
     */
    if (sqlite3_get_autocommit(c->db) != was_autocommit) {
        forget_failure(c);
        fail_with(c, SQLITE_NOMEM,
                  "the transaction was rolled back, for lack of memory or an I/O error");
    } else if (!failed_with(c, GM_INTERRUPTED) && c->error_code != SQLITE_INTERRUPT && !r->steps) {
        forget_failure(c);
    }
    if (!rewritten && c->connection->reason && !may_gain(r->sql) && !is_wanted)
        note_reason(c, "it has no join, filter or total for gpumap to take");
    else if (!rewritten)
        note_reason(c, "%s", why);
    if (r->steps && !rewritten)
        add_step(c, r->steps,
                 r->steps->column.rows ? "SQLite runs the statement as it is"
                                       : "SQLite runs the statement as it is: %s",
                 why);
    sqlite3_free(error);
    if (ok(c))
        return rewritten;
    sqlite3_finalize(rewritten);
    return NULL;
}

static bool is_taken_as_slow(advice advised, given_values given) {
    return advised == LOOK_AS_SLOW || (advised == LOOK_AT_VALUES && !given.count);
}

static sqlite3_stmt *rewrite(call *c, request *r) {
    connection *owner = c->connection;
    const bool has_history = !r->steps && owner->rewrites_for == FOR_USER;
    const advice given = has_history ? history_advise(owner, history_form(r->sql)) : LOOK;
    r->was_slow = is_taken_as_slow(given, r->given);
    return given == LEAVE_ALONE ? NULL : look_at(c, r, has_history);
}

static char *text_for(call *c, request r) {
    sqlite3_stmt *rewritten = rewrite(c, &r);
    char *text = rewritten ? format(c, "%s%s", sqlite3_sql(rewritten), r.tail) : NULL;
    sqlite3_finalize(rewritten);
    return text;
}

char *rewrite_text(call *c, const char *sql, given_values given) {
    return text_for(c, (request){.sql = sql, .given = given});
}

void explain_text(call *c, const char *sql, gm_rowset *steps) {
    sqlite3_finalize(rewrite(c, &(request){.sql = sql, .steps = steps}));
}

char *rewrite_to_run_now(call *c, const char *sql) {
    return text_for(c, (request){.sql = sql, .runs_at_once = true});
}

sqlite3_stmt *rewrite_statement(call *c, sqlite3_stmt *original, advice advised,
                                given_values given) {
    request r = {.sql = sqlite3_sql(original),
                 .original = original,
                 .given = given,
                 .was_slow = is_taken_as_slow(advised, given)};
    return look_at(c, &r, c->connection->rewrites_for == FOR_USER);
}
