/*
 * SQLite converts a subquery's values to its columns' affinities if it copies them, and not if it
 * takes them as they come. It may also test a condition in each arm of a compound, by that arm's
 * own affinity. So where those differ, the plan cannot show only if no conversion changes any
 * value.
 */
#include "inputs.h"

static bool keeps_values(call *c, const loaded_rows *rows, int place, gm_conversion conversion) {
    const gm_column *values = &rows->columns[place];
    const uint64_t at_risk = conversion == GM_AS_TEXT ? GM_SEEN_NUMBER
                             : conversion == GM_AS_REAL
                                 ? GM_SEEN_TEXT | GM_SEEN_INTEGER
                                 : GM_SEEN_TEXT | (GM_SEEN_NUMBER & ~GM_SEEN_INTEGER);
    if (conversion == GM_AS_IS || !rows->count || !(values->seen & at_risk))
        return true;
    gm_heap heap = {0};
    converter converting = {0};
    const gm_column here =
        gm_gather(&c->engine, &heap, rows->device, values, (gm_selection){.count = rows->count});
    bool keeps = true;
    for (uint64_t row = 0; keeps && row < rows->count && ok(c); row++) {
        const gm_value value = gm_column_value(&here, row);
        keeps = gm_are_identical(value, convert(c, &converting, value, conversion));
    }
    converter_close(&converting);
    gm_heap_free(&heap);
    return keeps;
}

/* ---- What a column is compared with ---- */

typedef struct use_search {
    call *c;
    analysis *a;
    const expression *column;
    gm_conversion conversion; /* that any of its arms may make in a comparison */
    bool is_unsure;
} use_search;

static bool is_the_column(const use_search *s, const expression *e) {
    while (e->stands_for && !is_same_expression(e, s->column))
        e = e->stands_for;
    return is_same_expression(e, s->column);
}

/* Whether no affinity that the column may have would change a value. */
static bool is_unconverted(const use_search *s, const expression *e) {
    const expression *meant = meaning_of(e);
    if (meant->input)
        return meant->input->is_table &&
               probe_conversion(meant->affinity, AFFINITY_NONE) == s->conversion;
    if (!is_constant(e) || e->affinity != AFFINITY_NONE)
        return false;
    lowering l = {.analysis = s->a, .memory = &s->a->syntax.memory};
    const bool is =
        gm_are_identical(*evaluate(s->c, &l, e, GM_AS_IS), *evaluate(s->c, &l, e, s->conversion)) &&
        !l.declined;
    converter_close(&l.converter);
    return is;
}

static bool is_sure_test(const use_search *s, const expression *e) {
    const expression *const *operands = (const expression *const *)e->operands;
    if (!is_kind(e, NODE_COMPARE) && !is_kind(e, NODE_IS) && !is_kind(e, NODE_BETWEEN) &&
        !is_kind(e, NODE_IN))
        return false;
    if (!is_the_column(s, operands[0]))
        return is_kind(e, NODE_COMPARE) && is_the_column(s, operands[1]) &&
               is_unconverted(s, operands[0]);
    bool is_sure = true;
    for (int i = 1; i < MAX_OPERANDS; i++)
        is_sure &= !operands[i] || is_unconverted(s, operands[i]);
    for (const expression *item = e->list; item; item = item->next)
        is_sure &= is_unconverted(s, item);
    return is_sure;
}

/* An operator or a call takes only the column's value, and no condition in an aggregate is moved.
 */
static bool look_at_use(const expression *e, void *context) {
    use_search *s = context;
    if (e->has & HAS_AGGREGATE && is_aggregate(s->c, s->a, e->node))
        return true;
    s->is_unsure |= is_same_expression(e, s->column);
    if (!is_kind(e, NODE_OPERATOR) && !is_kind(e, NODE_CALL) && !is_kind(e, NODE_LIKE) &&
        !is_kind(e, NODE_GLOB))
        return is_sure_test(s, e);
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (e->operands[i] && !is_the_column(s, e->operands[i]))
            walk_values(e->operands[i], look_at_use, s);
    for (const expression *item = e->list; item; item = item->next)
        if (!is_the_column(s, item))
            walk_values(item, look_at_use, s);
    return true;
}

/* A query around the block may move its own conditions on the results into it. */
static bool has_sure_tests(call *c, const block_plan *p, const expression *used,
                           gm_conversion conversion) {
    use_search s = {c, p->graph.analysis, used, conversion};
    EACH_CONDITION (each, p)
        walk_values(each->test, look_at_use, &s);
    walk_values(p->graph.block->having, look_at_use, &s);
    if (p->role != AT_TOP)
        walk_list(p->graph.block->results, look_at_use, &s);
    return !s.is_unsure;
}

/* ---- A column ---- */

/* Older versions put the arms in the column's place, whatever their affinities. */
static bool keeps_unlike_arms_apart(void) {
    return sqlite3_libversion_number() >= 3040001;
}

bool has_sure_type(call *c, const block_plan *p, const vertex *v, int place) {
    const loaded_rows *rows = rows_of(p, v)->loaded;
    const expression *used = rows->attributes[place].value;
    const bound_block *first = v->input->block;
    gm_conversion conversion = probe_conversion(used->affinity, AFFINITY_NONE);
    bool arms_differ = false, may_convert = !first, has_both_conversions = false;
    for (const bound_block *part = first; part; part = part->next) {
        const expression *result = part->results.each[place];
        const gm_conversion own = probe_conversion(result->affinity, AFFINITY_NONE);
        if ((result->has & HAS_JSON && first->next) ||
            (result->collation == NO_COLLATION ? GM_BINARY : result->collation) != used->collation)
            return false;
        arms_differ |= result->affinity != used->affinity;
        may_convert |= result->affinity == AFFINITY_NUMERIC &&
                       is_kind(plain_value(meaning_of(result)), NODE_CAST);
        has_both_conversions |= own != GM_AS_IS && conversion != GM_AS_IS && own != conversion;
        conversion = own == GM_AS_IS ? conversion : own;
    }
    if (used->has & HAS_UNKNOWN || has_both_conversions ||
        ((may_convert || arms_differ) &&
         !keeps_values(c, rows, place, storing_conversion(used->affinity))))
        return false;
    return !arms_differ || (keeps_unlike_arms_apart() && keeps_values(c, rows, place, conversion) &&
                            has_sure_tests(c, p, used, conversion));
}
