/* See relation.h. */
#include "relation.h"

#include "bind/walk.h"
#include "query/query_plan.h"

const char *from_text(call *c, analysis *a, const from_item *first) {
    const from_item *second = first->next, *last = first;
    while (last->next)
        last = last->next;
    if (!second || second->whole.text < second->text.text)
        return analysis_copy(c, a, span_between(first->whole.text, span_end(last->whole)));
    span rest = span_between(second->whole.text, span_end(last->whole));
    return analysis_format(c, a, "%.*s, %.*s", first->text.size, first->text.text, rest.size,
                           rest.text);
}

relation relation_of_input(call *c, analysis *a, const bound_block *block,
                           const bound_input *input) {
    return (relation){.block = block,
                      .input = input,
                      .inputs = input->bit,
                      .from = analysis_copy(c, a, input->item->text),
                      .scope = block->query};
}

relation relation_of_block(call *c, analysis *a, const bound_block *block) {
    return (relation){.block = block,
                      .input = block->inputs->next ? NULL : block->inputs,
                      .inputs = block->input_bits,
                      .from = from_text(c, a, block->arm->from),
                      .scope = block->query};
}

const char *conjunction_of(call *c, analysis *a, const char *start, expression_list conditions) {
    if (!conditions.count || !start)
        return start;
    sqlite3_str *all = sqlite3_str_new(NULL);
    sqlite3_str_appendall(all, start);
    for (int i = 0; i < conditions.count; i++) {
        const span condition = conditions.each[i]->node->text;
        sqlite3_str_appendf(all, "%s(%.*s)", i || *start ? " AND " : "", condition.size,
                            condition.text);
    }
    char *text = finish_text(c, all);
    const char *kept = analysis_format(c, a, "%s", text);
    sqlite3_free(text);
    return kept;
}

const char *select_from(call *c, analysis *a, const relation *r, const char *results,
                        const char *first) {
    const char *where = conjunction_of(c, a, first ? first : "", r->conditions);
    return stand_alone(c, a, r->scope, "SELECT %s FROM %s%s%s", results, r->from,
                       where && *where ? " WHERE " : "", where);
}

bool has_any_subquery(expression_list list) {
    int i = 0;
    while (i < list.count && !has_subquery(list.each[i]->node))
        i++;
    return i < list.count;
}

/* ---- Compounds ---- */

typedef struct mix_search {
    call *c;
    analysis *a;
} mix_search;

/* Of a view that has not been opened, only its plan is known. */
static bool may_hide_compound(const mix_search *s, const bound_input *in) {
    if (in->is_table || in->block)
        return false;
    if (!in->asked_from)
        return true;
    const query_plan plan = plan_of(
        s->c, s->a,
        analysis_format(s->c, s->a, "SELECT %s* FROM %s", in->asked_prefix, in->asked_from));
    return !plan.count || find_line(plan, "COMPOUND *") || find_line(plan, "MERGE *") ||
           find_line(plan, "RECURSIVE *") || find_line(plan, "* CONSTANT ROWS") ||
           find_line(plan, "* VALUES CLAUSE");
}

static bool has_unlike_arms(const bound_block *block, void *context) {
    if (!block->arm)
        return true;
    if (!block->arm->columns && (mentions(block->arm->text, word_of("CAST")) ||
                                 mentions(block->arm->text, word_of("SELECT"))))
        return true;
    for (const bound_input *in = block->inputs; in; in = in->next)
        if (may_hide_compound(context, in))
            return true;
    const bound_block *next = block->next;
    bool differs = next && next->results.count != block->results.count;
    for (int k = 0; next && !differs && k < block->results.count; k++) {
        const expression *own = block->results.each[k], *other = next->results.each[k];
        differs = own->affinity != other->affinity || (own->has | other->has) & HAS_UNKNOWN;
    }
    return differs;
}

bool may_mix_affinities(call *c, analysis *a, const relation *r) {
    mix_search s = {c, a};
    for (const bound_input *in = r->block->inputs; in; in = in->next)
        if (in->bit & r->inputs &&
            (may_hide_compound(&s, in) || any_block(in->block, has_unlike_arms, &s)))
            return true;
    return false;
}
