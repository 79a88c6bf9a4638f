/* The parts of a virtual table that make it a table-valued function. */
#include "functions.h"

static function_table *table_of(const function_cursor *cur) {
    return (function_table *)cur->base.pVtab;
}

int function_connect(function_table declared, int hidden, sqlite3_vtab **out, char **error) {
    call frame, *c = call_begin(&frame, declared.feature->connection);
    sqlite3_str *text = sqlite3_str_new(NULL);
    for (int i = 0; i < declared.column_count; i++) {
        affinity a = declared.columns[i].affinity;
        sqlite3_str_appendf(text, "%s%s %s", i ? ", " : "CREATE TABLE x(", declared.columns[i].name,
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
        *t = declared;
        *out = &t->base;
    }
    return call_end(c, error);
}

int function_disconnect(sqlite3_vtab *base) {
    sqlite3_free(base->zErrMsg);
    sqlite3_free(base);
    return SQLITE_OK;
}

static affinity affinity_of(const void *declared, int column_number) {
    const function_table *t = declared;
    return column_number >= 0 && column_number < t->column_count
               ? t->columns[column_number].affinity
               : AFFINITY_NONE;
}

/* Adds a search of one column to a plan, if the query has an equality for it. */
static void add_search(call *c, function_table *t, sqlite3_index_info *info, int exact,
                       function_access *access) {
    int chosen = -1, scans = 0;
    for (int i = 0; i < info->nConstraint && chosen < 0 && exact >= 0; i++)
        if (info->aConstraint[i].usable && info->aConstraint[i].op == SQLITE_INDEX_CONSTRAINT_EQ &&
            info->aConstraint[i].iColumn == exact)
            chosen = i;
    if (!(access->exact = chosen >= 0))
        chosen = join_index_constraint(c, info, affinity_of, t, &scans);
    if (chosen < 0)
        return;
    access->sought = info->aConstraint[chosen].iColumn + 1;
    info->aConstraintUsage[chosen] =
        (struct sqlite3_index_constraint_usage){access->arguments + 1, access->exact};
    info->idxStr = format(c, "%s, by %s", info->idxStr, t->columns[access->sought - 1].name);
    info->needToFreeIdxStr = true;
    note_search(c, info, chosen, t->columns[access->sought - 1].affinity);
    /* A join_index costs little less than a scan, so that an index of the other table is preferred.
     */
    info->estimatedCost = access->exact ? 100 : info->estimatedCost * (scans ? scans : 0.9);
    info->estimatedRows = access->exact ? 1 : scans ? info->estimatedRows : 10;
}

int function_best_index(function_table *t, sqlite3_index_info *info, int exact) {
    call frame, *c = call_begin(&frame, t->feature->connection);
    unsigned given = 0, usable = 0;
    count_plan(c, info);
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
    function_access access = {.number = 0};
    access.arguments = __builtin_popcount(given);
    access.used = info->colUsed;
    info->estimatedCost = 10000;
    info->estimatedRows = 1000;
    add_search(c, t, info, exact, &access);
    info->idxNum = access.number;
    /* By xFilter, SQLite has begun its transaction on main. */
    wal_sample_early(c, "main");
    return call_end_method(c, &t->base);
}

int function_open(sqlite3_vtab *base, size_t bytes, sqlite3_vtab_cursor **out) {
    function_table *t = (function_table *)base;
    call frame, *c = call_begin(&frame, t->feature->connection);
    t->just_opened = allocate(c, bytes);
    *out = (sqlite3_vtab_cursor *)t->just_opened;
    return call_end_method(c, base);
}

int function_close(sqlite3_vtab_cursor *base) {
    function_cursor *cur = (function_cursor *)base;
    function_table *t = table_of(cur);
    function_cursor *successor = t->just_opened;
    t->just_opened = NULL;
    if (cur->work.state && successor && successor != cur &&
        still_running(t->feature->connection->db, cur->work.changes)) {
        successor->work = cur->work;
    } else {
        join_index_free(cur->work.joined);
        t->methods->free_state(cur->work.state);
        arguments_free(&cur->work.arguments);
    }
    sqlite3_free(cur);
    return SQLITE_OK;
}

static void keep_arguments(call *c, function_work *work, int count, sqlite3_value **argv) {
    arguments_keep(c, &work->arguments, count, argv);
    uint64_t digest = arguments_digest(&work->arguments);
    if (!work->state)
        work->first_digest = digest;
    work->rowid_offset = digest - work->first_digest;
}

/* If there is no room, the state is dropped too, as a failure may have cut its rows short. */
static void fill_join_index(call *c, function_cursor *cur, sqlite3_value **argv) {
    const function_table *t = table_of(cur);
    int column_number = cur->work.access.sought - 1;
    cur->work.state = t->methods->start(c, cur, cur->work.state, true, argv);
    cur->work.joined = join_index_new(c, t->column_count, cur->work.access.used, column_number,
                                      t->columns[column_number].affinity);
    for (; ok(c) && !cur->at_end; t->methods->next(c, cur))
        join_index_add(c, cur->work.joined, t->methods->rowid(cur), t->methods->value, cur);
    if ((cur->work.too_large = !join_index_finish(c, &cur->work.joined))) {
        t->methods->free_state(cur->work.state);
        cur->work.state = NULL;
    }
}

static inline int end_cursor_call(call *c, function_cursor *cur) {
    cur->at_end |= !ok(c);
    return call_end_method(c, cur->base.pVtab);
}

int function_filter(sqlite3_vtab_cursor *base, int number, const char *words, int argc,
                    sqlite3_value **argv) {
    function_cursor *cur = (function_cursor *)base;
    function_table *t = table_of(cur);
    function_work *work = &cur->work;
    call frame, *c = call_begin(&frame, t->feature->connection);
    function_access access = {.number = number};
    call_begin(&cur->row_call, c->connection);
    t->just_opened = NULL;
    cur->reads_joined = false;
    if ((int)access.arguments < t->least_arguments) {
        fail(c, "%s takes %s%s", t->feature->name, t->usage,
             sqlite3_libversion_number() / 1000 == 3040 ||
                     sqlite3_libversion_number() / 1000 == 3041
                 ? "; if it has them, note that this SQLite drops them on the right of a RIGHT or "
                   "FULL JOIN, so put the call in a MATERIALIZED CTE"
                 : "");
        return end_cursor_call(c, cur);
    }
    cur->search = access.sought && !access.exact
                      ? check_sought(c, &t->base, words, value_from(c, argv[argc - 1]))
                      : (number_search){0};
    bool again = work->state && arguments_match(c, &work->arguments, access.arguments, argv);
    if (!again || number != work->access.number) {
        join_index_free(work->joined);
        work->joined = NULL;
        work->too_large = false;
    }
    if (!again)
        keep_arguments(c, work, access.arguments, argv);
    work->access = access;
    work->changes = sqlite3_total_changes64(c->db);
    if (again && access.sought && !access.exact && !work->joined && !work->too_large && ok(c) &&
        gm_prefers("an index on a function's rows", true)) {
        fill_join_index(c, cur, argv);
        again = work->state;
    }
    if (!work->joined && ok(c))
        work->state = t->methods->start(c, cur, work->state, again, argv);
    if ((cur->reads_joined = work->joined)) {
        join_index_seek(c, work->joined, value_from(c, argv[argc - 1]));
        cur->at_end = join_index_at_end(work->joined);
    }
    return end_cursor_call(c, cur);
}

int function_next(sqlite3_vtab_cursor *base) {
    function_cursor *cur = (function_cursor *)base;
    call *c = &cur->row_call;
    if (cur->reads_joined) {
        join_index_next(cur->work.joined);
        cur->at_end = join_index_at_end(cur->work.joined);
    } else {
        table_of(cur)->methods->next(c, cur);
    }
    return end_cursor_call(c, cur);
}

int function_eof(sqlite3_vtab_cursor *base) {
    return ((function_cursor *)base)->at_end;
}

int function_value(sqlite3_vtab_cursor *base, sqlite3_context *context, int i) {
    function_cursor *cur = (function_cursor *)base;
    const function_table *t = table_of(cur);
    call *c = &cur->row_call;
    gm_value value = i >= t->column_count ? kept_value(&cur->work.arguments, i - t->column_count)
                     : cur->reads_joined  ? join_index_value(cur->work.joined, i)
                                          : t->methods->value(c, cur, i);
    check_found(c, &t->base, &cur->search, i, value);
    result_value(c, context, value);
    return end_cursor_call(c, cur);
}

/* SQLite merges the arms of an OR by rowid, and each arm may pass other arguments. So the rows of
 * every call but a cursor's first are numbered from an offset that its arguments give. */
int function_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid) {
    function_cursor *cur = (function_cursor *)base;
    uint64_t own =
        cur->reads_joined ? join_index_rowid(cur->work.joined) : table_of(cur)->methods->rowid(cur);
    *rowid = (int64_t)(own + cur->work.rowid_offset);
    return SQLITE_OK;
}
