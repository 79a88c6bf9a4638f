/* Runs a pipeline on the whole table, in any of its forms. See sample.h. */
#include "sample.h"

enum { CHUNKS_AT_ONCE = 5, SLICE_ROWS = 9001 };

static gm_column host_columns[COLUMNS];
gm_column device_columns[COLUMNS], coded_columns[COLUMNS];

static void run_columns(const gm_pipeline *pipeline, source from, chunk_list *chunks) {
    bool sliced = from == DEVICE_COLUMNS;
    gm_columns columns = {.each = sliced ? device_columns : host_columns,
                          .device = sliced ? queue->device : GM_CPU};
    for (; columns.first < ROWS; columns.first += columns.count) {
        columns.count = gm_min(sliced ? SLICE_ROWS : ROWS, ROWS - columns.first);
        chunks->first_rows[chunks->count] = (uint32_t)columns.first;
        gm_run_columns(&call, pipeline, &columns, &chunks->partials[chunks->count++]);
    }
}

static void run_slices(const gm_pipeline *pipeline, chunk_list *chunks) {
    gm_columns rest = {.each = coded_columns, .device = queue->device, .count = ROWS};
    while (rest.count) {
        uint32_t given = gm_run_slices(&call, pipeline, &rest, SLICE_ROWS,
                                       &chunks->partials[chunks->count], 3, UINT64_MAX);
        assert_in_range(given, 1, 3);
        for (; given--; chunks->count++) {
            chunks->first_rows[chunks->count] = (uint32_t)rest.first;
            rest.first += chunks->partials[chunks->count].records;
            rest.count = ROWS - rest.first;
        }
    }
}

static void run_pages(const gm_pipeline *pipeline, source from, chunk_list *chunks) {
    const btree *tree = from == INDEX_PAGES ? &index_btree : &table_btree;
    gm_page_list list = tree->list;
    list.parallel = from != SERIAL_PAGES;
    for (uint64_t entry = 0; entry < list.entries;) {
        assert_true(chunks->count + CHUNKS_AT_ONCE <= MOST_CHUNKS);
        gm_partial *partial = &chunks->partials[chunks->count];
        uint32_t given =
            gm_run_pages(&call, pipeline, &list, entry, partial, CHUNKS_AT_ONCE, UINT64_MAX);
        assert_ok();
        assert_in_range(given, 1, CHUNKS_AT_ONCE);
        for (; given--; partial++) {
            uint32_t first_row = chunks->first_rows[chunks->count++] =
                tree->segments[entry].first_row;
            assert_int_equal(partial->first_entry, entry);
            entry += partial->entries;
            assert_in_range(entry, partial->first_entry + 1, list.entries);
            uint32_t end_row = tree->segments[entry].first_row;
            assert_int_equal(partial->records, end_row - first_row);
            if (from != INDEX_PAGES)
                assert_int_equal(partial->last_rowid, rowid_of(end_row - 1));
        }
    }
    assert_true(chunks->count > 2);
}

chunk_list run(const gm_pipeline *pipeline, source from) {
    chunk_list chunks = {0};
    if (from == CODED_COLUMNS)
        run_slices(pipeline, &chunks);
    else
        (from < TABLE_PAGES ? run_columns : run_pages)(pipeline, from, &chunks);
    chunks.first_rows[chunks.count] = ROWS;
    assert_ok();
    return chunks;
}

void free_chunks(chunk_list *chunks) {
    for (uint32_t i = 0; i < chunks->count; i++)
        gm_heap_free(&chunks->partials[i].heap);
}

static gm_column host_column(int column_number) {
    gm_rowset set = {0};
    for (uint32_t row = 0; row < ROWS; row++)
        gm_rowset_add(host, &set, table[row][column_number], rowid_of(row));
    gm_column column = gm_column_duplicate(host, &here, GM_CPU, &set.column);
    gm_rowset_free(&set);
    return column;
}

void make_columns(void) {
    for (int c = 0; c < COLUMNS; c++) {
        host_columns[c] = host_column(c);
        gm_rowset set = loaded(&host_columns[c]);
        device_columns[c] = gm_column_duplicate(queue, &there, queue->device, &set.column);
        gm_rowset_free(&set);
        set = encoded(&host_columns[c]);
        coded_columns[c] = set.column;
        gm_heap_adopt(&there, &set.heap);
        gm_heap_adopt(&here, &set.values);
    }
}
