/*
 * Finds the joins that are memberships of an extraction's outer table.
 *
 * One whose table is not otherwise used is moved to the fragment. Any other stays, and the fragment
 * only spares it the outer rows that it would drop.
 */
#include "extraction.h"

typedef struct join {
    const bound_input *input;
    const from_item *other;   /* that input's */
    const bound_input *later; /* of that and the outer table, which has the ON or USING */
    membership membership;
    expression_list terms;       /* its keys and its inner conditions, */
    expression_list outer_terms; /* and any more in its ON that are of the outer table alone */
    bool *is_taken;              /* for each of the WHERE's conjuncts */
    const expression *unmatched_test;
    bool is_whole; /* there is nothing else in its ON */
} join;

/* The conjuncts of its ON or USING. False if the second names a column that is some other table's.
 */
static bool list_join_terms(call *c, rewriter *w, const extraction *x, const join *j,
                            expression_list *terms) {
    const bound_input *earlier = j->later == j->input ? x->outer.input : j->input;
    const token left = j->later == j->input ? outer_name(x) : qualifier_of(j->other),
                right = j->later == j->input ? qualifier_of(j->other) : outer_name(x);
    bool are_known = true;
    *terms = j->later->terms;
    for (const node *name = j->later->item->using_names; name; name = name->next) {
        const expression *equality =
            bind_equality(c, scope_at(c, w, x->at),
                          analysis_format(c, &w->analysis, "%.*s.%.*s = %.*s.%.*s", left.size,
                                          left.text, name->text.size, name->text.text, right.size,
                                          right.text, name->text.size, name->text.text),
                          earlier, j->later);
        add_expression(c, &w->analysis, terms, equality);
        are_known &= equality != NULL;
    }
    return are_known;
}

static bool is_of_outer(const extraction *x, const expression *e) {
    return is_only_of(e, x->outer.inputs);
}

static bool read_join(call *c, rewriter *w, const extraction *x, join *j) {
    analysis *a = &w->analysis;
    membership *m = &j->membership;
    *m = join_with(c, a, &x->outer, j->input, j->later->item->join == LEFT_JOIN);
    expression_list on;
    j->is_whole = list_join_terms(c, w, x, j, &on);
    for (int i = 0; i < on.count; i++)
        if (!m->negated && is_of_outer(x, on.each[i]))
            add_expression(c, a, &j->outer_terms, on.each[i]);
        else if (add_conjunct(c, a, &x->outer, on.each[i], m))
            add_expression(c, a, &j->terms, on.each[i]);
        else
            j->is_whole = false;
    j->is_taken = statement_allocate(c, &a->syntax, x->conjuncts.count);
    for (int i = 0; i < x->conjuncts.count && ok(c) && !j->unmatched_test; i++) {
        const expression *e = x->conjuncts.each[i];
        if (x->fates[i] != STAYS ||
            !(m->negated ? keeps_only_unmatched(c, a, e, m)
                         : !is_of_outer(x, e) && add_conjunct(c, a, &x->outer, e, m)))
            continue;
        j->is_taken[i] = true;
        if (m->negated)
            j->unmatched_test = e;
        else
            add_expression(c, a, &j->terms, e);
    }
    return ok(c) && m->width && (!m->negated || (j->is_whole && j->unmatched_test));
}

static bool is_part_of_join(const extraction *x, const join *j, const char *at) {
    for (int i = 0; i < x->conjuncts.count; i++)
        if ((j->is_taken[i] || x->fates[i] == MOVES_WITH_JOIN) &&
            at >= x->conjuncts.each[i]->node->text.text &&
            at < span_end(x->conjuncts.each[i]->node->text))
            return true;
    return (at >= j->other->whole.text && at < span_end(j->other->whole)) ||
           (at >= j->later->item->whole.text && at < span_end(j->later->item->whole)) ||
           (at >= x->item->text.text && at < span_end(x->item->text));
}

/* Whether any word in the rest of the arm could be the other table's name, or one of its columns.
 * A join with a bare rowid has no extraction. */
static bool is_used_elsewhere(call *c, analysis *a, const extraction *x, const join *j) {
    const arm *of = x->at.arm;
    column_list columns = columns_of(c, a, x->at.query, j->membership.inner.from);
    for (const result_column *col = of->columns; col; col = col->next)
        if (!col->value && col->text.size == 1)
            return true;
    const char *cursor = of->text.text,
               *end = x->at.query->arms->next ? span_end(of->text) : span_end(x->at.query->text);
    for (token t, last = {0}; (t = next_token(&cursor)).text < end; last = t) {
        const char *ahead = cursor;
        token after = next_token(&ahead);
        if (!token_is_name(t) || token_is(after, "(") || token_is(last, "AS") ||
            is_part_of_join(x, j, t.text))
            continue;
        bool is_first_ones = x->item == of->from && column_named(x->columns.list, t) >= 0;
        if (token_is(after, ".")
                ? same_name(t, qualifier_of(j->other))
                : !token_is(last, ".") && !is_first_ones && column_named(columns, t) >= 0)
            return true;
    }
    return !columns.count;
}

/* CROSS keeps the outer table the outer loop, should SQLite run the fragment. */
static void add_to_fragment(call *c, analysis *a, extraction *x, const join *j) {
    const char *cross = x->at.order_shows || x->at.is_interleaved ? "CROSS " : "";

    x->joins =
        analysis_format(c, a, "%s %sJOIN %s ON %s", x->joins, j->unmatched_test ? "LEFT " : cross,
                        j->membership.inner.from, conjunction_of(c, a, "", j->terms));
    expression_list conditions = j->outer_terms;
    add_expression(c, a, &conditions, j->unmatched_test);
    x->conditions = conjunction_of(c, a, x->conditions, conditions);
    x->joins_have_parameters |=
        has_parameter(j->other->whole) || has_parameter(j->later->item->whole);
    for (int i = 0; i < x->conjuncts.count; i++)
        x->fates[i] = j->is_taken[i] ? MOVES_WITH_JOIN : x->fates[i];
    x->memberships++;
}

static void move_join(call *c, analysis *a, extraction *x, const join *j) {
    add_to_fragment(c, a, x, j);
    if (j->later == j->input) {
        add_edit(c, &x->edits, j->other->whole, "");
    } else {
        add_edit(c, &x->edits, span_between(j->other->whole.text, x->item->text.text), "");
        add_edit(c, &x->edits, span_between(span_end(x->item->text), span_end(x->item->whole)), "");
    }
    if (!j->unmatched_test)
        x->moved_joins[x->moved_count++] = qualifier_of(j->other);
    x->other_tables--;
}

/* The outer rows that are left match nothing, so the other table need not be searched for them. */
static void empty_join(call *c, analysis *a, extraction *x, const join *j) {
    token name = qualifier_of(j->other);
    add_to_fragment(c, a, x, j);
    x->emptied_joins[x->emptied_count++] = name;
    add_edit(c, &x->edits, j->other->text,
             analysis_format(c, a, "(SELECT * FROM %s LIMIT 0) AS %.*s", j->membership.inner.from,
                             name.size, name.text));
}

static void shorten_join(call *c, analysis *a, extraction *x, const join *j) {
    expression_list terms = {0};
    for (int i = 0; i < j->terms.count; i++)
        if (!has_parameter(j->terms.each[i]->node->text))
            add_expression(c, a, &terms, j->terms.each[i]);
    x->optional = analysis_format(c, a, "%s%sEXISTS (SELECT 1 FROM %s WHERE %s)", x->optional,
                                  x->optional_count++ ? " AND " : "", j->membership.inner.from,
                                  terms.count ? conjunction_of(c, a, "", terms) : "1");
    x->memberships++;
}

static void keep_join(extraction *x, const from_item *other, const char *why) {
    if (x->kept_join)
        return;
    x->kept_join = other;
    x->why_kept = why;
}

/* SQLite takes the rows of one table to be distinct if it is asked for their rowids. */
static bool may_skip_distinct(span text) {
    return mentions(text, word_of("DISTINCT")) && mentions_rowid(text);
}

static void take_join(call *c, rewriter *w, extraction *x, join *j) {
    analysis *a = &w->analysis;
    if (qualifier_of(j->other).kind == TOKEN_END &&
        (j->later->item->using_names || j->later->item->join == LEFT_JOIN)) {
        keep_join(x, j->other, "the subquery has no name; give it one with AS");
        return;
    }
    if (!read_join(c, w, x, j)) {
        keep_join(x, j->other,
                  j->membership.negated
                      ? "gpumap takes a LEFT JOIN only if it looks for the rows with no match, by "
                        "equalities in ON and an IS NULL test of the key in WHERE"
                      : "no equality ties it to the table that SQLite reads first");
        return;
    }
    bool is_anti = j->unmatched_test;
    x->keeps_few |= is_anti || j->membership.inner.conditions.count;
    /* A test of the rowid cannot repeat a row. */
    const bool may_repeat = x->replaces_table && !may_skip_distinct(a->syntax.text);
    if (j->is_whole && (is_anti || may_repeat) && !is_used_elsewhere(c, a, x, j))
        move_join(c, a, x, j);
    else if (is_anti && !has_parameter(j->other->whole))
        empty_join(c, a, x, j);
    else if (!is_anti && !has_parameter(j->other->text) &&
             gm_prefers("a filter before a join",
                        !w->is_auto || j->membership.inner.conditions.count))
        shorten_join(c, a, x, j);
    else if (!is_anti && !j->membership.inner.conditions.count)
        keep_join(x, j->other,
                  "the query needs that table's rows and has no condition on that table alone, so "
                  "gpumap expects most rows to match");
}

static join join_of(const bound_input *other, const bound_input *later) {
    return (join){.input = other, .other = other->item, .later = later};
}

void take_joins(call *c, rewriter *w, extraction *x) {
    const bound_input *first = x->bound->inputs, *outer = x->outer.input;
    join j;
    if (outer == first) {
        for (const bound_input *other = first->next; other && x->memberships < GM_MAX_MAPS;
             other = other->next) {
            j = join_of(other, other);
            take_join(c, w, x, &j);
        }
    } else if (outer == first->next && !outer->next) {
        j = join_of(first, outer);
        take_join(c, w, x, &j);
    } else {
        keep_join(x, first->item,
                  "SQLite starts with a later table, and gpumap takes a join of three or more only "
                  "from its first; put that table first in FROM");
    }
}
