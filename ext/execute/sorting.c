/* See sorting.h. */
#include "sorting.h"

#include "gpu/order.h"
#include "report.h"

ordering ascending(call *c, analysis *a, expression_list values) {
    ordering terms = {0};
    for (int i = 0; i < values.count; i++)
        add_sort_term(c, a, &terms,
                      (sort_term){values.each[i], usable_collation(c, a, values.each[i])});
    return terms;
}

ordering order_by_position(call *c, analysis *a, const expression *position) {
    ordering order = {.is_total = true};
    add_sort_term(c, a, &order, (sort_term){position});
    return order;
}

ordering ordering_after(call *c, analysis *a, ordering first, ordering second) {
    for (int i = 0; i < second.count && !first.is_total; i++)
        add_sort_term(c, a, &first, second.terms[i]);
    first.is_total |= second.is_total;
    return first;
}

static void keep_top_of_stage(call *c, stage *s, ordering by, uint64_t wanted) {
    gm_operand values[MOST_TOP_TERMS];
    for (int i = 0; i < by.count && i < MOST_TOP_TERMS; i++)
        values[i] = stage_value(c, s, by.terms[i].value, GM_AS_IS);
    gm_pipeline pipeline;
    reader *from = stage_reader(c, s);
    if (!from)
        return;
    stage_pipeline(s, &pipeline);
    pipeline.sink = GM_ROWS;
    keep_top(c, analysis_of(s->x), from, &pipeline, by, values, wanted);
    if (failed_with(c, GM_NEEDS_HELPER))
        forget_failure(c);
    else
        memcpy(&s->operations, &pipeline.operations, gm_operations_bytes(&pipeline.operations));
}

/* How many rows have a rank of at most `wanted`. Mostly the next after that many does not. */
static uint64_t rows_up_to_rank(const gm_queue *queue, const gm_column *ranks, uint64_t wanted) {
    uint64_t low = gm_min(wanted, ranks->rows), high = ranks->rows;
    for (uint64_t next = low; low < high && gm_ok(queue->call); next = low + (high - low) / 2)
        if (gm_read_word(queue, ranks->words + next) <= wanted)
            low = next + 1;
        else
            high = next;
    return low;
}

static gm_column sort_loaded(call *c, stage *s, const loaded_rows *rows, const gm_sort_key *keys,
                             ordering by, uint64_t wanted) {
    const gm_queue *queue = gm_queue_on(&c->engine, s->device);
    loaded_rows *sorted = new_loaded_rows(c, s->x, s->device, rows->width);
    resource *memory = new_resource(c, s->x);
    if (!memory)
        return (gm_column){0};
    const gm_array order =
        by.count ? gm_order_by(queue, &memory->heap, keys, by.count) : (gm_array){0};
    gm_column ranks = by.is_total
                          ? (gm_column){0}
                          : gm_rank_rows(queue, &memory->heap, keys, by.count, order, rows->count);
    sorted->count =
        by.is_total ? gm_min(wanted, rows->count) : rows_up_to_rank(queue, &ranks, wanted);
    ranks.rows = by.is_total ? 0 : sorted->count;
    const gm_selection picked = {.count = sorted->count, .order = order};
    for (int i = 0; i < rows->width && ok(c); i++)
        set_column(sorted, i, rows->attributes[i],
                   gm_column_in_order(queue, &memory->heap, &rows->columns[i], picked));
    gm_release(&memory->heap, order.data);
    stage_over(c, s, ok(c) ? sorted : NULL);
    return ranks;
}

gm_column sort_stage(call *c, stage *s, ordering by, uint64_t wanted) {
    gm_field *fields = execution_allocate(c, s->x, by.count * sizeof *fields);
    gm_sort_key *keys = execution_allocate(c, s->x, by.count * sizeof *keys);
    gm_rowset *sets = execution_allocate(c, s->x, by.count * sizeof *sets);
    gm_column ranks = {0};
    if (!ok(c))
        return ranks;
    s->is_empty |= !wanted;
    if (wanted < UINT64_MAX)
        keep_top_of_stage(c, s, by, wanted);
    for (int i = 0; i < by.count; i++) {
        const sort_term *term = &by.terms[i];
        fields[i] = stage_field(c, s, term->value, GM_AS_IS);
        keys[i] = (gm_sort_key){&sets[i].column, term->collation, term->descends,
                                term->nulls_are_greatest};
    }
    const loaded_rows *rows = load_stage(c, s, s->needs, fields, by.count, sets);
    if (rows && rows->count > 1)
        ranks = sort_loaded(c, s, rows, keys, by, wanted);
    else
        stage_over(c, s, rows);
    for (int i = 0; i < by.count; i++)
        gm_rowset_free(&sets[i]);
    return ranks;
}

bool ties_differ(call *c, const gm_column *ranks, const loaded_rows *rows, row_range range) {
    range.end = gm_min(range.end, ranks->rows);
    return rows && range.first < range.end &&
           gm_ties_differ(gm_queue_on(&c->engine, rows->device), ranks, rows->columns, rows->width,
                          (gm_array){0}, range.first, range.end);
}

void sort_strictly(call *c, stage *s, ordering by, expression_list values) {
    const gm_column ranks = sort_stage(c, s, by, UINT64_MAX);
    const loaded_rows *sorted = s->loaded;
    if (!ranks.rows || !values.count || !ok(c))
        return;
    if (ties_differ(c, &ranks, project(c, s, values), ALL_ROWS))
        fail(c, UNKNOWN_TIES);
    stage_over(c, s, sorted);
}

void keep_range(loaded_rows *rows, row_range range) {
    const uint64_t end = gm_min(range.end, rows->count), first = gm_min(range.first, end);
    rows->count = end - first;
    for (gm_column *values = rows->columns; values < rows->columns + rows->width; values++) {
        assert(values->codes.encoding == GM_PLAIN);
        values->rows = rows->count;
        values->words = first ? values->words + first : values->words;
        values->kinds = first && values->kinds ? values->kinds + first : values->kinds;
    }
}
