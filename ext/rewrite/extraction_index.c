/*
 * Groups that SQLite finds by going through an index, with no sort.
 *
 * It gives each as it comes to the first row of the next, and reads that row only afterwards. What
 * it then sees of a write depends on its cursors, so where one may come the groups are left to
 * an answer, which lets SQLite catch up.
 */
#include "extraction.h"

/* The keys of its GROUP BY or its DISTINCT, with a qualifier; NULL unless all are columns. */
static const char *list_keys(call *c, analysis *a, const extraction *x, token qualifier) {
    const char *keys = "";
    const expression_list list = x->at.arm->group_by ? x->bound->keys : x->bound->results;
    for (int i = 0; i < list.count; i++) {
        const expression *key = list.each[i];
        key = key->stands_for && !key->input ? key->stands_for : key;
        if (!key->input)
            return NULL;
        keys = analysis_format(c, a, "%s%s%.*s.\"%w\"", keys, i ? ", " : "", qualifier.size,
                               qualifier.text, key->column);
    }
    return keys;
}

/* Whether the index has the keys in their order, ascending. Then it would serve for an ORDER BY of
 * them too. */
static bool has_groups_in_order(call *c, rewriter *w, const extraction *x, const char *keys) {
    analysis *a = &w->analysis;
    const char *select =
        fragment_for(c, w, x, keys, span_of(analysis_format(c, a, "ORDER BY %s", keys)));
    const query_plan plan = plan_of(c, a, select);
    const plan_line *loop = first_loop(plan, 0);
    const span index = loop ? index_of_loop(loop) : (span){0}, wanted = index_of_loop(x->loop);
    return index.text && index.size == wanted.size &&
           !memcmp(index.text, wanted.text, index.size) &&
           !find_child(plan, 0, "USE TEMP B-TREE FOR *") &&
           !facts_of_program(c, w, select).goes_backwards;
}

/* A group costs gpumap what several rows cost SQLite, and more if the index has all their columns.
 * So this looks up the groups of the table's first rows. Each row is a share of its group, and the
 * mean of those shares is the number of groups for each row. */
static bool has_small_groups(call *c, rewriter *w, const extraction *x, const char *keys) {
    enum { SAMPLE_ROWS = 32, ROWS_IF_COVERED = 16, ROWS_OTHERWISE = 4 };
    analysis *a = &w->analysis;
    const bool is_covered = line_says(x->loop, "* COVERING INDEX *");
    const int least = is_covered ? ROWS_IF_COVERED : ROWS_OTHERWISE;
    if (!line_says(x->loop, "SCAN *") || !may_try(c, w) || has_parameter(x->item->text))
        return is_covered;
    const span table_text = x->item->table;
    const char *sample_keys = list_keys(c, a, x, word_of("gpumap_outer"));
    sqlite3_stmt *mean = try_prepare(
        c, a, "",
        stand_alone(
            c, a, x->at.query,
            "SELECT avg(1.0 / (SELECT count(*) FROM (SELECT 1 FROM %s WHERE (%s) IS (%s) "
            "LIMIT %d))) FROM (SELECT %s FROM %.*s AS gpumap_outer%s LIMIT %d) AS gpumap_outer",
            x->fragment_from, keys, sample_keys, 4 * least, sample_keys, table_text.size,
            table_text.text, is_one_table(&x->outer) ? " NOT INDEXED" : "", SAMPLE_ROWS));
    const bool are_small =
        sql_row(c, mean) ? sqlite3_column_double(mean, 0) * least > 1 : is_covered;
    sqlite3_finalize(mean);
    leave_to_sqlite(c);
    w->has_seen_sizes = true;
    return are_small;
}

const char *why_index_keeps_groups(call *c, rewriter *w, const extraction *x) {
    const char *keys = list_keys(c, &w->analysis, x, outer_name(x));
    if (!keys || !has_groups_in_order(c, w, x, keys))
        return "SQLite finds its groups in an order of their own, with no sort";
    return w->is_auto && !x->memberships &&
                   gm_prefers("SQLite for small groups in an index",
                              has_small_groups(c, w, x, keys))
               ? "its groups are small, and SQLite finds them in an index"
               : NULL;
}
