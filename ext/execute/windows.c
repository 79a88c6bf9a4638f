/*
 * See windows.h. The rows are loaded once, and stay where they are. Each pass finds an order of
 * them, works out its functions in that, and puts their values back beside the rows. All that it
 * leaves of the order is each row's rank, by which the next pass settles its ties.
 */
#include "windows.h"

#include "gpu/window.h"
#include "report.h"

/* A function, with the values that the stage holds for it. */
typedef struct held_call {
    const expression *function, *value, *filter, *defaults;
    gm_window_call call;
} held_call;

/* Neighbouring passes that differ only in their frames, and so share an order. */
typedef struct sorted_pass {
    ordering terms;
    int partition_count, call_count;
    held_call *calls;
    bool goes_by_order;
} sorted_pass;

typedef struct window_run {
    call *c;
    stage *stage;
    windowing *request;
    sorted_pass *passes;
    int pass_count, call_count;
    expression_list held; /* all that the rows are loaded with, but for the terms of their order */

    loaded_rows *rows; /* with room for the functions, and their rank */
    int width;         /* of their columns so far */
    gm_sort_key *ties; /* what settles the ties of the next pass */
    int tie_count;
    bool is_total; /* those leave none */
} window_run;

ordering order_of_pass(call *c, analysis *a, expression_list pass) {
    const bound_window *w = pass.each[0]->window;
    const node *written = w->order_by;
    ordering order = {0};
    for (int i = 0; i < w->terms.count; i++) {
        const expression *term = w->terms.each[i];
        const gm_collation collation = usable_collation(c, a, term);
        add_sort_term(c, a, &order,
                      i < w->partition_count ? (sort_term){term, collation}
                                             : term_as_written(written, term, collation));
        written = i < w->partition_count ? written : written->next;
    }
    return order;
}

/* ---- Constants ---- */

/* What SQLite makes of any other is left to it. */
static int64_t read_count(call *c, analysis *a, const expression *e, int64_t least,
                          int64_t if_none) {
    lowering l = {.analysis = a, .memory = &a->syntax.memory};
    const gm_value *value = e ? evaluate(c, &l, e, GM_AS_IS) : NULL;
    converter_close(&l.converter);
    if (value && !l.declined && value->kind == GM_INTEGER && value->integer >= least &&
        value->integer <= INT32_MAX)
        return value->integer;
    if (e)
        fail(c, "a window's offset or count is not a usual integer");
    return if_none;
}

static gm_window_call read_call(call *c, analysis *a, const bound_window *w) {
    gm_window_call made = {.function = w->function, .aggregate = w->aggregate, .number = 1};
    if (w->direction) {
        made.frame.from = made.frame.to = w->direction * read_count(c, a, w->number, 0, 1);
        return made;
    }
    made.number = (uint64_t)read_count(c, a, w->number, 1, 1);
    made.frame =
        (gm_frame){w->frame.from.direction * read_count(c, a, w->from_offset, 0, GM_UNBOUNDED),
                   w->frame.to.direction * read_count(c, a, w->to_offset, 0, GM_UNBOUNDED),
                   w->frame.unit != FRAME_ROWS};
    if (made.frame.from > made.frame.to)
        fail(c, "a window's frame ends before it starts");
    if (w->function == GM_FRAME_AGGREGATE && gm_is_extreme(gm_total_kind_for(w->aggregate)))
        made.collation = usable_collation(c, a, w->value);
    return made;
}

/* ---- Loading the rows ---- */

static const expression *hold_field(call *c, stage *s, expression_list *held, gm_field field) {
    const expression *name = NULL;
    for (const attribute *has = s->attributes; has < s->attributes + s->count && !name; has++)
        if (has->value && !memcmp(&has->field, &field, sizeof field) &&
            attribute_for(s, has->value) == has)
            name = has->value;
    if (!name)
        add_attribute(
            c, s, (attribute){.value = name = new_column(c, analysis_of(s->x)), .field = field});
    add_expression(c, analysis_of(s->x), held, name);
    return name;
}

static const expression *hold_value(window_run *r, const expression *e) {
    return e ? hold_field(r->c, r->stage, &r->held, stage_field(r->c, r->stage, e, GM_AS_IS))
             : NULL;
}

/* As a sum takes it: text that is no number is cast to a real. */
static const expression *hold_summand(window_run *r, const expression *e) {
    const gm_operand number = gm_add_operation(
        &r->stage->operations,
        (gm_operation){.code = GM_OP_apply_affinity,
                       .flags = GM_AS_TRUTH,
                       .count = 1,
                       .operands = {stage_value(r->c, r->stage, e, GM_AS_NUMBER)}});
    return hold_field(r->c, r->stage, &r->held, computed_field(number));
}

static held_call hold_call(window_run *r, const expression *function) {
    const bound_window *w = function->window;
    const bool is_sum =
        w->function == GM_FRAME_AGGREGATE && gm_total_kind_for(w->aggregate) == GM_SUM_TOTAL;
    held_call held = {function, .call = read_call(r->c, analysis_of(r->stage->x), w)};
    r->stage->x->has_sum_of_reals |= is_sum;
    held.value = is_sum ? hold_summand(r, w->value) : hold_value(r, w->value);
    held.defaults = hold_value(r, w->defaults);
    if (w->filter)
        held.filter = hold_field(r->c, r->stage, &r->held,
                                 computed_field(stage_truth(r->c, r->stage, w->filter)));
    return held;
}

static void hold_passes(window_run *r, held_call *calls) {
    analysis *a = analysis_of(r->stage->x);
    const windowing *w = r->request;
    for (const expression_list *pass = w->passes.each;
         pass < w->passes.each + w->passes.count && ok(r->c); pass++) {
        const bound_window *window = pass->each[0]->window;
        if (!r->pass_count || !have_same_terms(pass[-1].each[0]->window, window)) {
            const ordering terms =
                ordering_after(r->c, a, ordering_after(r->c, a, (ordering){0}, w->keys),
                               order_of_pass(r->c, a, *pass));
            for (int i = 0; i < terms.count; i++)
                terms.terms[i].value = hold_value(r, terms.terms[i].value);
            r->passes[r->pass_count++] =
                (sorted_pass){.terms = terms,
                              .partition_count = w->keys.count + window->partition_count,
                              .calls = calls};
        }
        sorted_pass *sorted = &r->passes[r->pass_count - 1];
        sorted->goes_by_order |= goes_by_order(*pass);
        sorted->call_count += pass->count;
        for (int i = 0; i < pass->count; i++)
            *calls++ = hold_call(r, pass->each[i]);
    }
}

static bool hold_if_known(const expression *e, void *context) {
    window_run *r = context;
    const bool is_known = attribute_for(r->stage, e);
    if (is_known)
        add_expression(r->c, analysis_of(r->stage->x), &r->held, e);
    return is_known || e->window;
}

/* The terms of the rows' order go to `sets`. */
static void load_held_values(window_run *r, ordering order, gm_rowset *sets) {
    call *c = r->c;
    stage *s = r->stage;
    gm_field *fields = execution_allocate(c, s->x, order.count * sizeof *fields);
    for (int i = 0; i < order.count && ok(c); i++) {
        const sort_term *term = &order.terms[i];
        fields[i] = stage_field(c, s, term->value, GM_AS_IS);
        r->ties[i] = (gm_sort_key){&sets[i].column, term->collation, term->descends,
                                   term->nulls_are_greatest};
    }
    r->tie_count = order.count;
    r->is_total = order.is_total;
    walk_list(s->needs, hold_if_known, r);
    const loaded_rows *loaded = load_stage(c, s, r->held, fields, order.count, sets);
    if (!loaded ||
        !(r->rows = new_loaded_rows(c, s->x, loaded->device, loaded->width + r->call_count + 1)))
        return;
    r->rows->count = loaded->count;
    r->rows->memory = loaded->memory;
    r->rows->row_id = loaded->row_id;
    for (; r->width < loaded->width; r->width++)
        set_column(r->rows, r->width, loaded->attributes[r->width], loaded->columns[r->width]);
    stage_over(c, s, loaded);
}

/* ---- Passes ---- */

static const gm_column *column_of(const window_run *r, const expression *held) {
    return held ? &r->rows->columns[attribute_for(r->stage, held)->field.column] : NULL;
}

/* SQLite would keep only some of a partition's rows, if a condition told their keys apart. It tests
 * none early on a key that has another collation. */
static void check_partitions(const window_run *r, const gm_queue *queue, const gm_window *window) {
    gm_heap heap = {0};
    gm_column ranks = {0};
    for (const gm_sort_key *key = window->keys; key < window->keys + window->partition_keys;
         key++) {
        if (key->collation != GM_BINARY || !(key->column->seen & 1 << GM_REAL))
            continue;
        if (!ranks.rows)
            ranks = gm_rank_rows(queue, &heap, window->keys, window->partition_keys, window->order,
                                 window->rows);
        if (gm_ties_differ(queue, &ranks, key->column, 1, window->order, 0, window->rows))
            fail(r->c, "a condition on a key may tell apart values that are one partition");
    }
    gm_heap_free(&heap);
}

/* Gives the ranks of the places in a pass's order, if they are wanted. Rows that tie and are
 * identical can stand for each other, so after a function that tells them apart, they do not tie.
 */
static gm_column rank_places(window_run *r, const gm_queue *queue, const sorted_pass *pass,
                             const gm_window *window, bool is_wanted) {
    gm_heap *heap = &r->rows->memory->heap;
    if (!r->is_total && (is_wanted || pass->goes_by_order)) {
        const gm_column ranks =
            gm_rank_rows(queue, heap, window->keys, window->key_count + r->tie_count, window->order,
                         window->rows);
        if (!pass->goes_by_order)
            return ranks;
        if (gm_ties_differ(queue, &ranks, r->rows->columns, r->width, window->order, 0,
                           window->rows))
            r->request->needs_order = !fail(r->c, UNKNOWN_TIES);
        gm_release(heap, ranks.words);
        r->is_total = true;
    }
    gm_window all = {.rows = is_wanted ? window->rows : 0};
    const gm_column places = gm_window_values(queue, heap, &all, &(gm_window_call){GM_ROW_NUMBER});
    gm_heap_free(&all.heap);
    return places;
}

static void run_pass(window_run *r, const sorted_pass *pass, bool leaves_ranks) {
    call *c = r->c;
    const gm_queue *queue = gm_queue_on(&c->engine, r->rows->device);
    gm_heap *heap = &r->rows->memory->heap;
    r->tie_count = leaves_ranks || pass->goes_by_order ? r->tie_count : 0;
    const int count = pass->terms.count + r->tie_count;
    gm_sort_key *keys = execution_allocate(c, r->stage->x, count * sizeof *keys);
    if (!ok(c))
        return;
    for (int i = 0; i < pass->terms.count; i++) {
        const sort_term *term = &pass->terms.terms[i];
        keys[i] = (gm_sort_key){column_of(r, term->value), term->collation, term->descends,
                                term->nulls_are_greatest};
    }
    memcpy(keys + pass->terms.count, r->ties, r->tie_count * sizeof *keys);
    gm_window window = {r->rows->count, keys, pass->partition_count, pass->terms.count};
    if (count)
        window.order = gm_order_by(queue, &window.heap, keys, count);
    if (r->request->may_filter_partitions)
        check_partitions(r, queue, &window);
    gm_column ranks = rank_places(r, queue, pass, &window, leaves_ranks);
    for (held_call *each = pass->calls; each < pass->calls + pass->call_count; each++) {
        each->call.values = column_of(r, each->value);
        each->call.filter = column_of(r, each->filter);
        each->call.defaults = column_of(r, each->defaults);
        gm_column values = gm_window_values(queue, heap, &window, &each->call);
        gm_undo_order(queue, heap, &values, window.order);
        set_column(r->rows, r->width++, (attribute){.value = each->function}, values);
    }
    const int last = r->rows->width - 1;
    gm_release(heap, r->rows->columns[last].words);
    if (leaves_ranks)
        gm_undo_order(queue, heap, &ranks, window.order);
    set_column(r->rows, last, (attribute){0}, ranks);
    *r->ties = (gm_sort_key){&r->rows->columns[last]};
    r->tie_count = leaves_ranks;
    gm_heap_free(&window.heap);
}

static bool order_matters_after(const window_run *r, int pass) {
    while (++pass < r->pass_count)
        if (r->passes[pass].goes_by_order)
            return true;
    return r->request->wants_order;
}

/* Leaves the stage over the rows, whose last column has their ranks if those are wanted. */
static void finish_windows(window_run *r) {
    analysis *a = analysis_of(r->stage->x);
    ordering *order = &r->request->order;
    *order = (ordering){0};
    if (r->request->wants_order) {
        const expression *rank = r->rows->attributes[r->width].value = new_column(r->c, a);
        add_sort_term(r->c, a, order, (sort_term){rank});
        order->is_total = r->is_total;
    } else {
        r->rows->width--;
    }
    stage_over(r->c, r->stage, r->rows);
}

void run_windows(call *c, stage *s, windowing *w) {
    const int terms = w->order.count;
    window_run r = {.c = c,
                    .stage = s,
                    .request = w,
                    .passes = execution_allocate(c, s->x, w->passes.count * sizeof *r.passes),
                    .ties = execution_allocate(c, s->x, (terms + 1) * sizeof *r.ties)};
    for (int i = 0; i < w->passes.count; i++)
        r.call_count += w->passes.each[i].count;
    held_call *calls = execution_allocate(c, s->x, r.call_count * sizeof *calls);
    gm_rowset *sets = execution_allocate(c, s->x, terms * sizeof *sets);
    if (!ok(c))
        return;
    hold_passes(&r, calls);
    load_held_values(&r, w->order, sets);
    for (int i = 0; i < r.pass_count && ok(c); i++)
        run_pass(&r, &r.passes[i], order_matters_after(&r, i));
    for (int i = 0; i < terms; i++)
        gm_rowset_free(&sets[i]);
    if (ok(c))
        finish_windows(&r);
}
