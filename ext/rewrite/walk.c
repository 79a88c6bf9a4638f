/* Walks a statement for what can be rewritten, knowing at each arm what becomes of its rows. */
#include "rewriter.h"

enum { MOST_PARTS = 32, MOST_COMMON_TABLES = 100 };

/* `within` has only what is known of the query's surroundings. */
static void walk_query(call *c, rewriter *w, const query *q, site within);

static bool has_room(call *c, const rewriter *w) {
    return ok(c) && w->rewritten_parts < MOST_PARTS && w->analysis.bytes_left;
}

static void walk_node(call *c, rewriter *w, site at, const node *n) {
    if (!n || !has_room(c, w) || is_replaced(&w->edits, n->text) ||
        (membership_in(n) == n && !has_edit_in(&w->edits, n->text) &&
         rewrite_row_by_row(c, w, at, n)))
        return;
    for (int i = 0; i < MAX_OPERANDS; i++)
        walk_node(c, w, at, n->operands[i]);
    for (const node *item = n->list; item; item = item->next)
        walk_node(c, w, at, item);
    if (n->query)
        walk_query(c, w, n->query,
                   (site){.may_stop = n->kind != NODE_IN_QUERY,
                          .order_shows = n->kind == NODE_SUBQUERY,
                          .is_run_again = at.is_interleaved || at.is_run_again,
                          .is_late = true});
}

/* SQLite works out an UPDATE's values for each row once it has written the row before, and has run
 * that one's triggers. So it keeps their subqueries, and any common table that those may read. */
static bool sets_from_subquery(const rewriter *w) {
    const statement *s = &w->analysis.syntax;
    const arm *update = s->kind == UPDATES ? s->body->arms : NULL;
    for (const result_column *col = update ? update->columns : NULL; col; col = col->next)
        if (has_subquery(col->value))
            return true;
    return false;
}

static bool has_in_from(const query *q, const arm *of, void *t) {
    const from_item *item = of->from;
    while (item && (item->name.kind == TOKEN_END || common_table_of(q, item) != t))
        item = item->next;
    return item && !is_inside(q, ((const common_table *)t)->query);
}

/* Such a common table is as good as a subquery in that FROM. */
static bool is_read_once(const rewriter *w, const common_table *t) {
    const statement *s = &w->analysis.syntax;
    return s->kind < UPDATES && count_table_mentions(s->text, t->name) == 2 &&
           any_arm_of_statement(s, has_in_from, (void *)t);
}

/* What comes after the grouping is worked out as each result is wanted. */
static void walk_arm(call *c, rewriter *w, site at) {
    const arm *of = at.arm;
    if (!has_room(c, w) || is_replaced(&w->edits, of->text))
        return;
    site input = site_of_input(c, w, at), results = input;
    results.is_interleaved |= at.is_interleaved && (of->group_by || at.query->order_by);
    extract_fragment(c, w, input);
    for (const result_column *col = is_change(w, at) ? NULL : of->columns; col; col = col->next)
        walk_node(c, w, results, col->value);
    for (const from_item *item = is_change(w, at) ? NULL : of->from; item; item = item->next) {
        site within = input;
        within.may_stop = (input.may_stop || at.query->limit) && !input.takes_all;
        within.is_held |= of->from->next != NULL;
        const common_table *t =
            item->name.kind == TOKEN_END ? NULL : common_table_of(at.query, item);
        const query *q = t && is_read_once(w, t) ? t->query : item->query;
        if (q && !is_replaced(&w->edits, item->table)) {
            within.may_get_conditions = at.may_get_conditions || may_move_condition(c, w, at, item);
            walk_query(c, w, q, within);
        }
        walk_node(c, w, input, item->on);
    }
    walk_node(c, w, input, of->where);
    for (const node *term = of->group_by; term; term = term->next)
        walk_node(c, w, input, term);
    walk_node(c, w, results, of->having);
    for (const node *term = at.query->arms->next ? NULL : at.query->order_by; term;
         term = term->next)
        walk_node(c, w, results, term);
}

/* Whether a subquery of an UPDATE or a DELETE may be run again after some rows have changed. */
static bool may_show_changes(call *c, const rewriter *w, const query *q) {
    const statement *s = &w->analysis.syntax;
    return changes_rows_at_once(s) && q != s->body &&
           may_read_table(c, q, s->body->arms->from->name);
}

static bool holds_rows(const query *q, const arm *of, void *unused) {
    (void)q, (void)unused;
    return of->group_by || (of->from && of->from->next);
}

/* Copies of one IN may share their inner side, and the later one then misses a write. */
static bool has_copied_table(const query *q, const arm *of, void *w) {
    (void)of;
    const common_table *t = q->common_tables;
    while (t && !may_copy_common_table(w, t))
        t = t->next;
    return t;
}

static bool may_be_subquery(const node *n, void *unused) {
    (void)unused;
    return has_subquery(n);
}

static bool keeps_common_tables(rewriter *w, const query *q, site within) {
    return sets_from_subquery(w) ||
           ((within.is_interleaved || within.is_run_again) &&
            (has_copied_table(q, NULL, w) || any_arm(q, has_copied_table, w)));
}

/* Whether any text but its own and a fragment's names it. A membership that goes row by row keeps
 * its text as well. */
static bool is_still_read(const rewriter *w, const common_table *t) {
    const char *cursor = span_end(t->text);
    for (token name; (name = next_token(&cursor)).kind != TOKEN_END;) {
        if (!same_name(name, t->name))
            continue;
        const span mention = {name.text, name.size};
        const char *ahead = cursor;
        if (!token_is(next_token(&ahead), ".") && !is_replaced(&w->edits, mention))
            return true;
        for (const part *p = w->parts; p; p = p->next)
            if (p->level == ROW_BY_ROW && p->text.text <= name.text &&
                name.text < span_end(p->text))
                return true;
    }
    return false;
}

/* The last comes first, as it may take the earlier ones into a fragment. */
static void walk_common_tables(call *c, rewriter *w, const common_table *t, site anywhere) {
    if (t->next)
        walk_common_tables(c, w, t->next, anywhere);
    if (has_room(c, w) && !is_read_once(w, t) && is_still_read(w, t))
        walk_query(c, w, t->query, anywhere);
}

static void walk_query(call *c, rewriter *w, const query *q, site within) {
    if (may_show_changes(c, w, q))
        return;
    site at = within;
    at.query = q;
    for (at.arm = q->arms; at.arm; at.arm = at.arm->next)
        walk_arm(c, w, at);
    int tables = 0;
    for (const common_table *t = q->common_tables; t; t = t->next)
        tables++;
    const query *reader = q->arms ? q : w->analysis.syntax.body;
    if (!tables || tables > MOST_COMMON_TABLES || !reader->arms ||
        keeps_common_tables(w, q, within))
        return;
    /* A common table may be read anywhere in its query. */
    within.may_stop |= reader->limit != NULL;
    within.order_shows = within.may_get_conditions = true;
    within.is_late |= reader->arms->next || any_in_arm(reader, reader->arms, may_be_subquery, NULL);
    within.is_held |= any_arm(q, holds_rows, NULL) || any_arm(reader, holds_rows, NULL);
    within.is_run_again |= within.is_interleaved;
    walk_common_tables(c, w, q->common_tables, within);
}

/* ---- The names of results ---- */

typedef struct naming {
    call *c;
    rewriter *w;
} naming;

static bool has_shared_parameter(const rewriter *w, span text) {
    token t;
    while ((t = next_parameter(&text)).size && !w->spelling.parameters[place_of(t) - 1].shared_as)
        continue;
    return t.size;
}

/* A result with no alias is named by its text, which must not change. */
static bool keep_names(const query *q, const arm *of, void *context) {
    call *c = ((naming *)context)->c;
    rewriter *w = ((naming *)context)->w;
    if (is_change(w, (site){.query = q}) || is_replaced(&w->edits, of->text))
        return false;
    for (const result_column *col = of->columns; col; col = col->next) {
        if (col->alias.kind != TOKEN_END || !col->name.text ||
            !(has_edit_in(&w->edits, col->text) || has_shared_parameter(w, col->text)))
            continue;
        char *name = as_written(c, &w->spelling, col->name);
        add_insertion(c, &w->edits, span_end(col->name),
                      analysis_format(c, &w->analysis, "\nAS \"%w\"", name));
        sqlite3_free(name);
    }
    return false;
}

void walk_statement(call *c, rewriter *w, site whole) {
    const statement *s = &w->analysis.syntax;
    walk_query(c, w, s->body, whole);
    if (s->top != s->body)
        walk_query(c, w, s->top, whole);
    if (w->rewritten_parts)
        any_arm_of_statement(s, keep_names, &(naming){c, w});
}
