/* Reads what a fragment of totals asks for, and gives SQLite a row for each group that it may want.
 */
#include "bind/walk.h"
#include "fragment_rows.h"
#include "gpu/order.h"

/* ---- Reading the fragment ---- */

typedef struct value_search {
    call *c;
    report *report;
} value_search;

static bool add_if_new(const expression *e, void *context) {
    const value_search *s = context;
    const bool is_value = is_value_of_group(s->c, s->report, e);
    if (is_value && place_of_value(s->report, e) < 0)
        add_group_value(s->c, s->report, e);
    return is_value;
}

/* First come the values that are handed over, and then any that HAVING and ORDER BY need. */
void read_totals(call *c, fragment_rows *r) {
    analysis *a = &r->fragment->analysis;
    const bound_block *block = r->fragment->block;
    const name_scope in = scope_of_fragment(r->fragment);
    report *all = r->report = statement_allocate(c, &a->syntax, sizeof *all);
    if (!all)
        return;
    *all = (report){.analysis = a, .is_distinct = block->arm->distinct.text};
    if (!is_utf8(c) && !all->is_distinct)
        fail(c, "its text is in UTF-16, which has another order; copy it to a UTF-8 database");
    for (int i = 0; i < block->keys.count; i++)
        add_group_key(c, all, block->keys.each[i], usable_collation(c, a, block->keys.each[i]));
    for (int i = 0; i < r->request.column_count; i++) {
        const expression *e = bind_column(c, in, NULL, block->inputs, r->request.columns[i]);
        if (!e)
            fail_for_schema(c, "a column has gone");
        add_group_value(c, all, e);
    }
    for (int i = 0; i < block->results.count; i++)
        add_group_value(c, all, block->results.each[i]);
    /* With no key there would be a group even if there were no rows. */
    const expression *constant = all->is_distinct && !all->key_count ? bind_text(c, in, "0") : NULL;
    if (constant)
        add_group_key(c, all, constant, GM_BINARY);
    if (r->resumption.width && !r->resumption.is_rowid)
        fail(c, "its rows may have to be taken up again, and have no rowid");
    if (all->is_distinct && r->fragment->terms.rows != AS_A_SET)
        add_first_position(c, all, r->resumption.width ? *r->resumption.parts.each : NULL);
    walk_values(block->having, add_if_new, &(value_search){c, all});
    for (int i = 0; i < r->top.count; i++)
        walk_values(r->top.terms[i].value, add_if_new, &(value_search){c, all});
    r->inputs = all->inputs;
}

void forget_totals(fragment_rows *r) {
    if (r->report)
        report_free(r->report);
    r->report = NULL;
}

/* ---- From the side's rows to groups ---- */

/* SQL gives a table's rows in its order only if it is told to, which a view cannot be. */
static bool reads_in_order(call *c, const fragment_rows *r, const reader *from) {
    return r->fragment->terms.rows >= IN_TABLE_ORDER && from->has_rowids &&
           (from->gives_base || r->report->is_distinct ||
            is_schema_table(c, r->fragment->query, r->fragment->arm->from));
}

static reader *read_rows(call *c, void *context, bool in_order, gm_pipeline *pipeline,
                         report_operands *out) {
    fragment_rows *r = context;
    reader *from = read_outer_side(c, r, in_order ? STABLE_ORDER : ANY_ORDER, false);
    if (!from)
        return NULL;
    out->knows_order = in_order && reads_in_order(c, r, from);
    if (r->report->is_distinct && in_order && !out->knows_order)
        fail(c, "the order of its rows can show, and they have no rowids");
    const repeats join = side_begin_pipeline(c, r->outer, from, r->device, pipeline);
    const gm_operation matches = {
        .code = GM_MATCH_COUNT, .number = join.map, .count = 1, .operands = {join.answer}};
    out->weight = join.are_possible ? gm_add_operation(&pipeline->operations, matches)
                                    : gm_add_constant(&pipeline->operations, &gm_one_constant);
    out->position = gm_add_operation(&pipeline->operations, (gm_operation){.code = GM_ROWID});
    for (int i = 0; i < r->inputs.count; i++)
        out->inputs[i] = reader_value(pipeline, from, i, GM_AS_IS);
    return from;
}

/* Columns that no key determines, and keys under a collation, are likely to depend on the order. */
static bool order_is_likely_to_show(const report *all) {
    bool shows = all->is_distinct;
    for (const group_value *v = all->values; v < all->values + all->value_count; v++)
        shows |=
            v->function == GM_FIRST_OF && (v->key < 0 || all->keys[v->key].collation != GM_BINARY);
    return shows;
}

static bool has_bare_expression(const fragment_rows *r) {
    const report *all = r->report;
    for (int i = 0; i < all->value_count && !all->key_count && !all->is_distinct; i++)
        if (all->values[i].function == GM_FIRST_OF && !is_one_table(&r->fragment->outer))
            return true;
    return false;
}

static bool group_side(call *c, fragment_rows *r, found_groups *out) {
    const rows_to_group rows = {.device = r->device,
                                .order = r->fragment->terms.rows < IN_TABLE_ORDER ? NO_ORDER
                                         : order_is_likely_to_show(r->report)     ? ORDER_AT_ONCE
                                                                                  : ORDER_IF_NEEDED,
                                .read = read_rows,
                                .context = r};
    if (find_groups(c, r->report, rows, out) && !out->tally.accepted && has_bare_expression(r))
        fail(c, "it has no rows, and a column that may be computed from their NULLs");
    return check_nulls(c, r->outer, out->tally);
}

/* ---- From groups to rows ---- */

typedef struct grouped_rows {
    const report *report;
    const found_groups *groups;
} grouped_rows;

static bool find_value(call *c, lowering *l, const expression *e, gm_field *field) {
    (void)c;
    const grouped_rows *rows = l->context;
    const int place = e->has & (HAS_NAME | HAS_AGGREGATE) ? place_of_value(rows->report, e) : -1;
    if (place >= 0)
        *field = (gm_field){.column = (uint16_t)rows->groups->columns[place]};
    return place >= 0;
}

/* SQLite applies HAVING, ORDER BY and LIMIT again, so whatever cannot be lowered is just left out.
 */
static void keep_wanted_groups(call *c, fragment_rows *r, const found_groups *groups, reader *from,
                               gm_pipeline *pipeline) {
    analysis *a = &r->fragment->analysis;
    lowering l = {.analysis = a,
                  .operations = &pipeline->operations,
                  .memory = &a->syntax.memory,
                  .may_decline = true,
                  .find_field = find_value,
                  .context = &(grouped_rows){r->report, groups}};
    gm_operand values[GM_MAX_OPERANDS];
    lowering_begin(c, &l);
    const gm_operand truth =
        r->fragment->block->having ? lower_truth(c, &l, r->fragment->block->having) : 0;
    if (r->fragment->block->having && has_lowered(c, &l))
        gm_add_filter(l.operations, truth);
    for (int i = 0; i < r->top.count; i++)
        values[i] = lower_value(c, &l, r->top.terms[i].value);
    if (has_lowered(c, &l))
        keep_top(c, a, from, pipeline, r->top, values, r->top_rows);
    converter_close(&l.converter);
}

/* Copies the first `count` values of the groups that SQLite may want into `sets`. */
static void pick_groups(call *c, fragment_rows *r, const found_groups *groups, int count) {
    enum { FEW_GROUPS = 64 };
    const gm_group_list *list = &groups->list;
    gm_field *outputs = allocate(c, count * sizeof *outputs);
    reader *from =
        outputs ? read_columns(c, list->device, list->columns, (int)list->width, list->rows) : NULL;
    if (from) {
        gm_pipeline pipeline;
        pipeline_begin(&pipeline, from, list->device);
        pipeline.sink = GM_ROWS;
        if (r->report->key_count && gm_prefers("leaving out groups", list->rows > FEW_GROUPS))
            keep_wanted_groups(c, r, groups, from, &pipeline);
        for (int i = 0; i < count; i++)
            outputs[i].column = (uint16_t)groups->columns[i];
        pipeline.outputs = outputs;
        pipeline.output_count = count;
        if (stream_open(c, &r->stream, from, &pipeline, false))
            read_into_sets(c, r);
        stream_close(&r->stream);
    }
    sqlite3_free(outputs);
}

/* Distinct rows come in the order of their first, which is the last value. */
static void sort_groups(call *c, fragment_rows *r, bool by_position) {
    gm_sort_key keys[GM_MAX_GROUP_KEYS + 1];
    uint32_t count = 0;
    if (by_position)
        keys[count++] = (gm_sort_key){.column = &r->sets[r->set_count - 1].column};
    for (int i = 0; i < r->request.group_order_count; i++) {
        const struct group_order term = r->request.group_order[i];
        keys[count++] = (gm_sort_key){
            &r->sets[term.column].column,
            usable_collation(c, &r->fragment->analysis, r->report->values[term.column].value),
            term.descends};
    }
    if (!count || !ok(c) || r->sets->column.rows < 2)
        return;
    gm_heap heap = {0};
    const gm_array order = gm_order_by(host(c), &heap, keys, count);
    keep_only(c, r, (gm_selection){.count = r->sets->column.rows, .order = order});
    gm_heap_free(&heap);
}

void give_groups(call *c, fragment_rows *r) {
    const bool by_position = r->report->is_distinct && r->fragment->terms.rows != AS_A_SET;
    const int count = r->output_count - r->resumption.width + by_position;
    found_groups groups = {0};
    if (group_side(c, r, &groups)) {
        drop_maps_not_needed(r);
        pick_groups(c, r, &groups, count);
    }
    gm_group_list_free(&groups.list);
    if (ok(c))
        sort_groups(c, r, by_position);
    if (ok(c))
        give_sets(c, r, r->sets->column.rows);
}
