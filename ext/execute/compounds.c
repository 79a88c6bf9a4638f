/* Runs the arms of a compound in turn, and puts their rows together. */
#include "report.h"
#include "select.h"
#include "sorting.h"

typedef struct compound_rows {
    stage *stage;
    const bound_block *first;
    expression_list columns; /* with their collations */
    loaded_rows *rows;       /* so far */
    bool is_in_from;
    bool is_in_order;
    bool is_unsorted; /* they are distinct, and SQLite would have them in ascending order */
} compound_rows;

/* A column has the collation of the first arm that gives it one. */
static void make_columns(call *c, compound_rows *all) {
    analysis *a = analysis_of(all->stage->x);
    for (int i = 0; i < all->first->results.count && ok(c); i++) {
        expression *made = new_column(c, a);
        for (const bound_block *part = all->first; part && made; part = part->next) {
            const expression *result = part->results.each[i];
            if (made->collation == NO_COLLATION ||
                (made->may_lack_collation && result->collation == NO_COLLATION))
                made->may_lack_collation |= result->may_lack_collation;
            else if (made->may_lack_collation && result->collation != made->collation)
                made->collation = OTHER_COLLATION;
            made->collation = made->collation == NO_COLLATION ? result->collation : made->collation;
        }
        add_expression(c, a, &all->columns, made);
    }
}

static ordering all_columns(call *c, const compound_rows *all) {
    ordering order = ascending(c, analysis_of(all->stage->x), all->columns);
    order.is_total = true;
    return order;
}

static loaded_rows *labelled(const compound_rows *all, loaded_rows *rows) {
    for (int i = 0; rows && i < rows->width && i < all->columns.count; i++)
        rows->attributes[i] = (attribute){.value = all->columns.each[i]};
    return rows;
}

static void start_over_rows(call *c, compound_rows *all, const loaded_rows *rows) {
    stage_over(c, all->stage, rows);
    all->stage->needs = all->columns;
}

static void append_rows(call *c, compound_rows *all, const loaded_rows *more) {
    execution *x = all->stage->x;
    const gm_column *const both[2] = {all->rows->columns, more->columns};
    loaded_rows *rows = new_loaded_rows(c, x, x->device, more->width);
    if (!rows || !(rows->memory = new_resource(c, x)))
        return;
    const gm_queue *queue = gm_queue_on(&c->engine, x->device);
    rows->count = all->rows->count + more->count;
    for (int i = 0; i < rows->width; i++) {
        gm_rowset set = {0};
        for (int k = 0; k < 2; k++) {
            gm_column piece = both[k][i];
            piece.first_rowid = (int64_t)set.column.rows + 1;
            if (piece.rows)
                gm_rowset_append(queue, &set, &piece);
        }
        set_column(rows, i, (attribute){.value = all->columns.each[i]}, set.column);
        gm_heap_adopt(&rows->memory->heap, &set.heap);
    }
    all->rows = rows;
}

/* Which of some rows that are equal but not the same SQLite keeps is not known, so that fails. */
static void keep_distinct(call *c, compound_rows *all) {
    grouping g = {.keys = all_columns(c, all), .is_distinct = true};
    group_stage(c, all->stage, &g);
    all->rows = ok(c) ? project(c, all->stage, all->columns) : NULL;
    move_rows(c, all->stage->x, all->rows, all->stage->x->device);
    all->is_unsorted = true;
}

/* SQLite may test an outer query's condition in each arm, and so drop a 1.0 that would have matched
 * a 1. This fails if the two sides have rows that are equal but not the same. */
static void check_matches(call *c, compound_rows all, const loaded_rows *other) {
    bool may_differ = false;
    for (int i = 0; i < all.columns.count; i++) {
        const uint64_t seen = all.rows->columns[i].seen | other->columns[i].seen;
        const int collation = all.columns.each[i]->collation;
        may_differ |= (seen & GM_SEEN_NUMBER & ~GM_SEEN_INTEGER) ||
                      (collation != NO_COLLATION && collation != GM_BINARY);
    }
    if (!may_differ)
        return;
    append_rows(c, &all, other);
    start_over_rows(c, &all, all.rows);
    if (ok(c))
        keep_distinct(c, &all);
}

static void keep_by_set(call *c, compound_rows *all, const loaded_rows *other, bool if_found) {
    stage *s = all->stage;
    const join_keys keys = keys_for_terms(c, all_columns(c, all));
    start_over_rows(c, all, other);
    const build b = build_stage(c, s, &keys, NULL);
    start_over_rows(c, all, all->rows);
    const gm_operand row = find_row(c, s, &b);
    gm_add_filter(&s->operations, stage_choice(s, row, stage_integer(c, s, if_found),
                                               stage_integer(c, s, !if_found)));
    keep_distinct(c, all);
}

static void sort_distinct(call *c, compound_rows *all) {
    start_over_rows(c, all, all->rows);
    sort_stage(c, all->stage, all_columns(c, all), UINT64_MAX);
    all->rows = ok(c) ? project(c, all->stage, all->columns) : NULL;
    all->is_in_order = true;
}

static bool keeps_repeats_from(const bound_block *part) {
    while (part && (part->arm->joined_by == FIRST_ARM || part->arm->keeps_repeats))
        part = part->next;
    return !part;
}

/* An arm's own order shows only if no later operator sorts it, and no ORDER BY merges it. */
static void add_arm(call *c, compound_rows *all, const bound_block *part, bool order_shows) {
    execution *x = all->stage->x;
    const bool keeps_order = order_shows && keeps_repeats_from(part) && !part->query->order_by;
    const select_request request = {.role = AS_ARM,
                                    .order = keeps_order ? ORDER_IF_KNOWN : ORDER_IS_HIDDEN};
    bool is_in_order;
    loaded_rows *rows = labelled(all, load_query(c, x, part, request, &is_in_order));
    move_rows(c, x, rows, x->device);
    if (!ok(c))
        return;
    if (!all->rows) {
        all->rows = rows;
        all->is_in_order = is_in_order;
    } else if (part->arm->joined_by != UNION_ARM) {
        if (all->is_in_from)
            check_matches(c, *all, rows);
        if (ok(c))
            keep_by_set(c, all, rows, part->arm->joined_by == INTERSECT_ARM);
    } else {
        if (all->is_unsorted && keeps_order)
            sort_distinct(c, all);
        if (ok(c))
            append_rows(c, all, rows);
        all->is_in_order &= is_in_order;
        all->is_unsorted = false;
        start_over_rows(c, all, all->rows);
        if (!part->arm->keeps_repeats && ok(c))
            keep_distinct(c, all);
    }
}

typedef struct name_search {
    call *c;
    name_scope in;
} name_search;

static bool is_ambiguous(const expression *e, void *context) {
    const name_search *s = context;
    const bound_input *other = e->input && !e->node->qualified ? e->input->next : NULL;
    while (other && (is_in_using(other->item, e->column) ||
                     !bind_column(s->c, s->in, NULL, other, e->column)))
        other = other->next;
    return other;
}

/* The column that a term of the ORDER BY names in the first arm; or -1. If an expression is
 * ambiguous there, SQLite looks for it in the later ones. */
static int column_for_term(call *c, execution *x, const bound_block *first, const node *n) {
    const int named = place_of_result(first, n, true);
    if (named >= 0)
        return named;
    bound_block scope = *first;
    name_search search = {c, {x->binder, &scope}};
    const expression *e = bind_expression(c, search.in, n);
    if (!e || !e->inputs || any_expression(e, is_ambiguous, &search))
        return -1;
    for (int i = 0; i < first->results.count; i++)
        if (is_same_expression(plain_value(first->results.each[i]), e))
            return i;
    return -1;
}

static ordering written_order(call *c, const compound_rows *all) {
    analysis *a = analysis_of(all->stage->x);
    ordering order = {0};
    for (const node *term = all->first->query->order_by; term && ok(c); term = term->next) {
        /* A COLLATE also changes which rows are taken for repeats. */
        const node *named = keeps_repeats_from(all->first) ? without_collate(term) : term;
        const int place =
            named->kind == NODE_COLLATE ? -1 : column_for_term(c, all->stage->x, all->first, named);
        const char *collation = named == term ? NULL : text_of_token(c, a, term->name);
        if (place < 0 &&
            !fail(c, "gpumap cannot tell which column of a compound its ORDER BY names"))
            break;
        expression collated = *all->columns.each[place];
        collated.collation = collation ? collation_named(collation) : collated.collation;
        add_sort_term(
            c, a, &order,
            term_as_written(term, all->columns.each[place], usable_collation(c, a, &collated)));
    }
    return order;
}

static selected select_compound(call *c, stage *s, const bound_block *first,
                                select_request request) {
    analysis *a = analysis_of(s->x);
    compound_rows all = {.stage = s, .first = first, .is_in_from = request.role == IN_FROM};
    const bound_block *last = first;
    row_range range = ALL_ROWS;
    for (const bound_block *part = first; part; last = part, part = part->next)
        plan_block(c, s->x, part, AS_ARM);
    if (ok(c) && !read_limit(c, a, last, &range))
        fail(c, "its LIMIT is not a constant integer");
    make_columns(c, &all);
    if (!all.columns.each)
        return (selected){0};
    const bool order_shows = request.order != ORDER_IS_HIDDEN || last->limit;
    for (const bound_block *part = first; part && ok(c); part = part->next)
        add_arm(c, &all, part, order_shows);
    if (!ok(c))
        return (selected){0};

    /* SQLite may drop an ORDER BY that has no LIMIT, or give a subquery one from outside. */
    const bool is_sure = request.role == AT_TOP || last->limit;
    ordering implicit = all.is_unsorted ? all_columns(c, &all) : (ordering){0};
    start_over_rows(c, &all, all.rows);
    if (!all.is_unsorted && all.is_in_order) {
        implicit = order_by_position(c, a, new_column(c, a));
        if (ok(c))
            know_position(c, s, implicit.terms->value);
    }
    const ordering by = !is_sure && first->query->order_by
                            ? (ordering){0}
                            : ordering_after(c, a, written_order(c, &all), implicit);
    return finish_rows(c, s, (selected){.results = all.columns}, by, range, request.order,
                       &(bool){false});
}

selected select_query(call *c, stage *s, const bound_block *first, select_request request) {
    return !ok(c) ? (selected){0}
                  : (first->next && request.role != AS_ARM ? select_compound
                                                           : select_block)(c, s, first, request);
}
