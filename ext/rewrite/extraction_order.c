/* Chooses the terms on which an extraction's fragment gives its rows, by the original's plan. */
#include "extraction.h"

/* An UPDATE is judged by a SELECT, which may scan a covering index. The UPDATE would not; but it
 * might search one, unless it has nothing to search with. */
bool is_plan_of_change(const rewriter *w, site at, expression_list conjuncts) {
    bool may_search = false;
    for (int i = 0; i < conjuncts.count; i++)
        may_search |= may_be_searched_with(conjuncts.each[i]->node);
    return !is_change(w, at) || !may_search ||
           !find_child(w->plan, 0, "SCAN * USING COVERING INDEX *");
}

/* The loop at the top of a plan that is about a table; NULL unless there is just one. */
static const plan_line *only_loop_over(query_plan plan, token name) {
    const plan_line *found = NULL;
    for (const plan_line *line = plan.lines; line < plan.lines + plan.count; line++) {
        if (line->parent || !is_loop(line) || !is_about(line, name))
            continue;
        if (found)
            return NULL;
        found = line;
    }
    return found;
}

static query_plan plan_of_item(call *c, analysis *a, const extraction *x) {
    return plan_of(c, a, stand_alone(c, a, x->at.query, "SELECT 1 FROM %s", x->outer.from));
}

/* A view is listed by the name of the table under it, which may be another item's name too. */
static bool is_outer_tables_loop(call *c, rewriter *w, const extraction *x, query_plan plan,
                                 const plan_line *loop) {
    if (is_schema_table(c, x->at.query, x->item))
        return loop == only_loop_over(plan, qualifier_of(x->item));
    query_plan alone = plan_of_item(c, &w->analysis, x);
    return alone.count && !is_over_subquery(plan, loop) &&
           loop == only_loop_over(plan, table_of_line(alone.lines));
}

/* A moved join repeats the outer row at once, where SQLite would search again in between. */
static bool joins_cannot_repeat(const extraction *x, query_plan plan) {
    for (int i = 0; i < x->moved_count; i++) {
        const plan_line *line = only_loop_over(plan, x->moved_joins[i]);
        if (!line || !line_says(line, "SEARCH * USING INTEGER PRIMARY KEY (rowid=[?])"))
            return false;
    }
    return true;
}

/* SQLite reads a row's columns only as it needs them, and so perhaps after a write. */
static const char *why_not_resumable(call *c, const extraction *x, query_plan plan) {
    return !is_schema_table(c, x->at.query, x->item) || !x->replaces_table ||
                   x->other_tables > x->emptied_count || x->at.is_held ||
                   !joins_cannot_repeat(x, plan)
               ? "the connection may write between two of its rows, and gpumap can go on from "
                 "there only for one table's own"
               : NULL;
}

static const char *with_index_choice(call *c, analysis *a, const extraction *x,
                                     const char *choice) {
    const from_item *item = x->item;
    token name = outer_name(x);
    return analysis_format(c, a, "%.*s AS %.*s %s", item->table.size, item->table.text, name.size,
                           name.text, choice);
}

static bool has_rowid(call *c, analysis *a, const extraction *x) {
    return is_schema_table(c, x->at.query, x->item) && outer_rowid(c, a, x, false);
}

/* The table, held to its own b-tree; or NULL if that cannot be named. SQLite ignores NOT INDEXED
 * for a table with no rowid, whose key is among the indexes of its constraints. */
static const char *with_own_tree(call *c, analysis *a, const extraction *x) {
    if (has_rowid(c, a, x))
        return with_index_choice(c, a, x, "NOT INDEXED");
    for (int number = 1; is_schema_table(c, x->at.query, x->item); number++) {
        const char *from =
            with_index_choice(c, a, x,
                              analysis_format(c, a, "INDEXED BY \"sqlite_autoindex_%w_%d\"",
                                              text_of_token(c, a, x->item->name), number));
        const query_plan plan = plan_of(c, a, analysis_format(c, a, "SELECT 1 FROM %s", from));
        if (!plan.count || is_in_table_order(plan.lines))
            return plan.count ? from : NULL;
    }
    return NULL;
}

static bool name_own_tree(call *c, analysis *a, extraction *x) {
    const char *from = with_own_tree(c, a, x);
    x->fragment_from = from ? from : x->fragment_from;
    return from;
}

static int columns_in_key(call *c, const extraction *x) {
    int count = 0;
    for (int i = 0; i < x->columns.list.count; i++)
        count += facts_of_column(c, x->at.query, x->item, word_of(x->columns.list.names[i]))
                     .is_in_primary_key;
    return count;
}

static bool is_result_name(const arm *of, const node *n) {
    const result_column *col = of->columns;
    while (col && (n->qualified || !same_name(col->alias, n->name)))
        col = col->next;
    return col;
}

/* An ORDER BY that has the table's INTEGER PRIMARY KEY leaves no ties. If it starts with that,
 * SQLite would not sort a function's rows, as it does the table's. */
static bool is_fully_sorted(const extraction *x) {
    const query *q = x->at.query;
    if (!x->at.only_sorts || x->other_tables || !x->columns.types)
        return false;
    for (const node *term = q->order_by ? q->order_by->next : NULL; term; term = term->next) {
        int at = term->kind == NODE_NAME && !is_result_name(x->at.arm, term)
                     ? column_named(x->columns.list, term->name)
                     : -1;
        if (at >= 0 && x->columns.types[at].collation == NO_COLLATION)
            return true;
    }
    return false;
}

#define OTHER_ORDER "the order of its rows can show, and SQLite's is not that of the table"

/* Has the fragment read its table in the table's own order, whatever SQLite makes of its text. */
static const char *keep_table_order(call *c, rewriter *w, extraction *x, const aggregation *g) {
    analysis *a = &w->analysis;
    const node *where = x->at.arm->where;
    bool searches = line_says(x->loop, "SEARCH *");
    /* Without the memberships to search with, SQLite might search for each arm of an OR. */
    bool may_split = searches && where && mentions(where->text, word_of("OR"));
    bool scans_for_change =
        is_change(w, x->at) && line_says(x->loop, "SCAN * USING COVERING INDEX *");
    if ((!is_in_table_order(x->loop) && !scans_for_change) || may_split)
        return OTHER_ORDER;
    if (!x->replaces_table && !has_rowid(c, a, x) && columns_in_key(c, x) > 1)
        return "the order of its rows can show, and a search for their keys might have another";
    if (name_own_tree(c, a, x))
        return NULL;
    const expression_list terms = g->has_top ? x->bound->order : (expression_list){0};
    if (!is_scanned_in_table_order(c, a, &x->outer, terms) ||
        (searches && !is_schema_table(c, x->at.query, x->item)))
        return "the order of its rows can show, and SQLite might read them through an index";
    return NULL;
}

/* When it runs, a fragment finds out whether the order of the rows shows in their totals. If so,
 * and that is not the table's, SQLite runs it by the original's loop. */
static const char *choose_terms_of_totals(call *c, rewriter *w, extraction *x,
                                          const aggregation *g) {
    analysis *a = &w->analysis;
    const span index = index_of_loop(x->loop);
    if (x->at.is_interleaved) {
        const char *why = may_stream(c, w) && !g->is_sorted && x->at.arm->group_by
                              ? why_index_keeps_groups(c, w, x)
                              : NULL;
        w->has_streamed_report |= !why;
        return why ? why
                   : "SQLite gives each group as it comes to it, and the connection may write "
                     "meanwhile";
    }
    x->terms = index.text ? IN_INDEX_ORDER : IN_TABLE_ORDER;
    if (w->facts.goes_backwards ||
        (!index.text && !is_in_table_order(x->loop) && !is_scan_for_extreme(x->loop)))
        return OTHER_ORDER;
    if (index.text && is_schema_table(c, x->at.query, x->item))
        x->fragment_from = with_index_choice(
            c, a, x, analysis_format(c, a, "INDEXED BY \"%w\"", analysis_copy(c, a, index)));
    else if (!index.text)
        name_own_tree(c, a, x);
    /* A partial index cannot be named without its condition. */
    if (!is_accepted(c, a, stand_alone(c, a, x->at.query, "SELECT 1 FROM %s", x->fragment_from)))
        return OTHER_ORDER;
    /* Where its loop cannot be named, SQLite may choose another once the later clauses are gone. */
    if (x->fragment_from == x->outer.from && g->clauses != g->grouping &&
        !fragment_keeps_terms(
            c, w, x, plan_of(c, a, fragment_for(c, w, x, g->results, span_of(g->grouping)))))
        return OTHER_ORDER;
    return g->is_sorted || !x->at.arm->group_by ? NULL : why_index_keeps_groups(c, w, x);
}

static bool sorts_by_itself(call *c, rewriter *w, const extraction *x, const aggregation *g) {
    const char *select = fragment_for(c, w, x, g->results, span_of(g->grouping));
    return find_child(plan_of(c, &w->analysis, select), 0, "USE TEMP B-TREE FOR GROUP BY");
}

/* Whether SQLite counts on its rows' being in an order that no index gives them. It has then
 * inferred that from an equality, which may be in a view: plan/equalities.h. */
static bool infers_order(call *c, rewriter *w, const extraction *x, const aggregation *g) {
    const query_plan plan = plan_of_arm(c, w, x->at);
    const plan_line *loop = first_loop(plan, 0);
    if (!loop || index_of_loop(loop).text)
        return false;
    return x->at.arm->group_by ? !g->is_sorted
           : mentions(x->at.arm->text, word_of("DISTINCT"))
               ? !find_child(plan, 0, "USE TEMP B-TREE FOR *DISTINCT*")
               : is_scan_for_extreme(loop);
}

const char *choose_terms(call *c, rewriter *w, extraction *x, const aggregation *g) {
    const bool is_table = is_schema_table(c, x->at.query, x->item);
    const bool has_totals = g->can_total && g->aggregates;
    if (g->can_total && !is_table && w->facts.has_equality && infers_order(c, w, x, g))
        return "SQLite may take a view's column for a constant";
    if (has_totals && x->at.arm->group_by && g->is_sorted) {
        if ((x->at.is_interleaved || g->has_constant_key) && !sorts_by_itself(c, w, x, g))
            return "SQLite sorts its groups, and would take the fragment's from an index";
        x->at.is_interleaved = w->facts.may_write;
    }
    /* SQLite sorts all the rows before it gives the first of their top, even in a subquery. */
    x->at.is_interleaved &= g->aggregates || !g->has_top;
    if (!x->at.is_interleaved && !(has_totals && x->at.arm->group_by && !g->is_sorted) &&
        (!x->at.order_shows || (is_table && is_fully_sorted(x))))
        return NULL;
    query_plan plan = plan_of_arm(c, w, x->at);
    const plan_line *loop = x->loop = first_loop(plan, 0);
    if (!w->knows_plan || !is_plan_of_change(w, x->at, x->conjuncts))
        return UNKNOWN_ORDER;
    if (!loop || !is_outer_tables_loop(c, w, x, plan, loop) ||
        (x->other_tables > x->emptied_count && !joins_cannot_repeat(x, plan)))
        return OTHER_ORDER;
    /* For a row-value IN, SQLite goes by the order of the inner rows. */
    if (line_says(loop, "SEARCH *") && has_kind(x->at.arm->where, NODE_ROW))
        return OTHER_ORDER;
    if (has_totals)
        return choose_terms_of_totals(c, w, x, g);
    if (x->at.is_interleaved && g->can_total && x->at.arm->distinct.text &&
        index_of_loop(loop).text && !w->facts.seeks_past && may_stream(c, w))
        w->has_streamed_report |= !why_index_keeps_groups(c, w, x);
    x->terms = x->at.is_interleaved ? ONE_AT_A_TIME : IN_TABLE_ORDER;
    const char *why = keep_table_order(c, w, x, g);
    return why || !x->at.is_interleaved ? why : why_not_resumable(c, x, plan);
}

bool may_be_read_after_write(call *c, rewriter *w, const extraction *x) {
    if (!x->at.is_run_again)
        return false;
    query_plan alone = plan_of_item(c, &w->analysis, x);
    for (const plan_line *own = alone.lines; own < alone.lines + alone.count; own++)
        for (const plan_line *line = w->plan.lines; line < w->plan.lines + w->plan.count; line++)
            if (is_loop(own) && is_loop(line) && is_about(line, table_of_line(own)) &&
                is_correlated_line(w->plan, line))
                return true;
    return !w->knows_plan || !alone.count;
}

bool fragment_keeps_terms(call *c, rewriter *w, const extraction *x, query_plan plan) {
    const plan_line *loop = first_loop(plan, 0);
    if (x->terms == AS_A_SET || !loop)
        return x->terms == AS_A_SET;
    span wanted = index_of_loop(x->loop), index = index_of_loop(loop);
    return is_outer_tables_loop(c, w, x, plan, loop) &&
           (x->terms == IN_INDEX_ORDER ? index.text && index.size == wanted.size &&
                                             !memcmp(index.text, wanted.text, index.size)
                                       : is_in_table_order(loop));
}

/* ---- EXCEPT and INTERSECT ---- */

/* A merge takes its arms' rows as it goes, unless they have to be sorted. */
static bool merges_as_it_goes(query_plan plan) {
    for (int i = 0; i < plan.count; i++) {
        const plan_line *line = &plan.lines[i];
        if ((line_says(line, "LEFT") || line_says(line, "RIGHT")) &&
            !find_child(plan, line->id, "MERGE *") &&
            !find_child(plan, line->id, "USE TEMP B-TREE FOR ORDER BY"))
            return true;
    }
    return false;
}

/* Of rows that are equal but not the same, the order of the first arm decides which is kept. A
 * whole answer leaves that to SQLite when it meets any. */
const char *choose_terms_of_set(call *c, rewriter *w, extraction *x, bool is_whole) {
    analysis *a = &w->analysis;
    const query *q = x->at.query;
    query_plan plan =
        q == a->syntax.body
            ? w->plan
            : plan_of(c, a, stand_alone(c, a, q->outer, "%.*s", q->text.size, q->text.text));
    if (q->order_by && !q->limit && q != a->syntax.body)
        return "SQLite may or may not heed its ORDER BY";
    /* An outer ORDER BY may make a merge of it. */
    if (w->facts.may_write || (x->at.is_interleaved && merges_as_it_goes(w->plan)))
        return "SQLite would merge its arms as it went, and the connection may write meanwhile";
    x->at.is_interleaved = false;
    x->at.order_shows = !is_whole;
    const plan_line *loop = outer_loop_over(plan, outer_name(x));
    const char *why = choose_terms(c, w, x, &(aggregation){0});
    if (!why && !is_whole && find_line(w->plan, "MERGE *") &&
        (!loop || !is_same_line(loop, x->loop)))
        return OTHER_ORDER;
    return why;
}
