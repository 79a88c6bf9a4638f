/* The parts of a virtual table that make it a table-valued function. */
#include "bulk.h"

int function_connect(const feature *f, const char *columns, int count, int hidden,
                     sqlite3_vtab **out, char **error) {
    connection *c = f->c;
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "CREATE TABLE x(%s", columns);
    for (int i = 1; i <= hidden; i++)
        sqlite3_str_appendf(text, ", gpumap_arg%d HIDDEN", i);
    sqlite3_str_appendall(text, ")");
    char *sql = finish_text(c, text);
    if (sql && sqlite3_declare_vtab(c->db, sql) != SQLITE_OK)
        fail_as_sqlite_did(c);
    sqlite3_free(sql);
    function_table *t = allocate(c, sizeof *t);
    if (t) {
        *t = (function_table){.feature = f, .columns = count};
        *out = &t->base;
    }
    return finish(c, error);
}

int function_disconnect(sqlite3_vtab *base) {
    sqlite3_free(base->zErrMsg);
    sqlite3_free(base);
    return SQLITE_OK;
}

int function_plan(function_table *t, sqlite3_index_info *info, int least) {
    connection *c = t->feature->c;
    unsigned given = 0, usable = 0;
    for (int i = 0; i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        int argument = constraint->iColumn - t->columns;
        if (argument < 0 || constraint->op != SQLITE_INDEX_CONSTRAINT_EQ)
            continue;
        given |= 1U << argument;
        if (constraint->usable && !(usable >> argument & 1)) {
            usable |= 1U << argument;
            info->aConstraintUsage[i] = (struct sqlite3_index_constraint_usage){argument + 1, 1};
        }
    }
    info->idxNum = __builtin_popcount(given);
    info->estimatedCost = 10000;
    info->estimatedRows = 1000;
    if (info->idxNum < least || given & (given + 1)) {
        memset(info->aConstraintUsage, 0, info->nConstraint * sizeof *info->aConstraintUsage);
        info->idxNum = 0;
        info->estimatedCost = 1e99;
        info->estimatedRows = INT32_MAX;
        return SQLITE_OK;
    }
    /* By xFilter, SQLite has begun its transaction on main. */
    wal_sample_early(c, "main");
    return ok(c) && usable != given ? SQLITE_CONSTRAINT : finish_method(c, &t->base);
}

int function_open(sqlite3_vtab *base, size_t bytes, sqlite3_vtab_cursor **out) {
    function_table *t = (function_table *)base;
    *out = t->just_opened = allocate(t->feature->c, bytes);
    return finish_method(t->feature->c, base);
}

int function_close(sqlite3_vtab_cursor *base, void (*free_state)(void *state)) {
    function_table *t = (function_table *)base->pVtab;
    function_cursor *cur = (function_cursor *)base, *heir = (function_cursor *)t->just_opened;
    t->just_opened = NULL;
    if (cur->state && heir && heir != cur && still_running(t->feature->c, cur->changes)) {
        heir->state = cur->state;
        heir->changes = cur->changes;
    } else if (cur->state) {
        free_state(cur->state);
    }
    sqlite3_free(cur);
    return SQLITE_OK;
}

connection *function_start(function_cursor *cur) {
    function_table *t = (function_table *)cur->base.pVtab;
    t->just_opened = NULL;
    cur->changes = sqlite3_total_changes64(t->feature->c->db);
    return t->feature->c;
}

/* A batch's BLOB is not kept, and reads as NULL. */
void result_argument(connection *c, sqlite3_context *context, const arguments *kept, int i) {
    if (i < kept->count && kept->each[i].size == kept->each[i].value.size)
        result_value(c, context, kept->each[i].value);
}
