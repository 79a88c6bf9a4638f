/* Rows in order, their ranks and their ties, against a plain comparison sort. */
#include "engine_support.h"
#include "gpu/order.h"
#include "key_values.h"

enum { MOST_KEYS = 20 };

/* Some keys on the device under test, and their values on the host. */
static struct {
    uint32_t count;
    uint64_t rows;
    gm_value *values[MOST_KEYS];
    gm_rowset sets[MOST_KEYS];
    gm_column columns[MOST_KEYS];
    gm_sort_key keys[MOST_KEYS];
} sample;

static int compare_keys(uint64_t a, uint64_t b, uint32_t count) {
    for (uint32_t k = 0; k < count; k++) {
        const gm_value x = sample.values[k][a], y = sample.values[k][b];
        int order = gm_compare(x, y, sample.keys[k].collation);
        if (sample.keys[k].nulls_are_greatest && (x.kind == GM_NULL || y.kind == GM_NULL))
            order = -order;
        if (order)
            return sample.keys[k].descends ? -order : order;
    }
    return 0;
}

static int compare_rows(const void *a, const void *b) {
    const uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    const int order = compare_keys(x, y, sample.count);
    return order ? order : GM_ORDER_OF(x, y);
}

static uint64_t *expected_order(void) {
    uint64_t *order = host_words(sample.rows);
    for (uint64_t i = 0; i < sample.rows; i++)
        order[i] = i;
    qsort(order, sample.rows, sizeof *order, compare_rows);
    return order;
}

/* Puts the rows in order, but perhaps for one pair. */
static void nearly_sort_sample(void) {
    uint64_t *order = expected_order();
    const uint64_t a = random_word() % sample.rows, b = random_word() % 2 ? a : sample.rows - 1;
    const uint64_t row = order[a];
    order[a] = order[b];
    order[b] = row;
    for (uint32_t k = 0; k < sample.count; k++) {
        gm_value *sorted = gm_allocate(host, &here, sample.rows * sizeof *sorted);
        for (uint64_t i = 0; i < sample.rows; i++)
            sorted[i] = sample.values[k][order[i]];
        sample.values[k] = sorted;
    }
}

static void make_sample(uint64_t rows, uint32_t count) {
    sample.rows = rows;
    sample.count = count;
    for (uint32_t k = 0; k < count; k++) {
        sample.values[k] = key_values(rows, count > 8 ? 2 : 1 + (rows >> random_word() % 12));
        sample.keys[k] = (gm_sort_key){&sample.columns[k], random_word() % GM_COLLATIONS,
                                       random_word() % 2, random_word() % 3 == 0};
    }
    if (rows && random_word() % 8 == 0)
        nearly_sort_sample();
    for (uint32_t k = 0; k < count; k++) {
        const gm_column column = column_of(sample.values[k], rows);
        sample.sets[k] = random_word() % 3 ? loaded(&column) : encoded(&column);
        sample.columns[k] = sample.sets[k].column;
    }
}

static void check_ties(const gm_column *ranks, const uint64_t *places, gm_array order,
                       const uint64_t *rows) {
    const uint32_t count = random_word() % (sample.count + 1);
    const uint64_t first = random_word() % (sample.rows + 1), end = first + random_word() % 4;
    bool differ = false;
    for (uint64_t place = first; place < gm_min(end, sample.rows); place++)
        for (uint64_t i = places[place] - 1; i < sample.rows && places[i] == places[place]; i++)
            for (uint32_t k = 0; k < count; k++)
                differ |=
                    !gm_are_identical(sample.values[k][rows[i]], sample.values[k][rows[place]]);
    assert_int_equal(gm_ties_differ(queue, ranks, sample.columns, count, order, first, end),
                     differ);
}

static void check_ranks(gm_array order, const uint64_t *rows) {
    const uint32_t count = random_word() % (sample.count + 1);
    const gm_column ranks = gm_rank_rows(queue, &there, sample.keys, count, order, sample.rows);
    uint64_t *expected = host_words(sample.rows);
    for (uint64_t i = 0; i < sample.rows; i++)
        expected[i] = i && !compare_keys(rows[i - 1], rows[i], count) ? expected[i - 1] : i + 1;
    assert_memory_equal(download(ranks.words, sample.rows * 8), expected, sample.rows * 8);
    for (int i = 0; i < 4; i++)
        check_ties(&ranks, expected, order, rows);
}

static void check_column_in_order(gm_array order, const uint64_t *rows) {
    const uint64_t first = sample.rows / 3, count = sample.rows - first;
    const gm_column there_in_order =
        gm_column_in_order(queue, &there, sample.columns,
                           (gm_selection){.count = count, .first = first, .order = order});
    const gm_column in_order = gathered(&there_in_order);
    assert_int_equal(in_order.rows, count);
    for (uint64_t i = 0; i < count; i++) {
        assert_same_value(gm_column_value(&in_order, i), sample.values[0][rows[first + i]]);
        assert_true(gm_column_rowid(&in_order, i) == (int64_t)i + 1);
    }
}

static void check_undoing(gm_array order) {
    gm_column values = gm_column_in_order(queue, &there, sample.columns,
                                          (gm_selection){.count = sample.rows, .order = order});
    gm_undo_order(queue, &there, &values, order);
    const gm_column by_row = gathered(&values);
    for (uint64_t row = 0; row < sample.rows; row++)
        assert_same_value(gm_column_value(&by_row, row), sample.values[0][row]);
}

static void check_sample(uint64_t rows, uint32_t count) {
    make_sample(rows, count);
    const gm_array order = gm_order_by(queue, &there, sample.keys, count);
    const uint64_t *expected = expected_order();
    assert_memory_equal(download_words(order, rows), expected, rows * 8);
    check_ranks(order, expected);
    check_column_in_order(order, expected);
    check_undoing(order);
    for (uint32_t k = 0; k < count; k++)
        gm_rowset_free(&sample.sets[k]);
    free_all();
}

static void check_small_samples(void) {
    for (uint64_t i = 0; i < 600; i++)
        check_sample(i < 6 ? i / 2 : random_word() % 400, i % 50 ? 1 + i % 4 : MOST_KEYS);
}

static void orders_by_any_keys(void **state) {
    (void)state;
    check_small_samples();
}

static void few_rows_take_every_path(void **state) {
    (void)state;
    overrule_choices();
    check_small_samples();
}

static void orders_many_rows(void **state) {
    (void)state;
    for (uint32_t count = 1; count <= 3; count++)
        check_sample(70000 + count, count);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ENGINE_TEST(orders_by_any_keys),
        ENGINE_TEST(few_rows_take_every_path),
        ENGINE_TEST(orders_many_rows),
    };
    return cmocka_run_group_tests_name("rows in order", tests, NULL, NULL);
}
