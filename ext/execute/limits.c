/* Applies a correlated subquery's LIMIT and OFFSET to its rows for each outer row. See select.h. */
#include "select.h"
#include "sorting.h"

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
