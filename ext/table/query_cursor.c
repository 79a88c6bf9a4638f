/*
 * Reads a gpumap_query table.
 *
 * A cursor hands over the SELECT's rows as they come. It takes a copy of them all if it is the
 * inner side of a join or is started again, so that the SELECT does not run for each outer row. It
 * also does so in a statement that writes: SQLite cannot see which tables the SELECT reads, and
 * would change them under it.
 */
#include "query.h"

#include "guard/clock.h"
#include "guard/computed_column.h"
#include "guard/early_writes.h"
#include "guard/hidden_comparison.h"
#include "guard/join_index.h"
#include "guard/program.h"
#include "rewrite/rewrite.h"

/* Each attempt after the first needs another change to the schema. */
enum { MAX_ATTEMPTS = 10 };

/* What a cursor has learnt in its statement. */
typedef struct query_work {
    bool has_run, has_copy, reads_clock;
    bool too_large;        /* for a copy, or for an index on it */
    int64_t changes;       /* sqlite3_total_changes64, when the SELECT last ran */
    gm_rowset cells;       /* the copy, row after row */
    join_index **indexes;  /* one for each column, made when it is first sought; or NULL */
    bool *checked_columns; /* by check_computed_column; made when first needed */
} query_work;

typedef struct query_cursor {
    sqlite3_vtab_cursor base;
    query_work work;
    sqlite3_stmt *statement; /* on the current row, unless that is in the copy */
    uint64_t generation;     /* in which that was prepared, */
    bool may_keep;           /* and whether the table is to keep it */
    join_index *matches;     /* one of the indexes, if it picks the rows */
    number_search search;
    uint64_t row;
    bool at_end;
} query_cursor;

static query_table *table_of(const query_cursor *cur) {
    return (query_table *)cur->base.pVtab;
}

/* ---- Running the SELECT ---- */

/* Rewritten text that SQLite rejects is dropped, so that any error is that of the user's own. */
static sqlite3_stmt *prepare_select(call *c, query_table *t, bool *is_rewritten) {
    char *rewritten = rewrite_to_run_now(c, t->shape->select);
    sqlite3_stmt *statement = rewritten ? sql_prepare(c, "%s\n", rewritten) : NULL;
    sqlite3_free(rewritten);
    if ((*is_rewritten = statement) || !forget_rejection(c))
        return statement;
    statement = sql_prepare(c, "%s", t->shape->select);
    query_note_outcome(c, t);
    return statement;
}

static void step(call *c, query_cursor *cur) {
    query_table *t = table_of(cur);
    t->is_stepping = true;
    cur->at_end = !sql_row(c, cur->statement);
    t->is_stepping = false;
    if (!ok(c))
        query_note_outcome(c, t);
}

static void stop_select(query_cursor *cur) {
    if (cur->may_keep)
        kept_put(table_of(cur), cur->statement, cur->generation);
    else
        sqlite3_finalize(cur->statement);
    cur->statement = NULL;
    cur->may_keep = false;
}

/* A table's columns are fixed until SQLite reloads the schema, which it does after ALTER TABLE or
 * another connection's change, but not when a table is dropped and made again. */
static void check_shape(call *c, const query_table *t) {
    query_shape *now = shape_observe(c, t->shape->select);
    if (now && !shape_still_fits(t->shape, now))
        fail(c, "the columns of its SELECT have changed; run the statement again, and if that "
                "fails too, drop this table and create it again");
    shape_release(now);
}

static void note_start(call *c, query_cursor *cur) {
    cur->work.has_run = true;
    cur->work.changes = sqlite3_total_changes64(c->db);
    cur->generation = table_of(cur)->kept.generation;
}

static bool was_prepared_again(sqlite3_stmt *statement) {
    return sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_REPREPARE, false);
}

/* Moves to the first row. Only that step shows whether the schema that SQLite holds is current. */
static void start_select(call *c, query_cursor *cur) {
    query_table *t = table_of(cur);
    bool is_rewritten = false;
    note_start(c, cur);
    for (int attempt = 1; (cur->statement = prepare_select(c, t, &is_rewritten)); attempt++) {
        step(c, cur);
        if (attempt == MAX_ATTEMPTS || !c->error || sqlite3_strglob("*" REWRITE_AGAIN, c->error))
            break;
        forget_failure(c);
        stop_select(cur);
    }
    check_shape(c, t);
    cur->may_keep = ok(c) && cur->statement && !is_rewritten && !cur->work.reads_clock &&
                    !was_prepared_again(cur->statement);
    if (cur->may_keep)
        kept_note_checks(c, t);
}

/* The same with a SELECT that the table has kept. False if it has none that will do. */
static bool start_kept_select(call *c, query_cursor *cur) {
    query_table *t = table_of(cur);
    bool is_new = false;
    if (!(cur->statement = kept_take(c, t, &is_new)))
        return false;
    note_start(c, cur);
    step(c, cur);
    cur->may_keep =
        ok(c) && !was_prepared_again(cur->statement) && (!is_new || kept_checks_hold(t));
    if (cur->may_keep || !ok(c))
        return true;
    kept_forget(t);
    check_shape(c, t);
    if (!note_clock_reader(c, &t->base, t->shape->select))
        return true;
    stop_select(cur);
    cur->work.has_run = false;
    return false;
}

/* ---- The copy ---- */

/* If it does not fit in memory and is not `needed`, that is no failure. */
static void take_copy(call *c, query_cursor *cur, bool needed) {
    query_work *w = &cur->work;
    int width = table_of(cur)->shape->count;
    for (start_select(c, cur); ok(c) && !cur->at_end;) {
        for (int i = 0; i < width; i++)
            add_row(c, &w->cells, column_value(c, cur->statement, i),
                    (int64_t)w->cells.column.rows);
        if (ok(c))
            step(c, cur);
    }
    stop_select(cur);
    if ((w->has_copy = ok(c)))
        return;
    gm_rowset_free(&w->cells);
    if ((w->too_large = !needed && failed_with(c, GM_NO_MEMORY)))
        forget_failure(c);
}

static uint64_t copied_rows(const query_cursor *cur) {
    return cur->work.cells.column.rows / table_of(cur)->shape->count;
}

static gm_value copied_value(const query_cursor *cur, uint64_t row, int column_number) {
    uint64_t width = table_of(cur)->shape->count;
    return gm_column_value(&cur->work.cells.column, row * width + column_number);
}

static gm_value given_value(call *c, void *value, int column_number) {
    (void)c, (void)column_number;
    return *(const gm_value *)value;
}

/* It holds only the one column, and gives rows' places in the copy. NULL if it does not fit. */
static join_index *index_on(call *c, query_cursor *cur, int column_number) {
    const query_shape *shape = table_of(cur)->shape;
    query_work *w = &cur->work;
    if (!w->indexes && !(w->indexes = allocate(c, shape->count * sizeof(join_index *))))
        return NULL;
    join_index **index = &w->indexes[column_number];
    if (*index || w->too_large)
        return *index;
    *index = join_index_new(c, 1, 1, 0, affinity_of_type(shape->columns[column_number].type));
    for (uint64_t row = 0, rows = copied_rows(cur); row < rows && ok(c); row++) {
        gm_value value = copied_value(cur, row, column_number);
        join_index_add(c, *index, (int64_t)row, given_value, &value);
    }
    w->too_large = !join_index_finish(c, index);
    return *index;
}

static void settle_in_copy(query_cursor *cur) {
    cur->at_end = cur->matches ? join_index_at_end(cur->matches) : cur->row == copied_rows(cur);
    if (cur->matches && !cur->at_end)
        cur->row = join_index_rowid(cur->matches);
}

static void free_work(query_work *w, int width) {
    for (int i = 0; w->indexes && i < width; i++)
        join_index_free(w->indexes[i]);
    sqlite3_free(w->indexes);
    sqlite3_free(w->checked_columns);
    gm_rowset_free(&w->cells);
}

/* ---- Where it would differ from a view ---- */

static void check_writers(call *c, const query_table *t) {
    char *from = format(c, "(%s)", t->shape->select);
    check_no_early_write(c, (first_read){.from = from,
                                         .name = t->name,
                                         .table = &t->base,
                                         .is_for_one_cursor = true,
                                         .select = t->shape->select,
                                         .width = t->shape->count});
    sqlite3_free(from);
}

/* Whether the SELECT reads the clock and is wanted again, so that a copy must keep its one time. */
static bool check_clock(call *c, query_cursor *cur) {
    const query_table *t = table_of(cur);
    query_work *w = &cur->work;
    if (w->has_run)
        return w->reads_clock && !w->has_copy && fail_for_second_now(c);
    w->reads_clock = note_clock_reader(c, &t->base, t->shape->select);
    c->connection->has_query_of_clock |= w->reads_clock;
    return w->reads_clock && check_one_now(c, &t->base) && is_read_in_loop(c, &t->base);
}

/* Once for each statement, when a computed column is found to hold a number. */
static void check_computed(call *c, query_cursor *cur, int column_number) {
    query_table *t = table_of(cur);
    query_work *w = &cur->work;
    if (!w->checked_columns)
        w->checked_columns = allocate(c, t->shape->count * sizeof(bool));
    if (!w->checked_columns || w->checked_columns[column_number])
        return;
    const uint64_t readers = cur->may_keep ? digest_of_readers(c->db) : 0,
                   bit = readers && column_number < 64 ? 1ULL << column_number : 0;
    t->kept.checked_columns = t->kept.readers == readers ? t->kept.checked_columns : 0;
    t->kept.readers = readers;
    if ((w->checked_columns[column_number] = t->kept.checked_columns & bit))
        return;
    t->is_checking = true;
    sqlite3_stmt *all = sql_prepare(c, "SELECT * FROM temp.\"%w\"", t->name);
    w->checked_columns[column_number] =
        all && check_computed_column(c, "temp", t->name, sqlite3_column_name(all, column_number));
    sqlite3_finalize(all);
    t->is_checking = false;
    t->kept.checked_columns |= w->checked_columns[column_number] ? bit : 0;
}

/* ---- The methods ---- */

static int end_cursor_call(call *c, query_cursor *cur) {
    cur->at_end |= !ok(c);
    return ok(c) && !c->engine.gpu.stream
               ? SQLITE_OK
               : query_end_call(c, table_of(cur), &cur->base.pVtab->zErrMsg);
}

int query_open(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
    query_table *t = (query_table *)base;
    call frame, *c = call_begin(&frame, t->connection);
    t->just_opened = allocate(c, sizeof(query_cursor));
    *out = (sqlite3_vtab_cursor *)t->just_opened;
    return query_end_call(c, t, &base->zErrMsg);
}

/* To run a subquery again, SQLite opens a new cursor and at once closes the old. The work passes
 * from one to the other, and so lasts for the statement. */
int query_close(sqlite3_vtab_cursor *base) {
    query_cursor *cur = (query_cursor *)base;
    query_table *t = table_of(cur);
    query_cursor *successor = t->just_opened;
    t->just_opened = NULL;
    stop_select(cur);
    if (successor && successor != cur && still_running(t->connection->db, cur->work.changes))
        successor->work = cur->work;
    else
        free_work(&cur->work, t->shape->count);
    sqlite3_free(cur);
    return SQLITE_OK;
}

int query_filter(sqlite3_vtab_cursor *base, int sought, const char *words, int argc,
                 sqlite3_value **argv) {
    (void)argc;
    query_cursor *cur = (query_cursor *)base;
    query_table *t = table_of(cur);
    query_work *w = &cur->work;
    call frame, *c = call_begin(&frame, t->connection);
    t->just_opened = NULL;
    stop_select(cur);
    cur->matches = NULL;
    cur->row = 0;
    bool needs_copy = !w->has_copy && next_running_writer(c->db, NULL);
    cur->search =
        sought ? check_sought(c, &t->base, words, value_from(c, argv[0])) : (number_search){0};
    if (t->is_stepping)
        fail(c, "circular use: its SELECT reads the table itself");
    else if (needs_copy)
        check_writers(c, t);
    else if (ok(c) && !sought && !w->has_run && start_kept_select(c, cur))
        return end_cursor_call(c, cur);
    needs_copy |= ok(c) && check_clock(c, cur);
    if (ok(c) && (needs_copy || (!w->has_copy && !w->too_large &&
                                 gm_prefers("a copy of a query's rows", sought || w->has_run))))
        take_copy(c, cur, needs_copy);
    if (ok(c) && w->has_copy) {
        if (sought && (cur->matches = index_on(c, cur, sought - 1)))
            join_index_seek(c, cur->matches, value_from(c, argv[0]));
        settle_in_copy(cur);
    } else if (ok(c)) {
        start_select(c, cur);
    }
    return end_cursor_call(c, cur);
}

int query_next(sqlite3_vtab_cursor *base) {
    query_cursor *cur = (query_cursor *)base;
    cur->row++;
    if (cur->matches)
        join_index_next(cur->matches);
    if (cur->work.has_copy) {
        settle_in_copy(cur);
        return SQLITE_OK;
    }
    call frame, *c = call_begin(&frame, table_of(cur)->connection);
    step(c, cur);
    return end_cursor_call(c, cur);
}

int query_eof(sqlite3_vtab_cursor *base) {
    return ((query_cursor *)base)->at_end;
}

int query_value(sqlite3_vtab_cursor *base, sqlite3_context *context, int column_number) {
    query_cursor *cur = (query_cursor *)base;
    const query_table *t = table_of(cur);
    call frame, *c = call_begin(&frame, t->connection);
    if (column_number == t->shape->count) {
        sqlite3_result_int64(context, (int64_t)cur->row);
        return SQLITE_OK;
    }
    gm_value value = cur->work.has_copy ? copied_value(cur, cur->row, column_number)
                                        : column_value(c, cur->statement, column_number);
    check_found(c, &t->base, &cur->search, column_number, value);
    if (t->shape->columns[column_number].affinity == AFFINITY_NONE && gm_rank(value.kind) == 1)
        check_computed(c, cur, column_number);
    result_value(c, context, value);
    return end_cursor_call(c, cur);
}
