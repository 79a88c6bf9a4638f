/*
 * Finds the joins that are memberships of a block's outer table.
 *
 * One whose table is not otherwise used is moved to the fragment. Any other stays, and the fragment
 * only spares it the outer rows that it would drop.
 */
#include "arm_block.h"

typedef struct join {
    const from_item *other;
    const from_item *later; /* of that and the outer table, which has the ON or USING */
    membership membership;
    node_list terms;       /* its keys and its inner conditions, */
    node_list outer_terms; /* and any more in its ON that are of the outer table alone */
    bool *is_taken;        /* for each of the WHERE's conjuncts */
    const node *unmatched_test;
    bool is_whole; /* there is nothing else in its ON */
} join;

static void list_join_terms(call *c, analysis *a, const block *b, const join *j, node_list *terms) {
    token left = j->later == j->other ? outer_name(b) : qualifier_of(j->other),
          right = qualifier_of(j->later);
    list_conjuncts(c, a, terms, j->later->on);
    for (const node *name = j->later->using_names; name; name = name->next)
        list_conjuncts(
            c, a, terms,
            recognise_more(c, &a->syntax,
                           analysis_format(c, a, "%.*s.%.*s = %.*s.%.*s", left.size, left.text,
                                           name->text.size, name->text.text, right.size, right.text,
                                           name->text.size, name->text.text)));
}

static bool is_of_outer(call *c, analysis *a, const block *b, const node *n) {
    return belongs_to(c, a, b->outer.scope, b->outer.from, n->text);
}

static bool read_join(call *c, analysis *a, const block *b, join *j) {
    membership *m = &j->membership;
    *m = (membership){.kind = BY_JOIN,
                      .negated = j->later->join == LEFT_JOIN,
                      .inner = selection_of(c, a, b->at.query, j->other)};
    node_list on = {0};
    list_join_terms(c, a, b, j, &on);
    j->is_whole = true;
    for (int i = 0; i < on.count; i++)
        if (!m->negated && is_of_outer(c, a, b, on.each[i]))
            list_add(c, a, &j->outer_terms, on.each[i]);
        else if (add_conjunct(c, a, &b->outer, on.each[i], m))
            list_add(c, a, &j->terms, on.each[i]);
        else
            j->is_whole = false;
    j->is_taken = statement_allocate(c, &a->syntax, b->conjuncts.count);
    for (int i = 0; i < b->conjuncts.count && ok(c) && !j->unmatched_test; i++) {
        const node *n = b->conjuncts.each[i];
        if (b->fates[i] != STAYS ||
            !(m->negated ? keeps_only_unmatched(c, a, n, m) && !is_of_outer(c, a, b, n)
                         : !is_of_outer(c, a, b, n) && add_conjunct(c, a, &b->outer, n, m)))
            continue;
        j->is_taken[i] = true;
        if (m->negated)
            j->unmatched_test = n;
        else
            list_add(c, a, &j->terms, n);
    }
    return ok(c) && m->width && (!m->negated || (j->is_whole && j->unmatched_test));
}

static bool is_part_of_join(const block *b, const join *j, const char *at) {
    for (int i = 0; i < b->conjuncts.count; i++)
        if ((j->is_taken[i] || b->fates[i] == MOVES_WITH_JOIN) &&
            at >= b->conjuncts.each[i]->text.text && at < span_end(b->conjuncts.each[i]->text))
            return true;
    return (at >= j->other->whole.text && at < span_end(j->other->whole)) ||
           (at >= j->later->whole.text && at < span_end(j->later->whole)) ||
           (at >= b->item->text.text && at < span_end(b->item->text));
}

/* Whether any word in the rest of the arm could be the other table's name, or one of its columns.
 */
static bool is_used_elsewhere(call *c, analysis *a, const block *b, const join *j) {
    const arm *of = b->at.arm;
    column_list columns = columns_of(c, a, b->at.query, j->membership.inner.from);
    for (const result_column *col = of->columns; col; col = col->next)
        if (!col->value && col->text.size == 1)
            return true;
    const char *cursor = of->text.text,
               *end = b->at.query->arms->next ? span_end(of->text) : span_end(b->at.query->text);
    for (token t, last = {0}; (t = next_token(&cursor)).text < end; last = t) {
        const char *ahead = cursor;
        token after = next_token(&ahead);
        if (!token_is_name(t) || token_is(after, "(") || token_is(last, "AS") ||
            is_part_of_join(b, j, t.text))
            continue;
        bool is_first_ones = b->item == of->from && column_named(b->columns.list, t) >= 0;
        if (token_is(after, ".") ? same_name(t, qualifier_of(j->other))
                                 : !token_is(last, ".") && !is_first_ones &&
                                       (column_named(columns, t) >= 0 || names_rowid(columns, t)))
            return true;
    }
    return !columns.count;
}

static const char *conjunction(call *c, analysis *a, const char *start, node_list terms,
                               bool with_parameters) {
    for (int i = 0; i < terms.count; i++)
        if (with_parameters || !has_parameter(terms.each[i]->text))
            start = analysis_format(c, a, "%s AND (%.*s)", start, terms.each[i]->text.size,
                                    terms.each[i]->text.text);
    return start;
}

/* CROSS keeps the outer table the outer loop, should SQLite run the fragment. */
static void add_to_fragment(call *c, analysis *a, block *b, const join *j) {
    const char *cross = b->at.order_shows || b->at.is_interleaved ? "CROSS " : "";
    const char *terms = conjunction(c, a, "", j->terms, true);
    b->joins =
        analysis_format(c, a, "%s %sJOIN %s ON %s", b->joins, j->unmatched_test ? "LEFT " : cross,
                        j->membership.inner.from, terms ? terms + strlen(" AND") : "");
    b->conditions = conjunction(c, a, b->conditions, j->outer_terms, true);
    if (j->unmatched_test)
        b->conditions = analysis_format(c, a, "%s AND (%.*s)", b->conditions,
                                        j->unmatched_test->text.size, j->unmatched_test->text.text);
    b->joins_have_parameters |= has_parameter(j->other->whole) || has_parameter(j->later->whole);
    for (int i = 0; i < b->conjuncts.count; i++)
        b->fates[i] = j->is_taken[i] ? MOVES_WITH_JOIN : b->fates[i];
    b->memberships++;
}

static void move_join(call *c, analysis *a, block *b, const join *j) {
    add_to_fragment(c, a, b, j);
    if (j->later == j->other) {
        add_edit(c, &b->edits, j->other->whole, "");
    } else {
        add_edit(c, &b->edits, span_between(j->other->whole.text, b->item->text.text), "");
        add_edit(c, &b->edits, span_between(span_end(b->item->text), span_end(b->item->whole)), "");
    }
    if (!j->unmatched_test)
        b->moved_joins[b->moved_count++] = qualifier_of(j->other);
    b->other_tables--;
}

/* The outer rows that are left match nothing, so the other table need not be searched for them. */
static void empty_join(call *c, analysis *a, block *b, const join *j) {
    token name = qualifier_of(j->other);
    add_to_fragment(c, a, b, j);
    b->emptied_joins[b->emptied_count++] = name;
    add_edit(c, &b->edits, j->other->text,
             analysis_format(c, a, "(SELECT * FROM %s LIMIT 0) AS %.*s", j->membership.inner.from,
                             name.size, name.text));
}

static void shorten_join(call *c, analysis *a, block *b, const join *j) {
    b->conditions = analysis_format(
        c, a, "%s AND (" OPTIONAL_MEMBERSHIP " EXISTS (SELECT 1 FROM %s WHERE %s))", b->conditions,
        j->membership.inner.from, conjunction(c, a, "1", j->terms, false));
    b->memberships++;
}

static void keep_join(block *b, const from_item *other, const char *why) {
    if (b->kept_join)
        return;
    b->kept_join = other;
    b->why_kept = why;
}

static void take_join(call *c, rewriter *w, block *b, join *j) {
    analysis *a = &w->analysis;
    if (qualifier_of(j->other).kind == TOKEN_END &&
        (j->later->using_names || j->later->join == LEFT_JOIN)) {
        keep_join(b, j->other, "the subquery has no name; give it one with AS");
        return;
    }
    if (!read_join(c, a, b, j)) {
        keep_join(b, j->other,
                  j->membership.negated
                      ? "gpumap takes a LEFT JOIN only if it looks for the rows with no match, by "
                        "equalities in ON and an IS NULL test of the key in WHERE"
                      : "no equality ties it to the table that SQLite reads first");
        return;
    }
    bool is_anti = j->unmatched_test;
    b->keeps_few |= is_anti || j->membership.inner.conditions.count;
    /* A test of the rowid cannot repeat a row. */
    if (j->is_whole && (is_anti || b->replaces_table) && !is_used_elsewhere(c, a, b, j))
        move_join(c, a, b, j);
    else if (is_anti && !has_parameter(j->other->whole))
        empty_join(c, a, b, j);
    else if (!is_anti && !has_parameter(j->other->text) &&
             gm_prefers("a filter before a join",
                        !w->is_auto || j->membership.inner.conditions.count))
        shorten_join(c, a, b, j);
    else if (!is_anti && !j->membership.inner.conditions.count)
        keep_join(b, j->other,
                  "the query needs that table's rows and has no condition on that table alone, so "
                  "gpumap expects most rows to match");
}

void take_joins(call *c, rewriter *w, block *b) {
    const from_item *first = b->at.arm->from;
    if (b->item == first) {
        for (const from_item *other = first->next; other && b->memberships < GM_MAX_MAPS;
             other = other->next)
            take_join(c, w, b, &(join){.other = other, .later = other});
    } else if (b->item == first->next && !b->item->next) {
        take_join(c, w, b, &(join){.other = first, .later = b->item});
    } else {
        keep_join(b, first,
                  "SQLite starts with a later table, and gpumap takes a join of three or more only "
                  "from its first; put that table first in FROM");
    }
}
