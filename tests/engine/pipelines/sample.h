/* One table in each form that rows come in, for pipelines to run on. */
#ifndef TESTS_SAMPLE_H
#define TESTS_SAMPLE_H

#include "../engine_support.h"
#include "gpu/run.h"

/* Records from FIRST_OLD to END_OLD lack ADDED_LAST, and every other one lacks ADDED too. */
enum { ID, SMALL, WIDE, PRICE, NAME, HEX, MIXED, DAY, ADDED, ADDED_LAST, COLUMNS };
enum { ROWS = 40000, FIRST_OLD = 15000, END_OLD = 16000 };

/* Only ADDED has one, which is at ADDED_DEFAULT. */
extern const gm_value defaults[2];
enum { ADDED_DEFAULT = 1 };

/* All its text and blobs end in a NUL, and hold none. */
extern gm_value (*table)[COLUMNS];
int64_t rowid_of(int64_t row);
uint32_t fields_in_record(uint32_t row);

/* A prefix and then a number, in `here`. */
gm_value spelled(gm_kind kind, const char *prefix, uint64_t number);

int set_up_table(void **state);
#define TABLE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up_table, tear_down)

/* ---- pages.c ---- */

/* The pages are mostly empty, so that few rows make several of even a GPU's chunks. */
enum { PAGE_BYTES = 16384, MOST_CELLS = 100, MOST_PAGES = 1200 };

typedef struct btree {
    uint8_t *pages;
    gm_segment segments[MOST_PAGES + 1]; /* one for each page, with rows counted from the first */
    gm_place places[COLUMNS];
    gm_page_list list;
} btree;

extern btree table_btree, index_btree;
void make_btree(btree *tree, bool is_index);

/* ---- sources.c ---- */

typedef enum source {
    HOST_COLUMNS,
    DEVICE_COLUMNS, /* as GM_LOAD left them, a slice at a time */
    CODED_COLUMNS,  /* the same, encoded, several slices at a time */
    TABLE_PAGES,
    SERIAL_PAGES, /* the same, read by one worker, which so uses its buffers again */
    INDEX_PAGES,
    SOURCES
} source;

extern gm_column device_columns[COLUMNS], coded_columns[COLUMNS];
void make_columns(void);

enum { MOST_CHUNKS = 128 };

/* The partial results for the whole table. */
typedef struct chunk_list {
    uint32_t count;
    gm_partial partials[MOST_CHUNKS];
    uint32_t first_rows[MOST_CHUNKS + 1];
} chunk_list;

chunk_list run(const gm_pipeline *pipeline, source from);
void free_chunks(chunk_list *chunks);

#endif
