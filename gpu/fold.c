/* Works out expressions of one column once for each of its codes. See compile.h. */
#include "choice.h"
#include "compile.h"
#include "order.h"
#include "tuning.h"

static uint16_t both(uint16_t a, uint16_t b) {
    return a == GM_ON_NO_COLUMN || a == b ? b : b == GM_ON_NO_COLUMN ? a : GM_ON_MORE;
}

/* The most codes that are worth working out. SQLite takes far longer over a value than any
 * operation does, so it is asked about no more codes than it would be about rows. After a filter
 * those may be very few. */
static uint64_t most_folded_codes(const gm_pipeline *pipeline, uint64_t rows) {
    enum { FEW_CODES = 1024 };
    const gm_operations *list = &pipeline->operations;
    uint64_t asked = rows;
    uint64_t most =
        rows / (pipeline->device == GM_GPU ? GM_GPU_ROWS_PER_CODE : GM_CPU_ROWS_PER_CODE);
    for (const gm_operation *op = list->each; op < list->each + list->count; op++) {
        most = op->code == GM_ASK_SQLITE ? asked : most;
        if (op->keeps)
            asked = gm_max(rows / GM_CPU_ROWS_PER_CODE, gm_min(rows, FEW_CODES));
    }
    return most;
}

void gm_find_coded_columns(const gm_pipeline *pipeline, const gm_column *columns, uint64_t rows,
                           uint16_t *depends_on) {
    const gm_operations *list = &pipeline->operations;
    const uint64_t most_codes = most_folded_codes(pipeline, rows);
    for (uint32_t i = 0; i < list->count; i++) {
        const gm_operation *op = &list->each[i];
        const gm_codes *codes = columns && op->code == GM_READ ? &columns[op->number].codes : NULL;
        const bool is_for_rows = op->code == GM_ASK_SQLITE && op->flags & GM_ONLY_FOR_ROWS;
        depends_on[i] = op->code <= GM_CONSTANT && !is_for_rows ? GM_ON_NO_COLUMN : GM_ON_MORE;
        if (codes && codes->data && codes->count <= GM_MOST_CODE_PLACES &&
            gm_prefers("working out each code once", codes->count <= most_codes))
            depends_on[i] = op->number;
        for (uint32_t k = 0; k < op->count; k++)
            depends_on[i] = both(depends_on[i], depends_on[op->operands[k]]);
    }
}

/* Lists an operation and those under it, in their order, and returns how many there are. */
static uint32_t list_needed(const gm_operations *list, gm_operand value, gm_operand *needed) {
    bool is_needed[GM_MAX_OPERATIONS] = {0};
    uint32_t count = 0;
    is_needed[value] = true;
    for (int i = value; i >= 0; i--)
        for (uint32_t k = 0; is_needed[i] && k < list->each[i].count; k++)
            is_needed[list->each[i].operands[k]] = true;
    for (uint32_t i = 0; i <= value; i++)
        if (is_needed[i])
            needed[count++] = (gm_operand)i;
    return count;
}

static gm_value value_of_code(const gm_codes *codes, uint32_t code) {
    return codes->values ? gm_value_at(codes->values, code)
                         : gm_word_value(GM_INTEGER, (uint64_t)codes->least + code);
}

/* How many of the values are before this one; or if `order` is 0, are not after it. */
static uint32_t count_up_to(const gm_codes *codes, gm_value value, int order) {
    uint32_t low = 0;
    for (uint32_t high = codes->count; low < high;) {
        const uint32_t middle = low + (high - low) / 2;
        if (gm_compare(value_of_code(codes, middle), value, GM_BINARY) <= order)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void gm_compare_codes(const gm_codes *codes, uint32_t orders, gm_value constant, uint8_t *passes) {
    const uint32_t ends[] = {count_up_to(codes, gm_null(), 0), count_up_to(codes, constant, -1),
                             count_up_to(codes, constant, 0), codes->count};
    assert(constant.kind != GM_NULL);
    memset(passes, 0, ends[0]);
    for (uint32_t k = 0; k < 3; k++)
        if (!(orders >> k & 1))
            memset(passes + ends[k], 0, ends[k + 1] - ends[k]);
}

bool gm_evaluate_for_codes(gm_call *call, const gm_pipeline *pipeline, gm_operand value,
                           const gm_codes *codes, gm_rowset *values) {
    enum { CODES_PER_POLL = 4096 };
    const gm_operations *list = &pipeline->operations;
    gm_operand needed[GM_MAX_OPERATIONS];
    const uint32_t count = list_needed(list, value, needed);
    gm_value results[GM_MAX_OPERATIONS], operands[GM_MAX_OPERANDS];
    gm_context x = {.most_bytes = list->most_bytes};
    gm_heap heap = {0};
    gm_rowset_reserve(&call->host, values, codes->count, 0, UINT64_MAX);
    for (uint32_t code = 0; code < codes->count && !x.has_declined &&
                            (code % CODES_PER_POLL ? gm_ok(call) : gm_poll(&call->host));
         code++) {
        for (const gm_operand *i = needed; i < needed + count && !x.has_declined; i++) {
            const gm_operation *op = &list->each[*i];
            for (uint32_t k = 0; k < op->count; k++)
                operands[k] = results[op->operands[k]];
            results[*i] =
                op->code == GM_CONSTANT ? *op->list
                : op->code != GM_READ
                    ? gm_evaluate_fully(&call->host, &heap, pipeline->helper, &x, op, operands)
                    : value_of_code(codes, code);
        }
        if (!x.has_declined)
            gm_rowset_add(&call->host, values, results[value], code);
    }
    gm_heap_free(&heap);
    return !x.has_declined && gm_ok(call);
}

bool gm_replace_by_ranks(gm_call *call, gm_column *values, gm_collation collation) {
    gm_heap heap = {0};
    const gm_array order = gm_order_rows(&call->host, &heap, values, collation);
    gm_value last = gm_null();
    for (uint64_t i = 0, rank = 0; i < values->rows && gm_ok(call); i++) {
        const uint64_t row = gm_get(order, i);
        const gm_value value = gm_value_at(values, row);
        rank += gm_compare(last, value, collation) != 0;
        last = value;
        values->words[row] = rank;
        values->kinds[row] = value.kind == GM_NULL ? GM_NULL : GM_INTEGER;
    }
    values->seen = GM_SEEN_INTEGER | (values->seen & GM_SEEN_NULL);
    values->arena_bytes = 0;
    gm_heap_free(&heap);
    return gm_ok(call);
}
