/* See pair.h. */
#include "pair.h"

enum { MOST_REWRITES = 3 }; /* for one run, after which the statement runs as it was given */

enum { MOST_TRIED_BYTES = 1 << 16 }; /* of a value that a look is given */

/* ---- Bindings ---- */

static void free_values(given_values values) {
    for (int i = 0; i < values.count; i++)
        sqlite3_value_free(values.each[i]);
    sqlite3_free(values.each);
}

/* A row for each of so many parameters, with its number and its value. */
static sqlite3_stmt *prepare_list(call *c, int count) {
    sqlite3_str *rows = sqlite3_str_new(NULL);
    for (int i = 1; i <= count; i++)
        sqlite3_str_appendf(rows, "%s(%d, ?)", i > 1 ? "," : "", i);
    char *text = finish_text(c, rows);
    sqlite3_stmt *list = sql_prepare(c, "VALUES %s", text);
    sqlite3_free(text);
    return list;
}

/* Nothing reads a statement's bindings, but they can be moved to one that lists them. It stops at a
 * text or a blob that is too long. */
static given_values copy_bindings(call *c, sqlite3_stmt *s, int most_bytes) {
    const int count = sqlite3_bind_parameter_count(s);
    if (count && !sqlite3_api->transfer_bindings)
        fail(c, "this SQLite was built without sqlite3_transfer_bindings");
    if (!count || !ok(c))
        return (given_values){0};
    given_values copies = {allocate(c, 2 * sizeof(sqlite3_value *) * count)};
    sqlite3_stmt *list = prepare_list(c, count);
    if (!list)
        return copies;
    sqlite3_transfer_bindings(s, list);
    while (sql_row(c, list) && (sqlite3_column_type(list, 1) < SQLITE_TEXT ||
                                sqlite3_column_bytes(list, 1) <= most_bytes))
        for (int i = 0; i < 2; i++)
            if (!(copies.each[copies.count++] = sqlite3_value_dup(sqlite3_column_value(list, i))))
                fail_for_memory(c);
    sqlite3_reset(list);
    sqlite3_transfer_bindings(list, s);
    sqlite3_finalize(list);
    return copies;
}

static bool bind_all(sqlite3_stmt *s, given_values values) {
    for (int i = 1; i < values.count; i += 2)
        if (sqlite3_bind_value(s, (i + 1) / 2, values.each[i]) != SQLITE_OK)
            return false;
    return true;
}

void pair_lend_bindings(statement_pair *p) {
    call frame, *c = call_begin(&frame, p->owner);
    const given_values copies = copy_bindings(c, p->given, INT32_MAX);
    const bool lends = ok(c) && copies.count && !p->both_run;
    if (lends)
        sqlite3_transfer_bindings(p->given, p->rewritten);
    const bool is_ready = ok(c) && bind_all(p->both_run ? p->rewritten : p->given, copies);
    p->is_under_way = is_ready || lends;
    if (!is_ready)
        pair_drop_rewritten(p);
    free_values(copies);
    forget_failure(c);
}

int pair_reset(statement_pair *p) {
    const int code = sqlite3_reset(p->rewritten);
    if (p->is_under_way && !p->both_run && sqlite3_bind_parameter_count(p->given))
        sqlite3_transfer_bindings(p->rewritten, p->given);
    p->is_under_way = false;
    return code;
}

int pair_drop_rewritten(statement_pair *p) {
    const int code = pair_reset(p);
    sqlite3_finalize(p->rewritten);
    p->rewritten = NULL;
    return code;
}

/* ---- Rewriting ---- */

static int rewrite_with(statement_pair *p, advice advised, bool has_bindings) {
    call frame, *c = call_begin(&frame, p->owner);
    c->is_transparent = true;
    const given_values values =
        has_bindings ? copy_bindings(c, p->given, MOST_TRIED_BYTES) : (given_values){0};
    if (c->error_code != SQLITE_INTERRUPT && !ok(c))
        forget_failure(c);
    else if (ok(c))
        p->rewritten = rewrite_statement(c, p->given, advised, values);
    free_values(values);
    saved_error error = {0};
    error.code = call_end(c, &error.message);
    if (error.code != SQLITE_OK)
        return set_error(p->owner->db, error);
    clear_error(p->owner->db);
    return SQLITE_OK;
}

int pair_rewrite(statement_pair *p, advice advised) {
    return advised == LEAVE_ALONE ? SQLITE_OK : rewrite_with(p, advised, true);
}

static advice advice_on(const statement_pair *p) {
    return history_advise(p->owner, history_form(sqlite3_sql(p->given)));
}

/* Leaves the caller one of the two. A statement that has not run is finalized with no error. */
static sqlite3_stmt *chosen_of(statement_pair *p) {
    if (p->rewritten)
        sqlite3_finalize(p->given);
    return p->rewritten ? p->rewritten : p->given;
}

int replace_by_rewritten(connection *owner, sqlite3_stmt **statement) {
    statement_pair p = {.owner = owner, .given = *statement};
    const advice advised = advice_on(&p);
    const int code = advised == LEAVE_ALONE ? SQLITE_OK : rewrite_with(&p, advised, false);
    *statement = chosen_of(&p);
    if (code != SQLITE_OK) {
        sqlite3_finalize(*statement);
        *statement = NULL;
    }
    return code;
}

/* ---- Rewriting again ---- */

static bool asks_to_be_rewritten(const char *error) {
    return !sqlite3_strglob("gpumap:*" REWRITE_AGAIN, error);
}

/* It may fail by its own check, or no longer prepare, as for a rowid that has gone. A trigger's
 * RAISE may have the check's words, and come after an effect, but has another code. */
bool pair_is_out_of_date(const statement_pair *p, int code) {
    sqlite3 *db = p->owner->db;
    if (code != SQLITE_ERROR || asks_to_be_rewritten(sqlite3_errmsg(db)))
        return code == SQLITE_ERROR;
    if (sqlite3_api->expired && !sqlite3_expired(p->rewritten))
        return false;
    const saved_error error = save_error(db);
    sqlite3_stmt *again = NULL;
    code = sqlite3_prepare_v2(db, sqlite3_sql(p->rewritten), -1, &again, NULL);
    sqlite3_finalize(again);
    set_error(db, error);
    return code == SQLITE_ERROR;
}

int pair_start_again(statement_pair *p) {
    for (int rewrites = 1;; rewrites++) {
        pair_drop_rewritten(p);
        const bool may =
            rewrites < MOST_REWRITES && (!p->may_rewrite_again || p->may_rewrite_again(p));
        int code = may ? pair_rewrite(p, advice_on(p)) : SQLITE_OK;
        if (p->rewritten)
            pair_lend_bindings(p);
        if (!p->rewritten)
            return code;
        code = p->step ? p->step(p) : sqlite3_step(p->rewritten);
        if (!pair_is_out_of_date(p, code))
            return code;
    }
}

/* If the text itself no longer prepares, that gives the error that SQLite would. */
int replace_if_out_of_date(connection *owner, sqlite3_stmt **statement, const char *sql) {
    statement_pair p = {.owner = owner, .rewritten = *statement, .is_under_way = true};
    const char *text = sqlite3_sql(*statement);
    if (!strncmp(sql, text, strlen(text)) ||
        (sqlite3_bind_parameter_count(*statement) && !sqlite3_api->transfer_bindings) ||
        !pair_is_out_of_date(&p, SQLITE_ERROR))
        return SQLITE_ERROR;
    sqlite3_reset(*statement);
    int code = sqlite3_prepare_v2(owner->db, sql, -1, &p.given, NULL);
    if (!p.given)
        return code == SQLITE_OK ? SQLITE_MISUSE : code;
    code = pair_start_again(&p);
    *statement = chosen_of(&p);
    return code == SQLITE_OK ? sqlite3_step(*statement) : code;
}
