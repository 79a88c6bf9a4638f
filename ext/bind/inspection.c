/* Answers questions about calls and bound expressions. See bound.h. */
#include "bound.h"

unsigned facts_of_function(call *c, analysis *a, const node *n) {
    char *name = token_text(c, n->name);
    const unsigned facts = name ? function_facts(c, &a->functions, name) : 0;
    sqlite3_free(name);
    return facts;
}

/* With more arguments, min and max are scalars. */
bool is_aggregate(call *c, analysis *a, const node *n) {
    return n && n->kind == NODE_CALL && facts_of_function(c, a, n) & IS_AGGREGATE &&
           !((token_names(n->name, "min") || token_names(n->name, "max")) && n->list &&
             n->list->next);
}

const char *text_of_expression(call *c, analysis *a, const expression *e) {
    if (e->node)
        return analysis_copy(c, a, e->node->text);
    const token name = qualifier_of(e->input->item);
    return analysis_format(c, a, "%.*s%s\"%w\"", name.size, name.text, name.size ? "." : "",
                           e->column);
}

const char *text_of_list(call *c, analysis *a, expression_list list) {
    sqlite3_str *all = sqlite3_str_new(NULL);
    for (int i = 0; i < list.count; i++)
        sqlite3_str_appendf(all, "%s%s ", i ? ", " : "", text_of_expression(c, a, list.each[i]));
    char *text = list.count ? finish_text(c, all) : sqlite3_str_finish(all);
    const char *kept = analysis_format(c, a, "%s", text);
    sqlite3_free(text);
    return kept;
}

const expression *meaning_of(const expression *e) {
    while (e->stands_for)
        e = e->stands_for;
    return e;
}

static bool is_same_span(span a, span b) {
    return a.size == b.size && (!a.size || !memcmp(a.text, b.text, a.size));
}

static bool is_same_operator(const node *a, const node *b) {
    return a->kind == b->kind && a->negated == b->negated && a->distinct == b->distinct &&
           a->orders == b->orders && is_same_span(a->words, b->words) &&
           (a->name.size ? same_name(a->name, b->name) : !b->name.size) &&
           (a->kind > NODE_NAME || is_same_span(a->text, b->text));
}

static const expression *without_alias(const expression *e) {
    return e && e->stands_for && !e->input ? e->stands_for : e;
}

bool is_same_expression(const expression *a, const expression *b) {
    a = without_alias(a);
    b = without_alias(b);
    if (!a || !b || a == b)
        return a == b;
    if (a->input || b->input)
        return a->input == b->input && !sqlite3_stricmp(a->column, b->column);
    if ((a->has | b->has) & (HAS_UNKNOWN | HAS_SUBQUERY | HAS_FOREIGN_CALL) ||
        a->window != b->window || !is_same_operator(a->node, b->node))
        return false;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (!is_same_expression(a->operands[i], b->operands[i]))
            return false;
    for (a = a->list, b = b->list; a && b && is_same_expression(a, b); b = b->next)
        a = a->next;
    return !a && !b;
}

bool any_expression(const expression *e, bool (*test)(const expression *e, void *context),
                    void *context) {
    if (!e || test(e, context))
        return e;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (any_expression(e->operands[i], test, context))
            return true;
    for (const expression *item = e->list; item; item = item->next)
        if (any_expression(item, test, context))
            return true;
    return false;
}

static bool is_applications_call(const expression *e, void *unused) {
    (void)unused;
    return e->is_applications || (e->stands_for && calls_application(e->stands_for));
}

bool calls_application(const expression *e) {
    return e->has & HAS_JSON && any_expression(e, is_applications_call, NULL);
}
