/* See model.h. It knows only the operations that the tests use, and only for the table's values. */
#include "model.h"

#include <fnmatch.h>
#include <stdio.h>
#include <strings.h>

static gm_value converted(gm_value value, gm_conversion conversion) {
    if (conversion == GM_AS_REAL && value.kind == GM_INTEGER)
        return gm_real((double)value.integer);
    if (conversion == GM_AS_NUMBER && value.kind == GM_TEXT && value.size)
        return gm_integer(strtol((const char *)value.bytes, NULL, 10));
    return value;
}

static double as_double(gm_value number) {
    return number.kind == GM_REAL ? number.real : (double)number.integer;
}

int order_of(gm_value a, gm_value b, gm_collation collation) {
    static const int ranks[] = {[GM_INTEGER] = 1, [GM_REAL] = 1, [GM_TEXT] = 2, [GM_BLOB] = 3};
    int order = ranks[a.kind] - ranks[b.kind];
    if (!order && a.kind == GM_INTEGER && b.kind == GM_INTEGER)
        order = GM_ORDER_OF(a.integer, b.integer);
    else if (!order && ranks[a.kind] == 1)
        order = GM_ORDER_OF(as_double(a), as_double(b));
    else if (!order && a.kind != GM_NULL)
        order = (collation == GM_NOCASE && a.kind == GM_TEXT ? strcasecmp : strcmp)(
            (const char *)a.bytes, (const char *)b.bytes);
    return order < 0 ? GM_LESS : order ? GM_GREATER : GM_EQUAL;
}

/* The first of the values that equals one that is not NULL, or -1. */
static int find(const gm_value *values, uint32_t count, gm_value value, gm_collation collation) {
    for (uint32_t i = 0; i < count && value.kind != GM_NULL; i++)
        if (order_of(values[i], value, collation) == GM_EQUAL)
            return (int)i;
    return -1;
}

static gm_value truth_of(bool holds, bool is_unknown) {
    return is_unknown ? gm_null() : gm_integer(holds);
}

static bool is_false(gm_value truth) {
    return truth.kind != GM_NULL && !truth.word;
}

static bool matches(gm_value text, gm_value pattern, bool is_like) {
    char glob[32] = {0};
    for (uint32_t i = 0; i < pattern.size; i++)
        glob[i] = (char)(is_like && pattern.bytes[i] == '%' ? '*' : pattern.bytes[i]);
    return !fnmatch(glob, (const char *)text.bytes, is_like ? FNM_CASEFOLD : 0);
}

/* A row on its way through a query. */
typedef struct visit {
    const query *query;
    uint32_t row;
    expected_row expected;
    bool is_known[GM_MAX_OPERATIONS];
    gm_value values[GM_MAX_OPERATIONS];
} visit;

static void begin(visit *v, const query *q, uint32_t row) {
    v->query = q;
    v->row = row;
    v->expected = (expected_row){.verdict = GM_SKIPPED, .key = -1};
    memset(v->is_known, false, sizeof v->is_known);
}

static gm_value look_up(visit *v, const gm_operation *op, gm_value value) {
    const key_list *keys = &v->query->keys[op->number];
    const int key = find(keys->values, keys->count, value, GM_BINARY);
    v->expected.key = op->number ? v->expected.key : key;
    v->expected.tally.nulls += value.kind == GM_NULL;
    v->expected.tally.seen |= 1U << value.kind;
    return gm_integer(key >= 0                ? !(op->flags & GM_FALSE_IF_FOUND)
                      : value.kind == GM_NULL ? !!(op->flags & GM_TRUE_IF_NULL)
                                              : !!(op->flags & GM_TRUE_IF_MISSING));
}

/* The text lasts until the next is joined. */
static gm_value joined(gm_value a, gm_value b) {
    static char text[256];
    const int size = snprintf(text, sizeof text, "%s%s", a.bytes, b.bytes);
    assert_in_range(size, 0, sizeof text - 1);
    return gm_bytes_value(GM_TEXT, text, size);
}

static gm_value value_of(visit *v, gm_operand i);

static gm_value apply(visit *v, const gm_operation *op, gm_value a, gm_value b) {
    const bool has_null = a.kind == GM_NULL || (op->count > 1 && b.kind == GM_NULL);
    switch (op->code) {
    case GM_CONSTANT:
        return *op->list;
    case GM_READ:
        return table[v->row][op->number];
    case GM_ROWID:
        return gm_integer(rowid_of(v->row));
    case GM_OP_if_else:
        return a.word ? b : value_of(v, op->operands[2]);
    case GM_FIND:
        return gm_integer(1 + find(v->query->keys[op->number].values,
                                   v->query->keys[op->number].count, a, GM_BINARY));
    case GM_GATHER:
        return has_null || !a.integer ? gm_null() : table[a.integer - 1][op->number];
    case GM_LOOK_UP:
        return look_up(v, op, a);
    case GM_OP_apply_affinity:
        return converted(a, op->flags);
    case GM_OP_comparison:
    case GM_OP_is:
        return truth_of(order_of(a, b, op->collation) & op->flags,
                        has_null && op->code != GM_OP_is);
    case GM_OP_in_list:
        return truth_of(find(op->list, op->size, a, op->collation) >= 0, has_null);
    case GM_OP_match_plain_pattern:
        return truth_of(!has_null && matches(a, b, op->flags & GM_IS_LIKE), has_null);
    case GM_OP_truth:
    case GM_OP_negation:
        return truth_of(is_false(a) == (op->code == GM_OP_negation), has_null);
    case GM_OP_conjunction:
        return is_false(a) || is_false(b) ? gm_integer(0) : truth_of(true, has_null);
    case GM_OP_disjunction:
        return a.word || b.word ? gm_integer(1) : truth_of(false, has_null);
    case GM_OP_multiply:
        return has_null                                 ? gm_null()
               : a.kind == GM_REAL || b.kind == GM_REAL ? gm_real(as_double(a) * as_double(b))
                                                        : gm_integer(a.integer * b.integer);
    case GM_OP_remainder:
        return has_null ? gm_null() : gm_integer(a.integer % b.integer);
    case GM_OP_length:
        return has_null ? gm_null() : gm_integer(a.size);
    default:
        assert_int_equal(op->code, GM_OP_concatenate);
        return has_null ? gm_null() : joined(a, b);
    }
}

/* A value is worked out when it is first needed, which decides what a lookup adds to the tally. */
static gm_value value_of(visit *v, gm_operand i) {
    const gm_operation *op = &v->query->pipeline.operations.each[i];
    if (!v->is_known[i])
        v->values[i] = apply(v, op, op->count > 0 ? value_of(v, op->operands[0]) : gm_null(),
                             op->count > 1 ? value_of(v, op->operands[1]) : gm_null());
    v->is_known[i] = true;
    return v->values[i];
}

gm_value output_in(const query *q, uint32_t row, gm_field output) {
    if (output.column < GM_COMPUTED)
        return converted(converted(table[row][output.column], output.as_stored), output.as_used);
    visit v;
    begin(&v, q, row);
    return value_of(&v, (gm_operand)(output.column - GM_COMPUTED));
}

static expected_row follow(const query *q, uint32_t row) {
    const gm_operations *list = &q->pipeline.operations;
    visit v;
    begin(&v, q, row);
    for (uint32_t i = 0; i < list->count; i++)
        if (list->each[i].code == GM_COUNT_ROWS)
            v.expected.verdict = GM_REJECTED;
        else if (list->each[i].keeps && !value_of(&v, (gm_operand)i).word)
            return v.expected;
    v.expected.verdict = GM_ACCEPTED;
    return v.expected;
}

const expected_row *expect(const query *q) {
    expected_row *rows = gm_allocate(host, &here, ROWS * sizeof *rows);
    assert_ok();
    for (uint32_t row = 0; row < ROWS; row++) {
        rows[row] = follow(q, row);
        rows[row].tally.rows = rows[row].verdict != GM_SKIPPED;
        rows[row].tally.accepted = rows[row].verdict == GM_ACCEPTED;
    }
    return rows;
}

uint32_t count_verdicts(const expected_row *expected, gm_verdict verdict) {
    uint32_t count = 0;
    for (uint32_t row = 0; row < ROWS; row++)
        count += expected[row].verdict == verdict;
    return count;
}
