/*
 * Works out a fragment's scalar subqueries before its rows are read, so that they are constants:
 *
 *     SELECT day, count(*) FROM orders WHERE price > (SELECT avg(price) FROM orders) GROUP BY day
 *
 * SQLite would run one only once a row needed it. So it must be cheap, and if it fails the rows are
 * left to SQLite.
 */
#include "bind/lower.h"
#include "bind/view.h"
#include "side.h"

/* That of a compound or of another subquery's column may depend on SQLite's version and plan. */
static bool has_sure_affinity(const bound_block *block) {
    const expression *result = block->results.count == 1 ? block->results.each[0] : NULL;
    return result && !block->next &&
           (result->input ? result->input->is_table
                          : is_kind(result, NODE_CALL) || is_kind(result, NODE_OPERATOR) ||
                                is_kind(result, NODE_LITERAL) || is_kind(result, NODE_PARAMETER));
}

static bool is_fixed(call *c, analysis *a, const expression *e) {
    const bound_block *block = e->block;
    const span text = e->node->text;
    return is_kind(e, NODE_SUBQUERY) && has_sure_affinity(block) &&
           !(e->has & ~(HAS_SUBQUERY | HAS_CALL)) &&
           !may_be_costly(plan_of(
               c, a, stand_alone(c, a, block->outer->query, "SELECT %.*s", text.size, text.text)));
}

typedef struct search {
    call *c;
    analysis *a;
} search;

static bool is_other_subquery(const expression *e, void *context) {
    const search *s = context;
    return is_kind(e, NODE_ROW) || (e->block && !is_fixed(s->c, s->a, e));
}

bool has_only_fixed_subqueries(call *c, analysis *a, const expression *e) {
    return e->has & HAS_SUBQUERY &&
           !(e->has & (HAS_UNKNOWN | HAS_FOREIGN_CALL | HAS_JSON | HAS_ALIAS)) &&
           !any_expression(e, is_other_subquery, &(search){c, a});
}

static bool work_out(const expression *e, void *context) {
    call *c = ((search *)context)->c;
    analysis *a = ((search *)context)->a;
    if (!e->block)
        return false;
    const span text = e->node->text;
    const char *select =
        stand_alone(c, a, e->block->outer->query, "SELECT %.*s", text.size, text.text);
    char *rewritten = select ? rewritten_select(c, select, FOR_INNER_SIDE) : NULL;
    sqlite3_stmt *row = select ? sql_prepare(c, "%s", rewritten ? rewritten : select) : NULL;
    if (sql_row(c, row))
        give_value(c, a, e, column_value(c, row, 0));
    sqlite3_finalize(row);
    sqlite3_free(rewritten);
    return !ok(c);
}

/* If SQLite has to read the rows, it will run the subqueries itself. */
static bool has_readable_pages(call *c, fragment *f, expression_list outputs) {
    const char *select = select_from(c, &f->analysis, &f->outer, "1", NULL);
    source *rows = select ? source_open_bound(c, &f->binder, f->outer.input, (expression_list){0},
                                              outputs, select)
                          : NULL;
    const bool has = rows && estimate_size(c, rows).leaves > 0;
    source_close(rows);
    return has;
}

void work_out_subqueries(call *c, fragment *f, expression_list conditions,
                         expression_list outputs) {
    analysis *a = &f->analysis;
    if (!ok(c) || f->terms.rows == ONE_AT_A_TIME)
        return;
    for (int i = 0; i < conditions.count; i++)
        if (!may_be_lowered(conditions.each[i]) &&
            !has_only_fixed_subqueries(c, a, conditions.each[i]))
            return;
    const bool is_of_use = has_readable_pages(c, f, outputs);
    for (int i = 0; i < conditions.count && is_of_use && ok(c); i++)
        any_expression(conditions.each[i], work_out, &(search){c, a});
}
