/* Writes queries. See model.h. */
#include "model.h"

static gm_operand add(query *q, gm_operation op) {
    q->pipeline.operations.most_bytes = INT32_MAX;
    return gm_add_operation(&q->pipeline.operations, op);
}

gm_operand column(query *q, int number) {
    return add(q, (gm_operation){.code = GM_READ, .number = (uint16_t)number});
}

gm_operand constant(query *q, gm_value value) {
    return gm_add_constant(&q->pipeline.operations,
                           gm_duplicate(host, &here, GM_CPU, &value, sizeof value));
}

gm_operand unary(query *q, gm_opcode code, uint8_t flags, gm_operand a) {
    return add(q, (gm_operation){.code = code, .flags = flags, .count = 1, .operands = {a}});
}

gm_operand binary(query *q, gm_opcode code, uint8_t flags, gm_operand a, gm_operand b) {
    return add(q, (gm_operation){.code = code, .flags = flags, .count = 2, .operands = {a, b}});
}

gm_operand compared(query *q, gm_operand a, uint8_t orders, gm_value b) {
    return binary(q, GM_OP_comparison, orders, a, constant(q, b));
}

gm_operand in_list(query *q, gm_operand a, const gm_value *list, uint32_t size) {
    return add(q,
               (gm_operation){
                   .code = GM_OP_in_list, .count = 1, .operands = {a}, .list = list, .size = size});
}

gm_operand matched(query *q, gm_operand a, uint8_t flags, const char *pattern) {
    const gm_operand b = constant(q, gm_bytes_value(GM_TEXT, pattern, strlen(pattern)));
    return add(q, (gm_operation){.code = GM_OP_match_plain_pattern,
                                 .flags = flags,
                                 .count = 3,
                                 .operands = {a, b, constant(q, gm_integer(0))}});
}

gm_operand looked_up(query *q, gm_operand key, uint16_t map, uint8_t flags) {
    const gm_operand answer = add(
        q, (gm_operation){
               .code = GM_LOOK_UP, .flags = flags, .number = map, .count = 1, .operands = {key}});
    q->answer = map || flags ? q->answer : answer;
    return answer;
}

void keep_if(query *q, gm_operand truth) {
    gm_add_filter(&q->pipeline.operations, truth);
}

void count_rows(query *q) {
    add(q, (gm_operation){.code = GM_COUNT_ROWS});
}

void set_map(query *q, uint32_t number, int column_number, uint32_t first, uint32_t count) {
    key_list *keys = &q->keys[number];
    for (keys->count = 0; keys->count < count; keys->count++)
        keys->values[keys->count] = table[first + keys->count][column_number];
    const gm_map *map = keys->map = map_of(keys->values, keys->count);
    if (gm_map_needs_grouping(map)) {
        keys->map = gm_map_group(&call, map);
        gm_map_release(map);
    }
    assert_ok();
    q->pipeline.maps[number] = keys->map->view;
}

void release_maps(query *q) {
    for (size_t i = 0; i < COUNT(q->keys); i++)
        gm_map_release(q->keys[i].map);
}
