/* Groups and their totals, against a reference that sorts the rows by their keys. */
#include "gpu/groups.h"
#include "pipelines/model.h"

/* ---- Groupings ---- */

/* Every grouping has these. Prices are halves, so they add up exactly in any order. */
static const struct {
    gm_function function;
    int column;
} wanted[] = {{GM_COUNT_OF, ID},    {GM_COUNT_OF, NAME}, {GM_SUM_OF, SMALL}, {GM_TOTAL_OF, PRICE},
              {GM_AVERAGE_OF, DAY}, {GM_MIN_OF, NAME},   {GM_MAX_OF, HEX},   {GM_MIN_OF, WIDE},
              {GM_MAX_OF, PRICE},   {GM_FIRST_OF, MIXED}};
enum { AGGREGATES = COUNT(wanted) };

/* If the query has a map, a row counts once for each key that its SMALL equals. */
typedef struct grouping {
    query query;
    uint32_t key_count;
    gm_operand keys[GM_MAX_GROUP_KEYS];
} grouping;

static void add_key(grouping *g, gm_operand key) {
    g->keys[g->key_count++] = key;
}

static grouping by_columns(const int *columns, size_t count) {
    grouping g = {0};
    for (size_t k = 0; k < count; k++)
        add_key(&g, column(&g.query, columns[k]));
    return g;
}

#define BY(...) by_columns((int[]){__VA_ARGS__}, COUNT(((int[]){__VA_ARGS__})))

/* An index's rows have no rowids, but their ID is the same. */
static gm_pipeline pipeline_of(const grouping *g, source from, gm_groups *groups,
                               gm_aggregate *aggregates) {
    query q = g->query;
    gm_operations *list = &q.pipeline.operations;
    gm_operation find = {.code = GM_GROUP, .count = (uint8_t)g->key_count};
    memcpy(find.operands, g->keys, g->key_count);
    const gm_operand group =
        g->key_count ? gm_add_operation(list, find) : constant(&q, gm_integer(0));
    const gm_operand weight =
        q.keys->map ? unary(&q, GM_MATCH_COUNT, 0, q.answer) : constant(&q, gm_integer(1));
    const gm_operand rowid = from == INDEX_PAGES
                                 ? column(&q, ID)
                                 : gm_add_operation(list, (gm_operation){.code = GM_ROWID});
    for (int i = 0; i < AGGREGATES; i++) {
        gm_total total = {.kind = gm_total_kind_for(wanted[i].function),
                          .limbs =
                              wanted[i].function == GM_TOTAL_OF ? GM_USUAL_LIMBS : GM_NO_LIMBS};
        total = gm_groups_add_total(groups, total);
        gm_add_operation(list, gm_adding_to(total, group, column(&q, wanted[i].column),
                                            total.kind <= GM_SUM_TOTAL ? weight : rowid));
        aggregates[i] = (gm_aggregate){.function = wanted[i].function, .total = total};
    }
    q.pipeline.device = queue->device;
    q.pipeline.groups[0] = groups;
    return q.pipeline;
}

/* ---- The reference ---- */

/* A row of the table, or a group's. */
typedef struct keyed_row {
    gm_value keys[GM_MAX_GROUP_KEYS];
    uint32_t number;
} keyed_row;

/* Any order in which only identical keys tie. */
static int order_of_keys(const keyed_row *a, const keyed_row *b) {
    for (const gm_value *x = a->keys, *y = b->keys; x < a->keys + GM_MAX_GROUP_KEYS; x++, y++) {
        const int order = x->kind != y->kind       ? GM_ORDER_OF(x->kind, y->kind)
                          : x->kind == GM_NULL     ? 0
                          : !gm_has_bytes(x->kind) ? GM_ORDER_OF(x->word, y->word)
                          : x->size != y->size     ? GM_ORDER_OF(x->size, y->size)
                                                   : memcmp(x->bytes, y->bytes, x->size);
        if (order)
            return order;
    }
    return 0;
}

static int order_of_rows(const void *a, const void *b) {
    const keyed_row *x = a, *y = b;
    const int order = order_of_keys(x, y);
    return order ? order : GM_ORDER_OF(x->number, y->number);
}

static int64_t weight_of(const grouping *g, uint32_t row) {
    const key_list *keys = g->query.keys;
    int64_t weight = !keys->map;
    for (uint32_t i = 0; i < keys->count; i++)
        weight += order_of(keys->values[i], table[row][SMALL], GM_BINARY) == GM_EQUAL;
    return weight;
}

static gm_value aggregate_of(const grouping *g, int i, const keyed_row *first,
                             const keyed_row *end) {
    const gm_function function = wanted[i].function;
    if (function == GM_FIRST_OF)
        return first < end ? table[first->number][wanted[i].column] : gm_null();
    gm_value best = gm_null();
    int64_t count = 0;
    double sum = 0;
    for (const keyed_row *row = first; row < end; row++) {
        const gm_value value = table[row->number][wanted[i].column];
        if (value.kind == GM_NULL)
            continue;
        const int64_t weight = weight_of(g, row->number);
        count += weight;
        sum += gm_has_bytes(value.kind) ? 0 : gm_real_of(value) * (double)weight;
        if (best.kind == GM_NULL ||
            order_of(value, best, GM_BINARY) == (function == GM_MIN_OF ? GM_LESS : GM_GREATER))
            best = value;
    }
    return function == GM_COUNT_OF     ? gm_integer(count)
           : function == GM_TOTAL_OF   ? gm_real(sum)
           : !count                    ? gm_null()
           : function == GM_SUM_OF     ? gm_integer((int64_t)sum)
           : function == GM_AVERAGE_OF ? gm_real(sum / (double)count)
                                       : best;
}

typedef struct expected_groups {
    uint32_t count;
    keyed_row keys[ROWS];
    gm_value aggregates[ROWS][AGGREGATES];
} expected_groups;

/* Puts the accepted rows in order, and returns where they end. */
static keyed_row *sort_rows(const grouping *g, keyed_row *rows) {
    const expected_row *verdicts = expect(&g->query);
    keyed_row *end = rows;
    for (uint32_t row = 0; row < ROWS; row++) {
        *end = (keyed_row){.number = row};
        for (uint32_t k = 0; k < g->key_count; k++) {
            gm_value *key = &end->keys[k];
            *key = output_in(&g->query, row, (gm_field){.column = GM_COMPUTED + g->keys[k]});
            if (gm_has_bytes(key->kind) && key->size)
                key->bytes = gm_duplicate(host, &here, GM_CPU, key->bytes, key->size);
        }
        end += verdicts[row].verdict == GM_ACCEPTED;
    }
    qsort(rows, end - rows, sizeof *rows, order_of_rows);
    return end;
}

static const expected_groups *expect_groups(const grouping *g) {
    expected_groups *all = gm_allocate_zeros(host, &here, sizeof *all);
    keyed_row *rows = gm_allocate(host, &here, ROWS * sizeof *rows);
    assert_ok();
    const keyed_row *end = sort_rows(g, rows);
    for (const keyed_row *first = rows, *next = rows; first < end || !(g->key_count || all->count);
         first = next, all->count++) {
        while (next < end && !order_of_keys(first, next))
            next++;
        all->keys[all->count] = *first;
        for (int i = 0; i < AGGREGATES; i++)
            all->aggregates[all->count][i] = aggregate_of(g, i, first, next);
    }
    return all;
}

/* ---- Checking ---- */

static gm_tally run_all(const gm_pipeline *pipeline, source from) {
    chunk_list chunks = run(pipeline, from);
    gm_tally tally = {0};
    for (uint32_t i = 0; i < chunks.count; i++)
        tally = gm_add_tallies(tally, chunks.partials[i].tally);
    free_chunks(&chunks);
    return tally;
}

static void check_list(const gm_group_list *list, uint32_t key_count,
                       const expected_groups *expected) {
    gm_heap heap = {0};
    gm_column *columns = gm_allocate(host, &heap, list->width * sizeof *columns);
    assert_int_equal(list->width, key_count + AGGREGATES);
    assert_int_equal(list->rows, expected->count);
    for (uint32_t i = 0; i < key_count + AGGREGATES; i++) {
        assert_false(list->columns[i].seen & GM_SEEN_UNSURE);
        columns[i] = gm_gather(&call, &heap, list->device, &list->columns[i],
                               (gm_selection){.count = list->rows});
    }
    keyed_row *got = gm_allocate_zeros(host, &heap, (list->rows + 1) * sizeof *got);
    assert_ok();
    for (uint32_t row = 0; row < list->rows; row++) {
        got[row].number = row;
        for (uint32_t k = 0; k < key_count; k++)
            got[row].keys[k] = gm_column_value(&columns[k], row);
    }
    qsort(got, list->rows, sizeof *got, order_of_rows);
    for (uint32_t row = 0; row < list->rows; row++) {
        assert_int_equal(order_of_keys(&got[row], &expected->keys[row]), 0);
        for (int i = 0; i < AGGREGATES; i++)
            assert_same_value(gm_column_value(&columns[key_count + i], got[row].number),
                              expected->aggregates[row][i]);
    }
    gm_heap_free(&heap);
}

/* Returns the combinations of codes that the groups were found by, or 0. A GPU's table has bytes
 * for long values in proportion to its groups. */
static uint64_t check_from(const grouping *g, source from, const expected_groups *expected) {
    gm_groups groups = gm_groups_of(queue->device, g->key_count, 8ULL * ROWS, random_word());
    gm_aggregate aggregates[AGGREGATES];
    const gm_pipeline pipeline = pipeline_of(g, from, &groups, aggregates);
    gm_tally tally = run_all(&pipeline, from);
    const uint64_t code_places = groups.code_places;
    gm_group_list list;
    gm_list_groups(&call, &groups, aggregates, AGGREGATES, &tally, &list);
    assert_ok();
    assert_false(tally.seen & (GM_SEEN_SETBACKS | GM_SEEN_PROBLEMS));
    check_list(&list, g->key_count, expected);
    gm_group_list_free(&list);
    return code_places;
}

/* Checks a grouping from every source, and returns how many groups it has. */
static uint32_t check_groups(grouping g) {
    const expected_groups *expected = expect_groups(&g);
    for (source from = 0; from < SOURCES; from++)
        check_from(&g, from, expected);
    release_maps(&g.query);
    return expected->count;
}

/* ---- Tests ---- */

static void with_no_keys_there_is_one_group(void **state) {
    (void)state;
    assert_int_equal(check_groups((grouping){0}), 1);
}

static void with_no_rows_only_that_group_is_left(void **state) {
    (void)state;
    for (int has_key = 0; has_key <= 1; has_key++) {
        grouping g = has_key ? BY(NAME) : (grouping){0};
        keep_if(&g.query, compared(&g.query, column(&g.query, SMALL), GM_LESS, gm_integer(0)));
        assert_int_equal(check_groups(g), !has_key);
    }
}

/* Among the mixed keys, 1 and 1.0 are apart, as are text and a blob with the same bytes. */
static void keys_may_be_of_any_kind(void **state) {
    (void)state;
    assert_int_equal(check_groups(BY(ADDED_LAST)), 4);
    assert_int_equal(check_groups(BY(MIXED)), 402);
}

static void each_row_may_be_a_group(void **state) {
    (void)state;
    assert_int_equal(check_groups(BY(HEX)), ROWS);
}

static void a_group_may_have_the_most_keys(void **state) {
    (void)state;
    grouping g = BY(SMALL, NAME, ADDED, ADDED_LAST, NAME, PRICE, MIXED, DAY);
    keep_if(&g.query, compared(&g.query, column(&g.query, DAY), GM_LESS, gm_integer(19030)));
    assert_true(check_groups(g) > ROWS / 20);
}

/* With the names, these have from 13 bytes to 29, and so lie on both sides of GM_KEY_BYTES. */
static void keys_may_be_long_and_computed(void **state) {
    (void)state;
    grouping g = {0};
    query *q = &g.query;
    add_key(&g, binary(q, GM_OP_concatenate, 0, constant(q, (gm_value)TEXT("the same")),
                       column(q, NAME)));
    add_key(&g, binary(q, GM_OP_remainder, 0, column(q, DAY), constant(q, gm_integer(3))));
    assert_int_equal(check_groups(g), 3 * 201);
}

static void a_join_gives_rows_their_weights(void **state) {
    (void)state;
    grouping g = BY(ADDED_LAST);
    keep_if(&g.query, looked_up(&g.query, column(&g.query, SMALL), 0, 0));
    set_map(&g.query, 0, SMALL, 0, 60);
    assert_true(g.query.keys->map->repeats);
    assert_int_equal(check_groups(g), 4);
}

/* On the CPU each chunk has a table of its own, which starts with room for two groups. On a GPU the
 * totals go straight to its table, and are listed there. */
static void the_other_way_of_each_choice_gives_the_same(void **state) {
    (void)state;
    force_choice("a table of groups that has been used", false);
    force_choice("room for first groups", 0);
    force_choice("ranges of groups to merge", 3);
    force_choice("totals in shared memory", false);
    force_choice("listing groups on the host", false);
    assert_int_equal(check_groups((grouping){0}), 1);
    assert_true(check_groups(BY(NAME, ADDED_LAST)) > 600);
}

static uint64_t code_places_of(grouping g) {
    return check_from(&g, CODED_COLUMNS, expect_groups(&g));
}

/* Keys that are worked out from one column share its codes. */
static void keys_with_codes_find_their_groups_by_those(void **state) {
    (void)state;
    const uint64_t names = coded_columns[NAME].codes.count, days = coded_columns[DAY].codes.count;
    force_choice("working out each code once", true);
    force_choice("finding groups by their codes", true);
    assert_int_equal(code_places_of(BY(NAME)), names);
    assert_int_equal(code_places_of(BY(DAY, NAME)), days * names);
    assert_int_equal(code_places_of(BY(NAME, MIXED)), names * coded_columns[MIXED].codes.count);

    grouping g = {0};
    query *q = &g.query;
    add_key(&g, unary(q, GM_OP_length, 0, column(q, NAME)));
    add_key(&g, binary(q, GM_OP_remainder, 0, column(q, DAY), constant(q, gm_integer(7))));
    add_key(&g, matched(q, column(q, NAME), GM_IS_LIKE, "%1"));
    keep_if(q, compared(q, column(q, SMALL), GM_GREATER, gm_integer(50)));
    assert_int_equal(code_places_of(g), names * days);
}

static void a_table_that_fills_ends_the_run(void **state) {
    (void)state;
    const grouping g = BY(HEX);
    gm_groups groups = gm_groups_of(queue->device, 1, 1000, random_word());
    gm_aggregate aggregates[AGGREGATES];
    const gm_pipeline pipeline = pipeline_of(&g, HOST_COLUMNS, &groups, aggregates);
    const gm_tally tally = run_all(&pipeline, HOST_COLUMNS);
    assert_int_equal(tally.seen & GM_SEEN_SETBACKS, GM_SEEN_FULL);
    assert_true(gm_pipeline_is_done(&pipeline, &tally));
    gm_groups_free(&groups);
}

/* Under a seed of 0 these all have one hash, and so have long keys that start with its salt. */
static void keys_with_the_same_hash_stay_apart(void **state) {
    (void)state;
    enum { RUNS = 3 };
    static const uint64_t bytes[][4] = {{GM_XXH_P2, 'a'}, {GM_XXH_P2, 'b'}};
    const gm_value keys[] = {gm_bytes_value(GM_TEXT, bytes[0], 24),
                             gm_bytes_value(GM_TEXT, bytes[1], 24),
                             gm_bytes_value(GM_BLOB, bytes[0], 24),
                             gm_bytes_value(GM_TEXT, bytes[0], 25),
                             gm_null(),
                             gm_integer(0),
                             gm_real(0),
                             TEXT(""),
                             TEXT("\0"),
                             gm_bytes_value(GM_BLOB, "", 0)};
    gm_value values[COUNT(keys) * COUNT(keys)];
    uint32_t count = 0;
    for (size_t i = 0; i < COUNT(keys); i++) {
        assert_int_equal(gm_extend_hash(0, gm_key_of(keys[i], 0), 0), 0);
        for (size_t k = i; k < COUNT(keys); k++)
            values[count++] = keys[k];
    }
    force_choice("a table of groups that has been used", false);
    gm_groups groups = gm_groups_of(queue->device, 1, 1000, 0);
    const gm_aggregate counted = {GM_COUNT_OF,
                                  gm_groups_add_total(&groups, (gm_total){.kind = GM_COUNT_TOTAL})};
    gm_pipeline pipeline = {.device = queue->device, .groups = {&groups}};
    gm_operations *operations = &pipeline.operations;
    const gm_operand one = gm_add_constant(operations, &gm_one_constant);
    const gm_operand group = gm_add_operation(
        operations, (gm_operation){.code = GM_GROUP,
                                   .count = 1,
                                   .operands = {gm_add_field(operations, (gm_field){0})}});
    gm_add_operation(operations, gm_adding_to(counted.total, group, one, one));
    const gm_column all = column_of(values, count);
    for (int i = 0; i < RUNS; i++) {
        gm_partial partial;
        gm_run_columns(&call, &pipeline, &(gm_columns){.each = &all, .count = count}, &partial);
        gm_heap_free(&partial.heap);
    }
    gm_group_list list;
    gm_list_groups(&call, &groups, &counted, 1, &(gm_tally){0}, &list);
    const gm_selection rows = {.count = list.rows};
    assert_ok();
    assert_int_equal(list.rows, COUNT(keys));
    const gm_column found = gm_gather(&call, &here, list.device, &list.columns[0], rows),
                    counts = gm_gather(&call, &here, list.device, &list.columns[1], rows);
    for (uint32_t row = 0; row < COUNT(keys); row++) {
        assert_in_range(counts.words[row], RUNS, RUNS * COUNT(keys));
        assert_int_equal(counts.words[row] % RUNS, 0);
        assert_same_value(gm_column_value(&found, row), keys[counts.words[row] / RUNS - 1]);
    }
    gm_group_list_free(&list);
}

static void a_sum_of_too_many_rows_is_unsure(void **state) {
    (void)state;
    const gm_aggregate average = {GM_AVERAGE_OF, {.kind = GM_SUM_TOTAL, .word = 1}};
    for (uint64_t rows = GM_MOST_SUMMED_ROWS - 1; rows <= GM_MOST_SUMMED_ROWS; rows++) {
        const uint64_t totals[1 + GM_SUM_LIMBS] = {rows, [1 + GM_SUM_LOW] = 3 * rows};
        uint32_t seen = 0;
        assert_same_value(gm_sum_result(average, totals, 3, &seen), gm_real(3));
        assert_int_equal(seen, rows == GM_MOST_SUMMED_ROWS ? GM_SEEN_UNSURE : 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TABLE_TEST(with_no_keys_there_is_one_group),
        TABLE_TEST(with_no_rows_only_that_group_is_left),
        TABLE_TEST(keys_may_be_of_any_kind),
        TABLE_TEST(each_row_may_be_a_group),
        TABLE_TEST(a_group_may_have_the_most_keys),
        TABLE_TEST(keys_may_be_long_and_computed),
        TABLE_TEST(a_join_gives_rows_their_weights),
        TABLE_TEST(the_other_way_of_each_choice_gives_the_same),
        TABLE_TEST(keys_with_codes_find_their_groups_by_those),
        TABLE_TEST(a_table_that_fills_ends_the_run),
        ENGINE_TEST(keys_with_the_same_hash_stay_apart),
        ENGINE_TEST(a_sum_of_too_many_rows_is_unsure),
    };
    return cmocka_run_group_tests_name("groups", tests, NULL, NULL);
}
