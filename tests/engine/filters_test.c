/* The loops that the commonest filters have of their own, against gm_evaluate on each row. */
#include "engine_support.h"
#include "gpu/run.h"

enum { ROWS = 701, MOST_BYTES = 40, LIST = 5 };

/* Most are alike but for their size or one byte, which is often near the end of a word. */
static gm_value random_text(bool may_be_null) {
    static const char usual[MOST_BYTES] = "the Quick brown fox jumps over a lazy do";
    static const uint8_t odd[] = {0, 'Q', 'q', '%', '_', '[', '*', '@', '`', 0xC3, 0xA9};
    static const uint32_t sizes[] = {0, 3, 7, 8, 9, 15, 16, 17, 18, 33, MOST_BYTES};
    const uint32_t size = sizes[random_word() % COUNT(sizes)];
    uint8_t *bytes = gm_duplicate(host, &here, GM_CPU, usual, MOST_BYTES);
    if (size && random_word() % 2)
        bytes[random_word() % 2 ? size - 1 : random_word() % size] =
            odd[random_word() % COUNT(odd)];
    return may_be_null && random_word() % 8 == 0 ? gm_null() : gm_bytes_value(GM_TEXT, bytes, size);
}

typedef struct two_columns {
    gm_value values[2][ROWS];
    gm_column each[2];
} two_columns;

static const two_columns *random_columns(bool has_text, bool has_nulls) {
    two_columns *columns = gm_allocate(host, &here, sizeof *columns);
    for (int k = 0; k < 2; k++) {
        for (uint32_t row = 0; row < ROWS; row++)
            columns->values[k][row] = has_text ? random_text(has_nulls)
                                      : has_nulls && row % 7 == 0
                                          ? gm_null()
                                          : gm_integer((int64_t)(random_word() % 9) - 4);
        columns->each[k] = column_of(columns->values[k], ROWS);
    }
    return columns;
}

/* Operand k is a constant if one is given, and otherwise column k. Returns how often it is true. */
static uint32_t check(const two_columns *columns, gm_operation op,
                      const gm_value *const *constants) {
    gm_pipeline pipeline = {.device = queue->device, .sink = GM_ROWS, .output_count = 1};
    gm_operations *list = &pipeline.operations;
    for (uint16_t k = 0; k < op.count; k++)
        op.operands[k] = constants[k] ? gm_add_constant(list, constants[k])
                                      : gm_add_field(list, (gm_field){.column = k});
    pipeline.outputs = &(gm_field){.column = GM_COMPUTED + gm_add_operation(list, op)};
    gm_partial partial;
    gm_run_columns(&call, &pipeline, &(gm_columns){.each = columns->each, .count = ROWS}, &partial);
    assert_ok();
    uint32_t count = 0;
    for (uint32_t row = 0; row < ROWS; row++) {
        gm_value operands[3];
        for (uint32_t k = 0; k < op.count; k++)
            operands[k] = constants[k] ? *constants[k] : columns->values[k % 2][row];
        const gm_value expected = gm_evaluate(&(gm_context){0}, &op, operands);
        assert_same_value(gm_column_value(partial.columns, row), expected);
        count += expected.word == 1;
    }
    gm_heap_free(&partial.heap);
    return count;
}

static void texts_compare_with_constants_and_with_each_other(void **state) {
    (void)state;
    for (int has_nulls = 0; has_nulls <= 1; has_nulls++) {
        const two_columns *columns = random_columns(true, has_nulls);
        for (int orders = GM_LESS; orders <= (GM_GREATER | GM_EQUAL); orders++) {
            const gm_operation op = {.code = GM_OP_comparison, .flags = orders, .count = 2};
            assert_in_range(check(columns, op, (const gm_value *[3]){0}), 1, ROWS - 1);
            for (int i = 0; i < 10; i++) {
                const gm_value text = random_text(false);
                check(columns, op, (const gm_value *[3]){NULL, &text});
            }
        }
    }
}

static int in_order(const void *a, const void *b) {
    return gm_compare(*(const gm_value *)a, *(const gm_value *)b, GM_BINARY);
}

static void a_short_list_may_have_values_of_any_kind(void **state) {
    (void)state;
    for (int kind = 0; kind < 4; kind++) {
        const two_columns *columns = random_columns(kind % 2, kind / 2);
        uint32_t found = 0;
        for (int i = 0; i < 20; i++) {
            gm_value list[LIST] = {gm_integer(i % 5), gm_real(-i / 2.0), random_text(true),
                                   random_text(false), random_text(false)};
            list[LIST - 1].kind = i % 2 ? GM_BLOB : GM_TEXT;
            qsort(list, LIST, sizeof *list, in_order);
            found +=
                check(columns,
                      (gm_operation){.code = GM_OP_in_list, .count = 1, .size = LIST, .list = list},
                      (const gm_value *[3]){0});
        }
        assert_true(found > ROWS);
    }
}

static void a_pattern_loses_no_match_to_its_screen(void **state) {
    (void)state;
    static const struct {
        const char *pattern;
        bool is_like;
        char escape;
    } cases[] = {{"%th%", true},
                 {"%QUICK%", true},
                 {"%zy do", true},
                 {"%n f%", true},
                 {"%q_ick brown%x%", true},
                 {"%uick brown fox jumps%", true},
                 {"%the Qu\\%", true, '\\'},
                 {"%browo\\n%", true, '\\'},
                 {"%bbrown%", true, 'b'},
                 {"%bro\xC3\xA9%", true},
                 {"%Qu[%", true},
                 {"*Quick*", false},
                 {"*he[ xyzzy]Q*", false},
                 {"*Q?ick b*", false},
                 {"*Qu%*", false}};
    const two_columns *columns = random_columns(true, true);
    uint32_t matched = 0;
    for (size_t i = 0; i < COUNT(cases); i++) {
        const gm_value pattern =
            gm_bytes_value(GM_TEXT, cases[i].pattern, (uint32_t)strlen(cases[i].pattern));
        const gm_value escape = gm_integer(cases[i].escape);
        const gm_operation op = {.code = GM_OP_match_plain_pattern,
                                 .flags = cases[i].is_like ? GM_IS_LIKE : 0,
                                 .count = 3};
        matched += check(columns, op, (const gm_value *[3]){NULL, &pattern, &escape}) > 0;
    }
    assert_true(matched > COUNT(cases) / 2);
}

static void a_pattern_may_vary_or_its_text_be_constant(void **state) {
    (void)state;
    const two_columns *columns = random_columns(true, false);
    const gm_value text = TEXT("the Quick"), pattern = TEXT("%quick"), escape = gm_integer(0);
    const gm_operation op = {.code = GM_OP_match_plain_pattern, .flags = GM_IS_LIKE, .count = 3};
    assert_int_equal(check(columns, op, (const gm_value *[3]){&text, &pattern, &escape}), ROWS);
    assert_true(check(columns, op, (const gm_value *[3]){NULL, NULL, &escape}) > 0);
}

static void a_format_of_time_that_is_not_known_is_declined(void **state) {
    (void)state;
    const gm_value formats[] = {TEXT("%Y %j"), TEXT("%Q"), TEXT("%Y%"), TEXT(""), gm_integer(7)};
    for (size_t i = 0; i < COUNT(formats); i++) {
        uint8_t room[32];
        gm_context x = {.most_bytes = sizeof room, .room = room, .room_bytes = sizeof room};
        const gm_value got =
            gm_format_time(&x, (gm_value)TEXT("2020-03-01"), formats[i], gm_null());
        assert_int_equal(x.has_declined, i > 0);
        assert_same_value(got, i ? gm_null() : (gm_value)TEXT("2020 061"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(texts_compare_with_constants_and_with_each_other),
        ENGINE_TEST(a_short_list_may_have_values_of_any_kind),
        ENGINE_TEST(a_pattern_loses_no_match_to_its_screen),
        ENGINE_TEST(a_pattern_may_vary_or_its_text_be_constant),
        ENGINE_TEST(a_format_of_time_that_is_not_known_is_declined),
    };
    return cmocka_run_group_tests_name("filters", tests, NULL, NULL);
}
