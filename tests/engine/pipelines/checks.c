/* Holds what a query's sinks give against the model. See model.h. */
#include "model.h"

const gm_field every_column[] = {{.column = NAME},
                                 {.column = ID},
                                 {.column = ADDED_LAST},
                                 {.column = PRICE, .as_stored = GM_AS_REAL},
                                 {.column = HEX},
                                 {.column = MIXED},
                                 {.column = ADDED},
                                 {.column = WIDE},
                                 {.column = SMALL},
                                 {.column = DAY},
                                 {.column = MIXED, .as_used = GM_AS_NUMBER}};

gm_pipeline pipeline_for(query *q, gm_sink sink) {
    gm_pipeline pipeline = q->pipeline;
    pipeline.device = queue->device;
    pipeline.sink = sink;
    if (sink == GM_TALLY || sink == GM_MASK) {
        pipeline.output_count = 0;
    } else if (!pipeline.outputs) {
        pipeline.outputs = every_column;
        pipeline.output_count = EVERY_COLUMN;
    }
    if (sink == GM_TALLY && q->answer)
        pipeline.marks = gm_map_allocate_marks(&call, &there, q->keys[0].map);
    if (sink == GM_MATCHES || pipeline.marks)
        gm_add_operation(&pipeline.operations,
                         (gm_operation){.code = pipeline.marks ? GM_MARK : GM_NOTE_MATCH,
                                        .count = 1,
                                        .operands = {q->answer}});
    if (sink == GM_LOAD) {
        q->loader = GM_EMPTY_LOADER;
        pipeline.loader = &q->loader;
    }
    return pipeline;
}

/* Text may be packed or not, so its kinds count as one. */
static uint64_t with_any_text(uint64_t seen) {
    return seen & GM_SEEN_TEXT ? seen | GM_SEEN_TEXT : seen;
}

void assert_same_tally(gm_tally got, gm_tally expected) {
    assert_int_equal(got.rows, expected.rows);
    assert_int_equal(got.accepted, expected.accepted);
    assert_int_equal(got.nulls, expected.nulls);
    assert_int_equal(with_any_text(got.seen), with_any_text(expected.seen));
}

/* Some consecutive rows of the table, and what the model says of them. */
typedef struct row_range {
    const expected_row *expected; /* for the whole table */
    uint32_t first, end;
    gm_tally earlier;
} row_range;

static gm_tally tally_through(row_range range) {
    gm_tally sum = range.earlier;
    for (const expected_row *row = range.expected + range.first; row < range.expected + range.end;
         row++) {
        sum.rows += row->tally.rows;
        sum.accepted += row->tally.accepted;
        sum.nulls += row->tally.nulls;
        sum.seen |= row->tally.seen;
    }
    return sum;
}

static void check_output(const query *q, const gm_pipeline *pipeline, source from, row_range range,
                         uint32_t output, const gm_column *got) {
    uint64_t at = 0, position = range.earlier.rows;
    for (uint32_t row = range.first; row < range.end; row++) {
        position += range.expected[row].verdict != GM_SKIPPED;
        if (range.expected[row].verdict != GM_ACCEPTED)
            continue;
        assert_true(at < got->rows);
        gm_value value = output_in(q, row, pipeline->outputs[output]);
        assert_same_value(gm_column_value(got, at), value);
        assert_true(with_any_text(got->seen) >> value.kind & 1);
        assert_true(value.kind != GM_INTEGER || value.word <= UINT32_MAX ||
                    got->seen & GM_SEEN_WIDE);
        if (pipeline->numbered)
            assert_int_equal(gm_column_rowid(got, at), position);
        else if (pipeline->outputs[output].column < GM_COMPUTED)
            assert_int_equal(gm_column_rowid(got, at), from == INDEX_PAGES ? 0 : rowid_of(row));
        at++;
    }
    assert_int_equal(got->rows, at);
}

static void check_mask(row_range range, const uint8_t *mask) {
    for (uint32_t row = range.first; row < range.end; row++)
        if (range.expected[row].verdict != GM_SKIPPED)
            assert_int_equal(*mask++, range.expected[row].verdict == GM_ACCEPTED);
}

static void check_matches(const key_list *keys, row_range range, const gm_match *match) {
    gm_array members = keys->map->view.members;
    const uint64_t *rows = members.data ? download_words(members, keys->count) : NULL;
    for (uint32_t row = range.first; row < range.end; row++) {
        if (range.expected[row].verdict != GM_ACCEPTED)
            continue;
        int key = range.expected[row].key;
        uint64_t at = match->start;
        for (uint32_t i = key; key >= 0 && i < keys->count; i++)
            if (order_of(keys->values[i], keys->values[key], GM_BINARY) == GM_EQUAL) {
                assert_true(at < keys->count);
                assert_int_equal(rows ? rows[at] : at, i);
                at++;
            }
        assert_int_equal(match->count, at - match->start);
        match++;
    }
}

uint64_t mark_bytes(const gm_map *map) {
    return 8 * gm_ceil_div(gm_hashtable_slots(&map->view.hashtable) + GM_RESERVED_KEYS, 64);
}

static void check_marks(const key_list *keys, const expected_row *expected, uint64_t *marks) {
    bool found[MOST_KEYS] = {0};
    uint64_t count = 0;
    for (uint32_t row = 0; row < ROWS; row++)
        if (expected[row].verdict == GM_ACCEPTED && expected[row].key >= 0)
            found[expected[row].key] = true;
    const uint64_t *bits = download(marks, mark_bytes(keys->map));
    const gm_map *copy = gm_map_copy(host, keys->map);
    assert_ok();
    for (uint32_t i = 0; i < keys->count; i++) {
        if (!found[i])
            continue;
        uint64_t slot = gm_map_find(&copy->view, keys->values[i]);
        assert_true(slot != GM_NONE && bits[slot / 64] >> slot % 64 & 1);
        count++;
    }
    gm_map_release(copy);
    assert_int_equal(gm_map_count_marks(&call, keys->map, marks), count);
}

static void check_loaded(const query *q, const gm_pipeline *pipeline, source from,
                         const expected_row *expected) {
    gm_rowset *sets = gm_allocate(host, &here, pipeline->output_count * sizeof *sets);
    assert_ok();
    gm_loader_finish(&call, pipeline->loader, pipeline, sets);
    for (uint32_t i = 0; i < pipeline->output_count; i++) {
        gm_column got = gathered(&sets[i].column);
        check_output(q, pipeline, from, (row_range){.expected = expected, .end = ROWS}, i, &got);
        gm_rowset_free(&sets[i]);
    }
}

void check_chunks(const query *q, const gm_pipeline *pipeline, source from,
                  const expected_row *expected, chunk_list *chunks) {
    gm_tally tally = {0};
    for (uint32_t i = 0; i < chunks->count; i++) {
        gm_partial *partial = &chunks->partials[i];
        row_range range = {.expected = expected,
                           .first = chunks->first_rows[i],
                           .end = chunks->first_rows[i + 1],
                           .earlier = tally};
        assert_false(gm_needs_sqlite(partial));
        gm_merge(pipeline, &tally, partial);
        assert_same_tally(tally, tally_through(range));
        if (pipeline->sink == GM_MASK)
            check_mask(range, partial->mask);
        if (pipeline->sink == GM_MATCHES)
            check_matches(&q->keys[0], range, partial->matches);
        if (pipeline->sink == GM_LOAD)
            gm_loader_add(&call, pipeline->loader, pipeline, partial);
        else
            for (uint32_t k = 0; k < pipeline->output_count && partial->tally.accepted; k++)
                check_output(q, pipeline, from, range, k, &partial->columns[k]);
    }
    free_chunks(chunks);
    if (pipeline->marks)
        check_marks(&q->keys[0], expected, pipeline->marks);
    if (pipeline->sink == GM_LOAD)
        check_loaded(q, pipeline, from, expected);
}

/* A numbered load may skip rows, but not reject them. */
bool suits(const query *q, gm_sink sink, const expected_row *expected) {
    if (sink == GM_MATCHES)
        return q->answer;
    return sink != GM_LOAD || !q->pipeline.numbered || !count_verdicts(expected, GM_REJECTED);
}

const expected_row *check(query *q) {
    const expected_row *expected = expect(q);
    for (gm_sink sink = GM_TALLY; sink <= GM_LOAD; sink++)
        for (source from = 0; from < SOURCES && suits(q, sink, expected); from++) {
            gm_pipeline pipeline = pipeline_for(q, sink);
            chunk_list chunks = run(&pipeline, from);
            check_chunks(q, &pipeline, from, expected, &chunks);
        }
    release_maps(q);
    return expected;
}
