/* See execute.h. */
#include "execute.h"

#include <math.h>

#include "bind/aggregate_functions.h"
#include "cache/device_cost.h"
#include "costs.h"
#include "plan/aggregate_quirks.h"
#include "plan/equalities.h"
#include "select.h"

/* ---- One clock ---- */

/* Each of gpumap's own statements has a 'now' of its own. So all the constants that may read the
 * clock are worked out first, in one row. */
typedef struct clock_search {
    call *c;
    analysis *a;
    expression_list constants;
} clock_search;

static void search_expression(const expression *e, void *context) {
    clock_search *s = context;
    if (!e || !e->node)
        return;
    if (is_constant(e)) {
        if (e->has & HAS_CALL && mentions_date_function(e->node->text))
            add_expression(s->c, s->a, &s->constants, e);
        return;
    }
    for (int i = 0; i < MAX_OPERANDS; i++)
        search_expression(e->operands[i], s);
    for (const expression *item = e->list; item; item = item->next)
        search_expression(item, s);
    each_clause_within(e->block, search_expression, s);
}

static expression_list read_clock_once(call *c, analysis *a, const bound_block *first) {
    clock_search s = {c, a};
    each_clause_within(first, search_expression, &s);
    sqlite3_stmt *row =
        s.constants.count ? sql_prepare(c, "SELECT %s", text_of_list(c, a, s.constants)) : NULL;
    for (int i = 0, count = sql_row(c, row) ? s.constants.count : 0; i < count; i++)
        give_value(c, a, s.constants.each[i], column_value(c, row, i));
    sqlite3_finalize(row);
    return s.constants;
}

/* ---- Whether and where ---- */

typedef struct limit_search {
    call *c;
    analysis *a;
} limit_search;

/* SQLite fails at once on such a LIMIT, and may come to a subquery that gpumap would not. */
static bool has_bad_limit(const bound_block *block, void *context) {
    const limit_search *s = context;
    return block->limit && !read_limit(s->c, s->a, block, &(row_range){0});
}

/* Its text may have a COLLATE, which SQLite may drop in a join. */
static bool reads_unseen_view(const bound_block *block, void *unused) {
    (void)unused;
    for (const bound_input *in = block->inputs; in; in = in->next)
        if (in->view ? !in->block || !in->block->arm : in->name && !in->is_table)
            return true;
    return false;
}

static bool is_slower(query_costs costs) {
    return costs.own_ms > 0.8 * costs.sqlite_ms;
}

static void choose_device(call *c, execution *x, const bound_block *first, bool *is_quick) {
    enum { SAMPLING_MS = 3, QUICK_MS = 20, PAIRS_PER_MS = 100000 };
    connection *owner = c->connection;
    x->is_mapped = sql_pragma_integer(c, "main", "mmap_size") > 0;
    query_costs costs = estimate_costs(c, x, first, false);
    x->pairs_left = INFINITY;
    sqlite3_randomness(sizeof x->run, &x->run);
    if (owner->rewrite == REWRITE_AUTO) {
        if (gm_prefers("samples for the cost of a query", costs.sqlite_ms > SAMPLING_MS))
            costs = estimate_costs(c, x, first, true);
        x->sqlite_ms = costs.sqlite_ms;
        *is_quick = costs.sqlite_ms < QUICK_MS;
        x->pairs_left = costs.sqlite_ms * PAIRS_PER_MS;
        x->table_rows = costs.table_rows;
        if (gm_prefers("SQLite for a whole query", is_slower(costs)))
            fail(c, "its tables are so small, or its indexes so useful, that it is the quicker");
    }
    if (ok(c) && !(costs.asks_sqlite && owner->device == ON_EITHER))
        x->device = choose_device_for(
            owner, &(workload){.in_key_sets = costs.built_rows, .probed = costs.read_rows});
}

const bound_block *execution_open(call *c, execution *x, bool *is_quick) {
    analysis *a = analysis_of(x);
    if (a->syntax.unknown.text || a->syntax.kind != READS)
        fail(c, "this is no text from gpumap_rewrite");
    if (!is_utf8(c))
        fail(c, "its text is in UTF-16, which has another order; copy it to a UTF-8 database");
    if (!has_own_aggregates(c, a))
        fail(c, "the application has replaced an aggregate");
    bound_block *first = ok(c) ? bind_subquery(c, x->binder, a->syntax.body, NULL, NULL) : NULL;
    x->plan = read_plan(c, a, prepare_query(c, x, "EXPLAIN QUERY PLAN", ""));
    const char *why = ok(c) ? misleading_equality(c, a, first, x->plan) : NULL;
    if (why || (why = misleading_aggregate(c, a, first)))
        fail(c, "%s", why);
    if (ok(c) && has_join(x->plan) && any_block(first, reads_unseen_view, NULL))
        fail(c, "it has a join, and a view whose text gpumap cannot read");
    if (ok(c) && has_doubtful_lines(x, first))
        fail(c, "two of its subqueries have one name; give them different aliases");
    if (ok(c))
        x->clock_constants = read_clock_once(c, a, first);
    if (ok(c) && any_block(first, has_bad_limit, &(limit_search){c, a}))
        *is_quick = !fail(c, "a LIMIT in it is not a constant integer");
    if (ok(c))
        put_off_calls(c, x, first);
    if (ok(c))
        choose_device(c, x, first, is_quick);
    return ok(c) ? first : NULL;
}

/* ---- Running ---- */

static const loaded_rows *run_on_device(call *c, execution *x, const bound_block *first,
                                        bool in_order) {
    const select_request request = {.role = AT_TOP,
                                    .order = in_order ? ORDER_SHOWS : ORDER_IS_HIDDEN};
    loaded_rows *rows = load_query(c, x, first, request, &(bool){false});
    const resource *on_device = x->resources;
    move_rows(c, x, rows, GM_CPU);
    if (x->resources != on_device)
        release_since(x, NULL, x->resources);
    return ok(c) ? rows : NULL;
}

const loaded_rows *execute_query(call *c, execution *x, const bound_block *first, bool in_order) {
    const double pairs_left = x->pairs_left;
    const loaded_rows *rows = run_on_device(c, x, first, in_order);
    if (x->device == GM_GPU &&
        (failed_with(c, GM_NEEDS_HELPER) ||
         (c->connection->device == ON_EITHER &&
          (failed_with(c, GM_NO_GPU_MEMORY) || failed_with(c, GM_GPU_FAILED))))) {
        gm_call_leave_gpu(&c->engine);
        forget_failure(c);
        release_since(x, NULL, NULL);
        x->device = GM_CPU;
        x->pairs_left = pairs_left;
        rows = run_on_device(c, x, first, in_order);
    }
    close_plans(x);
    return rows;
}

void execution_close(execution *x) {
    release_since(x, NULL, NULL);
    close_plans(x);
}
