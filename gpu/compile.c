/* See compile.h. */
#include "compile.h"

#include "backend.h"
#include "groups.h"

enum {
    MOST_STEPS = GM_MAX_OPERATIONS + GM_MAX_COMPUTED + GM_MAX_FIELDS,
    MOST_INPUTS = 64,
    MOST_CONSTANTS = GM_NO_REGISTER - GM_MAX_REGISTERS,
};

/* Where a value is: the number of the step that gives it, or this and that of a constant. */
typedef uint16_t place;
enum { A_CONSTANT = 0x8000, NOWHERE = UINT16_MAX };

/* An operation in its turn, before it has registers. */
typedef struct step {
    gm_operation op;
    place operands[GM_MAX_OPERANDS];
    uint16_t last_use;
} step;

typedef struct compiler {
    gm_call *call;
    const gm_queue *queue;
    const gm_pipeline *pipeline;
    const gm_column *columns;
    uint64_t rows;
    gm_compiled *out;

    /* For each of the pipeline's operations. */
    uint16_t depends_on[GM_MAX_OPERATIONS];
    uint8_t heights[GM_MAX_OPERATIONS];
    place places[GM_MAX_OPERATIONS];
    uint8_t inputs_of[GM_MAX_OPERATIONS]; /* one more than the input that has its values; or 0 */
    bool is_tested[GM_MAX_OPERATIONS];    /* as a filter, by some other step */

    uint64_t code_places[GM_MAX_GROUPINGS];
    uint32_t step_count, input_count, constant_count;
    step steps[MOST_STEPS];
    gm_column inputs[MOST_INPUTS];
    gm_value constants[MOST_CONSTANTS];
} compiler;

static const gm_operation *operation_at(const compiler *c, gm_operand value) {
    return &c->pipeline->operations.each[value];
}

/* Whether there is room for one more. If not, the call has failed. */
static bool has_room(const compiler *c, uint32_t count, uint32_t most) {
    if (count >= most)
        gm_fail(c->call, GM_ERROR, "it has more columns or expressions than a pipeline holds");
    return gm_ok(c->call);
}

/* ---- Copies on the device ---- */

/* Memory on the host to be filled in, and where `send` will put it. It is padded as pages are. */
typedef struct parcel {
    uint8_t *here, *there;
    uint64_t bytes;
} parcel;

static parcel new_parcel(compiler *c, uint64_t bytes) {
    parcel p = {.here = gm_allocate(&c->call->host, &c->out->here, bytes + GM_PAGE_PADDING),
                .bytes = bytes};
    p.there = c->queue->device == GM_CPU
                  ? p.here
                  : gm_allocate(c->queue, &c->out->there, bytes + GM_PAGE_PADDING);
    return p;
}

static void *send(const compiler *c, parcel p) {
    if (p.here != p.there && p.bytes)
        GM_INVOKE(c->queue, copy, p.there, p.here, p.bytes);
    return p.there;
}

/* Puts some bytes after those that are `used`, and returns where they will be sent. */
static const void *add_to_parcel(parcel p, uint64_t *used, const void *bytes, size_t size) {
    memcpy(p.here + *used, bytes, size);
    *used += size;
    return p.there + *used - size;
}

static void *send_bytes(compiler *c, const void *bytes, uint64_t size) {
    const parcel p = new_parcel(c, size);
    if (gm_ok(c->call) && size)
        memcpy(p.here, bytes, size);
    return send(c, p);
}

static uint64_t bytes_of_values(const gm_value *values, uint32_t count) {
    uint64_t bytes = count * sizeof *values;
    for (uint32_t i = 0; i < count; i++)
        bytes += gm_has_bytes(values[i].kind) ? values[i].size : 0;
    return bytes;
}

/* Ends a parcel with some values and then their bytes. Returns where those values will be sent. */
static const gm_value *end_with_values(parcel p, uint64_t used, const gm_value *values,
                                       uint32_t count) {
    gm_value *copies = (gm_value *)(p.here + used);
    const gm_value *sent = add_to_parcel(p, &used, values, count * sizeof *values);
    for (gm_value *copy = copies; copy < copies + count; copy++) {
        if (!gm_has_bytes(copy->kind))
            continue;
        gm_copy_bytes(p.here + used, *copy);
        *copy = gm_bytes_value(gm_min(copy->kind, GM_TEXT), p.there + used, copy->size);
        used += copy->size;
    }
    return sent;
}

static const gm_value *send_values(compiler *c, const gm_value *values, uint32_t count) {
    const parcel p = count ? new_parcel(c, bytes_of_values(values, count)) : (parcel){0};
    if (p.here && gm_ok(c->call))
        end_with_values(p, 0, values, count);
    return send(c, p);
}

/* ---- Steps ---- */

static place add_step(compiler *c, step s) {
    if (!has_room(c, c->step_count, MOST_STEPS))
        return 0;
    s.last_use = (uint16_t)c->step_count;
    for (uint32_t k = 0; k < s.op.count && s.op.code != GM_GROUP_BY_CODES; k++)
        if (s.operands[k] < A_CONSTANT)
            c->steps[s.operands[k]].last_use = s.last_use;
    c->steps[c->step_count] = s;
    return (place)c->step_count++;
}

/* Only scalar operations and totals take a constant as it is. */
static place in_register(compiler *c, place value) {
    return value < A_CONSTANT ? value
                              : add_step(c, (step){.op = {.code = GM_OP_if_null, .count = 2},
                                                   .operands = {value, value}});
}

/* The kinds that an operation's values may have. */
static uint64_t kinds_given_by(const compiler *c, const gm_operation *op) {
    return op->code == GM_READ && c->columns ? c->columns[op->number].seen & GM_SEEN_KINDS
           : op->code == GM_GATHER           ? (op->column->seen & GM_SEEN_KINDS) | GM_SEEN_NULL
           : op->code > GM_READ              ? GM_SEEN_INTEGER
                                             : GM_SEEN_KINDS;
}

/* The operation under any conversions that would change none of its values. */
static gm_operand without_idle_conversions(const compiler *c, gm_operand value) {
    const gm_operation *op = operation_at(c, value);
    if (op->code != GM_OP_apply_affinity || op->keeps)
        return value;
    const gm_operand under = without_idle_conversions(c, op->operands[0]);
    const uint64_t kinds = kinds_given_by(c, operation_at(c, under));
    return kinds & ~(uint64_t)gm_kinds_kept_by(op->flags) ? value : under;
}

static bool is_of_codes(const compiler *c, gm_operand value) {
    return c->depends_on[value] < GM_ON_MORE;
}

/* A column with the codes of the one that a value depends on, and for those the values of a rowset
 * from its row `first`. */
static gm_column with_values(compiler *c, gm_operand value, const gm_column *from, uint64_t first) {
    gm_column derived = c->columns[c->depends_on[value]];
    const uint64_t count = derived.codes.count;
    derived.words = send_bytes(c, from->words + first, count * sizeof *from->words);
    derived.kinds = send_bytes(c, from->kinds + first, count);
    derived.arena = from->arena_bytes ? send_bytes(c, from->arena, from->arena_bytes) : NULL;
    derived.arena_bytes = from->arena_bytes;
    derived.seen = from->seen & GM_SEEN_KINDS;
    derived.codes.encoding = GM_DICTIONARY;
    return derived;
}

static bool add_values_for_codes(compiler *c, gm_operand value, gm_rowset *values) {
    return gm_evaluate_for_codes(c->call, c->pipeline, value,
                                 &c->columns[c->depends_on[value]].codes, values);
}

static bool derive_column(compiler *c, gm_operand value, gm_column *derived) {
    gm_rowset values = {0};
    const bool is_known = add_values_for_codes(c, value, &values);
    if (is_known)
        *derived = with_values(c, value, &values.column, 0);
    gm_rowset_free(&values);
    return is_known;
}

/* One more than the number of an input that has a value for each row; or 0 if there can be none. */
static uint8_t input_for(compiler *c, gm_operand value) {
    value = without_idle_conversions(c, value);
    const gm_operation *op = operation_at(c, value);
    if (c->inputs_of[value] || !c->columns || (op->code != GM_READ && !is_of_codes(c, value)) ||
        !has_room(c, c->input_count, MOST_INPUTS))
        return c->inputs_of[value];
    gm_column *input = &c->inputs[c->input_count];
    if (op->code == GM_READ)
        *input = c->columns[op->number];
    if (op->code == GM_READ || derive_column(c, value, input))
        return c->inputs_of[value] = (uint8_t)++c->input_count;
    c->depends_on[value] = GM_ON_MORE;
    return 0;
}

/* Has keys that all have codes find their group by those, if their combinations are few enough. */
static bool group_by_codes(compiler *c, step *s) {
    gm_operation op = s->op;
    uint64_t places = 1;
    for (uint32_t k = 0; k < op.count; k++) {
        const uint8_t input = input_for(c, s->op.operands[k]);
        if (!input || !c->inputs[input - 1].codes.data)
            return false;
        op.operands[k] = input - 1;
        for (uint32_t earlier = 0; earlier < k; earlier++)
            if (c->inputs[op.operands[earlier]].codes.data == c->inputs[input - 1].codes.data)
                op.first |= 1U << k;
        if ((places *= op.first >> k & 1 ? 1 : c->inputs[input - 1].codes.count) >
            GM_MOST_CODE_PLACES)
            return false;
    }
    if (!gm_prefers("finding groups by their codes", places <= c->rows / 2))
        return false;
    op.code = GM_GROUP_BY_CODES;
    s->op = op;
    c->code_places[op.number] = places;
    return true;
}

static bool is_of_coded_texts(const compiler *c, gm_operand value) {
    return is_of_codes(c, value) && !gm_only_numbers(c->columns[c->depends_on[value]].seen);
}

/* Has a comparison of two columns of few texts, such as dates, take their ranks instead. */
static bool compare_ranks(compiler *c, step *s) {
    const gm_operand *sides = s->op.operands;
    if (!is_of_coded_texts(c, sides[0]) || !is_of_coded_texts(c, sides[1]) ||
        c->input_count + 2 >= MOST_INPUTS || !gm_prefers("comparing the ranks of texts", true))
        return false;
    gm_rowset values = {0};
    const bool is_known = add_values_for_codes(c, sides[0], &values) &&
                          add_values_for_codes(c, sides[1], &values) &&
                          gm_replace_by_ranks(c->call, &values.column, s->op.collation);
    for (uint64_t k = 0, first = 0; is_known && k < 2; k++) {
        c->inputs[c->input_count] = with_values(c, sides[k], &values.column, first);
        first += c->inputs[c->input_count].codes.count;
        s->operands[k] =
            add_step(c, (step){.op = {.code = GM_READ, .number = (uint16_t)c->input_count++}});
    }
    gm_rowset_free(&values);
    return is_known;
}

static place place_of(compiler *c, gm_operand value);

/* The tallest operand goes first, so that the fewest values wait in registers. */
static void place_operands(compiler *c, step *s) {
    const gm_operation *op = &s->op;
    const bool takes_constants = op->code < GM_ASK_SQLITE || op->code == GM_ADD_TO_TOTAL;
    gm_operand tallest = op->operands[0];
    for (uint32_t k = 1; k < op->count; k++)
        tallest = c->heights[op->operands[k]] > c->heights[tallest] ? op->operands[k] : tallest;
    if (op->count)
        place_of(c, tallest);
    for (uint32_t k = 0; k < op->count; k++) {
        s->operands[k] = place_of(c, op->operands[k]);
        s->operands[k] = takes_constants ? s->operands[k] : in_register(c, s->operands[k]);
    }
}

static place add_steps_for(compiler *c, gm_operand value) {
    step s = {.op = *operation_at(c, value)};
    const gm_operand under = without_idle_conversions(c, value);
    if (under != value)
        return place_of(c, under);
    if (s.op.code == GM_CONSTANT) {
        if (has_room(c, c->constant_count, MOST_CONSTANTS))
            c->constants[c->constant_count++] = *s.op.list;
        return A_CONSTANT | (place)(c->constant_count - 1);
    }
    s.op.keeps &= !c->is_tested[value];
    const uint8_t input = s.op.keeps ? 0 : input_for(c, value);
    if (input)
        return add_step(c, (step){.op = {.code = GM_READ, .number = input - 1}});
    if (!(s.op.code == GM_GROUP && group_by_codes(c, &s)) &&
        !(s.op.code == GM_OP_comparison && compare_ranks(c, &s)))
        place_operands(c, &s);
    if (gm_has_list(s.op.code))
        s.op.list = send_values(c, s.op.list, s.op.size);
    if (gm_uses_numbered_map(s.op.code))
        s.op.map = &c->pipeline->maps[s.op.number];
    /* A chunk that has added to groups cannot be run again. */
    if (gm_is_scalar(s.op.code) && c->pipeline->groups[0])
        s.op.number = 0;
    return add_step(c, s);
}

static place place_of(compiler *c, gm_operand value) {
    if (c->places[value] == NOWHERE && gm_ok(c->call))
        c->places[value] = add_steps_for(c, value);
    return gm_ok(c->call) ? c->places[value] : 0;
}

/* ---- Filters on codes ---- */

/* Clears the byte of each code that fails a filter. False if it cannot tell which those are. */
static bool apply_to_codes(compiler *c, gm_operand filter, const gm_codes *codes, uint8_t *passes) {
    const gm_operation *op = operation_at(c, filter), *other = operation_at(c, op->operands[1]);
    if (op->code == GM_OP_comparison && op->collation == GM_BINARY && other->code == GM_CONSTANT &&
        other->list->kind != GM_NULL &&
        operation_at(c, without_idle_conversions(c, op->operands[0]))->code == GM_READ) {
        gm_compare_codes(codes, op->flags, *other->list, passes);
        return c->is_tested[filter] = true;
    }
    gm_rowset truths = {0};
    c->is_tested[filter] = gm_evaluate_for_codes(c->call, c->pipeline, filter, codes, &truths);
    for (uint32_t code = 0; c->is_tested[filter] && code < codes->count; code++)
        passes[code] &= truths.column.words[code] != 0;
    gm_rowset_free(&truths);
    return c->is_tested[filter];
}

/* Makes one test of a filter, and of all the others on its column that come before any effect. */
static void test_codes(compiler *c, gm_operand filter) {
    const gm_operations *list = &c->pipeline->operations;
    const gm_column *column = &c->columns[c->depends_on[filter]];
    const uint32_t count = column->codes.count;
    const parcel passes = new_parcel(c, count);
    if (!has_room(c, c->input_count, MOST_INPUTS) ||
        !apply_to_codes(c, filter, &column->codes, memset(passes.here, 1, count)))
        return;
    for (uint32_t i = filter + 1U; i < list->count && !gm_has_effect(list->each[i].code); i++)
        if (list->each[i].keeps && c->depends_on[i] == c->depends_on[filter])
            apply_to_codes(c, (gm_operand)i, &column->codes, passes.here);
    gm_operation test = {.code = GM_TEST_CODE, .keeps = true, .number = (uint16_t)c->input_count};
    while (test.first < count && !passes.here[test.first])
        test.first++;
    while (test.first + test.size < count && passes.here[test.first + test.size])
        test.size++;
    if (memchr(passes.here + test.first + test.size, 1, count - test.first - test.size))
        test.bytes = send(c, passes);
    c->inputs[c->input_count++] = *column;
    if (test.size < count)
        add_step(c, (step){.op = test});
}

/* ---- Filters on what a map has ---- */

static bool is_constant_truth(const compiler *c, gm_operand value, bool truth) {
    const gm_operation *op = operation_at(c, value);
    return op->code == GM_CONSTANT &&
           (op->list->kind == GM_INTEGER ? op->list->word == truth : !op->list->kind && !truth);
}

/* If a filter only asks whether a GM_FIND that is yet to be done finds a row, that keeps the rows.
 */
static void keep_by_finding(compiler *c, gm_operand filter) {
    gm_operand test = filter;
    const gm_operation *op = operation_at(c, test);
    while (op->code == GM_OP_truth ||
           (op->code == GM_OP_if_else && is_constant_truth(c, op->operands[1], true) &&
            is_constant_truth(c, op->operands[2], false)))
        op = operation_at(c, test = op->operands[0]);
    if (test != filter && op->code == GM_FIND && c->places[test] == NOWHERE)
        c->is_tested[filter] = c->steps[place_of(c, test)].op.keeps = true;
}

/* ---- The whole ---- */

/* From pages, a tile starts with all its fields. */
static void read_fields_first(compiler *c) {
    const gm_pipeline *pipeline = c->pipeline;
    const gm_operations *list = &pipeline->operations;
    bool is_needed[GM_MAX_OPERATIONS];
    c->out->early_operations = gm_allocate_zeros(&c->call->host, &c->out->here, sizeof(uint64_t));
    gm_find_needed(pipeline, is_needed);
    for (uint32_t i = 0; i < list->count; i++) {
        const gm_operation *op = &list->each[i];
        if (op->code != GM_READ || !is_needed[i] ||
            !has_room(c, c->out->field_count, GM_MAX_FIELDS))
            continue;
        c->out->fields[c->out->field_count++] = (gm_field){.column = op->number};
        c->places[i] = add_step(c, (step){.op = {.code = GM_READ}});
    }
}

static void add_all_steps(compiler *c) {
    const gm_pipeline *pipeline = c->pipeline;
    const gm_operations *list = &pipeline->operations;
    for (uint32_t i = 0; i < list->count; i++) {
        c->places[i] = NOWHERE;
        for (uint32_t k = 0; k < list->each[i].count; k++)
            c->heights[i] =
                (uint8_t)gm_max(c->heights[i], c->heights[list->each[i].operands[k]] + 1);
    }
    if (!c->columns)
        read_fields_first(c);
    for (uint32_t i = 0; i < list->count; i++) {
        const gm_operation *op = &list->each[i];
        if (op->keeps && !c->is_tested[i] && is_of_codes(c, (gm_operand)i))
            test_codes(c, (gm_operand)i);
        if (op->keeps && !c->is_tested[i])
            keep_by_finding(c, (gm_operand)i);
        if (gm_has_effect(op->code) || (op->keeps && !c->is_tested[i]))
            place_of(c, (gm_operand)i);
    }
    for (const gm_field *out = pipeline->outputs;
         out && out < pipeline->outputs + pipeline->output_count; out++)
        if (out->column >= GM_COMPUTED && has_room(c, c->out->computed_count, GM_MAX_COMPUTED))
            add_step(c, (step){.op = {.code = GM_OUTPUT,
                                      .count = 1,
                                      .number = (uint16_t)c->out->computed_count++},
                               .operands = {in_register(
                                   c, place_of(c, (gm_operand)(out->column - GM_COMPUTED)))}});
}

static bool gives_only_numbers(const compiler *c, const gm_operation *op) {
    if (op->code == GM_GATHER)
        return gm_only_numbers(op->column->seen);
    if (op->code == GM_READ)
        return c->columns && gm_only_numbers(c->inputs[op->number].seen);
    return !gm_is_scalar(op->code) || op->code == GM_OP_comparison || op->code == GM_OP_add ||
           op->code == GM_OP_subtract || op->code == GM_OP_multiply || op->code == GM_OP_divide ||
           op->code == GM_OP_negation || op->code == GM_OP_conjunction ||
           op->code == GM_OP_disjunction;
}

/* The size of the map's view or the column that an operation points to, if it has one. */
static size_t view_bytes(const gm_operation *op) {
    return op->code == GM_GATHER                                   ? sizeof *op->column
           : op->code == GM_FIND || gm_uses_numbered_map(op->code) ? sizeof *op->map
                                                                   : 0;
}

/* The CPU writes a whole tile's results before it knows that they are good, so there they must not
 * replace the operands; but for a conversion's, which mostly has nothing to do. */
static void give_registers(compiler *c, gm_program *program) {
    uint32_t live = 0;
    for (uint32_t i = 0; i < c->step_count && gm_ok(c->call); i++) {
        gm_operation *op = &c->steps[i].op;
        uint32_t ending = 0;
        for (uint32_t k = 0; k < op->count && op->code != GM_GROUP_BY_CODES; k++) {
            const place from = c->steps[i].operands[k];
            op->operands[k] = from < A_CONSTANT ? c->steps[from].op.result
                                                : (uint8_t)(GM_MAX_REGISTERS + from - A_CONSTANT);
            ending |= from < A_CONSTANT && c->steps[from].last_use == i ? 1U << op->operands[k] : 0;
        }
        const bool is_in_place = ending && op->code == GM_OP_apply_affinity;
        const uint32_t taken = c->queue->device == GM_GPU ? live & ~ending : live;
        live &= ~ending;
        op->result = GM_NO_REGISTER;
        if (c->steps[i].last_use > i && has_room(c, gm_count_ones(taken), GM_MAX_REGISTERS)) {
            op->result = is_in_place ? op->operands[0] : (uint8_t)__builtin_ctz(~taken);
            live |= 1U << op->result;
            program->registers = (uint32_t)gm_max(program->registers, op->result + 1);
        }
        op->live = live;
        program->has_bytes |= !gives_only_numbers(c, op);
        c->out->computed_texts +=
            op->code == GM_OUTPUT && !gives_only_numbers(c, &c->steps[c->steps[i].operands[0]].op);
        program->makes_text |= gm_may_make_text(op->code);
        program->looks_up |= view_bytes(op) != 0;
        program->counts_rows |= op->code == GM_COUNT_ROWS;
        c->out->uses_helper |= op->code == GM_ASK_SQLITE;
    }
}

static bool may_keep_few(const compiler *c, const gm_operation *op) {
    return op->keeps && (op->code != GM_TEST_CODE || op->bytes ||
                         op->size < c->inputs[op->number].codes.count / 4 * 3 + 2);
}

/* A filter that ends the program is left out, as nothing follows it that could be spared. */
static uint32_t count_repeatable(const compiler *c) {
    uint32_t count = 0;
    for (uint32_t i = 0; i + 1 < c->step_count; i++) {
        const gm_operation *op = &c->steps[i].op;
        if (gm_has_effect(op->code) && op->code != GM_COUNT_ROWS)
            break;
        count = may_keep_few(c, op) ? i + 1 : count;
    }
    return count;
}

static void note_if_only_counts(compiler *c) {
    const uint32_t first = c->step_count && c->steps[0].op.code == GM_COUNT_ROWS;
    const gm_operation *lookup = &c->steps[first + 1].op;
    if (!c->columns || c->step_count != first + 2 || c->steps[first].op.code != GM_READ ||
        lookup->code != GM_LOOK_UP || !lookup->keeps || lookup->number ||
        c->inputs->codes.encoding != GM_PLAIN ||
        (c->inputs->seen & GM_SEEN_KINDS) != GM_SEEN_INTEGER)
        return;
    c->out->counted = *c->inputs;
    c->out->lookup_flags = lookup->flags;
}

/* Each of the source's columns has the rowids, so the first becomes one more input. */
static void send_program(compiler *c, gm_program *program) {
    const uint32_t first = c->out->field_count;
    program->count = c->step_count - first;
    if (c->columns && has_room(c, c->input_count, MOST_INPUTS))
        c->inputs[c->input_count++] = c->columns[0];
    const uint64_t operation_bytes = program->count * sizeof(gm_operation);
    uint64_t used = operation_bytes + c->input_count * sizeof *c->inputs, bytes = used;
    for (uint32_t i = first; i < c->step_count; i++)
        bytes += view_bytes(&c->steps[i].op);
    const parcel p = new_parcel(c, bytes + bytes_of_values(c->constants, c->constant_count));
    if (!gm_ok(c->call))
        return;
    for (uint32_t i = 0; i < program->count; i++) {
        gm_operation *op = memcpy(p.here + i * sizeof *op, &c->steps[first + i].op, sizeof *op);
        op->number = op->code == GM_ROWID ? (uint16_t)(c->input_count - 1) : op->number;
        if (op->code == GM_GATHER)
            op->column = add_to_parcel(p, &used, op->column, view_bytes(op));
        else if (view_bytes(op))
            op->map = add_to_parcel(p, &used, op->map, view_bytes(op));
    }
    memcpy(p.here + operation_bytes, c->inputs, c->input_count * sizeof *c->inputs);
    program->constants = end_with_values(p, used, c->constants, c->constant_count);
    program->bytes = (uint32_t)(used + c->constant_count * sizeof *c->constants);
    program->operations = send(c, p);
    program->inputs = c->columns ? (const gm_column *)(p.there + operation_bytes) : NULL;
}

bool gm_compile(gm_call *call, const gm_pipeline *pipeline, const gm_column *columns, uint64_t rows,
                gm_compiled *out) {
    *out = (gm_compiled){.pipeline = pipeline,
                         .program.most_bytes = pipeline->operations.most_bytes,
                         .uses_helper = pipeline->is_helped};
    gm_heap heap = {0};
    compiler *c = gm_allocate(&call->host, &heap, sizeof *c);
    if (!c)
        return false;
    memset(c, 0, offsetof(compiler, steps));
    c->call = call;
    c->queue = gm_queue_on(call, pipeline->device);
    c->pipeline = pipeline;
    c->columns = columns;
    c->rows = rows;
    c->out = out;
    has_room(c, pipeline->operations.is_too_long, 1);
    gm_find_coded_columns(pipeline, columns, rows, c->depends_on);
    add_all_steps(c);
    if (gm_ok(call)) {
        note_if_only_counts(c);
        give_registers(c, &out->program);
        out->program.repeatable = columns ? count_repeatable(c) : 0;
        send_program(c, &out->program);
    }
    if (out->uses_helper && (pipeline->device != GM_CPU || !pipeline->helper))
        gm_fail(call, GM_NEEDS_HELPER, "only SQLite can work out part of it");
    for (uint32_t i = 0; i < GM_MAX_GROUPINGS && pipeline->groups[i]; i++)
        gm_groups_prepare(c->queue, pipeline->groups[i], c->code_places[i]);
    if (pipeline->groups[0])
        out->program.most_groups = pipeline->groups[0]->key_count ? (uint32_t)c->code_places[0] : 1;
    gm_heap_free(&heap);
    return gm_ok(call);
}

void gm_compiled_free(gm_compiled *compiled) {
    gm_heap_free(&compiled->here);
    gm_heap_free(&compiled->there);
}
