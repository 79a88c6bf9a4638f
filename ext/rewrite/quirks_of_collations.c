/* Where SQLite may drop a COLLATE, as it carries a condition across a join. */
#include "plan/equalities.h"
#include "quirks.h"

static bool is_join_on_collated(const node *n, void *collate) {
    const node *tested = collate;
    const char *at = tested->text.text;
    return is_equality(n) && (at < n->text.text || at >= span_end(n->text)) &&
           has_kind(n->operands[0], NODE_NAME) && has_kind(n->operands[1], NODE_NAME) &&
           mentions(n->text, without_collate(tested)->name);
}

static bool joins_on_collated(const query *q, const arm *of, void *collate) {
    (void)q;
    if (!of->from || !of->from->next)
        return false;
    for (const from_item *item = of->from; item; item = item->next)
        if (item->join == OTHER_JOIN || any_node(item->on, is_join_on_collated, collate) ||
            (item->using_names && mentions(item->whole, without_collate(collate)->name)))
            return true;
    return any_node(of->where, is_join_on_collated, collate);
}

static bool collates_joined_column(const node *n, void *context) {
    enum { MOST_COLLATES = 100 }; /* as each takes a walk through the statement */
    quirk_search *s = context;
    return n->kind == NODE_COLLATE && without_collate(n)->kind == NODE_NAME &&
           (++s->collates > MOST_COLLATES ||
            any_arm_of_statement(&s->w->analysis.syntax, joins_on_collated, (void *)n));
}

/* Given `x = y AND y COLLATE RTRIM = 'a'`, older versions also test `x = 'a'`, with no COLLATE. All
 * do if the COLLATE is on a subquery's result. Flattening can bring the two together from anywhere.
 */
bool may_lose_collation(const query *q, const arm *of, void *context) {
    const quirk_search *s = context;
    bool may_lose = false;
    for (const result_column *col = q == s->w->analysis.syntax.body ? NULL : of->columns;
         col && !may_lose; col = col->next)
        may_lose = any_node(col->value, collates_joined_column, context);
    if (may_lose || sqlite3_libversion_number() >= KNOWN_GOOD_VERSION)
        return may_lose;
    for (const from_item *item = of->from; item && !may_lose; item = item->next)
        may_lose = any_node(item->on, collates_joined_column, context);
    return may_lose || any_node(of->where, collates_joined_column, context) ||
           any_node(of->having, collates_joined_column, context);
}

static bool reads_view(const query *q, const arm *of, void *context) {
    return any_table(context, q, of, is_view);
}

static bool renames_column(const query *q, const arm *of, void *context) {
    const statement *s = &((const quirk_search *)context)->w->analysis.syntax;
    for (const common_table *t = q->outer ? q->outer->common_tables : NULL; t; t = t->next)
        if (t->column_names)
            return true;
    for (const result_column *col = q == s->body ? NULL : of->columns; col; col = col->next)
        if (col->alias.kind != TOKEN_END && without_collate(col->value)->kind == NODE_NAME)
            return true;
    return false;
}

/* The COLLATE and the join may be in a view, whose text could not be read without locking its file;
 * or they may know the column by two names. Then only the program shows that there are both. */
bool may_lose_hidden_collation(call *c, rewriter *w) {
    const statement *s = &w->analysis.syntax;
    quirk_search context = {.c = c, .w = w};
    return w->facts.has_collation && has_join(w->plan) &&
           (any_arm_of_statement(s, reads_view, &context) ||
            (mentions(s->text, word_of("COLLATE")) &&
             any_arm_of_statement(s, renames_column, &context)));
}
