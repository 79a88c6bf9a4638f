/* Finds a fragment's rows: on a device if that can be done and would pay, and otherwise by SQLite.
 */
#include "fragment_rows.h"

#include <math.h>

#include "bind/aggregate_functions.h"

/* ---- The outputs ---- */

static bool is_set_operation(const fragment_rows *r) {
    return r->fragment->arm->next;
}

/* A compound has its own columns, and the request's are among them. */
static void find_picked_outputs(call *c, fragment_rows *r) {
    fragment *f = r->fragment;
    const expression_list picked = f->block->results;
    r->outputs = text_of_list(c, &f->analysis, picked);
    r->output_count = picked.count;
    for (int i = 0; i < r->request.column_count; i++) {
        r->places[i] = -1;
        for (int k = 0; k < picked.count; k++)
            if (picked.each[k]->input &&
                !sqlite3_stricmp(picked.each[k]->column, r->request.columns[i]))
                r->places[i] = k;
    }
}

static void find_outputs(call *c, fragment_rows *r) {
    fragment *f = r->fragment;
    token name = qualifier_of(f->arm->from);
    r->outputs = "";
    if (!(r->places = statement_allocate(c, &f->analysis.syntax,
                                         r->request.column_count * sizeof *r->places)))
        return;
    if (is_set_operation(r)) {
        find_picked_outputs(c, r);
        return;
    }
    sqlite3_str *list = sqlite3_str_new(NULL);
    for (int i = 0; i < r->request.column_count; i++) {
        sqlite3_str_appendf(list, "%s%.*s.\"%w\"", i ? ", " : "", name.size, name.text,
                            r->request.columns[i]);
        r->places[i] = r->output_count++;
    }
    sqlite3_str_appendchar(list, 1, ' ');
    char *text = finish_text(c, list);
    r->outputs = analysis_format(c, &f->analysis, "%s", text);
    sqlite3_free(text);
    for (const result_column *col = r->request.as_totals ? f->arm->columns : NULL; col;
         col = col->next)
        r->outputs = analysis_format(c, &f->analysis, "%s%s%.*s", r->outputs,
                                     r->output_count++ ? ", " : "", col->text.size, col->text.text);
}

static void read_top(call *c, fragment_rows *r) {
    analysis *a = &r->fragment->analysis;
    const bound_block *block = r->fragment->block;
    const node *term = block->query->order_by;
    row_range wanted;
    if (!block->limit || block->order.count >= MOST_TOP_TERMS || r->request.ordered_by >= 0 ||
        !is_utf8(c) || !read_limit(c, a, block, &wanted))
        return;
    ordering top = {0};
    for (int i = 0; i < block->order.count; i++, term = term->next) {
        const int collation = collation_of(c, a, block->order.each[i]);
        if (collation < 0)
            return;
        add_sort_term(c, a, &top,
                      term_as_written(term, block->order.each[i], (gm_collation)collation));
    }
    r->top = top;
    r->top_rows = wanted.end;
}

/* What the side is to give. Rows are the outputs themselves, after which come a top's terms. */
static void find_inputs(call *c, fragment_rows *r) {
    fragment *f = r->fragment;
    const expression_list position = r->resumption.parts;
    if (position.count != r->resumption.width)
        fail(c, "gpumap cannot read the key that its rows are kept in order of");
    if (!ok(c))
        return;
    if (!is_set_operation(r))
        read_top(c, r);
    if (r->request.as_totals) {
        read_totals(c, r);
        return;
    }
    for (int i = 0; i < r->output_count - position.count; i++)
        input_for(c, r,
                  is_set_operation(r) ? f->block->results.each[i]
                                      : bind_column(c, scope_of_fragment(f), NULL, f->outer.input,
                                                    r->request.columns[i]));
    for (int i = 0; i < position.count; i++)
        input_for(c, r, position.each[i]);
    for (int i = 0; i < r->top.count; i++)
        input_for(c, r, r->top.terms[i].value);
}

static const char *order_clause(call *c, const fragment_rows *r) {
    int by = r->request.ordered_by;
    return by < 0 ? ""
                  : analysis_format(c, &r->fragment->analysis, " ORDER BY %d", r->places[by] + 1);
}

/* ---- SQLite's way ---- */

/* SQLite gives groups in ascending order unless it is told otherwise. */
static const char *grouping_clauses(call *c, const fragment_rows *r) {
    analysis *a = &r->fragment->analysis;
    const char *keys = "", *by_keys = "", *by_columns = "";
    const int descending_keys = r->fragment->terms.descending_keys;
    int place = 0;
    for (const node *key = r->fragment->arm->group_by; key; key = key->next, place++) {
        const char *text =
            analysis_format(c, a, "%s(%.*s)", place ? ", " : "", key->text.size, key->text.text);
        const bool descends = place < GM_MAX_GROUP_KEYS && descending_keys >> place & 1;
        keys = analysis_format(c, a, "%s%s%s", keys, place ? "" : " GROUP BY ", text);
        by_keys = analysis_format(c, a, "%s%s%s", by_keys, text, descends ? " DESC" : "");
    }
    bool descends = descending_keys && !r->request.group_order_count;
    for (int i = 0; i < r->request.group_order_count; i++) {
        const struct group_order term = r->request.group_order[i];
        by_columns = analysis_format(c, a, "%s%s%d%s", by_columns, i ? ", " : "", term.column + 1,
                                     term.descends ? " DESC" : "");
        descends |= term.descends;
    }
    return descends ? analysis_format(c, a, "%s ORDER BY %s", keys,
                                      r->request.group_order_count ? by_columns : by_keys)
                    : keys;
}

/* With a top, the rows that the statement skips are wanted too. Each plus keeps SQLite from an
 * index, in which ties would have another order. */
static const char *later_clauses(call *c, const fragment_rows *r) {
    fragment *f = r->fragment;
    const query *q = f->query;
    if (r->request.as_totals)
        return grouping_clauses(c, r);
    if (!q->limit || r->request.ordered_by >= 0)
        return order_clause(c, r);
    const span limit = q->limit->text, offset = q->offset ? q->offset->text : span_of("0");
    const char *terms = "";
    for (const node *term = q->order_by; term; term = term->next)
        terms = analysis_format(c, &f->analysis, "%s%s+(%.*s)%s NULLS %s", terms,
                                term == q->order_by ? " ORDER BY " : ", ", term->text.size,
                                term->text.text, term->descends ? " DESC" : "",
                                term->has_nulls_first ? "FIRST" : "LAST");
    return analysis_format(c, &f->analysis,
                           "%s LIMIT (SELECT CASE WHEN typeof(n) || typeof(m) = 'integerinteger' "
                           "AND n BETWEEN 0 AND 1e9 AND m BETWEEN 0 AND 1e9 THEN n + m ELSE -1 END "
                           "FROM (SELECT (%.*s) AS n, (%.*s) AS m))",
                           terms, limit.size, limit.text, offset.size, offset.text);
}

static const char *select_with(call *c, fragment_rows *r, const char *results, const char *rest) {
    fragment *f = r->fragment;
    analysis *a = &f->analysis;
    return stand_alone(c, a, f->query, "SELECT %s FROM %s%s%s%s", results,
                       from_text(c, a, f->arm->from), r->conditions.count ? " WHERE " : "",
                       conjunction_of(c, a, "", r->conditions), rest);
}

/* A statement that needed no check may be older than a function that SQLite would now call. */
static void check_aggregates(call *c, fragment_rows *r) {
    fragment *f = r->fragment;
    if (!f->is_unchecked || !r->request.as_totals || f->arm->distinct.text)
        return;
    forget_function_list(c->connection);
    if (!has_own_aggregates(c, &f->analysis))
        fail_for_schema(c, "an aggregate function has been replaced");
}

/* Without the join and the LIMIT, older versions would make each row only when it was wanted. Each
 * plus keeps the copy from converting a value, as REAL does -0.0. */
static const char *found_at_once(call *c, analysis *a, const char *select, int width) {
    const char *names = "c0", *values = "+c0";
    for (int i = 1; i < width; i++) {
        names = analysis_format(c, a, "%s, c%d", names, i);
        values = analysis_format(c, a, "%s, +c%d", values, i);
    }
    return analysis_format(c, a,
                           "WITH gpumap_found(%s) AS (%s\n), gpumap_rows AS MATERIALIZED "
                           "(SELECT %s FROM gpumap_found LIMIT -1) "
                           "SELECT gpumap_rows.* FROM (SELECT 1) CROSS JOIN gpumap_rows",
                           names, select, values);
}

static void prepare_by_sqlite(call *c, fragment_rows *r) {
    check_aggregates(c, r);
    const char *select =
        is_set_operation(r)
            ? r->fragment->text
            : select_with(c, r, r->output_count > r->resumption.width ? r->outputs : "1",
                          later_clauses(c, r));
    if (select && r->fragment->terms.clock == ONE_MOMENT)
        select = found_at_once(c, &r->fragment->analysis, select,
                               (int)gm_max(r->output_count - r->resumption.width, 1));
    if (!select)
        fail_for_schema(c, "the statement is too long to look into");
    if (!ok(c) || (r->by_sqlite = sql_prepare(c, "%s\n" GIVES_WAY_MARK, select)) ||
        c->error_code != SQLITE_ERROR || c->malloc_failed)
        return;
    char *why = format(c, "%s", c->error);
    forget_failure(c);
    fail_for_schema(c, why);
    sqlite3_free(why);
}

/* Lets SQLite go through an index of the outer side. If it finds few rows, they become current; or
 * if a write may come between two of them, SQLite is left to find them again as they are wanted. */
static bool sqlite_finds_few(call *c, fragment_rows *r) {
    uint64_t few = c->connection->rewrite == REWRITE_AUTO
                       ? rows_worth_searching_for(c, &r->fragment->analysis, r->outer)
                       : 0,
             found = 0;
    if (few && (r->report || r->top.count)) {
        const char *rows =
            select_with(c, r, "1", analysis_format(c, &r->fragment->analysis, " LIMIT %llu", few));
        if (rows && (uint64_t)sql_integer(c, "SELECT count(*) FROM (%s)", rows) < few) {
            side_drop_maps(r->outer);
            prepare_by_sqlite(c, r);
        }
        return r->by_sqlite;
    }
    if (!few || !make_sets(c, r, r->output_count - r->resumption.width))
        return false;
    prepare_by_sqlite(c, r);
    for (; found < few && sql_row(c, r->by_sqlite); found++)
        for (int i = 0; i < r->set_count; i++)
            add_row(c, &r->sets[i], column_value(c, r->by_sqlite, i), 0);
    bool is_found = found < few && ok(c);
    if (is_found && r->fragment->terms.rows == ONE_AT_A_TIME) {
        free_sets(r);
        side_drop_maps(r->outer);
        return true;
    }
    sqlite3_finalize(r->by_sqlite);
    r->by_sqlite = NULL;
    if (is_found)
        give_sets(c, r, found);
    else
        free_sets(r);
    return is_found;
}

/* ---- gpumap's way ---- */

/* Rows that SQLite would find in the table's order have their ties settled by rowid. */
static void keep_top_rows(call *c, fragment_rows *r, reader *from, gm_pipeline *pipeline) {
    analysis *a = &r->fragment->analysis;
    ordering by = r->top;
    gm_operand values[MOST_TOP_TERMS];
    for (int i = 0; i < by.count; i++)
        values[i] = reader_value(pipeline, from, r->output_count + i, GM_AS_IS);
    if (from->gives_base && from->has_rowids && r->fragment->terms.rows == IN_TABLE_ORDER) {
        values[by.count] =
            gm_add_operation(&pipeline->operations, (gm_operation){.code = GM_ROWID});
        add_sort_term(c, a, &by, (sort_term){0});
    }
    keep_top(c, a, from, pipeline, by, values, r->top_rows);
}

static bool open_stream(call *c, fragment_rows *r, bool streams) {
    reader *from = read_outer_side(c, r, STABLE_ORDER, streams);
    if (!from)
        return false;
    gm_pipeline pipeline;
    const repeats join = side_begin_pipeline(c, r->outer, from, r->device, &pipeline);
    pipeline.sink = GM_ROWS;
    pipeline.numbered = false;
    if (r->top.count)
        keep_top_rows(c, r, from, &pipeline);
    if (join.are_possible) {
        pipeline.sink = GM_MATCHES;
        gm_add_operation(&pipeline.operations, (gm_operation){.code = GM_NOTE_MATCH,
                                                              .number = join.map,
                                                              .count = 1,
                                                              .operands = {join.answer}});
    }
    for (int i = 0; i < r->output_count; i++)
        r->fields[i] = reader_field(&pipeline, from, i, GM_AS_IS);
    pipeline.outputs = r->fields;
    pipeline.output_count = r->output_count;
    return stream_open(c, &r->stream, from, &pipeline, streams);
}

/* If a later row fails, SQLite takes over by passing those that have been given. So all are found
 * first if its order might be another, or if the statement may write what is read. */
static bool may_stream(call *c, const fragment_rows *r) {
    const source *s = r->outer->source;
    return s->base && r->fragment->terms.rows >= IN_TABLE_ORDER && !side_fears_nulls(r->outer) &&
           !effects_on(c, s->base, false).writes;
}

static void find_rows(call *c, fragment_rows *r) {
    bool streams = !is_set_operation(r) && !r->fragment->query->limit && may_stream(c, r);
    if (!open_stream(c, r, streams))
        return;
    streams &= !r->stream.reader->must_drain;
    if (streams) {
        stream_prefetch(c, &r->stream);
    } else if (is_set_operation(r)) {
        if (read_into_sets(c, r) && check_nulls(c, r->outer, r->stream.tally))
            give_set_operation(c, r);
    } else {
        while (grow(c, &r->waiting, r->waiting_count, sizeof *r->waiting) &&
               stream_next(c, &r->stream, &r->waiting[r->waiting_count]))
            r->waiting_count++;
        check_nulls(c, r->outer, r->stream.tally);
    }
    if (!streams) {
        stream_close(&r->stream);
        drop_maps_not_needed(r);
    }
}

static void run_on(call *c, fragment_rows *r, gm_device device) {
    r->device = side_build(c, r->outer, device);
    if (!ok(c) || sqlite_finds_few(c, r) || !ok(c))
        return;
    const double started_ms = gm_now_ms();
    (r->report ? give_groups : find_rows)(c, r);
    if (r->report && ok(c))
        note_time_of_report(c->connection, r, gm_now_ms() - started_ms);
    note_work(c, r->device);
}

static void run_again_on_cpu(call *c, fragment_rows *r) {
    drop_rows(r);
    if (r->device != GM_CPU)
        side_drop_maps(r->outer);
    run_on(c, r, GM_CPU);
}

/* Opens and measures the sides. False if SQLite's way is chosen, or after a failure. */
static bool plan_sides(call *c, fragment_rows *r) {
    analysis *a = &r->fragment->analysis;
    if (c->connection->rewrite == REWRITE_NEVER ||
        (c->connection->rewrite == REWRITE_AUTO &&
         gm_prefers("SQLite for tiny tables", is_tiny_query(c, r->fragment->query))) ||
        !ok(c))
        return false;
    if (r->fragment->terms.rows == ONE_AT_A_TIME)
        find_position(c, r);
    r->output_count += r->resumption.width;
    r->fields = statement_allocate(c, &a->syntax, r->output_count * sizeof *r->fields);
    find_inputs(c, r);
    r->outer = ok(c) ? open_outer_side(c, r->fragment, r->inputs) : NULL;
    if (!r->outer || !ok(c))
        return false;
    if (r->fragment->terms.rows == ONE_AT_A_TIME)
        find_copied_sides(c, r);
    table *select = r->outer->source->table;
    sqlite3_free(select->order);
    select->order = format(c, "%s", order_clause(c, r));
    side_measure(c, a, r->outer, INFINITY);
    return ok(c) && (c->connection->rewrite == REWRITE_ALWAYS ||
                     !sqlite_is_quicker(c, a, r->outer, saves_sort(r)));
}

/* False if SQLite's way is chosen, or after a failure. */
static bool run(call *c, fragment_rows *r) {
    if (!plan_sides(c, r) || (c->connection->rewrite == REWRITE_AUTO && index_finds_few(c, r)))
        return false;
    bool is_empty = c->connection->rewrite == REWRITE_AUTO &&
                    is_seen_to_be_empty(c, &r->fragment->analysis, r->outer);
    if (is_empty || sqlite_finds_few(c, r) || !ok(c))
        return ok(c) && !(is_empty && r->report);
    run_on(c, r, side_device(c->connection, r->outer));
    if ((failed_with(c, GM_NO_GPU_MEMORY) || failed_with(c, GM_GPU_FAILED)) &&
        c->connection->device == ON_EITHER) {
        gm_call_leave_gpu(&c->engine);
        forget_failure(c);
        r->device = GM_GPU;
        run_again_on_cpu(c, r);
    }
    if (start_helping(c)) {
        run_again_on_cpu(c, r);
        stop_helping(c);
    }
    if (ok(c) && r->fragment->terms.rows == ONE_AT_A_TIME && !r->by_sqlite)
        watch_for_writes(c, r);
    return ok(c);
}

static fragment_rows *new_rows(call *c, fragment *f, rows_request request) {
    fragment_rows *r = allocate(c, sizeof *r);
    if (r) {
        *r = (fragment_rows){.fragment = f, .request = request, .conditions = f->block->conjuncts};
        r->conditions.count -= f->terms.optional;
        find_outputs(c, r);
    }
    return r;
}

/* In a damaged table, a search may find other rows than a scan did, so there only the original will
 * do. */
bool give_way(call *c, fragment_rows *r) {
    bool needs_original = failed_for_damage(c) && r->request.is_searched_for;
    if (!leave_to_sqlite(c))
        return false;
    if (needs_original)
        return fail_for_schema(c, "the file is damaged");
    watch_close(&r->resumption.watch);
    drop_rows(r);
    side_close(r->outer);
    binder_let_go(&r->fragment->binder);
    r->fragment->analysis.bytes_left = UINT32_MAX;
    prepare_by_sqlite(c, r);
    return ok(c);
}

static const char *why_sqlite_is_chosen(const fragment_rows *r) {
    return r && r->outer && r->outer->rows && !r->outer->reads_pages
               ? why_not_from_pages(r->outer)
               : "the tables are so small, or its indexes so useful, that it is the quicker";
}

fragment_rows *rows_open(call *c, fragment *f, rows_request request) {
    fragment_rows *r = new_rows(c, f, request);
    if (ok(c) && !run(c, r)) {
        if (ok(c))
            note_reason(c, "SQLite finds the rows after all: %s", why_sqlite_is_chosen(r));
        note_failure_as_reason(c);
        give_way(c, r);
    }
    if (ok(c))
        return r;
    rows_close(r);
    return NULL;
}

void rows_close(fragment_rows *r) {
    if (!r)
        return;
    sqlite3_finalize(r->by_sqlite);
    watch_close(&r->resumption.watch);
    drop_rows(r);
    side_close(r->outer);
    abort_watch_close(&r->resumption.aborts);
    meanings_free(&r->resumption.meanings);
    forget_totals(r);

    sqlite3_free(r->waiting);
    sqlite3_free(r);
}

void rows_explain(call *c, fragment *f, rows_request request, gm_rowset *steps) {
    fragment_rows *r = new_rows(c, f, request);
    if (ok(c) && plan_sides(c, r)) {
        double savings = c->connection->gpu_savings_ms;
        side_explain(c, r->outer, side_device(c->connection, r->outer), steps);
        c->connection->gpu_savings_ms = savings;
        if (r->top.count)
            add_step(c, steps, "gpumap leaves out most of those that LIMIT would");
        if (c->connection->rewrite == REWRITE_AUTO &&
            rows_worth_searching_for(c, &f->analysis, r->outer))
            add_step(c, steps,
                     "SQLite tries first, by an index, and finishes if it finds few rows");
    } else {
        char *why = format(c, "%s", !ok(c) && c->error ? c->error : why_sqlite_is_chosen(r));
        if (leave_to_sqlite(c))
            add_step(c, steps, "SQLite finds those rows after all: %s", why);
        sqlite3_free(why);
    }
    rows_close(r);
}
