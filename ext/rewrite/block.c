/*
 * Hands an arm's memberships, and the conditions on their outer table, to gpumap.
 *
 * Where it can, it puts a function in that table's place, which gives the rows that pass or their
 * totals. Otherwise, as in UPDATE and DELETE, it tests the table's rowid against those of the rows.
 */
#include "arm_block.h"

#include "gpu/core/plan.h"

enum { MOST_CONJUNCTS = 100, MOST_TABLES = 8 };

token outer_name(const block *b) {
    static const char unnamed[] = "gpumap_outer";
    token name = qualifier_of(b->item);
    return name.kind != TOKEN_END
               ? name
               : (token){.text = unnamed, .size = sizeof unnamed - 1, .kind = TOKEN_WORD};
}

static bool is_change(const rewriter *w, site at) {
    return w->analysis.syntax.kind >= UPDATES && at.query == w->analysis.syntax.body;
}

/* ---- What goes to the fragment ---- */

static bool is_column(const node *n) {
    while (n->kind == NODE_COLLATE || n->kind == NODE_PLUS)
        n = n->operands[0];
    return n->kind == NODE_NAME;
}

static bool is_operand(const node *n) {
    return !n || is_column(n) || !has_kind(n, NODE_NAME);
}

/* Whether a literal pattern has wildcards only at its end. Any other is looked at when it runs. */
static bool may_be_prefix(const node *like) {
    span pattern = like->operands[1]->text;
    const char *wildcards = like->kind == NODE_LIKE ? "%_" : "*?[", *p = pattern.text,
               *end = span_end(pattern) - 1;
    while (p < end && !strchr(wildcards, *p))
        p++;
    while (p < end && *p == *wildcards)
        p++;
    return like->operands[1]->kind != NODE_LITERAL || like->operands[2] || p >= end;
}

/* Whether it has the form of a condition that a plan can hold. */
static bool suits_device(const node *n) {
    switch (n->kind) {
    case NODE_NOT:
        return suits_device(n->operands[0]);
    case NODE_AND:
    case NODE_OR:
        return suits_device(n->operands[0]) && suits_device(n->operands[1]);
    case NODE_COMPARE:
    case NODE_IS:
    case NODE_BETWEEN:
        return has_kind(n, NODE_NAME) && is_operand(n->operands[0]) && is_operand(n->operands[1]) &&
               is_operand(n->operands[2]) && !has_kind(n, NODE_ROW);
    case NODE_IN:
        for (const node *item = n->list; item; item = item->next)
            if (has_kind(item, NODE_NAME))
                return false;
        return is_column(n->operands[0]);
    case NODE_LIKE:
    case NODE_GLOB:
        return is_column(n->operands[0]) && !has_kind(n->operands[1], NODE_NAME) &&
               may_be_prefix(n);
    default:
        return is_column(n);
    }
}

static void take_memberships(call *c, analysis *a, block *b) {
    for (int i = 0; i < b->conjuncts.count && b->memberships < GM_MAX_MAPS; i++) {
        membership m;
        if (b->fates[i] != STAYS || !read_membership(c, a, &b->outer, b->conjuncts.each[i], &m))
            continue;
        b->fates[i] = MOVES_AS_MEMBERSHIP;
        b->memberships++;
        b->has_correlation |= m.kind == BY_EXISTS;
        for (int k = 0; k < m.width; k++) {
            const node *key = recognise_more(c, &a->syntax, m.keys[k].outer);
            b->has_computed_key |= key && !is_column(key);
        }
    }
}

/* SQLite reads the rows for a computed key, and must first drop those for which it might fail. */
static void take_conditions(call *c, rewriter *w, block *b, bool all) {
    for (int i = 0; i < b->conjuncts.count; i++) {
        const node *n = b->conjuncts.each[i];
        bool is_wanted =
            all ||
            (!has_subquery(n) &&
             (b->has_computed_key ||
              (suits_device(n) && (w->caution < KEEP_PARAMETERS || !has_parameter(n->text)))));
        if (b->fates[i] == STAYS && is_wanted &&
            belongs_to(c, &w->analysis, b->outer.scope, b->outer.from, n->text))
            b->fates[i] = MOVES_AS_CONDITION;
    }
}

static node_list staying_conjuncts(call *c, analysis *a, const block *b) {
    node_list rest = {0};
    for (int i = 0; i < b->conjuncts.count; i++)
        if (b->fates[i] == STAYS)
            list_add(c, a, &rest, b->conjuncts.each[i]);
    return rest;
}

/* `rest` is any text for after its WHERE. */
static const char *fragment_for(call *c, rewriter *w, const block *b, const char *results,
                                span rest) {
    analysis *a = &w->analysis;
    const char *conditions = b->conditions;
    for (int i = 0; i < b->conjuncts.count; i++)
        if (b->fates[i] == MOVES_AS_CONDITION || b->fates[i] == MOVES_AS_MEMBERSHIP)
            conditions =
                analysis_format(c, a, "%s AND (%.*s)", conditions, b->conjuncts.each[i]->text.size,
                                b->conjuncts.each[i]->text.text);
    if (!ok(c))
        return NULL;
    return stand_alone(c, a, b->at.query, "SELECT %s FROM %s%s%s%s %.*s", results, b->outer.from,
                       b->joins, *conditions ? " WHERE" : "",
                       *conditions ? conditions + strlen(" AND") : "", rest.size, rest.text);
}

/* ---- The rowid ---- */

/* A name for it that the arm uses, or else one that it could; NULL if there is none. */
static const char *rowid_name(const block *b, bool must_be_used) {
    static const char *const names[] = {"rowid", "_rowid_", "oid"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        token name = {.text = names[i], .size = (int)strlen(names[i]), .kind = TOKEN_WORD};
        if (names_rowid(b->columns.list, name) &&
            (!must_be_used || mentions(b->at.query->text, name)))
            return names[i];
    }
    return NULL;
}

/* The outer table's rowid by that name, or NULL if it has none. */
static const char *qualified_rowid(call *c, analysis *a, const block *b, const char *name) {
    token table_name = outer_name(b);
    const char *rowid =
        name ? analysis_format(c, a, "%.*s.%s", table_name.size, table_name.text, name) : NULL;
    const value_type *type =
        rowid && is_schema_table(c, b->at.query, b->item)
            ? observe_types(c, a, b->at.query,
                            analysis_format(c, a, "SELECT %s FROM %s", rowid, b->outer.from), 1)
            : NULL;
    /* The authorizer may turn it into NULL. */
    return type && type->affinity == AFFINITY_INTEGER ? rowid : NULL;
}

/* ---- Whether it is safe, and whether it would pay ---- */

static bool has_rowid_column(const block *b) {
    for (int i = 0; i < b->columns.list.count; i++)
        if (b->columns.types[i].collation == NO_COLLATION)
            return true;
    return false;
}

static bool can_replace_table(call *c, rewriter *w, const block *b) {
    analysis *a = &w->analysis;
    const query *q = b->at.query;
    if (w->caution >= KEEP_TABLES || is_change(w, b->at) || !b->columns.types)
        return false;
    /* Unlike a function's column, a rowid has no collation, and lets a later arm's apply. */
    for (const arm *later = b->at.arm->next; later && has_rowid_column(b); later = later->next)
        if (later->joined_by == UNION_ARM || b->at.arm != q->arms)
            return false;
    const char *used = rowid_name(b, true);
    return (!used || qualified_rowid(c, a, b, used)) &&
           (q == a->syntax.body ||
            is_accepted(c, a,
                        stand_alone(c, a, q, "%.*s", b->at.arm->text.size, b->at.arm->text.text)));
}

/* Some versions of SQLite change each row as they come to it, and a correlated subquery sees that.
 * One that is not correlated may then too, if it is left behind. */
static bool may_see_own_changes(call *c, rewriter *w, const block *b) {
    if (!is_change(w, b->at) || !b->has_correlation)
        return false;
    for (int i = 0; i < b->conjuncts.count; i++) {
        const node *n = b->conjuncts.each[i], *test = membership_in(n);
        if (b->fates[i] == STAYS && has_subquery(n))
            return true;
        if (w->analysis.syntax.kind != UPDATES || b->fates[i] != MOVES_AS_MEMBERSHIP ||
            test->kind != NODE_EXISTS)
            continue;
        if (has_subquery(test->query->arms->where))
            return true;
        for (const from_item *item = test->query->arms->from; item; item = item->next)
            if (same_name(item->name, b->item->name) || !is_schema_table(c, test->query, item))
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

/* Why SQLite's own way is likely to be quicker whatever the sizes are; or NULL. It goes by SQLite's
 * plan for the statement with no memberships. */
static const char *reason_sqlite_wins(call *c, rewriter *w, const block *b, const aggregation *g) {
    edit_list without = {0};
    for (int i = 0; i < b->edits.count; i++)
        add_edit(c, &without, b->edits.each[i].old, b->edits.each[i].text);
    for (int i = 0; i < b->conjuncts.count; i++)
        if (b->fates[i] >= MOVES_AS_MEMBERSHIP)
            add_edit(c, &without, b->conjuncts.each[i]->text, "1");
    query_plan plan = plan_of(c, w, edited_select(c, w, &without));
    sqlite3_free(without.each);
    const plan_line *loop = outer_loop_over(plan, outer_name(b));
    bool is_view = !is_schema_table(c, b->at.query, b->item);
    if (!plan.count || (loop ? strncmp(loop->detail, "SCAN ", 5) != 0
                             : !is_view || b->other_tables || find_line(plan, "SEARCH *")))
        return "SQLite finds the table's rows through an index, or inside another loop";
    bool sorts = find_line(plan, "USE TEMP B-TREE FOR ORDER BY") ||
                 find_line(plan, "USE TEMP B-TREE FOR GROUP BY");
    if (loop && (strstr(loop->detail, " USING INDEX ") ||
                 (strstr(loop->detail, " INDEX ") &&
                  (b->at.query->order_by || b->at.arm->group_by) && !sorts && !g->can_total)))
        return "an index gives SQLite the rows in order";
    if ((b->at.may_stop || b->at.query->limit) && !sorts && (!g->aggregates || b->at.arm->group_by))
        return "SQLite may stop after a few rows";
    if (!b->replaces_table && !is_change(w, b->at) && b->other_tables)
        return "looking each row up again would cost more than is saved";
    return g->can_total || is_change(w, b->at) || is_in_a_file(c, b) ? NULL
                                                                     : "the table is not in a file";
}

/* ---- The edits ---- */

/* An INSERT finishes its SELECT before it writes, if it sees that the SELECT reads its table. This
 * is an expression for NULL that shows it one; or NULL where the fragment can see to that itself.
 */
static const char *mention_of_target(call *c, rewriter *w, const block *b) {
    const statement *s = &w->analysis.syntax;
    if (s->kind != INSERTS || (b->at.query == s->body && !s->body->arms->next && !b->other_tables &&
                               !mentions(s->body->text, s->target.name)))
        return NULL;
    span target = s->target.table;
    return analysis_format(c, &w->analysis,
                           "CASE WHEN gpumap_version() IS NULL THEN (SELECT 1 FROM %.*s) END",
                           target.size, target.text);
}

/* The conjunct in whose place the parameters are passed, which keeps them in their order; or -1. */
static int first_moved(const block *b, bool with_parameter) {
    for (int i = 0; i < b->conjuncts.count; i++)
        if (b->fates[i] != STAYS && (!with_parameter || has_parameter(b->conjuncts.each[i]->text)))
            return i;
    return -1;
}

static void commit_edits(call *c, rewriter *w, const block *b, int at, const char *text) {
    for (int i = 0; i < b->edits.count; i++)
        add_edit(c, &w->edits, b->edits.each[i].old, b->edits.each[i].text);
    for (int i = 0; i < b->conjuncts.count; i++)
        if (b->fates[i] != STAYS)
            add_edit(c, &w->edits, b->conjuncts.each[i]->text, i == at ? text : "1");
}

static bool replace_table(call *c, rewriter *w, const block *b, const char *text, int total_count) {
    analysis *a = &w->analysis;
    const char *function = shape_function(c, a, shape_of(c, a, b->columns, total_count));
    if (!function)
        return false;
    fragment_call f = call_for(c, w, text, mention_of_target(c, w, b));
    token name = outer_name(b);
    int at = b->joins_have_parameters || has_parameter(b->item->text) ? -1 : first_moved(b, true);
    bool in_call = f.parameters && at < 0;
    add_edit(c, &w->edits, b->item->text,
             analysis_format(c, a, "%s(%Q%s%s) AS %.*s", function, f.fragment, in_call ? ", " : "",
                             in_call ? f.parameters : "", name.size, name.text));
    commit_edits(
        c, w, b, at,
        analysis_format(c, a, "%.*s.gpumap_parameters = %s", name.size, name.text, f.parameters));
    add_part(c, w, total_count ? TOTALS : ROWS, b->item->text, f.fragment);
    return ok(c);
}

static bool test_rowid(call *c, rewriter *w, const block *b, const char *text, const char *rowid) {
    analysis *a = &w->analysis;
    const arm *of = b->at.arm;
    const char *function = shape_function(c, a, shape_of(c, a, (table_columns){0}, 0));
    if (!function)
        return false;
    fragment_call f = call_for(c, w, text, mention_of_target(c, w, b));
    const char *test =
        analysis_format(c, a, "%s IN (SELECT rowid FROM %s(%Q%s%s))", rowid, function, f.fragment,
                        f.parameters ? ", " : "", f.parameters);
    int at = first_moved(b, first_moved(b, true) >= 0);
    commit_edits(c, w, b, at, test);
    if (at < 0 && of->where) {
        add_insertion(c, &w->edits, of->where->text.text, analysis_format(c, a, "%s AND (", test));
        add_insertion(c, &w->edits, span_end(of->where->text), ")");
    } else if (at < 0) {
        add_insertion(c, &w->edits, of->after_where, analysis_format(c, a, "WHERE %s", test));
    }
    add_part(c, w, ROWS, b->item->text, f.fragment);
    return ok(c);
}

/* ---- One outer table ---- */

static bool open_block(call *c, rewriter *w, block *b) {
    analysis *a = &w->analysis;
    b->outer = selection_of(c, a, b->at.query, b->item);
    if (qualifier_of(b->item).kind == TOKEN_END)
        b->outer.from = analysis_format(c, a, "%s AS %s", b->outer.from, outer_name(b).text);
    b->joins = b->conditions = "";
    for (const from_item *item = b->at.arm->from->next; item; item = item->next)
        b->other_tables++;
    list_conjuncts(c, a, &b->conjuncts, b->at.arm->where);
    b->fates = statement_allocate(c, &a->syntax, b->conjuncts.count * sizeof *b->fates);
    if (!ok(c) || b->conjuncts.count > MOST_CONJUNCTS || !is_simple_table(c, w, &b->outer))
        return false;
    b->columns = columns_to_declare(c, a, &b->outer);
    b->replaces_table = can_replace_table(c, w, b);
    return ok(c);
}

static bool check_fragment(call *c, rewriter *w, const block *b, const char *text) {
    return is_repeatable(c, w, text) ||
           leave_alone(c, w, b->item->text,
                       "its memberships call a function that is not deterministic, or cannot be "
                       "run apart from the rest");
}

static bool rewrite_around(call *c, rewriter *w, block *b) {
    analysis *a = &w->analysis;
    if (!open_block(c, w, b))
        return false;
    if (!is_change(w, b->at))
        take_joins(c, w, b);
    int joins = b->memberships;
    if (b->must_be_alone && b->other_tables)
        return false;
    take_memberships(c, a, b);
    if (!b->memberships)
        return false;
    take_conditions(c, w, b, false);
    aggregation g = is_change(w, b->at) ? (aggregation){0}
                                        : find_aggregates(c, w, b->at, b->columns, outer_name(b),
                                                          staying_conjuncts(c, a, b));
    g.can_total &= b->replaces_table && !b->other_tables;
    /* If SQLite would loop over another table first, rows would come in another order. */
    bool keeps_order = b->is_outer_loop ||
                       (!b->other_tables && (g.aggregates || b->at.query->order_by)) ||
                       (!w->is_auto && b->memberships > joins);
    b->replaces_table &= b->is_outer_loop || !b->other_tables || b->drops_inner_join;
    const char *rowid = qualified_rowid(c, a, b, rowid_name(b, b->replaces_table));
    const char *why = !keeps_order                   ? NULL
                      : !b->replaces_table && !rowid ? "the table has no rowid"
                      : may_see_own_changes(c, w, b)
                          ? "the statement's own changes may show in a subquery"
                      : w->is_auto ? reason_sqlite_wins(c, w, b, &g)
                                   : NULL;
    const char *text = fragment_for(c, w, b,
                                    g.can_total ? g.results
                                    : rowid     ? rowid
                                                : "1",
                                    (span){0});
    bool rewritten =
        keeps_order && (!why || leave_alone(c, w, b->item->text, why)) &&
        check_fragment(c, w, b, text) &&
        (b->replaces_table ? replace_table(c, w, b, text, g.can_total ? g.total_count : 0)
                           : test_rowid(c, w, b, text, rowid));
    for (int i = 0; rewritten && g.can_total && i < g.edits.count; i++)
        add_edit(c, &w->edits, g.edits.each[i].old, g.edits.each[i].text);
    sqlite3_free(g.edits.each);
    return rewritten;
}

/* ---- EXCEPT and INTERSECT ---- */

/* SQLite is still given the operator, with nothing on its right, for it to sort and drop repeats.
 */
static bool rewrite_set_operation(call *c, rewriter *w, block *b) {
    analysis *a = &w->analysis;
    const query *q = b->at.query;
    const arm *left = b->at.arm, *last = left;
    column_list picked = picked_columns(c, a, q, left);
    if (!picked.count || !open_block(c, w, b) || !b->replaces_table || rowid_name(b, true))
        return false;
    for (membership m; last->next && b->memberships < GM_MAX_MAPS &&
                       read_set_arm(c, a, q, last->next, picked, &m);
         last = last->next)
        b->memberships++;
    take_conditions(c, w, b, true);
    if (last == left || staying_conjuncts(c, a, b).count)
        return false;
    span right = span_between(span_end(left->text), span_end(last->text));
    const char *results = left->distinct.text ? "DISTINCT " : "", *nulls = "";
    for (int i = 0; i < picked.count; i++) {
        results = analysis_format(c, a, "%s%s%s", results, i ? ", " : "", picked.names[i]);
        nulls = analysis_format(c, a, "%s%sNULL", nulls, i ? ", " : "");
    }
    const char *text = fragment_for(c, w, b, results, right);
    b->joins_have_parameters = true;
    add_edit(c, &b->edits, right, analysis_format(c, a, "EXCEPT SELECT %s WHERE 0", nulls));
    return check_fragment(c, w, b, text) && replace_table(c, w, b, text, 0);
}

/* ---- An arm ---- */

static bool has_any_membership(const node *n, void *unused) {
    (void)unused;
    return membership_in(n);
}

/* With USING, a bare name that two tables have is the first one's. */
static bool may_take_others_names(site at, const from_item *outer) {
    for (const from_item *item = at.arm->from; item && outer != at.arm->from; item = item->next)
        for (const node *name = item->using_names; name; name = name->next)
            if (at.arm->where && mentions(at.arm->where->text, name->name))
                return true;
    return false;
}

static bool try_table(call *c, rewriter *w, block b) {
    bool rewritten = b.item->join != LEFT_JOIN && !may_take_others_names(b.at, b.item) &&
                     rewrite_around(c, w, &b);
    sqlite3_free(b.edits.each);
    return rewritten;
}

bool rewrite_block(call *c, rewriter *w, site at) {
    const arm *of = at.arm;
    int tables = 0;
    for (const from_item *item = of->from; item; item = item->next, tables++)
        if (item->join == OTHER_JOIN)
            return false;
    if (!tables || tables > MOST_TABLES || w->caution == ONLY_ROW_BY_ROW)
        return false;
    if (of == at.query->arms && of->next && of->next->joined_by >= EXCEPT_ARM) {
        block b = {.at = at, .item = of->from};
        bool rewritten = rewrite_set_operation(c, w, &b);
        sqlite3_free(b.edits.each);
        if (rewritten)
            return true;
    }
    if (tables == 1 || is_change(w, at))
        return any_node(of->where, has_any_membership, NULL) &&
               try_table(c, w, (block){.at = at, .item = of->from, .is_outer_loop = true});
    query_plan plan =
        plan_of(c, w, stand_alone(c, &w->analysis, at.query, "%.*s", of->text.size, of->text.text));
    const from_item *first = of->from;
    while (first && !outer_loop_over(plan, qualifier_of(first)))
        first = first->next;
    /* A view is listed by its table's name, so the first is taken on trust. */
    first = first || is_schema_table(c, at.query, of->from) ? first : of->from;
    /* It is best if one table's join takes in the other. */
    for (int alone = tables == 2; alone >= 0; alone--) {
        if (first &&
            try_table(
                c, w,
                (block){.at = at, .item = first, .is_outer_loop = true, .must_be_alone = alone}))
            return true;
        for (const from_item *item = of->from; item && (alone || !w->is_auto); item = item->next)
            if (item != first &&
                try_table(c, w, (block){.at = at, .item = item, .must_be_alone = alone}))
                return true;
    }
    return false;
}
