/* The parts of a virtual table that make it a table-valued function. */
#include "bulk.h"

static function_table *table_of(const function_cursor *cur) {
    return (function_table *)cur->base.pVtab;
}

int function_connect(function_table table, int hidden, sqlite3_vtab **out, char **error) {
    connection *c = table.feature->c;
    sqlite3_str *text = sqlite3_str_new(NULL);
    for (int i = 0; i < table.column_count; i++) {
        affinity a = table.columns[i].affinity;
        sqlite3_str_appendf(text, "%s%s %s", i ? ", " : "CREATE TABLE x(", table.columns[i].name,
                            a == AFFINITY_BLOB ? "" : affinity_names[a]);
    }
    for (int i = 1; i <= hidden; i++)
        sqlite3_str_appendf(text, ", gpumap_arg%d HIDDEN", i);
    sqlite3_str_appendall(text, ")");
    char *sql = finish_text(c, text);
    if (sql && sqlite3_declare_vtab(c->db, sql) != SQLITE_OK)
        fail_as_sqlite_did(c);
    sqlite3_free(sql);
    function_table *t = allocate(c, sizeof *t);
    if (t) {
        *t = table;
        *out = &t->base;
    }
    return finish(c, error);
}

int function_disconnect(sqlite3_vtab *base) {
    sqlite3_free(base->zErrMsg);
    sqlite3_free(base);
    return SQLITE_OK;
}

static affinity affinity_of(const void *table, int column) {
    const function_table *t = table;
    return column >= 0 && column < t->column_count ? t->columns[column].affinity : AFFINITY_NONE;
}

/* Adds a search of one column to a plan, if the query has an equality for it. */
static void plan_search(function_table *t, sqlite3_index_info *info, int exact,
                        function_plan *plan) {
    int chosen = -1, scans = 0;
    for (int i = 0; i < info->nConstraint && chosen < 0 && exact >= 0; i++)
        if (info->aConstraint[i].usable && info->aConstraint[i].op == SQLITE_INDEX_CONSTRAINT_EQ &&
            info->aConstraint[i].iColumn == exact)
            chosen = i;
    if (!(plan->exact = chosen >= 0))
        chosen = join_index_constraint(t->feature->c, info, affinity_of, t, &scans);
    if (chosen < 0)
        return;
    plan->sought = info->aConstraint[chosen].iColumn + 1;
    info->aConstraintUsage[chosen] =
        (struct sqlite3_index_constraint_usage){plan->arguments + 1, plan->exact};
    info->idxStr =
        format(t->feature->c, "%s, by %s", info->idxStr, t->columns[plan->sought - 1].name);
    info->needToFreeIdxStr = true;
    /* A join_index costs little less than a scan, so that an index of the other table is preferred.
     */
    info->estimatedCost = plan->exact ? 100 : info->estimatedCost * (scans ? scans : 0.9);
    info->estimatedRows = plan->exact ? 1 : scans ? info->estimatedRows : 10;
}

int function_best_index(function_table *t, sqlite3_index_info *info, int exact) {
    connection *c = t->feature->c;
    unsigned given = 0, usable = 0;
    for (int i = 0; i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        int argument = constraint->iColumn - t->column_count;
        if (argument < 0 || constraint->op != SQLITE_INDEX_CONSTRAINT_EQ)
            continue;
        given |= 1U << argument;
        if (constraint->usable && !(usable >> argument & 1)) {
            usable |= 1U << argument;
            info->aConstraintUsage[i] = (struct sqlite3_index_constraint_usage){argument + 1, 1};
        }
    }
    if (__builtin_popcount(given) < t->least_arguments || given & (given + 1)) {
        memset(info->aConstraintUsage, 0, info->nConstraint * sizeof *info->aConstraintUsage);
        info->estimatedCost = 1e99;
        info->estimatedRows = INT32_MAX;
        return SQLITE_OK;
    }
    if (usable != given)
        return SQLITE_CONSTRAINT;
    function_plan plan = {.number = 0};
    plan.arguments = __builtin_popcount(given);
    plan.used = info->colUsed;
    info->estimatedCost = 10000;
    info->estimatedRows = 1000;
    plan_search(t, info, exact, &plan);
    info->idxNum = plan.number;
    /* By xFilter, SQLite has begun its transaction on main. */
    wal_sample_early(c, "main");
    return finish_method(c, &t->base);
}

int function_open(sqlite3_vtab *base, size_t bytes, sqlite3_vtab_cursor **out) {
    function_table *t = (function_table *)base;
    t->just_opened = allocate(t->feature->c, bytes);
    *out = (sqlite3_vtab_cursor *)t->just_opened;
    return finish_method(t->feature->c, base);
}

int function_close(sqlite3_vtab_cursor *base) {
    function_cursor *cur = (function_cursor *)base;
    function_table *t = table_of(cur);
    function_cursor *heir = t->just_opened;
    t->just_opened = NULL;
    if (cur->call.state && heir && heir != cur && still_running(t->feature->c, cur->call.changes)) {
        heir->call = cur->call;
    } else {
        join_index_free(cur->call.joined);
        t->methods->free_state(cur->call.state);
        arguments_free(&cur->call.arguments);
    }
    sqlite3_free(cur);
    return SQLITE_OK;
}

static void keep_arguments(connection *c, function_call *call, int count, sqlite3_value **argv) {
    arguments_free(&call->arguments);
    arguments_keep(c, &call->arguments, count, argv);
    uint64_t digest = arguments_digest(&call->arguments);
    if (!call->state)
        call->first_digest = digest;
    call->rowid_offset = digest - call->first_digest;
}

/* If there is no room, the state is dropped too, as a failure may have cut its rows short. */
static void fill_join_index(function_cursor *cur, sqlite3_value **argv) {
    const function_table *t = table_of(cur);
    connection *c = t->feature->c;
    int column = cur->call.plan.sought - 1;
    cur->call.state = t->methods->start(cur, cur->call.state, true, argv);
    cur->call.joined = join_index_new(c, t->column_count, cur->call.plan.used, column,
                                      t->columns[column].affinity);
    for (; ok(c) && !cur->at_end; t->methods->next(cur))
        join_index_add(cur->call.joined, t->methods->rowid(cur), t->methods->value, cur);
    if ((cur->call.too_large = !join_index_finish(c, &cur->call.joined))) {
        t->methods->free_state(cur->call.state);
        cur->call.state = NULL;
    }
}

static int finish_cursor(function_cursor *cur) {
    connection *c = connection_at(cur);
    if (ok(c))
        return SQLITE_OK;
    cur->at_end = true;
    return finish_method(c, cur->base.pVtab);
}

int function_filter(sqlite3_vtab_cursor *base, int number, const char *words, int argc,
                    sqlite3_value **argv) {
    (void)words;
    function_cursor *cur = (function_cursor *)base;
    function_table *t = table_of(cur);
    function_call *call = &cur->call;
    connection *c = t->feature->c;
    function_plan plan = {.number = number};
    t->just_opened = NULL;
    cur->reads_joined = false;
    if ((int)plan.arguments < t->least_arguments) {
        fail(c, "%s takes %s%s", t->feature->name, t->usage,
             sqlite3_libversion_number() / 1000 == 3040 ||
                     sqlite3_libversion_number() / 1000 == 3041
                 ? "; if it has them, note that this SQLite drops them on the right of a RIGHT or "
                   "FULL JOIN, so put the call in a MATERIALIZED CTE"
                 : "");
        return finish_cursor(cur);
    }
    bool again = call->state && arguments_match(c, &call->arguments, plan.arguments, argv);
    if (!again || number != call->plan.number) {
        join_index_free(call->joined);
        call->joined = NULL;
        call->too_large = false;
    }
    if (!again)
        keep_arguments(c, call, plan.arguments, argv);
    call->plan = plan;
    call->changes = sqlite3_total_changes64(c->db);
    if (again && plan.sought && !plan.exact && !call->joined && !call->too_large && ok(c)) {
        fill_join_index(cur, argv);
        again = call->state;
    }
    if (!call->joined && ok(c))
        call->state = t->methods->start(cur, call->state, again, argv);
    if ((cur->reads_joined = call->joined)) {
        join_index_seek(call->joined, value_from(c, argv[argc - 1]));
        cur->at_end = join_index_at_end(call->joined);
    }
    return finish_cursor(cur);
}

int function_next(sqlite3_vtab_cursor *base) {
    function_cursor *cur = (function_cursor *)base;
    if (cur->reads_joined) {
        join_index_next(cur->call.joined);
        cur->at_end = join_index_at_end(cur->call.joined);
    } else {
        table_of(cur)->methods->next(cur);
    }
    return finish_cursor(cur);
}

int function_eof(sqlite3_vtab_cursor *base) {
    return ((function_cursor *)base)->at_end;
}

/* A batch's BLOB is not kept, and reads as NULL. */
static gm_value argument_value(const arguments *kept, int i) {
    return i < kept->count && kept->each[i].size == kept->each[i].value.size ? kept->each[i].value
                                                                             : (gm_value){0};
}

int function_value(sqlite3_vtab_cursor *base, sqlite3_context *context, int i) {
    function_cursor *cur = (function_cursor *)base;
    const function_table *t = table_of(cur);
    result_value(t->feature->c, context,
                 i >= t->column_count ? argument_value(&cur->call.arguments, i - t->column_count)
                 : cur->reads_joined  ? join_index_value(cur->call.joined, i)
                                      : t->methods->value(cur, i));
    return finish_cursor(cur);
}

/* SQLite merges the arms of an OR by rowid, and each arm may pass other arguments. So the rows of
 * every call but a cursor's first are numbered from an offset that its arguments give. */
int function_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid) {
    function_cursor *cur = (function_cursor *)base;
    uint64_t own =
        cur->reads_joined ? join_index_rowid(cur->call.joined) : table_of(cur)->methods->rowid(cur);
    *rowid = (int64_t)(own + cur->call.rowid_offset);
    return finish_cursor(cur);
}
