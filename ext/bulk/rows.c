/* gpumap_semi, gpumap_anti, gpumap_find and gpumap_join: one cursor over a call's results. */
#include "results.h"

enum { PROBE_ROWID, KEY, MAP_ROWID, VALUE, MATCHES };
enum { WINDOW_ROWS = 1 << 16 };

static const function_column columns[] = {{"probe_rowid", AFFINITY_INTEGER},
                                          {"key", AFFINITY_BLOB},
                                          {"map_rowid", AFFINITY_INTEGER},
                                          {"value", AFFINITY_BLOB},
                                          {"matches", AFFINITY_INTEGER}};

typedef struct rows_cursor {
    function_cursor base; /* its state is a `results` */
    bool joins;
    uint64_t mark, end_mark; /* when it seeks */
    uint64_t block_index;
    const block *block; /* NULL at the end */
    uint64_t row;
    uint64_t match; /* which of a joined row's */
    /* A join's matches after each row's first, fetched many at a time. */
    gm_column window;
    uint64_t in_window;
} rows_cursor;

static void go_to_block(rows_cursor *cur, const block *b, uint64_t row) {
    cur->block = b;
    cur->row = row;
    cur->base.at_end = !b;
}

static void go_to_mark(rows_cursor *cur, const results *r) {
    if (cur->mark < cur->end_mark)
        go_to_block(cur, &r->blocks[r->bookmarks[cur->mark].block], r->bookmarks[cur->mark].row);
    else
        go_to_block(cur, NULL, 0);
}

static void *start(function_cursor *base, void *earlier, bool again, sqlite3_value **argv) {
    rows_cursor *cur = (rows_cursor *)base;
    row_function which = ((function_table *)base->base.pVtab)->feature->which;
    function_plan plan = base->call.plan;
    connection *c = connection_at(base);
    results *r = earlier;
    *cur = (rows_cursor){.base = *base, .joins = which == JOIN};
    if (!again || r->dropped) {
        r = results_open(c, which, plan.arguments, argv, again, earlier);
        results_free(earlier);
    }
    if (!r)
        return NULL;
    if (which >= FIND)
        results_authorize(r, column_is_used(plan.used, MAP_ROWID),
                          column_is_used(plan.used, VALUE));
    if (which >= FIND && column_is_used(plan.used, VALUE))
        lease_keep_payloads(r->lease, r->probe.snapshot, 1 << 1);
    int64_t rowid;
    if (!plan.exact) {
        go_to_block(cur, results_block(r, 0), 0);
        return r;
    }
    if (gm_integral(
            convert(&r->lease->converter, value_from(c, argv[plan.arguments]), GM_AS_NUMBER),
            &rowid))
        results_seek(r, rowid, &cur->mark, &cur->end_mark);
    go_to_mark(cur, r);
    return r;
}

/* Fetches the later matches of this row and, unless it is seeking, of those after it. */
static void fill_window(rows_cursor *cur) {
    results *r = cur->base.call.state;
    const gm_part *part = &cur->block->part;
    bool seeks = cur->base.call.plan.exact;
    uint64_t count = 0, end = seeks ? cur->row + 1 : part->column.rows;
    uint64_t room = seeks ? gm_min(part->matches[cur->row].count, WINDOW_ROWS) : WINDOW_ROWS;
    gm_heap_free(&r->window_heap);
    uint64_t *places = gm_allocate(&r->window_heap, room * sizeof *places);
    for (uint64_t row = cur->row, k = cur->match; places && row < end && count < room; row++, k = 1)
        for (; k < part->matches[row].count && count < room; k++)
            places[count++] = part->matches[row].start + k;
    cur->window = probe_gather(&r->probe, &r->window_heap, places, count, false);
    cur->in_window = 0;
}

static void next(function_cursor *base) {
    rows_cursor *cur = (rows_cursor *)base;
    const gm_part *part = &cur->block->part;
    if (cur->joins && ++cur->match < part->matches[cur->row].count) {
        if (++cur->in_window >= cur->window.rows)
            fill_window(cur);
        return;
    }
    cur->match = 0;
    if (base->call.plan.exact) {
        cur->mark++;
        go_to_mark(cur, base->call.state);
    } else if (++cur->row == part->column.rows) {
        go_to_block(cur, results_block(base->call.state, ++cur->block_index), 0);
    }
}

static gm_value value_of_match(const rows_cursor *cur, int i) {
    const results *r = cur->base.call.state;
    const block *b = cur->block;
    uint64_t matches = b->part.matches[cur->row].count;
    if (i == MATCHES)
        return gm_word_value(GM_INTEGER, matches);
    if (!matches || (i == MAP_ROWID ? r->rowid_access : r->value_access) != ALLOWED)
        return (gm_value){0};
    int64_t rowid = cur->match
                        ? gm_column_rowid(&cur->window, cur->in_window)
                        : gm_column_rowid(&b->firsts, b->ranks ? b->ranks[cur->row] : cur->row);
    if (i == MAP_ROWID)
        return gm_word_value(GM_INTEGER, public_rowid(r->probe.snapshot, rowid));
    return payload_value(r->lease, r->probe.snapshot, 1, (gm_value){0}, rowid);
}

static gm_value value_of(void *cursor, int i) {
    const rows_cursor *cur = cursor;
    const gm_column *rows = &cur->block->part.column;
    return i == PROBE_ROWID ? gm_word_value(GM_INTEGER, gm_column_rowid(rows, cur->row))
           : i == KEY       ? gm_column_value(rows, cur->row)
                            : value_of_match(cur, i);
}

static int64_t rowid_of(const function_cursor *base) {
    const rows_cursor *cur = (const rows_cursor *)base;
    return (int64_t)(cur->block->before + cur->row + 1 + (cur->match << 36));
}

static int connect(sqlite3 *db, void *data, int argc, const char *const *argv, sqlite3_vtab **out,
                   char **error) {
    (void)db, (void)argc, (void)argv;
    static const function_methods methods = {start, next, value_of, rowid_of, results_free};
    const feature *f = data;
    int last = f->which == FIND ? MATCHES : f->which == JOIN ? VALUE : KEY;
    function_table table = {.feature = f,
                            .methods = &methods,
                            .columns = columns,
                            .column_count = last + 1,
                            .least_arguments = 2,
                            .usage = "a map, and then a batch or a table and a column"};
    return function_connect(table, 3, out, error);
}

static int best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
    info->idxStr = "bulk probe";
    return function_best_index((function_table *)base, info, PROBE_ROWID);
}

static int open_cursor(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
    return function_open(base, sizeof(rows_cursor), out);
}

const sqlite3_module rows_module = FUNCTION_MODULE(connect, best_index, open_cursor);
