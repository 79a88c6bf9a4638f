/* gpumap_semi, gpumap_anti, gpumap_find and gpumap_join: one cursor over a call's results. */
#include "results.h"

enum { PROBE_ROWID, KEY, MAP_ROWID, VALUE, MATCHES };
enum { ARGUMENT_COUNT = 3, PLAN_BY_ROWID = 4, PLAN_VALUE = 8 };
enum { WINDOW_ROWS = 1 << 16 };

typedef struct rows_cursor {
    function_cursor base; /* its state is a `results` */
    bool joins, seeks;
    uint64_t mark, end_mark; /* when it seeks */
    uint64_t block_index;
    const block *block; /* NULL at the end */
    uint64_t row;
    uint64_t match; /* which of a joined row's */
    /* A join's matches after each row's first, fetched many at a time. */
    gm_heap heap;
    gm_column window;
    uint64_t in_window;
} rows_cursor;

static int connect(sqlite3 *db, void *data, int argc, const char *const *argv, sqlite3_vtab **out,
                   char **error) {
    (void)db, (void)argc, (void)argv;
    const feature *f = data;
    if (f->which == FIND)
        return function_connect(
            f, "probe_rowid INTEGER, key, map_rowid INTEGER, value, matches INTEGER", 5, 3, out,
            error);
    if (f->which == JOIN)
        return function_connect(f, "probe_rowid INTEGER, key, map_rowid INTEGER, value", 4, 3, out,
                                error);
    return function_connect(f, "probe_rowid INTEGER, key", 2, 3, out, error);
}

static int best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
    function_table *t = (function_table *)base;
    int code = function_plan(t, info, 2);
    int arguments_given = info->idxNum;
    info->idxStr = "bulk probe";
    for (int i = 0; arguments_given && i < info->nConstraint; i++) {
        const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
        if (constraint->usable && constraint->op == SQLITE_INDEX_CONSTRAINT_EQ &&
            constraint->iColumn == PROBE_ROWID) {
            info->aConstraintUsage[i] =
                (struct sqlite3_index_constraint_usage){arguments_given + 1, 1};
            info->idxNum |= PLAN_BY_ROWID;
            info->idxStr = "bulk probe, by probe_rowid";
            info->estimatedCost = 100;
            info->estimatedRows = 1;
            break;
        }
    }
    if (t->columns > VALUE && info->colUsed >> VALUE & 1)
        info->idxNum |= PLAN_VALUE;
    return code;
}

static int open_cursor(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
    return function_open(base, sizeof(rows_cursor), out);
}

static int close_cursor(sqlite3_vtab_cursor *base) {
    gm_heap_free(&((rows_cursor *)base)->heap);
    return function_close(base, results_free);
}

static connection *connection_at(const rows_cursor *cur) {
    return ((function_table *)cur->base.base.pVtab)->feature->c;
}

static void go_to_mark(rows_cursor *cur) {
    const results *r = cur->base.state;
    cur->block = cur->mark < cur->end_mark ? &r->blocks[r->bookmarks[cur->mark].block] : NULL;
    cur->row = cur->block ? r->bookmarks[cur->mark].row : 0;
}

static int filter(sqlite3_vtab_cursor *base, int bits, const char *words, int argc,
                  sqlite3_value **argv) {
    (void)words;
    rows_cursor *cur = (rows_cursor *)base;
    const feature *f = ((function_table *)base->pVtab)->feature;
    row_function which = f->which;
    connection *c = function_start(&cur->base);
    results *r = cur->base.state;
    gm_heap_free(&cur->heap);
    *cur = (rows_cursor){cur->base, which == JOIN, bits & PLAN_BY_ROWID, .heap = {host_engine(c)}};
    int count = bits & ARGUMENT_COUNT;
    if (!count) {
        fail(c, "%s takes a map, and then a batch or a table and a column", f->name);
        return finish_method(c, base->pVtab);
    }
    bool again = r && arguments_match(c, &r->arguments, count, argv);
    if (!again || r->dropped) {
        cur->base.state = results_open(c, which, count, argv, again, r);
        results_free(r);
        r = cur->base.state;
    }
    if (!r)
        return finish_method(c, base->pVtab);
    if (bits & PLAN_VALUE)
        lease_keep_payloads(r->lease, r->probe.snapshot, 1 << 1);
    int64_t rowid;
    if (!cur->seeks)
        cur->block = results_block(r, 0);
    else if (gm_integral(convert(&r->lease->converter, value_from(c, argv[argc - 1]), GM_AS_NUMBER),
                         &rowid))
        results_seek(r, rowid, &cur->mark, &cur->end_mark);
    if (cur->seeks)
        go_to_mark(cur);
    return finish_method(c, base->pVtab);
}

/* Fetches the later matches of this row and, unless it is seeking, of those after it. */
static void fill_window(rows_cursor *cur) {
    const results *r = cur->base.state;
    const gm_part *part = &cur->block->part;
    uint64_t count = 0, end = cur->seeks ? cur->row + 1 : part->column.rows;
    uint64_t room = cur->seeks ? gm_min(part->matches[cur->row].count, WINDOW_ROWS) : WINDOW_ROWS;
    gm_heap_free(&cur->heap);
    uint64_t *places = gm_allocate(&cur->heap, room * sizeof *places);
    for (uint64_t row = cur->row, k = cur->match; places && row < end && count < room; row++, k = 1)
        for (; k < part->matches[row].count && count < room; k++)
            places[count++] = part->matches[row].start + k;
    cur->window = probe_gather(&r->probe, &cur->heap, places, count, false);
    cur->in_window = 0;
}

static int next(sqlite3_vtab_cursor *base) {
    rows_cursor *cur = (rows_cursor *)base;
    const gm_part *part = &cur->block->part;
    if (cur->joins && ++cur->match < part->matches[cur->row].count) {
        if (++cur->in_window >= cur->window.rows)
            fill_window(cur);
        return finish_method(connection_at(cur), base->pVtab);
    }
    cur->match = 0;
    if (cur->seeks) {
        cur->mark++;
        go_to_mark(cur);
    } else if (++cur->row == part->column.rows) {
        cur->row = 0;
        cur->block = results_block(cur->base.state, ++cur->block_index);
        return finish_method(connection_at(cur), base->pVtab);
    }
    return SQLITE_OK;
}

static int eof(sqlite3_vtab_cursor *base) {
    return !((rows_cursor *)base)->block;
}

static void result_of_match(const rows_cursor *cur, sqlite3_context *context, int i) {
    const results *r = cur->base.state;
    const block *b = cur->block;
    uint64_t matches = b->part.matches[cur->row].count;
    if (i == MATCHES)
        sqlite3_result_int64(context, (int64_t)matches);
    if (i == MATCHES || !matches)
        return;
    int64_t rowid = cur->match
                        ? gm_column_rowid(&cur->window, cur->in_window)
                        : gm_column_rowid(&b->firsts, b->ranks ? b->ranks[cur->row] : cur->row);
    if (i == MAP_ROWID)
        sqlite3_result_int64(context, public_rowid(r->probe.snapshot, rowid));
    else if (r->lease->map->definition.column_count > 1)
        result_payload(r->lease, r->probe.snapshot, 1, (gm_value){0}, rowid, context);
}

static int read_column_at(sqlite3_vtab_cursor *base, sqlite3_context *context, int i) {
    const rows_cursor *cur = (rows_cursor *)base;
    const function_table *t = (function_table *)base->pVtab;
    connection *c = t->feature->c;
    const gm_column *rows = &cur->block->part.column;
    if (i == PROBE_ROWID)
        sqlite3_result_int64(context, gm_column_rowid(rows, cur->row));
    else if (i == KEY)
        result_value(c, context, gm_column_value(rows, cur->row));
    else if (i < t->columns)
        result_of_match(cur, context, i);
    else
        result_argument(c, context, &((const results *)cur->base.state)->arguments, i - t->columns);
    return ok(c) ? SQLITE_OK : finish_method(c, base->pVtab);
}

/* The same for a row however it is reached, as SQLite uses it to merge the arms of an OR. */
static int rowid_at(sqlite3_vtab_cursor *base, sqlite3_int64 *rowid) {
    const rows_cursor *cur = (rows_cursor *)base;
    *rowid = (int64_t)(cur->block->before + cur->row + 1 + (cur->match << 36));
    return SQLITE_OK;
}

const sqlite3_module rows_module = {
    .xConnect = connect,
    .xBestIndex = best_index,
    .xDisconnect = function_disconnect,
    .xOpen = open_cursor,
    .xClose = close_cursor,
    .xFilter = filter,
    .xNext = next,
    .xEof = eof,
    .xColumn = read_column_at,
    .xRowid = rowid_at,
};
