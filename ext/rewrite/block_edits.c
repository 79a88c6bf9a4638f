/* Makes the edits that hand a block's fragment to gpumap. */
#include "arm_block.h"

/* An INSERT finishes its SELECT before it writes, if it sees that the SELECT reads its table. This
 * is an expression for NULL that shows it one; or NULL if it cannot read it.
 */
static const char *mention_of_target(call *c, rewriter *w) {
    const statement *s = &w->analysis.syntax;
    if (s->kind != INSERTS || !may_read_table(c, s->body, s->target.name))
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

bool replace_table(call *c, rewriter *w, const block *b, const char *text, int total_count) {
    analysis *a = &w->analysis;
    const char *function = shape_function(c, a, shape_of(c, a, b->columns, total_count));
    if (!function)
        return false;
    fragment_call f = call_for(c, w, b->at, text, mention_of_target(c, w));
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

bool test_identity(call *c, rewriter *w, const block *b, const char *text, const char *rowid,
                   const char *key) {
    analysis *a = &w->analysis;
    const arm *of = b->at.arm;
    const char *function =
        shape_function(c, a, shape_of(c, a, rowid ? (table_columns){0} : b->columns, 0));
    if (!function)
        return false;
    fragment_call f = call_for(c, w, b->at, text, mention_of_target(c, w));
    token name = outer_name(b);
    const char *test =
        analysis_format(c, a, "(%s) IN (SELECT %s FROM %s(%Q%s%s) AS %.*s)", rowid ? rowid : key,
                        rowid ? "rowid" : key, function, f.fragment, f.parameters ? ", " : "",
                        f.parameters, name.size, name.text);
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
