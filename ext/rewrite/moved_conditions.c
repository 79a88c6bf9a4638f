/* SQLite may move a condition into a subquery. This tells where that could change its rows. */
#include "rewriter.h"

/* ---- Conditions on groups ---- */

/* SQLite tests a condition on a group's keys before it groups the rows. That may keep only some of
 * a group's, if they have keys that are equal but not the same. */
bool may_be_twins(const expression *e) {
    static const char *const one_kind[] = {"date",   "datetime", "strftime", "time",   "lower",
                                           "upper",  "trim",     "substr",   "printf", "typeof",
                                           "length", "instr",    "unixepoch"};
    if (e->stands_for || is_kind(e, NODE_COLLATE) || is_kind(e, NODE_PLUS))
        return may_be_twins(e->stands_for ? e->stands_for : e->operands[0]);
    if (e->affinity == AFFINITY_TEXT || e->affinity == AFFINITY_INTEGER)
        return false;
    if (e->input)
        return !e->input->is_table || e->affinity <= AFFINITY_BLOB;
    for (int i = 0; i < COUNT_OF(one_kind) && is_kind(e, NODE_CALL); i++)
        if (token_names(e->node->name, one_kind[i]))
            return false;
    return e->inputs && (e->node->kind < NODE_NOT || e->node->kind > NODE_GLOB);
}

static bool reads_key_of(const expression *e, void *item) {
    if (e->stands_for && !e->input)
        return any_expression(e->stands_for, reads_key_of, item);
    return e->has & HAS_UNKNOWN || (e->input && e->input->item == item &&
                                    !(e->stands_for && e->stands_for->has & HAS_AGGREGATE));
}

static bool any_reads_key_of(expression_list list, const from_item *item) {
    for (int i = 0; i < list.count; i++)
        if (any_expression(list.each[i], reads_key_of, (void *)item))
            return true;
    return false;
}

bool may_move_condition(call *c, rewriter *w, site at, const from_item *item) {
    const bound_block *bound = scope_at(c, w, at).block;
    for (const bound_input *in = bound ? bound->inputs : NULL; in; in = in->next)
        if (in->item->using_names || in->item->join == OTHER_JOIN ||
            any_reads_key_of(in->terms, item))
            return true;
    return !bound || any_reads_key_of(bound->conjuncts, item) ||
           any_expression(bound->having, reads_key_of, (void *)item);
}

/* ---- Conditions on a compound ---- */

static bool has_conditions_around(const statement *s, const query *q) {
    static const char *const words[] = {"WHERE", "HAVING", "ON", "USING", "NATURAL"};
    for (int i = 0; i < COUNT_OF(words) && q != s->body; i++)
        if (mentions(span_between(s->text.text, q->text.text), word_of(words[i])) ||
            mentions(span_between(span_end(q->text), span_end(s->text)), word_of(words[i])))
            return true;
    return false;
}

/* Most versions test an outer condition in each arm, where it may tell apart values that the
 * compound takes for equal. It cannot if each column has one affinity that converts them. */
bool conditions_may_change_compound(call *c, analysis *a, const query *q, int width) {
    if (!has_conditions_around(&a->syntax, q))
        return false;
    const value_type *first = NULL;
    for (const arm *of = q->arms; of; of = of->next) {
        const value_type *types = observe_types(c, a, q, analysis_copy(c, a, of->text), width);
        if (!types)
            return true;
        first = first ? first : types;
        for (int k = 0; k < width; k++)
            if (types[k].affinity <= AFFINITY_BLOB || types[k].affinity != first[k].affinity)
                return true;
    }
    return false;
}
