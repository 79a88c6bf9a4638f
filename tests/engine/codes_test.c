/* Encoded columns, and the filters and values that are worked out once for each code. */
#include "gpu/compile.h"
#include "gpu/order.h"
#include "pipelines/model.h"

/* ---- Encoding ---- */

static void assert_sorts(const gm_column *column, const gm_value *values) {
    const gm_array order = gm_order_by(queue, &there, &(gm_sort_key){column}, 1);
    const gm_column copy = gm_column_in_order(
        queue, &there, column, (gm_selection){.count = column->rows, .order = order});
    const gm_column sorted = gathered(&copy);
    const uint64_t *rows = download_words(order, column->rows);
    for (uint64_t i = 0; i < column->rows; i++) {
        assert_same_value(gm_column_value(&sorted, i), values[rows[i]]);
        assert_true(!i || gm_compare(values[rows[i - 1]], values[rows[i]], GM_BINARY) <= 0);
    }
}

/* Encodes a column in which some values repeat, each as often as a dictionary needs. It must still
 * have all its rows, and any dictionary must ascend. */
static void assert_encoded(const gm_value *distinct, uint32_t count, gm_encoding encoding,
                           uint32_t code_bytes) {
    const uint32_t rows = 8 * count;
    gm_value *values = gm_allocate(host, &here, rows * sizeof *values);
    assert_ok();
    for (uint32_t row = 0; row < rows; row++)
        values[row] = distinct[row < count ? count - 1 - row : random_word() % count];
    const gm_column plain = column_of(values, rows);
    gm_rowset set = encoded(&plain);
    const gm_codes *codes = &set.column.codes;
    assert_int_equal(codes->encoding, encoding);
    assert_int_equal(codes->bytes, code_bytes);
    const gm_column back = gathered(&set.column);
    assert_int_equal(back.rows, rows);
    for (uint32_t row = 0; row < rows; row++) {
        assert_same_value(gm_column_value(&back, row), values[row]);
        assert_int_equal(gm_column_rowid(&back, row), gm_column_rowid(&plain, row));
    }
    assert_sorts(&set.column, values);
    assert_int_equal(codes->values ? codes->count : 0, encoding == GM_DICTIONARY ? count : 0);
    for (uint32_t code = 1; codes->values && code < codes->count; code++)
        assert_true(gm_compare(gm_value_at(codes->values, code - 1),
                               gm_value_at(codes->values, code), GM_BINARY) <= 0);
    gm_rowset_free(&set);
}

#define ASSERT_ENCODED(encoding, code_bytes, ...)                                                  \
    assert_encoded((gm_value[]){__VA_ARGS__}, COUNT(((gm_value[]){__VA_ARGS__})), encoding,        \
                   code_bytes)

static void assert_spans_take(gm_encoding encoding, int64_t span, uint32_t code_bytes) {
    const int64_t starts[] = {1, -span / 2, INT64_MIN, INT64_MAX - span};
    for (size_t k = 0; k < COUNT(starts); k++)
        ASSERT_ENCODED(encoding, code_bytes, gm_integer(starts[k]), gm_integer(starts[k] + 1),
                       gm_integer(starts[k] + span));
}

static void many_integers_are_offsets_as_narrow_as_their_range(void **state) {
    (void)state;
    force_choice("the values in a dictionary", 1);
    assert_spans_take(GM_OFFSETS, 255, 1);
    assert_spans_take(GM_OFFSETS, 256, 2);
    assert_spans_take(GM_OFFSETS, 65535, 2);
    assert_spans_take(GM_OFFSETS, 65536, 4);
    assert_spans_take(GM_OFFSETS, UINT32_MAX - 1, 4);
    assert_spans_take(GM_PLAIN, UINT32_MAX, 0);
    ASSERT_ENCODED(GM_PLAIN, 0, gm_integer(INT64_MIN), gm_integer(0), gm_integer(INT64_MAX));
}

static void few_integers_take_the_narrower_of_offsets_and_a_dictionary(void **state) {
    (void)state;
    ASSERT_ENCODED(GM_OFFSETS, 1, gm_integer(-7));
    assert_spans_take(GM_OFFSETS, 255, 1);
    assert_spans_take(GM_DICTIONARY, 256, 1);
    ASSERT_ENCODED(GM_DICTIONARY, 1, gm_integer(INT64_MIN), gm_integer(INT64_MAX));
}

static void a_dictionary_takes_values_of_any_kind(void **state) {
    (void)state;
    ASSERT_ENCODED(GM_DICTIONARY, 1, gm_null());
    ASSERT_ENCODED(GM_DICTIONARY, 1, gm_real(0.5), gm_real(-0.0));
    ASSERT_ENCODED(GM_DICTIONARY, 1, gm_null(), gm_integer(INT64_MIN), gm_integer(-1), gm_real(1.5),
                   gm_bytes_value(GM_BLOB, "a", 1), gm_bytes_value(GM_BLOB, "", 0),
                   (gm_value)TEXT(""), (gm_value)TEXT("a"), (gm_value)TEXT("A"),
                   (gm_value)TEXT("a\0"), (gm_value)TEXT("deadbeef"), (gm_value)TEXT("DEADBEEF"),
                   (gm_value)TEXT("longer than a group's own words"));
}

static void a_dictionary_has_codes_as_narrow_as_its_size(void **state) {
    (void)state;
    enum { MOST = 5000 };
    gm_value *names = gm_allocate(host, &here, MOST * sizeof *names);
    for (uint32_t i = 0; i < MOST; i++)
        names[i] = spelled(GM_TEXT, "name", i);
    assert_encoded(names, 256, GM_DICTIONARY, 1);
    assert_encoded(names, 257, GM_DICTIONARY, 2);
    assert_encoded(names, MOST, GM_DICTIONARY, 2);
}

static void values_that_are_equal_but_not_the_same_stay_apart(void **state) {
    (void)state;
    ASSERT_ENCODED(GM_DICTIONARY, 1, gm_integer(1), gm_real(1));
    ASSERT_ENCODED(GM_DICTIONARY, 1, gm_real(0.0), gm_real(-0.0));
}

static void too_many_values_have_no_dictionary(void **state) {
    (void)state;
    force_choice("the values in a dictionary", 1);
    ASSERT_ENCODED(GM_PLAIN, 0, gm_null(), (gm_value)TEXT("a"), (gm_value)TEXT("b"));
    ASSERT_ENCODED(GM_ONLY_REALS, 0, gm_real(0.1), gm_real(0.2), gm_real(0.3));
}

/* ---- Working things out for each code ---- */

/* What a program for the coded columns does. */
typedef struct program_facts {
    uint32_t ranges, tables; /* of codes, that it tests */
    uint32_t scalars;
} program_facts;

static program_facts facts_of(const gm_pipeline *pipeline) {
    gm_compiled compiled;
    program_facts facts = {0};
    gm_compile(&call, pipeline, coded_columns, ROWS, &compiled);
    assert_ok();
    const gm_program *program = &compiled.program;
    const gm_operation *all = download(program->operations, program->count * sizeof *all);
    for (uint32_t i = 0; i < program->count; i++) {
        facts.ranges += all[i].code == GM_TEST_CODE && !all[i].bytes;
        facts.tables += all[i].code == GM_TEST_CODE && all[i].bytes;
        facts.scalars += gm_is_scalar(all[i].code);
    }
    gm_compiled_free(&compiled);
    return facts;
}

/* Checks the query's rows, and returns how many there are. */
static uint32_t check_coded(query *q, program_facts wanted) {
    force_choice("working out each code once", true);
    if (!q->pipeline.outputs) {
        q->pipeline.outputs = every_column;
        q->pipeline.output_count = 2;
    }
    const expected_row *expected = expect(q);
    const gm_pipeline pipeline = pipeline_for(q, GM_ROWS);
    const program_facts facts = facts_of(&pipeline);
    assert_memory_equal(&facts, &wanted, sizeof facts);
    chunk_list chunks = run(&pipeline, CODED_COLUMNS);
    check_chunks(q, &pipeline, CODED_COLUMNS, expected, &chunks);
    return count_verdicts(expected, GM_ACCEPTED);
}

static uint32_t check_between(int column_number, gm_value low, gm_value high, uint32_t ranges) {
    query q = {0};
    keep_if(&q, compared(&q, column(&q, column_number), GM_GREATER | GM_EQUAL, low));
    keep_if(&q, compared(&q, column(&q, column_number), GM_LESS | GM_EQUAL, high));
    return check_coded(&q, (program_facts){.ranges = ranges});
}

static void comparisons_of_a_column_are_one_range(void **state) {
    (void)state;
    assert_true(check_between(DAY, gm_integer(19010), gm_real(19290.5), 1));
    assert_true(check_between(PRICE, gm_real(3.5), gm_integer(40), 1));
    assert_true(check_between(NAME, (gm_value)TEXT("a"), (gm_value)TEXT("name3"), 1));
    assert_in_range(check_between(SMALL, gm_integer(0), gm_integer(99), 1), 1, ROWS - 1);
    assert_int_equal(check_between(DAY, gm_integer(19100), gm_integer(19099), 1), 0);
    assert_int_equal(check_between(DAY, gm_integer(0), gm_integer(INT64_MAX), 0), ROWS);
}

static void other_filters_are_tables(void **state) {
    (void)state;
    query q = {0};
    keep_if(&q, matched(&q, column(&q, NAME), GM_IS_LIKE, "%e%1"));
    const gm_operand weekday =
        binary(&q, GM_OP_remainder, 0, column(&q, DAY), constant(&q, gm_integer(7)));
    keep_if(&q, compared(&q, weekday, GM_LESS, gm_integer(5)));
    keep_if(&q, compared(&q, column(&q, NAME), GM_GREATER, (gm_value)TEXT("NAME3")));
    assert_true(check_coded(&q, (program_facts){.tables = 2}));
}

/* Otherwise rows would be skipped that should be rejected. */
static void a_filter_does_not_move_before_an_effect(void **state) {
    (void)state;
    query q = {0};
    keep_if(&q, compared(&q, column(&q, DAY), GM_GREATER, gm_integer(19100)));
    count_rows(&q);
    keep_if(&q, compared(&q, column(&q, DAY), GM_LESS, gm_integer(19200)));
    assert_true(check_coded(&q, (program_facts){.ranges = 2}));
}

/* Only what takes two columns is left to do for each row. */
static void a_value_of_one_column_is_read_by_its_codes(void **state) {
    (void)state;
    query q = {0};
    const gm_operand length = unary(&q, GM_OP_length, 0, column(&q, NAME));
    const gm_operand is_late = compared(&q, column(&q, DAY), GM_GREATER, gm_integer(19100));
    const gm_operand twice = binary(&q, GM_OP_concatenate, 0, column(&q, NAME), column(&q, NAME));
    keep_if(&q, binary(&q, GM_OP_comparison, GM_LESS, column(&q, SMALL), length));
    keep_if(&q, is_late);
    const gm_field outputs[] = {
        {GM_COMPUTED + length}, {GM_COMPUTED + twice}, {GM_COMPUTED + is_late}};
    q.pipeline.outputs = outputs;
    q.pipeline.output_count = COUNT(outputs);
    assert_true(check_coded(&q, (program_facts){.ranges = 1, .scalars = 1}));
}

/* How a real is spelt is left to SQLite, and there is no helper. */
static void a_code_that_is_declined_matters_only_if_a_row_needs_it(void **state) {
    (void)state;
    query q = {0};
    const gm_operand rest = binary(&q, GM_OP_remainder, 0, column(&q, ID), column(&q, DAY));
    keep_if(&q, compared(&q, rest, GM_GREATER, gm_integer(99999)));
    keep_if(&q,
            compared(&q, unary(&q, GM_OP_length, 0, column(&q, PRICE)), GM_LESS, gm_integer(2)));
    assert_int_equal(check_coded(&q, (program_facts){.scalars = 4}), 0);
}

static void a_program_has_only_so_many_constants(void **state) {
    (void)state;
    enum { MOST = GM_NO_REGISTER - GM_MAX_REGISTERS, QUESTIONS = MOST / GM_MAX_OPERANDS + 1 };
    gm_value values[QUESTIONS * GM_MAX_OPERANDS];
    gm_field outputs[QUESTIONS];
    gm_pipeline pipeline = {
        .device = queue->device, .sink = GM_ROWS, .outputs = outputs, .output_count = QUESTIONS};
    for (int i = 0, count = 0; i < QUESTIONS; i++) {
        gm_operation op = {.code = GM_ASK_SQLITE, .sql = ""};
        for (; op.count < GM_MAX_OPERANDS; count++) {
            values[count] = gm_integer(count);
            op.operands[op.count++] = gm_add_constant(&pipeline.operations, &values[count]);
        }
        outputs[i] = (gm_field){.column = GM_COMPUTED + gm_add_operation(&pipeline.operations, op)};
    }
    gm_compiled compiled;
    assert_false(pipeline.operations.is_too_long);
    assert_false(gm_compile(&call, &pipeline, NULL, 0, &compiled));
    assert_string_equal(call.message, "it has more columns or expressions than a pipeline holds");
    gm_compiled_free(&compiled);
    next_call();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(many_integers_are_offsets_as_narrow_as_their_range),
        ENGINE_TEST(few_integers_take_the_narrower_of_offsets_and_a_dictionary),
        ENGINE_TEST(a_dictionary_takes_values_of_any_kind),
        ENGINE_TEST(a_dictionary_has_codes_as_narrow_as_its_size),
        ENGINE_TEST(values_that_are_equal_but_not_the_same_stay_apart),
        ENGINE_TEST(too_many_values_have_no_dictionary),
        TABLE_TEST(comparisons_of_a_column_are_one_range),
        TABLE_TEST(other_filters_are_tables),
        TABLE_TEST(a_filter_does_not_move_before_an_effect),
        TABLE_TEST(a_value_of_one_column_is_read_by_its_codes),
        TABLE_TEST(a_code_that_is_declined_matters_only_if_a_row_needs_it),
        ENGINE_TEST(a_program_has_only_so_many_constants),
    };
    return cmocka_run_group_tests_name("codes", tests, NULL, NULL);
}
