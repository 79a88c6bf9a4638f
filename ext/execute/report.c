/* See report.h. */
#include "report.h"

#include "bind/aggregate_functions.h"

void report_free(report *r) {
    sqlite3_free(r->values);
    r->values = NULL;
}

gm_collation usable_collation(call *c, analysis *a, const expression *e) {
    const int collation = collation_of(c, a, e);
    if (collation < 0)
        fail(c, "it groups, sorts or compares by the application's collation");
    return collation < 0 ? GM_BINARY : (gm_collation)collation;
}

static int input_for(call *c, report *r, const expression *e) {
    if (!e)
        return NO_INPUT;
    for (int i = 0; i < r->inputs.count; i++)
        if (is_same_expression(r->inputs.each[i], e))
            return i;
    add_expression(c, r->analysis, &r->inputs, e);
    return r->inputs.count - 1;
}

int add_group_key(call *c, report *r, const expression *e, gm_collation collation) {
    while (is_kind(e, NODE_COLLATE))
        e = e->operands[0];
    if (r->key_count == GM_MAX_GROUP_KEYS)
        return fail(c, "it has over %d keys", GM_MAX_GROUP_KEYS);
    r->keys[r->key_count] = (group_key){e, input_for(c, r, e), collation};
    return r->key_count++;
}

static void read_aggregate(call *c, report *r, group_value *v) {
    const node *n = v->value->node;
    const aggregate_function *known = aggregate_function_named(n->name);
    const expression *argument = v->value->list;
    if (!known || (!argument && (known->function != GM_COUNT_OF || n->distinct))) {
        fail(c, "gpumap does not have the aggregate %.*s", n->name.size, n->name.text);
        return;
    }
    if (argument && v->value->operands[0] && calls_application(argument))
        fail(c, "an aggregate's FILTER may be guarding the application's function");
    v->function = known->function;
    v->is_distinct = n->distinct && !known->picks_value;
    v->affinity = argument ? argument->affinity : AFFINITY_INTEGER;
    if (argument && (v->is_distinct || known->picks_value))
        v->collation = usable_collation(c, r->analysis, argument);
    v->input = input_for(c, r, argument);
    v->filter = input_for(c, r, v->value->operands[0]);
}

static void append_value(call *c, report *r, group_value v) {
    if (grow(c, &r->values, r->value_count, sizeof *r->values))
        r->values[r->value_count++] = v;
}

void add_group_value(call *c, report *r, const expression *e) {
    group_value v = {.value = e, .function = GM_FIRST_OF, .filter = NO_INPUT, .key = -1};
    if (!ok(c))
        return;
    if (!r->has_no_aggregates && e->has & HAS_AGGREGATE && is_aggregate(c, r->analysis, e->node))
        read_aggregate(c, r, &v);
    else if ((v.key = place_of_key(r, e)) < 0 && r->is_distinct && e->inputs)
        v.key = add_group_key(c, r, e, GM_BINARY);
    if (v.function == GM_FIRST_OF)
        v.input = v.key >= 0 ? r->keys[v.key].input : input_for(c, r, e);
    append_value(c, r, v);
}

void add_first_position(call *c, report *r, const expression *position) {
    append_value(c, r,
                 (group_value){.function = GM_MIN_OF,
                               .input = input_for(c, r, position),
                               .filter = NO_INPUT,
                               .key = -1});
}

int place_of_key(const report *r, const expression *e) {
    int key = r->key_count;
    while (key-- && !is_same_expression(r->keys[key].value, e))
        continue;
    return key;
}

int place_of_value(const report *r, const expression *e) {
    int place = r->value_count;
    while (place-- && !(r->values[place].value && is_same_expression(r->values[place].value, e)))
        continue;
    return place;
}

bool is_value_of_group(call *c, const report *r, const expression *e) {
    return e->input || place_of_key(r, e) >= 0 ||
           (e->has & HAS_AGGREGATE && is_aggregate(c, r->analysis, e->node));
}
