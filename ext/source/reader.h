/* Readers take rows from pages, SQL, a batch or a column, and run an engine task on them. */
#ifndef GPUMAP_READER_H
#define GPUMAP_READER_H

#include "pager.h"

typedef enum reader_kind { READS_PAGES, READS_SQL, READS_BATCH, READS_RESIDENT } reader_kind;

extern const char *const reader_names[];

/* Stands in for a map: fills a part's tally, and its `found` or `matches`, for a host column. */
typedef void substitute(void *context, const gm_task *task, const gm_column *keys, gm_part *part);

typedef struct reader reader;

struct reader {
    /* Set by the caller, before one of the read_ functions. */
    connection *c;
    gm_task task;
    bool streams;   /* SQLite may get control between parts, and may not want them all */
    bool unordered; /* neither order nor rowids matter */
    substitute *substitute;
    void *substitute_context;

    /* For the caller to see. */
    reader_kind kind;
    const char *note;   /* why pages are not being read */
    uint64_t rows;      /* in the parts handed out */
    gm_tally tally;     /* likewise */
    bool used_overflow; /* values came from pages that are not in the tree's list */

    bool (*fill)(reader *r); /* queues some parts; false at the end */
    gm_part *parts;
    uint32_t part_count, next_part;
    uint64_t read;  /* rows in all the parts queued so far */
    uint64_t slice; /* rows for the next part; it grows, so that LIMIT stops early */
    converter converter;
    gm_rowset gathered, stored, compared;

    /* Pages and SQL. */
    const source *source;
    pager pager;
    tree tree;
    gm_feed feed;
    bool covered; /* the tree is an index of the table */
    uint64_t next_entry;
    int64_t last_rowid, max_rowid;
    sqlite3_value *fallback;
    sqlite3_stmt *statement;
    gm_rowset *extras; /* for the statement's columns after the first */
    int extra_count;
    bool numbered; /* its second column is the rowid */

    /* A batch or a column. */
    bool hard; /* it has values for SQLite to convert, which come to the host a slice at a time */
    const uint8_t *bytes, *end;
    uint32_t element, width;
    gm_column column;
    gm_engine *column_engine;
    gm_heap heap;
};

/* The source stays held until the reader is closed. */
void read_source(reader *r, const source *s);

/* Reads a statement's first column, which it takes over. */
void read_statement(reader *r, sqlite3_stmt *statement);

/* The value must last until the last part has been taken. */
void read_batch(reader *r, sqlite3_value *batch);

void read_column(reader *r, gm_engine *engine, const gm_column *column);

/* Moves the next part to `part`, whose heap the caller then frees. False at the end or on failure.
 */
bool reader_next(reader *r, gm_part *part);

/* Does the work for the next part now, if there is one. */
void reader_prefetch(reader *r);

/* Whether the rows can be had only while SQLite is kept waiting. */
bool reader_must_drain(const reader *r);

void reader_close(reader *r);

/* Loads all the rows onto the task's engine, and closes the reader. */
void reader_load(reader *r, gm_rowset *rows);

/* The same, and indexes them under a random seed. The index is to be freed even on failure. */
void reader_index(reader *r, gm_map *index, gm_map_options options);

/* A guess at a held source's rows. */
double estimate_rows(const source *s);

/* ---- Between the readers' own files ---- */

enum { MAX_PARTS = 1024, SLICE_ROWS = 1 << 20, SLICE_BYTES = 16 << 20 };

bool reader_start(reader *r, reader_kind kind, bool (*fill)(reader *r));

/* Runs the task on a host column, converting through SQLite what the engine cannot. */
void reader_run(reader *r, const gm_column *rows, gm_part *part);

/* Queues the rows in `gathered` as a part, if there are any. */
bool reader_flush(reader *r);

static inline bool reader_has_room(const reader *r) {
    return r->gathered.column.rows < r->slice && r->gathered.column.arena_bytes < SLICE_BYTES;
}

bool read_pages(reader *r);

/* Reads the source's rows through SQL, after any that pages gave. */
void read_rest_by_sql(reader *r);

/* Decodes a hard part's rows into `gathered`, on this thread. False on a refusal or a failure. */
bool decode_slowly(reader *r, const gm_part *part);

#endif
