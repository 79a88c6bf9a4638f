/* gpumap_semi, gpumap_anti, gpumap_find and gpumap_join: one cursor over a call's results. */
#include "results.h"

enum { PROBE_ROWID, KEY, MAP_ROWID, VALUE, MATCHES };
enum { FETCHED_ROWS = 1 << 16 };

static const function_column columns[] = {{"probe_rowid", AFFINITY_INTEGER},
                                          {"key", AFFINITY_BLOB},
                                          {"map_rowid", AFFINITY_INTEGER},
                                          {"value", AFFINITY_BLOB},
                                          {"matches", AFFINITY_INTEGER}};

typedef struct rows_cursor {
    function_cursor base; /* its state is a `results` */
    bool joins;
    uint64_t place, end_place; /* in by_rowid, when it seeks */
    uint64_t portion_number;
    portion *portion; /* NULL at the end */
    uint64_t row;
    uint64_t match; /* which of a joined row's */
    /* A join's matches after each row's first, fetched many at a time. */
    matched_rows later;
    uint64_t in_later;
} rows_cursor;

static void go_to_portion(rows_cursor *cur, portion *p, uint64_t row) {
    cur->portion = p;
    cur->row = row;
    cur->base.at_end = !p;
}

static void go_to_place(rows_cursor *cur, const results *r) {
    if (cur->place < cur->end_place)
        go_to_portion(cur, &r->portions[r->by_rowid[cur->place].portion],
                      r->by_rowid[cur->place].row);
    else
        go_to_portion(cur, NULL, 0);
}

static void *start(call *c, function_cursor *base, void *earlier, bool again,
                   sqlite3_value **argv) {
    rows_cursor *cur = (rows_cursor *)base;
    row_function which = ((function_table *)base->base.pVtab)->feature->which;
    function_access how = base->work.access;
    results *r = earlier;
    *cur = (rows_cursor){.base = *base, .joins = which == JOIN};
    if (!again || r->dropped) {
        r = results_open(c, which, how.arguments, argv, again, earlier);
        results_free(earlier);
    }
    if (!r)
        return NULL;
    if (which >= FIND)
        results_authorize(c, r, column_is_used(how.used, MAP_ROWID),
                          column_is_used(how.used, VALUE));
    if (which >= FIND && column_is_used(how.used, VALUE))
        isolate_payloads(c, r->use, 1 << 1);
    int64_t rowid;
    if (!how.exact) {
        go_to_portion(cur, results_portion(c, r, 0), 0);
        return r;
    }
    if (gm_integral(
            convert(c, &r->use->converter, value_from(c, argv[how.arguments]), GM_AS_NUMBER),
            &rowid))
        results_seek(c, r, rowid, &cur->place, &cur->end_place);
    go_to_place(cur, r);
    return r;
}

/* Fetches the later matches of this row and, unless it is seeking, of those after it. */
static void fetch_later_matches(call *c, rows_cursor *cur) {
    results *r = cur->base.work.state;
    const gm_partial *partial = &cur->portion->partial;
    const gm_match *matches = partial->matches;
    bool seeks = cur->base.work.access.exact;
    uint64_t count = 0, end = seeks ? cur->row + 1 : partial->tally.accepted;
    uint64_t most = seeks ? gm_min(matches[cur->row].count, FETCHED_ROWS) : FETCHED_ROWS;
    uint64_t room = 1 + gm_choose("matches fetched at once", most - 1, most - 1);
    gm_heap_free(&r->later_heap);
    uint64_t *places = gm_allocate(host(c), &r->later_heap, room * sizeof *places);
    for (uint64_t row = cur->row, k = cur->match; places && row < end && count < room; row++, k = 1)
        for (; k < matches[row].count && count < room; k++)
            places[count++] = matches[row].start + k;
    cur->later = fetch_matched(c, r, &r->later_heap, places, count);
    cur->in_later = 0;
}

static void next(call *c, function_cursor *base) {
    rows_cursor *cur = (rows_cursor *)base;
    const gm_partial *partial = &cur->portion->partial;
    if (cur->joins && ++cur->match < partial->matches[cur->row].count) {
        if (++cur->in_later >= cur->later.rows.rows)
            fetch_later_matches(c, cur);
        return;
    }
    cur->match = 0;
    if (base->work.access.exact) {
        cur->place++;
        go_to_place(cur, base->work.state);
    } else if (++cur->row == partial->tally.accepted) {
        go_to_portion(cur, results_portion(c, base->work.state, ++cur->portion_number), 0);
    }
}

static gm_value value_of_match(call *c, rows_cursor *cur, int i) {
    results *r = cur->base.work.state;
    portion *p = cur->portion;
    uint64_t matches = p->partial.matches[cur->row].count;
    if (i == MATCHES)
        return gm_word_value(GM_INTEGER, matches);
    if (!matches || (i == MAP_ROWID ? r->rowid_access : r->value_access) != ALLOWED)
        return (gm_value){0};
    matched_rows *matched = cur->match ? &cur->later : &p->firsts;
    uint64_t at = cur->match ? cur->in_later : p->ranks ? p->ranks[cur->row] : cur->row;
    if (i == MAP_ROWID)
        return gm_word_value(GM_INTEGER,
                             public_rowid(r->probe.set, gm_column_rowid(&matched->rows, at)));
    return matched_payload(c, r, cur->match ? &r->later_heap : &p->partial.heap, matched, at);
}

static gm_value value_of(call *c, void *cursor, int i) {
    rows_cursor *cur = cursor;
    const gm_column *rows = cur->portion->partial.columns;
    return i == PROBE_ROWID ? gm_word_value(GM_INTEGER, gm_column_rowid(rows, cur->row))
           : i == KEY       ? gm_column_value(rows, cur->row)
                            : value_of_match(c, cur, i);
}

static int64_t rowid_of(const function_cursor *base) {
    const rows_cursor *cur = (const rows_cursor *)base;
    return (int64_t)(cur->portion->before + cur->row + 1 + (cur->match << 36));
}

static int connect(sqlite3 *db, void *data, int argc, const char *const *argv, sqlite3_vtab **out,
                   char **error) {
    (void)db, (void)argc, (void)argv;
    static const function_methods methods = {.start = start,
                                             .next = next,
                                             .value = value_of,
                                             .rowid = rowid_of,
                                             .free_state = results_free};
    const feature *f = data;
    int last = f->which == FIND ? MATCHES : f->which == JOIN ? VALUE : KEY;
    function_table declared = {.feature = f,
                               .methods = &methods,
                               .columns = columns,
                               .column_count = last + 1,
                               .least_arguments = 2,
                               .usage = "a map, and then a batch or a table and a column"};
    return function_connect(declared, 3, out, error);
}

static int best_index(sqlite3_vtab *base, sqlite3_index_info *info) {
    info->idxStr = "bulk probe";
    return function_best_index((function_table *)base, info, PROBE_ROWID);
}

static int open_cursor(sqlite3_vtab *base, sqlite3_vtab_cursor **out) {
    return function_open(base, sizeof(rows_cursor), out);
}

const sqlite3_module rows_module = FUNCTION_MODULE(connect, best_index, open_cursor);
