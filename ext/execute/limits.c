/* Applies a block's ORDER BY, LIMIT and OFFSET. See select.h. */
#include "select.h"
#include "sorting.h"

/* ---- For each outer row ---- */

static gm_operand add_binary(stage *s, gm_opcode code, uint8_t flags, gm_operand first,
                             gm_operand second) {
    return gm_add_operation(
        &s->operations,
        (gm_operation){.code = code, .flags = flags, .count = 2, .operands = {first, second}});
}

/* Once they are sorted, a row's place is how far it is from the first that has its keys. */
void keep_range_for_each(call *c, stage *s, selected rows, ordering by, row_range range) {
    analysis *a = analysis_of(s->x);
    const expression *position = new_column(c, a);
    for (int i = 0; i < by.count; i++)
        join_subqueries(c, s, by.terms[i].value);
    for (int i = 0; i < rows.results.count; i++)
        join_subqueries(c, s, rows.results.each[i]);
    if (!ok(c))
        return;
    sort_strictly(c, s, by, rows.results);
    const loaded_rows *sorted = s->loaded;
    const join_keys keys = keys_for_terms(c, (ordering){by.terms, rows.keys.count});
    const build firsts = build_stage(c, s, &keys, &(expression_list){0});
    stage_over(c, s, sorted);
    know_position(c, s, position);
    const gm_operand place = add_binary(s, GM_OP_subtract, 0, stage_value(c, s, position, GM_AS_IS),
                                        find_row(c, s, &firsts));
    gm_add_filter(&s->operations, add_binary(s, GM_OP_comparison, GM_GREATER | GM_EQUAL, place,
                                             stage_integer(c, s, (int64_t)range.first)));
    gm_add_filter(&s->operations,
                  add_binary(s, GM_OP_comparison, GM_LESS, place,
                             stage_integer(c, s, (int64_t)gm_min(range.end, INT64_MAX))));
}

/* ---- To all the rows ---- */

static expression_list copies_of(call *c, analysis *a, expression_list values, attribute *as) {
    expression_list copies = {0};
    for (int i = 0; i < values.count && ok(c); i++) {
        expression *copy = new_column(c, a);
        if (copy)
            copy->affinity = values.each[i]->affinity;
        add_expression(c, a, &copies, as[i].value = copy);
    }
    return copies;
}

static bool is_cut_in_tie(call *c, const gm_column *ranks, const loaded_rows *rows,
                          row_range range) {
    return (range.first &&
            ties_differ(c, ranks, rows, (row_range){range.first, range.first + 1})) ||
           (rows->count > range.end &&
            ties_differ(c, ranks, rows, (row_range){range.end - 1, range.end}));
}

selected finish_rows(call *c, stage *s, selected rows, ordering by, row_range range,
                     order_need need, bool *needs_order) {
    analysis *a = analysis_of(s->x);
    const bool sorts = need != ORDER_IS_HIDDEN || range.first || range.end < UINT64_MAX;
    for (int i = 0; sorts && i < by.count; i++)
        join_subqueries(c, s, by.terms[i].value);
    s->needs = (expression_list){0};
    add_expressions(c, a, &s->needs, rows.keys);
    add_expressions(c, a, &s->needs, rows.results);
    const gm_column ranks = sorts ? sort_stage(c, s, by, range.end) : (gm_column){0};
    for (int i = 0; i < rows.results.count; i++)
        join_subqueries(c, s, rows.results.each[i]);
    if (!sorts || !ok(c))
        return rows;

    loaded_rows *loaded =
        s->needs.count ? project(c, s, s->needs) : load_stage(c, s, s->needs, NULL, 0, NULL);
    if (!loaded)
        return rows;
    rows.is_in_order = need != ORDER_IS_HIDDEN && !ties_differ(c, &ranks, loaded, range);
    if (!rows.is_in_order && (need == ORDER_SHOWS || is_cut_in_tie(c, &ranks, loaded, range)))
        *needs_order = !fail(c, UNKNOWN_TIES);
    keep_range(loaded, range);
    rows.results = copies_of(c, a, rows.results, loaded->attributes + rows.keys.count);
    s->needs = (expression_list){0};
    add_expressions(c, a, &s->needs, rows.keys);
    add_expressions(c, a, &s->needs, rows.results);
    stage_over(c, s, loaded);
    return rows;
}
