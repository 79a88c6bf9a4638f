/* Pipelines with each sink, run on one table in each form that rows come in. */
#include "pipelines/model.h"

/* The column is among its own values in the first hundred rows. */
static query membership_query(gm_field field) {
    query q = {0};
    count_rows(&q);
    keep_if(&q, looked_up(&q, gm_add_field(&q.pipeline.operations, field), 0, 0));
    set_map(&q, 0, field.column, 0, 100);
    return q;
}

/* Accepts the rows whose column IS the value. */
static query is_query(int column_number, gm_value value) {
    query q = {0};
    count_rows(&q);
    keep_if(&q, binary(&q, GM_OP_is, GM_EQUAL, column(&q, column_number), constant(&q, value)));
    return q;
}

/* The rows of a view, which keeps one if
 *
 *     (price >= small OR name LIKE 'name1%') AND NOT mixed IN (3, 7.5, '12', 'z')
 *         AND added COLLATE NOCASE IS NOT 'Other7' AND NOT name GLOB 'NAME12'
 */
static query view(void) {
    static const gm_value list[] = {
        INTEGER(3), {.real = 7.5, .kind = GM_REAL}, TEXT("12"), TEXT("z")};
    query q = {0};
    gm_operations *operations = &q.pipeline.operations;
    const gm_operand price =
        gm_add_field(operations, (gm_field){.column = PRICE, .as_stored = GM_AS_REAL});
    const gm_operand name = column(&q, NAME), added = column(&q, ADDED);
    const gm_operand is_dear =
        binary(&q, GM_OP_comparison, GM_GREATER | GM_EQUAL, price, column(&q, SMALL));
    keep_if(&q, binary(&q, GM_OP_disjunction, 0, is_dear, matched(&q, name, GM_IS_LIKE, "name1%")));
    keep_if(&q, unary(&q, GM_OP_negation, 0, in_list(&q, column(&q, MIXED), list, COUNT(list))));
    const gm_operation is_not = {.code = GM_OP_is,
                                 .flags = GM_LESS | GM_GREATER,
                                 .collation = GM_NOCASE,
                                 .count = 2,
                                 .operands = {added, constant(&q, (gm_value)TEXT("Other7"))}};
    keep_if(&q, gm_add_operation(operations, is_not));
    keep_if(&q, unary(&q, GM_OP_negation, 0, matched(&q, name, 0, "NAME12")));
    return q;
}

/* The same, and a membership that rejects some of those. */
static query view_query(void) {
    query q = view();
    count_rows(&q);
    keep_if(&q, looked_up(&q, column(&q, SMALL), 0, 0));
    set_map(&q, 0, SMALL, 0, 100);
    return q;
}

/* ---- Sinks and conditions ---- */

static void with_no_conditions_every_row_is_accepted(void **state) {
    (void)state;
    for (int numbered = 0; numbered <= 1; numbered++)
        assert_int_equal(
            count_verdicts(check(&(query){.pipeline.numbered = numbered}), GM_ACCEPTED), ROWS);
}

static void a_membership_finds_keys_of_every_kind(void **state) {
    (void)state;
    static const gm_field fields[] = {
        {.column = ID},  {.column = SMALL}, {.column = WIDE},
        {.column = HEX}, {.column = MIXED}, {.column = MIXED, .as_used = GM_AS_NUMBER}};
    for (size_t i = 0; i < COUNT(fields); i++) {
        query q = membership_query(fields[i]);
        assert_in_range(count_verdicts(check(&q), GM_ACCEPTED), 100, ROWS - 100);
    }
}

static void rows_that_miss_may_be_accepted(void **state) {
    (void)state;
    for (int keeps_hits = 0; keeps_hits <= 1; keeps_hits++) {
        const uint8_t flags =
            GM_TRUE_IF_MISSING | GM_TRUE_IF_NULL | (keeps_hits ? 0 : GM_FALSE_IF_FOUND);
        query q = {0};
        count_rows(&q);
        keep_if(&q, looked_up(&q, column(&q, NAME), 0, flags));
        set_map(&q, 0, NAME, 0, 100);
        assert_int_equal(count_verdicts(check(&q), GM_ACCEPTED) == ROWS, keeps_hits);
    }
}

static void conditions_skip_reject_and_accept(void **state) {
    (void)state;
    for (int numbered = 0; numbered <= 1; numbered++) {
        query q = view_query();
        q.pipeline.numbered = numbered;
        const expected_row *expected = check(&q);
        for (gm_verdict verdict = GM_REJECTED; verdict <= GM_SKIPPED; verdict++)
            assert_true(count_verdicts(expected, verdict) > ROWS / 10);
    }
}

/* One block of a GPU takes all the tiles, so its lists fill, and their rows are set aside again. */
static void each_of_several_filters_leaves_few_rows(void **state) {
    (void)state;
    query q = {0};
    force_choice("blocks for a program", 0);
    force_choice("a listed row's cost", 0);
    const gm_operand id = column(&q, ID);
    for (int divisor = 3; divisor <= 5; divisor += 2) {
        const gm_operand rest =
            binary(&q, GM_OP_remainder, 0, id, constant(&q, gm_integer(divisor)));
        keep_if(&q, compared(&q, rest, GM_EQUAL, gm_integer(1)));
        if (divisor == 3)
            count_rows(&q);
    }
    keep_if(&q, looked_up(&q, column(&q, MIXED), 0, GM_TRUE_IF_NULL));
    keep_if(&q, matched(&q, column(&q, NAME), GM_IS_LIKE, "name%"));
    set_map(&q, 0, MIXED, 0, 100);
    assert_in_range(count_verdicts(check(&q), GM_ACCEPTED), 1, ROWS / 14);
}

static void a_load_numbers_the_rows_of_a_view(void **state) {
    (void)state;
    query q = view();
    q.pipeline.numbered = true;
    const expected_row *expected = check(&q);
    assert_true(suits(&q, GM_LOAD, expected) && count_verdicts(expected, GM_SKIPPED));
}

static void every_row_may_be_left_out(void **state) {
    (void)state;
    for (gm_verdict verdict = GM_REJECTED; verdict <= GM_SKIPPED; verdict += GM_SKIPPED) {
        query q = {0};
        if (verdict == GM_REJECTED)
            count_rows(&q);
        keep_if(&q, constant(&q, gm_integer(0)));
        assert_int_equal(count_verdicts(check(&q), verdict), ROWS);
    }
}

/* Marks and matches are of map 0, whichever is asked first. Under OR, a row that it lacks may be
 * accepted, and has no matches. */
static void a_pipeline_has_two_memberships(void **state) {
    (void)state;
    static const int columns[] = {NAME, SMALL};
    for (int form = 0; form < 4; form++) {
        const uint16_t first_asked = form % 2, last_asked = !first_asked;
        const bool is_either = form / 2;
        query q = {0};
        count_rows(&q);
        const gm_operand first = looked_up(&q, column(&q, columns[first_asked]), first_asked, 0);
        if (!is_either)
            keep_if(&q, first);
        const gm_operand last = looked_up(&q, column(&q, columns[last_asked]), last_asked, 0);
        keep_if(&q, is_either ? binary(&q, GM_OP_disjunction, 0, first, last) : last);
        set_map(&q, 0, NAME, 0, 100);
        set_map(&q, 1, SMALL, 100, 50);
        assert_in_range(count_verdicts(check(&q), GM_ACCEPTED), ROWS / 10, ROWS - ROWS / 10);
    }
}

static void outputs_may_outnumber_the_fields_of_a_pass(void **state) {
    (void)state;
    gm_field outputs[2 * GM_MAX_FIELDS + 3];
    for (size_t i = 0; i < COUNT(outputs); i++)
        outputs[i] = every_column[i % EVERY_COLUMN];
    query q = view_query();
    q.pipeline.outputs = outputs;
    q.pipeline.output_count = COUNT(outputs);
    assert_true(count_verdicts(check(&q), GM_ACCEPTED));
}

/* The text takes more room than a chunk is first given for it. */
static void outputs_may_be_computed(void **state) {
    (void)state;
    static const gm_value tail =
        TEXT(" has a tail that is a good deal longer than all the values of its row would be, were "
             "they put end to end, and then as long again, with a little to spare");
    query q = view_query();
    const gm_field outputs[] = {
        {.column = GM_COMPUTED + binary(&q, GM_OP_multiply, 0, column(&q, PRICE), column(&q, DAY))},
        {.column = ID},
        {.column =
             GM_COMPUTED + binary(&q, GM_OP_concatenate, 0, column(&q, HEX), constant(&q, tail))},
        {.column = GM_COMPUTED + unary(&q, GM_OP_length, 0, column(&q, NAME))},
        {.column = GM_COMPUTED + column(&q, HEX)},
        {.column = GM_COMPUTED + constant(&q, tail)}};
    q.pipeline.outputs = outputs;
    q.pipeline.output_count = COUNT(outputs);
    assert_true(count_verdicts(check(&q), GM_ACCEPTED));
}

/* ---- Pages ---- */

static void an_empty_table_has_no_rows(void **state) {
    (void)state;
    query q = view_query();
    table_btree.list.entries = 1;
    for (gm_sink sink = GM_TALLY; sink <= GM_LOAD; sink++) {
        gm_pipeline pipeline = pipeline_for(&q, sink);
        gm_partial partial;
        assert_int_equal(
            gm_run_pages(&call, &pipeline, &table_btree.list, 0, &partial, 1, UINT64_MAX), 1);
        assert_ok();
        assert_same_tally(partial.tally, (gm_tally){0});
        assert_null(partial.columns);
        gm_heap_free(&partial.heap);
    }
    release_maps(&q);
}

/* A GPU's worker has started a second chunk by the time that it sees the first one's result. */
static void a_run_stops_once_it_has_enough(void **state) {
    (void)state;
    query q = membership_query((gm_field){.column = SMALL});
    table_btree.list.parallel = false;
    for (gm_until until = GM_UNTIL_END; until <= GM_UNTIL_REJECTED; until++) {
        gm_pipeline pipeline = pipeline_for(&q, GM_MASK);
        chunk_list chunks = {0};
        pipeline.until = until;
        chunks.count = gm_run_pages(&call, &pipeline, &table_btree.list, 0, chunks.partials,
                                    MOST_CHUNKS, until == GM_UNTIL_END ? 1 : UINT64_MAX);
        assert_in_range(chunks.count, 1, 2);
        assert_int_equal(gm_pipeline_is_done(&pipeline, &chunks.partials->tally),
                         until != GM_UNTIL_END);
        free_chunks(&chunks);
    }
    release_maps(&q);
}

static void a_cell_outside_its_page_fails_the_call(void **state) {
    (void)state;
    uint8_t *pointer = table_btree.pages + PAGE_BYTES + 10;
    pointer[0] = (PAGE_BYTES - 1) >> 8;
    pointer[1] = (PAGE_BYTES - 1) & 0xFF;
    for (gm_sink sink = GM_TALLY; sink <= GM_LOAD; sink += GM_LOAD) {
        query q = sink == GM_TALLY ? is_query(ID, gm_null()) : (query){0};
        gm_pipeline pipeline = pipeline_for(&q, sink);
        gm_partial partial;
        assert_int_equal(
            gm_run_pages(&call, &pipeline, &table_btree.list, 0, &partial, 1, UINT64_MAX), 1);
        assert_int_equal(call.status, GM_CORRUPT);
        gm_heap_free(&partial.heap);
        next_call();
    }
}

/* ---- Defaults ---- */

static void older_records_have_their_defaults(void **state) {
    (void)state;
    query known = is_query(ADDED, defaults[ADDED_DEFAULT]), null = is_query(ADDED_LAST, gm_null());
    assert_int_equal(count_verdicts(check(&known), GM_ACCEPTED), (END_OLD - FIRST_OLD) / 2);
    assert_int_equal(count_verdicts(check(&null), GM_ACCEPTED), END_OLD - FIRST_OLD);
}

static void assert_older_chunks_need_sqlite(const gm_pipeline *pipeline) {
    chunk_list chunks = run(pipeline, TABLE_PAGES);
    for (uint32_t i = 0; i < chunks.count; i++)
        assert_int_equal(gm_needs_sqlite(&chunks.partials[i]),
                         chunks.first_rows[i] < END_OLD && chunks.first_rows[i + 1] > FIRST_OLD);
    free_chunks(&chunks);
}

static void an_unknown_default_needs_sqlite(void **state) {
    (void)state;
    query in_condition = is_query(ADDED_LAST, gm_null()), in_output = {0};
    table_btree.places[ADDED_LAST].default_row = GM_DEFAULT_UNKNOWN;
    gm_pipeline counting = pipeline_for(&in_condition, GM_TALLY),
                listing = pipeline_for(&in_output, GM_ROWS),
                loading = pipeline_for(&in_output, GM_LOAD);
    assert_older_chunks_need_sqlite(&counting);
    assert_older_chunks_need_sqlite(&listing);
    assert_older_chunks_need_sqlite(&loading);
    gm_rowset sets[EVERY_COLUMN];
    gm_loader_finish(&call, loading.loader, &loading, sets);
    for (size_t i = 0; i < COUNT(sets); i++)
        gm_rowset_free(&sets[i]);

    /* A pipeline that does not read the column is not troubled by it. */
    query elsewhere = view_query();
    elsewhere.pipeline.outputs = every_column;
    elsewhere.pipeline.output_count = 2;
    check(&elsewhere);
}

/* ---- Running a chunk again ---- */

static void assert_same_partial(const gm_pipeline *pipeline, const gm_partial *a,
                                const gm_partial *b) {
    assert_memory_equal(&a->tally, &b->tally, sizeof a->tally);
    if (pipeline->sink == GM_MASK)
        assert_memory_equal(a->mask, b->mask, a->tally.rows);
    if (pipeline->sink == GM_MATCHES)
        assert_memory_equal(a->matches, b->matches, a->tally.accepted * sizeof *a->matches);
    for (uint32_t k = 0; k < pipeline->output_count && a->tally.accepted; k++) {
        gm_column x = pipeline->sink == GM_LOAD ? gathered(&a->columns[k]) : a->columns[k];
        gm_column y = pipeline->sink == GM_LOAD ? gathered(&b->columns[k]) : b->columns[k];
        assert_int_equal(x.rows, y.rows);
        assert_int_equal(x.seen, y.seen);
        for (uint64_t row = 0; row < x.rows; row++) {
            assert_same_value(gm_column_value(&x, row), gm_column_value(&y, row));
            assert_int_equal(gm_column_rowid(&x, row), gm_column_rowid(&y, row));
        }
    }
}

static void a_chunk_gives_the_same_when_run_again(void **state) {
    (void)state;
    query q = view_query();
    const expected_row *expected = expect(&q);
    const uint64_t bytes = mark_bytes(q.keys[0].map);
    for (gm_sink sink = GM_TALLY; sink <= GM_LOAD; sink++)
        for (source from = 0; from < SOURCES; from++) {
            gm_pipeline pipeline = pipeline_for(&q, sink);
            chunk_list first = run(&pipeline, from);
            const void *marks = pipeline.marks ? download(pipeline.marks, bytes) : NULL;
            chunk_list second = run(&pipeline, from);
            assert_int_equal(first.count, second.count);
            for (uint32_t i = 0; i < first.count; i++)
                assert_same_partial(&pipeline, &first.partials[i], &second.partials[i]);
            if (marks)
                assert_memory_equal(download(pipeline.marks, bytes), marks, bytes);
            free_chunks(&first);
            check_chunks(&q, &pipeline, from, expected, &second);
        }
    release_maps(&q);
}

/* The view skips the rows that have the default. The NULL that stands in for it while it is unknown
 * would not be skipped, and a mark cannot be taken back. */
static void a_row_that_needs_sqlite_leaves_no_mark(void **state) {
    (void)state;
    query q = {0};
    keep_if(&q, binary(&q, GM_OP_is, GM_LESS | GM_GREATER, column(&q, ADDED),
                       constant(&q, defaults[ADDED_DEFAULT])));
    count_rows(&q);
    keep_if(&q, looked_up(&q, column(&q, ID), 0, 0));
    set_map(&q, 0, ID, FIRST_OLD - 50, 100);
    gm_pipeline pipeline = pipeline_for(&q, GM_TALLY);
    table_btree.places[ADDED].default_row = GM_DEFAULT_UNKNOWN;
    chunk_list thrown_away = run(&pipeline, TABLE_PAGES);
    free_chunks(&thrown_away);
    chunk_list chunks = run(&pipeline, HOST_COLUMNS);
    check_chunks(&q, &pipeline, HOST_COLUMNS, expect(&q), &chunks);
    release_maps(&q);
}

/* ---- How long a map lasts ---- */

static void a_shared_map_is_not_patched_and_outlives_its_call(void **state) {
    (void)state;
    query q = membership_query((gm_field){.column = ID});
    gm_map *map = (gm_map *)q.keys[0].map;
    const gm_value added = table[ROWS / 2][ID];
    const gm_column erased = column_of(q.keys[0].values, 2), inserted = column_of(&added, 1);
    gm_map_retain(map);
    assert_false(gm_map_patch(&call, map, &erased, &inserted));
    assert_ok();
    assert_false(map->patched);

    /* A failure ends the call that built it. */
    gm_fail(&call, GM_INTERRUPTED, "interrupted");
    next_call();
    assert_int_equal(count_verdicts(check(&q), GM_ACCEPTED), 100);

    /* That released one of its two references, so now the same patch is made. */
    assert_true(gm_map_patch(&call, map, &erased, &inserted));
    q.keys[0].values[0] = q.keys[0].values[1] = gm_null();
    q.keys[0].values[q.keys[0].count++] = added;
    q.pipeline.maps[0] = map->view;
    assert_int_equal(count_verdicts(check(&q), GM_ACCEPTED), 99);
}

static void a_grouped_map_outlives_the_reference_to_its_base(void **state) {
    (void)state;
    query q = {0};
    count_rows(&q);
    keep_if(&q, looked_up(&q, column(&q, NAME), 0, 0));
    key_list *keys = &q.keys[0];
    for (; keys->count < MOST_KEYS; keys->count++)
        keys->values[keys->count] = table[keys->count % 40][NAME];
    gm_map *base = map_of(keys->values, keys->count);
    assert_true(gm_map_needs_grouping(base));
    gm_map *grouped = gm_map_group(&call, base);
    assert_ok();
    assert_false(gm_map_needs_grouping(grouped));
    const gm_column erased = column_of(&table[1][NAME], 1), none = column_of(NULL, 0);
    assert_false(gm_map_patch(&call, base, &erased, &none));
    assert_false(gm_map_patch(&call, grouped, &erased, &none));

    const gm_budget *budget = &caller.budgets[queue->device];
    uint64_t used = budget->used, bytes = gm_map_bytes(grouped);
    assert_true(bytes > gm_map_bytes(base));
    gm_map_release(base);
    assert_int_equal(budget->used, used);
    next_call();
    keys->map = gm_map_retain(grouped);
    q.pipeline.maps[0] = grouped->view;
    assert_true(count_verdicts(check(&q), GM_ACCEPTED));

    used = budget->used;
    gm_map_release(grouped);
    assert_int_equal(budget->used, used - bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TABLE_TEST(with_no_conditions_every_row_is_accepted),
        TABLE_TEST(a_membership_finds_keys_of_every_kind),
        TABLE_TEST(rows_that_miss_may_be_accepted),
        TABLE_TEST(conditions_skip_reject_and_accept),
        TABLE_TEST(each_of_several_filters_leaves_few_rows),
        TABLE_TEST(a_load_numbers_the_rows_of_a_view),
        TABLE_TEST(every_row_may_be_left_out),
        TABLE_TEST(a_pipeline_has_two_memberships),
        TABLE_TEST(outputs_may_outnumber_the_fields_of_a_pass),
        TABLE_TEST(outputs_may_be_computed),
        TABLE_TEST(an_empty_table_has_no_rows),
        TABLE_TEST(a_run_stops_once_it_has_enough),
        TABLE_TEST(a_cell_outside_its_page_fails_the_call),
        TABLE_TEST(older_records_have_their_defaults),
        TABLE_TEST(an_unknown_default_needs_sqlite),
        TABLE_TEST(a_chunk_gives_the_same_when_run_again),
        TABLE_TEST(a_row_that_needs_sqlite_leaves_no_mark),
        TABLE_TEST(a_shared_map_is_not_patched_and_outlives_its_call),
        TABLE_TEST(a_grouped_map_outlives_the_reference_to_its_base),
    };
    return cmocka_run_group_tests_name("pipeline", tests, NULL, NULL);
}
