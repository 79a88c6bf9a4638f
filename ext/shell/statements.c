/*
 * Runs the rewritten form of each statement that the user gives the shell.
 *
 * The shell always holds the statement as it was typed, so the text, parameters and plan that it
 * shows are the user's. Only stepping and reading rows go to the rewritten one, which can therefore
 * be replaced when a change to the schema has overtaken it.
 */
#include "interrupts.h"
#include "preload.h"
#include "progress.h"
#include "timing.h"

#include <string.h>
#include <sys/auxv.h>

enum { MOST_REWRITES = 3 }; /* after which the statement runs as typed */

/* The shell runs one of the user's statements at a time. */
static struct {
    sqlite3_stmt *typed, *rewritten; /* both or neither */
    bool has_begun;                  /* the bindings have moved to `rewritten` */
} current;

/* A statement whose rewriting was interrupted. It is interrupted in turn when it starts. */
static sqlite3_stmt *interrupted;

/* Any other code with which the last rewriting failed, if the connection has no message for it. */
static int unexplained;

/* dladdr takes longer than many a statement. */
static bool is_in_shell(const void *code) {
    static const void *known;
    Dl_info caller, shell;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): getauxval gives addresses as integers. */
    if (code != known && dladdr(code, &caller) && dladdr((void *)getauxval(AT_PHDR), &shell) &&
        caller.dli_fbase == shell.dli_fbase)
        known = code;
    return code == known;
}

static bool has_text(sqlite3_stmt *statement, const char *start, const char *end) {
    const char *text = REAL(sqlite3_sql)(statement);
    return strlen(text) == (size_t)(end - start) && !memcmp(text, start, end - start);
}

/* The shell asks for the tail of the user's text, and not of the queries behind its dot commands.
 * After `.eqp full`, older shells prepare the user's text once more, without asking. */
static bool is_from_user(const char *sql, bool wants_tail, const void *caller) {
    static const char *last;
    if (!(wants_tail || sql == last) || !is_in_shell(caller))
        return false;
    last = sql;
    return true;
}

/* The handler of `.progress` has already had its say on this text. */
static int prepare_again(sqlite3 *db, const char *sql, int bytes, sqlite3_stmt **statement,
                         const char **tail) {
    set_progress_rule(NEVER_STOP);
    int code = REAL(sqlite3_prepare_v2)(db, sql, bytes, statement, tail);
    set_progress_rule(ASK_HANDLER);
    return code;
}

/* Text that is left alone is prepared just once, as preparing a PRAGMA may carry it out. */
EXPORTED int sqlite3_prepare_v2(sqlite3 *db, const char *sql, int bytes, sqlite3_stmt **statement,
                                const char **tail) {
    unexplained = SQLITE_OK;
    if (current.typed || !prepare_with_gpumap ||
        !is_from_user(sql, tail != NULL, __builtin_return_address(0)))
        return REAL(sqlite3_prepare_v2)(db, sql, bytes, statement, tail);
    const char *end;
    tail = tail ? tail : &end;
    timing_tell(db);
    set_progress_rule(ASK_UNTIL_STOPPED);
    int code = prepare_with_gpumap(db, sql, bytes, statement, tail);
    set_progress_rule(ASK_HANDLER);
    if (code == SQLITE_INTERRUPT) {
        code = prepare_again(db, sql, bytes, statement, tail);
        interrupted = *statement;
        return code;
    }
    unexplained = REAL(sqlite3_errcode)(db) == SQLITE_OK ? code : SQLITE_OK;
    if (!*statement || has_text(*statement, sql, *tail)) {
        timing_begin(*statement);
        return code;
    }
    sqlite3_stmt *rewritten = *statement;
    code = prepare_again(db, sql, bytes, statement, tail);
    if (*statement) {
        current.typed = *statement;
        current.rewritten = rewritten;
    } else {
        REAL(sqlite3_finalize)(rewritten);
    }
    return code;
}

EXPORTED const char *sqlite3_errmsg(sqlite3 *db) {
    return unexplained && REAL(sqlite3_errcode)(db) == SQLITE_OK ? REAL(sqlite3_errstr)(unexplained)
                                                                 : REAL(sqlite3_errmsg)(db);
}

/* The statement that does the work of this one. For `.eqp`, newer shells turn the one that they
 * hold into an EXPLAIN for a while. */
static sqlite3_stmt *running(sqlite3_stmt *statement) {
    return statement && statement == current.typed && !REAL(sqlite3_stmt_isexplain)(statement)
               ? current.rewritten
               : statement;
}

/* Finalizes the rewritten statement, and returns its code. */
static int end_rewritten(void) {
    sqlite3_stmt *rewritten = current.rewritten;
    memset(&current, 0, sizeof current);
    return REAL(sqlite3_finalize)(rewritten);
}

static bool asks_to_be_rewritten(const char *error) {
    static const char start[] = "gpumap:", end[] = "rewrite the statement again";
    size_t length = strlen(error);
    return length > strlen(end) && !strncmp(error, start, strlen(start)) &&
           !strcmp(error + length - strlen(end), end);
}

/* Whether rewritten text failed before it began: by its own check, or because it no longer
 * prepares, as for a rowid that has gone. A trigger's RAISE may have the check's words, and come
 * after an effect, but has another code. */
static bool is_out_of_date(sqlite3_stmt *rewritten, int code) {
    sqlite3 *db = REAL(sqlite3_db_handle)(rewritten);
    if (code != SQLITE_ERROR)
        return false;
    if (asks_to_be_rewritten(REAL(sqlite3_errmsg)(db)))
        return true;
    sqlite3_stmt *trial = NULL;
    code = REAL(sqlite3_prepare_v2)(db, REAL(sqlite3_sql)(rewritten), -1, &trial, NULL);
    REAL(sqlite3_finalize)(trial);
    return code == SQLITE_ERROR;
}

/* Where the text no longer prepares, stepping it as typed gives the error that SQLite would. */
static int first_step(sqlite3_stmt *typed) {
    sqlite3 *db = REAL(sqlite3_db_handle)(typed);
    for (int rewrites = 1;; rewrites++) {
        current.has_begun = true;
        REAL(sqlite3_transfer_bindings)(typed, current.rewritten);
        int code = REAL(sqlite3_step)(current.rewritten);
        if (!is_out_of_date(current.rewritten, code))
            return code;
        REAL(sqlite3_reset)(current.rewritten);
        REAL(sqlite3_transfer_bindings)(current.rewritten, typed);
        end_rewritten();
        if (rewrites < MOST_REWRITES)
            code = prepare_with_gpumap(db, REAL(sqlite3_sql)(typed), -1, &current.rewritten, NULL);
        if (code == SQLITE_INTERRUPT)
            return step_interrupted(typed);
        if (code == SQLITE_NOMEM) /* The transaction may have been rolled back. */
            return unexplained = code;
        if (!current.rewritten)
            return REAL(sqlite3_step)(typed);
        current.typed = typed;
    }
}

static int step_rewritten(sqlite3_stmt *typed) {
    set_progress_rule(ASK_UNTIL_STOPPED);
    int code = current.has_begun ? REAL(sqlite3_step)(current.rewritten) : first_step(typed);
    set_progress_rule(ASK_HANDLER);
    return code;
}

EXPORTED int sqlite3_step(sqlite3_stmt *statement) {
    if (statement && statement == interrupted && !REAL(sqlite3_stmt_isexplain)(statement)) {
        interrupted = NULL;
        return step_interrupted(statement);
    }
    sqlite3_stmt *target = running(statement);
    bool is_as_typed = target == statement;
    bool is_shown = progress_begin(is_as_typed ? "SQLite is working" : "gpumap is working");
    int code = is_as_typed ? timed_step(target) : step_rewritten(statement);
    if (is_shown)
        progress_end();
    return code;
}

/* The rewritten statement goes last, so that its error is the one that the connection keeps. */
EXPORTED int sqlite3_finalize(sqlite3_stmt *statement) {
    bool is_rewritten = statement && statement == current.typed;
    if (statement == interrupted)
        interrupted = NULL;
    timing_end(statement);
    int code = REAL(sqlite3_finalize)(statement);
    return is_rewritten ? end_rewritten() : code == SQLITE_OK && statement ? unexplained : code;
}

EXPORTED int sqlite3_stmt_status(sqlite3_stmt *statement, int counter, int resets) {
    return REAL(sqlite3_stmt_status)(running(statement), counter, resets);
}

#define FORWARD(type, name)                                                                        \
    EXPORTED type name(sqlite3_stmt *statement) {                                                  \
        return REAL(name)(running(statement));                                                     \
    }

#define FORWARD_COLUMN(type, name)                                                                 \
    EXPORTED type name(sqlite3_stmt *statement, int column) {                                      \
        return REAL(name)(running(statement), column);                                             \
    }

/* All that tells of a run or its rows, whether or not today's shells use it. */
FORWARD(int, sqlite3_reset)
FORWARD(int, sqlite3_stmt_busy)
FORWARD(int, sqlite3_data_count)
FORWARD(int, sqlite3_column_count)
FORWARD_COLUMN(int, sqlite3_column_type)
FORWARD_COLUMN(int, sqlite3_column_bytes)
FORWARD_COLUMN(int, sqlite3_column_bytes16)
FORWARD_COLUMN(int, sqlite3_column_int)
FORWARD_COLUMN(sqlite3_int64, sqlite3_column_int64)
FORWARD_COLUMN(double, sqlite3_column_double)
FORWARD_COLUMN(const void *, sqlite3_column_blob)
FORWARD_COLUMN(const unsigned char *, sqlite3_column_text)
FORWARD_COLUMN(const void *, sqlite3_column_text16)
FORWARD_COLUMN(sqlite3_value *, sqlite3_column_value)
FORWARD_COLUMN(const char *, sqlite3_column_name)
FORWARD_COLUMN(const char *, sqlite3_column_decltype)
