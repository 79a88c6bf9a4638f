/*
 * Guesses how long a query would take: SQLite, by the loops in its plan and the rows that each
 * would come to; and gpumap, which reads each table whole unless a search would find few rows. In
 * doubt SQLite is taken to be quick.
 */
#include "costs.h"

#include "members.h"
#include "select.h"

/* gpumap's nanoseconds, on one thread. */
#define BUILD_NS 30.0
#define PAIR_NS 15.0
#define SMALL_GROUP_NS 100.0 /* for a row, if most are the first of their group */
#define PASS_NS 120.0
#define MEMBER_SORT_NS 150.0 /* to keep a row of a group, and put it in order */
#define SQL_ROW_NS 100.0     /* from here on, they are the same on any number */
#define SQL_COLUMN_NS 50.0
#define QUESTION_NS 600.0
#define CALL_NS 200.0         /* for SQLite to make the same call within its own statement */
#define APPLICATION_NS 2000.0 /* for a call of its function, which may be in any language */
#define MEMBER_NS 100.0       /* to hand SQLite a row for its aggregate */
#define TABLE_NS 150e3

#define FEW_ROWS 10.0
#define GROUPS_PER_ROW 0.1
#define SUBQUERY_SHARE 0.5

enum { MOST_REMEMBERED = 16 };

typedef struct estimate {
    call *c;
    execution *x;
    bool samples;
    query_costs sum;
    double grouped_rows; /* of the block whose results are being looked at */
    int query_count;
    const query *queries[MOST_REMEMBERED]; /* in FROM, so far */
} estimate;

/* How often SQLite runs a query, and how many of its rows it wants each time. */
typedef struct demand {
    block_role role;
    double runs, wanted;
    double outer_rows; /* of the largest table around it */
    double taken;      /* if not 0, the query that takes its rows stops after about so many */
} demand;

static double estimate_query(estimate *t, const bound_block *first, demand d);

static void add_own_ns(estimate *t, double ns) {
    t->sum.own_ms += ns / 1e6 / useful_threads(t->c->connection);
}

/* ---- Subqueries and calls ---- */

typedef struct expression_use {
    estimate *estimate;
    double times, outer_rows;
    double in_rows; /* that the last IN that is not correlated has */
} expression_use;

static bool estimate_part(const expression *e, void *context) {
    expression_use *use = context;
    estimate *t = use->estimate;
    if (e->input || is_constant(e))
        return !e->input || !e->input->block || is_aggregate_block(e->input->block);
    if (is_sqlites_aggregate(t->c, analysis_of(t->x), e))
        return true;
    if (e->has & HAS_AGGREGATE && is_aggregate(t->c, analysis_of(t->x), e->node)) {
        expression_use for_each_row = {t, t->grouped_rows, use->outer_rows};
        walk_values(e->list, estimate_part, &for_each_row);
        walk_values(e->operands[0], estimate_part, &for_each_row);
        return true;
    }
    if (needs_sqlite(t->c, analysis_of(t->x), e)) {
        t->sum.own_ms += use->times * QUESTION_NS / 1e6;
        t->sum.sqlite_ms += use->times * CALL_NS / 1e6;
        t->sum.asks_sqlite |= use->times > 1e4;
    }
    if (!e->block)
        return false;
    const bool is_in = role_of(e) == AS_SET;
    const bool is_correlated = is_correlated_block(e->block);
    const double rows = estimate_query(t, e->block,
                                       (demand){.role = role_of(e),
                                                .runs = is_correlated ? use->times : 1,
                                                .wanted = is_in ? INFINITY : 1,
                                                .outer_rows = use->outer_rows});
    use->in_rows = is_in && !is_correlated ? rows : use->in_rows;
    t->sum.sqlite_ms += is_in ? use->times * SEARCH_NS / 1e6 : 0;
    return true;
}

static double estimate_uses(estimate *t, const block_plan *p, const expression *e, double times) {
    expression_use use = {t, times, 1, INFINITY};
    EACH_VERTEX (v, p, UINT64_MAX)
        use.outer_rows = fmax(use.outer_rows, rows_of(p, v)->count);
    walk_values(e, estimate_part, &use);
    return use.in_rows;
}

/* ---- Loops ---- */

typedef struct loop_state {
    uint64_t joined;
    double rows, ns; /* in one run */
    double once_ns;
    double built; /* the rows that gpumap would keep of all its tables */
} loop_state;

static bool is_searched_by(const plan_line *loop, const column *stored) {
    const char *search = strchr(loop->detail, '(');
    const char *name = stored && stored->position == GM_ROWID_POSITION ? "rowid"
                       : stored                                        ? stored->name
                                                                       : "<expr>";
    return search && strstr(search, name);
}

/* The keys whose columns a loop's line has. With no line, those that have an index. */
static join_keys searched_keys(const block_plan *p, const vertex *v, const plan_line *loop,
                               const join_keys *all) {
    join_keys searched = {0};
    for (int k = 0; k < all->count; k++) {
        const column *stored = column_in(p, v, all->pairs[k].inner);
        if (loop ? !rows_of(p, v)->table || is_searched_by(loop, stored)
                 : stored && stored->searchable[all->by[k].collation]) {
            searched.pairs[searched.count] = all->pairs[k];
            searched.by[searched.count++] = all->by[k];
        }
    }
    return searched;
}

typedef struct search_reason {
    const block_plan *plan;
    const vertex *vertex;
    const plan_line *loop;
    bool is_found;
} search_reason;

static bool look_for_reason(const expression *e, void *context) {
    search_reason *r = context;
    if (e->input != r->vertex->input)
        return false;
    const column *stored = column_in(r->plan, r->vertex, e);
    r->is_found |= r->loop ? is_searched_by(r->loop, stored) || is_searched_by(r->loop, NULL)
                           : stored && stored->searchable[GM_BINARY];
    return true;
}

/* SQLite may search with a condition that it has taken from the query around a block, or inferred.
 */
static bool searches_for_own_reason(const block_plan *p, const vertex *v, const plan_line *loop,
                                    uint64_t joined) {
    search_reason reason = {p, v, loop};
    if (!loop || !is_search(loop))
        return false;
    EACH_CONDITION (each, p)
        if (!(each->reads & ~(joined | v->bit)))
            walk_values(each->test, look_for_reason, &reason);
    return !reason.is_found;
}

/* The share of a key's rows that a search comes to. If it takes one of the table's own conditions
 * too, it is taken to take them all. */
static double share_searched(const block_plan *p, const vertex *v, const plan_line *loop) {
    search_reason reason = {p, v, loop};
    EACH_CONDITION (each, p)
        if (loop && is_own_condition(each, v) && !each->has_subquery)
            walk_values(each->test, look_for_reason, &reason);
    return reason.is_found ? rows_of(p, v)->share : 1;
}

/* SQLite may search with a condition on earlier tables that is no key, such as a range or an OR,
 * where gpumap would make all the pairs and then test them. This gives the most rows that such a
 * search is taken to find, or infinity if there is none. Like keys, the earlier tables' rows are
 * taken to share out this one's between them. */
static double rows_within_bounds(const block_plan *p, const vertex *v, const plan_line *loop,
                                 uint64_t joined) {
    double shares = 0;
    if (loop && !is_search(loop))
        return INFINITY;
    EACH_CONDITION (each, p) {
        search_reason reason = {p, v, loop};
        if (!(each->reads & ~(joined | v->bit)) && !each->has_subquery &&
            !add_join_key(&(join_keys){0}, each, joined, v->bit))
            walk_values(each->test, look_for_reason, &reason);
        EACH_VERTEX (other, p, reason.is_found ? each->reads & joined : 0)
            shares = fmax(shares, fmax(FEW_ROWS, rows_of(p, other)->count));
    }
    return shares ? fmax(1, rows_of(p, v)->count / shares) : INFINITY;
}

/* SQLite does not test an IN whose keys it has searched for. */
static bool is_search_by_in(const block_plan *p, const vertex *v, const plan_line *loop,
                            const expression *test) {
    return loop && is_search(loop) && is_kind(test, NODE_IN_QUERY) && !test->node->negated &&
           !is_correlated_block(test->block) && column_in(p, v, test->operands[0]) &&
           is_searched_by(loop, column_in(p, v, test->operands[0]));
}

/* An IN of so many rows is taken to be of keys that each have a few. */
static double share_of_subqueries(estimate *t, const block_plan *p, const vertex *v,
                                  const plan_line *loop, uint64_t joined, double rows) {
    enum { ROWS_PER_KEY = 4 };
    double share = 1;
    EACH_CONDITION (each, p) {
        if (!(each->reads & v->bit) || each->reads & ~joined)
            continue;
        const double tested = is_search_by_in(p, v, loop, each->test) ? 1 : rows * share;
        const double keys = estimate_uses(t, p, each->test, tested);
        if (each->has_subquery && t->samples)
            share *= is_kind(each->test, NODE_IN_QUERY) && !each->test->node->negated
                         ? fmin(SUBQUERY_SHARE, ROWS_PER_KEY * keys / fmax(1, rows_of(p, v)->count))
                         : SUBQUERY_SHARE;
    }
    return share;
}

/* gpumap takes SQLite's search to be open to it too, at a greater cost for each row. */
static void add_own_reading(estimate *t, const block_plan *p, const vertex *v,
                            double searching_ns) {
    const vertex_rows *rows = rows_of(p, v);
    const double ns =
        !rows->table ? 0
        : rows->leaves
            ? scanning_ns(t->c->connection, rows->count, v->columns.count, rows->is_resident)
            : rows->count * (SQL_ROW_NS + SQL_COLUMN_NS * v->columns.count);
    const bool searches = searching_ns < ns * share_for_search(rows->leaves, rows->is_resident) &&
                          !writer_is_active(t->c->db);
    t->sum.own_ms += ((searches ? searching_ns : ns) + TABLE_NS) / 1e6;
    if (rows->leaves && !searches) {
        t->sum.table_rows += rows->count;
        t->sum.read_rows += rows->count * fmax(1, v->columns.count / 3.0);
    }
}

static bool count_applications_calls(const expression *e, void *count) {
    *(int *)count += e->is_applications && !is_constant(e);
    return false;
}

/* gpumap tests a table's own conditions on all its rows, where SQLite may come to few. */
static void add_extra_calls(estimate *t, const block_plan *p, const vertex *v, double visits) {
    int calls = 0;
    EACH_CONDITION (each, p)
        if (each->reads & v->bit)
            walk_values(each->test, count_applications_calls, &calls);
    t->sum.own_ms += calls * fmax(0, rows_of(p, v)->count - visits) * APPLICATION_NS / 1e6;
}

/* gpumap searches once for each of a correlated subquery's keys, however often that comes. */
static double distinct_runs(const block_plan *p, const join_keys *keys, double runs) {
    const vertex_rows *outer = keys->count == 1 ? outer_table_of(p, keys->pairs->outer) : NULL;
    return outer ? fmin(runs, outer->count * outer->share) : runs;
}

/* SQLite's time for a condition on a row that fails it at the first chance. */
static double failing_ns(const expression *e) {
    enum { FUNCTION_NS = 70, LIST_NS = 60, TEST_NS = 15 };
    if (!e || !e->node || e->input || e->block || is_constant(e))
        return 0;
    const double first = failing_ns(e->operands[0]);
    if (is_kind(e, NODE_OR))
        return first + failing_ns(e->operands[1]);
    return first +
           (is_kind(e, NODE_AND)  ? 0
            : is_kind(e, NODE_IN) ? LIST_NS
            : e->node->kind == NODE_CALL || e->node->kind == NODE_LIKE || e->node->kind == NODE_GLOB
                ? FUNCTION_NS
                : TEST_NS);
}

/* Only the first of a table's conditions is sure to be tested on each row of a scan. */
static double scanned_row_ns(const block_plan *p, const vertex *v) {
    EACH_CONDITION (each, p)
        if (is_own_condition(each, v) || (each->reads & v->bit && is_kind(each->test, NODE_OR)))
            return SCAN_NS + failing_ns(each->test);
    return SCAN_NS;
}

static void add_loop(estimate *t, const block_plan *p, const vertex *v, const plan_line *loop,
                     double runs, loop_state *at) {
    const vertex_rows *rows = rows_of(p, v);
    const join_keys keys = keys_between(p, at->joined, v->bit, v->is_left ? v : NULL);
    const join_keys searched = searched_keys(p, v, loop, &keys);
    const double most = rows_within_bounds(p, v, loop, at->joined);
    const bool is_bounded = isfinite(most);
    const bool is_scan = loop ? line_says(loop, "SCAN *") : !searched.count && !is_bounded;
    const bool is_automatic = loop && makes_copy(loop);
    const bool fetches = !loop || (index_of_loop(loop).text && !line_says(loop, "* COVERING *"));
    const double count =
        searches_for_own_reason(p, v, loop, at->joined) ? fmin(rows->count, FEW_ROWS) : rows->count;
    const double matches = (keys.count ? matches_for(p, v, &keys) : count) * rows->share;
    at->built += runs * at->rows * matches < rows->count * rows->share / 4
                     ? runs * at->rows * matches
                     : kept_rows(p, v);
    at->joined |= v->bit;
    const double share = share_of_subqueries(t, p, v, loop, at->joined, runs * at->rows * matches);
    const double visited =
        fmin(most, is_scan          ? rows->count
                   : searched.count ? matches_for(p, v, &searched) * share_searched(p, v, loop)
                                    : count * rows->share * share);
    const bool has_keys = !is_scan && !is_automatic && (searched.count || share < SUBQUERY_SHARE);
    add_own_reading(t, p, v,
                    has_keys ? distinct_runs(p, &searched, runs) * at->rows *
                                   (SEARCH_NS + visited / share_searched(p, v, loop) *
                                                    found_row_ns(t->x, v->columns.count))
                             : INFINITY);
    add_extra_calls(t, p, v, runs * at->rows * visited);
    at->once_ns += is_automatic ? rows->count * (SCAN_NS + rows->share * SORT_NS) : 0;
    const double row_ns = fetches ? fetching_ns(t->x) : is_scan ? scanned_row_ns(p, v) : SCAN_NS;
    at->ns += at->rows * ((is_scan ? 0 : SEARCH_NS) + visited * row_ns);
    const double fewest = v->is_left ? 1 : 0;
    if (keys.count ? matches > 1 : is_bounded || at->joined != (v->bit | OUTER_ROWS))
        add_own_ns(t, (is_bounded && !keys.count ? runs : 1) * at->rows *
                          fmax(fewest, matches * share) * PAIR_NS);
    at->rows *= fmax(fewest, fmin(matches, most) * share);
}

/* NULL for any other loop. */
static const plan_line *first_search_of_or(query_plan plan, const plan_line *loop) {
    const plan_line *term = find_child(plan, loop->id, "INDEX *");
    return term ? first_loop(plan, term->id) : NULL;
}

static loop_state estimate_loops(estimate *t, const block_plan *p, double runs) {
    loop_state at = {.joined = OUTER_ROWS, .rows = 1};
    for (const plan_line *loop = NULL; p->parent >= 0 && (loop = next_loop_of(t->x, p, loop));) {
        const plan_line *search = first_search_of_or(t->x->plan, loop);
        const vertex *v = search ? vertex_named_by(p, search) : vertex_of_loop(t->x, p, loop);
        if (v && !(at.joined & v->bit))
            add_loop(t, p, v, search ? search : loop, runs, &at);
    }
    EACH_VERTEX (v, p, ~at.joined)
        add_loop(t, p, v, NULL, runs, &at);
    return at;
}

/* ---- Blocks ---- */

/* How many rows a block takes of a subquery that makes each as it is wanted; or 0 for all. Its
 * conditions might drop any number. */
static double rows_taken_of(const estimate *t, const block_plan *p, const vertex *v,
                            double wanted) {
    const plan_line *maker = line_that_makes(t->x->plan, v->input);
    const bool is_made_as_read =
        maker ? line_says(maker, "CO-ROUTINE *") : !find_line(t->x->plan, "MATERIALIZE *");
    return isfinite(wanted) && is_made_as_read && !p->graph.condition_count &&
                   !is_aggregate_block(p->graph.block) && !p->passes.count &&
                   !sqlite_sorts_for(t->x, p, "ORDER BY")
               ? fmax(1, wanted)
               : 0;
}

/* Otherwise there may be far fewer than were guessed, and each may take long. */
static bool has_many_results(const block_plan *p) {
    const bound_block *block = p->graph.block;
    bool has = !is_aggregate_block(block);
    for (int k = 0; k < block->keys.count; k++)
        EACH_VERTEX (v, p, own_vertices(&p->graph))
            has |= is_unique_in(p, v, block->keys.each[k], GM_BINARY);
    return has && !block->having && !block->arm->distinct.text;
}

/* A common table that is read again costs nothing more. */
static void estimate_inner_queries(estimate *t, block_plan *p, double wanted) {
    EACH_VERTEX (v, p, own_vertices(&p->graph)) {
        const query_costs before = t->sum;
        if (rows_of(p, v)->table || !v->input->block)
            continue;
        rows_of(p, v)->count = estimate_query(
            t, v->input->block, (demand){IN_FROM, 1, INFINITY, 1, rows_taken_of(t, p, v, wanted)});
        bool is_new = true;
        for (int i = 0; i < t->query_count; i++)
            is_new &= t->queries[i] != v->input->block->query;
        if (!is_new)
            t->sum = before;
        else if (t->query_count < MOST_REMEMBERED)
            t->queries[t->query_count++] = v->input->block->query;
    }
}

/* The largest table streams, and the others are built. */
static void add_own_building(estimate *t, const block_plan *p, double built) {
    double largest = 0;
    EACH_VERTEX (v, p, own_vertices(&p->graph))
        largest = fmax(largest, v->is_left ? 0 : kept_rows(p, v));
    t->sum.built_rows += fmax(0, built - largest);
    add_own_ns(t, fmax(0, built - largest) * BUILD_NS);
}

/* SQLite finds a lone min or max at one end of an index, and counts a table by its pages. */
static bool has_shortcut(const estimate *t, const block_plan *p) {
    const bound_block *block = p->graph.block;
    const node *result = block->results.count == 1 ? block->results.each[0]->node : NULL;
    const plan_line *loop = p->parent >= 0 ? next_loop_of(t->x, p, NULL) : NULL;
    if (!result || result->kind != NODE_CALL || block->keys.count || p->graph.vertex_count != 2)
        return false;
    if (token_names(result->name, "count"))
        return !result->list && !p->graph.condition_count;
    const column *stored = block->results.each[0]->list
                               ? column_in(p, p->graph.vertices + 1, block->results.each[0]->list)
                               : NULL;
    return (token_names(result->name, "min") || token_names(result->name, "max")) && stored &&
           (!loop || line_says(loop, "SEARCH *")) &&
           (stored->searchable[GM_BINARY] || (loop && line_says(loop, "* COVERING INDEX *")));
}

/* SQLite steps its own aggregates either way, for all of so many rows or only for some. */
static void add_members(estimate *t, const block_plan *p, double rows, double share_wanted) {
    const group_members m = members_needed(t->c, p, true);
    expression_list inputs = {0};
    if (needs_members(&m))
        add_own_ns(t, rows * 2 * BUILD_NS);
    /* It may take the rows in SQLite's order, which an index gives SQLite for nothing. */
    if (m.has_bare_column && p->graph.block->keys.count && !sqlite_sorts_for(t->x, p, "GROUP BY"))
        add_own_ns(t, rows * (MEMBER_SORT_NS + 2 * SMALL_GROUP_NS));
    add_own_ns(t, rows * m.totals.count * BUILD_NS);
    if (!m.calls.count)
        return;
    spell_aggregates(t->c, analysis_of(t->x), m.calls, &inputs);
    for (int i = 0; i < m.calls.count; i++)
        share_wanted = m.calls.each[i]->is_applications ? 1 : share_wanted;
    add_own_ns(t, rows * share_wanted * MEMBER_SORT_NS);
    t->sum.own_ms += rows * share_wanted * MEMBER_NS / 1e6;
    t->sum.sqlite_ms += rows * SCAN_NS / 1e6;
    for (int i = 0; i < inputs.count; i++)
        estimate_uses(t, p, inputs.each[i], rows * share_wanted);
}

static double estimate_block(estimate *t, const bound_block *block, demand d) {
    enum { RESULTS_PER_TOP_ROW = 10 };
    call *c = t->c;
    block_plan *p = plan_block(c, t->x, block, d.role);
    row_range range = ALL_ROWS;
    if (!p)
        return 0;
    if (t->samples)
        sample_tables(c, t->x, p);
    if (d.role != AS_ARM && read_limit(c, analysis_of(t->x), block, &range))
        d.wanted = fmin(d.wanted, (double)range.end);
    p->rows->count = d.outer_rows;
    const double taken = d.taken && has_many_results(p) ? fmin(d.taken, d.wanted) : d.wanted;
    estimate_inner_queries(t, p, taken);

    const double sqlite_before = t->sum.sqlite_ms;
    const loop_state at = estimate_loops(t, p, d.runs);
    add_own_building(t, p, at.built);
    const bool sorts_groups = sqlite_sorts_for(t->x, p, "GROUP BY"),
               sorts = sqlite_sorts_for(t->x, p, "ORDER BY"),
               is_aggregate = is_aggregate_block(block);
    const double rows = block->keys.count || block->arm->distinct.text
                            ? fmax(1, at.rows * GROUPS_PER_ROW)
                        : is_aggregate ? 1
                                       : at.rows;
    const double needed = has_shortcut(t, p) ? 1 / fmax(1, at.rows)
                          : sorts || sorts_groups || sqlite_sorts_for_window(t->x, p) ||
                                  (!t->samples && p->graph.condition_count)
                              ? 1
                              : fmin(1, taken / fmax(rows, 1));
    const double sorted = (sorts_groups || sqlite_sorts_for(t->x, p, "DISTINCT") ? at.rows : 0) +
                          (sorts && d.wanted > rows ? rows : 0);
    t->sum.sqlite_ms += d.runs * rows * p->passes.count * (SORT_NS + WINDOW_NS) / 1e6;
    add_own_ns(t, rows * p->passes.count * PASS_NS);
    t->sum.sqlite_ms += d.runs * (at.ns + sorted * SORT_NS + at.rows * SCAN_NS) / 1e6;
    t->sum.sqlite_ms =
        sqlite_before + (t->sum.sqlite_ms - sqlite_before) * needed + at.once_ns / 1e6;

    const double results = d.runs * fmin(rows * needed, RESULTS_PER_TOP_ROW * d.wanted);
    const double outer_grouped_rows = t->grouped_rows;
    t->grouped_rows = d.runs * at.rows * needed;
    add_members(t, p, d.runs * at.rows, fmin(1, RESULTS_PER_TOP_ROW * d.wanted / fmax(rows, 1)));
    for (int i = 0; i < block->keys.count; i++)
        estimate_uses(t, p, block->keys.each[i], d.runs * at.rows * needed);
    for (int i = 0; i < block->order.count; i++)
        estimate_uses(t, p, block->order.each[i], d.runs * rows * needed);
    estimate_uses(t, p, block->having, d.runs * rows * needed);
    for (int i = 0; i < block->results.count; i++)
        estimate_uses(t, p, block->results.each[i], results);
    t->grouped_rows = outer_grouped_rows;
    return fmin(rows, d.wanted);
}

static double estimate_query(estimate *t, const bound_block *first, demand d) {
    double rows = 0;
    if (!first->next)
        return estimate_block(t, first, d);
    const bound_block *last = first;
    bool sorts = first->query->order_by;
    for (; last->next; last = last->next)
        sorts |= !last->next->arm || !last->next->arm->keeps_repeats;
    sorts &= !last->limit || !find_line(t->x->plan, "MERGE *") ||
             find_line(t->x->plan, "USE TEMP B-TREE FOR *");
    d.role = AS_ARM;
    d.wanted = last->limit && !sorts ? 1 : sorts ? INFINITY : d.wanted;
    for (const bound_block *part = first; part; part = part->next)
        rows += estimate_block(t, part, d);
    t->sum.sqlite_ms += sorts ? d.runs * rows * SORT_NS / 1e6 : 0;
    add_own_ns(t, rows * BUILD_NS);
    return rows;
}

query_costs estimate_costs(call *c, execution *x, const bound_block *first, bool samples) {
    estimate t = {c, x, samples};
    const double rows = estimate_query(&t, first, (demand){AT_TOP, 1, INFINITY, 1});
    const double kept_row_ns = SCAN_NS + SQL_ROW_NS + first->results.count * SQL_COLUMN_NS;
    t.sum.own_ms += rows * (SCAN_NS + (x->is_streamed ? kept_row_ns : 0)) / 1e6;
    return t.sum;
}

double estimate_first_rows_ms(call *c, execution *x, const bound_block *first, double rows) {
    estimate t = {c, x, true};
    estimate_query(&t, first, (demand){AT_TOP, 1, rows, 1});
    return t.sum.sqlite_ms;
}
