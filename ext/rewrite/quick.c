/*
 * Tells the statements that SQLite is quick at, which rewriting could only slow. Those scan only
 * small tables and search indexes for few rows, or else they end early. Where all the values are
 * known, a trial (trial.c) shows whether they do.
 */
#include <math.h>

#include "rewriter.h"
#include "storage/pager.h"

/* ---- What rewriting costs ---- */

/* To rewrite a statement and start it; for each frame of a WAL; and SQLite's times for a row. */
enum { REWRITING_NS = 1500000, FRAME_NS = 100 };
enum { SCAN_NS = 50, LOOKUP_NS = 100, SORT_NS = 200, FETCH_NS = 1000 };

static int64_t cost_of_rewriting_ns(call *c, rewriter *w) {
    int64_t ns = REWRITING_NS;
    for (int number = 0; number < 63 && w->facts.schemas >> number; number++) {
        const char *schema = w->facts.schemas >> number & 1 ? schema_numbered(c, w, number) : NULL;
        ns += schema ? (int64_t)wal_frames_to_list(c, schema) * FRAME_NS : 0;
    }
    return ns;
}

/* The rows that SQLite scans in that time. */
static int few_scanned_rows(const rewriter *w) {
    const bool sorts = find_line(w->plan, "*TEMP B-TREE*"), looks_up = w->plan.count > 1 + sorts;
    const int row_ns = SCAN_NS + (looks_up ? LOOKUP_NS : 0) + (sorts ? SORT_NS : 0);
    return (int)gm_min(w->cost_ns / row_ns, INT32_MAX / 2);
}

/* ---- Scans ---- */

/* The rowid of the row so many after the first from `start` on; infinity if there is none. */
static double rowid_after(call *c, sqlite3_stmt *probe, double start, int rows) {
    sqlite3_bind_double(probe, 1, start);
    sqlite3_bind_int(probe, 2, rows);
    const double rowid = sql_row(c, probe) ? sqlite3_column_double(probe, 0) : INFINITY;
    sqlite3_reset(probe);
    return rowid;
}

/* What a few pages show of a table's size: at most so many rows; or `most`, if its rowids lie about
 * as close where that row should be as they do at its start; or else -1. */
static int size_by_rowids(call *c, rewriter *w, const char *name, int most) {
    enum { SAMPLE = 64, SLACK = 4 };
    analysis *a = &w->analysis;
    sqlite3_stmt *probe = try_prepare(
        c, a, "",
        analysis_format(
            c, a, "SELECT _rowid_ FROM %s WHERE _rowid_ >= ? ORDER BY 1 LIMIT 1 OFFSET ?", name));
    double rows = -1;
    if (probe) {
        const double first = rowid_after(c, probe, -INFINITY, 0),
                     width = rowid_after(c, probe, first, SAMPLE) - first,
                     far = first + width * most / SAMPLE;
        if (isfinite(far) && rowid_after(c, probe, far, SAMPLE) - far <= SLACK * width)
            rows = most;
        else if (width == SAMPLE)
            rows = (double)sql_integer(c, "SELECT _rowid_ FROM %s ORDER BY 1 DESC", name) - first;
    }
    sqlite3_finalize(probe);
    return leave_to_sqlite(c) && rows <= most ? (int)rows : -1;
}

/* The table that a cursor's b-tree belongs to, for a FROM clause; NULL if it cannot be told. The
 * caller finalizes `*entry`, which keeps the file locked meanwhile. */
static const char *table_of_cursor(call *c, rewriter *w, const tree_cursor *t, bool *has_rowid,
                                   sqlite3_stmt **entry) {
    analysis *a = &w->analysis;
    const char *schema = schema_numbered(c, w, t->schema), *name = NULL;
    if (!schema || t->root == 1)
        return schema ? analysis_format(c, a, "\"%w\".sqlite_master", schema) : NULL;
    *entry = sql_prepare(c, "SELECT tbl_name FROM \"%w\".sqlite_master WHERE rootpage = %d", schema,
                         t->root);
    if (sql_row(c, *entry)) {
        name = analysis_format(c, a, "\"%w\".\"%w\"", schema, sql_text(c, *entry, 0));
        int is_key = false;
        *has_rowid = sqlite3_table_column_metadata(c->db, schema, sql_text(c, *entry, 0), "_rowid_",
                                                   NULL, NULL, NULL, &is_key, NULL) == SQLITE_OK &&
                     is_key;
    }
    return leave_to_sqlite(c) ? name : NULL;
}

/* Up to `most`; and that many if it cannot be told. */
static int size_of_tree(call *c, rewriter *w, const tree_cursor *t, int most) {
    bool has_rowid = false;
    sqlite3_stmt *entry = NULL;
    const char *name = may_read_ahead(c, w) ? table_of_cursor(c, w, t, &has_rowid, &entry) : NULL;
    int rows = !name ? most : has_rowid ? size_by_rowids(c, w, name, most) : -1;
    rows = rows < 0 ? rows_up_to(c, w, NULL, name, most) : rows;
    rows = rows || !name ? rows : (int)sql_integer(c, "SELECT 1 FROM %s", name);
    sqlite3_finalize(entry);
    return leave_to_sqlite(c) ? rows : most;
}

static bool may_scan(const plan_line *line) {
    return (is_loop(line) && !line_says(line, "SEARCH * (*") &&
            !line_says(line, "MULTI-INDEX *")) ||
           line_says(line, "* FOR IN-OPERATOR") || reads_table_ahead(line);
}

static bool any_line(query_plan plan, bool (*test)(const plan_line *)) {
    for (int i = 0; i < plan.count; i++)
        if (test(&plan.lines[i]))
            return true;
    return false;
}

/* The rows that the statement's scans come to, up to `most`; and that many if it cannot be told.
 * Scans that may be inside each other multiply. If all of those are of empty tables, they may well
 * be filled after the statement has been prepared, and SQLite could then take for ever. */
enum { MAY_TAKE_FOR_EVER = -1 };
static int scanned_rows(call *c, rewriter *w, int most) {
    if (!any_line(w->plan, may_scan))
        return 0;
    const tree_cursor *cursors = w->facts.cursors;
    const int count = w->facts.cursor_count;
    int64_t sum = w->facts.is_accepted && count < MOST_CURSORS ? 0 : most, product = 1;
    int scans = 0;
    for (int i = 0; i < count && sum < most; i++) {
        if (!cursors[i].is_scanned)
            continue;
        const int rows = size_of_tree(c, w, &cursors[i], most);
        sum += rows;
        product = (int64_t)gm_min(product * gm_max(rows, 1), most);
        scans++;
        w->has_only_large_table = count == 1 && rows >= most;
        w->starts_with_large_scan |= scans == 1 && rows >= most;
        w->has_seen_sizes = true;
    }
    if (scans > 1 && may_be_costly(w->plan) && !find_line(w->plan, "* USING AUTOMATIC *"))
        return sum || w->runs_at_once ? (int)gm_max(product, gm_min(sum, most)) : MAY_TAKE_FOR_EVER;
    return (int)gm_min(sum, most);
}

/* ---- Searches ---- */

static void leave_out_parameters(call *c, rewriter *w, edit_list *edits, const node *n) {
    if (n && n->kind == NODE_AND) {
        leave_out_parameters(c, w, edits, n->operands[0]);
        leave_out_parameters(c, w, edits, n->operands[1]);
    } else if (n && has_unknown_parameter(c, w, n->text)) {
        add_edit(c, edits, n->text, "1");
    }
}

static bool has_few_rows(call *c, rewriter *w, site at, int more_rows) {
    analysis *a = &w->analysis;
    const arm *of = at.arm;
    w->has_seen_sizes = true;
    if (count_loops(w->plan) == 1 && of->where && !of->from->next && !has_subquery(of->where))
        return search_takes_under(c, a, at.query, of, (double)w->cost_ns);
    edit_list edits = {0};
    leave_out_parameters(c, w, &edits, of->where);
    const char *select = stand_alone(
        c, a, at.query, "SELECT 1 FROM %s WHERE %s LIMIT 1 OFFSET %d", from_text(c, a, of->from),
        of->where ? edited(c, w, &edits, of->where->text) : "1", INT32_MAX);
    sqlite3_free(edits.each);
    return passes_trial(c, w, select, true,
                        (struct trial_budget){w->cost_ns / FETCH_NS + more_rows, 1, 1});
}

/* Whether all of an arm's parameters are in bounds that only filter its rows, as `day >= ?` does if
 * no index has that. Its loops come to as many rows whatever those are, or not many fewer. */
static bool only_filters_by_parameters(call *c, rewriter *w, const node *n) {
    if (!n || !has_unknown_parameter(c, w, n->text))
        return true;
    if (n->kind == NODE_AND)
        return only_filters_by_parameters(c, w, n->operands[0]) &&
               only_filters_by_parameters(c, w, n->operands[1]);
    return (n->kind == NODE_BETWEEN || (n->kind == NODE_COMPARE && n->orders != GM_EQUAL)) &&
           !has_subquery(n) && !find_line(w->plan, "SEARCH *[<>][?]*");
}

static bool may_search_few_rows(call *c, rewriter *w, site at, int more_rows) {
    const arm *of = at.arm;
    if (!of->from)
        return true;
    const char *end_of_from = of->where ? of->where->text.text : of->after_where;
    const bool can_try = count_loops(w->plan) > 1
                             ? only_filters_by_parameters(c, w, of->where)
                             : !of->where || !has_unknown_parameter(c, w, of->where->text);
    return !can_try ||
           has_unknown_parameter(c, w, span_between(of->from->whole.text, end_of_from)) ||
           !may_try(c, w) || has_few_rows(c, w, at, more_rows);
}

bool may_have_few_rows(call *c, rewriter *w, site at, const plan_line *loop) {
    if (w->was_slow)
        return false;
    if (!line_says(loop, "SCAN *"))
        return may_search_few_rows(c, w, at, 0);
    if (w->has_only_large_table || !may_try(c, w))
        return false;
    w->has_seen_sizes = true;
    const int few = few_scanned_rows(w);
    return rows_up_to(c, w, at.query, from_text(c, &w->analysis, at.arm->from), few) < few;
}

/* Its rows come from no b-tree, and may be any number. */
static bool is_unbounded(const plan_line *line) {
    return line_says(line, "* VIRTUAL TABLE INDEX *") || line_says(line, "RECURSIVE STEP");
}

static bool is_search_of_range(const plan_line *line) {
    return line_says(line, "SEARCH *[<>][?]*") && !line_says(line, "*=[?]*");
}

static bool searches_few_rows(call *c, rewriter *w, int scanned) {
    const query *q = w->analysis.syntax.body;
    const span text = w->analysis.syntax.text;
    if (any_line(w->plan, makes_subquery))
        return any_line(w->plan, is_search_of_range) ? has_unknown_parameter(c, w, text)
                                                     : has_parameter(text);
    for (const arm *of = q->arms; of; of = of->next)
        if (!may_search_few_rows(c, w, (site){.query = q, .arm = of}, scanned))
            return false;
    return true;
}

bool may_copy_few_rows(call *c, rewriter *w, const query *q) {
    analysis *a = &w->analysis;
    const query_plan plan =
        plan_of(c, a, stand_alone(c, a, q->outer, "%.*s", q->text.size, q->text.text));
    return plan.count == 1 && is_loop(plan.lines) && q->arms->from && !is_unbounded(plan.lines) &&
           may_have_few_rows(c, w, (site){.query = q, .arm = q->arms}, plan.lines);
}

/* A trial of its searches runs no result's subquery. One that totals some rows of a table, for each
 * of many outer rows, may well come to all of that table. A WHERE may leave few, so it takes more
 * to begin with.
 */
static bool may_total_large_table(call *c, rewriter *w, int scanned, int few) {
    enum { MANY_ROWS = 10, MANY_BEFORE_WHERE = 1000 };
    const query *q = w->analysis.syntax.body;
    const plan_line *subquery = find_child(w->plan, 0, "CORRELATED SCALAR SUBQUERY *");
    const bool may_stop = q->limit && !find_child(w->plan, 0, "USE TEMP B-TREE FOR ORDER BY");
    if (!subquery || !w->facts.has_aggregate || may_stop ||
        scanned < (q->arms->where ? MANY_BEFORE_WHERE : MANY_ROWS))
        return false;
    for (int i = 0; i < w->facts.cursor_count; i++)
        if (!w->facts.cursors[i].is_scanned && size_of_tree(c, w, &w->facts.cursors[i], few) >= few)
            return true;
    return false;
}

/* ---- Statements that end early ---- */

/* For its ORDER BY or its GROUP BY, and so before a LIMIT can end it. */
static bool sorts_all_rows(query_plan plan) {
    return find_child(plan, 0, "USE TEMP B-TREE FOR ????? BY");
}

static bool has_constant_term(const node *n) {
    return n && (n->kind == NODE_AND
                     ? has_constant_term(n->operands[0]) || has_constant_term(n->operands[1])
                     : !has_kind(n, NODE_NAME) && !is_opaque(n));
}

/* An index may be partial, or give its rows in the order that is wanted. */
static bool is_sure_to_scan_large_table(const rewriter *w) {
    const query *q = w->analysis.syntax.body;
    const plan_line *loop = first_loop(w->plan, 0);
    return w->starts_with_large_scan && q->arms->from && !has_constant_term(q->arms->where) &&
           loop && line_says(loop, "SCAN *") && is_in_table_order(loop) &&
           !is_over_subquery(w->plan, loop) && (!q->limit || sorts_all_rows(w->plan));
}

/* Whether a trial of all of it could pass where one of its searches alone has not. */
static bool may_pass_over_rows(const rewriter *w) {
    return (w->facts.has_limit && !sorts_all_rows(w->plan)) || any_line(w->plan, makes_subquery) ||
           !first_loop(w->plan, 0) ||
           (w->facts.has_aggregate && (mentions(w->analysis.syntax.text, word_of("min")) ||
                                       mentions(w->analysis.syntax.text, word_of("max"))));
}

/* A LIMIT, an EXISTS, a min or a max, a branch that is not taken or an empty table may each leave
 * most rows unread. A row may be long or have a slow function, so the time is limited too. */
static bool ends_early(call *c, rewriter *w) {
    enum { NEAR_ROW_NS = 350 };
    return !is_sure_to_scan_large_table(w) && may_try(c, w) &&
           !has_unknown_parameter(c, w, w->analysis.syntax.text) &&
           passes_trial(c, w, edited_select(c, w, &(edit_list){0}), false,
                        (struct trial_budget){w->cost_ns, NEAR_ROW_NS, FETCH_NS,
                                              .end_ms = gm_now_ms() + 2e-6 * (double)w->cost_ns});
}

static bool comes_to_few_rows(call *c, rewriter *w) {
    const int few = few_scanned_rows(w);
    const int scanned = any_line(w->plan, is_unbounded) ? few : scanned_rows(c, w, few);
    if (scanned == MAY_TAKE_FOR_EVER)
        return false;
    if (scanned >= few || may_total_large_table(c, w, scanned, few))
        return ends_early(c, w);
    return !any_line(w->plan, is_search) || searches_few_rows(c, w, scanned) ||
           (may_pass_over_rows(w) && ends_early(c, w));
}

bool is_quick_statement(call *c, rewriter *w) {
    w->cost_ns = cost_of_rewriting_ns(c, w);
    return gm_prefers("SQLite for a statement with few rows",
                      !w->was_slow && w->plan.count && comes_to_few_rows(c, w));
}
