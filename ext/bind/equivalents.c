/* Spells some of SQL's rarer forms in the common ones that they are defined by. See bound.h. */
#include "bound.h"
#include "gpu/core/logic.h"

static const char *comparison_operator(int orders) {
    static const char *const texts[] = {[GM_LESS] = "<",
                                        [GM_LESS | GM_EQUAL] = "<=",
                                        [GM_GREATER] = ">",
                                        [GM_GREATER | GM_EQUAL] = ">=",
                                        [GM_EQUAL] = "="};
    return texts[orders];
}

static const char *compared(call *c, analysis *a, const node *left, int orders, const node *right) {
    return analysis_format(c, a, "(%.*s) %s (%.*s)", left->text.size, left->text.text,
                           comparison_operator(orders), right->text.size, right->text.text);
}

/* Two lists of the same length are ordered by the first pair that differs. */
static const char *compared_lists(call *c, analysis *a, const node *left, int orders,
                                  const node *right) {
    if (!left->next)
        return compared(c, a, left, orders, right);
    const char *rest = compared_lists(c, a, left->next, orders, right->next);
    const char *ties =
        analysis_format(c, a, "%s AND (%s)", compared(c, a, left, GM_EQUAL, right), rest);
    return orders == GM_EQUAL
               ? ties
               : analysis_format(c, a, "%s OR %s", compared(c, a, left, orders & ~GM_EQUAL, right),
                                 ties);
}

static int width_of(const node *n) {
    int count = 0;
    for (const node *item = n->kind == NODE_ROW ? n->list : NULL; item; item = item->next)
        count++;
    return count;
}

/* SQLite does not compare the widths inside a call that the authorizer ignores. */
static const char *text_for_rows(call *c, analysis *a, const node *n) {
    enum { MOST_VALUES = 16 };
    node *const *rows = n->operands;
    const int width = width_of(rows[0]);
    if (width > MOST_VALUES || width_of(rows[1]) != width ||
        (n->kind != NODE_COMPARE && width_of(rows[2]) != width))
        return NULL;
    if (n->kind == NODE_COMPARE && n->orders == (GM_LESS | GM_GREATER))
        return analysis_format(c, a, "NOT (%s)",
                               compared_lists(c, a, rows[0]->list, GM_EQUAL, rows[1]->list));
    if (n->kind == NODE_COMPARE)
        return compared_lists(c, a, rows[0]->list, n->orders, rows[1]->list);
    return analysis_format(
        c, a, "%s((%s) AND (%s))", n->negated ? "NOT " : "",
        compared_lists(c, a, rows[0]->list, GM_GREATER | GM_EQUAL, rows[1]->list),
        compared_lists(c, a, rows[0]->list, GM_LESS | GM_EQUAL, rows[2]->list));
}

static const char *text_for_regexp(call *c, analysis *a, const node *n) {
    const span tested = n->operands[0]->text, pattern = n->operands[1]->text;
    return analysis_format(c, a, "%sregexp(%.*s, %.*s)", n->negated ? "NOT " : "", pattern.size,
                           pattern.text, tested.size, tested.text);
}

/* A condition has no affinity for a hint to pass on. */
static bool is_hinted_condition(call *c, analysis *a, const node *n) {
    static const char *const hints[] = {"likely", "unlikely", "likelihood"};
    for (int i = 0; i < COUNT_OF(hints) && n->kind == NODE_CALL && n->list; i++)
        if (token_names(n->name, hints[i]))
            return n->list->kind >= NODE_NOT && n->list->kind <= NODE_EXISTS &&
                   !(function_facts(c, &a->functions, hints[i]) & IS_REPLACED);
    return false;
}

/* A subquery that was recognised again would lose the common tables around it. */
static const char *equivalent_text(call *c, analysis *a, const node *n) {
    const bool is_regexp = n->kind == NODE_UNKNOWN && n->words.size && !n->operands[2] &&
                           !sqlite3_strnicmp(n->words.text, "REGEXP", n->words.size);
    if (!is_regexp &&
        ((n->kind != NODE_COMPARE && n->kind != NODE_BETWEEN) || n->operands[0]->kind != NODE_ROW))
        return NULL;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (has_subquery(n->operands[i]))
            return NULL;
    return is_regexp ? text_for_regexp(c, a, n) : text_for_rows(c, a, n);
}

/* Where a call of one of SQLite's aggregates that gpumap lacks has ORDER BY, up to its last term.
 */
static span order_in_call(const node *n) {
    static const char *const names[] = {"group_concat",      "string_agg",
                                        "json_group_array",  "json_group_object",
                                        "jsonb_group_array", "jsonb_group_object"};
    const char *cursor = n->text.text, *start = NULL;
    const token name = next_token(&cursor);
    bool is_listed = false;
    for (int i = 0; i < COUNT_OF(names); i++)
        is_listed |= token_names(name, names[i]);
    int depth = 0;
    for (token t; is_listed && (t = next_token(&cursor)).text < span_end(n->text);) {
        depth += token_is(t, "(") - token_is(t, ")");
        start = depth == 1 && token_is(t, "ORDER") ? t.text : start;
        if (!depth)
            return start ? span_between(start, t.text) : (span){0};
    }
    return (span){0};
}

/* Its terms come after its arguments, and are also its `words`. */
static const node *call_with_order(call *c, analysis *a, const node *n) {
    const span order = n->kind == NODE_UNKNOWN && !n->operands[0] ? order_in_call(n) : (span){0};
    if (!order.text)
        return NULL;
    const span before = span_between(n->text.text, order.text),
               after = span_between(span_end(order), span_end(n->text));
    node *plain = (node *)recognise_more(
        c, &a->syntax,
        analysis_format(c, a, "%.*s%.*s", before.size, before.text, after.size, after.text));
    const node *sorting = recognise_more(
        c, &a->syntax, analysis_format(c, a, "(SELECT 1 %.*s)", order.size, order.text));
    if (!ok(c) || plain->kind != NODE_CALL || !plain->list || !sorting->query)
        return NULL;
    node *last = plain->list;
    while (last->next)
        last = last->next;
    last->next = (node *)sorting->query->order_by;
    plain->words = order;
    for (const node *term = last->next; term; term = term->next)
        plain->orders++;
    return has_subquery(plain) ? NULL : plain;
}

const node *equivalent_of(call *c, analysis *a, const node *n) {
    const char *text = equivalent_text(c, a, n);
    const node *plain = is_hinted_condition(c, a, n) ? n->list
                        : text && analysis_spend(a, strlen(text))
                            ? recognise_more(c, &a->syntax, text)
                            : call_with_order(c, a, n);
    node *copy = plain ? arena_copy(c, &a->syntax.memory, plain, sizeof *plain) : NULL;
    if (copy) {
        copy->text = n->text;
        copy->descends = n->descends;
        copy->has_nulls_first = n->has_nulls_first;
    }
    return copy ? copy : n;
}
