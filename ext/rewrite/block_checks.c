/* Whether a block can safely be rewritten, and whether that would pay. */
#include "arm_block.h"

static const char *rowid_name(const block *b, bool must_be_used) {
    static const char *const names[] = {"rowid", "_rowid_", "oid"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        token name = word_of(names[i]);
        if (names_rowid(b->columns.list, name) &&
            (!must_be_used || mentions(b->at.query->text, name)))
            return names[i];
    }
    return NULL;
}

const char *rowid_of_block(call *c, analysis *a, const block *b, bool must_be_used) {
    const char *name = rowid_name(b, must_be_used);
    token table_name = outer_name(b);
    const char *rowid =
        name ? analysis_format(c, a, "%.*s.%s", table_name.size, table_name.text, name) : NULL;
    return rowid && is_schema_table(c, b->at.query, b->item) &&
                   reads_rowid(c, a, &b->outer, span_of(rowid))
               ? rowid
               : NULL;
}

static bool has_rowid_column(const block *b) {
    for (int i = 0; i < b->columns.list.count; i++)
        if (b->columns.types[i].collation == NO_COLLATION)
            return true;
    return false;
}

/* SQLite names a result that is the rowid after its INTEGER PRIMARY KEY. */
static bool shows_rowid_column(const block *b) {
    for (const result_column *col = b->at.arm->columns; col; col = col->next) {
        const node *n = col->alias.kind == TOKEN_END ? col->value : NULL;
        while (n && n->kind == NODE_COLLATE)
            n = n->operands[0];
        if (n && n->kind == NODE_NAME && names_rowid(b->columns.list, n->name))
            return has_rowid_column(b);
    }
    return false;
}

/* A generated column's value may have a subtype, as JSON does, which a function's column would
 * lose. A view's may read the clock. */
static bool has_computed_column(const rewriter *w, const block *b) {
    return is_one_table(&b->outer) ? !b->has_stored_columns
                                   : why_not_repeatable(w, b->at, b->facts) != NULL;
}

static bool may_notice_json(const rewriter *w) {
    const char *cursor = w->spelling.text;
    for (token t; (t = next_token(&cursor)).kind != TOKEN_END;)
        if ((!sqlite3_strnicmp(t.text + (t.kind == TOKEN_QUOTED), "json", 4) &&
             !token_names(t, "json_extract")) ||
            token_names(t, "subtype"))
            return true;
    return false;
}

/* SQLite works out a view's column only where it is used, and a fragment does so for every row. So
 * if that may fail, as JSON may, it must be used only in keys and aggregates. Nor may anything be
 * able to tell that it was JSON. */
const char *why_columns_must_stay(const rewriter *w, const block *b, const aggregation *g) {
    return b->replaces_table && b->columns.has_computed && b->facts.may_fail_in_call &&
                   (!g->can_total || !g->aggregates || g->has_bare_column || may_notice_json(w) ||
                    w->facts.has_foreign_call)
               ? "a column that it computes may fail, or be JSON"
               : NULL;
}

bool can_replace_table(call *c, rewriter *w, const block *b) {
    analysis *a = &w->analysis;
    const query *q = b->at.query;
    if (w->caution >= KEEP_TABLES || is_change(w, b->at) || !b->columns.types ||
        shows_rowid_column(b) || has_computed_column(w, b))
        return false;
    /* Unlike a function's column, a rowid has no collation, and lets a later arm's apply. */
    for (const arm *later = b->at.arm->next; later && has_rowid_column(b); later = later->next)
        if (later->joined_by == UNION_ARM || b->at.arm != q->arms)
            return false;
    return (!rowid_name(b, true) || rowid_of_block(c, a, b, true)) &&
           (q == a->syntax.body ||
            is_accepted(c, a,
                        stand_alone(c, a, q, "%.*s", b->at.arm->text.size, b->at.arm->text.text)));
}

static bool may_read_own_table(call *c, const block *b, const query *q) {
    for (const from_item *item = q->arms->from; item; item = item->next)
        if (same_name(item->name, b->item->name) || !is_schema_table(c, q, item))
            return true;
    return has_subquery(q->arms->where);
}

/* Whether an IN goes to the b-tree of the table that is being changed, and not to a copy of it. */
static bool may_search_own_table(call *c, rewriter *w, const block *b) {
    bool may_read = false;
    for (int i = 0; i < b->conjuncts.count; i++) {
        const node *n = b->conjuncts.each[i]->node, *test = membership_in(n);
        may_read |= test && test->query ? may_read_own_table(c, b, test->query) : has_subquery(n);
    }
    return may_read && find_line(plan_of(c, &w->analysis, edited_select(c, w, &(edit_list){0})),
                                 "* FOR IN-OPERATOR");
}

/* If rows are changed at once, a correlated subquery in an UPDATE sees the changes. A DELETE finds
 * all its rows first if it has one, and would no longer if that were taken out. */
bool may_see_own_changes(call *c, rewriter *w, const block *b) {
    if (!is_change(w, b->at) || !changes_rows_at_once(&w->analysis.syntax))
        return false;
    if (may_search_own_table(c, w, b))
        return true;
    for (int i = 0; i < b->conjuncts.count; i++)
        if (b->fates[i] == MOVES_AS_CONDITION && has_subquery(b->conjuncts.each[i]->node))
            return true;
    for (int i = 0; i < b->conjuncts.count && b->has_correlation; i++) {
        const node *n = b->conjuncts.each[i]->node, *test = membership_in(n);
        if (b->fates[i] == STAYS
                ? has_subquery(n)
                : w->analysis.syntax.kind == UPDATES && b->fates[i] == MOVES_AS_MEMBERSHIP &&
                      test->kind == NODE_EXISTS && may_read_own_table(c, b, test->query))
            return true;
    }
    return false;
}

static bool is_in_a_file(call *c, const block *b) {
    char *schema = b->item->schema.kind == TOKEN_END ? NULL : token_text(c, b->item->schema),
         *name = token_text(c, b->item->name);
    bool is_in_temp = !schema && name &&
                      sqlite3_table_column_metadata(c->db, "temp", name, NULL, NULL, NULL, NULL,
                                                    NULL, NULL) == SQLITE_OK;
    bool is_in_main = !schema && name &&
                      sqlite3_table_column_metadata(c->db, "main", name, NULL, NULL, NULL, NULL,
                                                    NULL, NULL) == SQLITE_OK;
    const char *file = sqlite3_db_filename(c->db, is_in_temp ? "temp" : schema ? schema : "main");
    sqlite3_free(schema);
    sqlite3_free(name);
    /* One that is not found is a view, or is in some attached file. */
    return (file && *file) || !(schema || is_in_temp || is_in_main);
}

/* Whether a sample shows that so many rows pass such a small membership that SQLite is quicker to
 * test each than to look each up by its rowid. It is taken only where that leaves no lock behind.
 */
static bool most_rows_pass(call *c, rewriter *w, const block *b) {
    enum { SAMPLE_ROWS = 256, SMALL_ROWS = 5000 };
    analysis *a = &w->analysis;
    const arm *of = b->at.arm;
    if (!ok(c) || b->other_tables || !of->where || has_parameter(of->where->text) ||
        !may_read_ahead(c, w))
        return false;
    token name = outer_name(b);
    const char *sample = stand_alone(
        c, a, b->at.query, "SELECT count(*) FROM (SELECT * FROM %s LIMIT %d) AS %.*s WHERE %.*s",
        b->outer.from, SAMPLE_ROWS, name.size, name.text, of->where->text.size,
        of->where->text.text);
    bool most = has_only_small_subqueries(c, of->where, SMALL_ROWS) &&
                facts_of_program(c, w, sample).is_repeatable &&
                sql_integer(c, "%s", sample) > SAMPLE_ROWS / 3;
    /* The file may be locked, say, which is the statement's own to meet. */
    if (c->error_code == SQLITE_BUSY || c->error_code == SQLITE_LOCKED)
        forget_failure(c);
    return forget_rejection(c) && most;
}

/* Whether a condition is of a sort that few rows tend to pass. */
static bool is_selective(const node *n) {
    if (n->kind == NODE_OR)
        return is_selective(n->operands[0]) && is_selective(n->operands[1]);
    if (n->kind == NODE_AND)
        return is_selective(n->operands[0]) || is_selective(n->operands[1]);
    return is_equality(n) || (!n->negated && n->kind >= NODE_BETWEEN && n->kind <= NODE_GLOB);
}

static bool is_extreme_of_rowid(const expression *e, void *context) {
    const block *b = context;
    const expression *argument = e->has & HAS_AGGREGATE && e->list ? e->list : NULL;
    const int number =
        argument && argument->input ? column_named(b->columns.list, word_of(argument->column)) : 0;
    return argument && argument->input &&
           (number < 0 || b->columns.types[number].collation == NO_COLLATION);
}

static bool reads_whole_table(const block *b, const plan_line *loop) {
    bool stops = false;
    for (int i = 0; i < b->bound->results.count; i++)
        stops |= any_expression(b->bound->results.each[i], is_extreme_of_rowid, (void *)b);
    return line_says(loop, "SCAN *") || (is_scan_for_extreme(loop) && !stops);
}

/* SQLite has those from the b-tree's pages alone. */
static bool is_bare_count(const block *b) {
    const expression *only = b->bound->results.count == 1 ? b->bound->results.each[0] : NULL;
    return only && only->has & HAS_AGGREGATE && !only->inputs;
}

/* SQLite may move a condition into a subquery, and search an index with it. */
static bool has_loop(query_plan plan, const plan_line *loop) {
    for (int i = 0; i < plan.count; i++)
        if (is_same_line(&plan.lines[i], loop))
            return true;
    return false;
}

/* For a block with no membership. Handing a row over costs more than SQLite takes to scan it. */
static const char *reason_for_report(call *c, rewriter *w, const block *b, const aggregation *g) {
    const query_plan plan = plan_of_arm(c, w, b->at);
    const plan_line *loop = first_loop(plan, 0);
    /* SQLite makes a GROUP BY of a DISTINCT whose rows are to be sorted. */
    const bool sorts = find_child(plan, 0, "USE TEMP B-TREE FOR ORDER BY") || g->is_sorted ||
                       (b->at.query->order_by && w->facts.sorts &&
                        find_child(plan, 0, "USE TEMP B-TREE FOR DISTINCT"));
    const bool has_totals = g->can_total && g->aggregates;
    if (!loop || !has_loop(w->plan, loop) ||
        (w->facts.has_count && !b->conjuncts.count && !b->at.arm->group_by && is_bare_count(b)) ||
        (!reads_whole_table(b, loop) &&
         (!has_totals ||
          (!sorts && !line_says(loop, "* USING INDEX *") && !line_says(loop, "*(rowid[<>]*")))))
        return "SQLite finds the answer in an index";
    if ((b->at.may_stop || b->at.query->limit) && !sorts && (!has_totals || b->at.arm->group_by))
        return "SQLite may stop after a few rows";
    if (!g->can_total && !g->has_top && !is_selective(b->at.arm->where))
        return "most of its rows may be wanted, and SQLite reads those sooner than it is given "
               "them";
    if (!g->is_sorted && !is_in_a_file(c, b))
        return "the table is not in a file";
    /* The rows that a view drops take time too, and only the fragment can count those. */
    const bool can_count = is_schema_table(c, b->at.query, b->item) || !reads_whole_table(b, loop);
    return can_count && may_have_few_rows(c, w, b->at, loop) ? "it comes to few rows" : NULL;
}

/* It goes by SQLite's plan for the statement with no memberships. */
static const char *reason_by_cost(call *c, rewriter *w, const block *b, const aggregation *g) {
    if (!b->memberships)
        return reason_for_report(c, w, b, g);
    edit_list without = {0};
    for (int i = 0; i < b->edits.count; i++)
        add_edit(c, &without, b->edits.each[i].old, b->edits.each[i].text);
    for (int i = 0; i < b->conjuncts.count; i++)
        if (b->fates[i] >= MOVES_AS_MEMBERSHIP)
            add_edit(c, &without, b->conjuncts.each[i]->node->text, "1");
    query_plan plan = plan_of(c, &w->analysis, edited_select(c, w, &without));
    sqlite3_free(without.each);
    const plan_line *loop = outer_loop_over(plan, outer_name(b));
    /* A count of a whole table is listed by the table's name, and not by its alias. */
    if (!loop && !b->other_tables && b->item->name.kind != TOKEN_END)
        loop = outer_loop_over(plan, b->item->name);
    bool is_view = !is_schema_table(c, b->at.query, b->item);
    if (!plan.count || (loop ? strncmp(loop->detail, "SCAN ", 5) != 0
                             : !is_view || b->other_tables || find_line(plan, "SEARCH *")))
        return "SQLite finds the table's rows through an index, or inside another loop";
    bool sorts = find_line(plan, "USE TEMP B-TREE FOR ORDER BY") ||
                 find_line(plan, "USE TEMP B-TREE FOR GROUP BY");
    if (loop && !g->can_total &&
        (strstr(loop->detail, " USING INDEX ") ||
         (strstr(loop->detail, " INDEX ") && (b->at.query->order_by || b->at.arm->group_by) &&
          !sorts)))
        return "an index gives SQLite the rows in order";
    if ((b->at.may_stop || b->at.query->limit) && !sorts && (!g->aggregates || b->at.arm->group_by))
        return "SQLite may stop after a few rows";
    if (!b->replaces_table &&
        ((!is_change(w, b->at) && b->other_tables) || most_rows_pass(c, w, b)))
        return "looking each row up again would cost more than is saved";
    return g->can_total || is_change(w, b->at) || is_in_a_file(c, b) ? NULL
                                                                     : "the table is not in a file";
}

const char *reason_sqlite_wins(call *c, rewriter *w, const block *b, const aggregation *g) {
    const char *why = reason_by_cost(c, w, b, g);
    return !gm_prefers("SQLite for a whole block", why) ? NULL : why ? why : "it is the quicker";
}
