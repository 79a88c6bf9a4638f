/* See top.h. */
#include "top.h"

#include <math.h>

#include "bind/lower.h"
#include "gpu/order.h"

void add_sort_term(call *c, analysis *a, ordering *o, sort_term term) {
    sort_term *terms = statement_allocate(c, &a->syntax, (o->count + 1) * sizeof *terms);
    if (!terms)
        return;
    if (o->count)
        memcpy(terms, o->terms, o->count * sizeof *terms);
    (o->terms = terms)[o->count++] = term;
}

sort_term term_as_written(const node *written, const expression *value, gm_collation collation) {
    return (sort_term){value, collation, written->descends,
                       written->has_nulls_first == written->descends};
}

static bool read_count(call *c, lowering *l, const expression *e, int64_t *count) {
    const gm_value *value = !e               ? NULL
                            : is_constant(e) ? evaluate(c, l, e, GM_AS_NUMERIC)
                                             : &gm_null_constant;
    *count = value ? value->integer : -1;
    return !value || value->kind == GM_INTEGER;
}

bool read_limit(call *c, analysis *a, const bound_block *block, row_range *out) {
    lowering l = {.analysis = a, .memory = &a->syntax.memory};
    int64_t limit = 0, offset = 0;
    const bool is_known =
        read_count(c, &l, block->limit, &limit) && read_count(c, &l, block->offset, &offset);
    converter_close(&l.converter);
    out->first = offset < 0 ? 0 : (uint64_t)offset;
    out->end = limit < 0 ? UINT64_MAX : out->first + (uint64_t)limit;
    return is_known && ok(c) && !l.declined;
}

/* The terms as operations. NULL is the least value, so a term that puts it elsewhere has one more
 * before it. */
typedef struct sort_operands {
    uint32_t count;
    gm_operand values[2 * MOST_TOP_TERMS];
    gm_sort_key keys[2 * MOST_TOP_TERMS];
} sort_operands;

static void add_term(sort_operands *o, gm_operand value, gm_collation collation, bool descends) {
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

static sort_operands operands_for(gm_operations *list, ordering by, const gm_operand *values) {
    sort_operands o = {0};
    for (int i = 0; i < by.count && i < MOST_TOP_TERMS; i++) {
        const sort_term *term = &by.terms[i];
        if (term->nulls_are_greatest)
            add_term(&o,
                     add_binary(list, GM_OP_is, GM_EQUAL, GM_BINARY, values[i],
                                gm_add_constant(list, &gm_null_constant)),
                     GM_BINARY, term->descends);
        add_term(&o, values[i], term->collation, term->descends);
    }
    return o;
}

/* A row goes on if it does not sort after the bound. Most are settled by the first term alone. */
static void keep_up_to(gm_operations *list, const sort_operands *o, const gm_value *bound) {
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
static const gm_value *bound_in(call *c, arena *memory, sort_operands *o, const gm_rowset *sample,
                                uint64_t wanted) {
    if (sample->column.rows < wanted)
        return NULL;
    gm_heap heap = {0};
    for (uint32_t i = 0; i < o->count; i++)
        o->keys[i].column = &sample[i].column;
    const gm_array order = gm_order_by(host(c), &heap, o->keys, o->count);
    gm_value *bound = arena_allocate(c, memory, o->count * sizeof *bound);
    for (uint32_t i = 0; i < o->count && ok(c); i++) {
        bound[i] = gm_column_value(&sample[i].column, gm_get(order, wanted - 1));
        if (gm_has_bytes(bound[i].kind))
            bound[i].bytes = arena_copy(c, memory, bound[i].bytes, bound[i].size);
    }
    gm_heap_free(&heap);
    return ok(c) ? bound : NULL;
}

/* A larger sample gives a tighter bound. About rows * wanted / sample rows will pass it, and each
 * of those costs several times what a row of the sample does. */
void keep_top(call *c, analysis *a, reader *from, gm_pipeline *pipeline, ordering by,
              const gm_operand *values, uint64_t wanted) {
    enum { SAMPLE_FACTOR = 2, ROWS_PER_WANTED_ROW = 8, MOST_WANTED = 1 << 30 };
    if (!by.count || !wanted || wanted > MOST_WANTED ||
        !gm_prefers("a sample for a top", from->rows > ROWS_PER_WANTED_ROW * (double)wanted + 256))
        return;
    sort_operands o = operands_for(&pipeline->operations, by, values);
    gm_field outputs[COUNT_OF(o.values)];
    gm_rowset sample[COUNT_OF(o.values)] = {0};
    for (uint32_t i = 0; i < o.count; i++)
        outputs[i] = (gm_field){.column = GM_COMPUTED + o.values[i]};
    pipeline->outputs = outputs;
    pipeline->output_count = o.count;
    load_sample(c, from, pipeline,
                gm_choose_size("the rows in a sample",
                               (uint64_t)(SAMPLE_FACTOR * sqrt(from->rows * (double)wanted)) + 1),
                sample);
    pipeline->outputs = NULL;
    pipeline->output_count = 0;
    const gm_value *bound = ok(c) ? bound_in(c, &a->syntax.memory, &o, sample, wanted) : NULL;
    if (bound)
        keep_up_to(&pipeline->operations, &o, bound);
    for (uint32_t i = 0; i < o.count; i++)
        gm_rowset_free(&sample[i]);
}
