/* Whether an extraction can safely be rewritten, and whether that would pay. */
#include "extraction.h"

static const char *rowid_name(const extraction *x, bool must_be_used) {
    static const char *const names[] = {"rowid", "_rowid_", "oid"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        token name = word_of(names[i]);
        if (names_rowid(x->columns.list, name) &&
            (!must_be_used || mentions(x->at.query->text, name)))
            return names[i];
    }
    return NULL;
}

const char *outer_rowid(call *c, analysis *a, const extraction *x, bool must_be_used) {
    const char *name = rowid_name(x, must_be_used);
    token table_name = outer_name(x);
    const char *rowid =
        name ? analysis_format(c, a, "%.*s.%s", table_name.size, table_name.text, name) : NULL;
    return rowid && is_schema_table(c, x->at.query, x->item) &&
                   reads_rowid(c, a, &x->outer, span_of(rowid))
               ? rowid
               : NULL;
}

static bool has_rowid_column(const extraction *x) {
    for (int i = 0; i < x->columns.list.count; i++)
        if (x->columns.types[i].collation == NO_COLLATION)
            return true;
    return false;
}

/* SQLite names a result that is the rowid after its INTEGER PRIMARY KEY. */
static bool shows_rowid_column(const extraction *x) {
    for (const result_column *col = x->at.arm->columns; col; col = col->next) {
        const node *n = col->alias.kind == TOKEN_END ? col->value : NULL;
        while (n && n->kind == NODE_COLLATE)
            n = n->operands[0];
        if (n && n->kind == NODE_NAME && names_rowid(x->columns.list, n->name))
            return has_rowid_column(x);
    }
    return false;
}

/* A function's column cannot stand for one that is generated as it is read. That may have a
 * subtype, as JSON does; and if it is a whole real, SQLite sorts and stores it as an integer. A
 * function is told which of only its first columns are used. */
bool may_use_generated_column(call *c, rewriter *w, const extraction *x) {
    enum { TOLD_COLUMNS = 63 };
    const query *q = x->at.query;
    if (!x->facts.generates_by_call && !x->facts.may_generate_real)
        return false;
    const program_facts used =
        facts_of_program(c, w, stand_alone(c, &w->analysis, q, "%.*s", q->text.size, q->text.text));
    return !used.is_accepted || x->columns.list.count > TOLD_COLUMNS ||
           (used.generates_by_call && x->facts.generates_by_call) ||
           (used.may_generate_real && x->facts.may_generate_real);
}

/* A view's column may read the clock. */
static bool has_computed_column(const rewriter *w, const extraction *x) {
    return x->uses_generated_column ||
           (is_one_table(&x->outer) ? !x->has_stored_columns && !x->facts.generates_by_call
                                    : why_not_repeatable(w, x->at, x->facts) != NULL);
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

static bool has_column_outside_aggregates(call *c, analysis *a, const expression *e) {
    if (!e || (e->node && is_aggregate(c, a, e->node)))
        return false;
    bool has_one = e->input || (e->block && e->inputs);
    for (int i = 0; i < MAX_OPERANDS; i++)
        has_one |= has_column_outside_aggregates(c, a, e->operands[i]);
    for (const expression *item = e->list; item; item = item->next)
        has_one |= has_column_outside_aggregates(c, a, item);
    return has_one;
}

/* Aggregates over no rows give one row, for which SQLite computes a view's columns from NULLs. */
static bool may_compute_from_nulls(call *c, rewriter *w, const bound_block *bound) {
    bool may =
        !bound->result_names || has_column_outside_aggregates(c, &w->analysis, bound->having);
    for (int i = 0; i < bound->results.count; i++)
        may |= has_column_outside_aggregates(c, &w->analysis, bound->results.each[i]);
    return may && !bound->keys.count;
}

typedef struct bare_search {
    call *c;
    analysis *a;
    const arm *own;
    bool has_aggregate, has_column;
} bare_search;

/* A subquery may have either, even an aggregate that belongs to the arm around it. */
static void look_beside_aggregates(bare_search *s, const node *n) {
    if (!n)
        return;
    if (is_aggregate(s->c, s->a, n)) {
        s->has_aggregate = true;
        return;
    }
    const bool may_hide = n->query || is_opaque(n);
    s->has_aggregate |= may_hide;
    s->has_column |= may_hide || n->kind == NODE_NAME;
    for (int i = 0; i < MAX_OPERANDS; i++)
        look_beside_aggregates(s, n->operands[i]);
    for (const node *item = n->list; item; item = item->next)
        look_beside_aggregates(s, item);
}

static bool may_have_row_of_nulls(const query *q, const arm *of, void *context) {
    (void)q;
    bare_search s = *(const bare_search *)context;
    if (of == s.own || !of->from || of->group_by)
        return false;
    for (const result_column *col = of->columns; col; col = col->next) {
        s.has_column |= !col->value;
        look_beside_aggregates(&s, col->value);
    }
    look_beside_aggregates(&s, of->having);
    return s.has_aggregate && s.has_column;
}

/* SQLite may merge an arm that has no totals into one that has, and compute its columns there. */
static bool another_may_compute_from_nulls(call *c, rewriter *w, const extraction *x) {
    analysis *a = &w->analysis;
    return x->at.query != a->syntax.body &&
           any_arm_of_statement(&a->syntax, may_have_row_of_nulls, &(bare_search){c, a, x->at.arm});
}

/* SQLite works out a view's column only where it is used, and a fragment does so for every row. So
 * if that may fail, as JSON may, it must be used only in keys and aggregates. Nor may anything be
 * able to tell that it was JSON. */
const char *why_columns_must_stay(call *c, rewriter *w, const extraction *x, const aggregation *g) {
    if (x->replaces_table && x->columns.has_computed && !g->can_total &&
        (g->aggregates ? may_compute_from_nulls(c, w, x->bound)
                       : another_may_compute_from_nulls(c, w, x)))
        return "a column that it computes is used beside aggregates, and there may be no rows";

    return x->replaces_table && x->columns.has_computed && x->facts.may_fail_in_call &&
                   (!g->can_total || !g->aggregates || g->has_bare_column || may_notice_json(w) ||
                    w->facts.has_foreign_call)
               ? "a column that it computes may fail, or be JSON"
               : NULL;
}

/* Text that is computed in UTF-16 may not be valid, and so not come back from UTF-8 as it was. */
bool can_replace_table(call *c, rewriter *w, const extraction *x) {
    analysis *a = &w->analysis;
    const query *q = x->at.query;
    if (w->caution >= KEEP_TABLES || is_change(w, x->at) || !x->columns.types ||
        (x->columns.has_computed && !is_utf8(c)) || shows_rowid_column(x) ||
        has_computed_column(w, x))
        return false;
    /* Unlike a function's column, a rowid has no collation, and lets a later arm's apply. */
    for (const arm *later = x->at.arm->next; later && has_rowid_column(x); later = later->next)
        if (later->joined_by == UNION_ARM || x->at.arm != q->arms)
            return false;
    return (!rowid_name(x, true) || outer_rowid(c, a, x, true)) &&
           (q == a->syntax.body ||
            is_accepted(c, a,
                        stand_alone(c, a, q, "%.*s", x->at.arm->text.size, x->at.arm->text.text)));
}

static bool may_read_own_table(call *c, const extraction *x, const query *q) {
    for (const from_item *item = q->arms->from; item; item = item->next)
        if (same_name(item->name, x->item->name) || !is_schema_table(c, q, item))
            return true;
    return has_subquery(q->arms->where);
}

/* Whether an IN goes to the b-tree of the table that is being changed, and not to a copy of it. */
static bool may_search_own_table(call *c, rewriter *w, const extraction *x) {
    bool may_read = false;
    for (int i = 0; i < x->conjuncts.count; i++) {
        const node *n = x->conjuncts.each[i]->node, *test = membership_in(n);
        may_read |= test && test->query ? may_read_own_table(c, x, test->query) : has_subquery(n);
    }
    return may_read && find_line(plan_of(c, &w->analysis, edited_select(c, w, &(edit_list){0})),
                                 "* FOR IN-OPERATOR");
}

/* If rows are changed at once, a correlated subquery in an UPDATE sees the changes. A DELETE finds
 * all its rows first if it has one, and would no longer if that were taken out. */
bool may_see_own_changes(call *c, rewriter *w, const extraction *x) {
    if (!is_change(w, x->at) || !changes_rows_at_once(&w->analysis.syntax))
        return false;
    if (may_search_own_table(c, w, x))
        return true;
    for (int i = 0; i < x->conjuncts.count; i++)
        if (x->fates[i] == MOVES_AS_CONDITION && has_subquery(x->conjuncts.each[i]->node))
            return true;
    for (int i = 0; i < x->conjuncts.count && x->has_correlation; i++) {
        const node *n = x->conjuncts.each[i]->node, *test = membership_in(n);
        if (x->fates[i] == STAYS
                ? has_subquery(n)
                : w->analysis.syntax.kind == UPDATES && x->fates[i] == MOVES_AS_MEMBERSHIP &&
                      test->kind == NODE_EXISTS && may_read_own_table(c, x, test->query))
            return true;
    }
    return false;
}

static bool is_in_a_file(call *c, const extraction *x) {
    char *schema = x->item->schema.kind == TOKEN_END ? NULL : token_text(c, x->item->schema),
         *name = token_text(c, x->item->name);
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
static bool most_rows_pass(call *c, rewriter *w, const extraction *x) {
    enum { SAMPLE_ROWS = 256, SMALL_ROWS = 5000 };
    analysis *a = &w->analysis;
    const arm *of = x->at.arm;
    if (!ok(c) || x->other_tables || !of->where || has_parameter(of->where->text) ||
        !may_read_ahead(c, w))
        return false;
    token name = outer_name(x);
    const char *sample = stand_alone(
        c, a, x->at.query, "SELECT count(*) FROM (SELECT * FROM %s LIMIT %d) AS %.*s WHERE %.*s",
        x->outer.from, SAMPLE_ROWS, name.size, name.text, of->where->text.size,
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
    const extraction *x = context;
    const expression *argument = e->has & HAS_AGGREGATE && e->list ? e->list : NULL;
    const int number =
        argument && argument->input ? column_named(x->columns.list, word_of(argument->column)) : 0;
    return argument && argument->input &&
           (number < 0 || x->columns.types[number].collation == NO_COLLATION);
}

static bool reads_whole_table(const extraction *x, const plan_line *loop) {
    bool stops = false;
    for (int i = 0; i < x->bound->results.count; i++)
        stops |= any_expression(x->bound->results.each[i], is_extreme_of_rowid, (void *)x);
    return line_says(loop, "SCAN *") || (is_scan_for_extreme(loop) && !stops);
}

/* SQLite has those from the b-tree's pages alone. */
static bool is_bare_count(const extraction *x) {
    const expression *only = x->bound->results.count == 1 ? x->bound->results.each[0] : NULL;
    return only && only->has & HAS_AGGREGATE && !only->inputs;
}

/* For an extraction with no membership. Handing a row over costs more than SQLite takes to scan it.
 */
static const char *reason_for_report(call *c, rewriter *w, const extraction *x,
                                     const aggregation *g) {
    const query_plan plan = plan_of_arm(c, w, x->at);
    const plan_line *loop = first_loop(plan, 0);
    /* SQLite makes a GROUP BY of a DISTINCT whose rows are to be sorted. */
    const bool sorts = find_child(plan, 0, "USE TEMP B-TREE FOR ORDER BY") || g->is_sorted ||
                       (x->at.query->order_by && w->facts.sorts &&
                        find_child(plan, 0, "USE TEMP B-TREE FOR DISTINCT"));
    const bool has_totals = g->can_total && g->aggregates;
    /* SQLite may move a condition into a subquery, and search an index with it. */
    if (!loop || !has_line(w->plan, loop) ||
        (w->facts.has_count && !x->conjuncts.count && !x->at.arm->group_by && is_bare_count(x)) ||
        (!reads_whole_table(x, loop) &&
         (!has_totals ||
          (!sorts && !line_says(loop, "* USING INDEX *") && !line_says(loop, "*(rowid[<>]*")))))
        return "SQLite finds the answer in an index";
    if (!reads_whole_table(x, loop) && has_any_subquery(x->conjuncts))
        return "SQLite searches an index, and may find few rows";
    if ((x->at.may_stop || x->at.query->limit) && !sorts && (!has_totals || x->at.arm->group_by))
        return "SQLite may stop after a few rows";
    if (!g->can_total && !g->has_top && !is_selective(x->at.arm->where))
        return "most of its rows may be wanted, and SQLite reads those sooner than it is given "
               "them";
    if (!g->is_sorted && !is_in_a_file(c, x))
        return "the table is not in a file; keep it in one";
    /* The rows that a view drops take time too, and only the fragment can count those. */
    const bool can_count = is_schema_table(c, x->at.query, x->item) || !reads_whole_table(x, loop);
    return can_count && may_have_few_rows(c, w, x->at, loop) ? "it comes to few rows" : NULL;
}

/* It goes by SQLite's plan for the statement with no memberships. */
static const char *reason_by_cost(call *c, rewriter *w, const extraction *x, const aggregation *g) {
    if (!x->memberships)
        return reason_for_report(c, w, x, g);
    edit_list without = {0};
    for (int i = 0; i < x->edits.count; i++)
        add_edit(c, &without, x->edits.each[i].old, x->edits.each[i].text);
    for (int i = 0; i < x->conjuncts.count; i++)
        if (x->fates[i] >= MOVES_AS_MEMBERSHIP)
            add_edit(c, &without, x->conjuncts.each[i]->node->text, "1");
    query_plan plan = plan_of(c, &w->analysis, edited_select(c, w, &without));
    sqlite3_free(without.each);
    const plan_line *loop = outer_loop_over(plan, outer_name(x));
    /* A count of a whole table is listed by the table's name, and not by its alias. */
    if (!loop && !x->other_tables && x->item->name.kind != TOKEN_END)
        loop = outer_loop_over(plan, x->item->name);
    bool is_view = !is_schema_table(c, x->at.query, x->item);
    if (!plan.count || (loop ? strncmp(loop->detail, "SCAN ", 5) != 0
                             : !is_view || x->other_tables || find_line(plan, "SEARCH *")))
        return "SQLite finds the table's rows through an index, or inside another loop";
    bool sorts = find_line(plan, "USE TEMP B-TREE FOR ORDER BY") ||
                 find_line(plan, "USE TEMP B-TREE FOR GROUP BY");
    if (loop && !g->can_total &&
        (strstr(loop->detail, " USING INDEX ") ||
         (strstr(loop->detail, " INDEX ") && (x->at.query->order_by || x->at.arm->group_by) &&
          !sorts)))
        return "an index gives SQLite the rows in order";
    if ((x->at.may_stop || x->at.query->limit) && !sorts && (!g->aggregates || x->at.arm->group_by))
        return "SQLite may stop after a few rows";
    if (!x->replaces_table &&
        ((!is_change(w, x->at) && x->other_tables) || most_rows_pass(c, w, x)))
        return "looking each row up again would cost more than is saved";
    return g->can_total || is_change(w, x->at) || is_in_a_file(c, x)
               ? NULL
               : "the table is not in a file; keep it in one";
}

const char *reason_sqlite_wins(call *c, rewriter *w, const extraction *x, const aggregation *g) {
    const char *why = reason_by_cost(c, w, x, g);
    return !gm_prefers("SQLite for a whole arm", why) ? NULL : why ? why : "it is the quicker";
}
