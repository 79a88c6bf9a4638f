/*
 * Leaves out rows that ORDER BY and LIMIT would. If a sample has as many rows as are wanted, its
 * last such row is a bound: no row that sorts after it can be wanted. That bound is an ordinary
 * filter, so it serves either device, and SQLite sorts the few rows that pass.
 */
#include <math.h>

#include "fragment_rows.h"
#include "gpu/order.h"

/* Returns false for what SQLite would refuse, or take for no limit. */
static bool read_count(call *c, lowering *l, const expression *e, uint64_t *sum) {
    enum { MOST_ROWS = 1 << 30 };
    const gm_value *count = !e               ? &gm_zero_constant
                            : is_constant(e) ? evaluate(c, l, e, GM_AS_NUMERIC)
                                             : &gm_null_constant;
    *sum += count->word;
    return count->kind == GM_INTEGER && count->word < MOST_ROWS;
}

top *read_top(call *c, fragment_rows *r) {
    analysis *a = &r->fragment->analysis;
    const bound_block *block = r->fragment->block;
    if (!block->limit || block->order.count >= GM_MAX_OPERANDS || r->request.ordered_by >= 0 ||
        !is_utf8(c))
        return NULL;
    top *t = statement_allocate(c, &a->syntax, sizeof *t + block->order.count * sizeof *t->terms);
    lowering l = {.analysis = a, .memory = &a->syntax.memory};
    bool is_known = t && read_count(c, &l, block->limit, &t->rows) &&
                    read_count(c, &l, block->offset, &t->rows) && t->rows;
    converter_close(&l.converter);
    for (; is_known && t->count < block->order.count; t->count++) {
        const int collation = collation_of(c, a, block->order.each[t->count]);
        t->terms[t->count] =
            (struct top_term){block->order.each[t->count], (gm_collation)collation};
        is_known = collation >= 0;
    }
    return is_known && t->count ? t : NULL;
}

/* The terms as operations. NULL is the least value, so a term that puts it elsewhere has one more
 * before it. */
typedef struct ordering {
    uint32_t count;
    gm_operand values[2 * GM_MAX_OPERANDS];
    gm_sort_key keys[2 * GM_MAX_OPERANDS];
} ordering;

static void add_term(ordering *o, gm_operand value, gm_collation collation, bool descends) {
    o->values[o->count] = value;
    o->keys[o->count++] = (gm_sort_key){.collation = collation, .descends = descends};
}

static gm_operand add_binary(gm_operations *list, gm_opcode code, uint8_t orders,
                             gm_collation collation, gm_operand a, gm_operand b) {
    return gm_add_operation(
        list,
        (gm_operation){
            .code = code, .flags = orders, .collation = collation, .count = 2, .operands = {a, b}});
}

static ordering ordering_of(const fragment_rows *r, gm_operations *list, const gm_operand *values,
                            bool goes_by_rowid) {
    ordering o = {0};
    const node *term = r->fragment->query->order_by;
    for (int i = 0; i < r->top->count; i++, term = term->next) {
        if (term->has_nulls_first == term->descends)
            add_term(&o,
                     add_binary(list, GM_OP_is, GM_EQUAL, GM_BINARY, values[i],
                                gm_add_constant(list, &gm_null_constant)),
                     GM_BINARY, term->has_nulls_first);
        add_term(&o, values[i], r->top->terms[i].collation, term->descends);
    }
    if (goes_by_rowid)
        add_term(&o, gm_add_operation(list, (gm_operation){.code = GM_ROWID}), GM_BINARY, false);
    return o;
}

/* A row goes on if it does not sort after the bound. Most are settled by the first term alone. */
static void keep_up_to(gm_operations *list, const ordering *o, const gm_value *bound) {
    gm_operand ties_pass = 0;
    for (uint32_t k = 0; k < o->count; k++) {
        const uint32_t i = k ? o->count - k : 0;
        const gm_sort_key *key = &o->keys[i];
        const uint8_t before = key->descends ? GM_GREATER : GM_LESS;
        const gm_operand limit = gm_add_constant(list, &bound[i]);
        gm_operand passes =
            add_binary(list, GM_OP_is, before | GM_EQUAL, key->collation, o->values[i], limit);
        if (!k)
            gm_add_filter(list, passes);
        if (k > 1)
            passes =
                add_binary(list, GM_OP_disjunction, 0, GM_BINARY,
                           add_binary(list, GM_OP_is, before, key->collation, o->values[i], limit),
                           add_binary(list, GM_OP_conjunction, 0, GM_BINARY, passes, ties_pass));
        ties_pass = passes;
    }
    if (o->count > 1)
        gm_add_filter(
            list, add_binary(list, GM_OP_disjunction, 0, GM_BINARY,
                             add_binary(list, GM_OP_is, GM_LESS | GM_GREATER, o->keys->collation,
                                        o->values[0], gm_add_constant(list, bound)),
                             ties_pass));
}

/* The values of the sample's last row that is wanted, in the analysis; or NULL. */
static const gm_value *bound_in(call *c, fragment_rows *r, ordering *o, const gm_rowset *sample) {
    arena *memory = &r->fragment->analysis.syntax.memory;
    if (sample->column.rows < r->top->rows)
        return NULL;
    gm_heap heap = {0};
    for (uint32_t i = 0; i < o->count; i++)
        o->keys[i].column = &sample[i].column;
    const gm_array order = gm_order_by(host(c), &heap, o->keys, o->count);
    gm_value *bound = arena_allocate(c, memory, o->count * sizeof *bound);
    for (uint32_t i = 0; i < o->count && ok(c); i++) {
        bound[i] = gm_column_value(&sample[i].column, gm_get(order, r->top->rows - 1));
        if (gm_has_bytes(bound[i].kind))
            bound[i].bytes = arena_copy(c, memory, bound[i].bytes, bound[i].size);
    }
    gm_heap_free(&heap);
    return ok(c) ? bound : NULL;
}

/* A larger sample gives a tighter bound. About rows * wanted / sample rows will pass it, and each
 * of those costs SQLite several times what a row of the sample costs here. */
void keep_top(call *c, fragment_rows *r, reader *from, gm_pipeline *pipeline,
              const gm_operand *values, bool goes_by_rowid) {
    enum { SAMPLE_FACTOR = 2, ROWS_PER_WANTED_ROW = 8 };
    const double wanted = (double)r->top->rows;
    if (!gm_prefers("a sample for a top", from->rows > ROWS_PER_WANTED_ROW * wanted + 256))
        return;
    ordering o = ordering_of(r, &pipeline->operations, values, goes_by_rowid);
    gm_field outputs[COUNT_OF(o.values)];
    gm_rowset sample[COUNT_OF(o.values)] = {0};
    for (uint32_t i = 0; i < o.count; i++)
        outputs[i] = (gm_field){.column = GM_COMPUTED + o.values[i]};
    pipeline->outputs = outputs;
    pipeline->output_count = o.count;
    load_sample(c, from, pipeline,
                gm_choose_size("the rows in a sample",
                               (uint64_t)(SAMPLE_FACTOR * sqrt(from->rows * wanted)) + 1),
                sample);
    pipeline->outputs = NULL;
    pipeline->output_count = 0;
    const gm_value *bound = ok(c) ? bound_in(c, r, &o, sample) : NULL;
    if (bound)
        keep_up_to(&pipeline->operations, &o, bound);
    for (uint32_t i = 0; i < o.count; i++)
        gm_rowset_free(&sample[i]);
}
