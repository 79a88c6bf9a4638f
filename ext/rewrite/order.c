/*
 * Finds where the order of some rows can show, and where the connection may write between two.
 *
 * A fragment gives its rows in its table's order, and finds them ahead of their use. So where order
 * can show, it may stand only for a loop that has that order too; and where writes may come, only
 * for one that it can take up again.
 */
#include "rewriter.h"

/* ---- The statement ---- */

static bool is_on(call *c, const char *pragma) {
    return sql_pragma_integer(c, "main", pragma) != 0;
}

bool replacing_may_write_more(call *c) {
    return is_on(c, "foreign_keys") || is_on(c, "recursive_triggers");
}

/* SQLite finishes an INSERT's SELECT first if the table has INSERT triggers. It does not for the
 * triggers and foreign keys of the rows that an upsert changes, or that are replaced; and a table
 * may ask for REPLACE itself. */
static bool insert_may_write_more(call *c, const statement *s) {
    return mentions(span_between(span_end(s->body->text), span_end(s->text)), word_of("UPDATE")) ||
           ((s->on_conflict.kind == TOKEN_END || token_is(s->on_conflict, "REPLACE")) &&
            replacing_may_write_more(c));
}

bool scans_backwards(call *c) {
    return is_on(c, "reverse_unordered_selects");
}

/* The statement, with the values for LIKE, GLOB and LIMIT likeliest to change its plan. */
static const char *with_telling_values(call *c, rewriter *w, const char *select) {
    edit_list values = {0};
    const char *cursor = select;
    bool is_in_limit = false;
    for (token t, last = {0}; (t = next_token(&cursor)).kind != TOKEN_END; last = t) {
        is_in_limit = token_is(t, "LIMIT") || (is_in_limit && !token_is(t, ")"));
        add_edit(c, &values, (span){.text = t.text, .size = t.size},
                 !token_is_parameter(t)   ? NULL
                 : token_is(last, "LIKE") ? "'a%'"
                 : token_is(last, "GLOB") ? "'a*'"
                 : is_in_limit            ? "1"
                                          : NULL);
    }
    const char *text = edited(c, w, &values, span_of(select));
    sqlite3_free(values.each);
    return text;
}

/* A partial index, or statistics on each value, can also make the plan depend on a parameter. */
static bool is_plan_for_any_values(call *c, rewriter *w) {
    if (!w->plan.heeds_parameters)
        return w->plan.count;
    query_plan other = plan_of(c, &w->analysis, with_telling_values(c, w, w->select));
    return !other.heeds_parameters && have_same_loops(other, w->plan);
}

site site_of_statement(call *c, rewriter *w) {
    const statement *s = &w->analysis.syntax;
    const rewriting_purpose purpose = c->connection->rewrites_for;
    const bool is_set = purpose == FOR_INNER_SIDE || purpose == IN_PARTS_AS_A_SET;
    w->knows_plan = is_plan_for_any_values(c, w) && !scans_backwards(c);
    w->may_interleave = w->facts.may_write || (s->kind == READS && !is_set) ||
                        (s->kind == INSERTS && insert_may_write_more(c, s));
    return (site){.order_shows = !is_set, .is_interleaved = w->may_interleave};
}

/* ---- An arm ---- */

typedef struct results {
    call *c;
    analysis *a;
    bool has_aggregate;
    bool heeds_order;  /* they have more than constants and counts */
    bool has_unknown;  /* such as a window function */
    bool has_subquery; /* which may hide an aggregate of this arm's */
} results;

static void look_at(results *r, const node *n) {
    if (!n)
        return;
    r->has_unknown |= is_opaque(n);
    unsigned facts = facts_of_call(r->c, r->a, n);
    if (facts & IS_AGGREGATE) {
        r->has_aggregate = true;
        r->heeds_order |= facts & IS_REPLACED || !token_names(n->name, "count");
        return;
    }
    r->has_subquery |= n->query != NULL;
    r->heeds_order |= n->kind == NODE_NAME || n->query;
    for (int i = 0; i < MAX_OPERANDS; i++)
        look_at(r, n->operands[i]);
    for (const node *item = n->list; item; item = item->next)
        look_at(r, item);
}

static results results_of(call *c, rewriter *w, site at) {
    results r = {.c = c, .a = &w->analysis};
    for (const result_column *col = at.arm->columns; col; col = col->next) {
        look_at(&r, col->value);
        r.heeds_order |= !col->value;
    }
    look_at(&r, at.arm->having);
    for (const node *term = at.query->arms->next ? NULL : at.query->order_by; term;
         term = term->next)
        look_at(&r, term);
    return r;
}

/* A DELETE with no triggers has no order, and one with them first sorts the rows by their key. So
 * does any UPDATE with a subquery, in newer versions. */
static bool order_shows_in_change(call *c, rewriter *w, site at) {
    const from_item *target = at.arm->from;
    const plan_line *loop = first_loop(w->plan, 0);
    return at.query->limit || target->next || !is_schema_table(c, at.query, target) || !loop ||
           line_says(loop, "* VIRTUAL TABLE INDEX *") ||
           (w->analysis.syntax.kind == UPDATES && changes_rows_at_once(&w->analysis.syntax));
}

static bool sorts_everything(const rewriter *w, site at) {
    return at.query == w->analysis.syntax.body && !at.query->arms->next &&
           (find_child(w->plan, 0, "USE TEMP B-TREE FOR ORDER BY") ||
            find_child(w->plan, 0, "USE TEMP B-TREE FOR GROUP BY"));
}

site site_of_input(call *c, rewriter *w, site at) {
    const arm *of = at.arm;
    site input = at;
    input.takes_all = false;
    input.is_late |= at.is_run_again || (at.is_interleaved && of != at.query->arms);
    if (is_change(w, at)) {
        input.order_shows = order_shows_in_change(c, w, at);
    } else {
        results r = results_of(c, w, at);
        input.order_shows =
            r.has_unknown || (r.has_aggregate || of->group_by
                                  ? r.heeds_order
                                  : at.order_shows || at.query->limit || of->distinct.text ||
                                        at.query->arms->next || r.has_subquery);
        input.only_sorts = sorts_everything(w, at) && !r.has_unknown && !r.has_aggregate &&
                           !r.has_subquery && !of->group_by && !of->distinct.text &&
                           !w->facts.is_volatile;
        input.takes_all = r.has_aggregate || of->group_by || sorts_everything(w, at);
        input.is_held |= of->group_by != NULL;
        input.is_interleaved &= !(r.has_aggregate && !of->group_by) && !sorts_everything(w, at);
    }
    input.order_shows |= w->facts.is_volatile;
    input.is_interleaved |= w->facts.may_write;
    return input;
}

bool may_be_searched_with(const node *n) {
    if (has_kind(n, NODE_AND))
        return may_be_searched_with(n->operands[0]) || may_be_searched_with(n->operands[1]);
    const node *test = n ? membership_in(n) : NULL;
    return n && (!test || (test->kind != NODE_EXISTS && !is_negated_membership(n)));
}
