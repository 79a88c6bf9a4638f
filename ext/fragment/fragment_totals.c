/* Reads what a fragment of totals asks for, and gives SQLite a row for each group that it may want.
 */
#include "bind/aggregate_functions.h"
#include "gpu/order.h"
#include "report.h"

/* ---- Reading the fragment ---- */

static const expression *without_collates(const expression *e) {
    while (is_kind(e, NODE_COLLATE))
        e = e->operands[0];
    return e;
}

static gm_collation usable_collation(call *c, fragment_rows *r, const expression *e) {
    const int collation = collation_of(c, &r->fragment->analysis, e);
    if (collation < 0)
        fail(c, "it groups or compares by the application's collation");
    return collation < 0 ? GM_BINARY : (gm_collation)collation;
}

static int add_key(call *c, fragment_rows *r, const expression *e, gm_collation collation) {
    report *all = r->report;
    e = without_collates(e);
    if (all->key_count == GM_MAX_GROUP_KEYS)
        return fail(c, "it has over %d keys", GM_MAX_GROUP_KEYS);
    all->keys[all->key_count] = (group_key){e, input_for(c, r, e), collation};
    return all->key_count++;
}

/* A FILTER makes NULL of the rows that it leaves out. Aggregates of one expression share its input.
 */
static group_value aggregate_of(call *c, fragment_rows *r, const expression *e) {
    const aggregate_function *known = aggregate_function_named(e->node->name);
    analysis *a = &r->fragment->analysis;
    const expression *argument = e->list, *filter = e->operands[0];
    group_value v = {.value = e, .input = NO_INPUT, .is_distinct = e->node->distinct, .key = -1};
    if (!known || (!argument && (known->function != GM_COUNT_OF || v.is_distinct))) {
        fail(c, "this is no text from gpumap_rewrite");
        return v;
    }
    v.function = known->function;
    v.is_distinct &= !known->picks_value;
    v.affinity = argument ? argument->affinity : AFFINITY_INTEGER;
    if (argument && (v.is_distinct || known->picks_value))
        v.collation = usable_collation(c, r, argument);
    for (const group_value *other = r->report->values;
         other < r->report->values + r->report->value_count; other++)
        if (other->function != GM_FIRST_OF && other->value &&
            is_same_expression(other->value->list, argument) &&
            is_same_expression(other->value->operands[0], filter))
            v.input = other->input;
    if (v.input == NO_INPUT && filter)
        argument = bind_text(c, scope_of_fragment(r->fragment),
                             analysis_format(c, a, "CASE WHEN %s THEN %s END",
                                             text_of_expression(c, a, filter),
                                             argument ? text_of_expression(c, a, argument) : "1"));
    if (v.input == NO_INPUT && argument)
        v.input = input_for(c, r, argument);
    return v;
}

static int key_for(const report *all, const expression *e) {
    int key = all->key_count;
    while (key-- && !is_same_expression(all->keys[key].value, e))
        continue;
    return key;
}

static void add_value(call *c, fragment_rows *r, const expression *e) {
    report *all = r->report;
    group_value v = {.value = e, .function = GM_FIRST_OF, .key = -1};
    if (!e)
        fail_for_schema(c, "a column has gone");
    if (!e || !ok(c))
        return;
    if (is_aggregate(c, &r->fragment->analysis, e->node))
        v = aggregate_of(c, r, e);
    else if ((v.key = key_for(all, e)) < 0 && all->is_distinct && e->inputs)
        v.key = add_key(c, r, e, GM_BINARY);
    if (v.function == GM_FIRST_OF)
        v.input = v.key >= 0 ? all->keys[v.key].input : input_for(c, r, e);
    if (grow(c, &all->values, all->value_count, sizeof *all->values))
        all->values[all->value_count++] = v;
}

/* The place among the report's values of an expression; or -1. */
static int place_of_value(const report *all, const expression *e) {
    int place = all->value_count;
    while (place-- &&
           !(all->values[place].value && is_same_expression(all->values[place].value, e)))
        continue;
    return place;
}

/* Adds the aggregates, keys and columns that an expression after the grouping reads. */
static void add_values_in(call *c, fragment_rows *r, const expression *e) {
    if (!e || !ok(c) || place_of_value(r->report, e) >= 0)
        return;
    if (e->input || key_for(r->report, e) >= 0 ||
        is_aggregate(c, &r->fragment->analysis, e->node)) {
        add_value(c, r, e);
        return;
    }
    for (int i = 0; i < MAX_OPERANDS; i++)
        add_values_in(c, r, e->operands[i]);
    for (const expression *item = e->list; item; item = item->next)
        add_values_in(c, r, item);
}

void read_totals(call *c, fragment_rows *r) {
    const bound_block *block = r->fragment->block;
    const name_scope in = scope_of_fragment(r->fragment);
    report *all = r->report = statement_allocate(c, &r->fragment->analysis.syntax, sizeof *all);
    if (!all)
        return;
    all->is_distinct = block->arm->distinct.text;
    if (!is_utf8(c) && !all->is_distinct)
        fail(c, "its text is in UTF-16, which has another order");
    for (int i = 0; i < block->keys.count; i++)
        add_key(c, r, block->keys.each[i], usable_collation(c, r, block->keys.each[i]));
    for (int i = 0; i < r->request.column_count; i++)
        add_value(c, r, bind_column(c, in, NULL, block->inputs, r->request.columns[i]));
    for (int i = 0; i < block->results.count; i++)
        add_value(c, r, block->results.each[i]);
    /* With no key there would be a group even if there were no rows. */
    const expression *constant = all->is_distinct && !all->key_count ? bind_text(c, in, "0") : NULL;
    if (constant)
        add_key(c, r, constant, GM_BINARY);
    if (r->resumption.width && !r->resumption.is_rowid)
        fail(c, "its rows may have to be taken up again, and have no rowid");
    if (all->is_distinct && r->fragment->terms.rows != AS_A_SET &&
        grow(c, &all->values, all->value_count, sizeof *all->values))
        all->values[all->value_count++] = (group_value){
            .function = GM_MIN_OF,
            .input = r->resumption.width ? input_for(c, r, *r->resumption.parts.each) : NO_INPUT,
            .key = -1};
    add_values_in(c, r, block->having);
    for (int i = 0; r->top && i < r->top->count; i++)
        add_values_in(c, r, r->top->terms[i].value);
}

void forget_totals(fragment_rows *r) {
    if (r->report)
        sqlite3_free(r->report->values);
    r->report = NULL;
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
    for (int i = 0; r->top && i < r->top->count; i++)
        values[i] = lower_value(c, &l, r->top->terms[i].value);
    if (r->top && has_lowered(c, &l))
        keep_top(c, r, from, pipeline, values, false);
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
        keys[count++] = (gm_sort_key){&r->sets[term.column].column,
                                      usable_collation(c, r, r->report->values[term.column].value),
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
    if (find_groups(c, r, &groups)) {
        drop_maps_not_needed(r);
        pick_groups(c, r, &groups, count);
    }
    gm_group_list_free(&groups.list);
    if (ok(c))
        sort_groups(c, r, by_position);
    if (ok(c))
        give_sets(c, r, r->sets->column.rows);
}
