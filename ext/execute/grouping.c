/*
 * Groups some rows and works out their totals.
 *
 * A try assumes the usual: that a column of integers has no reals, that equal keys are identical,
 * that the groups fit. If its rows show otherwise, the next try starts afresh without that
 * assumption. Rows that come through SQL take too long to read twice, so less is assumed of those.
 *
 * An aggregate with DISTINCT takes two groupings: the rows by the keys and its argument, and then
 * those groups by the keys alone.
 */
#include "gpu/core/steps.h"
#include "report.h"

enum { FIRST_GPU_BYTES = 32 << 20 };

#define ORDER_OF_SQLITE "its totals depend on an order of the rows that only SQLite knows"

typedef struct assumptions {
    int limbs_tried;  /* how often sums have needed more */
    bool has_twins;   /* some keys are equal but not the same, as 1 and 1.0 are */
    bool needs_order; /* of the rows, as SQLite has them */
    uint64_t gpu_bytes;
} assumptions;

/* One pipeline's share of the totals, each of which it adds to once. */
typedef struct adder {
    gm_operations *list;
    gm_operand group, weight;
    int count;
    struct {
        gm_total total;
        gm_operand value;
    } each[GM_MAX_TOTALS];
} adder;

typedef struct attempt {
    rows_to_group rows;
    const report *report;
    assumptions assumed;
    gm_groups groups[GM_MAX_GROUPINGS];
    int distinct_count;
    const group_value *distinct[MOST_DISTINCT]; /* the first with each argument */
    int aggregate_count;
    gm_aggregate aggregates[GM_MAX_TOTALS];
    int *columns;
    adder adders[GM_MAX_GROUPINGS];
    bool is_through_sql;
    bool has_limbs;         /* some sum has room for reals */
    bool has_tallied_count; /* a count of all the rows, which is taken from the tally */
    gm_total tallied_count;
    report_operands operands;
    gm_tally tally;
    gm_pipeline pipelines[GM_MAX_GROUPINGS];
    stream stream;
} attempt;

/* ---- Making the pipeline ---- */

static gm_operand add_unary(gm_operations *list, gm_opcode code, uint8_t flags,
                            gm_collation collation, gm_operand value) {
    return gm_add_operation(
        list,
        (gm_operation){
            .code = code, .flags = flags, .collation = collation, .count = 1, .operands = {value}});
}

static gm_operand as_key(const attempt *a, gm_operations *list, gm_operand value,
                         gm_collation collation) {
    return a->assumed.has_twins || collation != GM_BINARY
               ? add_unary(list, GM_OP_canonical, 0, collation, value)
               : value;
}

static gm_operand add_grouping(gm_operations *list, uint16_t number, const gm_operand *keys,
                               int count) {
    gm_operation op = {.code = GM_GROUP, .number = number, .count = (uint8_t)count};
    memcpy(op.operands, keys, count);
    return count ? gm_add_operation(list, op) : gm_add_constant(list, &gm_zero_constant);
}

static gm_total total_for(call *c, attempt *a, adder *to, gm_total wanted, gm_operand value,
                          gm_operand extra) {
    for (int i = 0; i < to->count; i++)
        if (to->each[i].value == value && to->each[i].total.kind == wanted.kind &&
            to->each[i].total.collation == wanted.collation)
            return to->each[i].total;
    if (a->groups->total_count == GM_MAX_TOTALS && !fail(c, "it has too many aggregates"))
        return wanted;
    to->each[to->count].value = value;
    const gm_total total = to->each[to->count++].total = gm_groups_add_total(a->groups, wanted);
    const gm_operand one = gm_add_constant(to->list, &gm_one_constant);
    if (to == a->adders && !a->report->key_count && total.kind == GM_COUNT_TOTAL && value == one &&
        extra == one) {
        a->has_tallied_count = true;
        a->tallied_count = total;
    } else {
        gm_add_operation(to->list, gm_adding_to(total, to->group, value, extra));
    }

    return total;
}

/* sum() takes text for the number that it spells, and anything else as CAST would for a real. That
 * is only provided for where text is likely, or has been met. */
static gm_operand as_summand(call *c, const attempt *a, gm_operations *list, const group_value *v,
                             gm_operand value) {
    if (v->affinity != AFFINITY_TEXT && !c->connection->helps_pipelines && !a->pipelines->is_helped)
        return value;
    return add_unary(list, GM_OP_apply_affinity, GM_AS_TRUTH, GM_BINARY,
                     add_unary(list, GM_OP_apply_affinity, GM_AS_NUMBER, GM_BINARY, value));
}

static gm_aggregate aggregate_for(call *c, attempt *a, adder *to, const group_value *v,
                                  gm_operand value) {
    static const uint8_t limbs[] = {GM_NO_LIMBS, GM_USUAL_LIMBS, GM_ALL_LIMBS, GM_ALL_LIMBS};
    gm_aggregate result = {.function = v->function};
    gm_total wanted = {.kind = gm_total_kind_for(v->function)};
    gm_operand extra = to->weight;
    if (wanted.kind == GM_SUM_TOTAL) {
        const bool expects_reals = v->affinity != AFFINITY_INTEGER || a->is_through_sql;
        wanted.limbs = limbs[a->assumed.limbs_tried + (expects_reals && !a->assumed.limbs_tried)];
        a->has_limbs |= wanted.limbs != GM_NO_LIMBS;
        value = as_summand(c, a, to->list, v, value);
        result.rows_word = total_for(c, a, to, (gm_total){.kind = GM_COUNT_TOTAL},
                                     gm_add_constant(to->list, &gm_one_constant), extra)
                               .word;
    } else if (wanted.kind != GM_COUNT_TOTAL) {
        wanted.collation = v->collation;
        extra = a->operands.knows_order && to == a->adders
                    ? a->operands.position
                    : gm_add_constant(to->list, &gm_one_constant);
    }
    result.total = total_for(c, a, to, wanted, value, extra);
    return result;
}

/* A FILTER makes NULL of the rows that it leaves out. */
static gm_operand argument_of(attempt *a, const group_value *v) {
    gm_operations *list = &a->pipelines->operations;
    const gm_operand *inputs = a->operands.inputs;
    const gm_operand value = v->input != NO_INPUT         ? inputs[v->input]
                             : v->function == GM_COUNT_OF ? gm_add_constant(list, &gm_one_constant)
                                                          : a->operands.position;
    if (v->filter == NO_INPUT)
        return value;
    const gm_operation test = {
        .code = GM_OP_truth, .count = 1, .operands = {inputs[v->filter]}, .sql = "NOT NOT ?1"};
    gm_operation choice = {.code = GM_OP_if_else, .count = 3};
    choice.operands[0] = gm_add_operation(list, test);
    choice.operands[1] = value;
    choice.operands[2] = gm_add_constant(list, &gm_null_constant);
    return gm_add_operation(list, choice);
}

/* The number of the grouping that has a value's distinct arguments, which is added if need be. Its
 * rows are the groups of the first pipeline's that has the same number. */
static int grouping_for(call *c, attempt *a, const gm_operand *keys, const group_value *v) {
    const int key_count = a->report->key_count;
    int i = 0;
    while (i < a->distinct_count &&
           (a->distinct[i]->input != v->input || a->distinct[i]->filter != v->filter))
        i++;
    if (v->function != GM_COUNT_OF && (a->assumed.has_twins || v->collation != GM_BINARY))
        return fail(c, "a sum has DISTINCT, and some of its values may be equal but not the same");
    if (i++ < a->distinct_count)
        return i;
    if (i > MOST_DISTINCT || key_count == GM_MAX_GROUP_KEYS)
        return fail(c, "it has too many aggregates with DISTINCT");
    a->distinct[a->distinct_count++] = v;
    gm_operand finer[GM_MAX_GROUP_KEYS];
    memcpy(finer, keys, key_count);
    finer[key_count] = as_key(a, &a->pipelines->operations, argument_of(a, v), v->collation);
    add_grouping(&a->pipelines->operations, (uint16_t)i, finer, key_count + 1);
    a->groups[i] = gm_groups_of(a->groups->device, key_count + 1, UINT64_MAX, a->groups->seed);
    a->pipelines->groups[i] = &a->groups[i];

    gm_pipeline *second = &a->pipelines[i];
    *second = (gm_pipeline){.device = a->groups->device, .groups = {a->groups}};
    second->operations.most_bytes = a->pipelines->operations.most_bytes;
    for (int k = 0; k < key_count; k++)
        finer[k] = gm_add_field(&second->operations, (gm_field){.column = (uint16_t)k});
    a->adders[i].list = &second->operations;
    a->adders[i].group = add_grouping(&second->operations, 0, finer, key_count);
    a->adders[i].weight = gm_add_constant(&second->operations, &gm_one_constant);
    return i;
}

static bool is_own_key(const attempt *a, const group_value *v) {
    return v->key >= 0 && !a->assumed.has_twins && a->report->keys[v->key].collation == GM_BINARY;
}

static void add_value_to_pipeline(call *c, attempt *a, const gm_operand *keys, int i) {
    const group_value *v = &a->report->values[i];
    if (is_own_key(a, v)) {
        a->columns[i] = v->key;
        return;
    }
    const int grouping = v->is_distinct ? grouping_for(c, a, keys, v) : 0;
    adder *to = &a->adders[grouping];
    if (a->aggregate_count == GM_MAX_TOTALS)
        fail(c, "it has too many aggregates");
    if (!ok(c))
        return;
    const gm_operand value =
        grouping ? gm_add_field(to->list, (gm_field){.column = (uint16_t)a->report->key_count})
                 : argument_of(a, v);
    a->columns[i] = a->report->key_count + a->aggregate_count;
    a->aggregates[a->aggregate_count++] = aggregate_for(c, a, to, v, value);
}

/* Beside a min or a max, a column is from the row that had that, which is not known. */
static bool takes_first_rows(const attempt *a) {
    bool has_first = false, has_extreme = false;
    for (const group_value *v = a->report->values; v < a->report->values + a->report->value_count;
         v++) {
        has_first |= v->function == GM_FIRST_OF && !is_own_key(a, v);
        has_extreme |= v->value && (v->function == GM_MIN_OF || v->function == GM_MAX_OF);
    }
    return !has_first || !has_extreme;
}

/* A GPU's tables cannot grow, so each has room for all the rows or as many as some bytes hold. */
static void size_tables(attempt *a, double rows) {
    for (gm_groups *g = a->groups; g <= a->groups + a->distinct_count && g->device == GM_GPU; g++) {
        const uint64_t record_bytes = sizeof(uint64_t) * (3 + 2 * g->key_count + g->word_count);
        const uint64_t most =
            gm_min(a->assumed.gpu_bytes / record_bytes,
                   (uint64_t)(rows * (double)a->assumed.gpu_bytes / FIRST_GPU_BYTES) + 64);
        g->most = gm_min(g->most, gm_max(most, 1));
    }
}

static void make_pipelines(call *c, attempt *a, const reader *from) {
    gm_pipeline *pipeline = a->pipelines;
    gm_operations *list = &pipeline->operations;
    uint64_t seed;
    sqlite3_randomness(sizeof seed, &seed);
    a->groups[0] = gm_groups_of(a->rows.device, a->report->key_count, UINT64_MAX, seed);
    a->is_through_sql = gm_prefers("few assumptions about rows", is_through_sql(from));
    pipeline->is_helped = a->is_through_sql && pipeline->device == GM_CPU;
    pipeline->own_setbacks = takes_first_rows(a) ? 0 : GM_SEEN_ORDER;
    pipeline->groups[0] = a->groups;
    list->most_bytes = list->most_bytes ? list->most_bytes : INT32_MAX;
    gm_operand keys[GM_MAX_GROUP_KEYS];
    for (int k = 0; k < a->report->key_count; k++)
        keys[k] = as_key(a, list, a->operands.inputs[a->report->keys[k].input],
                         a->report->keys[k].collation);
    a->adders->list = list;
    a->adders->weight = a->operands.weight;
    a->adders->group = add_grouping(list, 0, keys, a->report->key_count);
    for (int i = 0; i < a->report->value_count && ok(c); i++)
        add_value_to_pipeline(c, a, keys, i);
    size_tables(a, from->rows);
}

/* ---- Running ---- */

/* It takes over the reader. False if the run met a setback, or after a failure. */
static bool run_pipeline(call *c, attempt *a, reader *from, const gm_pipeline *pipeline) {
    stream *s = &a->stream;
    if (!from)
        return false;
    stream_open(c, s, from, pipeline, false);
    for (gm_partial partial; stream_next(c, s, &partial);)
        gm_heap_free(&partial.heap);
    a->tally = gm_add_tallies(a->tally, s->tally);
    stream_close(s);
    if (a->tally.seen & pipeline->own_setbacks)
        fail(c, ORDER_OF_SQLITE);
    return ok(c) && !(a->tally.seen & GM_SEEN_SETBACKS);
}

/* Whether two of the first columns' values may be equal but not the same. */
static bool may_have_twins(const attempt *a, const gm_group_list *list, int count) {
    for (int k = 0; k < count && !a->assumed.has_twins && !a->report->is_distinct; k++) {
        const uint64_t seen = list->columns[k].seen;
        if (gm_count_ones(seen & (GM_SEEN_INTEGER | GM_SEEN_WHOLE_REAL | GM_SEEN_NEGATIVE_ZERO)) >
            1)
            return true;
    }
    return false;
}

static bool add_distinct_values(call *c, attempt *a, int i, assumptions *next) {
    gm_group_list finer;
    bool is_done = gm_list_groups(&c->engine, &a->groups[i], NULL, 0, &a->tally, &finer);
    next->has_twins |= is_done && may_have_twins(a, &finer, (int)finer.width);
    is_done = is_done && next->has_twins == a->assumed.has_twins &&
              run_pipeline(
                  c, a, read_columns(c, finer.device, finer.columns, (int)finer.width, finer.rows),
                  &a->pipelines[i]);
    gm_group_list_free(&finer);
    return is_done;
}

/* Whether the groups are SQLite's. If not, it changes the assumptions, or fails. */
static bool is_right(call *c, const attempt *a, found_groups *out, assumptions *next) {
    const gm_group_list *list = &out->list;
    uint64_t seen = a->tally.seen;
    for (uint32_t i = 0; i < list->width; i++)
        seen |= list->columns[i].seen;
    if ((next->has_twins |= may_have_twins(a, list, a->report->key_count)) != a->assumed.has_twins)
        return false;
    if (seen & GM_SEEN_UNSURE)
        return fail(c, "a sum may overflow, or a min or a max depends on the order of the rows");
    if (!(seen & GM_SEEN_ORDER) || (a->operands.knows_order && takes_first_rows(a)))
        return true;
    out->needs_order = next->needs_order = takes_first_rows(a);
    if (a->assumed.needs_order || a->rows.order == NO_ORDER || !next->needs_order)
        fail(c, ORDER_OF_SQLITE);
    return false;
}

static void note_setbacks(call *c, const attempt *a, assumptions *next) {
    enum { GROWTH = 4, MOST_LIMB_TRIES = 2 };
    if (a->tally.seen & GM_SEEN_FEW_LIMBS && ++next->limbs_tried > MOST_LIMB_TRIES)
        fail(c, "a sum has a real that is too large to add exactly");
    if (!(a->tally.seen & GM_SEEN_FULL))
        return;
    next->gpu_bytes = gm_max(GROWTH * next->gpu_bytes, FIRST_GPU_BYTES);
    if (a->groups->device == GM_CPU || next->gpu_bytes >> 44)
        fail(c, "it has too many groups");
}

static bool try_once(call *c, attempt *a, found_groups *out, assumptions *next) {
    reader *from =
        a->rows.read(c, a->rows.context, a->assumed.needs_order, a->pipelines, &a->operands);
    if (from && ok(c))
        make_pipelines(c, a, from);
    bool is_done = run_pipeline(c, a, from, a->pipelines);
    out->tally = a->tally;
    out->has_twins = a->assumed.has_twins;
    c->connection->work.has_sum_of_reals |= out->has_sum_of_reals = a->has_limbs;
    if (is_done && a->has_tallied_count)
        gm_set_only_count(&c->engine, a->groups, a->tallied_count, a->tally.accepted);
    for (int i = 1; is_done && i <= a->distinct_count; i++)
        is_done = add_distinct_values(c, a, i, next);
    is_done = is_done && gm_list_groups(&c->engine, a->groups, a->aggregates, a->aggregate_count,
                                        &a->tally, &out->list);
    note_setbacks(c, a, next);
    return is_done && ok(c) && is_right(c, a, out, next);
}

static uint64_t digest_of_inputs(const report *r) {
    uint64_t digest = r->value_count;
    for (int i = 0; i < r->inputs.count; i++)
        digest = digest_value(
            digest, text_value(r->inputs.each[i]->column ? r->inputs.each[i]->column : ""));
    return digest;
}

/* A report with the same columns is likely to need as much room again. */
static struct room_for_groups *last_room(connection *owner, const report *r) {
    const uint64_t digest = digest_of_inputs(r);
    struct room_for_groups *last =
        &owner->rooms_for_groups[digest % COUNT_OF(owner->rooms_for_groups)];
    if (last->digest != digest || !last->bytes)
        *last = (struct room_for_groups){digest, FIRST_GPU_BYTES};
    return last;
}

bool find_groups(call *c, const report *r, rows_to_group rows, found_groups *out) {
    assumptions assumed = {
        .needs_order = rows.order == ORDER_AT_ONCE,
        .gpu_bytes = gm_choose_size("room for a GPU's groups", last_room(c->connection, r)->bytes)};
    statement *memory = &r->analysis->syntax;
    gm_heap heap = {0};
    attempt *a = gm_allocate(host(c), &heap, sizeof *a);
    gm_operand *inputs = statement_allocate(c, memory, r->inputs.count);
    out->columns = statement_allocate(c, memory, r->value_count * sizeof *out->columns);
    for (bool is_done = false; !is_done && ok(c);) {
        memset(a, 0, offsetof(attempt, pipelines));
        a->rows = rows;
        a->report = r;
        a->operands.inputs = inputs;
        a->assumed = assumed;
        a->columns = out->columns;
        gm_group_list_free(&out->list);
        is_done = try_once(c, a, out, &assumed);
        for (int i = 0; i <= a->distinct_count; i++)
            gm_groups_free(&a->groups[i]);
    }
    last_room(c->connection, r)->bytes = ok(c) ? gm_max(assumed.gpu_bytes, FIRST_GPU_BYTES) : 0;
    gm_heap_free(&heap);
    return ok(c);
}
