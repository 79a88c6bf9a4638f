/*
 * Makes a membership, wherever it is, ask gpumap for each row:
 *
 *     CASE gpumap_member(id, fragment, parameters, key, ...)
 *         WHEN 0 THEN 0 WHEN 1 THEN 1 WHEN 2 THEN NULL ELSE membership END
 *
 * SQLite runs a subquery only when it first comes to it, so the last costs nothing unless it is
 * used.
 */
#include "rewriter.h"

/* The membership, in which each bare parameter is fetched from the function, as it cannot be
 * written twice. */
static const char *with_fetched_parameters(call *c, rewriter *w, span text, const fragment_call *f,
                                           int64_t id) {
    edit_list fetches = {0};
    span rest = text;
    int number = 0;
    for (token t; (t = next_parameter(&rest)).size;) {
        span at = {.text = t.text, .size = t.size};
        while (number < f->count && f->places[number] < place_of(t))
            number++;
        if (has_bare_parameter(&w->spelling, at))
            add_edit(c, &fetches, at,
                     analysis_format(c, &w->analysis, "gpumap_member_parameter(%lld, %d)", id,
                                     number + 1));
    }
    const char *copy = edited(c, w, &fetches, text);
    sqlite3_free(fetches.each);
    return copy;
}

/* Whether SQLite has a use for the membership as it stands, such as to search an index with. */
static bool shapes_the_plan(call *c, rewriter *w, const node *n) {
    edit hidden = {.old = n->text,
                   .text =
                       analysis_format(c, &w->analysis, "CASE WHEN gpumap_version() THEN %.*s END",
                                       n->text.size, n->text.text)};
    return !have_same_loops(
        w->plan,
        plan_of(c, &w->analysis, edited_select(c, w, &(edit_list){.each = &hidden, .count = 1})));
}

static int count_at_top(query_plan plan, const char *pattern) {
    int count = 0;
    for (int i = 0; i < plan.count; i++)
        count += !plan.lines[i].parent && line_says(&plan.lines[i], pattern);
    return count;
}

static bool tests_one_table(const membership *m) {
    return is_one_table(&m->inner) && !has_any_subquery(m->inner.conditions);
}

/* It goes by what the membership adds to the plan of its outer side. An automatic index on an
 * EXISTS's one table counts as live, as SQLite is always given the first row, and makes it then. */
static inner_reading how_sqlite_reads(call *c, rewriter *w, const relation *outer, const node *n,
                                      const membership *m, const char *keys) {
    analysis *a = &w->analysis;
    if (m->kind == BY_EXISTS && tests_one_table(m))
        return READS_LIVE;
    query_plan with = plan_of(c, a,
                              stand_alone(c, a, outer->scope, "SELECT %.*s FROM %s", n->text.size,
                                          n->text.text, outer->from));
    query_plan without =
        plan_of(c, a, stand_alone(c, a, outer->scope, "SELECT %s FROM %s", keys, outer->from));
    if (m->kind == BY_EXISTS)
        return with.count && count_copies(with) == count_copies(without) &&
                       !find_line(w->plan, "* AUTOMATIC *")
                   ? READS_LIVE
                   : READS_BOTH;
    return count_at_top(with, "* FOR IN-OPERATOR") > count_at_top(without, "* FOR IN-OPERATOR")
               ? READS_LIVE
           : count_at_top(with, "LIST SUBQUERY *") > count_at_top(without, "LIST SUBQUERY *")
               ? READS_COPY
               : READS_BOTH;
}

/* SQLite cannot search an index with a membership that is inside a CASE. */
static const char *why_plan_may_change(call *c, rewriter *w, site at, const node *n,
                                       const membership *m) {
    const expression_list conjuncts = scope_at(c, w, at).block->conjuncts;
    if (at.order_shows && !m->negated && (!w->knows_plan || !is_plan_of_change(w, at, conjuncts)))
        return UNKNOWN_ORDER;
    return shapes_the_plan(c, w, n) ? "SQLite searches an index with it" : NULL;
}

/* Newer versions push an IN down into each arm of a compound, where it takes that arm's affinity.
 * The compound's own is none if they differ. */
static bool may_be_pushed_down(call *c, rewriter *w, const relation *outer, const membership *m,
                               const char *keys) {
    analysis *a = &w->analysis;
    if (m->kind != BY_IN || sqlite3_libversion_number() < 3041000)
        return false;
    const char *select = analysis_format(c, a, "SELECT %s FROM %s", keys, outer->from);
    query_plan plan = plan_of(c, &w->analysis, stand_alone(c, a, outer->scope, "%s", select));
    if (!find_line(plan, "COMPOUND QUERY") && !find_line(plan, "MERGE *"))
        return false;
    const value_type *types = observe_types(c, a, outer->scope, select, m->width);
    for (int k = 0; types && k < m->width; k++)
        if (types[k].affinity <= AFFINITY_BLOB)
            return true;
    return !types;
}

/* The statement works out the outer keys itself, but a map may take over in mid-run. */
static bool has_inner_date_call(call *c, rewriter *w, const membership *m) {
    analysis *a = &w->analysis;
    const char *select =
        m->whole ? m->whole : select_from(c, a, &m->inner, key_list(c, a, m, true), NULL);
    program_facts facts = facts_of_program(c, w, select);
    return facts.date_calls || !facts.is_repeatable;
}

bool rewrite_row_by_row(call *c, rewriter *w, site at, const node *n) {
    analysis *a = &w->analysis;
    if (!at.arm->from)
        return leave_alone(c, w, n->text, "it is asked only once");
    const name_scope in = scope_at(c, w, at);
    const expression *test = in.block ? bind_expression(c, in, n) : NULL;
    if (!test)
        return false;
    const relation outer = relation_of_block(c, a, in.block);
    membership m;
    if (!read_membership(c, a, &outer, test, &m))
        return leave_alone(c, w, n->text,
                           n->kind == NODE_EXISTS
                               ? "it is not tied to the rows of its own query by equalities alone"
                               : "its subquery is correlated, or its key is not made of the "
                                 "columns of its own query");
    const char *keys = key_list(c, a, &m, false);
    const char *text =
        stand_alone(c, a, at.query, "SELECT 1 FROM %s WHERE %.*s",
                    without_parameters(c, w, outer.from), n->text.size, n->text.text);
    program_facts facts = facts_of_program(c, w, text);
    if (has_parameter(span_of(keys)) || !facts.is_repeatable)
        return leave_alone(c, w, n->text, "its key has a parameter; or " NOT_REPEATABLE);
    if (facts.date_calls && has_inner_date_call(c, w, &m))
        return leave_alone(c, w, n->text, SPLITS_CLOCK);
    /* A gpumap table refuses a statement that might write before it first reads that table. */
    if (facts.has_virtual_table && a->syntax.kind != READS)
        return leave_alone(c, w, n->text, "it reads a virtual table in a statement that writes");
    if (may_be_pushed_down(c, w, &outer, &m, keys))
        return leave_alone(c, w, n->text,
                           "its key comes from a compound whose arms may differ in affinity");
    if (may_convert_group(c, w))
        return leave_alone(c, w, n->text,
                           "SQLite's own test may change the type of a group's column");
    if (may_change_rows_by_index(c, w, &m))
        return leave_alone(c, w, n->text, CHANGES_BY_INDEX);
    if (may_share_common_table(w, text))
        return leave_alone(c, w, n->text, SHARES_COMMON_TABLE);
    const char *why = why_plan_may_change(c, w, at, n, &m);
    if (why)
        return leave_alone(c, w, n->text, why);
    inner_reading reading = how_sqlite_reads(c, w, &outer, n, &m, keys);
    bool spans_writes = at.is_interleaved || at.is_run_again;
    if (reading == READS_BOTH && spans_writes)
        return leave_alone(c, w, n->text,
                           "SQLite would see a write between two rows in only part of it");
    if (w->is_auto && gm_prefers("SQLite's search over a map that must be watched",
                                 spans_writes && m.kind == BY_IN && reading == READS_LIVE))
        return leave_alone(c, w, n->text, "SQLite searches an index of its inner side");
    const bool has_few_outer_rows =
        at.may_stop || at.query->limit || !find_child(w->plan, 0, "SCAN *");
    if (w->is_auto && reading == READS_COPY && n->query &&
        gm_prefers("SQLite for a statement with few rows",
                   has_few_outer_rows && may_copy_few_rows(c, w, n->query)))
        return leave_alone(c, w, n->text, "both of its sides may come to few rows");
    fragment_call f =
        call_for(c, w, at, (fragment_terms){spans_writes ? ONE_AT_A_TIME : AS_A_SET}, text, NULL);
    int64_t id = row_lookup_id(c, a, w->rewritten_parts, &m, reading == READS_COPY);
    w->depends_on_plan |= spans_writes || at.order_shows;
    add_edit(c, &w->edits, n->text,
             analysis_format(c, a,
                             "CASE gpumap_member(%lld, %Q, %s, %s) WHEN %d THEN 0 WHEN %d THEN 1 "
                             "WHEN %d THEN NULL ELSE %s END",
                             id, f.fragment, f.parameters ? f.parameters : "NULL", keys, IS_FALSE,
                             IS_TRUE, IS_UNKNOWN, with_fetched_parameters(c, w, n->text, &f, id)));
    add_part(c, w, (part){.level = ROW_BY_ROW, .text = n->text, .detail = f.fragment});
    return ok(c);
}
