/* What every way of finding a fragment's rows does with its outputs, side and found rows. */
#include "fragment_rows.h"

bool saves_sort(const fragment_rows *r) {
    return r->fragment->arm->group_by && r->fragment->terms.rows != IN_INDEX_ORDER;
}

const char *all_outputs(call *c, const fragment_rows *r) {
    const resumption *m = &r->resumption;
    return analysis_format(c, &r->fragment->analysis, "%s%s%s", r->outputs,
                           m->width && r->output_count > m->width ? ", " : "",
                           text_of_list(c, &r->fragment->analysis, m->parts));
}

int input_for(call *c, fragment_rows *r, const expression *e) {
    if (!e)
        fail_for_schema(c, "a column has gone");
    add_expression(c, &r->fragment->analysis, &r->inputs, e);
    return r->inputs.count - 1;
}

/* Besides reading it. It is 0 if gpumap is not to heed that. */
static double sqlite_row_ns(const connection *owner, const fragment_rows *r) {
    enum { STEP_NS = 65, TOTALLED_COLUMN_NS = 25, LOOKUP_NS = 250, SORT_NS = 250 };
    if (owner->rewrite != REWRITE_AUTO)
        return 0;
    return STEP_NS + (r->report ? TOTALLED_COLUMN_NS * r->outer->source->stored_count : 0) +
           LOOKUP_NS * r->outer->lookup_count + (saves_sort(r) ? SORT_NS : 0);
}

/* With no map to look rows up in, all that gpumap saves is their reading and any sort into groups.
 */
reader *read_outer_side(call *c, fragment_rows *r, row_order order, bool streams) {
    const source *s = r->outer->source;
    const read_request request = {.source = s,
                                  .column_count = s->column_count,
                                  .order = order,
                                  .streams = streams,
                                  .sqlite_row_ns = sqlite_row_ns(c->connection, r),
                                  .is_search_slow = r->is_search_slow,
                                  .is_optional = c->connection->rewrite == REWRITE_AUTO &&
                                                 !r->outer->lookup_count};
    reader *from = ok(c) ? read_hot_source(c, request, r->device) : NULL;
    if (!from || from->gives_base ||
        (r->fragment->terms.clock == STATEMENTS_MOMENT &&
         (!request.is_optional ||
          gm_prefers("SQL for rows that are to be grouped", saves_sort(r)))))
        return from;
    reader_close(from);
    fail(c, "SQLite would have to read its rows for gpumap");
    return NULL;
}

void drop_maps_not_needed(fragment_rows *r) {
    if (r->fragment->terms.rows != ONE_AT_A_TIME)
        side_drop_maps(r->outer);
}

void free_sets(fragment_rows *r) {
    for (int i = 0; i < r->set_count; i++)
        gm_rowset_free(&r->sets[i]);
    sqlite3_free(r->sets);
    r->sets = NULL;
    r->set_count = 0;
}

bool make_sets(call *c, fragment_rows *r, int count) {
    free_sets(r);
    if ((r->sets = allocate(c, count * sizeof *r->sets)))
        r->set_count = count;
    return ok(c);
}

void give_sets(call *c, fragment_rows *r, uint64_t rows) {
    gm_column *columns = gm_allocate(host(c), &r->current.heap, r->set_count * sizeof *columns);
    for (int i = 0; columns && i < r->set_count; i++)
        columns[i] = r->sets[i].column;
    r->current.columns = columns;
    r->current.tally.accepted = columns ? rows : 0;
}

bool read_into_sets(call *c, fragment_rows *r) {
    return make_sets(c, r, (int)r->stream.pipeline.output_count) &&
           load_rows(c, &r->stream, r->sets);
}

void keep_only(call *c, fragment_rows *r, gm_selection rows) {
    for (gm_rowset *set = r->sets; set < r->sets + r->set_count && ok(c); set++) {
        gm_rowset moved = {0};
        moved.column = gm_gather(&c->engine, &moved.heap, GM_CPU, &set->column, rows);
        gm_rowset_free(set);
        *set = moved;
    }
}

void drop_rows(fragment_rows *r) {
    stream_close(&r->stream);
    for (; r->next_waiting < r->waiting_count; r->next_waiting++)
        gm_heap_free(&r->waiting[r->next_waiting].heap);
    r->waiting_count = r->next_waiting = 0;
    free_sets(r);
    gm_heap_free(&r->current.heap);
    r->current = (gm_partial){0};
    r->taken = r->repeats_left = 0;
}
