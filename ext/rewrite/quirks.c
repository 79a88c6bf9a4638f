/* Finds the rare text for which SQLite's answer depends on its plan. Rewriting would change the
 * plan, so such text is left alone, even where the answer would then be the more logical one. */
#include "quirks.h"
#include "plan/aggregate_quirks.h"
#include "plan/equalities.h"

/* ---- min and max ---- */

/* SQLite stops at the first row in order for any aggregate that has one of these names. */
static bool has_replaced_extreme(call *c, rewriter *w) {
    function_list *functions = &w->analysis.functions;
    return w->facts.has_foreign_call &&
           (function_facts(c, functions, "min") | function_facts(c, functions, "max")) &
               IS_REPLACED;
}

/* ---- Date functions ---- */

/* One that stands as a parameter is called just once. */
static bool has_replaced_clock(call *c, rewriter *w) {
    for (int i = 0; i < w->spelling.parameter_count; i++) {
        const struct parameter *p = &w->spelling.parameters[i];
        for (const char *const *name = date_functions; p->is_clock && *name; name++)
            if (mentions((span){p->written.text, p->written.size}, word_of(*name)) &&
                function_facts(c, &w->analysis.functions, *name) & IS_REPLACED)
                return true;
    }
    return false;
}

/* ---- Windows in UPDATE ... FROM ---- */

/* SQLite copies that FROM, and the copy may take a subquery's windows in another order than a
 * SELECT does. Each window is a co-routine within the last, so two are three deep with the
 * subquery. */
static bool may_reorder_windows(const rewriter *w) {
    const statement *s = &w->analysis.syntax;
    if (s->kind != UPDATES || !s->body->arms->from->next)
        return false;
    for (const plan_line *line = w->plan.lines; line < w->plan.lines + w->plan.count; line++) {
        int depth = 0;
        for (const plan_line *up = line; up && makes_subquery(up); up = parent_of(w->plan, up))
            depth++;
        if (depth > 2)
            return true;
    }
    return false;
}

/* ---- Any of those ---- */

/* If only a view could have the COLLATE, a whole query that reads is judged when that is opened. */
#define HIDDEN_COLLATION                                                                           \
    "it has a join and a collation, which SQLite may drop in a view or a subquery"

/* All the arms are looked at first, as a fragment may take in any that is under it. */
const char *quirk_in_statement(call *c, rewriter *w) {
    static const struct {
        arm_test *test;
        const char *reason;
    } quirks[] = {
        {may_lose_collation,
         "a column of a join is also tested with COLLATE, which this SQLite may drop"},
        {may_swap_affinities, "this SQLite may mix up the types of a row value, as an index has "
                              "its columns in another order"},
        {may_drop_columns, "SQLite may search an index with part of a row value, and its subquery "
                           "may then have other rows"},
        {may_limit_other_rows,
         "which rows a LIMIT in it keeps may depend on the index that SQLite scans"},
        {may_join_in_other_order, "a subquery's rows may depend on the order of its joins"},
        {may_flatten_compound, "this SQLite may compare each arm of a UNION ALL in its own way"},
        {may_lose_affinity, "a correlated subquery in FROM may read another subquery's columns"},
    };
    if (has_replaced_extreme(c, w))
        return "the application has replaced min or max";
    /* Before 3.42, a Bloom filter takes texts of different lengths to differ. */
    if (w->facts.has_filter && w->facts.has_rtrim && sqlite3_libversion_number() < 3042000)
        return "this SQLite's Bloom filter may lose rows under RTRIM";
    if (w->facts.has_collation && w->facts.has_calls &&
        find_line(w->plan, "SEARCH * (*=[?] AND *>[?] AND *<[?]) LEFT-JOIN"))
        return "SQLite may lose a LEFT JOIN's unmatched rows, if it searches an index for a LIKE";
    if (may_reorder_windows(w))
        return "UPDATE ... FROM may take a subquery's windows in another order than a SELECT does";
    if (may_plan_change_otherwise(c, w))
        return "a subquery's rows may depend on which index the write searches";
    const statement *s = &w->analysis.syntax;
    if ((s->kind >= UPDATES || mentions(s->text, word_of("COLLATE"))) &&
        may_lose_hidden_collation(c, w))
        return HIDDEN_COLLATION;
    const bound_block *first = bound_query(c, w);
    const char *why = misleading_aggregate(c, &w->analysis, first);
    if (!why && first && (w->facts.has_equality || w->facts.has_collation))
        why = misleading_equality(c, &w->analysis, first, w->plan);
    if (why)
        return why;
    /* So `count(*) IN (SELECT a_real ...)` turns that count into a real wherever else it is used.
     */
    if (w->facts.converts_aggregate)
        return "SQLite's IN may change the type of an aggregate";
    if (has_replaced_clock(c, w))
        return "the application has replaced a date function";
    for (int i = 0; i < COUNT_OF(quirks); i++)
        if (any_arm_of_statement(&w->analysis.syntax, quirks[i].test,
                                 &(quirk_search){.c = c, .w = w}))
            return quirks[i].reason;
    return NULL;
}

/* SQLite may make an automatic index for a subquery that it runs just once, as it plans for a run
 * for each outer row. By itself the subquery would scan, and might have another first row. */
const char *quirk_in_parts(call *c, rewriter *w) {
    const query_plan plan = w->plan;
    for (const plan_line *line = plan.lines; line < plan.lines + plan.count; line++)
        if (line_says(line, "SEARCH * USING AUTOMATIC *") && line->parent &&
            line == first_loop(plan, line->parent) && !is_correlated_line(plan, line) &&
            (w->facts.has_limit || w->facts.has_aggregate))
            return "a subquery's rows may depend on an automatic index";
    if (may_lose_hidden_collation(c, w))
        return HIDDEN_COLLATION;
    if (may_plan_inner_side_otherwise(c, w))
        return "a subquery within another may have other rows, with or without an automatic index";
    return any_arm_of_statement(&w->analysis.syntax, may_keep_other_ties,
                                &(quirk_search){.c = c, .w = w})
               ? "which rows a subquery's LIMIT keeps may depend on the query around it"
               : NULL;
}

/* ---- An index that disagrees with its table ---- */

/* The changed table's own indexes do not count. SQLite fails as it deletes a row that one lacks. */
bool changes_rows_by_index(const rewriter *w) {
    return w->analysis.syntax.kind >= UPDATES && may_use_index(w->plan, first_loop(w->plan, 0));
}

/* In a write, gpumap reads only tables' pages. But a map's rows may come through SQL. */
bool may_change_rows_by_index(call *c, rewriter *w, const membership *m) {
    analysis *a = &w->analysis;
    if (a->syntax.kind < UPDATES)
        return false;
    const char *select =
        m->whole ? m->whole : select_from(c, a, &m->inner, key_list(c, a, m, true), NULL);
    if (changes_rows_by_index(w))
        return true;
    const query_plan plan = plan_of(c, a, select);
    return plan.count && may_use_index(plan, NULL);
}
