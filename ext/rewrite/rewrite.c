/* Walks a statement for what can be rewritten, and checks the result against the original. */
#include "rewrite.h"

#include "rewriter.h"

enum { MOST_PARTS = 32 };

/* ---- The walk ---- */

/* `within` has only what is known of the query's surroundings. */
static void walk_query(call *c, rewriter *w, const query *q, site within);

static bool has_room(call *c, const rewriter *w) {
    return ok(c) && w->rewritten_parts < MOST_PARTS && w->analysis.bytes_left;
}

/* `enters` says whether to go into subqueries. */
static void walk_node(call *c, rewriter *w, site at, const node *n, bool enters) {
    if (!n || !has_room(c, w) || is_replaced(&w->edits, n->text) ||
        (membership_in(n) == n && rewrite_row_by_row(c, w, at, n)))
        return;
    for (int i = 0; i < MAX_OPERANDS; i++)
        walk_node(c, w, at, n->operands[i], enters);
    for (const node *item = n->list; item; item = item->next)
        walk_node(c, w, at, item, enters);
    if (n->query && enters)
        walk_query(c, w, n->query, (site){.may_stop = n->kind != NODE_IN_QUERY});
}

/* A result with no alias is named by its text, which must not change. */
static void keep_name(call *c, rewriter *w, const result_column *col) {
    if (col->alias.kind != TOKEN_END || !col->name.text || !has_edit_in(&w->edits, col->text))
        return;
    char *name = as_written(c, &w->spelling, col->name);
    add_insertion(c, &w->edits, span_end(col->name),
                  analysis_format(c, &w->analysis, "\nAS \"%w\"", name));
    sqlite3_free(name);
}

static void walk_arm(call *c, rewriter *w, site at) {
    const arm *of = at.arm;
    if (!has_room(c, w) || is_replaced(&w->edits, of->text))
        return;
    rewrite_block(c, w, at);
    for (const result_column *col = of->columns; col; col = col->next) {
        walk_node(c, w, at, col->value, col->text.text);
        keep_name(c, w, col);
    }
    for (const from_item *item = is_change(w, at) ? NULL : of->from; item; item = item->next) {
        if (item->query && !is_replaced(&w->edits, item->table))
            walk_query(c, w, item->query,
                       (site){.may_stop = at.may_stop || at.query->limit,
                              .is_in_grouping = at.is_in_grouping || groups_by_several(of)});
        walk_node(c, w, at, item->on, true);
    }
    walk_node(c, w, at, of->where, true);
    for (const node *term = of->group_by; term; term = term->next)
        walk_node(c, w, at, term, true);
    walk_node(c, w, at, of->having, true);
}

/* Whether a subquery of an UPDATE or a DELETE may be run again after some rows have changed. */
static bool may_show_changes(call *c, const rewriter *w, const query *q) {
    const statement *s = &w->analysis.syntax;
    return changes_rows_at_once(s) && q != s->top && q != s->body &&
           may_read_table(c, q, s->body->arms->from->name);
}

/* How many GROUP BY clauses with several terms some text has, at any depth. Any but a common
 * table's own may be over that table. */
static int groupings_by_several(span text) {
    static const char *const ends[] = {"HAVING", "WINDOW", "ORDER", "LIMIT", "SELECT"};
    const char *cursor = text.text;
    int count = 0, depth = -1; /* within the last GROUP BY */
    for (token t; (t = next_token(&cursor)).kind != TOKEN_END && t.text < span_end(text);) {
        /* One that has a subquery in it is taken to have several. */
        bool counts = depth >= 0 && token_is(t, depth ? "SELECT" : ",");
        count += counts;
        depth += depth < 0 ? 0 : token_is(t, "(") - token_is(t, ")");
        for (int i = 0; i < COUNT_OF(ends) && depth == 0; i++)
            depth = token_is(t, ends[i]) ? -1 : 0;
        depth = token_is(t, "GROUP") ? 0 : counts ? -1 : depth;
    }
    return count;
}

static void walk_query(call *c, rewriter *w, const query *q, site within) {
    if (may_show_changes(c, w, q))
        return;
    const query *reader = q->arms ? q : w->analysis.syntax.body;
    int groupings =
        q->common_tables ? groupings_by_several(q->arms ? q->text : w->analysis.syntax.text) : 0;
    for (const common_table *t = q->common_tables; t; t = t->next)
        walk_query(c, w, t->query,
                   (site){.may_stop = within.may_stop || reader->limit,
                          .is_in_grouping = within.is_in_grouping ||
                                            groupings > groupings_by_several(t->query->text)});
    within.query = q;
    for (within.arm = q->arms; within.arm; within.arm = within.arm->next)
        walk_arm(c, w, within);
    for (const node *term = q->arms && !q->arms->next ? q->order_by : NULL; term; term = term->next)
        walk_node(c, w, (site){.query = q, .arm = q->arms}, term, true);
}

/* ---- The check ---- */

static bool is_same_text(const char *a, const char *b) {
    return a && b ? !strcmp(a, b) : a == b;
}

static bool has_same_interface(sqlite3_stmt *a, sqlite3_stmt *b) {
    bool same = sqlite3_column_count(a) == sqlite3_column_count(b) &&
                sqlite3_bind_parameter_count(a) == sqlite3_bind_parameter_count(b);
    for (int i = 0; same && i < sqlite3_column_count(a); i++)
        same = is_same_text(sqlite3_column_name(a, i), sqlite3_column_name(b, i)) &&
               is_same_text(sqlite3_column_decltype(a, i), sqlite3_column_decltype(b, i));
    return same;
}

/* An authorizer may turn a function that it does not know into NULL. */
static bool may_call_functions(call *c) {
    bool allowed = sql_integer(c, "SELECT gpumap_parameter(1, 0) + (gpumap_parameters(NULL, 1) > "
                                  "0) + ifnull(sum(1), 0) + total(1)");
    return forget_rejection(c) && allowed;
}

/* The edited statement, if SQLite takes it as it does the original. The caller frees it. */
static char *checked_text(call *c, rewriter *w, sqlite3_stmt *original) {
    const char *respelled = edited(c, w, &w->edits, span_of(w->spelling.text));
    if (!ok(c) || !keeps_parameters(&w->spelling, respelled))
        return NULL;
    char *text = as_runnable(c, &w->spelling, respelled);
    sqlite3_stmt *rewritten = NULL;
    bool good = ok(c) && sqlite3_prepare_v2(c->db, text, -1, &rewritten, NULL) == SQLITE_OK &&
                has_same_interface(original, rewritten) &&
                (w->caution == ONLY_ROW_BY_ROW ||
                 reads_fragments_once(plan_of(c, w, edited_select(c, w, &w->edits)))) &&
                may_call_functions(c);
    sqlite3_finalize(rewritten);
    if (good)
        return text;
    sqlite3_free(text);
    return NULL;
}

static char *try_each_caution(call *c, rewriter *w, sqlite3_stmt *original) {
    const statement *s = &w->analysis.syntax;
    char *text = NULL;
    const char *quirk = quirk_in_statement(c, w);
    if (quirk) {
        leave_alone(c, w, s->text, quirk);
        return NULL;
    }
    for (w->caution = NO_CAUTION; !text && ok(c) && w->caution <= ONLY_ROW_BY_ROW; w->caution++) {
        w->edits.count = w->rewritten_parts = 0;
        for (int i = 0; i < w->spelling.parameter_count; i++)
            w->spelling.parameters[i].shared_as = 0;
        w->parts = NULL;
        w->last_part = &w->parts;
        if (s->top != s->body)
            walk_query(c, w, s->top, (site){0});
        walk_query(c, w, s->body, (site){0});
        if (!w->rewritten_parts)
            return NULL;
        text = checked_text(c, w, original);
    }
    if (!text) {
        w->parts = NULL;
        w->last_part = &w->parts;
        leave_alone(c, w, s->text,
                    "rewritten, it would not keep its parameters or its columns, or the authorizer "
                    "refuses it");
    }
    return text;
}

/* ---- A statement ---- */

/* The names that rewritten text brings with it must not be the statement's own. */
static bool has_our_names(const char *sql) {
    static const char *const patterns[] = {
        "%gpumap_fragment%", "%gpumap_parameters%", "%gpumap_total%",    "%gpumap_member%",
        "%gpumap_outer%",    "%gpumap_rows%",       "%gpumap_optional%", "%gpumap_values%"};
    for (int i = 0; i < COUNT_OF(patterns); i++)
        if (!sqlite3_strlike(patterns[i], sql, 0))
            return true;
    return false;
}

static char *rewrite_prepared(call *c, sqlite3_stmt *original, gm_rowset *steps) {
    const char *sql = sqlite3_sql(original);
    rewriter w = {.is_auto = c->connection->rewrite == REWRITE_AUTO, .last_part = &w.parts};
    char *text = NULL;
    if (!has_our_names(sql) && respell(c, sql, &w.spelling) &&
        analysis_open(c, &w.analysis, w.spelling.text) && !w.analysis.syntax.unknown.text)
        text = try_each_caution(c, &w, original);
    else if (w.analysis.syntax.unknown.text)
        leave_alone(c, &w, w.analysis.syntax.unknown, "gpumap does not know it");
    if (!ok(c)) {
        sqlite3_free(text);
        text = NULL;
    } else if (steps) {
        explain_parts(c, &w, steps);
    }
    sqlite3_free(w.edits.each);
    analysis_close(&w.analysis);
    spelling_free(&w.spelling);
    return text;
}

char *rewrite_text(call *c, const char *sql, gm_rowset *steps) {
    sqlite3_stmt *original = NULL;
    const char *why = "it has no IN, EXISTS, join, EXCEPT or INTERSECT that gpumap understands and "
                      "would be quicker at",
               *tail = "";
    char *text = NULL, *error = NULL;
    int was_autocommit = sqlite3_get_autocommit(c->db);
    if (c->connection->rewrite == REWRITE_NEVER)
        why = "the setting rewrite is never";
    else if (may_have_membership(sql) &&
             sqlite3_prepare_v2(c->db, sql, -1, &original, &tail) != SQLITE_OK)
        why = error = format(c, "it has an error: %s", sqlite3_errmsg(c->db));
    if (original)
        text = rewrite_prepared(c, original, steps);
    sqlite3_finalize(original);
    if (steps && !error && c->connection->rewrite != REWRITE_NEVER)
        explain_views(c, sql, steps);
    /* SQLite can still run the text, unless a failure inside it has ended the user's transaction.
     */
    if (sqlite3_get_autocommit(c->db) != was_autocommit) {
        forget_failure(c);
        fail_with(c, SQLITE_NOMEM,
                  "the transaction was rolled back, for lack of memory or an I/O error");
    } else if (!failed_with(c, GM_INTERRUPTED) && c->error_code != SQLITE_INTERRUPT && !steps) {
        forget_failure(c);
    }
    if (steps && !text)
        add_step(c, steps,
                 steps->column.rows ? "SQLite runs the statement as it is"
                                    : "SQLite runs the statement as it is: %s",
                 why);
    char *whole = text && ok(c) ? format(c, "%s%s", text, tail) : NULL;
    sqlite3_free(text);
    sqlite3_free(error);
    return whole;
}
