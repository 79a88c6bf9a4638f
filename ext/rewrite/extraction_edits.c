/* Makes the edits that hand an extraction's fragment to gpumap. */
#include "extraction.h"

/* An expression for NULL, with a copy of the fragment that is never run. SQLite then locks its
 * tables' files at the start, notices when their schemas change, and finishes an INSERT's SELECT
 * before it writes if that reads its table: all as it would for the original. */
static const char *mention_of_tables(call *c, rewriter *w, site at, const char *fragment_text) {
    bool is_late = w->may_interleave && at.arm != w->analysis.syntax.body->arms;
    w->has_late_part |= is_late;
    return analysis_format(c, &w->analysis,
                           "CASE WHEN %s() IS NULL THEN (SELECT EXISTS (%s) FROM "
                           "(SELECT 1) AS " UNUSED_TABLE ") END",
                           is_late ? "gpumap_check_names" : "gpumap_version",
                           without_parameters(c, w, fragment_text));
}

/* The conjunct in whose place the parameters are passed, which keeps them in their order; or -1. */
static int first_moved(const extraction *x, bool with_parameter) {
    for (int i = 0; i < x->conjuncts.count; i++)
        if (x->fates[i] != STAYS &&
            (!with_parameter || has_parameter(x->conjuncts.each[i]->node->text)))
            return i;
    return -1;
}

static void commit_edits(call *c, rewriter *w, const extraction *x, int at, const char *text) {
    for (int i = 0; i < x->edits.count; i++)
        add_edit(c, &w->edits, x->edits.each[i].old, x->edits.each[i].text);
    for (int i = 0; i < x->conjuncts.count; i++) {
        const node *n = x->conjuncts.each[i]->node;
        const char *left = i == at ? text : "1";
        if (x->fates[i] == STAYS)
            continue;
        /* Inside a CASE, it leaves the fragment to lead SQLite to the rows. */
        if (x->tests_again && has_subquery(n))
            left = analysis_format(c, &w->analysis, "%s AND CASE WHEN %.*s THEN 1 END", left,
                                   n->text.size, n->text.text);
        add_edit(c, &w->edits, n->text, left);
    }
    for (int i = 0; i < x->emptied_count; i++)
        add_stand_in(c, w, EMPTY_TABLE, x->emptied_joins[i], NULL);
    w->depends_on_plan |= x->terms != AS_A_SET;
    w->has_interleaved_part |= x->terms == ONE_AT_A_TIME;
}

bool replace_table(call *c, rewriter *w, const extraction *x, const char *text,
                   const aggregation *g) {
    const int total_count = g->can_total ? g->total_count : 0;
    analysis *a = &w->analysis;
    const char *function = shape_function(
        c, a, shape_of(c, a, x->columns, total_count, total_count && x->at.arm->group_by));
    if (!function)
        return false;
    if (g->shares_parameters)
        share_all_parameters(c, w, x->at.query);
    fragment_terms terms = terms_of_extraction(x);
    terms.descending_keys = g->descending_keys;
    fragment_call f = call_for(c, w, x->at, terms, text, mention_of_tables(c, w, x->at, text));
    token name = outer_name(x);
    int at = x->joins_have_parameters || has_parameter(x->item->text) || x->columns.has_computed
                 ? -1
                 : first_moved(x, true);
    bool in_call = at < 0;
    const char *table_text = analysis_format(c, a, "%s(%Q%s%s)", function, f.fragment,
                                             in_call ? ", " : "", in_call ? f.parameters : "");
    if (x->columns.has_computed)
        table_text = with_computed_columns(c, a, x->columns, total_count, table_text, name);
    add_edit(c, &w->edits, x->item->text,
             analysis_format(c, a, "%s AS %.*s", table_text, name.size, name.text));
    commit_edits(
        c, w, x, at,
        analysis_format(c, a, "%.*s.gpumap_parameters = %s", name.size, name.text, f.parameters));
    for (int i = 0; total_count && i < g->edits.count; i++)
        add_edit(c, &w->edits, g->edits.each[i].old, g->edits.each[i].text);
    add_stand_in(c, w, ROWS_FUNCTION, name, x->loop);
    if (ok(c) && total_count && x->at.arm->group_by)
        w->stand_ins->grouping = g->is_sorted ? BY_SORTING : BY_INDEX;
    add_part(c, w,
             (part){.level = total_count ? TOTALS : ROWS,
                    .text = x->item->text,
                    .detail = f.fragment,
                    .function = function});
    return ok(c);
}

bool test_identity(call *c, rewriter *w, const extraction *x, const char *text, const char *rowid,
                   const char *key) {
    analysis *a = &w->analysis;
    const arm *of = x->at.arm;
    const char *function =
        shape_function(c, a, shape_of(c, a, rowid ? (table_columns){0} : x->columns, 0, false));
    if (!function)
        return false;
    fragment_call f =
        call_for(c, w, x->at, terms_of_extraction(x), text, mention_of_tables(c, w, x->at, text));
    token name = outer_name(x);
    const char *test = analysis_format(c, a, "(%s) IN (SELECT %s FROM %s(%Q, %s) AS %.*s)",
                                       rowid ? rowid : key, rowid ? "rowid" : key, function,
                                       f.fragment, f.parameters, name.size, name.text);
    int at = first_moved(x, first_moved(x, true) >= 0);
    commit_edits(c, w, x, at, test);
    if (at < 0 && of->where) {
        add_insertion(c, &w->edits, of->where->text.text, analysis_format(c, a, "%s AND (", test));
        add_insertion(c, &w->edits, span_end(of->where->text), ")");
    } else if (at < 0) {
        add_insertion(c, &w->edits, of->after_where, analysis_format(c, a, "WHERE %s", test));
    }
    add_stand_in(c, w, IDENTITY_TEST, name, x->loop);
    add_part(
        c, w,
        (part){.level = ROWS, .text = x->item->text, .detail = f.fragment, .function = function});
    return ok(c);
}
