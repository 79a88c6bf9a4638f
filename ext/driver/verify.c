/*
 * Runs a statement both ways, for --verify. The program gets SQLite's rows, error and effects.
 *
 * A read is stepped both ways by turns, so that each sees what the program writes between two rows.
 * A write is first made as rewritten, in a savepoint that is rolled back.
 */
#include "verify.h"

/* It changes with each commit by another connection that this one has come to see. */
static uint64_t version_of_others(call *c, const program *p) {
    enum { NUMBER, NAME };
    uint64_t version = 0;
    sqlite3_stmt *schemas = sql_pragma(c, "main", "database_list", NULL);
    while (sql_row(c, schemas)) {
        bool is_used = false;
        for (const instruction *in = p->each; in < p->each + p->own_count; in++)
            is_used |=
                has_opcode(in, "Transaction") && in->p1 == sqlite3_column_int(schemas, NUMBER);
        if (is_used)
            version = gm_mix64(version +
                               sql_pragma_integer(c, sql_text(c, schemas, NAME), "data_version"));
    }
    sqlite3_finalize(schemas);
    return version;
}

/* ---- Reads ---- */

static int step_read(call *c, tracked *t, saved_error *sqlites) {
    comparison_of_runs *v = t->comparison;
    const int own = step_own_way(t);
    if (own == SQLITE_ROW)
        digest_row(c, &v->rows[OWN], t->pair.rewritten);
    int code;
    *sqlites = step_sqlites_way(t, &code);
    if (code == SQLITE_ROW)
        digest_row(c, &v->rows[SQLITES], t->pair.given);
    v->row_count++;
    if (compare_codes(t, sqlites) && ok(c) && !digests_agree(&v->rows[OWN], &v->rows[SQLITES]))
        note_difference(t, reals_are_far_apart(&v->rows[OWN], &v->rows[SQLITES]),
                        own == code          ? "row %lld is not the same"
                        : code == SQLITE_ROW ? "gpumap has no row %lld"
                                             : "gpumap has a row %lld, and SQLite has none",
                        v->row_count);
    digest_clear(&v->rows[OWN]);
    digest_clear(&v->rows[SQLITES]);
    return code;
}

/* ---- Either ---- */

static bool has_null_binding(sqlite3_stmt *given) {
    char *expanded = sqlite3_bind_parameter_count(given) ? sqlite3_expanded_sql(given) : NULL;
    const bool has = expanded && strstr(expanded, "NULL");
    sqlite3_free(expanded);
    return has;
}

/* A pointer is bound as a NULL, and cannot be copied. */
static const char *why_not_twice(const tracked *t, variation of) {
    return of.is_volatile         ? "it calls a function that may give another value each time, as "
                                    "random() and CURRENT_TIMESTAMP do"
           : of.has_virtual_table ? "it reads a virtual table, which may give other rows each time"
           : of.has_foreign_call && has_null_binding(t->pair.given)
               ? "the program's function may be given a bound pointer"
               : NULL;
}

static void begin_comparison(call *c, tracked *t) {
    comparison_of_runs *v = t->comparison;
    const char *sql = sqlite3_sql(t->pair.given);
    v->busy_timeout = stop_waiting_for_locks(c);
    if (!sqlite3_stmt_readonly(t->pair.given) && !may_explain_write(c, sql, false)) {
        v->why_uncompared = "it may call changes(), which a first run would alter";
        return;
    }
    v->variation = variation_of(c, sql);
    v->program = program_of(c, sql);
    for (int i = 0; i < COUNT_OF(v->rows); i++)
        v->rows[i].allows_for_rounding = v->tables[i].allows_for_rounding =
            v->variation.rounds_sums;
    v->why_uncompared = why_not_twice(t, v->variation);
    v->version = v->why_uncompared ? 0 : version_of_others(c, &v->program);
}

static bool is_settled(const comparison_of_runs *v) {
    return v->why_uncompared || *v->difference;
}

static void check_own_work(call *c, comparison_of_runs *v) {
    if (!ok(c)) {
        *v->difference = '\0';
        leave_uncompared(v, "the comparison was interrupted, met a lock or ran out of memory");
    }
    forget_failure(c);
}

/* The two runs have the same snapshot from the first row on, but may have begun with others. */
static void check_first_difference(call *c, comparison_of_runs *v) {
    if (*v->difference && version_of_others(c, &v->program) != v->version) {
        *v->difference = '\0';
        leave_uncompared(v, "another connection wrote between the two runs");
    }
}

int step_both(tracked *t) {
    call frame, *c = call_begin(&frame, t->pair.owner);
    if (!t->comparison && (t->comparison = calloc(1, sizeof *t->comparison))) {
        begin_comparison(c, t);
        check_own_work(c, t->comparison);
    }
    comparison_of_runs *v = t->comparison;
    if (!v || is_settled(v)) {
        int code;
        sqlite3_free(step_sqlites_way(t, &code).message);
        return code;
    }
    saved_error sqlites;
    const int code = sqlite3_stmt_readonly(t->pair.given) ? step_read(c, t, &sqlites)
                                                          : step_write(c, t, &sqlites);
    t->driver->progress.is_ignored = true;
    if (!t->has_row)
        check_first_difference(c, v);
    check_own_work(c, v);
    if (t->pair.rewritten && (is_settled(v) || code != SQLITE_ROW))
        reset_rewritten(t);
    if (!is_success(code) || sqlite3_errcode(c->db) != code)
        set_error(c->db, sqlites);
    t->driver->progress.is_ignored = false;
    return code;
}
