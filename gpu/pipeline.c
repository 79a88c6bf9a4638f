/* See pipeline.h. */
#include "pipeline.h"

#include <assert.h>

const gm_value gm_null_constant = {.kind = GM_NULL}, gm_zero_constant = {.kind = GM_INTEGER},
               gm_one_constant = {.word = 1, .kind = GM_INTEGER};

/* Two functions that are one operation may still differ on the values that it declines. */
static bool give_same_value(const gm_operation *a, const gm_operation *b) {
    if (a->code != b->code || a->code > GM_ROWID || a->flags != b->flags ||
        a->collation != b->collation || a->number != b->number || a->count != b->count ||
        a->size != b->size || memcmp(a->operands, b->operands, a->count) != 0)
        return false;
    if (a->code == GM_FIND || a->code == GM_GATHER)
        return a->code == GM_FIND ? a->map == b->map && a->first == b->first
                                  : a->column == b->column;
    for (uint32_t i = 0; gm_has_list(a->code) && i < a->size; i++)
        if (!gm_are_identical(a->list[i], b->list[i]))
            return false;
    return !strcmp(gm_sql_of(a), gm_sql_of(b));
}

gm_operand gm_add_operation(gm_operations *list, gm_operation op) {
    for (uint32_t i = 0; !op.keeps && i < list->count; i++)
        if (give_same_value(&list->each[i], &op))
            return (gm_operand)i;
    if ((list->is_too_long |= list->count == GM_MAX_OPERATIONS))
        return 0;
    list->each[list->count] = op;
    return (gm_operand)list->count++;
}

gm_operand gm_add_constant(gm_operations *list, const gm_value *value) {
    return gm_add_operation(list, (gm_operation){.code = GM_CONSTANT, .size = 1, .list = value});
}

static gm_operand add_conversion(gm_operations *list, gm_operand value, uint8_t conversion,
                                 bool is_of_column) {
    const gm_operation op = {.code = GM_OP_apply_affinity,
                             .flags = conversion,
                             .number = is_of_column,
                             .count = 1,
                             .operands = {value}};
    return conversion == GM_AS_IS ? value : gm_add_operation(list, op);
}

gm_operand gm_add_field(gm_operations *list, gm_field field) {
    if (field.column >= GM_COMPUTED)
        return add_conversion(list, (gm_operand)(field.column - GM_COMPUTED), field.as_used, false);
    const gm_operand stored =
        gm_add_operation(list, (gm_operation){.code = GM_READ, .number = field.column});
    return add_conversion(list, add_conversion(list, stored, field.as_stored, true), field.as_used,
                          true);
}

void gm_add_filter(gm_operations *list, gm_operand truth) {
    gm_operation *op = &list->each[truth];
    if (truth + 1U == list->count &&
        (gm_is_scalar(op->code) || op->code == GM_LOOK_UP || op->code == GM_FIND))
        op->keeps = true;
    else
        gm_add_operation(
            list,
            (gm_operation){.code = GM_OP_truth, .keeps = true, .count = 1, .operands = {truth}});
}

void gm_find_needed(const gm_pipeline *pipeline, bool *is_needed) {
    const gm_operations *list = &pipeline->operations;
    memset(is_needed, false, list->count);
    for (uint32_t i = 0; i < pipeline->output_count; i++)
        if (pipeline->outputs[i].column >= GM_COMPUTED)
            is_needed[pipeline->outputs[i].column - GM_COMPUTED] = true;
    for (uint32_t i = list->count; i--;) {
        const gm_operation *op = &list->each[i];
        is_needed[i] |= op->keeps || gm_has_effect(op->code);
        for (uint32_t k = 0; k < op->count; k++)
            is_needed[op->operands[k]] |= is_needed[i];
    }
}

bool gm_has_filter(const gm_operations *list) {
    for (uint32_t i = 0; i < list->count; i++)
        if (list->each[i].keeps)
            return true;
    return false;
}

gm_value gm_evaluate(gm_context *x, const gm_operation *op, const gm_value *operands) {
    const gm_value a = op->count > 0 ? operands[0] : gm_null(),
                   b = op->count > 1 ? operands[1] : gm_null(),
                   c = op->count > 2 ? operands[2] : gm_null();
    gm_begin_operation(x, op);
    x->has_declined = false;
    x->lacks = 0;
    switch (op->code) {
#define EVALUATE(name, arity)                                                                      \
    case GM_OP_##name:                                                                             \
        return gm_##name(x, a, b, c);
        GM_SCALARS(EVALUATE)
    default:
        assert(op->code == GM_ASK_SQLITE);
        return gm_decline(x);
    }
}

/* What is left of the old room is given up. Bytes may be read in words, and so a little past. */
static bool find_room(const gm_queue *host, gm_heap *heap, gm_context *x, uint32_t least) {
    enum { USUAL_BYTES = 32 << 10, PADDING = 16 };
    x->room_bytes = (uint32_t)gm_max(gm_min(4ULL * least, INT32_MAX), USUAL_BYTES);
    if (!(x->room = gm_allocate(host, heap, (uint64_t)x->room_bytes + PADDING)))
        x->room_bytes = 0;
    return x->room;
}

gm_value gm_evaluate_fully(const gm_queue *host, gm_heap *heap, gm_helper *helper, gm_context *x,
                           const gm_operation *op, const gm_value *operands) {
    gm_value value = gm_evaluate(x, op, operands);
    while (x->lacks && find_room(host, heap, x, x->lacks))
        value = gm_evaluate(x, op, operands);
    if (!x->has_declined || !helper)
        return value;
    value = helper->evaluate(helper, op, operands);
    if (gm_has_bytes(value.kind) &&
        ((x->room && value.size <= x->room_bytes) || find_room(host, heap, x, value.size))) {
        value.bytes = memcpy(x->room, value.bytes, value.size);
        x->room += value.size;
        x->room_bytes -= value.size;
    }
    x->has_declined = !gm_ok(host->call);
    return x->has_declined ? gm_null() : value;
}
