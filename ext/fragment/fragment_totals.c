/*
 * Gives SQLite a row for each group, which it adds up again with the statement's own GROUP BY.
 *
 * That is exact only for integers whose sum is the same in any order, and as a real too. Otherwise
 * each row is given as a group by itself, and SQLite does what it would have done.
 */
#include "fragment_rows.h"

static const char *const function_names[] = {"count", "sum", "min", "max", "total", NULL};

/* total() stands for a sum that will be used as a real. */
enum { TOTAL_OF = GM_MAX_OF + 1 };

void read_totals(call *c, fragment_rows *r) {
    analysis *a = &r->fragment->analysis;
    const result_column *results = r->fragment->arm->columns;
    for (const result_column *col = results; col; col = col->next)
        r->total_count++;
    r->totals = statement_allocate(c, &a->syntax, r->total_count * sizeof *r->totals);
    total *t = r->totals;
    for (const result_column *col = results; col && ok(c); col = col->next, t++) {
        const node *call_node = col->value;
        char *name =
            call_node && call_node->kind == NODE_CALL ? token_text(c, call_node->name) : NULL;
        int function = index_of(name, function_names);
        sqlite3_free(name);
        if (!call_node || function < 0 || (function != GM_COUNT_OF && !call_node->list)) {
            fail(c, "this is no text from gpumap_rewrite");
            return;
        }
        r->needs_exact_reals |= function == TOTAL_OF;
        *t = (total){.function = function == TOTAL_OF ? GM_SUM_OF : function,
                     .argument = call_node->list ? r->output_count : -1};
        if (!call_node->list)
            continue;
        span argument = call_node->list->text;
        const result_column *earlier = results;
        const total *same = r->totals;
        for (; same < t; same++, earlier = earlier->next)
            if (same->argument >= 0 && earlier->value->list->text.size == argument.size &&
                !memcmp(earlier->value->list->text.text, argument.text, argument.size))
                break;
        if (same < t)
            t->argument = same->argument;
        else
            r->outputs =
                analysis_format(c, a, "%s%s%.*s", r->outputs, r->output_count++ ? ", " : "",
                                argument.size, argument.text);
    }
}

/* The column that will have an aggregate of an output, which is added if need be; or -1. */
static int column_for(gm_grouping *g, gm_function function, int output) {
    gm_aggregate wanted = {.function = function,
                           .field = output < 0 ? GM_NO_FIELD : g->first_field + output};
    int k = 0;
    while (k < g->aggregate_count &&
           (g->aggregates[k].function != wanted.function || g->aggregates[k].field != wanted.field))
        k++;
    if (k == GM_MAX_AGGREGATES)
        return -1;
    g->aggregates[k] = wanted;
    g->aggregate_count += k == g->aggregate_count;
    return g->key_count + k;
}

/* Gives the stream's plan its grouping, whose first aggregate counts the rows. False if it is too
 * much for one. */
static bool plan_groups(fragment_rows *r) {
    gm_plan *plan = &r->stream.plan;
    gm_grouping *g = &plan->grouping;
    if (r->request.column_count > GM_MAX_KEY_COLUMNS ||
        plan->field_count + r->output_count > GM_MAX_FIELDS)
        return false;
    g->first_field = plan->field_count;
    g->key_count = r->request.column_count;
    for (int i = 0; i < r->output_count; i++)
        plan->fields[plan->field_count++] = r->fields[i];
    column_for(g, GM_COUNT_OF, -1);
    for (total *t = r->totals; t < r->totals + r->total_count; t++)
        if ((t->column = column_for(g, t->function, t->argument)) < 0 ||
            (t->counts = column_for(g, GM_COUNT_OF, t->argument)) < 0)
            return false;
    resumption *m = &r->resumption;
    if (m->width &&
        (!m->is_rowid || (m->least_rowid = column_for(g, GM_MIN_OF, r->output_count - 1)) < 0))
        return false;
    plan->sink = r->output_count || g->weighted ? GM_GROUPS : GM_TOTALS;
    return true;
}

static bool count_rows(call *c, fragment_rows *r) {
    for (gm_partial partial; stream_next(c, &r->stream, &partial);)
        gm_heap_free(&partial.heap);
    gm_totals totals = r->stream.totals;
    if (check_nulls(c, r->outer, totals) && make_sets(c, r, 1) && totals.accepted)
        add_row(c, r->sets, gm_word_value(GM_INTEGER, totals.accepted), 0);
    return ok(c);
}

static bool sums_are_exact(const fragment_rows *r) {
    const gm_column *counts = &r->sets[r->request.column_count].column;
    double rows = 0;
    for (uint64_t i = 0; i < counts->rows; i++)
        rows += (double)counts->words[i];
    return rows * (double)r->stream.totals.magnitudes < (r->needs_exact_reals ? 0x1p52 : 0x1p62);
}

/* Of keys that are equal but not the same, such as 1 and 1.0, SQLite shows those of a group's first
 * row; or beside min or max, of the row that had that. */
static bool keys_show_alike(const fragment_rows *r) {
    bool has_extreme = false, has_twins = false;
    for (int i = 0; i < r->total_count; i++)
        has_extreme |= r->totals[i].function >= GM_MIN_OF;
    for (int k = 0; k < r->request.column_count; k++)
        has_twins |= r->sets[k].column.seen & 1 << GM_REAL && r->fields[k].as_stored != GM_AS_REAL;
    return !has_twins || (!has_extreme && r->fragment->terms != IN_INDEX_ORDER);
}

bool group_rows(call *c, fragment_rows *r) {
    /* Groups come in the order of their first rows. */
    if (!open_stream(c, r, r->request.column_count ? STABLE_ORDER : ANY_ORDER, false) ||
        !plan_groups(r))
        return false;
    if (r->stream.plan.sink == GM_TOTALS) {
        r->is_grouped = count_rows(c, r);
    } else if ((r->is_grouped = read_into_sets(c, r) && sums_are_exact(r) && keys_show_alike(r))) {
        uint64_t seed;
        sqlite3_randomness(sizeof seed, &seed);
        drop_maps_not_needed(r);
        gm_merge_groups(&c->engine, &r->stream.plan, r->sets, seed);
    }
    stream_close(&r->stream);
    if (r->is_grouped) {
        drop_maps_not_needed(r);
        give_sets(c, r, r->sets->column.rows);
    } else {
        free_sets(r);
    }
    return r->is_grouped;
}
