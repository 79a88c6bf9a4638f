/* See answer.h. */
#include "answer.h"

#include "execute/execute.h"
#include "execute/stage.h"
#include "past_runs.h"
#include "streaming.h"

struct answer {
    parameter_list *parameters;
    char *sql, *bound_sql; /* as it was written; and with a call for each parameter */
    answer_terms terms;
    analysis analysis;
    binder binder;
    execution execution;

    /* The rows come from one of these. */
    const loaded_rows *rows;
    sqlite3_stmt *by_sqlite;
    uint64_t taken;
    streaming *streaming; /* if there is one, it says which */

    bool is_only_tried; /* so that it is not asked for any rows that SQLite would give */
    bool times_sqlite;
    double sqlite_ms; /* so far, if so */
};

/* ---- Terms ---- */

#define AS_A_SET_TERM ", as a set"
#define CHOOSES_ROWS_TERM ", to change"
#define KEY_TERM ", the last by "
#define FAILS_EARLY_TERM ", ahead of changes"
#define STREAMED_TERM ", streamed"

/* A name that is an expression's text may go on into any comment that is put after the query. */
static gm_value first_line(const char *text) {
    size_t size = text ? strcspn(text, "\n") : 0;
    while (size && (uint8_t)text[size - 1] <= ' ')
        size--;
    return text ? gm_bytes_value(GM_TEXT, text, size) : gm_null();
}

static uint64_t digest_of_columns(sqlite3_stmt *prepared) {
    uint64_t digest = 0;
    for (int i = 0; i < sqlite3_column_count(prepared); i++)
        digest = digest_value(digest_value(digest, first_line(sqlite3_column_name(prepared, i))),
                              first_line(sqlite3_column_decltype(prepared, i)));
    return digest;
}

const char *with_answer_terms(call *c, analysis *a, sqlite3_stmt *prepared, answer_terms terms) {
    return analysis_format(
        c, a, "%llx%s%s%s%s%s:%s", digest_of_columns(prepared),
        terms.order_shows ? "" : AS_A_SET_TERM, terms.chooses_rows ? CHOOSES_ROWS_TERM : "",
        terms.fails_early ? FAILS_EARLY_TERM : "", terms.is_streamed ? STREAMED_TERM : "",
        terms.key_width ? analysis_format(c, a, KEY_TERM "%d", terms.key_width) : "",
        sqlite3_sql(prepared));
}

static bool take_term(char **text, const char *term) {
    const bool has = starts_with(*text, term);
    *text += has ? strlen(term) : 0;
    return has;
}

const char *query_of_answer(const char *text) {
    const char *end = strchr(text, ':');
    return end ? end + 1 : text;
}

bool fail_for_write(call *c, const char *why) {
    struct write_memory *known = &c->connection->writes;
    if (ok(c))
        known->left_alone[known->count++ % COUNT_OF(known->left_alone)] = known->running;
    return fail_for_schema(c, why);
}

/* ---- Opening ---- */

/* A bare `?` takes the number after the greatest so far. Parameters with identical values become
 * one, so that the expressions that have them are seen to be the same. */
static char *with_numbers(call *c, const char *sql, sqlite3_stmt *prepared,
                          const parameter_list *list) {
    sqlite3_str *out = sqlite3_str_new(NULL);
    const char *cursor = sql;
    int greatest = 0;
    for (token t; ok(c) && (t = next_token(&cursor)).kind != TOKEN_END;) {
        if (!token_is_parameter(t))
            continue;
        char *name = format(c, "%.*s", t.size, t.text);
        const int number = t.size == 1      ? greatest + 1
                           : *t.text == '?' ? (int)strtol(t.text + 1, NULL, 10)
                                            : sqlite3_bind_parameter_index(prepared, name);
        int first = 1;
        while (first < number && first <= list->count &&
               !gm_are_identical(parameter_at(list, first), parameter_at(list, number)))
            first++;
        sqlite3_str_appendf(out, "%.*s ?%d ", (int)(t.text - sql), sql, first);
        greatest = (int)gm_max(greatest, number);
        sql = cursor;
        sqlite3_free(name);
    }
    sqlite3_str_appendall(out, sql);
    return finish_text(c, out);
}

static void check_columns(call *c, sqlite3_stmt *prepared, uint64_t digest) {
    if (prepared && (digest_of_columns(prepared) != digest || !sqlite3_stmt_readonly(prepared))) {
        fail_for_schema(c, "its columns have changed");
    } else if (c->error_code == SQLITE_ERROR && !c->malloc_failed) {
        char *why = format(c, "%s", c->error);
        forget_failure(c);
        fail_for_schema(c, why);
        sqlite3_free(why);
    }
}

static void start_plan(answer *r) {
    r->bound_sql = NULL;
    r->analysis = (analysis){0};
    r->binder = (binder){.analysis = &r->analysis, .opens_views = true, .is_for_execution = true};
    r->execution = (execution){.binder = &r->binder,
                               .sql = r->sql,
                               .parameters = r->parameters->values,
                               .parameter_count = (int)r->parameters->count,
                               .is_streamed = r->terms.is_streamed};
}

static answer *new_answer(call *c, const char *text, gm_value parameters) {
    char *rest;
    const uint64_t digest = strtoull(text, &rest, 16);
    answer *r = allocate(c, sizeof *r);
    if (!r)
        return NULL;
    r->terms.order_shows = !take_term(&rest, AS_A_SET_TERM);
    r->terms.chooses_rows = take_term(&rest, CHOOSES_ROWS_TERM);
    r->terms.fails_early = take_term(&rest, FAILS_EARLY_TERM);
    r->terms.is_streamed = take_term(&rest, STREAMED_TERM);
    r->terms.key_width = take_term(&rest, KEY_TERM) ? (int)strtol(rest, &rest, 10) : 0;
    r->sql = format(c, "%s", rest + (*rest == ':'));
    r->parameters = parameters_open(c, parameters);
    if (!ok(c))
        return r;
    start_plan(r);
    r->by_sqlite =
        prepare_query(c, &r->execution, "", r->terms.is_streamed ? STREAMING_MARK : GIVES_WAY_MARK);
    check_columns(c, r->by_sqlite, digest);
    return r;
}

static const bound_block *plan_answer(call *c, answer *r, bool *is_quick) {
    char *numbered = with_numbers(c, r->sql, r->by_sqlite, r->parameters);
    r->bound_sql = ok(c) ? with_parameters(c, numbered, r->parameters) : NULL;
    sqlite3_free(numbered);
    if (c->connection->rewrite == REWRITE_NEVER)
        fail(c, "the setting rewrite is never");
    return ok(c) && analysis_open(c, &r->analysis, r->bound_sql)
               ? execution_open(c, &r->execution, is_quick)
               : NULL;
}

static void give_through_late_calls(call *c, answer *r) {
    sqlite3_stmt *select = prepare_late_calls(c, &r->execution, r->rows);
    if (select) {
        sqlite3_finalize(r->by_sqlite);
        r->by_sqlite = select;
    }
    r->rows = NULL;
}

/* SQLite may still have gpumap's help with parts of the query. */
static void rewrite_parts(call *c, answer *r) {
    char *text = rewritten_select(c, r->sql, r->terms.order_shows ? IN_PARTS : IN_PARTS_AS_A_SET);
    if (text && strcmp(text, r->sql) != 0) {
        r->execution.sql = text;
        sqlite3_finalize(r->by_sqlite);
        r->by_sqlite = prepare_query(c, &r->execution, "", GIVES_WAY_MARK);
    }
    sqlite3_free(text);
}

/* It goes by digests, and so may take two keys for one. */
static bool may_repeat_key(call *c, const loaded_rows *rows, int width) {
    uint64_t size = 2;
    while (size < 2 * rows->count)
        size *= 2;
    uint64_t *seen = sqlite3_malloc64(size * sizeof *seen);
    bool repeats = !seen || width > rows->width;
    if (seen)
        memset(seen, 0, size * sizeof *seen);
    for (uint64_t row = 0; row < rows->count && !repeats; row++) {
        uint64_t digest = 0;
        for (int i = 0; i < width; i++)
            digest = digest_value(digest, gm_column_value(&rows->columns[i], row));
        uint64_t at = digest >> 1 & (size - 1);
        while (seen[at] && seen[at] != (digest | 1))
            at = (at + 1) & (size - 1);
        repeats = seen[at];
        seen[at] = digest | 1;
    }
    sqlite3_free(seen);
    return not_interrupted(c) && repeats;
}

static const loaded_rows *execute_answer(call *c, answer *r, const bound_block *first) {
    execution *x = &r->execution;
    const int key_width = r->terms.key_width;
    const double pairs_left = x->pairs_left;
    if (r->terms.chooses_rows)
        check_indexes(c, x);
    const loaded_rows *rows =
        ok(c) ? execute_query(c, x, first, r->terms.order_shows && !key_width) : NULL;
    if (!rows || !key_width || !may_repeat_key(c, rows, key_width))
        return rows;
    execution_close(x);
    x->pairs_left = pairs_left;
    return execute_query(c, x, first, true);
}

static void drop_rows(answer *r) {
    r->rows = NULL;
    execution_close(&r->execution);
}

static void drop_plan(answer *r) {
    drop_rows(r);
    binder_close(&r->binder);
    analysis_close(&r->analysis);
    sqlite3_free(r->bound_sql);
}

/* Returns false if SQLite is to give its first rows before any are found. The plan is then dropped,
 * so that nothing is held while the application has control. */
static bool may_find_rows_now(call *c, answer *r, const bound_block *first, double gpu_savings_ms) {
    if (!r->terms.is_streamed || r->streaming)
        return true;
    r->streaming = streaming_open(c, &r->execution, first, r->by_sqlite);
    if (!r->streaming || streaming_wants_rows(c, r->streaming))
        return ok(c);
    drop_plan(r);
    start_plan(r);
    c->connection->gpu_savings_ms = gpu_savings_ms;
    return false;
}

/* A timed run must not make the statement's rewriting seem to have been in vain. */
static bool is_sqlites_turn(call *c, answer *r) {
    const turn_to_run whose = whose_turn(c->connection, r->sql);
    r->times_sqlite = whose == SQLITES_TIMED_TURN;
    c->connection->work.devices |= r->times_sqlite ? TIMED_SQLITE : 0;
    return whose != OWN_TURN;
}

/* SQLite could not be timed in the statement that it would otherwise go on with. */
static void load_sqlites_rows(call *c, answer *r) {
    const double started_ms = gm_now_ms();
    execution *x = &r->execution;
    r->rows = load_statement(c, x, prepare_query(c, x, "", GIVES_WAY_MARK), UINT64_MAX);
    if (r->rows)
        note_sqlites_time(c->connection, r->sql, gm_now_ms() - started_ms, x->sqlite_ms);
}

static void find_rows(call *c, answer *r, bool *is_quick) {
    connection *owner = c->connection;
    const bool is_auto = owner->rewrite == REWRITE_AUTO;
    if (is_auto && was_given_back_lately(owner, r->sql, is_quick)) {
        fail(c, "it was given back lately");
        return;
    }
    const double savings = owner->gpu_savings_ms, started_ms = gm_now_ms();
    const long blocks = blocks_read_from_disk();
    const bound_block *first = plan_answer(c, r, is_quick);
    if (first && is_auto && !r->streaming && is_sqlites_turn(c, r)) {
        if (r->times_sqlite && r->is_only_tried)
            load_sqlites_rows(c, r);
        else
            *is_quick = !fail(c, "SQLite may be the quicker at it");
        note_failure_as_reason(c);
        return;
    }
    r->execution.is_warming = is_auto && is_warming(owner, r->sql);
    r->rows = first && may_find_rows_now(c, r, first, savings) ? execute_answer(c, r, first) : NULL;
    owner->work.has_sum_of_reals |= r->execution.has_sum_of_reals;
    if (r->rows && is_auto)
        note_own_time(owner, r->sql, gm_now_ms() - started_ms, r->execution.sqlite_ms,
                      blocks_read_from_disk() > blocks);
    if (r->rows && r->execution.late_results && r->streaming)
        fail(c, "a function in it is no longer deterministic");
    else if (r->rows && r->execution.late_results)
        give_through_late_calls(c, r);
    if (r->rows && r->rows->width != sqlite3_column_count(r->by_sqlite))
        fail(c, "the schema has changed");
    note_failure_as_reason(c);
    if (!ok(c) || !r->streaming || r->rows)
        note_outcome(owner, r->sql, !ok(c) && !failed_with(c, GM_INTERRUPTED), *is_quick);
}

static answer *open_answer(call *c, const char *text, gm_value parameters, bool is_only_tried) {
    answer *r = new_answer(c, text, parameters);
    if (ok(c)) {
        bool is_quick = false;
        r->is_only_tried = is_only_tried;
        find_rows(c, r, &is_quick);
        const bool may_use_parts =
            !is_only_tried && (!r->terms.chooses_rows || !may_use_index(r->execution.plan, NULL));
        note_work(c, r->execution.device);
        if (r->streaming && r->rows && ok(c))
            streaming_offer(c, r->streaming, &r->execution, r->rows);
        if (!ok(c) && leave_to_sqlite(c)) {
            drop_rows(r);
            streaming_close(r->streaming);
            r->streaming = NULL;
            if (r->terms.is_streamed)
                trace_giving_way(c);
            if (!is_quick && may_use_parts)
                rewrite_parts(c, r);
        }
        binder_let_go(&r->binder);
    }
    if (ok(c))
        return r;
    answer_close(r);
    return NULL;
}

answer *answer_open(call *c, const char *text, gm_value parameters) {
    return open_answer(c, text, parameters, false);
}

answer *answer_try(call *c, const char *text, gm_value parameters) {
    answer *r = open_answer(c, text, parameters, true);
    if (r && r->rows)
        return r;
    answer_close(r);
    return NULL;
}

void answer_close(answer *r) {
    if (!r)
        return;
    streaming_close(r->streaming);
    sqlite3_finalize(r->by_sqlite);
    drop_plan(r);
    sqlite3_free(r->sql);
    parameters_close(r->parameters);
    sqlite3_free(r);
}

/* ---- Rows ---- */

static void find_rows_late(call *c, answer *r) {
    const int timeout = stop_waiting_for_locks(c);
    share_function_list(c->connection);
    find_rows(c, r, &(bool){false});
    note_work(c, r->execution.device);
    if (!ok(c) && leave_to_sqlite(c))
        drop_rows(r);
    binder_let_go(&r->binder);
    stop_sharing_function_list(c->connection);
    forget_function_list(c->connection);
    wait_for_locks_again(c, timeout);
    streaming_offer(c, r->streaming, &r->execution, ok(c) ? r->rows : NULL);
}

static bool next_streamed(call *c, answer *r) {
    if (streaming_wants_rows(c, r->streaming))
        find_rows_late(c, r);
    if (r->rows && !streaming_uses_rows(r->streaming))
        drop_rows(r);
    r->taken++;
    return streaming_next(c, r->streaming);
}

static bool next_by_sqlite(call *c, answer *r) {
    if (!r->times_sqlite)
        return sql_row(c, r->by_sqlite);
    const double started_ms = gm_now_ms();
    const bool has_row = sql_row(c, r->by_sqlite);
    r->sqlite_ms += gm_now_ms() - started_ms;
    if (!has_row && ok(c))
        note_sqlites_time(c->connection, r->sql, r->sqlite_ms, r->execution.sqlite_ms);
    return has_row;
}

bool answer_next(call *c, answer *r) {
    if (r->streaming)
        return next_streamed(c, r);
    const bool has_row = r->rows ? r->taken++ < r->rows->count : next_by_sqlite(c, r);
    if (r->terms.fails_early && c->error_is_sqlites &&
        (c->error_code == SQLITE_ERROR || c->error_code == SQLITE_TOOBIG)) {
        char *why = format(c, "%s, which may come after some rows have changed", c->error);
        forget_failure(c);
        fail_for_write(c, why);
        sqlite3_free(why);
    }
    return has_row;
}

static int64_t key_at(const answer *r, uint64_t row) {
    return gm_column_value(r->rows->columns, row).integer;
}

bool answer_seek(answer *r, int64_t key) {
    const uint64_t count = r->rows->count;
    uint64_t low = r->taken < count && key_at(r, r->taken) == key ? r->taken : 0;
    for (uint64_t high = low ? low : count; low < high;) {
        const uint64_t middle = low + (high - low) / 2;
        if (key_at(r, middle) < key)
            low = middle + 1;
        else
            high = middle;
    }
    r->taken = low + 1;
    return low < count && key_at(r, low) == key;
}

gm_value answer_column(call *c, const answer *r, int i) {
    return r->rows ? (i < r->rows->width ? gm_column_value(&r->rows->columns[i], r->taken - 1)
                                         : gm_null())
                   : column_value(c, r->by_sqlite, i);
}

void answer_explain(call *c, const char *text, gm_rowset *steps) {
    const double savings = c->connection->gpu_savings_ms;
    answer *r = new_answer(c, text, (gm_value){0});
    const bound_block *first = ok(c) ? plan_answer(c, r, &(bool){false}) : NULL;
    if (first)
        explain_query(c, &r->execution, first, steps);
    c->connection->gpu_savings_ms = savings;
    char *why = ok(c) ? NULL : format(c, "%s", c->error ? c->error : c->engine.message);
    if (why && leave_to_sqlite(c))
        add_step(c, steps, "SQLite finds those rows after all: %s", why);
    sqlite3_free(why);
    answer_close(r);
}
