/* Hands a fragment's rows to SQLite one by one, from wherever they are being found. */
#include "fragment_rows.h"

static bool take_partial(call *c, fragment_rows *r) {
    gm_heap_free(&r->current.heap);
    r->current = (gm_partial){0};
    r->taken = 0;
    if (r->next_waiting < r->waiting_count) {
        r->current = r->waiting[r->next_waiting++];
        return true;
    }
    bool has_one = r->stream.reader && stream_next(c, &r->stream, &r->current);
    watch_ignore_reads(&r->resumption.watch);
    return has_one;
}

static bool next_found_row(call *c, fragment_rows *r) {
    if (r->repeats_left) {
        r->repeats_left--;
        return true;
    }
    while (r->taken == r->current.tally.accepted)
        if (!take_partial(c, r))
            return false;
    r->repeats_left = r->current.matches ? r->current.matches[r->taken].count - 1 : 0;
    r->taken++;
    return true;
}

/* Nothing has been written since the first row. So if SQLite tests just what the pipeline did, it
 * starts with the rows that were given. */
static bool sqlite_takes_over(call *c, fragment_rows *r) {
    if (r->given)
        r->conditions = r->outer->tested;
    bool has_row = give_way(c, r);
    for (uint64_t i = 0; i <= r->given && has_row; i++)
        has_row = sql_row(c, r->by_sqlite);
    return has_row;
}

bool rows_next(call *c, fragment_rows *r) {
    resumption *m = &r->resumption;
    if (m->watch.db && r->given && watch_saw_write(c, &m->watch))
        resume_rows(c, r);
    if (m->has_begun)
        return ok(c) && next_resumed_row(c, r);
    if (r->by_sqlite)
        return r->request.as_totals ? next_group_by_sqlite(c, r) : sql_row(c, r->by_sqlite);
    if (!next_found_row(c, r))
        return !ok(c) && sqlite_takes_over(c, r);
    r->given++;
    return true;
}

gm_value rows_column(call *c, const fragment_rows *r, int i) {
    return output_value(c, r, r->places[i]);
}

gm_value rows_total(call *c, const fragment_rows *r, int i) {
    i += r->request.column_count;
    return output_value(c, r, i < r->output_count - r->resumption.width ? i : -1);
}
