/* What joins are made of: finding rows in maps, gathering their columns, and listing pairs. */
#include "gpu/pairs.h"
#include "pipelines/model.h"

/* ---- Finding and gathering, from every source and with every sink ---- */

/* The model takes an operation's `number` for that of its map, or of the table's column. */
static gm_operand found(query *q, gm_operand key, uint16_t map) {
    return gm_add_operation(&q->pipeline.operations,
                            (gm_operation){.code = GM_FIND,
                                           .number = map,
                                           .count = 1,
                                           .operands = {key},
                                           .map = &q->keys[map].map->view});
}

static gm_operand taken(query *q, const gm_column *columns, uint16_t number, gm_operand row) {
    return gm_add_operation(&q->pipeline.operations, (gm_operation){.code = GM_GATHER,
                                                                    .number = number,
                                                                    .count = 1,
                                                                    .operands = {row},
                                                                    .column = &columns[number]});
}

static void a_join_carries_columns_of_any_encoding(void **state) {
    (void)state;
    for (int is_inner = 0; is_inner <= 1; is_inner++) {
        query q = {.pipeline.numbered = true};
        gm_field outputs[2 * COLUMNS + 3] = {{.column = NAME}};
        uint32_t count = 1;
        set_map(&q, 0, is_inner ? DAY : SMALL, 0, 60);
        const gm_operand row = found(&q, column(&q, is_inner ? DAY : SMALL), 0);
        if (is_inner)
            keep_if(&q, row);
        outputs[count++].column = GM_COMPUTED + row;
        for (int c = 0; c < COLUMNS; c++) {
            outputs[count++].column =
                GM_COMPUTED + taken(&q, is_inner ? device_columns : coded_columns, c, row);
            if (c == PRICE)
                outputs[count++].column = ID;
        }
        q.pipeline.outputs = outputs;
        q.pipeline.output_count = count;
        assert_int_equal(count_verdicts(check(&q), GM_ACCEPTED) < ROWS, is_inner);
    }
}

static void a_gathered_value_may_be_a_key_or_a_row(void **state) {
    (void)state;
    query q = {0};
    set_map(&q, 0, NAME, 0, 100);
    const gm_operand row = taken(&q, coded_columns, SMALL, column(&q, DAY));
    const gm_operand next = found(&q, taken(&q, device_columns, NAME, row), 0);
    keep_if(&q, compared(&q, column(&q, SMALL), GM_LESS, gm_integer(30)));
    keep_if(&q, next);
    const gm_field outputs[] = {
        {GM_COMPUTED + next},
        {GM_COMPUTED + taken(&q, coded_columns, HEX, constant(&q, gm_integer(ROWS)))},
        {GM_COMPUTED + taken(&q, coded_columns, DAY, constant(&q, gm_integer(0)))},
        {GM_COMPUTED + taken(&q, coded_columns, DAY, constant(&q, gm_null()))}};
    assert_int_equal(taken(&q, coded_columns, SMALL, column(&q, DAY)), row);
    assert_int_not_equal(taken(&q, device_columns, SMALL, column(&q, DAY)), row);
    q.pipeline.outputs = outputs;
    q.pipeline.output_count = COUNT(outputs);
    assert_in_range(count_verdicts(check(&q), GM_ACCEPTED), 100, ROWS / 3);
}

/* The first filter is as IN has it. */
static void any_of_the_filters_may_come_before_the_other_fields(void **state) {
    (void)state;
    query q = {0};
    gm_operations *list = &q.pipeline.operations;
    set_map(&q, 0, DAY, 0, 100);
    gm_operation is_in = {
        .code = GM_OP_if_else, .count = 3, .operands = {found(&q, column(&q, DAY), 0)}};
    is_in.operands[1] = constant(&q, gm_integer(1));
    is_in.operands[2] = constant(&q, gm_integer(0));
    const gm_operand truth = gm_add_operation(list, is_in);
    keep_if(&q, truth);
    keep_if(&q, matched(&q, column(&q, ADDED), GM_IS_LIKE, "%NaMe%"));
    keep_if(&q,
            binary(&q, GM_OP_comparison, GM_LESS | GM_EQUAL, column(&q, NAME), column(&q, ADDED)));
    const gm_field outputs[] = {
        {GM_COMPUTED + gm_add_operation(list, (gm_operation){.code = GM_ROWID})},
        {GM_COMPUTED + truth},
        {GM_COMPUTED + column(&q, HEX)},
        {GM_COMPUTED + column(&q, ADDED_LAST)}};
    q.pipeline.outputs = outputs;
    q.pipeline.output_count = COUNT(outputs);
    const expected_row *expected = expect(&q);
    const gm_pipeline pipeline = pipeline_for(&q, GM_ROWS);
    assert_in_range(count_verdicts(expected, GM_ACCEPTED), ROWS / 10, ROWS / 3);
    for (uint64_t early = 0; early <= 3; early++) {
        force_choice("the operations that come before some fields", early);
        chunk_list chunks = run(&pipeline, TABLE_PAGES);
        check_chunks(&q, &pipeline, TABLE_PAGES, expected, &chunks);
    }
    release_maps(&q);
}

static void a_load_of_no_rows_makes_empty_columns_and_maps(void **state) {
    (void)state;
    query none = {.pipeline.numbered = true}, q = {0};
    keep_if(&none, compared(&none, column(&none, DAY), GM_LESS, gm_integer(0)));
    none.pipeline.outputs = (gm_field[]){{NAME}, {GM_COMPUTED + column(&none, DAY)}};
    none.pipeline.output_count = 2;
    const gm_pipeline load = pipeline_for(&none, GM_LOAD);
    chunk_list chunks = run(&load, TABLE_PAGES);
    gm_rowset sets[2];
    for (uint32_t i = 0; i < chunks.count; i++)
        gm_loader_add(&call, load.loader, &load, &chunks.partials[i]);
    free_chunks(&chunks);
    gm_loader_finish(&call, load.loader, &load, sets);
    q.keys->map =
        gm_map_build(queue, &sets[1], &(gm_map_options){.occupancy = 0.5, .for_joins = true});
    assert_ok();
    const gm_operand row = found(&q, column(&q, MIXED), 0);
    q.pipeline.outputs =
        (gm_field[]){{GM_COMPUTED + row}, {GM_COMPUTED + taken(&q, &sets->column, 0, row)}};
    q.pipeline.output_count = 2;
    assert_int_equal(count_verdicts(check(&q), GM_ACCEPTED), ROWS);
    gm_rowset_free(sets);
}

/* ---- Maps of each form, and their pairs ---- */

enum { MOST_WIDTH = 3 };

typedef struct side {
    uint32_t rows, width;
    gm_value *values[MOST_WIDTH];
} side;

typedef enum spread { RUN, ASCENDING, REPEATED_IN_ORDER, DENSE, SPARSE, TEXTS, SPREADS } spread;

/* About one in `odd` is NULL; or on the left, perhaps a real or a blob. */
static gm_value random_key(spread how, uint32_t row, uint64_t range, uint64_t least, uint32_t odd,
                           bool is_left) {
    const uint64_t any = random_word() % range;
    const uint64_t offset = how == SPARSE              ? any * GM_XXH_P1
                            : is_left || how == DENSE  ? any
                            : how == ASCENDING         ? 3ULL * row + random_word() % 3
                            : how == REPEATED_IN_ORDER ? row / 3 * 2ULL
                                                       : row;
    const gm_value key = how == TEXTS ? spelled(GM_TEXT, "key", any % 40)
                                      : gm_integer((int64_t)(least + offset - is_left));
    if (!odd || random_word() % odd)
        return key;
    return !is_left || random_word() % 2 ? gm_null()
           : random_word() % 2           ? gm_real((double)any / 2)
                                         : gm_bytes_value(GM_BLOB, "", 0);
}

static side random_side(uint32_t rows, uint32_t width, const spread *how, uint64_t range,
                        uint64_t least, bool is_left) {
    side s = {.rows = rows, .width = width};
    for (uint32_t k = 0; k < width; k++) {
        const uint32_t odd = random_word() % 2 ? 0 : 8;
        s.values[k] = gm_allocate(host, &here, rows * sizeof(gm_value));
        for (uint32_t row = 0; row < rows; row++)
            s.values[k][row] = random_key(how[k], row, k ? 3 : range, least, odd, is_left);
    }
    return s;
}

static bool keys_match(const side *left, uint32_t l, const side *right, uint32_t r,
                       uint32_t nulls_equal) {
    for (uint32_t k = 0; k < left->width; k++) {
        const gm_value a = left->values[k][l], b = right->values[k][r];
        if (order_of(a, b, GM_BINARY) != GM_EQUAL || (a.kind == GM_NULL && !(nulls_equal >> k & 1)))
            return false;
    }
    return true;
}

static const gm_map *map_of_side(const side *right, gm_map_options options) {
    gm_rowset keys[MOST_WIDTH];
    for (uint32_t k = 0; k < right->width; k++) {
        const gm_column column = column_of(right->values[k], right->rows);
        keys[k] = options.for_joins && random_word() % 4 == 0 ? encoded(&column) : loaded(&column);
    }
    const gm_map *map = gm_map_build(queue, keys, &options), *grouped = map;
    assert_ok();
    if (!options.only_memberships && gm_map_needs_grouping(map)) {
        grouped = gm_map_group(&call, map);
        gm_map_release(map);
    }
    assert_ok();
    return grouped;
}

static gm_rowset find_all(const side *left, const gm_map *map, uint32_t nulls_equal) {
    gm_loader loader = GM_EMPTY_LOADER;
    gm_pipeline pipeline = {
        .device = queue->device, .sink = GM_LOAD, .output_count = 1, .loader = &loader};
    gm_operation find = {.code = GM_FIND, .first = nulls_equal, .map = &map->view};
    gm_column columns[MOST_WIDTH];
    for (uint32_t k = 0; k < left->width; k++) {
        columns[k] = column_of(left->values[k], left->rows);
        find.operands[find.count++] = gm_add_field(&pipeline.operations, (gm_field){(uint16_t)k});
    }
    pipeline.outputs = &(gm_field){GM_COMPUTED + gm_add_operation(&pipeline.operations, find)};
    gm_partial partial;
    gm_rowset set;
    gm_run_columns(&call, &pipeline, &(gm_columns){.each = columns, .count = left->rows}, &partial);
    gm_loader_add(&call, &loader, &pipeline, &partial);
    gm_heap_free(&partial.heap);
    gm_loader_finish(&call, &loader, &pipeline, &set);
    assert_ok();
    return set;
}

/* The left rows of some pairs, and after them the right rows. */
static const uint64_t *listed(const gm_pairs *pairs, gm_selection which) {
    uint64_t *rows = gm_allocate(queue, &there, 2 * which.count * sizeof *rows);
    gm_list_pairs(queue, pairs, which, rows, rows + which.count);
    return download(rows, 2 * which.count * sizeof *rows);
}

static void check_join(const side *left, const side *right, gm_map_options options,
                       uint32_t nulls_equal) {
    const bool keeps_unmatched = random_word() % 2, has_pairs = !options.only_memberships;
    const gm_map *map = map_of_side(right, options);
    gm_rowset set = find_all(left, map, nulls_equal);
    const gm_column firsts = gathered(&set.column);
    const gm_pairs pairs = has_pairs
                               ? gm_count_pairs(queue, &there, &set.column, map, 0, keeps_unmatched)
                               : (gm_pairs){0};
    const uint64_t *rows = listed(&pairs, (gm_selection){.count = pairs.count});
    uint64_t pair = 0;
    for (uint32_t l = 0; l < left->rows; l++) {
        uint64_t first = 0;
        for (uint32_t r = 0; r <= right->rows; r++) {
            const bool matches = r < right->rows && keys_match(left, l, right, r, nulls_equal);
            first = matches && !first ? r + 1 : first;
            if (!has_pairs || !(matches || (r == right->rows && !first && keeps_unmatched)))
                continue;
            assert_true(pair < pairs.count);
            assert_same_value(gm_integer((int64_t)rows[pair]), gm_integer(l + 1));
            assert_same_value(gm_integer((int64_t)rows[pairs.count + pair++]),
                              gm_integer(matches ? r + 1 : 0));
        }
        assert_same_value(gm_column_value(&firsts, l),
                          gm_integer((int64_t)(map->view.key_set.words ? first != 0 : first)));
    }
    assert_int_equal(pairs.count, pair);
    gm_rowset_free(&set);
    gm_map_release(map);
}

static void check_random_joins(uint32_t count) {
    static const uint64_t leasts[] = {1, 0, -50, 1ULL << 40, INT64_MIN, INT64_MAX - 70};
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t width = i % 3 ? 1 : 1 + random_word() % MOST_WIDTH;
        const uint32_t rows = (uint32_t)(random_word() % (i % 5 ? 150 : 4));
        const uint64_t range = 2 + random_word() % (2 * rows + 1);
        const uint64_t least = leasts[random_word() % COUNT(leasts)];
        const spread how[] = {random_word() % SPREADS, DENSE, random_word() % 2 ? DENSE : TEXTS};
        const side right = random_side(rows, width, how, range, least, false);
        const side left =
            random_side((uint32_t)(random_word() % 600), width, how, range, least, true);
        const gm_map_options options = {.occupancy = 0.5,
                                        .width = i % 3 ? 0 : width,
                                        .only_memberships = i % 7 == 0,
                                        .for_joins = i % 11,
                                        .seed = random_word()};
        check_join(&left, &right, options, options.width ? random_word() % 8 : 0);
        free_all();
    }
}

static void joins_give_the_pairs_of_nested_loops(void **state) {
    (void)state;
    check_random_joins(300);
    overrule_choices();
    check_random_joins(300);
}

static uint64_t bytes_beside_keys(spread how) {
    const side right = random_side(1000, 1, &how, 1000, 1, false);
    for (uint32_t row = 0; row < right.rows; row++)
        right.values[0][row] = random_key(how, row, 1000, 1, 0, false);
    const gm_map *map = map_of_side(&right, (gm_map_options){.occupancy = 0.5, .for_joins = true});
    const uint64_t bytes = map->heap.bytes;
    gm_map_release(map);
    return bytes;
}

static void ids_that_ascend_take_two_bits_each_or_none(void **state) {
    (void)state;
    assert_int_equal(bytes_beside_keys(RUN), 0);
    assert_in_range(bytes_beside_keys(ASCENDING), 3000 / 4, 3000 / 4 + 64);
}

/* Every third left row has no match. */
static void a_cross_join_has_more_pairs_than_32_bits_can_count(void **state) {
    (void)state;
    enum { LEFT = 3000, SOME = 1000 };
    const uint64_t all_rows = 5000000011;
    uint64_t *words = host_words(LEFT);
    for (uint32_t row = 0; row < LEFT; row++)
        words[row] = row % 3;
    const gm_column found = {.rows = LEFT, .words = upload(words, LEFT * sizeof *words)};
    const gm_pairs pairs = gm_count_pairs(queue, &there, &found, NULL, all_rows, false);
    assert_int_equal(pairs.count, all_rows * LEFT / 3 * 2);
    const gm_selection selections[] = {{.first = 8 * all_rows - SOME / 2, .count = SOME},
                                       {.first = pairs.count - SOME, .count = SOME},
                                       {.first = 5, .count = SOME, .gap = all_rows * 3 / 2}};
    for (const gm_selection *which = selections; which < selections + COUNT(selections); which++) {
        const uint64_t *rows = listed(&pairs, *which);
        for (uint32_t i = 0; i < SOME; i++) {
            const uint64_t pair = gm_selected(which, i), matched = pair / all_rows;
            assert_int_equal(rows[i], matched / 2 * 3 + matched % 2 + 2);
            assert_int_equal(rows[SOME + i], pair % all_rows + 1);
        }
    }
    assert_int_equal(gm_count_pairs(queue, &there, &found, NULL, 0, true).count, LEFT);
    assert_int_equal(gm_count_pairs(queue, &there, &found, NULL, 0, false).count, 0);
}

static void pairs_that_64_bits_may_not_count_are_a_failure(void **state) {
    (void)state;
    const uint64_t words[] = {1, 1};
    const gm_column found = {.rows = 2, .words = upload(words, sizeof words)};
    assert_int_equal(gm_count_pairs(queue, &there, &found, NULL, (1ULL << 62) - 1, false).count,
                     (1ULL << 63) - 2);
    gm_count_pairs(queue, &there, &found, NULL, 1ULL << 62, false);
    assert_string_equal(call.message, "a join has too many pairs of rows to count");
    next_call();
}

static void two_searches_are_one_only_if_they_treat_nulls_alike(void **state) {
    (void)state;
    gm_operations list = {0};
    const gm_map_view map = {0};
    gm_operation find = {
        .code = GM_FIND, .count = 1, .operands = {gm_add_field(&list, (gm_field){0})}, .map = &map};
    const gm_operand first = gm_add_operation(&list, find);
    assert_int_equal(gm_add_operation(&list, find), first);
    find.first = 1;
    assert_int_not_equal(gm_add_operation(&list, find), first);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TABLE_TEST(a_join_carries_columns_of_any_encoding),
        TABLE_TEST(a_gathered_value_may_be_a_key_or_a_row),
        TABLE_TEST(any_of_the_filters_may_come_before_the_other_fields),
        TABLE_TEST(a_load_of_no_rows_makes_empty_columns_and_maps),
        ENGINE_TEST(joins_give_the_pairs_of_nested_loops),
        ENGINE_TEST(ids_that_ascend_take_two_bits_each_or_none),
        ENGINE_TEST(a_cross_join_has_more_pairs_than_32_bits_can_count),
        ENGINE_TEST(pairs_that_64_bits_may_not_count_are_a_failure),
        ENGINE_TEST(two_searches_are_one_only_if_they_treat_nulls_alike),
    };
    return cmocka_run_group_tests_name("joins", tests, NULL, NULL);
}
